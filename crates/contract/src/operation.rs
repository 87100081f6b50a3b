//! [`Operation`]: what a binding offers, and how one is picked by its name or by a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_soap::{Envelope, Name, Version};
use soapstone_source::{Place, Problem, did_you_mean};

use crate::schema::{Declaration, Openness, TypeRef};
use crate::terms::Actions;
use crate::{Contract, Member, Type};

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub ports: Vec<Port>,
}

#[derive(Debug)]
pub struct Port {
    pub name: String,
    pub binding: Name,
    /// What the contract says. It is never called unless a user gives it as an endpoint.
    pub address: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Soap(Version),
    /// Plain HTTP, or anything else that is not SOAP.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Document,
    Rpc,
}

#[derive(Debug)]
pub struct Operation {
    pub name: Arc<str>,
    /// The name of its input, which tells overloaded operations apart.
    pub input_name: Option<String>,
    pub binding: Name,
    pub place: Place,
    pub documentation: Option<String>,
    pub protocol: Protocol,
    pub style: Style,
    pub encoded: bool,
    pub action: String,
    pub addressed: Actions,
    pub one_way: bool,
    /// Its messages, or why it cannot be used.
    pub messages: Result<Messages, Problem>,
}

#[derive(Debug, Clone)]
pub struct Messages {
    pub version: Version,
    pub input: Message,
    /// `None` for a one-way operation.
    pub output: Option<Message>,
    pub faults: Vec<DeclaredFault>,
    /// What a fault's detail may hold.
    pub detail: Arc<Type>,
}

#[derive(Debug, Clone)]
pub struct DeclaredFault {
    pub name: String,
    /// The element that the detail holds.
    pub element: Option<Name>,
}

/// What an envelope holds. The Header and the Body are types whose children are the parts.
#[derive(Debug, Clone)]
pub struct Message {
    pub header: Arc<Type>,
    pub body: Arc<Type>,
    /// The parts that a MIME binding puts beside the envelope.
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Clone)]
pub struct Attachment {
    pub part: String,
    /// Those that it may have, such as `image/*`.
    pub content_types: Vec<String>,
}

impl Message {
    /// The body's one element. A message with none or several has no top element.
    pub fn top(&self) -> Option<&Name> {
        self.top_declaration().map(|declaration| &declaration.name)
    }

    pub(crate) fn top_declaration(&self) -> Option<&Declaration> {
        match &self.body.elements[..] {
            [only] => Some(&only.declaration),
            _ => None,
        }
    }

    /// Whether the envelope's body starts as this message's does.
    pub fn describes(&self, envelope: Envelope<'_>) -> bool {
        match (self.body.elements.first(), envelope.payload()) {
            (Some(first), Some(payload)) => payload.has_name(first.name()),
            (None, Some(_)) => self.body.openness != Openness::Closed,
            (first, None) => first.is_none(),
        }
    }
}

/// Narrows a contract to some of its bindings.
#[derive(Debug, Clone, Default)]
pub struct Selector {
    pub port: Option<String>,
    pub binding: Option<String>,
    pub version: Option<Version>,
}

impl Contract {
    /// The operations that a selector leaves: SOAP 1.1 first, and bindings that have a port first.
    pub fn select(
        &self,
        selector: &Selector,
        place: &Place,
    ) -> Result<Vec<Arc<Operation>>, Problem> {
        let ports = || self.services.iter().flat_map(|service| &service.ports);
        let unknown = |what: &str, name: &str, known: Vec<&str>| {
            place
                .error(format!("the contract has no {what} `{name}`"))
                .help(did_you_mean(name, known))
        };
        let mut selected = self.operations.clone();
        if let Some(name) = &selector.port {
            let port = ports().find(|port| port.name == *name);
            let port =
                port.ok_or_else(|| unknown("port", name, ports().map(|p| &*p.name).collect()))?;
            selected.retain(|operation| operation.binding == port.binding);
        }
        if let Some(name) = &selector.binding {
            let known: Vec<&str> = self.operations.iter().map(|o| &*o.binding.local).collect();
            if !known.contains(&name.as_str()) {
                return Err(unknown("binding", name, known));
            }
            selected.retain(|operation| *operation.binding.local == **name);
        }
        if let Some(version) = selector.version {
            selected.retain(|operation| operation.protocol == Protocol::Soap(version));
        }
        if selected.is_empty() {
            let bound = selector.version.map_or(String::new(), |v| format!(" to SOAP {v}"));
            return Err(place.error(format!("the contract binds no operation{bound}")));
        }
        selected.sort_by_key(|o| (o.protocol, ports().all(|port| port.binding != o.binding)));
        Ok(selected)
    }

