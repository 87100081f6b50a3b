//! [`Bench`]: one commit in the checkout, and the stages that run on it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use crate::checkout::Checkout;
use crate::git::leave_hook;
use crate::process::{self, End};
use crate::{Error, Hooks, Job, Result, at, word};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Build,
    Correctness,
    /// The short benchmark.
    Performance,
    /// The large one.
    Parallel,
}

impl Stage {
    pub(crate) const ALL: [Self; 4] =
        [Self::Build, Self::Correctness, Self::Performance, Self::Parallel];

    /// Also the key that sets its command.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Correctness => "correctness",
            Self::Performance => "performance",
            Self::Parallel => "parallel",
        }
    }
}

/// What a stage runs.
pub(crate) enum Action {
    /// A line for the shell, from Git's configuration.
    Line(String),
    /// Soapstone itself, with these arguments.
    Own(Vec<String>),
    /// The same, for a session on the Gateway.
    Remote(Vec<String>),
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => out.write_str(line),
            Self::Own(words) | Self::Remote(words) => {
                out.write_str("soapstone")?;
                words.iter().try_for_each(|one| write!(out, " {}", word(one)))
            }
        }
    }
}

impl Hooks {
    fn gateway(&self, stage: Stage) -> Option<&str> {
        self.settings.get("gateway").filter(|_| stage == Stage::Parallel)
    }

    /// A project can run commands and call any address. So a server runs a pushed one by default
    /// only on a Gateway, which allows neither.
    pub(crate) fn action(
        &self,
        stage: Stage,
        project: Option<&Path>,
        is_pushed: bool,
    ) -> Option<Action> {
        if let Some(line) = self.settings.get(stage.name()) {
            return Some(Action::Line(line.to_owned()));
        }
        let project = format!("./{}", project?.display());
        let words = |command: &str, options: &[&str]| {
            let env = self.settings.get("env").into_iter().flat_map(|name| ["--env", name]);
            let words = [command, &project].into_iter().chain(options.iter().copied());
            words.chain(env).map(str::to_owned).collect()
        };
        Some(match stage {
            _ if self.gateway(stage).is_some() => Action::Remote(words("run", &["--jobs", "32"])),
            _ if is_pushed => return None,
            Stage::Build => return None,
            Stage::Correctness => Action::Own(words("run", &[])),
            Stage::Performance => Action::Own(words("load", &["--users", "4", "--duration", "5s"])),
            Stage::Parallel => Action::Own(words("load", &["--users", "32", "--duration", "60s"])),
        })
    }
}

pub(crate) struct Bench<'a> {
    hooks: &'a Hooks,
    job: &'a Job,
    project: Option<PathBuf>,
    checkout: Checkout,
    changed: BTreeSet<String>,
    /// Why the project does not load.
    mistakes: Option<String>,
}

/// A stage that ran to its end.
pub(crate) struct Ran {
    stage: Stage,
    pub(crate) action: Action,
    pub(crate) status: ExitStatus,
    pub(crate) time: Duration,
}

impl Ran {
    pub(crate) fn passed(&self) -> Result<()> {
        let stage = self.stage.name();
        match self.status {
            status if status.success() => Ok(()),
            status => Err(Error::Failed(format!("the {stage} stage failed ({status})"))),
        }
    }
}

impl<'a> Bench<'a> {
    /// `None` if none of the stages has a command, and then nothing is checked out.
    pub(crate) fn new(
        hooks: &'a Hooks,
        job: &'a Job,
        stages: &[Stage],
        is_fresh: bool,
    ) -> Result<Option<Self>> {
        let entries = hooks.repository.entries(&job.commit)?;
        let project = hooks.project_among(entries.into_iter().map(|entry| entry.path));
        let is_set = |&stage| hooks.action(stage, project.as_deref(), job.is_pushed).is_some();
        if !stages.iter().any(is_set) && !is_fresh {
            return Ok(None);
        }
        let checkout = Checkout::of(hooks, &job.commit, is_fresh)?;
        let (top, paths) =
            (&checkout.folder, hooks.changed_paths(job.since.as_deref(), &job.commit)?);
        let loaded = project.as_ref().map(|file| hooks.load(top, file, job.is_pushed)).transpose();
        let mistakes = loaded.as_ref().err().map(ToString::to_string);
        let changed = hooks.changed_components(top, loaded.ok().flatten().as_ref(), &paths)?;
        let list = checkout.own_file("paths");
        let ended = paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"]);
        fs::write(&list, ended.collect::<Vec<_>>().concat()).map_err(at(&list))?;
        Ok(Some(Self { hooks, job, project, checkout, changed, mistakes }))
    }

    /// The file that a stage may write its measurements to.
    pub(crate) fn results(&self) -> PathBuf {
        self.checkout.own_file("results")
    }

    /// What a build of these very files leaves in the checkout.
    fn stamp(&self, line: &str) -> Result<String> {
        Ok(format!("{}\n{line}", self.hooks.repository.show(&self.job.commit, "%T")?))
    }

