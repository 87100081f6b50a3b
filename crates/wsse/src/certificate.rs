//! [`Certificate`]: what is needed of an X.509 certificate, and whether a CA vouches for it.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use ring::signature::{self as known, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate, X509Name, X509Version};

use crate::Flaw;
use crate::algorithm::{Hash, Scheme};
use crate::xml::shown;

/// The most certificates between a signer's and a trusted one.
const LONGEST_CHAIN: usize = 8;

#[derive(Debug, Clone)]
pub struct Certificate {
    pub(crate) der: Vec<u8>,
    /// As RFC 2253 writes it.
    pub(crate) subject: String,
    pub(crate) common_name: Option<String>,
    pub(crate) issuer: String,
    /// In decimal.
    pub(crate) serial: String,
    /// PKCS#1 for RSA, and the point for a curve.
    pub(crate) public_key: Vec<u8>,
    pub(crate) key_id: Vec<u8>,
    pub(crate) is_authority: bool,
    /// How many authorities may stand below it.
    path_length: usize,
    pub(crate) may_sign: bool,
    validity: [i64; 2],
}

impl Certificate {
    /// Reads the certificate that the bytes start with, and gives what follows it.
    pub(crate) fn read(der: &[u8]) -> Option<(Self, &[u8])> {
        let (rest, parsed) = X509Certificate::from_der(der).ok()?;
        let public_key = parsed.public_key().subject_public_key.data.to_vec();
        let key_id = parsed.iter_extensions().find_map(|one| match one.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
            _ => None,
        });
        let usage = parsed.key_usage().ok()?.map(|usage| usage.value);
        let constraints = parsed.basic_constraints().ok()?.map(|found| found.value);
        let is_old_root = parsed.version == X509Version::V1 && parsed.subject == parsed.issuer;
        let common_name = parsed.subject.iter_common_name().find_map(|name| name.as_str().ok());
        let certificate = Self {
            der: der[..der.len() - rest.len()].to_vec(),
            subject: distinguished(&parsed.subject),
            common_name: common_name.map(str::to_owned),
            issuer: distinguished(&parsed.issuer),
            serial: x509_parser::num_bigint::BigInt::from_signed_bytes_be(parsed.raw_serial())
                .to_string(),
            // RFC 5280, section 4.2.1.2, says how to make one that is missing.
            key_id: key_id.unwrap_or_else(|| Hash::Sha1.of(&public_key)),
            public_key,
            is_authority: constraints.map_or(is_old_root, |constraints| constraints.ca)
                && usage.is_none_or(|usage| usage.key_cert_sign()),
            path_length: constraints
                .and_then(|constraints| constraints.path_len_constraint)
                .map_or(usize::MAX, |length| length as usize),
            may_sign: usage
                .is_none_or(|usage| usage.digital_signature() || usage.non_repudiation()),
            validity: [parsed.validity.not_before, parsed.validity.not_after]
                .map(|t| t.timestamp()),
        };
        Some((certificate, rest))
    }

    /// `None` if this kind of key, with this hash, is not supported.
    pub(crate) fn verifies(
        &self,
        (scheme, hash): (Scheme, Hash),
        data: &[u8],
        signature: &[u8],
    ) -> Option<bool> {
        let is_rsa = self.public_key.first() == Some(&0x30);
        if is_rsa != matches!(scheme, Scheme::Rsa | Scheme::Pss) {
            return Some(false);
        }
        // A point is a tag and two coordinates.
        let curve = self.public_key.len() / 2 * 8;
        let algorithm: &dyn VerificationAlgorithm = match (scheme, hash, curve) {
            (Scheme::Rsa, Hash::Sha1, _) => &known::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
            (Scheme::Rsa, Hash::Sha256, _) => {
                &known::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY
            }
            (Scheme::Rsa, Hash::Sha384, 1024..) => &known::RSA_PKCS1_2048_8192_SHA384,
            (Scheme::Rsa, Hash::Sha512, _) => {
                &known::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY
            }
            (Scheme::Pss, Hash::Sha256, 1024..) => &known::RSA_PSS_2048_8192_SHA256,
            (Scheme::Pss, Hash::Sha384, 1024..) => &known::RSA_PSS_2048_8192_SHA384,
            (Scheme::Pss, Hash::Sha512, 1024..) => &known::RSA_PSS_2048_8192_SHA512,
            (Scheme::Ecdsa, Hash::Sha256, 256) => &known::ECDSA_P256_SHA256_FIXED,
            (Scheme::Ecdsa, Hash::Sha384, 384) => &known::ECDSA_P384_SHA384_FIXED,
            (Scheme::EcdsaDer, Hash::Sha256, 256) => &known::ECDSA_P256_SHA256_ASN1,
            (Scheme::EcdsaDer, Hash::Sha384, 256) => &known::ECDSA_P256_SHA384_ASN1,
            (Scheme::EcdsaDer, Hash::Sha256, 384) => &known::ECDSA_P384_SHA256_ASN1,
            (Scheme::EcdsaDer, Hash::Sha384, 384) => &known::ECDSA_P384_SHA384_ASN1,
            _ => return None,
        };
        Some(UnparsedPublicKey::new(algorithm, &self.public_key).verify(data, signature).is_ok())
    }

    fn issued(&self, other: &Self) -> Result<bool, Flaw> {
        let Ok((_, parsed)) = X509Certificate::from_der(&other.der) else { return Ok(false) };
        if !self.is_authority || !self.subject.eq_ignore_ascii_case(&other.issuer) {
            return Ok(false);
        }
        let oid = parsed.signature_algorithm.algorithm.to_id_string();
        let (scheme, hashes): (_, &[Hash]) = match oid.trim_start_matches("1.2.840.") {
            "113549.1.1.5" => (Scheme::Rsa, &[Hash::Sha1]),
            "113549.1.1.11" => (Scheme::Rsa, &[Hash::Sha256]),
            "113549.1.1.12" => (Scheme::Rsa, &[Hash::Sha384]),
            "113549.1.1.13" => (Scheme::Rsa, &[Hash::Sha512]),
            "113549.1.1.10" => (Scheme::Pss, &[Hash::Sha256, Hash::Sha384, Hash::Sha512]),
            "10045.4.3.2" => (Scheme::EcdsaDer, &[Hash::Sha256]),
            "10045.4.3.3" => (Scheme::EcdsaDer, &[Hash::Sha384]),
            _ => (Scheme::Rsa, &[]),
        };
        let (data, signature) = (parsed.tbs_certificate.as_ref(), &parsed.signature_value.data);
        let results = hashes.iter().filter_map(|h| self.verifies((scheme, *h), data, signature));
        results.max().ok_or_else(|| Flaw::unsupported("certificate signature", &oid))
    }

    /// The certificates from this one up to a trusted one, if there is a way through `sent`.
    pub(crate) fn chain<'c>(
        &'c self,
        trusted: &'c [Self],
        sent: &'c [Self],
        now: SystemTime,
    ) -> Result<Option<Vec<&'c Self>>, Flaw> {
        // A renewed authority often stands beside its old certificate.
        let mut issuers: Vec<&Self> = trusted.iter().chain(sent).collect();
        issuers.sort_by_key(|issuer| issuer.check_dates(now).is_err());
        let mut chain = vec![self];
        'up: while chain.len() <= LONGEST_CHAIN {
            let last = chain[chain.len() - 1];
            if trusted.iter().any(|one| one.der == last.der) {
                return Ok(Some(chain));
            }
            for issuer in &issuers {
                let is_new = chain.iter().all(|known| known.der != issuer.der);
                if is_new && chain.len() - 1 <= issuer.path_length && issuer.issued(last)? {
                    chain.push(issuer);
                    continue 'up;
                }
            }
            break;
        }
        Ok(None)
    }

    pub(crate) fn check_dates(&self, now: SystemTime) -> Result<(), Flaw> {
        let (now, [from, until]) = (DateTime::<Utc>::from(now).timestamp(), self.validity);
        let (words, time) = match now {
            _ if now < from => ("is not valid before", from),
            _ if now > until => ("expired at", until),
            _ => return Ok(()),
        };
        Err(Flaw::theirs(format!(
            "signed under the certificate of `{}`, which {words} {}",
            shown(&self.subject),
            DateTime::from_timestamp(time, 0).unwrap_or_default()
        )))
    }
}

