//! Reads keys and certificates from PEM, DER and PKCS#12. An [`Identity`] is a private key.

use p12_keystore::Pkcs12Archive;
use pkcs8::der::Decode;
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair,
};
use rsa::pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey};
use x509_parser::der_parser::parse_der;

use crate::Certificate;
use crate::algorithm::{Hash, Scheme, with_hash};
use crate::xml::decode;

pub(crate) enum Key {
    Rsa(Box<rsa::PrivateKey>),
    /// With the one hash that its curve takes.
    Curve(Box<EcdsaKeyPair>, Hash),
}

pub struct Identity {
    pub(crate) key: Key,
    /// The key's own certificate, and then its issuers. It may be empty.
    pub(crate) chain: Vec<Certificate>,
}

/// What one file holds.
#[derive(Default)]
struct Contents {
    /// Decrypted, each with its alias.
    keys: Vec<(String, Vec<u8>)>,
    certificates: Vec<Certificate>,
}

/// The labels and the bodies of a PEM file's blocks.
fn blocks(bytes: &[u8]) -> Vec<(String, String)> {
    // Dropping the zeros makes UTF-16, which PowerShell writes, readable too.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let block = |rest: &str| {
        let (label, rest) = rest.split_once("-----")?;
        Some((label.to_owned(), rest.split("-----END").next()?.to_owned()))
    };
    text.split("-----BEGIN ").skip(1).filter_map(block).collect()
}

fn locked(password: &str) -> String {
    match password {
        "" => "it needs a password".into(),
        _ => "its password is wrong".into(),
    }
}

fn unlocked(der: &[u8], password: &str) -> Result<Vec<u8>, String> {
    let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| {
        "its key is encrypted in a way that is not supported: convert it with `openssl pkcs8 -topk8`"
    })?;
    Ok(info.decrypt(password).map_err(|_| locked(password))?.as_bytes().to_vec())
}

fn certificate(der: &[u8]) -> Result<Certificate, String> {
    Ok(Certificate::read(der).ok_or("it holds a damaged certificate")?.0)
}

impl Contents {
    fn read(bytes: &[u8], password: &str, wants_keys: bool) -> Result<Self, String> {
        let (blocks, mut contents) = (blocks(bytes), Self::default());
        if blocks.is_empty() {
            return Self::binary(bytes, password);
        }
        for (label, body) in blocks {
            let der = || decode(&body).ok_or_else(|| format!("its {label} is damaged"));
            let key = match &*label {
                "CERTIFICATE" | "TRUSTED CERTIFICATE" | "X509 CERTIFICATE" => {
                    contents.certificates.push(certificate(&der()?)?);
                    continue;
                }
                _ if !wants_keys || !label.ends_with("PRIVATE KEY") => continue,
                _ if body.contains("DEK-Info") => {
                    return Err("its key is encrypted in OpenSSL's old way: convert it with \
                                `openssl pkcs8 -topk8`"
                        .into());
                }
                "ENCRYPTED PRIVATE KEY" => unlocked(&der()?, password)?,
                _ => der()?,
            };
            contents.keys.push((String::new(), key));
        }
        Ok(contents)
    }

    fn binary(bytes: &[u8], password: &str) -> Result<Self, String> {
        let only = |key| Self { keys: vec![(String::new(), key)], certificates: Vec::new() };
        if let [0xFE, 0xED, 0xFE, 0xED, ..] | [0xCE, 0xCE, 0xCE, 0xCE, ..] = bytes {
            return Err("it is a Java keystore: convert it with `keytool -importkeystore \
                        -deststoretype pkcs12`"
                .into());
        } else if let Some((certificate, _)) = Certificate::read(bytes) {
            return Ok(Self { keys: Vec::new(), certificates: vec![certificate] });
        } else if EncryptedPrivateKeyInfoRef::from_der(bytes).is_ok() {
            return unlocked(bytes, password).map(only);
        } else if PrivateKeyInfoRef::from_der(bytes).is_ok()
            || rsa::PrivateKey::from_pkcs1_der(bytes).is_ok()
        {
            return Ok(only(bytes.to_vec()));
        }
        let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| match error {
            p12_keystore::error::Error::MacError(_) => locked(password),
            _ if bytes.first() != Some(&0x30) => "it is not PEM, DER or PKCS#12".into(),
            _ => format!("it cannot be read as PKCS#12: {error}"),
        })?;
        let keys = archive.keys.into_iter();
        let certificates = archive.certs.iter().map(|bag| certificate(bag.cert.as_der()));
        Ok(Self {
            keys: keys
                .map(|bag| (bag.friendly_name.unwrap_or_default(), bag.key.as_der().to_vec()))
                .collect(),
            certificates: certificates.collect::<Result<_, _>>()?,
        })
    }
}

