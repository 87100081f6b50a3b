//! [`Evidence`]: a network with what is known entered, and the [`Base`] that both networks share.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::circuit::{Evaluation, Summit};
use crate::tree::{Tree, View};
use crate::weight::Weight;
use crate::{Model, Network};

/// An interaction's verdict: whether it failed.
pub(crate) type Seen = Option<bool>;

/// Probabilities, and whether they are exact.
pub(crate) type Estimate = (Vec<f64>, bool);

pub(crate) struct Base {
    pub(crate) model: Arc<Model>,
    pub(crate) tree: Arc<Tree>,
    pub(crate) evaluation: Evaluation,
    pub(crate) seen: Vec<Seen>,
    /// The beliefs about samples, and those about elements.
    pub(crate) beliefs: BTreeMap<usize, f64>,
    pub(crate) opinions: BTreeMap<usize, f64>,
    /// The chance that an unobserved failure spreads to the next interaction.
    pub(crate) spread: f64,
}

pub(crate) trait Evidence {
    fn base(&mut self) -> &mut Base;

    /// Gives a sample more verdicts than it had, or another belief. Gives `false` if that is
    /// impossible by itself.
    fn change(&mut self, sample: usize, seen: &[Seen], belief: Option<f64>) -> bool;

    /// Notes that a sample will not run again.
    fn retire(&mut self, _sample: usize) {}

    /// Enters on trial that a sample passes, as far as that matters for choosing the next.
    fn suppose(&mut self, _sample: usize) {}

    /// Called before samples are chosen. Gives whether the merit of many may have risen.
    fn prepare(&mut self) -> bool {
        false
    }

    /// The chance that a sample exposes a fault which is not yet found, divided by [`Self::scale`].
    fn chance(&mut self, sample: usize) -> f64;

    /// A factor that is the same for every sample.
    fn scale(&mut self) -> f64 {
        1.0
    }

    /// What a sample is worth for telling the suspects of a failure apart, on the scale of a chance.
    fn telling(&mut self, _sample: usize) -> f64 {
        0.0
    }

    /// What a sample would try that is most likely to fail.
    fn novelty(&mut self, _sample: usize) -> Option<(usize, String)> {
        None
    }

    /// The chance that each element is faulty.
    fn posteriors(&mut self) -> Estimate;

    /// The chance that each of these samples fails.
    fn fitness(&mut self, samples: &[usize]) -> Estimate;

    /// Both of those, and whether they are exact.
    fn estimates(&mut self, samples: &[usize]) -> (Vec<f64>, Vec<f64>, bool) {
        let ((faulty, is_exact), (fitness, is_fitness_exact)) =
            (self.posteriors(), self.fitness(samples));
        (faulty, fitness, is_exact && is_fitness_exact)
    }

    /// The chance of all that is entered.
    fn likelihood(&mut self) -> Weight {
        let base = self.base();
        base.evaluation.total(&base.summit(View::Truth))
    }

    /// Whether the two would be exact, as far as is known without working them out.
    fn is_exact(&mut self) -> bool;

    /// Whether the beliefs that are sure leave the evidence any chance.
    fn is_possible(&mut self) -> bool;
}

impl Base {
    pub(crate) fn new(
        model: &Arc<Model>,
        network: &Network,
        spread: f64,
        fill: impl FnOnce(&mut [Weight]),
    ) -> Self {
        Self {
            model: model.clone(),
            tree: network.tree.clone(),
            evaluation: Evaluation::new(network.circuit.clone(), network.tree.upper, fill),
            seen: vec![None; model.interactions()],
            beliefs: BTreeMap::new(),
            opinions: BTreeMap::new(),
            spread,
        }
    }

    pub(crate) fn believe(&mut self, element: usize, belief: f64) {
        let inputs = self.tree.elements[element].belief;
        self.evaluation.set(inputs.sound, Weight::new(1.0 - belief));
        self.evaluation.set(inputs.faulty, Weight::new(belief));
        self.opinions.insert(element, belief);
        self.opinions.retain(|_, belief| *belief != 0.5);
    }

    /// Keeps a sample's verdicts and belief.
    pub(crate) fn note(&mut self, sample: usize, seen: &[Seen], belief: Option<f64>) {
        self.seen[self.model.span(sample)].copy_from_slice(seen);
        match belief.filter(|&belief| belief != 0.5) {
            Some(belief) => self.beliefs.insert(sample, belief),
            None => self.beliefs.remove(&sample),
        };
    }

    /// All the evidence, whether the system is faulty or not.
    pub(crate) fn summit(&self, view: View) -> Summit {
        let (system, gates) = self.tree.views[view as usize].clone();
        Summit { roots: [Some(system.sound), Some(system.faulty)], gates }
    }

    /// The chance that each of these elements is faulty, by the circuit alone.
    pub(crate) fn faulty(
        &mut self,
        summit: &Summit,
        elements: impl Iterator<Item = usize>,
    ) -> Vec<f64> {
        let total = self.evaluation.total(summit);
        let posterior = |element: usize| {
            let input = self.tree.elements[element].belief.faulty;
            (self.evaluation.down(summit, input) * self.evaluation.get(input)).over(total).min(1.0)
        };
        elements.map(posterior).collect()
    }

    /// The chance that the search has nothing left to find.
    pub(crate) fn confidence(&mut self) -> f64 {
        let total = self.evaluation.total(&self.summit(View::Search));
        self.evaluation.get(self.tree.views[View::Search as usize].0.sound).over(total)
    }
}
