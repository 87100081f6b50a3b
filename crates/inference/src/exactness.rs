//! Holds both networks to the sums over every possible world, on small random models.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use soapstone_protocol::{NetworkKind, SampleVerdicts, Sender, Strategy, Update, Verdict};

use crate::causal::{SCATTERED, Triggers, priors};
use crate::circuit::Circuit;
use crate::{Builder, Draft, Hints, Interaction, Model, Network, Schedule};

const SPREAD: f64 = 0.7;

fn random_model(rng: &mut Rng, kind: NetworkKind) -> Model {
    let is_or = kind == NetworkKind::Or;
    let (mut builder, mut left, hides) =
        (Builder::default(), if is_or { 9 } else { 7 }, rng.bool());
    let sender = |rng: &mut Rng| Sender {
        component: format!("c{}", rng.usize(..3)).into(),
        port: format!("p{}", rng.usize(..2)).into(),
        kind: format!("t{}", rng.usize(..2)).into(),
    };
    let senders: Vec<Sender> = (0..if is_or { 6 } else { 3 }).map(|_| sender(rng)).collect();
    for sample in 0..4 {
        let size = rng.usize(1..=3).min(left);
        left -= size;
        let interaction = |slot: usize| Interaction {
            id: String::new(),
            sender: rng.choice(&senders).unwrap().clone(),
            prior: is_or.then(|| 0.001 + 0.9 * rng.f64().powi(3)),
            observable: !hides || slot + 1 == size || rng.bool(),
            next: (slot + 1..size).filter(|_| rng.u8(..4) > 0).collect(),
        };
        let interactions: Vec<Interaction> = (0..size).map(interaction).collect();
        let (id, values) = (
            format!("s{sample}"),
            vec![
                ("a", *rng.choice(&["x", "y"]).unwrap()),
                ("b", *rng.choice(&["1", "2"]).unwrap()),
            ],
        );
        if size > 0 {
            builder
                .add(&Draft {
                    id: &id,
                    scenario: rng.choice(["u", "v"]).unwrap(),
                    values,
                    interactions: interactions.into(),
                    ..Draft::default()
                })
                .unwrap();
        }
    }
    let mut model = builder.finish().unwrap();
    model.regions.extend(rng.bool().then(|| ("r".into(), vec!["c0".into(), "c1".into()])));
    model
}

/// Which kinds are faulty and which interactions fail, as bits, with the chance of that.
type Worlds = BTreeMap<(u32, u32), f64>;

fn tokens(model: &Model) -> Vec<(usize, usize)> {
    (0..model.samples())
        .flat_map(|sample| (0..model.span(sample).len()).map(move |slot| (sample, slot)))
        .collect()
}

fn or_worlds(model: &Model) -> Worlds {
    let world = |fails: u32| {
        let (mut chance, mut kinds) = (1.0, 0);
        for (at, (sample, slot)) in tokens(model).into_iter().enumerate() {
            let causes = model.class(sample).links.iter().filter(|link| {
                link.1 as usize == slot && fails >> (at - slot + link.0 as usize) & 1 == 1
            });
            let passes =
                (1.0 - model.prior(at).unwrap()) * (1.0 - SPREAD).powi(causes.count() as i32);
            chance *= if fails >> at & 1 == 1 { 1.0 - passes } else { passes };
            kinds |= (fails >> at & 1) << model.class(sample).tokens[slot].kind;
        }
        ((kinds, fails), chance)
    };
    (0..1 << model.interactions()).map(world).collect()
}

/// The chance that a failure of one slot shows at another, by the shortest way through unobserved ones.
fn shows(model: &Model, sample: usize, from: usize, to: usize) -> f64 {
    let onward = model.class(sample).links.iter().filter(|link| link.0 as usize == from);
    onward
        .map(|link| {
            SPREAD
                * if link.1 as usize == to {
                    1.0
                } else {
                    shows(model, sample, link.1 as usize, to)
                }
        })
        .fold(0.0, f64::max)
}

