//! Algorithm 1: each piece goes to the available team with the lowest expected performance factor,
//! and to the next when that one fails or goes silent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use soapstone_matrix::ComponentId;
use soapstone_protocol::Locator;
use soapstone_source::excerpt;

use crate::catalogue::{Sight, check_name};
use crate::command::What;
use crate::pieces::PieceId;
use crate::select::Plan;
use crate::{Hub, NoticeKind, Outcome, Refusal, Report, Selection, Status, Time};

/// The paper's failure rate of a new team. It counts as one execution, so that a first failure
/// does not make the expected factor infinite.
const FIRST_RATE: f64 = 0.1;
/// A piece that no one whom it concerns has taken for so many leases may go to any direct user.
const PATIENCE: u64 = 10;
/// The pause between a team's tries doubles, up to this many times.
const DOUBLINGS: u32 = 7;
const LONGEST_SUMMARY: usize = 2000;

pub(crate) struct Team {
    pub(crate) performance: f64,
    pub(crate) assigned: u64,
    pub(crate) failures: u64,
    pub(crate) agents: BTreeMap<String, Agent>,
    /// The ready pieces that it may be given.
    queue: BTreeMap<ComponentId, BTreeSet<PieceId>>,
}

#[derive(Default)]
pub(crate) struct Agent {
    /// It is available until then.
    pub(crate) until: Time,
    tests: BTreeSet<String>,
    pub(crate) work: Option<u64>,
}

pub(crate) struct Assignment {
    pub(crate) team: String,
    agent: String,
    pub(crate) piece: PieceId,
    pub(crate) plan: Plan,
    until: Time,
    /// The piece had failed when it was given, so a pass is meant to replace that.
    is_retest: bool,
    end: Option<Result<Outcome, String>>,
}

/// How often a team has failed to run a piece's suite.
pub(crate) struct Tries {
    pub(crate) team: String,
    pub(crate) count: u32,
    pub(crate) why: String,
    last: Time,
}

pub(crate) struct Finished {
    pub(crate) team: String,
    pub(crate) has_passed: bool,
    /// The team whose failure this pass has replaced.
    pub(crate) overruled: Option<String>,
    pub(crate) summary: String,
    pub(crate) failed: Vec<String>,
    pub(crate) millis: u64,
    pub(crate) environment: Option<Locator>,
    pub(crate) log: Option<Locator>,
}

/// Why a team would test a piece, the best reason first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    /// It must build the piece anyway, to test its own component on it.
    AffectedUser,
    Owner,
    User,
}

impl Default for Team {
    fn default() -> Self {
        Self {
            performance: 1.0,
            assigned: 0,
            failures: 0,
            agents: BTreeMap::new(),
            queue: BTreeMap::new(),
        }
    }
}

impl Team {
    /// Equation 2.
    pub(crate) fn failure_rate(&self) -> f64 {
        (self.failures as f64 + FIRST_RATE) / (self.assigned as f64 + 1.0)
    }

    /// Equation 3.
    pub(crate) fn expected_performance(&self) -> f64 {
        self.performance / (1.0 - self.failure_rate())
    }

    pub(crate) fn idle(&self, now: Time) -> impl Iterator<Item = (&String, &Agent)> {
        self.agents.iter().filter(move |(_, agent)| agent.work.is_none() && now < agent.until)
    }

    /// Its idle agent for a component that was heard from last.
    fn agent_for(&self, component: &str, now: Time) -> Option<&String> {
        let able = self.idle(now).filter(|(_, agent)| agent.tests.contains(component));
        able.max_by_key(|(_, agent)| agent.until).map(|(name, _)| name)
    }
}

fn no_work(work: u64) -> Refusal {
    Refusal::Unknown(format!("there is no work {work}"))
}

impl Hub {
    fn lease_end(&self) -> Time {
        self.now.saturating_add(self.settings.lease)
    }

    /// After a restart, agents get a whole lease to say that they still hold their work.
    pub fn resume(&mut self, now: Time) {
        self.now = now;
        let until = self.lease_end();
        self.assignments.values_mut().for_each(|assignment| assignment.until = until);
    }

