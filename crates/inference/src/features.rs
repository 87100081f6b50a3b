//! [`Features`]: the classes of input values that could set a defect off.
//!
//! A column with few values has a class for each. Amounts and dates are cut into ranges, and their
//! extremes stand out. Ids, and other texts that never repeat, have none but by how they begin, or if they
//! look odd.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::Model;

/// The most values that a column may have for each to be a class, if it is ordered and if not.
const FEW_NUMBERS: usize = 12;
const FEW_TEXTS: usize = 32;
/// A column of texts that repeat may have this many.
const MANY_TEXTS: usize = 256;
const RANGES: usize = 6;
/// The most columns of one sample that count.
const WIDEST: usize = 12;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Feature {
    /// Such as `currency = JPY`.
    pub(crate) label: String,
    pub(crate) role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// One of a few, so it may also act in a pair.
    Class,
    Rare,
    Extreme,
}

#[derive(Default)]
pub(crate) struct Features {
    pub(crate) all: Vec<Feature>,
    known: HashMap<(usize, String), u32>,
    columns: Vec<Column>,
    /// The least and the most of each ordered column in each scenario.
    extremes: HashMap<(u32, usize), (f64, f64)>,
}

enum Column {
    Constant,
    Classes(Role),
    /// The least value of each range, as a number and as written.
    Ranges(Vec<(f64, String)>),
    /// With whether their beginnings fall into a few classes, like the countries of IBANs.
    Texts(bool),
}

/// A number, or a date or a time as a number that keeps its order.
pub(crate) fn magnitude(text: &str) -> Option<f64> {
    let is_date = text.len() >= 10 && text.as_bytes()[4] == b'-' && text.as_bytes()[7] == b'-';
    let digits = || {
        text.chars()
            .filter(char::is_ascii_digit)
            .chain(std::iter::repeat('0'))
            .take(14)
            .collect::<String>()
            .parse()
            .ok()
    };
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .or_else(|| is_date.then(digits).flatten())
}

/// Whole numbers that never repeat, and have one length or follow each other, are ids.
fn are_ids(values: &[&str], distinct: usize, span: f64) -> bool {
    let is_whole = values.iter().all(|value| value.bytes().all(|byte| byte.is_ascii_digit()));
    let is_padded =
        values[0].len() > 4 && values.iter().all(|value| value.len() == values[0].len());
    is_whole
        && (is_padded && distinct > MANY_TEXTS.min(values.len() / 2)
            || distinct == values.len() && span <= 2.0 * distinct as f64)
}

/// The capitals that a text starts with, or else its first character.
pub(crate) fn beginning(text: &str) -> &str {
    let capitals = text.bytes().take(3).take_while(u8::is_ascii_uppercase).count();
    &text[..capitals.max(text.chars().next().map_or(0, char::len_utf8))]
}

impl Column {
    fn texts(values: &[&str]) -> Self {
        let beginnings: HashSet<&str> = values.iter().copied().map(beginning).collect();
        Self::Texts((2..=FEW_NUMBERS.min(values.len() / 4)).contains(&beginnings.len()))
    }

    fn of(mut values: Vec<&str>) -> Self {
        let count = values.len();
        values.sort_unstable();
        let distinct = values.chunk_by(|one, other| one == other).count();
        values.retain(|value| !value.is_empty());
        let numbers: Option<Vec<(f64, &str)>> =
            values.iter().map(|value| Some((magnitude(value)?, *value))).collect();
        let repeats = distinct * 4 <= count;
        match numbers.filter(|_| distinct > FEW_NUMBERS) {
            _ if distinct == 1 => Self::Constant,
            Some(mut numbers) => {
                numbers.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
                if are_ids(&values, distinct, numbers[numbers.len() - 1].0 - numbers[0].0) {
                    return Self::texts(&values);
                }
                let mut starts: Vec<(f64, String)> = (0..RANGES)
                    .map(|at| numbers[at * numbers.len() / RANGES])
                    .map(|(n, text)| (n, text.into()))
                    .collect();
                starts.dedup_by(|one, other| one.0 == other.0);
                Self::Ranges(starts)
            }
            None if distinct <= FEW_NUMBERS || distinct <= FEW_TEXTS && distinct < count => {
                Self::Classes(Role::Class)
            }
            None if distinct <= MANY_TEXTS && repeats => Self::Classes(Role::Rare),
            None => Self::texts(&values),
        }
    }
}

impl Features {
    pub(crate) fn new(model: &Model) -> Self {
        let mut values = vec![Vec::new(); model.columns.len()];
        (0..model.samples())
            .flat_map(|sample| model.values(sample))
            .for_each(|(column, value)| values[column].push(value));
        let mut features =
            Self { columns: values.into_iter().map(Column::of).collect(), ..Self::default() };
        for sample in 0..model.samples() {
            let ordered = model
                .values(sample)
                .filter(|(column, _)| matches!(features.columns[*column], Column::Ranges(_)));
            for (column, number) in
                ordered.filter_map(|(column, value)| Some((column, magnitude(value)?)))
            {
                let (least, most) = features
                    .extremes
                    .entry((model.class(sample).scenario, column))
                    .or_insert((number, number));
                (*least, *most) = (least.min(number), most.max(number));
            }
        }
        features
    }

    /// The features of one sample, in the order of their columns.
    pub(crate) fn of(&mut self, model: &Model, sample: usize) -> Vec<u32> {
        let (mut found, mut columns) = (Vec::new(), 0);
        for (column, value) in model.values(sample) {
            let before = found.len();
            match (&self.columns[column], value) {
                _ if columns == WIDEST => break,
                (Column::Constant, _) => {}
                (_, "") => found.push((column, "is empty".to_owned(), Role::Class)),
                (&Column::Classes(role), _) => found.push((column, format!("= {value}"), role)),
                (&Column::Texts(has_classes), _) => {
                    found.extend(has_classes.then(|| {
                        (column, format!("starting with {}", beginning(value)), Role::Class)
                    }));
                    let is_odd = value.contains(|c: char| !c.is_ascii() || "<>&\"'".contains(c));
                    found.extend(
                        is_odd.then(|| (column, "has special characters".into(), Role::Extreme)),
                    );
                }
                (Column::Ranges(starts), _) => {
                    let number = magnitude(value).unwrap_or_default();
                    let range = starts.partition_point(|start| start.0 <= number).max(1) - 1;
                    let end =
                        starts.get(range + 1).map_or("up".into(), |next| format!("to {}", next.1));
                    found.push((column, format!("from {} {end}", starts[range].1), Role::Class));
                    let (least, most) = self.extremes[&(model.class(sample).scenario, column)];
                    let edges = [
                        (number == 0.0, "= 0"),
                        (number == most, "at its highest"),
                        (number == least, "at its lowest"),
                    ];
                    found.extend(
                        edges
                            .into_iter()
                            .find(|edge| edge.0)
                            .map(|edge| (column, edge.1.into(), Role::Extreme)),
                    );
                }
            }
            columns += usize::from(found.len() > before);
        }
        found.sort_by_key(|(column, ..)| *column);
        let number = |(column, words, role): (usize, String, Role)| {
            *self.known.entry((column, words)).or_insert_with_key(|(_, words)| {
                self.all
                    .push(Feature { label: format!("{} {words}", model.columns[column]), role });
                self.all.len() as u32 - 1
            })
        };
        found.into_iter().map(number).collect()
    }
}
