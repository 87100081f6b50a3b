//! The hub's queries. Each is asked by a team, and gives only what that team may see.

use std::collections::BTreeSet;

use soapstone_matrix::ComponentId;
use soapstone_protocol::Locator;

use crate::catalogue::Sight;
use crate::pieces::{Finder, PieceId, no_piece};
use crate::{Coverage, Hub, Node, Overview, Part, Piece, Refusal, Standing, Status, Version, Work};

/// How many pieces the overview has of each component, and of those that are open.
const NEWEST: usize = 12;
const MOST_OPEN: usize = 100;
/// How many providers a sentence names.
const NAMED: usize = 8;

impl Hub {
    pub(crate) fn label(&self, id: PieceId) -> String {
        self.catalogue.label(self.pieces[id].component, self.pieces[id].version)
    }

    /// Such as `atm 1 on gate 2`. It names its direct providers, and the one whose release made it.
    pub(crate) fn describe(&self, id: PieceId) -> String {
        let piece = &self.pieces[id];
        let cause = piece.basis.filter(|basis| basis.component != piece.component);
        let cause = cause.map(|basis| self.catalogue.label(basis.component, basis.to));
        let direct = piece.providers.iter().take(NAMED).map(|&provider| self.label(provider));
        let on: Vec<String> = direct.chain(cause).collect::<BTreeSet<_>>().into_iter().collect();
        match piece.providers.len() {
            0 => self.label(id),
            1..=NAMED => format!("{} on {}", self.label(id), on.join(", ")),
            _ => format!("{} on {} and others", self.label(id), on.join(", ")),
        }
    }

    fn testers(&self, id: PieceId) -> Vec<String> {
        let piece = &self.pieces[id];
        match &piece.result {
            Some(result) => vec![result.team.clone()],
            None => {
                let open = piece.work.iter().filter_map(|work| self.assignments.get(work));
                open.map(|assignment| assignment.team.clone()).collect()
            }
        }
    }

    /// Why it has its status.
    fn reason(&self, team: &str, id: PieceId) -> String {
        let piece = &self.pieces[id];
        match (self.status_for(team, id), &piece.result, piece.blocker, piece.tries.last()) {
            (Status::Failed, Some(result), ..) if !result.summary.is_empty() => {
                result.summary.clone()
            }
            (Status::Failed, Some(result), ..) => result.failed.join(", "),
            (Status::Blocked, _, Some(blocker), _) => format!("{} failed", self.describe(blocker)),
            (Status::Waiting | Status::External, ..) => String::new(),
            (Status::Ready, _, _, Some(tries)) => {
                format!("{} could not test it: {}", tries.team, tries.why)
            }
            _ => piece.plan.reason.clone(),
        }
    }

    pub(crate) fn sentence(&self, team: &str, id: PieceId) -> String {
        let (status, testers) = (self.status_for(team, id), self.testers(id).join(" and "));
        let piece = &self.pieces[id];
        let anchor = piece.plan.anchor.map(|anchor| self.describe(anchor));
        let what = match status {
            Status::Waiting => "is untested, and waits for a provider's result".into(),
            Status::Ready => "is untested, and waits for an agent".into(),
            Status::Testing => format!("is being tested by {testers}"),
            Status::Passed => {
                let overruled = piece.result.as_ref().and_then(|result| result.overruled.as_ref());
                let after = overruled.map(|other| format!(", after it had failed for {other}"));
                let rest = anchor.as_ref().map(|anchor| {
                    format!(", and samples that did not have to run inherit the pass of {anchor}")
                });
                let (after, rest) = (after.unwrap_or_default(), rest.unwrap_or_default());
                format!("passed, as tested by {testers}{after}{rest}")
            }
            Status::Inherited => {
                format!("was not run, and inherits the pass of {}", anchor.as_deref().unwrap_or(""))
            }
            Status::External => "has no suite".into(),
            Status::Failed => format!("failed, as tested by {testers}"),
            Status::Blocked => "cannot be tested".into(),
        };
        match self.reason(team, id) {
            reason if reason.is_empty() || status == Status::Passed && anchor.is_none() => {
                format!("{} {what}", self.describe(id))
            }
            reason => format!("{} {what}: {reason}", self.describe(id)),
        }
    }

