//! [`Turns`]: which samples may run at once, and which of them a call on a wire belongs to.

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

struct Running {
    sample: usize,
    mark: u64,
    inbox: mpsc::UnboundedSender<Inbound>,
}

pub(crate) struct Turns {
    pub(crate) habits: Vec<Habits>,
    /// The components with state that any sample may change, since no wire says who calls them.
    pub(crate) unwired: BTreeSet<usize>,
    running: Vec<Running>,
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
        Self { habits, unwired, running: Vec::new(), traced: BTreeMap::new() }
    }

    pub(crate) fn begin(&mut self, sample: usize, mark: u64) -> mpsc::UnboundedReceiver<Inbound> {
        let (inbox, receiver) = mpsc::unbounded_channel();
        self.running.push(Running { sample, mark, inbox });
        receiver
    }

    pub(crate) fn end(&mut self, sample: usize) {
        self.running.retain(|running| running.sample != sample);
    }

    /// A sample of a chain runs alone.
    pub(crate) fn is_free(
        &self,
        project: &Project,
        sample: usize,
        is_chained: impl Fn(usize) -> bool,
    ) -> bool {
        let mut pairs = self.running.iter().map(|running| [sample, running.sample]);
        pairs.all(|pair| !pair.into_iter().any(&is_chained) && self.may_overlap(project, pair))
    }

    fn may_overlap(&self, project: &Project, samples: [usize; 2]) -> bool {
        let scenarios = samples.map(|sample| project.samples[sample].scenario);
        let shares = |component: usize| {
            self.unwired.contains(&component)
                || scenarios.iter().all(|&s| project.scenarios[s].reach.contains(&component))
        };
        let habits = scenarios.map(|scenario| &self.habits[scenario]);
        let tells_apart = |(index, wire): (usize, &Wire)| {
            let silent = |habits: &&Habits| {
                habits.judges.contains(&wire.from) && !habits.expects.contains(&index)
            };
            let [one, other] = samples.map(|sample| self.key(project, sample, wire));
            self.traced.get(&index) == Some(&true)
                || habits.iter().all(silent)
                || one.zip(other).is_some_and(|(one, other)| one != other)
        };
        let mut wires = project
            .wires
            .iter()
            .enumerate()
            .filter(|(_, wire)| wire.listen.is_some() && shares(wire.from));
        project
            .components
            .iter()
            .enumerate()
            .all(|(at, component)| !component.stateful || !shares(at))
            && wires.all(tells_apart)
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
        let reaches = |at: &usize| {
            project.scenarios[project.samples[turns.running[*at].sample].scenario]
                .reach
                .contains(&wire.from)
        };
        let mut owners: Vec<usize> = traced
            .map_or_else(|| (0..turns.running.len()).filter(reaches).collect(), |at| vec![at]);
        if owners.is_empty() || self.past.borrow().marked(&marks).is_some() {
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
                value.is_some() && turns.key(project, turns.running[**at].sample, wire) == value
            };
            match owners.iter().find(known) {
                Some(&owner) => owners = vec![owner],
                None if self.is_late(&inbound) => return self.stray(inbound),
                None => {}
            }
        }
        if let [owner] = owners[..] {
            return turns.running[owner].inbox.send(inbound).err().map(|unsent| unsent.0);
        }
        let summary = "made a call that fits none of the samples that were running at once; run them with --jobs 1";
        for owner in owners {
            let (reply, _) = tokio::sync::oneshot::channel();
            let (method, target, packet) =
                (inbound.method.clone(), inbound.target.clone(), inbound.packet.clone());
            let unread = Some(Cause::NotJudged.because(summary));
            drop(turns.running[owner].inbox.send(Inbound {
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
