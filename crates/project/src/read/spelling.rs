//! Finds what each column of a scenario's rows stands for, so that it can be respelt, and so
//! that its markers reach nothing but fields.

use std::collections::BTreeMap;

use soapstone_arbiter::{Matcher, Spec, Test};
use soapstone_contract::{Family, Shape, Simple};
use soapstone_source::Place;
use soapstone_template::{Slot, Spelling, Text, Usage, respelt};

use crate::{Scenario, Step};

type Uses = BTreeMap<usize, Usage>;

fn spelling(kind: &Simple) -> Option<Spelling> {
    match kind.family() {
        Family::Boolean => Some(Spelling::Boolean),
        Family::Integer => Some(Spelling::Integer),
        Family::Decimal | Family::Float => Some(Spelling::Decimal),
        Family::Date => Some(Spelling::Date),
        Family::DateTime => Some(Spelling::DateTime),
        Family::Temporal if kind.base() == "time" => Some(Spelling::Time),
        _ if kind.base() == "gYearMonth" => Some(Spelling::YearMonth),
        _ if kind.base() == "duration" => Some(Spelling::Duration),
        _ => None,
    }
}

pub(super) fn uses(scenario: &Scenario) -> Uses {
    let mut uses = Uses::new();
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
            spec.leaves(&mut |matcher, kind, _| {
                kind.into_iter()
                    .for_each(|kind| matcher.operands().for_each(|(text, _)| note(text, kind)));
            });
            spec.assertions
                .iter()
                .flat_map(|assertion| assertion.operands())
                .for_each(|(text, kind)| note(text, kind));
            places(spec, &mut uses);
        }
    }
    for step in scenario.steps.iter().chain(&scenario.finally) {
        if let Step::Set(values, place) = step {
            elsewhere(
                values.iter().flat_map(|(_, text)| text.slots()),
                place,
                "a `set`",
                &mut uses,
            );
        }
        if let Step::Run(command) = step {
            elsewhere(
                command.words.iter().flat_map(Text::slots),
                &command.place,
                "a command",
                &mut uses,
            );
        }
    }
    uses
}

fn slots(matcher: &Matcher) -> impl Iterator<Item = Slot> {
    matcher.operands().map(|(text, _)| text).chain(matcher.fragments()).flat_map(Text::slots)
}

fn elsewhere(
    slots: impl Iterator<Item = Slot>,
    place: &Place,
    what: &'static str,
    uses: &mut Uses,
) {
    for slot in slots {
        if let Slot::Column(column) = slot {
            uses.entry(column).or_default().elsewhere.get_or_insert_with(|| (place.clone(), what));
        }
    }
}

/// Notes where a message has a column as a field's whole value, and where as anything else.
fn places(spec: &Spec, uses: &mut Uses) {
    let mut rest = spec.slots();
    spec.leaves(&mut |matcher, kind, field| match (
        matcher.value().filter(|_| kind.is_some()),
        field.place,
    ) {
        (Some(text), _) if let Some(Slot::Column(column)) = text.only_slot() => {
            uses.entry(column).or_default().may_be_blank |= field.may_be_blank;
            rest.remove(&Slot::Column(column));
        }
        (Some(text), place) => elsewhere(text.slots(), place, "a longer text", uses),
        (None, place) => elsewhere(slots(matcher), place, "a matcher", uses),
    });
    for assertion in &spec.assertions {
        let inside = assertion.values.iter().flat_map(Text::slots);
        elsewhere(
            inside.chain(assertion.matcher.iter().flat_map(slots)),
            &assertion.place,
            "XPath",
            uses,
        );
    }
    let literal = if spec.literal.is_some() { "literal XML" } else { "literal text" };
    elsewhere(spec.literals().flat_map(Text::slots), &spec.place, literal, uses);
    let attached = spec.attachments.iter().flat_map(|one| one.media.iter().chain(&one.size));
    elsewhere(attached.flat_map(slots), &spec.place, "an attachment", uses);
    let headers = spec.http_headers.iter().flat_map(|(_, matcher)| slots(matcher));
    elsewhere(headers, &spec.place, "an HTTP header", uses);
    elsewhere(spec.status.iter().flat_map(slots), &spec.place, "a status", uses);
    let fault = spec.fault.iter().flat_map(|fault| fault.code.iter().chain(&fault.reason));
    elsewhere(fault.flat_map(slots), &spec.place, "a fault's code or reason", uses);
    elsewhere(rest.into_iter(), &spec.place, "another part of the message", uses);
}

/// Respells the booleans, dates and times that a message has itself, such as YAML's `True`.
pub(super) fn constants(spec: &mut Spec) {
    if spec.validate && spec.literal.is_none() {
        let detail = spec.fault.iter_mut().flat_map(|fault| &mut fault.detail);
        spec.body.iter_mut().chain(&mut spec.header).chain(detail).for_each(element);
    }
}

fn element(shape: &mut Shape<Matcher>) {
    let text = shape.text.as_mut().zip(shape.kind.text.as_deref());
    let attributes = shape.attributes.iter_mut();
    let attributes = attributes.filter_map(|one| Some((one.value.as_mut()?, &*one.kind)));
    for (matcher, kind) in attributes.chain(text) {
        let texts = matcher.0.iter_mut().flat_map(|test| match test {
            Test::Is(text) | Test::IsNot(text) | Test::Order(_, text) => std::slice::from_mut(text),
            Test::OneOf(texts) => texts,
            _ => &mut [],
        });
        for text in texts {
            if let Some(new) = text.literal().and_then(|old| respelt(old, spelling(kind)?)) {
                *text = Text::plain(new);
            }
        }
    }
    for field in &mut shape.fields {
        field.items.iter_mut().flatten().chain(&mut field.any).for_each(element);
    }
}
