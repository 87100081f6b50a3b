//! `soapstone load`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
use soapstone_load::{Length, Plan, per_second, write_json};
use soapstone_project::Project;
use soapstone_report::load::Gauge;
use soapstone_store::Claim;

use crate::dict::DictArgs;
use crate::exit::{Done, Exit, Trouble, say};
use crate::run::SelectionArgs;
use crate::shared::{ProjectArgs, ReportFiles};
use crate::signals::Signals;

const USUAL_DURATION: Duration = Duration::from_secs(10);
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
}

impl Load {
    pub(crate) async fn execute(mut self) -> Done {
        let (plan, options) = (self.plan()?, self.project.options(self.selection.selection()));
        let mut inputs = self.project.configure(&self.dict, options).await?;
        let project = self.project.load(self.selection.selection())?;
        inputs.extend(project.files.iter().cloned());
        say(&project.warnings.to_string());
        let project = Arc::new(project);
        let load = soapstone_load::Load::new(project.clone(), plan, &self.threshold)
            .map_err(Trouble::Usage)?;
        let results = std::env::var_os("SOAPSTONE_RESULTS").filter(|path| !path.is_empty());
        let results = results.map(PathBuf::from).filter(|path| Some(path) != self.json.as_ref());
        let mut files = ReportFiles::beside(&inputs);
        let mut create = |path: &Option<PathBuf>| {
            path.as_ref().map(|path| Ok((path.clone(), files.create(path)?))).transpose()
        };
        let [json, results, junit]: [Result<_, Trouble>; 3] =
            [&self.json, &results, &self.junit].map(&mut create);
        let (json, junit) = ([json?, results?], junit?);

        let mut interrupt = pin!(Signals::listen()?.interrupt(std::future::pending()));
        let _claims = tokio::select! {
            claims = self.claim(&project) => claims?,
            () = &mut interrupt => return Ok(Exit::Undecided),
        };
        let (mut out, mut gauge) = (anstream::stdout(), Gauge::new(io::stderr().is_terminal()));
        let report = load.run(interrupt, &mut |beat| gauge.show(&beat, &mut out)).await?;
        drop(gauge);

        let command = ["soapstone", "run"].map(String::from).into_iter();
        let command: Vec<String> = command.chain(self.project.words(&project)).collect();
        report.write_terminal(&command, &mut out).and_then(|()| out.flush()).ok();
        let mut is_whole = save(junit, |file| report.write_junit(&command, file));
        for file in json {
            is_whole &= save(file, |file| write_json(&load, &report, file));
        }
        let exit = Exit::from(report.outcome());
        Ok(if exit == Exit::Passed && !is_whole { Exit::Undecided } else { exit })
    }

    fn plan(&self) -> Result<Plan, Trouble> {
        let ramp_up = self.ramp_up.map_or(Duration::ZERO, Into::into);
        let time = self.duration.map_or(ramp_up.saturating_add(USUAL_DURATION), Into::into);
        if time.is_zero() || time < ramp_up {
            return Err(Trouble::Usage(
                "--duration must be above zero, and no shorter than --ramp-up, which it includes"
                    .into(),
            ));
        }
        Ok(Plan {
            rate: self.rate,
            users: self.users.map(|users| users as usize),
            ramp_up,
            length: self.samples.map_or(Length::Time(time), Length::Samples),
            shares_state: self.share_state,
        })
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
fn save(file: Option<(PathBuf, File)>, write: impl FnOnce(&mut File) -> io::Result<()>) -> bool {
    file.is_none_or(|(path, mut file)| {
        write(&mut file).inspect_err(|error| say(&format!("{}: {error}", path.display()))).is_ok()
    })
}
