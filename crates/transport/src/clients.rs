//! [`Clients`]: a client for each component, with its TLS, proxy and authentication.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use soapstone_source::{Access, Guard};

use crate::{Client, Failure};

/// The cookies of one sample. A clone is the same jar.
#[derive(Debug, Clone, Default)]
pub struct Jar {}

pub struct Clients(Client);

impl Clients {
    /// On a server, `guard` says where a redirect may lead.
    pub fn new(_accesses: impl Iterator<Item = Arc<Access>>, _guard: Option<Guard>) -> Self {
        Self(Client::default())
    }

    /// A request of our own has a jar. One without is relayed for someone else.
    pub async fn send(
        &self,
        _component: usize,
        request: Request<Bytes>,
        _jar: Option<Jar>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        self.0.send(request, limit).await
    }
}
