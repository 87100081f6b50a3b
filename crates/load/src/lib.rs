//! Load tests: a [`Load`] replays a project's samples through the engine, as a [`Plan`] says.
//!
//! Nothing is kept of a sample once it has ended, but its share of some histograms, so memory does
//! not grow with the length of a test.

mod drive;
mod limits;
mod meters;
mod plan;
mod results;
mod subject;
mod threshold;

use std::io;
use std::sync::Arc;

use soapstone_engine::Engine;
use soapstone_project::{Layout, Project};
use soapstone_protocol::wire::{LoadInput, RunInput};
pub use soapstone_report::load::Beat;
use soapstone_report::load::Report;

pub use drive::Driven;
pub use plan::{Length, Plan, Share, per_second};
pub use results::write_json;

use drive::Drive;
use subject::Subjects;
use threshold::Threshold;

/// How many users one Executor of a server plays at most.
const MOST_USERS: usize = 10_000;
const MOST_SAMPLES: u64 = 1_000_000_000_000;

pub struct Load {
    project: Arc<Project>,
    pub plan: Plan,
    subjects: Subjects,
    thresholds: Vec<Threshold>,
}

impl Load {
    /// The error says what is wrong with a setting or a threshold.
    pub fn new(project: Arc<Project>, input: &LoadInput) -> Result<Self, String> {
        let (plan, subjects) = (Plan::read(input)?, Subjects::of(&project));
        let read = |text: &String| {
            Threshold::read(text, &subjects)
                .map_err(|cause| format!("--threshold '{text}': {cause}"))
        };
        let thresholds = input.threshold.iter().map(read).collect::<Result<_, _>>()?;
        Ok(Self { project, plan, subjects, thresholds })
    }

    /// That of a server's task, if the task is one. The error also says why it cannot be divided.
    pub fn of(
        run: &RunInput,
        project: &Arc<Project>,
        layout: &Layout,
    ) -> Result<Option<Self>, String> {
        let Some(input) = &run.load else { return Ok(None) };
        let (load, lanes) = (Self::new(project.clone(), input)?, layout.lanes.len());
        Err(match load.plan.users {
            _ if run.resume.is_some() => "a load test cannot resume another task".into(),
            _ if project.samples.is_empty() => "the project has no sample to replay".into(),
            _ if layout.shares_services && !project.chains.is_empty() => {
                "a chain runs alone, so Executors that reach the same service cannot share this \
                 load; leave the scenarios that `after` joins out with --only or --skip-tag"
                    .into()
            }
            _ if load.plan.total().is_some_and(|total| total > MOST_SAMPLES) => {
                format!("a load test on a server starts at most {MOST_SAMPLES} samples")
            }
            Some(users) if users < lanes => {
                format!("{lanes} Executors need at least {lanes} users")
            }
            Some(users) if users > lanes * MOST_USERS => {
                format!("an Executor plays at most {MOST_USERS} users; spread them over more")
            }
            _ => return Ok(Some(load)),
        })
    }

    /// How many samples its engine may have open.
    pub fn jobs(&self) -> usize {
        self.plan.most_open()
    }

    /// Needs a `LocalSet`. When `interrupt` ends, the open samples tear down, and the report is of
    /// those that had ended.
    pub async fn run(
        &self,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(Beat),
    ) -> io::Result<Report> {
        let engine = Engine::start(self.project.clone(), self.jobs(), true)?;
        Ok(self.report(self.drive(&engine, Share::WHOLE, interrupt, watch).await))
    }

    /// Runs one share on an engine of this project, and then stops that.
    pub async fn drive(
        &self,
        engine: &Engine,
        share: Share,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(Beat),
    ) -> Driven {
        // An open sample takes a socket for each call. The usual limit is 1,024, or 256 on macOS.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        engine.under_load(self.plan.shares_state);
        Drive::new(self, engine, share).run(interrupt, watch).await
    }

    /// The report on all the shares as one test.
    pub fn judge(&self, shares: Vec<Driven>) -> Report {
        self.report(shares.into_iter().fold(Driven::new(self), Driven::merge))
    }
}
