//! [`Past`]: the samples that ended a moment ago, so that their late calls are not charged to the
//! next one.
//!
//! A late call gives itself away by our `traceparent`, or by its values: it holds one that only an
//! earlier sample's requests had, and none that only the current sample's have.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_arbiter::Packet;
use soapstone_protocol::{Cause, Finding, Interaction, Late, Sender};
use soapstone_source::Limits;

use crate::engine::Stage;
use crate::route::operation_name;
use crate::server::{Inbound, our_fault};
use crate::trace::marks;

/// How many samples are remembered, and how many bytes of their requests.
const SAMPLES: usize = 2048;
const BYTES: usize = 32 << 20;

pub(crate) const ENDED: &str = "the sample that this call belongs to has ended";

/// Which earlier samples a call is compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Among {
    All,
    /// Those that its caller had not finished with. For a call that the running sample allows.
    Debtors,
}

pub(crate) struct Ended {
    pub(crate) sample: usize,
    pub(crate) at: Instant,
    pub(crate) mark: u64,
    pub(crate) passed: bool,
    /// The components whose calls it judged.
    pub(crate) judges: BTreeSet<usize>,
    /// The components that were still working on a call of its own when it ended.
    pub(crate) unfinished: BTreeSet<usize>,
    /// Those, and the components that left out a call.
    pub(crate) owing: BTreeSet<usize>,
    /// What we sent in it.
    pub(crate) stimuli: Vec<Arc<Packet>>,
    pub(crate) values: OnceCell<HashSet<String>>,
}

#[derive(Default)]
pub(crate) struct Past {
    /// Newest first.
    ended: VecDeque<Ended>,
    bytes: usize,
    late: Vec<Late>,
}

/// The text of every element that has no children.
pub(crate) fn values_in<'p>(
    packets: impl IntoIterator<Item = &'p Arc<Packet>>,
    limits: Limits,
) -> HashSet<String> {
    let mut values = HashSet::new();
    for packet in packets {
        packet.open(limits, |opened| {
            let elements = opened.into_iter().flat_map(|opened| opened.envelope.root.descendants());
            values.extend(
                elements
                    .filter(|e| e.children().next().is_none())
                    .map(|e| e.text().trim().to_owned()),
            );
        });
    }
    values.remove("");
    values
}

impl Ended {
    fn size(&self) -> usize {
        self.stimuli.iter().map(|packet| packet.body.len()).sum()
    }
}

impl Past {
    pub(crate) fn push(&mut self, ended: Ended) {
        self.bytes += ended.size();
        self.ended.push_front(ended);
        while self.ended.len() > SAMPLES || self.bytes > BYTES && self.ended.len() > 1 {
            self.bytes -= self.ended.pop_back().map_or(0, |oldest| oldest.size());
        }
    }

    pub(crate) fn marked(&self, marks: &[u64]) -> Option<usize> {
        let mut ended = self.ended.iter().take_while(|_| !marks.is_empty());
        ended.find(|ended| marks.contains(&ended.mark)).map(|ended| ended.sample)
    }

    /// Whether a late call would be worth reporting.
    pub(crate) fn is_watchful(&self) -> bool {
        self.ended.iter().any(|ended| ended.passed && !ended.judges.is_empty())
    }

    pub(crate) fn take_late(&mut self) -> Vec<Late> {
        std::mem::take(&mut self.late)
    }

    /// The earlier sample that a call of `caller` most likely belongs to. `current` are the
    /// requests of the sample that is running.
    pub(crate) fn owner(
        &self,
        caller: usize,
        call: &Arc<Packet>,
        current: &[Arc<Packet>],
        among: Among,
        limits: Limits,
    ) -> Option<usize> {
        if let Some(sample) = self.marked(&marks(call)) {
            return Some(sample);
        }
        let considered = || {
            self.ended.iter().filter(|ended| among == Among::All || ended.owing.contains(&caller))
        };
        considered().next()?;
        let (held, current) = (values_in([call], limits), values_in(current, limits));
        let likeness = |ended: &Ended| {
            let earlier = ended.values.get_or_init(|| values_in(&ended.stimuli, limits));
            let only = |one: &HashSet<String>, other: &HashSet<String>| {
                held.iter().filter(|v| one.contains(*v) && !other.contains(*v)).count()
            };
            let (for_it, against) = (only(earlier, &current), only(&current, earlier));
            (against == 0
                && (for_it > 0 || among == Among::All && ended.unfinished.contains(&caller)))
            .then_some((for_it, ended.sample))
        };
        // Of equals, this takes the last, which is the newest.
        considered()
            .rev()
            .filter_map(likeness)
            .max_by_key(|(likeness, _)| *likeness)
            .map(|(_, sample)| sample)
    }
}

