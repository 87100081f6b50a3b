//! The HTTP server. It only reads requests and writes responses, and the host does the rest.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use http::Method;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use soapstone_listener::{Server, Terms, Unread};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use tokio::sync::{mpsc, oneshot};

use crate::Settings;
use crate::reply::{Body, Request, Response};

/// A request, whether its body could be read, and where its response goes.
pub(crate) type Delivery = (Request, Outcome<()>, oneshot::Sender<Response>);

pub(crate) fn tls(certificate: &Path, key: &Path) -> Result<ServerConfig, String> {
    let about = |path: &Path, error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<CertificateDer<'_>> = chain.map_err(|error| about(certificate, &error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| about(key, &error))?;
    #[expect(deprecated, reason = "ring is the provider that builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(|error| about(certificate, &error))
}

pub(crate) fn start(
    listeners: Vec<TcpListener>,
    tls: Option<ServerConfig>,
    settings: &Settings,
) -> io::Result<(Server, mpsc::UnboundedReceiver<Delivery>)> {
    let (inbox, deliveries) = mpsc::unbounded_channel();
    let listeners = listeners.into_iter().map(|listener| (listener, tls.clone())).collect();
    let (limit, pause) = (settings.max_request, settings.client_pause);
    let terms = Terms { limit, pause, keeps_idle: false };
    let handle = move |request, body| handle(request, body, inbox.clone());
    Ok((soapstone_listener::start(listeners, terms, handle)?, deliveries))
}

fn refusal(unread: Unread) -> ServiceError {
    match unread {
        Unread::TooLarge(limit) => Trouble::TooLarge.because(format!(
            "the request is past this server's limit of {limit} bytes (--max-request)"
        )),
        Unread::TooSlow(_) => Trouble::TooSlow.because(unread),
        Unread::Crowded => Trouble::Unavailable.because(unread),
        Unread::Broken(_) => ServiceError::input(unread),
    }
}

async fn handle(
    incoming: HttpRequest,
    body: Result<Bytes, Unread>,
    inbox: mpsc::UnboundedSender<Delivery>,
) -> HttpResponse {
    let mut request = Request::default();
    *request.method_mut() =
        Method::from_bytes(incoming.method().as_str().as_bytes()).unwrap_or_default();
    *request.uri_mut() = incoming.uri().to_string().parse().unwrap_or_default();
    *request.headers_mut() = soapstone_listener::headers(&incoming);
    let read = body.map(|body| *request.body_mut() = body).map_err(refusal);
    let (reply, replied) = oneshot::channel();
    drop(inbox.send((request, read, reply)));
    let Ok(response) = replied.await else { return HttpResponse::ServiceUnavailable().finish() };
    let (head, body) = response.into_parts();
    let mut outgoing =
        HttpResponse::build(StatusCode::from_u16(head.status.as_u16()).unwrap_or(StatusCode::OK));
    for (name, value) in &head.headers {
        outgoing.append_header((name.as_str(), value.as_bytes()));
    }
    match body {
        Body::Whole(bytes) => outgoing.body(bytes),
        Body::Stream(mut pieces) => {
            outgoing.streaming(futures_util::stream::poll_fn(move |context| {
                pieces.poll_recv(context).map(|piece| piece.map(Ok::<_, Infallible>))
            }))
        }
    }
}
