//! [`Tenant`]: one tenant's tasks.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use opentelemetry::Context;
use serde::{Deserialize, Serialize};
use soapstone_host::ReplyTo;
use soapstone_protocol::wire::{Counts, Head, RunInput};
use soapstone_protocol::{Event, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_report::Summary;
use soapstone_store::{Backend, Change, Lease, Store};
use tokio::sync::{Mutex, watch};

use crate::listing::{List, Listing};
use crate::messages::{self, TaskAnswer};
use crate::usage::{TOTALS, Used};

/// How much of a journal is read without a pause.
const PIECE: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Queued,
    Running,
    Done,
    Aborted,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Input {
    Run(Box<RunInput>),
    Matrix(Box<crate::MatrixInput>),
    Document(Locator),
}

/// What is stored of a task. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: Uuid,
    pub(crate) method: String,
    /// The name of its project, or else the id of its method.
    pub(crate) name: String,
    pub(crate) environment: Option<String>,
    pub(crate) state: State,
    pub(crate) created: SystemTime,
    /// How often a Gateway has begun to drive it.
    #[serde(default)]
    pub(crate) turn: u32,
    /// The store of the Gateway whose turn it is, and its lease.
    #[serde(default)]
    pub(crate) driver: Option<(String, Lease)>,
    /// When the back end had last been restored, at the time that it was created.
    #[serde(default)]
    pub(crate) restored: Option<SystemTime>,
    /// How long it has run. Only the figure of a task that has ended is up to date.
    pub(crate) seconds: f64,
    pub(crate) counts: Counts,
    /// `None` once it has ended.
    pub(crate) input: Option<Input>,
    /// A hash of its input without the secrets, by which a repeated invocation is known.
    pub(crate) digest: String,
    pub(crate) has_secrets: bool,
    pub(crate) is_aborted: bool,
    /// `None` once its end has been notified.
    pub(crate) reply_to: Option<ReplyTo>,
    pub(crate) traceparent: String,
    pub(crate) outcome: Option<messages::Outcome>,
    /// In the order of the outcome's formats.
    pub(crate) reports: Vec<Locator>,
}

/// What is kept of a task's input after its end, to run it again. It holds no secret.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(crate) run: RunInput,
    /// The names of its secret variables.
    pub(crate) secrets: Vec<String>,
}

/// What the journal of a running task says so far.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) summary: Summary,
    /// What it waits for.
    pub(crate) waiting: Option<String>,
    /// How many bytes of the journal it has read, and of how many the store has the blobs.
    read: u64,
    pub(crate) fetched: u64,
}

/// A task. Whoever subscribes is also woken when its journal grows.
pub(crate) type Task = Rc<watch::Sender<Record>>;

pub(crate) struct Tenant {
    pub(crate) name: Arc<str>,
    /// It is only read. What is written goes through the back end.
    pub(crate) store: Store,
    pub(crate) backend: Backend,
    /// The tasks that have not ended, on any replica.
    pub(crate) open: RefCell<HashMap<Uuid, Task>>,
    /// Those whose first record is on its way to the back end.
    pub(crate) unstored: RefCell<HashSet<Uuid>>,
    /// Those that this process took: each with its whole input, and its span.
    pub(crate) fresh: RefCell<HashMap<Uuid, (Input, Context)>>,
    /// Those that this process drives, and when it last began one.
    pub(crate) driven: RefCell<HashMap<Uuid, Option<Lease>>>,
    pub(crate) served: Cell<Option<Instant>>,
    /// Of the tasks that are running. The portal draws each on another thread.
    progress: RefCell<HashMap<Uuid, Arc<Mutex<Progress>>>>,
    pub(crate) listing: Listing,
    /// By month, once it has been added up.
    pub(crate) used: RefCell<HashMap<String, Used>>,
    /// The tasks whose end has not been notified, and since when that is known.
    pub(crate) untold: RefCell<HashMap<Uuid, (Record, Instant)>>,
    /// The keys of the sealed secrets that no open task has, likewise.
    pub(crate) orphans: RefCell<HashMap<String, Instant>>,
}

