//! The Runner: drives the Scheduler, the Executor and the Reporter, which never talk to each other,
//! and journals a session's events in their one order.

mod outline;
mod recall;
mod remote;
mod sequel;
mod served;
mod task;

use std::mem::take;
use std::time::{Duration, Instant, SystemTime};

use soapstone_project::Coverage;
use soapstone_protocol::{
    Ending, Event, Executor, Format, InitTestExec, InitTestSched, Locator, ModelSource, Outcome,
    Reporter, RequestTestExec, RequestTestReport, RequestTestSched, SampleVerdicts, Scheduler,
    TestSchedOutcome, Trouble, Update, Uuid, Verdict,
};
use soapstone_store::{Journal, Store};
use tokio::sync::watch;
use tokio::time::sleep;

use recall::Recalled;
pub use sequel::Sequel;
pub use served::Served;
pub use task::{Task, check_resumable};

/// The work that one cycle should carry.
const BATCH: Duration = Duration::from_millis(50);
/// How long a service may take to initialise before that is said, and an interrupt gives it up.
const GRACE: Duration = Duration::from_secs(3);
/// How often in a row a service may lose a session before any more of it is judged.
const MOST_RESUMPTIONS: usize = 50;
/// How many suspects are journalled before the end.
const EARLY_SUSPECTS: usize = 20;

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
    interrupted: &'s watch::Sender<bool>,
    cycle: u64,
    /// When it would have begun, had it never been stopped.
    started: Instant,
    /// The Scheduler's latest word.
    last: Option<TestSchedOutcome>,
    coverage: Coverage,
}

impl Session<'_> {
    /// Only an event that has many more right behind it is shown before it is in the file.
    fn emit(&mut self, event: &Event) -> Outcome<()> {
        let mut written = self.journal.append(event);
        if !matches!(event, Event::Judged(_)) {
            written = written.and_then(|()| self.journal.flush());
        }
        (self.watch)(event);
        Ok(written?)
    }

    /// Waits for a service that may be down. Gives `None` if the session was interrupted meanwhile.
    async fn await_service<T>(
        &mut self,
        name: &str,
        answer: impl Future<Output = Outcome<T>>,
    ) -> Outcome<Option<T>> {
        let mut interrupted = self.interrupted.subscribe();
        let giving_up = async {
            sleep(GRACE).await;
            self.emit(&Event::Waiting { reason: format!("the {name} has not answered yet") })?;
            drop(interrupted.wait_for(|interrupted| *interrupted).await);
            Ok(None)
        };
        tokio::select! { biased; answer = answer => answer.map(Some), none = giving_up => none }
    }

    fn next_cycle(&mut self) -> u64 {
        self.cycle += 1;
        self.cycle
    }
}

