//! One HTTP server for all wires. It only reads requests and writes replies; what a reply is gets
//! decided elsewhere.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use http::{HeaderValue, Method};
use soapstone_arbiter::Packet;
pub use soapstone_listener::{Server, Terms};
use soapstone_listener::{Unread, socket};
use soapstone_project::Project;
use soapstone_protocol::{Cause, Finding};
use soapstone_soap::{Version, write_fault};
use soapstone_source::{Access, WireTls};
use tokio::sync::{mpsc, oneshot};

use crate::late::ENDED;
use crate::relay::{came_chunked, end_to_end};
use crate::timing::PATIENCE;

/// A request that came in on a wire.
pub struct Inbound {
    pub wire: usize,
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub packet: Arc<Packet>,
    /// Why the body could not be read.
    pub unread: Option<Finding>,
    /// Closed once the caller hangs up.
    pub reply: oneshot::Sender<Arc<Packet>>,
}

/// A fault of our own making, labelled so that no one takes it for a service's.
pub fn our_fault(request: &Packet, reason: &str) -> Arc<Packet> {
    labelled_fault(request, "Server", reason)
}

/// The same, with any of the standard codes.
pub fn labelled_fault(request: &Packet, code: &str, reason: &str) -> Arc<Packet> {
    let is_12 =
        request.header("content-type").is_some_and(|kind| kind.contains("application/soap+xml"));
    let version = if is_12 { Version::Soap12 } else { Version::Soap11 };
    let (status, fault) =
        write_fault(version, &format!("{code}.Soapstone"), &format!("Soapstone: {reason}"), "");
    let mut packet = Packet::response(version, status, version.wrap("", &fault));
    packet.headers.insert("soapstone-fault", HeaderValue::from_static("true"));
    Arc::new(packet)
}

pub struct Wires {
    pub server: Option<Server>,
    /// The wires that could not be listened on, each with the cause.
    pub deaf: Vec<(usize, String)>,
}

/// An address that is listened on.
pub struct Door {
    /// The number that its requests come with.
    pub wire: usize,
    pub listener: TcpListener,
    pub tls: Option<WireTls>,
    /// That of its provider.
    pub access: Arc<Access>,
}

struct Shared {
    doors: Vec<(SocketAddr, usize, Arc<Access>)>,
    take: Box<dyn Fn(Inbound)>,
}

/// The error says why the address cannot be listened on.
pub fn bind(address: &str) -> Result<TcpListener, String> {
    TcpListener::bind(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => format!("{address} is in use"),
        _ => format!("{address} cannot be listened on: {error}"),
    })
}

pub fn listen(project: &Project, inbox: mpsc::UnboundedSender<Inbound>) -> io::Result<Wires> {
    let (mut doors, mut deaf) = (Vec::new(), Vec::new());
    for (index, wire) in project.wires.iter().enumerate() {
        let (tls, access) = (wire.tls.clone(), project.components[wire.to].access.clone());
        match wire.listen.as_deref().map(bind) {
            Some(Ok(listener)) => doors.push(Door { wire: index, listener, tls, access }),
            Some(Err(cause)) => deaf.push((index, cause)),
            None => {}
        }
    }
    if doors.is_empty() {
        return Ok(Wires { server: None, deaf });
    }
    // If the engine is gone, so is the sender of the reply, and the caller is told.
    let server = serve(doors, terms(Some(project)), move |inbound| drop(inbox.send(inbound)))?;
    Ok(Wires { server: Some(server), deaf })
}

/// What a project's callers are held to. A contract that is served alone has no project.
pub fn terms(project: Option<&Project>) -> Terms {
    let pause = |project: &Project| project.timeout.max(Duration::from_secs(1)).saturating_mul(3);
    Terms {
        limit: project.map(|project| project.limits).unwrap_or_default().message,
        pause: project.map_or(Terms::USUAL_PAUSE, pause),
        // Closing an idle connection could race with a caller's next request, and get it accused.
        keeps_idle: true,
    }
}