impl Record {
    pub(crate) fn has_ended(&self) -> bool {
        self.outcome.is_some()
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.state == State::Queued
    }

    pub(crate) fn judged(&self) -> u64 {
        self.counts.pass + self.counts.fail + self.counts.error + self.counts.inconclusive
    }

    pub(crate) fn report(&self, format: &str) -> Outcome<Locator> {
        let outcome = self.outcome.as_ref();
        let formats =
            &outcome.ok_or_else(|| Trouble::Busy.because("the task has not ended"))?.report;
        let at = formats.iter().position(|known| known == format).ok_or_else(|| {
            let others = if formats.is_empty() { "none".into() } else { formats.join(", ") };
            Trouble::NotFound
                .because(format!("the task has no report `{format}`; it has: {others}"))
        })?;
        Ok(self.reports[at].clone())
    }

    pub(crate) fn answer(&self) -> TaskAnswer {
        let task = messages::Task {
            task_id: self.id.urn().to_string(),
            method_id: self.method.clone(),
            state: format!("{:?}", self.state).to_lowercase(),
            created: humantime::format_rfc3339_seconds(self.created).to_string(),
            counts: self.counts.clone(),
        };
        TaskAnswer { task, outcome: self.outcome.clone() }
    }
}

impl Recipe {
    pub(crate) fn of(run: &RunInput) -> Self {
        let mut project = run.project.clone().without_secrets();
        // A contract whose address was masked is fetched again.
        project.file.retain(|file| file.path != "***");
        let environment = run.project.environment.as_deref();
        let secrets = run.project.secret.iter().filter(|one| one.counts_in(environment));
        Self {
            run: RunInput { project, resume: None, fixed: Vec::new(), ..run.clone() },
            secrets: secrets.map(|one| one.name.clone()).collect(),
        }
    }
}

impl Progress {
    fn add(&mut self, event: &Event) {
        self.summary.add(event);
        self.waiting =
            if let Event::Waiting { reason } = event { Some(reason.clone()) } else { None };
    }
}

impl Tenant {
    pub(crate) fn new(name: Arc<str>, backend: Backend) -> Self {
        Self {
            name,
            store: backend.store().clone(),
            backend,
            open: RefCell::default(),
            unstored: RefCell::default(),
            fresh: RefCell::default(),
            driven: RefCell::default(),
            served: Cell::default(),
            progress: RefCell::default(),
            listing: Listing::default(),
            used: RefCell::default(),
            untold: RefCell::default(),
            orphans: RefCell::default(),
        }
    }

    pub(crate) fn records(&self) -> Outcome<Vec<Record>> {
        Ok(self.store.load("task/")?)
    }

    /// The stored records, newest first. Those of open tasks lag behind [`current`](Self::current).
    pub(crate) async fn list(&self) -> Outcome<List> {
        self.listing.get(&self.store).await
    }

    pub(crate) fn current(&self, stored: &Record) -> Record {
        self.open
            .borrow()
            .get(&stored.id)
            .map_or_else(|| stored.clone(), |task| task.borrow().clone())
    }

    pub(crate) async fn keep_recipe(&self, id: Uuid, recipe: &Recipe) -> Outcome<()> {
        self.backend.put_ahead(&format!("recipe/{id}"), recipe).await
    }

    pub(crate) fn recipe(&self, task_id: &str) -> Outcome<Recipe> {
        let stored = self.store.load(&format!("recipe/{}", Head::session(task_id)))?.pop();
        stored.ok_or_else(|| {
            Trouble::NotFound.because("there is no such task, or its input has expired")
        })
    }

    pub(crate) fn task(&self, task_id: &str) -> Outcome<Task> {
        let id = Head::session(task_id);
        if let Some(task) = self.open.borrow().get(&id) {
            return Ok(task.clone());
        }
        let stored = self
            .store
            .load(&format!("task/{id}"))?
            .pop()
            .map(|record| watch::Sender::new(record).into());
        stored.ok_or_else(|| Trouble::NotFound.because("there is no such task, or it has expired"))
    }

