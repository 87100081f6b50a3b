//! Reads the services, bindings, port types and messages of WSDL 1.1 documents.

use std::collections::HashMap;
use std::sync::Arc;

use soapstone_soap::{Element, Name, Version, ns};
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use crate::file::File;
use crate::schema::{Declaration, Kind, Openness, Particle, Schemas, Term, TypeRef};
use crate::{DeclaredFault, Message, Messages, Operation, Port, Protocol, Service, Style, Type};

pub(crate) const WSDL: &str = "http://schemas.xmlsoap.org/wsdl/";
const SOAP_11: &str = "http://schemas.xmlsoap.org/wsdl/soap/";
const SOAP_12: &str = "http://schemas.xmlsoap.org/wsdl/soap12/";

/// An element of a WSDL document.
#[derive(Clone, Copy)]
struct Item<'f> {
    file: &'f File,
    element: Element<'f>,
}

impl<'f> Item<'f> {
    fn place(self) -> Place {
        self.file.place(self.element)
    }

    fn attribute(self, name: &str) -> Option<&'f str> {
        self.element.attribute(name).map(str::trim)
    }

    fn name(self) -> &'f str {
        self.attribute("name").unwrap_or_default()
    }

    fn namespace(self) -> &'f str {
        self.file.tree().root().attribute("targetNamespace").unwrap_or_default()
    }

    fn all(self, local: &'static str) -> impl Iterator<Item = Self> {
        self.element.children_named(WSDL, local).map(move |element| Self { element, ..self })
    }

    fn first(self, local: &'static str) -> Option<Self> {
        self.all(local).next()
    }

    /// The SOAP extension elements with this name, those inside MIME parts too.
    fn soap(self, local: &'static str) -> impl Iterator<Item = Self> {
        let below = self.element.children().filter(|child| child.namespace() != WSDL);
        let found = below.flat_map(Element::descendants).filter(move |element| {
            element.local() == local && matches!(element.namespace(), SOAP_11 | SOAP_12)
        });
        found.map(move |element| Self { element, ..self })
    }

    fn reference(self, attribute: &str) -> Result<(&'f str, &'f str), Problem> {
        let tag = self.element.local();
        let missing = || self.place().error(format!("this {tag} has no `{attribute}` attribute"));
        let qname = self.attribute(attribute).ok_or_else(missing)?;
        let undeclared = || self.place().error(format!("the prefix of `{qname}` is not declared"));
        self.element.resolve(qname).ok_or_else(undeclared)
    }
}

struct Reader<'f> {
    schemas: &'f Schemas,
    /// Messages, port types and bindings, by their tag and name.
    items: HashMap<(&'f str, &'f str), Vec<Item<'f>>>,
    /// An import could not be read, so what is undefined may be defined there.
    partial: bool,
}

pub(crate) fn read(
    schemas: &Schemas,
    definitions: &[usize],
    problems: &mut Problems,
) -> (Vec<Service>, Vec<Arc<Operation>>) {
    let roots = || {
        let files = definitions.iter().map(|&index| &schemas.files[index]);
        files.map(|file| Item { file, element: file.tree().root() })
    };
    let partial = problems.iter().next().is_some();
    let mut reader = Reader { schemas, items: HashMap::new(), partial };
    for tag in ["message", "portType", "binding"] {
        for item in roots().flat_map(|root| root.all(tag)) {
            reader.items.entry((tag, item.name())).or_default().push(item);
        }
    }
    if problems.errors() > 0 {
        return Default::default();
    }
    let services = roots().flat_map(|root| root.all("service"));
    let services = services.map(|service| reader.service(service, problems)).collect();
    let mut operations = Vec::new();
    for binding in roots().flat_map(|root| root.all("binding")) {
        let Some(port_type) = problems.keep(reader.follow(binding, "type", "portType")) else {
            continue;
        };
        let mut declared: HashMap<&str, Vec<Item<'_>>> = HashMap::new();
        port_type.all("operation").for_each(|o| declared.entry(o.name()).or_default().push(o));
        for bound in binding.all("operation") {
            let named = declared.get(bound.name()).map_or(&[][..], Vec::as_slice);
            operations.push(Arc::new(reader.operation(binding, bound, named, problems)));
        }
    }
    (services, operations)
}

