//! Writes runs as scenarios, one for each path and shape, with its samples as rows.

use std::collections::BTreeMap;
use std::rc::Rc;

use soapstone_author::{Yaml, fold};
use soapstone_project::Project;

use crate::Derived;
use crate::chart::{Aim, Chart};
use crate::datum::Datum;
use crate::system::{Call, Role, Run};

fn one_or_many(mut items: Vec<Yaml>) -> Yaml {
    if items.len() == 1 { items.remove(0) } else { Yaml::List(items) }
}

fn message(key: &'static str, datum: &Datum) -> Option<(&'static str, Yaml)> {
    (!datum.is_empty()).then(|| (key, datum.yaml()))
}

/// A call between two virtual components is never made, so those below it take its place.
fn calls(project: &Project, below: &[Call], from_virtual: bool) -> Vec<Yaml> {
    let each = |own: &Call| match from_virtual && project.components[own.port.0].is_virtual() {
        true => calls(project, own.calls.as_deref().unwrap_or_default(), true),
        false => vec![call(project, own)],
    };
    below.iter().flat_map(each).collect()
}

fn call(project: &Project, own: &Call) -> Yaml {
    let component = &project.components[own.port.0];
    let operation = &component.operations[own.port.1];
    let is_overloaded = component
        .operations
        .iter()
        .any(|other| other.name == operation.name && other.input_name != operation.input_name);
    let input = operation.input_name.as_ref().filter(|_| is_overloaded);
    let input = input.map_or(String::new(), |input| format!(":{input}"));
    let mut keys =
        vec![("call", Yaml::text(format!("{}.{}{input}", component.name, operation.name)))];
    keys.extend(message("request", &own.request));
    let is_virtual = component.is_virtual();
    let below = own.calls.as_ref().map(|below| calls(project, below, is_virtual));
    let may_call = !is_virtual && project.wires.iter().any(|wire| wire.from == own.port.0);
    keys.extend(
        below
            .filter(|below| may_call || !below.is_empty())
            .map(|below| ("calls", Yaml::List(below))),
    );
    let answer = |key| own.answer.as_ref().and_then(|answer| message(key, answer));
    keys.extend(match (&own.fault, answer("detail")) {
        (None, _) => answer("response"),
        (Some(name), None) => Some(("fault", Yaml::text(name))),
        (Some(name), Some(detail)) => {
            Some(("fault", Yaml::map([("name", Yaml::text(name)), detail])))
        }
    });
    let check = |[request, response]: &[Datum; 2]| {
        Yaml::map(message("request", request).into_iter().chain(message("response", response)))
    };
    keys.extend(
        (!own.state.is_empty())
            .then(|| ("state", one_or_many(own.state.iter().map(check).collect()))),
    );
    Yaml::map(keys)
}

/// The guards on a path, and the side that each took.
fn description(project: &Project, charts: &[Option<Chart>], run: &Run) -> String {
    let guards = run.path.iter().flat_map(|step| &step.1).filter_map(|&(component, goal)| {
        let Aim::Guard(text, side) = &charts[component].as_ref()?.goals[goal].aim else {
            return None;
        };
        Some(format!("{}: {text} is {side}", project.components[component].name))
    });
    Yaml::verbatim(&Vec::from_iter(guards).join("\n"))
}

fn scenario(project: &Project, description: &str, run: &Run) -> Yaml {
    let mut given = BTreeMap::<usize, Vec<Yaml>>::new();
    for input in run.case.iter().filter(|input| input.role == Role::Given) {
        given.entry(input.port.0).or_default().push(input.data.yaml());
    }
    let mut keys =
        Vec::from_iter((!description.is_empty()).then(|| ("description", Yaml::text(description))));
    keys.push(("tags", Yaml::text("machines")));
    if !given.is_empty() {
        let each = |(at, states): (usize, _)| (&*project.components[at].name, one_or_many(states));
        keys.push(("given", Yaml::map(given.into_iter().map(each))));
    }
    keys.push(("steps", Yaml::List(calls(project, &run.steps, false))));
    Yaml::map(keys)
}

/// One file for each component that scenarios end at.
pub(crate) fn write(
    project: &Project,
    charts: &[Option<Chart>],
    paths: &[Vec<Rc<Run>>],
    derived: &mut Derived,
) {
    let (mut files, mut numbers) =
        (BTreeMap::<String, Vec<_>>::new(), BTreeMap::<String, usize>::new());
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    for runs in paths {
        let Some(&((component, operation), _)) = runs[0].path.last() else { continue };
        let (own, description) =
            (&project.components[component], description(project, charts, &runs[0]));
        let stem = plain(&format!("{}-{}-path", own.name, own.operations[operation].name));
        let file = files.entry(format!("generated/{}.machine.yaml", plain(&own.name))).or_default();
        for (scenario, rows) in fold(runs.iter().map(|run| scenario(project, &description, run))) {
            let number = numbers.entry(stem.clone()).or_default();
            (*number, derived.scenarios, derived.samples) =
                (*number + 1, derived.scenarios + 1, derived.samples + rows.len());
            file.push((format!("{stem}-{number}"), scenario));
        }
    }
    for (name, scenarios) in files {
        let scenarios = Yaml::map([("scenarios", Yaml::map(scenarios))]);
        let text =
            format!("# Derived from the state machines by `soapstone generate`.\n{scenarios}");
        derived.files.insert(name, text.into_bytes());
    }
}
