//! A project with a dictionary: once for each configuration in `run` and `check`, or with one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;
use soapstone_contract::Contract;
use soapstone_project::{Keeper, Offered, Options, Selection};
use soapstone_report::{Comparison, Summary, printable};
use soapstone_source::{Documents, Limits, Location, Problem, Problems};
use soapstone_template::{CONFIGURATION, Configuration, Dictionary};

use crate::dict::{Configurations, DictArgs, Manner, within};
use crate::exit::{Done, Exit, Trouble, say};
use crate::report_file::ReportFile;
use crate::run::Run;
use crate::shared::ProjectArgs;
use crate::signals::Signals;

/// What one configuration adds to the command line.
#[derive(Clone, Default)]
pub(crate) struct Configured {
    name: String,
    values: BTreeMap<String, String>,
    secret: BTreeSet<String>,
    offered: BTreeMap<String, Offered>,
    /// Those that choose it again.
    pub(crate) words: Vec<String>,
}

/// The configurations, each checked with the project.
#[derive(Default)]
struct Checked {
    all: Vec<Configured>,
    is_batch: bool,
    problems: Problems,
    project: String,
    /// The project's and the dictionary's.
    files: Vec<Location>,
}

/// The contracts that are files, by their place and the limits on their size and depth, so that each
/// is compiled once for all configurations. On the network, another login may be shown another.
#[derive(Default)]
struct Contracts(RefCell<HashMap<(Location, usize, usize), Arc<Contract>>>);

impl Keeper for Contracts {
    fn contract(
        &self,
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Arc<Contract>, Problems> {
        let wanted = (location.clone(), limits.contract, limits.depth);
        if let Some(known) = self.0.borrow().get(&wanted) {
            return Ok(known.clone());
        }
        let contract = Arc::new(Contract::load(location, documents, limits)?);
        if let Location::File(_) = location {
            self.0.borrow_mut().insert(wanted, contract.clone());
        }
        Ok(contract)
    }
}

impl Configured {
    /// `used` are the names that the dictionary itself uses. Mistakes go to `problems`.
    fn of(mut one: Configuration<'_>, used: &BTreeSet<&str>, problems: &mut Problems) -> Self {
        let mut own = Self::default();
        own.offered.extend(used.iter().map(|name| (name.to_string(), Offered::default())));
        for (name, known, place) in one.variables().into_iter().filter_map(|one| problems.keep(one))
        {
            let place = (!used.contains(name)).then(|| place.clone());
            own.offered.insert(name.into(), Offered { place, is_pending: known.is_pending });
            own.secret.extend(known.is_secret.then(|| name.to_owned()));
            own.values.insert(name.into(), known.text.to_string());
        }
        Self { name: one.name, ..own }
    }

    /// The dictionary's values have heeded `-D` already.
    pub(crate) fn apply(&self, mut options: Options) -> Options {
        options.defines.retain(|(name, _)| !self.values.contains_key(name));
        options.defines.extend(self.values.clone());
        options.defines.push((CONFIGURATION.into(), self.name.clone()));
        Options { secret: self.secret.clone(), dictionary: self.offered.clone(), ..options }
    }

    fn shown(&self) -> (String, BTreeMap<String, String>) {
        let mut values = self.values.clone();
        values.extend(self.secret.iter().map(|name| (name.clone(), "***".into())));
        (self.name.clone(), values)
    }
}

impl ProjectArgs {
    async fn check_each(
        &self,
        dict: &DictArgs,
        dictionary: &Dictionary,
        options: Options,
        is_run: bool,
    ) -> Result<Checked, Trouble> {
        let used: BTreeSet<&str> = dictionary.mentions().collect();
        let check = async |all: Configurations<'_, '_>, is_batch: bool| {
            let (mut checked, mut names) =
                (Checked { is_batch, ..Checked::default() }, BTreeSet::new());
            let (mut found, mut files) =
                (BTreeMap::<Problem, Vec<String>>::new(), std::collections::HashSet::new());
            let contracts = Contracts::default();
            for one in all {
                let (one, mut problems) = (one?, Problems::default());
                if !names.insert(one.name.clone()) {
                    problems.push(one.place().error("another configuration has the same name"));
                }
                let mut one = Configured::of(one, &used, &mut problems);
                if problems.errors() == 0 {
                    let loaded = soapstone_project::load_with(
                        &self.location(),
                        &self.reader(),
                        &one.apply(options.clone()),
                        &contracts,
                    );
                    match if is_run { loaded } else { loaded.and_then(crate::derive::checked) } {
                        Err(own) => problems = own,
                        Ok(project) => {
                            // A value is also secret by where the project puts it.
                            let mask = project.mask();
                            let secret = one.values.iter().filter(|(name, value)| {
                                project.keeps_secret(name, value)
                                    || mask(value.to_string()) != **value
                            });
                            one.secret.extend(secret.map(|(name, _)| name.clone()));
                            one.name = mask(one.name);
                            files.extend(project.files);
                            (problems, checked.project) = (project.warnings, project.name);
                        }
                    }
                }
                problems
                    .into_iter()
                    .for_each(|problem| found.entry(problem).or_default().push(one.name.clone()));
                checked.all.push(Configured { words: dict.words(&one.name), ..one });
            }
            let count = checked.all.len();
            checked.problems.extend(found.into_iter().map(|(problem, names)| {
                within(problem, if names.len() < count { &names } else { &[] })
            }));
            checked.files = files.into_iter().chain(dictionary.files.iter().cloned()).collect();
            Ok(checked)
        };
        dict.expand(
            dictionary,
            Manner { defines: &options.defines, runs_commands: is_run, ..Manner::default() },
            check,
        )
        .await
    }

