//! What is remembered of a project's earlier sessions. It only orders samples, so a file that is
//! damaged is started afresh.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Store, at, locator_of};

impl Store {
    pub(crate) fn histories(&self) -> PathBuf {
        self.root.join("history")
    }

    /// The extension is the version of the format.
    fn history_path(&self, name: &str) -> PathBuf {
        self.histories().join(format!("{}.1", locator_of(name.as_bytes())))
    }

    pub fn history<T: Default + DeserializeOwned>(&self, name: &str) -> T {
        self.cached(&self.history_path(name)).unwrap_or_default()
    }

    /// Sessions that end together take turns.
    pub fn add_history<T: Default + Serialize + DeserializeOwned>(
        &self,
        name: &str,
        add: impl FnOnce(&mut T),
    ) {
        let kept = self.lock_file("history").and_then(|(lock, lock_path)| {
            lock.lock().map_err(at(&lock_path))?;
            let (mut history, path) = (self.history(name), self.history_path(name));
            add(&mut history);
            Self::keep_cached(&path, &postcard::to_stdvec(&history).map_err(at(&path))?)
        });
        self.do_without("this run's history", kept);
    }
}
