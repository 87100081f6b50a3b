//! Derives scenarios from a project's state machines.

use std::io::Write;

use soapstone_author::Files;
use soapstone_project::Project;
use soapstone_report::printable;
use soapstone_source::Problems;
use soapstone_transport::Reader;

use crate::exit::{Trouble, say};

/// The project, unless one of its machines has a mistake.
pub(crate) fn checked(mut project: Project) -> Result<Project, Problems> {
    let warnings = soapstone_behaviour::check(&project, &Reader { offline: true, guard: None })?;
    project.warnings.extend(warnings);
    Ok(project)
}

/// The files of scenarios, each directly under `generated/`. None if no component has a machine.
pub(crate) fn derive(project: &Project, seed: u64) -> Result<Files, Trouble> {
    let reader = Reader { offline: true, guard: None };
    let derived = soapstone_behaviour::derive(project, &reader, seed)?;
    say(&derived.warnings.to_string());
    let mut out = crate::output::styled();
    if !derived.coverage.is_empty() {
        let (samples, scenarios) = (derived.samples, derived.scenarios);
        writeln!(
            out,
            "The machines give {samples} samples in {scenarios} scenarios, which cover:"
        )?;
    }
    for coverage in &derived.coverage {
        writeln!(out, "  {}", printable(&coverage.to_string()))?;
    }
    Ok(derived.files)
}
