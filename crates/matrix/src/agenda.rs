//! [`Agenda`]: the nodes that wait for a worker, who holds which prefix, and the choice among them.
//!
//! Each node knows the best that waits below it, and each worker the best below each prefix that it
//! holds. So a change costs the depth of the tree, and a pick does not look through the plan.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::sync::Arc;

use crate::{NodeId, Order};

pub(crate) type WorkerId = usize;

/// How much of a window is searched for a worker that holds nothing of use to it.
const SEARCHED: usize = 4096;
/// How many of a prefix's uses count towards its worth. Later ones are too far off.
const USES: usize = 3;

/// A preference vector without its zeros, which compares as the whole one does.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weight(Arc<[(Reverse<u32>, u32)]>);

impl Weight {
    pub(crate) fn of(vector: &[u32]) -> Self {
        let elements = (0..).map(Reverse).zip(vector.iter().copied());
        Self(elements.filter(|(_, value)| *value > 0).collect())
    }
}

/// The least comes first. A node has one weight, so that is read only to order different nodes.
#[derive(Clone)]
struct Rank(Reverse<Weight>, NodeId);

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { (&self.0, self.1).cmp(&(&other.0, other.1)) }
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl Eq for Rank {}

/// A depth before the rank.
type Mark = (usize, Rank);
/// How good a start a held prefix is, the node that it leads to, and the prefix.
type Lead = ((usize, usize), Rank, NodeId);

/// What a node tells its parent of itself and all below it.
#[derive(Clone, Default, PartialEq)]
struct Offer {
    /// The shallowest that may be picked now.
    nearest: Option<Mark>,
    /// The first by rank of all that are open.
    soonest: Option<Rank>,
    /// The first that may be built now, in the window or not, and that other open nodes stand on.
    groundwork: Option<Rank>,
    /// How many may be picked without overlapping.
    ready: usize,
}

/// The offers of a node's children.
#[derive(Default)]
struct Below {
    nearest: BTreeSet<Mark>,
    soonest: BTreeSet<Rank>,
    groundwork: BTreeSet<Rank>,
    ready: usize,
}

fn exchange<T: Ord>(set: &mut BTreeSet<T>, old: Option<T>, new: Option<T>) {
    if old != new {
        old.map(|old| set.remove(&old));
        set.extend(new);
    }
}

struct Entry {
    parent: Option<NodeId>,
    depth: usize,
    rank: Rank,
    is_open: bool,
    is_in_window: bool,
    /// No worker has held it or been told to build it.
    is_new: bool,
    holders: Vec<WorkerId>,
    /// The workers whose tasks have yet to build it.
    builders: Vec<WorkerId>,
    offer: Offer,
    below: Below,
}

impl Entry {
    /// Whether it is being built and nobody has it, so that a task above it would build it twice.
    fn is_awaited(&self) -> bool {
        self.holders.is_empty() && !self.builders.is_empty()
    }
}

#[derive(Default)]
struct Holdings {
    /// Each with when it was last used.
    nodes: BTreeMap<NodeId, u64>,
    leads: BTreeSet<Lead>,
}

/// Which lead a worker follows.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Deepest,
    Shallowest,
    Cheapest,
}

impl Aim {
    fn lead(self, held: NodeId, depth: usize, (to, rank): &Mark) -> Lead {
        let key = match self {
            Self::Deepest => (usize::MAX - depth, *to),
            Self::Shallowest => (*to, to - depth),
            Self::Cheapest => (to - depth, 0),
        };
        (key, rank.clone(), held)
    }
}

pub(crate) struct Agenda {
    order: Order,
    aim: Aim,
    entries: Vec<Entry>,
    root: Below,
    /// The open nodes: the first W, and the others.
    window: BTreeSet<Rank>,
    later: BTreeSet<Rank>,
    workers: Vec<Holdings>,
    clock: u64,
}

impl Agenda {
    pub(crate) fn new(order: Order) -> Self {
        let aim = match order {
            Order::DepthFirst => Aim::Deepest,
            Order::BreadthFirst | Order::Hybrid => Aim::Shallowest,
            Order::Preference { .. } => Aim::Cheapest,
        };
        let (window, later) = Default::default();
        let (entries, root, workers) = Default::default();
        Self { order, aim, entries, root, window, later, workers, clock: 0 }
    }

    /// Takes in the plan's next node. The heavier comes first.
    pub(crate) fn push(&mut self, parent: Option<NodeId>, weight: Weight) {
        self.entries.push(Entry {
            parent,
            depth: parent.map_or(1, |parent| self.entries[parent].depth + 1),
            rank: Rank(Reverse(weight), self.entries.len()),
            is_open: false,
            is_in_window: false,
            is_new: true,
            holders: Vec::new(),
            builders: Vec::new(),
            offer: Offer::default(),
            below: Below::default(),
        });
    }

