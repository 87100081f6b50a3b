//! The strategies without a coordinator, in which each team works through its own configurations.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};

use super::world::{DOWNTIME, World};
use super::{Script, Strategy, Tally};
use crate::Time;
use crate::pieces::PieceId;

#[derive(Default)]
struct Team {
    /// Its own pieces, in order.
    jobs: VecDeque<PieceId>,
    /// What is left of the one that it works on, and when it began that.
    steps: VecDeque<PieceId>,
    began: Time,
    event: usize,
    built: HashSet<PieceId>,
}

struct Replay<'a> {
    world: &'a World<'a>,
    script: &'a Script,
    strategy: Strategy,
    /// When each piece's result is in the repository.
    published: HashMap<PieceId, Time>,
    tally: Tally,
}

impl Replay<'_> {
    /// Makes one part of a configuration. Gives when that is done, and whether the team can go on.
    fn step(
        &mut self,
        machine: usize,
        team: &mut Team,
        id: PieceId,
        mut now: Time,
    ) -> (Time, bool) {
        let (&mut Self { world, script, strategy, .. }, is_own) =
            (&mut *self, team.steps.is_empty());
        let (component, faults) = (script.hub.pieces[id].component, world.faults(&script.hub, id));
        let is_tested = strategy != Strategy::AdHocSelected || !script.dropped[id];
        let goes_on = faults.is_empty() || !is_tested;
        if !team.built.insert(id) {
            return (now, goes_on);
        }
        let shared = match (strategy, self.published.get(&id)) {
            (Strategy::Naive | Strategy::Eager, _) => None,
            _ if script.event(id).is_none() => Some(now),
            (Strategy::AdHocReuse, Some(&time)) => Some(time.max(now)),
            (_, time) => time.filter(|&&time| time <= team.began).map(|_| now),
        };
        if let Some(ready) = shared {
            let restore = world.history.assumptions.get("restore");
            let time =
                if is_own || !goes_on { 0 } else { world.time(machine, component, [restore, 0.0]) };
            self.tally.spent += time;
            return (ready + time, goes_on);
        }
        let time = world.time(machine, component, [1.0, f64::from(is_tested)]);
        let tries = (0..).map_while(|attempt| world.mishap(machine, id, attempt, time));
        for mishap in tries.take_while(|_| is_tested) {
            self.tally.spent += mishap.after;
            now += mishap.after + DOWNTIME * Time::from(mishap.is_silent);
        }
        (now, self.tally.spent) = (now + time, self.tally.spent + time);
        if is_tested {
            self.tally.runs += usize::from(!world.history.subjects[component].declared.external);
            self.published.entry(id).and_modify(|time| *time = now.min(*time)).or_insert(now);
            faults.into_iter().for_each(|(event, _)| self.tally.find(event, now));
        }
        (now, goes_on)
    }
}

pub(super) fn replay(world: &World<'_>, script: &Script, strategy: Strategy) -> Tally {
    let (pieces, mut teams) = (&script.hub.pieces, Vec::new());
    teams.resize_with(world.machines.len(), Team::default);
    for id in 0..pieces.len() {
        let (component, subjects) = (pieces[id].component, &world.history.subjects);
        let team = &mut teams[world.owners[component]];
        match (script.event(id), strategy) {
            (None, _) => team.built.extend(pieces.below(id)),
            _ if subjects[component].declared.external => {}
            (Some(event), Strategy::Naive) if world.events[event].component != component => {}
            (_, Strategy::AdHocSelected) if script.dropped[id] => {}
            _ => team.jobs.push_back(id),
        }
    }
    let mut replay =
        Replay { world, script, strategy, published: HashMap::new(), tally: Tally::default() };
    let mut turns: BinaryHeap<_> = (0..teams.len()).map(|machine| Reverse((0, machine))).collect();
    while let Some(Reverse((now, machine))) = turns.pop() {
        let team = &mut teams[machine];
        if let Some(id) = team.steps.pop_front() {
            let (done, goes_on) = replay.step(machine, team, id, now);
            if !goes_on {
                team.steps.clear();
            }
            replay.tally.finish(team.event, done);
            turns.push(Reverse((done, machine)));
        } else if let Some((event, id)) =
            team.jobs.pop_front().and_then(|id| Some((script.event(id)?, id)))
        {
            (team.event, team.began) = (event, now.max(world.events[event].time));
            team.steps.extend(pieces.below(id));
            turns.push(Reverse((team.began, machine)));
        }
    }
    replay.tally
}
