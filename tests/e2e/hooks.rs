//! `soapstone hooks`, in real Git repositories.
#![cfg(unix)]

mod commits;
mod installing;
mod results;
mod servers;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Done, Lab};

/// A repository in a lab's folder. Nothing of this machine's Git configuration reaches it.
struct Repository<'a> {
    lab: &'a Lab,
    folder: PathBuf,
}

impl<'a> Repository<'a> {
    fn at(lab: &'a Lab, name: &str) -> Self {
        fs::create_dir_all(lab.path(name)).unwrap();
        Self { lab, folder: lab.path(name) }
    }

    /// With the hooks. Its build notes what it sees in `file`, and fails if that says `broken`.
    fn new(lab: &'a Lab, name: &str) -> Self {
        let repository = Self::at(lab, name);
        repository.sh("git init -qb main; soapstone hooks install");
        repository.set("build", r#"echo "build $(cat file)" >> "$LOG"; ! grep -q broken file"#);
        repository
    }

    fn command(&self, script: &str) -> Command {
        let program = PathBuf::from(env!("CARGO_BIN_EXE_soapstone"));
        let (mut sh, path) = (Command::new("sh"), std::env::var("PATH").unwrap());
        sh.args(["-ec", script]).current_dir(&self.folder).env_clear();
        sh.env("PATH", format!("{}:{path}", program.parent().unwrap().display()));
        sh.env("HOME", self.lab.path("")).env("LOG", self.lab.path("log"));
        sh.env("GIT_CONFIG_NOSYSTEM", "1").env("NO_COLOR", "1").env("EMAIL", "dev@example.test");
        sh.env("GIT_AUTHOR_NAME", "dev").env("GIT_COMMITTER_NAME", "dev");
        sh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        sh
    }

    fn attempt(&self, script: &str) -> Done {
        self.lab.finish(self.command(script).spawn().unwrap())
    }

    /// Gives what it printed.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.attempt(script).passes().out.trim_end().to_owned()
    }

    fn set(&self, key: &str, value: &str) -> &Self {
        let mut config = self.command(r#"git config "soapstone.$KEY" "$VALUE""#);
        assert!(config.env("KEY", key).env("VALUE", value).status().unwrap().success());
        self
    }

    /// Has a stage note its own name.
    fn note(&self, stage: &str) -> &Self {
        self.set(stage, r#"echo "$SOAPSTONE_STAGE" >> "$LOG""#)
    }

    fn script(&self, name: &str, lines: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{lines}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn commit(&self, content: &str, message: &str) -> Done {
        let mut commit =
            self.command(r#"echo "$CONTENT" > file; git add .; git commit -m "$TEXT""#);
        self.lab.finish(commit.env("CONTENT", content).env("TEXT", message).spawn().unwrap())
    }

    /// What the stages have noted since this was last asked.
    fn log(&self) -> String {
        let log = fs::read_to_string(self.lab.path("log")).unwrap_or_default();
        self.lab.write("log", "");
        log.lines().collect::<Vec<_>>().join(", ")
    }

    /// The one debug branch.
    #[track_caller]
    fn kept(&self) -> String {
        let names = self.sh("git branch --list 'soapstone-debug*' --format='%(refname:short)'");
        assert_eq!(names.lines().count(), 1, "{names}");
        names
    }

    /// All that a user has: the branch, the index and every file.
    fn state(&self) -> String {
        self.sh("git rev-parse -q --verify HEAD || true; git branch --show-current; git stash list
                 git ls-files --stage -v; git --no-optional-locks status --porcelain --ignored
                 find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }

    fn recordings(&self) -> Vec<Value> {
        let folder = soapstone_hooks::results_folder(&self.folder).unwrap();
        let files = soapstone_hooks::read_results(&folder).unwrap_or_default();
        let mut all: Vec<Value> =
            files.iter().map(|(_, bytes)| serde_json::from_slice(bytes).unwrap()).collect();
        all.sort_by_key(|one| (one["position"].as_u64(), one["host"].to_string()));
        all
    }
}
