//! [`Stream`]: reads a model piece by piece, so that a suite is never in memory as one tree.
//!
//! Only XML's own five entities and character references are known. A DTD is refused.

use std::rc::Rc;
use std::sync::Arc;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use soapstone_soap::{forbidden_character, ns};
use soapstone_source::{Place, Problem, did_you_mean, excerpt};

use super::OURS;

/// The usual limit for a message, and the levels of a suite above it.
const DEEPEST: usize = 256 + 8;
const MOST_PREFIXES: usize = 256;

/// Namespaces by prefix. The default one has the empty prefix.
pub(super) type Scope = Rc<Vec<(String, Rc<str>)>>;

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub(super) place: Place,
    /// With its prefix.
    pub(super) name: String,
    pub(super) namespace: Rc<str>,
    pub(super) scope: Scope,
    pub(super) attributes: Vec<Attribute>,
    pub(super) content: Vec<Content>,
}

#[derive(Debug, Clone)]
pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) namespace: Rc<str>,
    pub(super) value: String,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    Text(String),
    Element(Node),
}

pub(super) fn local(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

impl Node {
    pub(super) fn local(&self) -> &str {
        local(&self.name)
    }

    pub(super) fn is(&self, namespace: &str, name: &str) -> bool {
        self.local() == name && *self.namespace == *namespace
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Self> + Clone {
        self.content.iter().filter_map(|content| match content {
            Content::Element(node) => Some(node),
            Content::Text(_) => None,
        })
    }

    /// The children with this local name. The paper gives the test models no namespace.
    pub(super) fn named<'n>(&'n self, name: &'n str) -> impl Iterator<Item = &'n Self> {
        self.children().filter(move |child| child.local() == name)
    }

    /// The child with this name, of which there may not be two.
    pub(super) fn only<'n>(&'n self, name: &'n str) -> Result<Option<&'n Self>, Problem> {
        match self.named(name).nth(1) {
            Some(second) => {
                Err(second.place.error(format!("`{}` takes one `{name}`", self.local())))
            }
            None => Ok(self.named(name).next()),
        }
    }

    pub(super) fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|content| match content {
            Content::Text(text) => Some(text.as_str()),
            Content::Element(_) => None,
        });
        texts.collect()
    }

    /// An attribute by its local name.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|one| local(&one.name) == name).map(|one| one.value.as_str())
    }

    /// An attribute that has several names, since the paper does not spell it. Ours is the first.
    pub(super) fn need(&self, names: &[&str]) -> Result<&str, Problem> {
        names.iter().find_map(|name| self.get(name)).ok_or_else(|| {
            self.place.error(format!("`{}` needs the attribute `{}`", self.local(), names[0]))
        })
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Problem> {
        match self.get(name).map(str::trim) {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1") => Ok(true),
            Some(other) => {
                Err(self.place.error(format!("`{name}` is true or false, not `{other}`")))
            }
        }
    }

    /// Refuses what would otherwise be passed over. Other people's attributes may stand anywhere.
    pub(super) fn allow(&self, attributes: &[&str], children: &[&str]) -> Result<(), Problem> {
        let unknown = |place: &Place, what: &str, name: &str, known: &[&str]| {
            let problem = place.error(format!("`{}` has no {what} `{name}`", self.local()));
            Err(problem.help(did_you_mean(name, known.iter().copied())))
        };
        for one in self.attributes.iter().filter(|one| matches!(&*one.namespace, "" | OURS)) {
            if !attributes.contains(&local(&one.name)) {
                return unknown(&self.place, "attribute", local(&one.name), attributes);
            }
        }
        let is_known = |name: &str| name == "documentation" || children.contains(&name);
        match self.children().find(|child| !is_known(child.local())) {
            Some(child) => unknown(&child.place, "element", child.local(), children),
            None => Ok(()),
        }
    }

    /// Changes every text and every attribute's value, all the way down.
    pub(super) fn rewrite(&mut self, change: &impl Fn(&mut String)) {
        self.attributes.iter_mut().for_each(|one| change(&mut one.value));
        for content in &mut self.content {
            match content {
                Content::Text(text) => change(text),
                Content::Element(child) => child.rewrite(change),
            }
        }
    }
}

enum Item {
    Open(Node),
    Text(String),
    Close,
    End,
}

pub(super) struct Stream<'t> {
    reader: Reader<&'t [u8]>,
    text: &'t str,
    file: Arc<str>,
    /// An offset, and the line that it is on.
    counted: (usize, usize),
    /// The scope of each open element, after that of the document.
    open: Vec<Scope>,
    none: Rc<str>,
}

/// The whole of a small document.
pub(super) fn parse(text: &str, file: Arc<str>) -> Result<Node, Problem> {
    let (mut stream, root) = Stream::start(text, file)?;
    let root = stream.fill(root)?;
    stream.finish().map(|()| root)
}

impl<'t> Stream<'t> {
    /// Gives the root element, still without its content.
    pub(super) fn start(text: &'t str, file: Arc<str>) -> Result<(Self, Node), Problem> {
        let text = text.trim_start_matches('\u{FEFF}');
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let open = vec![Scope::default()];
        let mut stream = Self { reader, text, file, counted: (0, 1), open, none: "".into() };
        match stream.child()? {
            Some(root) => Ok((stream, root)),
            None => Err(Place::new(stream.file, 0).error("the file holds no XML element")),
        }
    }

