//! The coordinator against workers that fail, vanish and forget, and its picks against plain ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fastrand::Rng;

use crate::*;

const ORDERS: [Order; 6] = [
    Order::DepthFirst,
    Order::BreadthFirst,
    Order::Hybrid,
    Order::Preference { window: 1 },
    Order::Preference { window: 3 },
    Order::Preference { window: usize::MAX },
];

const SMALL: &str = "components:
  app: {versions: [1, 2], needs: [db, lib]}
  db: {versions: [1, 2], needs: [os]}
  lib: {versions: [1, 2, 3], needs: [os]}
  os: {versions: [1, 2]}";

fn model(text: &str) -> Arc<Model> {
    Arc::new(parse(text, "matrix.yaml").unwrap())
}

fn random_model(random: &mut Rng) -> Arc<Model> {
    let mut text = String::from("components:\n");
    for at in 0..random.usize(2..7) {
        let mut needs: Vec<String> =
            (0..at).filter(|_| random.bool()).map(|one| format!("c{one}")).collect();
        if needs.len() > 1 && random.bool() {
            let choice = needs.split_off(needs.len() - 2);
            needs.push(format!("{{oneOf: [{}]}}", choice.join(", ")));
        }
        let versions = Vec::from_iter(1..=random.usize(1..4));
        text += &format!("  c{at}: {{versions: {versions:?}, needs: [{}]}}\n", needs.join(", "));
    }
    model(&(text + if random.bool() { "constraints: [c0.version <= c1.version]" } else { "" }))
}

fn coordinator(model: &Arc<Model>, order: Order, earlier: Vec<Record>) -> Coordinator {
    Coordinator::new(model.clone(), order, earlier, &|_, _| String::new())
}

fn built(outcome: Outcome) -> Built {
    Built { outcome, build: 1.0, ..Built::default() }
}

fn task(coordinator: &mut Coordinator, worker: &str) -> Task {
    match coordinator.next(worker) {
        Next::Task(task) => task,
        other => panic!("{other:?}"),
    }
}

fn set_held(all: &mut Coordinator, worker: &str, key: &str, is_held: bool) {
    let worker = all.joined(worker);
    all.set_held(worker, key, is_held);
}

type Fails<'a> = &'a dyn Fn(&BTreeSet<String>) -> bool;

/// Runs a task to its end. `fails` gets the versions of the path so far, the last one with a `*`.
fn finish(all: &mut Coordinator, worker: &str, task: &Task, fails: Fails<'_>) -> Vec<Record> {
    let mut records = Vec::new();
    for (at, step) in task.steps.iter().enumerate().skip(task.start) {
        let name = |step: &Step| format!("{} {}", step.component, step.version);
        let path = task.steps[..at].iter().map(name).chain([name(step) + "*"]).collect();
        let outcome = if fails(&path) { Outcome::Failed } else { Outcome::Passed };
        if step.keep && outcome == Outcome::Passed {
            set_held(all, worker, &step.key, true);
        }
        let reply = all.built(task.id, at, built(outcome), 0.0);
        records.extend(reply.record);
        if !reply.go_on {
            break;
        }
    }
    records
}

fn run_alone(all: &mut Coordinator, fails: Fails<'_>) -> Vec<Record> {
    let mut records = Vec::new();
    while let Next::Task(task) = all.next("w") {
        records.extend(finish(all, "w", &task, fails));
    }
    records
}

#[derive(Default)]
struct Worker {
    cache: Vec<String>,
    doing: Option<(Task, usize)>,
}

/// Workers that take turns at random, over a coordinator that is now and then killed.
struct World {
    model: Arc<Model>,
    failing: Vec<InstanceId>,
    workers: BTreeMap<String, Worker>,
    records: Vec<Record>,
    passed: HashSet<InstanceId>,
    mishaps: BTreeMap<InstanceId, u8>,
}

impl World {
    fn instance(&self, step: &Step) -> InstanceId {
        let release =
            |(name, version): (&String, &String)| self.model.release(name, version).unwrap();
        let needs: Vec<Release> = step.needs.iter().map(release).collect();
        self.model.find(release((&step.component, &step.version)), &needs).unwrap()
    }

