//! [`Dialect`]: how a component's messages are packed, and the packing of ours.

use std::io::Write;
use std::time::SystemTime;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::write::GzEncoder;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use soapstone_soap::{Envelope, Tree, Version};
use soapstone_source::Limits;
use soapstone_template::Values;
use soapstone_wsse::{Policy, Security};

use crate::write::header;
use crate::{Addressed, Addressing, Direction, Packet, Routes, Spec, multipart};

#[derive(Debug, Default)]
pub struct Dialect {
    pub security: Security,
    pub addressing: Option<Addressing>,
    pub mtom: bool,
    pub gzip: bool,
    pub charset: Option<Charset>,
    /// It is a REST service.
    pub routes: Option<Routes>,
}

#[derive(Debug, Clone)]
pub struct Charset {
    label: String,
    encoding: &'static Encoding,
}

/// What a message of ours takes from the moment that it is sent.
pub struct Sending<'a> {
    pub now: SystemTime,
    /// A new UUID.
    pub id: &'a str,
    /// A request's endpoint, and where its reply is to go.
    pub to: &'a str,
    pub reply_to: Option<&'a str>,
    /// The request that an answer is to.
    pub request: Option<&'a Packet>,
}

impl std::str::FromStr for Charset {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| format!("there is no charset `{label}`"))?;
        Ok(Self { label: label.trim().to_ascii_uppercase(), encoding })
    }
}

impl Charset {
    /// A character that it lacks is written as a reference.
    fn encode(&self, xml: &str) -> Vec<u8> {
        let rest = xml
            .strip_prefix("<?xml ")
            .and_then(|rest| rest.split_once("?>"))
            .map_or(xml, |(_, rest)| rest);
        let xml = format!(r#"<?xml version="1.0" encoding="{}"?>{rest}"#, self.label);
        if [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            let units =
                (self.label == "UTF-16").then_some(0xFEFF).into_iter().chain(xml.encode_utf16());
            return units
                .flat_map(if self.encoding == UTF_16BE {
                    u16::to_be_bytes
                } else {
                    u16::to_le_bytes
                })
                .collect();
        }
        // The library takes these two labels for Windows-1252, which has more characters.
        let last = if self.label.contains("ASCII") {
            '\x7F'
        } else if self.label.contains("1252") || self.encoding != encoding_rs::WINDOWS_1252 {
            char::MAX
        } else {
            '\u{FF}'
        };
        let xml: String = xml
            .chars()
            .map(|c| if c > last { format!("&#{};", u32::from(c)) } else { c.into() })
            .collect();
        self.encoding.encode(&xml).0.into_owned()
    }
}

impl Dialect {
    pub(crate) fn policy(&self, is_request: bool) -> &Policy {
        if is_request { &self.security.request } else { &self.security.response }
    }
}

/// Adds header entries, but none of WS-Addressing whose name is there already.
fn with_entries(text: String, namespace: &str, entries: Vec<(&str, String)>) -> String {
    let Ok(tree) = Tree::parse(&text, Limits::DEEPEST) else { return text };
    let Ok(Envelope { header, body, version, .. }) = Envelope::of(&tree) else { return text };
    let (source, is_new) = (tree.text(), |name: &str| {
        header.and_then(|header| header.child(namespace, name)).is_none()
    });
    let added: String =
        entries.into_iter().filter(|(name, _)| is_new(name)).map(|(_, entry)| entry).collect();
    let range = header.map_or(body.range().start..body.range().start, |header| header.range());
    match source[range.clone()].rfind("</") {
        Some(end) => [&source[..range.start + end], &added, &source[range.start + end..]].concat(),
        None => format!(
            r#"{}<soap:Header xmlns:soap="{}">{added}</soap:Header>{}"#,
            &source[..range.start],
            version.namespace(),
            &source[range.end..]
        ),
    }
}

impl Spec {
    /// This message's WS-Addressing action, by its contract.
    fn addressed_action(&self) -> Option<&String> {
        let key = match (self.direction, &self.fault) {
            (Direction::Request, _) => "request".into(),
            (_, None) => "response".into(),
            (_, Some(fault)) => {
                let written = || Some(&fault.detail.as_ref()?.fields.first()?.name);
                let (entry, mut all) =
                    (fault.entry.as_ref().or_else(written)?, self.messages.faults.iter());
                format!("fault {}", all.find(|own| own.element.as_ref() == Some(entry))?.name)
            }
        };
        self.operation.addressed.get(&key)
    }

