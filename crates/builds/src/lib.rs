//! Carries out a matrix's plan on workers, with caches of finished prefixes.
//!
//! A [`Desk`] coordinates one run, in `matrix run` or in a Gateway. Each [`Worker`] reaches it over
//! a [`Link`], in the same words whether it is in the same process or not. Only workers run commands.

mod backend;
mod cache;
mod desk;
mod docker;
mod folders;
mod inputs;
mod jobs;
mod ledger;
mod link;
mod local;
mod process;
mod protocol;
mod sources;
mod step;
mod variables;
mod work;
mod worker;

pub use desk::{Desk, Keeper, Prepared, lost, over, title};
pub use inputs::{Inputs, Origin, base_image};
pub use ledger::{Again, Entry, Ledger};
pub use link::{Door, Link, response};
pub use local::{Local, coordinate};
pub use protocol::Listing;
pub use sources::{Disk, Source, Sources};
pub use worker::Worker;

/// One step by itself, for a caller that has no plan.
pub mod running {
    pub use crate::backend::{Backend, Bench, Kept, empty, remove, script};
    pub use crate::cache::{Cache, fits};
    pub use crate::folders::{Folders, shell};
    pub use crate::jobs::ports;
    pub use crate::process::{Cancel, Process};
    pub use crate::protocol::{Service, Setting, Step, Suite, Trial, Variables};
    pub use crate::step::{Attempt, Site};
    pub use crate::variables::{expand, name};
}
