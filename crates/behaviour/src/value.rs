//! Simple values as points on a line: numbers as themselves, and dates as their days.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use soapstone_contract::{Family, Simple};

/// A decimal of so many digits survives being a script's number.
pub(crate) const DIGITS: u64 = 15;

pub(crate) fn decimal(number: f64) -> Option<BigDecimal> {
    number.to_string().parse().ok()
}

pub(crate) fn float(number: &BigDecimal) -> f64 {
    number.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

/// Texts such as `1e999999999` are no numbers that could be worked with.
pub(crate) fn number(text: &str) -> Option<BigDecimal> {
    let is_sane = text.len() < 400 && text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    let number: BigDecimal = is_sane.then(|| text.trim().parse().ok())??;
    (number.fractional_digit_count().abs() < 400).then_some(number)
}

pub(crate) fn is_number(kind: &Simple) -> bool {
    matches!(kind.family(), Family::Integer | Family::Decimal | Family::Float)
        && !matches!(kind.base(), "list" | "union")
}

pub(crate) fn is_date(kind: &Simple) -> bool {
    matches!(kind.family(), Family::Date | Family::DateTime)
}

/// The days before a year that starts in March.
fn days_before(year: i64) -> i64 {
    year * 365 + year / 4 - year / 100 + year / 400
}

/// The day of a text that starts with a date, counted from March of the year 0.
pub(crate) fn day(text: &str) -> Option<i64> {
    let mut parts = text.get(..10)?.split('-').map(|part| part.parse::<u16>().ok().map(i64::from));
    let (year, month, day) = (parts.next()??, parts.next()??, parts.next()??);
    let is_date = (1..=12).contains(&month) && text.as_bytes()[4] == b'-';
    is_date.then(|| {
        days_before(year - i64::from(month < 3)) + (153 * ((month + 9) % 12) + 2) / 5 + day - 1
    })
}

fn date(day: i64) -> Option<String> {
    let year = (day / 366..10_000).take_while(|&year| days_before(year) <= day).last()?;
    let rest = day - days_before(year);
    let month = (5 * rest + 2) / 153;
    let day = rest - (153 * month + 2) / 5 + 1;
    Some(format!("{:04}-{:02}-{day:02}", year + month / 10, (month + 2) % 12 + 1))
}

/// The digits after the point of its smallest step. A type that sets no limit steps in hundredths.
pub(crate) fn places(kind: &Simple) -> i64 {
    match kind.family() {
        Family::Decimal | Family::Float => kind.bounds_and_places().1.unwrap_or(2).clamp(0, 8),
        _ => 0,
    }
}

pub(crate) fn step(kind: &Simple) -> BigDecimal {
    BigDecimal::new(1.into(), places(kind))
}

pub(crate) fn position(kind: &Simple, text: &str) -> Option<BigDecimal> {
    if is_date(kind) { day(text).map(Into::into) } else { number(text).filter(|_| is_number(kind)) }
}

/// A valid spelling of just this number.
pub(crate) fn spelt(kind: &Simple, number: &BigDecimal) -> Result<String, String> {
    let least = number.normalized();
    if least.digits() > DIGITS && kind.family() != Family::Float {
        return Err(format!("it has more than {DIGITS} digits, so it may not be exact; round it"));
    }
    let own = least.fractional_digit_count().max(0);
    let usual = kind.bounds_and_places().1.filter(|places| *places <= 4).unwrap_or(0).max(own);
    let spell = |places: i64| least.with_scale(places).to_plain_string();
    let text = spell(usual);
    let Err(cause) = kind.check_as_spelt(&text) else { return Ok(text) };
    // A pattern may want so many digits before or after the point.
    let padded = (2..20).map(|width| format!("{text:0>width$}"));
    let mut others =
        (own..own + 4).map(spell).chain(padded).take_while(|_| cause.contains("pattern"));
    others.find(|text| kind.check_as_spelt(text).is_ok()).ok_or(cause.clone())
}

/// The valid value at a position, if there is one. A date keeps the time and zone of `like`.
pub(crate) fn at(kind: &Simple, position: &BigDecimal, like: &str) -> Option<String> {
    if !is_date(kind) {
        return spelt(kind, position).ok();
    }
    let day = position.to_i64().filter(|day| (366..3_650_000).contains(day))?;
    Some(date(day)? + like.get(10..)?).filter(|text| kind.check_as_spelt(text).is_ok())
}

/// The valid values at a position, and one step to each side.
pub(crate) fn around(kind: &Simple, position: &BigDecimal, like: &str) -> Vec<String> {
    let (near, step) = (position.with_scale_round(places(kind), RoundingMode::HalfUp), step(kind));
    let mut all = vec![&near + &step, &near - &step, near];
    if position.normalized().fractional_digit_count() <= 8 && !all.contains(position) {
        all.push(position.clone());
    }
    all.iter().rev().filter_map(|position| at(kind, position, like)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_follow_the_calendar() {
        for pair in [
            ["2024-02-28", "2024-02-29"],
            ["2100-02-28", "2100-03-01"],
            ["1999-12-31", "2000-01-01"],
        ] {
            assert_eq!(date(day(pair[0]).unwrap() + 1).unwrap(), pair[1]);
        }
        assert_eq!(day("12345678901"), None);
    }
}
