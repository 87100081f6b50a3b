//! [`Progress`]: a running session, as a bar on a terminal and as plain lines anywhere else.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use soapstone_protocol::{Event, Verdict};
use soapstone_source::counted;

use crate::explain::headline;
use crate::terminal::{style, tally};
use crate::{Summary, printable};

/// How many samples get a line of their own. The summary groups them all.
const LINES: usize = 10;
/// How often a log is told how far the run is.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Progress {
    pub summary: Summary,
    bar: Option<ProgressBar>,
    lines: usize,
    last_word: Instant,
}

pub(crate) fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

impl Progress {
    /// The bar goes to standard error, if `on_terminal`.
    pub fn new(on_terminal: bool) -> Self {
        let bar = on_terminal.then(|| bar("{bar:30} {pos}/{len} {elapsed} {wide_msg}"));
        Self { summary: Summary::default(), bar, lines: 0, last_word: Instant::now() }
    }

    pub fn show(&mut self, event: &Event, out: &mut dyn Write) -> io::Result<()> {
        self.summary.add(event);
        let counts = self.summary.counts;
        let line = match event {
            Event::Started { project, scenarios, .. } => {
                self.bar.iter().for_each(|bar| bar.set_length(counts.skipped as u64));
                Some(format!(
                    "{}: {} in {}",
                    printable(project),
                    counted(counts.skipped, "sample"),
                    counted(scenarios.len(), "scenario")
                ))
            }
            Event::Waiting { reason } => Some(format!("waiting: {}", printable(reason))),
            Event::Placed { executor, pool, environment, .. } => {
                let of = environment.as_ref().map_or(String::new(), |name| format!("{name} "));
                Some(printable(&format!("{of}on {executor} of the pool {pool}")))
            }
            Event::Judged(result) if result.verdict != Verdict::Pass => {
                self.lines += 1;
                result.decisive().filter(|_| self.lines <= LINES).map(|(interaction, finding)| {
                    let (style, verdict) = (style(result.verdict), result.verdict);
                    format!(
                        "{style}{verdict}{style:#} {}: {}",
                        printable(&result.id),
                        headline(interaction, finding)
                    )
                })
            }
            Event::Settled { .. } => {
                let done = || tally(soapstone_protocol::Counts { skipped: 0, ..counts });
                if let Some(bar) = &self.bar {
                    bar.set_position(counts.judged() as u64);
                    bar.set_message(done());
                }
                let is_due = self.bar.is_none() && self.last_word.elapsed() >= HEARTBEAT;
                is_due.then(|| {
                    format!(
                        "{} of {}: {}",
                        counts.judged(),
                        counts.judged() + counts.skipped,
                        done()
                    )
                })
            }
            Event::Finished { .. } => {
                self.bar.take().inspect(ProgressBar::finish_and_clear);
                None
            }
            _ => None,
        };
        let Some(line) = line else { return Ok(()) };
        self.last_word = Instant::now();
        let mut write = || writeln!(out, "{line}").and_then(|()| out.flush());
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}
