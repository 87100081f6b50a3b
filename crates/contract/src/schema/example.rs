//! Makes up a value that meets a simple type's facets.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};
use fastrand::Rng;
use regex::Regex;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};
use soapstone_soap::forbidden_character;

use super::compare::decimal;
use super::simple::{Bound, Variety};
use super::{Family, Simple};

/// The longest value that is made up, whatever length a facet asks for.
const LONGEST: usize = 1 << 16;
/// How many parts of patterns are followed in the search for one value.
const MOST_STEPS: usize = 1 << 20;

impl Simple {
    /// Regular expressions that match what its patterns do.
    pub(super) fn expressions(&self) -> &[Regex] {
        let compile = |pattern: &String| super::pattern::compile(pattern);
        self.expressions.get_or_init(|| self.patterns.iter().filter_map(compile).collect())
    }

    /// Whether a message can hold a value that equals this one. Only text must match the patterns
    /// as it is spelt.
    pub fn check_facets(&self, text: &str) -> Result<(), String> {
        self.check(text)?;
        let is_text = matches!(self.family(), Family::Text | Family::Token);
        let is_plain =
            matches!(self.variety, Variety::Atomic) && !text.contains(char::is_whitespace);
        let is_ordered = matches!(self.family(), Family::Integer | Family::Decimal);
        match is_plain {
            true if is_text && !self.expressions().iter().all(|pattern| pattern.is_match(text)) => {
                Err(format!("it does not match the pattern {}", self.patterns.join(" and ")))
            }
            true if (is_text || is_ordered) && !self.fits(text) => {
                Err("it is past the length or the bounds that the contract gives it".into())
            }
            _ => Ok(()),
        }
    }

    /// Whether the text, as it is spelt, is a valid value.
    pub(crate) fn admits(&self, text: &str) -> Result<(), String> {
        let collapses = self.collapses || !matches!(self.variety, Variety::Atomic);
        let collapsed =
            collapses.then(|| text.split_ascii_whitespace().collect::<Vec<_>>().join(" "));
        let normal = collapsed.as_deref().unwrap_or(text);
        self.check(text)?;
        let is_valid = match (&self.variety, self.family()) {
            (Variety::List(item), _) => {
                normal.split_whitespace().all(|word| item.admits(word).is_ok())
            }
            (Variety::Union(members), _) => {
                members.iter().any(|member| member.admits(text).is_ok())
            }
            (_, Family::Integer | Family::Token) => self.builtin_value(text).is_some(),
            _ => true,
        };
        if !is_valid {
            Err(format!("it is not a value of type {}", self.base()))
        } else if !self.expressions().iter().all(|pattern| pattern.is_match(normal)) {
            Err(format!("it does not match the pattern {}", self.patterns.join(" and ")))
        } else if !self.fits(normal) {
            Err("it is past the length or the bounds that the contract gives it".into())
        } else {
            Ok(())
        }
    }

    /// A value of this type, and whether it is valid. `ids` counts the `xs:ID` values so far, which
    /// must differ. Each `round` gives another value, as long as there are others.
    pub(crate) fn example(&self, ids: &mut usize, mut round: usize) -> (String, bool) {
        let mut plain = match &self.variety {
            _ if !self.enumeration.is_empty() => self.enumeration.clone(),
            Variety::Union(members) => {
                members.iter().map(|member| member.example(ids, round).0).collect()
            }
            Variety::List(item) => {
                let count = self.min_length.clamp(1, LONGEST).min(self.max_length);
                // Only ids differ from each other.
                let (mut items, mut size, before) = (Vec::<String>::new(), 0, *ids);
                while items.len() < count && size <= 16 * LONGEST {
                    let same = items.last().filter(|_| *ids == before).cloned();
                    let next = same.unwrap_or_else(|| item.example(ids, round).0);
                    size += next.len();
                    items.push(next);
                }
                vec![items.join(" ")]
            }
            Variety::Atomic if self.builtin.name == "ID" => {
                *ids += 1;
                round = *ids - 1;
                self.lengthened(&format!("id{ids}")).into()
            }
            Variety::Atomic => self.candidates(),
        };
        if round > 0 && self.enumeration.is_empty() && matches!(self.variety, Variety::Atomic) {
            plain = self.varied(plain, round);
        }
        let turn = if self.enumeration.is_empty() { 0 } else { round % plain.len() };
        plain.rotate_left(turn);
        let fallback = plain.first().cloned().unwrap_or_default();
        let fits = |text: &String| self.admits(text).is_ok();
        let found = plain.into_iter().find(fits).or_else(|| self.drawn(round).find(fits));
        found.map_or((fallback, false), |found| (found, true))
    }

