//! How a component is reached over HTTP, and how a wire listens.

use crate::{Document, Documents, Location};

#[derive(Debug, Clone, Default)]
pub struct Access {}

/// The TLS of a wire.
#[derive(Debug, Clone, Default)]
pub struct WireTls {}

impl Access {
    /// The addresses that it reaches beside the endpoint. A server must allow each.
    pub fn addresses(&self) -> Vec<http::Uri> {
        Vec::new()
    }
}

/// Documents that are read with a component's access.
pub struct Accessed<'a> {
    pub documents: &'a dyn Documents,
    pub access: &'a Access,
    /// The document that the project itself names.
    pub home: &'a Location,
}

impl Documents for Accessed<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.documents.read_with(location, limit, self.access, self.home)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}
