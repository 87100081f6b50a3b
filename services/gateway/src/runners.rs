//! Has a Runner run a task, finds another if that one is lost, and follows the task's journal.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::pending;
use std::time::{Duration, Instant};

use http::Method;
use soapstone_host::Peer;
use soapstone_protocol::wire::{Head, RunIn, RunOut};
use soapstone_protocol::{Ending, Locator, Outcome, ServiceError, Trouble, Uuid};
use soapstone_store::{Member, Mirror, blobs_named, patiently};
use tokio::time::sleep;

use crate::Served;
use crate::drive::{Ended, ask, collect};
use crate::tasks::{Task, Tenant};

/// How often a Runner is looked for, and how often a journal in NATS is read.
const LOOK: Duration = Duration::from_millis(250);
const FOLLOW: Duration = Duration::from_secs(1);
/// How often a journal that lacks its last event is read again. A new leader in NATS may lag.
const REREADS: usize = 40;

/// How many tasks this Gateway has with each Runner.
#[derive(Default)]
pub(crate) struct Loads(RefCell<HashMap<String, usize>>);

/// One of those tasks.
struct Load<'l>(&'l Loads, String);

impl Loads {
    fn add(&self, runner: &Member) -> Load<'_> {
        *self.0.borrow_mut().entry(runner.id.clone()).or_default() += 1;
        Load(self, runner.id.clone())
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        let mut loads = self.0.0.borrow_mut();
        loads.entry(self.1.clone()).and_modify(|load| *load -= 1);
        loads.retain(|_, load| *load > 0);
    }
}

/// Copies the next lines of a Runner's own journal, and the blobs that they name. Gives whether
/// there were any.
async fn copy(
    runner: &Peer,
    tenant: &Tenant,
    (id, journal): (Uuid, &mut Mirror),
    seconds: u64,
) -> Outcome<bool> {
    let path = format!("/runs/{id}/journal?from={}&wait={seconds}", journal.size());
    let lines = runner.http(&tenant.name, Method::GET, &path, "").await?;
    for blob in blobs_named(&lines) {
        runner.copy(&tenant.name, id, &blob, &tenant.store.run(id)).await?;
    }
    journal.extend(&lines)?;
    Ok(!lines.is_empty())
}

impl Served {
    pub(crate) async fn run(&self, tenant: &Tenant, task: &Task, input: RunIn) -> Outcome<Ended> {
        let id = task.borrow().id;
        let ended = match self.runner.as_ref().filter(|_| !tenant.backend.is_shared()) {
            Some(runner) => run_apart(runner, tenant, task, &input).await?,
            None => self.run_shared(tenant, task, &input).await?,
        };
        let progress = tenant.follow(task).await?;
        let summary = &mut progress.lock().await.summary;
        summary.close();
        task.send_modify(|record| record.counts = summary.counts.into());
        let (mut outcome, reports) = collect(ended, &tenant.store.run(id), true)?;
        outcome.suspect = summary.suspects.iter().cloned().map(Into::into).collect();
        Ok(((outcome, reports), !matches!(summary.ending, Some(Ending::Broken(_)))))
    }

    /// The Runner finds the project's files in the back end, and leaves the journal and the reports there.
    async fn run_shared(&self, tenant: &Tenant, task: &Task, input: &RunIn) -> Outcome<RunOut> {
        let id = task.borrow().id;
        let catch_up = async || {
            tenant.backend.fetch_journal(id).await?;
            Ok(tenant.follow(task).await?.lock().await.summary.ending.is_some())
        };
        let following = async {
            loop {
                sleep(FOLLOW).await;
                catch_up().await.ok();
            }
        };
        let ended = tokio::select! {
            ended = self.ask_any(tenant, task, input) => ended,
            never = following => never,
        };
        // A Runner that cannot be reached may be alive, and must not go on with a task that has failed.
        if ended.as_ref().is_err_and(|error| error.trouble == Trouble::Server) {
            patiently(async || tenant.backend.shut_out(id).await).await.ok();
        }
        for _ in 0..REREADS {
            if patiently(&catch_up).await? || ended.is_err() {
                break;
            }
            sleep(LOOK).await;
        }
        ended
    }

