//! [`Probe`]: the values worth trying for a simple type, on both sides of each of its rules.

use std::cmp::Ordering;
use std::collections::HashSet;

use bigdecimal::{BigDecimal, RoundingMode};
use fastrand::Rng;

use super::awkward::{self, binary, range};
use super::compare::decimal;
use super::simple::{Bound, Variety};
use super::{Family, Simple};

/// The longest value that is made to reach a bound.
const LONGEST: usize = 1 << 14;

/// The kind of rule that an invalid value breaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    Type,
    Enumeration,
    Pattern,
    Length,
    Bound,
    Digits,
}

#[derive(Debug, Clone)]
pub struct Probe {
    pub text: String,
    /// The rest of a sentence that starts with the field's name. For an invalid value, it names the rule.
    pub about: String,
    /// The one rule that it breaks, if it is invalid.
    pub breaks: Option<Rule>,
}

/// Values that may or may not be valid, each with why it is tried.
type Tries = Vec<(String, &'static str)>;

impl Simple {
    /// A plain valid value, if one can be found. Each `round` gives another, as long as there are others.
    /// `ids` counts the `xs:ID` values so far.
    pub fn plain_value(&self, ids: &mut usize, round: usize) -> Option<String> {
        let (value, is_valid) = self.example(ids, round);
        is_valid.then_some(value)
    }

    /// Its facets, in words.
    pub fn facets(&self) -> String {
        let bound = |bound: &Option<Bound>, side: &str| {
            let Bound { value, inclusive } = bound.as_ref()?;
            Some(format!("{side}{}clusive {value}", if *inclusive { "In" } else { "Ex" }))
        };
        let facets = [
            Some(format!("the type {}", self.base())),
            (!self.enumeration.is_empty()).then(|| "its enumeration".into()),
            (!self.patterns.is_empty()).then(|| format!("pattern {}", self.patterns.join(" and "))),
            (self.min_length > 0).then(|| format!("minLength {}", self.min_length)),
            (self.max_length < usize::MAX).then(|| format!("maxLength {}", self.max_length)),
            bound(&self.min, "min"),
            bound(&self.max, "max"),
            self.total_digits.map(|most| format!("totalDigits {most}")),
            self.fraction_digits.map(|most| format!("fractionDigits {most}")),
        ];
        facets.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Valid values, and values that break exactly one rule. The most telling come first.
    pub fn probes(&self, rng: &mut Rng) -> Vec<Probe> {
        let listed = |text: &String| Probe {
            about: format!("is `{}`", soapstone_source::excerpt(text, 40)),
            text: text.clone(),
            breaks: None,
        };
        let mut probes: Vec<Probe> = self.enumeration.iter().map(listed).collect();
        let (mut seen, mut rules) = (HashSet::new(), Vec::new());
        for (text, why) in self.tries(rng).into_iter().filter(|one| seen.insert(one.0.clone())) {
            match &self.broken(&text)[..] {
                [] if self.enumeration.is_empty() => {
                    probes.push(Probe { text, about: format!("is {why}"), breaks: None });
                }
                // The wrong value that is nearest to a rule comes first.
                [(rule, about)] => {
                    let most = if matches!(rule, Rule::Type | Rule::Pattern) { 3 } else { 1 };
                    if rules.iter().filter(|known| *known == about).count() < most {
                        rules.push(about.clone());
                        probes.push(Probe { text, about: about.clone(), breaks: Some(*rule) });
                    }
                }
                _ => {}
            }
        }
        // One value for each rule comes before the second for any.
        let mut seen = HashSet::new();
        probes.sort_by_cached_key(|one| match one.breaks {
            Some(rule) => (!seen.insert(one.about.clone()), rule == Rule::Type),
            None => (false, false),
        });
        probes
    }

    /// A valid value from anywhere in the type, if one is found.
    pub fn random_value(&self, rng: &mut Rng) -> Option<String> {
        if !self.enumeration.is_empty() {
            return rng.choice(&self.enumeration).cloned();
        }
        let draw = |_| match &self.variety {
            Variety::Union(members) => rng.choice(members)?.random_value(rng),
            Variety::List(item) => {
                let count = rng.usize(..4).max(self.min_length).min(self.max_length).min(LONGEST);
                let items: Option<Vec<_>> = (0..count).map(|_| item.random_value(rng)).collect();
                Some(items?.join(" "))
            }
            _ if !self.patterns.is_empty() => self.drawn(rng.usize(..1 << 30)).nth(rng.usize(..30)),
            _ => match (self.family(), self.numbers()) {
                (Family::Integer | Family::Decimal, [Some(low), Some(high)]) if rng.bool() => {
                    let share = BigDecimal::new(rng.u32(..=1_000_000).into(), 6);
                    let places = self.places().min(rng.i64(0..4));
                    Some(spelt(&(&low + (high - &low) * share).with_scale(places)))
                }
                _ => awkward::random(self.builtin, self.max_length, rng),
            },
        };
        (0..12).filter_map(draw).find(|text| self.broken(text).is_empty())
    }

    /// Each rule that a text breaks. A text that is not of the type at all breaks only that.
    fn broken(&self, text: &str) -> Vec<(Rule, String)> {
        let bare = Self { variety: self.variety.clone(), ..Self::of(self.builtin) };
        if bare.admits(text).is_err() {
            return vec![(Rule::Type, format!("is not a value of type {}", self.base()))];
        }
        let words = || text.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let collapses = self.collapses || !matches!(self.variety, Variety::Atomic);
        let normal = if collapses { words() } else { text.to_owned() };
        let mut broken = Vec::new();
        if !self.enumeration.is_empty() && !self.enumeration.iter().any(|v| self.equal(v, text)) {
            broken.push((Rule::Enumeration, "is not in its enumeration".into()));
        }
        if !self.expressions().iter().all(|pattern| pattern.is_match(&normal)) {
            broken.push((Rule::Pattern, "does not match its pattern".into()));
        }
        let length = self.length_of(&normal);
        if length < self.min_length {
            broken.push((Rule::Length, format!("is shorter than minLength {}", self.min_length)));
        } else if length > self.max_length {
            broken.push((Rule::Length, format!("is longer than maxLength {}", self.max_length)));
        }
        for (bound, side, name) in
            [(&self.min, Ordering::Greater, "min"), (&self.max, Ordering::Less, "max")]
        {
            let Some(Bound { value, inclusive }) = bound else { continue };
            let facet = format!("{name}{}clusive", if *inclusive { "In" } else { "Ex" });
            match self.order(&normal, value) {
                Some(order) if order == side || *inclusive && order.is_eq() => {}
                Some(_) => broken.push((Rule::Bound, format!("breaks {facet} {value}"))),
                // Validators differ on values that have no order, so such a one is not used.
                None => broken.extend([(Rule::Bound, facet.clone()), (Rule::Type, facet)]),
            }
        }
        if let Some(number) = decimal(&normal).map(|number| number.normalized()) {
            let places = number.fractional_digit_count();
            let digits = (number.digits() + places.min(0).unsigned_abs()).max(places.max(0) as u64);
            let total = self.total_digits.filter(|&most| digits > most);
            broken.extend(total.map(|most| (Rule::Digits, format!("breaks totalDigits {most}"))));
            let fraction = self.fraction_digits.filter(|&most| places > most);
            broken.extend(fraction.map(|n| (Rule::Digits, format!("breaks fractionDigits {n}"))));
        }
        broken
    }

    fn tries(&self, rng: &mut Rng) -> Tries {
        let mut tries = Tries::new();
        match &self.variety {
            Variety::Union(members) => {
                let each: Vec<_> = members.iter().map(|member| member.probes(rng)).collect();
                let turns = (0..40).flat_map(|at| each.iter().filter_map(move |own| own.get(at)));
                tries.extend(turns.map(|one| (one.text.clone(), "a value of one of its types")));
            }
            Variety::List(item) => {
                let list = |count: usize| {
                    let items = (0..count).filter_map(|round| item.plain_value(&mut 0, round % 8));
                    items.collect::<Vec<_>>().join(" ")
                };
                tries.extend(self.lengths(3).map(|(count, why)| (list(count), why)));
                let others = list(self.min_length.clamp(1, LONGEST) - 1);
                let items = item.probes(rng).into_iter().filter(|one| !one.text.contains(' '));
                tries.extend(items.map(|one| {
                    (format!("{} {others}", one.text).trim().into(), "a list with an awkward item")
                }));
            }
            Variety::Atomic => self.atomic(rng, &mut tries),
        }
        tries.extend(self.random_value(rng).map(|text| (text, "a random value")));
        tries
    }

    fn atomic(&self, rng: &mut Rng, tries: &mut Tries) {
        let plain = self.plain_value(&mut 0, 0).unwrap_or_default();
        let mut drawn: Vec<String> = self.drawn(rng.usize(..1 << 30)).take(36).collect();
        drawn.sort_by_key(String::len);
        match self.family() {
            Family::Integer | Family::Decimal | Family::Float => self.numeric(tries),
            Family::Date | Family::DateTime | Family::Temporal => {
                for (bound, why) in [(&self.min, "at its minimum"), (&self.max, "at its maximum")] {
                    let Some(Bound { value, .. }) = bound else { continue };
                    let mut near = neighbours(value);
                    near.retain(|text| self.check_spelling(text).is_ok());
                    let side =
                        |side| near.iter().find(|text| self.order(text, value) == Some(side));
                    tries.push((value.clone(), why));
                    let both = [Ordering::Less, Ordering::Greater].into_iter().filter_map(side);
                    tries.extend(both.map(|text| (text.clone(), "next to a bound")));
                }
            }
            Family::Binary => tries.extend(
                self.lengths(3000).map(|(length, why)| (binary(self.builtin, length), why)),
            ),
            Family::Text | Family::Token if self.is_builtin_list() => tries.extend(
                self.lengths(3)
                    .map(|(count, why)| (vec![self.builtin.example; count].join(" "), why)),
            ),
            Family::Text | Family::Token => {
                let stem = drawn.last().filter(|text| !text.is_empty()).unwrap_or(&plain);
                let stem = if self.builtin.name == "anyURI" { "urn-example" } else { stem };
                for (length, why) in self.lengths(5000) {
                    let last = std::iter::repeat(stem.chars().last().unwrap_or('x'));
                    tries.push((stem.chars().chain(last).take(length).collect(), why));
                }
            }
            Family::Boolean | Family::QName => {}
        }
        if let [shortest, .., longest] = &drawn[..] {
            tries.push((shortest.clone(), "a short match of its pattern"));
            tries.push((longest.clone(), "a long match of its pattern"));
        }
        if !self.patterns.is_empty() || !self.enumeration.is_empty() {
            let kept: String =
                plain.chars().take(plain.chars().count().saturating_sub(1)).collect();
            let is_text = matches!(self.family(), Family::Text | Family::Token);
            let mut near = vec![format!("{kept}Q"), format!("{kept}7"), format!("{plain}7")];
            if is_text && self.builtin.name != "anyURI" {
                near.insert(0, format!("{kept}!"));
                near.extend([plain.to_lowercase(), plain.to_uppercase(), kept]);
            }
            tries.extend(near.into_iter().map(|text| (text, "a match of its pattern")));
        }
        for (text, why) in awkward::values(self.builtin) {
            let length = text.chars().count();
            let fitted = match self.family() {
                Family::Text | Family::Token
                    if length > 0 && !self.builtin.name.ends_with("URI") =>
                {
                    let wanted = length.max(self.min_length).min(self.max_length).min(LONGEST);
                    text.chars().chain(std::iter::repeat('x')).take(wanted).collect()
                }
                _ => (*text).to_owned(),
            };
            tries.push((fitted, why));
        }
    }

    /// The lengths at and just past its bounds. `long` stands in for a maximum that it lacks.
    fn lengths(&self, long: usize) -> impl Iterator<Item = (usize, &'static str)> {
        let (least, most) = (self.min_length, self.max_length);
        let lengths = [
            (least, if least == 0 { "empty" } else { "as short as it may be" }),
            if most > LONGEST { (long.max(least), "long") } else { (most, "as long as it may be") },
            (most.saturating_add(1), ""),
            (least.wrapping_sub(1), ""),
            (1, "of length 1"),
        ];
        lengths.into_iter().filter(|(length, _)| *length <= LONGEST + 1)
    }

    fn places(&self) -> i64 {
        if self.family() == Family::Integer { 0 } else { self.fraction_digits.unwrap_or(2).min(12) }
    }

    /// The least and the greatest value, by its facets or its built-in type.
    fn numbers(&self) -> [Option<BigDecimal>; 2] {
        let step = BigDecimal::new(1.into(), self.places());
        let own = |bound: &Option<Bound>, inward: BigDecimal| {
            let Bound { value, inclusive } = bound.as_ref()?;
            let number =
                decimal(value).or_else(|| decimal(&value.parse::<f64>().ok()?.to_string()))?;
            Some(if *inclusive { number } else { number + inward })
        };
        let [low, high] = range(self.builtin).map(|end| end.map(BigDecimal::from));
        [own(&self.min, step.clone()).or(low), own(&self.max, -step).or(high)]
    }

    fn numeric(&self, tries: &mut Tries) {
        let (places, one) = (self.places(), BigDecimal::from(1));
        let (step, [low, high]) = (BigDecimal::new(1.into(), places), self.numbers());
        let mut push = |number: BigDecimal, why| tries.push((spelt(&number), why));
        for (end, inward, why) in [(&high, -1, "at its maximum"), (&low, 1, "at its minimum")] {
            let Some(end) = end else { continue };
            push(end.clone(), why);
            push(end - &step * inward, "next to a bound");
            push(end - &one * inward, "next to a bound");
        }
        push(0.into(), "zero");
        push((-1).into(), "negative");
        if let Some(total) = self.total_digits.filter(|&total| total < 40) {
            let places = places.min(total as i64 - 1);
            let above = |places: i64| BigDecimal::new(1.into(), places - total as i64);
            push(
                above(places) - BigDecimal::new(1.into(), places),
                "as many digits as it may have",
            );
            push(above(0) - &one, "as many digits as it may have");
            push(&one - above(0), "as many digits as it may have, and negative");
            push(above(0), "");
            push(above(places) + BigDecimal::new(1.into(), places), "");
        }
        let start = self.plain_value(&mut 0, 0).and_then(|text| decimal(&text));
        for start in start.iter().filter(|_| self.family() != Family::Integer) {
            for sign in [1, -1] {
                push(start + &step * sign, "a fraction");
                push(start + BigDecimal::new(sign.into(), places + 1), "a fine fraction");
            }
        }
        for (end, inward) in [(&high, -1), (&low, 1)] {
            end.iter().for_each(|end| push(end + &step * inward, "next to a bound"));
        }
        if let (Some(low), Some(high)) = (low, high) {
            push((low + high).half().with_scale_round(places, RoundingMode::Down), "in the middle");
        }
    }
}

fn spelt(number: &BigDecimal) -> String {
    number.normalized().to_plain_string()
}

/// The text with one of its numbers changed by one, the last first. A zone stays as it is.
fn neighbours(text: &str) -> Vec<String> {
    let zoned = text.len().checked_sub(6).and_then(|at| text.get(at..));
    let has_zone = zoned.is_some_and(|end| end.starts_with(['+', '-']) && end.contains(':'));
    let own = text.len() - if has_zone { 6 } else { 0 };
    let digits = text[..own].char_indices().rev().filter_map(|(at, c)| Some((at, c.to_digit(10)?)));
    let near = digits.flat_map(|(at, digit)| [(at, digit + 1), (at, digit.wrapping_sub(1))]);
    near.filter(|(_, digit)| *digit <= 9)
        .map(|(at, digit)| format!("{}{digit}{}", &text[..at], &text[at + 1..]))
        .collect()
}
