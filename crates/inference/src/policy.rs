//! Which samples come next, and why.

use std::collections::{HashMap, HashSet};

use soapstone_protocol::{Halt, NetworkKind, Policy};

use crate::chooser::Chooser;
use crate::evidence::Evidence;
use crate::history::Risk;
use crate::ledger::{Ledger, Standing};
use crate::{Hints, Model, Schedule};

/// So many samples of a batch are each chosen as if those before it had passed. A larger batch means
/// samples so quick that choosing the rest with care would take longer than running them.
const CAREFUL: usize = 48;
/// The chance that a sample which failed last time fails again, and that a new one fails. Each of
/// its like that has run makes the next less telling.
const FAILED_LAST: f64 = 0.9;
const NEW: f64 = 0.3;
const FADING: f64 = 0.6;

/// The order of the samples that are left.
pub(crate) struct Queue {
    /// Made when it is first needed, and again after a belief.
    chooser: Option<Chooser>,
    /// The samples that must run.
    must: Vec<usize>,
    /// No sample before this one is waiting.
    first: usize,
    /// The chain of each sample that is in one.
    chain_of: HashMap<usize, usize>,
    /// For each chain that has begun, how many of its first samples have run.
    begun: HashMap<usize, usize>,
    /// For each class, how many of its samples with each risk have run.
    tried: Vec<[u8; 3]>,
    /// The mean cost, where any is known.
    usual: Option<f64>,
    /// The cost of the samples that have run.
    pub(crate) spent: f64,
}

/// What a policy needs to weigh a sample.
struct Scales<'a> {
    policy: Policy,
    model: &'a Model,
    hints: &'a Hints,
    ledger: &'a Ledger,
    queue: &'a Queue,
    evidence: &'a mut dyn Evidence,
    /// The OR network has the risks in its priors.
    has_risks: bool,
    scale: f64,
    /// Seconds of the budget.
    left: f64,
}

impl Queue {
    pub(crate) fn new(model: &Model, hints: &Hints) -> Self {
        let known: Vec<f64> = hints.costs.iter().flatten().map(|&cost| cost.into()).collect();
        Self {
            chooser: None,
            must: (0..model.samples()).rev().filter(|&sample| model.samples[sample].must).collect(),
            first: 0,
            chain_of: model
                .chains
                .iter()
                .enumerate()
                .flat_map(|(at, chain)| chain.iter().map(move |&sample| (sample, at)))
                .collect(),
            begun: HashMap::new(),
            tried: vec![[0; 3]; model.classes.len()],
            usual: (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64),
            spent: 0.0,
        }
    }

    fn cost(&self, hints: &Hints, sample: usize) -> Option<f64> {
        hints.costs.get(sample).copied().flatten().map(f64::from).or(self.usual)
    }

    pub(crate) fn note_run(&mut self, model: &Model, hints: &Hints, sample: usize) {
        self.spent += self.cost(hints, sample).unwrap_or(0.0);
        let tried =
            &mut self.tried[model.samples[sample].class as usize][hints.risk(sample) as usize];
        *tried = tried.saturating_add(1);
        self.chain_of.get(&sample).map(|&chain| self.begun.entry(chain).or_default());
    }

    pub(crate) fn reconsider(&mut self) {
        self.chooser = None;
    }

    /// Whether a chain is half done, or a sample that must run has not.
    pub(crate) fn is_bound(&mut self, model: &Model, ledger: &Ledger) -> bool {
        while self.must.pop_if(|sample| !ledger.is_waiting(*sample)).is_some() {}
        self.begun.retain(|&chain, done| {
            *done += model.chains[chain][*done..]
                .iter()
                .take_while(|&&sample| !ledger.is_waiting(sample))
                .count();
            *done < model.chains[chain].len()
        });
        !self.must.is_empty() || !self.begun.is_empty()
    }
}

