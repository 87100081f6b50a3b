//! What is remembered of a project's earlier sessions. It only orders samples, so a file that is
//! damaged is started afresh.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::{pack, unpack};
use crate::{Store, Stored, at, locator_of};

impl Store {
    pub(crate) fn histories(&self) -> PathBuf {
        self.root.join("history")
    }

    /// The extension is the version of the format.
    fn history_path(&self, name: &str) -> PathBuf {
        self.histories().join(format!("{}.1", locator_of(name.as_bytes())))
    }

    pub fn history<T: Default + DeserializeOwned>(&self, name: &str) -> T {
        let record = fs::read(self.history_path(name)).unwrap_or_default();
        unpack(&record)
            .and_then(|(_, content)| postcard::from_bytes(content).ok())
            .unwrap_or_default()
    }

    /// Sessions that end together take turns.
    pub fn add_history<T: Default + Serialize + DeserializeOwned>(
        &self,
        name: &str,
        add: impl FnOnce(&mut T),
    ) -> Stored<()> {
        let ((lock, lock_path), path) = (self.lock_file("history")?, self.history_path(name));
        lock.lock().map_err(at(&lock_path))?;
        let (mut history, partial) = (self.history(name), path.with_extension("partial"));
        add(&mut history);
        let content = postcard::to_stdvec(&history).map_err(at(&path))?;
        fs::create_dir_all(self.histories())
            .and_then(|()| fs::write(&partial, pack(None, &content)))
            .and_then(|()| fs::rename(&partial, &path))
            .map_err(at(&path))
    }
}
