//! Reads how a component is reached, and the TLS of a wire.
//!
//! A value that is empty counts as not written, so that an environment can switch a part off.

use http::HeaderName;
use soapstone_source::{Access, Document, Location, Place, WireTls, endpoint};
use soapstone_template::{Text, Values};
use soapstone_yaml::{Data, Entry, Keys};

use super::Reader;
use crate::grammar::Section;
use crate::grammar::components::{
    AUTH, BASIC, CLIENT_AUTH, CLIENT_TLS, FRAMINGS, HTTP, NTLM, OAUTH, PROXY, WIRE_TLS,
};

impl Reader<'_> {
    pub(super) fn access(&mut self, keys: Keys<'_>, base: &Location) -> Access {
        let mut access = Access::default();
        let http = self.part(keys.get("http"), &HTTP);
        self.framing(http, &mut access);
        // Their mistakes are reported where these keys are read for the component itself.
        let own = |key| keys.get(key).and_then(|entry| self.setting(entry).ok());
        let is_virtual = keys.get("virtual").is_some_and(|entry| self.flag(entry) == Ok(true));
        let is_url = |text: String| matches!(Location::parse(&text), Location::Url(_));
        if is_virtual && !["wsdl", "openapi"].into_iter().filter_map(own).any(is_url) {
            // Nothing is reached, so an environment that plays it needs none of its keys.
            return access;
        }
        access.endpoint = own("endpoint").and_then(|text| endpoint(&text).ok());
        access.patience = Some(Access::patience_for(self.timeout));
        access.no_cookies = self.switch(keys, "cookies") == Some(false);
        access.follows_redirects = self.switch(keys, "redirects") == Some(true);
        self.client_tls(keys.get("tls"), base, &mut access);
        keys.get("proxy").into_iter().for_each(|entry| self.proxy(entry, &mut access));
        self.auth(keys.get("auth"), &mut access);
        access
    }

    pub(super) fn wire_tls(&mut self, entry: &Entry, base: &Location) -> Option<WireTls> {
        let keys = self.part(Some(entry), &WIRE_TLS);
        let password = self.secret_word(keys, "password");
        let roots = self.key_files(keys.get("clientCa"), base);
        let Some((files, place)) = self.identity_files(keys, base) else {
            let is_named = |key: &&str| !keys.lacks(key, &WIRE_TLS);
            if !keys.0.is_empty() && !["cert", "pkcs12", "key"].iter().any(is_named) {
                self.problems.push(entry.place.error("a wire's `tls` needs a `cert`"));
            }
            return None;
        };
        let read = roots.iter().map(|(file, at)| (Access::certificates(file, &password), at));
        let client_roots = read.filter_map(|(read, at)| self.at(at, read)).flatten().collect();
        let identity = self.at(&place, Access::identity(&files, &password))?;
        Some(WireTls { identity, client_roots, greeted: Default::default() })
    }

    fn client_tls(&mut self, entry: Option<&Entry>, base: &Location, access: &mut Access) {
        let keys = self.part(entry, &CLIENT_TLS);
        let password = self.secret_word(keys, "password");
        for (file, place) in self.key_files(keys.get("ca"), base) {
            let found = self.at(&place, Access::certificates(&file, &password));
            access.roots.extend(found.into_iter().flatten());
        }
        if let Some((files, place)) = self.identity_files(keys, base) {
            access.identity = self.at(&place, Access::identity(&files, &password));
        }
        access.unverified = self.switch(keys, "verify") == Some(false);
        if let Some((name, place)) = self.nonempty(keys.get("serverName")) {
            self.at(place, access.set_server_name(&name));
        }
    }

    fn proxy(&mut self, entry: &Entry, access: &mut Access) {
        let is_map = matches!(entry.value.data, Data::Map(_));
        let keys = self.part(is_map.then_some(entry), &PROXY);
        let url = if is_map { self.needed(keys, "url", &PROXY, entry) } else { Some(entry) };
        let (user, password) = (self.word(keys, "user"), self.secret_word(keys, "password"));
        let except: Vec<String> =
            self.words(keys.get("except")).into_iter().map(|it| it.0).collect();
        let Some(((text, place), url)) = self.nonempty(url).zip(url) else { return };
        let held = access.set_proxy(&text, (&user, &password), &except.join(","));
        for password in self.at(place, held).unwrap_or_default() {
            let variables = self.variables_of(url).into_iter();
            let holds = |text: &Text| text.render(&Values::default()).contains(&password);
            self.secrets.extend(variables.filter(holds).chain([Text::plain(&password)]));
        }
    }

    fn auth(&mut self, entry: Option<&Entry>, access: &mut Access) {
        let kinds = self.part(entry, &AUTH);
        let mut used = Vec::new();
        for kind in kinds.0 {
            let set = match &*kind.key {
                "basic" | "ntlm" => self.login(kind, access),
                "oauth2" => self.oauth(kind, access),
                "bearer" => Some(self.secret_word(kinds, "bearer"))
                    .filter(|token| !token.trim().is_empty())
                    .map(|token| Access::bearer(&token).map(|it| access.authorization = Some(it))),
                _ => None,
            };
            used.extend(set.map(|set| (self.at(&kind.place, set), kind).1));
        }
        if let [first, second, ..] = used[..] {
            let message = format!("`auth` has both `{}` and `{}`", first.key, second.key);
            let help = "one whose `user`, token or `tokenUrl` is empty is switched off";
            self.problems.push(second.place.error(message).help(help));
        }
    }

    /// `None` if it is switched off.
    fn login(&mut self, entry: &Entry, access: &mut Access) -> Option<Result<(), String>> {
        let is_ntlm = &*entry.key == "ntlm";
        let known = if is_ntlm { &NTLM } else { &BASIC };
        let keys = self.part(Some(entry), known);
        let (domain, password) = (self.word(keys, "domain"), self.secret_word(keys, "password"));
        let user = self.needed(keys, "user", known, entry);
        let (user, _) = self.nonempty(user)?;
        if !is_ntlm {
            return Some(access.set_basic(&user, &password));
        }
        access.set_ntlm(&domain, &user, &password);
        Some(Ok(()))
    }

    fn oauth(&mut self, entry: &Entry, access: &mut Access) -> Option<Result<(), String>> {
        let keys = self.part(Some(entry), &OAUTH);
        let (id, secret) = (self.word(keys, "clientId"), self.secret_word(keys, "clientSecret"));
        let scopes: Vec<String> =
            self.words(keys.get("scope")).into_iter().map(|it| it.0).collect();
        let mut parameters = vec![("scope".to_owned(), scopes.join(" "))];
        let params = Keys(keys.map("params", &mut self.problems));
        for Entry { key, .. } in params.0 {
            let is_secret = crate::Secrets::is_secret_name(key);
            let read = if is_secret { Self::secret_word } else { Self::word };
            parameters.push((key.to_string(), read(self, params, key)));
        }
        let in_body = self.choice(keys, "clientAuth", CLIENT_AUTH) == Some("body");
        let url = self.needed(keys, "tokenUrl", &OAUTH, entry);
        let (url, _) = self.nonempty(url)?;
        Some(access.set_oauth(&url, (&id, &secret), &parameters, in_body))
    }

    fn framing(&mut self, keys: Keys<'_>, access: &mut Access) {
        let framing = self.choice(keys, "framing", FRAMINGS);
        access.chunked = framing == Some("chunked");
        access.keeps_framing = framing == Some("keep");
        access.keeps_host = self.switch(keys, "keepHost") == Some(true);
        access.closes = self.switch(keys, "keepAlive") == Some(false);
        for (name, place) in self.words(keys.get("spell")) {
            let wrong = |_| format!("`{name}` is not a name for an HTTP header");
            let checked = HeaderName::try_from(&name).map_err(wrong);
            access.spellings.extend(self.at(&place, checked).map(|_| name));
        }
    }

    /// The files of a certificate and its key, and the place that their mistakes belong to.
    fn identity_files(
        &mut self,
        keys: Keys<'_>,
        base: &Location,
    ) -> Option<(Vec<Document>, Place)> {
        let errors = self.problems.errors();
        let named = ["cert", "pkcs12", "key"].map(|key| self.key_files(keys.get(key), base));
        let (files, places): (Vec<_>, Vec<_>) = named.into_iter().flatten().unzip();
        Some((files, places.into_iter().next().filter(|_| self.problems.errors() == errors)?))
    }

    fn key_files(&mut self, entry: Option<&Entry>, base: &Location) -> Vec<(Document, Place)> {
        let mut files = Vec::new();
        for (path, place) in self.words(entry) {
            let file = self.keep(|reader| match base.join(&path) {
                _ if path.contains("-----BEGIN") => {
                    Err(place.error("name a file here, not what it holds"))
                }
                Ok(location @ Location::File(_)) => reader.document(&location, &place),
                _ => Err(place.error("a certificate or a key must be a file, not a URL")),
            });
            let private = file.as_ref().filter(|file| Access::is_private(file));
            self.secret_files.extend(private.map(|file| file.location.clone()));
            files.extend(file.map(|file| (file, place)));
        }
        files
    }

    fn at<T>(&mut self, place: &Place, result: Result<T, String>) -> Option<T> {
        self.problems.keep(result.map_err(|cause| place.error(cause)))
    }

    /// The keys of a map that may be left out or empty.
    fn part<'y>(&mut self, entry: Option<&'y Entry>, known: &Section) -> Keys<'y> {
        let is_empty = |entry: &Entry| {
            matches!(entry.value.data, Data::Null) || self.setting(entry).as_deref() == Ok("")
        };
        match entry.filter(|entry| !is_empty(entry)) {
            Some(entry) => entry.value.keys(&entry.what(), known, &mut self.problems),
            None => Keys(&[]),
        }
    }

    /// The key that switches a part on. It may be empty, but to leave it out is a slip.
    fn needed<'y>(
        &mut self,
        keys: Keys<'y>,
        key: &str,
        known: &Section,
        part: &Entry,
    ) -> Option<&'y Entry> {
        if keys.lacks(key, known) && !keys.0.is_empty() {
            self.problems.push(part.place.error(format!("`{}` needs a `{key}`", part.key)));
        }
        keys.get(key)
    }

    fn nonempty<'y>(&mut self, entry: Option<&'y Entry>) -> Option<(String, &'y Place)> {
        let entry = entry.filter(|entry| !matches!(entry.value.data, Data::Null))?;
        let text = self.keep(|reader| reader.setting(entry)).filter(|text| !text.is_empty())?;
        Some((text, &entry.place))
    }

    fn word(&mut self, keys: Keys<'_>, key: &str) -> String {
        self.nonempty(keys.get(key)).map(|(text, _)| text).unwrap_or_default()
    }

    /// A value or a list of them.
    fn words(&mut self, entry: Option<&Entry>) -> Vec<(String, Place)> {
        let Some(entry) = entry else { return Vec::new() };
        let items = entry.value.one_or_many().iter().filter(|it| !matches!(it.data, Data::Null));
        let texts = items.filter_map(|item| {
            let text = item.text(&entry.what());
            let text = text.and_then(|text| self.scope.constant(text, &item.place));
            Some((self.problems.keep(text)?, item.place.clone()))
        });
        texts.filter(|(text, _)| !text.is_empty()).collect()
    }

    fn variables_of(&self, entry: &Entry) -> Vec<Text> {
        let text = entry.text().and_then(|text| self.scope.compile(text, &entry.place));
        text.map(|text| text.split().1).unwrap_or_default()
    }

    fn secret_word(&mut self, keys: Keys<'_>, key: &str) -> String {
        let text = self.word(keys, key);
        if let Some(entry) = keys.get(key).filter(|_| !text.is_empty()) {
            self.secrets.extend(self.variables_of(entry).into_iter().chain([Text::plain(&text)]));
        }
        text
    }

    fn switch(&mut self, keys: Keys<'_>, key: &str) -> Option<bool> {
        self.nonempty(keys.get(key))?;
        self.optional(keys, key, Self::flag)
    }

    fn choice(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        known: &[&'static str],
    ) -> Option<&'static str> {
        let (text, place) = self.nonempty(keys.get(key))?;
        let found = known.iter().copied().find(|word| word.eq_ignore_ascii_case(&text));
        let wrong = || format!("`{key}` is one of {}, not `{text}`", known.join(", "));
        self.at(place, found.ok_or_else(wrong))
    }
}
