//! [`Job`]: one task on a server, from its input to its reports. Its [`Crew`] are its Executors.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::{LocalBoxFuture, try_join_all};
use serde_json::json;
use soapstone_host::blocking;
use soapstone_load::Load;
use soapstone_project::{Layout, Projects};
use soapstone_protocol::wire::{
    ExecIn, Head, Report, RequestExec, RunIn, RunInput, RunOut, numbers,
};
use soapstone_protocol::{
    Ending, Event, Format, InitTestExec, KeptReport, Outcome, Reporter, RequestTestExec,
    RequestTestReport, RequestTestSched, Scheduler, ServiceError, TestExecOutcome, Trouble, Update,
    Uuid,
};
use soapstone_report::Summary;
use soapstone_store::{Claimed, Store};
use tokio::time::{sleep, timeout};

use crate::lanes::{Footing, Lanes};
use crate::pools::RETRY;
use crate::recall::Recalled;
use crate::remote::Remote;
use crate::seat::{Seat, session_of};
use crate::session::Session;
use crate::staff::{Role, Staff};
use crate::{Runner, Task, check_resumable, load};

/// For how many leases a claim outlives its Runner, so that the next one finds it still there.
const CLAIMED: u32 = 6;

/// Ends when all that is in the journal is safe with the back end. It fails if the task is another Runner's.
pub(crate) type Commit = Rc<dyn Fn() -> LocalBoxFuture<'static, Outcome<()>>>;

pub(crate) struct Job {
    pub(crate) staff: Rc<Staff>,
    pub(crate) tenant: Arc<str>,
    pub(crate) store: Store,
    pub(crate) session: Uuid,
    pub(crate) commit: Commit,
}

pub(crate) struct Crew {
    pub(crate) job: Rc<Job>,
    pub(crate) seats: Vec<Seat>,
    shares_services: bool,
}

/// A task that is ready to run.
struct Prepared {
    task: Task,
    crew: Crew,
    load: Option<(Load, RunInput)>,
}

impl Job {
    /// Runs a task, or goes on with it. With a `doom`, it is only ended, with that cause.
    pub(crate) async fn carry_out(
        self,
        input: RunIn,
        doom: Option<ServiceError>,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
    ) -> Outcome<RunOut> {
        let (job, cycle) = (Rc::new(self), input.cycle);
        let is_load = input.run.as_ref().is_some_and(|run| run.load.is_some());
        let prepared = match doom {
            Some(doom) => Err(doom),
            None => job.prepare(input).await,
        };
        match prepared {
            Ok(prepared) => job.run(prepared, interrupt, watch).await?,
            Err(error) => job.give_up(error).await?,
        }
        let run = job.store.run(job.session);
        let reports = match is_load {
            true => Recalled::of(&run)?.reports.unwrap_or_default(),
            false => job.reports().await,
        };
        let report =
            |KeptReport { format, blob }| Report { format, locator: Some(blob.0), content: None };
        let summary = blocking(move || Ok(Summary::of(run.events()?)?)).await?;
        Ok(RunOut {
            cycle,
            result: summary.outcome().name().into(),
            summary: Some(summary.headline()),
            report: reports.into_iter().map(report).collect(),
        })
    }

    async fn prepare(self: &Rc<Self>, input: RunIn) -> Outcome<Prepared> {
        if input.secrets_lost == Some(true) {
            return Err(ServiceError::of(
                "its secrets are never stored, and were lost when the services stopped",
            ));
        }
        let mut run = input
            .run
            .ok_or_else(|| ServiceError::input("this method takes a `run`, and no document"))?;
        let (library, sources) = (self.staff.station.library(&self.tenant)?, run.sources()?);
        let mut projects = Vec::new();
        for source in &sources {
            projects.push(library.open(source).await?);
        }
        run.project = sources[0].clone();
        let (project, layout) = (&projects[0], Layout::of(&run, &projects)?);
        if let Some(earlier) = &run.resume {
            let earlier = self.store.run(Head::session(earlier));
            check_resumable(&earlier, project, run.project.environment.as_deref())?;
        }
        let load = Load::of(&run, project, &layout).map_err(ServiceError::input)?;
        let load = load.map(|load| (load, run.clone()));
        let mut task = Task::new(self.session, run, project)?;
        if let Some((load, _)) = &load {
            // Its samples run many times over, and none has a verdict of its own in the journal.
            (task.scenarios, task.plans, task.coverage) = Default::default();
            task.jobs = load.jobs().min(RunInput::MOST_JOBS.into());
        }
        let recalled = Recalled::of(&self.store.run(self.session)).unwrap_or_default();
        let seat = |(lane, (at, needs)): (usize, (usize, _))| {
            Seat::new(self, lane, (sources[at].clone(), needs), recalled.lanes.get(&lane))
        };
        let seats = layout.lanes.into_iter().enumerate().map(seat).collect();
        let crew = Crew { job: self.clone(), seats, shares_services: layout.shares_services };
        Ok(Prepared { task, crew, load })
    }

