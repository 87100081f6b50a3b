//! `KeyInfo`: how a message names a certificate.

use std::str::FromStr;

use soapstone_soap::{Element, escaped};
use x509_parser::asn1_rs::{Any, FromDer};

use crate::algorithm::{Hash, choose};
use crate::token::{SAML_1, is_assertion};
use crate::xml::{self, BASE64, DS, Ids, WSS, WSSE, WSSE_11, WSU, shown};
use crate::{Certificate, Flaw};

const OASIS: &str = "http://docs.oasis-open.org/wss/oasis-wss";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reference {
    /// The certificate travels in a BinarySecurityToken.
    Token,
    /// So do its issuers.
    Chain,
    IssuerSerial,
    Thumbprint,
    SubjectKeyId,
    /// The certificate travels in the reference itself.
    Embedded,
    /// The SAML assertion holds it.
    Saml,
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let table = [
            ("token", Self::Token),
            ("chain", Self::Chain),
            ("issuer-serial", Self::IssuerSerial),
            ("thumbprint", Self::Thumbprint),
            ("ski", Self::SubjectKeyId),
            ("embedded", Self::Embedded),
            ("saml", Self::Saml),
        ];
        choose("a way to name a certificate", text, &table)
    }
}

fn x509(kind: &str) -> String {
    format!("{WSS}-x509-token-profile-1.0#{kind}")
}

/// A PkiPath is a DER sequence that ends with the signer's certificate.
fn path(chain: &[Certificate]) -> Vec<u8> {
    let content: Vec<u8> = chain.iter().rev().flat_map(|one| &one.der).copied().collect();
    let length: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|b| *b == 0).collect();
    [&[0x30, 0x80 | length.len() as u8][..], &length, &content].concat()
}

