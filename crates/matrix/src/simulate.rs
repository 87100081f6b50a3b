//! [`simulate`]: the coordinator with workers that only let time pass.
//!
//! The workers are equally fast, and transfers do not slow each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::agenda::{Weight, WorkerId};
use crate::coordinator::Given;
use crate::history::History;
use crate::{Built, Coordinator, Curve, NodeId, Order, Outcome, Plan, Progress, Replay};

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

struct Simulation<'a> {
    coordinator: Coordinator,
    replay: &'a Replay,
    room: usize,
    /// Each worker's task, the step that it is at, and what will come of that.
    doing: Vec<Option<(Given, usize, Built)>>,
    /// When each busy worker ends its step, as the bits of the seconds, which sort as those do.
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    /// The configurations in the order in which they ended.
    ended: Vec<Weight>,
    result: Simulated,
}

impl Simulation<'_> {
    fn cache(&mut self, worker: WorkerId, node: NodeId) {
        self.result.evictions += self.coordinator.hold(worker, node, self.room);
    }

    fn begin(&mut self, worker: WorkerId, task: Given, step: usize) {
        let own = task.duties[step];
        let mut built = self.replay.built(self.coordinator.instance(own.node), own.test);
        built.fetch = (step == task.start && task.from.is_some()).then_some(self.replay.fetch);
        self.result.busy += built.seconds();
        self.result.builds += 1;
        self.result.fetches += usize::from(built.fetch.is_some());
        self.ends.push(Reverse(((self.result.seconds + built.seconds()).to_bits(), worker)));
        self.doing[worker] = Some((task, step, built));
    }

    /// Gives whether the worker got a task.
    fn ask(&mut self, worker: WorkerId) -> bool {
        let Some(task) = self.coordinator.give(worker) else {
            return false;
        };
        self.result.tasks += 1;
        let start = task.start;
        self.begin(worker, task, start);
        true
    }

    /// Gives whether the worker goes on with its task.
    fn end(&mut self, worker: WorkerId) -> bool {
        let Some((task, step, built)) = self.doing[worker].take() else { return false };
        if built.fetch.is_some() {
            self.cache(worker, task.duties[step - 1].node);
        }
        if built.outcome == Outcome::Failed {
            self.result.first_failure.get_or_insert(self.result.seconds);
        } else if task.duties[step].keep {
            self.cache(worker, task.duties[step].node);
        }
        let (settled, go_on) = self.coordinator.take(task.id, step, &built);
        if let Some(last) = settled.filter(|one| one.is_last) {
            self.ended.push(Weight::of(&self.coordinator.plan().preference(last.node)));
        }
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
    let mut idle: Vec<WorkerId> =
        (0..cluster.workers).map(|at| coordinator.joined(&at.to_string())).collect();
    let (room, doing) = (cluster.cache, idle.iter().map(|_| None).collect());
    let (ends, ended, result) = Default::default();
    let mut all = Simulation { coordinator, replay, room, doing, ends, ended, result };
    // The worker that has just finished asks first.
    idle.reverse();
    loop {
        while idle.pop_if(|worker| all.ask(*worker)).is_some() {}
        let Some(Reverse((at, worker))) = all.ends.pop() else { break };
        all.result.seconds = f64::from_bits(at);
        if !all.end(worker) {
            idle.push(worker);
        }
    }
    let curve = Curve::of_weights(&all.ended);
    Simulated { progress: all.coordinator.progress(), curve, ..all.result }
}
