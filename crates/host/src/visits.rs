//! Browsers that have signed in. A cookie names the visit, so that no browser keeps a key.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use http::{HeaderValue, Method};
use serde::{Deserialize, Serialize};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use uuid::Uuid;

use crate::access::{authority, header, is_for_loopback, is_sent_by_another_site};
use crate::keys::{Holder, hash};
use crate::{Caller, Host, Request, Station};

/// How long a visit lasts after its last request.
const IDLE: Duration = Duration::from_secs(12 * 3600);
/// A key with more visits than this loses the one that has been idle longest.
const VISITS_OF_A_KEY: usize = 1000;
/// How often the replicas are told that a visit goes on.
const RENEWAL: Duration = Duration::from_secs(600);
/// The portal's script sends this with each action. Another site's page could only add it after a
/// preflight request, and none is ever granted.
const OWN_PAGE: &str = "soapstone-portal";

/// By the hash of its cookie: the hash of the key that began it, and when it was last seen.
#[derive(Default)]
pub(crate) struct Visits(HashMap<String, (String, Instant)>);

/// A visit as replicas share it.
#[derive(Serialize, Deserialize)]
struct Shared {
    key: String,
    seen: SystemTime,
}

fn record(token: &str) -> String {
    format!("visit/{}", hash(token))
}

impl Visits {
    pub(crate) fn tidy(&mut self) {
        self.0.retain(|_, (_, seen)| seen.elapsed() < IDLE);
    }

    fn begin(&mut self, key: String) -> String {
        let same = || self.0.iter().filter(|(_, (other, _))| *other == key);
        let idlest = same().min_by_key(|(_, (_, seen))| *seen).map(|(id, _)| id.clone());
        if let Some(idlest) = idlest.filter(|_| same().count() >= VISITS_OF_A_KEY) {
            self.0.remove(&idlest);
        }
        let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        self.0.insert(hash(&token), (key, Instant::now()));
        token
    }

    fn key(&mut self, token: &str) -> Option<String> {
        let (key, seen) = self.0.get_mut(&hash(token)).filter(|(_, seen)| seen.elapsed() < IDLE)?;
        *seen = Instant::now();
        Some(key.clone())
    }
}

/// The ports of a host share their cookies, so each server's has a name of its own.
fn cookie_name(request: &Request) -> String {
    let port = authority(request).and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("soapstone".into(), |port| format!("soapstone-{port}"))
}

fn token(request: &Request) -> Option<&str> {
    let (name, lines) = (cookie_name(request), request.headers().get_all("cookie"));
    let cookies =
        lines.iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies
        .filter_map(|cookie| cookie.trim().split_once('='))
        .find(|one| one.0 == name)
        .map(|one| one.1)
}

impl Host {
    pub fn has_keys(&self) -> bool {
        self.settings.keys.is_some()
    }

    /// Another site may link to a page, and do nothing else.
    fn welcome(&self, request: &Request) -> Outcome<()> {
        let is_welcome = match *request.method() {
            Method::GET | Method::HEAD => {
                !is_sent_by_another_site(request)
                    || header(request, "sec-fetch-dest") == Some("document")
            }
            _ => !is_sent_by_another_site(request) && header(request, OWN_PAGE).is_some(),
        };
        match (is_welcome, self.has_keys() || is_for_loopback(request)) {
            (false, _) => {
                Err(Trouble::Forbidden.because("the portal takes requests only from its own pages"))
            }
            (_, false) => {
                Err(Trouble::Forbidden.because("a server without keys answers only as localhost"))
            }
            _ => Ok(()),
        }
    }

    /// Whose browser a request is from. A key that has been removed ends its visits.
    pub fn visitor(&self, request: &Request) -> Outcome<Caller> {
        self.welcome(request)?;
        if !self.has_keys() {
            return Ok(Caller::local());
        }
        let key = token(request).and_then(|token| self.visits.borrow_mut().key(token));
        let key = key.ok_or_else(|| Trouble::Unauthenticated.because("you are not signed in"))?;
        self.access.with_keys(|keys| match keys.holder_of(&key) {
            Some(Holder::Tenant(name)) => Ok(Caller::tenant(name, keys)),
            _ => Err(Trouble::Unauthenticated.because("your key has been removed")),
        })
    }

    fn cookie(&self, request: &Request, value: &str) -> Outcome<HeaderValue> {
        // Behind a proxy, only the browser knows that it speaks TLS.
        let is_secure = self.settings.tls.is_some()
            || header(request, "origin").is_some_and(|origin| origin.starts_with("https://"));
        let (name, secure) = (cookie_name(request), if is_secure { "; Secure" } else { "" });
        format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}")
            .parse()
            .map_err(ServiceError::of)
    }
}

impl Station {
    /// Begins a visit, and gives the `Set-Cookie` that names it.
    pub async fn sign_in(&self, request: &Request, key: &str) -> Outcome<HeaderValue> {
        self.host.welcome(request)?;
        self.host.access.with_keys(|keys| match keys.holder(key) {
            Some(Holder::Tenant(_)) => Ok(()),
            Some(Holder::Service) => Err(Trouble::Forbidden
                .because("this key is the services' own; sign in with a tenant's")),
            None => Err(Trouble::Unauthenticated.because("this key is not known")),
        })?;
        let token = self.host.visits.borrow_mut().begin(hash(key));
        if self.is_cache {
            let visit = Shared { key: hash(key), seen: SystemTime::now() };
            self.backend.put(&record(&token), &visit).await?;
        }
        self.host.cookie(request, &token)
    }

    /// Ends a visit, and gives the `Set-Cookie` that removes its cookie.
    pub async fn sign_out(&self, request: &Request) -> Outcome<HeaderValue> {
        self.host.welcome(request)?;
        if let Some(token) = token(request) {
            self.host.visits.borrow_mut().0.remove(&hash(token));
            if self.is_cache {
                self.backend.remove(&record(token)).await?;
            }
        }
        self.host.cookie(request, "; Max-Age=0")
    }

    /// Like [`Host::visitor`], for a browser that may have signed in or out at another replica.
    pub async fn visitor(&self, request: &Request) -> Outcome<Caller> {
        if let Some(token) = token(request).filter(|_| self.is_cache) {
            let idle = |visit: &Shared| visit.seen.elapsed().unwrap_or_default();
            let visit = self.backend.get(&record(token)).await?.filter(|visit| idle(visit) < IDLE);
            if visit.as_ref().is_some_and(|visit| idle(visit) > RENEWAL) {
                let renew =
                    |visit: Option<Shared>| Some(Shared { seen: SystemTime::now(), ..visit? });
                self.backend.change(&record(token), renew).await?;
            }
            let visits = &mut self.host.visits.borrow_mut().0;
            match visit {
                Some(Shared { key, .. }) => visits.insert(hash(token), (key, Instant::now())),
                None => visits.remove(&hash(token)),
            };
        }
        self.host.visitor(request)
    }
}
