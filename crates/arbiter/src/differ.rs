//! [`Differ`]: walks a shape and an element side by side, and collects every difference.

use std::borrow::Cow;

use soapstone_contract::{Family, Field, MOST_VIOLATIONS, Property, Shape, Simple};
use soapstone_protocol::Mismatch;
use soapstone_soap::{Element, Version, ns};
use soapstone_source::{Place, cell};
use soapstone_template::Values;

use crate::Matcher;
use crate::matcher::shown;

const ABSENT: &str = "(absent)";
const NIL: &str = "(nil)";

pub(crate) struct Differ<'a, 't> {
    pub(crate) values: &'a Values,
    exact: bool,
    /// Where paths start. In the Body, that is each of its children.
    top: Option<Element<'t>>,
    /// How many differences are worth describing.
    room: usize,
    pub(crate) differs: bool,
    pub(crate) mismatches: Vec<Mismatch>,
    pub(crate) captures: Vec<(usize, String)>,
}

impl<'a, 't> Differ<'a, 't> {
    pub(crate) fn new(values: &'a Values, exact: bool) -> Self {
        let (mismatches, captures) = (Vec::new(), Vec::new());
        Self {
            values,
            exact,
            top: None,
            room: MOST_VIOLATIONS,
            differs: false,
            mismatches,
            captures,
        }
    }

    /// Notes a difference. `describe` gives its path, and the expected and the actual value.
    pub(crate) fn note(&mut self, place: &Place, describe: impl FnOnce(&Self) -> [String; 3]) {
        self.differs = true;
        if self.mismatches.len() < self.room {
            self.mismatches.push(Mismatch::new(describe(self).map(unmarked), Some(place)));
        }
    }

    /// Tests one value, which may be absent. `equal` decides what counts as the same.
    pub(crate) fn value_by(
        &mut self,
        (matcher, kind, place): (&Matcher, &Simple, &Place),
        actual: Option<&str>,
        path: impl FnOnce(&Self) -> String,
        equal: impl Fn(&str, &str) -> bool,
    ) {
        if let Some((shape, text)) = matcher.xml().zip(actual) {
            return self.embedded(shape, text, &path(self));
        }
        let equal = |expected: &str, actual: &str| match expected {
            cell::OMITTED | cell::NIL => false,
            cell::EMPTY => actual.is_empty(),
            _ => equal(expected, actual),
        };
        match actual.filter(|actual| matcher.accepts_by(actual, kind, self.values, equal)) {
            None if actual.is_none()
                && matcher.render(self.values).as_deref() == Some(cell::OMITTED) => {}
            Some(actual) => {
                self.captures.extend(matcher.captures().map(|slot| (slot, actual.to_owned())))
            }
            None => self.note(place, |differ| {
                [path(differ), matcher.describe(differ.values), actual.map_or(ABSENT.into(), shown)]
            }),
        }
    }

    pub(crate) fn value(
        &mut self,
        expected: (&Matcher, &Simple, &Place),
        actual: Option<&str>,
        path: impl FnOnce(&Self) -> String,
    ) {
        self.value_by(expected, actual, path, |left, right| expected.1.equal(left, right));
    }

    /// Compares the children of a Body, or of anything else whose paths start at `top`.
    pub(crate) fn content(
        &mut self,
        shape: &Shape<Matcher>,
        holder: Element<'t>,
        top: Option<Element<'t>>,
    ) {
        self.top = top;
        self.fields(shape, holder);
    }

