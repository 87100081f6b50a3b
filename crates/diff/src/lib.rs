//! What changed between two contracts, and whom it breaks. No I/O.
//!
//! [`compare`] gives each [`Change`] a verdict for requests and one for responses. A change is safe
//! only where that is proved, and its example is one that the real validator has judged.
//! [`touches`] says whether a consumer with some [`Usage`] meets a change.

mod change;
mod graph;
mod language;
mod matching;
mod pattern;
mod rest;
mod scenarios;
mod side;
mod usage;
mod words;
mod xml;

pub use change::{Change, Diff, Direction, Effect, Example, Verdict};
pub use scenarios::{Affected, affected, components_like};
pub use side::{Side, compare};
pub use usage::{Usage, Used, touches};
