//! [`Tree`]: a parsed document, with [`Element`] and [`Node`] as cheap handles into it.
//!
//! This is the only file that knows the parser.

mod entities;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;

use uppsala::dom::NodeKindTag;
use uppsala::{Document, NodeId, Parser};

use crate::{Name, ns};

/// Why a text is not XML.
#[derive(Debug, Clone, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct XmlError {
    pub line: usize,
    pub cause: String,
    /// It may well be XML, but it nests too deep.
    pub is_past_limit: bool,
}

impl XmlError {
    pub(crate) fn new(line: usize, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into(), is_past_limit: false }
    }
}

pub struct Tree<'a> {
    document: Document<'a>,
    root: NodeId,
}

impl<'a> Tree<'a> {
    /// Parses a document. No external entity is ever resolved.
    pub fn parse(text: &'a str, depth: usize) -> Result<Self, XmlError> {
        entities::check(text)?;
        let parser = Parser::new().with_max_depth(u32::try_from(depth).unwrap_or(u32::MAX));
        // Services and editors put blank lines before the XML declaration.
        let start = text.trim_start();
        let skipped = if start.starts_with("<?xml") { text.len() - start.len() } else { 0 };
        let ended = || {
            XmlError::new(
                text.lines().count().max(1),
                "the document ends before its root element does",
            )
        };
        let document = parser.parse(&text[skipped..]).map_err(|error| {
            let (line, cause) = match error {
                uppsala::XmlError::Parse(error) => (error.line, error.message),
                uppsala::XmlError::Namespace(error) => (error.line, error.message),
                uppsala::XmlError::WellFormedness(error) => (error.line, error.message),
                _ => return ended(),
            };
            match line {
                _ if cause.contains("nesting") && cause.contains("depth") => XmlError {
                    line,
                    cause: format!("it nests deeper than the limit `depth` of {depth}"),
                    is_past_limit: true,
                },
                0 => XmlError { cause, ..ended() },
                _ => XmlError::new(line + text[..skipped].matches('\n').count(), cause),
            }
        })?;
        let root = document.document_element().ok_or_else(ended)?;
        Ok(Self { document, root })
    }

    pub fn root(&self) -> Element<'_> {
        Element(Node { document: &self.document, id: self.root })
    }

    /// The text that every [`Element::range`] points into.
    pub fn text(&self) -> &'a str {
        self.document.input_text()
    }

    /// The element that had this [`Node::index`] in a tree of the same text.
    pub fn element(&self, index: usize) -> Option<Element<'_>> {
        Node { document: &self.document, id: NodeId::new(index) }.element()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    Document,
    Element,
    /// Character data, in a CDATA section or not.
    Text,
    /// A comment or a processing instruction.
    Other,
}

#[derive(Clone, Copy)]
pub struct Node<'t> {
    document: &'t Document<'t>,
    id: NodeId,
}

impl<'t> Node<'t> {
    fn at(self, id: Option<NodeId>) -> Option<Self> {
        id.map(|id| Self { id, ..self })
    }

    /// The node's position in document order.
    pub fn index(self) -> usize {
        self.id.index()
    }

    pub fn kind(self) -> NodeKind {
        match self.document.node_kind_tag_of(self.id) {
            Some(NodeKindTag::Document) => NodeKind::Document,
            Some(NodeKindTag::Element) => NodeKind::Element,
            Some(NodeKindTag::Text | NodeKindTag::CData) => NodeKind::Text,
            _ => NodeKind::Other,
        }
    }

