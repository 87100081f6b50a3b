//! [`Format`]: what a number in a sheet is shown as, and the [`Held`] value that this means.

use ssfmt::ast::{DatePart, FormatPart, FractionDenom};
use ssfmt::date_serial::{date_to_serial, serial_to_date};
use ssfmt::{DateSystem, FormatOptions, NumberFormat, Section};

use crate::Spelling;

/// The digits that a sheet keeps of a number.
const DIGITS: usize = 15;
const DAY: i64 = 86_400_000;
/// 1 January 1904 and 1 January 10000, in days of the 1900 system.
const START_1904: i64 = 1462;
const END: i64 = 2_958_466;
const DATE: &str = "yyyy-mm-dd";
const DATE_TIME: &str = "yyyy-mm-dd\"T\"hh:mm:ss";

/// What a cell of a sheet holds behind the text that it shows.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Held {
    Text,
    Flag(bool),
    /// With the decimal places that are shown, if the format fixes them.
    Number(f64, Option<u8>),
    /// In milliseconds, as the 1900 system counts them.
    Moment {
        at: i64,
        shows_date: bool,
        shows_time: bool,
    },
}

/// `None` is the format General.
pub(super) struct Format(Option<NumberFormat>);

impl Format {
    /// The formats that follow the reader's own locale are taken as ISO 8601, and without a currency.
    pub(super) fn new(id: u32, code: Option<&str>) -> Self {
        let is_systems = |names: [&str; 2]| {
            code.is_some_and(|code| names.iter().any(|name| code.to_lowercase().starts_with(name)))
        };
        let code = match id {
            _ if is_systems(["[$-f800]", "[$-x-sysdate]"]) => Some(DATE),
            _ if is_systems(["[$-f400]", "[$-x-systime]"]) => Some("hh:mm:ss"),
            _ if code.is_some() => code,
            14 | 27..=31 | 34..=36 | 50..=58 | 71..=74 | 81 => Some(DATE),
            22 | 77 => Some(DATE_TIME),
            32 | 33 | 75 | 76 => Some("hh:mm:ss"),
            47 => Some("mm:ss.0"),
            5 | 6 | 41 | 42 => Some("#,##0"),
            7 | 8 | 43 | 44 => Some("#,##0.00"),
            _ => ssfmt::format_code_from_id(id),
        };
        let code = code
            .filter(|code| code.len() <= 1024 && !code.trim().to_lowercase().ends_with("general"));
        let format = code.and_then(|code| NumberFormat::parse(code).ok());
        // Excel has no such formats, and `ssfmt` overflows on them.
        let is_too_fine = |part: &FormatPart| match part {
            FormatPart::DatePart(DatePart::SubSecond(places)) => *places > 6,
            FormatPart::Fraction { denominator: FractionDenom::UpToDigits(digits), .. } => {
                *digits > 7
            }
            _ => false,
        };
        Self(
            format.filter(|own| !own.sections().iter().flat_map(|one| &one.parts).any(is_too_fine)),
        )
    }

    /// Whether it is the format Text.
    pub(super) fn is_text(&self) -> bool {
        matches!(self.0.as_ref().map(NumberFormat::sections), Some([only]) if only.parts == [FormatPart::TextPlaceholder])
    }

    /// The error says what is wrong with the number.
    pub(super) fn show(&self, number: f64, is_1904: bool) -> Result<(String, Held), &'static str> {
        const ROUNDED: &str = "is a number of over 15 digits, which a sheet rounds";
        let whole = plain(number.abs().trunc(), None).len();
        let Some((format, section)) =
            self.0.as_ref().and_then(|own| Some((own, section(own, number)?)))
        else {
            return if whole > DIGITS {
                Err(ROUNDED)
            } else {
                Ok((plain(number, None), Held::Number(number, None)))
            };
        };
        let shown =
            |number: f64| format.format(number, &FormatOptions::default()).trim().to_owned();
        if section.has_date_parts() {
            let (at, held) =
                moment(section, number, is_1904).ok_or("is no date that a sheet can show")?;
            return Ok((shown(at), held));
        }
        let has = |test: fn(&FormatPart) -> bool| section.parts.iter().any(test);
        if has(|part| matches!(part, FormatPart::Scientific { .. })) {
            // A spreadsheet gives a long number this format unasked, and the digits matter.
            return match shown(number) {
                shown if shown.parse() == Ok(number) => Ok((shown, Held::Number(number, None))),
                _ => Self(None).show(number, is_1904),
            };
        }
        let places = places(section);
        let held = plain(number, places.map(|(_, most)| most));
        let places = places.map(|(least, _)| {
            least.max(
                held.split_once('.').map_or(0, |(_, own)| own.trim_end_matches('0').len() as u8),
            )
        });
        if whole > DIGITS || whole > 12 && whole + usize::from(places.unwrap_or(0)) > DIGITS {
            return Err(ROUNDED);
        }
        let number = held.parse().unwrap_or(number);
        // `ssfmt` gets no more than ten places right, and cuts a whole number that it scales.
        let shown = match places {
            Some(11..) => plain(number, places),
            None if number.abs() >= 1000.0 => shown(number.abs().next_up().copysign(number)),
            _ => shown(number),
        };
        Ok((if shown.is_empty() { held } else { shown }, Held::Number(number, places)))
    }
}

