//! [`Item`]: one element of a made-up request, and the request as a project writes it.

use std::borrow::Cow;
use std::sync::Arc;

use soapstone_author::Yaml;
use soapstone_contract::{Contract, Messages, Prefixes, Violation};
use soapstone_soap::{Element, Envelope, Tree, ns};
use soapstone_source::{Limits, Problems};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Item {
    /// Its key in a map.
    pub(crate) key: String,
    pub(crate) subtype: Option<String>,
    pub(crate) nil: bool,
    pub(crate) attributes: Vec<(String, String)>,
    /// Like an attribute's value, it may be a cell's marker.
    pub(crate) text: Option<String>,
    pub(crate) children: Vec<Item>,
}

impl Item {
    /// An element by its local names.
    pub(crate) fn of(element: Element<'_>) -> Self {
        let children: Vec<Self> = element.children().map(Self::of).collect();
        let own = element.attributes().into_iter().filter(|one| one.namespace != ns::XSI);
        let subtype =
            element.attribute_in(ns::XSI, "type").and_then(|name| name.rsplit(':').next());
        Self {
            key: element.local().into(),
            subtype: subtype.map(Into::into),
            nil: element.is_nil(),
            attributes: own.map(|one| (one.local.into(), one.value.into())).collect(),
            text: Some(element.text().into_owned()).filter(|text| !text.is_empty()),
            children,
        }
    }

    pub(crate) fn size(&self) -> usize {
        1 + self.attributes.len() + self.children.iter().map(Self::size).sum::<usize>()
    }

    pub(crate) fn map(&self) -> Yaml {
        let mut entries: Vec<(String, Yaml)> = Vec::new();
        entries.extend(self.subtype.iter().map(|name| ("@xsi:type".into(), Yaml::text(name))));
        entries.extend(self.nil.then(|| ("@xsi:nil".into(), Yaml::text("true"))));
        let attributes = self.attributes.iter();
        entries
            .extend(attributes.map(|(key, text)| (format!("@{key}"), Yaml::Value(text.clone()))));
        entries.extend(self.text.iter().map(|text| ("#text".into(), Yaml::Value(text.clone()))));
        for child in &self.children {
            match entries.iter_mut().rfind(|(key, _)| *key == child.key) {
                Some((_, Yaml::List(items))) => items.push(child.yaml()),
                Some((_, first)) => *first = Yaml::List(vec![first.clone(), child.yaml()]),
                None => entries.push((child.key.clone(), child.yaml())),
            }
        }
        Yaml::Map(entries)
    }

    fn yaml(&self) -> Yaml {
        let is_bare =
            self.subtype.is_none() && self.attributes.is_empty() && self.children.is_empty();
        match &self.text {
            _ if is_bare && self.nil => Yaml::Null,
            Some(text) if is_bare => Yaml::Value(text.clone()),
            _ => self.map(),
        }
    }
}

/// The request of one operation. It writes maps as a project does, so what it checks is what is sent.
#[derive(Clone)]
pub struct Request {
    pub(crate) contract: Arc<Contract>,
    pub(crate) messages: Messages,
    prefixes: Arc<Prefixes>,
}

impl Request {
    pub fn new(contract: Arc<Contract>, messages: Messages) -> Self {
        Self { prefixes: contract.prefixes(messages.version).into(), contract, messages }
    }

    /// What stands under `request`, for a Body.
    pub(crate) fn map(&self, body: &Item) -> Yaml {
        self.messages.input.top().and(body.children.first()).unwrap_or(body).map()
    }

    /// The content of the Body, or with `is_header` of the Header. `None` if the map cannot be bound.
    pub(crate) fn write(&self, map: &Yaml, is_header: bool) -> Option<String> {
        let (input, mut problems) = (&self.messages.input, Problems::default());
        let node = map.node(&self.contract.place(), &str::to_owned);
        let shape = match is_header {
            true => {
                self.contract.bind("Header", &input.header, node, &self.prefixes, &mut problems)
            }
            false => self.contract.bind_body(input, node, &self.prefixes, &mut problems),
        };
        (problems.errors() == 0).then(|| shape.write_children(&|text| Some(Cow::Borrowed(text))))
    }

    pub(crate) fn wrap(&self, body: &str) -> String {
        self.messages.version.wrap("", body)
    }

    /// `None` if the schema is too broken to say.
    pub(crate) fn violations(&self, envelope: &str) -> Option<Vec<Violation>> {
        opened(envelope, |envelope| self.contract.validate(&self.messages.input, envelope).ok())?
    }

    /// What stands under `request` for this envelope: a map, if one says the same, or else XML.
    pub fn readable(&self, envelope: &str) -> Option<Yaml> {
        let read = |text: &str| opened(text, |envelope| Item::of(envelope.body));
        let body = read(envelope)?;
        let map = self.map(&body);
        let again = self.write(&map, false).map(|content| self.wrap(&content));
        match again.as_deref().and_then(read) == Some(body) {
            true => Some(map),
            false => opened(envelope, |opened| literal(content(envelope, opened))),
        }
    }
}

pub(crate) fn opened<T>(text: &str, read: impl FnOnce(Envelope<'_>) -> T) -> Option<T> {
    let tree = Tree::parse(text, Limits::DEEPEST).ok()?;
    Envelope::of(&tree).ok().map(read)
}

/// The elements of a Body, as they are written.
pub(crate) fn content<'t>(text: &'t str, envelope: Envelope<'_>) -> &'t str {
    let ends = envelope.body.children().next().zip(envelope.body.children().last());
    ends.map_or("", |(first, last)| &text[first.range().start..last.range().end])
}

/// XML with one element on each line.
pub(crate) fn literal(xml: &str) -> Yaml {
    let (mut out, mut depth, mut last) = (String::new(), 0_usize, "");
    for tag in xml.split('<').skip(1) {
        let closes = tag.starts_with('/');
        depth = depth.saturating_sub(closes.into());
        let follows_end = last.starts_with('/') || last.ends_with("/>");
        if last.ends_with('>') && (follows_end || !closes) {
            out.extend(["\n", &"  ".repeat(depth)]);
        }
        out.extend(["<", tag]);
        depth += usize::from(!closes && !tag.ends_with("/>"));
        last = tag;
    }
    Yaml::Text(Yaml::verbatim(&out))
}
