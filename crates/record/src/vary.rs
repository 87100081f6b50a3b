//! Finds the fields that a replay would not get again: those that varied between identical
//! requests, and those that are plainly generated.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regex::Regex;
use soapstone_author::Yaml;
use soapstone_project::Project;

use crate::exchange::{Effect, is_secret, words};
use crate::nest::Step;
use crate::walk::{entries, get, name_of, parts, values};

/// A time this close to a message's own may be it, in some zone, or an expiry that follows from it.
const NEAR: Duration = Duration::from_secs(36 * 3600);

/// The words in the names of numbers that a service works out, and does not just count up.
const AMOUNTS: &[&str] =
    &["amount", "balance", "limit", "price", "quantity", "stock", "sum", "total"];

/// Whether a value holds a UUID, or a time or date that is close to `now`.
pub(crate) fn is_generated(value: &str, now: SystemTime) -> bool {
    static SIGNS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let uuid = "[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|^[[:xdigit:]]{12}4[[:xdigit:]]{3}[89abAB][[:xdigit:]]{15}$";
        let date = "(20[0-9]{2})[-/]?([01][0-9])[-/]?([0-3][0-9])|([0-3][0-9])[ ./]([A-Z][a-z]{2}|[01][0-9])[ ./](20[0-9]{2})";
        Regex::new(&format!(r"{uuid}|^(1[0-9]{{9}})(?:[0-9]{{3}}|\.[0-9]+)?$|{date}")).ok()
    });
    let is_near = |time: SystemTime| {
        now.duration_since(time).unwrap_or_else(|ahead| ahead.duration()) <= NEAR
    };
    let day = |year: &str, month: &str, day: &str| {
        let named = "JanFebMarAprMayJunJulAugSepOctNovDec"
            .find(month)
            .map(|at| format!("{:02}", at / 3 + 1));
        let month = named.as_deref().unwrap_or(month);
        humantime::parse_rfc3339(&format!("{year}-{month}-{day}T12:00:00Z")).is_ok_and(is_near)
    };
    let mut found =
        SIGNS.iter().filter(|_| value.len() >= 8).flat_map(|signs| signs.captures_iter(value));
    found.any(|found| {
        match found.iter().skip(1).flatten().map(|one| one.as_str()).collect::<Vec<_>>()[..] {
            [seconds] => is_near(UNIX_EPOCH + Duration::from_secs(seconds.parse().unwrap_or(0))),
            [year, month, own] if year.len() == 4 => day(year, month, own),
            [own, month, year] => day(year, month, own) || day(year, own, month),
            _ => true,
        }
    })
}

/// The names of the fields that hold the components' state: those that `set` takes, or `get` gives.
pub(crate) fn state_fields(project: &Project) -> HashSet<String> {
    let mut names = HashSet::new();
    for component in &project.components {
        let [set, get] = component.state.each_ref().map(|own| own.as_ref()?.messages.as_ref().ok());
        for message in
            set.map(|set| &set.input).into_iter().chain(get.and_then(|get| get.output.as_ref()))
        {
            let members = component.contract.outline(message);
            names.extend(members.iter().map(|(member, _)| member.name().local.to_string()));
        }
    }
    names
}

/// Where two messages differ, each with the second's value if both have one there.
fn differences<'y>(
    one: &Yaml,
    two: &'y Yaml,
    path: &str,
    found: &mut Vec<(String, Option<&'y str>)>,
) {
    match (one, two) {
        _ if one == two => {}
        (Yaml::Value(_), Yaml::Value(value)) => found.push((path.into(), Some(value))),
        (Yaml::List(own), Yaml::List(its)) if own.len() == its.len() => {
            own.iter().zip(its).for_each(|(own, its)| differences(own, its, path, found));
        }
        (Yaml::Map(_), Yaml::Map(all)) => {
            for (key, _) in
                entries(one).iter().chain(all.iter().filter(|(key, _)| get(one, key).is_none()))
            {
                let path = format!("{path}/{key}");
                match get(one, key).zip(get(two, key)) {
                    Some((own, its)) => differences(own, its, &path, found),
                    None => found.push((path, None)),
                }
            }
        }
        _ => found.push((path.into(), None)),
    }
}

/// A request without the ids and times in its headers, which make no request another.
fn essence(step: &Step) -> Yaml {
    let mut request = step.request.clone();
    parts(&mut request, &mut String::new(), &mut |path, part| {
        let is_header = path.starts_with("/h");
        if matches!(part, Yaml::Value(value) if is_header && is_generated(value, step.time)) {
            *part = Yaml::Null;
        }
    });
    request
}

