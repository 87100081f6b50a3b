//! [`Model`]: a graph with its constraints, and the instances that they leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Range};

use soapstone_source::{Problem, Problems};

use crate::constraint::{Checks, Chosen, Condition, Constraint};
use crate::graph::{ComponentId, Graph, Release};
use crate::partial::Partial;
use crate::recipe::Settings;
use crate::solver::Solver;
use crate::witness::Witnesses;

pub(crate) const MOST_INSTANCES: usize = 1_000_000;
/// For each instance that the limit allows, how many choices constraints may rule out.
const MISSES: usize = 20;

pub type InstanceId = usize;

/// A release with the releases that it directly needs: the paper's DD-instance.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instance {
    pub release: Release,
    /// Sorted by component.
    pub needs: Box<[Release]>,
}

impl Instance {
    pub fn releases(&self) -> impl Iterator<Item = Release> {
        [self.release].into_iter().chain(self.needs.iter().copied())
    }
}

#[derive(Debug)]
pub struct Model {
    pub graph: Graph,
    pub settings: Settings,
    pub constraints: Vec<Constraint>,
    pub warnings: Problems,
    instances: Vec<Instance>,
    /// For each component, where each version's instances start, and where the last one's end.
    starts: Vec<Vec<InstanceId>>,
    /// Each component's place in the graph's order from the bottom up.
    pub(crate) heights: Vec<usize>,
    pub(crate) checks: Checks,
}

impl Deref for Model {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Model {
    pub fn new(graph: Graph) -> Result<Self, Problems> {
        Self::constrained(graph, Vec::new(), MOST_INSTANCES)
    }

    pub(crate) fn constrained(
        graph: Graph,
        constraints: Vec<Constraint>,
        most: usize,
    ) -> Result<Self, Problems> {
        let checks = Checks::new(&constraints, graph.components.len());
        // Counting first refuses a model that is too large before it takes any memory.
        Candidates::each(&graph, &checks, most, &mut |_, _| {})?;
        let mut instances = Vec::new();
        Candidates::each(&graph, &checks, most, &mut |release, needs| {
            instances.push(Instance { release, needs: needs.into() });
        })?;
        instances.sort_unstable();
        let mut heights = vec![0; graph.components.len()];
        graph.bottom_up().iter().enumerate().for_each(|(height, &id)| heights[id] = height);
        let (settings, warnings, starts) = Default::default();
        let mut model =
            Self { graph, settings, constraints, warnings, instances, starts, heights, checks };
        model.index();
        let has_versions = model.components.iter().all(|one| !one.versions.is_empty());
        if model.constraints.is_empty() && has_versions {
            return Ok(model);
        }
        let mut feasible = model.feasible().into_iter();
        model.instances.retain(|_| feasible.next() == Some(true));
        model.index();
        model.warnings = model.ruled_out();
        if model.warnings.errors() > 0 { Err(model.warnings) } else { Ok(model) }
    }

    fn index(&mut self) {
        let starts = |component: ComponentId| {
            let versions = 0..=self.components[component].versions.len();
            let releases = versions.map(|version| Release { component, version });
            releases.map(|next| self.instances.partition_point(|one| one.release < next)).collect()
        };
        self.starts = (0..self.components.len()).map(starts).collect();
    }

    /// Whether each candidate is in some configuration.
    fn feasible(&self) -> Vec<bool> {
        let mut known = vec![None; self.instances.len()];
        let (mut partial, mut witnesses) = (Partial::new(self), Witnesses::default());
        for goal in self.bottom_up().iter().flat_map(|&id| self.instances_of_component(id)) {
            if known[goal].is_none() {
                let may_fit = |id: InstanceId| known[id] != Some(false);
                let found = witnesses.find(&mut partial, goal, &may_fit);
                known[goal] = Some(false);
                found.into_iter().flatten().for_each(|id| known[id] = Some(true));
            }
        }
        known.into_iter().map(|known| known == Some(true)).collect()
    }

