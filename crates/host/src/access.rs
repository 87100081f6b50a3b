//! [`Access`]: who a request is from.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use http::Uri;
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::is_loopback;
use soapstone_store::is_tenant_name;

use crate::Host;
use crate::keys::{Holder, Keys, Quota};
use crate::reply::Request;

/// The tenant that one service is acting for when it calls another.
pub(crate) const TENANT: &str = "soapstone-tenant";
/// The one tenant of a server that has no keys.
const LOCAL: &str = "local";

/// Marks a request from another service of this process.
#[derive(Clone)]
pub(crate) struct Inside;

#[derive(Debug, Clone)]
pub struct Caller {
    pub tenant: Arc<str>,
    pub quota: Quota,
    /// It is known to be one of Soapstone's own services.
    pub(crate) is_service: bool,
    /// It has shown a tenant's key.
    pub(crate) is_tenant: bool,
}

impl Caller {
    pub(crate) fn local() -> Self {
        Self { tenant: LOCAL.into(), quota: Quota::default(), is_service: false, is_tenant: false }
    }

    pub(crate) fn tenant(name: &str, keys: &Keys) -> Self {
        let quota = keys.quotas.get(name).copied().unwrap_or_default();
        Self { tenant: name.into(), quota, is_service: false, is_tenant: true }
    }
}

pub(crate) struct Access {
    file: Option<PathBuf>,
    /// The keys, and the time and size of the file that they were read from.
    known: RefCell<Option<((SystemTime, u64), Keys)>>,
}

pub(crate) fn header<'r>(request: &'r Request, name: &str) -> Option<&'r str> {
    request.headers().get(name).and_then(|value| value.to_str().ok())
}

/// The host and port that a request was sent to.
pub(crate) fn authority(request: &Request) -> Option<&str> {
    header(request, "host").or(request.uri().authority().map(|authority| authority.as_str()))
}

pub(crate) fn is_for_loopback(request: &Request) -> bool {
    let host = authority(request).and_then(|host| host.parse::<Uri>().ok());
    host.is_none_or(|host| host.host().is_some_and(is_loopback))
}

/// By the browser's own word.
pub(crate) fn is_sent_by_another_site(request: &Request) -> bool {
    matches!(header(request, "sec-fetch-site"), Some("cross-site" | "same-site"))
}

/// A page in a browser can send requests to loopback, under its own name or under ours.
fn is_from_another_site(request: &Request) -> bool {
    let origin = header(request, "origin")
        .map(|origin| origin.split_once("://").map_or(origin, |(_, rest)| rest));
    !is_for_loopback(request)
        || origin.is_some_and(|origin| Some(origin) != authority(request))
        || is_sent_by_another_site(request)
}

impl Host {
    /// A tenant's limits, for what is done in its name with no request of its own.
    pub fn quota(&self, tenant: &str) -> Outcome<Quota> {
        match self.has_keys() {
            true => self.access.with_keys(|keys| Ok(Caller::tenant(tenant, keys).quota)),
            false => Ok(Quota::default()),
        }
    }
}

impl Access {
    pub(crate) fn new(file: Option<PathBuf>) -> Result<Self, String> {
        file.as_deref().map(Keys::read).transpose()?;
        Ok(Self { file, known: RefCell::default() })
    }

    /// `token` is the password of the request's UsernameToken.
    pub(crate) fn caller(&self, request: &Request, token: Option<&str>) -> Outcome<Caller> {
        let acting = |is_service: bool| {
            let tenant =
                Some(header(request, TENANT).unwrap_or(LOCAL)).filter(|name| is_tenant_name(name));
            let tenant = tenant.ok_or_else(|| {
                ServiceError::input("the header Soapstone-Tenant names no tenant")
            })?;
            Ok(Caller { tenant: tenant.into(), is_service, ..Caller::local() })
        };
        match &self.file {
            _ if request.extensions().get::<Inside>().is_some() => return acting(true),
            Some(_) => {}
            None if is_from_another_site(request) => {
                return Err(Trouble::Forbidden
                    .because("a server without keys takes no requests from other sites"));
            }
            None => return acting(false),
        }
        let bearer = header(request, "authorization").and_then(|value| value.split_once(' '));
        let key = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, key)| key)
            .or(token);
        let key = key.ok_or_else(|| {
            Trouble::Unauthenticated.because("this server needs an API key, as a bearer token or as the password of a UsernameToken")
        })?;
        self.with_keys(|keys| match keys.holder(key) {
            Some(Holder::Service) => acting(true),
            Some(Holder::Tenant(name)) => Ok(Caller::tenant(name, keys)),
            None => Err(Trouble::Unauthenticated.because("this API key is not known")),
        })
    }

    /// Looks at the keys as their file has them now.
    pub(crate) fn with_keys<T>(&self, look: impl FnOnce(&Keys) -> Outcome<T>) -> Outcome<T> {
        let file =
            self.file.as_ref().ok_or_else(|| ServiceError::input("this server has no keys"))?;
        let version = file.metadata().and_then(|found| Ok((found.modified()?, found.len())));
        let version = version
            .map_err(|error| ServiceError::of(format!("the keys cannot be read: {error}")))?;
        let mut known = self.known.borrow_mut();
        let (_, keys) = match known.take().filter(|(read, _)| *read == version) {
            Some(current) => known.insert(current),
            None => known.insert((version, Keys::read(file).map_err(ServiceError::of)?)),
        };
        look(keys)
    }
}
