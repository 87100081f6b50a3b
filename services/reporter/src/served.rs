//! The Reporter behind its contract. It is given a journal as uploaded pieces.

use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use soapstone_host::{Call, Host, Service, Station};
use soapstone_protocol::wire::{Exchange, Head, ReportOut, RequestReport};
use soapstone_protocol::{Format, Locator, Outcome, RequestTestReport, ServiceError, Uuid};
use soapstone_report::Summary;
use tokio::sync::Mutex;

use crate::ReporterService;

pub struct Served {
    station: Rc<Station>,
    /// Two requests for one task would write the same copy of its journal.
    writing: Mutex<Option<Read>>,
}

/// The journal that was read last. A task asks for each format of it in turn.
struct Read {
    /// Its store, its session and its pieces.
    key: (PathBuf, Uuid, Vec<String>),
    summary: Summary,
}

impl Served {
    pub fn open(host: &Rc<Host>) -> Outcome<Self> {
        Ok(Self { station: Station::open(host, "reporter", false)?, writing: Mutex::new(None) })
    }
}

impl ReporterService {
    fn write_from(
        &self,
        request: &RequestTestReport,
        pieces: Vec<String>,
        last: Option<Read>,
    ) -> Outcome<(Locator, Read)> {
        let key = (self.store.root().to_owned(), request.session, pieces.clone());
        // The copy of the journal stays locked until the report is written.
        let mut journal = self.store.run(request.session).mirror()?;
        journal.clear()?;
        pieces
            .into_iter()
            .try_for_each(|piece| journal.extend(&self.store.files().read(&Locator(piece))?))?;
        let read = match last.filter(|last| last.key == key) {
            Some(read) => read,
            None => Read { key, summary: self.summary(request.session)? },
        };
        Ok((self.write(request, &read.summary)?, read))
    }
}

#[async_trait(?Send)]
impl Service for Served {
    fn station(&self) -> &Rc<Station> {
        &self.station
    }

    async fn soap(self: Rc<Self>, call: Call) -> Outcome<String> {
        let reporter = ReporterService { store: self.station.store(&call.caller.tenant)? };
        match &*call.content.operation.clone() {
            RequestReport::OPERATION => {
                // A report may be asked for again and in any order, so its cycle only names it.
                let (station, task) = (
                    self.station.clone(),
                    RequestReport::read_request(&call.content.xml)?.0.task_id,
                );
                station.forget::<RequestReport>(&call.caller.tenant, Head::session(&task));
                station.undertake::<RequestReport, _>(call, |session, input| {
                    let (request, cycle) = (
                        RequestTestReport { session, format: Format::named(&input.format)? },
                        input.cycle,
                    );
                    Ok(async move {
                        let mut in_turn = self.writing.lock().await;
                        let last = in_turn.take();
                        let written = tokio::task::spawn_blocking(move || {
                            reporter.write_from(&request, input.journal, last)
                        });
                        let (report, read) = written.await.map_err(ServiceError::of)??;
                        *in_turn = Some(read);
                        Ok(ReportOut { cycle, report: report.0 })
                    })
                })
            }
            "pollTestReportOutcome" => self.station.polled::<RequestReport>(call).await,
            _ => self.station.not_provided(&call),
        }
    }

    fn tidy(&self) {
        drop(self.writing.try_lock().map(|mut last| last.take()));
    }
}
