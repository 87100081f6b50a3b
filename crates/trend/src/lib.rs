//! Performance by commit.
//!
//! A [`Recording`] is what one stage measured at one commit. [`trends`] orders recordings into a
//! [`Trend`] for each benchmark, with the [`Change`]s in it, and the views draw those.

mod changes;
mod chart;
mod files;
mod foreign;
mod raw;
mod series;
mod steps;
mod views;

pub use changes::Change;
pub use files::{joined, natural};
pub use raw::{FORMAT, Measurement, Recording, measurements, merge, recordings};
pub use series::{Options, Trend, trends};
pub use views::{headline, html, is_incomparable, write_json, write_terminal};