impl Reference {
    /// A token for the header, which may be empty, and the `KeyInfo` for the chain's first.
    pub(crate) fn write(
        self,
        chain: &[Certificate],
        security: Element<'_>,
    ) -> Result<(String, String), String> {
        let own = chain.first().ok_or("its key has no certificate")?;
        let identifier = |kind: &str, value: &[u8]| {
            format!(
                r#"<wsse:KeyIdentifier EncodingType="{BASE64}" ValueType="{kind}">{}</wsse:KeyIdentifier>"#,
                xml::encode(value)
            )
        };
        let (mut token, mut token_type) = (String::new(), None);
        let inside = match self {
            Self::Token | Self::Chain => {
                let (kind, value) = match self {
                    Self::Chain => (x509("X509PKIPathv1"), path(chain)),
                    _ => (x509("X509v3"), own.der.clone()),
                };
                let (id, value) = (xml::new_id("X509")?, xml::encode(value));
                token = format!(
                    r#"<wsse:BinarySecurityToken xmlns:wsse="{WSSE}" xmlns:wsu="{WSU}" wsu:Id="{id}" EncodingType="{BASE64}" ValueType="{kind}">{value}</wsse:BinarySecurityToken>"#
                );
                token_type = (self == Self::Chain).then(|| kind.clone());
                format!(r##"<wsse:Reference URI="#{id}" ValueType="{kind}"/>"##)
            }
            Self::IssuerSerial => format!(
                "<ds:X509Data><ds:X509IssuerSerial><ds:X509IssuerName>{}</ds:X509IssuerName><ds:X509SerialNumber>{}</ds:X509SerialNumber></ds:X509IssuerSerial></ds:X509Data>",
                escaped(&own.issuer),
                own.serial
            ),
            Self::Thumbprint => identifier(
                &format!("{OASIS}-soap-message-security-1.1#ThumbprintSHA1"),
                &Hash::Sha1.of(&own.der),
            ),
            Self::SubjectKeyId => identifier(&x509("X509SubjectKeyIdentifier"), &own.key_id),
            Self::Embedded => identifier(&x509("X509v3"), &own.der),
            Self::Saml => {
                let assertion = security.children().find(|child| is_assertion(*child));
                let (assertion, id) = assertion
                    .and_then(|assertion| Some((assertion, xml::ids(assertion).next()?)))
                    .ok_or("it has no SAML assertion with an id, to name its key by")?;
                let (version, kind) = match assertion.namespace() {
                    SAML_1 => ("1.1", "1.0#SAMLAssertionID"),
                    _ => ("2.0", "1.1#SAMLID"),
                };
                token_type = Some(format!("{OASIS}-saml-token-profile-1.1#SAMLV{version}"));
                format!(
                    r#"<wsse:KeyIdentifier ValueType="{OASIS}-saml-token-profile-{kind}">{}</wsse:KeyIdentifier>"#,
                    escaped(id)
                )
            }
        };
        let typed = token_type
            .map(|kind| format!(r#" xmlns:wsse11="{WSSE_11}" wsse11:TokenType="{kind}""#))
            .unwrap_or_default();
        let info = format!(
            r#"<ds:KeyInfo xmlns:ds="{DS}"><wsse:SecurityTokenReference xmlns:wsse="{WSSE}"{typed}>{inside}</wsse:SecurityTokenReference></ds:KeyInfo>"#
        );
        Ok((token, info))
    }
}

/// What a `KeyInfo` says.
pub(crate) enum Named {
    /// The certificate itself, and then any others that came with it.
    Sent(Vec<Certificate>),
    Serial {
        issuer: String,
        serial: String,
    },
    Thumbprint(Vec<u8>),
    KeyId(Vec<u8>),
    Nothing,
}

/// The token in the message that a reference inside this element points at.
pub(crate) fn token<'t>(info: Element<'t>, ids: &Ids<'t>) -> Result<Option<Element<'t>>, Flaw> {
    for element in info.descendants() {
        let kind = element.attribute("ValueType").unwrap_or_default();
        if element.is(WSSE, "Reference") || element.is(DS, "RetrievalMethod") {
            return ids.get(element.attribute("URI").unwrap_or_default());
        } else if element.is(WSSE, "KeyIdentifier") && kind.contains("#SAML") {
            return ids.get(&element.text());
        } else if element.is(WSSE, "Embedded") {
            return Ok(element.children().next());
        }
    }
    Ok(None)
}

/// The canonical token that stands for a certificate which a reference only names. The standard
/// forbids its `EncodingType`, and WSS4J writes one.
pub(crate) fn as_token(reference: Element<'_>, certificate: &Certificate) -> [String; 2] {
    let name = xml::qualified(reference, "BinarySecurityToken");
    let declared = match reference.prefix() {
        "" => format!(r#"xmlns="{WSSE}""#),
        prefix => format!(r#"xmlns="" xmlns:{prefix}="{WSSE}""#),
    };
    let (kind, value) = (x509("X509v3"), xml::encode(&certificate.der));
    [String::new(), format!(r#" EncodingType="{BASE64}""#)].map(|encoding| {
        format!(r#"<{name} {declared}{encoding} ValueType="{kind}">{value}</{name}>"#)
    })
}

/// The certificates in a token, with their owner's first.
fn carried(element: Element<'_>) -> Result<Vec<Certificate>, Flaw> {
    let damaged = || Flaw::theirs("sent a certificate that cannot be read");
    let (bytes, mut all) = (xml::binary(element)?, Vec::new());
    let mut rest = match element.attribute("ValueType").unwrap_or("#X509") {
        kind if kind.ends_with("#X509PKIPathv1") => {
            Any::from_der(&bytes).map_err(|_| damaged())?.1.data
        }
        kind if kind.contains("#X509") => &bytes,
        kind => return Err(Flaw::unsupported("kind of token", kind)),
    };
    while !rest.is_empty() || all.is_empty() {
        let (certificate, after) = Certificate::read(rest).ok_or_else(damaged)?;
        all.insert(0, certificate);
        rest = after;
    }
    Ok(all)
}

impl Named {
    /// Reads the `KeyInfo` of a signature or of an encrypted key.
    pub(crate) fn by<'t>(owner: Element<'t>, ids: &Ids<'t>) -> Result<Self, Flaw> {
        let Some(mut info) = owner.child(DS, "KeyInfo") else { return Ok(Self::Nothing) };
        match token(info, ids)? {
            Some(token) if token.is(WSSE, "BinarySecurityToken") => {
                return carried(token).map(Self::Sent);
            }
            Some(token) if is_assertion(token) => {
                let holder = token.descendants().find(|e| e.local() == "SubjectConfirmation");
                info = holder.unwrap_or(info);
            }
            Some(token) => return Err(Flaw::unsupported("kind of token", token.local())),
            None => {}
        }
        let mut sent = Vec::new();
        for element in info.descendants().filter(|element| element.is(DS, "X509Certificate")) {
            sent.extend(carried(element)?);
        }
        // XML Signature gives them no order.
        let issues = |one: &Certificate| {
            sent.iter().any(|other| other.der != one.der && other.issuer == one.subject)
        };
        if !sent.is_empty() {
            let own = sent.iter().position(|one| !issues(one)).unwrap_or_default();
            sent.swap(0, own);
            return Ok(Self::Sent(sent));
        }
        for element in info.descendants() {
            let kind = element.attribute("ValueType").and_then(|kind| kind.rsplit('#').next());
            let text = |local| xml::needed(element, DS, local).map(|e| e.text().trim().to_owned());
            return Ok(match (element.local(), kind.unwrap_or_default()) {
                ("X509IssuerSerial", _) => Self::Serial {
                    issuer: text("X509IssuerName")?,
                    serial: text("X509SerialNumber")?,
                },
                ("X509SKI", _) | ("KeyIdentifier", "X509SubjectKeyIdentifier") => {
                    Self::KeyId(xml::binary(element)?)
                }
                ("KeyIdentifier", "ThumbprintSHA1") => Self::Thumbprint(xml::binary(element)?),
                ("KeyIdentifier", "X509v3") => Self::Sent(carried(element)?),
                _ => continue,
            });
        }
        Ok(Self::Nothing)
    }

    /// Stacks spell an issuer in many ways, so the serial decides here, and the key itself later.
    pub(crate) fn fits(&self, certificate: &Certificate) -> bool {
        match self {
            Self::Sent(sent) => sent[0].public_key == certificate.public_key,
            Self::Serial { serial, .. } => *serial == certificate.serial,
            Self::Thumbprint(hash) => *hash == Hash::Sha1.of(&certificate.der),
            Self::KeyId(id) => *id == certificate.key_id,
            Self::Nothing => true,
        }
    }

    pub(crate) fn describe(&self) -> String {
        let hex =
            |bytes: &[u8]| shown(&bytes.iter().map(|b| format!("{b:02X}")).collect::<String>());
        match self {
            Self::Sent(sent) => format!("the certificate of `{}`", shown(&sent[0].subject)),
            Self::Serial { issuer, serial } => {
                format!("the certificate {} from `{}`", shown(serial), shown(issuer))
            }
            Self::Thumbprint(hash) => format!("the certificate with the thumbprint {}", hex(hash)),
            Self::KeyId(id) => format!("the certificate with the key identifier {}", hex(id)),
            Self::Nothing => "a key that it does not name".into(),
        }
    }
}