impl Stage {
    pub(crate) fn is_late(&self, inbound: &Inbound) -> bool {
        self.owner_of(inbound).is_some()
    }

    fn owner_of(&self, inbound: &Inbound) -> Option<usize> {
        self.past.borrow().owner(
            self.project.wires[inbound.wire].from,
            &inbound.packet,
            &[],
            Among::All,
            self.project.limits,
        )
    }

    /// The last sample that could reach a component, if it has only just ended.
    pub(crate) fn just_ended(&self, component: usize) -> Option<usize> {
        let (project, past) = (&*self.project, self.past.borrow());
        let recent = past.ended.iter().take_while(|ended| ended.at.elapsed() <= project.settle);
        recent.map(|ended| ended.sample).find(|&sample| {
            project.scenarios[project.samples[sample].scenario].reach.contains(&component)
        })
    }

    /// How long a sample waits after a step, for calls that should not come. Waiting in every
    /// sample would be too slow, so a scenario's first waits a little, and later ones only after
    /// such a call was seen.
    pub(crate) fn vigil(&self, sample: usize) -> Duration {
        let (vigil, least) =
            (&self.vigils[self.project.samples[sample].scenario], self.project.settle / 10);
        vigil.replace(if vigil.get() > least { vigil.get() / 2 } else { Duration::ZERO })
    }

    pub(crate) fn watch_closely(&self, sample: usize) {
        self.vigils[self.project.samples[sample].scenario].set(self.project.settle);
    }

    /// The finding for a call that may be wrong, or may belong to a sample that allowed any call.
    pub(crate) fn unsure(&self, owner: usize) -> Finding {
        let id = self.project.id(self.project.samples[owner]);
        let mut finding = Cause::NotJudged
            .because("made a call that is either wrong, or a late one of an earlier sample");
        finding.hint = Some(format!(
            "it has a value of {id}. If it is right there, list it under `calls`; that sample then waits for it"
        ));
        finding
    }

    /// Deals with a call that no running sample has. A late one is refused, since it could change
    /// state that was reset. Any other is given back.
    pub(crate) fn stray(&self, inbound: Inbound) -> Option<Inbound> {
        let owner = self
            .owner_of(&inbound)
            .or_else(|| self.just_ended(self.project.wires[inbound.wire].from))
            .filter(|&owner| self.note_late(owner, inbound.wire, &inbound.packet));
        if owner.is_none() {
            return Some(inbound);
        }
        drop(inbound.reply.send(our_fault(&inbound.packet, ENDED)));
        None
    }

    /// Takes the pass away from a sample that has had a late call. Gives `false` if that sample
    /// had left the caller free to make it.
    pub(crate) fn note_late(&self, sample: usize, wire: usize, call: &Packet) -> bool {
        let (project, mut past) = (&*self.project, self.past.borrow_mut());
        let wire = &project.wires[wire];
        let ended = past.ended.iter_mut().find(|ended| ended.sample == sample);
        let minds = |ended: &&mut Ended| {
            ended.judges.contains(&wire.from) || ended.owing.contains(&wire.from)
        };
        let Some(ended) = ended.filter(minds) else {
            return false;
        };
        if std::mem::take(&mut ended.passed) {
            self.watch_closely(sample);
            let (caller, provider) = (&project.components[wire.from], &project.components[wire.to]);
            let name = call.open(project.limits, |opened| {
                Some(operation_name(provider, call, opened.ok()?.envelope))
            });
            let name = name.unwrap_or_else(|| "unknown".into());
            let sender = Sender {
                component: caller.name.clone(),
                port: provider.name.clone(),
                kind: format!("{name}.input").into(),
            };
            let mut finding = Cause::NotJudged
                .because(format!("called {}.{name} after the sample had ended", provider.name));
            finding.hint = Some(
                "if this call is right, list it under `calls`; the sample then waits for it".into(),
            );
            let id = project.id(project.samples[sample]);
            past.late.push(Late {
                index: sample,
                id,
                interaction: Interaction::found(sender, finding),
            });
        }
        true
    }
}
