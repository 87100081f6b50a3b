//! [`Sources`]: the files that a worker gets a copy of, when it cannot work in the matrix's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::{Deserialize, Serialize};
use soapstone_matrix::Model;
use soapstone_protocol::Locator;
use soapstone_source::{Document, Documents, Location};
use soapstone_store::locator_of;
use soapstone_transport::Reader;
use walkdir::{DirEntry, WalkDir};

use crate::backend::about;
use crate::inputs::Inputs;

const MOST_FILES: usize = 20_000;
const MOST_BYTES: u64 = 1 << 30;
const READER: Reader = Reader { offline: true, guard: None };

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// With `/` between its parts.
    pub path: String,
    pub id: Locator,
    pub is_executable: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// The path of the matrix file.
    pub entry: String,
    pub files: Vec<Source>,
}

/// Such a file or folder leaves this machine only as an input that the matrix names.
fn may_hold_key(path: &Path) -> bool {
    match &*path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase() {
        "key" | "p12" | "pfx" | "jks" | "keystore" | "creds" => true,
        // What stands around a key may be in any encoding.
        "pem" => fs::read(path).is_ok_and(|bytes| memmem::find(&bytes, b"PRIVATE KEY").is_some()),
        _ => path.ends_with("secrets"),
    }
}

/// A matrix file on this machine, and the files around it.
pub struct Disk {
    /// Absolute.
    pub file: PathBuf,
    /// What is never an input and never sent: state, reports and keys.
    left_out: Vec<PathBuf>,
}

impl Disk {
    pub fn new(file: &Path, left_out: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        // On Windows, the standard library's canonical path has a form that no shell can work in.
        let folder = dunce::canonicalize(Path::new(".").join(file).with_file_name("."));
        let file = folder.map_err(about(file))?.join(file.file_name().unwrap_or_default());
        let left_out = left_out.into_iter().filter_map(|path| dunce::canonicalize(path).ok());
        Ok(Self { file, left_out: left_out.collect() })
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn location(&self) -> Location {
        Location::File(self.file.clone())
    }

    fn is_left_out(&self, path: &Path) -> bool {
        let own = path.strip_prefix(self.folder()).unwrap_or(path);
        own.iter().any(|part| part == ".soapstone" || part == ".git")
            || self.left_out.iter().any(|out| path.starts_with(out) && !self.file.starts_with(out))
    }

    /// The inputs. Unless the matrix as a whole names some, also all else in its folder that is not
    /// hidden. With them comes the folder that their paths start from.
    pub fn sources(&self, model: &Model, inputs: &Inputs) -> Result<(PathBuf, Sources), String> {
        let known: BTreeMap<PathBuf, &Locator> =
            inputs.files.iter().map(|(key, id)| (key.into(), id)).collect();
        let mut paths: BTreeSet<PathBuf> = known.keys().chain([&self.file]).cloned().collect();
        if model.settings.shared.inputs.is_empty() {
            let is_shown = |entry: &DirEntry| {
                let name = entry.file_name().to_string_lossy();
                !name.starts_with('.')
                    && !may_hold_key(entry.path())
                    && !self.is_left_out(entry.path())
            };
            let walk = WalkDir::new(self.folder())
                .min_depth(1)
                .follow_links(true)
                .into_iter()
                .filter_entry(is_shown);
            let files = walk.flatten().map(DirEntry::into_path).filter(|path| path.is_file());
            paths.extend(files.take(MOST_FILES + 1));
        }
        let bytes: u64 = paths.iter().flat_map(fs::metadata).map(|found| found.len()).sum();
        if paths.len() > MOST_FILES || bytes > MOST_BYTES {
            return Err(format!(
                "workers would need a copy of {}, which is past the limit of {MOST_FILES} files or 1 GiB\n  \
                 help: name what the commands need, with `inputs` at the top of the file",
                self.folder().display()
            ));
        }
        let root =
            self.folder().ancestors().find(|root| paths.iter().all(|path| path.starts_with(root)));
        let root = root.ok_or("the inputs are not all on one drive")?;
        let relative =
            |path: &Path| Location::File(path.strip_prefix(root).unwrap_or(path).into()).key();
        let source = |path: &PathBuf| {
            let id = match known.get(path) {
                Some(&id) => id.clone(),
                None => {
                    locator_of(&fs::read(path).map_err(|error| about(path)(error).to_string())?)
                }
            };
            Ok(Source { path: relative(path), id, is_executable: is_executable(path) })
        };
        let files = paths.iter().map(source).collect::<Result<_, String>>()?;
        Ok((root.to_owned(), Sources { entry: relative(&self.file), files }))
    }
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    path.metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
}

#[cfg(not(unix))]
fn is_executable(_: &Path) -> bool {
    true
}

impl Documents for Disk {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        READER.read(location, limit)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        let mut found = READER.find(base, pattern)?;
        found.retain(
            |one| matches!(one, Location::File(path) if path.is_file() && !self.is_left_out(path)),
        );
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stay_behind_and_certificates_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let holds = |name: &str, label: &str| {
            fs::write(folder.path().join(name), format!("-----BEGIN {label}-----")).unwrap();
            may_hold_key(&folder.path().join(name))
        };
        assert!(holds("a.pem", "RSA PRIVATE KEY") && holds("a.P12", "") && holds("secrets", ""));
        assert!(!holds("ca.pem", "CERTIFICATE") && !holds("keys.sh", ""));
        let exported = folder.path().join("exported.pem");
        fs::write(&exported, b"friendlyName: M\xFCller\n-----BEGIN PRIVATE KEY-----").unwrap();
        assert!(may_hold_key(&exported));
    }
}
