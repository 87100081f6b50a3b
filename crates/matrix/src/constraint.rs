//! [`Constraint`]: a rule over configurations, kept as the [`Condition`] that breaks it.
//!
//! A comparison says nothing of a component that is absent: it neither holds nor fails. A condition
//! therefore has no negation, and what breaks a part of a configuration breaks the whole.

use std::cmp::Ordering;
use std::sync::Arc;

use soapstone_source::Place;

use crate::graph::{ComponentId, Release};

#[derive(Debug, Clone)]
pub struct Constraint {
    pub place: Place,
    /// As it was written.
    pub text: String,
    pub(crate) broken: Condition,
}

#[derive(Debug, Clone)]
pub(crate) enum Condition {
    Present(ComponentId),
    Absent(ComponentId),
    /// It is there in one of the marked versions.
    Among(ComponentId, Vec<bool>),
    /// Both are there, and their values stand in this relation.
    Related(Ranked, Relation, Ranked),
    /// `user` is there, and whether it directly needs `used` is `does`.
    Uses {
        user: ComponentId,
        used: ComponentId,
        does: bool,
    },
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// A value for each version of a component, as its rank among all that it is compared with.
#[derive(Debug, Clone)]
pub(crate) struct Ranked {
    pub(crate) component: ComponentId,
    pub(crate) ranks: Arc<[usize]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Relation {
    pub(crate) less: bool,
    pub(crate) equal: bool,
    pub(crate) greater: bool,
}

impl Relation {
    pub(crate) const EQUAL: Self = Self { less: false, equal: true, greater: false };

    pub(crate) fn allows(self, order: Ordering) -> bool {
        match order {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        }
    }

    pub(crate) fn opposite(self) -> Self {
        Self { less: !self.less, equal: !self.equal, greater: !self.greater }
    }
}

/// What has been chosen of a configuration so far, by component.
pub(crate) struct Chosen<'m> {
    pub(crate) versions: Vec<Option<usize>>,
    pub(crate) needs: Vec<Option<&'m [Release]>>,
}

impl Chosen<'_> {
    pub(crate) fn nothing(components: usize) -> Self {
        Self { versions: vec![None; components], needs: vec![None; components] }
    }
}

impl Condition {
    /// Whether it is met for certain. Nothing is absent until the configuration `is_whole`.
    pub(crate) fn is_met(&self, chosen: &Chosen<'_>, is_whole: bool) -> bool {
        let rank = |of: &Ranked| chosen.versions[of.component].map(|version| of.ranks[version]);
        match self {
            Self::Present(id) => chosen.versions[*id].is_some(),
            Self::Absent(id) => is_whole && chosen.versions[*id].is_none(),
            Self::Among(id, marks) => chosen.versions[*id].is_some_and(|version| marks[version]),
            Self::Related(left, relation, right) => rank(left)
                .zip(rank(right))
                .is_some_and(|(left, right)| relation.allows(left.cmp(&right))),
            Self::Uses { user, used, does } => chosen.needs[*user]
                .is_some_and(|needs| needs.iter().any(|need| need.component == *used) == *does),
            Self::All(parts) => parts.iter().all(|part| part.is_met(chosen, is_whole)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met(chosen, is_whole)),
        }
    }

    /// Whether `test` holds for one of its smallest parts.
    pub(crate) fn has(&self, test: &mut dyn FnMut(&Self) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.has(test)),
            _ => test(self),
        }
    }

    /// Those whose choice may meet it before the configuration is whole.
    fn components(&self) -> Vec<ComponentId> {
        match self {
            Self::Absent(_) => Vec::new(),
            Self::Present(id) | Self::Among(id, _) | Self::Uses { user: id, .. } => vec![*id],
            Self::Related(left, _, right) => vec![left.component, right.component],
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(Self::components).collect()
            }
        }
    }

    fn alternatives(&self) -> Vec<&Self> {
        match self {
            Self::Any(parts) => parts.iter().flat_map(Self::alternatives).collect(),
            _ => vec![self],
        }
    }
}

/// The ways to break any constraint, indexed so that a choice checks only those it bears on.
#[derive(Debug, Clone)]
pub(crate) struct Checks {
    conditions: Vec<Condition>,
    by_component: Vec<Vec<usize>>,
    /// Those that an absence may meet.
    at_the_end: Vec<usize>,
}

impl Checks {
    pub(crate) fn new(constraints: &[Constraint], components: usize) -> Self {
        let conditions: Vec<Condition> =
            constraints.iter().flat_map(|one| one.broken.alternatives()).cloned().collect();
        let (mut by_component, mut at_the_end) = (vec![Vec::new(); components], Vec::new());
        for (index, condition) in conditions.iter().enumerate() {
            for id in condition.components() {
                if by_component[id].last() != Some(&index) {
                    by_component[id].push(index);
                }
            }
            if condition.has(&mut |part| matches!(part, Condition::Absent(_))) {
                at_the_end.push(index);
            }
        }
        Self { conditions, by_component, at_the_end }
    }

    /// Whether the latest choice, which was for this component, breaks nothing.
    pub(crate) fn allow(&self, chosen: &Chosen<'_>, latest: ComponentId) -> bool {
        !self.by_component[latest].iter().any(|&at| self.conditions[at].is_met(chosen, false))
    }

    pub(crate) fn allow_whole(&self, chosen: &Chosen<'_>) -> bool {
        !self.at_the_end.iter().any(|&at| self.conditions[at].is_met(chosen, true))
    }

    pub(crate) fn bear_on(&self, id: ComponentId) -> bool {
        !self.by_component[id].is_empty()
    }

    /// If so, an instance may fit only below another that brings what is demanded.
    pub(crate) fn demand_presence(&self) -> bool {
        !self.at_the_end.is_empty()
    }
}
