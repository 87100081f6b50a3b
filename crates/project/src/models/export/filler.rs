//! [`Filler`]: fills one sample's values into messages, and spells them as the project's keys.
//!
//! What is not known yet, or may not be written, is a mark in the text until it becomes a variable.

use std::borrow::Cow;

use soapstone_arbiter::{Assertion, Matcher, Order, Test};
use soapstone_contract::Shape;
use soapstone_source::Place;
use soapstone_source::cell::{EMPTY, NIL, OMITTED};
use soapstone_template::{Definition, Scope, Slot, Text, Values, mentions};
use soapstone_yaml::{Data, Entry, Yaml};

use crate::models::keys::{entry, list, map, text, verbatim};

/// Letters and digits only, so that it passes through URLs, headers and XML as it is.
const MARK: &str = "soapstone7c1e95d2mark";

/// Why a scenario cannot be written.
pub(super) type Reason = String;

/// Stands for the variable at this position of [`Filler::names`].
pub(super) fn mark(position: usize) -> String {
    format!("{MARK}{position}x")
}

pub(super) struct Filler<'a> {
    pub(super) values: Values,
    /// The secrets of the command line, and from `first_capture` on the captures.
    pub(super) names: &'a [String],
    pub(super) first_capture: usize,
    /// The values that keys use, by name.
    pub(super) variables: Vec<(String, String)>,
    /// The message that is being written is one that we send.
    pub(super) is_stimulus: bool,
}

fn absent() -> Yaml {
    map(&Place::default(), vec![entry("$absent", text(&Place::default(), "true"))])
}

pub(super) fn is_marked(text: &str) -> bool {
    text.contains(MARK)
}

