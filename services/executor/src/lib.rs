//! The Executor and Arbiter: runs batches of samples on a session's wires, and gives their verdicts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use soapstone_engine::{Engine, Exchanged, Ran};
use soapstone_project::{Project, Projects};
use soapstone_protocol::{
    Captured, Cause, Executor, InitTestExec, InitTestExecOutcome, Outcome, RequestTestExec,
    SampleResult, Sender, ServiceError, TestExecOutcome, Uuid, Verdict,
};
use soapstone_store::{Claim, Run, Store, Stored};

/// A batch starts no more samples after this long. Its services have become slow.
const LONGEST_BATCH: Duration = Duration::from_millis(250);
/// How far down a batch a sample is looked for that may run beside the others.
const LOOKAHEAD: usize = 64;
/// For how many samples with each finding the messages are stored.
const KEPT: usize = 10;

pub struct ExecutorService<P> {
    projects: P,
    store: Store,
    sessions: RefCell<HashMap<Uuid, Rc<Session>>>,
}

struct Session {
    engine: Engine,
    samples: usize,
    jobs: usize,
    run: Run,
    kept: RefCell<BTreeMap<(Sender, Cause), usize>>,
    _claims: Vec<Claim>,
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

impl<P> ExecutorService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self { projects, store, sessions: RefCell::default() }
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
    async fn init(&self, request: InitTestExec) -> Outcome<InitTestExecOutcome> {
        let (project, mut claims) = (self.projects.open(&request.project).await?, Vec::new());
        for name in exclusive(&project) {
            match self.store.claim(&name).map_err(ServiceError::of)? {
                Some(claim) => claims.push(claim),
                None => {
                    return Ok(InitTestExecOutcome::Busy(format!("another run is using {name}")));
                }
            }
        }
        let session = Session {
            samples: project.samples.len(),
            engine: Engine::start(project, request.jobs).map_err(ServiceError::of)?,
            jobs: request.jobs.max(1),
            run: self.store.run(request.session),
            kept: RefCell::default(),
            _claims: claims,
        };
        self.sessions.borrow_mut().insert(request.session, Rc::new(session));
        Ok(InitTestExecOutcome::Ready)
    }

    async fn request(&self, request: RequestTestExec) -> Outcome<TestExecOutcome> {
        let session = self.session(request.session)?;
        if let Some(unknown) = request.samples.iter().find(|&&sample| sample >= session.samples) {
            return Err(ServiceError(format!("the project has no sample {unknown}")));
        }
        if request.samples.is_empty() {
            session.engine.stop().await;
            self.sessions.borrow_mut().remove(&request.session);
        }
        let results = session.batch(request.samples.into()).await;
        Ok(TestExecOutcome { results, late: session.engine.take_late() })
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.session(session).map(|session| session.engine.abort())
    }
}

impl Session {
    async fn batch(&self, mut waiting: VecDeque<usize>) -> Vec<SampleResult> {
        let (started, mut running, mut results) =
            (Instant::now(), FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < self.jobs
                && !self.engine.is_aborted()
                && let Some(at) =
                    waiting.iter().take(LOOKAHEAD).position(|&sample| self.engine.is_free(sample))
            {
                running.extend(waiting.remove(at).map(|sample| self.engine.run(sample)));
            }
            let Some(ran) = running.next().await else { return results };
            let is_long = results.len() >= 4 * (self.jobs - 1) && started.elapsed() > LONGEST_BATCH;
            if ran.result.verdict == Verdict::Fail || is_long {
                waiting.clear();
            }
            results.push(self.with_messages(ran));
        }
    }

    fn with_messages(&self, Ran { mut result, messages }: Ran) -> SampleResult {
        let mut is_wanted = false;
        for interaction in &result.interactions {
            if let Some(finding) = &interaction.finding {
                let mut kept = self.kept.borrow_mut();
                let count = kept.entry((interaction.sender.clone(), finding.cause)).or_default();
                *count += 1;
                is_wanted |= *count <= KEPT;
            }
        }
        let store = |Exchanged { from, to, kind, status, text }: Exchanged| -> Stored<Captured> {
            Ok(Captured {
                from,
                to,
                kind,
                status,
                blob: self.run.put(|out| out.write_all(text.as_bytes()))?,
            })
        };
        match messages.into_iter().filter(|_| is_wanted).map(store).collect() {
            Ok(messages) => result.messages = messages,
            Err(error) => result.notes.push(format!("messages could not be stored: {error}")),
        }
        if result.messages.is_empty() {
            result.interactions.iter_mut().for_each(|interaction| interaction.message = None);
        }
        result
    }
}
