//! One session: live while it runs, its report when it has ended, and its comparison with another.

use std::io;

use http::HeaderValue;
use http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use serde_json::json;
use soapstone_host::api::call;
use soapstone_host::{Response, blocking, json, whole, with_status};
use soapstone_protocol::wire::RUN_METHOD;
use soapstone_protocol::{Locator, Outcome, ServiceError};
use soapstone_report::html::{self, Html};
use soapstone_report::load::tally;
use soapstone_report::{Summary, markup};
use soapstone_source::counted;
use soapstone_store::Run;

use super::words::{duration, sentence, time};
use super::{Answer, Page, Visit};
use crate::matrix::MATRIX_METHOD;
use crate::messages::TaskQuery;
use crate::tasks::{Record, State};

/// Tells a live page to load itself again.
const RESET_CONTENT: u16 = 205;
/// Each with its label and its file's extension.
const FORMATS: [(&str, &str, &str); 6] = [
    ("html", "HTML report", "html"),
    ("markdown", "Markdown summary", "md"),
    ("junit", "JUnit XML", "xml"),
    ("json", "JSON", "json"),
    ("text", "Plain text", "txt"),
    ("terminal", "Text with a terminal's colours", "txt"),
];

/// `None` if the task never began.
fn summary(run: &Run) -> Outcome<Option<Summary>> {
    if run.journal_lines(0, 64).is_empty() {
        return Ok(None);
    }
    Ok(Some(Summary::of(run.events()?)?).filter(|summary| !summary.session.is_empty()))
}

/// A view, and whether the journals that it was drawn from were whole.
type Drawn = (Html, bool);

