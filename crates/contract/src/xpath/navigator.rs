//! [`Navigator`]: the cursor through which the XPath engine sees a tree.

use std::sync::Arc;

use soapstone_soap::{Attribute, Element, Node, NodeKind, ns};
use xsd_schema::navigator::TypedValue;
use xsd_schema::{DomNavigator, DomNodeType, NamespaceAxisScope, SimpleTypeKey, XmlNodeOrder};

use crate::schema::{Kind, Schemas, TypeRef};
use crate::{Message, Simple, Type};

/// What gives the nodes of an envelope their types.
pub(super) struct Typing<'t> {
    pub(super) schemas: &'t Schemas,
    /// The index of the Body.
    pub(super) body: usize,
    pub(super) message: Option<&'t Message>,
}

impl Typing<'_> {
    fn of(&self, element: Element<'_>) -> Option<Arc<Type>> {
        if element.node().index() == self.body {
            return self.message.map(|message| message.body.clone());
        }
        let around = element.parent().and_then(|parent| self.of(parent));
        let member = around.as_ref().and_then(|around| around.member_of(element));
        let declared = member.map(|member| member.declaration.kind.clone());
        if let Some(around) = around
            .filter(|around| around.is_encoded() || matches!(declared, Some(TypeRef::Encoded(..))))
        {
            let declared = declared.unwrap_or_else(|| around.alike(TypeRef::Any));
            return self
                .schemas
                .encoded_as(self.schemas.resolve(&declared).ok()?, element)
                .ok()?
                .ok();
        }
        let named = || match element.resolve(element.attribute_in(ns::XSI, "type")?)? {
            (ns::XSD, local) => TypeRef::builtin(local),
            (namespace, local) => {
                self.schemas.find(Kind::Type, namespace, local).map(TypeRef::Defined)
            }
        };

        let global = || {
            let site = self.schemas.find(Kind::Element, element.namespace(), element.local())?;
            Some(self.schemas.at(site).declaration().kind)
        };
        self.schemas.resolve(&named().or(declared).or_else(global)?).ok()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Navigator<'t> {
    typing: &'t Typing<'t>,
    /// The node that `/` stands for. Nothing outside it can be reached.
    root: Node<'t>,
    node: Node<'t>,
    /// The attribute of `node` that the cursor is on, with its position.
    attribute: Option<(usize, Attribute<'t>)>,
}

impl<'t> Navigator<'t> {
    pub(super) fn new(typing: &'t Typing<'t>, root: Node<'t>, node: Node<'t>) -> Self {
        Self { typing, root, node, attribute: None }
    }

    /// The type of the node's value, where the contract gives it one.
    pub(super) fn kind(&self) -> Option<Arc<Simple>> {
        let element = self.node.element().or_else(|| self.node.parent()?.element())?;
        let kind = self.typing.of(element)?;
        let Some((_, found)) = self.attribute else { return kind.text.clone() };
        let member =
            kind.attributes.iter().find(|member| member.name().is(found.namespace, found.local))?;
        self.typing.schemas.resolve(&member.declaration.kind).ok()?.text.clone()
    }

    fn position(&self) -> (usize, Option<usize>) {
        (self.node.index(), self.attribute.map(|(index, _)| index))
    }

    fn at_root(&self) -> bool {
        self.node.index() == self.root.index()
    }

    fn step(&mut self, next: impl FnOnce(Node<'t>) -> Option<Node<'t>>) -> bool {
        let target = next(self.node).filter(|_| self.attribute.is_none());
        target.map(|node| self.node = node).is_some()
    }

    fn step_to_attribute(&mut self, index: usize) -> bool {
        let element = self.node.element().filter(|_| !self.at_root());
        let attribute = element.and_then(|element| element.attributes().get(index).copied());
        attribute.map(|attribute| self.attribute = Some((index, attribute))).is_some()
    }

    /// The namespace, prefix and local name.
    fn names(&self) -> (&'t str, &'t str, &'t str) {
        match (self.attribute, self.node.element().filter(|_| !self.at_root())) {
            (Some((_, found)), _) => (found.namespace, found.prefix, found.local),
            (None, Some(element)) => (element.namespace(), element.prefix(), element.local()),
            (None, None) => Default::default(),
        }
    }
}

impl DomNavigator for Navigator<'_> {
    fn is_same_position(&self, other: &Self) -> bool {
        self.position() == other.position()
    }

    fn compare_position(&self, other: &Self) -> XmlNodeOrder {
        match self.position().cmp(&other.position()) {
            std::cmp::Ordering::Less => XmlNodeOrder::Before,
            std::cmp::Ordering::Equal => XmlNodeOrder::Same,
            std::cmp::Ordering::Greater => XmlNodeOrder::After,
        }
    }

    fn move_to(&mut self, other: &Self) -> bool {
        *self = *other;
        true
    }

    fn move_to_root(&mut self) {
        *self = Self::new(self.typing, self.root, self.root);
    }

    fn move_to_parent(&mut self) -> bool {
        self.attribute.take().is_some() || !self.at_root() && self.step(Node::parent)
    }

    fn move_to_first_child(&mut self) -> bool {
        self.step(Node::first_child)
    }

    fn move_to_next_sibling(&mut self) -> bool {
        !self.at_root() && self.step(Node::next_sibling)
    }

    fn move_to_prev_sibling(&mut self) -> bool {
        !self.at_root() && self.step(Node::previous_sibling)
    }

    fn move_to_first_attribute(&mut self) -> bool {
        self.attribute.is_none() && self.step_to_attribute(0)
    }

    fn move_to_next_attribute(&mut self) -> bool {
        self.attribute.is_some_and(|(index, _)| self.step_to_attribute(index + 1))
    }

    fn move_to_first_namespace(&mut self, _: NamespaceAxisScope) -> bool {
        false
    }

    fn move_to_next_namespace(&mut self, _: NamespaceAxisScope) -> bool {
        false
    }

    fn move_to_following(&mut self, kind: DomNodeType, end: Option<&Self>) -> bool {
        let root = self.root;
        let later = std::iter::successors(self.node.following(root), |node| node.following(root));
        let found = later
            .map(|node| Self::new(self.typing, root, node))
            .take_while(|next| end.is_none_or(|end| next.position() < end.position()))
            .find(|next| kind == DomNodeType::All || next.node_type() == kind);
        found.map(|found| *self = found).is_some()
    }

    fn node_type(&self) -> DomNodeType {
        match self.node.kind() {
            _ if self.attribute.is_some() => DomNodeType::Attribute,
            _ if self.at_root() => DomNodeType::Root,
            NodeKind::Element => DomNodeType::Element,
            NodeKind::Text => DomNodeType::Text,
            NodeKind::Document | NodeKind::Other => DomNodeType::Comment,
        }
    }

    fn local_name(&self) -> &str {
        self.names().2
    }

    /// Prefixes mean nothing in a test, so `name()` is the local name.
    fn name(&self) -> &str {
        self.names().2
    }

    fn namespace_uri(&self) -> &str {
        self.names().0
    }

    fn prefix(&self) -> &str {
        self.names().1
    }

    fn value(&self) -> String {
        let own = self.attribute.map(|(_, attribute)| attribute.value).or(self.node.text());
        own.map_or_else(|| self.node.deep_text(), str::to_owned)
    }

    fn base_uri(&self) -> &str {
        ""
    }

    fn schema_type(&self) -> Option<SimpleTypeKey> {
        None
    }

    fn typed_value(&self) -> TypedValue {
        TypedValue::Untyped
    }
}
