//! Covers instances one by one, each on the prefix that leaves least to build a second time.
//!
//! A build is free if it tests an instance that has no node yet, since that one is due anyway.
//!
//! Where it can, a configuration holds no alternative that one of its components has declined.
//! Two may overwrite each other's files, and without them the versions tell what each was built on.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{NodeId, Plan, State, Tree};
use crate::graph::Release;
use crate::model::{InstanceId, Model};
use crate::partial::{Costs, Partial};

/// How many nodes are looked at for one instance, beside a few for each level of the last path.
const MOST_VISITS: usize = 200;
/// How many prefixes may turn out to have no completion.
const MOST_DEAD_ENDS: usize = 16;
const AGAIN: u32 = 2;

struct Waste<'a> {
    model: &'a Model,
    tree: &'a Tree,
    /// The paper's method looks at one instance at a time.
    looks_ahead: bool,
}

impl Costs for Waste<'_> {
    fn of(&self, instance: InstanceId) -> Option<u32> {
        let standing = &self.tree.standings[instance];
        match standing.state {
            State::Failed | State::Blocked => None,
            State::Untested if standing.wanted == 0 => Some(0),
            // It may yet fail, so one that has passed is the better ground.
            State::Untested => Some(AGAIN + u32::from(self.tree.has_passes)),
            State::Passed => Some(AGAIN),
        }
    }

    fn least(&self, release: Release) -> u32 {
        let is_spent = self.tree.lacking[self.model.instances_of(release).start] == 0;
        if self.looks_ahead && is_spent { AGAIN } else { 0 }
    }
}

/// A configuration: a prefix of the tree, and the instances to build on it.
struct Graft {
    prefix: Option<NodeId>,
    rest: Vec<InstanceId>,
}

struct Search<'a, 'm> {
    waste: &'a Waste<'a>,
    partial: &'a mut Partial<'m>,
    /// The last configuration's path. Goals are sorted, so it is the likeliest to serve again.
    hint: &'a [NodeId],
    visits: usize,
    prefixes: Vec<NodeId>,
}

impl Plan {
    /// Gives the nodes that have become wanted. `first` is a configuration to start with.
    pub(super) fn cover(
        &mut self,
        goals: &[InstanceId],
        first: Option<&[InstanceId]>,
    ) -> Vec<NodeId> {
        let Self { model, tree, strategy, witnesses } = self;
        let (model, turns) = (&**model, strategy.turns());
        let turn = |release: Release| (turns[release.component], release.version);
        let mut goals = goals.to_vec();
        // Users come first, since their configurations cover what they need in passing.
        goals.sort_by_cached_key(|&id| {
            let instance = &model.instances()[id];
            let mut needs: Vec<_> = instance.needs.iter().copied().map(turn).collect();
            needs.sort_unstable();
            Reverse((turns[instance.release.component], needs, id))
        });
        let (mut partial, mut added, mut hint) = (Partial::new(model), Vec::new(), Vec::new());
        let mut add = |tree: &mut Tree, Graft { prefix, mut rest }, hint: &mut Vec<NodeId>| {
            rest.sort_unstable_by_key(|&id| turn(model.instances()[id].release));
            let end = rest.into_iter().fold(prefix, |parent, id| Some(tree.child(parent, id)));
            end.into_iter().for_each(|end| tree.set_end(end, true, &mut added));
            hint.clear();
            hint.extend(tree.downwards(end));
            hint.reverse();
        };
        if let Some(first) = first {
            add(tree, Graft { prefix: None, rest: first.to_vec() }, &mut hint);
        }
        let avoids_mixing = strategy.tries > 0 && model.avoids_mixing();
        // Whether a component with these needs can do without mixing. A search that fails is dear.
        let mut unanimous = HashMap::new();
        for goal in goals {
            if !tree.standings[goal].is_lacking() {
                continue;
            }
            let waste = Waste { model, tree, looks_ahead: strategy.tries > 0 };
            let search = |partial: &mut Partial<'_>| {
                let (visits, prefixes) = (MOST_VISITS + 4 * hint.len(), Vec::new());
                Search { waste: &waste, partial, hint: &hint, visits, prefixes }
                    .best(goal, strategy.tries)
            };
            let alone = |partial: &mut Partial<'_>| {
                let is_whole = partial.start(goal) && partial.complete(&waste);
                is_whole.then(|| Graft { prefix: None, rest: partial.instances().to_vec() })
            };
            let way = Vec::from_iter(model.instances()[goal].releases().map(|one| one.component));
            partial.is_unanimous = true;
            let may_be = unanimous
                .entry(way)
                .or_insert_with(|| avoids_mixing && alone(&mut partial).is_some());
            let graft =
                may_be.then(|| search(&mut partial).or_else(|| alone(&mut partial))).flatten();
            partial.is_unanimous = false;
            let graft = graft.or_else(|| search(&mut partial)).or_else(|| {
                Some(Graft { prefix: None, rest: witnesses.find(&mut partial, goal, &waste)? })
            });
            graft.into_iter().for_each(|graft| add(tree, graft, &mut hint));
        }
        added
    }
}

