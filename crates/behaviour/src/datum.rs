//! [`Datum`]: the fields of a message with their types, between scripts, contracts and scenarios.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use soapstone_author::Yaml;
use soapstone_contract::{Contract, Family, Member, Message, Node, Simple, Type, Value};
use soapstone_source::{Place, did_you_mean, excerpt};

use crate::value::{DIGITS, is_number, number, spelt};

pub(crate) const SUBTYPE: &str = "@xsi:type";
pub(crate) const TEXT: &str = "#text";

#[derive(Clone)]
pub(crate) enum Datum {
    Nil,
    Leaf(Leaf),
    /// The name of a subtype.
    Name(String),
    List(Vec<Datum>),
    Map(Vec<(String, Datum)>),
}

#[derive(Clone)]
pub(crate) struct Leaf {
    /// The local name of its element or attribute.
    pub(crate) name: Arc<str>,
    pub(crate) kind: Arc<Simple>,
    pub(crate) text: String,
}

/// The type whose children a message's map names, with its own name.
pub(crate) fn top(contract: &Contract, message: &Message) -> (Arc<str>, Arc<Type>) {
    match &message.body.elements[..] {
        [only] if let Some((kind, _)) = contract.possible_types(only).into_iter().next() => {
            (only.name().local.clone(), kind)
        }
        _ => ("Body".into(), message.body.clone()),
    }
}

/// Its attributes and elements, each with its key in a map.
pub(crate) fn members(kind: &Type) -> impl Iterator<Item = (String, &Member)> {
    let attributes = kind.attributes.iter().map(|own| (format!("@{}", own.name().local), own));
    attributes.chain(kind.elements.iter().map(|own| (key(kind, own), own)))
}

pub(crate) fn key(kind: &Type, member: &Member) -> String {
    let name = member.name();
    match kind.elements.iter().filter(|other| other.name().local == name.local).count() {
        1 => name.local.to_string(),
        _ => name.clark(),
    }
}

impl Leaf {
    fn json(&self) -> String {
        // A number that a script could not hold stays text.
        let held = is_number(&self.kind).then(|| number(&self.text)).flatten();
        match held.map(|number| number.normalized()).filter(|held| held.digits() <= DIGITS) {
            Some(held) => held.to_plain_string(),
            None if self.kind.family() == Family::Boolean => {
                matches!(self.text.trim(), "true" | "1").to_string()
            }
            None => serde_json::Value::from(&*self.text).to_string(),
        }
    }

    fn read(name: &Arc<str>, kind: &Arc<Simple>, json: &str) -> Result<Self, String> {
        let quoted = serde_json::from_str::<String>(json).ok();
        let text = match (quoted, number(json)) {
            _ if json.starts_with(['{', '[']) => Err("one value belongs here".into()),
            (_, Some(number)) if is_number(kind) => spelt(kind, &number),
            (text, _) => {
                let text = text.unwrap_or_else(|| json.into());
                kind.check_as_spelt(&text).map(|()| text)
            }
        };
        let text =
            text.map_err(|cause| format!("`{name}` cannot be {}: {cause}", excerpt(json, 60)))?;
        Ok(Self { name: name.clone(), kind: kind.clone(), text })
    }
}

