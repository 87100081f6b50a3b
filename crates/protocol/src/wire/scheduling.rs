//! What the Scheduler's requests and notifications carry.

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use yaserde::{YaDeserialize, YaSerialize};

use super::{ProjectSource, Strategy, Suspect, carriable, numbers, numbers_in};
use crate::{
    Doubt, InitTestSched, Locator, ModelSource, Outcome, RequestTestSched, SampleVerdicts, Sender,
    TestSchedOutcome, Verdict,
};

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedInitIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub project: Option<ProjectSource>,
    pub image: Option<String>,
    pub context: Option<String>,
    pub strategy: Option<Strategy>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedInitOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub image: String,
    pub samples: u64,
    pub interactions: u64,
    pub reused: bool,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    #[yaserde(attribute = true)]
    pub component: String,
    #[yaserde(attribute = true)]
    pub port: String,
    #[yaserde(attribute = true, rename = "type")]
    #[serde(rename = "type")]
    pub kind: String,
    #[yaserde(attribute = true)]
    pub observed: bool,
    #[yaserde(attribute = true)]
    pub distance: u32,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    #[yaserde(attribute = true)]
    pub slot: Option<u64>,
    #[yaserde(attribute = true)]
    pub component: Option<String>,
    #[yaserde(attribute = true)]
    pub port: Option<String>,
    #[yaserde(attribute = true, rename = "type")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    pub follows: Vec<Origin>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SampleVerdict {
    #[yaserde(attribute = true)]
    pub sample: String,
    #[yaserde(attribute = true)]
    pub value: String,
    #[yaserde(attribute = true)]
    pub passed: Option<String>,
    #[yaserde(attribute = true)]
    pub micros: Option<u32>,
    #[serde(default)]
    pub failure: Vec<Failure>,
}

/// A belief or a posterior.
#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Chance {
    #[yaserde(attribute = true)]
    pub of: String,
    #[yaserde(attribute = true)]
    pub value: f64,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Reason {
    #[yaserde(attribute = true)]
    pub samples: u64,
    #[yaserde(attribute = true)]
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub count: Option<u32>,
    pub running: Option<String>,
    #[yaserde(rename = "numbersOnly")]
    pub numbers_only: Option<bool>,
    pub spent: Option<f64>,
    pub posteriors: Option<bool>,
    pub suspects: Option<bool>,
    pub chances: Option<bool>,
    pub export: Option<String>,
    pub fixed: Vec<String>,
    pub open: Vec<String>,
    pub passed: Option<String>,
    pub micros: Option<String>,
    pub verdict: Vec<SampleVerdict>,
    pub belief: Vec<Chance>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub next: Option<String>,
    pub sample: Vec<String>,
    pub reason: Vec<Reason>,
    pub halt: Option<String>,
    pub left: u64,
    pub confidence: f64,
    pub exact: bool,
    pub faulty: Vec<Chance>,
    pub fitness: Vec<Chance>,
    pub chance: Vec<Chance>,
    pub suspect: Vec<Suspect>,
    pub flaky: Option<String>,
    pub exported: Option<String>,
}

impl From<InitTestSched> for SchedInitIn {
    fn from(InitTestSched { cycle, model, strategy, .. }: InitTestSched) -> Self {
        let plain = Self { cycle, strategy: Some(strategy), ..Self::default() };
        match model {
            ModelSource::Project(project) => Self { project: Some(project), ..plain },
            ModelSource::Image(image) => Self { image: Some(image), ..plain },
            ModelSource::Context(file) => Self { context: Some(file.0), ..plain },
        }
    }
}

impl SchedInitIn {
    pub fn request(self, session: Uuid) -> Outcome<InitTestSched> {
        let model = self
            .project
            .map(ModelSource::Project)
            .or(self.context.map(Locator).map(ModelSource::Context));
        let (model, strategy) = (
            model.unwrap_or(ModelSource::Image(self.image.unwrap_or_default())),
            self.strategy.unwrap_or_default(),
        );
        strategy.read().map(|_| InitTestSched { session, cycle: self.cycle, model, strategy })
    }
}

