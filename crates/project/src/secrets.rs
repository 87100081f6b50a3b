//! [`Secrets`]: the values that no report and no stored run may show.

use std::sync::LazyLock;

use regex::Regex;
use soapstone_arbiter::{Literal, Spec};
use soapstone_template::{Piece, Text, Values};

use crate::{Call, Project};

/// The values whose variable, element or header has a name that says that they are secret.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    pub texts: Vec<Text>,
}

impl Secrets {
    /// Whether the name of a variable, an element or an attribute says that it holds a secret.
    pub fn is_secret_name(name: &str) -> bool {
        const WORDS: &[&str] = &[
            "password",
            "passwd",
            "passwort",
            "passphrase",
            "secret",
            "token",
            "apikey",
            "credential",
        ];
        let name = name.to_ascii_lowercase().replace(['_', '-'], "");
        WORDS.iter().any(|word| name.contains(word))
            || matches!(&*name, "pwd" | "pass" | "pin" | "authorization")
    }

    /// Adds what the calls put in secret places, whatever its variable is called.
    pub(crate) fn add_uses(&mut self, calls: &[&Call]) {
        calls
            .iter()
            .flat_map(|call| [&call.request, &call.response])
            .for_each(|spec| self.add_spec(spec));
    }

    fn add_spec(&mut self, spec: &Spec) {
        /// The name of the element or attribute whose value starts where some XML ends.
        static OPENED: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?:<([^\s<>/]+)[^<>]*>[^<>]*|([^\s=]+)\s*=\s*["'])$"#).ok()
        });
        let headers =
            spec.http_headers.iter().filter(|(name, _)| Self::is_secret_name(name.as_str()));
        self.texts.extend(
            headers.filter_map(|(_, matcher)| matcher.value()).flat_map(|text| text.split().1),
        );
        for shape in spec.shapes() {
            shape.leaves(&mut |matcher, _, slot| {
                let value = matcher.value().filter(|_| Self::is_secret_name(&slot.name.local));
                self.texts.extend(value.into_iter().flat_map(|text| text.split().1));
            });
        }
        if let Some(Literal::Content(xml, _) | Literal::Envelope(xml)) = &spec.literal {
            let (written, values) = xml.split();
            for (before, value) in written.iter().zip(values) {
                let opened = OPENED.as_ref().and_then(|pattern| pattern.captures(before));
                let name = opened.and_then(|found| found.get(1).or(found.get(2)));
                let local = name.and_then(|name| name.as_str().rsplit(':').next());
                self.texts.extend(local.is_some_and(Self::is_secret_name).then_some(value));
            }
        }
    }
}

impl Project {
    /// Whether the value of a variable stands anywhere that secrets do.
    pub fn keeps_secret(&self, value: &str) -> bool {
        let (none, mut resets) = (Values::default(), Secrets::default());
        resets.add_uses(
            &self.components.iter().filter_map(|c| c.reset.as_deref()).collect::<Vec<_>>(),
        );
        let texts =
            self.scenarios.iter().map(|s| &s.secrets).chain([&resets]).flat_map(|s| &s.texts);
        let headers = self.components.iter().flat_map(|component| &component.http_headers);
        let mut headers = headers.filter(|(name, _)| Secrets::is_secret_name(name.as_str()));
        !value.is_empty()
            && (texts.flat_map(|text| text.pieces(&none)).any(|piece| piece == Piece::Value(value))
                || headers
                    .any(|(_, header)| String::from_utf8_lossy(header.as_bytes()).contains(value)))
    }
}
