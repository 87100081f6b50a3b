//! Puts a user's fields in the order that the content model wants.

use std::cmp::Reverse;
use std::collections::HashMap;

use soapstone_soap::Name;

use super::{Field, Shape};
use crate::Type;
use crate::schema::{Particle, Term};

/// Each item of each field once, as indices. What the model has no room for comes last, where
/// validation will point at it, and the first such field is given too.
pub(super) fn arrange<L>(kind: &Type, fields: &[Field<L>]) -> (Vec<(usize, usize)>, Option<usize>) {
    let declared = |field: &Field<L>| kind.elements.iter().any(|m| *m.name() == field.name);
    let mut arranger = Arranger {
        by_name: fields.iter().enumerate().map(|(at, field)| (&field.name, at)).collect(),
        foreign: (0..fields.len()).filter(|&at| !declared(&fields[at])).collect(),
        counts: fields.iter().map(|field| field.items.as_ref().map_or(0, Vec::len)).collect(),
        placed: vec![0; fields.len()],
        kept: vec![0; fields.len()],
        order: Vec::new(),
    };
    arranger.place(&kind.particle);
    let crowded = (0..fields.len()).find(|&field| arranger.is_waiting(field));
    for field in 0..fields.len() {
        while arranger.take(field) {}
    }
    (arranger.order, crowded)
}

/// Where the model lets different elements mix, their order means something. This keeps the one
/// that some XML had. `written` are the keys of its children.
pub(super) fn keep_order<L>(shape: &mut Shape<L>, written: &[String]) {
    let mut mixing = Vec::new();
    note_mixing(&shape.kind.particle, false, &mut mixing);
    let key = |name: &Name| name.clark();
    let fields = shape.fields.iter().enumerate().filter(|(_, field)| mixing.contains(&&field.name));
    let fields: HashMap<String, usize> = fields.map(|(at, field)| (key(&field.name), at)).collect();
    if fields.len() < 2 || written.is_empty() {
        return;
    }
    shape.mixed = written.iter().filter_map(|key| fields.get(key).copied()).collect();
    let mut counts = vec![0; shape.fields.len()];
    let places = shape.order.iter_mut().filter(|(field, _)| fields.values().any(|at| at == field));
    for (place, &field) in places.zip(&shape.mixed) {
        *place = (field, counts[field]);
        counts[field] += 1;
    }
}

fn note_mixing<'p>(particle: &'p Particle, repeated: bool, names: &mut Vec<&'p Name>) {
    match &particle.term {
        Term::Element(declaration) => names.extend(repeated.then_some(&declaration.name)),
        Term::Any { .. } => {}
        Term::Sequence(parts) | Term::Choice(parts) => {
            parts.iter().for_each(|part| note_mixing(part, repeated || particle.max > 1, names));
        }
    }
}

struct Arranger<'f> {
    by_name: HashMap<&'f Name, usize>,
    /// The fields that only a wildcard can take.
    foreign: Vec<usize>,
    counts: Vec<usize>,
    placed: Vec<usize>,
    /// How many items of each field are kept back for places that must be filled later.
    kept: Vec<usize>,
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

    /// The fields that some parts must have, each with the least and the most items that they take.
    fn required(&self, parts: &[Particle]) -> Vec<(usize, usize, usize)> {
        let of = |part: &Particle| match &part.term {
            Term::Element(declaration) => self
                .by_name
                .get(&declaration.name)
                .map(|&field| (field, part.min.min(self.counts[field]), part.max))
                .into_iter()
                .collect(),
            Term::Sequence(inner) if part.max == 1 => self.required(inner),
            _ => Vec::new(),
        };
        parts.iter().filter(|part| part.min > 0).flat_map(of).collect()
    }

    /// Places one round of a sequence that may have `more` rounds after it.
    fn sequence(&mut self, parts: &[Particle], more: usize) {
        let required = self.required(parts);
        let rounds = required
            .iter()
            .map(|&(field, _, most)| {
                (self.counts[field] - self.placed[field]).div_ceil(most.max(1))
            })
            .max();
        let rounds = rounds.unwrap_or(0).saturating_sub(1).min(more);
        required.iter().for_each(|&(field, least, _)| self.kept[field] += least * (rounds + 1));
        for part in parts {
            self.required(std::slice::from_ref(part))
                .into_iter()
                .for_each(|(field, least, _)| self.kept[field] -= least);
            self.place(part);
        }
        required.into_iter().for_each(|(field, least, _)| self.kept[field] -= least * rounds);
    }

    fn place(&mut self, particle: &Particle) {
        for round in 0..particle.max {
            let before = self.order.len();
            match &particle.term {
                Term::Element(_) | Term::Any { .. } => {
                    let mut fields = Vec::new();
                    self.fit(particle, &mut fields);
                    let is_spare =
                        |field: usize| self.counts[field] - self.placed[field] > self.kept[field];
                    fields
                        .first()
                        .filter(|&&field| round < particle.min || is_spare(field))
                        .map(|&field| self.take(field));
                }
                Term::Sequence(parts) => self.sequence(parts, particle.max - round - 1),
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
