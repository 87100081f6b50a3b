//! [`Repository`] and [`Git`]: calls of the `git` program.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Error, Result};

/// The variables by which Git tells a hook where the repository is.
const PLACES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// How the variables start that describe the commit, merge or push which is under way.
const OCCASION: [&str; 9] = [
    "GITHEAD_",
    "GIT_AUTHOR_",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_KEY_",
    "GIT_CONFIG_PARAMETERS",
    "GIT_CONFIG_VALUE_",
    "GIT_EDITOR",
    "GIT_PUSH_",
    "GIT_REFLOG_ACTION",
];

/// Takes away what would make a `git` inside the command act on the user's repository.
pub(crate) fn leave_hook(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if PLACES.contains(&&*text) || OCCASION.iter().any(|start| text.starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The items of a list that `-z` asks for.
pub(crate) fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

/// Runs a program on this input. The error is what it said.
pub(crate) fn output(command: &mut Command, input: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // A program that stops reading says why itself.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })?;
    Ok(match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(output.stdout),
        "" => Err(output.status.to_string()),
        said => Err(said.to_owned()),
    })
}

pub(crate) struct Git {
    command: Command,
    name: String,
    input: Vec<u8>,
}

impl Git {
    /// `words` are ours, with a space between them. Anything of a user's is an [`arg`](Self::arg).
    fn inheriting(words: &str) -> Self {
        let mut command = Command::new("git");
        command.args(words.split(' '));
        let name = words.split(' ').find(|word| !word.starts_with('-') && !word.contains('='));
        Self { command, name: name.unwrap_or_default().into(), input: Vec::new() }
    }

    /// A call that is told of no repository.
    pub(crate) fn new(words: &str) -> Self {
        let mut git = Self::inheriting(words);
        for name in PLACES {
            git.command.env_remove(name);
        }
        git
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn inside(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(crate) fn bytes(mut self) -> Result<Vec<u8>> {
        output(&mut self.command, &self.input)
            .map_err(|error| Error::Trouble(format!("git could not be started: {error}")))?
            .map_err(|said| Error::Trouble(format!("git {}: {said}", self.name)))
    }

    pub(crate) fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    pub(crate) fn path(self) -> Result<PathBuf> {
        let line = self.bytes()?;
        Ok(path_of(line.strip_suffix(b"\n").unwrap_or(&line)))
    }
}

pub(crate) struct Repository {
    /// The Git folder of this working tree.
    pub(crate) own: PathBuf,
    /// The Git folder that all working trees share.
    pub(crate) common: PathBuf,
    /// The working tree.
    pub(crate) top: Option<PathBuf>,
}

impl Repository {
    /// The one that Git has told this process of, or else the one around the current folder.
    pub(crate) fn current() -> Result<Self> {
        Self::find(Git::inheriting)
    }

    pub(crate) fn around(folder: &Path) -> Result<Self> {
        Self::find(|words| Git::new(words).inside(folder))
    }

    fn find(git: impl Fn(&str) -> Git) -> Result<Self> {
        let ask = |what: &str| git(&format!("rev-parse --path-format=absolute {what}")).path();
        let own = ask("--git-dir")
            .map_err(|error| Error::Input(format!("no Git repository is open here: {error}")))?;
        if !own.is_absolute() {
            return Err(Error::Input("the hooks need Git 2.31 or later".into()));
        }
        // In a hook that receives a push, Git takes its own folder for the working tree.
        let top = ask("--show-toplevel").ok().filter(|top| *top != own);
        Ok(Self { common: ask("--git-common-dir")?, own, top })
    }

    /// The one that is this very folder, bare or not.
    pub(crate) fn exactly(folder: &Path) -> Option<Self> {
        let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        if is_bare {
            let own = std::path::absolute(folder).ok()?;
            return Some(Self { common: own.clone(), own, top: None });
        }
        folder.join(".git").exists().then(|| Self::around(folder).ok())?
    }

    pub(crate) fn git(&self, words: &str) -> Git {
        Git::new(words).env("GIT_DIR", &self.own).inside(self.top.as_ref().unwrap_or(&self.own))
    }

    /// A call that sets off no hook, and no watcher of files.
    pub(crate) fn unhooked(&self, words: &str) -> Git {
        self.git(&format!("-c core.hooksPath=/dev/null -c core.fsmonitor=false {words}"))
    }

    /// The full hash of the commit with this name.
    pub(crate) fn commit(&self, name: &str) -> Option<String> {
        let verify = self.git("rev-parse --verify --quiet --end-of-options");
        verify.arg(format!("{name}^{{commit}}")).text().ok()
    }

    /// Fields of a commit, as `git log --format` names them.
    pub(crate) fn show(&self, commit: &str, format: &str) -> Result<String> {
        let show = self.git("rev-list --max-count=1 --date=raw --encoding=UTF-8");
        let text = show.arg(format!("--format={format}")).args([commit, "--"]).text()?;
        Ok(text.split_once('\n').map_or("", |(_header, fields)| fields).to_owned())
    }

    pub(crate) fn parents(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self.show(commit, "%P")?.split_whitespace().map(str::to_owned).collect())
    }

    /// The branch that is checked out.
    pub(crate) fn branch(&self) -> Option<String> {
        let full = self.git("symbolic-ref --quiet HEAD").text().ok()?;
        full.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The full names of the references that match.
    pub(crate) fn references(&self, patterns: &[String]) -> Result<Vec<String>> {
        let names = self.git("for-each-ref --format=%(refname)").args(patterns).text()?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// Every entry below a commit's tree.
    pub(crate) fn entries(&self, commit: &str) -> Result<Vec<Entry>> {
        let list = self.git("ls-tree -r -z --full-tree").arg(commit).bytes()?;
        let entry = |item: &[u8]| {
            let (head, path) = item.split_at(item.iter().position(|&byte| byte == b'\t')?);
            let mut fields = str::from_utf8(head).ok()?.split(' ').skip(1);
            let (is_submodule, hash) = (fields.next()? == "commit", fields.next()?.to_owned());
            Some(Entry { is_submodule, hash, path: path_of(&path[1..]) })
        };
        Ok(items(&list).filter_map(entry).collect())
    }

    /// Where Soapstone keeps what all working trees share.
    pub(crate) fn home(&self) -> PathBuf {
        self.common.join("soapstone")
    }

    /// What a relative path in a setting starts from: the main working tree, or a bare repository.
    pub(crate) fn base(&self) -> &Path {
        self.common.parent().filter(|_| self.common.ends_with(".git")).unwrap_or(&self.common)
    }
}

pub(crate) struct Entry {
    pub(crate) is_submodule: bool,
    pub(crate) hash: String,
    pub(crate) path: PathBuf,
}
