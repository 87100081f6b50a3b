//! [`Peer`]: another service, and the requester's side of an exchange with it.
//!
//! Every request here does no harm if it arrives twice, so it is sent until it is answered.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Uri};
use opentelemetry::context::FutureExt;
use opentelemetry::trace::SpanKind;
use soapstone_protocol::wire::{Exchange, Head, ProjectSource};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_soap::{Envelope, Tree, Version, escaped};
use soapstone_source::excerpt;
use soapstone_store::{Member, Run, locator_of};
use soapstone_transport::{Client, Failure, Stream};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::access::{Inside, TENANT};
use crate::letter::{ADDRESSING, Content, Letter, ReplyTo};
use crate::reply::{Body, Request, TROUBLE, XML};
use crate::{Host, Station, span, telemetry};

/// How long a notification is waited for before its outcome is polled as well.
const QUIET: Duration = Duration::from_millis(250);
/// How many seconds a poll waits, and how long any one request may take.
const POLL: u64 = 20;
const ATTEMPT: Duration = Duration::from_secs(90);
const LARGEST: usize = 2 << 30;

type Key = (Arc<str>, Uuid, String);
type Waiter = (Option<u64>, oneshot::Sender<Content>);

/// The requests of a host whose notifications have not come.
#[derive(Default)]
pub(crate) struct Waiters(RefCell<HashMap<Key, Waiter>>);

impl Waiters {
    fn expect(&self, key: Key, cycle: Option<u64>) -> oneshot::Receiver<Content> {
        let ((sender, receiver), mut waiters) = (oneshot::channel(), self.0.borrow_mut());
        waiters.retain(|_, (_, waiter)| !waiter.is_closed());
        waiters.insert(key, (cycle, sender));
        receiver
    }

    /// Hands a notification to whoever waits for that very cycle, and gives its receipt.
    pub(crate) fn deliver(&self, tenant: Arc<str>, content: Content) -> Outcome<String> {
        let name = content.element.strip_suffix("In").filter(|name| name.starts_with("Notify"));
        let name = name.ok_or_else(|| ServiceError::input("this is no notification"))?.to_owned();
        let (key, namespace) = (
            (tenant, Head::session(content.word("taskId")), content.element.clone()),
            content.namespace.clone(),
        );
        let mut waiters = self.0.borrow_mut();
        let is_awaited = waiters.get(&key).is_some_and(|(cycle, _)| *cycle == content.cycle);
        let is_taken = is_awaited
            && waiters.remove(&key).is_some_and(|(_, waiter)| waiter.send(content).is_ok());
        let status = if is_taken { "done" } else { "drop" };
        Ok(format!(
            r#"<t:{name}Out xmlns:t="{namespace}"><t:status>{status}</t:status></t:{name}Out>"#
        ))
    }
}

#[derive(Clone)]
enum Route {
    Inside(Rc<Host>),
    Outside { client: Rc<Client>, base: String, key: Option<String> },
}

#[derive(Clone)]
pub struct Peer {
    pub name: &'static str,
    route: Route,
    /// Where its notifications come in. Without one it is only polled.
    host: Option<Rc<Host>>,
    patience: Duration,
}

impl Peer {
    /// One of Soapstone's own services: at an address, or else in this process.
    pub fn of(host: &Rc<Host>, name: &'static str, url: Option<&Uri>) -> Self {
        let route = match url {
            Some(url) => Route::Outside {
                client: host.client.clone(),
                base: base(url),
                key: host.settings.key.clone(),
            },
            None => Route::Inside(host.clone()),
        };
        Self { name, route, host: Some(host.clone()), patience: host.settings.patience }
    }

    /// A replica that was found through a back end.
    pub fn of_member(host: &Rc<Host>, name: &'static str, member: &Member) -> Option<Self> {
        let own = host.own.as_ref().map(|own| format!("{own}/{name}"));
        let url: Uri = member.url.as_ref()?.parse().ok()?;
        Some(Self::of(host, name, (member.url != own || !host.serves(name)).then_some(&url)))
    }

    /// A service that is not one of this set. `url` is where its requests are posted.
    pub fn stranger(
        name: &'static str,
        url: &Uri,
        key: Option<String>,
        patience: Duration,
    ) -> Self {
        Self {
            name,
            route: Route::Outside { client: Rc::default(), base: base(url), key },
            host: None,
            patience,
        }
    }

    /// The receiver of a notification, and the path there.
    pub(crate) fn replying(station: &Station, reply_to: &ReplyTo) -> (Self, String) {
        let (host, name) = (&station.host, "requester");
        let Some(uri) = reply_to.uri() else {
            return (Self::of(host, station.name, None), format!("/notify/{}", station.name));
        };
        let key = host.settings.key.clone().filter(|_| reply_to.is_service);
        let route = Route::Outside { client: host.client.clone(), base: uri.to_string(), key };
        (Self { name, route, host: None, patience: host.settings.patience }, String::new())
    }

