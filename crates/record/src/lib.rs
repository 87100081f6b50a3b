//! Turns traffic into scenarios.
//!
//! A [`Tap`] forwards each call and keeps its two messages in the form that a project file has.
//! Its [`Recording`] then nests the calls, sifts their values, and folds them into a [`Suite`].

mod exchange;
mod form;
mod link;
mod nest;
mod play;
mod rest;
mod start;
mod suite;
mod tap;
mod vary;
mod walk;

pub use start::{INCLUDE, new_project};
pub use suite::Suite;
pub use tap::{Ending, Recording, Settings, Tap};