    /// Whether there may be work for it.
    pub(crate) fn offer(
        &mut self,
        team: &str,
        agent: String,
        tests: Vec<String>,
        holding: Option<u64>,
    ) -> Result<bool, Refusal> {
        check_name("an agent", &agent)?;
        let own = self.team(team).agents.entry(agent.clone()).or_default();
        own.tests = tests.into_iter().collect();
        let is_idle = own.work.is_none();
        self.renew(team, &agent, holding, self.lease_end());
        Ok(is_idle && !self.team(team).queue.is_empty())
    }

    /// An agent counts as alive until then, and so does its lease if it knows of its work.
    pub(crate) fn renew(&mut self, team: &str, agent: &str, holding: Option<u64>, until: Time) {
        let Some(agent) = self.teams.get_mut(team).and_then(|team| team.agents.get_mut(agent))
        else {
            return;
        };
        agent.until = until;
        let held =
            holding.filter(|_| holding == agent.work).and_then(|id| self.assignments.get_mut(&id));
        held.into_iter().for_each(|held| held.until = until);
    }

    pub(crate) fn leave(&mut self, team: &str, agent: &str) -> Option<What> {
        let agent = self.teams.get_mut(team)?.agents.get_mut(agent)?;
        agent.until = 0;
        Some(What::Lapsed { work: agent.work?, why: "its agent stopped".into(), fault: false })
    }

    pub(crate) fn take(
        &self,
        team: &str,
        agent: String,
        piece: String,
    ) -> Result<Option<What>, Refusal> {
        check_name("an agent", &agent)?;
        let id = self.shared_piece(team, &piece)?;
        let above = self.catalogue.above(self.pieces[id].component);
        if !above.into_iter().any(|one| self.catalogue.entries[one].owner == team) {
            let label = self.label(id);
            return Err(Refusal::Forbidden(format!(
                "only its owner and its users may test {label}"
            )));
        }
        match self.held(team, &agent) {
            None => {
                Ok(Some(What::Assigned { work: self.assignments.len() as u64 + 1, piece, agent }))
            }
            Some((_, held)) if held.piece == id => Ok(None),
            Some((work, _)) => {
                Err(Refusal::Conflict(format!("the agent `{agent}` still holds work {work}")))
            }
        }
    }

    pub(crate) fn held(&self, team: &str, agent: &str) -> Option<(u64, &Assignment)> {
        let work = self.teams.get(team)?.agents.get(agent)?.work?;
        Some((work, self.assignments.get(&work)?))
    }

    pub(crate) fn report(&self, team: &str, report: Report) -> Result<Option<What>, Refusal> {
        let work = report.work;
        let assignment = self.assignments.get(&work).ok_or_else(|| no_work(work))?;
        match &assignment.end {
            _ if assignment.team != team => {
                Err(Refusal::Forbidden(format!("work {work} was not given to the team `{team}`")))
            }
            None => Ok(Some(What::Reported(Arc::new(report)))),
            Some(Ok(outcome)) if *outcome == report.outcome => Ok(None),
            Some(Ok(_)) => {
                Err(Refusal::Conflict(format!("work {work} has another result already")))
            }
            Some(Err(why)) => Err(Refusal::Conflict(format!("work {work} was taken back: {why}"))),
        }
    }

    /// The teams that own a piece or one that stands directly on it, and may see its result.
    fn interested(&self, id: PieceId) -> BTreeMap<&str, Interest> {
        let mut teams = BTreeMap::from([(self.entry(id).owner.as_str(), Interest::Owner)]);
        for &user in &self.pieces[id].users {
            let (piece, entry) = (&self.pieces[user], self.entry(user));
            let is_affected = piece.plan.selection.is_some() && !entry.declared.external;
            let interest = if is_affected { Interest::AffectedUser } else { Interest::User };
            if self.entry(id).is_shared_with(&entry.owner) {
                teams
                    .entry(&entry.owner)
                    .and_modify(|own| *own = interest.min(*own))
                    .or_insert(interest);
            }
        }
        teams
    }

    /// Puts a ready piece in the queues of those who may test it. Others leave them as they are met.
    pub(crate) fn queue(&mut self, id: PieceId) {
        if self.pieces[id].status == Status::Ready {
            for name in self.interested(id).into_keys().map(String::from).collect::<Vec<_>>() {
                self.queue_for(&name, id);
            }
        }
    }

