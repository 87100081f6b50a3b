//! `soapstone matrix worker`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use http::Uri;
use soapstone_builds::{Link, Worker};
use soapstone_source::endpoint;
use soapstone_store::Store;
use tokio::sync::watch;

use crate::exit::{Done, Exit, say};
use crate::keys::KeyArgs;
use crate::remote::refused;
use crate::shared::size;
use crate::signals::Signals;

#[derive(Args)]
pub(crate) struct CacheArgs {
    /// How much each worker may keep of finished prefixes; 0 keeps none
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size_or_none)]
    pub(crate) cache: u64,
}

fn size_or_none(text: &str) -> Result<u64, String> {
    if text == "0" { Ok(0) } else { size(text) }
}

#[derive(Args)]
pub(crate) struct MatrixWorker {
    /// A `matrix run --listen`, or a Gateway. This process runs the commands that it sends
    #[arg(value_name = "URL", value_parser = endpoint)]
    url: Uri,
    /// What reports call it [default: this machine's name and a number]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Build and keep prefixes here. Several workers may share it
    #[arg(long, value_name = "DIR", default_value = ".soapstone", env = "SOAPSTONE_STATE")]
    state: PathBuf,
    #[command(flatten)]
    cache: CacheArgs,
    /// Give up when the coordinator has been out of reach for so long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = crate::serve::duration)]
    patience: Duration,
    #[command(flatten)]
    key: KeyArgs,
}

impl MatrixWorker {
    pub(crate) async fn execute(self) -> Done {
        let (link, store) =
            (Link::to(&self.url, self.key.read()?, self.patience), Store::create(self.state)?);
        let machine = whoami::fallible::hostname().unwrap_or_else(|_| "worker".into());
        let mut worker = Worker::open(&store, &machine, self.cache.cache)?;
        worker.name = self.name.unwrap_or(worker.name);
        let (interrupt, (stop, is_stopped)) =
            (Signals::listen()?.interrupt(std::future::pending()), watch::channel(false));
        tokio::task::spawn_local(async move {
            interrupt.await;
            stop.send_replace(true);
        });
        say(&format!("The worker {} asks {} for tasks.", worker.name, self.url));
        worker.work(&link, is_stopped, &say).await.map_err(refused)?;
        Ok(Exit::Passed)
    }
}
