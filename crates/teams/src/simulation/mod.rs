//! Replays a [`History`] of updates under each [`Strategy`] of the paper, in simulated time.

mod alone;
mod building;
mod history;
mod together;
mod world;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::pieces::PieceId;
use crate::{Granularity, Hub, Refusal, Time};
pub use history::{Assumptions, History};
use history::{HOUR, Subject};
use world::World;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Strategy {
    /// A team tests only at its own releases.
    Naive,
    /// Each team tests every new configuration from the bottom up, and shares nothing.
    Eager,
    /// Teams share, and wait for whatever another has begun.
    AdHocReuse,
    /// Teams share, but start at once with what there is.
    AdHocFast,
    /// The same, without the suites that a change does not touch.
    AdHocSelected,
    /// The hub, choosing whole suites as the paper does.
    CoordinatedBySuite,
    /// The hub as it is by default, choosing samples.
    Coordinated,
}

impl Strategy {
    const AD_HOC: [Self; 3] = [Self::AdHocReuse, Self::AdHocFast, Self::AdHocSelected];

    pub fn name(self) -> &'static str {
        match self {
            Self::Naive => "naive",
            Self::Eager => "eager",
            Self::AdHocReuse => "ad-hoc-max-reuse",
            Self::AdHocFast => "ad-hoc-min-exposure",
            Self::AdHocSelected => "ad-hoc-coverage",
            Self::CoordinatedBySuite => "coordinated-by-suite",
            Self::Coordinated => "coordinated",
        }
    }
}

impl From<Strategy> for &str {
    fn from(strategy: Strategy) -> Self {
        strategy.name()
    }
}

