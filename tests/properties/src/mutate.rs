//! Changes an input by its words, values, lines and elements. Changing single bytes mostly gives
//! XML that is not well-formed, which no parser behind the first one ever sees.

use std::ops::Range;

use fastrand::Rng;

const AWKWARD: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "2",
    "1000",
    "65536",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "79228162514264337593543950335",
    "1e308",
    "0.0000000000000000000000000001",
    "NaN",
    "INF",
    "unbounded",
    "true",
    "false",
    "null",
    "é",
    "😀",
    "İ",
    "\u{2028}",
    "\u{FEFF}",
    "\u{FDEF}",
    "a b",
    "a:b",
    ":",
    "*",
    "..",
    "$nil",
    "$omitted",
    "${",
    "${a}",
    "${uuid()}",
    "&amp;",
    "&#13;",
    "-2147483648-12-31",
    "2147483647-12-31T24:00:00-14:00",
    "P4294967295Y",
    "-PT99999999999999999999S",
];
const SIGNS: &[&str] = &[
    " ", "\n", "\r", "\t", "'", "\"", "\\", "(", ")", "[", "]", "{", "}", ",", "#", "/", "=", "-",
    "|", "&", "$", "%", "?", "é", "😀",
];

type Spans = Vec<Range<usize>>;

fn runs(text: &[u8], is_part: impl Fn(u8) -> bool) -> Spans {
    let mut end = 0;
    let all = text.chunk_by(|&one, &next| is_part(one) == is_part(next)).filter_map(|run| {
        end += run.len();
        is_part(run[0]).then(|| end - run.len()..end)
    });
    all.collect()
}

fn words(text: &[u8]) -> Spans {
    runs(text, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// With their line ends.
fn lines(text: &[u8]) -> Spans {
    let lines = runs(text, |byte| byte != b'\n').into_iter();
    lines.map(|line| line.start..text.len().min(line.end + 1)).collect()
}

/// What stands in quotes, between tags, or after a key.
fn values(text: &[u8]) -> Spans {
    let value = |at: usize| {
        let ends: &[u8] = match text[at - 2..at] {
            [b'=' | b' ' | b'(', b'"'] => b"\"",
            [b'=' | b' ' | b'(', b'\''] => b"'",
            [_, b'>'] if text[at] != b'\n' => b"<",
            [b':', b' '] if !b"{[\"".contains(&text[at]) => b",}\n",
            _ => return None,
        };
        Some(at..at + text[at..].iter().take(200).position(|byte| ends.contains(byte))?)
    };
    (2..text.len()).filter_map(value).collect()
}

/// With their names, and the space before.
fn attributes(text: &[u8]) -> Spans {
    let whole = |value: Range<usize>| {
        let name = text[..value.start - 1].strip_suffix(b"=")?;
        Some(name.iter().rposition(u8::is_ascii_whitespace)?..value.end + 1)
    };
    values(text).into_iter().filter_map(whole).collect()
}

/// Elements, and whatever is in brackets.
fn groups(text: &[u8]) -> Spans {
    let (mut tags, mut brackets, mut found, mut is_closing) = (vec![], vec![], vec![], false);
    for (at, pair) in text.windows(2).enumerate() {
        match pair {
            [b'<', b'/'] => is_closing = true,
            [b'<', next] if next.is_ascii_alphabetic() => tags.push(at),
            [before, b'>'] if std::mem::take(&mut is_closing) || *before == b'/' => {
                found.extend(tags.pop().map(|start| start..at + 2))
            }
            [b'{' | b'[' | b'(', _] => brackets.push(at),
            [b'}' | b']' | b')', _] => found.extend(brackets.pop().map(|start| start..at + 1)),
            _ => {}
        }
    }
    found
}

fn change(text: &mut Vec<u8>, rng: &mut Rng) -> Option<()> {
    let kind = rng.choice([words, words, values, values, attributes, groups, groups, lines])?;
    let all = kind(text);
    let (own, other) = (rng.choice(&all)?.clone(), rng.choice(&all)?.clone());
    let (place, new) = match rng.u8(..16) {
        0..5 => (own, text[other].to_vec()),
        5..8 => (own.end..own.end, text[other].to_vec()),
        8..10 => (own, Vec::new()),
        10..13 => (own, rng.choice(AWKWARD)?.bytes().collect()),
        13 => (own.end..own.end, text[own].repeat(rng.usize(1..12))),
        14 => (own.start..own.start, rng.choice(SIGNS)?.bytes().collect()),
        _ => {
            let at = rng.usize(..text.len());
            (at..at + 1, vec![text[at] ^ (1 << rng.u8(..8))])
        }
    };
    text.splice(place, new);
    Some(())
}

/// The same seed gives the same change.
pub fn mutate(input: &[u8], seed: u64) -> Vec<u8> {
    let (mut text, mut rng) = (input.to_vec(), Rng::with_seed(seed));
    while change(&mut text, &mut rng).is_none() && rng.bool() || rng.u8(..4) == 0 {}
    text
}
