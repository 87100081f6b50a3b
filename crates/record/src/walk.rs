//! Walks the messages of a recording, which are [`Yaml`] whose values are still as they came.

use soapstone_author::Yaml;
use soapstone_soap::escaped;

/// The keys of a text in pieces, each of which says how a value is escaped. A piece is a template's
/// own text, or a map of one value under its name.
pub(crate) const JOINED: [&str; 3] = ["\0text", "\0xml", "\0json"];
pub(crate) const CAPTURE: &str = "$capture";

/// Stands for a part that an oracle leaves out, until [`prune`] removes it.
pub(crate) fn gone() -> Yaml {
    Yaml::text("\0")
}

fn is_gone(yaml: &Yaml) -> bool {
    matches!(yaml, Yaml::Text(text) if text == "\0")
}

pub(crate) fn entries(yaml: &Yaml) -> &[(String, Yaml)] {
    if let Yaml::Map(entries) = yaml { entries } else { &[] }
}

pub(crate) fn get<'y>(yaml: &'y Yaml, key: &str) -> Option<&'y Yaml> {
    entries(yaml).iter().find(|entry| entry.0 == key).map(|entry| &entry.1)
}

pub(crate) fn piece(name: &str, value: &str) -> Yaml {
    Yaml::map([(name, Yaml::Value(value.into()))])
}

pub(crate) fn joined(kind: usize, pieces: Vec<Yaml>) -> Yaml {
    Yaml::map([(JOINED[kind], Yaml::List(pieces))])
}

/// The name of the field that a path such as `response/price/#text` ends in.
pub(crate) fn name_of(path: &str) -> &str {
    let last = path.trim_end_matches("/#text").rsplit(['/', '}', ':']).next().unwrap_or_default();
    last.trim_start_matches('@')
}

/// Visits each part before those inside it, with its path. The items of a list share the list's.
pub(crate) fn parts(yaml: &mut Yaml, path: &mut String, visit: &mut dyn FnMut(&str, &mut Yaml)) {
    visit(path, yaml);
    match yaml {
        Yaml::List(items) => items.iter_mut().for_each(|item| parts(item, path, visit)),
        Yaml::Map(entries) => entries.iter_mut().for_each(|(key, value)| {
            let length = path.len();
            path.extend(["/", key]);
            parts(value, path, visit);
            path.truncate(length);
        }),
        _ => {}
    }
}

/// Visits each value, with the name of its field.
pub(crate) fn values<'y>(yaml: &'y Yaml, key: &'y str, visit: &mut dyn FnMut(&'y str, &'y str)) {
    match yaml {
        Yaml::Value(text) => visit(name_of(key), text),
        Yaml::List(items) => items.iter().for_each(|item| values(item, key, visit)),
        Yaml::Map(entries) => entries
            .iter()
            .for_each(|(own, value)| values(value, if own == "#text" { key } else { own }, visit)),
        _ => {}
    }
}

pub(crate) fn captures(yaml: &Yaml) -> bool {
    match yaml {
        Yaml::List(items) => items.iter().any(captures),
        _ => entries(yaml).iter().any(|(key, value)| key == CAPTURE || captures(value)),
    }
}

/// Roughly the bytes that it takes.
pub(crate) fn weight(yaml: &Yaml) -> usize {
    size_of::<Yaml>()
        + match yaml {
            Yaml::Null => 0,
            Yaml::Text(text) | Yaml::Value(text) => text.len() + 8,
            Yaml::List(items) => items.iter().map(weight).sum(),
            Yaml::Map(all) => all.iter().map(|(key, own)| key.len() + 32 + weight(own)).sum(),
        }
}

/// Removes what is [`gone`]. A list that loses an item keeps its length, and what it captures.
pub(crate) fn prune(yaml: &mut Yaml) {
    match yaml {
        Yaml::Map(entries) => entries.retain_mut(|(_, value)| (prune(value), !is_gone(value)).1),
        Yaml::List(items) => {
            items.iter_mut().for_each(prune);
            if items.iter().any(is_gone) {
                let count = ("$count", Yaml::text(items.len().to_string()));
                items.retain(|item| !is_gone(item));
                let any = (!items.is_empty()).then(|| ("$any", Yaml::List(std::mem::take(items))));
                *yaml = Yaml::map([count].into_iter().chain(any));
            }
        }
        _ => {}
    }
}

/// Makes one template of each text in pieces.
pub(crate) fn join(yaml: &mut Yaml) {
    parts(yaml, &mut String::new(), &mut |_, part| {
        let [(key, Yaml::List(pieces))] = entries(part) else { return };
        let Some(kind) = JOINED.iter().position(|known| known == key) else { return };
        let text = |piece: &Yaml| match entries(piece).first().map_or(piece, |entry| &entry.1) {
            Yaml::Text(text) => text.clone(),
            Yaml::Value(value) => Yaml::verbatim(&match kind {
                1 => escaped(value),
                2 => crate::rest::in_quotes(value),
                _ => value.clone(),
            }),
            _ => String::new(),
        };
        *part = Yaml::Text(pieces.iter().map(text).collect());
    });
}
