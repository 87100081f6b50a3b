//! Tests that are generated from a contract.
