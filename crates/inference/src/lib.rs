//! The Bayesian network of an architecture's faults, its arithmetic circuit, and the policies that
//! schedule samples by it.
//!
//! Interactions are the network's roots. Message types, ports, components and the system are ORs
//! in a tree above them, and the system is assumed faulty. A sample is an OR across that tree. It
//! carries no evidence of its own, so it stays out of the circuit, which keeps the circuit linear
//! in size: a sample's fitness comes from asking what would happen if its interactions passed.

mod blame;
mod circuit;
mod model;
mod network;
mod schedule;
mod weight;

pub use model::{Class, Model, Token};
pub use network::{Evidence, Network, Posterior};
pub use schedule::{Schedule, UnknownSample};
