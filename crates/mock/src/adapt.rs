//! Turns what a scenario says of a request into an oracle that stands alone, whoever sends it there.

use std::sync::Arc;

use soapstone_arbiter::{Content, Json, Matcher, Member, Rest, Spec, Test};
use soapstone_contract::{Node, Operation, Shape, Value};
use soapstone_soap::{Element, Name, ns};
use soapstone_source::{Limits, Place, Problems};
use soapstone_template::{Slot, Text, Values};

/// Stands in literal XML for a value that another message captures.
const UNKNOWN: &str = "\u{E000}";

pub(crate) fn copy(spec: &Spec) -> Spec {
    let rest = |rest: &Rest| Rest {
        route: rest.route.clone(),
        parameters: rest.parameters.clone(),
        limits: rest.limits,
        content: match &rest.content {
            Content::Unsaid => Content::Unsaid,
            Content::Json(member) => Content::Json(member.clone()),
            Content::Literal(text) => Content::Literal(text.clone()),
            Content::Xml => Content::Xml,
            Content::Text(member) => Content::Text(member.clone()),
        },
    };
    let (place, contract) = (spec.place.clone(), spec.contract.clone());
    Spec {
        body: spec.body.clone(),
        literal: spec.literal.clone(),
        header: spec.header.clone(),
        fault: spec.fault.clone(),
        http_headers: spec.http_headers.clone(),
        status: spec.status.clone(),
        assertions: spec.assertions.clone(),
        attachments: spec.attachments.clone(),
        rest: spec.rest.as_ref().map(rest),
        whole: spec.whole.clone(),
        exact: spec.exact,
        validate: spec.validate,
        ..Spec::new(place, contract, spec.operation.clone(), spec.messages.clone(), spec.direction)
    }
}

type Change<'c> = dyn FnMut(&mut Matcher) + 'c;

fn change_shape(shape: &mut Shape<Matcher>, change: &mut Change<'_>) {
    let attributes = shape.attributes.iter_mut().flat_map(|one| &mut one.value);
    shape.text.iter_mut().chain(attributes).for_each(&mut *change);
    for field in &mut shape.fields {
        let items = field.items.iter_mut().flatten().chain(&mut field.any);
        items.for_each(|item| change_shape(item, change));
    }
}

fn change_member(member: &mut Member, change: &mut Change<'_>) {
    match &mut member.json {
        Json::Null => {}
        Json::Value { matcher, .. } => change(matcher),
        Json::List(all) | Json::Object(all) | Json::Occurrences { any: all, .. } => {
            all.iter_mut().for_each(|one| change_member(one, change));
        }
    }
}

/// Changes the matcher of each value that a message carries.
pub(crate) fn change_values(spec: &mut Spec, change: &mut Change<'_>) {
    spec.http_headers
        .iter_mut()
        .map(|own| &mut own.1)
        .chain(&mut spec.status)
        .for_each(&mut *change);
    spec.body.iter_mut().chain(&mut spec.header).for_each(|shape| change_shape(shape, change));
    if let Some(fault) = &mut spec.fault {
        fault.code.iter_mut().chain(&mut fault.reason).for_each(&mut *change);
        fault.detail.iter_mut().for_each(|shape| change_shape(shape, change));
    }
    if let Some(Rest { parameters, content, .. }) = &mut spec.rest {
        parameters.iter_mut().for_each(|member| change_member(member, change));
        if let Content::Json(member) | Content::Text(member) = content {
            change_member(member, change);
        }
    }
}

fn is_captured(text: &Text) -> bool {
    text.slots().any(|slot| matches!(slot, Slot::Capture(_)))
}

/// The mock may never see the message that a value is captured from, so any value passes in its
/// place, and is captured anew.
pub(crate) fn loosened(spec: &Spec) -> Spec {
    let mut loosen = |matcher: &mut Matcher| {
        let loose = |test: Test| match Matcher(vec![test]) {
            one if let Some(Slot::Capture(slot)) = one.value().and_then(Text::only_slot) => {
                Some(Test::Capture(slot))
            }
            one if one.operands().map(|own| own.0).chain(one.fragments()).any(is_captured) => None,
            mut one => one.0.pop(),
        };
        matcher.0 = std::mem::take(&mut matcher.0).into_iter().filter_map(loose).collect();
    };
    let mut spec = copy(spec);
    change_values(&mut spec, &mut loosen);
    spec.assertions.retain(|assertion| !assertion.values.iter().any(is_captured));
    spec.assertions.iter_mut().flat_map(|assertion| &mut assertion.matcher).for_each(loosen);
    spec
}

/// Leaves the schema and the action to the one check that all the stubs of an operation share.
pub(crate) fn unvalidated(spec: Spec) -> Spec {
    let own = &*spec.operation;
    let operation = Arc::new(Operation {
        action: String::new(),
        addressed: own.addressed.clone(),
        documentation: None,
        name: own.name.clone(),
        input_name: own.input_name.clone(),
        binding: own.binding.clone(),
        place: own.place.clone(),
        messages: own.messages.clone(),
        ..*own
    });
    Spec { operation, validate: false, ..spec }
}

pub(crate) fn key(name: &Name) -> String {
    name.clark()
}

fn node(element: Element<'_>, place: &Place) -> Node<Matcher> {
    let at = |value| Node { place: place.clone(), value };
    let leaf = |text: &str| {
        let test = (!text.contains(UNKNOWN)).then(|| Test::Is(Text::plain(text)));
        at(Value::Text(Matcher(test.into_iter().collect())))
    };
    let mut entries: Vec<(String, Node<Matcher>)> = Vec::new();
    for child in element.children() {
        let (name, own) = (key(&child.name()), node(child, place));
        match entries.iter_mut().find(|entry| entry.0 == name).map(|entry| &mut entry.1.value) {
            Some(Value::List(items)) => items.push(own),
            _ => entries.push((name, at(Value::List(vec![own])))),
        }
    }
    if element.is_nil() {
        entries.push(("#text".into(), at(Value::Nil)));
    } else if entries.is_empty() && !element.text().trim().is_empty() {
        entries.push(("#text".into(), leaf(&element.text())));
    }
    for attribute in element.attributes() {
        let value = match (attribute.namespace, attribute.local, element.resolve(attribute.value)) {
            (ns::XSI, "type", Some((space, local))) => leaf(&key(&Name::new(space, local))),
            (ns::XSI | ns::SOAP_11 | ns::SOAP_12, ..) => continue,
            _ => leaf(attribute.value),
        };
        entries.push((format!("@{{{}}}{}", attribute.namespace, attribute.local), value));
    }
    at(Value::Map(entries))
}

/// An oracle for the body that literal XML has with one row's values, if the contract has room for it.
pub(crate) fn bound(spec: &Spec, mut values: Values, limits: Limits) -> Option<Spec> {
    for slot in spec.slots() {
        if let Slot::Capture(slot) = slot {
            values.capture(slot, UNKNOWN);
        }
    }
    let version = spec.messages.version;
    let mut body = spec
        .write(version, &values)
        .ok()?
        .open(limits, |opened| opened.ok().map(|opened| node(opened.envelope.body, &spec.place)))?;
    if let Value::Map(entries) = &mut body.value {
        entries.retain(|(key, _)| !key.starts_with('@'));
    }
    let (prefixes, mut problems) = (spec.contract.prefixes(version).into(), Problems::default());
    let body =
        spec.contract.bind("Body", &spec.messages.input.body, body, &prefixes, &mut problems);
    (problems.errors() == 0).then(|| Spec { body: Some(body), literal: None, ..loosened(spec) })
}
