//! Compares the children of two types: how often each may come, and then how they are arranged.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_contract::{Declaration, Particle, Process, Term, Type, Wildcard};
use soapstone_soap::Name;
use soapstone_source::excerpt;

use super::model::{Model, Reading, STRANGERS, namespaces, spelt};
use super::{Edit, Finding, Key, Pair, Risk, Walk, each, moved, risks};
use crate::graph::ANY_NAME;
use crate::language::{Inclusion, Languages, Symbol, common_ends};
use crate::matching::Matching;
use crate::words::occurrence;

/// One child, as each side has it. Its position in their list is its symbol.
struct Child<'t> {
    /// Each declaration of its name.
    all: [Vec<&'t Declaration>; 2],
    counts: [(usize, usize); 2],
    is_nameless: bool,
}

impl<'t> Child<'t> {
    fn on(&self, side: usize) -> Option<&'t Declaration> {
        self.all[side].first().copied()
    }

    /// Its name on this side, or else on the other.
    fn name(&self, side: usize) -> &'t Name {
        &self.on(side).unwrap_or_else(|| self.all[1 - side][0]).name
    }

    fn label(&self) -> &'t str {
        if self.is_nameless { ANY_NAME } else { &self.name(0).local }
    }
}

fn children<'t>(models: &[Model<'t>; 2]) -> Vec<Child<'t>> {
    let (counts, nameless) = (
        models.each_ref().map(Model::counts),
        models.each_ref().map(|own| own.kind.nameless_member()),
    );
    let mut declared: [HashMap<&Name, Vec<&Declaration>>; 2] = Default::default();
    for side in 0..2 {
        models[side]
            .declarations
            .iter()
            .for_each(|&own| declared[side].entry(&own.name).or_default().push(own));
    }
    let is_nameless =
        |side: usize, name: &Name| nameless[side].is_some_and(|own| own.name() == name);
    let names = each(|side| models[side].kind.elements.iter().map(move |own| (side, own.name())));
    let matching = Matching::of(names)
        .by(|&(_, name)| name)
        .by(|&(_, name)| &name.local)
        .by_some(|&(side, name)| is_nameless(side, name).then_some(()));
    let paired = matching.pairs.iter().map(|pair| &pair[..]);
    let child = |names: &[(usize, &'t Name)]| {
        let mut child = Child { all: Default::default(), counts: [(0, 0); 2], is_nameless: false };
        for &(side, name) in names {
            (child.all[side], child.counts[side]) =
                (declared[side].remove(name).unwrap_or_default(), counts[side][name]);
            child.is_nameless |= is_nameless(side, name);
        }
        child
    };
    paired.chain(matching.left.iter().flatten().map(std::slice::from_ref)).map(child).collect()
}

/// An element of this name that hardly any declaration allows.
fn junk(name: &Name) -> Declaration {
    let inner = Term::Element(Declaration::untyped(Name::new("", "unexpected")));
    Declaration::untyped(name.clone()).with_type(Type::holding(Particle::once(inner)))
}

/// What is found of the messages that one side sends.
struct Sent {
    /// For each child, the edit that may show that its count is refused.
    refused: Vec<Option<Edit>>,
    /// What those counts do not explain.
    arrangement: Option<Risk>,
}

