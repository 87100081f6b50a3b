//! [`Clients`]: a client for each component, with its TLS, proxy and authentication.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, PROXY_AUTHORIZATION};
use http::{Extensions, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use ntlmclient::Credentials;
use soapstone_source::{Access, Guard};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, OnceCell};

use crate::client::Route;
use crate::dial::{Dialer, Line, is_secure};
use crate::proxy::{Proxies, says_keep_alive};
use crate::tls::NEEDS_CERTIFICATE;
use crate::{Client, Failure, Jar, ntlm, redirect};

/// The answer to a request of our own gets this header for each token and cookie that went with
/// the request, so that a report can mask them if the service repeats them.
pub const SECRET: HeaderName = HeaderName::from_static("soapstone-secret");

pub struct Clients(Vec<Agent>);

impl Clients {
    /// On a server, `guard` says where a redirect may lead, and the environment names no proxy.
    pub fn new(accesses: impl Iterator<Item = Arc<Access>>, guard: Option<Guard>) -> Self {
        let accesses = Vec::from_iter(accesses);
        let patience = accesses.iter().filter_map(|access| access.patience).max();
        let plain = Arc::new(Client::connecting_within(patience));
        Self(
            accesses
                .into_iter()
                .map(|access| Agent::new(access, guard.clone(), plain.clone()))
                .collect(),
        )
    }

    /// Gets the token that the next request needs, so that the wait is not the component's.
    pub async fn prepare(&self, component: usize) -> Result<(), Failure> {
        let agent = &self.0[component];
        match agent.access.oauth {
            Some(_) => Box::pin(agent.token()).await.map(drop),
            None => Ok(()),
        }
    }

    /// A request of our own has a jar. One without is relayed for someone else.
    pub async fn send(
        &self,
        component: usize,
        request: Request<Bytes>,
        jar: Option<Jar>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let agent = &self.0[component];
        match jar {
            None => agent.exchange(request, true, limit).await,
            Some(jar) if agent.access.follows_redirects => {
                let homes = [request.uri().clone()];
                Ok(Box::pin(agent.follow(request, &homes, &jar, limit)).await?.1)
            }
            Some(jar) => agent.visit(request, true, &jar, limit).await,
        }
    }
}

/// Sends one component's requests. What few components need is boxed, to keep the others' futures
/// small.
pub(crate) struct Agent {
    pub(crate) access: Arc<Access>,
    guard: Option<Guard>,
    proxies: Arc<Proxies>,
    /// For requests with no TLS and no proxy. Components share it.
    plain: Arc<Client>,
    /// To other origins, and to its own.
    routes: [OnceLock<Route>; 2],
    /// Held while a token is fetched.
    pub(crate) renewing: Mutex<()>,
    spellings: OnceCell<Extensions>,
}

impl Agent {
    pub(crate) fn new(access: Arc<Access>, guard: Option<Guard>, plain: Arc<Client>) -> Self {
        Self {
            proxies: Proxies::of(&access, guard.is_none()).into(),
            access,
            guard,
            plain,
            routes: Default::default(),
            renewing: Mutex::default(),
            spellings: OnceCell::new(),
        }
    }

    pub(crate) fn may_reach(&self, uri: &Uri) -> Result<(), Failure> {
        let allowed = self.guard.as_ref().map_or(Ok(()), |guard| guard.may_reach(uri));
        allowed.map_err(Failure::Unreachable)
    }

    /// Sends a request of our own, with cookies. At its own origin it has the credentials, unless
    /// it brings some itself.
    pub(crate) async fn visit(
        &self,
        mut request: Request<Bytes>,
        is_own: bool,
        jar: &Jar,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let access = &*self.access;
        let logs_in = is_own && !request.headers().contains_key(AUTHORIZATION);
        let credentials = match access.oauth {
            _ if !logs_in => None,
            Some(_) => Box::pin(self.token()).await?,
            None => access.authorization.clone(),
        };
        if let Some(credentials) = &credentials {
            request.headers_mut().insert(AUTHORIZATION, credentials.clone());
        }
        let uses_cookies = !access.no_cookies;
        if uses_cookies {
            jar.attach(&mut request);
        }
        let uri = request.uri().clone();
        let mut answer = match access.ntlm.as_ref().filter(|_| logs_in) {
            None => self.exchange(request, is_own, limit).await?,
            Some(login) => {
                let (username, password) = (login.user.clone(), login.password.clone());
                let login = Credentials { username, password, domain: login.domain.clone() };
                self.dress(&mut request).await;
                Box::pin(self.routed(request, is_own, Some(login), limit)).await?
            }
        };
        if uses_cookies {
            jar.keep(&uri, answer.headers());
        }
        if answer.status().is_redirection() {
            redirect::disarm(answer.headers_mut());
        }
        if answer.status() == StatusCode::UNAUTHORIZED {
            credentials.iter().for_each(|refused| self.forget(refused));
        }
        for secret in credentials.into_iter().chain(jar.secrets()) {
            // A server can fill the map, with as many cookies as it likes.
            answer.headers_mut().try_append(SECRET, secret).ok();
        }
        Ok(answer)
    }

