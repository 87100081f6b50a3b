//! [`Age`]: the order of versions and other values, in which `1.9` comes before `1.10`.

use std::cmp::Ordering;

/// A version with one of these comes before the same version without.
const EARLY: [&str; 7] = ["dev", "snapshot", "alpha", "beta", "pre", "preview", "rc"];
const ZERO: Part<'static> = Part::Number(0, "");

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part<'t> {
    Early(usize),
    /// Its length and its digits, which order numbers of any size.
    Number(usize, &'t str),
    Word(&'t str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Age<'t> {
    /// Without zeros at the end, so that `2` is `2.0`.
    parts: Vec<Part<'t>>,
    /// Empty for a plain number. It keeps `c++` apart from `c`.
    text: &'t str,
}

impl<'t> Age<'t> {
    pub fn of(text: &'t str) -> Self {
        let kind = |c: char| (c.is_ascii_digit(), c.is_alphabetic());
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some(first) = rest.chars().next() {
            let (run, after) =
                rest.split_at(rest.find(|c| kind(c) != kind(first)).unwrap_or(rest.len()));
            let digits = run.trim_start_matches('0');
            let early = EARLY.iter().position(|word| word.eq_ignore_ascii_case(run));
            match kind(first) {
                (true, _) => parts.push(Part::Number(digits.len(), digits)),
                _ if rest.len() == text.len() && is_v(run) => {}
                (_, true) => parts.push(early.map_or(Part::Word(run), Part::Early)),
                _ => {}
            }
            rest = after;
        }
        while parts.last() == Some(&ZERO) {
            parts.pop();
        }
        let is_number = text.chars().all(|c| c.is_ascii_digit() || c == '.');
        Self { parts, text: if is_number { "" } else { text } }
    }
}

fn is_v(text: &str) -> bool {
    text.eq_ignore_ascii_case("v")
}

/// Whether these are numbers with the same prefix, if any. Only such names tell their own order.
pub(crate) fn are_numbered<'t>(names: impl IntoIterator<Item = &'t str>) -> bool {
    let mut prefixes = names.into_iter().map(|name| {
        let prefix = &name[..name.find(|c: char| c.is_ascii_digit())?];
        Some(if is_v(prefix) { "" } else { prefix })
    });
    let first = prefixes.next().flatten();
    first.is_some() && prefixes.all(|prefix| prefix == first)
}

impl Ord for Age<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let part = |at: usize| [self, other].map(|age| age.parts.get(at).copied().unwrap_or(ZERO));
        let pairs = (0..self.parts.len().max(other.parts.len())).map(part);
        let first = pairs.map(|[own, theirs]| own.cmp(&theirs)).find(|order| order.is_ne());
        first.unwrap_or_else(|| self.text.cmp(other.text))
    }
}

impl PartialOrd for Age<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_ordered_by_value_and_previews_come_first() {
        let rising =
            ["0.9", "1.1", "1.1.1", "1.1.1a", "1.9", "1.10", "2.0-beta", "2.0-rc1", "2.0", "v10"];
        assert!(rising.map(Age::of).is_sorted_by(|older, newer| older < newer));
        assert_eq!(Age::of("2"), Age::of("2.0"));
        assert_ne!(Age::of("c"), Age::of("c++"));
        assert!(are_numbered(rising) && are_numbered(["jdk8", "jdk17"]));
        assert!(!are_numbered(["1", "latest"]) && !are_numbered(["jdk8", "temurin17"]));
    }
}
