//! [`Session`]: a task in progress, with the one journal that all its lanes write.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::pin::pin;
use std::time::{Duration, Instant};

use soapstone_project::Coverage;
use soapstone_protocol::{
    Event, InitTestExec, Outcome, RequestTestExec, SampleVerdicts, TestExecOutcome,
    TestSchedOutcome, Trouble,
};
use soapstone_store::Journal;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Task;
use crate::lanes::Lanes;

/// How long a service may take to initialise before that is said, and an interrupt gives it up.
const GRACE: Duration = Duration::from_secs(3);
/// How often in a row a service may lose a session before any more of it is judged.
pub(crate) const MOST_RESUMPTIONS: usize = 50;

pub(crate) struct Session<'s> {
    pub(crate) task: &'s Task,
    pub(crate) journal: RefCell<Journal>,
    pub(crate) watch: RefCell<&'s mut dyn FnMut(&Event)>,
    pub(crate) interrupted: &'s watch::Sender<bool>,
    pub(crate) cycle: Cell<u64>,
    /// When it would have begun, had it never been stopped.
    pub(crate) started: Instant,
    /// The Scheduler's latest word.
    pub(crate) last: RefCell<Option<TestSchedOutcome>>,
    pub(crate) coverage: RefCell<Option<Coverage>>,
}

/// Gives `None` where a service has lost the session.
pub(crate) fn unless_lost<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(error) if error.trouble == Trouble::Uninitialised => Ok(None),
        other => other.map(Some),
    }
}

impl Session<'_> {
    /// Only an event that has many more right behind it is shown before it is in the file.
    pub(crate) fn emit(&self, event: &Event) -> Outcome<()> {
        let mut journal = self.journal.borrow_mut();
        let mut written = journal.append(event);
        if !matches!(event, Event::Judged(_)) {
            written = written.and_then(|()| journal.flush());
        }
        (self.watch.borrow_mut())(event);
        Ok(written?)
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    async fn interruption(&self) {
        drop(self.interrupted.subscribe().wait_for(|interrupted| *interrupted).await);
    }

    /// Waits for a service that may be down. Gives `None` if the session was interrupted meanwhile.
    pub(crate) async fn await_service<T>(
        &self,
        name: &str,
        answer: impl Future<Output = Outcome<T>>,
    ) -> Outcome<Option<T>> {
        let giving_up = async {
            sleep(GRACE).await;
            self.emit(&Event::Waiting { reason: format!("the {name} has not answered yet") })?;
            self.interruption().await;
            Ok(None)
        };
        tokio::select! { biased; answer = answer => answer.map(Some), none = giving_up => none }
    }

    pub(crate) fn next_cycle(&self) -> u64 {
        self.cycle.update(|cycle| cycle + 1);
        self.cycle.get()
    }

    /// Says that the session is taken up again, and gives the cycle to initialise a service with.
    pub(crate) fn resume(&self) -> Outcome<u64> {
        let cycle = self.next_cycle();
        self.emit(&Event::Resumed { cycle }).map(|()| cycle)
    }

    pub(crate) fn cover(&self, verdicts: &[SampleVerdicts]) {
        if let Some(coverage) = &mut *self.coverage.borrow_mut() {
            verdicts.iter().for_each(|one| coverage.add(one));
        }
    }

    /// Refuses a task before any of its lanes has sent anything. Gives `false` if it was interrupted first.
    pub(crate) async fn vet(&self, lanes: &impl Lanes) -> Outcome<bool> {
        match self.await_service("Executor", lanes.vet()).await {
            Err(error) if matches!(error.trouble, Trouble::Input | Trouble::Forbidden) => {
                self.emit(&Event::Refused { reason: error.message.clone() }).and(Err(error))
            }
            vetted => vetted.map(|vetted| vetted.is_some()),
        }
    }

    /// Gets a lane its Executor and its wires. Gives `false` if the session was interrupted first,
    /// or if `needless` ended.
    pub(crate) async fn seat(
        &self,
        lanes: &impl Lanes,
        (lane, cycle, is_attached): (usize, u64, bool),
        needless: impl Future<Output = ()>,
    ) -> Outcome<bool> {
        let Task { session, ref project, jobs, .. } = *self.task;
        let request = InitTestExec { session, cycle: Some(cycle), project: project.clone(), jobs };
        let (mut needless, mut has_said) = (pin!(needless), false);
        loop {
            let attempt = async {
                // Only this part may be dropped: a session that is half opened would keep its wires.
                let placed = tokio::select! {
                    biased;
                    () = &mut needless => return Ok(false),
                    placed = lanes.place(lane, cycle, is_attached) => placed?,
                };
                placed.iter().try_for_each(|event| self.emit(event))?;
                lanes.open(lane, request.clone()).await.map(|()| true)
            };
            match self.await_service("Executor", attempt).await {
                Err(error) if error.trouble != Trouble::Busy => return Err(error),
                Err(_) if self.is_interrupted() => return Ok(false),
                Err(_) if std::mem::replace(&mut has_said, true) => {}
                Err(error) => self.emit(&Event::Waiting { reason: error.message })?,
                Ok(is_seated) => return Ok(is_seated == Some(true)),
            }
        }
    }

    /// Waits for a lane's work, and passes an interrupt on to its Executor.
    pub(crate) async fn attend<T>(
        &self,
        lanes: &impl Lanes,
        lane: usize,
        work: impl Future<Output = T>,
    ) -> T {
        let aborting = async {
            self.interruption().await;
            lanes.cut_short(lane, self.task.session).await.ok();
            pending().await
        };
        tokio::select! { biased; never = aborting => never, done = work => done }
    }

    /// Journals a batch's results, and gives their verdicts.
    pub(crate) fn record(&self, outcome: TestExecOutcome) -> Outcome<Vec<SampleVerdicts>> {
        let verdicts: Vec<_> = outcome.results.iter().map(SampleVerdicts::from).collect();
        self.cover(&verdicts);
        let mut events = outcome
            .servers
            .into_iter()
            .map(|(component, server)| Event::Identified { component, server })
            .chain(outcome.results.into_iter().map(Event::Judged))
            .chain(outcome.late.into_iter().map(Event::Late));
        events.try_for_each(|event| self.emit(&event)).map(|()| verdicts)
    }

    /// Ends a lane's session on its Executor, which waits for late calls and frees the wires.
    pub(crate) async fn release(&self, lanes: &impl Lanes, lane: usize) -> Outcome<()> {
        let (session, cycle) = (self.task.session, self.next_cycle());
        let request = RequestTestExec { session, cycle, samples: Vec::new(), recall: false };
        let outcome = unless_lost(self.attend(lanes, lane, lanes.execute(lane, request)).await)?;
        self.record(outcome.unwrap_or_default()).map(drop)
    }
}
