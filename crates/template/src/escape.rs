//! Writes values so that a reader of XML, JSON or YAML gets them back, wherever they stand.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::batch::KEPT;
use crate::spots::HOLE;

/// The language that values are escaped for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    None,
    Xml,
    Json,
    Yaml,
}

impl Target {
    /// The one that a file's extension tells.
    pub fn of(name: &str) -> Option<Self> {
        match &*name.rsplit_once('.')?.1.to_ascii_lowercase() {
            "xml" | "xsd" | "wsdl" | "xsl" | "xslt" | "svg" | "html" | "htm" | "xhtml" | "cdp"
            | "composite" | "scxml" | "pom" | "jmx" | "csproj" | "plist" => Some(Self::Xml),
            "json" | "jsonc" | "jsonl" | "ndjson" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "none" => Ok(Self::None),
            "xml" | "json" | "yaml" => Self::of(&format!(".{text}")).ok_or(""),
            _ => Err("write xml, json, yaml or none"),
        }
    }
}

/// What kind of place a value stands in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Text,
    /// Of an element, an attribute or an anchor.
    Name,
    Comment,
    XmlText,
    XmlAttribute,
    /// An attribute's value that has no quotes yet.
    XmlBare,
    XmlComment,
    CData,
    /// In the double quotes of JSON or YAML.
    Quoted,
    JsonKey,
    JsonValue,
    YamlPlain,
    YamlSingle,
    YamlBlock {
        indent: usize,
        is_folded: bool,
    },
}

/// A value, and whether it is to be written as it is.
pub(crate) type Filling<'a> = (&'a str, bool);

/// Why a value cannot stand in its place.
type Refusal = &'static str;
/// A refusal comes with the number of its value.
type Written = Result<(), (usize, Refusal)>;

pub(crate) struct Writer {
    pub(crate) out: String,
    pub(crate) line_end: &'static str,
    /// XML gets references for all that is not ASCII.
    pub(crate) is_narrow: bool,
}

/// YAML takes some of these for line ends, and forbids the others outside an escape.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

fn is_literal(text: &str) -> bool {
    let is_number = || text.trim() == text && text.parse::<serde_json::Number>().is_ok();
    matches!(text, "true" | "false" | "null") || is_number()
}

fn is_kept(text: &str) -> bool {
    text.starts_with(KEPT) && text.split(KEPT).step_by(2).all(str::is_empty)
}

/// Whether YAML, in version 1.1 or 1.2, reads this without quotes as the text, or as JSON would.
fn can_be_plain(text: &str) -> bool {
    static TYPED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"(?x-u) ^(?: (?i: y | n | yes | no | on | off | true | false | null | [-+]?\.inf | \.nan ) | ~ | = | <<
            | [-+]? (?: 0[xob][0-9a-fA-F_]+ | [0-9][0-9_]* (?: :[0-5]?[0-9] )* (?: \.[0-9_]* )? | \.[0-9_]+ )
              (?: [eE][-+]?[0-9]+ )? )$",
        )
        .ok()
    });
    let mut characters = text.chars();
    let starts_well = match characters.next() {
        Some('-') => characters.next().is_some_and(|next| next != ' ') && !text.starts_with("---"),
        Some(first) => !" ?:,[]{}#&*!|>'\"%@`".contains(first) && !text.starts_with("..."),
        None => false,
    };
    let is_one = !text.ends_with([' ', ':']) && ![": ", " #"].iter().any(|end| text.contains(end));
    starts_well
        && is_one
        && (is_literal(text) || !TYPED.as_ref().is_some_and(|typed| typed.is_match(text)))
}