    /// Stores a new task, and gives whether its id was free.
    pub(crate) async fn create(&self, record: &Record) -> Outcome<bool> {
        let create = |old: Option<Record>| old.is_none().then(|| record.clone());
        Ok(self.backend.change(&format!("task/{}", record.id), create).await?.is_some())
    }

    /// Changes a task that has not ended, unless `change` gives `false`. The task shows it once it is safe.
    pub(crate) async fn change(
        &self,
        task: &Task,
        change: impl Fn(&mut Record) -> bool,
    ) -> Outcome<Option<Record>> {
        let key = format!("task/{}", task.borrow().id);
        let change = |stored: Option<Record>| {
            // The record of a task that is open for longer than tasks are kept has expired.
            let mut record = stored.unwrap_or_else(|| task.borrow().clone());
            (!record.has_ended() && change(&mut record)).then_some(record)
        };
        self.backend.change(&key, change).await
    }

    /// Takes up a record that has changed in the store. Gives whether it is a task that waits.
    pub(crate) fn take_up(&self, Change { key, is_new, .. }: Change<'_>) -> Outcome<bool> {
        match key.split('/').take(2).collect::<Vec<_>>()[..] {
            ["task", _] => {
                let Some(record) = self.store.record::<Record>(key)? else { return Ok(false) };
                let is_queued = record.is_queued();
                self.note(record);
                return Ok(is_queued);
            }
            ["usage", _] => self.take_up_usage(key, is_new)?,
            [TOTALS] => drop(self.used.take()),
            _ => {}
        }
        Ok(false)
    }

    /// Shows a task's latest record to whoever waits on it.
    pub(crate) fn note(&self, mut record: Record) {
        let (id, has_ended, mut open) = (record.id, record.has_ended(), self.open.borrow_mut());
        self.listing.note(id);
        match has_ended && record.reply_to.is_some() {
            true => self.untold.borrow_mut().insert(id, (record.clone(), Instant::now())),
            false => self.untold.borrow_mut().remove(&id),
        };
        match open.get(&id) {
            Some(task) => task.send_modify(|known| {
                // The journal is ahead of the record.
                if !has_ended && known.judged() >= record.judged() {
                    record.counts = known.counts.clone();
                }
                *known = record;
            }),
            None if has_ended => {}
            None => drop(open.insert(id, watch::Sender::new(record).into())),
        }
        if has_ended {
            open.remove(&id);
            self.fresh.borrow_mut().remove(&id);
            self.progress.borrow_mut().remove(&id);
        }
    }

    /// Reads what is new in the store's copy of a task's journal.
    pub(crate) async fn follow(&self, task: &Task) -> Outcome<Arc<Mutex<Progress>>> {
        let id = task.borrow().id;
        let shared = match task.borrow().has_ended() {
            true => Arc::default(),
            false => self.progress.borrow_mut().entry(id).or_default().clone(),
        };
        let (run, mut progress) = (self.store.run(id), shared.clone().lock_owned().await);
        while let Some(lines) =
            Some(run.journal_lines(progress.read, PIECE)).filter(|lines| !lines.is_empty())
        {
            // The first line only gives the journal's format.
            let events = lines.split_inclusive(|&byte| byte == b'\n');
            let events =
                events.skip(usize::from(progress.read == 0)).map(soapstone_store::read_line);
            let events: Vec<Event> = events.collect::<Result<_, _>>().map_err(|error| {
                ServiceError::of(format!("the task's journal is damaged: {error}"))
            })?;
            events.iter().for_each(|event| progress.add(event));
            progress.read += lines.len() as u64;
            if !events.is_empty() && !task.borrow().has_ended() {
                task.send_modify(|record| record.counts = progress.summary.counts.into());
            }
            tokio::task::yield_now().await;
        }
        Ok(shared)
    }
}
