//! Finds what each part of the old contract has become in the new.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// What is paired so far, and what each side has left, in its own order.
pub(crate) struct Matching<T> {
    pub(crate) pairs: Vec<[T; 2]>,
    pub(crate) left: [Vec<T>; 2],
}

impl<T> Matching<T> {
    pub(crate) fn of(sides: [impl IntoIterator<Item = T>; 2]) -> Self {
        Self { pairs: Vec::new(), left: sides.map(Vec::from_iter) }
    }

    /// Pairs those that are left and have the same key, in order.
    pub(crate) fn by<K: Hash + Eq>(self, key: impl Fn(&T) -> K) -> Self {
        self.by_some(|one| Some(key(one)))
    }

    /// The same, where some have no key.
    pub(crate) fn by_some<K: Hash + Eq>(mut self, key: impl Fn(&T) -> Option<K>) -> Self {
        let [old, new] = std::mem::take(&mut self.left);
        let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
        for (at, own) in new.iter().enumerate().filter_map(|(at, one)| Some((at, key(one)?))) {
            waiting.entry(own).or_default().push_back(at);
        }
        let mut new: Vec<Option<T>> = new.into_iter().map(Some).collect();
        for one in old {
            match key(&one).and_then(|own| new[waiting.get_mut(&own)?.pop_front()?].take()) {
                Some(other) => self.pairs.push([one, other]),
                None => self.left[0].push(one),
            }
        }
        self.left[1] = new.into_iter().flatten().collect();
        self
    }

    /// Each that is left, with its side: 0 for the old and 1 for the new.
    pub(crate) fn unpaired(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..2).flat_map(|side| self.left[side].iter().map(move |one| (side, one)))
    }
}

/// A value on one side, and nothing on the other.
pub(crate) fn only<T>(side: usize, value: T) -> [Option<T>; 2] {
    if side == 0 { [Some(value), None] } else { [None, Some(value)] }
}

/// How the one side of [`only`] is worded.
pub(crate) fn fate(side: usize) -> &'static str {
    ["is removed", "is added"][side]
}

/// Each side's own, by a function of the side.
pub(crate) fn each<T>(own: impl FnMut(usize) -> T) -> [T; 2] {
    [0, 1].map(own)
}

/// Whether a media type, which may be like `image/*`, is within one of some others.
pub(crate) fn is_covered(own: &str, all: &[String]) -> bool {
    all.iter().any(|other| {
        let start = other
            .strip_suffix('*')
            .map(|start| start.trim_start_matches("*/").to_ascii_lowercase());
        other.eq_ignore_ascii_case(own)
            || start.is_some_and(|start| own.to_ascii_lowercase().starts_with(&start))
    })
}
