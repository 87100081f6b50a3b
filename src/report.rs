//! `soapstone report`.

use std::cell::Cell;
use std::path::PathBuf;

use clap::Args;
use soapstone_protocol::{RequestTestReport, Uuid};
use soapstone_report::{Summary, write_conversation, write_summary};
use soapstone_reporter::ReporterService;
use soapstone_source::Location;
use soapstone_store::Store;

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::{ProjectPath, ReportArgs, kept_run};

#[derive(Args)]
pub(crate) struct Report {
    #[command(flatten)]
    path: ProjectPath,
    /// The run to show; the latest if not given
    #[arg(long, value_name = "UUID")]
    session: Option<Uuid>,
    /// Print every message of this sample
    #[arg(long, value_name = "ID")]
    show: Option<String>,
    #[command(flatten)]
    reports: ReportArgs,
    /// Where runs are kept, if not in .soapstone beside the project
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
}

impl Report {
    pub(crate) async fn execute(self) -> Done {
        let store = Store::at(self.path.state(self.state.as_deref()));
        let session = kept_run(&store, self.session)?;
        let (run, mut out) = (store.run(session), crate::output::styled());
        let (summary, has_all) = (Summary::of(run.events()?)?, Cell::new(true));
        let blobs = |blob: &_| {
            let text = run.text(blob).inspect_err(|error| {
                has_all.set(false);
                say(&format!("error: a message cannot be shown: {error}"));
            });
            text.ok()
        };
        match &self.show {
            None => write_summary(&summary, &blobs, &mut out)?,
            Some(id) => {
                let result = summary
                    .results(run.events()?)
                    .find(|result| result.as_ref().map_or(true, |r| r.id == *id));
                let result = result.ok_or_else(|| {
                    Trouble::Usage(format!("the sample `{id}` was not in that run"))
                })?;
                write_conversation(&result?, &blobs, &mut out)?;
            }
        }
        let (files, reporter) =
            (self.reports.create(&[Location::File(self.path.file())])?, ReporterService { store });
        let is_saved = files.save_image(&reporter.store, &run, &summary);
        let mut written = true;
        for (format, file) in files.files {
            let request = RequestTestReport { session, format };
            written &= file.fill(|out| reporter.write_to(&request, &summary, out));
        }
        Ok(if written && is_saved && has_all.get() {
            summary.outcome().into()
        } else {
            Exit::Undecided
        })
    }
}
