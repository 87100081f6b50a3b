//! Opens a SOAP message of one of our own contracts, and validates it on the way in.

use std::sync::Arc;

use bytes::Bytes;
use http::Uri;
use opentelemetry::Context;
use soapstone_contract::Message;
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_soap::{Element, Envelope, Tree, Version, decode, escape_into, escaped};
use soapstone_source::{Limits, did_you_mean, excerpt};

use crate::Caller;
use crate::contracts::contract;

pub const ADDRESSING: &str = "http://www.w3.org/2005/08/addressing";
const SECURITY: &str =
    "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
/// A larger message is opened on another thread.
pub(crate) const SMALL: usize = 64 << 10;

/// The valid top element of a message.
#[derive(Debug, Clone, Default)]
pub struct Content {
    pub operation: Arc<str>,
    pub(crate) element: String,
    pub(crate) namespace: String,
    /// By itself, for yaserde to read.
    pub xml: String,
    pub(crate) cycle: Option<u64>,
    /// The children that hold only a word, by name.
    words: Vec<(String, String)>,
    /// The notification in the answer to a poll.
    pub(crate) inner: Option<Box<Self>>,
}

#[derive(Debug)]
pub(crate) struct Letter {
    pub(crate) token: Option<String>,
    pub(crate) reply_to: Option<String>,
    pub(crate) message_id: Option<String>,
    /// The fault code that SOAP prescribes for what is wrong with it.
    pub(crate) code: Option<&'static str>,
    pub(crate) content: Outcome<Content>,
}

/// Where an outcome is sent.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct ReplyTo {
    /// `None` for a service of this process.
    pub(crate) address: Option<String>,
    /// It is one of our own services, and so may be shown our key.
    pub(crate) is_service: bool,
    pub relates_to: Option<String>,
}

/// A request that is valid, from a caller who may make it.
pub struct Call {
    pub caller: Caller,
    pub content: Content,
    pub reply_to: Option<ReplyTo>,
    pub trace: Context,
}

impl ReplyTo {
    pub fn uri(&self) -> Option<Uri> {
        self.address.as_ref()?.parse().ok()
    }
}

impl Content {
    pub(crate) fn word(&self, name: &str) -> &str {
        self.words.iter().find(|(known, _)| known == name).map_or("", |(_, word)| word)
    }

    fn of(operation: Arc<str>, top: Element<'_>) -> Self {
        let mut xml = String::new();
        write_plainly(top, "", &mut xml);
        let leaves = top
            .children()
            .filter(|child| child.children().next().is_none() && child.range().len() < 1024);
        Self {
            element: top.local().into(),
            namespace: top.namespace().into(),
            xml,
            cycle: top
                .children()
                .filter(|child| child.local() != "metadata")
                .find_map(|child| child.attribute("cycle")?.trim().parse().ok()),
            words: leaves.map(|leaf| (leaf.local().into(), leaf.text().trim().into())).collect(),
            inner: top
                .children()
                .find(|child| child.local().starts_with("Notify"))
                .map(|inner| Self::of(operation.clone(), inner).into()),
            operation,
        }
    }

    /// Checks an element that did not come in an envelope by the same rules.
    pub async fn validated(service: &'static str, xml: &str) -> Outcome<Self> {
        Letter::open(service, true, Version::Soap11.wrap("", xml).into(), None).await.content
    }
}

/// Writes an element without what a sender is free to vary, and without `metadata`, which may hold anything.
fn write_plainly(element: Element<'_>, around: &str, out: &mut String) {
    out.extend(["<", element.local()]);
    if element.namespace() != around {
        out.extend([" xmlns=\"", &escaped(element.namespace()), "\""]);
    }
    for attribute in element.attributes().iter().filter(|attribute| attribute.namespace.is_empty())
    {
        out.extend([" ", attribute.local, "=\"", &escaped(attribute.value), "\""]);
    }
    out.push('>');
    let mut children = element.children().peekable();
    if children.peek().is_none() {
        escape_into(out, &element.text());
    }
    children
        .filter(|child| child.local() != "metadata")
        .for_each(|child| write_plainly(child, element.namespace(), out));
    out.extend(["</", element.local(), ">"]);
}

