//! [`Cache`]: the prefixes that a worker holds, bounded in size.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use soapstone_source::locked;
use soapstone_store::{read_line, set_aside, warn, write_line, write_whole};

use crate::backend::{Backend, Kept, about};

const FORMAT: u32 = 1;
/// A worker names them all whenever it asks for a task.
const MOST_PREFIXES: usize = 1024;

pub struct Cache {
    pub(crate) backend: Box<dyn Backend>,
    file: PathBuf,
    most_bytes: u64,
    index: Mutex<Index>,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    format: u32,
    /// By key, in the order that they are given up in.
    prefixes: Vec<(String, Kept)>,
    /// No less than they take, so that they are only measured when they may be too large.
    #[serde(skip)]
    bytes: u64,
}

/// Whether a prefix with these ties works on this ground.
pub fn fits(ties: &[String], ground: &[String]) -> bool {
    ties.iter().all(|tie| ground.contains(tie))
}

impl Cache {
    /// An index that cannot be read costs only builds, so it is started again.
    pub fn open(backend: Box<dyn Backend>, file: PathBuf, most_bytes: u64) -> io::Result<Self> {
        let bytes = fs::read(&file).ok();
        let stored: serde_json::Value =
            bytes.iter().flat_map(|it| read_line(it)).next().unwrap_or_default();
        if stored["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(about(&file)("its format needs a newer Soapstone"));
        }
        let index = serde_json::from_value(stored).ok();
        if index.is_none() && file.exists() {
            set_aside(&file, "it cannot be read", warn).map_err(io::Error::other)?;
        }
        let index = Index { format: FORMAT, ..index.unwrap_or_default() };
        let cache = Self { backend, file, most_bytes, index: index.into() };
        cache.trim(0).map(|()| cache)
    }

    pub fn keys(&self) -> Vec<String> {
        let index = locked(&self.index);
        let usable = index.prefixes.iter().filter(|(_, kept)| self.is_usable(kept));
        usable.map(|(key, _)| key.clone()).collect()
    }

    fn is_usable(&self, kept: &Kept) -> bool {
        fits(&kept.ties, self.backend.ground())
    }

    /// It is now the last to go.
    pub fn get(&self, key: &str) -> Option<Kept> {
        let prefixes = &mut locked(&self.index).prefixes;
        let at = prefixes.iter().position(|(known, kept)| known == key && self.is_usable(kept))?;
        prefixes[at..].rotate_left(1);
        prefixes.last().map(|(_, kept)| kept.clone())
    }

    /// Has these go in this order, after any that are not named.
    pub(crate) fn rank(&self, least_useful: &[String]) {
        let ranks: HashMap<&String, usize> = least_useful.iter().zip(0..).collect();
        let prefixes = &mut locked(&self.index).prefixes;
        prefixes.sort_by_cached_key(|(key, _)| ranks.get(key).copied());
    }

    pub fn forget(&self, key: &str) {
        locked(&self.index).prefixes.retain(|(known, _)| known != key);
    }

    /// The new prefix stays for the step that follows, however large it is.
    pub fn put(&self, key: &str, kept: Kept) -> io::Result<()> {
        self.forget(key);
        let mut index = locked(&self.index);
        index.bytes += kept.size;
        index.prefixes.push((key.to_owned(), kept));
        drop(index);
        self.write().and_then(|()| self.bound(1))
    }

    /// Makes room if that is needed, but keeps the newest `spared`.
    pub(crate) fn bound(&self, spared: usize) -> io::Result<()> {
        let (count, bytes) = self.extent();
        if self.is_past(count, bytes) { self.trim(spared) } else { Ok(()) }
    }

    fn extent(&self) -> (usize, u64) {
        let index = locked(&self.index);
        (index.prefixes.len(), index.bytes)
    }

    fn is_past(&self, count: usize, bytes: u64) -> bool {
        count > MOST_PREFIXES || bytes >= self.most_bytes
    }

    /// Also removes what the index does not name, such as the build of a version that failed.
    pub fn trim(&self, spared: usize) -> io::Result<()> {
        loop {
            // The index is written first, so that it never names what is gone.
            self.write()?;
            let prefixes = locked(&self.index).prefixes.clone();
            let kept: Vec<&Kept> = prefixes.iter().map(|(_, kept)| kept).collect();
            let (bytes, count) = (self.backend.keep_only(&kept)?, kept.len());
            let mut index = locked(&self.index);
            index.bytes = bytes;
            if count <= spared || !self.is_past(count, bytes) {
                return Ok(());
            }
            // Measuring takes a while, so a quarter goes at once.
            index.prefixes.drain(..count.div_ceil(4).min(count - spared));
        }
    }

    fn write(&self) -> io::Result<()> {
        let mut line = Vec::new();
        write_line(&*locked(&self.index), &mut line)?;
        Ok(write_whole(&self.file, &line)?)
    }
}
