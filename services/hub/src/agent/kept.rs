//! [`Builds`]: the prefixes that an agent has built, so that a piece builds only what is new.
//!
//! Nothing says which scripts and tools a build has read. So they last only as long as the process,
//! which also reads the team's file once.

use std::collections::{BTreeSet, HashMap};
use std::io;

use soapstone_builds::running::{Cache, Folders, Kept, Site};
use soapstone_store::content_key;

use crate::messages::Part;

const MOST_BYTES: u64 = 10 << 30;
/// It starts the key of a build, and a word for each of its parts follows. Any other key is the id
/// of an environment, whose chunks stay so that the next one is only a difference.
const BUILT: &str = "built ";

pub(super) struct Builds(pub(super) Cache);

/// A kept prefix, and the components that it holds.
pub(super) struct Start {
    pub(super) key: String,
    pub(super) kept: Kept,
    pub(super) holds: Vec<String>,
}

fn word(part: &Part) -> String {
    content_key(&(&part.piece, &part.source, &part.contract))
}

impl Builds {
    pub(super) fn open(site: &Site) -> io::Result<Self> {
        let (folders, index) = (Box::new(Folders::new(site)), site.home.join("cache.json"));
        let cache = Cache::open(folders, index, MOST_BYTES)?;
        cache.keys().iter().filter(|key| key.starts_with(BUILT)).for_each(|key| cache.forget(key));
        cache.trim(0).map(|()| Self(cache))
    }

    /// The one that holds the most of these parts, and nothing else.
    pub(super) fn largest(&self, parts: &[Part]) -> Option<Start> {
        let names: HashMap<_, _> = parts.iter().map(|part| (word(part), &part.component)).collect();
        let usable = self.0.keys().into_iter().filter_map(|key| {
            let words = key.strip_prefix(BUILT)?.split(' ');
            let holds = words.map(|word| names.get(word).map(|&name| name.clone()));
            Some((holds.collect::<Option<Vec<_>>>()?, key))
        });
        let (holds, key) = usable.max_by_key(|(holds, _)| holds.len())?;
        Some(Start { kept: self.0.get(&key)?, key, holds })
    }

    /// Gives its key. Keeping only saves time, so it cannot fail.
    pub(super) fn keep(&self, parts: &[&Part], kept: Kept) -> String {
        let words: BTreeSet<String> = parts.iter().map(|part| word(part)).collect();
        let key = format!("{BUILT}{}", Vec::from_iter(words).join(" "));
        self.0.put(&key, kept).ok();
        key
    }
}
