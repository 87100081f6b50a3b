//! [`History`]: the components and updates that are replayed, and the [`Assumptions`] that fill in
//! what a history does not say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use soapstone_source::{Place, Problem, Problems, did_you_mean};
use soapstone_yaml::Form::{Either, Flag, List, Map, Named, OneOrMany, Text};
use soapstone_yaml::{
    Data, Entry, Form, Keys, Name, Section, Yaml, key, required, schema_of, section,
};

use crate::catalogue::{Catalogue, check_name};
use crate::{Component, Time};

pub(super) const HOUR: Time = 3_600_000;
const DAY: Time = 24 * HOUR;
const MOST_UPDATES: usize = 100_000;

/// Each assumption's name, its default, and the least and the most that it may be.
/// docs/hub-simulation.md gives their meanings and where they come from.
const ASSUMPTIONS: [(&str, f64, f64, f64); 13] = [
    ("reach", 0.15, 0.0, 1.0),
    ("share", 0.3, 0.0, 1.0),
    ("blind", 0.05, 0.0, 1.0),
    ("samples", 40.0, 1.0, 1000.0),
    ("builds", 1.0, 0.0, 100.0),
    ("restore", 0.1, 0.0, 1.0),
    ("save", 0.0, 0.0, 1.0),
    ("keep", 1.0, 0.0, 1.0),
    ("environments", 1.0, 0.0, 1.0),
    ("faults", 0.1, 0.0, 1.0),
    ("unseen", 0.0, 0.0, 1.0),
    ("spread", 0.3, 0.0, 1.0),
    ("failures", 0.1, 0.0, 0.45),
];

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Assumptions(BTreeMap<&'static str, f64>);

impl Assumptions {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let Some((name, _, least, most)) = ASSUMPTIONS.into_iter().find(|row| row.0 == name) else {
            let help = did_you_mean(name, self.0.keys().copied());
            return Err(format!("there is no assumption `{name}`; {help}"));
        };
        let number = value.trim().parse().ok().filter(|number| (least..=most).contains(number));
        let wrong = || format!("`{name}` must be a number from {least} to {most}, not `{value}`");
        self.0.insert(name, number.ok_or_else(wrong)?);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (*name, *value))
    }

    pub(super) fn get(&self, name: &str) -> f64 {
        self.0[name]
    }
}

#[derive(Debug, Clone)]
pub(super) struct Subject {
    pub(super) declared: Component,
    pub(super) team: String,
    pub(super) build: Time,
    pub(super) test: Time,
    /// How many updates to make up.
    pub(super) releases: usize,
}

/// What is `None` is drawn by chance.
#[derive(Debug, Clone, Default)]
pub(super) struct Update {
    pub(super) component: usize,
    pub(super) version: Option<String>,
    pub(super) time: Time,
    pub(super) touches: Option<BTreeSet<usize>>,
    pub(super) breaks: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct History {
    pub assumptions: Assumptions,
    pub(super) subjects: Vec<Subject>,
    pub(super) updates: Vec<Update>,
    /// The updates that are made up are spread over this time.
    pub(super) period: Time,
}

const NAMES: Form = OneOrMany(&Text);
static FILE: Section = section(
    "history",
    &[&[
        key("components", Named(Name::Free, &Map(&COMPONENT)), "The components, by name."),
        key("updates", List(&Either(&[Text, Map(&UPDATE)])), "The releases, in order."),
        key(
            "period",
            Form::Duration,
            "The time over which the releases that are made up are spread.",
        ),
        key("assume", Named(Name::Free, &Text), "Assumptions that differ from their defaults."),
    ]],
);
static COMPONENT: Section = section(
    "component",
    &[&[
        key("needs", OneOrMany(&Either(&[Text, Map(&CHOICE)])), "Its providers."),
        key("team", Text, "Its owner."),
        key("build", Form::Duration, "How long it takes to build."),
        key("test", Form::Duration, "How long its suite takes."),
        key("releases", Text, "How many releases to make up."),
        key("external", Flag, "It has no suite, and what its releases change is not known."),
    ]],
);
static CHOICE: Section =
    section("choice", &[&[required("oneOf", List(&Text), "It needs one of these.")]]);
static UPDATE: Section = section(
    "update",
    &[&[
        required("release", Text, "A component and its new version."),
        key("after", Form::Duration, "The time since the update before."),
        key("touches", NAMES, "The users whose suites cover the change."),
        key("breaks", Text, "The component whose suite fails with it."),
    ]],
);

struct Reader<'a> {
    ids: BTreeMap<&'a str, usize>,
    problems: Problems,
}

