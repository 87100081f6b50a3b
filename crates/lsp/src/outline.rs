//! A file's symbols, and the lens above each scenario.

use std::ops::Range;

use serde_json::{Value, json};

use crate::answers::Asked;
use crate::scene::scenarios;
use crate::syntax::{Entry, Node};

/// The editor carries this out. The server itself runs nothing.
const RUN: &str = "soapstone.runScenario";

/// The protocol's numbers for the kinds of symbol.
#[derive(Clone, Copy)]
enum Kind {
    Group = 3,
    Component = 5,
    Call = 6,
    Scenario = 12,
    Variable = 13,
    Step = 24,
}

impl Asked<'_> {
    fn scenarios(&self) -> Vec<&Entry> {
        scenarios(&self.source.tree().root, self.path != self.project)
    }

    pub(crate) fn lenses(&self) -> Value {
        let lens = |scenario: &Entry| {
            let argument =
                json!({"project": self.project.to_string_lossy(), "scenario": scenario.name()});
            json!({
                "range": self.source.extent(&scenario.key.span),
                "command": {"title": "Run scenario", "command": RUN, "arguments": [argument]},
            })
        };
        self.scenarios().into_iter().map(lens).collect()
    }

    /// `None` for one without a name, which editors refuse.
    fn symbol(
        &self,
        name: &str,
        kind: Kind,
        [whole, own]: [&Range<usize>; 2],
        children: Vec<Value>,
    ) -> Option<Value> {
        let [whole, own] = [whole, own].map(|span| self.source.extent(span));
        let mut symbol =
            json!({"name": name, "kind": kind as u8, "range": whole, "selectionRange": own});
        // The macro would copy them, once for each level.
        symbol["children"] = children.into();
        (!name.trim().is_empty()).then_some(symbol)
    }

    fn entry(&self, entry: &Entry, kind: Kind, children: Vec<Value>) -> Option<Value> {
        self.symbol(entry.name(), kind, [&entry.span(), &entry.key.span], children)
    }

    /// The steps, calls or stubs under some keys. What an alias stands for is listed where it is written.
    fn steps(&self, map: &Node, keys: &[&str]) -> Vec<Value> {
        let lists = map.written().iter().filter(|entry| keys.contains(&entry.name()));
        let steps = lists.flat_map(|entry| {
            entry.value.items().iter().filter(|step| entry.span().contains(&step.span.start))
        });
        let symbol = |step: &Node| {
            // Only a call shows its value, since a command or a route's query may hold a secret.
            let (name, kind) = match step.get("call").and_then(Node::text) {
                Some(call) => (call.split('?').next()?, Kind::Call),
                None => (
                    step.own().iter().map(Entry::name).find(|key| *key != "description")?,
                    Kind::Step,
                ),
            };
            let own = step.written().first().map_or(&step.span, |entry| &entry.key.span);
            self.symbol(name, kind, [&step.span, own], self.steps(step, &["calls"]))
        };
        steps.filter_map(symbol).collect()
    }

    pub(crate) fn symbols(&self) -> Value {
        let scenario = |entry: &Entry| {
            self.entry(entry, Kind::Scenario, self.steps(&entry.value, &["steps", "finally"]))
        };
        let root = &self.source.tree().root;
        if self.path != self.project && root.get("scenarios").is_none() {
            return self.scenarios().into_iter().filter_map(scenario).collect();
        }
        let group = |group: &Entry| {
            let inner = group.value.written().iter();
            let children: Vec<Value> = match group.name() {
                "scenarios" => inner.filter_map(scenario).collect(),
                "components" => inner
                    .filter_map(|one| {
                        self.entry(one, Kind::Component, self.steps(&one.value, &["stubs"]))
                    })
                    .collect(),
                "vars" => {
                    inner.filter_map(|one| self.entry(one, Kind::Variable, Vec::new())).collect()
                }
                "environments" => {
                    inner.filter_map(|one| self.entry(one, Kind::Group, Vec::new())).collect()
                }
                "wires" => Vec::new(),
                _ => return None,
            };
            self.entry(group, Kind::Group, children)
        };
        root.written().iter().filter_map(group).collect()
    }
}
