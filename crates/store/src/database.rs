//! [`Database`]: sled, kept from the two things that it takes badly.
//!
//! A write that fails can leave sled waiting for ever. So none begins unless the disk has room, and
//! after one that fails all the same, sled is never touched again.
//!
//! sled takes damage for the torn end of its log, and silently goes on without the rest. So each
//! change is entered in a [`Tally`], and a file beside the database says how far that had got.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sled::IVec;
use soapstone_source::locked;
use tokio::sync::watch;

use crate::caches::{damaged_name, remove, set_aside};
use crate::records::{HEAD, pack, unpack};
use crate::{StoreError, Stored, at, make_folder};

/// What must be free beside a record, since sled writes other pages again with it.
const MARGIN: u64 = 1 << 20;
/// The largest database that is copied before it is opened, in case it is damaged.
const MOST_COPIED: u64 = 256 << 20;
const TALLY: &str = "tally";

/// What it would cost to lose a database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worth {
    /// It is the only copy of what users were promised. It is synced, and refused if it is damaged.
    Records,
    /// Its service can do without it. A damaged one is set aside.
    Work,
    /// The same, but it is opened for one key, and so is not read through first.
    Cache,
}

/// Entered just before each change.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    changes: u64,
    /// The [`digest`]s of all records, joined without that change and with it.
    before: u128,
    after: u128,
}

fn digest(key: &[u8], record: Option<&[u8]>) -> u128 {
    let Some(record) = record else { return 0 };
    let hash =
        blake3::Hasher::new().update(&record[..HEAD.min(record.len())]).update(key).finalize();
    hash.as_bytes().first_chunk().map_or(0, |half| u128::from_be_bytes(*half))
}

enum Unopened {
    Damaged(String),
    Other(String),
}

/// sled repeats an error of the system in its debugging form.
fn words(error: &sled::Error) -> String {
    match error {
        sled::Error::Io(error) if error.to_string().starts_with("Os {") => error.kind().to_string(),
        sled::Error::Io(error) => error.to_string(),
        sled::Error::Corruption { .. } => "a checksum does not fit".into(),
        other => other.to_string(),
    }
}

impl From<sled::Error> for Unopened {
    fn from(error: sled::Error) -> Self {
        use ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound, UnexpectedEof};
        let signs = [AlreadyExists, IsADirectory, NotADirectory, NotFound, UnexpectedEof];
        match &error {
            sled::Error::Io(cause) if !signs.contains(&cause.kind()) => Self::Other(words(&error)),
            _ => Self::Damaged(words(&error)),
        }
    }
}

impl From<io::Error> for Unopened {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

#[derive(Debug)]
pub(crate) struct Database {
    path: PathBuf,
    worth: Worth,
    config: sled::Config,
    sled: sled::Db,
    tallies: sled::Tree,
    /// Locked during a change.
    tally: Mutex<Tally>,
    /// Says how many changes have been flushed.
    witness: File,
    /// The number of the newest of sled's files for large values that is synced.
    synced: Mutex<u64>,
    /// How many changes are flushed. sled can deadlock when it is asked for many flushes at once.
    flushing: tokio::sync::Mutex<u64>,
    failure: watch::Sender<Option<String>>,
}

/// The error says that the disk of a folder has no room for so many bytes in a database.
pub(crate) fn check_room(folder: &Path, bytes: u64) -> Stored<()> {
    match fs2::statvfs(folder) {
        // Some file systems give no figures.
        Ok(disk) if disk.total_space() > 0 && disk.available_space() < MARGIN + 2 * bytes => {
            Err(at(folder)(format!(
                "No space left on device: {} KiB free",
                disk.available_space() >> 10
            )))
        }
        _ => Ok(()),
    }
}

/// Copies a database that is small enough, since sled cuts a damaged log off as it opens it.
fn copy(path: &Path, to: &Path) -> Option<()> {
    let entries = walkdir::WalkDir::new(path).into_iter().collect::<Result<Vec<_>, _>>().ok()?;
    let size: u64 = entries.iter().filter_map(|it| Some(it.metadata().ok()?.len())).sum();
    // A crash may have left an older copy.
    remove(to).ok()?;
    check_room(path, size).ok().filter(|()| size <= MOST_COPIED)?;
    entries.iter().try_for_each(|entry| {
        let to = to.join(entry.path().strip_prefix(path).ok()?);
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(to).ok(),
            false => fs::copy(entry.path(), to).ok().map(drop),
        }
    })
}

/// Removes the files that sled makes again from its log. The tally shows whether that was enough.
fn remove_derived(path: &Path) -> io::Result<()> {
    let files = fs::read_dir(path).into_iter().flatten().flatten().map(|file| file.path());
    files
        .filter(|file| file.file_stem().is_some_and(|stem| stem == "conf" || stem == "snap"))
        .try_for_each(|file| remove(&file))
}

