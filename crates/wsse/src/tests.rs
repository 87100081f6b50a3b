//! What a sender can do to a message, and what a receiver then says. `tests/interop` holds the
//! formats to other people's stacks.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData,
};
use rsa::pkcs1::{EncodeRsaPrivateKey, EncodeRsaPublicKey};
use soapstone_soap::Version;

use crate::xml::{self, WSSE, WSU};
use crate::*;

const BODY: &str = r#"<pay xmlns="urn:bank"><amount>7</amount></pay>"#;
const FAULT: &str = "<soap:Fault><faultstring>busy</faultstring></soap:Fault>";

fn params(name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_after = rcgen::date_time_ymd(2100, 1, 1);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

type Issuer = CertifiedIssuer<'static, KeyPair>;

fn issued(name: &str, is_ca: bool, by: &Issuer) -> Issuer {
    CertifiedIssuer::signed_by(params(name, is_ca), KeyPair::generate().unwrap(), by).unwrap()
}

fn root(name: &str) -> Issuer {
    CertifiedIssuer::self_signed(params(name, true), KeyPair::generate().unwrap()).unwrap()
}

/// The identity of the first, with the others as its chain.
fn identity(chain: &[&Issuer]) -> Arc<Identity> {
    let pem = chain.iter().fold(chain[0].key().serialize_pem(), |pem, one| pem + &one.pem());
    Identity::read(pem.as_bytes(), "", None, Vec::new()).unwrap().into()
}

static CA: LazyLock<Issuer> = LazyLock::new(|| root("CA"));
static ADA: LazyLock<Arc<Identity>> = LazyLock::new(|| identity(&[&issued("Ada", false, &CA)]));
/// Only RSA can be encrypted for. A short key is quick to make.
static BOB: LazyLock<Arc<Identity>> = LazyLock::new(|| {
    struct Public(Vec<u8>);
    impl PublicKeyData for Public {
        fn der_bytes(&self) -> &[u8] {
            &self.0
        }

        fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
            &rcgen::PKCS_RSA_SHA256
        }
    }
    let key = rsa::PrivateKey::new(&mut getrandom::SysRng, 1024).unwrap();
    let public = Public(key.as_public_key().to_pkcs1_der().unwrap().into_vec());
    let own = params("Bob", false).signed_by(&public, &CA).unwrap();
    let (key, own) = (key.to_pkcs1_der().unwrap(), certificates(own.der(), "").unwrap());
    Identity::read(key.as_bytes(), "", None, own).unwrap().into()
});

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn signer(identity: &Arc<Identity>) -> Policy {
    let sign = Signing::new(identity.clone(), None).ok();
    Policy { sign, timestamp: Some(LIFETIME), ..Policy::default() }
}

fn encrypter() -> Policy {
    Policy { encrypt: Encryption::new(BOB.chain.clone()).ok(), ..Policy::default() }
}

fn trusting(trusted: Vec<Certificate>) -> Policy {
    let decrypt = Decryption::new(BOB.clone(), true).ok();
    Policy { verify: Some(Verification::new(trusted)), decrypt, ..Policy::default() }
}

fn receiver() -> Policy {
    trusting(certificates(CA.der(), "").unwrap())
}

fn sent(policy: &Policy) -> String {
    policy.protect(Version::Soap11.wrap("", BODY), now()).unwrap()
}

/// The first element with this local name, as it is written.
fn cut(text: &str, local: &str) -> String {
    let tree = xml::parse(text).unwrap();
    text[tree.root().descendants().find(|e| e.local() == local).unwrap().range()].to_owned()
}

#[track_caller]
fn opens(policy: &Policy, text: &str) -> String {
    policy.unprotect(text, now()).unwrap().unwrap_or_else(|| text.to_owned())
}

#[track_caller]
fn fails(policy: &Policy, text: &str, words: &str) {
    let flaw = policy.unprotect(text, now()).unwrap_err();
    assert!(flaw.summary.contains(words) && !flaw.is_ours, "{flaw:?}");
}

