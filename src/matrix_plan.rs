//! `soapstone matrix plan`.

use std::io::{self, BufWriter, Write};

use clap::Args;
use soapstone_matrix::{InstanceId, Known, Method, Model, Outline, Plan, Release};
use soapstone_source::Place;

use crate::exit::{Done, Exit, Trouble};
use crate::matrix::MatrixFile;
use crate::shared::assignment;

#[derive(Args)]
pub(crate) struct MatrixPlan {
    #[command(flatten)]
    file: MatrixFile,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Show the prefix tree, with a line for each build
    #[arg(long, conflicts_with = "json")]
    tree: bool,
    /// shared, or the paper's greedy method for comparison
    #[arg(long, default_value = "shared")]
    method: Method,
    /// Plan as if a version had failed, on the needs that follow it: app=2.0,db=15
    #[arg(long, value_name = "VERSIONS")]
    failed: Vec<String>,
    /// Say which constraints keep these versions apart: app=2.0,db=15
    #[arg(long, value_name = "VERSIONS", conflicts_with_all = ["json", "tree", "failed"])]
    why: Option<String>,
    /// Print the JSON Schema of a matrix file
    #[arg(long, exclusive = true)]
    schema: bool,
}

impl MatrixPlan {
    pub(crate) fn execute(self) -> Done {
        let mut out = BufWriter::new(crate::output::plain());
        let exit = self.write(&mut out)?;
        out.flush()?;
        Ok(exit)
    }

    fn write(&self, out: &mut impl Write) -> Done {
        if self.schema {
            writeln!(out, "{:#}", soapstone_matrix::json_schema())?;
            return Ok(Exit::Passed);
        }
        let model = self.file.load()?;
        if let Some(versions) = &self.why {
            return why(&model, &releases(&model, versions, "--why")?, out);
        }
        let failed = self.failed.iter().map(|versions| failed(&model, versions));
        let known =
            Known { failed: failed.collect::<Result<Vec<_>, _>>()?.concat(), ..Known::default() };
        let mut outline = Outline::new(Plan::new(model, self.method, &known));
        outline.as_tree = self.tree;
        if self.json {
            serde_json::to_writer(&mut *out, &outline).map_err(io::Error::from)?;
            writeln!(out)?;
        } else {
            write!(out, "{outline}")?;
        }
        Ok(Exit::Passed)
    }
}

fn releases(model: &Model, versions: &str, option: &str) -> Result<Vec<Release>, Trouble> {
    let place = Place::new(option.into(), 0);
    let release = |text: &str| {
        let (name, version) =
            assignment(text).map_err(|_| place.error("write COMPONENT=VERSION"))?;
        Ok(model.named_release(name.trim(), version.trim(), &place)?)
    };
    versions.split(',').map(release).collect()
}

/// The instances of the first release that need all the others.
fn failed(model: &Model, versions: &str) -> Result<Vec<InstanceId>, Trouble> {
    let releases = releases(model, versions, "--failed")?;
    let needs_all = |&id: &InstanceId| {
        releases[1..].iter().all(|one| model.instances()[id].needs.contains(one))
    };
    let instances: Vec<InstanceId> = model.instances_of(releases[0]).filter(needs_all).collect();
    if instances.is_empty() {
        return Err(Trouble::Usage(format!("the model has no instance with {versions}")));
    }
    Ok(instances)
}

fn why(model: &Model, releases: &[Release], out: &mut impl Write) -> Done {
    let named = model.list(releases.iter().copied());
    let Some(clash) = model.keeps_apart(releases) else {
        writeln!(out, "a configuration can have {named}")?;
        return Ok(Exit::Passed);
    };
    writeln!(out, "no configuration has {named}")?;
    if clash.is_empty() {
        writeln!(out, "  nothing needs these together")?;
    }
    clash.iter().try_for_each(|one| writeln!(out, "  {}: {}", one.place, one.text))?;
    Ok(Exit::Failed)
}