    async fn run(
        self: &Rc<Self>,
        Prepared { task, crew, load }: Prepared,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(&Event),
    ) -> Outcome<()> {
        let runner = Runner {
            // A project's history is with its Scheduler.
            scheduler: Remote::new(self, Role::Scheduler, &task.name),
            executor: crew,
            reporter: self.reporter(),
            store: self.store.clone(),
        };
        let Some((load, run)) = load else { return runner.run(&task, interrupt, watch).await };
        let work = async |session: &mut Session<'_>, recalled| {
            load::Test { load: &load, run: &run, crew: &runner.executor, session }
                .run(recalled)
                .await
        };
        runner.conduct(&task, interrupt, watch, work).await
    }

    fn reporter(self: &Rc<Self>) -> Remote {
        Remote::new(self, Role::Reporter, &self.session.to_string())
    }

    async fn reports(self: &Rc<Self>) -> Vec<KeptReport> {
        let (reporter, session, mut reports) = (self.reporter(), self.session, Vec::new());
        for format in Format::ALL {
            match Reporter::request(&reporter, RequestTestReport { session, format }).await {
                Ok(blob) => reports.push(KeptReport { format: format.name().into(), blob }),
                Err(error) => {
                    let fields =
                        json!({"tenant": self.tenant, "task": session, "cause": error.message});
                    self.staff.station.log("error", "has no report", fields);
                    break;
                }
            }
        }
        reports
    }

    /// Ends a session that cannot be taken up again. One that never began has only the error.
    async fn give_up(self: &Rc<Self>, error: ServiceError) -> Outcome<()> {
        let (session, run) = (self.session, self.store.run(self.session));
        let recalled = Recalled::of(&run).ok().filter(|recalled| recalled.started.is_some());
        let recalled = recalled.ok_or_else(|| error.clone())?;
        if recalled.is_finished {
            return Ok(());
        }
        let name = match run.events()?.next().transpose()? {
            Some(Event::Started { project, .. }) => project,
            _ => String::new(),
        };
        // The Scheduler may still have the session, and can then name the suspects so far.
        let scheduler = Remote::new(self, Role::Scheduler, &name);
        let cycle = recalled.free_cycle(RunInput::MOST_EXECUTORS);
        let update = Update { verdicts: recalled.verdicts, ..Update::default() };
        let request = RequestTestSched { session, cycle, update, ..RequestTestSched::default() };
        let suspects = Scheduler::request(&scheduler, request).await.unwrap_or_default().suspects;
        let mut journal = run.journal()?;
        journal.append(&Event::Finished {
            ending: Ending::Broken(error.message),
            micros: 0,
            suspects,
            flaky: Vec::new(),
            confidence: None,
            coverage: Vec::new(),
        })?;
        journal.flush()?;
        (self.commit)().await?;
        // Among several Executors, the leases and the claims lapse by themselves.
        if let Some(only) = self.staff.only(Role::Executor) {
            for lane in 0..=recalled.lanes.keys().copied().max().unwrap_or(0) {
                let (head, last) =
                    (Head::of(session_of(session, lane)), || ExecIn { cycle, ..ExecIn::default() });
                only.peer.ask::<RequestExec>(&self.tenant, &head, Some(cycle), last).await.ok();
            }
        }
        scheduler.abort(session).await.ok();
        Ok(())
    }

    pub(crate) fn log(&self, message: &str, url: &str) {
        let fields = json!({"tenant": self.tenant, "task": self.session, "url": url});
        self.staff.station.log("warn", message, fields);
    }

    /// Takes or renews a lane's claim on a wire or a state, whichever tenant's task may want it.
    pub(crate) async fn claim(&self, name: &str, lane: Uuid) -> Outcome<Claimed> {
        let (holder, length) = (format!("{}/{lane}", self.tenant), CLAIMED * self.staff.lease());
        loop {
            match self.staff.station.backend.claim(name, &holder, length).await {
                Err(error) if error.trouble == Trouble::Unavailable => sleep(RETRY).await,
                claimed => return claimed,
            }
        }
    }

    /// A claim that cannot be given up now lapses.
    pub(crate) async fn unclaim(&self, name: &str, lane: Uuid) {
        let holder = format!("{}/{lane}", self.tenant);
        drop(timeout(self.staff.lease(), self.staff.station.backend.unclaim(name, &holder)).await);
    }
}

impl Lanes for Crew {
    fn count(&self) -> usize {
        self.seats.len()
    }

    fn may_move(&self) -> bool {
        self.job.staff.only(Role::Executor).is_none()
    }

    fn share_services(&self) -> bool {
        self.shares_services
    }

    async fn vet(&self) -> Outcome<()> {
        try_join_all(self.seats.iter().map(Seat::vet)).await.map(drop)
    }

    async fn place(&self, lane: usize, cycle: u64, is_attached: bool) -> Outcome<Option<Event>> {
        let siblings = || self.seats.iter().filter_map(Seat::executor).map(|it| it.url).collect();
        self.seats[lane].place((cycle, is_attached), siblings).await
    }

    async fn open(&self, lane: usize, request: InitTestExec) -> Outcome<()> {
        self.seats[lane].open(request).await
    }

    fn footing(&self, lane: usize) -> Footing {
        self.seats[lane].footing()
    }

    async fn execute(&self, lane: usize, request: RequestTestExec) -> Outcome<TestExecOutcome> {
        let (seat, is_last) = (&self.seats[lane], request.samples.is_empty());
        let input = ExecIn {
            cycle: request.cycle,
            samples: numbers(request.samples),
            recall: request.recall.then_some(true),
            ..ExecIn::default()
        };
        let read = |json: &[u8]| {
            let outcome: TestExecOutcome = serde_json::from_slice(json)?;
            let messages = outcome.results.iter().flat_map(|result| &result.messages);
            let blobs = messages.map(|message| message.blob.clone()).collect();
            Ok((outcome, blobs))
        };
        let outcome = seat.request(input, read).await?;
        if is_last {
            seat.stop_pulse().await;
        }
        Ok(outcome)
    }

    async fn cut_short(&self, lane: usize, _: Uuid) -> Outcome<()> {
        self.seats[lane].abort().await
    }

    async fn vacate(&self, lane: usize) {
        // The lease and the claims are the next Runner's, if this one has lost the task.
        (self.job.commit)().await.ok();
        self.seats[lane].vacate().await;
        self.job.staff.freed.notify_waiters();
    }
}