impl Reader<'_> {
    fn value<T>(
        &mut self,
        keys: Keys<'_>,
        name: &str,
        read: impl Fn(&Entry, &str) -> Result<T, Problem>,
    ) -> Option<T> {
        let entry = keys.get(name)?;
        self.problems.keep(entry.text().and_then(|text| read(entry, text)))
    }

    fn time(&mut self, keys: Keys<'_>, name: &str) -> Option<Time> {
        self.value(keys, name, |entry, text| {
            let time = humantime::parse_duration(text)
                .ok()
                .filter(|time| *time <= Duration::from_millis(36_600 * DAY));
            time.map(|time| time.as_millis() as Time).ok_or_else(|| {
                let problem =
                    entry.place.error(format!("`{text}` is not a duration of up to 100 years"));
                problem.help("write it with a unit: 90s, 20m, 3h or 2d")
            })
        })
    }

    fn id(&mut self, name: &str, place: &Place) -> Option<usize> {
        let help = || did_you_mean(name, self.ids.keys().copied());
        let found = self.ids.get(name).copied();
        let found = found
            .ok_or_else(|| place.error(format!("there is no component `{name}`")).help(help()));
        self.problems.keep(found)
    }

    fn named<'y>(&mut self, node: &'y Yaml) -> Option<(usize, &'y str)> {
        let name = self.problems.keep(node.text("a component's name"))?;
        Some((self.id(name, &node.place)?, name))
    }

    fn subject(&mut self, entry: &Entry) -> Subject {
        let keys = entry.value.keys(&entry.what(), &COMPONENT, &mut self.problems);
        let mut needs = Vec::new();
        for need in keys.get("needs").map_or(&[][..], |needs| needs.value.one_or_many()) {
            let choices = match need.data {
                Data::Null => continue,
                Data::Map(_) => need
                    .keys("a need", &CHOICE, &mut self.problems)
                    .list("oneOf", &mut self.problems),
                _ => std::slice::from_ref(need),
            };
            needs.push(
                choices.iter().filter_map(|one| Some(self.named(one)?.1.to_owned())).collect(),
            );
        }
        let external = self.value(keys, "external", Entry::flag);
        let releases = self.value(keys, "releases", |entry, text| {
            let count = text.parse().ok().filter(|&count| count <= MOST_UPDATES);
            count.ok_or_else(|| {
                entry.place.error(format!("`releases` must be a whole number up to {MOST_UPDATES}"))
            })
        });
        let (name, share, external) =
            (entry.key.to_string(), vec!["*".into()], external.unwrap_or(false));
        Subject {
            team: self.value(keys, "team", |_, text| Ok(text.into())).unwrap_or(name.clone()),
            build: self.time(keys, "build").unwrap_or(HOUR / 12),
            test: self.time(keys, "test").unwrap_or(HOUR / 2) * Time::from(!external),
            releases: releases.unwrap_or(0),
            declared: Component { name, needs, share, external, ..Component::default() },
        }
    }

    fn update(&mut self, node: &Yaml, before: Time) -> Option<Update> {
        let keys = match node.data {
            Data::Map(_) => node.keys("an update", &UPDATE, &mut self.problems),
            _ => Keys(&[]),
        };
        let release = keys.get("release").map_or(node, |entry| &entry.value);
        let text = release
            .text("a release")
            .map_err(|problem| problem.help("write `db 16`, or `{release: db 16, after: 2d}`"));
        let text = self.problems.keep(text)?.trim();
        let split = text.rsplit_once(char::is_whitespace).filter(|_| !self.ids.contains_key(text));
        let (name, version) =
            split.map_or((text, None), |(name, version)| (name.trim(), Some(version.into())));
        let touched = keys.get("touches").map(|entry| entry.value.one_or_many());
        Some(Update {
            component: self.id(name, &release.place)?,
            version,
            time: before + self.time(keys, "after").unwrap_or(DAY),
            touches: touched
                .map(|all| all.iter().filter_map(|one| Some(self.named(one)?.0)).collect()),
            breaks: keys.get("breaks").and_then(|entry| Some(self.named(&entry.value)?.0)),
        })
    }
}

