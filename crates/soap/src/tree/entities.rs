//! Looks over a DTD's entities before the parser does. The parser caps the bytes that they expand
//! to, but not the work: entities that are empty cost it nothing, however they multiply.

use std::collections::HashMap;

use super::XmlError;

/// How many references the entities may hold in all, once expanded, and how deep they may nest.
const MOST: usize = 200_000;
const DEEPEST: usize = 32;

/// By name, the text of each declaration. An external one has none.
type Declared<'t> = HashMap<&'t str, Option<String>>;

pub(super) fn check(text: &str) -> Result<(), XmlError> {
    if !has_doctype(text) {
        return Ok(());
    }
    let mut declared = Declared::new();
    for (at, keyword) in text.match_indices("<!ENTITY") {
        let rest = text[at + keyword.len()..].strip_prefix(char::is_whitespace).unwrap_or_default();
        let Some((name, rest)) = rest.trim_start().split_once(char::is_whitespace) else {
            continue;
        };
        let (rest, known) = (rest.trim_start(), declared.entry(name).or_default());
        if let Some(quote) = rest.chars().next().filter(|c| matches!(c, '"' | '\'')) {
            let value = rest[1..].split(quote).next().unwrap_or_default();
            known.get_or_insert_default().push_str(&with_characters(value));
        }
    }
    let (mut costs, mut total) = (HashMap::new(), 0_usize);
    for (at, name) in references(text) {
        total = total.saturating_add(cost(name, &declared, &mut costs, 0));
        let cause = match declared.get(name) {
            Some(None) => format!("`&{name};` is an external entity, and none is ever read"),
            _ if total > MOST => {
                format!("entity expansion is past {MOST} references or {DEEPEST} levels")
            }
            _ => continue,
        };
        return Err(XmlError::new(text[..at].matches('\n').count() + 1, cause));
    }
    Ok(())
}

fn has_doctype(mut text: &str) -> bool {
    while let Some((_, tag)) = text.split_once('<') {
        let end = match tag.as_bytes() {
            [b'?', ..] => tag.split_once("?>"),
            [b'!', b'-', b'-', ..] => tag[3..].split_once("-->"),
            _ => return tag.starts_with('!'),
        };
        text = end.unwrap_or_default().1;
    }
    false
}

/// Each `&name;`, with its offset.
fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices('&').filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        let end = rest.find([';', '&'])?;
        rest[end..].starts_with(';').then(|| (at, &rest[..end]))
    })
}

/// An entity's value with its character references replaced, since they can spell other references.
fn with_characters(value: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (at, name) in references(value) {
        let code = match name.strip_prefix("#x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => name.strip_prefix('#').and_then(|number| number.parse().ok()),
        };
        if let Some(character) = code.and_then(char::from_u32) {
            out.push_str(&value[copied..at]);
            out.push(character);
            copied = at + name.len() + 2;
        }
    }
    out + &value[copied..]
}

/// How many references the parser follows inside this entity.
fn cost<'t>(
    name: &str,
    declared: &Declared<'t>,
    costs: &mut HashMap<&'t str, usize>,
    depth: usize,
) -> usize {
    let Some((&name, Some(value))) = declared.get_key_value(name) else { return 0 };
    if let Some(known) = costs.get(name).copied().or((depth > DEEPEST).then_some(usize::MAX)) {
        return known;
    }
    // An entity that is met again on the way contains itself.
    costs.insert(name, usize::MAX);
    let inner = references(value).map(|(_, inner)| cost(inner, declared, costs, depth + 1));
    let total = inner.fold(0_usize, |sum, cost| sum.saturating_add(cost).saturating_add(1));
    costs.insert(name, total);
    total
}
