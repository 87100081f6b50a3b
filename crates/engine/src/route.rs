//! Where a request to a component goes, and what counts as a call to it.

use std::sync::Arc;
use std::time::SystemTime;

use http::{Method, Uri};
use soapstone_arbiter::Packet;
use soapstone_contract::Operation;
use soapstone_project::Component;
use soapstone_soap::Envelope;

use crate::engine::Stage;
use crate::server::Inbound;

/// The words in the paths of health checks and of contracts.
const PROBES: &[&str] =
    &["health", "healthz", "ready", "readyz", "livez", "ping", "openapi", "swagger", "api-docs"];

/// The endpoint with another path and query.
pub fn retargeted(endpoint: &Uri, target: &str) -> Uri {
    let mut parts = endpoint.clone().into_parts();
    parts.path_and_query = target.parse().ok().or(parts.path_and_query);
    Uri::from_parts(parts).unwrap_or_else(|_| endpoint.clone())
}

/// `target` is where an intercepted request was sent.
pub fn address(component: &Component, packet: &Packet, target: Option<&str>) -> (Method, Uri) {
    let endpoint = component.endpoint.clone().unwrap_or_default();
    match (&packet.line, target.and_then(|target| target.split_once('?'))) {
        (Some((method, own)), _) => {
            let mut whole = format!("{}{own}", endpoint.path().trim_end_matches('/'));
            // A relayed request has its caller's own query.
            if let Some(query) = endpoint.query().filter(|_| target.is_none()) {
                whole.extend([if own.contains('?') { "&" } else { "?" }, query]);
            }
            (method.clone(), retargeted(&endpoint, &whole))
        }
        (None, Some((_, query))) => {
            (Method::POST, retargeted(&endpoint, &format!("{}?{query}", endpoint.path())))
        }
        (None, None) => (Method::POST, endpoint),
    }
}

/// Notes on a message to or from a component how it is to be opened.
pub fn arrived(component: &Component, packet: &mut Arc<Packet>) {
    if let Some(dialect) = &component.dialect {
        Arc::make_mut(packet).arrival = Some((dialect.clone(), SystemTime::now()));
    }
}

/// The name of the operation or the route that a request is for.
pub fn operation_name(component: &Component, packet: &Packet, envelope: Envelope<'_>) -> Arc<str> {
    match (component.routes(), &packet.line) {
        (Some(routes), Some((method, target))) => routes.of(packet).map_or_else(
            || format!("{method} {}", target.split('?').next().unwrap_or_default()).into(),
            |route| route.name.clone(),
        ),
        _ => {
            let found = Operation::dispatch(
                &component.operations,
                envelope,
                packet.action(envelope.version),
            );
            found.map_or_else(
                || envelope.payload().map_or("unknown", |top| top.local()).into(),
                |operation| operation.name.clone(),
            )
        }
    }
}

/// Notes on a request what its provider makes of it. A caller may leave out the base of a path.
pub fn receive(provider: &Component, inbound: &mut Inbound) {
    arrived(provider, &mut inbound.packet);
    if let Some(routes) = provider.routes() {
        let own = inbound
            .target
            .strip_prefix(&routes.base)
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(&inbound.target);
        Arc::make_mut(&mut inbound.packet).line = Some((inbound.method.clone(), own.into()));
    }
}

/// Whether a request could be a call, as opposed to a health check or a download.
pub fn is_call(provider: &Component, inbound: &Inbound) -> bool {
    let Some(routes) = provider.routes() else {
        return inbound.method == Method::POST
            && (!inbound.packet.body.is_empty() || inbound.unread.is_some());
    };
    let path = inbound.target.split('?').next().unwrap_or_default();
    let is_probe = path == "/" || path.split(['/', '.']).any(|word| PROBES.contains(&word));
    !(inbound.method.is_safe() && is_probe) || routes.of(&inbound.packet).is_some()
}

impl Stage {
    pub(crate) fn receive(&self, inbound: &mut Inbound) {
        receive(&self.project.components[self.project.wires[inbound.wire].to], inbound);
    }

    pub(crate) fn is_call(&self, inbound: &Inbound) -> bool {
        is_call(&self.project.components[self.project.wires[inbound.wire].to], inbound)
    }
}
