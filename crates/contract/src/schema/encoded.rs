//! A type as SOAP encoding sees it (SOAP 1.1 section 5, and SOAP 1.2 part 2 section 3): members
//! come in any order and without a namespace, and an array's items have any name.

use std::iter;
use std::sync::{Arc, PoisonError};

use soapstone_soap::{Element, Name, Version, is_encoding, ns};
use soapstone_source::Problem;

use super::{
    Declaration, Definition, Kind, Member, Openness, Particle, Schemas, Term, Type, TypeRef,
};
use crate::wsdl::WSDL;

/// Apache's `Map` and `Vector`, which Axis and PHP both use.
pub(crate) const APACHE: &str = "http://xml.apache.org/xml-soap";
pub(crate) const RPC: &str = "http://www.w3.org/2003/05/soap-rpc";
const LONGEST_DERIVATION: usize = 100;

#[derive(Debug, Clone)]
pub(crate) struct Encoding {
    pub(crate) version: Version,
    pub(crate) form: Form,
}

#[derive(Debug, Clone)]
pub(crate) enum Form {
    /// A struct, or a simple value.
    Plain,
    /// Whatever its `xsi:type` says.
    Any,
    /// `ranks` follows the item's name where the items are arrays, as in `xsd:int[]`.
    Array {
        item: Name,
        ranks: String,
        dimensions: usize,
    },
    Map,
    /// An rpc response whose first member is the return value, the name of which means nothing.
    Result,
    /// A fault's detail, with the name of each member's type.
    Detail(Vec<Option<Name>>),
}

/// The name in an element's `xsi:type`.
pub(crate) fn subtype(element: Element<'_>) -> Option<(&str, &str)> {
    element.resolve(element.attribute_in(ns::XSI, "type")?)
}

/// Whether an element says that it is an array.
pub(crate) fn is_array(element: Element<'_>) -> bool {
    let says = |local: &str| matches!(local, "arrayType" | "itemType" | "arraySize");
    element.attributes().iter().any(|a| says(a.local) && is_encoding(a.namespace))
        || subtype(element).is_some_and(|(namespace, local)| {
            local == "Array" && is_encoding(namespace) || (namespace, local) == (APACHE, "Vector")
        })
}

impl TypeRef {
    pub(crate) fn encoded(self, version: Version) -> Self {
        match self {
            Self::Made(_) | Self::Encoded(..) => self,
            plain => Self::Encoded(version, Arc::new(plain)),
        }
    }

    /// One of the types that SOAP encoding and Apache add, which no schema need declare.
    pub(crate) fn generic(version: Version, local: &str) -> Option<Self> {
        let made = match local {
            "Map" => Type::map(version),
            "Array" | "Vector" => Type::list(version),
            "Struct" => {
                Type { name: Some(Name::new(version.encoding(), local)), ..Type::open(version) }
            }
            "base64" => return Self::generic(version, "base64Binary"),
            _ => return Some(Self::builtin(local)?.encoded(version)),
        };
        Some(Self::Made(made.into()))
    }
}

/// A member that may be nil, as every part and item may.
pub(crate) fn accessor(name: &str, kind: TypeRef) -> Declaration {
    Declaration { nillable: true, ..Declaration::local(Name::new("", name), kind) }
}

fn many(declaration: Declaration) -> Particle {
    Particle { min: 0, max: usize::MAX, term: Term::Element(declaration) }
}

impl Type {
    pub(crate) fn with_form(self, version: Version, form: Form) -> Self {
        Self { encoding: Some(Encoding { version, form }), ..self }
    }

    fn open(version: Version) -> Self {
        Self::clone(&Self::any()).with_form(version, Form::Any)
    }

    /// An array of anything.
    pub(crate) fn list(version: Version) -> Self {
        Self::array(version, "item", TypeRef::Any, Name::new(ns::XSD, "anyType"), &[1])
    }

    /// `levels` are the dimensions of each array that nests, innermost first.
    fn array(version: Version, tag: &str, kind: TypeRef, item: Name, levels: &[usize]) -> Self {
        let (&dimensions, inner) = levels.split_last().unwrap_or((&1, &[]));
        let kind = match inner {
            [] => kind.encoded(version),
            _ => TypeRef::Made(Self::array(version, tag, kind, item.clone(), inner).into()),
        };
        let ranks = inner.iter().map(|count| format!("[{}]", ",".repeat(count - 1))).collect();
        let name = Some(Name::new(version.encoding(), "Array"));
        Self { name, ..Self::holding(many(accessor(tag, kind))) }
            .with_form(version, Form::Array { item, ranks, dimensions })
    }