fn report(run: &Run) -> Outcome<Option<Drawn>> {
    let Some(summary) = summary(run)? else { return Ok(None) };
    let is_whole = summary.ending.is_some();
    if let Some(page) = load_test(&summary, run) {
        return Ok(Some((markup!(r#"<main class="sheet page">{}</main>"#, page), is_whole)));
    }
    let results = summary.results(run.events()?).map(|result| result.map_err(io::Error::other));
    let body = html::body(&summary, results, &|blob: &Locator| run.text(blob).ok());
    Ok(Some((body.map_err(ServiceError::of)?, is_whole)))
}

fn comparison(before: &Run, after: &Run) -> Outcome<Option<Drawn>> {
    let both = summary(before)?.zip(summary(after)?);
    let both = both.filter(|(one, other)| one.load.is_none() && other.load.is_none());
    Ok(both.map(|(before, after)| {
        (html::comparison(&before, &after), before.ending.is_some() && after.ending.is_some())
    }))
}

/// A load test shows its counts, and its plain report once it has one.
fn load_test(summary: &Summary, run: &Run) -> Option<Html> {
    let report = summary.load.as_ref()?.iter().find(|report| report.format == "text");
    let text = report.and_then(|report| run.text(&report.blob).ok());
    let text = text.unwrap_or_else(|| tally(summary.counts));
    Some(markup!(r#"<div class="card"><h1>Load test</h1><pre>{}</pre></div>"#, text))
}

/// What is shown of a task that has no events to show.
fn bare(record: &Record, text: &str) -> Html {
    markup!(r#"<div class="card empty"><h1>{}</h1><p>{}</p></div>"#, record.standing().0, text)
}

/// A load test, which alone has a report for the terminal, has only counts.
fn has_verdicts(record: &Record) -> bool {
    record.judged() > 0 && record.report("terminal").is_err()
}

impl Visit<'_> {
    fn record(&self, id: &str) -> Outcome<Record> {
        Ok(self.tenant.task(id)?.borrow().clone())
    }

    /// A task's run, with all of its journal that there is.
    async fn journal(&self, record: &Record) -> Outcome<Run> {
        self.tenant.backend.fetch_journal(record.id).await?;
        Ok(self.tenant.store.run(record.id))
    }

    /// Reads whole journals on another thread, and only a few at once.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let _turn = self.gateway.reading.acquire().await;
        blocking(work).await
    }

    /// Draws a view of sessions that have ended, unless it has been drawn lately.
    async fn once(
        &self,
        records: &[Record],
        draw: impl AsyncFnOnce() -> Outcome<Option<Drawn>>,
    ) -> Outcome<Option<Html>> {
        let sessions = records.iter().map(|record| (record.id, record.created));
        let (key, rendered) =
            ((self.tenant.name.clone(), sessions.collect()), &self.gateway.rendered);
        if let Some(view) = rendered.get(&key) {
            return Ok(Some(view));
        }
        let Some((view, is_whole)) = draw().await? else { return Ok(None) };
        if is_whole {
            rendered.keep(key, &view);
        }
        Ok(Some(view))
    }

    pub(super) async fn session(&self, id: &str) -> Outcome<Page> {
        let record = self.record(id)?;
        let title = format!("{} · {}", record.name, record.standing().0);
        let Some(outcome) = &record.outcome else {
            let content = markup!(
                r#"<div data-live="?part=live" data-every="500">{}</div>"#,
                self.so_far(&record).await?
            );
            return Ok(Page { title, content });
        };
        let draw = async || {
            let run = self.journal(&record).await?;
            self.tenant.backend.fetch_named(&run, 0).await?;
            self.read(move || report(&run)).await
        };
        let report = match self.matrix_report(&record).await? {
            None => self.once(std::slice::from_ref(&record), draw).await?,
            matrix => matrix,
        };
        let body = match report {
            Some(report) if record.state == State::Failed => {
                markup!(
                    r#"<div class="sheet"><p class="alert">{}</p></div>{}"#,
                    sentence(&outcome.summary),
                    report
                )
            }
            Some(report) => report,
            None => {
                markup!(r#"<main class="sheet page">{}</main>"#, bare(&record, &outcome.summary))
            }
        };
        Ok(Page {
            title,
            content: markup!("{}{}", self.strip(&record, self.offers(&record).await?), body),
        })
    }

    pub(super) async fn live(&self, id: &str) -> Outcome<Answer> {
        let record = self.record(id)?;
        match record.has_ended() {
            true => Ok(Answer::Other(with_status(whole("text/plain", ""), RESET_CONTENT))),
            false => self.so_far(&record).await.map(Answer::Part),
        }
    }

    /// Drawn from the summary that the Gateway keeps up, so only the journal's new lines are read.
    async fn so_far(&self, record: &Record) -> Outcome<Html> {
        let (run, task) = (self.journal(record).await?, self.tenant.task(&record.id.to_string())?);
        let mut progress = self.tenant.follow(&task).await?.lock_owned().await;
        progress.fetched = self.tenant.backend.fetch_named(&run, progress.fetched).await?;
        let views = blocking(move || {
            let summary = &progress.summary;
            let waiting = progress
                .waiting
                .as_ref()
                .map(|reason| markup!(r#"<p id="waiting" class="notice">Waiting: {}</p>"#, reason));
            Ok((!summary.session.is_empty()).then(|| {
                if let Some(page) = load_test(summary, &run) {
                    return markup!("{}{}", waiting, page);
                }
                let failures = html::failures(summary, &|blob: &Locator| run.text(blob).ok());
                markup!(
                    "{}{}{}{}",
                    waiting,
                    html::overview(summary),
                    failures,
                    html::chart(summary)
                )
            }))
        });
        let views =
            views.await?.or(self.matrix_so_far(record)?).unwrap_or_else(|| match record.state {
                State::Queued => bare(
                    record,
                    &format!(
                        "It has {}, and starts when the server has room.",
                        counted(record.counts.skipped, "sample")
                    ),
                ),
                _ => bare(record, "It has nothing to show yet."),
            });
        let abort = (!record.is_aborted).then(|| self.action(record, "abort", "danger", "Abort"));
        Ok(markup!(
            r#"{}<main class="sheet page">{}</main>"#,
            self.strip(record, abort.unwrap_or_default()),
            views
        ))
    }

    fn action(&self, record: &Record, action: &str, class: &str, label: &str) -> Html {
        markup!(
            r#"<form data-action method="post" action="{}sessions/{}/{}"><button class="{}">{}</button></form>"#,
            self.root,
            record.id.to_string(),
            action,
            class,
            label
        )
    }

    /// Says which session this is, and what can be done with it.
    fn strip(&self, record: &Record, actions: Html) -> Html {
        let took = record.has_ended().then(|| format!(" · {}", duration(record.seconds)));
        markup!(
            r#"<section class="strip" aria-label="Session"><div class="sheet"><p><b>{}</b>{} <span role="status">{}</span> <span class="soft">{}{}</span></p>
<div class="actions">{}</div></div></section>"#,
            record.name,
            record.environment_tag(),
            record.badge(),
            time(record.created),
            took,
            actions
        )
    }

    async fn offers(&self, record: &Record) -> Outcome<Html> {
        let (root, id, list) = (self.root, record.id.to_string(), self.tenant.list().await?);
        let is_previous = |other: &&Record| {
            (&other.name, &other.environment) == (&record.name, &record.environment)
                && other.created < record.created
                && other.has_ended()
                && has_verdicts(other)
        };
        let has_samples = has_verdicts(record) && record.method != MATRIX_METHOD;
        let compare = list.iter().find(is_previous).filter(|_| has_samples).map(|previous| {
            markup!(r#"<a class="button" href="{}sessions/compare?id={}&amp;id={}">Compare with previous</a>"#, root, previous.id.to_string(), id)
        });
        let mut formats: Vec<&String> =
            record.outcome.iter().flat_map(|outcome| &outcome.report).collect();
        formats.sort_by_key(|format| FORMATS.iter().position(|known| known.0 == *format));
        let link = |format: &&String| {
            let label = FORMATS
                .iter()
                .find(|known| known.0 == *format)
                .map_or(format.as_str(), |known| known.1);
            let format: String = url::form_urlencoded::byte_serialize(format.as_bytes()).collect();
            markup!(r#"<a href="{}sessions/{}/report?format={}">{}</a>"#, root, id, format, label)
        };
        let download = (!formats.is_empty()).then(|| {
            markup!(r#"<details class="menu"><summary class="button">Download</summary><div>{}</div></details>"#, formats.iter().map(link).collect::<Html>())
        });
        let form = |class: &str, label: &str| {
            markup!(r#"<a class="button {}" href="{}new?from={}">{}</a>"#, class, root, id, label)
        };
        let again = (record.method == RUN_METHOD).then(|| match record.has_secrets {
            true => form("primary", "Run again…"),
            false => markup!(
                "{}{}",
                form("", "Change and run…"),
                self.action(record, "again", "primary", "Run again")
            ),
        });
        Ok(markup!("{}{}{}", download, compare, again))
    }

    pub(super) async fn abort(&self, id: &str) -> Outcome<Response> {
        let query = TaskQuery { task_id: id.into(), wait: None };
        let call =
            call("gateway", "abortTestTask", &query, self.caller.clone(), self.request).await?;
        self.gateway.abort(query, &call).await.map(|_| json(&json!({})))
    }

    /// A report may be an outside method's, so it is never shown as one of the portal's pages.
    pub(super) async fn download(&self, id: &str) -> Outcome<Response> {
        let (record, format) = (self.record(id)?, self.field("format").unwrap_or_default());
        let report =
            self.gateway.station.blob(&self.tenant.name, record.id, record.report(&format)?);
        let mut response = whole("application/octet-stream", report.await?);
        let name =
            record.name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
        let when = humantime::format_rfc3339_seconds(record.created).to_string().replace(':', "");
        let extension =
            FORMATS.iter().find(|known| known.0 == format).map_or("txt", |known| known.2);
        let saved =
            format!(r#"attachment; filename="{}-{when}.{extension}""#, name.collect::<String>());
        response.headers_mut().extend([
            (CONTENT_DISPOSITION, saved.parse().map_err(ServiceError::of)?),
            (CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'; sandbox")),
        ]);
        Ok(response)
    }

    pub(super) async fn comparison(&self) -> Outcome<Page> {
        let ids: [String; 2] = self
            .fields("id")
            .try_into()
            .map_err(|_| ServiceError::input("tick two sessions to compare them"))?;
        let mut records = [self.record(&ids[0])?, self.record(&ids[1])?];
        records.sort_by_key(|record| record.created);
        if !records.iter().all(Record::has_ended) {
            return Err(ServiceError::input("a session can be compared once it has ended"));
        }
        let draw = async || {
            let (before, after) =
                (self.journal(&records[0]).await?, self.journal(&records[1]).await?);
            self.read(move || comparison(&before, &after)).await
        };
        let compared = self.once(&records, draw).await?.ok_or_else(|| {
            ServiceError::input("one of these sessions has no samples to compare")
        })?;
        let link = |(record, label): (&Record, &str)| {
            markup!(
                r#"<a class="button" href="{}sessions/{}">{}</a>"#,
                self.root,
                record.id.to_string(),
                label
            )
        };
        let links: Html =
            records.iter().zip(["Open the earlier", "Open the later"]).map(link).collect();
        Ok(Page::sheet("Comparison", markup!(r#"<div class="actions">{}</div>"#, links), compared))
    }
}
