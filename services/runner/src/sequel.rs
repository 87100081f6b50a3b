//! [`Sequel`]: what a caller adds to a session after its last cycle, and before its closing event.

use soapstone_protocol::{Event, Outcome, Suspect};

use crate::session::Session;

pub struct Sequel<'q, 's>(pub(crate) &'q mut Session<'s>);

impl Sequel<'_, '_> {
    pub fn emit(&mut self, event: &Event) -> Outcome<()> {
        self.0.emit(event)
    }

    pub fn is_interrupted(&self) -> bool {
        *self.0.interrupted.borrow()
    }

    /// Ends when the session is interrupted.
    pub fn interrupted(&self) -> impl Future<Output = ()> + use<> {
        let mut interrupted = self.0.interrupted.subscribe();
        async move { drop(interrupted.wait_for(|interrupted| *interrupted).await) }
    }

    /// The chance that each element is faulty, if the task wanted that.
    pub fn posteriors(&self) -> Vec<(String, f64)> {
        let last = self.0.last.borrow();
        let posteriors = last.as_ref().and_then(|last| last.posteriors.as_ref());
        posteriors.map(|posteriors| posteriors.faulty.clone()).unwrap_or_default()
    }

    /// Adds the suspect of a failed sample that the session's own Scheduler has not seen.
    pub fn accuse(&mut self, suspect: Option<Suspect>, sample: &str) {
        let (Some(last), Some(suspect)) = (self.0.last.get_mut(), suspect) else { return };
        match last.suspects.iter_mut().find(|known| known.sender == suspect.sender) {
            Some(known) => {
                known.failures += 1;
                known.samples.push(sample.into());
            }
            None => {
                let (samples, shared) = (vec![sample.into()], Vec::new());
                last.suspects.push(Suspect { samples, shared, failures: 1, ..suspect });
                last.suspects.sort_by(|one, other| other.probability.total_cmp(&one.probability));
            }
        }
    }
}
