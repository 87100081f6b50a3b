//! Puts a user's fields in the order that the content model wants.

use std::cmp::Reverse;
use std::collections::HashMap;

use soapstone_soap::Name;

use super::Field;
use crate::Type;
use crate::schema::{Particle, Term};

/// Each item of each field once, as indices. What the model has no room for comes last, where
/// validation will point at it.
pub(super) fn arrange<L>(kind: &Type, fields: &[Field<L>]) -> Vec<(usize, usize)> {
    let declared = |field: &Field<L>| kind.elements.iter().any(|m| *m.name() == field.name);
    let mut arranger = Arranger {
        by_name: fields.iter().enumerate().map(|(at, field)| (&field.name, at)).collect(),
        foreign: (0..fields.len()).filter(|&at| !declared(&fields[at])).collect(),
        counts: fields.iter().map(|field| field.items.as_ref().map_or(0, Vec::len)).collect(),
        placed: vec![0; fields.len()],
        order: Vec::new(),
    };
    arranger.place(&kind.particle);
    for field in 0..fields.len() {
        while arranger.take(field) {}
    }
    arranger.order
}

struct Arranger<'f> {
    by_name: HashMap<&'f Name, usize>,
    /// The fields that only a wildcard can take.
    foreign: Vec<usize>,
    counts: Vec<usize>,
    placed: Vec<usize>,
    order: Vec<(usize, usize)>,
}

impl Arranger<'_> {
    fn is_waiting(&self, field: usize) -> bool {
        self.placed[field] < self.counts[field]
    }

    fn take(&mut self, field: usize) -> bool {
        let waiting = self.is_waiting(field);
        if waiting {
            self.order.push((field, self.placed[field]));
            self.placed[field] += 1;
        }
        waiting
    }

    /// The waiting fields that a particle has room for, and how many required elements it lacks.
    fn fit(&self, particle: &Particle, fields: &mut Vec<usize>) -> usize {
        let lacking = match &particle.term {
            Term::Element(declaration) => {
                let field = self.by_name.get(&declaration.name).filter(|&&at| self.is_waiting(at));
                fields.extend(field);
                usize::from(field.is_none())
            }
            Term::Any { .. } => {
                fields.extend(self.foreign.iter().filter(|&&at| self.is_waiting(at)));
                0
            }
            Term::Sequence(parts) => parts.iter().map(|part| self.fit(part, fields)).sum(),
            Term::Choice(parts) => parts.iter().map(|p| self.fit(p, fields)).min().unwrap_or(0),
        };
        if particle.min == 0 { 0 } else { lacking }
    }

    fn place(&mut self, particle: &Particle) {
        for _ in 0..particle.max {
            let before = self.order.len();
            match &particle.term {
                Term::Element(_) | Term::Any { .. } => {
                    let mut fields = Vec::new();
                    self.fit(particle, &mut fields);
                    fields.first().map(|&field| self.take(field));
                }
                Term::Sequence(parts) => parts.iter().for_each(|part| self.place(part)),
                Term::Choice(parts) => {
                    let ranked = parts.iter().filter_map(|part| {
                        let mut fields = Vec::new();
                        let lacking = self.fit(part, &mut fields);
                        let earliest = *fields.iter().min()?;
                        Some(((Reverse(fields.len()), lacking, earliest), part))
                    });
                    if let Some((_, best)) = ranked.min_by_key(|(rank, _)| *rank) {
                        self.place(best);
                    }
                }
            }
            if self.order.len() == before {
                break;
            }
        }
    }
}

/// Whether the fields leave no element of the model unmentioned, on one way through its choices.
pub(super) fn covers<L>(particle: &Particle, fields: &[Field<L>]) -> bool {
    match &particle.term {
        Term::Element(declaration) => fields.iter().any(|field| field.name == declaration.name),
        Term::Any { .. } => false,
        Term::Sequence(parts) => parts.iter().all(|part| covers(part, fields)),
        Term::Choice(parts) if particle.max > 1 => parts.iter().all(|part| covers(part, fields)),
        Term::Choice(parts) => parts.iter().any(|part| covers(part, fields)),
    }
}
