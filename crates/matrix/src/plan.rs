//! [`Plan`]: configurations that cover every instance, merged into a prefix tree.

mod graft;
mod sequence;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use crate::graph::Release;
use crate::model::{InstanceId, Model};
use crate::partial::Partial;
use crate::witness::{Cause, Witnesses};
use sequence::Strategy;

pub type NodeId = usize;

/// One build: an instance, on top of all the nodes on the way to it.
#[derive(Debug, Clone)]
pub struct Node {
    pub parent: Option<NodeId>,
    pub instance: InstanceId,
    /// 1 for a node with no parent.
    pub depth: usize,
    children: BTreeMap<InstanceId, NodeId>,
    /// How many configurations lead through it.
    uses: usize,
    is_end: bool,
    is_built: bool,
}

impl Node {
    /// Whether it is on the way to a configuration that has no failed instance.
    pub fn is_wanted(&self) -> bool {
        self.uses > 0
    }

    /// Whether it ends such a configuration.
    pub fn is_end(&self) -> bool {
        self.is_end
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Grows each configuration from a prefix that the plan has already.
    #[default]
    Shared,
    /// The paper's: makes each configuration alone, and merges them afterwards.
    Greedy,
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "shared" => Ok(Self::Shared),
            "greedy" => Ok(Self::Greedy),
            _ => Err("choose from: shared, greedy"),
        }
    }
}

/// What earlier runs have found and left.
#[derive(Debug, Clone, Default)]
pub struct Known {
    /// These need no covering.
    pub passed: Vec<InstanceId>,
    /// These are never used.
    pub failed: Vec<InstanceId>,
    /// Paths that are built already, and so cost nothing.
    pub prefixes: Vec<Vec<InstanceId>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Untested,
    Passed,
    Failed,
    /// Every configuration that has it also has a failed instance.
    Blocked,
}

/// What failures did to a plan.
#[derive(Debug, Clone, Default)]
pub struct Change {
    /// Nodes that are no longer wanted.
    pub dropped: Vec<NodeId>,
    /// Nodes that are wanted now and were not before, parents first.
    pub added: Vec<NodeId>,
    pub blocked: Vec<InstanceId>,
}

/// Nodes are only ever added, and a path keeps its id.
#[derive(Clone)]
pub struct Plan {
    model: Arc<Model>,
    tree: Tree,
    strategy: Strategy,
    witnesses: Witnesses,
}

#[derive(Clone)]
struct Tree {
    nodes: Vec<Node>,
    bottom: BTreeMap<InstanceId, NodeId>,
    standings: Vec<Standing>,
    /// For the first instance of each release, how many of its instances lack a node.
    lacking: Vec<usize>,
    builds: usize,
    has_passes: bool,
}

#[derive(Clone)]
struct Standing {
    state: State,
    nodes: Vec<NodeId>,
    wanted: usize,
    /// The first instance of its release.
    first: InstanceId,
}

impl Standing {
    fn is_lacking(&self) -> bool {
        self.state == State::Untested && self.wanted == 0
    }

    fn is_usable(&self) -> bool {
        matches!(self.state, State::Untested | State::Passed)
    }
}

impl Tree {
    fn new(model: &Model) -> Self {
        let (mut standings, mut lacking) = (Vec::new(), vec![0; model.instances().len() + 1]);
        for instance in model.instances() {
            let first = model.instances_of(instance.release).start;
            standings.push(Standing {
                state: State::Untested,
                nodes: Vec::new(),
                wanted: 0,
                first,
            });
            lacking[first] += 1;
        }
        let (nodes, bottom) = Default::default();
        Self { nodes, bottom, standings, lacking, builds: 0, has_passes: false }
    }

    fn update(&mut self, id: InstanceId, change: impl FnOnce(&mut Standing)) {
        let standing = &mut self.standings[id];
        self.lacking[standing.first] -= usize::from(standing.is_lacking());
        change(standing);
        self.lacking[standing.first] += usize::from(standing.is_lacking());
        self.has_passes |= standing.state == State::Passed;
    }

