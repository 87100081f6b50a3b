//! Derives scenarios from a project's state machines.

use soapstone_author::Files;
use soapstone_project::Project;

use crate::exit::Trouble;

/// The files of scenarios, each directly under `generated/`. None if no component has a machine.
pub(crate) fn derive(_project: &Project, _seed: u64) -> Result<Files, Trouble> {
    Ok(Files::new())
}
