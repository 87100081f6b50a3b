//! What a session's first event says of its project, so that no report needs the project.

use std::collections::HashMap;
use std::sync::Arc;

use soapstone_arbiter::Refusal;
use soapstone_project::{Call, Component, Project, Scenario, Step};
use soapstone_protocol::{Architecture, ComponentOutline, Plan, PlannedMessage, WireOutline};
use soapstone_store::content_key;

pub(crate) fn architecture(project: &Project) -> Architecture {
    let mask = project.mask();
    let component = |component: &Component| {
        // A query often holds a key, whatever it is called.
        let endpoint = component.endpoint.as_ref().map(ToString::to_string).map(|address| {
            address.split_once('?').map(|(start, _)| format!("{start}?***")).unwrap_or(address)
        });
        let has_contract = !component.operations.is_empty() || !component.texts.is_empty();
        let texts = component.contract.texts().chain(component.texts.iter().map(String::as_str));
        ComponentOutline {
            name: component.name.clone(),
            endpoint: endpoint.map(&mask),
            build: component.build.clone().filter(|build| !build.is_empty()).map(&mask),
            contract: has_contract.then(|| content_key(&texts.collect::<Vec<_>>())),
        }
    };
    let wires = project.wires.iter().filter(|wire| wire.from != wire.to).map(|wire| {
        let [from, to] = [wire.from, wire.to].map(|at| project.components[at].name.clone());
        WireOutline { from, to, observed: wire.listen.is_some() }
    });
    Architecture {
        components: project.components.iter().map(component).collect(),
        wires: wires.collect(),
    }
}

/// Adds a call's request, all that follows from it, its answer, and its state checks.
fn add(project: &Project, call: &Call, state: bool, messages: &mut Vec<PlannedMessage>) {
    let name = |at: usize| project.components[at].name.clone();
    let (caller, provider) = (call.caller.map_or("soapstone".into(), name), name(call.provider));
    let message = |from: &Arc<str>, to: &Arc<str>, kind: String, slot| PlannedMessage {
        from: from.clone(),
        to: to.clone(),
        kind: kind.into(),
        slot,
        observed: call.observed,
        state,
        may_refuse: false,
    };
    messages.push(message(&caller, &provider, call.request.kind(), call.request_slot));
    call.children().iter().for_each(|child| add(project, child, state, messages));
    messages.push(PlannedMessage {
        may_refuse: call.response.refusal == Some(Refusal::Allowed),
        ..message(&provider, &caller, call.response.kind(), call.response_slot)
    });
    call.state.iter().for_each(|check| add(project, check, true, messages));
}

fn messages(project: &Project, scenario: &Scenario) -> Vec<PlannedMessage> {
    let mut messages = Vec::new();
    scenario.given.iter().for_each(|call| add(project, call, true, &mut messages));
    for step in scenario.steps.iter().chain(&scenario.finally) {
        if let Step::Call(call) = step {
            add(project, call, false, &mut messages);
        }
    }
    messages
}

/// Scenarios with the same messages share a plan.
pub(crate) fn plans(project: &Project) -> Vec<Plan> {
    let (mut plans, mut shapes, mut first) = (Vec::<Plan>::new(), HashMap::new(), 0);
    let mut known = vec![None; project.scenarios.len()];
    for run in project.samples.chunk_by(|one, next| one.scenario == next.scenario) {
        let at = *known[run[0].scenario].get_or_insert_with(|| {
            let shape = shapes.entry(messages(project, &project.scenarios[run[0].scenario]));
            *shape.or_insert_with_key(|messages| {
                plans.push(Plan { samples: Vec::new(), messages: messages.clone() });
                plans.len() - 1
            })
        });
        match plans[at].samples.last_mut() {
            Some((start, count)) if *start + *count == first => *count += run.len(),
            _ => plans[at].samples.push((first, run.len())),
        }
        first += run.len();
    }
    plans
}