    /// What a later round tries: the first value that is valid with its last number raised or with
    /// a number at its end, and then the others, unless a pattern can give more.
    fn varied(&self, plain: Vec<String>, round: usize) -> Vec<String> {
        let first = plain.iter().find(|text| self.admits(text).is_ok());
        let Some(first) = first.filter(|_| !self.builtin.name.starts_with("ID")) else {
            return plain;
        };
        let varied = match (self.family(), decimal(first)) {
            (Family::Integer | Family::Decimal | Family::Float, Some(number)) => {
                let step = BigDecimal::from(round as u64);
                vec![(&number + &step).to_plain_string(), (number - step).to_plain_string()]
            }
            (Family::Date | Family::DateTime, _) => {
                vec![first.replacen("2025", &(2025 + round).to_string(), 1)]
            }
            _ => {
                let kept = first.chars().count().saturating_sub(round.to_string().len());
                vec![
                    format!("{first}{round}"),
                    format!("{}{round}", first.chars().take(kept).collect::<String>()),
                ]
            }
        };
        let mut tries = varied.into_iter().chain(self.drawn(round).take(20));
        let found = tries.find(|text| self.admits(text).is_ok());
        found.into_iter().chain(plain).collect()
    }

    /// Texts that match one of its patterns each, and that XML can carry.
    pub(super) fn drawn(&self, round: usize) -> impl Iterator<Item = String> {
        let mut rng = Rng::with_seed(1 + round as u64);
        let parse = |pattern: &Regex| regex_syntax::parse(pattern.as_str()).ok();
        let shapes =
            self.shapes.get_or_init(|| self.expressions().iter().filter_map(parse).collect());
        let mut steps = MOST_STEPS;
        let texts = (0..1200 * shapes.len()).map_while(move |attempt| {
            let (shape, attempt) = (&shapes[attempt % shapes.len()], attempt / shapes.len());
            // Short values come first, and then those of about the least length.
            let spread = match attempt {
                ..400 => (1 + attempt / 4).min(self.min_length.clamp(8, LONGEST)),
                _ => {
                    self.min_length.clamp(1, LONGEST).saturating_sub(attempt % 16)
                        / (1 + attempt / 16 % 4)
                }
            };
            let mut text = String::new();
            draw(shape, (spread, attempt % 3), &mut steps, &mut rng, &mut text).map(|()| text)
        });
        texts.filter(|text| forbidden_character(text).is_none())
    }

    /// The text, and the same made as long as the facets want.
    fn lengthened(&self, text: &str) -> [String; 2] {
        let length = text.len().max(self.min_length).min(self.max_length).min(LONGEST);
        let kept = text.len().saturating_sub(length).min(usize::from(self.builtin.name == "ID"));
        let more = text.chars().filter(char::is_ascii_alphabetic).cycle();
        [text.into(), text[kept..].chars().chain(more).take(length).collect()]
    }

