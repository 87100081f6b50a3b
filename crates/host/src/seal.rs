//! Seals a task's secrets with a key that is derived from the service key, so that any replica can
//! open them and NATS cannot.
//!
//! A sealed text is its format, a nonce, and ChaCha20-Poly1305's output, in Base64.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

use crate::{Settings, decode, encode};

const FORMAT: u8 = 1;
/// The file of keys holds a plain hash of the service key, which must not lead to this one.
const PURPOSE: &str = "Soapstone 1: sealing a task's secrets";

fn cipher(key: &str) -> Option<LessSafeKey> {
    let derived = blake3::derive_key(PURPOSE, key.trim().as_bytes());
    UnboundKey::new(&CHACHA20_POLY1305, &derived).ok().map(LessSafeKey::new)
}

fn seal(key: &str, label: &str, mut content: Vec<u8>) -> Option<String> {
    let mut nonce = [0; NONCE_LEN];
    SystemRandom::new().fill(&mut nonce).ok()?;
    let once = Nonce::assume_unique_for_key(nonce);
    cipher(key)?.seal_in_place_append_tag(once, Aad::from(label), &mut content).ok()?;
    Some(encode(&[&[FORMAT][..], &nonce, &content].concat()))
}

fn open(key: &str, label: &str, sealed: &str) -> Option<Vec<u8>> {
    let mut bytes = decode(sealed).ok().filter(|bytes| bytes.first() == Some(&FORMAT))?;
    let (nonce, content) = bytes[1..].split_first_chunk_mut()?;
    let once = Nonce::assume_unique_for_key(*nonce);
    Some(cipher(key)?.open_in_place(once, Aad::from(label), content).ok()?.to_vec())
}

impl Settings {
    /// It opens only under the same label. `None` if there is no service key.
    pub fn seal(&self, label: &str, content: Vec<u8>) -> Option<String> {
        seal(self.key.as_ref()?, label, content)
    }

    /// `None` if none of the keys opens it.
    pub fn unseal(&self, label: &str, sealed: &str) -> Option<Vec<u8>> {
        self.key.iter().chain(&self.other_keys).find_map(|key| open(key, label, sealed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_label_open_a_seal() {
        let [sealed, again] = [(); 2].map(|()| seal("key", "a", b"hunter2".to_vec()).unwrap());
        assert_ne!(sealed, again);
        assert_eq!(open("key\n", "a", &sealed).unwrap(), b"hunter2");
        for (key, label, text) in
            [("other", "a", &*sealed), ("key", "b", &sealed), ("key", "a", "AQ==")]
        {
            assert_eq!(open(key, label, text), None);
        }
    }
}