    /// Makes room for a worker, which is new or has come back.
    pub(crate) fn join(&mut self, worker: WorkerId) {
        self.workers.resize_with(self.workers.len().max(worker + 1), Holdings::default);
        if self.order == Order::Hybrid {
            self.turn(Aim::Shallowest);
        }
    }

    /// A node and all that it is built on, from the top down.
    fn descent(&self, node: NodeId) -> impl Iterator<Item = &Entry> {
        successors(Some(&self.entries[node]), |entry| Some(&self.entries[entry.parent?]))
    }

    fn lead(&self, node: NodeId) -> Option<Lead> {
        let entry = &self.entries[node];
        Some(self.aim.lead(node, entry.depth, entry.below.nearest.first()?))
    }

    fn turn(&mut self, aim: Aim) {
        if std::mem::replace(&mut self.aim, aim) != aim {
            for worker in 0..self.workers.len() {
                let leads = self.workers[worker].nodes.keys().filter_map(|&node| self.lead(node));
                self.workers[worker].leads = leads.collect();
            }
        }
    }

    fn offer(&self, node: NodeId) -> Offer {
        let entry @ Entry { below, .. } = &self.entries[node];
        let own = entry.is_open.then_some(&entry.rank);
        let soonest = own.into_iter().chain(below.soonest.first()).min().cloned();
        if entry.is_awaited() {
            return Offer { soonest, ..Offer::default() };
        }
        let (nearest, ready) = match entry.is_in_window {
            true => (Some((entry.depth, entry.rank.clone())), 1),
            false => (below.nearest.first().cloned(), below.ready),
        };
        let is_groundwork = (entry.is_open || entry.is_new) && !below.soonest.is_empty();
        let own = is_groundwork.then_some(&entry.rank);
        let groundwork = own.into_iter().chain(below.groundwork.first()).min().cloned();
        Offer { nearest, soonest, groundwork, ready }
    }

    /// Passes a node's change on towards the root.
    fn refresh(&mut self, mut node: NodeId) {
        loop {
            let new = self.offer(node);
            if new == self.entries[node].offer {
                return;
            }
            let old = std::mem::replace(&mut self.entries[node].offer, new.clone());
            let parent = self.entries[node].parent;
            let held = parent.filter(|&parent| !self.entries[parent].holders.is_empty());
            let before = held.and_then(|held| self.lead(held));
            let below = parent.map_or(&mut self.root, |parent| &mut self.entries[parent].below);
            exchange(&mut below.nearest, old.nearest, new.nearest);
            exchange(&mut below.soonest, old.soonest, new.soonest);
            exchange(&mut below.groundwork, old.groundwork, new.groundwork);
            below.ready = below.ready + new.ready - old.ready;
            let Some(parent) = parent else { return };
            let after = held.and_then(|held| self.lead(held));
            if before != after {
                for &holder in &self.entries[parent].holders {
                    exchange(&mut self.workers[holder].leads, before.clone(), after.clone());
                }
            }
            node = parent;
        }
    }

    /// Says whether a node may be the aim of a task.
    pub(crate) fn set_open(&mut self, node: NodeId, is_open: bool) {
        let entry = &mut self.entries[node];
        if std::mem::replace(&mut entry.is_open, is_open) == is_open {
            return;
        }
        match (is_open, std::mem::take(&mut entry.is_in_window)) {
            (true, _) => self.later.insert(entry.rank.clone()),
            (false, true) => self.window.remove(&entry.rank),
            (false, false) => self.later.remove(&entry.rank),
        };
        self.refresh(node);
    }

    pub(crate) fn set_building(&mut self, worker: WorkerId, node: NodeId, is_building: bool) {
        self.entries[node].is_new = false;
        let builders = &mut self.entries[node].builders;
        builders.retain(|&other| other != worker);
        builders.extend(is_building.then_some(worker));
        self.refresh(node);
    }

    /// Holding a prefix again counts as using it.
    pub(crate) fn set_held(&mut self, worker: WorkerId, node: NodeId, is_held: bool) {
        self.clock += 1;
        self.entries[node].is_new &= !is_held;
        let (lead, own) = (self.lead(node), &mut self.workers[worker]);
        let holders = &mut self.entries[node].holders;
        if is_held && own.nodes.insert(node, self.clock).is_none() {
            own.leads.extend(lead);
            holders.push(worker);
        } else if !is_held && own.nodes.remove(&node).is_some() {
            exchange(&mut own.leads, lead, None);
            holders.retain(|&other| other != worker);
        }
        self.refresh(node);
    }

