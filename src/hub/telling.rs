//! The `hub` commands by which a team says what it has: `register`, `publish`, `deployed` and `prune`.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use soapstone_host::encode;
use soapstone_hub::TeamFile;
use soapstone_hub::messages::{
    Contract, Deployment, Pruned, Pruning, Publication, Published, Registration, Webhooks,
};
use soapstone_source::{Accessed, Location, counted};
use soapstone_transport::Reader;

use super::connection::Connection;
use super::{Output, show};
use crate::access::AccessArgs;
use crate::exit::{Done, Exit, Trouble};

#[derive(Args)]
pub(super) struct Register {
    /// Only look for mistakes in the file
    #[arg(long)]
    check: bool,
    /// Only print the JSON Schema of a team's file
    #[arg(long)]
    schema: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Publish {
    component: String,
    /// Without one, the hub names a version, and only if the contract's meaning has changed
    #[arg(id = "release", value_name = "VERSION")]
    version: Option<String>,
    /// Its WSDL or OpenAPI document, as a file or a URL [default: the team file's]
    #[arg(long, value_name = "CONTRACT")]
    contract: Option<String>,
    /// What was released, such as a commit. Commands get it as SOAPSTONE_SOURCE
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// A unified diff from the latest version's source, or `-`, for lcov files to be held to
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
    /// The version that the diff is from. If that is not the latest, the diff is not used
    #[arg(long, value_name = "VERSION", requires = "diff")]
    since: Option<String>,
    /// Leave out the diff's files that fit this, such as `*.md`
    #[arg(long, value_name = "PATTERN", requires = "diff")]
    ignore: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    access: AccessArgs,
}

#[derive(Args)]
pub(super) struct Deployed {
    component: String,
    #[arg(id = "release", value_name = "VERSION", required_unless_present = "remove")]
    version: Option<String>,
    /// The environment, such as `production`
    #[arg(long, value_name = "ENVIRONMENT")]
    to: String,
    /// The component has left it
    #[arg(long, conflicts_with = "release")]
    remove: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Prune {
    /// So many of each component's newest environments stay
    #[arg(long, value_name = "N")]
    keep: u32,
    /// Remove the older logs too
    #[arg(long)]
    logs: bool,
    #[command(flatten)]
    connection: Connection,
}

/// A file, or standard input for `-`, in Base64.
pub(super) fn content(path: &Path) -> Result<String, Trouble> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => std::io::stdin().read_to_end(&mut bytes).map(|_| bytes),
        false => std::fs::read(path),
    };
    let unread = |error| Trouble::Usage(format!("cannot read {}: {error}", path.display()));
    read.map(|bytes| encode(&bytes)).map_err(unread)
}

impl Register {
    pub(super) async fn execute(self) -> Done {
        if self.schema {
            return show(&format!("{:#}", TeamFile::json_schema()));
        }
        let (client, file) = self.connection.open_with_file()?;
        file.check_commands()?;
        let count = counted(file.components.len(), "component");
        if self.check {
            return show(&format!("The file has {count}, and no mistake."));
        }
        let webhook = file.webhooks()?;
        if !file.components.is_empty() {
            client.tell("registerComponents", &Registration { component: file.components }).await?;
        }
        if let Some(webhook) = webhook {
            client.tell("setWebhooks", &Webhooks { webhook }).await?;
        }
        show(&format!("Registered {count}."))
    }
}

impl Publish {
    pub(super) async fn execute(self) -> Done {
        let (client, file) = self.connection.open()?;
        let given = self.contract.as_deref().map(Location::parse);
        let (reader, access) = (Reader::default(), self.access.load()?);
        let gather = |home: &Location| {
            Contract::gather(home, &Accessed { documents: &reader, access: &access, home })
        };
        let contract =
            given.as_ref().or(file.contracts.get(&self.component)).map(gather).transpose()?;
        let publication = Publication {
            component: self.component.clone(),
            version: self.version,
            contract: contract.map(|(contract, _)| contract),
            source: self.source,
            diff: self.diff.as_deref().map(content).transpose()?,
            since: self.since,
            ignore: self.ignore,
        };
        let published: Published = client.call("publishRelease", &publication).await?;
        let release = format!("{} {}", self.component, published.version);
        let mut lines = vec![match (&published.since, published.change.len()) {
            _ if !published.fresh => format!("The hub has {release} already."),
            (None, _) => format!("Published {release}."),
            (Some(since), 0) => {
                format!("Published {release}. Its contract means the same as {since}'s.")
            }
            (Some(since), _) => {
                format!("Published {release}. Its contract has changed since {since}:")
            }
        }];
        lines.extend(published.change.iter().map(|change| {
            format!("  {:<8}  {}", if change.breaking { "breaking" } else { "safe" }, change.text)
        }));
        self.output.show(&published, &lines).map(|_| Exit::Passed)
    }
}

impl Deployed {
    pub(super) async fn execute(self) -> Done {
        let Self { component, version, to: environment, connection, .. } = self;
        let done = match &version {
            Some(version) => format!("{component} {version} is in {environment}."),
            None => format!("{component} has left {environment}."),
        };
        let deployment = Deployment { component, version, environment };
        connection.client()?.tell("recordDeployment", &deployment).await?;
        show(&done)
    }
}

impl Prune {
    pub(super) async fn execute(self) -> Done {
        let (client, pruning) =
            (self.connection.client()?, Pruning { keep: self.keep, logs: Some(self.logs) });
        let Pruned { removed, bytes } = client.call("pruneEnvironments", &pruning).await?;
        show(&format!(
            "Removed {}. The team stores {bytes} bytes.",
            counted(removed as usize, "artifact")
        ))
    }
}
