//! [`TeamFile`]: what a team owns and shares, and the only commands that its agent ever runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use serde_json::Value;
use soapstone_matrix::{COMMANDS, Recipe};
use soapstone_source::{Documents, Location, Place, Problem, Problems, did_you_mean, endpoint};
use soapstone_store::is_tenant_name;
use soapstone_transport::Reader;
use soapstone_yaml::Form::{Either, Flag, List, Map, Named, OneOrMany, Text, Word};
use soapstone_yaml::{
    Data, Entry, Form, Key, Keys, Name, Section, Yaml, key, required, schema_of, section,
};

use crate::messages::{Component, Need, Watch, Webhook};
use crate::signature;
use crate::tags::is_version;

pub const TEAM_FILE: &str = "soapstone-team.yaml";
const LONGEST: usize = 16 << 20;
const SELECT: [&str; 3] = ["sample", "suite", "off"];
const FORMATS: [&str; 2] = ["json", "soap"];
const WATCHERS: [&str; 2] = ["hub", "agent"];

#[rustfmt::skip]
static FILE: Section = section("team", &[&[
    key("team", Text, "The team's name, which is that of its tenant."),
    key("hub", Text, "The hub's address."),
    key("components", Named(Name::Free, &Map(&OWN)), "The components that the team owns."),
    key("providers", Named(Name::Free, &Map(&PROVIDER)), "How the team builds, starts or tests other teams' components."),
    key("notify", OneOrMany(&Either(&[Text, Map(&WEBHOOK)])), "Addresses that the hub sends the team's notices to."),
    key("benchmark", Text, "The command that runs the operator's benchmark suite."),
]]);

#[rustfmt::skip]
static OWN: Section = section("component", &[&[
    key("needs", OneOrMany(&Either(&[Text, Map(&CHOICE)])), "The components that it calls or is built on."),
    key("share", OneOrMany(&Text), "The teams that may see its results and test it. `\"*\"` stands for all."),
    key("users", OneOrMany(&Text), "Further teams that may need it, and so see its versions and contracts."),
    key("select", Word(&SELECT), "How finely coverage chooses what to test again. The default is `sample`."),
    key("external", Flag, "It has no suite of its own, so only its users are tested."),
    key("contract", Text, "Its WSDL or OpenAPI document, which `hub publish` sends."),
    key("watch", Map(&WATCH), "Where its releases are noticed."),
], &COMMANDS, &TESTING]);

static PROVIDER: Section = section("provider", &[&COMMANDS, &TESTING]);

#[rustfmt::skip]
static TESTING: [Key; 8] = [
    key("timeout", Form::Duration, "How long one command may take. The default is `1h`."),
    key("env", Named(Name::Free, &Text), "Variables for the commands."),
    key("ports", OneOrMany(&Text), "Names for free ports, which the commands get as variables."),
    key("keep", Flag, "The agent uses its build again. Turn it off if that also writes outside the prefix."),
    key("save", Flag, "Give the hub the prefix of each configuration of it that passes."),
    key("restore", Flag, "Use a prefix that the hub has for it, which another team may have built."),
    key("lcov", Either(&[Text, Named(Name::Free, &Text)]), "The lcov file that its test writes, or one for each component whose lines it counts."),
    key("alias", Text, "Its name in the team's Soapstone projects, if that is another."),
];

static CHOICE: Section =
    section("choice", &[&[required("oneOf", List(&Text), "It needs any one of these.")]]);

#[rustfmt::skip]
static WATCH: Section = section("watch", &[&[
    key("wsdl", Text, "A contract's address. Each change of its meaning is a release."),
    key("git", Text, "A repository. Each new tag is a release."),
    key("tags", Text, "The tags that are releases, with `*` for the version."),
    key("by", Word(&WATCHERS), "Who asks the repository. The default is the hub for a web address, and else the agent."),
    key("contract", Text, "A tag's contract. For the hub, an address with `{tag}` in it; for the agent, a path in the repository."),
    key("diff", Flag, "The agent sends the diff from the latest version, for lcov files to be held to."),
    key("ignore", OneOrMany(&Text), "Patterns of the diff's files that change no behaviour."),
    key("every", Form::Duration, "The time between two looks. The default is `1m`."),
]]);

#[rustfmt::skip]
static WEBHOOK: Section = section("webhook", &[&[
    key("url", Text, "Its address."),
    key("env", Text, "The variable of the process that holds its address, if that is a secret."),
    key("format", Word(&FORMATS), "The default is `json`."),
    key("secretEnv", Text, "The variable of the process that holds the secret which its notices are signed with."),
]]);

