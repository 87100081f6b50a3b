//! [`Inputs`]: what the values of the samples with one cause have in common.

use soapstone_source::excerpt;

#[derive(Debug, Default)]
pub(crate) struct Inputs(Vec<Column>);

/// A column that all of the samples have.
#[derive(Debug)]
struct Column {
    name: String,
    /// What all its values start with.
    start: String,
    is_constant: bool,
    /// The least and the greatest, if all are numbers.
    range: Option<[(f64, String); 2]>,
}

/// An account number or the like is no quantity.
fn quantity(text: &str) -> Option<(f64, String)> {
    let is_code = text.len() > 7 && !text.contains(['.', '-']);
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && !is_code)?;
    Some((number, text.into()))
}

impl Inputs {
    pub(crate) fn of(values: &[(String, String)]) -> Self {
        let column = |(name, value): &(String, String)| Column {
            name: name.clone(),
            start: value.clone(),
            is_constant: true,
            range: quantity(value).map(|only| [only.clone(), only]),
        };
        Self(values.iter().map(column).collect())
    }

    pub(crate) fn add(&mut self, values: &[(String, String)]) {
        // The samples of one scenario have their columns in the same order.
        let mut next = 0;
        self.0.retain_mut(|column| {
            let mut positions = (next..values.len()).chain(0..next);
            let Some(at) = positions.find(|&at| values[at].0 == column.name) else { return false };
            next = at + 1;
            column.add(&values[at].1)
        });
    }

    /// Each column that has anything in common, with what that is.
    pub(crate) fn shared(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|Column { name, start, is_constant, range }| {
            let words = match range {
                _ if *is_constant && start.is_empty() => "is always empty".into(),
                _ if *is_constant => format!("is always {}", excerpt(start, 60)),
                Some([least, most]) => format!("is from {} to {}", least.1, most.1),
                None if start.is_empty() => return None,
                None => format!("starts with {}", excerpt(start, 60)),
            };
            Some((name.as_str(), words))
        })
    }
}

impl Column {
    /// Gives whether its values still have anything in common.
    fn add(&mut self, value: &str) -> bool {
        self.is_constant &= self.start == value;
        let same = self.start.chars().zip(value.chars()).take_while(|(own, other)| own == other);
        self.start.truncate(same.map(|(c, _)| c.len_utf8()).sum());
        self.range = self.range.take().zip(quantity(value)).map(|([least, most], new)| {
            match (new.0 < least.0, new.0 > most.0) {
                (true, _) => [new, most],
                (_, true) => [least, new],
                _ => [least, most],
            }
        });
        self.is_constant || self.range.is_some() || !self.start.is_empty()
    }
}
