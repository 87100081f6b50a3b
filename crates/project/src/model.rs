//! [`Project`]: what the files say, with every name resolved.
//!
//! Components and wires are referred to by their position in the project's lists.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use fnv::FnvHasher;
use http::{HeaderMap, Uri};
use soapstone_arbiter::{Dialect, Routes, Spec};
use soapstone_contract::{Contract, Operation};
use soapstone_protocol::{ScenarioOutline, Sender};
use soapstone_source::{Access, Guard, Limits, Location, Place, Problems, WireTls, did_you_mean};
use soapstone_template::{Slot, Table, Text, Values};

use crate::{Manner, Secrets, Stub};

pub struct Project {
    pub name: String,
    pub location: Location,
    /// Every document that it was read from.
    pub files: Vec<Location>,
    /// Those of them that are a test suite's definition and composites.
    pub models: Vec<Location>,
    /// Those that hold private keys and the like.
    pub secret_files: Vec<Location>,
    /// The secrets that came from the variables of the process, or from files of their own.
    pub supplied: Vec<(String, String)>,
    /// The other values from outside that it uses. With those, it loads alike on a server.
    pub given: Vec<(String, String)>,
    /// The name of the dictionary's configuration, or nothing.
    pub configuration: String,
    pub components: Vec<Component>,
    pub wires: Vec<Wire>,
    pub scenarios: Vec<Scenario>,
    /// The samples that were selected, in file order.
    pub samples: Vec<Sample>,
    /// The samples of scenarios that `after` joins. They run in this order, with no reset between.
    pub chains: Vec<Vec<usize>>,
    /// The samples that no halt and no budget leaves out.
    pub must: BTreeSet<usize>,
    pub limits: Limits,
    pub timeout: Duration,
    /// How long a call may come after its caller has answered.
    pub settle: Duration,
    /// Its `vars` or one of its environments gives a secret variable a value.
    pub defines_secrets: bool,
    /// On a server, the pool of Executors that runs it, and the one of them that it needs.
    pub pool: Option<String>,
    pub executor: Option<String>,
    /// On a server, what it may reach.
    pub guard: Option<Guard>,
    pub warnings: Problems,
}

pub struct Component {
    pub name: Arc<str>,
    pub place: Place,
    pub contract: Arc<Contract>,
    /// The text of each document of its OpenAPI contract.
    pub texts: Vec<String>,
    /// The SOAP operations that steps may name.
    pub operations: Vec<Arc<Operation>>,
    /// `None` for a virtual component.
    pub endpoint: Option<Uri>,
    pub access: Arc<Access>,
    /// How its messages are packed, if they are not plain SOAP.
    pub dialect: Option<Arc<Dialect>>,
    /// Sent with each request of ours.
    pub http_headers: HeaderMap,
    /// It has `state:`, so samples that reach it take turns.
    pub stateful: bool,
    pub reset: Option<Arc<Call>>,
    pub region: Option<String>,
    /// Which build of it is deployed, for reports to name.
    pub build: Option<String>,
    pub stubs: Vec<Stub>,
    /// Its protocol state machine, which only `generate` reads.
    pub machine: Option<Location>,
    /// The operations that set and get its state.
    pub state: [Option<Arc<Operation>>; 2],
}

/// One from a component to itself is where its replies to us come in.
pub struct Wire {
    pub from: usize,
    pub to: usize,
    pub place: Place,
    /// A host and port. Without one, the wire is unobserved.
    pub listen: Option<String>,
    pub tls: Option<WireTls>,
    /// The field of a request whose value tells which sample it belongs to.
    pub correlate: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    pub scenario: usize,
    pub row: usize,
}

pub struct Scenario {
    pub name: String,
    pub place: Place,
    pub table: Arc<Table>,
    /// The number in each row's id, unless that is its position. A class of an XML suite is a
    /// scenario for each shape of its samples, and these share a name.
    pub numbers: Option<Vec<usize>>,
    /// Calls that set state.
    pub given: Vec<Arc<Call>>,
    pub steps: Vec<Step>,
    pub finally: Vec<Step>,
    /// The interactions that each of its samples should have.
    pub planned: Vec<Planned>,
    /// The components that its samples can reach.
    pub reach: BTreeSet<usize>,
    pub secrets: Secrets,
    /// The columns that `-D` takes the place of. No one knows whether they hold secrets.
    pub overridden: BTreeSet<usize>,
    pub tags: Vec<String>,
    pub after: Vec<(String, Place)>,
    /// The values that it takes from earlier in its chain, each with any default. They are its
    /// first captures.
    pub takes: Vec<(String, Place, Option<Text>)>,
    /// The values that it has captured or set when it ends, each with its slot.
    pub gives: Vec<(String, Slot)>,
    /// Its failures stand, whatever became of the samples before it in its chain.
    pub own_verdict: bool,
    pub must: bool,
    /// A hash of what the files say of it, but for its rows.
    pub digest: u64,
}

