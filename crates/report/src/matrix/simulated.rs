//! [`Simulations`]: what each order took with each number of workers, as a table or as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};
use soapstone_matrix::{Cluster, Order, Replay, Simulated};
use soapstone_source::number;

use super::json::{conformance, counts};
use super::words::{instances, tally, time};
use crate::blame::percent;
use crate::printable;
use crate::terminal::{BOLD, DIM};

pub struct Trial {
    pub order: Order,
    pub cluster: Cluster,
    pub result: Simulated,
}

pub struct Simulations<'a> {
    /// Where the durations come from, in words.
    pub source: &'a str,
    pub replay: &'a Replay,
    /// `usize::MAX` stands for no limit, here and as a window.
    pub cache: usize,
    pub trials: &'a [Trial],
}

impl Simulations<'_> {
    /// How much longer than hybrid order it took with as many workers, as a share of that.
    fn over_hybrid(&self, trial: &Trial) -> Option<f64> {
        let same = self.trials.iter().filter(|one| one.cluster.workers == trial.cluster.workers);
        let mut hybrid = same.filter(|one| one.order == Order::Hybrid && one.result.seconds > 0.0);
        Some(trial.result.seconds / hybrid.next()?.result.seconds - 1.0)
    }

    fn row(&self, trial: &Trial) -> [String; 9] {
        let Trial { order, cluster, result } = trial;
        let over = self.over_hybrid(trial).filter(|_| *order != Order::Hybrid);
        let room = result.seconds * cluster.workers as f64;
        [
            cluster.workers.to_string(),
            order.to_string(),
            time(result.seconds),
            over.map(|over| format!("{:+.0}%", over * 100.0)).unwrap_or_default(),
            number(result.builds),
            number(result.fetches),
            if room > 0.0 { percent(result.busy / room) } else { String::new() },
            result.curve.mean().map(percent).unwrap_or_default(),
            result.first_failure.map(time).unwrap_or_default(),
        ]
    }

    pub fn write_terminal(&self, out: &mut dyn Write) -> io::Result<()> {
        let Replay { fetch, assumed, .. } = *self.replay;
        let cache =
            if self.cache == usize::MAX { "all".into() } else { format!("up to {}", self.cache) };
        writeln!(out, "Durations and failures: {}", printable(self.source))?;
        if assumed > 0 {
            writeln!(out, "Taken to pass in the usual time: {}", instances(assumed))?;
        }
        writeln!(
            out,
            "Each worker keeps {cache} of its prefixes, and a fetch takes {}\n",
            time(fetch)
        )?;
        let head = [
            "Workers",
            "Order",
            "Time",
            "Over hybrid",
            "Builds",
            "Fetches",
            "Busy",
            "In order",
            "First failure",
        ];
        let rows: Vec<[String; 9]> = self.trials.iter().map(|trial| self.row(trial)).collect();
        let filled =
            |at: usize| rows.iter().map(|row| row[at].len()).max().filter(|width| *width > 0);
        let widths: Vec<_> =
            (0..head.len()).filter_map(|at| Some((at, filled(at)?.max(head[at].len())))).collect();
        let line = |row: &[String; 9]| {
            let cells = widths.iter().map(|&(at, width)| match at {
                1 => format!("{:<width$}", row[at]),
                _ => format!("{:>width$}", row[at]),
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        writeln!(out, "{BOLD}{}{BOLD:#}", line(&head.map(String::from)))?;
        rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))?;
        // Every order tests the same instances.
        let Some(all) = self.trials.first().map(|trial| trial.result.progress) else {
            return Ok(());
        };
        writeln!(out, "\n{DIM}{}: {}{DIM:#}", instances(all.instances), tally(all))
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let bounded = |size: usize| (size < usize::MAX).then_some(size);
        let run = |trial: &Trial| {
            let Trial { order, cluster, result } = trial;
            let Simulated { progress: all, curve, .. } = result;
            json!({"workers": cluster.workers, "order": order.name(),
                "window": order.window().and_then(bounded),
                "seconds": result.seconds, "overHybrid": self.over_hybrid(trial), "busy": result.busy,
                "firstFailure": result.first_failure, "tasks": result.tasks, "builds": result.builds,
                "fetches": result.fetches, "evictions": result.evictions,
                "counts": counts(*all),
                "conformance": conformance(curve)})
        };
        let all = json!({"format": 1, "source": self.source, "assumed": self.replay.assumed,
            "cache": bounded(self.cache), "fetch": self.replay.fetch,
            "runs": self.trials.iter().map(run).collect::<Value>()});
        writeln!(out, "{all}")
    }
}
