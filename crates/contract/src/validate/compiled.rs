//! Compiles schemas for the validator, and keeps them. They cannot be shared between threads, so
//! each thread that validates has its own.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Weak};

use soapstone_soap::Element;
use soapstone_source::{Place, Problem};
use xsd_schema::validation::{SchemaValidator, ValidationFlags};
use xsd_schema::{RegexCompat, SchemaError, SchemaSet, parse_schema_only, process_loaded_schemas};

use super::known::Known;
use crate::Contract;
use crate::contain::contained;
use crate::schema::encoded::subtype;
use crate::schema::{Declaration, Definition, Kind, Schemas, Site, Slice, TypeRef};

/// A contract with no more global names than this is compiled whole from the start.
const SMALL: usize = 200;
/// A larger one is compiled whole once it has needed this many slices.
const SLICES: usize = 16;
/// The validator remembers every name that it meets, so it is built anew past this many.
const MOST_NAMES: usize = 500_000;

type Validator<'s> = (SchemaValidator<'s>, RefCell<Known>);

self_cell::self_cell!(
    pub(super) struct Compiled {
        owner: SchemaSet,
        #[not_covariant]
        dependent: Validator,
    }
);

struct Cache {
    owner: Weak<()>,
    /// `None` until it is tried, and `Some(None)` if the contract does not compile as a whole.
    whole: Option<Option<Compiled>>,
    /// With the definitions that a slice holds, or those that a failed one was made for.
    slices: Vec<(BTreeSet<Site>, Result<Compiled, Problem>)>,
}

thread_local!(static CACHES: RefCell<Vec<Cache>> = RefCell::default());

/// Calls `run` with a validator that knows all that `element` needs.
pub(super) fn with_validator<T>(
    schemas: &Schemas,
    declaration: &Declaration,
    element: Element<'_>,
    run: impl FnOnce(&Compiled) -> T,
) -> Result<T, Problem> {
    CACHES.with_borrow_mut(|caches| {
        let owner = Arc::downgrade(&schemas.alive);
        let index =
            caches.iter().position(|cache| cache.owner.ptr_eq(&owner)).unwrap_or_else(|| {
                caches.retain(|cache| cache.owner.strong_count() > 0);
                caches.push(Cache { owner, whole: None, slices: Vec::new() });
                caches.len() - 1
            });
        let compiled = caches[index].covering(schemas, declaration, element)?;
        let ran = contained(|| run(compiled));
        if ran.is_err() || compiled.borrow_owner().name_table.len() > MOST_NAMES {
            caches.swap_remove(index);
        }
        ran.map_err(|cause| whole(schemas).error(cause))
    })
}

impl Contract {
    /// Compiles all of its schemas, which validation does only as far as a message needs.
    pub fn compile(&self) -> Result<(), Problem> {
        compile(&self.schemas, &self.schemas.all()).map(drop)
    }

    /// The same for only those definitions that may be wrong here though they are right in `old`.
    pub fn compile_since(&self, old: &Self) -> Result<(), Problem> {
        let known: HashSet<_> = wordings(&old.schemas).map(|(_, wording)| wording).collect();
        let doubtful = wordings(&self.schemas).filter(|(site, wording)| {
            !known.contains(wording) || self.schemas.at(*site).descendants().any(leans)
        });
        compile(&self.schemas, &doubtful.map(|(site, _)| site).collect()).map(drop)
    }

    /// The references in its schemas that lead nowhere.
    pub fn dangling(&self) -> Vec<Problem> {
        let mut pending =
            Vec::from_iter(self.schemas.all().into_iter().map(|s| self.schemas.at(s)));
        let mut found = Vec::new();
        while let Some(one) = pending.pop() {
            let attributes = ["type", "base", "itemType", "ref", "substitutionGroup"];
            found.extend(attributes.into_iter().filter_map(|name| one.reference(name)?.err()));
            pending.extend(one.children());
        }
        found
    }
}

/// Each global definition, with its text and all around it that gives the text its meaning.
fn wordings(schemas: &Schemas) -> impl Iterator<Item = (Site, (Arc<str>, &str))> {
    let mut settings: HashMap<usize, Arc<str>> = HashMap::new();
    schemas.all().into_iter().map(move |site| {
        let own = schemas.at(site);
        let setting = settings.entry(site.unit).or_insert_with(|| {
            let attributes = own.schema().attributes().into_iter();
            let attributes = Vec::from_iter(attributes.map(|one| (one.local, one.value)));
            format!("{:?}", (&own.unit().namespace, own.schema().scope(), attributes)).into()
        });
        let text = &schemas.files[own.unit().file].tree().text()[own.element.range()];
        (site, (setting.clone(), text))
    })
}

