//! [`export`]: a YAML project as the three XML models, with the contracts that they need.

mod class;
mod composites;
mod filler;
mod markup;
mod message;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use soapstone_contract::Contract;
use soapstone_source::{Document, Documents, Location, Place, Problem, Problems};
use soapstone_yaml::Keys;

use super::definition::CATEGORIES;
use super::keys::verbatim;
use super::{FRAGMENT, OURS, is_xml};
use crate::read::LARGEST_FILE;
use crate::{Options, Project, load};
use class::{Class, Interactions, Names};
use composites::{Composites, SAUT, entries, written};
use markup::Markup;

/// The file that is the entry of an exported project.
pub const SUITE: &str = "suite.xml";
const DEFINITION: &str = "definition.xml";

pub struct Export {
    /// By their paths below one folder.
    pub files: BTreeMap<String, Vec<u8>>,
    pub samples: usize,
    /// Each scenario or environment that the models cannot say, and why.
    pub left_out: Vec<Problem>,
    /// The variables that were given secret values, and that a run must be given again.
    pub secrets: Vec<String>,
}

/// The definition and the suite.
#[derive(PartialEq, Eq)]
struct Tests {
    texts: [String; 2],
    samples: usize,
    left_out: Vec<Problem>,
}

/// `location` is absolute, so that the contracts have a folder in common.
pub fn export(
    location: &Location,
    documents: &dyn Documents,
    options: &Options,
) -> Result<Export, Problems> {
    let whole = Place::new(location.name(), 0);
    let mut project = load(location, documents, options)?;
    let document = documents.read(location, LARGEST_FILE).map_err(|cause| whole.error(cause))?;
    if is_xml(&document) {
        return Err(whole.error("this project is in XML already").into());
    }
    let root = soapstone_yaml::parse(&document.text()?, location.name(), &mut Problems::default())?;
    let file = Keys(root.map("a project")?);
    composites::can_say(file)?;

    // Read with marks in place of the secrets, the project has none left that could be written.
    let (mut options, mut secrets) = (Options { unchecked: true, ..options.clone() }, Vec::new());
    options.defines.extend(project.supplied.clone());
    for (name, value) in options.defines.iter_mut().filter(|one| is_secret(&project, one)) {
        *value = filler::mark(secrets.len());
        secrets.push(name.clone());
    }
    if !secrets.is_empty() {
        project = load(location, documents, &options)?;
    }
    let Tests { texts, samples, mut left_out } = tests(&project, file, &secrets);
    if samples == 0 {
        return Ok(Export { files: BTreeMap::new(), samples, left_out, secrets: Vec::new() });
    }
    if texts[1].len() > LARGEST_FILE {
        return Err(whole
            .error("the suite would be over 1 GiB, which is more than is read")
            .into());
    }
    let mut environments = Vec::new();
    for one in entries(file, "environments").iter().filter(|_| options.environment.is_none()) {
        let options = Options { environment: Some(one.key.to_string()), ..options.clone() };
        let is_alike = |other: Project| {
            let pairs = project.components.iter().zip(&other.components);
            pairs.into_iter().all(|(own, other)| own.contract.place() == other.contract.place())
                && tests(&other, file, &secrets).texts == texts
        };
        match load(location, documents, &options).is_ok_and(is_alike) {
            true => environments.push(one),
            false => {
                let message = format!(
                    "the environment `{}` is left out: it changes more than settings",
                    one.key
                );
                left_out.push(
                    one.place.warning(message).help(format!("export it with --env {}", one.key)),
                );
            }
        }
    }
    let (contracts, mut files) = contracts(&project, file, documents)?;
    let names = &names(&project, &secrets);
    let composites = Composites {
        names,
        file,
        options: &options,
        contracts: &contracts,
        environments: &environments,
    };
    let models =
        [DEFINITION, SUITE].map(String::from).into_iter().zip(texts).chain(composites.files());
    files.extend(models.map(|(name, text)| (name, text.into_bytes())));

    let is_named = |name: &String| {
        let mention = format!("${{{name}}}");
        files.values().any(|bytes| String::from_utf8_lossy(bytes).contains(&mention))
    };
    secrets.retain(is_named);
    secrets.sort();
    secrets.dedup();
    options.defines.retain(|(name, _)| secrets.contains(name));
    options.environment = None;
    load(&Location::parse(SUITE), &Written { files: &files, others: documents }, &options)
        .map_err(|mut problems| {
            problems.push(whole.error("its XML models would not load, so none are written"));
            problems
        })?;
    Ok(Export { files, samples, left_out, secrets })
}

/// By its name, or because its value ends up in a secret place, if only through a row.
fn is_secret(project: &Project, (name, value): &(String, String)) -> bool {
    let holds_it = |&sample: &crate::Sample| {
        let (texts, values) =
            (&project.scenarios[sample.scenario].secrets.texts, project.values(sample));
        texts.iter().any(|text| text.render(&values) == **value)
    };
    project.keeps_secret(name, value) || !value.is_empty() && project.samples.iter().any(holds_it)
}

