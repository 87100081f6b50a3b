//! The coordinated strategies: a simulated agent for each team does what a real [`Hub`] gives it.

use std::collections::{BTreeMap, HashMap};

use super::building::Builder;
use super::world::{DOWNTIME, World};
use super::{Script, Tally, Use};
use crate::pieces::PieceId;
use crate::{Command, Effects, Granularity, Hub, NoticeKind, Refusal, Report, Time};

const AGENT: &str = "agent";

enum Next {
    Report(Box<Report>, PieceId),
    FallSilent(u64),
    LoseLease,
    ComeBack,
}

struct Replay<'a> {
    world: &'a World<'a>,
    hub: Hub,
    /// Work takes no time, and nothing goes wrong.
    is_instant: bool,
    now: Time,
    agenda: BTreeMap<(Time, usize), Next>,
    machines: HashMap<&'a str, usize>,
    builders: Vec<Builder<'a>>,
    tally: Tally,
    /// Where the pieces of each event begin.
    starts: Vec<PieceId>,
}

impl<'a> Replay<'a> {
    /// With every first version tested.
    fn new(world: &'a World<'a>, select: Granularity) -> Result<Self, Refusal> {
        let mut replay = Self {
            world,
            hub: world.hub(select)?,
            is_instant: true,
            now: 0,
            agenda: BTreeMap::new(),
            machines: world.machines.iter().map(|machine| machine.team.as_str()).zip(0..).collect(),
            builders: (0..world.machines.len()).map(|at| Builder::new(world, at, select)).collect(),
            tally: Tally::default(),
            starts: Vec::new(),
        };
        for component in replay.hub.catalogue.bottom_up().to_vec() {
            replay.send(world.owners[component], world.release(&replay.hub, component))?;
        }
        for (at, machine) in world.machines.iter().enumerate() {
            let team_micros = (machine.performance * 1e6) as u64;
            replay.send(at, Command::Benchmark { team_micros, hub_micros: 1_000_000 })?;
            replay.agenda.insert((0, at), Next::ComeBack);
        }
        replay.run_until(0)?;
        replay.hub.teams.values_mut().for_each(|team| team.assigned = 0);
        replay.tally = Tally::default();
        Ok(replay)
    }

    fn send(&mut self, machine: usize, command: Command) -> Result<(), Refusal> {
        let effects = self.hub.handle(&self.world.machines[machine].team, command, self.now)?;
        self.follow(effects);
        Ok(())
    }

    fn tick(&mut self) {
        let effects = self.hub.tick(self.now);
        self.follow(effects);
    }

    fn follow(&mut self, effects: Effects) {
        for notice in effects.notices.iter().filter(|notice| notice.kind == NoticeKind::Assigned) {
            self.begin(self.machines[notice.team.as_str()]);
        }
    }

    fn begin(&mut self, machine: usize) {
        let (world, hub, team) = (self.world, &self.hub, &self.world.machines[machine].team);
        let Some((work, held)) = hub.held(team, AGENT) else { return };
        let (id, chosen) =
            (held.piece, world.chosen(&held.plan.selection.clone().unwrap_or_default()));
        let share =
            chosen.iter().filter(|&&is_chosen| is_chosen).count() as f64 / chosen.len() as f64;
        let is_blind =
            Script::event_of(&self.starts, id).is_some_and(|at| world.events[at].is_blind);
        let tests = if is_blind { Use::TestsOfUnknownChanges } else { Use::TestsOfKnownChanges };
        let mut uses = self.builders[machine].build(hub, id);
        uses.push((tests, world.time(machine, hub.pieces[id].component, [0.0, share])));
        let time = uses.iter().map(|(_, time)| time).sum();
        let tries = hub.pieces[id].tries.iter().find(|tries| tries.team == *team);
        let mishap = world.mishap(machine, id, tries.map_or(0, |tries| tries.count), time);
        let mishap = mishap.filter(|_| !self.is_instant);
        if let Some(mishap) = &mishap {
            self.builders[machine].break_off(mishap.is_silent);
            uses = vec![(Use::BrokenTries, mishap.after)];
        }
        uses.into_iter().for_each(|(one, time)| *self.tally.uses.entry(one).or_default() += time);
        let (time, next) = match mishap {
            Some(mishap) if mishap.is_silent => (mishap.after, Next::FallSilent(work)),
            Some(mishap) => {
                (mishap.after, Next::Report(Box::new(Report { work, ..Report::default() }), id))
            }
            None => (time, Next::Report(Box::new(world.report(hub, work, id, &chosen)), id)),
        };
        self.tally.spent += time;
        self.agenda.insert((self.now + if self.is_instant { 0 } else { time }, machine), next);
        // That stands for its heartbeats.
        self.hub.renew(team, AGENT, Some(work), Time::MAX);
    }

