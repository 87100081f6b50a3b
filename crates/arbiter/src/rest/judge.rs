//! Judges a REST message by its oracle and its contract.

use serde_json::Value;
use serde_json::value::RawValue;
use soapstone_contract::{MOST_VIOLATIONS, Simple, Violation};
use soapstone_openapi::{Parameter, Schema, is_json, is_xml};
use soapstone_protocol::{Cause, Finding, Mismatch};
use soapstone_soap::{Envelope, Version, decode};
use soapstone_template::Values;

use super::routes::{content, parameters};
use super::xml::{DEEPEST, as_json};
use super::{Content, Form, Json, Rest};
use crate::differ::Differ;
use crate::judge::conclude;
use crate::matcher::shown;
use crate::{Judgement, Packet, Part, Spec};

fn violation(path: &str, cause: String, value: Option<String>) -> Violation {
    Violation { path: path.into(), cause, value, offset: Default::default() }
}

fn against(schema: &Schema, value: &Value, path: &str) -> Result<Vec<Violation>, Finding> {
    let found = schema.violations(value, MOST_VIOLATIONS).map_err(|cause| Finding {
        hint: Some("mend the schema, or do without it by `validate: false`".into()),
        ..Cause::NotJudged.because(format!("sent a message whose schema is broken: {cause}"))
    })?;
    let at = |inner: String| {
        Some([path, &inner].concat()).filter(|whole| !whole.is_empty()).unwrap_or("/".into())
    };
    Ok(found.into_iter().map(|one| violation(&at(one.path), one.cause, one.value)).collect())
}

/// A parameter as JSON, if the request has it. `is_list` says that even one text is a list.
fn gathered(
    given: &[(String, String)],
    name: &str,
    described: Option<&Parameter>,
    is_list: bool,
    form: Form,
) -> Option<String> {
    let separator = described.filter(|_| is_list).and_then(|parameter| parameter.separator);
    let texts = given
        .iter()
        .filter(|pair| pair.0 == name)
        .flat_map(|pair| pair.1.split(move |c| Some(c) == separator));
    let texts: Vec<String> = texts.map(|text| form.write(text)).collect();
    match &texts[..] {
        [] => None,
        [only] if !is_list => Some(only.clone()),
        all => Some(format!("[{}]", all.join(","))),
    }
}

fn is_list(parameter: &Parameter) -> bool {
    parameter.schema.iter().any(|schema| schema.part().types().any(|kind| kind == "array"))
}

/// What breaks the contract in a parameter or a header. An object is written in too many ways to
/// be read.
fn unfit(
    parameter: &Parameter,
    given: &[(String, String)],
    path: &str,
) -> Result<Vec<Violation>, Finding> {
    let (part, is_list) =
        (parameter.schema.as_ref().map(Schema::part).unwrap_or_default(), is_list(parameter));
    if part.types().any(|kind| kind == "object") {
        return Ok(Vec::new());
    }
    let is_text = if is_list { part.item() } else { part }.types().all(|kind| kind == "string");
    let form = if is_text { Form::Text } else { Form::Bare };
    match (gathered(given, &parameter.name, Some(parameter), is_list, form), &parameter.schema) {
        (None, _) if parameter.is_required => {
            Ok(vec![violation(path, "it is required".into(), None)])
        }
        (Some(json), Some(schema)) => {
            against(schema, &serde_json::from_str(&json).unwrap_or_default(), path)
        }
        _ => Ok(Vec::new()),
    }
}

impl Rest {
    /// What in a message's headers breaks the contract. A stimulus gets some of its own only as it
    /// is sent, so this is for the messages of others.
    fn header_violations(&self, packet: &Packet) -> Result<Vec<Violation>, Finding> {
        let mut found = Vec::new();
        for header in self.route.headers(packet.status.map(|status| status.as_u16())) {
            let lines = packet.headers.get_all(&*header.name).iter();
            let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
            let (lines, is_list) = (Vec::from_iter(lines), is_list(header));
            let lines = lines.iter().take(if is_list { usize::MAX } else { 1 });
            let values = lines.flat_map(|line| line.split(move |c| is_list && c == ','));
            let given = Vec::from_iter(values.map(|one| (header.name.clone(), one.trim().into())));
            found.extend(unfit(header, &given, &format!("HTTP header {}", header.name))?);
        }
        Ok(found)
    }

