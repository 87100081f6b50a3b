//! How a service gets from a [`Locator`] to the project that it names.

use std::sync::Arc;

use soapstone_protocol::{Locator, Outcome, ServiceError};

use crate::Project;

pub trait Projects {
    fn open(&self, locator: &Locator) -> impl Future<Output = Outcome<Arc<Project>>>;
}

/// One project that is loaded already, for services in the process that loaded it.
#[derive(Clone)]
pub struct Shelf(pub Arc<Project>);

impl Shelf {
    pub fn locator(&self) -> Locator {
        Locator(self.0.location.to_string())
    }
}

impl Projects for Shelf {
    async fn open(&self, locator: &Locator) -> Outcome<Arc<Project>> {
        let found = (*locator == self.locator()).then(|| self.0.clone());
        found.ok_or_else(|| ServiceError(format!("there is no project at {locator}")))
    }
}
