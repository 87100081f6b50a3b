//! The messages that a recorder writes itself: a virtual component's answers, and the calls to a
//! `get` operation that tell what state a recorded call met and left.

use std::sync::Arc;

use soapstone_arbiter::{Direction, Matcher, Packet, Spec};
use soapstone_author::Yaml;
use soapstone_contract::Operation;
use soapstone_engine::packed;
use soapstone_engine::route::{arrived, operation_name};
use soapstone_project::{Component, Project};
use soapstone_source::{Limits, Problems};
use soapstone_template::{Text, Values};
use soapstone_transport::{Clients, Jar};

use crate::exchange::body;
use crate::form::Form;
use crate::walk::{entries, get};

/// The answer of the sample whose request this is, or is most like, and whether it is that request.
pub(crate) fn answer(
    project: &Project,
    at: usize,
    request: &Packet,
) -> Result<(Packet, bool), String> {
    let provider = &project.components[at];
    request.open(project.limits, |opened| {
        let opened = opened.map_err(|finding| format!("the caller {}", finding.summary))?;
        let (name, version) =
            (operation_name(provider, request, opened.envelope), opened.envelope.version);
        let mut calls: Vec<_> = project.scenarios.iter().map(|scenario| scenario.calls()).collect();
        for own in &mut calls {
            own.retain(|call| call.provider == at && call.request.operation.name == name);
        }
        let mut nearest = None;
        let all = project
            .samples
            .iter()
            .flat_map(|&one| calls[one.scenario].iter().map(move |call| (one, call)));
        for (sample, call) in all {
            let mut values = project.values(sample);
            let judged = call.request.judge(request, Ok(opened), version, &values);
            let distance = judged.finding.map_or(0, |finding| 1 + finding.mismatches.len());
            if nearest.as_ref().is_none_or(|(least, _)| distance < *least) {
                judged.captures.iter().for_each(|(slot, value)| values.capture(*slot, value));
                let written =
                    packed(provider, &call.response, version, &values, Some(request), None);
                nearest = written.ok().map(|packet| (distance, packet)).or(nearest);
            }
            if let Some((0, _)) = nearest {
                break;
            }
        }
        nearest.map(|(distance, packet)| (packet, distance == 0)).ok_or_else(|| {
            format!("`{}` is virtual, and no scenario has an answer to `{name}`", provider.name)
        })
    })
}

/// Those of these fields that an operation takes, if they are all that it needs.
pub(crate) fn fitted<'y>(
    provider: &Component,
    operation: &Operation,
    fields: impl Iterator<Item = &'y (String, Yaml)> + Clone,
) -> Option<Yaml> {
    let mut taken = Vec::new();
    for (member, _) in provider.contract.outline(&operation.messages.as_ref().ok()?.input) {
        match fields.clone().find(|(key, _)| **key == *member.name().local) {
            Some(field) => taken.push(field.clone()),
            None if member.optional => {}
            None => return None,
        }
    }
    Some(Yaml::Map(taken))
}

/// The request for `get` that asks about the state which a request names, if it names any.
pub(crate) fn question(provider: &Component, request: &Yaml) -> Option<Yaml> {
    let [Some(_), Some(reads)] = &provider.state else { return None };
    let fields = get(request, "request").map(entries).unwrap_or_default();
    fitted(provider, reads, fields.iter()).filter(|_| provider.routes().is_none())
}

fn settable(provider: &Component, answer: &Packet, limits: Limits) -> Option<Yaml> {
    let [Some(set), Some(reads)] = &provider.state else { return None };
    let output = reads.messages.as_ref().ok()?.output.as_ref()?;
    let mut form = Form::new(&provider.contract);
    let found = answer.open(limits, |opened| {
        let envelope = opened.ok()?.envelope;
        envelope.fault().is_none().then(|| body(&mut form, output, envelope.body))
    })?;
    let taken = provider.contract.outline(&set.messages.as_ref().ok()?.input);
    let is_taken = |key: &str| taken.iter().any(|(member, _)| *member.name().local == *key);
    let fields: Vec<_> = entries(&found).iter().filter(|(key, _)| is_taken(key)).cloned().collect();
    (!form.is_lossy && !fields.is_empty()).then_some(Yaml::Map(fields))
}

/// Asks a component's `get` operation, and gives the fields of its answer that `set` takes.
pub(crate) async fn probe(
    project: &Project,
    clients: &Clients,
    at: usize,
    question: &Yaml,
) -> Option<Yaml> {
    let (provider, mut problems) = (&project.components[at], Problems::default());
    let (operation, place) = (provider.state[1].clone()?, &provider.place);
    let (messages, contract) = (operation.messages.clone().ok()?, provider.contract.clone());
    let prefixes = Arc::new(contract.prefixes(messages.version));
    let body = contract.bind_body(
        &messages.input,
        question.node(place, &|text| Matcher::is(Text::plain(text))),
        &prefixes,
        &mut problems,
    );
    let version = Some(messages.version).filter(|_| problems.errors() == 0)?;
    let spec = Spec::new(place.clone(), contract, operation, messages, Direction::Request);
    let spec = Spec { body: Some(body), ..spec };
    let packet = packed(provider, &spec, version, &Values::default(), None, None).ok()?;
    let mut request = http::Request::post(provider.endpoint.clone()?).body(packet.body).ok()?;
    *request.headers_mut() = provider.http_headers.clone();
    request.headers_mut().extend(packet.headers);
    let sending = clients.send(at, request, Some(Jar::default()), project.limits.message);
    let mut answer =
        Arc::new(tokio::time::timeout(project.timeout, sending).await.ok()?.ok()?.into());
    arrived(provider, &mut answer);
    settable(provider, &answer, project.limits)
}
