//! [`Origins`]: the explanations of the evidence that ties several kinds of message together.
//!
//! Each kind that a tied sample involves is sound, or has one of its triggers. Triggers that agree
//! on every tied sample are one state. The kinds are given their states one after another, and only
//! the likeliest explanations are kept, so the result is exact whenever none had to be dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Causal;
use crate::circuit::Node;
use crate::tree::View;
use crate::weight::Weight;

/// The most tied samples that are weighed, and failures in doubt in one of them.
const MOST_SAMPLES: usize = 256;
const MOST_DOUBTS: usize = 8;
/// The most states of one kind.
const MOST_STATES: usize = 16;
/// How many explanations a forecast goes by.
const FORECASTERS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Enough to choose by.
    Quick,
    Full,
}

/// A sample, and its slots whose part is not in the circuit.
type Tied = (usize, Vec<usize>);

#[derive(Clone)]
enum State {
    Sound,
    Scattered(usize),
    /// Sure to fail in these tied samples, and in no other of them.
    Sure(Vec<usize>),
}

struct Suspect {
    kind: usize,
    /// Each with its share of the kind's weight, given whether the kind is sound.
    states: Vec<(State, f64)>,
    /// The state of each live trigger that meets a tied sample, with its share of that state.
    members: HashMap<Node, (usize, f64)>,
}

/// Kinds that have nothing to do with any others, and their explanations: a state for each, with its weight.
struct Cluster {
    suspects: Vec<Suspect>,
    explanations: Vec<(Vec<u8>, Weight)>,
    total: Weight,
}

#[derive(Default)]
pub(super) struct Origins {
    clusters: Vec<Cluster>,
    pub(super) work: usize,
    pub(super) is_exact: bool,
}

impl Origins {
    /// The chance of the tied evidence, given all the rest.
    pub(super) fn likelihood(&self) -> Weight {
        self.clusters.iter().fold(Weight::ONE, |product, cluster| product * cluster.total)
    }

    /// Whether more evidence could change whose fault something is.
    pub(super) fn is_contested(&self) -> bool {
        self.clusters.iter().any(|cluster| {
            cluster.explanations.get(1).is_some_and(|(_, second)| second.over(cluster.total) > 0.01)
        })
    }

    /// The chance that a sample fails for one of these reasons, and how much that chance varies
    /// with the components that are to blame.
    pub(super) fn forecast(&self, causal: &Causal, sample: usize) -> (f64, f64) {
        let (model, mut fails, mut varies) = (&causal.base.model, 0.0, 0.0);
        for cluster in &self.clusters {
            let tokens = model.class(sample).tokens.iter().enumerate();
            let involved: Vec<(usize, usize)> = tokens
                .filter_map(|(slot, token)| {
                    Some((
                        slot,
                        cluster.suspects.iter().position(|one| one.kind == token.kind as usize)?,
                    ))
                })
                .collect();
            let mut parties: Vec<(u64, f64, f64)> = Vec::new();
            for (states, weight) in
                cluster.explanations.iter().take(if involved.is_empty() { 0 } else { FORECASTERS })
            {
                let shows = |&(slot, at): &(usize, usize)| {
                    let (suspect, state) = (&cluster.suspects[at], usize::from(states[at]));
                    let sure = || {
                        causal
                            .triggers
                            .covering(model, sample, slot)
                            .filter_map(|input| suspect.members.get(&input))
                            .filter(|member| member.0 == state)
                            .map(|member| member.1)
                            .sum()
                    };
                    causal.visibility(sample, slot)
                        * match suspect.states[state].0 {
                            State::Sound => 0.0,
                            State::Scattered(rate) => {
                                causal.rates(model.span(sample).start + slot)[rate]
                            }
                            State::Sure(_) => sure(),
                        }
                };
                let (chance, share) = (
                    1.0 - involved.iter().map(|one| 1.0 - shows(one)).product::<f64>(),
                    weight.over(cluster.total),
                );
                let guilty = cluster.suspects.iter().zip(states).filter(|(_, state)| **state > 0);
                let party = guilty.fold(0, |party, (suspect, _)| {
                    party | 1_u64.rotate_left(causal.base.tree.component(suspect.kind) as u32)
                });
                match parties.iter_mut().find(|known| known.0 == party) {
                    Some(known) => *known = (party, known.1 + share, known.2 + share * chance),
                    None => parties.push((party, share, share * chance)),
                }
            }
            parties.retain(|party| party.1 > 0.0);
            let (whole, failing) =
                parties.iter().fold((0.0, 0.0), |sums, party| (sums.0 + party.1, sums.1 + party.2));
            varies += parties
                .iter()
                .map(|party| party.1 * (party.2 / party.1 - failing / whole).powi(2))
                .sum::<f64>();
            fails += (1.0 - fails) * failing;
        }
        (fails, varies)
    }
}