    /// Empty for one in this process.
    pub fn url(&self) -> &str {
        if let Route::Outside { base, .. } = &self.route { base } else { "" }
    }

    #[must_use]
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    fn request(&self, tenant: &str, method: Method, path: &str, body: Bytes) -> Outcome<Request> {
        let (address, key) = match &self.route {
            Route::Inside(_) => (format!("/{}{path}", self.name), None),
            Route::Outside { base, key, .. } => (format!("{base}{path}"), key.as_ref()),
        };
        let mut request =
            http::Request::builder().method(method).uri(address).header(TENANT, tenant);
        if let Some(key) = key {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.trim()));
        }
        let mut request = request.body(body).map_err(ServiceError::input)?;
        telemetry::inject(request.headers_mut());
        Ok(request)
    }

    /// `Err` if it was not reached.
    async fn attempt(&self, mut request: Request) -> Result<http::Response<Bytes>, String> {
        let response = match &self.route {
            Route::Inside(host) => {
                request.extensions_mut().insert(Inside);
                let response = Box::pin(host.clone().answer(request, Ok(()))).await;
                response
                    .map(|body| if let Body::Whole(bytes) = body { bytes } else { Bytes::new() })
            }
            Route::Outside { client, .. } => {
                let sent = timeout(ATTEMPT, client.send(request, LARGEST)).await;
                sent.map_err(|_| format!("no answer within {ATTEMPT:?}"))?
                    .map_err(|failure: Failure| failure.to_string())?
            }
        };
        match response.status().as_u16() {
            408 | 502..=504 => Err(message_in(response.body())
                .unwrap_or_else(|| format!("it answered HTTP {}", response.status()))),
            _ => Ok(response),
        }
    }

    async fn send(&self, request: Request) -> Outcome<Bytes> {
        let (mut pause, mut since) = (Duration::from_millis(10), None);
        let response = loop {
            let cause = match self.attempt(request.clone()).await {
                Ok(response) => break response,
                Err(cause) => cause,
            };
            if since.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                let at = request.uri().authority().map_or(String::new(), |at| format!(" at {at}"));
                return Err(ServiceError::of(format!(
                    "the {} cannot be reached{at}: {cause}",
                    self.name
                )));
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(1));
        };
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let trouble =
            response.headers().get(TROUBLE).and_then(|name| name.to_str().ok()).map(Trouble::named);
        if trouble == Some(Trouble::Unauthenticated) && self.host.is_some() {
            let help = "start the services with a --key-file that holds a service key";
            return Err(ServiceError::of(format!(
                "the {} refused another service's key; {help}",
                self.name
            )));
        }
        let text = String::from_utf8_lossy(response.body());
        let in_fault = || {
            Some(Envelope::of(&Tree::parse(&text, 99).ok()?).ok()?.fault()?.reason?.into_owned())
        };
        let plain = || {
            format!(
                "the {} answered HTTP {}: {}",
                self.name,
                response.status(),
                excerpt(text.trim(), 200)
            )
        };
        let unnamed = if response.status() == 404 { Trouble::NotFound } else { Trouble::Server };
        Err(trouble
            .unwrap_or(unnamed)
            .because(message_in(response.body()).or_else(in_fault).unwrap_or_else(plain)))
    }

    pub async fn http(
        &self,
        tenant: &str,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Outcome<Bytes> {
        self.send(self.request(tenant, method, path, body.into())?).await
    }

    /// Opens an answer that is read as it comes. `None` if it cannot be had just now.
    pub async fn stream(&self, tenant: &str, path: &str) -> Option<Stream> {
        let Route::Outside { client, .. } = &self.route else { return None };
        let response =
            client.open(self.request(tenant, Method::GET, path, Bytes::new()).ok()?).await.ok()?;
        response.status().is_success().then(|| response.into_body())
    }

    pub async fn is_ready(&self) -> bool {
        let quick = self.with_patience(Duration::ZERO);
        let asked =
            timeout(Duration::from_secs(2), quick.http("local", Method::GET, "/readyz", "")).await;
        asked.is_ok_and(|answer| answer.is_ok())
    }

    pub(crate) async fn post(&self, tenant: &str, path: &str, envelope: String) -> Outcome<Bytes> {
        let mut request = self.request(tenant, Method::POST, path, envelope.into())?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(XML));
        request.headers_mut().insert("soapaction", HeaderValue::from_static("\"\""));
        self.send(request).await
    }

    /// Calls an operation of a service's contract, and validates the answer.
    pub async fn soap(
        &self,
        service: &'static str,
        tenant: &str,
        header: &str,
        content: &str,
    ) -> Outcome<Content> {
        let path = if self.host.is_some() { "/soap" } else { "" };
        let answer = self.post(tenant, path, Version::Soap11.wrap(header, content)).await?;
        let content = Letter::open(service, false, answer, None).await.content;
        content.map_err(|error| {
            ServiceError::of(format!("the {} answered wrongly: {error}", self.name))
        })
    }

    /// Sends a request, and waits for its outcome. `input` is asked again for each sending.
    pub async fn ask<X: Exchange>(
        &self,
        tenant: &Arc<str>,
        head: &Head,
        cycle: Option<u64>,
        input: impl Fn() -> X::Input,
    ) -> Outcome<X::Output> {
        let session = Head::session(&head.task_id);
        let own = self.host.as_ref().and_then(|host| match self.route {
            Route::Inside(_) => Some((host, "")),
            Route::Outside { .. } => Some((host, host.own.as_deref()?)),
        });
        let header = own.map_or(String::new(), |(_, own)| {
            format!(r#"<a:ReplyTo xmlns:a="{ADDRESSING}"><a:Address>{}/notify/{}</a:Address></a:ReplyTo>"#, escaped(own), X::SERVICE)
        });
        let notified = own.map(|(host, _)| {
            host.waiters.expect((tenant.clone(), session, X::NOTIFICATION.into()), cycle)
        });
        let notified = async {
            match OptionFuture::from(notified).await {
                Some(Ok(content)) => content,
                _ => std::future::pending().await,
            }
        };
        let polled = async {
            loop {
                let answer = self
                    .soap(X::SERVICE, tenant, &header, &X::request(head.clone(), input())?)
                    .await?;
                match X::read_acknowledgement(&answer.xml)? {
                    Err(error) if error.trouble == Trouble::Busy && self.host.is_some() => {
                        sleep(4 * QUIET).await
                    }
                    acknowledgement => {
                        acknowledgement?;
                        sleep(QUIET).await;
                        if let Some(content) = self.poll::<X>(tenant, head, cycle).await? {
                            return Ok::<_, ServiceError>(content);
                        }
                    }
                }
            }
        };
        let outcome = async {
            tokio::select! { biased; content = notified => Ok(content), content = polled => content }
        };
        X::read_notification(
            &outcome.with_context(span(X::OPERATION, SpanKind::Client, tenant, session)).await?.xml,
        )?
    }

    /// Waits for an outcome. `None` if the service no longer knows the request.
    async fn poll<X: Exchange>(
        &self,
        tenant: &str,
        head: &Head,
        cycle: Option<u64>,
    ) -> Outcome<Option<Content>> {
        let (name, namespace, operation, task) =
            (X::POLL, X::NAMESPACE, X::OPERATION, escaped(&head.task_id));
        let poll = format!(
            r#"<{name}In xmlns="{namespace}"><taskId>{task}</taskId><operation>{operation}</operation><wait>{POLL}</wait></{name}In>"#
        );
        loop {
            let (asked, answer) = (Instant::now(), self.soap(X::SERVICE, tenant, "", &poll).await?);
            if answer.word("reqStatus") != "undertake" {
                return Ok(answer
                    .inner
                    .map(|inner| *inner)
                    .filter(|inner| inner.cycle.is_none() || inner.cycle == cycle));
            }
            // An outside method need not know how to wait.
            sleep(QUIET.saturating_sub(asked.elapsed())).await;
        }
    }

    /// Gives it a file, unless it has that already.
    pub async fn give(
        &self,
        tenant: &str,
        id: &Locator,
        content: impl FnOnce() -> Outcome<Vec<u8>>,
    ) -> Outcome<()> {
        let path = format!("/files/{id}");
        match self.http(tenant, Method::GET, &format!("{path}/exists"), "").await {
            Err(error) if error.trouble == Trouble::NotFound => {
                self.http(tenant, Method::PUT, &path, content()?).await.map(drop)
            }
            known => known.map(drop),
        }
    }

    pub async fn give_all(
        &self,
        tenant: &str,
        project: &ProjectSource,
        files: &Run,
    ) -> Outcome<()> {
        for id in project.uploads() {
            self.give(tenant, &id, || Ok(files.read(&id)?)).await?;
        }
        Ok(())
    }

    /// One blob of a task.
    pub async fn blob(&self, tenant: &str, session: Uuid, id: &Locator) -> Outcome<Bytes> {
        let blob = self.http(tenant, Method::GET, &format!("/runs/{session}/{id}"), "").await?;
        (locator_of(&blob) == *id)
            .then_some(blob)
            .ok_or_else(|| ServiceError::of(format!("the {} has a damaged blob, {id}", self.name)))
    }

    /// Copies one blob of a task, unless it is here already.
    pub async fn copy(&self, tenant: &str, session: Uuid, id: &Locator, run: &Run) -> Outcome<()> {
        if !run.refresh(id) {
            run.put_bytes(&self.blob(tenant, session, id).await?)?;
        }
        Ok(())
    }
}

/// What a refusal in JSON says.
fn message_in(body: &[u8]) -> Option<String> {
    Some(serde_json::from_slice::<serde_json::Value>(body).ok()?["message"].as_str()?.to_owned())
}

fn base(url: &Uri) -> String {
    url.to_string().trim_end_matches('/').to_owned()
}
