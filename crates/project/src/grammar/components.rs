//! The keys of components and wires.

use super::Form::{
    self, Duration, Either, Empty, Flag, List, Map, Message, Named, OneOrMany, Text, Usually, Word,
};
use super::scenarios::STUB;
use super::{Content, DESCRIPTION, FILE, Key, Name, Section, key, required, section, switchable};

const OPERATION: Form = Form::Name(Name::Operation);
const FILES: Form = OneOrMany(&FILE);
const SWITCH: Form = Either(&[Flag, Empty]);

#[rustfmt::skip]
pub(crate) static COMPONENT: Section = section("component", &[
    &[
        key("wsdl", FILE, "Its contract, as a file or a URL. Without one, it is a REST service."),
        key("openapi", FILE, "The contract of a REST service, as a file or a URL."),
        key("endpoint", Text, "The URL at which it runs. The address in a WSDL is never called."),
        key("virtual", Flag, "Soapstone plays it. Its `endpoint` and its state are then ignored."),
        key("port", Form::Name(Name::Port), "Use the binding of this port."),
        key("binding", Form::Name(Name::Binding), "Use this binding."),
        key("soap", Word(&["1.1", "1.2"]), "The version of SOAP. The default is 1.1 where there is a choice."),
        key("httpHeaders", Named(Name::Free, &Text), "Sent with each of Soapstone's own requests."),
        key("state", Map(&STATE), "Its own operations that set, get and reset its state."),
        key("region", Text, "A name for a group of components that may be suspected together."),
        key("build", Text, "Which build of it is deployed, such as a version or a commit. Reports name it."),
        key("stubs", List(&Map(&STUB)), "What `soapstone mock` answers. The first stub that fits is used."),
        key("machine", FILE, "Its state machine in SCXML, from which `soapstone generate` makes scenarios."),
        DESCRIPTION,
        key("tls", Map(&CLIENT_TLS), "Whom to trust, and the client certificate."),
        key("proxy", Either(&[Usually(&["none"]), Map(&PROXY)]), "The URL of an HTTP proxy, or `none`."),
        key("auth", Map(&AUTH), "The HTTP login."),
        key("cookies", SWITCH, "`false` leaves it out of each sample's cookie jar."),
        key("redirects", SWITCH, "Follow redirects, which may send a request twice."),
        key("http", Map(&HTTP), "Headers and framing, for a provider that is particular about them."),
    ],
    &DIALECT,
]);

/// The keys that say how a component's messages are packed.
#[rustfmt::skip]
pub(crate) static DIALECT: [Key; 6] = [
    key("security", Map(&SECURITY), "WS-Security: what its requests and its responses carry."),
    key("addressing", Either(&[Flag, Word(&["1.0", "2004"])]), "Add the headers of WS-Addressing. `2004` is the older submission."),
    key("replyTo", Text, "An address to listen on, at which it replies to Soapstone's own requests."),
    key("mtom", Flag, "Base64 fields travel as MTOM parts."),
    key("gzip", Flag, "Requests are compressed."),
    key("charset", Usually(&["UTF-8", "UTF-16", "ISO-8859-1"]), "The encoding of the messages that Soapstone writes."),
];

#[rustfmt::skip]
pub(crate) static STATE: Section = section("state", &[&[
    key("set", OPERATION, "The operation that a scenario's `given` is sent to."),
    key("get", OPERATION, "The operation that a call's `state` asks."),
    key("reset", Either(&[OPERATION, Map(&RESET)]), "The operation that clears its state between samples."),
]]);

#[rustfmt::skip]
pub(crate) static RESET: Section = section("reset", &[&[
    required("call", OPERATION, "The operation that clears the state."),
    key("request", Message(Content::Request), "What it is sent."),
]]);

#[rustfmt::skip]
pub(crate) static WIRE: Section = section("wire", &[&[
    required("from", Form::Name(Name::Component), "The caller."),
    required("to", Form::Name(Name::Component), "The provider."),
    key("listen", Text, "The host and port at which the caller reaches Soapstone. Without it, the wire is unobserved."),
    key("tls", Map(&WIRE_TLS), "The certificate that Soapstone shows to the caller."),
    key("correlate", Text, "The field whose value tells samples apart under `--jobs`."),
]]);

#[rustfmt::skip]
static IDENTITY: [Key; 4] = [
    key("cert", FILES, "The certificate with its chain, as PEM, DER or PKCS#12. It may hold the key too."),
    key("key", FILES, "The private key, if it has a file of its own."),
    key("pkcs12", FILES, "The same as `cert`."),
    KEY_PASSWORD,
];
const KEY_PASSWORD: Key = key("password", Text, "Opens a PKCS#12 file or an encrypted PKCS#8 key.");

