//! [`Tenure`]: a Runner's lease on a task, and its right to write the task's journal.

use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use soapstone_host::Station;
use soapstone_protocol::wire::{Head, RunIn, RunOut};
use soapstone_protocol::{Event, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_store::{Backend, Hold, Keeper, patiently};
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::{sleep, timeout};

use crate::crew::Commit;

/// How many Runners in a row may be lost with a task before any more of it is judged.
const TRIES: u32 = 4;
/// How long new events wait for others, unless a batch needs them to be safe before that.
const GATHERING: Duration = Duration::from_millis(100);

pub(crate) struct Tenure {
    backend: Backend,
    session: Uuid,
    hold: Hold,
    keeper: Keeper,
    grown: Notify,
    /// A batch has been settled.
    advanced: Notify,
}

impl Tenure {
    /// Takes the lease, and brings into the store all that the task needs. The error is `Stale` if
    /// another Runner has it.
    pub(crate) async fn begin(
        station: &Station,
        tenant: &str,
        session: Uuid,
        input: &RunIn,
    ) -> Outcome<Rc<Self>> {
        let backend = station.backend(tenant)?;
        let hold = patiently(async || backend.hold(&session.to_string()).await).await?;
        let hold = hold.ok_or_else(|| Trouble::Stale.because("another Runner has the task"))?;
        // Even its reports have been too much.
        if hold.lapses > TRIES {
            return Err(crashed(hold.lapses));
        }
        let keeper = patiently(async || backend.keep(session).await).await?;
        if let Some(run) = &input.run {
            patiently(async || station.gather(tenant, &run.project).await).await?;
            if let Some(earlier) = run.resume.as_deref().map(Head::session) {
                patiently(async || backend.fetch_afresh(earlier).await).await?;
            }
        }
        let (grown, advanced) = Default::default();
        Ok(Rc::new(Self { backend, session, hold, keeper, grown, advanced }))
    }

    /// Why the task is not to be run again.
    pub(crate) fn doom(&self) -> Option<ServiceError> {
        (self.hold.lapses >= TRIES).then(|| crashed(self.hold.lapses))
    }

    /// Waits for the journal to be safe. A task that has been taken away stops here for good.
    pub(crate) fn commit(self: &Rc<Self>) -> Commit {
        let tenure = self.clone();
        Rc::new(move || {
            let tenure = tenure.clone();
            Box::pin(async move {
                if tenure.keeper.secure().await.is_err() {
                    tenure.grown.notify_one();
                    pending::<()>().await;
                }
                Ok(())
            })
        })
    }

    pub(crate) fn watch(&self, event: &Event) {
        match event {
            Event::Judged(_) => return,
            Event::Settled { .. } => self.advanced.notify_one(),
            _ => {}
        }
        self.grown.notify_one();
    }

    /// A task that several Runners were lost with may be what crashes them. Such tasks begin one by
    /// one, and a crash does not count against those that wait.
    pub(crate) async fn probation<'t>(&self, turns: &'t Mutex<()>) -> Option<MutexGuard<'t, ()>> {
        let lapses = Some(self.hold.lapses).filter(|lapses| (2..TRIES).contains(lapses))?;
        self.count_from(lapses - 1).await;
        let turn = turns.lock().await;
        self.count_from(lapses).await;
        Some(turn)
    }

    async fn count_from(&self, lapses: u32) {
        patiently(async || self.hold.count_from(lapses).await).await.ok();
    }

    /// Keeps the journal safe as it grows, and clears the task of earlier crashes once it has got
    /// further. It ends when the task has been taken away.
    pub(crate) async fn maintain(&self, turn: Option<MutexGuard<'_, ()>>) -> ServiceError {
        let lease = self.backend.lease();
        let clearing = async {
            let has_advanced = timeout(lease / 4, self.advanced.notified()).await.is_ok();
            drop(turn);
            if !has_advanced {
                self.advanced.notified().await;
            }
            if self.hold.lapses > 0 && self.keeper.secure().await.is_ok() {
                self.count_from(0).await;
            }
            pending().await
        };
        let securing = async {
            while self.backend.is_shared() {
                timeout(lease / 4, self.grown.notified()).await.ok();
                sleep(GATHERING).await;
                if let Err(error) = self.keeper.secure().await {
                    return error;
                }
            }
            pending().await
        };
        tokio::select! { never = clearing => never, lost = securing => lost }
    }

    /// Makes the rest of the journal and the reports safe.
    pub(crate) async fn conclude(&self, ended: Outcome<RunOut>) -> Outcome<RunOut> {
        self.keeper.secure().await?;
        let (ended, run) = (ended?, self.backend.store().run(self.session));
        let reports: Vec<Locator> =
            ended.report.iter().filter_map(|report| report.locator.clone().map(Locator)).collect();
        patiently(async || self.backend.share_all(&run, &reports).await).await.map(|()| ended)
    }
}

fn crashed(lapses: u32) -> ServiceError {
    ServiceError::of(format!("its Runner crashed {lapses} times in a row, so it was given up"))
}