    fn act(&mut self, machine: usize, next: Next) -> Result<(), Refusal> {
        let team = &self.world.machines[machine].team;
        match next {
            Next::Report(report, id) => {
                if report.outcome != crate::Outcome::Broken {
                    self.builders[machine].finish(id);
                    self.tally.runs += 1;
                    let faults = self.world.faults(&self.hub, id).into_iter();
                    for (event, _) in
                        faults.filter(|(_, sample)| report.failed.contains(&sample.to_string()))
                    {
                        self.tally.find(event, self.now);
                    }
                    if let Some(event) = Script::event_of(&self.starts, id) {
                        self.tally.finish(event, self.now);
                    }
                }
                self.send(machine, Command::Report(*report))?;
            }
            Next::FallSilent(work) => {
                let end = self.now + self.hub.settings.lease;
                self.hub.renew(team, AGENT, Some(work), end);
                self.agenda.insert((end, machine), Next::LoseLease);
            }
            Next::LoseLease => {
                self.tick();
                self.agenda.insert((self.now + DOWNTIME, machine), Next::ComeBack);
            }
            Next::ComeBack => {
                // A team has commands for its own components and for their direct providers.
                let own =
                    self.world.history.subjects.iter().filter(|subject| subject.team == *team);
                let tests = own.flat_map(|own| {
                    own.declared.needs.iter().flatten().chain([&own.declared.name])
                });
                self.send(
                    machine,
                    Command::Offer {
                        agent: AGENT.into(),
                        tests: tests.cloned().collect(),
                        holding: None,
                    },
                )?;
                self.hub.renew(team, AGENT, None, Time::MAX);
            }
        }
        Ok(())
    }

    /// Goes on to that time, or until there is nothing left to do.
    fn run_until(&mut self, end: Time) -> Result<(), Refusal> {
        // The hub's own pauses double too, so ticks that grow apart lose little, and long suites cost few.
        let mut pause = self.hub.settings.lease;
        loop {
            let tick = Some(self.now + pause).filter(|&tick| tick <= end && self.hub.is_busy());
            match self.agenda.first_entry().filter(|next| next.key().0 <= tick.unwrap_or(end)) {
                Some(entry) => {
                    let ((time, machine), next) = entry.remove_entry();
                    (self.now, pause) = (time, self.hub.settings.lease);
                    self.act(machine, next)?;
                }
                None => {
                    let Some(tick) = tick else { return Ok(()) };
                    (self.now, pause) = (tick, pause + pause / 2);
                    self.tick();
                }
            }
        }
    }

    fn play(mut self, is_instant: bool) -> Result<Self, Refusal> {
        self.is_instant = is_instant;
        for event in &self.world.events {
            self.run_until(event.time)?;
            self.now = event.time;
            self.starts.push(self.hub.pieces.len());
            self.send(
                self.world.owners[event.component],
                self.world.release(&self.hub, event.component),
            )?;
        }
        self.run_until(Time::MAX)?;
        Ok(self)
    }
}

pub(super) fn replay(world: &World<'_>, select: Granularity) -> Result<Tally, Refusal> {
    Ok(Replay::new(world, select)?.play(false)?.tally)
}

/// The configurations that the hub derives, and those that it drops by the coverage of suites.
pub(super) fn script(world: &World<'_>) -> Result<Script, Refusal> {
    let Replay { hub, starts, .. } = Replay::new(world, Granularity::Suite)?.play(true)?;
    let dropped = (0..hub.pieces.len()).map(|id| hub.pieces[id].plan.selection.is_none()).collect();
    Ok(Script { hub, starts, dropped })
}
