//! [`Rest`]: what a project says of a REST message, beside what every [`Spec`] has.

mod json;
mod judge;
mod routes;
mod xml;

use std::borrow::Cow;
use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use soapstone_openapi::{Body, Route, encoded};
use soapstone_source::Limits;
use soapstone_source::cell::{EMPTY, NIL, OMITTED};
use soapstone_template::{Piece, Text, Values};

use crate::write::{children, header, literal};
use crate::{Direction, Literal, Packet, Spec};
pub use json::{Form, Json, Member};
pub use routes::Routes;

pub struct Rest {
    pub route: Arc<Route>,
    /// Those of a request's path and query.
    pub parameters: Vec<Member>,
    pub content: Content,
    pub limits: Limits,
}

pub enum Content {
    /// An oracle says nothing of the body, and a stimulus has none.
    Unsaid,
    Json(Member),
    /// JSON that the project wrote out itself.
    Literal(Text),
    /// The spec's own `body`, or its `literal`.
    Xml,
    Text(Member),
}

/// Fills in JSON that the project wrote. A value stays one value, inside a string or outside.
fn literal_json(text: &Text, values: &Values) -> String {
    let (mut out, mut in_string, mut is_escaped) = (String::new(), false, false);
    for piece in text.pieces(values) {
        match piece {
            Piece::Written(written) => {
                written.bytes().for_each(|byte| {
                    (in_string, is_escaped) =
                        (in_string ^ (byte == b'"' && !is_escaped), byte == b'\\' && !is_escaped)
                });
                out.push_str(written);
            }
            Piece::Value(value) if in_string => {
                let quoted = Form::Text.write(value);
                out.push_str(&quoted[1..quoted.len() - 1]);
            }
            Piece::Value(value) => out.push_str(&Form::Unknown.write(value)),
        }
    }
    out
}

impl Member {
    /// The texts of a parameter.
    fn texts<'a>(&'a self, values: &'a Values) -> Vec<Cow<'a, str>> {
        match &self.json {
            Json::List(items) => items.iter().flat_map(|item| item.texts(values)).collect(),
            Json::Value { matcher, .. } if !self.is_omitted(values) => {
                let text = matcher.render(values).filter(|text| ![OMITTED, NIL].contains(&&**text));
                text.map(|text| if text == EMPTY { "".into() } else { text }).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Rest {
    /// A request's path and query.
    fn target(&self, values: &Values) -> Result<String, String> {
        let (mut target, mut query) = (String::new(), Vec::new());
        let written = |member: &Member| {
            member.texts(values).iter().map(|text| encoded(text)).collect::<Vec<_>>()
        };
        for (piece, name) in self.route.pieces() {
            let value = name.map(|name| {
                self.parameters
                    .iter()
                    .find(|member| *member.name.local == *name)
                    .map(written)
                    .unwrap_or_default()
                    .join(",")
            });
            // Such a value would name another resource than the one that is meant.
            if let Some(name) = name.filter(|_| matches!(value.as_deref(), Some("" | "." | ".."))) {
                return Err(format!(
                    "the path needs a value for `{name}` that is not empty, `.` or `..`"
                ));
            }
            target.extend([piece, &value.unwrap_or_default()]);
        }
        for member in self
            .parameters
            .iter()
            .filter(|member| self.route.pieces().all(|piece| piece.1 != Some(&member.name.local)))
        {
            let (name, texts) = (encoded(&member.name.local), written(member));
            let separator = self.route.parameter(&member.name.local).and_then(|one| one.separator);
            query.extend(
                match separator.filter(|_| !texts.is_empty()) {
                    Some(',') => vec![texts.join(",")],
                    Some(other) => vec![texts.join(&encoded(&other.to_string()))],
                    None => texts,
                }
                .into_iter()
                .map(|text| format!("{name}={text}")),
            );
        }
        Ok(if query.is_empty() { target } else { format!("{target}?{}", query.join("&")) })
    }

    /// What the contract says of a message's body.
    pub fn described(&self, status: Option<u16>) -> Option<&Body> {
        status.map_or(self.route.request.as_ref(), |status| self.route.response(status)?)
    }
}

impl Spec {
    pub(crate) fn write_rest(&self, rest: &Rest, values: &Values) -> Result<Packet, String> {
        let given =
            self.status.as_ref().and_then(|status| status.render(values)?.trim().parse().ok());
        let status =
            (self.direction == Direction::Response).then(|| given.unwrap_or(rest.route.success()));
        let (family, body) = match (&rest.content, &self.literal) {
            (Content::Unsaid, _) => ("", String::new()),
            (Content::Json(member), _) => ("json", member.write(values)),
            (Content::Literal(text), _) => ("json", literal_json(text, values)),
            (Content::Xml, Some(Literal::Content(text, _) | Literal::Envelope(text))) => {
                ("xml", literal(text, values))
            }
            (Content::Xml, None) => ("xml", children(self.body.as_ref(), values)),
            (Content::Text(member), _) => ("text/plain", member.texts(values).concat()),
        };
        let mut packet = Packet {
            status: status.and_then(|status| StatusCode::from_u16(status).ok()),
            body: body.into(),
            ..Packet::default()
        };
        if !family.is_empty() {
            let listed = rest.described(status).and_then(|body| {
                body.media.iter().find(|media| media.contains(family) && !media.contains('*'))
            });
            let media = listed.cloned().unwrap_or_else(|| {
                if family == "text/plain" {
                    "text/plain; charset=utf-8".into()
                } else {
                    format!("application/{family}")
                }
            });
            packet.headers.insert(CONTENT_TYPE, header("content-type", &media)?);
        }
        if status.is_none() {
            packet.line = Some((rest.route.method.clone(), rest.target(values)?));
            let offered = rest.described(Some(rest.route.success())).and_then(|body| {
                body.media.iter().find(|media| media.contains(family)).or(body.media.first())
            });
            packet.headers.insert(
                ACCEPT,
                offered
                    .and_then(|media| media.parse().ok())
                    .unwrap_or(HeaderValue::from_static("*/*")),
            );
        }
        Ok(packet)
    }
}
