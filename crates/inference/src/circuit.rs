//! [`Circuit`]: sums and products over inputs, and its [`Evaluation`], up and down.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::weight::Weight;

/// Every gate comes after its operands.
pub(crate) type Node = u32;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Gate {
    Input,
    Add(u32, u32),
    Multiply(u32, u32),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Circuit(pub(crate) Vec<Gate>);

impl Gate {
    fn operands(self) -> impl Iterator<Item = usize> {
        let operands = match self {
            Self::Input => None,
            Self::Add(left, right) | Self::Multiply(left, right) => {
                Some([left as usize, right as usize])
            }
        };
        operands.into_iter().flatten()
    }

    fn value(self, own: usize, values: &[Weight]) -> Weight {
        match self {
            Self::Input => values[own],
            Self::Add(left, right) => values[left as usize] + values[right as usize],
            Self::Multiply(left, right) => values[left as usize] * values[right as usize],
        }
    }
}

impl Circuit {
    pub(crate) fn size(&self) -> Node {
        self.0.len() as Node
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.0.iter().enumerate().all(|(own, gate)| gate.operands().all(|operand| operand < own))
    }

    pub(crate) fn has_inputs(&self, nodes: impl IntoIterator<Item = Node>) -> bool {
        nodes.into_iter().all(|node| self.0.get(node as usize) == Some(&Gate::Input))
    }

    fn push(&mut self, gate: Gate) -> Node {
        self.0.push(gate);
        self.size() - 1
    }

    pub(crate) fn input(&mut self) -> Node {
        self.push(Gate::Input)
    }

    pub(crate) fn add(&mut self, left: Node, right: Node) -> Node {
        self.push(Gate::Add(left, right))
    }

    pub(crate) fn multiply(&mut self, left: Node, right: Node) -> Node {
        self.push(Gate::Multiply(left, right))
    }

    /// Joins the leaves in a range, which is not empty, as a balanced tree, so that a change to one
    /// touches few gates.
    pub(crate) fn fold<T>(
        &mut self,
        range: Range<usize>,
        leaf: &mut impl FnMut(&mut Self, usize) -> T,
        join: fn(&mut Self, T, T) -> T,
    ) -> T {
        if range.len() == 1 {
            return leaf(self, range.start);
        }
        let middle = range.start + range.len() / 2;
        let left = self.fold(range.start..middle, leaf, join);
        let right = self.fold(middle..range.end, leaf, join);
        join(self, left, right)
    }
}

/// For each node, the gates that read it.
struct Readers {
    starts: Vec<u32>,
    gates: Vec<Node>,
}

impl Readers {
    fn of(circuit: &Circuit) -> Self {
        let mut starts = vec![0; circuit.0.len() + 1];
        circuit.0.iter().flat_map(|gate| gate.operands()).for_each(|operand| starts[operand] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut gates = vec![0; total as usize];
        for (gate, node) in circuit.0.iter().zip(0..) {
            for operand in gate.operands() {
                starts[operand] -= 1;
                gates[starts[operand] as usize] = node;
            }
        }
        Self { starts, gates }
    }

    fn places(&self, node: Node) -> Range<usize> {
        self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize
    }
}

/// What a pass down starts from: the nodes whose sum it derives, and the gates that lead to them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Summit {
    pub(crate) roots: [Option<Node>; 2],
    pub(crate) gates: Range<Node>,
}

/// The value of every node. A change to an input only re-evaluates the gates above it, and a pass
/// down only visits the gates above the node that is asked about.
pub(crate) struct Evaluation {
    circuit: Arc<Circuit>,
    readers: Readers,
    values: Vec<Weight>,
    stale: BinaryHeap<Reverse<Node>>,
    is_stale: Vec<bool>,
    /// The inputs that were changed on trial, with their old values.
    trial: Vec<(Node, Weight)>,
    trials: usize,
    /// It moves on whenever a value, or the summit, does.
    pub(crate) epoch: u64,
    summit: Option<Summit>,
    /// For the nodes from `upper` on, each with its epoch.
    derivatives: Vec<(u64, Weight)>,
    upper: Node,
}

impl Evaluation {
    /// An input that `fill` leaves alone is one. Only nodes from `upper` on have derivatives.
    pub(crate) fn new(
        circuit: Arc<Circuit>,
        upper: Node,
        fill: impl FnOnce(&mut [Weight]),
    ) -> Self {
        let mut values = vec![Weight::ONE; circuit.0.len()];
        fill(&mut values);
        for (node, gate) in circuit.0.iter().enumerate() {
            values[node] = gate.value(node, &values);
        }
        let derivatives = vec![(0, Weight::ZERO); (circuit.size() - upper) as usize];
        let (readers, stale, trial) = (Readers::of(&circuit), BinaryHeap::new(), Vec::new());
        Self {
            is_stale: vec![false; values.len()],
            circuit,
            readers,
            values,
            stale,
            trial,
            trials: 0,
            epoch: 1,
            summit: None,
            derivatives,
            upper,
        }
    }

    /// An input's value, or a gate's as of the last pass up.
    pub(crate) fn get(&self, node: Node) -> Weight {
        self.values[node as usize]
    }

    fn replace(&mut self, node: Node, value: Weight) {
        if std::mem::replace(&mut self.values[node as usize], value) != value {
            for &reader in &self.readers.gates[self.readers.places(node)] {
                if !std::mem::replace(&mut self.is_stale[reader as usize], true) {
                    self.stale.push(Reverse(reader));
                }
            }
            self.epoch += 1;
        }
    }

    pub(crate) fn set(&mut self, input: Node, value: Weight) {
        if self.trials > 0 && self.get(input) != value {
            self.trial.push((input, self.get(input)));
        }
        self.replace(input, value);
    }

    /// Starts changes that [`undo`](Self::undo) takes back.
    pub(crate) fn try_out(&mut self) -> usize {
        self.trials += 1;
        self.trial.len()
    }

    pub(crate) fn undo(&mut self, mark: usize) {
        self.trials -= 1;
        self.trial
            .split_off(mark)
            .into_iter()
            .rev()
            .for_each(|(input, old)| self.replace(input, old));
    }

    /// The pass up, as far as a node, whose value it gives.
    pub(crate) fn up(&mut self, node: Node) -> Weight {
        while let Some(&Reverse(gate)) = self.stale.peek().filter(|next| next.0 <= node) {
            self.stale.pop();
            self.is_stale[gate as usize] = false;
            self.replace(gate, self.circuit.0[gate as usize].value(gate as usize, &self.values));
        }
        self.get(node)
    }

    pub(crate) fn total(&mut self, summit: &Summit) -> Weight {
        self.up(summit.gates.end - 1);
        summit.roots.iter().flatten().fold(Weight::ZERO, |sum, &root| sum + self.get(root))
    }

    /// The pass down, which gives the derivative of a summit's total by a node.
    pub(crate) fn down(&mut self, summit: &Summit, node: Node) -> Weight {
        self.up(summit.gates.end - 1);
        if self.summit.as_ref() != Some(summit) {
            (self.summit, self.epoch) = (Some(summit.clone()), self.epoch + 1);
        }
        self.derivative(summit, node)
    }

    fn derivative(&mut self, summit: &Summit, node: Node) -> Weight {
        let at = (node - self.upper) as usize;
        if self.derivatives[at].0 == self.epoch {
            return self.derivatives[at].1;
        }
        let mut sum = if summit.roots.contains(&Some(node)) { Weight::ONE } else { Weight::ZERO };
        for place in self.readers.places(node) {
            let reader = self.readers.gates[place];
            let factor = match self.circuit.0[reader as usize] {
                _ if !summit.gates.contains(&reader) => continue,
                Gate::Multiply(left, right) => self.get(if left == node { right } else { left }),
                _ => Weight::ONE,
            };
            if !factor.is_zero() {
                sum = sum + factor * self.derivative(summit, reader);
            }
        }
        self.derivatives[at] = (self.epoch, sum);
        sum
    }
}
