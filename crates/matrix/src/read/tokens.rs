//! Splits a constraint into [`Token`]s.

/// The longer ones come first.
const SIGNS: [&str; 18] = [
    "==", "!=", "<=", ">=", "->", "=>", "&&", "||", "..", "=", "<", ">", "!", "(", ")", "[", "]",
    ",",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'t> {
    Sign(&'t str),
    /// A keyword, a name or a value.
    Word(&'t str),
    /// A name or a value, whatever it holds.
    Quoted(&'t str),
}

impl<'t> Token<'t> {
    pub(super) fn text(self) -> &'t str {
        let (Self::Sign(text) | Self::Word(text) | Self::Quoted(text)) = self;
        text
    }
}

pub(super) fn split(text: &str) -> Result<Vec<Token<'_>>, String> {
    let sign = |text: &str| SIGNS.into_iter().find(|sign| text.starts_with(sign));
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let (token, after) = if let Some(sign) = sign(rest) {
            (Token::Sign(sign), &rest[sign.len()..])
        } else if matches!(first, '"' | '\'') {
            let (quoted, after) = rest[1..].split_once(first).ok_or("a quote is never closed")?;
            (Token::Quoted(quoted), after)
        } else {
            let ends = |&(at, c): &(usize, char)| c.is_whitespace() || sign(&rest[at..]).is_some();
            let (word, after) =
                rest.split_at(rest.char_indices().find(ends).map_or(rest.len(), |end| end.0));
            (Token::Word(word), after)
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    Ok(tokens)
}
