//! [`Refusal`]: the oracles for requests whose right answer no one has written down.

use soapstone_protocol::Cause;
use soapstone_soap::Fault;

use crate::differ::Differ;
use crate::judge::{conclude, unvalidated};
use crate::{Judgement, Opened, Packet, Spec};

const ALLOWED: &str = "was a refusal for some valid requests, which `mayRefuse` allows";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// A client fault or a declared one passes, beside what would pass anyway.
    Allowed,
    /// Any fault passes, and so does an HTTP status from 400 to 499 that is about the request.
    Required,
}

impl Spec {
    fn declares(&self, fault: &Fault<'_>) -> bool {
        let mut entries = fault.detail.into_iter().flat_map(|detail| detail.children());
        let code = fault.code();
        entries.any(|entry| self.messages.detail.member_of(entry).is_some())
            || self.messages.faults.iter().any(|own| code.split('.').any(|part| part == own.name))
    }

    /// `None` leaves the answer to the rest of the oracle.
    pub(crate) fn judge_refusal(
        &self,
        packet: &Packet,
        opened: Option<Opened<'_>>,
        differ: &mut Differ<'_, '_>,
    ) -> Option<Judgement> {
        let (refusal, envelope) = (self.refusal?, opened.map(|opened| opened.envelope));
        let fault = envelope.and_then(|envelope| envelope.fault());
        if let Some(obstacle) = packet.obstacle(fault.as_ref()) {
            return Some(obstacle.into());
        }
        // A throttled request was never read, and nor was a SOAP one at the wrong address.
        let is_client = packet.status.is_some_and(|status| match status.as_u16() {
            408 | 429 => false,
            404 | 405 => self.rest.is_some(),
            _ => status.is_client_error(),
        });
        let (violations, note) = match (refusal, &fault) {
            (Refusal::Allowed, Some(fault)) if fault.has_code("Client") || self.declares(fault) => {
                let found =
                    self.validate.then(|| self.contract.validate_fault(&self.messages, fault));
                match found.transpose() {
                    Ok(found) => (found.unwrap_or_default(), Some(ALLOWED.into())),
                    Err(problem) => return Some(unvalidated(&problem).into()),
                }
            }
            (Refusal::Allowed, _) if is_client && self.rest.is_some() => {
                (Vec::new(), Some(ALLOWED.into()))
            }
            (Refusal::Allowed, _) => return None,
            (Refusal::Required, _) if fault.is_some() || is_client => Default::default(),
            (Refusal::Required, _) if packet.status.is_some_and(|status| !status.is_success()) => {
                let status = packet.status.map(|status| status.to_string()).unwrap_or_default();
                let summary = format!("answered HTTP {status}, and not with a fault");
                return Some(Cause::BrokenMessage.because(summary).into());
            }
            (Refusal::Required, _) => {
                let top = envelope.and_then(|envelope| envelope.payload());
                let finding =
                    Cause::MissingFault.because("accepted a request that it should refuse");
                let actual = top.map_or("a success", |top| top.local());
                return Some(self.one_difference(finding, "a refusal".into(), actual.into()));
            }
        };
        Some(conclude(
            std::mem::replace(differ, Differ::new(differ.values, self.exact)),
            violations,
            note,
        ))
    }
}
