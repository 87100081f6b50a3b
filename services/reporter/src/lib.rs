//! The Reporter: turns a session's journal into reports.

mod served;

use std::io;

use soapstone_protocol::{Format, Locator, Outcome, Reporter, RequestTestReport, Uuid};
use soapstone_report::{Summary, write_html, write_json, write_junit, write_markdown};
use soapstone_store::{Store, Stored};

pub use served::Served;

pub struct ReporterService {
    pub store: Store,
}

impl ReporterService {
    fn summary(&self, session: Uuid) -> Stored<Summary> {
        Summary::of(self.store.run(session).events()?)
    }

    /// For a caller that has read the session's summary already.
    pub fn write(&self, request: &RequestTestReport, summary: &Summary) -> Stored<Locator> {
        self.store.run(request.session).put(|out| self.write_to(request, summary, out))
    }

    /// The same without storing it, so that a store which is full or read-only can be reported.
    pub fn write_to(
        &self,
        request: &RequestTestReport,
        summary: &Summary,
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        let (run, files) = (self.store.run(request.session), self.store.files());
        let events = run.events().map_err(io::Error::other)?;
        let results = summary.results(events).map(|result| result.map_err(io::Error::other));
        // A Reporter that runs apart is given the messages as files.
        let blobs = |blob: &Locator| run.text(blob).or_else(|_| files.text(blob)).ok();
        match request.format {
            Format::Json => write_json(summary, results, out),
            Format::Junit => write_junit(summary, results, out),
            Format::Html => write_html(summary, results, &blobs, out),
            Format::Markdown => write_markdown(summary, out),
        }
    }
}

impl Reporter for ReporterService {
    async fn request(&self, request: RequestTestReport) -> Outcome<Locator> {
        Ok(self.write(&request, &self.summary(request.session)?)?)
    }
}
