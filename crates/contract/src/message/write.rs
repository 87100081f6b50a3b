//! Writes a [`Shape`] as XML. Every value is escaped.

use std::fmt::Write;

use soapstone_soap::{Name, Version, escape_into, ns};
use soapstone_source::cell::{EMPTY, NIL, OMITTED};

use super::{Fill, Role, Shape};
use crate::schema::encoded::{Encoding, Form, RPC};
use crate::{Family, Prefixes, Simple};

impl<L> Shape<L> {
    /// The children of this Body, Header or detail. Each declares the prefixes that it uses, and
    /// none relies on a default namespace. Encoded ones rely on the envelope's prefix, `soap`.
    pub fn write_children<'a>(&'a self, fill: &Fill<'a, L>) -> String {
        let mut writer = Writer { out: String::new(), namespaces: Vec::new(), fill };
        for (_, child) in self.children() {
            let start = writer.out.len();
            writer.element(child, &child.name.local);
            let mut declarations = String::new();
            for (index, namespace) in writer.namespaces.drain(..).enumerate() {
                declarations.push_str(" xmlns:");
                prefix(namespace, index, &mut declarations);
                declarations.push_str("=\"");
                escape_into(&mut declarations, namespace);
                declarations.push('"');
            }
            if let Some(Encoding { version, .. }) = &child.kind.encoding {
                declarations.extend([" soap:encodingStyle=\"", version.encoding(), "\""]);
            }
            if let Some(name_end) = writer.out[start..].find([' ', '>']) {
                writer.out.insert_str(start + name_end, &declarations);
            }
        }
        writer.out
    }

    fn children(&self) -> impl Iterator<Item = (Role, &Self)> {
        self.order.iter().filter_map(|&(field, item)| {
            Some((self.fields[field].role, self.fields[field].items.as_ref()?.get(item)?))
        })
    }

    fn is_left_out(&self, text: Option<&str>) -> bool {
        text.is_some_and(|text| {
            text == OMITTED || self.is_blank(text) && self.optional && text != NIL
        })
    }
}

struct Writer<'a, 'f, L> {
    out: String,
    namespaces: Vec<&'a str>,
    fill: &'f Fill<'a, L>,
}

fn prefix(namespace: &str, index: usize, out: &mut String) {
    match namespace {
        ns::XSI => out.push_str("xsi"),
        ns::XSD => out.push_str("xsd"),
        RPC => out.push_str("rpc"),
        _ if namespace == Version::Soap11.encoding() => out.push_str("soapenc"),
        _ if namespace == Version::Soap12.encoding() => out.push_str("enc"),
        _ => drop(write!(out, "n{}", index + 1)),
    }
}

