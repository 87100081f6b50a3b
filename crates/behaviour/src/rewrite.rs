//! Rewrites ECMAScript so that its arithmetic is decimal and its comparisons can be watched.
//!
//! `a - b >= c` becomes `$$.compare(0, ">=", $$.exact("-", a, b), c)`. Only brackets and binary
//! operators are understood; all else is copied, and every line keeps its number.

use std::collections::BTreeSet;

/// Longer ones first.
const OPERATORS: &str = ">>>= === !== **= <<= >>= >>> ... &&= ||= ??= == != <= >= && || ?? => ++ -- += -= *= /= %= &= |= ^= << >> **";
/// The binary operators by precedence, the loosest first.
const LEVELS: [&str; 5] = ["== != === !==", "< <= > >= in instanceof", "<< >> >>>", "+ -", "* / %"];
/// No operand reaches across one of these.
const LOOSE: &str =
    "? : => && || ?? | & ^ ... = += -= *= /= %= **= <<= >>= >>>= &= |= ^= &&= ||= ??=";
/// Nor does the right side of an assignment across one of these.
const BREAKS: &str = ", ; return throw case else do var let const of yield";
const PREFIXES: &str = "typeof void delete new await in instanceof";

fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Operand,
    Operator,
    Break,
}

struct Token {
    /// The white space and comments before it.
    space: String,
    text: String,
    kind: Kind,
}

#[derive(Default)]
pub(crate) struct Rewriter {
    /// How many comparisons there are so far.
    sites: usize,
    /// The numbers and texts that the scripts hold.
    pub(crate) constants: BTreeSet<String>,
}

fn take<'t>(rest: &mut &'t str, length: usize) -> &'t str {
    let taken;
    (taken, *rest) = rest.split_at(rest.ceil_char_boundary(length));
    taken
}

fn space(rest: &mut &str) -> String {
    let mut found = String::new();
    loop {
        let length = match rest.get(..2) {
            Some("//") => rest.find('\n').unwrap_or(rest.len()),
            Some("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            _ => rest.len() - rest.trim_start().len(),
        };
        match take(rest, length) {
            "" => return found,
            more => found.push_str(more),
        }
    }
}

/// The length of a string or of a regular expression, or of a template up to its next `${`.
fn literal(text: &str, close: char) -> usize {
    let (mut letters, mut in_class) = (text.char_indices().skip(1), false);
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '[' | ']' if close == '/' => in_class = letter == '[',
            '$' if close == '`' && text[at..].starts_with("${") => return at + 2,
            _ if letter == close && !in_class => return at + 1,
            _ => {}
        }
    }
    text.len()
}

fn word(text: &str, is_number: bool) -> usize {
    let is_part = |(at, letter): &(usize, char)| {
        letter.is_alphanumeric()
            || "_$#".contains(*letter)
            || is_number && *letter == '.'
            || is_number
                && "+-".contains(*letter)
                && text[..*at].ends_with(['e', 'E'])
                && !text.starts_with("0x")
    };
    text.char_indices().find(|one| !is_part(one)).map_or(text.len(), |(at, _)| at)
}

impl Rewriter {
    /// The source must be free of syntax errors.
    pub(crate) fn rewrite(&mut self, mut source: &str) -> String {
        self.group(&mut source, true) + source
    }

    /// Rewrites up to the bracket that closes the group.
    fn group(&mut self, rest: &mut &str, is_top: bool) -> String {
        let mut tokens: Vec<Token> = Vec::new();
        loop {
            let space = space(rest);
            if rest.is_empty() || rest.starts_with([')', ']', '}']) {
                let parts = tokens.split_inclusive(|token| token.kind == Kind::Break);
                return parts.map(|part| self.statement(part)).collect::<String>() + &space;
            }
            let last = tokens.last();
            let after_operand = last.is_some_and(|last| last.kind == Kind::Operand);
            let (before, is_new_line) = (last.map_or("", |last| &last.text), space.contains('\n'));
            let (mut text, mut kind) =
                self.token(rest, after_operand && !is_new_line, after_operand);
            let is_member = before == ".";
            match &*text {
                _ if is_member => {}
                // Each run starts a machine afresh, so its globals must bear being declared again.
                "let" | "const" if is_top => (text, kind) = ("var".into(), Kind::Break),
                word if among(BREAKS, word) => kind = Kind::Break,
                word if among(PREFIXES, word) => kind = Kind::Operator,
                _ if is_top
                    && before == "class"
                    && tokens.iter().rev().nth(1).is_none_or(|t| t.text != "=") =>
                {
                    let at = tokens.len() - 1;
                    tokens[at].text = format!("var {text} = class");
                }
                _ if text.starts_with('{') => kind = Kind::Break,
                _ if text.starts_with('(') && among("if for while", before) => kind = Kind::Break,
                _ => {}
            }
            let starts_anew = kind == Kind::Operand && !text.starts_with(['(', '[', '`'])
                || among("++ -- ! ~ typeof void delete new", &text);
            if after_operand && is_new_line && starts_anew {
                tokens.push(Token { space: String::new(), text: String::new(), kind: Kind::Break });
            }
            tokens.push(Token { space, text, kind });
        }
    }

