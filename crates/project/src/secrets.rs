//! [`Secrets`]: the values that no report and no stored run may show.

use std::sync::LazyLock;

use regex::Regex;
use soapstone_arbiter::Spec;
use soapstone_source::{Location, Place, Problem, Problems};
use soapstone_template::{Piece, Slot, Text, Values};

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
            "kennwort",
            "passcode",
            "pwd",
            "privatekey",
            "accesskey",
            "subscriptionkey",
            "sessionkey",
            "sessionid",
        ];
        /// These are parts of other words, so they count only as the last word of a name.
        const LAST: &[&str] = &["pin", "cvv", "cvc", "otp", "jwt"];
        let stem = name.trim_end_matches(|c: char| !c.is_alphabetic());
        let is_last = |word: &&str| {
            let parts = stem.split_at_checked(stem.len().wrapping_sub(word.len()));
            parts.is_some_and(|(before, last)| {
                last.eq_ignore_ascii_case(word)
                    && (!before.ends_with(char::is_alphabetic)
                        || before.ends_with(char::is_lowercase)
                            && last.starts_with(char::is_uppercase))
            })
        };
        let name = stem.to_ascii_lowercase().replace(['_', '-'], "");
        WORDS.iter().any(|word| name.contains(word))
            || LAST.iter().any(is_last)
            || matches!(
                &*name,
                "pass" | "authorization" | "proxyauthorization" | "cookie" | "setcookie"
            )
    }

    /// Adds what the calls put in secret places, whatever its variable is called.
    pub(crate) fn add_uses(&mut self, calls: &[&Call]) {
        calls
            .iter()
            .flat_map(|call| [&call.request, &call.response])
            .for_each(|spec| self.add_spec(spec));
    }

    fn add_spec(&mut self, spec: &Spec) {
        /// The name of the element, attribute or member whose value starts where some XML or JSON ends.
        static OPENED: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?:<([^\s<>/]+)[^<>]*>[^<>]*|([^\s=]+)\s*=\s*["']|"([^"]+)"\s*:\s*"?)$"#)
                .ok()
        });
        let headers =
            spec.http_headers.iter().filter(|(name, _)| Self::is_secret_name(name.as_str()));
        self.texts.extend(headers.filter_map(|(_, matcher)| matcher.value()).flat_map(parts));
        spec.leaves(&mut |matcher, _, slot| {
            let value = matcher.value().filter(|_| Self::is_secret_name(&slot.name.local));
            self.texts.extend(value.into_iter().flat_map(parts));
        });
        for xml in spec.literals() {
            let (written, values) = xml.split();
            let tags =
                written.iter().flat_map(|xml| xml.split('<')).filter_map(|tag| tag.split_once('>'));
            let is_secret = |tag: &str| {
                tag.split_whitespace()
                    .next()
                    .and_then(|name| name.rsplit(':').next())
                    .is_some_and(Self::is_secret_name)
            };
            let plain = tags.filter(|(tag, text)| {
                !tag.starts_with('/') && is_secret(tag) && !text.trim().is_empty()
            });
            self.texts.extend(plain.map(|(_, text)| Text::plain(text)));
            for (before, value) in written.iter().zip(values) {
                let opened = OPENED.as_ref().and_then(|pattern| pattern.captures(before));
                let name = opened.and_then(|found| found.iter().skip(1).flatten().next());
                let local = name.and_then(|name| name.as_str().rsplit(':').next());
                self.texts.extend(local.is_some_and(Self::is_secret_name).then_some(value));
            }
        }
    }
}

/// The variables of a text, or the text itself if it has none.
fn parts(text: &Text) -> Vec<Text> {
    Some(text.split().1).filter(|values| !values.is_empty()).unwrap_or_else(|| vec![text.clone()])
}

fn is_telling(secret: &str) -> bool {
    !matches!(secret.trim(), "" | "true" | "false")
}

/// Also masks a secret as a URL spells it, in each of its parts.
fn masking(mut secrets: Vec<String>) -> impl Fn(String) -> String {
    secrets.retain(|secret| secret.len() >= 4);
    // Each scenario repeats the project's own. The longest go first, since one may hold another.
    secrets.sort_unstable_by(|one, next| (next.len(), next).cmp(&(one.len(), one)));
    secrets.dedup();
    let spelt = |start: &str, secret: &str| {
        let url = Location::parse(&format!("{start}{secret}")).key();
        url.strip_prefix(start).filter(|own| own.len() >= secret.len()).map(String::from)
    };
    let starts = ["http://host/", "http://host/?", "http://host/#"];
    let in_urls = secrets.iter().flat_map(|one| starts.map(|start| spelt(start, one))).flatten();
    let in_urls: Vec<String> = in_urls.collect();
    move |text| secrets.iter().chain(&in_urls).fold(text, |text, one| text.replace(one, "***"))
}

