//! Reads `soapstone.yaml` and the files that it names. A mistake is noted and reading goes on, so
//! that all of them are reported at once.

mod architecture;
mod assertion;
mod call;
mod dialect;
mod http;
mod message;
mod placement;
mod rest;
mod samples;
mod scenario;
mod security;
mod setting;
mod spec;
mod spelling;
mod stubs;
mod variables;
mod xml;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use soapstone_contract::{Contract, Prefixes};
use soapstone_source::{Access, Document, Documents, Limits, Location, Place, Problem, Problems};
use soapstone_template::{Scope, Text, mentions};
use soapstone_yaml::{Entry, Keys, Yaml};

use crate::grammar::{INCLUDED, LIMITS, PROJECT};
use crate::keeper::{Keeper, Once};
use crate::models::{self, Origins};
use crate::{Component, Project, Scenario, Secrets, Selection, Stub, Wire, check, select};

/// The most that a project file or a file of samples may hold.
pub(crate) const LARGEST_FILE: usize = 1 << 30;

/// What the command line adds to a project.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    pub environment: Option<String>,
    pub defines: Vec<(String, String)>,
    /// Those of the defines that are secret, whatever they are called.
    pub secret: BTreeSet<String>,
    /// Those of the defines that a dictionary gives or uses. The project need not use them.
    pub dictionary: BTreeMap<String, Offered>,
    pub selection: Selection,
    /// The variables of the process, which a project may take secrets from. A server gives none.
    pub process: BTreeMap<String, String>,
    /// On a server, the project may lower the limits but not raise them.
    pub on_server: bool,
    /// Its samples are checked elsewhere, or will not be run.
    pub unchecked: bool,
    /// It need have no scenario yet, nor any file that a pattern of `include` matches.
    pub may_be_empty: bool,
}

/// A variable of a dictionary.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Offered {
    /// Where it is given, unless the dictionary has a use for it itself.
    pub place: Option<Place>,
    /// It needs a command that was not run.
    pub is_pending: bool,
}

struct Reader<'a> {
    documents: &'a dyn Documents,
    options: &'a Options,
    keeper: &'a dyn Keeper,
    problems: Problems,
    /// The file that reading now stands in.
    base: Location,
    /// The project's variables, without those of the command line.
    variables: Scope,
    /// The variables where reading now stands.
    scope: Scope,
    /// Every variable that any template names.
    mentioned: BTreeSet<String>,
    /// The project's own secret variables, which a service may echo in any scenario.
    secrets: Vec<Text>,
    /// The files that hold private keys and the like, which are never stored.
    secret_files: Vec<Location>,
    /// The variables that its files give a value.
    defined: BTreeSet<String>,
    /// Those whose values come from the process or a file, each with its value unless `-D` gives one.
    supplied: BTreeMap<String, Option<String>>,
    namespaces: Prefixes,
    limits: Limits,
    timeout: Duration,
    /// The XML models, each of which names contracts from where it is itself.
    origins: Origins,
    contracts: HashMap<Location, Option<Arc<Contract>>>,
    components: Vec<Component>,
    /// For each component, what only reading needs.
    extras: Vec<architecture::Extras>,
    /// Components that could not be read. Whatever names them is passed over in silence.
    unreadable: BTreeSet<String>,
    wires: Vec<Wire>,
    rows: usize,
    /// How many values the current scenario captures so far.
    captures: usize,
}

/// Notes which documents are read.
struct Noting<'a> {
    documents: &'a dyn Documents,
    read: RefCell<Vec<Location>>,
}

impl Documents for Noting<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.documents
            .read(location, limit)
            .inspect(|_| self.read.borrow_mut().push(location.clone()))
    }

    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        access: &Access,
        home: &Location,
    ) -> Result<Document, String> {
        self.documents
            .read_with(location, limit, access, home)
            .inspect(|_| self.read.borrow_mut().push(location.clone()))
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}

pub fn load(
    location: &Location,
    documents: &dyn Documents,
    options: &Options,
) -> Result<Project, Problems> {
    load_with(location, documents, options, &Once)
}