    fn token(
        &mut self,
        rest: &mut &str,
        may_be_postfix: bool,
        after_operand: bool,
    ) -> (String, Kind) {
        let first = rest.chars().next().unwrap_or_default();
        let is_number =
            rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let text = match first {
            '(' | '[' | '{' => {
                format!("{}{}{}", take(rest, 1), self.group(rest, false), take(rest, 1))
            }
            '"' | '\'' => {
                let text = take(rest, literal(rest, first));
                let inner = text[1..].strip_suffix(first).unwrap_or_default();
                let decoded = serde_json::from_str(&format!("\"{}\"", inner.replace("\\'", "'")));
                self.constants.insert(decoded.unwrap_or_else(|_| inner.into()));
                text.into()
            }
            '`' => {
                let mut text = take(rest, literal(rest, '`')).to_owned();
                while text.ends_with("${") && !rest.is_empty() {
                    text += &self.group(rest, false);
                    text += take(rest, literal(rest, '`'));
                }
                text
            }
            '/' if !after_operand => {
                let text = take(rest, literal(rest, '/'));
                let words = text.split(|c: char| !c.is_alphanumeric() && !"-_@".contains(c));
                self.constants.extend(words.map(String::from));
                text.into()
            }
            _ if word(rest, is_number) > 0 => {
                let text = take(rest, word(rest, is_number));
                self.constants.extend(is_number.then(|| text.replace('_', "")));
                text.into()
            }
            // The `?` of `?.` belongs to its operand.
            '?' if rest.starts_with("?.")
                && !rest[2..].starts_with(|c: char| c.is_ascii_digit()) =>
            {
                return (take(rest, 1).into(), Kind::Operand);
            }
            _ => {
                let long = OPERATORS.split(' ').find(|known| rest.starts_with(known));
                let text = take(rest, long.map_or(1, str::len));
                let is_postfix = may_be_postfix && among("++ --", text);
                return (text.into(), if is_postfix { Kind::Operand } else { Kind::Operator });
            }
        };
        (text, Kind::Operand)
    }

    fn statement(&mut self, tokens: &[Token]) -> String {
        match tokens.split_last() {
            Some((last, rest)) if last.kind == Kind::Break => {
                // An object or a function may be the start of a right side that goes on.
                self.loose(rest, !last.text.starts_with('{')) + &last.space + &last.text
            }
            _ => self.loose(tokens, true),
        }
    }

    fn loose(&mut self, tokens: &[Token], mut is_whole: bool) -> String {
        let is_loose = |token: &Token| token.kind == Kind::Operator && among(LOOSE, &token.text);
        let Some(at) = tokens.iter().position(is_loose) else { return self.binary(tokens) };
        let (left, Token { space, text, .. }) = (self.binary(&tokens[..at]), &tokens[at]);
        is_whole &= text != "?";
        let right = self.loose(&tokens[at + 1..], is_whole);
        let place: String = tokens[..at].iter().map(|token| &*token.text).collect();
        let may_repeat = !["(", "++", "--", "\n"].iter().any(|effect| place.contains(effect));
        let is_plain = tokens.first().is_some_and(|first| first.kind == Kind::Operand);
        match is_whole && is_plain && may_repeat && among("+= -= *= /= %=", text) {
            true => format!("{left}{space}= $$.exact(\"{}\", {place},{right})", &text[..1]),
            false => format!("{left}{space}{text}{right}"),
        }
    }

    fn binary(&mut self, tokens: &[Token]) -> String {
        let split = LEVELS.iter().enumerate().find_map(|(level, operators)| {
            let is_it = |&at: &usize| {
                (tokens[at - 1].kind, tokens[at].kind) == (Kind::Operand, Kind::Operator)
                    && among(operators, &tokens[at].text)
            };
            Some((level, (1..tokens.len().saturating_sub(1)).rfind(is_it)?))
        });
        let Some((level, at)) = split else {
            return tokens.iter().flat_map(|token| [&*token.space, &token.text]).collect();
        };
        let (left, right) = (self.binary(&tokens[..at]), self.binary(&tokens[at + 1..]));
        let Token { space, text, .. } = &tokens[at];
        let call = match level {
            _ if level == 2 || text.starts_with('i') => {
                return format!("{left}{space}{text}{right}");
            }
            0 | 1 => {
                self.sites += 1;
                format!("compare({}, ", self.sites - 1)
            }
            _ => "exact(".into(),
        };
        let (lead, left) = left.split_at(tokens[0].space.len());
        let lead = if lead.is_empty() { " " } else { lead };
        format!("{lead}$$.{call}\"{text}\", {left}{space},{right})")
    }
}
