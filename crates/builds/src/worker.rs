//! [`Worker`]: joins runs, renews its lease, and cleans up after itself.
//!
//! It talks on the caller's thread. Whatever takes a while is done on threads of its own.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use soapstone_protocol::{Outcome, ServiceError, Uuid};
use soapstone_source::stays_inside;
use soapstone_store::{Claim, Store, locator_of, write_whole};
use tokio::sync::{RwLock, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::backend::{Backend, about, allow, empty, remove};
use crate::cache::Cache;
use crate::docker::Docker;
use crate::folders::Folders;
use crate::link::Link;
use crate::process::Cancel;
use crate::protocol::{Answer, Brief, Call, Wish};
use crate::step::Site;

/// How long a worker that has nothing to do waits before it looks again.
const IDLE: Duration = Duration::from_millis(500);
const LEAVING: Duration = Duration::from_secs(2);

pub struct Worker {
    pub name: String,
    /// The matrix file's folder, if the worker may work in it.
    pub folder: Option<PathBuf>,
    home: PathBuf,
    most_bytes: u64,
    _claim: Claim,
}

/// Why a worker is no longer in a run.
pub(crate) enum Parting {
    Over,
    Lost,
    /// There are other runs, and this one has nothing to do just now.
    Idle,
    Stopped,
    /// It cannot work for this run, though it may for another.
    Unfit(String),
    Broken(ServiceError),
}

/// A worker in one run, on one lease.
pub(crate) struct Shift<'a> {
    link: &'a Link,
    run: Uuid,
    member: Uuid,
    pub(crate) cancel: Cancel,
    /// Each of its threads holds this for reading.
    threads: Arc<RwLock<()>>,
    shop: OnceCell<Arc<Shop>>,
    pub(crate) say: &'a dyn Fn(&str),
}

pub(crate) struct Shop {
    pub(crate) site: Site,
    pub(crate) cache: Cache,
}

impl From<io::Error> for Parting {
    fn from(error: io::Error) -> Self {
        Self::Unfit(error.to_string())
    }
}

impl Worker {
    /// Takes the first home in the store that no other worker has, with the prefixes that are in it.
    /// Its name is `stem` and that home's number.
    pub fn open(store: &Store, stem: &str, most_bytes: u64) -> Outcome<Self> {
        let mut number = 0;
        let _claim = loop {
            number += 1;
            if let Some(claim) = store.claim(&format!("matrix worker {number}"))? {
                break claim;
            }
        };
        let home = store.root().join(format!("matrix/workers/{number}"));
        let made = fs::create_dir_all(&home).and_then(|()| dunce::canonicalize(&home));
        let home = made.map_err(|error| ServiceError::of(about(&home)(error)))?;
        Ok(Self { name: format!("{stem}-{number}"), folder: None, home, most_bytes, _claim })
    }

    /// Works until the last run is over, or until `stop` is true.
    pub async fn work(
        &self,
        link: &Link,
        mut stop: watch::Receiver<bool>,
        say: &dyn Fn(&str),
    ) -> Outcome<()> {
        let (mut passed_over, mut last) = (HashSet::new(), None);
        loop {
            let listing = tokio::select! { listing = link.runs() => listing?, _ = stop.wait_for(|stop| *stop) => return Ok(()) };
            passed_over.retain(|run| listing.runs.contains(run));
            let open: Vec<Uuid> =
                listing.runs.iter().filter(|run| !passed_over.contains(*run)).copied().collect();
            let next = open.iter().skip_while(|run| Some(**run) != last).nth(1).or(open.first());
            let Some(&run) = next else {
                sleep(IDLE).await;
                continue;
            };
            let (cancel, threads, shop) = Default::default();
            let shift = Shift { link, run, member: Uuid::new_v4(), cancel, threads, shop, say };
            last = None;
            match shift.serve(self, &mut stop, &passed_over).await {
                Parting::Over if listing.is_last => return Ok(()),
                Parting::Unfit(cause) if listing.is_last => return Err(ServiceError::of(cause)),
                Parting::Broken(error) => return Err(error),
                Parting::Stopped => return Ok(()),
                Parting::Over => drop(passed_over.insert(run)),
                Parting::Unfit(cause) => {
                    say(&format!("This worker cannot work for the run {run}: {cause}"));
                    passed_over.insert(run);
                }
                Parting::Lost => say("The lease has lapsed, so this worker joins again."),
                Parting::Idle => last = Some(run),
            }
        }
    }
}

