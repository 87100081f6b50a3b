//! [`Blame`]: where the failures began.
//!
//! A failed message is its sender's own work if all that the sender had received was checked in
//! full. Otherwise each message that was not may be the real cause, and gets a share.

use std::collections::BTreeMap;

use soapstone_protocol::{Doubt, Sender, Suspect};

/// The odds that a failure began with an unseen message, against the failed message itself.
const UNSEEN: f64 = 0.8;
/// The same for a message that was seen, and passed the checks that it had.
const PARTLY_CHECKED: f64 = 0.1;
/// The chance that a component passes a wrong input on.
const SPREAD: f64 = 0.8;

/// The failures of one kind of message. They most likely have one cause, so they are averaged.
#[derive(Debug, Default)]
struct Symptom {
    failures: usize,
    shares: BTreeMap<Sender, f64>,
}

#[derive(Debug, Default)]
pub(crate) struct Blame(BTreeMap<Sender, Symptom>);

impl Blame {
    pub(crate) fn add(&mut self, failed: &Sender, doubts: &[Doubt]) {
        let odds = |doubt: &Doubt| {
            (if doubt.observed { PARTLY_CHECKED } else { UNSEEN })
                * SPREAD.powf(doubt.distance.into())
        };
        let total = 1.0 + doubts.iter().map(odds).sum::<f64>();
        let symptom = self.0.entry(failed.clone()).or_default();
        symptom.failures += 1;
        for (sender, odds) in
            doubts.iter().map(|doubt| (&doubt.sender, odds(doubt))).chain([(failed, 1.0)])
        {
            *symptom.shares.entry(sender.clone()).or_default() += odds / total;
        }
    }

    pub(crate) fn suspects(&self) -> Vec<Suspect> {
        let mut innocence: BTreeMap<&Sender, f64> = BTreeMap::new();
        for symptom in self.0.values() {
            for (sender, shares) in &symptom.shares {
                *innocence.entry(sender).or_insert(1.0) *= 1.0 - shares / symptom.failures as f64;
            }
        }
        let suspect = |(sender, innocence): (&Sender, f64)| Suspect {
            sender: sender.clone(),
            probability: 1.0 - innocence,
            failures: self.0.get(sender).map_or(0, |symptom| symptom.failures),
        };
        let mut suspects: Vec<Suspect> = innocence.into_iter().map(suspect).collect();
        suspects.sort_by(|a, b| {
            b.probability.total_cmp(&a.probability).then(b.failures.cmp(&a.failures))
        });
        suspects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender(name: &str) -> Sender {
        Sender { component: name.into(), port: name.into(), kind: "op.output".into() }
    }

    #[test]
    fn what_two_symptoms_both_follow_outranks_each() {
        let mut blame = Blame::default();
        let doubts = [Doubt { sender: sender("db"), observed: false, distance: 0 }];
        (0..9).for_each(|_| blame.add(&sender("web"), &doubts));
        assert_eq!(&*blame.suspects()[0].sender.component, "web");
        blame.add(&sender("app"), &doubts);
        let suspects = blame.suspects();
        assert_eq!((&*suspects[0].sender.component, suspects[0].failures), ("db", 0));
        assert!(suspects.iter().all(|suspect| suspect.probability < 1.0));
    }
}
