//! `soapstone init`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use http::Uri;
use serde_json::json;
use soapstone_author::{Files, Yaml};
use soapstone_contract::Contract;
use soapstone_project::{Options, Project, Secrets};
use soapstone_report::printable;
use soapstone_source::{Location, endpoint};
use soapstone_template::mentions;
use soapstone_transport::Reader;

use crate::exit::{Done, Exit, Trouble, say};
use crate::generate::{GenerationArgs, listing};
use crate::generated::{INCLUDE, Overlay, Switch};
use crate::shared::{BindingArgs, ContractArgs};

const PROJECT: &str = "soapstone.yaml";

#[derive(Args)]
pub(crate) struct Init {
    #[command(flatten)]
    generation: GenerationArgs,
    /// Where the service runs. The address in a contract is never called
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    endpoint: Uri,
    /// The project's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    binding: BindingArgs,
    /// Also write the envelope of each sample to this file, as lines of JSON
    #[arg(long, value_name = "FILE")]
    envelopes: Option<PathBuf>,
    #[command(flatten)]
    contract: ContractArgs,
}

impl Init {
    pub(crate) async fn execute(mut self) -> Done {
        let (contract, home) =
            (self.contract.load()?, Location::parse(&self.out.join(PROJECT).to_string_lossy()));
        let mut files = self.skeleton(&contract)?;
        if !crate::written::may_replace(&self.out, PROJECT, &files[PROJECT]) {
            // Its endpoint, and not the one given here, would get the generated requests.
            return Err(Trouble::Usage(format!(
                "{home} has your edits, so nothing was written\n  help: add to that project with `soapstone generate {} --operations a,b`, or give another --out",
                self.out.display()
            )));
        }
        let variables = self.variables();
        let load = |files: &Files| {
            let process = variables.values().map(|name| (name.clone(), name.clone())).collect();
            let unchecked = !variables.is_empty();
            let options = Options { may_be_empty: true, process, unchecked, ..Options::default() };
            Overlay::new(Reader { offline: true, guard: None }, home.clone(), files, true)
                .load(&options)
        };
        let project = load(&files)?;
        if self.generation.operations.is_empty() {
            say(&listing(&project));
            self.generation.operations = ask()?;
        }
        let switches = self.generation.switches(&project, Vec::new())?;
        if switches.is_empty() {
            return Err(Trouble::Usage("no operation is switched on\n  help: name some with --operations a,b or --operations all".into()));
        }
        let before = files.len();
        let is_complete = self.generation.generate(&project, &switches, &mut files)?;
        if files.len() == before {
            return Err(Trouble::Usage(
                "no operation has a valid request, so nothing was written".into(),
            ));
        }
        let mut is_whole = crate::written::write(&self.out, &files)?;
        for earlier in Switch::all(&self.out)
            .iter()
            .filter(|one| switches.iter().all(|own| own.call != one.call))
        {
            let file = earlier.file.as_deref().unwrap_or_default();
            say(&format!("warning: `{}` is still switched on by generated/{file}", earlier.call));
        }
        if let Some(path) = &self.envelopes {
            is_whole &= envelopes(&load(&files)?, path)?;
        }
        let access = self.contract.access.load()?;
        if access.authorization.is_some()
            || access.identity.is_some()
            || access.unverified
            || !access.roots.is_empty()
        {
            say(
                "note: the options for TLS and logins were only used to read the contract; give the component `tls` and `auth`",
            );
        }
        for (name, own) in &variables {
            say(&format!("note: before a run, set {own} to the value of `{name}`"));
        }
        let folder = Some(format!(" {}", self.out.display())).filter(|folder| folder != " .");
        writeln!(
            crate::output::plain(),
            "{}",
            printable(&format!(
                "Wrote {home}. Run it with: soapstone run{}",
                folder.unwrap_or_default()
            ))
        )?;
        Ok(if is_complete && is_whole { Exit::Passed } else { Exit::Undecided })
    }

    /// With variables for the secrets in its query.
    fn endpoint(&self) -> String {
        let whole = self.endpoint.to_string();
        let Some((base, query)) = whole.split_once('?') else { return whole };
        let pair = |pair: &str| match pair.split_once('=') {
            Some((key, _)) if Secrets::is_secret_name(key) => {
                format!("{key}=${{{}}}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
            }
            _ => pair.to_owned(),
        };
        format!("{base}?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&"))
    }

