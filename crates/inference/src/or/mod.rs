//! The OR network: every interaction fails by itself, and the system is assumed faulty.
//!
//! A leaf is an interaction, with any failure entered as a pass, which is how the search sees it.
//! The truth adds the failures at their kinds. Where a belief or an unobserved interaction ties a
//! sample's interactions together, each leaf holds its chance given that the earlier ones pass. That
//! is exact for the sample and for the system, and [`tied`] makes it so for the elements between.

mod tied;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::circuit::{Circuit, Node, Summit};
use crate::evidence::{Base, Estimate, Evidence, Seen};
use crate::history::Risk;
use crate::tree::{Pair, Tree, View};
use crate::weight::Weight;
use crate::{Hints, Model, Network};
use tied::Local;

/// Under beliefs about elements, a larger suite is ordered by an estimate that costs the same at any size.
const FEW: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Leaves {
    /// For each interaction, the input for a pass. That for a failure is the next.
    inputs: Vec<Node>,
    /// For each kind, the OR of its interactions, and inputs that say whether one has failed.
    kinds: Vec<(Pair, Pair)>,
}

impl Leaves {
    pub(crate) fn compile(model: &Model, circuit: &mut Circuit) -> (Tree, Self) {
        let mut members = vec![Vec::new(); model.kinds.len()];
        let tokens = (0..model.samples()).flat_map(|sample| &model.class(sample).tokens);
        tokens.zip(0_u32..).for_each(|(token, at)| members[token.kind as usize].push(at));
        let mut inputs = vec![0; model.interactions()];
        circuit.0.reserve(7 * inputs.len() + 64 * members.len());
        let kind = |members: Vec<u32>| {
            let mut leaf = |circuit: &mut Circuit, at: usize| {
                inputs[members[at] as usize] = circuit.size();
                Pair::inputs(circuit)
            };
            (circuit.fold(0..members.len(), &mut leaf, Pair::or), Pair::inputs(circuit))
        };
        let kinds: Vec<(Pair, Pair)> = members.into_iter().map(kind).collect();
        let mut tree = Tree::of(model, circuit);
        for view in [View::Truth, View::Search] {
            tree.add_view(circuit, |circuit, at, element, pairs| match kinds.get(at) {
                Some(&(own, found)) if view == View::Truth => Pair::or(circuit, own, found),
                Some(&(own, _)) => own,
                None => Pair::any(circuit, &element.children, pairs),
            });
        }
        (tree, Self { inputs, kinds })
    }

    pub(crate) fn fits(&self, model: &Model, circuit: &Circuit) -> bool {
        let is_sound = |(own, found): &(Pair, Pair)| {
            own.nodes().iter().all(|&node| node < circuit.size())
                && circuit.has_inputs(found.nodes())
        };
        [self.inputs.len(), self.kinds.len()] == [model.interactions(), model.kinds.len()]
            && circuit
                .has_inputs(self.inputs.iter().flat_map(|&pass| [pass, pass.saturating_add(1)]))
            && self.kinds.iter().all(is_sound)
    }
}

pub(crate) struct Or {
    base: Base,
    leaves: Arc<Leaves>,
    priors: Priors,
    /// The samples whose interactions are not independent.
    tied: BTreeSet<usize>,
    /// One of them was too tangled to work out whole.
    is_rough: bool,
}

/// The priors that the model does not give.
struct Priors {
    /// About one failure is expected in the whole suite. A fixed prior would make every component
    /// of a large suite look certainly faulty.
    usual: f64,
    risks: Vec<Risk>,
    is_changed: Vec<bool>,
}

impl Priors {
    fn of(&self, model: &Model, sample: usize) -> impl Iterator<Item = f64> {
        let risk = match self.risks.get(sample) {
            Some(Risk::FailedLast) => 100.0,
            Some(Risk::New) => 10.0,
            _ => 1.0,
        };
        model.span(sample).zip(&model.class(sample).tokens).map(move |(at, token)| {
            let raised =
                self.usual * risk * if self.is_changed[token.kind as usize] { 10.0 } else { 1.0 };
            model.prior(at).unwrap_or(raised.min(0.5))
        })
    }
}

