//! Values of the built-in types that programs often get wrong, and texts that only look like values.
//! None names a host that could exist.

use fastrand::Rng;

use super::Family;
use super::builtin::Builtin;

type Values = &'static [(&'static str, &'static str)];

const TEXT: Values = &[
    ("", "empty"),
    ("<a>&b;]]></", "text with markup characters"),
    ("'O\"Neil\\", "text with quotes"),
    ("😀é中Ж𝒳", "text from beyond Latin-1 and the BMP"),
    (" a  b ", "text with outer spaces"),
    ("éßñ", "text with accents"),
    (" ", "only a space"),
    ("a\nb\tc", "text in two lines"),
    ("%s{0}%;,/*?(", "text with the signs of formats and paths"),
    ("007", "text that looks like a number"),
    ("null", "the word null"),
];
const NAME: Values =
    &[("_a.b-9", "a name with punctuation"), ("é", "an accent"), ("a !", ""), ("", "")];
const INTEGER: Values = &[
    ("abc", ""),
    ("1.5", ""),
    ("", ""),
    ("2147483648", "past 32 bits"),
    ("-2147483649", "past 32 bits, and negative"),
    ("9223372036854775808", "past 64 bits"),
    ("2", "small"),
    ("1000", "a thousand"),
    ("007", "spelt with leading zeros"),
];
const DECIMAL: Values = &[
    ("abc", ""),
    ("1,5", ""),
    ("", ""),
    ("0.01", "small"),
    ("999999999999999.99", "large"),
    ("-0.5", "a negative fraction"),
    ("0.123456", "a long fraction"),
    ("1000", "a thousand"),
    ("2.50", "spelt with a trailing zero"),
];
const FLOAT: Values = &[
    ("abc", ""),
    ("1,5", ""),
    ("", ""),
    ("3.4E38", "near the end of a float"),
    ("-3.4E38", "near the end of a float, and negative"),
    ("1.2E-38", "tiny"),
    ("NaN", "not a number"),
    ("INF", "infinite"),
    ("-INF", "infinite, and negative"),
];
const DATE: Values = &[
    ("2024-02-29", "a leap day"),
    ("2025-02-30", ""),
    ("not a date", ""),
    ("2025-13-01", ""),
    ("2025-12-31", "the end of a year"),
    ("1969-12-31", "before 1970"),
    ("9999-12-31", "in the year 9999"),
    ("0001-01-01", "in the year 1"),
    ("2025-01-01Z", "a date with a zone"),
    ("2025-06-15+14:00", "a date in the earliest zone"),
    ("2038-01-20", "after 2038"),
];
const MOMENT: Values = &[
    ("2024-02-29T12:00:00Z", "on a leap day"),
    ("2025-01-31T12:00:00", "without a zone"),
    ("2025-02-30T12:00:00Z", ""),
    ("not a time", ""),
    ("2025-01-31T25:00:00Z", ""),
    ("2025-01-01T00:00:00+14:00", "in the earliest zone"),
    ("2025-12-31T23:59:59.999-03:30", "the end of a year, with a fraction and a western zone"),
    ("1969-12-31T23:59:59Z", "before 1970"),
    ("2038-01-19T03:14:08Z", "after 2038"),
    ("9999-12-30T23:59:59Z", "in the year 9999"),
    ("0001-01-02T00:00:00Z", "in the year 1"),
];

