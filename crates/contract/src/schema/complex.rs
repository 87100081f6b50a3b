//! Works out a [`Type`] from its definition.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError};

use soapstone_soap::{Name, ns};
use soapstone_source::{Problem, did_you_mean};

use super::builtin::{ANY_SIMPLE, Builtin};
use super::{
    Declaration, Definition, Kind, Member, Particle, Schemas, Simple, Term, Type, TypeRef, Wildcard,
};

/// How long a chain of derivations or nested groups may be. A cycle ends here too.
pub(super) const DEEPEST: usize = 100;
/// How many particles one type may have once its groups are expanded.
const MOST_PARTICLES: usize = 200_000;

const GROUPS: &[&str] = &["sequence", "choice", "all", "group"];

impl Schemas {
    /// A built-in type is made once, as a defined one is, since callers keep what they have worked
    /// out about a type by its address.
    pub(crate) fn resolve(&self, kind: &TypeRef) -> Result<Arc<Type>, Problem> {
        static BUILTINS: LazyLock<HashMap<&str, Arc<Type>>> = LazyLock::new(|| {
            let all = Builtin::names().filter_map(Builtin::named);
            all.map(|builtin| (builtin.name, type_of(builtin))).collect()
        });
        match kind {
            TypeRef::Builtin(builtin) if let Some(known) = BUILTINS.get(builtin.name) => {
                Ok(known.clone())
            }
            _ => Builder { schemas: self, depth: 0, particles: 0 }.resolve(kind),
        }
    }
}

fn type_of(builtin: &'static Builtin) -> Arc<Type> {
    let name = Some(Name::new(ns::XSD, builtin.name));
    Arc::new(Type { name, ..Type::simple(Simple::of(builtin)) })
}

impl<'s> Definition<'s> {
    /// The type that one `prefix:local` name stands for.
    pub(crate) fn type_named(self, qname: &'s str) -> TypeRef {
        let found = self.expand(qname).and_then(|name| match name {
            (ns::XSD, local) => TypeRef::builtin(local).ok_or_else(|| {
                let message = format!("XML Schema has no type `{local}`");
                self.place().error(message).help(did_you_mean(local, Builtin::names()))
            }),
            _ => self.follow(Kind::Type, qname).map(|found| TypeRef::Defined(found.site())),
        });
        found.unwrap_or_else(|problem| TypeRef::Missing(problem.into()))
    }

    /// The type that an attribute names, or else the one defined in place.
    pub(crate) fn type_in(self, attribute: &str) -> Option<TypeRef> {
        let inline = || self.child(&["simpleType", "complexType"]).map(Self::site);
        let named = self.attribute(attribute).map(|name| self.type_named(name));
        named.or_else(|| inline().map(TypeRef::Defined))
    }

    fn implied(self) -> Option<Arc<str>> {
        self.element.attribute("default").or(self.element.attribute("fixed")).map(Arc::from)
    }

    /// The element or attribute that this declares.
    pub(crate) fn declaration(self) -> Declaration {
        let global = self.element.parent().is_some_and(|parent| parent.local() == "schema");
        let default = self.schema().attribute(&format!("{}FormDefault", self.tag()));
        let mut name = self.name();
        if !global && self.attribute("form").or(default.map(str::trim)) != Some("qualified") {
            name.namespace = Arc::default();
        }
        // A member of a substitution group that names no type has its head's.
        let heads = std::iter::successors(Some(self), |e| e.reference("substitutionGroup")?.ok());
        let untyped =
            if self.tag() == "element" { TypeRef::Any } else { TypeRef::Builtin(&ANY_SIMPLE) };
        Declaration {
            name,
            kind: heads.take(DEEPEST).find_map(|e| e.type_in("type")).unwrap_or(untyped),
            nillable: self.flag("nillable"),
            fixed: self.element.attribute("fixed").map(str::to_owned),
            default: self.implied(),
            global: global.then(|| self.site()),
            site: Some(self.site()),
            part: None,
        }
    }

