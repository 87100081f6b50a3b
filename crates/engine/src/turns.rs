//! [`Turns`]: which samples may run at once, and which of them a call on a wire belongs to.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use soapstone_project::{Project, Scenario, Wire};
use soapstone_protocol::Cause;
use soapstone_template::{Slot, Text};
use tokio::sync::mpsc;

use crate::engine::Stage;
use crate::server::{Inbound, our_fault};
use crate::trace::marks;

/// What is worked out once for each scenario.
pub(crate) struct Habits {
    /// The components whose own calls it judges.
    pub(crate) judges: BTreeSet<usize>,
    /// The wires that it expects calls on.
    expects: BTreeSet<usize>,
    /// The value that it gives to each field that a wire is correlated by.
    keys: BTreeMap<String, Text>,
}

/// Why a sample must wait for one that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// Both can reach this component, which has state.
    State(usize),
    /// Their calls on this wire cannot be told apart.
    Wire(usize),
    /// They are the same row, and so set the same state.
    Row,
    /// A sample of a chain runs alone.
    Chain,
}

/// Under load, one sample may be running several times over.
struct Running {
    sample: usize,
    scenario: usize,
    mark: u64,
    /// Its key on each wire that it has one for.
    keys: BTreeMap<usize, String>,
    inbox: Option<mpsc::UnboundedSender<Inbound>>,
}

impl Running {
    /// Gives the call back if the sample does not listen.
    fn hand(&self, inbound: Inbound) -> Option<Inbound> {
        match &self.inbox {
            Some(inbox) => inbox.send(inbound).err().map(|unsent| unsent.0),
            None => Some(inbound),
        }
    }
}

pub(crate) struct Turns {
    pub(crate) habits: Vec<Habits>,
    /// The components with state that any sample may change, since no wire says who calls them.
    pub(crate) unwired: BTreeSet<usize>,
    /// The user vouches that no two rows touch the same state.
    pub(crate) shares_state: bool,
    running: Vec<Running>,
    /// For each scenario that is running, how many times.
    busy: BTreeMap<usize, usize>,
    /// The wires whose calls were seen to carry our `traceparent`, and those that were seen not to.
    traced: BTreeMap<usize, bool>,
}

impl Habits {
    fn of(project: &Project, scenario: &Scenario) -> Self {
        let calls = scenario.calls();
        let mut keys = BTreeMap::new();
        for field in project.wires.iter().filter_map(|wire| wire.correlate.as_ref()) {
            for call in &calls {
                call.request.leaves(&mut |matcher, _, slot| {
                    let known =
                        |text: &&Text| text.slots().all(|slot| matches!(slot, Slot::Column(_)));
                    if let Some(text) =
                        matcher.value().filter(known).filter(|_| *slot.name.local == **field)
                    {
                        keys.entry(field.clone()).or_insert_with(|| text.clone());
                    }
                });
            }
        }
        Self {
            judges: calls
                .iter()
                .filter(|call| call.calls.is_some())
                .map(|call| call.provider)
                .collect(),
            expects: calls
                .iter()
                .filter_map(|call| project.wire(call.caller?, call.provider))
                .collect(),
            keys,
        }
    }
}

impl Turns {
    pub(crate) fn new(project: &Project, jobs: usize) -> Self {
        let habits =
            project.scenarios.iter().map(|scenario| Habits::of(project, scenario)).collect();
        // Samples at once only take turns over those that no scenario has for itself.
        let is_unwired = |at: &usize| {
            project.components[*at].stateful
                && project.wires.iter().all(|wire| wire.to != *at || wire.from == *at)
                && (jobs <= 1 || project.scenarios.iter().all(|s| !s.reach.contains(at)))
        };
        let unwired = (0..project.components.len()).filter(is_unwired).collect();
        let (busy, traced) = (BTreeMap::new(), BTreeMap::new());
        Self { habits, unwired, shares_state: false, running: Vec::new(), busy, traced }
    }

    pub(crate) fn begin(
        &mut self,
        project: &Project,
        sample: usize,
        mark: u64,
        inbox: Option<mpsc::UnboundedSender<Inbound>>,
    ) {
        let (scenario, wires) =
            (project.samples[sample].scenario, project.wires.iter().enumerate());
        let keys = wires.filter_map(|(at, wire)| Some((at, self.key(project, sample, wire)?)));
        self.running.push(Running { sample, scenario, mark, keys: keys.collect(), inbox });
        *self.busy.entry(scenario).or_default() += 1;
    }

    pub(crate) fn end(&mut self, mark: u64) {
        let Some(at) = self.running.iter().position(|running| running.mark == mark) else { return };
        if let Entry::Occupied(mut busy) = self.busy.entry(self.running.swap_remove(at).scenario) {
            *busy.get_mut() -= 1;
            if *busy.get() == 0 {
                busy.remove();
            }
        }
    }

