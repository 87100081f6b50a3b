//! Reads what a step says about its request, and about its response.

use std::borrow::Cow;
use std::sync::Arc;

use soapstone_arbiter::{Direction, FaultSpec, Literal, Matcher, Refusal, Spec};
use soapstone_contract::{DeclaredFault, Node, Operation, Shape, Type, Value};
use soapstone_soap::ns;
use soapstone_source::{Place, Problem, did_you_mean};
use soapstone_template::Text;
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::setting::header_name;
use super::xml::{Xml, is_envelope, literal_xml, undeclared};
use crate::grammar::scenarios::{FAULT, FAULT_CODES};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// We send it, for ourselves or for a virtual component.
    Stimulus,
    /// A deployed component sends it.
    Oracle,
}

impl Reader<'_> {
    pub(super) fn spec(
        &mut self,
        provider: usize,
        operation: &Arc<Operation>,
        direction: Direction,
        role: Role,
        keys: Keys<'_>,
        place: &Place,
    ) -> Option<Spec> {
        // Counted apart, since a mistake in an anchor is among the earlier ones at its second use.
        let earlier = std::mem::take(&mut self.problems);
        let spec = self.said(provider, operation, direction, role, keys, place);
        let own = std::mem::replace(&mut self.problems, earlier);
        let is_partial = own.errors() > 0;
        self.problems.extend(own);
        spec.map(|spec| Spec { is_partial, ..spec })
    }

    fn said(
        &mut self,
        provider: usize,
        operation: &Arc<Operation>,
        direction: Direction,
        role: Role,
        keys: Keys<'_>,
        place: &Place,
    ) -> Option<Spec> {
        let [body, headers, http, attachments] = match direction {
            Direction::Request => ["request", "headers", "httpHeaders", "attachments"],
            Direction::Response => {
                ["response", "responseHeaders", "responseHttpHeaders", "responseAttachments"]
            }
        };
        let fault = keys.get("fault").filter(|_| direction == Direction::Response);
        let messages = self.problems.keep(operation.usable(place))?.clone();
        let contract = self.components[provider].contract.clone();
        let own = keys.get(body).or(fault).map_or(place, |entry| &entry.place);
        let mut spec = Spec::new(own.clone(), contract, operation.clone(), messages, direction);
        spec.exact = self.optional(keys, "exact", Self::flag).unwrap_or(false);
        // A request that is meant to be refused may well be invalid.
        let refusal = self.refusal(keys, direction, role);
        let provokes = refusal == Some(Refusal::Required)
            || role == Role::Stimulus
                && direction == Direction::Request
                && keys.get("fault").is_some();
        spec.refusal = refusal.filter(|_| direction == Direction::Response);
        spec.validate = self.optional(keys, "validate", Self::flag).unwrap_or(!provokes);

        for entry in keys.map(http, &mut self.problems) {
            spec.http_headers.extend(
                self.keep(|reader| Ok((header_name(entry)?, reader.matcher(&entry.value, role)?))),
            );
        }
        if let Some(entry) = keys.get("status").filter(|_| direction == Direction::Response) {
            spec.status = self.keep(|reader| reader.status(entry, role));
        }
        if self.rest(provider, &mut spec, role, keys) {
            return Some(spec);
        }

        let detail = fault.and_then(|fault| Keys(fault.map().ok()?).get("detail"));
        let payload = keys.get(body).or(detail).and_then(|entry| entry.value.payload());
        spec.exact |= payload.is_some_and(|payload| payload.exact && !payload.xml.is_empty());

        spec.fault = fault.and_then(|entry| self.fault(provider, &spec, role, entry));
        match (keys.get(body), fault.filter(|_| spec.fault.is_some())) {
            (Some(_), Some(fault)) => {
                self.problems.push(fault.place.error("a step has `response` or `fault`, not both"))
            }
            (Some(_), None) if payload.is_some_and(|payload| payload.xml.is_empty()) => {}
            (Some(entry), None) => self.body(provider, &mut spec, role, entry),
            (None, None) if role == Role::Stimulus => self.default_body(provider, &mut spec),
            (None, _) => {}
        }
        if let Some(payload) = payload {
            self.asserted(provider, &payload.fragments, &mut spec);
        }
        if let (Some(entry), Some(message)) = (keys.get(headers), spec.message()) {
            let header =
                self.content(provider, "Header", &message.header.clone(), role, &entry.value);
            let has_own = std::mem::replace(&mut spec.header, header).is_some();
            if has_own || matches!(spec.literal, Some(Literal::Envelope(_))) {
                self.problems.push(
                    entry.place.error("the message is a whole envelope, so put its header there"),
                );
            }
        }
        for entry in keys.map(attachments, &mut self.problems) {
            spec.attachments.extend(self.keep(|reader| reader.attachment(entry, role)));
        }
        super::spelling::constants(&mut spec);
        Some(spec)
    }

    /// What `mayRefuse` or `refused` says of the answer to our own request, or of a component's.
    fn refusal(&mut self, keys: Keys<'_>, direction: Direction, role: Role) -> Option<Refusal> {
        let is_set = |key: &str| keys.get(key).filter(|entry| self.flag(entry).unwrap_or(false));
        let (allowed, required) = (is_set("mayRefuse"), is_set("refused"));
        if direction == Direction::Request {
            return required.filter(|_| role == Role::Stimulus).map(|_| Refusal::Required);
        }
        for key in ["mayRefuse", "refused"] {
            self.optional(keys, key, Self::flag);
        }
        let entry = required.or(allowed)?;
        let of_content = ["response", "assert", "responseHeaders", "responseAttachments"];
        let clash = ["fault", "accept", "capture"]
            .iter()
            .chain(of_content.iter().filter(|_| required.is_some()))
            .find_map(|key| keys.get(key))
            .or(allowed.filter(|_| required.is_some()));
        let mistake = match clash {
            _ if role == Role::Stimulus => "is an oracle, and we play this component".into(),
            Some(other) => format!("cannot stand beside `{}`", other.key),
            None => return Some(required.map_or(Refusal::Allowed, |_| Refusal::Required)),
        };
        self.problems.push(entry.place.error(format!("`{}` {mistake}", entry.key)));
        None
    }

    fn status(&mut self, entry: &Entry, role: Role) -> Result<Matcher, Problem> {
        let matcher = self.matcher(&entry.value, role)?;
        match matcher.value().and_then(Text::literal).map(|text| (text, text.parse::<u16>())) {
            None | Some((_, Ok(200..=599))) => Ok(matcher),
            Some((text, _)) => Err(entry
                .place
                .error(format!("`{text}` is not an HTTP status"))
                .help("a field named `status` belongs under `response`")),
        }
    }

    fn body(&mut self, provider: usize, spec: &mut Spec, role: Role, entry: &Entry) {
        let Some(message) = spec.message().cloned() else {
            if !entry.value.map("").is_ok_and(<[Entry]>::is_empty) {
                self.problems.push(
                    entry.place.error(format!(
                        "`{}` is one-way, so it has no response",
                        spec.operation.name
                    )),
                );
            }
            return;
        };
        let prefixes = self.extras[provider].prefixes.clone();
        match (literal_xml(&entry.value), role) {
            (Some(xml), Role::Stimulus) => {
                let text = self.keep(|reader| reader.scope.compile(xml, &entry.place));
                spec.literal = text.map(|text| match is_envelope(xml) {
                    true => Literal::Envelope(text),
                    false => Literal::Content(text, undeclared(xml, &prefixes)),
                });
                // A suite has no other way to write a stimulus, so there a slip must be found.
                if spec.validate && entry.value.payload().is_some_and(|payload| payload.checked) {
                    let read = self.keep(|reader| reader.xml(xml, &entry.value.place, &prefixes));
                    spec.body = read.map(|Xml { body, prefixes, .. }| {
                        spec.contract.bind(
                            "Body",
                            &message.body,
                            body,
                            &prefixes,
                            &mut self.problems,
                        )
                    });
                }
            }
            (Some(xml), Role::Oracle) => {
                let Some(Xml { header, body, prefixes }) =
                    self.keep(|reader| reader.xml(xml, &entry.value.place, &prefixes))
                else {
                    return;
                };
                let mut bind = |holder: &str, kind: &Arc<Type>, node: Node<Matcher>| {
                    spec.contract.bind(holder, kind, node, &prefixes, &mut self.problems)
                };
                spec.header = header.map(|header| bind("Header", &message.header, header));
                spec.body = Some(bind("Body", &message.body, body));
            }
            (None, _) => {
                let mut yaml = Yaml { place: entry.place.clone(), data: entry.value.data.clone() };
                let is_field = || {
                    let fields = spec.contract.outline(&message);
                    fields.iter().any(|(member, _)| &*member.name().local == "exact")
                };
                let entries = yaml.map("").map(<[Entry]>::to_vec).ok();
                if let Some(entries) = entries {
                    let (flag, fields): (Vec<Entry>, Vec<Entry>) =
                        entries.into_iter().partition(|e| &*e.key == "exact" && !is_field());
                    spec.exact =
                        self.optional(Keys(&flag), "exact", Self::flag).unwrap_or(spec.exact);
                    yaml.data = Data::Map(fields.into());
                }
                let node = self.node(&yaml, role);
                spec.body =
                    Some(spec.contract.bind_body(&message, node, &prefixes, &mut self.problems));
            }
        }
    }

    /// A request that the step does not give has no fields. A virtual component that is given no
    /// response makes up the least that is valid.
    fn default_body(&mut self, provider: usize, spec: &mut Spec) {
        let Some(message) = spec.message().cloned() else { return };
        if spec.direction == Direction::Request {
            let node = Node { place: spec.place.clone(), value: Value::Map(Vec::new()) };
            spec.body = Some(spec.contract.bind_body(
                &message,
                node,
                &self.extras[provider].prefixes,
                &mut self.problems,
            ));
        } else if let Some(sample) = self.problems.keep(spec.contract.sample(&message.body, false))
        {
            let xml = sample.write_children(&|text| Some(Cow::Borrowed(text)));
            spec.literal = Some(Literal::Content(Text::plain(xml), String::new()));
        }
    }

    /// The entries of a Header or of a fault's detail.
    fn content(
        &mut self,
        provider: usize,
        holder: &str,
        kind: &Arc<Type>,
        role: Role,
        yaml: &Yaml,
    ) -> Option<Shape<Matcher>> {
        let prefixes = self.extras[provider].prefixes.clone();
        let (node, prefixes) = match literal_xml(yaml) {
            Some(xml) => self
                .keep(|reader| reader.xml(xml, &yaml.place, &prefixes))
                .map(|xml| (xml.body, xml.prefixes))?,
            None => (self.node(yaml, role), prefixes),
        };
        Some(self.components[provider].contract.bind(
            holder,
            kind,
            node,
            &prefixes,
            &mut self.problems,
        ))
    }

    fn fault(
        &mut self,
        provider: usize,
        spec: &Spec,
        role: Role,
        entry: &Entry,
    ) -> Option<FaultSpec> {
        let mut fault = FaultSpec::default();
        let (name, detail) = match &entry.value.data {
            Data::Text(_) => match self.flag(entry) {
                Ok(is_fault) => return is_fault.then_some(fault),
                Err(_) => (Some(entry), None),
            },
            _ => {
                let keys = entry.value.keys("a fault", &FAULT, &mut self.problems);
                [fault.code, fault.reason] = ["code", "reason"].map(|key| {
                    keys.get(key)
                        .and_then(|entry| self.keep(|reader| reader.matcher(&entry.value, role)))
                });
                (keys.get("name"), keys.get("detail"))
            }
        };
        let prefix = fault.code.as_ref().and_then(|code| code.value()?.literal()?.split_once(':'));
        let namespace = prefix.and_then(|(prefix, _)| self.extras[provider].prefixes.get(prefix));
        fault.namespace = namespace
            .filter(|known| ![ns::SOAP_11, ns::SOAP_12].contains(&known.as_str()))
            .cloned();
        if let Some(name) = name {
            self.keep(|reader| reader.name_fault(spec, name, &mut fault));
        }
        let kind = &spec.messages.detail;
        let wrapped = fault
            .entry
            .as_ref()
            .filter(|_| role == Role::Stimulus || detail.is_some())
            .map(|element| {
                let (place, data) = (entry.place.clone(), Data::Map([].into()));
                let value = detail
                    .map_or(Yaml { place: place.clone(), data }, |detail| detail.value.clone());
                let data = Data::Map(
                    [Entry { key: element.to_string().into(), place: place.clone(), value }].into(),
                );
                Yaml { place, data }
            });
        if let Some(yaml) = wrapped.as_ref().or(detail.map(|detail| &detail.value)) {
            fault.detail = self.content(provider, "detail", kind, role, yaml);
            fault.entry = None;
        }
        Some(fault)
    }

    /// A fault's name is one that the operation declares, or a standard code.
    fn name_fault(&self, spec: &Spec, entry: &Entry, fault: &mut FaultSpec) -> Result<(), Problem> {
        let name = self.setting(entry)?;
        let declared = &spec.messages.faults;
        let element = |fault: &DeclaredFault| fault.element.clone();
        let is_it =
            |f: &&DeclaredFault| f.name == name || element(f).is_some_and(|e| *e.local == *name);
        match declared.iter().find(is_it) {
            Some(found) => fault.entry = element(found),
            None if FAULT_CODES.iter().any(|code| soapstone_soap::same_code(code, &name)) => {
                fault.code = Some(Matcher::is(Text::plain(name)));
            }
            None => {
                let known = declared
                    .iter()
                    .map(|fault| fault.name.as_str())
                    .chain(["Client", "Server", "true"]);
                let message = format!("`{}` declares no fault `{name}`", spec.operation.name);
                return Err(entry.place.error(message).help(did_you_mean(&name, known)));
            }
        }
        Ok(())
    }
}
