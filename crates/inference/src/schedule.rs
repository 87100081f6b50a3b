//! [`Schedule`]: one session's evidence, and what may be asked of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_protocol::{Group, Halt, NetworkKind, Posteriors, Strategy, Suspect, Update};
use soapstone_source::did_you_mean;

use crate::blame::Case;
use crate::evidence::Evidence;
use crate::history::Risk;
use crate::ledger::{Ledger, Page, Standing};
use crate::policy::Queue;
use crate::tree::View;
use crate::{Hints, History, Model, Network};

/// A region is opened once it is this likely to be faulty.
const SUSPICIOUS: f64 = 0.5;

pub struct Schedule {
    pub model: Arc<Model>,
    pub network: Network,
    pub strategy: Strategy,
    pub hints: Hints,
    pub(crate) ledger: Ledger,
    pub(crate) evidence: Box<dyn Evidence>,
    pub(crate) queue: Queue,
    elements: HashMap<String, usize>,
    /// The regions whose insides are shown.
    opened: BTreeSet<usize>,
}

fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].into_iter().filter(|&p| p > 0.0).map(|p| -p * p.log2()).sum()
}

impl Schedule {
    /// The network must have been compiled from this model. The error names a changed component that it lacks.
    pub fn new(
        model: Arc<Model>,
        network: Network,
        mut hints: Hints,
        strategy: Strategy,
    ) -> Result<Self, String> {
        hints.changed.extend(strategy.changed.iter().cloned());
        let mut elements = HashMap::new();
        if let Some((_, twin)) = network
            .tree
            .elements
            .iter()
            .enumerate()
            .find(|(at, one)| elements.insert(one.name.clone(), *at).is_some())
        {
            return Err(format!(
                "two regions, components, ports or types are called `{}`",
                twin.name
            ));
        }
        let (ledger, evidence) =
            (Ledger::new(&model), network.evidence(&model, &hints, strategy.spread));
        let queue = Queue::new(&model, &hints);
        let schedule = Self {
            model,
            network,
            strategy,
            hints,
            ledger,
            evidence,
            queue,
            elements,
            opened: BTreeSet::new(),
        };
        let unknown = schedule
            .hints
            .changed
            .iter()
            .filter(|name| !schedule.model.contracts.contains_key(*name));
        unknown
            .map(|name| schedule.element(name, Some(Group::Components)))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(schedule)
    }

    fn element(&self, name: &str, group: Option<Group>) -> Result<usize, String> {
        let elements = &self.network.tree.elements;
        self.elements.get(name).copied().filter(|&at| elements[at].group == group).ok_or_else(
            || {
                let help = did_you_mean(
                    name,
                    elements.iter().filter(|one| one.group == group).map(|one| &*one.name),
                );
                format!(
                    "there is no {} `{name}`; {help}",
                    if group.is_some() { "component" } else { "region" }
                )
            },
        )
    }

    fn rebuild(&mut self) {
        self.evidence = self.network.evidence(&self.model, &self.hints, self.strategy.spread);
        self.ledger.enter(&self.model, &self.hints.flaky, &mut *self.evidence);
        self.queue = Queue::new(&self.model, &self.hints);
        (0..self.model.samples())
            .filter(|&sample| !self.ledger.is_waiting(sample))
            .for_each(|sample| self.queue.note_run(&self.model, &self.hints, sample));
    }

    /// Takes in fixes, and then verdicts and beliefs. If any of it is wrong, nothing changes.
    pub fn update(&mut self, update: &Update) -> Result<(), String> {
        let (model, tree) = (self.model.clone(), self.network.tree.clone());
        let opened: Vec<usize> =
            update.open.iter().map(|name| self.element(name, None)).collect::<Result<_, _>>()?;
        let fixed: Vec<usize> = update
            .fixed
            .iter()
            .map(|name| self.element(name, Some(Group::Components)))
            .collect::<Result<_, _>>()?;
        let (mut pages, mut opinions) =
            (BTreeMap::<usize, Page>::new(), self.ledger.opinions.clone());
        opinions.retain(|&element, _| !tree.path(element).any(|above| fixed.contains(&above)));
        for sample in (0..model.samples()).take_while(|_| !fixed.is_empty()) {
            if model
                .senders(sample)
                .any(|sender| update.fixed.iter().any(|name| **name == *sender.component))
            {
                pages.insert(
                    sample,
                    Page { seen: vec![None; model.span(sample).len()], ..Page::default() },
                );
            }
        }
        for chain in model
            .chains
            .iter()
            .filter(|chain| chain.iter().any(|sample| pages.contains_key(sample)))
            .collect::<Vec<_>>()
        {
            pages.extend(chain.iter().map(|&sample| {
                (sample, Page { seen: vec![None; model.span(sample).len()], ..Page::default() })
            }));
        }
        for verdicts in &update.verdicts {
            let sample = Some(verdicts.sample).filter(|&sample| sample < model.samples());
            let sample = sample.ok_or_else(|| format!("there is no sample {}", verdicts.sample))?;
            pages
                .entry(sample)
                .or_insert_with(|| self.ledger.page(&model, sample))
                .add(&model, verdicts)?;
        }
        for (name, belief) in &update.beliefs {
            match (self.elements.get(name), model.find_sample(name)) {
                _ if !(0.0..=1.0).contains(belief) => {
                    return Err(format!(
                        "the belief about `{name}` is {belief}, and must be from 0 to 1"
                    ));
                }
                (Some(_), Some(_)) => {
                    return Err(format!("`{name}` is both an element and a sample"));
                }
                (Some(&element), None) => _ = opinions.insert(element, *belief),
                (None, Some(sample)) => {
                    pages.entry(sample).or_insert_with(|| self.ledger.page(&model, sample)).belief =
                        Some(*belief)
                }
                (None, None) => {
                    return Err(format!(
                        "there is no element or sample `{name}`; {}",
                        did_you_mean(name, tree.elements.iter().map(|one| &*one.name))
                    ));
                }
            }
        }
        let hints = (!fixed.is_empty()).then(|| self.hints.clone());
        if !fixed.is_empty() {
            self.hints.changed.extend(update.fixed.iter().cloned());
            self.hints.risks.resize(model.samples(), Risk::Usual);
            self.ledger
                .failures
                .keys()
                .for_each(|&sample| self.hints.risks[sample] = Risk::FailedLast);
        }
        if let Err(cause) = self.apply(pages, opinions, !fixed.is_empty(), update) {
            self.hints = hints.unwrap_or_else(|| std::mem::take(&mut self.hints));
            self.rebuild();
            return Err(cause);
        }
        self.opened.extend(opened);
        Ok(())
    }

