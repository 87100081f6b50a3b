//! `soapstone generate`, and what `init` shares with it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use clap::Args;
use soapstone_author::{Files, Yaml};
use soapstone_contract::{Operation, file_name};
use soapstone_generate::Kind;
use soapstone_project::{Options, Project, Secrets, Selection};
use soapstone_report::printable;
use soapstone_source::{Severity, did_you_mean};

use crate::exit::{Done, Exit, Trouble, say};
use crate::generated::{INCLUDE, Offered, Overlay, Switch, folder_of};
use crate::shared::ProjectArgs;

const SEED: u64 = 1;
const SAMPLES: usize = 400;

#[derive(Args)]
pub(crate) struct Generate {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    generation: GenerationArgs,
}

#[derive(Args)]
pub(crate) struct GenerationArgs {
    /// Switch on these operations, or `all`. Generated tests really call them, and may pay or delete
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) operations: Vec<String>,
    /// The same seed gives the same samples [default: as before, or 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The most samples for each operation [default: as before, or 400]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: Option<u32>,
    /// A real value for a field, such as account=10000001 or 'auth/password=${password}'
    #[arg(long = "value", value_name = "FIELD=VALUE", value_parser = value)]
    pub(crate) values: Vec<(String, String)>,
    /// Leave out the invalid samples that only a service which validates against its schema refuses
    #[arg(long)]
    lenient: bool,
    /// Take back an earlier --lenient
    #[arg(long, conflicts_with = "lenient")]
    strict: bool,
}

fn value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|_| !text.contains(char::is_control));
    let (field, value) = pair.ok_or("write FIELD=VALUE, in one line")?;
    Ok((field.trim().into(), value.into()))
}

impl Generate {
    pub(crate) async fn execute(self) -> Done {
        let (none, folder) = (Files::new(), folder_of(&self.project.path.file()));
        let options = Options {
            may_be_empty: true,
            unchecked: true,
            ..self.project.options(Selection::default())
        };
        // What was generated for an older contract may no longer load.
        let overlay = Overlay::new(self.project.reader(), self.project.location(), &none, true);
        let loaded = overlay.load(&options);
        let project = loaded
            .or_else(|problems| self.project.load(Selection::default()).map_err(|_| problems))?;
        let switches = self.generation.switches(&project, Switch::all(&folder))?;
        let mut files = crate::derive::derive(&project, self.generation.seed.unwrap_or(SEED))?;
        if switches.is_empty() && files.is_empty() {
            say(&listing(&project));
            return Err(Trouble::Usage("no operation is switched on, and no state machine gives a scenario\n  help: name some with --operations a,b or --operations all".into()));
        }
        let is_complete = self.generation.generate(&project, &switches, &mut files)?;
        let is_whole = files.is_empty() || crate::written::write(&folder, &files)?;
        let entries = std::fs::read_dir(folder.join("generated")).into_iter().flatten().flatten();
        for name in entries.map(|entry| format!("generated/{}", entry.file_name().display())) {
            if name.ends_with(".machine.yaml") && !files.contains_key(&name) {
                say(&format!("warning: the machines no longer give {name}; remove it"));
            }
        }
        if !overlay.is_included.get() {
            say(&format!(
                "warning: the project does not take these files in; add this to {}:\n  {INCLUDE}",
                project.location
            ));
        }
        Ok(if is_complete && is_whole { Exit::Passed } else { Exit::Undecided })
    }
}

/// The operations that can be switched on.
pub(crate) fn listing(project: &Project) -> String {
    let name = |one: &Offered<'_>| {
        format!("\n  {}", if project.components.len() == 1 { one.name() } else { &one.call })
    };
    let names: String = Offered::all(project).iter().map(name).collect();
    format!(
        "Generated tests really call an operation, and may pay or delete. The operations are:{names}"
    )
}

impl GenerationArgs {
    /// Those that were on `before`, and those that are named.
    pub(crate) fn switches(
        &self,
        project: &Project,
        mut before: Vec<Switch>,
    ) -> Result<Vec<Switch>, Trouble> {
        let is_exposed = |(field, value): &&(String, String)| {
            let name = field.rsplit(['/', '@']).next().unwrap_or_default();
            Secrets::is_secret_name(name) && !value.is_empty() && !value.contains("${")
        };
        if let Some((field, _)) = self.values.iter().find(is_exposed) {
            return Err(Trouble::Usage(format!(
                "`{field}` is secret, and would be written to a file\n  help: name a variable, as in --value '{field}=${{secret}}'"
            )));
        }
        let offered = Offered::all(project);
        for name in self.operations.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            for one in named(project, &offered, name)? {
                if before.iter().all(|known| known.call != one.call) {
                    before.push(Switch {
                        call: one.call.clone(),
                        seed: SEED,
                        samples: SAMPLES,
                        is_lenient: false,
                        values: BTreeMap::new(),
                        file: None,
                    });
                }
            }
        }
        for switch in &mut before {
            switch.seed = self.seed.unwrap_or(switch.seed);
            switch.samples = self.samples.map_or(switch.samples, |most| most as usize);
            switch.is_lenient = self.lenient || switch.is_lenient && !self.strict;
            switch.values.extend(self.values.iter().cloned());
            switch.values.retain(|_, value| !value.is_empty());
        }
        Ok(before)
    }

    /// Adds a file for each operation. Gives whether each got its samples.
    pub(crate) fn generate(
        &self,
        project: &Project,
        switches: &[Switch],
        files: &mut Files,
    ) -> Result<bool, Trouble> {
        let mut met = BTreeSet::new();
        let is_complete = generate(project, switches, files, &mut met)?;
        match self.values.iter().find(|(field, value)| !value.is_empty() && !met.contains(field)) {
            None => Ok(is_complete),
            Some((field, _)) => Err(Trouble::Usage(format!(
                "no request has a field `{field}` that holds a value, so nothing was written"
            ))),
        }
    }
}

