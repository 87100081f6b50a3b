//! [`Graph`]: the parts of two contracts in pairs, what differs in each, and the messages above them.
//!
//! A pair is compared once, however many messages hold it and however it recurs. Findings that come
//! from one place in the contracts are gathered into one [`Change`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_source::Place;

use crate::usage::below;
use crate::{Change, Diff, Direction, Effect, Example, Verdict};

/// The name of a field that may have any name.
pub(crate) const ANY_NAME: &str = "*";
/// How many examples are sought in all, and in how many messages each.
const MOST_EXAMPLES: usize = 5000;
const MOST_MESSAGES: usize = 3;
/// A change with more endings than this gives only their last steps.
const MOST_ENDINGS: usize = 24;

/// What the graph is of: XML Schema, or JSON Schema.
pub(crate) trait Subject {
    /// Something of the old contract, with what stands for it in the new.
    type Pair;
    /// What is needed to write and to validate a whole message.
    type Message;
    /// How a message may be made to show a finding.
    type Edit;
    /// A message's top has a name of its own, so that a path need not start with its operation.
    const NAMES_ITS_TOP: bool;

    /// What tells a pair that has no name of its own from its siblings, if a path should say.
    fn qualifier<'p>(_above: &Self::Pair, _pair: &'p Self::Pair) -> Option<&'p str> {
        None
    }

    /// A message that goes down `path` and has the edit at its end, and why it is refused. `None`
    /// unless its sender's contract accepts it and the other does not.
    fn prove(
        &self,
        message: &Self::Message,
        direction: Direction,
        path: &[Step<'_, Self::Pair>],
        edit: &Self::Edit,
    ) -> Option<(String, String)>;
}

/// A pair, with its name in the one above.
pub(crate) type Step<'g, P> = (Option<&'g str>, &'g P);

pub(crate) struct Root<M> {
    pub(crate) operation: Arc<str>,
    pub(crate) direction: Direction,
    /// Its fields show in a usage, as those of a body do and those of a URL do not.
    pub(crate) has_paths: bool,
    pub(crate) message: M,
}

/// Why a finding may not be safe in one direction.
pub(crate) struct Risk<E> {
    reason: String,
    is_certain: bool,
    pub(crate) edits: Vec<E>,
}

/// The risk in each direction, by a function of the sending and the receiving side.
pub(crate) fn risks<E>(
    mut risk: impl FnMut(usize, usize) -> Option<Risk<E>>,
) -> [Option<Risk<E>>; 2] {
    Direction::BOTH
        .map(|way| way.sender_first([0, 1]))
        .map(|[sender, receiver]| risk(sender, receiver))
}

impl<E> Risk<E> {
    /// It breaks if one of the edits gives an example.
    pub(crate) fn shown_by(edits: impl IntoIterator<Item = E>) -> Option<Self> {
        let reason = "it cannot be proved safe, and no message was found that it refuses".into();
        Some(Self { reason, is_certain: false, edits: edits.into_iter().collect() })
    }

    /// No validator can tell.
    pub(crate) fn possible(reason: &str) -> Option<Self> {
        Some(Self { reason: reason.into(), is_certain: false, edits: Vec::new() })
    }

    /// It breaks, with an example or without.
    pub(crate) fn certain(reason: &str, edit: Option<E>) -> Option<Self> {
        Some(Self { reason: reason.into(), is_certain: true, edits: edit.into_iter().collect() })
    }
}

/// What findings share if they come from one place in the contracts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// Only its pair.
    Own,
    Definitions([Option<(usize, usize)>; 2]),
    /// Nothing but this subject, which the change then has.
    Named(String),
}

pub(crate) struct Finding<E> {
    pub(crate) what: String,
    /// The field of its pair that it is about, if it is not about the pair as a whole.
    pub(crate) field: Option<String>,
    /// For each direction: it concerns only the messages that have that field.
    pub(crate) needs_field: [bool; 2],
    /// It concerns the messages that lack its pair too.
    pub(crate) concerns_all: bool,
    /// The one direction in which it holds.
    pub(crate) only: Option<Direction>,
    pub(crate) origin: Origin,
    pub(crate) places: [Option<Place>; 2],
    pub(crate) risks: [Option<Risk<E>>; 2],
}

