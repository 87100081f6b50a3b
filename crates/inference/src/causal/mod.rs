//! The causal network: a defective kind of message has one trigger, and fails where that is met.
//!
//! A pass refutes the triggers that it met, and a failure refutes all the others. An unobserved
//! failure shows by chance at each observed interaction that it leads to, so a pass there only weakens
//! its triggers. A failure there, like a belief about a sample, is left to [`origins`].

mod origins;
mod priors;
mod triggers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::evidence::{Base, Estimate, Evidence, Seen};
use crate::model::Class;
use crate::tree::View;
use crate::weight::Weight;
use crate::{Hints, Model, Network};
use origins::{Effort, Origins};
pub(crate) use priors::priors;
use triggers::Trigger;
pub(crate) use triggers::{SCATTERED, Triggers};

/// How much of a sample is lost to the search if it meets a fault that is found already.
const MASKED: f64 = 0.5;
/// The work on origins that each chosen sample pays for, and the most for exact fitness.
const ALLOWANCE: usize = 3_000;
const BUDGET: usize = 20_000_000;

/// An unobserved slot, an observed one, and the chance that a failure of the first shows at the second.
type Reach = (usize, usize, f64);

pub(crate) struct Causal {
    base: Base,
    triggers: Arc<Triggers>,
    /// For each class with unobserved interactions.
    reach: BTreeMap<u32, Vec<Reach>>,
    /// The mean of the priors that the model gives.
    usual: Option<f64>,
    /// For each kind, how many of its interactions may still show something.
    waiting: Vec<u32>,
    /// The samples with a belief, or with a failure that may have begun unobserved.
    tied: BTreeSet<usize>,
    origins: Origins,
    is_origins_stale: bool,
    /// Work on the origins that is not paid for yet.
    debt: usize,
    has_risen: bool,
    /// For each kind, what a trigger's weight is worth as a chance, and the epoch of that.
    worth: Vec<(u64, f64)>,
}

fn reaches(model: &Model, spread: f64) -> BTreeMap<u32, Vec<Reach>> {
    let of = |class: &Class| {
        // From the last cause back to the first, each by its shortest ways.
        let mut ways: BTreeMap<(usize, usize), f64> = BTreeMap::new();
        for (from, to) in class.links.iter().rev().map(|link| (link.0 as usize, link.1 as usize)) {
            let onward: Vec<(usize, f64)> = match class.tokens[to].observable {
                true => vec![(to, 1.0)],
                false => ways
                    .range((to, 0)..(to + 1, 0))
                    .map(|(&(_, end), &chance)| (end, chance))
                    .collect(),
            };
            for (end, chance) in onward {
                ways.entry((from, end))
                    .and_modify(|best| *best = best.max(chance * spread))
                    .or_insert(chance * spread);
            }
        }
        ways.into_iter().map(|((from, to), chance)| (from, to, chance)).collect()
    };
    model
        .classes
        .iter()
        .zip(0..)
        .filter(|(class, _)| !class.links.is_empty())
        .map(|(class, at)| (at, of(class)))
        .collect()
}

