//! Reads how a component's messages are packed, and the files that travel with a message.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use soapstone_arbiter::{Addressing, Attachment, Dialect, Matcher, Test};
use soapstone_source::{Location, Problem};
use soapstone_template::Text;
use soapstone_yaml::{Data, Entry, Keys};

use super::Reader;
use super::spec::Role;
use super::xml::literal_xml;
use crate::grammar::components::DIALECT;
use crate::grammar::scenarios::{EXPECTED_ATTACHMENT, SENT_ATTACHMENT};

impl Reader<'_> {
    /// `None` if the component has none of the keys.
    pub(super) fn dialect(&mut self, keys: Keys<'_>, base: &Location) -> Option<Dialect> {
        let addressing =
            self.optional(keys, "addressing", |reader, entry| match reader.flag(entry) {
                Ok(is_on) => Ok(is_on.then_some(Addressing::Standard)),
                Err(_) => reader
                    .setting(entry)?
                    .parse()
                    .map(Some)
                    .map_err(|cause: String| entry.place.error(cause)),
            });
        let dialect = Dialect {
            security: keys
                .get("security")
                .and_then(|entry| self.security(entry, base))
                .unwrap_or_default(),
            addressing: addressing.unwrap_or(keys.get("replyTo").map(|_| Addressing::Standard)),
            mtom: self.optional(keys, "mtom", Self::flag).unwrap_or(false),
            gzip: self.optional(keys, "gzip", Self::flag).unwrap_or(false),
            charset: self.optional(keys, "charset", |reader, entry| {
                reader.setting(entry)?.parse().map_err(|cause: String| entry.place.error(cause))
            }),
            routes: None,
        };
        DIALECT.iter().any(|key| keys.get(key.name).is_some()).then_some(dialect)
    }

    fn file(&self, entry: &Entry) -> Result<Vec<u8>, Problem> {
        let location =
            self.base.join(&self.setting(entry)?).map_err(|cause| entry.place.error(cause))?;
        let document = self.documents.read(&location, self.limits.message);
        document
            .map(|document| document.bytes)
            .map_err(|cause| entry.place.error(format!("cannot read `{location}`: {cause}")))
    }

    /// `$file` or `$xml`, each of which stands for one value.
    pub(super) fn embedded(&mut self, entry: &Entry, role: Role) -> Result<Matcher, Problem> {
        if &*entry.key == "$file" {
            return Ok(Matcher::is(Text::plain(BASE64_STANDARD.encode(self.file(entry)?))));
        }
        let (shell, prefixes) =
            (super::rest::Shell::of("xml", &entry.place)?, Arc::new(self.namespaces.clone()));
        let (node, prefixes) = match literal_xml(&entry.value) {
            Some(xml) => {
                self.xml(xml, &entry.place, &prefixes).map(|xml| (xml.body, xml.prefixes))?
            }
            None if entry.value.map("`$xml`")?.is_empty() => {
                return Err(entry.place.error("`$xml` needs an element"));
            }
            None => (self.node(&entry.value, role), prefixes),
        };
        Ok(Matcher(vec![Test::Xml(
            shell.contract.bind("xml", &shell.any, node, &prefixes, &mut self.problems).into(),
        )]))
    }

    pub(super) fn attachment(&mut self, entry: &Entry, role: Role) -> Result<Attachment, Problem> {
        let known = if role == Role::Oracle { &EXPECTED_ATTACHMENT } else { &SENT_ATTACHMENT };
        let short = [Entry { key: "file".into(), ..entry.clone() }];
        let keys = if let Data::Text(_) = entry.value.data {
            Keys(&short)
        } else {
            entry.value.keys("an attachment", known, &mut self.problems)
        };
        if role == Role::Stimulus && keys.get("file").is_none() {
            return Err(entry.place.error("we send this attachment, so it needs a `file`"));
        }
        let [media, size] = ["type", "size"]
            .map(|key| keys.get(key).map(|entry| self.matcher(&entry.value, role)).transpose());
        let content = keys.get("file").map(|entry| self.file(entry)).transpose()?.map(Into::into);
        Ok(Attachment {
            place: entry.place.clone(),
            id: self.scope.compile(&entry.key, &entry.place)?,
            content,
            media: media?,
            size: size?,
        })
    }
}
