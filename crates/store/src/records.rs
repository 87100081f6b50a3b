//! A service's own database, in sled, and each tenant's part of a store.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::{Database, check_room};
use crate::{Claim, Store, StoreError, Stored, Worth, at, make_folder, write_whole};

/// The format of a service's store.
const FORMAT: u32 = 1;
/// The time of a record that never expires.
pub(crate) const FOR_EVER: u64 = u64::MAX;

/// How many bytes of a record are its time and its checksum.
pub(crate) const HEAD: usize = 8 + 32;

/// A service's database, which closes before its claim ends.
#[derive(Debug)]
pub(crate) struct Own {
    database: Arc<Database>,
    _claim: Claim,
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
        Self::create(root)?.owned(Worth::Records)
    }

    /// Like [`own`](Self::own), for a store that has been [created](Self::create).
    pub fn owned(mut self, worth: Worth) -> Stored<Self> {
        let version = self.root.join("format");
        let text = match fs::read(&version) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(at(&version))?,
        };
        match String::from_utf8_lossy(&text).trim().parse::<u32>() {
            Ok(FORMAT) => {}
            Ok(newer) if newer > FORMAT => {
                return Err(at(&version)("this store is of a format that needs a newer Soapstone"));
            }
            _ if text.is_empty() => write_whole(&version, format!("{FORMAT}\n").as_bytes())?,
            _ => {
                return Err(at(&version)(format!(
                    "it is damaged: this Soapstone writes {FORMAT} there"
                )));
            }
        }
        let claim = self.claim("records")?;
        let _claim = claim.ok_or_else(|| self.failed("another service is using this store"))?;
        let database = Database::open(&self.root.join("records"), worth, self.warn)?.into();
        self.database = Some(Own { database, _claim }.into());
        if worth == Worth::Records {
            for name in self.database().map_or(Ok(Vec::new()), |own| own.first_parts())? {
                if let Ok(Self { root, .. }) = self.tenant(&name) {
                    make_folder(&root).map_err(at(&root))?;
                }
            }
        }
        Ok(self)
    }

    /// Has its warnings go elsewhere than to standard error.
    #[must_use]
    pub fn warning(self, warn: fn(&str)) -> Self {
        Self { warn, ..self }
    }

    /// Like [`own`](Self::own), for a store that only holds copies. It begins empty.
    pub fn cache(root: impl Into<PathBuf>) -> Stored<Self> {
        let store = Self::create(root)?;
        let store = store.warning(|_| {}).owned(Worth::Work)?;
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
        let (root, prefix) = (self.root.join("tenants").join(name), format!("{name}/"));
        Ok(Self { root, prefix, ..self.clone() })
    }

    /// Those that have a folder. One that has records gets it back when the store is opened.
    pub fn tenants(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("tenants")).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| is_tenant_name(name))
            .collect()
    }

    pub(crate) fn database(&self) -> Option<&Arc<Database>> {
        self.database.as_ref().map(|own| &own.database)
    }

    /// Whether what it acknowledges must outlive a loss of power.
    pub fn is_synced(&self) -> bool {
        self.database().is_some_and(|database| database.worth() == Worth::Records)
    }

    /// Whether its disk has room for a record.
    pub fn has_room(&self) -> bool {
        let root = std::path::absolute(&self.root).unwrap_or_default();
        root.ancestors().find(|it| it.exists()).is_none_or(|folder| check_room(folder, 0).is_ok())
    }

    /// Ends when its database has failed, which only a new process mends.
    pub async fn failure(&self) -> StoreError {
        match self.database() {
            Some(database) => database.failed().await,
            None => std::future::pending().await,
        }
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
        if self.database.is_none() {
            return Ok(());
        }
        let content = serde_json::to_vec(value).map_err(|error| self.failed(error))?;
        self.set_content(&[&self.prefix, key].concat(), Some(&content), time).map(drop)
    }

    /// The record under this very key.
    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Stored<Option<T>> {
        let value = self.content(key)?.map(|content| serde_json::from_slice(&content));
        value.transpose().map_err(|_| self.damaged(key.as_bytes()))
    }

    pub(crate) fn damaged(&self, key: &[u8]) -> StoreError {
        self.failed(format!("the record {} is damaged", String::from_utf8_lossy(key)))
    }

    pub(crate) fn content(&self, key: &str) -> Stored<Option<Vec<u8>>> {
        let Some(database) = self.database() else { return Ok(None) };
        let record = database.get([&self.prefix, key].concat().as_bytes())?;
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
        let Some(database) = self.database() else { return Ok(false) };
        // A tenant is known by its folder.
        let name = String::from_utf8_lossy(key);
        if let Some((tenant, _)) = name.split_once('/').filter(|(name, _)| is_tenant_name(name)) {
            let folder = self.locks.with_file_name("tenants").join(tenant);
            make_folder(&folder).map_err(at(&folder))?;
        }
        let is_written = record.is_some();
        Ok(!database.set(key, record)? && is_written)
    }

    /// Greater than any that it gave before.
    pub(crate) fn next_number(&self) -> Stored<u64> {
        self.database().map_or(Ok(1), |database| database.next_number())
    }

    pub async fn flush(&self) -> Stored<()> {
        let Some(database) = self.database() else { return Ok(()) };
        database.flush().await
    }

    pub(crate) fn scan(
        &self,
        start: &str,
    ) -> impl Iterator<Item = Stored<(sled::IVec, sled::IVec)>> + use<'_> {
        let records =
            self.database().map(|database| database.scan(&[&self.prefix, start].concat()));
        records.into_iter().flatten()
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
        let skipped = self.prefix.len();
        let text = |key: &[u8]| String::from_utf8_lossy(&key[skipped..]).into_owned();
        self.scan(start).map(|record| Ok(text(&record?.0))).collect()
    }

    /// Removes the records whose keys start so.
    pub fn forget(&self, start: &str) -> Stored<()> {
        self.remove(start, |_| true)
    }

    fn remove(&self, start: &str, is_due: impl Fn(&[u8]) -> bool) -> Stored<()> {
        let Some(database) = self.database() else { return Ok(()) };
        self.scan(start).try_for_each(|record| {
            let (key, record) = record?;
            if is_due(&record) { database.remove_if(&key, &is_due) } else { Ok(()) }
        })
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
        // The files come first, since removing a record needs room.
        self.expire_runs(age)?;
        let files = [self.files().folder, self.histories()]
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        files
            .map(|file| file.path())
            .filter(|path| is_older(path, age) == Some(true))
            .try_for_each(|path| fs::remove_file(&path).map_err(at(&path)))?;
        let oldest = now().saturating_sub(age.as_secs());
        self.remove("", |record| {
            record.first_chunk().is_none_or(|time| u64::from_be_bytes(*time) < oldest)
        })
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
