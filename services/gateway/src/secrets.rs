//! A task's input with its secrets. It stays in the memory of the Gateway that took the task, and
//! reaches the other replicas only under a seal.

use serde_json::json;
use soapstone_protocol::{Outcome, ServiceError};

use crate::Served;
use crate::tasks::{Input, Record, Tenant};

/// Another invocation under the same id has another digest, and so cannot replace it.
fn key(record: &Record) -> String {
    format!("sealed/{}/{}", record.id, record.digest)
}

fn label(tenant: &Tenant, record: &Record) -> String {
    format!("{}/{}", tenant.name, key(record))
}

fn is_sealed(tenant: &Tenant, record: &Record) -> bool {
    record.has_secrets && tenant.backend.is_shared()
}

/// The keys of the secrets whose task has ended, or has not been stored.
pub(crate) fn sealed_without_task(tenant: &Tenant) -> Outcome<Vec<String>> {
    let (mut keys, open) = (tenant.store.keys("sealed/")?, tenant.open.borrow());
    let task = |key: &String| key.split('/').nth(1)?.parse().ok();
    keys.retain(|key| task(key).is_none_or(|id| !open.contains_key(&id)));
    Ok(keys)
}

impl Served {
    pub(crate) async fn seal(
        &self,
        tenant: &Tenant,
        record: &Record,
        input: &Input,
    ) -> Outcome<()> {
        if !is_sealed(tenant, record) {
            return Ok(());
        }
        let content = serde_json::to_vec(input).map_err(ServiceError::of)?;
        match self.station.host.settings.seal(&label(tenant, record), content) {
            Some(sealed) => tenant.backend.put(&key(record), &sealed).await,
            None if tenant.backend.members("gateway").await?.len() > 1 => Err(ServiceError::input(
                "this task has secrets, and replicas share those only if they have a --key-file",
            )),
            None => Ok(()),
        }
    }

    /// Also gives whether its secrets are lost. Its Runner may still have them.
    pub(crate) async fn input(&self, tenant: &Tenant, record: &Record) -> Outcome<(Input, bool)> {
        if let Some((input, _)) = tenant.fresh.borrow().get(&record.id) {
            return Ok((input.clone(), false));
        }
        if is_sealed(tenant, record)
            && let Some(sealed) = tenant.backend.get::<String>(&key(record)).await?
        {
            let opened = self.station.host.settings.unseal(&label(tenant, record), &sealed);
            match opened.and_then(|content| serde_json::from_slice(&content).ok()) {
                Some(input) => return Ok((input, false)),
                None => self.station.log(
                    "error",
                    "no key in the --key-file opens a task's secrets",
                    json!({"tenant": tenant.name, "task": record.id}),
                ),
            }
        }
        let input = record.input.clone().ok_or_else(|| ServiceError::of("it has no input"))?;
        Ok((input, record.has_secrets))
    }

    /// What cannot be removed now is left to the upkeep.
    pub(crate) async fn forget_secrets(&self, tenant: &Tenant, record: &Record) {
        if is_sealed(tenant, record) {
            tenant.backend.remove(&key(record)).await.ok();
        }
    }
}
