//! What a session tests, as its first event tells it: the [`Architecture`], and each [`Plan`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    pub components: Vec<ComponentOutline>,
    pub wires: Vec<WireOutline>,
}

/// A component, with its secrets masked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ComponentOutline {
    pub name: Arc<str>,
    /// `None` for a virtual component.
    pub endpoint: Option<String>,
    /// What the project says is deployed there.
    pub build: Option<String>,
    /// A hash of the documents of its contract, if it has one.
    pub contract: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireOutline {
    pub from: Arc<str>,
    pub to: Arc<str>,
    pub observed: bool,
}

/// The messages that some samples should have, in order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// The positions of those samples, as runs: the first, and how many.
    pub samples: Vec<(usize, usize)>,
    pub messages: Vec<PlannedMessage>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PlannedMessage {
    pub from: Arc<str>,
    pub to: Arc<str>,
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    /// The `slot` of its interaction. A stimulus has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    pub observed: bool,
    /// Its call sets or gets state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub state: bool,
    /// A refusal passes in its place.
    #[serde(default, rename = "mayRefuse", skip_serializing_if = "std::ops::Not::not")]
    pub may_refuse: bool,
}