#[derive(Debug, Clone)]
pub struct Planned {
    pub sender: Sender,
    pub observable: bool,
    /// The positions in the plan of those that follow from it.
    pub next: Vec<usize>,
}

pub enum Step {
    Call(Arc<Call>),
    Sleep(Duration),
    Run(Command),
    /// Values, each with the capture that it becomes.
    Set(Vec<(usize, Text)>, Place),
    /// Stands for what an import could not convert, with the reason.
    Unconverted(String, Place),
}

pub struct Command {
    pub place: Place,
    /// A program and its arguments, or one line for the shell.
    pub words: Vec<Text>,
    pub through_shell: bool,
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct Poll {
    pub timeout: Duration,
    pub every: Duration,
}

pub struct Call {
    pub place: Place,
    /// `component.operation`.
    pub label: String,
    /// `None` for a call of our own.
    pub caller: Option<usize>,
    pub provider: usize,
    /// `false` on a wire that we do not listen on.
    pub observed: bool,
    pub request: Spec,
    pub response: Spec,
    /// The positions in the scenario's plan of the two messages, where they are oracles.
    pub request_slot: Option<usize>,
    pub response_slot: Option<usize>,
    /// What the provider must call meanwhile. With `None`, its calls are not judged.
    pub calls: Option<Vec<Arc<Call>>>,
    /// The double check, through the provider's `get` operation.
    pub state: Vec<Arc<Call>>,
    pub within: Option<Duration>,
    pub timeout: Option<Duration>,
    pub settle: Option<Duration>,
    pub until: Option<Poll>,
    pub manner: Manner,
    /// It may come before or after its neighbours that are unordered too.
    pub unordered: bool,
    /// The captured values that it uses and that earlier steps must have supplied.
    pub needs: BTreeSet<Slot>,
}

impl Project {
    pub fn id(&self, sample: Sample) -> String {
        let scenario = &self.scenarios[sample.scenario];
        format!("{}/{}", scenario.name, scenario.number(sample.row))
    }

    /// What a server must refuse: commands, and addresses that its guard does not allow.
    pub fn forbidden_by(&self, guard: &Guard) -> Problems {
        let mut problems = Problems::default();
        for component in &self.components {
            let mut addresses =
                component.endpoint.iter().cloned().chain(component.access.addresses());
            let refused = addresses.find_map(|address| guard.may_reach(&address).err());
            problems.extend(refused.map(|cause| component.place.error(cause)));
        }
        for wire in &self.wires {
            let refused = wire.listen.as_ref().and_then(|listen| guard.may_listen(listen).err());
            problems.extend(refused.map(|cause| wire.place.error(cause)));
        }
        for step in self
            .scenarios
            .iter()
            .flat_map(|scenario| scenario.steps.iter().chain(&scenario.finally))
        {
            if let Step::Run(command) = step {
                problems.push(command.place.error("a server runs no commands"));
            }
        }
        problems
    }

    /// The error names one that is no component.
    pub fn check_components(&self, names: &[String]) -> Result<(), String> {
        let known = || self.components.iter().map(|component| &*component.name);
        let unknown = names.iter().find(|name| known().all(|known| known != *name));
        unknown.map_or(Ok(()), |name| {
            Err(format!("there is no component `{name}`; {}", did_you_mean(name, known())))
        })
    }

    /// For each sample, a hash that changes when its scenario or its row is edited, but for secrets.
    pub fn digests(&self) -> Vec<u64> {
        let columns: Vec<_> =
            self.scenarios.iter().map(|scenario| scenario.open_columns(self)).collect();
        let digest = |sample: &Sample| {
            let (scenario, columns) = (&self.scenarios[sample.scenario], &columns[sample.scenario]);
            let mut hasher = FnvHasher::with_key(scenario.digest);
            columns
                .iter()
                .flat_map(|column| [scenario.table.cell(sample.row, column.0), "\0"])
                .for_each(|text| hasher.write(text.as_bytes()));
            hasher.finish()
        };
        self.samples.iter().map(digest).collect()
    }

