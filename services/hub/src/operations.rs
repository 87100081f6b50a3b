//! What the hub's operations on components, work and results do.

use std::rc::Rc;
use std::time::Duration;

use soapstone_host::{Call, blocking, decode, encode};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{Document, Location};
use soapstone_teams::{self as teams, Command, Coverage};

use crate::ledger::{State, refused};
use crate::messages::{
    Agent, Answer, Benchmark, Claim, ComponentQuery, Content, Covered, Deployment, Empty, Offer,
    Offered, Performance, Piece, PieceQuery, Query, Question, Registration, Report, Results,
    Status, Versions,
};
use crate::views::{self, variant};
use crate::{Served, benchmark};

pub(crate) fn seconds(wait: Option<u32>) -> Duration {
    Duration::from_secs(wait.unwrap_or(0).into())
}

/// A diff or an lcov file may quote source in any encoding, and only its paths and numbers matter.
pub(crate) fn plain_text(bytes: Vec<u8>) -> String {
    let document = Document { location: Location::parse(""), bytes, content_type: None };
    document.text().unwrap_or_else(|_| String::from_utf8_lossy(&document.bytes)).into_owned()
}

fn merged(parts: &[Covered]) -> Outcome<Coverage> {
    let (own, traces): (Vec<_>, Vec<_>) = parts.iter().partition(|one| one.format == "soapstone");
    let mut coverage = match own[..] {
        [] => Coverage::default(),
        [one] => serde_json::from_slice(&decode(&one.content)?)
            .map_err(|error| ServiceError::input(format!("the coverage is damaged: {error}")))?,
        _ => return Err(ServiceError::input("only one coverage may have the format `soapstone`")),
    };
    for Covered { component, content, .. } in traces {
        let component = component.as_ref().ok_or_else(|| {
            ServiceError::input("an lcov file needs the `component` whose lines it counts")
        })?;
        let name = format!("the lcov file of {component}");
        coverage
            .add_lcov(component, &plain_text(decode(content)?), &name)
            .map_err(ServiceError::input)?;
    }
    Ok(coverage)
}

impl Served {
    async fn handle(&self, command: Command, call: &Call) -> Outcome<Empty> {
        self.ledger.handle(&call.caller.tenant, command).await.map(|()| Empty {})
    }

    pub(crate) async fn register(
        self: &Rc<Self>,
        input: Registration,
        call: &Call,
    ) -> Outcome<Empty> {
        let mut components = Vec::new();
        for own in &input.component {
            own.watch.iter().try_for_each(|watch| self.check_watch(&own.name, watch))?;
            components.push(teams::Component {
                name: own.name.clone(),
                needs: own.needs.iter().map(|need| need.component.clone()).collect(),
                share: own.share.clone(),
                users: own.users.clone(),
                select: own.select.as_deref().map(variant).transpose()?.unwrap_or_default(),
                external: own.external.unwrap_or_default(),
            });
        }
        self.handle(Command::Register(components), call).await?;
        self.set_watches(&call.caller.tenant, input.component).await.map(|()| Empty {})
    }

    pub(crate) async fn deploy(&self, input: Deployment, call: &Call) -> Outcome<Empty> {
        let Deployment { component, version, environment } = input;
        self.handle(Command::Deploy { component, version, environment }, call).await
    }

    pub(crate) async fn can_i_deploy(&self, input: Question, call: &Call) -> Outcome<Answer> {
        let Question { component, version, environment, ignore, verify, wait } = input;
        let question = teams::Question { component, version, environment, ignore };
        let team = Some(&*call.caller.tenant);
        if verify == Some(true) && self.ledger.state().await?.hub.owner(&question.component) == team
        {
            self.handle(Command::Verify(question.clone()), call).await?;
        }
        let ask =
            |state: &State| state.hub.can_i_deploy(&call.caller.tenant, &question).map_err(refused);
        let is_decided = |answer: &teams::Answer| answer.decision != teams::Decision::Unknown;
        self.ledger.until(seconds(wait), ask, is_decided).await.map(views::answer)
    }

    pub(crate) async fn benchmark(&self, input: Benchmark, call: &Call) -> Outcome<Performance> {
        let own = self.settings.benchmark.is_some();
        let Some(team_micros) = input.micros else { return Ok(Performance { factor: None, own }) };
        let here = match input.own {
            Some(true) => self.settings.benchmark.ok_or_else(|| {
                ServiceError::input("this hub has no --benchmark time to compare a suite's with")
            })?,
            _ => *self.built_in.get_or_try_init(|| blocking(benchmark::measure)).await?,
        };
        let hub_micros = here.as_micros().max(1) as u64;
        self.handle(Command::Benchmark { team_micros, hub_micros }, call).await?;
        Ok(Performance { factor: Some(team_micros as f64 / hub_micros as f64), own })
    }

    pub(crate) async fn offer(&self, input: Offer, call: &Call) -> Outcome<Offered> {
        let Offer { agent, tests, holding, wait } = input;
        self.handle(Command::Offer { agent: agent.clone(), tests, holding }, call).await?;
        // An agent that waited for longer would seem to have gone silent.
        let patience = seconds(wait).min(self.settings.lease / 3);
        let look = |state: &State| Ok(state.work(&call.caller.tenant, &agent));
        Ok(Offered { work: self.ledger.until(patience, look, Option::is_some).await? })
    }

