//! Takes a task that has left the queue to its end.
//!
//! A replica counts its turn in the task's record, and may end the task only while that is the
//! latest turn. So a task ends once, however many replicas have driven it.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use opentelemetry::Context;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::SpanKind;
use serde_json::json;
use soapstone_host::{Peer, count, decode, encode, extract, span_below};
use soapstone_protocol::wire::{AbortRun, Head, Nothing, RequestRun, RunIn, RunOut, carriable};
use soapstone_protocol::{Locator, Outcome, ServiceError, Uuid};
use soapstone_store::{Run, patiently};

use crate::Served;
use crate::messages;
use crate::tasks::{Input, Record, State, Task, Tenant};

/// How often the other replicas are told a running task's counts.
const TELLING: Duration = Duration::from_secs(1);

/// A task's outcome with its reports, and whether the task could be carried out.
pub(crate) type Ended = ((messages::Outcome, Vec<Locator>), bool);

/// Asks a method to run a task, and passes an abort on to it.
pub(crate) async fn ask(
    method: &Peer,
    tenant: &Arc<str>,
    head: &Head,
    task: &Task,
    input: &RunIn,
) -> Outcome<RunOut> {
    let aborting = async {
        drop(task.subscribe().wait_for(|record| record.is_aborted).await);
        // If this is lost in a crash, the request that follows says the same.
        drop(method.ask::<AbortRun>(tenant, head, None, Nothing::default).await);
        pending().await
    };
    let input = || RunIn {
        cycle: Some(0),
        aborted: task.borrow().is_aborted.then_some(true),
        ..input.clone()
    };
    tokio::select! { outcome = method.ask::<RequestRun>(tenant, head, Some(0), input) => outcome, never = aborting => never }
}

/// Keeps the reports that an outcome holds. Only the Runner may give them by locator.
pub(crate) fn collect(
    ended: RunOut,
    run: &Run,
    is_runner: bool,
) -> Outcome<(messages::Outcome, Vec<Locator>)> {
    let (mut formats, mut reports) = (Vec::new(), Vec::new());
    for report in ended.report {
        reports.push(match (report.locator.filter(|_| is_runner), report.content) {
            (Some(locator), _) => Locator(locator),
            (None, Some(content)) => run.put_bytes(&decode(&content)?)?,
            (None, None) => return Err(ServiceError::of("the method's report has no content")),
        });
        formats.push(report.format);
    }
    let (result, summary) = (ended.result, ended.summary.unwrap_or_default());
    Ok((messages::Outcome { result, summary, suspect: Vec::new(), report: formats }, reports))
}

/// Goes on with the trace of a task that another process took.
fn resumed(tenant: &Tenant, record: &Record) -> Context {
    let name = http::HeaderName::from_static("traceparent");
    let headers = HeaderMap::from_iter(record.traceparent.parse().map(|value| (name, value)));
    span_below(&extract(&headers), "task", SpanKind::Internal, &tenant.name, record.id)
}

impl Served {
    /// Gives whether the task is over. If not, another replica has taken it.
    pub(crate) async fn drive(self: &Rc<Self>, tenant: &Rc<Tenant>, id: Uuid) -> bool {
        if !tenant.open.borrow().contains_key(&id) {
            patiently(async || tenant.backend.catch_up().await).await.ok();
        }
        let Some(task) = tenant.open.borrow().get(&id).cloned() else { return true };
        let context = tenant.fresh.borrow().get(&id).map(|(_, context)| context.clone());
        let context = context.unwrap_or_else(|| resumed(tenant, &task.borrow()));
        self.take_turn(tenant, &task).with_context(context).await
    }

    async fn take_turn(self: &Rc<Self>, tenant: &Rc<Tenant>, task: &Task) -> bool {
        let lease = tenant.driven.borrow().get(&task.borrow().id).cloned().flatten();
        let begin = |record: &mut Record| {
            record.driver = lease.clone().map(|lease| (tenant.backend.id().into(), lease));
            let may_begin = !(record.is_aborted && record.is_queued());
            (record.state, record.turn) = (State::Running, record.turn + 1);
            may_begin
        };
        let record = match patiently(async || tenant.change(task, begin).await).await {
            Ok(Some(record)) => record,
            Ok(None) => return self.end_unbegun(tenant, task).await,
            Err(error) => {
                let turn = task.borrow().turn;
                return self.end(tenant, task, (turn, 0.0), Err(error)).await;
            }
        };
        let (turn, before, started) = (record.turn, record.seconds, Instant::now());
        let seconds = || before + started.elapsed().as_secs_f64();
        let telling = async {
            let mut told = record.counts.clone();
            while tenant.backend.is_shared() {
                tokio::time::sleep(TELLING).await;
                let counts = task.borrow().counts.clone();
                let tell = |record: &mut Record| {
                    (record.counts, record.seconds) = (counts.clone(), seconds());
                    record.turn == turn
                };
                if counts != told && tenant.change(task, tell).await.is_ok() {
                    told = counts;
                }
            }
            pending().await
        };
        let mut changes = task.subscribe();
        let ended = tokio::select! {
            biased;
            _ = changes.wait_for(|record| record.turn > turn || record.has_ended()) => None,
            ended = Box::pin(self.carry_out(tenant, task, &record)) => Some(ended),
            never = telling => never,
        };
        match ended {
            Some(ended) => self.end(tenant, task, (turn, seconds()), ended).await,
            None => task.borrow().has_ended(),
        }
    }

