//! [`Network`]: a model's circuit. It holds no evidence and no priors, so any session can use it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_protocol::NetworkKind;

use crate::circuit::{Circuit, Gate};
use crate::evidence::Evidence;
use crate::spread::SPREADS;
use crate::tree::Tree;
use crate::{Hints, Model, causal, or};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Network {
    pub(crate) circuit: Arc<Circuit>,
    pub(crate) tree: Arc<Tree>,
    leaves: Leaves,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Leaves {
    Or(Arc<or::Leaves>),
    Causal(Arc<causal::Triggers>),
}

impl Network {
    pub fn compile(model: &Model, kind: NetworkKind) -> Self {
        let mut circuit = Circuit::default();
        let (tree, leaves) = match kind {
            NetworkKind::Or => {
                let (tree, leaves) = or::Leaves::compile(model, &mut circuit);
                (tree, Leaves::Or(leaves.into()))
            }
            NetworkKind::Causal => {
                let (tree, triggers) = causal::Triggers::compile(model, &mut circuit);
                (tree, Leaves::Causal(triggers.into()))
            }
        };
        circuit.0.shrink_to_fit();
        Self { circuit: circuit.into(), tree: tree.into(), leaves }
    }

    /// Whether it can be evaluated with this model. A stored one may be whole by its checksum, and
    /// yet come from a build that lays it out otherwise.
    pub fn fits(&self, model: &Model) -> bool {
        model.is_whole()
            && self.circuit.is_ordered()
            && self.tree.fits(model, &self.circuit)
            && match &self.leaves {
                Leaves::Or(leaves) => leaves.fits(model, &self.circuit),
                Leaves::Causal(triggers) => triggers.fits(model, &self.tree, &self.circuit),
            }
    }

    pub fn kind(&self) -> NetworkKind {
        match self.leaves {
            Leaves::Or(_) => NetworkKind::Or,
            Leaves::Causal(_) => NetworkKind::Causal,
        }
    }

    /// Each node in order: a gate's operands are the numbers of earlier nodes.
    pub fn gates(&self) -> &[Gate] {
        &self.circuit.0
    }

    /// No verdicts yet. The network must have been compiled from this model.
    pub(crate) fn evidence(
        &self,
        model: &Arc<Model>,
        hints: &Hints,
        spread: Option<f64>,
    ) -> Box<dyn Evidence> {
        let spread = spread.unwrap_or(SPREADS[0].0);
        match &self.leaves {
            Leaves::Or(leaves) => Box::new(or::Or::new(model, self, leaves, hints, spread)),
            Leaves::Causal(triggers) => {
                Box::new(causal::Causal::new(model, self, triggers, hints, spread))
            }
        }
    }
}
