//! [`Circuit`]: sums and products over inputs, and its [`Evaluation`], up and down.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::weight::Weight;

/// An input or a gate. Inputs come first, and every gate comes after its operands.
pub(crate) type Node = u32;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Gate {
    Add(Node, Node),
    Multiply(Node, Node),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Circuit {
    inputs: Node,
    gates: Vec<Gate>,
}

impl Gate {
    fn operands(self) -> [usize; 2] {
        let (Self::Add(left, right) | Self::Multiply(left, right)) = self;
        [left as usize, right as usize]
    }

    fn value(self, values: &[Weight]) -> Weight {
        let [left, right] = self.operands().map(|operand| values[operand]);
        if matches!(self, Self::Add(..)) { left + right } else { left * right }
    }
}

impl Circuit {
    pub(crate) fn new(inputs: Node) -> Self {
        Self { inputs, gates: Vec::new() }
    }

    pub(crate) fn size(&self) -> Node {
        self.inputs + self.gates.len() as Node
    }

    pub(crate) fn add(&mut self, left: Node, right: Node) -> Node {
        self.gates.push(Gate::Add(left, right));
        self.size() - 1
    }

    pub(crate) fn multiply(&mut self, left: Node, right: Node) -> Node {
        self.gates.push(Gate::Multiply(left, right));
        self.size() - 1
    }

    fn gate(&self, node: Node) -> Gate {
        self.gates[(node - self.inputs) as usize]
    }
}

/// For each node, the gates that read it.
#[derive(Debug)]
struct Readers {
    starts: Vec<u32>,
    gates: Vec<Node>,
}

impl Readers {
    fn of(circuit: &Circuit) -> Self {
        let mut starts = vec![0; circuit.size() as usize + 1];
        circuit
            .gates
            .iter()
            .flat_map(|gate| gate.operands())
            .for_each(|operand| starts[operand] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut gates = vec![0; total as usize];
        for (gate, node) in circuit.gates.iter().zip(circuit.inputs..) {
            for operand in gate.operands() {
                starts[operand] -= 1;
                gates[starts[operand] as usize] = node;
            }
        }
        Self { starts, gates }
    }

    fn get(&self, node: Node) -> &[Node] {
        &self.gates[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }
}

/// The value of every node. A change to an input only re-evaluates the gates above it.
#[derive(Debug, Clone)]
pub(crate) struct Evaluation {
    circuit: Arc<Circuit>,
    readers: Arc<Readers>,
    values: Vec<Weight>,
    stale: BinaryHeap<Reverse<Node>>,
}

impl Evaluation {
    pub(crate) fn new(circuit: Arc<Circuit>, inputs: impl Iterator<Item = Weight>) -> Self {
        let mut values = Vec::with_capacity(circuit.size() as usize);
        values.extend(inputs);
        for gate in &circuit.gates {
            values.push(gate.value(&values));
        }
        Self { readers: Arc::new(Readers::of(&circuit)), circuit, values, stale: BinaryHeap::new() }
    }

    /// Changes a node, and gives its old value. The gates above it follow in [`up`](Self::up).
    pub(crate) fn set(&mut self, node: Node, value: Weight) -> Weight {
        let old = std::mem::replace(&mut self.values[node as usize], value);
        if old != value {
            self.stale.extend(self.readers.get(node).iter().copied().map(Reverse));
        }
        old
    }

    /// The pass up, which gives the value of every node.
    pub(crate) fn up(&mut self) -> &[Weight] {
        let mut last = None;
        while let Some(Reverse(node)) = self.stale.pop() {
            if last.replace(node) != Some(node) {
                self.set(node, self.circuit.gate(node).value(&self.values));
            }
        }
        &self.values
    }

    /// The pass down, through the gates from `lowest` up. It gives the derivative of the sum of
    /// `roots` by each of those gates, and by each node that only those gates read.
    pub(crate) fn down(&mut self, roots: &[Node], lowest: Node) -> Derivatives {
        self.up();
        let mut derivatives = Derivatives::default();
        roots.iter().for_each(|&root| derivatives.add(root as usize, Weight::ONE));
        for node in (lowest..self.circuit.size()).rev() {
            let (gate, above) = (self.circuit.gate(node), derivatives.of(node));
            let [left, right] = gate.operands();
            for (operand, other) in [(left, right), (right, left)] {
                let factor =
                    if matches!(gate, Gate::Add(..)) { Weight::ONE } else { self.values[other] };
                derivatives.add(operand, above * factor);
            }
        }
        derivatives
    }
}

/// Sparse, since a pass down usually covers only the few gates at the top.
#[derive(Debug, Default)]
pub(crate) struct Derivatives(std::collections::HashMap<usize, Weight>);

impl Derivatives {
    pub(crate) fn of(&self, node: Node) -> Weight {
        self.0.get(&(node as usize)).copied().unwrap_or(Weight::ZERO)
    }

    fn add(&mut self, node: usize, weight: Weight) {
        let sum = self.0.entry(node).or_insert(Weight::ZERO);
        *sum = *sum + weight;
    }
}
