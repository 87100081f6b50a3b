//! `soapstone load`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
use http::Uri;
use soapstone_gateway::Client;
use soapstone_load::{Plan, per_second, write_json};
use soapstone_project::Project;
use soapstone_protocol::wire::{LoadInput, RunInput};
use soapstone_protocol::{Counts, Ending, Event, ServiceError};
use soapstone_report::load::{Beat, Gauge};
use soapstone_report::{Outcome, Progress};
use soapstone_source::{Location, endpoint};
use soapstone_store::{Claim, Store};

use crate::dict::DictArgs;
use crate::exit::{Done, Exit, Trouble, say};
use crate::keys::KeyArgs;
use crate::remote::{SpreadArgs, follow};
use crate::report_file::ReportFile;
use crate::run::SelectionArgs;
use crate::shared::{ProjectArgs, ReportFiles};
use crate::signals::Signals;

/// How often it tries again for wires and state that another run has.
const RETRY: Duration = Duration::from_millis(50);

#[derive(Args)]
#[command(group = ArgGroup::new("load").args(["rate", "users"]).multiple(true).required(true))]
pub(crate) struct Load {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    dict: DictArgs,
    /// Start this many samples a second, whether or not earlier ones have ended; or 30/m, 500/h
    #[arg(long, value_name = "N", value_parser = per_second)]
    rate: Option<f64>,
    /// Keep this many samples open. With --rate: the most that may be open [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    users: Option<u32>,
    /// Raise the rate or the users evenly over this much of the start
    #[arg(long, value_name = "TIME")]
    ramp_up: Option<humantime::Duration>,
    /// Start samples for this long [default: 10s after the ramp-up]
    #[arg(long, value_name = "TIME")]
    duration: Option<humantime::Duration>,
    /// Start this many samples in all, going round the rows as often as that takes
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = clap::value_parser!(u64).range(1..))]
    samples: Option<u64>,
    /// Fail unless this holds: 'p95 < 200ms', 'errors < 1%', 'gate->accounts p99 < 50ms'
    #[arg(long, value_name = "CONDITION")]
    threshold: Vec<String>,
    /// No two rows touch the same state: let them overlap, and reset only before and after them all
    #[arg(long)]
    share_state: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Write the JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the thresholds as a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Take turns with the runs that are kept here, not in .soapstone beside the project
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
    /// Run it on this Gateway, and not in this process
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_SERVER")]
    server: Option<Uri>,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    spread: SpreadArgs,
}

type Output = Option<ReportFile>;

impl Load {
    pub(crate) async fn execute(mut self) -> Done {
        self.spread.choose_environment(&mut self.project);
        let (input, options) = (self.input(), self.project.options(self.selection.selection()));
        Plan::read(&input).map_err(Trouble::Usage)?;
        let inputs = self.project.configure(&self.dict, options).await?;
        let (outcome, is_whole) = match &self.server {
            Some(server) => self.execute_at(server, input, inputs).await?,
            None => self.execute_here(&input, inputs).await?,
        };
        Ok(Exit::from(outcome).unless_lost(is_whole))
    }

    /// Also gives whether each report could be written.
    async fn execute_here(
        &self,
        input: &LoadInput,
        inputs: Vec<Location>,
    ) -> Result<(Outcome, bool), Trouble> {
        let project = Arc::new(self.project.load(self.selection.selection())?);
        say(&project.warnings.to_string());
        let load = soapstone_load::Load::new(project.clone(), input).map_err(Trouble::Usage)?;
        let (json, junit) = self.outputs(&[inputs, project.files.clone()].concat())?;

        let mut interrupt = pin!(Signals::listen()?.interrupt(std::future::pending()));
        let _claims = tokio::select! {
            claims = self.claim(&project) => claims?,
            () = &mut interrupt => return Ok((Outcome::Undecided, true)),
        };
        let (mut out, mut gauge) =
            (crate::output::styled(), Gauge::new(io::stderr().is_terminal()));
        let report = load.run(interrupt, &mut |beat| gauge.show(&beat, &mut out)).await?;
        drop(gauge);

        let command = self.command(&project);
        report.write_terminal(&command, &mut out).and_then(|()| out.flush()).ok();
        let mut is_whole = save(junit, |file| report.write_junit(&command, file));
        for file in json {
            is_whole &= save(file, |file| write_json(&load, &report, file));
        }
        Ok((report.outcome(), is_whole))
    }