/// The part of a format that applies to a number, or the first if that shows no digit, as a dash
/// for zero does not. `None` if it is as good as General.
fn section(format: &NumberFormat, number: f64) -> Option<&Section> {
    let all = format.sections();
    let own = match format.has_condition() {
        true => all.iter().find(|one| one.condition.is_none_or(|own| own.evaluate(number))),
        false if number == 0.0 => all.get(2),
        false => all.get(usize::from(number < 0.0)),
    };
    let shows =
        |one: &&Section| one.has_date_parts() || one.parts.iter().any(FormatPart::is_numeric_part);
    let is_worded =
        |one: &&Section| one.parts.iter().any(|part| *part != FormatPart::TextPlaceholder);
    own.filter(shows).or(all.first().filter(is_worded))
}

/// The least and the most decimal places of the number itself that a section shows.
fn places(section: &Section) -> Option<(u8, u8)> {
    let parts = &section.parts;
    let last = parts.iter().rposition(|part| matches!(part, FormatPart::Digit(_)))?;
    let is_scaled = parts[last..].contains(&FormatPart::ThousandsSeparator);
    if is_scaled || parts.iter().any(|part| matches!(part, FormatPart::Fraction { .. })) {
        return None;
    }
    let (mut least, mut most) = (0_u8, 0_u8);
    for part in parts.iter().skip_while(|part| **part != FormatPart::DecimalPoint) {
        if let FormatPart::Digit(digit) = part {
            most = most.saturating_add(1);
            least = if digit.is_required() { most } else { least };
        }
    }
    let percent = if parts.contains(&FormatPart::Percent) { 2 } else { 0 };
    Some((least.saturating_add(percent), most.saturating_add(percent)))
}

/// A number as a decimal, to the digits that a sheet keeps. Halves round away from zero.
fn plain(number: f64, places: Option<u8>) -> String {
    let written = format!("{:.*e}", DIGITS - 1, number.abs());
    let (mantissa, exponent) = written.split_once('e').unwrap_or_default();
    let mut digits: u64 = mantissa.replace('.', "").parse().unwrap_or_default();
    // The number is `digits`, with the point this many places from their end.
    let mut own = DIGITS as i32 - 1 - exponent.parse::<i32>().unwrap_or_default();
    let wanted = places.map_or(own.max(0), i32::from);
    if own > wanted {
        let unit = 10_u64.saturating_pow((own - wanted) as u32);
        (digits, own) = ((digits + unit / 2) / unit, wanted);
    }
    let sign = if number < 0.0 && digits > 0 { "-" } else { "" };
    let all = format!("{digits}{}", "0".repeat((wanted - own) as usize));
    let all = format!("{all:0>width$}", width = wanted as usize + 1);
    let (whole, fraction) = all.split_at(all.len() - wanted as usize);
    let fraction = if places.is_some() { fraction } else { fraction.trim_end_matches('0') };
    [sign, whole, if fraction.is_empty() { "" } else { "." }, fraction].concat()
}

