//! [`Model`]: the samples and their interactions, which is all that a network is compiled from.

use serde::{Deserialize, Serialize};
use soapstone_protocol::Sender;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Samples are numbered through these, in order.
    pub classes: Vec<Class>,
}

/// Samples that have the same interactions: those of one scenario.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub samples: usize,
    pub tokens: Vec<Token>,
}

/// An interaction of each sample of a class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub sender: Sender,
    /// The chance that it fails, before any evidence.
    pub prior: f64,
    /// `false` on a wire that no one listens on. It then never gets a verdict.
    pub observable: bool,
}

impl Model {
    pub fn interactions(&self) -> usize {
        self.classes.iter().map(|class| class.samples * class.tokens.len()).sum()
    }

    /// Every interaction, sample after sample.
    pub(crate) fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.classes.iter().flat_map(|class| (0..class.samples).flat_map(|_| &class.tokens))
    }
}
