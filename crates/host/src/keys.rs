//! [`Keys`]: the file of API keys and quotas. It holds only the keys' hashes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_store::{Draft, Unwritten, is_tenant_name};
use uuid::Uuid;

const FORMAT: u32 = 1;
/// How many digits of a key's hash name it.
const ID: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// One of Soapstone's own services, which acts for any tenant.
    Service,
    Tenant(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// Queued or running at once.
    pub tasks: Option<u64>,
    /// In a calendar month.
    pub samples: Option<u64>,
    /// Of uploaded files.
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Keys {
    format: u32,
    /// By hash.
    keys: BTreeMap<String, Holder>,
    pub quotas: BTreeMap<String, Quota>,
}

/// A key has 244 random bits, so a slow hash would add nothing.
pub(crate) fn hash(key: &str) -> String {
    blake3::hash(key.trim().as_bytes()).to_hex().to_string()
}

impl Keys {
    pub fn read(path: &Path) -> Result<Self, String> {
        let about = |cause: String| format!("{}: {cause}", path.display());
        let bytes = fs::read(path).map_err(|error| about(error.to_string()))?;
        let wrong = |error| about(format!("this is not a file of keys, or it is damaged: {error}"));
        let keys: serde_json::Value = serde_json::from_slice(&bytes).map_err(wrong)?;
        if keys["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(about("its format needs a newer Soapstone".into()));
        }
        serde_json::from_value(keys).map_err(wrong)
    }

    /// Changes the file, or makes it. A server that reads it meanwhile sees it whole.
    pub fn change<T>(path: &Path, change: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let lock = fs::File::create(path.with_added_extension("lock"));
        let _lock =
            lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Unwritten::at(path))?;
        let empty = Self { format: FORMAT, keys: BTreeMap::new(), quotas: BTreeMap::new() };
        let mut keys =
            if path.exists() { Self::read(path).map_err(ServiceError::input)? } else { empty };
        let changed = change(&mut keys)?;
        let draft = Draft::with_mode(path, 0o600)?.synced();
        draft.fill(|out| Ok(serde_json::to_writer_pretty(out, &keys)?))?.place()?;
        Ok(changed)
    }

    /// Makes a key, which cannot be had again.
    pub fn add(&mut self, holder: Holder) -> Result<String, String> {
        if matches!(&holder, Holder::Tenant(name) if !is_tenant_name(name)) {
            return Err("a tenant's name has up to 64 small letters, digits, `-` and `_`".into());
        }
        let key = format!("soapstone_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        self.keys.insert(hash(&key), holder);
        Ok(key)
    }

    pub fn remove(&mut self, id: &str) -> Result<(), String> {
        let removed = self.keys.extract_if(.., |hash, _| hash.get(..ID) == Some(id)).count();
        (removed > 0).then_some(()).ok_or_else(|| format!("there is no key with the id `{id}`"))
    }

    /// Takes back a key that has just been made.
    pub fn withdraw(&mut self, key: &str) {
        self.keys.remove(&hash(key));
    }

    /// Each key's id, and who holds it.
    pub fn list(&self) -> impl Iterator<Item = (&str, &Holder)> {
        self.keys.iter().map(|(hash, holder)| (hash.get(..ID).unwrap_or(hash), holder))
    }

    pub fn holder(&self, key: &str) -> Option<&Holder> {
        self.holder_of(&hash(key))
    }

    pub(crate) fn holder_of(&self, hash: &str) -> Option<&Holder> {
        self.keys.get(hash)
    }
}
