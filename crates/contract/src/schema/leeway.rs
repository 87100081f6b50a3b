//! The leeway that a type gives to a search for messages.

use std::sync::Arc;

use super::{Member, Particle, Simple, Term, Type, TypeRef};
use crate::Contract;

impl Contract {
    /// The member's declared type, and then its subtypes. Each says whether it is concrete.
    pub fn possible_types(&self, member: &Member) -> Vec<(Arc<Type>, bool)> {
        let Ok(declared) = self.schemas.resolve(&member.declaration.kind) else {
            return Vec::new();
        };
        let site = declared.site.filter(|_| !declared.is_simple());
        let subtypes = site.into_iter().flat_map(|site| self.schemas.subtypes(site));
        let subtypes = subtypes
            .filter_map(|site| self.schemas.resolve(&declared.alike(TypeRef::Defined(site))).ok());
        let all = std::iter::once(declared.clone()).chain(subtypes);
        all.map(|kind| (kind.clone(), !kind.is_abstract)).collect()
    }
}

impl Type {
    /// Children that its content model allows together. `pick` gives a number below its argument,
    /// and 0 always stands for the least content.
    pub fn picked_children(&self, pick: &mut dyn FnMut(usize) -> usize) -> Vec<&Member> {
        let mut found = Vec::new();
        self.pick_from(&self.particle, pick, &mut found);
        found
    }

    fn pick_from<'t>(
        &'t self,
        particle: &Particle,
        pick: &mut dyn FnMut(usize) -> usize,
        found: &mut Vec<&'t Member>,
    ) {
        let more = pick(particle.max.saturating_sub(particle.min).min(3) + 1);
        for _ in 0..particle.min.min(1000) + more {
            match &particle.term {
                _ if found.len() > 10_000 => return,
                Term::Element(own) => {
                    found.extend(self.elements.iter().find(|member| *member.name() == own.name))
                }
                Term::Sequence(parts) => {
                    parts.iter().for_each(|part| self.pick_from(part, pick, found))
                }
                Term::Choice(parts) if !parts.is_empty() => {
                    self.pick_from(&parts[pick(parts.len())], pick, found)
                }
                _ => {}
            }
        }
    }
}

impl Member {
    /// Whether it may be nil, and the one value that it may have if that is fixed.
    pub fn nil_and_fixed(&self) -> (bool, Option<&str>) {
        (self.declaration.nillable, self.declaration.fixed.as_deref())
    }
}

impl Simple {
    /// Whether the text is valid just as it is spelt.
    pub fn check_as_spelt(&self, text: &str) -> Result<(), String> {
        self.admits(text)
    }

    /// A valid value, if one can be found. Each round gives another, as long as there are others.
    pub fn valid_example(&self, round: usize) -> Option<String> {
        let (text, is_valid) = self.example(&mut round.clone(), round);
        is_valid.then_some(text)
    }

    /// Its bounds, inclusive or not, and the most digits that may follow the point.
    pub fn bounds_and_places(&self) -> (Vec<&str>, Option<i64>) {
        let bounds = self.min.iter().chain(&self.max).map(|bound| bound.value.as_str());
        (bounds.collect(), self.fraction_digits)
    }
}
