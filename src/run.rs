//! `soapstone run`: the four services in one process.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use soapstone_executor::ExecutorService;
use soapstone_project::{Project, Shelf};
use soapstone_protocol::wire::ProjectSource;
use soapstone_protocol::{Halt, Policy, Uuid};
use soapstone_report::{Progress, Summary, write_summary};
use soapstone_reporter::ReporterService;
use soapstone_runner::{Runner, Task};
use soapstone_scheduler::SchedulerService;
use soapstone_store::Store;

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::{ProjectArgs, ReportArgs};
use crate::signals::Signals;

/// How many runs the store keeps.
const RUNS_KEPT: usize = 20;

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    session: SessionArgs,
    /// Keep runs here, not in .soapstone beside the project
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct SessionArgs {
    /// Run only this scenario or sample; `*` stands for any text
    #[arg(long, value_name = "ID")]
    pub(crate) only: Vec<String>,
    /// Run up to this many samples at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,
    /// What runs first: max-fitness, max-entropy, min-fitness or file-order
    #[arg(long, default_value_t)]
    policy: Policy,
    /// When to stop: no-halt, n-fit:N, n-misfit:N or entropy-threshold:BITS[:GROUP]
    #[arg(long, default_value_t)]
    halt: Halt,
    #[command(flatten)]
    reports: ReportArgs,
}

impl Run {
    pub(crate) async fn execute(self) -> Done {
        let project = self.project.load(&self.session.only)?;
        say(&project.warnings.to_string());
        let store =
            Store::create(self.project.path.state(self.state.as_deref())).map_err(|error| {
                Trouble::Usage(format!(
                    "{error}\n  help: name a folder that can be written with --state"
                ))
            })?;
        let state = self
            .state
            .iter()
            .flat_map(|state| ["--state".into(), state.to_string_lossy().into_owned()]);
        let command = ["soapstone", "run"]
            .map(String::from)
            .into_iter()
            .chain(self.project.words(&project))
            .chain(state);
        Ok(self.session.run(project, store, command.collect()).await?.1)
    }
}

impl SessionArgs {
    pub(crate) async fn run(
        &self,
        project: Project,
        store: Store,
        command: Vec<String>,
    ) -> Result<(Summary, Exit), Trouble> {
        let (reports, mut signals) = (self.reports.create(&project.files)?, Signals::listen()?);
        let shelf = Shelf(Arc::new(project));
        let task = Task {
            session: Uuid::now_v7(),
            project: ProjectSource::default(),
            name: shelf.0.name.clone(),
            command,
            scenarios: shelf.0.outline(),
            policy: self.policy,
            halt: self.halt,
            jobs: self.jobs.into(),
        };
        let runner = Runner {
            scheduler: SchedulerService::new(shelf.clone(), store.clone()),
            executor: ExecutorService::new(shelf, store.clone()),
            reporter: ReporterService { store: store.clone() },
            store: store.clone(),
        };
        let interrupt = async move {
            signals.next().await;
            say(
                "Interrupted: tearing down and resetting state. Press Ctrl-C again to quit at once.",
            );
            tokio::spawn(async move {
                signals.next().await;
                std::process::exit(Exit::Undecided as i32);
            });
        };
        let (mut progress, mut out) =
            (Progress::new(std::io::stderr().is_terminal()), anstream::stdout());
        // A closed pipe must not stop a run half-way, with state left behind.
        let journalled =
            runner.run(&task, interrupt, &mut |event| drop(progress.show(event, &mut out))).await;
        // An old run that cannot be removed now is tried again after the next.
        store.keep_newest(RUNS_KEPT).ok();
        let (mut summary, run) = (progress.summary, store.run(task.session));
        summary.close();
        write_summary(&summary, &|blob| run.text(blob).ok(), &mut out)
            .and_then(|()| out.flush())
            .ok();
        journalled.as_ref().inspect_err(|error| say(&format!("error: {error}"))).ok();
        let is_whole =
            reports.write(async |format| runner.report(task.session, format).await, &run).await
                && journalled.is_ok();
        let exit = Exit::from(summary.outcome());
        Ok((summary, if exit == Exit::Passed && !is_whole { Exit::Undecided } else { exit }))
    }
}
