//! [`Yaml`]: a part of a project file, and its text.

use std::fmt;

/// A part that is no longer than this is written in one line.
const WIDTH: usize = 100;
/// YAML takes a key of over 1,024 characters only after a question mark.
const LONGEST_KEY: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Yaml {
    Null,
    /// A setting or a template, as it is to be read.
    Text(String),
    /// A value of a message. Nothing in it is a variable, and it may become a column.
    Value(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// Writes a text so that it reads the same in block and in flow style.
pub fn scalar(text: &str, out: &mut String) {
    let is_plain = text.starts_with(|c: char| {
        c.is_alphanumeric()
            || "$/_".contains(c)
            || c == '-' && text[1..].starts_with(|c: char| c.is_ascii_digit())
    }) && text.chars().all(|c| c.is_alphanumeric() || " $/_.-+=()@".contains(c))
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null");
    if is_plain {
        return out.push_str(text);
    }
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if c.is_control()
                || c.is_whitespace() && c != ' '
                || matches!(c, '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' | '\u{202A}'..='\u{202E}') =>
            {
                out.push_str(&format!("\\u{:04X}", u32::from(c)))
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

impl Yaml {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// The template that stands for exactly this text.
    pub fn verbatim(text: &str) -> String {
        text.replace("${", "$${")
    }

    /// Gives `false` as soon as the line is longer than `most`.
    fn flow(&self, most: usize, out: &mut String) -> bool {
        let (items, [open, close]): (Vec<(Option<&str>, &Self)>, _) = match self {
            Self::List(items) => (items.iter().map(|item| (None, item)).collect(), ['[', ']']),
            Self::Map(entries) => (
                entries.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
                ['{', '}'],
            ),
            Self::Null => return (out.push_str("null"), true).1,
            Self::Text(text) => return (scalar(text, out), true).1,
            Self::Value(text) => return (scalar(&Self::verbatim(text), out), true).1,
        };
        out.push(open);
        for (at, (key, value)) in items.into_iter().enumerate() {
            out.push_str(if at == 0 { "" } else { ", " });
            key.inspect(|key| (scalar(key, out), out.push_str(": ")).0);
            if !value.flow(most, out) || out.len() > most {
                return false;
            }
        }
        out.push(close);
        true
    }

    /// Writes what follows a key's colon or an item's dash.
    fn block(&self, depth: usize, follows_dash: bool, out: &mut String) {
        let (start, indent) = (out.len(), "  ".repeat(depth));
        let is_lines = |text: &str| {
            text.contains('\n')
                && !text.starts_with([' ', '\n'])
                && !text.ends_with([' ', '\n'])
                && text.chars().all(|c| !c.is_control() && c != '\u{FEFF}' || "\n\t".contains(c))
        };
        let has_steps = matches!(self, Self::List(items) if items.iter().any(|item| matches!(item, Self::Map(_))));
        if let Self::Text(text) = self
            && is_lines(text)
            && !text.starts_with('\t')
        {
            out.push_str(" |-\n");
            return text.split('\n').for_each(|line| {
                out.extend([if line.is_empty() { "" } else { &indent }, line, "\n"])
            });
        }
        out.push(' ');
        if depth > 0 && !has_steps && self.flow(out.rfind('\n').unwrap_or(0) + WIDTH, out) {
            return out.push('\n');
        }
        out.truncate(start);
        let begin = |at: usize, out: &mut String| match (at, follows_dash, depth) {
            (0, true, _) => out.push(' '),
            (0, _, 1..) => out.extend(["\n", &indent]),
            _ => out.push_str(&indent),
        };
        match self {
            Self::List(items) => items.iter().enumerate().for_each(|(at, item)| {
                begin(at, out);
                out.push('-');
                item.block(depth + 1, true, out);
            }),
            Self::Map(entries) => entries.iter().enumerate().for_each(|(at, (key, value))| {
                begin(at, out);
                let start = out.len();
                scalar(key, out);
                if out.len() - start > LONGEST_KEY {
                    out.insert_str(start, "? ");
                    out.extend(["\n", &indent]);
                }
                out.push(':');
                value.block(depth + 1, false, out);
            }),
            _ => _ = self.flow(usize::MAX, out),
        }
    }
}

/// A whole file.
impl fmt::Display for Yaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = String::new();
        self.block(0, false, &mut out);
        f.write_str(&out)
    }
}