impl<'f> Reader<'f> {
    fn follow(&self, from: Item<'f>, attribute: &str, tag: &'f str) -> Result<Item<'f>, Problem> {
        let (namespace, local) = from.reference(attribute)?;
        let named = self.items.get(&(tag, local)).map_or(&[][..], Vec::as_slice);
        // Generators get the namespace of these references wrong, and every client forgives it.
        let found = named.iter().find(|item| item.namespace() == namespace).or(named.first());
        found.copied().ok_or_else(|| {
            let known = self.items.keys().filter(|key| key.0 == tag).map(|key| key.1);
            let message = format!("the {tag} `{local}` is not defined");
            from.place().error(message).help(did_you_mean(local, known))
        })
    }

    fn service(&self, service: Item<'f>, problems: &mut Problems) -> Service {
        let port = |port: Item<'f>| {
            let binding = problems.keep(self.follow(port, "binding", "binding"))?;
            let address = port.element.children().find(|child| child.local() == "address");
            Some(Port {
                name: port.name().to_owned(),
                binding: Name::new(binding.namespace(), binding.name()),
                address: address.and_then(|a| a.attribute("location")).map(str::to_owned),
            })
        };
        Service {
            name: service.name().to_owned(),
            ports: service.all("port").filter_map(port).collect(),
        }
    }

    fn operation(
        &self,
        binding: Item<'f>,
        bound: Item<'f>,
        named: &[Item<'f>],
        problems: &mut Problems,
    ) -> Operation {
        let input_name = |operation: Item<'f>| operation.first("input")?.attribute("name");
        let declared =
            named.iter().find(|o| input_name(**o) == input_name(bound)).or(named.first());
        let (soap, details) = (binding.soap("binding").next(), bound.soap("operation").next());
        let style = [details, soap].into_iter().find_map(|item| item?.attribute("style"));
        let mut bodies = bound.all("input").chain(bound.all("output")).flat_map(|m| m.soap("body"));
        let documentation = declared.and_then(|declared| declared.first("documentation"));
        let documentation = documentation.map(|text| text.element.node().deep_text());
        let mut operation = Operation {
            name: bound.name().into(),
            input_name: input_name(bound).map(str::to_owned),
            binding: Name::new(binding.namespace(), binding.name()),
            place: bound.place(),
            documentation: documentation
                .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
                .filter(|text| !text.is_empty()),
            protocol: match soap.map(|soap| soap.element.namespace()) {
                Some(SOAP_11) => Protocol::Soap(Version::Soap11),
                Some(_) => Protocol::Soap(Version::Soap12),
                None => Protocol::Other,
            },
            style: if style == Some("rpc") { Style::Rpc } else { Style::Document },
            encoded: bodies.any(|body| body.attribute("use") == Some("encoded")),
            action: details.and_then(|d| d.attribute("soapAction")).unwrap_or_default().to_owned(),
            one_way: declared.is_some_and(|declared| declared.first("output").is_none()),
            messages: Err(bound.place().error("its port type does not declare it")),
        };
        let unsupported = |cause: &str| Err(bound.place().error(cause));
        operation.messages = match (operation.protocol, declared) {
            (Protocol::Other, _) => unsupported("it is not bound to SOAP"),
            _ if operation.encoded => {
                unsupported("it uses SOAP encoding, and only literal messages are supported")
            }
            (_, Some(declared)) if declared.first("input").is_none() => {
                unsupported("it takes no request")
            }
            (Protocol::Soap(version), Some(&declared)) => {
                let messages = self.messages(version, operation.style, bound, declared);
                messages.inspect_err(|problem| {
                    let warning = problem.place.warning(&problem.message);
                    problems.push(if self.partial { warning } else { problem.clone() });
                })
            }
            (_, None) => return operation,
        };
        operation
    }

    fn messages(
        &self,
        version: Version,
        style: Style,
        bound: Item<'f>,
        declared: Item<'f>,
    ) -> Result<Messages, Problem> {
        let message = |direction: &'static str, suffix: &str| {
            let wrapper = (style == Style::Rpc).then(|| format!("{}{suffix}", bound.name()));
            let declared = declared.first(direction);
            declared
                .map(|declared| self.message(declared, bound.first(direction), wrapper))
                .transpose()
        };
        let (mut faults, mut details) = (Vec::new(), Vec::new());
        for fault in declared.all("fault") {
            let part = self.follow(fault, "message", "message")?.first("part");
            let part = part.map(|part| self.part(part)).transpose()?;
            let element = part.as_ref().map(|part| part.name.clone());
            faults.push(DeclaredFault { name: fault.name().to_owned(), element });
            details.extend(part);
        }
        Ok(Messages {
            version,
            input: message("input", "")?
                .ok_or_else(|| bound.place().error("it takes no request"))?,
            output: message("output", "Response")?,
            faults,
            detail: Arc::new(extensible(details)),
        })
    }

    fn message(
        &self,
        declared: Item<'f>,
        bound: Option<Item<'f>>,
        wrapper: Option<String>,
    ) -> Result<Message, Problem> {
        let message = self.follow(declared, "message", "message")?;
        let (mut headers, mut elsewhere) = (Vec::new(), Vec::new());
        for header in bound.iter().flat_map(|bound| bound.soap("header")) {
            let holder = self.follow(header, "message", "message")?;
            let name = header.attribute("part").unwrap_or_default();
            let part = holder.all("part").find(|part| part.name() == name).ok_or_else(|| {
                header
                    .place()
                    .error(format!("the message `{}` has no part `{name}`", holder.name()))
            })?;
            headers.push(self.part(part)?);
            elsewhere.extend((holder.name() == message.name()).then_some(name));
        }
        let attached = bound.iter().flat_map(|bound| bound.element.descendants());
        elsewhere.extend(
            attached.filter(|e| e.local() == "content").filter_map(|e| e.attribute("part")),
        );
        let body = bound.and_then(|bound| bound.soap("body").next());
        let in_body = |part: &Item<'f>| match body.and_then(|body| body.attribute("parts")) {
            Some(listed) => listed.split_whitespace().any(|name| name == part.name()),
            None => !elsewhere.contains(&part.name()),
        };
        let parts = message.all("part").filter(in_body).map(|part| self.part(part));
        let mut content = sequence(parts.collect::<Result<_, _>>()?);
        if let Some(wrapper) = wrapper {
            let namespace = body.and_then(|body| body.attribute("namespace"));
            let name =
                Name::new(namespace.unwrap_or(bound.unwrap_or(declared).namespace()), wrapper);
            content = sequence(vec![Declaration::local(name, TypeRef::Made(Arc::new(content)))]);
        }
        Ok(Message { header: Arc::new(extensible(headers)), body: Arc::new(content) })
    }

    fn part(&self, part: Item<'f>) -> Result<Declaration, Problem> {
        if part.attribute("element").is_some() {
            let name = part.reference("element")?;
            return Ok(self.schemas.require(Kind::Element, name, || part.place())?.declaration());
        }
        let name = part.reference("type")?;
        let kind = match TypeRef::builtin(name.1).filter(|_| name.0 == ns::XSD) {
            Some(builtin) => builtin,
            None => {
                TypeRef::Defined(self.schemas.require(Kind::Type, name, || part.place())?.site())
            }
        };
        Ok(Declaration::local(Name::new("", part.name()), kind))
    }
}

fn sequence(parts: Vec<Declaration>) -> Type {
    let parts = parts.into_iter().map(|part| Particle::once(Term::Element(part)));
    Type::holding(Particle::once(Term::Sequence(parts.collect())))
}

/// Content in which each of the parts may come, and anything else too.
fn extensible(parts: Vec<Declaration>) -> Type {
    let parts =
        parts.into_iter().map(|part| Particle { min: 0, max: 1, term: Term::Element(part) });
    let particle = Particle::once(Term::Sequence(parts.chain([Particle::anything()]).collect()));
    Type { openness: Openness::Globals, ..Type::holding(particle) }
}
