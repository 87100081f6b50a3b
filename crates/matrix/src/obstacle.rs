//! [`Obstacle`]: why instances cannot be tested, in terms of the failures' explanations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{Cause, Explanation, InstanceId, Plan, Release, Standing, State};

/// For how many instances the solver finds a minimal cause. Others get all that may bear on them.
const SOLVED: usize = 1000;

/// Why some instances cannot be tested: each way to build them runs into one of these.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Obstacle {
    /// Places in [`Findings::explanations`].
    pub explanations: BTreeSet<usize>,
    /// Instances that could not be judged.
    pub errors: BTreeSet<InstanceId>,
    /// Places in the model's constraints.
    pub constraints: BTreeSet<usize>,
    pub blocked: Vec<InstanceId>,
}

struct Search<'a> {
    plan: &'a mut Plan,
    errors: Vec<InstanceId>,
    explanations: &'a [Explanation],
    /// Each failure's place in those.
    places: HashMap<InstanceId, usize>,
    /// For each release that has been asked about, why it cannot be built at all.
    releases: HashMap<Release, Option<Obstacle>>,
    solved: usize,
}

impl Search<'_> {
    fn of_cause(&self, Cause { failures, constraints }: Cause) -> Obstacle {
        Obstacle {
            explanations: failures.iter().filter_map(|one| self.places.get(one).copied()).collect(),
            errors: failures.into_iter().filter(|one| !self.places.contains_key(one)).collect(),
            constraints: constraints.into_iter().collect(),
            blocked: Vec::new(),
        }
    }

    fn of_release(&mut self, release: Release) -> Option<Obstacle> {
        if let Some(known) = self.releases.get(&release) {
            return known.clone();
        }
        let own = self.plan.model().instances_of(release);
        let is_out =
            own.clone().all(|one| matches!(self.plan.state(one), State::Failed | State::Blocked));
        let obstacle = is_out.then(|| {
            own.fold(Obstacle::default(), |mut all, instance| {
                let one = self.of_instance(instance);
                all.explanations.extend(one.explanations);
                all.errors.extend(one.errors);
                all.constraints.extend(one.constraints);
                all
            })
        });
        self.releases.entry(release).or_insert(obstacle).clone()
    }

    fn of_instance(&mut self, instance: InstanceId) -> Obstacle {
        if self.plan.state(instance) == State::Failed {
            return self.of_cause(Cause { failures: vec![instance], constraints: Vec::new() });
        }
        let model = self.plan.model().clone();
        let own = &model.instances()[instance];
        // Most are blocked by a version that never builds, and need no solver.
        let simple = own.needs.iter().filter_map(|&need| self.of_release(need));
        if let Some(simple) = simple.min_by_key(|one| one.explanations.len() + one.errors.len()) {
            return simple;
        }
        self.solved += 1;
        if self.solved <= SOLVED {
            let cause = self.plan.explain(instance);
            return self.of_cause(cause);
        }
        let is_below = |lower: Release| model.is_below(lower.component, own.release.component);
        let below = self.explanations.iter().enumerate().filter(|(_, one)| is_below(one.release));
        Obstacle {
            explanations: below.map(|(at, _)| at).collect(),
            errors: self
                .errors
                .iter()
                .copied()
                .filter(|&one| is_below(model.instances()[one].release))
                .collect(),
            constraints: (0..model.constraints.len()).collect(),
            blocked: Vec::new(),
        }
    }
}

/// Each blocked instance is in one. Those that block most come first.
pub(crate) fn obstacles(
    plan: &mut Plan,
    standings: &[Standing],
    explanations: &[Explanation],
) -> Vec<Obstacle> {
    let places = explanations.iter().enumerate();
    let places =
        places.flat_map(|(at, one)| one.failures.iter().map(move |&own| (own, at))).collect();
    let with =
        |standing: Standing| (0..standings.len()).filter(move |&one| standings[one] == standing);
    let (errors, releases) = (with(Standing::Error).collect(), HashMap::new());
    let mut search = Search { plan, errors, explanations, places, releases, solved: 0 };
    let mut groups: BTreeMap<Obstacle, Vec<InstanceId>> = BTreeMap::new();
    for instance in with(Standing::Blocked) {
        groups.entry(search.of_instance(instance)).or_default().push(instance);
    }
    let mut all: Vec<_> =
        groups.into_iter().map(|(one, blocked)| Obstacle { blocked, ..one }).collect();
    all.sort_by_key(|one| Reverse(one.blocked.len()));
    all
}
