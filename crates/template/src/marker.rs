//! How a cell says omitted, empty or nil, and the markers that a [`Table`](crate::Table) holds for them.

use std::borrow::Cow;

use soapstone_source::cell::{EMPTY, NIL, OMITTED};

use crate::batch::KEPT;

const WORDS: [(&str, &str); 3] = [("$omitted", OMITTED), ("$empty", EMPTY), ("$nil", NIL)];

/// The marker whose word this is, after any further dollars.
fn alike(text: &str) -> Option<&'static str> {
    let word = text.strip_prefix('$')?.trim_start_matches('$');
    WORDS.iter().find(|(own, _)| own[1..].eq_ignore_ascii_case(word)).map(|(_, marker)| *marker)
}

/// What a table holds for a cell that a user wrote. A word with one more dollar is text.
pub fn read(written: &str) -> &str {
    match alike(written) {
        Some(_) if written.starts_with("$$") => &written[1..],
        marker => marker.unwrap_or(written),
    }
}

/// The reverse of [`read`].
pub fn written(held: &str) -> Cow<'_, str> {
    match WORDS.iter().find(|(_, marker)| *marker == held) {
        Some((word, _)) => Cow::Borrowed(word),
        None if alike(held).is_some() => Cow::Owned(format!("${held}")),
        None => Cow::Borrowed(held),
    }
}

pub fn is_marker(held: &str) -> bool {
    matches!(held, OMITTED | EMPTY | NIL)
}

/// Why a user's text is refused, if it holds a character that we use as a mark.
pub fn reserved(text: &str) -> Option<String> {
    let is_own = |c: &char| *c == KEPT || !c.is_ascii() && is_marker(c.encode_utf8(&mut [0; 4]));
    let found = text.chars().find(is_own)?;
    Some(format!("U+{:X} is no character, and cannot be used", u32::from(found)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_can_be_written() {
        let cells = ["$nil", "$$nil", "$$$empty", "$omitted", "nil", "$nil ", "$$5", "$", ""];
        assert_eq!(
            cells.map(read),
            [NIL, "$nil", "$$empty", OMITTED, "nil", "$nil ", "$$5", "$", ""]
        );
        assert_eq!(cells.map(read).map(written), cells);
        assert_eq!(read("$Empty"), EMPTY);
    }
}
