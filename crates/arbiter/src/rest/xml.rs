//! Reads an XML body as the JSON value that an OpenAPI schema describes, by its `xml` objects.
//!
//! Names are compared without their namespaces, and the root may have any.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use soapstone_openapi::Part;
use soapstone_soap::Element;

/// As deep as JSON is read.
pub(super) const DEEPEST: usize = 128;

fn has(part: &Part<'_>, kind: &str) -> bool {
    part.types().any(|own| own == kind)
}

/// What a schema's `xml` object has under a key.
fn said<'s>(part: &Part<'s>, key: &str) -> &'s Value {
    part.keyword("xml").find_map(|xml| xml.get(key)).unwrap_or(&Value::Null)
}

/// Text that is no value of the type stays text, for the validator to refuse.
fn scalar(text: &str, part: &Part<'_>) -> Value {
    let number = || {
        let whole = text.trim().parse::<i64>().map(Value::from).ok();
        whole.or_else(|| {
            text.trim().parse().ok().filter(|own: &f64| own.is_finite()).map(Value::from)
        })
    };
    match text.trim() {
        _ if has(part, "string") => text.into(),
        "true" | "1" if has(part, "boolean") => true.into(),
        "false" | "0" if has(part, "boolean") => false.into(),
        _ if has(part, "integer") || has(part, "number") => number().unwrap_or(text.into()),
        _ => text.into(),
    }
}

/// `None` if it nests deeper than `room`.
pub(super) fn as_json(element: Element<'_>, part: &Part<'_>, room: usize) -> Option<Value> {
    let (room, text) = (room.checked_sub(1)?, element.text());
    let (is_parent, is_blank) = (element.children().next().is_some(), text.trim().is_empty());
    let mut properties = part.names().filter_map(|name| part.property(name));
    let is_object = has(part, "object") || part.names().next().is_some();
    if element.is_nil() {
        Some(Value::Null)
    } else if has(part, "array") && (is_parent || is_blank) {
        list(element.children(), &part.item(), room)
    } else if is_parent
        || is_object && (is_blank || properties.any(|own| *said(&own, "attribute") == true))
    {
        object(element, part, room)
    } else {
        Some(scalar(&text, part))
    }
}

fn list<'t>(
    items: impl IntoIterator<Item = Element<'t>>,
    item: &Part<'_>,
    room: usize,
) -> Option<Value> {
    items.into_iter().map(|one| as_json(one, item, room)).collect()
}

/// A member that is no list but comes twice is read as one, which its type then refuses.
fn member(found: Vec<Element<'_>>, part: &Part<'_>, room: usize) -> Option<Value> {
    match found[..] {
        [only] => as_json(only, part, room),
        _ => list(found, part, room),
    }
}

fn object(element: Element<'_>, part: &Part<'_>, room: usize) -> Option<Value> {
    let (mut children, mut members) = (BTreeMap::<&str, Vec<_>>::new(), Map::new());
    element.children().for_each(|child| children.entry(child.local()).or_default().push(child));
    let (attributes, names) = (element.attributes(), BTreeSet::from_iter(part.names()));
    let required = part.keyword("required").filter_map(Value::as_array).flatten();
    let required = BTreeSet::from_iter(required.filter_map(Value::as_str));
    // Beside attributes, an element's own text is the one property that is none of them.
    let mut text = Some(element.text()).filter(|text| !text.trim().is_empty());
    for (name, own) in names.iter().filter_map(|&name| Some((name, part.property(name)?))) {
        let is_bare_list = has(&own, "array") && *said(&own, "wrapped") != true;
        let item = own.item();
        let tag = said(if is_bare_list { &item } else { &own }, "name").as_str();
        let mut tags = [Some(name), tag, said(&own, "name").as_str()].into_iter().flatten();
        let value = match *said(&own, "attribute") == true {
            true => tags
                .find_map(|tag| attributes.iter().find(|one| one.local == tag))
                .map(|found| scalar(found.value, &own)),
            false => match tags.find_map(|tag| children.remove(tag)) {
                Some(found) if is_bare_list => Some(list(found, &item, room)?),
                Some(found) => Some(member(found, &own, room)?),
                None if is_bare_list => required.contains(name).then(|| Value::Array(Vec::new())),
                None => text.take().map(|text| scalar(&text, &own)),
            },
        };
        members.extend(value.map(|value| (name.to_owned(), value)));
    }
    for (name, found) in children {
        let value = member(found, &part.property(name).unwrap_or_default(), room)?;
        members.entry(name).or_insert(value);
    }
    Some(members.into())
}
