//! [`Hub`]: checks each command, and turns it into facts. Only a fact changes what must last.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use soapstone_matrix::ComponentId;
use soapstone_protocol::Locator;

use crate::assign::{Assignment, Team};
use crate::catalogue::{Catalogue, Sight, check_name};
use crate::command::What;
use crate::pieces::{PieceId, Pieces};
use crate::{Command, Component, Effects, Fact, Notice, NoticeKind, Refusal, Release, Time};

/// The version of the facts' form.
pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// An agent that is silent for so many milliseconds is not available, and loses its work.
    pub lease: u64,
    /// How often a team may try a piece before it has to pause between its tries.
    pub attempts: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { lease: 30_000, attempts: 3 }
    }
}

#[derive(Default)]
pub struct Hub {
    pub(crate) settings: Settings,
    pub(crate) catalogue: Catalogue,
    pub(crate) pieces: Pieces,
    pub(crate) teams: BTreeMap<String, Team>,
    pub(crate) assignments: HashMap<u64, Assignment>,
    /// Whose each file is, and how much of that component a team must see to read it.
    pub(crate) files: HashMap<Locator, Vec<(ComponentId, Sight)>>,
    pub(crate) now: Time,
    effects: Effects,
}

impl Hub {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Takes up one line of the journal. Its notices were sent when it was new.
    pub fn replay(&mut self, fact: Fact) -> Result<(), Refusal> {
        self.now = fact.time;
        let applied = self.apply(&fact.team, &fact.what);
        self.effects = Effects::default();
        applied
    }

    pub fn handle(&mut self, team: &str, command: Command, now: Time) -> Result<Effects, Refusal> {
        self.now = now;
        let what = match command {
            Command::Register(components) => self.registration(team, components),
            Command::Release(release) => self.release(team, release)?,
            Command::Deploy { component, version, environment } => {
                let id = self.catalogue.owned(team, &component)?;
                check_name("an environment", &environment)?;
                let new =
                    version.as_ref().map(|one| self.catalogue.entries[id].find(one)).transpose()?;
                let old =
                    self.catalogue.environments.get(&environment).and_then(|all| all.get(&id));
                (old.copied() != new).then_some(What::Deployed { component, version, environment })
            }
            Command::Verify(question) => {
                let pieces = self.pieces.len();
                self.record(team, What::Asked(question))?;
                // A pipeline may ask again and again, and only a new piece is worth a fact.
                self.effects.facts.pop_if(|_| self.pieces.len() == pieces);
                None
            }
            Command::Benchmark { team_micros, hub_micros } => match team_micros.min(hub_micros) {
                0 => return Err(Refusal::Invalid("a benchmark cannot take no time".into())),
                _ => Some(What::Measured { factor: team_micros as f64 / hub_micros as f64 }),
            },
            Command::Offer { agent, tests, holding } => {
                if !self.offer(team, agent, tests, holding)? {
                    return Ok(Effects::default());
                }
                None
            }
            Command::Leave { agent } => self.leave(team, &agent),
            Command::Take { agent, piece } => self.take(team, agent, piece)?,
            Command::Subscribe { piece } => self.subscription(team, piece)?,
            Command::Report(report) => self.report(team, report)?,
        };
        what.map(|what| self.record(team, what)).transpose()?;
        self.dispatch();
        Ok(std::mem::take(&mut self.effects))
    }

    /// Lets time pass: work whose lease has ended goes to the next team.
    pub fn tick(&mut self, now: Time) -> Effects {
        self.now = now;
        self.end_leases();
        self.dispatch();
        std::mem::take(&mut self.effects)
    }

    fn registration(&self, team: &str, components: Vec<Component>) -> Option<What> {
        let is_known = |new: &Component| {
            let entry = self.catalogue.id(&new.name).map(|id| &self.catalogue.entries[id]);
            entry.is_some_and(|entry| entry.owner == team && entry.declared == *new)
        };
        (!components.iter().all(is_known)).then_some(What::Registered(components))
    }