    fn candidates(&self) -> Vec<String> {
        let example = self.builtin.example;
        let bounds = || self.min.iter().chain(&self.max).map(|bound| bound.value.as_str());
        let mut candidates = vec![example.to_owned()];
        let length = |usual: usize| usual.max(self.min_length).min(self.max_length).min(LONGEST);
        match self.family() {
            _ if self.is_builtin_list() => candidates.push(vec![example; length(1)].join(" ")),
            _ if self.builtin.name == "language" => {
                candidates
                    .extend(["eng", "engl", "en-US", "en-Latn", "en-Latn-US"].map(str::to_owned));
            }
            Family::Text | Family::Token | Family::QName => {
                candidates.extend(self.lengthened(example))
            }
            Family::Binary if self.builtin.name == "hexBinary" => {
                candidates.push("00".repeat(length(1)))
            }
            Family::Binary => {
                candidates.push("AAAA".repeat(length(1) / 3) + ["", "AA==", "AAA="][length(1) % 3]);
            }
            Family::Integer | Family::Decimal | Family::Float => {
                candidates.extend(bounds().map(str::to_owned));
                let numbers: Vec<BigDecimal> = bounds().filter_map(decimal).collect();
                let near = numbers.iter().flat_map(|n| [n + 1, n - 1]);
                let middle = numbers.iter().sum::<BigDecimal>().half();
                let rounded = (0..30).map(|p| middle.with_scale_round(p, RoundingMode::Down));
                candidates.extend(near.chain(rounded).map(|n| n.normalized().to_plain_string()));
                candidates.extend(["0", "1.0", "1.00"].map(str::to_owned));
                // A pattern may want a number with so many digits before or after its point.
                for number in candidates.clone().iter().filter(|_| !self.patterns.is_empty()) {
                    let point = if number.contains('.') { "" } else { "." };
                    candidates.extend(
                        (1..7).map(|places| format!("{number}{point}{}", "0".repeat(places))),
                    );
                    candidates.extend((2..20).map(|width| format!("{number:0>width$}")));
                }
                candidates.extend(
                    bounds()
                        .filter_map(|bound| bound.parse::<f64>().ok())
                        .flat_map(|n| [n * 2.0, n / 2.0])
                        .map(|n| format!("{n:E}")),
                );
            }
            Family::Date | Family::DateTime | Family::Temporal => {
                candidates.extend(bounds().map(str::to_owned));
                let bare = example.trim_end_matches('Z');
                for fraction in ["", ".0", ".000", ".000000", ".0000000"] {
                    candidates
                        .extend(["", "Z", "+01:00"].map(|zone| format!("{bare}{fraction}{zone}")));
                }
                candidates.extend(["PT1H", "PT1M", "PT1S", "P1M", "P1Y"].map(str::to_owned));
                // Next to an exclusive bound lies the same with one of its numbers changed by one.
                for bound in bounds() {
                    for (at, digit) in
                        bound.char_indices().rev().filter_map(|(at, c)| Some((at, c.to_digit(10)?)))
                    {
                        let near = [digit + 1, digit.wrapping_sub(1)]
                            .into_iter()
                            .filter(|near| *near <= 9);
                        candidates.extend(
                            near.map(|near| format!("{}{near}{}", &bound[..at], &bound[at + 1..])),
                        );
                    }
                }
                candidates.extend(["1900", "2999"].map(|year| example.replace("2025", year)));
            }
            Family::Boolean => candidates.push("1".into()),
        }
        candidates
    }

    pub(super) fn is_builtin_list(&self) -> bool {
        matches!(self.builtin.name, "NMTOKENS" | "IDREFS" | "ENTITIES")
    }

    /// What the facets of length count.
    pub(super) fn length_of(&self, text: &str) -> usize {
        match (&self.variety, self.builtin.name) {
            (Variety::List(_), _) => text.split_whitespace().count(),
            _ if self.is_builtin_list() => text.split_whitespace().count(),
            (_, "hexBinary") => text.len() / 2,
            (_, "base64Binary") => text.bytes().filter(|b| !b" =".contains(b)).count() * 3 / 4,
            _ => text.chars().count(),
        }
    }

