//! What a tenant has used. Each task has a record of its own, so that noting it twice counts it
//! once, until it is old enough to be added to its month's total.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use soapstone_host::Quota;
use soapstone_protocol::{Outcome, Trouble, Uuid};

use crate::tasks::{Record, Tenant};

pub(crate) const TOTALS: &str = "totals";

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Used {
    pub(crate) tasks: u64,
    pub(crate) samples: u64,
    pub(crate) seconds: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    /// They hold all the tasks whose keys come before this. A record of one no longer counts.
    before: String,
    months: BTreeMap<String, Used>,
}

/// In UTC, such as `2025-01`.
pub(crate) fn month(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()[..7].to_owned()
}

/// What the key of a task that began then starts with.
fn place(created: SystemTime) -> String {
    format!("usage/{}/{}", month(created), humantime::format_rfc3339_nanos(created))
}

fn month_in(key: &str) -> &str {
    key.split('/').nth(1).unwrap_or_default()
}

impl Used {
    fn add(&mut self, more: Self) {
        self.tasks += more.tasks;
        self.samples += more.samples;
        self.seconds += more.seconds;
    }
}

impl Tenant {
    /// Notes what a task has used. Doing so again after a crash does not count it twice.
    pub(crate) async fn meter(&self, record: &Record, seconds: f64) -> Outcome<()> {
        let used = Used { tasks: 1, samples: record.judged(), seconds };
        self.keep_used(record.id, record.created, used).await
    }

    async fn keep_used(&self, task: Uuid, created: SystemTime, used: Used) -> Outcome<()> {
        self.backend.lasting().put_ahead(&format!("{}/{task}", place(created)), &used).await
    }

    fn totals(&self) -> Outcome<Totals> {
        Ok(self.store.record(TOTALS)?.unwrap_or_default())
    }

    fn used_at(&self, key: &str) -> Outcome<Used> {
        Ok(self.store.record(key)?.unwrap_or_default())
    }

    /// Takes up a task's usage that has changed in the store.
    pub(crate) fn take_up_usage(&self, key: &str, is_new: bool) -> Outcome<()> {
        let mut sums = self.used.borrow_mut();
        match sums.get_mut(month_in(key)) {
            Some(sum) if is_new && *key >= *self.totals()?.before => sum.add(self.used_at(key)?),
            _ => _ = sums.remove(month_in(key)),
        }
        Ok(())
    }

    pub(crate) fn used(&self, month: &str) -> Outcome<Used> {
        if let Some(used) = self.used.borrow().get(month) {
            return Ok(*used);
        }
        let Totals { before, months } = self.totals()?;
        let mut used = months.get(month).copied().unwrap_or_default();
        for key in self.store.keys(&format!("usage/{month}/"))? {
            if key >= before {
                used.add(self.used_at(&key)?);
            }
        }
        self.used.borrow_mut().extend((used.tasks > 0).then(|| (month.to_owned(), used)));
        Ok(used)
    }

    /// Adds to the totals the tasks that began before a time, and before any that is still open.
    /// The store must have caught up.
    pub(crate) async fn add_up(&self, time: SystemTime) -> Outcome<()> {
        let open = self.open.borrow().values().map(|task| task.borrow().created).min();
        let (before, keys) = (place(open.unwrap_or(time).min(time)), self.store.keys("usage/")?);
        let (due, ledger) =
            (&keys[..keys.partition_point(|key| *key < before)], self.backend.lasting());
        if due.is_empty() {
            return Ok(());
        }
        let add = async |old: Option<Totals>| {
            let Totals { before: last, mut months } = old.unwrap_or_default();
            for key in due.iter().filter(|key| **key >= last) {
                months.entry(month_in(key).into()).or_default().add(self.used_at(key)?);
            }
            Ok((before > last).then(|| Totals { before: before.clone(), months }))
        };
        ledger.try_change(TOTALS, add).await?;
        // The store's own totals decide, since it is they that its sums begin with.
        let added = self.totals()?.before;
        for key in due.iter().filter(|key| **key < added) {
            ledger.discard(key).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Whether the quota has room for one more task with so many samples.
    pub(crate) fn admit(&self, quota: Quota, samples: u64) -> Outcome<()> {
        let open = self.open.borrow();
        if let Some(most) = quota.tasks.filter(|&most| open.len() as u64 >= most) {
            return Err(
                Trouble::Busy.because(format!("the quota of {most} tasks at once is used up"))
            );
        }
        let Some(most) = quota.samples else { return Ok(()) };
        let promised: u64 =
            open.values().map(|task| task.borrow().judged() + task.borrow().counts.skipped).sum();
        match most.saturating_sub(self.used(&month(SystemTime::now()))?.samples + promised) {
            left if left < samples => Err(Trouble::Forbidden.because(format!(
                "this task has {samples} samples, and the quota of {most} a month has {left} left"
            ))),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use soapstone_store::{Backend, Store};

    use super::*;

    #[tokio::test]
    async fn old_usage_becomes_one_record_and_still_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        let day = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 * number);
        let test = async {
            let backend = Backend::embedded(Store::own(folder.path()).unwrap(), Duration::MAX);
            let tenant = Tenant::new("a".into(), backend.unwrap().tenant("a").unwrap());
            let meter = async |number: u64| {
                let used = Used { tasks: 1, samples: number, seconds: 0.0 };
                tenant.keep_used(Uuid::nil(), day(number), used).await.unwrap();
            };
            let seen = || {
                tenant.used.take();
                let samples = ["1970-01", "1970-02"].map(|it| tenant.used(it).unwrap().samples);
                (samples, tenant.store.keys("").unwrap().len())
            };
            for number in [1, 2, 40, 50] {
                meter(number).await;
            }
            assert_eq!(seen(), ([3, 90], 4));
            tenant.add_up(day(45)).await.unwrap();
            assert_eq!(seen(), ([3, 90], 2));
            // A replica that was cut off notes a task again.
            meter(2).await;
            assert_eq!(seen(), ([3, 90], 3));
            tenant.add_up(day(60)).await.unwrap();
            assert_eq!(seen(), ([3, 90], 1));
        };
        tokio::task::LocalSet::new().run_until(test).await;
    }
}