impl From<RequestTestSched> for SchedIn {
    fn from(request: RequestTestSched) -> Self {
        let RequestTestSched { cycle, update, count, spent, posteriors, suspects, chances, .. } =
            request;
        let (passed, others): (Vec<_>, Vec<_>) =
            update.verdicts.into_iter().partition(|one| one.verdict == Verdict::Pass);
        Self {
            cycle: Some(cycle),
            count: Some(count.try_into().unwrap_or(u32::MAX)),
            running: numbers(request.running),
            numbers_only: Some(true),
            spent,
            posteriors: posteriors.then_some(true),
            suspects: suspects.then_some(true),
            chances: chances.then_some(true),
            export: None,
            fixed: update.fixed,
            open: update.open,
            passed: numbers(passed.iter().map(|verdicts| verdicts.sample)),
            micros: numbers(passed.iter().map(|verdicts| verdicts.micros as usize)),
            verdict: others.into_iter().map(SampleVerdict::from).collect(),
            belief: update.beliefs.into_iter().map(|(of, value)| Chance { of, value }).collect(),
        }
    }
}

impl From<SampleVerdicts> for SampleVerdict {
    fn from(SampleVerdicts { sample, verdict, passed, failed, micros }: SampleVerdicts) -> Self {
        let names = |sender: &Sender| {
            [&sender.component, &sender.port, &sender.kind].map(ToString::to_string)
        };
        let origin = |Doubt { sender, observed, distance }: Doubt| {
            let [component, port, kind] = names(&sender);
            Origin { component, port, kind, observed, distance }
        };
        let failure = |(slot, sender, doubts): (Option<usize>, Sender, Vec<Doubt>)| {
            let [component, port, kind] = names(&sender).map(Some);
            Failure {
                slot: slot.map(|slot| slot as u64),
                component,
                port,
                kind,
                follows: doubts.into_iter().map(origin).collect(),
            }
        };
        Self {
            sample: sample.to_string(),
            value: verdict.to_string(),
            passed: numbers(passed),
            micros: Some(micros),
            failure: failed.into_iter().map(failure).collect(),
        }
    }
}

impl From<Origin> for Doubt {
    fn from(Origin { component, port, kind, observed, distance }: Origin) -> Self {
        Self {
            sender: Sender { component: component.into(), port: port.into(), kind: kind.into() },
            observed,
            distance,
        }
    }
}

impl SchedOut {
    /// Without ids and posteriors, which need the model.
    pub fn of(cycle: Option<u64>, outcome: TestSchedOutcome) -> Self {
        let reason = |(samples, text): (usize, String)| Reason {
            samples: samples as u64,
            text: carriable(&text),
        };
        Self {
            cycle,
            next: numbers(outcome.next),
            reason: outcome.reasons.into_iter().map(reason).collect(),
            halt: outcome.halt,
            left: outcome.left as u64,
            confidence: outcome.confidence,
            exact: outcome.exact,
            chance: outcome.chances.into_iter().map(|(of, value)| Chance { of, value }).collect(),
            suspect: outcome.suspects.into_iter().map(Into::into).collect(),
            flaky: numbers(outcome.flaky),
            ..Self::default()
        }
    }

    /// Without posteriors.
    pub fn outcome(self) -> Outcome<TestSchedOutcome> {
        Ok(TestSchedOutcome {
            next: numbers_in(self.next.as_deref())?,
            reasons: self
                .reason
                .into_iter()
                .map(|reason| (reason.samples as usize, reason.text))
                .collect(),
            halt: self.halt,
            left: self.left as usize,
            confidence: self.confidence,
            exact: self.exact,
            posteriors: None,
            chances: self.chance.into_iter().map(|Chance { of, value }| (of, value)).collect(),
            suspects: self.suspect.into_iter().map(Into::into).collect(),
            flaky: numbers_in(self.flaky.as_deref())?,
        })
    }
}