impl Causal {
    pub(crate) fn new(
        model: &Arc<Model>,
        network: &Network,
        triggers: &Arc<Triggers>,
        hints: &Hints,
        spread: f64,
    ) -> Self {
        let mut causal = Self {
            base: Base::new(model, network, spread, |values| {
                values
                    .iter_mut()
                    .zip(&triggers.weights)
                    .for_each(|(value, &weight)| *value = Weight::new(weight.into()));
                triggers
                    .kinds
                    .iter()
                    .for_each(|kind| values[kind.open.sound as usize] = Weight::ZERO);
                for (inputs, prior) in triggers.priors.iter().zip(priors(model, network, hints)) {
                    (values[inputs.sound as usize], values[inputs.faulty as usize]) =
                        (Weight::new(1.0 - prior), Weight::new(prior));
                }
            }),
            triggers: triggers.clone(),
            reach: reaches(model, spread),
            usual: priors::mean((0..model.interactions()).filter_map(|at| model.prior(at))),
            waiting: vec![0; model.kinds.len()],
            tied: BTreeSet::new(),
            origins: Origins::default(),
            is_origins_stale: false,
            debt: 0,
            has_risen: false,
            worth: vec![(0, 0.0); model.kinds.len()],
        };
        for sample in 0..model.samples() {
            for (slot, token) in model.class(sample).tokens.iter().enumerate() {
                causal.waiting[token.kind as usize] +=
                    u32::from(causal.visibility(sample, slot) > 0.0);
            }
        }
        (0..model.kinds.len())
            .filter(|&kind| causal.waiting[kind] == 0)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|kind| causal.close(kind));
        causal
    }

    fn reach(&self, sample: usize) -> &[Reach] {
        self.reach.get(&self.base.model.samples[sample].class).map_or(&[], Vec::as_slice)
    }

    /// The chance that a failure of an unobserved interaction shows at none of the slots for which `among` holds.
    fn stealth(&self, sample: usize, slot: usize, among: impl Fn(usize) -> bool) -> f64 {
        self.reach(sample)
            .iter()
            .filter(|reach| reach.0 == slot && among(reach.1))
            .map(|reach| 1.0 - reach.2)
            .product()
    }

    fn visibility(&self, sample: usize, slot: usize) -> f64 {
        if self.base.model.class(sample).tokens[slot].observable {
            1.0
        } else {
            1.0 - self.stealth(sample, slot, |_| true)
        }
    }

    /// The chances that the scattered triggers set an interaction off. A prior moves the lower one.
    fn rates(&self, interaction: usize) -> [f64; 2] {
        let relative =
            self.usual.and_then(|usual| Some(self.base.model.prior(interaction)? / usual));
        [(SCATTERED[0].1 * relative.unwrap_or(1.0)).clamp(1e-4, 0.9), SCATTERED[1].1]
    }

    /// Whether an interaction has failed where an unobserved one could be the cause.
    fn is_in_doubt(&self, sample: usize, slot: usize, seen: &[Seen]) -> bool {
        seen[slot] == Some(true)
            && self.reach(sample).iter().any(|reach| reach.1 == slot && reach.2 > 0.0)
    }

    fn is_tied(&self, sample: usize) -> bool {
        let seen = &self.base.seen[self.base.model.span(sample)];
        self.base.beliefs.contains_key(&sample)
            || (0..seen.len()).any(|slot| self.is_in_doubt(sample, slot, seen))
    }

    /// Ends the search for a kind's defect.
    fn close(&mut self, kind: usize) {
        let open = self.triggers.kinds[kind].open;
        self.base.evaluation.set(open.sound, Weight::ONE);
        self.base.evaluation.set(open.faulty, Weight::ZERO);
    }

    /// Multiplies each trigger that may set an interaction off by a factor of the chance that it does.
    fn weigh(&mut self, sample: usize, slot: usize, factor: impl Fn(f64) -> f64) {
        let rates = self.rates(self.base.model.span(sample).start + slot);
        let Base { model, evaluation, .. } = &mut self.base;
        let scattered =
            self.triggers.kinds[model.class(sample).tokens[slot].kind as usize].scattered;
        let sure = self.triggers.covering(model, sample, slot).map(|input| (input, 1.0));
        for (input, rate) in sure.chain(scattered.into_iter().zip(rates)) {
            evaluation.set(input, evaluation.get(input) * Weight::new(factor(rate)));
        }
    }

    fn fail(&mut self, sample: usize, slot: usize) {
        let at = self.base.model.class(sample).tokens[slot].kind as usize;
        let (kind, evaluation) = (&self.triggers.kinds[at], &mut self.base.evaluation);
        let met: BTreeSet<u32> = self.triggers.covering(&self.base.model, sample, slot).collect();
        if !evaluation.up(kind.any_sure).is_zero() {
            kind.sure
                .clone()
                .filter(|input| !met.contains(input))
                .for_each(|input| evaluation.set(input, Weight::ZERO));
        }
        self.has_risen |= !evaluation.get(kind.unfailed).is_zero();
        evaluation.set(kind.unfailed, Weight::ZERO);
        self.close(at);
        self.weigh(sample, slot, |rate| rate);
    }

    /// For each slot, the chance that its failure goes unnoticed, as far as the circuit has that.
    fn entered(&self, sample: usize) -> Vec<f64> {
        let (seen, is_tied) = (&self.base.seen[self.base.model.span(sample)], self.is_tied(sample));
        let slots = 0..if self.reach(sample).is_empty() { 0 } else { seen.len() };
        slots
            .map(|slot| {
                if is_tied {
                    1.0
                } else {
                    self.stealth(sample, slot, |end| seen[end] == Some(false))
                }
            })
            .collect()
    }

    /// The weight of the triggers that would set an interaction off.
    fn exposed(&self, sample: usize, slot: usize, kind: usize) -> f64 {
        let Base { model, evaluation, .. } = &self.base;
        let sure: f64 = self
            .triggers
            .covering(model, sample, slot)
            .map(|input| evaluation.get(input).plain())
            .sum();
        let scattered = self.triggers.kinds[kind]
            .scattered
            .into_iter()
            .zip(self.rates(model.span(sample).start + slot));
        sure + scattered.map(|(input, rate)| evaluation.get(input).plain() * rate).sum::<f64>()
    }

    /// The chance that a kind has a defect which is not found, for each unit of a trigger's weight.
    fn worth(&mut self, kind: usize) -> f64 {
        if self.worth[kind].0 != self.base.evaluation.epoch {
            let (summit, own) = (self.base.summit(View::Search), &self.triggers.kinds[kind]);
            let evaluation = &mut self.base.evaluation;
            let derivative =
                evaluation.down(&summit, own.unfound) * evaluation.get(own.open.faulty);
            self.worth[kind] = (evaluation.epoch, derivative.over(evaluation.total(&summit)));
        }
        self.worth[kind].1
    }

    /// The chance that one of a sample's interactions exposes a new fault, and that it meets a found one.
    fn prospects(&mut self, sample: usize, slot: usize) -> (f64, f64) {
        let tokens = &self.base.model.class(sample).tokens;
        let kind = tokens[slot].kind as usize;
        if tokens[..slot].contains(&tokens[slot]) {
            return (0.0, 0.0);
        }
        let (worth, exposed) =
            (self.worth(kind), self.exposed(sample, slot, kind) * self.visibility(sample, slot));
        let (own, evaluation) = (&self.triggers.kinds[kind], &self.base.evaluation);
        let met = if evaluation.get(own.unfailed).is_zero() {
            Weight::new(exposed).over(evaluation.get(own.defect))
        } else {
            0.0
        };
        ((worth * exposed).min(1.0), met.min(1.0))
    }

    /// The weight of all the evidence, with the work that it took and whether it is exact.
    fn weight(&mut self) -> (Weight, usize, bool) {
        let origins = self.origins(Effort::Full);
        (
            self.base.evaluation.total(&self.base.summit(View::Truth)) * origins.likelihood(),
            origins.work,
            origins.is_exact,
        )
    }

    fn with_passes<T>(&mut self, sample: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let (span, belief, mark) = (
            self.base.model.span(sample),
            self.base.beliefs.get(&sample).copied(),
            self.base.evaluation.try_out(),
        );
        let (before, was_stale) = (self.base.seen[span.clone()].to_vec(), self.is_origins_stale);
        let tokens = self.base.model.class(sample).tokens.iter().zip(&before);
        let passed: Vec<Seen> =
            tokens.map(|(token, seen)| seen.or(token.observable.then_some(false))).collect();
        self.change(sample, &passed, belief);
        let found = read(self);
        self.base.seen[span].copy_from_slice(&before);
        self.base.evaluation.undo(mark);
        self.is_origins_stale = was_stale;
        found
    }
}

