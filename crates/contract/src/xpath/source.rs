//! Turns an expression as users write it into plain XPath 2.0.

use std::sync::LazyLock;

use regex::Regex;

use crate::Prefixes;

pub(super) fn variable(index: usize) -> String {
    format!("soapstone-value-{index}")
}

/// The position of the value that a variable stands for.
pub(super) fn hole(variable: &str) -> Option<usize> {
    variable.strip_prefix("soapstone-value-")?.parse().ok()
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

#[cfg(test)]
mod tests {
    use super::*;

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
