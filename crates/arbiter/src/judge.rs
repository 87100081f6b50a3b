//! Judges a message by its oracle and its contract.

use soapstone_contract::{Outcome, Simple, Violation};
use soapstone_protocol::{Cause, Finding, Mismatch};
use soapstone_soap::{Element, Envelope, Fault, Version};
use soapstone_source::{Problem, excerpt};
use soapstone_template::Values;

use crate::differ::Differ;
use crate::matcher::shown;
use crate::{Assertion, Direction, FaultSpec, Opened, Packet, Spec};

#[derive(Debug, Clone, Default)]
pub struct Judgement {
    /// `None` if the message passes.
    pub finding: Option<Finding>,
    pub captures: Vec<(usize, String)>,
    /// What a reader should know, though it changes no verdict.
    pub note: Option<String>,
}

impl From<Finding> for Judgement {
    fn from(finding: Finding) -> Self {
        Self { finding: Some(finding), ..Self::default() }
    }
}

impl Packet {
    /// The finding for a status that comes from what stands in front of a service, more than from
    /// the service.
    pub fn obstacle(&self, fault: Option<&Fault<'_>>) -> Option<Finding> {
        let status = self
            .status
            .filter(|s| matches!(s.as_u16(), 300..=399 | 401 | 403 | 407 | 502..=504))?;
        let more =
            self.header(http::header::LOCATION).map(|to| format!(", which redirects to {to}"));
        let more = more.or(fault.map(|fault| format!(": {}", excerpt(&fault.to_string(), 300))));
        let hint = match status.as_u16() {
            301 | 302 => Some("set the endpoint to that address"),
            303 | 307 | 308 => Some("`redirects: true` follows it"),
            401 => Some("check the component's `auth`"),
            _ => None,
        };
        let finding = Cause::Environment
            .because(format!("answered HTTP {status}{}", more.unwrap_or_default()));
        Some(Finding { hint: hint.map(Into::into), ..finding })
    }
}

impl Spec {
    /// `version` is the SOAP version that the message must have.
    pub fn judge(
        &self,
        packet: &Packet,
        opened: Result<Opened<'_>, &Finding>,
        version: Version,
        values: &Values,
    ) -> Judgement {
        if let Some(rest) = &self.rest {
            return self.judge_rest(rest, packet, values).unwrap_or_else(Into::into);
        }
        let mut differ = Differ::new(values, self.exact);
        let envelope = opened.ok().map(|opened| opened.envelope);
        let fault =
            envelope.and_then(Envelope::fault).filter(|_| self.direction == Direction::Response);
        self.http(packet, &mut differ);
        if let Some(judgement) = self.judge_whole(packet, opened, &mut differ) {
            return judgement;
        }
        if let Some(judgement) = self.judge_refusal(packet, opened.ok(), &mut differ) {
            return judgement;
        }
        let status_is_asked_for =
            self.status.as_ref().zip(packet.status).is_some_and(|(matcher, status)| {
                matcher.accepts(status.as_str(), &Simple::number(), values)
            });
        let expected = status_is_asked_for || fault.is_some() && self.fault.is_some();
        if let Some(obstacle) = packet.obstacle(fault.as_ref()).filter(|_| !expected) {
            return obstacle.into();
        }
        let sound = status_is_asked_for || packet.status.is_none_or(|status| status.is_success());
        let asks_for_content =
            self.body.is_some() || self.fault.is_some() || !self.assertions.is_empty();
        let only_status = status_is_asked_for && packet.status.is_some_and(|s| !s.is_success());
        let acknowledges = self.message().is_none() && sound && fault.is_none();
        if (only_status || acknowledges) && !asks_for_content {
            return conclude(differ, Vec::new(), None);
        }
        let envelope = match opened {
            Ok(opened) => opened.envelope,
            Err(_) if self.fault.is_some() && acknowledges => {
                return self.missing_fault("an acknowledgement", values);
            }
            Err(finding) => return finding.clone().into(),
        };
        let validated = match (&self.fault, &fault) {
            (None, Some(fault)) => return self.unexpected_fault(packet, fault),
            (Some(_), None) => {
                let top = envelope.payload().map_or("an empty body", |top| top.local());
                return self.missing_fault(top, values);
            }
            (Some(expected), Some(fault)) => {
                self.fault(expected, fault, &mut differ);
                self.validate.then(|| self.contract.validate_fault(&self.messages, fault))
            }
            (None, None) => {
                if let Some(status) = packet.status.filter(|_| !sound && self.status.is_none()) {
                    differ.note(&self.place, |_| {
                        ["HTTP status".into(), "200".into(), status.to_string()]
                    });
                }
                self.body.iter().for_each(|body| differ.content(body, envelope.body, None));
                let message = self.message().filter(|_| self.validate);
                message.map(|message| self.contract.validate(message, envelope))
            }
        };
        self.around(packet, envelope, version, &mut differ);
        self.attachments.iter().for_each(|attachment| {
            attachment.judge(opened.map_or(&[], |opened| opened.parts), &mut differ)
        });
        let flagged = packet.status.filter(|status| fault.is_some() && status.is_success());
        let note = flagged
            .map(|status| format!("is a fault with HTTP {status}, which SOAP does not allow"));
        match validated.transpose() {
            Ok(violations) => conclude(differ, violations.unwrap_or_default(), note),
            Err(_) if differ.differs => conclude(differ, Vec::new(), note),
            Err(problem) => unvalidated(&problem).into(),
        }
    }