    fn children(&self, parent: Option<NodeId>) -> &BTreeMap<InstanceId, NodeId> {
        parent.map_or(&self.bottom, |parent| &self.nodes[parent].children)
    }

    /// The node for this instance on top of `parent`, which is made if it is new.
    fn child(&mut self, parent: Option<NodeId>, instance: InstanceId) -> NodeId {
        let (new, depth) = (self.nodes.len(), parent.map_or(1, |id| self.nodes[id].depth + 1));
        let siblings = parent.map_or(&mut self.bottom, |id| &mut self.nodes[id].children);
        let id = *siblings.entry(instance).or_insert(new);
        if id == new {
            let (children, uses, is_end, is_built) = Default::default();
            self.nodes.push(Node { parent, instance, depth, children, uses, is_end, is_built });
            self.standings[instance].nodes.push(id);
        }
        id
    }

    fn downwards(&self, node: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        std::iter::successors(node, |&id| self.nodes[id].parent)
    }

    /// Starts or stops a configuration's ending here. `changed` gets the nodes that this makes
    /// wanted, or unwanted.
    fn set_end(&mut self, end: NodeId, is_end: bool, changed: &mut Vec<NodeId>) {
        let was_end = std::mem::replace(&mut self.nodes[end].is_end, is_end);
        let step = |count: &mut usize| *count = if is_end { *count + 1 } else { *count - 1 };
        let mut next = Some(end).filter(|_| was_end != is_end);
        while let Some(id) = next {
            let node = &mut self.nodes[id];
            let (was_wanted, instance) = (node.is_wanted(), node.instance);
            step(&mut node.uses);
            next = node.parent;
            if node.is_wanted() != was_wanted {
                step(&mut self.builds);
                self.update(instance, |standing| step(&mut standing.wanted));
                changed.push(id);
            }
        }
    }

    /// Adds a path that is built, as far as each instance follows all that it needs.
    fn remember(&mut self, model: &Model, path: &[InstanceId]) {
        let (mut last, mut versions) = (None, BTreeMap::new());
        for &id in path {
            let instance = &model.instances()[id];
            let is_there = |need: &Release| versions.get(&need.component) == Some(&need.version);
            if !instance.needs.iter().all(is_there)
                || versions.insert(instance.release.component, instance.release.version).is_some()
            {
                return;
            }
            let node = self.child(last, id);
            self.nodes[node].is_built = true;
            last = Some(node);
        }
    }
}

impl Plan {
    pub fn new(model: Arc<Model>, method: Method, known: &Known) -> Self {
        let (tree, strategy) = (Tree::new(&model), Strategy::greedy(&model));
        let mut plan = Self { model, tree, strategy, witnesses: Witnesses::default() };
        known.prefixes.iter().for_each(|path| plan.tree.remember(&plan.model, path));
        known.passed.iter().for_each(|&id| plan.tree.update(id, |one| one.state = State::Passed));
        known.failed.iter().for_each(|&id| plan.note_failure(id));
        let mut goals = Vec::from_iter(0..plan.tree.standings.len());
        plan.sift(&mut goals);
        match method {
            Method::Greedy => drop(plan.cover(&goals, None)),
            Method::Shared => plan = sequence::best(plan, &goals),
        }
        plan
    }

    fn note_failure(&mut self, id: InstanceId) {
        if self.state(id) != State::Failed {
            self.tree.update(id, |standing| standing.state = State::Failed);
            self.witnesses.failures.push(id);
        }
    }

