//! What SOAP encoding changes about a user's message: a list is an array, a map may be an Apache
//! `Map`, and a received element is matched by what it stands for, whatever its name.

use std::sync::Arc;

use soapstone_soap::{Element, is_encoding, ns};
use soapstone_source::Problem;

use super::{Field, Leaf, Node, Role, Shape, Value};
use crate::schema::encoded::{APACHE, Form, RPC, is_array, subtype};
use crate::schema::{Family, Schemas, TypeRef};
use crate::{Simple, Type};

const DEEPEST_ARRAY: usize = 32;

pub(super) type Entries<L> = Vec<(String, Node<L>)>;

/// Whether a key names its namespace, as those of a message in XML do. A list under such a key
/// holds the element's occurrences, and not an array's items.
pub(super) fn is_qualified(key: &str) -> bool {
    key.starts_with('{')
}

/// Whether an entry of a `Map` is its `item` elements written out, and not a key with its value.
pub(super) fn is_pairs<L>(key: &str, node: &Node<L>) -> bool {
    let is = |key: &str, name: &str| key.rsplit('}').next() == Some(name);
    match &node.value {
        _ if !is(key, "item") => false,
        Value::List(items) => items.iter().all(|item| is_pairs(key, item)),
        Value::Map(entries) => entries.iter().any(|(key, _)| is(key, "key")),
        Value::Occurrences { .. } => true,
        _ => false,
    }
}

/// The entries without what only the encoding needs. Those of an array become one, with its items.
pub(super) fn entries<L: Leaf>(
    schemas: &Schemas,
    shape: &mut Shape<L>,
    mut entries: Entries<L>,
) -> Result<Entries<L>, Problem> {
    entries.retain(|(key, _)| {
        let namespace = key.strip_prefix("@{").and_then(|key| key.split('}').next());
        key != "#order"
            && !namespace.is_some_and(is_encoding)
            && !key.ends_with("}encodingStyle")
            && key.strip_prefix('{').and_then(|key| key.split('}').next()) != Some(RPC)
    });
    let Some(&Form::Array { dimensions, .. }) = shape.kind.form() else { return Ok(entries) };
    let (tag, place) = (shape.kind.elements[0].name().local.to_string(), shape.place.clone());
    let (mut own, mut content): (Entries<L>, Entries<L>) =
        entries.into_iter().partition(|(key, node)| {
            key.starts_with('@') || key == "#text" && matches!(node.value, Value::Nil)
        });
    let mut items = Vec::new();
    match &content[..] {
        [] => return Ok(own),
        [(key, Node { value: Value::Text(text), .. })]
            if key == "#text" && text.literal().is_some_and(|t| t.trim().is_empty()) => {}
        [(key, Node { value: Value::Occurrences { .. }, .. })] if *key == tag => {
            own.append(&mut content);
            return Ok(own);
        }
        all if all.iter().all(|(key, _)| *key == tag || is_qualified(key)) => {
            let is_flat = all.iter().any(|(key, _)| is_qualified(key));
            for (_, node) in content {
                match node.value {
                    Value::List(listed) => items.extend(listed),
                    _ => items.push(node),
                }
            }
            if dimensions > 1 && !is_flat {
                shape.sizes = vec![items.len()];
                for _ in 1..dimensions {
                    items = flatten(items, &mut shape.sizes)?;
                }
            }
        }
        _ if holds_only_arrays(schemas, &shape.kind) => {
            return Err(
                place.error("this array holds arrays at every level, so it takes only lists")
            );
        }
        _ => items.push(Node { place: place.clone(), value: Value::Map(content) }),
    }
    own.push((tag, Node { place, value: Value::List(items) }));
    Ok(own)
}

/// One value stands for a list of it, which would never end in an array of itself.
fn holds_only_arrays(schemas: &Schemas, array: &Arc<Type>) -> bool {
    let inner = |array: &Arc<Type>| {
        schemas.resolve(&array.elements[0].declaration.kind).ok().filter(|kind| kind.is_array())
    };
    std::iter::successors(Some(array.clone()), inner).nth(DEEPEST_ARRAY).is_some()
}

/// Joins the rows of an array with several dimensions, and notes their length.
fn flatten<L>(rows: Vec<Node<L>>, sizes: &mut Vec<usize>) -> Result<Vec<Node<L>>, Problem> {
    let (mut cells, mut length) = (Vec::new(), None);
    for Node { place, value } in rows {
        match value {
            Value::List(row) if *length.get_or_insert(row.len()) == row.len() => cells.extend(row),
            _ => return Err(place.error("this array's rows are lists, all of one length")),
        }
    }
    sizes.push(length.unwrap_or_default());
    Ok(cells)
}

impl<L> Shape<L> {
    /// The element that a child of a received element has for one of this shape's fields. That is
    /// the child itself, or in a `Map` its value.
    pub fn claim<'t>(&self, field: &Field<L>, child: Element<'t>) -> Option<Element<'t>> {
        let is_named =
            || child.has_name(&field.name) || field.loose && *child.local() == *field.name.local;
        let Some(form) = self.kind.form() else { return is_named().then_some(child) };
        let in_map = || child.parent().and_then(subtype) == Some((APACHE, "Map"));
        let part = |name: &str| child.children().find(|part| part.local() == name);
        if field.role == Role::Entry
            || matches!(form, Form::Any) && &*field.name.local != "item" && in_map()
        {
            return part("value")
                .filter(|_| part("key").is_some_and(|k| k.text() == *field.name.local));
        }
        let member = self.kind.member_of(child);
        member
            .map_or_else(|| is_named() && !child.is(RPC, "result"), |m| *m.name() == field.name)
            .then_some(child)
    }

    /// The array that `$count` and `$any` look into, if the one occurrence of a field is one.
    pub fn array<'t>(&self, field: &Field<L>, only: Element<'t>) -> Option<Element<'t>> {
        let is_untyped = field.role == Role::Untyped || field.role == Role::Entry;
        (field.role == Role::Array || is_untyped && is_array(only)).then_some(only)
    }

    /// Whether an element's `xsi:type` is the one that this shape names. SOAP encoding has the
    /// simple types twice, in its own namespace and in XML Schema's.
    pub fn is_subtype(&self, element: Element<'_>) -> bool {
        let is_standard = |namespace: &str| namespace == ns::XSD || is_encoding(namespace);
        self.subtype.as_ref().is_none_or(|expected| {
            subtype(element).is_some_and(|(namespace, local)| {
                expected.is(namespace, local)
                    || self.kind.is_encoded()
                        && *expected.local == *local
                        && is_standard(namespace)
                        && is_standard(&expected.namespace)
            })
        })
    }

    /// The type that an element's text is compared in: the declared one, or for an untyped encoded
    /// value the one that it names.
    pub fn text_kind(&self, element: Element<'_>) -> Option<Arc<Simple>> {
        let named = subtype(element).filter(|_| matches!(self.kind.form(), Some(Form::Any)));
        let named = named.filter(|(namespace, _)| *namespace == ns::XSD || is_encoding(namespace));
        match named.and_then(|(_, local)| TypeRef::builtin(local)) {
            Some(TypeRef::Builtin(builtin)) if builtin.family != Family::QName => {
                Some(Simple::of(builtin).unrestricted().into())
            }
            _ => self.kind.text.clone(),
        }
    }
}

impl Type {
    /// Whether a child is none of its members, but SOAP 1.2's pointer to the return value.
    pub fn ignores(&self, child: Element<'_>) -> bool {
        self.is_encoded() && child.is(RPC, "result")
    }
}
