//! What teams ask of the hub ([`Command`]), and what follows: [`Fact`]s to journal, and [`Notice`]s.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Locator;

use crate::{Changes, Coverage};

/// Milliseconds, from any fixed start.
pub type Time = u64;

/// A component as its owner declares it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Component {
    pub name: String,
    /// It needs one component of each list.
    pub needs: Vec<Vec<String>>,
    /// The teams that may see its results, and so may test it. `*` stands for all.
    pub share: Vec<String>,
    /// Further teams that may need it, and so see its versions and contracts.
    pub users: Vec<String>,
    pub select: Granularity,
    /// It has no suite of its own, like another company's service. Only its users are tested.
    pub external: bool,
}

/// How finely coverage chooses what to test again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    /// Everything is tested.
    Off,
    /// The whole suite runs if the change touches any of it.
    Suite,
    #[default]
    Sample,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    pub component: String,
    pub version: String,
    pub contract: Option<Locator>,
    /// Whatever else says what was released, such as a commit.
    pub source: Option<String>,
    /// With none, or with those since any version but the latest, everything is tested.
    pub changes: Option<Changes>,
}

/// How a piece of work ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub work: u64,
    pub outcome: Outcome,
    /// What failed, in a few lines.
    pub summary: String,
    /// The samples that failed. Without them, the next configuration is tested whole.
    pub failed: Vec<String>,
    pub millis: u64,
    /// Of the samples that ran.
    pub coverage: Coverage,
    /// The environment that holds this configuration, built.
    pub environment: Option<Locator>,
    pub log: Option<Locator>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// The build or a test failed.
    Failed,
    /// The suite could not be run to its end. That counts against the team, and the work moves on.
    #[default]
    Broken,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Declares the team's components, in any order, or declares them anew.
    Register(Vec<Component>),
    Release(Release),
    /// Records what runs in an environment. With no version, the component has left it.
    Deploy {
        component: String,
        version: Option<String>,
        environment: String,
    },
    /// Queues whatever `can_i_deploy` finds untested.
    Verify(Question),
    /// The time that the benchmark took at the team, and at the hub.
    Benchmark {
        team_micros: u64,
        hub_micros: u64,
    },
    /// An agent is alive, and has commands for these components. `holding` renews that lease.
    Offer {
        agent: String,
        tests: Vec<String>,
        holding: Option<u64>,
    },
    /// An agent stops. Its work moves on at once.
    Leave {
        agent: String,
    },
    /// Gives a piece to this agent, whoever else is testing it or has tested it.
    Take {
        agent: String,
        piece: String,
    },
    /// Asks for a notice when a piece has its result.
    Subscribe {
        piece: String,
    },
    Report(Report),
}

/// May this version be deployed?
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub component: String,
    pub version: String,
    /// Asks against the versions that are deployed there, and not against the latest.
    pub environment: Option<String>,
    /// Users whose results do not count.
    pub ignore: Vec<String>,
}

/// One line of the journal. Replayed in order, the facts give the same hub again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub time: Time,
    pub team: String,
    pub(crate) what: What,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum What {
    Registered(Vec<Component>),
    Released(Arc<Release>),
    Deployed {
        component: String,
        version: Option<String>,
        environment: String,
    },
    Asked(Question),
    Measured {
        factor: f64,
    },
    Assigned {
        work: u64,
        piece: String,
        agent: String,
    },
    Subscribed {
        piece: String,
    },
    Reported(Arc<Report>),
    /// `fault` says whether it counts against the team.
    Lapsed {
        work: u64,
        why: String,
        fault: bool,
    },
}

/// Something that a team should be told.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub team: String,
    pub kind: NoticeKind,
    pub component: String,
    pub version: String,
    pub piece: String,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoticeKind {
    /// A release touches what one of the team's components uses.
    Affected,
    Assigned,
    /// The team's work was taken back.
    Lapsed,
    Passed,
    Failed,
    /// A provider failed, so the team's component cannot be tested on it.
    Blocked,
    /// A team has failed several times to run the suite of this owner's component.
    Stuck,
}

/// Journal the facts before answering, and then send the notices.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Effects {
    pub facts: Vec<Fact>,
    pub notices: Vec<Notice>,
}

/// Why a command or a question was refused. Nothing has changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
}
