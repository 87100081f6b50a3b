//! [`Workspace`]: what the server's threads share, and which project a file belongs to.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use soapstone_contract::Contract;
use soapstone_openapi::Api;
use soapstone_project::Options;
use soapstone_source::{Documents, Limits, Location, Problem, Problems, locked, matching};

use crate::files::{Files, Memo, Reading};
use crate::scene::Scene;
use crate::syntax::Node;
use crate::text::{Source, is_yaml, uri_of};

const NAMES: [&str; 2] = ["soapstone.yaml", "soapstone.yml"];
/// How many files and folders are looked at in the search for projects.
const MOST_SEARCHED: usize = 20_000;
const SKIPPED: &[&str] = &["node_modules", "target"];
/// A larger file is taken for a project only by its name, or once it is open.
const LARGEST_SEARCHED: u64 = 1 << 20;
pub(crate) const LARGEST_FILE: usize = 1 << 30;

/// A contract's place, and the limits on its size and its depth.
type Wanted = (Location, usize, usize);
/// A data file, its sheet or its encoding, and the variables that its scenario uses.
pub(crate) type Sheet = (Location, Option<String>, BTreeSet<String>);

#[derive(Default)]
pub(crate) struct Workspace {
    pub(crate) options: Options,
    /// How the editor has spelt each file's URI.
    uris: Mutex<HashMap<PathBuf, String>>,
    files: Mutex<Arc<Files>>,
    /// It grows with every change to the files or the settings.
    revision: AtomicU64,
    /// The environment to use in each project that has it.
    pub(crate) environment: Mutex<Option<String>>,
    /// Files that have looked like projects since they were opened. An edit may hide that for a while.
    known: Mutex<HashSet<PathBuf>>,
    roots: Mutex<Vec<PathBuf>>,
    /// The projects below the roots, once they are needed.
    found: Mutex<Option<Vec<PathBuf>>>,
    sources: Memo<PathBuf, Option<Arc<Source>>>,
    contracts: Memo<Wanted, Result<Arc<Contract>, Problems>>,
    apis: Memo<Wanted, Result<Arc<Api>, Problem>>,
    /// The line of a header, and its names.
    pub(crate) columns: Memo<Sheet, Option<(usize, Vec<String>)>>,
}

/// Whether a file that has another name is a project. Other tools' files have `components` too.
fn looks_like_project(root: &Node) -> bool {
    let has = |node: &Node, keys: &[&str]| keys.iter().any(|key| node.get(key).is_some());
    let has_tests = has(root, &["scenarios", "include", "wires"]);
    let is_ours = |component: &Node| {
        component.get("wsdl").is_some_and(|wsdl| wsdl.text().is_some())
            || has(component, &["openapi", "endpoint", "virtual"])
                && (has_tests || has(component, &["stubs"]))
    };
    !has(root, &["openapi", "swagger", "asyncapi"])
        && root.under("components").iter().any(|entry| is_ours(&entry.value))
}

