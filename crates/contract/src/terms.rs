//! [`Terms`]: what a WSDL asks of a call beside its messages. All but the actions are read only
//! to be compared.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use soapstone_soap::{Element, Name};

use crate::Contract;
use crate::wsdl::{Item, Reader, WSDL};
use crate::wsdl2::WSDL_2;

const POLICY: [&str; 3] = [
    "http://www.w3.org/ns/ws-policy",
    "http://www.w3.org/2006/07/ws-policy",
    "http://schemas.xmlsoap.org/ws/2004/09/policy",
];
/// A policy's references are followed no deeper than this many elements.
const DEEPEST: usize = 64;

/// By name, each way that it is asserted, in a form that has no prefixes and no order.
pub type Assertions = BTreeMap<String, BTreeSet<String>>;

/// WS-Addressing actions, by `request`, `response` or `fault NAME`.
pub type Actions = BTreeMap<String, String>;

/// Each pair holds that of requests, and then that of responses and faults.
#[derive(Debug, Default)]
pub struct Terms {
    /// `None` for HTTP.
    pub transport: Option<String>,
    /// The WS-Policy of the service, the port, the binding and the operation counts for requests.
    pub policies: [Assertions; 2],
    pub actions: [Actions; 2],
    /// The contract states an action, or asks for WS-Addressing.
    pub is_addressed: bool,
}

fn is_policy(element: Element<'_>) -> bool {
    POLICY.contains(&element.namespace())
}

fn joined(mut all: Vec<(String, String)>) -> String {
    all.sort();
    all.dedup();
    Vec::from_iter(all.into_iter().map(|one| one.1)).join(" ")
}

struct Policies<'f> {
    named: HashMap<&'f str, Element<'f>>,
    /// Those followed from the present subject. Each is followed once, so that cycles end.
    followed: BTreeSet<&'f str>,
}