    /// Those that the endpoint and the given values use, each with its variable of the process.
    fn variables(&self) -> BTreeMap<String, String> {
        let endpoint = self.endpoint();
        let texts = self.generation.values.iter().map(|(_, value)| value).chain([&endpoint]);
        let own = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let variable = |name: &str| (name.into(), format!("TEST_{}", own(name).to_uppercase()));
        texts.flat_map(|text| mentions(text)).map(variable).collect()
    }

    /// The project's own file, and the contract unless it is in the project's folder already.
    fn skeleton(&self, contract: &Contract) -> Result<Files, Trouble> {
        let (saved, mut files) = (contract.saved(), Files::new());
        let whole = |path: &Path| path.canonicalize().ok();
        let inside = whole(Path::new(&*contract.place().file)).zip(whole(&self.out)).and_then(
            |(file, folder)| Some(file.strip_prefix(folder).ok()?.to_str()?.replace('\\', "/")),
        );
        // Its imports may be on the network, or outside the folder.
        let inside = inside.filter(|_| saved.len() == 1);
        let wsdl = inside.clone().unwrap_or_else(|| format!("contract/{}", saved[0].0));
        if inside.is_none() {
            files.extend(
                saved
                    .into_iter()
                    .map(|(name, text)| (format!("contract/{name}"), text.into_bytes())),
            );
        }
        let service = contract.services.first().map_or("", |service| &service.name);
        let name: String =
            service.chars().filter(|c| c.is_alphanumeric() || "_-".contains(*c)).collect();
        let name = if name.is_empty() { "service".into() } else { name.to_lowercase() };
        let settings = [
            ("port", self.binding.port.clone()),
            ("binding", self.binding.binding.clone()),
            ("soap", self.binding.soap.map(|version| version.to_string())),
        ];
        let settings = settings.into_iter().filter_map(|(key, own)| Some((key, Yaml::Value(own?))));
        let component = [("wsdl", Yaml::Value(wsdl)), ("endpoint", Yaml::Text(self.endpoint()))];
        let component = Yaml::map(component.into_iter().chain(settings));
        let variable =
            |(name, own): (String, String)| (name, Yaml::map([("env", Yaml::Text(own))]));
        let project = [
            ("name", Yaml::text(&name)),
            ("vars", Yaml::map(self.variables().into_iter().map(variable))),
            ("components", Yaml::map([(name, component)])),
        ];
        let project = Yaml::map(project.into_iter().filter(|own| own.1 != Yaml::Map(Vec::new())));
        files.insert(PROJECT.into(), format!("{project}{INCLUDE}\n").into_bytes());
        Ok(files)
    }
}

/// No operation, unless someone is there to name some.
fn ask() -> io::Result<Vec<String>> {
    let mut line = String::new();
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        say("Which may be called? Give their names, or `all`:");
        io::stdin().read_line(&mut line)?;
    }
    Ok(line.split([',', ' ']).map(|name| name.trim().to_owned()).collect())
}

/// Gives whether they were written.
fn envelopes(project: &Project, path: &Path) -> Result<bool, Trouble> {
    let file = crate::shared::ReportFiles::beside(&project.files).create(path)?;
    Ok(file.fill(|out| write_envelopes(project, out)))
}

fn write_envelopes(project: &Project, out: &mut dyn Write) -> io::Result<()> {
    for &sample in &project.samples {
        let scenario = &project.scenarios[sample.scenario];
        for call in scenario.calls() {
            let (request, table) = (&call.request, &scenario.table);
            let packet = request.write(request.messages.version, &project.values(sample));
            let about = table.columns.iter().position(|name| name == "case" || name == "breaks");
            let line = json!({
                "id": project.id(sample),
                "operation": request.operation.name,
                "binding": request.operation.binding.local,
                "valid": request.validate,
                "about": about.map(|column| table.cell(sample.row, column)),
                "envelope": String::from_utf8_lossy(&packet.map_err(io::Error::other)?.body),
            });
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}
