//! `soapstone check`.

use std::io::Write;

use clap::Args;
use serde_json::json;

use crate::exit::{Done, Exit, say};
use crate::shared::ProjectArgs;

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    project: ProjectArgs,
    /// Print the problems as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn execute(self) -> Done {
        let (loaded, mut out) = (self.project.load(Default::default()), std::io::stdout());
        if self.json {
            let problems =
                loaded.as_ref().map_or_else(|problems| problems, |project| &project.warnings);
            writeln!(out, "{:#}", json!({"problems": problems}))?;
            return Ok(if loaded.is_ok() { Exit::Passed } else { Exit::BadInput });
        }
        let project = loaded?;
        say(&project.warnings.to_string());
        let (components, wires, scenarios) =
            (project.components.len(), project.wires.len(), project.scenarios.len());
        let samples = project.samples.len();
        writeln!(
            out,
            "{}: no mistakes (components: {components}, wires: {wires}, scenarios: {scenarios}, samples: {samples})",
            project.location
        )?;
        Ok(Exit::Passed)
    }
}
