//! Exact posteriors where samples tie the tree's branches together.
//!
//! A belief `b` on an element is the factor `b + (1 - 2b) [it is sound]`. Multiplied out, the
//! evidence is a sum over the subsets of the believed elements, of the chance that all of a subset
//! are sound. That chance is a product over the samples, so each can be worked out by itself.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::Or;
use crate::evidence::Seen;
use crate::model::Class;
use crate::tree::{Pair, View};

/// The most subsets times interactions. Without a belief on an element there is only one subset,
/// which is always worked out.
const BUDGET: usize = 4_000_000;
/// The most combinations of unobserved failures that are followed through one sample at once.
const WIDEST: usize = 4096;
/// A sum that is this much smaller than its terms has lost too many digits.
const CANCELLED: f64 = 1e-6;

/// One sample's interactions, with its verdicts and its belief.
pub(super) struct Local<'m> {
    pub(super) class: &'m Class,
    pub(super) priors: Vec<f64>,
    pub(super) seen: Vec<Seen>,
    pub(super) belief: Option<f64>,
    pub(super) spread: f64,
    pub(super) is_rough: Cell<bool>,
}

impl<'m> Local<'m> {
    pub(super) fn new(
        class: &'m Class,
        priors: Vec<f64>,
        seen: &[Seen],
        belief: Option<f64>,
        spread: f64,
    ) -> Self {
        // Its chances are differences, which lose a prior that is too small beside one.
        let is_rough = Cell::new(priors.iter().any(|&prior| prior > 0.0 && prior < 1e-7));
        Self { class, priors, seen: seen.into(), belief, spread, is_rough }
    }

    /// The chance of the verdicts, and that each interaction for which `passes` holds does, up to a
    /// factor that is the same for any `passes`.
    fn joint(&self, passes: &dyn Fn(usize) -> bool) -> f64 {
        let links = &self.class.links;
        let mut causes: Vec<usize> = links.iter().map(|link| link.0 as usize).collect();
        causes.dedup();
        // Each state is a set of the causes that have failed and still matter, with its chance.
        let mut states: Vec<(u128, f64)> = vec![(0, 1.0)];
        let bit = |slot: usize| {
            causes
                .iter()
                .position(|&cause| cause == slot)
                .and_then(|at| 1_u128.checked_shl(at as u32))
                .unwrap_or(0)
        };
        self.is_rough.set(self.is_rough.get() || causes.len() > 128);
        let (mut left, mut order): (Vec<_>, Vec<usize>) = (links.to_vec(), Vec::new());
        let mut is_done = vec![false; self.priors.len()];
        for slot in causes.iter().copied().chain(0..self.priors.len()) {
            // What follows from a cause comes as soon as it can, so that the cause is forgotten.
            order.push(slot);
            while let Some(slot) =
                order.pop().filter(|&slot| !std::mem::replace(&mut is_done[slot], true))
            {
                let parents = left
                    .extract_if(.., |link| link.1 as usize == slot)
                    .fold(0, |mask, link| mask | bit(link.0 as usize));
                let live = left.iter().fold(0, |mask, link| mask | bit(link.0 as usize));
                self.step(&mut states, slot, passes(slot), [parents, bit(slot), live]);
                let is_due = |to: usize| {
                    bit(to) == 0
                        && left.iter().all(|link| link.1 as usize != to || is_done[link.0 as usize])
                };
                order.extend(left.iter().map(|link| link.1 as usize).find(|&to| is_due(to)));
            }
        }
        states.iter().map(|(_, chance)| chance).sum()
    }

    fn step(
        &self,
        states: &mut Vec<(u128, f64)>,
        slot: usize,
        passes: bool,
        [parents, own, live]: [u128; 3],
    ) {
        let (prior, seen) = (self.priors[slot], self.seen[slot]);
        let mut next = Vec::with_capacity(2 * states.len());
        for &(failed, chance) in states.iter() {
            let unspread = (1.0 - self.spread).powi((failed & parents).count_ones() as i32);
            let mut outcomes = [(1.0 - prior) * unspread, prior + (1.0 - prior) * (1.0 - unspread)];
            if seen.is_some() && parents == 0 {
                outcomes = outcomes.map(f64::ceil);
            }
            next.extend((seen != Some(true)).then_some((failed & live, chance * outcomes[0])));
            next.extend(
                (seen != Some(false) && !passes)
                    .then_some(((failed | own) & live, chance * outcomes[1])),
            );
        }
        next.sort_unstable_by_key(|(failed, _)| *failed);
        states.clear();
        states.extend(
            next.chunk_by(|one, other| one.0 == other.0)
                .map(|same| (same[0].0, same.iter().map(|one| one.1).sum::<f64>())),
        );
        if states.len() > WIDEST {
            states.sort_unstable_by(|one, other| other.1.total_cmp(&one.1));
            states.truncate(WIDEST);
            self.is_rough.set(true);
        }
    }

    /// Like [`Self::joint`], with the belief.
    pub(super) fn weight(&self, passes: &dyn Fn(usize) -> bool) -> f64 {
        let joint = self.joint(passes);
        self.belief.map_or(joint, |belief| {
            let clean = self.joint(&|_| true);
            belief * (joint - clean).max(0.0) + (1.0 - belief) * clean
        })
    }

    pub(super) fn is_possible(&self) -> bool {
        let is_free = self.class.links.is_empty() && self.belief.is_none();
        let fits =
            |(prior, seen): (&f64, &Seen)| seen.is_none_or(|failed| *prior != f64::from(!failed));
        if is_free {
            self.priors.iter().zip(&self.seen).all(fits)
        } else {
            self.weight(&|_| false) > 0.0
        }
    }

