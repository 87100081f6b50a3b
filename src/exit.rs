//! The one place where exit codes are decided.

use std::io::{self, Write};

use soapstone_protocol::ServiceError;
use soapstone_report::{Outcome, printable};
use soapstone_source::{Problem, Problems};
use soapstone_store::{StoreError, Unwritten};

pub(crate) const HELP: &str = "\
Exit codes:
  0  passed
  1  a test failed
  2  bad input or usage, or no test selected
  3  nothing failed, but something could not be judged or was interrupted";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    Undecided = 3,
}

/// Why a command could not do its job.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("{0}")]
    Input(Problems),
    /// Mistakes in a project, as a server has listed them.
    #[error("{0}")]
    Mistakes(String),
    #[error("error: {0}")]
    Usage(String),
    #[error("error: {0}")]
    Io(#[from] io::Error),
    #[error("error: {0}")]
    Store(#[from] StoreError),
    #[error("error: {0}")]
    Unwritten(#[from] Unwritten),
    #[error("error: {0}")]
    Service(#[from] ServiceError),
}

pub(crate) type Done = Result<Exit, Trouble>;

impl Exit {
    /// Nothing passes unless all that was asked for has been written.
    pub(crate) fn unless_lost(self, is_whole: bool) -> Self {
        if self == Self::Passed && !is_whole { Self::Undecided } else { self }
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Undecided => Self::Undecided,
        }
    }
}

impl From<Problems> for Trouble {
    fn from(problems: Problems) -> Self {
        Self::Input(problems)
    }
}

impl From<Problem> for Trouble {
    fn from(problem: Problem) -> Self {
        Self::Input(problem.into())
    }
}

impl Trouble {
    pub(crate) fn report(self) -> Exit {
        // Whoever closed the pipe has read all that they wanted.
        if !matches!(&self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            say(&self.to_string());
        }
        match self {
            Self::Input(_) | Self::Mistakes(_) | Self::Usage(_) => Exit::BadInput,
            Self::Service(error) if error.trouble == soapstone_protocol::Trouble::Input => {
                Exit::BadInput
            }
            Self::Unwritten(error) if error.is_wrong_path() => Exit::BadInput,
            Self::Io(_) | Self::Store(_) | Self::Unwritten(_) | Self::Service(_) => Exit::Undecided,
        }
    }
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn say(text: &str) {
    let text: String = text.lines().map(|line| printable(line) + "\n").collect();
    io::stderr().write_all(text.as_bytes()).ok();
}
