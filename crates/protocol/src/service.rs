//! The Scheduler, the Executor and the Reporter, as the Runner sees them.
//!
//! Each method is one request with its outcome. Samples are numbered in the project's order.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::wire::{self, ProjectSource};
use crate::{Doubt, Late, SampleResult, Sender, ServiceError, Suspect, Verdict};

/// Names a blob by the hash of its content.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Locator(pub String);

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub type Outcome<T> = Result<T, ServiceError>;

/// What the Scheduler's network is made from.
#[derive(Debug, Clone)]
pub enum ModelSource {
    Project(ProjectSource),
    Image(String),
    /// An uploaded context, or an image that was exported with its evidence.
    Context(Locator),
}

#[derive(Debug, Clone)]
pub struct InitTestSched {
    pub session: Uuid,
    /// Without one, a session that exists starts afresh.
    pub cycle: Option<u64>,
    pub model: ModelSource,
    pub strategy: wire::Strategy,
}

#[derive(Debug, Clone)]
pub struct InitTestSchedOutcome {
    /// The hash of the model that the circuit was compiled from.
    pub image: String,
    pub samples: usize,
    pub interactions: usize,
    /// The circuit came from the store.
    pub reused: bool,
}

/// What the Scheduler needs to know of a [`SampleResult`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleVerdicts {
    pub sample: usize,
    /// With `None`, it follows from those of the interactions, which may come one by one.
    pub verdict: Verdict,
    /// The slots of the planned interactions that passed. In a sample that passed, all that can be
    /// observed did, and none is listed.
    pub passed: Vec<usize>,
    /// Each failure, with its slot and the messages that it may follow from.
    pub failed: Vec<(Option<usize>, Sender, Vec<Doubt>)>,
    /// How long it took. Zero if that is not known.
    pub micros: u32,
}

impl SampleVerdicts {
    /// With no word of any interaction.
    pub fn new(sample: usize, verdict: Verdict) -> Self {
        Self { sample, verdict, passed: Vec::new(), failed: Vec::new(), micros: 0 }
    }
}

impl From<&SampleResult> for SampleVerdicts {
    fn from(result: &SampleResult) -> Self {
        let with =
            |verdict: Verdict| result.interactions.iter().filter(move |i| i.verdict == verdict);
        Self {
            sample: result.index,
            micros: result.micros.try_into().unwrap_or(u32::MAX),
            verdict: result.verdict,
            passed: with(Verdict::Pass)
                .filter(|_| result.verdict != Verdict::Pass)
                .filter_map(|interaction| interaction.slot)
                .collect(),
            failed: with(Verdict::Fail)
                .map(|i| (i.slot, i.sender.clone(), i.follows.clone()))
                .collect(),
        }
    }
}

/// New evidence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Update {
    /// Samples that were suggested before and are not here did not run, and may come again.
    pub verdicts: Vec<SampleVerdicts>,
    /// By an element's name or a sample's id.
    pub beliefs: Vec<(String, f64)>,
    /// Components that were repaired, so that all that was seen of them is forgotten.
    pub fixed: Vec<String>,
    /// Regions whose insides are to be shown.
    pub open: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImageForm {
    Json,
    Xml,
}

#[derive(Debug, Clone, Default)]
pub struct RequestTestSched {
    pub session: Uuid,
    pub cycle: u64,
    pub update: Update,
    /// How many samples to suggest.
    pub count: usize,
    /// Samples that are in other hands. Neither they nor the rest of their chains are suggested.
    pub running: Vec<usize>,
    /// Seconds of the budget. Without it, the costs of the samples that have run count.
    pub spent: Option<f64>,
    pub posteriors: bool,
    /// Asks for the suspects before the end.
    pub suspects: bool,
    /// Asks for the components' chances and the suspects so far, in the cycles that can afford them.
    pub chances: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Posteriors {
    /// By element.
    pub faulty: Vec<(String, f64)>,
    /// By sample.
    pub fitness: Vec<(usize, f64)>,
    pub exact: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TestSchedOutcome {
    /// Best first. Empty when nothing is left, or on a halt.
    pub next: Vec<usize>,
    /// Why they were chosen: each sentence with how many in a row it is for.
    pub reasons: Vec<(usize, String)>,
    /// Why the session should stop with samples left.
    pub halt: Option<String>,
    /// How many samples have not run, and the chance that they would find no further fault.
    pub left: usize,
    pub confidence: f64,
    pub exact: bool,
    pub posteriors: Option<Posteriors>,
    /// The chance that each component is faulty, if this cycle gives that.
    pub chances: Vec<(String, f64)>,
    /// Most likely first. Like `flaky`, they come with the last outcome, in which `next` is empty.
    pub suspects: Vec<Suspect>,
    pub flaky: Vec<usize>,
}

pub trait Scheduler {
    fn init(&self, request: InitTestSched) -> impl Future<Output = Outcome<InitTestSchedOutcome>>;

    fn request(&self, request: RequestTestSched)
    -> impl Future<Output = Outcome<TestSchedOutcome>>;

    /// Ends a session. Its verdicts go into its project's history, and its evidence is forgotten.
    fn abort(&self, session: Uuid) -> impl Future<Output = Outcome<()>>;
}

#[derive(Debug, Clone)]
pub struct InitTestExec {
    pub session: Uuid,
    pub cycle: Option<u64>,
    pub project: ProjectSource,
    /// How many samples may run at once.
    pub jobs: usize,
}

#[derive(Debug, Clone)]
pub struct RequestTestExec {
    pub session: Uuid,
    pub cycle: u64,
    /// An empty batch is the last: it waits for late calls, and then frees the wires.
    pub samples: Vec<usize>,
    /// Only asks what became of a batch that may have been requested before a crash.
    pub recall: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestExecOutcome {
    /// A batch ends at its first failure, or when it takes much longer than batches should.
    pub results: Vec<SampleResult>,
    pub late: Vec<Late>,
    /// The components that have first answered, each with its `Server` header.
    #[serde(default)]
    pub servers: Vec<(String, String)>,
}

pub trait Executor {
    /// [`Trouble::Busy`](crate::Trouble) says that another session has a wire or a component.
    fn init(&self, request: InitTestExec) -> impl Future<Output = Outcome<()>>;

    fn request(&self, request: RequestTestExec) -> impl Future<Output = Outcome<TestExecOutcome>>;

    /// Cuts the running batch short. Its samples still tear down, and it still has an outcome.
    fn abort(&self, session: Uuid) -> impl Future<Output = Outcome<()>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Junit,
    Html,
    Markdown,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Json, Self::Junit, Self::Html, Self::Markdown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Junit => "junit",
            Self::Html => "html",
            Self::Markdown => "markdown",
        }
    }

    pub fn named(name: &str) -> Outcome<Self> {
        let found = Self::ALL.into_iter().find(|format| format.name() == name);
        found.ok_or_else(|| {
            ServiceError::input(format!("a report is json, junit, html or markdown, not `{name}`"))
        })
    }
}

#[derive(Debug, Clone)]
pub struct RequestTestReport {
    pub session: Uuid,
    pub format: Format,
}

pub trait Reporter {
    fn request(&self, request: RequestTestReport) -> impl Future<Output = Outcome<Locator>>;
}
