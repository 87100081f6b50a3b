//! How a component is reached over HTTP, and how a wire listens.
//!
//! A project and the command line fill these through the same methods, whose errors are causes in
//! words. No error quotes a value that may be secret.

mod keys;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::CertifiedKey;
use url::{Url, form_urlencoded};

use crate::{Document, Documents, Location, endpoint};

#[derive(Clone, Default)]
pub struct Access {
    /// The component's own address, which may have its credentials when a contract imports from it.
    pub endpoint: Option<Uri>,
    /// Trusted beside the system's certificates.
    pub roots: Vec<CertificateDer<'static>>,
    pub identity: Option<Arc<CertifiedKey>>,
    pub unverified: bool,
    pub server_name: Option<ServerName<'static>>,
    pub proxy: Option<Proxy>,
    /// The environment's proxy is not used either.
    pub direct: bool,
    /// Basic or bearer credentials.
    pub authorization: Option<HeaderValue>,
    pub ntlm: Option<Login>,
    pub oauth: Option<Grant>,
    pub no_cookies: bool,
    pub follows_redirects: bool,
    /// Bodies go in chunks, not with their length.
    pub chunked: bool,
    /// A relayed body goes as it came.
    pub keeps_framing: bool,
    /// A relayed request keeps its caller's `Host`.
    pub keeps_host: bool,
    /// Each request has a connection of its own.
    pub closes: bool,
    /// Header names, in the letter case that they are sent in.
    pub spellings: Vec<String>,
    /// How long a proxy, a TLS handshake or a token may take. It is less than a call may, so that
    /// their silence is not taken for the service's.
    pub patience: Option<Duration>,
}

#[derive(Clone)]
pub struct Proxy {
    pub uri: Uri,
    pub authorization: Option<HeaderValue>,
    /// Hosts that are reached without it, written like `NO_PROXY`.
    pub except: String,
}

#[derive(Clone)]
pub struct Login {
    pub domain: String,
    pub user: String,
    pub password: String,
}

/// OAuth2's client credentials grant (RFC 6749, section 4.4).
#[derive(Clone)]
pub struct Grant {
    pub url: Uri,
    pub authorization: Option<HeaderValue>,
    pub form: String,
    pub secret: String,
    /// The last token, and when it runs out. Contracts and calls share it.
    pub token: Arc<Mutex<Option<(HeaderValue, Instant)>>>,
}

