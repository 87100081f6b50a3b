//! [`Strings`]: a million short texts in two allocations, and an [`Index`] to find one among them.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.ends.is_sorted() && self.ends.iter().all(|&end| self.text.is_char_boundary(end))
    }

    pub(crate) fn get(&self, at: usize) -> &str {
        &self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Index {
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Index {
    /// The error is the position of a text that came before. Empty texts are left out.
    pub(crate) fn of(strings: &Strings) -> Result<Self, usize> {
        let named = || (0..strings.len()).filter(|&at| !strings.get(at).is_empty());
        let mut index =
            Self { table: HashTable::with_capacity(named().count()), hasher: RandomState::new() };
        for at in named() {
            index.find(strings, strings.get(at)).map_or(Ok(()), Err)?;
            let hash = |&at: &u32| index.hasher.hash_one(strings.get(at as usize));
            index.table.insert_unique(hash(&(at as u32)), at as u32, hash);
        }
        Ok(index)
    }

    pub(crate) fn find(&self, strings: &Strings, text: &str) -> Option<usize> {
        self.table
            .find(self.hasher.hash_one(text), |&at| strings.get(at as usize) == text)
            .map(|&at| at as usize)
    }
}
