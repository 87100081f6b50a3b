//! The Bayesian networks of an architecture's faults, their arithmetic circuits, and the policies
//! that schedule samples by them.
//!
//! A [`Model`] lists samples and their interactions. It compiles to a [`Network`]: a tree of message
//! kinds, ports and components, over either the interactions themselves (`or`) or the triggers
//! that a defect may have (`causal`). Samples stay out of the circuit, which keeps it linear in
//! size. The evidence that ties its branches together is worked out beside it.

mod blame;
mod causal;
mod chooser;
mod circuit;
mod evidence;
mod features;
mod history;
mod ledger;
mod model;
mod network;
mod or;
mod policy;
mod schedule;
mod shared;
mod spread;
mod strings;
mod tree;
mod weight;

#[cfg(test)]
mod exactness;

pub use circuit::Gate;
pub use history::{Hints, History, Risk};
pub use model::{Builder, Draft, Interaction, Model};
pub use network::Network;
pub use schedule::Schedule;
