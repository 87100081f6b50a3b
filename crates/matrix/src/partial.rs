//! [`Partial`]: a configuration under construction, and a bounded search that completes it.

use crate::constraint::Chosen;
use crate::graph::{ComponentId, Release};
use crate::model::{Instance, InstanceId, Model};

/// How many instances of one release are looked at for a cheap one.
const MOST_SEEN: usize = 512;
/// How many choices a search may take back.
const MOST_MISSES: usize = 200;
/// Outweighs the cost of a build.
const STRANDING: u32 = 8;

/// What it costs to add an instance to a plan.
pub(crate) trait Costs {
    /// None for one that may not be used.
    fn of(&self, instance: InstanceId) -> Option<u32>;

    /// No instance of this release costs less.
    fn least(&self, _release: Release) -> u32 {
        0
    }
}

/// Every instance is free, or else forbidden.
impl<F: Fn(InstanceId) -> bool> Costs for F {
    fn of(&self, instance: InstanceId) -> Option<u32> {
        self(instance).then_some(0)
    }
}

pub(crate) struct Partial<'m> {
    pub(crate) model: &'m Model,
    chosen: Chosen<'m>,
    /// In the order chosen, from the goal on.
    instances: Vec<InstanceId>,
    /// How many of the instances need each component.
    users: Vec<usize>,
    /// Components that are needed, and have a version but no instance yet.
    open: Vec<ComponentId>,
    /// Components that nothing needs yet. The goal's is the first.
    loose: Vec<ComponentId>,
    /// How many of the instances have passed each component over for another alternative.
    declined: Vec<usize>,
    /// Whether what one instance has declined is refused to all.
    pub(crate) is_unanimous: bool,
    misses: usize,
    skipped_some: bool,
}

fn remove(components: &mut Vec<ComponentId>, id: ComponentId) {
    components.retain(|&other| other != id);
}

fn declined<'m>(model: &'m Model, instance: &'m Instance) -> impl Iterator<Item = ComponentId> {
    let alternatives = model.alternatives(instance.release).iter().copied();
    alternatives.filter(|&id| instance.needs.iter().all(|need| need.component != id))
}

impl<'m> Partial<'m> {
    pub(crate) fn new(model: &'m Model) -> Self {
        let count = model.components.len();
        Self {
            model,
            chosen: Chosen::nothing(count),
            instances: Vec::new(),
            users: vec![0; count],
            open: Vec::new(),
            loose: Vec::new(),
            declined: vec![0; count],
            is_unanimous: false,
            misses: 0,
            skipped_some: false,
        }
    }

    pub(crate) fn instances(&self) -> &[InstanceId] {
        &self.instances
    }

    pub(crate) fn version(&self, id: ComponentId) -> Option<usize> {
        self.chosen.versions[id]
    }

