//! The WS-Security options of `call`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use soapstone_source::{Document, Location};
use soapstone_wsse::{
    Assertion, Certificate, Cipher, Decryption, Encryption, Hash, Identity, KeyTransport, LIFETIME,
    Part, PasswordType, Policy, Reference, Security, Signing, UsernameToken, Verification,
    certificates,
};

use crate::access::secret;
use crate::exit::Trouble;

#[derive(Args)]
#[command(next_help_heading = "WS-Security")]
pub(crate) struct SecurityArgs {
    /// Add a UsernameToken. Its password is in SOAPSTONE_WSS_PASSWORD or --wss-password-file
    #[arg(long, value_name = "NAME")]
    wss_user: Option<String>,
    /// A file that holds the user's password
    #[arg(long, value_name = "FILE", requires = "wss_user")]
    wss_password_file: Option<PathBuf>,
    /// Send the password as a digest, with a Nonce and a Created
    #[arg(long, requires = "wss_user")]
    wss_digest: bool,
    /// Add a Nonce and a Created to a password that is sent as text
    #[arg(long, requires = "wss_user")]
    wss_nonce: bool,
    /// Add a Timestamp that lasts this long. A signed request has one anyway
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, default_missing_value = "5m", value_parser = humantime::parse_duration)]
    wss_timestamp: Option<Duration>,
    /// Add the SAML assertion in this file
    #[arg(long, value_name = "FILE")]
    wss_saml: Option<PathBuf>,
    /// Sign with the key in this PEM or PKCS#12 file
    #[arg(long, value_name = "FILE")]
    wss_sign: Option<PathBuf>,
    /// The signing key's certificate, if it has a file of its own
    #[arg(long, value_name = "FILE", requires = "wss_sign")]
    wss_cert: Option<PathBuf>,
    /// A file that holds the keys' password, in place of SOAPSTONE_WSS_KEY_PASSWORD
    #[arg(long, value_name = "FILE")]
    wss_key_password_file: Option<PathBuf>,
    /// Which key of a PKCS#12 file to use
    #[arg(long, value_name = "NAME")]
    wss_alias: Option<String>,
    /// The signature's hash: sha256 (the default), sha1, sha384 or sha512
    #[arg(long, value_name = "HASH", requires = "wss_sign")]
    wss_algorithm: Option<Hash>,
    /// How the signature names its certificate: token (the default), chain, issuer-serial,
    /// thumbprint, ski, embedded or saml
    #[arg(long, value_name = "KIND", requires = "wss_sign")]
    wss_reference: Option<Reference>,
    /// What to sign [default: body,timestamp,username,certificate,addressing]
    #[arg(long, value_name = "PARTS", value_delimiter = ',', requires = "wss_sign")]
    wss_parts: Option<Vec<Part>>,
    /// Encrypt the Body for the certificate in this file
    #[arg(long, value_name = "FILE")]
    wss_encrypt: Option<PathBuf>,
    /// Such as aes256-cbc (the default) or aes128-gcm
    #[arg(long, value_name = "CIPHER", requires = "wss_encrypt")]
    wss_cipher: Option<Cipher>,
    /// rsa-oaep (the default), rsa-oaep-sha256 or rsa-1_5
    #[arg(long, value_name = "KIND", requires = "wss_encrypt")]
    wss_key_transport: Option<KeyTransport>,
    /// The answer must be signed by a certificate in this file, or by one that it has issued
    #[arg(long, value_name = "FILE")]
    wss_verify: Vec<PathBuf>,
    /// The answer must be encrypted for the key in this file
    #[arg(long, value_name = "FILE")]
    wss_decrypt: Option<PathBuf>,
}

/// Reads a file, and makes something of it.
fn with_file<T>(
    path: &Path,
    make: impl FnOnce(Vec<u8>) -> Result<T, String>,
) -> Result<T, Trouble> {
    let made = fs::read(path).map_err(|error| error.to_string()).and_then(make);
    made.map_err(|cause| Trouble::Usage(format!("cannot use `{}`: {cause}", path.display())))
}

fn text(bytes: Vec<u8>) -> Result<String, String> {
    let document = Document { location: Location::parse("-"), bytes, content_type: None };
    document.text().map(Into::into).map_err(|problem| problem.message)
}

impl SecurityArgs {
    pub(crate) fn load(&self) -> Result<Security, Trouble> {
        let file = self.wss_key_password_file.as_deref();
        let password =
            secret(file, "SOAPSTONE_WSS_KEY_PASSWORD").map_err(Trouble::Usage)?.unwrap_or_default();
        let read = |path: &PathBuf| with_file(path, |bytes| certificates(&bytes, &password));
        let identity = |bytes: Vec<u8>, given: Vec<Certificate>| {
            Identity::read(&bytes, &password, self.wss_alias.as_deref(), given).map(Arc::new)
        };
        let (mut request, mut response) = (Policy::default(), Policy::default());
        request.username = self.wss_user.as_ref().map(|name| self.token(name)).transpose()?;
        request.timestamp = self.wss_timestamp.or(self.wss_sign.as_ref().map(|_| LIFETIME));
        if let Some(path) = &self.wss_saml {
            request.assertion = Some(with_file(path, |bytes| Assertion::read(&text(bytes)?))?);
        }
        if let Some(path) = &self.wss_sign {
            let given = self.wss_cert.as_ref().map(read).transpose()?.unwrap_or_default();
            let mut signing =
                with_file(path, |bytes| Signing::new(identity(bytes, given)?, self.wss_algorithm))?;
            signing.reference = self.wss_reference.unwrap_or(signing.reference);
            signing.parts = self.wss_parts.clone().unwrap_or(signing.parts);
            request.sign = Some(signing);
        }
        if let Some(path) = &self.wss_encrypt {
            let mut encryption =
                with_file(path, |bytes| Encryption::new(certificates(&bytes, &password)?))?;
            encryption.cipher = self.wss_cipher.unwrap_or_default();
            encryption.transport = self.wss_key_transport.clone().unwrap_or_default();
            request.encrypt = Some(encryption);
        }
        let trusted = self.wss_verify.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat();
        response.verify = (!trusted.is_empty()).then(|| Verification::new(trusted));
        if let Some(path) = &self.wss_decrypt {
            let make = |bytes| Decryption::new(identity(bytes, Vec::new())?, false);
            response.decrypt = Some(with_file(path, make)?);
        }
        Ok(Security::new(request, response))
    }

    fn token(&self, name: &str) -> Result<UsernameToken, Trouble> {
        let password = secret(self.wss_password_file.as_deref(), "SOAPSTONE_WSS_PASSWORD")
            .map_err(Trouble::Usage)?;
        let password = password.ok_or_else(|| {
            let help = "set SOAPSTONE_WSS_PASSWORD, or give --wss-password-file";
            Trouble::Usage(format!("--wss-user needs a password: {help}"))
        })?;
        let kind = if self.wss_digest { PasswordType::Digest } else { PasswordType::Text };
        let password = Some(password).filter(|password| !password.is_empty());
        let mut token = UsernameToken::new(name.into(), password, kind).map_err(Trouble::Usage)?;
        token.has_nonce |= self.wss_nonce;
        token.has_created |= self.wss_nonce;
        Ok(token)
    }
}