    /// Takes the one configuration that `load` or `mock` is to use. Gives the files that were read.
    pub(crate) async fn configure(
        &mut self,
        dict: &DictArgs,
        options: Options,
    ) -> Result<Vec<Location>, Trouble> {
        if !dict.is_given() {
            return Ok(Vec::new());
        }
        let (dictionary, defines) = (dict.read()?, &options.defines);
        let only_one = async |all: Configurations<'_, '_>, _: bool| match (all.next(), all.next()) {
            (Some(first), Some(_)) => Err(Trouble::Usage(format!(
                "there are several configurations, so choose one with --config, such as `{}`",
                printable(&first?.name)
            ))),
            _ => Ok(()),
        };
        dict.expand(&dictionary, Manner { defines, ..Manner::default() }, only_one).await?;
        let mut checked = self.check_each(dict, &dictionary, options, true).await?;
        if checked.problems.errors() > 0 {
            return Err(checked.problems.into());
        }
        self.configured = checked.all.pop();
        Ok(checked.files)
    }

    /// `check --dict`.
    pub(crate) async fn check_all(&self, dict: &DictArgs, as_json: bool) -> Done {
        let options = self.options(Selection::default());
        let checked = async { self.check_each(dict, &dict.read()?, options, false).await };
        let Checked { all, problems, .. } = match checked.await {
            Err(Trouble::Input(problems)) => Checked { problems, ..Checked::default() },
            checked => checked?,
        };
        if as_json {
            let names: Vec<&String> = all.iter().map(|one| &one.name).collect();
            writeln!(
                crate::output::plain(),
                "{:#}",
                json!({"problems": problems, "configurations": names})
            )?;
            return Ok(if problems.errors() > 0 { Exit::BadInput } else { Exit::Passed });
        }
        if problems.errors() > 0 {
            return Err(problems.into());
        }
        say(&problems.to_string());
        writeln!(
            crate::output::plain(),
            "{}: no mistakes (configurations: {})",
            self.location(),
            all.len()
        )?;
        Ok(Exit::Passed)
    }
}

impl Run {
    /// Nothing is sent unless every configuration is right.
    pub(crate) async fn execute_each(mut self) -> Done {
        let (dictionary, options) =
            (self.dict.read()?, self.project.options(self.session.selection()));
        let mut checked = self.project.check_each(&self.dict, &dictionary, options, true).await?;
        if checked.problems.errors() > 0 {
            return Err(checked.problems.into());
        }
        if let Some(option) = self.option_of_one_session().filter(|_| checked.is_batch) {
            return Err(Trouble::Usage(format!(
                "{option} is about one session, so choose one with --config"
            )));
        }
        let reports = self.session.reports.create(&checked.files)?;
        if !checked.is_batch {
            self.project.configured = checked.all.pop();
            return Ok(self.execute_one().await?.1);
        }
        self.session.reports = Default::default();
        let writer = |(format, file): &(_, ReportFile)| {
            Ok((*format, Box::new(file.writer()?) as Box<dyn Write>))
        };
        let writers = reports.files.iter().map(writer).collect::<io::Result<Vec<_>>>()?;
        let (store, mut signals, mut out) =
            (self.store()?, Signals::listen()?, crate::output::styled());
        let mut comparison = Comparison::new(
            checked.project,
            checked.all.iter().map(Configured::shown),
            writers.into_iter(),
        );
        let (count, mut stopped) = (checked.all.len(), None);
        for (at, one) in checked.all.into_iter().enumerate() {
            if stopped.is_none() && signals.came().await {
                stopped = Some(("the run was interrupted", Exit::Undecided));
            }
            if let Some((why, _)) = stopped {
                comparison.skip(why);
                continue;
            }
            let gap = if at == 0 { "" } else { "\n" };
            writeln!(out, "{gap}== {} ({} of {count})", printable(&one.name), at + 1).ok();
            self.project.configured = Some(one);
            match self.execute_one().await {
                Ok((summary, _)) => add(&mut comparison, &summary, &store),
                Err(trouble) => {
                    comparison.skip(trouble.to_string().lines().next().unwrap_or_default());
                    // What is wrong with the options is wrong for the others too.
                    stopped = (trouble.report() == Exit::BadInput)
                        .then_some(("an earlier one was refused", Exit::BadInput));
                }
            }
        }
        let (exit, mut unwritten) = (Exit::from(comparison.outcome()), comparison.finish(&mut out));
        let mut is_whole = true;
        for (format, file) in reports.files {
            let failed = unwritten.extract_if(.., |(own, _)| *own == format).next();
            is_whole &= file.conclude(failed.map_or(Ok(()), |(_, error)| Err(error)));
        }
        Ok(match (exit, stopped) {
            (Exit::Undecided, Some((_, exit))) => exit,
            _ => exit.unless_lost(is_whole),
        })
    }
}

fn add(comparison: &mut Comparison, summary: &Summary, store: &soapstone_store::Store) {
    let run = store.run(summary.session.parse().unwrap_or_default());
    let results = || {
        let results = summary.results(run.events().map_err(io::Error::other)?);
        Ok(results.map(|result| result.map_err(io::Error::other)))
    };
    comparison.add(summary, results, &|blob| run.text(blob).ok());
}
