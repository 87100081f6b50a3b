//! [`Frame`]: what stands around every page, and the pages that stand in for one.

use soapstone_protocol::{ServiceError, Trouble};
use soapstone_report::html::Html;
use soapstone_report::markup;

use super::SECTIONS;
use super::words::sentence;

pub(super) struct Page {
    pub(super) title: String,
    /// It has the page's `<main>`.
    pub(super) content: Html,
}

pub(super) struct Frame<'a> {
    pub(super) root: &'a str,
    pub(super) section: &'a str,
    /// Who has signed in.
    pub(super) tenant: Option<&'a str>,
}

impl Page {
    /// One column under a heading. `aside` stands beside the heading.
    pub(super) fn sheet(title: &str, aside: Html, content: Html) -> Self {
        let content = markup!(
            r#"<main class="sheet page"><div class="heading"><h1>{}</h1>{}</div>{}</main>"#,
            title,
            aside,
            content
        );
        Self { title: title.into(), content }
    }
}

impl Frame<'_> {
    pub(super) fn around(&self, page: &Page) -> Html {
        let root = self.root;
        let link = |(section, label): (&str, &str)| {
            let current = if section == self.section { "page" } else { "false" };
            markup!(r#"<a href="{}{}" aria-current="{}">{}</a>"#, root, section, current, label)
        };
        let account = self.tenant.map(|tenant| {
            markup!(
                r#"<form data-action method="post" action="{}sign-out"><span class="tenant" title="Your tenant">{}</span><button>Sign out</button></form>"#,
                root, tenant
            )
        });
        markup!(
            r##"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{1} · Soapstone</title><link rel="icon" href="{0}assets/icon.svg">
<link rel="stylesheet" href="{0}assets/report.css"><link rel="stylesheet" href="{0}assets/portal.css">
<script src="{0}assets/theme.js"></script><script src="{0}assets/hold.js"></script>
<script defer src="{0}assets/report.js"></script>
<script type="module" src="{0}assets/portal.js"></script></head>
<body><a class="leap" href="#content">Skip to the content</a>
<header class="masthead"><div class="sheet"><a class="home" href="{0}"><img src="{0}assets/icon.svg" alt="" width="24" height="24">Soapstone</a>
<nav aria-label="Portal">{2}</nav><div class="account">{3}
<button type="button" class="needs-script" data-theme-switch aria-label="Switch between light and dark">◐</button></div></div></header>
<div class="notices"><p id="trouble" role="alert" class="alert"></p>
<p id="offline" role="status" class="notice" hidden>The server cannot be reached. This page goes on when it can.</p>
<noscript><p class="notice">Signing in, starting a task and live pages need JavaScript.</p></noscript></div>
<div id="content" tabindex="-1">{4}</div></body></html>"##,
            root,
            page.title,
            SECTIONS.into_iter().map(link).collect::<Html>(),
            account,
            page.content
        )
    }
}

pub(super) fn sign_in(root: &str) -> Page {
    let content = markup!(
        r#"<main class="alone"><form class="card" data-action method="post" action="{}sign-in"><h1>Sign in</h1>
<label class="field">API key<input name="key" type="password" autocomplete="current-password" required autofocus></label>
<p role="alert" class="alert"></p><button class="primary">Sign in</button>
<p class="soft">Whoever runs this server makes a key with <code>soapstone keys add TENANT</code>.</p></form></main>"#,
        root
    );
    Page { title: "Sign in".into(), content }
}

pub(super) fn refusal(error: &ServiceError, root: &str) -> Page {
    let title = match error.trouble {
        Trouble::NotFound => "Not found",
        Trouble::Server => "Something went wrong",
        _ => "This cannot be shown",
    };
    let content = markup!(
        r#"<main class="alone"><div class="card"><h1>{}</h1><p>{}</p><p><a href="{}">Back to the sessions</a></p></div></main>"#,
        title,
        sentence(&error.message),
        root
    );
    Page { title: title.into(), content }
}
