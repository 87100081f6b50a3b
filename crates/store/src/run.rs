//! [`Run`]: the folder of one session, with its journal and its blobs.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use soapstone_protocol::{Locator, Uuid};

use crate::{Store, StoreError, Stored, at};

#[derive(Debug, Clone)]
pub struct Run {
    pub(crate) folder: PathBuf,
}

impl Store {
    pub fn run(&self, session: Uuid) -> Run {
        Run { folder: self.root.join("runs").join(session.to_string()) }
    }

    /// The sessions that have a folder, oldest first.
    pub fn sessions(&self) -> Vec<Uuid> {
        let entries = fs::read_dir(self.root.join("runs")).into_iter().flatten().flatten();
        let mut sessions: Vec<Uuid> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        sessions.sort_unstable();
        sessions
    }

    /// Removes all but the newest runs. One that is still going stays.
    pub fn keep_newest(&self, count: usize) -> Stored<()> {
        for run in self.sessions().into_iter().rev().skip(count).map(|session| self.run(session)) {
            let is_over = File::open(run.lock_path()).map_or(true, |lock| lock.try_lock().is_ok());
            match is_over.then(|| fs::remove_dir_all(&run.folder)) {
                Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(at(&run.folder)(error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Hashes what passes through it.
struct Hashing(blake3::Hasher, File);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.1.write(bytes)?;
        self.0.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

impl Run {
    pub(crate) fn journal_path(&self) -> PathBuf {
        self.folder.join("journal.jsonl")
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.folder.join("lock")
    }

    fn blob_path(&self, locator: &Locator) -> Stored<PathBuf> {
        let is_hash =
            !locator.0.is_empty() && locator.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        let path = is_hash.then(|| self.folder.join(&locator.0));
        path.ok_or_else(|| StoreError {
            path: self.folder.clone(),
            cause: format!("`{locator}` is not a blob"),
        })
    }

    /// Stores what `write` writes, under its hash.
    pub fn put(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Stored<Locator> {
        let partial = self.folder.join(format!("{}.partial", Uuid::new_v4()));
        let written = File::create(&partial).and_then(|file| {
            let mut out = BufWriter::with_capacity(1 << 16, Hashing(blake3::Hasher::new(), file));
            write(&mut out)?;
            out.flush()?;
            Ok(Locator(out.get_ref().0.finalize().to_hex()[..32].to_owned()))
        });
        let locator = written.map_err(at(&self.folder))?;
        fs::rename(&partial, self.blob_path(&locator)?).map_err(at(&self.folder))?;
        Ok(locator)
    }

    pub fn open(&self, locator: &Locator) -> Stored<File> {
        let path = self.blob_path(locator)?;
        File::open(&path).map_err(at(&path))
    }

    pub fn text(&self, locator: &Locator) -> Stored<String> {
        io::read_to_string(self.open(locator)?).map_err(at(&self.folder))
    }
}