impl<'f> Policies<'f> {
    fn of(roots: &[Item<'f>]) -> Self {
        let all = roots.iter().flat_map(|root| root.element.descendants());
        let mut named = HashMap::new();
        for policy in all.filter(|one| one.local() == "Policy" && is_policy(*one)) {
            let names = policy.attributes().into_iter();
            let names = names.filter(|one| matches!(one.local, "Id" | "id" | "Name"));
            named.extend(names.map(|name| (name.value, policy)));
        }
        Self { named, followed: BTreeSet::new() }
    }

    fn referred(&mut self, uri: &'f str, depth: usize) -> Vec<(String, String)> {
        let key = uri.trim().rsplit('#').next().unwrap_or_default();
        match self.named.get(key).copied() {
            Some(policy) if depth < DEEPEST && self.followed.insert(key) => {
                self.assertions(policy, depth + 1)
            }
            Some(_) => Vec::new(),
            None => vec![(uri.into(), uri.into())],
        }
    }

    /// All that an element asserts, each with its name.
    fn assertions(&mut self, element: Element<'f>, depth: usize) -> Vec<(String, String)> {
        let operator = if is_policy(element) { element.local() } else { "" };
        if operator == "PolicyReference" {
            return self.referred(element.attribute("URI").unwrap_or_default(), depth);
        }
        let inner: Vec<_> = element.children().map(|one| self.assertions(one, depth + 1)).collect();
        let (name, inner) = match operator {
            "Policy" | "All" => return inner.concat(),
            "ExactlyOne" if inner.len() == 1 => return inner.concat(),
            "ExactlyOne" => {
                let choice = |one| (String::new(), format!("[{}]", joined(one)));
                (operator.into(), inner.into_iter().map(choice).collect())
            }
            _ => (element.name().to_string(), inner.concat()),
        };
        let attributes = element.attributes().into_iter().filter(|one| one.local != "Id");
        let attributes = BTreeSet::from_iter(attributes.map(|one| (one.local, one.value.trim())));
        let form = format!("{name}{attributes:?}{:?}({})", element.text().trim(), joined(inner));
        vec![(element.local().into(), form)]
    }

    fn attach(&mut self, subject: Item<'f>, to: &mut Assertions) {
        self.followed.clear();
        let is_root = subject.element.parent().is_none();
        // A policy at the top of a document holds only where something refers to it.
        let attached = subject.element.children().filter(|one| match one.local() {
            "Policy" | "PolicyReference" => is_policy(*one) && !is_root,
            "PolicyAttachment" => is_policy(*one),
            local => local == "UsingAddressing",
        });
        let mut all: Vec<_> = attached.flat_map(|one| self.assertions(one, 0)).collect();
        let uris = POLICY.iter().filter_map(|own| subject.element.attribute_in(own, "PolicyURIs"));
        all.extend(uris.flat_map(str::split_whitespace).flat_map(|uri| self.referred(uri, 0)));
        for (name, form) in all {
            to.entry(name).or_default().insert(form);
        }
    }
}

/// The name of something, or in WSDL 2.0 that of what it refers to.
fn label(item: Item<'_>) -> &str {
    item.reference("ref").map_or(item.name(), |(_, local)| local)
}

/// The messages of an operation, each with its position in the pairs of [`Terms`].
fn messages(operation: Item<'_>) -> impl Iterator<Item = (usize, Item<'_>)> {
    let tags = [(0, "input"), (1, "output"), (1, "fault"), (1, "outfault")];
    tags.into_iter().flat_map(move |(way, tag)| operation.all(tag).map(move |one| (way, one)))
}

/// The WS-Addressing action that the contract states for a message.
fn stated(message: Item<'_>) -> Option<&str> {
    let mut attributes = message.element.attributes().into_iter();
    let found =
        attributes.find(|one| one.local == "Action" && one.namespace.contains("addressing"));
    found.map(|one| one.value.trim())
}

/// The WS-Addressing actions of an operation. One that is not stated is the SOAP action, or else is
/// made of the names around it (WS-Addressing 1.0 Metadata, section 4.4).
pub(crate) fn actions(declared: Item<'_>, soap_action: &str) -> Actions {
    let (namespace, operation) = (declared.namespace(), declared.name());
    let interface = declared.element.parent().and_then(|parent| parent.attribute("name"));
    let between = if namespace.starts_with("urn:") { ":" } else { "/" };
    let suffix = if declared.first("output").is_some() { "Request" } else { "" };
    let mut actions = Actions::new();
    for (way, message) in messages(declared) {
        let own = label(message);
        let or = |suffix: &str| match own {
            "" => format!("{operation}{suffix}"),
            _ => own.to_owned(),
        };
        let (key, last) = match message.element.local() {
            "input" => ("request".into(), or(suffix)),
            "output" => ("response".into(), or("Response")),
            _ => (format!("fault {own}"), [operation, "Fault", own].join(between)),
        };
        let implied = || {
            [namespace.trim_end_matches('/'), interface.unwrap_or_default(), &last].join(between)
        };
        let bound = Some(soap_action).filter(|own| way == 0 && !own.is_empty());
        actions.insert(key, stated(message).or(bound).map_or_else(implied, String::from));
    }
    actions
}

impl Contract {
    /// By binding and name of operation. Overloads share theirs.
    pub fn terms(&self) -> HashMap<(Name, String), Terms> {
        let roots =
            self.schemas.files.iter().map(|file| Item { file, element: file.tree().root() });
        let roots =
            Vec::from_iter(roots.filter(|r| matches!(r.element.namespace(), WSDL | WSDL_2)));
        let tags = ["message", "portType", "interface", "binding"];
        let (reader, mut policies) =
            (Reader::of(&self.schemas, &roots, &tags), Policies::of(&roots));
        let name_of = |binding: Item<'_>| Name::new(binding.namespace(), binding.name());
        let (mut everywhere, mut served) = (Assertions::new(), HashMap::<_, Vec<_>>::new());
        roots.iter().for_each(|&root| policies.attach(root, &mut everywhere));
        for service in roots.iter().flat_map(|root| root.all("service")) {
            for port in service.all("port").chain(service.all("endpoint")) {
                if let Ok(binding) = reader.follow(port, "binding", "binding") {
                    served.entry(name_of(binding)).or_default().extend([service, port]);
                }
            }
        }
        let mut all = HashMap::new();
        for binding in roots.iter().flat_map(|root| root.all("binding")) {
            let above = served.remove(&name_of(binding)).unwrap_or_default();
            let interface = |from| reader.follow(from, "interface", "interface").ok();
            let port_type = reader.follow(binding, "type", "portType").ok();
            let port_type = port_type.or(interface(binding)).or_else(|| interface(*above.first()?));
            let Some(port_type) = port_type else { continue };
            let mut shared = everywhere.clone();
            for subject in above.into_iter().chain([binding, port_type]) {
                policies.attach(subject, &mut shared);
            }
            let transport = binding.element.children().find_map(|one| one.attribute("transport"));
            let transport = transport.map(|own| own.trim().trim_end_matches('/'));
            let transport = transport.filter(|own| !own.to_lowercase().ends_with("/http"));
            let mut bound: HashMap<&str, Vec<Item<'_>>> = HashMap::new();
            binding.all("operation").for_each(|one| bound.entry(label(one)).or_default().push(one));
            for declared in port_type.all("operation") {
                let key = (name_of(binding), declared.name().to_owned());
                let terms = all.entry(key).or_insert_with(|| Terms {
                    transport: transport.map(String::from),
                    policies: [shared.clone(), Assertions::new()],
                    ..Terms::default()
                });
                let bound = bound.get(declared.name()).map_or(&[][..], Vec::as_slice);
                for &operation in bound.iter().chain([&declared]) {
                    policies.attach(operation, &mut terms.policies[0]);
                    for (way, message) in messages(operation) {
                        let defined = reader.follow(message, "message", "message").ok();
                        for subject in defined.into_iter().chain([message]) {
                            policies.attach(subject, &mut terms.policies[way]);
                        }
                    }
                }
                let mut details = bound.iter().flat_map(|one| one.element.children());
                let action = details.find_map(|one| one.attribute("soapAction"));
                for (key, action) in actions(declared, action.unwrap_or_default()) {
                    terms.actions[usize::from(key != "request")].insert(key, action);
                }
                terms.is_addressed |= messages(declared).any(|one| stated(one.1).is_some());
                terms.is_addressed |= terms.policies[0].keys().any(|k| k.ends_with("Addressing"));
            }
        }
        all
    }
}
