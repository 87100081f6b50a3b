//! The Runner behind its contract: the test method that the Gateway has built in.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use soapstone_host::{
    Call, Caller, Host, Peer, Request, Response, Service, Station, parameter, run_method, whole,
};
use soapstone_project::Projects;
use soapstone_protocol::wire::{
    AbortRun, Exchange, Head, Nothing, Report, RequestRun, RunIn, RunOut, describe_method,
};
use soapstone_protocol::{
    Ending, Event, Executor, Format, Outcome, RequestTestExec, RequestTestSched, Scheduler,
    ServiceError, Trouble, Update, Uuid,
};
use soapstone_report::Summary;
use soapstone_store::Store;
use tokio::sync::{Notify, watch};

use crate::recall::Recalled;
use crate::remote::Remote;
use crate::{Runner, Task};

/// The most of a journal that one answer holds, and the most seconds that it is waited for.
const PIECE: u64 = 1 << 20;
const LONGEST_WAIT: u64 = 60;

/// A tenant, and one of its tasks.
type TaskKey = (Arc<str>, Uuid);

/// What others may do to a task that is running, or is about to.
#[derive(Default)]
struct Handle {
    aborted: watch::Sender<bool>,
    /// Its journal has grown.
    grown: Notify,
}

pub struct Served {
    station: Rc<Station>,
    /// The Scheduler, the Executor and the Reporter.
    peers: [Peer; 3],
    handles: RefCell<HashMap<TaskKey, Rc<Handle>>>,
}

impl Served {
    pub fn open(host: &Rc<Host>, peers: [Peer; 3]) -> Outcome<Self> {
        Ok(Self {
            station: Station::open(host, "runner", false)?,
            peers,
            handles: RefCell::default(),
        })
    }

    fn handle(&self, tenant: &Arc<str>, session: Uuid) -> Rc<Handle> {
        self.handles.borrow_mut().entry((tenant.clone(), session)).or_default().clone()
    }

    async fn task(&self, tenant: &str, session: Uuid, input: RunIn) -> Outcome<Task> {
        if input.secrets_lost == Some(true) {
            return Err(ServiceError::of(
                "its secrets are never stored, and were lost when the services stopped",
            ));
        }
        let run = input
            .run
            .ok_or_else(|| ServiceError::input("this method takes a `run`, and no document"))?;
        let project = self.station.library(tenant)?.open(&run.project).await?;
        if let Some(earlier) = &run.resume {
            let earlier =
                self.station.store(tenant)?.run(soapstone_protocol::wire::Head::session(earlier));
            crate::check_resumable(&earlier, &project, run.project.environment.as_deref())?;
        }
        Task::new(session, run, &project)
    }

    async fn run(&self, tenant: Arc<str>, session: Uuid, input: RunIn) -> Outcome<RunOut> {
        let (store, handle, cycle) =
            (self.station.store(&tenant)?, self.handle(&tenant, session), input.cycle);
        handle.aborted.send_modify(|aborted| *aborted |= input.aborted == Some(true));
        let [scheduler, executor, reporter] = self.peers.clone().map(|peer| Remote {
            peer,
            tenant: tenant.clone(),
            store: store.clone(),
        });
        let runner = Runner { scheduler, executor, reporter, store: store.clone() };
        let interrupt =
            async { drop(handle.aborted.subscribe().wait_for(|aborted| *aborted).await) };
        let mut watch = |event: &Event| {
            if !matches!(event, Event::Judged(_)) {
                handle.grown.notify_waiters();
            }
        };
        let ran = match self.task(&tenant, session, input).await {
            Ok(task) => runner.run(&task, interrupt, &mut watch).await,
            Err(error) => runner.give_up(session, error).await,
        };
        ran?;
        let mut report = Vec::new();
        for format in Format::ALL {
            match runner.report(session, format).await {
                Ok(made) => report.push(Report {
                    format: format.name().into(),
                    locator: Some(made.0),
                    content: None,
                }),
                Err(error) => {
                    let fields = serde_json::json!({"tenant": tenant, "task": session, "cause": error.message});
                    self.station.log("error", "has no report", fields);
                    break;
                }
            }
        }
        let summary = summary(store, session).await?;
        Ok(RunOut {
            cycle,
            result: summary.outcome().name().into(),
            summary: Some(summary.headline()),
            report,
        })
    }
}

async fn summary(store: Store, session: Uuid) -> Outcome<Summary> {
    let read = tokio::task::spawn_blocking(move || Summary::of(store.run(session).events()?));
    Ok(read.await.map_err(ServiceError::of)??)
}

impl Runner<Remote, Remote, Remote> {
    /// Ends a session that cannot be taken up again. One that never began has only the error.
    async fn give_up(&self, session: Uuid, error: ServiceError) -> Outcome<()> {
        let run = self.store.run(session);
        let recalled = Recalled::of(&run)
            .ok()
            .filter(|recalled| recalled.started.is_some())
            .ok_or_else(|| error.clone())?;
        if !recalled.is_finished {
            // The Scheduler may still have the session, and can then name the suspects so far.
            let update = Update { verdicts: recalled.verdicts, ..Update::default() };
            let request = RequestTestSched {
                session,
                cycle: recalled.cycle + 2,
                update,
                ..RequestTestSched::default()
            };
            let suspects =
                Scheduler::request(&self.scheduler, request).await.unwrap_or_default().suspects;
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
            let release = RequestTestExec {
                session,
                cycle: recalled.cycle + 3,
                samples: Vec::new(),
                recall: false,
            };
            drop((
                Executor::request(&self.executor, release).await,
                Scheduler::abort(&self.scheduler, session).await,
            ));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        let (station, tenant) = (self.station.clone(), call.caller.tenant.clone());
        match &*call.content.operation.clone() {
            RequestRun::OPERATION => station.undertake::<RequestRun, _>(call, |session, input| {
                Ok(async move { self.run(tenant, session, input).await })
            }),
            AbortRun::OPERATION => station.undertake::<AbortRun, _>(call, |session, _| {
                self.handle(&tenant, session).aborted.send_replace(true);
                Ok(async { Ok(Nothing {}) })
            }),
            "pollTestRunOutcome" => station.polled::<RequestRun>(call).await,
            "describeTestMethod" => describe_method(run_method()),
            _ => station.not_provided(&call),
        }
    }

    /// Whole lines of a journal from the offset `from`. With `wait`, it waits so many seconds for one.
    async fn http(
        self: Rc<Self>,
        caller: Caller,
        path: &[&str],
        request: &Request,
    ) -> Outcome<Response> {
        let ["runs", task, "journal"] = path else {
            return Err(Trouble::NotFound.because("there is nothing here"));
        };
        let (session, from) = (Head::session(task), parameter(request, "from").unwrap_or(0));
        let (run, handle) = (
            self.station.store(&caller.tenant)?.run(session),
            self.handle(&caller.tenant, session),
        );
        let mut lines = run.journal_lines(from, PIECE);
        if let Some(wait) = parameter(request, "wait").filter(|_| lines.is_empty()) {
            tokio::time::timeout(
                Duration::from_secs(wait.min(LONGEST_WAIT)),
                handle.grown.notified(),
            )
            .await
            .ok();
            lines = run.journal_lines(from, PIECE);
        }
        Ok(whole("application/jsonl", lines))
    }

    fn peers(&self) -> Vec<&Peer> {
        self.peers.iter().collect()
    }

    fn tidy(&self) {
        self.handles.borrow_mut().retain(|_, handle| Rc::strong_count(handle) > 1);
    }
}
