//! [`Dialer`]: opens a connection, through a proxy and with TLS where they are wanted.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::uri::Scheme;
use http::{Request, Uri};
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use soapstone_source::Access;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::Failure;
use crate::client::{causes, connector, not_connected};
use crate::proxy::{Proxies, Via};
use crate::tls::{self, NEEDS_CERTIFICATE, Offer};

pub(crate) fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// Without the brackets of an IPv6 address.
pub(crate) fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// The host and the port.
pub(crate) fn place(uri: &Uri) -> String {
    let port = uri.port_u16().unwrap_or(if is_secure(uri) { 443 } else { 80 });
    format!("{}:{port}", uri.host().unwrap_or_default().to_ascii_lowercase())
}

pub(crate) fn same_origin(one: &Uri, other: &Uri) -> bool {
    one.scheme() == other.scheme() && place(one) == place(other)
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) struct Line {
    io: Box<dyn Io>,
    /// Its far end is a proxy that is sent whole URLs.
    pub(crate) is_forwarded: bool,
    /// A pool sends one request on it, and no more.
    is_used_once: bool,
    pub(crate) binding: Option<Vec<u8>>,
}

impl Line {
    pub(crate) fn over(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        Self { io: Box::new(io), is_forwarded: false, is_used_once: false, binding: None }
    }

