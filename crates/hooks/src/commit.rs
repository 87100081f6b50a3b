//! The hooks on a developer's machine: `commit-msg`, `post-commit` and `post-merge`.

use std::fs;
use std::path::Path;

use crate::candidate::{Candidate, is_debug};
use crate::changes::is_project;
use crate::message::{COMPILE, CORRECTNESS, Message};
use crate::stage::Bench;
use crate::{Error, Hooks, Job, Result, Stage, at, word};

impl Hooks {
    /// Builds and tests what is staged. Whatever refuses the commit, it is kept on a debug branch.
    pub fn commit_msg(&self, file: &Path) -> Result<()> {
        let text = fs::read(file).map_err(at(file))?;
        let message = Message::new(&text, &self.settings);
        let Some(candidate) = Candidate::write(&self.repository, &self.settings, &message)? else {
            return Ok(());
        };
        self.settings.warnings().for_each(|warning| self.note(&warning));
        let mut keyword = None;
        self.judge(&candidate.commit, candidate.parent.clone(), &message, &mut keyword).map_err(
            |error| {
                let way_on = match candidate.keep(&self.repository) {
                    Ok(branch) => way_on(&branch, candidate.is_amend, keyword),
                    Err(trouble) => format!("It is {}, on no branch: {trouble}", candidate.commit),
                };
                error.reworded(|cause| format!("the commit is refused: {cause}\n{way_on}"))
            },
        )
    }

    /// `keyword` is left as that of the stage which failed.
    fn judge(
        &self,
        commit: &str,
        parent: Option<String>,
        message: &Message,
        keyword: &mut Option<&'static str>,
    ) -> Result<()> {
        let plan = message.plan(&self.settings)?;
        let wanted = [(plan.builds, Stage::Build), (plan.tests, Stage::Correctness)];
        let stages =
            Vec::from_iter(wanted.into_iter().filter_map(|(is, stage)| is.then_some(stage)));
        let job = Job {
            commit: commit.into(),
            since: parent,
            branch: self.repository.branch(),
            ..Job::default()
        };
        if plan.tests && self.settings.get(Stage::Correctness.name()).is_none() {
            let entries = self.repository.entries(commit)?;
            let paths = entries.into_iter().map(|entry| entry.path);
            let projects = Vec::from_iter(paths.filter(|path| is_project(path)));
            if projects.len() > 1 && self.project_among(projects.into_iter()).is_none() {
                *keyword = Some(CORRECTNESS.keyword);
                return Err(Error::Input("none of its projects would be tested".into()));
            }
        }
        let Some(bench) = Bench::new(self, &job, &stages, plan.cleans)? else {
            if plan.tests {
                self.note("nothing was tested: add a soapstone.yaml, or set soapstone.correctness");
            }
            return Ok(());
        };
        if plan.builds {
            *keyword = Some(COMPILE.keyword);
            bench.build()?;
        }
        if plan.tests {
            *keyword = Some(CORRECTNESS.keyword);
            bench.run(Stage::Correctness)?.map_or(Ok(()), |ran| ran.passed())?;
        }
        self.interrupts.check()
    }

    /// What Git says that it has just done to `HEAD`.
    fn last_move(&self) -> String {
        let log = self.repository.git("log --walk-reflogs --max-count=1 --format=%gs");
        log.text().unwrap_or_default()
    }

    /// Measures the commit that was just made. Git does not call `commit-msg` for a revert or a
    /// cherry-pick with no conflict, so that is tested first, and of a series the last.
    pub fn post_commit(&self) -> Result<()> {
        let Self { repository, settings, .. } = self;
        let is_rebase =
            ["rebase-merge", "rebase-apply"].iter().any(|name| repository.own.join(name).exists());
        let series = fs::read_to_string(repository.own.join("sequencer/todo")).ok();
        let branch = repository.branch();
        if is_rebase
            || series.as_ref().is_some_and(|left| left.lines().count() > 1)
            || branch.as_deref().is_some_and(is_debug)
        {
            return Ok(());
        }
        let commit = self.commit_named("HEAD")?;
        let text = repository.show(&commit, "%B")?;
        let measure = || {
            let (message, moved) = (Message::new(text.as_bytes(), settings), self.last_move());
            if ["revert: ", "cherry-pick: "].iter().any(|how| moved.starts_with(how)) {
                let parent = repository.parents(&commit)?.into_iter().next();
                self.judge(&commit, parent, &message, &mut None)?;
            }
            if series.is_some() {
                return Ok(());
            }
            let plan = message.plan(settings)?;
            let job = Job { commit, branch, skips_build: !plan.builds, ..Job::default() };
            plan.measures.map_or(Ok(()), |stage| self.start(stage, job).map(drop))
        };
        measure()
            .map_err(|error: Error| error.reworded(|cause| format!("{cause}\nThe commit stands.")))
    }

    /// Git does not call `post-commit` for the commit that `git merge` makes.
    pub fn post_merge(&self, is_squash: bool) -> Result<()> {
        let is_new = !is_squash && self.last_move().contains(": Merge made by ");
        if is_new { self.post_commit() } else { Ok(()) }
    }
}

fn way_on(branch: &str, is_amend: bool, keyword: Option<&str>) -> String {
    let (name, amend) = (word(branch), if is_amend { " --amend" } else { "" });
    let skip = keyword
        .map(|keyword| format!("\n  or skip this stage:     write `{keyword}: no` in the message"));
    format!(
        "It is kept, with its message, on the branch {branch}. \
         Your files and your index are as they were.\n  \
         mend, stage and retry:  git commit{amend} -c {name}{}\n  \
         afterwards:             git branch -D {name}",
        skip.unwrap_or_default()
    )
}
