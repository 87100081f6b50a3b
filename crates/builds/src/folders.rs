//! [`Folders`]: a prefix is a folder, and a finished one is its snapshot.
//!
//! A worker always builds at the same path. Many builds record that path, in a script's first line
//! or in a library's search path. Such a prefix is tied to it, and no other worker gets it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use soapstone_protocol::Locator;
use soapstone_store::Snapshots;
use walkdir::WalkDir;

use crate::backend::{Backend, Bench, Kept, about, empty, remove};
use crate::protocol::Variables;
use crate::step::Site;

pub struct Folders {
    site: Site,
    prefix: PathBuf,
    snapshots: Snapshots,
    /// The kind of machine, and then the paths that a build may record.
    ground: Vec<String>,
}

impl Folders {
    pub fn new(site: &Site) -> Self {
        let machine = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        let paths = [&site.home, &site.folder, &site.executable];
        let paths = paths.map(|path| path.to_string_lossy().into_owned());
        Self {
            prefix: site.home.join("prefix"),
            snapshots: Snapshots::at(site.home.join("snapshots")),
            ground: [machine].into_iter().chain(paths).collect(),
            site: site.clone(),
        }
    }

    fn kept(&self, snapshot: Locator, ties: Vec<String>) -> io::Result<Kept> {
        let size = self.snapshots.length(&snapshot).map_err(io::Error::other)?;
        Ok(Kept { handle: snapshot.0, size, ties })
    }
}

impl Backend for Folders {
    fn ground(&self) -> &[String] {
        &self.ground
    }

    fn open(&self, from: Option<&Kept>, _: bool) -> io::Result<Box<dyn Bench + '_>> {
        empty(&self.prefix)?;
        if let Some(kept) = from {
            let snapshot = Locator(kept.handle.clone());
            self.snapshots.restore(&snapshot, &self.prefix).map_err(io::Error::other)?;
        }
        Ok(Box::new(self))
    }

    fn keep_only(&self, kept: &[&Kept]) -> io::Result<u64> {
        let ids: Vec<Locator> = kept.iter().map(|kept| Locator(kept.handle.clone())).collect();
        // Each attempt removes a list that it finds damaged, and all of them may be.
        let attempt = || self.snapshots.keep_only(&ids);
        let kept = ids.iter().fold(attempt(), |kept, _| kept.or_else(|_| attempt()));
        kept.map(|()| self.snapshots.size()).map_err(io::Error::other)
    }

    fn pack(&self, kept: &Kept) -> io::Result<(Locator, Snapshots)> {
        Ok((Locator(kept.handle.clone()), self.snapshots.clone()))
    }

    fn inbox(&self) -> Snapshots {
        self.snapshots.clone()
    }

    fn unpack(&self, snapshot: &Locator, ties: Vec<String>) -> io::Result<Kept> {
        self.kept(snapshot.clone(), ties)
    }

    fn tidy(&self) -> io::Result<()> {
        remove(&self.prefix)
    }
}

impl Bench for &Folders {
    fn places(&self) -> [String; 3] {
        [&self.site.executable, &self.prefix, &self.site.scratch()]
            .map(|path| path.to_string_lossy().into_owned())
    }

    fn command(&self, line: &str, variables: &Variables) -> Command {
        let mut shell = self.site.command(shell(line, &self.prefix));
        shell.envs(variables);
        shell
    }

    fn save(&self) -> io::Result<Kept> {
        let snapshot = self.snapshots.capture(&self.prefix).map_err(io::Error::other)?;
        let (machine, paths) = self.ground.split_at(1);
        self.kept(snapshot, [machine, &recorded(&self.prefix, paths)?].concat())
    }

    fn is_sound(&self) -> bool {
        self.site.folder.is_dir() && self.site.home.is_dir()
    }
}

/// A user's line, with the prefix's `bin` first in its search path.
#[cfg(not(windows))]
pub fn shell(line: &str, _: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(crate::backend::script(line));
    shell
}

#[cfg(windows)]
pub fn shell(line: &str, prefix: &Path) -> Command {
    let (mut shell, mut path) =
        (soapstone_process::shell(line), prefix.join("bin;").into_os_string());
    path.push(std::env::var_os("PATH").unwrap_or_default());
    shell.env("PATH", path);
    shell
}

/// Those of the paths that a file or a link in the folder holds.
fn recorded(folder: &Path, paths: &[String]) -> io::Result<Vec<String>> {
    let overlap = paths.iter().map(String::len).max().unwrap_or(0);
    let (mut sought, mut found, mut window) = (paths.to_vec(), Vec::new(), Vec::new());
    let mut search = |bytes: &[u8]| {
        found.extend(sought.extract_if(.., |path| memmem::find(bytes, path.as_bytes()).is_some()));
    };
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_symlink() {
            search(fs::read_link(path)?.as_os_str().as_encoded_bytes());
        } else if entry.file_type().is_file() {
            let mut file = File::open(path).map_err(about(path))?;
            window.clear();
            while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
                search(&window);
                window.drain(..window.len().saturating_sub(overlap));
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_across_two_reads() {
        let folder = tempfile::tempdir().unwrap();
        let content = [&vec![0; (1 << 20) - 3][..], b"/srv/one/lib"].concat();
        fs::write(folder.path().join("library"), content).unwrap();
        let paths = ["/srv/one", "/srv/two"].map(String::from);
        assert_eq!(recorded(folder.path(), &paths).unwrap(), ["/srv/one"]);
    }
}
