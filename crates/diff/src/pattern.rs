//! Whether a regular expression matches all that others do. They are in the `regex` crate's dialect.

use std::collections::{BTreeMap, BTreeSet};

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::language::{EMPTY, Id, Inclusion, Languages, NOTHING, Symbol, UNBOUNDED};

type Ranges = Vec<(u32, u32)>;

/// The characters that a message can hold, those that read best in an example first.
const CHARACTERS: [(u32, u32); 11] = [
    (0x61, 0x7A),
    (0x30, 0x39),
    (0x41, 0x5A),
    (0x21, 0x7E),
    (0x20, 0x20),
    (0xC0, 0xD7FF),
    (0x9, 0xA),
    (0xD, 0xD),
    (0x7F, 0xBF),
    (0xE000, 0xFFFD),
    (0x1_0000, 0x10_FFFF),
];

/// The texts of these lengths.
pub(crate) fn of_length(min: usize, max: usize) -> String {
    let max = u32::try_from(max).map_or_else(|_| String::new(), |max| max.to_string());
    format!(r"^[\s\S]{{{min},{max}}}$")
}

/// A short text that all of them match.
pub(crate) fn matching(all: &[&str]) -> Option<String> {
    if let Inclusion::No(text) = includes(all, r"^[^\s\S]$") { Some(text) } else { None }
}

/// Whether `wide` matches each text that all of `narrow` match.
pub(crate) fn includes(narrow: &[&str], wide: &str) -> Inclusion<String> {
    let Ok(wide) = regex_syntax::parse(wide) else { return Inclusion::Unknown };
    // To leave out one that cannot be read only asks more of `wide`.
    let narrow: Vec<Hir> = narrow.iter().filter_map(|one| regex_syntax::parse(one).ok()).collect();
    let mut reader = Reader::of(narrow.iter().chain([&wide]));
    let Some(wide) = reader.whole(&wide) else { return Inclusion::Unknown };
    let mut narrow: Vec<Id> = narrow.iter().filter_map(|one| reader.whole(one)).collect();
    narrow.extend(narrow.is_empty().then(|| reader.anything()));
    let all = &mut reader.languages;
    if narrow.len() > 1 && narrow.iter().any(|&one| all.includes(one, wide) == Inclusion::Yes) {
        return Inclusion::Yes;
    }
    let narrow = all.both(narrow);
    match all.includes(narrow, wide) {
        Inclusion::Yes => Inclusion::Yes,
        Inclusion::No(word) => Inclusion::No(word.iter().map(|&at| reader.letters[at]).collect()),
        Inclusion::Unknown => Inclusion::Unknown,
    }
}

fn has(ranges: &[(u32, u32)], letter: u32) -> bool {
    ranges.get(ranges.partition_point(|range| range.1 < letter)).is_some_and(|at| at.0 <= letter)
}

/// The classes that a leaf matches, one after another.
fn classes(leaf: &Hir) -> Vec<Ranges> {
    match leaf.kind() {
        HirKind::Literal(text) => {
            String::from_utf8_lossy(&text.0).chars().map(|c| vec![(c.into(), c.into())]).collect()
        }
        HirKind::Class(Class::Unicode(class)) => {
            vec![class.iter().map(|range| (range.start().into(), range.end().into())).collect()]
        }
        HirKind::Class(Class::Bytes(class)) => {
            vec![class.iter().map(|range| (range.start().into(), range.end().into())).collect()]
        }
        _ => Vec::new(),
    }
}

struct Reader {
    languages: Languages,
    /// One character for each kind that the expressions can tell apart. Its position is its symbol.
    letters: Vec<char>,
}