fn has_usual_name(path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

impl Workspace {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub(crate) fn open(&self, path: &Path, uri: &str) {
        locked(&self.known).remove(path);
        locked(&self.uris).insert(path.into(), uri.into());
    }

    pub(crate) fn uri(&self, path: &Path) -> Option<String> {
        locked(&self.uris).get(path).cloned().or_else(|| uri_of(path))
    }

    pub(crate) fn files(&self) -> Arc<Files> {
        locked(&self.files).clone()
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Relaxed)
    }

    /// `change` is given the new revision.
    pub(crate) fn change(&self, change: impl FnOnce(&mut Files, u64)) {
        let mut files = locked(&self.files);
        change(Arc::make_mut(&mut files), self.revision.fetch_add(1, Ordering::Relaxed) + 1);
    }

    pub(crate) fn change_roots(&self, added: Vec<PathBuf>, removed: &[PathBuf]) {
        let mut roots = locked(&self.roots);
        roots.retain(|root| !removed.contains(root) && !added.contains(root));
        roots.extend(added);
        drop(roots);
        self.search_again();
    }

    pub(crate) fn search_again(&self) {
        locked(&self.found).take();
    }

    /// A file's text, as the editor shows it or would.
    pub(crate) fn source(&self, files: &Files, path: &Path) -> Option<Arc<Source>> {
        if let Some(buffer) = files.buffers.get(path) {
            return Some(buffer.source.clone());
        }
        self.sources.get(path.into(), &files.reading(), |reading| {
            let document = reading.read(&Location::File(path.into()), LARGEST_FILE).ok()?;
            let text = document.text().ok().or(soapstone_soap::decode(&document.bytes, None).ok());
            let text = text.unwrap_or_else(|| String::from_utf8_lossy(&document.bytes));
            Some(Source::new(text.into_owned()).into())
        })
    }

    pub(crate) fn contract(
        &self,
        location: &Location,
        reading: &Reading<'_>,
        limits: Limits,
    ) -> Result<Arc<Contract>, Problems> {
        let wanted = (location.clone(), limits.contract, limits.depth);
        self.contracts
            .get(wanted, reading, |own| Contract::load(location, own, limits).map(Arc::new))
    }

    pub(crate) fn api(
        &self,
        location: &Location,
        reading: &Reading<'_>,
        limits: Limits,
    ) -> Result<Arc<Api>, Problem> {
        let wanted = (location.clone(), limits.contract, limits.depth);
        self.apis.get(wanted, reading, |own| Api::load(location, own, limits).map(Arc::new))
    }

    fn is_project(&self, files: &Files, path: &Path) -> bool {
        let source =
            || self.source(files, path).filter(|source| source.text.contains("components"));
        let is_open = files.buffers.contains_key(path);
        if has_usual_name(path) || is_open && locked(&self.known).contains(path) {
            return true;
        }
        let is_one =
            is_yaml(path) && source().is_some_and(|one| looks_like_project(&one.tree().root));
        locked(&self.known).extend((is_one && is_open).then(|| path.into()));
        is_one
    }

    /// The projects of the usual name in the folders above a file, nearest first.
    pub(crate) fn above(files: &Files, path: &Path) -> impl Iterator<Item = PathBuf> {
        let all = path.ancestors().skip(1).flat_map(|folder| NAMES.map(|name| folder.join(name)));
        all.filter(|file| files.buffers.contains_key(file) || file.is_file())
    }

    /// The project that a file is, or else the nearest that includes it.
    pub(crate) fn project_of(&self, files: &Files, path: &Path) -> Option<PathBuf> {
        if self.is_project(files, path) {
            return Some(path.into());
        }
        if !is_yaml(path) {
            return None;
        }
        let key = Location::File(path.into()).key();
        let includes = |project: &PathBuf| {
            let Some(source) = self.source(files, project) else { return false };
            let scene = Scene::new(self, files, project, &source);
            scene.includes().iter().any(|pattern| {
                matching([&*key].into_iter(), &scene.home, pattern).is_ok_and(|all| !all.is_empty())
            })
        };
        let open = files.buffers.keys().filter(|open| self.is_project(files, open)).cloned();
        let mut near = Self::above(files, path).chain(open);
        near.find(includes).or_else(|| self.searched().into_iter().find(includes))
    }

    fn searched(&self) -> Vec<PathBuf> {
        let roots = locked(&self.roots).clone();
        locked(&self.found).get_or_insert_with(|| search(roots.into())).clone()
    }
}

/// Goes through the folders level by level, and follows no link.
fn search(mut folders: VecDeque<PathBuf>) -> Vec<PathBuf> {
    let (mut found, mut left) = (Vec::new(), MOST_SEARCHED);
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(left) {
            left -= 1;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let is_project = || {
                let is_small = |file: fs::Metadata| file.is_file() && file.len() < LARGEST_SEARCHED;
                let text = entry.metadata().is_ok_and(is_small).then(|| fs::read_to_string(&path));
                let text = text.and_then(Result::ok).filter(|text| text.contains("components"));
                text.is_some_and(|text| looks_like_project(&Source::new(text).tree().root))
            };
            if has_usual_name(&path) || is_yaml(&path) && is_project() {
                found.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !name.starts_with('.')
                && !SKIPPED.contains(&&*name)
            {
                folders.push_back(path);
            }
        }
    }
    found.sort();
    found
}
