//! The built-in functions, such as `${uuid()}`. They know time and chance only as a [`Moment`].

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Datelike, Months, TimeDelta, Timelike, Utc};
use fastrand::Rng;

/// How often a letter may repeat in a format.
const WIDEST: usize = 100;

/// What functions make their values from.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub time: SystemTime,
    pub seed: u64,
}

impl Default for Moment {
    fn default() -> Self {
        Self { time: SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000), seed: 0 }
    }
}

/// Takes the text between the brackets. `None` means that the arguments are wrong.
type Evaluate = fn(&str, DateTime<Utc>, &mut Rng) -> Option<String>;

/// Each function's name, an example of its use, what it gives, and its code.
const FUNCTIONS: &[(&str, &str, &str, Evaluate)] = &[
    ("uuid", "uuid()", "A random UUID.", |arguments, _, rng| {
        arguments.is_empty().then(|| uuid(rng))
    }),
    (
        "now",
        "now(+2h, yyyy-MM-dd HH:mm)",
        "The time in UTC. It takes an offset, a format or both.",
        |arguments, time, _| date(arguments, time, "yyyy-MM-dd'T'HH:mm:ssXXX"),
    ),
    (
        "today",
        "today(-1d, dd.MM.yyyy)",
        "The date in UTC. It takes an offset, a format or both.",
        |arguments, time, _| date(arguments, time, "yyyy-MM-dd"),
    ),
    (
        "millis",
        "millis(+30s)",
        "Milliseconds since 1970. It takes an offset.",
        |arguments, time, _| Some(shifted(time, arguments)?.timestamp_millis().to_string()),
    ),
    (
        "random",
        "random(1, 6)",
        "A whole number within both bounds, or else a fraction below 1.",
        |arguments, _, rng| random(arguments, rng),
    ),
];

/// The variables of the process in which callers give `host()` and `user()`.
pub const HOST: &str = "HOSTNAME";
pub const USER: &str = "USER";
/// Callers define this like a variable.
pub const CONFIGURATION: &str = "config()";

/// The functions that ask where they are used, and so are the same for every sample.
const ASKING: [(&str, &str, &str); 4] = [
    ("env", "env(REGION, eu)", "A variable of the process, or else the default after the comma."),
    ("host", "host()", "The name of this machine."),
    ("user", "user()", "The name of the user."),
    ("config", CONFIGURATION, "The name of the dictionary's configuration."),
];

/// Each function's name, an example of its use, and what it gives.
pub fn functions() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    FUNCTIONS.iter().map(|&(name, example, gives, _)| (name, example, gives)).chain(ASKING)
}

/// The variable of the process that a use of a function reads, and its default.
pub(crate) fn asked(written: &str) -> Option<(&str, Option<&str>)> {
    match written.strip_suffix(')')?.split_once('(')? {
        ("host", "") => Some((HOST, None)),
        ("user", "") => Some((USER, None)),
        ("env", arguments) => Some(match arguments.split_once(',') {
            Some((name, default)) => (name.trim(), Some(default.trim())),
            None => (arguments.trim(), None),
        }),
        _ => None,
    }
}

/// The variable of the process that a use of a function reads.
pub fn process_variable(written: &str) -> Option<&str> {
    asked(written).map(|(name, _)| name)
}

pub(crate) fn is_function(written: &str) -> bool {
    find(written).is_some() || asked(written).is_some() || written == CONFIGURATION
}

/// One use of a function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Function {
    /// Tells it from the other uses.
    pub(crate) number: u64,
    row: usize,
    arguments: String,
}

/// The function's row in the table, and its arguments.
pub(crate) fn find(written: &str) -> Option<(usize, &str)> {
    let (name, arguments) = written.strip_suffix(')')?.split_once('(')?;
    Some((FUNCTIONS.iter().position(|(known, ..)| *known == name)?, arguments.trim()))
}

pub(crate) fn examples() -> String {
    functions().map(|(_, example, _)| example).collect::<Vec<_>>().join(", ")
}

impl Function {
    /// The error is an example of right arguments.
    pub(crate) fn new((row, arguments): (usize, &str), number: u64) -> Result<Self, &'static str> {
        let function = Self { number, row, arguments: arguments.into() };
        function.value(Moment::default()).map(|_| function).ok_or(FUNCTIONS[row].1)
    }

    pub(crate) fn value(&self, moment: Moment) -> Option<String> {
        let mut rng = Rng::with_seed(moment.seed ^ Rng::with_seed(self.number).u64(..));
        FUNCTIONS[self.row].3(&self.arguments, moment.time.into(), &mut rng)
    }
}

