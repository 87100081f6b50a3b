//! The whole report, and the one file that holds it.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use soapstone_protocol::SampleResult;

use super::{Html, SCRIPT, STYLE, builds, chart, failures, overview, samples, tables};
use crate::{Blobs, Summary, markup};

/// Every part, with a bar of links to them. `results` are the [`Summary::results`].
pub fn body(
    summary: &Summary,
    results: impl Iterator<Item = io::Result<SampleResult>>,
    blobs: Blobs<'_>,
) -> io::Result<Html> {
    let parts = [
        ("verdict", "Verdict", overview(summary)),
        ("failures", "Failures", failures(summary, blobs)),
        ("not-run", "Not run", tables::not_run(summary)),
        ("samples", "Samples", samples::samples(summary, results, blobs)?),
        ("probabilities", "Probabilities", chart(summary)),
        ("coverage", "Coverage", tables::coverage(summary)),
        ("builds", "Builds", builds(summary)),
    ];
    let links = parts.iter().filter(|(.., part)| !part.is_empty());
    let links: Html =
        links.map(|(id, name, _)| markup!("<a href='#{}'>{}</a>", id, name)).collect();
    Ok(markup!(
        "<div class='report'><header class='bar'><span class='brand'>Soapstone</span>\
         <nav aria-label='Sections'>{}</nav>\
         <button type='button' class='needs-script' data-search aria-keyshortcuts='/'>Search <kbd>/</kbd></button>\
         <button type='button' class='needs-script' data-theme-switch aria-label='Switch between light and dark'>◐</button>\
         </header>\n<main class='sheet'>{}</main></div>\n",
        links,
        parts.into_iter().map(|(.., part)| part).collect::<Html>()
    ))
}

/// A style or a script as a browser reads it, and the hash by which the page's policy allows it.
fn inline(source: &str) -> (Html, String) {
    let text = source.replace("\r\n", "\n");
    let hash = STANDARD.encode(Sha256::digest(&text));
    (Html::trusted(text), hash)
}

pub fn write_html(
    summary: &Summary,
    results: impl Iterator<Item = io::Result<SampleResult>>,
    blobs: Blobs<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let title = format!("{}: {}", summary.project, summary.title(str::to_owned));
    write_page(&title, body(summary, results, blobs)?, out)
}

/// One file that works offline, with the style and the script of every view.
pub fn write_page(title: &str, body: Html, out: &mut dyn Write) -> io::Result<()> {
    write_document(title, body, Some(SCRIPT), out)
}

/// Without a script, its policy allows none.
pub(crate) fn write_document(
    title: &str,
    body: Html,
    script: Option<&str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let ((style, style_hash), script) = (inline(STYLE), script.map(inline));
    let head = markup!(
        "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-{}'; \
         {}img-src data:; base-uri 'none'; form-action 'none'\">\n\
         <meta name='viewport' content='width=device-width, initial-scale=1'>\n\
         <link rel='icon' href='data:,'><title>{}</title>\n<style>{}</style></head><body>\n",
        style_hash,
        script.as_ref().map(|(_, hash)| markup!("script-src 'sha256-{}'; ", hash)),
        title,
        style
    );
    let script = script.map(|(script, _)| markup!("<script>{}</script>", script));
    writeln!(out, "{head}{body}{}</body></html>", script.unwrap_or_default())
}
