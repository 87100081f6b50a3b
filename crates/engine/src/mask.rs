//! [`Mask`]: keeps secrets out of everything that leaves the engine.
//!
//! A secret is the value of a variable, an element or an attribute whose name says that it is one.

use std::sync::LazyLock;

use http::header::LOCATION;
use regex::{Match, Regex};
use soapstone_arbiter::Packet;
use soapstone_project::Secrets;
use soapstone_protocol::{Finding, SampleResult};
use soapstone_soap::{Element, Tree, escaped};
use soapstone_source::Limits;

const MASK: &str = "***";
/// A shorter secret is only masked where its name stands, since it would match all over.
const SHORTEST: usize = 4;

#[derive(Default)]
pub struct Mask {
    values: Vec<String>,
}

fn holds_secret(element: Element<'_>) -> bool {
    // Whoever holds a SAML assertion can often act as its subject.
    let is_assertion = element.local() == "Assertion"
        && element.namespace().starts_with("urn:oasis:names:tc:SAML");
    let is_its_value = is_generic(element.local())
        && element.parent().is_some_and(|parent| Secrets::is_secret_name(parent.local()));
    is_assertion
        || (Secrets::is_secret_name(element.local()) || is_its_value)
            && element.children().next().is_none()
            && is_secret(&element.text())
}

/// Such a name takes its meaning from what holds it, as in `credentials/key`.
fn is_generic(name: &str) -> bool {
    ["key", "value", "item", "string"].iter().any(|word| name.eq_ignore_ascii_case(word))
}

/// A flag such as `passwordExpired` gives nothing away.
fn is_secret(value: &str) -> bool {
    !matches!(value.trim(), "" | "true" | "false")
}