/// The project's `files` lack those of the contracts that the keeper had already.
pub fn load_with(
    location: &Location,
    documents: &dyn Documents,
    options: &Options,
    keeper: &dyn Keeper,
) -> Result<Project, Problems> {
    let documents = Noting { documents, read: RefCell::default() };
    let mut reader = Reader {
        documents: &documents,
        options,
        keeper,
        problems: Problems::default(),
        base: location.clone(),
        variables: Scope::default(),
        scope: Scope::default(),
        mentioned: BTreeSet::new(),
        secrets: Vec::new(),
        secret_files: Vec::new(),
        defined: BTreeSet::new(),
        supplied: BTreeMap::new(),
        namespaces: Prefixes::new(),
        limits: Limits::default(),
        timeout: Duration::from_secs(10),
        origins: Origins::new(),
        contracts: HashMap::new(),
        components: Vec::new(),
        extras: Vec::new(),
        unreadable: BTreeSet::new(),
        wires: Vec::new(),
        rows: 0,
        captures: 0,
    };
    let whole = Place::new(location.name(), 0);
    let root = reader.entry(location, &whole).ok_or_else(|| reader.problems.clone())?;
    reader.problems.keep(root.map("a project")).ok_or_else(|| reader.problems.clone())?;
    let keys = root.keys("a project", &PROJECT, &mut reader.problems);
    reader.settings(keys, &whole);
    let name = reader.optional(keys, "name", Reader::setting);
    let settle =
        reader.optional(keys, "settle", Reader::duration).unwrap_or(Duration::from_millis(250));
    reader.architecture(keys, location);
    let mut scenarios = reader.scenarios(keys, location);
    reader.finish_components();
    let (pool, executor) = reader.placement(keys);

    for environment in keys.map("environments", &mut Problems::default()) {
        let entries = environment.value.map("").unwrap_or_default();
        let given: Vec<(&str, &Place)> =
            entries.iter().map(|entry| (&*entry.key, &entry.place)).collect();
        let defaults = keys.map("vars", &mut Problems::default()).iter().map(|entry| &*entry.key);
        reader.misspelt(&given, &defaults.collect::<Vec<_>>());
    }
    let asked = reader.outside_variables(keys, &mut scenarios, &whole);
    let Reader {
        mut problems,
        components,
        wires,
        limits,
        timeout,
        mentioned,
        defined,
        supplied,
        secrets,
        secret_files,
        origins,
        ..
    } = reader;
    let may_be_empty = options.may_be_empty || components.iter().any(|one| !one.stubs.is_empty());
    if scenarios.is_empty() && problems.errors() == 0 && !may_be_empty {
        problems.push(whole.error("the project has no scenario, so nothing would be tested"));
    }
    // A scenario that could not be read is not there to be selected.
    let selection =
        Some(&options.selection).filter(|_| problems.errors() == 0 && !scenarios.is_empty());
    let select::Selected { samples, chains, must } =
        select::select(&scenarios, selection, &whole, &mut problems);
    let is_used = |name: &String| variables::is_used(name, &mentioned);
    let mut project = Project {
        name: name.unwrap_or_else(|| usual_name(location, &components)),
        location: location.clone(),
        files: documents.read.take(),
        secret_files,
        configuration: options.configuration().into(),
        given: options
            .defines
            .iter()
            .filter(|(name, _)| is_used(name))
            .cloned()
            .chain(asked)
            .collect(),
        supplied: supplied
            .into_iter()
            .filter(|(name, _)| is_used(name))
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
        models: origins.into_values().collect(),
        components,
        wires,
        scenarios,
        samples,
        chains,
        must,
        limits,
        timeout,
        settle,
        defines_secrets: defined
            .iter()
            .any(|name| Secrets::is_secret_name(name) || options.secret.contains(name)),
        pool,
        executor,
        guard: None,
        warnings: Problems::default(),
    };
    // A default that the command line overrides is as secret as what takes its place.
    project.defines_secrets |= options
        .defines
        .iter()
        .any(|(name, value)| defined.contains(name) && project.keeps_secret(name, value));
    project.defines_secrets |=
        project.components.iter().flat_map(|one| &one.stubs).any(Stub::holds_secret);
    if !options.unchecked {
        check::samples(&project, keeper, &mut problems);
    }
    let is_whole = problems.errors() == 0;
    let problems = project.masked(variables::excused(problems), &secrets);
    if !is_whole {
        return Err(problems);
    }
    project.warnings = problems;
    Ok(project)
}

/// The name of a project that gives none. Its history and its trends go by it, so it must not
/// change with the folder, which is another in each clone, in a hook's checkout and on a server.
fn usual_name(location: &Location, components: &[Component]) -> String {
    let key = location.key();
    let stem = std::path::Path::new(&key).file_stem().unwrap_or_default().to_string_lossy();
    match components.first() {
        Some(first) if matches!(&*stem, "soapstone" | "suite") => first.name.to_string(),
        _ => stem.into_owned(),
    }
}

/// The environments that a project file names, whatever mistakes the project has.
pub fn environments(document: &Document) -> Vec<String> {
    let (mut problems, file) = (Problems::default(), document.location.name());
    let root = document.text().and_then(|text| soapstone_yaml::parse(&text, file, &mut problems));
    let keys = root.iter().flat_map(|root| root.map("a project")).map(Keys);
    keys.flat_map(|keys| keys.map("environments", &mut problems))
        .map(|entry| entry.key.to_string())
        .collect()
}

