//! The Runner behind its contract: the test method that the Gateway has built in.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use soapstone_host::{
    Call, Caller, Host, Peer, Request, Response, Service, Station, parameter, run_method, whole,
};
use soapstone_protocol::wire::{
    AbortRun, Exchange, Head, Nothing, RequestRun, RunIn, RunOut, describe_method,
};
use soapstone_protocol::{Event, Outcome, Trouble, Uuid};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::sleep;

use crate::crew::Job;
use crate::staff::Staff;
use crate::tenure::Tenure;

/// The most of a journal that one answer holds, and the most seconds that it is waited for.
const PIECE: u64 = 1 << 20;
const LONGEST_WAIT: u64 = 60;
/// The wait once the task has ended. Its asker has mostly hung up, and would leave a connection behind.
const LAST_WAIT: Duration = Duration::from_millis(250);

/// A tenant, and one of its tasks.
type TaskKey = (Arc<str>, Uuid);

/// What others may do to a task that is running, or is about to.
#[derive(Default)]
struct Handle {
    aborted: watch::Sender<bool>,
    /// Its journal has grown.
    grown: Notify,
    has_ended: watch::Sender<bool>,
}

pub struct Served {
    station: Rc<Station>,
    staff: Rc<Staff>,
    handles: RefCell<HashMap<TaskKey, Rc<Handle>>>,
    /// Held by the one task that begins under suspicion of crashing Runners.
    probation: Mutex<()>,
}

impl Served {
    /// `given` are its Schedulers, Executors and Reporters. Where there are none, it finds the live ones.
    pub fn open(host: &Rc<Host>, given: [Vec<Peer>; 3]) -> Outcome<Self> {
        let station = Station::replica(host, "runner", false)?;
        let (handles, probation) = Default::default();
        Ok(Self { staff: Staff::new(&station, given), station, handles, probation })
    }

    fn handle(&self, tenant: &Arc<str>, session: Uuid) -> Rc<Handle> {
        self.handles.borrow_mut().entry((tenant.clone(), session)).or_default().clone()
    }

    async fn run(&self, tenant: Arc<str>, session: Uuid, input: RunIn) -> Outcome<RunOut> {
        let (store, handle) = (self.station.store(&tenant)?, self.handle(&tenant, session));
        handle.aborted.send_modify(|aborted| *aborted |= input.aborted == Some(true));
        handle.has_ended.send_replace(false);
        let tenure = Tenure::begin(&self.station, &tenant, session, &input).await?;
        let turn = tenure.probation(&self.probation).await;
        let fields = json!({"tenant": tenant, "task": session});
        self.station.log("info", "took a task", fields.clone());
        let interrupt =
            async { drop(handle.aborted.subscribe().wait_for(|aborted| *aborted).await) };
        let mut watch = |event: &Event| {
            tenure.watch(event);
            if !matches!(event, Event::Judged(_)) {
                handle.grown.notify_waiters();
            }
        };
        let job =
            Job { staff: self.staff.clone(), tenant, store, session, commit: tenure.commit() };
        let working = async {
            tenure.conclude(job.carry_out(input, tenure.doom(), interrupt, &mut watch).await).await
        };
        let ended = tokio::select! { biased; lost = tenure.maintain(turn) => Err(lost), ended = working => ended };
        handle.has_ended.send_replace(true);
        if let Some(lost) = ended.as_ref().err().filter(|error| error.trouble == Trouble::Stale) {
            self.station.log("warn", &lost.message, fields);
        }
        ended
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
            let ended = async {
                drop(handle.has_ended.subscribe().wait_for(|has_ended| *has_ended).await);
                sleep(LAST_WAIT).await
            };
            tokio::select! {
                () = handle.grown.notified() => {}
                () = ended => {}
                () = sleep(Duration::from_secs(wait.min(LONGEST_WAIT))) => {}
            }
            lines = run.journal_lines(from, PIECE);
        }
        Ok(whole("application/jsonl", lines))
    }

    async fn lacking(&self) -> Vec<&'static str> {
        self.staff.lacking().await
    }

    fn tidy(&self) {
        self.handles.borrow_mut().retain(|_, handle| Rc::strong_count(handle) > 1);
    }
}
