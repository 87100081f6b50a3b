//! What a schema says of a field for people to read: its documentation, values and occurrence.

use std::collections::{HashMap, HashSet};

use soapstone_soap::{Name, ns};
use soapstone_source::Place;

use super::simple::Variety;
use super::{Declaration, Definition, Family, Kind, Member, Particle, Simple, Term, Type};
use crate::Contract;

const LONGEST_DERIVATION: usize = 100;

impl Definition<'_> {
    fn documentation(self) -> Option<String> {
        let annotation = self.element.child(ns::XSD, "annotation")?;
        let all = annotation.children_named(ns::XSD, "documentation");
        let texts: Vec<String> = all.map(|element| element.node().deep_text()).collect();
        let words: Vec<&str> = texts.iter().flat_map(|text| text.split_whitespace()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }
}

impl Contract {
    pub fn documentation_of(&self, declaration: &Declaration) -> Option<String> {
        self.schemas.at(declaration.site?).documentation()
    }

    /// Where a type is defined, and its documentation.
    pub fn about_type(&self, kind: &Type) -> Option<(Place, Option<String>)> {
        let definition = self.schemas.at(kind.site?);
        Some((definition.place(), definition.documentation()))
    }

    /// The same for each value of a type's enumeration.
    pub fn about_values(&self, kind: &Type) -> HashMap<&str, (Place, Option<String>)> {
        fn step(kind: Definition<'_>) -> Option<Definition<'_>> {
            kind.child(&["simpleContent"]).unwrap_or(kind).child(&["restriction", "extension"])
        }
        let own = kind.site.and_then(|site| step(self.schemas.at(site)));
        let chain = std::iter::successors(own, |own| step(own.reference("base")?.ok()?));
        let mut found = HashMap::new();
        for facet in chain.take(LONGEST_DERIVATION).flat_map(Definition::children) {
            if let ("enumeration", Some(value)) = (facet.tag(), facet.element.attribute("value")) {
                found.entry(value).or_insert_with(|| (facet.place(), facet.documentation()));
            }
        }
        found
    }

    /// A global element with this local name, as it stands in a wildcard.
    pub fn global_element(&self, local: &str) -> Option<Member> {
        let site = self.schemas.named(Kind::Element, local).next()?;
        let declaration = self.schemas.at(site).declaration();
        Some(Member { declaration, optional: true, repeats: true })
    }
}

impl Simple {
    /// The values that it lists, itself or through the types that it is made of.
    pub fn listed(&self) -> Vec<&str> {
        match &self.variety {
            _ if !self.enumeration.is_empty() => self.enumeration.iter().map(|v| &**v).collect(),
            Variety::Atomic if self.family() == Family::Boolean => vec!["true", "false"],
            Variety::Atomic => Vec::new(),
            Variety::List(item) => item.listed(),
            Variety::Union(members) => members.iter().flat_map(|member| member.listed()).collect(),
        }
    }
}

impl Particle {
    /// How often each element must and may come. `usize::MAX` is any number of times.
    pub fn occurrences(&self) -> HashMap<&Name, (usize, usize)> {
        let mut all: HashMap<&Name, (usize, usize)> = HashMap::new();
        match &self.term {
            Term::Element(declaration) => all.extend([(&declaration.name, (1, 1))]),
            Term::Any { .. } => {}
            Term::Sequence(parts) => {
                for (name, (min, max)) in parts.iter().flat_map(Self::occurrences) {
                    let sum = all.entry(name).or_default();
                    *sum = (sum.0.saturating_add(min), sum.1.saturating_add(max));
                }
            }
            Term::Choice(parts) => {
                let mut branches: HashMap<&Name, usize> = HashMap::new();
                for (name, (min, max)) in parts.iter().flat_map(Self::occurrences) {
                    let range = all.entry(name).or_insert((min, max));
                    *range = (range.0.min(min), range.1.max(max));
                    *branches.entry(name).or_default() += 1;
                }
                let avoidable = all.iter_mut().filter(|(name, _)| branches[*name] < parts.len());
                avoidable.for_each(|(_, range)| range.0 = 0);
            }
        }
        for (min, max) in all.values_mut() {
            (*min, *max) = (min.saturating_mul(self.min), max.saturating_mul(self.max));
        }
        all
    }

    /// The elements that a choice rules out once these are there.
    pub fn rivals(&self, given: &[&Name]) -> HashSet<&Name> {
        let (Term::Sequence(parts) | Term::Choice(parts), 1) = (&self.term, self.max) else {
            return HashSet::new();
        };
        let mut rivals: HashSet<&Name> = parts.iter().flat_map(|p| p.rivals(given)).collect();
        if let Term::Choice(_) = self.term {
            let (taken, others): (Vec<_>, Vec<_>) = parts
                .iter()
                .map(Self::occurrences)
                .partition(|branch| given.iter().any(|name| branch.contains_key(name)));
            let names = others.into_iter().flat_map(HashMap::into_keys);
            rivals.extend(names.filter(|name| {
                !taken.is_empty() && taken.iter().all(|branch| !branch.contains_key(name))
            }));
        }
        rivals
    }
}
