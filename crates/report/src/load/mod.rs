//! [`Report`]: what a load test comes to, and its views. All times are in seconds.

mod causes;
mod gauge;
mod tables;

use std::io::{self, Write};

use serde::Serialize;
use soapstone_protocol::{Counts, Verdict};

pub use crate::terminal::tally;
pub use causes::{Causes, Kept};
pub use gauge::{Beat, Gauge};

use crate::junit::{case, document};
use crate::{Outcome, printable};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub project: String,
    pub interrupted: bool,
    pub seconds: f64,
    /// The `skipped` were due at a rate, and never started.
    pub counts: Counts,
    /// The calls that Soapstone made for steps.
    pub requests: u64,
    pub requests_per_second: f64,
    pub schedule: Schedule,
    pub samples: Row,
    /// For users with no rate: the samples' times, and those that stalls kept from being taken.
    pub corrected: Option<Times>,
    pub with_set_up: Option<Times>,
    pub operations: Vec<Row>,
    pub wires: Vec<Row>,
    pub services: Vec<Service>,
    /// The deployed service with the most time of its own.
    pub slowest: Option<String>,
    #[serde(flatten)]
    pub causes: Causes,
    #[serde(rename = "thresholds")]
    pub checks: Vec<Check>,
}

/// The load that was asked for, and how well it was kept to.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub rate: Option<f64>,
    pub users: Option<usize>,
    pub ramp_up: f64,
    pub reached: Option<bool>,
    pub most_behind: f64,
    pub most_open: usize,
    pub limits: Vec<Limit>,
}

/// Something that kept samples from starting, for a share of the test.
#[derive(Serialize)]
pub struct Limit {
    pub kind: &'static str,
    pub share: f64,
    pub summary: String,
    pub hint: &'static str,
}

#[derive(Clone, Copy, Serialize)]
pub struct Times {
    pub mean: f64,
    pub min: f64,
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub count: u64,
    pub errors: u64,
    pub throughput: f64,
    pub time: Option<Times>,
}

/// Its times are its own: those of its calls, less those of the calls that it made.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    #[serde(flatten)]
    pub row: Row,
    /// The mean of its own time in a sample.
    pub per_sample: f64,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    /// The components that it calls on unobserved wires, whose time counts as its own.
    pub includes: Vec<String>,
}

/// A threshold, or a condition that every test has.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub actual: String,
}

/// With three digits, or with all before the point.
fn short(number: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|bound| number < **bound).count();
    format!("{number:.decimals$}")
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.0009995 => format!("{:.0}µs", seconds * 1e6),
        ..0.9995 => format!("{}ms", short(seconds * 1e3)),
        _ => format!("{}s", short(seconds)),
    }
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", short(per_second))
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.01 => "under 0.01%".into(),
        percent => format!("{}%", short(percent)),
    }
}

impl Check {
    fn verdict(&self) -> Verdict {
        crate::blocks::verdict(self.outcome)
    }
}

impl Report {
    pub fn outcome(&self) -> Outcome {
        let any = |outcome: &Outcome| self.checks.iter().any(|check| check.outcome == *outcome);
        [Outcome::Failed, Outcome::Undecided].into_iter().find(any).unwrap_or(Outcome::Passed)
    }

    /// What a terminal shows, without its colours.
    pub fn text(&self, command: &[String]) -> io::Result<String> {
        let mut text = Vec::new();
        self.write_terminal(command, &mut text)?;
        Ok(anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string())
    }

    /// A case for each check. One that does not pass has the whole report as its text.
    pub fn write_junit(&self, command: &[String], out: &mut dyn Write) -> io::Result<()> {
        let (mut cases, mut counts, text) = (Vec::new(), Counts::default(), self.text(command)?);
        let class = printable(&format!("{}.load", self.project));
        for check in &self.checks {
            *counts.of(check.verdict()) += 1;
            let tag = if check.outcome == Outcome::Failed { "failure" } else { "error" };
            let outcome = (tag, [("message", &*check.actual), ("type", "Threshold")], &*text);
            let outcome = Some(outcome).filter(|_| check.outcome != Outcome::Passed);
            case(&mut cases, &class, &check.name, 0, outcome)?;
        }
        let micros = (self.seconds * 1e6) as u64;
        document((&self.project, counts, micros), &[(("load", counts, micros), &cases)], out)
    }
}
