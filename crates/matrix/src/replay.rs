//! [`Replay`]: how long each instance takes in a simulation, and whether it fails.
//!
//! It comes from a run's records or from a file of rules. A run's JSON report is such a file.

use soapstone_source::{Document, Place, Problem, Problems, did_you_mean};
use soapstone_yaml::{Entry, Form, Keys, Section, Yaml, key, required, section};

use crate::history::History;
use crate::times::Times;
use crate::{Built, ComponentId, InstanceId, Model, Outcome, Record, Release};

/// The seconds of a build and of a fetch where nothing says otherwise.
const BUILD: f64 = 300.0;
const FETCH: f64 = 60.0;
const LONGEST: f64 = 366.0 * 24.0 * 3600.0;

const OUTCOMES: &[&str] = &["passed", "failed"];
const RULE: Section = section(
    "rule",
    &[&[
        required("component", Form::Text, "The component that is built."),
        key("version", Form::Text, "Only this version of it."),
        key("needs", Form::Text, "Only on these versions of what it directly needs."),
        key("build", Form::Duration, "How long its build takes."),
        key("test", Form::Duration, "How long its test takes."),
        key("outcome", Form::Word(OUTCOMES), "What comes of it."),
    ]],
);
const FILE: Section = section(
    "replay",
    &[&[
        key("build", Form::Duration, "How long a build takes, unless a rule says."),
        key("test", Form::Duration, "How long a test takes, unless a rule says."),
        key("fetch", Form::Duration, "How long it takes to get a prefix from another worker."),
        key("instances", Form::List(&Form::Map(&RULE)), "Rules, of which later ones win."),
    ]],
);

#[derive(Debug, Clone, Copy)]
struct Fate {
    build: f64,
    test: f64,
    fails: bool,
}

/// Times are in seconds.
#[derive(Debug, Clone)]
pub struct Replay {
    fates: Vec<Fate>,
    pub fetch: f64,
    /// How many instances it has no word of. They pass, in the time that others like them took.
    pub assumed: usize,
}

/// What a file says of some instances.
#[derive(Clone, Copy, Default)]
struct Said {
    build: Option<f64>,
    test: Option<f64>,
    fails: Option<bool>,
}

/// A duration, or a number of seconds.
fn seconds(keys: Keys<'_>, key: &str) -> Result<Option<f64>, Problem> {
    let read = |entry: &Entry| match entry.text()?.parse::<f64>() {
        Ok(seconds) if (0.0..=LONGEST).contains(&seconds) => Ok(seconds.abs()),
        _ => Ok(entry.duration(entry.text()?)?.as_secs_f64()),
    };
    keys.get(key).map(read).transpose()
}

fn said(keys: Keys<'_>) -> Result<Said, Problem> {
    let fails = |entry: &Entry| match &*entry.text()?.to_lowercase() {
        "failed" => Ok(true),
        "passed" => Ok(false),
        word => {
            let help = did_you_mean(word, OUTCOMES.iter().copied());
            Err(entry.place.error(format!("there is no outcome `{word}`")).help(help))
        }
    };
    let fails = keys.get("outcome").map(fails).transpose()?;
    Ok(Said { build: seconds(keys, "build")?, test: seconds(keys, "test")?, fails })
}

fn component(model: &Model, name: &str, place: &Place) -> Result<ComponentId, Problem> {
    model.component(name).ok_or_else(|| {
        let help = did_you_mean(name, model.components.iter().map(|one| &*one.name));
        place.error(format!("the matrix has no component `{name}`")).help(help)
    })
}

fn release(model: &Model, component: ComponentId, entry: &Entry) -> Result<Release, Problem> {
    let (own, version) = (&model.components[component], entry.text()?);
    model.release(&own.name, version).ok_or_else(|| {
        let help = did_you_mean(version, own.versions.iter().map(|one| &*one.name));
        entry.place.error(format!("`{}` has no version `{version}`", own.name)).help(help)
    })
}

/// The versions that a rule speaks of, and those that it wants them to need.
fn subject(model: &Model, rule: &Yaml) -> Result<(Vec<Release>, Vec<Release>), Problem> {
    let keys = Keys(rule.map("a rule")?);
    let name = keys.get("component").ok_or_else(|| rule.place.error("a rule needs `component`"))?;
    let own = component(model, name.text()?, &name.place)?;
    let releases = match keys.get("version") {
        Some(version) => vec![release(model, own, version)?],
        None => (0..model.components[own].versions.len())
            .map(|version| Release { component: own, version })
            .collect(),
    };
    let need = |need: &Entry| release(model, component(model, &need.key, &need.place)?, need);
    let needs = keys.get("needs").map_or(Ok(&[][..]), Entry::map)?;
    Ok((releases, needs.iter().map(need).collect::<Result<_, _>>()?))
}

fn matching(model: &Model, rule: &Yaml) -> Result<Vec<InstanceId>, Problem> {
    let (releases, needs) = subject(model, rule)?;
    let all = releases.into_iter().flat_map(|release| model.instances_of(release));
    let fits =
        |&one: &InstanceId| needs.iter().all(|need| model.instances()[one].needs.contains(need));
    Some(all.filter(fits).collect::<Vec<_>>()).filter(|all| !all.is_empty()).ok_or_else(|| {
        rule.place
            .error("no instance fits this rule")
            .help("`needs` names only direct dependencies, in versions that the constraints allow")
    })
}