    fn check(&self, name: &str, task: &Task) {
        let aim = task.steps.last().unwrap();
        let has_result = self.records.iter().any(|one| {
            (&one.component, &one.version, &one.needs) == (&aim.component, &aim.version, &aim.needs)
        });
        let doing = self.workers.values().filter_map(|one| one.doing.as_ref());
        let mut others = doing.flat_map(|(other, at)| &other.steps[*at..]);
        assert!(others.clone().all(|step| step.key != aim.key), "given twice");
        // Only a prefix that other tasks need, and that nobody holds, may repeat an instance.
        if has_result || others.any(|step| self.instance(step) == self.instance(aim)) {
            assert!(aim.keep, "given twice");
            assert!(self.workers.values().all(|one| !one.cache.contains(&aim.key)));
        }
        for (at, step) in task.steps.iter().enumerate() {
            let has_passed = self.passed.contains(&self.instance(step));
            assert!(step.test != has_passed && (has_passed || at >= task.start));
        }
        if let Some(last) = task.start.checked_sub(1) {
            let holder = &self.workers[task.from.as_deref().unwrap_or(name)];
            assert!(holder.cache.contains(&task.steps[last].key));
        }
    }

    fn act(&mut self, all: &mut Coordinator, name: &str, random: &mut Rng) {
        let Some((task, at)) = self.workers.entry(name.into()).or_default().doing.take() else {
            all.holds(name, &self.workers[name].cache);
            match all.next(name) {
                Next::Task(task) => {
                    self.check(name, &task);
                    let start = task.start;
                    self.workers.get_mut(name).unwrap().doing = Some((task, start));
                }
                next => assert_eq!(next == Next::Finished, all.is_finished()),
            }
            return;
        };
        let (instance, worker) =
            (self.instance(&task.steps[at]), self.workers.get_mut(name).unwrap());
        let mishaps = self.mishaps.entry(instance).or_default();
        if *mishaps < 2 && random.usize(..12) == 0 {
            *mishaps += 1;
            if random.bool() {
                worker.cache.clear();
                assert_eq!(all.lost(name, 0.0), None);
            } else {
                assert_eq!(all.built(task.id, at, built(Outcome::Error), 0.0), Reply::default());
            }
            // What a task says after it was taken back counts for nothing.
            return assert_eq!(
                all.built(task.id, at, built(Outcome::Failed), 0.0),
                Reply::default()
            );
        }
        let passes = !self.failing.contains(&instance);
        if passes {
            self.passed.insert(instance);
            worker
                .cache
                .extend(Some(task.steps[at].key.clone()).filter(|key| !worker.cache.contains(key)));
            all.holds(name, &worker.cache);
            worker.cache = all.least_useful(name).into_iter().rev().take(3).collect();
            all.holds(name, &worker.cache);
        }
        let reply = all.built(
            task.id,
            at,
            built(if passes { Outcome::Passed } else { Outcome::Failed }),
            0.0,
        );
        self.records.push(reply.record.unwrap());
        worker.doing = reply.go_on.then_some((task, at + 1));
    }
}

#[test]
fn every_order_tests_all_that_can_be_tested_and_gives_no_task_twice() {
    let mut blocked = 0;
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let model = random_model(random);
        let count = model.instances().len();
        let failing: Vec<InstanceId> = (0..count).filter(|_| random.usize(..8) == 0).collect();
        let without = |failed: Vec<InstanceId>| {
            Plan::new(model.clone(), Method::Greedy, &Known { failed, ..Known::default() })
        };
        let plan = without(failing.clone());
        let is_reached = |one: InstanceId| {
            without(failing.iter().copied().filter(|&other| other != one).collect()).state(one)
                != State::Blocked
        };
        let expected = (0..count).map(|one| match plan.state(one) {
            State::Untested => Standing::Passed,
            State::Failed if is_reached(one) => Standing::Failed,
            _ => Standing::Blocked,
        });
        let expected: Vec<Standing> = expected.collect();
        for order in ORDERS {
            let (workers, records, passed, mishaps) = Default::default();
            let mut world = World {
                model: model.clone(),
                failing: failing.clone(),
                workers,
                records,
                passed,
                mishaps,
            };
            let (mut all, size, killed_at) = (
                coordinator(&model, order, Vec::new()),
                random.usize(1..6),
                random.usize(..4 * count),
            );
            for turn in 0.. {
                assert!(turn < 1000 * count, "seed {seed}, {order}: it does not end");
                if turn == killed_at {
                    world.workers.values_mut().for_each(|worker| worker.doing = None);
                    all = coordinator(&model, order, world.records.clone());
                    world.workers.iter().for_each(|(name, worker)| all.holds(name, &worker.cache));
                }
                if all.is_finished() {
                    break;
                }
                world.act(&mut all, &format!("w{}", random.usize(..size)), random);
            }
            let findings = all.findings("m");
            assert_eq!(findings.standings, expected, "seed {seed}, {order}");
            assert_eq!(findings.progress(), all.progress());
            let explained: usize = findings.obstacles.iter().map(|one| one.blocked.len()).sum();
            assert_eq!(explained, all.progress().blocked);
            assert!(findings.obstacles.iter().all(|one| !one.explanations.is_empty()));
            blocked += explained;
        }
    }
    assert!(blocked > 100);
}