    /// Keeps the goals that lack a node and can have one. Gives those that are blocked.
    fn sift(&mut self, goals: &mut Vec<InstanceId>) -> Vec<InstanceId> {
        let Self { model, tree, witnesses, .. } = self;
        goals.retain(|&id| tree.standings[id].is_lacking());
        if witnesses.failures.is_empty() {
            return Vec::new();
        }
        // From the bottom up, what is blocked spares the search for what stands on it.
        goals.sort_unstable_by_key(|&id| {
            (model.heights[model.instances()[id].release.component], id)
        });
        goals.dedup();
        let mut partial = Partial::new(model);
        let is_blocked = |&mut goal: &mut InstanceId| {
            let is_usable = |id: InstanceId| tree.standings[id].is_usable();
            let is_blocked = witnesses.find(&mut partial, goal, &is_usable).is_none();
            if is_blocked {
                tree.update(goal, |standing| standing.state = State::Blocked);
            }
            is_blocked
        };
        goals.extract_if(.., is_blocked).collect()
    }

    /// Notes that a node was built, and that its instance passed.
    pub fn pass(&mut self, node: NodeId) {
        let instance = self.tree.nodes[node].instance;
        if self.state(instance) != State::Failed {
            self.tree.update(instance, |standing| standing.state = State::Passed);
        }
        let mut next = Some(node);
        while let Some(node) = next.map(|id| &mut self.tree.nodes[id]).filter(|one| !one.is_built) {
            (node.is_built, next) = (true, node.parent);
        }
    }

    /// Drops every configuration that has one of these, and covers what they held in other ways.
    pub fn fail(&mut self, instances: &[InstanceId]) -> Change {
        let mut dropped = Vec::new();
        for &failed in instances {
            self.note_failure(failed);
            let mut rest = self.nodes_of(failed).to_vec();
            while let Some(node) = rest.pop() {
                if self.tree.nodes[node].is_wanted() {
                    rest.extend(self.children(Some(node)));
                    self.tree.set_end(node, false, &mut dropped);
                }
            }
        }
        let mut goals = dropped.iter().map(|&node| self.tree.nodes[node].instance).collect();
        let blocked = self.sift(&mut goals);
        let mut added = self.cover(&goals, None);
        let kept: HashSet<NodeId> =
            dropped.extract_if(.., |node| self.tree.nodes[*node].is_wanted()).collect();
        added.retain(|node| !kept.contains(node));
        added.sort_unstable();
        Change { dropped, added, blocked }
    }

    pub fn state(&self, instance: InstanceId) -> State {
        self.tree.standings[instance].state
    }

    /// Why a blocked instance cannot be tested.
    pub fn explain(&mut self, instance: InstanceId) -> Cause {
        self.witnesses.explain(&self.model, instance)
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// A parent comes before its children.
    pub fn nodes(&self) -> &[Node] {
        &self.tree.nodes
    }

    /// Those that are not wanted too.
    pub fn children(&self, parent: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        self.tree.children(parent).values().copied()
    }

    pub fn nodes_of(&self, instance: InstanceId) -> &[NodeId] {
        &self.tree.standings[instance].nodes
    }

    /// The way to a node, in the order of building.
    pub fn path(&self, node: NodeId) -> Vec<NodeId> {
        let mut path: Vec<NodeId> = self.tree.downwards(Some(node)).collect();
        path.reverse();
        path
    }

    pub fn release(&self, node: NodeId) -> Release {
        self.model.instances()[self.tree.nodes[node].instance].release
    }

    /// The preference vector of the way to a node.
    pub fn preference(&self, node: NodeId) -> Vec<u32> {
        self.model.preference(self.tree.downwards(Some(node)).map(|id| self.release(id)))
    }

    /// How many nodes are wanted.
    pub fn builds(&self) -> usize {
        self.tree.builds
    }

    /// The nodes that end configurations, most preferred first.
    pub fn configurations(&self) -> Vec<NodeId> {
        // Leaving out the zeros keeps the order, and keeps a model of many components small.
        let sparse = |&node: &NodeId| {
            let elements = self.preference(node).into_iter().enumerate().filter(|one| one.1 > 0);
            Reverse(Vec::from_iter(elements.map(|(rank, value)| (Reverse(rank), value))))
        };
        let mut ends =
            Vec::from_iter((0..self.nodes().len()).filter(|&id| self.nodes()[id].is_end));
        ends.sort_by_cached_key(sparse);
        ends
    }
}
