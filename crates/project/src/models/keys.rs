//! Builds [`Yaml`], and reads `key`: the element that carries any key of the project file.

use soapstone_source::{Place, Problem};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::node::Node;

pub(super) fn text(place: &Place, text: &str) -> Yaml {
    Yaml { place: place.clone(), data: Data::Text(text.into()) }
}

/// A text in which nothing is a variable.
pub(super) fn plain(place: &Place, written: &str) -> Yaml {
    text(place, &verbatim(written))
}

/// The template that stands for exactly this text.
pub(super) fn verbatim(text: &str) -> String {
    text.replace("${", "$${")
}

pub(super) fn list(place: &Place, items: Vec<Yaml>) -> Yaml {
    Yaml { place: place.clone(), data: Data::List(items.into()) }
}

pub(super) fn map(place: &Place, entries: Vec<Entry>) -> Yaml {
    Yaml { place: place.clone(), data: Data::Map(entries.into()) }
}

pub(super) fn entry(key: &str, value: Yaml) -> Entry {
    Entry { key: key.into(), place: value.place.clone(), value }
}

/// Adds entries, none of which may be there already.
pub(super) fn merge(
    into: &mut Vec<Entry>,
    more: impl IntoIterator<Item = Entry>,
) -> Result<(), Problem> {
    for one in more {
        if let Some(first) = Keys(into).get(&one.key) {
            return Err(one.place.error(format!("`{}` is also given at {}", one.key, first.place)));
        }
        into.push(one);
    }
    Ok(())
}

/// The `key` children of an element.
pub(super) fn keys(parent: &Node) -> Result<Vec<Entry>, Problem> {
    let mut entries = Vec::new();
    for key in parent.named("key") {
        merge(&mut entries, [entry(key.need(&["name"])?, value(key)?)])?;
    }
    Ok(entries)
}

fn value(node: &Node) -> Result<Yaml, Problem> {
    node.allow(&["name", "is"], &["key", "item"])?;
    let (place, has) = (&node.place, |name| node.named(name).next().is_some());
    match (node.get("is"), has("key"), has("item")) {
        (None, false, false) => Ok(text(place, &node.text())),
        (Some("null"), false, false) => Ok(Yaml { place: place.clone(), data: Data::Null }),
        (Some("map"), _, false) | (None, true, false) => Ok(map(place, keys(node)?)),
        (Some("list"), false, _) | (None, false, true) => {
            Ok(list(place, node.named("item").map(value).collect::<Result<_, _>>()?))
        }
        _ => Err(place
            .error("this holds text, `key` elements or `item` elements, and only one of them")
            .help("`is` may say `map`, `list` or `null` where it is empty")),
    }
}
