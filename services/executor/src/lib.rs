//! The Executor and Arbiter: runs batches of samples on a session's wires, and gives their verdicts.

mod served;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use opentelemetry::trace::{Span, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use soapstone_engine::{Engine, Exchanged, Ran, Trace};
use soapstone_project::{Project, Projects};
use soapstone_protocol::{
    Captured, Cause, Executor, InitTestExec, Outcome, RequestTestExec, SampleResult, Sender,
    ServiceError, TestExecOutcome, Trouble, Uuid, Verdict,
};
use soapstone_store::{Claim, Run, Store, Stored};

pub use served::Served;

/// A batch starts no more samples after this long. Its services have become slow.
const LONGEST_BATCH: Duration = Duration::from_millis(250);
/// How far down a batch a sample is looked for that may run beside the others.
const LOOKAHEAD: usize = 64;
/// For how many samples with each finding the messages are stored.
const KEPT: usize = 10;
/// For how many fields the first sample that differs there has its messages stored too.
const FIELDS_KEPT: usize = 50;
/// How often a session that waits for its wires tries again, and how long before it says so again.
const RETRY: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct ExecutorService<P> {
    projects: P,
    store: Store,
    /// It has one session, and its thread has no other work.
    is_alone: bool,
    sessions: RefCell<HashMap<Uuid, Rc<Session>>>,
    /// The sessions that wait for their wires, each with when it last asked.
    waiting: RefCell<HashMap<Uuid, (Arc<Project>, Instant)>>,
}

struct Session {
    engine: Engine,
    project: Arc<Project>,
    /// When its last batch ended. `None` during one.
    idle: Cell<Option<Instant>>,
    jobs: usize,
    run: Run,
    kept: RefCell<BTreeMap<(Sender, Cause), Found>>,
    _claims: Vec<Claim>,
}

/// How often a finding was made, and in which fields.
#[derive(Default)]
struct Found {
    count: usize,
    fields: BTreeSet<String>,
}

/// What two sessions cannot use at once: the wires' ports, and the components that hold state.
fn exclusive(project: &Project) -> BTreeSet<String> {
    let ports = project.wires.iter().filter_map(|wire| wire.listen.as_deref()?.rsplit(':').next());
    let stateful = project.components.iter().filter(|component| component.stateful);
    let states = stateful.filter_map(|component| component.endpoint.as_ref()?.authority());
    ports
        .map(|port| format!("the wire on port {port}"))
        .chain(states.map(|at| format!("the state at {at}")))
        .collect()
}

/// Takes all of those. The error is `Busy` if another run has one.
pub fn claim(store: &Store, project: &Project) -> Outcome<Vec<Claim>> {
    let claim = |name: String| {
        let busy = || Trouble::Busy.because(format!("another run is using {name}"));
        store.claim(&name)?.ok_or_else(busy)
    };
    exclusive(project).into_iter().map(claim).collect()
}

impl<P> ExecutorService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self {
            projects,
            store,
            is_alone: true,
            sessions: RefCell::default(),
            waiting: RefCell::default(),
        }
    }

    fn session(&self, session: Uuid) -> Outcome<Rc<Session>> {
        self.sessions
            .borrow()
            .get(&session)
            .cloned()
            .ok_or_else(|| ServiceError::no_session(session))
    }
}

impl<P: Projects> Executor for ExecutorService<P> {
    /// A session that exists stays as it is, since a batch of it may be running.
    async fn init(&self, request: InitTestExec) -> Outcome<()> {
        let (id, started) = (request.session, Instant::now());
        let waiting = self.waiting.borrow_mut().remove(&id);
        let (project, patience) = match waiting {
            Some((project, _)) => (project, LONGEST_WAIT),
            None => (self.projects.open(&request.project).await?, Duration::ZERO),
        };
        let claims = loop {
            if self.session(id).is_ok() {
                return Ok(());
            }
            match claim(&self.store, &project) {
                Err(error) if error.trouble == Trouble::Busy && started.elapsed() < patience => {
                    tokio::time::sleep(RETRY).await
                }
                claims => break claims,
            }
        };
        let claims = claims.inspect_err(|_| {
            self.waiting.borrow_mut().insert(id, (project.clone(), Instant::now()));
        })?;
        let session = Session {
            engine: Engine::start(project.clone(), request.jobs, self.is_alone)
                .map_err(ServiceError::of)?,
            project,
            idle: Some(Instant::now()).into(),
            jobs: request.jobs.max(1),
            run: self.store.run(id),
            kept: RefCell::default(),
            _claims: claims,
        };
        self.sessions.borrow_mut().insert(id, Rc::new(session));
        Ok(())
    }

    async fn request(&self, request: RequestTestExec) -> Outcome<TestExecOutcome> {
        let (session, samples) = (self.session(request.session)?, request.samples);
        let project = &session.project;
        if let Some(unknown) = samples.iter().find(|&&sample| sample >= project.samples.len()) {
            return Err(ServiceError::input(format!("the project has no sample {unknown}")));
        }
        if session.idle.take().is_none() {
            return Err(Trouble::Busy.because("the task's last batch is still running"));
        }
        let results = if samples.is_empty() {
            session.engine.stop().await;
            self.sessions.borrow_mut().remove(&request.session);
            Vec::new()
        } else if request.recall {
            session.engine.recover(&samples).await;
            samples
                .into_iter()
                .map(|at| SampleResult::lost(at, project.id(project.samples[at])))
                .collect()
        } else {
            session.batch(samples.into()).await
        };
        session.idle.set(Some(Instant::now()));
        let (late, servers) = (session.engine.take_late(), session.engine.take_servers());
        Ok(TestExecOutcome { results, late, servers })
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.session(session).map(|session| session.engine.abort())
    }
}

impl Session {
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

    async fn batch(&self, mut waiting: VecDeque<usize>) -> Vec<SampleResult> {
        let (started, mut running, mut results) =
            (Instant::now(), FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < self.jobs
                && !self.engine.is_aborted()
                && let Some(at) =
                    waiting.iter().take(LOOKAHEAD).position(|&sample| self.engine.is_free(sample))
            {
                running.extend(waiting.remove(at).map(|sample| self.sample(sample)));
            }
            let Some(ran) = running.next().await else { return results };
            let is_long = results.len() >= 4 * (self.jobs - 1) && started.elapsed() > LONGEST_BATCH;
            if ran.result.verdict == Verdict::Fail || is_long {
                waiting.clear();
            }
            results.push(self.with_messages(ran));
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