    fn map(version: Version) -> Self {
        let part =
            |name| Particle::once(Term::Element(accessor(name, TypeRef::Any.encoded(version))));
        let pair = Self::holding(Particle::once(Term::Sequence(vec![part("key"), part("value")])));
        let pair = TypeRef::Made(pair.with_form(version, Form::Plain).into());
        // The wildcard makes room for the entries that a user writes by their keys.
        let parts = vec![many(accessor("item", pair)), Particle::anything()];
        let name = Some(Name::new(APACHE, "Map"));
        Self { name, ..Self::holding(Particle::once(Term::Sequence(parts))) }
            .with_form(version, Form::Map)
    }

    pub fn is_encoded(&self) -> bool {
        self.encoding.is_some()
    }

    /// Whether it is an array of SOAP encoding, which a user writes as a list.
    pub fn is_array(&self) -> bool {
        matches!(self.form(), Some(Form::Array { .. }))
    }

    /// The number of its dimensions, if it is an array.
    pub fn dimensions(&self) -> Option<usize> {
        if let Some(Form::Array { dimensions, .. }) = self.form() {
            Some(*dimensions)
        } else {
            None
        }
    }

    /// The member that may come under any name: an array's item, or a return value.
    pub fn nameless_member(&self) -> Option<&Member> {
        let has_one = matches!(self.form(), Some(Form::Array { .. } | Form::Map | Form::Result));
        self.elements.first().filter(|_| has_one)
    }

    pub fn encoding_version(&self) -> Option<Version> {
        self.encoding.as_ref().map(|encoding| encoding.version)
    }

    pub(crate) fn form(&self) -> Option<&Form> {
        self.encoding.as_ref().map(|encoding| &encoding.form)
    }

    /// Another type, seen as this one is.
    pub(crate) fn alike(&self, other: TypeRef) -> TypeRef {
        match &self.encoding {
            Some(encoding) => other.encoded(encoding.version),
            None => other,
        }
    }

    /// The member that a child of an element of this type stands for.
    pub fn member_of(&self, child: Element<'_>) -> Option<&Member> {
        let named = || self.elements.iter().find(|m| *m.name().local == *child.local());
        match self.form() {
            None => self.elements.iter().find(|member| child.has_name(member.name())),
            Some(Form::Array { .. } | Form::Map) => self.elements.first(),
            Some(Form::Result) if child.is(RPC, "result") => None,
            Some(Form::Result) => named().or_else(|| {
                let (result, parent) = (self.elements.first()?, child.parent()?);
                let mut values = parent.children().filter(|value| !value.is(RPC, "result"));
                let value = match parent.child(RPC, "result").map(Element::text) {
                    Some(name) => {
                        values.find(|v| name.trim().rsplit(':').next() == Some(v.local()))
                    }
                    None => values.next(),
                };
                let is_named = parent.children().any(|other| {
                    *other.local() == *result.name().local && !other.is(RPC, "result")
                });
                (value?.node().index() == child.node().index() && !is_named).then_some(result)
            }),
            Some(Form::Detail(types)) => {
                let is_it = |kind: &Option<Name>| {
                    kind.as_ref().zip(subtype(child)).is_some_and(|(kind, (n, l))| kind.is(n, l))
                };
                named().or_else(|| self.elements.get(types.iter().position(is_it)?))
            }
            Some(Form::Plain | Form::Any) => named(),
        }
    }
}

impl Schemas {
    pub(super) fn encoded(&self, version: Version, plain: &TypeRef) -> Result<Arc<Type>, Problem> {
        let site = if let TypeRef::Defined(site) = plain { Some(*site) } else { None };
        let cache = || self.encoded_types.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = site.and_then(|site| cache().get(&(site, version as u8)).cloned()) {
            return Ok(known);
        }
        let definition = site.map(|site| self.at(site));
        let name = definition.filter(|d| d.attribute("name").is_some()).map(Definition::name);
        let built = Arc::new(match definition.and_then(|d| array(d, version)) {
            Some(array) => Type { name: name.or(array.name.clone()), site, ..array },
            None if name.is_some_and(|name| name.is(APACHE, "Map")) => Type::map(version),
            None => {
                let mut plain = Type::clone(&*self.resolve(plain)?);
                let is_open = plain.openness == Openness::Anything && plain.text.is_some();
                encode(&mut plain.particle, version);
                Type { elements: Type::holding(plain.particle.clone()).elements, ..plain }
                    .with_form(version, if is_open { Form::Any } else { Form::Plain })
            }
        });
        cache().extend(site.map(|site| ((site, version as u8), built.clone())));
        Ok(built)
    }

