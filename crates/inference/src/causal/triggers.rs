//! [`Triggers`]: what may set each kind's defect off, and the circuit of the causal network.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Group;

use crate::Model;
use crate::circuit::{Circuit, Node};
use crate::features::{Feature, Features, Role};
use crate::model::{Class, Sample};
use crate::tree::{Pair, Tree, View};

/// The shares of defects that every message sets off, one scenario, one value, and a pair of them.
const SHARES: [f64; 4] = [0.15, 0.2, 0.35, 0.15];
/// The rest fail in scattered samples: each share with its rate.
pub(crate) const SCATTERED: [(f64, f64); 2] = [(0.1, 0.02), (0.05, 0.25)];
/// How many of a sample's values act in pairs.
const PAIRED: usize = 5;
/// A kind may have two triggers for each of its interactions, and its part of these.
const SPARE: usize = 200_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Trigger {
    Always,
    Scenario(u32),
    Value(u32),
    Pair(u32, u32),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Kind {
    /// The inputs of the triggers that are sure to set it off, and of the scattered ones.
    pub(crate) sure: Range<Node>,
    pub(crate) scattered: [Node; 2],
    /// The sum of the sure ones, and of them all.
    pub(crate) any_sure: Node,
    pub(crate) defect: Node,
    /// Zero once it is known to be defective.
    pub(crate) unfailed: Node,
    /// Its `faulty` is one while the search may still find it out, and its `sound` after that.
    pub(crate) open: Pair,
    /// The gate for a defect that the search may still find.
    pub(crate) unfound: Node,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Triggers {
    pub(crate) features: Vec<Feature>,
    pub(crate) kinds: Vec<Kind>,
    /// For each element but the regions, its priors for being free of defects and not, if its parent is not.
    pub(crate) priors: Vec<Pair>,
    /// The prior of each trigger's input, from the first node on.
    pub(crate) weights: Vec<f32>,
    /// The triggers that each class has, class after class, and where each class starts.
    pub(crate) keys: Vec<Trigger>,
    pub(crate) key_starts: Vec<u32>,
    /// For each sample, the positions of its own among those of its class.
    own: Vec<u32>,
    own_starts: Vec<usize>,
    /// For each token of each class, the input of each trigger of the class. Node 0 stands for none.
    inputs: Vec<Node>,
    input_starts: Vec<usize>,
}

impl Trigger {
    fn level(self) -> usize {
        match self {
            Self::Always => 0,
            Self::Scenario(_) => 1,
            Self::Value(_) => 2,
            Self::Pair(..) => 3,
        }
    }
}

impl Triggers {
    pub(crate) fn compile(model: &Model, circuit: &mut Circuit) -> (Tree, Self) {
        let (mut triggers, counts) = Self::list(model);
        circuit.input();
        triggers.weights.push(0.0);
        let mut uses = vec![Vec::new(); model.kinds.len()];
        for (at, class) in model.classes.iter().enumerate() {
            class
                .tokens
                .iter()
                .enumerate()
                .for_each(|(slot, token)| uses[token.kind as usize].push((at as u32, slot as u32)));
        }
        let ranges: Vec<Range<Node>> = uses
            .iter()
            .map(|uses| triggers.add_inputs(uses, &counts, SPARE / model.kinds.len(), circuit))
            .collect();
        for range in ranges {
            let (sure, scattered) = (range.start..range.end - 2, [range.end - 2, range.end - 1]);
            let sum = circuit.fold(
                sure.start as usize..sure.end as usize,
                &mut |_, at| at as Node,
                Circuit::add,
            );
            let defect = scattered.into_iter().fold(sum, |sum, input| circuit.add(sum, input));
            triggers.kinds.push(Kind {
                sure,
                scattered,
                any_sure: sum,
                defect,
                unfailed: circuit.input(),
                open: Pair::inputs(circuit),
                unfound: 0,
            });
        }
        let mut tree = Tree::of(model, circuit);
        triggers.priors = tree
            .elements
            .iter()
            .filter(|element| element.group.is_some())
            .map(|_| Pair::inputs(circuit))
            .collect();
        [View::Truth, View::Search]
            .into_iter()
            .for_each(|view| triggers.add_view(view, &mut tree, circuit));
        (tree, triggers)
    }

    /// Whether all its nodes are in the circuit, and all its positions in their lists.
    pub(crate) fn fits(&self, model: &Model, tree: &Tree, circuit: &Circuit) -> bool {
        let is_sound = |kind: &Kind| {
            let inputs = kind.scattered.into_iter().chain(kind.open.nodes()).chain([kind.unfailed]);
            circuit.has_inputs(inputs.chain(kind.sure.clone()))
                && kind.any_sure.max(kind.defect).max(kind.unfound) < circuit.size()
                && kind.unfound >= tree.upper
        };
        let is_known = |key: &Trigger| match *key {
            Trigger::Value(at) => (at as usize) < self.features.len(),
            Trigger::Pair(one, other) => (one.max(other) as usize) < self.features.len(),
            Trigger::Always | Trigger::Scenario(_) => true,
        };
        let has_places = |(class, at): (&Class, u32)| {
            let (keys, start) = (self.class_keys(at), self.input_starts[at as usize]);
            self.keys.get(keys.clone()).is_some()
                && start.saturating_add(keys.len() * class.tokens.len()) <= self.inputs.len()
        };
        let has_own = |(sample, &start): (&Sample, &usize)| {
            let own = self.own.get(start..).and_then(<[u32]>::split_first);
            let own = own.and_then(|(&count, rest)| rest.get(..count as usize));
            let keys = self.class_keys(sample.class).len();
            own.is_some_and(|own| own.iter().all(|&at| (at as usize) < keys))
        };
        let grouped = tree.elements.iter().filter(|element| element.group.is_some()).count();
        [self.kinds.len(), self.priors.len(), self.own_starts.len()]
            == [model.kinds.len(), grouped, model.samples()]
            && [self.key_starts.len(), self.input_starts.len()] == [model.classes.len() + 1; 2]
            && self.kinds.iter().all(is_sound)
            && circuit.has_inputs(self.priors.iter().flat_map(|prior| prior.nodes()))
            && circuit.has_inputs(self.inputs.iter().copied())
            && self.weights.iter().all(|weight| (0.0..=1.0).contains(weight))
            && self.keys.iter().all(is_known)
            && model.classes.iter().zip(0..).all(has_places)
            && model.samples.iter().zip(&self.own_starts).all(has_own)
    }

    /// Also gives how many samples have each of the `keys`.
    fn list(model: &Model) -> (Self, Vec<u32>) {
        let (mut features, mut order) =
            (Features::new(model), (0..model.samples()).collect::<Vec<_>>());
        order.sort_by_key(|&sample| model.samples[sample].class);
        let (mut keys, mut counts, mut key_starts, mut input_starts) =
            (Vec::new(), Vec::new(), vec![0], vec![0]);
        let (mut own, mut own_starts) = (Vec::new(), vec![0; model.samples()]);
        for samples in
            order.chunk_by(|&one, &other| model.samples[one].class == model.samples[other].class)
        {
            let (class, start, mut known) = (model.class(samples[0]), keys.len(), HashMap::new());
            for &sample in samples {
                let values = features.of(model, sample);
                let paired: Vec<u32> = values
                    .iter()
                    .copied()
                    .filter(|&at| features.all[at as usize].role == Role::Class)
                    .take(PAIRED)
                    .collect();
                let pairs = paired.iter().enumerate().flat_map(|(at, &one)| {
                    paired[at + 1..].iter().map(move |&other| Trigger::Pair(one, other))
                });
                let all: Vec<Trigger> = [Trigger::Always, Trigger::Scenario(class.scenario)]
                    .into_iter()
                    .chain(values.iter().copied().map(Trigger::Value))
                    .chain(pairs)
                    .collect();
                own_starts[sample] = own.len();
                own.push(all.len() as u32);
                for trigger in all {
                    let at = *known.entry(trigger).or_insert_with(|| {
                        keys.push(trigger);
                        counts.push(0);
                        keys.len() - 1
                    });
                    counts[at] += 1;
                    own.push((at - start) as u32);
                }
            }
            key_starts.push(keys.len() as u32);
            input_starts.push(
                input_starts[input_starts.len() - 1] + (keys.len() - start) * class.tokens.len(),
            );
        }
        let inputs = vec![0; input_starts[input_starts.len() - 1]];
        let (kinds, priors, weights) = Default::default();
        (
            Self {
                features: features.all,
                kinds,
                priors,
                weights,
                keys,
                key_starts,
                own,
                own_starts,
                inputs,
                input_starts,
            },
            counts,
        )
    }

    fn class_keys(&self, class: u32) -> Range<usize> {
        self.key_starts[class as usize] as usize..self.key_starts[class as usize + 1] as usize
    }

    fn places(&self, class: u32, slot: usize) -> Range<usize> {
        let count = self.class_keys(class).len();
        let start = self.input_starts[class as usize] + slot * count;
        start..start + count
    }

    /// Makes the inputs of the kind that has these classes and slots, the scattered ones last.
    fn add_inputs(
        &mut self,
        uses: &[(u32, u32)],
        counts: &[u32],
        spare: usize,
        circuit: &mut Circuit,
    ) -> Range<Node> {
        let (mut positions, mut all) = (HashMap::new(), Vec::<(Trigger, f64)>::new());
        for at in uses.iter().flat_map(|&(class, _)| self.class_keys(class)) {
            let position = *positions.entry(self.keys[at]).or_insert(all.len());
            all.resize(all.len().max(position + 1), (self.keys[at], 0.0));
            all[position].1 += f64::from(counts[at]);
        }
        let (messages, room) = (all[0].1, 2 * all[0].1 as usize + spare);
        let deepest = (1..SHARES.len())
            .rfind(|&level| all.iter().filter(|(one, _)| one.level() <= level).count() <= room)
            .unwrap_or(1);
        // A value that every message has sets nothing apart. A common one is somewhat likelier to matter.
        let size = |&(trigger, count): &(Trigger, f64)| match trigger {
            _ if trigger.level() > deepest || trigger.level() > 1 && count == messages => 0.0,
            Trigger::Value(at) if self.features[at as usize].role == Role::Extreme => {
                (messages / 6.0).sqrt()
            }
            _ => count.sqrt(),
        };
        let mut sizes = [0.0; SHARES.len()];
        all.iter().for_each(|one| sizes[one.0.level()] += size(one));
        let absent: f64 =
            (0..SHARES.len()).filter(|&level| sizes[level] == 0.0).map(|level| SHARES[level]).sum();
        let weights: Vec<f64> = all
            .iter()
            .map(|one| {
                size(one) * SHARES[one.0.level()] / sizes[one.0.level()].max(f64::MIN_POSITIVE)
            })
            .collect();
        let start = circuit.size();
        let mut input = |weight: f64| {
            self.weights.push(weight as f32);
            circuit.input()
        };
        let nodes: Vec<Node> = weights
            .into_iter()
            .map(|weight| if weight > 0.0 { input(weight) } else { 0 })
            .collect();
        // The defects that depend on values which the model does not have look scattered.
        SCATTERED.iter().for_each(|(share, _)| _ = input(share + absent / SCATTERED.len() as f64));
        for &(class, slot) in uses {
            for (place, at) in self.places(class, slot as usize).zip(self.class_keys(class)) {
                self.inputs[place] = nodes[positions[&self.keys[at]]];
            }
        }
        start..circuit.size()
    }

    /// A component may hold a defect. If it does, each of its ports may, and then each of their kinds.
    fn add_view(&mut self, view: View, tree: &mut Tree, circuit: &mut Circuit) {
        // For each element, the weight of its evidence if its parent holds no defect.
        let mut without: Vec<Node> = Vec::new();
        tree.add_view(circuit, |circuit, at, element, pairs| {
            let Some(&prior) = self.priors.get(at) else {
                return Pair::any(circuit, &element.children, pairs);
            };
            let (clear, with) = match self.kinds.get(at) {
                Some(kind) => (kind.unfailed, None),
                None => {
                    let children = &element.children;
                    (
                        circuit.fold(
                            0..children.len(),
                            &mut |_, child| without[children[child]],
                            Circuit::multiply,
                        ),
                        Some(Pair::any(circuit, children, pairs)),
                    )
                }
            };
            if element.group != Some(Group::Components) {
                without.push(circuit.multiply(clear, element.belief.sound));
            }
            let free = circuit.multiply(prior.sound, clear);
            let with = match (with, view) {
                (Some(with), _) => with,
                (None, View::Truth) => {
                    return Pair {
                        sound: free,
                        faulty: circuit.multiply(prior.faulty, self.kinds[at].defect),
                    };
                }
                (None, View::Search) => {
                    let Kind { defect, open, .. } = self.kinds[at];
                    let with = Pair { sound: defect, faulty: defect }.times(circuit, open);
                    self.kinds[at].unfound = with.faulty;
                    with
                }
            };
            let with = with.times(circuit, Pair { sound: prior.faulty, faulty: prior.faulty });
            Pair { sound: circuit.add(free, with.sound), faulty: with.faulty }
        });
    }

    /// The positions of a sample's triggers among those of its class.
    pub(crate) fn own(&self, sample: usize) -> &[u32] {
        let start = self.own_starts[sample];
        &self.own[start + 1..][..self.own[start] as usize]
    }

    /// The inputs of the triggers that are sure to set off one of a sample's interactions.
    pub(crate) fn covering(
        &self,
        model: &Model,
        sample: usize,
        slot: usize,
    ) -> impl Iterator<Item = Node> {
        let inputs = &self.inputs[self.places(model.samples[sample].class, slot)];
        self.own(sample).iter().map(|&at| inputs[at as usize])
    }
}
