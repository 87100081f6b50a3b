//! Where a request to a component goes, and what counts as a call to it.

use std::sync::Arc;
use std::time::SystemTime;

use http::{Method, Uri};
use soapstone_arbiter::Packet;
use soapstone_project::Component;

use crate::engine::Stage;
use crate::server::Inbound;

/// The endpoint with another path and query.
pub(crate) fn retargeted(endpoint: &Uri, target: &str) -> Uri {
    let mut parts = endpoint.clone().into_parts();
    parts.path_and_query = target.parse().ok().or(parts.path_and_query);
    Uri::from_parts(parts).unwrap_or_else(|_| endpoint.clone())
}

/// `target` is where an intercepted request was sent.
pub(crate) fn address(
    component: &Component,
    _packet: &Packet,
    target: Option<&str>,
) -> (Method, Uri) {
    let endpoint = component.endpoint.clone().unwrap_or_default();
    match target.and_then(|target| target.split_once('?')) {
        Some((_, query)) => {
            (Method::POST, retargeted(&endpoint, &format!("{}?{query}", endpoint.path())))
        }
        None => (Method::POST, endpoint),
    }
}

/// Notes on a message to or from a component how it is to be opened.
pub(crate) fn arrived(component: &Component, packet: &mut Arc<Packet>) {
    if let Some(dialect) = &component.dialect {
        Arc::make_mut(packet).arrival = Some((dialect.clone(), SystemTime::now()));
    }
}

impl Stage {
    /// Whether a request could be a call, as opposed to a health check or a download.
    pub(crate) fn is_call(&self, inbound: &Inbound) -> bool {
        inbound.method == Method::POST
            && (!inbound.packet.body.is_empty() || inbound.unread.is_some())
    }
}
