//! [`Tenant`]: one tenant's tasks and what they have used.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use soapstone_host::{Quota, ReplyTo};
use soapstone_protocol::wire::{Counts, Head, RunInput};
use soapstone_protocol::{Locator, Outcome, Trouble, Uuid};
use soapstone_store::Store;
use tokio::sync::watch;

use crate::messages::{self, TaskAnswer};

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
    Document(Locator),
}

/// What is stored of a task. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: Uuid,
    pub(crate) method: String,
    pub(crate) state: State,
    pub(crate) created: SystemTime,
    pub(crate) counts: Counts,
    /// `None` once it has ended.
    pub(crate) input: Option<Input>,
    /// A hash of its input without the secrets, by which a repeated invocation is known.
    pub(crate) digest: String,
    pub(crate) has_secrets: bool,
    pub(crate) is_aborted: bool,
    pub(crate) reply_to: Option<ReplyTo>,
    pub(crate) traceparent: String,
    pub(crate) outcome: Option<messages::Outcome>,
    /// In the order of the outcome's formats.
    pub(crate) reports: Vec<Locator>,
}

/// A task. Whoever subscribes is also woken when its journal grows.
pub(crate) type Task = Rc<watch::Sender<Record>>;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Used {
    pub(crate) tasks: u64,
    pub(crate) samples: u64,
    pub(crate) seconds: f64,
}

pub(crate) struct Tenant {
    pub(crate) name: Arc<str>,
    pub(crate) store: Store,
    /// The tasks that have not ended.
    pub(crate) open: RefCell<HashMap<Uuid, Task>>,
    /// By month, once it has been added up.
    used: RefCell<HashMap<String, Used>>,
}

/// In UTC, such as `2025-01`.
pub(crate) fn month(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()[..7].to_owned()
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

impl Used {
    fn and(self, more: Self) -> Self {
        Self {
            tasks: self.tasks + more.tasks,
            samples: self.samples + more.samples,
            seconds: self.seconds + more.seconds,
        }
    }
}

impl Tenant {
    pub(crate) fn new(name: Arc<str>, store: Store) -> Self {
        Self { name, store, open: RefCell::default(), used: RefCell::default() }
    }

    pub(crate) fn records(&self) -> Outcome<Vec<Record>> {
        let current = |stored: Record| {
            self.open.borrow().get(&stored.id).map_or(stored, |task| task.borrow().clone())
        };
        Ok(self.store.load("task/")?.into_iter().map(current).collect())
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

    /// Changes a task, and shows the change once it is safe.
    pub(crate) async fn change(&self, task: &Task, change: impl Fn(&mut Record)) -> Outcome<()> {
        let mut record = task.borrow().clone();
        change(&mut record);
        self.store.save(&format!("task/{}", record.id), &record)?;
        let flushed = self.store.flush().await;
        task.send_modify(change);
        Ok(flushed?)
    }

    /// Notes what a task has used. Doing so again after a crash does not count it twice.
    pub(crate) fn meter(&self, record: &Record, seconds: f64) -> Outcome<()> {
        let (month, used) =
            (month(record.created), Used { tasks: 1, samples: record.judged(), seconds });
        self.used.borrow_mut().entry(month.clone()).and_modify(|sum| *sum = sum.and(used));
        Ok(self.store.save_for_ever(
            &format!("usage/{month}/{}/{}", humantime::format_rfc3339(record.created), record.id),
            &used,
        )?)
    }

    pub(crate) fn used(&self, month: &str) -> Outcome<Used> {
        if let Some(used) = self.used.borrow().get(month) {
            return Ok(*used);
        }
        let used = self
            .store
            .load(&format!("usage/{month}/"))?
            .into_iter()
            .fold(Used::default(), Used::and);
        self.used.borrow_mut().extend((used.tasks > 0).then(|| (month.to_owned(), used)));
        Ok(used)
    }

    /// Whether the quota has room for one more task with so many samples.
    pub(crate) fn admit(&self, quota: Quota, samples: u64) -> Outcome<()> {
        let open = self.open.borrow();
        if let Some(most) = quota.tasks.filter(|&most| open.len() as u64 >= most) {
            return Err(
                Trouble::Busy.because(format!("the quota of {most} tasks at once is used up"))
            );
        }
        let Some(most) = quota.samples else { return Ok(()) };
        let promised: u64 =
            open.values().map(|task| task.borrow().judged() + task.borrow().counts.skipped).sum();
        match most.saturating_sub(self.used(&month(SystemTime::now()))?.samples + promised) {
            left if left < samples => Err(Trouble::Forbidden.because(format!(
                "this task has {samples} samples, and the quota of {most} a month has {left} left"
            ))),
            _ => Ok(()),
        }
    }
}
