//! Sends packets on to a component, with their bodies and end-to-end headers untouched.

use std::rc::Rc;
use std::sync::Arc;

use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HOST, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use soapstone_arbiter::Packet;
use soapstone_contract::readdress;
use soapstone_soap::{Tree, Version};
use soapstone_transport::{Failure, Jar};

use crate::engine::Stage;
use crate::route::{address, arrived, retargeted};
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

impl Stage {
    /// Posts a request to a deployed component. `target` is where an intercepted one was sent.
    pub(crate) fn post(
        self: &Rc<Self>,
        provider: usize,
        packet: &Packet,
        target: Option<&str>,
        jar: Option<Jar>,
    ) -> impl Future<Output = Answer> + use<> {
        let (method, uri) = address(&self.project.components[provider], packet, target);
        self.send(provider, (method, uri), packet, jar.filter(|_| target.is_none()))
    }

    /// Only a request of our own has a jar. Any other is relayed.
    fn send(
        self: &Rc<Self>,
        provider: usize,
        (method, uri): (Method, Uri),
        packet: &Packet,
        jar: Option<Jar>,
    ) -> impl Future<Output = Answer> + use<> {
        let mut request = Request::new(packet.body.clone());
        (*request.method_mut(), *request.uri_mut()) = (method, uri);
        let (headers, access) = (request.headers_mut(), &self.project.components[provider].access);
        let keeps_host = jar.is_some() || access.keeps_host;
        for (name, value) in
            end_to_end(&packet.headers).filter(|(name, _)| keeps_host || *name != HOST)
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
        let stage = self.clone();
        async move {
            let mut answer = Arc::new(
                stage
                    .clients
                    .send(provider, request, jar, stage.project.limits.message)
                    .await?
                    .into(),
            );
            arrived(&stage.project.components[provider], &mut answer);
            Ok(answer)
        }
    }

    /// Answers a request that is no part of any sample: a health check, `?wsdl`, or a call that
    /// a service makes of its own accord.
    pub(crate) async fn pass_through(self: Rc<Self>, inbound: Inbound) {
        let wire = &self.project.wires[inbound.wire];
        let provider = &self.project.components[wire.to];
        let own = format!(
            "{}://{}",
            if wire.tls.is_some() { "https" } else { "http" },
            inbound.packet.header(HOST).or(wire.listen.as_deref()).unwrap_or_default()
        );
        let (path, query) = inbound.target.split_once('?').unwrap_or((&inbound.target, ""));
        let is_call = self.is_call(&inbound);
        let answer = match &provider.endpoint {
            _ if inbound.unread.is_some() => Err("the request could not be read".to_owned()),
            None if is_call => {
                Err(format!("`{}` is virtual, and no sample expects this call", provider.name))
            }
            None => {
                let document = provider.contract.published(query, &format!("{own}{path}"));
                Ok(Arc::new(Packet::response(Version::Soap11, 200, document.unwrap_or_default())))
            }
            Some(_) if is_call => self
                .post(wire.to, &inbound.packet, Some(&inbound.target), None)
                .await
                .map_err(|e| e.to_string()),
            Some(endpoint) => {
                let target = if path == "/" {
                    inbound.target.replacen('/', endpoint.path(), 1)
                } else {
                    inbound.target.clone()
                };
                let sending = self.send(
                    wire.to,
                    (inbound.method.clone(), retargeted(endpoint, &target)),
                    &inbound.packet,
                    None,
                );
                match tokio::time::timeout(self.project.timeout, sending).await {
                    Ok(Ok(answer)) => {
                        Ok(self.pointed_back(&answer, endpoint, &own).unwrap_or(answer))
                    }
                    Ok(Err(failure)) => {
                        Err(format!("`{}` did not answer: {failure}", provider.name))
                    }
                    Err(_) => Err(format!("`{}` did not answer in time", provider.name)),
                }
            }
        };
        drop(
            inbound.reply.send(answer.unwrap_or_else(|reason| our_fault(&inbound.packet, &reason))),
        );
    }

    /// A service's own WSDL with its address changed to the wire's, so that a caller which
    /// trusts that address does not go round us.
    fn pointed_back(&self, answer: &Packet, endpoint: &Uri, own: &str) -> Option<Arc<Packet>> {
        let text = answer.text(self.project.limits);
        let origin = format!("{}://{}", endpoint.scheme_str()?, endpoint.authority()?);
        let document =
            readdress(&Tree::parse(&text, self.project.limits.depth).ok()?, &origin, own)?;
        let mut headers = answer.headers.clone();
        headers.remove(CONTENT_ENCODING);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/xml; charset=utf-8"));
        Some(Arc::new(Packet {
            status: answer.status,
            headers,
            body: document.into(),
            ..Packet::default()
        }))
    }
}
