//! [`Proxies`]: which proxy an address is reached through, if any.

use std::net::IpAddr;
use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use soapstone_source::Access;

use crate::Failure;
use crate::dial::{bare_host, place};

static ENVIRONMENT: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

#[derive(Default)]
pub(crate) enum Proxies {
    #[default]
    None,
    /// `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    Environment,
    Own(Box<Matcher>, Option<HeaderValue>),
}

pub(crate) struct Via {
    pub(crate) uri: Uri,
    pub(crate) authorization: Option<HeaderValue>,
}

fn is_loopback(uri: &Uri) -> bool {
    let host = bare_host(uri).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost")),
    }
}

/// Whether an answer is a proxy's own. `Proxy-Status` is from RFC 9209.
pub(crate) fn is_refusal(status: StatusCode, headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_own = || {
        header("proxy-status").contains("error=")
            || ["squid", "tinyproxy"].iter().any(|name| header("server").starts_with(name))
    };
    status == StatusCode::PROXY_AUTHENTICATION_REQUIRED || status.as_u16() >= 400 && is_own()
}

pub(crate) fn says_keep_alive(headers: &HeaderMap) -> bool {
    let mut said = ["connection", "proxy-connection"].into_iter().filter_map(|it| headers.get(it));
    said.any(|value| value.as_bytes().eq_ignore_ascii_case(b"keep-alive"))
}

impl Proxies {
    /// A server's environment is not its users', so only a local command has it.
    pub(crate) fn of(access: &Access, is_local: bool) -> Self {
        match &access.proxy {
            Some(proxy) => {
                let matcher = Matcher::builder().all(proxy.uri.to_string()).no(&proxy.except);
                Self::Own(matcher.build_lossy().into(), proxy.authorization.clone())
            }
            None if is_local && !access.direct => Self::Environment,
            None => Self::None,
        }
    }

    pub(crate) fn to(&self, uri: &Uri) -> Option<Via> {
        let (found, own) = match self {
            Self::Own(matcher, authorization) => (matcher.intercept(uri)?, authorization.as_ref()),
            Self::Environment if !is_loopback(uri) => (ENVIRONMENT.intercept(uri)?, None),
            _ => return None,
        };
        Some(Via { uri: found.uri().clone(), authorization: own.or(found.basic_auth()).cloned() })
    }
}

impl Via {
    pub(crate) fn failed(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Unreachable(format!(
            "the proxy {} failed: {cause}; set `proxy` (--proxy) to another one, or to `none`",
            place(&self.uri)
        ))
    }

    /// Tells what a proxy says itself from what it forwards, so that no service is accused of it.
    pub(crate) fn judge(
        &self,
        answer: Result<Response<Bytes>, Failure>,
    ) -> Result<Response<Bytes>, Failure> {
        let answer = answer.map_err(|failure| match failure {
            Failure::Cut { status: None, cause } => self.failed(cause),
            failure => failure,
        })?;
        match is_refusal(answer.status(), answer.headers()) {
            true => Err(self.refused(answer.status())),
            false => Ok(answer),
        }
    }

    pub(crate) fn refused(&self, status: StatusCode) -> Failure {
        if !matches!(status.as_u16(), 401 | 407) {
            return self.failed(format_args!("it answered HTTP {status}, and did not get through"));
        }
        let verb = if self.authorization.is_some() { "check" } else { "set" };
        Failure::Unreachable(format!(
            "the proxy {} answered HTTP {status}; {verb} `proxy.user` and `proxy.password` (--proxy-user)",
            place(&self.uri)
        ))
    }
}
