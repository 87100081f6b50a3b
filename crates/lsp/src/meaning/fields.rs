//! [`Element`]: a place in a SOAP message, and the fields and values that its schema allows there.

use std::collections::BTreeMap;
use std::sync::Arc;

use soapstone_contract::{Declaration, Member, Message, Messages, Operation, Type};
use soapstone_project::Secrets;
use soapstone_project::grammar::Content;
use soapstone_soap::Name;

use super::item::{Item, Kind, Target, code, escaped};
use crate::scene::Soap;
use crate::syntax::Node;

const SUBTYPE: &str = "@xsi:type";
const NIL: &str = "@xsi:nil";
const TEXT: &str = "#text";

#[derive(Clone)]
pub(crate) struct Element<'a> {
    soap: &'a Soap,
    /// `None` for a Body, a Header or a fault's detail.
    declaration: Option<Declaration>,
    kind: Arc<Type>,
    /// It is the value of `@xsi:type`.
    names_type: bool,
}

fn type_name(kind: &Type) -> String {
    match (&kind.name, &kind.text) {
        (Some(name), _) => name.local.to_string(),
        (None, Some(text)) => text.base().into(),
        (None, None) => "structure".into(),
    }
}

fn occurrence((min, max): (usize, usize)) -> String {
    match (min, max) {
        (1, 1) => "required".into(),
        (0, 1) => "optional".into(),
        (0, usize::MAX) => "optional, repeats (0..unbounded)".into(),
        (0, _) => format!("optional, repeats (0..{max})"),
        (_, usize::MAX) => format!("required, repeats ({min}..unbounded)"),
        _ => format!("required, repeats ({min}..{max})"),
    }
}

impl Soap {
    pub(crate) fn item<'a>(&self, label: String, operation: &Operation) -> Item<'a> {
        let item = Item::new(label, Kind::Operation).at(Target::Line(operation.place.clone()));
        let item = item.detail(if operation.one_way { "one-way operation" } else { "operation" });
        item.quoting(operation.documentation.as_ref())
    }

    /// The same with its messages, which takes too long for a list of thousands.
    pub(crate) fn explained<'a>(&self, label: String, operation: &Operation) -> Item<'a> {
        let item = self.item(label, operation);
        let fields = |message: Option<&Message>| {
            let outline = message.into_iter().flat_map(|message| self.contract.outline(message));
            outline.map(|(member, _)| member.name().local.to_string()).collect::<Vec<_>>()
        };
        match &operation.messages {
            Ok(messages) => item
                .listing("Request", fields(Some(&messages.input)))
                .listing("Response", fields(messages.output.as_ref()))
                .listing("Faults", messages.faults.iter().map(|fault| &fault.name)),
            Err(problem) => item.note(format!("It cannot be used: {}", escaped(&problem.message))),
        }
    }

    /// One for each name that `call` takes.
    pub(crate) fn items<'a>(&self) -> Vec<Item<'a>> {
        let mut by_name: BTreeMap<&str, Vec<&Operation>> = BTreeMap::new();
        for operation in self.operations.iter().filter(|operation| operation.messages.is_ok()) {
            let alike = by_name.entry(&operation.name).or_default();
            if alike.first().is_none_or(|first| first.binding == operation.binding) {
                alike.push(operation);
            }
        }
        let items = |alike: Vec<&Operation>| {
            let label = |one: &Operation| match one.input_name.as_ref().filter(|_| alike.len() > 1)
            {
                Some(input) => format!("{}:{input}", one.name),
                None => one.name.to_string(),
            };
            alike.iter().map(|one| self.item(label(one), one)).collect::<Vec<_>>()
        };
        by_name.into_values().flat_map(items).collect()
    }

    pub(crate) fn faults<'a>(&'a self, messages: &Messages) -> Vec<Item<'a>> {
        let item = |name: &String| {
            let detail = Element::of(self, messages, Content::Detail, Some(name));
            let entry = detail.and_then(|detail| Some((detail.declaration?, detail.kind)));
            let item = Item::new(name, Kind::Type).detail("declared fault");
            let Some((declaration, kind)) = entry else { return item };
            item.at(self.target(&declaration))
                .quoting(self.contract.documentation_of(&declaration))
                .listing("Detail", kind.elements.iter().map(|member| &*member.name().local))
        };
        messages.faults.iter().map(|fault| item(&fault.name)).collect()
    }

    fn target<'a>(&self, declaration: &Declaration) -> Target<'a> {
        let part = declaration.part.as_deref().cloned();
        Target::Line(part.unwrap_or_else(|| self.contract.place_of(declaration)))
    }
}

