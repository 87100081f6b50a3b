//! The arguments that several commands take.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use soapstone_contract::{Contract, Messages, Operation, Selector};
use soapstone_project::{Options, Project, Selection};
use soapstone_protocol::{Format, Locator, Outcome, Uuid};
use soapstone_report::Summary;
use soapstone_scheduler::{check_image_path, save_image};
use soapstone_soap::Version;
use soapstone_source::{Accessed, Limits, Location, Problems};
use soapstone_store::{Run, Store, Unwritten};
use soapstone_template::{HOST, USER};
use soapstone_transport::Reader;

use crate::access::AccessArgs;
use crate::blocks::Configured;
use crate::exit::{Trouble, say};
use crate::report_file::{ReportFile, emptied};

#[derive(Args)]
pub(crate) struct ContractArgs {
    /// A file or a URL
    #[arg(value_name = "CONTRACT")]
    contract: String,
    /// Fetch nothing from the network
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    pub(crate) access: AccessArgs,
}

impl ContractArgs {
    pub(crate) fn load(&self) -> Result<Arc<Contract>, Trouble> {
        if Path::new(&self.contract).is_dir() {
            let cause = format!("`{}` is a folder; name a contract's file or URL", self.contract);
            return Err(Trouble::Usage(cause));
        }
        let (home, reader) =
            (Location::parse(&self.contract), Reader { offline: self.offline, guard: None });
        let contract = Contract::load(
            &home,
            &Accessed { documents: &reader, access: &self.access.load()?, home: &home },
            Limits::default(),
        )?;
        say(&contract.warnings.to_string());
        Ok(Arc::new(contract))
    }
}

#[derive(Args)]
pub(crate) struct BindingArgs {
    /// Use the binding of this port
    #[arg(long, value_name = "NAME")]
    pub(crate) port: Option<String>,
    /// Use this binding
    #[arg(long, value_name = "NAME")]
    pub(crate) binding: Option<String>,
    /// Use this SOAP version: 1.1 or 1.2
    #[arg(long, value_name = "VERSION")]
    pub(crate) soap: Option<Version>,
}

#[derive(Args)]
pub(crate) struct OperationArgs {
    #[command(flatten)]
    pub(crate) contract: ContractArgs,
    /// Its name, as `describe` lists it
    operation: String,
    #[command(flatten)]
    binding: BindingArgs,
}

impl OperationArgs {
    pub(crate) fn load(&self) -> Result<(Arc<Contract>, Arc<Operation>, Messages), Trouble> {
        let contract = self.contract.load()?;
        let BindingArgs { port, binding, soap } = &self.binding;
        let selector = Selector { port: port.clone(), binding: binding.clone(), version: *soap };
        let operation = Operation::find(
            &contract.select(&selector, &contract.place())?,
            &self.operation,
            &contract.place(),
        )?;
        let messages = operation.messages.clone()?;
        Ok((contract, operation, messages))
    }
}

/// The path itself, or for a folder the first of `names` that is in it.
pub(crate) fn file_in(path: &Path, names: &[&str]) -> PathBuf {
    if !path.is_dir() {
        return path.to_owned();
    }
    let found = names.iter().map(|name| path.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| path.join(names[0]))
}

/// Where what a file's commands keep goes, unless `state` says.
pub(crate) fn state_of(file: &Path, state: Option<&Path>) -> PathBuf {
    state.map_or_else(|| file.with_file_name(".soapstone"), Path::to_owned)
}

#[derive(Args)]
pub(crate) struct ProjectPath {
    /// soapstone.yaml or an XML test suite, or its folder
    #[arg(default_value = ".")]
    project: PathBuf,
}

impl ProjectPath {
    pub(crate) fn file(&self) -> PathBuf {
        file_in(&self.project, &["soapstone.yaml", "soapstone.yml", soapstone_project::SUITE])
    }

    /// Where runs are kept, unless `state` says.
    pub(crate) fn state(&self, state: Option<&Path>) -> PathBuf {
        state_of(&self.file(), state)
    }

    pub(crate) fn store(&self, state: Option<&Path>) -> Result<Store, Trouble> {
        created(&self.state(state))
    }
}

#[derive(Args)]
pub(crate) struct ProjectArgs {
    #[command(flatten)]
    pub(crate) path: ProjectPath,
    /// Use the variables of this environment
    #[arg(long, value_name = "NAME")]
    pub(crate) env: Option<String>,
    /// Set a variable
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = assignment)]
    defines: Vec<(String, String)>,
    /// Fetch no contract from the network
    #[arg(long)]
    offline: bool,
    #[arg(skip)]
    pub(crate) configured: Option<Configured>,
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) fn size<T: TryFrom<usize>>(text: &str) -> Result<T, String> {
    let size = soapstone_source::size(text).and_then(|size| size.try_into().ok());
    size.ok_or_else(|| "write a number above 0, such as 500 or 64MiB".into())
}

pub(crate) fn process_variables() -> BTreeMap<String, String> {
    let all = std::env::vars_os();
    let all = all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    // A batch job inherits these from where it was submitted, and a container may have neither.
    let own = [(HOST, whoami::fallible::hostname()), (USER, whoami::fallible::username())];
    all.chain(own.into_iter().filter_map(|(name, value)| Some((name.into(), value.ok()?))))
        .collect()
}

impl ProjectArgs {
    /// For a command whose project is an option.
    pub(crate) fn at(
        project: PathBuf,
        env: Option<String>,
        defines: Vec<(String, String)>,
        offline: bool,
    ) -> Self {
        Self { path: ProjectPath { project }, env, defines, offline, configured: None }
    }

