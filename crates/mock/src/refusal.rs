//! [`Refusal`]: why a request gets no answer, in words for its caller and for the log.

use std::fmt::Write;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use soapstone_arbiter::Packet;
use soapstone_engine::Mask;
use soapstone_engine::server::labelled_fault;
use soapstone_project::Secrets;
use soapstone_protocol::Finding;
use soapstone_soap::forbidden_character;
use soapstone_source::Limits;

use crate::stub::Turn;

/// How many differences are shown.
const LISTED: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Reason<'p> {
    Unreadable,
    /// It is for no operation.
    Unknown,
    Version,
    Invalid,
    /// With the nearest, if the operation has any.
    NoStub(Option<&'p Turn>),
    Unwritable,
}

pub(crate) struct Refusal<'p> {
    reason: Reason<'p>,
    operation: &'p str,
    finding: Finding,
}

pub(crate) fn plain_text(status: StatusCode, text: String) -> Packet {
    let kind = (CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    let (headers, body) = ([kind].into_iter().collect(), (text + "\n").into());
    Packet { status: Some(status), headers, body, ..Packet::default() }
}

/// Adds the secrets that a stub expects, which a caller who sends wrong ones must not be told.
fn add_secrets(Turn { exchange, values, .. }: &Turn, mask: &mut Mask) {
    exchange.secrets.texts.iter().for_each(|text| mask.add(&text.render(values)));
    exchange.request.leaves(&mut |matcher, _, slot| {
        let texts = matcher.operands().filter(|_| Secrets::is_secret_name(&slot.name.local));
        texts.for_each(|(text, _)| mask.add(&text.render(values)));
    });
}

impl<'p> Refusal<'p> {
    pub(crate) fn new(reason: Reason<'p>, operation: &'p str, finding: Finding) -> Box<Self> {
        Box::new(Self { reason, operation, finding })
    }

    /// The words, with secrets masked, and the fault that carries them.
    pub(crate) fn explain(
        mut self,
        component: &str,
        request: &Packet,
        secrets: &[String],
        limits: Limits,
    ) -> (String, Arc<Packet>) {
        let mut mask = Mask::default();
        secrets.iter().for_each(|secret| mask.add(secret));
        mask.learn(request, limits);
        if let Reason::NoStub(Some(turn)) = self.reason {
            add_secrets(turn, &mut mask);
        }
        for mismatch in &mut self.finding.mismatches {
            // An expression or an outline may hold a secret that is too short to be masked by value.
            let mut words =
                mismatch.path.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            let is_secret = words.any(Secrets::is_secret_name);
            let mut keys =
                mismatch.expected.split(['{', ',']).filter_map(|own| own.split_once(": "));
            if keys.any(|(key, _)| Secrets::is_secret_name(key.trim())) {
                mismatch.expected = "present".into();
            }
            if is_secret {
                mismatch.path = mismatch.path.split(['\'', '"']).next().unwrap_or_default().into();
                mismatch.rule = mismatch.rule.take().map(|_| "it is invalid".into());
                let values = [&mut mismatch.expected, &mut mismatch.actual].into_iter();
                values.filter(|text| *text != "(absent)").for_each(|text| *text = "***".into());
            }
        }
        mask.finding(&mut self.finding);
        let Finding { summary, mismatches, hint, .. } = &self.finding;
        let label = [component, self.operation].join(".");
        let label = label.trim_end_matches('.');
        let (code, status, mut text) = match self.reason {
            Reason::Unreadable => ("Client", 400, format!("{label}: the caller {summary}")),
            Reason::Unknown => ("Client", 404, format!("{label}: {summary}")),
            Reason::Version => {
                ("VersionMismatch", 400, format!("{label} is not bound to this version of SOAP"))
            }
            Reason::Invalid => ("Client", 400, format!("{label}: the request breaks the contract")),
            Reason::NoStub(None) => ("Server", 404, format!("{label} has no stub")),
            Reason::NoStub(Some(turn)) => {
                let origin = turn.origin();
                ("Server", 404, format!("{label}: no stub fits; the nearest is at {origin}"))
            }
            Reason::Unwritable => ("Server", 500, format!("{label} cannot be answered: {summary}")),
        };
        hint.iter().for_each(|hint| _ = write!(text, "; {hint}"));
        for one in mismatches.iter().take(LISTED) {
            _ = match &one.rule {
                Some(rule) => write!(text, "\n  {}: {rule}", one.path),
                None => {
                    write!(text, "\n  {}: expected {}, got {}", one.path, one.expected, one.actual)
                }
            };
        }
        if mismatches.len() > LISTED {
            _ = write!(text, "\n  and {} more", mismatches.len() - LISTED);
        }
        mask.apply(&mut text);
        let is_forbidden = |c: char| forbidden_character(c.encode_utf8(&mut [0; 4])).is_some();
        let text = text.replace(is_forbidden, "\u{FFFD}");
        if request.line.is_none() {
            let fault = labelled_fault(request, code, &text);
            return (text, fault);
        }
        let status = StatusCode::from_u16(status).unwrap_or_default();
        let mut packet = plain_text(status, format!("Soapstone: {text}"));
        packet.headers.insert("soapstone-fault", HeaderValue::from_static("true"));
        (text, packet.into())
    }
}
