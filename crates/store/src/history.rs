//! What is remembered of a project's earlier sessions. It only orders samples, so a file that is
//! damaged is started afresh.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::{pack, unpack};
use crate::{Store, at, locator_of, set_aside, write_whole};

impl Store {
    pub(crate) fn histories(&self) -> PathBuf {
        self.root.join("history")
    }

    /// The extension is the version of the format.
    fn history_path(&self, name: &str) -> PathBuf {
        self.histories().join(format!("{}.1", locator_of(name.as_bytes())))
    }

    pub fn history<T: Default + DeserializeOwned>(&self, name: &str) -> T {
        let path = self.history_path(name);
        let (damaged, cause) = match fs::read(&path) {
            Ok(record) => match unpack(&record).map(|(_, content)| postcard::from_bytes(content)) {
                Some(Ok(history)) => return history,
                _ => (path, "its checksum does not fit"),
            },
            Err(_) if path.is_dir() => (path, "it is a folder"),
            Err(_) if self.histories().is_file() => (self.histories(), "it is no folder"),
            Err(_) => return T::default(),
        };
        // If it cannot be moved, writing it will say why.
        set_aside(&damaged, cause, self.warn).ok();
        T::default()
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
            let content = postcard::to_stdvec(&history).map_err(at(&path))?;
            Ok(write_whole(&path, &pack(None, &content))?)
        });
        self.do_without("this run's history", kept);
    }
}
