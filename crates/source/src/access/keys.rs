//! The certificates that TLS trusts, and the identity that it shows.

use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use x509_parser::parse_x509_certificate;

use crate::{Access, Document, KeyFile};

fn read(file: &Document, password: &str, wants_keys: bool) -> Result<KeyFile, String> {
    KeyFile::read(&file.bytes, password, wants_keys)
        .map_err(|cause| format!("`{}` {cause}", file.location))
}

pub(super) fn certificates(
    file: &Document,
    password: &str,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = read(file, password, false)?;
    let certificates = Some(found.certificates).filter(|all| !all.is_empty());
    certificates.ok_or_else(|| format!("`{}` holds no certificate", file.location))
}

/// Files hold their certificates in any order, so the chain is found from the key.
pub(super) fn identity(files: &[Document], password: &str) -> Result<CertifiedKey, String> {
    let mut found = KeyFile::default();
    for file in files {
        let KeyFile { certificates, keys } = read(file, password, true)?;
        found.certificates.extend(certificates);
        found.keys.extend(keys);
    }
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
    let (_, key) =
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
