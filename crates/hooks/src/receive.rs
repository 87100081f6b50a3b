//! The hooks on a server: `pre-receive` and `post-receive`.

use std::collections::HashSet;
use std::path::Path;

use crate::candidate::is_debug;
use crate::changes::covers;
use crate::message::{COMPILE, REMOTE, measuring};
use crate::results::BRANCHES;
use crate::{Error, Hooks, Job, Result, short, word};

/// The branches that a push makes or moves, each with its old commit and its new one.
fn branches(input: &str) -> impl Iterator<Item = (&str, Option<&str>, &str)> {
    let is_commit = |hash: &&str| hash.bytes().any(|digit| digit != b'0');
    input.lines().filter_map(move |line| {
        let mut fields = line.splitn(3, ' ');
        let (old, new) = (Some(fields.next()?).filter(is_commit), fields.next().filter(is_commit)?);
        Some((fields.next()?.strip_prefix("refs/heads/")?, old, new))
    })
}

impl Hooks {
    /// Refuses a push that has a debug branch. Deleting one is allowed.
    pub fn pre_receive(&self, input: &str) -> Result<()> {
        let names = branches(input).map(|(name, ..)| name).filter(|name| is_debug(name));
        match Vec::from_iter(names.map(word)).join(" ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::Failed(format!(
                "this server takes no debug branch, since it holds a commit that was refused\n  \
                 help: push without it, or remove it: git branch -D {names}"
            ))),
        }
    }

    /// Measures the newest commit of each branch that was pushed. One that fails stops no other.
    pub fn post_receive(&self, input: &str) -> Result<()> {
        self.settings.warnings().for_each(|warning| self.note(&warning));
        let Some(stage) = measuring(REMOTE.setting(&self.settings)?) else { return Ok(()) };
        let (wanted, mut seen) = (self.settings.patterns("branches")?, HashSet::new());
        let (skips_build, mut outcome) = (COMPILE.setting(&self.settings)? == "no", Ok(()));
        for (branch, old, new) in branches(input) {
            let is_wanted =
                wanted.is_empty() || wanted.iter().any(|one| covers(one, Path::new(branch)));
            if !is_wanted || is_debug(branch) || branch.starts_with(BRANCHES) || !seen.insert(new) {
                continue;
            }
            self.interrupts.check()?;
            let job = Job {
                commit: new.into(),
                since: old.map(str::to_owned),
                branch: Some(branch.into()),
                is_pushed: true,
                skips_build,
                host: None,
            };
            match self.start(stage, job) {
                Ok(true) => {}
                Ok(false) => self.note(&format!(
                    "{branch} was not measured: on the server, set soapstone.{} to a command, \
                     or soapstone.gateway for a project",
                    stage.name()
                )),
                Err(error) => {
                    self.note(&format!("{branch} at {}: {error}", short(new)));
                    outcome =
                        Err(error.reworded(|_| "a stage did not pass. The push stands.".into()));
                }
            }
        }
        outcome
    }
}
