//! Reads a component's `stubs`, and how a virtual component answers.

use super::Reader;
use crate::yaml::{Entry, Keys};
use crate::{Manner, Stub};

impl Reader<'_> {
    pub(super) fn stubs(&mut self, _component: usize, _entry: &Entry) -> Vec<Stub> {
        Vec::new()
    }

    /// A call's `delay` and `drop`.
    pub(super) fn manner(&mut self, _provider: usize, _keys: Keys<'_>) -> Manner {
        Manner::default()
    }
}
