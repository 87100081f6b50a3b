//! Sends packets on to a component, with their bodies and end-to-end headers untouched.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HOST, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use soapstone_arbiter::Packet;
use soapstone_contract::readdress;
use soapstone_project::{Component, Project};
use soapstone_soap::{Tree, Version};
use soapstone_source::{Access, Limits};
use soapstone_transport::{Clients, Failure, Jar, Patience};

use crate::engine::Stage;
use crate::route::{address, arrived, is_call, retargeted};
use crate::server::{Inbound, our_fault};

pub(crate) type Answer = Result<Arc<Packet>, Failure>;

/// The headers that are not about one connection (RFC 9110, section 7.6.1), nor about framing.
pub(crate) fn end_to_end(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
    const OWN: &[&str] = &[
        "connection",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "content-length",
        "expect",
    ];
    let listed = headers.get(CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    headers.iter().filter(move |(name, _)| {
        !OWN.contains(&name.as_str())
            && !listed.split(',').any(|hop| hop.trim().eq_ignore_ascii_case(name.as_str()))
    })
}

pub(crate) fn came_chunked(packet: &Packet) -> bool {
    packet.headers.contains_key(TRANSFER_ENCODING)
}

fn request(
    provider: &Component,
    (method, uri): (Method, Uri),
    packet: &Packet,
    is_own: bool,
) -> Request<Bytes> {
    let mut request = Request::new(packet.body.clone());
    (*request.method_mut(), *request.uri_mut()) = (method, uri);
    let (headers, access) = (request.headers_mut(), &provider.access);
    let keeps_host = is_own || access.keeps_host;
    for (name, value) in end_to_end(&packet.headers).filter(|(name, _)| keeps_host || *name != HOST)
    {
        headers.append(name, value.clone());
    }
    if access.is_chunked(|| came_chunked(packet)) && !packet.body.is_empty() {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // An answer must be read to be judged, so only encodings that can be read are offered.
    if let Some(offered) =
        packet.header(ACCEPT_ENCODING).filter(|o| o.contains("br") || o.contains("zstd"))
    {
        let readable = if offered.contains("gzip") { "gzip" } else { "identity" };
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(readable));
    }
    request
}

/// Only a request of our own has a jar. Any other is relayed.
async fn send(
    project: &Project,
    clients: &Clients,
    provider: usize,
    request: Request<Bytes>,
    jar: Option<Jar>,
) -> Answer {
    let mut answer =
        Arc::new(clients.send(provider, request, jar, project.limits.message).await?.into());
    arrived(&project.components[provider], &mut answer);
    Ok(answer)
}

impl Stage {
    /// Posts a request to a deployed component. `target` is where an intercepted one was sent.
    pub(crate) fn post(
        self: &Rc<Self>,
        provider: usize,
        packet: &Packet,
        target: Option<&str>,
        jar: Option<Jar>,
        limit: Option<Duration>,
    ) -> impl Future<Output = Answer> + use<> {
        let (component, jar) =
            (&self.project.components[provider], jar.filter(|_| target.is_none()));
        let mut request =
            request(component, address(component, packet, target), packet, jar.is_some());
        if let Some(own) = limit.map(Access::patience_for)
            && Some(own) < component.access.patience
        {
            request.extensions_mut().insert(Patience(own));
        }
        let stage = self.clone();
        async move { send(&stage.project, &stage.clients, provider, request, jar).await }
    }

    /// Answers a request that is no part of any sample: a health check, `?wsdl`, or a call that
    /// a service makes of its own accord.
    pub(crate) async fn pass_through(self: Rc<Self>, inbound: Inbound) {
        let answer = inbound.relay(&self.project, &self.clients).await;
        drop(
            inbound.reply.send(answer.unwrap_or_else(|reason| our_fault(&inbound.packet, &reason))),
        );
    }
}

impl Inbound {
    /// Gets its provider's answer, and judges nothing. The error says why there is none.
    pub async fn relay(&self, project: &Project, clients: &Clients) -> Result<Arc<Packet>, String> {
        let wire = &project.wires[self.wire];
        let provider = &project.components[wire.to];
        let own = || {
            let host = self.packet.header(HOST).or(wire.listen.as_deref()).unwrap_or_default();
            format!("{}://{host}", if wire.tls.is_some() { "https" } else { "http" })
        };
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let to = |address| {
            send(project, clients, wire.to, request(provider, address, &self.packet, false), None)
        };
        let is_call = is_call(provider, self);
        match &provider.endpoint {
            _ if self.unread.is_some() => Err("the request could not be read".to_owned()),
            None if is_call => {
                Err(format!("`{}` is virtual, and no sample expects this call", provider.name))
            }
            None => {
                let document = provider.contract.published(query, &format!("{}{path}", own()));
                Ok(Arc::new(Packet::response(Version::Soap11, 200, document.unwrap_or_default())))
            }
            Some(_) if is_call => to(address(provider, &self.packet, Some(&self.target)))
                .await
                .map_err(|failure| failure.to_string()),
            Some(endpoint) => {
                let target = if path == "/" {
                    self.target.replacen('/', endpoint.path(), 1)
                } else {
                    self.target.clone()
                };
                let sending = to((self.method.clone(), retargeted(endpoint, &target)));
                match tokio::time::timeout(project.timeout, sending).await {
                    Ok(Ok(answer)) => {
                        Ok(pointed_back(&answer, endpoint, &own(), project.limits)
                            .unwrap_or(answer))
                    }
                    Ok(Err(failure)) => {
                        Err(format!("`{}` did not answer: {failure}", provider.name))
                    }
                    Err(_) => Err(format!("`{}` did not answer in time", provider.name)),
                }
            }
        }
    }
}

/// A service's own WSDL with its address changed to the wire's, so that a caller which trusts that
/// address does not go round us.
fn pointed_back(answer: &Packet, endpoint: &Uri, own: &str, limits: Limits) -> Option<Arc<Packet>> {
    let text = answer.text(limits);
    let origin = format!("{}://{}", endpoint.scheme_str()?, endpoint.authority()?);
    let document = readdress(&Tree::parse(&text, limits.depth).ok()?, &origin, own)?;
    let mut headers = answer.headers.clone();
    headers.remove(CONTENT_ENCODING);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/xml; charset=utf-8"));
    let body = document.into();
    Some(Arc::new(Packet { status: answer.status, headers, body, ..Packet::default() }))
}