    pub(crate) fn turn(
        &self,
        project: &Project,
        sample: usize,
        is_chained: impl Fn(usize) -> bool,
    ) -> Option<Turn> {
        if is_chained(self.running.first()?.sample) || is_chained(sample) {
            return Some(Turn::Chain);
        }
        self.busy.keys().find_map(|&scenario| self.turn_beside(project, sample, scenario))
    }

    /// Why a sample may not overlap the running samples of one scenario.
    fn turn_beside(&self, project: &Project, sample: usize, other: usize) -> Option<Turn> {
        let scenarios = [project.samples[sample].scenario, other];
        let shares = |component: usize| {
            self.unwired.contains(&component)
                || scenarios.iter().all(|&s| project.scenarios[s].reach.contains(&component))
        };
        let others = || self.running.iter().filter(|running| running.scenario == other);
        let state =
            (0..project.components.len()).find(|&at| project.components[at].stateful && shares(at));
        if let Some(component) = state {
            if !self.shares_state {
                return Some(Turn::State(component));
            }
            if !project.scenarios[other].given.is_empty() && others().any(|it| it.sample == sample)
            {
                return Some(Turn::Row);
            }
        }
        let habits = scenarios.map(|scenario| &self.habits[scenario]);
        let tells_apart = |index: usize, wire: &Wire| {
            let silent = |habits: &&Habits| {
                habits.judges.contains(&wire.from) && !habits.expects.contains(&index)
            };
            let is_unique =
                |own: String| others().all(|it| it.keys.get(&index).is_some_and(|key| *key != own));
            self.traced.get(&index) == Some(&true)
                || habits.iter().all(silent)
                || self.key(project, sample, wire).is_some_and(is_unique)
        };
        let is_confused = |(index, wire): (usize, &Wire)| {
            wire.listen.is_some() && shares(wire.from) && !tells_apart(index, wire)
        };
        project.wires.iter().enumerate().position(is_confused).map(Turn::Wire)
    }

    /// The value by which a sample's calls on a wire are known.
    fn key(&self, project: &Project, sample: usize, wire: &Wire) -> Option<String> {
        let sample = project.samples[sample];
        let text = self.habits[sample.scenario].keys.get(wire.correlate.as_ref()?)?;
        Some(text.render(&project.values(sample)).trim().to_owned())
    }
}

impl Stage {
    /// Hands a call to its sample. Gives it back if it belongs to none.
    pub(crate) fn route(&self, inbound: Inbound) -> Option<Inbound> {
        let (project, mut turns) = (&*self.project, self.turns.borrow_mut());
        let (wire, marks) = (&project.wires[inbound.wire], marks(&inbound.packet));
        let traced = turns.running.iter().position(|running| marks.contains(&running.mark));
        let reaches =
            |at: &usize| project.scenarios[turns.running[*at].scenario].reach.contains(&wire.from);
        let mut owners: Vec<usize> = traced
            .map_or_else(|| (0..turns.running.len()).filter(reaches).collect(), |at| vec![at]);
        if owners.is_empty() || traced.is_none() && self.past.borrow().marked(&marks).is_some() {
            return self.stray(inbound);
        }
        *turns.traced.entry(inbound.wire).or_insert(true) &= traced.is_some();
        if let ([_, _, ..], Some(field)) = (&owners[..], &wire.correlate) {
            let value = inbound.packet.open(project.limits, |opened| {
                let found = opened
                    .ok()?
                    .envelope
                    .root
                    .descendants()
                    .find(|element| element.local() == field);
                found.map(|element| element.text().trim().to_owned())
            });
            let known = |at: &&usize| {
                value.is_some() && turns.running[**at].keys.get(&inbound.wire) == value.as_ref()
            };
            match owners.iter().find(known) {
                Some(&owner) => owners = vec![owner],
                None if self.is_late(&inbound) => return self.stray(inbound),
                None => {}
            }
        }
        if let [owner] = owners[..] {
            return turns.running[owner].hand(inbound);
        }
        let summary = "made a call that fits none of the samples that were running at once; run them with --jobs 1, or under load with --users 1";
        for owner in owners {
            let (reply, _) = tokio::sync::oneshot::channel();
            let (method, target, packet) =
                (inbound.method.clone(), inbound.target.clone(), inbound.packet.clone());
            let unread = Some(Cause::NotJudged.because(summary));
            drop(turns.running[owner].hand(Inbound {
                wire: inbound.wire,
                method,
                target,
                packet,
                unread,
                reply,
            }));
        }
        drop(
            inbound
                .reply
                .send(our_fault(&inbound.packet, "this call fits none of the running samples")),
        );
        None
    }
}