impl<'a> Element<'a> {
    /// What a user's map stands for. `fault` is the name that a detail stands beside.
    pub(crate) fn of(
        soap: &'a Soap,
        messages: &Messages,
        content: Content,
        fault: Option<&str>,
    ) -> Option<Self> {
        let holder = |kind: &Arc<Type>| Self {
            soap,
            declaration: None,
            kind: kind.clone(),
            names_type: false,
        };
        let body = |message: &Message| match message.top() {
            Some(_) => holder(&message.body).inner(&message.body.elements[0]),
            None => Some(holder(&message.body)),
        };
        match content {
            Content::Request => body(&messages.input),
            Content::Response => body(messages.output.as_ref()?),
            Content::RequestHeaders => Some(holder(&messages.input.header)),
            Content::ResponseHeaders => Some(holder(&messages.output.as_ref()?.header)),
            Content::Detail => {
                let element = messages.faults.iter().find_map(|one| {
                    let element = one.element.as_ref()?;
                    fault
                        .filter(|name| one.name == *name || *element.local == **name)
                        .and(Some(element))
                });
                let detail = holder(&messages.detail);
                let entry = messages.detail.elements.iter().find(|one| Some(one.name()) == element);
                entry.map_or(Some(detail.clone()), |entry| detail.inner(entry))
            }
            Content::Parameters | Content::Free => None,
        }
    }

    fn inner(&self, member: &Member) -> Option<Self> {
        let (kind, declaration) = (self.soap.contract.type_of(member)?, member.declaration.clone());
        Some(Self { soap: self.soap, declaration: Some(declaration), kind, names_type: false })
    }

