//! WS-Security. No I/O: callers hand it keys and the time.
//!
//! An envelope is only ever changed by splicing its text, so what is not ours stays as it was.

mod algorithm;
mod canonical;
mod certificate;
mod cipher;
mod decrypt;
mod encrypt;
mod header;
mod key_info;
mod keys;
mod sign;
#[cfg(test)]
mod tests;
mod token;
mod verify;
mod xml;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use algorithm::{Cipher, Hash, KeyTransport};
pub use certificate::Certificate;
pub use decrypt::Decryption;
pub use encrypt::Encryption;
pub use header::Part;
pub use key_info::Reference;
pub use keys::{Identity, certificates};
pub use sign::Signing;
use soapstone_soap::Envelope;
pub use token::{Assertion, PasswordType, UsernameToken};
pub use verify::Verification;

/// How long a Timestamp lasts, unless a policy says otherwise.
pub const LIFETIME: Duration = Duration::from_secs(300);

/// What is done to one component's requests, or to its responses.
pub struct Policy {
    /// Whom the Security header is for: SOAP 1.1's actor, or 1.2's role.
    pub actor: Option<String>,
    pub must_understand: bool,
    /// How long our Timestamp lasts, if we add one.
    pub timestamp: Option<Duration>,
    pub username: Option<UsernameToken>,
    pub assertion: Option<Assertion>,
    pub sign: Option<Signing>,
    pub encrypt: Option<Encryption>,

    pub demands_timestamp: bool,
    /// How far a sender's clock may be from ours.
    pub skew: Duration,
    /// Names and passwords. If there are any, a sender must show one of them.
    pub users: Vec<(String, String)>,
    pub verify: Option<Verification>,
    pub decrypt: Option<Decryption>,
}

#[derive(Debug, Default)]
pub struct Security {
    pub request: Policy,
    pub response: Policy,
}

/// Why a message could not be taken out of its protection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// What its sender did, as the rest of a sentence that starts with the sender's name.
    pub summary: String,
    /// We lack a key or an algorithm, so the sender is not to blame.
    pub is_ours: bool,
}

impl Flaw {
    fn theirs(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), is_ours: false }
    }

    fn ours(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), is_ours: true }
    }

    fn unsupported(what: &str, name: &str) -> Self {
        Self::ours(format!("used the {what} `{}`, which is not supported", xml::shown(name)))
    }
}

impl Security {
    /// Whoever signs one way can also read what is encrypted for that key the other way.
    pub fn new(mut request: Policy, mut response: Policy) -> Self {
        let implied = |other: &Policy| {
            let identity = Arc::clone(&other.sign.as_ref()?.identity);
            Decryption::new(identity, true).ok()
        };
        request.decrypt = request.decrypt.take().or_else(|| implied(&response));
        response.decrypt = response.decrypt.take().or_else(|| implied(&request));
        Self { request, response }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            actor: None,
            must_understand: true,
            timestamp: None,
            username: None,
            assertion: None,
            sign: None,
            encrypt: None,
            demands_timestamp: false,
            skew: Duration::from_secs(60),
            users: Vec::new(),
            verify: None,
            decrypt: None,
        }
    }
}

/// It holds passwords and keys.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").finish_non_exhaustive()
    }
}

impl Policy {
    /// Adds the security header to a finished envelope of ours.
    pub fn protect(&self, envelope: String, now: SystemTime) -> Result<String, String> {
        let has_token = self.username.is_some() || self.assertion.is_some();
        if !has_token && self.timestamp.is_none() && self.sign.is_none() && self.encrypt.is_none() {
            return Ok(envelope);
        }
        let steps = || {
            let mut text = self.edit(&self.with_header(&envelope)?, |at| self.tokens(at, now))?;
            if let Some(signing) = &self.sign {
                text = signing.apply(self, &text)?;
            }
            match &self.encrypt {
                Some(encryption) => self.edit(&text, |at| encryption.edits(at)),
                None => Ok(text),
            }
        };
        steps().map_err(|cause| format!("the message cannot be secured: {cause}"))
    }

    /// Checks an envelope that someone else sent. Gives it decrypted, if any of it was encrypted.
    pub fn unprotect(&self, envelope: &str, now: SystemTime) -> Result<Option<String>, Flaw> {
        let checks = self.demands_timestamp
            || !self.users.is_empty()
            || self.verify.is_some()
            || self.decrypt.as_ref().is_some_and(|decryption| !decryption.is_optional);
        if !checks && !envelope.contains(xml::XENC) {
            return Ok(None);
        }
        // What is no envelope is shown as what it is, by the caller.
        let Ok(tree) = xml::parse(envelope) else { return Ok(None) };
        let Ok(sent) = Envelope::of(&tree) else { return Ok(None) };
        if xml::has_doctype(&tree) {
            return Err(Flaw::theirs("sent a message with a DTD, which SOAP forbids"));
        }
        let decrypted = self.decrypted(&tree, sent)?;
        if checks {
            let plain = decrypted.as_deref().map(xml::parse).transpose();
            let plain = plain.map_err(|_| decrypt::undecryptable())?;
            self.check(plain.as_ref().unwrap_or(&tree), plain.is_some().then_some(&tree), now)?;
        }
        Ok(decrypted)
    }

    /// `sent` is the message before it was decrypted, if it was.
    fn check(
        &self,
        tree: &soapstone_soap::Tree<'_>,
        sent: Option<&soapstone_soap::Tree<'_>>,
        now: SystemTime,
    ) -> Result<(), Flaw> {
        let envelope = Envelope::of(tree).map_err(|_| decrypt::undecryptable())?;
        let security = self.header_of(envelope)?;
        // Services leave faults bare, above all those about the security of the request.
        let is_signed = security.is_some_and(|s| s.child(xml::DS, "Signature").is_some());
        if envelope.fault().is_some() && !is_signed {
            return Ok(());
        }
        if let Some(verification) = &self.verify {
            verification.check(tree, sent, envelope, security, now)?;
        }
        self.check_timestamp(security, now)?;
        self.check_user(security, now)
    }
}
