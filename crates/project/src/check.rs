//! Checks each sample's messages before anything is sent: every stimulus against its schema, and
//! every expected value against its type. A wrong project must not get a service accused.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_arbiter::{Matcher, Spec};
use soapstone_contract::{Family, Shape, Simple, Violation};
use soapstone_soap::forbidden_character;
use soapstone_source::cell::{EMPTY, NIL, OMITTED};
use soapstone_source::{Limits, Place, Problem, Problems, excerpt};
use soapstone_template::{Slot, Text, Values, marker};

use crate::{Call, Keeper, Project, Sample, Scenario, Step};

/// Stands in for a value that is not captured yet. What is wrong with it is no mistake.
const UNKNOWN: char = '\u{E000}';
/// How many rows are listed with one mistake.
const LISTED: usize = 10;

/// A mistake at a place in the scenario, whichever rows show it.
type Found = Vec<(Place, String)>;

pub(crate) fn samples(project: &Project, keeper: &dyn Keeper, problems: &mut Problems) {
    if problems.errors() == 0 {
        carried(&project.scenarios, problems);
    }
    for reset in project.components.iter().filter_map(|component| component.reset.as_ref()) {
        check_stimulus(&reset.request, project.limits, problems);
    }
    unchecked_requests(project, problems);
    let mut samples = project.samples.clone();
    samples.sort_by_key(|sample| sample.scenario);
    for samples in samples.chunk_by(|one, next| one.scenario == next.scenario) {
        for call in project.scenarios[samples[0].scenario].calls() {
            for (spec, is_stimulus) in roles(project, call) {
                rows(project, samples, spec, is_stimulus, keeper, problems);
            }
        }
    }
}

/// A demand on requests that we never see would let a run pass which has checked nothing.
fn unchecked_requests(project: &Project, problems: &mut Problems) {
    for (at, component) in project.components.iter().enumerate() {
        let demands = component.dialect.as_ref().is_some_and(|dialect| {
            dialect.security.request.verify.is_some() || !dialect.security.request.users.is_empty()
        });
        let is_seen = project.wires.iter().any(|wire| wire.to == at && wire.from != at);
        if demands && !is_seen && !component.is_virtual() && component.stubs.is_empty() {
            let message =
                format!("no wire leads to `{}`, so no request to it is verified", component.name);
            let problem = component.place.error(message);
            problems.push(problem.help("what its answers must have belongs under `response`"));
        }
    }
}

/// Checks that what a scenario takes is given before it, and that one which only sets is followed.
fn carried(scenarios: &[Scenario], problems: &mut Problems) {
    let named: BTreeMap<&str, &Scenario> = scenarios.iter().map(|one| (&*one.name, one)).collect();
    let followed: BTreeSet<&str> =
        scenarios.iter().flat_map(|one| &one.after).map(|(name, _)| &**name).collect();
    for scenario in scenarios {
        let tests = |step: &Step| matches!(step, Step::Call(_) | Step::Unconverted(..));
        if !scenario.steps.iter().any(tests) && !followed.contains(&*scenario.name) {
            let message = format!(
                "the scenario `{}` has no step with a `call`, so it tests nothing",
                scenario.name
            );
            problems.push(scenario.place.error(message));
        }
        for (name, place, _) in &scenario.takes {
            let (mut pending, mut seen) = (Vec::from_iter(&scenario.after), BTreeSet::new());
            let mut earlier = std::iter::from_fn(|| {
                let one = named.get(&*pending.pop()?.0)?;
                pending.extend(one.after.iter().filter(|(name, _)| seen.insert(name)));
                Some(one)
            });
            if !earlier.any(|one| one.gives.iter().any(|(given, _)| given == name)) {
                let message =
                    format!("no scenario that this runs `after` captures or sets `{name}`");
                problems.push(place.error(message));
            }
        }
    }
}

/// Checks a message of ours that has no variables.
pub fn check_stimulus(spec: &Spec, limits: Limits, problems: &mut Problems) {
    let found = check(spec, true, &Values::default(), limits);
    problems.extend(found.into_iter().map(|(place, message)| place.error(message)));
}

