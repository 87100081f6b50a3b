//! Writes and checks the Timestamp and the UsernameToken, and carries a SAML [`Assertion`].

use std::str::FromStr;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use soapstone_soap::{Element, escaped, forbidden_character};

use crate::algorithm::{Hash, choose};
use crate::header::Secured;
use crate::xml::{self, BASE64, Edit, WSS, WSSE, WSU, shown};
use crate::{Flaw, LIFETIME, Policy};

pub(crate) const SAML_1: &str = "urn:oasis:names:tc:SAML:1.0:assertion";
const SAML_2: &str = "urn:oasis:names:tc:SAML:2.0:assertion";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PasswordType {
    #[default]
    Text,
    Digest,
}

impl FromStr for PasswordType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.rsplit("Password").next().unwrap_or(text);
        choose("a type of password", name, &[("text", Self::Text), ("digest", Self::Digest)])
    }
}

pub struct UsernameToken {
    name: String,
    password: Option<String>,
    kind: PasswordType,
    pub has_nonce: bool,
    pub has_created: bool,
}

impl UsernameToken {
    /// A digest comes with a Nonce and a Created, and a text without.
    pub fn new(name: String, password: Option<String>, kind: PasswordType) -> Result<Self, String> {
        let is_digest = kind == PasswordType::Digest;
        let text = password.as_deref().filter(|_| !is_digest).unwrap_or_default();
        if forbidden_character(&name).or(forbidden_character(text)).is_some() {
            return Err("the name or the password has a character that XML cannot carry".into());
        }
        Ok(Self { name, password, kind, has_nonce: is_digest, has_created: is_digest })
    }

