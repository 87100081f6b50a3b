//! Follows redirects (RFC 9110, section 15.4), and leaves credentials behind at another origin.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING};
use http::{HeaderMap, Method, Request, Response, Uri};
use soapstone_source::{Location, endpoint};
use url::Url;

use crate::clients::Agent;
use crate::dial::{is_secure, same_origin};
use crate::{Failure, Jar};

const MOST: usize = 10;
/// Any other header may be a key under a name of its own.
const HARMLESS: &[&str] = &[
    "accept",
    "accept-encoding",
    "content-encoding",
    "content-type",
    "mime-version",
    "soapaction",
    "traceparent",
    "transfer-encoding",
    "user-agent",
];
/// In the namespace of the header that holds a message's own credentials.
const WS_SECURITY: &[u8] = b"wssecurity-secext";

/// Takes a user name and a password out of `Location`, which reports show.
pub(crate) fn disarm(headers: &mut HeaderMap) {
    let Some(header) = headers.get_mut(LOCATION) else { return };
    let text = String::from_utf8_lossy(header.as_bytes()).into_owned();
    let Some((scheme, rest)) = text.split_once("//").filter(|(it, _)| !it.contains(['/', '?']))
    else {
        return;
    };
    let at = rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())].rfind('@');
    if let Some(Ok(bare)) = at.map(|at| format!("{scheme}//{}", &rest[at + 1..]).parse()) {
        *header = bare;
    }
}

impl Agent {
    /// Gives the last answer and its address. Only `homes` get the component's credentials.
    pub(crate) async fn follow(
        &self,
        mut request: Request<Bytes>,
        homes: &[Uri],
        jar: &Jar,
        limit: usize,
    ) -> Result<(Uri, Response<Bytes>), Failure> {
        let is_home = |uri: &Uri| homes.iter().any(|home| same_origin(home, uri));
        let strangers = Jar::default();
        for _ in 0..=MOST {
            let (uri, is_own) = (request.uri().clone(), is_home(request.uri()));
            self.may_reach(&uri)?;
            let jar = if is_own { jar } else { &strangers };
            let answer = self.visit(request.clone(), is_own, jar, limit).await?;
            let status = answer.status();
            let is_followed = match status.as_u16() {
                303 | 307 | 308 => true,
                // Clients differ on whether a POST stays one, so the user is shown the redirect.
                301 | 302 => matches!(*request.method(), Method::GET | Method::HEAD),
                _ => false,
            };
            let Some(target) = answer.headers().get(LOCATION).filter(|_| is_followed) else {
                return Ok((uri, answer));
            };
            let target = String::from_utf8_lossy(target.as_bytes());
            let refused = |why: &str| {
                Failure::Diverted(format!("HTTP {status}, which redirects to {target}: {why}"))
            };
            let next = Url::parse(&uri.to_string()).map_err(|error| error.to_string());
            let next = next.and_then(|url| Location::Url(url).join(&target));
            let next = next.and_then(|next| endpoint(&next.to_string()));
            let next = next.map_err(|_| refused("that is no http or https address"))?;
            if is_secure(&uri) && !is_secure(&next) {
                return Err(refused("no redirect is followed from https to http"));
            }
            if status == 303 && request.method() != Method::HEAD {
                (*request.method_mut(), *request.body_mut()) = (Method::GET, Bytes::new());
                for name in [CONTENT_TYPE, CONTENT_ENCODING, TRANSFER_ENCODING] {
                    request.headers_mut().remove(name);
                }
                request.headers_mut().remove("soapaction");
            }
            if !is_home(&next) {
                if request.headers().contains_key(CONTENT_ENCODING) {
                    return Err(refused("a compressed body is not sent to another origin"));
                }
                // Without its zeros, UTF-16 reads like ASCII.
                let body = Vec::from_iter(request.body().iter().copied().filter(|&byte| byte != 0));
                if body.windows(WS_SECURITY.len()).any(|part| part == WS_SECURITY) {
                    return Err(refused("a WS-Security header is not sent to another origin"));
                }
                let kept = request.headers().iter().filter(|it| HARMLESS.contains(&it.0.as_str()));
                *request.headers_mut() = kept.map(|it| (it.0.clone(), it.1.clone())).collect();
            }
            *request.uri_mut() = next;
        }
        Err(Failure::Diverted(format!("with more than {MOST} redirects")))
    }
}