#[rustfmt::skip]
pub(crate) static CLIENT_TLS: Section = switchable("clientTls", &[&IDENTITY, &[
    key("ca", FILES, "Certificates to trust, beside the system's."),
    key("verify", Flag, "`false` accepts any server certificate."),
    key("serverName", Text, "The name to ask for and to expect, in place of the endpoint's host."),
]]);

#[rustfmt::skip]
pub(crate) static WIRE_TLS: Section = switchable("wireTls", &[&IDENTITY, &[
    key("clientCa", FILES, "A caller must show a certificate that these vouch for."),
]]);

#[rustfmt::skip]
pub(crate) static PROXY: Section = switchable("proxy", &[&[
    required("url", Text, "The proxy, with `http` or `https`."),
    key("user", Text, "The name to give the proxy."),
    key("password", Text, "That user's password."),
    key("except", OneOrMany(&Text), "Hosts, domains and networks that are reached without it."),
]]);

#[rustfmt::skip]
pub(crate) static AUTH: Section = switchable("auth", &[&[
    key("basic", Map(&BASIC), "HTTP Basic authentication."),
    key("ntlm", Map(&NTLM), "NTLM, version 2."),
    key("bearer", Text, "A bearer token."),
    key("oauth2", Map(&OAUTH), "OAuth2's grant of client credentials."),
]]);

#[rustfmt::skip]
static LOGIN: [Key; 2] = [
    required("user", Text, "The user's name. An empty one switches this login off."),
    key("password", Text, "The user's password."),
];
pub(crate) static BASIC: Section = switchable("basic", &[&LOGIN]);
pub(crate) static NTLM: Section =
    switchable("ntlm", &[&LOGIN, &[key("domain", Text, "The user's Windows domain.")]]);

pub(crate) const CLIENT_AUTH: &[&str] = &["basic", "body"];
#[rustfmt::skip]
pub(crate) static OAUTH: Section = switchable("oauth2", &[&[
    required("tokenUrl", Text, "Where tokens come from. An empty one switches this login off."),
    key("clientId", Text, "The client's name."),
    key("clientSecret", Text, "The client's secret."),
    key("scope", OneOrMany(&Text), "The scopes to ask for."),
    key("clientAuth", Word(CLIENT_AUTH), "Where the client's credentials go. The default is `basic`."),
    key("params", Named(Name::Free, &Either(&[Text, Empty])), "More parameters of the token request, such as `audience`."),
]]);

pub(crate) const FRAMINGS: &[&str] = &["length", "chunked", "keep"];
#[rustfmt::skip]
pub(crate) static HTTP: Section = switchable("http", &[&[
    key("framing", Word(FRAMINGS), "Send a `Content-Length`, send chunks, or relay a body the way it came. The default is `length`."),
    key("keepHost", Flag, "A relayed request keeps the caller's `Host`."),
    key("keepAlive", Flag, "`false` gives each request its own connection."),
    key("spell", OneOrMany(&Text), "Names of request headers in the letter case to send, such as `SOAPAction`."),
]]);

#[rustfmt::skip]
pub(crate) static SECURITY: Section = switchable("security", &[&[
    key("request", Map(&POLICY), "What is added to its requests, or demanded of them."),
    key("response", Map(&POLICY), "What is demanded of its responses, or added to them."),
]]);

const PASSWORD_TYPES: &[&str] = &["text", "digest"];
const HASHES: &[&str] = &["sha1", "sha256", "sha384", "sha512"];
const KEY_TRANSPORTS: &[&str] = &["rsa-oaep", "rsa-oaep-sha256", "rsa-1_5"];
#[rustfmt::skip]
const CIPHERS: &[&str] =
    &["aes128-cbc", "aes192-cbc", "aes256-cbc", "aes128-gcm", "aes192-gcm", "aes256-gcm", "tripledes-cbc"];
const REFERENCES: &[&str] =
    &["token", "chain", "embedded", "issuer-serial", "thumbprint", "ski", "saml"];
const PARTS: &[&str] =
    &["body", "timestamp", "username", "certificate", "saml", "signature", "addressing", "headers"];

