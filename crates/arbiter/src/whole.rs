//! [`Whole`]: what an oracle says of a message as a whole, which is its kind and its text.

use soapstone_contract::Simple;
use soapstone_protocol::{Cause, Finding};
use soapstone_soap::decode;
use soapstone_source::Limits;

use crate::differ::Differ;
use crate::judge::{conclude, unvalidated};
use crate::{Judgement, Matcher, Opened, Packet, Spec};

/// The kinds of message that pass, whatever their HTTP status and SOAP version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accept {
    /// Any that HTTP can carry.
    Any,
    Soap,
    /// A SOAP message that is no fault.
    Response,
    Fault,
}

#[derive(Debug, Clone, Default)]
pub struct Whole {
    pub accept: Option<Accept>,
    /// Each must pass for the text of the message, with its markup.
    pub text: Vec<Matcher>,
}

impl Spec {
    /// Checks the text. With `accept` it checks all the rest too, and gives the judgement.
    pub(crate) fn judge_whole<'t>(
        &self,
        packet: &Packet,
        opened: Result<Opened<'t>, &Finding>,
        differ: &mut Differ<'_, 't>,
    ) -> Option<Judgement> {
        if !self.whole.text.is_empty() {
            let root = || packet.unpacked(Limits::default().message).ok().map(|(root, _)| root);
            let text = opened.map(|opened| opened.text.into()).unwrap_or_else(|_| {
                let root = root().unwrap_or_default();
                let text = decode(&root.content, Some(&root.media));
                text.unwrap_or_else(|_| String::from_utf8_lossy(&root.content)).into_owned()
            });
            let text = text.replace("\r\n", "\n");
            for matcher in &self.whole.text {
                let expected = (matcher, &Simple::untyped(), &self.place);
                differ.value(expected, Some(&text), |_| "the message's text".into());
            }
        }
        let accept = self.whole.accept?;
        let envelope = opened.ok().map(|opened| opened.envelope);
        let fault = envelope.and_then(|envelope| envelope.fault());
        let is_named = self.status.as_ref().zip(packet.status).is_some_and(|(matcher, status)| {
            matcher.is_negative()
                || matcher.accepts(status.as_str(), &Simple::number(), differ.values)
        });
        let is_expected = is_named || fault.is_some() && accept != Accept::Response;
        if let Some(obstacle) = packet.obstacle(fault.as_ref()).filter(|_| !is_expected) {
            return Some(obstacle.into());
        }
        let is_acknowledgement = self.message().is_none() && packet.body.is_empty();
        let needs_envelope = !self.assertions.is_empty()
            || accept == Accept::Fault
            || accept != Accept::Any && !is_acknowledgement;
        let mut violations = Vec::new();
        match (opened, &fault) {
            (Err(finding), _)
                if needs_envelope
                    || matches!(finding.cause, Cause::NotJudged | Cause::Insecure) =>
            {
                return Some(finding.clone().into());
            }
            (Err(_), _) => {}
            (Ok(_), Some(fault)) if accept == Accept::Response => {
                return Some(self.unexpected_fault(packet, fault));
            }
            (Ok(Opened { envelope, .. }), None) if accept == Accept::Fault => {
                let top = envelope.payload().map_or("an empty body", |top| top.local());
                return Some(self.missing_fault(top, differ.values));
            }
            (Ok(Opened { envelope, parts, .. }), fault) => {
                self.assertions.iter().for_each(|one| self.check(one, envelope, differ));
                self.attachments.iter().for_each(|one| one.judge(parts, differ));
                let validated = match (fault, self.message()) {
                    _ if !self.validate => Ok(Vec::new()),
                    (Some(fault), _) => self.contract.validate_fault(&self.messages, fault),
                    (None, Some(message)) => self.contract.validate(message, envelope),
                    (None, None) => Ok(Vec::new()),
                };
                match validated {
                    Ok(found) => violations = found,
                    Err(_) if differ.differs => {}
                    Err(problem) => return Some(unvalidated(&problem).into()),
                }
            }
        }
        let differ = std::mem::replace(differ, Differ::new(differ.values, false));
        Some(conclude(differ, violations, None))
    }
}
