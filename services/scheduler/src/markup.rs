//! The XML form of an image, which says the same as the JSON and adds the circuit.
//!
//! A scalar is an attribute. A list is an element that holds one for each item, and an object whose
//! keys are users' texts holds one for each member, with its key as `name`. An item that is a scalar
//! has that as `is`.

use std::io::{self, Write};

use quick_xml::events::{BytesStart, Event};
use serde_json::Value;
use soapstone_inference::Gate;
use soapstone_soap::{escaped, forbidden_character};

/// The elements that are lists, and those that are such objects, each with the name of its items.
const LISTS: &[(&str, &str)] = &[
    ("changed", "item"),
    ("failed", "item"),
    ("open", "item"),
    ("next", "item"),
    ("region", "item"),
    ("chain", "item"),
    ("chains", "chain"),
    ("samples", "sample"),
    ("interactions", "interaction"),
    ("verdicts", "verdict"),
    ("failure", "cause"),
    ("follows", "origin"),
];
const MAPS: &[(&str, &str)] = &[("regions", "region"), ("values", "value"), ("beliefs", "belief")];
/// The attributes, and the items, that are numbers or booleans.
const UNQUOTED: &[&str] = &[
    "image",
    "cost",
    "prior",
    "spread",
    "belief",
    "micros",
    "slot",
    "distance",
    "observable",
    "observed",
    "must",
    "flaky",
];

pub(crate) fn item_of(name: &str) -> Option<&'static str> {
    LISTS.iter().chain(MAPS).find(|known| known.0 == name).map(|known| known.1)
}

fn is_map(name: &str) -> bool {
    MAPS.iter().any(|known| known.0 == name)
}

fn attribute(name: &str, value: &Value, out: &mut dyn Write) -> io::Result<()> {
    match value {
        Value::String(text) => match forbidden_character(text) {
            Some(bad) => Err(io::Error::other(format!(
                "XML cannot carry the character {bad:?}; export it as JSON"
            ))),
            None => write!(out, " {name}=\"{}\"", escaped(text)),
        },
        Value::Number(_) | Value::Bool(_) => write!(out, " {name}=\"{value}\""),
        _ => Ok(()),
    }
}

fn element(name: &str, key: Option<&String>, value: &Value, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<{name}")?;
    attribute("name", &key.cloned().into(), out)?;
    let item = item_of(name).unwrap_or_default();
    let children: Vec<(&str, Option<&String>, &Value)> = match value {
        Value::Array(items) => items.iter().map(|one| (item, None, one)).collect(),
        Value::Object(members) if is_map(name) => {
            members.iter().map(|(key, one)| (item, Some(key), one)).collect()
        }
        Value::Object(members) => {
            members.iter().try_for_each(|(key, one)| attribute(key, one, out))?;
            let is_child = |one: &Value| {
                one.is_object() || one.as_array().is_some_and(|items| !items.is_empty())
            };
            members
                .iter()
                .filter(|(_, one)| is_child(one))
                .map(|(key, one)| (key.as_str(), None, one))
                .collect()
        }
        scalar => attribute("is", scalar, out).map(|()| Vec::new())?,
    };
    if children.is_empty() {
        return write!(out, "/>");
    }
    write!(out, ">")?;
    children.into_iter().try_for_each(|(name, key, one)| element(name, key, one, out))?;
    write!(out, "</{name}>")
}

pub(crate) fn write(name: &str, value: &Value, out: &mut dyn Write) -> io::Result<()> {
    element(name, None, value, out).and_then(|()| writeln!(out))
}

pub(crate) fn write_circuit(gates: &[Gate], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "<circuit nodes=\"{}\">", gates.len())?;
    gates.iter().try_for_each(|gate| match gate {
        Gate::Input => writeln!(out, "<input/>"),
        Gate::Add(left, right) => writeln!(out, "<add of=\"{left} {right}\"/>"),
        Gate::Multiply(left, right) => writeln!(out, "<multiply of=\"{left} {right}\"/>"),
    })?;
    writeln!(out, "</circuit>")
}

/// The JSON so far, and the elements that are open, each with what closes it.
#[derive(Default)]
struct Json {
    text: String,
    open: Vec<(String, &'static str)>,
    needs_comma: bool,
}

impl Json {
    fn key(&mut self, key: Option<&str>) {
        self.text.extend(std::mem::take(&mut self.needs_comma).then_some(','));
        self.text.extend(key.map(|key| format!("{}:", Value::from(key))));
    }

    fn scalar(&mut self, kind: &str, text: &str) {
        let plain = serde_json::from_str(text).ok().filter(|value: &Value| {
            UNQUOTED.contains(&kind) && (value.is_number() || value.is_boolean())
        });
        self.text += &plain.unwrap_or_else(|| text.into()).to_string();
        self.needs_comma = true;
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<(), quick_xml::Error> {
        let (name, mut attributes) =
            (String::from_utf8_lossy(tag.local_name().as_ref()).into_owned(), Vec::new());
        for found in tag.attributes() {
            let found = found?;
            let (key, value) = (
                String::from_utf8_lossy(found.key.as_ref()).into_owned(),
                found.normalized_value(quick_xml::XmlVersion::Implicit1_0)?,
            );
            attributes.extend((!key.starts_with("xmlns")).then_some((key, value)));
        }
        let mut take = |wanted: &str| {
            attributes.extract_if(.., |(key, _)| key == wanted).next().map(|(_, value)| value)
        };
        let (key, scalar) = (take("name"), take("is"));
        let parent = self
            .open
            .last()
            .map(|(parent, _)| parent.as_str())
            .filter(|parent| item_of(parent).is_none() || is_map(parent));
        self.key(
            parent.map(is_map).map(|is_map| key.as_deref().filter(|_| is_map).unwrap_or(&name)),
        );
        let [opening, closing] = match &scalar {
            Some(_) => ["", ""],
            None if item_of(&name).is_some() && !is_map(&name) => ["[", "]"],
            None => ["{", "}"],
        };
        self.text += opening;
        scalar.inspect(|scalar| self.scalar(&name, scalar));
        for (key, value) in attributes {
            self.key(Some(&key));
            self.scalar(&key, &value);
        }
        self.open.push((name, closing));
        Ok(())
    }

    fn end(&mut self) {
        self.text.extend(self.open.pop().map(|(_, closing)| closing));
        self.needs_comma = true;
    }
}

/// Keeps the lines, so that a later error names the right one. The circuit is not read: to compile it
/// again is as quick, and mends any damage to it.
pub(crate) fn to_json(xml: &str) -> Result<String, String> {
    let (mut reader, mut json) = (quick_xml::Reader::from_str(xml), Json::default());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let read = reader.read_event().and_then(|event| {
            let is_over = event == Event::Eof || matches!(&event, Event::Start(tag) if matches!(tag.local_name().as_ref(), b"checksum" | b"circuit"));
            match event {
                Event::Start(tag) if !is_over => json.start(&tag)?,
                Event::Start(_) | Event::End(_) => json.end(),
                Event::Text(text) => json.text.extend(text.iter().filter(|&&byte| byte == b'\n').map(|_| '\n')),
                _ => {}
            }
            Ok(is_over)
        });
        if read.map_err(|error| {
            format!(
                "this is not well-formed XML: {error} at line {}",
                1 + json.text.matches('\n').count()
            )
        })? {
            return Ok(json.text);
        }
    }
}
