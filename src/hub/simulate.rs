//! `soapstone hub simulate`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use soapstone_report::printable;
use soapstone_source::{Document, Location, counted};
use soapstone_teams::simulation::{History, Simulated, Times, simulate};

use crate::exit::{Done, Exit, Trouble};

/// How many components' configurations are counted one by one.
const LISTED: usize = 20;

#[derive(Args)]
pub(super) struct Simulate {
    /// Components and their updates [default: 12 components and 87 releases, as in the paper]
    #[arg(value_name = "HISTORY")]
    file: Option<PathBuf>,
    /// Decides all that the history leaves open
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Change an assumption. The last line of the output lists them
    #[arg(long, value_name = "NAME=NUMBER", value_delimiter = ',')]
    assume: Vec<String>,
    /// Print every figure, and each fault
    #[arg(long)]
    json: bool,
}

impl Simulate {
    pub(super) fn execute(self) -> Done {
        let mut history = match self.file {
            None => History::parse(History::PAPER, "paper.yaml")?,
            Some(path) => {
                let unreadable =
                    |error| Trouble::Usage(format!("cannot read {}: {error}", path.display()));
                let bytes = fs::read(&path).map_err(unreadable)?;
                let document =
                    Document { location: Location::File(path), bytes, content_type: None };
                History::parse(&document.text()?, &document.location.name())?
            }
        };
        for assumption in &self.assume {
            let (name, value) = assumption.split_once('=').unwrap_or((assumption, ""));
            history.assumptions.set(name.trim(), value).map_err(Trouble::Usage)?;
        }
        let simulated =
            simulate(&history, self.seed).map_err(|refusal| Trouble::Usage(refusal.to_string()))?;
        let mut out = crate::output::plain();
        match self.json {
            true => writeln!(
                out,
                "{}",
                serde_json::to_string_pretty(&simulated).map_err(io::Error::from)?
            )?,
            false => write(&simulated, &mut out)?,
        }
        Ok(Exit::Passed)
    }
}

fn write(simulated: &Simulated, out: &mut dyn Write) -> io::Result<()> {
    let Simulated { seed, assumptions, updates, configurations, strategies, faults } = simulated;
    writeln!(
        out,
        "{} of {}, with {} (seed {seed})",
        counted(*updates, "update"),
        counted(configurations.len(), "component"),
        counted(faults.len(), "fault")
    )?;
    write!(out, "{}", counted(configurations.values().sum::<usize>(), "regression configuration"))?;
    if configurations.len() <= LISTED {
        let each =
            configurations.iter().map(|(name, count)| format!("{} {count}", printable(name)));
        write!(out, ": {}", each.collect::<Vec<_>>().join(", "))?;
    }
    let mut row = |[name, time, share, runs, found, missed, exposure, window]: [&str; 8]| {
        writeln!(
            out,
            "{name:<20} {time:>9} {share:>9} {runs:>6} {found:>6} {missed:>7} {exposure:>16} {window:>16}"
        )
    };
    let times = |times: Option<Times>| {
        times.map_or("-".into(), |Times { mean, longest }| format!("{mean:.2} / {longest:.2} h"))
    };
    row([
        "\n\nstrategy            ",
        "test time",
        "of eager",
        "runs",
        "found",
        "missed",
        "fault exposure",
        "all tested",
    ])?;
    for totals in strategies {
        row([
            totals.strategy.name(),
            &format!("{:.1} h", totals.hours),
            &format!("{:.1}%", 100.0 * totals.share_of_eager),
            &totals.runs.to_string(),
            &totals.found.to_string(),
            &totals.missed.to_string(),
            &times(totals.exposure),
            &times(totals.window),
        ])?;
    }
    writeln!(out, "\nThe last two columns are times from a release: the mean, and the longest.")?;
    let delays = faults.iter().filter_map(|fault| Some((fault.delay?, fault)));
    match delays.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((delay, fault)) if delay > 0.0 => writeln!(
            out,
            "At worst, coordination finds a fault {delay:.2} h after ad-hoc testing: that of {}, where the longest suite takes {:.2} h.",
            printable(&fault.release),
            fault.longest_suite
        )?,
        Some(_) => writeln!(out, "Coordination finds no fault later than ad-hoc testing.")?,
        None => {}
    }
    let assumed: Vec<String> =
        assumptions.iter().map(|(name, value)| format!("{name}={value}")).collect();
    writeln!(out, "Assumed: {}", assumed.join(" "))
}
