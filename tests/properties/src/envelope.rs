//! Messages that others send: decoded, unprotected, validated, queried and judged.

use soapstone_arbiter::{Addressed, Direction, Opened, Packet};
use soapstone_contract::{Operation, XPath};
use soapstone_soap::{Element, Envelope, Tree, indented, standalone, write_fault};
use soapstone_source::Limits;

use crate::service::{LIMITS, PROJECT, dialect, now, packet, specs};

/// The header `xpath` holds an expression, with `?` for a value. With `secure`, the message is
/// also signed and encrypted, and must come out again.
pub fn envelope(input: &[u8]) -> bool {
    let Some(packet) = packet(input) else { return false };
    packet.text(LIMITS);
    packet.open(LIMITS, |opened| {
        judged(&packet, opened.as_ref().copied());
        let Ok(opened) = opened else { return false };
        rewritten(opened);
        validated(&packet, opened);
        if Addressed::of(opened.envelope, opened.text).is_some() {
            packet.readdressed("http://here.invalid/", LIMITS).inspect(is_soap);
        }
        packet.header("xpath").inspect(|text| queried(text, opened.envelope));
        packet.header("secure").inspect(|_| secured(opened));
        true
    })
}

fn is_soap(packet: &Packet) {
    let refusal = packet.open(Limits::default(), |opened| opened.err());
    assert!(refusal.is_none(), "{refusal:?}\n{}", packet.text(LIMITS));
}

fn names(top: Element<'_>) -> Vec<(&str, &str)> {
    top.descendants().map(|element| (element.namespace(), element.local())).collect()
}

fn judged(packet: &Packet, opened: Result<Opened<'_>, &soapstone_protocol::Finding>) {
    let (values, to) = (PROJECT.values(PROJECT.samples[0]), packet.header("to").unwrap_or("depot"));
    let direction = packet.status.map_or(Direction::Request, |_| Direction::Response);
    for (_, spec) in specs().filter(|(name, spec)| *name == to && spec.direction == direction) {
        let version = opened.map_or(spec.messages.version, |opened| opened.envelope.version);
        let finding = spec.judge(packet, opened, version, &values).finding;
        assert!(finding.is_none_or(|finding| !finding.summary.is_empty()));
        opened
            .ok()
            .and_then(|opened| spec.correct(packet, opened, version, &values))
            .inspect(is_soap);
    }
}

/// What is cut from a message, or laid out again, has the same elements.
fn rewritten(Opened { envelope, text, .. }: Opened<'_>) {
    let same = |again: &str, top: Element<'_>| {
        let tree =
            Tree::parse(again, LIMITS.depth).unwrap_or_else(|error| panic!("{error}: {again}"));
        assert_eq!(names(tree.root()), names(top), "{again}");
    };
    let tree = Tree::parse(text, LIMITS.depth).unwrap();
    // Entities are declared outside of any element.
    if !text.contains("<!DOCTYPE") {
        same(&indented(&tree), tree.root());
        envelope.payload().inspect(|top| same(&standalone(*top, text), *top));
    }
    if let Some(fault) = envelope.fault() {
        let reason = fault.reason.as_deref().unwrap_or_default();
        let written =
            envelope.version.wrap("", &write_fault(envelope.version, "Server", reason, "").1);
        let tree = Tree::parse(&written, LIMITS.depth).unwrap();
        assert_eq!(Envelope::of(&tree).unwrap().fault().unwrap().reason.as_deref(), Some(reason));
    }
}

/// A message is valid or not whatever came before it, though the validator learns from that.
fn validated(packet: &Packet, Opened { envelope, text, .. }: Opened<'_>) {
    let contract = &PROJECT.components[0].contract;
    Operation::dispatch(&contract.operations, envelope, packet.action(envelope.version));
    let [first, second] = [(); 2].map(|()| contract.validate_any(envelope.root, Some(envelope)));
    assert_eq!(first, second);
    assert!(
        first.unwrap_or_default().iter().all(|violation| text.is_char_boundary(violation.offset))
    );
}

fn queried(text: &str, envelope: Envelope<'_>) {
    let (contract, pieces) = (&PROJECT.components[0].contract, Vec::from_iter(text.split('?')));
    let Ok(xpath) = XPath::parse(&pieces, &contract.prefixes(envelope.version)) else { return };
    let messages = contract.operations.iter().flat_map(|operation| &operation.messages);
    let message = messages.flat_map(|one| &one.output).find(|one| one.describes(envelope));
    contract.survey(&xpath, message);
    drop(xpath.evaluate(contract, message, envelope, &vec!["7"; pieces.len() - 1]));
}

fn secured(Opened { envelope, text, .. }: Opened<'_>) {
    let security = &dialect("vault").security;
    let Ok(sent) = security.request.protect(text.into(), now()) else { return };
    let read = security.response.unprotect(&sent, now());
    // What a message brings of these is kept, and may well be wrong.
    if ["Security", "Encrypted", "Id", "ID", ":id"].iter().any(|own| text.contains(own)) {
        return;
    }
    let plain = read.unwrap_or_else(|flaw| panic!("{flaw:?}: {sent}")).unwrap_or(sent);
    let tree = Tree::parse(&plain, Limits::DEEPEST).unwrap();
    let body = Envelope::of(&tree).unwrap().body;
    assert_eq!(names(body), names(envelope.body));
    assert_eq!(body.node().deep_text(), envelope.body.node().deep_text());
}
