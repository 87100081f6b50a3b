//! Namespaces that contracts import from the standards' own sites. They are never fetched.
//!
//! What a contract uses from them without supplying it gets a stand-in that accepts anything.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_soap::{escaped, ns};

use super::builtin::Builtin;
use super::{Kind, Unit};
use crate::file::File;
use crate::wsdl2::WSDL_2;

const NAMESPACES: &[&str] = &[
    ns::XML,
    ns::XSD,
    ns::SOAP_11,
    ns::SOAP_12,
    ns::XML_SIGNATURE,
    crate::wsdl::WSDL,
    super::encoded::APACHE,
    "http://schemas.xmlsoap.org/soap/encoding/",
    "http://www.w3.org/2003/05/soap-encoding",
    "http://www.w3.org/2004/11/xmlmime",
    "http://www.w3.org/2005/05/xmlmime",
    "http://www.w3.org/2004/08/xop/include",
    "http://www.w3.org/2005/08/addressing",
    "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "http://www.w3.org/2001/04/xmlenc#",
    "http://www.w3.org/1999/xlink",
    "http://ws-i.org/profiles/basic/1.1/xsd",
    "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd",
    "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd",
];

const ANY_ELEMENTS: &str =
    r#"<sequence><any processContents="lax" minOccurs="0" maxOccurs="unbounded"/></sequence>"#;
const ANY_ATTRIBUTES: &str = r#"<anyAttribute processContents="lax"/>"#;

pub(crate) fn has(namespace: &str) -> bool {
    NAMESPACES.contains(&namespace)
}

/// A schema for each well-known namespace that the units refer to. The index prefers earlier
/// definitions, so these only fill the gaps.
pub(crate) fn stand_ins(files: &[File], units: &[Unit]) -> Vec<(String, String)> {
    let mut used: BTreeMap<&str, BTreeMap<(Kind, &str), bool>> = BTreeMap::new();
    let roots: BTreeSet<(usize, usize)> = units.iter().map(|unit| (unit.file, unit.root)).collect();
    let in_schemas = roots.iter().flat_map(|&(file, root)| files[file].element(root).descendants());
    let parts = files.iter().flat_map(|file| {
        let holders = file.tree().root().children().filter(|child| {
            child.is(crate::wsdl::WSDL, "message")
                || child.namespace() == WSDL_2 && child.local() != "types"
        });
        holders.flat_map(|holder| holder.descendants())
    });
    for element in in_schemas.chain(parts) {
        for attribute in element.attributes() {
            let part = match attribute.local {
                "element" => Some(Kind::Element),
                "arrayType" => Some(Kind::Type),
                _ => None,
            };
            let Some(kind) = Kind::referred(element, attribute.local).or(part) else { continue };
            let names = attribute.value.split('[').take(1).flat_map(str::split_whitespace);
            let names = names.filter_map(|name| element.resolve(name));
            for (namespace, local) in names {
                if has(namespace) && (namespace, kind) != (ns::XSD, Kind::Type) {
                    let simple = element.local() == "attribute" && attribute.local == "type"
                        || element.parent().is_some_and(|parent| parent.local() == "simpleType");
                    *used.entry(namespace).or_default().entry((kind, local)).or_default() |= simple;
                }
            }
        }
    }
    let schema = |(namespace, names): (&str, BTreeMap<(Kind, &str), bool>)| {
        let body: String = names
            .into_iter()
            .map(|((kind, local), simple)| stand_in(kind, local, simple))
            .collect();
        let xsd = ns::XSD;
        let text =
            format!(r#"<schema xmlns="{xsd}" targetNamespace="{namespace}">{body}</schema>"#);
        (namespace.to_owned(), text)
    };
    used.into_iter().map(schema).collect()
}

fn stand_in(kind: Kind, local: &str, simple: bool) -> String {
    let base = Builtin::named(if local == "base64" { "base64Binary" } else { local });
    let base = base.map(|builtin| builtin.name);
    let (tag, mixed, content) = match (kind, base) {
        (Kind::Element, _) => ("element", "", String::new()),
        (Kind::Attribute | Kind::Notation, _) => ("attribute", "", String::new()),
        (Kind::Group, _) => ("group", "", ANY_ELEMENTS.into()),
        (Kind::AttributeGroup, _) => ("attributeGroup", "", ANY_ATTRIBUTES.into()),
        (Kind::Type, _) if simple => {
            ("simpleType", "", format!(r#"<restriction base="{}"/>"#, base.unwrap_or("string")))
        }
        (Kind::Type, Some(base)) => {
            let extension = format!(r#"<extension base="{base}">{ANY_ATTRIBUTES}</extension>"#);
            ("complexType", "", format!("<simpleContent>{extension}</simpleContent>"))
        }
        (Kind::Type, None) => {
            ("complexType", r#" mixed="true""#, [ANY_ELEMENTS, ANY_ATTRIBUTES].concat())
        }
    };
    format!(r#"<{tag} name="{}"{mixed}>{content}</{tag}>"#, escaped(local))
}
