//! Which of a project's scenarios a change [`affected`].

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use soapstone_contract::Shape;
use soapstone_openapi::Api;
use soapstone_project::{Call, Component, Project, Scenario, Wire};

use crate::graph::ANY_NAME;
use crate::usage::below;
use crate::{Diff, Direction, Side, Usage, touches};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Affected {
    pub scenario: String,
    /// One of its changes is not safe for it.
    pub breaking: bool,
    /// The calls that meet a change, each as `component.operation`.
    pub calls: BTreeSet<String>,
    /// Positions among the changes.
    pub changes: BTreeSet<usize>,
}

impl Side {
    /// The contract that a project gives a component.
    pub fn of(component: &Component) -> Self {
        let Some(routes) = component.routes() else { return Self::Xml(component.contract.clone()) };
        let mut api = Api::default();
        api.routes.extend(routes.all.iter().filter(|route| route.is_described).cloned());
        api.base.clone_from(&routes.base);
        Self::Rest(Arc::new(api))
    }

    /// The names by which another version of it can be told.
    fn marks(&self) -> BTreeSet<String> {
        match self {
            Self::Xml(contract) => (contract.operations.iter())
                .flat_map(|own| [own.name.to_string(), format!("{} {}", own.binding, own.name)])
                .collect(),
            Self::Rest(api) => {
                api.routes.iter().map(|own| format!("{} {}", own.method, own.path)).collect()
            }
        }
    }
}

/// The components whose contract is most like one of these.
pub fn components_like(project: &Project, sides: &[&Side]) -> Vec<usize> {
    let wanted: Vec<BTreeSet<String>> = sides.iter().map(|side| side.marks()).collect();
    let likeness = |component: &Component| {
        let own = Side::of(component).marks();
        let shared = |other: &BTreeSet<String>| {
            1000 * own.intersection(other).count() / own.union(other).count().max(1)
        };
        wanted.iter().map(shared).max().unwrap_or(0)
    };
    let all: Vec<usize> = project.components.iter().map(likeness).collect();
    // Unrelated services share a few names too, such as `ping`.
    let best = all.iter().copied().max().unwrap_or(0).max(250);
    (0..all.len()).filter(|&at| all[at] == best).collect()
}

/// `None` if it does not say all that it holds.
fn paths<L>(shape: &Shape<L>, path: &str, found: &mut Vec<String>) -> Option<()> {
    found.extend(shape.attributes.iter().map(|own| format!("{path}/@{}", own.name.local)));
    for field in &shape.fields {
        let path = below(path, &field.name.local);
        field.items.as_ref()?.iter().try_for_each(|item| paths(item, &path, found))?;
        found.push(path);
    }
    Some(())
}

/// Only a request that the project itself sends is known field by field.
fn usage(call: &Call) -> Usage {
    let (request, mut usage, mut found) = (&call.request, Usage::default(), Vec::new());
    let operation = &request.operation.name;
    let is_ours = call.caller.is_none()
        && request.literal.is_none()
        && request.rest.is_none()
        && request.body.is_some();
    match is_ours && request.shapes().all(|shape| paths(shape, "", &mut found).is_some()) {
        true => found.iter().for_each(|path| usage.field(operation, Direction::Request, path)),
        false => usage.whole(operation, Direction::Request),
    }
    usage.whole(operation, Direction::Response);
    usage
}

/// The components that the calls which one makes can lead to.
fn beyond(project: &Project, from: usize) -> BTreeSet<usize> {
    let is_used =
        |wire: &&Wire| wire.from != wire.to && !project.components[wire.from].is_virtual();
    let wires = || project.wires.iter().filter(is_used);
    Wire::reach(wires(), wires().filter(|wire| wire.from == from).map(|wire| wire.to))
}

/// The scenarios that meet a change in the contract of these components, in the project's order.
pub fn affected(project: &Project, components: &[usize], diff: &Diff) -> Vec<Affected> {
    let reached = |from: usize| {
        beyond(project, from).into_iter().filter(|to| components.contains(to)).collect()
    };
    let reached: Vec<Vec<usize>> = (0..project.components.len()).map(reached).collect();
    let one = |group: &[Scenario]| {
        let mut found = Affected {
            scenario: group[0].name.clone(),
            breaking: false,
            calls: BTreeSet::new(),
            changes: BTreeSet::new(),
        };
        let reset = components.iter().filter(|at| group.iter().any(|one| one.reach.contains(at)));
        let reset = reset.filter_map(|&at| project.components[at].reset.as_deref());
        let calls: Vec<&Call> = group.iter().flat_map(Scenario::calls).chain(reset).collect();
        for call in calls.iter().filter(|call| components.contains(&call.provider)) {
            let usage = usage(call);
            for (at, change) in
                diff.changes.iter().enumerate().filter(|(_, change)| touches(change, &usage))
            {
                found.breaking |= change.breaks_for(&usage);
                found.calls.insert(call.label.clone());
                found.changes.insert(at);
            }
        }
        // A call that does not list its provider's own calls may lead to any operation.
        let steps = group.iter().flat_map(|one| one.calls().into_iter().skip(one.given.len()));
        let checks: BTreeSet<*const Call> =
            calls.iter().flat_map(|call| &call.state).map(Arc::as_ptr).collect();
        let open = steps
            .filter(|&call| call.calls.is_none() && !checks.contains(&std::ptr::from_ref(call)));
        for &component in open.flat_map(|call| &reached[call.provider]).collect::<BTreeSet<_>>() {
            for (at, change) in diff
                .changes
                .iter()
                .enumerate()
                .filter(|(_, change)| change.effects().next().is_some())
            {
                found.breaking |= change.breaks();
                found.calls.insert(format!("{}.{ANY_NAME}", project.components[component].name));
                found.changes.insert(at);
            }
        }
        (!found.changes.is_empty()).then_some(found)
    };
    project.scenarios.chunk_by(|one, next| one.name == next.name).filter_map(one).collect()
}
