//! [`Encryption`]: encrypts parts of a message under a new key, which travels in its header.

use std::borrow::Cow;

use rsa::pkcs1::DecodeRsaPublicKey;

use crate::header::Secured;
use crate::xml::{self, DS, Edit, WSSE, WSSE_11, WSU, XENC, XENC_11};
use crate::{Certificate, Cipher, Hash, KeyTransport, Part, Reference};

pub struct Encryption {
    reader: Certificate,
    key: rsa::PublicKey,
    pub cipher: Cipher,
    pub transport: KeyTransport,
    pub reference: Reference,
    pub parts: Vec<Part>,
}

fn cipher_data(bytes: &[u8]) -> String {
    let value = xml::encode(bytes);
    format!("<xenc:CipherData><xenc:CipherValue>{value}</xenc:CipherValue></xenc:CipherData>")
}

impl Encryption {
    /// For the owner of a chain of certificates, which may be in any order.
    pub fn new(mut chain: Vec<Certificate>) -> Result<Self, String> {
        let issues = |one: &Certificate| {
            chain.iter().any(|other| other.der != one.der && other.issuer == one.subject)
        };
        let owners: Vec<usize> = (0..chain.len()).filter(|at| !issues(&chain[*at])).collect();
        let [owner] = owners[..] else {
            return Err("it must hold one reader's certificate, with or without its issuers".into());
        };
        let reader = chain.swap_remove(owner);
        let key = rsa::PublicKey::from_pkcs1_der(&reader.public_key);
        Ok(Self {
            key: key.map_err(|_| "only an RSA key of 1,024 to 8,192 bits can be encrypted for")?,
            reader,
            cipher: Cipher::default(),
            transport: KeyTransport::default(),
            reference: Reference::IssuerSerial,
            parts: vec![Part::Body],
        })
    }

    pub(crate) fn edits(&self, at: Secured<'_>) -> Result<Vec<Edit>, String> {
        let (key, key_id) = (xml::random(self.cipher.key_length())?, xml::new_id("EK")?);
        let (text, mut edits, mut list) = (at.tree.text(), Vec::new(), String::new());
        for part in at.select(&self.parts) {
            let is_body = xml::is_same(part, at.envelope.body);
            let range = if is_body { xml::content(text, part) } else { Some(part.range()) };
            let Some(range) = range.filter(|range| !range.is_empty()) else { continue };
            let (id, mut plain) = (xml::new_id("ED")?, Cow::Borrowed(&text[range.clone()]));
            // A reader would take it for a byte-order mark.
            if plain.starts_with('\u{FEFF}') {
                plain = plain.replacen('\u{FEFF}', "&#xFEFF;", 1).into();
            }
            let mut data = format!(
                r##"<xenc:EncryptedData xmlns:xenc="{XENC}" Id="{id}" Type="{XENC}{}"><xenc:EncryptionMethod Algorithm="{}"/><ds:KeyInfo xmlns:ds="{DS}"><wsse:SecurityTokenReference xmlns:wsse="{WSSE}" xmlns:wsse11="{WSSE_11}" wsse11:TokenType="http://docs.oasis-open.org/wss/oasis-wss-soap-message-security-1.1#EncryptedKey"><wsse:Reference URI="#{key_id}"/></wsse:SecurityTokenReference></ds:KeyInfo>{}</xenc:EncryptedData>"##,
                if is_body { "Content" } else { "Element" },
                self.cipher.uri(),
                cipher_data(&self.cipher.encrypt(&key, plain.as_bytes())?)
            );
            if part.parent().zip(at.envelope.header).is_some_and(|(a, b)| xml::is_same(a, b)) {
                data = format!(
                    r#"<wsse11:EncryptedHeader xmlns:wsse11="{WSSE_11}">{data}</wsse11:EncryptedHeader>"#
                );
            }
            list += &format!(r##"<xenc:DataReference URI="#{id}"/>"##);
            edits.push((range, data));
        }
        if edits.is_empty() {
            return Ok(edits);
        }
        let (token, info) =
            self.reference.write(std::slice::from_ref(&self.reader), at.security)?;
        let header = format!(
            r#"{token}<xenc:EncryptedKey xmlns:xenc="{XENC}" Id="{key_id}">{}{info}{}<xenc:ReferenceList>{list}</xenc:ReferenceList></xenc:EncryptedKey>"#,
            self.method(),
            cipher_data(&self.transport.wrap(&self.key, &key)?)
        );
        // A receiver works from the top, and must decrypt before it verifies.
        let is_clear = !self.parts.contains(&Part::Timestamp);
        match at.security.children().next().filter(|first| is_clear && first.is(WSU, "Timestamp")) {
            Some(timestamp) => edits.push(xml::insert(timestamp.range().end, header)),
            None => edits.extend(at.add(header, String::new())),
        }
        Ok(edits)
    }

    fn method(&self) -> String {
        let (uri, inside) = match self.transport {
            KeyTransport::Rsa15 => (format!("{XENC}rsa-1_5"), String::new()),
            KeyTransport::Oaep { digest, mask, .. } => {
                let digest =
                    format!(r#"<ds:DigestMethod xmlns:ds="{DS}" Algorithm="{}"/>"#, digest.uri());
                match mask {
                    Hash::Sha1 => (format!("{XENC}rsa-oaep-mgf1p"), digest),
                    _ => (
                        format!("{XENC_11}rsa-oaep"),
                        format!(
                            r#"{digest}<xenc11:MGF xmlns:xenc11="{XENC_11}" Algorithm="{}"/>"#,
                            mask.mask_uri()
                        ),
                    ),
                }
            }
        };
        format!(r#"<xenc:EncryptionMethod Algorithm="{uri}">{inside}</xenc:EncryptionMethod>"#)
    }
}
