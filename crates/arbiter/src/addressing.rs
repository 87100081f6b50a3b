//! WS-Addressing: the headers that we add, and what those of others say.

use std::ops::Range;

use soapstone_soap::{Element, Envelope, escaped, standalone};

const NAMESPACES: [&str; 2] =
    ["http://www.w3.org/2005/08/addressing", "http://schemas.xmlsoap.org/ws/2004/08/addressing"];
const ANONYMOUS: [&str; 2] = ["/anonymous", "/role/anonymous"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Addressing {
    #[default]
    Standard,
    /// The submission of August 2004.
    Submission,
}

/// What a message's addressing headers say.
#[derive(Debug, Clone, Default)]
pub struct Addressed {
    pub version: Addressing,
    pub action: Option<String>,
    pub id: Option<String>,
    pub relates_to: Option<String>,
    /// Unless the answer is to come back on the same connection, or not at all.
    pub reply_to: Option<String>,
    /// Where the addresses for a reply and a fault, and the message's own, stand in its text.
    replies: Vec<Range<usize>>,
    to: Option<Range<usize>>,
    /// The headers that a reply must carry, as XML.
    references: String,
}

impl std::str::FromStr for Addressing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "1.0" => Ok(Self::Standard),
            "2004" => Ok(Self::Submission),
            _ => Err(format!("the version of WS-Addressing is 1.0 or 2004, not `{text}`")),
        }
    }
}

impl Addressing {
    pub(crate) fn namespace(self) -> &'static str {
        NAMESPACES[self as usize]
    }

    pub(crate) fn anonymous(self) -> String {
        [self.namespace(), ANONYMOUS[self as usize]].concat()
    }

    pub(crate) fn entry(self, name: &str, text: &str) -> String {
        let content = if name == "ReplyTo" {
            format!("<wsa:Address>{}</wsa:Address>", escaped(text))
        } else {
            escaped(text)
        };
        format!(r#"<wsa:{name} xmlns:wsa="{}">{content}</wsa:{name}>"#, self.namespace())
    }
}

impl Addressed {
    /// `text` is that of the envelope.
    pub fn of(envelope: Envelope<'_>, text: &str) -> Option<Self> {
        let header = envelope.header?;
        let version = header.children().find_map(|entry| {
            [Addressing::Standard, Addressing::Submission]
                .into_iter()
                .find(|one| entry.namespace() == one.namespace())
        })?;
        let entry = |name: &str| header.child(version.namespace(), name);
        let word = |element: Element<'_>| element.text().trim().to_owned();
        let is_real = |address: &Element<'_>| !word(*address).starts_with(version.namespace());
        let address =
            |name: &str| entry(name)?.child(version.namespace(), "Address").filter(is_real);
        let references = entry("ReplyTo")
            .into_iter()
            .flat_map(Element::children)
            .filter(|child| child.local().starts_with("Reference"));
        Some(Self {
            version,
            action: entry("Action").map(word),
            id: entry("MessageID").map(word),
            relates_to: entry("RelatesTo").map(word),
            reply_to: address("ReplyTo").map(word),
            replies: ["ReplyTo", "FaultTo"]
                .into_iter()
                .filter_map(address)
                .map(Element::range)
                .collect(),
            to: entry("To").map(Element::range),
            references: references
                .flat_map(Element::children)
                .map(|one| standalone(one, text))
                .collect(),
        })
    }

    /// The message with another address for its reply, or with another destination.
    pub(crate) fn readdressed(&self, text: &str, is_request: bool, address: &str) -> String {
        let (name, mut ranges) = if is_request {
            ("Address", self.replies.clone())
        } else {
            ("To", Vec::from_iter(self.to.clone()))
        };
        ranges.sort_by_key(|range| range.start);
        let mut text = text.to_owned();
        ranges
            .into_iter()
            .rev()
            .for_each(|range| text.replace_range(range, &self.version.entry(name, address)));
        text
    }

    /// The headers of an answer to this request. A fault that is not declared has no `action`.
    pub(crate) fn answer(&self, action: Option<String>) -> Vec<(&'static str, String)> {
        let action = action.unwrap_or_else(|| format!("{}/fault", self.version.namespace()));
        let entries = [
            ("Action", Some(action)),
            ("RelatesTo", self.id.clone()),
            ("To", self.reply_to.clone()),
        ];
        let written = entries
            .into_iter()
            .filter_map(|(name, text)| Some((name, self.version.entry(name, &text?))));
        written.chain([("", self.references.clone())]).collect()
    }
}
