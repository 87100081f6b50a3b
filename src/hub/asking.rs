//! The `hub` commands that ask what is known.

use std::cell::Cell;
use std::time::Duration;

use clap::Args;
use soapstone_hub::Client;
use soapstone_hub::messages::{
    self, Answer, ComponentQuery, Empty, Node, NoticeQuery, Piece, PieceQuery, Query, Question,
    Release,
};

use super::connection::{Connection, wait_for};
use super::{Output, columns};
use crate::exit::{Done, Exit};
use crate::shared::assignment;

#[derive(Args)]
pub(super) struct CanIDeploy {
    component: String,
    #[arg(id = "release", value_name = "VERSION")]
    version: String,
    /// Ask against the versions that are deployed there, and not against the latest
    #[arg(long, value_name = "ENVIRONMENT")]
    to: Option<String>,
    /// Do not count this user's results
    #[arg(long, value_name = "COMPONENT", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Wait so long for a yes or a no. The owner's question also queues what is untested
    #[arg(long, value_name = "TIME")]
    wait: Option<humantime::Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Wait {
    /// Its id, as `hub results` shows it
    piece: String,
    /// Give up after so long. With 0s, only the notice is asked for
    #[arg(long, value_name = "TIME", default_value = "1h")]
    timeout: humantime::Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Status {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Results {
    component: Option<String>,
    #[arg(id = "release", value_name = "VERSION")]
    version: Option<String>,
    /// Only the configurations that have this provider
    #[arg(long, value_name = "COMPONENT=VERSION", value_parser = assignment)]
    on: Vec<(String, String)>,
    /// Show no more than so many, the newest first
    #[arg(long, value_name = "N", default_value_t = 100)]
    most: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Versions {
    component: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Notices {
    /// Those that follow this number [default: the latest 100]
    #[arg(long, value_name = "N")]
    after: Option<u64>,
    /// Go on showing new ones
    #[arg(long)]
    follow: bool,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

fn row(piece: &Piece) -> Vec<String> {
    let (id, status, reason) = (piece.id.clone(), piece.status.clone(), piece.reason.clone());
    vec![id, piece.title(), status, piece.team.join(", "), reason]
}

impl CanIDeploy {
    pub(super) async fn execute(self) -> Done {
        let Self { component, version, to: environment, ignore, wait, output, connection } = self;
        let place = environment.as_ref().map_or(String::new(), |name| format!(" to {name}"));
        let release = format!("{component} {version}");
        let question = Question { component, version, environment, ignore, ..Question::default() };
        let is_queued = Cell::new(false);
        let ask = async |client: &Client, seconds: u32| {
            let (verify, wait) = (Some(seconds > 0 && !is_queued.replace(true)), Some(seconds));
            client.call("canIDeploy", &Question { verify, wait, ..question.clone() }).await
        };
        let (patience, is_decided) =
            (wait.map_or(Duration::ZERO, Into::into), |answer: &Answer| {
                answer.decision != "unknown"
            });
        let answer = wait_for(&connection.client()?, patience, ask, is_decided).await?;
        let (exit, headline) = match &*answer.decision {
            "yes" => (Exit::Passed, format!("Yes: {release} can be deployed{place}.")),
            "no" => (Exit::Failed, format!("No: {release} must not be deployed{place}.")),
            _ => (
                Exit::Undecided,
                format!("Unknown: {release} is not known to be safe to deploy{place}."),
            ),
        };
        let reasons = answer.reason.iter().map(|reason| {
            let piece = reason.piece.as_ref().map_or(String::new(), |id| format!(" [{id}]"));
            vec![String::new(), reason.decision.clone(), format!("{}{piece}", reason.text)]
        });
        output.show(&answer, &[vec![headline], columns(reasons)].concat()).map(|_| exit)
    }
}

impl Wait {
    pub(super) async fn execute(self) -> Done {
        let client = self.connection.client()?;
        client
            .call::<Piece>("subscribe", &PieceQuery { piece: self.piece.clone(), wait: None })
            .await?;
        let ask = async |client: &Client, seconds| client.piece(&self.piece, seconds).await;
        let piece = wait_for(&client, self.timeout.into(), ask, Piece::is_settled).await?;
        self.output.show(&piece, &columns([row(&piece)]))?;
        Ok(match &*piece.status {
            "passed" | "inherited" => Exit::Passed,
            "failed" | "blocked" => Exit::Failed,
            _ => Exit::Undecided,
        })
    }
}

/// Nothing at all if there are no rows.
fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let lines = columns([head.iter().map(ToString::to_string).collect()].into_iter().chain(rows));
    if lines.len() > 1 { [lines, vec![String::new()]].concat() } else { Vec::new() }
}

impl Status {
    pub(super) async fn execute(self) -> Done {
        let status: messages::Status =
            self.connection.client()?.call("getStatus", &Empty {}).await?;
        let node = |node: &Node| {
            let needs: Vec<String> =
                node.needs.iter().map(|need| need.component.join(" or ")).collect();
            let places = node.deployed.iter().map(|one| {
                format!("{} {}", one.environment, one.version.as_deref().unwrap_or_default())
            });
            let [latest, state] =
                [&node.latest, &node.status].map(|text| text.clone().unwrap_or("-".into()));
            let places = places.collect::<Vec<_>>().join(", ");
            vec![node.name.clone(), node.owner.clone(), latest, state, needs.join(", "), places]
        };
        let standing = |team: &messages::Standing| {
            let agents = format!(
                "{}{}",
                team.agents,
                if team.available || team.agents == 0 { "" } else { ", busy" }
            );
            let [factor, expected] =
                [team.performance, team.expected].map(|one| format!("{one:.2}"));
            vec![
                team.name.clone(),
                agents,
                factor,
                format!("{} of {}", team.failures, team.assigned),
                expected,
            ]
        };
        let lines = [
            table(
                &["Component", "Owner", "Latest", "Status", "Needs", "Deployed"],
                status.component.iter().map(node),
            ),
            table(&["Piece", "Open", "Status", "Team", "Why"], status.open.iter().map(row)),
            (status.more > 0)
                .then(|| format!("{} more are waiting.", status.more))
                .into_iter()
                .collect(),
            table(
                &["Team", "Agents", "Factor", "Failures", "Expected"],
                status.standing.iter().map(standing),
            ),
            status
                .hitch
                .iter()
                .map(|one| format!("warning: {}: {}", one.subject, one.cause))
                .collect(),
            vec![format!("You are the team {}, which stores {} bytes.", status.you, status.bytes)],
        ];
        self.output.show(&status, &lines.concat())
    }
}

impl Results {
    pub(super) async fn execute(self) -> Done {
        let on = self
            .on
            .into_iter()
            .map(|(component, version)| Release { component, version })
            .collect();
        let query =
            Query { component: self.component, version: self.version, on, most: Some(self.most) };
        let results: messages::Results =
            self.connection.client()?.call("getResults", &query).await?;
        let mut lines = table(
            &["Piece", "Configuration", "Status", "Team", "Why"],
            results.result.iter().map(row),
        );
        if lines.pop().is_none() {
            lines.push("There are no such results that the team may see.".into());
        }
        self.output.show(&results, &lines)
    }
}

impl Versions {
    pub(super) async fn execute(self) -> Done {
        let query = ComponentQuery { component: self.component };
        let versions: messages::Versions =
            self.connection.client()?.call("getVersions", &query).await?;
        let rows = versions.version.iter().cloned();
        let rows = rows.map(|one| vec![one.name, one.time, one.source.unwrap_or_default()]);
        self.output.show(&versions, &columns(rows))
    }
}

impl Notices {
    pub(super) async fn execute(self) -> Done {
        let (mut client, mut query) =
            (self.connection.client()?, NoticeQuery { after: self.after, wait: None });
        loop {
            let messages::Notices { notice: notices } = client.call("getNotices", &query).await?;
            for notice in &notices {
                super::show(&match self.json {
                    true => serde_json::json!(notice).to_string(),
                    false => format!("{:>4}  {}  {}", notice.number, notice.time, notice.text),
                })?;
                query.after = Some(notice.number);
            }
            if self.follow && !crate::output::is_lost() {
                (client, query.wait) = (client.patient(Duration::MAX), Some(60));
            } else if notices.is_empty() {
                return Ok(Exit::Passed);
            }
        }
    }
}