/// The TLS of a wire.
#[derive(Debug, Clone)]
pub struct WireTls {
    pub identity: Arc<CertifiedKey>,
    /// If there are any, a caller must show a certificate that one of them vouches for.
    pub client_roots: Vec<CertificateDer<'static>>,
    /// Some caller has begun a handshake. If no request has come, that handshake failed.
    pub greeted: Arc<AtomicBool>,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

fn credentials(scheme: &str, value: &str) -> Result<HeaderValue, String> {
    let header = HeaderValue::from_str(&format!("{scheme} {value}"));
    let mut header = header.map_err(|_| "a token cannot hold a line break or a control code")?;
    header.set_sensitive(true);
    Ok(header)
}

fn basic(user: &str, password: &str) -> Result<HeaderValue, String> {
    if user.contains(':') {
        return Err("a user name cannot hold a colon; give the password apart from it".into());
    }
    credentials("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Access {
    /// The `patience` of a call that may take so long.
    pub fn patience_for(timeout: Duration) -> Duration {
        (timeout * 4 / 5).max(Duration::from_millis(400))
    }

    /// The algorithms of all our TLS.
    pub fn provider() -> CryptoProvider {
        #[expect(deprecated, reason = "ring is the provider that builds with a C compiler alone")]
        rustls::crypto::ring::default_provider()
    }

    /// The certificates in a PEM, DER or PKCS#12 file.
    pub fn certificates(
        file: &Document,
        password: &str,
    ) -> Result<Vec<CertificateDer<'static>>, String> {
        keys::certificates(file, password)
    }

    /// A certificate with its chain and its private key, from one file or from two.
    pub fn identity(files: &[Document], password: &str) -> Result<Arc<CertifiedKey>, String> {
        keys::identity(files, password).map(Arc::new)
    }

    /// Whether a file may hold a private key.
    pub fn is_private(file: &Document) -> bool {
        crate::KeyFile::may_hold_key(&file.bytes)
    }

    /// The `Authorization` header for a token.
    pub fn bearer(token: &str) -> Result<HeaderValue, String> {
        let token = token.trim();
        credentials("Bearer", token.strip_prefix("Bearer ").unwrap_or(token))
    }

    pub fn set_server_name(&mut self, name: &str) -> Result<(), String> {
        let parsed = ServerName::try_from(name.trim().to_owned());
        self.server_name = Some(parsed.map_err(|_| format!("`{name}` is not a host's name"))?);
        Ok(())
    }

    /// `url` may be `none`. Gives the password that it holds, as it is written and as it is meant.
    pub fn set_proxy(
        &mut self,
        url: &str,
        (user, password): (&str, &str),
        except: &str,
    ) -> Result<Vec<String>, String> {
        let url = url.trim();
        if ["none", "direct", "false", "off"].iter().any(|word| url.eq_ignore_ascii_case(word)) {
            self.direct = true;
            return Ok(Vec::new());
        }
        let scheme = if url.contains("://") { "" } else { "http://" };
        let parsed = Url::parse(&format!("{scheme}{url}")).ok().filter(|url| url.path().len() < 2);
        let url = parsed.ok_or("a proxy is written http://HOST:PORT, or `none`")?;
        let (Some(host), Some(port), "http" | "https") =
            (url.host(), url.port_or_known_default(), url.scheme())
        else {
            return Err(format!("a proxy must speak http or https, not {}", url.scheme()));
        };
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let written = url.password().unwrap_or_default();
        let or_in_url = |given: &str, own| if given.is_empty() { plain(own) } else { given.into() };
        let (user, password) = (or_in_url(user, url.username()), or_in_url(password, written));
        self.proxy = Some(Proxy {
            uri: endpoint(&format!("{}://{host}:{port}", url.scheme()))?,
            authorization: (!user.is_empty()).then(|| basic(&user, &password)).transpose()?,
            except: except.to_owned(),
        });
        Ok([written.to_owned(), plain(written)].into_iter().filter(|it| !it.is_empty()).collect())
    }

    pub fn set_basic(&mut self, user: &str, password: &str) -> Result<(), String> {
        self.authorization = Some(basic(user, password)?);
        Ok(())
    }

    /// `user` may be `DOMAIN\user`.
    pub fn set_ntlm(&mut self, domain: &str, user: &str, password: &str) {
        let (domain, user) = user.split_once('\\').unwrap_or((domain, user));
        self.ntlm =
            Some(Login { domain: domain.into(), user: user.into(), password: password.into() });
    }

    /// `in_body` sends the client's id and secret as parameters, not as Basic credentials.
    pub fn set_oauth(
        &mut self,
        url: &str,
        (id, secret): (&str, &str),
        parameters: &[(String, String)],
        in_body: bool,
    ) -> Result<(), String> {
        let url = endpoint(url).map_err(|cause| format!("the token URL is wrong: {cause}"))?;
        if id.is_empty() {
            return Err("OAuth2 needs the client's id".into());
        }
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        // Section 2.3.1 encodes both before they are joined.
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let [own_id, own_secret]: [String; 2] = [id, secret].map(encoded);
        if in_body {
            form.append_pair("client_id", id).append_pair("client_secret", secret);
        }
        self.oauth = Some(Grant {
            url,
            authorization: (!in_body).then(|| basic(&own_id, &own_secret)).transpose()?,
            form: form.finish(),
            secret: secret.to_owned(),
            token: Arc::default(),
        });
        Ok(())
    }

    /// Whether a body goes in chunks, given whether it came in them.
    pub fn is_chunked(&self, came_chunked: impl FnOnce() -> bool) -> bool {
        self.chunked || self.keeps_framing && came_chunked()
    }

    /// The addresses that it reaches beside the endpoint. A server must allow each.
    pub fn addresses(&self) -> Vec<Uri> {
        let proxy = self.proxy.iter().map(|proxy| proxy.uri.clone());
        proxy.chain(self.oauth.iter().map(|grant| grant.url.clone())).collect()
    }
}

/// Documents that are read with a component's access.
pub struct Accessed<'a> {
    pub documents: &'a dyn Documents,
    pub access: &'a Access,
    /// The document that the project itself names.
    pub home: &'a Location,
}

impl Documents for Accessed<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.documents.read_with(location, limit, self.access, self.home)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}
