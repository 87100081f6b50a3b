//! [`Client`]: sends one request, once, and reads the whole answer.

use std::error::Error;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy::connect::{Connect, HttpConnector, capture_connection};
use hyper_util::client::legacy::{Client as Legacy, Error as PoolError};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use soapstone_protocol::{Cause, Finding};

use crate::dial::{Connector, Dialer, is_secure};
use crate::proxy::is_refusal;

type Pool<C> = Legacy<C, Full<Bytes>>;

/// A connection that has been idle for longer is not used again. A server may be closing it at
/// that moment, which would look like a cut connection, and a request is never sent twice. It is
/// also closed, since a server with one thread serves no one else meanwhile.
const IDLE: Duration = Duration::from_millis(900);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The component was not reached.
    #[error("{0}")]
    Unreachable(String),
    #[error("{cause}")]
    Cut { status: Option<StatusCode>, cause: String },
    #[error("the answer is past the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the answer is past the limit of 100 headers, or of 400 KiB of them")]
    LongHead,
    /// A redirect that is not followed. The text is what the answer was.
    #[error("the server answered {0}")]
    Diverted(String),
}

impl Failure {
    /// What this says of the component at an endpoint.
    pub fn finding(self, endpoint: &Uri) -> Finding {
        match self {
            Self::Unreachable(cause) => {
                let address = endpoint.authority().map_or("", |address| address.as_str());
                Cause::Environment.because(format!("cannot be reached at {address}: {cause}"))
            }
            Self::Cut { status: None, cause } => {
                Cause::BrokenMessage.because(format!("did not answer: {cause}"))
            }
            Self::Cut { status: Some(status), cause } => Cause::BrokenMessage
                .because(format!("sent an answer that was cut short, with HTTP {status}: {cause}")),
            Self::TooLarge(limit) => Finding::too_large(limit),
            Self::LongHead => Cause::NotJudged.because(self.to_string()),
            Self::Diverted(answer) => Cause::Environment.because(format!("answered {answer}")),
        }
    }
}

/// In a request's extensions: how long making its connection may take, if it has less time than
/// its component's other requests.
#[derive(Debug, Clone, Copy)]
pub struct Patience(pub Duration);

impl Patience {
    pub(crate) fn spent(self) -> Failure {
        Failure::Unreachable(format!("no connection was made within {:?}", self.0))
    }
}

/// The outer error says that the request's [`Patience`] ran out.
async fn ask<C: Connect + Clone + Send + Sync + 'static>(
    pool: &Pool<C>,
    request: Request<Bytes>,
) -> Result<Result<Response<Incoming>, PoolError>, Failure> {
    let mut request = request.map(Full::new);
    let patience = request.extensions().get::<Patience>().copied();
    let watched = patience.map(|patience| (patience, capture_connection(&mut request)));
    let mut answer = pool.request(request);
    if let Some((patience, made)) = watched {
        if let Ok(answer) = Box::pin(tokio::time::timeout(patience.0, &mut answer)).await {
            return Ok(answer);
        }
        if made.connection_metadata().is_none() {
            return Err(patience.spent());
        }
    }
    Ok(answer.await)
}

pub struct Stream(Incoming);

impl Stream {
    /// The next piece. `None` once the answer has ended, or has been cut.
    pub async fn next(&mut self) -> Option<Bytes> {
        Some(self.0.frame().await?.ok()?.into_data().unwrap_or_default())
    }
}

/// Has no credentials and no proxy, and trusts the system's certificates.
pub struct Client {
    plain: Pool<HttpConnector>,
    secure: OnceLock<Route>,
}

/// Connections that have TLS or a proxy.
pub(crate) struct Route {
    pool: Pool<Connector>,
    pub(crate) dialer: Arc<Dialer>,
}

pub(crate) fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.enforce_http(false);
    connector
}

fn pool<C: Connect + Clone>(connector: C) -> Pool<C> {
    // Old servers read header names with their case, so they are sent in the usual one. They also
    // fold long headers, which a client must take (RFC 9112, section 5).
    Legacy::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE)
        .pool_timer(TokioTimer::new())
        .http1_title_case_headers(true)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .build(connector)
}

impl Default for Client {
    fn default() -> Self {
        Self::connecting_within(None)
    }
}