    /// Whether this element or type forbids an `extension`, a `restriction` or a `substitution`.
    fn blocks(self, method: &str) -> bool {
        let blocked = self.attribute("block").or(self.schema().attribute("blockDefault"));
        blocked.is_some_and(|blocked| blocked.contains(method) || blocked.contains("#all"))
    }

    /// Whether this element, or its type, forbids that a subtype stands for that type.
    pub(crate) fn refuses(self, subtype: &TypeRef) -> bool {
        let (TypeRef::Defined(declared), TypeRef::Defined(subtype)) =
            (self.declaration().kind, subtype)
        else {
            return false;
        };
        let step = |kind: Self| {
            let content = kind.child(&["simpleContent", "complexContent"]).unwrap_or(kind);
            content.child(&["extension", "restriction"])
        };
        let chain = std::iter::successors(Some(self.schemas.at(*subtype)), |kind| {
            step(*kind)?.reference("base")?.ok()
        });
        let mut steps =
            chain.take(DEEPEST).take_while(|kind| kind.site() != declared).filter_map(step);
        steps.any(|step| self.blocks(step.tag()) || self.schemas.at(declared).blocks(step.tag()))
    }
}

impl TypeRef {
    pub(crate) fn builtin(local: &str) -> Option<Self> {
        (local == "anyType").then_some(Self::Any).or(Builtin::named(local).map(Self::Builtin))
    }
}

pub(super) struct Builder<'s> {
    schemas: &'s Schemas,
    depth: usize,
    particles: usize,
}

impl<'s> Builder<'s> {
    pub(super) fn resolve(&mut self, kind: &TypeRef) -> Result<Arc<Type>, Problem> {
        let site = match kind {
            TypeRef::Any => return Ok(Type::any()),
            TypeRef::Builtin(builtin) => return Ok(type_of(builtin)),
            TypeRef::Made(made) => return Ok(made.clone()),
            TypeRef::Encoded(version, plain) => return self.schemas.encoded(*version, plain),
            TypeRef::Missing(problem) => return Err(Problem::clone(problem)),
            TypeRef::Defined(site) => *site,
        };
        let schemas = self.schemas;
        let cache = || schemas.types.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(&site) {
            return Ok(known.clone());
        }
        let definition = schemas.at(site);
        let built = self.nested(definition, |builder| match definition.tag() {
            "simpleType" => builder.simple(definition).map(Type::simple),
            _ => builder.complex(definition),
        })?;
        let built = Arc::new(Type {
            name: definition.attribute("name").map(|_| definition.name()),
            site: Some(site),
            is_abstract: definition.flag("abstract"),
            ..built
        });
        cache().insert(site, built.clone());
        Ok(built)
    }

    fn nested<T>(
        &mut self,
        definition: Definition<'s>,
        build: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        self.particles += 1;
        if self.depth == DEEPEST || self.particles > MOST_PARTICLES {
            return Err(definition.place().error(format!(
                "this definition contains itself, nests over {DEEPEST} deep, \
                 or expands to over {MOST_PARTICLES} parts"
            )));
        }
        self.depth += 1;
        let built = build(self);
        self.depth -= 1;
        built
    }

    fn complex(&mut self, definition: Definition<'s>) -> Result<Type, Problem> {
        let content = definition.child(&["simpleContent", "complexContent"]);
        let derivation = content.and_then(|content| content.child(&["extension", "restriction"]));
        let body = derivation.unwrap_or(definition);
        let base = body.attribute("base").map(|name| self.resolve(&body.type_named(name)));
        // Extending `anyType` is how some generators say that there is no base.
        let base = base.transpose()?.filter(|base| base.name.is_some());
        let extended = base.as_ref().filter(|_| body.tag() == "extension");

        let own = body.child(GROUPS).filter(|group| group.attribute("maxOccurs") != Some("0"));
        let is_all = |group: Definition<'_>| match group.reference("ref") {
            Some(named) => named.is_ok_and(|named| named.child(&["all"]).is_some()),
            None => group.tag() == "all",
        };
        let is_unordered = own.is_some_and(is_all) || extended.is_some_and(|b| b.is_unordered);
        let own = own.map(|group| self.particle(group)).transpose()?;
        let parts = extended.map(|base| base.particle.clone()).into_iter().chain(own);
        let mut built = Type::holding(Particle::once(Term::Sequence(parts.collect())));
        built.is_unordered = is_unordered;

