//! Writes a [`Spec`] as a message: a stimulus, or an oracle that is sent in place of a wrong one.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use soapstone_contract::Shape;
use soapstone_soap::{Version, escape_into, escaped, write_fault};
use soapstone_template::{Piece, Text, Values};

use crate::{Direction, Literal, Matcher, Opened, Packet, Spec};

impl Spec {
    /// The error is a header value that HTTP cannot carry.
    pub fn write(&self, version: Version, values: &Values) -> Result<Packet, String> {
        let mut packet = match &self.rest {
            Some(rest) => self.write_rest(rest, values)?,
            None => self.write_soap(version, values)?,
        };
        for (name, matcher) in &self.http_headers {
            packet
                .headers
                .insert(name, header(name.as_str(), &matcher.render(values).unwrap_or_default())?);
        }
        Ok(packet)
    }

    fn write_soap(&self, version: Version, values: &Values) -> Result<Packet, String> {
        let (status, text) = match &self.literal {
            Some(Literal::Envelope(text)) => (200, literal(text, values)),
            _ if self.fault.is_none() && self.message().is_none() => (202, String::new()),
            _ => {
                let (status, content) = self.content(version, values);
                let envelope = version.wrap(&children(self.header.as_ref(), values), &content);
                match &self.literal {
                    Some(Literal::Content(_, prefixes)) if !prefixes.is_empty() => (
                        status,
                        envelope.replacen("<soap:Body", &format!("<soap:Body{prefixes}"), 1),
                    ),
                    _ => (status, envelope),
                }
            }
        };
        Ok(match self.direction {
            Direction::Request => Packet::request(version, &self.operation.action, text)?,
            Direction::Response => {
                let given = self.status.as_ref().and_then(|status| status.render(values));
                Packet::response(
                    version,
                    given.and_then(|s| s.trim().parse().ok()).unwrap_or(status),
                    text,
                )
            }
        })
    }

    /// What the Body holds, and the HTTP status that goes with it.
    fn content(&self, version: Version, values: &Values) -> (u16, String) {
        match (&self.literal, &self.fault) {
            (Some(Literal::Content(text, _)), _) => (200, literal(text, values)),
            (_, Some(fault)) => {
                let text = |part: &Option<Matcher>| part.as_ref()?.render(values).map(String::from);
                let code = text(&fault.code).unwrap_or_else(|| "Server".into());
                let reason = text(&fault.reason)
                    .unwrap_or_else(|| format!("{} failed", self.operation.name));
                write_fault(version, &code, &reason, &children(fault.detail.as_ref(), values))
            }
            (_, None) => (200, children(self.body.as_ref(), values)),
        }
    }

    /// This oracle as a message for a report, with its matchers in words. `None` if it says
    /// nothing of the body.
    pub fn depict(&self, values: &Values) -> Option<Packet> {
        let version = self.messages.version;
        if self.rest.is_some() {
            let is_plain = self.matchers().iter().all(|matcher| matcher.value().is_some());
            return self.write(version, values).ok().filter(|own| is_plain && !own.body.is_empty());
        }
        let words = |matcher: &Matcher| {
            let described = || format!("({})", matcher.describe(values));
            matcher.render(values).map_or_else(described, String::from)
        };
        let fields =
            |shape: &Shape<Matcher>| shape.write_children(&|leaf| Some(words(leaf).into()));
        let content = match &self.fault {
            None => fields(self.body.as_ref()?),
            Some(fault) => {
                let text = |part: &Option<Matcher>| part.as_ref().map(|part| escaped(&words(part)));
                let parts =
                    [text(&fault.code), text(&fault.reason), fault.detail.as_ref().map(fields)];
                let names = match version {
                    Version::Soap11 => ["faultcode", "faultstring", "detail"],
                    Version::Soap12 => ["soap:Code", "soap:Reason", "soap:Detail"],
                };
                let parts = names.into_iter().zip(parts);
                let parts =
                    parts.filter_map(|(name, part)| Some(format!("<{name}>{}</{name}>", part?)));
                format!("<soap:Fault>{}</soap:Fault>", parts.collect::<String>())
            }
        };
        Some(Packet::response(version, 200, version.wrap("", &content)))
    }

    /// The message that should have been sent in place of a wrong one, if this oracle fixes every
    /// field of it. The wrong message's own header and HTTP headers are kept.
    pub fn correct(
        &self,
        wrong: &Packet,
        opened: Opened<'_>,
        version: Version,
        values: &Values,
    ) -> Option<Packet> {
        let only_body =
            self.header.is_none() && self.http_headers.is_empty() && self.status.is_none();
        let has_body = self.body.is_some() || self.fault.is_some();
        // The header that is kept may need the entities of a DTD, which is not.
        let has_dtd = opened.text[..opened.envelope.root.range().start].contains("<!DOCTYPE");
        let sound = opened.envelope.version == version
            && !has_dtd
            && !opened.is_protected
            && opened.parts.is_empty()
            && self.rest.is_none();
        if !(only_body && has_body && sound && self.fixes_every_field()) || self.captures_anything()
        {
            return None;
        }
        let (status, content) = self.content(version, values);
        let mut headers = wrong.headers.clone();
        headers.remove(CONTENT_ENCODING);
        headers
            .insert(CONTENT_TYPE, header("", &version.content_type(wrong.action(version))).ok()?);
        Some(Packet {
            status: wrong.status.and(StatusCode::from_u16(status).ok()),
            headers,
            body: opened.envelope.with_body(opened.text, &content).into(),
            ..Packet::default()
        })
    }
}

impl Packet {
    pub fn request(version: Version, action: &str, envelope: String) -> Result<Self, String> {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(CONTENT_TYPE, header("content-type", &version.content_type(action))?);
        if version == Version::Soap11 {
            headers.insert("soapaction", header("soapaction", &format!("\"{action}\""))?);
        }
        Ok(Self { status: None, headers, body: envelope.into(), ..Self::default() })
    }

    pub fn response(version: Version, status: u16, envelope: String) -> Self {
        let kind = header("", &version.content_type("")).ok().filter(|_| !envelope.is_empty());
        Self {
            status: Some(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)),
            headers: kind.map(|kind| (CONTENT_TYPE, kind)).into_iter().collect(),
            body: envelope.into(),
            ..Self::default()
        }
    }
}

pub(crate) fn header(name: &str, value: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        format!("the HTTP header `{name}` cannot hold a line break or a control character")
    })
}

pub(crate) fn children(shape: Option<&Shape<Matcher>>, values: &Values) -> String {
    shape.map_or_else(String::new, |shape| shape.write_children(&|matcher| matcher.render(values)))
}

/// Fills in XML that the project wrote. A value stays text, inside a CDATA section too.
pub(crate) fn literal(text: &Text, values: &Values) -> String {
    let (mut out, mut in_cdata) = (String::new(), false);
    for piece in text.pieces(values) {
        match piece {
            Piece::Written(written) => {
                let (opens, closes) = (written.rfind("<![CDATA["), written.rfind("]]>"));
                in_cdata = if opens == closes { in_cdata } else { opens > closes };
                out.push_str(written);
            }
            Piece::Value(value) if in_cdata => {
                out.push_str("]]>");
                escape_into(&mut out, value);
                out.push_str("<![CDATA[");
            }
            Piece::Value(value) => escape_into(&mut out, value),
        }
    }
    out
}