/// Algorithm 1 as the paper writes it, with one sort for each pick.
#[test]
fn a_pick_by_preference_is_that_of_the_papers_algorithm() {
    for (seed, window) in (0..45).zip([1, 4, usize::MAX].into_iter().cycle()) {
        let random = &mut Rng::with_seed(seed);
        let model = random_model(random);
        let plan = Plan::new(model.clone(), Method::default(), &Known::default());
        let mut all = coordinator(&model, Order::Preference { window }, Vec::new());
        let (mut held, mut tested) = (vec![HashSet::<NodeId>::new(); 3], HashSet::new());
        while !all.is_finished() {
            let (worker, nodes) = (random.usize(..3), plan.nodes());
            let is_open = |node: &NodeId| {
                nodes[*node].is_wanted() && !tested.contains(&nodes[*node].instance)
            };
            let mut tasks: Vec<NodeId> = (0..nodes.len()).filter(is_open).collect();
            tasks.sort_by_key(|&node| std::cmp::Reverse(plan.preference(node)));
            tasks.truncate(window);
            let left = |node: NodeId, own: &HashSet<NodeId>| {
                plan.path(node).iter().rev().position(|one| own.contains(one))
            };
            let remote = |node: NodeId| held.iter().filter_map(move |own| left(node, own));
            let local = tasks.iter().filter_map(|&node| Some((left(node, &held[worker])?, node)));
            let stolen = tasks.iter().copied().min_by_key(|&node| {
                (remote(node).count(), remote(node).min().unwrap_or(nodes[node].depth))
            });
            let expected = local.min_by_key(|one| one.0).map(|one| one.1).or(stolen);
            let task = task(&mut all, &worker.to_string());
            assert_eq!(task.steps.last().map(|step| step.node), expected, "seed {seed}");
            finish(&mut all, &worker.to_string(), &task, &|_| false);
            tested.extend(task.steps.iter().map(|step| nodes[step.node].instance));
            held[worker].extend(
                task.steps[task.start..].iter().filter(|step| step.keep).map(|step| step.node),
            );
        }
    }
}

#[test]
fn each_order_walks_the_tree_in_its_own_way() {
    let model = model(
        "components: {a: {versions: [1, 2], needs: [b]}, b: {versions: [1, 2], needs: [c]}, c: {versions: [1]}}",
    );
    let walk = |order: Order| {
        let mut all = coordinator(&model, order, Vec::new());
        let records = run_alone(&mut all, &|_| false);
        (
            records.iter().map(|one| &*one.component).collect::<String>(),
            all.findings("m").curve.mean(),
        )
    };
    assert_eq!(walk(Order::DepthFirst).0, "cbaabaa");
    assert_eq!(walk(Order::BreadthFirst).0, "cbbaaaa");
    assert_eq!(walk(Order::default()), ("cbabaaa".into(), Some(1.0)));
}

#[test]
fn hybrid_order_waits_for_a_prefix_and_then_fetches_it() {
    let model = model("components: {a: {versions: [1, 2], needs: [b]}, b: {versions: [1]}}");
    let mut all = coordinator(&model, Order::Hybrid, Vec::new());
    let first = task(&mut all, "one");
    assert_eq!(all.next("two"), Next::Wait);
    finish(&mut all, "one", &first, &|_| false);
    let second = task(&mut all, "two");
    assert_eq!((second.start, second.from.as_deref()), (1, Some("one")));
    set_held(&mut all, "one", &second.steps[0].key, false);
    let again = task(&mut all, "two");
    assert_eq!((again.start, again.from, again.steps[0].test), (0, None, false));
}