impl Client {
    /// A firewall may drop a connection in silence, which must not look like a service that hangs.
    pub(crate) fn connecting_within(patience: Option<Duration>) -> Self {
        let mut connector = connector();
        connector.set_connect_timeout(patience);
        Self { plain: pool(connector), secure: OnceLock::new() }
    }

    /// Like [`send`](Self::send), for an answer that is read as it comes.
    pub async fn open(&self, request: Request<Bytes>) -> Result<Response<Stream>, Failure> {
        let answer = match is_secure(request.uri()) {
            true => {
                let route = self.secure.get_or_init(|| Route::new(Dialer::default()));
                Box::pin(route.open(request)).await
            }
            false => ask(&self.plain, request).await?.map_err(not_answered),
        };
        Ok(answer?.map(Stream))
    }

    /// Follows no redirect, and sets no deadline.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        read(self.open(request).await?.map(|Stream(body)| body), limit).await
    }
}

impl Route {
    pub(crate) fn new(dialer: Dialer) -> Self {
        let dialer = Arc::new(dialer);
        Self { pool: pool(Connector(dialer.clone())), dialer }
    }

    async fn open(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Failure> {
        match ask(&self.pool, request).await? {
            Err(error) if error.is_connect() => Err(not_connected(&error)),
            answer => self.answered(answer),
        }
    }

    pub(crate) async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        read(self.open(request).await?, limit).await
    }

    /// What came of a request on a connection that was made.
    pub(crate) fn answered<T>(
        &self,
        answer: Result<T, impl Error + 'static>,
    ) -> Result<T, Failure> {
        answer
            .inspect(|_| self.dialer.is_accepted.store(true, Ordering::Relaxed))
            .map_err(|error| self.dialer.refusal(&error).unwrap_or_else(|| cut(&error)))
    }
}

pub(crate) async fn read(
    answer: Response<Incoming>,
    limit: usize,
) -> Result<Response<Bytes>, Failure> {
    let (head, mut body) = answer.into_parts();
    let promised = body.size_hint().exact();
    if promised.is_some_and(|size| size > limit as u64) {
        return Err(Failure::TooLarge(limit));
    }
    let mut bytes = Vec::with_capacity(promised.unwrap_or_default() as usize);
    while let Some(frame) = body.frame().await {
        // A gatekeeper hangs up on a request that it has not read, which may cut its page short.
        let is_obstacle = matches!(head.status.as_u16(), 300..=399 | 401 | 403 | 502..=504);
        if frame.is_err() && (is_obstacle || is_refusal(head.status, &head.headers)) {
            break;
        }
        let frame = frame.map_err(|_| {
            let of = promised.map_or(String::new(), |size| format!(" of {size}"));
            let cause = format!("the connection ended after {}{of} bytes of the body", bytes.len());
            Failure::Cut { status: Some(head.status), cause }
        })?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() > limit {
            return Err(Failure::TooLarge(limit));
        }
    }
    Ok(Response::from_parts(head, bytes.into()))
}

type AnyError = dyn Error + 'static;

/// An error and all that are behind it.
pub(crate) fn causes(error: &AnyError) -> impl Iterator<Item = &AnyError> + Clone {
    std::iter::successors(Some(error), |&cause| cause.source())
}

fn root(error: &AnyError) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

pub(crate) fn not_connected(error: &AnyError) -> Failure {
    let worded = causes(error).find_map(|cause| match cause.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::ConnectionRefused => Some("connection refused"),
        io::ErrorKind::TimedOut => Some("no connection was made in time"),
        _ => None,
    });
    Failure::Unreachable(worded.map_or_else(|| root(error), String::from))
}

fn not_answered(error: PoolError) -> Failure {
    if error.is_connect() { not_connected(&error) } else { cut(&error) }
}

fn cut(error: &AnyError) -> Failure {
    let of_http = || causes(error).filter_map(|cause| cause.downcast_ref::<hyper::Error>());
    // hyper names this kind of error only in its words.
    if of_http().any(|error| error.is_parse() && error.to_string().contains("too large")) {
        return Failure::LongHead;
    }
    let not_http = of_http().any(hyper::Error::is_parse);
    let what =
        if not_http { "the answer is not HTTP" } else { "the connection ended with no answer" };
    Failure::Cut { status: None, cause: format!("{what} ({})", root(error)) }
}
