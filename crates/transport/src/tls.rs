//! The TLS of clients and of wires: whom to trust, and what a failure means.
//!
//! rustls holds certificates to the rules of the public web. Companies' own often break them, in
//! ways that OpenSSL and Java accept: one is its own authority, has version 1, or names its host
//! only in its subject. These are accepted too, where the user's own `ca` vouches for them.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    AlertDescription as Alert, CertificateError as Flaw, ClientConfig, DigitallySignedStruct,
    DistinguishedName, Error, RootCertStore, ServerConfig, SignatureScheme,
};
use soapstone_source::{Access, WireTls};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

pub(crate) const NEEDS_CERTIFICATE: &str =
    "set `tls.cert` and `tls.key` (--tls-cert, --tls-key) to a client certificate that it trusts";

/// Loaded on first use, which is slow.
static SYSTEM: LazyLock<RootCertStore> =
    LazyLock::new(|| store(rustls_native_certs::load_native_certs().certs));

fn store(certificates: Vec<CertificateDer<'_>>) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    store
}

fn parsed<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    Ok(parse_x509_certificate(certificate).map_err(|_| Flaw::BadEncoding)?.1)
}

fn has_signed(
    signer: &X509Certificate<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.public_key().subject_public_key.data;
    algorithms.iter().any(|one| one.verify_signature(key, message, signature).is_ok())
}

#[derive(Debug)]
struct Trust {
    own: Vec<CertificateDer<'static>>,
    store: Arc<RootCertStore>,
    unverified: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    fn new(own: &[CertificateDer<'static>], unverified: bool) -> Self {
        let algorithms = Access::provider().signature_verification_algorithms;
        Self { own: own.to_vec(), store: store(own.to_vec()).into(), unverified, algorithms }
    }

    /// Whether it is itself one of the user's, or has version 1 and is signed by one.
    fn vouches(&self, der: &CertificateDer<'_>, now: UnixTime) -> Result<bool, Error> {
        let certificate = parsed(der)?;
        let (signed, signature) = (&certificate.tbs_certificate, &certificate.signature_value);
        let is_issuer = |root: X509Certificate<'_>| {
            root.subject() == certificate.issuer()
                && matches!(root.name_constraints(), Ok(None))
                && has_signed(&root, self.algorithms.all, signed.as_ref(), &signature.data)
        };
        let is_known = self.own.contains(der)
            || certificate.version() == X509Version::V1
                && self.own.iter().flat_map(parsed).any(is_issuer);
        let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
        match is_known {
            true if now > validity.not_after.timestamp() => Err(Flaw::Expired.into()),
            true if now < validity.not_before.timestamp() => Err(Flaw::NotValidYet.into()),
            known => Ok(known),
        }
    }

    fn signed_12(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| algorithms);
        match has_signed(&parsed(der)?, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(Flaw::BadSignature.into()),
        }
    }

    fn signed_13(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parsed(der)?.tbs_certificate.subject_pki.raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }
}

/// The part that both kinds of verifier have: the peer must hold its certificate's key.
macro_rules! handshake_signatures {
    ($($trust:ident)?) => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self$(.$trust)?.signed_12(message, der, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self$(.$trust)?.signed_13(message, der, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self$(.$trust)?.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    handshake_signatures!();

    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.unverified {
            return Ok(ServerCertVerified::assertion());
        }
        let leads_to = |roots| {
            let (own, all) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&own, roots, intermediates, now, all)
        };
        let is_private = self.vouches(der, now)?
            || match leads_to(&self.store) {
                Err(Error::InvalidCertificate(Flaw::UnknownIssuer)) => {
                    leads_to(&SYSTEM).map(|()| false)?
                }
                private => private.map(|()| true)?,
            };
        let certificate = parsed(der)?;
        if is_private && matches!(certificate.subject_alternative_name(), Ok(None)) {
            let mut names = certificate.subject().iter_common_name().flat_map(|it| it.as_str());
            if !names.any(|common| common.eq_ignore_ascii_case(&name.to_str())) {
                return Err(Flaw::NotValidForName.into());
            }
        } else {
            verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }
}

/// Demands a certificate of a wire's callers.
#[derive(Debug)]
struct Callers {
    trust: Trust,
    usual: Arc<dyn ClientCertVerifier>,
}

impl ClientCertVerifier for Callers {
    handshake_signatures!(trust);

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.usual.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match self.trust.vouches(der, now)? {
            true => Ok(ClientCertVerified::assertion()),
            false => self.usual.verify_client_cert(der, intermediates, now),
        }
    }
}

