//! Finds a commit's project, and the components that its changed paths belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use soapstone_project::{Component, Options, Project};
use soapstone_source::{Document, Documents, Location, Problems};
use soapstone_template::{HOST, USER};
use soapstone_transport::Reader;

use crate::git::{items, path_of};
use crate::{Hooks, Result};

const NAMES: [&str; 2] = ["soapstone.yaml", "soapstone.yml"];

pub(crate) fn is_project(path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

/// Whether the pattern names the path, or a folder that holds it.
pub(crate) fn covers(pattern: &Pattern, path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    path.ancestors().any(|part| pattern.matches_path_with(part, options))
}

impl Hooks {
    /// The project file, from the top: the one that is set, or at the top, or the only one.
    pub(crate) fn project_among(&self, paths: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
        let found: Vec<PathBuf> = paths.filter(|path| is_project(path)).collect();
        let inside = |folder: &Path| found.iter().find(|path| path.parent() == Some(folder));
        if let Some(set) = self.settings.get("project") {
            let set = Path::new(set.trim_start_matches("./"));
            let folder = if set == Path::new(".") { Path::new("") } else { set };
            return Some(inside(folder).map_or(set, PathBuf::as_path).to_owned());
        }
        let chosen = inside(Path::new("")).or(found.first().filter(|_| found.len() == 1));
        if chosen.is_none() && !found.is_empty() {
            self.note("there are several projects; name one with `git config soapstone.project`");
        }
        chosen.cloned()
    }

    pub(crate) fn changed_paths(&self, since: Option<&str>, commit: &str) -> Result<Vec<PathBuf>> {
        let list = match since {
            Some(since) => {
                self.repository.git("diff-tree -r -z --name-only --no-renames").arg(since)
            }
            None => self.repository.git("ls-tree -r -z --name-only --full-tree"),
        };
        Ok(items(&list.arg(commit).bytes()?).map(path_of).collect())
    }

    /// The variables that a project may read. Of a server's, a pushed one gets only those that
    /// calling a Gateway takes.
    pub(crate) fn variables(&self, is_pushed: bool) -> BTreeMap<String, String> {
        let open = [HOST, USER, "SSL_CERT_DIR", "SSL_CERT_FILE", "SYSTEMROOT"];
        let mut variables = self.variables.clone();
        variables
            .retain(|name, _| !is_pushed || open.iter().any(|one| one.eq_ignore_ascii_case(name)));
        variables
    }

    /// A project that was pushed loads only if it needs no file from outside its checkout.
    pub(crate) fn load(
        &self,
        top: &Path,
        file: &Path,
        is_pushed: bool,
    ) -> Result<Project, Problems> {
        let options = Options {
            environment: self.settings.get("env").map(str::to_owned),
            process: self.variables(is_pushed),
            unchecked: true,
            ..Options::default()
        };
        let reader = Reader { offline: is_pushed, guard: None };
        let confined =
            Confined { top: fs::canonicalize(top).unwrap_or(top.into()), reader: &reader };
        let documents: &dyn Documents = if is_pushed { &confined } else { &reader };
        soapstone_project::load(&Location::File(top.join(file)), documents, &options)
    }

    pub(crate) fn changed_components(
        &self,
        top: &Path,
        project: Option<&Project>,
        paths: &[PathBuf],
    ) -> Result<BTreeSet<String>> {
        let mut changed = BTreeSet::new();
        for name in self.settings.components() {
            let patterns = self.settings.patterns(&format!("{name}.path"))?;
            // The setting outlives branches, and this commit may not have that component.
            let is_known =
                project.is_none_or(|project| project.components.iter().any(|c| *c.name == *name));
            if !is_known {
                self.note(&format!("soapstone.{name}.path names no component of the project"));
            } else if paths.iter().any(|path| patterns.iter().any(|one| covers(one, path))) {
                changed.insert(name.to_owned());
            }
        }
        let Some(project) = project else { return Ok(changed) };
        let folders = paths.iter().filter_map(|path| path.parent()).flatten();
        let folders: BTreeSet<String> =
            folders.map(|name| name.to_string_lossy().to_lowercase()).collect();
        let paths: BTreeSet<PathBuf> = paths.iter().map(|path| top.join(path)).collect();
        let documents = project.files.iter().filter_map(|file| match file {
            Location::File(path) if paths.contains(path) => Some((file, fs::read(path).ok()?)),
            _ => None,
        });
        let documents: Vec<(&Location, Vec<u8>)> = documents.collect();
        let touched = project.components.iter().filter(|component| {
            folders.contains(&component.name.to_lowercase())
                || documents.iter().any(|(file, bytes)| is_in_contract(component, file, bytes))
        });
        changed.extend(touched.map(|component| component.name.to_string()));
        Ok(changed)
    }
}

/// A contract knows what it imports by its text.
fn is_in_contract(component: &Component, file: &Location, bytes: &[u8]) -> bool {
    let content = String::from_utf8_lossy(bytes);
    let mut texts = component.contract.texts().chain(component.texts.iter().map(String::as_str));
    component.contract.place().file == file.name()
        || texts.any(|text| text.lines().eq(content.trim_start_matches('\u{feff}').lines()))
}

/// The files below one folder, whatever links it has.
struct Confined<'a> {
    top: PathBuf,
    reader: &'a Reader,
}

impl Documents for Confined<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        match location {
            Location::File(path)
                if fs::canonicalize(path).is_ok_and(|path| path.starts_with(&self.top)) =>
            {
                self.reader.read(location, limit)
            }
            _ => Err("it is not a file of the commit".into()),
        }
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.reader.find(base, pattern)
    }
}
