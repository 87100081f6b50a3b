//! `soapstone hub`.

mod asking;
mod connection;
mod fetching;
mod simulate;
mod telling;
mod testing;

use std::io::Write;

use clap::{Args, Subcommand};
use soapstone_report::printable;

use crate::exit::{Done, Exit, Trouble};

#[derive(Args)]
pub(crate) struct Hub {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Declare the team's components, what they need and who may see their results
    Register(telling::Register),
    /// Publish a version, so that it and its users are tested
    Publish(Box<telling::Publish>),
    /// Say whether a version may be deployed: exit 0 for yes, 1 for no, and 3 if that is not known
    CanIDeploy(asking::CanIDeploy),
    /// Record the version that runs in an environment
    Deployed(telling::Deployed),
    /// Do the team's part of the testing, with the commands in its own file
    Agent(testing::Agent),
    /// Test one piece here and now, whoever else is testing it
    Test(testing::Test),
    /// Give the result of a piece that was tested by hand
    Report(testing::Report),
    /// Wait for a piece's result, and be notified of it
    Wait(asking::Wait),
    /// Show the components, who is testing what, and the teams' standings
    Status(asking::Status),
    /// List results by configuration
    Results(asking::Results),
    /// List a component's versions
    Versions(asking::Versions),
    /// Show the team's notices
    Notices(asking::Notices),
    /// Print a piece's log
    Log(fetching::OfPiece),
    /// Print what each sample of a piece covers, in JSON
    Coverage(fetching::OfPiece),
    /// Write a version's contract into a folder
    Contract(fetching::Contract),
    /// Restore the environment that a piece was tested in
    Restore(fetching::Restore),
    /// Remove the team's older environments from the hub
    Prune(telling::Prune),
    /// Replay a history of updates under each strategy, and compare their test times
    Simulate(simulate::Simulate),
}

impl Hub {
    pub(crate) async fn execute(self) -> Done {
        let done = match self.action {
            Action::Register(register) => register.execute().await,
            Action::Publish(publish) => publish.execute().await,
            Action::CanIDeploy(question) => question.execute().await,
            Action::Deployed(deployed) => deployed.execute().await,
            Action::Agent(agent) => agent.execute().await,
            Action::Test(test) => test.execute().await,
            Action::Report(report) => report.execute().await,
            Action::Wait(wait) => wait.execute().await,
            Action::Status(status) => status.execute().await,
            Action::Results(results) => results.execute().await,
            Action::Versions(versions) => versions.execute().await,
            Action::Notices(notices) => notices.execute().await,
            Action::Log(piece) => piece.log().await,
            Action::Coverage(piece) => piece.coverage().await,
            Action::Contract(contract) => contract.execute().await,
            Action::Restore(restore) => restore.execute().await,
            Action::Prune(prune) => prune.execute().await,
            Action::Simulate(simulate) => simulate.execute(),
        };
        done.map_err(|trouble| match trouble {
            Trouble::Service(error) if error.trouble == soapstone_protocol::Trouble::Stale => {
                Trouble::Usage(error.message)
            }
            Trouble::Service(error) => crate::remote::refused(error),
            trouble => trouble,
        })
    }
}

#[derive(Args)]
struct Output {
    /// Print the hub's answer in JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    fn show(&self, answer: &impl serde::Serialize, lines: &[String]) -> Done {
        if !self.json {
            return show(&lines.join("\n"));
        }
        writeln!(crate::output::plain(), "{:#}", serde_json::json!(answer))?;
        Ok(Exit::Passed)
    }
}

/// Much of it is other teams' text, which must not drive the terminal.
fn show(text: &str) -> Done {
    let text: String = text.lines().map(|line| printable(line) + "\n").collect();
    crate::output::plain().write_all(text.as_bytes())?;
    Ok(Exit::Passed)
}

/// A line for each row, with its cells below each other.
fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = rows.into_iter().collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}  "));
        cells.collect::<String>().trim_end().replace('\n', " ")
    };
    rows.iter().map(line).collect()
}