#[derive(Debug, Default)]
pub struct TeamFile {
    /// Commands start here.
    pub folder: PathBuf,
    pub team: Option<String>,
    pub hub: Option<Uri>,
    pub components: Vec<Component>,
    /// By component.
    pub contracts: BTreeMap<String, Location>,
    webhooks: Option<Vec<Result<Webhook, Problem>>>,
    pub(crate) benchmark: Option<String>,
    pub(crate) commands: BTreeMap<String, Commands>,
    pub(crate) repositories: Vec<Repository>,
}

/// What a team does with one component, its own or another's.
#[derive(Debug)]
pub(crate) struct Commands {
    pub(crate) place: Place,
    pub(crate) recipe: Recipe,
    pub(crate) is_tested: bool,
    pub(crate) keeps: bool,
    pub(crate) saves: bool,
    pub(crate) restores: bool,
    /// By the component whose lines it counts.
    pub(crate) lcov: BTreeMap<String, String>,
    pub(crate) alias: Option<String>,
}

/// One that the agent watches, with the team's own Git and credentials.
#[derive(Debug, Clone)]
pub(crate) struct Repository {
    pub(crate) component: String,
    pub(crate) git: String,
    pub(crate) tags: Option<String>,
    pub(crate) contract: Option<String>,
    pub(crate) diff: bool,
    pub(crate) ignore: Vec<String>,
    pub(crate) every: Duration,
}

/// Reads on after a mistake, so that all of them are found.
#[derive(Default)]
struct Reading {
    file: TeamFile,
    problems: Problems,
}

impl TeamFile {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let location = Location::File(path.into());
        let whole = Place::new(location.name(), 0);
        let unread = |cause: String| whole.error(format!("cannot be read: {cause}"));
        let document = Reader::default().read(&location, LONGEST).map_err(unread)?;
        let absolute = std::path::absolute(path).map_err(|error| unread(error.to_string()))?;
        let mut reading = Reading::default();
        reading.file.folder = absolute.parent().unwrap_or(&absolute).into();
        let root =
            soapstone_yaml::parse(&document.text()?, location.name(), &mut reading.problems)?;
        reading.root(&root, &location);
        if reading.problems.errors() > 0 { Err(reading.problems) } else { Ok(reading.file) }
    }

    /// That of a team that has no file.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn json_schema() -> Value {
        schema_of("Soapstone team", &Map(&FILE))
    }

    /// Only registering needs the variables that hold addresses. A file with no `notify` says
    /// nothing of them, since another of the team's files may.
    pub fn webhooks(&self) -> Result<Option<Vec<Webhook>>, Problem> {
        self.webhooks.clone().map(Result::from_iter).transpose()
    }

    /// A test that was not told how to get a provider would pass whatever its version.
    pub fn check_commands(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for component in &self.components {
            let Some(own) = self.commands.get(&component.name).filter(|own| own.is_tested) else {
                continue;
            };
            let needed = component.needs.iter().flat_map(|need| &need.component);
            problems.extend(needed.filter(|name| !self.commands.contains_key(*name)).map(|name| {
                own.place
                    .error(format!("`{}` needs `{name}`, which has no commands", component.name))
                    .help(format!(
                        "add it to `providers`; write `{name}: {{}}` if the test gets it by itself"
                    ))
            }));
        }
        if problems.errors() > 0 { Err(problems) } else { Ok(()) }
    }
}

fn name(text: &str, place: &Place) -> Result<String, Problem> {
    (is_version(text) && !text.contains('+')).then(|| text.into()).ok_or_else(|| {
        let help =
            "use up to 100 letters, digits, `.`, `_` and `-`, and begin with a letter or a digit";
        place.error(format!("`{text}` is no name for a component")).help(help)
    })
}

fn team(text: &str, place: &Place) -> Result<String, Problem> {
    is_tenant_name(text).then(|| text.into()).ok_or_else(|| {
        let help = "a team has the name of its tenant: up to 64 small letters, digits, `-` and `_`";
        place.error(format!("`{text}` is no name for a team")).help(help)
    })
}

fn address(text: &str, place: &Place) -> Result<Uri, Problem> {
    endpoint(text).map_err(|cause| place.error(format!("this address is wrong: {cause}")))
}

impl Reading {
    fn text(&mut self, keys: Keys<'_>, key: &str) -> Option<String> {
        self.checked(keys, key, |text, _| Ok(text.to_owned()))
    }

