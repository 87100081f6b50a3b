//! `soapstone matrix run`: a coordinator and its local workers in one process.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use http::Uri;
use soapstone_builds::{
    Again, Desk, Disk, Inputs, Ledger, Local, Origin, Prepared, Worker, base_image, coordinate,
    title,
};
use soapstone_host::{Host, Settings};
use soapstone_matrix::{Model, Order, Record};
use soapstone_source::{Guard, endpoint};
use soapstone_store::{Claim, Store};

use crate::exit::{Done, Exit, Trouble, say};
use crate::keys::KeyArgs;
use crate::matrix::MatrixFile;
use crate::matrix_report::{MatrixReports, show};
use crate::matrix_worker::CacheArgs;
use crate::shared::{ReportFiles, process_variables, state_of};
use crate::signals::Signals;

#[derive(Args)]
pub(crate) struct MatrixRun {
    #[command(flatten)]
    file: MatrixFile,
    /// How many workers run in this process [default: 1, or none with --listen]
    #[arg(long, short = 'j', visible_alias = "jobs", value_name = "N", value_parser = clap::value_parser!(u16).range(..=256))]
    workers: Option<u16>,
    /// The order of the tasks [default: preference]
    #[arg(long, value_name = "NAME", value_parser = Order::NAMES)]
    pub(crate) order: Option<String>,
    /// Take the cheapest of so many most preferred tasks [default: 1]
    #[arg(long, value_name = "W")]
    pub(crate) window: Option<u32>,
    /// Do not take over the earlier results that `failed`, or `all` of them
    #[arg(long, value_name = "WHICH", value_parser = ["failed", "all"])]
    pub(crate) again: Option<String>,
    /// What holds the prefixes, if not what the file says
    #[arg(long, value_name = "NAME", value_parser = ["folders", "docker"])]
    pub(crate) backend: Option<String>,
    /// Build in Docker, on this base image
    #[arg(long, value_name = "IMAGE")]
    pub(crate) image: Option<String>,
    #[command(flatten)]
    cache: CacheArgs,
    /// Keep results and prefixes here, not in .soapstone beside the file
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    reports: MatrixReports,
    /// Run it on this Gateway, with your own workers there
    #[arg(long, value_name = "URL", value_parser = endpoint, conflicts_with_all = ["workers", "listen", "cache"])]
    server: Option<Uri>,
    #[command(flatten)]
    pub(crate) key: KeyArgs,
    #[command(flatten)]
    door: DoorArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Remote workers")]
struct DoorArgs {
    /// Let `matrix worker` processes join at this address
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The keys that they may show, from `soapstone keys`. Needed beyond loopback
    #[arg(long, value_name = "FILE", requires = "listen")]
    keys: Option<PathBuf>,
    /// Give a worker's task to another when it has been silent for so long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::serve::duration)]
    lease: Duration,
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "listen"])]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn inputs(
    disk: &Disk,
    model: &Model,
    image: Option<String>,
    checks_suites: bool,
) -> Result<Inputs, Trouble> {
    let (file, process) = (&disk.location(), Some(process_variables()));
    Ok(Inputs::of(model, image, &Origin { file, documents: disk, process, checks_suites })?)
}

/// The results of earlier runs that still count, on the back end of the latest.
pub(crate) fn recorded(
    file: &Path,
    model: &Model,
    state: Option<&Path>,
) -> Result<Vec<Record>, Trouble> {
    let state = state_of(file, state);
    let entries = Ledger::read(&Ledger::folder(&state, file), say)?;
    let Some(latest) = entries.last() else { return Ok(Vec::new()) };
    let inputs = inputs(&Disk::new(file, [state])?, model, latest.image.clone(), false)?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.counts(model, &inputs))
        .map(|entry| entry.record)
        .collect())
}

