//! Requests and responses as the services see them, whichever way they came.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{ServiceError, Trouble};
use soapstone_soap::{Version, write_fault};
use tokio::sync::mpsc;

/// Names the trouble behind a refusal, in SOAP and in JSON alike.
pub(crate) const TROUBLE: &str = "soapstone-trouble";
pub(crate) const XML: &str = "text/xml; charset=utf-8";

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<Body>;

pub enum Body {
    Whole(Bytes),
    /// It ends when its sender is dropped.
    Stream(mpsc::Receiver<Bytes>),
}

impl Body {
    pub fn response(self, kind: &'static str) -> Response {
        let mut response = Response::new(self);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
            .headers_mut()
            .insert("x-content-type-options", HeaderValue::from_static("nosniff"));
        response
    }
}

pub fn whole(kind: &'static str, body: impl Into<Bytes>) -> Response {
    Body::Whole(body.into()).response(kind)
}

pub fn json(value: &impl Serialize) -> Response {
    whole("application/json", serde_json::to_vec(value).unwrap_or_default())
}

/// A number in the request's query.
pub fn parameter(request: &Request, name: &str) -> Option<u64> {
    let mut pairs = request.uri().query()?.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name)?.1.parse().ok()
}

pub fn with_status(mut response: Response, status: u16) -> Response {
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    response
}

pub(crate) fn envelope(content: &str) -> Response {
    whole(XML, Version::Soap11.wrap("", content))
}

/// A fault, or else JSON. `code` is a fault's code, where SOAP itself prescribes one.
pub(crate) fn refusal(error: &ServiceError, as_fault: bool, code: Option<&str>) -> Response {
    let (name, mut status) = (error.trouble.name(), error.trouble.status());
    let mut response = if as_fault {
        let side = if matches!(error.trouble, Trouble::Server | Trouble::Unavailable) {
            "Server".into()
        } else {
            format!("Client.{name}")
        };
        status = if matches!(status, 401 | 403 | 408 | 413) { status } else { 500 };
        envelope(
            &write_fault(Version::Soap11, code.unwrap_or(&side), &carriable(&error.message), "").1,
        )
    } else {
        json(&serde_json::json!({"trouble": name, "message": error.message}))
    };
    response.headers_mut().insert(TROUBLE, HeaderValue::from_static(name));
    if error.trouble == Trouble::Unauthenticated {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    with_status(response, status)
}