fn causal_worlds(model: &Model, network: &Network) -> Worlds {
    let (triggers, tree, all) =
        (Triggers::compile(model, &mut Circuit::default()).1, &network.tree, tokens(model));
    let priors = priors(model, network, &Hints::default());
    // Which kinds hold a defect, and which interactions it sets off.
    let mut causes: Worlds = BTreeMap::new();
    for defects in 0..1_u32 << priors.len() {
        let own = |at: usize| {
            let prior = if tree.elements[at]
                .parent
                .is_none_or(|parent| parent >= priors.len() || defects >> parent & 1 == 1)
            {
                priors[at]
            } else {
                0.0
            };
            if defects >> at & 1 == 1 { prior } else { 1.0 - prior }
        };
        *causes.entry((defects & ((1 << model.kinds.len()) - 1), 0)).or_default() +=
            (0..priors.len()).map(own).product::<f64>();
    }
    for (kind, own) in triggers.kinds.iter().enumerate() {
        let mine = |(at, &(sample, slot)): (usize, &(usize, usize))| {
            (model.class(sample).tokens[slot].kind as usize == kind).then_some((at, sample, slot))
        };
        let mine: Vec<(usize, usize, usize)> = all.iter().enumerate().filter_map(mine).collect();
        let met = |input: u32| {
            mine.iter()
                .filter(|one| triggers.covering(model, one.1, one.2).any(|other| other == input))
                .map(|one| 1 << one.0)
                .sum()
        };
        let mut ways: Vec<(u32, f64)> = own
            .sure
            .clone()
            .map(|input| (met(input), triggers.weights[input as usize].into()))
            .collect();
        for (input, (_, rate)) in own.scattered.into_iter().zip(SCATTERED) {
            let subsets = (0..1_u32 << all.len()).filter(|set| set & !met(own.sure.start) == 0);
            let chance = |set: u32| {
                rate.powi(set.count_ones() as i32)
                    * (1.0 - rate).powi(mine.len() as i32 - set.count_ones() as i32)
            };
            ways.extend(
                subsets.map(|set| (set, f64::from(triggers.weights[input as usize]) * chance(set))),
            );
        }
        assert!((ways.iter().map(|way| way.1).sum::<f64>() - 1.0).abs() < 1e-6);
        for ((kinds, fired), chance) in std::mem::take(&mut causes) {
            let ways = if kinds >> kind & 1 == 1 { &ways[..] } else { &[(0, 1.0)] };
            ways.iter().for_each(|(more, share)| {
                *causes.entry((kinds, fired | more)).or_default() += chance * share
            });
        }
    }
    let mut worlds = Worlds::new();
    for ((kinds, fired), chance) in causes {
        let fails = |(at, &(sample, slot)): (usize, &(usize, usize))| {
            let causes = (0..slot)
                .filter(|from| fired >> (at - slot + from) & 1 == 1)
                .map(|from| 1.0 - shows(model, sample, from, slot));
            f64::from(model.class(sample).tokens[slot].observable)
                * (1.0 - f64::from(!fired >> at & 1) * causes.product::<f64>())
        };
        let fails: Vec<f64> = all.iter().enumerate().map(fails).collect();
        for seen in 0..1_u32 << all.len() {
            let share: f64 = fails
                .iter()
                .enumerate()
                .map(|(at, fails)| if seen >> at & 1 == 1 { *fails } else { 1.0 - fails })
                .product();
            *worlds.entry((kinds, seen)).or_default() += chance * share;
        }
    }
    worlds.retain(|_, chance| *chance > 0.0);
    worlds
}

/// Whether an element is faulty, or a sample fails, in a world.
fn holds(model: &Model, name: &str, (kinds, fails): (u32, u32)) -> bool {
    let is_below = |kind: &Sender| match model.regions.get(name) {
        Some(members) => members.iter().any(|member| **member == *kind.component),
        None => format!("{}/{}/{}/", kind.component, kind.port, kind.kind)
            .starts_with(&format!("{name}/")),
    };
    match model.find_sample(name) {
        Some(sample) => model.span(sample).any(|at| fails >> at & 1 == 1),
        None => {
            model.kinds.iter().enumerate().any(|(at, kind)| kinds >> at & 1 == 1 && is_below(kind))
        }
    }
}

