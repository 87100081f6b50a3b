//! Compares two WSDLs or schemas. [`Walk`] goes down from their messages, a [`Pair`] at a time.

mod attributes;
mod children;
mod elements;
mod model;
mod open;
mod operations;
mod soundness;
mod terms;
#[cfg(test)]
pub(crate) mod tests;
mod value;
mod witness;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use soapstone_contract::{Contract, Declaration, Terms, Type, Wildcard};
use soapstone_soap::Name;

use crate::Diff;
use crate::graph::{self, ANY_NAME, Graph, Origin, risks};
use crate::matching::{Matching, each};
use witness::{Edit, Message};

type Finding = graph::Finding<Edit>;
type Risk = graph::Risk<Edit>;

/// Each holds the old and then the new.
#[derive(Clone)]
enum Pair {
    Elements(Box<[Declaration; 2]>),
    Types([Arc<Type>; 2]),
    /// A Header or a fault's detail, whose entries do not depend on each other.
    Entries([Arc<Type>; 2]),
    /// The types that `xsi:type` may give these elements.
    Subtypes(Box<[Declaration; 2]>),
    /// The global elements that may stand in these wildcards.
    Globals([Wildcard; 2]),
    /// The same for attributes.
    GlobalAttributes([Wildcard; 2]),
    /// It only holds findings, or pairs that others add.
    Plain,
}

/// What makes two pairs the same. An address stays taken, since its pair holds on to it.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Elements([(usize, usize); 2], [Option<u8>; 2]),
    Types([usize; 2]),
    Subtypes([usize; 2], [String; 2]),
    Globals([Wildcard; 2]),
    GlobalAttributes([Wildcard; 2]),
    /// The types that only `xsi:type` on an untyped element can bring in.
    Unused,
}

struct Contracts<'c> {
    sides: [&'c Contract; 2],
    globals: OnceLock<[HashMap<Name, Declaration>; 2]>,
    has_references: OnceLock<[bool; 2]>,
    keyed: OnceLock<[BTreeSet<&'c str>; 2]>,
}

impl Contracts<'_> {
    fn global(&self, side: usize, name: &Name) -> Option<&Declaration> {
        let by_name =
            |own: &Contract| own.global_elements().map(|one| (one.name.clone(), one)).collect();
        self.globals.get_or_init(|| self.sides.map(by_name))[side].get(name)
    }

    /// Whether a key of that side may compare the values of a field. With no name, of any field.
    fn is_keyed(&self, side: usize, name: Option<&str>) -> bool {
        let all = &self.keyed.get_or_init(|| self.sides.map(Contract::keyed_names))[side];
        name.map_or(!all.is_empty(), |name| all.contains(name) || all.contains(ANY_NAME))
    }

    /// Whether a value of that side may have to name an `xs:ID`.
    fn has_references(&self, side: usize) -> bool {
        let has = |own: &Contract| own.texts().any(|text| text.contains("IDREF"));
        self.has_references.get_or_init(|| self.sides.map(has))[side]
    }
}

struct Walk<'w, 'c> {
    contracts: &'w Contracts<'c>,
    sides: [&'c Contract; 2],
    graph: Graph<Contracts<'c>>,
    known: HashMap<Key, usize>,
    /// The elements that are whole messages.
    tops: HashSet<Name>,
    terms: [HashMap<(Name, String), Terms>; 2],
}

pub(crate) fn compare(sides: [&Contract; 2]) -> Diff {
    let contracts = Contracts {
        sides,
        globals: OnceLock::new(),
        has_references: OnceLock::new(),
        keyed: OnceLock::new(),
    };
    let (known, tops) = Default::default();
    let terms = sides.map(Contract::terms);
    let mut walk = Walk { contracts: &contracts, sides, graph: Graph::new(), known, tops, terms };
    walk.services();
    let has_messages = |own: &&Contract| own.operations.iter().any(|one| one.messages.is_ok());
    if !sides.iter().any(has_messages) {
        walk.documents();
    }
    let next = walk.compare_from(0);
    walk.unused_types();
    walk.compare_from(next);
    let mut diff = walk.graph.finish(&contracts);
    soundness::check(sides, &mut diff);
    diff
}

/// Pairs by full name, and then those whose namespace has changed.
fn by_name<T>(sides: [impl IntoIterator<Item = T>; 2], name: impl Fn(&T) -> &Name) -> Matching<T> {
    Matching::of(sides).by(|one| name(one).clone()).by(|one| name(one).local.clone())
}

fn addresses(kinds: &[Arc<Type>; 2]) -> [usize; 2] {
    kinds.each_ref().map(|kind| Arc::as_ptr(kind) as usize)
}

/// All that moved between the same two namespaces is one change.
fn moved(what: &str, [old, new]: [&Name; 2], risks: [Option<Risk>; 2]) -> Finding {
    let subject = |namespace: &str| match namespace {
        "" => "no namespace".to_owned(),
        _ => format!("namespace {namespace}"),
    };
    let what = format!("{what} that were in it are now in {}", subject(&new.namespace));
    Finding::new(what, risks).named(subject(&old.namespace))
}

impl Walk<'_, '_> {
    /// Compares each pair from this one on, and gives the number after the last.
    fn compare_from(&mut self, mut node: usize) -> usize {
        while let Some(pair) = self.graph.pair(node).cloned() {
            match &pair {
                Pair::Elements(both) => self.elements(node, both),
                Pair::Types(both) => self.types(node, both),
                Pair::Entries(_) | Pair::Plain => {}
                Pair::Subtypes(both) => self.subtypes(node, both),
                Pair::Globals(both) => self.globals(node, both),
                Pair::GlobalAttributes(both) => self.global_attributes(node, both),
            }
            node += 1;
        }
        node
    }

