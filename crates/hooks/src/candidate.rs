//! [`Candidate`]: the commit that Git is about to make, and the debug branch that keeps it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::git::{Repository, items};
use crate::message::Message;
use crate::settings::Settings;
use crate::{Result, at, short};

/// How the name of every debug branch starts.
pub(crate) const DEBUG: &str = "soapstone-debug";

pub(crate) fn is_debug(branch: &str) -> bool {
    branch.strip_prefix(DEBUG).is_some_and(|rest| rest.starts_with(['/', '-']))
}

pub(crate) struct Candidate {
    pub(crate) commit: String,
    pub(crate) parent: Option<String>,
    pub(crate) is_amend: bool,
}

impl Candidate {
    /// Writes it as a commit that no branch holds. `None` if Git will give up by itself, because the
    /// user has emptied the message.
    pub(crate) fn write(
        repository: &Repository,
        settings: &Settings,
        message: &Message,
    ) -> Result<Option<Self>> {
        let options = git_options();
        let given = || options.iter().flatten();
        let mode = given().filter_map(|option| option.strip_prefix("--cleanup=")).next_back();
        let mode = mode.or(settings.of_git("commit.cleanup")).unwrap_or("default");
        // This is how Git tells a hook that no editor was opened.
        let is_edited = std::env::var_os("GIT_EDITOR").is_none_or(|editor| editor != ":");
        let mut text = message.cleaned(mode, is_edited);
        if mode != "verbatim" {
            text = repository.git("stripspace").input(text).bytes()?;
        }
        let may_be_empty = given().any(|option| option.starts_with("--allow-empty-"));
        if text.is_empty() && is_edited && !may_be_empty {
            return Ok(None);
        }
        let head = repository.commit("HEAD");
        let merged = fs::read_to_string(repository.own.join("MERGE_HEAD")).unwrap_or_default();
        let amended = head.as_deref().filter(|head| match &options {
            _ if !merged.is_empty() => false,
            Some(options) => amends(options),
            None => has_author_of(repository, head),
        });
        let parents = match amended {
            Some(head) => repository.parents(head)?,
            None => {
                let merged = merged.lines().filter_map(|name| repository.commit(name));
                head.clone().into_iter().chain(merged).collect()
            }
        };
        // The author is in the variables that Git gives the hook.
        let write = repository.git("commit-tree --no-gpg-sign").arg(staged_tree(repository)?);
        let commit = write.args(parents.iter().flat_map(|one| ["-p", one])).input(text).text()?;
        Ok(Some(Self { commit, parent: parents.into_iter().next(), is_amend: amended.is_some() }))
    }

    /// Puts it on a branch of its own, and gives that branch's name.
    pub(crate) fn keep(&self, repository: &Repository) -> Result<String> {
        let from = repository.branch().unwrap_or_else(|| "detached".into());
        let from = match from.strip_prefix(DEBUG).and_then(|rest| rest.strip_prefix('/')) {
            Some(kept) => kept.rsplit_once('-').map_or(kept, |(branch, _hash)| branch),
            None => &from,
        };
        let create = |branch: String| {
            let full = format!("refs/heads/{branch}");
            if repository.commit(&full).as_ref() != Some(&self.commit) {
                // The empty old value says that the branch must be new.
                let update = repository.unhooked("update-ref -m").arg("soapstone: refused");
                update.args([&full, &self.commit, ""]).run()?;
            }
            Ok(branch)
        };
        // The first name may be too long, or another branch may be in its way.
        create(format!("{DEBUG}/{from}-{}", short(&self.commit)))
            .or_else(|_| create(format!("{DEBUG}-{}", self.commit)))
    }
}

/// `commit -a` and `commit PATH` stage into an index of their own, which Git names to the hook.
fn staged_tree(repository: &Repository) -> Result<String> {
    let index = std::env::var_os("GIT_INDEX_FILE");
    let index = index.map_or_else(|| repository.own.join("index"), PathBuf::from);
    // `write-tree` also writes to the index that it reads.
    let folder = tempfile::tempdir_in(&repository.own).map_err(at(&repository.own))?;
    let copy = folder.path().join("index");
    match fs::copy(&index, &copy) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(at(&index)(error)),
        _ => {
            let write = repository.unhooked("-c core.splitIndex=false write-tree");
            write.env("GIT_INDEX_FILE", copy).text()
        }
    }
}

/// Git does not tell a hook of `--amend`. Where its command line cannot be read, the sign is that an
/// amended commit keeps its author and date.
fn has_author_of(repository: &Repository, head: &str) -> bool {
    let author = repository.git("var GIT_AUTHOR_IDENT").text().ok();
    author.is_some() && author == repository.show(head, "%an <%ae> %ad").ok()
}

/// The long options of the `git` that called this hook, on a system that shows them.
fn git_options() -> Option<Vec<String>> {
    let mut process = PathBuf::from("/proc/self");
    loop {
        let status = fs::read_to_string(process.join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        process.set_file_name(parent.trim());
        let line = fs::read(process.join("cmdline")).ok()?;
        let program = String::from_utf8_lossy(items(&line).next()?);
        if Path::new(&*program).file_name().is_some_and(|name| name == "git") {
            let words = line.split(|&byte| byte == 0).map(String::from_utf8_lossy);
            return Some(long_options(words.map(Into::into)));
        }
    }
}

/// Leaves out the values of options, so that a message or a path is never taken for one.
fn long_options(mut words: impl Iterator<Item = String>) -> Vec<String> {
    let wants_value = |word: &str| word.find(['m', 'F', 'C', 'c', 't']) == Some(word.len() - 1);
    let mut options = Vec::new();
    while let Some(word) = words.next().filter(|word| word != "--") {
        match word.as_str() {
            "--message" | "--file" | "--author" | "--trailer" | "--cleanup" => {
                options.push(format!("{word}={}", words.next().unwrap_or_default()));
            }
            long if long.starts_with("--") => options.push(word),
            letters if letters.starts_with('-') && wants_value(letters) => drop(words.next()),
            _ => {}
        }
    }
    options
}

fn amends(options: &[String]) -> bool {
    // Git takes any clear start of an option for the whole.
    let is = |option: &str, whole: &str| whole.starts_with(option) && option.contains("-am");
    let last = options.iter().rfind(|option| is(option, "--amend") || is(option, "--no-amend"));
    last.is_some_and(|option| is(option, "--amend"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_option_itself_is_an_amend() {
        let is_amend = |line: &str| amends(&long_options(line.split(' ').map(str::to_owned)));
        for line in ["commit --amend", "-C shop commit -mtext --amen", "commit -am text --amend"] {
            assert!(is_amend(line), "{line}");
        }
        for line in ["commit -am --amend", "commit -- --amend", "commit --amend --no-amend"] {
            assert!(!is_amend(line), "{line}");
        }
    }
}