    /// Sends a request once, with the component's TLS and proxy.
    pub(crate) async fn exchange(
        &self,
        mut request: Request<Bytes>,
        is_own: bool,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        self.dress(&mut request).await;
        match is_secure(request.uri()) || self.proxies.to(request.uri()).is_some() {
            true => Box::pin(self.routed(request, is_own, None, limit)).await,
            false => self.plain.send(request, limit).await,
        }
    }

    async fn dress(&self, request: &mut Request<Bytes>) {
        // hyper would give it no length, which IIS refuses.
        if request.body().is_empty()
            && matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH)
        {
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        if self.access.closes {
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if !self.access.spellings.is_empty() {
            let spelling = async || spelt(&self.access.spellings).await.unwrap_or_default();
            let cases = Box::pin(self.spellings.get_or_init(spelling)).await.clone();
            request.extensions_mut().extend(cases);
        }
    }

    async fn routed(
        &self,
        mut request: Request<Bytes>,
        is_own: bool,
        login: Option<Credentials>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let (via, is_secure) = (self.proxies.to(request.uri()), is_secure(request.uri()));
        via.iter().try_for_each(|via| self.may_reach(&via.uri))?;
        let forwarder = via.filter(|_| !is_secure);
        if let Some(credentials) = forwarder.as_ref().and_then(|via| via.authorization.clone()) {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
        }
        let route = self.routes[usize::from(is_own)].get_or_init(|| {
            Route::new(Dialer::new(self.access.clone(), self.proxies.clone(), is_own))
        });
        let answer = match login {
            Some(login) => ntlm::send(route, request, &login, limit).await,
            None => route.send(request, limit).await,
        };
        match (forwarder, answer) {
            (Some(via), answer) => via.judge(answer).inspect(|answer| {
                route.dialer.is_kept_by_proxy.fetch_or(says_keep_alive(answer.headers()), Relaxed);
            }),
            (None, Ok(answer)) if is_secure && wants_certificate(&answer) => {
                let status = answer.status();
                Err(Failure::Unreachable(format!(
                    "it answered HTTP {status} for want of a certificate; {NEEDS_CERTIFICATE}"
                )))
            }
            (None, answer) => answer,
        }
    }
}

/// nginx ends the handshake whatever the client shows, and then refuses the request with a page.
fn wants_certificate(answer: &Response<Bytes>) -> bool {
    const TITLES: [&str; 2] =
        ["<title>400 No required SSL certificate", "<title>400 The SSL certificate error"];
    let says = |title| String::from_utf8_lossy(answer.body()).contains(title);
    matches!(answer.status().as_u16(), 495 | 496)
        || answer.status() == StatusCode::BAD_REQUEST && TITLES.into_iter().any(says)
}

/// What makes hyper write these header names as they are. It has no way to say so but to read a
/// message that has them, as a proxy would, and so it is given one from memory.
async fn spelt(names: &[String]) -> Option<Extensions> {
    let lines: String = names.iter().map(|name| format!("{name}: 0\r\n")).collect();
    let message = format!("HTTP/1.1 204 No Content\r\n{lines}\r\n");
    let (near, mut far) = tokio::io::duplex(message.len() + 1024);
    let answer = Line::over(near).speak().await.ok()?.send_request(Request::default());
    far.read_u8().await.ok()?;
    far.write_all(message.as_bytes()).await.ok()?;
    Some(answer.await.ok()?.into_parts().0.extensions)
}
