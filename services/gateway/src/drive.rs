//! Takes a task from the queue to its end, and keeps a copy of its journal meanwhile.

use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, Method};
use opentelemetry::Context;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::SpanKind;
use serde_json::json;
use soapstone_host::api::element;
use soapstone_host::{Peer, count, decode, encode, extract, span_below};
use soapstone_protocol::wire::{AbortRun, Head, Nothing, RequestRun, RunIn, RunOut, carriable};
use soapstone_protocol::{Ending, Event, Locator, Outcome, ServiceError, Uuid};
use soapstone_store::{Mirror, Run};
use tokio::sync::Mutex;

use crate::Served;
use crate::messages;
use crate::tasks::{Input, Progress, Record, State, Task, Tenant};

/// The Gateway's copy of a journal, and what it says so far.
struct Following<'a> {
    runner: &'a Peer,
    tenant: &'a Tenant,
    task: &'a Task,
    run: Run,
    journal: Mirror,
    progress: Arc<Mutex<Progress>>,
}

impl<'a> Following<'a> {
    fn open(runner: &'a Peer, tenant: &'a Tenant, task: &'a Task) -> Outcome<Self> {
        let id = task.borrow().id;
        let (run, mut progress) = (tenant.store.run(id), Progress::default());
        let journal = run.mirror()?;
        if journal.size() > 0 {
            run.events()?.try_for_each(|event| event.map(|event| progress.add(&event)))?;
        }
        let progress = Arc::new(Mutex::new(progress));
        tenant.progress.borrow_mut().insert(id, progress.clone());
        Ok(Self { runner, tenant, task, run, journal, progress })
    }

    /// Copies the next lines, and the messages that they name. Gives whether there were any.
    async fn advance(&mut self, seconds: u64) -> Outcome<bool> {
        let (id, from) = (self.task.borrow().id, self.journal.size());
        let lines = self
            .runner
            .http(
                &self.tenant.name,
                Method::GET,
                &format!("/runs/{id}/journal?from={from}&wait={seconds}"),
                "",
            )
            .await?;
        let events = lines
            .split_inclusive(|&byte| byte == b'\n')
            .skip(usize::from(from == 0))
            .map(serde_json::from_slice);
        let events: Vec<Event> = events.collect::<Result<_, _>>().map_err(|error| {
            ServiceError::of(format!("the Runner's journal cannot be read: {error}"))
        })?;
        for event in &events {
            let Event::Judged(result) = event else { continue };
            for message in &result.messages {
                self.runner.copy(&self.tenant.name, id, &message.blob, &self.run).await?;
            }
        }
        // This may be dropped at any wait, so none comes between the copy and its summary.
        let mut progress = self.progress.lock().await;
        self.journal.extend(&lines)?;
        events.iter().for_each(|event| progress.add(event));
        if !events.is_empty() {
            self.task.send_modify(|record| record.counts = progress.summary.counts.into());
        }
        Ok(!lines.is_empty())
    }
}

