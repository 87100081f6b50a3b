//! [`Limits`]: what kept samples from starting when they were due, and for how long.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soapstone_engine::Turn;
use soapstone_project::Project;
use soapstone_report::load::Limit;
use tokio::runtime::Handle;

/// With its thread at work for this much of a stretch, Soapstone could not have gone much faster.
const SATURATED: f64 = 0.85;
/// What held samples up for less of the test than this is not worth a word.
const NOTABLE: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Hold {
    Soapstone,
    /// As many samples are open as may be.
    Open,
    /// Samples start on time, and end ever later.
    Services,
    Turn(#[serde(with = "Travelling")] Turn),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Turn")]
enum Travelling {
    State(usize),
    Wire(usize),
    Row,
    Chain,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    held: Vec<(Hold, Duration)>,
    /// Those of the stretch that is going on.
    #[serde(skip)]
    lately: BTreeMap<Hold, Duration>,
    /// When that began, and how long the thread had been at work by then.
    since: (Duration, Duration),
}

fn at_work() -> Duration {
    Handle::current().metrics().worker_total_busy_duration(0)
}

impl Limits {
    pub(crate) fn new() -> Self {
        Self { since: (Duration::ZERO, at_work()), ..Self::default() }
    }

    fn of(&mut self, hold: Hold) -> &mut Duration {
        let at = self.held.binary_search_by_key(&hold, |held| held.0).unwrap_or_else(|at| {
            self.held.insert(at, (hold, Duration::ZERO));
            at
        });
        &mut self.held[at].1
    }

    /// What held one Executor up has held the whole test up.
    pub(crate) fn merge(&mut self, other: Self) {
        self.since = self.since.max(other.since);
        for (hold, time) in other.held {
            let own = self.of(hold);
            *own = time.max(*own);
        }
    }

    pub(crate) fn hold(&mut self, hold: Hold, time: Duration) {
        *self.lately.entry(hold).or_default() += time;
    }

    /// Ends a stretch. If we were busy throughout, samples only stayed open because we were.
    pub(crate) fn weigh(&mut self, now: Duration) {
        let (began, worked) = std::mem::replace(&mut self.since, (now, at_work()));
        let (stretch, mut lately) = (now - began, std::mem::take(&mut self.lately));
        if self.since.1.saturating_sub(worked) > stretch.mul_f64(SATURATED) {
            lately.insert(Hold::Soapstone, stretch);
            lately.remove(&Hold::Open);
        }
        lately.into_iter().for_each(|(hold, time)| *self.of(hold) += time);
    }

    /// Those that mattered, the longest first. If none did, it was `otherwise`.
    pub(crate) fn notable(
        &self,
        project: &Project,
        open: usize,
        otherwise: Option<Hold>,
    ) -> Vec<Limit> {
        let share = |time: &Duration| (time.as_secs_f64() / self.since.0.as_secs_f64()).min(1.0);
        let mut all: Vec<_> = self.held.iter().map(|(hold, time)| (*hold, share(time))).collect();
        all.sort_by(|one, other| other.1.total_cmp(&one.1));
        all.retain(|(_, share)| *share >= NOTABLE);
        all.extend(otherwise.filter(|_| all.is_empty()).map(|hold| (hold, 0.0)));
        all.into_iter().map(|(hold, share)| hold.described(project, open, share)).collect()
    }
}

impl Hold {
    fn described(self, project: &Project, open: usize, share: f64) -> Limit {
        let name = |component: usize| &project.components[component].name;
        let (kind, summary, hint) = match self {
            Self::Soapstone => (
                "soapstone",
                "Soapstone itself could go no faster".into(),
                "the times include its own delays. Ask for less, or give it a core of its own",
            ),
            Self::Open => (
                "users",
                format!("samples waited because {open} had not ended yet"),
                "the services answer too slowly for this rate. More --users lets more be open",
            ),
            Self::Services => (
                "services",
                "samples started on time, but piled up".into(),
                "the services cannot keep up with this rate, so a longer test would have longer times",
            ),
            Self::Turn(Turn::State(component)) => (
                "state",
                format!("samples took turns because {} has state", name(component)),
                "if no two rows touch the same state, use --share-state",
            ),
            Self::Turn(Turn::Wire(wire)) => (
                "wire",
                format!(
                    "samples took turns because their calls on {}->{} cannot be told apart",
                    name(project.wires[wire].from),
                    name(project.wires[wire].to)
                ),
                "have the caller pass `traceparent` on, or give the wire a `correlate` field that differs from row to row",
            ),
            Self::Turn(Turn::Row) => (
                "row",
                "samples took turns because a row with `given` was still running".into(),
                "add rows, so that there are more than the samples that are open at once",
            ),
            Self::Turn(Turn::Chain) => (
                "chain",
                "samples took turns because a chain runs alone".into(),
                "leave the scenarios that `after` joins out with --only or --skip-tag",
            ),
        };
        Limit { kind, share, summary, hint }
    }
}
