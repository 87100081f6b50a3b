//! [`Pieces`]: the regression configurations, each made of its providers' pieces, and how a
//! result spreads through them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use soapstone_matrix::ComponentId;

use crate::assign::{Finished, Tries};
use crate::catalogue::{Catalogue, Entry, ShapeId, Versions};
use crate::select::Plan;
use crate::{Coverage, Hub, NoticeKind, Refusal, Status, Time};

/// A piece comes after its providers and its basis.
pub(crate) type PieceId = usize;

/// The same configuration before a release.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Basis {
    pub(crate) piece: PieceId,
    pub(crate) component: ComponentId,
    pub(crate) from: usize,
    pub(crate) to: usize,
}

pub(crate) struct Piece {
    /// A hash of the configuration.
    pub(crate) name: String,
    pub(crate) component: ComponentId,
    pub(crate) version: usize,
    pub(crate) providers: Vec<PieceId>,
    pub(crate) users: Vec<PieceId>,
    pub(crate) basis: Option<Basis>,
    successors: Vec<PieceId>,
    pub(crate) status: Status,
    /// When it got that status.
    pub(crate) since: Time,
    /// The failed piece that it waits for in vain.
    pub(crate) blocker: Option<PieceId>,
    pub(crate) plan: Plan,
    pub(crate) result: Option<Box<Finished>>,
    pub(crate) coverage: Option<Arc<Coverage>>,
    /// The assignments that are open.
    pub(crate) work: Vec<u64>,
    pub(crate) tries: Vec<Tries>,
    pub(crate) subscribers: BTreeSet<String>,
}

#[derive(Default)]
pub(crate) struct Pieces {
    all: Vec<Piece>,
    ids: HashMap<(ComponentId, usize, Vec<PieceId>), PieceId>,
    names: HashMap<String, PieceId>,
    pub(crate) of: HashMap<ComponentId, Vec<PieceId>>,
    /// Those that are waiting, ready or being tested.
    pub(crate) open: BTreeSet<PieceId>,
    /// For each component, the pieces that still have their coverage, the last used last.
    pub(crate) covered: HashMap<ComponentId, VecDeque<PieceId>>,
}

impl Index<PieceId> for Pieces {
    type Output = Piece;

    fn index(&self, id: PieceId) -> &Piece {
        &self.all[id]
    }
}

impl IndexMut<PieceId> for Pieces {
    fn index_mut(&mut self, id: PieceId) -> &mut Piece {
        &mut self.all[id]
    }
}

impl Status {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Passed | Self::Inherited | Self::External)
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Ready | Self::Testing)
    }
}

/// Finds the pieces of one choice of versions.
pub(crate) struct Finder {
    pub(crate) versions: Versions,
    found: HashMap<ShapeId, Result<Option<PieceId>, ComponentId>>,
}

impl Finder {
    pub(crate) fn new(versions: Versions) -> Self {
        Self { versions, found: HashMap::new() }
    }

    /// `None` if it was never derived. The error is a component that has no version here.
    pub(crate) fn find(&mut self, hub: &Hub, id: ShapeId) -> Result<Option<PieceId>, ComponentId> {
        if let Some(&found) = self.found.get(&id) {
            return found;
        }
        let shape = &hub.catalogue.shapes[id];
        let found = self.versions[shape.component].ok_or(shape.component).and_then(|version| {
            let mut providers = Vec::new();
            for &provider in &shape.providers {
                providers.push(self.find(hub, provider)?);
            }
            let key = |providers| (shape.component, version, providers);
            let providers: Option<Vec<_>> = providers.into_iter().collect();
            Ok(providers.and_then(|providers| hub.pieces.ids.get(&key(providers)).copied()))
        });
        self.found.insert(id, found);
        found
    }
}

impl Pieces {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn named(&self, name: &str) -> Result<PieceId, Refusal> {
        self.names.get(name).copied().ok_or_else(|| no_piece(name))
    }

    /// The piece and all that it stands on, providers first.
    pub(crate) fn below(&self, id: PieceId) -> BTreeSet<PieceId> {
        let (mut found, mut left) = (BTreeSet::from([id]), vec![id]);
        while let Some(next) = left.pop() {
            left.extend(self[next].providers.iter().filter(|&&one| found.insert(one)));
        }
        found
    }

