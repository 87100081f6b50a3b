//! Plans of random models, held to brute force, and the paper's own examples.

mod plain;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use crate::{
    Draft, Graph, InstanceId, Known, Method, Model, NodeId, Plan, Release, State, Wanted, parse,
};
use plain::{Built, Plain, Whole, instances};

const FIGURE_ONE: &str = include_str!("../models/figure1.yaml");
const INTERCOMM: &str = include_str!("../models/intercomm.yaml");

struct Case {
    plain: Plain,
    model: Arc<Model>,
    everything: Vec<(Whole, BTreeSet<Built>)>,
    random: Rng,
}

fn model(text: &str) -> Arc<Model> {
    Arc::new(parse(text, "matrix.yaml").unwrap_or_else(|problems| panic!("{problems}")))
}

fn shared(model: &Arc<Model>) -> Plan {
    Plan::new(model.clone(), Method::Shared, &Known::default())
}

/// Runs a check on the models that load. One that does not must have a component that cannot fit.
fn on_random_models(seeds: std::ops::Range<u64>, check: impl Fn(&mut Case)) {
    let mut loaded = 0;
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed);
        let plain = Plain::random(&mut random);
        let (text, everything) = (plain.text(), plain.everything());
        let model = match parse(&text, "matrix.yaml") {
            Ok(model) => Arc::new(model),
            Err(problems) => {
                let problems = problems.to_string();
                let name = problems.split("no version of `c").nth(1).expect(&problems);
                let id = name[..1].parse().unwrap();
                let fits =
                    |whole: &Whole| whole.contains_key(&id) && plain.keeps(whole, &plain.rules());
                assert!(!everything.iter().any(fits), "{text}{problems}");
                continue;
            }
        };
        let everything =
            everything.into_iter().map(|whole| (whole.clone(), instances(&whole))).collect();
        check(&mut Case { plain, model, everything, random });
        loaded += 1;
    }
    assert!(2 * loaded > seeds.count());
}

impl Case {
    fn built(&self, id: InstanceId) -> Built {
        let (instance, pick) =
            (&self.model.instances()[id], |one: &Release| (one.component, one.version));
        (pick(&instance.release), instance.needs.iter().map(pick).collect())
    }

    fn all(&self, ids: impl IntoIterator<Item = InstanceId>) -> BTreeSet<Built> {
        ids.into_iter().map(|id| self.built(id)).collect()
    }

    fn valid(&self, rules: &[usize], failed: &[InstanceId]) -> Vec<&BTreeSet<Built>> {
        let failed = self.all(failed.iter().copied());
        let kept = self.everything.iter().filter(|(whole, _)| self.plain.keeps(whole, rules));
        kept.map(|(_, built)| built).filter(|built| built.is_disjoint(&failed)).collect()
    }

    fn testable(&self, rules: &[usize], failed: &[InstanceId]) -> BTreeSet<Built> {
        self.valid(rules, failed).into_iter().flatten().cloned().collect()
    }

    /// Checks each configuration, its order and the count of builds. Gives what they cover.
    fn covered(&self, plan: &Plan, failed: &[InstanceId]) -> BTreeSet<Built> {
        let (valid, mut nodes) = (self.valid(&self.plain.rules(), failed), BTreeSet::new());
        for end in plan.configurations() {
            let path: Vec<Built> =
                plan.path(end).iter().map(|&id| self.built(plan.nodes()[id].instance)).collect();
            assert!(
                valid.contains(&&path.iter().cloned().collect()),
                "{path:?}\n{}",
                self.plain.text()
            );
            for (at, (_, needs)) in path.iter().enumerate() {
                assert!(
                    needs.iter().all(|need| path[..at].iter().any(|earlier| earlier.0 == *need))
                );
                nodes.insert(path[..=at].to_vec());
            }
        }
        assert_eq!(plan.builds(), nodes.len());
        nodes.into_iter().filter_map(|mut path| path.pop()).collect()
    }
}

#[test]
fn plans_cover_every_feasible_instance_and_break_no_constraint() {
    on_random_models(0..250, |case| {
        let feasible = case.testable(&case.plain.rules(), &[]);
        assert_eq!(case.all(0..case.model.instances().len()), feasible, "{}", case.plain.text());
        let plan = shared(&case.model);
        assert_eq!(case.covered(&plan, &[]), feasible);
        assert_eq!(
            case.covered(&Plan::new(case.model.clone(), Method::Greedy, &Known::default()), &[]),
            feasible
        );

        let vectors: Vec<_> =
            plan.configurations().into_iter().map(|end| plan.preference(end)).collect();
        let vector = |built: &BTreeSet<Built>| {
            case.model.preference(
                built.iter().map(|&((component, version), _)| Release { component, version }),
            )
        };
        assert!(vectors.is_sorted_by(|one, next| one >= next));
        let valid = case.valid(&case.plain.rules(), &[]);
        let best = *valid.iter().max_by_key(|built| vector(built)).unwrap();
        let top = |built: &BTreeSet<Built>| built.last().map(|one| one.0.0);
        let unmixed = valid.iter().filter(|one| top(one) == top(best) && !case.plain.is_mixed(one));
        match unmixed.map(|one| vector(one)).max().filter(|_| case.model.avoids_mixing()) {
            Some(unmixed) => assert!(vectors.contains(&unmixed), "{}", case.plain.text()),
            None => assert_eq!(vectors[0], vector(best)),
        }
    });
}

