//! [`Change`]: one difference between two contracts, and what it does to requests and to responses.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use soapstone_source::Place;

/// Old clients meet the new service. So a request is written by the old contract and read by the
/// new one, and a response, which may be a fault, the other way round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Request,
    Response,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Request, Self::Response];

    /// Of something old and something new, the one that writes the message and the one that reads it.
    pub fn sender_first<T>(self, [old, new]: [T; 2]) -> [T; 2] {
        if self == Self::Request { [old, new] } else { [new, old] }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Safe,
    /// It was proved neither safe nor breaking, and counts as breaking.
    Unproved,
    Breaking,
}

/// A message that the validator accepts under its sender's contract, and refuses under the other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    pub operation: String,
    pub message: String,
    /// What the validator says of it.
    pub refusal: String,
}

/// What a change does to the messages that go one way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    pub verdict: Verdict,
    /// Why, where no example says so.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// In order of name. For a bare schema they are its global elements.
    pub operations: Vec<String>,
    /// It concerns a message that has a path which ends like one of these, in which `*` is any
    /// name. With none, it concerns every message.
    pub fields: Vec<String>,
    pub example: Option<Example>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// An operation, a binding, or the shortest path to a field.
    pub subject: String,
    pub what: String,
    pub old: Option<Place>,
    pub new: Option<Place>,
    /// `None` if it is in no request.
    pub request: Option<Effect>,
    pub response: Option<Effect>,
}

impl Change {
    pub fn effect(&self, direction: Direction) -> Option<&Effect> {
        match direction {
            Direction::Request => self.request.as_ref(),
            Direction::Response => self.response.as_ref(),
        }
    }

    pub fn effects(&self) -> impl Iterator<Item = (Direction, &Effect)> {
        Direction::BOTH.into_iter().filter_map(|way| Some((way, self.effect(way)?)))
    }

    /// The worse of its two.
    pub fn verdict(&self) -> Verdict {
        self.effects().map(|(_, effect)| effect.verdict).max().unwrap_or(Verdict::Safe)
    }

    pub fn breaks(&self) -> bool {
        self.verdict() != Verdict::Safe
    }

    pub fn operations(&self) -> BTreeSet<&str> {
        self.effects().flat_map(|(_, effect)| &effect.operations).map(String::as_str).collect()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.what)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    /// The worst first.
    pub changes: Vec<Change>,
    /// What could be compared in neither contract.
    pub notes: Vec<String>,
}

impl Diff {
    pub fn breaks(&self) -> bool {
        self.changes.iter().any(Change::breaks)
    }
}
