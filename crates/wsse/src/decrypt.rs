//! [`Decryption`]: puts what was encrypted back in its place.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use soapstone_soap::{Element, Envelope, Tree, escaped};

use crate::key_info::{self, Named};
use crate::keys::Key;
use crate::xml::{self, DS, Ids, WSSE_11, XENC, XENC_11, needed};
use crate::{Cipher, Flaw, Hash, Identity, KeyTransport, Policy};

/// How often a part may be encrypted over again.
const MOST_LAYERS: usize = 4;
/// Each key costs an RSA operation.
const MOST_KEYS: usize = 32;

pub struct Decryption {
    identity: Arc<Identity>,
    /// A message may also come in the clear.
    pub(crate) is_optional: bool,
}

/// The same words whatever went wrong, so that they tell a sender nothing about the text.
pub(crate) fn undecryptable() -> Flaw {
    Flaw::theirs("sent encrypted data that does not decrypt to XML")
}

/// An `EncryptedData`, and the `EncryptedKey` that lists it.
type Sealed<'t> = (Element<'t>, Option<Element<'t>>);

/// What WS-Security has encrypted. Other `EncryptedData` may be the application's own.
fn sealed<'t>(
    envelope: Envelope<'t>,
    security: Option<Element<'t>>,
    ids: &Ids<'t>,
    takes_unlisted: bool,
) -> Result<Vec<Sealed<'t>>, Flaw> {
    let mut all = Vec::new();
    let entries = || security.into_iter().flat_map(Element::children);
    for entry in entries().filter(|entry| entry.namespace() == XENC) {
        let key = Some(entry).filter(|entry| entry.local() == "EncryptedKey");
        for reference in entry.descendants().filter(|e| e.is(XENC, "DataReference")) {
            let uri = reference.attribute("URI").unwrap_or_default();
            let found = ids.get(uri)?.map(|e| e.child(XENC, "EncryptedData").unwrap_or(e));
            all.extend(found.filter(|e| e.is(XENC, "EncryptedData")).map(|data| (data, key)));
        }
    }
    if takes_unlisted {
        let unlisted = entries().chain(envelope.body.children());
        all.extend(unlisted.filter(|e| e.is(XENC, "EncryptedData")).map(|data| (data, None)));
    }
    all.sort_by_key(|(data, _)| data.range().start);
    all.dedup_by(|later, earlier| later.0.range().start < earlier.0.range().end);
    Ok(all)
}

impl Policy {
    /// The message without its encryption, if it has any.
    pub(crate) fn decrypted<'t>(
        &self,
        tree: &'t Tree<'t>,
        envelope: Envelope<'t>,
    ) -> Result<Option<String>, Flaw> {
        let (mut text, hid_body) = self.peel(tree, envelope)?.unzip();
        let is_demanded = self.decrypt.as_ref().is_some_and(|decryption| !decryption.is_optional);
        let has_content = envelope.payload().is_some() && envelope.fault().is_none();
        if is_demanded && has_content && hid_body != Some(true) {
            return Err(Flaw::theirs("sent a Body that is not encrypted"));
        }
        for _ in 0..MOST_LAYERS {
            let Some(outer) = text.as_ref().filter(|text| text.contains("EncryptedData")) else {
                return Ok(text);
            };
            let tree = xml::parse(outer).map_err(|_| undecryptable())?;
            let envelope = Envelope::of(&tree).map_err(|_| undecryptable())?;
            match self.peel(&tree, envelope)? {
                Some((inner, _)) => text = Some(inner),
                None => return Ok(text),
            }
        }
        Err(Flaw::ours(format!("encrypted a part more than {MOST_LAYERS} times over")))
    }

    /// Takes one layer off, and says whether any of it was in the Body.
    fn peel<'t>(
        &self,
        tree: &'t Tree<'t>,
        envelope: Envelope<'t>,
    ) -> Result<Option<(String, bool)>, Flaw> {
        if !tree.text().contains("EncryptedData") {
            return Ok(None);
        }
        let (security, ids) = (self.header_of(envelope)?, Ids::of(tree.root()));
        let is_demanded = self.decrypt.as_ref().is_some_and(|decryption| !decryption.is_optional);
        let sealed = sealed(envelope, security, &ids, is_demanded || security.is_some())?;
        if sealed.is_empty() {
            return Ok(None);
        }
        let decryption = self.decrypt.as_ref().ok_or_else(|| {
            Flaw::ours("sent an encrypted message, and there is no key to decrypt it with")
        })?;
        let only_key = security.and_then(|security| security.child(XENC, "EncryptedKey"));
        let (mut keys, mut edits, mut hid_body) = (HashMap::new(), Vec::new(), false);
        for (data, listed) in sealed {
            let key = listed.map_or_else(|| key_of(data, &ids), |key| Ok(Some(key)))?.or(only_key);
            let key = key.ok_or_else(|| Flaw::ours("encrypted with a key that it did not send"))?;
            if keys.len() > MOST_KEYS {
                return Err(Flaw::ours(format!("encrypted with more than {MOST_KEYS} keys")));
            }
            let (secret, failure) = match keys.entry(key.node().index()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(decryption.unwrap(key, &ids)?),
            };
            let place = data.parent().filter(|p| p.is(WSSE_11, "EncryptedHeader")).unwrap_or(data);
            if place.children_named(XENC, "EncryptedData").count() > 1 {
                return Err(Flaw::theirs("sent several EncryptedData in one EncryptedHeader"));
            }
            let (cipher, bytes) = (cipher(data)?, cipher_value(data)?);
            let plain = secret.as_ref().and_then(|secret| cipher.decrypt(secret, &bytes));
            let plain = plain.and_then(|plain| fragment(plain, place));
            edits.push((place.range(), plain.ok_or_else(|| failure.clone())?));
            hid_body |= xml::lineage(data).any(|around| xml::is_same(around, envelope.body));
        }
        edits.sort_by_key(|(range, _)| range.start);
        if edits.windows(2).any(|pair| pair[1].0.start < pair[0].0.end) {
            return Err(undecryptable());
        }
        Ok(Some((xml::spliced(tree.text(), edits), hid_body)))
    }
}

