//! Makes up a valid message from the contract alone.

use std::sync::Arc;

use soapstone_soap::Name;
use soapstone_source::{Place, Problem};
use xsd_schema::namespace::qname::is_ncname;

use super::{Field, Property, Role, Shape};
use crate::schema::encoded::Form;
use crate::schema::{Declaration, Definition, Kind, Particle, Schemas, Site, Term, TypeRef};
use crate::{Contract, Family, Prefixes, Process, Simple, Type, Wildcard};

/// Optional content is added until a message has this many elements.
const FULL: usize = 2_000;
/// Required content that takes more work than this has no sample. A particle counts as one, and so
/// do so many bytes of a value. To find no value at all takes a long search.
const MOST_WORK: usize = 200_000;
const BYTES_OF_WORK: usize = 32;
const WORK_OF_SEARCH: usize = 500;
/// How deep a sample may nest.
const DEEPEST: usize = 100;
/// The same with its groups counted too, since a mock makes samples on a thread with a small stack.
const DEEPEST_PARTICLE: usize = 400;

impl Contract {
    /// Content for a Body or a Header: the least that is valid, or with `full` every optional
    /// element and attribute once. A choice takes its first branch that can be completed.
    pub fn sample(&self, content: &Arc<Type>, full: bool) -> Result<Shape<String>, Problem> {
        let (schemas, place) = (&self.schemas, self.place());
        let mut sampler = Sampler {
            schemas,
            place,
            full,
            open: Vec::new(),
            steps: 0,
            work: 0,
            depth: 0,
            ids: 0,
            optional: 0,
            round: 0,
            keys: Vec::new(),
            refers: false,
        };
        let holder = Declaration::local(Name::default(), TypeRef::Made(content.clone()));
        let shape = sampler.element(&holder)?;
        // A required reference needs an id to refer to, so the second try takes optional ones too.
        if sampler.refers && sampler.ids == 0 { sampler.element(&holder) } else { Ok(shape) }
    }
}

struct Sampler<'s> {
    schemas: &'s Schemas,
    place: Place,
    full: bool,
    /// The types of the elements around the current one.
    open: Vec<Option<Site>>,
    steps: usize,
    work: usize,
    /// How many particles are around the current one.
    depth: usize,
    ids: usize,
    /// How many of the particles around the current one may be left out.
    optional: usize,
    /// Which repetition this is. Each gets other values, in case they must be unique.
    round: usize,
    /// The names that the keys of the elements around the current one require.
    keys: Vec<&'s str>,
    /// There is an `xs:IDREF`.
    refers: bool,
}