fn start(config: &sled::Config) -> sled::Result<sled::Db> {
    // The last owner's threads may hold sled's own lock for a moment after it has let go of ours.
    for _ in 0..200 {
        match config.open() {
            Err(error) if error.to_string().contains("could not acquire lock") => {
                std::thread::sleep(Duration::from_millis(5));
            }
            opened => return opened,
        }
    }
    config.open()
}

impl Database {
    /// The caller must hold a lock that keeps all others from it.
    pub(crate) fn open(path: &Path, worth: Worth, warn: fn(&str)) -> Stored<Self> {
        let (witness, copied) = (path.with_extension(TALLY), path.with_extension("opening"));
        let is_copied = worth == Worth::Records && copy(path, &copied).is_some();
        let attempt = || {
            let opened = catch_unwind(|| Self::checked(path, worth, warn));
            opened.unwrap_or_else(|_| Err(Unopened::Damaged("sled cannot read it".into())))
        };
        let (opened, aside) = (attempt(), damaged_name(path));
        if is_copied && matches!(opened, Err(Unopened::Damaged(_))) && !aside.exists() {
            fs::rename(&copied, &aside).ok();
        }
        remove(&copied).ok();
        let opened = match opened {
            Err(Unopened::Damaged(cause)) if worth != Worth::Records => {
                Self::set_aside(path, &cause, warn)?;
                attempt()
            }
            Err(Unopened::Damaged(cause)) if is_copied || !witness.exists() => {
                remove_derived(path).map_err(at(path))?;
                let mended =
                    format!("{} was damaged, and is read again from its log", path.display());
                attempt().inspect(|_| warn(&mended)).map_err(|_| Unopened::Damaged(cause))
            }
            opened => opened,
        };
        opened.map_err(|unopened| match unopened {
            Unopened::Other(cause) => at(path)(cause),
            Unopened::Damaged(cause) => at(path)(format!(
                "this database is damaged: {cause}\n  help: restore a backup into a new folder, or \
                 remove {} to go on with what can still be read",
                witness.display()
            )),
        })
    }

    /// It must be closed.
    pub(crate) fn remove(path: &Path) -> Stored<()> {
        remove(&path.with_extension(TALLY)).and_then(|()| remove(path)).map_err(at(path))
    }

    /// Makes way for a new one. It must be closed.
    pub(crate) fn set_aside(path: &Path, cause: &str, warn: fn(&str)) -> Stored<()> {
        remove(&path.with_extension(TALLY)).map_err(at(path))?;
        set_aside(path, cause, warn)
    }

