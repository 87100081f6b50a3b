//! The HTTP server behind the services, the wires and the mocks. It reads each request whole, and
//! keeps a slow client from holding memory or a connection for longer than its [`Terms`] allow.

mod accepting;
mod reading;
mod writing;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use actix_http::{HttpServiceBuilder, Request, TlsAcceptorConfig};
use actix_service::{IntoServiceFactory, Service, ServiceFactory, ServiceFactoryExt, map_config};
use actix_web::dev::AppConfig;
use actix_web::http::KeepAlive;
use actix_web::{App, HttpRequest, HttpResponse, web};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use rustls::ServerConfig;

pub use accepting::Server;
use reading::Room;
pub use reading::Unread;
use writing::Connection;

/// How long a refused request may go on arriving, so that its sender gets to read the refusal.
const LINGER: Duration = Duration::from_secs(2);
/// The usual limit is 1,024, or 256 on macOS.
const OPEN_FILES: u64 = 100_000;

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    /// The most bytes in a request's body.
    pub limit: usize,
    /// How long a client may take over its headers, or pause in sending a body or reading an answer.
    pub pause: Duration,
    /// A connection stays open between requests for as long as its client likes.
    pub keeps_idle: bool,
}

impl Terms {
    pub const USUAL_PAUSE: Duration = Duration::from_secs(30);
}

/// Serves on this thread, which needs a `LocalSet` and which `handle` must not hold up.
pub fn start<F: Future<Output = HttpResponse> + 'static>(
    listeners: Vec<(TcpListener, Option<ServerConfig>)>,
    terms: Terms,
    handle: impl Fn(HttpRequest, Result<Bytes, Unread>) -> F + Clone + 'static,
) -> io::Result<Server> {
    // Longer would overflow a clock.
    let terms = Terms { pause: terms.pause.min(Duration::from_secs(365 * 86_400)), ..terms };
    let room = Rc::new(Room::new(terms));
    let app = move |config: AppConfig| {
        let (handle, room) = (handle.clone(), room.clone());
        let app = App::new().default_service(web::to(
            move |request: HttpRequest, payload: web::Payload| {
                let (handle, room) = (handle.clone(), room.clone());
                async move {
                    let (mut payload, connection) = (payload, connection(&request).cloned());
                    let promised = request.headers().get("content-length");
                    let promised = promised.and_then(|length| length.to_str().ok()?.parse().ok());
                    let body = room.read(&mut payload, promised).await;
                    if let Some(connection) = &connection
                        && body.is_err()
                    {
                        connection.unread.set(Some(payload));
                    }
                    let response = handle(request, body).await;
                    response.map_body(|_, body| writing::watched(body, connection, terms.pause))
                }
            },
        ));
        let app = app.into_factory().map_err(|error: actix_web::Error| error.error_response());
        map_config(app, move |()| config.clone())
    };
    // A connection takes two files, and clients must leave half of all to stores and calls.
    let files = rlimit::increase_nofile_limit(OPEN_FILES).unwrap_or(OPEN_FILES).min(OPEN_FILES);
    let mut server = Server::new(files as usize / 4);
    for (listener, tls) in listeners {
        listener.set_nonblocking(true)?;
        let config = AppConfig::new(listener.local_addr()?).with_secure(tls.is_some());
        let (listener, app) = (tokio::net::TcpListener::from_std(listener)?, app(config));
        match tls {
            Some(tls) => {
                // A client that has only just started may be slow to load its keys.
                let patience = 2 * terms.pause.max(Terms::USUAL_PAUSE);
                let handshake = TlsAcceptorConfig::default().handshake_timeout(patience);
                server.accept(
                    listener,
                    http(terms).finish(app).rustls_0_23_with_config(tls, handshake),
                );
            }
            None => server.accept(listener, http(terms).finish(app).tcp()),
        }
    }
    Ok(server)
}

fn http<T: 'static, S>(terms: Terms) -> HttpServiceBuilder<T, S>
where
    S: ServiceFactory<Request, Config = (), Error = HttpResponse, InitError = ()>,
    <S::Service as Service<Request>>::Future: 'static,
{
    HttpServiceBuilder::default()
        .tcp_nodelay(true)
        .keep_alive(if terms.keeps_idle { KeepAlive::Os } else { KeepAlive::default() })
        .client_request_timeout(terms.pause)
        .client_disconnect_timeout(LINGER)
        .on_connect_ext(move |stream, data| {
            Connection::watch(stream, terms.pause).map(|connection| data.insert(connection));
        })
}

fn connection(request: &HttpRequest) -> Option<&Rc<Connection>> {
    request.conn_data()
}

/// The socket that a request came on. It never blocks.
pub fn socket(request: &HttpRequest) -> Option<&TcpStream> {
    connection(request).map(|connection| &connection.socket)
}

/// actix-web has its own version of these types.
pub fn headers(request: &HttpRequest) -> HeaderMap {
    let headers = request.headers().iter().filter_map(|(name, value)| {
        let name = HeaderName::from_bytes(name.as_ref()).ok()?;
        Some((name, HeaderValue::from_bytes(value.as_bytes()).ok()?))
    });
    headers.collect()
}