impl Search<'_, '_> {
    /// The cheapest of the first few prefixes that can be completed, the longest first.
    fn best(mut self, goal: InstanceId, tries: usize) -> Option<Graft> {
        if tries == 0 || !self.partial.start(goal) {
            return None;
        }
        let tree = self.waste.tree;
        if let Some(whole) = self.visit(None) {
            return Some(Graft { prefix: Some(whole), rest: vec![goal] });
        }
        self.prefixes.sort_by_key(|&node| Reverse(tree.nodes[node].depth));
        let (mut found, mut dead_ends) = (Vec::new(), 0);
        for &prefix in &self.prefixes {
            self.partial.truncate(1);
            let path: Vec<NodeId> = tree.downwards(Some(prefix)).collect();
            if path.iter().rev().all(|&node| self.partial.push(tree.nodes[node].instance))
                && self.partial.complete(self.waste)
            {
                let rest = [&self.partial.instances()[1 + path.len()..], &[goal]].concat();
                let cost: u32 = rest.iter().filter_map(|&id| self.waste.of(id)).sum();
                found.push((cost, Graft { prefix: Some(prefix), rest }));
                if cost == 0 || found.len() == tries {
                    break;
                }
            } else if dead_ends == MOST_DEAD_ENDS {
                break;
            } else {
                dead_ends += 1;
            }
        }
        found.into_iter().min_by_key(|(cost, _)| *cost).map(|(_, graft)| graft)
    }

    /// Collects the prefixes above a node that the goal can stand on. It stops at one that lacks
    /// nothing but the goal.
    fn visit(&mut self, parent: Option<NodeId>) -> Option<NodeId> {
        let (model, tree) = (self.waste.model, self.waste.tree);
        let hinted = self.hint.get(parent.map_or(0, |id| tree.nodes[id].depth));
        let hinted = hinted.copied().filter(|&node| tree.nodes[node].parent == parent);
        if let Some(whole) = hinted.and_then(|node| self.enter(node)) {
            return Some(whole);
        }
        // Children are sorted by component and version, so those that cannot serve are skipped together.
        let mut end = InstanceId::MAX;
        while self.visits > 0 {
            let (&instance, &node) = tree.children(parent).range(..end).next_back()?;
            let Release { component, version } = model.instances()[instance].release;
            end = match self.partial.version(component) {
                Some(own) if own < version => {
                    model.instances_of(Release { component, version: own }).end
                }
                Some(own) if own == version => instance,
                None if self.partial.may_need(component) => instance,
                _ => model.instances_of_component(component).start,
            };
            let serves = end == instance && hinted != Some(node);
            if let Some(whole) = serves.then(|| self.enter(node)).flatten() {
                return Some(whole);
            }
        }
        None
    }

    fn enter(&mut self, id: NodeId) -> Option<NodeId> {
        let (node, count) = (&self.waste.tree.nodes[id], self.partial.instances().len());
        self.visits = self.visits.saturating_sub(1);
        let is_there = node.is_wanted() || node.is_built;
        if !is_there || self.waste.of(node.instance).is_none() || !self.partial.push(node.instance)
        {
            return None;
        }
        let whole = if self.partial.is_closed() {
            self.partial.complete(self.waste).then_some(id)
        } else {
            self.prefixes.push(id);
            self.visit(Some(id))
        };
        self.partial.truncate(count);
        whole
    }
}
