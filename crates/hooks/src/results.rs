//! The results repository: a branch for each host, and a file for each stage that ran.
//!
//! A file is named after its content and never changes, so two histories always join by union.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use soapstone_trend::Recording;

use crate::git::{Git, Repository};
use crate::settings::Settings;
use crate::{Error, Hooks, Result, at, short};

/// How the name of every host's branch starts.
pub(crate) const BRANCHES: &str = "soapstone-results/";
/// Where the branches that were fetched are.
const FETCHED: &str = "refs/remotes/shared/";
/// How often a push is tried, since another clone on this host may push in between.
const ATTEMPTS: usize = 5;

pub(crate) fn folder(repository: &Repository, settings: &Settings) -> PathBuf {
    settings.path("results", repository).unwrap_or_else(|| repository.home().join("results.git"))
}

/// Where the repository around `cwd` keeps its results. There may be none yet.
pub fn results_folder(cwd: &Path) -> Option<PathBuf> {
    let repository = Repository::around(cwd).ok()?;
    Some(folder(&repository, &Settings::read(&repository).ok()?))
}

/// Every raw file on every host's branch, fetched ones too, each once and named `branch:path`.
pub fn read_results(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let results = Repository::exactly(folder)
        .ok_or_else(|| Error::Input(format!("{} is not a Git repository", folder.display())))?;
    let patterns = [format!("refs/heads/{BRANCHES}*"), format!("refs/remotes/*/{BRANCHES}*")];
    // Listing the branches would pass over one that is damaged.
    let globs = patterns.iter().map(|pattern| format!("--glob={pattern}"));
    results.git("rev-list --max-count=0").args(globs).run().map_err(|error| {
        error.reworded(|said| format!("{} is damaged: {said}", folder.display()))
    })?;
    let mut files = BTreeMap::new();
    for reference in results.references(&patterns)? {
        let branch = &reference[reference.find(BRANCHES).unwrap_or(0)..];
        for entry in results.entries(&reference)? {
            if !entry.is_submodule && entry.path.extension().is_some_and(|end| end == "json") {
                files.entry(format!("{branch}:{}", entry.path.display())).or_insert(entry.hash);
            }
        }
    }
    let wanted: String = files.values().flat_map(|hash| [hash, "\n"]).collect();
    let batch = results.git("cat-file --buffer --batch=%(objectsize)").input(wanted).bytes()?;
    let mut rest = &batch[..];
    let mut next = || {
        let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
        let (content, after) =
            after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(content.to_vec())
    };
    let read = |name: String| match next() {
        Some(content) => Ok((name, content)),
        None => Err(Error::Trouble(format!("{} has lost {name}", folder.display()))),
    };
    files.into_keys().map(read).collect()
}

/// A branch's name may not hold every character. Two hosts never get the same one.
pub(crate) fn branch_of(host: &str) -> String {
    let mut branch = BRANCHES.to_owned();
    for (index, byte) in host.bytes().enumerate() {
        let rest = &host.as_bytes()[index + 1..];
        let is_inner_dot =
            index > 0 && rest.first().is_some_and(|&next| next != b'.') && rest != b"lock";
        match byte {
            b'.' if is_inner_dot => branch.push('.'),
            b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => branch.push(byte.into()),
            _ => branch += &format!("%{byte:02X}"),
        }
    }
    branch
}

/// The results repository, while no other hook writes to it.
struct Results {
    repository: Repository,
    _lock: File,
}

impl Results {
    /// Adds a commit to a branch. `changes` are commands of `git fast-import`, which needs no index
    /// and no identity, and never moves a branch that someone else has moved meanwhile.
    fn commit(&self, branch: &str, message: &str, changes: &str) -> Result<()> {
        let from = self.repository.commit(branch).map(|tip| format!("from {tip}\n"));
        let stream = format!(
            "commit {branch}\ncommitter Soapstone <> now\ndata {}\n{message}\n{}{changes}done\n",
            message.len(),
            from.unwrap_or_default()
        );
        self.repository.unhooked("fast-import --quiet --done --date-format=now").input(stream).run()
    }

    /// Takes in what another clone on the same host has pushed.
    fn join(&self, branch: &str) -> Result<()> {
        let repository = &self.repository;
        let Some(theirs) = repository.commit(&branch.replacen("refs/heads/", FETCHED, 1)) else {
            return Ok(());
        };
        if repository.git("merge-base --is-ancestor").args([&theirs, branch]).run().is_ok() {
            return Ok(());
        }
        let ours: HashSet<PathBuf> =
            repository.entries(branch)?.into_iter().map(|entry| entry.path).collect();
        let mut changes = format!("merge {theirs}\n");
        for entry in repository.entries(&theirs)?.iter().filter(|one| !ours.contains(&one.path)) {
            let path = entry.path.to_string_lossy().replace('\\', "\\\\");
            let path = path.replace('"', "\\\"").replace('\n', "\\n");
            changes += &format!("M 644 {} \"{path}\"\n", entry.hash);
        }
        self.commit(branch, "Join the results of another clone", &changes)
    }

    fn fetch(&self, remote: &str) -> Result<()> {
        let branches = format!("+refs/heads/{BRANCHES}*:{FETCHED}{BRANCHES}*");
        exchange(self.repository.unhooked("fetch --quiet --no-tags"), remote, &branches)
    }

