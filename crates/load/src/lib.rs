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
use soapstone_project::Project;
use soapstone_report::load::{Beat, Report};

pub use plan::{Length, Plan, per_second};
pub use results::write_json;

use drive::Drive;
use subject::Subjects;
use threshold::Threshold;

pub struct Load {
    project: Arc<Project>,
    plan: Plan,
    subjects: Subjects,
    thresholds: Vec<Threshold>,
}

impl Load {
    /// The error says what is wrong with a threshold.
    pub fn new(project: Arc<Project>, plan: Plan, thresholds: &[String]) -> Result<Self, String> {
        let subjects = Subjects::of(&project);
        let read = |text: &String| {
            Threshold::read(text, &subjects)
                .map_err(|cause| format!("--threshold '{text}': {cause}"))
        };
        let thresholds = thresholds.iter().map(read).collect::<Result<_, _>>()?;
        Ok(Self { project, plan, subjects, thresholds })
    }

    /// Needs a `LocalSet`. When `interrupt` ends, the open samples tear down, and the report is of
    /// those that had ended.
    pub async fn run(
        &self,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(Beat),
    ) -> io::Result<Report> {
        // An open sample takes a socket for each call. The usual limit is 1,024, or 256 on macOS.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        let engine = Engine::start(self.project.clone(), self.plan.most_open(), true)?;
        engine.under_load(self.plan.shares_state);
        Ok(self.report(Drive::new(self, &engine).run(interrupt, watch).await))
    }
}