/// RFC 2253, with the two further keywords that Java and OpenSSL both know.
fn distinguished(name: &X509Name<'_>) -> String {
    let pair = |pair: &x509_parser::x509::AttributeTypeAndValue<'_>| {
        let oid = pair.attr_type().to_id_string();
        let key = match &*oid {
            "2.5.4.3" => "CN",
            "2.5.4.5" => "serialNumber",
            "2.5.4.6" => "C",
            "2.5.4.7" => "L",
            "2.5.4.8" => "ST",
            "2.5.4.9" => "STREET",
            "2.5.4.10" => "O",
            "2.5.4.11" => "OU",
            "0.9.2342.19200300.100.1.1" => "UID",
            "0.9.2342.19200300.100.1.25" => "DC",
            "1.2.840.113549.1.9.1" => "emailAddress",
            other => other,
        };
        let bytes = pair.as_slice();
        let value = match pair.attr_value().tag() {
            x509_parser::asn1_rs::Tag::BmpString => {
                let units = bytes.as_chunks().0.iter().map(|unit| u16::from_be_bytes(*unit));
                String::from_utf16_lossy(&units.collect::<Vec<_>>())
            }
            _ => String::from_utf8(bytes.to_vec())
                .unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect()),
        };
        let mut out = format!("{key}=");
        for (at, c) in value.char_indices() {
            let is_edge = at == 0 && "# ".contains(c) || at + 1 == value.len() && c == ' ';
            out.extend((is_edge || ",+\"\\<>;".contains(c)).then_some('\\').into_iter().chain([c]));
        }
        out
    };
    let mut parts: Vec<String> =
        name.iter_rdn().map(|rdn| rdn.iter().map(pair).collect::<Vec<_>>().join("+")).collect();
    parts.reverse();
    parts.join(",")
}
