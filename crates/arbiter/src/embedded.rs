//! XML that travels as the text of a field, escaped or in a CDATA section.

use soapstone_contract::Shape;
use soapstone_soap::Tree;
use soapstone_source::Limits;

use crate::Matcher;
use crate::differ::Differ;
use crate::matcher::shown;

impl Differ<'_, '_> {
    /// Compares such a text with a shape. `path` is that of its field.
    pub(crate) fn embedded(&mut self, shape: &Shape<Matcher>, text: &str, path: &str) {
        let rest = text.trim().strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>"));
        let wrapped = format!("<xml>{}</xml>", rest.map_or(text, |(_, rest)| rest));
        let Ok(tree) = Tree::parse(&wrapped, Limits::default().depth) else {
            return self
                .note(&shape.place, |_| [path.into(), "well-formed XML".into(), shown(text)]);
        };
        let mut inner = Differ::new(self.values, false);
        inner.content(shape, tree.root(), Some(tree.root()));
        self.captures.extend(inner.captures);
        for found in inner.mismatches {
            self.note(&shape.place, |_| {
                [
                    format!("{path}{}", found.path.trim_start_matches("/xml")),
                    found.expected,
                    found.actual,
                ]
            });
        }
    }
}