/// Runs of one file take turns, and the later takes over the results of the earlier.
async fn turn(store: &Store, name: &str) -> Result<Claim, Trouble> {
    let mut is_said = false;
    loop {
        if let Some(claim) = store.claim(&format!("matrix file {name}"))? {
            return Ok(claim);
        }
        if !std::mem::replace(&mut is_said, true) {
            say("Waiting for another run of this file to end.");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl MatrixRun {
    pub(crate) async fn execute(self) -> Done {
        let (file, model) = (self.file.file(), self.file.load()?);
        let window = self.window.map(|window| window as usize);
        let order = Order::named(self.order.as_deref(), window).map_err(Trouble::Usage)?;
        let image = base_image(&model, self.backend.as_deref(), self.image.as_deref());
        let image = image.map_err(Trouble::Usage)?;
        if self.workers == Some(0) && self.door.listen.is_none() {
            return Err(Trouble::Usage("with no worker of its own, a run needs --listen".into()));
        }
        let (state, reports) =
            (state_of(&file, self.state.as_deref()), self.reports.create(&file)?);
        let own = [&self.key.key_file, &self.door.keys, &self.door.tls_key].into_iter().flatten();
        let written = reports.files.iter().flat_map(|(_, file)| [&file.path, &file.earlier]);
        let disk = Disk::new(&file, own.chain(written).chain([&state]).cloned())?;
        let is_here = self.server.is_none() && self.door.listen.is_none();
        let inputs = inputs(&disk, &model, image, is_here)?;
        say(&inputs.warnings.to_string());
        match &self.server {
            Some(server) => {
                let sources = disk.sources(&model, &inputs).map_err(Trouble::Usage)?;
                self.execute_at(server, sources, reports).await
            }
            None => self.execute_here(model, order, &disk, inputs, &state, reports).await,
        }
    }

    async fn execute_here(
        &self,
        model: Arc<Model>,
        order: Order,
        disk: &Disk,
        inputs: Inputs,
        state: &Path,
        reports: ReportFiles,
    ) -> Done {
        let is_listening = self.door.listen.is_some();
        let needs_copies = is_listening || inputs.image.is_some();
        let sources = needs_copies.then(|| disk.sources(&model, &inputs)).transpose();
        let (root, sources) = sources.map_err(Trouble::Usage)?.unwrap_or_default();
        let store = crate::shared::created(state)?;
        let (folder, key) = (Ledger::folder(state, &disk.file), disk.location().key());
        let _turn = turn(&store, key.rsplit('/').next().unwrap_or(&key)).await?;
        let host = self.door.host(&folder.join("listener"))?;

        let mut entries =
            Ledger::read(&folder, say).map_err(|error| Trouble::Usage(error.to_string()))?;
        let again: Option<Again> =
            self.again.as_deref().map(str::parse).transpose().map_err(Trouble::Usage)?;
        let earlier = again.unwrap_or_default().sift(&mut entries, &model, &inputs);
        let keeper = Local { ledger: Ledger::open(folder, &entries)?, root, say, is_listening };
        drop(entries);
        let (name, prepared) =
            (title(&model, &key), Prepared::new(model.clone(), inputs, order, earlier));
        let desk = Rc::new(Desk::new(&name, prepared, sources, self.door.lease, Box::new(keeper)));

        let progress = desk.progress();
        let count = self.workers.unwrap_or((!is_listening).into());
        let open = |_| {
            let mut worker = Worker::open(&store, "local", self.cache.cache)?;
            worker.folder = Some(disk.folder().to_owned());
            Ok(worker)
        };
        let workers = (0..progress.untested.min(count.into()))
            .map(open)
            .collect::<Result<Vec<_>, Trouble>>()?;
        let interrupt = Signals::listen()?.interrupt(std::future::pending());
        say(&format!(
            "{} of {} instances are still to be tested.",
            progress.untested, progress.instances
        ));
        let host = host.filter(|_| progress.untested > 0);
        if let Some(host) = &host {
            say(&format!("Workers join with: soapstone matrix worker {}", host.home()));
        }
        let ended = coordinate(&desk, &workers, host, interrupt, &say).await;
        let exit = show(&desk.findings(), reports)?;
        let broken = ended.err().map(|error| Trouble::from(error).report());
        Ok(broken.filter(|_| exit != Exit::Failed).unwrap_or(exit))
    }
}

impl DoorArgs {
    fn host(&self, state: &Path) -> Result<Option<Rc<Host>>, Trouble> {
        let Some(listen) = self.listen.clone() else { return Ok(None) };
        let settings = Settings {
            listen,
            url: None,
            state: state.to_owned(),
            keys: self.keys.clone(),
            key: None,
            other_keys: Vec::new(),
            lease: self.lease,
            nats: None,
            tls: self.tls_cert.clone().zip(self.tls_key.clone()),
            guard: Guard::default(),
            keep: Duration::from_secs(3600),
            patience: self.lease,
            max_request: 64 << 20,
            client_pause: Duration::from_secs(30),
        };
        Host::new(settings).map(Some).map_err(Trouble::Usage)
    }
}
