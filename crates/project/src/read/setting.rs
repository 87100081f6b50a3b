//! Reads the small values of a project: names, flags, durations and sizes.

use std::time::Duration;

use http::HeaderName;
use soapstone_source::Problem;
use soapstone_yaml::{Entry, Keys};

use super::Reader;

impl Reader<'_> {
    /// Keeps the error of a step, so that reading can go on.
    pub(super) fn keep<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Option<T> {
        let result = read(self);
        self.problems.keep(result)
    }

    pub(super) fn optional<T>(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        read: impl FnOnce(&Self, &Entry) -> Result<T, Problem>,
    ) -> Option<T> {
        let entry = keys.get(key)?;
        self.keep(|reader| read(reader, entry))
    }

    pub(super) fn setting(&self, entry: &Entry) -> Result<String, Problem> {
        self.scope.constant(entry.text()?, &entry.place)
    }

    pub(super) fn flag(&self, entry: &Entry) -> Result<bool, Problem> {
        entry.flag(&self.setting(entry)?)
    }

    pub(super) fn duration(&self, entry: &Entry) -> Result<Duration, Problem> {
        entry.duration(&self.setting(entry)?)
    }

    pub(super) fn timeout(&self, entry: &Entry) -> Result<Duration, Problem> {
        entry.timeout(&self.setting(entry)?)
    }

    pub(super) fn size(&self, entry: &Entry) -> Result<usize, Problem> {
        entry.size(&self.setting(entry)?)
    }
}

pub(super) fn header_name(entry: &Entry) -> Result<HeaderName, Problem> {
    let name = HeaderName::from_bytes(entry.key.as_bytes());
    name.map_err(|_| entry.place.error(format!("`{}` is not a name for an HTTP header", entry.key)))
}

/// A name that goes into ids and into `component.operation`.
pub(super) fn plain_name(entry: &Entry, what: &str, forbidden: &[char]) -> Result<(), Problem> {
    match entry.key.chars().find(|c| forbidden.contains(c) || c.is_control()) {
        None if entry.key.trim().is_empty() => {
            Err(entry.place.error(format!("{what} needs a name")))
        }
        None => Ok(()),
        Some(found) => Err(entry.place.error(format!("the name of {what} cannot hold {found:?}"))),
    }
}
