//! How messages and reports say counts, lists and long texts.

use std::fmt::Display;

/// With commas between the thousands.
pub fn number(count: impl Display) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// Such as `1 sample` or `12,345 samples`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = number(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of<T: Display>(all: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut all = all.into_iter();
    let shown: Vec<String> = all.by_ref().take(most).map(|one| one.to_string()).collect();
    match all.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Shortens text for display, and marks the cut.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}… ({} bytes)", &text[..cut], text.len()),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_commas_and_plurals() {
        let said = [0, 1, 999, 1000, 123_456, 1_234_567].map(|count| counted(count, "row"));
        let rows = ["0 rows", "1 row", "999 rows", "1,000 rows", "123,456 rows", "1,234,567 rows"];
        assert_eq!(said, rows);
    }
}