    fn checked<T>(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        check: impl Fn(&str, &Place) -> Result<T, Problem>,
    ) -> Option<T> {
        let entry = keys.get(key)?;
        self.problems.keep(entry.text().and_then(|text| check(text, &entry.place)))
    }

    fn word(&mut self, keys: Keys<'_>, key: &str, words: &[&str]) -> Option<String> {
        self.checked(keys, key, |text, place| {
            Some(text.to_ascii_lowercase()).filter(|word| words.contains(&&**word)).ok_or_else(
                || {
                    let help = did_you_mean(text, words.iter().copied());
                    place.error(format!("`{key}` cannot be `{text}`")).help(help)
                },
            )
        })
    }

    fn flag(&mut self, keys: Keys<'_>, key: &str) -> bool {
        let flag = keys.get(key).map(|entry| entry.text().and_then(|text| entry.flag(text)));
        flag.and_then(|flag| self.problems.keep(flag)).unwrap_or_default()
    }

    fn texts(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        check: impl Fn(&str, &Place) -> Result<String, Problem>,
    ) -> Vec<String> {
        let read = |item: &Yaml| check(item.text(&format!("an item of `{key}`"))?, &item.place);
        items(keys, key).filter_map(|item| self.problems.keep(read(item))).collect()
    }

    fn root(&mut self, root: &Yaml, location: &Location) {
        let keys = root.keys("a team's file", &FILE, &mut self.problems);
        self.file.team = self.checked(keys, "team", team);
        self.file.hub = self.checked(keys, "hub", address);
        self.file.benchmark = self.text(keys, "benchmark");
        let webhooks = items(keys, "notify").filter_map(|item| self.webhook(item)).collect();
        self.file.webhooks = keys.get("notify").map(|_| webhooks);
        for entry in keys.map("components", &mut self.problems) {
            let keys = entry.value.keys("a component", &OWN, &mut self.problems);
            self.commands(entry, keys, true);
            self.component(entry, keys, location);
        }
        for entry in keys.map("providers", &mut self.problems) {
            let keys = entry.value.keys("a provider", &PROVIDER, &mut self.problems);
            self.commands(entry, keys, false);
        }
    }

    fn webhook(&mut self, item: &Yaml) -> Option<Result<Webhook, Problem>> {
        let checked = |url: &str, place: &Place| address(url, place).map(|_| url.to_owned());
        if let Data::Text(url) = &item.data {
            return Some(Ok(Webhook {
                url: self.problems.keep(checked(url, &item.place))?,
                ..Webhook::default()
            }));
        }
        let keys = item.keys("a webhook", &WEBHOOK, &mut self.problems);
        let format = self.word(keys, "format", &FORMATS);
        if keys.get("url").is_some() == keys.get("env").is_some() {
            self.problems.push(item.place.error("a webhook has either `url` or `env`"));
        }
        let value = |variable: String| {
            let unset = |_| item.place.error(format!("the variable {variable} is not set"));
            std::env::var(&variable).map_err(unset)
        };
        let secret = self.text(keys, "secretEnv").map(|variable| {
            let secret = value(variable)?;
            signature::key(&secret).map(|_| secret).map_err(|cause| item.place.error(cause))
        });
        let url = match self.text(keys, "env") {
            Some(variable) => value(variable).and_then(|url| checked(&url, &item.place)),
            None => Ok(self.checked(keys, "url", checked)?),
        };
        Some(url.and_then(|url| Ok(Webhook { url, format, secret: secret.transpose()? })))
    }

    fn commands(&mut self, entry: &Entry, keys: Keys<'_>, is_own: bool) {
        self.problems.keep(name(&entry.key, &entry.place));
        let recipe = Recipe::default().with(keys, &mut self.problems);
        let lcov = match keys.get("lcov").map(|lcov| &lcov.value.data) {
            Some(Data::Map(files)) => {
                let file = |one: &Entry| Ok((name(&one.key, &one.place)?, one.text()?.to_owned()));
                files.iter().filter_map(|one| self.problems.keep(file(one))).collect()
            }
            _ => self
                .text(keys, "lcov")
                .map(|path| (entry.key.to_string(), path))
                .into_iter()
                .collect(),
        };
        // That a provider builds or starts is no test of it, but it may be all that its owner has.
        let is_made = recipe.build.is_some() || recipe.start.is_some();
        let commands = Commands {
            place: entry.place.clone(),
            is_tested: recipe.test.is_some() || recipe.suite.is_some() || is_own && is_made,
            recipe,
            keeps: keys.get("keep").is_none() || self.flag(keys, "keep"),
            saves: self.flag(keys, "save"),
            restores: self.flag(keys, "restore"),
            lcov,
            alias: self.text(keys, "alias"),
        };
        if self.file.commands.insert(entry.key.to_string(), commands).is_some() {
            let message = format!("`{}` is among the team's own components already", entry.key);
            self.problems.push(entry.place.error(message));
        }
    }

