//! The Scheduler: compiles a fault network, and says which samples to run next.
//!
//! As a service, it stores each cycle's evidence before it answers, and takes a session up again
//! from that. A [`Dialogue`] is the same Scheduler, alone and line by line.

mod context;
mod dialogue;
mod export;
mod image;
mod markup;
mod pace;
mod pairs;
mod served;
mod session;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use soapstone_inference::{Hints, History};
use soapstone_project::Projects;
use soapstone_protocol::{
    InitTestSched, InitTestSchedOutcome, ModelSource, Outcome, RequestTestSched, Scheduler,
    ServiceError, TestSchedOutcome, Trouble, Update, Uuid, wire,
};
use soapstone_source::{Document, Location};
use soapstone_store::Store;

use context::Context;
pub use dialogue::Dialogue;
pub use export::{check_image_path, save_image};
use image::{Found, Image};
pub use served::Served;
use session::Session;

pub struct SchedulerService<P> {
    projects: P,
    store: Store,
    /// Evidence belongs to its session, so that yesterday's passes never count today.
    sessions: RefCell<HashMap<Uuid, Rc<RefCell<Open>>>>,
}

/// What is stored of a session when it begins.
#[derive(Clone, Serialize, Deserialize)]
struct Beginning {
    image: String,
    strategy: wire::Strategy,
    hints: Hints,
    /// The name of its project's history.
    history: Option<String>,
}

/// What is stored of it with each cycle, beside the evidence.
#[derive(Serialize, Deserialize)]
struct Progress {
    cycle: u64,
    /// How many lots of evidence are stored.
    lots: u64,
}

struct Open {
    session: Session,
    progress: Progress,
    history: Option<String>,
    used: Instant,
}

impl Open {
    fn new(
        image: Image,
        Beginning { strategy, hints, history, .. }: Beginning,
        cycle: u64,
    ) -> Outcome<Self> {
        Ok(Self {
            session: Session::new(image, hints, strategy)?,
            progress: Progress { cycle, lots: 0 },
            history,
            used: Instant::now(),
        })
    }
}

/// An image, with how a session on it begins and the evidence that it begins with.
type Ready = (Found, Beginning, Update);

fn ready(
    found: Found,
    strategy: wire::Strategy,
    hints: Hints,
    history: Option<String>,
    evidence: Update,
) -> Ready {
    let image = found.1.clone();
    (found, Beginning { image, strategy, hints, history }, evidence)
}

impl<P> SchedulerService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self { projects, store, sessions: RefCell::default() }
    }

    fn progress(&self, id: Uuid) -> Outcome<Option<Progress>> {
        Ok(self.store.load(&format!("session/{id}/progress"))?.pop())
    }

    fn open(&self, id: Uuid) -> Outcome<Rc<RefCell<Open>>> {
        if let Some(open) = self.sessions.borrow().get(&id) {
            return Ok(open.clone());
        }
        let lost = || ServiceError::no_session(id);
        let progress = self.progress(id)?.ok_or_else(lost)?;
        let beginning: Beginning =
            self.store.load(&format!("session/{id}/beginning"))?.pop().ok_or_else(lost)?;
        let evidence: Vec<Update> = self.store.load(&format!("session/{id}/evidence/"))?;
        // Old evidence can expire before the rest, and a lot can be written just before a crash.
        let evidence = evidence.get(..progress.lots as usize).ok_or_else(lost)?;
        let image = Image::stored(&beginning.image, &self.store).map_err(|_| lost())?;
        let mut open = Open { progress, ..Open::new(image, beginning, 0)? };
        evidence
            .iter()
            .try_for_each(|lot| open.session.schedule.update(lot))
            .map_err(ServiceError::of)?;
        Ok(self.sessions.borrow_mut().entry(id).or_insert(Rc::new(open.into())).clone())
    }

    fn keep(&self, id: Uuid, progress: &mut Progress, update: &Update) -> Outcome<()> {
        if *update != Update::default() {
            self.store.save(&format!("session/{id}/evidence/{:016x}", progress.lots), update)?;
            progress.lots += 1;
        }
        Ok(self.store.save(&format!("session/{id}/progress"), progress)?)
    }

    fn schedule(&self, request: &RequestTestSched) -> Outcome<TestSchedOutcome> {
        let open = self.open(request.session)?;
        let Open { session, progress, history, used } = &mut *open.borrow_mut();
        if request.cycle < progress.cycle {
            return Err(ServiceError::stale(request.cycle, progress.cycle));
        }
        let outcome =
            session.answer(request, || history.as_ref().map(|name| self.store.history(name)))?;
        (progress.cycle, *used) = (request.cycle, Instant::now());
        self.keep(request.session, progress, &request.update).map(|()| outcome)
    }
}