impl<'a> Filler<'a> {
    /// Plain text, each piece with the variable that follows it.
    fn pieces<'t>(&self, text: &'t str) -> Vec<(&'t str, Option<&'a String>)> {
        let mut parts = text.split(MARK);
        let (mut plain, mut pieces) = (parts.next().unwrap_or_default(), Vec::new());
        for part in parts {
            let (number, rest) = part.split_once('x').unwrap_or(("", part));
            pieces.push((plain, number.parse().ok().and_then(|at: usize| self.names.get(at))));
            plain = rest;
        }
        pieces.push((plain, None));
        pieces
    }

    /// Marked XML as a template. `None` where a `$` would hide the variable after it.
    pub(super) fn unmarked(&self, xml: &str) -> Option<String> {
        let piece = |(plain, name): (&str, Option<&String>)| match name {
            Some(_) if plain.ends_with('$') => None,
            Some(name) => Some(format!("{}${{{name}}}", verbatim(plain))),
            None => Some(verbatim(plain)),
        };
        self.pieces(xml).into_iter().map(piece).collect()
    }

    pub(super) fn children(&self, shape: &Shape<Matcher>) -> String {
        shape.write_children(&|matcher| matcher.render(&self.values))
    }

    /// A variable's value stays a variable's: a pattern or an expression takes it as plain data.
    fn hole(&mut self, hole: &Text) -> String {
        let rendered = hole.render(&self.values).into_owned();
        let mut names = Vec::new();
        for (plain, name) in self.pieces(&rendered) {
            if !plain.is_empty() || rendered.is_empty() {
                names.push(format!("value{}", self.variables.len() + 1));
                self.variables.extend(names.last().map(|name| (name.clone(), plain.to_owned())));
            }
            names.extend(name.cloned());
        }
        names.iter().map(|name| format!("${{{name}}}")).collect()
    }

    fn woven(&mut self, written: &[String], holes: &[Text]) -> String {
        let mut out = String::new();
        for (at, piece) in written.iter().enumerate() {
            out.push_str(&verbatim(piece));
            out.extend(holes.get(at).map(|hole| self.hole(hole)));
        }
        out
    }

    pub(super) fn template(&mut self, template: &Text) -> Yaml {
        let (written, holes) = template.split();
        text(&Place::default(), &self.woven(&written, &holes))
    }

    pub(super) fn matcher(&mut self, matcher: &Matcher) -> Yaml {
        if let Some(value) = matcher.value() {
            return self.template(value);
        }
        let nowhere = Place::default();
        let mut tests = Vec::new();
        for test in &matcher.0 {
            let key = match test {
                Test::Is(_) => "$eq",
                Test::IsNot(_) => "$ne",
                Test::Order(Order::Greater, _) => "$gt",
                Test::Order(Order::AtLeast, _) => "$gte",
                Test::Order(Order::Less, _) => "$lt",
                Test::Order(Order::AtMost, _) => "$lte",
                Test::Matches(_) => "$regex",
                Test::Contains(_) => "$contains",
                Test::OneOf(_) => "$in",
                Test::Capture(_) => "$capture",
                // `Class::of` has left such a scenario out.
                // A class refuses these.
                Test::Xml(_) | Test::Not(_) | Test::Some(_) => continue,
            };
            let alone = Matcher(vec![test.clone()]);
            let texts = alone.operands().map(|(text, _)| text).chain(alone.fragments());
            let mut texts: Vec<Yaml> = texts.map(|text| self.template(text)).collect();
            let value = match test {
                Test::Capture(slot) => text(&nowhere, &self.names[self.first_capture + slot]),
                Test::OneOf(_) => list(&nowhere, texts),
                _ => texts.remove(0),
            };
            tests.push(entry(key, value));
        }
        map(&nowhere, tests)
    }

    pub(super) fn says(&self, matcher: &Matcher, marker: &str) -> bool {
        self.value(matcher).is_some_and(|value| value == marker)
    }

    /// A field's value. Where it `may_be_blank`, a key with no text would not say that it is empty.
    fn field(
        &mut self,
        value: &Matcher,
        may_be_blank: bool,
        place: &Place,
    ) -> Result<Yaml, Reason> {
        match self.says(value, EMPTY) {
            true if may_be_blank => {
                Err(format!("the field at {place} is `$empty`, and its type has no empty value"))
            }
            true => Ok(text(place, "")),
            false => Ok(self.matcher(value)),
        }
    }

    /// An element as the map that the project file would have.
    pub(super) fn fields(&mut self, shape: &Shape<Matcher>) -> Result<Vec<Entry>, Reason> {
        let nowhere = Place::default();
        if !shape.mixed.is_empty() {
            return Err(format!("the order of mixed elements at {} cannot be kept", shape.place));
        }
        let subtype = shape.subtype.iter().map(|name| text(&nowhere, &name.clark()));
        let mut entries: Vec<Entry> = subtype.map(|name| entry("@xsi:type", name)).collect();
        for attribute in &shape.attributes {
            let value = match (&attribute.value, &attribute.count) {
                (Some(value), _) if self.says(value, OMITTED) && self.is_stimulus => continue,
                (Some(value), _) if self.says(value, OMITTED) => absent(),
                (Some(value), _) => self.field(value, attribute.is_blank(""), &attribute.place)?,
                (None, Some(count)) => map(&nowhere, vec![entry("$count", self.matcher(count))]),
                (None, None) => continue,
            };
            entries.push(entry(&format!("@{}", attribute.name.clark()), value));
        }
        if shape.nil || shape.text.as_ref().is_some_and(|text| self.says(text, NIL)) {
            entries.push(entry("#text", Yaml { place: nowhere.clone(), data: Data::Null }));
        } else if let Some(text) = &shape.text {
            entries.push(entry("#text", self.field(text, shape.is_blank(""), &shape.place)?));
        }
        for field in &shape.fields {
            let is_kept = |item: &&Shape<Matcher>| {
                !item.text.as_ref().is_some_and(|text| self.says(text, OMITTED))
            };
            let kept =
                field.items.as_ref().map(|items| items.iter().filter(is_kept).collect::<Vec<_>>());
            let value = match kept.as_deref() {
                Some([]) if self.is_stimulus => continue,
                Some([]) => absent(),
                Some([only]) => self.element(only)?,
                Some(items) => self.elements(items.iter().copied())?,
                None => {
                    let count =
                        field.count.iter().map(|count| entry("$count", self.matcher(count)));
                    let mut tests: Vec<Entry> = count.collect();
                    if !field.any.is_empty() {
                        tests.push(entry("$any", self.elements(&field.any)?));
                    }
                    map(&nowhere, tests)
                }
            };
            let key = if field.loose { field.name.local.to_string() } else { field.name.clark() };
            entries.push(entry(&key, value));
        }
        Ok(entries)
    }

    pub(super) fn element(&mut self, shape: &Shape<Matcher>) -> Result<Yaml, Reason> {
        Ok(match &self.fields(shape)?[..] {
            [only] if &*only.key == "#text" => only.value.clone(),
            entries => map(&Place::default(), entries.to_vec()),
        })
    }

    fn elements<'s>(
        &mut self,
        shapes: impl IntoIterator<Item = &'s Shape<Matcher>>,
    ) -> Result<Yaml, Reason> {
        let items = shapes.into_iter().map(|shape| self.element(shape));
        Ok(list(&Place::default(), items.collect::<Result<_, _>>()?))
    }

    /// An item of `assert`. A capture is one too, with the matcher `$capture`.
    pub(super) fn assertion(&mut self, assertion: &Assertion) -> Result<Yaml, Reason> {
        let Assertion { place, written, values, matcher, .. } = assertion;
        let slots = mentions(written).map(|name| (name.into(), Definition::Slot(Slot::Column(0))));
        let compiled = Scope::default().with(slots).compile(written, place);
        let (pieces, holes) = compiled.map_err(|problem| problem.message)?.split();
        if holes.len() != values.len() {
            return Err(format!("the expression at {place} uses a variable that is empty"));
        }
        let expression = self.woven(&pieces, values);
        Ok(match matcher {
            Some(matcher) => map(place, vec![entry(&expression, self.matcher(matcher))]),
            None => text(place, &expression),
        })
    }

    /// The one value that a matcher stands for.
    pub(super) fn value<'m>(&'m self, matcher: &'m Matcher) -> Option<Cow<'m, str>> {
        matcher.render(&self.values)
    }
}