fn percent(chance: f64) -> String {
    let digits = (1.0 - (100.0 * chance).log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{:.digits$}%", 100.0 * chance)
}

impl Scales<'_> {
    /// The chance of a failure that history alone gives a sample.
    fn risk(&self, sample: usize) -> f64 {
        let risk = self.hints.risk(sample);
        let tried = self.queue.tried[self.model.samples[sample].class as usize][risk as usize];
        if self.has_risks {
            0.0
        } else {
            [0.0, NEW, FAILED_LAST][risk as usize] * FADING.powi(tried.into())
        }
    }

    /// A chain is weighed as a whole, by its first sample.
    fn merit(&mut self, sample: usize) -> Option<f64> {
        self.ledger.is_waiting(sample).then_some(())?;
        let (model, own) = (self.model, [sample]);
        let unit = self.queue.chain_of.get(&sample).map_or(&own[..], |&chain| &model.chains[chain]);
        let (mut chance, mut telling, mut risk, mut cost) = (0.0, 0.0, 0.0_f64, 0.0);
        for &sample in unit.iter().take(CAREFUL) {
            chance += (1.0 - chance) * self.evidence.chance(sample);
            telling += self.evidence.telling(sample);
            risk = risk.max(self.risk(sample));
            cost += self.queue.cost(self.hints, sample).unwrap_or(1.0);
        }
        let usual = self.queue.usual.unwrap_or(1.0).max(1e-9);
        Some(match self.policy {
            Policy::Discover if self.queue.usual.is_some() && cost > self.left => 0.0,
            // A slow sample that failed last time is still what its owner wants to see first.
            Policy::Discover => {
                (chance + telling + risk * (cost / usual).max(1.0)) / cost.max(usual / 1e3)
            }
            Policy::MaxFitness | Policy::FileOrder => chance + risk,
            Policy::MinFitness => -chance - risk,
            Policy::MaxEntropy => (chance + risk).min((1.0 / self.scale - chance - risk).max(0.0)),
        })
    }

    fn reason(&mut self, sample: usize) -> String {
        let (chance, risk) = (self.evidence.chance(sample), self.risk(sample));
        let stated = percent((chance * self.scale).min(1.0));
        match (self.policy, self.hints.risk(sample)) {
            (Policy::MaxFitness, _) => format!("It is the likeliest to fail, at {stated}."),
            (Policy::MinFitness, _) => format!("It is the least likely to fail, at {stated}."),
            (Policy::MaxEntropy, _) => {
                format!("Its verdict is the least certain, at {stated} to fail.")
            }
            (_, Risk::FailedLast) if risk > chance => "It failed last time.".into(),
            (_, Risk::New) if risk > chance => "It is new, or has been edited.".into(),
            _ if self.evidence.telling(sample) > chance => {
                "It tells the suspects of a failure apart.".into()
            }
            _ => match self
                .evidence
                .novelty(sample)
                .map(|(kind, untried)| (&self.model.kinds[kind], untried))
            {
                Some((sender, untried)) => {
                    let changed = if self.hints.changed.contains(&*sender.component) {
                        ", which has changed,"
                    } else {
                        ""
                    };
                    format!(
                        "{} {}{changed} {untried}: a {stated} chance of a new fault.",
                        sender.component, sender.kind
                    )
                }
                None if chance == 0.0 => {
                    "It is left to run, though it is unlikely to show a new fault.".into()
                }
                None => format!("It has the best chance of a new fault for its time, at {stated}."),
            },
        }
    }
}

/// Samples, and the reasons for runs of them.
#[derive(Default)]
struct Batch {
    samples: Vec<usize>,
    reasons: Vec<(usize, String)>,
    /// The chains and the samples that are in it out of turn.
    taken: HashSet<usize>,
}

impl Batch {
    fn push(&mut self, sample: usize, reason: &str) {
        self.samples.push(sample);
        match self.reasons.last_mut().filter(|last| last.1 == reason) {
            Some(last) => last.0 += 1,
            None => self.reasons.push((1, reason.into())),
        }
    }

    /// Adds a sample, or as much of its chain as there is room for.
    fn add(&mut self, scales: &Scales<'_>, sample: usize, reason: &str, count: usize) {
        let Some(&chain) = scales.queue.chain_of.get(&sample) else {
            if !self.taken.contains(&sample) {
                self.push(sample, reason);
            }
            return;
        };
        let samples = &scales.model.chains[chain];
        let rest = samples[scales.queue.begun.get(&chain).copied().unwrap_or(0)..]
            .iter()
            .filter(|&&next| scales.ledger.is_waiting(next));
        let room = if self.taken.insert(samples[0]) { count - self.samples.len() } else { 0 };
        rest.take(room).for_each(|&next| {
            self.push(next, if next == samples[0] { reason } else { "It is next in its chain." })
        });
    }
}

impl Schedule {
    /// Up to `count` samples that have not run, best first, and the reasons for runs of them. There
    /// are fewer where a halt may come sooner.
    pub fn next(&mut self, count: usize, spent: Option<f64>) -> (Vec<usize>, Vec<(usize, String)>) {
        self.next_beside(&[], count, spent)
    }

