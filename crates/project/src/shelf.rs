//! How a service gets from a message's [`ProjectSource`] to the project itself.

use std::sync::Arc;

use soapstone_protocol::Outcome;
use soapstone_protocol::wire::ProjectSource;

use crate::Project;

pub trait Projects {
    fn open(&self, source: &ProjectSource) -> impl Future<Output = Outcome<Arc<Project>>>;

    /// Does long work on a project, where it holds up no other session.
    fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> impl Future<Output = Outcome<T>> {
        async { work() }
    }
}

/// The one project of a local run, which is loaded already.
#[derive(Clone)]
pub struct Shelf(pub Arc<Project>);

impl Projects for Shelf {
    async fn open(&self, _: &ProjectSource) -> Outcome<Arc<Project>> {
        Ok(self.0.clone())
    }
}
