//! The paper's XML models: a test suite, its definition, and the SCA4SAUT composite under test.
//!
//! They are translated into the tree that a project file gives, with places that point at the XML.
//! The one reader then checks both forms.

mod architecture;
mod composite;
mod definition;
mod export;
mod fold;
mod keys;
mod lattice;
mod node;
mod payload;
mod sample;

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use soapstone_source::{Document, Documents, Limits, Location, Place, Problem, Problems};
use soapstone_yaml::Yaml;

use crate::Options;
use composite::Assembly;
use definition::{Definition, unknown};
pub use export::{Export, SUITE, export};
use fold::Folder;
use keys::{entry, map, merge, plain};
use node::{Node, Stream};

const SCA: &str = "http://www.osoa.org/xmlns/sca/1.0";
const FRAGMENT: &str = "http://www.w3.org/2011/03/ws-fra";
/// For what the paper's models cannot say.
const OURS: &str = "urn:soapstone:models:1";
/// The most that a definition or a composite may hold.
const LARGEST_MODEL: usize = 64 << 20;

/// The files that were read, by the name that their places have.
pub(crate) type Origins = HashMap<Arc<str>, Location>;

/// Reads each definition and composite once.
struct Files<'d> {
    documents: &'d dyn Documents,
    read: HashMap<Location, Rc<Node>>,
}

/// Whether a project's entry is XML. YAML may start with `<` too, but only as `<<`.
pub(crate) fn is_xml(document: &Document) -> bool {
    let is_filler =
        |byte: &&u8| byte.is_ascii_whitespace() || b"\0\xEF\xBB\xBF\xFE\xFF".contains(byte);
    let mut bytes = document.bytes.iter().filter(|byte| !is_filler(byte));
    let is_named = document.location.key().to_ascii_lowercase().ends_with(".xml");
    is_named || bytes.next() == Some(&b'<') && bytes.next() != Some(&b'<')
}

fn decoded(document: &Document) -> Result<Cow<'_, str>, Problem> {
    soapstone_soap::decode(&document.bytes, document.content_type.as_deref())
        .map_err(|error| Place::new(document.location.name(), error.line).error(error.cause))
}

fn expect(root: &Node, name: &str) -> Result<(), Problem> {
    let wrong = || root.place.error(format!("this is a `{}`, not a `{name}`", root.local()));
    (root.local() == name).then_some(()).ok_or_else(wrong)
}

/// The file that an attribute names.
fn named(node: &Node, attribute: &[&str], base: &Location) -> Result<Location, Problem> {
    base.join_uri(node.need(attribute)?).map_err(|cause| node.place.error(cause))
}

impl Files<'_> {
    fn model(&mut self, file: &Location, from: &Place, root: &str) -> Result<Rc<Node>, Problem> {
        if !self.read.contains_key(file) {
            let document = self.documents.read(file, LARGEST_MODEL);
            let document =
                document.map_err(|cause| from.error(format!("cannot read `{file}`: {cause}")))?;
            let node = node::parse(&decoded(&document)?, file.name())?;
            self.read.insert(file.clone(), Rc::new(node));
        }
        let node = self.read[file].clone();
        expect(&node, root).map(|()| node)
    }
}

/// Reads a test suite and what it names. Mistakes that reading can go on after go to `problems`.
pub(crate) fn translate(
    suite: &Document,
    documents: &dyn Documents,
    options: &Options,
    problems: &mut Problems,
) -> Result<(Yaml, Origins), Problem> {
    const DEFINITION: &[&str] = &["definition", "testSuiteDefinition"];
    let text = decoded(suite)?;
    let (mut stream, root) = Stream::start(&text, suite.location.name())?;
    expect(&root, "testSuite").map_err(|problem| {
        problem.help(match root.local() {
            "definitions" | "description" => "`soapstone init` writes a project for a WSDL",
            "soapui-project" => "`soapstone import soapui` converts a SoapUI project",
            _ => "a project is a YAML file, or the XML test suite that names the other models",
        })
    })?;
    root.allow(&[DEFINITION, &["name", "targetNamespace"]].concat(), &[])?;
    let mut files = Files { documents, read: HashMap::new() };
    let file = named(&root, DEFINITION, &suite.location)?;
    let node = files.model(&file, &root.place, "testSuiteDefinition")?;
    let composite = named(&node, &["composite", "saut"], &file)?;
    let assembly = Assembly::read(&composite, &node.place, &mut files, problems)?;
    let definition = Definition::read(&node, &assembly)?;
    let whole = Place::new(composite.name(), 0);
    let mut entries = architecture::architecture(&assembly, &definition, options, &whole)?;

    let folders = split(&mut stream, &definition, options)?;
    stream.finish()?;
    let mut scenarios = Vec::new();
    for (class, folder) in folders {
        let models = (&assembly, &definition, &definition.classes[class]);
        let read = folder.finish().map(|(node, rows)| sample::scenario(models, &node, rows));
        scenarios.extend(read.filter_map(|scenario| problems.keep(scenario)));
    }
    let name = root.get("name").map(|name| entry("name", plain(&root.place, name)));
    merge(&mut entries, name.into_iter().chain([entry("scenarios", map(&root.place, scenarios))]))?;
    let origins = files.read.into_keys().map(|file| (file.name(), file)).collect();
    Ok((map(&root.place, entries), origins))
}

/// Takes the samples one at a time, and gives those of each class in the order of their first set.
fn split(
    stream: &mut Stream<'_>,
    definition: &Definition,
    options: &Options,
) -> Result<Vec<(usize, Folder)>, Problem> {
    const CLASS: &[&str] = &["class", "testSampleClass"];
    let names = || definition.classes.iter().map(|class| &class.name);
    let positions: HashMap<&str, usize> = names().map(String::as_str).zip(0..).collect();
    let (mut folders, mut begun, mut count) = (Vec::new(), HashMap::new(), 0);
    while let Some(set) = next(stream, "testSampleSet")? {
        set.allow(&[CLASS, &["name", "id"]].concat(), &[])?;
        let name = set.need(CLASS)?;
        let class =
            *positions.get(name).ok_or_else(|| unknown(&set.place, CLASS[1], name, names()))?;
        let at = *begun.entry(class).or_insert_with(|| {
            folders.push((class, Folder::default()));
            folders.len() - 1
        });
        let before = count;
        while let Some(sample) = next(stream, "testSample")? {
            count += 1;
            // Elsewhere the project may raise the limit, so the reader holds it to its own.
            if options.on_server && count > Limits::default().samples {
                return Err(sample.place.error("this sample is past the limit `samples`"));
            }
            folders[at].1.add(stream.fill(sample)?);
        }
        if count == before {
            return Err(set.place.error("this set has no `testSample`"));
        }
    }
    Ok(folders)
}

/// The next child of the open element, which must have this name.
fn next(stream: &mut Stream<'_>, name: &str) -> Result<Option<Node>, Problem> {
    loop {
        match stream.child()? {
            Some(node) if node.local() == "documentation" => drop(stream.fill(node)?),
            Some(node) => return expect(&node, name).map(|()| Some(node)),
            None => return Ok(None),
        }
    }
}
