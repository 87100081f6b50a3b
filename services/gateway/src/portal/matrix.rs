//! A matrix's session: its workers while it runs, and its report when it has ended.

use soapstone_protocol::{Locator, Outcome};
use soapstone_report::html::{Html, table};
use soapstone_report::markup;
use soapstone_source::number;

use super::Visit;
use crate::matrix::page_key;
use crate::matrix_calls::live;
use crate::tasks::Record;

impl Visit<'_> {
    /// `None` unless it is a matrix that has begun.
    pub(super) fn matrix_so_far(&self, record: &Record) -> Outcome<Option<Html>> {
        let Some(live) = live(&self.tenant, record.id)? else { return Ok(None) };
        let row = |(name, work): &(String, Option<String>)| {
            markup!(
                "<tr><td>{}</td><td>{}</td></tr>",
                name,
                work.as_deref().unwrap_or("nothing just now")
            )
        };
        let workers = match live.workers.is_empty() {
            false => markup!(
                r#"<div class="card">{}</div>"#,
                table("Workers", &["Worker", "On its way to"], live.workers.iter().map(row))
            ),
            true => markup!(
                r#"<p id="waiting" class="notice">Waiting for a worker. Start one with <code>soapstone matrix worker</code>, this server's address and your key.</p>"#
            ),
        };
        let progress = live.progress;
        let [all, passed, failed, errors, blocked, untested] = [
            progress.instances,
            progress.passed,
            progress.failed,
            progress.errors,
            progress.blocked,
            progress.untested,
        ]
        .map(|count| number(count as u64));
        Ok(Some(markup!(
            r#"<section id="verdict"><h1>{} of {} instances are still to be tested</h1>
<p>{} passed, {} failed, {} could not be judged, and {} cannot be tested.</p>{}</section>"#,
            untested,
            all,
            passed,
            failed,
            errors,
            blocked,
            workers
        )))
    }

    /// `None` unless it is a matrix that has a report.
    pub(super) async fn matrix_report(&self, record: &Record) -> Outcome<Option<Html>> {
        let Some(page) = self.tenant.store.record::<Locator>(&page_key(record.id))? else {
            return Ok(None);
        };
        let run = self.tenant.store.run(record.id);
        self.tenant.backend.fetch(&run, &page).await?;
        // The Gateway has written it, with the report's own views.
        let body = self.read(move || Ok(Html::trusted(run.text(&page)?))).await?;
        Ok(Some(markup!(r#"<main class="sheet">{}</main>"#, body)))
    }
}
