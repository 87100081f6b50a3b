//! `soapstone demo`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::ArgPredicate;
use soapstone_bank::{Bank, FAULTS, FILES, Fault, Ports};
use soapstone_project::Options;
use soapstone_source::{Location, Memory, did_you_mean};
use soapstone_store::Store;

use crate::exit::{Done, Exit, Trouble};
use crate::run::SessionArgs;
use crate::shared::assignment;
use crate::signals::Signals;

#[derive(Args)]
pub(crate) struct Demo {
    /// The fault to plant, or `none`, which is the default with --slow
    #[arg(long, value_name = "NAME", default_value = FAULTS[0].name, default_value_if("slow", ArgPredicate::IsPresent, "none"))]
    fault: String,
    /// With --serve: delay each answer of atm, gate or accounts, for `load` to find
    #[arg(long, value_name = "SERVICE=TIME", value_parser = delay, requires = "serve")]
    slow: Vec<(String, Duration)>,
    /// List the faults that can be planted
    #[arg(long)]
    list: bool,
    /// Write the bank's project into this folder, to read or to change
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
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
        self.out.iter().try_for_each(|folder| write_project(folder))?;
        let mut ports = if self.serve { Ports::usual() } else { Ports::free()? };
        ports.hosts = [self.listen.clone(), self.wires.clone()];
        let bank = Bank::start(ports, fault)?;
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
            &Memory::from_iter(FILES.iter().copied()),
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
        let command = ["soapstone", "demo", "--fault", &self.fault].map(String::from).to_vec();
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
        Ok(if blamed.is_some() { Exit::Passed } else { exit })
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

/// Writes the files that are not there yet. One that is may hold a user's changes.
fn write_project(folder: &Path) -> std::io::Result<()> {
    for (path, text) in FILES
        .iter()
        .map(|(name, text)| (folder.join(name), text))
        .filter(|(path, _)| !path.exists())
    {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(text.as_bytes())?;
    }
    Ok(())
}
