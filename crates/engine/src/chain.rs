//! [`Chains`]: samples that run in order, each on the state that the one before it left.

use std::collections::{BTreeSet, HashMap};

use soapstone_project::{Project, Scenario};
use soapstone_protocol::{Cause, SampleResult, Verdict};
use soapstone_template::Values;

/// A sample's place in its chain.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    chain: usize,
    pub(crate) before: Option<usize>,
    pub(crate) is_last: bool,
}

pub(crate) struct Chains {
    links: HashMap<usize, Link>,
    /// For each chain, the components that its samples can reach.
    reach: Vec<BTreeSet<usize>>,
    /// The sample whose state is still there for the next.
    pub(crate) open: Option<usize>,
    /// The id of the first sample of that chain which did not pass.
    spoilt: Option<String>,
    /// What the samples of that chain have captured or set so far.
    carried: HashMap<String, String>,
}

impl Chains {
    pub(crate) fn of(project: &Project) -> Self {
        let (mut links, mut reach) = (HashMap::new(), Vec::new());
        for (chain, samples) in project.chains.iter().enumerate() {
            let link = |at: usize| Link {
                chain,
                before: samples[..at].last().copied(),
                is_last: at + 1 == samples.len(),
            };
            links.extend((0..samples.len()).map(|at| (samples[at], link(at))));
            reach.push(
                samples
                    .iter()
                    .flat_map(|&sample| &project.scenarios[project.samples[sample].scenario].reach)
                    .copied()
                    .collect(),
            );
        }
        Self { links, reach, open: None, spoilt: None, carried: HashMap::new() }
    }

    pub(crate) fn link(&self, sample: usize) -> Option<Link> {
        self.links.get(&sample).copied()
    }

    pub(crate) fn reach(&self, sample: usize) -> Option<&BTreeSet<usize>> {
        self.link(sample).map(|link| &self.reach[link.chain])
    }

    /// Keeps the values of a sample that has ended, for the rest of its chain.
    pub(crate) fn carry(&mut self, sample: usize, scenario: &Scenario, values: &Values) {
        let Some(link) = self.link(sample) else { return };
        if link.before.is_none() {
            self.carried.clear();
        }
        for (name, slot) in &scenario.gives {
            self.carried.extend(values.get(*slot).map(|value| (name.clone(), value.into())));
        }
    }

    /// Fills in what a scenario takes. The error names a value that is not there.
    pub(crate) fn hand_over<'s>(
        &self,
        scenario: &'s Scenario,
        values: &mut Values,
    ) -> Result<(), &'s str> {
        for (slot, (name, _, default)) in scenario.takes.iter().enumerate() {
            let default = || default.as_ref().map(|text| text.render(values).into_owned());
            let value = self.carried.get(name).cloned().or_else(default).ok_or(&**name)?;
            values.capture(slot, &value);
        }
        Ok(())
    }

    /// A failure behind an earlier one of its chain may follow from that, so it accuses no one.
    pub(crate) fn weigh(&mut self, scenario: &Scenario, result: &mut SampleResult) {
        let Some(link) = self.link(result.index) else { return };
        self.spoilt.take_if(|_| link.before.is_none());
        let Some(earlier) = &self.spoilt else {
            self.spoilt = (result.verdict != Verdict::Pass).then(|| result.id.clone());
            return;
        };
        if scenario.own_verdict {
            return;
        }
        for interaction in result.interactions.iter_mut().filter(|one| one.verdict == Verdict::Fail)
        {
            (interaction.verdict, result.verdict) = (Verdict::Inconclusive, Verdict::Inconclusive);
            if let Some(finding) = &mut interaction.finding {
                finding.cause = Cause::NotJudged;
                finding.hint = Some(format!(
                    "this may follow from {earlier}, which ran before it in its chain and did not pass"
                ));
            }
        }
    }
}
