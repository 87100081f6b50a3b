//! [`Type`]: what an element may hold, with derivations and groups already worked in.

use std::sync::{Arc, LazyLock};

use soapstone_soap::{Name, Version};
use soapstone_source::{Place, Problem};

use super::builtin::{ANY_SIMPLE, Builtin};
use super::encoded::Encoding;
use super::{Simple, Site, Wildcard};

/// A type that is not worked out until it is needed, since types refer to each other in cycles.
#[derive(Debug, Clone)]
pub(crate) enum TypeRef {
    Any,
    Builtin(&'static Builtin),
    Defined(Site),
    /// The wrapper of an rpc message, which no schema defines.
    Made(Arc<Type>),
    /// A type as SOAP encoding sees it.
    Encoded(Version, Arc<TypeRef>),
    Missing(Arc<Problem>),
}

#[derive(Debug, Clone)]
pub struct Declaration {
    pub name: Name,
    pub(crate) kind: TypeRef,
    pub nillable: bool,
    pub fixed: Option<String>,
    /// What an empty element, or an absent attribute, stands for.
    pub default: Option<Arc<str>>,
    /// Where a global element is declared.
    pub(crate) global: Option<Site>,
    /// Where any element or attribute of a schema is.
    pub(crate) site: Option<Site>,
    /// Where a WSDL's part is, if it names a type and so declares the element itself.
    pub part: Option<Arc<Place>>,
}

impl Declaration {
    pub(crate) fn local(name: Name, kind: TypeRef) -> Self {
        Self {
            name,
            kind,
            nillable: false,
            fixed: None,
            default: None,
            global: None,
            site: None,
            part: None,
        }
    }

    /// An element or attribute that may hold anything.
    pub fn untyped(name: Name) -> Self {
        Self::local(name, TypeRef::Any)
    }

    /// The same with a type that no schema defines, such as a narrower one for a sample.
    #[must_use]
    pub fn with_type(self, kind: Type) -> Self {
        Self { kind: TypeRef::Made(Arc::new(Type { site: None, ..kind })), ..self }
    }

    /// The name of its type, if that is a built-in simple one.
    pub fn builtin(&self) -> Option<&'static str> {
        if let TypeRef::Builtin(builtin) = self.kind { Some(builtin.name) } else { None }
    }

    /// What tells it from the others that its contract's schemas declare.
    pub fn id(&self) -> Option<(usize, usize)> {
        self.site.map(|site| (site.unit, site.node))
    }
}

#[derive(Debug, Clone)]
pub struct Particle {
    pub min: usize,
    pub max: usize,
    pub term: Term,
}

#[derive(Debug, Clone)]
pub enum Term {
    Element(Declaration),
    Any(Wildcard),
    /// A sequence, or an `xs:all`, for which the declared order is as good as any.
    Sequence(Vec<Particle>),
    Choice(Vec<Particle>),
}

impl Particle {
    pub fn once(term: Term) -> Self {
        Self { min: 1, max: 1, term }
    }

    pub(crate) fn empty() -> Self {
        Self::once(Term::Sequence(Vec::new()))
    }

    pub(crate) fn anything() -> Self {
        Self { min: 0, max: usize::MAX, term: Term::Any(Wildcard::ANYTHING) }
    }
}

/// An element or attribute that a type declares.
#[derive(Debug, Clone)]
pub struct Member {
    pub declaration: Declaration,
    pub optional: bool,
    pub repeats: bool,
}

impl Member {
    pub fn name(&self) -> &Name {
        &self.declaration.name
    }
}

/// Which undeclared children a bare local name may stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Openness {
    Closed,
    /// Global elements. Any other bare name is taken for a misspelling.
    Globals,
    Anything,
}

#[derive(Debug, Clone)]
pub struct Type {
    pub name: Option<Name>,
    pub(crate) site: Option<Site>,
    pub is_abstract: bool,
    /// The type of its text, for simple and mixed content.
    pub text: Option<Arc<Simple>>,
    pub particle: Particle,
    /// Its particle is an `xs:all`.
    pub is_unordered: bool,
    pub elements: Vec<Member>,
    pub(crate) openness: Openness,
    pub attributes: Vec<Member>,
    pub any_attribute: Option<Wildcard>,
    pub(crate) encoding: Option<Encoding>,
}

impl Type {
    /// A type with these children and nothing else.
    pub fn holding(particle: Particle) -> Self {
        let (mut elements, mut open) = (Vec::new(), false);
        flatten(&particle, (false, false), &mut elements, &mut open);
        let elements = merged(elements);
        let openness = match (open, elements.is_empty()) {
            (false, _) => Openness::Closed,
            (true, false) => Openness::Globals,
            (true, true) => Openness::Anything,
        };
        Self {
            name: None,
            site: None,
            is_abstract: false,
            text: None,
            particle,
            is_unordered: false,
            elements,
            openness,
            attributes: Vec::new(),
            any_attribute: None,
            encoding: None,
        }
    }

    pub(crate) fn simple(simple: Simple) -> Self {
        Self { text: Some(Arc::new(simple)), ..Self::holding(Particle::empty()) }
    }

    /// `xs:anyType`.
    pub(crate) fn any() -> Arc<Self> {
        static ANY: LazyLock<Arc<Type>> = LazyLock::new(|| {
            Arc::new(Type {
                text: Some(Arc::new(Simple::of(&ANY_SIMPLE))),
                any_attribute: Some(Wildcard::ANYTHING),
                ..Type::holding(Particle::anything())
            })
        });
        ANY.clone()
    }

    /// What tells it from the others that its contract's schemas define.
    pub fn id(&self) -> Option<(usize, usize)> {
        self.site.map(|site| (site.unit, site.node))
    }

    /// Whether it holds a value and never any children.
    pub fn is_simple(&self) -> bool {
        self.text.is_some() && self.elements.is_empty() && self.openness == Openness::Closed
    }
}

fn flatten(particle: &Particle, around: (bool, bool), found: &mut Vec<Member>, open: &mut bool) {
    let (optional, repeats) = (around.0 || particle.min == 0, around.1 || particle.max > 1);
    match &particle.term {
        Term::Element(declaration) => {
            found.push(Member { declaration: declaration.clone(), optional, repeats });
        }
        Term::Any { .. } => *open = true,
        Term::Sequence(parts) => {
            parts.iter().for_each(|part| flatten(part, (optional, repeats), found, open));
        }
        Term::Choice(parts) => {
            let mut branches = Vec::new();
            for part in parts {
                let mut branch = Vec::new();
                flatten(part, (optional || parts.len() > 1, repeats), &mut branch, open);
                branches.extend(merged(branch));
            }
            // An element that several branches share still comes only once.
            found.extend(merge(branches, |first, later| first.repeats |= later.repeats));
        }
    }
}

/// One member for each name. A name that a sequence holds twice repeats.
fn merged(members: Vec<Member>) -> Vec<Member> {
    merge(members, |first, _| first.repeats = true)
}

fn merge(members: Vec<Member>, join: impl Fn(&mut Member, &Member)) -> Vec<Member> {
    let mut positions = std::collections::HashMap::new();
    let mut distinct: Vec<Member> = Vec::new();
    for member in members {
        let position = *positions.entry(member.name().clone()).or_insert(distinct.len());
        match distinct.get_mut(position) {
            Some(first) => join(first, &member),
            None => distinct.push(member),
        }
    }
    distinct
}
