//! Turns traffic into scenarios.
