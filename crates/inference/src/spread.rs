//! Posteriors where no one has said how readily an unobserved failure spreads.
//!
//! With one fixed chance, a failure that shows every time would seem to begin where it shows, and
//! ever more surely. So a few chances are weighed by how well each explains the verdicts.

use std::collections::BTreeSet;

use crate::weight::Weight;
use crate::{Network, Schedule};

/// Each chance with its prior. Samples are chosen by the first.
pub(crate) const SPREADS: [(f64, f64); 3] = [(0.8, 0.4), (0.995, 0.4), (0.55, 0.2)];

impl Schedule {
    /// The posteriors of a causal network's elements, the fitness of some samples, and whether all are exact.
    pub(crate) fn averaged(
        &self,
        network: &Network,
        flaky: &BTreeSet<usize>,
        samples: &[usize],
    ) -> (Vec<f64>, Vec<f64>, bool) {
        let weigh = |(spread, prior): (f64, f64)| {
            let mut evidence = network.evidence(&self.model, &self.hints, Some(spread));
            self.ledger.enter(&self.model, flaky, &mut *evidence);
            (evidence.likelihood() * Weight::new(prior), evidence.estimates(samples))
        };
        let all: Vec<_> = self
            .strategy
            .spread
            .map_or(SPREADS.into(), |given| vec![(given, 1.0)])
            .into_iter()
            .map(weigh)
            .collect();
        let total = all.iter().fold(Weight::ZERO, |sum, one| sum + one.0);
        let mut means = (vec![0.0; network.tree.elements.len()], vec![0.0; samples.len()], true);
        for (weight, (faulty, fitness, is_exact)) in all {
            let sums = means.0.iter_mut().zip(faulty).chain(means.1.iter_mut().zip(fitness));
            sums.for_each(|(sum, chance)| *sum = (*sum + chance * weight.over(total)).min(1.0));
            means.2 &= is_exact;
        }
        means
    }
}
