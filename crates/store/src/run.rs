//! [`Run`]: the folder of one session, with its journal and its blobs.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use soapstone_protocol::{Locator, Uuid};

use crate::{Draft, Store, StoreError, Stored, at, damaged_name};

pub(crate) const DAMAGED: &str = "its checksum does not fit, so it is damaged";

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
        self.sessions()
            .into_iter()
            .rev()
            .skip(count)
            .try_for_each(|session| self.run(session).remove_if_over())
    }

    /// The blobs that belong to no session: uploaded files.
    pub fn files(&self) -> Run {
        Run { folder: self.root.join("files") }
    }

    /// Like [`files`](Self::files), for blobs that never expire.
    pub fn artifacts(&self) -> Run {
        Run { folder: self.root.join("artifacts") }
    }
}

fn locator(hash: blake3::Hash) -> Locator {
    Locator(hash.to_hex()[..32].to_owned())
}

pub fn locator_of(content: &[u8]) -> Locator {
    locator(blake3::hash(content))
}

pub(crate) fn read_part(path: &Path, from: u64, most: u64) -> Stored<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path).map_err(at(path))?, Vec::new());
    file.seek(SeekFrom::Start(from))
        .and_then(|_| file.take(most).read_to_end(&mut bytes))
        .map_err(at(path))?;
    Ok(bytes)
}

/// Hashes what passes through it.
struct Hashing(blake3::Hasher, Draft);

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
    pub(crate) fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    pub(crate) fn journal_path(&self) -> PathBuf {
        self.folder.join("journal.jsonl")
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub(crate) fn remove_if_over(&self) -> Stored<()> {
        let is_over = File::open(self.lock_path()).map_or(true, |lock| lock.try_lock().is_ok());
        match is_over.then(|| fs::remove_dir_all(&self.folder)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
                Err(at(&self.folder)(error))
            }
            _ => Ok(()),
        }
    }

    /// Whether a blob is there. If so, it counts as new again.
    pub fn refresh(&self, locator: &Locator) -> bool {
        let file = self
            .blob_path(locator)
            .ok()
            .and_then(|path| File::options().append(true).open(path).ok());
        file.is_some_and(|file| file.set_modified(SystemTime::now()).is_ok())
    }

    /// The bytes that its blobs take.
    pub fn size(&self) -> u64 {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|found| found.len()).sum()
    }

    /// A damaged blob is set aside, so that it is missing and can be stored or fetched again.
    pub fn read(&self, locator: &Locator) -> Stored<Vec<u8>> {
        let path = self.blob_path(locator)?;
        let aside = damaged_name(&path);
        match read_part(&path, 0, u64::MAX) {
            Ok(content) if locator_of(&content) == *locator => return Ok(content),
            Ok(_) => drop(fs::rename(&path, aside)),
            Err(_) if aside.exists() && !path.exists() => {}
            unread => return unread,
        }
        Err(at(&path)(DAMAGED))
    }

    pub(crate) fn blob_path(&self, locator: &Locator) -> Stored<PathBuf> {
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
        self.put_draft(self.draft()?, write)
    }

    fn draft(&self) -> Stored<Draft> {
        Draft::new(&self.folder.join("blob")).map_err(|error| at(&self.folder)(error.cause))
    }

    fn put_draft(
        &self,
        draft: Draft,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Stored<Locator> {
        let mut out = BufWriter::with_capacity(1 << 16, Hashing(blake3::Hasher::new(), draft));
        let written = write(&mut out).and_then(|()| Ok(out.into_inner()?));
        let Hashing(hasher, draft) = written.map_err(at(&self.folder))?;
        let locator = locator(hasher.finalize());
        draft
            .place_at(&self.blob_path(&locator)?)
            .map_err(|error| at(&self.folder)(error.cause))?;
        Ok(locator)
    }

    /// Like [`put_bytes`](Self::put_bytes), for a blob that must outlive a loss of power.
    pub fn put_synced(&self, bytes: &[u8]) -> Stored<Locator> {
        self.put_draft(self.draft()?.synced(), |out| out.write_all(bytes))
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> Stored<Locator> {
        self.put(|out| out.write_all(bytes))
    }

    pub fn remove_blob(&self, locator: &Locator) -> Stored<()> {
        let path = self.blob_path(locator)?;
        if path.exists() { fs::remove_file(&path).map_err(at(&path)) } else { Ok(()) }
    }

    pub fn open(&self, locator: &Locator) -> Stored<File> {
        let path = self.blob_path(locator)?;
        File::open(&path).map_err(at(&path))
    }

    pub fn text(&self, locator: &Locator) -> Stored<String> {
        String::from_utf8(self.read(locator)?).map_err(at(&self.folder))
    }
}