#[rustfmt::skip]
pub(crate) static POLICY: Section = switchable("policy", &[&[
    key("username", Text, "Adds a UsernameToken with this name."),
    key("password", Text, "The password of the UsernameToken."),
    key("passwordType", Usually(PASSWORD_TYPES), "How the password is sent. The default is `text`."),
    key("nonce", Flag, "The token has a Nonce. By default only a digest has."),
    key("created", Flag, "The token has the time at which it was made. By default only a digest has."),
    key("timestamp", Either(&[Flag, Duration]), "Adds or demands a Timestamp. A duration says how long it lasts."),
    key("saml", FILE, "A SAML assertion, as a file or as XML. It is sent byte for byte."),
    key("sign", Either(&[FILE, Map(&SIGN)]), "Signs with the key and the certificate in this file."),
    key("encrypt", Either(&[FILES, Map(&ENCRYPT)]), "Encrypts for the reader with this certificate."),
    key("actor", Text, "The header's actor, or its role in SOAP 1.2."),
    key("mustUnderstand", Flag, "The header's `mustUnderstand`. The default is `true`."),
    key("users", Named(Name::Free, &Either(&[Text, Empty])), "Demands a UsernameToken from this map of names to passwords."),
    key("verify", Either(&[FILES, Map(&VERIFY)]), "Demands a signature by one of these certificates, or by one that they have issued."),
    key("decrypt", Either(&[FILE, Map(&DECRYPT)]), "Demands a Body that is encrypted for the key in this file."),
    key("skew", Duration, "How far the sender's clock may be from ours. The default is `1m`."),
]]);

#[rustfmt::skip]
static PRIVATE_KEY: [Key; 4] = [
    required("key", FILE, "The private key, as PEM, DER or PKCS#12."),
    key("cert", FILES, "Its certificate and issuers, if they are not in the same file."),
    KEY_PASSWORD,
    key("alias", Text, "Which key, if a PKCS#12 file has several."),
];

#[rustfmt::skip]
pub(crate) static SIGN: Section = switchable("sign", &[&PRIVATE_KEY, &[
    key("algorithm", Usually(HASHES), "The signature's hash. The default is `sha256`, or `sha384` with a P-384 key."),
    key("digest", Usually(HASHES), "The hash of each part. The default is that of `algorithm`."),
    key("reference", Usually(REFERENCES), "How the signature names its certificate. The default is `token`."),
    key("parts", OneOrMany(&Usually(PARTS)), "What is signed. `header:NAME` is the headers of that name."),
]]);

#[rustfmt::skip]
pub(crate) static DECRYPT: Section = switchable("decrypt", &[&PRIVATE_KEY, &[
    key("optional", Flag, "A plain Body is accepted too."),
]]);

#[rustfmt::skip]
pub(crate) static ENCRYPT: Section = switchable("encrypt", &[&[
    required("cert", FILES, "The reader's certificate, with an RSA key."),
    KEY_PASSWORD,
    key("algorithm", Usually(CIPHERS), "The cipher. The default is `aes256-cbc`."),
    key("keyTransport", Usually(KEY_TRANSPORTS), "How the message's own key is encrypted. The default is `rsa-oaep`."),
    key("reference", Usually(REFERENCES), "How the message names the certificate. The default is `issuer-serial`."),
    key("parts", OneOrMany(&Usually(PARTS)), "What is encrypted. The default is `body`."),
]]);

#[rustfmt::skip]
pub(crate) static VERIFY: Section = switchable("verify", &[&[
    required("cert", FILES, "The signers, or their CAs."),
    KEY_PASSWORD,
    key("subject", Text, "The common name or the whole subject that the signer must have."),
    key("parts", OneOrMany(&Usually(PARTS)), "What must be signed. The default is `body` and `timestamp`."),
    key("allowExpired", Flag, "Ignore the certificates' dates."),
]]);

#[cfg(test)]
mod tests {
    use std::str::FromStr;

    use soapstone_wsse::{Cipher, Hash, KeyTransport, Part, PasswordType, Reference};

    use super::*;

    fn refused<T: FromStr>(words: &[&'static str]) -> Vec<&'static str> {
        words.iter().copied().filter(|word| word.parse::<T>().is_err()).collect()
    }

    #[test]
    fn the_words_that_are_offered_are_understood() {
        let refused = [
            refused::<PasswordType>(PASSWORD_TYPES),
            refused::<Hash>(HASHES),
            refused::<KeyTransport>(KEY_TRANSPORTS),
            refused::<Cipher>(CIPHERS),
            refused::<Reference>(REFERENCES),
            refused::<Part>(PARTS),
        ];
        assert_eq!(refused.concat(), [""; 0]);
    }
}