impl Causal {
    /// The slots of a tied sample whose part is not in the circuit.
    fn loose(&self, sample: usize) -> Vec<usize> {
        let (tokens, seen) =
            (&self.base.model.class(sample).tokens, &self.base.seen[self.base.model.span(sample)]);
        let is_believed = self.base.beliefs.contains_key(&sample);
        let is_loose = |&slot: &usize| match tokens[slot].observable {
            true => self.is_in_doubt(sample, slot, seen) || is_believed && seen[slot].is_none(),
            false => self
                .reach(sample)
                .iter()
                .any(|reach| reach.0 == slot && (is_believed || seen[reach.1].is_some())),
        };
        (0..tokens.len()).filter(is_loose).collect()
    }

    /// The chance of what is known of a tied sample, where each loose slot fails by itself with some chance.
    fn factor(&self, sample: usize, loose: &[(usize, f64)]) -> f64 {
        let (tokens, seen) =
            (&self.base.model.class(sample).tokens, &self.base.seen[self.base.model.span(sample)]);
        let passing = |more: &dyn Fn(usize) -> bool| -> f64 {
            let own = |&(slot, fails): &(usize, f64)| match tokens[slot].observable {
                true => {
                    if more(slot) {
                        1.0 - fails
                    } else {
                        1.0
                    }
                }
                false if fails == 0.0 => 1.0,
                false => {
                    1.0 - fails
                        + fails
                            * self
                                .stealth(sample, slot, |end| seen[end] == Some(false) || more(end))
                }
            };
            loose.iter().map(own).product()
        };
        let doubts: Vec<usize> = loose
            .iter()
            .map(|one| one.0)
            .filter(|&slot| seen[slot] == Some(true))
            .take(MOST_DOUBTS)
            .collect();
        let term = |subset: u32| {
            let sign = if subset.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
            sign * passing(&|slot| {
                doubts
                    .iter()
                    .position(|&doubt| doubt == slot)
                    .is_some_and(|at| subset >> at & 1 == 1)
            })
        };
        // Where nothing could cause a failure the terms cancel, but for their rounding.
        let verdicts = Some((0..1 << doubts.len()).map(term).sum::<f64>())
            .filter(|sum| *sum > 1e-14 || doubts.is_empty())
            .unwrap_or(0.0);
        self.base.beliefs.get(&sample).map_or(verdicts, |belief| {
            let clean = if seen.contains(&Some(true)) { 0.0 } else { passing(&|_| true) };
            belief * (verdicts - clean).max(0.0) + (1.0 - belief) * clean
        })
    }

    fn suspect(&mut self, kind: usize, tied: &[Tied], origins: &mut Origins) -> Suspect {
        let own = self.triggers.kinds[kind].clone();
        let (defect, model, mut met) = (
            self.base.evaluation.up(own.defect),
            &self.base.model,
            BTreeMap::<Node, Vec<usize>>::new(),
        );
        for (sample, loose) in tied {
            let slot =
                loose.iter().find(|&&slot| model.class(*sample).tokens[slot].kind as usize == kind);
            slot.into_iter()
                .flat_map(|&slot| self.triggers.covering(model, *sample, slot))
                .for_each(|input| met.entry(input).or_default().push(*sample));
        }
        let (share, mut alike) = (
            |input: Node| self.base.evaluation.get(input).over(defect),
            BTreeMap::<&[usize], Vec<Node>>::new(),
        );
        own.sure.clone().filter(|&input| share(input) > 0.0).for_each(|input| {
            alike.entry(met.get(&input).map_or(&[], Vec::as_slice)).or_default().push(input)
        });
        origins.work += own.sure.len();
        let mut sure: Vec<(&[usize], f64, Vec<Node>)> = alike
            .into_iter()
            .map(|(samples, inputs)| (samples, inputs.iter().copied().map(share).sum(), inputs))
            .collect();
        // A trigger that explains one more failure spares a coincidence.
        let promise = |one: &(&[usize], f64, Vec<Node>)| one.1.ln() + 3.0 * one.0.len() as f64;
        sure.sort_by(|one, other| promise(other).total_cmp(&promise(one)));
        origins.is_exact &= sure.len() <= MOST_STATES;
        let scattered = own
            .scattered
            .iter()
            .enumerate()
            .map(|(rate, &input)| (State::Scattered(rate), share(input)));
        let mut suspect = Suspect {
            kind,
            states: [(State::Sound, 1.0)].into_iter().chain(scattered).collect(),
            members: HashMap::new(),
        };
        for (samples, sum, inputs) in sure.into_iter().take(MOST_STATES) {
            let members = inputs.into_iter().filter(|_| !samples.is_empty());
            suspect
                .members
                .extend(members.map(|input| (input, (suspect.states.len(), share(input) / sum))));
            suspect.states.push((State::Sure(samples.into()), sum));
        }
        suspect
    }

