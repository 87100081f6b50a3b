//! [`Index`]: finds the few stubs that a request may fit, by the values that they fix.
//!
//! Stubs that fix the same fields share a hash table. It never misses a stub that fits, and may give
//! one that does not: the Arbiter has the last word.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fnv::{FnvHashMap, FnvHasher};
use soapstone_arbiter::{Content, Json, Matcher, Member, Spec};
use soapstone_contract::{Family, Shape, Simple};
use soapstone_soap::{Element, Envelope};
use soapstone_template::{Values, marker};

/// How the texts of equal values are given one hash.
#[derive(Debug, Clone, Copy)]
enum Fold {
    Words,
    Integer,
    /// As a number or a flag if it is one, and else as words.
    Loose,
}

#[derive(Debug, Clone)]
enum Site {
    /// The first element of each of these fields, from the Body or the Header down.
    Xml { in_header: bool, fields: Vec<usize>, attribute: Option<usize> },
    /// The same by name, in the envelope that a REST request is given.
    Json { in_header: bool, names: Vec<Arc<str>> },
    /// What one of the assertions gives.
    XPath(usize),
}

struct Table {
    /// That of its first stub, which the sites are positions in.
    model: Arc<Spec>,
    sites: Vec<(Site, Fold)>,
    stubs: FnvHashMap<u64, Vec<usize>>,
}

#[derive(Default)]
pub(crate) struct Index {
    tables: Vec<Table>,
    /// The position of each table, by the names of its fields.
    known: HashMap<String, usize>,
}

impl Fold {
    /// `None` for a type whose equal values can look too unalike.
    fn of(kind: &Simple, value: &str) -> Option<Self> {
        match (kind.family(), kind.base()) {
            (_, "list" | "union" | "float") => None,
            (Family::Text | Family::Token, _) => Some(Self::Words),
            (Family::Integer, _) => Some(Self::Integer),
            (Family::Boolean | Family::Decimal | Family::Float, _) => Some(Self::Loose),
            // A date without a zone has one spelling, and equals none that has a zone.
            (Family::Date, _) if value.len() == "2025-01-31".len() => Some(Self::Words),
            _ => None,
        }
    }

    fn add(self, text: &str, hasher: &mut FnvHasher) {
        let word = match text.trim() {
            "true" => "1",
            "false" => "0",
            other => other,
        };
        let whole = || word.split('.').next().unwrap_or_default().parse::<i128>();
        match self {
            Self::Integer => whole().unwrap_or_default().hash(hasher),
            Self::Loose if let Ok(number) = word.parse::<f64>() => {
                (number + 0.0).to_bits().hash(hasher);
            }
            _ => text.split_ascii_whitespace().for_each(|word| word.hash(hasher)),
        }
        hasher.write_u8(0);
    }
}

/// The fields that one stub fixes, with the hash of their values.
struct Survey<'v> {
    values: &'v Values,
    sites: Vec<(Site, Fold)>,
    /// All that decides what is read at the sites.
    names: String,
    hasher: FnvHasher,
}

impl Survey<'_> {
    fn fixed(&self, matcher: Option<&Matcher>) -> Option<String> {
        let text = matcher?.value()?.render(self.values);
        (!text.is_empty() && !marker::is_marker(&text)).then(|| text.into_owned())
    }

    fn add(&mut self, site: Site, name: &str, fold: Option<Fold>, value: &str) {
        if let Some(fold) = fold {
            _ = writeln!(self.names, "{name} {fold:?}");
            fold.add(value, &mut self.hasher);
            self.sites.push((site, fold));
        }
    }

    fn shape(&mut self, shape: &Shape<Matcher>, in_header: bool, fields: &[usize], name: &str) {
        let site = |attribute| Site::Xml { in_header, fields: fields.to_vec(), attribute };
        // In SOAP encoding, such a value is compared by the type that the message gives it.
        let is_typed = |kind: &&Simple| !shape.kind.is_encoded() || kind.base() != "anySimpleType";
        let kind = shape.kind.text.as_deref().filter(is_typed);
        match (self.fixed(shape.text.as_ref()), kind) {
            _ if shape.nil => return,
            (Some(value), Some(kind)) => {
                self.add(
                    site(None),
                    &format!("{name} {:?}", shape.default),
                    Fold::of(kind, &value),
                    &value,
                );
            }
            // A blank cell leaves the whole element out.
            (None, _) if shape.text.as_ref().is_some_and(|text| text.value().is_some()) => return,
            _ => {}
        }
        for (at, attribute) in shape.attributes.iter().enumerate() {
            if let Some(value) = self.fixed(attribute.value.as_ref()) {
                let name = format!("{name}/@{} {:?}", attribute.name, attribute.default);
                self.add(site(Some(at)), &name, Fold::of(&attribute.kind, &value), &value);
            }
        }
        for (at, field) in shape.fields.iter().enumerate() {
            if let Some(item) = field.items.as_ref().and_then(|items| items.first()) {
                let name = format!("{name}/{} {} {:?}", field.name, field.loose, item.subtype);
                self.shape(item, in_header, &[fields, &[at]].concat(), &name);
            }
        }
    }

    fn member(&mut self, member: &Member, in_header: bool, names: &[Arc<str>]) {
        match &member.json {
            Json::Value { matcher, kind, .. } if let Some(value) = self.fixed(Some(matcher)) => {
                let (name, names) = (format!("{in_header} {names:?}"), names.to_vec());
                let fold = Fold::of(kind, &value).map(|_| Fold::Loose);
                self.add(Site::Json { in_header, names }, &name, fold, &value);
            }
            Json::Object(members) => self.members(members, in_header, names),
            _ => {}
        }
    }

    fn members(&mut self, members: &[Member], in_header: bool, names: &[Arc<str>]) {
        for member in members {
            self.member(
                member,
                in_header,
                &[names, std::slice::from_ref(&member.name.local)].concat(),
            );
        }
    }
}

