//! [`Network`]: the OR tree compiled to a circuit, and [`Evidence`]: what is known of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Group;

use crate::Model;
use crate::circuit::{Circuit, Evaluation, Node};
use crate::weight::Weight;

/// The weight of the evidence below an OR when nothing there is faulty, and when something is.
/// Keeping both means that no probability is ever worked out as one minus another.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Pair {
    sound: Node,
    faulty: Node,
}

/// A circuit image. It holds no evidence, so any session with the same model can use it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Network {
    circuit: Arc<Circuit>,
    /// The components, ports and message types, each with its path.
    elements: Vec<(Vec<String>, Pair)>,
    system: Pair,
    /// The first gate above the message types.
    upper: Node,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Posterior {
    /// `component`, `component/port` or `component/port/type`.
    pub element: String,
    pub group: Group,
    pub faulty: f64,
}

fn leaf(interaction: usize) -> Pair {
    Pair { sound: 2 * interaction as Node, faulty: 2 * interaction as Node + 1 }
}

/// The OR of some pairs, as a balanced tree, so that a change to one touches few gates.
fn any_of(circuit: &mut Circuit, pairs: &[Pair]) -> Pair {
    if let [only] = pairs {
        return *only;
    }
    let (left, right) = pairs.split_at(pairs.len() / 2);
    let (left, right) = (any_of(circuit, left), any_of(circuit, right));
    let either = circuit.add(right.sound, right.faulty);
    let (first, second) =
        (circuit.multiply(left.faulty, either), circuit.multiply(left.sound, right.faulty));
    Pair { sound: circuit.multiply(left.sound, right.sound), faulty: circuit.add(first, second) }
}

impl Network {
    /// The most interactions that a circuit can hold.
    pub const MOST_INTERACTIONS: usize = 400_000_000;

    /// `None` for a model with no interactions, or too many.
    pub fn compile(model: &Model) -> Option<Self> {
        let count = Some(model.interactions())
            .filter(|count| (1..=Self::MOST_INTERACTIONS).contains(count))?;
        let mut circuit = Circuit::new(2 * count as Node);
        let mut level: BTreeMap<Vec<&str>, Vec<Pair>> = BTreeMap::new();
        let mut first = 0;
        for class in model.classes.iter().filter(|class| class.samples > 0) {
            for (slot, token) in class.tokens.iter().enumerate() {
                let path = vec![&*token.sender.component, &*token.sender.port, &*token.sender.kind];
                let leaves =
                    (0..class.samples).map(|row| leaf(first + row * class.tokens.len() + slot));
                level.entry(path).or_default().extend(leaves);
            }
            first += class.samples * class.tokens.len();
        }
        let (mut elements, mut upper) = (Vec::new(), None);
        for _ in [Group::Types, Group::Ports, Group::Components] {
            for (path, pairs) in std::mem::take(&mut level) {
                let pair = any_of(&mut circuit, &pairs);
                elements.push((path.iter().map(|&part| part.to_owned()).collect(), pair));
                level.entry(path[..path.len() - 1].to_vec()).or_default().push(pair);
            }
            upper.get_or_insert(circuit.size());
        }
        let system = any_of(&mut circuit, level.values().next()?);
        Some(Self { circuit: Arc::new(circuit), elements, system, upper: upper? })
    }
}

/// A network with verdicts entered. Interactions are numbered as the model lists them.
#[derive(Debug, Clone)]
pub struct Evidence {
    network: Arc<Network>,
    evaluation: Evaluation,
}

impl Evidence {
    /// No verdicts yet. The network must have been compiled from this model.
    pub fn new(network: Arc<Network>, model: &Model) -> Self {
        let inputs =
            model.tokens().flat_map(|token| [1.0 - token.prior, token.prior].map(Weight::new));
        Self { evaluation: Evaluation::new(network.circuit.clone(), inputs), network }
    }

    /// Enters an interaction's verdict, in place of any that it had.
    pub fn observe(&mut self, interaction: usize, failed: bool) {
        // The prior of an observed root is a factor of every term, so it drops out.
        let (sound, faulty) =
            if failed { (Weight::ZERO, Weight::ONE) } else { (Weight::ONE, Weight::ZERO) };
        self.evaluation.set(leaf(interaction).sound, sound);
        self.evaluation.set(leaf(interaction).faulty, faulty);
    }

    /// The nodes whose sum is the weight of the evidence. The system is assumed faulty, until
    /// every interaction has passed: that is a clean result, not a contradiction.
    fn roots(&mut self) -> Vec<Node> {
        let Pair { sound, faulty } = self.network.system;
        if self.evaluation.up()[faulty as usize].is_zero() {
            vec![sound, faulty]
        } else {
            vec![faulty]
        }
    }

    fn total(&mut self, roots: &[Node]) -> Weight {
        let values = self.evaluation.up();
        roots.iter().fold(Weight::ZERO, |sum, &root| sum + values[root as usize])
    }

    /// The chance that each component, port and message type is faulty.
    pub fn posteriors(&mut self) -> Vec<Posterior> {
        let roots = self.roots();
        let (total, derivatives) =
            (self.total(&roots), self.evaluation.down(&roots, self.network.upper));
        let values = self.evaluation.up();
        let posterior = |(path, pair): &(Vec<String>, Pair)| Posterior {
            element: path.join("/"),
            group: [Group::Components, Group::Ports, Group::Types][path.len() - 1],
            faulty: (values[pair.faulty as usize] * derivatives.of(pair.faulty))
                .over(total)
                .min(1.0),
        };
        self.network.elements.iter().map(posterior).collect()
    }