    fn path(&self, element: Element<'t>) -> String {
        let is_soap = |e: &Element<'_>| {
            e.local() == "Body" && matches!(e.namespace(), ns::SOAP_11 | ns::SOAP_12)
        };
        let ancestors = std::iter::successors(Some(element), |e| e.parent());
        let top = self.top.or_else(|| ancestors.take_while(|e| !is_soap(e)).last());
        top.map_or_else(String::new, |top| element.path_from(top))
    }

    fn fields(&mut self, shape: &Shape<Matcher>, element: Element<'t>) {
        for field in &shape.fields {
            self.field(shape, field, element);
        }
        if shape.mixed.is_empty() {
            return;
        }
        let mixes: Vec<bool> =
            (0..shape.fields.len()).map(|at| shape.mixed.contains(&at)).collect();
        let field_of = |child: Element<'t>| {
            shape
                .fields
                .iter()
                .position(|field| shape.claim(field, child).is_some())
                .filter(|&at| mixes[at])
        };
        let actual: Vec<usize> = element.children().filter_map(field_of).collect();
        if actual.len() == shape.mixed.len() && actual != shape.mixed {
            let names = |order: &[usize]| {
                shown(
                    &order
                        .iter()
                        .map(|&at| &*shape.fields[at].name.local)
                        .collect::<Vec<_>>()
                        .join(", "),
                )
            };
            self.note(&shape.place, |differ| {
                [differ.path(element) + "/*", names(&shape.mixed), names(&actual)]
            });
        }
    }

    fn field(&mut self, shape: &Shape<Matcher>, field: &Field<Matcher>, parent: Element<'t>) {
        let own = || parent.children().filter_map(|child| shape.claim(field, child));
        let array = own()
            .next()
            .filter(|_| field.items.is_none())
            .and_then(|only| shape.array(field, only));
        let actual = || {
            own().filter(|_| array.is_none()).chain(array.into_iter().flat_map(Element::children))
        };
        let found = actual().count();
        let path = |differ: &Self| format!("{}/{}", differ.path(parent), field.name.local);
        let lacking = || match parent.children().find(|child| *child.local() == *field.name.local) {
            Some(twin) if found == 0 => format!("(only in the namespace \"{}\")", twin.namespace()),
            _ if found == 0 => ABSENT.into(),
            _ => occurrences(found),
        };
        if let Some(items) = &field.items {
            let values = self.values;
            let given = items
                .iter()
                .filter(|item| text(item, values).as_deref() != Some(cell::OMITTED))
                .count();
            let left_out = |item: &&Shape<Matcher>| match text(item, values).as_deref() {
                Some(cell::OMITTED) => true,
                Some(cell::NIL) => false,
                _ => found != given && item.optional && is_blank(item, values),
            };
            let expected = || items.iter().filter(|item| !left_out(item));
            if expected().count() != found {
                self.note(&field.place, |differ| {
                    let expected = match expected().collect::<Vec<_>>()[..] {
                        [] => ABSENT.into(),
                        [only] if found == 0 => outline(only, values),
                        ref all => occurrences(all.len()),
                    };
                    let only =
                        actual().next().filter(|_| found == 1 && given == 0 && !items.is_empty());
                    [path(differ), expected, only.map_or_else(lacking, summary)]
                });
            }
            expected().zip(actual()).for_each(|(item, element)| self.element(item, element));
        }
        if let Some(count) = &field.count {
            self.count(count, found, &field.place, path, || actual().next().map(summary));
        }
        for wanted in &field.any {
            let trial = |element: Element<'t>| {
                let mut trial = Self { room: 0, ..Self::new(self.values, self.exact) };
                trial.element(wanted, element);
                (!trial.differs).then_some(trial.captures)
            };
            match actual().find_map(trial) {
                Some(captures) => self.captures.extend(captures),
                None => self.note(&wanted.place, |differ| {
                    let expected = format!("one that is {}", outline(wanted, differ.values));
                    [path(differ), expected, format!("none among {}", occurrences(found))]
                }),
            }
        }
    }

    fn count(
        &mut self,
        count: &Matcher,
        found: usize,
        place: &Place,
        path: impl FnOnce(&Self) -> String,
        first: impl FnOnce() -> Option<String>,
    ) {
        let text = found.to_string();
        if count.accepts(&text, &Simple::number(), self.values) {
            return self.captures.extend(count.captures().map(|slot| (slot, text.clone())));
        }
        self.note(place, |differ| match count.describe(differ.values) {
            none if none == "0" => [path(differ), ABSENT.into(), first().unwrap_or_default()],
            expected => [path(differ), format!("a count of {expected}"), occurrences(found)],
        });
    }

    fn element(&mut self, shape: &Shape<Matcher>, element: Element<'t>) {
        if self.differs && self.mismatches.len() >= self.room {
            return;
        }
        let path = |differ: &Self| differ.path(element);
        if let Some(expected) = shape.subtype.as_ref().filter(|_| !shape.is_subtype(element)) {
            let written = element.attribute_in(ns::XSI, "type").unwrap_or(ABSENT);
            self.note(&shape.place, |differ| {
                [path(differ) + "/@xsi:type", expected.local.to_string(), written.into()]
            });
        }
        shape.attributes.iter().for_each(|attribute| self.attribute(shape, attribute, element));
        let says_more =
            shape.text.as_ref().is_some_and(|text| !text.is_negative()) || !shape.fields.is_empty();
        let expected = text(shape, self.values);
        let is_unlike = match expected.as_deref() {
            Some(cell::OMITTED) => true,
            Some(cell::EMPTY) => element.children().next().is_some(),
            Some(_) => shape.kind.is_encoded() && element.children().next().is_some(),
            None => shape.kind.is_array() && !element.text().trim().is_empty(),
        };
        match (
            shape.nil || expected.as_ref().is_some_and(|text| shape.is_blank(text)),
            element.is_nil(),
        ) {
            _ if is_unlike => self.note(&shape.place, |differ| {
                [path(differ), outline(shape, differ.values), summary(element)]
            }),
            (true, true) => {}
            (true, false) => self.note(&shape.place, |differ| {
                [path(differ), outline(shape, differ.values), summary(element)]
            }),
            (false, true) if says_more => self.note(&shape.place, |differ| {
                [path(differ), outline(shape, differ.values), NIL.into()]
            }),
            (false, true) => {}
            (false, false) => {
                if let (Some(text), Some(kind)) = (&shape.text, &shape.text_kind(element)) {
                    let own = element.text();
                    let defaults = own.is_empty() && expected.as_deref() != Some(cell::EMPTY);
                    let actual = shape.default.as_deref().filter(|_| defaults).unwrap_or(&own);
                    self.value_by(
                        (text, kind, &shape.place),
                        Some(actual),
                        path,
                        equality(kind, shape, element),
                    );
                }
                self.fields(shape, element);
            }
        }
        if self.exact {
            self.nothing_else(shape, element);
        }
    }

    fn attribute(
        &mut self,
        shape: &Shape<Matcher>,
        expected: &Property<Matcher>,
        element: Element<'t>,
    ) {
        let actual = element.attribute_in(&expected.name.namespace, &expected.name.local);
        let path = |differ: &Self| format!("{}/@{}", differ.path(element), expected.name.local);
        if let Some(matcher) = &expected.value {
            let text = matcher.render(self.values);
            if !text.as_ref().is_some_and(|text| expected.is_blank(text)) || actual.is_some() {
                let (actual, equal) = (
                    actual.or(expected
                        .default
                        .as_deref()
                        .filter(|_| text.as_deref() != Some(cell::EMPTY))),
                    equality(&expected.kind, shape, element),
                );
                self.value_by((matcher, &expected.kind, &expected.place), actual, path, equal);
            }
        }
        if let Some(count) = &expected.count {
            self.count(count, usize::from(actual.is_some()), &expected.place, path, || {
                actual.map(shown)
            });
        }
    }

    fn nothing_else(&mut self, shape: &Shape<Matcher>, element: Element<'t>) {
        let is_named = |child| shape.fields.iter().any(|field| shape.claim(field, child).is_some());
        for child in
            element.children().filter(|&child| !is_named(child) && !shape.kind.ignores(child))
        {
            self.note(&shape.place, |differ| [differ.path(child), ABSENT.into(), summary(child)]);
        }
        for found in element.attributes() {
            let named = shape.attributes.iter().any(|a| a.name.is(found.namespace, found.local));
            let is_encoding = shape.kind.is_encoded()
                && (found.local == "id"
                    || [Version::Soap11, Version::Soap12]
                        .map(Version::encoding)
                        .contains(&found.namespace));
            if !named
                && !is_encoding
                && !matches!(found.namespace, ns::XSI | ns::SOAP_11 | ns::SOAP_12)
            {
                self.note(&shape.place, |differ| {
                    [
                        format!("{}/@{}", differ.path(element), found.local),
                        ABSENT.into(),
                        shown(found.value),
                    ]
                });
            }
        }
        let text = element.text();
        if shape.text.is_none() && shape.kind.text.is_some() && !text.trim().is_empty() {
            self.note(&shape.place, |differ| {
                [differ.path(element), "no text".into(), shown(&text)]
            });
        }
    }
}