impl Mask {
    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() >= SHORTEST
            && is_secret(value)
            && !self.values.iter().any(|known| known == value)
        {
            let lightly = value.replace('&', "&amp;").replace('<', "&lt;");
            self.values.extend([
                escaped(value),
                escaped(&escaped(value)),
                lightly.replace('&', "&amp;"),
                lightly.replace('>', "&gt;"),
                lightly,
                value.to_owned(),
                soapstone_openapi::encoded(value),
                value.replace('\\', "\\\\").replace('"', "\\\""),
            ]);
        }
    }

    /// Adds `written` if it hides a secret by escaping it.
    fn add_spelling(&mut self, written: &str, meant: &str) {
        let hides = |value: &String| meant.contains(value) && !written.contains(value);
        if written != meant && self.values.iter().any(hides) {
            self.values.push(written.to_owned());
        }
    }

    /// A message as text, with its secret elements masked. Their values are secret from now on.
    pub fn learn(&mut self, packet: &Packet, limits: Limits) -> String {
        for (name, value) in &packet.headers {
            if Secrets::is_secret_name(name.as_str()) {
                self.add(
                    String::from_utf8_lossy(value.as_bytes())
                        .rsplit(' ')
                        .next()
                        .unwrap_or_default(),
                );
            } else if name == LOCATION {
                self.named(&String::from_utf8_lossy(value.as_bytes()));
            }
        }
        let text = packet.text(limits);
        let Some(tree) = Tree::parse(&text, limits.depth).ok().filter(|_| packet.line.is_none())
        else {
            return self.named(
                &packet
                    .line
                    .iter()
                    .fold(text, |text, (method, target)| format!("{method} {target}\n{text}")),
            );
        };
        let (source, mut out, mut copied) = (tree.text(), String::new(), 0);
        for element in tree.root().descendants() {
            let attributes = element.attributes();
            attributes
                .iter()
                .filter(|a| Secrets::is_secret_name(a.local))
                .for_each(|a| self.add(a.value));
            let range = element.range();
            let tags =
                || source.get(range.clone()).and_then(|own| own.find('>').zip(own.rfind("</")));
            if let Some((open, close)) =
                holds_secret(element).then(tags).flatten().filter(|_| range.start >= copied)
            {
                self.add(&element.text());
                out.extend([&source[copied..=range.start + open], MASK]);
                copied = range.start + close;
            } else if element.children().next().is_none() {
                // A field may hold XML or JSON of its own, or a secret in another spelling.
                let text = element.text();
                if text.contains(['<', '{', '=']) {
                    self.named(&text);
                }
                if let Some((open, close)) = tags().filter(|(open, close)| open < close) {
                    self.add_spelling(&source[range.start + open + 1..range.start + close], &text);
                }
            }
        }
        out + &source[copied..]
    }

    /// Masks the secret members of JSON, parameters of a query and elements of XML that is only text.
    fn named(&mut self, text: &str) -> String {
        static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#""([^"\\]+)"\s*:\s*(?:(?:\{\s*"(?i:key|value)"\s*:\s*)?"((?:[^"\\]|\\.)*)"|(-?\d[^,}\s]*)|\[(\s*"[^\]{]*)\])|(?m:^|[?&#])([\w.\[\]%-]+)=([^&\s"<]+)|<([^\s<>/]+)[^<>]*>([^<]+)"#).ok()
        });
        let (mut out, mut copied) = (String::new(), 0);
        for found in NAMED.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let mut groups = found.iter().skip(1).flatten();
            let is_named = |(name, value): &(Match<'_>, Match<'_>)| {
                Secrets::is_secret_name(name.as_str()) && is_secret(value.as_str())
            };
            let Some((name, value)) = groups.next().zip(groups.next()) else { continue };
            if is_named(&(name, value)) {
                let is_list = value.as_str().trim_start().starts_with('"');
                value
                    .as_str()
                    .split(|c| is_list && c == '"')
                    .filter(|one| !is_list || one.trim() != ",")
                    .for_each(|one| self.add(one));
                out.extend([&text[copied..value.start()], MASK]);
                copied = value.end();
            } else if value.as_str().contains('\\')
                && let Ok(meant) =
                    serde_json::from_str::<String>(&format!("\"{}\"", value.as_str()))
            {
                self.add_spelling(value.as_str(), &meant);
            }
        }
        out + &text[copied..]
    }

    pub fn apply(&self, text: &mut String) {
        let mut found: Vec<&String> =
            self.values.iter().filter(|value| text.contains(*value)).collect();
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found.into_iter().for_each(|value| *text = text.replace(value, MASK));
        // A long secret may have been shortened for display.
        for start in self.values.iter().filter_map(|value| value.get(..64)) {
            while let Some(at) = text.find(start) {
                text.replace_range(
                    at..text[at..].find('…').map_or(text.len(), |end| at + end),
                    MASK,
                );
            }
        }
    }

    pub fn result(&self, result: &mut SampleResult) {
        for (name, value) in &mut result.values {
            if Secrets::is_secret_name(name) && is_secret(value) {
                *value = MASK.into();
            }
            self.apply(value);
        }
        result.notes.iter_mut().for_each(|note| self.apply(note));
        let findings = result.interactions.iter_mut().filter_map(|one| one.finding.as_mut());
        findings.for_each(|finding| self.finding(finding));
    }

    pub fn finding(&self, finding: &mut Finding) {
        self.apply(&mut finding.summary);
        for mismatch in &mut finding.mismatches {
            let name = mismatch.path.rsplit(['/', '@', ' ']).next().unwrap_or_default();
            let is_count = mismatch.path.starts_with("count(");
            if Secrets::is_secret_name(name) && mismatch.rule.is_none() && !is_count {
                let is_value = |text: &&mut String| is_secret(text) && !text.starts_with('(');
                [&mut mismatch.expected, &mut mismatch.actual]
                    .into_iter()
                    .filter(is_value)
                    .for_each(|text| *text = MASK.into());
            }
            [&mut mismatch.expected, &mut mismatch.actual]
                .into_iter()
                .chain(&mut mismatch.rule)
                .for_each(|text| self.apply(text));
        }
    }
}