    pub(crate) fn queue_for(&mut self, team: &str, id: PieceId) {
        let component = self.pieces[id].component;
        self.team(team).queue.entry(component).or_default().insert(id);
    }

    /// The team that is to test a piece now, and its agent.
    fn choose(&self, id: PieceId) -> Option<(String, String)> {
        let (piece, Self { settings, now, .. }) = (&self.pieces[id], self);
        let has_waited =
            |since: Time, leases: u64| now.saturating_sub(since) / settings.lease.max(1) >= leases;
        let candidates = self.interested(id).into_iter().filter_map(|(name, interest)| {
            let team = self.teams.get(name)?;
            let agent = team.agent_for(self.catalogue.name(piece.component), *now)?;
            let tries = piece.tries.iter().find(|tries| tries.team == name);
            let has_paused = tries.is_none_or(|tries| {
                let over = tries.count.checked_sub(settings.attempts);
                over.is_none_or(|over| has_waited(tries.last, 1 << over.min(DOUBLINGS)))
            });
            let is_asked = interest != Interest::User || has_waited(piece.since, PATIENCE);
            let rank = (tries.map_or(0, |tries| tries.count), interest);
            (has_paused && is_asked).then_some((rank, team.expected_performance(), name, agent))
        });
        let best = candidates.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.map(|(_, _, team, agent)| (team.into(), agent.clone()))
    }

    /// Hands out all that can be, the oldest first.
    pub(crate) fn dispatch(&mut self) {
        let mut next = 0;
        while let Some(id) = self.next_ready(next) {
            if let Some((team, agent)) = self.choose(id) {
                let (work, piece) =
                    (self.assignments.len() as u64 + 1, self.pieces[id].name.clone());
                self.record(&team, What::Assigned { work, piece, agent }).ok();
            }
            next = id + 1;
        }
    }

    /// The first ready piece from this one on that some idle agent has commands for.
    fn next_ready(&mut self, from: PieceId) -> Option<PieceId> {
        let mut first: Option<PieceId> = None;
        let may_take =
            |team: &&mut Team| !team.queue.is_empty() && team.idle(self.now).next().is_some();
        for team in self.teams.values_mut().filter(may_take) {
            let mut queue = std::mem::take(&mut team.queue);
            queue.retain(|&component, ids| {
                let is_able = team.agent_for(self.catalogue.name(component), self.now).is_some();
                while let Some(&id) = ids.range(from..).next() {
                    if self.pieces[id].status == Status::Ready {
                        first = first.into_iter().chain(is_able.then_some(id)).min();
                        break;
                    }
                    ids.remove(&id);
                }
                !ids.is_empty()
            });
            team.queue = queue;
        }
        first
    }

    pub(crate) fn assign(&mut self, team: &str, agent: &str, work: u64, id: PieceId) {
        let (until, piece) = (self.lease_end(), &mut self.pieces[id]);
        let plan = match piece.plan.selection.is_some() && piece.result.is_none() {
            true => piece.plan.clone(),
            false => Plan::everything("a team asked to test it".into()),
        };
        let is_retest = piece.status == Status::Failed;
        piece.work.push(work);
        self.team(team).agents.entry(agent.into()).or_default().work = Some(work);
        let text = format!("{} is yours to test: {}", self.describe(id), plan.reason);
        let (name, agent) = (team.into(), agent.into());
        self.assignments.insert(
            work,
            Assignment { team: name, agent, piece: id, plan, until, is_retest, end: None },
        );
        self.tell(team, NoticeKind::Assigned, id, text);
        self.settle([id].into());
    }

    pub(crate) fn end_leases(&mut self) {
        let (now, mut silent) = (self.now, Vec::new());
        for (name, team) in &mut self.teams {
            team.agents.retain(|_, agent| agent.work.is_some() || now < agent.until);
            let work = team.agents.values().filter_map(|agent| agent.work);
            let ended =
                work.filter(|work| self.assignments.get(work).is_some_and(|one| one.until <= now));
            silent.extend(ended.map(|work| (name.clone(), work)));
        }
        for (team, work) in silent {
            self.record(
                &team,
                What::Lapsed { work, why: "its agent went silent".into(), fault: true },
            )
            .ok();
        }
    }