/// The number to show in the 1900 system, and the moment. It has whole seconds unless more is shown.
fn moment(section: &Section, number: f64, is_1904: bool) -> Option<(f64, Held)> {
    let (mut shows_date, mut shows_time, mut unit) = (false, false, 1000);
    for part in &section.parts {
        use DatePart::{Hour, Hour2, Minute, Minute2, Second, Second2, SubSecond};
        match part {
            FormatPart::DatePart(SubSecond(places)) => {
                unit = 1000 / 10_i64.pow((*places).min(3).into())
            }
            FormatPart::DatePart(Hour | Hour2 | Minute | Minute2 | Second | Second2)
            | FormatPart::Elapsed(_) => shows_time = true,
            FormatPart::DatePart(_) => shows_date = true,
            _ => {}
        }
    }
    let start = if is_1904 && shows_date { START_1904 } else { 0 };
    let number = Some(number).filter(|number| (0.0..END as f64).contains(number))?;
    let at = (number * (DAY / unit) as f64).round() as i64 * unit + start * DAY;
    // `ssfmt` shows no time on the last day.
    let shown = (at as f64 / DAY as f64).min((END - 1) as f64);
    (at < END * DAY).then_some((shown, Held::Moment { at, shows_date, shows_time }))
}

/// The number of a date or a time that is stored in ISO 8601, as Strict workbooks store them.
pub(super) fn serial(text: &str, is_1904: bool) -> Option<f64> {
    let text = text.trim_end_matches('Z');
    let (date, time) =
        text.split_once('T').unwrap_or(if text.contains(':') { ("", text) } else { (text, "") });
    let days = match date
        .split('-')
        .map(|part| part.parse().ok())
        .collect::<Option<Vec<u16>>>()
        .as_deref()
    {
        _ if matches!(date, "" | "1899-12-30" | "1899-12-31") => 0.0,
        Some(&[year @ ..=9999, month @ 1..=12, day @ 1..=31]) => {
            let days = date_to_serial(year.into(), month.into(), day.into(), DateSystem::Date1900);
            days - if is_1904 { START_1904 as f64 } else { 0.0 }
        }
        _ => return None,
    };
    let mut parts = time.split_terminator(':').zip([24.0, 1440.0, 86_400.0]);
    let sum =
        parts.try_fold(days, |sum, (part, unit)| Some(sum + part.parse::<f64>().ok()? / unit));
    sum.filter(|sum| sum.is_finite())
}

