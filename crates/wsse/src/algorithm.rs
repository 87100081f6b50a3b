//! The algorithms, by the names that users write and the URIs that messages carry.

use std::str::FromStr;

use ring::digest;

use crate::xml::{DS, XENC, XENC_11};

const MORE: &str = "http://www.w3.org/2001/04/xmldsig-more#";

/// Finds a name in a table, whatever its case and its dashes. A URI stands for its last word.
pub(crate) fn choose<T: Clone>(what: &str, text: &str, table: &[(&str, T)]) -> Result<T, String> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let wanted = plain(text.rsplit('#').next().unwrap_or_default());
    let found = table.iter().find(|(name, _)| plain(name) == wanted);
    found.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<&str> = table.iter().map(|(name, _)| *name).collect();
        format!("`{text}` is not {what}: write one of {}", names.join(", "))
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hash {
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

impl Hash {
    const ALL: [(&str, Self); 4] = [
        ("sha1", Self::Sha1),
        ("sha256", Self::Sha256),
        ("sha384", Self::Sha384),
        ("sha512", Self::Sha512),
    ];

    fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub(crate) fn find(is_it: impl Fn(Self) -> bool) -> Option<Self> {
        Self::ALL.into_iter().map(|(_, hash)| hash).find(|hash| is_it(*hash))
    }

    pub(crate) fn uri(self) -> String {
        [[DS, XENC, MORE, XENC][self as usize], self.name()].concat()
    }

    /// The URI of a signature with this hash.
    pub(crate) fn signature_uri(self, scheme: Scheme) -> String {
        match (scheme, self.name()) {
            (Scheme::Rsa, "sha1") => format!("{DS}rsa-sha1"),
            (Scheme::Rsa, name) => format!("{MORE}rsa-{name}"),
            (Scheme::Ecdsa | Scheme::EcdsaDer, name) => format!("{MORE}ecdsa-{name}"),
            (Scheme::Pss, name) => {
                format!("http://www.w3.org/2007/05/xmldsig-more#{name}-rsa-MGF1")
            }
        }
    }

    pub(crate) fn mask_uri(self) -> String {
        format!("{XENC_11}mgf1{}", self.name())
    }

    pub(crate) fn of(self, bytes: &[u8]) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        };
        digest::digest(algorithm, bytes).as_ref().to_vec()
    }
}

/// The key decides between RSA and ECDSA, so `rsa-sha1` is `sha1`.
impl FromStr for Hash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.rsplit('#').next().unwrap_or_default().to_ascii_lowercase();
        let name = name.trim_start_matches("rsa-").trim_start_matches("ecdsa-");
        choose("a hash", name, &Self::ALL)
    }
}

/// Runs an expression with a name for the type that implements a [`Hash`].
macro_rules! with_hash {
    ($hash:expr, $name:ident => $body:expr) => {
        match $hash {
            Hash::Sha1 => {
                type $name = sha1::Sha1;
                $body
            }
            Hash::Sha256 => {
                type $name = sha2::Sha256;
                $body
            }
            Hash::Sha384 => {
                type $name = sha2::Sha384;
                $body
            }
            Hash::Sha512 => {
                type $name = sha2::Sha512;
                $body
            }
        }
    };
}
pub(crate) use with_hash;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    Rsa,
    Pss,
    /// As XML writes it: two numbers of a fixed width.
    Ecdsa,
    /// As a certificate writes it.
    EcdsaDer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Cipher {
    Aes128Cbc,
    Aes192Cbc,
    /// That of WS-SecurityPolicy's usual suite, Basic256, which every stack has.
    #[default]
    Aes256Cbc,
    Aes128Gcm,
    Aes192Gcm,
    Aes256Gcm,
    TripleDes,
}

impl Cipher {
    pub(crate) const ALL: [(&str, Self); 7] = [
        ("aes128-cbc", Self::Aes128Cbc),
        ("aes192-cbc", Self::Aes192Cbc),
        ("aes256-cbc", Self::Aes256Cbc),
        ("aes128-gcm", Self::Aes128Gcm),
        ("aes192-gcm", Self::Aes192Gcm),
        ("aes256-gcm", Self::Aes256Gcm),
        ("tripledes-cbc", Self::TripleDes),
    ];

    pub(crate) fn uri(self) -> String {
        let name = Self::ALL[self as usize].0;
        [if name.ends_with("gcm") { XENC_11 } else { XENC }, name].concat()
    }

    pub(crate) fn key_length(self) -> usize {
        match self {
            Self::Aes128Cbc | Self::Aes128Gcm => 16,
            Self::Aes192Cbc | Self::Aes192Gcm | Self::TripleDes => 24,
            Self::Aes256Cbc | Self::Aes256Gcm => 32,
        }
    }
}

impl FromStr for Cipher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        choose("a cipher", text, &Self::ALL)
    }
}

/// How a message's own key is encrypted for its reader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyTransport {
    Oaep { digest: Hash, mask: Hash, label: Vec<u8> },
    Rsa15,
}

impl Default for KeyTransport {
    fn default() -> Self {
        Self::Oaep { digest: Hash::Sha1, mask: Hash::Sha1, label: Vec::new() }
    }
}

impl FromStr for KeyTransport {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sha256 = Self::Oaep { digest: Hash::Sha256, mask: Hash::Sha256, label: Vec::new() };
        let table = [
            ("rsa-oaep", Self::default()),
            ("rsa-oaep-mgf1p", Self::default()),
            ("rsa-oaep-sha256", sha256),
            ("rsa-1_5", Self::Rsa15),
        ];
        choose("a key transport", &text.replace("1.5", "1_5"), &table)
    }
}
