//! [`Attachment`]: a part that a message must have beside its envelope.

use bytes::Bytes;
use soapstone_contract::Simple;
use soapstone_source::Place;
use soapstone_template::{Text, Values};

use crate::differ::Differ;
use crate::{Matcher, Part};

#[derive(Debug, Clone)]
pub struct Attachment {
    pub place: Place,
    /// Its Content-ID. In an oracle, `*` stands for any.
    pub id: Text,
    pub content: Option<Bytes>,
    pub media: Option<Matcher>,
    pub size: Option<Matcher>,
}

impl Attachment {
    pub(crate) fn part(&self, values: &Values) -> Result<Part, String> {
        let media = self
            .media
            .as_ref()
            .and_then(|media| media.render(values))
            .unwrap_or("application/octet-stream".into());
        let part = Part {
            id: self.id.render(values).into_owned(),
            media: media.into_owned(),
            content: self.content.clone().unwrap_or_default(),
        };
        let is_plain = !part.id.contains(['<', '>'])
            && [&part.id, &part.media].iter().all(|text| !text.contains(char::is_control));
        is_plain.then_some(part).ok_or_else(|| {
            "an attachment's id or type holds a character that a header cannot".into()
        })
    }

    fn compare(&self, id: &str, part: &Part, differ: &mut Differ<'_, '_>) {
        let path =
            |what: &'static str| move |_: &Differ<'_, '_>| format!("attachment {id}: {what}");
        let (media, size) = (
            part.media.split(';').next().unwrap_or_default().trim(),
            part.content.len().to_string(),
        );
        self.media.iter().for_each(|own| {
            differ.value_by(
                (own, &Simple::untyped(), &self.place),
                Some(media),
                path("type"),
                str::eq_ignore_ascii_case,
            )
        });
        self.size.iter().for_each(|own| {
            differ.value((own, &Simple::number(), &self.place), Some(&size), path("size"))
        });
        if let Some(content) = self.content.as_ref().filter(|content| **content != part.content) {
            let same =
                content.iter().zip(&part.content).take_while(|(one, other)| one == other).count();
            differ.note(&self.place, |differ| {
                [
                    path("content")(differ),
                    format!("the file's {} bytes", content.len()),
                    format!("{size} bytes, of which the first {same} are the same"),
                ]
            });
        }
    }

    pub(crate) fn judge(&self, parts: &[Part], differ: &mut Differ<'_, '_>) {
        let id = self.id.render(differ.values);
        // WS-I Attachments Profile, R2933: an id starts with the name of its part of the message.
        let named = || {
            parts.iter().filter(|part| {
                id == "*"
                    || part.id == id
                    || part.id.split_once('=').is_some_and(|(name, _)| name == id)
            })
        };
        let fits = |part: &&Part| {
            let mut trial = Differ::new(differ.values, false);
            self.compare(&id, part, &mut trial);
            !trial.differs
        };
        match named().find(fits).or(named().next()) {
            Some(part) => self.compare(&id, part, differ),
            None => {
                let ids: Vec<&str> = parts.iter().map(|part| &*part.id).collect();
                let actual = if ids.is_empty() {
                    "(no attachment)".into()
                } else {
                    crate::matcher::shown(&format!("only {}", ids.join(", ")))
                };
                differ.note(&self.place, |_| {
                    [format!("attachment {id}"), "it is there".into(), actual]
                });
            }
        }
    }
}
