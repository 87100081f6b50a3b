//! Makes up a valid message from the contract alone.

use std::sync::Arc;

use soapstone_soap::Name;
use soapstone_source::{Place, Problem};

use super::{Field, Property, Shape};
use crate::schema::{Declaration, Kind, Particle, Schemas, Site, Term, TypeRef};
use crate::{Contract, Type};

/// Optional content is added until a message has this many elements.
const FULL: usize = 2_000;
/// Required content that takes more steps than this has no sample.
const MOST_STEPS: usize = 1_000_000;
/// How deep a sample may nest.
const DEEPEST: usize = 100;

impl Contract {
    /// Content for a Body or a Header: the least that is valid, or with `full` every optional
    /// element and attribute once. A choice takes its first branch that can be completed.
    pub fn sample(&self, content: &Arc<Type>, full: bool) -> Result<Shape<String>, Problem> {
        let (schemas, place) = (&self.schemas, self.place());
        let mut sampler = Sampler { schemas, place, full, open: Vec::new(), steps: 0, ids: 0 };
        sampler.element(&Declaration::local(Name::default(), TypeRef::Made(content.clone())))
    }
}

struct Sampler<'s> {
    schemas: &'s Schemas,
    place: Place,
    full: bool,
    /// The types of the elements around the current one.
    open: Vec<Option<Site>>,
    steps: usize,
    ids: usize,
}

impl Sampler<'_> {
    fn wants_optional(&self) -> bool {
        self.full && self.steps < FULL
    }

    fn impossible(&self, declaration: &Declaration, cause: &str) -> Problem {
        self.place.error(format!("no valid `{}` can be made: {cause}", declaration.name.local))
    }

    fn element(&mut self, declaration: &Declaration) -> Result<Shape<String>, Problem> {
        self.steps += 1;
        let declared = self.schemas.resolve(&declaration.kind)?;
        let mut outcome =
            Err(self.impossible(declaration, "its type is abstract, and has no subtype"));
        let subtypes =
            declared.site.filter(|_| declared.is_abstract).map(|s| self.schemas.subtypes(s));
        let subtypes = subtypes.into_iter().flatten().map(TypeRef::Defined);
        for kind in std::iter::once(declaration.kind.clone()).chain(subtypes) {
            let kind = self.schemas.resolve(&kind)?;
            if kind.is_abstract {
                continue;
            }
            if self.steps > MOST_STEPS || self.open.len() > DEEPEST {
                return Err(self.impossible(declaration, "its required content is too large"));
            }
            let mut shape = Shape::empty(
                declaration.name.clone(),
                self.place.clone(),
                kind.clone(),
                Arc::default(),
            );
            shape.subtype = kind.name.clone().filter(|_| declared.is_abstract);
            let recurs = kind.site.is_some() && self.open.contains(&kind.site);
            shape.nil = recurs && declaration.nillable;
            if recurs && !shape.nil {
                outcome = Err(self.impossible(declaration, "it must contain itself"));
                continue;
            }
            self.open.push(kind.site);
            outcome = self.fill(&mut shape, declaration).map(|()| shape);
            self.open.pop();
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn fill(
        &mut self,
        shape: &mut Shape<String>,
        declaration: &Declaration,
    ) -> Result<(), Problem> {
        let kind = shape.kind.clone();
        for member in &kind.attributes {
            let Some(text) = self.schemas.resolve(&member.declaration.kind)?.text.clone() else {
                continue;
            };
            // An optional reference is left out, since nothing may be there to refer to.
            let refers = text.base().starts_with("IDREF") || text.base().starts_with("ENTIT");
            if !member.optional || self.wants_optional() && !refers {
                let value =
                    member.declaration.fixed.clone().unwrap_or_else(|| text.example(&mut self.ids));
                shape.attributes.push(Property {
                    name: member.name().clone(),
                    place: self.place.clone(),
                    kind: text,
                    optional: false,
                    default: None,
                    value: Some(value),
                    count: None,
                });
            }
        }
        if shape.nil {
            return Ok(());
        }
        let simple = kind.text.as_ref().filter(|_| kind.is_simple());
        shape.text =
            declaration.fixed.clone().or_else(|| simple.map(|text| text.example(&mut self.ids)));
        let mut children = Vec::new();
        self.particle(&kind.particle, &mut children)?;
        for child in children {
            let (name, place) = (child.name.clone(), self.place.clone());
            shape.order.push((shape.fields.len(), 0));
            let items = Some(vec![child]);
            shape.fields.push(Field {
                name,
                place,
                loose: false,
                items,
                count: None,
                any: Vec::new(),
            });
        }
        Ok(())
    }

    fn particle(
        &mut self,
        particle: &Particle,
        out: &mut Vec<Shape<String>>,
    ) -> Result<(), Problem> {
        let wanted = self.wants_optional() && !matches!(particle.term, Term::Any { .. });
        if particle.min == 0 && wanted {
            // Optional content that cannot be made is left out.
            self.attempt(out, |sampler, out| sampler.term(&particle.term, out)).ok();
        }
        (0..particle.min.min(MOST_STEPS)).try_for_each(|_| self.term(&particle.term, out))
    }

    fn attempt(
        &mut self,
        out: &mut Vec<Shape<String>>,
        make: impl FnOnce(&mut Self, &mut Vec<Shape<String>>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let before = out.len();
        make(self, out).inspect_err(|_| out.truncate(before))
    }

    fn term(&mut self, term: &Term, out: &mut Vec<Shape<String>>) -> Result<(), Problem> {
        match term {
            Term::Element(declaration) => self.element(declaration).map(|shape| out.push(shape)),
            Term::Sequence(parts) => parts.iter().try_for_each(|part| self.particle(part, out)),
            Term::Choice(parts) => self.first_of(parts.iter().cloned(), out),
            Term::Any { namespaces, except, strict: true } => {
                let globals = self.schemas.all().into_iter().map(|site| self.schemas.at(site));
                let fitting = globals.filter(|global| {
                    Kind::of(global.element) == Some(Kind::Element)
                        && !global.flag("abstract")
                        && namespaces.contains(&global.unit().namespace) != *except
                });
                self.first_of(fitting.map(|g| Particle::once(Term::Element(g.declaration()))), out)
            }
            Term::Any { namespaces, except, strict: false } => {
                let namespace = namespaces.first().filter(|_| !except).cloned();
                let name = Name::new(namespace.unwrap_or_else(|| "urn:example".into()), "any");
                self.term(&Term::Element(Declaration::local(name, TypeRef::Any)), out)
            }
        }
    }

    fn first_of(
        &mut self,
        branches: impl Iterator<Item = Particle>,
        out: &mut Vec<Shape<String>>,
    ) -> Result<(), Problem> {
        let mut outcome =
            Err(self.place.error("the contract requires an element that it does not declare"));
        for branch in branches {
            outcome = self.attempt(out, |sampler, out| sampler.particle(&branch, out));
            if outcome.is_ok() || self.steps > MOST_STEPS {
                break;
            }
        }
        outcome
    }
}
