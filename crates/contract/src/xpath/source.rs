//! Turns an expression as users write it into plain XPath 2.0.

use std::sync::LazyLock;

use regex::Regex;
use xsd_schema::xpath::{Lexer, Token};

use crate::Prefixes;

pub(super) fn variable(index: usize) -> String {
    format!("soapstone-value-{index}")
}

/// Joins the pieces with XPath variables, so that no value is ever read as XPath. A string with a
/// value in it becomes a `concat`. Also gives, for each value, whether it stood in a string.
pub(super) fn join(pieces: &[&str]) -> (String, Vec<bool>) {
    let (mut text, mut quoted) = (String::new(), Vec::new());
    // The open string's quote and start, and whether it has become a `concat`.
    let mut open: Option<(char, usize, bool)> = None;
    for (index, piece) in pieces.iter().enumerate() {
        let mut characters = piece.chars().peekable();
        while let Some(character) = characters.next() {
            text.push(character);
            match open {
                None if matches!(character, '"' | '\'') => {
                    open = Some((character, text.len() - 1, false))
                }
                Some((quote, ..)) if character != quote => {}
                Some((quote, ..)) if characters.next_if_eq(&quote).is_some() => text.push(quote),
                Some((.., joined)) => {
                    text.extend(joined.then_some(')'));
                    open = None;
                }
                None => {}
            }
        }
        if index + 1 == pieces.len() {
            break;
        }
        quoted.push(open.is_some());
        let variable = variable(index);
        match &mut open {
            Some((quote, start, joined)) => {
                if !std::mem::replace(joined, true) {
                    text.insert_str(*start, "concat(");
                }
                text.push_str(&format!("{quote}, ${variable}, {quote}"));
            }
            None => text.push_str(&format!("(${variable})")),
        }
    }
    (text, quoted)
}

/// Takes the `declare namespace` lines off the front.
pub(super) fn take_prolog<'t>(mut text: &'t str, prefixes: &mut Prefixes) -> &'t str {
    static DECLARATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"^\s*declare\s+namespace\s+([^\s=]+)\s*=\s*["']([^"']*)["']\s*;?"#).ok()
    });
    while text.trim_start().starts_with("declare")
        && let Some(found) = DECLARATION.as_ref().and_then(|pattern| pattern.captures(text))
    {
        prefixes.insert(found[1].to_owned(), found[2].to_owned());
        text = &text[found[0].len()..];
    }
    text
}

/// Makes each name test without a prefix match in any namespace, and lists the local names.
pub(super) fn in_any_namespace(text: &str) -> Result<(String, Vec<String>), String> {
    let tokens: Vec<(usize, Token, usize)> =
        Lexer::new(text).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let characters: Vec<char> = text.chars().collect();
    let (mut out, mut copied, mut names) = (String::new(), 0, Vec::new());
    for (index, (start, token, _)) in tokens.iter().enumerate() {
        let before = index.checked_sub(1).map(|index| &tokens[index].1);
        let after = tokens.get(index + 1).map(|spanned| &spanned.1);
        let (Token::QName(name) | Token::NCName(name)) = token else { continue };
        let is_type = matches!(
            before,
            Some(Token::InstanceOf | Token::TreatAs | Token::CastAs | Token::CastableAs)
        );
        if is_type || matches!(after, Some(Token::LParen | Token::Colon)) {
            continue;
        }
        names.push(name.rsplit(':').next().unwrap_or(name).to_owned());
        if !name.contains(':') && !matches!(before, Some(Token::Colon)) {
            out.extend(characters.get(copied..*start).into_iter().flatten());
            out.push_str("*:");
            copied = *start;
        }
    }
    out.extend(characters.iter().skip(copied));
    Ok((out, names))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_name_tests_are_widened() {
        let (text, names) =
            in_any_namespace("count(é/t:b[@c = 'd' and text()]) div *:e + $f").unwrap();
        assert_eq!(text, "count(*:é/t:b[@*:c = 'd' and text()]) div *:e + $f");
        assert_eq!(names, ["é", "b", "c", "e"]);
    }

    #[test]
    fn a_value_in_a_string_becomes_a_concat() {
        let (text, quoted) = join(&["a = 'it''s ", "' or b > ", ""]);
        assert_eq!(
            text,
            "a = concat('it''s ', $soapstone-value-0, '') or b > ($soapstone-value-1)"
        );
        assert_eq!(quoted, [true, false]);
    }
}