impl Sampler<'_> {
    fn wants_optional(&self) -> bool {
        self.full && self.steps < FULL && self.work < MOST_WORK / 2
    }

    fn impossible(&self, declaration: &Declaration, cause: &str) -> Problem {
        self.place.error(format!("no valid `{}` can be made: {cause}", declaration.name.local))
    }

    fn check_name(&self, declaration: &Declaration) -> Result<(), Problem> {
        let Name { namespace, local } = &declaration.name;
        let is_reserved = &**local == "xmlns" || &**namespace == "http://www.w3.org/2000/xmlns/";
        let wrong = || self.impossible(declaration, "XML does not allow such a name");
        (is_ncname(local) && !is_reserved).then_some(()).ok_or_else(wrong)
    }

    fn element(&mut self, declaration: &Declaration) -> Result<Shape<String>, Problem> {
        self.steps += 1;
        let declared = self.schemas.resolve(&declaration.kind)?;
        let mut outcome =
            Err(self.impossible(declaration, "its type is abstract, and has no subtype"));
        let subtypes =
            declared.site.filter(|_| declared.is_abstract).map(|s| self.schemas.subtypes(s));
        let subtypes = subtypes.into_iter().flatten().map(TypeRef::Defined);
        let definition = declaration.site.map(|site| self.schemas.at(site));
        let subtypes = subtypes.filter(|kind| !definition.is_some_and(|d| d.refuses(kind)));
        let subtypes = subtypes.map(|kind| declared.alike(kind));
        let keys = definition
            .into_iter()
            .flat_map(Definition::children)
            .filter(|child| child.tag() == "key");
        let fields = keys.flat_map(Definition::children).filter(|child| child.tag() == "field");
        let fields =
            fields.flat_map(|field| field.attribute("xpath").unwrap_or_default().split('/'));
        let fields: Vec<&str> = fields.filter_map(|step| step.rsplit([':', '@']).next()).collect();
        for kind in std::iter::once(declaration.kind.clone()).chain(subtypes) {
            let kind = self.schemas.resolve(&kind)?;
            if kind.is_abstract {
                continue;
            }
            self.work += 1;
            if self.work > MOST_WORK || self.open.len() > DEEPEST {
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

            shape.nil = recurs && (declaration.nillable || kind.is_encoded());
            if recurs && !shape.nil {
                outcome = Err(self.impossible(declaration, "it must contain itself"));
                continue;
            }
            self.open.push(kind.site);
            self.keys.extend(&fields);
            outcome = self.fill(&mut shape, declaration).map(|()| shape);
            self.keys.truncate(self.keys.len() - fields.len());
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
            let is_needed = self.keys.contains(&&*member.name().local)
                || self.refers && self.ids == 0 && text.base() == "ID";
            if !member.optional || self.wants_optional() || is_needed {
                self.check_name(&member.declaration)?;
                let value = match self.value(shape, &member.declaration, &text, member.optional) {
                    Err(_) if member.optional => continue,
                    value => value?,
                };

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
        let is_value =
            kind.is_simple() || matches!(kind.form(), Some(Form::Any)) && kind.name.is_none();
        let simple = kind.text.as_ref().filter(|_| is_value || declaration.fixed.is_some());
        shape.text = simple.map(|text| self.value(shape, declaration, text, false)).transpose()?;
        let mut children = Vec::new();
        if declaration.fixed.is_none() {
            self.particle(&kind.particle, &mut children)?;
        }
        if let Some(&Form::Array { dimensions, .. }) = kind.form() {
            shape.sizes = vec![children.len(); dimensions];
        }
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
                role: Role::Element,
            });
        }
        Ok(())
    }

    /// Optional content is left out if it has no valid value, or nothing to refer to.
    fn value(
        &mut self,
        shape: &mut Shape<String>,
        declaration: &Declaration,
        kind: &Simple,
        optional: bool,
    ) -> Result<String, Problem> {
        if kind.family() == Family::QName {
            let scope = declaration.site.map(|site| self.schemas.at(site).element.scope());
            let scope =
                scope.into_iter().flatten().map(|(prefix, name)| (prefix.into(), name.into()));
            Arc::make_mut(&mut shape.prefixes).extend(scope.chain(Prefixes::clone(&kind.prefixes)));
        }
        if let Some(fixed) = &declaration.fixed {
            self.work += 1 + fixed.len() / BYTES_OF_WORK;
            return Ok(fixed.clone());
        }
        let (value, is_valid) = kind.example(&mut self.ids, self.round);
        self.work += if is_valid { 1 } else { WORK_OF_SEARCH } + value.len() / BYTES_OF_WORK;
        let refers = kind.base().starts_with("IDREF") || kind.base().starts_with("ENTIT");
        match (optional || self.optional > 0) && (refers || !is_valid) {
            true => Err(self.impossible(declaration, "no value meets its facets")),
            false => {
                self.refers |= refers;
                Ok(value)
            }
        }
    }

    fn particle(
        &mut self,
        particle: &Particle,
        out: &mut Vec<Shape<String>>,
    ) -> Result<(), Problem> {
        let wanted = match &particle.term {
            Term::Any { .. } => false,
            Term::Element(declaration) if self.keys.contains(&&*declaration.name.local) => true,
            _ => self.wants_optional(),
        };
        if particle.min == 0 && wanted {
            // Optional content that cannot be made is left out.
            self.optional += 1;
            self.attempt(out, |sampler, out| sampler.term(&particle.term, out)).ok();
            self.optional -= 1;
        }
        let outer = self.round;
        let made = (0..particle.min).try_for_each(|round| {
            self.round = outer.saturating_mul(particle.min).saturating_add(round);
            self.term(&particle.term, out)
        });
        self.round = outer;
        made
    }

    fn attempt(
        &mut self,
        out: &mut Vec<Shape<String>>,
        make: impl FnOnce(&mut Self, &mut Vec<Shape<String>>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (before, ids) = (out.len(), self.ids);
        make(self, out).inspect_err(|_| {
            out.truncate(before);
            self.ids = ids;
        })
    }

    fn term(&mut self, term: &Term, out: &mut Vec<Shape<String>>) -> Result<(), Problem> {
        self.work += 1;
        self.depth += 1;
        let made = self.content(term, out);
        self.depth -= 1;
        made
    }

    fn content(&mut self, term: &Term, out: &mut Vec<Shape<String>>) -> Result<(), Problem> {
        match term {
            Term::Element(declaration) => {
                self.check_name(declaration)?;
                self.element(declaration).map(|shape| out.push(shape))
            }
            _ if self.work > MOST_WORK || self.depth > DEEPEST_PARTICLE => Err(self
                .place
                .error("no valid message can be made: its required content is too large")),
            Term::Sequence(parts) => parts.iter().try_for_each(|part| self.particle(part, out)),
            Term::Choice(parts) => self.first_of(parts.iter().cloned(), out),
            Term::Any(wildcard) if wildcard.process == Process::Strict => {
                let globals = self.schemas.all().into_iter().map(|site| self.schemas.at(site));
                let fitting = globals.filter(|global| {
                    Kind::of(global.element) == Some(Kind::Element)
                        && !global.flag("abstract")
                        && wildcard.allows(&global.unit().namespace)
                });
                self.first_of(fitting.map(|g| Particle::once(Term::Element(g.declaration()))), out)
            }
            Term::Any(Wildcard { namespaces, except, .. }) => {
                let namespace = namespaces.first().filter(|_| !except).cloned();
                let other = if namespaces.iter().any(|n| &**n == "urn:example") {
                    "urn:other"
                } else {
                    "urn:example"
                };
                let name = Name::new(namespace.unwrap_or_else(|| other.into()), "any");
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
            if outcome.is_ok() || self.work > MOST_WORK {
                break;
            }
        }
        outcome
    }
}
