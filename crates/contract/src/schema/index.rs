//! [`Schemas`]: where each global definition stands, and [`Definition`], a handle on one.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use soapstone_soap::{Element, Name, ns};
use soapstone_source::{Place, Problem, closest};

use super::Type;
use crate::file::File;

/// One `xs:schema` element.
pub(crate) struct Unit {
    pub(crate) file: usize,
    pub(crate) root: usize,
    pub(crate) namespace: Arc<str>,
    /// The schema has no namespace of its own, and took that of the one that includes it.
    pub(crate) adopted: bool,
}

/// The symbol spaces of XML Schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Element,
    Type,
    Attribute,
    Group,
    AttributeGroup,
    Notation,
}

impl Kind {
    /// What an element of the schema language defines, or refers to with `ref`.
    pub(crate) fn of(element: Element<'_>) -> Option<Self> {
        Some(match (element.namespace() == ns::XSD).then(|| element.local())? {
            "element" => Self::Element,
            "simpleType" | "complexType" => Self::Type,
            "attribute" => Self::Attribute,
            "group" => Self::Group,
            "attributeGroup" => Self::AttributeGroup,
            "notation" => Self::Notation,
            _ => return None,
        })
    }

    /// What an attribute of a schema element refers to.
    pub(crate) fn referred(element: Element<'_>, attribute: &str) -> Option<Self> {
        match attribute {
            "type" | "base" | "itemType" | "memberTypes" => Some(Self::Type),
            "substitutionGroup" => Some(Self::Element),
            "ref" => Self::of(element),
            _ => None,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Element => "element",
            Self::Type => "type",
            Self::Attribute => "attribute",
            Self::Group => "group",
            Self::AttributeGroup => "attribute group",
            Self::Notation => "notation",
        }
    }
}

/// An element of a schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub(crate) unit: usize,
    pub(crate) node: usize,
}

/// What can only be known by reading every schema.
#[derive(Default)]
pub(crate) struct Survey {
    /// The types that derive directly from a type.
    derived: HashMap<Site, Vec<Site>>,
    /// The name of every element and attribute, local ones too.
    pub(crate) names: BTreeSet<String>,
    /// Some content is left undeclared.
    pub(crate) open: bool,
}

pub(crate) struct Schemas {
    pub(crate) files: Vec<File>,
    pub(crate) units: Vec<Unit>,
    /// By local name, which needs no allocation to look up.
    globals: HashMap<Box<str>, Vec<(Kind, Site)>>,
    /// From a definition in an `xs:redefine` to the one that it replaces.
    pub(super) replaced: HashMap<Site, Site>,
    /// The direct members of each substitution group.
    substitutes: HashMap<Site, Vec<Site>>,
    survey: OnceLock<Survey>,
    pub(super) types: Mutex<HashMap<Site, Arc<Type>>>,
    /// The same as SOAP encoding sees them, for each of its versions.
    pub(super) encoded_types: Mutex<HashMap<(Site, u8), Arc<Type>>>,
    /// Lets the validators that threads keep know when these schemas are gone.
    pub(crate) alive: Arc<()>,
}

