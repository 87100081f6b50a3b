//! Checks a task in each of its environments, and whether it can be spread as it asks.

use std::sync::Arc;

use soapstone_host::{Caller, Library, Opened};
use soapstone_load::Load;
use soapstone_project::{Layout, Project};
use soapstone_protocol::wire::{File, RunInput};
use soapstone_protocol::{Outcome, ServiceError, Trouble};

pub(crate) struct Checked {
    /// One for each environment, and at least one.
    pub(crate) projects: Vec<Arc<Project>>,
    /// The documents that any of them fetched from URLs, each with its content.
    pub(crate) fetched: Vec<(File, Vec<u8>)>,
    /// How many samples it will start, as far as that is known.
    pub(crate) samples: u64,
}

/// `library` is guarded. `opened` is the task's project, if that library has checked it already.
pub(crate) async fn check(
    library: &Library,
    run: &mut RunInput,
    opened: Option<Opened>,
    caller: &Caller,
) -> Outcome<Checked> {
    let (sources, mut opened) = (run.sources()?, opened.filter(|_| run.across.is_empty()));
    let (mut projects, mut fetched) = (Vec::new(), Vec::<(File, Vec<u8>)>::new());
    for source in &sources {
        let mut one = match opened.take() {
            Some(opened) => opened,
            None => library.check(source).await?,
        };
        one.fetched.retain(|(file, _)| fetched.iter().all(|(known, _)| known.path != file.path));
        fetched.extend(one.fetched);
        projects.push(one.project);
    }
    run.project.environment.clone_from(&sources[0].environment);
    let load = Load::of(run, &projects[0], &Layout::of(run, &projects)?);
    let samples = match load.map_err(ServiceError::input)?.map(|load| load.plan.total()) {
        None => projects[0].samples.len() as u64,
        Some(None) if caller.quota.samples.is_some() => {
            return Err(Trouble::Forbidden.because(
                "users start any number of samples, and there is a quota of them; give --samples or --rate",
            ));
        }
        Some(total) => total.unwrap_or(0),
    };
    Ok(Checked { projects, fetched, samples })
}
