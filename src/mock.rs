//! `soapstone mock`.

use std::io::Write;
use std::sync::Arc;

use clap::Args;
use soapstone_contract::Contract;
use soapstone_mock::Settings;
use soapstone_project::{Options, Selection};
use soapstone_soap::{Tree, decode};
use soapstone_source::{Accessed, Limits, Location};

use crate::access::AccessArgs;
use crate::dict::DictArgs;
use crate::exit::{Done, Exit, Trouble, say};
use crate::shared::ProjectArgs;
use crate::signals::Signals;

#[derive(Args)]
#[command(mut_arg("project", |project| {
    project.value_name("PROJECT|CONTRACT").help("A project or its folder, or a contract's file or URL")
}))]
pub(crate) struct Mock {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    dict: DictArgs,
    /// Serve everything here; port 0 picks a free one [default: the wires' addresses, or 127.0.0.1:8088]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<String>,
    /// Serve these components, deployed or not [default: those that are virtual or have stubs]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    component: Vec<String>,
    /// Answer only from these scenarios or samples, and from stubs
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// Answer only from the scenarios with one of these tags, and from stubs
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Generate an answer where no stub fits
    #[arg(long)]
    generate: bool,
    /// Do not hold requests to the contract
    #[arg(long)]
    no_validate: bool,
    /// Post answers to this host, where a request's WS-Addressing asks for that
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    reply_to: Vec<String>,
    /// Log every call, not only those that are refused
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    access: AccessArgs,
}

/// A port alone is on loopback.
fn address(text: &str) -> Result<String, String> {
    let plain = text.trim_start_matches("http://").trim_end_matches('/');
    let (host, port) = plain.rsplit_once(':').unwrap_or(("", plain));
    let host = if matches!(host, "" | "localhost") { "127.0.0.1" } else { host };
    let port =
        port.parse::<u16>().map_err(|_| "write a host and a port, such as 127.0.0.1:8088")?;
    Ok(format!("{host}:{port}"))
}

/// A project may be XML too, so a file is told by its root element.
fn is_contract(location: &Location) -> bool {
    let Location::File(path) = location else { return true };
    let has_root = || {
        let bytes = std::fs::read(path).ok()?;
        let text = decode(&bytes, None).ok()?;
        let tree = Tree::parse(&text, Limits::DEEPEST).ok()?;
        Some(matches!(tree.root().local(), "definitions" | "description" | "schema"))
    };
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case("wsdl")) || has_root() == Some(true)
}

impl Mock {
    pub(crate) async fn execute(mut self) -> Done {
        let (home, reader) = (self.project.location(), self.project.reader());
        let selection = Selection { only: self.only, tags: self.tag, ..Selection::default() };
        let selects = !self.component.is_empty() || selection != Selection::default();
        let settings = Settings {
            listen: self.listen,
            components: self.component,
            is_lenient: self.no_validate,
            generates: self.generate,
            is_verbose: self.verbose,
            reply_hosts: self.reply_to,
            log: say,
        };
        let mock = match is_contract(&home) {
            true if selects || self.dict.is_given() => {
                Err("--dict, --component, --only and --tag are for a project".into())
            }
            true => {
                let access = &self.access.load()?;
                let documents = Accessed { documents: &reader, access, home: &home };
                let contract = Contract::load(&home, &documents, Limits::default())?;
                say(&contract.warnings.to_string());
                soapstone_mock::Mock::of_contract(Arc::new(contract), settings)
            }
            false => {
                let options = |project: &ProjectArgs| Options {
                    may_be_empty: true,
                    ..project.options(selection.clone())
                };
                self.project.configure(&self.dict, options(&self.project)).await?;
                let project = soapstone_project::load(&home, &reader, &options(&self.project))?;
                say(&project.warnings.to_string());
                soapstone_mock::Mock::of_project(project, settings)
            }
        };
        let (mock, mut signals) = (mock.map_err(Trouble::Usage)?, Signals::listen()?);
        let line = |(name, url, stubs): &(Arc<str>, String, usize)| match stubs {
            0 => format!("mocking {name} with generated answers at {url}\n"),
            1 => format!("mocking {name} with 1 stub at {url}\n"),
            _ => format!("mocking {name} with {stubs} stubs at {url}\n"),
        };
        crate::output::plain()
            .write_all(mock.served.iter().map(line).collect::<String>().as_bytes())?;
        signals.next().await;
        mock.stop().await;
        Ok(Exit::Passed)
    }
}