impl Reader<'_> {
    /// `from` is the place that names it.
    fn document(&self, location: &Location, from: &Place) -> Result<Document, Problem> {
        let document = self.documents.read(location, LARGEST_FILE);
        document.map_err(|cause| from.error(format!("cannot read `{location}`: {cause}")))
    }

    fn text(&self, location: &Location, from: &Place) -> Result<String, Problem> {
        Ok(self.document(location, from)?.text()?.into_owned())
    }

    /// Reads the project's own file, which is YAML or an XML test suite.
    fn entry(&mut self, location: &Location, whole: &Place) -> Option<Yaml> {
        let help = "name a project's file or folder, or start one with `soapstone init` or `soapstone import soapui`";
        let document = self.document(location, whole).map_err(|problem| problem.help(help));
        let parsed = document.and_then(|document| {
            if !models::is_xml(&document) {
                return soapstone_yaml::parse(
                    &document.text()?,
                    location.name(),
                    &mut self.problems,
                );
            }
            let (root, origins) =
                models::translate(&document, self.documents, self.options, &mut self.problems)?;
            self.origins = origins;
            Ok(root)
        });
        self.noted(parsed)
    }

    fn yaml(&mut self, location: &Location, from: &Place) -> Option<Yaml> {
        let parsed = self
            .text(location, from)
            .and_then(|text| soapstone_yaml::parse(&text, location.name(), &mut self.problems));
        self.noted(parsed)
    }

    fn noted(&mut self, parsed: Result<Yaml, Problem>) -> Option<Yaml> {
        let root = self.problems.keep(parsed)?;
        root.texts(&mut |text| self.mentioned.extend(mentions(text).map(str::to_owned)));
        Some(root)
    }

    fn settings(&mut self, keys: Keys<'_>, whole: &Place) {
        self.project_variables(keys, whole);
        for entry in keys.map("namespaces", &mut self.problems) {
            let namespace = self.keep(|reader| reader.setting(entry));
            self.namespaces.extend(namespace.map(|namespace| (entry.key.to_string(), namespace)));
        }
        self.timeout = self.optional(keys, "timeout", Self::timeout).unwrap_or(self.timeout);
        if let Some(entry) = keys.get("limits") {
            let keys = entry.value.keys("`limits`", &LIMITS, &mut self.problems);
            let [message, depth, contract, samples] = ["message", "depth", "contract", "samples"]
                .map(|key| self.optional(keys, key, Self::size));
            let usual = self.limits;
            self.limits = Limits {
                message: message.unwrap_or(usual.message),
                depth: depth.unwrap_or(usual.depth),
                contract: contract.unwrap_or(usual.contract),
                samples: samples.unwrap_or(usual.samples),
            };
            let sizes =
                |limits: Limits| [limits.message, limits.depth, limits.contract, limits.samples];
            if self.options.on_server
                && sizes(self.limits).into_iter().zip(sizes(usual)).any(|(own, most)| own > most)
            {
                self.problems
                    .push(entry.place.error("on a server, a limit can be lowered but not raised"));
                self.limits = usual;
            }
            if self.limits.depth > Limits::DEEPEST {
                self.problems
                    .push(entry.place.error(format!("`depth` can be at most {}", Limits::DEEPEST)));
            }
        }
    }

    fn scenarios(&mut self, keys: Keys<'_>, location: &Location) -> Vec<Scenario> {
        let mut files =
            vec![(location.clone(), keys.map("scenarios", &mut self.problems).to_vec())];
        let mut seen = HashSet::from([location.clone()]);
        for pattern in
            keys.get("include").map(|entry| entry.value.one_or_many()).unwrap_or_default()
        {
            for file in self.keep(|reader| reader.included(pattern, location)).unwrap_or_default() {
                if seen.insert(file.clone())
                    && let Some(root) = self.yaml(&file, &pattern.place)
                {
                    files.push((file, self.included_scenarios(&root)));
                }
            }
        }
        let (mut scenarios, mut places) = (Vec::new(), BTreeMap::new());
        for (file, entries) in &files {
            self.base.clone_from(file);
            for entry in entries {
                match places.insert(&entry.key, &entry.place).filter(|_| self.origins.is_empty()) {
                    Some(first) => self.problems.push(
                        entry
                            .place
                            .error(format!("the scenario `{}` is also at {first}", entry.key)),
                    ),
                    None => scenarios.extend(self.scenario(entry, file)),
                }
            }
        }
        scenarios
    }

    fn included(&self, pattern: &Yaml, base: &Location) -> Result<Vec<Location>, Problem> {
        let place = &pattern.place;
        let pattern = self.scope.constant(pattern.text("a file to include")?, place)?;
        let found = match pattern.contains(['*', '?', '[']) {
            true => self.documents.find(base, &pattern),
            false => base.join(&pattern).map(|file| vec![file]),
        };
        let found = found.and_then(|files| {
            if files.is_empty() && !self.options.may_be_empty {
                Err("no file matches".into())
            } else {
                Ok(files)
            }
        });
        found.map_err(|cause| place.error(format!("cannot include `{pattern}`: {cause}")))
    }

    /// An included file holds `scenarios:`, or the scenarios themselves.
    fn included_scenarios(&mut self, root: &Yaml) -> Vec<Entry> {
        let entries = self.problems.keep(root.map("an included file")).unwrap_or_default();
        match Keys(entries).get("scenarios") {
            Some(_) => root
                .keys("an included file", &INCLUDED, &mut self.problems)
                .map("scenarios", &mut self.problems)
                .to_vec(),
            None => entries.iter().filter(|entry| !entry.key.starts_with("x-")).cloned().collect(),
        }
    }
}
