//! [`Packet`]: a message as it is on the wire.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method, Response, StatusCode};
use soapstone_soap::{Version, parameter};

use crate::Dialect;

#[derive(Debug, Clone, Default)]
pub struct Packet {
    /// `None` for a request.
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A REST request's method, and its path and query.
    pub line: Option<(Method, String)>,
    /// How to open it, and when it came. A message of ours has neither.
    pub arrival: Option<(Arc<Dialect>, SystemTime)>,
    /// A message of ours as it was before it was packed.
    pub plain: Option<Bytes>,
    /// It is no answer: the connection is closed in its place.
    pub hangs_up: bool,
}

impl From<Response<Bytes>> for Packet {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: Some(head.status), headers: head.headers, body, ..Self::default() }
    }
}

impl Packet {
    pub fn hang_up() -> Self {
        Self { hangs_up: true, ..Self::default() }
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok())
    }

    /// A request's SOAP action, without quotes.
    pub fn action(&self, version: Version) -> &str {
        let action = match version {
            Version::Soap11 => self.header("soapaction"),
            Version::Soap12 => self.header(CONTENT_TYPE).and_then(|kind| parameter(kind, "action")),
        };
        action.unwrap_or_default().trim().trim_matches('"')
    }

    pub(crate) fn is_rest(&self) -> bool {
        self.arrival.as_ref().is_some_and(|(dialect, _)| dialect.routes.is_some())
    }

    pub(crate) fn is_mtom(&self) -> bool {
        self.header(CONTENT_TYPE).is_some_and(|kind| kind.contains("application/xop+xml"))
    }

    /// A quick look, which is only sure where it says no.
    pub fn may_be_addressed(&self) -> bool {
        let is_disguised = self.headers.contains_key(CONTENT_ENCODING)
            || self.body.iter().take(4).any(|&byte| byte == 0);
        is_disguised || memchr::memmem::find(&self.body, b"/addressing").is_some()
    }
}
