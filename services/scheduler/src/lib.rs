//! The Scheduler: compiles a project's fault network, and says which samples to run next.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use soapstone_inference::{Class, Model, Network, Schedule, Token};
use soapstone_project::{Planned, Project, Projects, Sample};
use soapstone_protocol::{
    InitTestSched, InitTestSchedOutcome, Outcome, RequestTestSched, Scheduler, ServiceError,
    TestSchedOutcome, Uuid,
};
use soapstone_store::{Store, content_key};

pub struct SchedulerService<P> {
    projects: P,
    store: Store,
    /// Evidence belongs to its session, so that yesterday's passes never count today.
    sessions: RefCell<HashMap<Uuid, Schedule>>,
}

impl<P> SchedulerService<P> {
    pub fn new(projects: P, store: Store) -> Self {
        Self { projects, store, sessions: RefCell::default() }
    }
}

/// Each interaction has the same prior, which makes about one failure expected in the whole suite.
/// A fixed prior would make every component of a large suite look certainly faulty.
fn model(project: &Project) -> Model {
    let planned = |sample: &Sample| &project.scenarios[sample.scenario].planned;
    let prior = 1.0
        / (1 + project.samples.iter().map(|sample| planned(sample).len()).sum::<usize>()) as f64;
    let token = |planned: &Planned| Token {
        sender: planned.sender.clone(),
        prior,
        observable: planned.observable,
    };
    let class = |samples: &[Sample]| Class {
        samples: samples.len(),
        tokens: planned(&samples[0]).iter().map(token).collect(),
    };
    Model {
        classes: project
            .samples
            .chunk_by(|one, next| one.scenario == next.scenario)
            .map(class)
            .collect(),
    }
}

impl<P: Projects> Scheduler for SchedulerService<P> {
    async fn init(&self, request: InitTestSched) -> Outcome<InitTestSchedOutcome> {
        let model = model(&*self.projects.open(&request.project).await?);
        let (image, interactions) = (content_key(&model), model.interactions());
        let stored =
            self.store.image(&image, || Network::compile(&model)).map_err(ServiceError::of)?;
        let (network, reused) = stored.ok_or_else(|| {
            ServiceError(format!("no network can hold {interactions} interactions"))
        })?;
        let schedule = Schedule::new(model, Arc::new(network), request.policy, request.halt);
        self.sessions.borrow_mut().insert(request.session, schedule);
        Ok(InitTestSchedOutcome { image, interactions, reused })
    }

    async fn request(&self, request: RequestTestSched) -> Outcome<TestSchedOutcome> {
        let mut sessions = self.sessions.borrow_mut();
        let schedule = sessions
            .get_mut(&request.session)
            .ok_or_else(|| ServiceError::no_session(request.session))?;
        schedule.record(&request.verdicts).map_err(ServiceError::of)?;
        let halt = schedule.halt();
        let next = if halt.is_some() || request.count == 0 {
            Vec::new()
        } else {
            schedule.next(request.count)
        };
        let suspects = if next.is_empty() { schedule.suspects() } else { Vec::new() };
        Ok(TestSchedOutcome { next, halt, suspects })
    }

    async fn abort(&self, session: Uuid) -> Outcome<()> {
        self.sessions.borrow_mut().remove(&session);
        Ok(())
    }
}
