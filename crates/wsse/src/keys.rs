//! [`Identity`]: a private key with its chain, which signs and decrypts.

use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::Decode;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair,
};
use rsa::pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey};
use soapstone_source::KeyFile;
use x509_parser::der_parser::parse_der;

use crate::Certificate;
use crate::algorithm::{Hash, Scheme, with_hash};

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

fn read(bytes: &[u8], password: &str, wants_keys: bool) -> Result<KeyFile, String> {
    KeyFile::read(bytes, password, wants_keys).map_err(|cause| format!("it {cause}"))
}

fn parsed(file: &KeyFile) -> Result<Vec<Certificate>, String> {
    let parse = |der: &[u8]| Ok(Certificate::read(der).ok_or("it has a damaged CERTIFICATE")?.0);
    file.certificates.iter().map(|der| parse(der)).collect()
}

/// The certificates in a file: at least one. Only PKCS#12 needs the password.
pub fn certificates(bytes: &[u8], password: &str) -> Result<Vec<Certificate>, String> {
    let found = parsed(&read(bytes, password, false)?)?;
    if found.is_empty() { Err("it holds no certificate".into()) } else { Ok(found) }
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
        let file = read(bytes, password, true)?;
        let (keys, certificates) = (&file.keys, parsed(&file)?);
        let is_wanted = |name: &str| alias.is_none_or(|alias| alias.eq_ignore_ascii_case(name));
        let wanted: Vec<_> = keys.iter().filter(|(name, _)| is_wanted(name)).collect();
        let names = || keys.iter().map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>();
        let der = match (&wanted[..], alias) {
            ([(_, key)], _) => key.secret_der(),
            _ if keys.is_empty() => return Err("it holds no private key".into()),
            ([], Some(alias)) => {
                return Err(format!("it has no key `{alias}`, only {}", names().join(", ")));
            }
            _ => return Err(format!("it needs an alias, one of {}", names().join(", "))),
        };
        let mut others = if given.is_empty() { certificates } else { given };
        let inner = PrivateKeyInfoRef::from_der(der).map_or(der, |i| i.private_key.as_bytes());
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
