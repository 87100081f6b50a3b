//! What stays on disk between runs: circuit images, journals, captured messages and locks.
//!
//! Any number of processes may use one [`Store`] at once.

mod images;
mod journal;
mod run;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub use images::content_key;
pub use journal::Journal;
pub use run::Run;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct StoreError {
    pub path: PathBuf,
    pub cause: String,
}

pub type Stored<T> = Result<T, StoreError>;

/// Says which file an error is about.
fn at<E: ToString>(path: &Path) -> impl FnOnce(E) -> StoreError {
    move |cause| StoreError { path: path.to_owned(), cause: cause.to_string() }
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

/// Something that only one session may have at a time. It is given up when this is dropped, or
/// when the process dies.
#[derive(Debug)]
pub struct Claim {
    _file: File,
}

impl Store {
    /// A store that is only read. It need not exist.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Makes the folder if it is not there. A folder that is made ignores itself in Git.
    pub fn create(root: impl Into<PathBuf>) -> Stored<Self> {
        let store = Self::at(root);
        let is_new = !store.root.exists();
        for folder in ["runs", "locks"].map(|name| store.root.join(name)) {
            fs::create_dir_all(folder).map_err(at(&store.root))?;
        }
        if is_new {
            fs::write(store.root.join(".gitignore"), "*\n").map_err(at(&store.root))?;
        }
        Ok(store)
    }

    fn lock_file(&self, name: &str) -> Stored<(File, PathBuf)> {
        let path = self.root.join("locks").join(&blake3::hash(name.as_bytes()).to_hex()[..32]);
        let file = File::options().create(true).append(true).read(true).open(&path);
        Ok((file.map_err(at(&path))?, path))
    }

    /// `None` if another session has it.
    pub fn claim(&self, name: &str) -> Stored<Option<Claim>> {
        let (file, path) = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Claim { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at::<io::Error>(&path)(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_exclusive_until_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path().join("state")).unwrap();
        let first = store.claim("wire").unwrap();
        assert!(first.is_some() && store.claim("wire").unwrap().is_none());
        assert!(store.claim("other").unwrap().is_some());
        drop(first);
        assert!(store.claim("wire").unwrap().is_some());
    }
}