/// Values compare by their type. A name with a prefix that the project knows is one namespace's.
fn equality(
    kind: &Simple,
    shape: &Shape<Matcher>,
    element: Element<'_>,
) -> impl Fn(&str, &str) -> bool {
    move |expected, actual| match (kind.family() == Family::QName)
        .then(|| shape.qualified(expected))
        .flatten()
    {
        Some(name) => element.resolve(actual.trim()) == Some(name),
        None => kind.equal(expected, actual),
    }
}

/// The one value that a shape expects.
fn text<'a>(shape: &'a Shape<Matcher>, values: &'a Values) -> Option<Cow<'a, str>> {
    shape.text.as_ref()?.render(values)
}

fn is_blank(shape: &Shape<Matcher>, values: &Values) -> bool {
    text(shape, values).is_some_and(|text| shape.is_blank(&text))
}

/// Puts in words what a cell says beside its text.
fn unmarked(text: String) -> String {
    text.replace(cell::OMITTED, ABSENT).replace(cell::NIL, NIL).replace(cell::EMPTY, "\"\"")
}

fn occurrences(count: usize) -> String {
    soapstone_source::counted(count, "element")
}

/// What a shape expects, in a few words.
fn outline(shape: &Shape<Matcher>, values: &Values) -> String {
    let field = |field: &Field<Matcher>| match field.items.as_deref() {
        Some([only]) => format!("{}: {}", field.name.local, outline(only, values)),
        _ => format!("{}: …", field.name.local),
    };
    match &shape.text {
        _ if shape.nil => NIL.into(),
        Some(_) if is_blank(shape, values) && text(shape, values).as_deref() == Some("") => {
            "(no value)".into()
        }
        Some(matcher) => matcher.describe(values),
        None => {
            shown(&format!("{{{}}}", shape.fields.iter().map(field).collect::<Vec<_>>().join(", ")))
        }
    }
}

/// What an element holds, in a few words.
fn summary(element: Element<'_>) -> String {
    match element.children().count() {
        0 if element.is_nil() => NIL.into(),
        0 => shown(&element.text()),
        count => format!("({} inside)", occurrences(count)),
    }
}
