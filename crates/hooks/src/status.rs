//! What is installed, what each stage would run, and where the results go.

use crate::candidate::DEBUG;
use crate::git::{items, path_of};
use crate::message::{COMPILE, CORRECTNESS, PERFORMANCE, REMOTE};
use crate::results::{branch_of, folder};
use crate::stage::Action;
use crate::{Hook, Hooks, Result, Stage};

impl Hooks {
    /// Gives the lines to show, and whether any hook is installed.
    pub fn status(&self) -> Result<(String, bool)> {
        let Self { repository, settings, .. } = self;
        settings.warnings().for_each(|warning| self.note(&warning));
        let installed = self.installed()?;
        let is_server = installed.contains(&Hook::PostReceive) || repository.top.is_none();
        let mut rows = vec![(
            "hooks",
            match Vec::from_iter(installed.iter().map(|hook| hook.name())).join(", ") {
                names if names.is_empty() => "none; `soapstone hooks install` adds them".into(),
                names => format!("{names}, in {}", self.hooks_folder()?.display()),
            },
        )];
        let files = match is_server {
            true => repository.git("ls-tree -r -z --name-only --full-tree HEAD"),
            false => repository.git("ls-files -z --cached --others --exclude-standard"),
        };
        let project = self.project_among(items(&files.bytes().unwrap_or_default()).map(path_of));
        for stage in Stage::ALL.into_iter().filter(|&one| !is_server || one != Stage::Correctness) {
            let key = format!("soapstone.{}", stage.name());
            rows.push((
                stage.name(),
                match self.action(stage, project.as_deref(), is_server) {
                    Some(Action::Line(_)) => format!("the command in {key}"),
                    Some(Action::Remote(_)) => "the project, on soapstone.gateway".into(),
                    Some(own) => own.to_string(),
                    None => format!("nothing; `git config {key} COMMAND` sets it"),
                },
            ));
        }
        if settings.is_on("slurm")? {
            rows.push(("", "as a SLURM job".into()));
        }
        let switches: &[_] =
            if is_server { &[COMPILE, REMOTE] } else { &[COMPILE, CORRECTNESS, PERFORMANCE] };
        let defaults =
            switches.iter().map(|one| Ok(format!("{}: {}", one.keyword, one.setting(settings)?)));
        rows.push(("defaults", defaults.collect::<Result<Vec<_>>>()?.join(", ")));
        let (results, branch) = (folder(repository, settings), branch_of(&self.host()?));
        rows.push(("results", format!("{}, branch {branch}", results.display())));
        let kept = repository
            .references(&[format!("refs/heads/{DEBUG}"), format!("refs/heads/{DEBUG}-*")])?;
        rows.extend(kept.iter().map(|name| ("refused", name.replacen("refs/heads/", "", 1))));
        let lines = rows.iter().map(|(name, value)| format!("{name:13}{value}\n"));
        Ok((lines.collect(), !installed.is_empty()))
    }
}
