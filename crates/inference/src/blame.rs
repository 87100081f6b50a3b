//! The suspects: where the failures began, and the verdicts that say so.
//!
//! The causal network weighs a failed message against the unobserved ones before it. A run can also
//! tell of causes that the model has no place for: a message that passed the few checks that it had,
//! or one that no scenario lists. Those get a share by fixed odds.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_protocol::{Doubt, Sender, Suspect};

use crate::Model;
use crate::evidence::Seen;
use crate::shared::conditions;

/// The odds that a failure began with an unseen message, against the failed message itself.
const UNSEEN: f64 = 0.8;
/// The same for a message that was seen, and passed the checks that it had.
const PARTLY_CHECKED: f64 = 0.1;
/// What is left of the odds with each further message between.
const FADING: f64 = 0.8;
/// What is left of a suspect that only flaky samples accuse, beside failures that are steady.
const FLAKY: f64 = 0.2;
/// A message that did not fail itself is not named below this chance.
const NEGLIGIBLE: f64 = 0.005;
/// How many samples a suspect names.
const NAMED: usize = 10;

/// A failed interaction, with the causes that its run told of.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Failure {
    pub(crate) slot: Option<usize>,
    pub(crate) sender: Sender,
    pub(crate) doubts: Vec<Doubt>,
}

pub(crate) struct Case<'a> {
    pub(crate) model: &'a Model,
    pub(crate) seen: &'a [Seen],
    /// By sample.
    pub(crate) failures: &'a BTreeMap<usize, Vec<Failure>>,
    pub(crate) flaky: &'a BTreeSet<usize>,
    /// For each kind, the chance that it is defective.
    pub(crate) defective: &'a [f64],
}

/// What the failures say of one sender.
#[derive(Default)]
struct File<'a> {
    /// For each kind of failed message, its share in each such failure.
    shares: BTreeMap<&'a Sender, f64>,
    /// Its chance by the network, where it is unobserved.
    unobserved: f64,
    failures: usize,
    samples: BTreeSet<usize>,
}

impl Case<'_> {
    /// The kinds of the unobserved interactions that lead to one.
    fn causes(&self, sample: usize, slot: Option<usize>) -> BTreeSet<usize> {
        let (class, mut slots) = (self.model.class(sample), BTreeSet::from_iter(slot));
        for &(from, to) in class.links.iter().rev() {
            slots.extend(slots.contains(&(to as usize)).then_some(from as usize));
        }
        slots
            .into_iter()
            .filter(|&cause| Some(cause) != slot)
            .map(|cause| class.tokens[cause].kind as usize)
            .collect()
    }

    pub(crate) fn suspects(&self) -> Vec<Suspect> {
        let mut files: BTreeMap<&Sender, File<'_>> = BTreeMap::new();
        for (&sample, failure) in
            self.failures.iter().flat_map(|(sample, all)| all.iter().map(move |one| (sample, one)))
        {
            let causes = self.causes(sample, failure.slot);
            let is_modelled =
                |doubt: &&Doubt| causes.iter().any(|&kind| self.model.kinds[kind] == doubt.sender);
            let odds = |doubt: &Doubt| {
                (if doubt.observed { PARTLY_CHECKED } else { UNSEEN })
                    * FADING.powf(doubt.distance.into())
            };
            let others: Vec<(&Sender, f64)> = failure
                .doubts
                .iter()
                .filter(|doubt| !is_modelled(doubt))
                .map(|doubt| (&doubt.sender, odds(doubt)))
                .collect();
            let total = 1.0 + others.iter().map(|other| other.1).sum::<f64>();
            let kind = failure
                .slot
                .filter(|_| !causes.is_empty() && !self.flaky.contains(&sample))
                .map(|slot| self.model.class(sample).tokens[slot].kind as usize);
            for (sender, odds) in others
                .into_iter()
                .chain([(&failure.sender, kind.map_or(1.0, |kind| self.defective[kind]))])
            {
                let file = files.entry(sender).or_default();
                *file.shares.entry(&failure.sender).or_default() += odds / total;
                file.failures += usize::from(*sender == failure.sender);
                file.samples.insert(sample);
            }
            for cause in causes {
                let file = files.entry(&self.model.kinds[cause]).or_default();
                file.unobserved = file.unobserved.max(self.defective[cause] / total);
                file.samples.insert(sample);
            }
        }
        let is_any_steady = self.failures.keys().any(|sample| !self.flaky.contains(sample));
        let passes = self.passes();
        let suspect = |(&sender, file): (&&Sender, &File<'_>)| {
            // The failures of one kind most likely have one cause, so they are averaged.
            let innocence: f64 = file
                .shares
                .iter()
                .map(|(failed, sum)| 1.0 - sum / files[failed].failures as f64)
                .product();
            let steady: Vec<usize> = file.samples.difference(self.flaky).copied().collect();
            let passed = passes.get(sender).map_or(&[][..], Vec::as_slice);
            Suspect {
                sender: sender.clone(),
                probability: (1.0 - innocence * (1.0 - file.unobserved))
                    * if steady.is_empty() && is_any_steady { FLAKY } else { 1.0 },
                failures: file.failures,
                passes: passed.len(),
                samples: file
                    .samples
                    .iter()
                    .take(NAMED)
                    .map(|&sample| self.model.id(sample).to_owned())
                    .collect(),
                shared: if steady.is_empty() {
                    Vec::new()
                } else {
                    conditions(self.model, &steady, passed)
                },
                flaky: steady.is_empty(),
            }
        };
        let mut suspects: Vec<Suspect> = files
            .iter()
            .map(suspect)
            .filter(|one| one.failures > 0 || one.probability >= NEGLIGIBLE)
            .collect();
        suspects.sort_by(|a, b| {
            b.probability.total_cmp(&a.probability).then(b.failures.cmp(&a.failures))
        });
        suspects
    }

    /// For each kind, the samples in which it passed, or was unobserved while all else passed.
    fn passes(&self) -> BTreeMap<&Sender, Vec<usize>> {
        let mut passes = vec![Vec::new(); self.model.kinds.len()];
        for sample in 0..self.model.samples() {
            let (seen, has_failed) =
                (&self.seen[self.model.span(sample)], self.failures.contains_key(&sample));
            let is_clean = !has_failed && seen.contains(&Some(false));
            for (token, seen) in self.model.class(sample).tokens.iter().zip(seen) {
                let own: &mut Vec<usize> = &mut passes[token.kind as usize];
                own.extend(
                    ((*seen == Some(false) || !token.observable && is_clean)
                        && own.last() != Some(&sample))
                    .then_some(sample),
                );
            }
        }
        self.model.kinds.iter().zip(passes).collect()
    }
}
