//! Reads the services, bindings, port types and messages of WSDL 1.1 documents.

use std::collections::HashMap;
use std::sync::Arc;

use soapstone_soap::{Element, Name, Version, ns};
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use crate::file::File;
use crate::schema::encoded::{Form, accessor};
use crate::schema::{Declaration, Definition, Kind, Openness, Particle, Schemas, Term, TypeRef};
use crate::terms::actions;
use crate::{
    Attachment, DeclaredFault, Message, Messages, Operation, Port, Protocol, Service, Style, Type,
};

pub(crate) const WSDL: &str = "http://schemas.xmlsoap.org/wsdl/";
const SOAP_11: &str = "http://schemas.xmlsoap.org/wsdl/soap/";
const SOAP_12: &str = "http://schemas.xmlsoap.org/wsdl/soap12/";
const MIME: &str = "http://schemas.xmlsoap.org/wsdl/mime/";
/// XML Schema, and its drafts, which the oldest encoded contracts use.
const SCHEMAS: [&str; 3] =
    [ns::XSD, "http://www.w3.org/1999/XMLSchema", "http://www.w3.org/2000/10/XMLSchema"];

/// An element of a WSDL document.
#[derive(Clone, Copy)]
pub(crate) struct Item<'f> {
    pub(crate) file: &'f File,
    pub(crate) element: Element<'f>,
}

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.file, other.file)
            && self.element.node().index() == other.element.node().index()
    }
}

impl<'f> Item<'f> {
    pub(crate) fn place(self) -> Place {
        self.file.place(self.element)
    }

    pub(crate) fn attribute(self, name: &str) -> Option<&'f str> {
        self.element.attribute(name).map(str::trim)
    }

    pub(crate) fn name(self) -> &'f str {
        self.attribute("name").unwrap_or_default()
    }

    pub(crate) fn namespace(self) -> &'f str {
        self.file.tree().root().attribute("targetNamespace").unwrap_or_default()
    }

    pub(crate) fn all(self, local: &'static str) -> impl Iterator<Item = Self> {
        let wsdl = self.element.namespace();
        self.element.children_named(wsdl, local).map(move |element| Self { element, ..self })
    }

    pub(crate) fn first(self, local: &'static str) -> Option<Self> {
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

    pub(crate) fn reference(self, attribute: &str) -> Result<(&'f str, &'f str), Problem> {
        let tag = self.element.local();
        let missing = || self.place().error(format!("this {tag} has no `{attribute}` attribute"));
        self.expand(self.attribute(attribute).ok_or_else(missing)?)
    }

    pub(crate) fn documentation(self) -> Option<String> {
        let text = self.first("documentation")?.element.node().deep_text();
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    }

    /// The version of SOAP encoding that a body, header or fault is in, unless it is literal.
    fn encoding(self, envelope: Version) -> Option<Version> {
        let style = self.attribute("encodingStyle").unwrap_or_default();
        let named =
            [Version::Soap11, Version::Soap12].into_iter().find(|v| style.contains(v.encoding()));
        (self.attribute("use") == Some("encoded")).then_some(named.unwrap_or(envelope))
    }

    pub(crate) fn expand(self, qname: &'f str) -> Result<(&'f str, &'f str), Problem> {
        let undeclared = || self.place().error(format!("the prefix of `{qname}` is not declared"));
        self.element.resolve(qname).ok_or_else(undeclared)
    }
}

pub(crate) struct Reader<'f> {
    schemas: &'f Schemas,
    /// Messages, port types and bindings, by their tag and name.
    items: HashMap<(&'f str, &'f str), Vec<Item<'f>>>,
}

