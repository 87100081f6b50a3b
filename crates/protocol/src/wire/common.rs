//! The types of `schemas/common.xsd`. The Gateway has them in JSON too.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

use super::LoadInput;
use crate::{Locator, Outcome, Sender, ServiceError, Trouble};

#[derive(Debug, Clone, Default, PartialEq, Eq, YaSerialize, YaDeserialize)]
pub struct Decline {
    pub message: String,
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    #[yaserde(attribute = true)]
    pub trouble: String,
}

impl From<Decline> for ServiceError {
    fn from(decline: Decline) -> Self {
        Trouble::named(&decline.trouble).because(decline.message)
    }
}

/// An uploaded file of a project.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    /// As the project refers to it: relative to the same folder as the entry, or a URL.
    #[yaserde(attribute = true)]
    pub path: String,
    /// As `uploadFile` gave it.
    #[yaserde(attribute = true)]
    pub id: Option<String>,
    /// In place of an id: the Base64 of a file that holds secrets, and so is never stored.
    #[yaserde(attribute = true)]
    pub content: Option<String>,
    /// Where a URL led after redirects.
    #[yaserde(attribute = true)]
    pub origin: Option<String>,
}

#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Variable {
    #[yaserde(attribute = true)]
    pub name: String,
    #[yaserde(attribute = true)]
    pub value: String,
    /// It counts only in this one of a task's environments.
    #[yaserde(attribute = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

/// A project, as uploaded files.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProjectSource {
    /// The path of `soapstone.yaml`, or of an XML test suite.
    #[yaserde(attribute = true)]
    pub entry: String,
    #[yaserde(attribute = true)]
    pub environment: Option<String>,
    pub file: Vec<File>,
    #[serde(default)]
    pub define: Vec<Variable>,
    /// Like a define, but never stored.
    #[serde(default)]
    pub secret: Vec<Variable>,
    #[serde(default)]
    pub only: Vec<String>,
    #[serde(default)]
    pub tag: Vec<String>,
    #[serde(default)]
    #[yaserde(rename = "skipTag")]
    pub skip_tag: Vec<String>,
    #[serde(default)]
    pub must: Vec<String>,
}

/// How samples are chosen, with the values that the command line takes.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Strategy {
    #[yaserde(attribute = true)]
    pub model: Option<String>,
    #[yaserde(attribute = true)]
    pub policy: Option<String>,
    #[yaserde(attribute = true)]
    pub halt: Option<String>,
    #[yaserde(attribute = true)]
    pub budget: Option<String>,
    #[yaserde(attribute = true)]
    pub spread: Option<f64>,
    #[serde(default)]
    pub changed: Vec<String>,
}

/// The input of the method `urn:soapstone:method:run`.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunInput {
    pub project: ProjectSource,
    pub strategy: Option<Strategy>,
    pub jobs: Option<u16>,
    /// An earlier task of the same project, whose verdicts stand.
    pub resume: Option<String>,
    /// Components that were repaired since that task. Their samples run again.
    #[serde(default)]
    pub fixed: Vec<String>,
    /// The words of the command that reports quote to repeat a sample.
    #[serde(default)]
    pub command: Vec<String>,
    /// The pool of Executors, in place of the project's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Over how many Executors a project with no state and no wires is spread. Each has the `jobs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executors: Option<u16>,
    /// Environments that are copies of one system. The task is spread over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub across: Vec<String>,
    /// Makes it a load test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<LoadInput>,
}

#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Suspect {
    #[yaserde(attribute = true)]
    pub component: String,
    #[yaserde(attribute = true)]
    pub port: String,
    #[yaserde(attribute = true, rename = "type")]
    #[serde(rename = "type")]
    pub kind: String,
    #[yaserde(attribute = true)]
    pub probability: f64,
    #[yaserde(attribute = true)]
    pub failures: u64,
    #[yaserde(attribute = true)]
    pub passes: u64,
    #[yaserde(attribute = true)]
    pub flaky: bool,
    /// The first few of the samples that accuse it.
    #[serde(default)]
    pub sample: Vec<String>,
    /// What those samples share and the others do not.
    #[serde(default)]
    pub shared: Vec<String>,
}

#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Counts {
    #[yaserde(attribute = true)]
    pub pass: u64,
    #[yaserde(attribute = true)]
    pub fail: u64,
    #[yaserde(attribute = true)]
    pub error: u64,
    #[yaserde(attribute = true)]
    pub inconclusive: u64,
    #[yaserde(attribute = true)]
    pub skipped: u64,
}

