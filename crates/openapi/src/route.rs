//! [`Route`]: one operation of a REST service.

use std::sync::Arc;

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::media::essence;
use crate::{Schema, is_json};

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
    /// The headers of its responses, each with its status as `responses` has it.
    pub response_headers: Vec<(String, Parameter)>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub documentation: Option<String>,
    pub is_required: bool,
    pub schema: Option<Schema>,
    /// What stands between a list's items. Without one, a list repeats its name.
    pub separator: Option<char>,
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

impl Body {
    /// The schema of a body that came with this `Content-Type`. That of a range such as `*/*` is
    /// taken to speak of JSON.
    pub fn schema_for(&self, media: &str) -> Option<&Schema> {
        let tight = |text: &str| text.replace([' ', '"'], "").to_ascii_lowercase();
        let (own, whole) = (essence(media), tight(media));
        let alike = self.media.iter().filter(|listed| essence(listed) == own);
        let has_parameters = |listed: &str| {
            tight(listed).split(';').all(|one| whole.split(';').any(|given| given == one))
        };
        let ranges = self.media.iter().filter(|listed| {
            let range = essence(listed);
            is_json(media) && range.split_once('*').is_some_and(|(start, _)| own.starts_with(start))
        });
        let listed = alike
            .max_by_key(|listed| (has_parameters(listed), listed.len()))
            .or_else(|| ranges.max_by_key(|listed| listed.len()))?;
        self.layouts.iter().find(|layout| layout.0 == *listed).map(|layout| &layout.1)
    }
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
            response_headers: Vec::new(),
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
        self.listed(status).map(|response| response.1.as_ref())
    }

    /// The headers of the response with a status, or with none those of the request.
    pub fn headers(&self, status: Option<u16>) -> impl Iterator<Item = &Parameter> {
        // OpenAPI describes these by other means, and says to pass over such a parameter.
        const IGNORED: [&str; 3] = ["accept", "content-type", "authorization"];
        let (all, key) = match status {
            Some(status) => (&self.response_headers, self.listed(status).map(|one| &*one.0)),
            None => (&self.others, Some("header")),
        };
        let own = all.iter().filter(move |one| Some(&*one.0) == key).map(|one| &one.1);
        own.filter(move |one| {
            status.is_some() || !IGNORED.iter().any(|name| one.name.eq_ignore_ascii_case(name))
        })
    }

    fn listed(&self, status: u16) -> Option<&(String, Option<Body>)> {
        let listed = |name: String| {
            self.responses.iter().find(|response| response.0.eq_ignore_ascii_case(&name))
        };
        [status.to_string(), format!("{}XX", status / 100), "default".into()]
            .into_iter()
            .find_map(listed)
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