    fn release(&self, team: &str, release: Release) -> Result<Option<What>, Refusal> {
        let Release { component, version, .. } = &release;
        let entry = &self.catalogue.entries[self.catalogue.owned(team, component)?];
        check_name("a version", version)?;
        release.changes.as_ref().map(|changes| entry.find(&changes.since)).transpose()?;
        let other = match entry.position(version).map(|at| entry.release(at)) {
            None => return Ok(Some(What::Released(Arc::new(release)))),
            Some(old) if old.contract != release.contract => "contract",
            Some(old) if old.source != release.source => "source",
            Some(_) => return Ok(None),
        };
        Err(Refusal::Conflict(format!(
            "`{component}` {version} was released already with another {other}; give this one a new version"
        )))
    }

    fn subscription(&mut self, team: &str, piece: String) -> Result<Option<What>, Refusal> {
        let id = self.shared_piece(team, &piece)?;
        if self.tell_result(team, id) {
            return Ok(None);
        }
        Ok((!self.pieces[id].subscribers.contains(team)).then_some(What::Subscribed { piece }))
    }

    pub(crate) fn record(&mut self, team: &str, what: What) -> Result<(), Refusal> {
        self.apply(team, &what)?;
        self.effects.facts.push(Fact { time: self.now, team: team.into(), what });
        Ok(())
    }

    fn apply(&mut self, team: &str, what: &What) -> Result<(), Refusal> {
        match what {
            What::Registered(components) => {
                let changed = self.catalogue.register(team, components)?;
                self.team(team);
                self.redeclare(&changed)?;
            }
            What::Released(release) => {
                let id = self.catalogue.owned(team, &release.component)?;
                let places = self.catalogue.environments.keys().map(|name| Some(name.as_str()));
                let bases = [None].into_iter().chain(places).map(|at| self.catalogue.versions(at));
                let bases: Vec<_> = bases.collect::<Result<_, _>>()?;
                let version = self.catalogue.entries[id].publish(release.clone(), self.now);
                self.hold(id, Sight::Releases, release.contract.iter());
                self.derive(id, version, &bases);
            }
            What::Deployed { component, version, environment } => {
                let id = self.catalogue.owned(team, component)?;
                let version =
                    version.as_ref().map(|one| self.catalogue.entries[id].find(one)).transpose()?;
                let deployed = self.catalogue.environments.entry(environment.clone()).or_default();
                match version {
                    Some(version) => deployed.insert(id, version),
                    None => deployed.remove(&id),
                };
            }
            What::Asked(question) => {
                let id = self.catalogue.owned(team, &question.component)?;
                let version = self.catalogue.entries[id].find(&question.version)?;
                let base = self.catalogue.versions(question.environment.as_deref())?;
                self.derive(id, version, &[base]);
            }
            What::Measured { factor } => self.team(team).performance = *factor,
            What::Assigned { work, piece, agent } => {
                self.assign(team, agent, *work, self.pieces.named(piece)?);
            }
            What::Subscribed { piece } => {
                let id = self.pieces.named(piece)?;
                self.pieces[id].subscribers.insert(team.into());
            }
            What::Reported(report) => self.conclude(report)?,
            What::Lapsed { work, why, fault } => self.lapse(*work, why, *fault)?,
        }
        Ok(())
    }

    pub(crate) fn team(&mut self, name: &str) -> &mut Team {
        self.teams.entry(name.into()).or_default()
    }

    pub(crate) fn hold<'a>(
        &mut self,
        component: ComponentId,
        sight: Sight,
        files: impl Iterator<Item = &'a Locator>,
    ) {
        for file in files {
            let holders = self.files.entry(file.clone()).or_default();
            if !holders.contains(&(component, sight)) {
                holders.push((component, sight));
            }
        }
    }

    /// Every notice is about a piece, so this one check keeps them all from other teams.
    pub(crate) fn tell(&mut self, team: &str, kind: NoticeKind, id: PieceId, text: String) {
        let (piece, entry) = (&self.pieces[id], self.entry(id));
        if entry.is_shared_with(team) {
            let Release { component, version, .. } = entry.release(piece.version);
            let (component, version, piece) =
                (component.clone(), version.clone(), piece.name.clone());
            self.effects.notices.push(Notice {
                team: team.into(),
                kind,
                component,
                version,
                piece,
                text,
            });
        }
    }
}
