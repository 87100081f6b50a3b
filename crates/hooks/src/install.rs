//! Puts the hooks in place, and takes them away. No hook of anyone else's is moved or edited.
//!
//! Where the repository's own folder of hooks has room, ours go there. Otherwise they get a folder
//! of their own, which an included file of configuration names, and each calls the hook that Git would
//! have called. That one keeps its name and its neighbours, which many hooks rely on.

use std::fs;
use std::path::{Path, PathBuf};

use soapstone_store::Draft;

use crate::git::items;
use crate::{Error, Hooks, Result, at, word};

const MARK: &str =
    "# Written by `soapstone hooks install`. `soapstone hooks uninstall` removes it.";
/// The included file, from the Git folder.
const INCLUDED: &str = "soapstone/config";

/// Git's hooks that are handed on even if they do not exist yet.
const USUAL: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push \
    pre-receive update post-receive post-update pre-auto-gc post-rewrite sendemail-validate";
/// Those that change what Git does, or slow it, just by being there.
const RARE: &str = "push-to-checkout proc-receive reference-transaction post-index-change \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    CommitMsg,
    PostCommit,
    PostMerge,
    PreReceive,
    PostReceive,
}

impl Hook {
    const ALL: [Self; 5] =
        [Self::CommitMsg, Self::PostCommit, Self::PostMerge, Self::PreReceive, Self::PostReceive];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::CommitMsg => "commit-msg",
            Self::PostCommit => "post-commit",
            Self::PostMerge => "post-merge",
            Self::PreReceive => "pre-receive",
            Self::PostReceive => "post-receive",
        }
    }

    fn call(self) -> String {
        format!("\"$soapstone\" hooks {} \"$@\"", self.name())
    }

    /// The lines that run it, after the hook in `$earlier` if there may be one.
    fn lines(self, program: &Path, has_earlier: bool) -> String {
        let (program, call) = (word(program), self.call());
        let find = format!("soapstone={program}\n[ -x \"$soapstone\" ] || soapstone=soapstone\n");
        if !has_earlier {
            return format!("{find}exec {call}\n");
        }
        let (read, feed) = match self {
            Self::PreReceive | Self::PostReceive => {
                ("input=$(cat)\n", "printf '%s\\n' \"$input\" | ")
            }
            _ => ("", ""),
        };
        let earlier = format!("[ ! -x \"$earlier\" ] || {feed}\"$earlier\" \"$@\"");
        match self {
            Self::CommitMsg | Self::PreReceive => {
                format!("{find}{read}{earlier} || exit\n{feed}exec {call}\n")
            }
            _ => format!(
                "{find}{read}{earlier}\ncode=$?\n\
                 [ $code != 0 ] || {{ {feed}exec {call}; exit; }}\n{feed}{call}\nexit $code\n"
            ),
        }
    }
}

/// The lines that find the hook which Git would call without us, whatever is set by then.
fn earlier(name: &str) -> String {
    format!(
        "folder=$(git config --type=path --get-all core.hooksPath | grep -v '/soapstone/hooks$' | tail -n 1)\n\
         earlier=\"${{folder:-$(git rev-parse --git-common-dir)/hooks}}/{name}\"\n"
    )
}

fn script_of_ours(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok().filter(|text| text.lines().nth(1) == Some(MARK))
}

fn draft(path: &Path, lines: &str) -> Result<Draft> {
    let text = format!("#!/bin/sh\n{MARK}\n{lines}");
    let draft = Draft::with_mode(path, 0o755).and_then(|draft| draft.holding(text.as_bytes()));
    draft.map_err(|error| Error::Trouble(error.to_string()))
}

fn write_script(path: &Path, lines: &str) -> Result<()> {
    draft(path, lines)?.place().map_err(|error| at(path)(error.cause))?;
    // Whatever the mask, all who push to a shared repository must run it.
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .map_err(at(path))?;
    Ok(())
}

impl Hooks {
    /// The folder in which Git looks for hooks now.
    pub(crate) fn hooks_folder(&self) -> Result<PathBuf> {
        self.repository.git("rev-parse --path-format=absolute --git-path hooks").path()
    }

    /// Those of ours that Git would call now.
    pub(crate) fn installed(&self) -> Result<Vec<Hook>> {
        let folder = self.hooks_folder()?;
        let is_there = |hook: &Hook| {
            script_of_ours(&folder.join(hook.name()))
                .is_some_and(|text| text.contains(&hook.call()))
        };
        Ok(Hook::ALL.into_iter().filter(is_there).collect())
    }

