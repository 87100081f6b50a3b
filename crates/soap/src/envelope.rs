//! [`Envelope`]: the header and body of a SOAP 1.1 or 1.2 message.

use std::fmt;

use crate::{Element, Fault, Tree, ns};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Soap11,
    Soap12,
}

impl Version {
    pub fn namespace(self) -> &'static str {
        match self {
            Self::Soap11 => ns::SOAP_11,
            Self::Soap12 => ns::SOAP_12,
        }
    }

    /// The `Content-Type` of a message. SOAP 1.2 carries a request's action there.
    pub fn content_type(self, action: &str) -> String {
        match (self, action) {
            (Self::Soap11, _) => "text/xml; charset=utf-8".into(),
            (Self::Soap12, "") => "application/soap+xml; charset=utf-8".into(),
            (Self::Soap12, _) => {
                format!("application/soap+xml; charset=utf-8; action=\"{action}\"")
            }
        }
    }

    /// Puts written header entries and body content in an envelope, whose prefix is `soap`.
    pub fn wrap(self, header: &str, body: &str) -> String {
        let (open, close) =
            if header.is_empty() { ("", "") } else { ("<soap:Header>", "</soap:Header>") };
        [
            r#"<?xml version="1.0" encoding="UTF-8"?><soap:Envelope xmlns:soap=""#,
            self.namespace(),
            "\">",
            open,
            header,
            close,
            "<soap:Body>",
            body,
            "</soap:Body></soap:Envelope>",
        ]
        .concat()
    }
}

impl std::str::FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "1.1" => Ok(Self::Soap11),
            "1.2" => Ok(Self::Soap12),
            _ => Err(format!("the SOAP version is 1.1 or 1.2, not `{text}`")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Soap11 => "1.1",
            Self::Soap12 => "1.2",
        })
    }
}

/// Why an XML document is not a SOAP message.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NotSoap {
    #[error("its root element is {0}, not a SOAP Envelope")]
    Root(crate::Name),
    #[error("its Envelope has no Body")]
    NoBody,
    #[error("its Envelope holds {0} out of place: only a Header and then one Body belong there")]
    Misplaced(crate::Name),
}

#[derive(Clone, Copy)]
pub struct Envelope<'t> {
    pub version: Version,
    pub root: Element<'t>,
    pub header: Option<Element<'t>>,
    pub body: Element<'t>,
}

impl<'t> Envelope<'t> {
    pub fn of(tree: &'t Tree<'t>) -> Result<Self, NotSoap> {
        let root = tree.root();
        let version = [Version::Soap11, Version::Soap12]
            .into_iter()
            .find(|version| root.is(version.namespace(), "Envelope"))
            .ok_or_else(|| NotSoap::Root(root.name()))?;
        let soap = version.namespace();
        let mut children = root.children().peekable();
        let header = children.next_if(|child| child.is(soap, "Header"));
        let body = children.next_if(|child| child.is(soap, "Body"));
        // SOAP 1.1, section 4.1.1, lets elements of other namespaces follow the Body.
        let may_follow = |child: &Element<'_>| {
            body.is_some() && version == Version::Soap11 && child.namespace() != soap
        };
        match (body, children.find(|child| !may_follow(child))) {
            (_, Some(stray)) => Err(NotSoap::Misplaced(stray.name())),
            (Some(body), None) => Ok(Self { version, root, header, body }),
            (None, None) => Err(NotSoap::NoBody),
        }
    }

    /// The body's top element.
    pub fn payload(self) -> Option<Element<'t>> {
        self.body.children().next()
    }

    pub fn fault(self) -> Option<Fault<'t>> {
        let fault = self.body.child(self.version.namespace(), "Fault")?;
        Some(Fault::read(fault, self.version))
    }

    /// Whether a header holds an XML signature, which a changed body would break.
    pub fn is_signed(self) -> bool {
        let mut entries = self.header.into_iter().flat_map(Element::descendants);
        entries.any(|entry| entry.is(ns::XML_SIGNATURE, "Signature"))
    }

    /// This envelope with other content in its body, and its header untouched.
    pub fn with_body(self, source: &str, content: &str) -> String {
        let (root, body) = (self.root.range(), self.body.range());
        let (before, after) = (&source[root.start..body.start], &source[body.end..root.end]);
        // The content is written for a scope that has no default namespace.
        let soap = self.version.namespace();
        format!(r#"{before}<soap:Body xmlns:soap="{soap}" xmlns="">{content}</soap:Body>{after}"#)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_body_keeps_the_header_and_leaves_the_default_namespace() {
        let text =
            format!("<Envelope xmlns='{}'><Header><t/></Header><Body/></Envelope>", ns::SOAP_12);
        let tree = Tree::parse(&text, 9).unwrap();
        let changed = Envelope::of(&tree).unwrap().with_body(tree.text(), "<a/>");
        let tree = Tree::parse(&changed, 9).unwrap();
        let envelope = Envelope::of(&tree).unwrap();
        assert!(envelope.payload().unwrap().is("", "a"));
        assert!(envelope.header.unwrap().child(ns::SOAP_12, "t").is_some());
    }

    #[test]
    fn a_second_body_is_refused() {
        let text = format!("<Envelope xmlns='{}'><Body/><Body/></Envelope>", ns::SOAP_11);
        let tree = Tree::parse(&text, 9).unwrap();
        assert!(matches!(Envelope::of(&tree), Err(NotSoap::Misplaced(_))));
    }
}
