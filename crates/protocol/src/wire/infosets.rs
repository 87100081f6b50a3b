//! What the requests and notifications carry. Each numbers its cycle, so that any message may be
//! delivered twice without harm.

use yaserde::{YaDeserialize, YaSerialize};

use super::{LoadInput, ProjectSource, RunInput};
use crate::{Outcome, ServiceError};

/// What an abort carries.
#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct Nothing {}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecInitIn {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub project: ProjectSource,
    pub jobs: Option<u16>,
    /// With one, the session sends nothing unless its Runner keeps up the lease of this seat.
    pub seat: Option<u64>,
    /// The callers under test may reach another Executor's wires.
    pub unsure: Option<bool>,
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
    /// The batch that is recalled was given to another Executor.
    pub elsewhere: Option<bool>,
    pub share: Option<LoadShare>,
}

/// In place of samples: one Executor's part of a load test.
#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct LoadShare {
    #[yaserde(attribute = true)]
    pub index: u16,
    #[yaserde(attribute = true)]
    pub of: u16,
    pub load: LoadInput,
}

#[derive(Debug, Clone, Default, PartialEq, YaSerialize, YaDeserialize)]
pub struct ExecOut {
    #[yaserde(attribute = true)]
    pub cycle: Option<u64>,
    pub results: String,
    /// The Executor is about to stop, and waits for its sessions to be ended.
    pub leaving: Option<bool>,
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
