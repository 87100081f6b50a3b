//! [`Slice`]: some global definitions and all that they refer to, written out as schemas.
//!
//! The validator compiles a slice in place of the contract's own documents. That makes a message
//! of a large contract cheap to validate, keeps a broken definition from spoiling the others, and
//! repairs what real contracts get wrong: missing imports, self-imports and repeated schemas.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use soapstone_soap::{Element, escape_into, ns};
use soapstone_source::Problem;

use super::complex::DEEPEST;
use super::{Definition, Kind, Schemas, Site};

/// How many parts one type may have for the validator, which writes out each use of a group, a base
/// or a union's member, and has no limit of its own.
const MOST_PARTS: usize = 20_000;

pub(crate) struct Slice {
    pub(crate) members: BTreeSet<Site>,
    /// Each schema's text, and its definitions: the first on line 2, and one on each line.
    pub(crate) documents: Vec<(String, Vec<Site>)>,
}

#[derive(Default)]
struct Written<'s> {
    definitions: BTreeMap<Site, String>,
    imports: BTreeSet<&'s str>,
}

impl Slice {
    pub(crate) fn of(schemas: &Schemas, roots: &BTreeSet<Site>) -> Result<Self, Problem> {
        let mut members = roots.clone();
        let mut pending: Vec<Site> = roots.iter().copied().collect();
        let mut units: BTreeMap<usize, Written<'_>> = BTreeMap::new();
        let mut sizes = HashMap::new();
        while let Some(site) = pending.pop() {
            let is_whole = |one: &Definition<'_>| one.site() == site || one.tag().ends_with("Type");
            for one in schemas.at(site).descendants().filter(is_whole) {
                if size(one, &mut sizes, 0) > MOST_PARTS {
                    return Err(one.place().error(format!(
                        "this definition nests over {DEEPEST} deep, or expands to over {MOST_PARTS} parts"
                    )));
                }
            }
            let (mut text, mut referred) = (String::new(), Vec::new());
            write(schemas.at(site), &mut text, &mut referred)?;
            let unit = units.entry(site.unit).or_default();
            unit.definitions.insert(site, text);
            unit.imports.extend(referred.iter().map(|to| &*schemas.units[to.unit].namespace));
            pending.extend(referred.into_iter().filter(|&to| members.insert(to)));
        }
        let documents = units.into_values().filter_map(|unit| document(schemas, unit)).collect();
        Ok(Self { members, documents })
    }
}

/// How many parts it comes to, without the types of its elements and attributes. A cycle is for the
/// validator to name. `depth` counts the references that led here.
fn size(definition: Definition<'_>, known: &mut HashMap<Site, usize>, depth: usize) -> usize {
    if matches!(definition.tag(), "element" | "attribute") {
        return 1;
    } else if depth > DEEPEST {
        return usize::MAX;
    }
    let mut total = 1_usize;
    for attribute in ["ref", "base", "itemType", "memberTypes"] {
        let Some(kind) = Kind::referred(definition.element, attribute) else { continue };
        for name in definition.attribute(attribute).unwrap_or_default().split_whitespace() {
            let is_builtin = definition.expand(name).is_ok_and(|name| name.0 == ns::XSD);
            let Some(Ok(target)) = (!is_builtin).then(|| definition.follow(kind, name)) else {
                continue;
            };
            if let Entry::Vacant(new) = known.entry(target.site()) {
                new.insert(0);
                let own = size(target, known, depth + 1);
                known.insert(target.site(), own);
            }
            total = total.saturating_add(known[&target.site()]);
        }
    }
    let parts = definition.children().filter(|child| child.tag() != "enumeration");
    parts.fold(total, |total, part| total.saturating_add(size(part, known, depth)))
}

fn document(schemas: &Schemas, written: Written<'_>) -> Option<(String, Vec<Site>)> {
    let first = schemas.at(*written.definitions.keys().next()?);
    let (schema, namespace) = (first.schema(), &*first.unit().namespace);
    let tag = |local: &str| qualified(schema.prefix(), local);
    let mut text = format!("<{}", tag("schema"));
    let mut scope = schema.scope();
    scope.retain(|binding| *binding != ("", ""));
    if first.unit().adopted && scope.iter().all(|(prefix, _)| !prefix.is_empty()) {
        scope.push(("", namespace));
    }
    declare(&scope, &mut text);
    for name in ["elementFormDefault", "attributeFormDefault", "blockDefault", "finalDefault"] {
        schema.attribute(name).into_iter().for_each(|value| attribute(name, value, &mut text));
    }
    let name_of = |name: &str, namespace: &str, text: &mut String| {
        if !namespace.is_empty() {
            attribute(name, namespace, text);
        }
    };
    name_of("targetNamespace", namespace, &mut text);
    text.push('>');
    for import in written.imports.into_iter().filter(|import| *import != namespace) {
        text.extend(["<", &tag("import")]);
        name_of("namespace", import, &mut text);
        text.push_str("/>");
    }
    text.extend(written.definitions.values().flat_map(|definition| ["\n", definition]));
    text.extend(["</", &tag("schema"), ">"]);
    Some((text, written.definitions.into_keys().collect()))
}

/// Writes a definition on one line, without its annotations, and notes what it refers to.
fn write(
    definition: Definition<'_>,
    out: &mut String,
    referred: &mut Vec<Site>,
) -> Result<(), Problem> {
    let element: Element<'_> = definition.element;
    let tag = qualified(element.prefix(), element.local());
    out.extend(["<", &tag]);
    declare(&element.declarations(), out);
    for found in
        element.attributes().into_iter().filter(|a| a.namespace.is_empty() && a.local != "id")
    {
        let mut value = found.value.to_owned();
        if (element.local(), found.local) == ("pattern", "value") {
            value = super::pattern::with_anchors(&value);
        }
        if found.local == "name" {
            value += &suffix(definition);
        }
        if let Some(kind) = Kind::referred(element, found.local) {
            let mut names = Vec::new();
            for name in found.value.split_whitespace() {
                if kind == Kind::Type && definition.expand(name)?.0 == ns::XSD {
                    names.push(name.to_owned());
                    continue;
                }
                let target = definition.follow(kind, name)?;
                referred.push(target.site());
                names.push(format!("{name}{}", suffix(target)));
            }
            value = names.join(" ");
        }
        // The values of a notation type are names of notations.
        if let (Ok(notation), "enumeration") = (definition.expand(found.value), element.local()) {
            referred.extend(definition.schemas.find(Kind::Notation, notation.0, notation.1));
        }
        attribute(found.local, &value, out);
    }
    out.push('>');
    definition.children().try_for_each(|child| write(child, out, referred))?;
    out.extend(["</", &tag, ">"]);
    Ok(())
}

/// What sets a redefined definition's name apart from the one that replaces it.
fn suffix(definition: Definition<'_>) -> String {
    let site = definition.site();
    match definition.schemas.replaced.values().any(|older| *older == site) {
        true => format!(".redefined{}", site.unit),
        false => String::new(),
    }
}

fn qualified(prefix: &str, local: &str) -> String {
    if prefix.is_empty() { local.to_owned() } else { format!("{prefix}:{local}") }
}

fn declare(bindings: &[(&str, &str)], out: &mut String) {
    for (prefix, namespace) in bindings {
        let name = if prefix.is_empty() { "xmlns".into() } else { qualified("xmlns", prefix) };
        attribute(&name, namespace, out);
    }
}

fn attribute(name: &str, value: &str, out: &mut String) {
    out.extend([" ", name, "=\""]);
    escape_into(out, value);
    out.push('"');
}
