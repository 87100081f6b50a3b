//! [`Model`]: the children that a type allows, as a language over names and kinds of stranger.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_contract::{Declaration, Particle, Process, Term, Type, Wildcard};
use soapstone_soap::Name;

use crate::language::{EMPTY, Id, Languages, NOTHING, Symbol, UNBOUNDED};
use crate::words::range;

/// Stands for each namespace that no wildcard names.
const ELSEWHERE: &str = "urn:example:any";
/// What a wildcard may hold in one namespace, each with the strictest way that allows it: an
/// element that nothing declares, a valid global one, and an invalid global one.
pub(super) const STRANGERS: [Process; 3] = [Process::Lax, Process::Strict, Process::Skip];

/// One namespace of each kind that the wildcards tell apart.
pub(super) fn namespaces<'w>(all: impl Iterator<Item = &'w Wildcard>) -> Vec<Arc<str>> {
    let named: BTreeSet<Arc<str>> = all.flat_map(|any| any.namespaces.iter().cloned()).collect();
    [ELSEWHERE.into()].into_iter().chain(named).collect()
}

pub(super) fn spelt_wildcard(any: &Wildcard) -> String {
    let names: BTreeSet<&str> =
        any.namespaces.iter().map(|own| if own.is_empty() { "##local" } else { own }).collect();
    let names = Vec::from_iter(names).join(" ");
    let process = format!("{:?}", any.process).to_lowercase();
    match (any.except, names.is_empty()) {
        (true, true) => format!("any({process})"),
        (true, false) => format!("any({process}, not {names})"),
        (false, _) => format!("any({process}, {names})"),
    }
}

/// The parts of a sequence, as a DTD would write them.
pub(super) fn spelt(particle: &Particle) -> Vec<String> {
    let (parts, separator) = match &particle.term {
        Term::Element(own) => (vec![own.name.local.to_string()], ""),
        Term::Any(any) => (vec![spelt_wildcard(any)], ""),
        Term::Sequence(parts) => (parts.iter().flat_map(spelt).collect(), ", "),
        Term::Choice(parts) => {
            (parts.iter().map(|part| grouped(&spelt(part), ", ")).collect(), " | ")
        }
    };
    let count = match (particle.min, particle.max) {
        (1, 1) if separator == ", " => return parts,
        (1, 1) => String::new(),
        (0, 1) => "?".into(),
        (0, UNBOUNDED) => "*".into(),
        (1, UNBOUNDED) => "+".into(),
        counts => format!("{{{}}}", range(counts)),
    };
    vec![grouped(&parts, separator) + &count]
}

fn grouped(parts: &[String], separator: &str) -> String {
    if let [only] = parts { only.clone() } else { format!("({})", parts.join(separator)) }
}

pub(super) struct Model<'t> {
    pub(super) kind: &'t Type,
    /// Its elements in order, as often as it declares each.
    pub(super) declarations: Vec<&'t Declaration>,
    pub(super) wildcards: Vec<&'t Wildcard>,
}

/// How a model is read as a language.
pub(super) struct Reading<'r> {
    pub(super) symbols: &'r HashMap<&'r Name, Symbol>,
    /// The symbols of strangers follow those of this many names.
    pub(super) names: usize,
    pub(super) namespaces: &'r [Arc<str>],
    /// The other side's names that a wildcard stands for as well.
    pub(super) absorbed: &'r dyn Fn(&Wildcard) -> Vec<Symbol>,
    /// Other counts for some names. A name that may not come is left out of its place.
    pub(super) counts: &'r HashMap<Symbol, (usize, usize)>,
    /// The names that no word may have.
    pub(super) banned: &'r BTreeSet<Symbol>,
}

impl<'t> Model<'t> {
    pub(super) fn of(kind: &'t Type) -> Self {
        let (mut model, mut pending) =
            (Self { kind, declarations: Vec::new(), wildcards: Vec::new() }, vec![&kind.particle]);
        while let Some(particle) = pending.pop() {
            match &particle.term {
                Term::Element(own) => model.declarations.push(own),
                Term::Any(any) => model.wildcards.push(any),
                Term::Sequence(parts) | Term::Choice(parts) => pending.extend(parts.iter().rev()),
            }
        }
        model
    }

    pub(super) fn is_unordered(&self) -> bool {
        self.kind.is_unordered || self.kind.is_encoded() && self.kind.id().is_some()
    }

    /// In an encoded struct, to leave a member out is one way to say that it is nil.
    fn may_lack(&self, own: &Declaration) -> bool {
        own.nillable && self.kind.is_encoded() && self.kind.id().is_some()
    }

    /// How often each element must and may come.
    pub(super) fn counts(&self) -> HashMap<&'t Name, (usize, usize)> {
        let mut counts = self.kind.particle.occurrences();
        for own in self.declarations.iter().filter(|own| self.may_lack(own)) {
            counts.entry(&own.name).and_modify(|(min, _)| *min -= usize::from(*min == 1));
        }
        counts
    }

    /// Whether the two are written alike, so that nothing need be worked out.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        fn alike(
            one: &Particle,
            other: &Particle,
            same: &dyn Fn(&Declaration, &Declaration) -> bool,
        ) -> bool {
            (one.min, one.max) == (other.min, other.max)
                && match (&one.term, &other.term) {
                    (Term::Element(one), Term::Element(other)) => same(one, other),
                    (Term::Any(one), Term::Any(other)) => one == other,
                    (Term::Sequence(one), Term::Sequence(other))
                    | (Term::Choice(one), Term::Choice(other)) => {
                        one.len() == other.len()
                            && one.iter().zip(other).all(|(one, other)| alike(one, other, same))
                    }
                    _ => false,
                }
        }
        let same = |a: &Declaration, b: &Declaration| {
            a.name == b.name && self.may_lack(a) == other.may_lack(b)
        };
        self.is_unordered() == other.is_unordered()
            && alike(&self.kind.particle, &other.kind.particle, &same)
    }

    pub(super) fn language(&self, all: &mut Languages, reading: &Reading<'_>) -> Id {
        self.read(&self.kind.particle, all, reading)
    }

    fn read(&self, particle: &Particle, all: &mut Languages, reading: &Reading<'_>) -> Id {
        let (mut min, mut max) = (particle.min, particle.max);
        let mut each = |parts: &[Particle]| -> Vec<Id> {
            parts.iter().map(|part| self.read(part, all, reading)).collect()
        };
        let term = match &particle.term {
            Term::Element(own) => {
                let symbol = reading.symbols[&own.name];
                min -= usize::from(min == 1 && self.may_lack(own));
                match reading.counts.get(&symbol) {
                    _ if reading.banned.contains(&symbol) => NOTHING,
                    Some((_, 0)) => EMPTY,
                    counts => {
                        (min, max) = counts
                            .map_or((min, max), |&(least, most)| (min.min(least), max.max(most)));
                        all.set(vec![symbol])
                    }
                }
            }
            Term::Any(any) => {
                let kinds =
                    reading.namespaces.iter().flat_map(|own| STRANGERS.map(|most| (own, most)));
                let allowed = kinds
                    .zip(reading.names..)
                    .filter(|((own, most), _)| any.allows(own) && any.process <= *most);
                all.set(allowed.map(|(_, symbol)| symbol).chain((reading.absorbed)(any)).collect())
            }
            Term::Sequence(parts) => {
                let parts = each(parts);
                if self.is_unordered() { all.shuffle(&parts) } else { all.sequence(&parts) }
            }
            Term::Choice(parts) => {
                let parts = each(parts);
                all.either(parts)
            }
        };
        all.repeat(term, min, max)
    }
}
