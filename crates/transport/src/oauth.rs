//! Gets OAuth2 tokens with a client's credentials (RFC 6749, section 4.4).

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use serde_json::Value;
use soapstone_source::{Access, excerpt};

use crate::Failure;
use crate::clients::Agent;
use crate::dial::{place, same_origin};

/// How long a token is used if its server does not say, and the most that it is.
const LIFE: Duration = Duration::from_secs(24 * 3600);
/// A token is replaced this long before it runs out, or after half its life if that is later.
const MARGIN: Duration = Duration::from_secs(30);
const LARGEST: usize = 1 << 20;

impl Agent {
    /// The `Authorization` header, if the component has OAuth2.
    pub(crate) async fn token(&self) -> Result<Option<HeaderValue>, Failure> {
        let Some(grant) = &self.access.oauth else { return Ok(None) };
        let kept = || grant.token.lock().unwrap_or_else(PoisonError::into_inner);
        let getting = async {
            let _alone = self.renewing.lock().await;
            if let Some((token, _)) = kept().clone().filter(|(_, end)| Instant::now() < *end) {
                return Ok(token);
            }
            let mut request = Request::new(Bytes::from(grant.form.clone()));
            (*request.method_mut(), *request.uri_mut()) = (Method::POST, grant.url.clone());
            let headers = request.headers_mut();
            headers.extend(grant.authorization.clone().map(|value| (AUTHORIZATION, value)));
            headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
            let form = HeaderValue::from_static("application/x-www-form-urlencoded");
            headers.insert(CONTENT_TYPE, form);
            self.may_reach(&grant.url).map_err(|failure| failure.to_string())?;
            let is_own = self.access.endpoint.iter().any(|own| same_origin(own, &grant.url));
            let asked = Instant::now();
            let answer = self.exchange(request, is_own, LARGEST).await.map_err(|failure| {
                format!("{failure}; see `auth.oauth2.tokenUrl` (--oauth2-url)")
            })?;
            let sent = grant.authorization.iter().flat_map(HeaderValue::to_str);
            let (token, life) = granted(&answer, sent.chain([&*grant.form, &*grant.secret]))?;
            *kept() = Some((token.clone(), asked + life - MARGIN.min(life / 2)));
            Ok(token)
        };
        let patience = self.access.patience.unwrap_or(LIFE);
        let got = tokio::time::timeout(patience, getting).await.unwrap_or_else(|_| {
            Err(format!("no answer within {patience:?}; see `auth.oauth2.tokenUrl` and `timeout`"))
        });
        got.map(Some).map_err(|cause: String| {
            let (server, path) = (place(&grant.url), grant.url.path());
            Failure::Unreachable(format!("the token request to {server}{path} failed: {cause}"))
        })
    }

    /// A token that was refused is not used again. The request is not repeated.
    pub(crate) fn forget(&self, refused: &HeaderValue) {
        if let Some(grant) = &self.access.oauth {
            let mut kept = grant.token.lock().unwrap_or_else(PoisonError::into_inner);
            kept.take_if(|(token, _)| token == refused);
        }
    }
}

/// The token in an answer, and its life. `secrets` are kept out of the error.
fn granted<'a>(
    answer: &Response<Bytes>,
    secrets: impl Iterator<Item = &'a str>,
) -> Result<(HeaderValue, Duration), String> {
    let (status, json) = (answer.status(), serde_json::from_slice::<Value>(answer.body()));
    let json = json.unwrap_or_default();
    let Some(token) = json["access_token"].as_str().filter(|_| status.is_success()) else {
        let said = ["error", "error_description"].into_iter().filter_map(|key| json[key].as_str());
        let said: String = said.map(|text| format!(": {text}")).collect();
        let said = secrets.filter(|it| !it.is_empty()).fold(said, |all, it| all.replace(it, "***"));
        let keys = match status.as_u16() {
            400..=403 => "`clientId`, `clientSecret`, `scope` and `clientAuth`",
            _ => "`tokenUrl`",
        };
        let said = excerpt(&said, 300);
        return Err(format!("HTTP {status} with no token{said}; check {keys} in `auth.oauth2`"));
    };
    if let Some(kind) = json["token_type"].as_str().filter(|it| !it.eq_ignore_ascii_case("bearer"))
    {
        return Err(format!("its token is of the type `{}`, not `Bearer`", excerpt(kind, 40)));
    }
    // Some servers write the number as a string.
    let seconds = &json["expires_in"];
    let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok((Access::bearer(token)?, life.map_or(LIFE, |life| life.min(LIFE))))
}
