//! [`Builder`]: how a coordinated team comes by a piece's providers, and how long that takes.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::Use;
use super::world::World;
use crate::pieces::PieceId;
use crate::{Granularity, Hub, Status, Time};

/// How many prefixes fit in an agent's room for them.
const ROOM: usize = 64;

type Prefix = BTreeSet<PieceId>;

pub(super) struct Builder<'a> {
    world: &'a World<'a>,
    machine: usize,
    /// As in the paper, the team has at hand whatever it has once built or restored.
    at_hand: Option<HashSet<PieceId>>,
    /// Otherwise it does as `hub agent` does. The last to be used is the first.
    kept: VecDeque<Prefix>,
    /// How many of those the latest try has used or made.
    latest: usize,
}

impl<'a> Builder<'a> {
    pub(super) fn new(world: &'a World<'a>, machine: usize, select: Granularity) -> Self {
        let at_hand = (select == Granularity::Suite).then(HashSet::new);
        Self { world, machine, at_hand, kept: VecDeque::new(), latest: 0 }
    }

    /// All that comes before a piece's test.
    pub(super) fn build(&mut self, hub: &Hub, id: PieceId) -> Vec<(Use, Time)> {
        let (world, machine) = (self.world, self.machine);
        let assumed = |name| world.history.assumptions.get(name);
        let time = |parts: &Prefix, share: f64| -> Time {
            let one =
                |&part: &PieceId| world.time(machine, hub.pieces[part].component, [share, 0.0]);
            parts.iter().map(one).sum()
        };
        let mut providers = hub.pieces.below(id);
        providers.remove(&id);
        let is_saved = |&part: &PieceId| hub.pieces[part].status == Status::Passed;
        let (restored, built, saved): (Prefix, Prefix, _) = match &mut self.at_hand {
            Some(at_hand) => {
                let new = providers.into_iter().filter(|&part| at_hand.insert(part));
                let (restored, built) = new.partition(is_saved);
                (restored, built, Vec::new())
            }
            None => {
                let shares = assumed("environments") > 0.0;
                let shared = providers.iter().copied().filter(|part| shares && is_saved(part));
                let shared = shared.map(|part| hub.pieces.below(part)).max_by_key(Prefix::len);
                let start = self.start(&providers, shared.unwrap_or_default());
                let (built, mut prefix, mut saved) =
                    (&providers - &start, start.clone(), Vec::new());
                for &part in built.iter().filter(|_| assumed("keep") > 0.0) {
                    prefix.insert(part);
                    saved.push(prefix.clone());
                    self.keep(prefix.clone());
                }
                saved.extend(shares.then(|| hub.pieces.below(id)));
                (start, built, saved)
            }
        };
        let saving: Time = saved.iter().map(|prefix| time(prefix, assumed("save"))).sum();
        vec![
            (Use::RestoringAndSaving, time(&restored, assumed("restore")) + saving),
            (Use::ProviderBuilds, time(&built, 1.0)),
            (Use::OwnBuilds, time(&[id].into(), 1.0)),
        ]
    }

    /// The kept prefix that holds the most of the providers, unless the hub's holds more.
    fn start(&mut self, providers: &Prefix, shared: Prefix) -> Prefix {
        self.latest = 0;
        let fits =
            |&at: &usize| self.kept[at].len() >= shared.len() && self.kept[at].is_subset(providers);
        let best = (0..self.kept.len()).rev().filter(fits).max_by_key(|&at| self.kept[at].len());
        let own = best.and_then(|at| self.kept.remove(at));
        own.inspect(|own| self.keep(own.clone())).unwrap_or(shared)
    }

    fn keep(&mut self, prefix: Prefix) {
        self.kept.push_front(prefix);
        self.kept.truncate(ROOM);
        self.latest += 1;
    }

    /// An agent distrusts the builds of a try that broke, and has none after a restart.
    pub(super) fn break_off(&mut self, is_silent: bool) {
        self.kept.drain(..if is_silent { ROOM } else { self.latest }.min(self.kept.len()));
    }

    pub(super) fn finish(&mut self, id: PieceId) {
        if let Some(at_hand) = &mut self.at_hand {
            at_hand.insert(id);
        }
    }
}
