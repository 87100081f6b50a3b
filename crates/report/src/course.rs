//! [`Course`]: how a session's probabilities moved, and the choices that moved them.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_protocol::{SampleResult, Suspect, Verdict};

/// With more points than this, every other one is dropped.
const POINTS: usize = 400;
/// How many of the first choices are kept, and how many with those that found a new cause.
const FIRST_CHOICES: usize = 5;
const CHOICES: usize = 15;

/// The chance that each component is faulty.
pub(crate) type Chances = BTreeMap<String, f64>;

#[derive(Debug)]
pub(crate) struct Choice {
    /// It counts from 1, in the order run.
    pub(crate) position: usize,
    pub(crate) id: String,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Arc<str>,
}

#[derive(Debug, Default)]
pub(crate) struct Course {
    /// Each with how many samples had been judged.
    pub(crate) points: Vec<(usize, Chances)>,
    pub(crate) choices: Vec<Choice>,
}

/// Gives each suspected component the probability of its likeliest message, so that the map, the
/// chart and the list of suspects agree.
pub(crate) fn accuse(chances: &mut Chances, suspects: &[Suspect]) {
    let name = |suspect: &Suspect| suspect.sender.component.to_string();
    chances.extend(suspects.iter().rev().map(|suspect| (name(suspect), suspect.probability)));
}

impl Course {
    pub(crate) fn weigh(&mut self, judged: usize, faulty: &[(String, f64)], suspects: &[Suspect]) {
        // Steps that call nothing are put down to Soapstone itself.
        let mut chances = faulty.iter().filter(|one| one.0 != "soapstone").cloned().collect();
        accuse(&mut chances, suspects);
        self.points.pop_if(|(before, _)| *before == judged);
        if self.points.len() >= POINTS {
            // The early ones stay, as most happens there.
            let mut position = 0;
            self.points.retain(|_| {
                position += 1;
                position < POINTS / 4 || position % 2 == 0
            });
        }
        self.points.push((judged, chances));
    }

    pub(crate) fn choose(
        &mut self,
        position: usize,
        result: &SampleResult,
        reason: Option<&Arc<str>>,
        is_news: bool,
    ) {
        let room = if is_news { CHOICES } else { FIRST_CHOICES };
        if let Some(reason) = reason.filter(|_| self.choices.len() < room) {
            let (id, reason) = (result.id.clone(), reason.clone());
            self.choices.push(Choice { position, id, verdict: result.verdict, reason });
        }
    }
}