    fn addressed(&self, text: String, dialect: &Dialect, sending: &Sending<'_>) -> String {
        let asked = sending.request.filter(|request| request.may_be_addressed());
        let asked = asked.and_then(|request| {
            request.open(Limits::default(), |opened| {
                opened.ok().and_then(|opened| Addressed::of(opened.envelope, opened.text))
            })
        });
        match (asked, dialect.addressing.filter(|_| self.direction == Direction::Request)) {
            (Some(request), _) => with_entries(
                text,
                request.version.namespace(),
                request.answer(self.addressed_action().cloned()),
            ),
            (None, Some(version)) => {
                let reply_to = (!self.operation.one_way)
                    .then(|| sending.reply_to.map_or(version.anonymous(), Into::into));
                let entries = [
                    ("Action", self.addressed_action().cloned()),
                    ("MessageID", Some(format!("urn:uuid:{}", sending.id))),
                    ("ReplyTo", reply_to),
                    ("To", Some(sending.to.into())),
                ];
                with_entries(
                    text,
                    version.namespace(),
                    entries
                        .into_iter()
                        .filter_map(|(name, text)| Some((name, version.entry(name, &text?))))
                        .collect(),
                )
            }
            (None, None) => text,
        }
    }

    /// Whether [`Self::pack`] has more to do than [`Self::write`], for a component with no dialect.
    pub fn needs_packing(&self, request: Option<&Packet>) -> bool {
        !self.attachments.is_empty()
            || request.is_some_and(|request| request.is_mtom() || request.may_be_addressed())
    }

    /// Writes a message of ours as it goes on the wire. It is signed after all else that changes its XML.
    pub fn pack(
        &self,
        dialect: &Dialect,
        version: Version,
        values: &Values,
        sending: &Sending<'_>,
    ) -> Result<Packet, String> {
        let mut packet = self.write(version, values)?;
        if dialect.gzip && self.direction == Direction::Request {
            packet.headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        }
        if packet.body.is_empty() {
            return Ok(packet);
        }
        packet.plain = Some(packet.body.clone());
        if self.rest.is_none() {
            // The two actions of a request must agree, unless that of HTTP is empty.
            if dialect.addressing.is_some()
                && self.direction == Direction::Request
                && packet.action(version) == self.operation.action
                && self.addressed_action() != Some(&self.operation.action)
                && !self.operation.action.is_empty()
            {
                packet.headers.extend(Packet::request(version, "", String::new())?.headers);
            }
            let text = self.addressed(
                String::from_utf8_lossy(&packet.body).into_owned(),
                dialect,
                sending,
            );
            packet.plain = Some(text.clone().into());
            let mut text =
                dialect.policy(self.direction == Direction::Request).protect(text, sending.now)?;
            let (is_mtom, mut binary) =
                (dialect.mtom || sending.request.is_some_and(Packet::is_mtom), Vec::new());
            self.leaves(&mut |matcher, kind, _| {
                binary.extend(
                    matcher.render(values).filter(|_| {
                        is_mtom && kind.is_some_and(|kind| kind.base() == "base64Binary")
                    }),
                )
            });
            let mut parts = multipart::extract(&mut text, binary.iter().map(|text| &**text));
            self.attachments
                .iter()
                .try_for_each(|attachment| attachment.part(values).map(|part| parts.push(part)))?;
            let (mut media, charset) = (
                packet.header(CONTENT_TYPE).unwrap_or_default().to_owned(),
                dialect.charset.as_ref().filter(|charset| charset.encoding != UTF_8),
            );
            charset.inspect(|charset| {
                media = media.replacen("charset=utf-8", &format!("charset={}", charset.label), 1)
            });
            packet.body = charset
                .map(|charset| charset.encode(&text))
                .unwrap_or_else(|| text.into_bytes())
                .into();
            if is_mtom || !parts.is_empty() {
                let (outer, body) = multipart::join(
                    packet.body,
                    &media,
                    &parts,
                    is_mtom,
                    &format!("uuid:{}", sending.id),
                );
                (media, packet.body) = (outer, body.into());
            }
            packet.headers.insert(CONTENT_TYPE, header("content-type", &media)?);
        }
        if dialect.gzip
            && sending.request.is_none_or(|request| {
                request.header(ACCEPT_ENCODING).is_some_and(|offered| offered.contains("gzip"))
            })
        {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packet.body = encoder
                .write_all(&packet.body)
                .and_then(|()| encoder.finish())
                .map_err(|error| error.to_string())?
                .into();
            packet.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(packet)
    }
}
