//! [`Verification`]: who signed a message, and whether what they signed is what will be judged.

use std::collections::HashSet;
use std::time::SystemTime;

use soapstone_soap::{Element, Envelope, Tree};

use crate::algorithm::{Hash, Scheme};
use crate::canonical::{Canonical, Method};
use crate::header::Secured;
use crate::key_info::{self, Named};
use crate::xml::{self, DS, Ids, WSSE, WSSE_11, XENC, needed, shown};
use crate::{Certificate, Flaw, Part};

/// Each reference costs a pass over the message.
const MOST_REFERENCES: usize = 100;

pub struct Verification {
    /// Signers, and authorities that vouch for signers.
    trusted: Vec<Certificate>,
    /// The common name or the whole subject that the signer must have.
    pub subject: Option<String>,
    /// What must be signed, if the message has it.
    pub parts: Vec<Part>,
    pub allows_expired: bool,
}

/// The message after it was decrypted, or before.
struct Stage<'t> {
    root: Element<'t>,
    ids: Ids<'t>,
    canonical: Canonical<'t>,
}

impl<'t> Stage<'t> {
    fn of(tree: &'t Tree<'t>) -> Result<Self, Flaw> {
        let canonical = Canonical::of(tree).map_err(uncanonical)?;
        Ok(Self { root: tree.root(), ids: Ids::of(tree.root()), canonical })
    }

    /// The element that a reference names here, and whether it still has its digest.
    fn resolve(
        &self,
        reference: Element<'_>,
        signature: Option<Element<'t>>,
        signer: &Certificate,
    ) -> Result<Option<(Element<'t>, bool)>, Flaw> {
        let uri = xml::algorithm(needed(reference, DS, "DigestMethod")?);
        let hash = Hash::find(|hash| hash.uri() == uri);
        let hash = hash.ok_or_else(|| Flaw::unsupported("digest", uri))?;
        let digest = xml::binary(needed(reference, DS, "DigestValue")?)?;
        let mut target = match reference.attribute("URI") {
            Some("") => Some(self.root),
            Some(uri) if uri.starts_with('#') && !uri.contains('(') => self.ids.get(uri)?,
            uri => return Err(Flaw::unsupported("signature reference", uri.unwrap_or_default())),
        };
        let (mut method, mut without, mut is_token) = (Method::inclusive(), None, false);
        for transform in reference.child(DS, "Transforms").into_iter().flat_map(Element::children) {
            match xml::algorithm(transform).rsplit('#').next() {
                Some("enveloped-signature") => without = signature,
                // SOAP Message Security 1.1, section 8.3: the token is signed, not its reference.
                Some("STR-Transform") => {
                    let parameters = needed(transform, WSSE, "TransformationParameters")?;
                    method = Method::read(needed(parameters, DS, "CanonicalizationMethod")?)?;
                    method.prefixes.push("#default");
                    let Some(pointer) = target else { break };
                    (target, is_token) = (key_info::token(pointer, &self.ids)?, true);
                    if target.is_none() {
                        let forms = key_info::as_token(pointer, signer);
                        return match forms.iter().any(|form| hash.of(form.as_bytes()) == digest) {
                            true => Ok(Some((pointer, true))),
                            false => Err(Flaw::ours("signed a token that is not in the message")),
                        };
                    }
                }
                _ => method = Method::read(transform)?,
            }
        }
        let Some(target) = target else { return Ok(None) };
        method.without = without;
        let mut bytes = self.canonical.bytes(target, &method).map_err(uncanonical)?;
        if is_token && target.resolve("a").is_some_and(|(default, _)| default.is_empty()) {
            let at = 1 + xml::qualified(target, target.local()).len();
            bytes.splice(at..at, *br#" xmlns="""#);
        }
        Ok(Some((target, hash.of(&bytes) == digest)))
    }
}

fn uncanonical(cause: String) -> Flaw {
    Flaw::ours(format!("signed XML that has no canonical form: {cause}"))
}

impl Verification {
    pub fn new(trusted: Vec<Certificate>) -> Self {
        let parts = vec![Part::Body, Part::Timestamp];
        Self { trusted, subject: None, parts, allows_expired: false }
    }

    /// `sent` is the message before it was decrypted, if it was.
    pub(crate) fn check<'t>(
        &self,
        tree: &'t Tree<'t>,
        sent: Option<&Tree<'_>>,
        envelope: Envelope<'t>,
        security: Option<Element<'t>>,
        now: SystemTime,
    ) -> Result<(), Flaw> {
        let security = security.filter(|security| security.child(DS, "Signature").is_some());
        let security = security.ok_or_else(|| Flaw::theirs("sent a message that is not signed"))?;
        let signatures = || security.children_named(DS, "Signature");
        let references = signatures().flat_map(Element::descendants);
        if references.filter(|element| element.is(DS, "Reference")).count() > MOST_REFERENCES {
            return Err(Flaw::ours(format!("signed more than {MOST_REFERENCES} parts")));
        }
        let (plain, sent) = (Stage::of(tree)?, sent.map(Stage::of).transpose()?);
        let mut signed = HashSet::new();
        for signature in signatures() {
            let signer = self.signer(signature, &plain, now)?;
            let info = needed(signature, DS, "SignedInfo")?;
            for reference in info.children_named(DS, "Reference") {
                let element = covered(reference, signature, &signer, &plain, sent.as_ref())?;
                signed.extend(element.map(|element| element.node().index()));
            }
        }
        // By position in the tree, so a signed copy that stands elsewhere counts for nothing.
        let is_signed = |part| xml::lineage(part).any(|e| signed.contains(&e.node().index()));
        let mut parts = Secured { tree, envelope, security }.select(&self.parts);
        parts.retain(|part| !is_signed(*part) && !part.is(DS, "Signature"));
        match parts.last() {
            Some(part) => Err(Flaw::theirs(format!("left its {} unsigned", shown(part.local())))),
            None if signed.is_empty() => Err(Flaw::theirs("sent a signature of nothing")),
            None => Ok(()),
        }
    }

