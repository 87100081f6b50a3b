//! Writes a [`Shape`] as XML. Every value is escaped.

use std::fmt::Write;

use soapstone_soap::{Name, escape_into, ns};
use soapstone_source::cell::{EMPTY, NIL, OMITTED};

use super::{Fill, Shape};
use crate::{Family, Prefixes, Simple};

impl<L> Shape<L> {
    /// The children of this Body, Header or detail. Each declares the prefixes that it uses, and
    /// none relies on a default namespace.
    pub fn write_children<'a>(&'a self, fill: &Fill<'a, L>) -> String {
        let mut writer = Writer { out: String::new(), namespaces: Vec::new(), fill };
        for child in self.children() {
            let start = writer.out.len();
            writer.element(child);
            let mut declarations = String::new();
            for (index, namespace) in writer.namespaces.drain(..).enumerate() {
                declarations.push_str(" xmlns:");
                prefix(namespace, index, &mut declarations);
                declarations.push_str("=\"");
                escape_into(&mut declarations, namespace);
                declarations.push('"');
            }
            if let Some(name_end) = writer.out[start..].find([' ', '>']) {
                writer.out.insert_str(start + name_end, &declarations);
            }
        }
        writer.out
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.order.iter().filter_map(|&(field, item)| self.fields[field].items.as_ref()?.get(item))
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

    fn element(&mut self, shape: &'a Shape<L>) {
        let text = shape.text.as_ref().and_then(self.fill);
        let blank = text.as_ref().is_some_and(|text| shape.is_blank(text));
        if text.as_deref() == Some(OMITTED)
            || blank && shape.optional && text.as_deref() != Some(NIL)
        {
            return;
        }
        self.name("<", &shape.name, "");
        if let Some(subtype) = &shape.subtype {
            self.out.push(' ');
            self.qualified(ns::XSI, "type");
            self.name("=\"", subtype, "\"");
        }
        if shape.nil || blank {
            self.out.push(' ');
            self.qualified(ns::XSI, "nil");
            self.out.push_str("=\"true\"");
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
        shape.children().for_each(|child| self.element(child));
        self.name("</", &shape.name, ">");
    }
}