/// All times are in hours.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Simulated {
    pub seed: u64,
    pub assumptions: Assumptions,
    pub updates: usize,
    /// How many regression configurations each component has.
    pub configurations: BTreeMap<String, usize>,
    pub strategies: Vec<Totals>,
    pub faults: Vec<Fault>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Totals {
    pub strategy: Strategy,
    /// What all teams spent on building, restoring and testing.
    pub hours: f64,
    pub share_of_eager: f64,
    /// What those hours go to, under the hub.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub uses: BTreeMap<Use, f64>,
    /// How many suites ran, whole or in part.
    pub runs: usize,
    pub found: usize,
    /// The faults that eager testing finds, and this does not.
    pub missed: usize,
    /// From a release until its fault is found.
    pub exposure: Option<Times>,
    /// From a release until all that the strategy tests of it is tested: the paper's maximum
    /// fault exposure time.
    pub window: Option<Times>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Use {
    /// Of the component that is tested.
    OwnBuilds,
    ProviderBuilds,
    RestoringAndSaving,
    TestsOfKnownChanges,
    TestsOfUnknownChanges,
    BrokenTries,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Times {
    pub mean: f64,
    pub longest: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Fault {
    pub release: String,
    /// The component whose suite fails.
    pub breaks: String,
    /// That suite's time, with its build.
    pub suite: f64,
    /// The same for the longest suite among it and its providers.
    pub longest_suite: f64,
    /// For each strategy that finds it.
    pub exposure: BTreeMap<Strategy, f64>,
    /// How much later coordination finds it than the quickest ad-hoc strategy.
    pub delay: Option<f64>,
}

/// The regression configurations of a history.
struct Script {
    hub: Hub,
    starts: Vec<PieceId>,
    /// The change does not touch the piece's suite.
    dropped: Vec<bool>,
}

impl Script {
    /// `None` for the pieces of the first versions.
    fn event_of(starts: &[PieceId], id: PieceId) -> Option<usize> {
        starts.partition_point(|&start| start <= id).checked_sub(1)
    }

    fn event(&self, id: PieceId) -> Option<usize> {
        Self::event_of(&self.starts, id)
    }
}

/// What one strategy did. The times are by event.
#[derive(Default)]
struct Tally {
    spent: Time,
    uses: BTreeMap<Use, Time>,
    runs: usize,
    found: BTreeMap<usize, Time>,
    finished: BTreeMap<usize, Time>,
}

impl Tally {
    fn find(&mut self, event: usize, time: Time) {
        self.found.entry(event).and_modify(|first| *first = time.min(*first)).or_insert(time);
    }

    fn finish(&mut self, event: usize, time: Time) {
        self.finished.entry(event).and_modify(|last| *last = time.max(*last)).or_insert(time);
    }
}

fn hours(time: Time) -> f64 {
    time as f64 / HOUR as f64
}

pub fn simulate(history: &History, seed: u64) -> Result<Simulated, Refusal> {
    let world = World::new(history, seed)?;
    let script = together::script(&world)?;
    let alone = [Strategy::Naive, Strategy::Eager].into_iter().chain(Strategy::AD_HOC);
    let mut tallies: BTreeMap<_, _> =
        alone.map(|one| (one, alone::replay(&world, &script, one))).collect();
    tallies.insert(Strategy::CoordinatedBySuite, together::replay(&world, Granularity::Suite)?);
    tallies.insert(Strategy::Coordinated, together::replay(&world, Granularity::Sample)?);

    let since = |event: usize, time: Time| hours(time - world.events[event].time);
    let times = |all: &BTreeMap<usize, Time>| {
        let each = || all.iter().map(|(&event, &time)| since(event, time));
        Some(Times {
            longest: each().reduce(f64::max)?,
            mean: each().sum::<f64>() / all.len() as f64,
        })
    };
    let eager = &tallies[&Strategy::Eager];
    let strategies = tallies.iter().map(|(&strategy, tally)| Totals {
        strategy,
        hours: hours(tally.spent),
        share_of_eager: tally.spent as f64 / eager.spent.max(1) as f64,
        uses: tally.uses.iter().map(|(&one, &time)| (one, hours(time))).collect(),
        runs: tally.runs,
        found: tally.found.len(),
        missed: eager.found.keys().filter(|event| !tally.found.contains_key(event)).count(),
        exposure: times(&tally.found),
        window: times(&tally.finished),
    });

    let (catalogue, pieces) = (&script.hub.catalogue, &script.hub.pieces);
    let suite = |id: usize| {
        let Subject { build, test, .. } = history.subjects[id];
        hours(build) * history.assumptions.get("builds") + hours(test)
    };
    let faults = world.events.iter().enumerate().filter_map(|(at, event)| {
        let (victim, _) = event.fault?;
        let found = tallies
            .iter()
            .filter_map(|(&one, tally)| Some((one, since(at, *tally.found.get(&at)?))));
        let exposure: BTreeMap<Strategy, f64> = found.collect();
        let quickest =
            Strategy::AD_HOC.iter().filter_map(|one| exposure.get(one)).copied().reduce(f64::min);
        let shapes = &catalogue.entries[victim].shapes;
        let below = (0..history.subjects.len())
            .filter(|&id| shapes.iter().any(|&one| catalogue.shapes[one].has(id)));
        Some(Fault {
            release: format!("{} {}", catalogue.name(event.component), event.version),
            breaks: catalogue.name(victim).into(),
            suite: suite(victim),
            longest_suite: below.map(suite).fold(0.0, f64::max),
            delay: exposure
                .get(&Strategy::Coordinated)
                .zip(quickest)
                .map(|(own, other)| own - other),
            exposure,
        })
    });
    let count = |id: usize| {
        pieces.of.get(&id).into_iter().flatten().filter_map(|&one| script.event(one)).count()
    };
    Ok(Simulated {
        seed,
        assumptions: history.assumptions.clone(),
        updates: world.events.len(),
        configurations: (0..history.subjects.len())
            .map(|id| (catalogue.name(id).into(), count(id)))
            .collect(),
        strategies: strategies.collect(),
        faults: faults.collect(),
    })
}