    /// The next child of the element that is open, still without its content.
    pub(super) fn child(&mut self) -> Result<Option<Node>, Problem> {
        loop {
            match self.next()? {
                Item::Open(node) => return Ok(Some(node)),
                Item::Close | Item::End => return Ok(None),
                Item::Text(text) if text.trim().is_empty() => {}
                Item::Text(text) => {
                    let text = excerpt(text.trim(), 40);
                    return Err(self.here().error(format!("the text `{text}` has no place here")));
                }
            }
        }
    }

    /// Reads the content of the element that was just opened.
    pub(super) fn fill(&mut self, mut node: Node) -> Result<Node, Problem> {
        loop {
            match (self.next()?, node.content.last_mut()) {
                (Item::Open(child), _) => node.content.push(Content::Element(self.fill(child)?)),
                (Item::Text(more), Some(Content::Text(text))) => text.push_str(&more),
                (Item::Text(text), _) => node.content.push(Content::Text(text)),
                (Item::Close | Item::End, _) => return Ok(node),
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<(), Problem> {
        self.child()?.map_or(Ok(()), |second| Err(malformed(&second.place, "it has a second root")))
    }

    fn here(&mut self) -> Place {
        self.at(self.reader.buffer_position())
    }

    fn at(&mut self, offset: u64) -> Place {
        let (from, line) = self.counted;
        let to = usize::try_from(offset).unwrap_or(usize::MAX).clamp(from, self.text.len());
        let breaks = self.text.as_bytes()[from..to].iter().filter(|&&byte| byte == b'\n').count();
        self.counted = (to, line + breaks);
        Place::new(self.file.clone(), line + breaks)
    }

    fn next(&mut self) -> Result<Item, Problem> {
        loop {
            let start = self.reader.buffer_position();
            let event = match self.reader.read_event() {
                Ok(event) => event,
                Err(error) => return Err(malformed(&self.at(self.reader.error_position()), error)),
            };
            let text = match event {
                Event::Start(tag) => {
                    let place = self.at(start);
                    return self.open(&tag, place).map(Item::Open);
                }
                Event::End(_) => {
                    self.open.pop();
                    return Ok(Item::Close);
                }
                Event::Eof if self.open.len() > 1 => {
                    return Err(malformed(&self.here(), "it ends inside an element"));
                }
                Event::Eof => return Ok(Item::End),
                Event::DocType(_) => {
                    return Err(self.at(start).error("a DTD is never read, so remove this one"));
                }
                Event::Text(text) => carried(line_ends(&text)),
                Event::CData(text) => carried(line_ends(&text)),
                Event::GeneralRef(name) => {
                    resolved(&format!("&{};", String::from_utf8_lossy(&name)))
                }
                _ => continue,
            };
            return text.map(Item::Text).map_err(|cause| malformed(&self.at(start), cause));
        }
    }

    fn open(&mut self, tag: &BytesStart<'_>, place: Place) -> Result<Node, Problem> {
        if self.open.len() > DEEPEST {
            return Err(place.error(format!("this nests deeper than {DEEPEST} levels")));
        }
        let mut scope = self.open.last().cloned().unwrap_or_default();
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| malformed(&place, error))?;
            let name = String::from_utf8_lossy(attribute.key.as_ref()).into_owned();
            let value = resolved(&line_ends(&attribute.value).replace(['\n', '\t'], " "));
            let value = value.map_err(|cause| malformed(&place, cause))?;
            match name.strip_prefix("xmlns:").or((name == "xmlns").then_some("")) {
                Some(_) if scope.len() >= MOST_PREFIXES => {
                    return Err(place.error(format!("over {MOST_PREFIXES} prefixes are declared")));
                }
                Some(prefix) => {
                    let scope = Rc::make_mut(&mut scope);
                    scope.retain(|(known, _)| known != prefix);
                    scope.push((prefix.to_owned(), value.into()));
                }
                None => attributes.push(Attribute { name, namespace: self.none.clone(), value }),
            }
        }
        let namespace = |prefix: &str| match scope.iter().find(|(known, _)| known == prefix) {
            Some((_, namespace)) => Ok(namespace.clone()),
            None if prefix.is_empty() => Ok(self.none.clone()),
            None if prefix == "xml" => Ok(ns::XML.into()),
            None => Err(malformed(&place, format!("the prefix `{prefix}` is not declared"))),
        };
        for attribute in &mut attributes {
            if let Some((prefix, _)) = attribute.name.split_once(':') {
                attribute.namespace = namespace(prefix)?;
            }
        }
        let name = String::from_utf8_lossy(tag.name().as_ref()).into_owned();
        let namespace = namespace(name.split_once(':').map_or("", |(prefix, _)| prefix))?;
        self.open.push(scope.clone());
        Ok(Node { place, name, namespace, scope, attributes, content: Vec::new() })
    }
}

fn malformed(place: &Place, cause: impl std::fmt::Display) -> Problem {
    place.error(format!("this is not well-formed XML: {cause}"))
}

/// XML 1.0, 2.11: every kind of line end is read as a line feed.
fn line_ends(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n"),
        false => text.into_owned(),
    }
}

fn resolved(text: &str) -> Result<String, String> {
    carried(unescape(text).map_err(|error| error.to_string())?.into_owned())
}

fn carried(text: String) -> Result<String, String> {
    forbidden_character(&text).map_or(Ok(text), |found| Err(format!("it holds {found:?}")))
}