/// The certificates in a file: at least one. Only PKCS#12 needs the password.
pub fn certificates(bytes: &[u8], password: &str) -> Result<Vec<Certificate>, String> {
    let found = Contents::read(bytes, password, false)?.certificates;
    if found.is_empty() { Err("it holds no certificate".into()) } else { Ok(found) }
}

/// Whether a file may be more than certificates.
pub fn may_hold_key(bytes: &[u8]) -> bool {
    match &blocks(bytes)[..] {
        [] => Certificate::read(bytes).is_none(),
        blocks => blocks.iter().any(|(label, _)| !label.ends_with("CERTIFICATE")),
    }
}

impl Identity {
    /// Reads a private key. Its certificate is among `given`, or else in the same file. `alias`
    /// chooses between the keys of a PKCS#12 file.
    pub fn read(
        bytes: &[u8],
        password: &str,
        alias: Option<&str>,
        given: Vec<Certificate>,
    ) -> Result<Self, String> {
        let Contents { keys, certificates } = Contents::read(bytes, password, true)?;
        let is_wanted = |name: &str| alias.is_none_or(|alias| alias.eq_ignore_ascii_case(name));
        let wanted: Vec<_> = keys.iter().filter(|(name, _)| is_wanted(name)).collect();
        let names = || keys.iter().map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>();
        let der = match (&wanted[..], alias) {
            ([(_, der)], _) => der,
            _ if keys.is_empty() => return Err("it holds no private key".into()),
            ([], Some(alias)) => {
                return Err(format!("it has no key `{alias}`, only {}", names().join(", ")));
            }
            _ => return Err(format!("it needs an alias, one of {}", names().join(", "))),
        };
        let mut others = if given.is_empty() { certificates } else { given };
        let inner = PrivateKeyInfoRef::from_der(der).map_or(&der[..], |i| i.private_key.as_bytes());
        let (key, own) = match rsa::PrivateKey::from_pkcs1_der(inner) {
            Ok(key) => {
                let own = others.iter().position(|one| {
                    rsa::PublicKey::from_pkcs1_der(&one.public_key)
                        .is_ok_and(|public| public == *key.as_public_key())
                });
                (Some(Key::Rsa(key.into())), own)
            }
            Err(_) => {
                let scalar = scalar(inner).ok_or(
                    "its key is neither RSA of 1,024 to 8,192 bits, nor on the curve P-256 or P-384",
                )?;
                let mut pairs = others.iter().enumerate();
                pairs.find_map(|(at, one)| Some((on_curve(scalar, one)?, at))).unzip()
            }
        };
        let mut chain = match own {
            Some(own) => vec![others.swap_remove(own)],
            None if others.is_empty() => Vec::new(),
            None => {
                return Err(format!(
                    "its key is not that of the certificate `{}`",
                    others[0].subject
                ));
            }
        };
        while let Some(last) = chain.last().filter(|last| last.issuer != last.subject)
            && let Some(issuer) = others.iter().position(|one| one.subject == last.issuer)
        {
            chain.push(others.swap_remove(issuer));
        }
        Ok(Self { key: key.ok_or("it holds no certificate for its key")?, chain })
    }

    pub(crate) fn scheme(&self) -> Scheme {
        if let Key::Rsa(_) = self.key { Scheme::Rsa } else { Scheme::Ecdsa }
    }

    pub(crate) fn sign(&self, hash: Hash, data: &[u8]) -> Result<Vec<u8>, String> {
        match &self.key {
            Key::Rsa(key) => with_hash!(hash, H => key.pkcs1v15_sign::<H>(data))
                .map_err(|error| error.to_string()),
            Key::Curve(pair, _) => match pair.sign(&SystemRandom::new(), data) {
                Ok(signature) => Ok(signature.as_ref().to_vec()),
                Err(error) => Err(error.to_string()),
            },
        }
    }
}

/// The secret in a SEC 1 private key.
fn scalar(der: &[u8]) -> Option<&[u8]> {
    let scalar = parse_der(der).ok()?.1.as_sequence().ok()?.get(1)?.as_slice().ok()?;
    matches!(scalar.len(), 32 | 48).then_some(scalar)
}

/// The key, if it is that of the certificate.
fn on_curve(scalar: &[u8], certificate: &Certificate) -> Option<Key> {
    let (algorithm, hash) = match scalar.len() {
        32 => (&ECDSA_P256_SHA256_FIXED_SIGNING, Hash::Sha256),
        _ => (&ECDSA_P384_SHA384_FIXED_SIGNING, Hash::Sha384),
    };
    let (point, random) = (&certificate.public_key, SystemRandom::new());
    let pair = EcdsaKeyPair::from_private_key_and_public_key(algorithm, scalar, point, &random);
    Some(Key::Curve(pair.ok()?.into(), hash))
}
