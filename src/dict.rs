//! `--dict`: reads dictionaries, and hands them this machine's shell, variables and time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::Args;
use soapstone_project::{Secrets, matcher};
use soapstone_protocol::Uuid;
use soapstone_source::{Location, Problem, did_you_mean};
use soapstone_template::{Batch, Configuration, Dictionary, Moment, Surroundings, Text};
use soapstone_transport::Reader;

use crate::exit::{Trouble, say};
use crate::shared::process_variables;
use crate::signals::Signals;

pub(crate) const FILES: Reader = Reader { offline: true, guard: None };

#[derive(Args)]
pub(crate) struct DictArgs {
    /// Take variables and blocks from this dictionary; a later one wins
    #[arg(long, value_name = "FILE")]
    dict: Vec<PathBuf>,
    /// Only this block or configuration; `*` stands for any text
    #[arg(long, value_name = "NAME", requires = "dict")]
    config: Vec<String>,
    /// Of the lists' combinations, only enough for any two values to meet
    #[arg(long, requires = "dict")]
    pairwise: bool,
    /// How long each of a dictionary's commands may take
    #[arg(long, value_name = "TIME", default_value = "10s", requires = "dict")]
    command_timeout: humantime::Duration,
    /// Refuse a dictionary that makes more configurations than this
    #[arg(long, value_name = "N", default_value_t = 100_000, requires = "dict")]
    max_configs: u64,
}

/// How a command uses a dictionary.
#[derive(Default)]
pub(crate) struct Manner<'a> {
    pub(crate) defines: &'a [(String, String)],
    /// Stands for the name of a block, where there is none.
    pub(crate) unnamed: &'a str,
    pub(crate) runs_commands: bool,
    pub(crate) keeps_unknown: bool,
    /// It listens for Ctrl-C, which then does not end the process.
    pub(crate) heeds_signals: bool,
    pub(crate) seed: Option<u64>,
}

pub(crate) type Configurations<'c, 'a> =
    &'c mut dyn Iterator<Item = Result<Configuration<'a>, Problem>>;

/// The caller may itself be on a runtime's thread, which cannot start another.
fn output(
    line: &Text,
    folder: &Path,
    timeout: Duration,
    heeds_signals: bool,
) -> Result<String, String> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("could not be started: {error}"))?;
        runtime.block_on(async {
            let mut signals = heeds_signals.then(Signals::listen).and_then(Result::ok);
            let interrupt = async {
                signals.as_mut()?.next().await;
                Some(())
            };
            tokio::select! {
                output = soapstone_engine::output(line, folder, timeout) => output,
                Some(()) = interrupt => Err("was interrupted".into()),
            }
        })
    };
    std::thread::scope(|scope| {
        scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Says which configurations a mistake is in.
pub(crate) fn within(problem: Problem, names: &[String]) -> Problem {
    let message = match names {
        [] => return problem,
        [name] => format!("{} (in `{name}`)", problem.message),
        [name, others @ ..] => {
            format!("{} (in `{name}` and {} more)", problem.message, others.len())
        }
    };
    Problem { message, ..problem }
}

impl DictArgs {
    pub(crate) fn is_given(&self) -> bool {
        !self.dict.is_empty()
    }

    pub(crate) fn read(&self) -> Result<Dictionary, Trouble> {
        let files: Vec<_> =
            self.dict.iter().map(|path| Location::parse(&path.to_string_lossy())).collect();
        let mut dictionary = Dictionary::read(&files, &FILES)?;
        dictionary.warnings.iter().for_each(|warning| say(&warning.to_string()));
        if self.pairwise {
            dictionary.pair();
        }
        Ok(dictionary)
    }

    /// The words that choose one configuration again.
    pub(crate) fn words(&self, name: &str) -> Vec<String> {
        let files = self
            .dict
            .iter()
            .flat_map(|path| ["--dict".into(), path.to_string_lossy().into_owned()]);
        let name = (!name.is_empty()).then(|| format!("--config={name}"));
        files.chain(self.pairwise.then(|| "--pairwise".into())).chain(name).collect()
    }

    /// Hands on the chosen configurations, and whether they are a batch. A dictionary with no block
    /// and no list is none, nor is the one configuration that `--config` picks.
    pub(crate) async fn expand<T>(
        &self,
        dictionary: &Dictionary,
        manner: Manner<'_>,
        take: impl AsyncFnOnce(Configurations<'_, '_>, bool) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let shell = |line: &Text, folder: &Path| {
            output(line, folder, self.command_timeout.into(), manner.heeds_signals)
        };
        let seed = manner.seed.unwrap_or_else(|| Uuid::new_v4().as_u64_pair().1);
        let around = Surroundings {
            defines: manner.defines,
            process: process_variables(),
            moment: Moment { time: SystemTime::now(), seed },
            shell: if manner.runs_commands { Some(&shell) } else { None },
            is_secret_name: Secrets::is_secret_name,
            keeps_unknown: manner.keeps_unknown,
        };
        let batch = Batch::new(dictionary, around);
        let help = "choose fewer values, go --pairwise, or raise --max-configs";
        batch.check_size(self.max_configs).map_err(|problem| problem.help(help))?;
        if self.config.is_empty() {
            return take(&mut batch.configurations(manner.unnamed, &|_| true), batch.is_many())
                .await;
        }
        let (found, seen) =
            (RefCell::new(BTreeSet::<&String>::new()), RefCell::new(Vec::<String>::new()));
        let is_wanted = |name: &str| {
            let fitting: Vec<_> =
                self.config.iter().filter(|pattern| matcher(pattern)(name)).collect();
            seen.borrow_mut().extend((!name.is_empty()).then(|| name.to_owned()));
            found.borrow_mut().extend(fitting.iter().copied());
            !fitting.is_empty()
        };
        // Only names are worked out here, so that a misspelt one is known before anything is done.
        let count = batch
            .configurations(manner.unnamed, &is_wanted)
            .try_fold(0_u64, |count, one| one.map(|_| count + 1))?;
        if let Some(pattern) = self.config.iter().find(|pattern| !found.borrow().contains(pattern))
        {
            let help = did_you_mean(pattern, seen.borrow().iter().map(String::as_str));
            return Err(Trouble::Usage(format!("there is no configuration `{pattern}`; {help}")));
        }
        take(&mut batch.configurations(manner.unnamed, &is_wanted), count > 1).await
    }
}