    pub(crate) fn http(&self, packet: &Packet, differ: &mut Differ<'_, '_>) {
        if let (Some(matcher), Some(status)) = (&self.status, packet.status) {
            differ.value((matcher, &Simple::number(), &self.place), Some(status.as_str()), |_| {
                "HTTP status".into()
            });
        }
        for (name, matcher) in &self.http_headers {
            differ.value((matcher, &Simple::untyped(), &self.place), packet.header(name), |_| {
                format!("HTTP header {name}")
            });
        }
    }

    /// Checks what is not in the body's fields: the version, action, header and assertions.
    fn around<'t>(
        &self,
        packet: &Packet,
        envelope: Envelope<'t>,
        version: Version,
        differ: &mut Differ<'_, 't>,
    ) {
        if envelope.version != version {
            differ.note(&self.place, |_| {
                ["SOAP version".into(), version.to_string(), envelope.version.to_string()]
            });
        }
        let actions = [&*self.operation.action, packet.action(envelope.version)];
        if self.direction == Direction::Request
            && !actions.contains(&"")
            && actions[0] != actions[1]
        {
            differ.note(&self.place, |_| ["SOAP action", actions[0], actions[1]].map(Into::into));
        }
        let addressed =
            envelope.header.into_iter().flat_map(Element::children).find(|entry| {
                entry.local() == "Action" && entry.namespace().ends_with("/addressing")
            });
        if let Some(action) = addressed.map(Element::text).filter(|action| {
            self.direction == Direction::Request && !["", action.trim()].contains(&actions[1])
        }) {
            differ.note(&self.place, |_| {
                ["/Header/Action", actions[1], action.trim()].map(Into::into)
            });
        }
        if let Some(expected) = &self.header {
            // An envelope without a Header has no entries either, and none is named like its Body.
            let holder = envelope.header.unwrap_or(envelope.root);
            differ.content(expected, holder, Some(holder));
        }
        self.assertions.iter().for_each(|assertion| self.check(assertion, envelope, differ));
    }

    pub(crate) fn check(
        &self,
        assertion: &Assertion,
        envelope: Envelope<'_>,
        differ: &mut Differ<'_, '_>,
    ) {
        let values: Vec<_> =
            assertion.values.iter().map(|text| text.render(differ.values)).collect();
        let values: Vec<&str> = values.iter().map(|value| &**value).collect();
        let (path, expected) = (|| assertion.written.clone(), assertion.matcher.as_ref());
        let actual = match (
            assertion.xpath.evaluate(&self.contract, self.message(), envelope, &values),
            expected,
        ) {
            (Err(cause), _) => format!("(an error: {cause})"),
            (Ok(outcome), _) if outcome.items.is_empty() => "(nothing matches)".into(),
            (Ok(outcome), None) if outcome.holds => return,
            (Ok(outcome), Some(matcher)) if matcher.finds_some(&outcome, differ.values) => return,
            (Ok(outcome), None) => {
                shown(&outcome.items.iter().map(|item| &*item.0).collect::<Vec<_>>().join(", "))
            }
            (Ok(Outcome { items, .. }), Some(matcher)) => {
                if items.iter().all(|item| item.0 == items[0].0)
                    || matcher.captures().next().is_none()
                {
                    for (item, kind) in &items {
                        differ.value((matcher, kind, &assertion.place), Some(item), |_| path());
                    }
                    return;
                }
                format!("({} different values match)", items.len())
            }
        };
        differ.note(&assertion.place, |differ| {
            [
                path(),
                expected.map_or("true".into(), |matcher| matcher.describe(differ.values)),
                actual,
            ]
        });
    }

    fn fault<'t>(&self, expected: &FaultSpec, fault: &Fault<'t>, differ: &mut Differ<'_, 't>) {
        let kind = Simple::untyped();
        if let Some(code) = &expected.code {
            let same = |code: &str, _: &str| match &expected.namespace {
                Some(namespace) => fault.has_code_in(namespace, code),
                None => fault.has_code(code),
            };
            let written =
                || fault.codes.iter().map(|code| code.text()).collect::<Vec<_>>().join(" ");
            differ.value_by(
                (code, &kind, &self.place),
                Some(&if expected.namespace.is_some() { written() } else { fault.code() }),
                |_| "/Fault/code".into(),
                same,
            );
        }
        if let Some(reason) = &expected.reason {
            let actual = fault.reason.as_deref().map(str::trim);
            differ.value((reason, &kind, &self.place), actual, |_| "/Fault/reason".into());
        }
        let entries = || fault.detail.into_iter().flat_map(|detail| detail.children());
        if let Some(name) = expected.entry.as_ref().filter(|name| {
            !entries().any(|e| {
                e.has_name(name)
                    || self.messages.detail.member_of(e).is_some_and(|m| m.name() == *name)
            })
        }) {
            let actual = entries()
                .next()
                .map_or(format!("no detail, and {fault}"), |e| e.name().to_string());
            differ
                .note(&self.place, |_| ["/Fault/detail".into(), name.to_string(), shown(&actual)]);
        }
        if let Some(detail) = &expected.detail {
            differ.content(detail, fault.detail.unwrap_or(fault.element), Some(fault.element));
        }
    }

    pub(crate) fn unexpected_fault(&self, packet: &Packet, fault: &Fault<'_>) -> Judgement {
        let status = packet.status.map_or(String::new(), |status| format!(", with HTTP {status}"));
        let expected =
            self.message().and_then(|message| message.top()).map_or("no fault", |top| &top.local);
        let finding = Cause::UnexpectedFault.because(format!("answered with a fault{status}"));
        self.one_difference(finding, expected.into(), shown(&fault.to_string()))
    }

    pub(crate) fn missing_fault(&self, actual: &str, values: &Values) -> Judgement {
        let parts = self.fault.iter().flat_map(|fault| fault.code.iter().chain(&fault.reason));
        let expected = parts
            .fold("a fault".to_owned(), |text, part| format!("{text}: {}", part.describe(values)));
        let finding = Cause::MissingFault.because("answered without the expected fault");
        self.one_difference(finding, expected, actual.into())
    }

    pub(crate) fn one_difference(
        &self,
        finding: Finding,
        expected: String,
        actual: String,
    ) -> Judgement {
        let mismatch = Mismatch::new(["/Fault".into(), expected, actual], Some(&self.place));
        Finding { mismatches: vec![mismatch], ..finding }.into()
    }
}

