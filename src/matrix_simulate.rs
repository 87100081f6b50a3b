//! `soapstone matrix simulate`.

use std::path::PathBuf;

use clap::Args;
use soapstone_matrix::{Cluster, Known, Method, Model, Order, Plan, Replay, simulate};
use soapstone_report::matrix::{Simulations, Trial};
use soapstone_source::{Documents, Limits, Location};
use soapstone_transport::Reader;

use crate::exit::{Done, Exit, Trouble};
use crate::matrix::MatrixFile;
use crate::matrix_run::recorded;

#[derive(Args)]
pub(crate) struct MatrixSimulate {
    #[command(flatten)]
    file: MatrixFile,
    /// The numbers of workers to try
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "4,8,16,32")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Vec<u16>,
    /// The orders to try [default: hybrid,preference]
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = Order::NAMES)]
    order: Vec<String>,
    /// The windows to try with the order by preference: numbers, or `all` [default: 1]
    #[arg(long, value_name = "W,..", value_delimiter = ',', value_parser = count)]
    window: Vec<usize>,
    /// How many prefixes each worker keeps, or `all`
    #[arg(long, value_name = "N", default_value = "32", value_parser = count)]
    cache: usize,
    /// How long it takes to get a prefix from another worker, if not as recorded
    #[arg(long, value_name = "TIME")]
    fetch: Option<humantime::Duration>,
    /// Take durations and failures from this file of rules or JSON report, not from the last runs
    #[arg(long, value_name = "FILE")]
    durations: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Where results are kept, if not in .soapstone beside the file
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
}

fn count(text: &str) -> Result<usize, &'static str> {
    match text {
        "all" => Ok(usize::MAX),
        _ => text.parse().map_err(|_| "write a whole number, or `all`"),
    }
}

impl MatrixSimulate {
    fn orders(&self) -> Result<Vec<Order>, String> {
        let names: Vec<&str> = match &self.order[..] {
            [] => vec!["hybrid", "preference"],
            names => names.iter().map(String::as_str).collect(),
        };
        // If no order takes the windows, naming one with them says so.
        let windowed = if names.contains(&"preference") { "preference" } else { names[0] };
        let each = |&name: &&str| match name == windowed && !self.window.is_empty() {
            true => self.window.iter().map(|&size| Order::named(Some(name), Some(size))).collect(),
            false => vec![Order::named(Some(name), None)],
        };
        names.iter().flat_map(each).collect()
    }

    /// With where it comes from, in words.
    fn replay(&self, model: &Model) -> Result<(Replay, String), Trouble> {
        if let Some(path) = &self.durations {
            let reader = Reader { offline: true, guard: None };
            let document =
                reader.read(&Location::File(path.clone()), Limits::default().contract).map_err(
                    |cause| Trouble::Usage(format!("cannot read {}: {cause}", path.display())),
                )?;
            return Ok((Replay::read(model, &document)?, path.display().to_string()));
        }
        let records = recorded(&self.file.file(), model, self.state.as_deref())?;
        let source = match records.is_empty() {
            true => "none are recorded, so every build passes in 5 minutes",
            false => "as recorded",
        };
        Ok((Replay::of(model, records), source.into()))
    }

    pub(crate) fn execute(self) -> Done {
        let (orders, model) = (self.orders().map_err(Trouble::Usage)?, self.file.load()?);
        let (mut replay, source) = self.replay(&model)?;
        replay.fetch = self.fetch.map_or(replay.fetch, |time| time.as_secs_f64());
        let (plan, mut trials) =
            (Plan::new(model, Method::default(), &Known::default()), Vec::new());
        for &workers in &self.workers {
            let cluster = Cluster { workers: workers.into(), cache: self.cache };
            trials.extend(orders.iter().map(|&order| Trial {
                order,
                cluster,
                result: simulate(&plan, order, cluster, &replay),
            }));
        }
        let all =
            Simulations { source: &source, replay: &replay, cache: self.cache, trials: &trials };
        match self.json {
            true => all.write_json(&mut crate::output::styled())?,
            false => all.write_terminal(&mut crate::output::styled())?,
        }
        Ok(Exit::Passed)
    }
}
