//! The page of events is the reference for plugins, so it must have them all.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::page::Page;
use crate::support::Lab;

#[test]
fn the_page_has_every_event_and_its_fields() {
    let page = Page::read("docs/events.md");
    let table = page.text.split("\n## ").find(|part| part.starts_with("The events")).unwrap();
    let rows = table.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
    // What serde expects in place of an unknown name is every name.
    let unknown = serde_json::from_value::<soapstone_protocol::Event>(json!({"event": "?"}));
    let complaint = unknown.unwrap_err().to_string();
    let names: BTreeSet<&str> = complaint.split('`').skip(3).step_by(2).collect();
    assert_eq!(rows.collect::<BTreeSet<_>>(), names);
    let done = Lab::new().soapstone(&["demo", "--events", "-", "--only", "withdraw-ok/1*"]);
    for line in done.passes().says("judged").out.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        for field in event.as_object().unwrap().keys() {
            let is_named = page.spans.iter().any(|(_, span)| span == field);
            assert!(is_named, "`{field}` of {}", event["event"]);
        }
    }
}