#[test]
fn the_solver_names_a_minimal_clash_for_exactly_the_infeasible() {
    on_random_models(1000..1100, |case| {
        let (rules, release) =
            (case.plain.rules(), |&(component, version): &_| Release { component, version });
        let feasible = case.testable(&rules, &[]);
        for built in case.testable(&[], &[]).into_iter().step_by(3) {
            let (own, needs) = (release(&built.0), Vec::from_iter(built.1.iter().map(release)));
            let clash = case.model.clash(|solver| solver.instance(own, &needs)).unwrap_or_default();
            assert_eq!(
                clash.is_empty(),
                feasible.contains(&built),
                "{built:?}\n{}",
                case.plain.text()
            );
            let first = case.model.constraints.first().map_or(0, |one| one.place.line);
            let clash: Vec<usize> = clash.iter().map(|one| one.place.line - first).collect();
            let fits =
                |rules: &[usize]| case.valid(rules, &[]).iter().any(|one| one.contains(&built));
            assert!(
                clash.is_empty()
                    || !fits(&clash) && each_without_one(&clash).all(|rest| fits(&rest))
            );
        }
    });
}

fn each_without_one(all: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..all.len()).map(|at| [&all[..at], &all[at + 1..]].concat())
}

#[test]
fn after_failures_everything_that_is_still_testable_is_tested() {
    on_random_models(2000..2150, |case| {
        let count = case.model.instances().len();
        let broken: Vec<InstanceId> = (0..count).filter(|_| case.random.usize(..6) == 0).collect();
        let (mut plan, mut done) = (shared(&case.model), BTreeSet::<NodeId>::new());
        let wanted = |plan: &Plan| {
            BTreeSet::from_iter((0..plan.nodes().len()).filter(|&id| plan.nodes()[id].is_wanted()))
        };
        let mut failed = Vec::new();
        loop {
            let before = wanted(&plan);
            let is_next =
                |id: &NodeId| plan.nodes()[*id].parent.is_none_or(|parent| done.contains(&parent));
            let Some(node) =
                case.random.choice(Vec::from_iter((&before - &done).into_iter().filter(is_next)))
            else {
                break;
            };
            let instance = plan.nodes()[node].instance;
            if broken.contains(&instance) {
                failed.push(instance);
                let (change, after) = (plan.fail(&[instance]), wanted(&plan));
                assert_eq!(BTreeSet::from_iter(change.dropped), &before - &after);
                assert_eq!(change.added, Vec::from_iter(&after - &before));
                case.covered(&plan, &failed);
            } else {
                plan.pass(node);
                done.insert(node);
            }
        }
        // What the failures found so far leave testable has passed, and nothing else is left out.
        let testable = case.testable(&case.plain.rules(), &failed);
        for id in 0..count {
            match plan.state(id) {
                State::Passed | State::Failed => {}
                State::Untested => panic!("{id} was left\n{}", case.plain.text()),
                State::Blocked => {
                    let (built, cause) = (case.built(id), plan.explain(id));
                    assert!(!testable.contains(&built), "{built:?}\n{}", case.plain.text());
                    let fits = |rules: &[usize], failed: &[InstanceId]| {
                        case.valid(rules, failed).iter().any(|one| one.contains(&built))
                    };
                    assert!(!fits(&cause.constraints, &cause.failures));
                    assert!(
                        each_without_one(&cause.failures)
                            .all(|rest| fits(&cause.constraints, &rest))
                    );
                    assert!(
                        each_without_one(&cause.constraints)
                            .all(|rest| fits(&rest, &cause.failures))
                    );
                }
            }
        }
    });
}

