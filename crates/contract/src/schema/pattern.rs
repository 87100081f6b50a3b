//! XML Schema's regular expressions, in the dialect of the `regex` crate.

use regex::{Regex, RegexBuilder};
use xsd_schema::regex_convert::{ConvertOptions, convert_xml_pattern};

/// Escapes each `^` and `$` that is a plain character, as XML Schema says that all are. Those at
/// the ends of a branch stay the anchors that their authors take them for.
pub(super) fn with_anchors(pattern: &str) -> String {
    let (mut out, mut chars, mut depth) = (String::new(), pattern.chars().peekable(), 0_usize);
    let mut is_first = true;
    while let Some(c) = chars.next() {
        let is_last = matches!(chars.peek(), None | Some(')' | '|'));
        let is_plain = match c {
            '^' => !is_first || is_last,
            '$' => is_first || !is_last,
            _ => false,
        };
        out.extend((is_plain && depth == 0).then_some('\\').into_iter().chain([c]));
        match c {
            '\\' => out.extend(chars.next()),
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_first = matches!(c, '(' | '|') || c == ':' && out.ends_with("(?:");
    }
    out
}

/// `None` if it is not valid.
pub(super) fn compile(pattern: &str) -> Option<Regex> {
    let pattern = with_anchors(pattern);
    let (mut out, mut chars, mut depth) = (String::new(), pattern.chars().peekable(), 0_usize);
    while let Some(c) = chars.next() {
        let next = chars.peek().copied();
        match (c, depth) {
            ('\\', _) => match chars.next()? {
                'w' => out.push_str(r"[^\p{P}\p{Z}\p{C}]"),
                'W' => out.push_str(r"[\p{P}\p{Z}\p{C}]"),
                's' => out.push_str(r"[ \t\n\r]"),
                'S' => out.push_str(r"[^ \t\n\r]"),
                'i' => out.push_str(r"[\p{L}_:]"),
                'c' => out.push_str(r"[\p{L}\p{Nd}\p{M}._:\-]"),
                other => out.extend(['\\', other]),
            },
            // A class is wrapped in another, so that a subtraction comes after its negation.
            ('[', _) => {
                depth += 1;
                out.push_str("[[");
            }
            ('-', 1..) if next == Some('[') => out.push_str("]--["),
            (']', 1..) => {
                depth -= 1;
                out.push_str("]]");
            }
            ('-', 1..) if out.ends_with(['-', '[']) || next == Some(']') => out.push_str(r"\-"),
            ('&' | '~', 1..) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    let converted = convert_xml_pattern(&format!("({out})"), ConvertOptions::xsd());
    RegexBuilder::new(&converted).size_limit(256 << 20).build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_xml_schema_says() {
        for (pattern, valid, invalid) in [
            ("(a)|(b)", "b", "ab"),
            ("([a-z-[aeiou]]+)", "xyz", "xaz"),
            ("([^0-9-[x]])", "y", "x"),
            (r"(\w+)", "é+", "a_b"),
            (r"($\d+)", "$5", "5"),
            (r"(($|€)\d^[$^])", "$5^$", "5$"),
            (r"(^[+-][a&&b~]$)", "-&", "-c"),
            (r"([+--]\i\c)", ",éñ", ",1a"),
        ] {
            let compiled = compile(pattern).unwrap();
            assert!(compiled.is_match(valid) && !compiled.is_match(invalid), "{pattern}");
        }
    }
}
