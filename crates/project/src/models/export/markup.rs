//! [`Markup`]: writes indented XML.

use soapstone_soap::escape_into;
use soapstone_yaml::{Data, Entry, Yaml};

pub(super) type Attributes<'a> = &'a [(&'a str, &'a str)];

#[derive(Default)]
pub(super) struct Markup {
    pub(super) text: String,
    depth: usize,
}

impl Markup {
    pub(super) fn document() -> Self {
        Self { text: "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".into(), depth: 0 }
    }

    /// For content that is written apart, and added only if all of it can be.
    pub(super) fn at(depth: usize) -> Self {
        Self { text: String::new(), depth }
    }

    fn start(&mut self, name: &str, attributes: Attributes<'_>) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain(["<", name]));
        for (name, value) in attributes {
            self.text.extend([" ", name, "=\""]);
            escape_into(&mut self.text, value);
            self.text.push('"');
        }
    }

    pub(super) fn empty(&mut self, name: &str, attributes: Attributes<'_>) {
        self.start(name, attributes);
        self.text.push_str("/>\n");
    }

    pub(super) fn leaf(&mut self, name: &str, attributes: Attributes<'_>, text: &str) {
        self.holding(name, attributes, &soapstone_soap::escaped(text));
    }

    /// An element around XML that is written already.
    pub(super) fn holding(&mut self, name: &str, attributes: Attributes<'_>, xml: &str) {
        self.start(name, attributes);
        self.text.extend([">", xml, "</", name, ">\n"]);
    }

    pub(super) fn element<T>(
        &mut self,
        name: &str,
        attributes: Attributes<'_>,
        content: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.start(name, attributes);
        self.text.push_str(">\n");
        let length = self.text.len();
        self.depth += 1;
        let result = content(self);
        self.depth -= 1;
        if self.text.len() == length {
            self.text.replace_range(length - 2.., "/>\n");
        } else {
            self.text.extend(std::iter::repeat_n("  ", self.depth).chain(["</", name, ">\n"]));
        }
        result
    }

    pub(super) fn keys<'e>(&mut self, entries: impl IntoIterator<Item = &'e Entry>) {
        for entry in entries {
            self.value("stone:key", &[("name", &entry.key)], &entry.value);
        }
    }

    fn value(&mut self, name: &str, attributes: Attributes<'_>, value: &Yaml) {
        let is = |kind| [attributes, &[("is", kind)]].concat();
        match &value.data {
            Data::Text(text) => self.leaf(name, attributes, text),
            Data::Map(entries) if entries.is_empty() => self.empty(name, &is("map")),
            Data::Map(entries) => self.element(name, attributes, |out| out.keys(entries.iter())),
            Data::List(items) if items.is_empty() => self.empty(name, &is("list")),
            Data::List(items) => self.element(name, attributes, |out| {
                items.iter().for_each(|item| out.value("stone:item", &[], item));
            }),
            Data::Null | Data::Payload(_) | Data::Rows(_) => self.empty(name, &is("null")),
        }
    }
}