impl Walk<'_, '_> {
    pub(super) fn children(&mut self, node: usize, kinds: &[Arc<Type>; 2]) {
        let models = kinds.each_ref().map(|kind| Model::of(kind));
        for (old, new) in models[0]
            .wildcards
            .iter()
            .flat_map(|&old| models[1].wildcards.iter().map(move |&new| (old, new)))
        {
            if old.process.max(new.process) != Process::Skip {
                let both = [old.clone(), new.clone()];
                self.link(node, None, Some(Key::Globals(both.clone())), || Pair::Globals(both));
            }
        }
        if models[0].is_like(&models[1]) {
            let nameless = kinds[0].nameless_member().map(|own| own.name());
            for (&old, &new) in models[0].declarations.iter().zip(&models[1].declarations) {
                let name = if nameless == Some(&old.name) { ANY_NAME } else { &old.name.local };
                self.link_elements(node, name, [old, new]);
            }
            return;
        }
        let children = children(&models);
        let mut sent = each(|sender| self.sent(&models, &children, sender));
        for (symbol, child) in children.iter().enumerate() {
            let both = each(|side| child.on(side));
            self.link_child(node, &models, child);
            if let [Some(old), Some(new)] = both
                && old.name != new.name
                && !child.is_nameless
                && !kinds[0].is_encoded()
            {
                let risks =
                    risks(|sender, _| Risk::shown_by([Edit::Count(child.name(sender).clone(), 1)]));
                let finding = moved("elements", [&old.name, &new.name], risks)
                    .of_field(child.label(), child.counts);
                self.graph.report(node, self.declared(finding, both));
            }
            if child.counts[0] != child.counts[1] {
                let risks = risks(|sender, _| {
                    let edits = sent[sender].refused[symbol]
                        .take()
                        .into_iter()
                        .chain(self.newly_typed(&models, child, sender));
                    Risk::shown_by(edits).filter(|risk| !risk.edits.is_empty())
                });
                let mut finding = Finding::new(occurrence(child.counts), risks)
                    .of_field(child.label(), child.counts);
                // A type that is left with no content refuses even white space.
                finding.needs_field[0] &= !kinds[1].elements.is_empty() || kinds[1].text.is_some();
                self.graph.report(node, self.declared(finding, both));
            }
        }
        if sent.iter().any(|own| own.arrangement.is_some()) {
            let finding = Finding::new(arrangement(&models), sent.map(|own| own.arrangement));
            self.graph.report(node, self.defined(finding, each(|side| Some(&*kinds[side]))));
        }
    }

