//! `soapstone matrix report`.

use std::path::{Path, PathBuf};

use clap::Args;
use soapstone_matrix::{Coordinator, Findings, Order};
use soapstone_report::matrix;
use soapstone_source::Location;

use crate::exit::{Done, Exit, Trouble};
use crate::matrix::MatrixFile;
use crate::matrix_run::recorded;
use crate::shared::ReportFiles;

#[derive(Args)]
pub(crate) struct MatrixReport {
    #[command(flatten)]
    file: MatrixFile,
    #[command(flatten)]
    reports: MatrixReports,
    /// Where results are kept, if not in .soapstone beside the file
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct MatrixReports {
    /// Write the JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the report as a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a summary in Markdown, for a CI page
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl MatrixReports {
    /// Empties the files, none of which may be the matrix's own.
    pub(crate) fn create(&self, matrix: &Path) -> Result<ReportFiles, Trouble> {
        let Self { json, junit, html, markdown } = self;
        ReportFiles::beside(&[Location::File(matrix.into())]).with([json, junit, html, markdown])
    }
}

/// Prints the findings and writes their reports. One that fails does not stop the others.
pub(crate) fn show(findings: &Findings, files: ReportFiles) -> Done {
    let mut is_whole = true;
    for (format, file) in files.files {
        is_whole &= file.fill(|out| matrix::write(format, findings, out));
    }
    matrix::write_terminal(findings, &mut crate::output::styled())?;
    Ok(Exit::from(matrix::outcome(findings)).unless_lost(is_whole))
}

impl MatrixReport {
    pub(crate) fn execute(self) -> Done {
        let (file, model) = (self.file.file(), self.file.load()?);
        let files = self.reports.create(&file)?;
        let records = recorded(&file, &model, self.state.as_deref())?;
        if records.is_empty() {
            return Err(Trouble::Usage(format!(
                "{} has no results, as it is now\n  help: `soapstone matrix run` makes them",
                file.display()
            )));
        }
        let name = soapstone_builds::title(&model, &file.to_string_lossy());
        let mut coordinator =
            Coordinator::new(model, Order::Hybrid, records, &|_, _| String::new());
        show(&coordinator.findings(&name), files)
    }
}
