//! The Runner: drives the Scheduler, the Executor and the Reporter, which never talk to each other,
//! and journals a session's events in their one order.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime};

use soapstone_protocol::{
    Ending, Event, Executor, Format, Halt, InitTestExec, InitTestExecOutcome, InitTestSched,
    Locator, Outcome, Policy, Reporter, RequestTestExec, RequestTestReport, RequestTestSched,
    SampleVerdicts, ScenarioOutline, Scheduler, ServiceError, Suspect, TestSchedOutcome, Uuid,
    Verdict,
};
use soapstone_store::{Journal, Store};

/// The work that one cycle should carry.
const BATCH: Duration = Duration::from_millis(50);
/// How often a session that waits for its wires asks again.
const RETRY: Duration = Duration::from_millis(50);
/// How many runs the store keeps.
const RUNS_KEPT: usize = 20;

#[derive(Debug, Clone)]
pub struct Task {
    pub session: Uuid,
    pub project: Locator,
    pub name: String,
    /// The command that runs this project again, for reports to quote.
    pub command: Vec<String>,
    pub scenarios: Vec<ScenarioOutline>,
    pub policy: Policy,
    pub halt: Halt,
    pub jobs: usize,
}

pub struct Runner<S, E, R> {
    pub scheduler: S,
    pub executor: E,
    pub reporter: R,
    pub store: Store,
}

/// One session in progress.
struct Session<'s> {
    task: &'s Task,
    journal: Journal,
    watch: &'s mut dyn FnMut(&Event),
    interrupted: &'s Cell<bool>,
    cycle: u64,
    suspects: Vec<Suspect>,
}

impl Session<'_> {
    fn emit(&mut self, event: &Event) -> Outcome<()> {
        (self.watch)(event);
        self.journal.append(event).map_err(ServiceError::of)
    }

    fn flush(&mut self) -> Outcome<()> {
        self.journal.flush().map_err(ServiceError::of)
    }
}

impl<S: Scheduler, E: Executor, R: Reporter> Runner<S, E, R> {
    /// Runs a session to its end, and shows `watch` each event. When `interrupt` ends, the running
    /// samples are cut short and torn down. The error is a journal that cannot be written.
    pub async fn run(
        &self,
        task: &Task,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
    ) -> Outcome<()> {
        let (started, interrupted) = (Instant::now(), Cell::new(false));
        let journal = self.store.run(task.session).start_journal().map_err(ServiceError::of)?;
        let mut session = Session {
            task,
            journal,
            watch,
            interrupted: &interrupted,
            cycle: 0,
            suspects: Vec::new(),
        };
        session.emit(&Event::Started {
            session: task.session,
            project: task.name.clone(),
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            command: task.command.clone(),
            scenarios: task.scenarios.clone(),
        })?;
        let aborting = async {
            interrupt.await;
            interrupted.set(true);
            // An Executor that is not initialised yet has nothing to abort.
            self.executor.abort(task.session).await.ok();
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            never = aborting => never,
            ending = self.drive(&mut session) => ending.unwrap_or_else(|error| Ending::Broken(error.0)),
        };
        let (micros, suspects) =
            (started.elapsed().as_micros() as u64, std::mem::take(&mut session.suspects));
        session.emit(&Event::Finished { ending, micros, suspects })?;
        session.flush()?;
        // An old run that cannot be removed now is tried again after the next.
        self.store.keep_newest(RUNS_KEPT).ok();
        Ok(())
    }

    pub async fn report(&self, session: Uuid, format: Format) -> Outcome<Locator> {
        self.reporter.request(RequestTestReport { session, format }).await
    }

    async fn drive(&self, session: &mut Session<'_>) -> Outcome<Ending> {
        let Task { session: id, project, policy, halt, .. } = session.task.clone();
        let ready =
            self.scheduler.init(InitTestSched { session: id, project, policy, halt }).await?;
        session.emit(&Event::Compiled {
            image: ready.image,
            interactions: ready.interactions,
            reused: ready.reused,
        })?;
        let ending = match self.wait_for_wires(session).await {
            Ok(true) => {
                let ending = self.cycles(session).await;
                let released = self.execute(session, Vec::new()).await;
                ending.and_then(|ending| released.map(|_| ending))
            }
            other => other.map(|_| Ending::Interrupted),
        };
        self.scheduler.abort(id).await.and(ending)
    }

    /// Gives `false` if the session was interrupted first.
    async fn wait_for_wires(&self, session: &mut Session<'_>) -> Outcome<bool> {
        let request = InitTestExec {
            session: session.task.session,
            project: session.task.project.clone(),
            jobs: session.task.jobs,
        };
        let mut has_said = false;
        while !session.interrupted.get() {
            let InitTestExecOutcome::Busy(reason) = self.executor.init(request.clone()).await?
            else {
                return Ok(true);
            };
            if !std::mem::replace(&mut has_said, true) {
                session.emit(&Event::Waiting { reason })?;
            }
            tokio::time::sleep(RETRY).await;
        }
        Ok(false)
    }

    async fn cycles(&self, session: &mut Session<'_>) -> Outcome<Ending> {
        // With several jobs, a batch needs enough samples to keep them all busy.
        let least = if session.task.jobs > 1 { session.task.jobs.saturating_mul(8) } else { 1 };
        let (mut verdicts, mut size) = (Vec::new(), least);
        loop {
            // Lets an interrupt be noticed, even if no sample has had anything to wait for.
            tokio::task::yield_now().await;
            session.cycle += 1;
            let (cycle, count) = (session.cycle, if session.interrupted.get() { 0 } else { size });
            let request =
                RequestTestSched { session: session.task.session, cycle, verdicts, count };
            let TestSchedOutcome { next, halt, suspects } = self.scheduler.request(request).await?;
            session.suspects = suspects;
            if next.is_empty() {
                return Ok(if count == 0 {
                    Ending::Interrupted
                } else {
                    halt.map_or(Ending::Complete, Ending::Halted)
                });
            }
            session.emit(&Event::Planned { cycle, samples: next.clone() })?;
            session.flush()?;
            let started = Instant::now();
            verdicts = self.execute(session, next).await?;
            session.emit(&Event::Settled { cycle })?;
            let fitting =
                verdicts.len() as f64 * BATCH.as_secs_f64() / started.elapsed().as_secs_f64();
            let failed = verdicts.iter().any(|verdicts| verdicts.verdict == Verdict::Fail);
            size =
                if failed { least } else { (fitting as usize).min(2 * verdicts.len()).max(least) };
        }
    }

    async fn execute(
        &self,
        session: &mut Session<'_>,
        samples: Vec<usize>,
    ) -> Outcome<Vec<SampleVerdicts>> {
        let request =
            RequestTestExec { session: session.task.session, cycle: session.cycle, samples };
        let outcome = self.executor.request(request).await?;
        let verdicts = outcome.results.iter().map(SampleVerdicts::from).collect();
        let mut events = outcome
            .results
            .into_iter()
            .map(Event::Judged)
            .chain(outcome.late.into_iter().map(Event::Late));
        events.try_for_each(|event| session.emit(&event)).map(|()| verdicts)
    }
}