    fn push(&self, remote: &str) -> Result<()> {
        let (pattern, mut attempts) = (format!("refs/heads/{BRANCHES}*"), 1..ATTEMPTS);
        loop {
            self.fetch(remote)?;
            let branches = self.repository.references(std::slice::from_ref(&pattern))?;
            if branches.is_empty() {
                return Ok(());
            }
            branches.iter().try_for_each(|branch| self.join(branch))?;
            let push = self.repository.unhooked("push --quiet --no-follow-tags");
            let pushed = exchange(push, remote, &format!("{pattern}:{pattern}"));
            if pushed.is_ok() || attempts.next().is_none() {
                return pushed;
            }
        }
    }
}

/// Fetches or pushes. An error shows no credential of the remote's address.
fn exchange(git: Git, remote: &str, branches: &str) -> Result<()> {
    let user = remote.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    git.args(["--", remote, branches]).run().map_err(|error| match user {
        Some((user, _)) => {
            error.reworded(|said| said.to_string().replace(&format!("{user}@"), "***@"))
        }
        None => error,
    })
}

impl Hooks {
    /// Makes the repository if it is not there.
    fn results(&self) -> Result<Results> {
        let folder = folder(&self.repository, &self.settings);
        let exists = || Repository::exactly(&folder);
        if exists().is_none() {
            // It is made beside its place and then moved, so no hook ever sees half of it.
            let parent = folder.parent().unwrap_or(&folder);
            fs::create_dir_all(parent).map_err(at(parent))?;
            let new = tempfile::tempdir_in(parent).map_err(at(parent))?;
            let made = new.path().join("results");
            let shared = self.settings.of_git("core.sharedRepository");
            let init = Git::new("init --quiet --bare --template= --initial-branch");
            let init = init.arg(branch_of(&self.host()?));
            init.args(shared.map(|with| format!("--shared={with}"))).arg(&made).run()?;
            fs::remove_dir(&folder).ok();
            fs::rename(&made, &folder).ok();
        }
        let repository = exists().ok_or_else(|| {
            let folder = folder.display();
            Error::Input(format!("{folder} is neither a Git repository nor an empty folder"))
        })?;
        Ok(Results { _lock: self.lock(&repository.common.join("soapstone.lock"))?, repository })
    }

    pub(crate) fn record(&self, recording: &Recording) -> Result<()> {
        let Recording { commit, stage, host, .. } = recording;
        let content = serde_json::to_string_pretty(recording);
        let content = content.map_err(|error| Error::Trouble(error.to_string()))? + "\n";
        let digest = blake3::hash(content.as_bytes()).to_hex();
        // Folders keep each tree small, so a commit costs the same after years of results.
        let path = format!("{stage}/{}/{commit}-{}.json", &commit[..2], short(&digest));
        let (results, branch) = (self.results()?, branch_of(host));
        results.commit(
            &format!("refs/heads/{branch}"),
            &format!("Record the {stage} stage of {}", short(commit)),
            &format!("M 644 inline {path}\ndata {}\n{content}\n", content.len()),
        )?;
        // It only packs, and the next result tries again.
        results.repository.unhooked("gc --auto --quiet").run().ok();
        self.note(&format!("recorded {} on {branch}; `soapstone trend` draws it", short(commit)));
        Ok(())
    }

    /// The address of a remote of the project, or a path, or what was given.
    fn remote(&self, given: Option<&str>, results: &Results) -> Result<String> {
        let Some(name) = given.or(self.settings.get("resultsRemote")) else {
            let origin = results.repository.git("remote get-url origin").text();
            return origin.map_err(|_| {
                Error::Input("name a remote for the results, or set soapstone.resultsRemote".into())
            });
        };
        let (address, base) = match self.repository.git("remote get-url --").arg(name).text() {
            Err(_) if given.is_some() => (name.to_owned(), Path::new(".")),
            named => (named.unwrap_or_else(|_| name.to_owned()), self.repository.base()),
        };
        let local = std::path::absolute(base.join(&address)).ok().filter(|path| path.exists());
        Ok(local.map_or(address, |path| path.to_string_lossy().into_owned()))
    }

    /// Sends the results from here, and takes those of other hosts.
    pub fn push(&self, remote: Option<&str>) -> Result<()> {
        let results = self.results()?;
        results.push(&self.remote(remote, &results)?)?;
        self.note("the results are pushed");
        Ok(())
    }

    pub fn fetch(&self, remote: Option<&str>) -> Result<()> {
        let results = self.results()?;
        results.fetch(&self.remote(remote, &results)?)?;
        let hosts = results.repository.references(&[format!("{FETCHED}{BRANCHES}*")])?;
        let names = Vec::from_iter(hosts.iter().filter_map(|name| name.rsplit('/').next()));
        self.note(&match names.join(", ") {
            names if names.is_empty() => "that remote has no results".into(),
            names => format!("fetched the results of {names}"),
        });
        Ok(())
    }

    /// Results that cannot be pushed now go with the next ones.
    pub(crate) fn push_if_set(&self) -> Result<()> {
        if self.settings.is_on("autoPush")?
            && let Err(error) = self.push(None)
        {
            self.note(&format!("the results stay here until `soapstone hooks push`: {error}"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_has_a_name_that_git_takes() {
        assert_eq!(branch_of("west10.example"), "soapstone-results/west10.example");
        for host in [".a", "a.", "a..b", "a.lock", "a b/c~^:?*[\\", "@{ü}", "%2E"] {
            let branch = format!("refs/heads/{}", branch_of(host));
            Git::new("check-ref-format").arg(&branch).run().expect(&branch);
        }
    }
}