    /// Whether it needs no more instances.
    pub(crate) fn is_closed(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether something that is still open may come to need this component.
    pub(crate) fn may_need(&self, id: ComponentId) -> bool {
        self.open.iter().any(|&open| self.model.is_below(id, open))
    }

    /// Whether the last search failed without having tried everything.
    pub(crate) fn gave_up(&self) -> bool {
        self.skipped_some || self.misses >= MOST_MISSES
    }

    /// Starts again, with the goal alone.
    pub(crate) fn start(&mut self, goal: InstanceId) -> bool {
        self.truncate(0);
        self.push(goal)
    }

    /// Adds an instance, unless that breaks a constraint or leaves something that nothing can need.
    pub(crate) fn push(&mut self, id: InstanceId) -> bool {
        let (model, count) = (self.model, self.instances.len());
        let instance = &model.instances()[id];
        let own = instance.release.component;
        if self.chosen.needs[own].is_some()
            || instance.releases().any(|one| self.differs(one))
            || self.dissents(id)
        {
            return false;
        }
        declined(model, instance).for_each(|other| self.declined[other] += 1);
        self.instances.push(id);
        self.chosen.needs[own] = Some(&instance.needs);
        match self.chosen.versions[own].replace(instance.release.version) {
            Some(_) => remove(&mut self.open, own),
            None => self.loose.push(own),
        }
        let mut is_allowed = model.checks.allow(&self.chosen, own);
        for &Release { component, version } in &instance.needs {
            self.users[component] += 1;
            if self.chosen.versions[component].replace(version).is_none() {
                self.open.push(component);
                is_allowed = is_allowed && model.checks.allow(&self.chosen, component);
            } else if self.users[component] == 1 {
                remove(&mut self.loose, component);
            }
        }
        if !is_allowed || !self.loose[1..].iter().all(|&loose| self.may_need(loose)) {
            self.truncate(count);
        }
        self.instances.len() > count
    }

    /// Takes back all but the first `count` instances.
    pub(crate) fn truncate(&mut self, count: usize) {
        while self.instances.len() > count
            && let Some(id) = self.instances.pop()
        {
            let instance = &self.model.instances()[id];
            declined(self.model, instance).for_each(|other| self.declined[other] -= 1);
            for &Release { component, .. } in &instance.needs {
                self.users[component] -= 1;
                match (self.users[component], self.chosen.needs[component]) {
                    (1.., _) => {}
                    (0, Some(_)) => self.loose.push(component),
                    (0, None) => {
                        self.chosen.versions[component] = None;
                        remove(&mut self.open, component);
                    }
                }
            }
            let own = instance.release.component;
            self.chosen.needs[own] = None;
            if self.users[own] == 0 {
                self.chosen.versions[own] = None;
                remove(&mut self.loose, own);
            } else {
                self.open.push(own);
            }
        }
    }

    fn differs(&self, release: Release) -> bool {
        match self.version(release.component) {
            Some(version) => version != release.version,
            None => self.is_unanimous && self.declined[release.component] > 0,
        }
    }

    /// Whether an instance declines what is there already, and may not.
    fn dissents(&self, id: InstanceId) -> bool {
        let mut declined = declined(self.model, &self.model.instances()[id]);
        self.is_unanimous && declined.any(|other| self.version(other).is_some())
    }

    /// Chooses cheap instances for all that is open. If it fails, nothing has changed.
    pub(crate) fn complete(&mut self, costs: &dyn Costs) -> bool {
        (self.misses, self.skipped_some) = (0, false);
        self.descend(costs)
    }

    fn descend(&mut self, costs: &dyn Costs) -> bool {
        // Users go first, because their instances settle the versions of what they need.
        let next = self.open.iter().copied().max_by_key(|&id| self.model.heights[id]);
        let Some((component, version)) = next.and_then(|id| Some((id, self.version(id)?))) else {
            return self.model.checks.allow_whole(&self.chosen);
        };
        let release = Release { component, version };
        let (mut rest, least) = (self.model.instances_of(release), costs.least(release));
        let (mut dearer, mut seen) = (Vec::new(), 0);
        while let Some(id) = self.last_fitting(rest.clone()) {
            (rest.end, seen) = (id, seen + 1);
            if seen > MOST_SEEN || self.misses >= MOST_MISSES {
                self.skipped_some = true;
                break;
            }
            let cost = costs.of(id).filter(|_| !self.dissents(id));
            match cost.map(|cost| cost + self.cost_below(id, costs)) {
                Some(cost) if cost > least => dearer.push((cost, id)),
                Some(_) if self.attempt(id, costs) => return true,
                _ => {}
            }
        }
        dearer.sort_by_key(|&(cost, _)| cost);
        dearer.into_iter().any(|(_, id)| self.misses < MOST_MISSES && self.attempt(id, costs))
    }

    fn attempt(&mut self, id: InstanceId, costs: &dyn Costs) -> bool {
        let count = self.instances.len();
        let is_complete = self.push(id) && self.descend(costs);
        if !is_complete {
            self.truncate(count);
            self.misses += 1;
        }
        is_complete
    }

    /// What an instance brings with it at the least, and what it leaves loose for others to need.
    fn cost_below(&self, id: InstanceId, costs: &dyn Costs) -> u32 {
        let instance = &self.model.instances()[id];
        let new = instance.needs.iter().filter(|need| self.version(need.component).is_none());
        let is_stranded = |loose: &&ComponentId| {
            let reaches = |upper| upper == **loose || self.model.is_below(**loose, upper);
            reaches(instance.release.component)
                && !instance.needs.iter().any(|need| reaches(need.component))
        };
        let stranded = self.loose[1..].iter().filter(is_stranded).map(|_| STRANDING);
        new.map(|&need| costs.least(need)).chain(stranded).sum()
    }

    /// The last of one release's instances that agrees with the versions chosen. They are sorted
    /// by their needs, so all that disagree in the same way are passed over at once.
    fn last_fitting(&self, mut among: std::ops::Range<InstanceId>) -> Option<InstanceId> {
        loop {
            let rest = &self.model.instances()[among.clone()];
            let needs = &rest.last()?.needs;
            let Some(at) = needs.iter().position(|&need| self.differs(need)) else {
                return Some(among.end - 1);
            };
            let older = self.version(needs[at].component).filter(|&own| own < needs[at].version);
            let bound = Release { version: older.map_or(0, |own| own + 1), ..needs[at] };
            among.end = among.start
                + rest.partition_point(|other| {
                    let head = &other.needs[..at.min(other.needs.len())];
                    (head, other.needs.get(at)) < (&needs[..at], Some(&bound))
                });
        }
    }
}
