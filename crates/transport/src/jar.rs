//! [`Jar`]: cookies, as RFC 6265 keeps them.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use cookie_store::CookieStore;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Request, Uri};
use url::Url;

/// The cookies of one sample. A clone is the same jar. It has no lock until it has a cookie.
#[derive(Clone, Default)]
pub struct Jar(Arc<OnceLock<Box<Mutex<CookieStore>>>>);

fn url(uri: &Uri) -> Option<Url> {
    Url::parse(&uri.to_string()).ok()
}

impl Jar {
    fn store(&self) -> Option<MutexGuard<'_, CookieStore>> {
        Some(self.0.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Adds the cookies that belong with a request, but for those that it names itself.
    pub(crate) fn attach(&self, request: &mut Request<Bytes>) {
        let Some(store) = self.store() else { return };
        let mut found = url(request.uri()).map(|url| store.matches(&url)).unwrap_or_default();
        found.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let own = request.headers().get_all(COOKIE).iter().flat_map(HeaderValue::to_str);
        let own: Vec<&str> = own.flat_map(|all| all.split(';')).map(str::trim).collect();
        found.retain(|cookie| own.iter().all(|it| it.split('=').next() != Some(cookie.name())));
        let kept = found.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value()));
        let all: Vec<String> = own.iter().map(ToString::to_string).chain(kept).collect();
        if let Some(header) = all.join("; ").parse().ok().filter(|_| !found.is_empty()) {
            request.headers_mut().insert(COOKIE, header);
        }
    }

    pub(crate) fn keep(&self, uri: &Uri, headers: &HeaderMap) {
        for header in headers.get_all(SET_COOKIE) {
            self.0.get_or_init(Box::default);
            if let Some((mut store, url)) = self.store().zip(url(uri)) {
                // One that is malformed, or is for another domain, is ignored.
                store.parse(&String::from_utf8_lossy(header.as_bytes()), &url).ok();
            }
        }
    }

    /// The values that are long enough to be a session's key. Masking `lang=en` would hide more
    /// than it protects.
    pub(crate) fn secrets(&self) -> Vec<HeaderValue> {
        let Some(store) = self.store() else { return Vec::new() };
        let values = store.iter_any().map(|cookie| cookie.value().trim_matches('"'));
        values.filter(|value| value.len() >= 8).flat_map(str::parse).collect()
    }
}