    /// Whether a value meets every facet but the patterns.
    fn fits(&self, text: &str) -> bool {
        let length = self.length_of(text);
        let within = |bound: &Option<Bound>, side: Ordering| {
            bound.as_ref().is_none_or(|bound| {
                let order = self.order(text, &bound.value);
                order == Some(side) || bound.inclusive && order == Some(Ordering::Equal)
            })
        };
        let counts = self.total_digits.is_some() || self.fraction_digits.is_some();
        let digits =
            counts.then(|| decimal(text)).flatten().map(|number| number.normalized()).is_none_or(
                |number| {
                    let places = number.fractional_digit_count();
                    self.total_digits
                        .is_none_or(|most| number.digits() + places.min(0).unsigned_abs() <= most)
                        && self.fraction_digits.is_none_or(|most| places <= most)
                },
            );
        (self.min_length..=self.max_length).contains(&length)
            && within(&self.min, Ordering::Greater)
            && within(&self.max, Ordering::Less)
            && digits
            && self.check_spelling(text).is_ok()
    }
}

/// A bit for each character of a range of ASCII.
const fn bits(first: char, last: char) -> u128 {
    (u128::MAX << first as u32) & (u128::MAX >> (127 - last as u32))
}

/// One of the printable ASCII characters of a class, if it has any.
fn readable(class: &ClassUnicode, taste: usize, rng: &mut Rng) -> Option<char> {
    const LETTERS: u128 = bits('A', 'Z') | bits('a', 'z');
    const TASTES: [u128; 3] = [LETTERS | bits('0', '9'), LETTERS, bits('0', '2')];
    let ranges = class.ranges().iter().take_while(|range| range.start() <= '~');
    let own = ranges.fold(0, |own, range| own | bits(range.start(), range.end().min('~')));
    let sets = [TASTES[taste], TASTES[0], bits('!', '~')];
    let set = sets.into_iter().map(|set| set & own).find(|set| *set != 0)?;
    let rest = (0..rng.usize(0..set.count_ones() as usize)).fold(set, |set, _| set & (set - 1));
    char::from_u32(rest.trailing_zeros())
}

/// Appends a text that the expression matches. A repetition runs up to `spread` times over its least.
/// With a `taste` of 1 it prefers letters, and with 2 small digits, which suit other facets more often.
/// `None` once it has no `steps` left.
fn draw(
    shape: &Hir,
    manner: (usize, usize),
    steps: &mut usize,
    rng: &mut Rng,
    out: &mut String,
) -> Option<()> {
    let (spread, taste) = manner;
    *steps = steps.checked_sub(1)?;
    match shape.kind() {
        _ if out.len() > LONGEST => {}
        HirKind::Literal(literal) => out.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let drawn = readable(class, taste, rng);
            let others = || class.ranges().iter().flat_map(|range| range.start()..=range.end());
            out.extend(
                drawn
                    .or_else(|| others().take(400).find(|c| c.is_alphanumeric() || *c == ' '))
                    .or(class.ranges().last().map(|range| range.start())),
            );
        }
        HirKind::Repetition(repetition) => {
            let least = repetition.min as usize;
            let most = repetition.max.map_or(usize::MAX, |max| max as usize).min(least + spread);
            let count = if rng.bool() { most } else { rng.usize(least..=most) };
            (0..count).try_for_each(|_| draw(&repetition.sub, manner, steps, rng, out))?;
        }
        HirKind::Capture(capture) => draw(&capture.sub, manner, steps, rng, out)?,
        HirKind::Concat(parts) => {
            parts.iter().try_for_each(|part| draw(part, manner, steps, rng, out))?
        }
        HirKind::Alternation(parts) => {
            draw(&parts[rng.usize(..parts.len())], manner, steps, rng, out)?
        }
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
    Some(())
}