impl Replay {
    fn of_results(model: &Model, results: &[(InstanceId, Built)]) -> Self {
        let (mut times, mut known) = (Times::default(), vec![None; model.instances().len()]);
        for (instance, built) in results.iter().filter(|one| one.1.outcome != Outcome::Error) {
            times.add(model.instances()[*instance].release, built);
            let sane = |seconds: f64| if seconds > 0.0 { seconds.min(LONGEST) } else { 0.0 };
            let (test, fails) = (built.test.unwrap_or_default(), built.outcome == Outcome::Failed);
            // The first build is the one that had a test.
            if known[*instance].is_none() || fails {
                known[*instance] = Some(Fate { build: sane(built.build), test: sane(test), fails });
            }
        }
        let fate = |(instance, known): (InstanceId, &Option<Fate>)| {
            known.unwrap_or_else(|| {
                let expected = times.expected(model.instances()[instance].release);
                let (build, test) = expected.unwrap_or((BUILD, 0.0));
                Fate { build, test, fails: false }
            })
        };
        // A run on one worker has fetched nothing.
        let fetch = times.fetch().or(times.build().map(|build| build * FETCH / BUILD));
        Self {
            fates: known.iter().enumerate().map(fate).collect(),
            fetch: fetch.unwrap_or(FETCH),
            assumed: known.iter().filter(|one| one.is_none()).count(),
        }
    }

    /// With no records, every instance passes in five minutes, and a fetch takes one.
    pub fn of(model: &Model, records: Vec<Record>) -> Self {
        let entries = History::of(model, records).entries.into_iter();
        let results: Vec<_> = entries.map(|one| (one.instance, one.record.built.clone())).collect();
        Self::of_results(model, &results)
    }

    /// What a report says of versions that the matrix no longer has is left out.
    fn of_report(model: &Model, format: &Entry, instances: &[Yaml]) -> Result<Self, Problem> {
        if format.text()? != "1" {
            let message =
                format!("this report has the format {}, and only 1 is known", format.text()?);
            return Err(format.place.error(message).help("use a newer Soapstone"));
        }
        let mut results = Vec::new();
        for one in instances {
            let keys = Keys(one.map("an instance")?);
            let found =
                subject(model, one).ok().and_then(|(own, needs)| model.find(*own.first()?, &needs));
            let outcome = match keys.get("outcome").map(Entry::text).transpose()? {
                Some("passed") => Outcome::Passed,
                Some("failed") => Outcome::Failed,
                _ => continue,
            };
            let [build, test, fetch] = ["build", "test", "fetch"].map(|key| seconds(keys, key));
            let (build, test, fetch) = (build?.unwrap_or_default(), test?, fetch?);
            let built = Built { outcome, build, test, fetch, ..Built::default() };
            results.extend(found.map(|instance| (instance, built)));
        }
        match results.is_empty() {
            true => {
                Err(format.place.error("this report has no result for any instance of the matrix"))
            }
            false => Ok(Self::of_results(model, &results)),
        }
    }

    fn of_rules(model: &Model, root: &Yaml, problems: &mut Problems) -> Result<Self, Problem> {
        let keys = root.keys("a file of durations", &FILE, problems);
        let (usual, fetch) = (said(keys)?, seconds(keys, "fetch")?.unwrap_or(FETCH));
        let mut all = vec![None; model.instances().len()];
        for rule in keys.list("instances", problems) {
            let own = rule.keys("a rule", &RULE, problems);
            // A misspelt key has been reported.
            if own.get("component").is_none() && !own.lacks("component", &RULE) {
                continue;
            }
            let new = said(own);
            let found = problems.keep(matching(model, rule));
            let Some((new, instances)) = problems.keep(new).zip(found) else { continue };
            for instance in instances {
                let old: &mut Said = all[instance].get_or_insert_default();
                (old.build, old.test) = (new.build.or(old.build), new.test.or(old.test));
                old.fails = new.fails.or(old.fails);
            }
        }
        let fate = |own: Said| Fate {
            build: own.build.or(usual.build).unwrap_or(BUILD),
            test: own.test.or(usual.test).unwrap_or_default(),
            fails: own.fails.unwrap_or_default(),
        };
        let assumed = all.iter().filter(|own| own.is_none() && usual.build.is_none()).count();
        let fates = all.into_iter().map(Option::unwrap_or_default).map(fate).collect();
        Ok(Self { fates, fetch, assumed })
    }

    /// Reads a file of rules, or a run's JSON report.
    pub fn read(model: &Model, document: &Document) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let root =
            soapstone_yaml::parse(&document.text()?, document.location.name(), &mut problems)?;
        let keys = Keys(root.map("a file of durations")?);
        let replay = match keys.get("format") {
            Some(format) => Self::of_report(model, format, keys.list("instances", &mut problems)),
            None => Self::of_rules(model, &root, &mut problems),
        };
        problems.keep(replay).filter(|_| problems.errors() == 0).ok_or(problems)
    }

    /// How many instances fail if they are reached.
    pub fn failures(&self) -> usize {
        self.fates.iter().filter(|fate| fate.fails).count()
    }

    pub(crate) fn built(&self, instance: InstanceId, is_tested: bool) -> Built {
        let Fate { build, test, fails } = self.fates[instance];
        let outcome = if fails { Outcome::Failed } else { Outcome::Passed };
        Built { outcome, build, test: is_tested.then_some(test), ..Built::default() }
    }
}
