//! [`simulate`]: the coordinator with workers that only let time pass.
//!
//! The workers are equally fast, and transfers do not slow each other.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use crate::history::History;
use crate::{Built, Coordinator, Curve, Next, Order, Outcome, Plan, Progress, Replay, Task};

#[derive(Debug, Clone, Copy)]
pub struct Cluster {
    pub workers: usize,
    /// How many prefixes each worker keeps.
    pub cache: usize,
}

/// Times are in seconds.
#[derive(Debug, Clone, Default)]
pub struct Simulated {
    pub seconds: f64,
    /// The sum of the times for which workers were at work.
    pub busy: f64,
    pub first_failure: Option<f64>,
    pub tasks: usize,
    pub builds: usize,
    pub fetches: usize,
    pub evictions: usize,
    pub progress: Progress,
    pub curve: Curve,
}

struct Worker {
    name: String,
    cache: HashSet<String>,
    /// Its task, the step that it is at, and what will come of that.
    doing: Option<(Task, usize, Built)>,
}

struct Simulation<'a> {
    coordinator: Coordinator,
    replay: &'a Replay,
    room: usize,
    workers: Vec<Worker>,
    /// When each busy worker ends its step, as the bits of the seconds, which sort as those do.
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    result: Simulated,
}

impl Simulation<'_> {
    fn cache(&mut self, worker: usize, key: &str) {
        let Worker { name, cache, .. } = &mut self.workers[worker];
        cache.insert(key.into());
        self.coordinator.cached(name, key);
        if cache.len() > self.room {
            for key in self.coordinator.least_useful(name).iter().take(cache.len() - self.room) {
                cache.remove(key);
                self.coordinator.evicted(name, key);
                self.result.evictions += 1;
            }
        }
    }

    fn begin(&mut self, worker: usize, task: Task, step: usize) {
        let own = &task.steps[step];
        let mut built = self.replay.built(self.coordinator.instance(own.node), own.test);
        built.fetch = (step == task.start && task.from.is_some()).then_some(self.replay.fetch);
        self.result.busy += built.seconds();
        self.result.builds += 1;
        self.result.fetches += usize::from(built.fetch.is_some());
        self.ends.push(Reverse(((self.result.seconds + built.seconds()).to_bits(), worker)));
        self.workers[worker].doing = Some((task, step, built));
    }

    /// Gives whether the worker got a task.
    fn ask(&mut self, worker: usize) -> bool {
        let Next::Task(task) = self.coordinator.next(&self.workers[worker].name) else {
            return false;
        };
        self.result.tasks += 1;
        let start = task.start;
        self.begin(worker, task, start);
        true
    }

    /// Gives whether the worker goes on with its task.
    fn end(&mut self, worker: usize) -> bool {
        let Some((task, step, built)) = self.workers[worker].doing.take() else { return false };
        if built.fetch.is_some() {
            self.cache(worker, &task.steps[step - 1].key);
        }
        if built.outcome == Outcome::Failed {
            self.result.first_failure.get_or_insert(self.result.seconds);
        } else if task.steps[step].keep {
            self.cache(worker, &task.steps[step].key);
        }
        let go_on = self.coordinator.built(task.id, step, built, self.result.seconds).go_on;
        if go_on {
            self.begin(worker, task, step + 1);
        }
        go_on
    }
}

/// Runs a plan from its start, with empty caches.
pub fn simulate(plan: &Plan, order: Order, cluster: Cluster, replay: &Replay) -> Simulated {
    let mut coordinator =
        Coordinator::following(plan.clone(), order, History::default(), &|_, _| String::new());
    let worker = |at: usize| Worker { name: at.to_string(), cache: HashSet::new(), doing: None };
    let workers: Vec<Worker> = (0..cluster.workers).map(worker).collect();
    workers.iter().for_each(|worker| coordinator.join(&worker.name));
    let (ends, result) = Default::default();
    let mut all = Simulation { coordinator, replay, room: cluster.cache, workers, ends, result };
    // The worker that has just finished asks first.
    let mut idle: Vec<usize> = (0..cluster.workers).rev().collect();
    loop {
        while idle.pop_if(|worker| all.ask(*worker)).is_some() {}
        let Some(Reverse((at, worker))) = all.ends.pop() else { break };
        all.result.seconds = f64::from_bits(at);
        if !all.end(worker) {
            idle.push(worker);
        }
    }
    let curve = Curve::of(plan.model(), all.coordinator.history());
    Simulated { progress: all.coordinator.progress(), curve, ..all.result }
}