/// The `EncryptedKey` that some data holds or points at.
fn key_of<'t>(data: Element<'t>, ids: &Ids<'t>) -> Result<Option<Element<'t>>, Flaw> {
    let Some(info) = data.child(DS, "KeyInfo") else { return Ok(None) };
    let inside = info.child(XENC, "EncryptedKey");
    match inside.map_or_else(|| key_info::token(info, ids), |key| Ok(Some(key)))? {
        Some(key) if !key.is(XENC, "EncryptedKey") => {
            Err(Flaw::unsupported("kind of token", key.local()))
        }
        key => Ok(key),
    }
}

fn cipher(data: Element<'_>) -> Result<Cipher, Flaw> {
    let uri = xml::algorithm(needed(data, XENC, "EncryptionMethod")?);
    let found = Cipher::ALL.into_iter().find(|(_, cipher)| cipher.uri() == uri);
    found.map(|(_, cipher)| cipher).ok_or_else(|| Flaw::unsupported("cipher", uri))
}

fn cipher_value(encrypted: Element<'_>) -> Result<Vec<u8>, Flaw> {
    let data = needed(encrypted, XENC, "CipherData")?;
    if data.child(XENC, "CipherReference").is_some() {
        return Err(Flaw::ours("sent encrypted data outside its envelope, which is not supported"));
    }
    xml::binary(needed(data, XENC, "CipherValue")?)
}

fn transport(key: Element<'_>) -> Result<KeyTransport, Flaw> {
    let method = needed(key, XENC, "EncryptionMethod")?;
    let hash = |namespace, local, uri_of: fn(Hash) -> String| {
        let Some(uri) = method.child(namespace, local).map(xml::algorithm) else {
            return Ok(Hash::Sha1);
        };
        Hash::find(|hash| uri_of(hash) == uri).ok_or_else(|| Flaw::unsupported("digest", uri))
    };
    let uri = xml::algorithm(method);
    match uri.strip_prefix(XENC).or(uri.strip_prefix(XENC_11)) {
        Some("rsa-1_5") => Ok(KeyTransport::Rsa15),
        Some("rsa-oaep-mgf1p" | "rsa-oaep") => Ok(KeyTransport::Oaep {
            digest: hash(DS, "DigestMethod", Hash::uri)?,
            mask: hash(XENC_11, "MGF", Hash::mask_uri)?,
            label: method.child(XENC, "OAEPparams").map_or(Ok(Vec::new()), xml::binary)?,
        }),
        _ => Err(Flaw::unsupported("key transport", uri)),
    }
}

/// Decrypted bytes as text, if they are whole elements and text that could stand in this place.
/// Anything else could close the tags around it, and so swap a signed Body for another.
fn fragment(bytes: Vec<u8>, place: Element<'_>) -> Option<String> {
    let text = String::from_utf8(bytes).ok()?;
    let mut text = text.trim_start_matches('\u{FEFF}');
    if text.starts_with("<?xml ") {
        text = text.split_once("?>")?.1.trim_start();
    }
    let scope = place.parent()?.scope().into_iter().filter(|(prefix, _)| !prefix.is_empty());
    let scope: String =
        scope.map(|(prefix, uri)| format!(r#" xmlns:{prefix}="{}""#, escaped(uri))).collect();
    xml::parse(&format!("<a{scope}>{text}</a>")).is_ok().then(|| text.to_owned())
}

impl Decryption {
    pub fn new(identity: Arc<Identity>, is_optional: bool) -> Result<Self, String> {
        match identity.key {
            Key::Rsa(_) => Ok(Self { identity, is_optional }),
            Key::Curve(..) => Err("only an RSA key can decrypt".into()),
        }
    }

    /// The secret in an `EncryptedKey`, and what it means if that decrypts nothing.
    fn unwrap<'t>(&self, key: Element<'t>, ids: &Ids<'t>) -> Result<(Option<Vec<u8>>, Flaw), Flaw> {
        let (transport, wrapped) = (transport(key)?, cipher_value(key)?);
        let secret = match &self.identity.key {
            Key::Rsa(own) => transport.unwrap(own, &wrapped),
            Key::Curve(..) => None,
        };
        let named = Named::by(key, ids)?;
        let is_ours = self.identity.chain.first().is_some_and(|own| named.fits(own));
        let failure = match is_ours && !matches!(named, Named::Nothing) {
            true => undecryptable(),
            false => Flaw::ours(format!(
                "encrypted its message for {}, and the key to decrypt with does not open it",
                named.describe()
            )),
        };
        Ok((secret, failure))
    }
}