    /// The chance that at least one of these interactions fails.
    pub fn fitness(&mut self, interactions: impl Iterator<Item = usize>) -> f64 {
        let roots = self.roots();
        let total = self.total(&roots);
        let rule_out = |node: Node| (node, self.evaluation.set(node, Weight::ZERO));
        let old: Vec<(Node, Weight)> =
            interactions.map(|at| leaf(at).faulty).map(rule_out).collect();
        let passing = self.total(&roots);
        for (node, weight) in old.into_iter().rev() {
            self.evaluation.set(node, weight);
        }
        (1.0 - passing.over(total)).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use soapstone_protocol::Sender;

    use super::*;
    use crate::{Class, Token};

    fn token(rng: &mut Rng, prior: f64) -> Token {
        let mut name = |letter: &str, count| format!("{letter}{}", rng.usize(..count)).into();
        let sender = Sender { component: name("c", 3), port: name("p", 2), kind: name("t", 2) };
        Token { sender, prior, observable: true }
    }

    fn random_model(rng: &mut Rng) -> Model {
        let class = |rng: &mut Rng| {
            let tokens = (0..rng.usize(1..=3)).map(|_| {
                let prior = 0.001 + 0.9 * rng.f64().powi(3);
                token(rng, prior)
            });
            Class { tokens: tokens.collect(), samples: rng.usize(1..=2) }
        };
        loop {
            let model = Model { classes: (0..rng.usize(1..=4)).map(|_| class(rng)).collect() };
            if model.interactions() <= 11 {
                return model;
            }
        }
    }

    /// The chance that any interaction in `among` fails, by summing over every possible world.
    fn brute_force(model: &Model, verdicts: &[Option<bool>], among: &[usize]) -> f64 {
        let (mut total, mut hit) = (0.0, 0.0);
        // World 0 has nothing faulty, which the assumption rules out.
        for world in 1..1usize << verdicts.len() {
            let fails = |at: usize| world >> at & 1 == 1;
            if verdicts
                .iter()
                .enumerate()
                .all(|(at, seen)| seen.is_none_or(|seen| seen == fails(at)))
            {
                let chance = |(at, token): (usize, &Token)| {
                    if fails(at) { token.prior } else { 1.0 - token.prior }
                };
                let weight: f64 = model.tokens().enumerate().map(chance).product();
                total += weight;
                hit += if among.iter().any(|&at| fails(at)) { weight } else { 0.0 };
            }
        }
        if total == 0.0 { 0.0 } else { hit / total }
    }

    #[test]
    fn posteriors_and_fitness_equal_brute_force() {
        for seed in 0..150 {
            let mut rng = Rng::with_seed(seed);
            let model = random_model(&mut rng);
            let count = model.interactions();
            let mut evidence = Evidence::new(Network::compile(&model).unwrap().into(), &model);
            let mut verdicts = vec![None; count];
            let mut order: Vec<usize> = (0..count).collect();
            rng.shuffle(&mut order);
            for next in order.into_iter().map(Some).chain([None]) {
                for Posterior { element, faulty, .. } in evidence.posteriors() {
                    let path = |t: &Token| {
                        format!("{}/{}/{}/", t.sender.component, t.sender.port, t.sender.kind)
                    };
                    let below = model
                        .tokens()
                        .enumerate()
                        .filter(|(_, t)| path(t).starts_with(&format!("{element}/")));
                    let expected = brute_force(
                        &model,
                        &verdicts,
                        &below.map(|(at, _)| at).collect::<Vec<_>>(),
                    );
                    assert!(
                        (faulty - expected).abs() < 1e-12,
                        "seed {seed}, {element}: {faulty} for {expected}"
                    );
                }
                let sample: Vec<usize> = (0..count).filter(|_| rng.u8(..3) == 0).collect();
                let (fitness, expected) = (
                    evidence.fitness(sample.iter().copied()),
                    brute_force(&model, &verdicts, &sample),
                );
                assert!(
                    (fitness - expected).abs() < 1e-12,
                    "seed {seed}: {fitness} for {expected}"
                );
                if let Some(next) = next {
                    let failed = rng.u8(..8) == 0;
                    verdicts[next] = Some(failed);
                    evidence.observe(next, failed);
                }
            }
        }
    }

    #[test]
    fn a_large_network_neither_underflows_nor_grows_faster_than_its_model() {
        let mut rng = Rng::with_seed(1);
        let model =
            Model { classes: vec![Class { samples: 50_000, tokens: vec![token(&mut rng, 0.1)] }] };
        let network = Network::compile(&model).unwrap();
        assert!(network.circuit.size() <= 7 * 50_000);
        let mut evidence = Evidence::new(network.into(), &model);
        assert!((evidence.fitness([7].into_iter()) - 0.1).abs() < 1e-9);
        (2..50_000).for_each(|at| evidence.observe(at, false));
        assert!((evidence.fitness([0].into_iter()) - 0.1 / 0.19).abs() < 1e-9);
    }
}
