//! The Security header, and the [`Part`]s of a message that can be signed or encrypted.

use std::str::FromStr;

use soapstone_soap::{Element, Envelope, Tree, Version, escaped};

use crate::algorithm::choose;
use crate::token::is_assertion;
use crate::xml::{self, DS, Edit, WSSE, WSU};
use crate::{Flaw, Policy};

const ADDRESSING: [&str; 3] = [
    "http://www.w3.org/2005/08/addressing",
    "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "http://schemas.xmlsoap.org/ws/2004/03/addressing",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Body,
    Timestamp,
    /// The UsernameToken.
    Username,
    /// The BinarySecurityToken.
    Certificate,
    Saml,
    Signature,
    Addressing,
    /// Every header entry but Security.
    Headers,
    /// The header entries with this local name.
    Header(String),
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("header:").map(str::trim).filter(|n| !n.is_empty()) {
            return Ok(Self::Header(name.rsplit(':').next().unwrap_or(name).to_owned()));
        }
        let table = [
            ("body", Self::Body),
            ("timestamp", Self::Timestamp),
            ("username", Self::Username),
            ("certificate", Self::Certificate),
            ("saml", Self::Saml),
            ("signature", Self::Signature),
            ("addressing", Self::Addressing),
            ("headers", Self::Headers),
            ("header:NAME", Self::Headers),
        ];
        choose("a part of a message", text, &table)
    }
}

impl Part {
    fn is_token(&self, element: Element<'_>) -> bool {
        match self {
            Self::Timestamp => element.is(WSU, "Timestamp"),
            Self::Username => element.is(WSSE, "UsernameToken"),
            Self::Certificate => element.is(WSSE, "BinarySecurityToken"),
            Self::Saml => is_assertion(element),
            Self::Signature => element.is(DS, "Signature"),
            _ => false,
        }
    }

    fn is_entry(&self, element: Element<'_>) -> bool {
        match self {
            Self::Addressing => ADDRESSING.contains(&element.namespace()),
            Self::Headers => true,
            Self::Header(name) => element.local() == name,
            _ => false,
        }
    }
}

/// A message, and the Security header in it that a policy is about.
#[derive(Clone, Copy)]
pub(crate) struct Secured<'t> {
    pub(crate) tree: &'t Tree<'t>,
    pub(crate) envelope: Envelope<'t>,
    pub(crate) security: Element<'t>,
}

impl<'t> Secured<'t> {
    /// Those of the parts that the message has.
    pub(crate) fn select(self, parts: &[Part]) -> Vec<Element<'t>> {
        let tokens = self.security.children().filter(|e| parts.iter().any(|p| p.is_token(*e)));
        let entries = self.envelope.header.into_iter().flat_map(Element::children);
        let entries =
            entries.filter(|e| !e.is(WSSE, "Security") && parts.iter().any(|p| p.is_entry(*e)));
        let body = parts.contains(&Part::Body).then_some(self.envelope.body);
        tokens.chain(entries).chain(body).collect()
    }

    /// Adds to the start of the header, and to its end.
    pub(crate) fn add(self, first: String, last: String) -> Vec<Edit> {
        xml::surround(self.tree.text(), self.security, first, last)
    }
}

fn actor_attribute(version: Version) -> &'static str {
    if version == Version::Soap11 { "actor" } else { "role" }
}

/// Every Security header, with its actor. The last receiver is none.
fn headers(envelope: Envelope<'_>) -> Vec<(Element<'_>, Option<&str>)> {
    let entries = envelope.header.into_iter().flat_map(|h| h.children_named(WSSE, "Security"));
    let (soap, name) = (envelope.version.namespace(), actor_attribute(envelope.version));
    let is_other = |actor: &&str| !actor.is_empty() && !actor.ends_with("/role/ultimateReceiver");
    entries.map(|entry| (entry, entry.attribute_in(soap, name).filter(is_other))).collect()
}

impl Policy {
    fn own_headers<'t>(&self, envelope: Envelope<'t>) -> Vec<Element<'t>> {
        let wanted = self.actor.as_deref().filter(|a| !a.ends_with("/role/ultimateReceiver"));
        let all = headers(envelope).into_iter();
        all.filter_map(|(entry, actor)| (actor == wanted).then_some(entry)).collect()
    }

    /// The header to check. Unless the policy names an actor, an only header is meant.
    pub(crate) fn header_of<'t>(
        &self,
        envelope: Envelope<'t>,
    ) -> Result<Option<Element<'t>>, Flaw> {
        match (&self.own_headers(envelope)[..], &headers(envelope)[..]) {
            ([own], _) => Ok(Some(*own)),
            ([], [(only, _)]) if self.actor.is_none() => Ok(Some(*only)),
            ([], _) => Ok(None),
            _ => Err(Flaw::theirs("sent several Security headers for one receiver")),
        }
    }

    /// An envelope of ours, with a Security header if it had none.
    pub(crate) fn with_header(&self, text: &str) -> Result<String, String> {
        let tree = xml::parse(text).map_err(|error| format!("it is not XML: {error}"))?;
        let envelope = Envelope::of(&tree).map_err(|error| error.to_string())?;
        if xml::has_doctype(&tree) {
            return Err("it has a DTD".into());
        } else if !self.own_headers(envelope).is_empty() {
            return Ok(tree.text().to_owned());
        }
        let around = envelope.header.unwrap_or(envelope.root);
        // An assertion was signed where there was no default namespace.
        let has_default = around.resolve("a").is_some_and(|(namespace, _)| !namespace.is_empty());
        let undeclared = if has_default { r#" xmlns="""# } else { "" };
        let attributes = self.attributes(envelope, around);
        let header = format!(
            r#"<wsse:Security xmlns:wsse="{WSSE}"{undeclared}{attributes}></wsse:Security>"#
        );
        let edits = match envelope.header {
            Some(entries) => xml::surround(tree.text(), entries, header, String::new()),
            None => {
                let name = xml::qualified(envelope.root, "Header");
                vec![xml::insert(envelope.body.range().start, format!("<{name}>{header}</{name}>"))]
            }
        };
        Ok(xml::spliced(tree.text(), edits))
    }

    fn attributes(&self, envelope: Envelope<'_>, around: Element<'_>) -> String {
        let (mut out, version) = (String::new(), envelope.version);
        let prefix = match around.prefix() {
            "" | "wsse" => {
                out = format!(r#" xmlns:soap="{}""#, version.namespace());
                "soap"
            }
            prefix => prefix,
        };
        if self.must_understand {
            let yes = if version == Version::Soap11 { "1" } else { "true" };
            out += &format!(r#" {prefix}:mustUnderstand="{yes}""#);
        }
        if let Some(actor) = &self.actor {
            out += &format!(r#" {prefix}:{}="{}""#, actor_attribute(version), escaped(actor));
        }
        out
    }

    /// One step in securing an envelope that has its header.
    pub(crate) fn edit(
        &self,
        text: &str,
        step: impl FnOnce(Secured<'_>) -> Result<Vec<Edit>, String>,
    ) -> Result<String, String> {
        let tree = xml::parse(text).map_err(|error| error.cause)?;
        let envelope = Envelope::of(&tree).map_err(|error| error.to_string())?;
        let security = *self.own_headers(envelope).first().ok_or("it has no Security header")?;
        Ok(xml::spliced(tree.text(), step(Secured { tree: &tree, envelope, security })?))
    }
}