    pub(crate) fn options(&self, selection: Selection) -> Options {
        let (environment, defines) = (self.env.clone(), self.defines.clone());
        let process = process_variables();
        let options = Options { environment, defines, selection, process, ..Options::default() };
        self.configured.iter().fold(options, |options, one| one.apply(options))
    }

    pub(crate) fn location(&self) -> Location {
        Location::parse(&self.path.file().to_string_lossy())
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader { offline: self.offline, guard: None }
    }

    pub(crate) fn load(&self, selection: Selection) -> Result<Project, Problems> {
        soapstone_project::load(&self.location(), &self.reader(), &self.options(selection))
    }

    /// The words that say the same again, without secrets.
    pub(crate) fn words(&self, loaded: &Project) -> Vec<String> {
        let project =
            Some(self.path.project.to_string_lossy().into_owned()).filter(|path| path != ".");
        let env = self.env.iter().flat_map(|name| ["--env".into(), name.clone()]);
        let defines = self.defines.iter().flat_map(|(name, value)| {
            let is_secret = loaded.keeps_secret(name, value);
            ["-D".into(), format!("{name}={}", if is_secret { "***" } else { value })]
        });
        project
            .into_iter()
            .chain(env)
            .chain(self.configured.iter().flat_map(|one| one.words.clone()))
            .chain(defines)
            .chain(self.offline.then(|| "--offline".into()))
            .collect()
    }
}

#[derive(Args, Default)]
pub(crate) struct ReportArgs {
    /// Write the JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the report as a page that works offline
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Write a summary in Markdown, for a CI page
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Export the image with its verdicts, for `schedule`; as XML if the name ends in .xml
    #[arg(long, value_name = "FILE")]
    pub(crate) image: Option<PathBuf>,
}

/// The report files, made before a run so that a path which cannot be written is known at once.
pub(crate) struct ReportFiles {
    pub(crate) files: Vec<(Format, ReportFile)>,
    image: Option<PathBuf>,
    /// The files that may not be written over.
    taken: Vec<PathBuf>,
}

impl ReportArgs {
    /// `inputs` are files that may not be written over.
    pub(crate) fn create(&self, inputs: &[Location]) -> Result<ReportFiles, Trouble> {
        self.image.as_deref().map(check_image_path).transpose()?;
        let reports = ReportFiles { image: self.image.clone(), ..ReportFiles::beside(inputs) };
        reports.with([&self.json, &self.junit, &self.html, &self.markdown])
    }
}

impl ReportFiles {
    /// Takes a path for each of [`Format::ALL`] that is wanted.
    pub(crate) fn with(mut self, paths: [&Option<PathBuf>; 4]) -> Result<Self, Trouble> {
        for (format, path) in Format::ALL.into_iter().zip(paths) {
            let Some(path) = path else { continue };
            let file = self.create(path)?;
            self.files.push((format, file));
        }
        Ok(self)
    }

    pub(crate) fn beside(inputs: &[Location]) -> Self {
        let taken = inputs.iter().filter_map(|input| fs::canonicalize(input.to_string()).ok());
        Self { files: Vec::new(), image: None, taken: taken.collect() }
    }

    pub(crate) fn create(&mut self, path: &Path) -> Result<ReportFile, Trouble> {
        self.take(path, ReportFile::create)
    }

    /// For what is read while it grows, and is worth having in part.
    pub(crate) fn stream(&mut self, path: &Path) -> Result<File, Trouble> {
        self.take(path, emptied)
    }

    fn take<T>(
        &mut self,
        path: &Path,
        open: fn(&Path) -> Result<T, Unwritten>,
    ) -> Result<T, Trouble> {
        if path.is_file() && self.taken.contains(&fs::canonicalize(path)?) {
            return Err(Trouble::Usage(format!(
                "{} is one of the project's files, or another report",
                path.display()
            )));
        }
        let file = open(path)?;
        self.taken.extend(fs::canonicalize(path));
        Ok(file)
    }

    /// Gives whether it was saved, if it is wanted.
    pub(crate) fn save_image(&self, store: &Store, run: &Run, summary: &Summary) -> bool {
        let save = |path: &PathBuf| {
            let verdicts =
                summary.results(run.events()?).map(|result| result.map(|result| (&result).into()));
            save_image(store, &summary.image, verdicts.collect::<Result<_, _>>()?, path)
        };
        self.image
            .iter()
            .try_for_each(save)
            .inspect_err(|error| say(&format!("error: {error}")))
            .is_ok()
    }

    /// Gives whether all were written. One that fails does not stop the others.
    pub(crate) async fn write(
        self,
        report: impl AsyncFn(Format) -> Outcome<Locator>,
        run: &Run,
    ) -> bool {
        let mut all = true;
        for (format, file) in self.files {
            let report = report(format).await.and_then(|report| Ok(run.open(&report)?));
            all &= file.fill(|out| io::copy(&mut report.map_err(io::Error::other)?, out).map(drop));
        }
        all
    }
}

/// The run that is wanted, or the latest.
pub(crate) fn kept_run(store: &Store, wanted: Option<Uuid>) -> Result<Uuid, Trouble> {
    let found =
        store.sessions().into_iter().rfind(|&kept| wanted.is_none_or(|wanted| wanted == kept));
    found.ok_or_else(|| Trouble::Usage(format!("{} holds no such run", store.root().display())))
}

/// The store in a folder of state. One that cannot be made where there is room is a wrong folder.
pub(crate) fn created(state: &Path) -> Result<Store, Trouble> {
    let usable = |store: Store| store.claim("trial").map(|_| store);
    Store::create(state).and_then(usable).map_err(|error| match Store::at(state).has_room() {
        true => Trouble::Usage(format!(
            "{error}\n  help: name a folder that can be written with --state"
        )),
        false => error.into(),
    })
}
