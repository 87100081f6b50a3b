//! A service's own database, in sled, and each tenant's part of a store.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::{Store, StoreError, Stored, at};

/// The format of a service's store.
const FORMAT: u32 = 1;
/// The time of a record that never expires.
pub(crate) const FOR_EVER: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub(crate) struct Database {
    sled: sled::Db,
    /// What the keys of this tenant start with.
    prefix: String,
    /// sled can deadlock when it is asked for many flushes at once.
    flushing: Arc<Mutex<()>>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A record is its time, a checksum, and its content.
pub(crate) fn pack(time: Option<u64>, content: &[u8]) -> Vec<u8> {
    [&time.unwrap_or_else(now).to_be_bytes()[..], blake3::hash(content).as_bytes(), content]
        .concat()
}

pub(crate) fn unpack(record: &[u8]) -> Option<(u64, &[u8])> {
    let (time, rest) = record.split_first_chunk()?;
    let (checksum, content) = rest.split_first_chunk()?;
    (blake3::hash(content) == *checksum).then_some((u64::from_be_bytes(*time), content))
}

/// `None` if there is no such file.
fn is_older(path: &Path, age: Duration) -> Option<bool> {
    let changed = fs::metadata(path).and_then(|found| found.modified()).ok()?;
    Some(changed.elapsed().is_ok_and(|idle| idle > age))
}

/// Whether a tenant may have this name. It becomes a folder's.
pub fn is_tenant_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_".contains(&b))
}

impl Store {
    /// The store of a service, which holds its database open, and so is its only user.
    pub fn own(root: impl Into<PathBuf>) -> Stored<Self> {
        let mut store = Self::create(root)?;
        let version = store.root.join("format");
        match fs::read_to_string(&version)
            .ok()
            .filter(|text| !text.is_empty())
            .map(|text| text.trim().parse::<u32>())
        {
            None => fs::write(&version, format!("{FORMAT}\n")).map_err(at(&version))?,
            Some(Ok(FORMAT)) => {}
            Some(_) => {
                return Err(at(&version)("this store is of a format that needs a newer Soapstone"));
            }
        }
        let path = store.root.join("records");
        let sled =
            crate::images::open(&path).map_err(|error| match crate::images::is_held(&error) {
                true => at(&store.root)("another service is using this store"),
                false => at(&path)(error),
            })?;
        store.database = Some(Database { sled, prefix: String::new(), flushing: Arc::default() });
        Ok(store)
    }

    /// Like [`own`](Self::own), for a store that only holds copies. It begins empty.
    pub fn cache(root: impl Into<PathBuf>) -> Stored<Self> {
        let store = Self::own(root)?;
        let tenants = store.root.join("tenants");
        if tenants.exists() {
            fs::remove_dir_all(&tenants).map_err(at(&tenants))?;
        }
        store.forget("").map(|()| store)
    }

    /// One tenant's part. It shares nothing with the others but the claims.
    pub fn tenant(&self, name: &str) -> Stored<Self> {
        if !is_tenant_name(name) {
            return Err(at(&self.root)(format!("`{name}` is no name for a tenant")));
        }
        let database = self
            .database
            .as_ref()
            .map(|own| Database { prefix: format!("{name}/"), ..own.clone() });
        Ok(Self { root: self.root.join("tenants").join(name), database, ..self.clone() })
    }