impl Shift<'_> {
    pub(crate) async fn call(&self, wish: Wish, bytes: &[u8]) -> Result<(Answer, Bytes), Parting> {
        match self.link.call(self.run, &Call { member: self.member, wish }, bytes).await {
            Ok((Answer::Over, _)) => Err(Parting::Over),
            Ok((Answer::Lost, _)) => Err(Parting::Lost),
            answer => answer.map_err(Parting::Broken),
        }
    }

    /// The runtime's own threads for blocking work are few, and a build would hold one for long.
    pub(crate) async fn apart<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let ((sender, done), running) =
            (oneshot::channel(), self.threads.clone().read_owned().await);
        std::thread::Builder::new().spawn(move || {
            drop(sender.send(work()));
            drop(running);
        })?;
        done.await.map_err(|_| io::Error::other("a worker's thread has crashed"))?
    }

    async fn serve(
        &self,
        worker: &Worker,
        stop: &mut watch::Receiver<bool>,
        passed_over: &HashSet<Uuid>,
    ) -> Parting {
        let working = async {
            let (Answer::Joined(brief), _) =
                self.call(Wish::Join { name: worker.name.clone() }, &[]).await?
            else {
                return Err(Parting::Lost);
            };
            tokio::select! { parting = self.renew() => parting, parting = self.work(worker, &brief, passed_over) => parting }
        };
        let parting = tokio::select! { Err(parting) = working => parting, _ = stop.wait_for(|stop| *stop) => Parting::Stopped };
        self.cancel.set();
        let cause = if let Parting::Unfit(cause) = &parting { Some(cause.clone()) } else { None };
        let leave = Call { member: self.member, wish: Wish::Leave { cause } };
        timeout(LEAVING, self.link.hasty().call(self.run, &leave, &[])).await.ok();
        drop(self.threads.write().await);
        if let Some(shop) = self.shop.get().cloned() {
            let tidying = self.apart(move || {
                shop.cache.trim(0)?;
                shop.cache.backend.tidy()?;
                remove(&shop.site.scratch())
            });
            if let Err(error) = tidying.await {
                (self.say)(&format!(
                    "warning: the worker {} could not tidy up: {error}",
                    worker.name
                ));
            }
        }
        parting
    }

    /// Meanwhile gives other workers the prefixes that they want.
    async fn renew(&self) -> Result<std::convert::Infallible, Parting> {
        let mut giving = FuturesUnordered::new();
        loop {
            let mut renewing = std::pin::pin!(self.call(Wish::Renew, &[]));
            let (answer, _) = loop {
                tokio::select! { renewed = &mut renewing => break renewed?, Some(()) = giving.next() => {} }
            };
            if let (Answer::Renewed(wants), Some(shop)) = (answer, self.shop.get()) {
                giving.extend(
                    wants.into_iter().map(|(request, want)| self.give(shop, request, want)),
                );
            }
        }
    }

    async fn work(
        &self,
        worker: &Worker,
        brief: &Brief,
        passed_over: &HashSet<Uuid>,
    ) -> Result<std::convert::Infallible, Parting> {
        let shop = self.set_up(worker, brief).await?;
        let shop = self.shop.get_or_init(|| shop.into());
        loop {
            match self.call(Wish::Ask { held: shop.cache.keys() }, &[]).await?.0 {
                Answer::Job(job) => self.carry_out(shop, job).await?,
                _ => {
                    let runs = self.link.runs().await.map_err(Parting::Broken)?.runs;
                    if runs.iter().any(|run| *run != self.run && !passed_over.contains(run)) {
                        return Err(Parting::Idle);
                    }
                }
            }
        }
    }

    async fn set_up(&self, worker: &Worker, brief: &Brief) -> Result<Shop, Parting> {
        let (home, executable) = (worker.home.clone(), std::env::current_exe()?);
        let mut site = Site { folder: PathBuf::new(), home, executable };
        site.folder = match worker.folder.clone().filter(|_| brief.image.is_none()) {
            Some(folder) => folder,
            None => self.copy_sources(&site, brief).await?,
        };
        let (image, folder, most_bytes) =
            (brief.image.clone(), brief.folder.clone(), worker.most_bytes);
        let opening = self.apart(move || {
            let (backend, index): (Box<dyn Backend>, _) = match image {
                Some(image) => (Box::new(Docker::new(&site, &image, &folder)?), "images.json"),
                None => (Box::new(Folders::new(&site)), "folders.json"),
            };
            Ok(Shop { cache: Cache::open(backend, site.home.join(index), most_bytes)?, site })
        });
        Ok(opening.await?)
    }

    /// Makes a fresh copy, and gives the matrix file's folder in it. Only new files are fetched.
    async fn copy_sources(&self, site: &Site, brief: &Brief) -> Result<PathBuf, Parting> {
        let is_safe =
            brief.sources.iter().all(|one| stays_inside(&one.path) && stays_inside(&one.id.0));
        if !is_safe || !(brief.folder.is_empty() || stays_inside(&brief.folder)) {
            return Err(Parting::Unfit("a file's path leads out of the worker's folder".into()));
        }
        let (files, copy) = (site.home.join("files"), site.sources());
        fs::create_dir_all(&files).map_err(about(&files))?;
        // A copy that is damaged is fetched again.
        let is_there = |source: &crate::sources::Source| {
            fs::read(files.join(&source.id.0)).is_ok_and(|bytes| locator_of(&bytes) == source.id)
        };
        for source in brief.sources.iter().filter(|source| !is_there(source)) {
            let fetched = self.call(Wish::Source { id: source.id.clone() }, &[]).await;
            let (_, bytes) = fetched.map_err(|parting| match parting {
                Parting::Broken(error) => Parting::Unfit(error.message),
                parting => parting,
            })?;
            if locator_of(&bytes) != source.id {
                return Err(Parting::Unfit(format!(
                    "{} has changed since the run began",
                    source.path
                )));
            }
            let path = files.join(&source.id.0);
            self.apart(move || Ok(write_whole(&path, &bytes)?)).await?;
        }
        let (sources, folder) =
            (brief.sources.clone(), copy.join(&brief.folder).components().collect());
        let copying = self.apart(move || {
            empty(&copy)?;
            for source in &sources {
                let path = copy.join(&source.path);
                path.parent().map_or(Ok(()), fs::create_dir_all).map_err(about(&path))?;
                fs::copy(files.join(&source.id.0), &path).map_err(about(&path))?;
                allow(&path, if source.is_executable { 0o755 } else { 0o644 })?;
            }
            let needed: HashSet<&str> = sources.iter().map(|source| &*source.id.0).collect();
            let all = fs::read_dir(&files)?.flatten();
            all.filter(|file| !needed.contains(&*file.file_name().to_string_lossy()))
                .try_for_each(|file| fs::remove_file(file.path()))
        });
        copying.await?;
        Ok(folder)
    }
}
