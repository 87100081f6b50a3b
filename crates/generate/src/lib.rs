//! Valid and invalid samples from a contract, and the shrinking of those that fail. No I/O.
//!
//! A [`Generator`] chooses the [`Case`]s of one operation, a [`Target`] writes them as scenarios, and a
//! [`Shrinker`] offers smaller requests in place of one that failed.

mod build;
mod given;
mod item;
mod plan;
mod scenarios;
mod shrink;
mod suite;
mod vary;

use soapstone_author::Yaml;

pub use item::Request;
pub use scenarios::{TAG, Target};
pub use shrink::Shrinker;
pub use suite::Generator;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Valid,
    Invalid,
    /// Invalid by a rule that a service which does not validate against its schema often lets pass.
    Strict,
}

#[derive(Debug, Clone)]
pub struct Case {
    /// A map, or XML where no map can say it.
    pub request: Yaml,
    /// What sets it apart, or which rule it breaks.
    pub about: String,
    pub kind: Kind,
}