impl Held {
    /// The value in XML Schema's spelling, if it is of this kind.
    pub(crate) fn spelt(self, spelling: Spelling, shown: &str) -> Option<String> {
        match (self, spelling) {
            (Self::Flag(flag), Spelling::Boolean) => Some(flag.to_string()),
            (Self::Number(number, _), Spelling::Integer | Spelling::Decimal)
                if crate::respell::is_plain(shown) && shown.parse() == Ok(number) =>
            {
                Some(shown.into())
            }
            (Self::Number(number, places), Spelling::Decimal) => Some(plain(number, places)),
            (Self::Number(number, _), Spelling::Integer | Spelling::Boolean) => {
                Some(plain(number, None))
            }
            (Self::Moment { at, shows_date, shows_time }, _) => {
                let date =
                    serial_to_date((at / DAY) as f64, DateSystem::Date1900).filter(|_| shows_date);
                let date = date.map(|(year, month, day)| format!("{year:04}-{month:02}-{day:02}"));
                let (hours, minutes) = (at / 3_600_000, at / 60_000 % 60);
                let seconds = plain((at % 60_000) as f64 / 1000.0, None);
                let zero = if at % 60_000 < 10_000 { "0" } else { "" };
                let time = format!("{:02}:{minutes:02}:{zero}{seconds}", hours % 24);
                match spelling {
                    Spelling::Date if !shows_time || at % DAY == 0 => date,
                    Spelling::Date | Spelling::DateTime => Some(format!("{}T{time}", date?)),
                    Spelling::YearMonth => Some(date?[..7].into()),
                    Spelling::Time if shows_time && (!shows_date || at < DAY) => Some(time),
                    Spelling::Duration if !shows_date => {
                        Some(format!("PT{hours}H{minutes}M{seconds}S"))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a text field gets it, and as a field of this type does.
    fn read(number: f64, code: &str, spelling: Spelling) -> String {
        match Format::new(164, Some(code)).show(number, false) {
            Ok((shown, held)) => {
                format!("{shown} | {}", held.spelt(spelling, &shown).unwrap_or_default())
            }
            Err(cause) => cause.into(),
        }
    }

    #[test]
    fn numbers_are_as_shown() {
        let accounts = r#"_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)"#;
        for (number, code, expected) in [
            (0.1 + 0.2, "General", "0.3 | 0.3"),
            (123_456_789_012_345.0, "General", "123456789012345 | 123456789012345"),
            (-1.5e-7, "@", "-0.00000015 | -0.00000015"),
            (42.0, "00000000", "00000042 | 00000042"),
            (1.005, "0.00", "1.01 | 1.01"),
            (-0.001, "0.00", "0.00 | 0.00"),
            (999.996, "#,##0.00", "1,000.00 | 1000.00"),
            (1.5, "0.0##", "1.5 | 1.5"),
            (0.155, "0%", "16% | 0.16"),
            (0.07, "0.0%", "7.0% | 0.070"),
            (-1234.5, accounts, "$(1,234.50) | -1234.50"),
            (0.0, accounts, "$- | 0"),
            (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 € | 1234.50"),
            (123_456_789.0, "000-00-0000", "123-45-6789 | 123456789"),
            (1_234_567.0, "#,##0,\"k\"", "1,235k | 1234567"),
            (0.123_456_789_012, "0.000000000000", "0.123456789012 | 0.123456789012"),
            (1.5e20, "0.00E+00", "1.50E+20 | 150000000000000000000"),
            (123_456_789_012.0, "0.00E+00", "123456789012 | 123456789012"),
            (1.25, "# ?/?", "1 1/4 | 1.25"),
        ] {
            assert_eq!(read(number, code, Spelling::Decimal), expected, "{code}");
        }
        assert_eq!(read(5.0, "0.00", Spelling::Integer), "5.00 | 5");
        for (number, code) in
            [(4e15, "General"), (4.111_111_111_111_11e15, "0.00E+00"), (1e13, "0.00")]
        {
            assert!(read(number, code, Spelling::Decimal).contains("over 15 digits"), "{code}");
        }
    }

    #[test]
    fn a_moment_becomes_what_its_field_needs() {
        for (number, code, spelling, expected) in [
            (45_688.0, "dd.mm.yyyy", Spelling::Date, "31.01.2025 | 2025-01-31"),
            (45_688.0, "m/d/yy", Spelling::DateTime, "1/31/25 | 2025-01-31T00:00:00"),
            (45_688.999_999_999, "d mmm h:mm", Spelling::Date, "1 Feb 0:00 | 2025-02-01"),
            (45_688.5, "d mmm h:mm", Spelling::Date, "31 Jan 12:00 | 2025-01-31T12:00:00"),
            (45_688.5, "mmm-yy", Spelling::YearMonth, "Jan-25 | 2025-01"),
            (45_688.0, "[$-F800]dddd", Spelling::Date, "2025-01-31 | 2025-01-31"),
            (0.545_140_335_6, "h:mm:ss.000", Spelling::Time, "13:05:00.125 | 13:05:00.125"),
            (0.5, "h:mm AM/PM", Spelling::Date, "12:00 PM | "),
            (1.5, "[h]:mm", Spelling::Duration, "36:00 | PT36H0M0S"),
            (-1.0, "d/m/yy", Spelling::Date, "is no date that a sheet can show"),
        ] {
            assert_eq!(read(number, code, spelling), expected, "{code}");
        }
        assert_eq!(Format::new(14, None).show(0.0, true).unwrap().0, "1904-01-01");
        assert_eq!(serial("2025-01-31T12:00:00Z", false), Some(45_688.5));
    }

    #[test]
    fn no_format_makes_it_panic() {
        let pieces = [
            "0",
            "#",
            "?",
            ".",
            ",",
            "%",
            "E+",
            "/",
            ";",
            "\"",
            "\\",
            "_",
            "*",
            "[",
            "]",
            "[h]",
            "ss",
            "mm",
            "d",
            "yy",
            "AM/PM",
            "@",
            "é",
            "€",
            "[$€-407]",
            "[<5]",
            "General",
            "0000000000",
            "??????",
            " ",
            "9",
            "B2",
        ];
        let mut seed = 1_u64;
        for _ in 0..20_000 {
            let mut next = || {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (seed >> 33) as usize
            };
            let code: String = (0..next() % 9).map(|_| pieces[next() % pieces.len()]).collect();
            let number = [0.0, -1.5, 0.999_999_9, 45_688.123, 9e14, 1e300, 1e-300][next() % 7];
            assert!(!read(number, &code, Spelling::Decimal).is_empty(), "{code}");
        }
    }
}
