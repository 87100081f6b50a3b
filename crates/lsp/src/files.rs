//! [`Files`]: the documents as the editor has them, and [`Memo`], which keeps what was made of
//! them until one changes. Nothing here reaches the network.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::Hash;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use soapstone_source::{Document, Documents, Location, locked, matching};
use soapstone_transport::Reader;

use crate::text::{BOM, Source};

pub(crate) const NOT_FETCHED: &str = "it is on the network, and has not been fetched";
const DISK: Reader = Reader { offline: true, guard: None };
/// What no one has asked for in this time is dropped.
const KEPT_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Buffer {
    pub(crate) version: Option<i64>,
    pub(crate) source: Arc<Source>,
    /// It differs after each change.
    pub(crate) revision: u64,
    /// It has no edit, and the editor has decoded it from something other than UTF-8. So the
    /// bytes on the disk are the ones to judge.
    pub(crate) is_decoded: bool,
}

/// One state of the editor's, which later edits leave as it is.
#[derive(Clone, Default)]
pub(crate) struct Files {
    pub(crate) buffers: BTreeMap<PathBuf, Buffer>,
    /// What a user has asked to be fetched, each with its revision.
    pub(crate) fetched: HashMap<Location, (u64, Arc<Result<Document, String>>)>,
}

#[derive(Clone, PartialEq)]
enum Stamp {
    Missing,
    Held(u64),
    Disk(Option<SystemTime>, u64),
}

/// What some work has read, as it was then.
#[derive(Clone, Default)]
pub(crate) struct Reads {
    documents: HashMap<Location, Stamp>,
    searches: Vec<(Location, String, Result<Vec<Location>, String>)>,
}

/// Hands out documents, and notes which.
pub(crate) struct Reading<'f> {
    pub(crate) files: &'f Files,
    pub(crate) reads: RefCell<Reads>,
}

impl Files {
    pub(crate) fn reading(&self) -> Reading<'_> {
        Reading { files: self, reads: RefCell::default() }
    }

    /// On Windows a path may name another computer, which is only asked if an open file is on it.
    pub(crate) fn is_near(&self, path: &Path) -> bool {
        let first = path.components().next();
        let Some(Component::Prefix(prefix)) = first else { return true };
        matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
            || self.buffers.keys().any(|open| open.components().next() == first)
    }

    fn edited(&self, path: &Path) -> Option<&Buffer> {
        self.buffers.get(path).filter(|buffer| !buffer.is_decoded)
    }

    fn stamp(&self, location: &Location) -> Stamp {
        let stamp = match location {
            Location::File(path) if let Some(buffer) = self.edited(path) => {
                Some(Stamp::Held(buffer.revision))
            }
            Location::File(path) if !self.is_near(path) => None,
            Location::File(path) => {
                fs::metadata(path).ok().map(|file| Stamp::Disk(file.modified().ok(), file.len()))
            }
            Location::Url(_) => self.fetched.get(location).map(|held| Stamp::Held(held.0)),
        };
        stamp.unwrap_or(Stamp::Missing)
    }
}

impl Documents for Files {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        match location {
            Location::File(path) if let Some(buffer) = self.edited(path) => {
                // The mark outranks whatever encoding the file or the project names.
                let text = buffer.source.text.trim_start_matches(BOM);
                let bytes = if text.is_ascii() { text.into() } else { format!("{BOM}{text}") };
                let content_type = Some("text/plain; charset=utf-8".into());
                Ok(Document { location: location.clone(), bytes: bytes.into(), content_type })
            }
            Location::File(path) if !self.is_near(path) => {
                Err("it is on another computer, and no open file is".into())
            }
            // A pipe or a device may never end, and may be the server's own input.
            Location::File(path) if path.exists() && !path.is_file() && !path.is_dir() => {
                Err("it is no regular file".into())
            }
            Location::File(_) => DISK.read(location, limit),
            Location::Url(_) => {
                self.fetched.get(location).map_or(Err(NOT_FETCHED.into()), |held| (*held.1).clone())
            }
        }
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        if !self.is_near(Path::new(pattern)) {
            return Ok(Vec::new());
        }
        let mut found = DISK.find(base, pattern)?;
        let unsaved = self.buffers.keys().filter(|path| !path.exists());
        let unsaved: Vec<String> = unsaved.map(|path| Location::File(path.clone()).key()).collect();
        found.extend(matching(unsaved.iter().map(String::as_str), base, pattern)?);
        Ok(found)
    }
}

impl Documents for Reading<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        // The stamp comes first, so that a change during the reading is seen later.
        let stamp = self.files.stamp(location);
        self.reads.borrow_mut().documents.entry(location.clone()).or_insert(stamp);
        self.files.read(location, limit)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        let found = self.files.find(base, pattern);
        self.reads.borrow_mut().searches.push((base.clone(), pattern.into(), found.clone()));
        found
    }
}

impl Reads {
    pub(crate) fn locations(&self) -> impl Iterator<Item = &Location> {
        self.documents.keys()
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.documents.contains_key(&Location::File(path.into()))
    }

    pub(crate) fn are_current(&self, files: &Files) -> bool {
        self.documents.iter().all(|(location, stamp)| files.stamp(location) == *stamp)
            && self
                .searches
                .iter()
                .all(|(base, pattern, found)| files.find(base, pattern) == *found)
    }
}

type Cell<V> = Arc<Mutex<Option<(Reads, V)>>>;

pub(crate) struct Memo<K, V>(Mutex<Cells<K, V>>);

struct Cells<K, V> {
    /// Each with when it was last asked for.
    all: HashMap<K, (Instant, Cell<V>)>,
    swept: Instant,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Cells { all: HashMap::new(), swept: Instant::now() }))
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Whoever asks for what is being made waits for it, and no one else does. What it was made
    /// from counts as read.
    pub(crate) fn get(
        &self,
        key: K,
        reading: &Reading<'_>,
        make: impl FnOnce(&Reading<'_>) -> V,
    ) -> V {
        let cell = {
            let Cells { all, swept } = &mut *locked(&self.0);
            if swept.elapsed() > KEPT_FOR && !all.contains_key(&key) {
                *swept = Instant::now();
                all.retain(|_, (used, _)| used.elapsed() < KEPT_FOR);
            }
            let (used, cell) = all.entry(key).or_insert_with(|| (Instant::now(), Cell::default()));
            *used = Instant::now();
            cell.clone()
        };
        let mut kept = locked(&cell);
        kept.take_if(|(reads, _)| !reads.are_current(reading.files));
        let (reads, value) = kept.get_or_insert_with(|| {
            let own = reading.files.reading();
            let value = make(&own);
            (own.reads.into_inner(), value)
        });
        reading.reads.borrow_mut().documents.extend(reads.documents.clone());
        value.clone()
    }
}
