//! Makes up a value that meets a simple type's facets.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};
use fastrand::Rng;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};
use xsd_schema::regex_convert::{ConvertOptions, convert_xml_pattern};

use super::compare::decimal;
use super::simple::{Bound, Variety};
use super::{Family, Simple};

/// The longest value that is made up, whatever length a facet asks for.
const LONGEST: usize = 1 << 16;

impl Simple {
    /// Regular expressions that match what its patterns do.
    fn expressions(&self) -> &[Regex] {
        let compile = |pattern: &String| {
            let converted = convert_xml_pattern(pattern, ConvertOptions::xsd());
            RegexBuilder::new(&converted).size_limit(256 << 20).build().ok()
        };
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

    /// A value of this type. `ids` counts the `xs:ID` values so far, which must differ.
    pub(crate) fn example(&self, ids: &mut usize) -> String {
        let patterns = self.expressions();
        let plain = match &self.variety {
            _ if !self.enumeration.is_empty() => self.enumeration.clone(),
            Variety::Union(members) => members.iter().map(|member| member.example(ids)).collect(),
            Variety::List(item) => {
                let count = self.min_length.clamp(1, LONGEST).min(self.max_length);
                vec![(0..count).map(|_| item.example(ids)).collect::<Vec<_>>().join(" ")]
            }
            Variety::Atomic if self.builtin.name == "ID" => {
                *ids += 1;
                vec![format!("id{ids}")]
            }
            Variety::Atomic => self.candidates(),
        };
        let mut rng = Rng::with_seed(1);
        let shapes: Vec<Hir> =
            patterns.iter().filter_map(|p| regex_syntax::parse(p.as_str()).ok()).collect();
        let drawn = (0..400).flat_map(|attempt| shapes.iter().map(move |shape| (attempt, shape)));
        let drawn = drawn.map(|(attempt, shape)| {
            let mut text = String::new();
            draw(
                shape,
                (1 + attempt / 4).min(self.min_length.clamp(8, LONGEST)),
                &mut rng,
                &mut text,
            );
            text
        });
        let fallback = plain.first().cloned().unwrap_or_default();
        let fits = |text: &String| patterns.iter().all(|p| p.is_match(text)) && self.fits(text);
        plain.into_iter().chain(drawn).find(fits).unwrap_or(fallback)
    }

    fn candidates(&self) -> Vec<String> {
        let example = self.builtin.example;
        let bounds = || self.min.iter().chain(&self.max).map(|bound| bound.value.as_str());
        let mut candidates = vec![example.to_owned()];
        let length = |usual: usize| usual.max(self.min_length).min(self.max_length).min(LONGEST);
        match self.family() {
            Family::Text | Family::Token | Family::QName => {
                candidates.push(example.chars().cycle().take(length(example.len())).collect());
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
                let places = self.fraction_digits.unwrap_or(9).clamp(0, 9);
                let rounded = [0, places].map(|p| middle.with_scale_round(p, RoundingMode::Down));
                candidates.extend(near.chain(rounded).map(|n| n.normalized().to_plain_string()));
                candidates.extend(["0", "1.0", "1.00"].map(str::to_owned));
            }
            Family::Date | Family::DateTime | Family::Temporal => {
                candidates.extend(bounds().map(str::to_owned));
                let bare = example.trim_end_matches('Z');
                for fraction in ["", ".0", ".000", ".000000", ".0000000"] {
                    candidates
                        .extend(["", "Z", "+01:00"].map(|zone| format!("{bare}{fraction}{zone}")));
                }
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

    /// Whether a value meets every facet but the patterns.
    fn fits(&self, text: &str) -> bool {
        let length = match (&self.variety, self.builtin.name) {
            (Variety::List(_), _) => text.split_whitespace().count(),
            (_, "hexBinary") => text.len() / 2,
            (_, "base64Binary") => text.trim_end_matches('=').len() * 3 / 4,
            _ => text.chars().count(),
        };
        let within = |bound: &Option<Bound>, side: Ordering| {
            bound.as_ref().is_none_or(|bound| {
                let order = self.order(text, &bound.value);
                order == Some(side) || bound.inclusive && order == Some(Ordering::Equal)
            })
        };
        let digits = decimal(text).map(|number| number.normalized()).is_none_or(|number| {
            let places = number.fractional_digit_count();
            self.total_digits
                .is_none_or(|most| number.digits() + places.min(0).unsigned_abs() <= most)
                && self.fraction_digits.is_none_or(|most| places <= most)
        });
        (self.min_length..=self.max_length).contains(&length)
            && within(&self.min, Ordering::Greater)
            && within(&self.max, Ordering::Less)
            && digits
            && self.check_spelling(text).is_ok()
    }
}

/// Appends a text that the expression matches. A repetition runs up to `spread` times over its least.
fn draw(shape: &Hir, spread: usize, rng: &mut Rng, out: &mut String) {
    match shape.kind() {
        _ if out.len() > LONGEST => {}
        HirKind::Literal(literal) => out.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |c: &char| class.ranges().iter().any(|r| (r.start()..=r.end()).contains(c));
            let readable = |set: fn(&char) -> bool| ('!'..='~').filter(set).filter(has).collect();
            let pools: [Vec<char>; 2] = [readable(char::is_ascii_alphanumeric), readable(|_| true)];
            let drawn = pools.into_iter().find_map(|pool| rng.choice(pool));
            out.extend(drawn.or(class.ranges().last().map(|range| range.start())));
        }
        HirKind::Repetition(repetition) => {
            let least = repetition.min as usize;
            let most = repetition.max.map_or(usize::MAX, |max| max as usize).min(least + spread);
            let count = if rng.bool() { most } else { rng.usize(least..=most) };
            (0..count).for_each(|_| draw(&repetition.sub, spread, rng, out));
        }
        HirKind::Capture(capture) => draw(&capture.sub, spread, rng, out),
        HirKind::Concat(parts) => parts.iter().for_each(|part| draw(part, spread, rng, out)),
        HirKind::Alternation(parts) => draw(&parts[rng.usize(..parts.len())], spread, rng, out),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}