    fn add(
        &mut self,
        catalogue: &Catalogue,
        key: (ComponentId, usize, Vec<PieceId>),
        basis: Option<Basis>,
    ) -> PieceId {
        let ((component, version, providers), id) = (key.clone(), self.all.len());
        let release = catalogue.entries[component].release(version);
        let mut words: Vec<&str> = providers.iter().map(|&one| self[one].name.as_str()).collect();
        words.sort_unstable();
        words.extend([release.component.as_str(), &release.version]);
        let name = blake3::hash(words.join("\n").as_bytes()).to_hex()[..24].to_owned();
        providers.iter().for_each(|&provider| self[provider].users.push(id));
        basis.iter().for_each(|basis| self[basis.piece].successors.push(id));
        self.ids.insert(key, id);
        self.names.insert(name.clone(), id);
        self.of.entry(component).or_default().push(id);
        self.open.insert(id);
        self.all.push(Piece {
            name,
            component,
            version,
            providers,
            users: Vec::new(),
            basis,
            successors: Vec::new(),
            status: Status::Waiting,
            since: 0,
            blocker: None,
            plan: Plan::default(),
            result: None,
            coverage: None,
            work: Vec::new(),
            tries: Vec::new(),
            subscribers: BTreeSet::new(),
        });
        id
    }
}

pub(crate) fn no_piece(name: &str) -> Refusal {
    Refusal::Unknown(format!("there is no piece `{name}` whose results are shared with this team"))
}

/// The pieces before and after one component takes another version.
struct Derivation {
    released: Option<ComponentId>,
    before: Finder,
    after: Finder,
}

impl Hub {
    pub(crate) fn entry(&self, id: PieceId) -> &Entry {
        &self.catalogue.entries[self.pieces[id].component]
    }

    /// Makes the regression configurations of a version among each of these others.
    pub(crate) fn derive(&mut self, component: ComponentId, version: usize, bases: &[Versions]) {
        let (first, above) = (self.pieces.len(), self.catalogue.above(component));
        for base in bases {
            let (before, mut after) = (Finder::new(base.clone()), Finder::new(base.clone()));
            after.versions[component] = Some(version);
            self.build_all(&above, &mut Derivation { released: Some(component), before, after });
        }
        self.begin(first..self.pieces.len());
        let mut told = BTreeSet::from([component]);
        for id in first..self.pieces.len() {
            let (piece, entry) = (&self.pieces[id], self.entry(id));
            if piece.plan.selection.is_some()
                && !entry.declared.external
                && told.insert(piece.component)
            {
                let (released, own) = (self.catalogue.label(component, version), self.label(id));
                let text = format!("{own} is to be tested on {released}: {}", piece.plan.reason);
                self.tell(&entry.owner.clone(), NoticeKind::Affected, id, text);
            }
        }
    }

    /// Follows a change of what components need, or of who shares what.
    pub(crate) fn redeclare(&mut self, changed: &[ComponentId]) -> Result<(), Refusal> {
        let (first, after) = (self.pieces.len(), Finder::new(self.catalogue.versions(None)?));
        self.build_all(
            changed,
            &mut Derivation { released: None, before: Finder::new(Vec::new()), after },
        );
        self.begin(first..self.pieces.len());
        let may_change = |&id: &PieceId| {
            let status = self.pieces[id].status;
            status.is_open() || matches!(status, Status::Blocked | Status::External)
        };
        self.settle((0..first).filter(may_change).collect());
        self.pieces.open.clone().into_iter().for_each(|id| self.queue(id));
        Ok(())
    }

    fn build_all(&mut self, components: &[ComponentId], derivation: &mut Derivation) {
        for &component in components {
            for shape in self.catalogue.entries[component].shapes.clone() {
                if derivation.released.is_none_or(|one| self.catalogue.shapes[shape].has(one)) {
                    self.build(shape, derivation);
                }
            }
        }
    }

    fn build(&mut self, id: ShapeId, derivation: &mut Derivation) -> Option<PieceId> {
        if let Some(known) = derivation.after.find(self, id).ok()? {
            return Some(known);
        }
        let (component, mut providers) = (self.catalogue.shapes[id].component, Vec::new());
        for provider in self.catalogue.shapes[id].providers.clone() {
            providers.push(self.build(provider, derivation)?);
        }
        let Derivation { released, before, after } = derivation;
        let basis = released.and_then(|component| {
            let (from, to) = (before.versions[component]?, after.versions[component]?);
            let piece = before.find(self, id).ok().flatten().filter(|_| from < to)?;
            Some(Basis { piece, component, from, to })
        });
        let key = (component, after.versions[component]?, providers);
        let piece = self.pieces.add(&self.catalogue, key, basis);
        after.found.insert(id, Ok(Some(piece)));
        Some(piece)
    }

