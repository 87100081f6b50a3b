//! [`Inputs`]: all that a version's result depends on, as a stamp. A result or a cached prefix
//! counts only as long as the stamps that it was made with are the same.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use soapstone_matrix::{Backend, Model, Recipe, Record, Release, Suite};
use soapstone_project::{Options, Selection};
use soapstone_protocol::Locator;
use soapstone_source::{Document, Documents, Location, Problems, closest};
use soapstone_store::{content_key, locator_of};

use crate::jobs::{own_variables, ports};
use crate::protocol::Variables;
use crate::variables::{expand, name};

const LARGEST_FILE: usize = 1 << 30;
const INTERPRETERS: [&str; 10] =
    [".", "source", "sh", "bash", "python", "python3", "perl", "ruby", "node", "php"];
const SUITE_FILES: [&str; 7] = [".yaml", ".yml", ".csv", ".xlsx", ".wsdl", ".xsd", ".xml"];

pub struct Inputs {
    /// The base image. Without one, prefixes are folders.
    pub image: Option<String>,
    stamps: HashMap<Release, String>,
    /// The files that went into them, by their keys.
    pub(crate) files: BTreeMap<String, Locator>,
    pub warnings: Problems,
}

/// Where a matrix's files are read from.
pub struct Origin<'a> {
    pub file: &'a Location,
    pub documents: &'a dyn Documents,
    /// The variables of the process, which a suite may take secrets from. A server gives none.
    pub process: Option<BTreeMap<String, String>>,
    /// Suites will run here, so a mistake that is found in one now is a mistake then.
    pub checks_suites: bool,
}

struct Finder<'a> {
    origin: &'a Origin<'a>,
    /// Every variable that some command gets, with a value that will do for a port.
    variables: Variables,
    files: BTreeMap<String, Locator>,
    /// What a pattern or a suite has led to.
    found: HashMap<String, Vec<String>>,
    problems: Problems,
}

impl Inputs {
    /// `image` is the base image, if prefixes are Docker's.
    pub fn of(model: &Model, image: Option<String>, origin: &Origin<'_>) -> Result<Self, Problems> {
        let releases = model.components.iter().enumerate().flat_map(|(component, one)| {
            (0..one.versions.len()).map(move |version| Release { component, version })
        });
        let (files, found, problems) = Default::default();
        let mut finder = Finder { origin, variables: Variables::new(), files, found, problems };
        let ours = ["needs", "prefix", "scratch", "port"].map(|word| name(&[word]));
        let each = releases.clone().flat_map(|release| {
            let own = own_variables(model, release).into_keys();
            own.chain(ports(model.names(release).0, model.recipe(release)))
        });
        finder.variables = ours.into_iter().chain(each).zip(1024..).map(with_port).collect();
        finder.check_names(model);
        let base = origin.file.key();
        let folder = base.rfind('/').map_or("", |end| &base[..=end]);
        let mut stamps = HashMap::new();
        for release in releases {
            let (version, keys) = (model.version(release), finder.files_of(model, release));
            // The folder may be moved, or checked out somewhere else.
            let files: Vec<_> =
                keys.iter().map(|key| (key.strip_prefix(folder), finder.files.get(key))).collect();
            let recipe = serde_json::to_string(&*version.recipe).unwrap_or_default();
            let matrix = (&model.settings.name, &base[folder.len()..], &image);
            stamps.insert(release, content_key(&(matrix, recipe, &version.attributes, files)));
        }
        let Finder { files, mut problems, .. } = finder;
        let is_idle = |recipe: &Recipe| commands(recipe).next().is_none() && recipe.suite.is_none();
        if problems.errors() == 0 && stamps.keys().all(|&one| is_idle(model.recipe(one))) {
            let place = model.components.first().map(|one| one.place.clone()).unwrap_or_default();
            let problem =
                place.error("no component has anything to run, so nothing would be tested");
            problems.push(problem.help("give one a `build`, a `test`, a `start` or a `suite`"));
        }
        match problems.errors() {
            0 => Ok(Self { image, stamps, files, warnings: problems }),
            _ => Err(problems),
        }
    }

    pub(crate) fn stamp(&self, model: &Model, component: &str, version: &str) -> Option<&str> {
        self.stamps.get(&model.release(component, version)?).map(String::as_str)
    }

    /// Of a result's version, and of all below it that it may depend on. `None` if one is gone.
    pub(crate) fn stamp_of(&self, model: &Model, record: &Record) -> Option<String> {
        let top = model.component(&record.component)?;
        let below = record.under.iter().filter(|one| {
            model.component(&one.component).is_some_and(|lower| model.is_below(lower, top))
        });
        let stamps = below.map(|one| self.stamp(model, &one.component, &one.version));
        let own = self.stamp(model, &record.component, &record.version);
        let stamps: Vec<&str> = stamps.chain([own]).collect::<Option<_>>()?;
        Some(content_key(&stamps)[..32].to_owned())
    }
}