    fn checked(path: &Path, worth: Worth, warn: fn(&str)) -> Result<Self, Unopened> {
        // sled would take a snapshot that a full disk has cut short for its latest.
        let files = fs::read_dir(path).into_iter().flatten().flatten().map(|file| file.path());
        for file in files.filter(|file| file.extension().is_some_and(|end| end == "generating")) {
            fs::remove_file(file)?;
        }
        make_folder(path).map_err(sled::Error::Io)?;
        let witness_path = path.with_extension(TALLY);
        let flushed = match fs::read(&witness_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => {
                let flushed = unpack(&read?).and_then(|(_, count)| count.try_into().ok());
                if flushed.is_none() {
                    warn(&format!("{} is damaged, and is written again", witness_path.display()));
                }
                Some(flushed.map_or(0, u64::from_be_bytes))
            }
        };
        let config = sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None);
        let sled = start(&config)?;
        let tallies = sled.open_tree(TALLY)?;
        let entered: Option<Tally> =
            tallies.get(TALLY)?.and_then(|it| postcard::from_bytes(&it).ok());
        let entered = entered.unwrap_or_default();
        let found = match worth {
            Worth::Cache => entered.after,
            _ => sled.iter().try_fold(0, |sum, entry| {
                entry.map(|(key, record)| sum ^ digest(&key, Some(&record)))
            })?,
        };
        // A crash may have come between the tally and its change.
        let changes = entered.changes.saturating_sub((found != entered.after).into());
        let is_whole = [entered.before, entered.after].contains(&found);
        match flushed {
            Some(flushed) if changes < flushed => {
                let lost = flushed - changes;
                return Err(Unopened::Damaged(format!("it has lost {lost} of {flushed} changes")));
            }
            Some(_) if !is_whole => return Err(Unopened::Damaged("it has lost records".into())),
            _ => {}
        }
        let tally = Tally { changes, before: found, after: found };
        if !is_whole {
            warn(&format!("{} has lost records, and goes on without them", path.display()));
            enter(&tallies, tally).and_then(|()| sled.flush())?;
        }
        if changes == 0 {
            // While its log is empty, sled keeps the half of a large value that a full disk has left.
            sled.flush()?;
        }
        if flushed != Some(changes) {
            crate::write_whole(&witness_path, &pack(Some(0), &changes.to_be_bytes()))
                .map_err(|error| error.cause)?;
        }
        let (synced, flushing, failure) = Default::default();
        let (path, witness) = (path.to_owned(), File::options().write(true).open(witness_path)?);
        let tally = tally.into();
        Ok(Self { path, worth, config, sled, tallies, tally, witness, synced, flushing, failure })
    }

    pub(crate) fn worth(&self) -> Worth {
        self.worth
    }

    /// Once a write has failed, sled's memory holds what its disk does not.
    fn usable(&self) -> Stored<&sled::Db> {
        let failure = self.failure.borrow().clone();
        failure.map_or(Ok(&self.sled), |cause| Err(at(&self.path)(cause)))
    }

    fn unreadable(&self, error: &sled::Error) -> StoreError {
        at(&self.path)(words(error))
    }

    fn writing<T>(&self, write: impl FnOnce() -> sled::Result<T>) -> Stored<T> {
        self.usable()?;
        let cause = match catch_unwind(AssertUnwindSafe(write)) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => words(&error),
            Err(_) => "sled cannot write it".into(),
        };
        // Dropping it would flush it.
        std::mem::forget(self.sled.clone());
        self.failure.send_replace(Some(cause.clone()));
        Err(at(&self.path)(cause))
    }

    /// Ends when a write has failed. Only a new process can use the database then.
    pub(crate) async fn failed(&self) -> StoreError {
        let mut failure = self.failure.subscribe();
        let cause = failure.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        at(&self.path)(cause.unwrap_or_default())
    }

    pub(crate) fn get(&self, key: &[u8]) -> Stored<Option<IVec>> {
        self.usable()?.get(key).map_err(|error| self.unreadable(&error))
    }

    /// The records whose keys start so, in the order of their keys.
    pub(crate) fn scan(&self, start: &str) -> impl Iterator<Item = Stored<(IVec, IVec)>> + use<'_> {
        let (records, refusal) = match self.usable() {
            Ok(sled) => (Some(sled.scan_prefix(start)), None),
            Err(error) => (None, Some(Err(error))),
        };
        let named = |record: sled::Result<_>| record.map_err(|error| self.unreadable(&error));
        records.into_iter().flatten().map(named).chain(refusal)
    }

    /// What its keys have before their first slash, each once.
    pub(crate) fn first_parts(&self) -> Stored<Vec<String>> {
        let (mut parts, mut after) = (Vec::new(), Vec::new());
        while let Some((key, _)) =
            self.sled.get_gt(&after).map_err(|error| self.unreadable(&error))?
        {
            after = key.to_vec();
            if let Some(end) = key.iter().position(|&byte| byte == b'/') {
                parts.push(String::from_utf8_lossy(&key[..end]).into_owned());
                after.splice(end + 1.., [u8::MAX]);
            }
        }
        Ok(parts)
    }

    /// Writes or removes a record, and gives whether there was one.
    pub(crate) fn set(&self, key: &[u8], record: Option<Vec<u8>>) -> Stored<bool> {
        self.change(key, record, |_| true)
    }

    /// Removes a record, unless it has been written again and is no longer due.
    pub(crate) fn remove_if(&self, key: &[u8], is_due: impl Fn(&[u8]) -> bool) -> Stored<()> {
        self.change(key, None, is_due).map(drop)
    }

    fn change(
        &self,
        key: &[u8],
        record: Option<Vec<u8>>,
        may_go: impl Fn(&[u8]) -> bool,
    ) -> Stored<bool> {
        check_room(&self.path, record.as_ref().map_or(0, |record| record.len() as u64))?;
        let mut tally = locked(&self.tally);
        let old = self.get(key)?;
        if old.as_deref().is_some_and(|old| !may_go(old)) {
            return Ok(true);
        }
        let after = tally.after ^ digest(key, old.as_deref()) ^ digest(key, record.as_deref());
        let next = Tally { changes: tally.changes + 1, before: tally.after, after };
        self.writing(|| {
            enter(&self.tallies, next)?;
            match record {
                Some(record) => self.sled.insert(key, record),
                None => self.sled.remove(key),
            }
        })?;
        *tally = next;
        Ok(old.is_some())
    }

    /// Greater than any that it gave before.
    pub(crate) fn next_number(&self) -> Stored<u64> {
        self.writing(|| self.sled.generate_id()).map(|number| number + 1)
    }

    /// Flushes on a thread that may wait. Gives how many changes are safe.
    pub(crate) fn flush_now(&self) -> Stored<u64> {
        let changes = locked(&self.tally).changes;
        self.writing(|| {
            self.sled.flush()?;
            if self.worth == Worth::Records {
                self.sync()?;
            }
            // In its place, since that needs no room. It may lag, and so is not synced.
            let mut witness = &self.witness;
            witness.rewind()?;
            witness.write_all(&pack(Some(0), &changes.to_be_bytes()))?;
            Ok(changes)
        })
    }

    /// sled syncs none of its files for large values, and on Linux only the blocks of its log.
    fn sync(&self) -> io::Result<()> {
        let sync = |path: &Path| match File::options().write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => file?.sync_data(),
        };
        let mut synced = locked(&self.synced);
        let mut new: Vec<(u64, PathBuf)> = fs::read_dir(self.path.join("blobs"))?
            .flatten()
            .filter_map(|file| Some((file.file_name().to_str()?.parse().ok()?, file.path())))
            .filter(|(number, _)| *number > *synced)
            .collect();
        new.sort_unstable();
        new.iter().try_for_each(|(_, path)| sync(path))?;
        if let Some((number, path)) = new.last() {
            crate::draft::sync_name(path);
            *synced = *number;
        }
        if cfg!(target_os = "linux") { sync(&self.path.join("db")) } else { Ok(()) }
    }

    /// Waits until all changes so far are on the disk.
    pub(crate) async fn flush(self: &Arc<Self>) -> Stored<()> {
        let (changes, own) = (locked(&self.tally).changes, self.clone());
        let mut flushed = self.flushing.lock().await;
        // One flush serves all who waited for it.
        if *flushed >= changes {
            return self.usable().map(drop);
        }
        // sled does not always wake a flush when the write that it waits for has failed.
        let watching = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.writing(|| self.config.global_error())?;
            }
        };
        let flushing = tokio::task::spawn_blocking(move || own.flush_now());
        *flushed = tokio::select! {
            done = flushing => done.map_err(at(&self.path))?,
            failed = watching => failed,
        }?;
        Ok(())
    }
}

