//! [`Desk`]: one run's coordinator, as workers meet it. It holds their leases, stores their results
//! and passes prefixes from one to another. It runs no command.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use soapstone_matrix::{
    Built, Coordinator, Findings, Model, Next, Order, Outcome as Verdict, Progress, Record, Task,
};
use soapstone_protocol::{Locator, Outcome, ServiceError, Uuid};
use soapstone_source::excerpt;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::inputs::Inputs;
use crate::jobs::job;
use crate::ledger::Entry;
use crate::protocol::{Answer, Brief, Call, Job, Parcel, Want, Wish, frame, unframe};
use crate::sources::{Source, Sources};

/// A lease is counted in so many ticks, so that a pause of this process costs no worker its task.
const TICKS: u32 = 8;
/// How long a worker waits for a task, and for a prefix, before it asks again.
const ASKING: Duration = Duration::from_secs(5);
const FETCHING: Duration = Duration::from_secs(60);
/// How long workers get to hear that the run is over.
const FAREWELL: Duration = Duration::from_secs(3);
/// How much of a log is stored, and how much of that a report shows.
const LARGEST_LOG: usize = 1 << 20;
const TAIL: usize = 4000;

/// What a run needs of the place that it is coordinated in.
#[async_trait(?Send)]
pub trait Keeper {
    async fn source(&self, source: &Source) -> Outcome<Vec<u8>>;

    /// Stores a step's log, and says where. The name is safe for a file.
    async fn log(&self, name: &str, text: Bytes) -> Outcome<String>;

    async fn keep(&self, entry: &Entry) -> Outcome<()>;

    /// Says what has become of a worker.
    fn note(&self, text: &str);
}

/// All that is worked out before a run, which may take a while and needs no runtime.
pub struct Prepared {
    model: Arc<Model>,
    inputs: Inputs,
    coordinator: Coordinator,
}

impl Prepared {
    pub fn progress(&self) -> Progress {
        self.coordinator.progress()
    }

    pub fn new(model: Arc<Model>, inputs: Inputs, order: Order, earlier: Vec<Record>) -> Self {
        let stamp = |component: &str, version: &str| {
            inputs.stamp(&model, component, version).unwrap_or_default().to_owned()
        };
        let coordinator = Coordinator::new(model.clone(), order, earlier, &stamp);
        Self { model, inputs, coordinator }
    }
}

pub struct Desk {
    model: Arc<Model>,
    inputs: Inputs,
    brief: Brief,
    /// The position of each of the brief's sources.
    sources: HashMap<Locator, usize>,
    keeper: Box<dyn Keeper>,
    lease: Duration,
    state: RefCell<State>,
    changed: watch::Sender<()>,
}

struct State {
    coordinator: Coordinator,
    members: HashMap<Uuid, Member>,
    requests: u64,
    /// How many results are on their way to the keeper.
    storing: usize,
    ending: Option<Outcome<()>>,
}

#[derive(Default)]
struct Member {
    /// No other member has it.
    name: String,
    /// Ticks since its last call.
    silent: u32,
    /// Counts its calls for renewal. Only the latest is still listened to.
    renewals: u64,
    task: Option<Task>,
    wants: Vec<(u64, Want)>,
    awaited: HashMap<u64, oneshot::Sender<(Option<Parcel>, Bytes)>>,
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// What reports call a matrix: its `name`, or else its file's.
pub fn title(model: &Model, file: &str) -> String {
    let stem = || std::path::Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    model.settings.name.clone().unwrap_or_else(|| stem().into())
}

/// The answer to a call that a coordinator took with it when it ended.
pub fn lost() -> Outcome<Bytes> {
    frame(&Answer::Lost, &[])
}

/// The answer to any call about a run that has ended.
pub fn over() -> Outcome<Bytes> {
    frame(&Answer::Over, &[])
}

impl Desk {
    pub fn new(
        name: &str,
        Prepared { model, inputs, coordinator }: Prepared,
        sources: Sources,
        lease: Duration,
        keeper: Box<dyn Keeper>,
    ) -> Self {
        let folder = sources.entry.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
        let ending = coordinator.is_finished().then_some(Ok(()));
        let state = State { coordinator, members: HashMap::new(), requests: 0, storing: 0, ending };
        Self {
            sources: sources.files.iter().map(|source| source.id.clone()).zip(0..).collect(),
            brief: Brief {
                name: name.into(),
                image: inputs.image.clone(),
                sources: sources.files,
                folder,
            },
            model,
            inputs,
            keeper,
            lease,
            state: state.into(),
            changed: watch::Sender::new(()),
        }
    }

    pub fn progress(&self) -> Progress {
        self.state.borrow().coordinator.progress()
    }

    pub fn findings(&self) -> Findings {
        self.state.borrow_mut().coordinator.findings(&self.brief.name)
    }