/// The base image, if prefixes are Docker's. What the caller names wins over the file.
pub fn base_image(
    model: &Model,
    backend: Option<&str>,
    image: Option<&str>,
) -> Result<Option<String>, String> {
    let is_docker = match backend {
        Some("folders") if image.is_some() => return Err("folders have no base image".into()),
        Some("folders") => false,
        Some("docker") => true,
        Some(other) => {
            return Err(format!("there is no back end `{other}`; write `folders` or `docker`"));
        }
        None => image.is_some() || matches!(model.settings.backend, Backend::Docker),
    };
    match image.or(model.settings.image.as_deref()) {
        None if is_docker => Err("the back end `docker` needs a base `image`".into()),
        image => Ok(image.filter(|_| is_docker).map(String::from)),
    }
}

fn with_port((name, number): (String, usize)) -> (String, String) {
    (name, (1024 + number % 60_000).to_string())
}

fn commands(recipe: &Recipe) -> impl Iterator<Item = &String> {
    [&recipe.build, &recipe.test, &recipe.start, &recipe.ready].into_iter().flatten()
}

/// The words of a line that stand where a script would.
fn scripts(line: &str) -> impl Iterator<Item = String> {
    line.split(['\n', ';', '&', '|', '(', ')']).filter_map(|command| {
        let words = command.split_whitespace().map(|word| word.replace(['"', '\''], ""));
        let mut words = words.skip_while(|word| word.contains('=') || word == "exec");
        match words.next()? {
            first if INTERPRETERS.contains(&&*first) => words.find(|word| !word.starts_with('-')),
            first => Some(first).filter(|first| first.contains('/')),
        }
    })
}

/// The names of ours that a text refers to.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split('$').skip(1).map(|rest| rest.strip_prefix('{').unwrap_or(rest));
    names
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next())
        .filter(|name| name.starts_with("SOAPSTONE_"))
}