/// Reads all the documents, of both versions. Where an import could not be read, what is undefined
/// may be defined there, and that import is the mistake to name.
pub(crate) fn read(
    schemas: &Schemas,
    definitions: &[usize],
    problems: &mut Problems,
) -> (Vec<Service>, Vec<Arc<Operation>>) {
    let files = definitions.iter().map(|&index| &schemas.files[index]);
    let roots = files.map(|file| Item { file, element: file.tree().root() });
    let (old, new): (Vec<_>, Vec<_>) = roots.partition(|root| root.element.namespace() == WSDL);
    let mut own = Problems::default();
    let (mut services, mut operations) = read_11(schemas, &old, &mut own);
    let more = crate::wsdl2::read(schemas, &new, &mut own);
    services.extend(more.0);
    operations.extend(more.1);
    match (problems.iter().count(), problems.errors()) {
        (0, _) => problems.extend(own),
        (_, 0) => {
            problems.extend(own.iter().map(|problem| problem.place.warning(&problem.message)))
        }
        _ => {}
    }
    (services, operations)
}

fn read_11(
    schemas: &Schemas,
    roots: &[Item<'_>],
    problems: &mut Problems,
) -> (Vec<Service>, Vec<Arc<Operation>>) {
    let reader = Reader::of(schemas, roots, &["message", "portType", "binding"]);
    let services = roots.iter().flat_map(|root| root.all("service"));
    let services = services.map(|service| reader.service(service, problems)).collect();
    let mut operations = Vec::new();
    for binding in roots.iter().flat_map(|root| root.all("binding")) {
        let Some(port_type) = problems.keep(reader.follow(binding, "type", "portType")) else {
            continue;
        };
        let mut declared: HashMap<&str, (Vec<Item<'_>>, usize)> = HashMap::new();
        port_type.all("operation").for_each(|o| declared.entry(o.name()).or_default().0.push(o));
        let soap = binding.soap("binding").next();
        for bound in binding.all("operation") {
            let (named, earlier) = declared.entry(bound.name()).or_default();
            let overloads = (&named[..], *earlier);
            operations.push(Arc::new(reader.operation(
                (binding, soap),
                bound,
                overloads,
                problems,
            )));
            *earlier += 1;
        }
    }
    (services, operations)
}

impl<'f> Reader<'f> {
    pub(crate) fn of(schemas: &'f Schemas, roots: &[Item<'f>], tags: &[&'static str]) -> Self {
        let mut items: HashMap<_, Vec<_>> = HashMap::new();
        for &tag in tags {
            for item in roots.iter().flat_map(|root| root.all(tag)) {
                items.entry((tag, item.name())).or_default().push(item);
            }
        }
        Self { schemas, items }
    }

    pub(crate) fn follow(
        &self,
        from: Item<'f>,
        attribute: &str,
        tag: &'f str,
    ) -> Result<Item<'f>, Problem> {
        self.named(from, from.reference(attribute)?, tag)
    }

    pub(crate) fn named(
        &self,
        from: Item<'f>,
        (namespace, local): (&'f str, &'f str),
        tag: &'f str,
    ) -> Result<Item<'f>, Problem> {
        let named = self.items.get(&(tag, local)).map_or(&[][..], Vec::as_slice);
        // Generators get the namespace of these references wrong, and every client forgives it.
        let found = named.iter().find(|item| item.namespace() == namespace).or(named.first());
        found.copied().ok_or_else(|| {
            let known = self.items.keys().filter(|key| key.0 == tag).map(|key| key.1);
            let message = format!("the {tag} `{local}` is not defined");
            from.place().error(message).help(did_you_mean(local, known))
        })
    }

    /// The element or type that an attribute names. If its namespace is wrong and only one has that
    /// local name, that one is taken, with a warning.
    pub(crate) fn global(
        &self,
        kind: Kind,
        from: Item<'f>,
        attribute: &str,
        problems: &mut Problems,
    ) -> Result<Definition<'f>, Problem> {
        let name = from.reference(attribute)?;
        self.schemas.require(kind, name, || from.place()).or_else(|problem| {
            let is_known = self.schemas.units.iter().any(|unit| *unit.namespace == *name.0);
            match self.schemas.named(kind, name.1).collect::<Vec<_>>()[..] {
                [only] if !is_known && (name.0.is_empty() || name.0 == from.namespace()) => {
                    let only = self.schemas.at(only);
                    let warning = format!("{}, so {} is used", problem.message, only.name());
                    problems.push(problem.place.warning(warning));
                    Ok(only)
                }
                _ => Err(problem),
            }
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

    /// `named` are the port type's operations of this name, of which `earlier` are bound already.
    fn operation(
        &self,
        (binding, soap): (Item<'f>, Option<Item<'f>>),
        bound: Item<'f>,
        (named, earlier): (&[Item<'f>], usize),
        problems: &mut Problems,
    ) -> Operation {
        let label = |operation: Item<'f>, direction| operation.first(direction)?.attribute("name");
        let labels = |operation| [label(operation, "input"), label(operation, "output")];
        let alike = named.iter().filter(|o| labels(**o) == labels(bound)).collect::<Vec<_>>();
        let by_input = || {
            named
                .iter()
                .find(|o| label(**o, "input").is_some_and(|l| Some(l) == label(bound, "input")))
        };
        let declared = if let [only] = alike[..] { Some(only) } else { by_input() };
        let declared = declared.or(named.get(earlier)).or(named.first()).copied();
        // Overloads that have no names for their inputs go by those of their messages.
        let implied = declared.filter(|_| named.len() > 1).and_then(|declared| {
            label(declared, "input").or(Some(declared.first("input")?.reference("message").ok()?.1))
        });
        let details = bound.soap("operation").next();
        let style = [details, soap].into_iter().find_map(|item| item?.attribute("style"));
        let mut bodies = bound.all("input").chain(bound.all("output")).flat_map(|m| m.soap("body"));
        let action = details.and_then(|d| d.attribute("soapAction")).unwrap_or_default();
        let mut operation = Operation {
            name: bound.name().into(),
            input_name: label(bound, "input").or(implied).map(str::to_owned),
            binding: Name::new(binding.namespace(), binding.name()),
            place: bound.place(),
            documentation: declared.and_then(Item::documentation),
            protocol: match soap.map(|soap| soap.element.namespace()) {
                Some(SOAP_11) => Protocol::Soap(Version::Soap11),
                Some(_) => Protocol::Soap(Version::Soap12),
                None => Protocol::Other,
            },
            style: if style == Some("rpc") { Style::Rpc } else { Style::Document },
            encoded: bodies.any(|body| body.attribute("use") == Some("encoded")),
            action: action.to_owned(),
            addressed: declared.map(|declared| actions(declared, action)).unwrap_or_default(),
            one_way: declared.is_some_and(|declared| declared.first("output").is_none()),
            messages: Err(bound.place().error("its port type does not declare it")),
        };
        let unsupported = |cause: &str| Err(bound.place().error(cause));
        operation.messages = match (operation.protocol, declared) {
            (Protocol::Other, _) => unsupported("it is not bound to SOAP"),
            (_, Some(declared)) if declared.first("input").is_none() => {
                unsupported("it takes no request")
            }
            (Protocol::Soap(version), Some(declared)) => {
                let style = operation.style;
                let messages =
                    Binding { reader: self, version, style, bound, declared, problems }.messages();
                messages.inspect_err(|problem| problems.push(problem.clone()))
            }
            (_, None) => return operation,
        };
        operation
    }
}

/// One operation, as a SOAP binding and as its port type have it.
struct Binding<'a, 'f> {
    reader: &'a Reader<'f>,
    version: Version,
    style: Style,
    bound: Item<'f>,
    declared: Item<'f>,
    problems: &'a mut Problems,
}

impl<'f> Binding<'_, 'f> {
    fn messages(&mut self) -> Result<Messages, Problem> {
        let (mut faults, mut details, mut encoding) = (Vec::new(), Vec::new(), None);
        for fault in self.declared.all("fault") {
            let bound = self.bound.all("fault").find(|bound| bound.name() == fault.name());
            // Without a binding of its own, a fault is encoded as the first that has one.
            let soap = bound
                .into_iter()
                .chain(self.bound.all("fault"))
                .find_map(|bound| bound.soap("fault").next());
            encoding = encoding.or(soap.and_then(|soap| soap.encoding(self.version)));
            let part = self.reader.follow(fault, "message", "message")?.first("part");
            faults.push(DeclaredFault { name: fault.name().to_owned(), element: None });
            details.push(part.map(|part| self.entry(part, soap)).transpose()?);
        }
        let kind = |detail: &Declaration| self.reader.schemas.name_of(&detail.kind);
        let all: Vec<_> = details.iter().flatten().map(|d| (d.name.clone(), kind(d))).collect();
        for (fault, detail) in faults.iter_mut().zip(&mut details) {
            let Some(detail) = detail else { continue };
            // Axis calls the part of every fault `fault`, and only their types differ.
            let own = kind(detail).filter(|_| encoding.is_some());
            let clashes = |own: &Name| {
                all.iter().any(|(name, k)| *name == detail.name && k.as_ref() != Some(own))
            };
            detail.name = own.filter(clashes).unwrap_or(detail.name.clone());
            fault.element = Some(detail.name.clone());
        }
        let mut detail = extensible(details.into_iter().flatten().collect());
        if let Some(version) = encoding {
            let types = detail.elements.iter().map(|member| kind(&member.declaration)).collect();
            detail = detail.with_form(version, Form::Detail(types));
        }
        Ok(Messages {
            version: self.version,
            input: self
                .message("input")?
                .ok_or_else(|| self.bound.place().error("it takes no request"))?,
            output: self.message("output")?,
            faults,
            detail: Arc::new(detail),
        })
    }

    fn message(&mut self, direction: &'static str) -> Result<Option<Message>, Problem> {
        let Some(declared) = self.declared.first(direction) else { return Ok(None) };
        let (message, bound) =
            (self.reader.follow(declared, "message", "message")?, self.bound.first(direction));
        let (mut headers, mut elsewhere) = (Vec::new(), Vec::new());
        for header in bound.iter().flat_map(|bound| bound.soap("header")) {
            let holder = self.reader.follow(header, "message", "message")?;
            let name = header.attribute("part").unwrap_or_default();
            let part = holder.all("part").find(|part| part.name() == name).ok_or_else(|| {
                header
                    .place()
                    .error(format!("the message `{}` has no part `{name}`", holder.name()))
            })?;
            headers.push(self.entry(part, Some(header))?);
            elsewhere.extend((holder == message).then_some(name));
        }
        let attachments = bound.map(|bound| attachments(bound, message)).unwrap_or_default();
        elsewhere.extend(attachments.iter().map(|attachment| &*attachment.part));
        let body = bound.and_then(|bound| bound.soap("body").next());
        let in_body = |part: &Item<'f>| match body.and_then(|body| body.attribute("parts")) {
            Some(listed) => listed.split_whitespace().any(|name| name == part.name()),
            None => !elsewhere.contains(&part.name()),
        };
        let encoding = body.and_then(|body| body.encoding(self.version));
        let parts: Vec<Item<'f>> = message.all("part").filter(in_body).collect();
        let declarations = parts.iter().map(|part| self.part(*part, encoding));
        let mut content = sequence(declarations.collect::<Result<_, _>>()?);
        if self.style == Style::Rpc {
            let is_response = direction == "output";
            if let Some(version) = encoding {
                let returns = is_response
                    && parts.first().is_some_and(|part| !self.is_parameter(part.name()));
                content =
                    content.with_form(version, if returns { Form::Result } else { Form::Plain });
            }
            let namespace = body.and_then(|body| body.attribute("namespace"));
            let name = Name::new(
                namespace.unwrap_or(bound.unwrap_or(declared).namespace()),
                [self.bound.name(), if is_response { "Response" } else { "" }].concat(),
            );
            content = sequence(vec![Declaration::local(name, TypeRef::Made(Arc::new(content)))]);
        }
        Ok(Some(Message {
            header: Arc::new(extensible(headers)),
            body: Arc::new(content),
            attachments,
        }))
    }

    /// Whether a part of the response is a parameter, as opposed to the return value.
    fn is_parameter(&self, name: &str) -> bool {
        let order = self.declared.attribute("parameterOrder").unwrap_or_default();
        order.split_whitespace().any(|parameter| parameter == name)
    }

    /// A part in a Header or a detail. One that names a type takes its namespace from the binding.
    fn entry(&mut self, part: Item<'f>, soap: Option<Item<'f>>) -> Result<Declaration, Problem> {
        let encoding = soap.and_then(|soap| soap.encoding(self.version));
        let mut declaration = self.part(part, encoding)?;
        let namespace = soap.and_then(|soap| soap.attribute("namespace"));
        if let Some(namespace) =
            namespace.filter(|_| encoding.is_some() && declaration.global.is_none())
        {
            declaration.name.namespace = namespace.into();
        }
        Ok(declaration)
    }

    fn part(&mut self, part: Item<'f>, encoding: Option<Version>) -> Result<Declaration, Problem> {
        let declaration = if part.attribute("element").is_some() {
            self.reader.global(Kind::Element, part, "element", self.problems)?.declaration()
        } else {
            let (namespace, local) = part.reference("type")?;
            // PHP's generators name types that XML Schema does not have.
            let is_loose =
                encoding.is_some() && matches!(local, "struct" | "array" | "mixed" | "ur-type");
            let builtin = TypeRef::builtin(local).or(is_loose.then_some(TypeRef::Any));
            let kind = match builtin.filter(|_| SCHEMAS.contains(&namespace)) {
                Some(builtin) => builtin,
                None => TypeRef::Defined(
                    self.reader.global(Kind::Type, part, "type", self.problems)?.site(),
                ),
            };
            Declaration {
                nillable: encoding.is_some(),
                part: Some(part.place().into()),
                ..accessor(part.name(), kind)
            }
        };
        Ok(match encoding {
            Some(version) => {
                Declaration { kind: declaration.kind.clone().encoded(version), ..declaration }
            }
            None => declaration,
        })
    }
}

/// The parts that a MIME binding sends as attachments. A message's only part need not be named.
fn attachments(bound: Item<'_>, message: Item<'_>) -> Vec<Attachment> {
    let mut found: Vec<Attachment> = Vec::new();
    let only = message.first("part").filter(|_| message.all("part").count() == 1).map(Item::name);
    for element in bound.element.descendants().filter(|element| element.namespace() == MIME) {
        let kind = match element.local() {
            "content" => element.attribute("type").unwrap_or("*/*"),
            "mimeXml" => "text/xml",
            _ => continue,
        };
        let Some(part) = element.attribute("part").map(str::trim).or(only) else { continue };
        match found.iter_mut().find(|attachment| attachment.part == part) {
            Some(attachment) => attachment.content_types.push(kind.into()),
            None => found.push(Attachment { part: part.into(), content_types: vec![kind.into()] }),
        }
    }
    found
}

pub(crate) fn sequence(parts: Vec<Declaration>) -> Type {
    let parts = parts.into_iter().map(|part| Particle::once(Term::Element(part)));
    Type::holding(Particle::once(Term::Sequence(parts.collect())))
}

/// Content in which each of the parts may come, and anything else too.
pub(crate) fn extensible(parts: Vec<Declaration>) -> Type {
    let parts =
        parts.into_iter().map(|part| Particle { min: 0, max: 1, term: Term::Element(part) });
    let particle = Particle::once(Term::Sequence(parts.chain([Particle::anything()]).collect()));
    Type { openness: Openness::Globals, ..Type::holding(particle) }
}