    /// Speaks HTTP on this connection alone, with no pool.
    pub(crate) async fn speak(self) -> hyper::Result<SendRequest<Full<Bytes>>> {
        let mut options = Builder::new();
        let options = options
            .title_case_headers(true)
            .preserve_header_case(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true);
        let (sender, connection) = options.handshake(TokioIo::new(self)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Line {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, to: &mut ReadBuf) -> Polled<()> {
        // Many servers hang up without closing TLS first. HTTP finds what is cut short by itself.
        Pin::new(&mut self.io).poll_read(cx, to).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl AsyncWrite for Line {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[io::IoSlice],
    ) -> Polled<usize> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    /// Otherwise each body would be copied behind its head.
    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

impl Connection for Line {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_used_once {
            connected.poison();
        }
        connected
    }
}

#[derive(Default)]
pub(crate) struct Dialer {
    access: Arc<Access>,
    proxies: Arc<Proxies>,
    /// It reaches the component itself, and so has its certificate and its server name.
    is_own: bool,
    offer: Arc<Offer>,
    /// Some request has been answered, so our certificate, or the lack of one, is accepted.
    pub(crate) is_accepted: AtomicBool,
    /// The proxy has said that it keeps connections. tinyproxy closes each without saying so, and a
    /// request that followed at once would be lost.
    pub(crate) is_kept_by_proxy: AtomicBool,
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Dialer {
    pub(crate) fn new(access: Arc<Access>, proxies: Arc<Proxies>, is_own: bool) -> Self {
        let identity = access.identity.clone().filter(|_| is_own);
        let offer = Offer { identity, ..Offer::default() }.into();
        Self { access, proxies, is_own, offer, ..Self::default() }
    }

    /// `tunnels` asks a proxy for a tunnel even without TLS, and does without if it gives none.
    pub(crate) async fn dial(&self, uri: &Uri, tunnels: bool) -> Result<Line, Failure> {
        let via = self.proxies.to(uri);
        let dialing = async {
            let line = match &via {
                None => tcp(uri).await?,
                Some(via) if is_secure(uri) => self.tunnel(via, uri).await?,
                Some(via) if tunnels && let Ok(line) = self.tunnel(via, uri).await => line,
                Some(via) => {
                    let is_used_once = !self.is_kept_by_proxy.load(Relaxed);
                    Line { is_forwarded: true, is_used_once, ..self.proxy(via).await? }
                }
            };
            if !is_secure(uri) {
                return Ok(line);
            }
            let is_named = self.is_own
                && self.access.endpoint.as_ref().is_none_or(|own| own.host() == uri.host());
            let config = self.config.get_or_init(|| tls::calling(&self.access, self.offer.clone()));
            let name = self.access.server_name.clone().filter(|_| is_named);
            self.secure(line, config.clone(), name, uri).await
        };
        let Some(patience) = self.access.patience else { return dialing.await };
        tokio::time::timeout(patience, dialing).await.unwrap_or_else(|_| {
            let cause = format!("no connection was made within {patience:?}");
            Err(via.as_ref().map_or(Failure::Unreachable(cause.clone()), |via| via.failed(cause)))
        })
    }

    async fn proxy(&self, via: &Via) -> Result<Line, Failure> {
        let line = match via.uri.scheme_str() {
            Some("http" | "https") => tcp(&via.uri).await,
            _ => return Err(via.failed("only http and https proxies can be used")),
        };
        let line = match line {
            Ok(line) if is_secure(&via.uri) => {
                self.secure(line, tls::calling(&self.access, Arc::default()), None, &via.uri).await
            }
            line => line,
        };
        line.map_err(|failure| via.failed(failure))
    }

    async fn tunnel(&self, via: &Via, uri: &Uri) -> Result<Line, Failure> {
        let request = Request::connect(place(uri)).header(HOST, place(uri)).body(Full::default());
        let mut request = request.map_err(|error| via.failed(error))?;
        request.headers_mut().extend(via.authorization.clone().map(|it| (PROXY_AUTHORIZATION, it)));
        let failed = |error| via.failed(error);
        let mut sender = self.proxy(via).await?.speak().await.map_err(failed)?;
        let answer = sender.send_request(request).await.map_err(failed)?;
        if !answer.status().is_success() {
            return Err(via.refused(answer.status()));
        }
        Ok(Line::over(TokioIo::new(hyper::upgrade::on(answer).await.map_err(failed)?)))
    }

    async fn secure(
        &self,
        line: Line,
        config: Result<Arc<ClientConfig>, rustls::Error>,
        name: Option<ServerName<'static>>,
        uri: &Uri,
    ) -> Result<Line, Failure> {
        let name = name.or_else(|| bare_host(uri).to_owned().try_into().ok()).ok_or_else(|| {
            Failure::Unreachable("no certificate can have this name; set `tls.serverName`".into())
        })?;
        let config = config.map_err(|error| Failure::Unreachable(tls::explain(&error, false)))?;
        let stream = TlsConnector::from(config).connect(name, line.io).await.map_err(|error| {
            let other = || Failure::Unreachable(format!("the TLS handshake was cut: {error}"));
            self.refusal(&error).unwrap_or_else(other)
        })?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let binding = shown.filter(|_| self.access.ntlm.is_some()).and_then(tls::binding);
        Ok(Line { binding, ..Line::over(stream) })
    }

    /// The failure of TLS behind an error. Under TLS 1.3 a server refuses a client's certificate
    /// only after the handshake, and may hang up before its reason is read.
    pub(crate) fn refusal(&self, error: &(dyn std::error::Error + 'static)) -> Option<Failure> {
        let was_asked = self.offer.asked.load(Relaxed);
        let mut broken = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
        let is_suspect = was_asked && !self.is_accepted.load(Relaxed);
        let cause = match (broken.clone().find_map(tls::within), broken.next()) {
            (Some(error), _) => tls::explain(error, was_asked),
            (None, Some(_)) if is_suspect => {
                format!("it asked for a TLS certificate and hung up; {NEEDS_CERTIFICATE}")
            }
            _ => return None,
        };
        Some(Failure::Unreachable(cause))
    }
}

async fn tcp(uri: &Uri) -> Result<Line, Failure> {
    let stream = connector().call(uri.clone()).await.map_err(|error| not_connected(&error))?;
    Ok(Line::over(stream.into_inner()))
}

/// A dialer as a pool wants it.
#[derive(Clone)]
pub(crate) struct Connector(pub(crate) Arc<Dialer>);

impl Service<Uri> for Connector {
    type Response = TokioIo<Line>;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<TokioIo<Line>, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move { dialer.dial(&uri, false).await.map(TokioIo::new) })
    }
}
