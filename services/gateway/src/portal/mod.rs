//! The portal: pages for a browser, rendered here with the report's own views.
//!
//! A new page is a function that gives a [`Page`], a line in [`Visit::answer`], and its first
//! segment in [`SECTIONS`].

mod documents;
mod form;
mod matrix;
mod rendered;
mod session;
mod sessions;
mod shell;
mod start;
mod teams;
mod trends;
mod usage;
mod words;

use std::rc::Rc;

use http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, SET_COOKIE};
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde_json::json;
use soapstone_host::api::read;
use soapstone_host::{Caller, Request, Response, json, whole, with_status};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_report::html::{self, Html};
use soapstone_store::locator_of;

use crate::Served;
use crate::tasks::Tenant;
pub(crate) use rendered::Rendered;
use shell::{Frame, Page};

/// The first segment of each page's path, and its link in the header.
const SECTIONS: [(&str, &str); 6] = [
    ("sessions", "Sessions"),
    ("new", "New task"),
    ("trends", "Trends"),
    ("teams", "Teams"),
    ("usage", "Usage"),
    ("docs", "API"),
];

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

macro_rules! assets {
    ($($name:literal),*) => {
        [("report.css", html::STYLE), ("report.js", html::SCRIPT), $(($name, include_str!(concat!("../../assets/", $name)))),*]
    };
}

const ASSETS: [(&str, &str); 12] = assets![
    "icon.svg",
    "portal.css",
    "files.js",
    "hold.js",
    "live.js",
    "portal.js",
    "request.js",
    "theme.js",
    "upload.js",
    "zip.js"
];

/// A request of a browser that has signed in.
struct Visit<'a> {
    gateway: &'a Rc<Served>,
    caller: Caller,
    tenant: Rc<Tenant>,
    request: &'a Request,
    /// Leads from this page to the portal's first.
    root: &'a str,
}

enum Answer {
    Page(Page),
    /// A page's live part.
    Part(Html),
    Other(Response),
}

#[derive(Deserialize)]
struct SignIn {
    key: String,
}

