//! Namespaces, and changing a document by splicing its text.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use soapstone_soap::{Element, Tree, XmlError, ns};
use soapstone_source::{Limits, excerpt};

use crate::Flaw;

/// How the names of WS-Security 1.0 start.
pub(crate) const WSS: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss";
pub(crate) const WSSE: &str =
    "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
pub(crate) const WSSE_11: &str =
    "http://docs.oasis-open.org/wss/oasis-wss-wssecurity-secext-1.1.xsd";
pub(crate) const WSU: &str =
    "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd";
pub(crate) const BASE64: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-soap-message-security-1.0#Base64Binary";
pub(crate) const DS: &str = ns::XML_SIGNATURE;
pub(crate) const XENC: &str = "http://www.w3.org/2001/04/xmlenc#";
pub(crate) const XENC_11: &str = "http://www.w3.org/2009/xmlenc11#";

/// The project's own limit is applied later, to what comes out.
pub(crate) fn parse(text: &str) -> Result<Tree<'_>, XmlError> {
    Tree::parse(text, Limits::DEEPEST)
}

pub(crate) fn has_doctype(tree: &Tree<'_>) -> bool {
    tree.text()[..tree.root().range().start].contains("<!DOCTYPE")
}

/// A sender's words, short enough for a summary.
pub(crate) fn shown(text: &str) -> String {
    excerpt(text.trim(), 200)
}

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    let packed: String = text.split_ascii_whitespace().collect();
    STANDARD_NO_PAD.decode(packed.trim_end_matches('=')).ok()
}

/// The bytes that an element holds in base64.
pub(crate) fn binary(element: Element<'_>) -> Result<Vec<u8>, Flaw> {
    if element.child("http://www.w3.org/2004/08/xop/include", "Include").is_some() {
        return Err(Flaw::ours(format!("sent its {} as an attachment", element.local())));
    }
    decode(&element.text())
        .ok_or_else(|| Flaw::theirs(format!("sent a {} that is not base64", element.local())))
}

/// A child that the standard demands.
pub(crate) fn needed<'t>(
    parent: Element<'t>,
    namespace: &str,
    local: &str,
) -> Result<Element<'t>, Flaw> {
    let child = parent.child(namespace, local);
    child.ok_or_else(|| Flaw::theirs(format!("left the {local} out of its {}", parent.local())))
}

pub(crate) fn algorithm(element: Element<'_>) -> &str {
    element.attribute("Algorithm").unwrap_or_default().trim()
}

pub(crate) fn is_same(one: Element<'_>, other: Element<'_>) -> bool {
    one.node().index() == other.node().index()
}

/// An element and those around it, innermost first.
pub(crate) fn lineage(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    iter::successors(Some(element), |element| element.parent())
}

pub(crate) fn random(length: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).map_err(|error| format!("there is no randomness: {error}"))?;
    Ok(bytes)
}

pub(crate) fn new_id(kind: &str) -> Result<String, String> {
    let digits: String = random(12)?.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("{kind}-{digits}"))
}

/// The names by which a reference can point at an element.
pub(crate) fn ids(element: Element<'_>) -> impl Iterator<Item = &str> {
    [(WSU, "Id"), ("", "Id"), ("", "ID"), ("", "AssertionID"), (ns::XML, "id")]
        .into_iter()
        .filter_map(move |(namespace, local)| element.attribute_in(namespace, local))
}

/// A document's elements by id. An id that several share names none.
pub(crate) struct Ids<'t>(HashMap<&'t str, Option<Element<'t>>>);

impl<'t> Ids<'t> {
    pub(crate) fn of(root: Element<'t>) -> Self {
        let mut all = HashMap::<_, Option<Element<'t>>>::new();
        for element in root.descendants() {
            for id in ids(element) {
                let known = all.entry(id).or_insert(Some(element));
                *known = known.filter(|known| is_same(*known, element));
            }
        }
        Self(all)
    }

    /// The element that `#id` or `id` names.
    pub(crate) fn get(&self, uri: &str) -> Result<Option<Element<'t>>, Flaw> {
        let id = uri.trim().trim_start_matches('#');
        match self.0.get(id) {
            Some(None) => Err(Flaw::theirs(format!(
                "gave several elements the id `{}`, so it is not clear which is meant",
                shown(id)
            ))),
            found => Ok(found.copied().flatten()),
        }
    }
}

/// Text to put in place of a range.
pub(crate) type Edit = (Range<usize>, String);

/// Edits must not overlap. Those at one place keep their order.
pub(crate) fn spliced(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, new) in &edits {
        out.extend([&text[copied..range.start], new]);
        copied = range.end;
    }
    out + &text[copied..]
}

pub(crate) fn insert(at: usize, text: String) -> Edit {
    (at..at, text)
}

pub(crate) fn qualified(element: Element<'_>, local: &str) -> String {
    match element.prefix() {
        "" => local.to_owned(),
        prefix => format!("{prefix}:{local}"),
    }
}

/// What stands between an element's tags. `<a/>` has no such place.
pub(crate) fn content(text: &str, element: Element<'_>) -> Option<Range<usize>> {
    let (range, mut quote) = (element.range(), None);
    let own = &text[range.clone()];
    let open = own.bytes().position(|byte| {
        match (quote, byte) {
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        quote.is_none() && byte == b'>'
    })?;
    let close = own.rfind("</").filter(|close| *close > open)?;
    Some(range.start + open + 1..range.start + close)
}

/// Adds content at the start of an element, and at its end.
pub(crate) fn surround(text: &str, element: Element<'_>, first: String, last: String) -> Vec<Edit> {
    let Some(inside) = content(text, element) else {
        let (end, name) = (element.range().end, qualified(element, element.local()));
        return vec![(end - "/>".len()..end, format!(">{first}{last}</{name}>"))];
    };
    vec![insert(inside.start, first), insert(inside.end, last)]
}

/// Gives an element a `wsu:Id`, without changing what any prefix means.
pub(crate) fn identify(element: Element<'_>, id: &str) -> Edit {
    let (scope, mut prefix) = (element.scope(), "wsu".to_owned());
    let bound = |prefix: &str| scope.iter().find(|(known, _)| *known == prefix).map(|one| one.1);
    while bound(&prefix).is_some_and(|namespace| namespace != WSU) {
        prefix.push('_');
    }
    let declaration = bound(&prefix).map_or(format!(r#" xmlns:{prefix}="{WSU}""#), |_| "".into());
    let at = element.range().start + 1 + qualified(element, element.local()).len();
    insert(at, format!(r#"{declaration} {prefix}:Id="{id}""#))
}
