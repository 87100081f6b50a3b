//! The arguments by which every `hub` command finds the hub and the team's file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use http::Uri;
use soapstone_hub::{Client, Home, TEAM_FILE, TeamFile};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_source::endpoint;
use soapstone_store::is_tenant_name;

use crate::exit::Trouble;
use crate::keys::KeyArgs;

const USUAL: &str = "http://127.0.0.1:8700";

#[derive(Args)]
#[command(next_help_heading = "The hub and the team")]
pub(super) struct Connection {
    /// The team's file, or its folder [default: soapstone-team.yaml, if it is there]
    #[arg(long, short, value_name = "FILE", env = "SOAPSTONE_TEAM_FILE")]
    file: Option<PathBuf>,
    /// The hub's address [default: the file's, or else http://127.0.0.1:8700]
    #[arg(long, value_name = "URL", value_parser = endpoint, env = "SOAPSTONE_HUB")]
    hub: Option<Uri>,
    /// The team's name, if it is not the file's. A hub with keys goes by the key
    #[arg(long, value_name = "NAME", value_parser = team, env = "SOAPSTONE_TEAM")]
    team: Option<String>,
    #[command(flatten)]
    key: KeyArgs,
}

#[derive(Args)]
pub(super) struct StateArgs {
    /// Build and keep environments here, not in .soapstone beside the team's file
    #[arg(long, value_name = "DIR", env = "SOAPSTONE_STATE")]
    state: Option<PathBuf>,
}

fn team(text: &str) -> Result<String, &'static str> {
    is_tenant_name(text)
        .then(|| text.into())
        .ok_or("use up to 64 small letters, digits, `-` and `_`")
}

impl Connection {
    fn path(&self) -> PathBuf {
        let given = self.file.as_deref().unwrap_or(Path::new(TEAM_FILE));
        if given.is_dir() { given.join(TEAM_FILE) } else { given.into() }
    }

    /// For a command that can do without the file.
    pub(super) fn open(&self) -> Result<(Client, TeamFile), Trouble> {
        match self.file.is_some() || self.path().exists() {
            true => self.open_with_file(),
            false => self.with(TeamFile::at(std::env::current_dir()?)),
        }
    }

    pub(super) fn open_with_file(&self) -> Result<(Client, TeamFile), Trouble> {
        self.with(TeamFile::load(&self.path())?)
    }

    pub(super) fn client(&self) -> Result<Client, Trouble> {
        self.open().map(|(client, _)| client)
    }

    fn with(&self, file: TeamFile) -> Result<(Client, TeamFile), Trouble> {
        let url = self.hub.clone().or(file.hub.clone()).unwrap_or(Uri::from_static(USUAL));
        let team = self.team.as_ref().or(file.team.as_ref());
        Ok((Client::new(&url, self.key.read()?, team.map(String::as_str)), file))
    }
}

impl StateArgs {
    pub(super) fn home(&self, file: &TeamFile) -> Result<Home, ServiceError> {
        Home::claim(self.state.as_deref().unwrap_or(&file.folder.join(".soapstone")), &file.folder)
    }
}

/// Asks until the answer is final or the time is up, also across a restart of the hub. `ask` is
/// told how many seconds the hub may wait.
pub(super) async fn wait_for<T>(
    client: &Client,
    patience: Duration,
    ask: impl AsyncFn(&Client, u32) -> Outcome<T>,
    is_final: impl Fn(&T) -> bool,
) -> Outcome<T> {
    // A hub that is not there at all is not waited for.
    let (started, mut answer) = (Instant::now(), ask(client, 0).await?);
    while let Some(left) = patience.checked_sub(started.elapsed()).filter(|_| !is_final(&answer)) {
        answer = ask(&client.patient(left), left.as_secs().clamp(1, 60) as u32).await?;
    }
    Ok(answer)
}