    pub(crate) fn shared_piece(&self, team: &str, name: &str) -> Result<PieceId, Refusal> {
        let id = self.pieces.named(name)?;
        self.entry(id).is_shared_with(team).then_some(id).ok_or_else(|| no_piece(name))
    }

    fn view(&self, team: &str, id: PieceId) -> Piece {
        let (piece, status) = (&self.pieces[id], self.status_for(team, id));
        let names = |id: PieceId| {
            let release = self.entry(id).release(self.pieces[id].version);
            (release.component.clone(), release.version.clone())
        };
        let ((component, version), result) = (names(id), piece.result.as_deref());
        Piece {
            id: piece.name.clone(),
            component,
            version,
            on: self.pieces.below(id).into_iter().filter(|&one| one != id).map(names).collect(),
            status,
            reason: self.reason(team, id),
            teams: self.testers(id),
            time: piece.since,
            millis: result.map(|result| result.millis),
            environment: result.and_then(|result| result.environment.clone()),
            log: result.and_then(|result| result.log.clone()),
        }
    }

    fn parts_of(&self, team: &str, id: PieceId) -> Vec<Part> {
        let part = |id: PieceId| {
            let (piece, entry) = (&self.pieces[id], self.entry(id));
            let release = entry.release(piece.version);
            let result = piece.result.as_ref().filter(|_| entry.is_shared_with(team));
            Part {
                component: release.component.clone(),
                version: release.version.clone(),
                piece: piece.name.clone(),
                contract: release.contract.clone(),
                source: release.source.clone(),
                environment: result.and_then(|result| result.environment.clone()),
            }
        };
        self.pieces.below(id).into_iter().map(part).collect()
    }

    /// What an agent holds.
    pub fn work(&self, team: &str, agent: &str) -> Option<Work> {
        let (id, assignment) = self.held(team, agent)?;
        Some(Work {
            id,
            piece: self.pieces[assignment.piece].name.clone(),
            parts: self.parts_of(team, assignment.piece),
            selection: assignment.plan.selection.clone().unwrap_or_default(),
            reason: assignment.plan.reason.clone(),
            lease: self.settings.lease,
        })
    }

    pub fn piece(&self, team: &str, id: &str) -> Result<Piece, Refusal> {
        Ok(self.view(team, self.shared_piece(team, id)?))
    }

    /// Providers first.
    pub fn parts(&self, team: &str, id: &str) -> Result<Vec<Part>, Refusal> {
        Ok(self.parts_of(team, self.shared_piece(team, id)?))
    }

    /// Only the pieces that later ones may still build on keep theirs.
    pub fn coverage(&self, team: &str, id: &str) -> Result<Option<&Coverage>, Refusal> {
        Ok(self.pieces[self.shared_piece(team, id)?].coverage.as_deref())
    }

    fn newest(&self, component: ComponentId) -> impl Iterator<Item = PieceId> {
        self.pieces.of.get(&component).into_iter().flatten().rev().copied()
    }

    /// Newest first.
    pub fn results(
        &self,
        team: &str,
        component: Option<&str>,
        version: Option<&str>,
        most: usize,
    ) -> Result<Vec<Piece>, Refusal> {
        let Some(name) = component else {
            if version.is_some() {
                return Err(Refusal::Invalid("a version needs its component".into()));
            }
            let all =
                (0..self.pieces.len()).rev().filter(|&id| self.entry(id).is_shared_with(team));
            return Ok(all.take(most).map(|id| self.view(team, id)).collect());
        };
        let component = self.catalogue.known(team, name)?;
        let entry = &self.catalogue.entries[component];
        if !entry.is_shared_with(team) {
            let text = format!("the results of `{name}` are not shared with the team `{team}`");
            return Err(Refusal::Forbidden(text));
        }
        let version = version.map(|version| entry.find(version)).transpose()?;
        let own = self
            .newest(component)
            .filter(|&id| version.is_none_or(|at| self.pieces[id].version == at));
        Ok(own.take(most).map(|id| self.view(team, id)).collect())
    }

