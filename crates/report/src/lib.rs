//! Views of a session's events: the terminal, JUnit and JSON.
//!
//! A [`Summary`] is what any view needs of the whole session. It can be kept up while the session
//! runs, or be made from its journal afterwards.

mod coverage;
mod discovery;
mod explain;
mod json;
mod junit;
mod progress;
mod summary;
mod terminal;

pub use explain::printable;
pub use json::write_json;
pub use junit::write_junit;
pub use progress::Progress;
pub use summary::{Outcome, Summary};
pub use terminal::{write_conversation, write_summary};