    /// `None` where the schema is broken.
    pub fn type_of(&self, member: &Member) -> Option<Arc<Type>> {
        self.schemas.resolve(&member.declaration.kind).ok()
    }

    /// The elements that a user's map may name, each with the name of its type.
    pub fn outline(&self, message: &Message) -> Vec<(Member, String)> {
        let top = message.top_declaration().and_then(|top| self.schemas.resolve(&top.kind).ok());
        let holder = top.filter(|top| !top.is_simple()).unwrap_or_else(|| message.body.clone());
        let describe = |member: &Member| {
            let name = self.type_of(member).and_then(|kind| match (&kind.name, &kind.text) {
                (Some(name), _) => Some(name.local.to_string()),
                (None, text) => text.as_ref().filter(|_| kind.is_simple()).map(|t| t.base().into()),
            });
            (member.clone(), name.unwrap_or_default())
        };
        holder.elements.iter().map(describe).collect()
    }
}

impl Operation {
    /// Those of each name, in their order. Whoever looks for many need only look among these.
    pub fn by_name(all: &[Arc<Self>]) -> BTreeMap<Arc<str>, Vec<Arc<Self>>> {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        all.iter().for_each(|one| named.entry(one.name.clone()).or_default().push(one.clone()));
        named
    }

    /// Picks an operation by its name, or by `name:input` where the name is overloaded.
    pub fn find(among: &[Arc<Self>], name: &str, place: &Place) -> Result<Arc<Self>, Problem> {
        let (plain, input) = name.split_once(':').map_or((name, None), |(a, b)| (a, Some(b)));
        let named = || among.iter().filter(|operation| &*operation.name == plain);
        let mut fitting = named().filter(|o| input.is_none() || o.input_name.as_deref() == input);
        let overloads = || {
            let inputs = named().filter_map(|operation| operation.input_name.as_ref());
            let names: Vec<String> = inputs.map(|input| format!("{plain}:{input}")).collect();
            did_you_mean("", names.iter().map(String::as_str))
        };
        let Some(first) = fitting.next() else {
            let help = match named().next() {
                Some(_) => overloads(),
                None => did_you_mean(plain, among.iter().map(|operation| &*operation.name)),
            };
            return Err(place.error(format!("the contract has no operation `{name}`")).help(help));
        };
        if fitting
            .any(|other| other.binding == first.binding && other.input_name != first.input_name)
        {
            return Err(place
                .error(format!("several operations are named `{name}`"))
                .help(overloads()));
        }
        Ok(first.clone())
    }

    /// The operation that a request is for. Where several take its body, this is the one
    /// with the request's SOAP version and action.
    pub fn dispatch<'o>(
        among: &'o [Arc<Self>],
        request: Envelope<'_>,
        action: &str,
    ) -> Option<&'o Arc<Self>> {
        let described = among.iter().filter(|operation| {
            operation.messages.as_ref().is_ok_and(|messages| messages.input.describes(request))
        });
        let is_open =
            |o: &Self| o.messages.as_ref().is_ok_and(|m| m.input.body.openness != Openness::Closed);
        // Overloaded rpc operations differ only in their parts.
        let misfit = |o: &Self| {
            let top = o.messages.as_ref().ok().and_then(|m| m.input.top_declaration());
            let (Some(TypeRef::Made(wrapper)), Some(payload)) =
                (top.map(|top| &top.kind), request.payload())
            else {
                return 0;
            };
            let known =
                payload.children().filter(|part| wrapper.member_of(*part).is_some()).count();
            wrapper.elements.len().abs_diff(known) + payload.children().count() - known
        };
        described.min_by_key(|o| {
            (
                o.action != action,
                is_open(o),
                o.protocol != Protocol::Soap(request.version),
                misfit(o),
            )
        })
    }

    /// Its messages, or an error at the place where a user asked for it.
    pub fn usable(&self, place: &Place) -> Result<&Messages, Problem> {
        self.messages.as_ref().map_err(|problem| {
            let message = format!("`{}` cannot be used: {}", self.name, problem.message);
            place.error(message).help(format!("see {}", problem.place))
        })
    }
}
