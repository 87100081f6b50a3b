//! [`Coordinator`]: gives out a plan's tasks and takes their results, in a run or in a simulation.
//!
//! It has no clock and does no I/O. A node waits for a worker while the plan wants it, and its
//! instance has no result and is in nobody's task.
//!
//! It decides by numbers. Only what goes to a real worker or into a record is given names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::agenda::{Agenda, Weight, WorkerId};
use crate::history::{History, named, needs};
use crate::times::Times;
use crate::{
    Built, Findings, InstanceId, Method, Model, Next, NodeId, Order, Outcome, Plan, Progress,
    Record, Release, Reply, State, Step, Task,
};

/// How often an instance may meet trouble, or lose its worker, before it is given up.
const TRIES: u8 = 3;
/// After so much trouble in a row, a worker gets no task while another is at work.
const SHAKY: u8 = 2;

/// A digest of what builds a component's version.
pub type Stamp<'a> = &'a dyn Fn(&str, &str) -> String;

#[derive(Default)]
struct Worker {
    name: String,
    is_present: bool,
    /// Also those that the plan has no node for, since re-planning may add one.
    keys: BTreeSet<String>,
    task: Option<u64>,
    troubles: u8,
}

/// A task that a worker holds.
struct Running {
    worker: WorkerId,
    path: Vec<NodeId>,
    /// The step whose result is awaited.
    step: usize,
}

/// A [`Step`] without its names.
#[derive(Clone, Copy)]
pub(crate) struct Duty {
    pub(crate) node: NodeId,
    pub(crate) test: bool,
    pub(crate) keep: bool,
}

/// A [`Task`] without its names.
pub(crate) struct Given {
    pub(crate) id: u64,
    pub(crate) duties: Vec<Duty>,
    pub(crate) start: usize,
    pub(crate) from: Option<WorkerId>,
}

/// A result that counts.
#[derive(Clone, Copy)]
pub(crate) struct Settled {
    worker: WorkerId,
    pub(crate) node: NodeId,
    /// Whether it ends a configuration.
    pub(crate) is_last: bool,
}

pub struct Coordinator {
    model: Arc<Model>,
    plan: Plan,
    order: Order,
    agenda: Agenda,
    history: History,
    times: Times,
    stamps: Vec<Vec<String>>,
    keys: Vec<Arc<str>>,
    nodes: HashMap<Arc<str>, NodeId>,
    /// For each instance: the tasks that have yet to build it, and the trouble that it has met.
    claims: Vec<u32>,
    troubles: Vec<u8>,
    workers: Vec<Worker>,
    names: HashMap<String, WorkerId>,
    present: usize,
    running: HashMap<u64, Running>,
    given: u64,
    progress: Progress,
}

impl Coordinator {
    /// Plans what the `earlier` results lack. A prefix's key changes with each `stamp` in it.
    pub fn new(model: Arc<Model>, order: Order, earlier: Vec<Record>, stamp: Stamp<'_>) -> Self {
        let history = History::of(&model, earlier);
        let plan = Plan::new(model, Method::default(), &history.known());
        Self::following(plan, order, history, stamp)
    }

    pub(crate) fn following(plan: Plan, order: Order, history: History, stamp: Stamp<'_>) -> Self {
        let model = plan.model().clone();
        let stamps = model.components.iter().map(|component| {
            component.versions.iter().map(|one| stamp(&component.name, &one.name)).collect()
        });
        let instances = model.instances().len();
        let mut times = Times::default();
        history.entries.iter().for_each(|one| times.add(one.release, &one.record.built));
        let mut all = Self {
            stamps: stamps.collect(),
            model,
            plan,
            order,
            agenda: Agenda::new(order),
            history,
            times,
            keys: Vec::new(),
            nodes: HashMap::new(),
            claims: vec![0; instances],
            troubles: vec![0; instances],
            workers: Vec::new(),
            names: HashMap::new(),
            present: 0,
            running: HashMap::new(),
            given: 0,
            progress: Progress { instances, ..Progress::default() },
        };
        (0..instances).for_each(|instance| *all.count_of(instance) += 1);
        all.take_new_nodes();
        (0..all.keys.len()).for_each(|node| all.review_node(node));
        all
    }

    pub(crate) fn instance(&self, node: NodeId) -> InstanceId {
        self.plan.nodes()[node].instance
    }

    fn state(&self, node: NodeId) -> State {
        self.plan.state(self.instance(node))
    }