    /// The names of the workers that have joined, each with what it is building.
    pub fn workers(&self) -> Vec<(String, Option<String>)> {
        let state = self.state.borrow();
        let mut workers: Vec<_> = (state.members.values())
            .map(|member| {
                let last = member.task.as_ref().and_then(|task| task.steps.last());
                (
                    member.name.clone(),
                    last.map(|step| format!("{} {}", step.component, step.version)),
                )
            })
            .collect();
        workers.sort_unstable();
        workers
    }

    /// Ends the run, unless it has ended. Workers stop what they are doing.
    pub fn end(&self, ending: Outcome<()>) {
        self.state.borrow_mut().ending.get_or_insert(ending);
        self.changed.send_replace(());
    }

    /// Sends the workers away to join again, since another desk goes on with the run.
    pub fn abandon(&self) {
        self.state.borrow_mut().members.clear();
        self.changed.send_replace(());
    }

    /// Watches the leases until the run has ended. The error is why it could not go on.
    pub async fn run(&self) -> Outcome<()> {
        let ticking = async {
            loop {
                sleep(self.lease / TICKS).await;
                let lapsed: Vec<Uuid> = (self.state.borrow_mut().members.iter_mut())
                    .filter_map(|(&id, member)| {
                        member.silent += 1;
                        (member.silent > TICKS).then_some(id)
                    })
                    .collect();
                for id in lapsed {
                    self.remove(id, "is lost: it has not renewed its lease").await;
                }
            }
        };
        let ended = self.until(|state| state.ending.clone().filter(|_| state.storing == 0));
        tokio::select! { ending = ended => ending, never = ticking => never }
    }

    /// After the end, waits a moment for the workers to hear of it.
    pub async fn farewell(&self) {
        timeout(FAREWELL, self.until(|state| state.members.is_empty().then_some(()))).await.ok();
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(found) = look(&mut self.state.borrow_mut()) {
                return found;
            }
            changes.changed().await.ok();
        }
    }

    /// Answers a worker's call. It may wait for up to a minute.
    pub async fn answer(&self, call: &Bytes) -> Outcome<Bytes> {
        let (Call { member: id, wish }, bytes) = unframe(call)?;
        let refusal = {
            let mut state = self.state.borrow_mut();
            state.members.entry(id).and_modify(|member| member.silent = 0);
            state.refusal(id)
        };
        let answer = match (wish, refusal) {
            (Wish::Leave { cause }, _) => {
                let how = cause.map(|cause| format!("cannot work: {}", excerpt(&cause, 500)));
                self.remove(id, how.as_deref().unwrap_or("has left")).await;
                Answer::Done
            }
            (Wish::Join { name }, Some(Answer::Lost)) => self.join(id, &name),
            (_, Some(refusal)) => refusal,
            (Wish::Join { .. }, None) => Answer::Joined(self.brief.clone()),
            (Wish::Source { id }, None) => {
                let at = self
                    .sources
                    .get(&id)
                    .ok_or_else(|| ServiceError::input("there is no such source"))?;
                return frame(&Answer::Done, &self.keeper.source(&self.brief.sources[*at]).await?);
            }
            (Wish::Ask { held }, None) => self.ask(id, &held).await,
            (Wish::Renew, None) => self.renew(id).await,
            (Wish::Report { job, step, built, held }, None) => {
                self.report(id, (job, step), built, held, bytes).await
            }
            (Wish::Fetch { holder, want }, None) => {
                match timeout(FETCHING, self.fetch(holder, want)).await {
                    Ok(Some((parcel, pieces))) => return frame(&Answer::Fetched(parcel), &pieces),
                    Ok(None) => Answer::Fetched(None),
                    Err(_) => Answer::Wait,
                }
            }
            (Wish::Give { request, parcel }, None) => {
                let mut state = self.state.borrow_mut();
                let asker =
                    state.members.get_mut(&id).and_then(|member| member.awaited.remove(&request));
                asker.map(|asker| asker.send((parcel, bytes)));
                Answer::Done
            }
        };
        frame(&answer, &[])
    }

    fn join(&self, id: Uuid, name: &str) -> Answer {
        let members = &mut self.state.borrow_mut().members;
        let mut name = excerpt(name, 64).replace(char::is_control, " ");
        if members.values().any(|member| member.name == name) {
            name = format!("{name} ({})", &id.simple().to_string()[..6]);
        }
        self.keeper.note(&format!("The worker {name} has joined."));
        members.insert(id, Member { name, ..Member::default() });
        Answer::Joined(self.brief.clone())
    }

    async fn remove(&self, id: Uuid, how: &str) {
        let record = {
            let mut state = self.state.borrow_mut();
            let Some(member) = state.members.remove(&id) else { return };
            state.ending.is_none().then(|| {
                let task = if member.task.is_some() { " Its task goes to another." } else { "" };
                self.keeper.note(&format!("The worker {} {how}.{task}", member.name));
                state.coordinator.lost(&member.name, now())
            })
        };
        self.settle(record.flatten()).await;
    }

