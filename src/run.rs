//! `soapstone run`: the four services in one process.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use http::Uri;
use soapstone_executor::ExecutorService;
use soapstone_project::{Options, Project, Selection, Shelf};
use soapstone_protocol::wire::{ProjectSource, RunInput};
use soapstone_protocol::{Event, Format, Locator, Outcome, ServiceError, Uuid};
use soapstone_report::{Progress, Summary, write_summary};
use soapstone_reporter::ReporterService;
use soapstone_runner::{Runner, Sequel, Task, check_resumable};
use soapstone_scheduler::SchedulerService;
use soapstone_source::endpoint;
use soapstone_store::Store;

use crate::dict::DictArgs;
use crate::events::{EventArgs, EventLines};
use crate::exit::{Done, Exit, Trouble, say};
use crate::explore::Explorer;
use crate::keys::KeyArgs;
use crate::remote::SpreadArgs;
use crate::schedule::StrategyArgs;
use crate::shared::{ProjectArgs, ReportArgs, ReportFiles, kept_run};
use crate::shrink::{LONGEST_IN_ALL, Trials, is_shrinkable, way};
use crate::signals::Signals;
use crate::usage::Recorder;

/// How many runs the store keeps.
const RUNS_KEPT: usize = 20;

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) project: ProjectArgs,
    #[command(flatten)]
    pub(crate) dict: DictArgs,
    /// Keep runs here, not in .soapstone beside the project
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
    /// Run it on this Gateway, and not in this process
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_SERVER", conflicts_with = "image")]
    server: Option<Uri>,
    #[command(flatten)]
    pub(crate) key: KeyArgs,
    #[command(flatten)]
    pub(crate) spread: SpreadArgs,
    /// Go on with the latest run, or with this one: its passes and failures stand
    #[arg(long, value_name = "UUID", require_equals = true)]
    resume: Option<Option<Uuid>>,
    /// Resume, but run again all that reaches this component
    #[arg(long, value_name = "COMPONENT", value_delimiter = ',')]
    fixed: Vec<String>,
    /// Run only the scenarios that are affected by the changes since this earlier contract
    #[arg(long, value_name = "[COMPONENT=]CONTRACT")]
    affected_since: Vec<String>,
    /// Then try new samples of the generated operations for this long, and save those that fail
    #[arg(long, value_name = "BUDGET")]
    explore: Option<humantime::Duration>,
    /// The seed of those samples [default: a new one]
    #[arg(long, value_name = "N", requires = "explore")]
    seed: Option<u64>,
    /// Do not send a generated sample that fails again, with smaller requests
    #[arg(long, conflicts_with = "explore")]
    no_shrink: bool,
    /// Write the operations and fields that each sample uses, for the hub
    #[arg(long, value_name = "FILE", conflicts_with_all = ["server", "resume", "fixed"])]
    coverage: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) session: SessionArgs,
}

/// What follows the last sample of a local run.
#[derive(Default)]
pub(crate) struct Afterwards<'a> {
    /// Loads the project again, for shrinking to change.
    shrink: Option<&'a ProjectArgs>,
    explorer: Option<Explorer<'a>>,
    coverage: Option<&'a Path>,
}

#[derive(Args)]
pub(crate) struct SelectionArgs {
    /// Run only this scenario or sample; `*` stands for any text
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Run only the scenarios with this tag
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    /// Leave out the scenarios with this tag
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    skip_tag: Vec<String>,
}

#[derive(Args)]
pub(crate) struct SessionArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Run this scenario or sample first, whatever the halt or the budget
    #[arg(long, value_name = "ID")]
    must: Vec<String>,
    /// Run up to this many samples at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,
    #[command(flatten)]
    pub(crate) reports: ReportArgs,
    #[command(flatten)]
    pub(crate) events: EventArgs,
    #[command(flatten)]
    strategy: StrategyArgs,
}

impl Run {
    pub(crate) async fn execute(mut self) -> Done {
        self.spread.choose_environment(&mut self.project);
        if !self.affected_since.is_empty() && !self.dict.is_given() {
            let selection = self.session.selection();
            self.session.selection.only =
                crate::affected::only(&self.project, selection, &self.affected_since)?;
        }
        match self.dict.is_given() {
            true => self.execute_each().await,
            false => Ok(self.execute_one().await?.1),
        }
    }

