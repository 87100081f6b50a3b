//! [`Form`]: a received element as the map that a project file has for it.

use std::collections::HashMap;
use std::sync::Arc;

use soapstone_author::Yaml;
use soapstone_contract::{Contract, Family, Node, Shape, Simple, Type, Value};
use soapstone_soap::{Element, Name, clark, escaped, is_encoding, ns};
use soapstone_source::Problems;

use crate::walk::{gone, joined, piece};

const APACHE: &str = "http://xml.apache.org/xml-soap";

/// A type's address, the key of a child, and the child's `xsi:type`.
type Question = (usize, String, Option<String>);
type Answer = Option<Arc<Shape<String>>>;

pub(crate) struct Form<'c> {
    contract: &'c Contract,
    /// The map cannot say all that the element does, so it will do as an oracle but not be sent.
    pub(crate) is_lossy: bool,
    /// Each holds on to the type that was asked about, so that its address stays its own.
    known: HashMap<Question, (Arc<Type>, Answer)>,
}

fn subtype(element: Element<'_>) -> Option<(&str, &str)> {
    element.resolve(element.attribute_in(ns::XSI, "type")?.trim())
}

impl<'c> Form<'c> {
    pub(crate) fn new(contract: &'c Contract) -> Self {
        Self { contract, is_lossy: false, known: HashMap::new() }
    }

    fn lost(&mut self) -> Yaml {
        self.is_lossy = true;
        gone()
    }

    /// What the contract makes of a map that names one child of a type, if that is no mistake.
    fn ask(
        &mut self,
        kind: &Arc<Type>,
        key: &str,
        of: Option<String>,
    ) -> Option<Arc<Shape<String>>> {
        let contract = self.contract;
        let bind = |(_, key, of): &Question| {
            let node = |value| Node { place: contract.place(), value };
            let of = of.iter().map(|name| ("@xsi:type".into(), node(Value::Text(name.clone()))));
            let holder = node(Value::Map(vec![(key.clone(), node(Value::Map(of.collect())))]));
            let mut problems = Problems::default();
            let mut shape = contract.bind("", kind, holder, &Arc::default(), &mut problems);
            let child = shape.fields.pop().and_then(|field| field.items?.pop());
            (kind.clone(), child.filter(|_| problems.errors() == 0).map(Arc::new))
        };
        let question = (Arc::as_ptr(kind) as usize, key.to_owned(), of);
        self.known.entry(question).or_insert_with_key(bind).1.clone()
    }

    /// One child of an element of this type.
    pub(crate) fn child(&mut self, holder: &Arc<Type>, key: &str, element: Element<'_>) -> Yaml {
        let Some(declared) = self.ask(holder, key, None) else { return self.lost() };
        let (mut kind, mut own) = (declared.kind.clone(), Vec::new());
        if let Some((namespace, local)) = subtype(element) {
            match self.ask(holder, key, Some(clark(namespace, local))) {
                Some(typed) => {
                    let is_usual = kind.is_encoded() && local == "string" || local == "Struct";
                    if typed.subtype.is_some() && typed.subtype != kind.name && !is_usual {
                        let short = self.ask(holder, key, Some(local.into()));
                        let is_clear = short.is_some_and(|short| short.subtype == typed.subtype);
                        let name = if is_clear { local.into() } else { clark(namespace, local) };
                        own.push(("@xsi:type".to_owned(), Yaml::Text(name)));
                    }
                    kind = typed.kind.clone();
                }
                None => self.is_lossy |= !kind.is_encoded(),
            }
        }
        if kind.is_array() && !element.is_nil() {
            return self.array(&kind, element);
        }
        self.attributes(&kind, element, &mut own);
        let (text, is_parent) = (element.text(), element.children().next().is_some());
        let content = match &kind.text {
            _ if element.is_nil() => Yaml::Null,
            Some(simple) if !is_parent => self.value(simple, &text),
            _ => {
                self.is_lossy |= !text.trim().is_empty();
                let is_map = kind.name.as_ref().is_some_and(|name| name.is(APACHE, "Map"));
                let pairs = is_map.then(|| self.pairs(&kind, element)).flatten();
                own.extend(pairs.unwrap_or_else(|| self.fields(&kind, element.children())));
                return Yaml::Map(own);
            }
        };
        if own.is_empty() {
            return content;
        }
        own.push(("#text".into(), content));
        Yaml::Map(own)
    }

    fn value(&mut self, kind: &Simple, text: &str) -> Yaml {
        match kind.family() {
            // Its prefix means nothing outside its message.
            Family::QName => self.lost(),
            _ if kind.check_facets(text).is_err() => self.lost(),
            Family::Text => Yaml::Value(text.into()),
            _ => Yaml::Value(text.trim().into()),
        }
    }

    fn attributes(
        &mut self,
        kind: &Arc<Type>,
        element: Element<'_>,
        own: &mut Vec<(String, Yaml)>,
    ) {
        for found in element.attributes() {
            let is_reference = matches!(found.local, "id" | "href") && kind.is_encoded();
            let is_plumbing = found.namespace == ns::XSI || is_encoding(found.namespace);
            if is_plumbing || is_reference || found.local == "encodingStyle" {
                continue;
            }
            let alike = kind.attributes.iter().filter(|one| *one.name().local == *found.local);
            let is_clear = alike.map(|one| &*one.name().namespace).eq([found.namespace]);
            let key = match is_clear || found.namespace.is_empty() {
                true => format!("@{}", found.local),
                false => format!("@{}", clark(found.namespace, found.local)),
            };
            let node = |value| Node { place: self.contract.place(), value };
            let asked = node(Value::Map(vec![(key.clone(), node(Value::Text(String::new())))]));
            let mut shape =
                self.contract.bind("", kind, asked, &Arc::default(), &mut Problems::default());
            let value = shape.attributes.pop().map(|known| self.value(&known.kind, found.value));
            own.push((key, value.unwrap_or_else(|| self.lost())));
        }
    }