impl<E> Finding<E> {
    pub(crate) fn new(what: impl Into<String>, risks: [Option<Risk<E>>; 2]) -> Self {
        let (what, places) = (what.into(), [None, None]);
        Self {
            what,
            field: None,
            needs_field: [false; 2],
            concerns_all: false,
            only: None,
            origin: Origin::Own,
            places,
            risks,
        }
    }

    /// One that has the same risk in whichever direction its pair is met.
    pub(crate) fn either_way(what: impl Into<String>, risk: impl Fn() -> Option<Risk<E>>) -> Self {
        Self::new(what, [risk(), risk()])
    }

    pub(crate) fn named(self, subject: impl Into<String>) -> Self {
        Self { origin: Origin::Named(subject.into()), ..self }
    }

    /// `counts` are how often the field must and may come, before and after. Those who did without
    /// it are concerned if they must now send it, or may now receive it.
    pub(crate) fn of_field(self, name: impl Into<String>, counts: [(usize, usize); 2]) -> Self {
        let [old, new] = counts;
        let is_owed = old.0 == 0 && new.0 > 0;
        Self { field: Some(name.into()), needs_field: [!is_owed, !is_owed && old.1 > 0], ..self }
    }
}

struct Edge {
    parent: usize,
    name: Option<Arc<str>>,
    /// The one direction in which it is followed.
    only: Option<Direction>,
}

struct Node<S: Subject> {
    pair: S::Pair,
    parents: Vec<Edge>,
    root: Option<Root<S::Message>>,
}

pub(crate) struct Graph<S: Subject> {
    nodes: Vec<Node<S>>,
    findings: Vec<(usize, Finding<S::Edit>)>,
    /// Changes that are in no message.
    outside: Vec<Change>,
    pub(crate) notes: BTreeSet<String>,
}

/// The nodes above some findings, nearest first. Each has the position of the one that it was
/// reached from and the name between them, or else the finding that it holds.
type Ascent<'g> = Vec<(usize, Result<(usize, Option<&'g str>), usize>)>;

impl<S: Subject> Graph<S> {
    pub(crate) fn new() -> Self {
        Self {
            nodes: Vec::new(),
            findings: Vec::new(),
            outside: Vec::new(),
            notes: BTreeSet::new(),
        }
    }

    pub(crate) fn add(&mut self, pair: S::Pair, root: Option<Root<S::Message>>) -> usize {
        self.nodes.push(Node { pair, parents: Vec::new(), root });
        self.nodes.len() - 1
    }

    /// They are numbered in the order added, so a walk needs no queue of its own.
    pub(crate) fn pair(&self, node: usize) -> Option<&S::Pair> {
        self.nodes.get(node).map(|node| &node.pair)
    }

    pub(crate) fn link(&mut self, parent: usize, name: Option<&str>, child: usize) {
        self.link_only(parent, name, child, None);
    }

    pub(crate) fn link_only(
        &mut self,
        parent: usize,
        name: Option<&str>,
        child: usize,
        only: Option<Direction>,
    ) {
        self.nodes[child].parents.push(Edge { parent, name: name.map(Arc::from), only });
    }

    pub(crate) fn report(&mut self, node: usize, finding: Finding<S::Edit>) {
        self.findings.push((node, finding));
    }

    /// A change that no message shows, and that is safe.
    pub(crate) fn remark(&mut self, subject: String, what: String) {
        self.outside.push(Change {
            subject,
            what,
            old: None,
            new: None,
            request: None,
            response: None,
        });
    }

    fn parents(&self, node: usize, direction: Direction) -> impl Iterator<Item = &Edge> {
        self.nodes[node]
            .parents
            .iter()
            .filter(move |edge| edge.only.is_none_or(|only| only == direction))
    }