    fn write(&self, now: SystemTime) -> Result<String, String> {
        let nonce = xml::random(if self.has_nonce { 16 } else { 0 })?;
        let created = if self.has_created { instant(now) } else { String::new() };
        let mut out = format!(
            r#"<wsse:UsernameToken xmlns:wsse="{WSSE}" xmlns:wsu="{WSU}" wsu:Id="{}"><wsse:Username>{}</wsse:Username>"#,
            xml::new_id("UT")?,
            escaped(&self.name)
        );
        if let Some(password) = &self.password {
            let (kind, value) = match self.kind {
                PasswordType::Text => ("Text", escaped(password)),
                PasswordType::Digest => ("Digest", xml::encode(digest(&nonce, &created, password))),
            };
            out += &format!(
                r#"<wsse:Password Type="{WSS}-username-token-profile-1.0#Password{kind}">{value}</wsse:Password>"#
            );
        }
        if self.has_nonce {
            let nonce = xml::encode(nonce);
            out += &format!(r#"<wsse:Nonce EncodingType="{BASE64}">{nonce}</wsse:Nonce>"#);
        }
        if self.has_created {
            out += &format!("<wsu:Created>{created}</wsu:Created>");
        }
        Ok(out + "</wsse:UsernameToken>")
    }
}

/// UsernameToken Profile 1.1, section 3.1.
fn digest(nonce: &[u8], created: &str, password: &str) -> Vec<u8> {
    Hash::Sha1.of(&[nonce, created.as_bytes(), password.as_bytes()].concat())
}

/// An assertion as its issuer wrote it.
pub struct Assertion(String);

pub(crate) fn is_assertion(element: Element<'_>) -> bool {
    [SAML_1, SAML_2].contains(&element.namespace())
        && matches!(element.local(), "Assertion" | "EncryptedAssertion")
}

impl Assertion {
    /// Takes the root element of a document.
    pub fn read(text: &str) -> Result<Self, String> {
        let tree = xml::parse(text).map_err(|error| format!("it is not XML: {error}"))?;
        let root = tree.root();
        if !is_assertion(root) {
            return Err(format!("its root element is {}, not a SAML Assertion", root.name()));
        } else if xml::has_doctype(&tree) {
            return Err("it has a DTD, which a SOAP message cannot carry".into());
        }
        Ok(Self(tree.text()[root.range()].to_owned()))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

fn instant(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The time in a child. One without a zone is in UTC, as all of them should be.
fn time(parent: Element<'_>, local: &str) -> Result<Option<SystemTime>, Flaw> {
    let Some(text) = parent.child(WSU, local).map(Element::text) else { return Ok(None) };
    let parsed = DateTime::parse_from_rfc3339(text.trim())
        .or_else(|_| DateTime::parse_from_rfc3339(&format!("{}Z", text.trim())));
    parsed.map(|time| Some(time.into())).map_err(|_| {
        let (parent, text) = (parent.local(), shown(&text));
        Flaw::theirs(format!("sent a {parent} whose {local}, `{text}`, is not a time"))
    })
}

impl Policy {
    /// Adds each token that the header does not have already.
    pub(crate) fn tokens(&self, at: Secured<'_>, now: SystemTime) -> Result<Vec<Edit>, String> {
        let lacks = |namespace, local| at.security.child(namespace, local).is_none();
        let (mut first, mut last) = (String::new(), String::new());
        if let Some(lifetime) = self.timestamp.filter(|_| lacks(WSU, "Timestamp")) {
            let end = now.checked_add(lifetime).ok_or("its Timestamp would last too long")?;
            first = format!(
                r#"<wsu:Timestamp xmlns:wsu="{WSU}" wsu:Id="{}"><wsu:Created>{}</wsu:Created><wsu:Expires>{}</wsu:Expires></wsu:Timestamp>"#,
                xml::new_id("TS")?,
                instant(now),
                instant(end)
            );
        }
        if let Some(token) = self.username.as_ref().filter(|_| lacks(WSSE, "UsernameToken")) {
            last = token.write(now)?;
        }
        let assertion = self.assertion.as_ref();
        last.extend(assertion.filter(|_| !at.security.children().any(is_assertion)).map(|a| &*a.0));
        Ok(at.add(first, last))
    }

    /// Holds a Timestamp or a UsernameToken to the clock.
    fn check_age(&self, element: Element<'_>, now: SystemTime) -> Result<(), Flaw> {
        let (created, expires) = (time(element, "Created")?, time(element, "Expires")?);
        let is_past =
            |one: SystemTime, other| one.duration_since(other).is_ok_and(|d| d > self.skew);
        let end = expires.or(created.map(|time| time + self.timestamp.unwrap_or(LIFETIME)));
        let (words, time) = match (created, end) {
            (Some(created), Some(end)) if end < created => ("ends before it starts, at", end),
            (Some(created), _) if is_past(created, now) => ("is from the future,", created),
            (_, Some(end)) if is_past(now, end) => ("expired at", end),
            _ => return Ok(()),
        };
        let (what, time, now) = (element.local(), instant(time), instant(now));
        Err(Flaw::theirs(format!("sent a {what} that {words} {time}; it came at {now}")))
    }

    pub(crate) fn check_timestamp(
        &self,
        security: Option<Element<'_>>,
        now: SystemTime,
    ) -> Result<(), Flaw> {
        match only(security, WSU, "Timestamp")? {
            Some(stamp)
                if stamp.child(WSU, "Created").or(stamp.child(WSU, "Expires")).is_none() =>
            {
                Err(Flaw::theirs("sent a Timestamp with no time in it"))
            }
            Some(stamp) => self.check_age(stamp, now),
            None if self.demands_timestamp => Err(Flaw::theirs("sent no Timestamp")),
            None => Ok(()),
        }
    }

    pub(crate) fn check_user(
        &self,
        security: Option<Element<'_>>,
        now: SystemTime,
    ) -> Result<(), Flaw> {
        if self.users.is_empty() {
            return Ok(());
        }
        let token = only(security, WSSE, "UsernameToken")?;
        let token = token.ok_or_else(|| Flaw::theirs("sent no UsernameToken"))?;
        let name = xml::needed(token, WSSE, "Username")?.text();
        let (name, password) =
            self.users.iter().find(|(known, _)| known == name.trim()).ok_or_else(|| {
                Flaw::theirs(format!("sent the user name `{}`, which is not known", shown(&name)))
            })?;
        let sent = xml::needed(token, WSSE, "Password")?;
        let kind = sent.attribute("Type").or(sent.attribute_in(WSSE, "Type")).unwrap_or("text");
        let (sent, wanted) = match kind.parse() {
            Ok(PasswordType::Text) => (sent.text().as_bytes().to_vec(), password.clone().into()),
            Ok(PasswordType::Digest) => {
                let nonce = token.child(WSSE, "Nonce").map(xml::binary).transpose()?;
                let created = token.child(WSU, "Created").map(Element::text).unwrap_or_default();
                (xml::binary(sent)?, digest(&nonce.unwrap_or_default(), &created, password))
            }
            Err(_) => return Err(Flaw::unsupported("type of password", kind)),
        };
        // Comparing hashes takes a time that says nothing about the password.
        if Hash::Sha256.of(&sent) != Hash::Sha256.of(&wanted) {
            return Err(Flaw::theirs(format!("sent the wrong password for `{name}`")));
        }
        self.check_age(token, now)
    }
}

fn only<'t>(
    security: Option<Element<'t>>,
    namespace: &str,
    local: &str,
) -> Result<Option<Element<'t>>, Flaw> {
    let mut all = security.into_iter().flat_map(|header| header.children_named(namespace, local));
    match (all.next(), all.next()) {
        (_, Some(_)) => Err(Flaw::theirs(format!("sent more than one {local}"))),
        (first, None) => Ok(first),
    }
}
