//! WS-Security. No I/O: callers hand it keys and the time.

use std::time::SystemTime;

/// What is done to one component's requests, or to its responses.
#[derive(Debug, Default)]
pub struct Policy {}

#[derive(Debug, Default)]
pub struct Security {
    pub request: Policy,
    pub response: Policy,
}

/// Why a message could not be taken out of its protection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// What its sender did, as the rest of a sentence that starts with the sender's name.
    pub summary: String,
    /// We lack a key or an algorithm, so the sender is not to blame.
    pub is_ours: bool,
}

impl Policy {
    /// Adds the security header to a finished envelope of ours.
    pub fn protect(&self, envelope: String, _now: SystemTime) -> Result<String, String> {
        Ok(envelope)
    }

    /// Checks an envelope that someone else sent. Gives it decrypted, if any of it was encrypted.
    pub fn unprotect(&self, _envelope: &str, _now: SystemTime) -> Result<Option<String>, Flaw> {
        Ok(None)
    }
}