impl History {
    /// Twelve components and 87 releases in a year and a half, as in the paper.
    pub const PAPER: &str = include_str!("paper.yaml");

    pub fn json_schema() -> serde_json::Value {
        schema_of("An update history for `soapstone hub simulate`", &Map(&FILE))
    }

    pub fn parse(text: &str, file: &str) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let document = soapstone_yaml::parse(text, file.into(), &mut problems)?;
        let keys = document.keys("a history", &FILE, &mut problems);
        let (components, nodes) =
            (keys.map("components", &mut problems), keys.list("updates", &mut problems));
        let mut assumptions =
            Assumptions(ASSUMPTIONS.into_iter().map(|row| (row.0, row.1)).collect());
        for entry in keys.map("assume", &mut problems) {
            let set =
                |text| assumptions.set(&entry.key, text).map_err(|cause| entry.place.error(cause));
            problems.keep(entry.text().and_then(set));
        }
        let ids = components.iter().map(|entry| &*entry.key).zip(0..).collect();
        let mut reader = Reader { ids, problems };
        let subjects: Vec<Subject> = components.iter().map(|entry| reader.subject(entry)).collect();
        let mut updates: Vec<(Update, &Place)> = Vec::new();
        for node in nodes {
            let before = updates.last().map_or(0, |(update, _)| update.time);
            updates.extend(reader.update(node, before).map(|update| (update, &node.place)));
        }
        let period = reader.time(keys, "period").unwrap_or(540 * DAY);
        let mut problems = reader.problems;
        if problems.errors() == 0 {
            let place = keys.get("components").map_or(&document.place, |entry| &entry.place);
            check(&subjects, &updates, place, &mut problems);
        }
        let updates = updates.into_iter().map(|(update, _)| update).collect();
        (problems.errors() == 0)
            .then_some(Self { assumptions, subjects, updates, period })
            .ok_or(problems)
    }
}

fn check(
    subjects: &[Subject],
    updates: &[(Update, &Place)],
    place: &Place,
    problems: &mut Problems,
) {
    let declared: Vec<Component> =
        subjects.iter().map(|subject| subject.declared.clone()).collect();
    let mut catalogue = Catalogue::default();
    if let Err(refusal) = catalogue.register("", &declared) {
        return problems.push(place.error(refusal.to_string()));
    }
    match updates.len() + subjects.iter().map(|subject| subject.releases).sum::<usize>() {
        0 => problems.push(
            place
                .error("there are no updates")
                .help("list `updates`, or give a component `releases`"),
        ),
        1..=MOST_UPDATES => {}
        _ => problems
            .push(place.error(format!("there are more than the limit of {MOST_UPDATES} updates"))),
    }
    let mut versions = BTreeSet::new();
    for (update, place) in updates {
        let name = catalogue.name(update.component);
        if let Some(version) = &update.version {
            problems.keep(
                check_name("a version", version)
                    .map_err(|refusal| place.error(refusal.to_string())),
            );
            if !versions.insert((name, version)) {
                problems.push(place.error(format!("{name} {version} is released twice")));
            }
        }
        let above = catalogue.above(update.component);
        for &other in update.touches.iter().flatten().chain(&update.breaks) {
            if !above.contains(&other) || subjects[other].declared.external {
                let other = catalogue.name(other);
                problems.push(place.error(format!("`{other}` has no suite that uses `{name}`")));
            }
        }
    }
}
