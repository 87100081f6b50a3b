//! What follows a task's end: its notification, the removal of its secrets, and its month's total.
//!
//! The replica that ends a task sees to the first two at once. If it is lost in between, they stay
//! on record, and any replica makes up for it.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use opentelemetry::context::FutureExt;
use serde_json::json;
use soapstone_host::api::element;
use soapstone_protocol::{Outcome, Trouble};

use crate::Served;
use crate::secrets::sealed_without_task;
use crate::tasks::{Record, Tenant};

/// For how many leases they are left to that replica.
const LEFT: u32 = 4;
/// Usage is added up once it is so old, which is more than two replicas' clocks can differ.
const SETTLED: Duration = Duration::from_secs(86_400);

impl Served {
    /// Notifies a task's end, and then takes its `ReplyTo` off the record.
    pub(crate) fn notify(&self, tenant: &Tenant, record: &Record) {
        tenant.untold.borrow_mut().remove(&record.id);
        let notification = element("gateway", "notifyTestTaskOutcome", &record.answer()).ok();
        let Some((reply_to, content)) = record.reply_to.clone().zip(notification) else { return };
        let notifying = self.station.notify(&tenant.name, reply_to, content);
        let (backend, key) = (tenant.backend.clone(), format!("task/{}", record.id));
        let told = |record: Option<Record>| {
            Some(Record { reply_to: None, ..record.filter(Record::has_ended)? })
        };
        let telling = async move {
            notifying.await;
            // If this is lost, the notification is only sent once more.
            backend.change(&key, told).await.ok();
        };
        tokio::task::spawn_local(telling.with_current_context());
    }

    pub(crate) async fn keep_up(self: Rc<Self>) {
        loop {
            tokio::time::sleep(self.station.host.settings.tidying()).await;
            self.rendered.tidy();
            for tenant in self.tenants.all() {
                tenant.listing.forget();
                // An outage of NATS has a line of its own in the log.
                if let Err(error) = self.tie_up(&tenant).await
                    && error.trouble != Trouble::Unavailable
                {
                    let fields = json!({"tenant": tenant.name, "cause": error.message});
                    self.station.log("error", "could not tidy up after tasks", fields);
                }
            }
        }
    }

    async fn tie_up(&self, tenant: &Tenant) -> Outcome<()> {
        tenant.backend.catch_up().await?;
        let settings = &self.station.host.settings;
        let is_due = |since: &Instant| since.elapsed() >= settings.lease.saturating_mul(LEFT);
        let untold: Vec<_> =
            tenant.untold.borrow_mut().extract_if(|_, (_, since)| is_due(since)).collect();
        untold.iter().for_each(|(_, (record, _))| self.notify(tenant, record));
        let known = tenant.orphans.take();
        for key in sealed_without_task(tenant)? {
            match known.get(&key).copied().unwrap_or_else(Instant::now) {
                since if is_due(&since) => tenant.backend.remove(&key).await?,
                since => drop(tenant.orphans.borrow_mut().insert(key, since)),
            }
        }
        tenant.add_up(SystemTime::now() - settings.keep.min(SETTLED)).await
    }
}