    pub fn tenants(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("tenants")).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| is_tenant_name(name))
            .collect()
    }

    pub(crate) fn tree(&self) -> Option<(&sled::Db, &str)> {
        self.database.as_ref().map(|database| (&database.sled, &*database.prefix))
    }

    fn failed(&self, cause: impl ToString) -> StoreError {
        at(&self.root)(cause)
    }

    /// Writes a record, which is safe after [`flush`](Self::flush). A local run's store keeps none.
    pub fn save(&self, key: &str, value: &impl Serialize) -> Stored<()> {
        self.write(key, value, None)
    }

    /// Like [`save`](Self::save), for a record that never expires.
    pub fn save_for_ever(&self, key: &str, value: &impl Serialize) -> Stored<()> {
        self.write(key, value, Some(FOR_EVER))
    }

    fn write(&self, key: &str, value: &impl Serialize, time: Option<u64>) -> Stored<()> {
        let Some((sled, prefix)) = self.tree() else { return Ok(()) };
        // A tenant is known by its folder.
        fs::create_dir_all(&self.root).map_err(at(&self.root))?;
        let content = serde_json::to_vec(value).map_err(|error| self.failed(error))?;
        sled.insert([prefix, key].concat(), pack(time, &content))
            .map(drop)
            .map_err(|error| self.failed(error))
    }

    /// The record under this very key.
    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Stored<Option<T>> {
        let value = self.content(key)?.map(|content| serde_json::from_slice(&content));
        value.transpose().map_err(|_| self.damaged(key.as_bytes()))
    }

    fn damaged(&self, key: &[u8]) -> StoreError {
        self.failed(format!("the record {} is damaged", String::from_utf8_lossy(key)))
    }

    pub(crate) fn content(&self, key: &str) -> Stored<Option<Vec<u8>>> {
        let Some((sled, prefix)) = self.tree() else { return Ok(None) };
        let record = sled.get([prefix, key].concat()).map_err(|error| self.failed(error))?;
        let content = record.map(|record| Some(unpack(&record)?.1.to_vec()));
        content.map(|content| content.ok_or_else(|| self.damaged(key.as_bytes()))).transpose()
    }

    /// Writes or removes a record of any tenant, and gives whether it is new.
    pub(crate) fn set_content(
        &self,
        key: &str,
        content: Option<&[u8]>,
        time: Option<u64>,
    ) -> Stored<bool> {
        self.set_record(key.as_bytes(), content.map(|content| pack(time, content)))
    }

    pub(crate) fn set_record(&self, key: &[u8], record: Option<Vec<u8>>) -> Stored<bool> {
        let Some((sled, _)) = self.tree() else { return Ok(false) };
        let name = String::from_utf8_lossy(key);
        if let Some(tenant) = name.split_once('/').and_then(|(name, _)| self.tenant(name).ok()) {
            fs::create_dir_all(&tenant.root).map_err(at(&tenant.root))?;
        }
        let is_new = match record {
            Some(record) => sled.insert(key, record).map(|old| old.is_none()),
            None => sled.remove(key).map(|_| false),
        };
        is_new.map_err(|error| self.failed(error))
    }

    /// Greater than any that it gave before.
    pub(crate) fn next_number(&self) -> Stored<u64> {
        let number = self.tree().map_or(Ok(0), |(sled, _)| sled.generate_id());
        number.map(|number| number + 1).map_err(|error| self.failed(error))
    }

    pub async fn flush(&self) -> Stored<()> {
        let Some(Database { sled, flushing, .. }) = self.database.clone() else { return Ok(()) };
        let _in_turn = flushing.lock().await;
        let flushed = tokio::task::spawn_blocking(move || sled.flush())
            .await
            .map_err(|error| self.failed(error))?;
        flushed.map(drop).map_err(|error| self.failed(error))
    }

    fn scan(&self, start: &str) -> impl Iterator<Item = Stored<(sled::IVec, sled::IVec)>> {
        let records = self.tree().map(|(sled, prefix)| sled.scan_prefix([prefix, start].concat()));
        records.into_iter().flatten().map(|record| record.map_err(|error| self.failed(error)))
    }

    /// The records whose keys start so, in the order of their keys.
    pub fn load<T: DeserializeOwned>(&self, start: &str) -> Stored<Vec<T>> {
        let read = |record: Stored<(sled::IVec, sled::IVec)>| {
            let (key, record) = record?;
            let value =
                unpack(&record).and_then(|(_, content)| serde_json::from_slice(content).ok());
            value.ok_or_else(|| self.damaged(&key))
        };
        self.scan(start).map(read).collect()
    }

    /// The keys that start so, in their order.
    pub fn keys(&self, start: &str) -> Stored<Vec<String>> {
        let skipped = self.tree().map_or(0, |(_, prefix)| prefix.len());
        let text = |key: &[u8]| String::from_utf8_lossy(&key[skipped..]).into_owned();
        self.scan(start).map(|record| Ok(text(&record?.0))).collect()
    }

    /// Removes the records whose keys start so.
    pub fn forget(&self, start: &str) -> Stored<()> {
        self.remove(start, |_| true)
    }

    fn remove(&self, start: &str, is_due: impl Fn(&[u8]) -> bool) -> Stored<()> {
        let mut batch = sled::Batch::default();
        for record in self.scan(start) {
            let (key, record) = record?;
            if is_due(&record) {
                batch.remove(key);
            }
        }
        self.tree()
            .map_or(Ok(()), |(sled, _)| sled.apply_batch(batch))
            .map_err(|error| self.failed(error))
    }

    /// Removes a tenant's runs that have not changed for so long.
    pub fn expire_runs(&self, age: Duration) -> Stored<()> {
        let runs = self.sessions().into_iter().map(|session| self.run(session));
        runs.filter(|run| is_older(&run.folder, age) == Some(true))
            .filter(|run| is_older(&run.journal_path(), age) != Some(false))
            .try_for_each(|run| run.remove_if_over())
    }

    /// Removes a tenant's records, runs and files that have not changed for so long.
    pub fn expire(&self, age: Duration) -> Stored<()> {
        let oldest = now().saturating_sub(age.as_secs());
        self.remove("", |record| {
            record.first_chunk().is_none_or(|time| u64::from_be_bytes(*time) < oldest)
        })?;
        self.expire_runs(age)?;
        let files = [self.files().folder, self.histories()]
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        files
            .map(|file| file.path())
            .filter(|path| is_older(path, age) == Some(true))
            .try_for_each(|path| fs::remove_file(&path).map_err(at(&path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenants_see_only_their_own_records_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::own(folder.path()).unwrap();
        let [a, ab] = ["a", "ab"].map(|name| store.tenant(name).unwrap());
        a.save("task/1", &1).and_then(|()| ab.save("task/1", &2)).unwrap();
        assert_eq!([a.load::<u32>("").unwrap(), ab.load("task/").unwrap()], [[1], [2]]);
        assert!(store.tenant("../a").is_err());
        fs::write(folder.path().join("format"), "2").unwrap();
        assert!(Store::own(folder.path()).unwrap_err().cause.contains("newer"));
    }

    #[test]
    fn old_records_expire_unless_they_are_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::own(folder.path()).unwrap().tenant("a").unwrap();
        store.write("old", &1, Some(now() - 100)).unwrap();
        store.save("recent", &2).and_then(|()| store.save_for_ever("usage", &3)).unwrap();
        store.expire(Duration::from_secs(50)).unwrap();
        assert_eq!(store.load::<u32>("").unwrap(), [2, 3]);
    }
}
