//! [`ServiceError`]: a service could not do what it was asked. This is never a verdict.

use std::fmt::Display;

use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    /// The request is wrong, and would be wrong again.
    Input,
    Unauthenticated,
    Forbidden,
    NotFound,
    TooLarge,
    /// The request did not arrive in time, and nothing was done with it.
    TooSlow,
    /// Ask again later.
    Busy,
    /// The service does not have the session. Initialise it, and ask again.
    Uninitialised,
    /// The session has moved on to a later cycle.
    Stale,
    /// Where the state is kept cannot be reached just now. Ask again later.
    Unavailable,
    Server,
}

/// Each with its name in messages, and the HTTP status that goes with it.
const TROUBLES: [(Trouble, &str, u16); 11] = [
    (Trouble::Server, "server", 500),
    (Trouble::Input, "input", 400),
    (Trouble::Unauthenticated, "unauthenticated", 401),
    (Trouble::Forbidden, "forbidden", 403),
    (Trouble::NotFound, "not-found", 404),
    (Trouble::TooLarge, "too-large", 413),
    (Trouble::TooSlow, "too-slow", 408),
    (Trouble::Busy, "busy", 429),
    (Trouble::Uninitialised, "uninitialised", 409),
    (Trouble::Stale, "stale", 409),
    (Trouble::Unavailable, "unavailable", 503),
];

impl Trouble {
    fn entry(is_it: impl Fn(&(Self, &str, u16)) -> bool) -> (Self, &'static str, u16) {
        TROUBLES.into_iter().find(is_it).unwrap_or(TROUBLES[0])
    }

    pub fn name(self) -> &'static str {
        Self::entry(|entry| entry.0 == self).1
    }

    pub fn status(self) -> u16 {
        Self::entry(|entry| entry.0 == self).2
    }

    pub fn named(name: &str) -> Self {
        Self::entry(|entry| entry.1 == name).0
    }

    pub fn because(self, message: impl Display) -> ServiceError {
        ServiceError { trouble: self, message: message.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ServiceError {
    pub trouble: Trouble,
    pub message: String,
}

impl ServiceError {
    pub fn of(cause: impl Display) -> Self {
        Trouble::Server.because(cause)
    }

    pub fn input(cause: impl Display) -> Self {
        Trouble::Input.because(cause)
    }

    pub fn no_session(session: Uuid) -> Self {
        Trouble::Uninitialised.because(format!("the task {session} has not been initialised"))
    }

    pub fn stale(cycle: u64, latest: u64) -> Self {
        Trouble::Stale.because(format!("cycle {cycle} is over: the task is at cycle {latest}"))
    }
}