#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Method {
    pub id: String,
    pub description: String,
    /// The text of the XML Schema that its input must meet.
    #[yaserde(rename = "inputSchema")]
    pub input_schema: String,
}

impl ProjectSource {
    pub fn has_secrets(&self) -> bool {
        !self.secret.is_empty() || self.file.iter().any(|file| file.content.is_some())
    }

    /// What may be stored of it.
    #[must_use]
    pub fn without_secrets(mut self) -> Self {
        if self.has_secrets() {
            // A secret may be part of an address. Without its secrets, the project is never read again.
            for file in self.file.iter_mut().filter(|file| file.path.contains("://")) {
                (file.path, file.origin) = ("***".into(), None);
            }
        }
        self.secret.clear();
        self.file.iter_mut().for_each(|file| file.content = None);
        self
    }

    pub fn uploads(&self) -> impl Iterator<Item = Locator> {
        self.file.iter().filter_map(|file| file.id.clone().map(Locator))
    }
}

impl RunInput {
    pub const MOST_JOBS: u16 = 1024;

    /// The number of jobs. The error is any setting that is wrong.
    pub fn checked_jobs(&self) -> Outcome<usize> {
        self.strategy.clone().unwrap_or_default().read()?;
        let jobs = Some(self.jobs.unwrap_or(1)).filter(|jobs| (1..=Self::MOST_JOBS).contains(jobs));
        jobs.map(usize::from)
            .ok_or_else(|| ServiceError::input(format!("jobs is from 1 to {}", Self::MOST_JOBS)))
    }
}

fn setting<T: std::str::FromStr<Err: std::fmt::Display>>(
    what: &str,
    text: Option<&String>,
) -> Outcome<Option<T>> {
    let parse = |text: &String| {
        text.parse().map_err(|help| ServiceError::input(format!("`{text}` is no {what}: {help}")))
    };
    text.map(parse).transpose()
}

impl Strategy {
    /// Takes from another what it does not say itself.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            model: self.model.or(other.model),
            policy: self.policy.or(other.policy),
            halt: self.halt.or(other.halt),
            budget: self.budget.or(other.budget),
            spread: self.spread.or(other.spread),
            changed: [self.changed, other.changed].concat(),
        }
    }

    /// With the defaults put in.
    pub fn read(&self) -> Outcome<crate::Strategy> {
        if let Some(spread) = self.spread.filter(|spread| !(0.0..=1.0).contains(spread)) {
            return Err(ServiceError::input(format!(
                "the spread is {spread}, and must be from 0 to 1"
            )));
        }
        Ok(crate::Strategy {
            model: setting("model", self.model.as_ref())?.unwrap_or_default(),
            policy: setting("policy", self.policy.as_ref())?.unwrap_or_default(),
            halt: setting("halt", self.halt.as_ref())?.unwrap_or_default(),
            budget: setting::<humantime::Duration>("budget", self.budget.as_ref())?.map(Into::into),
            spread: self.spread,
            changed: self.changed.clone(),
        })
    }
}

impl From<crate::Suspect> for Suspect {
    fn from(suspect: crate::Suspect) -> Self {
        let crate::Suspect { sender, probability, failures, passes, samples, shared, flaky } =
            suspect;
        let [component, port, kind] =
            [sender.component, sender.port, sender.kind].map(|name| name.to_string());
        Self {
            component,
            port,
            kind,
            probability,
            failures: failures as u64,
            passes: passes as u64,
            flaky,
            sample: samples,
            shared: shared.iter().map(|text| super::carriable(text)).collect(),
        }
    }
}

impl From<Suspect> for crate::Suspect {
    fn from(suspect: Suspect) -> Self {
        let Suspect { component, port, kind, probability, failures, passes, flaky, sample, shared } =
            suspect;
        let sender = Sender { component: component.into(), port: port.into(), kind: kind.into() };
        Self {
            sender,
            probability,
            failures: failures as usize,
            passes: passes as usize,
            samples: sample,
            shared,
            flaky,
        }
    }
}

impl From<crate::Counts> for Counts {
    fn from(counts: crate::Counts) -> Self {
        let all = [counts.pass, counts.fail, counts.error, counts.inconclusive, counts.skipped];
        let [pass, fail, error, inconclusive, skipped] = all.map(|count| count as u64);
        Self { pass, fail, error, inconclusive, skipped }
    }
}
