//! [`Spec`]: all that a project says about one message.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::HeaderName;
use soapstone_contract::{Contract, Message, Messages, Operation, Shape, Simple, Survey, XPath};
use soapstone_soap::Name;
use soapstone_source::Place;
use soapstone_template::{Slot, Text};

use crate::{Attachment, Content, Matcher, Rest};

/// Is shown each leaf, with the type of its value and the place where it stands.
pub(crate) type Visit<'v, 's> =
    dyn FnMut(&'s Matcher, Option<&'s Simple>, soapstone_contract::Slot<'s>) + 'v;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// XML that the project wrote out itself.
#[derive(Debug, Clone)]
pub enum Literal {
    Envelope(Text),
    /// What goes inside the Body, and the declarations of the prefixes that it takes for granted.
    Content(Text, String),
}

#[derive(Debug, Clone, Default)]
pub struct FaultSpec {
    pub code: Option<Matcher>,
    /// The namespace of the code, if it has a prefix that is not SOAP's own.
    pub namespace: Option<String>,
    pub reason: Option<Matcher>,
    /// An element that the detail holds, whatever is in it.
    pub entry: Option<Name>,
    pub detail: Option<Shape<Matcher>>,
}

#[derive(Debug, Clone)]
pub struct Assertion {
    pub place: Place,
    /// The expression as the project has it.
    pub written: String,
    pub xpath: XPath,
    pub survey: Survey,
    pub values: Vec<Text>,
    /// What it must give. Without one, it must hold.
    pub matcher: Option<Matcher>,
}

pub struct Spec {
    pub place: Place,
    pub contract: Arc<Contract>,
    pub operation: Arc<Operation>,
    pub messages: Messages,
    pub direction: Direction,
    /// The Body. `None` where the project says nothing of it.
    pub body: Option<Shape<Matcher>>,
    /// What a stimulus sends in place of `body`.
    pub literal: Option<Literal>,
    pub header: Option<Shape<Matcher>>,
    pub fault: Option<FaultSpec>,
    pub http_headers: Vec<(HeaderName, Matcher)>,
    pub status: Option<Matcher>,
    pub assertions: Vec<Assertion>,
    pub attachments: Vec<Attachment>,
    pub whole: crate::Whole,
    pub refusal: Option<crate::Refusal>,
    /// It is a REST message. Its contract and operation then only give it a name.
    pub rest: Option<Rest>,
    /// Fields that the spec does not name may not be there.
    pub exact: bool,
    /// The message is held to the contract's schema.
    pub validate: bool,
    /// A part of it has a mistake and was left out, so it may lack what its schema requires.
    pub is_partial: bool,
}

impl Spec {
    /// A spec that says nothing. As an oracle, it passes any valid message that is not a fault.
    pub fn new(
        place: Place,
        contract: Arc<Contract>,
        operation: Arc<Operation>,
        messages: Messages,
        direction: Direction,
    ) -> Self {
        Self {
            place,
            contract,
            operation,
            messages,
            direction,
            body: None,
            literal: None,
            header: None,
            fault: None,
            http_headers: Vec::new(),
            status: None,
            assertions: Vec::new(),
            attachments: Vec::new(),
            whole: crate::Whole::default(),
            refusal: None,
            rest: None,
            exact: false,
            validate: true,
            is_partial: false,
        }
    }

    /// `None` for the acknowledgement of a one-way request.
    pub fn message(&self) -> Option<&Message> {
        match self.direction {
            Direction::Request => Some(&self.messages.input),
            Direction::Response => self.messages.output.as_ref(),
        }
    }

    /// `operation.input`, `operation.output` or `operation.fault`.
    pub fn kind(&self) -> String {
        let suffix = match (self.direction, &self.fault) {
            (Direction::Request, _) => "input",
            (Direction::Response, None) => "output",
            (Direction::Response, Some(_)) => "fault",
        };
        format!("{}.{suffix}", self.operation.name)
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape<Matcher>> {
        let detail = self.fault.as_ref().and_then(|fault| fault.detail.as_ref());
        self.body.iter().chain(&self.header).chain(detail)
    }

    /// Visits the leaves of its fields and parameters, those of XML inside a field too.
    pub fn leaves<'s>(&'s self, visit: &mut Visit<'_, 's>) {
        let mut shapes: Vec<&Shape<Matcher>> = self.shapes().collect();
        shapes.reverse();
        if let Some(rest) = &self.rest {
            let body = if let Content::Json(member) | Content::Text(member) = &rest.content {
                Some(member)
            } else {
                None
            };
            rest.parameters.iter().chain(body).for_each(|member| {
                member.leaves(&mut |matcher, kind, slot| {
                    (shapes.extend(matcher.xml()), visit(matcher, kind, slot)).1
                })
            });
        }
        while let Some(shape) = shapes.pop() {
            shape.leaves(&mut |matcher, kind, slot| {
                (shapes.extend(matcher.xml()), visit(matcher, kind, slot)).1
            });
        }
    }

    pub(crate) fn reads_binary(&self) -> bool {
        let mut reads = !self.assertions.is_empty();
        self.leaves(&mut |_, kind, _| {
            reads |=
                kind.is_some_and(|kind| matches!(kind.base(), "base64Binary" | "anySimpleType"))
        });
        reads
    }

    /// What the project wrote out itself.
    pub fn literals(&self) -> impl Iterator<Item = &Text> {
        let xml =
            self.literal.iter().map(|(Literal::Envelope(text) | Literal::Content(text, _))| text);
        let json = self.rest.iter().filter_map(|rest| {
            if let Content::Literal(text) = &rest.content { Some(text) } else { None }
        });
        xml.chain(json).chain(self.attachments.iter().map(|attachment| &attachment.id))
    }

    /// Whether it fixes every field of the body, so that a message which passes can hold no
    /// surprise for whoever receives it.
    pub fn fixes_every_field(&self) -> bool {
        if self.rest.is_some() {
            let mut only_values = self.exact;
            self.leaves(&mut |matcher, kind, _| {
                only_values &= kind.is_some() && matcher.value().is_some()
            });
            return only_values;
        }
        let fixes = |shape: &Shape<Matcher>| shape.complete || self.exact && has_only_values(shape);
        match (&self.fault, &self.body) {
            (Some(fault), _) => {
                let given =
                    |part: &Option<Matcher>| part.as_ref().and_then(Matcher::value).is_some();
                let entries = fault.detail.iter().flat_map(|detail| &detail.fields);
                given(&fault.code)
                    && given(&fault.reason)
                    && fault.entry.is_none()
                    && entries
                        .into_iter()
                        .all(|entry| entry.items.as_ref().is_some_and(|i| i.iter().all(fixes)))
            }
            (None, Some(body)) => fixes(body),
            (None, None) => {
                self.message().is_none_or(|message| self.contract.outline(message).is_empty())
            }
        }
    }

    pub fn matchers(&self) -> Vec<&Matcher> {
        let mut all: Vec<&Matcher> = self.http_headers.iter().map(|(_, matcher)| matcher).collect();
        all.extend(self.fault.iter().flat_map(|fault| fault.code.iter().chain(&fault.reason)));
        all.extend(
            self.assertions.iter().flat_map(|assertion| &assertion.matcher).chain(&self.status),
        );
        all.extend(self.attachments.iter().flat_map(|one| one.media.iter().chain(&one.size)));
        all.extend(&self.whole.text);
        self.leaves(&mut |matcher, _, _| all.push(matcher));
        all
    }

    pub(crate) fn captures_anything(&self) -> bool {
        self.matchers().iter().any(|matcher| matcher.captures().next().is_some())
    }

    /// The variables in its values that differ between samples.
    pub fn slots(&self) -> BTreeSet<Slot> {
        let operands = self.matchers().into_iter().flat_map(Matcher::texts);
        let inserted = self.assertions.iter().flat_map(|assertion| &assertion.values);
        self.literals().chain(operands).chain(inserted).flat_map(Text::slots).collect()
    }
}

impl Assertion {
    /// The values that are compared with a field of the message, each with the field's type.
    pub fn operands(&self) -> impl Iterator<Item = (&Text, &Simple)> {
        let inside = self
            .survey
            .compared
            .iter()
            .filter_map(|(at, kind)| Some((self.values.get(*at)?, &**kind)));
        let expected = self.matcher.iter().flat_map(Matcher::operands);
        inside.chain(expected.filter_map(|(text, _)| Some((text, self.survey.result.as_deref()?))))
    }
}

fn has_only_values(shape: &Shape<Matcher>) -> bool {
    let mut only = true;
    shape.leaves(&mut |matcher, kind, _| only &= kind.is_some() && matcher.value().is_some());
    only && lists_its_items(shape)
}

fn lists_its_items(shape: &Shape<Matcher>) -> bool {
    shape
        .fields
        .iter()
        .all(|field| field.items.as_ref().is_some_and(|items| items.iter().all(lists_its_items)))
}
