//! [`Item`]: a word that may stand somewhere. Completion lists them, and hover and go to definition
//! look the word under the cursor up among them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use soapstone_openapi::Trail;
use soapstone_source::{Place, excerpt};

use crate::syntax::Entry;

const LONGEST_DOCUMENTATION: usize = 2000;
const MOST_LISTED: usize = 40;

/// The protocol's numbers for the kinds of completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Operation = 2,
    Function = 3,
    Field = 5,
    Variable = 6,
    Type = 7,
    Component = 9,
    Key = 10,
    Value = 12,
    File = 17,
    Reference = 18,
    Folder = 19,
    Listed = 20,
    Matcher = 24,
}

pub(crate) enum Target<'a> {
    /// A line of a contract or of a data file.
    Line(Place),
    Span(PathBuf, Range<usize>),
    /// It takes a search, which is put off until someone wants to go there.
    Trail(Box<dyn Fn() -> Option<Trail<'a>> + 'a>),
}

impl Target<'_> {
    pub(crate) fn key(path: &Path, entry: &Entry) -> Self {
        Self::Span(path.into(), entry.key.span.clone())
    }
}

pub(crate) struct Item<'a> {
    pub(crate) label: String,
    pub(crate) kind: Kind,
    /// What completion adds after the label.
    pub(crate) suffix: &'static str,
    /// One line of plain text.
    pub(crate) detail: String,
    /// Paragraphs of Markdown.
    pub(crate) notes: Vec<String>,
    pub(crate) target: Option<Target<'a>>,
}

/// Markdown that shows a text as it is. A contract's words must not become links or images.
pub(crate) fn escaped(text: &str) -> String {
    let mut out = String::new();
    for (at, c) in text.char_indices() {
        let is_markup = "\\`*_[]<>&|~$".contains(c) || at == 0 && "#-+=".contains(c);
        out.extend(is_markup.then_some('\\'));
        out.push(if c.is_control() { ' ' } else { c });
    }
    out
}

/// The same, as code.
pub(crate) fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) =
        ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", text.replace(char::is_control, " "))
}

impl<'a> Item<'a> {
    pub(crate) fn new(label: impl Into<String>, kind: Kind) -> Self {
        let (detail, notes) = Default::default();
        Self { label: label.into(), kind, suffix: "", detail, notes, target: None }
    }

    pub(crate) fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub(crate) fn at(self, target: Target<'a>) -> Self {
        Self { target: Some(target), ..self }
    }

    pub(crate) fn note(mut self, markdown: impl Into<String>) -> Self {
        self.notes.push(markdown.into());
        self
    }

    /// Adds a contract's own words.
    pub(crate) fn quoting(mut self, documentation: Option<impl AsRef<str>>) -> Self {
        let shown = |text: &str| escaped(&excerpt(text.trim(), LONGEST_DOCUMENTATION));
        self.notes.extend(documentation.map(|text| shown(text.as_ref())));
        self
    }

    /// Adds a list of words, unless there is none.
    pub(crate) fn listing(
        self,
        title: &str,
        words: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut words = words.into_iter();
        let shown: Vec<String> =
            words.by_ref().take(MOST_LISTED).map(|w| code(w.as_ref())).collect();
        match words.count() {
            _ if shown.is_empty() => self,
            0 => self.note(format!("{title}: {}", shown.join(", "))),
            more => self.note(format!("{title}: {} and {more} more", shown.join(", "))),
        }
    }
}