    pub(crate) async fn withdraw(&self, Agent { agent }: Agent, call: &Call) -> Outcome<Empty> {
        self.handle(Command::Leave { agent }, call).await
    }

    pub(crate) async fn take(
        &self,
        Claim { agent, piece }: Claim,
        call: &Call,
    ) -> Outcome<Offered> {
        self.handle(Command::Take { agent: agent.clone(), piece }, call).await?;
        Ok(Offered { work: self.ledger.state().await?.work(&call.caller.tenant, &agent) })
    }

    pub(crate) async fn report(&self, input: Report, call: &Call) -> Outcome<Empty> {
        let Report { work, outcome, summary, failed, millis, coverage, environment, log } = input;
        let (coverage, log) =
            blocking(move || Ok((merged(&coverage)?, log.as_deref().map(decode).transpose()?)))
                .await?;
        let shelf = self.shelf(&call.caller.tenant)?;
        // Nothing may be pruned between the check of an environment and its result.
        let mut turn = shelf.turn().await?;
        let log = turn.offer(log.filter(|log| !log.is_empty()), "this log")?;
        let environment = turn.vouch(environment).await?;
        let report = teams::Report {
            work,
            outcome: variant(&outcome)?,
            summary: summary.unwrap_or_default(),
            failed,
            millis: millis.unwrap_or_default(),
            coverage,
            environment,
            log,
        };
        let keep = async || turn.keep().await;
        self.ledger.handle_with(&call.caller.tenant, Command::Report(report), keep).await?;
        Ok(Empty {})
    }

    pub(crate) async fn subscribe(
        self: &Rc<Self>,
        input: PieceQuery,
        call: &Call,
    ) -> Outcome<Piece> {
        let team = &call.caller.tenant;
        let known = self.ledger.state().await?.notices(team).len() as u64;
        self.handle(Command::Subscribe { piece: input.piece.clone() }, call).await?;
        let piece = self.result(input, call).await?;
        if let Some(reply_to) = call.reply_to.as_ref().filter(|_| !piece.is_settled()) {
            self.reply_later(team, reply_to, &piece.id, known).await?;
        }
        Ok(piece)
    }

    pub(crate) async fn result(&self, input: PieceQuery, call: &Call) -> Outcome<Piece> {
        let look = |state: &State| {
            Ok(state.piece(state.hub.piece(&call.caller.tenant, &input.piece).map_err(refused)?))
        };
        self.ledger.until(seconds(input.wait), look, Piece::is_settled).await
    }

    pub(crate) async fn results(&self, input: Query, call: &Call) -> Outcome<Results> {
        let (state, team) = (self.ledger.state().await?, &call.caller.tenant);
        for wanted in &input.on {
            // This refuses a version that the hub does not know.
            state.hub.results(team, Some(&wanted.component), Some(&wanted.version), 0).or_else(
                |refusal| match refusal {
                    teams::Refusal::Forbidden(_) => Ok(Vec::new()),
                    refusal => Err(refused(refusal)),
                },
            )?;
        }
        let most = input.most.unwrap_or(100) as usize;
        let (component, version) = (input.component.as_deref(), input.version.as_deref());
        let searched = if input.on.is_empty() { most } else { usize::MAX };
        let pieces = state.hub.results(team, component, version, searched).map_err(refused)?;
        let is_wanted = |piece: &teams::Piece| {
            input.on.iter().all(|wanted| piece.on.get(&wanted.component) == Some(&wanted.version))
        };
        let wanted = pieces.into_iter().filter(is_wanted).take(most);
        Ok(Results { result: wanted.map(|piece| state.piece(piece)).collect() })
    }

    pub(crate) async fn coverage(&self, input: PieceQuery, call: &Call) -> Outcome<Content> {
        let piece = self.result(input, call).await?;
        let state = self.ledger.state().await?;
        let coverage = state.hub.coverage(&call.caller.tenant, &piece.id).map_err(refused)?;
        let coverage = coverage.ok_or_else(|| {
            Trouble::NotFound.because(format!("no coverage is known for {}", piece.title()))
        })?;
        Ok(Content { content: encode(&serde_json::to_vec(coverage).map_err(ServiceError::of)?) })
    }

    pub(crate) async fn versions(&self, input: ComponentQuery, call: &Call) -> Outcome<Versions> {
        let versions =
            self.ledger.state().await?.hub.versions(&call.caller.tenant, &input.component);
        Ok(Versions {
            version: versions.map_err(refused)?.into_iter().map(views::version).collect(),
        })
    }

    pub(crate) async fn status(&self, _: Empty, call: &Call) -> Outcome<Status> {
        let team = &call.caller.tenant;
        let bytes = self.shelf(team)?.turn().await?.used();
        let state = self.ledger.state().await?;
        let overview = state.hub.overview(team);
        Ok(Status {
            you: overview.team,
            component: overview.components.into_iter().map(views::node).collect(),
            open: overview.open.into_iter().map(|piece| state.piece(piece)).collect(),
            more: overview.more as u64,
            standing: overview.teams.into_iter().map(views::standing).collect(),
            hitch: self.watches.hitches(team).into_iter().chain(self.hooks.hitches(team)).collect(),
            bytes,
        })
    }
}
