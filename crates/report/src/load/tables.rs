//! What a person reads when a load test has ended.

use std::io::{self, Write};

use soapstone_protocol::Verdict;
use soapstone_source::counted;

use super::{Report, Row, Schedule, Service, Times, percent, rate, tally, time};
use crate::printable;
use crate::terminal::{BOLD, DIM, style};

const COLUMNS: [&str; 9] = ["count", "rate", "errors", "mean", "p50", "p90", "p95", "p99", "max"];

/// A name, and a cell for each column.
type Line = (String, Vec<String>);

fn times(times: Option<Times>) -> impl Iterator<Item = String> {
    times
        .into_iter()
        .flat_map(|all| [all.mean, all.p50, all.p90, all.p95, all.p99, all.max].map(time))
}

fn line(row: &Row) -> Line {
    let counts = [row.count.to_string(), rate(row.throughput), row.errors.to_string()];
    (printable(&row.name), counts.into_iter().chain(times(row.time)).collect())
}

fn service(service: &Service) -> Line {
    let (name, cells) = line(&service.row);
    (if service.is_virtual { name + " (virtual)" } else { name }, cells)
}

impl Report {
    /// `command` runs the project's samples once.
    pub fn write_terminal(&self, command: &[String], out: &mut dyn Write) -> io::Result<()> {
        self.causes.write(command, out)?;
        self.tables(out)?;
        writeln!(
            out,
            "\n{}: {} in {}, with {} at {}.",
            printable(&self.project),
            tally(self.counts),
            time(self.seconds),
            counted(self.requests as usize, "request"),
            rate(self.requests_per_second)
        )?;
        self.slow_service(out)?;
        self.schedule.write(self.samples.throughput, out)?;
        writeln!(out)?;
        self.checks.iter().try_for_each(|check| {
            let (style, verdict) = (style(check.verdict()), check.verdict());
            let (name, actual) = (printable(&check.name), &check.actual);
            writeln!(out, "{style}{verdict}{style:#} {name}  {DIM}({actual}){DIM:#}")
        })
    }

    fn tables(&self, out: &mut dyn Write) -> io::Result<()> {
        let corrected = self.corrected.map(|corrected| {
            let cells = std::iter::repeat_n(String::new(), 3).chain(times(Some(corrected)));
            ("with stalls filled in".into(), cells.collect())
        });
        let all = ("all".into(), line(&self.samples).1);
        let tables: [(&str, Vec<Line>); 4] = [
            ("Samples", std::iter::once(all).chain(corrected).collect()),
            ("Operations", self.operations.iter().map(line).collect()),
            ("Wires", self.wires.iter().map(line).collect()),
            ("Services' own time", self.services.iter().map(service).collect()),
        ];
        let names = tables.iter().flat_map(|(_, lines)| lines).map(|line| line.0.chars().count());
        let width = names.fold(tables[3].0.len(), usize::max);
        for (title, lines) in tables.iter().filter(|(_, lines)| !lines.is_empty()) {
            let heads: String = COLUMNS.iter().map(|head| format!(" {head:>8}")).collect();
            writeln!(out, "\n{BOLD}{title:<width$}{BOLD:#}  {DIM}{heads}{DIM:#}")?;
            for (name, cells) in lines {
                let cells: String = cells.iter().map(|cell| format!(" {cell:>8}")).collect();
                writeln!(out, "  {name:<width$}{cells}")?;
            }
        }
        Ok(())
    }

    fn slow_service(&self, out: &mut dyn Write) -> io::Result<()> {
        let all: f64 = self.services.iter().map(|service| service.per_sample).sum();
        let is_slowest = |service: &&Service| Some(&service.row.name) == self.slowest.as_ref();
        let Some(slowest) = self.services.iter().find(is_slowest) else { return Ok(()) };
        if self.services.len() > 1 && all > 0.0 {
            let (name, own) = (printable(&slowest.row.name), time(slowest.per_sample));
            writeln!(
                out,
                "The slowest service is {BOLD}{name}{BOLD:#}, with {own} of its own in a sample: {} of the time.",
                percent(slowest.per_sample / all)
            )?;
        }
        self.services.iter().filter(|service| !service.includes.is_empty()).try_for_each(|one| {
            let (name, others) = (&one.row.name, one.includes.join(", "));
            let note = format!("The time of {name} includes its unobserved calls to {others}.");
            writeln!(out, "{}", printable(&note))
        })
    }
}

impl Schedule {
    fn write(&self, throughput: f64, out: &mut dyn Write) -> io::Result<()> {
        let warning = style(Verdict::Inconclusive);
        if let (Some(asked), Some(false)) = (self.rate, self.reached) {
            let (asked, actual) = (rate(asked), rate(throughput));
            writeln!(
                out,
                "{warning}The rate of {asked} was not reached:{warning:#} samples ended at {actual}."
            )?;
        }
        write!(out, "At most {} ran at once", counted(self.most_open, "sample"))?;
        match self.most_behind > 0.0 {
            true => writeln!(
                out,
                ". Starts fell behind by up to {}, which counts in their times.",
                time(self.most_behind)
            )?,
            false => writeln!(out, ", and none started late.")?,
        }
        self.limits.iter().try_for_each(|limit| {
            let (summary, hint) = (printable(&limit.summary), limit.hint);
            let share =
                (limit.share > 0.0).then(|| format!(", for {} of the test", percent(limit.share)));
            writeln!(out, "{warning}limit{warning:#} {summary}{}", share.unwrap_or_default())?;
            writeln!(out, "  {DIM}hint{DIM:#} {hint}")
        })
    }
}
