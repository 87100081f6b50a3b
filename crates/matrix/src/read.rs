//! Reads a matrix file, and finds every mistake in it.

mod grammar;
mod language;
mod prefer;
mod terms;
mod tokens;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use soapstone_source::{Documents, Location, Place, Problem, Problems};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use crate::age::{Age, are_numbered};
use crate::graph::{self, Component, ComponentId, Graph, Need, Version};
use crate::model::{MOST_INSTANCES, Model};
use crate::recipe::{Recipe, Settings, is_given, values};
pub use grammar::json_schema;

const MOST_BYTES: usize = 16 << 20;

pub fn load(file: &Location, documents: &dyn Documents) -> Result<Model, Problems> {
    let document = documents.read(file, MOST_BYTES).map_err(|cause| {
        Place::new(file.name(), 0).error(format!("cannot read the matrix file: {cause}"))
    })?;
    parse(&document.text()?, &file.name())
}

pub fn parse(text: &str, file: &str) -> Result<Model, Problems> {
    let mut problems = Problems::default();
    let model = read(text, file, &mut problems);
    match problems.keep(model).flatten() {
        Some(model) if problems.errors() == 0 => Ok(model),
        _ => Err(problems),
    }
}

/// Each stage needs the one before to have no mistakes, or it would report their consequences.
fn read(text: &str, file: &str, problems: &mut Problems) -> Result<Option<Model>, Problem> {
    let document = soapstone_yaml::parse(text, file.into(), problems)?;
    document.map("a matrix file")?;
    let keys = document.keys("a matrix file", &grammar::FILE, problems);
    let (settings, entries) = (Settings::read(keys, problems), keys.map("components", problems));
    let place = keys.get("components").map_or(&document.place, |entry| &entry.place);
    if entries.is_empty() {
        let help = "write, for example, `components: {db: {versions: [15, 16]}}`";
        return Err(place.error("there are no components").help(help));
    }
    graph::check_count(entries.len(), place)?;
    let limits =
        keys.get("limits").map(|one| one.value.keys("`limits`", &grammar::LIMITS, problems));
    let most = limits.and_then(|limits| limits.get("instances"));
    let most = most.and_then(|entry| problems.keep(entry.text().and_then(|text| entry.size(text))));
    let ids = entries.iter().map(|entry| &*entry.key).zip(0..).collect();
    let mut reader = Reader { ids, lines: HashMap::new(), problems };
    let components = entries.iter().map(|entry| reader.component(entry, &settings.shared));
    let components: Vec<Component> = components.collect();
    let Reader { lines, .. } = reader;
    let has_versions = components.iter().all(|component| !component.versions.is_empty());
    let line = |user: ComponentId, used| lines[&(&*entries[user].key, used)].clone();
    let mut graph = Graph::join(components, &line)?;
    if !has_versions {
        return Ok(None);
    }
    prefer::apply(items(keys, "prefer"), &mut graph, problems);
    let constraints = items(keys, "constraints").iter();
    let constraints =
        constraints.filter_map(|one| problems.keep(language::read(one, &graph))).collect();
    problems.extend(lost_negations(text, items(keys, "constraints")));
    if problems.errors() > 0 {
        return Ok(None);
    }
    let model = Model::constrained(graph, constraints, most.unwrap_or(MOST_INSTANCES));
    let mut model = model.map_err(|found| problems.extend(found)).ok();
    model.iter_mut().for_each(|model| model.settings = settings.clone());
    Ok(model)
}

/// YAML takes a `!` before a text for a tag and drops it, which would turn a constraint around.
fn lost_negations(text: &str, constraints: &[Yaml]) -> Vec<Problem> {
    let lines: Vec<&str> = text.lines().collect();
    let is_tagged = |one: &&Yaml| {
        let line = lines.get(one.place.line.saturating_sub(1)).copied().unwrap_or_default();
        let starts = line.match_indices(one.text("").unwrap_or("\n"));
        starts
            .map(|(at, _)| line[..at].trim_end())
            .any(|before| before.ends_with(" !") || before.ends_with("[!"))
    };
    let lost = |one: &Yaml| {
        one.place.error("YAML drops a `!` that starts a constraint").help("write `not`")
    };
    constraints.iter().filter(is_tagged).map(lost).collect()
}

/// What stands under a key: a list, one item, or nothing.
fn items<'y>(keys: Keys<'y>, key: &str) -> &'y [Yaml] {
    keys.get(key).filter(|entry| is_given(entry)).map_or(&[], |entry| entry.value.one_or_many())
}