    /// Oldest first.
    pub fn versions(&self, team: &str, component: &str) -> Result<Vec<Version>, Refusal> {
        let id = self.catalogue.known(team, component)?;
        let has_files = self.catalogue.sights(team)[id] >= Sight::Releases;
        let releases = self.catalogue.entries[id].releases.iter().map(|(time, release)| Version {
            version: release.version.clone(),
            time: *time,
            contract: release.contract.clone().filter(|_| has_files),
            source: release.source.clone().filter(|_| has_files),
        });
        Ok(releases.collect())
    }

    /// Whether it is a contract, an environment or a log that the team may see.
    pub fn may_read(&self, team: &str, file: &Locator) -> bool {
        let sights = self.catalogue.sights(team);
        self.files.get(file).is_some_and(|all| all.iter().any(|&(id, least)| sights[id] >= least))
    }

    pub fn owner(&self, component: &str) -> Option<&str> {
        Some(&self.catalogue.entries[self.catalogue.id(component)?].owner)
    }

    /// Whether any piece still waits for its result.
    pub fn is_busy(&self) -> bool {
        !self.pieces.open.is_empty()
    }

    fn node(&self, team: &str, id: ComponentId, sights: &[Sight], latest: &mut Finder) -> Node {
        let (catalogue, entry) = (&self.catalogue, &self.catalogue.entries[id]);
        let shared = sights[id] == Sight::Results;
        let is_seen =
            |name: &&String| catalogue.id(name).is_some_and(|id| sights[id] > Sight::Nothing);
        let needs =
            entry.declared.needs.iter().map(|one| one.iter().filter(is_seen).cloned().collect());
        let version = |at: usize| entry.release(at).version.clone();
        let places = catalogue.environments.iter();
        let pieces =
            entry.shapes.iter().filter_map(|&shape| latest.find(self, shape).ok().flatten());
        let statuses = pieces.filter(|_| shared).map(|piece| self.status_for(team, piece));
        Node {
            name: entry.declared.name.clone(),
            owner: entry.owner.clone(),
            needs: needs.filter(|choices: &Vec<String>| !choices.is_empty()).collect(),
            latest: entry.latest().map(version),
            releases: entry.releases.len(),
            deployed: places
                .filter_map(|(name, all)| Some((name.clone(), version(*all.get(&id)?))))
                .collect(),
            status: statuses.max_by_key(|&one| {
                (one == Status::Failed, one == Status::Blocked, one.is_open(), one)
            }),
            shared,
        }
    }

    pub fn overview(&self, team: &str) -> Overview {
        let sights = self.catalogue.sights(team);
        let seen =
            || self.catalogue.bottom_up().iter().copied().filter(|&id| sights[id] > Sight::Nothing);
        let mut latest = Finder::new(self.catalogue.versions(None).unwrap_or_default());
        let components: Vec<Node> =
            seen().map(|id| self.node(team, id, &sights, &mut latest)).collect();
        let shared = seen().filter(|&id| sights[id] == Sight::Results);
        let is_shared = |&id: &PieceId| sights[self.pieces[id].component] == Sight::Results;
        // One that seems to wait must be listed with those that do.
        let is_open =
            |&id: &PieceId| self.status_for(team, id).is_open() || !self.pieces[id].work.is_empty();
        let mut open: Vec<PieceId> =
            (0..self.pieces.len()).filter(is_shared).filter(is_open).collect();
        open.sort_by_key(|&id| self.pieces[id].work.is_empty());
        let owners: BTreeSet<&str> =
            components.iter().map(|node| node.owner.as_str()).chain([team]).collect();
        let standing = |name: &str| {
            let own = self.teams.get(name)?;
            Some(Standing {
                team: name.into(),
                agents: own.agents.values().filter(|agent| self.now < agent.until).count(),
                available: own.idle(self.now).next().is_some(),
                performance: own.performance,
                assigned: own.assigned,
                failures: own.failures,
                failure_rate: own.failure_rate(),
                expected_performance: own.expected_performance(),
            })
        };
        Overview {
            team: team.into(),
            matrix: shared
                .flat_map(|id| self.newest(id).take(NEWEST))
                .map(|id| self.view(team, id))
                .collect(),
            more: open.len().saturating_sub(MOST_OPEN),
            open: open.into_iter().take(MOST_OPEN).map(|id| self.view(team, id)).collect(),
            teams: owners.into_iter().filter_map(standing).collect(),
            components,
        }
    }
}
