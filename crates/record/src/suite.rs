//! [`Suite`]: a recording as a file of scenarios.
//!
//! A service may hold state that nothing declares, so the samples keep the order of their calls.
//! Only what repeats in a row is folded, and reads that no other call came between.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use soapstone_author::{Yaml, fold};
use soapstone_project::Project;
use soapstone_template::mentions;

use crate::exchange::{Effect, words};
use crate::link::{Vault, link, secrets};
use crate::nest::Step;
use crate::tap::Recording;
use crate::walk::{entries, get, join, parts};

/// The most scenarios that are tried as one, whose rows are the rounds that they take turns in.
const LONGEST_ROUND: usize = 8;
/// The column that keeps apart rows which are alike.
const TURN: &str = "turn";

pub struct Suite {
    /// The file, unless nothing could be kept.
    pub text: Option<String>,
    pub requests: usize,
    pub scenarios: usize,
    pub samples: usize,
    /// The environment variables that a replay needs, each with what it is.
    pub secrets: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

/// Steps that belong in one scenario.
struct Unit {
    steps: Vec<Step>,
    /// A hash of all but its values.
    shape: u64,
    reads: bool,
}

fn written(step: &Step) -> Yaml {
    let own = |message: &Yaml| entries(message).to_vec();
    let mut keys = vec![("call".to_owned(), Yaml::text(&step.label))];
    keys.extend(step.settings.iter().map(|(key, value)| (key.to_string(), value.clone())));
    keys.extend(own(&step.request));
    keys.extend(
        step.calls
            .iter()
            .map(|calls| ("calls".into(), Yaml::List(calls.iter().map(written).collect()))),
    );
    keys.extend(own(&step.answer).into_iter().map(|(key, value)| match (&*key, entries(&value)) {
        ("fault", []) => (key, Yaml::text("true")),
        _ => (key, value),
    }));
    let state = step.state.iter().filter(|[_, response]| !entries(response).is_empty());
    keys.extend(state.map(|both| ("state".into(), Yaml::Map(both.iter().flat_map(own).collect()))));
    Yaml::Map(keys)
}

/// The calls to `set` that it starts with become its `given`.
fn scenario(project: &Project, units: &[Unit]) -> Yaml {
    let steps: Vec<&Step> = units.iter().flat_map(|unit| &unit.steps).collect();
    let is_given = |step: &&&Step| {
        step.effect == Effect::Sets
            && step.calls.as_ref().is_none_or(Vec::is_empty)
            && matches!(entries(&step.request), [(key, Yaml::Map(_))] if key == "request")
    };
    let count = steps[..steps.len() - 1].iter().take_while(is_given).count();
    let mut given = BTreeMap::<&str, Vec<Yaml>>::new();
    for step in &steps[..count] {
        let messages = given.entry(&project.components[step.provider].name).or_default();
        messages.extend(get(&step.request, "request").cloned());
    }
    let given = given.into_iter().map(|(name, mut all)| {
        (name, if all.len() == 1 { all.remove(0) } else { Yaml::List(all) })
    });
    let steps = Yaml::List(steps[count..].iter().copied().map(written).collect());
    Yaml::map(
        (count > 0).then(|| ("given", Yaml::map(given))).into_iter().chain([("steps", steps)]),
    )
}

fn units(project: &Project, steps: Vec<Step>, is_joined: &[bool]) -> Vec<Unit> {
    let mut units = Vec::<Unit>::new();
    for (step, &is_joined) in steps.into_iter().zip(is_joined) {
        let prepares = |step: &Step| matches!(step.effect, Effect::Sets | Effect::Resets);
        match units.last_mut().filter(|unit| is_joined || unit.steps.last().is_some_and(prepares)) {
            Some(unit) => unit.steps.push(step),
            None => units.push(Unit { steps: vec![step], shape: 0, reads: false }),
        }
    }
    for unit in &mut units {
        let (mut shape, mut hasher) =
            (scenario(project, std::slice::from_ref(unit)), DefaultHasher::new());
        parts(&mut shape, &mut String::new(), &mut |_, part| {
            if let Yaml::Value(value) = part {
                value.clear();
            }
        });
        shape.hash(&mut hasher);
        unit.shape = hasher.finish();
        unit.reads = unit.steps.iter().flat_map(Step::all).all(|step| step.effect == Effect::Reads);
    }
    units
}

/// Cuts units into runs that can each be folded without changing the order of what matters. Each
/// run is a list of rows, and each row is some units.
fn runs(units: &[Unit]) -> Vec<Vec<&[Unit]>> {
    let (mut runs, mut rest) = (Vec::new(), units);
    while !rest.is_empty() {
        let reads = rest.iter().take_while(|unit| unit.reads).count();
        let repeated = |size: usize| {
            let same = rest
                .iter()
                .zip(rest.iter().skip(size))
                .take_while(|(one, two)| one.shape == two.shape);
            // A long round that comes only twice is more likely chance.
            let rounds = same.count() / size + 1;
            (rounds >= size.clamp(2, 3)).then_some((size, rounds * size))
        };
        let rounds = (1..=LONGEST_ROUND).filter_map(repeated).chain([(1, reads.max(1))]);
        let best = rounds.max_by_key(|&(size, length)| (length, usize::MAX - size));
        let (size, length) = best.unwrap_or((1, 1));
        runs.push(rest[..length].chunks(size).collect());
        rest = &rest[length..];
    }
    runs
}

/// One scenario for each shape among these rows, each with its count of samples and its name.
fn folded(project: &Project, rows: &[&[Unit]]) -> Vec<(Yaml, usize, String)> {
    let mut scenarios: Vec<Yaml> = rows.iter().map(|row| scenario(project, row)).collect();
    let is_safe = |row: &[Unit]| row.iter().all(|unit| unit.reads);
    let mut seen = HashSet::new();
    // A second payment that looks like the first is still a second payment.
    if scenarios.iter().zip(rows).any(|(one, row)| !seen.insert(one) && !is_safe(row)) {
        for (at, scenario) in scenarios.iter_mut().enumerate() {
            if let Yaml::Map(keys) = scenario {
                keys.push((TURN.into(), Yaml::Value((at + 1).to_string())));
            }
        }
    }
    let finish = |(mut scenario, positions): (Yaml, Vec<usize>)| {
        join(&mut scenario);
        let steps = || rows[positions[0]].iter().flat_map(|unit| &unit.steps);
        let main = steps().find(|step| matches!(step.effect, Effect::Reads | Effect::Unknown));
        let name = main.or(steps().next()).map(|step| words(&step.label).join("-"));
        let keys = entries(&scenario).iter().filter(|(key, _)| key != TURN).cloned().collect();
        (Yaml::Map(keys), positions.len(), name.unwrap_or_default())
    };
    fold(scenarios).into_iter().map(finish).collect()
}

impl Recording {
    /// `number` tells this recording from the project's others. With `is_independent`, the user
    /// vouches that the order of the requests does not matter.
    pub fn suite(mut self, number: usize, is_independent: bool) -> Suite {
        let project = self.project.clone();
        let mut known: Vec<String> =
            project.supplied.iter().map(|(_, value)| value.clone()).collect();
        known.extend(
            self.calls.iter_mut().flat_map(|call| std::mem::take(&mut call.exchange.secrets)),
        );
        let (mut steps, requests) = self.steps(is_independent);
        known.extend(secrets(&mut steps));
        let mut vault = Vault::new(known);
        let is_joined = link(&project, &mut steps, &mut vault, &mut self.notes);
        let units = units(&project, steps, &is_joined);
        let is_chained = !is_independent && !units.iter().all(|unit| unit.reads);
        let mut runs = if is_chained { runs(&units) } else { vec![units.chunks(1).collect()] };
        // The rows of one scenario are only kept in order by a chain, and a chain needs two.
        if let ([only], true) = (&mut runs[..], is_chained)
            && only.len() > 1
        {
            let rest = only.split_off(1);
            runs.push(rest);
        }
        let (tag, prefix) = (
            format!("recorded-{number}"),
            if number == 1 { String::new() } else { format!("{number}_") },
        );
        let labels: BTreeMap<&str, &str> =
            vault.variables.values().map(|(name, label)| (&**name, &**label)).collect();
        let (mut scenarios, mut samples, mut secrets) =
            (Vec::<(String, Yaml)>::new(), 0, BTreeMap::new());
        for (scenario, count, name) in runs.iter().flat_map(|rows| folded(&project, rows)) {
            let text = scenario.to_string();
            let used: BTreeSet<&str> =
                mentions(&text).filter(|name| labels.contains_key(name)).collect();
            let vars = used.iter().map(|&name| {
                let variable = format!("RECORDED_{prefix}{}", name.to_ascii_uppercase());
                secrets.insert(variable.clone(), format!("`{name}` of {}", labels[name]));
                (name, Yaml::map([("env", Yaml::Text(variable))]))
            });
            let mut keys =
                vec![("tags", Yaml::List(vec![Yaml::text("recorded"), Yaml::text(&tag)]))];
            keys.extend(
                scenarios
                    .last()
                    .filter(|_| is_chained)
                    .map(|(name, _)| ("after", Yaml::text(name))),
            );
            keys.extend((!used.is_empty()).then(|| ("vars", Yaml::map(vars))));
            keys.extend(
                entries(&scenario).iter().map(|(key, value)| (key.as_str(), value.clone())),
            );
            scenarios.push((format!("r{number}-{}-{name}", scenarios.len() + 1), Yaml::map(keys)));
            samples += count;
        }
        let note = |(note, count): (&String, &usize)| match count {
            1 => vault.masked(note),
            _ => format!("{} ({count} times)", vault.masked(note)),
        };
        let (notes, count) = (self.notes.0.iter().map(note).collect(), scenarios.len());
        let text = (count > 0).then(|| {
            format!(
                "# Written by `soapstone record`, and yours to edit.\n{}",
                Yaml::map([("scenarios", Yaml::Map(scenarios))])
            )
        });
        Suite { text, requests, scenarios: count, samples, secrets, notes }
    }
}