/// Whether a change elsewhere can make this part of a definition wrong. An element that only names
/// its type is right with any type.
fn leans(part: Definition<'_>) -> bool {
    let has = |names: &[&str]| names.iter().any(|name| part.attribute(name).is_some());
    has(&["base", "ref", "refer", "xpath", "itemType", "memberTypes", "substitutionGroup"])
        || has(&["type"]) && (part.tag() != "element" || has(&["default", "fixed"]))
}

impl Cache {
    fn covering(
        &mut self,
        schemas: &Schemas,
        declaration: &Declaration,
        element: Element<'_>,
    ) -> Result<&Compiled, Problem> {
        if self.whole.is_none() && (schemas.count() <= SMALL || self.slices.len() >= SLICES) {
            self.whole = Some(compile(schemas, &schemas.all()).ok().map(|(_, compiled)| compiled));
            self.slices.clear();
        }
        if let Some(Some(whole)) = &self.whole {
            return Ok(whole);
        }
        let needed = needed(schemas, declaration, element);
        let known = self.slices.iter().position(|(sites, compiled)| match compiled {
            Ok(_) => needed.is_subset(sites),
            Err(_) => needed == *sites,
        });
        let index = known.unwrap_or_else(|| {
            if self.slices.len() >= 8 * SLICES {
                self.slices.drain(..SLICES);
            }
            self.slices.push(match compile(schemas, &needed) {
                Ok((members, compiled)) => (members, Ok(compiled)),
                Err(problem) => (needed, Err(problem)),
            });
            self.slices.len() - 1
        });
        self.slices[index].1.as_ref().map_err(Problem::clone)
    }
}

/// The definitions that validating an element can start from: its own, and those that anything
/// inside it could name as a subtype, a substitute or the content of a wildcard.
fn needed(schemas: &Schemas, declaration: &Declaration, element: Element<'_>) -> BTreeSet<Site> {
    let mut needed = BTreeSet::new();
    needed.extend(match declaration.kind {
        TypeRef::Defined(site) => declaration.global.or(Some(site)),
        _ => declaration.global,
    });
    for inner in element.descendants() {
        needed.extend(schemas.find(Kind::Element, inner.namespace(), inner.local()));
        needed.extend(subtype(inner).and_then(|(ns, local)| schemas.find(Kind::Type, ns, local)));
        let attributes = inner.attributes().into_iter();
        needed
            .extend(attributes.filter_map(|a| schemas.find(Kind::Attribute, a.namespace, a.local)));
    }
    needed
}

pub(super) fn whole(schemas: &Schemas) -> Place {
    Place::new(schemas.files[0].name.clone(), 0)
}

fn compile(
    schemas: &Schemas,
    roots: &BTreeSet<Site>,
) -> Result<(BTreeSet<Site>, Compiled), Problem> {
    let slice = Slice::of(schemas, roots)?;
    let load = |mut set: SchemaSet| -> Result<SchemaSet, SchemaError> {
        set.set_regex_compatibility(RegexCompat::LenientMs);
        for (index, (text, _)) in slice.documents.iter().enumerate() {
            parse_schema_only(text.as_bytes(), &format!("slice-{index}"), &mut set)?;
        }
        process_loaded_schemas(&mut set)?;
        Ok(set)
    };
    // XML Schema 1.1 allows much that 1.0 forbids and that real contracts do anyway.
    let set =
        || load(SchemaSet::new()).or_else(|first| load(SchemaSet::xsd11()).map_err(|_| first));
    let set = contained(set).map_err(|cause| whole(schemas).error(cause))?;
    let set = set.map_err(|error| {
        let mut cause = error.to_string();
        let site = error.location().and_then(|at| {
            cause = cause.replace(&format!(" at {at}"), "");
            let index: usize = at.base_uri.rsplit_once("slice-")?.1.parse().ok()?;
            slice.documents.get(index)?.1.get(at.line.checked_sub(2)?)
        });
        site.map_or_else(|| whole(schemas), |&site| schemas.at(site).place()).error(cause)
    })?;
    let flags = ValidationFlags::default() & !ValidationFlags::BUILD_PSVI_TYPED_VALUES;
    let known = Known::new(&set, slice.documents.iter().map(|(text, _)| &**text));
    let compiled = || Compiled::new(set, |set| (SchemaValidator::new(set, flags), known.into()));
    Ok((slice.members, contained(compiled).map_err(|cause| whole(schemas).error(cause))?))
}
