//! Reads a message that the project writes as XML.

use std::sync::Arc;

use soapstone_arbiter::Matcher;
use soapstone_contract::{Node, Prefixes, Value};
use soapstone_soap::{Element, Name, Tree, clark, escaped, ns};
use soapstone_source::{Place, Problem};
use soapstone_yaml::Yaml;

use super::Reader;

/// XML, as the maps that say the same.
pub(super) struct Xml {
    /// The entries of its Header, if it is an envelope that has some.
    pub(super) header: Option<Node<Matcher>>,
    pub(super) body: Node<Matcher>,
    /// With its own, for values that are prefixed names.
    pub(super) prefixes: Arc<Prefixes>,
}

/// The text of a message that the file itself writes as XML, without its XML declaration.
pub(super) fn literal_xml(yaml: &Yaml) -> Option<&str> {
    let text = yaml.text("").ok().map(str::trim).filter(|text| text.starts_with('<'))?;
    let declared = text.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>"));
    Some(declared.map_or(text, |(_, rest)| rest.trim_start()))
}

/// Whether XML, which need not be well-formed, is meant as a whole envelope.
pub(super) fn is_envelope(xml: &str) -> bool {
    let first_tag = xml.split('<').skip(1).find(|tag| !tag.starts_with(['!', '?']));
    let name = first_tag
        .and_then(|tag| tag.split(|c: char| c.is_whitespace() || c == '>' || c == '/').next());
    xml.starts_with("<!DOCTYPE")
        || name.is_some_and(|name| name.rsplit(':').next() == Some("Envelope"))
}

fn declaration((prefix, namespace): (&String, &String)) -> String {
    format!(" xmlns:{prefix}=\"{}\"", escaped(namespace))
}

/// Declarations for the known prefixes that some content of a Body uses and does not declare.
pub(super) fn undeclared(xml: &str, prefixes: &Prefixes) -> String {
    let is_used = |prefix: &str| {
        ['<', ' ', '"'].iter().any(|before| xml.contains(&format!("{before}{prefix}:")))
    };
    let lacks = |(prefix, _): &(&String, &String)| {
        *prefix != "soap" && is_used(prefix) && !xml.contains(&format!("xmlns:{prefix}="))
    };
    prefixes.iter().filter(lacks).map(declaration).collect()
}

impl Reader<'_> {
    pub(super) fn xml(
        &self,
        xml: &str,
        place: &Place,
        prefixes: &Prefixes,
    ) -> Result<Xml, Problem> {
        let wrapped =
            format!("<xml{}>{xml}</xml>", prefixes.iter().map(declaration).collect::<String>());
        let tree = Tree::parse(&wrapped, self.limits.depth)
            .map_err(|error| place.error(format!("this XML is not well-formed, at its {error}")))?;
        let part = |name: &str| {
            let mut parts = tree.root().children().flat_map(Element::children);
            parts.find(|part| [ns::SOAP_11, ns::SOAP_12].iter().any(|soap| part.is(soap, name)))
        };
        let node = |holder: Element<'_>| {
            Ok(Node { place: place.clone(), value: Value::Map(self.xml_children(holder, place)?) })
        };
        let declared = tree
            .root()
            .descendants()
            .flat_map(Element::declarations)
            .filter(|(prefix, _)| !prefix.is_empty());
        Ok(Xml {
            header: part("Header")
                .filter(|header| header.children().next().is_some())
                .map(node)
                .transpose()?,
            body: node(part("Body").unwrap_or(tree.root()))?,
            prefixes: Arc::new(
                declared.map(|(prefix, namespace)| (prefix.into(), namespace.into())).collect(),
            ),
        })
    }

    fn xml_children(
        &self,
        parent: Element<'_>,
        place: &Place,
    ) -> Result<Vec<(String, Node<Matcher>)>, Problem> {
        let mut named: Vec<(Name, Vec<Node<Matcher>>)> = Vec::new();
        for child in parent.children() {
            let node = self.xml_element(child, place)?;
            match named.iter_mut().find(|(name, _)| child.has_name(name)) {
                Some((_, items)) => items.push(node),
                None => named.push((child.name(), vec![node])),
            }
        }
        let entry = |(name, items): (Name, _)| {
            (
                clark(&name.namespace, &name.local),
                Node { place: place.clone(), value: Value::List(items) },
            )
        };
        let order = || {
            Value::Order(
                parent.children().map(|child| clark(child.namespace(), child.local())).collect(),
            )
        };
        let order = (named.len() > 1)
            .then(|| ("#order".into(), Node { place: place.clone(), value: order() }));
        Ok(named.into_iter().map(entry).chain(order).collect())
    }

    fn xml_element(&self, element: Element<'_>, place: &Place) -> Result<Node<Matcher>, Problem> {
        let node = |value: Value<Matcher>| Node { place: place.clone(), value };
        let leaf =
            |text: &str| Ok(node(Value::Text(Matcher::is(self.scope.compile(text, place)?))));
        let mut entries = self.xml_children(element, place)?;
        let text = element.text();
        if element.is_nil() {
            entries.push(("#text".into(), node(Value::Nil)));
        } else if entries.is_empty() || !text.trim().is_empty() {
            entries.push(("#text".into(), leaf(&text)?));
        }
        for attribute in element.attributes() {
            let value =
                match (attribute.namespace, attribute.local, element.resolve(attribute.value)) {
                    (ns::XSI, "type", Some((namespace, local))) => leaf(&clark(namespace, local))?,
                    (ns::XSI, ..) => continue,
                    _ => leaf(attribute.value)?,
                };
            entries.push((format!("@{}", clark(attribute.namespace, attribute.local)), value));
        }
        Ok(node(Value::Map(entries)))
    }
}