    /// After an error the ledger is as it was, and the evidence is spoilt.
    fn apply(
        &mut self,
        pages: BTreeMap<usize, Page>,
        opinions: BTreeMap<usize, f64>,
        forgets: bool,
        update: &Update,
    ) -> Result<(), String> {
        let (model, mut impossible) = (self.model.clone(), None);
        let before: Vec<(usize, Page)> =
            pages.keys().map(|&sample| (sample, self.ledger.page(&model, sample))).collect();
        let old_opinions = std::mem::replace(&mut self.ledger.opinions, opinions);
        pages.into_iter().for_each(|(sample, page)| self.ledger.write(&model, sample, page));
        // What a sure spread has ruled out cannot be weighed in again.
        let is_afresh = forgets
            || self.strategy.spread == Some(1.0)
                && before.iter().any(|(sample, page)| {
                    page.standing != Standing::Waiting && !model.class(*sample).links.is_empty()
                });
        if is_afresh {
            self.rebuild();
        }
        for (&element, &belief) in self
            .ledger
            .opinions
            .iter()
            .filter(|(element, belief)| old_opinions.get(element) != Some(belief))
        {
            self.evidence.base().believe(element, belief);
        }
        for (sample, page) in &before {
            let (seen, belief) =
                (&self.ledger.seen[model.span(*sample)], self.ledger.beliefs.get(sample).copied());
            if !self.hints.flaky.contains(sample) && !self.evidence.change(*sample, seen, belief) {
                impossible.get_or_insert(*sample);
            }
            if !is_afresh && page.standing == Standing::Waiting && !self.ledger.is_waiting(*sample)
            {
                self.evidence.retire(*sample);
                self.queue.note_run(&model, &self.hints, *sample);
            }
        }
        if !update.beliefs.is_empty() {
            self.queue.reconsider();
        }
        let is_sure = self
            .ledger
            .opinions
            .values()
            .chain(self.ledger.beliefs.values())
            .any(|&belief| belief == 0.0 || belief == 1.0);
        if impossible.is_none() && (!is_sure || self.evidence.is_possible()) {
            return Ok(());
        }
        let sure = self
            .ledger
            .opinions
            .iter()
            .map(|(&at, belief)| (&*self.network.tree.elements[at].name, belief));
        let sure = sure
            .chain(self.ledger.beliefs.iter().map(|(&sample, belief)| (model.id(sample), belief)))
            .filter(|(_, belief)| [0.0, 1.0].contains(belief));
        let cause = match impossible {
            Some(sample) => format!(
                "the verdicts of `{}` contradict its priors, or the belief about it",
                model.id(sample)
            ),
            None => format!(
                "the evidence contradicts itself, with these beliefs: {}",
                sure.map(|(name, belief)| format!("`{name}` = {belief}"))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        };
        before.into_iter().for_each(|(sample, page)| self.ledger.write(&model, sample, page));
        self.ledger.opinions = old_opinions;
        Err(cause)
    }

    /// All the evidence, as one update that would give it to a new session.
    pub fn evidence(&self) -> Update {
        let name = |&at: &usize| self.network.tree.elements[at].name.clone();
        let opinions = self.ledger.opinions.iter().map(|(at, &belief)| (name(at), belief));
        let beliefs = self
            .ledger
            .beliefs
            .iter()
            .map(|(&sample, &belief)| (self.model.id(sample).to_owned(), belief));
        Update {
            verdicts: self.ledger.verdicts(&self.model).collect(),
            beliefs: opinions.chain(beliefs).collect(),
            fixed: Vec::new(),
            open: self.opened.iter().map(name).collect(),
        }
    }

    pub fn left(&self) -> usize {
        self.ledger.count(Standing::Waiting)
    }

    /// Why the session should stop, though samples are left. `spent` is in seconds, and is
    /// otherwise the cost of the samples that have run.
    pub fn halt(&mut self, spent: Option<f64>) -> Option<String> {
        if self.left() == 0 || self.queue.is_bound(&self.model, &self.ledger) {
            return None;
        }
        if let Some(budget) = self
            .strategy
            .budget
            .filter(|budget| spent.unwrap_or(self.queue.spent) >= budget.as_secs_f64())
        {
            return Some(format!("budget:{}", humantime::format_duration(budget)));
        }
        let (passed, failed) =
            (self.ledger.count(Standing::Passed), self.ledger.count(Standing::Failed));
        let is_met = match self.strategy.halt {
            // Priors alone are no reason to stop.
            _ if self.left() == self.model.samples() => false,
            Halt::Never => false,
            Halt::Fit(count) => failed >= count,
            Halt::Misfit(count) => passed >= count,
            Halt::Confidence(least) => self.confidence() >= least,
            Halt::Entropy(bits, group) => {
                let elements = self.network.tree.elements.iter().zip(self.evidence.posteriors().0);
                elements
                    .filter(|(element, _)| element.group == Some(group))
                    .all(|(_, faulty)| entropy(faulty) < bits)
            }
        };
        is_met.then(|| self.strategy.halt.to_string())
    }

    /// The chance that the samples which are left would find no further fault.
    pub fn confidence(&mut self) -> f64 {
        if self.left() == 0 { 1.0 } else { self.evidence.base().confidence() }
    }

    /// The chance that each component is faulty, by the circuit alone. That is quick, and leaves
    /// it to the [suspects](Self::suspects) to say where a failure behind an unobserved wire began.
    pub fn chances(&mut self) -> Vec<(String, f64)> {
        let (elements, base) = (&self.network.tree.elements, self.evidence.base());
        let components =
            || (0..elements.len()).filter(|&at| elements[at].group == Some(Group::Components));
        let chances = base.faulty(&base.summit(View::Truth), components());
        components().map(|at| elements[at].name.clone()).zip(chances).collect()
    }

    pub fn is_exact(&mut self) -> bool {
        self.evidence.is_exact()
    }

    /// Those of every element outside the closed regions, and of every sample whose verdict is open.
    pub fn posteriors(&mut self) -> Posteriors {
        let (model, tree, ledger) = (&self.model, &self.network.tree, &self.ledger);
        let is_open = |&sample: &usize| {
            matches!(ledger.standings[sample], Standing::Waiting | Standing::Undecided)
        };
        let samples: Vec<usize> = (0..model.samples()).filter(is_open).collect();
        let is_unsure = self.strategy.spread.is_none()
            && model.classes.iter().any(|class| !class.links.is_empty());
        let (faulty, fitness, exact) = match self.network.kind() {
            NetworkKind::Causal if is_unsure => {
                self.averaged(&self.network, &self.hints.flaky, &samples)
            }
            _ => self.evidence.estimates(&samples),
        };
        let has_run = self.left() < model.samples() || !ledger.opinions.is_empty();
        self.opened.extend(
            (0..faulty.len()).filter(|&at| {
                has_run && tree.elements[at].group.is_none() && faulty[at] > SUSPICIOUS
            }),
        );
        let is_shown = |&at: &usize| {
            Some(tree.top(at))
                .filter(|&top| top != at && tree.elements[top].group.is_none())
                .is_none_or(|top| self.opened.contains(&top))
        };
        Posteriors {
            faulty: (0..faulty.len())
                .rev()
                .filter(is_shown)
                .map(|at| (tree.elements[at].name.clone(), faulty[at]))
                .collect(),
            fitness: samples.into_iter().zip(fitness).collect(),
            exact,
        }
    }

    /// Adds this session to a history. Gives the samples that are flaky now.
    pub fn teach(&self, history: &mut History) -> BTreeSet<usize> {
        history.learn(&self.model, &self.hints.changed, &self.ledger.judged(&self.model))
    }

    /// Most likely first. They are weighed by the causal network, whichever one chooses the samples.
    pub fn suspects(&self, flaky: &BTreeSet<usize>) -> Vec<Suspect> {
        let (model, ledger) = (&self.model, &self.ledger);
        if ledger.failures.is_empty() {
            return Vec::new();
        }
        let is_plain = ledger.failures.keys().all(|&sample| model.class(sample).links.is_empty());
        let defective = if is_plain {
            Vec::new()
        } else {
            let is_causal = self.network.kind() == NetworkKind::Causal;
            self.averaged(
                &if is_causal {
                    self.network.clone()
                } else {
                    Network::compile(model, NetworkKind::Causal)
                },
                flaky,
                &[],
            )
            .0
        };
        Case { model, seen: &ledger.seen, failures: &ledger.failures, flaky, defective: &defective }
            .suspects()
    }
}