fn roles<'c>(project: &Project, call: &'c Call) -> [(&'c Spec, bool); 2] {
    let is_virtual = |component: usize| project.components[component].is_virtual();
    [
        (&call.request, call.caller.is_none_or(is_virtual)),
        (&call.response, is_virtual(call.provider)),
    ]
}

fn rows(
    project: &Project,
    samples: &[Sample],
    spec: &Spec,
    is_stimulus: bool,
    keeper: &dyn Keeper,
    problems: &mut Problems,
) {
    let slots = spec.slots();
    let varies = slots.iter().any(|slot| matches!(slot, Slot::Column(_)));
    let values = |sample: Sample| {
        let mut values = project.values(sample);
        values.stand_in(UNKNOWN);
        for slot in &slots {
            if let Slot::Capture(index) = slot {
                values.capture(*index, UNKNOWN.encode_utf8(&mut [0; 4]));
            }
        }
        values
    };
    let samples = if varies { samples } else { &samples[..1] };
    let mut rows: BTreeMap<(Place, String), (usize, Vec<Sample>)> = BTreeMap::new();
    let mut failing = 0;
    for &sample in samples.iter().take_while(|_| !keeper.is_superseded()) {
        let mut found = check(spec, is_stimulus, &values(sample), project.limits);
        for (_, message) in &mut found {
            let scenario = &project.scenarios[sample.scenario];
            let open = scenario.open_columns(project);
            let columns =
                (0..scenario.table.columns.len()).filter(|at| open.iter().all(|o| o.0 != *at));
            for secret in columns.map(|column| scenario.table.cell(sample.row, column)) {
                *message = message.replace(&format!("`{}`", excerpt(secret, 80)), "`***`");
            }
        }
        failing += usize::from(!found.is_empty());
        for mistake in found {
            if failing <= LISTED || rows.contains_key(&mistake) {
                let (count, listed) = rows.entry(mistake).or_default();
                *count += 1;
                listed.extend((listed.len() < LISTED).then_some(sample));
            }
        }
    }
    let table = &project.scenarios[samples[0].scenario].table;
    for ((place, message), (count, listed)) in rows {
        let at_row = |sample: Sample| -> Problem {
            table
                .error(sample.row, format!("in {}, {message}", project.id(sample)))
                .help(format!("it is used at {place}"))
        };
        match count == samples.len() && (count > 1 || !varies) {
            true => problems.push(place.error(&message)),
            false => problems.extend(listed.into_iter().map(at_row)),
        }
    }
    if failing > LISTED {
        problems.push(spec.place.warning(format!(
            "{failing} samples have a mistake in this message; the first {LISTED} are shown"
        )));
    }
}

fn check(spec: &Spec, is_stimulus: bool, values: &Values, limits: Limits) -> Found {
    let mut found = Found::new();
    spec.shapes().for_each(|shape| markers(shape, spec.validate, values, &mut found));
    spec.leaves(&mut |matcher, kind, slot| {
        // What the command line or a test suite gives must not pass for a marker.
        let constant = matcher.value().and_then(Text::literal).and_then(marker::reserved);
        found.extend(constant.map(|cause| (slot.place.clone(), cause)));
        let wrong = operands(matcher, values).find_map(|(text, member)| {
            let is_marker = marker::is_marker(&text);
            let may_be_blank = if is_marker { text != EMPTY } else { slot.may_be_blank };
            let text = if is_marker { "".into() } else { text };
            let cause = match (forbidden_character(&text), kind) {
                (Some(character), _) => Err(format!("XML cannot carry {character:?}")),
                _ if text.is_empty() && may_be_blank || !spec.validate => Ok(()),
                (_, Some(kind)) if !is_stimulus && matcher.value().is_some() => {
                    kind.check_facets(&text)
                }
                (_, Some(kind)) if member => kind.check(&text),
                (_, Some(kind)) if matches!(kind.family(), Family::Boolean | Family::QName) => {
                    Err(format!("values of type {} have no order", kind.base()))
                }
                (_, Some(kind)) => kind.check_spelling(&text),
                (_, None) => Simple::number().check(&text),
            };
            Some(format!(
                "`{}` cannot be {}: {}",
                slot.name.local,
                quoted(slot.name.local.as_ref(), &text),
                cause.err()?
            ))
        });
        found.extend(wrong.map(|message| (slot.place.clone(), message)));
    });
    for assertion in &spec.assertions {
        let given = assertion.operands().map(|(text, kind)| (text.render(values), kind));
        let mut given = given.filter(|(text, _)| !text.is_empty() && !text.contains(UNKNOWN));
        let wrong = given.find_map(|(text, kind)| {
            let kind = if kind.family() == Family::Integer { &Simple::number() } else { kind };
            Some(format!(
                "the field cannot be compared with {}: {}",
                quoted(&assertion.written, &text),
                kind.check_spelling(&text).err()?
            ))
        });
        found.extend(wrong.map(|message| (assertion.place.clone(), message)));
    }
    if spec
        .matchers()
        .into_iter()
        .flat_map(Matcher::fragments)
        .any(|text| text.render(values).is_empty())
    {
        found.push((spec.place.clone(), "an empty `$contains` or `$regex` cannot fail".into()));
    }
    if !is_stimulus && spec.validate {
        spec.shapes().for_each(|shape| crowding(shape, values, &mut found));
    }
    if is_stimulus && found.is_empty() {
        found.extend(
            stimulus(spec, values, limits).into_iter().map(|message| (spec.place.clone(), message)),
        );
    }
    found
}

/// Finds the cells that say omitted or nil where that cannot be, or where the schema forbids it.
fn markers(shape: &Shape<Matcher>, validate: bool, values: &Values, found: &mut Found) {
    let says = |value: &Option<Matcher>, word: &str| {
        value.as_ref().and_then(|value| value.render(values)).is_some_and(|text| text == word)
    };
    let mut refuse = |place: &Place, name: &str, word: &str, cause: &str| {
        found.push((
            place.clone(),
            format!("`{name}` cannot be `{}`: {cause}", marker::written(word)),
        ));
    };
    if says(&shape.text, OMITTED) {
        return;
    }
    if validate && says(&shape.text, NIL) && !shape.nillable {
        refuse(&shape.place, &shape.name.local, NIL, "the schema does not make it nillable");
    }
    for own in &shape.attributes {
        if says(&own.value, NIL) {
            refuse(&own.place, &own.name.local, NIL, "it is an attribute");
        } else if validate && says(&own.value, OMITTED) && !own.optional {
            refuse(&own.place, &own.name.local, OMITTED, "the schema requires it");
        }
    }
    for field in &shape.fields {
        let (items, is_omitted) =
            (field.items.as_deref().unwrap_or_default(), |item: &Shape<Matcher>| {
                says(&item.text, OMITTED)
            });
        if validate && items.iter().all(is_omitted) && items.iter().any(|item| !item.optional) {
            refuse(&field.place, &field.name.local, OMITTED, "the schema requires it");
        } else if field.any.iter().any(is_omitted) {
            refuse(&field.place, &field.name.local, OMITTED, "`$any` needs an occurrence");
        }
    }
    let below =
        shape.fields.iter().flat_map(|field| field.items.iter().flatten().chain(&field.any));
    below.for_each(|item| markers(item, validate, values, found));
}

/// Finds the fields that an oracle expects together, and that no valid message has together.
fn crowding(shape: &Shape<Matcher>, values: &Values, found: &mut Found) {
    let items = || shape.fields.iter().flat_map(|field| field.items.iter().flatten());
    let is_blank = |item: &Shape<Matcher>| {
        item.text
            .as_ref()
            .and_then(|text| text.render(values))
            .is_some_and(|text| item.is_blank(&text))
    };
    if let Some(field) =
        shape.crowded.map(|at| &shape.fields[at]).filter(|_| !items().any(is_blank))
    {
        let message = format!(
            "`{}` has no room for this `{}` beside its other fields",
            shape.name.local, field.name.local
        );
        found.push((field.place.clone(), message));
    }
    items().for_each(|item| crowding(item, values, found));
}

fn operands<'a>(
    matcher: &'a Matcher,
    values: &'a Values,
) -> impl Iterator<Item = (std::borrow::Cow<'a, str>, bool)> {
    let rendered =
        matcher.operands().map(|(text, member): (&Text, bool)| (text.render(values), member));
    rendered.filter(|(text, _)| !text.contains(UNKNOWN))
}

