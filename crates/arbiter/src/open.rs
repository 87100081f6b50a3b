//! Opens a [`Packet`]: its compression, parts, charset, protection and references, down to an envelope.

use std::borrow::Cow;
use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use soapstone_protocol::{Cause, Finding, Mismatch};
use soapstone_soap::{Envelope, NotSoap, Tree, decode, inline_references};
use soapstone_source::{Limits, excerpt};

use crate::write::header;
use crate::{Addressed, Packet, Part, Spec, multipart};

/// How much of an MTOM part that no oracle reads is held to the schema.
const GLIMPSE: usize = 3 << 18;

/// A packet that holds a SOAP message. A REST message is given an envelope too.
#[derive(Clone, Copy)]
pub struct Opened<'t> {
    pub envelope: Envelope<'t>,
    /// The text that the envelope was parsed from.
    pub text: &'t str,
    pub parts: &'t [Part],
    /// It is signed or was encrypted, so no one can change it unnoticed.
    pub is_protected: bool,
}

impl Packet {
    /// The body without its compression.
    pub(crate) fn unzipped(&self, limit: usize) -> Result<Bytes, Finding> {
        let encoding = self.header(CONTENT_ENCODING).unwrap_or_default().trim();
        let decoder: Box<dyn Read> = match &*encoding.to_ascii_lowercase() {
            "" | "identity" => return Ok(self.body.clone()),
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&self.body[..])),
            "deflate" => Box::new(ZlibDecoder::new(&self.body[..])),
            _ => {
                return Err(Cause::NotJudged.because(format!(
                    "used the content encoding `{encoding}`, which is not supported"
                )));
            }
        };
        let mut plain = Vec::new();
        match decoder.take(limit as u64 + 1).read_to_end(&mut plain) {
            Ok(size) if size > limit => Err(Finding::too_large(limit)),
            Ok(_) => Ok(plain.into()),
            Err(error) => {
                Err(self.broken("a body that cannot be unpacked", &format!("{encoding}: {error}")))
            }
        }
    }

    /// The part that holds the message itself, and the attachments.
    pub(crate) fn unpacked(&self, limit: usize) -> Result<(Part, Vec<Part>), Finding> {
        if let Some(plain) = &self.plain {
            return Ok((Part { content: plain.clone(), ..Part::default() }, Vec::new()));
        }
        let (content, media) =
            (self.unzipped(limit)?, self.header(CONTENT_TYPE).unwrap_or_default());
        match multipart::is_multipart(media) {
            true => multipart::split(&content, media)
                .map_err(|cause| self.broken("a multipart message that cannot be read", &cause)),
            false => Ok((Part { content, media: media.into(), ..Part::default() }, Vec::new())),
        }
    }

    /// The message decrypted, if it was encrypted.
    fn unprotected(&self, text: &str) -> Result<Option<String>, Finding> {
        let Some((dialect, time)) =
            self.arrival.as_ref().filter(|(dialect, _)| dialect.routes.is_none())
        else {
            return Ok(None);
        };
        let unprotected = dialect.policy(self.status.is_none()).unprotect(text, *time);
        unprotected.map_err(|flaw| {
            if flaw.is_ours { Cause::NotJudged } else { Cause::Insecure }.because(flaw.summary)
        })
    }

    /// The message as text, as well as it can be read, for showing to a person.
    pub fn text(&self, limits: Limits) -> String {
        let (root, parts) = self.unpacked(limits.message).unwrap_or_else(|_| {
            (Part { content: self.body.clone(), ..Part::default() }, Vec::new())
        });
        let text = decode(&root.content, Some(&root.media))
            .unwrap_or_else(|_| String::from_utf8_lossy(&root.content));
        let text = self.unprotected(&text).ok().flatten().unwrap_or_else(|| text.into_owned());
        let note = |part: &Part| {
            format!(
                "\n<!-- attachment {}: {}, {} bytes -->",
                part.id,
                part.media,
                part.content.len()
            )
            .replace("---", "-")
        };
        parts.iter().fold(text, |text, part| text + &note(part))
    }

    pub(crate) fn parsed<'t>(&self, text: &'t str, limits: Limits) -> Result<Tree<'t>, Finding> {
        Tree::parse(text, limits.depth).map_err(|error| match error.is_past_limit {
            true => Cause::NotJudged.because(format!("sent a message, but {}", error.cause)),
            false => self.not_soap(text, "XML that is not well-formed", &error.to_string()),
        })
    }

    /// The text of the envelope, and whether it was decrypted.
    fn envelope_text<'r>(
        &self,
        root: &'r Part,
        parts: &[Part],
        is_whole: bool,
        limits: Limits,
    ) -> Result<(Cow<'r, str>, bool), Finding> {
        if let Some(routes) = self.arrival.as_ref().and_then(|(dialect, _)| dialect.routes.as_ref())
        {
            return Ok((routes.envelope(self, root, limits).into(), false));
        }
        let mut text = decode(&root.content, Some(&root.media)).map_err(|error| {
            match error.cause.starts_with("unknown charset") {
                // It may be a real one, such as EBCDIC.
                true => Cause::NotJudged.because(format!("sent text in the {}", error.cause)),
                false => self.broken("text that cannot be decoded", &error.to_string()),
            }
        })?;
        if self.plain.is_none() && (self.is_mtom() || !parts.is_empty()) {
            // A signature or a cipher is over all of it.
            let most =
                if is_whole || text.contains("wssecurity-secext") { usize::MAX } else { GLIMPSE };
            let inlined =
                multipart::inline(&self.parsed(&text, limits)?, parts, most, limits.message);
            text = inlined
                .map_err(|cause| {
                    self.broken("an MTOM message that cannot be put together", &cause)
                })?
                .map_or(text, Cow::Owned);
        }
        Ok(self.unprotected(&text)?.map_or((text, false), |decrypted| (decrypted.into(), true)))
    }

    /// Hands `read` the envelope, or what the packet holds in its place.
    pub fn open<T>(
        &self,
        limits: Limits,
        read: impl FnOnce(Result<Opened<'_>, Finding>) -> T,
    ) -> T {
        self.open_for([], limits, read)
    }

    /// The same, for these oracles to judge. A large MTOM part is only copied into the envelope
    /// whole if one of them reads it.
    pub fn open_for<'s, T>(
        &self,
        specs: impl IntoIterator<Item = &'s Spec>,
        limits: Limits,
        read: impl FnOnce(Result<Opened<'_>, Finding>) -> T,
    ) -> T {
        macro_rules! or_tell {
            ($step:expr) => {
                match $step {
                    Ok(done) => done,
                    Err(finding) => return read(Err(finding)),
                }
            };
        }
        let (root, parts) = or_tell!(self.unpacked(limits.message));
        let (text, was_encrypted) = or_tell!(self.envelope_text(
            &root,
            &parts,
            !parts.is_empty() && specs.into_iter().any(Spec::reads_binary),
            limits
        ));
        let not_soap = |error: NotSoap| {
            self.not_soap(&text, "XML that is not a SOAP message", &error.to_string())
        };
        let tree = or_tell!(self.parsed(&text, limits));
        let inlined = inline_references(
            or_tell!(Envelope::of(&tree).map_err(not_soap)),
            tree.text(),
            limits.message,
        );
        let inlined = or_tell!(
            inlined.map_err(|cause| self.broken("references that cannot be resolved", &cause))
        );
        let tree = or_tell!(inlined.as_ref().map_or(Ok(tree), |text| self.parsed(text, limits)));
        let envelope = or_tell!(Envelope::of(&tree).map_err(not_soap));
        read(Ok(Opened {
            envelope,
            text: tree.text(),
            parts: &parts,
            is_protected: was_encrypted || envelope.is_signed(),
        }))
    }

    /// A request whose reply goes to another address, or a reply to another destination. `None` if
    /// it is protected, or has attachments.
    pub fn readdressed(&self, address: &str, limits: Limits) -> Option<Self> {
        self.open(limits, |opened| {
            let opened =
                opened.ok().filter(|opened| !opened.is_protected && opened.parts.is_empty())?;
            let text = Addressed::of(opened.envelope, opened.text)?.readdressed(
                opened.text,
                self.status.is_none(),
                address,
            );
            let (mut headers, version) = (self.headers.clone(), opened.envelope.version);
            headers.remove(CONTENT_ENCODING);
            headers.insert(
                CONTENT_TYPE,
                header("", &version.content_type(self.action(version))).ok()?,
            );
            let body = text
                .strip_prefix("<?xml ")
                .and_then(|rest| rest.split_once("?>"))
                .map_or(&*text, |(_, rest)| rest)
                .to_owned()
                .into();
            Some(Self { headers, body, plain: None, ..self.clone() })
        })
    }

    pub(crate) fn not_soap(&self, text: &str, what: &str, cause: &str) -> Finding {
        let start = excerpt(text.trim(), 2000).to_ascii_lowercase();
        let title = start.split_once("<title>").and_then(|(before, rest)| {
            let from = before.len() + "<title>".len();
            text.trim().get(from..from + rest.find('<')?)
        });
        match start.chars().next() {
            None => self.broken("an empty body", "nothing"),
            Some('<') if start.contains("<html") || start.starts_with("<!doctype html") => self
                .broken(
                    "an HTML page",
                    &title.map_or("an HTML page".into(), |t| format!("the page \"{}\"", t.trim())),
                ),
            Some('<') => self.broken(what, cause),
            Some(_) => self.broken("something that is not XML", &excerpt(text.trim(), 200)),
        }
    }

    pub(crate) fn broken(&self, what: &str, actual: &str) -> Finding {
        let status = self.status.map_or(String::new(), |status| format!(", with HTTP {status}"));
        let mismatches = vec![Mismatch::new(
            ["/", if self.is_rest() { "a well-formed message" } else { "a SOAP envelope" }, actual]
                .map(Into::into),
            None,
        )];
        Finding { mismatches, ..Cause::BrokenMessage.because(format!("sent {what}{status}")) }
    }
}
