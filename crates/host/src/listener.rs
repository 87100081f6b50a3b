//! The HTTP server. It only reads requests and writes responses, and the host's thread does the rest.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use http::{HeaderName, HeaderValue, Method};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use tokio::sync::{mpsc, oneshot};

use crate::reply::{Body, Request, Response};

/// A request, whether its body could be read, and where its response goes.
pub(crate) type Delivery = (Request, Outcome<()>, oneshot::Sender<Response>);

struct Shared {
    limit: usize,
    inbox: mpsc::UnboundedSender<Delivery>,
}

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
    limit: usize,
) -> io::Result<(ServerHandle, mpsc::UnboundedReceiver<Delivery>)> {
    let (inbox, deliveries) = mpsc::unbounded_channel();
    let shared = web::Data::new(Shared { limit, inbox });
    let server = HttpServer::new(move || {
        App::new().app_data(shared.clone()).default_service(web::to(handle))
    });
    let server = server.workers(1).disable_signals().tcp_nodelay(true).shutdown_timeout(1);
    let server = listeners
        .into_iter()
        .try_fold(server, |server, listener| match &tls {
            Some(tls) => server.listen_rustls_0_23(listener, tls.clone()),
            None => server.listen(listener),
        })?
        .run();
    let handle = server.handle();
    tokio::spawn(server);
    Ok((handle, deliveries))
}

async fn handle(
    incoming: HttpRequest,
    payload: web::Payload,
    shared: web::Data<Shared>,
) -> HttpResponse {
    let mut request = Request::default();
    *request.method_mut() =
        Method::from_bytes(incoming.method().as_str().as_bytes()).unwrap_or_default();
    *request.uri_mut() = incoming.uri().to_string().parse().unwrap_or_default();
    request.headers_mut().extend(incoming.headers().iter().filter_map(|(name, value)| {
        HeaderName::from_bytes(name.as_ref())
            .ok()
            .zip(HeaderValue::from_bytes(value.as_bytes()).ok())
    }));
    let too_large = || {
        Trouble::TooLarge.because(format!(
            "the request is past this server's limit of {} bytes (--max-request)",
            shared.limit
        ))
    };
    let read = match payload.to_bytes_limited(shared.limit).await {
        Ok(Ok(body)) => {
            *request.body_mut() = body;
            Ok(())
        }
        Ok(Err(error)) => Err(ServiceError::input(format!("the request was cut short: {error}"))),
        Err(_) => Err(too_large()),
    };
    let (reply, replied) = oneshot::channel();
    drop(shared.inbox.send((request, read, reply)));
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