    /// Checks the signature of the `SignedInfo`, and gives the trusted certificate that made it.
    fn signer<'t>(
        &self,
        signature: Element<'t>,
        stage: &Stage<'t>,
        now: SystemTime,
    ) -> Result<Certificate, Flaw> {
        let info = needed(signature, DS, "SignedInfo")?;
        let uri = xml::algorithm(needed(info, DS, "SignatureMethod")?);
        let unsupported = || Flaw::unsupported("signature algorithm", uri);
        let algorithm = [Scheme::Rsa, Scheme::Pss, Scheme::Ecdsa]
            .into_iter()
            .find_map(|scheme| Some((scheme, Hash::find(|h| h.signature_uri(scheme) == uri)?)))
            .ok_or_else(unsupported)?;
        let mut method = Method::read(needed(info, DS, "CanonicalizationMethod")?)?;
        method.sees_comments = true;
        let data = stage.canonical.bytes(info, &method).map_err(uncanonical)?;
        let value = xml::binary(needed(signature, DS, "SignatureValue")?)?;

        let named = Named::by(signature, &stage.ids)?;
        let (candidates, others): (Vec<_>, &[_]) = match &named {
            Named::Sent(sent) => (vec![&sent[0]], &sent[1..sent.len().min(10)]),
            _ => (self.trusted.iter().filter(|one| named.fits(one)).collect(), &[]),
        };
        let untrusted = || format!("signed with {}, which is not trusted", named.describe());
        let results = candidates.iter().map(|one| (one.verifies(algorithm, &data, &value), *one));
        let signer = match results.max_by_key(|(result, _)| *result) {
            Some((Some(true), signer)) => signer,
            Some((None, _)) => return Err(unsupported()),
            Some(_) if !matches!(named, Named::Nothing) => {
                let whose = named.describe();
                return Err(Flaw::theirs(format!("sent a signature that does not match {whose}")));
            }
            // Its authority may well be trusted, but there is no key to check with.
            _ if self.trusted.iter().any(|one| one.is_authority) => {
                return Err(Flaw::ours(format!(
                    "signed with {}, which is neither in the message nor among those to verify with",
                    named.describe()
                )));
            }
            _ => return Err(Flaw::theirs(untrusted())),
        };
        let chain = signer.chain(&self.trusted, others, now)?;
        let chain = chain.ok_or_else(|| Flaw::theirs(untrusted()))?;
        if !self.allows_expired {
            chain.iter().try_for_each(|one| one.check_dates(now))?;
        }
        let plain = |name: &str| name.to_lowercase().replace(", ", ",");
        let is_signer = |wanted: &String| {
            signer.common_name.iter().chain([&signer.subject]).any(|n| plain(n) == plain(wanted))
        };
        let flaw = match self.subject.as_ref().filter(|wanted| !is_signer(wanted)) {
            Some(wanted) => format!("not as `{wanted}`"),
            None if chain.len() > 1 && !signer.may_sign => "whose key is not for signing".into(),
            None => return Ok(signer.clone()),
        };
        Err(Flaw::theirs(format!("signed as `{}`, {flaw}", shown(&signer.subject))))
    }
}

/// Checks a reference's digest, and gives the element of the decrypted message that it vouches for.
/// Senders sign before they encrypt or after, and the order of their header does not always tell.
fn covered<'t>(
    reference: Element<'t>,
    signature: Element<'t>,
    signer: &Certificate,
    plain: &Stage<'t>,
    sent: Option<&Stage<'_>>,
) -> Result<Option<Element<'t>>, Flaw> {
    let after = plain.resolve(reference, Some(signature), signer)?;
    if let Some((element, true)) = after {
        return Ok(Some(element));
    }
    if let Some(sent) = sent
        && let Some((element, true)) = sent.resolve(reference, None, signer)?
    {
        // Decrypting replaces these, so whatever has the id afterwards is another element.
        let is_gone =
            |e: Element<'_>| e.is(XENC, "EncryptedData") || e.is(WSSE_11, "EncryptedHeader");
        let is_kept = |same: &Element<'_>| {
            !xml::lineage(element).any(is_gone) && same.has_name(&element.name())
        };
        return Ok(after.map(|(same, _)| same).filter(is_kept));
    }
    Err(Flaw::theirs(match after {
        Some((element, _)) => {
            format!("sent a {} that was changed after it was signed", shown(element.local()))
        }
        None => format!(
            "signed `{}`, which is not in the message",
            shown(reference.attribute("URI").unwrap_or_default())
        ),
    }))
}
