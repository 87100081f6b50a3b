//! [`Subjects`]: the operations, wires and services of a project that can be measured.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_project::{Call, Project, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Operation,
    Wire,
    /// With its position among the components.
    Service(usize),
}

/// What is called through a wire, and is in no contract. Its own name is never shown: a service
/// can make up any number of those, and they may hold secrets.
const OTHER: &str = "(other)";

/// A subject is known by its position in `all`.
pub(crate) struct Subjects {
    pub(crate) all: Vec<(Kind, String)>,
    providers: Vec<Provider>,
}

#[derive(Default, Clone)]
struct Provider {
    own: Option<usize>,
    operations: BTreeMap<Arc<str>, usize>,
    /// By caller.
    wires: BTreeMap<Option<usize>, usize>,
}

impl Subjects {
    pub(crate) fn of(project: &Project) -> Self {
        let providers = vec![Provider::default(); project.components.len()];
        let mut subjects = Self { all: Vec::new(), providers };
        let mut scenarios: Vec<usize> = project.samples.iter().map(|one| one.scenario).collect();
        scenarios.dedup();
        let scenarios = || scenarios.iter().map(|&at| &project.scenarios[at]);
        for step in scenarios().flat_map(|scenario| scenario.steps.iter().chain(&scenario.finally))
        {
            if let Step::Call(call) = step {
                subjects.add_all(project, call);
            }
        }
        // A component whose calls are not judged may call any operation on its wires.
        for wire in
            project.wires.iter().filter(|wire| wire.listen.is_some() && wire.from != wire.to)
        {
            if scenarios().any(|scenario| scenario.reach.contains(&wire.from)) {
                let provider = &project.components[wire.to];
                let routes = provider.routes().into_iter().flat_map(|routes| &routes.all);
                let names = provider.operations.iter().map(|operation| &operation.name);
                for name in names.chain(routes.map(|route| &route.name)).chain([&OTHER.into()]) {
                    subjects.add(project, Some(wire.from), wire.to, name);
                }
            }
        }
        subjects
    }

    fn add_all(&mut self, project: &Project, call: &Call) {
        if call.observed {
            self.add(project, call.caller, call.provider, &call.request.operation.name);
        }
        call.children().iter().for_each(|child| self.add_all(project, child));
    }

    fn add(&mut self, project: &Project, caller: Option<usize>, to: usize, operation: &Arc<str>) {
        let (provider, name) = (&mut self.providers[to], &project.components[to].name);
        let from = caller.map_or("soapstone", |caller| &project.components[caller].name);
        let mut new = |kind: Kind, name: String| {
            self.all.push((kind, name));
            self.all.len() - 1
        };
        provider.own.get_or_insert_with(|| new(Kind::Service(to), name.to_string()));
        provider.wires.entry(caller).or_insert_with(|| new(Kind::Wire, format!("{from}->{name}")));
        let known = provider.operations.entry(operation.clone());
        known.or_insert_with(|| new(Kind::Operation, format!("{name}.{operation}")));
    }

    pub(crate) fn service(&self, component: usize) -> Option<usize> {
        self.providers[component].own
    }

    pub(crate) fn wire(&self, caller: Option<usize>, provider: usize) -> Option<usize> {
        self.providers[provider].wires.get(&caller).copied()
    }

    pub(crate) fn operation(&self, provider: usize, name: &str) -> Option<usize> {
        let operations = &self.providers[provider].operations;
        operations.get(name).or_else(|| operations.get(OTHER)).copied()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|(_, name)| name.as_str())
    }
}
