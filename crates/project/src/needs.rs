//! [`Needs`]: what a session must have for itself, and so whether it may be spread over Executors.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::uri::Authority;
use soapstone_protocol::wire::{DEFAULT_POOL, RunInput};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_source::is_loopback;

use crate::{Component, Project, Wire};

/// What one lane of a session needs of its Executor.
#[derive(Debug, Clone)]
pub struct Needs {
    pub pool: String,
    /// The host that the project names, or `any`.
    pub executor: Option<String>,
    ports: BTreeSet<String>,
    states: Vec<Authority>,
    /// The components that call the wires.
    callers: Vec<Authority>,
}

/// How a task is spread. Each lane is one Executor's session.
pub struct Layout {
    /// For each lane, the position of its environment, and what it needs.
    pub lanes: Vec<(usize, Needs)>,
    /// Two lanes reach the same service, which may hold state that no one has declared.
    pub shares_services: bool,
}

fn authority(component: &Component) -> Option<Authority> {
    component.endpoint.as_ref()?.authority().cloned()
}

/// An address as the Executor on this host means it.
fn seen_from(host: &str, address: &Authority) -> String {
    match is_loopback(address.host()) && !is_loopback(host) {
        true => format!("{address} on {host}"),
        false => address.to_string(),
    }
}

impl Needs {
    pub fn of(project: &Project) -> Self {
        let wires = || project.wires.iter().filter(|wire| wire.listen.is_some());
        let port = |wire: &Wire| Some(wire.listen.as_ref()?.rsplit(':').next()?.to_owned());
        let stateful = project.components.iter().filter(|component| component.stateful);
        let callers = wires().filter(|wire| wire.from != wire.to);
        Self {
            pool: project.pool.clone().unwrap_or_else(|| DEFAULT_POOL.into()),
            executor: project.executor.clone(),
            ports: wires().filter_map(port).collect(),
            states: stateful.filter_map(authority).collect(),
            callers: callers.filter_map(|wire| authority(&project.components[wire.from])).collect(),
        }
    }

    pub fn has_wires(&self) -> bool {
        !self.ports.is_empty()
    }

    /// What two sessions on one machine cannot use at once.
    pub fn exclusive(&self) -> BTreeSet<String> {
        let ports = self.ports.iter().map(|port| format!("the wire on port {port}"));
        ports.chain(self.states.iter().map(|at| format!("the state at {at}"))).collect()
    }

    /// The same among several machines, for a session on this one. A caller counts too, since its
    /// calls come to one machine whichever sent it a stimulus.
    pub fn exclusive_from(&self, host: &str) -> BTreeSet<String> {
        let machine = if is_loopback(host) { String::new() } else { format!(" of {host}") };
        let ports = self.ports.iter().map(|port| format!("the wire on port {port}{machine}"));
        let states = self.states.iter().map(|at| format!("the state at {}", seen_from(host, at)));
        let callers = self.callers.iter().map(|at| format!("the wires of {}", seen_from(host, at)));
        ports.chain(states).chain(callers).collect()
    }

    /// Stands for the host of its Executor, before that is chosen.
    fn host(&self) -> String {
        match &self.executor {
            Some(name) if name != "any" => format!("{name} in the pool {}", self.pool),
            _ => format!("the pool {}", self.pool),
        }
    }
}

/// How two environments differ, if they are not one system with the same tests.
fn difference(one: &Project, other: &Project) -> Option<&'static str> {
    let components = |project: &Project| -> Vec<_> {
        project.components.iter().map(|one| (one.name.clone(), one.is_virtual())).collect()
    };
    let wires = |project: &Project| -> Vec<_> {
        project.wires.iter().map(|wire| (wire.from, wire.to, wire.listen.is_some())).collect()
    };
    let samples = |project: &Project| (project.outline(), project.digests());
    [
        ("components", components(one) == components(other)),
        ("wires", wires(one) == wires(other)),
        ("samples", samples(one) == samples(other) && one.chains == other.chains),
    ]
    .into_iter()
    .find_map(|(what, is_same)| (!is_same).then_some(what))
}

impl Layout {
    /// `projects` are those of the task's [sources](RunInput::sources). The error says why the task
    /// cannot be spread as it asks.
    pub fn of(run: &RunInput, projects: &[Arc<Project>]) -> Outcome<Self> {
        let needs = |project: &Arc<Project>| {
            let own = Needs::of(project);
            Needs { pool: run.pool.clone().unwrap_or(own.pool), ..own }
        };
        let mut lanes: Vec<(usize, Needs)> = projects.iter().map(needs).enumerate().collect();
        let count = usize::from(run.executors.unwrap_or(1));
        if let Some((_, first)) = lanes.first().filter(|_| count > 1).cloned() {
            if let Some(shared) = first.exclusive().first() {
                return Err(ServiceError::input(format!(
                    "this project cannot be spread over Executors, since they would share {shared}; \
                     give each a copy of the system, as an environment, and use --across"
                )));
            }
            lanes.resize(count, (0, first));
            return Ok(Self { lanes, shares_services: true });
        }
        let (mut taken, mut reached, mut shares_services) = (Vec::new(), BTreeSet::new(), false);
        for ((name, project), (_, needs)) in run.across.iter().zip(projects).zip(&lanes) {
            let (host, first) = (needs.host(), &run.across[0]);
            if let Some(what) = difference(&projects[0], project) {
                return Err(ServiceError::input(format!(
                    "the environments `{first}` and `{name}` are no copies: their {what} differ"
                )));
            }
            let own = needs.exclusive_from(&host);
            for (other, theirs) in run.across.iter().zip(&taken) {
                if let Some(shared) = own.intersection(theirs).next() {
                    return Err(ServiceError::input(format!(
                        "the environments `{other}` and `{name}` cannot run at once, since both use {shared}"
                    )));
                }
            }
            taken.push(own);
            let services = project.components.iter().filter_map(authority);
            for service in services.map(|at| seen_from(&host, &at)).collect::<BTreeSet<_>>() {
                shares_services |= !reached.insert(service);
            }
        }
        Ok(Self { lanes, shares_services })
    }
}
