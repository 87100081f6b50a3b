//! [`Outline`]: a plan as `matrix plan` shows it, in words or as JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::graph::Release;
use crate::model::{InstanceId, Model};
use crate::plan::{NodeId, Plan, State};
use crate::witness::Cause;

pub struct Outline {
    plan: Plan,
    ends: Vec<NodeId>,
    blocked: BTreeMap<Cause, Vec<InstanceId>>,
    /// Whether the words show the prefix tree, in place of the configurations.
    pub as_tree: bool,
}

impl Outline {
    pub fn new(mut plan: Plan) -> Self {
        let mut blocked = BTreeMap::<Cause, Vec<InstanceId>>::new();
        for id in 0..plan.model().instances().len() {
            if plan.state(id) == State::Blocked {
                blocked.entry(plan.explain(id)).or_default().push(id);
            }
        }
        Self { ends: plan.configurations(), plan, blocked, as_tree: false }
    }

    fn model(&self) -> &Model {
        self.plan.model()
    }

    fn releases(&self, end: NodeId) -> impl Iterator<Item = Release> + Clone {
        self.plan.path(end).into_iter().map(|node| self.plan.release(node))
    }

    /// What each component that has a choice took.
    fn choices(&self, end: NodeId) -> impl Iterator<Item = (&str, Vec<&str>)> + Clone {
        let model = self.model();
        self.plan.path(end).into_iter().filter_map(move |node| {
            let instance = &model.instances()[self.plan.nodes()[node].instance];
            let own = &model.components[instance.release.component];
            let taken = instance.needs.iter().filter(|need| !own.always.contains(&need.component));
            let taken = taken.map(|&need| model.names(need).0);
            (own.needs != own.always).then(|| (&*own.name, taken.collect()))
        })
    }

    fn covered(&self) -> usize {
        let all = 0..self.model().instances().len();
        all.filter(|&id| self.plan.state(id) == State::Untested).count()
    }

    fn write_tree(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest: Vec<NodeId> = self.plan.children(None).collect();
        while let Some(id) = rest.pop() {
            let node = &self.plan.nodes()[id];
            if node.is_wanted() {
                writeln!(
                    f,
                    "{}{}",
                    "  ".repeat(node.depth - 1),
                    self.model().describe(node.instance)
                )?;
                rest.extend(self.plan.children(Some(id)));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model();
        if self.as_tree {
            self.write_tree(f)?;
        } else {
            let width = self.ends.len().to_string().len();
            for (&end, number) in self.ends.iter().zip(1..) {
                writeln!(f, "{number:>width$}  {}", model.list(self.releases(end)))?;
            }
        }
        for (cause, instances) in &self.blocked {
            writeln!(f, "\ncannot be tested:")?;
            instances.iter().try_for_each(|&id| writeln!(f, "  {}", model.describe(id)))?;
            writeln!(f, "because of:")?;
            cause
                .failures
                .iter()
                .try_for_each(|&id| writeln!(f, "  failed: {}", model.describe(id)))?;
            for constraint in cause.constraints.iter().map(|&index| &model.constraints[index]) {
                writeln!(f, "  {}: {}", constraint.place, constraint.text)?;
            }
        }
        let (builds, covered, ends) = (self.plan.builds(), self.covered(), self.ends.len());
        let each = builds as f64 / covered.max(1) as f64;
        writeln!(
            f,
            "\ninstances: {covered}, configurations: {ends}, builds: {builds} ({each:.2} an instance)"
        )
    }
}

/// Written as it is walked, which keeps the order of keys and holds no copy of a large plan.
struct Object<I>(I);
struct Array<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Object<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

impl Serialize for Outline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (model, ends) = (self.model(), self.ends.iter().copied());
        let configuration = |end| Object(self.releases(end).map(|release| model.names(release)));
        let instance = |&id: &InstanceId| {
            let instance = &model.instances()[id];
            let (component, version) = model.names(instance.release);
            let needs: BTreeMap<_, _> =
                instance.needs.iter().map(|&need| model.names(need)).collect();
            serde_json::json!({"component": component, "version": version, "needs": needs})
        };
        let constraint = |&index: &usize| {
            let constraint = &model.constraints[index];
            serde_json::json!({"line": constraint.place.line, "text": constraint.text})
        };
        let blocked = self.blocked.iter().map(|(cause, instances)| {
            serde_json::json!({
                "instances": Vec::from_iter(instances.iter().map(instance)),
                "failures": Vec::from_iter(cause.failures.iter().map(instance)),
                "constraints": Vec::from_iter(cause.constraints.iter().map(constraint)),
            })
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("configurations", &Array(ends.clone().map(configuration)))?;
        map.serialize_entry("builds", &self.plan.builds())?;
        map.serialize_entry("instances", &self.covered())?;
        map.serialize_entry("choices", &Array(ends.map(|end| Object(self.choices(end)))))?;
        map.serialize_entry("blocked", &Array(blocked))?;
        map.end()
    }
}