impl Table {
    /// The hash of a request's values at the sites. `None` if only the Arbiter can tell.
    fn hash(&self, envelope: Envelope<'_>) -> Option<u64> {
        let (spec, mut hasher) = (&self.model, FnvHasher::default());
        let holder =
            |in_header: bool| if in_header { envelope.header } else { Some(envelope.body) };
        for (site, fold) in &self.sites {
            match site {
                Site::Xml { in_header, fields, attribute } => {
                    let shape = if *in_header { &spec.header } else { &spec.body };
                    let mut found = shape.as_ref().zip(holder(*in_header));
                    for &at in fields {
                        found = found.and_then(|(shape, parent)| {
                            let field = &shape.fields[at];
                            let child =
                                parent.children().find_map(|child| shape.claim(field, child));
                            field.items.as_ref()?.first().zip(child)
                        });
                    }
                    let text = found.and_then(|(shape, element)| match attribute {
                        Some(at) => {
                            let own = &shape.attributes[*at];
                            let given = element.attribute_in(&own.name.namespace, &own.name.local);
                            given.or(own.default.as_deref()).map(Into::into)
                        }
                        None => Some(element.text())
                            .filter(|text| !text.is_empty())
                            .or(shape.default.as_deref().map(Into::into)),
                    });
                    fold.add(&text.unwrap_or_default(), &mut hasher);
                }
                Site::Json { in_header, names } => {
                    let mut element = holder(*in_header);
                    for name in names {
                        let mut own = element.into_iter().flat_map(Element::children);
                        let is_it = |child: &Element<'_>| *child.local() == **name;
                        element = own.find(is_it);
                        // The envelope respells some keys, and two may then look the same.
                        let is_plain =
                            name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                                && name.starts_with(char::is_alphabetic);
                        if !is_plain || own.any(|child| is_it(&child)) {
                            return None;
                        }
                    }
                    fold.add(&element.map(Element::text).unwrap_or_default(), &mut hasher);
                }
                Site::XPath(at) => {
                    let xpath = &spec.assertions[*at].xpath;
                    let outcome =
                        xpath.evaluate(&spec.contract, spec.message(), envelope, &[]).ok();
                    match outcome.as_ref().and_then(|outcome| outcome.items.first()) {
                        Some((text, kind)) => {
                            Fold::of(kind, text).map(|_| fold.add(text, &mut hasher))?
                        }
                        None => fold.add("", &mut hasher),
                    }
                }
            }
        }
        Some(hasher.finish())
    }
}

impl Index {
    pub(crate) fn add(&mut self, stub: usize, request: &Arc<Spec>, values: &Values) {
        let mut survey = Survey {
            values,
            sites: Vec::new(),
            names: String::new(),
            hasher: FnvHasher::default(),
        };
        request.body.iter().for_each(|body| survey.shape(body, false, &[], "Body"));
        request.header.iter().for_each(|header| survey.shape(header, true, &[], "Header"));
        if let Some(rest) = &request.rest {
            survey.members(&rest.parameters, true, &[]);
            if let Content::Json(body) = &rest.content {
                survey.member(body, false, &["json".into()]);
            }
        }
        for (at, assertion) in request.assertions.iter().enumerate() {
            // The envelope that a REST request is opened in has a header that its oracles do not see.
            let is_plain = assertion.values.is_empty() && request.rest.is_none();
            if let Some(value) = survey.fixed(assertion.matcher.as_ref()).filter(|_| is_plain) {
                survey.add(Site::XPath(at), &assertion.written, Some(Fold::Loose), &value);
            }
        }
        let Survey { sites, names, hasher, .. } = survey;
        let table = *self.known.entry(names).or_insert(self.tables.len());
        if table == self.tables.len() {
            self.tables.push(Table { model: request.clone(), sites, stubs: FnvHashMap::default() });
        }
        self.tables[table].stubs.entry(hasher.finish()).or_default().push(stub);
    }

    /// Adds the stubs that may fit, in no order.
    pub(crate) fn find(&self, envelope: Envelope<'_>, found: &mut Vec<usize>) {
        for table in &self.tables {
            match table.hash(envelope) {
                Some(hash) => found.extend(table.stubs.get(&hash).into_iter().flatten()),
                None => found.extend(table.stubs.values().flatten()),
            }
        }
    }
}