    /// One of the options given, if any, that several sessions cannot share.
    pub(crate) fn option_of_one_session(&self) -> Option<&'static str> {
        let options = [
            ("--resume", self.resume.is_some()),
            ("--fixed", !self.fixed.is_empty()),
            ("--affected-since", !self.affected_since.is_empty()),
            ("--explore", self.explore.is_some()),
            ("--coverage", self.coverage.is_some()),
            ("--image", self.session.reports.image.is_some()),
            ("--events", self.session.events.events.is_some()),
        ];
        options.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }

    pub(crate) async fn execute_one(&self) -> Result<(Summary, Exit), Trouble> {
        if let Some(server) = &self.server {
            if self.explore.is_some() {
                return Err(Trouble::Usage(
                    "--explore runs in this process, so it cannot be used with --server".into(),
                ));
            }
            return self.execute_at(server).await;
        }
        let project = self.project.load(self.session.selection())?;
        say(&project.warnings.to_string());
        let store = self.store()?;
        let input = self.input(&project, &store)?;
        let seed = self.seed.unwrap_or_else(|| u64::from(Uuid::new_v4().as_fields().0));
        let explorer = self.explore.map(|budget| {
            Explorer::new(&self.project, &project, budget.into(), seed, self.session.jobs)
        });
        let afterwards = Afterwards {
            shrink: (!self.no_shrink).then_some(&self.project),
            explorer: explorer.transpose()?,
            coverage: self.coverage.as_deref(),
        };
        self.session.run(project, store, input, afterwards).await
    }

    pub(crate) fn input(&self, project: &Project, store: &Store) -> Result<RunInput, Trouble> {
        let wanted = self.resume.or((!self.fixed.is_empty()).then_some(None));
        let (earlier, environment) = (
            wanted.map(|wanted| kept_run(store, wanted)).transpose()?,
            self.project.options(Selection::default()).environment,
        );
        earlier
            .map(|earlier| check_resumable(&store.run(earlier), project, environment.as_deref()))
            .transpose()?;
        let (resume, input) =
            (earlier.map(|run| run.urn().to_string()), self.session.input(self.command(project)));
        let project = ProjectSource { environment, ..ProjectSource::default() };
        Ok(RunInput { project, resume, fixed: self.fixed.clone(), ..input })
    }

    pub(crate) fn store(&self) -> Result<Store, Trouble> {
        self.project.path.store(self.state.as_deref())
    }

    /// The words that run the project again in the same way.
    fn command(&self, project: &Project) -> Vec<String> {
        let state = self
            .state
            .iter()
            .flat_map(|state| ["--state".into(), state.to_string_lossy().into_owned()]);
        let server = self.server.iter().flat_map(|server| ["--server".into(), server.to_string()]);
        ["soapstone", "run"]
            .map(String::from)
            .into_iter()
            .chain(self.project.words(project))
            .chain(state)
            .chain(server)
            .chain(self.spread.words())
            .collect()
    }
}

impl SelectionArgs {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            only: self.only.clone(),
            tags: self.tag.clone(),
            skip_tags: self.skip_tag.clone(),
            must: Vec::new(),
        }
    }
}

impl SessionArgs {
    pub(crate) fn selection(&self) -> Selection {
        Selection { must: self.must.clone(), ..self.selection.selection() }
    }

    pub(crate) fn input(&self, command: Vec<String>) -> RunInput {
        RunInput {
            strategy: Some(self.strategy.strategy()),
            jobs: Some(self.jobs),
            command,
            ..RunInput::default()
        }
    }

