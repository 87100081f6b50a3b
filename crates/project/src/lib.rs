//! Projects: an architecture, its scenarios and their samples, read from files and checked.
//!
//! A [`Project`] that loads has no mistake left that could be found without running it.

mod check;
mod constants;
mod coverage;
pub mod grammar;
mod keeper;
mod model;
mod models;
mod needs;
mod read;
mod secrets;
mod select;
mod shelf;
mod stub;

pub use check::check_stimulus;
pub use coverage::Coverage;
pub use keeper::Keeper;
pub use model::{Call, Command, Component, Planned, Poll, Project, Sample, Scenario, Step, Wire};
pub use models::{Export, SUITE, export};
pub use needs::{Layout, Needs};
pub use read::{Offered, Options, environments, load, load_with};
pub use secrets::Secrets;
pub use select::{Selection, matcher};
pub use shelf::{Projects, Shelf};
pub use stub::{Manner, Stub};
