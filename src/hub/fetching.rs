//! The `hub` commands that fetch what the hub keeps: `restore`, `log`, `coverage` and `contract`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use soapstone_host::decode;
use soapstone_hub::messages::{
    self, Artifact, ComponentQuery, Content, Environment, PieceQuery, Versions,
};
use soapstone_source::did_you_mean;

use super::connection::{Connection, StateArgs};
use super::show;
use crate::exit::{Done, Exit, Trouble, say};

#[derive(Args)]
pub(super) struct Restore {
    /// Its id, as `hub results` shows it
    piece: String,
    /// It must be empty, or not there
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct OfPiece {
    /// Its id, as `hub results` shows it
    piece: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Contract {
    component: String,
    #[arg(id = "release", value_name = "VERSION")]
    version: String,
    /// No file in it is written over
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

fn lacking(what: &str, whose: &str) -> Trouble {
    Trouble::Usage(format!("the hub has no {what} of {whose} that the team may see"))
}

impl Restore {
    pub(super) async fn execute(self) -> Done {
        let (client, file) = self.connection.open()?;
        let piece = client.piece(&self.piece, 0).await?;
        let id = piece.environment.clone().ok_or_else(|| lacking("environment", &piece.title()))?;
        let Environment { id, tie } = client.call("getEnvironment", &Artifact { id }).await?;
        let bytes = self.state.home(&file)?.restore(&client, &id, &self.folder).await?;
        tie.iter()
            .skip(1)
            .for_each(|path| say(&format!("warning: its files name the path {path}")));
        let machine = tie.first().map_or(String::new(), |machine| format!(", built for {machine}"));
        show(&format!("Restored {}{machine}; {bytes} bytes were new.", piece.title()))
    }
}

impl OfPiece {
    pub(super) async fn log(self) -> Done {
        let client = self.connection.client()?;
        let piece = client.piece(&self.piece, 0).await?;
        let id = piece.log.clone().ok_or_else(|| lacking("log", &piece.title()))?;
        let Content { content } = client.call("getLog", &Artifact { id }).await?;
        show(&String::from_utf8_lossy(&decode(&content)?))
    }

    pub(super) async fn coverage(self) -> Done {
        let query = PieceQuery { piece: self.piece, wait: None };
        let Content { content } = self.connection.client()?.call("getCoverage", &query).await?;
        crate::output::plain().write_all(&[decode(&content)?, b"\n".into()].concat())?;
        Ok(Exit::Passed)
    }
}

impl Contract {
    pub(super) async fn execute(self) -> Done {
        let Self { component, version, folder, connection } = self;
        let (client, query) =
            (connection.client()?, ComponentQuery { component: component.clone() });
        let Versions { version: all } = client.call("getVersions", &query).await?;
        let found = all.iter().find(|known| known.name == version).ok_or_else(|| {
            let help = did_you_mean(&version, all.iter().map(|known| &*known.name));
            Trouble::Usage(format!("`{component}` has no version {version}; {help}"))
        })?;
        let id = found
            .contract
            .clone()
            .ok_or_else(|| lacking("contract", &format!("{component} {version}")))?;
        let contract: messages::Contract = client.call("getContract", &Artifact { id }).await?;
        show(&contract.write(&folder)?.display().to_string())
    }
}
