//! Variables, dictionaries, templates and data rows.
//!
//! A [`Scope`] compiles text with `${names}` in it into a [`Text`], once. A sample's [`Values`]
//! then fill it in. What a variable holds is always data: it is never expanded again, and each
//! user of a `Text` escapes it for wherever it goes.
//!
//! A [`Batch`] makes a [`Dictionary`]'s configurations, and a [`Template`] gives a file for each.
//! Callers hand in the files, the shell, the process's variables, the time and the seed.

mod batch;
mod delimited;
mod dictionary;
mod escape;
mod function;
mod levels;
pub mod marker;
mod pairs;
mod respell;
mod rows;
mod scope;
mod spots;
mod table;
mod template;
mod text;
mod workbook;

pub use batch::{Batch, Configuration, Known, Shell, Surroundings};
pub use delimited::decode;
pub use dictionary::Dictionary;
pub use escape::Target;
pub use function::{CONFIGURATION, HOST, Moment, USER, functions, process_variable};
pub use levels::{Combinations, Levels, is_range};
pub use pairs::Pairs;
pub use respell::{Spelling, Usage, respelt};
pub use scope::{Definition, Scope, is_pending, mentions};
pub use table::Table;
pub use template::Template;
pub use text::{Piece, Slot, Text, Values};
pub use workbook::{Choice, cells, is_workbook};
