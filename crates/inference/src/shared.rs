//! What the samples that fail in one way share, and those that pass do not.

use crate::Model;
use crate::features::{beginning, magnitude};

/// A condition is told if the failures would share it by chance less often than this.
const CHANCE: f64 = 0.02;
const MOST_CONDITIONS: usize = 2;

type Test<'m> = Box<dyn Fn(usize) -> bool + 'm>;

/// Conditions that hold for every failed sample.
fn candidates<'m>(model: &'m Model, failed: &[usize]) -> Vec<(String, Test<'m>)> {
    let mut found: Vec<(String, Test<'m>)> = Vec::new();
    for (column, first) in model.values(failed[0]) {
        let value = move |sample: usize| {
            model.values(sample).find(|cell| cell.0 == column).map(|cell| cell.1)
        };
        let name = &model.columns[column];
        if failed.iter().all(|&sample| value(sample) == Some(first)) {
            let words = if first.is_empty() {
                format!("{name} is empty")
            } else {
                format!("{name} = {first}")
            };
            found.push((words, Box::new(move |sample| value(sample) == Some(first))));
            continue;
        }
        let begins = move |sample: usize| value(sample).map(beginning) == Some(beginning(first));
        let is_code = !first.is_empty()
            && (magnitude(first).is_none() || first.len() > 6 && !first.contains(['.', '-']));
        if is_code && failed.iter().all(|&sample| begins(sample)) {
            found.push((format!("{name} starts with {}", beginning(first)), Box::new(begins)));
        }
        let number =
            move |sample: usize| value(sample).and_then(|text| Some((magnitude(text)?, text)));
        let Some(mut numbers) =
            failed.iter().map(|&sample| number(sample)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        numbers.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (least, most) = (numbers[0], numbers[numbers.len() - 1]);
        found.push((
            format!("{name} >= {}", least.1),
            Box::new(move |sample| number(sample).is_some_and(|own| own.0 >= least.0)),
        ));
        found.push((
            format!("{name} <= {}", most.1),
            Box::new(move |sample| number(sample).is_some_and(|own| own.0 <= most.0)),
        ));
    }
    let scenario = model.class(failed[0]).scenario;
    if failed.iter().all(|&sample| model.class(sample).scenario == scenario) {
        let words = format!("the scenario is {}", model.scenarios[scenario as usize].name);
        found.insert(0, (words, Box::new(move |sample| model.class(sample).scenario == scenario)));
    }
    found
}

/// Such as `currency = JPY`, most telling first. `passed` are the samples in which that message passed.
pub(crate) fn conditions(model: &Model, failed: &[usize], passed: &[usize]) -> Vec<String> {
    let (mut candidates, mut passed, mut told) =
        (candidates(model, failed), passed.to_vec(), Vec::new());
    while told.len() < MOST_CONDITIONS {
        let left = candidates
            .iter()
            .map(|(_, holds)| passed.iter().filter(|&&sample| holds(sample)).count());
        let Some((at, left)) = left.enumerate().min_by_key(|(_, left)| *left) else { break };
        // The first failure only picks the value. Each further one could have differed.
        let share = (left + failed.len()) as f64 / (passed.len() + failed.len()) as f64;
        if share.powi(failed.len() as i32 - 1) * candidates.len() as f64
            >= CHANCE * MOST_CONDITIONS as f64
        {
            break;
        }
        let (words, holds) = candidates.remove(at);
        passed.retain(|&sample| holds(sample));
        told.push(words);
    }
    told
}
