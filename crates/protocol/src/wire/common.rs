//! The types of `schemas/common.xsd`. The Gateway has them in JSON too.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

use crate::{Halt, Locator, Outcome, Policy, Sender, ServiceError, Trouble};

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
}

/// The input of the method `urn:soapstone:method:run`.
#[derive(
    Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunInput {
    pub project: ProjectSource,
    pub policy: Option<String>,
    pub halt: Option<String>,
    pub jobs: Option<u16>,
    /// The words of the command that reports quote to repeat a sample.
    #[serde(default)]
    pub command: Vec<String>,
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

    /// The policies and the number of jobs, with their defaults.
    pub fn settings(&self) -> Outcome<(Policy, Halt, usize)> {
        let jobs = Some(self.jobs.unwrap_or(1)).filter(|jobs| (1..=Self::MOST_JOBS).contains(jobs));
        let jobs = jobs
            .ok_or_else(|| ServiceError::input(format!("jobs is from 1 to {}", Self::MOST_JOBS)))?;
        Ok((
            policy("policy", self.policy.as_deref())?,
            policy("halt", self.halt.as_deref())?,
            jobs.into(),
        ))
    }
}

pub(super) fn policy<T: Default + std::str::FromStr<Err = String>>(
    what: &str,
    text: Option<&str>,
) -> Outcome<T> {
    let parse = |text: &str| {
        text.parse().map_err(|help| ServiceError::input(format!("`{text}` is no {what}: {help}")))
    };
    text.map_or_else(|| Ok(T::default()), parse)
}

impl From<crate::Suspect> for Suspect {
    fn from(crate::Suspect { sender, probability, failures }: crate::Suspect) -> Self {
        let [component, port, kind] =
            [sender.component, sender.port, sender.kind].map(|name| name.to_string());
        Self { component, port, kind, probability, failures: failures as u64 }
    }
}

impl From<Suspect> for crate::Suspect {
    fn from(Suspect { component, port, kind, probability, failures }: Suspect) -> Self {
        let sender = Sender { component: component.into(), port: port.into(), kind: kind.into() };
        Self { sender, probability, failures: failures as usize }
    }
}

impl From<crate::Counts> for Counts {
    fn from(counts: crate::Counts) -> Self {
        let all = [counts.pass, counts.fail, counts.error, counts.inconclusive, counts.skipped];
        let [pass, fail, error, inconclusive, skipped] = all.map(|count| count as u64);
        Self { pass, fail, error, inconclusive, skipped }
    }
}