impl<'a, L> Writer<'a, '_, L> {
    fn qualified(&mut self, namespace: &'a str, local: &str) {
        match namespace {
            "" => {}
            ns::XML => self.out.push_str("xml:"),
            _ => {
                let index = self.namespaces.iter().position(|known| *known == namespace);
                let index = index.unwrap_or_else(|| {
                    self.namespaces.push(namespace);
                    self.namespaces.len() - 1
                });
                prefix(namespace, index, &mut self.out);
                self.out.push(':');
            }
        }
        escape_into(&mut self.out, local);
    }

    fn name(&mut self, before: &str, name: &'a Name, after: &str) {
        self.out.push_str(before);
        self.qualified(&name.namespace, &name.local);
        self.out.push_str(after);
    }

    fn value(&mut self, text: &str, kind: Option<&Simple>, prefixes: &'a Prefixes) {
        let name =
            text.split_once(':').filter(|_| kind.is_some_and(|k| k.family() == Family::QName));
        match name.and_then(|(prefix, local)| Some((prefixes.get(prefix)?, local))) {
            Some((namespace, local)) => self.qualified(namespace, local),
            None if text == EMPTY => {}
            None => escape_into(&mut self.out, text),
        }
    }

    /// Opens an attribute's value.
    fn attribute(&mut self, namespace: &'a str, local: &str) {
        self.out.push(' ');
        self.qualified(namespace, local);
        self.out.push_str("=\"");
    }

    fn kind(&mut self, namespace: &'a str, local: &str) {
        self.attribute(ns::XSI, "type");
        self.qualified(namespace, local);
        self.out.push('"');
    }

    /// The attributes that say what an encoded value is.
    fn encoded(&mut self, shape: &'a Shape<L>, Encoding { version, form }: &'a Encoding) {
        let simple = shape.kind.text.as_ref().filter(|_| shape.kind.is_simple());
        match (&shape.kind.name, form, simple.map(|simple| simple.base())) {
            _ if shape.subtype.is_some() => {}
            (Some(name), ..) => self.kind(&name.namespace, &name.local),
            (_, Form::Any, _) if shape.text.is_some() => self.kind(ns::XSD, "string"),
            (_, Form::Any, _) => self.kind(version.encoding(), "Struct"),
            (_, _, None | Some("list" | "union")) => {}
            (_, _, Some(base)) => self.kind(ns::XSD, base),
        }
        let Form::Array { item, ranks, .. } = form else { return };
        let count = shape.children().filter(|(_, item)| !self.leaves_out(item)).count();
        let sizes = if shape.sizes.is_empty() { &[count][..] } else { &shape.sizes };
        let sizes: Vec<String> = sizes.iter().map(usize::to_string).collect();
        if *version == Version::Soap11 {
            self.attribute(version.encoding(), "arrayType");
            return self.name("", item, &format!("{ranks}[{}]\"", sizes.join(",")));
        }
        self.attribute(version.encoding(), "itemType");
        match ranks.is_empty() {
            true => self.name("", item, ""),
            false => self.qualified(version.encoding(), "Array"),
        }
        self.out.push('"');
        self.attribute(version.encoding(), "arraySize");
        self.out.extend([&sizes.join(" "), "\""]);
    }

    fn leaves_out(&self, shape: &'a Shape<L>) -> bool {
        shape.is_left_out(shape.text.as_ref().and_then(self.fill).as_deref())
    }

    fn content(&mut self, shape: &'a Shape<L>) {
        if let Some(Encoding { version: Version::Soap12, form: Form::Result }) = shape.kind.encoding
            && let Some((_, result)) = shape.children().next().filter(|(_, first)| {
                first.name == *shape.kind.elements[0].name() && !self.leaves_out(first)
            })
        {
            self.out.push('<');
            self.qualified(RPC, "result");
            self.name(">", &result.name, "</rpc:result>");
        }
        for (role, child) in shape.children() {
            if role != Role::Entry {
                self.element(child, &child.name.local);
            } else if !self.leaves_out(child) {
                self.out.push_str("<item><key");
                self.kind(ns::XSD, "string");
                self.out.push('>');
                escape_into(&mut self.out, &child.name.local);
                self.out.push_str("</key>");
                self.element(child, "value");
                self.out.push_str("</item>");
            }
        }
    }

    fn element(&mut self, shape: &'a Shape<L>, local: &str) {
        let text = shape.text.as_ref().and_then(self.fill);
        if shape.is_left_out(text.as_deref()) {
            return;
        }
        let blank = text.as_ref().is_some_and(|text| shape.is_blank(text));
        self.out.push('<');
        self.qualified(&shape.name.namespace, local);
        if let Some(subtype) = &shape.subtype {
            self.kind(&subtype.namespace, &subtype.local);
        }
        if let Some(encoding) = shape.kind.encoding.as_ref().filter(|_| !shape.nil && !blank) {
            self.encoded(shape, encoding);
        }
        if shape.nil || blank {
            self.attribute(ns::XSI, "nil");
            self.out.push_str("true\"");
        }
        for attribute in &shape.attributes {
            let value = attribute.value.as_ref().and_then(self.fill);
            if let Some(value) = value.filter(|value| !attribute.is_blank(value)) {
                self.name(" ", &attribute.name, "=\"");
                self.value(&value, Some(&attribute.kind), &shape.prefixes);
                self.out.push('"');
            }
        }
        self.out.push('>');
        if let Some(text) = text.filter(|_| !blank) {
            self.value(&text, shape.kind.text.as_deref(), &shape.prefixes);
        }
        self.content(shape);
        self.out.push_str("</");
        self.qualified(&shape.name.namespace, local);
        self.out.push('>');
    }
}
