//! [`Route`]: one operation of a REST service.

use std::sync::Arc;

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Schema;

#[derive(Debug)]
pub struct Route {
    /// Its `operationId`, or else its method and path.
    pub name: Arc<str>,
    pub method: Method,
    /// Such as `/orders/{id}`.
    pub path: String,
    /// A contract describes it. Otherwise a step has only named it.
    pub is_described: bool,
    pub documentation: Option<String>,
    /// Those of its path and its query.
    pub parameters: Vec<Parameter>,
    /// Those that are elsewhere, each with where: `header`, `cookie` or `formData`.
    pub others: Vec<(String, Parameter)>,
    /// The ways to log in, each with all that it needs. With none, anyone may call.
    pub security: Vec<Vec<String>>,
    pub request: Option<Body>,
    /// By status: `200`, `4XX` or `default`.
    pub responses: Vec<(String, Option<Body>)>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub documentation: Option<String>,
    pub is_required: bool,
    pub schema: Option<Schema>,
    /// A list is written with commas, and not by repeating its name.
    pub is_joined: bool,
}

#[derive(Debug)]
pub struct Body {
    /// Its media types, JSON first.
    pub media: Vec<String>,
    pub schema: Option<Schema>,
    /// The schema of each media type that has one, be it JSON or not.
    pub layouts: Vec<(String, Schema)>,
    pub is_required: bool,
    pub example: Option<serde_json::Value>,
}

/// A value as it stands in a path or a query, where it can be nothing but a value.
pub fn encoded(value: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(value, RESERVED).to_string()
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Route {
    pub fn undescribed(method: Method, path: String) -> Self {
        let name = format!("{method} {path}").into();
        Self {
            name,
            method,
            path,
            is_described: false,
            documentation: None,
            parameters: Vec::new(),
            others: Vec::new(),
            security: Vec::new(),
            request: None,
            responses: Vec::new(),
        }
    }

    /// What is written in its path, each piece with the variable that follows it.
    pub fn pieces(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.path.split('}').map(|piece| {
            piece.split_once('{').map_or((piece, None), |(written, name)| (written, Some(name)))
        })
    }

    /// The texts that stand for its variables in a path, if that is one of its own.
    pub fn read<'p>(&self, method: &Method, path: &'p str) -> Option<Vec<(&str, &'p str)>> {
        let (mut rest, mut found, mut pieces) =
            (Some(path).filter(|_| *method == self.method)?, Vec::new(), self.pieces().peekable());
        while let Some((written, name)) = pieces.next() {
            rest = rest.strip_prefix(written)?;
            let Some(name) = name else { continue };
            let segment = rest.split('/').next()?;
            let after = pieces
                .peek()
                .and_then(|next| next.0.split('/').next())
                .filter(|after| !after.is_empty());
            let value =
                Some(&segment[..after.map_or(Some(segment.len()), |after| segment.rfind(after))?])
                    .filter(|value| !value.is_empty())?;
            found.push((name, value));
            rest = &rest[value.len()..];
        }
        rest.is_empty().then_some(found)
    }

    /// The route of a request. A path that is written out comes before one with variables.
    pub fn find<'r>(
        among: &'r [Arc<Self>],
        method: &Method,
        target: &str,
    ) -> Option<&'r Arc<Self>> {
        let path = target.split('?').next()?;
        among
            .iter()
            .filter_map(|route| Some((route.read(method, path)?.len(), route)))
            .min_by_key(|found| found.0)
            .map(|found| found.1)
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// `None` if the contract does not list the status.
    pub fn response(&self, status: u16) -> Option<Option<&Body>> {
        let listed = |name: String| {
            self.responses.iter().find(|response| response.0.eq_ignore_ascii_case(&name))
        };
        [status.to_string(), format!("{}XX", status / 100), "default".into()]
            .into_iter()
            .find_map(listed)
            .map(|response| response.1.as_ref())
    }

    /// The first status of a success that it lists.
    pub fn success(&self) -> u16 {
        self.responses
            .iter()
            .filter_map(|response| response.0.parse().ok())
            .filter(|status| (200..300).contains(status))
            .min()
            .unwrap_or(200)
    }
}
