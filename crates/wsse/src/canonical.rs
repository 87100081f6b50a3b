//! [`Canonical`]: the bytes of an element that a signature covers.

use bergshamra_c14n::{C14nMode, canonicalize_doc};
use bergshamra_xml::nodeset::NodeSet;
use soapstone_soap::{Element, Tree};
use soapstone_source::Limits;
use uppsala::{Document, NodeId, Parser};

use crate::Flaw;
use crate::xml::algorithm;

pub(crate) const EXCLUSIVE: &str = "http://www.w3.org/2001/10/xml-exc-c14n#";

pub(crate) struct Method<'t> {
    mode: C14nMode,
    /// The prefixes that are kept although nothing visibly uses them.
    pub(crate) prefixes: Vec<&'t str>,
    /// A reference by id drops comments before any method sees them.
    pub(crate) sees_comments: bool,
    /// An enveloped signature, which is left out.
    pub(crate) without: Option<Element<'t>>,
}

impl<'t> Method<'t> {
    fn new(mode: C14nMode) -> Self {
        Self { mode, prefixes: Vec::new(), sees_comments: false, without: None }
    }

    pub(crate) fn exclusive() -> Self {
        Self::new(C14nMode::Exclusive)
    }

    /// What a reference without transforms means.
    pub(crate) fn inclusive() -> Self {
        Self::new(C14nMode::Inclusive)
    }

    /// Reads a `Transform` or a `CanonicalizationMethod`.
    pub(crate) fn read(element: Element<'t>) -> Result<Self, Flaw> {
        let uri = algorithm(element);
        let mode = C14nMode::from_uri(uri).ok_or_else(|| Flaw::unsupported("transform", uri))?;
        let list = element.child(EXCLUSIVE, "InclusiveNamespaces");
        let list = list.and_then(|list| list.attribute("PrefixList")).unwrap_or_default();
        Ok(Self { prefixes: list.split_whitespace().collect(), ..Self::new(mode) })
    }
}

/// The same text as a [`Tree`], parsed again so that its nodes have the same numbers.
pub(crate) struct Canonical<'t>(Document<'t>);

impl<'t> Canonical<'t> {
    pub(crate) fn of(tree: &Tree<'t>) -> Result<Self, String> {
        let parser = Parser::new().with_max_depth(Limits::DEEPEST as u32);
        parser.parse(tree.text()).map(Self).map_err(|error| error.to_string())
    }

    pub(crate) fn bytes(&self, element: Element<'_>, how: &Method<'_>) -> Result<Vec<u8>, String> {
        let below = |element: Element<'_>, comments: bool| {
            let id = NodeId::new(element.node().index());
            match comments {
                true => NodeSet::tree_with_comments(id, &self.0),
                false => NodeSet::tree_without_comments(id, &self.0),
            }
        };
        let mut nodes = below(element, how.sees_comments);
        if let Some(signature) = how.without {
            nodes = nodes.subtract(&below(signature, true));
        }
        canonicalize_doc(&self.0, how.mode, Some(&nodes), &how.prefixes).map_err(|e| e.to_string())
    }
}