    /// Frees the agent, and gives the team, the piece and what was planned for it.
    fn close(
        &mut self,
        work: u64,
        end: Result<Outcome, String>,
    ) -> Result<(String, PieceId, Plan), Refusal> {
        let assignment = self.assignments.get_mut(&work).ok_or_else(|| no_work(work))?;
        let agent = self
            .teams
            .get_mut(&assignment.team)
            .and_then(|team| team.agents.get_mut(&assignment.agent));
        if let Some(agent) = agent {
            agent.work = None;
            // It has to offer itself again.
            agent.until = if end.is_err() { 0 } else { agent.until };
        }
        assignment.end = Some(end);
        self.pieces[assignment.piece].work.retain(|&other| other != work);
        Ok((assignment.team.clone(), assignment.piece, std::mem::take(&mut assignment.plan)))
    }

    fn blame(&mut self, name: &str, id: PieceId, why: &str) {
        let team = self.team(name);
        (team.assigned, team.failures) = (team.assigned + 1, team.failures + 1);
        let all = &mut self.pieces[id].tries;
        let earlier = all.iter().position(|tries| tries.team == name).map(|at| all.remove(at));
        let (count, why) =
            (earlier.map_or(1, |tries| tries.count + 1), excerpt(why, LONGEST_SUMMARY));
        all.push(Tries { team: name.into(), count, why: why.clone(), last: self.now });
        if count == self.settings.attempts {
            let text =
                format!("{name} could not test {} in {count} tries: {why}", self.describe(id));
            self.tell(&self.entry(id).owner.clone(), NoticeKind::Stuck, id, text);
        }
    }

    pub(crate) fn lapse(&mut self, work: u64, why: &str, fault: bool) -> Result<(), Refusal> {
        let (team, id, _) = self.close(work, Err(why.into()))?;
        if fault {
            self.blame(&team, id, why);
        }
        self.tell(
            &team,
            NoticeKind::Lapsed,
            id,
            format!("{} was taken back: {why}", self.describe(id)),
        );
        self.settle([id].into());
        Ok(())
    }

    pub(crate) fn conclude(&mut self, report: &Report) -> Result<(), Refusal> {
        let (team, id, plan) = self.close(report.work, Ok(report.outcome))?;
        let has_passed = report.outcome == Outcome::Passed;
        // Of two teams that test at once, the one that finds a fault is believed.
        let is_outweighed = has_passed
            && self.pieces[id].status == Status::Failed
            && self.assignments.get(&report.work).is_some_and(|one| !one.is_retest);
        if report.outcome == Outcome::Broken {
            self.blame(&team, id, &report.summary);
        } else {
            self.team(&team).assigned += 1;
        }
        if report.outcome != Outcome::Broken && !is_outweighed {
            let Report { failed, millis, environment, log, .. } = report;
            self.hold(self.pieces[id].component, Sight::Results, environment.iter().chain(log));
            let piece = &mut self.pieces[id];
            // A pass of some samples holds only as long as the one that stands for the rest.
            let anchor = plan.anchor.filter(|_| has_passed);
            (piece.plan, piece.coverage) = (Plan { anchor, ..Plan::everything(plan.reason) }, None);
            let overruled = piece
                .result
                .take()
                .filter(|_| has_passed)
                .and_then(|old| if old.has_passed { old.overruled } else { Some(old.team) });
            piece.result = Some(Box::new(Finished {
                team,
                has_passed,
                overruled,
                summary: excerpt(report.summary.trim(), LONGEST_SUMMARY),
                failed: failed.clone(),
                millis: *millis,
                environment: environment.clone(),
                log: log.clone(),
            }));
            if has_passed {
                let carried = Arc::unwrap_or_clone(plan.carried.unwrap_or_default());
                let ran = plan.selection.unwrap_or(Selection::All);
                self.keep_coverage(id, Some(Arc::new(carried.renewed(&ran, &report.coverage))));
            }
        }
        self.settle([id].into());
        Ok(())
    }
}
