//! Finds the operations that refuse every valid generated request, and so pass without being tested.

use std::collections::BTreeMap;

use soapstone_arbiter::Refusal;
use soapstone_project::{Project, Step};
use soapstone_protocol::{SampleResult, Verdict};

use crate::exit::say;

/// By a call's label: how many valid requests it got, and how many of them it refused.
#[derive(Default)]
pub(crate) struct Refusals(BTreeMap<String, (usize, usize)>);

impl Refusals {
    pub(crate) fn add(&mut self, project: &Project, result: &SampleResult) {
        let Some(sample) = project.samples.get(result.index) else { return };
        if let [Step::Call(call)] = &project.scenarios[sample.scenario].steps[..]
            && call.response.refusal == Some(Refusal::Allowed)
            && result.verdict == Verdict::Pass
        {
            let (all, refused) = self.0.entry(call.label.to_string()).or_default();
            *all += 1;
            *refused += usize::from(result.notes.iter().any(|note| note.contains("`mayRefuse`")));
        }
    }

    pub(crate) fn warn(&self) {
        let untested = self.0.iter().filter(|(_, (all, refused))| all == refused && *all > 1);
        let lines: String = untested
            .map(|(call, (all, _))| {
                format!("warning: {call} refused {all} valid requests and accepted none, so it was hardly tested\n")
            })
            .collect();
        if !lines.is_empty() {
            say(&format!(
                "{lines}  help: if it needs a login or a known id, give that with `soapstone generate --value FIELD=VALUE`"
            ));
        }
    }
}
