//! Serves contracts and stubs.
