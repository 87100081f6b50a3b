//! Git hooks that build, test and measure each commit, and the repository of their raw results.
//!
//! Every stage runs in a checkout of its own, so nothing here writes to a user's index or working
//! tree. [`Hooks`] has a method for each hook.

mod candidate;
mod changes;
mod checkout;
mod commit;
mod git;
mod install;
mod measure;
mod message;
mod process;
mod receive;
mod results;
mod settings;
mod stage;
mod status;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use install::Hook;
pub use measure::Job;
pub use results::{read_results, results_folder};
pub use stage::Stage;

use git::Repository;
use settings::Settings;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A wrong setting, keyword or argument.
    #[error("{0}")]
    Input(String),
    /// A stage ran, and did not pass.
    #[error("{0}")]
    Failed(String),
    /// Git or the system would not do something.
    #[error("{0}")]
    Trouble(String),
    #[error("interrupted")]
    Interrupted,
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The same kind of error, in other words.
    fn reworded(self, words: impl FnOnce(&Self) -> String) -> Self {
        let text = words(&self);
        match self {
            Self::Input(_) => Self::Input(text),
            Self::Failed(_) => Self::Failed(text),
            Self::Trouble(_) | Self::Interrupted => Self::Trouble(text),
        }
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Trouble(format!("{}: {error}", path.display()))
}

/// How often the user has asked us to stop.
#[derive(Clone, Default)]
pub struct Interrupts(Arc<AtomicUsize>);

impl Interrupts {
    pub fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    fn check(&self) -> Result<()> {
        if self.count() == 0 { Ok(()) } else { Err(Error::Interrupted) }
    }
}

/// How often a wait looks for an interrupt.
const TICK: Duration = Duration::from_millis(50);

/// The repository around the current folder, as a hook sees it.
pub struct Hooks {
    repository: Repository,
    settings: Settings,
    /// The `soapstone` executable.
    program: PathBuf,
    /// Those of this process, as a project sees them.
    variables: BTreeMap<String, String>,
    interrupts: Interrupts,
    say: fn(&str),
}

impl Hooks {
    pub fn open(
        variables: BTreeMap<String, String>,
        interrupts: Interrupts,
        say: fn(&str),
    ) -> Result<Self> {
        let repository = Repository::current()?;
        let program = std::env::current_exe().map_err(at(Path::new("soapstone")))?;
        Ok(Self {
            settings: Settings::read(&repository)?,
            repository,
            program,
            variables,
            interrupts,
            say,
        })
    }

    fn note(&self, text: &str) {
        (self.say)(&format!("soapstone: {text}"));
    }

    /// Waits until no other hook holds the file. It is free again when it is dropped.
    fn lock(&self, path: &Path) -> Result<File> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(at(path))?;
        let file = File::options().create(true).append(true).read(true).open(path);
        let (file, mut ticks) = (file.map_err(at(path))?, 0);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(at(path)(error)),
                Err(TryLockError::WouldBlock) => self.interrupts.check()?,
            }
            ticks += 1;
            if ticks == 20 {
                self.note("waiting for another hook to end");
            }
            std::thread::sleep(TICK);
        }
    }
}

/// Text as one word of a shell's command.
fn word(text: impl AsRef<std::ffi::OsStr>) -> String {
    // Only a zero byte cannot be quoted, and no name or path has one.
    shlex::try_quote(&text.as_ref().to_string_lossy()).unwrap_or_default().into_owned()
}

/// Enough of a hash to tell a commit from the others.
fn short(hash: &str) -> &str {
    hash.get(..10).unwrap_or(hash)
}
