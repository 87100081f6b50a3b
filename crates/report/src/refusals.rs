//! [`Refusals`]: the operations that refuse every valid request, and so are hardly tested.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_protocol::{PlannedMessage, SampleResult, Verdict};

use crate::Summary;

pub(crate) const HELP: &str =
    "if it needs a login or a known id, give that with `soapstone generate --value FIELD=VALUE`";

/// By component and kind of message.
#[derive(Debug, Default)]
pub(crate) struct Refusals(BTreeMap<(Arc<str>, Arc<str>), Answers>);

#[derive(Debug)]
struct Answers {
    /// The first sample that got one.
    first: usize,
    count: usize,
    all_refused: bool,
}

impl Answers {
    fn is_untested(&self) -> bool {
        self.all_refused && self.count > 1
    }
}

impl Refusals {
    /// Whether most operations of some component refused all. One may only want an id that exists,
    /// but this is what a missing login looks like.
    pub(crate) fn shut_us_out(&self) -> bool {
        let all = Vec::from_iter(&self.0);
        all.chunk_by(|one, next| one.0.0 == next.0.0).any(|own| {
            let refusing = own.iter().filter(|one| one.1.all_refused).count();
            2 * refusing > own.len() && own.iter().any(|one| one.1.is_untested())
        })
    }

    /// Only a sample of one call, which passes whether or not that is refused, counts.
    pub(crate) fn add(&mut self, plan: &[PlannedMessage], result: &SampleResult) {
        let mut messages = plan.iter().filter(|message| !message.state);
        if let [Some(_), Some(answer), None] = [(); 3].map(|()| messages.next())
            && answer.may_refuse
            && result.verdict == Verdict::Pass
        {
            let none = Answers { first: result.index, count: 0, all_refused: true };
            let answers = self.0.entry((answer.from.clone(), answer.kind.clone())).or_insert(none);
            answers.count += 1;
            answers.all_refused &= result.notes.iter().any(|note| note.contains("`mayRefuse`"));
        }
    }
}

impl Summary {
    /// A sentence for each such operation, with the number of a scenario that calls it.
    pub(crate) fn warnings(&self) -> Vec<(usize, String)> {
        let all = self.refusals.0.iter().filter(|_| !self.is_running());
        let untested = all.filter(|(_, answers)| answers.is_untested());
        let warnings = untested.map(|((component, kind), Answers { first, count, .. })| {
            let operation = kind.strip_suffix(".output").unwrap_or(kind);
            let words = format!(
                "{component}.{operation} refused {count} valid requests and accepted none, so it was hardly tested"
            );
            (self.scenario_of(*first), words)
        });
        warnings.collect()
    }
}

#[cfg(test)]
mod tests {
    use soapstone_protocol::Ending;

    use super::*;

    #[test]
    fn a_warning_does_not_hide_that_the_run_broke_off() {
        let mut summary = Summary::default();
        let answers = Answers { first: 0, count: 2, all_refused: true };
        summary.refusals.0.insert(("shop".into(), "ask.output".into()), answers);
        (summary.counts.pass, summary.ending) = (2, Some(Ending::Complete));
        assert!(summary.title(str::to_owned).starts_with("2 samples passed, but 1 operation"));
        summary.ending = Some(Ending::Interrupted);
        assert_eq!(summary.title(str::to_owned), "The run did not reach its end");
    }
}