/// For the inside of double quotes, in JSON and in YAML.
fn quote(value: &str, out: &mut String) {
    for c in value.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if is_unprintable(c) => *out += &format!("\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
}

impl Writer {
    /// Writes a part of a skeleton, with a value in each hole.
    pub(crate) fn spot(&mut self, style: Style, part: &str, values: &[Filling<'_>]) -> Written {
        let has =
            |unwanted: fn(char) -> bool| values.iter().any(|(value, _)| value.contains(unwanted));
        let whole = || {
            let values = values.iter().map(|(value, _)| *value).chain([""]);
            part.split(HOLE).zip(values).flat_map(|(text, value)| [text, value]).collect::<String>()
        };
        match style {
            _ if values.iter().all(|(_, is_raw)| *is_raw) => self.each(Style::Text, part, values),
            Style::XmlBare | Style::JsonValue | Style::JsonKey if is_kept(&whole()) => {
                self.each(Style::Text, part, values)
            }
            Style::XmlBare => self.each(Style::XmlAttribute, &format!("\"{part}\""), values),
            Style::JsonValue if is_literal(&whole()) => self.each(Style::Text, part, values),
            // Brackets and commas would end it inside a list or a map that is written in brackets.
            Style::YamlPlain
                if !has(|c| is_unprintable(c) || ",[]{}?".contains(c))
                    && can_be_plain(&whole()) =>
            {
                self.each(Style::Text, part, values)
            }
            Style::JsonKey | Style::JsonValue | Style::YamlPlain => self.quoted(part, values),
            Style::YamlSingle if has(is_unprintable) => {
                self.quoted(&part[1..part.len() - 1].replace("''", "'"), values)
            }
            _ => self.each(style, part, values),
        }
    }

    fn quoted(&mut self, text: &str, values: &[Filling<'_>]) -> Written {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"");
        self.each(Style::Quoted, &format!("\"{text}\""), values)
    }

    fn each(&mut self, style: Style, part: &str, values: &[Filling<'_>]) -> Written {
        let (start, mut texts) = (self.out.len(), part.split(HOLE));
        self.out.extend(texts.next());
        for (at, (&(value, is_raw), following)) in values.iter().zip(texts).enumerate() {
            let is_first = self.out.len() == start;
            let style = if is_raw { Style::Text } else { style };
            self.value(style, value, (is_first, following)).map_err(|cause| (at, cause))?;
            self.out.push_str(following);
        }
        Ok(())
    }

    /// `is_first` in its spot, and with the text that is `following`.
    fn value(
        &mut self,
        style: Style,
        value: &str,
        (is_first, following): (bool, &str),
    ) -> Result<(), Refusal> {
        match style {
            Style::Name
                if !value
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-.:".contains(c) || c == KEPT) =>
            {
                return Err("stands where a name must, and its value is none");
            }
            Style::Comment => self.out += &value.replace(is_unprintable, " ").replace("*/", "* /"),
            Style::XmlText | Style::XmlAttribute | Style::XmlComment | Style::CData => {
                value.chars().try_for_each(|c| self.xml(style, c))?;
                // The value's end must not close a comment or a section together with what follows.
                match (style, value.chars().next_back()) {
                    (Style::XmlComment, Some('-')) if following.starts_with(['-', '>']) => {
                        self.out.push(' ')
                    }
                    (Style::CData, Some(']'))
                        if following.starts_with('>') || following.starts_with("]>") =>
                    {
                        self.out.push_str("]]><![CDATA[");
                    }
                    _ => {}
                }
            }
            Style::Quoted
                if self.out.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 =>
            {
                return Err(
                    "follows a backslash, which would make an escape of its first character",
                );
            }
            Style::Quoted => quote(value, &mut self.out),
            Style::YamlSingle => self.out += &value.replace('\'', "''"),
            Style::YamlBlock { indent, is_folded } => {
                let value = value.replace("\r\n", "\n");
                if value.contains(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'))
                    || is_first && value.trim_start_matches('\n').starts_with(' ')
                {
                    return Err(
                        "has a control character or starts with a blank, so it needs double quotes",
                    );
                }
                self.block(&value, following, indent, is_folded);
            }
            _ if value.contains('\n') => {
                self.out += &value.replace("\r\n", "\n").replace('\n', self.line_end);
            }
            _ => self.out.push_str(value),
        }
        Ok(())
    }

    fn block(&mut self, value: &str, following: &str, indent: usize, is_folded: bool) {
        let is_flush =
            |line: &str| line.starts_with(|c: char| !matches!(c, ' ' | '\t' | '\r' | '\n'));
        let mut rest = value;
        for line in value.split_inclusive('\n') {
            rest = &rest[line.len()..];
            self.out.push_str(line.trim_end_matches('\n'));
            if line.ends_with('\n') {
                // Folding loses one break between two lines that are not indented further.
                let is_lost = is_folded && {
                    let last =
                        self.out.rsplit(['\r', '\n']).next().and_then(|last| last.get(indent..));
                    let next =
                        || Some(rest.trim_start_matches('\n')).filter(|next| !next.is_empty());
                    last.is_some_and(is_flush) && is_flush(next().unwrap_or(following))
                };
                self.out += &(self.line_end.repeat(1 + usize::from(is_lost)) + &" ".repeat(indent));
            }
        }
    }

    fn xml(&mut self, style: Style, c: char) -> Result<(), Refusal> {
        let (out, is_attribute) = (&mut self.out, style == Style::XmlAttribute);
        let needs_reference = c == '\r'
            || is_attribute && matches!(c, '\n' | '\t')
            || self.is_narrow && !c.is_ascii() && c != KEPT;
        match (c, style) {
            ('\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}', _) => {
                return Err("has a control character, which XML cannot hold");
            }
            (_, Style::CData) if needs_reference => {
                *out += &format!("]]>&#{};<![CDATA[", u32::from(c))
            }
            _ if needs_reference => *out += &format!("&#{};", u32::from(c)),
            ('\n', _) => out.push_str(self.line_end),
            ('>', Style::CData) if out.ends_with("]]") => out.push_str("]]><![CDATA[>"),
            ('-' | '>', Style::XmlComment) if out.ends_with('-') => out.extend([' ', c]),
            (_, Style::CData | Style::XmlComment) => out.push(c),
            ('&', _) => out.push_str("&amp;"),
            ('<', _) => out.push_str("&lt;"),
            ('>', _) => out.push_str("&gt;"),
            ('"', _) if is_attribute => out.push_str("&quot;"),
            ('\'', _) if is_attribute => out.push_str("&apos;"),
            _ => out.push(c),
        }
        Ok(())
    }
}
