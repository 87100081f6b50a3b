//! [`Schedule`]: one session's evidence, and the policies that choose and halt by it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use soapstone_protocol::{Halt, Policy, SampleVerdicts, Suspect, Verdict};

use crate::blame::Blame;
use crate::{Evidence, Model, Network, Token};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the model has no sample {0}, or that sample lacks an interaction that has a verdict")]
pub struct UnknownSample(pub usize);

pub struct Schedule {
    model: Model,
    /// The first sample and the first interaction of each class.
    starts: Vec<(usize, usize)>,
    policy: Policy,
    halt: Halt,
    /// The verdicts as they are.
    truth: Evidence,
    /// The verdicts with each failure entered as a pass. A found fault would otherwise explain the
    /// assumption that the system is faulty, and the search for others would lose its guide.
    search: Evidence,
    /// Samples with the same priors have the same fitness, and wait in one queue.
    queues: Vec<VecDeque<usize>>,
    has_run: Vec<bool>,
    passed: usize,
    failed: usize,
    blame: Blame,
}

fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].into_iter().filter(|&p| p > 0.0).map(|p| -p * p.log2()).sum()
}

impl Schedule {
    /// The network must have been compiled from this model.
    pub fn new(model: Model, network: Arc<Network>, policy: Policy, halt: Halt) -> Self {
        let (mut starts, mut next) = (Vec::new(), (0, 0));
        let mut queues: BTreeMap<Vec<u64>, Vec<(usize, usize)>> = BTreeMap::new();
        for class in &model.classes {
            let observable =
                class.tokens.iter().filter(|token| token.observable && policy != Policy::FileOrder);
            let mut priors: Vec<u64> = observable.map(|token| token.prior.to_bits()).collect();
            priors.sort_unstable();
            // Equally fit scenarios take turns, row by row.
            let turn = |row: usize| if policy == Policy::FileOrder { 0 } else { row };
            queues
                .entry(priors)
                .or_default()
                .extend((0..class.samples).map(|row| (turn(row), next.0 + row)));
            starts.push(next);
            next = (next.0 + class.samples, next.1 + class.samples * class.tokens.len());
        }
        let queue = |mut samples: Vec<(usize, usize)>| {
            samples.sort_unstable();
            samples.into_iter().map(|(_, sample)| sample).collect()
        };
        let truth = Evidence::new(network, &model);
        Self {
            model,
            starts,
            policy,
            halt,
            search: truth.clone(),
            truth,
            queues: queues.into_values().map(queue).collect(),
            has_run: vec![false; next.0],
            passed: 0,
            failed: 0,
            blame: Blame::default(),
        }
    }

    /// A sample's class, and the number of its first interaction.
    fn locate(&self, sample: usize) -> (usize, usize) {
        let class = self.starts.partition_point(|start| start.0 <= sample) - 1;
        let (first_sample, first_interaction) = self.starts[class];
        (
            class,
            first_interaction + (sample - first_sample) * self.model.classes[class].tokens.len(),
        )
    }

    /// A sample's planned interactions. Empty for a sample that the model lacks.
    pub fn tokens(&self, sample: usize) -> &[Token] {
        if sample < self.has_run.len() {
            &self.model.classes[self.locate(sample).0].tokens
        } else {
            &[]
        }
    }

    /// The interactions that have a verdict, each with whether it failed.
    fn slots(&self, verdicts: &SampleVerdicts) -> Vec<(usize, bool)> {
        let tokens = self.tokens(verdicts.sample);
        let all = (0..tokens.len())
            .filter(|&slot| verdicts.verdict == Verdict::Pass && tokens[slot].observable);
        let failed = verdicts.failed.iter().filter_map(|failure| Some((failure.0?, true)));
        all.chain(verdicts.passed.iter().copied()).map(|slot| (slot, false)).chain(failed).collect()
    }

    /// Enters the verdicts of any samples, suggested or not. With a wrong one among them, none is.
    pub fn record(&mut self, verdicts: &[SampleVerdicts]) -> Result<(), UnknownSample> {
        let is_known = |verdicts: &SampleVerdicts| {
            let count = self.tokens(verdicts.sample).len();
            verdicts.sample < self.has_run.len()
                && self.slots(verdicts).iter().all(|(slot, _)| *slot < count)
        };
        if let Some(unknown) = verdicts.iter().find(|verdicts| !is_known(verdicts)) {
            return Err(UnknownSample(unknown.sample));
        }
        for verdicts in verdicts {
            if std::mem::replace(&mut self.has_run[verdicts.sample], true) {
                continue;
            }
            let (_, first) = self.locate(verdicts.sample);
            for (slot, failed) in self.slots(verdicts) {
                self.truth.observe(first + slot, failed);
                self.search.observe(first + slot, false);
            }
            self.passed += usize::from(verdicts.verdict == Verdict::Pass);
            self.failed += usize::from(verdicts.verdict == Verdict::Fail);
            verdicts.failed.iter().for_each(|(_, sender, doubts)| self.blame.add(sender, doubts));
        }
        for queue in &mut self.queues {
            while queue.pop_front_if(|sample| self.has_run[*sample]).is_some() {}
        }
        self.queues.retain(|queue| !queue.is_empty());
        Ok(())
    }

