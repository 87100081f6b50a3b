//! Variables and data rows.
//!
//! A [`Scope`] compiles text with `${names}` in it into a [`Text`], once. A sample's [`Values`]
//! then fill it in. What a variable holds is always data: it is never expanded again, and each
//! user of a `Text` escapes it for wherever it goes.

mod delimited;
mod function;
pub mod marker;
mod respell;
mod rows;
mod scope;
mod table;
mod text;
mod workbook;

pub use delimited::decode;
pub use function::{Moment, functions};
pub use respell::{Spelling, Usage, respelt};
pub use scope::{Definition, Scope, mentions};
pub use table::Table;
pub use text::{Piece, Slot, Text, Values};
pub use workbook::{Choice, cells, is_workbook};
