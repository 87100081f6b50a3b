//! The Scheduler: compiles a project's fault network, and says which samples to run next.
//!
//! As a service, it stores each cycle's evidence before it answers, and takes a session up again
//! from that.

mod image;
mod served;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use soapstone_inference::Schedule;
use soapstone_project::Projects;
use soapstone_protocol::{
    InitTestSched, InitTestSchedOutcome, ModelSource, Outcome, RequestTestSched, SampleVerdicts,
    ScenarioOutline, Scheduler, ServiceError, TestSchedOutcome, Uuid,
};
use soapstone_store::Store;

use image::Image;
pub use served::Served;

pub struct SchedulerService<P> {
    projects: P,
    store: Store,
    /// Evidence belongs to its session, so that yesterday's passes never count today.
    sessions: RefCell<HashMap<Uuid, Rc<RefCell<Session>>>>,
}

/// What is stored of a session, beside its evidence.
#[derive(Serialize, Deserialize)]
struct Record {
    image: String,
    policy: String,
    halt: String,
    cycle: u64,
    /// How many lots of evidence are stored.
    lots: u64,
}

struct Session {
    record: Record,
    schedule: Schedule,
    scenarios: Vec<ScenarioOutline>,
    used: Instant,
}

impl Session {
    fn new(record: Record, Image { model, scenarios, network }: Image) -> Outcome<Self> {
        let (policy, halt) = (
            record.policy.parse().map_err(ServiceError::of)?,
            record.halt.parse().map_err(ServiceError::of)?,
        );
        Ok(Self {
            record,
            schedule: Schedule::new(model, Arc::new(network), policy, halt),
            scenarios,
            used: Instant::now(),
        })
    }
}

impl<P> SchedulerService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self { projects, store, sessions: RefCell::default() }
    }

    fn session(&self, id: Uuid) -> Outcome<Rc<RefCell<Session>>> {
        if let Some(session) = self.sessions.borrow().get(&id) {
            return Ok(session.clone());
        }
        let lost = || ServiceError::no_session(id);
        let record: Record =
            self.store.load(&format!("session/{id}/record"))?.pop().ok_or_else(lost)?;
        let mut evidence: Vec<Vec<SampleVerdicts>> =
            self.store.load(&format!("session/{id}/evidence/"))?;
        // Old evidence can expire before the rest, and a lot can be written just before a crash.
        (evidence.len() as u64 >= record.lots)
            .then(|| evidence.truncate(record.lots as usize))
            .ok_or_else(lost)?;
        let image = Image::stored(&record.image, &self.store).map_err(|_| lost())?;
        let mut session = Session::new(record, image)?;
        evidence
            .iter()
            .try_for_each(|lot| session.schedule.record(lot))
            .map_err(ServiceError::of)?;
        Ok(self.sessions.borrow_mut().entry(id).or_insert(Rc::new(session.into())).clone())
    }

    fn schedule(&self, request: &RequestTestSched) -> Outcome<TestSchedOutcome> {
        let (id, session) = (request.session, self.session(request.session)?);
        let Session { record, schedule, used, .. } = &mut *session.borrow_mut();
        if request.cycle < record.cycle {
            return Err(ServiceError::stale(request.cycle, record.cycle));
        }
        schedule.record(&request.verdicts).map_err(ServiceError::input)?;
        if !request.verdicts.is_empty() {
            self.store
                .save(&format!("session/{id}/evidence/{:016x}", record.lots), &request.verdicts)?;
            record.lots += 1;
        }
        (record.cycle, *used) = (request.cycle, Instant::now());
        self.store.save(&format!("session/{id}/record"), record)?;
        let halt = schedule.halt();
        let next = if halt.is_some() || request.count == 0 {
            Vec::new()
        } else {
            schedule.next(request.count)
        };
        let suspects = if next.is_empty() { schedule.suspects() } else { Vec::new() };
        Ok(TestSchedOutcome { next, halt, suspects })
    }
}

impl<P: Projects> Scheduler for SchedulerService<P> {
    async fn init(&self, request: InitTestSched) -> Outcome<InitTestSchedOutcome> {
        let (image, compiled, reused) = match &request.model {
            ModelSource::Project(source) => {
                let (project, store) = (self.projects.open(source).await?, self.store.clone());
                self.projects.work(move || Image::of(&project, &store)).await?
            }
            ModelSource::Image(image) => (image.clone(), Image::stored(image, &self.store)?, true),
        };
        let (id, cycle) = (request.session, request.cycle.unwrap_or(0));
        let latest = self.session(id).map_or(0, |session| session.borrow().record.cycle);
        if request.cycle.is_some() && cycle < latest {
            return Err(ServiceError::stale(cycle, latest));
        }
        let (samples, interactions) = (
            compiled.scenarios.iter().map(ScenarioOutline::count).sum(),
            compiled.model.interactions(),
        );
        let record = Record {
            image: image.clone(),
            policy: request.policy.to_string(),
            halt: request.halt.to_string(),
            cycle,
            lots: 0,
        };
        self.store.forget(&format!("session/{id}/"))?;
        self.store.save(&format!("session/{id}/record"), &record)?;
        self.sessions.borrow_mut().insert(id, Rc::new(Session::new(record, compiled)?.into()));
        self.store.flush().await?;
        Ok(InitTestSchedOutcome { image, samples, interactions, reused })
    }

    async fn request(&self, request: RequestTestSched) -> Outcome<TestSchedOutcome> {
        let outcome = self.schedule(&request)?;
        self.store.flush().await?;
        Ok(outcome)
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.sessions.borrow_mut().remove(&session);
        self.store.forget(&format!("session/{session}/"))?;
        Ok(self.store.flush().await?)
    }
}
