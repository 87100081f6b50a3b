//! Finds what each column of a scenario's rows stands for, so that it can be respelt.

use std::collections::BTreeMap;

use soapstone_contract::{Family, Simple};
use soapstone_template::{Slot, Spelling, Text, Usage};

use crate::Scenario;

fn spelling(kind: &Simple) -> Option<Spelling> {
    match kind.family() {
        Family::Boolean => Some(Spelling::Boolean),
        Family::Integer => Some(Spelling::Integer),
        Family::Decimal | Family::Float => Some(Spelling::Decimal),
        Family::Date => Some(Spelling::Date),
        Family::DateTime => Some(Spelling::DateTime),
        Family::Temporal if kind.base() == "time" => Some(Spelling::Time),
        _ => None,
    }
}

/// The columns that stand, whole, for the value of a field.
pub(super) fn uses(scenario: &Scenario) -> BTreeMap<usize, Usage> {
    let mut uses: BTreeMap<usize, Usage> = BTreeMap::new();
    for call in scenario.calls() {
        for spec in [&call.request, &call.response] {
            let mut note = |text: &Text, kind: &Simple| {
                let Some(Slot::Column(column)) = text.only_slot() else { return };
                let usage = uses.entry(column).or_default();
                usage.as_written |= !call.response.validate;
                usage.may_be_wrong |= !spec.validate;
                usage.as_text |= matches!(kind.family(), Family::Text | Family::Token);
                usage.spelling = spelling(kind).or(usage.spelling);
            };
            for shape in spec.shapes() {
                shape.leaves(&mut |matcher, kind, _| {
                    kind.into_iter()
                        .for_each(|kind| matcher.operands().for_each(|(text, _)| note(text, kind)));
                });
            }
            spec.assertions
                .iter()
                .flat_map(|assertion| assertion.operands())
                .for_each(|(text, kind)| note(text, kind));
        }
    }
    uses
}
