//! Validates documents and envelopes against a contract, and finds every [`Violation`].

mod compiled;
mod encoded;
mod known;
mod rows;
mod walk;

use soapstone_soap::{Element, Envelope, Fault, Name, ns};
use soapstone_source::{Problem, did_you_mean};

use crate::schema::encoded::subtype;
use crate::schema::{Declaration, Kind, Openness, TypeRef};
use crate::{Contract, Message, Messages, Type};

/// Validation stops after this many.
pub const MOST_VIOLATIONS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// From the body's top element, or from the root of a plain document.
    pub path: String,
    /// Where the element starts in the text.
    pub offset: usize,
    /// The rule that is broken.
    pub cause: String,
    /// The value that breaks it, if it is a value.
    pub value: Option<String>,
}

impl Violation {
    fn at(element: Element<'_>, top: Element<'_>, cause: String) -> Self {
        Self { path: element.path_from(top), offset: element.range().start, cause, value: None }
    }
}

/// What was found, or why the schemas cannot validate this.
type Found = Result<Vec<Violation>, Problem>;

impl Contract {
    /// Validates an envelope's body, and those header entries that the message declares.
    pub fn validate(&self, message: &Message, envelope: Envelope<'_>) -> Found {
        let mut found = Vec::new();
        self.parts(&message.body, envelope.body, None, &mut found)?;
        if let Some(header) = envelope.header {
            self.declared_entries(&message.header, header, header, &mut found)?;
        }
        Ok(found)
    }

    /// Validates a fault's own parts, and the detail entries that the operation declares.
    pub fn validate_fault(&self, messages: &Messages, fault: &Fault<'_>) -> Found {
        let lacking = [(fault.codes.is_empty(), "code"), (fault.reason.is_none(), "reason")];
        let lacking = lacking.into_iter().filter(|(lacks, _)| *lacks);
        let violation = |(_, what)| {
            Violation::at(fault.element, fault.element, format!("the fault has no {what}"))
        };
        let mut found = lacking.map(violation).collect();
        if let Some(detail) = fault.detail {
            self.declared_entries(&messages.detail, detail, fault.element, &mut found)?;
        }
        Ok(found)
    }

    /// Validates an envelope as whichever message it is, or a document by its root element.
    pub fn validate_any(&self, root: Element<'_>, envelope: Option<Envelope<'_>>) -> Found {
        let usable = || self.operations.iter().filter_map(|o| o.messages.as_ref().ok());
        let mut attempts = Vec::new();
        match (envelope, envelope.and_then(Envelope::fault)) {
            (Some(_), Some(fault)) => {
                let entries = || fault.detail.into_iter().flat_map(Element::children);
                let mut declared =
                    |m: &&Messages| entries().any(|entry| m.detail.member_of(entry).is_some());
                if let Some(messages) = usable().find(&mut declared).or(usable().next()) {
                    let found = self.validate_fault(messages, &fault)?;
                    return Ok(found.into_iter().chain(irregularities(&fault)).collect());
                }
            }
            (Some(envelope), None) => {
                let messages = usable().flat_map(|m| [Some(&m.input), m.output.as_ref()]).flatten();
                for message in messages.filter(|message| message.describes(envelope)) {
                    attempts.push(self.validate(message, envelope)?);
                }
            }
            (None, _) => {}
        }
        if let Some(best) = attempts.into_iter().min_by_key(Vec::len) {
            return Ok(best);
        }
        let mut found = Vec::new();
        let whole = envelope
            .filter(|_| self.schemas.find(Kind::Element, root.namespace(), root.local()).is_none());
        let tops: Vec<Element<'_>> = whole.map_or(vec![root], |e| e.body.children().collect());
        if tops.is_empty() {
            found.push(Violation::at(
                root,
                root,
                "no message of the contract has an empty Body".into(),
            ));
        }
        for top in tops {
            match self.schemas.find(Kind::Element, top.namespace(), top.local()) {
                Some(_) if whole.is_some() && usable().next().is_some() => {
                    let cause =
                        format!("no message of the contract has {} in its Body", top.name());
                    found.push(Violation::at(top, top, cause));
                }
                Some(site) => {
                    self.element(&self.schemas.at(site).declaration(), top, top, &mut found)?
                }
                None if subtype(top).is_some() => {
                    self.element(
                        &Declaration::local(top.name(), TypeRef::Any),
                        top,
                        top,
                        &mut found,
                    )?;
                }
                None => found.push(Violation::at(top, top, self.undeclared(&top.name()))),
            }
        }
        Ok(found)
    }

    fn undeclared(&self, name: &Name) -> String {
        let help = match self.schemas.named(Kind::Element, &name.local).next() {
            Some(other) => format!("there is {}", self.schemas.at(other).name()),
            None => did_you_mean(&name.local, self.schemas.locals(Kind::Element)),
        };
        format!("the contract declares no element {name}; {help}").trim_end_matches("; ").into()
    }

