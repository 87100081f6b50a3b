//! Serves contracts and stubs.
//!
//! A stub is a pair of specs, which the Arbiter judges and packs as it does in a run. Whatever can be
//! worked out once is: a request is validated, looked up in an index, and given bytes that are ready.

mod adapt;
mod complete;
mod index;
mod provider;
mod refusal;
mod script;
mod server;
mod stub;

pub use server::{Mock, Settings};