impl Or {
    pub(crate) fn new(
        model: &Arc<Model>,
        network: &Network,
        leaves: &Arc<Leaves>,
        hints: &Hints,
        spread: f64,
    ) -> Self {
        let is_changed =
            model.kinds.iter().map(|kind| hints.changed.contains(&*kind.component)).collect();
        let priors = Priors {
            usual: 1.0 / (1 + model.interactions()) as f64,
            risks: hints.risks.clone(),
            is_changed,
        };
        let (mut tied, mut is_rough, mut known) = (BTreeSet::new(), false, HashMap::new());
        let base = Base::new(model, network, spread, |values| {
            leaves.kinds.iter().for_each(|(_, found)| values[found.faulty as usize] = Weight::ZERO);
            for sample in 0..model.samples() {
                let (class, own): (_, Vec<f64>) =
                    (model.class(sample), priors.of(model, sample).collect());
                let mut pairs: Vec<[f64; 2]> =
                    own.iter().map(|&prior| [1.0 - prior, prior]).collect();
                if !class.links.is_empty() {
                    tied.insert(sample);
                    let same = known
                        .remove(&model.samples[sample].class)
                        .filter(|(priors, _)| *priors == own);
                    pairs = same.map_or_else(
                        || {
                            let local = Local::new(
                                class,
                                own.clone(),
                                &vec![None; own.len()],
                                None,
                                spread,
                            );
                            (local.leaves(), is_rough |= local.is_rough.get()).0
                        },
                        |(_, pairs)| pairs,
                    );
                    known = HashMap::from([(model.samples[sample].class, (own, pairs.clone()))]);
                }
                for (at, pair) in model.span(sample).zip(pairs) {
                    values[leaves.inputs[at] as usize..][..2]
                        .copy_from_slice(&pair.map(Weight::new));
                }
            }
        });
        Self { base, leaves: leaves.clone(), priors, tied, is_rough }
    }

    fn local(&self, sample: usize, seen: &[Seen]) -> Local<'_> {
        let Base { model, beliefs, spread, .. } = &self.base;
        Local::new(
            model.class(sample),
            self.priors.of(model, sample).collect(),
            seen,
            beliefs.get(&sample).copied(),
            *spread,
        )
    }

    /// The system is assumed faulty, until every interaction has passed: that is a clean result,
    /// not a contradiction.
    fn summit(&mut self, view: View) -> Summit {
        let (whole, faulty) =
            (self.base.summit(view), self.base.tree.views[view as usize].0.faulty);
        match self.base.evaluation.up(faulty).is_zero() {
            true => whole,
            false => Summit { roots: [None, Some(faulty)], ..whole },
        }
    }

    /// The chance that a sample fails, if nothing but its own interactions were known.
    fn alone(&self, sample: usize) -> f64 {
        let leaves = self.leaves.inputs[self.base.model.span(sample)].iter();
        leaves
            .fold(0.0, |any, &leaf| any + (1.0 - any) * self.base.evaluation.get(leaf + 1).plain())
    }

    /// The chance that a sample fails in the search, with its interactions taken as independent.
    fn by_marginals(&mut self, sample: usize) -> f64 {
        let (summit, model, mut any) = (self.summit(View::Search), self.base.model.clone(), 0.0);
        for (at, token) in model.span(sample).zip(&model.class(sample).tokens) {
            let (own, belief) = (
                self.leaves.kinds[token.kind as usize].0,
                self.base.tree.elements[token.kind as usize].belief,
            );
            let evaluation = &mut self.base.evaluation;
            let (derivative, total) = (
                evaluation.down(&summit, belief.faulty) * evaluation.get(belief.faulty),
                evaluation.total(&summit),
            );
            let share = (evaluation.get(self.leaves.inputs[at] + 1)
                * (evaluation.get(own.sound) + evaluation.get(own.faulty)))
            .over(evaluation.get(own.faulty));
            any += (1.0 - any) * (derivative.over(total) * share).min(1.0);
        }
        any
    }

    /// One over the chance that the system is faulty, where it is assumed to be.
    fn assumption(&mut self, view: View) -> f64 {
        let assumed = self.summit(view);
        self.base
            .evaluation
            .total(&self.base.summit(view))
            .over(self.base.evaluation.total(&assumed))
    }

    fn fitness_in(&mut self, view: View, sample: usize) -> f64 {
        let summit = self.summit(view);
        let evaluation = &mut self.base.evaluation;
        let (total, mark) = (evaluation.total(&summit), evaluation.try_out());
        self.leaves.inputs[self.base.model.span(sample)]
            .iter()
            .for_each(|&leaf| evaluation.set(leaf + 1, Weight::ZERO));
        let passing = evaluation.total(&summit);
        evaluation.undo(mark);
        // A belief that only a found failure could satisfy leaves the search with nothing.
        if total.is_zero() { self.alone(sample) } else { (1.0 - passing.over(total)).max(0.0) }
    }
}

