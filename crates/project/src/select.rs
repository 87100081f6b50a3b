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
    if only.is_empty() {
        return (0..scenarios.len()).flat_map(rows).collect();
    }
    let mut selected: Vec<Sample> = Vec::new();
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
        selected
            .extend(named.flat_map(rows).filter(|sample| is_number(&(sample.row + 1).to_string())));
        if selected.len() == before {
            let help = match scenarios.iter().find(|scenario| scenario.name == name) {
                Some(scenario) => {
                    format!("its samples are {name}/1 to {name}/{}", scenario.table.rows())
                }
                None => did_you_mean(name, scenarios.iter().map(|scenario| scenario.name.as_str())),
            };
            problems.push(place.error(format!("--only {wanted} selects no sample")).help(help));
        }
    }
    selected.sort_unstable_by_key(|sample| (sample.scenario, sample.row));
    selected.dedup();
    selected
}