    /// The same, without some samples that are running, and without the rest of their chains.
    pub fn next_beside(
        &mut self,
        running: &[usize],
        count: usize,
        spent: Option<f64>,
    ) -> (Vec<usize>, Vec<(usize, String)>) {
        let count = match self.strategy.halt {
            Halt::Misfit(most) => {
                let hoped = self.ledger.count(Standing::Passed) + running.len();
                let is_bound = self.queue.is_bound(&self.model, &self.ledger);
                count.min(
                    most.saturating_sub(hoped).max(usize::from(is_bound || running.is_empty())),
                )
            }
            Halt::Entropy(..) | Halt::Confidence(_) => {
                count.min(1 + (self.model.samples() - self.left()) / 20)
            }
            Halt::Never | Halt::Fit(_) => count,
        };
        let (is_bound, has_risen) =
            (self.queue.is_bound(&self.model, &self.ledger), self.evidence.prepare());
        self.queue.first += (self.queue.first..self.model.samples())
            .take_while(|&sample| !self.ledger.is_waiting(sample))
            .count();
        let (mut chooser, mut batch) = (self.queue.chooser.take(), Batch::default());
        let mut scales = Scales {
            policy: self.strategy.policy,
            model: &self.model,
            hints: &self.hints,
            ledger: &self.ledger,
            queue: &self.queue,
            has_risks: self.network.kind() == NetworkKind::Or,
            scale: self.evidence.scale(),
            evidence: &mut *self.evidence,
            left: self.strategy.budget.map_or(f64::INFINITY, |budget| {
                budget.as_secs_f64() - spent.unwrap_or(self.queue.spent)
            }),
        };
        let (model, ledger, queue) = (&*self.model, &self.ledger, &self.queue);
        let head =
            |sample: usize| queue.chain_of.get(&sample).map_or(sample, |&at| model.chains[at][0]);
        let elsewhere: HashSet<usize> = running.iter().copied().map(head).collect();
        let is_free = |sample: &usize| !elsewhere.contains(&head(*sample));
        batch.taken.clone_from(&elsewhere);
        let begun = queue.begun.keys().filter(|&&chain| is_free(&model.chains[chain][0])).min();
        let must = queue.must.iter().rev().copied().filter(|&sample| ledger.is_waiting(sample));
        let owed =
            begun.map(|&chain| model.chains[chain][0]).into_iter().chain(must.filter(is_free));
        for sample in owed.take(count) {
            if batch.samples.len() < count {
                batch.add(&scales, sample, "It must run.", count);
                batch.taken.insert(sample);
            }
        }
        // A halt may be due as soon as what is owed has run.
        let count =
            if is_bound && (self.strategy.halt != Halt::Never || self.strategy.budget.is_some()) {
                batch.samples.len()
            } else {
                count
            };
        if scales.policy == Policy::FileOrder {
            let mut waiting =
                (queue.first..model.samples()).filter(|&sample| ledger.is_waiting(sample));
            while let Some(sample) = waiting.next().filter(|_| batch.samples.len() < count) {
                batch.add(&scales, sample, "It is next in the file.", count);
            }
        } else if batch.samples.len() < count {
            let leads = |sample: &usize| {
                queue.chain_of.get(sample).is_none_or(|&chain| model.chains[chain][0] == *sample)
            };
            let all = (0..model.samples())
                .filter(leads)
                .map(|sample| (sample, model.samples[sample].class));
            let chooser = chooser.get_or_insert_with(|| {
                Chooser::new(model.classes.len(), all, &mut |sample| scales.merit(sample))
            });
            chooser.take_back(|sample| ledger.is_waiting(sample), |sample| !is_free(&sample));
            if has_risen {
                chooser.review_all(&mut |sample| scales.merit(sample));
            }
            scales.fill(chooser, &mut batch, running, count);
        }
        self.queue.chooser = chooser;
        (batch.samples, batch.reasons)
    }
}

impl Scales<'_> {
    fn fill(&mut self, chooser: &mut Chooser, batch: &mut Batch, running: &[usize], count: usize) {
        let (mark, careful) = (self.evidence.base().evaluation.try_out(), count.min(CAREFUL));
        for &sample in running.iter().filter(|&&at| self.ledger.is_waiting(at)).take(CAREFUL) {
            self.evidence.suppose(sample);
        }
        let mut supposed = 0;
        while batch.samples.len() < careful {
            batch.samples[supposed..].iter().for_each(|&sample| self.evidence.suppose(sample));
            supposed = batch.samples.len();
            let Some(sample) = chooser.choose(&mut |sample| self.merit(sample)) else { break };
            let reason = self.reason(sample);
            batch.add(self, sample, &reason, count);
        }
        self.evidence.base().evaluation.undo(mark);
        while batch.samples.len() < count
            && let Some(sample) = chooser.choose_quickly(|sample| self.ledger.is_waiting(sample))
        {
            batch.add(self, sample, "It fills a batch of quick samples.", count);
        }
    }
}
