//! Views of a session's events: the terminal, JUnit, JSON, HTML and Markdown.
//!
//! A [`Summary`] is what any view needs of the whole session. It can be kept up while the session
//! runs, or be made from its journal afterwards.

mod blame;
mod blocks;
mod builds;
mod course;
mod coverage;
mod discovery;
mod explain;
pub mod html;
mod inputs;
mod json;
mod junit;
pub mod load;
mod markdown;
pub mod matrix;
mod progress;
mod refusals;
mod summary;
mod terminal;

pub use blocks::Comparison;
pub use explain::printable;
pub use html::page::write_html;
pub use json::write_json;
pub use junit::write_junit;
pub use markdown::write_markdown;
pub use progress::Progress;
pub use summary::{Outcome, Summary};
pub use terminal::{Blobs, write_conversation, write_summary};
