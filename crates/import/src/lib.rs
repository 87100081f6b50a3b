//! Converts a SoapUI project into project files. No I/O: the caller hands it documents.
//!
//! Each test case is walked once, in order, with SoapUI's properties held as templates. What has no
//! counterpart becomes an `unconverted` step, and what is written is loaded once as `check` would.

mod access;
mod assertions;
mod case;
mod components;
mod config;
mod contracts;
mod data;
mod groovy;
mod mocks;
mod output;
mod properties;
mod request;
mod suites;
mod transfers;
mod xpath;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use soapstone_author::{Files, Yaml};
use soapstone_soap::{Element, Tree, decode};
use soapstone_source::{Document, Documents, Limits, Location, Place, Problem};

use config::Config;

/// The error is the reason why something is not converted.
type Converted<T> = Result<T, String>;

/// A test case, or another part of the project.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Item {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// What it became.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    pub converted: bool,
    pub reason: Option<String>,
    pub disabled: bool,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Endpoint {
    pub variable: String,
    pub url: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Secret {
    pub variable: String,
    /// The variable of the process that supplies it.
    pub env: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub cases: Vec<Item>,
    pub mocks: Vec<Item>,
    /// The other parts that are not converted.
    pub others: Vec<Item>,
    /// What a run would call.
    pub endpoints: Vec<Endpoint>,
    pub secrets: Vec<Secret>,
    pub notes: Vec<String>,
}

impl Report {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.cases.iter().chain(&self.mocks).chain(&self.others)
    }

    pub fn is_complete(&self) -> bool {
        self.items().all(|item| item.converted)
    }

    fn left_out(&mut self, name: String, reason: impl Into<String>) {
        self.others.push(Item { name, reason: Some(reason.into()), ..Item::default() });
    }
}

struct Importer<'t> {
    root: Element<'t>,
    text: &'t str,
    location: &'t Location,
    documents: &'t dyn Documents,
    keeps_secrets: bool,
    files: Files,
    report: Report,
    interfaces: Vec<contracts::Interface<'t>>,
    components: Vec<components::Component>,
    /// The caller, the virtual provider and the port of each wire.
    wires: Vec<(String, String, String)>,
    variables: properties::Variables,
    namespaces: BTreeMap<String, String>,
    scenarios: Vec<suites::Scenario>,
    /// Scripts and the like that belong to no case.
    leftovers: Vec<Yaml>,
    /// The names of scenarios, components and files.
    taken: BTreeSet<String>,
    case: case::Case<'t>,
}

/// `documents` supplies the data files and contracts beside the project. With `keeps_secrets`,
/// passwords are written to files that Git ignores.
pub fn import(
    project: &Document,
    documents: &dyn Documents,
    keeps_secrets: bool,
) -> Result<(Files, Report), Problem> {
    let place = |line| Place::new(project.location.name(), line);
    let unreadable = |error: soapstone_soap::XmlError| {
        place(error.line).error(format!("this is no SoapUI project: {error}"))
    };
    let text = decode(&project.bytes, None).map_err(unreadable)?;
    let tree = Tree::parse(&text, Limits::default().depth).map_err(unreadable)?;
    let (root, whole) = (tree.root(), place(0));
    let is_composite = root.setting("@composite") == "true"
        || root.local() == "soapui-project"
            && project.location.key().rsplit('/').next() == Some("settings.xml")
        || ["testSuite", "testCase", "interface", "mockService"].contains(&root.local());
    if is_composite && (root.local() != "soapui-project" || root.one("interface").is_none()) {
        return Err(composite(&project.location));
    }
    if root.local() != "soapui-project" {
        let message = format!("this is no SoapUI project: its root is `{}`", root.local());
        return Err(whole.error(message).help(match root.local() {
            "soapui-workspace" => "import each project that the workspace lists",
            "definitions" | "description" => "`soapstone init` makes tests from a WSDL",
            _ => "a project's root is `soapui-project`",
        }));
    }
    if root.one("encryptedContent").is_some() {
        let help = "open it in SoapUI, clear its Project Password, save it, and import that";
        return Err(whole.error("this SoapUI project is encrypted").help(help));
    }
    let mut importer = Importer {
        root,
        text: tree.text(),
        location: &project.location,
        documents,
        keeps_secrets,
        files: Files::new(),
        report: Report::default(),
        interfaces: Vec::new(),
        components: Vec::new(),
        wires: Vec::new(),
        variables: properties::Variables::default(),
        namespaces: BTreeMap::new(),
        scenarios: Vec::new(),
        leftovers: Vec::new(),
        taken: BTreeSet::new(),
        case: case::Case::default(),
    };
    importer.read_interfaces();
    importer.suites();
    importer.mocks();
    Ok(importer.finish())
}

/// The refusal of a project that is a folder of files.
pub fn composite(location: &Location) -> Problem {
    Place::new(location.name(), 0)
        .error("this is a composite SoapUI project or a part of one, and only a single file can be imported")
        .help("open the project in ReadyAPI, set Composite Project to false, and save it")
}