impl Finder<'_> {
    fn check_names(&mut self, model: &Model) {
        let mut taken = HashMap::new();
        for component in &model.components {
            let variable = name(&[&component.name, "version"]);
            if let Some(other) = taken.insert(variable.clone(), &component.name) {
                let clash =
                    format!("`{}` and `{other}` share the variable {variable}", component.name);
                self.problems.push(component.place.warning(clash));
            }
        }
    }

    fn unknown(&self, text: &str, recipe: &Recipe) -> Option<(String, String)> {
        let is_known =
            |name: &&str| self.variables.contains_key(*name) || recipe.env.contains_key(*name);
        let unknown = mentions(text).find(|name| !is_known(name))?;
        let near = closest(unknown, self.variables.keys().map(String::as_str));
        let help = near.map_or(String::new(), |near| format!("did you mean `{near}`?"));
        Some((format!("no version gets the variable `{unknown}`"), help))
    }

    fn files_of(&mut self, model: &Model, release: Release) -> Vec<String> {
        let (recipe, own) = (model.recipe(release), own_variables(model, release));
        let (place, mut keys) = (&model.components[release.component].place, Vec::new());
        // A worker's own environment may have what a command names.
        for (message, help) in
            commands(recipe).filter_map(|line| self.unknown(line, recipe)).collect::<Vec<_>>()
        {
            self.problems.push(place.warning(message).help(help));
        }
        let values =
            recipe.env.values().chain(recipe.suite.iter().flat_map(|one| one.vars.values()));
        for (message, help) in
            values.filter_map(|value| self.unknown(value, recipe)).collect::<Vec<_>>()
        {
            self.problems.push(place.error(message).help(help));
        }
        for script in commands(recipe).flat_map(|line| scripts(line)) {
            let names = ["version", "component", "SOAPSTONE_VERSION", "SOAPSTONE_COMPONENT"];
            let braced = names.into_iter().fold(script, |script, name| {
                script.replace(&format!("${name}"), &format!("${{{name}}}"))
            });
            let path = expand(&braced, &own).ok().filter(|path| !path.starts_with('/'));
            let location = path.and_then(|path| self.origin.file.join(&path).ok());
            keys.extend(location.and_then(|location| self.hash(&location).ok()));
        }
        for pattern in &recipe.inputs {
            let found = expand(pattern, &own).and_then(|pattern| self.matching(pattern));
            let found =
                found.map_err(|cause| place.error(format!("the input `{pattern}`: {cause}")));
            keys.extend(self.problems.keep(found).unwrap_or_default());
        }
        if let Some(suite) = &recipe.suite {
            let about = |cause| place.error(format!("the suite `{}`: {cause}", suite.project));
            let found = self.suite(suite, &own).map_err(about);
            keys.extend(self.problems.keep(found).unwrap_or_default());
        }
        keys
    }

    /// Gives the file's key.
    fn hash(&mut self, location: &Location) -> Result<String, String> {
        let key = location.key();
        if !self.files.contains_key(&key) {
            let read = self.origin.documents.read(location, LARGEST_FILE);
            self.files.insert(key.clone(), locator_of(&read?.bytes));
        }
        Ok(key)
    }

    fn matching(&mut self, pattern: String) -> Result<Vec<String>, String> {
        if let Some(known) = self.found.get(&pattern) {
            return Ok(known.clone());
        }
        let Origin { file, documents, .. } = self.origin;
        let inside = format!("{}/**/*", pattern.trim_end_matches("/**").trim_end_matches('/'));
        let mut found = documents.find(file, &pattern)?;
        found.extend(documents.find(file, &inside)?);
        let is_matched = !found.is_empty();
        // A new version changes the matrix file, and must not change every stamp.
        let others = found.iter().filter(|one| one != file);
        let keys: Vec<String> = others.map(|one| self.hash(one)).collect::<Result<_, _>>()?;
        self.found.insert(pattern, keys.clone());
        is_matched.then_some(keys).ok_or_else(|| "no file matches it".into())
    }

    fn suite(&mut self, suite: &Suite, own: &Variables) -> Result<Vec<String>, String> {
        let (origin, path) = (self.origin, expand(&suite.project, own)?);
        let names =
            [path.clone(), format!("{path}/soapstone.yaml"), format!("{path}/soapstone.yml")];
        let mut places = names.iter().filter_map(|name| origin.file.join(name).ok());
        let project =
            places.find(|place| self.hash(place).is_ok()).ok_or("there is no such project")?;
        let mut variables = self.variables.clone();
        variables.extend(own.clone());
        let defines = suite.vars.iter();
        let defines = defines
            .filter_map(|(name, value)| Some((name.clone(), expand(value, &variables).ok()?)));
        let selection = Selection {
            only: suite.only.clone(),
            tags: suite.tags.clone(),
            ..Selection::default()
        };
        let options = Options {
            environment: suite.env.clone(),
            defines: defines.collect(),
            selection,
            on_server: origin.process.is_none(),
            unchecked: origin.process.is_none(),
            process: origin.process.clone().unwrap_or_default(),
            ..Options::default()
        };
        let memo = format!("{project}\n{:?}{suite:?}", options.defines);
        if let Some(known) = self.found.get(&memo) {
            return Ok(known.clone());
        }
        let noting = Noting {
            documents: origin.documents,
            read: RefCell::default(),
            is_online: Cell::default(),
        };
        let loaded = soapstone_project::load(&project, &noting, &options);
        let mut files = noting.read.into_inner();
        if let Err(problems) = loaded {
            let is_open = |name: &str| !own.contains_key(name) && !name.contains("_PORT");
            let varies = suite.vars.values().any(|value| mentions(value).any(is_open));
            if origin.checks_suites && !varies && !noting.is_online.get() {
                self.problems.extend(problems);
            }
            // It can only be read whole once its services run, so what it reads then is a guess.
            let beside = origin.documents.find(&project, "**/*")?.into_iter();
            files.extend(beside.filter(|one| {
                one != origin.file && SUITE_FILES.iter().any(|end| one.key().ends_with(end))
            }));
        }
        let mut keys: Vec<String> =
            files.iter().map(|one| self.hash(one)).collect::<Result<_, _>>()?;
        keys.sort_unstable();
        self.found.insert(memo, keys.clone());
        Ok(keys)
    }
}

/// Notes the files that a suite is read from. Its contracts' services are not running yet.
struct Noting<'a> {
    documents: &'a dyn Documents,
    read: RefCell<Vec<Location>>,
    is_online: Cell<bool>,
}

impl Documents for Noting<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        if matches!(location, Location::Url(_)) {
            self.is_online.set(true);
            return Err("it is not fetched before the run".into());
        }
        self.documents
            .read(location, limit)
            .inspect(|_| self.read.borrow_mut().push(location.clone()))
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_found_and_what_they_write_is_not() {
        let line = "CC=cc ./configure out/x && sh -e 'b.sh' >> ./log; make\nexec tools/t | tee a/b";
        assert_eq!(scripts(line).collect::<Vec<_>>(), ["./configure", "b.sh", "tools/t"]);
    }
}