    fn link_child(&mut self, node: usize, models: &[Model<'_>; 2], child: &Child<'_>) {
        let contracts = self.contracts;
        // On a side that lacks it, a wildcard may hold it to a global declaration.
        let all = each(|side| match child.on(side) {
            Some(_) => child.all[side].clone(),
            None => {
                let name = child.name(side);
                let checks =
                    |any: &&Wildcard| any.process != Process::Skip && any.allows(&name.namespace);
                let is_checked = models[side].wildcards.iter().any(checks);
                Vec::from_iter(is_checked.then(|| contracts.global(side, name)).flatten())
            }
        });
        // One name has one type in a content model, so only these set its declarations apart.
        let distinct = all.map(|all| {
            let mut seen = BTreeSet::new();
            all.into_iter()
                .filter(|own| seen.insert((own.nillable, &own.fixed, &own.default)))
                .collect::<Vec<_>>()
        });
        for (old, new) in
            distinct[0].iter().flat_map(|&old| distinct[1].iter().map(move |&new| (old, new)))
        {
            self.link_elements(node, child.label(), [old, new]);
        }
    }

    /// An edit that puts anything in the sender's wildcard, where the receiver has a declaration.
    fn newly_typed(
        &self,
        models: &[Model<'_>; 2],
        child: &Child<'_>,
        sender: usize,
    ) -> Option<Edit> {
        let name = child.name(1 - sender);
        let is_unchecked = |any: &&Wildcard| match any.process {
            _ if !any.allows(&name.namespace) => false,
            Process::Skip => true,
            Process::Lax => self.contracts.global(sender, name).is_none(),
            Process::Strict => false,
        };
        let has_more = child.counts[1 - sender].1 > child.counts[sender].1;
        (has_more && models[sender].wildcards.iter().any(is_unchecked))
            .then(|| Edit::Child(junk(name)))
    }

    fn sent(&self, models: &[Model<'_>; 2], children: &[Child<'_>], sender: usize) -> Sent {
        let receiver = 1 - sender;
        let symbols = each(|side| -> HashMap<&Name, Symbol> {
            children
                .iter()
                .enumerate()
                .filter_map(|(symbol, child)| Some((&child.on(side)?.name, symbol)))
                .collect()
        });
        let namespaces = namespaces(models.iter().flat_map(|own| own.wildcards.iter().copied()));
        let absorbed = |any: &Wildcard| {
            let fits = |&symbol: &Symbol| {
                let name = children[symbol].name(sender);
                children[symbol].on(receiver).is_none()
                    && any.allows(&name.namespace)
                    && (any.process != Process::Strict
                        || self.contracts.global(receiver, name).is_some())
            };
            (0..children.len()).filter(fits).collect()
        };
        let mut all = Languages::new();
        let mut includes = |counts: [&HashMap<Symbol, (usize, usize)>; 2],
                            banned: &BTreeSet<Symbol>| {
            let (names, namespaces) = (children.len(), &namespaces[..]);
            let own = Reading {
                symbols: &symbols[sender],
                names,
                namespaces,
                absorbed: &|_| Vec::new(),
                counts: counts[0],
                banned,
            };
            let other = Reading {
                symbols: &symbols[receiver],
                absorbed: &absorbed,
                counts: counts[1],
                ..own
            };
            let (narrow, wide) = (
                models[sender].language(&mut all, &own),
                models[receiver].language(&mut all, &other),
            );
            all.includes(narrow, wide)
        };
        let edit = |child: &Child<'_>| {
            let ((least, most), (min, max)) = (child.counts[sender], child.counts[receiver]);
            let count = if least < min { least } else { max.saturating_add(1).max(least) };
            (least < min || most > max).then(|| Edit::Count(child.name(sender).clone(), count))
        };
        let mut refused: Vec<Option<Edit>> = children.iter().map(edit).collect();
        let (none, nobody) = Default::default();
        if !models[receiver].wildcards.is_empty() && includes([&none; 2], &nobody) == Inclusion::Yes
        {
            refused.fill_with(|| None);
            return Sent { refused, arrangement: None };
        }
        // With each refused count allowed, whatever is still refused is in the arrangement.
        let (mut erased, mut eased, mut banned) = (HashMap::new(), HashMap::new(), BTreeSet::new());
        for (symbol, child) in children.iter().enumerate().filter(|(at, _)| refused[*at].is_some())
        {
            match (child.on(receiver), child.counts[sender]) {
                (Some(_), (least, most)) => eased.extend([(symbol, (least, most.max(1)))]),
                (None, (0, _)) => banned.extend([symbol]),
                (None, _) => erased.extend([(symbol, (0, 0))]),
            }
        }
        let word = |word: Vec<Symbol>| {
            let term = |symbol: Symbol| match symbol.checked_sub(children.len()) {
                None => children[symbol].on(sender).cloned().map(Term::Element),
                Some(at) => self.stranger(
                    &namespaces,
                    at / STRANGERS.len(),
                    STRANGERS[at % STRANGERS.len()],
                    receiver,
                ),
            };
            word.into_iter().map(term).collect::<Option<_>>().map(Edit::Children)
        };
        let arrangement = match includes([&erased, &eased], &banned) {
            Inclusion::Yes => None,
            Inclusion::Unknown => Risk::possible("its content is too large to compare"),
            Inclusion::No(found) => {
                let is_whole = erased.is_empty();
                let whole = if is_whole { Inclusion::Yes } else { includes([&none; 2], &nobody) };
                let whole = if let Inclusion::No(whole) = whole { Some(whole) } else { None };
                Risk::shown_by([found].into_iter().chain(whole).filter_map(word))
            }
        };
        Sent { refused, arrangement }
    }

    /// One of the [`STRANGERS`] in one of the namespaces.
    fn stranger(
        &self,
        namespaces: &[Arc<str>],
        at: usize,
        kind: Process,
        receiver: usize,
    ) -> Option<Term> {
        let (namespaces, except, own) = match at {
            0 => (namespaces[1..].to_vec(), true, &namespaces[0]),
            _ => (vec![namespaces[at].clone()], false, &namespaces[at]),
        };
        let strict = Term::Any(Wildcard { namespaces, except, process: Process::Strict });
        Some(match kind {
            Process::Lax => Term::Element(Declaration::untyped(Name::new(own.clone(), "any"))),
            Process::Strict => strict,
            Process::Skip => {
                Term::Element(junk(&self.sides[receiver].fillers(&strict).first()?.name))
            }
        })
    }
}

/// The two content models, without what they start and end with alike.
fn arrangement(models: &[Model<'_>; 2]) -> String {
    let parts = models.each_ref().map(|own| spelt(&own.kind.particle));
    let (before, after) = common_ends(&parts[0], &parts[1]);
    match models.each_ref().map(Model::is_unordered) {
        [false, true] => return "its children may now come in any order".into(),
        [true, false] => return "its children must now come in order".into(),
        _ => {}
    }
    let [old, new] = parts.map(|all| {
        let dots = |count: usize| (count > 0).then(|| "…".to_owned());
        let middle = all[before..all.len() - after].iter().cloned();
        excerpt(
            &dots(before)
                .into_iter()
                .chain(middle)
                .chain(dots(after))
                .collect::<Vec<_>>()
                .join(", "),
            200,
        )
    });
    format!("its children were ({old}), and are now ({new})")
}