    pub(crate) async fn run(
        &self,
        project: Project,
        store: Store,
        input: RunInput,
        Afterwards { shrink, explorer, coverage }: Afterwards<'_>,
    ) -> Result<(Summary, Exit), Trouble> {
        let budget = input.strategy.as_ref().and_then(|strategy| strategy.budget.as_deref());
        let (budget, started) =
            (budget.and_then(|budget| humantime::parse_duration(budget).ok()), Instant::now());
        let mut task = Task::new(Uuid::now_v7(), input, &project)?;
        task.wants_posteriors = explorer.is_some();
        let ((mut view, interrupt), shelf) =
            (View::open(&self.reports, &self.events, &project)?, Shelf(Arc::new(project)));
        let recorder =
            coverage.map(|path| view.reports.create(path)).transpose()?.map(Recorder::new);
        let runner = Runner {
            scheduler: SchedulerService::new(shelf.clone(), store.clone()),
            executor: ExecutorService::new(shelf.clone(), store.clone())
                .watched(recorder.as_ref().map(|recorder| recorder.watcher(&shelf.0))),
            reporter: ReporterService { store: store.clone() },
            store: store.clone(),
        };
        let (failures, mut ways) = (RefCell::new(Vec::new()), HashSet::new());
        let mut watch = |event: &Event| {
            view.show(event);
            match event {
                Event::Judged(result)
                    if let Some(way) = way(result)
                        && is_shrinkable(&shelf.0, result.index)
                        && ways.insert(way.clone()) =>
                {
                    failures.borrow_mut().push(result.clone());
                }
                // What an earlier run found is not sent again.
                Event::Carried { .. } => failures.borrow_mut().clear(),
                _ => {}
            }
        };
        let sequel = async |sequel: &mut Sequel<'_, '_>| {
            let left =
                budget.map_or(LONGEST_IN_ALL, |budget| budget.saturating_sub(started.elapsed()));
            let (failures, until) = (failures.take(), Instant::now() + left.min(LONGEST_IN_ALL));
            let mut trials = Trials { store: store.clone(), session: task.session, until };
            let copy = shrink.filter(|_| !failures.is_empty()).and_then(|args| {
                let options = Options { unchecked: true, ..args.options(self.selection()) };
                soapstone_project::load(&args.location(), &args.reader(), &options).ok()
            });
            if let Some(copy) = copy {
                trials.shrink_all(copy, failures, sequel).await?;
            }
            let Some(explorer) = explorer else { return Ok(()) };
            explorer.explore(&mut trials, sequel).await.map_err(ServiceError::of)
        };
        let journalled = runner.run_then(&task, interrupt, &mut watch, sequel).await;
        let report = async |format| runner.report(task.session, format).await;
        let (summary, exit) =
            view.close(journalled, &store, &store.run(task.session), report).await;
        Ok((summary, exit.unless_lost(recorder.is_none_or(Recorder::save))))
    }
}

/// What a user sees of a session, wherever it runs.
pub(crate) struct View {
    progress: Progress,
    reports: ReportFiles,
    events: EventLines,
    out: Box<dyn Write>,
}

impl View {
    /// Also gives what ends when the user interrupts.
    pub(crate) fn open(
        reports: &ReportArgs,
        events: &EventArgs,
        project: &Project,
    ) -> Result<(Self, impl Future<Output = ()> + use<>), Trouble> {
        let (mut reports, signals) = (reports.create(&project.files)?, Signals::listen()?);
        let interrupt = signals.interrupt(events.hang_up());
        Ok((
            Self {
                progress: Progress::new(std::io::stderr().is_terminal()),
                events: events.open(&mut reports)?,
                reports,
                out: events.human(),
            },
            interrupt,
        ))
    }

    /// A closed pipe must not stop a run half-way, with state left behind.
    pub(crate) fn show(&mut self, event: &Event) {
        self.events.write(event);
        self.progress.show(event, &mut self.out).ok();
    }

    pub(crate) async fn close(
        mut self,
        journalled: Outcome<()>,
        store: &Store,
        run: &soapstone_store::Run,
        report: impl AsyncFn(Format) -> Outcome<Locator>,
    ) -> (Summary, Exit) {
        // An old run that cannot be removed now is tried again after the next.
        store.keep_newest(RUNS_KEPT).ok();
        let mut summary = self.progress.summary;
        summary.close();
        write_summary(&summary, &|blob| run.text(blob).ok(), &mut self.out)
            .and_then(|()| self.out.flush())
            .ok();
        journalled.as_ref().inspect_err(|error| say(&format!("error: {error}"))).ok();
        let is_saved = self.reports.save_image(store, run, &summary);
        let (is_whole, exit) = (
            self.reports.write(report, run).await && is_saved && journalled.is_ok(),
            Exit::from(summary.outcome()),
        );
        let is_whole = self.events.close().await && is_whole;
        (summary, exit.unless_lost(is_whole))
    }
}