    /// Names the components and versions that are in no configuration, with the constraints why.
    fn ruled_out(&self) -> Problems {
        let (mut problems, mut solver, mut told) =
            (Problems::default(), self.solver(), BTreeSet::new());
        let all: Vec<usize> = (0..self.constraints.len()).collect();
        let is_about_presence = |index: &usize| {
            let mut compares =
                |part: &Condition| matches!(part, Condition::Among(..) | Condition::Related(..));
            !self.constraints[*index].broken.has(&mut compares)
        };
        let of_presence: Vec<usize> = all.iter().copied().filter(is_about_presence).collect();
        for &id in self.bottom_up() {
            let name = &self.components[id].name;
            if self.instances_of_component(id).is_empty() {
                let given = [solver.component(id)];
                // `not lam` leaves out an alternative on purpose.
                let meant =
                    solver.clash(&given, &of_presence).filter(|_| !self.users(id).is_empty());
                if let Some(clash) = meant {
                    let problem = self.clashing(format!("no configuration has `{name}`"), &clash);
                    problems.extend(problem.map(as_warning));
                } else if let Some(clash) = solver.clash(&given, &all)
                    && told.insert(clash.clone())
                {
                    problems.extend(self.clashing(format!("no version of `{name}` fits"), &clash));
                }
                continue;
            }
            let mut chosen = Chosen::nothing(self.components.len());
            let mut by_clash = BTreeMap::<Vec<usize>, Vec<&str>>::new();
            for release in self.releases(id).filter(|&one| self.instances_of(one).is_empty()) {
                // Most break a constraint by themselves, and thousands would keep the solver long.
                chosen.versions[id] = Some(release.version);
                let alone =
                    self.constraints.iter().position(|one| one.broken.is_met(&chosen, false));
                let clash = alone
                    .map(|index| vec![index])
                    .or_else(|| solver.clash(&[solver.release(release)], &all));
                by_clash
                    .entry(clash.unwrap_or_default())
                    .or_default()
                    .push(&self.version(release).name);
            }
            for (clash, versions) in by_clash {
                let versions = soapstone_source::excerpt(&versions.join(", "), 200);
                let problem =
                    self.clashing(format!("no configuration has `{name}` {versions}"), &clash);
                problems.extend(problem.map(as_warning));
            }
        }
        problems
    }

    fn clashing(&self, what: String, clash: &[usize]) -> Option<Problem> {
        let constraints = clash.iter().map(|&index| &self.constraints[index]);
        let last = constraints.clone().next_back()?;
        if clash.len() == 1 {
            return Some(last.place.error(format!("{what}: `{}` rules it out", last.text)));
        }
        let lines = constraints.map(|one| format!("\n  line {}: {}", one.place.line, one.text));
        Some(
            last.place
                .error(format!("{what}: these constraints clash{}", String::from_iter(lines))),
        )
    }

    /// Whether plans keep alternatives apart where they can. Constraints that name which
    /// components may meet leave the others free to.
    pub(crate) fn avoids_mixing(&self) -> bool {
        let mut is_presence = |part: &Condition| matches!(part, Condition::Present(_));
        !self.constraints.iter().any(|one| one.broken.has(&mut is_presence))
    }

    pub(crate) fn solver(&self) -> Solver {
        Solver::new(&self.graph, &self.constraints)
    }

    /// Those that are in some configuration, sorted.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    pub fn instances_of(&self, release: Release) -> Range<InstanceId> {
        let starts = &self.starts[release.component];
        starts[release.version]..starts[release.version + 1]
    }

    pub fn instances_of_component(&self, id: ComponentId) -> Range<InstanceId> {
        self.starts[id][0]..self.starts[id][self.components[id].versions.len()]
    }