/// Version 4 of RFC 9562.
fn uuid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..) & !(0xF << 76 | 3 << 62) | 4 << 76 | 2 << 62);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn random(arguments: &str, rng: &mut Rng) -> Option<String> {
    if arguments.is_empty() {
        return Some(format!("0.{:015}", rng.u64(..10_u64.pow(15))));
    }
    let (least, most) = arguments.split_once(',')?;
    let (least, most): (i64, i64) = (least.trim().parse().ok()?, most.trim().parse().ok()?);
    (least <= most).then(|| rng.i64(least..=most).to_string())
}

/// The arguments are an offset, a format, or both.
fn date(arguments: &str, time: DateTime<Utc>, usual: &str) -> Option<String> {
    let (offset, format) = match arguments.starts_with(|c: char| "+-".contains(c) || c.is_numeric())
    {
        true => arguments.split_once(',').unwrap_or((arguments, "")),
        false => ("", arguments),
    };
    formatted(
        shifted(time, offset)?,
        Some(format.trim()).filter(|f| !f.is_empty()).unwrap_or(usual),
    )
}

/// An offset is any number of terms such as `+1mo` and `-2d`.
fn shifted(mut time: DateTime<Utc>, offset: &str) -> Option<DateTime<Utc>> {
    let mut rest = offset.trim();
    while !rest.is_empty() {
        let (count, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, tail) =
            tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let count: i64 = count.parse().ok()?;
        let by = |millis: i64| {
            time.checked_add_signed(TimeDelta::try_milliseconds(count.checked_mul(millis)?)?)
        };
        let by_months = |months: u64| {
            let months = Months::new(count.unsigned_abs().checked_mul(months)?.try_into().ok()?);
            if count < 0 {
                time.checked_sub_months(months)
            } else {
                time.checked_add_months(months)
            }
        };
        time = match unit {
            "ms" => by(1),
            "s" => by(1000),
            "m" => by(60_000),
            "h" => by(3_600_000),
            "d" => by(86_400_000),
            "w" => by(604_800_000),
            "mo" => by_months(1),
            "y" => by_months(12),
            _ => None,
        }?;
        rest = tail.trim_start();
    }
    Some(time)
}

/// The letters are those of Unicode's date patterns, as Java has them.
fn formatted(time: DateTime<Utc>, format: &str) -> Option<String> {
    let (mut out, mut letters, mut is_quoted) = (String::new(), format.chars().peekable(), false);
    while let Some(letter) = letters.next() {
        if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
            continue;
        }
        if is_quoted || !letter.is_ascii_alphabetic() {
            out.push(letter);
            continue;
        }
        let width = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
        let number = |value: u32| format!("{value:0width$}");
        (width <= WIDEST).then_some(())?;
        let word = |code: &str| time.format(code).to_string();
        let text = match (letter, width) {
            ('y', 2) => word("%y"),
            ('y', _) => number(time.year().try_into().ok()?),
            ('Y', 4) => word("%G"),
            ('M', 3) => word("%b"),
            ('M', 4..) => word("%B"),
            ('M', _) => number(time.month()),
            ('d', _) => number(time.day()),
            ('D', _) => number(time.ordinal()),
            ('E', 4..) => word("%A"),
            ('E', _) => word("%a"),
            ('H', _) => number(time.hour()),
            ('h', _) => number(time.hour12().1),
            ('a', _) => word("%p"),
            ('m', _) => number(time.minute()),
            ('s', _) => number(time.second()),
            ('S', _) => number(time.timestamp_subsec_millis()),
            ('X', _) => "Z".into(),
            ('Z', _) => "+0000".into(),
            ('z', _) => "UTC".into(),
            _ => return None,
        };
        out.write_str(&text).ok()?;
    }
    (!is_quoted).then_some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(written: &str) -> Option<String> {
        Function::new(find(written)?, 0).ok()?.value(Moment::default())
    }

    #[test]
    fn dates_take_an_offset_and_a_format() {
        for (written, expected) in [
            ("now()", "2001-09-09T01:46:40Z"),
            ("today(+22d)", "2001-10-01"),
            ("today(+21d+5mo)", "2002-02-28"),
            ("now(-2h, EEE, d MMM yy hh:mm a 'o''clock')", "Sat, 8 Sep 01 11:46 PM o'clock"),
            ("now(HHmmss.SSS)", "014640.000"),
            ("millis(-1s)", "999999999000"),
            ("random(-3, -3)", "-3"),
        ] {
            assert_eq!(value(written).as_deref(), Some(expected));
        }
        for wrong in ["now(+1)", "now(+9999999999999y)", "now(qq)", "random(2, 1)", "uuid(4)"] {
            assert_eq!(value(wrong), None, "{wrong}");
        }
    }
}
