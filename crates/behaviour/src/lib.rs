//! Protocol state machines, and the scenarios that they give. No I/O.
//!
//! A case is a list of inputs: states to set, requests, and the answers of virtual components.
//! The machines run on it together and predict every other message. [`derive`] searches for the
//! cases that cover the machines, and writes them as scenarios.

mod chart;
mod datum;
mod draw;
mod machine;
mod rewrite;
mod scenario;
mod script;
mod scxml;
mod search;
mod spread;
mod system;
mod value;

use std::fmt;

use soapstone_author::Files;
use soapstone_project::Project;
use soapstone_source::{Documents, Limits, Problems};

use chart::{Aim, Chart};
use search::Search;
use system::System;

#[derive(Default)]
pub struct Derived {
    pub files: Files,
    pub scenarios: usize,
    pub samples: usize,
    pub coverage: Vec<Coverage>,
    /// What was not reached, and what kept some inputs from being used.
    pub warnings: Problems,
}

/// How much of one machine the scenarios reach, each as a part and a whole.
pub struct Coverage {
    pub component: String,
    pub transitions: [usize; 2],
    pub sides: [usize; 2],
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { component, transitions: [taken, transitions], sides: [seen, sides] } = self;
        write!(
            f,
            "{component}: {taken} of {transitions} transitions, {seen} of {sides} sides of guards"
        )
    }
}

/// Each component's chart, and the warnings.
fn read(
    project: &Project,
    documents: &dyn Documents,
) -> Result<(Vec<Option<Chart>>, Problems), Problems> {
    let mut problems = Problems::default();
    let charts = (0..project.components.len())
        .map(|component| scxml::read(project, component, documents, &mut problems))
        .collect();
    if problems.errors() > 0 { Err(problems) } else { Ok((charts, problems)) }
}

/// Reads the machines, and gives their warnings. No script is run.
pub fn check(project: &Project, documents: &dyn Documents) -> Result<Problems, Problems> {
    read(project, documents).map(|(_, warnings)| warnings)
}

/// The same project and seed give the same files.
pub fn derive(
    project: &Project,
    documents: &dyn Documents,
    seed: u64,
) -> Result<Derived, Problems> {
    let (charts, warnings) = read(project, documents)?;
    if charts.iter().all(Option::is_none) {
        return Ok(Derived::default());
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(Limits::STACK);
        let started = thread.spawn_scoped(scope, || search(project, &charts, seed, warnings));
        let started = started.map_err(|error| project.components[0].place.error(error.to_string()));
        started?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn search(
    project: &Project,
    charts: &[Option<Chart>],
    seed: u64,
    mut warnings: Problems,
) -> Result<Derived, Problems> {
    let mut search = Search::new(System::new(project, charts, seed)?);
    search.cover()?;
    let paths = spread::spread(&mut search)?;
    warnings.extend(search.warnings());
    let deployed =
        || project.components.iter().filter(|one| one.machine.is_some() && !one.is_virtual());
    if let Some(first) = deployed().next()
        && deployed().all(|one| one.reset.is_none())
        && paths.iter().flatten().any(|run| run.steps.len() > 1)
    {
        let message = "the machines keep state between requests, and no component has a `reset`";
        let help = "each scenario expects the initial state, so one may fail for what another left";
        warnings.push(first.place.warning(message).help(help));
    }
    let mut derived = Derived { warnings, ..Derived::default() };
    scenario::write(project, charts, &paths, &mut derived);
    let runs = || paths.iter().flatten();
    for (component, chart) in charts.iter().enumerate() {
        let Some(chart) = chart else { continue };
        let name = project.components[component].name.to_string();
        let mut coverage = Coverage { component: name, transitions: [0; 2], sides: [0; 2] };
        let is_reached = |at: usize| runs().any(|run| run.goals.contains(&(component, at)));
        for (at, goal) in chart.goals.iter().enumerate() {
            let (count, missed) = match &goal.aim {
                Aim::Transition(name) => (&mut coverage.transitions, format!("takes {name}")),
                Aim::Guard(text, side) => (&mut coverage.sides, format!("makes `{text}` {side}")),
            };
            *count = [count[0] + usize::from(is_reached(at)), count[1] + 1];
            if !is_reached(at) {
                let help = match search.glimpsed.contains(&(component, at)) {
                    true => "some inputs do, but then a request gets no answer, or a machine fails",
                    false => "it may be impossible, or need a value that the machine should list",
                };
                let message = format!("no scenario was found that {missed}");
                derived.warnings.push(goal.place.warning(message).help(help));
            }
        }
        derived.coverage.push(coverage);
    }
    Ok(derived)
}