impl Letter {
    /// `is_request` says which of an operation's two messages it must be.
    pub(crate) async fn open(
        service: &'static str,
        is_request: bool,
        body: Bytes,
        kind: Option<String>,
    ) -> Self {
        let is_small = body.len() <= SMALL;
        let open = move || {
            let mut letter = Self::refused(ServiceError::of("it was not read"));
            letter.content = letter.read(service, is_request, &body, kind.as_deref());
            letter
        };
        match is_small {
            true => open(),
            false => tokio::task::spawn_blocking(open)
                .await
                .unwrap_or_else(|error| Self::refused(ServiceError::of(error))),
        }
    }

    fn refused(error: ServiceError) -> Self {
        Self { token: None, reply_to: None, message_id: None, code: None, content: Err(error) }
    }

    fn read(
        &mut self,
        service: &str,
        is_request: bool,
        body: &[u8],
        kind: Option<&str>,
    ) -> Outcome<Content> {
        let wrong = |what: &str, cause: &dyn std::fmt::Display| {
            ServiceError::input(format!("the message {what}: {cause}"))
        };
        let text = decode(body, kind).map_err(|error| wrong("cannot be decoded", &error))?;
        let tree = Tree::parse(&text, Limits::default().depth)
            .map_err(|error| wrong("is not well-formed XML", &error))?;
        let envelope = Envelope::of(&tree).map_err(|error| wrong("is not SOAP", &error))?;
        self.read_header(envelope)?;
        let contract = contract(service)?;
        let messages = contract.operations.iter().filter_map(|operation| {
            let messages = operation.messages.as_ref().ok()?;
            Some((
                &operation.name,
                if is_request { &messages.input } else { messages.output.as_ref()? },
            ))
        });
        let messages: Vec<(&Arc<str>, &Message)> = messages.collect();
        let top = envelope.payload().ok_or_else(|| wrong("is not valid", &"its Body is empty"))?;
        let found = messages
            .iter()
            .find(|(_, message)| message.top().is_some_and(|name| *name.local == *top.local()));
        let (operation, message) = found.ok_or_else(|| {
            let help = did_you_mean(
                top.local(),
                messages.iter().filter_map(|(_, message)| Some(&*message.top()?.local)),
            );
            ServiceError::input(format!(
                "the {service} has no message `{}`; {help}",
                excerpt(top.local(), 100)
            ))
        })?;
        let violations = contract
            .validate(message, envelope)
            .map_err(|problem| ServiceError::of(problem.message))?;
        let causes: Vec<String> =
            violations.iter().take(10).map(|one| format!("{}: {}", one.path, one.cause)).collect();
        match causes.is_empty() {
            true => Ok(Content::of(Arc::clone(operation), top)),
            false => Err(wrong("is not valid", &causes.join("; "))),
        }
    }

    fn read_header(&mut self, envelope: Envelope<'_>) -> Outcome<()> {
        let text = |element: Element<'_>| element.text().trim().to_owned();
        let entry = |namespace: &str, local: &str| envelope.header?.child(namespace, local);
        let token = entry(SECURITY, "Security")
            .and_then(|security| security.child(SECURITY, "UsernameToken"));
        self.token = token.and_then(|token| token.child(SECURITY, "Password")).map(text);
        let address = entry(ADDRESSING, "ReplyTo")
            .and_then(|reply| reply.child(ADDRESSING, "Address"))
            .map(text);
        // The anonymous address, and that for no reply at all, are both in this namespace.
        self.reply_to = address.filter(|address| !address.starts_with(ADDRESSING));
        self.message_id = entry(ADDRESSING, "MessageID").map(text);
        let is_unknown = |entry: &Element<'_>| {
            ![ADDRESSING, SECURITY].contains(&entry.namespace())
                && matches!(
                    entry.attribute_in(envelope.version.namespace(), "mustUnderstand"),
                    Some("1" | "true")
                )
        };
        let (code, cause) =
            match envelope.header.into_iter().flat_map(Element::children).find(is_unknown) {
                _ if envelope.version != Version::Soap11 => {
                    ("VersionMismatch", "this service speaks SOAP 1.1".to_owned())
                }
                Some(entry) => {
                    ("MustUnderstand", format!("the header {} is not understood", entry.name()))
                }
                None => return Ok(()),
            };
        self.code = Some(code);
        Err(ServiceError::input(cause))
    }
}