    fn begin(&mut self, new: std::ops::Range<PieceId>) {
        for id in new.clone() {
            self.pieces[id].since = self.now;
            self.plan(id);
            // Its owner may now take a provider that is ready already.
            for provider in self.pieces[id].providers.clone() {
                if self.pieces[provider].status == Status::Ready {
                    self.queue_for(&self.entry(id).owner.clone(), provider);
                }
            }
        }
        self.settle(new.collect());
    }

    /// A piece's status as a team may know it. That it is blocked would tell of another's failure.
    pub(crate) fn status_for(&self, team: &str, id: PieceId) -> Status {
        match self.pieces[id].blocker {
            Some(blocker) if !self.entry(blocker).is_shared_with(team) => Status::Waiting,
            _ => self.pieces[id].status,
        }
    }

    /// A piece waits only for the providers whose results its owner may see.
    fn due(&self, id: PieceId) -> (Status, Option<PieceId>) {
        let (piece, entry) = (&self.pieces[id], self.entry(id));
        if let Some(result) = &piece.result {
            return (if result.has_passed { Status::Passed } else { Status::Failed }, None);
        }
        if !piece.work.is_empty() {
            // Like any pass, an inherited one stands while a team tests it anyway.
            let stands = piece.status == Status::Inherited && piece.plan.selection.is_none();
            return (if stands { Status::Inherited } else { Status::Testing }, None);
        }
        let mut status = match &piece.plan.selection {
            _ if entry.declared.external => Status::External,
            None => Status::Inherited,
            Some(_) => Status::Ready,
        };
        for &provider in &piece.providers {
            match self.status_for(&entry.owner, provider) {
                _ if !self.entry(provider).is_shared_with(&entry.owner) => {}
                Status::Failed => return (Status::Blocked, Some(provider)),
                Status::Blocked => return (Status::Blocked, self.pieces[provider].blocker),
                other if other.is_open() => status = Status::Waiting,
                _ => {}
            }
        }
        (status, None)
    }

    /// Brings these pieces' statuses up to date, and those of all that follow from them.
    pub(crate) fn settle(&mut self, mut left: BTreeSet<PieceId>) {
        while let Some(id) = left.pop_first() {
            if self.pieces[id]
                .plan
                .anchor
                .is_some_and(|anchor| !self.pieces[anchor].status.is_good())
            {
                (self.pieces[id].result, self.pieces[id].coverage) = (None, None);
                self.plan(id);
            }
            let (due, piece) = (self.due(id), &mut self.pieces[id]);
            let old = piece.status;
            if due == (old, piece.blocker) {
                continue;
            }
            (piece.status, piece.blocker) = due;
            let new = piece.status;
            // To a team that is told that it waits, a new time would tell of the hidden failure.
            if !matches!(new, Status::Waiting | Status::Blocked) {
                piece.since = self.now;
            }
            self.queue(id);
            if new.is_open() {
                self.pieces.open.insert(id);
            } else {
                self.pieces.open.remove(&id);
            }
            if old.is_open() && new.is_open() {
                continue;
            }
            if new == Status::Inherited {
                let carried = self.pieces[id].plan.carried.take();
                self.keep_coverage(id, carried);
            }
            self.announce(id);
            left.extend(&self.pieces[id].users);
            for successor in self.pieces[id].successors.clone() {
                self.plan(successor);
                left.insert(successor);
            }
            // Any later piece of its line may rest on the pass that is withdrawn.
            let mut later = if old.is_good() && !new.is_good() { vec![id] } else { Vec::new() };
            while let Some(next) = later.pop() {
                left.extend(&self.pieces[next].successors);
                later.extend(&self.pieces[next].successors);
            }
        }
    }

    /// Whether there was a result to tell of.
    pub(crate) fn tell_result(&mut self, team: &str, id: PieceId) -> bool {
        let kind = match self.status_for(team, id) {
            Status::Failed => NoticeKind::Failed,
            Status::Blocked => NoticeKind::Blocked,
            status if status.is_good() => NoticeKind::Passed,
            _ => return false,
        };
        self.tell(team, kind, id, self.sentence(team, id));
        true
    }

    fn announce(&mut self, id: PieceId) {
        let mut teams = std::mem::take(&mut self.pieces[id].subscribers);
        let piece = &self.pieces[id];
        if piece.result.is_some()
            || piece.status == Status::Blocked && piece.plan.selection.is_some()
        {
            teams.insert(self.entry(id).owner.clone());
        }
        if let Some(basis) = piece.basis.filter(|_| piece.status == Status::Failed) {
            teams.insert(self.catalogue.entries[basis.component].owner.clone());
        }
        teams.retain(|team| !self.tell_result(team, id));
        self.pieces[id].subscribers = teams;
    }
}
