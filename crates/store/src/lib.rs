//! What stays on disk between runs: circuit images, history, journals, captured messages and locks.
//!
//! Any number of local runs may use one [`Store`] at once. A service has its own, and shares
//! it with its replicas through a [`Backend`].

mod backend;
mod backup;
mod caches;
mod database;
mod draft;
mod history;
mod images;
mod journal;
mod lines;
mod records;
mod run;
mod snapshots;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use soapstone_protocol::ServiceError;

pub use backend::{
    Backend, Change, Claimed, Hold, Keeper, Lease, Link, Member, NatsSettings, patiently,
};
pub use backup::Kept;
pub use caches::{damaged_name, set_aside};
pub use database::Worth;
pub use draft::{Draft, Unwritten, make_folder, write_new, write_whole};
pub use images::content_key;
pub use journal::{Journal, Mirror, blobs_named};
pub use lines::{read_line, write_line};
pub use records::is_tenant_name;
pub use run::{Run, locator_of};
pub use snapshots::Snapshots;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct StoreError {
    pub path: PathBuf,
    pub cause: String,
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        Self::of(error)
    }
}

pub type Stored<T> = Result<T, StoreError>;

/// Where warnings go, unless a store is [told otherwise](Store::warning).
pub fn warn(text: &str) {
    writeln!(io::stderr(), "warning: {text}").ok();
}

/// Says which file an error is about.
fn at<E: ToString>(path: &Path) -> impl FnOnce(E) -> StoreError {
    move |cause| StoreError { path: path.to_owned(), cause: cause.to_string() }
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    locks: PathBuf,
    /// Only a service has one.
    database: Option<Arc<records::Own>>,
    /// What the keys of this tenant start with.
    prefix: String,
    warn: fn(&str),
    shared_images: Option<images::SharedImages>,
}

/// Something that only one session may have at a time. It is given up when this is dropped, or
/// when the process dies.
#[derive(Debug)]
pub struct Claim {
    file: File,
    /// A service's claims are all made on one thread, so their files can go without a race.
    own: Option<PathBuf>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.own.as_ref().map(fs::remove_file);
        // A command that another thread is just starting has the file open too.
        self.file.unlock().ok();
    }
}

impl Store {
    /// A store that is only read. It need not exist.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root: PathBuf = root.into();

        let (locks, prefix) = (root.join("locks"), String::new());
        Self { locks, root, database: None, prefix, warn, shared_images: None }
    }

    /// Makes the folder if it is not there. It will hold captured messages, so only its owner may
    /// open it, and it ignores itself in Git.
    pub fn create(root: impl Into<PathBuf>) -> Stored<Self> {
        let store = Self::at(root);
        // A folder of the user's is left as it is. Ours may have been made for a store inside it.
        let is_ours = !store.root.exists() || store.root.ends_with(".soapstone");
        let (mut folder, ignored) = (fs::DirBuilder::new(), store.root.join(".gitignore"));
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let made = folder.recursive(true).create(&store.locks);
        made.map_err(draft::in_the_way(&store.locks)).map_err(at(&store.root))?;
        if is_ours
            && !ignored.exists()
            && let Err(error) = write_whole(&ignored, b"*\n")
        {
            // It must be new again for the next attempt.
            fs::remove_dir(&store.locks).and_then(|()| fs::remove_dir(&store.root)).ok();
            return Err(error.into());
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn lock_file(&self, name: &str) -> Stored<(File, PathBuf)> {
        let path = self.locks.join(&blake3::hash(name.as_bytes()).to_hex()[..32]);
        let file = File::options().create(true).append(true).read(true).open(&path);
        Ok((file.map_err(at(&path))?, path))
    }

    /// `None` if another session has it.
    pub fn claim(&self, name: &str) -> Stored<Option<Claim>> {
        let (file, path) = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Claim { file, own: self.database.as_ref().map(|_| path) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at::<io::Error>(&path)(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_private_and_ignored_even_if_one_inside_it_came_first() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join(".soapstone");
        for place in [&root.join("services"), &root, folder.path()] {
            Store::create(place).unwrap();
        }
        assert!(root.join(".gitignore").exists() && !folder.path().join(".gitignore").exists());
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&root.metadata().unwrap()) & 0o777, 0o700);
    }

    #[test]
    fn a_services_claim_leaves_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::own(folder.path()).unwrap();
        let files = || fs::read_dir(&store.locks).unwrap().count();
        let (before, claim) = (files(), store.tenant("a").unwrap().claim("wire").unwrap());
        assert!(claim.is_some() && store.claim("wire").unwrap().is_none());
        drop(claim);
        assert_eq!(files(), before);
    }

    #[test]
    fn a_claim_is_exclusive_until_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path().join("state")).unwrap();
        let first = store.claim("wire").unwrap();
        assert!(first.is_some() && store.claim("wire").unwrap().is_none());
        assert!(store.claim("other").unwrap().is_some());
        let _inherited = first.as_ref().unwrap().file.try_clone().unwrap();
        drop(first);
        assert!(store.claim("wire").unwrap().is_some());
    }
}