impl Datum {
    /// What a script has sent, as a value of this type. The error says what is wrong with it.
    pub(crate) fn read(
        contract: &Contract,
        name: &Arc<str>,
        kind: &Type,
        json: &str,
    ) -> Result<Self, String> {
        let Ok(mut fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
            let simple = kind
                .text
                .as_ref()
                .ok_or_else(|| format!("`{name}` needs an object with its fields"))?;
            return Leaf::read(name, simple, json).map(Self::Leaf);
        };
        let mut entries = Vec::new();
        fields.remove(SUBTYPE);
        if let Some(simple) = &kind.text
            && let Some(text) = fields.remove(TEXT)
        {
            entries.push((TEXT.into(), Self::Leaf(Leaf::read(name, simple, text.get())?)));
        }
        for (key, member) in members(kind) {
            let Some(json) = fields.remove(&key) else { continue };
            let one = |json: &RawValue| Self::read_member(contract, member, json.get());
            entries.push(match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
                Ok(items) if member.repeats => {
                    (key, Self::List(items.into_iter().map(one).collect::<Result<_, _>>()?))
                }
                _ if member.repeats => (key, Self::List(vec![one(json)?])),
                _ => (key, one(json)?),
            });
        }
        let Some(unknown) = fields.keys().next() else { return Ok(Self::Map(entries)) };
        let known: Vec<String> = members(kind).map(|(key, _)| key).collect();
        let help = did_you_mean(unknown, known.iter().map(String::as_str));
        Err(format!("`{name}` has no field `{unknown}`; {help}"))
    }

    pub(crate) fn read_member(
        contract: &Contract,
        member: &Member,
        json: &str,
    ) -> Result<Self, String> {
        let name = &member.name().local;
        if json == "null" {
            let is_nillable = member.nil_and_fixed().0;
            return is_nillable
                .then_some(Self::Nil)
                .ok_or_else(|| format!("`{name}` cannot be null"));
        }
        if json.len() > 1 << 20 {
            return Err(format!("`{name}` is larger than 1 MiB"));
        }
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default();
        let subtype = fields.get(SUBTYPE).map(|name| name.get().trim_matches('"'));
        let is_it = |kind: &Arc<Type>| {
            subtype.is_none_or(|wanted| kind.name.as_ref().is_some_and(|own| *own.local == *wanted))
        };
        let kind = contract.possible_types(member).into_iter().map(|(kind, _)| kind).find(is_it);
        let kind =
            kind.ok_or_else(|| format!("`{name}` has no type `{}`", subtype.unwrap_or_default()))?;
        let mut datum = Self::read(contract, name, &kind, json)?;
        if let (Self::Map(entries), Some(subtype)) = (&mut datum, subtype) {
            entries.insert(0, (SUBTYPE.into(), Self::Name(subtype.into())));
        }
        Ok(datum)
    }

    pub(crate) fn json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Nil => "null".into(),
            Self::Leaf(leaf) => leaf.json(),
            Self::Name(name) => quoted(name),
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::json)).join(","))
            }
            Self::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, own)| format!("{}:{}", quoted(key), own.json()));
                format!("{{{}}}", Vec::from_iter(entries).join(","))
            }
        }
    }

    pub(crate) fn yaml(&self) -> Yaml {
        match self {
            Self::Nil => Yaml::Null,
            Self::Leaf(leaf) => Yaml::Value(leaf.text.clone()),
            Self::Name(name) => Yaml::text(name),
            Self::List(items) => Yaml::List(items.iter().map(Self::yaml).collect()),
            Self::Map(entries) => Yaml::map(entries.iter().map(|(key, own)| (key, own.yaml()))),
        }
    }

    pub(crate) fn node(&self, place: &Place) -> Node<String> {
        let value = match self {
            Self::Nil => Value::Nil,
            Self::Leaf(Leaf { text, .. }) | Self::Name(text) => Value::Text(text.clone()),
            Self::List(items) => Value::List(items.iter().map(|item| item.node(place)).collect()),
            Self::Map(entries) => Value::Map(
                entries.iter().map(|(key, own)| (key.clone(), own.node(place))).collect(),
            ),
        };
        Node { place: place.clone(), value }
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Map(entries) if entries.is_empty())
    }

    /// The first field with this key, at any depth.
    pub(crate) fn find(&self, key: &str) -> Option<&Self> {
        match self {
            Self::List(items) => items.iter().find_map(|item| item.find(key)),
            Self::Map(entries) => {
                (entries.iter().find(|entry| entry.0 == key).map(|entry| &entry.1))
                    .or_else(|| entries.iter().find_map(|entry| entry.1.find(key)))
            }
            _ => None,
        }
    }

    pub(crate) fn leaves(&self) -> Vec<&Leaf> {
        let mut all = Vec::new();
        self.gather(&mut all);
        all
    }

    fn gather<'d>(&'d self, all: &mut Vec<&'d Leaf>) {
        match self {
            Self::Leaf(leaf) => all.push(leaf),
            Self::List(items) => items.iter().for_each(|item| item.gather(all)),
            Self::Map(entries) => entries.iter().for_each(|entry| entry.1.gather(all)),
            Self::Nil | Self::Name(_) => {}
        }
    }

    /// Visits itself and all below it, in the order of [`Self::leaves`].
    pub(crate) fn visit(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        match self {
            Self::List(items) => items.iter_mut().for_each(|item| item.visit(visit)),
            Self::Map(entries) => entries.iter_mut().for_each(|entry| entry.1.visit(visit)),
            _ => {}
        }
        visit(self);
    }
}