/// Gives how many answers were checked, how many were not exact, and how many updates were refused.
fn check(kind: NetworkKind, seeds: u64) -> [usize; 3] {
    let mut counts = [0; 3];
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let model = Arc::new(random_model(&mut rng, kind));
        let network = Network::compile(&model, kind);
        let worlds = if kind == NetworkKind::Or {
            or_worlds(&model)
        } else {
            causal_worlds(&model, &network)
        };
        let names: Vec<String> = network
            .tree
            .elements
            .iter()
            .map(|one| one.name.clone())
            .chain((0..model.samples()).map(|at| model.id(at).into()))
            .collect();
        let mut schedule = Schedule::new(
            model.clone(),
            network,
            Hints::default(),
            Strategy { spread: Some(SPREAD), ..Strategy::default() },
        )
        .unwrap();
        let (mut verdicts, mut beliefs, mut order) =
            (BTreeMap::new(), BTreeMap::new(), tokens(&model));
        order.retain(|&(sample, slot)| model.class(sample).tokens[slot].observable);
        rng.shuffle(&mut order);
        while !order.is_empty() {
            let (mut update, before) = (Update::default(), (verdicts.clone(), beliefs.clone()));
            if rng.u8(..3) == 0 {
                update.beliefs.push((
                    rng.choice(&names).unwrap().clone(),
                    [0.0, 1.0, 0.5].get(rng.usize(..12)).copied().unwrap_or(rng.f64()),
                ));
                beliefs.extend(update.beliefs.clone());
            } else if let Some((sample, slot)) = order.pop() {
                let (fails, sender) =
                    (rng.u8(..4) == 0, model.senders(sample).nth(slot).unwrap().clone());
                verdicts.insert(model.span(sample).start + slot, fails);
                let (passed, failed) = if fails {
                    (vec![], vec![(Some(slot), sender, vec![])])
                } else {
                    (vec![slot], vec![])
                };
                update.verdicts.push(SampleVerdicts {
                    sample,
                    verdict: Verdict::None,
                    passed,
                    failed,
                    micros: 0,
                });
            }
            let weigh =
                |verdicts: &BTreeMap<usize, bool>, beliefs: &BTreeMap<String, f64>| -> Worlds {
                    let possible = worlds.iter().filter(|((_, fails), _)| {
                        verdicts.iter().all(|(at, failed)| (fails >> at & 1 == 1) == *failed)
                    });
                    let believed = |world| {
                        beliefs
                            .iter()
                            .map(|(name, b)| if holds(&model, name, world) { *b } else { 1.0 - b })
                            .product::<f64>()
                    };
                    let mut weights: Worlds = possible
                        .map(|(&world, chance)| (world, chance * believed(world)))
                        .filter(|one| one.1 > 0.0)
                        .collect();
                    if kind == NetworkKind::Or && weights.keys().any(|world| world.0 != 0) {
                        weights.remove(&(0, 0));
                    }
                    weights
                };
            let outcome = schedule.update(&update);
            assert_eq!(
                outcome.is_err(),
                weigh(&verdicts, &beliefs).is_empty(),
                "seed {seed}: {update:?} {outcome:?}"
            );
            if outcome.is_err() {
                (verdicts, beliefs) = before;
                counts[2] += 1;
            }
            schedule.next(2, None);
            let (weights, posteriors) = (weigh(&verdicts, &beliefs), schedule.posteriors());
            counts[usize::from(!posteriors.exact)] += 1;
            let fitness = posteriors
                .fitness
                .iter()
                .map(|&(sample, fitness)| (model.id(sample).to_owned(), fitness));
            for (name, found) in posteriors.faulty.iter().cloned().chain(fitness) {
                let expected = weights
                    .iter()
                    .filter(|(world, _)| holds(&model, &name, **world))
                    .map(|one| one.1)
                    .sum::<f64>()
                    / weights.values().sum::<f64>();
                assert!(
                    (found - expected).abs() < if posteriors.exact { 1e-9 } else { 1.1 },
                    "seed {seed}, {name}: {found} for {expected}"
                );
            }
        }
    }
    counts
}

#[test]
fn the_or_network_equals_brute_force() {
    let [exact, rough, refused] = check(NetworkKind::Or, 300);
    assert!(exact > 100 * rough && refused > 10, "{exact} {rough} {refused}");
}

#[test]
fn the_causal_network_equals_brute_force() {
    let [exact, rough, refused] = check(NetworkKind::Causal, 200);
    assert!(exact > 100 * rough && refused > 5, "{exact} {rough} {refused}");
}

#[test]
fn a_large_network_neither_underflows_nor_grows_faster_than_its_model() {
    let (mut builder, sender) =
        (Builder::default(), Sender { component: "c".into(), port: "p".into(), kind: "t".into() });
    let interactions = [Interaction {
        id: String::new(),
        sender,
        prior: Some(0.1),
        observable: true,
        next: Vec::new(),
    }];
    (0..50_000).for_each(|row| {
        builder
            .add(&Draft {
                id: &row.to_string(),
                interactions: interactions[..].into(),
                ..Draft::default()
            })
            .unwrap()
    });
    let model = Arc::new(builder.finish().unwrap());
    let passed = |sample| SampleVerdicts {
        sample,
        verdict: Verdict::Pass,
        passed: vec![],
        failed: vec![],
        micros: 0,
    };
    for (kind, fitness) in [(NetworkKind::Or, 0.1 / 0.19), (NetworkKind::Causal, 0.0)] {
        let network = Network::compile(&model, kind);
        assert!(network.gates().len() <= 7 * 50_000 + 100);
        let mut schedule =
            Schedule::new(model.clone(), network, Hints::default(), Strategy::default()).unwrap();
        schedule
            .update(&Update { verdicts: (2..50_000).map(passed).collect(), ..Update::default() })
            .unwrap();
        assert!((schedule.posteriors().fitness[0].1 - fitness).abs() < 1e-9);
    }
}
