//! [`Packet`]: a message as it is on the wire, and how it is opened to find the envelope.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method, Response, StatusCode};
use soapstone_protocol::{Cause, Finding, Mismatch};
use soapstone_soap::{Envelope, Tree, Version, decode, inline_references, parameter};
use soapstone_source::{Limits, excerpt};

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
}

/// A packet that holds a SOAP message.
#[derive(Clone, Copy)]
pub struct Opened<'t> {
    pub envelope: Envelope<'t>,
    /// The text that the envelope was parsed from.
    pub text: &'t str,
}

impl From<Response<Bytes>> for Packet {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: Some(head.status), headers: head.headers, body, ..Self::default() }
    }
}

impl Packet {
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

    /// The body without its compression.
    fn unzipped(&self, limit: usize) -> Result<Cow<'_, [u8]>, Finding> {
        let encoding = self.header(CONTENT_ENCODING).unwrap_or_default().trim();
        let decoder: Box<dyn Read> = match &*encoding.to_ascii_lowercase() {
            "" | "identity" => return Ok(Cow::Borrowed(&self.body)),
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&self.body[..])),
            "deflate" => Box::new(ZlibDecoder::new(&self.body[..])),
            _ => {
                return Err(Cause::NotJudged.because(format!(
                    "used the content encoding `{encoding}`, which is not supported"
                )));
            }
        };
        let mut plain = Vec::new();
        match decoder.take(limit as u64 + 1).read_to_end(&mut plain) {
            Ok(size) if size > limit => Err(Finding::too_large(limit)),
            Ok(_) => Ok(Cow::Owned(plain)),
            Err(error) => {
                Err(self.broken("a body that cannot be unpacked", &format!("{encoding}: {error}")))
            }
        }
    }

    /// The body as text, as well as it can be read, for showing to a person.
    pub fn text(&self, limits: Limits) -> String {
        let plain = self.unzipped(limits.message).unwrap_or(Cow::Borrowed(&self.body));
        let text = decode(&plain, self.header(CONTENT_TYPE));
        text.unwrap_or_else(|_| String::from_utf8_lossy(&plain)).into_owned()
    }

    /// Hands `read` the envelope, or what the packet holds in its place.
    pub fn open<T>(
        &self,
        limits: Limits,
        read: impl FnOnce(Result<Opened<'_>, Finding>) -> T,
    ) -> T {
        let kind = self.header(CONTENT_TYPE);
        if kind.is_some_and(|kind| {
            kind.get(..10).is_some_and(|top| top.eq_ignore_ascii_case("multipart/"))
        }) {
            return read(Err(Cause::NotJudged
                .because("sent a multipart message, and attachments are not supported")));
        }
        let plain = match self.unzipped(limits.message) {
            Ok(plain) => plain,
            Err(finding) => return read(Err(finding)),
        };
        let text = match decode(&plain, kind) {
            Ok(text) => text,
            Err(error) => {
                return read(Err(self.broken("text that cannot be decoded", &error.to_string())));
            }
        };
        let unprotected = self
            .arrival
            .as_ref()
            .map(|(dialect, time)| dialect.policy(self.status.is_none()).unprotect(&text, *time));
        let text = match unprotected.transpose() {
            Ok(decrypted) => decrypted.flatten().map_or(text, Cow::Owned),
            Err(flaw) => {
                return read(Err(if flaw.is_ours { Cause::NotJudged } else { Cause::Insecure }
                    .because(flaw.summary)));
            }
        };
        let tree = match Tree::parse(&text, limits.depth) {
            Ok(tree) => tree,
            Err(error) if error.is_past_limit => {
                return read(Err(
                    Cause::NotJudged.because(format!("sent a message, but {}", error.cause))
                ));
            }
            Err(error) => {
                return read(Err(self.not_soap(
                    &text,
                    "XML that is not well-formed",
                    &error.to_string(),
                )));
            }
        };
        if let Ok(envelope) = Envelope::of(&tree) {
            match inline_references(envelope, tree.text(), limits.message) {
                Ok(None) => {}
                Ok(Some(text)) => {
                    return Self { body: text.into(), ..Self::default() }.open(limits, read);
                }
                Err(cause) => {
                    return read(Err(self.broken("references that cannot be resolved", &cause)));
                }
            }
        }
        read(match Envelope::of(&tree) {
            Ok(envelope) => Ok(Opened { envelope, text: tree.text() }),
            Err(error) => {
                Err(self.not_soap(&text, "XML that is not a SOAP message", &error.to_string()))
            }
        })
    }

    fn not_soap(&self, text: &str, what: &str, cause: &str) -> Finding {
        let start = excerpt(text.trim(), 2000).to_ascii_lowercase();
        let title = start.split_once("<title>").and_then(|(before, rest)| {
            let from = before.len() + "<title>".len();
            text.trim().get(from..from + rest.find('<')?)
        });
        match start.chars().next() {
            None => self.broken("an empty body", "nothing"),
            Some('<') if start.contains("<html") || start.starts_with("<!doctype html") => self
                .broken(
                    "an HTML page",
                    &title.map_or("an HTML page".into(), |t| format!("the page \"{}\"", t.trim())),
                ),
            Some('<') => self.broken(what, cause),
            Some(_) => self.broken("something that is not XML", &excerpt(text.trim(), 200)),
        }
    }

    fn broken(&self, what: &str, actual: &str) -> Finding {
        let status = self.status.map_or(String::new(), |status| format!(", with HTTP {status}"));
        let mismatches =
            vec![Mismatch::new(["/", "a SOAP envelope", actual].map(Into::into), None)];
        Finding { mismatches, ..Cause::BrokenMessage.because(format!("sent {what}{status}")) }
    }
}
