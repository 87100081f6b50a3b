//! [`Source`]: a file's text, with positions as the protocol counts them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::syntax::Tree;

pub(crate) const BOM: char = '\u{FEFF}';

/// Both count from 0, and `character` is in UTF-16 code units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) character: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) start: Position,
    pub(crate) end: Position,
}

#[derive(Default)]
pub(crate) struct Source {
    pub(crate) text: String,
    /// Where each line starts.
    starts: OnceLock<Vec<usize>>,
    tree: OnceLock<Tree>,
}

impl Source {
    pub(crate) fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub(crate) fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| Tree::parse(&self.text))
    }

    fn starts(&self) -> &[usize] {
        self.starts.get_or_init(|| {
            let ends = self.text.match_indices(['\n', '\r']).map(|(at, _)| at);
            let ends = ends.filter(|&at| !self.text[at..].starts_with("\r\n"));
            std::iter::once(0).chain(ends.map(|at| at + 1)).collect()
        })
    }

    /// A line without its end. One past the last is the empty end of the text.
    pub(crate) fn line(&self, line: usize) -> Range<usize> {
        let start = |line: usize| self.starts().get(line).copied().unwrap_or(self.text.len());
        let whole = &self.text[start(line)..start(line.saturating_add(1))];
        start(line)..start(line) + whole.trim_end_matches(['\r', '\n']).len()
    }

    /// A line without the space around it.
    pub(crate) fn content(&self, line: usize) -> Range<usize> {
        let line = self.line(line);
        let rest = self.text[line.clone()].trim_start_matches([' ', '\t', BOM]);
        line.end - rest.len()..line.end - rest.len() + rest.trim_end().len()
    }

    pub(crate) fn offset(&self, position: Position) -> usize {
        let (line, mut units) = (self.line(position.line), 0);
        let past = self.text[line.clone()].char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > position.character
        });
        past.map_or(line.end, |(at, _)| line.start + at)
    }

    pub(crate) fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts().partition_point(|&start| start <= offset) - 1;
        Position { line, character: self.text[self.starts()[line]..offset].encode_utf16().count() }
    }

    pub(crate) fn extent(&self, span: &Range<usize>) -> Extent {
        Extent { start: self.position(span.start), end: self.position(span.end) }
    }

    pub(crate) fn span(&self, extent: Extent) -> Range<usize> {
        let start = self.offset(extent.start);
        start..self.offset(extent.end).max(start)
    }

    /// Each place within a span at which a word stands, and is no part of a longer one.
    pub(crate) fn occurrences(&self, word: &str, within: Range<usize>) -> Vec<Range<usize>> {
        let is_inner = |c: char| c.is_alphanumeric() || c == '_';
        let all = self.text[within.clone()].match_indices(word).map(|(at, _)| within.start + at);
        let is_whole = |span: &Range<usize>| {
            let goes_on = self.text[..span.start].ends_with(is_inner)
                || self.text[span.end..].starts_with(is_inner);
            !span.is_empty() && !goes_on
        };
        all.map(|at| at..at + word.len()).filter(is_whole).collect()
    }
}

/// `None` for what is no file, such as a new buffer that has no name yet.
pub(crate) fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub(crate) fn uri_of(path: &Path) -> Option<String> {
    Url::from_file_path(path).ok().map(Into::into)
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    let end = path.extension().unwrap_or_default();
    end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml")
}
