//! The Scheduler, the Executor and the Reporter, as the Runner sees them.
//!
//! Each method is one request with its outcome. Samples are numbered in the project's order.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Doubt, Halt, Late, Policy, SampleResult, Sender, Suspect, Verdict};

/// Names a blob by the hash of its content.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Locator(pub String);

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A service could not do its job. This is never a verdict.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ServiceError(pub String);

impl ServiceError {
    pub fn of(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }

    pub fn no_session(session: Uuid) -> Self {
        Self(format!("the session {session} has not been initialised"))
    }
}

pub type Outcome<T> = Result<T, ServiceError>;

#[derive(Debug, Clone)]
pub struct InitTestSched {
    pub session: Uuid,
    pub project: Locator,
    pub policy: Policy,
    pub halt: Halt,
}

#[derive(Debug, Clone)]
pub struct InitTestSchedOutcome {
    /// The hash of the model that the circuit was compiled from.
    pub image: String,
    pub interactions: usize,
    /// The circuit came from the store.
    pub reused: bool,
}

/// What the Scheduler needs to know of a [`SampleResult`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SampleVerdicts {
    pub sample: usize,
    pub verdict: Verdict,
    /// The slots of the planned interactions that passed.
    pub passed: Vec<usize>,
    /// Each failure, with its slot and the messages that it may follow from.
    pub failed: Vec<(Option<usize>, Sender, Vec<Doubt>)>,
}

impl From<&SampleResult> for SampleVerdicts {
    fn from(result: &SampleResult) -> Self {
        let with =
            |verdict: Verdict| result.interactions.iter().filter(move |i| i.verdict == verdict);
        Self {
            sample: result.index,
            verdict: result.verdict,
            passed: with(Verdict::Pass).filter_map(|interaction| interaction.slot).collect(),
            failed: with(Verdict::Fail)
                .map(|i| (i.slot, i.sender.clone(), i.follows.clone()))
                .collect(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct RequestTestSched {
    pub session: Uuid,
    pub cycle: u64,
    /// Samples that were suggested before and are not here did not run, and may come again.
    pub verdicts: Vec<SampleVerdicts>,
    /// How many samples to suggest.
    pub count: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TestSchedOutcome {
    /// Best first. Empty when nothing is left, or on a halt.
    pub next: Vec<usize>,
    /// Why the session should stop with samples left.
    pub halt: Option<String>,
    /// Most likely first. They come with the last outcome, in which `next` is empty.
    pub suspects: Vec<Suspect>,
}

pub trait Scheduler {
    fn init(&self, request: InitTestSched) -> impl Future<Output = Outcome<InitTestSchedOutcome>>;

    fn request(&self, request: RequestTestSched)
    -> impl Future<Output = Outcome<TestSchedOutcome>>;

    /// Ends a session, and forgets its evidence.
    fn abort(&self, session: Uuid) -> impl Future<Output = Outcome<()>>;
}

#[derive(Debug, Clone)]
pub struct InitTestExec {
    pub session: Uuid,
    pub project: Locator,
    /// How many samples may run at once.
    pub jobs: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InitTestExecOutcome {
    Ready,
    /// Another session has this wire or component. Ask again later.
    Busy(String),
}

#[derive(Debug, Clone)]
pub struct RequestTestExec {
    pub session: Uuid,
    pub cycle: u64,
    /// An empty batch is the last: it waits for late calls, and then frees the wires.
    pub samples: Vec<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestExecOutcome {
    /// A batch ends at its first failure, or when it takes much longer than batches should.
    pub results: Vec<SampleResult>,
    pub late: Vec<Late>,
}

pub trait Executor {
    fn init(&self, request: InitTestExec) -> impl Future<Output = Outcome<InitTestExecOutcome>>;

    fn request(&self, request: RequestTestExec) -> impl Future<Output = Outcome<TestExecOutcome>>;

    /// Cuts the running batch short. Its samples still tear down, and it still has an outcome.
    fn abort(&self, session: Uuid) -> impl Future<Output = Outcome<()>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Junit,
}

#[derive(Debug, Clone)]
pub struct RequestTestReport {
    pub session: Uuid,
    pub format: Format,
}

pub trait Reporter {
    fn request(&self, request: RequestTestReport) -> impl Future<Output = Outcome<Locator>>;
}
