//! Writes project files that people can read and edit, for all that makes tests. No I/O.

mod fold;
mod message;
mod yaml;

use std::collections::BTreeMap;

pub use fold::fold;
pub use yaml::{Yaml, scalar};

/// By path, relative to the project's folder and with `/`.
pub type Files = BTreeMap<String, Vec<u8>>;