    /// Why the session should stop, though samples are left.
    pub fn halt(&mut self) -> Option<String> {
        let met = match self.halt {
            // Priors alone are no reason to stop.
            _ if self.queues.is_empty() || self.passed + self.failed == 0 => false,
            Halt::Never => false,
            Halt::Fit(count) => self.failed >= count,
            Halt::Misfit(count) => self.passed >= count,
            Halt::Entropy(bits, group) => {
                let posteriors = self.truth.posteriors();
                posteriors
                    .iter()
                    .filter(|one| one.group == group)
                    .all(|one| entropy(one.faulty) < bits)
            }
        };
        met.then(|| self.halt.to_string())
    }

    /// Up to `count` samples that have not run, best first. Fewer where a halt may come sooner.
    pub fn next(&mut self, count: usize) -> Vec<usize> {
        let count = match self.halt {
            Halt::Misfit(most) => count.min(most.saturating_sub(self.passed)),
            Halt::Entropy(..) => count.min(1),
            Halt::Never | Halt::Fit(_) => count,
        };
        let mut ranked: Vec<(f64, usize)> =
            (0..self.queues.len()).map(|queue| (self.merit(queue), queue)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let samples = ranked.iter().flat_map(|(_, queue)| &self.queues[*queue]).copied();
        samples.filter(|&sample| !self.has_run[sample]).take(count).collect()
    }

    fn merit(&mut self, queue: usize) -> f64 {
        let Some(&sample) = self.queues[queue].front() else { return 0.0 };
        let (class, first) = self.locate(sample);
        let tokens = self.model.classes[class].tokens.iter().zip(first..);
        let fitness =
            self.search.fitness(tokens.filter(|(token, _)| token.observable).map(|(_, at)| at));
        match self.policy {
            Policy::MaxEntropy => entropy(fitness),
            Policy::MaxFitness | Policy::FileOrder => fitness,
            Policy::MinFitness => -fitness,
        }
    }

    pub fn suspects(&self) -> Vec<Suspect> {
        self.blame.suspects()
    }
}

#[cfg(test)]
mod tests {
    use soapstone_protocol::{Group, Sender};

    use super::*;
    use crate::Class;

    fn sender(component: usize) -> Sender {
        Sender { component: format!("c{component}").into(), port: "p".into(), kind: "t".into() }
    }

    /// Runs classes of (samples, interactions), in which the samples in `failing` fail.
    fn run(
        classes: &[(usize, usize)],
        policy: Policy,
        halt: Halt,
        failing: &[usize],
    ) -> Vec<usize> {
        let token = |component| Token { sender: sender(component), prior: 0.01, observable: true };
        let class = |&(samples, size): &(usize, usize)| Class {
            samples,
            tokens: (0..size).map(token).collect(),
        };
        let model = Model { classes: classes.iter().map(class).collect() };
        let network = Network::compile(&model).unwrap().into();
        let (mut schedule, mut order) = (Schedule::new(model, network, policy, halt), Vec::new());
        while let (None, Some(&sample)) = (schedule.halt(), schedule.next(5).first()) {
            let size = classes[schedule.locate(sample).0].1;
            let mut verdicts = SampleVerdicts {
                sample,
                verdict: Verdict::Pass,
                passed: (0..size).collect(),
                failed: Vec::new(),
            };
            if failing.contains(&sample) {
                (verdicts.verdict, verdicts.failed) =
                    (Verdict::Fail, vec![(Some(0), sender(0), Vec::new())]);
            }
            schedule.record(&[verdicts]).unwrap();
            order.push(sample);
        }
        order
    }

    #[test]
    fn each_policy_has_its_order() {
        let order = |policy| run(&[(1, 1), (1, 12), (1, 6), (1, 2)], policy, Halt::Never, &[1]);
        assert_eq!(order(Policy::FileOrder), [0, 1, 2, 3]);
        assert_eq!(order(Policy::MaxFitness), [1, 2, 3, 0]);
        assert_eq!(order(Policy::MinFitness), [0, 3, 2, 1]);
        // The longest sample is all but sure to fail, so it would tell least.
        assert_eq!(run(&[(1, 30), (2, 1), (1, 9)], Policy::MaxEntropy, Halt::Never, &[])[0], 3);
    }

    #[test]
    fn equally_fit_scenarios_take_turns() {
        assert_eq!(run(&[(3, 2), (2, 2)], Policy::MaxFitness, Halt::Never, &[]), [0, 3, 1, 4, 2]);
    }

    #[test]
    fn each_halting_policy_stops_where_it_says() {
        let count = |halt| run(&[(10, 1), (10, 2)], Policy::FileOrder, halt, &[2, 5]).len();
        assert_eq!(count(Halt::Never), 20);
        assert_eq!(count(Halt::Fit(2)), 6);
        assert_eq!(count(Halt::Misfit(3)), 4);
        // The second component is in doubt until few of its interactions are left.
        assert_eq!(count(Halt::Entropy(0.1, Group::Components)), 19);
    }

    #[test]
    fn a_verdict_for_an_unknown_sample_changes_nothing() {
        let model = Model {
            classes: vec![Class {
                samples: 1,
                tokens: vec![Token { sender: sender(0), prior: 0.5, observable: true }],
            }],
        };
        let network = Network::compile(&model).unwrap().into();
        let mut schedule = Schedule::new(model, network, Policy::MaxFitness, Halt::Never);
        let passed = |sample| SampleVerdicts {
            sample,
            verdict: Verdict::Pass,
            passed: vec![0],
            failed: Vec::new(),
        };
        assert_eq!(schedule.record(&[passed(0), passed(1)]), Err(UnknownSample(1)));
        assert_eq!(schedule.next(1), [0]);
    }
}
