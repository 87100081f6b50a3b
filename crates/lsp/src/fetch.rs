//! Fetches what a project names on the network. Only a user's command leads here.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use soapstone_project::{Options, load};
use soapstone_source::{Access, Document, Documents, Location};
use soapstone_transport::Reader;

use crate::checker::options;
use crate::files::Files;
use crate::workspace::Workspace;

struct Fetching<'f> {
    files: &'f Files,
    fetched: RefCell<HashMap<Location, Result<Document, String>>>,
}

impl Documents for Fetching<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.read_with(location, limit, &Access::default(), location)
    }

    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        access: &Access,
        home: &Location,
    ) -> Result<Document, String> {
        if let Location::File(_) = location {
            return self.files.read(location, limit);
        }
        let fetch = || Reader::default().read_with(location, limit, access, home);
        self.fetched.borrow_mut().entry(location.clone()).or_insert_with(fetch).clone()
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.files.find(base, pattern)
    }
}

/// Reads the project as `check` does, with each component's own `tls`, `proxy` and `auth`.
pub(crate) fn fetch(workspace: &Workspace, project: &Path) {
    let files = workspace.files();
    let fetching = Fetching { files: &files, fetched: RefCell::default() };
    let options = Options { unchecked: true, ..options(workspace, &files, project) };
    // The next check reports the mistakes, and any failure to fetch.
    load(&Location::File(project.into()), &fetching, &options).ok();
    workspace.change(|files, revision| {
        let fetched = fetching.fetched.take().into_iter();
        files
            .fetched
            .extend(fetched.map(|(location, read)| (location, (revision, Arc::new(read)))));
    });
}