impl Evidence for Causal {
    fn base(&mut self) -> &mut Base {
        &mut self.base
    }

    fn change(&mut self, sample: usize, seen: &[Seen], belief: Option<f64>) -> bool {
        let (before, entered) =
            (self.base.seen[self.base.model.span(sample)].to_vec(), self.entered(sample));
        self.base.note(sample, seen, belief);
        for slot in (0..seen.len()).filter(|&slot| seen[slot] != before[slot]) {
            match seen[slot] {
                Some(true) if self.is_in_doubt(sample, slot, seen) => {}
                Some(true) => self.fail(sample, slot),
                _ => self.weigh(sample, slot, |rate| 1.0 - rate),
            }
        }
        for (slot, (old, new)) in entered
            .into_iter()
            .zip(self.entered(sample))
            .enumerate()
            .filter(|(_, (old, new))| old != new)
        {
            self.weigh(sample, slot, |rate| {
                (1.0 - rate + rate * new) / (1.0 - rate + rate * old).max(f64::MIN_POSITIVE)
            });
        }
        let was_tied = if self.is_tied(sample) {
            !self.tied.insert(sample)
        } else {
            self.tied.remove(&sample)
        };
        self.is_origins_stale |= was_tied || !self.tied.is_empty();
        let tokens = self.base.model.class(sample).tokens.iter().zip(seen);
        let has_passed =
            tokens.clone().all(|(token, seen)| !token.observable || *seen == Some(false));
        !(belief == Some(1.0) && has_passed || belief == Some(0.0) && seen.contains(&Some(true)))
    }

    fn retire(&mut self, sample: usize) {
        for slot in 0..self.base.model.span(sample).len() {
            let kind = self.base.model.class(sample).tokens[slot].kind as usize;
            self.waiting[kind] -= u32::from(self.visibility(sample, slot) > 0.0);
            if self.waiting[kind] == 0 {
                self.close(kind);
            }
        }
    }

    fn suppose(&mut self, sample: usize) {
        for slot in 0..self.base.model.span(sample).len() {
            let visibility = self.visibility(sample, slot);
            self.weigh(sample, slot, |rate| 1.0 - rate * visibility);
        }
    }

