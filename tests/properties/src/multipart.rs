//! MTOM and SOAP with Attachments.

use bytes::Bytes;
use soapstone_arbiter::{Attachment, Dialect, Direction, Packet, Sending, Spec};
use soapstone_source::Place;
use soapstone_template::{Text, Values};

use crate::service::{LIMITS, PROJECT, now, packet, specs};

const BOUNDARY: &str = "1b4e28ba-2fa1-41d2-883f-0016d3cca427";

pub fn multipart(input: &[u8]) -> bool {
    let Some(packet) = packet(input) else { return false };
    packet.text(LIMITS);
    let values = PROJECT.values(PROJECT.samples[0]);
    let oracles = || specs().map(|(_, spec)| spec).filter(|spec| !spec.attachments.is_empty());
    let parts = packet.open_for(oracles(), LIMITS, |opened| {
        for spec in oracles() {
            spec.judge(&packet, opened.as_ref().copied(), spec.messages.version, &values);
        }
        opened.ok().map(|opened| opened.parts.to_vec())
    });
    let size: usize = parts.iter().flatten().map(|part| part.content.len()).sum();
    let is_packed = packet.headers.contains_key(http::header::CONTENT_ENCODING);
    assert!(size <= if is_packed { LIMITS.message } else { packet.body.len() });
    let found = parts.iter().flatten().map(|part| part.content.clone());
    sent_again(
        found.chain([packet.body.clone()]).take(20).collect(),
        input.len().is_multiple_of(2),
    );
    parts.is_some()
}

/// Any bytes that are attached arrive as they were.
fn sent_again(contents: Vec<Bytes>, mtom: bool) {
    if contents.iter().any(|one| memchr::memmem::find(one, BOUNDARY.as_bytes()).is_some()) {
        return;
    }
    let (_, like) = specs().next().unwrap();
    let (contract, operation) = (like.contract.clone(), like.operation.clone());
    let mut spec =
        Spec::new(Place::default(), contract, operation, like.messages.clone(), Direction::Request);
    spec.attachments.extend(contents.iter().enumerate().map(|(at, content)| Attachment {
        place: Place::default(),
        id: Text::plain(format!("{at}@part")),
        content: Some(content.clone()),
        media: None,
        size: None,
    }));
    let dialect = Dialect { mtom, ..Dialect::default() };
    let sending = Sending { now: now(), id: BOUNDARY, to: "", reply_to: None, request: None };
    let sent = spec.pack(&dialect, like.messages.version, &Values::default(), &sending).unwrap();
    Packet { plain: None, ..sent }.open(LIMITS, |opened| {
        let parts = opened.map(|opened| opened.parts).unwrap();
        assert_eq!(Vec::from_iter(parts.iter().map(|part| part.content.clone())), contents);
    });
}