pub(super) fn values(builtin: &Builtin) -> Values {
    match (builtin.name, builtin.family) {
        ("anyURI", _) => &[
            ("https://host.invalid:8443/a%20b?c=d&e=f#g", "a URL with every part"),
            ("a/b", "a relative reference"),
        ],
        ("language", _) => &[("zh-Hant-TW", "a language with a script"), ("not a language", "")],
        ("token", _) | (_, Family::Text) => TEXT,
        (_, Family::Token) => NAME,
        (_, Family::QName) => &[("other", "another name")],
        (_, Family::Boolean) => &[
            ("false", "false"),
            ("true", "true"),
            ("0", "false, spelt 0"),
            ("1", "true, spelt 1"),
            ("maybe", ""),
        ],
        (_, Family::Integer) => INTEGER,
        (_, Family::Decimal) => DECIMAL,
        (_, Family::Float) => FLOAT,
        (_, Family::Date) => DATE,
        (_, Family::DateTime) => MOMENT,
        ("hexBinary", _) => &[("FF00FE", "bytes that are no text"), ("0G", ""), ("0", "")],
        (_, Family::Binary) => &[("/wD+", "bytes that are no text"), ("A", "")],
        ("time", _) => &[
            ("00:00:00", "midnight"),
            ("23:59:59.999", "the end of a day"),
            ("12:00:00+14:00", "a time with a zone"),
            ("25:00:00", ""),
            ("noon", ""),
        ],
        ("gYear", _) => &[("0001", "the year 1"), ("9999", "the year 9999"), ("year", "")],
        ("gYearMonth", _) => &[("2024-02", "a leap month"), ("9999-12", "late"), ("2025-13", "")],
        ("gMonth", _) => &[("--12", "December"), ("--02", "February"), ("--13", "")],
        ("gMonthDay", _) => &[("--02-29", "a leap day"), ("--12-31", "last"), ("--02-30", "")],
        ("gDay", _) => &[("---01", "the first"), ("---32", "")],
        _ => &[
            ("PT0S", "zero"),
            ("-P1D", "negative"),
            ("P1Y2M3DT4H5M6.5S", "a duration with every part"),
            ("P10000D", "long"),
            ("a while", ""),
        ],
    }
}

/// The least and the greatest value of a built-in integer type.
pub(super) fn range(builtin: &Builtin) -> [Option<i128>; 2] {
    let signed = |bits: u32| [Some(-(1 << (bits - 1))), Some((1 << (bits - 1)) - 1)];
    let unsigned = |bits: u32| [Some(0), Some((1 << bits) - 1)];
    match builtin.name {
        "long" => signed(64),
        "int" => signed(32),
        "short" => signed(16),
        "byte" => signed(8),
        "unsignedLong" => unsigned(64),
        "unsignedInt" => unsigned(32),
        "unsignedShort" => unsigned(16),
        "unsignedByte" => unsigned(8),
        "nonNegativeInteger" => [Some(0), None],
        "positiveInteger" => [Some(1), None],
        "nonPositiveInteger" => [None, Some(0)],
        "negativeInteger" => [None, Some(-1)],
        _ => [None, None],
    }
}

/// So many bytes.
pub(super) fn binary(builtin: &Builtin, length: usize) -> String {
    match builtin.name {
        "hexBinary" => "A7".repeat(length),
        _ => "p6en".repeat(length / 3) + ["", "pw==", "p6c="][length % 3],
    }
}

/// Small sizes are as likely as large ones. The facets may refuse it.
pub(super) fn random(builtin: &Builtin, longest: usize, rng: &mut Rng) -> Option<String> {
    let mut size = |bits: u32| {
        let bits = rng.u32(1..=bits);
        rng.u64(..1 << bits)
    };
    let (number, length) = (size(40), (size(7) as usize).min(longest));
    let sign = if rng.u8(..4) == 0 && number > 0 { "-" } else { "" };
    let date = format!("{}-{:02}-{:02}", rng.u32(1900..2100), rng.u8(1..=12), rng.u8(1..=31));
    let time = format!("{:02}:{:02}:{:02}", rng.u8(..24), rng.u8(..60), rng.u8(..60));
    Some(match (builtin.name, builtin.family) {
        (_, Family::Integer) => format!("{sign}{number}"),
        (_, Family::Decimal | Family::Float) => format!("{sign}{number}.{:02}", rng.u8(..100)),
        (_, Family::Boolean) => rng.bool().to_string(),
        (_, Family::Date) => date,
        (_, Family::DateTime) => format!("{date}T{time}{}", rng.choice(["", "Z", "+05:30"])?),
        ("time", _) => time,
        (_, Family::Binary) => binary(builtin, length),
        ("token", _) | (_, Family::Text) => {
            let pools =
                ["abcdefghijklmnopqrstuvwxyz", "AZaz019 -_.", "!\"#%&'()*+,/:;<=>?@[\\]^`{|}~é中"];
            let pool: Vec<char> = rng.choice(pools)?.chars().collect();
            (0..length).filter_map(|_| rng.choice(&pool)).collect()
        }
        _ => return None,
    })
}
