//! What Soapstone's services say to each other, and the events that a session's journal holds.
//!
//! Nothing here knows how a message travels. A service in this process and one across the
//! network implement the same trait.

mod error;
mod event;
mod policy;
mod service;
mod verdict;
pub mod wire;

pub use error::{ServiceError, Trouble};
pub use event::{Counts, Ending, Event, ScenarioOutline, Suspect};
pub use policy::{Group, Halt, Policy};
pub use service::{
    Executor, Format, InitTestExec, InitTestSched, InitTestSchedOutcome, Locator, ModelSource,
    Outcome, Reporter, RequestTestExec, RequestTestReport, RequestTestSched, SampleVerdicts,
    Scheduler, TestExecOutcome, TestSchedOutcome,
};
pub use uuid::Uuid;
pub use verdict::{
    Captured, Cause, Doubt, Finding, Interaction, Late, Mismatch, SampleResult, Sender, Verdict,
};
