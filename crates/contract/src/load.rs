//! Follows a contract's imports and includes, and reads each document once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use soapstone_soap::{Element, ns};
use soapstone_source::{Document, Documents, Limits, Location, Place, Problem, Problems};

use crate::file::File;
use crate::schema::{Schemas, Unit, well_known};
use crate::wsdl::WSDL;
use crate::wsdl2::WSDL_2;

/// From a file and the index of an importing element in it, to the imported file.
pub(crate) type Links = HashMap<(usize, usize), usize>;

pub(crate) struct Loaded {
    pub(crate) schemas: Schemas,
    /// The files that are WSDL documents.
    pub(crate) definitions: Vec<usize>,
    pub(crate) links: Links,
    pub(crate) problems: Problems,
}

/// An import, include or redefine that is still to be followed.
struct Reference {
    file: usize,
    node: usize,
    place: Place,
    location: String,
    /// The namespace that an import asks for.
    imports: Option<String>,
    /// The namespace that an included schema takes if it has none.
    adopts: Option<Arc<str>>,
}

struct Loader<'a> {
    documents: &'a dyn Documents,
    limits: Limits,
    size: usize,
    files: Vec<File>,
    by_location: HashMap<Location, usize>,
    entered: HashSet<(usize, Arc<str>)>,
    pending: VecDeque<Reference>,
    units: Vec<Unit>,
    definitions: Vec<usize>,
}

/// Why a document is not there to be entered.
enum Unread {
    Missing(String),
    Broken(Problem),
}

pub(crate) fn load(
    location: &Location,
    documents: &dyn Documents,
    limits: Limits,
) -> Result<Loaded, Problems> {
    let mut loader = Loader {
        documents,
        limits,
        size: 0,
        files: Vec::new(),
        by_location: HashMap::new(),
        entered: HashSet::new(),
        pending: VecDeque::new(),
        units: Vec::new(),
        definitions: Vec::new(),
    };
    let entry = loader.read(location).map_err(|unread| match unread {
        Unread::Missing(cause) => {
            Place::new(location.name(), 0).error(format!("cannot read the contract: {cause}"))
        }
        Unread::Broken(problem) => problem,
    })?;
    loader.enter(entry, None)?;
    let (links, problems) = loader.follow();
    if loader.size > limits.contract.max(4096) {
        return Err(problems);
    }
    let Loader { mut files, mut units, definitions, .. } = loader;
    for (namespace, text) in well_known::stand_ins(&files, &units) {
        let location = Location::File(format!("built-in schema for {namespace}").into());
        let file = File::parse(Document { location, bytes: text.into(), content_type: None }, 16)?;
        let root = file.tree().root().node().index();
        units.push(Unit { file: files.len(), root, namespace: namespace.into(), adopted: false });
        files.push(file);
    }
    Ok(Loaded { schemas: Schemas::index(files, units), definitions, links, problems })
}

