//! `soapstone hooks`.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use soapstone_hooks::{Error, Interrupts, Job, Stage};

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::process_variables;
use crate::signals::Signals;

#[derive(Args)]
#[command(after_help = "\
Stages are set in Git's configuration, and have defaults where there is a soapstone.yaml:
  git config soapstone.build 'mvn -q package'    also .correctness, .performance and .parallel
A commit's message may say:
  Compile-Test: yes|clean|no    Correctness-Test: yes|no    Performance-Test: yes|parallel|no")]
pub(crate) struct Hooks {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add the hooks to this repository. Those that it has go on running
    Install {
        /// Measure what is pushed here, as a bare repository always does
        #[arg(long)]
        server: bool,
        /// As --server, and refuse a push that has a debug branch
        #[arg(long)]
        refuse_debug: bool,
    },
    /// Remove the hooks. Results, settings and debug branches stay
    Uninstall,
    /// Show the hooks, their stages and the refused commits: exit 1 if none is installed
    Status,
    /// Build a commit, run a performance stage on it, and record the result
    Measure {
        #[arg(default_value = "HEAD")]
        commit: String,
        /// Run the large stage
        #[arg(long)]
        parallel: bool,
        /// Count its changes from this commit [default: its parent]
        #[arg(long, value_name = "COMMIT")]
        since: Option<String>,
        /// Record it as a commit of this branch
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
        /// Record it as a result of this host
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        host: Option<String>,
        /// Leave the build stage out
        #[arg(long)]
        no_build: bool,
        #[arg(long, hide = true)]
        pushed: bool,
    },
    /// Push the raw results, and fetch those of other hosts
    Push {
        /// A remote of this repository, a URL or a path [default: soapstone.resultsRemote]
        remote: Option<String>,
    },
    /// Fetch the raw results of other hosts
    Fetch {
        /// A remote of this repository, a URL or a path [default: soapstone.resultsRemote]
        remote: Option<String>,
    },
    #[command(hide = true)]
    CommitMsg { message: PathBuf },
    #[command(hide = true)]
    PostCommit,
    #[command(hide = true)]
    PostMerge { squash: u8 },
    #[command(hide = true)]
    PreReceive,
    #[command(hide = true)]
    PostReceive,
}

impl Hooks {
    pub(crate) async fn execute(self) -> Done {
        let (interrupts, mut signals) = (Interrupts::default(), Signals::listen()?);
        let seen = interrupts.clone();
        let mut work = tokio::task::spawn_blocking(|| {
            self.action.execute(&soapstone_hooks::Hooks::open(process_variables(), seen, say)?)
        });
        loop {
            tokio::select! {
                done = &mut work => return done.map_err(io::Error::other)?,
                () = signals.next() => interrupts.add(),
            }
        }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(cause) => Self::Usage(cause),
            other => io::Error::other(other).into(),
        }
    }
}

impl Action {
    fn execute(self, hooks: &soapstone_hooks::Hooks) -> Done {
        let done = match self {
            Self::Install { server, refuse_debug } => {
                hooks.install(server, refuse_debug)?;
                return Self::Status.execute(hooks);
            }
            Self::Status => {
                let (lines, is_installed) = hooks.status()?;
                crate::output::plain().write_all(lines.as_bytes())?;
                return Ok(if is_installed { Exit::Passed } else { Exit::Failed });
            }
            Self::Uninstall => hooks.uninstall().map(|were_there| {
                say(if were_there { "The hooks are removed." } else { "No hook was installed." });
            }),
            Self::Measure { commit, parallel, since, branch, host, no_build, pushed } => {
                let stage = if parallel { Stage::Parallel } else { Stage::Performance };
                let job =
                    Job { commit, since, branch, host, is_pushed: pushed, skips_build: no_build };
                let none =
                    "that stage has no command; `soapstone hooks status` shows how to set one";
                let ran = hooks.measure(stage, job);
                ran.and_then(|ran| ran.then_some(()).ok_or_else(|| Error::Input(none.into())))
            }
            Self::Push { remote } => hooks.push(remote.as_deref()),
            Self::Fetch { remote } => hooks.fetch(remote.as_deref()),
            Self::CommitMsg { message } => hooks.commit_msg(&message),
            Self::PostCommit => hooks.post_commit(),
            Self::PostMerge { squash } => hooks.post_merge(squash != 0),
            Self::PreReceive => hooks.pre_receive(&input()?),
            Self::PostReceive => hooks.post_receive(&input()?),
        };
        if let Err(Error::Failed(cause)) = &done {
            say(&format!("soapstone: {cause}"));
            return Ok(Exit::Failed);
        }
        Ok(done.map(|()| Exit::Passed)?)
    }
}

/// A branch's name need not be UTF-8.
fn input() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