#[test]
fn a_simulated_worker_builds_and_evicts_as_one_that_names_its_prefixes() {
    let mut evicted = 0;
    for (seed, order) in (0..60).zip(ORDERS.into_iter().cycle()) {
        let (model, cache) = (random_model(&mut Rng::with_seed(seed)), 2);
        let mut all = coordinator(&model, order, Vec::new());
        let (mut builds, mut evictions) = (0, 0);
        while let Next::Task(task) = all.next("w") {
            for (at, step) in task.steps.iter().enumerate().skip(task.start) {
                builds += 1;
                if step.keep {
                    set_held(&mut all, "w", &step.key, true);
                    let held = all.least_useful("w");
                    let excess = held.len().saturating_sub(cache);
                    all.holds("w", &held[excess..]);
                    evictions += excess;
                }
                if !all.built(task.id, at, built(Outcome::Passed), 0.0).go_on {
                    break;
                }
            }
        }
        let plan = Plan::new(model.clone(), Method::default(), &Known::default());
        let (cluster, replay) = (Cluster { workers: 1, cache }, Replay::of(&model, Vec::new()));
        let found = simulate(&plan, order, cluster, &replay);
        assert_eq!((found.builds, found.evictions), (builds, evictions), "seed {seed}");
        assert_eq!(found.curve, all.findings("m").curve, "seed {seed}");
        evicted += evictions;
    }
    assert!(evicted > 20);
}

#[test]
fn strict_preference_builds_no_prefix_twice_and_runs_ahead_only_to_build_prefixes() {
    let model = model(
        "prefer: [a, b, c]\ncomponents: {a: {versions: [1], needs: [b, c]}, b: {versions: [1, 2]}, c: {versions: [1, 2, 3, 4, 5, 6, 7, 8], needs: [b]}}",
    );
    let mut all = coordinator(&model, Order::default(), Vec::new());
    let mut path = |worker: &str| match all.next(worker) {
        Next::Task(task) => {
            task.steps.into_iter().map(|step| step.component + &step.version).collect()
        }
        _ => String::from("wait"),
    };
    // Workers join as they ask, so there are too few to look past all that awaits `b 2`.
    let paths = ["one", "two", "three"].map(&mut path);
    assert_eq!(paths, ["b2c8a1", "b1c8", "wait"]);
}

#[test]
fn an_instance_that_loses_three_workers_is_not_judged_and_is_tried_again_by_the_next_run() {
    let model = model("components: {a: {versions: [1], needs: [b]}, b: {versions: [1]}}");
    let mut all = coordinator(&model, Order::default(), Vec::new());
    let records = ["one", "two", "three"].into_iter().filter_map(|worker| {
        task(&mut all, worker);
        all.lost(worker, 0.0)
    });
    let records: Vec<Record> = records.collect();
    let findings = all.findings("m");
    assert_eq!(findings.standings, [Standing::Blocked, Standing::Error]);
    assert_eq!((records.len(), findings.obstacles[0].errors.len()), (1, 1));
    assert!(all.is_finished() && findings.explanations.is_empty());
    assert_eq!(run_alone(&mut coordinator(&model, Order::default(), records), &|_| false).len(), 2);
}

#[test]
fn a_new_version_tests_only_what_it_adds_and_a_new_stamp_changes_the_keys_above_it() {
    let records = run_alone(&mut coordinator(&model(SMALL), Order::Hybrid, Vec::new()), &|_| false);
    let newer = model(&SMALL.replace("app: {versions: [1, 2]", "app: {versions: [2, 3]"));
    let mut all = coordinator(&newer, Order::default(), records);
    assert_eq!(all.progress().untested, 6);
    let tested = task(&mut all, "w").steps.into_iter().filter(|step| step.test);
    assert_eq!(tested.map(|step| step.component + &step.version).collect::<Vec<_>>(), ["app3"]);
    let steps = |changed: &str| {
        let stamp = |name: &str, _: &str| (name == changed).to_string();
        task(&mut Coordinator::new(newer.clone(), Order::default(), Vec::new(), &stamp), "w").steps
    };
    let same = |changed| {
        steps("").iter().zip(steps(changed)).filter(|(old, new)| old.key == new.key).count()
    };
    assert_eq!([same("nothing"), same("app"), same("os")], [4, 3, 0]);
}

