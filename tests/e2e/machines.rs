//! Scenarios that are derived from state machines.
