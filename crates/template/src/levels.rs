//! [`Levels`]: the values of a list, whose ranges are never written out. And their [`Combinations`].

use std::borrow::Cow;

use fastrand::Rng;

use crate::Pairs;

/// Pairwise rows need a note for each pair of values.
const MOST_PAIRS: u64 = 2_000_000;

/// Its numbers count units of the last decimal place.
#[derive(Debug, Clone)]
struct Range {
    first: i128,
    step: i128,
    decimals: usize,
    /// The digits before the point, where a bound has leading zeros.
    width: usize,
}

#[derive(Debug, Clone)]
enum Item {
    Text(String),
    Range(Range),
}

#[derive(Debug, Clone, Default)]
pub struct Levels {
    /// Each with the number of its first value.
    items: Vec<(u64, Item)>,
    count: u64,
}

/// What stands before a number's point, and after it.
fn number(text: &str) -> Option<(&str, &str)> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_short = |part: &str| part.len() <= 18 && part.bytes().all(|byte| byte.is_ascii_digit());
    (!digits.is_empty() && is_short(digits) && is_short(fraction)).then_some((whole, fraction))
}

/// Whether a text starts as a range does: with a number and two dots.
pub fn is_range(text: &str) -> bool {
    text.split_once("..").is_some_and(|(first, _)| number(first).is_some())
}

impl Range {
    /// Also gives how many values it has.
    fn parse(text: &str) -> Option<(Self, u64)> {
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once(" step ").unwrap_or((rest, "1"));
        let numbers = [number(first)?, number(last)?, number(step)?];
        let decimals = numbers.iter().map(|(_, fraction)| fraction.len()).max()?;
        let bounds = numbers[..2].iter().map(|(whole, _)| whole.trim_start_matches('-'));
        let width = bounds.filter(|whole| whole.starts_with('0')).map(str::len).max().unwrap_or(1);
        let [first, last, step] = numbers
            .map(|(whole, fraction)| format!("{whole}{fraction:0<decimals$}").parse::<i128>().ok());
        let (first, last, step) = (first?, last?, step.filter(|step| *step != 0)?);
        let step = if last < first { -step.abs() } else { step };
        let steps =
            u64::try_from((last - first) / step).ok().filter(|_| step > 0 || last < first)?;
        Some((Self { first, step, decimals, width }, steps.checked_add(1)?))
    }

    fn get(&self, at: u64) -> String {
        let (value, width) = (self.first + self.step * i128::from(at), self.width + self.decimals);
        let digits = format!("{:0width$}", value.abs());
        let (whole, fraction) = digits.split_at(digits.len() - self.decimals);
        let (sign, point) = (if value < 0 { "-" } else { "" }, &"."[..fraction.len().min(1)]);
        format!("{sign}{whole}{point}{fraction}")
    }
}

impl Levels {
    fn push(&mut self, item: Item, count: u64) {
        self.items.push((self.count, item));
        self.count = self.count.saturating_add(count);
    }

    pub fn push_text(&mut self, text: String) {
        self.push(Item::Text(text), 1);
    }

    /// The error says how one is written.
    pub fn push_range(&mut self, text: &str) -> Result<(), &'static str> {
        let (range, count) = Range::parse(text).ok_or(
            "a range is two numbers such as `1..10`, and may have a step: `0..1 step 0.25`",
        )?;
        self.push(Item::Range(range), count);
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn get(&self, at: u64) -> Cow<'_, str> {
        match &self.items[self.items.partition_point(|(start, _)| *start <= at) - 1] {
            (_, Item::Text(text)) => Cow::Borrowed(text),
            (start, Item::Range(range)) => Cow::Owned(range.get(at - start)),
        }
    }

    /// The values that are written out.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter_map(|(_, item)| match item {
            Item::Text(text) => Some(text.as_str()),
            Item::Range(_) => None,
        })
    }
}

/// Rows that each pick one value of every list, made one at a time.
pub struct Combinations {
    sizes: Vec<u64>,
    /// The next row of the product, in which the last list changes fastest.
    next: Option<Vec<u64>>,
    pairs: Option<(Pairs, Rng)>,
}

impl Combinations {
    /// Pairwise, any two values of two lists share a row, and the rows are the same each time.
    pub fn new(sizes: Vec<u64>, is_pairwise: bool) -> Result<Self, String> {
        let mut all = Self { next: Some(vec![0; sizes.len()]), sizes, pairs: None };
        if is_pairwise && all.sizes.iter().filter(|size| **size > 1).count() > 2 {
            let (_, pairs) = all.sizes.iter().fold((0_u64, 0_u64), |(before, pairs), &size| {
                (before.saturating_add(size), pairs.saturating_add(before.saturating_mul(size)))
            });
            if pairs > MOST_PAIRS {
                return Err(format!("these lists have over {MOST_PAIRS} pairs of values"));
            }
            let levels: Vec<usize> = all.sizes.iter().map(|&size| size as usize).collect();
            let mut rng = Rng::with_seed(1);
            all.pairs = Some((Pairs::new(&levels, &mut rng), rng));
        }
        Ok(all)
    }

    /// How many rows there are. A product is not gone through for it.
    pub fn total(self) -> u64 {
        match self.pairs {
            Some(_) => self.count() as u64,
            None => self.sizes.into_iter().fold(1, u64::saturating_mul),
        }
    }
}

impl Iterator for Combinations {
    type Item = Vec<u64>;

    fn next(&mut self) -> Option<Vec<u64>> {
        if let Some((pairs, rng)) = &mut self.pairs {
            let mut row: Vec<_> = (0..self.sizes.len()).map(|factor| (factor, 1)).collect();
            pairs.next(rng)?.into_iter().for_each(|chosen| row[chosen.0] = chosen);
            pairs.cover(&row);
            return Some(row.into_iter().map(|(_, level)| level as u64 - 1).collect());
        }
        let row = self.next.take()?;
        self.next =
            row.iter().zip(&self.sizes).rposition(|(at, size)| at + 1 < *size).map(|list| {
                let mut next = row.clone();
                next[list] += 1;
                next[list + 1..].fill(0);
                next
            });
        Some(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(range: &str) -> Option<String> {
        let mut levels = Levels::default();
        levels.push_range(range).ok()?;
        Some((0..levels.count()).map(|at| levels.get(at)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_range_keeps_the_spelling_of_its_bounds() {
        for (range, expected) in [
            ("1..3", "1 2 3"),
            ("2 .. -1", "2 1 0 -1"),
            ("10..0 step -4", "10 6 2"),
            ("008..011", "008 009 010 011"),
            ("-0.1..0.3 step 0.10", "-0.10 0.00 0.10 0.20 0.30"),
            ("7..7", "7"),
        ] {
            assert_eq!(values(range).as_deref(), Some(expected));
        }
        for wrong in ["1..", "1..=3", "1...3", "1..3 step 0", "1..3 step -5", "1..3 by 2"] {
            assert_eq!(values(wrong), None, "{wrong}");
        }
    }
}