    /// For each interaction, the chances that it passes and fails if the earlier ones pass. None is
    /// quite sure to fail, so that its leaf can be divided out again.
    pub(super) fn leaves(&self) -> Vec<[f64; 2]> {
        let weights: Vec<f64> =
            (0..=self.priors.len()).map(|first| self.weight(&|slot| slot < first)).collect();
        let pair = |both: &[f64]| {
            if both[0] > 0.0 {
                [(both[1] / both[0]).max(1e-30), (1.0 - both[1] / both[0]).max(0.0)]
            } else {
                [1.0, 0.0]
            }
        };
        weights.windows(2).map(pair).collect()
    }
}

impl Or {
    pub(super) fn is_affordable(&self) -> bool {
        let count = self.base.opinions.len();
        count == 0 || count < 20 && (self.base.model.interactions() << count) <= BUDGET
    }

    /// The posteriors of the elements, and the fitness of these samples. `None` past the budget.
    pub(super) fn conditioned(&mut self, samples: &[usize]) -> Option<(Vec<f64>, Vec<f64>)> {
        self.is_affordable().then_some(())?;
        let is_assumed = self.summit(View::Truth).roots[0].is_none();
        let (model, tree, free) = (&*self.base.model, &*self.base.tree, self.free());
        let local = |sample: usize| self.local(sample, &self.base.seen[model.span(sample)]);
        let kind = |sample: usize, slot: usize| model.class(sample).tokens[slot].kind as usize;
        let tied: Vec<(usize, Local<'_>)> =
            self.tied.iter().map(|&sample| (sample, local(sample))).collect();
        let wholes: Vec<f64> = tied.iter().map(|(_, local)| local.weight(&|_| false)).collect();
        let (mut faulty, mut fitness, mut total, mut size) =
            (vec![0.0; tree.elements.len()], vec![0.0; samples.len()], 0.0, 0.0);
        for subset in 0..1_usize << self.base.opinions.len() {
            let (mut factor, mut is_sound) = (1.0, vec![false; tree.elements.len()]);
            for (at, (&element, belief)) in self.base.opinions.iter().enumerate() {
                is_sound[element] = subset >> at & 1 == 1;
                factor *= if is_sound[element] { 1.0 - 2.0 * belief } else { *belief };
            }
            (0..is_sound.len()).rev().for_each(|at| {
                is_sound[at] |= tree.elements[at].parent.is_some_and(|parent| is_sound[parent])
            });
            // The logarithms of the chance that the subset is sound, and then that each element, or all, is too.
            let (mut own, mut more, mut all) = (0.0, vec![0.0; is_sound.len()], 0.0);
            for (kind, &chance) in free.iter().enumerate() {
                *(if is_sound[kind] { &mut own } else { &mut all }) += chance;
                tree.path(kind)
                    .filter(|_| !is_sound[kind])
                    .for_each(|element| more[element] += chance);
            }
            for ((sample, local), whole) in tied.iter().zip(&wholes) {
                let given = local.weight(&|slot| is_sound[kind(*sample, slot)]);
                own += (given / whole).ln();
                let further =
                    |passes: &dyn Fn(usize) -> bool| (local.weight(passes) / given).min(1.0).ln();
                all += further(&|_| true);
                let elements: BTreeSet<usize> = (0..local.priors.len())
                    .flat_map(|slot| tree.path(kind(*sample, slot)))
                    .collect();
                for element in elements {
                    more[element] += further(&|slot| {
                        is_sound[kind(*sample, slot)]
                            || tree.path(kind(*sample, slot)).any(|at| at == element)
                    });
                }
            }
            let term = factor * f64::exp(own);
            if term == 0.0 {
                continue;
            }
            let share = if is_assumed { -f64::exp_m1(all) } else { 1.0 };
            (total, size) = (total + term * share, size + (term * share).abs());
            faulty.iter_mut().zip(more).for_each(|(sum, more)| *sum -= term * more.exp_m1());
            for (sum, &sample) in fitness.iter_mut().zip(samples) {
                let local = local(sample);
                *sum += term
                    * (1.0
                        - local.weight(&|_| true)
                            / local.weight(&|slot| is_sound[kind(sample, slot)]));
            }
        }
        let shares = |sums: Vec<f64>| {
            sums.into_iter().map(|sum| (sum / total).clamp(0.0, 1.0) + 0.0).collect()
        };
        (total > size * CANCELLED).then(|| (shares(faulty), shares(fitness)))
    }

    /// For each kind, the logarithm of the chance that its interactions in untied samples pass.
    fn free(&self) -> Vec<f64> {
        let (evaluation, model) = (&self.base.evaluation, &self.base.model);
        let logarithm =
            |Pair { sound, faulty }: Pair| evaluation.get(sound).ln_share(evaluation.get(faulty));
        let mut free: Vec<f64> = self
            .leaves
            .kinds
            .iter()
            .map(|&(own, found)| logarithm(own) + logarithm(found))
            .collect();
        for &sample in &self.tied {
            for (at, token) in model.span(sample).zip(&model.class(sample).tokens) {
                free[token.kind as usize] -= logarithm(Pair {
                    sound: self.leaves.inputs[at],
                    faulty: self.leaves.inputs[at] + 1,
                });
            }
        }
        free.into_iter().map(|chance| chance.min(0.0)).collect()
    }
}