fn named<'o, 'p>(
    project: &Project,
    offered: &'o [Offered<'p>],
    name: &str,
) -> Result<Vec<&'o Offered<'p>>, Trouble> {
    // The operations that set and reset state belong to the tests themselves.
    let is_own = |one: &Offered<'_>| {
        let reset = one.component.reset.iter().map(|call| &call.request.operation);
        one.component.state.iter().flatten().chain(reset).any(|own| own.name == one.operation.name)
    };
    let found: Vec<_> =
        offered.iter().filter(|one| one.call == name || one.name() == name).collect();
    match &found[..] {
        // An operation that is itself called `all` is meant before all the others are.
        [_] => Ok(found),
        [] if name == "all" && !offered.is_empty() => {
            Ok(offered.iter().filter(|one| !is_own(one)).collect())
        }
        [] => {
            for component in &project.components {
                let own = name.strip_prefix(&format!("{}.", component.name)).unwrap_or(name);
                if component.operations.iter().any(|operation| *operation.name == *own) {
                    Operation::find(&component.operations, own, &component.place)?
                        .usable(&component.place)?;
                    return Err(Trouble::Usage(format!(
                        "`{}` is virtual, so its operations cannot be tested",
                        component.name
                    )));
                }
            }
            let help = did_you_mean(
                name,
                offered.iter().map(|one| if name.contains('.') { &one.call } else { one.name() }),
            );
            Err(Trouble::Usage(format!(
                "no deployed component has an operation `{name}` that can be called\n  help: {help}"
            )))
        }
        _ => {
            let calls: Vec<&str> = found.iter().map(|one| &*one.call).collect();
            Err(Trouble::Usage(format!(
                "several components have `{name}`; write {}",
                calls.join(" or ")
            )))
        }
    }
}

/// `met` gets the fields of the given values that the requests have.
fn generate(
    project: &Project,
    switches: &[Switch],
    files: &mut Files,
    met: &mut BTreeSet<String>,
) -> Result<bool, Trouble> {
    let (offered, mut out, mut is_complete) =
        (Offered::all(project), crate::output::styled(), true);
    let names = files.keys().map(|name| name.trim_start_matches("generated/"));
    let names = names.chain(switches.iter().filter_map(|switch| switch.file.as_deref()));
    let (mut taken, mut said): (BTreeSet<String>, _) =
        (names.map(str::to_ascii_lowercase).collect(), BTreeSet::new());
    for switch in switches {
        let Some(one) = offered.iter().find(|one| one.call == switch.call) else {
            let file = switch.file.as_deref().unwrap_or_default();
            say(&format!(
                "warning: `{}` can no longer be called; remove generated/{file}",
                switch.call
            ));
            is_complete = false;
            continue;
        };
        let (mut generator, target) = match one.generator(switch) {
            Ok(made) => made,
            Err(problem) => {
                say(&problem.help(format!("`{}` gets no samples", switch.call)).to_string());
                is_complete = false;
                continue;
            }
        };
        let cases = generator.suite(switch.samples, switch.is_lenient);
        if let Some((field, misfit)) =
            generator.met().iter().find_map(|(field, misfit)| Some((field, misfit.as_ref()?)))
        {
            return Err(Trouble::Usage(format!(
                "the value for `{field}` does not fit {misfit}\n  help: if another field is meant, name it with its parent, as in parent/field"
            )));
        }
        let mut switch = switch.clone();
        switch.values.retain(|field, _| generator.met().contains_key(field));
        met.extend(switch.values.keys().cloned());
        for problem in
            generator.unsatisfiable().iter().filter(|problem| said.insert(problem.to_string()))
        {
            let mut warning = problem.clone().help("the samples do without it");
            warning.severity = Severity::Warning;
            say(&warning.to_string());
        }
        let scenarios = target
            .scenarios(&one.stem(), &cases)
            .into_iter()
            .map(|(name, scenario, _)| (name, scenario));
        let text = format!(
            "{}\n# Remove this file to switch the operation off. Once edited, it is never overwritten.\n{}",
            switch.line(),
            Yaml::map(scenarios)
        );
        let file = switch.file.clone().unwrap_or_else(|| file_name(&one.call, "yaml", &mut taken));
        let valid = cases.iter().filter(|case| case.kind == Kind::Valid).count();
        let cap = if cases.len() >= switch.samples {
            ", which is the most that --samples allows"
        } else {
            ""
        };
        let line = format!(
            "generated/{file}: {valid} valid and {} invalid samples{cap}",
            cases.len() - valid
        );
        // A closed pipe must not keep the files from being written.
        writeln!(out, "{}", printable(&line)).ok();
        files.insert(format!("generated/{file}"), text.into_bytes());
    }
    Ok(is_complete)
}
