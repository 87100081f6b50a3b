//! [`Usage`]: the operations and fields that a consumer uses, and whether a change [`touches`] them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use soapstone_soap::{Element, Envelope, Tree, inline_references, ns};
use soapstone_source::Limits;

use crate::{Change, Diff, Direction, Effect, Verdict};

/// The path that stands for every path.
const WHOLE: &str = "**";
/// A message with more paths than this has data for names, and counts as using everything.
const MOST_PATHS: usize = 10_000;

/// Paths of local names, such as `order/item/@id`, each with all its ancestors.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Used {
    pub request: BTreeSet<String>,
    pub response: BTreeSet<String>,
}

/// What is used of one contract, by operation.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usage {
    pub operations: BTreeMap<String, Used>,
}

impl Usage {
    fn paths(&mut self, operation: &str, direction: Direction) -> &mut BTreeSet<String> {
        let used = self.operations.entry(operation.into()).or_default();
        if direction == Direction::Request { &mut used.request } else { &mut used.response }
    }

    pub fn call(&mut self, operation: &str) {
        self.paths(operation, Direction::Request);
    }

    /// Notes that its messages may hold any field.
    pub fn whole(&mut self, operation: &str, direction: Direction) {
        self.field(operation, direction, WHOLE);
    }

    pub fn field(&mut self, operation: &str, direction: Direction, path: &str) {
        let path = path.trim_matches('/');
        let ancestors = path.match_indices('/').map(|(at, _)| &path[..at]);
        self.paths(operation, direction).extend(ancestors.chain([path]).map(String::from));
    }

    /// Notes the fields of an envelope, a document or JSON. Any other text may hold anything.
    pub fn observe(&mut self, operation: &str, direction: Direction, message: &str) {
        let (message, mut found) = (message.trim_start_matches('\u{FEFF}'), BTreeSet::new());
        let is_read = match serde_json::from_str(message) {
            _ if message.trim().is_empty() => true,
            Ok(value) => {
                members(&value, "", &mut found);
                true
            }
            Err(_) => xml(message, true, &mut found).is_some(),
        };
        match is_read && found.len() <= MOST_PATHS {
            true => self.paths(operation, direction).append(&mut found),
            false => self.whole(operation, direction),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (operation, used) in &other.operations {
            self.paths(operation, Direction::Request).extend(used.request.iter().cloned());
            self.paths(operation, Direction::Response).extend(used.response.iter().cloned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }
}

pub(crate) fn below(path: &str, step: &str) -> String {
    if path.is_empty() { step.into() } else { format!("{path}/{step}") }
}

fn xml(text: &str, may_refer: bool, found: &mut BTreeSet<String>) -> Option<()> {
    let limits = Limits::default();
    let tree = Tree::parse(text, limits.depth).ok()?;
    let Ok(envelope) = Envelope::of(&tree) else { return element(tree.root(), "", found) };
    if may_refer
        && let Some(inlined) = inline_references(envelope, tree.text(), limits.message).ok()?
    {
        return xml(&inlined, false, found);
    }
    let content = envelope.fault().map_or(Some(envelope.body), |fault| fault.detail);
    let mut tops = envelope.header.into_iter().chain(content).flat_map(Element::children);
    tops.try_for_each(|top| element(top, "", found))
}

/// `None` if it hides its content.
fn element(own: Element<'_>, path: &str, found: &mut BTreeSet<String>) -> Option<()> {
    if own.is("http://www.w3.org/2001/04/xmlenc#", "EncryptedData") {
        return None;
    }
    let path = below(path, own.local());
    let attributes = own.attributes().into_iter().filter(|one| one.namespace != ns::XSI);
    found.extend(attributes.map(|one| format!("{path}/@{}", one.local)));
    own.children().try_for_each(|child| element(child, &path, found))?;
    found.insert(path);
    Some(())
}

/// The items of a list have the list's own path.
fn members(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| members(item, path, found)),
        Value::Object(all) => {
            for (name, member) in all {
                let path = below(path, name);
                members(member, &path, found);
                found.insert(path);
            }
        }
        _ => {}
    }
}

fn ends_like(path: &str, ending: &str) -> bool {
    let mut steps = path.rsplit('/');
    ending
        .rsplit('/')
        .all(|wanted| steps.next().is_some_and(|step| wanted == "*" || wanted == step))
}

impl Effect {
    fn touches(&self, direction: Direction, usage: &Usage) -> bool {
        let mut called = usage.operations.iter();
        called.any(|(operation, used)| {
            let paths =
                if direction == Direction::Request { &used.request } else { &used.response };
            let is_used = |ending: &String| paths.iter().any(|path| ends_like(path, ending));
            self.operations.binary_search(operation).is_ok()
                && (self.fields.is_empty()
                    || paths.contains(WHOLE)
                    || self.fields.iter().any(is_used))
        })
    }
}

/// Whether a consumer's messages meet the change, be it safe or not. It errs only towards yes.
pub fn touches(change: &Change, usage: &Usage) -> bool {
    change.effects().any(|(direction, effect)| effect.touches(direction, usage))
}

impl Change {
    /// Whether it touches a consumer in a direction in which it is not safe.
    pub fn breaks_for(&self, usage: &Usage) -> bool {
        self.effects()
            .any(|(way, effect)| effect.verdict != Verdict::Safe && effect.touches(way, usage))
    }
}

impl Diff {
    pub fn touches(&self, usage: &Usage) -> bool {
        self.changes.iter().any(|change| touches(change, usage))
    }
}