    fn prepare(&mut self) -> bool {
        self.debt = self.debt.saturating_sub(ALLOWANCE);
        if self.is_origins_stale && self.debt == 0 {
            (self.origins, self.is_origins_stale) = (self.origins(Effort::Quick), false);
            self.has_risen |= self.origins.is_contested();
            self.debt = self.origins.work
                + if self.has_risen { 100 * self.base.model.classes.len() } else { 0 };
        }
        std::mem::take(&mut self.has_risen)
    }

    fn chance(&mut self, sample: usize) -> f64 {
        let (mut new, mut old) = (0.0, self.origins.forecast(self, sample).0);
        for slot in 0..self.base.model.span(sample).len() {
            let (exposes, meets) = self.prospects(sample, slot);
            (new, old) = (new + (1.0 - new) * exposes, old + (1.0 - old) * meets);
        }
        let chance = new * (1.0 - MASKED * old);
        self.base.beliefs.get(&sample).map_or(chance, |belief| {
            belief * chance
                / (belief * chance + (1.0 - belief) * (1.0 - chance)).max(f64::MIN_POSITIVE)
        })
    }

    fn telling(&mut self, sample: usize) -> f64 {
        2.0 * self.origins.forecast(self, sample).1.powi(2)
    }

    fn novelty(&mut self, sample: usize) -> Option<(usize, String)> {
        let chances: Vec<f64> = (0..self.base.model.span(sample).len())
            .map(|slot| self.prospects(sample, slot).0)
            .collect();
        let slot = (0..chances.len())
            .rev()
            .filter(|&slot| chances[slot] > 0.0)
            .max_by(|&one, &other| chances[one].total_cmp(&chances[other]))?;
        let (Base { model, evaluation, .. }, triggers) = (&self.base, &self.triggers);
        let keys =
            &triggers.keys[triggers.key_starts[model.samples[sample].class as usize] as usize..];
        let mut live = triggers
            .covering(model, sample, slot)
            .zip(triggers.own(sample))
            .filter(|(input, _)| !evaluation.get(*input).is_zero());
        let label = |at: u32| &triggers.features[at as usize].label;
        let untried = match live.next().map(|(_, &at)| keys[at as usize]) {
            Some(Trigger::Always) => "has not been tried".into(),
            Some(Trigger::Scenario(_)) => "has not been tried in this scenario".into(),
            Some(Trigger::Value(one)) => format!("has not been tried with {}", label(one)),
            Some(Trigger::Pair(one, other)) => {
                format!("has not been tried with {} and {}", label(one), label(other))
            }
            None => "may yet fail now and then".into(),
        };
        Some((model.class(sample).tokens[slot].kind as usize, untried))
    }

    fn posteriors(&mut self) -> Estimate {
        let mut faulty =
            self.base.faulty(&self.base.summit(View::Truth), 0..self.base.tree.elements.len());
        let origins = self.origins(Effort::Full);
        self.mix(&origins, &mut faulty);
        (faulty, origins.is_exact)
    }

    fn fitness(&mut self, samples: &[usize]) -> Estimate {
        let (total, work, mut is_exact) = self.weight();
        if work.saturating_mul(samples.len()) > BUDGET {
            let (origins, tied) = (self.origins(Effort::Quick), std::mem::take(&mut self.tied));
            let (total, ..) = self.weight();
            let fitness = |&sample: &usize| {
                let passing = self.with_passes(sample, |causal| {
                    causal.base.evaluation.total(&causal.base.summit(View::Truth))
                });
                (1.0 - passing.over(total) * (1.0 - origins.forecast(self, sample).0)).max(0.0)
            };
            let fitness = samples.iter().map(fitness).collect();
            self.tied = tied;
            return (fitness, false);
        }
        let fitness = |&sample: &usize| {
            let (passing, _, is_own_exact) = self.with_passes(sample, Self::weight);
            is_exact &= is_own_exact;
            (1.0 - passing.over(total)).max(0.0)
        };
        (samples.iter().map(fitness).collect(), is_exact)
    }

    fn likelihood(&mut self) -> Weight {
        self.weight().0
    }

    fn is_exact(&mut self) -> bool {
        self.tied.is_empty() || !self.is_origins_stale && self.origins.is_exact
    }

    fn is_possible(&mut self) -> bool {
        // Only a belief that is sure can rule out every origin of a failure.
        let is_sure = self
            .base
            .opinions
            .values()
            .chain(self.base.beliefs.values())
            .any(|&belief| belief == 0.0 || belief == 1.0);
        !if is_sure {
            self.weight().0
        } else {
            self.base.evaluation.total(&self.base.summit(View::Truth))
        }
        .is_zero()
    }
}