    pub(crate) fn is_built(&self) -> Result<bool> {
        let Some(line) = self.hooks.settings.get(Stage::Build.name()) else { return Ok(true) };
        Ok(fs::read_to_string(self.checkout.own_file("built")).ok() == Some(self.stamp(line)?))
    }

    pub(crate) fn build(&self) -> Result<()> {
        let file = self.checkout.own_file("built");
        fs::remove_file(&file).ok();
        let Some(ran) = self.run(Stage::Build)? else { return Ok(()) };
        ran.passed()?;
        fs::write(&file, self.stamp(&ran.action.to_string())?).map_err(at(&file))
    }

    /// `None` if the stage has no command.
    pub(crate) fn run(&self, stage: Stage) -> Result<Option<Ran>> {
        let (hooks, name) = (self.hooks, stage.name());
        let Some(action) = hooks.action(stage, self.project.as_deref(), self.job.is_pushed) else {
            return Ok(None);
        };
        if let (Action::Remote(_), Some(mistakes), true) =
            (&action, &self.mistakes, self.job.is_pushed)
        {
            return Err(Error::Input(format!("the project cannot run on a Gateway:\n{mistakes}")));
        }
        hooks.interrupts.check()?;
        let changed = Vec::from_iter(self.changed.iter().map(String::as_str));
        // A line of the configuration may hold a secret, so it is not shown.
        let shown = match &action {
            Action::Line(_) => String::new(),
            own => format!(": {own}"),
        };
        hooks.note(&match changed.join(", ") {
            names if names.is_empty() => format!("{name} stage{shown}"),
            names => format!("{name} stage{shown} (changed: {names})"),
        });
        fs::remove_file(self.results()).ok();
        let mut command = self.command(stage, &action);
        let end = process::run(&mut command, hooks.settings.timeout()?, &hooks.interrupts);
        match end.map_err(|error| Error::Trouble(format!("the {name} stage: {error}")))? {
            End::Exited(status, time) => Ok(Some(Ran { stage, action, status, time })),
            End::TimedOut => {
                Err(Error::Failed(format!("the {name} stage took longer than soapstone.timeout")))
            }
            End::Interrupted => Err(Error::Interrupted),
        }
    }

    fn command(&self, stage: Stage, action: &Action) -> Command {
        let Hooks { repository, settings, program, .. } = self.hooks;
        let changed = self.changed.iter().map(|name| format!("--changed={name}"));
        let mut command = match action {
            Action::Line(_) => Command::new("sh"),
            Action::Own(_) | Action::Remote(_) => Command::new(program),
        };
        leave_hook(&mut command)
            .current_dir(&self.checkout.folder)
            .env("PATH", path_with(program))
            .env("SOAPSTONE_STAGE", stage.name())
            .env("SOAPSTONE_COMMIT", &self.job.commit)
            .env("SOAPSTONE_BRANCH", self.job.branch.as_deref().unwrap_or_default())
            .env("SOAPSTONE_CHANGED", Vec::from_iter(self.changed.clone()).join(","))
            .env("SOAPSTONE_PATHS", self.checkout.own_file("paths"))
            .env_remove("SOAPSTONE_RESULTS");
        if matches!(stage, Stage::Performance | Stage::Parallel) {
            command.env("SOAPSTONE_RESULTS", self.results());
        }
        // Outside the checkout, the Scheduler's history outlives a clean build.
        let state = std::env::var_os("SOAPSTONE_STATE");
        let gateway = self.hooks.gateway(stage);
        let key = gateway.and(settings.path("keyFile", repository));
        let options = [
            ("--state", "SOAPSTONE_STATE", state.or(Some(repository.home().join("state").into()))),
            ("--server", "SOAPSTONE_SERVER", gateway.map(OsString::from)),
            ("--key-file", "SOAPSTONE_KEY_FILE", key.map(OsString::from)),
        ];
        command.envs(options.iter().filter_map(|(_, name, value)| Some((name, value.as_ref()?))));
        match action {
            Action::Line(line) => command.args(["-c", line, stage.name()]).args(changed),
            Action::Own(words) if stage == Stage::Correctness => command.args(words).args(changed),
            Action::Own(words) => command.args(words),
            Action::Remote(words) => {
                if self.job.is_pushed {
                    // With the variables that it was checked with, it reads the same files again.
                    command.env_clear().envs(self.hooks.variables(true));
                }
                command.args(words).args(changed).arg("--json").arg(self.results());
                let given = options
                    .into_iter()
                    .filter_map(|(option, _, value)| Some([option.into(), value?]));
                command.args(given.flatten())
            }
        };
        command
    }
}

/// A server's hooks often have a bare `PATH`, and a stage should still find `soapstone`.
fn path_with(program: &Path) -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(program.parent().map(Path::to_owned));
    std::env::join_paths(folders).unwrap_or(path)
}