    /// The type of an encoded element. `Err` inside is a type that may not stand for the declared one.
    pub(crate) fn encoded_as(
        &self,
        declared: Arc<Type>,
        element: Element<'_>,
    ) -> Result<Result<Arc<Type>, Name>, Problem> {
        let Some(Encoding { version, form }) = &declared.encoding else { return Ok(Ok(declared)) };
        let is_open = matches!(form, Form::Any);
        let own = Some((element.namespace(), element.local())).filter(|name| is_encoding(name.0));
        let (namespace, local) = subtype(element).or(own).unwrap_or_default();
        let is_generic = is_encoding(namespace) || matches!(namespace, ns::XSD | APACHE);
        let named = self.find(Kind::Type, namespace, local).filter(|_| !is_generic);
        let kind = match named {
            Some(site) if declared.site == Some(site) || declared.is_array() => None,
            Some(site)
                if is_open || declared.site.is_some_and(|d| self.subtypes(d).contains(&site)) =>
            {
                Some(TypeRef::Defined(site).encoded(*version))
            }
            Some(_) if !declared.is_simple() => return Ok(Err(Name::new(namespace, local))),
            _ if is_open && is_array(element) => TypeRef::generic(*version, "Array"),
            _ if is_open && is_generic => TypeRef::generic(*version, local),
            _ => None,
        };
        kind.map_or(Ok(declared), |kind| self.resolve(&kind)).map(Ok)
    }
}

fn encode(particle: &mut Particle, version: Version) {
    match &mut particle.term {
        Term::Element(declaration) => {
            declaration.kind = declaration.kind.clone().encoded(version);
            if declaration.global.is_none() {
                declaration.name.namespace = Arc::default();
            }
        }
        Term::Any { .. } => {}
        Term::Sequence(parts) | Term::Choice(parts) => {
            parts.iter_mut().for_each(|part| encode(part, version));
        }
    }
}

/// The array that a definition describes, by `wsdl:arrayType` or by the one element that it holds.
fn array<'s>(definition: Definition<'s>, version: Version) -> Option<Type> {
    let derivation = |d: Definition<'s>| d.child(&["complexContent"])?.children().next();
    let chain = iter::successors(Some(definition), |d| derivation(*d)?.reference("base")?.ok());
    let chain: Vec<Definition<'_>> = chain.take(LONGEST_DERIVATION).collect();
    let root = chain.iter().map(|d| d.name()).position(|name| {
        &*name.local == "Array" && is_encoding(&name.namespace) || name.is(APACHE, "Vector")
    })?;
    let bodies = || chain[..root].iter().filter_map(|d| derivation(*d));
    let hint = |local: &'static str| {
        let mut attributes = bodies().flat_map(Definition::children);
        attributes.find_map(|a| Some((a, a.element.attribute_in(WSDL, local)?.trim())))
    };
    let mut inside = bodies().flat_map(Definition::children).flat_map(Definition::children);
    let element = inside.find(|child| child.tag() == "element");
    let element = element.and_then(|e| e.reference("ref").unwrap_or(Ok(e)).ok());
    let element = element.map(Definition::declaration);
    let (kind, mut levels) = match hint("arrayType").or(hint("itemType")) {
        Some((holder, written)) => {
            let mut pieces = written.split('[');
            let kind = holder.type_named(pieces.next().unwrap_or_default());
            (kind, pieces.take(LONGEST_DERIVATION).map(|size| size.split(',').count()).collect())
        }
        None => (element.as_ref().map_or(TypeRef::Any, |e| e.kind.clone()), Vec::new()),
    };
    if levels.is_empty() {
        levels
            .push(hint("arraySize").map_or(1, |(_, size)| size.split_whitespace().count().max(1)));
    }
    let item = definition.schemas.name_of(&kind).unwrap_or_else(|| Name::new(ns::XSD, "anyType"));
    let tag = element.as_ref().map_or("item", |element| &element.name.local);
    Some(Type::array(version, tag, kind, item, &levels))
}

impl Schemas {
    /// The name of a type, without working the type out.
    pub(crate) fn name_of(&self, kind: &TypeRef) -> Option<Name> {
        match kind {
            TypeRef::Builtin(builtin) => Some(Name::new(ns::XSD, builtin.name)),
            TypeRef::Defined(site) => {
                self.at(*site).attribute("name").map(|_| self.at(*site).name())
            }
            TypeRef::Encoded(_, plain) => self.name_of(plain),
            TypeRef::Any | TypeRef::Made(_) | TypeRef::Missing(_) => None,
        }
    }
}
