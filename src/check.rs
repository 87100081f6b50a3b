//! `soapstone check`.

use std::io::Write;

use clap::Args;
use serde_json::{Value, json};
use soapstone_engine::Mask;
use soapstone_project::{Options, Project, Sample};
use soapstone_source::{Location, excerpt};

use crate::dict::DictArgs;
use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::ProjectArgs;

/// How many samples of one scenario are listed, and how many in all.
const PAGE: usize = 1000;
const LISTED: usize = 10_000;
/// How many of a sample's values are listed, and how much of each.
const VALUES: usize = 8;
const VALUE_LENGTH: usize = 40;

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    pub(crate) dict: DictArgs,
    /// Print the problems, the scenarios and their first samples as JSON
    #[arg(long)]
    json: bool,
    /// List only the samples of one scenario, from this one on, and check no row
    #[arg(long, value_name = "ID", requires = "json", conflicts_with = "dict")]
    from: Option<String>,
}

impl Check {
    pub(crate) async fn execute_each(self) -> Done {
        self.project.check_all(&self.dict, self.json).await
    }

    pub(crate) fn execute(self) -> Done {
        let (args, unchecked) = (&self.project, self.from.is_some());
        let options = Options { unchecked, ..args.options(Default::default()) };
        let loaded = soapstone_project::load(&args.location(), &args.reader(), &options)
            .and_then(crate::derive::checked);
        let mut out = crate::output::plain();
        if self.json {
            let (json, exit) = match &loaded {
                Ok(project) => (self.listing(project)?, Exit::Passed),
                Err(problems) => (json!({"problems": problems}), Exit::BadInput),
            };
            out.write_all(format!("{json:#}\n").as_bytes())?;
            return Ok(exit);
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

    fn listing(&self, project: &Project) -> Result<Value, Trouble> {
        let scenario = |sample: &Sample| &project.scenarios[sample.scenario];
        let (mut scenarios, mut room) = (Vec::new(), LISTED);
        for samples in
            project.samples.chunk_by(|one, next| scenario(one).name == scenario(next).name)
        {
            let first = self
                .from
                .as_ref()
                .map_or(Some(0), |id| samples.iter().position(|&sample| project.id(sample) == *id));
            let (Some(first), own) = (first, scenario(&samples[0])) else { continue };
            let page = samples[first..].iter().take(PAGE.min(room));
            let page: Vec<Value> = page.map(|&sample| listed(project, sample)).collect();
            room -= page.len();
            scenarios.push(json!({
                "name": own.name,
                "file": own.place.file,
                "line": own.place.line,
                "tags": own.tags,
                "count": samples.len(),
                "samples": page,
            }));
        }
        if let Some(id) = self.from.as_ref().filter(|_| scenarios.is_empty()) {
            return Err(Trouble::Usage(format!("there is no sample `{id}`")));
        }
        // An address may hold a secret.
        let is_local = |file: &&Location| matches!(file, Location::File(_));
        let files: Vec<_> = project.files.iter().filter(is_local).map(Location::name).collect();
        Ok(json!({
            "problems": project.warnings,
            "name": project.name,
            "files": files,
            "scenarios": scenarios,
        }))
    }
}

/// A sample, with as much of its row as tells it from the others.
fn listed(project: &Project, sample: Sample) -> Value {
    let (scenario, mut mask) = (&project.scenarios[sample.scenario], Mask::default());
    let (table, row) = (&scenario.table, project.values(sample));
    scenario.secrets.texts.iter().for_each(|secret| mask.add(&secret.render(&row)));
    project.supplied.iter().for_each(|(_, secret)| mask.add(secret));
    let value = |(column, _): (usize, bool)| {
        let mut cell = table.written(sample.row, column).into_owned();
        // A cell that holds a document or a query may have secrets of its own.
        (!cell.contains(['<', '{', '='])).then(|| {
            mask.apply(&mut cell);
            json!([table.columns[column], excerpt(&cell, VALUE_LENGTH)])
        })
    };
    let values: Vec<Value> =
        scenario.open_columns(project).into_iter().filter_map(value).take(VALUES).collect();
    let place = table.place(sample.row);
    json!({"id": project.id(sample), "file": place.file, "line": place.line, "values": values})
}
