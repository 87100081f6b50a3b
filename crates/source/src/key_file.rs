//! [`KeyFile`]: certificates and private keys, from PEM, DER or PKCS#12. The content says which.

use base64::prelude::{BASE64_STANDARD, Engine};
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::parse_x509_certificate;

const BEGIN: &str = "-----BEGIN ";
/// How Java's own two kinds of key store start.
const JAVA: [[u8; 4]; 2] = [[0xFE, 0xED, 0xFE, 0xED], [0xCE; 4]];

#[derive(Default)]
pub struct KeyFile {
    pub certificates: Vec<CertificateDer<'static>>,
    /// Decrypted, each with its alias, which only PKCS#12 gives.
    pub keys: Vec<(String, PrivateKeyDer<'static>)>,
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

fn pem(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.contains(BEGIN).then(|| text.into_owned())
}

impl KeyFile {
    /// Without `wants_keys`, PEM needs no password. An error lacks its subject: "needs a password".
    pub fn read(bytes: &[u8], password: &str, wants_keys: bool) -> Result<Self, String> {
        let mut file = Self::default();
        match pem(bytes) {
            Some(text) => file.add_pem(&text, password, wants_keys)?,
            None => file.add_binary(bytes, password)?,
        }
        Ok(file)
    }

    /// Whether a file may be more than certificates.
    pub fn may_hold_key(bytes: &[u8]) -> bool {
        match pem(bytes) {
            Some(text) => text.contains("PRIVATE KEY"),
            None => parse_x509_certificate(bytes).is_err(),
        }
    }

    fn add_key(&mut self, alias: Option<String>, der: Vec<u8>) -> Result<(), String> {
        let key = der.try_into().map_err(|_| "holds a private key that is damaged")?;
        self.keys.push((alias.unwrap_or_default(), key));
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
                    self.add_key(None, decrypted(key, password)?)?;
                }
                _ => self.add_key(None, der()?)?,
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
            return self.add_key(None, decrypted(key, password)?);
        }
        match Pkcs12Archive::from_pkcs12(bytes, password) {
            Ok(Pkcs12Archive { keys, certs, .. }) => {
                self.certificates.extend(certs.iter().map(|bag| bag.cert.as_der().to_vec().into()));
                keys.into_iter()
                    .try_for_each(|bag| self.add_key(bag.friendly_name, bag.key.as_der().to_vec()))
            }
            Err(Pkcs12Error::MacError(_) | Pkcs12Error::UnpadError) => Err(locked(password)),
            Err(Pkcs12Error::DerError(_)) => self
                .add_key(None, bytes.to_vec())
                .map_err(|_| "is no certificate or key in PEM, DER or PKCS#12".into()),
            Err(error) => Err(format!("cannot be read as PKCS#12: {error}")),
        }
    }
}