    /// Whether an open node stands on it.
    pub(crate) fn is_needed(&self, node: NodeId) -> bool {
        !self.entries[node].below.soonest.is_empty()
    }

    pub(crate) fn holders(&self, node: NodeId) -> &[WorkerId] {
        &self.entries[node].holders
    }

    /// Makes the window the first W of the open nodes.
    fn fill_window(&mut self) {
        let size = self.order.window().unwrap_or(usize::MAX).max(1);
        while let Some(first) = self.later.first().cloned() {
            if self.window.len() >= size {
                let Some(last) = self.window.last().filter(|last| first < **last).cloned() else {
                    return;
                };
                self.shift(last, false);
            }
            self.shift(first, true);
        }
    }

    fn shift(&mut self, rank: Rank, inward: bool) {
        let (node, mut sets) = (rank.1, [&mut self.window, &mut self.later]);
        sets.rotate_left(usize::from(inward));
        sets[0].remove(&rank);
        sets[1].insert(rank);
        self.entries[node].is_in_window = inward;
        self.refresh(node);
    }

    /// The paper's `steal` and `r`: how many workers hold or build a part of a task, and how many
    /// builds it takes from the best prefix that any holds.
    fn overlap(&self, node: NodeId) -> (usize, usize) {
        let others = self.descent(node).flat_map(|one| one.holders.iter().chain(&one.builders));
        let builds = self.descent(node).skip(1).take_while(|one| one.holders.is_empty()).count();
        (others.collect::<BTreeSet<_>>().len(), builds + 1)
    }

    /// The node that a worker builds next. `present` is how many workers there are.
    pub(crate) fn pick(&mut self, worker: WorkerId, present: usize) -> Option<NodeId> {
        self.fill_window();
        if self.order == Order::Hybrid && self.root.ready >= present {
            self.turn(Aim::Deepest);
        }
        let (lead, shallowest) = (self.workers[worker].leads.first(), self.root.nearest.first());
        match (self.aim, lead, shallowest) {
            (Aim::Shallowest, Some(((to, _), ..)), Some((least, rank))) if least < to => {
                Some(rank.1)
            }
            (_, Some((_, rank, _)), _) => Some(rank.1),
            (Aim::Cheapest, None, _) => self.pick_afar(present),
            (_, None, _) => shallowest.map(|(_, rank)| rank.1),
        }
    }

    /// By preference, for a worker that holds nothing of use to the window.
    ///
    /// The paper has it build a prefix that another is building, which only adds work. Here it
    /// passes over such tasks, but by no more than there are workers, since so many would overtake
    /// each other anyway. Further on it builds only prefixes, which end no configuration early.
    fn pick_afar(&self, present: usize) -> Option<NodeId> {
        let is_free = |rank: &&Rank| !self.descent(rank.1).any(Entry::is_awaited);
        let window = self.window.iter().filter(is_free).take(SEARCHED);
        let best =
            self.root.nearest.first().and_then(|_| window.min_by_key(|rank| self.overlap(rank.1)));
        let next = || self.later.iter().take(present).find(is_free);
        best.or_else(next).or(self.root.groundwork.first()).map(|rank| rank.1)
    }

    /// Roughly the builds that a held prefix will save, where preference comes back to it again and
    /// again. It is worth half if its next task can start from a longer one.
    fn worth(&self, node: NodeId, next: NodeId) -> usize {
        let saved = 1 + self.descent(node).skip(1).take_while(|one| one.holders.is_empty()).count();
        let is_best = self
            .descent(next)
            .find(|one| !one.holders.is_empty())
            .is_some_and(|one| one.rank.1 == node);
        saved * self.entries[node].below.soonest.len().min(USES) * (1 + usize::from(is_best))
    }

    /// A worker's prefixes beyond the `kept` most useful. The one that it will miss least is first:
    /// those that no work is left for, then those that can be fetched again, and then the rest.
    pub(crate) fn least_useful(&self, worker: WorkerId, kept: usize) -> Vec<NodeId> {
        let own = &self.workers[worker].nodes;
        if own.len() <= kept {
            return Vec::new();
        }
        let mut held: Vec<(&NodeId, &u64)> = own.iter().collect();
        held.sort_by_cached_key(|&(&node, &used)| {
            let entry = &self.entries[node];
            let soonest = entry.below.soonest.first();
            // Only preference says when a prefix is needed next.
            let next = soonest.filter(|_| self.order.window().is_some());
            let worth = next.map(|next| (self.worth(node, next.1), Reverse(next)));
            (soonest.is_some(), entry.holders.len() == 1, worth, used)
        });
        held.into_iter().take(own.len() - kept).map(|(&node, _)| node).collect()
    }
}