    /// Stores a result, and wakes whoever waits for a change.
    async fn settle(&self, record: Option<Record>) {
        if let Some(record) = record {
            self.state.borrow_mut().storing += 1;
            let kept = self.keeper.keep(&Entry::new(record, &self.model, &self.inputs)).await;
            let mut state = self.state.borrow_mut();
            state.storing -= 1;
            if kept.is_err() {
                state.ending = Some(kept);
            }
        }
        if self.state.borrow().coordinator.is_finished() {
            self.end(Ok(()));
        }
        self.changed.send_replace(());
    }

    async fn ask(&self, id: Uuid, held: &[String]) -> Answer {
        self.state.borrow_mut().holds(id, held);
        let asking = self.until(|state| state.refusal(id).or_else(|| self.assign(state, id)));
        let answer = timeout(ASKING, asking).await.unwrap_or(Answer::Wait);
        if matches!(answer, Answer::Over) {
            self.end(Ok(()));
        }
        answer
    }

    /// A worker that asks while it has a task never got the answer, so it gets the same again.
    fn assign(&self, State { coordinator, members, .. }: &mut State, id: Uuid) -> Option<Answer> {
        let member = members.get_mut(&id)?;
        if member.task.is_none() {
            member.task = match coordinator.next(&member.name) {
                Next::Task(task) => Some(task),
                Next::Wait => return None,
                Next::Finished => return Some(Answer::Over),
            };
        }
        let member = members.get(&id)?;
        let task = member.task.as_ref()?;
        let holder = members.iter().find(|(_, other)| Some(&other.name) == task.from.as_ref());
        let (holder, least_useful) =
            (holder.map(|(&id, _)| id), coordinator.least_useful(&member.name));
        Some(Answer::Job(Job { holder, least_useful, ..job(&self.model, task)? }))
    }

    async fn renew(&self, id: Uuid) -> Answer {
        let renewal = self.state.borrow_mut().members.get_mut(&id).map(|member| {
            member.renewals += 1;
            member.renewals
        });
        let wanted = self.until(|state| {
            state.refusal(id).or_else(|| {
                let member =
                    state.members.get_mut(&id).filter(|one| Some(one.renewals) == renewal)?;
                (!member.wants.is_empty())
                    .then(|| Answer::Renewed(std::mem::take(&mut member.wants)))
            })
        });
        timeout((self.lease / 4).min(ASKING), wanted).await.unwrap_or(Answer::Renewed(Vec::new()))
    }

    async fn report(
        &self,
        id: Uuid,
        (job, step): (u64, usize),
        mut built: Built,
        held: Option<Vec<String>>,
        log: Bytes,
    ) -> Answer {
        let name = self.state.borrow().step(id, job, step).map(|step| {
            let label = format!("{}-{}", step.component, step.version);
            let safe = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
            format!(
                "{}-{}.log",
                label.chars().take(60).map(safe).collect::<String>(),
                &step.key[..12]
            )
        });
        let Some(name) = name else { return Answer::Wait };
        let end = |most: usize| log.slice(log.len().saturating_sub(most)..);
        (built.message, built.tail, built.log) =
            (excerpt(&built.message, 1000), String::new(), None);
        if built.outcome != Verdict::Passed {
            built.tail = String::from_utf8_lossy(&end(TAIL)).into_owned();
        }
        if !log.is_empty() {
            // The result is worth more than its log, and says itself if nothing can be stored.
            built.log = self.keeper.log(&name, end(LARGEST_LOG)).await.ok();
        }
        let reply = {
            let mut state = self.state.borrow_mut();
            if let Some(refusal) = state.refusal(id) {
                return refusal;
            }
            held.inspect(|held| state.holds(id, held));
            let reply = state.coordinator.built(job, step, built, now());
            if !reply.go_on
                && let Some(member) = state.members.get_mut(&id)
            {
                member.task.take_if(|task| task.id == job);
            }
            reply
        };
        self.settle(reply.record).await;
        if reply.go_on { Answer::Done } else { Answer::Wait }
    }

    async fn fetch(&self, holder: Uuid, want: Want) -> Option<(Option<Parcel>, Bytes)> {
        let (sender, given) = oneshot::channel();
        {
            let State { members, requests, .. } = &mut *self.state.borrow_mut();
            let holder = members.get_mut(&holder)?;
            *requests += 1;
            holder.wants.push((*requests, want));
            holder.awaited.insert(*requests, sender);
        }
        self.changed.send_replace(());
        given.await.ok()
    }
}

impl State {
    /// Why a worker's call does not count, if it does not.
    fn refusal(&self, id: Uuid) -> Option<Answer> {
        match self.ending {
            Some(_) => Some(Answer::Over),
            None => (!self.members.contains_key(&id)).then_some(Answer::Lost),
        }
    }

    fn holds(&mut self, id: Uuid, held: &[String]) {
        if let Some(member) = self.members.get(&id) {
            self.coordinator.holds(&member.name, held);
        }
    }

    fn step(&self, id: Uuid, job: u64, step: usize) -> Option<&soapstone_matrix::Step> {
        self.members.get(&id)?.task.as_ref().filter(|task| task.id == job)?.steps.get(step)
    }
}
