//! The views that the HTML report and the portal share.
//!
//! Each part is a section that needs no script, and may be of a session that is still running.
//! None has inline script or a style attribute, so a page may forbid both.

pub(crate) mod blocks;
pub(crate) mod chart;
mod comparison;
mod edits;
mod failures;
mod graph;
mod grid;
mod layout;
mod map;
pub(crate) mod markup;
pub(crate) mod page;
mod samples;
mod sequence;
mod sides;
mod steps;
pub(crate) mod tables;
pub(crate) mod verdict;

pub use chart::chart;
pub use comparison::comparison;
pub use failures::failures;
pub use graph::{Arrow, Vertex, graph};
pub use grid::{Cell, grid};
pub use map::map;
pub use markup::{Html, Show, Shown, prose, table};
pub use page::{body, write_page};
pub use tables::builds;
pub use verdict::{counts_list, counts_meter, overview, verdict};

pub const STYLE: &str = concat!(include_str!("page.css"), include_str!("figures.css"));
/// It starts itself. A page that adds a [`body`] later dispatches `soapstone:render` on its document.
pub const SCRIPT: &str = include_str!("report.js");
