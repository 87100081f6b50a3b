//! `soapstone record`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use soapstone_author::Files;
use soapstone_contract::Contract;
use soapstone_project::{Options, Project};
use soapstone_record::{Ending, INCLUDE, Settings, Tap, new_project};
use soapstone_source::{Documents, Limits, Location, Memory, Problems};
use soapstone_store::Draft;

use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::{ProjectArgs, size};
use crate::signals::Signals;

#[derive(Args)]
pub(crate) struct Record {
    #[command(flatten)]
    project: ProjectArgs,
    /// Take calls to a component at this address. The component may be left out if only one is on top
    #[arg(long, value_name = "[COMPONENT=]ADDRESS")]
    listen: Vec<String>,
    /// Start a project: PROJECT is then a WSDL, and this is where its service runs
    #[arg(long, value_name = "URL", requires = "listen")]
    endpoint: Option<String>,
    /// With --endpoint: the new project's folder
    #[arg(long, value_name = "DIR", default_value = ".", requires = "endpoint")]
    out: PathBuf,
    /// Stop after this many requests from outside
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    requests: Option<u32>,
    /// Stop after this time, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Stop once the calls that are kept take this much memory
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = size::<usize>)]
    memory: usize,
    /// The order of the requests does not matter: fold all of one shape, and chain none
    #[arg(long)]
    independent: bool,
    /// Never call a component's `get` operation to learn its state
    #[arg(long)]
    passive: bool,
}

impl Record {
    pub(crate) async fn execute(self) -> Done {
        let (project, file, mut files) = self.start()?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let tags: Vec<String> = project.scenarios.iter().flat_map(|one| one.tags.clone()).collect();
        let (requests, memory) = (self.requests.map(|most| most as usize), self.memory);
        let settings = Settings { requests, memory, is_passive: self.passive };
        // A folder that cannot be written must be known before the traffic, not after it.
        Draft::new(&file)?.holding(b"\n").map(drop)?;
        let mut signals = Signals::listen()?;
        let tap = Tap::start(project, &self.listen, settings).map_err(Trouble::Usage)?;
        let mut out = crate::output::plain();
        tap.addresses.iter().try_for_each(|(wire, url)| writeln!(out, "{url}  {wire}"))?;
        writeln!(out, "Recording. Ctrl-C ends it and writes the scenarios.")?;
        let ending = tokio::select! {
            ending = tap.ending() => ending,
            () = signals.next() => Ending::Enough,
            () = tokio::time::sleep(self.duration.unwrap_or(Duration::MAX)) => Ending::Enough,
        };
        tokio::select! {
            () = tap.drain() => {}
            () = signals.next() => {}
        }
        let name = |number: usize| INCLUDE.replace('*', &number.to_string());
        let is_free = |number: &usize| {
            folder.join(name(*number)).symlink_metadata().is_err()
                && !tags.contains(&format!("recorded-{number}"))
        };
        let number = (1..).find(is_free).unwrap_or_default();
        let suite = tap.finish().await.suite(number, self.independent);
        suite.notes.iter().for_each(|note| say(&format!("note: {note}")));
        if ending == Ending::Full {
            say("warning: the recording ended early, since it reached --memory");
        }
        let Some(text) = suite.text else {
            say("error: no request was recorded, so nothing is written");
            return Ok(Exit::Undecided);
        };
        files.insert(name(number), text.into_bytes());
        let written = crate::written::write(folder, &files).inspect_err(|_| {
            // The traffic cannot be had again.
            say(&format!(
                "note: the recording follows on standard output; save it as {}",
                name(number)
            ));
            out.write_all(&files[&name(number)]).ok();
        });
        let is_whole = written? && ending == Ending::Enough;
        let written = folder.join(name(number));
        let counts = format!(
            "requests: {}, scenarios: {}, samples: {}",
            suite.requests, suite.scenarios, suite.samples
        );
        writeln!(out, "Wrote {} ({counts})", written.display())?;
        for (variable, what) in &suite.secrets {
            writeln!(out, "Before a run, set {variable} to the secret {what}")?;
        }
        let location = Location::parse(&file.to_string_lossy());
        let project = match self.load(&location, &self.project.reader()) {
            Ok(project) => project,
            Err(problems) => return (say(&problems.to_string()), Ok(Exit::Undecided)).1,
        };
        if !project.scenarios.iter().any(|one| one.tags.contains(&format!("recorded-{number}"))) {
            writeln!(
                out,
                "Add this line to {}, or the pattern to its `include`:\n  include: [\"{INCLUDE}\"]",
                file.display()
            )?;
        }
        writeln!(out, "Replay it with: soapstone run {} --tag recorded-{number}", file.display())?;
        Ok(if is_whole { Exit::Passed } else { Exit::Undecided })
    }

    /// The secrets of earlier recordings are not needed to make another.
    fn load(&self, location: &Location, documents: &dyn Documents) -> Result<Project, Problems> {
        let mut options = Options {
            may_be_empty: true,
            unchecked: true,
            ..self.project.options(Default::default())
        };
        soapstone_project::load(location, documents, &options).or_else(|problems| {
            let names = problems.iter().filter_map(|problem| problem.message.split('`').nth(1));
            for name in names.filter(|name| name.starts_with("RECORDED_")) {
                options.process.entry(name.into()).or_insert("1".into());
            }
            soapstone_project::load(location, documents, &options)
        })
    }

    /// The project, its file, and those of its files that are still to be written.
    fn start(&self) -> Result<(Project, PathBuf, Files), Trouble> {
        let (location, reader) = (self.project.location(), self.project.reader());
        let Some(endpoint) = &self.endpoint else {
            if location.name().to_ascii_lowercase().ends_with("wsdl") {
                return Err(Trouble::Usage(
                    "a recording from a WSDL needs --endpoint and --listen".into(),
                ));
            }
            return Ok((self.load(&location, &reader)?, self.project.path.file(), Files::new()));
        };
        let contract = Contract::load(&location, &reader, Limits::default())?;
        let name = self.listen[0].split_once('=').map(|(name, _)| name);
        let files = new_project(&contract, name, endpoint).map_err(Trouble::Usage)?;
        let file = self.out.join("soapstone.yaml");
        if let Some(name) = files
            .keys()
            .find(|name| fs::read(self.out.join(name)).is_ok_and(|old| old != files[*name]))
        {
            let (taken, folder) = (self.out.join(name), self.out.display());
            return Err(Trouble::Usage(format!(
                "{} is there already\n  help: add to that project with `soapstone record {folder}`, or give another --out",
                taken.display()
            )));
        }
        let project =
            self.load(&Location::parse("soapstone.yaml"), &Memory::from_iter(files.clone()))?;
        Ok((project, file, files))
    }
}
