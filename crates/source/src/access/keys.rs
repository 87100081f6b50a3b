//! Reads certificates and private keys, from PEM, DER and PKCS#12. The content says which it is.

use base64::prelude::{BASE64_STANDARD, Engine};
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::parse_x509_certificate;

use crate::{Access, Document};

const BEGIN: &str = "-----BEGIN ";
/// How Java's own two kinds of key store start.
const JAVA: [[u8; 4]; 2] = [[0xFE, 0xED, 0xFE, 0xED], [0xCE; 4]];

#[derive(Default)]
struct Found {
    certificates: Vec<CertificateDer<'static>>,
    keys: Vec<PrivateKeyDer<'static>>,
}

fn locked(password: &str) -> String {
    match password {
        "" => "needs a password".into(),
        _ => "does not open with this password".into(),
    }
}

fn decrypted(key: EncryptedPrivateKeyInfoRef<'_>, password: &str) -> Result<Vec<u8>, String> {
    key.decrypt(password).map(|key| key.as_bytes().to_vec()).map_err(|_| locked(password))
}

impl Found {
    fn add(&mut self, file: &Document, password: &str, wants_keys: bool) -> Result<(), String> {
        let added = match file.text() {
            Ok(text) if text.contains(BEGIN) => self.add_pem(&text, password, wants_keys),
            _ => self.add_binary(&file.bytes, password),
        };
        added.map_err(|cause| format!("`{}` {cause}", file.location))
    }

    fn add_key(&mut self, der: Vec<u8>) -> Result<(), String> {
        self.keys.push(der.try_into().map_err(|_| "holds a private key that is damaged")?);
        Ok(())
    }

    fn add_pem(&mut self, text: &str, password: &str, wants_keys: bool) -> Result<(), String> {
        const CONVERT: &str = "holds a key with an old kind of encryption; convert it with `openssl pkcs8 -topk8 -v2 aes256`";
        for section in text.split(BEGIN).skip(1) {
            let (label, rest) = section.split_once("-----").unwrap_or_default();
            let (body, _) = rest.split_once("-----END").ok_or("is cut short")?;
            let der = || {
                let decoded = BASE64_STANDARD.decode(body.split_whitespace().collect::<String>());
                decoded.map_err(|_| format!("has a damaged {label}"))
            };
            match label {
                "CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE" => {
                    let mut der = der()?;
                    // OpenSSL's trust settings may follow it.
                    let parsed = parse_x509_certificate(&der);
                    let rest = parsed.map_err(|_| "has a damaged CERTIFICATE")?.0.len();
                    der.truncate(der.len() - rest);
                    self.certificates.push(der.into());
                }
                _ if !wants_keys || !label.ends_with("PRIVATE KEY") => {}
                _ if body.contains("ENCRYPTED") => return Err(CONVERT.into()),
                "ENCRYPTED PRIVATE KEY" => {
                    let der = der()?;
                    let key = der.as_slice().try_into().map_err(|_| CONVERT)?;
                    self.add_key(decrypted(key, password)?)?;
                }
                _ => self.add_key(der()?)?,
            }
        }
        Ok(())
    }

    fn add_binary(&mut self, bytes: &[u8], password: &str) -> Result<(), String> {
        if JAVA.iter().any(|start| bytes.starts_with(start)) {
            return Err("is a Java key store; convert it with `keytool -importkeystore -deststoretype pkcs12`".into());
        }
        if parse_x509_certificate(bytes).is_ok() {
            self.certificates.push(bytes.to_vec().into());
            return Ok(());
        }
        if let Ok(key) = bytes.try_into() {
            return self.add_key(decrypted(key, password)?);
        }
        match Pkcs12Archive::from_pkcs12(bytes, password) {
            Ok(Pkcs12Archive { keys, certs, .. }) => {
                self.certificates.extend(certs.iter().map(|bag| bag.cert.as_der().to_vec().into()));
                keys.iter().try_for_each(|bag| self.add_key(bag.key.as_der().to_vec()))
            }
            Err(Pkcs12Error::MacError(_) | Pkcs12Error::UnpadError) => Err(locked(password)),
            Err(Pkcs12Error::DerError(_)) => self
                .add_key(bytes.to_vec())
                .map_err(|_| "is no certificate or key in PEM, DER or PKCS#12".into()),
            Err(error) => Err(format!("cannot be read as PKCS#12: {error}")),
        }
    }
}

pub(super) fn is_private(file: &Document) -> bool {
    match file.text() {
        Ok(text) => text.contains("PRIVATE KEY"),
        Err(_) => parse_x509_certificate(&file.bytes).is_err(),
    }
}

pub(super) fn certificates(
    file: &Document,
    password: &str,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut found = Found::default();
    found.add(file, password, false)?;
    let certificates = Some(found.certificates).filter(|all| !all.is_empty());
    certificates.ok_or_else(|| format!("`{}` holds no certificate", file.location))
}

/// Files hold their certificates in any order, so the chain is found from the key.
pub(super) fn identity(files: &[Document], password: &str) -> Result<CertifiedKey, String> {
    let mut found = Found::default();
    files.iter().try_for_each(|file| found.add(file, password, true))?;
    let names: Vec<String> = files.iter().map(|file| format!("`{}`", file.location)).collect();
    let names = names.join(" and ");
    let mut rest: Vec<_> = found
        .certificates
        .iter()
        .filter_map(|der| Some((der, parse_x509_certificate(der).ok()?.1)))
        .collect();
    if rest.is_empty() {
        return Err(format!("there is no certificate in {names}"));
    }
    let key = found.keys.into_iter().next();
    let key =
        key.ok_or_else(|| format!("there is no private key in {names}; name its file too"))?;
    let key = Access::provider().key_provider.load_private_key(key).map_err(|_| {
        format!("the key in {names} is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
    })?;
    let public = key.public_key();
    let own = rest.iter().position(|(_, one)| Some(one.public_key().raw) == public.as_deref());
    let mut next =
        Some(own.ok_or_else(|| format!("the key and the certificate in {names} are not a pair"))?);
    let mut chain = Vec::new();
    while let Some((der, last)) = next.map(|at| rest.remove(at)) {
        chain.push(der.clone());
        rest.retain(|(other, _)| *other != der);
        next = rest.iter().position(|(_, one)| one.subject() == last.issuer());
    }
    Ok(CertifiedKey::new(chain, key))
}