/// The things that a recording has made, such as an order, by their ids. A replay makes them anew.
#[derive(Default)]
struct Made<'s> {
    sent: HashSet<&'s str>,
    /// For each, how many calls that are no reads have named it.
    changes: HashMap<&'s str, usize>,
}

impl<'s> Made<'s> {
    /// Takes in a call, and gives how often the things that its request names have been changed.
    fn add(&mut self, step: &'s Step) -> usize {
        let (writes, mut changes) = (step.effect != Effect::Reads, 0);
        values(&step.request, "", &mut |name, value| {
            self.sent.insert(value);
            let is_login = is_secret(name, value) || name.to_lowercase().contains("session");
            if let Some(own) = self.changes.get_mut(value).filter(|_| !is_login) {
                *own += usize::from(writes);
                changes += *own;
            }
        });
        values(&step.answer, "", &mut |_, value| {
            if writes && !self.sent.contains(value) && value.contains(char::is_numeric) {
                self.changes.entry(value).or_default();
            }
        });
        changes
    }
}

/// Whether a value is a status or an amount, and not a serial number or a time.
fn is_outcome(name: &str, value: &str) -> bool {
    let words = words(name);
    !value.contains(char::is_numeric)
        || value.parse::<f64>().is_ok() && words.last().is_some_and(|own| AMOUNTS.contains(&&**own))
}

/// The paths, each after its call's label, of the fields that differed between identical requests.
///
/// A replay brings declared state back, and makes again what the recording made. So a difference
/// that follows from either is none.
pub(crate) fn varied(
    project: &Project,
    steps: &[Step],
    state: &HashSet<String>,
) -> BTreeSet<String> {
    let (mut last, mut varied, mut changes) = (HashMap::new(), BTreeSet::new(), 0);
    let is_stateful = |step: &Step| project.components[step.provider].stateful;
    let mut made = Made::default();
    for root in steps {
        let before = changes;
        changes +=
            root.all().iter().filter(|one| is_stateful(one) && one.effect != Effect::Reads).count();
        for step in root.all() {
            let changed = made.add(step);
            let Some((earlier, then, was_changed)) =
                last.insert((&step.label, essence(step)), (step, before, changed))
            else {
                continue;
            };
            let outcome = |step: &Step| {
                let fault = get(&step.answer, "fault")
                    .map(|fault| [get(fault, "name").cloned(), get(fault, "code").cloned()]);
                (fault, get(&step.answer, "status").cloned())
            };
            if step.is_ours[1] || outcome(earlier) != outcome(step) {
                continue;
            }
            let mut found = Vec::new();
            differences(&earlier.answer, &step.answer, &step.label, &mut found);
            let calls = earlier.calls.iter().flatten().zip(step.calls.iter().flatten());
            for (own, its) in calls.take_while(|(own, its)| own.label == its.label) {
                differences(&own.request, &its.request, &its.label, &mut found);
            }
            let (all, mut held) = (step.all(), HashSet::new());
            if then < changes && all.iter().any(|one| is_stateful(one)) {
                for one in &all {
                    values(&one.answer, "", &mut |name, value| {
                        held.extend(state.contains(name).then_some(value))
                    });
                }
                // What is left to vary then is a serial number, and not an outcome or a list.
                let is_serial = |value: &str| {
                    value.contains(|c: char| c.is_ascii_digit()) && !held.contains(value)
                };
                found.retain(|(path, value)| {
                    !state.contains(name_of(path)) && value.is_some_and(is_serial)
                });
            }
            found.retain(|(path, value)| {
                changed == was_changed || !value.is_some_and(|own| is_outcome(name_of(path), own))
            });
            varied.extend(found.into_iter().map(|(path, _)| path));
        }
    }
    varied
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_times_near_now_are_generated() {
        let now = humantime::parse_rfc3339("2025-03-01T23:30:00Z").unwrap();
        let near = [
            "urn:uuid:0D9C2A3E-1b7f-4c55-9e0a-6f1d2c3b4a59",
            "2025-03-02T08:30:00+09:00",
            "INV-20250301-7",
            "Sat, 01 Mar 2025 23:30:00 GMT",
            "01.03.2025",
            "1740871800",
            "1740871800123",
        ];
        assert_eq!(near.map(|value| is_generated(value, now)), [true; 7]);
        let far = [
            "2025-03-09",
            "1999-03-01T23:30:00Z",
            "1000000000",
            "DE89370400440532013000",
            "1740871.80",
        ];
        assert_eq!(far.map(|value| is_generated(value, now)), [false; 5]);
    }
}