    /// A key's namespace, if it names one that is known, and its local name.
    fn split<'k>(&'k self, key: &'k str) -> (Option<&'k str>, &'k str) {
        match (key.strip_prefix('{').and_then(|key| key.rsplit_once('}')), key.split_once(':')) {
            (Some((namespace, local)), _) => (Some(namespace), local),
            (_, Some((prefix, local))) => (self.soap.prefixes.get(prefix).map(|it| &**it), local),
            _ => (None, key),
        }
    }

    fn is_named(&self, name: &Name, key: &str) -> bool {
        let (namespace, local) = self.split(key);
        *name.local == *local && namespace.is_none_or(|namespace| *name.namespace == *namespace)
    }

    fn member(&self, key: &str) -> Option<Member> {
        let (members, name) = match key.strip_prefix('@') {
            Some(name) => (&self.kind.attributes, name),
            None => (&self.kind.elements, key),
        };
        let own = members.iter().find(|member| self.is_named(member.name(), name)).cloned();
        let is_open = || {
            self.declaration.is_none() || self.kind.elements.is_empty() && !self.kind.is_simple()
        };
        own.or_else(|| self.soap.contract.global_element(self.split(key).1).filter(|_| is_open()))
    }

    fn subtypes(&self) -> Vec<(Name, Declaration)> {
        self.declaration.iter().flat_map(|own| self.soap.contract.subtypes(own)).collect()
    }

    /// Itself, with the type that its map gives it.
    pub(crate) fn within(self, map: &Node) -> Self {
        let kind = map.get(SUBTYPE).and_then(Node::text).and_then(|written| {
            let (_, own) =
                self.subtypes().into_iter().find(|one| self.is_named(&one.0, written))?;
            self.soap.contract.declared_type(&own).ok()
        });
        Self { kind: kind.unwrap_or(self.kind), ..self }
    }

    pub(crate) fn child(&self, key: &str) -> Option<Self> {
        match key {
            TEXT => Some(Self { declaration: None, kind: self.kind.clone(), ..*self }),
            SUBTYPE => Some(Self { names_type: true, ..self.clone() }),
            _ => self.inner(&self.member(key)?),
        }
    }

    /// A list holds an array's items, or else repeats the element.
    pub(crate) fn item(self) -> Option<Self> {
        if self.kind.is_array() { self.inner(self.kind.elements.first()?) } else { Some(self) }
    }

    pub(crate) fn has_text(&self) -> bool {
        self.kind.text.is_some()
    }

    /// The shortest key that tells a member from its neighbours.
    fn label(&self, member: &Member, among: &[Member]) -> String {
        let name = member.name();
        if among.iter().all(|other| other.name().local != name.local || other.name() == name) {
            return name.local.to_string();
        }
        match self.soap.prefixes.iter().find(|(_, namespace)| **namespace == *name.namespace) {
            Some((prefix, _)) => format!("{prefix}:{}", name.local),
            None => name.clark(),
        }
    }

    fn field(&self, label: String, member: &Member, occurs: Option<(usize, usize)>) -> Item<'a> {
        let (contract, declaration) = (&self.soap.contract, &member.declaration);
        let kind = contract.type_of(member);
        let name = kind.as_deref().map_or("broken type".into(), type_name);
        let occurs = occurrence(occurs.unwrap_or((usize::from(!member.optional), 1)));
        let nillable = if declaration.nillable { ", nillable" } else { "" };
        let of_type = || contract.about_type(kind.as_ref()?)?.1;
        let mut item = Item::new(label, Kind::Field)
            .detail(format!("{name}, {occurs}{nillable}"))
            .at(self.soap.target(declaration))
            .quoting(contract.documentation_of(declaration).or_else(of_type));
        if let Some(text) = kind.as_ref().and_then(|kind| kind.text.as_ref()) {
            let facets = text.facets();
            if facets != format!("the type {name}") {
                item = item.note(format!("Held to {}.", code(&facets)));
            }
            item = item.listing("Values", &text.enumeration);
        }
        let implied = declaration.default.as_deref();
        let implied = implied.filter(|_| !Secrets::is_secret_name(&member.name().local));
        item.listing(if declaration.fixed.is_some() { "Fixed" } else { "Default" }, implied)
    }

    /// The keys that may stand beside those that are `given`.
    pub(crate) fn keys(&self, given: &[&str]) -> Vec<Item<'a>> {
        let Type { elements, attributes, particle, .. } = &*self.kind;
        let present: Vec<Member> = given.iter().filter_map(|key| self.member(key)).collect();
        let present: Vec<&Name> = present.iter().map(Member::name).collect();
        let (rivals, occurs) = (particle.rivals(&present), particle.occurrences());
        let field = |member: &Member| {
            self.field(self.label(member, elements), member, occurs.get(member.name()).copied())
        };
        let attribute =
            |one: &Member| self.field(format!("@{}", self.label(one, attributes)), one, None);
        let open = elements.iter().filter(|member| !rivals.contains(member.name()));
        let mut items: Vec<Item<'a>> =
            open.map(field).chain(attributes.iter().map(attribute)).collect();
        let subtypes = self.subtypes();
        let special = [
            (
                TEXT,
                self.has_text() && !attributes.is_empty(),
                "The element's own value, beside its attributes.",
            ),
            (
                SUBTYPE,
                !subtypes.is_empty(),
                "The subtype that stands here, whose fields may then be named.",
            ),
            (
                NIL,
                self.declaration.as_ref().is_some_and(|own| own.nillable),
                "`true` makes the element nil, as `null` does.",
            ),
        ];
        let special = special.into_iter().filter(|(_, applies, _)| *applies);
        items.extend(special.map(|(key, _, about)| Item::new(key, Kind::Key).note(about)));
        items
    }

    /// A key however it is spelt, with what it rules out.
    pub(crate) fn key(&self, key: &str) -> Option<Item<'a>> {
        let Some(member) = self.member(key) else {
            return self.keys(&[]).into_iter().find(|item| item.label == key);
        };
        let particle = Some(&self.kind.particle).filter(|_| !key.starts_with('@'));
        let occurs = particle.and_then(|all| all.occurrences().get(member.name()).copied());
        let rivals = particle.map(|all| all.rivals(&[member.name()])).unwrap_or_default();
        let rivals = self.kind.elements.iter().map(Member::name).filter(|one| rivals.contains(one));
        let subtypes = self.soap.contract.subtypes(&member.declaration);
        let item = self.field(key.into(), &member, occurs);
        let item = item.listing("In a choice with", rivals.map(|name| &*name.local));
        Some(item.listing("Subtypes", subtypes.iter().map(|(name, _)| &*name.local)))
    }

    pub(crate) fn values(&self) -> Vec<Item<'a>> {
        let contract = &self.soap.contract;
        if self.names_type {
            let subtype = |(name, own): (Name, Declaration)| {
                let (place, about) = contract.about_type(&*contract.declared_type(&own).ok()?)?;
                let item = Item::new(&*name.local, Kind::Type).detail("subtype");
                Some(item.at(Target::Line(place)).quoting(about))
            };
            return self.subtypes().into_iter().filter_map(subtype).collect();
        }
        let about = contract.about_values(&self.kind);
        let value = |text: &str| {
            let item = Item::new(text, Kind::Listed).detail(type_name(&self.kind));
            match about.get(text) {
                Some((place, words)) => {
                    item.at(Target::Line(place.clone())).quoting(words.as_ref())
                }
                None => item,
            }
        };
        self.kind.text.iter().flat_map(|text| text.listed()).map(value).collect()
    }
}
