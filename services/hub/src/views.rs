//! Turns the hub's own types into its messages.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{Locator, Outcome, ServiceError};
use soapstone_teams::{self as teams, Selection, Time};

use crate::ledger::State;
use crate::messages::{
    Answer, Deployment, Environment, Need, Node, Notice, Part, Piece, Reason, Release, Standing,
    Version, Work,
};

/// The name of a variant.
fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// The variant of a name.
pub(crate) fn variant<T: serde::de::DeserializeOwned>(word: &str) -> Outcome<T> {
    serde_json::from_value(word.into()).map_err(ServiceError::input)
}

pub(crate) fn time(millis: Time) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(millis))
        .to_string()
}

fn id(locator: Option<Locator>) -> Option<String> {
    locator.map(|locator| locator.0)
}

impl State {
    pub(crate) fn piece(&self, piece: teams::Piece) -> Piece {
        Piece {
            id: piece.id,
            component: piece.component,
            version: piece.version,
            on: piece
                .on
                .into_iter()
                .map(|(component, version)| Release { component, version })
                .collect(),
            status: word(piece.status),
            reason: carriable(&piece.reason),
            team: piece.teams,
            time: time(piece.time),
            millis: piece.millis,
            environment: id(piece.environment.filter(|id| self.ties(id).is_some())),
            log: id(piece
                .log
                .filter(|id| self.holdings.get(id).is_some_and(|all| !all.is_empty()))),
        }
    }

    pub(crate) fn environment(&self, id: Locator) -> Option<Environment> {
        Some(Environment { tie: self.ties(&id)?.to_vec(), id: id.0 })
    }

    pub(crate) fn work(&self, team: &str, agent: &str) -> Option<Work> {
        let work = self.hub.work(team, agent)?;
        let part = |part: teams::Part| {
            let environment = part.environment.and_then(|id| self.environment(id));
            let built = environment.as_ref().and_then(|_| self.hub.piece(team, &part.piece).ok());
            Part {
                component: part.component,
                version: part.version,
                piece: part.piece,
                contract: id(part.contract),
                source: part.source,
                environment: environment.filter(|_| built.is_some()),
                holds: built.into_iter().flat_map(|piece| piece.on.into_keys()).collect(),
            }
        };
        let (select, sample) = match work.selection {
            Selection::Only(samples) if are_carriable(&samples) => ("only", samples),
            Selection::Except(samples) if are_carriable(&samples) => ("except", samples),
            _ => ("all", Vec::new()),
        };
        Some(Work {
            id: work.id,
            piece: work.piece,
            part: work.parts.into_iter().map(part).collect(),
            select: select.into(),
            sample,
            reason: carriable(&work.reason),
            lease: work.lease,
        })
    }

    /// Those whose numbers follow `after`.
    pub(crate) fn notices_after(&self, team: &str, after: u64) -> impl Iterator<Item = Notice> {
        let later = self.notices(team).get(after as usize..).unwrap_or_default();
        later.iter().zip(1..).map(move |((sent, notice), count)| Notice {
            number: after + count,
            time: time(*sent),
            team: notice.team.clone(),
            kind: word(notice.kind),
            component: notice.component.clone(),
            version: notice.version.clone(),
            piece: notice.piece.clone(),
            text: carriable(&notice.text),
        })
    }
}

/// A name that would change on the way could select the wrong samples.
fn are_carriable(samples: &[String]) -> bool {
    samples.iter().all(|sample| !sample.contains('\n') && carriable(sample.trim()) == *sample)
}

pub(crate) fn answer(answer: teams::Answer) -> Answer {
    let reason = |reason: teams::Reason| Reason {
        decision: word(reason.decision),
        component: reason.component,
        piece: reason.piece,
        text: carriable(&reason.text),
    };
    Answer {
        decision: word(answer.decision),
        reason: answer.reasons.into_iter().map(reason).collect(),
    }
}

pub(crate) fn version(version: teams::Version) -> Version {
    Version {
        name: version.version,
        time: time(version.time),
        contract: id(version.contract),
        source: version.source,
    }
}

pub(crate) fn node(node: teams::Node) -> Node {
    let deployment = |(environment, version)| Deployment {
        component: node.name.clone(),
        version: Some(version),
        environment,
    };
    Node {
        deployed: node.deployed.into_iter().map(deployment).collect(),
        name: node.name,
        owner: node.owner,
        needs: node.needs.into_iter().map(|component| Need { component }).collect(),
        latest: node.latest,
        status: node.status.map(word),
    }
}

pub(crate) fn standing(standing: teams::Standing) -> Standing {
    Standing {
        name: standing.team,
        agents: standing.agents as u64,
        available: standing.available,
        performance: standing.performance,
        assigned: standing.assigned,
        failures: standing.failures,
        // JSON has no infinity.
        expected: standing.expected_performance.min(1e9),
    }
}
