//! Signs what a webhook is sent, in the form of Standard Webhooks, whose libraries can check it.

use ring::hmac::{HMAC_SHA256, Key, sign};
use soapstone_host::{decode, encode};

const SHORTEST: usize = 24;

/// The key in a secret. The error does not quote it.
pub(crate) fn key(secret: &str) -> Result<Vec<u8>, String> {
    let key = decode(secret.trim().trim_start_matches("whsec_")).unwrap_or_default();
    (key.len() >= SHORTEST).then_some(key).ok_or_else(|| {
        format!("a webhook's secret is {SHORTEST} or more random bytes in Base64, such as `openssl rand -base64 32` prints")
    })
}

/// `seconds` is when it is sent, by which a receiver can tell a recording.
pub(crate) fn headers(
    key: &[u8],
    id: &str,
    seconds: u64,
    body: &[u8],
) -> [(&'static str, String); 3] {
    let signed = [format!("{id}.{seconds}.").as_bytes(), body].concat();
    let signature = encode(sign(&Key::new(HMAC_SHA256, key), &signed).as_ref());
    [
        ("webhook-id", id.into()),
        ("webhook-timestamp", seconds.to_string()),
        ("webhook-signature", format!("v1,{signature}")),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_that_of_pythons_hmac() {
        let key = key("whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX").unwrap();
        assert_eq!(
            headers(&key, "one", 1000, b"{}")[2].1,
            "v1,9zNVddnRIIzgqXFtE2Nge3FEQiibm2Z75YIdqLsaBEI="
        );
        assert!(super::key("hunter2").is_err() && super::key("AAAA").is_err());
    }
}