#[test]
fn every_shape_of_envelope_is_signed_and_encrypted() {
    let sender = Policy { encrypt: encrypter().encrypt, ..signer(&ADA) };
    let own = format!(r#"<e:Header><o:Security xmlns:o="{WSSE}"/></e:Header>"#);
    for soap in [Version::Soap11, Version::Soap12].map(Version::namespace) {
        let around = |header: &str| {
            format!("<e:Envelope xmlns:e='{soap}'>{header}<e:Body>{BODY}</e:Body></e:Envelope>")
        };
        for envelope in [
            around(""),
            around("<e:Header a='/>' />"),
            around(&own),
            around("").replace("<pay", "\u{FEFF}<pay"),
            around("<e:Header><To xmlns='http://www.w3.org/2005/08/addressing'/></e:Header>"),
            format!(
                "\n<?xml version='1.0'?>\r\n<Envelope xmlns='{soap}' xmlns:wsu='urn:other'>\r\n\
                 <Body\r\n>{BODY}<!-- é --></Body >\r\n</Envelope>"
            ),
        ] {
            let text = sender.protect(envelope, now()).unwrap();
            assert!(!text.contains("amount") && text.matches(":Security ").count() == 1, "{text}");
            assert_eq!(cut(&opens(&receiver(), &text), "pay"), BODY);
        }
    }
}

#[test]
fn a_change_after_signing_is_found() {
    let text = sent(&signer(&ADA));
    fails(&receiver(), &text.replace(">7<", ">8<"), "a Body that was changed");
    fails(&receiver(), &text.replace("<amount>", "\n  <amount>"), "a Body that was changed");
    fails(&receiver(), &text.replace("08:05:00", "09:05:00"), "a Timestamp that was changed");
    fails(&receiver(), &text.replace("<ds:Transforms>", " <ds:Transforms>"), "does not match");
    fails(&receiver(), &Version::Soap11.wrap("", BODY), "not signed");
    opens(&receiver(), &text.replace("<amount>", "<amount ><!-- no content -->"));
}

#[test]
fn a_signed_part_that_was_moved_vouches_for_nothing() {
    let text = sent(&signer(&ADA));
    let (body, stamp) = (cut(&text, "Body"), cut(&text, "Timestamp"));
    let wrapped = |forged: &str| {
        let hidden = format!("<w>{body}</w></soap:Header>");
        text.replace(&body, forged).replace("</soap:Header>", &hidden)
    };
    fails(&receiver(), &wrapped("<soap:Body><other/></soap:Body>"), "left its Body unsigned");
    fails(&receiver(), &wrapped(&body.replace(">7<", ">8<")), "several elements the id");
    let fresh = stamp.replace("TS-", "other-");
    let moved = text.replace(&stamp, &format!("{fresh}<w>{stamp}</w>"));
    fails(&receiver(), &moved, "left its Timestamp unsigned");
}

#[test]
fn decrypted_text_cannot_close_the_tags_around_it() {
    let (key, cipher) = ([7; 32], Cipher::default());
    let text = sent(&encrypter());
    let wrapped = cut(&text, "CipherValue");
    let public = rsa::pkcs1::DecodeRsaPublicKey::from_pkcs1_der(&BOB.chain[0].public_key).unwrap();
    let with = |plain: &str| {
        let value = |bytes| format!("<xenc:CipherValue>{}</xenc:CipherValue>", xml::encode(bytes));
        let data = cut(&cut(&text, "EncryptedData"), "CipherValue");
        let own = value(KeyTransport::default().wrap(&public, &key).unwrap());
        text.replace(&wrapped, &own)
            .replace(&data, &value(cipher.encrypt(&key, plain.as_bytes()).unwrap()))
    };
    let reader = Policy { verify: None, ..receiver() };
    assert!(opens(&reader, &with("<a/>")).contains("<soap:Body><a/></soap:Body>"));
    fails(&reader, &with("</soap:Body><b:b xmlns:b='urn:b'/><soap:Body>"), "does not decrypt");
}

#[test]
fn only_a_trusted_signer_passes() {
    let (stranger, branch) = (root("CA"), issued("Branch", true, &CA));
    let forged = identity(&[&issued("Ada", false, &stranger), &stranger]);
    fails(&receiver(), &sent(&signer(&forged)), "`CN=Ada`, which is not trusted");
    fails(&trusting(ADA.chain.clone()), &sent(&signer(&BOB)), "`CN=Bob`, which is not trusted");

    let with_chain = |chain: &[&Issuer]| {
        let mut policy = signer(&identity(chain));
        policy.sign.as_mut().unwrap().reference = Reference::Chain;
        sent(&policy)
    };
    opens(&receiver(), &with_chain(&[&issued("Cy", false, &branch), &branch]));
    let clerk = issued("Clerk", false, &CA);
    fails(&receiver(), &with_chain(&[&issued("Cy", false, &clerk), &clerk]), "not trusted");

    let mut strict = receiver();
    strict.verify.as_mut().unwrap().subject = Some("ada".into());
    opens(&strict, &sent(&signer(&ADA)));
    fails(&strict, &sent(&signer(&BOB)), "signed as `CN=Bob`, not as `ada`");
}

#[test]
fn an_expired_certificate_passes_only_on_request() {
    let (later, mut reader) = (now() + Duration::from_secs(3_000_000_000), receiver());
    let text = signer(&ADA).protect(Version::Soap12.wrap("", BODY), later).unwrap();
    assert!(reader.unprotect(&text, later).unwrap_err().summary.contains("expired at 2100-01-01"));
    reader.verify.as_mut().unwrap().allows_expired = true;
    assert_eq!(reader.unprotect(&text, later), Ok(None));
}

#[test]
fn a_certificate_that_is_only_named_must_be_known() {
    for reference in [Reference::IssuerSerial, Reference::Thumbprint, Reference::SubjectKeyId] {
        let mut sender = signer(&ADA);
        sender.sign.as_mut().unwrap().reference = reference;
        let text = sent(&sender);
        opens(&trusting([BOB.chain.clone(), ADA.chain.clone()].concat()), &text);
        fails(&trusting(BOB.chain.clone()), &text, "not trusted");
        assert!(receiver().unprotect(&text, now()).unwrap_err().is_ours);
    }
}

#[test]
fn a_timestamp_is_held_to_the_clock_with_some_skew() {
    let policy = Policy { timestamp: Some(LIFETIME), demands_timestamp: true, ..Policy::default() };
    let (text, seconds) = (sent(&policy), Duration::from_secs);
    let at = |time| policy.unprotect(&text, time).map_err(|flaw| flaw.summary);
    assert_eq!((at(now() - seconds(59)), at(now() + seconds(359))), (Ok(None), Ok(None)));
    assert!(at(now() - seconds(61)).unwrap_err().contains("from the future"));
    assert!(at(now() + seconds(361)).unwrap_err().contains("expired at 2027-01-15T08:05:00"));
    opens(&policy, &text.replace("T08:00:00.000Z", "T09:00:00+01:00"));
    fails(&policy, &text.replace("T08:00:00.000Z", " at eight"), "is not a time");
    fails(&policy, &Version::Soap11.wrap("", BODY), "no Timestamp");
}

#[test]
fn a_password_is_checked_as_text_or_digest() {
    let reader = Policy { users: vec![("ada".into(), "s<é>".into())], ..Policy::default() };
    for kind in [PasswordType::Text, PasswordType::Digest] {
        let from = |name: &str, password: &str| {
            let username = UsernameToken::new(name.into(), Some(password.into()), kind).ok();
            sent(&Policy { username, ..Policy::default() })
        };
        opens(&reader, &from("ada", "s<é>"));
        fails(&reader, &from("ada", "other"), "the wrong password for `ada`");
        fails(&reader, &from("eve", "s<é>"), "`eve`, which is not known");
    }
    fails(&reader, &Version::Soap11.wrap("", BODY), "no UsernameToken");
}

#[test]
fn a_token_that_the_message_has_is_kept_and_signed() {
    let own = format!(
        r#"<Security xmlns="{WSSE}"><UsernameToken><Username>eve</Username></UsernameToken></Security>"#
    );
    let username = UsernameToken::new("ada".into(), None, PasswordType::Text).ok();
    let text = Policy { username, ..signer(&ADA) }.protect(Version::Soap11.wrap(&own, BODY), now());
    let text = text.unwrap();
    assert!(!text.contains(">ada<") && cut(&text, "UsernameToken").contains(WSU));
    fails(&receiver(), &text.replace(">eve<", ">ada<"), "a UsernameToken that was changed");
}

#[test]
fn encrypting_first_is_understood_too() {
    let text = signer(&ADA).protect(sent(&encrypter()), now()).unwrap();
    assert_eq!(cut(&opens(&receiver(), &text), "pay"), BODY);
    let other = sent(&encrypter());
    let swapped = ["EncryptedKey", "EncryptedData"]
        .iter()
        .fold(text.clone(), |all, local| all.replace(&cut(&text, local), &cut(&other, local)));
    fails(&receiver(), &swapped, "a Body that was changed");
}

#[test]
fn tokens_signatures_and_headers_can_be_encrypted() {
    let mut sender = Policy { encrypt: encrypter().encrypt, ..signer(&ADA) };
    sender.username =
        UsernameToken::new("ada".into(), Some("hush!".into()), PasswordType::Text).ok();
    let parts = ["body", "timestamp", "username", "signature", "header:pin"];
    sender.encrypt.as_mut().unwrap().parts = parts.map(|part| part.parse().unwrap()).into();
    let text = sender.protect(Version::Soap12.wrap("<pin>1234</pin>", BODY), now()).unwrap();
    assert!(["hush!", "<pin", "SignedInfo", "Expires"].iter().all(|word| !text.contains(word)));
    let mut reader = Policy { users: vec![("ada".into(), "hush!".into())], ..receiver() };
    assert!(opens(&reader, &text).contains("</wsse:Security><pin>1234</pin></soap:Header>"));
    reader.verify.as_mut().unwrap().parts.push(Part::Headers);
    fails(&reader, &text, "left its pin unsigned");
}

#[test]
fn encryption_is_demanded_and_a_missing_key_blames_nobody() {
    let reader = Policy { decrypt: Decryption::new(BOB.clone(), false).ok(), ..Policy::default() };
    fails(&reader, &Version::Soap11.wrap("", BODY), "a Body that is not encrypted");
    let text = sent(&encrypter());
    assert!(Policy::default().unprotect(&text, now()).unwrap_err().is_ours);
    assert!(reader.unprotect(&text.replace("aes256-cbc", "rot13"), now()).unwrap_err().is_ours);
    fails(&reader, &text.replace("aes256-cbc", "aes128-cbc"), "does not decrypt");
    let implied = Security::new(signer(&BOB), Policy::default());
    assert_eq!(cut(&opens(&implied.response, &text), "pay"), BODY);
}

#[test]
fn bare_faults_and_other_text_are_let_through() {
    let decrypt = Decryption::new(BOB.clone(), false).ok();
    let reader = Policy { demands_timestamp: true, decrypt, ..receiver() };
    let fault = Version::Soap11.wrap("", FAULT);
    for text in ["", "<html><p>no", "{}", "<html/>", &fault] {
        assert_eq!(reader.unprotect(text, now()), Ok(None));
    }
    let signed = signer(&ADA).protect(fault, now()).unwrap();
    fails(&reader, &signed.replace("busy", "idle"), "a Body that was changed");
}

#[test]
fn a_message_with_any_element_missing_never_panics_or_passes_changed() {
    let text = sent(&Policy { encrypt: encrypter().encrypt, ..signer(&ADA) });
    let (tree, reader) = (xml::parse(&text).unwrap(), receiver());
    for element in tree.root().descendants().filter(|e| !["Envelope", "Body"].contains(&e.local()))
    {
        let damaged = xml::spliced(&text, vec![(element.range(), String::new())]);
        if let Ok(plain) = reader.unprotect(&damaged, now()) {
            assert_eq!(cut(&plain.unwrap(), "pay"), BODY, "without {}", element.local());
        }
    }
}