fn enter(tallies: &sled::Tree, tally: Tally) -> sled::Result<()> {
    tallies.insert(TALLY, postcard::to_stdvec(&tally).map_err(io::Error::other)?).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(path: &Path, worth: Worth) -> Stored<Database> {
        Database::open(path, worth, |_| {})
    }

    /// Twenty records, and among them one that sled keeps in a file of its own.
    fn filled(path: &Path) {
        let database = open(path, Worth::Records).unwrap();
        for number in 0..20_u8 {
            let content = vec![number; if number == 5 { 200_000 } else { 50 }];
            database.set(&[number], Some(pack(None, &content))).unwrap();
        }
        database.flush_now().unwrap();
    }

    #[test]
    fn a_database_opens_whole_or_not_at_all() {
        type Harm = fn(&mut Vec<u8>);
        let harms: [Harm; 5] = [
            Vec::clear,
            |bytes| bytes.fill(0),
            |bytes| bytes.truncate(bytes.len().min(400)),
            |bytes| bytes.iter_mut().skip(300).take(1).for_each(|byte| *byte ^= 1),
            |bytes| bytes.iter_mut().rfind(|byte| **byte == 19).into_iter().for_each(|it| *it = 9),
        ];
        for harm in harms {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("records");
            filled(&path);
            let mut bytes = fs::read(path.join("db")).unwrap();
            harm(&mut bytes);
            fs::write(path.join("db"), &bytes).unwrap();
            for _ in 0..2 {
                assert!(open(&path, Worth::Records).unwrap_err().cause.contains("is damaged"));
            }
            assert!(fs::read(damaged_name(&path).join("db")).unwrap() == bytes);
            assert_eq!(open(&path, Worth::Work).unwrap().scan("").count(), 0);
        }
    }

    #[test]
    fn damage_to_what_is_made_from_the_log_is_mended() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records");
        filled(&path);
        for name in ["conf", "snap.FFFFFFFFFFFFFFFF"] {
            fs::write(path.join(name), [7; 50]).unwrap();
            assert_eq!(open(&path, Worth::Records).unwrap().scan("").count(), 20);
        }
    }

    #[test]
    fn a_large_value_that_is_gone_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records");
        filled(&path);
        fs::remove_dir_all(path.join("blobs")).unwrap();
        assert!(open(&path, Worth::Records).unwrap_err().cause.contains("is damaged"));
    }

    #[test]
    fn a_snapshot_that_was_cut_short_and_a_change_that_never_came_do_no_harm() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records");
        filled(&path);
        let database = open(&path, Worth::Records).unwrap();
        let Tally { changes, after, .. } = *locked(&database.tally);
        enter(&database.tallies, Tally { changes: changes + 1, before: after, after: 7 }).unwrap();
        drop(database);
        fs::write(path.join("snap.FFFFFFFFFFFFFFFF.generating"), "").unwrap();
        assert_eq!(open(&path, Worth::Records).unwrap().scan("").count(), 20);
    }
}