    pub(super) fn origins(&mut self, effort: Effort) -> Origins {
        let mut origins =
            Origins { is_exact: self.tied.len() <= MOST_SAMPLES, ..Origins::default() };
        let (model, tree) = (self.base.model.clone(), self.base.tree.clone());
        // Components are independent, so samples that share none are weighed apart.
        let mut clusters: Vec<(BTreeSet<usize>, Vec<Tied>)> = Vec::new();
        for &sample in self.tied.iter().step_by(self.tied.len().div_ceil(MOST_SAMPLES).max(1)) {
            let loose = self.loose(sample);
            origins.is_exact &= loose
                .iter()
                .filter(|&&slot| self.base.seen[model.span(sample).start + slot] == Some(true))
                .count()
                <= MOST_DOUBTS;
            let mut tops: BTreeSet<usize> = loose
                .iter()
                .map(|&slot| tree.top(model.class(sample).tokens[slot].kind as usize))
                .collect();
            let (own, mut samples) = (tops.clone(), Vec::new());
            for (more, theirs) in clusters.extract_if(.., |(theirs, _)| !theirs.is_disjoint(&own)) {
                tops.extend(more);
                samples.extend(theirs);
            }
            samples.push((sample, loose));
            clusters.push((tops, samples));
        }
        for (_, mut tied) in clusters {
            tied.sort();
            let cluster = self.explain(&tied, effort, &mut origins);
            origins.clusters.push(cluster);
        }
        origins
    }