impl<S: Scheduler, E: Executor, R: Reporter> Runner<S, E, R> {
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
            journal,
            watch,
            interrupted: &interrupted,
            cycle: 0,
            started,
            last: None,
            coverage: task.coverage.clone(),
        };
        if recalled.started.is_none() {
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
        let aborting = async {
            interrupt.await;
            interrupted.send_replace(true);
            // An Executor that is not initialised yet has nothing to abort.
            self.executor.abort(task.session).await.ok();
            std::future::pending().await
        };
        let whole = async {
            let ending = self.persevere(&mut session, recalled).await?;
            if matches!(ending, Ending::Complete | Ending::Halted(_)) {
                sequel(&mut Sequel(&mut session)).await?;
            }
            Outcome::Ok(if task.wants_posteriors && *interrupted.borrow() {
                Ending::Interrupted
            } else {
                ending
            })
        };
        let ending = tokio::select! {
            biased;
            never = aborting => never,
            ending = whole => ending.unwrap_or_else(|error| Ending::Broken(error.message)),
        };
        let confidence =
            session.last.as_ref().filter(|last| last.left > 0).map(|last| last.confidence);
        let TestSchedOutcome { suspects, flaky, .. } = session.last.take().unwrap_or_default();
        session.emit(&Event::Finished {
            ending,
            micros: started.elapsed().as_micros() as u64,
            suspects,
            flaky,
            confidence,
            coverage: session.coverage.covered(),
        })
    }

    pub async fn report(&self, session: Uuid, format: Format) -> Outcome<Locator> {
        self.reporter.request(RequestTestReport { session, format }).await
    }

    /// Drives a session, and takes it up again whenever a service has lost it.
    async fn persevere(
        &self,
        session: &mut Session<'_>,
        mut recalled: Recalled,
    ) -> Outcome<Ending> {
        let (mut judged, mut attempts) = (0, 0);
        loop {
            attempts = if recalled.verdicts.len() > judged { 0 } else { attempts + 1 };
            judged = recalled.verdicts.len();
            match self.drive(session, recalled).await {
                Err(error)
                    if error.trouble == Trouble::Uninitialised && attempts < MOST_RESUMPTIONS => {}
                ending => return ending,
            }
            recalled = Recalled::of(&self.store.run(session.task.session))?;
        }
    }

    async fn drive(&self, session: &mut Session<'_>, mut recalled: Recalled) -> Outcome<Ending> {
        let Task { session: id, ref project, ref strategy, .. } = *session.task;
        let (project, strategy) = (project.clone(), strategy.clone());
        if recalled.started.is_some() {
            // The journal has no word of the cycle that was being scheduled.
            session.cycle = session.cycle.max(recalled.cycle) + 2;
            session.emit(&Event::Resumed { cycle: session.cycle })?;
        }
        let (cycle, model) = (Some(session.cycle), ModelSource::Project(project));
        let ready = self.scheduler.init(InitTestSched { session: id, cycle, model, strategy });
        let Some(ready) = session.await_service("Scheduler", ready).await? else {
            return Ok(Ending::Interrupted);
        };
        session.emit(&Event::Compiled {
            image: ready.image,
            interactions: ready.interactions,
            reused: ready.reused,
        })?;
        let carried = self.carry(session, &mut recalled);
        let ending = match async {
            carried?;
            self.wait_for_wires(session).await
        }
        .await
        {
            Ok(true) => match self.cycles(session, recalled).await {
                Err(error) if error.trouble == Trouble::Uninitialised => return Err(error),
                ending => {
                    let release = RequestTestExec {
                        session: id,
                        cycle: session.next_cycle(),
                        samples: Vec::new(),
                        recall: false,
                    };
                    let released = self.execute(session, release, &[]).await;
                    ending.and_then(|ending| released.map(|_| ending))
                }
            },
            other => other.map(|_| Ending::Interrupted),
        };
        // Evidence that cannot be forgotten now expires.
        self.scheduler.abort(id).await.ok();
        ending
    }

    /// Takes over the verdicts of the session that this one goes on with, and their messages.
    fn carry(&self, session: &mut Session<'_>, recalled: &mut Recalled) -> Outcome<()> {
        let Some(earlier) = session.task.earlier.as_ref().filter(|_| !recalled.has_carried) else {
            return Ok(());
        };
        let [old, new] = [earlier.session, session.task.session].map(|id| self.store.run(id));
        for result in earlier.results(&self.store)?.into_iter().skip(recalled.verdicts.len()) {
            result
                .messages
                .iter()
                .try_for_each(|message| new.put_bytes(&old.read(&message.blob)?).map(drop))?;
            recalled.verdicts.push((&result).into());
            session.emit(&Event::Judged(result))?;
        }
        session.emit(&Event::Carried { from: earlier.session })
    }

    /// Gives `false` if the session was interrupted first.
    async fn wait_for_wires(&self, session: &mut Session<'_>) -> Outcome<bool> {
        let (id, project, jobs) =
            (session.task.session, session.task.project.clone(), session.task.jobs);
        let (request, mut has_said) =
            (InitTestExec { session: id, cycle: Some(session.cycle), project, jobs }, false);
        loop {
            match session.await_service("Executor", self.executor.init(request.clone())).await {
                Err(error) if error.trouble != Trouble::Busy => return Err(error),
                Err(_) if *session.interrupted.borrow() => return Ok(false),
                Err(_) if std::mem::replace(&mut has_said, true) => {}
                Err(error) => session.emit(&Event::Waiting { reason: error.message })?,
                Ok(ready) => return Ok(ready.is_some()),
            }
        }
    }

    async fn cycles(&self, session: &mut Session<'_>, recalled: Recalled) -> Outcome<Ending> {
        // With several jobs, a batch needs enough samples to keep them all busy.
        let (id, least) = (
            session.task.session,
            if session.task.jobs > 1 { session.task.jobs.saturating_mul(8) } else { 1 },
        );
        let (mut verdicts, mut size) = (recalled.verdicts, least);
        if let Some((cycle, samples)) = recalled.unsettled {
            let request = RequestTestExec { session: id, cycle, samples, recall: true };
            verdicts.extend(self.execute(session, request, &verdicts).await?);
            session.emit(&Event::Settled { cycle })?;
        }
        loop {
            // Lets an interrupt be noticed, even if no sample has had anything to wait for.
            tokio::task::yield_now().await;
            verdicts.iter().for_each(|one| session.coverage.add(one));
            let (cycle, count) =
                (session.next_cycle(), if *session.interrupted.borrow() { 0 } else { size });
            let (update, spent) = (
                Update { verdicts, ..Update::default() },
                Some(session.started.elapsed().as_secs_f64()),
            );
            let request = RequestTestSched {
                session: id,
                cycle,
                update,
                count,
                spent,
                chances: true,
                ..RequestTestSched::default()
            };
            let last = session.last.insert(self.scheduler.request(request).await?);
            let (next, reasons, halt) =
                (take(&mut last.next), take(&mut last.reasons), last.halt.take());
            if next.is_empty() && session.task.wants_posteriors {
                let request = RequestTestSched {
                    session: id,
                    cycle,
                    posteriors: true,
                    ..RequestTestSched::default()
                };
                last.posteriors = self.scheduler.request(request).await?.posteriors;
            }
            if !last.chances.is_empty() {
                let faulty = take(&mut last.chances);
                let suspects = last.suspects.iter().take(EARLY_SUSPECTS).cloned().collect();
                session.emit(&Event::Weighed { faulty, suspects })?;
            }
            if next.is_empty() {
                return Ok(if count == 0 {
                    Ending::Interrupted
                } else {
                    halt.map_or(Ending::Complete, Ending::Halted)
                });
            }
            session.emit(&Event::Planned { cycle, samples: next.clone(), reasons })?;
            let started = Instant::now();
            verdicts = self
                .execute(
                    session,
                    RequestTestExec { session: id, cycle, samples: next, recall: false },
                    &[],
                )
                .await?;
            session.emit(&Event::Settled { cycle })?;
            let fitting =
                verdicts.len() as f64 * BATCH.as_secs_f64() / started.elapsed().as_secs_f64();
            let failed = verdicts.iter().any(|verdicts| verdicts.verdict == Verdict::Fail);
            size =
                if failed { least } else { (fitting as usize).min(2 * verdicts.len()).max(least) };
        }
    }

    /// Journals a batch's results, but for those that are `known` already.
    async fn execute(
        &self,
        session: &mut Session<'_>,
        request: RequestTestExec,
        known: &[SampleVerdicts],
    ) -> Outcome<Vec<SampleVerdicts>> {
        let mut outcome = self.executor.request(request).await?;
        let known: std::collections::HashSet<usize> =
            known.iter().map(|verdicts| verdicts.sample).collect();
        outcome.results.retain(|result| !known.contains(&result.index));
        let verdicts = outcome.results.iter().map(SampleVerdicts::from).collect();
        let mut events = outcome
            .servers
            .into_iter()
            .map(|(component, server)| Event::Identified { component, server })
            .chain(outcome.results.into_iter().map(Event::Judged))
            .chain(outcome.late.into_iter().map(Event::Late));
        events.try_for_each(|event| session.emit(&event)).map(|()| verdicts)
    }
}