    pub fn find(&self, release: Release, needs: &[Release]) -> Option<InstanceId> {
        let (among, mut needs) = (self.instances_of(release), needs.to_vec());
        needs.sort_unstable();
        let at = self.instances[among.clone()].binary_search_by(|one| (*one.needs).cmp(&needs));
        Some(among.start + at.ok()?)
    }

    /// Such as `app 2.0 on db 16, lam 7`.
    pub fn describe(&self, id: InstanceId) -> String {
        let Instance { release, needs } = &self.instances[id];
        let on = if needs.is_empty() { "" } else { " on " };
        format!("{}{on}{}", self.list([*release]), self.list(needs.iter().copied()))
    }

    /// A minimal set of constraints that keeps these releases apart; none if a configuration has
    /// them all. It is empty if their needs alone never bring them together.
    pub fn keeps_apart(&self, releases: &[Release]) -> Option<Vec<&Constraint>> {
        self.clash(|solver| releases.iter().map(|&release| solver.release(release)).collect())
    }

    pub(crate) fn clash(
        &self,
        given: impl Fn(&Solver) -> Vec<batsat::Lit>,
    ) -> Option<Vec<&Constraint>> {
        let (mut solver, all) = (self.solver(), Vec::from_iter(0..self.constraints.len()));
        let clash = solver.clash(&given(&solver), &all)?;
        Some(clash.into_iter().map(|index| &self.constraints[index]).collect())
    }
}

fn as_warning(problem: Problem) -> Problem {
    problem.place.warning(problem.message)
}

/// Walks the combinations of a release and its direct needs that break no constraint by themselves.
struct Candidates<'a> {
    graph: &'a Graph,
    checks: &'a Checks,
    chosen: Chosen<'a>,
    /// The release, and then its needs so far.
    releases: Vec<Release>,
    room: usize,
    misses: usize,
    visit: &'a mut dyn FnMut(Release, &[Release]),
}

impl<'a> Candidates<'a> {
    fn each(
        graph: &'a Graph,
        checks: &'a Checks,
        most: usize,
        visit: &'a mut dyn FnMut(Release, &[Release]),
    ) -> Result<(), Problem> {
        let (chosen, releases) = (Chosen::nothing(graph.components.len()), Vec::new());
        let misses = most.max(MOST_INSTANCES).saturating_mul(MISSES);
        let mut walk = Self { graph, checks, chosen, releases, room: most, misses, visit };
        for (id, component) in graph.components.iter().enumerate() {
            let mut first = 0;
            for alike in component.versions.chunk_by(|one, next| one.needs == next.needs) {
                let versions = first..first + alike.len();
                first = versions.end;
                let ways = alike[0].needs.ways(most.max(MOST_INSTANCES));
                let done = ways.and_then(|ways| {
                    ways.iter().try_for_each(|way| walk.choose(id, versions.clone(), way))
                });
                done.ok_or_else(|| {
                    let name = &component.name;
                    let message =
                        format!("`{name}` takes the model past the limit of {most} instances");
                    let help = "list fewer versions or needs, or raise `limits: {instances: ...}`";
                    component.place.error(message).help(help)
                })?;
            }
        }
        Ok(())
    }

    /// None once there are too many.
    fn choose(
        &mut self,
        id: ComponentId,
        versions: Range<usize>,
        rest: &[ComponentId],
    ) -> Option<()> {
        for version in versions {
            self.chosen.versions[id] = Some(version);
            self.releases.push(Release { component: id, version });
            if !self.checks.allow(&self.chosen, id) {
                self.misses = self.misses.checked_sub(1)?;
            } else if let [next, rest @ ..] = rest {
                self.choose(*next, 0..self.graph.components[*next].versions.len(), rest)?;
            } else {
                self.room = self.room.checked_sub(1)?;
                (self.visit)(self.releases[0], &self.releases[1..]);
            }
            self.releases.pop();
        }
        self.chosen.versions[id] = None;
        Some(())
    }
}
