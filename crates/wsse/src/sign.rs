//! [`Signing`]: adds a signature to the Security header.

use std::sync::Arc;

use soapstone_soap::escaped;

use crate::canonical::{Canonical, EXCLUSIVE, Method};
use crate::header::Secured;
use crate::keys::Key;
use crate::token::is_assertion;
use crate::xml::{self, DS, Edit, WSU};
use crate::{Hash, Identity, Part, Policy, Reference};

pub struct Signing {
    pub(crate) identity: Arc<Identity>,
    hash: Hash,
    /// The hash of each part.
    pub digest: Hash,
    pub reference: Reference,
    pub parts: Vec<Part>,
}

impl Signing {
    pub fn new(identity: Arc<Identity>, hash: Option<Hash>) -> Result<Self, String> {
        let hash = match identity.key {
            _ if identity.chain.is_empty() => {
                return Err("it holds no certificate for its key".into());
            }
            Key::Curve(_, own) if hash.is_some_and(|hash| hash != own) => {
                return Err("a P-256 key signs with sha256, and a P-384 key with sha384".into());
            }
            Key::Curve(_, own) => own,
            Key::Rsa(_) => hash.unwrap_or(Hash::Sha256),
        };
        let parts =
            vec![Part::Body, Part::Timestamp, Part::Username, Part::Certificate, Part::Addressing];
        Ok(Self { identity, hash, digest: hash, reference: Reference::Token, parts })
    }

    pub(crate) fn apply(&self, policy: &Policy, text: &str) -> Result<String, String> {
        let mut key_info = String::new();
        let text = policy.edit(text, |at| {
            let (token, info) = self.reference.write(&self.identity.chain, at.security)?;
            key_info = info;
            let mut edits = at.add(String::new(), token);
            // An id would break an assertion's own signature.
            for part in at.select(&self.parts).into_iter().filter(|part| !is_assertion(*part)) {
                if part.attribute_in(WSU, "Id").is_none() && part.namespace() != DS {
                    edits.push(xml::identify(part, &xml::new_id("id")?));
                }
            }
            Ok(edits)
        })?;
        policy.edit(&text, |at| self.signature(at, &key_info))
    }

    fn signature(&self, at: Secured<'_>, key_info: &str) -> Result<Vec<Edit>, String> {
        let (canonical, parts) = (Canonical::of(at.tree)?, at.select(&self.parts));
        if parts.is_empty() {
            return Err("it has none of the parts that are to be signed".into());
        }
        let mut info = format!(
            r#"<ds:SignedInfo xmlns:ds="{DS}"><ds:CanonicalizationMethod Algorithm="{EXCLUSIVE}"/><ds:SignatureMethod Algorithm="{}"/>"#,
            self.hash.signature_uri(self.identity.scheme())
        );
        for part in parts {
            let id = xml::ids(part).next();
            let id = id.ok_or_else(|| format!("its {} has no id to sign it by", part.local()))?;
            info += &format!(
                r##"<ds:Reference URI="#{}"><ds:Transforms><ds:Transform Algorithm="{EXCLUSIVE}"/></ds:Transforms><ds:DigestMethod Algorithm="{}"/><ds:DigestValue>{}</ds:DigestValue></ds:Reference>"##,
                escaped(id),
                self.digest.uri(),
                xml::encode(self.digest.of(&canonical.bytes(part, &Method::exclusive())?))
            );
        }
        info += "</ds:SignedInfo>";
        // Its exclusive form is the same wherever it stands.
        let alone = xml::parse(&info).map_err(|error| error.cause)?;
        let signed = Canonical::of(&alone)?.bytes(alone.root(), &Method::exclusive())?;
        let signature = format!(
            r#"<ds:Signature xmlns:ds="{DS}" Id="{}">{info}<ds:SignatureValue>{}</ds:SignatureValue>{key_info}</ds:Signature>"#,
            xml::new_id("SIG")?,
            xml::encode(self.identity.sign(self.hash, &signed)?)
        );
        Ok(at.add(String::new(), signature))
    }
}