    fn explain(&mut self, tied: &[Tied], effort: Effort, origins: &mut Origins) -> Cluster {
        let (model, mut kinds) = (self.base.model.clone(), Vec::new());
        let mut place = |sample: usize, slot: usize| {
            let kind = model.class(sample).tokens[slot].kind as usize;
            kinds
                .iter()
                .position(|&known| known == kind)
                .unwrap_or_else(|| (kinds.len(), kinds.push(kind)).0)
        };
        // For each tied sample, its loose slots with the places of their kinds.
        let factors: Vec<(usize, Vec<(usize, usize)>)> = tied
            .iter()
            .map(|(sample, loose)| {
                (*sample, loose.iter().map(|&slot| (slot, place(*sample, slot))).collect())
            })
            .collect();
        let suspects: Vec<Suspect> =
            kinds.iter().map(|&kind| self.suspect(kind, tied, origins)).collect();
        // The search goes by each kind's own chance of a defect. How they hang together is put in at the end.
        let alone: Vec<f64> =
            self.base.faulty(&self.base.summit(View::Truth), kinds.iter().copied());
        let prior = |at: usize, state: u8| {
            Weight::new(if state == 0 { 1.0 - alone[at] } else { alone[at] })
        };
        let (width, mut beam) = (
            if effort == Effort::Quick { 48 } else { 2048 },
            vec![(Vec::new(), Weight::ONE, Weight::ONE)],
        );
        for step in 0..=suspects.len() {
            let due: Vec<_> = factors
                .iter()
                .filter(|(_, loose)| loose.iter().map(|one| one.1 + 1).max().unwrap_or(0) == step)
                .collect();
            for (states, _, likelihood) in &mut beam {
                for (sample, loose) in &due {
                    let fails = |&(slot, at): &(usize, usize)| {
                        (
                            slot,
                            match &suspects[at].states[usize::from(states[at])].0 {
                                State::Sound => 0.0,
                                State::Scattered(rate) => {
                                    self.rates(model.span(*sample).start + slot)[*rate]
                                }
                                State::Sure(samples) => {
                                    f64::from(samples.binary_search(sample).is_ok())
                                }
                            },
                        )
                    };
                    // What was dropped might have explained it.
                    let factor = self.factor(*sample, &loose.iter().map(fails).collect::<Vec<_>>());
                    *likelihood = *likelihood
                        * Weight::new(if origins.is_exact { factor } else { factor.max(1e-9) });
                    origins.work += 10 * loose.len();
                    if likelihood.is_zero() {
                        break;
                    }
                }
            }
            beam.retain(|(_, _, likelihood)| !likelihood.is_zero());
            if beam.len() > width {
                beam.sort_by(|one, other| (other.1 * other.2).order(one.1 * one.2));
                beam.truncate(width);
                origins.is_exact = false;
            }
            let Some(suspect) = suspects.get(step) else { break };
            let longer = beam.iter().flat_map(|(states, own, likelihood)| {
                let each = suspect.states.iter().zip(0..).map(move |((_, share), state)| {
                    (
                        [&states[..], &[state]].concat(),
                        *own * prior(step, state),
                        *likelihood * Weight::new(*share),
                    )
                });
                each.filter(|(_, own, likelihood)| !(*own * *likelihood).is_zero())
            });
            beam = longer.collect();
            origins.work += 10 * beam.len();
        }
        let (whole, mut joint) =
            (self.base.evaluation.total(&self.base.summit(View::Truth)), HashMap::new());
        let mut explanations: Vec<(Vec<u8>, Weight)> = Vec::new();
        for (states, _, likelihood) in beam {
            let weight = *joint
                .entry(states.iter().map(|state| *state > 0).collect::<Vec<_>>())
                .or_insert_with(|| {
                    origins.work += 100 * states.len();
                    self.given(&suspects, &states, |causal| {
                        causal.base.evaluation.total(&causal.base.summit(View::Truth))
                    })
                });
            explanations.push((states, likelihood * Weight::new(weight.over(whole))));
        }
        explanations.sort_by(|one, other| other.1.order(one.1));
        Cluster {
            suspects,
            total: explanations.iter().fold(Weight::ZERO, |sum, one| sum + one.1),
            explanations,
        }
    }

    /// Reads the circuit as it is if just the kinds that these states make defective are.
    fn given<T>(
        &mut self,
        suspects: &[Suspect],
        states: &[u8],
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mark = self.base.evaluation.try_out();
        for (suspect, &state) in suspects.iter().zip(states) {
            let ruled_out = if state == 0 {
                self.triggers.priors[suspect.kind].faulty
            } else {
                self.triggers.kinds[suspect.kind].unfailed
            };
            self.base.evaluation.set(ruled_out, Weight::ZERO);
        }
        let found = read(self);
        self.base.evaluation.undo(mark);
        found
    }

    /// Puts the tied evidence into the posteriors of the elements that it bears on.
    pub(super) fn mix(&mut self, origins: &Origins, faulty: &mut [f64]) {
        let tree = self.base.tree.clone();
        for cluster in origins.clusters.iter().filter(|cluster| !cluster.total.is_zero()) {
            let tops: BTreeSet<usize> =
                cluster.suspects.iter().map(|suspect| tree.top(suspect.kind)).collect();
            let elements: Vec<usize> =
                (0..faulty.len()).filter(|&element| tops.contains(&tree.top(element))).collect();
            let mut shares: BTreeMap<Vec<u8>, f64> = BTreeMap::new();
            for (states, weight) in &cluster.explanations {
                *shares.entry(states.iter().map(|state| (*state).min(1)).collect()).or_default() +=
                    weight.over(cluster.total);
            }
            elements.iter().for_each(|&element| faulty[element] = 0.0);
            for (states, share) in shares.into_iter().filter(|(_, share)| *share > 1e-18) {
                let given = self.given(&cluster.suspects, &states, |causal| {
                    causal.base.faulty(&causal.base.summit(View::Truth), elements.iter().copied())
                });
                elements.iter().zip(given).for_each(|(&element, chance)| {
                    faulty[element] = (faulty[element] + share * chance).min(1.0)
                });
            }
        }
    }
}
