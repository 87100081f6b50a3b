//! Picks the samples that `--only` names.

use glob::Pattern;
use soapstone_source::{Place, Problems, did_you_mean};

use crate::{Sample, Scenario};

/// Each of `only` is a scenario, a sample's id, or a pattern for either. None selects all.
pub(crate) fn select(
    scenarios: &[Scenario],
    only: &[String],
    place: &Place,
    problems: &mut Problems,
) -> Vec<Sample> {
    let rows = |scenario: usize| {
        (0..scenarios[scenario].table.rows()).map(move |row| Sample { scenario, row })
    };
    let mut selected: Vec<Sample> = Vec::new();
    if only.is_empty() {
        selected.extend((0..scenarios.len()).flat_map(rows));
    }
    let number_of = |sample: &Sample| scenarios[sample.scenario].number(sample.row);
    for wanted in only {
        let before = selected.len();
        let (name, number) = wanted.split_once('/').unwrap_or((wanted, "*"));
        let matcher = |text: &str| {
            let (pattern, text) = (Pattern::new(text).ok(), text.to_owned());
            move |candidate: &str| {
                candidate == text || pattern.as_ref().is_some_and(|p| p.matches(candidate))
            }
        };
        let (is_name, is_number) = (matcher(name), matcher(number));
        let named = (0..scenarios.len()).filter(|&scenario| is_name(&scenarios[scenario].name));
        selected.extend(
            named.flat_map(rows).filter(|sample| is_number(&number_of(sample).to_string())),
        );
        if selected.len() == before {
            let own = scenarios.iter().filter(|scenario| scenario.name == name);
            let help = match own.map(|scenario| scenario.table.rows()).sum::<usize>() {
                0 => did_you_mean(name, scenarios.iter().map(|scenario| scenario.name.as_str())),
                count => format!("its samples are {name}/1 to {name}/{count}"),
            };
            problems.push(place.error(format!("--only {wanted} selects no sample")).help(help));
        }
    }
    // Scenarios that share a name are neighbours, and their samples take turns by number.
    let groups = scenarios.chunk_by(|one, next| one.name == next.name).enumerate();
    let group: Vec<usize> = groups.flat_map(|(at, group)| vec![at; group.len()]).collect();
    selected.sort_unstable_by_key(|sample| (group[sample.scenario], number_of(sample)));
    selected.dedup();
    selected
}
