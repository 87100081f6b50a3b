//! The hooks on a developer's machine: `commit-msg`, `post-commit` and `post-merge`.

use std::fs;
use std::path::Path;

use crate::candidate::{Candidate, is_debug};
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
        self.judge(&candidate, &message, &mut keyword).map_err(|error| {
            let way_on = match candidate.keep(&self.repository) {
                Ok(branch) => way_on(&branch, candidate.is_amend, keyword),
                Err(trouble) => format!("It is {}, on no branch: {trouble}", candidate.commit),
            };
            error.reworded(|cause| format!("the commit is refused: {cause}\n{way_on}"))
        })
    }

    /// `keyword` is left as that of the stage which failed.
    fn judge(
        &self,
        candidate: &Candidate,
        message: &Message,
        keyword: &mut Option<&'static str>,
    ) -> Result<()> {
        let plan = message.plan(&self.settings)?;
        let wanted = [(plan.builds, Stage::Build), (plan.tests, Stage::Correctness)];
        let stages =
            Vec::from_iter(wanted.into_iter().filter_map(|(is, stage)| is.then_some(stage)));
        let job = Job {
            commit: candidate.commit.clone(),
            since: candidate.parent.clone(),
            branch: self.repository.branch(),
            ..Job::default()
        };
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

    /// Measures the commit that was just made.
    pub fn post_commit(&self) -> Result<()> {
        let Self { repository, settings, .. } = self;
        let series = ["rebase-merge", "rebase-apply", "sequencer"];
        let branch = repository.branch();
        if series.iter().any(|folder| repository.own.join(folder).exists())
            || branch.as_deref().is_some_and(is_debug)
        {
            return Ok(());
        }
        let commit = self.commit_named("HEAD")?;
        let text = repository.show(&commit, "%B")?;
        let measure = || {
            let plan = Message::new(text.as_bytes(), settings).plan(settings)?;
            let job = Job { commit, branch, skips_build: !plan.builds, ..Job::default() };
            plan.measures.map_or(Ok(()), |stage| self.start(stage, job).map(drop))
        };
        measure()
            .map_err(|error: Error| error.reworded(|cause| format!("{cause}\nThe commit stands.")))
    }

    /// Git does not call `post-commit` for the commit that `git merge` makes.
    pub fn post_merge(&self, is_squash: bool) -> Result<()> {
        let moved = self.repository.git("log --walk-reflogs --max-count=1 --format=%gs").text();
        let is_new = !is_squash && moved.is_ok_and(|how| how.contains(": Merge made by "));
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