/// The finding for a message whose schema does not compile.
pub(crate) fn unvalidated(problem: &Problem) -> Finding {
    let cause =
        format!("sent a message whose schema is broken at {}: {}", problem.place, problem.message);
    let hint = Some("mend the schema, or do without it by `validate: false`".into());
    Finding { hint, ..Cause::NotJudged.because(cause) }
}

pub(crate) fn conclude(
    differ: Differ<'_, '_>,
    violations: Vec<Violation>,
    note: Option<String>,
) -> Judgement {
    let finding = match (differ.differs, violations.is_empty()) {
        (false, true) => return Judgement { finding: None, captures: differ.captures, note },
        (true, true) => {
            Cause::Mismatch.because("sent a message that differs from the expected one")
        }
        (_, false) => Cause::SchemaViolation.because("sent a message that breaks its contract"),
    };
    let mismatch = |violation: Violation| Mismatch {
        rule: Some(violation.cause),
        ..Mismatch::new(
            [
                violation.path,
                "valid by the schema".into(),
                violation.value.map_or("invalid".into(), |v| shown(&v)),
            ],
            None,
        )
    };
    let mismatches =
        differ.mismatches.into_iter().chain(violations.into_iter().map(mismatch)).collect();
    Judgement { finding: Some(Finding { mismatches, ..finding }), captures: Vec::new(), note }
}
