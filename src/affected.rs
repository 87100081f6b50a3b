//! The scenarios that a contract's changes affect, for `diff --project` and `run --affected-since`.

use std::collections::HashSet;
use std::sync::Arc;

use soapstone_contract::Contract;
use soapstone_diff::{Affected, Diff, Side, affected, compare, components_like};
use soapstone_project::{Keeper, Options, Project, Sample, Selection};
use soapstone_source::{Access, Documents, Limits, Location, Problems};

use crate::diff::load;
use crate::exit::{Trouble, say};
use crate::shared::ProjectArgs;

/// Gives a project the old contract where it names the new one.
struct Earlier<'a>([&'a Side; 2]);

impl Keeper for Earlier<'_> {
    fn contract(
        &self,
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Arc<Contract>, Problems> {
        let own = Contract::load(location, documents, limits)?;
        Ok(match self.0 {
            [Side::Xml(old), Side::Xml(new)] if own.texts().eq(new.texts()) => old.clone(),
            _ => own.into(),
        })
    }
}

fn components(
    project: &Project,
    name: Option<&str>,
    sides: &[&Side],
    help: &str,
) -> Result<Vec<usize>, Trouble> {
    if sides.iter().all(|side| side.is_bare_schema()) {
        return Err(Trouble::Usage("a bare schema has no operations for a scenario to call\n  help: give the WSDL that imports it".into()));
    }
    project.check_components(&Vec::from_iter(name.map(String::from))).map_err(Trouble::Usage)?;
    let found = match name {
        Some(name) => Vec::from_iter(project.components.iter().position(|own| *own.name == *name)),
        None => components_like(project, sides),
    };
    match found.is_empty() {
        true => Err(Trouble::Usage(format!(
            "no component of the project has a contract like this one\n  help: {help}"
        ))),
        false => Ok(found),
    }
}

fn options(args: &ProjectArgs, selection: Selection) -> Options {
    Options { unchecked: true, ..args.options(selection) }
}

pub(crate) fn scenarios(
    args: &ProjectArgs,
    component: Option<&str>,
    sides: [&Side; 2],
    diff: &Diff,
) -> Result<Vec<Affected>, Trouble> {
    let (location, reader, options) =
        (args.location(), args.reader(), options(args, Selection::default()));
    // The scenarios that the new contract has broken are the very ones to list.
    let project = soapstone_project::load(&location, &reader, &options).or_else(|problems| {
        soapstone_project::load_with(&location, &reader, &options, &Earlier(sides))
            .map_err(|_| problems)
    })?;
    let components = components(&project, component, &sides, "name it with --component")?;
    Ok(affected(&project, &components, diff))
}

/// What `--only` must say to leave just the affected ones of a selection. Each of `earlier` is a
/// contract, which may follow a component's name and `=`.
pub(crate) fn only(
    args: &ProjectArgs,
    selection: Selection,
    earlier: &[String],
) -> Result<Vec<String>, Trouble> {
    let is_by_sample = selection.only.iter().any(|wanted| wanted.contains('/'));
    let project =
        soapstone_project::load(&args.location(), &args.reader(), &options(args, selection))?;
    let mut names = HashSet::new();
    for given in earlier {
        // A URL has `=` too.
        let named = given.split_once('=').filter(|(name, _)| !name.contains(['/', '\\', ':']));
        let old = load(named.map_or(given, |named| named.1), &args.reader(), &Access::default())?;
        for at in
            components(&project, named.map(|named| named.0), &[&old], "write COMPONENT=CONTRACT")?
        {
            let diff = compare(&old, &Side::of(&project.components[at]));
            let all = affected(&project, &[at], &diff);
            say(&format!(
                "{}: changes: {}; scenarios affected: {}",
                project.components[at].name,
                diff.changes.len(),
                all.len()
            ));
            names.extend(all.into_iter().map(|one| one.scenario));
        }
    }
    let name = |sample: &Sample| &project.scenarios[sample.scenario].name;
    let samples = project.samples.iter().filter(|sample| names.contains(name(sample)));
    let mut only: Vec<String> = samples
        .map(|sample| if is_by_sample { project.id(*sample) } else { name(sample).clone() })
        .collect();
    only.dedup();
    match only.is_empty() {
        true => Err(Trouble::Usage(
            "no change affects a selected scenario, so there is nothing to run".into(),
        )),
        false => Ok(only),
    }
}
