//! Reads the services, bindings and interfaces of WSDL 2.0 documents.

use std::sync::Arc;

use soapstone_soap::{Name, Version};
use soapstone_source::{Problem, Problems};

use crate::schema::{Declaration, Kind, Particle, Schemas};
use crate::terms::actions;
use crate::wsdl::{Item, Reader, extensible, sequence};
use crate::{DeclaredFault, Message, Messages, Operation, Port, Protocol, Service, Style, Type};

pub(crate) const WSDL_2: &str = "http://www.w3.org/ns/wsdl";
const SOAP: &str = "http://www.w3.org/ns/wsdl/soap";

pub(crate) fn read(
    schemas: &Schemas,
    roots: &[Item<'_>],
    problems: &mut Problems,
) -> (Vec<Service>, Vec<Arc<Operation>>) {
    let reader = Reader::of(schemas, roots, &["interface", "binding"]);
    let all = |tag| roots.iter().flat_map(move |root| root.all(tag));
    let mut services = Vec::new();
    for service in all("service") {
        let port = |endpoint| {
            let binding = problems.keep(reader.follow(endpoint, "binding", "binding"))?;
            Some(Port {
                name: endpoint.name().to_owned(),
                binding: Name::new(binding.namespace(), binding.name()),
                address: endpoint.attribute("address").map(str::to_owned),
            })
        };
        let ports = service.all("endpoint").filter_map(port).collect();
        services.push(Service { name: service.name().to_owned(), ports });
    }
    let mut operations = Vec::new();
    for binding in all("binding") {
        // A binding that names no interface serves those of the services that use it.
        let is_it =
            |endpoint| reader.follow(endpoint, "binding", "binding").is_ok_and(|b| b == binding);
        let holders: Vec<Item<'_>> = match binding.attribute("interface") {
            Some(_) => vec![binding],
            None => all("service").filter(|service| service.all("endpoint").any(is_it)).collect(),
        };
        let named =
            holders.into_iter().map(|holder| reader.follow(holder, "interface", "interface"));
        let named = named.filter_map(|interface| problems.keep(interface)).collect();
        let interfaces = reader.inherited(named, problems);
        for declared in interfaces.iter().flat_map(|interface| interface.all("operation")) {
            operations.push(Arc::new(reader.bound(binding, declared, &interfaces, problems)));
        }
    }
    (services, operations)
}

/// One of the SOAP binding's own attributes.
fn soap<'f>(item: Item<'f>, name: &str) -> Option<&'f str> {
    item.element.attribute_in(SOAP, name).map(str::trim)
}

fn refers(from: Item<'_>, to: Item<'_>) -> bool {
    from.reference("ref").is_ok_and(|(_, local)| local == to.name())
}

impl<'f> Reader<'f> {
    /// These interfaces and all that they extend, each once.
    fn inherited(&self, mut pending: Vec<Item<'f>>, problems: &mut Problems) -> Vec<Item<'f>> {
        let mut found = Vec::new();
        while !pending.is_empty() {
            let interface = pending.remove(0);
            if !found.contains(&interface) {
                found.push(interface);
                for name in interface.attribute("extends").unwrap_or_default().split_whitespace() {
                    let base = interface
                        .expand(name)
                        .and_then(|name| self.named(interface, name, "interface"));
                    pending.extend(problems.keep(base));
                }
            }
        }
        found
    }

    fn bound(
        &self,
        binding: Item<'f>,
        declared: Item<'f>,
        interfaces: &[Item<'f>],
        problems: &mut Problems,
    ) -> Operation {
        let bound = binding.all("operation").find(|bound| refers(*bound, declared));
        let version =
            if soap(binding, "version") == Some("1.1") { Version::Soap11 } else { Version::Soap12 };
        let is_soap = binding.attribute("type") == Some(SOAP);
        let pattern = declared.attribute("pattern").and_then(|pattern| pattern.rsplit('/').next());
        let starts_outward =
            pattern.is_some_and(|p| p.trim_start_matches("robust-").starts_with("out"));
        let place = bound.unwrap_or(declared).place();
        let messages = match declared.first("input").filter(|_| !starts_outward) {
            _ if !is_soap => Err(place.error("it is not bound to SOAP")),
            None => Err(place.error("it takes no request")),
            Some(input) => self
                .exchange(version, (declared, input), bound, interfaces, problems)
                .inspect_err(|problem| problems.push(problem.clone())),
        };
        let action = bound.and_then(|bound| soap(bound, "action")).unwrap_or_default();
        Operation {
            name: declared.name().into(),
            input_name: None,
            binding: Name::new(binding.namespace(), binding.name()),
            place,
            documentation: declared.documentation(),
            protocol: if is_soap { Protocol::Soap(version) } else { Protocol::Other },
            style: Style::Document,
            encoded: false,
            action: action.to_owned(),
            addressed: actions(declared, action),
            one_way: declared.first("output").is_none(),
            messages,
        }
    }

    fn exchange(
        &self,
        version: Version,
        (declared, input): (Item<'f>, Item<'f>),
        bound: Option<Item<'f>>,
        interfaces: &[Item<'f>],
        problems: &mut Problems,
    ) -> Result<Messages, Problem> {
        let (mut faults, mut details) = (Vec::new(), Vec::new());
        for used in declared.all("outfault") {
            let mut known = interfaces.iter().flat_map(|interface| interface.all("fault"));
            let fault = known.find(|fault| refers(used, *fault)).ok_or_else(|| {
                let name = used.attribute("ref").unwrap_or_default();
                used.place().error(format!("the fault `{name}` is not defined"))
            })?;
            let detail = self.content(fault, problems)?;
            let element = detail.as_ref().map(|detail| detail.name.clone());
            faults.push(DeclaredFault { name: fault.name().to_owned(), element });
            details.extend(detail);
        }
        let mut message = |declared: Item<'f>, direction: &'static str| {
            let mut headers = Vec::new();
            for bound in bound.iter().flat_map(|bound| bound.all(direction)) {
                for element in bound.element.children_named(SOAP, "header") {
                    headers.extend(self.content(Item { element, ..bound }, problems)?);
                }
            }
            let body = match self.content(declared, problems)? {
                None if declared.attribute("element") != Some("#none") => {
                    Type::holding(Particle::anything())
                }
                element => sequence(element.into_iter().collect()),
            };
            Ok::<_, Problem>(Message {
                header: Arc::new(extensible(headers)),
                body: Arc::new(body),
                attachments: Vec::new(),
            })
        };
        Ok(Messages {
            version,
            input: message(input, "input")?,
            output: declared.first("output").map(|output| message(output, "output")).transpose()?,
            faults,
            detail: Arc::new(extensible(details)),
        })
    }

    /// The element that something names. `#any`, `#none` and `#other` name none.
    fn content(
        &self,
        holder: Item<'f>,
        problems: &mut Problems,
    ) -> Result<Option<Declaration>, Problem> {
        match holder.attribute("element") {
            Some(name) if !name.starts_with('#') => {
                let found = self.global(Kind::Element, holder, "element", problems)?;
                Ok(Some(found.declaration()))
            }
            _ => Ok(None),
        }
    }
}