    async fn carry_out(
        self: &Rc<Self>,
        tenant: &Rc<Tenant>,
        task: &Task,
        record: &Record,
    ) -> Outcome<Ended> {
        // What it did after the backup is not known, and must not be done again.
        if record.restored != patiently(async || self.restored().await).await? {
            return Err(ServiceError::of("it had not ended in the backup that was restored"));
        }
        let (input, secrets_lost) = patiently(async || self.input(tenant, record).await).await?;
        match input {
            Input::Run(run) => {
                let secrets_lost = secrets_lost.then_some(true);
                self.run(tenant, task, RunIn { run: Some(*run), secrets_lost, ..RunIn::default() })
                    .await
            }
            Input::Matrix(matrix) => Ok((self.coordinate(tenant, task, &matrix).await?, true)),
            Input::Document(document) => Ok((self.delegate(tenant, task, &document).await?, true)),
        }
    }

    /// Has an outside method run a task. It is not told whose that is.
    async fn delegate(
        &self,
        tenant: &Tenant,
        task: &Task,
        document: &Locator,
    ) -> Outcome<(messages::Outcome, Vec<Locator>)> {
        let Record { id, method, .. } = task.borrow().clone();
        let head =
            Head { method_id: method, ..Head::of(Uuid::new_v5(&id, tenant.name.as_bytes())) };
        patiently(async || self.station.file(&tenant.name, document).await).await?;
        let input = RunIn {
            document: Some(encode(&tenant.store.files().read(document)?)),
            ..RunIn::default()
        };
        let method = self.methods.find(&head.method_id).await?.0;
        let ended = ask(method, &"local".into(), &head, task, &input).await?;
        collect(ended, &tenant.store.run(id), false)
    }

    /// Ends a task that was aborted in the queue, unless it has ended.
    pub(crate) async fn end_unbegun(&self, tenant: &Tenant, task: &Task) -> bool {
        patiently(async || tenant.backend.catch_up().await).await.ok();
        if task.borrow().is_queued() {
            self.end(
                tenant,
                task,
                (0, 0.0),
                Err(ServiceError::of("it was aborted before it began")),
            )
            .await;
        }
        task.borrow().has_ended()
    }

    /// Gives whether the task has ended. If not, the turn has passed to another replica.
    async fn end(
        &self,
        tenant: &Tenant,
        task: &Task,
        (turn, seconds): (u32, f64),
        ended: Outcome<Ended>,
    ) -> bool {
        let known = task.borrow().clone();
        let ((outcome, reports), is_done) = ended.unwrap_or_else(|error| {
            let result = if known.counts.fail > 0 { "failed" } else { "undecided" }.into();
            let summary = carriable(&error.message);
            ((messages::Outcome { result, summary, ..Default::default() }, Vec::new()), false)
        });
        let end = |record: &mut Record| {
            record.state = match (record.is_aborted, is_done) {
                (true, _) => State::Aborted,
                (false, true) => State::Done,
                (false, false) => State::Failed,
            };
            (record.seconds, record.counts) = (seconds, known.counts.clone());
            (record.input, record.outcome, record.reports) =
                (None, Some(outcome.clone()), reports.clone());
            record.driver = None;
            record.turn == turn
        };
        let run = tenant.store.run(known.id);
        let own: Vec<Locator> = reports.iter().filter(|id| run.refresh(id)).cloned().collect();
        let may_be_stored = Cell::new(false);
        let store = async || {
            // A replica that was cut off may have a lot to learn.
            tenant.backend.catch_up().await?;
            if task.borrow().turn > turn {
                return Ok(None);
            }
            tenant.backend.share_all(&run, &own).await?;
            tenant.meter(&known, seconds).await?;
            let stored = tenant.change(task, end).await.inspect_err(|_| may_be_stored.set(true))?;
            // NATS may have stored an earlier try, and lost only its answer.
            let is_ours = |now: &Record| may_be_stored.get() && now.has_ended() && now.turn == turn;
            Ok(stored.or(Some(task.borrow().clone()).filter(is_ours)))
        };
        let mut stored = patiently(&store).await;
        if let Err(error) = &stored {
            let fields = json!({"tenant": tenant.name, "task": known.id, "cause": error.message});
            self.station.log("error", "a task's end could not be stored", fields);
            // Whoever waits must hear of the end all the same.
            task.send_modify(|record| _ = end(record));
        }
        // It stays among the open tasks, where it is found, until the disk has room for it.
        let mut is_full = true;
        while stored.is_err() && is_full {
            tokio::time::sleep(TELLING).await;
            is_full = !tenant.store.has_room();
            stored = patiently(&store).await;
        }
        match stored {
            Ok(Some(record)) => self.tell_of_end(tenant, record).await,
            Ok(None) => return task.borrow().has_ended(),
            Err(_) => {
                let record = task.borrow().clone();
                tenant.note(record);
            }
        }
        true
    }

    async fn tell_of_end(&self, tenant: &Tenant, record: Record) {
        let (answer, counts) = (record.answer(), &record.counts);
        let fields = json!({"tenant": tenant.name, "task": record.id, "state": answer.task.state});
        self.station.log("info", "task ended", fields);
        count("soapstone.tasks", 1, &[("tenant", &tenant.name), ("state", &answer.task.state)]);
        for (verdict, samples) in [
            ("pass", counts.pass),
            ("fail", counts.fail),
            ("error", counts.error),
            ("inconclusive", counts.inconclusive),
        ] {
            count("soapstone.samples", samples, &[("tenant", &tenant.name), ("verdict", verdict)]);
        }
        self.notify(tenant, &record);
        self.forget_secrets(tenant, &record).await;
    }
}