impl Reader {
    fn of<'h>(all: impl Iterator<Item = &'h Hir>) -> Self {
        let (mut pending, mut found): (Vec<&Hir>, _) = (all.collect(), BTreeSet::new());
        while let Some(shape) = pending.pop() {
            pending.extend(shape.kind().subs());
            found.extend(classes(shape));
        }
        let ranges = found.iter().flatten().chain(&CHARACTERS);
        let starts: BTreeSet<u32> = ranges.flat_map(|&(first, last)| [first, last + 1]).collect();
        let mut kinds: BTreeMap<Vec<bool>, (usize, u32)> = BTreeMap::new();
        for start in starts {
            let rank = CHARACTERS.iter().position(|&range| has(&[range], start));
            let Some(own) = rank.map(|rank| (rank, start)) else { continue };
            let best =
                kinds.entry(found.iter().map(|class| has(class, start)).collect()).or_insert(own);
            *best = own.min(*best);
        }
        let ranked: BTreeSet<(usize, u32)> = kinds.into_values().collect();
        let letters = ranked.into_iter().filter_map(|(_, letter)| char::from_u32(letter)).collect();
        Self { languages: Languages::new(), letters }
    }

    fn class(&mut self, ranges: &[(u32, u32)]) -> Id {
        let is_in = |&symbol: &Symbol| has(ranges, self.letters[symbol].into());
        let symbols = (0..self.letters.len()).filter(is_in).collect();
        self.languages.set(symbols)
    }

    fn anything(&mut self) -> Id {
        let any = self.class(&[(0, u32::MAX)]);
        self.languages.repeat(any, 0, UNBOUNDED)
    }

    /// The texts in which it finds a match. `None` if an anchor stands where it cannot be followed.
    fn whole(&mut self, shape: &Hir) -> Option<Id> {
        let (about, anything) = (shape.properties(), self.anything());
        let margin = |look: Look, is_anchored: bool| match is_anchored {
            true => Some(EMPTY),
            false => (!about.look_set().contains(look)).then_some(anything),
        };
        let before = margin(Look::Start, about.look_set_prefix().contains(Look::Start))?;
        let after = margin(Look::End, about.look_set_suffix().contains(Look::End))?;
        let own = self.read(shape, true, true)?;
        Some(self.languages.sequence(&[before, own, after]))
    }

    fn read(&mut self, shape: &Hir, is_first: bool, is_last: bool) -> Option<Id> {
        Some(match shape.kind() {
            HirKind::Empty => EMPTY,
            HirKind::Look(Look::Start) if is_first => EMPTY,
            HirKind::Look(Look::End) if is_last => EMPTY,
            HirKind::Look(_) => return None,
            HirKind::Literal(_) | HirKind::Class(_) => {
                let parts: Vec<Id> = classes(shape).iter().map(|class| self.class(class)).collect();
                self.languages.sequence(&parts)
            }
            HirKind::Capture(group) => self.read(&group.sub, is_first, is_last)?,
            HirKind::Repetition(many) => {
                let body = self.read(&many.sub, false, false)?;
                let max = many.max.map_or(UNBOUNDED, |max| max as usize);
                self.languages.repeat(body, many.min as usize, max)
            }
            HirKind::Concat(parts) => {
                let are_anchors =
                    |all: &[Hir]| all.iter().all(|one| matches!(one.kind(), HirKind::Look(_)));
                let read = |at: usize| {
                    let is_last = is_last && are_anchors(&parts[at + 1..]);
                    self.read(&parts[at], is_first && are_anchors(&parts[..at]), is_last)
                };
                let parts: Vec<Id> = (0..parts.len()).map(read).collect::<Option<_>>()?;
                self.languages.sequence(&parts)
            }
            HirKind::Alternation(parts) => parts.iter().try_fold(NOTHING, |others, part| {
                let own = self.read(part, is_first, is_last)?;
                Some(self.languages.either(vec![others, own]))
            })?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_compared_by_what_they_match() {
        assert_eq!(includes(&["^[A-Z]{3}$"], "^[A-Z0-9]{2,4}$"), Inclusion::Yes);
        assert_eq!(includes(&["^(ab)*a$"], "^a(ba)*$"), Inclusion::Yes);
        assert_eq!(includes(&["^a+$", &of_length(0, 2)], "^(a|aa)$"), Inclusion::Yes);
        assert_eq!(includes(&["^x[0-9]$"], "[0-9]"), Inclusion::Yes);
        assert_eq!(includes(&["^[a-c]{2}$"], "^[ab]+$"), Inclusion::No("ca".into()));
        assert_eq!(includes(&["^a$"], r"\ba"), Inclusion::Unknown);
        assert_eq!(matching(&["^[0-9]+$", &of_length(3, 5)]).as_deref(), Some("000"));
    }
}
