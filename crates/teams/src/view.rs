//! What one team is shown: its [`Work`], [`Piece`]s, the [`Overview`], and an [`Answer`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Locator;

use crate::Time;

/// Which samples of a suite to run. Running more is always allowed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    #[default]
    All,
    Only(Vec<String>),
    /// For a component's own release, whose suite may have new samples.
    Except(Vec<String>),
}

/// A piece that an agent is to build and test.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub id: u64,
    pub piece: String,
    /// Providers come before their users, so the component to test is the last.
    pub parts: Vec<Part>,
    pub selection: Selection,
    pub reason: String,
    /// An offer that holds it must come within this many milliseconds.
    pub lease: u64,
}

/// One component of a configuration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub component: String,
    pub version: String,
    pub piece: String,
    pub contract: Option<Locator>,
    pub source: Option<String>,
    /// Built on these very providers, if someone has kept it and the team may see it.
    pub environment: Option<Locator>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// For a provider's result.
    Waiting,
    /// For an agent.
    Ready,
    Testing,
    Passed,
    /// The change touches nothing that its suite covers, and it passed before.
    Inherited,
    /// It has no suite.
    External,
    Failed,
    /// A provider failed.
    Blocked,
}

/// One version of a component on one configuration of its providers, and what is known of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub id: String,
    pub component: String,
    pub version: String,
    /// Its direct and indirect providers, with their versions.
    pub on: BTreeMap<String, String>,
    pub status: Status,
    pub reason: String,
    /// The teams that are testing it, or the one that did.
    pub teams: Vec<String>,
    /// When it was derived, taken or finished.
    pub time: Time,
    pub millis: Option<u64>,
    pub environment: Option<Locator>,
    pub log: Option<Locator>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub version: String,
    pub time: Time,
    pub contract: Option<Locator>,
    pub source: Option<String>,
}

/// A component of the graph.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub owner: String,
    pub needs: Vec<Vec<String>>,
    pub latest: Option<String>,
    pub releases: usize,
    /// Its version in each environment.
    pub deployed: BTreeMap<String, String>,
    /// The worst of its latest configurations. There is none if its results are not shared.
    pub status: Option<Status>,
    pub shared: bool,
}

/// A team as Algorithm 1 sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub team: String,
    pub agents: usize,
    pub available: bool,
    pub performance: f64,
    pub assigned: u64,
    pub failures: u64,
    pub failure_rate: f64,
    pub expected_performance: f64,
}

/// All that the portal shows to one team.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub team: String,
    /// Providers first.
    pub components: Vec<Node>,
    /// The newest few pieces of each component, newest first.
    pub matrix: Vec<Piece>,
    /// Those being tested, then the oldest of those that wait.
    pub open: Vec<Piece>,
    /// How many more wait.
    pub more: usize,
    pub teams: Vec<Standing>,
}

/// In order of weight: an answer is the heaviest of its reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Yes,
    /// Something is untested, or its result is not shared with the team that asks.
    Unknown,
    No,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub decision: Decision,
    pub component: String,
    pub piece: Option<String>,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub decision: Decision,
    /// The heaviest first.
    pub reasons: Vec<Reason>,
}