/// Our certificate, if we have one, and whether a server has asked for it.
#[derive(Debug, Default)]
pub(crate) struct Offer {
    pub(crate) identity: Option<Arc<CertifiedKey>>,
    pub(crate) asked: AtomicBool,
}

impl ResolvesClientCert for Offer {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.asked.store(true, Ordering::Relaxed);
        self.identity.clone()
    }

    fn has_certs(&self) -> bool {
        self.identity.is_some()
    }
}

pub(crate) fn calling(access: &Access, offer: Arc<Offer>) -> Result<Arc<ClientConfig>, Error> {
    let trust = Trust::new(&access.roots, access.unverified);
    let config = ClientConfig::builder_with_provider(Access::provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    Ok(config.with_client_cert_resolver(offer).into())
}

#[derive(Debug)]
struct Listener(WireTls);

impl ResolvesServerCert for Listener {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.greeted.store(true, Ordering::Relaxed);
        Some(self.0.identity.clone())
    }
}

/// What a wire listens with.
pub fn listening(tls: &WireTls) -> io::Result<ServerConfig> {
    let provider = Arc::new(Access::provider());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let config = if tls.client_roots.is_empty() {
        config.with_no_client_auth()
    } else {
        let trust = Trust::new(&tls.client_roots, false);
        let usual = WebPkiClientVerifier::builder_with_provider(trust.store.clone(), provider);
        let usual = usual.build().map_err(io::Error::other)?;
        config.with_client_cert_verifier(Arc::new(Callers { trust, usual }))
    };
    Ok(config.with_cert_resolver(Arc::new(Listener(tls.clone()))))
}

/// The failure of TLS that an error of input or output stands for.
pub(crate) fn within(error: &io::Error) -> Option<&Error> {
    let inner = error.get_ref()?;
    inner.downcast_ref().or_else(|| within(inner.downcast_ref()?))
}

/// What went wrong, and what to set. `was_asked` says that the server wanted our certificate.
pub(crate) fn explain(error: &Error, was_asked: bool) -> String {
    const SKIP: &str = "`tls.verify: false` (--insecure) skips the check";
    match error {
        Error::InvalidCertificate(flaw) => {
            let (what, remedy) = match flaw {
                Flaw::NotValidForName | Flaw::NotValidForNameContext { .. } => (
                    "is for another name",
                    "set `tls.serverName` (--tls-server-name) to a name that it has",
                ),
                Flaw::Expired | Flaw::ExpiredContext { .. } => ("has expired", SKIP),
                Flaw::NotValidYet | Flaw::NotValidYetContext { .. } => ("is not valid yet", SKIP),
                _ => (
                    "is not trusted",
                    "set `tls.ca` (--tls-ca) to the certificate of the authority that signed it",
                ),
            };
            format!("its TLS certificate {what} ({flaw}); {remedy}")
        }
        Error::AlertReceived(alert) if was_asked => {
            format!("it refused TLS ({alert:?}); {NEEDS_CERTIFICATE}")
        }
        Error::AlertReceived(Alert::HandshakeFailure | Alert::ProtocolVersion)
        | Error::PeerIncompatible(_) => {
            format!("TLS failed ({error}); it must offer TLS 1.3, or 1.2 with ECDHE and AES-GCM")
        }
        Error::InvalidMessage(_) => {
            "it does not answer in TLS; should its address start with http://?".into()
        }
        _ => format!("TLS failed: {error}"),
    }
}

/// The `tls-server-end-point` channel binding (RFC 5929), which ties a login to a connection.
pub(crate) fn binding(der: &CertificateDer<'_>) -> Option<Vec<u8>> {
    use ring::digest::{SHA256, SHA384, SHA512, digest};
    let hash = match &*parsed(der).ok()?.signature_algorithm.algorithm.to_id_string() {
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &SHA512,
        _ => &SHA256,
    };
    Some([b"tls-server-end-point:", digest(hash, der).as_ref()].concat())
}