    fn count_of(&mut self, instance: InstanceId) -> &mut usize {
        match self.plan.state(instance) {
            State::Untested => &mut self.progress.untested,
            State::Passed => &mut self.progress.passed,
            State::Failed if self.troubles[instance] >= TRIES => &mut self.progress.errors,
            State::Failed => &mut self.progress.failed,
            State::Blocked => &mut self.progress.blocked,
        }
    }

    fn key(&self, node: NodeId) -> Arc<str> {
        let instance = &self.model.instances()[self.instance(node)];
        let Release { component, version } = instance.release;
        let (name, number) = self.model.names(instance.release);
        let below = self.plan.nodes()[node].parent.map_or("", |parent| &self.keys[parent]);
        // The order of components in the file must not matter.
        let needs: BTreeSet<&str> =
            instance.needs.iter().map(|&need| self.model.names(need).0).collect();
        let mut hasher = blake3::Hasher::new();
        for part in [below, name, number, &self.stamps[component][version]].into_iter().chain(needs)
        {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        hasher.finalize().to_hex()[..32].into()
    }

    fn take_new_nodes(&mut self) {
        let (first, count) = (self.keys.len(), self.plan.nodes().len());
        // Large branches go first in the orders of least cost, so that none is left for the end.
        let mut sizes = vec![1; count - first];
        for node in (first..count).rev() {
            if let Some(parent) = self.plan.nodes()[node].parent.filter(|&parent| parent >= first) {
                sizes[parent - first] += sizes[node - first];
            }
        }
        for (node, size) in (first..count).zip(sizes) {
            let vector = self.order.window().map_or(vec![size], |_| self.plan.preference(node));
            self.agenda.push(self.plan.nodes()[node].parent, Weight::of(&vector));
            let key = self.key(node);
            for (worker, own) in self.workers.iter().enumerate() {
                if own.keys.contains(&*key) {
                    self.agenda.set_held(worker, node, true);
                }
            }
            self.nodes.insert(key.clone(), node);
            self.keys.push(key);
        }
    }

    fn review_node(&mut self, node: NodeId) {
        let is_free = self.state(node) == State::Untested && self.claims[self.instance(node)] == 0;
        self.agenda.set_open(node, is_free && self.plan.nodes()[node].is_wanted());
    }

    fn review(&mut self, instance: InstanceId) {
        for at in 0..self.plan.nodes_of(instance).len() {
            self.review_node(self.plan.nodes_of(instance)[at]);
        }
    }

    /// Says that a worker's task has yet to build a node, or has no longer.
    fn claim(&mut self, worker: WorkerId, node: NodeId, is_claimed: bool) {
        let instance = self.instance(node);
        let claims = &mut self.claims[instance];
        *claims = if is_claimed { *claims + 1 } else { *claims - 1 };
        if *claims == u32::from(is_claimed) && self.state(node) == State::Untested {
            self.review(instance);
        }
        self.agenda.set_building(worker, node, is_claimed);
    }

    /// Says that a worker is there, as any call that names it does.
    pub(crate) fn joined(&mut self, name: &str) -> WorkerId {
        let worker = self.names.get(name).copied().unwrap_or_else(|| {
            self.names.insert(name.into(), self.workers.len());
            self.workers.push(Worker { name: name.into(), ..Worker::default() });
            self.workers.len() - 1
        });
        if !std::mem::replace(&mut self.workers[worker].is_present, true) {
            self.present += 1;
            self.agenda.join(worker);
        }
        worker
    }

    fn set_held(&mut self, worker: WorkerId, key: &str, is_held: bool) {
        match is_held {
            true => self.workers[worker].keys.insert(key.into()),
            false => self.workers[worker].keys.remove(key),
        };
        if let Some(&node) = self.nodes.get(key) {
            self.agenda.set_held(worker, node, is_held);
        }
    }

    /// Has a worker that knows no keys hold a node and at most `room` in all. Gives how many it evicts.
    pub(crate) fn hold(&mut self, worker: WorkerId, node: NodeId, room: usize) -> usize {
        self.agenda.set_held(worker, node, true);
        let evicted = self.agenda.least_useful(worker, room);
        evicted.iter().for_each(|&node| self.agenda.set_held(worker, node, false));
        evicted.len()
    }

    /// Says all that a worker's cache holds now.
    pub fn holds(&mut self, worker: &str, keys: &[String]) {
        let worker = self.joined(worker);
        let (old, new) = (self.workers[worker].keys.clone(), keys.iter().cloned().collect());
        for key in old.symmetric_difference(&new) {
            self.set_held(worker, key, !old.contains(key));
        }
    }

    /// A worker's keys, in the order in which it should evict them.
    pub fn least_useful(&self, worker: &str) -> Vec<String> {
        let Some(&worker) = self.names.get(worker) else { return Vec::new() };
        let unplanned = self.workers[worker].keys.iter().map(String::as_str);
        let unplanned = unplanned.filter(|key| !self.nodes.contains_key(*key));
        let planned = self.agenda.least_useful(worker, 0).into_iter().map(|node| &*self.keys[node]);
        unplanned.chain(planned).map(String::from).collect()
    }

    /// How many steps of a path are skipped, and whose copy of them is used: whichever is expected
    /// to take the least time. Nothing is built on an instance that has not passed.
    fn start(&self, worker: WorkerId, path: &[NodeId]) -> (usize, Option<WorkerId>) {
        let passed = path.iter().take_while(|&&node| self.state(node) == State::Passed).count();
        let holders = |at: &usize| self.agenda.holders(path[*at]);
        let local = (0..passed).rfind(|at| holders(at).contains(&worker)).map_or(0, |at| at + 1);
        let remote = (local..passed).rfind(|at| !holders(at).is_empty()).filter(|&at| {
            self.times
                .is_worth_fetching(path[local..=at].iter().map(|&node| self.plan.release(node)))
        });
        match remote {
            // Those who hold it take turns.
            Some(at) => (at + 1, Some(holders(&at)[self.given as usize % holders(&at).len()])),
            None => (local, (local > 0).then_some(worker)),
        }
    }

    fn step(&self, Duty { node, test, keep }: Duty) -> Step {
        let own = named(&self.model, self.plan.release(node));
        Step {
            node,
            component: own.component,
            version: own.version,
            needs: needs(&self.model, self.instance(node)),
            key: self.keys[node].to_string(),
            test,
            keep,
        }
    }

    /// A worker that asks while it holds a task has given that task up.
    pub fn next(&mut self, worker: &str) -> Next {
        let worker = self.joined(worker);
        let Some(Given { id, duties, start, from }) = self.give(worker) else {
            return if self.running.is_empty() { Next::Finished } else { Next::Wait };
        };
        let steps = duties.into_iter().map(|duty| self.step(duty)).collect();
        let from = from.map(|holder| self.workers[holder].name.clone());
        Next::Task(Task { id, steps, start, from })
    }

    pub(crate) fn give(&mut self, worker: WorkerId) -> Option<Given> {
        self.end(self.workers[worker].task);
        let is_shaky = |worker: WorkerId| self.workers[worker].troubles >= SHAKY;
        if is_shaky(worker) && self.running.values().any(|task| !is_shaky(task.worker)) {
            return None;
        }
        let node = self.agenda.pick(worker, self.present)?;
        let path = self.plan.path(node);
        let (start, holder) = self.start(worker, &path);
        if let Some(holder) = holder {
            self.agenda.set_held(holder, path[start - 1], true);
        }
        path[start..].iter().for_each(|&node| self.claim(worker, node, true));
        self.given += 1;
        let duty = |&node: &NodeId| Duty {
            node,
            test: self.state(node) != State::Passed,
            keep: self.plan.children(Some(node)).next().is_some(),
        };
        let (duties, from) = (path.iter().map(duty).collect(), holder.filter(|&one| one != worker));
        self.workers[worker].task = Some(self.given);
        self.running.insert(self.given, Running { worker, path, step: start });
        Some(Given { id: self.given, duties, start, from })
    }

    /// What a task has not built waits again.
    fn end(&mut self, task: Option<u64>) {
        let Some(task) = task.and_then(|task| self.running.remove(&task)) else { return };
        self.workers[task.worker].task = None;
        task.path[task.step..].iter().for_each(|&node| self.claim(task.worker, node, false));
    }

    /// Contingency: nothing more is built on an instance, and what needed it is planned anew.
    fn give_up(&mut self, instance: InstanceId, outcome: Outcome) {
        *self.count_of(instance) -= 1;
        let was_failure = self.plan.state(instance) == State::Failed;
        let change = (!was_failure).then(|| self.plan.fail(&[instance]));
        if outcome == Outcome::Failed {
            self.troubles[instance] = 0;
        }
        *self.count_of(instance) += 1;
        let Some(change) = change else { return };
        self.progress.untested -= change.blocked.len();
        self.progress.blocked += change.blocked.len();
        self.take_new_nodes();
        change.dropped.iter().chain(&change.added).for_each(|&node| self.review_node(node));
    }

    /// Takes in a result, unless it is trouble that will be tried again.
    fn settle(&mut self, worker: WorkerId, node: NodeId, built: &Built) -> Option<Settled> {
        let (instance, state) = (self.instance(node), self.state(node));
        let troubles = &mut self.workers[worker].troubles;
        *troubles = if built.outcome == Outcome::Error { troubles.saturating_add(1) } else { 0 };
        let nodes = self.plan.nodes();
        let is_last = nodes[node].is_end()
            && !self.plan.children(Some(node)).any(|one| nodes[one].is_wanted());
        match built.outcome {
            // A failure stands, though the same instance passes on another prefix.
            Outcome::Passed if state == State::Failed => {}
            Outcome::Error if state == State::Failed => return None,
            Outcome::Passed => {
                *self.count_of(instance) -= 1;
                self.plan.pass(node);
                self.troubles[instance] = 0;
                *self.count_of(instance) += 1;
                if state != State::Passed {
                    self.review(instance);
                }
            }
            Outcome::Failed => self.give_up(instance, built.outcome),
            Outcome::Error => {
                self.troubles[instance] += 1;
                if self.troubles[instance] < TRIES {
                    return None;
                }
                // The trouble was the instance's, then, and not the workers'.
                self.workers.iter_mut().for_each(|worker| worker.troubles = 0);
                self.give_up(instance, built.outcome);
            }
        }
        self.times.add(self.plan.release(node), built);
        Some(Settled { worker, node, is_last })
    }

    fn record(&mut self, settled: Settled, built: Built, at: f64) -> Record {
        let Settled { worker, node, is_last } = settled;
        let (instance, mut path) = (self.instance(node), self.plan.path(node));
        path.pop();
        let under: Vec<Release> = path.into_iter().map(|node| self.plan.release(node)).collect();
        let own = named(&self.model, self.plan.release(node));
        let record = Record {
            component: own.component,
            version: own.version,
            needs: needs(&self.model, instance),
            under: under.iter().map(|&release| named(&self.model, release)).collect(),
            worker: self.workers[worker].name.clone(),
            at,
            is_last,
            built,
        };
        self.history.push(&self.model, instance, under, record.clone());
        record
    }

    /// Takes the result of a task's next step, which ended `at` so many seconds.
    pub fn built(&mut self, task: u64, step: usize, built: Built, at: f64) -> Reply {
        let (settled, go_on) = self.take(task, step, &built);
        Reply { record: settled.map(|settled| self.record(settled, built, at)), go_on }
    }

    /// Also gives whether the task goes on.
    pub(crate) fn take(
        &mut self,
        task: u64,
        step: usize,
        built: &Built,
    ) -> (Option<Settled>, bool) {
        let Some(running) = self.running.get_mut(&task).filter(|one| one.step == step) else {
            return (None, false);
        };
        running.step += 1;
        let (worker, node, rest) =
            (running.worker, running.path[step], running.path[step + 1..].to_vec());
        let has_passed = built.outcome == Outcome::Passed;
        let settled = self.settle(worker, node, built);
        self.claim(worker, node, false);
        let is_of_use = |&node: &NodeId| {
            let is_untested = self.state(node) == State::Untested;
            self.agenda.is_needed(node) || (is_untested && self.plan.nodes()[node].is_wanted())
        };
        let go_on = has_passed && rest.iter().any(is_of_use);
        if !go_on {
            self.end(Some(task));
        }
        (settled, go_on)
    }

    /// Takes a worker's task back, and forgets its cache. Gives a record if that gives an instance up.
    pub fn lost(&mut self, worker: &str, at: f64) -> Option<Record> {
        let (name, &worker) = (worker, self.names.get(worker)?);
        self.holds(name, &[]);
        self.workers[worker].is_present = false;
        self.present -= 1;
        let task = self.workers[worker].task?;
        let message = format!("the worker {name} was lost while it built this");
        let built = Built { message, ..Built::default() };
        self.built(task, self.running.get(&task)?.step, built, at).record
    }

    pub fn progress(&self) -> Progress {
        Progress { running: self.running.len(), ..self.progress }
    }

    pub fn is_finished(&self) -> bool {
        self.progress.untested == 0 && self.running.is_empty()
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What is known so far, with the earlier results. `name` is the matrix's.
    pub fn findings(&mut self, name: &str) -> Findings {
        Findings::of(name, &mut self.plan, &self.history)
    }
}

#[cfg(test)]
mod tests;
