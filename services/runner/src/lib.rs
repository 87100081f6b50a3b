//! The Runner: drives the Scheduler, the Executors and the Reporter, which never talk to each other,
//! and journals a session's events in their one order.

mod crew;
mod cycles;
mod lanes;
mod load;
mod outline;
mod pools;
mod pulse;
mod recall;
mod remote;
mod seat;
mod sequel;
mod served;
mod session;
mod staff;
mod task;
mod tenure;

use std::time::{Duration, Instant, SystemTime};

use soapstone_protocol::{
    Ending, Event, Format, Locator, Outcome, Reporter, RequestTestReport, Scheduler,
    TestSchedOutcome, Uuid,
};
use soapstone_store::Store;
use tokio::sync::watch;

use cycles::Cycles;
pub use lanes::{Footing, Lanes};
use recall::Recalled;
pub use sequel::Sequel;
pub use served::Served;
use session::Session;
pub use task::{Task, check_resumable};

pub struct Runner<S, E, R> {
    pub scheduler: S,
    /// An Executor, or the [`Lanes`] of several.
    pub executor: E,
    pub reporter: R,
    pub store: Store,
}

impl<S: Scheduler, E: Lanes, R: Reporter> Runner<S, E, R> {
    /// Runs a session to its end, from where its journal stands, and shows `watch` each new event.
    /// When `interrupt` ends, the running samples are cut short and torn down. The error is a
    /// journal that cannot be written.
    pub async fn run(
        &self,
        task: &Task,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
    ) -> Outcome<()> {
        self.run_then(task, interrupt, watch, async |_| Ok(())).await
    }

    /// The same, with a sequel to a session that is complete or was halted.
    pub async fn run_then(
        &self,
        task: &Task,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
        sequel: impl AsyncFnOnce(&mut Sequel<'_, '_>) -> Outcome<()>,
    ) -> Outcome<()> {
        let work = async |session: &mut Session<'_>, recalled| {
            let cycles = Cycles::new(&self.scheduler, &self.executor, &self.store, session);
            let ending = cycles.run(recalled).await?;
            drop(cycles);
            if matches!(ending, Ending::Complete | Ending::Halted(_)) {
                sequel(&mut Sequel(session)).await?;
            }
            let is_cut = task.wants_posteriors && session.is_interrupted();
            Ok(if is_cut { Ending::Interrupted } else { ending })
        };
        self.conduct(task, interrupt, watch, work).await
    }

    /// Puts a session's first and last events around its work.
    async fn conduct(
        &self,
        task: &Task,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
        work: impl AsyncFnOnce(&mut Session<'_>, Recalled) -> Outcome<Ending>,
    ) -> Outcome<()> {
        let (interrupted, run) = (watch::Sender::new(false), self.store.run(task.session));
        let (journal, recalled) = (run.journal()?, Recalled::of(&run)?);
        if recalled.is_finished {
            return Ok(());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let before = Duration::from_secs(now.saturating_sub(recalled.started.unwrap_or(now)));
        let started = Instant::now().checked_sub(before).unwrap_or_else(Instant::now);
        let mut session = Session {
            task,
            journal: journal.into(),
            watch: std::cell::RefCell::new(watch),
            interrupted: &interrupted,
            cycle: 0.into(),
            started,
            last: None.into(),
            coverage: task.coverage.clone().into(),
        };
        if recalled.started.is_some() {
            session.cycle.set(recalled.free_cycle(self.executor.count()));
            session.resume()?;
        } else {
            session.emit(&Event::Started {
                session: task.session,
                project: task.name.clone(),
                time: now,
                command: task.command.clone(),
                scenarios: task.scenarios.clone(),
                digest: task.digest.clone(),
                architecture: task.architecture.clone(),
                plans: task.plans.clone(),
            })?;
        }
        let interrupting = async {
            interrupt.await;
            interrupted.send_replace(true);
            std::future::pending().await
        };
        let whole = async {
            if recalled.lanes.is_empty() && !session.vet(&self.executor).await? {
                return Ok(Ending::Interrupted);
            }
            work(&mut session, recalled).await
        };
        let ending = tokio::select! {
            biased;
            never = interrupting => never,
            ending = whole => ending.unwrap_or_else(|error| Ending::Broken(error.message)),
        };
        let last = session.last.take();
        let confidence = last.as_ref().filter(|last| last.left > 0).map(|last| last.confidence);
        let TestSchedOutcome { suspects, flaky, .. } = last.unwrap_or_default();
        session.emit(&Event::Finished {
            ending,
            micros: started.elapsed().as_micros() as u64,
            suspects,
            flaky,
            confidence,
            coverage: session.coverage.take().map(|it| it.covered()).unwrap_or_default(),
        })
    }

    pub async fn report(&self, session: Uuid, format: Format) -> Outcome<Locator> {
        self.reporter.request(RequestTestReport { session, format }).await
    }
}