    pub fn values(&self, sample: Sample) -> Values {
        Values::new(self.scenarios[sample.scenario].table.clone(), sample.row)
    }

    pub fn wire(&self, from: usize, to: usize) -> Option<usize> {
        self.wires.iter().position(|wire| (wire.from, wire.to) == (from, to))
    }

    /// The selected samples, by scenario.
    pub fn outline(&self) -> Vec<ScenarioOutline> {
        let name = |sample: &Sample| &self.scenarios[sample.scenario].name;
        let number = |sample: &Sample| self.scenarios[sample.scenario].number(sample.row);
        let outline = |samples: &[Sample]| {
            let runs = samples.chunk_by(|one, next| number(one) + 1 == number(next));
            ScenarioOutline {
                name: name(&samples[0]).clone(),
                rows: runs.map(|run| (number(&run[0]), run.len())).collect(),
            }
        };
        self.samples.chunk_by(|one, next| name(one) == name(next)).map(outline).collect()
    }
}

impl Wire {
    /// These components, and all that the wires lead to from them.
    pub fn reach<'w>(
        wires: impl IntoIterator<Item = &'w Self>,
        from: impl IntoIterator<Item = usize>,
    ) -> BTreeSet<usize> {
        let mut ends = Vec::from_iter(wires.into_iter().map(|wire| (wire.from, wire.to)));
        ends.sort_unstable();
        let (mut pending, mut reach) = (Vec::from_iter(from), BTreeSet::new());
        while let Some(at) = pending.pop() {
            if reach.insert(at) {
                let own = ends[ends.partition_point(|end| end.0 < at)..].iter();
                pending.extend(own.take_while(|end| end.0 == at).map(|end| end.1));
            }
        }
        reach
    }
}

impl Component {
    pub fn routes(&self) -> Option<&Routes> {
        self.dialect.as_ref()?.routes.as_ref()
    }

    pub fn is_virtual(&self) -> bool {
        self.endpoint.is_none()
    }
}

impl Scenario {
    /// What stands after the `/` in a row's id.
    pub fn number(&self, row: usize) -> usize {
        self.numbers.as_ref().map_or(row + 1, |numbers| numbers[row])
    }

    /// The columns that hold no secret, each with whether a stimulus uses it.
    pub fn open_columns(&self, project: &Project) -> Vec<(usize, bool)> {
        let is_ours =
            |sender: Option<usize>| sender.is_none_or(|at| project.components[at].is_virtual());
        let mut sent = BTreeSet::new();
        for call in self.calls() {
            for (spec, _) in [(&call.request, call.caller), (&call.response, Some(call.provider))]
                .into_iter()
                .filter(|(_, sender)| is_ours(*sender))
            {
                sent.extend(spec.slots());
            }
        }
        let secret: BTreeSet<Slot> = self.secrets.texts.iter().flat_map(Text::slots).collect();
        let is_open = |(at, name): &(usize, &String)| {
            !name.is_empty()
                && !self.overridden.contains(at)
                && !Secrets::is_secret_name(name)
                && !secret.contains(&Slot::Column(*at))
        };
        self.table
            .columns
            .iter()
            .enumerate()
            .filter(is_open)
            .map(|(at, _)| (at, sent.contains(&Slot::Column(at))))
            .collect()
    }

    /// Every call, at any depth, those that set and get state too.
    pub fn calls(&self) -> Vec<&Call> {
        let steps = self.steps.iter().chain(&self.finally);
        let called =
            steps.filter_map(|step| if let Step::Call(call) = step { Some(call) } else { None });
        let mut all = Vec::new();
        self.given.iter().chain(called).for_each(|call| call.collect(&mut all));
        all
    }
}

impl Call {
    pub fn children(&self) -> &[Arc<Self>] {
        self.calls.as_deref().unwrap_or_default()
    }

    fn collect<'c>(&'c self, all: &mut Vec<&'c Self>) {
        all.push(self);
        self.children().iter().chain(&self.state).for_each(|call| call.collect(all));
    }
}
