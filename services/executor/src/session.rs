//! [`Session`]: one task's engine on this Executor, and the batches that run on it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use opentelemetry::trace::{Span, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use soapstone_engine::{Engine, Exchanged, Ran, Trace};
use soapstone_load::Beat;
use soapstone_project::Project;
use soapstone_protocol::{Captured, Cause, SampleResult, Sender, Verdict};
use soapstone_store::{Claim, Run, Stored};

use crate::lease::Tenure;

/// A batch starts no more samples after this long. Its services have become slow.
const LONGEST_BATCH: Duration = Duration::from_millis(250);
/// How far down a batch a sample is looked for that may run beside the others.
const LOOKAHEAD: usize = 64;
/// For how many samples with each finding the messages are stored.
const KEPT: usize = 10;
/// For how many fields the first sample that differs there has its messages stored too.
const FIELDS_KEPT: usize = 50;

pub(crate) struct Session {
    pub(crate) engine: Engine,
    pub(crate) project: Arc<Project>,
    /// When its last batch ended. `None` during one.
    pub(crate) idle: Cell<Option<Instant>>,
    pub(crate) jobs: usize,
    pub(crate) tenure: Option<Tenure>,
    pub(crate) run: Run,
    pub(crate) kept: RefCell<BTreeMap<(Sender, Cause), Found>>,
    /// How its share of a load test stands.
    pub(crate) beat: RefCell<Beat>,
    pub(crate) claims: Vec<Claim>,
}

/// How often a finding was made, and in which fields.
#[derive(Default)]
pub(crate) struct Found {
    count: usize,
    fields: BTreeSet<String>,
}

/// What a batch has done so far. It outlives a batch that is dropped.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) results: Vec<SampleResult>,
    /// The samples that have begun, and have no result.
    pub(crate) open: Vec<usize>,
}

impl Session {
    /// Its Runner may have given it to another Executor by now.
    pub(crate) fn has_lapsed(&self) -> bool {
        self.tenure.as_ref().is_some_and(|tenure| !tenure.lease.holds())
    }

    pub(crate) fn evict(&self) {
        self.tenure.iter().for_each(|tenure| _ = tenure.evicted.send_replace(true));
    }

    /// `None` if the work was dropped, since it could have disturbed the session elsewhere.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let could_disturb = !self.claims.is_empty() || !self.project.chains.is_empty();
        match &self.tenure {
            Some(tenure) => tenure.guard(could_disturb, Box::pin(work)).await,
            None => Some(work.await),
        }
    }

    /// Starts a sample, in a span of its own if the batch is part of a trace.
    fn sample(&self, sample: usize) -> impl Future<Output = Ran> + use<> {
        let is_traced = Context::map_current(|context| context.span().span_context().is_valid());
        let span = is_traced.then(|| global::tracer("soapstone").start("sample"));
        let trace = span.as_ref().map(Span::span_context).map(|ids| Trace {
            trace: u128::from_be_bytes(ids.trace_id().to_bytes()),
            span: u64::from_be_bytes(ids.span_id().to_bytes()),
        });
        let running = self.engine.run(sample, trace);
        async move {
            let ran = running.await;
            if let Some(mut span) = span {
                span.set_attribute(KeyValue::new("test.case.name", ran.result.id.clone()));
                span.set_attribute(KeyValue::new(
                    "test.case.result.status",
                    ran.result.verdict.to_string(),
                ));
                ran.result.decisive().into_iter().for_each(|(_, finding)| {
                    span.set_status(Status::error(finding.summary.clone()))
                });
            }
            ran
        }
    }

    pub(crate) async fn batch(&self, mut waiting: VecDeque<usize>, batch: &mut Batch) {
        let (started, mut running) = (Instant::now(), FuturesUnordered::new());
        loop {
            while running.len() < self.jobs
                && !self.engine.is_aborted()
                && !self.has_lapsed()
                && let Some(at) =
                    waiting.iter().take(LOOKAHEAD).position(|&sample| self.engine.is_free(sample))
                && let Some(sample) = waiting.remove(at)
            {
                batch.open.push(sample);
                running.push(self.sample(sample));
            }
            let Some(ran) = running.next().await else { return };
            let is_long =
                batch.results.len() >= 4 * (self.jobs - 1) && started.elapsed() > LONGEST_BATCH;
            if ran.result.verdict == Verdict::Fail || is_long {
                waiting.clear();
            }
            batch.open.retain(|&sample| sample != ran.result.index);
            batch.results.push(self.with_messages(ran));
        }
    }

    fn with_messages(&self, Ran { mut result, messages, .. }: Ran) -> SampleResult {
        let mut is_wanted = false;
        for interaction in &result.interactions {
            if let Some(finding) = &interaction.finding {
                let mut kept = self.kept.borrow_mut();
                let found = kept.entry((interaction.sender.clone(), finding.cause)).or_default();
                found.count += 1;
                is_wanted |= found.count <= KEPT;
                is_wanted |=
                    found.fields.len() < FIELDS_KEPT && found.fields.insert(finding.field());
            }
        }
        let store =
            |Exchanged { from, to, kind, status, state, text }: Exchanged| -> Stored<Captured> {
                Ok(Captured {
                    from,
                    to,
                    kind,
                    status,
                    state,
                    blob: self.run.put_bytes(text.as_bytes())?,
                })
            };
        match messages.into_iter().filter(|_| is_wanted).map(store).collect() {
            Ok(messages) => result.messages = messages,
            Err(error) => result.notes.push(format!("messages could not be stored: {error}")),
        }
        if result.messages.is_empty() {
            result
                .interactions
                .iter_mut()
                .for_each(|one| (one.message, one.expected) = (None, None));
        }
        result
    }
}
