//! `soapstone schedule`, and the options that say how samples are chosen.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use clap::Args;
use soapstone_protocol::{Halt, NetworkKind, Policy, wire};
use soapstone_scheduler::Dialogue;
use soapstone_source::{Documents, Location};
use soapstone_transport::Reader;

use crate::exit::{Done, Exit, Trouble};

/// The most that a context may hold.
const LARGEST: usize = u32::MAX as usize;

#[derive(Args)]
#[command(next_help_heading = "Scheduling")]
pub(crate) struct StrategyArgs {
    /// The network: `causal` (the default) or `or`
    #[arg(long)]
    model: Option<NetworkKind>,
    /// What runs first: discover (the default), max-fitness, max-entropy, min-fitness or file-order
    #[arg(long)]
    policy: Option<Policy>,
    /// When to stop: no-halt (the default), confidence:P, n-fit:N, n-misfit:N or entropy-threshold:BITS[:GROUP]
    #[arg(long)]
    halt: Option<Halt>,
    /// Start no sample after this long, such as 2m
    #[arg(long, value_name = "TIME")]
    budget: Option<humantime::Duration>,
    /// This component has changed, so try it first
    #[arg(long, value_name = "COMPONENT", value_delimiter = ',')]
    changed: Vec<String>,
    /// The chance that an unobserved failure spreads to the next message, if it is known
    #[arg(long, value_name = "P")]
    spread: Option<f64>,
}

impl StrategyArgs {
    pub(crate) fn strategy(&self) -> wire::Strategy {
        wire::Strategy {
            model: self.model.map(|model| model.to_string()),
            policy: self.policy.map(|policy| policy.to_string()),
            halt: self.halt.map(|halt| halt.to_string()),
            budget: self.budget.map(|budget| budget.to_string()),
            spread: self.spread,
            changed: self.changed.clone(),
        }
    }
}

#[derive(Args)]
pub(crate) struct Schedule {
    /// The samples and their interactions as JSON, or an exported image
    context: PathBuf,
    #[command(flatten)]
    strategy: StrategyArgs,
}

impl Schedule {
    pub(crate) fn execute(self) -> Done {
        let context = Reader { offline: true, guard: None }
            .read(&Location::File(self.context.clone()), LARGEST);
        let context = context.map_err(|cause| {
            Trouble::Usage(format!("cannot read {}: {cause}", self.context.display()))
        })?;
        let (mut dialogue, mut out) =
            (Dialogue::open(context, self.strategy.strategy())?, crate::output::strict());
        for line in io::stdin().lock().split(b'\n') {
            out.write_all((dialogue.answer(&line?) + "\n").as_bytes())?;
        }
        Ok(Exit::Passed)
    }
}