    fn component(&mut self, entry: &Entry, keys: Keys<'_>, location: &Location) {
        let own = entry.key.to_string();
        let contract =
            |path: &str, place: &Place| location.join(path).map_err(|cause| place.error(cause));
        let contract = self.checked(keys, "contract", contract);
        self.file.contracts.extend(contract.map(|contract| (own.clone(), contract)));
        let audience = |text: &str, place: &Place| {
            if text == "*" { Ok(text.into()) } else { team(text, place) }
        };
        let component = Component {
            needs: items(keys, "needs").map(|item| self.need(item)).collect(),
            share: self.texts(keys, "share", audience),
            users: self.texts(keys, "users", audience),
            select: self.word(keys, "select", &SELECT),
            external: Some(self.flag(keys, "external")),
            watch: keys.get("watch").and_then(|watch| self.watch(&own, watch)),
            name: own,
        };
        self.file.components.push(component);
    }

    fn need(&mut self, item: &Yaml) -> Need {
        if let Data::Text(text) = &item.data {
            return Need {
                component: self.problems.keep(name(text, &item.place)).into_iter().collect(),
            };
        }
        let keys = item.keys("an item of `needs`", &CHOICE, &mut self.problems);
        if items(keys, "oneOf").next().is_none() {
            self.problems
                .push(item.place.error("this needs a component's name, or `oneOf` with some"));
        }
        Need { component: self.texts(keys, "oneOf", name) }
    }

    /// Gives the watch if it is the hub's.
    fn watch(&mut self, component: &str, entry: &Entry) -> Option<Watch> {
        let keys = entry.value.keys("`watch`", &WATCH, &mut self.problems);
        let pattern = |text: &str, place: &Place| {
            let wrong =
                || place.error("`tags` needs one `*`, for the version").help("such as `v*`");
            (text.matches('*').count() == 1).then(|| text.to_owned()).ok_or_else(wrong)
        };
        let every =
            keys.get("every").map(|every| every.text().and_then(|text| every.timeout(text)));
        let every = every.and_then(|every| self.problems.keep(every));
        let (tags, contract) = (self.checked(keys, "tags", pattern), self.text(keys, "contract"));
        let (git, by) = (self.text(keys, "git"), self.word(keys, "by", &WATCHERS));
        let is_web = |git: &String| endpoint(git).is_ok();
        let is_of_agent =
            git.as_ref().is_some_and(|git| by.as_ref().map_or(!is_web(git), |by| by == "agent"));
        let (unused, with): (&[&str], _) = match (&git, is_of_agent) {
            (None, _) => (&["tags", "by", "contract", "diff", "ignore"], "`git`"),
            (Some(_), false) => (&["diff", "ignore"], "`by: agent`"),
            (Some(_), true) => (&[], ""),
        };
        for unused in unused.iter().filter_map(|key| keys.get(key)) {
            self.problems
                .push(unused.place.error(format!("{} goes only with {with}", unused.what())));
        }
        if keys.get("git").is_some() == keys.get("wsdl").is_some() {
            self.problems.push(entry.place.error("`watch` has either `git` or `wsdl`"));
        }
        if is_of_agent {
            let repository = Repository {
                component: component.into(),
                git: git?,
                tags,
                contract,
                diff: self.flag(keys, "diff"),
                ignore: self.texts(keys, "ignore", |text, _| Ok(text.into())),
                every: every.unwrap_or(Duration::from_secs(60)),
            };
            self.file.repositories.push(repository);
            return None;
        }
        let wsdl =
            self.checked(keys, "wsdl", |text, place| address(text, place).map(|_| text.into()));
        let every = every.map(|every| every.as_secs().max(1) as u32);
        Some(Watch { git, tags, contract, wsdl, every })
    }
}

/// One value or a list of them. A key with nothing after it has none.
fn items<'y>(keys: Keys<'y>, key: &str) -> impl Iterator<Item = &'y Yaml> + use<'y> {
    let given = keys.get(key).map(|entry| entry.value.one_or_many());
    given.into_iter().flatten().filter(|item| !matches!(item.data, Data::Null))
}
