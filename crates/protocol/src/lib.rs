//! What Soapstone's services say to each other, and the events that a session's journal holds.
//!
//! Nothing here knows how a message travels. A service in this process and one across the
//! network implement the same trait.

mod error;
mod event;
mod order;
mod outline;
mod policy;
mod service;
mod verdict;
pub mod wire;

pub use error::{ServiceError, Trouble};
pub use event::{Counts, Covered, Ending, Event, KeptReport, ScenarioOutline, Share, Suspect};
pub use order::{chains, in_order};
pub use outline::{Architecture, ComponentOutline, Plan, PlannedMessage, WireOutline};
pub use policy::{Group, Halt, NetworkKind, Policy, Strategy};
pub use service::{
    Executor, Format, ImageForm, InitTestExec, InitTestSched, InitTestSchedOutcome, Locator,
    ModelSource, Outcome, Posteriors, Reporter, RequestTestExec, RequestTestReport,
    RequestTestSched, SampleVerdicts, Scheduler, TestExecOutcome, TestSchedOutcome, Update,
};
pub use uuid::Uuid;
pub use verdict::{
    Captured, Cause, Doubt, Finding, Interaction, Late, Mismatch, SampleResult, Sender, Verdict,
};
