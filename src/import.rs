//! `soapstone import`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use soapstone_author::Files;
use soapstone_import::{Report, composite, import};
use soapstone_report::printable;
use soapstone_source::{Document, Documents, Limits, Location};

use crate::exit::{Done, Exit, Trouble};
use crate::shared::ReportFiles;
use crate::written::write;

#[derive(Args)]
pub(crate) struct Import {
    #[command(subcommand)]
    from: Source,
}

#[derive(Subcommand)]
enum Source {
    /// Convert a SoapUI project. Exits with 3 if a part of it is not converted
    Soapui {
        /// The project's XML file
        file: PathBuf,
        /// The folder to write the project to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Also write what became of each test case as JSON
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
        /// Write the passwords to DIR/secrets, which Git ignores
        #[arg(long)]
        keep_secrets: bool,
    },
}

/// Plain files only, so that an import fetches nothing.
struct Disk;

impl Documents for Disk {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        let Location::File(path) = location else { return Err("it is not a file".into()) };
        let about = path.metadata().map_err(|error| error.to_string())?;
        if !about.is_file() || about.len() > limit as u64 {
            return Err(format!("it is no plain file of at most {} MiB", limit >> 20));
        }
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        Ok(Document { location: location.clone(), bytes, content_type: None })
    }

    fn find(&self, _: &Location, _: &str) -> Result<Vec<Location>, String> {
        Ok(Vec::new())
    }
}

impl Import {
    pub(crate) async fn execute(self) -> Done {
        let Source::Soapui { file, out, json, keep_secrets } = self.from;
        let location = Location::File(file.clone());
        if file.join("settings.xml").is_file() {
            return Err(composite(&location).into());
        }
        let project = Disk.read(&location, Limits::default().contract);
        let project =
            project.map_err(|cause| Trouble::Usage(format!("cannot read {location}: {cause}")))?;
        let (mut files, report) = import(&project, &Disk, keep_secrets)?;
        // They are written apart, so that not even their hashes reach Git.
        let secrets = files.extract_if(.., |name, _| name.starts_with("secrets/"));
        let secrets: Files =
            secrets.map(|(name, bytes)| (name.replacen("secrets/", "", 1), bytes)).collect();
        let mut is_whole = write(&out, &files)?;
        if !secrets.is_empty() {
            let mut folder = std::fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            let own = out.join("secrets");
            folder.recursive(true).create(&own).map_err(soapstone_store::Unwritten::at(&own))?;
            is_whole &= write(&own, &secrets)?;
        }
        if let Some(path) = json {
            let file = ReportFiles::beside(&[location]).create(&path)?;
            is_whole &= file.fill(|out| writeln!(out, "{:#}", serde_json::json!(report)));
        }
        let mut lines = summary(&report, keep_secrets);
        lines.push(format!("The project is {}", out.join("soapstone.yaml").display()));
        lines
            .iter()
            .try_for_each(|line| writeln!(crate::output::plain(), "{}", printable(line)))?;
        Ok(if is_whole && report.is_complete() { Exit::Passed } else { Exit::Undecided })
    }
}

fn summary(report: &Report, keeps_secrets: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for (kind, items) in
        [("", &report.cases), ("mock service ", &report.mocks), ("", &report.others)]
    {
        for item in items {
            let suite = item.suite.as_ref().map(|suite| format!("{suite} / ")).unwrap_or_default();
            let verdict = if item.converted { "converted    " } else { "NOT CONVERTED" };
            let disabled = if item.disabled { " (disabled, so it is not included)" } else { "" };
            lines.push(format!("{verdict}  {kind}{suite}{}{disabled}", item.name));
            lines.extend(item.reason.iter().map(|reason| format!("    {reason}")));
            lines.extend(item.notes.iter().map(|note| format!("    note: {note}")));
        }
    }
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    let converted = report.cases.iter().filter(|case| case.converted).count();
    lines.extend([
        String::new(),
        format!("{converted} of {} test cases are converted.", report.cases.len()),
    ]);
    if !report.endpoints.is_empty() {
        lines.push(
            "A run calls these real addresses, unless -D or an environment changes them:".into(),
        );
        lines.extend(
            report.endpoints.iter().map(|one| format!("  -D {}={}", one.variable, one.url)),
        );
    }
    if !report.secrets.is_empty() {
        lines.push(match keeps_secrets {
            true => "Passwords are in secrets/. These variables take their place:".into(),
            false => {
                "Passwords are not written. Set these variables, or import with --keep-secrets:"
                    .into()
            }
        });
        lines.extend(
            report.secrets.iter().map(|one| format!("  {} (or -D {}=...)", one.env, one.variable)),
        );
    }
    lines
}