impl Project {
    /// The secrets that are the same for every sample.
    fn constant_secrets(&self) -> Vec<String> {
        let (none, mut resets) = (Values::default(), Secrets::default());
        resets.add_uses(
            &self.components.iter().filter_map(|c| c.reset.as_deref()).collect::<Vec<_>>(),
        );
        let texts =
            self.scenarios.iter().map(|s| &s.secrets).chain([&resets]).flat_map(|s| &s.texts);
        let pieces = texts
            .flat_map(|text| text.pieces(&none))
            .map(|(Piece::Value(text) | Piece::Written(text))| text.to_owned());
        let headers = self.components.iter().flat_map(|component| &component.http_headers);
        let headers = headers.filter(|(name, _)| Secrets::is_secret_name(name.as_str()));
        let all = pieces.chain(self.supplied.iter().map(|(_, value)| value.clone())).chain(
            headers.map(|(_, header)| String::from_utf8_lossy(header.as_bytes()).into_owned()),
        );
        all.filter(|secret| is_telling(secret)).collect()
    }

    /// Masks the secrets that are the same for every sample.
    pub fn mask(&self) -> impl Fn(String) -> String + use<> {
        masking(self.constant_secrets())
    }

    /// A mistake may quote a value, and that may be a secret. The project's secret `variables`
    /// count too, since it may have no scenario left that holds them.
    pub(crate) fn masked(&self, problems: Problems, variables: &[Text]) -> Problems {
        let none = Values::default();
        let values = variables.iter().map(|text| text.render(&none).into_owned());
        let secrets = values.filter(|value| is_telling(value)).chain(self.constant_secrets());
        let (mask, mut masked) = (masking(secrets.collect()), Problems::default());
        masked.extend(problems.into_iter().map(|problem| Problem {
            message: mask(problem.message),
            help: problem.help.map(&mask),
            place: Place::new(mask(problem.place.file.to_string()).into(), problem.place.line),
            ..problem
        }));
        masked
    }

    /// Whether a variable is secret, by its name or by where its value stands.
    pub fn keeps_secret(&self, name: &str, value: &str) -> bool {
        let is_it = |secret: &String| secret == value || secret.rsplit(' ').next() == Some(value);
        Secrets::is_secret_name(name) || self.constant_secrets().iter().any(is_it)
    }

    /// Whether one of its files may hold a secret. `given` are the values that came from elsewhere.
    pub fn file_holds_secret(&self, file: &Location, given: &[&str]) -> bool {
        let is_column = |slot: Slot| matches!(slot, Slot::Column(_));
        let mut tables =
            self.scenarios.iter().filter(|scenario| scenario.table.place(0).file == file.name());
        let in_rows = tables.any(|scenario| {
            !scenario.overridden.is_empty()
                || scenario.table.columns.iter().any(|name| Secrets::is_secret_name(name))
                || scenario.secrets.texts.iter().flat_map(Text::slots).any(is_column)
        });
        let is_own = |secret: &String| {
            given.iter().all(|value| secret != value && secret.rsplit(' ').next() != Some(value))
        };
        let is_written = self.location == *file
            || self.models.contains(file)
            || self.scenarios.iter().any(|scenario| scenario.place.file == file.name());
        in_rows
            || self.secret_files.contains(file)
            || is_written && (self.defines_secrets || self.constant_secrets().iter().any(is_own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_holds_another_is_masked_whole() {
        let mask = masking(["open", "open-sesame", "open"].map(String::from).into());
        assert_eq!(mask("open-sesame, open".into()), "***, ***");
    }

    #[test]
    fn a_short_word_makes_a_secret_only_where_it_is_a_word() {
        let secret = "cardPin newPIN card_pin pin[2] CVV2 userPwd SessionId Proxy-Authorization \
                      Ocp-Apim-Subscription-Key private_key x.jwt";
        secret.split(' ').for_each(|name| assert!(Secrets::is_secret_name(name), "{name}"));
        let open = "spin SPIN shipping pinCode boardingPass key sortKey authorizationCode é";
        open.split(' ').for_each(|name| assert!(!Secrets::is_secret_name(name), "{name}"));
    }
}
