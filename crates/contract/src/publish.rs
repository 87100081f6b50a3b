//! Serves a contract from another address than the one that it names.

use soapstone_soap::{Element, Tree, escaped};

use crate::Contract;
use crate::wsdl::WSDL;

impl Contract {
    /// The document that a `GET` of `address?query` asks for, with its addresses and imports
    /// pointed at `address`.
    pub fn published(&self, query: &str, address: &str) -> Option<String> {
        let index = match query.strip_prefix("import=") {
            Some(number) => number.parse().ok()?,
            None => query.eq_ignore_ascii_case("wsdl").then_some(0)?,
        };
        Some(relocated(self.schemas.files.get(index)?.tree(), |element, _| {
            match self.links.get(&(index, element.node().index())) {
                Some(file) => Some(format!("{address}?import={file}")),
                None => is_address(element).then(|| address.to_owned()),
            }
        }))
    }
}

/// Points a service's own WSDL or schema back at a wire. `origin` is the service's scheme, host
/// and port, and `wire` is the same for the wire. Gives `None` for any other kind of document.
pub fn readdress(tree: &Tree<'_>, origin: &str, wire: &str) -> Option<String> {
    let root = tree.root();
    (root.is(WSDL, "definitions") || root.local() == "schema").then(|| {
        relocated(tree, |element, old| {
            let rest = old.split_once("://")?.1;
            let path = &rest[rest.find(['/', '?']).unwrap_or(rest.len())..];
            let own = old.strip_suffix(path) == Some(origin);
            (own || is_address(element)).then(|| format!("{wire}{path}"))
        })
    })
}

fn is_address(element: Element<'_>) -> bool {
    element.local() == "address" && element.parent().is_some_and(|parent| parent.is(WSDL, "port"))
}

/// The document in UTF-8, with some `location` and `schemaLocation` attributes changed.
fn relocated(tree: &Tree<'_>, change: impl Fn(Element<'_>, &str) -> Option<String>) -> String {
    let (text, whole) = (tree.text(), tree.root().range());
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    let mut copied = whole.start;
    for element in tree.root().descendants() {
        let edit = ["location", "schemaLocation"].into_iter().find_map(|name| {
            let new = change(element, element.attribute(name)?)?;
            Some((value_range(text, element.range().start, name)?, new))
        });
        if let Some((range, new)) = edit.filter(|(range, _)| range.start >= copied) {
            out.extend([&text[copied..range.start], &escaped(&new)]);
            copied = range.end;
        }
    }
    out + &text[copied..whole.end]
}

/// Where an attribute's value stands, in the start tag at `start`.
fn value_range(text: &str, mut start: usize, name: &str) -> Option<std::ops::Range<usize>> {
    loop {
        let open = start + text[start..].find(['"', '\''])?;
        let close = open + 1 + text[open + 1..].find(&text[open..=open])?;
        let before = text[start..open].trim_end().trim_end_matches('=');
        if before.split_whitespace().next_back() == Some(name) {
            return Some(open + 1..close);
        }
        start = close + 1;
    }
}