/// `None` if the path is none of the portal's.
pub(crate) async fn answer(
    gateway: &Rc<Served>,
    path: &[&str],
    request: &Request,
) -> Option<Outcome<Response>> {
    let station = &gateway.station;
    let (section, is_action) =
        (*path.first().unwrap_or(&"sessions"), request.method() == Method::POST);
    let answer = match path {
        ["assets", name] => asset(name, request),
        ["sign-in"] if is_action => {
            // What is wrong with the request might quote the key.
            let key = read(request.body()).map_or(String::new(), |SignIn { key }| key);
            station.sign_in(request, &key).await.map(with_cookie)
        }
        ["sign-out"] if is_action => station.sign_out(request).await.map(with_cookie),
        _ if SECTIONS.iter().any(|(known, _)| *known == section) => {
            show(gateway, section, path, request).await
        }
        _ => return None,
    };
    Some(answer.map(|mut response| {
        for (name, value) in HEADERS {
            response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        response
    }))
}

async fn show(
    gateway: &Rc<Served>,
    section: &str,
    path: &[&str],
    request: &Request,
) -> Outcome<Response> {
    // Links are relative, so that a proxy may put the portal below a prefix.
    let root = "./".to_owned()
        + &"../".repeat(request.uri().path().matches('/').count().saturating_sub(1));
    let host = &gateway.station.host;
    let visitor = gateway.station.visitor(request).await;
    let tenant =
        visitor.as_ref().ok().filter(|_| host.has_keys()).map(|caller| caller.tenant.clone());
    let frame = Frame { root: &root, section, tenant: tenant.as_deref() };
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let answer = match (visitor, path) {
        (_, ["docs", rest @ ..]) if is_reading => documents::answer(rest, &root),
        (Err(error), _) => Err(error),
        (Ok(caller), _) => {
            let tenant = gateway.tenant(&caller.tenant)?;
            match tenant.backend.catch_up().await {
                Ok(()) => {
                    Visit { gateway, caller, tenant, request, root: &root }
                        .answer(is_reading, path)
                        .await
                }
                Err(error) => Err(error),
            }
        }
    };
    Ok(match answer {
        Ok(Answer::Page(page)) => markup_response(frame.around(&page)),
        Ok(Answer::Part(part)) => markup_response(part),
        Ok(Answer::Other(response)) => response,
        Err(error) if !is_reading => return Err(error),
        // The form stands in for the page, so a bookmark leads on to its page after signing in.
        Err(error) if error.trouble == Trouble::Unauthenticated => with_status(
            markup_response(frame.around(&shell::sign_in(&root))),
            if path.is_empty() { 200 } else { 401 },
        ),
        Err(error) => {
            if error.trouble == Trouble::Server {
                gateway.station.log(
                    "error",
                    "could not show a page",
                    json!({"cause": error.message}),
                );
            }
            with_status(
                markup_response(frame.around(&shell::refusal(&error, &root))),
                error.trouble.status(),
            )
        }
    })
}

impl Visit<'_> {
    async fn answer(&self, is_reading: bool, path: &[&str]) -> Outcome<Answer> {
        // A live part has its page's path, so that the same relative links serve both.
        let is_part = self.field("part").is_some();
        match (is_reading, path) {
            (true, [] | ["sessions"]) if is_part => self.rows().await.map(Answer::Part),
            (true, [] | ["sessions"]) => self.sessions().await.map(Answer::Page),
            (true, ["sessions", "compare"]) => self.comparison().await.map(Answer::Page),
            (true, ["sessions", id]) if is_part => self.live(id).await,
            (true, ["sessions", id]) => self.session(id).await.map(Answer::Page),
            (true, ["sessions", id, "report"]) => self.download(id).await.map(Answer::Other),
            (true, ["new"]) => self.form().map(Answer::Page),
            (true, ["trends"]) => self.trends().await.map(Answer::Page),
            (true, ["teams"]) => self.teams(is_part).await,
            (true, ["usage"]) => self.usage().await.map(Answer::Page),
            (false, ["sessions", id, "abort"]) => self.abort(id).await.map(Answer::Other),
            (false, ["sessions", id, "again"]) => self.again(id).await.map(Answer::Other),
            (false, ["new", "check"]) => self.offer(false).await.map(Answer::Other),
            (false, ["new"]) => self.offer(true).await.map(Answer::Other),
            _ => Err(no_page()),
        }
    }

    /// The values of a field of the query, without the empty ones.
    fn fields(&self, name: &str) -> Vec<String> {
        let pairs =
            url::form_urlencoded::parse(self.request.uri().query().unwrap_or_default().as_bytes());
        pairs
            .filter(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.into_owned())
            .collect()
    }

    fn field(&self, name: &str) -> Option<String> {
        self.fields(name).pop()
    }
}

fn no_page() -> ServiceError {
    Trouble::NotFound.because("there is no such page")
}

fn markup_response(markup: Html) -> Response {
    whole("text/html; charset=utf-8", String::from(markup))
}

fn with_cookie(cookie: HeaderValue) -> Response {
    let mut response = json(&json!({}));
    response.headers_mut().insert(SET_COOKIE, cookie);
    response
}

fn asset(name: &str, request: &Request) -> Outcome<Response> {
    let (_, text) = ASSETS.into_iter().find(|(known, _)| *known == name).ok_or_else(no_page)?;
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let tag: HeaderValue =
        format!("\"{}\"", locator_of(text.as_bytes())).parse().map_err(ServiceError::of)?;
    let mut response = match request.headers().get(IF_NONE_MATCH) == Some(&tag) {
        true => with_status(whole(kind, ""), 304),
        false => whole(kind, text),
    };
    response
        .headers_mut()
        .extend([(ETAG, tag), (CACHE_CONTROL, HeaderValue::from_static("no-cache"))]);
    Ok(response)
}