    /// What else in a message breaks the contract.
    fn violations(
        &self,
        packet: &Packet,
        root: &Part,
        text: &str,
    ) -> Result<Vec<Violation>, Finding> {
        let (given, status, mut found) = (
            parameters(Some(&self.route), packet),
            packet.status.map(|status| status.as_u16()),
            Vec::new(),
        );
        for parameter in self.route.parameters.iter().filter(|_| status.is_none()) {
            found.extend(unfit(parameter, &given, &format!("parameter {}", parameter.name))?);
        }
        if let Some(status) = status
            .filter(|&status| self.route.is_described && self.route.response(status).is_none())
        {
            found.push(violation(
                "HTTP status",
                "the contract does not list it".into(),
                Some(status.to_string()),
            ));
        }
        let Some(body) = self.described(status) else { return Ok(found) };
        let media = root.media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let fits = |listed: &String| {
            listed.split([';', '*']).next().is_some_and(|start| {
                if listed.contains('*') {
                    media.starts_with(start)
                } else {
                    start.trim().eq_ignore_ascii_case(&media)
                }
            })
        };
        match body.schema_for(&root.media) {
            _ if root.content.is_empty() => {
                let is_due = if status.is_none() {
                    body.is_required
                } else {
                    body.schema.is_some()
                        && self.route.method != http::Method::HEAD
                        && status != Some(204)
                };
                found.extend(is_due.then(|| violation("/", "a body is required".into(), None)));
            }
            _ if !body.media.iter().any(fits) => found.push(violation(
                "HTTP header content-type",
                format!("the contract lists {}", body.media.join(", ")),
                Some(media),
            )),
            // A schema of plain text says only that the body is a file.
            Some(schema) if is_xml(&media) && !schema.part().types().eq(["string"]) => {
                let tree = packet.parsed(text, self.limits)?;
                let value = as_json(tree.root(), &schema.part(), DEEPEST).ok_or_else(|| {
                    Cause::NotJudged.because(format!(
                        "sent XML that nests deeper than its validator's limit of {DEEPEST}"
                    ))
                })?;
                found.extend(against(schema, &value, "")?);
            }
            Some(schema) if is_json(&media) => {
                let value =
                    serde_json::from_str(text).map_err(|error| {
                        match serde_json::from_str::<&RawValue>(text) {
                            Ok(_) => Cause::NotJudged.because(format!(
                                "sent JSON that is past a limit of its validator: {error}"
                            )),
                            Err(_) => {
                                packet.broken("JSON that is not well-formed", &error.to_string())
                            }
                        }
                    })?;
                found.extend(against(schema, &value, "")?);
            }
            _ => {}
        }
        Ok(found)
    }
}

impl Spec {
    /// What makes a REST message of ours invalid.
    pub fn rest_violations(&self, packet: &Packet) -> Vec<Violation> {
        let found = self.rest.as_ref().zip(packet.unpacked(usize::MAX).ok());
        found
            .and_then(|(rest, (root, _))| {
                rest.violations(packet, &root, &String::from_utf8_lossy(&root.content)).ok()
            })
            .unwrap_or_default()
    }

