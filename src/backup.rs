//! `soapstone backup` and `soapstone restore`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use soapstone_store::Kept;

use crate::exit::{Done, Exit};
use crate::nats::NatsArgs;

/// Only streams that are made here have it, and the first service to start changes that.
const LEASE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(crate) struct Backup {
    /// The backup
    file: PathBuf,
    /// Without NATS: the services' folder. They must be stopped
    #[arg(
        long,
        value_name = "DIR",
        default_value = ".soapstone/services",
        env = "SOAPSTONE_STATE"
    )]
    state: PathBuf,
    #[command(flatten, next_help_heading = "NATS")]
    nats: NatsArgs,
}

impl Backup {
    pub(crate) async fn execute(self, is_restore: bool) -> Done {
        let link = self.nats.open(None, LEASE).await?;
        let kept = link.as_deref().map_or(Kept::Folder(&self.state), Kept::Nats);
        let place = if link.is_some() { "NATS".into() } else { self.state.display().to_string() };
        let (file, mut out) = (self.file.display(), crate::output::styled());
        if is_restore {
            kept.restore(&self.file).await?;
            writeln!(out, "Restored {file} to {place}")?;
        } else {
            let count = kept.back_up(&self.file).await?;
            writeln!(out, "Saved {count} items of {place} in {file}")?;
        }
        Ok(Exit::Passed)
    }
}
