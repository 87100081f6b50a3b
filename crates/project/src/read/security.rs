//! Reads a component's `security`.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use soapstone_source::{Document, KeyFile, Location, Problem};
use soapstone_template::Text;
use soapstone_wsse::{
    Assertion, Certificate, Decryption, Encryption, Identity, LIFETIME, Part, Policy, Security,
    Signing, UsernameToken, Verification, certificates,
};
use soapstone_yaml::{Data, Entry, Keys};

use super::Reader;
use crate::grammar::Section;
use crate::grammar::components::{DECRYPT, ENCRYPT, POLICY, SECURITY, SIGN, VERIFY};

/// One of `sign`, `verify`, `encrypt` and `decrypt`.
#[derive(Clone, Copy)]
struct Block<'y> {
    /// Its `key` or `cert`, which may stand in place of the whole map.
    main: &'y Entry,
    keys: Keys<'y>,
    base: &'y Location,
}

fn unusable(entry: &Entry, document: &Document, cause: String) -> Problem {
    entry.place.error(format!("cannot use `{}`: {cause}", document.location))
}

impl Reader<'_> {
    pub(super) fn security(&mut self, entry: &Entry, base: &Location) -> Option<Security> {
        if self.is_off(entry) {
            return None;
        }
        let entries = self.problems.keep(entry.map())?;
        if let Some(stray) = entries.iter().find(|entry| POLICY.get(&entry.key).is_some()) {
            let message = format!("`{}` belongs under `request` or `response`", stray.key);
            self.problems.push(stray.place.error(message));
            return None;
        }
        let keys = entry.value.keys("`security`", &SECURITY, &mut self.problems);
        let [request, response] = ["request", "response"].map(|side| {
            self.present(keys, side).map(|entry| self.policy(entry, base)).unwrap_or_default()
        });
        Some(Security::new(request, response))
    }

    /// An empty value switches a part off.
    fn is_off(&self, entry: &Entry) -> bool {
        matches!(entry.value.data, Data::Null)
            || self.setting(entry).is_ok_and(|text| text.trim().is_empty())
    }

    fn present<'y>(&self, keys: Keys<'y>, key: &str) -> Option<&'y Entry> {
        keys.get(key).filter(|entry| !self.is_off(entry))
    }

    /// Like [`optional`](Self::optional), for a value that may be empty.
    fn filled<T>(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        read: impl FnOnce(&Self, &Entry) -> Result<T, Problem>,
    ) -> Option<T> {
        let entry = self.present(keys, key)?;
        self.keep(|reader| read(reader, entry))
    }

    fn named_value<T: FromStr<Err = String>>(&self, entry: &Entry) -> Result<T, Problem> {
        self.setting(entry)?.trim().parse().map_err(|cause| entry.place.error(cause))
    }

    /// The items of a list, or the one value, as entries under the same key.
    fn each_of(&self, entry: &Entry) -> Vec<Entry> {
        let items = entry.value.one_or_many().iter();
        let entries = items.map(|value| Entry {
            key: entry.key.clone(),
            place: value.place.clone(),
            value: value.clone(),
        });
        entries.filter(|entry| !self.is_off(entry)).collect()
    }

    fn message_parts(&self, entry: &Entry) -> Result<Vec<Part>, Problem> {
        let mut parts = Vec::new();
        for item in self.each_of(entry) {
            for name in self.setting(&item)?.split(',') {
                parts.push(name.trim().parse().map_err(|cause| item.place.error(cause))?);
            }
        }
        if parts.is_empty() { Err(entry.place.error("`parts` names no part")) } else { Ok(parts) }
    }

    /// A value that no report may show.
    fn hidden(&mut self, entry: &Entry) -> Result<String, Problem> {
        if let Data::Null = entry.value.data {
            return Ok(String::new());
        }
        let (value, text) =
            (self.setting(entry)?, self.scope.compile(entry.text()?, &entry.place)?);
        let variables = text.split().1;
        self.secrets.extend(variables.is_empty().then_some(text).into_iter().chain(variables));
        Ok(value)
    }

    fn policy(&mut self, entry: &Entry, base: &Location) -> Policy {
        let keys = entry.value.keys(&entry.what(), &POLICY, &mut self.problems);
        let sign = self.block(keys, "sign", &SIGN, base, Self::signing);
        let timestamp = self.filled(keys, "timestamp", Self::lifetime);
        let mut users = Vec::new();
        for user in keys.map("users", &mut self.problems) {
            let password = self.keep(|reader| reader.hidden(user)).filter(|p| !p.is_empty());
            users.extend(password.map(|password| (user.key.to_string(), password)));
        }
        let (usual, saml) = (Policy::default(), self.present(keys, "saml"));
        Policy {
            actor: self.filled(keys, "actor", Self::setting),
            must_understand: self.filled(keys, "mustUnderstand", Self::flag).unwrap_or(true),
            timestamp: match keys.get("timestamp") {
                Some(_) => timestamp.flatten(),
                None => sign.is_some().then_some(LIFETIME),
            },
            username: self.username_token(keys),
            assertion: saml.and_then(|entry| self.keep(|reader| reader.saml(entry, base))),
            sign,
            encrypt: self.block(keys, "encrypt", &ENCRYPT, base, Self::encryption),
            demands_timestamp: timestamp.flatten().is_some(),
            skew: self.filled(keys, "skew", Self::duration).unwrap_or(usual.skew),
            users,
            verify: self.block(keys, "verify", &VERIFY, base, Self::verification),
            decrypt: self.block(keys, "decrypt", &DECRYPT, base, Self::decryption),
        }
    }

    /// True, false or a duration.
    fn lifetime(&self, entry: &Entry) -> Result<Option<Duration>, Problem> {
        let flag = self.flag(entry).map(|is_on| is_on.then_some(LIFETIME));
        flag.or_else(|_| self.timeout(entry).map(Some))
    }

    fn username_token(&mut self, keys: Keys<'_>) -> Option<UsernameToken> {
        let kind = self.filled(keys, "passwordType", Self::named_value).unwrap_or_default();
        let [nonce, created] = ["nonce", "created"].map(|key| self.filled(keys, key, Self::flag));
        let mut details = ["password", "passwordType", "nonce", "created"].into_iter();
        if let (None, Some(stray)) = (keys.get("username"), details.find_map(|key| keys.get(key))) {
            let problem = stray.place.error(format!("`{}` needs a `username`", stray.key));
            self.problems.push(problem.help("a key's password goes beside its `key`"));
        }
        let entry = self.present(keys, "username")?;
        let password = self.present(keys, "password");
        let password = password.and_then(|entry| self.keep(|reader| reader.hidden(entry)));
        let mut token = self.keep(|reader| {
            UsernameToken::new(reader.setting(entry)?, password, kind)
                .map_err(|cause| entry.place.error(cause))
        })?;
        token.has_nonce = nonce.unwrap_or(token.has_nonce);
        token.has_created = created.unwrap_or(token.has_created);
        Some(token)
    }

    /// The file that an entry names. PEM and XML may also stand in the value itself.
    fn material(&mut self, entry: &Entry, base: &Location) -> Result<Document, Problem> {
        let written = self.setting(entry)?;
        if written.contains("-----BEGIN ") || written.trim_start().starts_with('<') {
            if KeyFile::may_hold_key(written.as_bytes()) {
                self.hidden(entry)?;
            }
            let location = Location::parse(&entry.key);
            return Ok(Document { location, bytes: written.into(), content_type: None });
        }
        let location = base.join(written.trim()).map_err(|cause| entry.place.error(cause))?;
        let document = self.document(&location, &entry.place)?;
        self.secret_files.extend(KeyFile::may_hold_key(&document.bytes).then_some(location));
        Ok(document)
    }

    fn saml(&mut self, entry: &Entry, base: &Location) -> Result<Assertion, Problem> {
        let document = self.material(entry, base)?;
        let assertion = Assertion::read(&document.text()?)
            .map_err(|cause| unusable(entry, &document, cause))?;
        // Whoever has read a bearer assertion can use it.
        self.secrets.push(Text::plain(assertion.text()));
        Ok(assertion)
    }

    fn block<T>(
        &mut self,
        keys: Keys<'_>,
        key: &str,
        known: &Section,
        base: &Location,
        read: fn(&mut Self, Block<'_>) -> Option<T>,
    ) -> Option<T> {
        let entry = self.present(keys, key)?;
        let Data::Map(_) = entry.value.data else {
            return read(self, Block { main: entry, keys: Keys(&[]), base });
        };
        let keys = entry.value.keys(&entry.what(), known, &mut self.problems);
        let main = known.required().next()?;
        if keys.lacks(main, known) {
            self.problems.push(entry.place.error(format!("`{key}` needs a `{main}`")));
        }
        let main = keys.get(main)?;
        if self.is_off(main) { None } else { read(self, Block { main, keys, base }) }
    }

    fn key_password(&mut self, block: Block<'_>) -> Result<String, Problem> {
        block.keys.get("password").map_or(Ok(String::new()), |entry| self.hidden(entry))
    }

    fn certificates_in(
        &mut self,
        entry: &Entry,
        block: Block<'_>,
    ) -> Result<Vec<Certificate>, Problem> {
        let (password, mut all) = (self.key_password(block)?, Vec::new());
        for file in self.each_of(entry) {
            let document = self.material(&file, block.base)?;
            let found = certificates(&document.bytes, &password);
            all.extend(found.map_err(|cause| unusable(&file, &document, cause))?);
        }
        Ok(all)
    }

    /// Reads a block's private key, and makes something of it.
    fn with_key<T>(
        &mut self,
        block: Block<'_>,
        make: impl FnOnce(Arc<Identity>) -> Result<T, String>,
    ) -> Option<T> {
        let alias = self.filled(block.keys, "alias", Self::setting);
        self.keep(|reader| {
            let document = reader.material(block.main, block.base)?;
            let given = block.keys.get("cert").map(|entry| reader.certificates_in(entry, block));
            let (given, password) = (given.transpose()?, reader.key_password(block)?);
            Identity::read(&document.bytes, &password, alias.as_deref(), given.unwrap_or_default())
                .and_then(|identity| make(identity.into()))
                .map_err(|cause| unusable(block.main, &document, cause))
        })
    }

    fn signing(&mut self, block: Block<'_>) -> Option<Signing> {
        let keys = block.keys;
        let [hash, digest] =
            ["algorithm", "digest"].map(|key| self.filled(keys, key, Self::named_value));
        let reference = self.filled(keys, "reference", Self::named_value);
        let parts = self.filled(keys, "parts", Self::message_parts);
        let mut signing = self.with_key(block, |identity| Signing::new(identity, hash))?;
        signing.digest = digest.unwrap_or(signing.digest);
        signing.reference = reference.unwrap_or(signing.reference);
        signing.parts = parts.unwrap_or(signing.parts);
        Some(signing)
    }

    fn decryption(&mut self, block: Block<'_>) -> Option<Decryption> {
        let is_optional = self.filled(block.keys, "optional", Self::flag).unwrap_or(false);
        self.with_key(block, |identity| Decryption::new(identity, is_optional))
    }

    fn encryption(&mut self, block: Block<'_>) -> Option<Encryption> {
        let keys = block.keys;
        let cipher = self.filled(keys, "algorithm", Self::named_value);
        let transport = self.filled(keys, "keyTransport", Self::named_value);
        let reference = self.filled(keys, "reference", Self::named_value);
        let parts = self.filled(keys, "parts", Self::message_parts);
        let mut encryption = self.keep(|reader| {
            Encryption::new(reader.certificates_in(block.main, block)?).map_err(|cause| {
                block.main.place.error(format!("cannot encrypt with this: {cause}"))
            })
        })?;
        encryption.cipher = cipher.unwrap_or_default();
        encryption.transport = transport.unwrap_or_default();
        encryption.reference = reference.unwrap_or(encryption.reference);
        encryption.parts = parts.unwrap_or(encryption.parts);
        Some(encryption)
    }

    fn verification(&mut self, block: Block<'_>) -> Option<Verification> {
        let subject = self.filled(block.keys, "subject", Self::setting);
        let parts = self.filled(block.keys, "parts", Self::message_parts);
        let allows_expired = self.filled(block.keys, "allowExpired", Self::flag);
        let trusted = self.keep(|reader| reader.certificates_in(block.main, block))?;
        let mut verification = (!trusted.is_empty()).then(|| Verification::new(trusted))?;
        verification.subject = subject;
        verification.parts = parts.unwrap_or(verification.parts);
        verification.allows_expired = allows_expired.unwrap_or(false);
        Some(verification)
    }
}
