//! What a worker does with a job: it gets the prefix to start from, and reports step by step.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_matrix::{Built, Outcome};
use soapstone_protocol::Uuid;
use tokio::time::sleep;

use crate::cache::fits;
use crate::process::Cancel;
use crate::protocol::{Answer, Job, Parcel, Step, Want, Wish};
use crate::step::Attempt;
use crate::worker::{Parting, Shift, Shop};

/// How many pieces are asked for at once. They are about as much as one answer carries.
const PIECES: usize = 256;
/// How long a holder may take to save a large image.
const PACKING: Duration = Duration::from_secs(600);
/// After trouble, another worker gets the first chance at the same task.
const PAUSE: Duration = Duration::from_millis(100);

impl Shop {
    /// Runs a step on the longest prefix of it that is here, and first builds what that lacks.
    fn reach(
        &self,
        steps: &[Step],
        keeps: bool,
        cancel: &Cancel,
        log: &mut String,
    ) -> io::Result<Built> {
        let Some((step, below)) = steps.split_last() else { return Ok(Built::default()) };
        let serves = step.trial.as_ref().is_some_and(|trial| !trial.services.is_empty());
        let open = |key: &str| {
            let opened = self.cache.backend.open(Some(&self.cache.get(key)?), serves);
            Some(opened.inspect_err(|_| self.cache.forget(key)))
        };
        let mut rebuilding = None;
        let bench = match below.last() {
            None => self.cache.backend.open(None, serves)?,
            Some(parent) if let Some(Ok(bench)) = open(&parent.prefix) => bench,
            // It is tied to another worker, or has been given up, or is damaged.
            Some(parent) => {
                let (started, mut below) = (Instant::now(), below.to_vec());
                below.iter_mut().for_each(|step| step.trial = None);
                let again = self.reach(&below, true, cancel, log)?;
                if again.outcome != Outcome::Passed {
                    let (label, cause) = (&parent.label, again.message);
                    return Err(io::Error::other(format!(
                        "{label} has been built before, but now {cause}"
                    )));
                }
                rebuilding = Some((started.elapsed().as_secs_f64(), again.builds()));
                open(&parent.prefix).ok_or_else(|| io::Error::other("a prefix is gone"))??
            }
        };
        let (built, kept) =
            Attempt { site: &self.site, bench: &*bench, step, cancel, log }.run(keeps);
        drop(bench);
        kept.map_or(Ok(()), |kept| self.cache.put(&step.prefix, kept))?;
        let (fetch, rebuilt) = rebuilding.unzip();
        Ok(Built { fetch, rebuilt, ..built })
    }
}

impl Shift<'_> {
    pub(crate) async fn carry_out(&self, shop: &Arc<Shop>, job: Job) -> Result<(), Parting> {
        shop.cache.rank(&job.least_useful);
        let (started, base) =
            (Instant::now(), job.start.checked_sub(1).and_then(|at| job.steps.get(at)));
        let mut fetch = None;
        if let Some((holder, base)) = job.holder.zip(base) {
            match self.fetch(shop, holder, &base.prefix).await {
                Ok(is_here) => fetch = is_here.then(|| started.elapsed().as_secs_f64()),
                Err(Parting::Unfit(cause)) => {
                    (self.say)(&format!(
                        "warning: {} is built again, since it could not be fetched: {cause}",
                        base.label
                    ));
                }
                Err(parting) => return Err(parting),
            }
        }
        let steps: Arc<[Step]> = job.steps.into();
        for at in job.start..steps.len() {
            let (own, path, cancel) = (shop.clone(), steps.clone(), self.cancel.clone());
            let reaching = self.apart(move || {
                let (mut log, keeps) = (String::new(), path[at].is_reusable || at + 1 < path.len());
                let built = own.reach(&path[..=at], keeps, &cancel, &mut log);
                Ok((
                    built.unwrap_or_else(|error| Built {
                        message: error.to_string(),
                        ..Built::default()
                    }),
                    log,
                ))
            });
            let (mut built, log) = reaching.await?;
            built.fetch = fetch.take().or(built.fetch);
            let (outcome, held) = (built.outcome, steps[at].is_reusable.then(|| shop.cache.keys()));
            let report = Wish::Report { job: job.number, step: at, built, held };
            let (answer, _) = self.call(report, log.as_bytes()).await?;
            if outcome == Outcome::Error {
                sleep(PAUSE).await;
            }
            if !matches!(answer, Answer::Done) {
                break;
            }
        }
        let shop = shop.clone();
        Ok(self.apart(move || shop.cache.bound(0)).await?)
    }

    /// Gives whether the holder had a prefix that works here. Only the pieces that are new are sent.
    async fn fetch(&self, shop: &Arc<Shop>, holder: Uuid, prefix: &str) -> Result<bool, Parting> {
        let (ground, mut pieces, started) =
            (shop.cache.backend.ground(), Vec::new(), Instant::now());
        loop {
            let want =
                Want { prefix: prefix.into(), ground: ground.to_vec(), pieces: pieces.clone() };
            let (parcel, bundle) = match self.call(Wish::Fetch { holder, want }, &[]).await? {
                (Answer::Fetched(Some(parcel)), bundle) => (parcel, bundle),
                (Answer::Wait, _) if started.elapsed() < PACKING => continue,
                _ => return Ok(false),
            };
            let (shop, prefix) = (shop.clone(), prefix.to_owned());
            let receiving = self.apart(move || {
                let (backend, inbox) = (&shop.cache.backend, shop.cache.backend.inbox());
                let missing = inbox.receive(&bundle).and_then(|_| inbox.missing(&parcel.snapshot));
                let mut missing = missing.map_err(io::Error::other)?;
                if missing.is_empty() {
                    shop.cache.put(&prefix, backend.unpack(&parcel.snapshot, parcel.ties)?)?;
                }
                missing.truncate(PIECES);
                Ok(missing)
            });
            match receiving.await? {
                missing if missing.is_empty() => return Ok(true),
                missing if missing == pieces => return Ok(false),
                missing => pieces = missing,
            }
        }
    }

    pub(crate) async fn give(&self, shop: &Arc<Shop>, request: u64, want: Want) {
        let shop = shop.clone();
        let packing = self.apart(move || {
            let kept = shop.cache.get(&want.prefix).filter(|kept| fits(&kept.ties, &want.ground));
            let Some(kept) = kept else { return Ok((None, Vec::new())) };
            let (snapshot, from) = shop.cache.backend.pack(&kept)?;
            let bundle = from.bundle(&want.pieces).map_err(io::Error::other)?;
            Ok((Some(Parcel { snapshot, ties: kept.ties }), bundle))
        });
        // Whoever gets nothing builds the prefix, and the next renewal says if the run is over.
        let (parcel, bundle) = packing.await.unwrap_or_default();
        if self.call(Wish::Give { request, parcel }, &bundle).await.is_err() {
            self.call(Wish::Give { request, parcel: None }, &[]).await.ok();
        }
    }
}