        let inherited = base.as_ref().and_then(|base| base.text.clone());
        built.text = match content.filter(|content| content.tag() == "simpleContent") {
            Some(_) if extended.is_none() => Some(Arc::new(self.restrict(body, inherited)?)),
            Some(_) => inherited,
            None if definition.flag("mixed") || content.is_some_and(|c| c.flag("mixed")) => {
                Some(Arc::new(Simple::of(&ANY_SIMPLE)))
            }
            None => inherited.filter(|_| extended.is_some()),
        };
        built.attributes = base.as_ref().map(|base| base.attributes.clone()).unwrap_or_default();
        self.attributes(body, &mut built)?;
        if let Some(inherited) = extended.and_then(|base| base.any_attribute.as_ref()) {
            let own = built.any_attribute.take().unwrap_or_else(|| inherited.clone());
            built.any_attribute = Some(own.joined(inherited, |own, other| own || other));
        }
        Ok(built)
    }

    fn attributes(&mut self, holder: Definition<'s>, built: &mut Type) -> Result<(), Problem> {
        for child in holder.children() {
            let target = || child.reference("ref").unwrap_or(Ok(child));
            match child.tag() {
                "anyAttribute" => {
                    // A type's own comes last, and says how all of them validate.
                    let own = Wildcard::of(child);
                    built.any_attribute = Some(match &built.any_attribute {
                        Some(earlier) => own.joined(earlier, |own, other| own && other),
                        None => own,
                    });
                }
                "attributeGroup" => {
                    let group = target()?;
                    self.nested(group, |builder| builder.attributes(group, built))?;
                }
                // A prohibition in a group is no attribute use at all (XML Schema 1.0, 3.2.2).
                "attribute"
                    if holder.tag() == "attributeGroup"
                        && child.attribute("use") == Some("prohibited") => {}
                "attribute" => {
                    let mut declaration = target()?.declaration();
                    let fixed = child.element.attribute("fixed").map(str::to_owned);
                    declaration.fixed = fixed.or(declaration.fixed);
                    declaration.default = child.implied().or(declaration.default);
                    built.attributes.retain(|member| *member.name() != declaration.name);
                    let usage = child.attribute("use");
                    if usage != Some("prohibited") {
                        let optional = usage != Some("required");
                        built.attributes.push(Member { declaration, optional, repeats: false });
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn particle(&mut self, definition: Definition<'s>) -> Result<Particle, Problem> {
        let occurs = |name: &str| match definition.attribute(name) {
            None => 1,
            Some(count) => count.parse().unwrap_or(usize::MAX),
        };
        let term = self.nested(definition, |builder| builder.term(definition))?;
        Ok(Particle { min: occurs("minOccurs"), max: occurs("maxOccurs"), term })
    }

    fn term(&mut self, definition: Definition<'s>) -> Result<Term, Problem> {
        let target = definition.reference("ref").transpose()?;
        Ok(match (definition.tag(), target) {
            ("element", None) => Term::Element(definition.declaration()),
            ("element", Some(head)) => {
                let group = self.schemas.substitution_group(head.site());
                let members = group.into_iter().map(|site| self.schemas.at(site));
                let may_stand = |member: &Definition<'_>| {
                    member.site() == head.site()
                        || !head.blocks("substitution") && !head.refuses(&member.declaration().kind)
                };
                let concrete =
                    members.filter(|member| !member.flag("abstract") && may_stand(member));
                let particle =
                    |member: Definition<'_>| Particle::once(Term::Element(member.declaration()));
                Term::Choice(concrete.map(particle).collect())
            }
            ("any", _) => Term::Any(Wildcard::of(definition)),
            (tag, _) => {
                let children = target.unwrap_or(definition).children();
                let present = children.filter(|child| child.attribute("maxOccurs") != Some("0"));
                let parts = present.map(|child| self.particle(child)).collect::<Result<_, _>>()?;
                if tag == "choice" { Term::Choice(parts) } else { Term::Sequence(parts) }
            }
        })
    }
}
