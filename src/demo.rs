//! `soapstone demo`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::ArgPredicate;
use soapstone_bank::{Bank, FAULTS, Fault, Ports, Releases};
use soapstone_project::Options;
use soapstone_source::{Location, Memory, did_you_mean};
use soapstone_store::{Store, Unwritten, write_new};

use crate::exit::{Done, Exit, Trouble};
use crate::run::SessionArgs;
use crate::shared::assignment;
use crate::signals::Signals;

#[derive(Args)]
pub(crate) struct Demo {
    /// The fault to plant, or `none`, which is the default with --slow, --release or --service
    #[arg(long, value_name = "NAME", default_value = FAULTS[0].name, default_value_ifs(["slow", "release", "service"].map(|given| (given, ArgPredicate::IsPresent, "none"))))]
    fault: String,
    /// With --serve: delay each answer of atm, gate or accounts, for `load` to find
    #[arg(long, value_name = "SERVICE=TIME", value_parser = delay, requires = "serve")]
    slow: Vec<(String, Duration)>,
    /// Run another version of a service: atm 1.1, gate 2.0, or accounts 1.1 or 2.0
    #[arg(long, value_name = "SERVICE=VERSION", value_parser = assignment)]
    release: Vec<(String, String)>,
    /// With --serve: serve only the services that are named so, each on its port
    #[arg(long, value_name = "SERVICE=PORT", value_parser = port, requires = "serve")]
    service: Vec<(String, u16)>,
    /// With --serve: where gate, accounts or swift is reached, if not at its wire
    #[arg(long, value_name = "SERVICE=HOST:PORT", value_parser = assignment, requires = "serve")]
    provider: Vec<(String, String)>,
    /// List the faults that can be planted
    #[arg(long)]
    list: bool,
    /// Write the bank's project into this folder, to read or to change
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// With --out: run nothing
    #[arg(long, requires = "out", conflicts_with = "serve")]
    write_only: bool,
    /// Only serve the bank, on the ports that its project names, until Ctrl-C
    #[arg(long)]
    serve: bool,
    /// With --serve: the address that the bank's services listen on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", requires = "serve")]
    listen: String,
    /// With --serve: the host that has the wires
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", requires = "serve")]
    wires: String,
    #[command(flatten)]
    session: SessionArgs,
}

impl Demo {
    pub(crate) async fn execute(mut self) -> Done {
        let mut out = self.session.events.human();
        if self.list {
            FAULTS.iter().try_for_each(|fault| {
                writeln!(out, "{:<26} {} {}", fault.name, fault.component, fault.description)
            })?;
            return Ok(Exit::Passed);
        }
        let fault = self.fault()?;
        let mut chosen = self.release.iter();
        let releases = chosen
            .try_fold(Releases::default(), |all, (service, version)| all.with(service, version))
            .map_err(Trouble::Usage)?;
        let files = releases.files();
        self.out.iter().try_for_each(|folder| write_project(folder, &files))?;
        if self.write_only {
            return Ok(Exit::Passed);
        }
        let mut ports = if self.serve { Ports::usual() } else { Ports::free()? };
        ports.hosts = [self.listen.clone(), self.wires.clone()];
        for (service, port) in &self.service {
            ports.choose(service, *port).map_err(Trouble::Usage)?;
        }
        for (provider, address) in &self.provider {
            ports.reach(provider, address).map_err(Trouble::Usage)?;
        }
        let bank = Bank::start_releases(ports, fault, releases)?;
        for (service, delay) in &self.slow {
            bank.slow_down(service, *delay).map_err(Trouble::Usage)?;
            writeln!(out, "Each answer of {service} is delayed by {delay:?}.")?;
        }
        let planted = fault.map_or("no fault planted".into(), |fault| {
            format!("a fault planted: {} {}", fault.component, fault.description)
        });
        writeln!(out, "The example bank is running, with {planted}.\n")?;
        if self.serve {
            Signals::listen()?.next().await;
            return Ok(Exit::Passed);
        }
        let options = Options {
            defines: bank.variables(),
            selection: self.session.selection(),
            ..Options::default()
        };
        let project = soapstone_project::load(
            &Location::parse("soapstone.yaml"),
            &Memory::from_iter(files.iter().map(|(path, text)| (*path, text.as_str()))),
            &options,
        )?;
        let state = tempfile::tempdir()?;
        let page = match self.session.reports.html.take() {
            Some(page) => page,
            None => {
                let mut name = tempfile::Builder::new();
                let file = name.prefix("soapstone-demo-").suffix(".html").tempfile()?;
                file.into_temp_path().keep().map_err(|error| error.error)?
            }
        };
        self.session.reports.html = Some(page.clone());
        let mut command = ["soapstone", "demo", "--fault", &self.fault].map(String::from).to_vec();
        command.extend(self.release.iter().map(|(name, to)| format!("--release={name}={to}")));
        let (summary, exit) = self
            .session
            .run(
                project,
                Store::create(state.path())?,
                self.session.input(command),
                Default::default(),
            )
            .await?;
        let is_guilty = |fault: &&Fault| {
            summary.suspects.iter().all(|suspect| *suspect.sender.component == *fault.component)
        };
        let blamed = fault.filter(is_guilty).filter(|_| exit == Exit::Failed);
        if let Some(Fault { component, .. }) = blamed {
            writeln!(
                out,
                "\nSoapstone blames {component} and no other, which is where the fault was planted."
            )?;
        }
        writeln!(out, "\nOpen the report in a browser: {}", page.display())?;
        let has_page = page.metadata().is_ok_and(|found| !found.is_file() || found.len() > 0);
        Ok(if blamed.is_some() { Exit::Passed.unless_lost(has_page) } else { exit })
    }

    fn fault(&self) -> Result<Option<&'static Fault>, Trouble> {
        let found = FAULTS.iter().find(|fault| fault.name == self.fault);
        if found.is_none() && self.fault != "none" {
            let help =
                did_you_mean(&self.fault, FAULTS.iter().map(|fault| fault.name).chain(["none"]));
            return Err(Trouble::Usage(format!(
                "there is no fault `{}`\n  help: {help}",
                self.fault
            )));
        }
        Ok(found)
    }
}

fn delay(text: &str) -> Result<(String, Duration), String> {
    let (service, time) = assignment(text)?;
    Ok((service, humantime::parse_duration(&time).map_err(|error| error.to_string())?))
}

fn port(text: &str) -> Result<(String, u16), String> {
    let (service, port) = assignment(text)?;
    let number = port.parse().ok().filter(|number| *number > 0);
    Ok((service, number.ok_or_else(|| format!("`{port}` is not a port"))?))
}

/// Writes the files that are not there yet. One that is may hold a user's changes.
fn write_project(folder: &Path, files: &[(&str, String)]) -> Result<(), Unwritten> {
    let files = files.iter().map(|(name, text)| (folder.join(name), text));
    write_new(files.filter(|(path, _)| !path.exists()))
}
