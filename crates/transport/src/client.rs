//! [`Client`]: sends one request, once, and reads the whole answer.

use std::error::Error;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client as Legacy, Error as PoolError};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use soapstone_protocol::{Cause, Finding};

type Pool<C> = Legacy<C, Full<Bytes>>;

/// A connection that has been idle for longer is not used again. A server may be closing it at
/// that moment, which would look like a cut connection, and a request is never sent twice. It is
/// also closed, since a server with one thread serves no one else meanwhile.
const IDLE: Duration = Duration::from_millis(900);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    #[error("{cause}")]
    Cut { status: Option<StatusCode>, cause: String },
    #[error("the answer is past the limit of {0} bytes")]
    TooLarge(usize),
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
        }
    }
}

pub struct Stream(hyper::body::Incoming);

impl Stream {
    /// The next piece. `None` once the answer has ended, or has been cut.
    pub async fn next(&mut self) -> Option<Bytes> {
        Some(self.0.frame().await?.ok()?.into_data().unwrap_or_default())
    }
}

pub struct Client {
    plain: Pool<HttpConnector>,
    /// Made on first use, since loading the system's certificates is slow.
    secure: OnceLock<Result<Pool<HttpsConnector<HttpConnector>>, String>>,
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.enforce_http(false);
    connector
}

fn pool<C: Connect + Clone>(connector: C) -> Pool<C> {
    // Old servers read header names with their case, so they are sent in the usual one.
    Legacy::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE)
        .pool_timer(TokioTimer::new())
        .http1_title_case_headers(true)
        .build(connector)
}

impl Default for Client {
    fn default() -> Self {
        Self { plain: pool(connector()), secure: OnceLock::new() }
    }
}

impl Client {
    /// Like [`send`](Self::send), for an answer that is read as it comes.
    pub async fn open(&self, request: Request<Bytes>) -> Result<Response<Stream>, Failure> {
        let request = request.map(Full::new);
        let sent = if request.uri().scheme() == Some(&Scheme::HTTPS) {
            let secure = self.secure.get_or_init(|| {
                #[expect(
                    deprecated,
                    reason = "ring is the provider that builds with a C compiler alone"
                )]
                let provider = rustls::crypto::ring::default_provider();
                let roots = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider);
                let roots = roots.map_err(|error| format!("no trusted certificates: {error}"))?;
                Ok(pool(roots.https_only().enable_http1().wrap_connector(connector())))
            });
            secure.as_ref().map_err(|cause| Failure::Unreachable(cause.clone()))?.request(request)
        } else {
            self.plain.request(request)
        };
        Ok(sent.await.map_err(unanswered)?.map(Stream))
    }

    /// Follows no redirect, and sets no deadline.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let (head, Stream(mut body)) = self.open(request).await?.into_parts();
        let promised = body.size_hint().exact();
        if promised.is_some_and(|size| size > limit as u64) {
            return Err(Failure::TooLarge(limit));
        }
        let mut bytes = Vec::with_capacity(promised.unwrap_or_default() as usize);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| {
                let of = promised.map_or(String::new(), |size| format!(" of {size}"));
                let cause =
                    format!("the connection ended after {}{of} bytes of the body", bytes.len());
                Failure::Cut { status: Some(head.status), cause }
            })?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if bytes.len() > limit {
                return Err(Failure::TooLarge(limit));
            }
        }
        Ok(Response::from_parts(head, bytes.into()))
    }
}

fn unanswered(error: PoolError) -> Failure {
    let causes = || std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let root = causes().last().map_or_else(String::new, ToString::to_string);
    if error.is_connect() {
        let refused = |e: &io::Error| e.kind() == io::ErrorKind::ConnectionRefused;
        let refused = causes().filter_map(|cause| cause.downcast_ref()).any(refused);
        return Failure::Unreachable(if refused { "connection refused".into() } else { root });
    }
    let not_http = causes().filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_parse);
    let what =
        if not_http { "the answer is not HTTP" } else { "the connection ended with no answer" };
    Failure::Cut { status: None, cause: format!("{what} ({root})") }
}
