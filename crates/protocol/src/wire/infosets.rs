//! What the requests and notifications carry. Each numbers its cycle, so that any message may be
//! delivered twice without harm.

use uuid::Uuid;
use yaserde::{YaDeserialize, YaSerialize};

use super::common::policy;
use super::{ProjectSource, RunInput, Suspect};
use crate::{
    Doubt, InitTestSched, ModelSource, Outcome, RequestTestSched, SampleVerdicts, Sender,
    ServiceError, Verdict,
};

/// What an abort carries.
#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Nothing {}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedInitIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub project: Option<ProjectSource>,
    pub image: Option<String>,
    pub policy: Option<String>,
    pub halt: Option<String>,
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

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Origin {
    #[yaserde(attribute = true)]
    pub component: String,
    #[yaserde(attribute = true)]
    pub port: String,
    #[yaserde(attribute = true, rename = "type")]
    pub kind: String,
    #[yaserde(attribute = true)]
    pub observed: bool,
    #[yaserde(attribute = true)]
    pub distance: u32,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Failure {
    #[yaserde(attribute = true)]
    pub slot: Option<u64>,
    #[yaserde(attribute = true)]
    pub component: Option<String>,
    #[yaserde(attribute = true)]
    pub port: Option<String>,
    #[yaserde(attribute = true, rename = "type")]
    pub kind: Option<String>,
    pub follows: Vec<Origin>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SampleVerdict {
    #[yaserde(attribute = true)]
    pub sample: String,
    #[yaserde(attribute = true)]
    pub value: String,
    #[yaserde(attribute = true)]
    pub passed: Option<String>,
    pub failure: Vec<Failure>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub count: Option<u32>,
    #[yaserde(rename = "numbersOnly")]
    pub numbers_only: Option<bool>,
    pub passed: Option<String>,
    pub verdict: Vec<SampleVerdict>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct SchedOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub next: Option<String>,
    pub sample: Vec<String>,
    pub halt: Option<String>,
    pub suspect: Vec<Suspect>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecInitIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub project: ProjectSource,
    pub jobs: Option<u16>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecInitOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecIn {
    #[yaserde(attribute = true)]
    pub cycle: u64,
    pub samples: Option<String>,
    pub recall: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub results: String,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ReportIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub journal: Vec<String>,
    pub format: String,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ReportOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub report: String,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct RunIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub run: Option<RunInput>,
    pub document: Option<String>,
    pub aborted: Option<bool>,
    #[yaserde(rename = "secretsLost")]
    pub secrets_lost: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Report {
    #[yaserde(attribute = true)]
    pub format: String,
    pub locator: Option<String>,
    pub content: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct RunOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub result: String,
    pub summary: Option<String>,
    pub report: Vec<Report>,
}

/// Numbers with spaces between them, or nothing for none.
pub fn numbers(numbers: impl IntoIterator<Item = usize>) -> Option<String> {
    let words: Vec<String> = numbers.into_iter().map(|number| number.to_string()).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

pub fn numbers_in(text: Option<&str>) -> Outcome<Vec<usize>> {
    let number = |word: &str| {
        word.parse().map_err(|_| ServiceError::input(format!("`{word}` is not a whole number")))
    };
    text.unwrap_or_default().split_whitespace().map(number).collect()
}

impl From<InitTestSched> for SchedInitIn {
    fn from(InitTestSched { cycle, model, policy, halt, .. }: InitTestSched) -> Self {
        let (project, image) = match model {
            ModelSource::Project(project) => (Some(project), None),
            ModelSource::Image(image) => (None, Some(image)),
        };
        Self {
            cycle,
            project,
            image,
            policy: Some(policy.to_string()),
            halt: Some(halt.to_string()),
        }
    }
}

impl SchedInitIn {
    pub fn request(self, session: Uuid) -> Outcome<InitTestSched> {
        Ok(InitTestSched {
            session,
            cycle: self.cycle,
            model: self.project.map_or_else(
                || ModelSource::Image(self.image.unwrap_or_default()),
                ModelSource::Project,
            ),
            policy: policy("policy", self.policy.as_deref())?,
            halt: policy("halt", self.halt.as_deref())?,
        })
    }
}

impl From<RequestTestSched> for SchedIn {
    fn from(request: RequestTestSched) -> Self {
        let (passed, others): (Vec<_>, Vec<_>) =
            request.verdicts.into_iter().partition(|one| one.verdict == Verdict::Pass);
        Self {
            cycle: Some(request.cycle),
            count: Some(request.count.try_into().unwrap_or(u32::MAX)),
            numbers_only: Some(true),
            passed: numbers(passed.iter().map(|verdicts| verdicts.sample)),
            verdict: others.into_iter().map(SampleVerdict::from).collect(),
        }
    }
}

impl From<SampleVerdicts> for SampleVerdict {
    fn from(SampleVerdicts { sample, verdict, passed, failed }: SampleVerdicts) -> Self {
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