    /// A bare repository is always a server.
    pub fn install(&self, is_server: bool, refuses_debug: bool) -> Result<()> {
        let is_bare = self.repository.git("rev-parse --is-bare-repository").text()? == "true";
        let hooks: &[Hook] = match is_server || is_bare {
            _ if refuses_debug => &[Hook::PreReceive, Hook::PostReceive],
            true => &[Hook::PostReceive],
            false => &[Hook::CommitMsg, Hook::PostCommit, Hook::PostMerge],
        };
        // The hooks that are there stay if the disk has no room for new ones.
        let trial = |hook: &Hook| draft(&self.repository.common.join(hook.name()), "");
        drop(hooks.iter().map(trial).collect::<Result<Vec<_>>>()?);
        self.uninstall()?;
        let folder = self.hooks_folder()?;
        let is_free = |hook: &Hook| folder.join(hook.name()).symlink_metadata().is_err();
        if self.is_own(&folder) && hooks.iter().all(is_free) {
            let write = |hook: &Hook| {
                write_script(&folder.join(hook.name()), &hook.lines(&self.program, false))
            };
            return hooks.iter().try_for_each(write).inspect_err(|_| drop(self.uninstall()));
        }
        self.install_in_front(hooks, &folder).inspect_err(|_| drop(self.uninstall()))?;
        self.note(&format!("the hooks in {} stay as they are, and run first", folder.display()));
        Ok(())
    }

    /// Whether the folder is in the Git folder, so that it is neither tracked nor shared.
    fn is_own(&self, folder: &Path) -> bool {
        let real = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        real(folder).starts_with(real(&self.repository.common))
    }

    fn install_in_front(&self, hooks: &[Hook], behind: &Path) -> Result<()> {
        let repository = &self.repository;
        let (folder, common) =
            (repository.home().join("hooks"), repository.common.to_string_lossy());
        let rare = RARE.split(' ').filter(|name| behind.join(name).exists());
        for name in USUAL.split(' ').chain(rare) {
            let lines = match hooks.iter().find(|hook| hook.name() == name) {
                Some(hook) => hook.lines(&self.program, true),
                None => "[ ! -x \"$earlier\" ] || exec \"$earlier\" \"$@\"\n".into(),
            };
            write_script(&folder.join(name), &(earlier(name) + &lines))?;
        }
        let set = repository.git("config --file").arg(repository.common.join(INCLUDED));
        set.args(["core.hooksPath", &format!("{common}/soapstone/hooks")]).run()?;
        // The path in it is absolute. So it counts only while the repository stays where it is, and
        // a copy falls back on its earlier hooks. The second pattern is for linked working trees.
        let escape = |c: char| "*?[\\".contains(c).then_some('\\').into_iter().chain([c]);
        let pattern: String = common.chars().flat_map(escape).collect();
        for end in ["", "/worktrees/"] {
            let key = format!("includeIf.gitdir:{pattern}{end}.path");
            repository.git("config --local --add").args([&key, INCLUDED]).run()?;
        }
        if self.installed()? == hooks {
            return Ok(());
        }
        Err(Error::Input(
            "core.hooksPath is set for this working tree or this command, which overrides the \
             repository\n  help: set it with `git config --local`, and install again"
                .into(),
        ))
    }

    /// Gives whether there was anything to remove. Results, settings and debug branches stay.
    pub fn uninstall(&self) -> Result<bool> {
        let (repository, mut was_there) = (&self.repository, false);
        let list = repository.git("config --local --list -z").bytes()?;
        for item in items(&list).map(String::from_utf8_lossy) {
            if let Some((key, INCLUDED)) = item.split_once('\n') {
                repository
                    .git("config --local --fixed-value --unset-all")
                    .args([key, INCLUDED])
                    .run()?;
                was_there = true;
            }
        }
        fs::remove_file(repository.common.join(INCLUDED)).ok();
        let (front, usual) = (repository.home().join("hooks"), repository.common.join("hooks"));
        for folder in
            [&front, &usual, &self.hooks_folder()?].into_iter().filter(|one| self.is_own(one))
        {
            let files = fs::read_dir(folder).into_iter().flatten().flatten();
            for path in files.map(|file| file.path()).filter(|path| script_of_ours(path).is_some())
            {
                fs::remove_file(&path).map_err(at(&path))?;
                was_there = true;
            }
        }
        // It stays if another tool has put a hook into it.
        fs::remove_dir(front).ok();
        Ok(was_there)
    }
}
