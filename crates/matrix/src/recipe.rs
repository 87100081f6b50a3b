//! [`Recipe`]: how a release is built, started and tested, and the keys that say so.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soapstone_source::{Place, Problem, Problems};
use soapstone_yaml::{Data, Entry, Form, Key, Keys, Name, Section, key, required, section};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub build: Option<String>,
    pub test: Option<String>,
    pub start: Option<String>,
    pub ready: Option<String>,
    pub suite: Option<Suite>,
    pub ports: Vec<String>,
    pub inputs: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
}

/// A project to run against the versions that were started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suite {
    pub project: String,
    pub only: Vec<String>,
    pub tags: Vec<String>,
    pub env: Option<String>,
    pub vars: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Folders,
    Docker,
}

/// What the file says for all of its components.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub name: Option<String>,
    pub backend: Backend,
    pub image: Option<String>,
    /// Every recipe starts from this.
    pub shared: Recipe,
}

const TEXTS: Form = Form::OneOrMany(&Form::Text);
const COMMAND: Form = Form::Either(&[TEXTS, Form::Empty]);
pub(crate) const VALUES: Form = Form::Named(Name::Free, &Form::Text);

#[rustfmt::skip]
pub(crate) static SETTINGS: [Key; 3] = [
    key("name", Form::Text, "The matrix's name in reports."),
    key("backend", Form::Word(&["folders", "docker"]), "What holds finished builds. The default is `folders`."),
    key("image", Form::Text, "The Docker image that every configuration starts from."),
];

#[rustfmt::skip]
pub static SHARED: [Key; 4] = [
    key("timeout", Form::Duration, "How long one command may take."),
    key("env", VALUES, "Variables for the commands."),
    key("inputs", TEXTS, "Files, folders or patterns that the commands read."),
    key("ports", TEXTS, "Names for free ports, which the commands get as variables."),
];

#[rustfmt::skip]
pub static COMMANDS: [Key; 5] = [
    key("build", COMMAND, "Builds or installs this version."),
    key("test", COMMAND, "Tests this version once it is built."),
    key("start", COMMAND, "Runs this version as a service."),
    key("ready", COMMAND, "Succeeds once the service is up."),
    key("suite", Form::Either(&[Form::Text, Form::Map(&SUITE)]), "A project to run against the versions that were started."),
];

#[rustfmt::skip]
static SUITE: Section = section("suite", &[&[
    required("project", Form::Text, "The project's file or folder."),
    key("only", TEXTS, "Run only these scenarios or samples."),
    key("tags", TEXTS, "Run only the scenarios with these tags."),
    key("env", Form::Text, "The project's environment."),
    key("vars", VALUES, "Values for the project's variables."),
]]);

impl Settings {
    pub(crate) fn read(keys: Keys<'_>, problems: &mut Problems) -> Self {
        let backend = |entry: &Entry| match &*entry.text()?.to_ascii_lowercase() {
            "folders" => Ok(Backend::Folders),
            "docker" => Ok(Backend::Docker),
            other => {
                Err(entry.place.error(format!("`backend` is folders or docker, not `{other}`")))
            }
        };
        Self {
            name: text(keys, "name", problems),
            backend: keys
                .get("backend")
                .and_then(|one| problems.keep(backend(one)))
                .unwrap_or_default(),
            image: text(keys, "image", problems),
            shared: Recipe::default().with(keys, problems),
        }
    }
}

impl Recipe {
    /// This recipe with what a more particular part of the file says. A command or a suite with no
    /// value removes the one that it had.
    pub fn with(&self, keys: Keys<'_>, problems: &mut Problems) -> Self {
        let mut recipe = self.clone();
        let Self { build, test, start, ready, suite, ports, inputs, env, timeout } = &mut recipe;
        for (key, command) in [("build", build), ("test", test), ("start", start), ("ready", ready)]
        {
            if let Some(entry) = keys.get(key) {
                let lines = is_given(entry).then(|| texts(keys, key, problems).join("\n"));
                *command = lines.filter(|lines| !lines.trim().is_empty());
            }
        }
        if let Some(entry) = keys.get("suite") {
            *suite = is_given(entry).then(|| Suite::read(entry, problems));
        }
        for (key, list) in [("ports", ports), ("inputs", inputs)] {
            for item in texts(keys, key, problems) {
                if !list.contains(&item) {
                    list.push(item);
                }
            }
        }
        env.extend(values(keys, "env", problems));
        let ports = keys.get("ports").map_or(&[][..], |entry| entry.value.one_or_many());
        let ports = ports.iter().filter_map(|port| Some((port.text("a port").ok()?, &port.place)));
        let variables = keys.map("env", problems).iter().map(|entry| (&*entry.key, &entry.place));
        problems.extend(ports.chain(variables).filter_map(|(name, place)| bad_name(name, place)));
        if let Some(entry) = keys.get("timeout") {
            *timeout = problems.keep(entry.text().and_then(|text| entry.timeout(text)));
        }
        recipe
    }
}

impl Suite {
    fn read(entry: &Entry, problems: &mut Problems) -> Self {
        if let Ok(project) = entry.text() {
            return Self { project: project.to_owned(), ..Self::default() };
        }
        let keys = entry.value.keys("`suite`", &SUITE, problems);
        if keys.lacks("project", &SUITE) {
            problems.push(entry.place.error("`suite` needs a `project`"));
        }
        Self {
            project: text(keys, "project", problems).unwrap_or_default(),
            only: texts(keys, "only", problems),
            tags: texts(keys, "tags", problems),
            env: text(keys, "env", problems),
            vars: values(keys, "vars", problems),
        }
    }
}

pub(crate) fn is_given(entry: &Entry) -> bool {
    !matches!(entry.value.data, Data::Null)
}

fn bad_name(name: &str, place: &Place) -> Option<Problem> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let help = "use letters, digits and `_`, and start with a letter";
    (!is_name).then(|| place.error(format!("`{name}` cannot name a variable")).help(help))
}

fn text(keys: Keys<'_>, key: &str, problems: &mut Problems) -> Option<String> {
    problems.keep(keys.get(key)?.text()).map(str::to_owned)
}

fn texts(keys: Keys<'_>, key: &str, problems: &mut Problems) -> Vec<String> {
    let Some(entry) = keys.get(key) else { return Vec::new() };
    let items = entry.value.one_or_many().iter().map(|item| {
        let help =
            if item.map("").is_ok() { "put quotes around a text with `: ` in it" } else { "" };
        item.text(&entry.what()).map(str::to_owned).map_err(|problem| problem.help(help))
    });
    items.filter_map(|item| problems.keep(item)).collect()
}

pub(crate) fn values(
    keys: Keys<'_>,
    key: &str,
    problems: &mut Problems,
) -> BTreeMap<String, String> {
    let entries = keys.map(key, problems).iter();
    let value =
        |entry: &Entry| Some((entry.key.to_string(), problems.keep(entry.text())?.to_owned()));
    entries.filter_map(value).collect()
}
