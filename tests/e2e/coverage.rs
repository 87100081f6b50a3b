//! What a run has covered of its contracts.
