//! The `hub` commands that give results: `agent`, `test` and `report`.

use std::path::PathBuf;

use clap::Args;
use soapstone_hub::messages::{self, Claim, Covered, Empty, Offered};
use soapstone_protocol::Uuid;
use soapstone_protocol::wire::carriable;

use super::connection::{Connection, StateArgs};
use super::show;
use super::telling::content;
use crate::exit::{Done, Exit, Trouble};
use crate::shared::assignment;
use crate::signals::Signals;

#[derive(Args)]
pub(super) struct Agent {
    /// End once the hub has no more work for it, as a CI job should
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Test {
    /// Its id, as `hub results` shows it
    piece: String,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Report {
    /// Its id, as `hub results` shows it
    piece: String,
    #[arg(value_parser = ["passed", "failed"], ignore_case = true)]
    outcome: String,
    /// What failed, in a few lines
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    /// A file with what the test printed
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// What `run --coverage` wrote
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    /// An lcov file of the lines of this component that the test ran
    #[arg(long, value_name = "COMPONENT=FILE", value_parser = assignment)]
    lcov: Vec<(String, String)>,
    /// A folder that holds the configuration, built, for others to restore
    #[arg(long, value_name = "DIR")]
    environment: Option<PathBuf>,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    connection: Connection,
}

fn agent(connection: &Connection, state: &StateArgs) -> Result<soapstone_hub::Agent, Trouble> {
    let (client, file) = connection.open_with_file()?;
    file.check_commands()?;
    let home = state.home(&file)?;
    // An agent goes on when no one reads its output.
    Ok(soapstone_hub::Agent::new(client, file, home, |line| drop(show(line))))
}

impl Agent {
    pub(super) async fn execute(self) -> Done {
        let (mut signals, agent) = (Signals::listen()?, agent(&self.connection, &self.state)?);
        if !agent.has_a_part() {
            let cause =
                "the team's file gives no `test` or `suite` to run, and no repository to watch";
            return Err(Trouble::Usage(cause.into()));
        }
        agent.serve(self.until_idle, signals.next()).await?;
        Ok(Exit::Passed)
    }
}

impl Test {
    pub(super) async fn execute(self) -> Done {
        let (mut signals, agent) = (Signals::listen()?, agent(&self.connection, &self.state)?);
        Ok(match agent.test(&self.piece, signals.next()).await?.as_deref() {
            Some("passed") => Exit::Passed,
            Some("failed") => Exit::Failed,
            _ => Exit::Undecided,
        })
    }
}

impl Report {
    pub(super) async fn execute(self) -> Done {
        let (client, file) = self.connection.open()?;
        let own = self.coverage.into_iter().map(|path| ("soapstone", None, path));
        let traces =
            self.lcov.into_iter().map(|(component, path)| ("lcov", Some(component), path.into()));
        let covered = |(format, component, path): (&str, _, PathBuf)| {
            Ok(Covered { format: format.into(), component, content: content(&path)? })
        };
        let mut report = messages::Report {
            outcome: self.outcome.to_lowercase(),
            summary: self.summary.as_deref().map(carriable),
            coverage: own.chain(traces).map(covered).collect::<Result<_, Trouble>>()?,
            log: self.log.as_deref().map(content).transpose()?,
            ..messages::Report::default()
        };
        let title = client.piece(&self.piece, 0).await?.title();
        if let Some(folder) = &self.environment {
            if !folder.is_dir() {
                return Err(Trouble::Usage(format!("{} is no folder", folder.display())));
            }
            let (environment, bytes) = self.state.home(&file)?.save(&client, folder).await?;
            report.environment = Some(environment);
            show(&format!("Saved its environment; {bytes} bytes were new."))?;
        }
        let agent = Uuid::new_v4().to_string();
        let claim = Claim { agent: agent.clone(), piece: self.piece };
        let Offered { work } = client.call("takeWork", &claim).await?;
        report.work = work.map_or(0, |work| work.id);
        let reported = client.call::<Empty>("reportResult", &report).await;
        client.tell("withdrawAgent", &messages::Agent { agent }).await.ok();
        reported?;
        show(&format!("{title} {}.", report.outcome))
    }
}
