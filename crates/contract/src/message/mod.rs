//! Messages as users write them: a [`Value`] is bound to its contract once, and the [`Shape`] that
//! results is written out, or compared with what a service sent, many times.
//!
//! Both are generic over their leaves, which are plain text, or templates and matchers.

mod assign;
mod bind;
mod encoded;
mod order;
mod sample;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

use soapstone_soap::Name;
use soapstone_source::Place;
use soapstone_source::cell::{NIL, OMITTED};

use crate::{Prefixes, Simple, Type};

pub trait Leaf {
    /// The text, if the leaf is one known value.
    fn literal(&self) -> Option<&str>;

    /// Whether the leaf stands for one value, as opposed to a test that many values pass.
    fn is_value(&self) -> bool;
}

impl Leaf for String {
    fn literal(&self) -> Option<&str> {
        Some(self)
    }

    fn is_value(&self) -> bool {
        true
    }
}

/// Gives each leaf its text when a shape is written. A leaf without any is left out.
pub type Fill<'a, L> = dyn Fn(&'a L) -> Option<Cow<'a, str>> + 'a;

#[derive(Debug, Clone)]
pub struct Node<L> {
    pub place: Place,
    pub value: Value<L>,
}

#[derive(Debug, Clone)]
pub enum Value<L> {
    Text(L),
    Nil,
    List(Vec<Node<L>>),
    /// Keys are `name`, `prefix:name`, `{namespace}name`, `@name` and `#text`.
    Map(Vec<(String, Node<L>)>),
    /// Under the key `#order`: the keys of a map, item by item as XML had them.
    Order(Vec<String>),
    /// A claim about all the occurrences of an element: how many, and what some of them hold.
    Occurrences {
        count: Option<L>,
        any: Vec<Node<L>>,
    },
}

/// One element, with its namespace, type and order known.
#[derive(Debug, Clone)]
pub struct Shape<L> {
    pub name: Name,
    pub place: Place,
    pub kind: Arc<Type>,
    /// Its `xsi:type`.
    pub subtype: Option<Name>,
    pub nil: bool,
    pub optional: bool,
    pub nillable: bool,
    /// What the schema says that it holds when it is empty.
    pub default: Option<Arc<str>>,
    pub attributes: Vec<Property<L>>,
    pub text: Option<L>,
    pub fields: Vec<Field<L>>,
    /// It gives one value for everything that its type allows, all the way down.
    pub complete: bool,
    /// A field that the content model has no room for beside the others.
    pub crowded: Option<usize>,
    /// The fields that may mix, item by item, where XML has said how they do.
    pub mixed: Vec<usize>,
    /// The items of `fields`, in the order that the schema wants.
    order: Vec<(usize, usize)>,
    /// The lengths of an encoded array that has several dimensions.
    sizes: Vec<usize>,
    /// For values that are themselves prefixed names.
    prefixes: Arc<Prefixes>,
}

/// An attribute of a [`Shape`].
#[derive(Debug, Clone)]
pub struct Property<L> {
    pub name: Name,
    pub place: Place,
    pub kind: Arc<Simple>,
    pub optional: bool,
    pub default: Option<Arc<str>>,
    pub value: Option<L>,
    /// How many there are: none or one.
    pub count: Option<L>,
}

/// All the children of a [`Shape`] that share a name.
#[derive(Debug, Clone)]
pub struct Field<L> {
    pub name: Name,
    pub place: Place,
    /// Nothing declares the name, so it stands for that local name in any namespace.
    pub loose: bool,
    /// Each of them, in order. `None` where only `count` and `any` speak of them.
    pub items: Option<Vec<Shape<L>>>,
    pub count: Option<L>,
    pub any: Vec<Shape<L>>,
    role: Role,
}

/// What a [`Field`] is to SOAP encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Element,
    /// One array, so `count` and `any` speak of its items.
    Array,
    /// One value of any type, which may turn out to be an array.
    Untyped,
    /// The same, under a key of a `Map`.
    Entry,
}

impl<L> Shape<L> {
    fn empty(name: Name, place: Place, kind: Arc<Type>, prefixes: Arc<Prefixes>) -> Self {
        Self {
            name,
            place,
            kind,
            subtype: None,
            nil: false,
            optional: false,
            nillable: false,
            attributes: Vec::new(),
            text: None,
            fields: Vec::new(),
            complete: false,
            default: None,
            crowded: None,
            mixed: Vec::new(),
            order: Vec::new(),
            sizes: Vec::new(),
            prefixes,
        }
    }

    /// Whether this text stands for no value at all: a cell that says so, or an empty one where
    /// the type has no empty value. That leaves the element out if it may be, or else makes it nil.
    pub fn is_blank(&self, text: &str) -> bool {
        let lacks_empty = || self.kind.text.as_ref().is_some_and(|kind| !kind.may_be_empty());
        matches!(text, OMITTED | NIL)
            || text.is_empty() && (self.optional || self.nillable) && lacks_empty()
    }

    /// The name that a value of type `xs:QName` stands for, if it says in which namespace.
    pub fn qualified<'t>(&'t self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let (prefix, local) = text.trim().split_once(':')?;
        Some((self.prefixes.get(prefix)?, local))
    }

    /// Visits each leaf with the type of its value, and the place where it stands.
    pub fn leaves<'s>(&'s self, visit: &mut dyn FnMut(&'s L, Option<&'s Simple>, Slot<'s>)) {
        if let Some(text) = &self.text {
            let slot =
                Slot { name: &self.name, place: &self.place, may_be_blank: self.is_blank("") };
            visit(text, self.kind.text.as_deref(), slot);
        }
        for attribute in &self.attributes {
            let (name, place) = (&attribute.name, &attribute.place);
            let slot = Slot { name, place, may_be_blank: attribute.is_blank("") };
            attribute.value.iter().for_each(|value| visit(value, Some(&attribute.kind), slot));
            attribute.count.iter().for_each(|count| visit(count, None, slot));
        }
        for field in &self.fields {
            let slot = Slot { name: &field.name, place: &field.place, may_be_blank: false };
            field.count.iter().for_each(|count| visit(count, None, slot));
            field.items.iter().flatten().chain(&field.any).for_each(|item| item.leaves(visit));
        }
    }
}

/// Where a leaf stands. A leaf that has no type there is a count.
#[derive(Debug, Clone, Copy)]
pub struct Slot<'s> {
    pub name: &'s Name,
    pub place: &'s Place,
    pub may_be_blank: bool,
}

impl<L> Property<L> {
    /// Like [`Shape::is_blank`].
    pub fn is_blank(&self, text: &str) -> bool {
        matches!(text, OMITTED | NIL)
            || text.is_empty() && self.optional && !self.kind.may_be_empty()
    }
}
