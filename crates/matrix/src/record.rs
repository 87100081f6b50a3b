//! [`Record`]: what became of one build, by names, so that it outlives changes to the model.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

/// One version of one component.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Named {
    pub component: String,
    pub version: String,
}

impl Display for Named {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.component, self.version)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// Trouble of ours or of the environment, which says nothing about the versions.
    #[default]
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Build,
    Test,
}

/// What a worker says of one step. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Built {
    pub outcome: Outcome,
    /// Where it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The end of the log.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tail: String,
    /// The file that holds the whole log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    pub build: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<f64>,
    /// For the first step of a task whose prefix came from another worker, or was built again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetch: Option<f64>,
    /// How many steps below it were built again, because their prefix could not be had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebuilt: Option<u32>,
}

impl Built {
    pub fn builds(&self) -> u32 {
        self.rebuilt.unwrap_or_default().saturating_add(1)
    }

    pub fn seconds(&self) -> f64 {
        self.build + self.test.unwrap_or_default() + self.fetch.unwrap_or_default()
    }
}

/// There is one for each step that ran, so an instance that is part of several prefixes has several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub component: String,
    pub version: String,
    /// The versions that it directly depends on.
    pub needs: BTreeMap<String, String>,
    /// All that was built before it, from the bottom up.
    pub under: Vec<Named>,
    pub worker: String,
    /// When it ended, in seconds since 1970.
    pub at: f64,
    /// Whether it ends a configuration.
    pub is_last: bool,
    #[serde(flatten)]
    pub built: Built,
}
