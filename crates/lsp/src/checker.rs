//! [`Checker`]: the thread that checks the projects of the open files, and publishes what it finds.
//!
//! It does not follow events. It compares what each check has read with what is there now, after
//! each edit and now and then, so it also sees changes that no editor reports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use soapstone_contract::Contract;
use soapstone_openapi::Api;
use soapstone_project::{Keeper, Options, load_with};
use soapstone_source::{Documents, Limits, Location, Place, Problem, Problems, locked};

use crate::client::{Client, guarded};
use crate::files::{Files, Reading, Reads};
use crate::finding::Finding;
use crate::scene::Scene;
use crate::workspace::Workspace;

/// How long typing must pause.
const PAUSE: Duration = Duration::from_millis(150);
/// The least time between two looks at the disk.
const LOOK: Duration = Duration::from_secs(1);
const MOST_FINDINGS: usize = 2000;

/// What was published last, by file.
pub(crate) type Published = Mutex<BTreeMap<PathBuf, Vec<Finding>>>;

pub(crate) struct Checker {
    workspace: Arc<Workspace>,
    client: Arc<Client>,
    published: Arc<Published>,
    /// The revision of each open file when its findings were published.
    revisions: BTreeMap<PathBuf, u64>,
    checked: BTreeMap<PathBuf, Checked>,
}

struct Checked {
    environment: Option<String>,
    reads: Reads,
    findings: Vec<(PathBuf, Finding)>,
}

struct Kept<'c> {
    workspace: &'c Workspace,
    reading: &'c Reading<'c>,
    revision: u64,
}

impl Keeper for Kept<'_> {
    fn contract(
        &self,
        location: &Location,
        _: &dyn Documents,
        limits: Limits,
    ) -> Result<Arc<Contract>, Problems> {
        self.workspace.contract(location, self.reading, limits)
    }

    fn api(&self, location: &Location, _: &dyn Documents, limits: Limits) -> Result<Api, Problem> {
        self.workspace.api(location, self.reading, limits).map(Arc::unwrap_or_clone)
    }

    fn is_superseded(&self) -> bool {
        self.workspace.revision() != self.revision
    }
}

/// What `check` is given, with the environment of the editor's settings.
pub(crate) fn options(workspace: &Workspace, files: &Files, project: &Path) -> Options {
    let source = workspace.source(files, project).unwrap_or_default();
    Options {
        environment: Scene::new(workspace, files, project, &source).environment,
        ..workspace.options.clone()
    }
}

impl Checker {
    pub(crate) fn new(
        workspace: Arc<Workspace>,
        client: Arc<Client>,
        published: Arc<Published>,
    ) -> Self {
        Self { workspace, client, published, revisions: BTreeMap::new(), checked: BTreeMap::new() }
    }

    /// Ends when no one is left to wake it.
    pub(crate) fn run(mut self, wakes: &Receiver<()>) {
        let mut rest = LOOK;
        loop {
            let woken = wakes.recv_timeout(rest);
            if woken == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            while woken.is_ok() && wakes.recv_timeout(PAUSE).is_ok() {}
            let started = Instant::now();
            let has_checked = guarded(|| self.round()).flatten().unwrap_or(true);
            // A pattern that takes long to search must not keep a core busy.
            rest = if has_checked { LOOK } else { LOOK.max(20 * started.elapsed()) };
        }
    }

    /// Gives whether anything had to be checked, or `None` if an edit has overtaken it.
    fn round(&mut self) -> Option<bool> {
        let workspace = self.workspace.clone();
        let (revision, files) = (workspace.revision(), workspace.files());
        let owners: BTreeMap<&PathBuf, Option<PathBuf>> =
            files.buffers.keys().map(|path| (path, workspace.project_of(&files, path))).collect();
        // Only a check tells whether the project above a contract or a data file reads it.
        let above = |path: &Path| Workspace::above(&files, path).next();
        let mut projects: BTreeSet<PathBuf> = owners
            .iter()
            .filter_map(|(path, owner)| owner.clone().or_else(|| above(path)))
            .collect();
        let open_in = |project: &PathBuf, checked: &Checked| {
            let own = owners
                .iter()
                .filter(|(path, owner)| owner.as_ref() == Some(project) || checked.reads.has(path));
            own.map(|(path, _)| (*path).clone()).collect::<Vec<_>>()
        };
        self.checked.retain(|project, checked| {
            projects.contains(project)
                || !owners.contains_key(project) && !open_in(project, checked).is_empty()
        });
        projects.extend(self.checked.keys().cloned());
        let mut has_checked = false;
        for project in projects {
            let options = options(&workspace, &files, &project);
            let is_current = |old: &Checked| {
                old.environment == options.environment && old.reads.are_current(&files)
            };
            if !self.checked.get(&project).is_some_and(is_current) {
                let checked = self.check(&project, options, &files, revision)?;
                self.checked.insert(project, checked);
                has_checked = true;
            }
        }
        let mut all: BTreeMap<PathBuf, Vec<Finding>> = BTreeMap::new();
        for (project, checked) in &self.checked {
            let open = open_in(project, checked);
            for (path, finding) in checked.findings.iter().filter(|_| !open.is_empty()) {
                let own = all.entry(path.clone()).or_default();
                // Two projects may share a contract.
                if !own.contains(finding) {
                    own.push(finding.clone());
                }
            }
            open.into_iter().for_each(|path| _ = all.entry(path).or_default());
        }
        (workspace.revision() == revision).then(|| self.publish(all, &files))?;
        Some(has_checked)
    }

    fn check(
        &self,
        project: &Path,
        options: Options,
        files: &Files,
        revision: u64,
    ) -> Option<Checked> {
        let (workspace, reading) = (&*self.workspace, files.reading());
        let keeper = Kept { workspace, reading: &reading, revision };
        let home = Location::File(project.into());
        let loaded = guarded(|| load_with(&home, &reading, &options, &keeper));
        if keeper.is_superseded() {
            return None;
        }
        let problems = match loaded {
            Some(loaded) => loaded.map_or_else(|problems| problems, |project| project.warnings),
            None => {
                Place::new(home.name(), 0).warning("Soapstone failed while it checked this").into()
            }
        };
        let reads = reading.reads.take();
        let findings = problems.iter().take(MOST_FINDINGS);
        let findings =
            findings.map(|one| Finding::new(one, project, &reads, workspace, files)).collect();
        Some(Checked { environment: options.environment, reads, findings })
    }

    fn publish(&mut self, all: BTreeMap<PathBuf, Vec<Finding>>, files: &Files) {
        let revisions = files.buffers.iter().map(|(path, buffer)| (path.clone(), buffer.revision));
        let earlier = std::mem::replace(&mut self.revisions, revisions.collect());
        let before = std::mem::replace(&mut *locked(&self.published), all.clone());
        let mended = before.keys().filter(|path| !all.contains_key(*path));
        for path in all.keys().chain(mended) {
            if before.get(path) == all.get(path) && earlier.get(path) == self.revisions.get(path) {
                continue;
            }
            let Some(uri) = self.workspace.uri(path) else { continue };
            let diagnostics: Vec<_> =
                all.get(path).into_iter().flatten().map(Finding::diagnostic).collect();
            let mut params = json!({"uri": uri, "diagnostics": diagnostics});
            if let Some(version) = files.buffers.get(path).and_then(|buffer| buffer.version) {
                params["version"] = version.into();
            }
            self.client.notify("textDocument/publishDiagnostics", params);
        }
    }
}