#[test]
fn a_plan_with_earlier_results_covers_what_they_lack() {
    on_random_models(3000..3100, |case| {
        let (mut known, earlier) = (Known::default(), shared(&case.model));
        for id in 0..case.model.instances().len() {
            match case.random.usize(..8) {
                0 => known.failed.push(id),
                1..4 => known.passed.push(id),
                _ => {}
            }
        }
        let path = |end| earlier.path(end).iter().map(|&id| earlier.nodes()[id].instance).collect();
        known.prefixes = earlier.configurations().into_iter().step_by(2).map(path).collect();
        let due =
            &case.testable(&case.plain.rules(), &known.failed) - &case.all(known.passed.clone());
        let plan = Plan::new(case.model.clone(), Method::Shared, &known);
        assert!(case.covered(&plan, &known.failed).is_superset(&due), "{}", case.plain.text());
        assert!(plan.configurations().len() <= due.len());
    });
}

#[test]
fn the_papers_preference_vectors_hold_by_default() {
    let model = model(FIGURE_ONE);
    let vector = |names: &[&str]| {
        model.preference(names.iter().map(|name| model.release(&name[..1], &name[1..]).unwrap()))
    };
    assert_eq!(vector(&["B3"]), [0, 3, 0, 0, 0, 0, 0]);
    assert_eq!(vector(&["F3"]), [0, 0, 0, 0, 0, 3, 0]);
    assert_eq!(vector(&["G1", "F1", "E2", "D2", "B1", "A1"]), [1, 1, 0, 2, 2, 1, 1]);
}

#[test]
fn preferences_rank_what_they_name_first_and_ties_share_an_element() {
    let model = model(&format!("{FIGURE_ONE}prefer: [{{F: [2, [1, 4]]}}, [B, C]]"));
    let vector = |names: &[&str]| {
        model.preference(names.iter().map(|name| model.release(&name[..1], &name[1..]).unwrap()))
    };
    assert_eq!(["F1", "F2", "F3", "F4", "F5"].map(|name| vector(&[name])[0]), [3, 4, 1, 3, 2]);
    assert_eq!(vector(&["B2"]), vector(&["C2"]));
    assert_eq!(vector(&["A1", "C2", "D3", "E4", "F2", "G1"]), [4, 2, 1, 3, 4, 1]);
}

#[test]
fn the_papers_models_need_at_most_one_and_a_half_builds_an_instance() {
    let figure = model(FIGURE_ONE);
    assert_eq!((figure.instances().len(), shared(&figure).builds()), (60, 60));
    let intercomm = model(INTERCOMM);
    let (instances, builds) = (intercomm.instances().len(), shared(&intercomm).builds());
    assert_eq!(instances, 639);
    assert!(2 * builds <= 3 * instances, "{builds} builds for {instances} instances");
}

#[test]
fn no_results_took_no_time() {
    let (model, order) = (model(FIGURE_ONE), crate::Order::Hybrid);
    let findings =
        crate::Coordinator::new(model, order, Vec::new(), &|_, _| String::new()).findings("");
    assert_eq!(format!("{} {}", findings.builds, findings.seconds), "0 0");
}

#[test]
fn a_new_version_is_built_on_what_is_there() {
    let (old, new) = (
        model(FIGURE_ONE),
        model(&FIGURE_ONE.replace("A: {versions: [1]", "A: {versions: [1, 2]")),
    );
    let (plan, moved) = (shared(&old), |id: InstanceId| {
        new.find(old.instances()[id].release, &old.instances()[id].needs).unwrap()
    });
    let path = |end| plan.path(end).iter().map(|&id| moved(plan.nodes()[id].instance)).collect();
    let prefixes = plan.configurations().into_iter().map(path).collect();
    let known = Known { passed: (0..60).map(moved).collect(), failed: Vec::new(), prefixes };
    let plan = Plan::new(new.clone(), Method::Shared, &known);
    assert_eq!((plan.nodes().len(), plan.configurations().len()), (60 + 15, 15));
}

#[test]
fn a_graph_made_in_code_lists_its_configurations_and_refuses_a_cycle() {
    let draft = |name: &str, needs: &str| Draft {
        name: name.into(),
        versions: vec!["old".into(), "new".into()],
        needs: serde_json::from_str::<Vec<Wanted>>(needs).unwrap(),
    };
    let mut drafts =
        vec![draft("a", r#"[{"oneOf": ["b", "c"]}]"#), draft("b", r#"["c"]"#), draft("c", "[]")];
    let graph = Graph::new(drafts.clone()).unwrap();
    let top = graph.release("a", "old").unwrap();
    let latest = graph.configurations(top, &|_| vec![1], 10).unwrap();
    let latest: Vec<String> = latest.into_iter().map(|one| graph.list(one)).collect();
    assert_eq!(latest, ["c new, a old", "c new, b new, a old"]);
    let count = |most| graph.configurations(top, &|_| vec![0, 1], most).map(|all| all.len());
    assert_eq!((count(6), count(5)), (Some(6), None));
    drafts[2] = draft("c", r#"["b"]"#);
    assert!(Graph::new(drafts).unwrap_err().to_string().contains("a cycle: b needs c needs b"));
}