    /// Validates the children of a Body or an rpc wrapper: each part once, and nothing else.
    fn parts(
        &self,
        content: &Type,
        holder: Element<'_>,
        top: Option<Element<'_>>,
        found: &mut Vec<Violation>,
    ) -> Result<(), Problem> {
        let mut absent: Vec<&Declaration> =
            content.elements.iter().map(|m| &m.declaration).collect();
        for child in holder.children() {
            let top = top.unwrap_or(child);
            let exact = absent.iter().position(|part| child.has_name(&part.name));
            let alike = || absent.iter().position(|part| *part.name.local == *child.local());
            let only = (absent.len() == 1 && content.elements.len() == 1).then_some(0);
            let cause = match (exact, exact.or_else(alike).or(only).map(|at| absent.remove(at))) {
                _ if found.len() >= MOST_VIOLATIONS => return Ok(()),
                (Some(_), Some(part)) => {
                    self.element(part, child, top, found)?;
                    continue;
                }
                (_, Some(part)) => {
                    format!("the element is {}, where {} belongs", child.name(), part.name)
                }
                (_, None) if content.openness != Openness::Closed => {
                    let global = self.schemas.find(Kind::Element, child.namespace(), child.local());
                    let global = global.map(|site| self.schemas.at(site).declaration());
                    global.iter().try_for_each(|global| self.element(global, child, top, found))?;
                    continue;
                }
                (_, None) => format!("the element {} is not a part of the message", child.name()),
            };
            found.push(Violation::at(child, top, cause));
        }
        let violation = |cause: String| Violation::at(holder, top.unwrap_or(holder), cause);
        found.extend(
            absent.iter().map(|part| violation(format!("the element {} is missing", part.name))),
        );
        if !holder.text().trim().is_empty() {
            found.push(violation("text is not allowed here".into()));
        }
        Ok(())
    }

    fn declared_entries(
        &self,
        content: &Type,
        holder: Element<'_>,
        top: Element<'_>,
        found: &mut Vec<Violation>,
    ) -> Result<(), Problem> {
        for entry in holder.children() {
            if let Some(member) = content.member_of(entry) {
                self.element(&member.declaration, entry, top, found)?;
            }
        }
        Ok(())
    }

    fn element(
        &self,
        declaration: &Declaration,
        element: Element<'_>,
        top: Element<'_>,
        found: &mut Vec<Violation>,
    ) -> Result<(), Problem> {
        match &declaration.kind {
            TypeRef::Made(wrapper) if !wrapper.is_encoded() => {
                self.parts(wrapper, element, Some(top), found)
            }
            TypeRef::Made(_) | TypeRef::Encoded(..) => {
                encoded::Check { schemas: &self.schemas, top, found }.element(declaration, element)
            }
            _ => compiled::with_validator(&self.schemas, declaration, element, |compiled| {
                walk::validate(compiled, &self.schemas, declaration, element, top, found)
            })?
            .map_err(|cause| compiled::whole(&self.schemas).error(cause)),
        }
    }
}

/// Where a fault departs from SOAP. Clients read such faults, so a run does not fail them.
fn irregularities(fault: &Fault<'_>) -> Vec<Violation> {
    const CODES_12: [&str; 5] =
        ["Sender", "Receiver", "MustUnderstand", "VersionMismatch", "DataEncodingUnknown"];
    let (top, mut found) = (fault.element, Vec::new());
    let (namespace, names): (_, &[&str]) = match top.namespace() {
        ns::SOAP_12 => (ns::SOAP_12, &["Code", "Reason", "Node", "Role", "Detail"]),
        _ => ("", &["faultcode", "faultstring", "faultactor", "detail"]),
    };
    let mut names = names.iter();
    let stray = top.children().find(|child| !names.any(|name| child.is(namespace, name)));
    found.extend(stray.map(|child| {
        Violation::at(child, top, format!("{} does not belong here in a fault", child.name()))
    }));
    if top.parent().is_some_and(|body| body.children().count() > 1) {
        found.push(Violation::at(top, top, "a fault must be alone in its Body".into()));
    }
    for (depth, &code) in fault.codes.iter().enumerate() {
        let cause = match code.resolve(code.text().trim()) {
            None => "the prefix of this code is not declared",
            Some((space, local))
                if depth == 0
                    && namespace == ns::SOAP_12
                    && !(space == namespace && CODES_12.contains(&local)) =>
            {
                "this is not one of SOAP 1.2's own codes"
            }
            Some(_) => continue,
        };
        found.push(Violation::at(code, top, cause.into()));
    }
    found
}
