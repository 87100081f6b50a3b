//! Reads how a component is reached, and the TLS of a wire.

use soapstone_source::{Access, Location, WireTls};

use super::Reader;
use crate::yaml::{Entry, Keys};

/// The keys of a component that say how it is reached.
pub(super) const ACCESS_KEYS: &[&str] = &["tls", "proxy", "auth", "cookies", "redirects"];

impl Reader<'_> {
    pub(super) fn access(&mut self, _keys: Keys<'_>, _base: &Location) -> Access {
        Access::default()
    }

    pub(super) fn wire_tls(&mut self, _entry: &Entry, _base: &Location) -> Option<WireTls> {
        None
    }
}