    /// These children of an element of this type.
    pub(crate) fn fields<'t>(
        &mut self,
        kind: &Arc<Type>,
        children: impl Iterator<Item = Element<'t>>,
    ) -> Vec<(String, Yaml)> {
        let (mut fields, mut places) = (Vec::<(String, bool, Vec<Yaml>)>::new(), HashMap::new());
        for child in children.filter(|&child| !kind.ignores(child)) {
            let member = kind.member_of(child);
            let name: Name = member.map_or_else(|| child.name(), |member| member.name().clone());
            let at = *places.entry(name.clone()).or_insert(fields.len());
            if at == fields.len() {
                let alike = kind.elements.iter().filter(|other| other.name().local == name.local);
                let is_clear = match member {
                    Some(_) => alike.count() == 1,
                    None => name.namespace.is_empty() || kind.is_encoded(),
                };
                let key = if is_clear { name.local.to_string() } else { name.to_string() };
                fields.push((key, member.is_some_and(|member| member.repeats), Vec::new()));
            }
            let (count, (key, repeats, items)) = (fields.len(), &mut fields[at]);
            // A map has no way to put one kind of element between two of another.
            self.is_lossy |= at + 1 < count;
            let is_extra =
                !items.is_empty() && !*repeats && (member.is_some() || kind.is_encoded());
            items.push(if is_extra { self.lost() } else { self.child(kind, key, child) });
            if is_extra {
                *items = vec![gone()];
            }
        }
        let field = |(key, repeats, mut items): (String, bool, Vec<Yaml>)| match items.len() {
            1 if !repeats || items[0] == gone() => (key, items.remove(0)),
            _ => (key, Yaml::List(items)),
        };
        fields.into_iter().map(field).collect()
    }

    /// An array of SOAP encoding, in rows if it has several dimensions.
    fn array(&mut self, kind: &Arc<Type>, element: Element<'_>) -> Yaml {
        let key = kind.elements.first().map(|item| clark("", &item.name().local));
        let key = key.unwrap_or_default();
        let mut items: Vec<Yaml> =
            element.children().map(|item| self.child(kind, &key, item)).collect();
        let attributes = element.attributes();
        let sizes = attributes.iter().find(|one| matches!(one.local, "arrayType" | "arraySize"));
        let sizes = sizes.and_then(|one| one.value.rsplit('[').next()).unwrap_or_default();
        let sizes: Vec<usize> =
            sizes.split([',', ' ', ']']).filter_map(|size| size.parse().ok()).collect();
        for &size in sizes.iter().skip(1).rev().take(8) {
            items = items.chunks(size.max(1)).map(|row| Yaml::List(row.to_vec())).collect();
        }
        Yaml::List(items)
    }

    /// The entries of an Apache `Map`, if all its keys can stand as a map's.
    fn pairs(&mut self, kind: &Arc<Type>, element: Element<'_>) -> Option<Vec<(String, Yaml)>> {
        let pair = |item: Element<'_>| {
            let part = |name: &str| item.children().find(|part| part.local() == name);
            let (key, value) = part("key").zip(part("value"))?;
            let is_text = subtype(key).is_none_or(|(_, local)| local == "string");
            let key = key.text().into_owned();
            (is_text && key.starts_with(char::is_alphanumeric) && key != "item")
                .then(|| (self.child(kind, &key, value), key))
                .map(|(value, key)| (key, value))
        };
        element.children().map(pair).collect()
    }
}

/// These elements as XML in pieces, for a stimulus that no map can give.
pub(crate) fn literal<'t>(elements: impl Iterator<Item = Element<'t>>) -> Yaml {
    fn write(element: Element<'_>, declared: Vec<(&str, &str)>, out: &mut Vec<Yaml>) {
        let name = |prefix: &str, local: &str| match (prefix, local) {
            ("", only) | (only, "") => only.to_owned(),
            _ => format!("{prefix}:{local}"),
        };
        let tag = name(element.prefix(), element.local());
        out.push(Yaml::Text(format!("<{tag}")));
        for (prefix, namespace) in declared.into_iter().filter(|(prefix, _)| *prefix != "xml") {
            let declaration = format!(" {}=\"{}\"", name("xmlns", prefix), escaped(namespace));
            out.push(Yaml::Text(Yaml::verbatim(&declaration)));
        }
        for found in element.attributes() {
            let opening = Yaml::Text(format!(" {}=\"", name(found.prefix, found.local)));
            out.extend([opening, piece(found.local, found.value), Yaml::text("\"")]);
        }
        out.push(Yaml::text(">"));
        let is_parent = element.children().next().is_some();
        if !is_parent {
            out.push(piece(element.local(), &element.text()));
        }
        for node in element.nodes().filter(|_| is_parent) {
            let text = node.text().filter(|text| !text.trim().is_empty());
            out.extend(text.map(|text| piece(element.local(), text)));
            node.element().into_iter().for_each(|child| write(child, child.declarations(), out));
        }
        out.push(Yaml::Text(format!("</{tag}>")));
    }
    let mut pieces = Vec::new();
    elements.for_each(|element| write(element, element.scope(), &mut pieces));
    joined(1, pieces)
}
