//! [`Gauge`]: a running load test, as a bar on a terminal and as plain lines anywhere else.

use std::io::Write;
use std::time::Duration;

use indicatif::ProgressBar;
use soapstone_protocol::Counts;

use super::{rate, tally, time};
use crate::progress::{HEARTBEAT, bar};

/// How a test stands.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Beat {
    pub elapsed: Duration,
    /// From 0 to 1.
    pub done: f64,
    pub counts: Counts,
    pub open: usize,
    pub p95: Option<f64>,
    /// For how long the next sample has been due.
    pub behind: Option<Duration>,
}

pub struct Gauge {
    bar: Option<ProgressBar>,
    /// When it last showed anything, and how many samples had ended by then.
    last: (Duration, usize),
}

impl Gauge {
    /// The bar goes to standard error, if `on_terminal`.
    pub fn new(on_terminal: bool) -> Self {
        let bar = on_terminal.then(|| bar("{bar:20} {elapsed} {wide_msg}"));
        bar.iter().for_each(|bar| bar.set_length(1000));
        Self { bar, last: (Duration::ZERO, 0) }
    }

    /// A closed pipe must not stop a test half-way, with state left behind.
    pub fn show(&mut self, beat: &Beat, out: &mut dyn Write) {
        self.bar.iter().for_each(|bar| bar.set_position((beat.done * 1000.0) as u64));
        let (since, ended) = (beat.elapsed.saturating_sub(self.last.0), beat.counts.judged());
        if since < if self.bar.is_some() { Duration::from_secs(1) } else { HEARTBEAT } {
            return;
        }
        let lately = ended.saturating_sub(self.last.1) as f64 / since.as_secs_f64();
        self.last = (beat.elapsed, ended);
        let mut line = format!("{}; {}, {} open", tally(beat.counts), rate(lately), beat.open);
        line.extend(beat.p95.map(|p95| format!(", p95 {}", time(p95))));
        line.extend(beat.behind.map(|late| format!(", {} behind", time(late.as_secs_f64()))));
        match &self.bar {
            Some(bar) => bar.set_message(line),
            None => _ = writeln!(out, "{}s: {line}", beat.elapsed.as_secs()),
        }
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