impl Schemas {
    pub(crate) fn index(files: Vec<File>, units: Vec<Unit>) -> Self {
        let mut globals: HashMap<Box<str>, Vec<(Kind, Site)>> = HashMap::new();
        let (mut replaced, mut members) = (HashMap::new(), Vec::new());
        let root = |unit: usize| files[units[unit].file].element(units[unit].root);
        let plain = (0..units.len()).flat_map(|unit| root(unit).children().map(move |e| (unit, e)));
        // A schema is listed after the one that redefines it, so the last word goes to the first.
        let redefining = (0..units.len()).rev().flat_map(|unit| {
            let blocks = root(unit).children_named(ns::XSD, "redefine");
            blocks.flat_map(Element::children).map(move |e| (unit, e))
        });
        for (unit, element) in plain.chain(redefining) {
            let (Some(kind), Some(name)) = (Kind::of(element), element.attribute("name")) else {
                continue;
            };
            let site = Site { unit, node: element.node().index() };
            let named = globals.entry(name.trim().into()).or_default();
            let same = |(k, s): &&mut (Kind, Site)| {
                *k == kind && units[s.unit].namespace == units[unit].namespace
            };
            match named.iter_mut().find(same) {
                Some((_, old)) if element.parent().is_some_and(|p| p.local() == "redefine") => {
                    replaced.insert(site, std::mem::replace(old, site));
                }
                // Real contracts repeat one schema in several documents.
                Some(_) => {}
                None => {
                    named.push((kind, site));
                    members.extend(element.attribute("substitutionGroup").map(|_| site));
                }
            }
        }
        let mut schemas = Self {
            files,
            units,
            globals,
            replaced,
            substitutes: HashMap::new(),
            survey: OnceLock::new(),
            types: Mutex::default(),
            encoded_types: Mutex::default(),
            alive: Arc::default(),
        };
        for member in members {
            if let Some(Ok(head)) = schemas.at(member).reference("substitutionGroup") {
                let head = head.site();
                schemas.substitutes.entry(head).or_default().push(member);
            }
        }
        schemas
    }

    pub(crate) fn at(&self, site: Site) -> Definition<'_> {
        let element = self.files[self.units[site.unit].file].element(site.node);
        Definition { schemas: self, unit: site.unit, element }
    }

    /// The globals with this local name, in any namespace.
    pub(crate) fn named(&self, kind: Kind, local: &str) -> impl Iterator<Item = Site> {
        let named = self.globals.get(local).into_iter().flatten();
        named.filter(move |(k, _)| *k == kind).map(|(_, site)| *site)
    }

    pub(crate) fn find(&self, kind: Kind, namespace: &str, local: &str) -> Option<Site> {
        self.named(kind, local).find(|site| &*self.units[site.unit].namespace == namespace)
    }

    /// Like [`find`](Self::find), for a reference at `place` that must resolve.
    pub(crate) fn require(
        &self,
        kind: Kind,
        (namespace, local): (&str, &str),
        place: impl FnOnce() -> Place,
    ) -> Result<Definition<'_>, Problem> {
        self.find(kind, namespace, local).map(|site| self.at(site)).ok_or_else(|| {
            let help = match self.named(kind, local).next() {
                Some(other) => format!("there is {}", self.at(other).name()),
                None => closest(local, self.locals(kind))
                    .map_or_else(String::new, |close| format!("did you mean `{close}`?")),
            };
            let name = Name::new(namespace, local);
            place().error(format!("the {} {name} is not defined", kind.word())).help(help)
        })
    }

    pub(crate) fn locals(&self, kind: Kind) -> impl Iterator<Item = &str> {
        let of_kind = self.globals.iter().filter(move |(_, all)| all.iter().any(|g| g.0 == kind));
        of_kind.map(|(local, _)| &**local)
    }

    /// Every global definition, in document order.
    pub(crate) fn all(&self) -> BTreeSet<Site> {
        self.globals.values().flatten().map(|(_, site)| *site).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.globals.len()
    }

    /// An element, and all that may stand in its place.
    pub(crate) fn substitution_group(&self, head: Site) -> Vec<Site> {
        descend(head, &self.substitutes)
    }

    /// A type, and all that derive from it, nearest first.
    pub(crate) fn subtypes(&self, base: Site) -> Vec<Site> {
        descend(base, &self.survey().derived)
    }

    pub(crate) fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| {
            let mut survey = Survey::default();
            for site in self.all() {
                let global = self.at(site);
                let mut inner =
                    global.children().chain(global.children().flat_map(|c| c.children()));
                if Kind::of(global.element) == Some(Kind::Type)
                    && let Some(Ok(base)) = inner.find_map(|inner| inner.reference("base"))
                {
                    survey.derived.entry(base.site()).or_default().push(site);
                }
                for element in global.element.descendants() {
                    let declares = matches!(element.local(), "element" | "attribute");
                    let name = element.attribute("name").filter(|_| declares);
                    let untyped = match element.attribute("type") {
                        Some(name) => name.ends_with("anyType"),
                        None => name.is_some() && element.children().next().is_none(),
                    };
                    survey.open |= untyped || element.local().starts_with("any");
                    survey.names.extend(name.map(str::to_owned));
                }
            }
            survey
        })
    }
}

