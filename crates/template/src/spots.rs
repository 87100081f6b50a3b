//! Finds where in its XML, JSON or YAML each of a template's variables stands.
//!
//! It reads a skeleton: the template, with a [`HOLE`] for each variable.

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use crate::escape::Style;
use crate::scope::lines;

/// No text file has this.
pub(crate) const HOLE: char = '\0';

/// The parts of a skeleton that have holes, in order.
pub(crate) struct Spots<'a> {
    skeleton: &'a str,
    pub(crate) found: Vec<(Range<usize>, Style)>,
    /// Where the last part ended.
    at: usize,
}

/// The length of a string whose first character is its quote.
fn string_length(text: &str) -> usize {
    let (quote, mut bytes) = (text.as_bytes()[0], text.bytes().enumerate().skip(1).peekable());
    while let Some((at, byte)) = bytes.next() {
        match (byte, quote) {
            (b'\\', b'"') => drop(bytes.next()),
            (b'\'', b'\'') if bytes.next_if(|(_, next)| *next == b'\'').is_some() => {}
            _ if byte == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

/// The parser counts a scalar's anchor and tag, and any comment after them, as a part of it.
fn past_properties(text: &str, start: usize) -> usize {
    // A form feed is no blank to YAML.
    const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];
    let mut rest = &text[start..];
    while rest.starts_with(['&', '!']) {
        rest = rest.trim_start_matches(|c| !BLANKS.contains(&c)).trim_start_matches(BLANKS);
        while rest.starts_with('#') {
            rest =
                rest.trim_start_matches(|c| !matches!(c, '\n' | '\r')).trim_start_matches(BLANKS);
        }
    }
    text.len() - rest.len()
}

impl<'a> Spots<'a> {
    pub(crate) fn new(skeleton: &'a str) -> Self {
        Self { skeleton, found: Vec::new(), at: 0 }
    }

    fn rest(&self) -> &'a str {
        &self.skeleton[self.at..]
    }

    /// Takes so many bytes, or all that is left.
    fn take(&mut self, length: Option<usize>, style: Style) {
        let part = self.at..length.map_or(self.skeleton.len(), |length| self.at + length);
        self.at = part.end;
        if self.skeleton[part.clone()].contains(HOLE) {
            self.found.push((part, style));
        }
    }

    /// Takes all from `start` to `end`, if that is what comes next.
    fn enclosed(&mut self, (start, end): (&str, &str), style: Style) -> bool {
        let Some(inner) = self.rest().strip_prefix(start) else { return false };
        self.take(inner.find(end).map(|at| start.len() + at + end.len()), style);
        true
    }

    pub(crate) fn text(&mut self) {
        self.take(None, Style::Text);
    }

    pub(crate) fn xml(&mut self) {
        while !self.rest().is_empty() {
            let rest = self.rest();
            let mut tags = rest.match_indices('<').map(|(at, _)| at);
            self.take(tags.find(|at| !rest[at + 1..].starts_with([' ', '='])), Style::XmlText);
            if !self.enclosed(("<!--", "-->"), Style::XmlComment)
                && !self.enclosed(("<![CDATA[", "]]>"), Style::CData)
            {
                self.tag();
            }
        }
    }

    /// A declaration and a processing instruction are read as tags.
    fn tag(&mut self) {
        let mut style = Style::Name;
        while let Some(next) = self.rest().chars().next() {
            match next {
                '>' | '[' => return self.at += 1,
                '=' => (self.at, style) = (self.at + 1, Style::XmlBare),
                _ if next.is_ascii_whitespace() => self.at += 1,
                '"' | '\'' => {
                    self.take(self.rest()[1..].find(next).map(|at| at + 2), Style::XmlAttribute);
                    style = Style::Name;
                }
                _ => {
                    let rest = self.rest();
                    let end = rest.find(|c: char| c.is_ascii_whitespace() || "=>[\"'".contains(c));
                    let is_closing =
                        |&end: &usize| end > 1 && rest.get(end - 1..=end) == Some("/>");
                    let end = end.map(|end| end - usize::from(is_closing(&end)));
                    self.take(end, std::mem::replace(&mut style, Style::Name));
                }
            }
        }
    }

    pub(crate) fn json(&mut self) {
        let ends = |c: char| c.is_ascii_whitespace() || "{}[],:\"".contains(c);
        while let Some(next) = self.rest().chars().next() {
            if next == '"' {
                self.take(Some(string_length(self.rest())), Style::Quoted);
            } else if ends(next) {
                self.at += 1;
            } else if !self.enclosed(("//", "\n"), Style::Comment)
                && !self.enclosed(("/*", "*/"), Style::Comment)
            {
                let length = self.rest().find(ends);
                let is_key =
                    length.is_some_and(|at| self.rest()[at..].trim_start().starts_with(':'));
                self.take(length, if is_key { Style::JsonKey } else { Style::JsonValue });
            }
        }
    }

    /// `filled` is the skeleton in ASCII, byte for byte, with an `x` or a blank in each hole.
    pub(crate) fn yaml(&mut self, filled: &str) -> Result<(), ScanError> {
        for event in Parser::new_from_str(filled) {
            let (Event::Scalar(text, style, ..), span) = event? else { continue };
            if !text.contains('x') {
                continue;
            }
            let (start, end) = (past_properties(filled, span.start.index()), span.end.index());
            if start < self.at || end <= start {
                return Err(ScanError::new(
                    span.start,
                    "a blank must follow an anchor or a tag".into(),
                ));
            }
            self.between(start);
            match style {
                ScalarStyle::Plain => self.take(Some(end - start), Style::YamlPlain),
                ScalarStyle::SingleQuoted => {
                    self.take(Some(string_length(self.rest())), Style::YamlSingle)
                }
                ScalarStyle::DoubleQuoted => {
                    self.take(Some(string_length(self.rest())), Style::Quoted)
                }
                block => {
                    let body = filled[start..end].trim_start_matches(|c| !matches!(c, '\n' | '\r'));
                    let written = lines(body).filter(|line| !line.trim().is_empty());
                    let indent =
                        written.map(|line| line.len() - line.trim_start_matches(' ').len()).min();
                    self.between(end - body.trim_start().len());
                    let (indent, is_folded) =
                        (indent.unwrap_or_default(), block == ScalarStyle::Folded);
                    self.take(Some(end - self.at), Style::YamlBlock { indent, is_folded });
                }
            }
        }
        self.between(filled.len());
        Ok(())
    }

    /// What is in no scalar is a comment, or the name of an anchor or a tag.
    fn between(&mut self, end: usize) {
        for line in self.skeleton[self.at..end].split_inclusive(['\n', '\r']) {
            let code = line.find('#').unwrap_or(line.len());
            self.take(Some(code), Style::Name);
            self.take(Some(line.len() - code), Style::Comment);
        }
    }
}