/// `take` gets each request on this thread, and must not hold that up.
pub fn serve(
    doors: Vec<Door>,
    terms: Terms,
    take: impl Fn(Inbound) + 'static,
) -> io::Result<Server> {
    let (mut known, mut listeners) = (Vec::new(), Vec::new());
    for Door { wire, listener, tls, access } in doors {
        known.push((listener.local_addr()?, wire, access));
        listeners
            .push((listener, tls.map(|tls| soapstone_transport::listening(&tls)).transpose()?));
    }
    let shared = Rc::new(Shared { doors: known, take: Box::new(take) });
    soapstone_listener::start(listeners, terms, move |request, body| {
        handle(request, body, shared.clone())
    })
}

/// Ends when a caller that has waited closes its connection. One that closes its own side at once
/// may only be saying that the request is whole, as gSOAP does, and still reads the answer.
async fn gives_up(connection: Option<&TcpStream>) {
    let is_closed = || match connection.map(|connection| connection.peek(&mut [0])) {
        Some(Ok(waiting)) => waiting == 0,
        Some(Err(error)) => error.kind() != io::ErrorKind::WouldBlock,
        None => false,
    };
    tokio::time::sleep(PATIENCE).await;
    if is_closed() {
        return std::future::pending().await;
    }
    while !is_closed() {
        tokio::time::sleep(PATIENCE / 4).await;
    }
}

async fn handle(
    request: HttpRequest,
    body: Result<Bytes, Unread>,
    shared: Rc<Shared>,
) -> HttpResponse {
    let local = request.app_config().local_addr();
    let (_, wire, access) =
        shared.doors.iter().find(|(address, ..)| *address == local).unwrap_or(&shared.doors[0]);
    let mut packet = Packet { headers: soapstone_listener::headers(&request), ..Packet::default() };
    let unread = match body {
        Ok(body) => {
            packet.body = body;
            None
        }
        Err(Unread::Broken(cause)) => Some(
            Cause::BrokenMessage.because(format!("sent a request that was cut short: {cause}")),
        ),
        Err(Unread::TooLarge(limit)) => Some(Finding::too_large(limit)),
        Err(crowded @ Unread::Crowded) => Some(Cause::NotJudged.because(crowded.to_string())),
        // Its own sample has run out of time by now, and no later one may be charged with it.
        Err(slow @ Unread::TooSlow(_)) => {
            let fault = labelled_fault(&packet, "Client", &slow.to_string());
            let mut response = respond(&fault, false);
            *response.status_mut() = StatusCode::REQUEST_TIMEOUT;
            return response;
        }
    };
    let (packet, (reply, replied)) = (Arc::new(packet), oneshot::channel());
    let method = Method::from_bytes(request.method().as_str().as_bytes()).unwrap_or_default();
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str()).to_owned();
    (shared.take)(Inbound { wire: *wire, method, target, packet: packet.clone(), unread, reply });
    let reply = tokio::select! {
        biased;
        reply = replied => reply.unwrap_or_else(|_| our_fault(&packet, ENDED)),
        () = gives_up(socket(&request)) => our_fault(&packet, "the caller has closed its connection"),
    };
    if let Some(connection) = socket(&request).filter(|_| reply.hangs_up) {
        connection.shutdown(Shutdown::Both).ok();
    }
    let is_chunked = access.is_chunked(|| came_chunked(&reply))
        && !reply.body.is_empty()
        && request.version() == actix_web::http::Version::HTTP_11;
    respond(&reply, is_chunked)
}

fn respond(reply: &Packet, is_chunked: bool) -> HttpResponse {
    let status = reply.status.and_then(|status| StatusCode::from_u16(status.as_u16()).ok());
    let mut response = HttpResponse::build(status.unwrap_or(StatusCode::OK));
    for (name, value) in end_to_end(&reply.headers) {
        response.append_header((name.as_str(), value.as_bytes()));
    }
    let body = reply.body.clone();
    let mut response = match is_chunked {
        true => response.streaming(futures_util::stream::iter([io::Result::Ok(body)])),
        false => response.body(body),
    };
    response.head_mut().set_camel_case_headers(true);
    response
}