impl<P: Projects> SchedulerService<P> {
    async fn ready(&self, model: ModelSource, strategy: wire::Strategy) -> Outcome<Ready> {
        let (store, kind) = (self.store.clone(), strategy.read()?.model);
        match model {
            ModelSource::Project(source) => {
                let project = self.projects.open(&source).await?;
                let work = move || {
                    let model = image::model(&project).map_err(ServiceError::input)?;
                    let (environment, block) =
                        (source.environment.unwrap_or_default(), &project.configuration);
                    let name = format!("{}\n{environment}\n{block}", project.name);
                    let hints = store.history::<History>(&name).hints(&model);
                    Ok(ready(
                        Image::of(model.into(), kind, &store)?,
                        strategy,
                        hints,
                        Some(name),
                        Update::default(),
                    ))
                };
                self.projects.work(work).await
            }
            ModelSource::Image(id) => {
                let work = move || {
                    let image = Image::stored(&id, &store)?;
                    let is_other = strategy.model.is_some() && kind != image.network.kind();
                    let found = if is_other {
                        Image::of(image.model, kind, &store)?
                    } else {
                        (image, id, true)
                    };
                    Ok(ready(found, strategy, Hints::default(), None, Update::default()))
                };
                self.projects.work(work).await
            }
            ModelSource::Context(id) => {
                let work = move || {
                    let bytes = store.files().read(&id).map_err(|_| {
                        Trouble::NotFound
                            .because(format!("no file with the id {id} has been uploaded"))
                    })?;
                    let context = Context::read(Document {
                        location: Location::parse("context"),
                        bytes,
                        content_type: None,
                    })?;
                    let strategy = strategy.or(context.strategy);
                    let found = Image::of(context.model.into(), strategy.read()?.model, &store)?;
                    Ok(ready(found, strategy, context.hints, None, context.evidence))
                };
                self.projects.work(work).await
            }
        }
    }
}

impl<P: Projects> Scheduler for SchedulerService<P> {
    async fn init(&self, request: InitTestSched) -> Outcome<InitTestSchedOutcome> {
        let ((compiled, image, reused), beginning, evidence) =
            self.ready(request.model, request.strategy).await?;
        let (id, cycle) = (request.session, request.cycle.unwrap_or(0));
        let latest = self.progress(id).ok().flatten().map_or(0, |progress| progress.cycle);
        if request.cycle.is_some() && cycle < latest {
            return Err(ServiceError::stale(cycle, latest));
        }
        let (samples, interactions) = (compiled.model.samples(), compiled.model.interactions());
        let mut open = Open::new(compiled, beginning.clone(), cycle)?;
        open.session.schedule.update(&evidence).map_err(ServiceError::input)?;
        self.store.forget(&format!("session/{id}/"))?;
        self.store.save(&format!("session/{id}/beginning"), &beginning)?;
        self.keep(id, &mut open.progress, &evidence)?;
        self.sessions.borrow_mut().insert(id, Rc::new(open.into()));
        self.store.flush().await?;
        Ok(InitTestSchedOutcome { image, samples, interactions, reused })
    }

    async fn request(&self, request: RequestTestSched) -> Outcome<TestSchedOutcome> {
        let outcome = self.schedule(&request)?;
        self.store.flush().await?;
        Ok(outcome)
    }

    async fn abort(&self, id: Uuid) -> Outcome<()> {
        let open = self.open(id).ok();
        self.sessions.borrow_mut().remove(&id);
        self.store.forget(&format!("session/{id}/"))?;
        self.store.flush().await?;
        let Some(open) = open else { return Ok(()) };
        let Open { session, history, .. } = &*open.borrow();
        let teach = |name: &String| {
            self.store.add_history(name, |history| drop(session.schedule.teach(history)))
        };
        history.iter().for_each(teach);
        Ok(())
    }
}
