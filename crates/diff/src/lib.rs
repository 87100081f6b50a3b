//! What changed between two contracts, and whom it breaks. No I/O.

mod change;
mod usage;

pub use change::{Change, Diff, Direction, Effect, Example, Verdict};
pub use usage::{Usage, Used, touches};
