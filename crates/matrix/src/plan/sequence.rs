//! [`Strategy`]: the order in which a configuration's components are built, and the search for one.
//!
//! Whatever is built after a choice is built once for each outcome. So the order decides most of a
//! plan's size: what has few versions belongs early, and what has many belongs late.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use batsat::Lit;

use super::Plan;
use crate::graph::{ComponentId, Need, Release, needs_first};
use crate::model::{Instance, InstanceId, Model};
use crate::solver::Solver;

/// The search makes plans until they hold this many instances and levels in all.
const EFFORT: usize = 600_000;
const MOST_PLANS: usize = 150;
/// How many prefixes a thorough strategy compares.
const THOROUGH: usize = 6;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Strategy {
    order: Vec<ComponentId>,
    /// How many prefixes are compared for each instance. The paper's method looks at none.
    pub(super) tries: usize,
}

impl Strategy {
    pub(super) fn greedy(model: &Model) -> Self {
        Self { order: model.bottom_up().to_vec(), tries: 0 }
    }

    /// Each component's place in the order.
    pub(super) fn turns(&self) -> Vec<usize> {
        let mut turns = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(turn, &id)| turns[id] = turn);
        turns
    }

    /// A strategy that differs in one thing: the tries, or the place of a component or of its kin.
    fn vary(&self, model: &Model, kin: &[usize], random: &mut fastrand::Rng) -> Self {
        if random.usize(..12) == 0 {
            return Self { tries: 1 + THOROUGH - self.tries, ..self.clone() };
        }
        let mut order = self.order.clone();
        let (one, with_kin) = (order[random.usize(..order.len())], random.usize(..3) > 0);
        let moved: Vec<_> =
            order.extract_if(.., |id| *id == one || with_kin && kin[*id] == kin[one]).collect();
        let to = random.usize(..=order.len());
        // What stands on them goes along.
        let stands_on = |id: &mut ComponentId| moved.iter().any(|&one| model.is_below(one, *id));
        let users: Vec<_> = order.extract_if(..to, stands_on).collect();
        let to = to - users.len();
        order.splice(to..to, moved.into_iter().chain(users));
        let order = needs_first(&model.components, order).unwrap_or_else(|_| self.order.clone());
        Self { order, tries: self.tries }
    }
}

/// Covers the goals with the strategy that gives the fewest builds, of those there is time to try.
pub(super) fn best(mut blank: Plan, goals: &[InstanceId]) -> Plan {
    let model = blank.model.clone();
    let kin = kin(&model);
    let first = (goals.len() == model.instances().len()).then(|| favourite(&model)).flatten();
    blank.strategy = Strategy { order: by_branching(&model, goals, &kin), tries: 1 };
    let attempt = |strategy: Strategy| {
        let mut plan = Plan { strategy, ..blank.clone() };
        plan.cover(goals, first.as_deref());
        let cost = plan.nodes().iter().filter(|node| node.is_wanted() && !node.is_built).count();
        (cost, plan)
    };
    let (mut least, mut best) = attempt(blank.strategy.clone());
    let ends = best.nodes().iter().filter(|node| node.is_end());
    let work = ends.map(|node| node.depth).sum::<usize>() + model.instances().len() + 1;
    let plans = (EFFORT / work).min(MOST_PLANS);
    let (mut random, mut tried) =
        (fastrand::Rng::with_seed(1), HashSet::from([best.strategy.clone()]));
    for _ in 0..8 * plans {
        if least <= goals.len() || tried.len() > plans {
            break;
        }
        let strategy = best.strategy.vary(&model, &kin, &mut random);
        if tried.insert(strategy.clone()) {
            let (cost, plan) = attempt(strategy);
            if cost <= least {
                (least, best) = (cost, plan);
            }
        }
    }
    best
}

/// The most preferred configuration. Covering alone would leave it out more often than not.
fn favourite(model: &Model) -> Option<Vec<InstanceId>> {
    let mut solver = model.solver();
    let mut found = most_preferred(model, &mut solver, Vec::new())?;
    if model.avoids_mixing() {
        let top =
            found.iter().map(|one| one.release.component).max_by_key(|&id| model.heights[id])?;
        let given = vec![solver.top(top), solver.unanimous(model)];
        found = most_preferred(model, &mut solver, given).unwrap_or(found);
    }
    found.iter().map(|one| model.find(one.release, &one.needs)).collect()
}