/// A line for each explanation: its version, then each smallest set.
fn explained(text: &str, fails: Fails<'_>) -> Vec<String> {
    let model = model(text);
    let mut all = coordinator(&model, Order::Hybrid, Vec::new());
    run_alone(&mut all, fails);
    let words = |set: &Vec<Release>| {
        set.iter()
            .map(|&one| <[&str; 2]>::from(model.names(one)).join(" "))
            .collect::<Vec<_>>()
            .join(" + ")
    };
    let line = |one: &Explanation| {
        let sets: Vec<String> =
            [&one.with].into_iter().chain(&one.alternatives).map(words).collect();
        format!("{}: {}", words(&vec![one.release]), sets.join(" or "))
    };
    all.findings("m").explanations.iter().map(line).collect()
}

#[test]
fn a_failure_is_explained_by_the_fewest_versions() {
    let with = |text: &str, all: &[&str]| {
        explained(text, &|path| all.iter().all(|one| path.contains(*one)))
    };
    assert_eq!(with(SMALL, &["app 2*"]), ["app 2: "]);
    assert_eq!(with(SMALL, &["app 2*", "lib 3"]), ["app 2: lib 3"]);
    assert_eq!(with(SMALL, &["app 1*", "db 2", "lib 1"]), ["app 1: db 2 + lib 1"]);
    let paired = format!("{SMALL}\nconstraints: [db.version == lib.version]");
    assert_eq!(with(&paired, &["app 2*", "lib 2"]), ["app 2: db 2 or lib 2"]);
    // The application needs the compiler directly or through the library, and fails either way.
    let indirect = "components:
      app: {versions: [1], needs: [{oneOf: [cc, lib]}]}
      lib: {versions: [1], needs: [cc]}
      cc: {versions: [1, 2]}";
    assert_eq!(with(indirect, &["app 1*", "cc 2"]), ["app 1: cc 2"]);
}

#[test]
fn explanations_are_those_that_trying_every_subset_finds() {
    let mut checked = 0;
    for seed in 0..100 {
        let model = random_model(&mut Rng::with_seed(seed));
        let mut all = coordinator(&model, Order::Hybrid, Vec::new());
        // By chance, so an instance may pass on one prefix and fail on another.
        let random = std::cell::RefCell::new(Rng::with_seed(seed));
        let records =
            run_alone(&mut all, &|path| path.len() > 2 && random.borrow_mut().usize(..4) == 0);
        let findings = all.findings("m");
        for (one, &failure) in findings
            .explanations
            .iter()
            .flat_map(|one| one.failures.iter().map(move |own| (one, own)))
        {
            let record = findings.records[failure].as_ref().unwrap();
            let passes = records.iter().filter(|other| {
                other.built.outcome == Outcome::Passed
                    && (&other.component, &other.version) == (&record.component, &record.version)
            });
            let explains = |set: &Vec<Named>| {
                !passes.clone().any(|pass| set.iter().all(|one| pass.under.contains(one)))
            };
            let named = |set: &[Release]| {
                Vec::from_iter(set.iter().map(|&one| history::named(&model, one)))
            };
            let direct = named(&model.instances()[failure].needs);
            let mut below = record.under.clone();
            below.retain(|own| {
                model.is_below(model.component(&own.component).unwrap(), one.release.component)
            });
            let least = |scope: &Vec<Named>| {
                let subset = |bits: usize| (0..scope.len()).filter(move |at| bits >> at & 1 == 1);
                let subsets = (0..1 << scope.len())
                    .map(|bits| subset(bits).map(|at| scope[at].clone()).collect());
                subsets.filter(explains).map(|set| set.len()).min()
            };
            let sizes = [least(&direct), least(&below).or(least(&record.under))];
            assert_eq!(one.is_unsteady, sizes == [None; 2], "seed {seed}");
            let sets =
                [&one.with].into_iter().chain(&one.alternatives).filter(|_| !one.is_unsteady);
            for set in sets.map(|set| named(set)) {
                assert!(explains(&set) && set.iter().all(|one| record.under.contains(one)));
                assert!(sizes.contains(&Some(set.len())), "seed {seed}");
            }
            checked += 1;
        }
    }
    assert!(checked > 100);
}
