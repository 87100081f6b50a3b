//! Encrypting bytes and keys, as XML Encryption lays them out.

use aes::cipher::block_padding::{NoPadding, Pkcs7};
use aes::cipher::consts::U12;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::Aead;
use des::TdesEde3;
use getrandom::SysRng;
use rsa::{Oaep, PrivateKey, PublicKey};

use crate::algorithm::{Cipher, Hash, KeyTransport, with_hash};
use crate::xml::random;

/// Takes a key, an initialisation vector and a text.
type Run = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;

fn cbc<C: BlockCipherEncrypt + BlockCipherDecrypt + KeyInit>() -> (usize, Run, Run) {
    let encrypt: Run = |key, iv, text| {
        Some(cbc::Encryptor::<C>::new_from_slices(key, iv).ok()?.encrypt_padded_vec::<Pkcs7>(text))
    };
    // Only the last byte of the padding means anything: XML Encryption 1.1, section 5.2.1.
    let decrypt: Run = |key, iv, text| {
        let mode = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
        let mut plain = mode.decrypt_padded_vec::<NoPadding>(text).ok()?;
        let padding = Some(usize::from(*plain.last()?)).filter(|n| (1..=iv.len()).contains(n))?;
        plain.truncate(plain.len() - padding);
        Some(plain)
    };
    (C::block_size(), encrypt, decrypt)
}

fn gcm<C: Aead + KeyInit>() -> (usize, Run, Run) {
    (
        12,
        |key, iv, text| C::new_from_slice(key).ok()?.encrypt(iv.try_into().ok()?, text).ok(),
        |key, iv, text| C::new_from_slice(key).ok()?.decrypt(iv.try_into().ok()?, text).ok(),
    )
}

impl Cipher {
    /// The length of its initialisation vector, and its two directions.
    fn mode(self) -> (usize, Run, Run) {
        match self {
            Self::Aes128Cbc => cbc::<Aes128>(),
            Self::Aes192Cbc => cbc::<Aes192>(),
            Self::Aes256Cbc => cbc::<Aes256>(),
            Self::TripleDes => cbc::<TdesEde3>(),
            Self::Aes128Gcm => gcm::<AesGcm<Aes128, U12>>(),
            Self::Aes192Gcm => gcm::<AesGcm<Aes192, U12>>(),
            Self::Aes256Gcm => gcm::<AesGcm<Aes256, U12>>(),
        }
    }

    pub(crate) fn encrypt(self, key: &[u8], plain: &[u8]) -> Result<Vec<u8>, String> {
        let (length, encrypt, _) = self.mode();
        let mut out = random(length)?;
        out.extend(encrypt(key, &out, plain).ok_or("it is too long for its cipher")?);
        Ok(out)
    }

    pub(crate) fn decrypt(self, key: &[u8], encrypted: &[u8]) -> Option<Vec<u8>> {
        let (length, _, decrypt) = self.mode();
        let (iv, text) = encrypted.split_at_checked(length)?;
        decrypt(key, iv, text)
    }
}

impl KeyTransport {
    pub(crate) fn wrap(&self, reader: &PublicKey, key: &[u8]) -> Result<Vec<u8>, String> {
        let wrapped = match self {
            Self::Rsa15 => reader.pkcs1v15_encrypt(key),
            Self::Oaep { digest, mask, label } => with_hash!(digest, D => with_hash!(mask, M => {
                let padding = Oaep::<D, M>::new_with_mgf_hash_and_label(&label[..]);
                reader.encrypt(&mut SysRng, padding, key)
            })),
        };
        wrapped.map_err(|error| error.to_string())
    }

    /// With RSA 1.5, a wrong key gives noise and no error, which leaves no oracle.
    pub(crate) fn unwrap(&self, own: &PrivateKey, wrapped: &[u8]) -> Option<Vec<u8>> {
        let key = match self {
            Self::Rsa15 => own.pkcs1v15_decrypt(wrapped),
            Self::Oaep { digest, mask, label } => with_hash!(digest, D => with_hash!(mask, M => {
                let padding = Oaep::<D, M>::new_with_mgf_hash_and_label(&label[..]);
                own.decrypt_blinded(&mut SysRng, padding, wrapped)
            })),
        };
        key.ok()
    }
}
