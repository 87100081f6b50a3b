//! Takes tasks from the work queue, so that tenants get a fair share, and keeps a lease on each.
//!
//! A task's record is the truth, and its entry in the queue only says who works on it. So an entry
//! that is missing is made again, and one that outlives its task is dropped.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use soapstone_protocol::{Outcome, Uuid};
use soapstone_store::{Lease, patiently};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::Served;
use crate::tasks::{Record, Tenant};

const QUEUE: &str = "tasks";
/// How often the queue is asked for tasks whose leases have lapsed.
const LOOK: Duration = Duration::from_secs(1);
/// How many times in a lease it is renewed.
const RENEWALS: u32 = 4;

impl Tenant {
    pub(crate) async fn enqueue(&self, id: Uuid) -> Outcome<()> {
        self.backend.enqueue(QUEUE, &id.to_string()).await
    }

    /// Its open tasks that this replica does not drive, oldest first.
    fn others(&self, is_wanted: impl Fn(&Record) -> bool) -> Vec<Uuid> {
        let (open, driven) = (self.open.borrow(), self.driven.borrow());
        let records = open.values().map(|task| task.borrow());
        let mut others: Vec<_> = records
            .filter(|record| !driven.contains_key(&record.id) && is_wanted(record))
            .filter(|record| !self.unstored.borrow().contains(&record.id))
            .map(|record| (record.created, record.id))
            .collect();
        others.sort_unstable();
        others.into_iter().map(|(_, id)| id).collect()
    }

    /// Whoever has the least is served next: its tasks that run on any replica, and its last turn.
    fn share(&self) -> (usize, Option<Instant>) {
        let elsewhere = self.others(|record| !record.is_queued()).len();
        (self.driven.borrow().len() + elsewhere, self.served.get())
    }
}

impl Served {
    pub(crate) async fn work(self: Rc<Self>) {
        let backend = &self.station.backend;
        if backend.is_shared() {
            spawn_local(self.clone().keep_queued());
        } else {
            self.requeue(Record::is_queued).await;
            // Those that were running come first, since they may hold wires.
            for tenant in self.tenants.all() {
                for id in tenant.others(|record| !record.is_queued()) {
                    let Ok(turn) = self.running.clone().acquire_owned().await else { return };
                    self.start(tenant.clone(), id, None, turn);
                }
            }
        }
        let mut looked: Option<Instant> = None;
        while let Ok(turn) = self.running.clone().acquire_owned().await {
            let is_due = looked.is_none_or(|then| then.elapsed() >= LOOK);
            match self.next(is_due).await {
                Some((tenant, id, lease)) => self.start(tenant, id, Some(lease), turn),
                None => {
                    looked = if is_due { Some(Instant::now()) } else { looked };
                    drop(timeout(LOOK, self.queued.notified()).await);
                }
            }
        }
    }

    /// With `may_have_lapsed`, tenants are asked too whose tasks all seem to be running.
    async fn next(&self, may_have_lapsed: bool) -> Option<(Rc<Tenant>, Uuid, Lease)> {
        let mut tenants = self.tenants.all();
        tenants
            .retain(|one| !one.others(|record| may_have_lapsed || record.is_queued()).is_empty());
        tenants.sort_by_cached_key(|tenant| (tenant.share(), tenant.name.clone()));
        for tenant in tenants {
            while !self.station.host.is_stopping()
                && let Ok(Some(lease)) = tenant.backend.take(QUEUE).await
            {
                let id = lease.name.parse().unwrap_or_default();
                if !tenant.driven.borrow().contains_key(&id) {
                    tenant.served.set(Some(Instant::now()));
                    return Some((tenant, id, lease));
                }
            }
        }
        None
    }

    fn start(
        self: &Rc<Self>,
        tenant: Rc<Tenant>,
        id: Uuid,
        lease: Option<Lease>,
        turn: OwnedSemaphorePermit,
    ) {
        tenant.driven.borrow_mut().insert(id, lease.clone());
        let gateway = self.clone();
        spawn_local(async move {
            let backend = &tenant.backend;
            let renewing = async {
                while let Some(lease) = lease.as_ref() {
                    sleep(backend.lease() / RENEWALS).await;
                    if !gateway.station.host.is_stopping() {
                        backend.renew(lease).await.ok();
                    }
                }
                std::future::pending().await
            };
            let is_over = tokio::select! {
                is_over = gateway.drive(&tenant, id) => is_over,
                never = renewing => never,
            };
            drop(turn);
            tenant.driven.borrow_mut().remove(&id);
            if let Some(lease) = lease.as_ref().filter(|_| is_over) {
                patiently(async || backend.settle(lease).await).await.ok();
            }
        });
    }

    async fn requeue(&self, is_wanted: impl Fn(&Record) -> bool + Copy) {
        for tenant in self.tenants.all() {
            for id in tenant.others(is_wanted) {
                if tenant.open.borrow().contains_key(&id)
                    && let Err(error) = tenant.enqueue(id).await
                {
                    let fields = json!({"tenant": tenant.name, "task": id, "cause": error.message});
                    return self.station.log("warn", "could not queue a task", fields);
                }
            }
        }
        self.queued.notify_one();
    }

    /// A replica may be lost between writing a task's record and queuing it.
    async fn keep_queued(self: Rc<Self>) {
        let backend = &self.station.backend;
        patiently(async || backend.catch_up().await).await.ok();
        // No one need wait for the leases that the last process on this store had.
        for tenant in self.tenants.all() {
            for id in tenant.others(|_| true) {
                let driver =
                    tenant.open.borrow().get(&id).and_then(|it| it.borrow().driver.clone());
                if let Some((_, lease)) = driver.filter(|(store, _)| store == backend.id()) {
                    backend.give_back(&lease).await.ok();
                }
            }
        }
        loop {
            self.requeue(|_| true).await;
            sleep(2 * backend.lease()).await;
            patiently(async || backend.catch_up().await).await.ok();
        }
    }

    pub(crate) async fn give_leases_back(&self) {
        let of = |tenant: Rc<Tenant>| tenant.driven.borrow().values().flatten().cloned().collect();
        let leases: Vec<Vec<Lease>> = self.tenants.all().into_iter().map(of).collect();
        join_all(leases.iter().flatten().map(|lease| self.station.backend.give_back(lease))).await;
    }
}
