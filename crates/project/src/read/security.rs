//! Reads a component's `security`.

use soapstone_source::Location;
use soapstone_wsse::Security;

use super::Reader;
use crate::yaml::Entry;

impl Reader<'_> {
    pub(super) fn security(&mut self, _entry: &Entry, _base: &Location) -> Option<Security> {
        None
    }
}