impl Evidence for Or {
    fn base(&mut self) -> &mut Base {
        &mut self.base
    }

    fn change(&mut self, sample: usize, seen: &[Seen], belief: Option<f64>) -> bool {
        self.base.note(sample, seen, belief);
        let model = self.base.model.clone();
        let (class, as_passed): (_, Vec<Seen>) =
            (model.class(sample), seen.iter().map(|seen| seen.and(Some(false))).collect());
        let truth = self.local(sample, seen);
        if !truth.is_possible() {
            return false;
        }
        let is_tied = !class.links.is_empty() || self.base.beliefs.contains_key(&sample);
        let pairs = if is_tied {
            // A belief says no more of a sample that has failed.
            let search = Local {
                belief: truth.belief.filter(|_| !seen.contains(&Some(true))),
                ..self.local(sample, &as_passed)
            };
            let (pairs, is_rough) = (search.leaves(), search.is_rough.get());
            self.is_rough |= is_rough;
            self.tied.insert(sample);
            pairs
        } else {
            self.tied.remove(&sample);
            // The prior of an observed root is a factor of every term, so it drops out.
            self.priors
                .of(&model, sample)
                .zip(seen)
                .map(|(prior, seen)| if seen.is_some() { [1.0, 0.0] } else { [1.0 - prior, prior] })
                .collect()
        };
        for ((at, [sound, faulty]), (token, seen)) in
            model.span(sample).zip(pairs).zip(class.tokens.iter().zip(seen))
        {
            let (leaf, found) = (self.leaves.inputs[at], self.leaves.kinds[token.kind as usize].1);
            self.base.evaluation.set(leaf, Weight::new(sound));
            self.base.evaluation.set(leaf + 1, Weight::new(faulty));
            if *seen == Some(true) {
                self.base.evaluation.set(found.sound, Weight::ZERO);
                self.base.evaluation.set(found.faulty, Weight::ONE);
            }
        }
        true
    }

    fn chance(&mut self, sample: usize) -> f64 {
        match self.base.opinions.len() {
            0 => self.alone(sample),
            _ if self.base.model.samples() <= FEW => self.fitness_in(View::Search, sample),
            _ => self.by_marginals(sample),
        }
    }

    fn scale(&mut self) -> f64 {
        if self.base.opinions.is_empty() { self.assumption(View::Search) } else { 1.0 }
    }

    fn posteriors(&mut self) -> Estimate {
        let exact = (!self.tied.is_empty()).then(|| self.conditioned(&[])).flatten();
        let is_exact = !self.is_rough && (self.tied.is_empty() || exact.is_some());
        let by_circuit = |or: &mut Self| {
            let summit = or.summit(View::Truth);
            or.base.faulty(&summit, 0..or.base.tree.elements.len())
        };
        (exact.map_or_else(|| by_circuit(self), |(faulty, _)| faulty), is_exact)
    }

    fn fitness(&mut self, samples: &[usize]) -> Estimate {
        if self.base.opinions.is_empty() {
            let assumption = self.assumption(View::Truth);
            return (
                samples.iter().map(|&sample| (self.alone(sample) * assumption).min(1.0)).collect(),
                !self.is_rough,
            );
        }
        match (!self.tied.is_empty()).then(|| self.conditioned(samples)).flatten() {
            Some((_, fitness)) => (fitness, !self.is_rough),
            None => (
                samples.iter().map(|&sample| self.fitness_in(View::Truth, sample)).collect(),
                self.tied.is_empty(),
            ),
        }
    }

    fn is_possible(&mut self) -> bool {
        // A tied sample's leaves are never quite sure, so it is held to the elements that are surely sound.
        let Base { model, tree, seen, opinions, .. } = &self.base;
        let fits = |&sample: &usize| {
            let is_sound = |slot: usize| {
                tree.path(model.class(sample).tokens[slot].kind as usize)
                    .any(|at| opinions.get(&at) == Some(&0.0))
            };
            self.local(sample, &seen[model.span(sample)]).weight(&is_sound) > 0.0
        };
        (opinions.values().all(|&belief| belief > 0.0) || self.tied.iter().all(fits))
            && !self.likelihood().is_zero()
    }

    fn is_exact(&mut self) -> bool {
        !self.is_rough && (self.tied.is_empty() || self.is_affordable())
    }
}