fn quoted(name: &str, value: &str) -> String {
    match value {
        "" => "empty".into(),
        _ if crate::Secrets::is_secret_name(name) => "what it is".into(),
        _ => format!("`{}`", excerpt(value, 80)),
    }
}

/// What makes a message of ours invalid. Literal XML is sent whatever it is, unless it was bound too.
fn stimulus(spec: &Spec, values: &Values, limits: Limits) -> Vec<String> {
    let packet = match spec.write(spec.messages.version, values) {
        Ok(packet) => packet,
        Err(cause) => return vec![cause],
    };
    let mut has_matcher = false;
    spec.shapes().for_each(|shape| {
        shape.leaves(&mut |matcher, _, _| has_matcher |= matcher.value().is_none())
    });
    let is_unchecked = spec.literal.is_some() && spec.body.is_none();
    if !spec.validate
        || is_unchecked
        || packet.body.is_empty() && spec.rest.is_none()
        || has_matcher
    {
        return Vec::new();
    }
    let violations = packet.open(limits, |opened| {
        if spec.rest.is_some() {
            return Some(spec.rest_violations(&packet));
        }
        let envelope = opened.ok()?.envelope;
        match envelope.fault() {
            Some(fault) => spec.contract.validate_fault(&spec.messages, &fault).ok(),
            None => spec.contract.validate(spec.message()?, envelope).ok(),
        }
    });
    let known = |violation: &Violation| {
        !violation.cause.contains(UNKNOWN)
            && violation.value.as_ref().map_or(!spec.is_partial, |v| !v.contains(UNKNOWN))
    };
    let describe = |violation: Violation| match crate::Secrets::is_secret_name(
        violation.path.rsplit('/').next().unwrap_or_default(),
    ) && violation.value.is_some()
    {
        true => format!("the message is invalid at {}", violation.path),
        false => format!("the message is invalid at {}: {}", violation.path, violation.cause),
    };
    violations.into_iter().flatten().filter(known).map(describe).collect()
}