struct Reader<'y, 'p> {
    ids: HashMap<&'y str, ComponentId>,
    /// Where a component first needs another.
    lines: HashMap<(&'y str, ComponentId), Place>,
    problems: &'p mut Problems,
}

impl<'y> Reader<'y, '_> {
    fn component(&mut self, entry: &'y Entry, shared: &Recipe) -> Component {
        let (name, what) = (&*entry.key, entry.what());
        self.check_name(name, "a component", &entry.place);
        let keys = entry.value.keys(&what, &grammar::COMPONENT, self.problems);
        let usual = Version {
            name: String::new(),
            place: entry.place.clone(),
            needs: Need::All(self.needs(name, items(keys, "needs"))),
            attributes: self.attributes(keys),
            preference: 0,
            recipe: Arc::new(shared.with(keys, self.problems)),
        };
        let (mut versions, mut seen) = (Vec::new(), HashSet::new());
        let errors = self.problems.errors();
        for (own, place, keys) in self.versions(&what, keys) {
            self.check_name(own, "a version", place);
            if !seen.insert(own) {
                self.problems.push(place.error(format!("{what} has version `{own}` twice")));
            }
            let mut version = Version { name: own.into(), place: place.clone(), ..usual.clone() };
            if keys.get("needs").is_some() {
                version.needs = Need::All(self.needs(name, items(keys, "needs")));
            }
            if !keys.0.is_empty() {
                version.attributes.extend(self.attributes(keys));
                version.recipe = Arc::new(usual.recipe.with(keys, self.problems));
            }
            versions.push(version);
        }
        if versions.is_empty() && self.problems.errors() == errors {
            let help = "list them, as in `versions: [1.9, 1.10]`";
            self.problems.push(entry.place.error(format!("{what} has no versions")).help(help));
        }
        if are_numbered(versions.iter().map(|version| &*version.name)) {
            versions.sort_by(|one, other| Age::of(&one.name).cmp(&Age::of(&other.name)));
        }
        versions.iter_mut().zip(1..).for_each(|(version, rank)| version.preference = rank);
        Component::new(name.into(), entry.place.clone(), versions)
    }

    /// Each version's name, line and own keys.
    fn versions(&mut self, what: &str, keys: Keys<'y>) -> Vec<(&'y str, &'y Place, Keys<'y>)> {
        let (what, problems) = (format!("a version of {what}"), &mut *self.problems);
        if let Some(Data::Map(entries)) = keys.get("versions").map(|entry| &entry.value.data) {
            let version = |entry: &'y Entry| {
                (&*entry.key, &entry.place, entry.value.keys(&what, &grammar::VERSION, problems))
            };
            return entries.iter().map(version).collect();
        }
        let version = |item: &'y Yaml| {
            let Data::Map(_) = item.data else {
                return Some((problems.keep(item.text(&what))?, &item.place, Keys(&[])));
            };
            let keys = item.keys(&what, &grammar::LISTED_VERSION, problems);
            if keys.lacks("version", &grammar::LISTED_VERSION) {
                let problem = item.place.error(format!("{what} needs its name"));
                problems.push(problem.help("add `version: ...`"));
            }
            Some((problems.keep(keys.get("version")?.text())?, &item.place, keys))
        };
        items(keys, "versions").iter().filter_map(version).collect()
    }

    fn check_name(&mut self, name: &str, what: &str, place: &Place) {
        if name.trim().is_empty() {
            self.problems.push(place.error(format!("{what} needs a name")));
        } else if let Some(found) = name.chars().find(|&c| c.is_control() || c == ',') {
            let help = if found == ',' { "write a list in brackets, as in `[15, 16]`" } else { "" };
            let message = format!("the name of {what} cannot hold {found:?}");
            self.problems.push(place.error(message).help(help));
        }
    }

    fn attributes(&mut self, keys: Keys<'_>) -> BTreeMap<String, String> {
        if let Some(entry) = Keys(keys.map("attributes", self.problems)).get("version") {
            let message = "an attribute cannot be called `version`, which is the version itself";
            self.problems.push(entry.place.error(message));
        }
        values(keys, "attributes", self.problems)
    }

    fn needs(&mut self, user: &'y str, items: &'y [Yaml]) -> Vec<Need> {
        let (mut needs, mut seen) = (Vec::new(), HashSet::new());
        for item in items {
            if let Ok(name) = item.text("")
                && !seen.insert(name)
            {
                self.problems.push(item.place.error(format!("`{user}` needs `{name}` twice")));
            }
            let need = self.need(user, item);
            needs.extend(self.problems.keep(need));
        }
        needs
    }

    fn need(&mut self, user: &'y str, item: &'y Yaml) -> Result<Need, Problem> {
        match &item.data {
            Data::List(items) => Ok(Need::All(self.needs(user, items))),
            Data::Map(_) => {
                let errors = self.problems.errors();
                let keys = item.keys("a need", &grammar::GROUP, self.problems);
                match (keys.get("oneOf"), keys.get("allOf")) {
                    (Some(entry), None) => match entry.value.list("`oneOf`")? {
                        [] => Err(entry.place.error("`oneOf` has nothing to choose from")),
                        choices => Ok(Need::OneOf(self.needs(user, choices))),
                    },
                    (None, Some(all)) => {
                        Ok(Need::All(self.needs(user, all.value.list("`allOf`")?)))
                    }
                    // A misspelt key has been named already.
                    _ if self.problems.errors() > errors => Ok(Need::All(Vec::new())),
                    _ => {
                        Err(item.place.error("a need is a name, or has one of `oneOf` and `allOf`"))
                    }
                }
            }
            _ => {
                let id = graph::needed(user, item.text("a need")?, &self.ids, &item.place)?;
                self.lines.entry((user, id)).or_insert_with(|| item.place.clone());
                Ok(Need::Component(id))
            }
        }
    }
}