/// Asks a method to run a task, and passes an abort on to it.
async fn ask(
    method: &Peer,
    tenant: &Arc<str>,
    head: &Head,
    task: &Task,
    input: RunIn,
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

impl Served {
    pub(crate) fn resume(self: &Rc<Self>, tenant: Rc<Tenant>, record: Record) {
        let Some(input) = record.input.clone() else { return };
        let headers = record
            .traceparent
            .parse()
            .map(|value| (http::HeaderName::from_static("traceparent"), value));
        let context = span_below(
            &extract(&HeaderMap::from_iter(headers)),
            "task",
            SpanKind::Internal,
            &tenant.name,
            record.id,
        );
        let (id, secrets_lost, task) =
            (record.id, record.has_secrets, Task::new(tokio::sync::watch::Sender::new(record)));
        tenant.open.borrow_mut().insert(id, task.clone());
        self.start(tenant, task, input, secrets_lost, context);
    }

    pub(crate) fn start(
        self: &Rc<Self>,
        tenant: Rc<Tenant>,
        task: Task,
        input: Input,
        secrets_lost: bool,
        context: Context,
    ) {
        let gateway = self.clone();
        let driving = async move {
            let id = task.borrow().id;
            let fields =
                |more: (&str, String)| json!({"tenant": tenant.name, "task": id, more.0: more.1});
            gateway.station.log(
                "info",
                "task queued",
                fields(("method", task.borrow().method.clone())),
            );
            if let Err(error) = gateway.drive(&tenant, &task, input, secrets_lost).await {
                gateway.station.log(
                    "error",
                    "a task's end could not be stored",
                    fields(("cause", error.message)),
                );
            }
            tenant.open.borrow_mut().remove(&id);
            tenant.progress.borrow_mut().remove(&id);
            let record = task.borrow().clone();
            let (answer, counts) = (record.answer(), &record.counts);
            gateway.station.log("info", "task ended", fields(("state", answer.task.state.clone())));
            count("soapstone.tasks", 1, &[("tenant", &tenant.name), ("state", &answer.task.state)]);
            for (verdict, samples) in [
                ("pass", counts.pass),
                ("fail", counts.fail),
                ("error", counts.error),
                ("inconclusive", counts.inconclusive),
            ] {
                count(
                    "soapstone.samples",
                    samples,
                    &[("tenant", &tenant.name), ("verdict", verdict)],
                );
            }
            if let Some((reply_to, content)) =
                record.reply_to.zip(element("gateway", "notifyTestTaskOutcome", &answer).ok())
            {
                gateway.station.notify(&tenant.name, reply_to, content).await;
            }
        };
        tokio::task::spawn_local(driving.with_context(context));
    }

    async fn drive(
        &self,
        tenant: &Tenant,
        task: &Task,
        input: Input,
        secrets_lost: bool,
    ) -> Outcome<()> {
        let mut changes = task.subscribe();
        let turn = tokio::select! {
            biased;
            _ = changes.wait_for(|record| record.is_aborted && record.is_queued()) => None,
            turn = self.running.acquire() => Some(turn),
        };
        let started = Instant::now();
        let running = async {
            turn.as_ref().ok_or_else(|| ServiceError::of("it was aborted before it began"))?;
            tenant.change(task, |record| record.state = State::Running).await?;
            match input {
                Input::Run(run) => {
                    self.run(
                        tenant,
                        task,
                        RunIn {
                            run: Some(*run),
                            secrets_lost: secrets_lost.then_some(true),
                            ..RunIn::default()
                        },
                    )
                    .await
                }
                Input::Document(document) => {
                    Ok((self.delegate(tenant, task, &document).await?, true))
                }
            }
        };
        let (state, (outcome, reports)) = match running.await {
            Ok((ended, true)) => (State::Done, ended),
            Ok((ended, false)) => (State::Failed, ended),
            Err(error) => {
                let result = if task.borrow().counts.fail > 0 { "failed" } else { "undecided" };
                (
                    State::Failed,
                    (
                        messages::Outcome {
                            result: result.into(),
                            summary: carriable(&error.message),
                            ..Default::default()
                        },
                        Vec::new(),
                    ),
                )
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        let metered = tenant.meter(&task.borrow(), seconds);
        let end = |record: &mut Record| {
            record.seconds = seconds;
            record.state = if record.is_aborted { State::Aborted } else { state };
            (record.input, record.outcome, record.reports) =
                (None, Some(outcome.clone()), reports.clone());
        };
        // Whoever waits must hear of the end, even if it cannot be stored.
        tenant.change(task, end).await.inspect_err(|_| task.send_modify(end)).and(metered)
    }

    /// Also gives whether the task could be carried out.
    async fn run(
        &self,
        tenant: &Tenant,
        task: &Task,
        input: RunIn,
    ) -> Outcome<((messages::Outcome, Vec<Locator>), bool)> {
        let (id, mut following) = (task.borrow().id, Following::open(&self.runner, tenant, task)?);
        if let Some(run) = &input.run {
            self.runner.give_all(&tenant.name, &run.project, &tenant.store.files()).await?;
        }
        let (head, copying) = (Head::of(id), async {
            // What cannot be copied now is tried again at the end.
            while following.advance(20).await.is_ok() {}
            pending().await
        });
        let ended = tokio::select! { ended = ask(&self.runner, &tenant.name, &head, task, input) => ended?, never = copying => never };
        while following.advance(0).await? {}
        let Following { progress, run, .. } = following;
        let collected = self.collect(ended, &run, Some((tenant, id))).await;
        let summary = &mut progress.lock().await.summary;
        summary.close();
        task.send_modify(|record| record.counts = summary.counts.into());
        let (mut outcome, reports) = collected?;
        outcome.suspect = summary.suspects.iter().cloned().map(Into::into).collect();
        Ok(((outcome, reports), !matches!(summary.ending, Some(Ending::Broken(_)))))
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
        let input = RunIn {
            document: Some(encode(&tenant.store.files().read(document)?)),
            ..RunIn::default()
        };
        let ended =
            ask(self.methods.find(&head.method_id).await?.0, &"local".into(), &head, task, input)
                .await?;
        self.collect(ended, &tenant.store.run(id), None).await
    }

    /// Keeps the reports of an outcome. Only the Runner, for a `task` of its own, may give them by locator.
    async fn collect(
        &self,
        ended: RunOut,
        run: &Run,
        task: Option<(&Tenant, Uuid)>,
    ) -> Outcome<(messages::Outcome, Vec<Locator>)> {
        let (mut formats, mut reports) = (Vec::new(), Vec::new());
        for report in ended.report {
            reports.push(match report.locator.map(Locator).zip(task) {
                Some((locator, (tenant, id))) => {
                    self.runner.copy(&tenant.name, id, &locator, run).await.map(|()| locator)?
                }
                None => run.put_bytes(&decode(
                    &report
                        .content
                        .ok_or_else(|| ServiceError::of("the method's report has no content"))?,
                )?)?,
            });
            formats.push(report.format);
        }
        Ok((
            messages::Outcome {
                result: ended.result,
                summary: ended.summary.unwrap_or_default(),
                suspect: Vec::new(),
                report: formats,
            },
            reports,
        ))
    }
}
