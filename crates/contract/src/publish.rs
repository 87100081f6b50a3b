//! Moves a contract: to another address than the one that it names, or into a folder.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_soap::{Element, Tree, escaped, ns};
use soapstone_source::{Location, suits_windows};

use crate::wsdl::WSDL;
use crate::wsdl2::WSDL_2;
use crate::{Contract, Port};

impl Contract {
    /// The ports that name a plain `http` address in a contract that came over `https`, as those of
    /// a service behind a TLS proxy do.
    pub fn downgraded(&self) -> impl Iterator<Item = &Port> {
        let is_secure = matches!(&self.schemas.files[0].location, Location::Url(url) if url.scheme() == "https");
        let ports = self.services.iter().flat_map(|service| &service.ports);
        ports.filter(move |port| {
            is_secure && port.address.as_ref().is_some_and(|at| at.starts_with("http:"))
        })
    }

    /// Each document with a plain file name, the entry first. Their imports name each other so.
    pub fn saved(&self) -> Vec<(String, String)> {
        let files: BTreeSet<usize> = self.links.values().copied().chain([0]).collect();
        let (mut names, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for &index in &files {
            let file = &self.schemas.files[index];
            let kind = if file.tree().root().local() == "schema" { "xsd" } else { "wsdl" };
            // A query is no part of the name, since it may hold a key.
            let last = match &file.location {
                Location::Url(url) => {
                    url.path().rsplit('/').find(|step| !step.is_empty()).map(Into::into)
                }
                Location::File(path) => path.file_name().map(|name| name.to_string_lossy()),
            };
            let last = last.unwrap_or("contract".into());
            let stem = last.rsplit_once('.').map_or(&*last, |(stem, _)| stem);
            names.insert(index, file_name(stem, kind, &mut taken));
        }
        let text = |index: usize| {
            relocated(self.schemas.files[index].tree(), |element, _| {
                names.get(self.links.get(&(index, element.node().index()))?).cloned()
            })
        };
        names.iter().map(|(&index, name)| (name.clone(), text(index))).collect()
    }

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

/// A name for a file that is safe on every system, and that differs from those `taken` in more than
/// its case.
pub fn file_name(stem: &str, extension: &str, taken: &mut BTreeSet<String>) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    let mut stem: String =
        stem.trim_start_matches(['.', '-']).chars().map(safe).take(120).collect();
    if stem.is_empty() || !suits_windows(&format!("{stem}.{extension}")) {
        stem.insert(0, '_');
    }
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names =
        std::iter::once(stem.clone()).chain(numbered).map(|stem| format!("{stem}.{extension}"));
    names.find(|name| taken.insert(name.to_ascii_lowercase())).unwrap_or_default()
}

/// Points a service's own WSDL or schema back at a wire. `origin` is the service's scheme, host
/// and port, and `wire` is the same for the wire. Gives `None` for any other kind of document.
pub fn readdress(tree: &Tree<'_>, origin: &str, wire: &str) -> Option<String> {
    let root = tree.root();
    (root.is(WSDL, "definitions") || root.is(WSDL_2, "description") || root.local() == "schema")
        .then(|| {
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
        || element.is(WSDL_2, "endpoint")
}

/// The document in UTF-8, with some locations and addresses changed.
fn relocated(tree: &Tree<'_>, change: impl Fn(Element<'_>, &str) -> Option<String>) -> String {
    let (text, whole) = (tree.text(), tree.root().range());
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    // What follows the XML declaration stays: a licence, or a DTD with entities that the rest uses.
    let prolog = &text[..whole.start];
    let declared = prolog
        .trim_start_matches('\u{FEFF}')
        .strip_prefix("<?xml")
        .filter(|rest| rest.starts_with(char::is_whitespace));
    let rest = declared.and_then(|rest| rest.split_once("?>")).map_or(prolog, |(_, rest)| rest);
    let mut copied = whole.start - rest.trim_start().len();
    for element in tree.root().descendants() {
        let names = ["location", "schemaLocation", "address"].into_iter();
        let edit = names.skip(usize::from(element.namespace() == ns::XSD)).find_map(|name| {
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

#[cfg(test)]
mod tests {
    use soapstone_source::{Limits, Memory};

    use super::*;

    fn load(location: &str) -> Contract {
        let text = format!(
            "<description xmlns='{WSDL_2}'><binding name='B'/><interface name='I'/><service interface='I'><endpoint name='P' binding='B' address='http://a.invalid/'/></service></description>"
        );
        let documents = Memory::from_iter([(location, text)]);
        Contract::load(&Location::parse(location), &documents, Limits::default()).unwrap()
    }

    #[test]
    fn a_plain_address_in_a_contract_from_https_is_kept_and_noticed() {
        let contract = load("https://a.invalid/?wsdl");
        assert_eq!(
            contract.downgraded().next().unwrap().address.as_deref(),
            Some("http://a.invalid/")
        );
        assert_eq!(load("http://a.invalid/?wsdl").downgraded().count(), 0);
        assert!(
            contract.published("wsdl", "http://wire/").unwrap().contains("address='http://wire/'")
        );
    }

    #[test]
    fn file_names_stay_in_their_folder_on_every_system() {
        let mut taken = BTreeSet::new();
        let names = ["../a", "..\\A", "", "COM1"].map(|stem| file_name(stem, "xsd", &mut taken));
        assert_eq!(names, ["_a.xsd", "_A-2.xsd", "_.xsd", "_COM1.xsd"]);
    }
}
