//! `soapstone export`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use soapstone_project::{Export as Models, SUITE};
use soapstone_source::Location;

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::ProjectArgs;

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    project: ProjectArgs,
    /// The folder to write into. No file in it is written over
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Export {
    pub(crate) fn execute(self) -> Done {
        let location = match self.project.location() {
            Location::File(path) => Location::parse(&std::path::absolute(path)?.to_string_lossy()),
            url => url,
        };
        let Models { files, samples, left_out, secrets } = soapstone_project::export(
            &location,
            &self.project.reader(),
            &self.project.options(Default::default()),
        )?;
        left_out.iter().for_each(|problem| say(&problem.to_string()));
        if files.is_empty() {
            say("error: no scenario is left, so nothing was written");
            return Ok(Exit::Undecided);
        }
        let mut new = Vec::new();
        for (path, bytes) in files.iter().map(|(name, bytes)| (self.out.join(name), bytes)) {
            if path.symlink_metadata().is_err() {
                new.push((path, bytes));
            } else if !fs::read(&path).is_ok_and(|old| old == *bytes) {
                return Err(Trouble::Usage(format!(
                    "{} is there already, so nothing was written\n  help: remove it, or choose another --out",
                    path.display()
                )));
            }
        }
        soapstone_store::write_new(new)?;
        let (mut out, suite) = (crate::output::plain(), self.out.join(SUITE));
        writeln!(out, "{}: written (samples: {samples}, files: {})", suite.display(), files.len())?;
        for name in secrets {
            writeln!(out, "`{name}` is secret and was not written, so run with -D {name}=...")?;
        }
        Ok(if left_out.is_empty() { Exit::Passed } else { Exit::Undecided })
    }
}
