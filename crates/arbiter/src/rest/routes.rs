//! [`Routes`]: what a REST service offers, and the envelope that its messages get for XPath.

use std::sync::Arc;

use serde_json::value::RawValue;
use soapstone_openapi::{Route, decoded};
use soapstone_soap::{Tree, Version, decode, escape_into, forbidden_character, ns};
use soapstone_source::Limits;

use super::json::{items, members, scalar};
use crate::{Packet, Part};

#[derive(Debug, Default)]
pub struct Routes {
    /// Those of its contract, and those that steps name.
    pub all: Vec<Arc<Route>>,
    /// What callers put before a route's path.
    pub base: String,
}

fn element(key: &str, out: &mut String, attributes: &str, content: impl FnOnce(&mut String)) {
    let is_plain = |at: usize, c: char| {
        c.is_ascii_alphabetic()
            || c == '_'
            || at > 0 && (c.is_ascii_digit() || "-.".contains(c))
            || c.is_alphabetic() && c >= '\u{C0}'
    };
    let name: String = key
        .chars()
        .chain(key.is_empty().then_some('_'))
        .enumerate()
        .map(|(at, c)| if is_plain(at, c) { c } else { '_' })
        .collect();
    out.extend(["<", &name, attributes, ">"]);
    content(out);
    out.extend(["</", &name, ">"]);
}

fn text(value: &str, out: &mut String) {
    escape_into(
        out,
        &value.replace(
            |c: char| forbidden_character(c.encode_utf8(&mut [0; 4])).is_some(),
            "\u{FFFD}",
        ),
    );
}

/// A list that is a member repeats its element. Any other holds an `item` for each.
fn as_xml(key: &str, value: &RawValue, room: usize, out: &mut String) {
    let nil = if value.get() == "null" {
        format!(r#" xmlns:xsi="{}" xsi:nil="true""#, ns::XSI)
    } else {
        String::new()
    };
    element(key, out, &nil, |out| {
        scalar(value).iter().for_each(|own| text(own, out));
        let Some(room) = room.checked_sub(1) else { return };
        items(value).into_iter().flatten().for_each(|item| as_xml("item", item, room, out));
        for (key, member) in members(value).into_iter().flatten() {
            items(member)
                .unwrap_or_else(|| vec![member])
                .into_iter()
                .for_each(|item| as_xml(&key, item, room, out));
        }
    });
}

/// A body as the content of an envelope's: XML as it is, and anything else inside `json`.
pub(super) fn content(root: &Part, limits: Limits) -> String {
    let (body, mut out) =
        (decode(&root.content, Some(&root.media)).unwrap_or_default(), String::new());
    match serde_json::from_str(&body) {
        Ok(value) => as_xml("json", value, limits.depth.saturating_sub(2), &mut out),
        Err(_) => match Tree::parse(&body, limits.depth) {
            Ok(tree) => out.push_str(&tree.text()[tree.root().range()]),
            Err(_) => element("json", &mut out, "", |out| text(&body, out)),
        },
    }
    out
}

/// The parameters of a request, decoded: those of its route's path, and of its query.
pub(super) fn parameters(route: Option<&Route>, packet: &Packet) -> Vec<(String, String)> {
    let Some((method, target)) = &packet.line else { return Vec::new() };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let in_path = route
        .and_then(|route| route.read(method, path))
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.to_owned(), decoded(value)));
    let pairs = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    in_path
        .chain(
            pairs.map(|pair| [pair.0, pair.1].map(|text| decoded(&text.replace('+', " "))).into()),
        )
        .collect()
}

impl Routes {
    pub fn of(&self, request: &Packet) -> Option<&Arc<Route>> {
        request.line.as_ref().and_then(|(method, target)| Route::find(&self.all, method, target))
    }

    /// A request's parameters are its header entries. An answer's stays empty, since its oracle
    /// reads the body itself.
    pub(crate) fn envelope(&self, packet: &Packet, root: &Part, limits: Limits) -> String {
        let mut header = String::new();
        parameters(self.of(packet).map(|route| &**route), packet)
            .iter()
            .for_each(|(name, value)| element(name, &mut header, "", |out| text(value, out)));
        Version::Soap11.wrap(
            &header,
            &if packet.status.is_none() { content(root, limits) } else { String::new() },
        )
    }
}