impl Loader<'_> {
    fn read(&mut self, location: &Location) -> Result<usize, Unread> {
        if let Some(&file) = self.by_location.get(location) {
            return Ok(file);
        }
        let limit = self.limits.contract;
        let document = self.documents.read(location, limit).map_err(Unread::Missing)?;
        // An empty document still counts, so that endless imports end.
        self.size += document.bytes.len().max(4096);
        if self.size > limit.max(4096) {
            self.pending.clear();
            return Err(Unread::Broken(Place::new(location.name(), 0).error(format!(
                "with this file the contract is past the limit `contract` of {limit} bytes"
            ))));
        }
        let file = File::parse(document, self.limits.depth).map_err(Unread::Broken)?;
        let index = *self.by_location.entry(file.location.clone()).or_insert(self.files.len());
        self.by_location.insert(location.clone(), index);
        if index == self.files.len() {
            self.files.push(file);
        }
        Ok(index)
    }

    fn follow(&mut self) -> (Links, Problems) {
        let (mut links, mut problems, mut missing) =
            (Links::new(), Problems::default(), Vec::new());
        while let Some(reference) = self.pending.pop_front() {
            let base = &self.files[reference.file].location;
            let from_disk = matches!(base, Location::File(_));
            let target = base.join_uri(&reference.location);
            let remote = matches!(target, Ok(Location::Url(_)));
            let absolute = matches!(Location::parse(&reference.location), Location::Url(_));
            if absolute && reference.imports.as_deref().is_some_and(well_known::has) {
                continue;
            }
            match target.map_err(Unread::Missing).and_then(|target| self.read(&target)) {
                Ok(file) => {
                    links.insert((reference.file, reference.node), file);
                    problems.keep(self.enter(file, reference.adopts));
                }
                Err(Unread::Missing(cause)) => {
                    missing.push((reference, cause, from_disk && remote))
                }
                Err(Unread::Broken(problem)) => problems.push(problem),
            }
        }
        for (reference, cause, elsewhere) in missing {
            // An import's location is a hint: another document may supply the namespace.
            let supplied = reference.imports.as_deref().is_some_and(|namespace| {
                well_known::has(namespace)
                    || !namespace.is_empty() && self.supplies(namespace, reference.file)
            });
            let message =
                format!("cannot read `{}`: {cause}", Location::parse(&reference.location));
            problems.push(match supplied || elsewhere {
                true => reference.place.warning(message),
                false => reference.place.error(message),
            });
        }
        (links, problems)
    }

    /// Whether a schema declares something in the namespace, other than the importer itself.
    fn supplies(&self, namespace: &str, importer: usize) -> bool {
        self.units.iter().any(|unit| {
            let root = self.files[unit.file].element(unit.root);
            let own = unit.file == importer && root.parent().is_none();
            !own && &*unit.namespace == namespace
                && root.children().any(|child| child.attribute("name").is_some())
        })
    }

    fn enter(&mut self, index: usize, adopts: Option<Arc<str>>) -> Result<(), Problem> {
        let file = &self.files[index];
        let root = file.tree().root();
        let adopts = adopts.filter(|_| root.attribute("targetNamespace").is_none());
        if !self.entered.insert((index, adopts.clone().unwrap_or_default())) {
            return Ok(());
        }
        let mut refer = |element: Element<'_>, attribute: &str, adopts: Option<Arc<str>>| {
            let location = element.attribute(attribute).filter(|text| !text.trim().is_empty());
            self.pending.extend(location.map(|location| Reference {
                file: index,
                node: element.node().index(),
                place: file.place(element),
                location: location.to_owned(),
                imports: element.attribute("namespace").map(str::to_owned),
                adopts,
            }));
        };
        let schemas: Vec<Element<'_>> = match (root.namespace(), root.local()) {
            (ns::XSD, "schema") => vec![root],
            (wsdl @ WSDL, "definitions") | (wsdl @ WSDL_2, "description") => {
                self.definitions.push(index);
                let others =
                    root.children().filter(|e| e.is(wsdl, "import") || e.is(wsdl, "include"));
                others.for_each(|e| refer(e, "location", None));
                let types = || root.children_named(wsdl, "types").flat_map(Element::children);
                let loose = types().filter(|child| child.is(ns::XSD, "import"));
                loose.for_each(|e| refer(e, "schemaLocation", None));
                types().filter(|child| child.is(ns::XSD, "schema")).collect()
            }

            _ => {
                return Err(file.place(root).error(format!(
                    "this is neither a WSDL nor an XML Schema: its root element is {}",
                    root.name()
                )));
            }
        };
        for schema in schemas {
            let own = schema.attribute("targetNamespace").unwrap_or_default();
            let namespace: Arc<str> = adopts.clone().unwrap_or_else(|| own.trim().into());
            for child in schema.children().filter(|child| child.namespace() == ns::XSD) {
                match child.local() {
                    "import" => refer(child, "schemaLocation", None),
                    "include" | "redefine" => {
                        refer(child, "schemaLocation", Some(namespace.clone()))
                    }
                    _ => {}
                }
            }
            let (root, adopted) = (schema.node().index(), adopts.is_some());
            self.units.push(Unit { file: index, root, namespace, adopted });
        }
        Ok(())
    }
}
