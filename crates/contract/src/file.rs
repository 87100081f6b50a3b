//! [`File`]: one document of a contract, kept parsed.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use soapstone_soap::{Element, Lines, Tree, XmlError, decode};
use soapstone_source::{Document, Location, Place, Problem};

self_cell::self_cell!(
    struct Parsed {
        owner: String,
        #[covariant]
        dependent: Tree,
    }
);

pub(crate) struct File {
    pub(crate) location: Location,
    pub(crate) name: Arc<str>,
    /// It has characters in an encoding other than UTF-8 or UTF-16.
    pub(crate) is_legacy: bool,
    parsed: Parsed,
    lines: OnceLock<Lines>,
}

impl File {
    pub(crate) fn parse(document: Document, depth: usize) -> Result<Self, Problem> {
        let name = document.location.name();
        let malformed = |error: XmlError| {
            let cause = format!("this is not well-formed XML: {}", error.cause);
            Place::new(name.clone(), error.line).error(cause)
        };
        let text = decode(&document.bytes, document.content_type.as_deref()).map_err(malformed)?;
        let is_legacy = matches!(text, Cow::Owned(_)) && !document.bytes.contains(&0);
        let parsed = Parsed::try_new(text.into_owned(), |text| Tree::parse(text, depth))
            .map_err(malformed)?;
        Ok(Self { location: document.location, name, is_legacy, parsed, lines: OnceLock::new() })
    }

    pub(crate) fn text(&self) -> &str {
        self.parsed.borrow_owner()
    }

    pub(crate) fn tree(&self) -> &Tree<'_> {
        self.parsed.borrow_dependent()
    }

    /// The element with this index, which came from this file's tree.
    pub(crate) fn element(&self, index: usize) -> Element<'_> {
        self.tree().element(index).unwrap_or_else(|| self.tree().root())
    }

    pub(crate) fn place(&self, element: Element<'_>) -> Place {
        let whole = self.parsed.borrow_owner();
        let skipped = whole.len() - self.tree().text().len();
        let lines = self.lines.get_or_init(|| Lines::of(whole));
        Place::new(self.name.clone(), lines.at(skipped + element.range().start))
    }
}