    fn ascend(&self, group: &[usize], direction: Direction, seen: &mut [bool]) -> Ascent<'_> {
        let mut is_new = |node: usize| !std::mem::replace(&mut seen[node], true);
        let starts = group.iter().map(|&finding| (self.findings[finding].0, Err(finding)));
        let (mut ascent, mut next): (Ascent<'_>, _) =
            (starts.filter(|one| is_new(one.0)).collect(), 0);
        while let Some(&(node, _)) = ascent.get(next) {
            let edges = self.parents(node, direction).filter(|edge| is_new(edge.parent));
            ascent.extend(edges.map(|edge| (edge.parent, Ok((next, edge.name.as_deref())))));
            next += 1;
        }
        ascent.iter().for_each(|(node, _)| seen[*node] = false);
        ascent
    }

    /// The way from one of an ascent's nodes down to the nearest finding.
    fn descend<'g>(
        &'g self,
        ascent: &Ascent<'g>,
        mut at: usize,
    ) -> (Vec<Step<'g, S::Pair>>, &'g Finding<S::Edit>) {
        let (mut path, mut name) = (Vec::new(), None);
        loop {
            path.push((name, &self.nodes[ascent[at].0].pair));
            match ascent[at].1 {
                Ok(from) => (at, name) = from,
                Err(finding) => return (path, &self.findings[finding].1),
            }
        }
    }

    /// The last `steps` steps of each path to what the findings concern.
    fn endings(&self, group: &[usize], direction: Direction, steps: usize) -> BTreeSet<String> {
        let start = |&finding: &usize| {
            let (node, own) = &self.findings[finding];
            let field = own.field.clone().filter(|_| own.needs_field[direction as usize]);
            (*node, usize::from(field.is_some()), field.unwrap_or_default())
        };
        let mut pending: Vec<(usize, usize, String)> = group.iter().map(start).collect();
        let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
        while let Some((node, length, ending)) = pending.pop() {
            let root = self.nodes[node].root.as_ref();
            if length == steps || root.is_some_and(|root| root.direction == direction) {
                found.insert(ending);
            } else if seen.insert((node, length, ending.clone())) {
                pending.extend(self.parents(node, direction).map(|edge| match &edge.name {
                    Some(name) if length == 0 => (edge.parent, 1, name.to_string()),
                    Some(name) => (edge.parent, length + 1, below(name, &ending)),
                    None => (edge.parent, length, ending.clone()),
                }));
            }
        }
        found
    }

    /// The effect in one direction, and the shortest path to it there.
    fn effect(
        &self,
        (subject, group, direction): (&S, &[usize], Direction),
        seen: &mut [bool],
        sought: &mut usize,
    ) -> Option<(Effect, Vec<String>)> {
        let holds =
            |finding: &usize| self.findings[*finding].1.only.is_none_or(|only| only == direction);
        let group: &[usize] = &Vec::from_iter(group.iter().copied().filter(holds));
        let ascent = self.ascend(group, direction, seen);
        let roots = ascent.iter().enumerate().filter_map(|(at, (node, _))| {
            Some((at, self.nodes[*node].root.as_ref().filter(|root| root.direction == direction)?))
        });
        let roots: Vec<(usize, &Root<S::Message>)> = roots.collect();
        let (path, finding) = self.descend(&ascent, roots.first()?.0);
        let mut names: Vec<String> = Vec::new();
        for steps in path.windows(2) {
            names.extend(steps[1].0.map(String::from));
            if let Some((name, own)) = names.last_mut().zip(S::qualifier(steps[0].1, steps[1].1)) {
                name.extend(["(", own, ")"]);
            }
        }
        names.extend(finding.field.clone());
        if names.is_empty() || !S::NAMES_ITS_TOP {
            names.insert(0, roots[0].1.operation.to_string());
        }
        let example = |&(at, root): &(usize, &Root<S::Message>)| {
            let (path, finding) = self.descend(&ascent, at);
            let mut edits = finding.risks[direction as usize].iter().flat_map(|risk| &risk.edits);
            let (message, refusal) =
                edits.find_map(|edit| subject.prove(&root.message, direction, &path, edit))?;
            Some(Example { operation: root.operation.to_string(), message, refusal })
        };
        let risk = finding.risks[direction as usize].as_ref();
        *sought += usize::from(risk.is_some_and(|risk| !risk.edits.is_empty()));
        let example =
            roots.iter().take(MOST_MESSAGES).filter(|_| *sought <= MOST_EXAMPLES).find_map(example);
        let (verdict, reason) = match risk {
            None => (Verdict::Safe, String::new()),
            Some(risk) if risk.is_certain => (Verdict::Breaking, risk.reason.clone()),
            Some(_) if example.is_some() => (Verdict::Breaking, String::new()),
            Some(risk) if *sought > MOST_EXAMPLES && !risk.edits.is_empty() => (
                Verdict::Unproved,
                format!("it cannot be proved safe, and only {MOST_EXAMPLES} examples are sought"),
            ),
            Some(risk) => (Verdict::Unproved, risk.reason.clone()),
        };
        let mut fields = self.endings(group, direction, 2);
        if fields.len() > MOST_ENDINGS {
            fields = self.endings(group, direction, 1);
        }
        if fields.contains("")
            || finding.concerns_all
            || roots.iter().any(|(_, root)| !root.has_paths)
        {
            fields.clear();
        }
        let operations: BTreeSet<&str> = roots.iter().map(|(_, root)| &*root.operation).collect();
        let operations = operations.into_iter().map(String::from).collect();
        Some((
            Effect { verdict, reason, operations, fields: Vec::from_iter(fields), example },
            names,
        ))
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let mut firsts = HashMap::new();
        for (at, (node, own)) in self.findings.iter().enumerate() {
            let (node, field) = match own.origin {
                Origin::Own => (Some(node), own.field.as_ref()),
                Origin::Definitions(_) => (None, own.field.as_ref()),
                Origin::Named(_) => (None, None),
            };
            let risks = own.only.is_none().then(|| own.risks.each_ref().map(Option::is_some));
            let key = (&own.what, &own.origin, node, field, risks);
            groups.entry(*firsts.entry(key).or_insert(at)).or_default().push(at);
        }
        groups.into_values().collect()
    }

    pub(crate) fn finish(self, subject: &S) -> Diff {
        let (mut changes, mut seen, mut sought) = (Vec::new(), vec![false; self.nodes.len()], 0);
        for group in self.groups() {
            let effects = Direction::BOTH
                .map(|way| self.effect((subject, &group, way), &mut seen, &mut sought));
            let Some(path) =
                effects.iter().flatten().map(|(_, path)| path).min_by_key(|path| path.len())
            else {
                continue;
            };
            let first = &self.findings[group[0]].1;
            let subject =
                if let Origin::Named(name) = &first.origin { name.clone() } else { path.join("/") };
            let [request, response] = effects.map(|effect| effect.map(|(effect, _)| effect));
            let [old, new] = first.places.clone();
            changes.push(Change { subject, what: first.what.clone(), old, new, request, response });
        }
        changes.extend(self.outside);
        changes.sort_by_cached_key(|change| {
            (Reverse(change.verdict()), change.to_string(), change.old.clone())
        });
        // Each binding of an operation has its own messages.
        changes.dedup_by(|one, other| {
            let is_same = |way: Direction| {
                let [one, other] = [&*one, &*other]
                    .map(|own| own.effect(way).map(|e| (e.verdict, &e.operations, &e.fields)));
                one == other
            };
            (&one.old, &one.new) == (&other.old, &other.new)
                && one.subject == other.subject
                && one.what == other.what
                && Direction::BOTH.into_iter().all(is_same)
        });
        Diff { changes, notes: Vec::from_iter(self.notes) }
    }
}
