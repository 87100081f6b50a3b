//! [`Ledger`]: all that a session has been told. Any [`Evidence`] can be made again from it.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_protocol::{SampleVerdicts, Verdict};

use crate::Model;
use crate::blame::Failure;
use crate::evidence::{Evidence, Seen};
use crate::history::Judged;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    #[default]
    Waiting,
    /// It has run, and has neither passed nor failed.
    Undecided,
    Passed,
    Failed,
}

/// All that is known of one sample.
#[derive(Debug, Clone, Default)]
pub(crate) struct Page {
    pub(crate) seen: Vec<Seen>,
    pub(crate) standing: Standing,
    pub(crate) failures: Vec<Failure>,
    pub(crate) belief: Option<f64>,
    pub(crate) micros: u32,
}

pub(crate) struct Ledger {
    pub(crate) seen: Vec<Seen>,
    pub(crate) standings: Vec<Standing>,
    micros: Vec<u32>,
    pub(crate) failures: BTreeMap<usize, Vec<Failure>>,
    /// The beliefs about samples, and those about elements.
    pub(crate) beliefs: BTreeMap<usize, f64>,
    pub(crate) opinions: BTreeMap<usize, f64>,
    /// How many samples have each standing.
    counts: [usize; 4],
}

impl Page {
    /// Adds verdicts. The error names one that cannot be so.
    pub(crate) fn add(&mut self, model: &Model, verdicts: &SampleVerdicts) -> Result<(), String> {
        let (sample, tokens) = (verdicts.sample, &model.class(verdicts.sample).tokens);
        let all = (0..tokens.len())
            .filter(|&slot| verdicts.verdict == Verdict::Pass && tokens[slot].observable);
        let failed = || verdicts.failed.iter().filter_map(|failure| failure.0);
        // A call that no one expected fails the slot of an answer, which may itself have passed.
        let passed = all.chain(
            verdicts.passed.iter().copied().filter(|slot| failed().all(|other| other != *slot)),
        );
        for (slot, fails) in
            passed.map(|slot| (slot, false)).chain(failed().map(|slot| (slot, true)))
        {
            let token = tokens.get(slot).ok_or_else(|| {
                format!("the sample `{}` has no interaction {slot}", model.id(sample))
            })?;
            if !token.observable && verdicts.verdict == Verdict::None {
                return Err(format!(
                    "`{}` is not observable, so it can have no verdict",
                    model.name(sample, slot)
                ));
            }
            if token.observable && self.seen[slot].replace(fails) == Some(!fails) {
                return Err(format!(
                    "`{}` cannot both pass and fail; say first that its component was fixed",
                    model.name(sample, slot)
                ));
            }
        }
        for (slot, sender, doubts) in &verdicts.failed {
            let failure = Failure { slot: *slot, sender: sender.clone(), doubts: doubts.clone() };
            self.failures.extend(Some(failure).filter(|failure| !self.failures.contains(failure)));
        }
        let has_passed =
            tokens.iter().zip(&self.seen).all(|(token, seen)| !token.observable || seen.is_some());
        self.standing = match verdicts.verdict {
            _ if !self.failures.is_empty() => Standing::Failed,
            Verdict::Pass | Verdict::None if has_passed => Standing::Passed,
            _ if self.standing == Standing::Passed => Standing::Passed,
            _ => Standing::Undecided,
        };
        self.micros = self.micros.max(verdicts.micros);
        Ok(())
    }
}

impl Ledger {
    pub(crate) fn new(model: &Model) -> Self {
        Self {
            seen: vec![None; model.interactions()],
            standings: vec![Standing::Waiting; model.samples()],
            micros: vec![0; model.samples()],
            failures: BTreeMap::new(),
            beliefs: BTreeMap::new(),
            opinions: BTreeMap::new(),
            counts: [model.samples(), 0, 0, 0],
        }
    }

    pub(crate) fn count(&self, standing: Standing) -> usize {
        self.counts[standing as usize]
    }

    pub(crate) fn is_waiting(&self, sample: usize) -> bool {
        self.standings[sample] == Standing::Waiting
    }

    pub(crate) fn page(&self, model: &Model, sample: usize) -> Page {
        Page {
            seen: self.seen[model.span(sample)].to_vec(),
            standing: self.standings[sample],
            failures: self.failures.get(&sample).cloned().unwrap_or_default(),
            belief: self.beliefs.get(&sample).copied(),
            micros: self.micros[sample],
        }
    }

    pub(crate) fn write(&mut self, model: &Model, sample: usize, page: Page) {
        self.seen[model.span(sample)].copy_from_slice(&page.seen);
        self.counts[std::mem::replace(&mut self.standings[sample], page.standing) as usize] -= 1;
        self.counts[page.standing as usize] += 1;
        self.micros[sample] = page.micros;
        self.failures.remove(&sample);
        self.failures.extend((!page.failures.is_empty()).then_some((sample, page.failures)));
        self.beliefs.remove(&sample);
        self.beliefs.extend(page.belief.map(|belief| (sample, belief)));
    }

    /// Enters everything into evidence that has nothing yet, but for the verdicts of flaky samples.
    pub(crate) fn enter(
        &self,
        model: &Model,
        flaky: &BTreeSet<usize>,
        evidence: &mut dyn Evidence,
    ) {
        self.opinions
            .iter()
            .for_each(|(&element, &belief)| evidence.base().believe(element, belief));
        for sample in (0..model.samples())
            .filter(|sample| !self.is_waiting(*sample) || self.beliefs.contains_key(sample))
        {
            if !flaky.contains(&sample) {
                evidence.change(
                    sample,
                    &self.seen[model.span(sample)],
                    self.beliefs.get(&sample).copied(),
                );
            }
            if !self.is_waiting(sample) {
                evidence.retire(sample);
            }
        }
    }

    /// The verdicts of every sample that has run, as they could be told again.
    pub(crate) fn verdicts(&self, model: &Model) -> impl Iterator<Item = SampleVerdicts> {
        (0..model.samples()).filter(|&sample| !self.is_waiting(sample)).map(|sample| {
            let Page { seen, standing, failures, micros, .. } = self.page(model, sample);
            let verdict = [Verdict::None, Verdict::Inconclusive, Verdict::Pass, Verdict::Fail]
                [standing as usize];
            let passed = (0..seen.len())
                .filter(|&slot| verdict != Verdict::Pass && seen[slot] == Some(false))
                .collect();
            let failed = failures
                .into_iter()
                .map(|failure| (failure.slot, failure.sender, failure.doubts))
                .collect();
            SampleVerdicts { sample, verdict, passed, failed, micros }
        })
    }

    pub(crate) fn judged(&self, model: &Model) -> Vec<Judged> {
        let judged = (0..model.samples()).filter(|&sample| {
            matches!(self.standings[sample], Standing::Passed | Standing::Failed)
        });
        let kind = |sample: usize| {
            Some(
                model.class(sample).tokens[self.failures.get(&sample)?[0].slot.unwrap_or(0)].kind
                    as usize,
            )
        };
        judged.map(|sample| (sample, kind(sample), self.micros[sample])).collect()
    }
}
