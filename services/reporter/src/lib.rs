//! The Reporter: turns a session's journal into reports.

mod served;

use std::io;

use soapstone_protocol::{Format, Locator, Outcome, Reporter, RequestTestReport, ServiceError};
use soapstone_report::{Summary, write_json, write_junit};
use soapstone_store::{Store, Stored};

pub use served::Served;

pub struct ReporterService {
    pub store: Store,
}

impl ReporterService {
    fn write(&self, request: &RequestTestReport) -> Stored<Locator> {
        let run = self.store.run(request.session);
        let (summary, events) = (Summary::of(run.events()?)?, run.events()?);
        let results = summary.results(events).map(|result| result.map_err(io::Error::other));
        run.put(|out| match request.format {
            Format::Json => write_json(&summary, results, out),
            Format::Junit => write_junit(&summary, results, out),
        })
    }
}

impl Reporter for ReporterService {
    async fn request(&self, request: RequestTestReport) -> Outcome<Locator> {
        self.write(&request).map_err(ServiceError::of)
    }
}