fn descend(top: Site, below: &HashMap<Site, Vec<Site>>) -> Vec<Site> {
    let (mut found, mut seen, mut next) = (vec![top], BTreeSet::from([top]), 0);
    while let Some(site) = found.get(next) {
        found.extend(below.get(site).into_iter().flatten().filter(|&&site| seen.insert(site)));
        next += 1;
    }
    found
}

/// An element of a schema, which knows how to follow its references.
#[derive(Clone, Copy)]
pub(crate) struct Definition<'s> {
    pub(crate) schemas: &'s Schemas,
    unit: usize,
    pub(crate) element: Element<'s>,
}

impl<'s> Definition<'s> {
    pub(crate) fn site(self) -> Site {
        Site { unit: self.unit, node: self.element.node().index() }
    }

    pub(crate) fn unit(self) -> &'s Unit {
        &self.schemas.units[self.unit]
    }

    /// The `xs:schema` element around this one.
    pub(crate) fn schema(self) -> Element<'s> {
        self.schemas.files[self.unit().file].element(self.unit().root)
    }

    pub(crate) fn place(self) -> Place {
        self.schemas.files[self.unit().file].place(self.element)
    }

    pub(crate) fn tag(self) -> &'s str {
        self.element.local()
    }

    pub(crate) fn attribute(self, name: &str) -> Option<&'s str> {
        self.element.attribute(name).map(str::trim)
    }

    pub(crate) fn flag(self, name: &str) -> bool {
        matches!(self.attribute(name), Some("true" | "1"))
    }

    /// The name of a global definition.
    pub(crate) fn name(self) -> Name {
        Name::new(self.unit().namespace.clone(), self.attribute("name").unwrap_or_default())
    }

    /// The children that mean something.
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let meaningful = |e: &Element<'_>| e.namespace() == ns::XSD && e.local() != "annotation";
        self.element.children().filter(meaningful).map(move |element| Self { element, ..self })
    }

    pub(crate) fn descendants(self) -> impl Iterator<Item = Self> {
        self.element.descendants().map(move |element| Self { element, ..self })
    }

    pub(crate) fn child(self, tags: &[&str]) -> Option<Self> {
        self.children().find(|child| tags.contains(&child.tag()))
    }

    /// The namespace and local name that a `prefix:local` value stands for.
    pub(crate) fn expand(self, qname: &'s str) -> Result<(&'s str, &'s str), Problem> {
        match self.element.resolve(qname) {
            Some(("", local)) if self.unit().adopted => Ok((&self.unit().namespace, local)),
            Some(name) => Ok(name),
            None => Err(self.place().error(format!("the prefix of `{qname}` is not declared"))),
        }
    }

    /// The definition that one name in an attribute refers to.
    pub(crate) fn follow(self, kind: Kind, qname: &'s str) -> Result<Self, Problem> {
        let target = self.schemas.require(kind, self.expand(qname)?, || self.place())?;
        // Inside a redefinition, its own name means the definition that it replaces.
        let redefinition = std::iter::successors(Some(self.element), |e| e.parent())
            .take_while(|_| !self.schemas.replaced.is_empty() && self.tag() != "element")
            .find(|e| e.parent().is_some_and(|parent| parent.local() == "redefine"))
            .map(|element| Self { element, ..self })
            .filter(|own| Kind::of(own.element) == Some(kind) && own.name() == target.name());
        let older = redefinition.and_then(|own| self.schemas.replaced.get(&own.site()));
        Ok(older.map_or(target, |&older| self.schemas.at(older)))
    }

    /// The definition that an attribute refers to, if it is there and names no built-in type.
    pub(crate) fn reference(self, attribute: &str) -> Option<Result<Self, Problem>> {
        let (kind, qname) = (Kind::referred(self.element, attribute)?, self.attribute(attribute)?);
        // To word the error would compare the name with every other.
        let is_builtin =
            kind == Kind::Type && self.expand(qname).is_ok_and(|name| name.0 == ns::XSD);
        (!is_builtin).then(|| self.follow(kind, qname))
    }
}