    async fn execute_at(
        &self,
        server: &Uri,
        load: LoadInput,
        inputs: Vec<Location>,
    ) -> Result<(Outcome, bool), Trouble> {
        let (reader, client) = (self.project.reader(), Client::new(server, self.key.read()?));
        let parcel = self.spread.read(&self.project, &reader, self.selection.selection())?;
        let (json, junit) = self.outputs(&[inputs, parcel.files()].concat())?;
        let (load, command) = (Some(load), self.command(parcel.project()));
        let interrupt = Signals::listen()?.interrupt(std::future::pending());
        let input = RunInput { load, command, ..RunInput::default() };
        let interrupt = self.spread.invoke(&client, parcel, input, interrupt).await?;

        let (mut out, mut gauge) =
            (crate::output::styled(), Gauge::new(io::stderr().is_terminal()));
        let (mut progress, mut has_reports) = (Progress::new(false), false);
        let mut watch = |event: &Event| {
            has_reports |= matches!(event, Event::Loaded { .. });
            match *event {
                Event::Loading { micros, done, counts, open } => {
                    let (elapsed, counts) =
                        (Duration::from_micros(micros), Counts { skipped: 0, ..counts });
                    gauge.show(&Beat { elapsed, done, counts, open, ..Beat::default() }, &mut out);
                }
                Event::Started { .. } => {}
                _ => drop(progress.show(event, &mut out)),
            }
            Ok(())
        };
        // Its events name no message, so nothing is written there.
        let nowhere = Store::at(self.project.path.state(self.state.as_deref())).run(client.task);
        follow(&client, &nowhere, interrupt, &mut watch).await??;
        drop(gauge);
        if !has_reports {
            return Err(ServiceError::of(match progress.summary.ending {
                Some(Ending::Broken(cause)) => format!("the load test could not go on: {cause}"),
                _ => "the load test was interrupted before it began".into(),
            })
            .into());
        }

        out.write_all(&client.report_named("terminal").await?).and_then(|()| out.flush()).ok();
        let [first, second] = json;
        let mut is_whole = true;
        for (format, file) in [("junit", junit), ("json", first), ("json", second)] {
            if file.is_some() {
                let report = client.report_named(format).await.map_err(io::Error::other);
                is_whole &= save(file, |file| file.write_all(&report?));
            }
        }
        Ok((progress.summary.outcome(), is_whole))
    }

    fn input(&self) -> LoadInput {
        LoadInput {
            rate: self.rate,
            users: self.users,
            ramp_up: self.ramp_up.map(|time| time.to_string()),
            duration: self.duration.map(|time| time.to_string()),
            samples: self.samples,
            share_state: self.share_state.then_some(true),
            threshold: self.threshold.clone(),
        }
    }

    /// Creates the files for the JSON report, and the one for the JUnit report.
    fn outputs(&self, inputs: &[Location]) -> Result<([Output; 2], Output), Trouble> {
        let results = std::env::var_os("SOAPSTONE_RESULTS").filter(|path| !path.is_empty());
        let results = results.map(PathBuf::from).filter(|path| Some(path) != self.json.as_ref());
        let mut files = ReportFiles::beside(inputs);
        let mut create =
            |path: &Option<PathBuf>| path.as_ref().map(|path| files.create(path)).transpose();
        let [json, results, junit]: [Result<_, Trouble>; 3] =
            [&self.json, &results, &self.junit].map(&mut create);
        Ok(([json?, results?], junit?))
    }

    /// The words that run the project's samples once.
    fn command(&self, project: &Project) -> Vec<String> {
        let server = self.server.iter().flat_map(|server| ["--server".into(), server.to_string()]);
        let command = ["soapstone", "run"].map(String::from).into_iter();
        command
            .chain(self.project.words(project))
            .chain(server)
            .chain(self.spread.words())
            .collect()
    }

    /// Waits until no other run has the project's wires or state.
    async fn claim(&self, project: &Project) -> Result<Vec<Claim>, Trouble> {
        let store = self.project.path.store(self.state.as_deref())?;
        let mut has_said = false;
        loop {
            match soapstone_executor::claim(&store, project) {
                Err(error) if error.trouble == soapstone_protocol::Trouble::Busy => {
                    if !std::mem::replace(&mut has_said, true) {
                        say(&format!("waiting: {error}"));
                    }
                    tokio::time::sleep(RETRY).await;
                }
                claims => return Ok(claims?),
            }
        }
    }
}

/// Gives whether it was written, if it is wanted.
fn save(file: Output, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
    file.is_none_or(|file| file.fill(write))
}