    pub fn element(self) -> Option<Element<'t>> {
        (self.kind() == NodeKind::Element).then_some(Element(self))
    }

    pub fn text(self) -> Option<&'t str> {
        self.document.text_content(self.id)
    }

    /// All the text below this node, joined.
    pub fn deep_text(self) -> String {
        self.document.text_content_deep(self.id)
    }

    pub fn parent(self) -> Option<Self> {
        self.at(self.document.parent(self.id))
    }

    pub fn first_child(self) -> Option<Self> {
        self.at(self.document.first_child(self.id))
    }

    pub fn next_sibling(self) -> Option<Self> {
        self.at(self.document.next_sibling(self.id))
    }

    pub fn previous_sibling(self) -> Option<Self> {
        self.at(self.document.previous_sibling(self.id))
    }

    /// The next node in document order, staying below `within`.
    pub fn following(self, within: Self) -> Option<Self> {
        self.first_child().or_else(|| {
            iter::successors(Some(self), |node| node.parent())
                .take_while(|node| node.id != within.id)
                .find_map(Node::next_sibling)
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Attribute<'t> {
    pub namespace: &'t str,
    pub prefix: &'t str,
    pub local: &'t str,
    pub value: &'t str,
}

#[derive(Clone, Copy)]
pub struct Element<'t>(Node<'t>);

impl<'t> Element<'t> {
    pub fn node(self) -> Node<'t> {
        self.0
    }

    fn parts(self) -> (Option<&'t str>, Option<&'t str>, &'t str) {
        self.0.document.element_qname_parts(self.0.id).unwrap_or_default()
    }

    pub fn namespace(self) -> &'t str {
        self.parts().0.unwrap_or_default()
    }

    pub fn prefix(self) -> &'t str {
        self.parts().1.unwrap_or_default()
    }

    pub fn local(self) -> &'t str {
        self.parts().2
    }

    pub fn name(self) -> Name {
        Name::new(self.namespace(), self.local())
    }

    pub fn is(self, namespace: &str, local: &str) -> bool {
        let parts = self.parts();
        parts.2 == local && parts.0.unwrap_or_default() == namespace
    }

    pub fn has_name(self, name: &Name) -> bool {
        self.is(&name.namespace, &name.local)
    }

    pub fn parent(self) -> Option<Self> {
        self.0.parent()?.element()
    }

    pub fn nodes(self) -> impl Iterator<Item = Node<'t>> {
        iter::successors(self.0.first_child(), |node| node.next_sibling())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.nodes().filter_map(Node::element)
    }

    pub fn children_named(self, namespace: &str, local: &str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.is(namespace, local))
    }

    pub fn child(self, namespace: &str, local: &str) -> Option<Self> {
        self.children_named(namespace, local).next()
    }

    /// This element and all below it, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self.0), move |node| node.following(self.0)).filter_map(Node::element)
    }

    /// The text directly inside, joined across CDATA sections and comments.
    pub fn text(self) -> Cow<'t, str> {
        let mut pieces = self.nodes().filter_map(Node::text);
        let first = Cow::Borrowed(pieces.next().unwrap_or_default());
        pieces.fold(first, |text, piece| text + piece)
    }

    /// An attribute in no namespace.
    pub fn attribute(self, local: &str) -> Option<&'t str> {
        self.attribute_in("", local)
    }

    pub fn attribute_in(self, namespace: &str, local: &str) -> Option<&'t str> {
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        self.0.document.get_attribute_exact(self.0.id, namespace, local)
    }

    pub fn attributes(self) -> Vec<Attribute<'t>> {
        let mut attributes = Vec::new();
        self.0.document.for_each_attribute_full(self.0.id, |namespace, prefix, local, value| {
            let (namespace, prefix) = (namespace.unwrap_or_default(), prefix.unwrap_or_default());
            attributes.push(Attribute { namespace, prefix, local, value });
        });
        attributes
    }

    pub fn is_nil(self) -> bool {
        matches!(self.attribute_in(ns::XSI, "nil").map(str::trim), Some("true" | "1"))
    }

    /// The prefixes that this element itself declares, with their namespaces.
    pub fn declarations(self) -> Vec<(&'t str, &'t str)> {
        let mut declared = Vec::new();
        self.0.document.for_each_ns_decl(self.0.id, |prefix, uri| declared.push((prefix, uri)));
        declared
    }

    /// Every prefix in scope, innermost first. The empty prefix is the default namespace.
    pub fn scope(self) -> Vec<(&'t str, &'t str)> {
        let all = iter::successors(Some(self), |e| e.parent()).flat_map(Self::declarations);
        let mut seen = BTreeSet::new();
        all.filter(|(prefix, _)| seen.insert(*prefix)).collect()
    }

    /// Resolves a `prefix:local` value to its namespace and local name.
    pub fn resolve<'v>(self, qname: &'v str) -> Option<(&'t str, &'v str)> {
        let qname = qname.trim();
        let (prefix, local) = qname.split_once(':').unwrap_or(("", qname));
        let mut found = (prefix == "xml").then_some(ns::XML);
        let mut holder = Some(self);
        while let (None, Some(element)) = (found, holder) {
            element.0.document.for_each_ns_decl(element.0.id, |declared, uri| {
                found = found.or((declared == prefix).then_some(uri));
            });
            holder = element.parent();
        }
        found.or(prefix.is_empty().then_some("")).map(|namespace| (namespace, local))
    }

    /// Where the element stands in [`Tree::text`], tags included.
    pub fn range(self) -> Range<usize> {
        self.0.document.node_range(self.0.id).unwrap_or_default()
    }

    /// The element's line. This scans the text; use [`Lines`] for many elements.
    pub fn line(self) -> usize {
        self.0.document.node_line(self.0.id)
    }

    /// The path from `top` down to this element, by local names: `/order/item[2]/price`.
    pub fn path_from(self, top: Self) -> String {
        let mut steps = Vec::new();
        let mut element = self;
        while let Some(parent) = element.parent().filter(|_| element.0.id != top.0.id) {
            let same = |node: &Node<'_>| {
                node.element().is_some_and(|e| e.is(element.namespace(), element.local()))
            };
            let earlier = iter::successors(element.0.previous_sibling(), |n| n.previous_sibling());
            let mut later = iter::successors(element.0.next_sibling(), |n| n.next_sibling());
            steps.push(match earlier.filter(same).count() {
                0 if !later.any(|node| same(&node)) => format!("/{}", element.local()),
                before => format!("/{}[{}]", element.local(), before + 1),
            });
            element = parent;
        }
        steps.push(format!("/{}", element.local()));
        steps.into_iter().rev().collect()
    }
}

/// Finds the line of any offset in a text.
#[derive(Debug, Default)]
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_number_only_what_repeats() {
        let tree = Tree::parse("<a><b><c/></b><b><c/></b></a>", 9).unwrap();
        let last = tree.root().descendants().last().unwrap();
        assert_eq!(last.path_from(tree.root()), "/a/b[2]/c");
    }

    #[test]
    fn text_is_joined_across_cdata_and_comments() {
        let tree = Tree::parse("<a>1<![CDATA[<2>]]><!-- c -->&amp;</a>", 9).unwrap();
        assert_eq!(tree.root().text(), "1<2>&");
    }

    #[test]
    fn depth_past_the_limit_is_refused_by_name() {
        let error = Tree::parse("<a><a><a><a/></a></a></a>", 2).err().unwrap();
        assert!(error.cause.contains("limit `depth` of 2"), "{error}");
    }

    #[test]
    fn an_external_entity_is_not_resolved() {
        let text = r#"<!DOCTYPE a [<!ENTITY e SYSTEM "Cargo.toml">]><a>&e;</a>"#;
        assert!(Tree::parse(text, 9).map_or(true, |tree| !tree.root().text().contains("package")));
    }
}