    async fn ask_any(&self, tenant: &Tenant, task: &Task, input: &RunIn) -> Outcome<RunOut> {
        let (backend, id) = (&tenant.backend, task.borrow().id);
        loop {
            let (runner, member) = match &self.runner {
                Some(runner) => (runner.clone(), None),
                None => {
                    let member = self.find_runner(tenant, id).await?;
                    let runner = Peer::of_member(&self.station.host, "runner", &member);
                    (
                        runner.ok_or_else(|| ServiceError::of("its Runner has no --url"))?,
                        Some(member),
                    )
                }
            };
            let _load = member.as_ref().map(|member| self.loads.add(member));
            let lost = async {
                let Some(member) = &member else { return pending().await };
                loop {
                    sleep((backend.lease() / 8).min(2 * FOLLOW)).await;
                    if backend.is_lost(member).await == Ok(true) {
                        return Err(Trouble::Stale.because("its Runner was lost"));
                    }
                }
            };
            let head = Head::of(id);
            let asked = tokio::select! {
                asked = ask(&runner, &tenant.name, &head, task, input) => asked,
                lost = lost => lost,
            };
            match asked.as_ref().map_err(|error| error.trouble) {
                Err(Trouble::Stale | Trouble::Unavailable) => {}
                // It may be this Gateway that is cut off.
                Err(Trouble::Server) if !backend.is_settled() => {}
                _ => return asked,
            }
            sleep(LOOK).await;
        }
    }

    /// The Runner that has a task, or else the one that has the fewest of ours.
    async fn find_runner(&self, tenant: &Tenant, id: Uuid) -> Outcome<Member> {
        let (backend, mut since) = (&tenant.backend, Instant::now());
        let find = async || {
            if let Some(holder) = backend.holder(&id.to_string()).await? {
                return Ok(Some(holder));
            }
            let mut runners = backend.members("runner").await?;
            // Replicas that have the same loads should not all choose the same Runner.
            let load = |one: &Member| self.loads.0.borrow().get(&one.id).copied();
            runners.sort_by_cached_key(|one| (load(one), Uuid::new_v5(&id, one.id.as_bytes())));
            for runner in runners {
                if !backend.is_lost(&runner).await? {
                    return Ok(Some(runner));
                }
            }
            Ok(None)
        };
        loop {
            if let Some(runner) = patiently(&find).await? {
                return Ok(runner);
            }
            if !backend.is_settled() {
                since = Instant::now();
            }
            if since.elapsed() > self.station.host.settings.patience {
                return Err(ServiceError::of("no Runner is connected to NATS"));
            }
            sleep(2 * LOOK).await;
        }
    }
}

/// The Runner has a store of its own, so the files are copied to it, and all that it makes from it.
async fn run_apart(runner: &Peer, tenant: &Tenant, task: &Task, input: &RunIn) -> Outcome<RunOut> {
    let id = task.borrow().id;
    let (run, head) = (tenant.store.run(id), Head::of(id));
    let mut journal = run.mirror()?;
    let mut advance = async |seconds: u64| {
        let has_grown = copy(runner, tenant, (id, &mut journal), seconds).await?;
        tenant.follow(task).await.map(|_| has_grown)
    };
    tenant.follow(task).await?;
    if let Some(run) = &input.run {
        runner.give_all(&tenant.name, &run.project, &tenant.store.files()).await?;
    }
    let copying = async {
        // What cannot be copied now is tried again at the end.
        while advance(20).await.is_ok() {}
        pending().await
    };
    let ended = tokio::select! {
        ended = ask(runner, &tenant.name, &head, task, input) => ended?,
        never = copying => never,
    };
    while advance(0).await? {}
    for locator in ended.report.iter().filter_map(|report| report.locator.clone()) {
        runner.copy(&tenant.name, id, &Locator(locator), &run).await?;
    }
    Ok(ended)
}
