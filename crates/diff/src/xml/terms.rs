//! Compares the transports, policies and WS-Addressing actions of two operations.

use std::collections::BTreeSet;

use soapstone_contract::{Operation, Terms};

use super::{Finding, Risk};
use crate::Direction::{self, Request};
use crate::matching::fate;
use crate::words::{facet, quoted};

pub(super) fn compare(both: [&Operation; 2], terms: [&Terms; 2]) -> Vec<(Direction, Finding)> {
    let mut found = Vec::new();
    let transports = terms.map(|own| Some(own.transport.as_deref().unwrap_or("HTTP")));
    if let Some(what) = facet("its transport", transports) {
        let risk = || Risk::certain("old clients keep to the old one", None);
        let subject = format!("binding {}", both[0].binding.local);
        found.push((Request, Finding::either_way(what, risk).named(subject)));
    }
    for way in Direction::BOTH {
        let policies = terms.map(|own| &own.policies[way as usize]);
        for name in BTreeSet::from_iter(policies.iter().flat_map(|own| own.keys())) {
            let what = match policies.map(|own| own.get(name)) {
                [old, new] if old == new => continue,
                [Some(_), Some(_)] => "is changed",
                [old, _] => fate(usize::from(old.is_none())),
            };
            let risk = || Risk::possible("old clients keep to the old policy");
            let what = format!("{} {what}", quoted(name));
            found.push((way, Finding::either_way(what, risk).named("policy")));
        }
        let [old, new] = terms.map(|own| &own.actions[way as usize]);
        for (message, old) in old.iter().filter(|_| terms.iter().any(|own| own.is_addressed)) {
            let Some(new) = new.get(message).filter(|new| *new != old) else { continue };
            // A change of the SOAP action is said already.
            if [old, new] != both.map(|own| &own.action) {
                let what = format!(
                    "the WS-Addressing action of its {message} was `{old}`, and is now `{new}`"
                );
                let risk = || Risk::possible("a receiver that goes by the action will not know it");
                let subject = format!("operation {}", both[0].name);
                found.push((way, Finding::either_way(what, risk).named(subject)));
            }
        }
    }
    found
}