fn names<'p>(project: &'p Project, secrets: &'p [String]) -> Names<'p> {
    let mut tester = String::from("tester");
    while project.components.iter().any(|component| *component.name == tester) {
        tester.push('_');
    }
    Names { project, tester, secrets }
}

fn tests(project: &Project, file: Keys<'_>, secrets: &[String]) -> Tests {
    let names = names(project, secrets);
    let (mut interactions, mut classes) = (Interactions::new(), Markup::at(1));
    let (mut suite, mut samples, mut left_out) = (Markup::document(), 0, Vec::new());
    let root = [
        ("xmlns:stone", OURS),
        ("xmlns:wsf", FRAGMENT),
        ("name", &project.name),
        ("definition", DEFINITION),
    ];
    suite.element("testSuite", &root, |suite| {
        for scenario in &project.scenarios {
            match Class::of(&names, scenario).and_then(|class| Ok((class.set()?, class))) {
                Ok((set, class)) => {
                    class.define(&mut interactions, &mut classes);
                    suite.text.push_str(&set);
                    samples += scenario.table.rows();
                }
                Err(reason) => {
                    let message = format!("the scenario `{}` is left out: {reason}", scenario.name);
                    left_out.push(scenario.place.warning(message));
                }
            }
        }
    });
    let mut definition = Markup::document();
    let root = [("xmlns:stone", OURS), ("name", &project.name), ("composite", SAUT)];
    definition.element("testSuiteDefinition", &root, |out| {
        for (name, [from, to, kind]) in &interactions {
            let attributes =
                [("name", &**name), ("addresser", from), ("addressee", to), ("messageClass", kind)];
            out.empty("interactionClass", &attributes);
        }
        for (at, component) in project.components.iter().enumerate().filter(|one| one.1.stateful) {
            let (name, category) = (names.view(at), CATEGORIES[Composites::category(file, at)]);
            let attributes =
                [("name", &*name), ("component", &component.name), ("category", category)];
            out.empty("componentStateView", &attributes);
        }
        out.text.push_str(&classes.text);
    });
    Tests { texts: [definition.text, suite.text], samples, left_out }
}

type Copies = BTreeMap<String, Vec<u8>>;

/// Where the models find each component's contract, and copies of those that are files. The
/// copies keep their places among each other, so their imports hold.
fn contracts(
    project: &Project,
    file: Keys<'_>,
    documents: &dyn Documents,
) -> Result<(Vec<String>, Copies), Problems> {
    let copier = Copier { documents, read: RefCell::default() };
    let roots = project.components.iter().map(|one| Location::parse(&one.contract.place().file));
    let roots: Vec<Location> = roots.collect();
    for root in &roots {
        if matches!(root, Location::File(path) if !copier.read.borrow().contains_key(path)) {
            Contract::load(root, &copier, project.limits)?;
        }
    }
    let read = copier.read.take();
    let folders = read.keys().next().into_iter().flat_map(|first| first.ancestors().skip(1));
    let mut common = folders.filter(|folder| read.keys().all(|path| path.starts_with(folder)));
    let common = common.next().unwrap_or(Path::new("")).to_owned();
    let copy = |path: &Path| {
        let parts = path.strip_prefix(&common).unwrap_or(path).iter();
        parts.fold(String::from("contracts"), |all, part| {
            format!("{all}/{}", part.to_string_lossy())
        })
    };
    let reference = |(root, component): (&Location, &soapstone_yaml::Entry)| match root {
        Location::File(path) => verbatim(&copy(path).replace('%', "%25").replace(' ', "%20")),
        Location::Url(_) => {
            let keys = Keys(component.map().unwrap_or_default());
            written(keys, "wsdl").unwrap_or_default().trim().replace(' ', "%20")
        }
    };
    let references = roots.iter().zip(entries(file, "components")).map(reference).collect();
    Ok((references, read.into_iter().map(|(path, bytes)| (copy(&path), bytes)).collect()))
}

/// Keeps each file that is read.
struct Copier<'d> {
    documents: &'d dyn Documents,
    read: RefCell<BTreeMap<PathBuf, Vec<u8>>>,
}

impl Documents for Copier<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        let document = self.documents.read(location, limit)?;
        if let Location::File(path) = location {
            self.read.borrow_mut().insert(path.clone(), document.bytes.clone());
        }
        Ok(document)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.documents.find(base, pattern)
    }
}

/// The files of an export, as if they were in their folder.
struct Written<'a> {
    files: &'a Copies,
    others: &'a dyn Documents,
}

impl Documents for Written<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        match self.files.get(&location.key()) {
            Some(bytes) => Ok(Document {
                location: location.clone(),
                bytes: bytes.clone(),
                content_type: None,
            }),
            None => self.others.read(location, limit),
        }
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.others.find(base, pattern)
    }
}