    fn link(
        &mut self,
        parent: usize,
        name: Option<&str>,
        key: Option<Key>,
        pair: impl FnOnce() -> Pair,
    ) {
        let child = match key {
            Some(key) => *self.known.entry(key).or_insert_with(|| self.graph.add(pair(), None)),
            None => self.graph.add(pair(), None),
        };
        self.graph.link(parent, name, child);
    }

    fn link_elements(&mut self, parent: usize, name: &str, both: [&Declaration; 2]) {
        // Most elements are plain values that stay as they are, and need no pair.
        let [old, new] = both.map(|own| (own.builtin(), own.nillable, &own.fixed, &own.default));
        let is_plain = |side: usize| {
            !self.sides[side].is_abstract(both[side])
                && self.sides[side].constraints_of(both[side]).is_empty()
        };
        if old == new && old.0.is_some() && is_plain(0) && is_plain(1) {
            return;
        }
        let encoding = |side: usize| {
            let kind = self.sides[side].declared_type(both[side]).ok()?;
            kind.encoding_version().map(|version| version as u8)
        };
        let ids = both[0].id().zip(both[1].id());
        let key = ids.map(|(old, new)| Key::Elements([old, new], each(encoding)));
        self.link(parent, Some(name), key, || Pair::Elements(both.map(Declaration::clone).into()));
    }

    fn link_types(&mut self, parent: usize, both: [Arc<Type>; 2]) {
        // A built-in type has no place of its own, so each use of it is a pair of its own.
        let is_shared = both.iter().all(|kind| kind.id().is_some() || !kind.is_simple());
        let key = is_shared.then(|| Key::Types(addresses(&both)));
        self.link(parent, None, key, || Pair::Types(both));
    }

    /// Says where a finding is, so that those of one declaration become one change.
    fn declared(&self, finding: Finding, both: [Option<&Declaration>; 2]) -> Finding {
        let places = each(|side| {
            let own = both[side]?;
            own.part
                .as_deref()
                .cloned()
                .or_else(|| own.id().map(|_| self.sides[side].place_of(own)))
        });
        let origin = match (finding.origin, both.map(|own| own?.id())) {
            (Origin::Own, [None, None]) if places.iter().any(Option::is_some) => {
                // Several bindings hold the same part.
                Origin::Definitions(
                    places.each_ref().map(|own| Some((usize::MAX, own.as_ref()?.line))),
                )
            }
            (Origin::Own, ids) if ids != [None, None] => Origin::Definitions(ids),
            (origin, _) => origin,
        };
        Finding { origin, places, ..finding }
    }

    /// The same for a type.
    fn defined(&self, finding: Finding, both: [Option<&Type>; 2]) -> Finding {
        let places = each(|side| Some(self.sides[side].about_type(both[side]?)?.0));
        let origin = match (finding.origin, both.map(|own| own?.id())) {
            (Origin::Own, ids) if ids != [None, None] => Origin::Definitions(ids),
            (origin, _) => origin,
        };
        Finding { origin, places, ..finding }
    }
}