    pub(crate) fn judge_rest(
        &self,
        rest: &Rest,
        packet: &Packet,
        values: &Values,
    ) -> Result<Judgement, Finding> {
        let (mut differ, limits) = (Differ::new(values, self.exact), rest.limits);
        if self.refusal.is_some() {
            let mut around = Differ::new(values, self.exact);
            self.http(packet, &mut around);
            if let Some(judgement) = self.judge_refusal(packet, None, &mut around) {
                return Ok(judgement);
            }
        }
        let is_asked_for =
            self.status.as_ref().zip(packet.status).is_some_and(|(matcher, status)| {
                matcher.accepts(status.as_str(), &Simple::number(), values)
            });
        packet.obstacle(None).filter(|_| !is_asked_for).map_or(Ok(()), Err)?;
        let (root, _) = packet.unpacked(limits.message)?;
        let text = decode(&root.content, Some(&root.media));
        if let Some(status) = packet.status.filter(|status| !is_asked_for && !status.is_success()) {
            let expected =
                self.status.as_ref().map_or("a success".into(), |matcher| matcher.describe(values));
            let mismatch = Mismatch::new(
                ["HTTP status".into(), expected, status.to_string()],
                Some(&self.place),
            );
            return Err(Finding {
                mismatches: vec![mismatch],
                ..Cause::UnexpectedFault.because(format!("answered HTTP {status}"))
            });
        }
        let (is_json, is_xml) = (is_json(&root.media), is_xml(&root.media));
        let is_read = !matches!(rest.content, Content::Unsaid)
            || is_json
            || is_xml
            || !self.assertions.is_empty();
        let text = text.or_else(|error| {
            if is_read {
                Err(packet.broken("text that cannot be decoded", &error.to_string()))
            } else {
                Ok("".into())
            }
        })?;
        self.http(packet, &mut differ);
        let given = parameters(Some(&rest.route), packet);
        for member in &rest.parameters {
            let found = gathered(
                &given,
                &member.name.local,
                rest.route.parameter(&member.name.local),
                matches!(member.json, Json::List(_)),
                Form::Text,
            );
            member.compare(
                found.as_deref().and_then(|json| serde_json::from_str(json).ok()),
                &format!("parameter {}", member.name.local),
                false,
                &mut differ,
            );
        }
        for (name, value) in given.iter().filter(|pair| {
            self.exact
                && rest.route.pieces().all(|piece| piece.1 != Some(&pair.0))
                && rest.parameters.iter().all(|one| *one.name.local != *pair.0)
        }) {
            differ.note(&self.place, |_| {
                [format!("parameter {name}"), "(absent)".into(), shown(value)]
            });
        }
        let json = || {
            serde_json::from_str::<&RawValue>(&text).map_err(|error| {
                match text.trim_start().starts_with(['{', '[']) {
                    true => packet.broken("JSON that is not well-formed", &error.to_string()),
                    false if text.trim_start().starts_with('<') || text.trim().is_empty() => {
                        packet.not_soap(&text, "XML in place of JSON", &shown(&text))
                    }
                    false => packet.broken("something that is not JSON", &shown(&text)),
                }
            })
        };
        match &rest.content {
            Content::Json(member) => member.compare(Some(json()?), "", self.exact, &mut differ),
            Content::Text(member) => member.compare(
                serde_json::from_str(&Form::Text.write(&text)).ok(),
                "",
                false,
                &mut differ,
            ),
            Content::Xml => drop(packet.parsed(&text, limits)?),
            _ if text.is_empty() => {}
            _ if is_json => drop(json()?),
            _ if is_xml => drop(packet.parsed(&text, limits)?),
            // What is asserted of data says nothing of a login page.
            _ if !self.assertions.is_empty() && text.trim_start().starts_with('<') => {
                packet.parsed(&text, limits)?;
                if root.media.contains("html") {
                    return Err(packet.broken("an HTML page", &shown(&text)));
                }
            }
            _ => {}
        }
        if self.body.is_some() || !self.assertions.is_empty() {
            let wrapped = Version::Soap11.wrap("", &content(&root, limits));
            let (tree, mut inner) =
                (packet.parsed(&wrapped, limits)?, Differ::new(values, self.exact));
            let envelope = Envelope::of(&tree)
                .map_err(|error| packet.broken("XML that cannot be read", &error.to_string()))?;
            self.body.iter().for_each(|body| inner.content(body, envelope.body, None));
            self.assertions
                .iter()
                .for_each(|assertion| self.check(assertion, envelope, &mut inner));
            differ.differs |= inner.differs;
            differ.mismatches.extend(inner.mismatches);
            differ.captures.extend(inner.captures);
        }
        let violations = match self.validate {
            true => {
                [rest.header_violations(packet)?, rest.violations(packet, &root, &text)?].concat()
            }
            false => Vec::new(),
        };
        Ok(conclude(differ, violations, None))
    }
}