fn most_preferred(
    model: &Model,
    solver: &mut Solver,
    mut given: Vec<Lit>,
) -> Option<Vec<Instance>> {
    let on = Vec::from_iter(0..model.constraints.len());
    let mut components = Vec::from_iter(0..model.components.len());
    components.sort_by_key(|&id| model.components[id].rank);
    for id in components {
        let feasible = model.releases(id).filter(|&one| !model.instances_of(one).is_empty());
        let mut releases: Vec<Release> = feasible.collect();
        releases.sort_by_key(|&one| Reverse((model.version(one).preference, one.version)));
        let versions: Vec<_> = releases.into_iter().map(|one| solver.release(one)).collect();
        let present = solver.component(id);
        let mut fits = |literal: &_| solver.fits(&[&given[..], &[*literal]].concat(), &on);
        let best = fits(&present).then(|| versions.into_iter().find(fits)).flatten();
        given.extend(best);
    }
    solver.fits(&given, &on).then(|| solver.found())
}

/// A label for each component, which it shares with its alternatives.
fn kin(model: &Model) -> Vec<usize> {
    fn join(need: &Need, labels: &mut [usize]) {
        match need {
            Need::Component(_) => {}
            Need::All(parts) => parts.iter().for_each(|part| join(part, labels)),
            Need::OneOf(_) => {
                let joined: HashSet<usize> =
                    need.components().iter().map(|&id| labels[id]).collect();
                if let Some(&least) = joined.iter().min().filter(|_| joined.len() > 1) {
                    labels
                        .iter_mut()
                        .filter(|one| joined.contains(one))
                        .for_each(|one| *one = least);
                }
            }
        }
    }
    let mut labels = Vec::from_iter(0..model.components.len());
    for versions in model.components.iter().map(|component| &component.versions) {
        let runs = versions.chunk_by(|one, next| one.needs == next.needs);
        runs.for_each(|alike| join(&alike[0].needs, &mut labels));
    }
    labels
}

/// A first order, chosen from the end: last go the alternatives whose removal merges most goals.
fn by_branching(model: &Model, goals: &[InstanceId], kin: &[usize]) -> Vec<ComponentId> {
    let count = model.components.len();
    // A goal's needs are the sum of their marks, so leaving one out is a subtraction.
    let mut random = fastrand::Rng::with_seed(1);
    let mut marks_of = |id| model.releases(id).map(|_| random.u64(..)).collect::<Vec<_>>();
    let marks: Vec<Vec<u64>> = (0..count).map(&mut marks_of).collect();
    let (mut sums, mut holders) = (Vec::new(), vec![Vec::new(); count]);
    let mut seen = HashSet::new();
    for instance in goals.iter().map(|&id| &model.instances()[id]) {
        let mark = |need: &Release| marks[need.component][need.version];
        let sum = instance.needs.iter().map(mark).fold(0, u64::wrapping_add);
        if seen.insert(sum) {
            instance
                .needs
                .iter()
                .for_each(|need| holders[need.component].push((sums.len(), mark(need))));
            sums.push(sum);
        }
    }
    let without = |group: &[ComponentId], sums: &[u64]| {
        let mut left = HashMap::new();
        for &(goal, mark) in group.iter().flat_map(|&id| &holders[id]) {
            let sum = left.entry(goal).or_insert(sums[goal]);
            *sum = sum.wrapping_sub(mark);
        }
        left
    };
    let merged = |group: &[ComponentId], sums: &[u64]| {
        let left = without(group, sums);
        let before: HashSet<u64> = left.keys().map(|&goal| sums[goal]).collect();
        before.len().saturating_sub(left.into_values().collect::<HashSet<u64>>().len())
    };
    let (mut order, mut is_placed) = (Vec::new(), vec![false; count]);
    let (mut gains, mut effort) = (HashMap::new(), 0);
    loop {
        let is_ready = |id: &ComponentId| {
            !is_placed[*id] && model.users(*id).iter().all(|&user| is_placed[user])
        };
        let mut ready: Vec<ComponentId> = (0..count).filter(is_ready).collect();
        ready.sort_by_key(|&id| kin[id]);
        // Gains change as goals merge. A large model makes do with those that it has.
        if effort < EFFORT {
            gains.clear();
        }
        let groups = ready.chunk_by(|one, next| kin[*one] == kin[*next]);
        let Some(last) = groups.max_by_key(|group| {
            // A top component is in no goal's needs, and nothing is built after it.
            let is_top = group.iter().all(|&id| holders[id].is_empty());
            let gain = gains.entry(group.to_vec()).or_insert_with(|| {
                effort += group.iter().map(|&id| holders[id].len()).sum::<usize>();
                merged(group, &sums)
            });
            (is_top, *gain)
        }) else {
            order.reverse();
            return order;
        };
        without(last, &sums).into_iter().for_each(|(goal, sum)| sums[goal] = sum);
        last.iter().for_each(|&id| is_placed[id] = true);
        order.extend(last);
    }
}
