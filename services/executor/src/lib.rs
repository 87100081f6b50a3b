//! The Executor and Arbiter: runs batches of samples on a session's wires, and gives their verdicts.

mod lease;
mod once;
mod served;
mod session;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_engine::{Engine, Watcher};
use soapstone_project::{Needs, Project, Projects};
use soapstone_protocol::{
    Executor, InitTestExec, Outcome, RequestTestExec, SampleResult, ServiceError, TestExecOutcome,
    Trouble, Uuid,
};
use soapstone_store::{Claim, Store};

use lease::Tenure;
pub use served::{Pool, Served};
use session::{Batch, Session};

/// How often a session that waits for its wires tries again, and how long before it says so again.
const RETRY: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct ExecutorService<P> {
    projects: P,
    store: Store,
    /// It has one session, and its thread has no other work.
    is_alone: bool,
    watcher: Option<Watcher>,
    sessions: RefCell<HashMap<Uuid, Rc<Session>>>,
    /// The sessions that wait for their wires, each with when it last asked.
    waiting: RefCell<HashMap<Uuid, (Arc<Project>, Instant)>>,
}

/// Takes the wires' ports and the components that hold state. The error is `Busy` if another run has one.
pub fn claim(store: &Store, project: &Project) -> Outcome<Vec<Claim>> {
    let claim = |name: String| {
        let busy = || Trouble::Busy.because(format!("another run is using {name}"));
        store.claim(&name)?.ok_or_else(busy)
    };
    Needs::of(project).exclusive().into_iter().map(claim).collect()
}

fn still_running() -> ServiceError {
    Trouble::Busy.because("the task's last batch is still running")
}

impl<P> ExecutorService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self {
            projects,
            store,
            is_alone: true,
            watcher: None,
            sessions: RefCell::default(),
            waiting: RefCell::default(),
        }
    }

    #[must_use]
    pub fn watched(self, watcher: Option<Watcher>) -> Self {
        Self { watcher, ..self }
    }

    fn session(&self, session: Uuid) -> Outcome<Rc<Session>> {
        self.sessions
            .borrow()
            .get(&session)
            .cloned()
            .ok_or_else(|| ServiceError::no_session(session))
    }

    /// Forgets some sessions, and drops their batches.
    fn evict(&self, is_due: impl Fn(&Rc<Session>) -> bool) {
        let mut sessions = self.sessions.borrow_mut();
        sessions.extract_if(|_, session| is_due(session)).for_each(|(_, session)| session.evict());
    }

    /// Does a session's one piece of work. `None` if it was dropped, and the session with it.
    async fn occupy<T>(
        &self,
        session: &Rc<Session>,
        work: impl Future<Output = T>,
    ) -> Outcome<Option<T>> {
        session.idle.take().ok_or_else(still_running)?;
        let done = session.guard(work).await;
        session.idle.set(Some(Instant::now()));
        if done.is_none() {
            self.evict(|known| Rc::ptr_eq(known, session));
        }
        Ok(done)
    }

    /// Whether the session is here already. One of another seat has missed something, and must go.
    fn has(&self, id: Uuid, tenure: Option<&Tenure>) -> Outcome<bool> {
        let Ok(known) = self.session(id) else { return Ok(false) };
        let [old, new] = [known.tenure.as_ref(), tenure].map(|tenure| tenure.map(|it| it.seat));
        match old.zip(new) {
            _ if old == new => Ok(true),
            Some((old, new)) if new < old => Err(ServiceError::stale(new, old)),
            _ if known.idle.get().is_none() && !known.has_lapsed() => Err(still_running()),
            _ => {
                self.evict(|session| Rc::ptr_eq(session, &known));
                Ok(false)
            }
        }
    }
}

impl<P: Projects> ExecutorService<P> {
    /// A session that exists stays as it is, since a batch of it may be running.
    async fn open(&self, request: InitTestExec, tenure: Option<Tenure>) -> Outcome<()> {
        let (id, started) = (request.session, Instant::now());
        let waiting = self.waiting.borrow_mut().remove(&id);
        let (project, patience) = match waiting {
            Some((project, _)) => (project, LONGEST_WAIT),
            None => (self.projects.open(&request.project).await?, Duration::ZERO),
        };
        let claims = loop {
            let claims = match self.has(id, tenure.as_ref()) {
                Ok(true) => return Ok(()),
                lacking => lacking.and_then(|_| claim(&self.store, &project)),
            };
            match claims {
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
            tenure,
            run: self.store.run(id),
            kept: RefCell::default(),
            beat: RefCell::default(),
            claims,
        };
        session.engine.watch(self.watcher.clone());
        self.sessions.borrow_mut().insert(id, Rc::new(session));
        Ok(())
    }
}

impl<P: Projects> Executor for ExecutorService<P> {
    async fn init(&self, request: InitTestExec) -> Outcome<()> {
        self.open(request, None).await
    }

    async fn request(&self, request: RequestTestExec) -> Outcome<TestExecOutcome> {
        let (session, samples) = (self.session(request.session)?, request.samples);
        let (project, mut batch) = (&session.project, Batch::default());
        if let Some(unknown) = samples.iter().find(|&&sample| sample >= project.samples.len()) {
            return Err(ServiceError::input(format!("the project has no sample {unknown}")));
        }
        let work = async {
            if samples.is_empty() {
                session.engine.stop().await;
                self.sessions.borrow_mut().remove(&request.session);
            } else if request.recall {
                batch.open = samples;
                session.engine.recover(&batch.open).await;
            } else {
                session.batch(samples.into(), &mut batch).await;
            }
        };
        self.occupy(&session, work).await?;
        let Batch { mut results, open } = batch;
        let lost = |at: usize| SampleResult::lost(at, project.id(project.samples[at]));
        results.extend(open.into_iter().map(lost));
        let (late, servers) = (session.engine.take_late(), session.engine.take_servers());
        Ok(TestExecOutcome { results, late, servers })
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.session(session).map(|session| session.engine.abort())
    }
}
