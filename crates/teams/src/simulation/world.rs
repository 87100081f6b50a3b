//! [`World`]: all that chance decides, drawn once so that every strategy meets the same.
//!
//! Each component is one source file with a function for each of its releases, which that release
//! edits. So the hub is given real coverage and real diffs, and chooses samples as it always does.
//! No edit moves a line, so all the versions of a component share their coverage.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::TAU;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fastrand::Rng;

use super::history::{HOUR, History, Update};
use crate::lines::Source;
use crate::patch::{Edit, FileChange};
use crate::pieces::PieceId;
use crate::{
    Changes, Command, Component, Coverage, Granularity, Hub, Outcome, Patch, Refusal, Release,
    Report, Selection, Time,
};

/// How long a machine that has gone silent stays away.
pub(super) const DOWNTIME: Time = HOUR / 2;
/// How soon the next release follows one with a fault.
const MENDING: Time = 24 * HOUR;
const FILE: &str = "src/all.c";

pub(super) struct Event {
    pub(super) component: usize,
    pub(super) version: String,
    pub(super) time: Time,
    /// It changes a file that no coverage knows.
    pub(super) is_blind: bool,
    /// For each suite, the samples that run the changed code.
    touched: BTreeMap<usize, BTreeSet<usize>>,
    /// The suite and the sample that fail until the component's next release.
    pub(super) fault: Option<(usize, usize)>,
}

pub(super) struct Machine {
    pub(super) team: String,
    pub(super) performance: f64,
    failure_rate: f64,
}

/// A try that does not get to its end.
pub(super) struct Mishap {
    pub(super) after: Time,
    pub(super) is_silent: bool,
}

/// By suite and then by sample, the lines that are run.
type Hits = BTreeMap<usize, BTreeMap<usize, Arc<BTreeSet<u32>>>>;

/// A component's source file.
struct Code {
    source: Arc<Source>,
    hits: Hits,
}

pub(super) struct World<'a> {
    pub(super) history: &'a History,
    pub(super) events: Vec<Event>,
    pub(super) machines: Vec<Machine>,
    /// For each component, its team's machine.
    pub(super) owners: Vec<usize>,
    /// For each component, the events of its versions after the first.
    releases: Vec<Vec<usize>>,
    code: Vec<Code>,
    samples: Vec<String>,
    seed: u64,
}

/// Where a function starts. Each release replaces a line of its own function.
fn start(function: usize) -> u32 {
    (10 * function + 1) as u32
}

impl<'a> World<'a> {
    pub(super) fn new(history: &'a History, seed: u64) -> Result<Self, Refusal> {
        let (mut rng, subjects) = (Rng::with_seed(seed), &history.subjects);
        let assumed = |name| history.assumptions.get(name);
        let (mut machines, mut owners) = (Vec::<Machine>::new(), Vec::new());
        for subject in subjects {
            let known = machines.iter().position(|machine| machine.team == subject.team);
            owners.push(known.unwrap_or(machines.len()));
            let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
            let performance = (1.0 + assumed("spread") * normal).clamp(0.25, 1.75);
            let failure_rate = 2.0 * assumed("failures") * rng.f64();
            machines.extend(known.is_none().then(|| Machine {
                team: subject.team.clone(),
                performance,
                failure_rate,
            }));
        }
        // Only the next of a component's made-up releases is on the agenda, so that it can be brought forward.
        let given = history.updates.iter().cloned().enumerate();
        let mut agenda: BTreeMap<_, _> =
            given.map(|(at, update)| ((update.time, at), update)).collect();
        let made_up = |component: usize, time: Time| {
            (
                (time, history.updates.len() + component),
                Update { component, time, ..Update::default() },
            )
        };
        let mut times = Vec::new();
        for (component, subject) in subjects.iter().enumerate() {
            let mut own: Vec<Time> =
                (0..subject.releases).map(|_| rng.u64(..=history.period)).collect();
            own.sort_unstable_by(|a, b| b.cmp(a));
            agenda.extend(own.pop().map(|time| made_up(component, time)));
            times.push(own);
        }
        let samples = (0..assumed("samples") as usize).map(|number| number.to_string()).collect();
        let releases = vec![Vec::new(); subjects.len()];
        let (events, code) = Default::default();
        let mut world = Self { history, events, machines, owners, releases, code, samples, seed };
        let hub = world.hub(Granularity::Off)?;
        while let Some(((now, at), update)) = agenda.pop_first() {
            let (component, is_given) = (update.component, at < history.updates.len());
            let next = if is_given { None } else { times[component].pop() };
            let event = world.draw(&hub, update, is_given || next.is_some(), &mut rng);
            let latest = if event.fault.is_some() { now + MENDING } else { Time::MAX };
            agenda.extend(next.map(|time| made_up(component, time.min(latest))));
            world.releases[component].push(world.events.len());
            world.events.push(event);
        }
        world.code = (0..subjects.len()).map(|component| world.write(&hub, component)).collect();
        Ok(world)
    }

    fn write(&self, hub: &Hub, component: usize) -> Code {
        // Every sample runs the suite's own component, and some sample runs each provider.
        let entering = |suite: usize| {
            let samples = 0..if suite == component { self.samples.len() } else { 1 };
            (suite, samples.map(|sample| (sample, Arc::new(BTreeSet::from([start(0)])))).collect())
        };
        let mut hits: Hits = hub.catalogue.above(component).into_iter().map(entering).collect();
        let mut source = Source::default();
        for function in 1..=self.releases[component].len() {
            let first = start(function);
            source.lines.insert(first);
            source.functions.insert(first, first + 3);
            for (&suite, samples) in &self.event(component, function).touched {
                let own = hits.entry(suite).or_default();
                for &sample in samples {
                    Arc::make_mut(own.entry(sample).or_default()).insert(first);
                }
            }
        }
        Code { source: Arc::new(source), hits }
    }

    fn draw(&self, hub: &Hub, update: Update, may_break: bool, rng: &mut Rng) -> Event {
        let (history, count, component) = (self.history, self.samples.len(), update.component);
        let assumed = |name| history.assumptions.get(name);
        let (mut touched, mut suites) = (BTreeMap::<usize, BTreeSet<usize>>::new(), Vec::new());
        for id in hub.catalogue.above(component) {
            let declared = &hub.catalogue.entries[id].declared;
            let mut needs =
                declared.needs.iter().flatten().filter_map(|name| hub.catalogue.id(name));
            let is_near = needs.any(|need| touched.contains_key(&need));
            let is_reached = rng.f64() < assumed("reach") && is_near;
            // Most changes touch few samples, and some touch nearly all.
            let share = rng.f64().powf(1.0 / assumed("share") - 1.0);
            let mut own = rng.fork();
            let some =
                (0..count).filter(|_| own.f64() < share).chain([rng.usize(..count)]).collect();
            if id == component
                || update.touches.as_ref().map_or(is_reached, |all| all.contains(&id))
            {
                touched.insert(id, some);
            }
            suites.extend((!declared.external).then_some(id));
        }
        let is_known = update.touches.is_some();
        let is_blind = (rng.f64() < assumed("blind")
            || history.subjects[component].declared.external)
            && !is_known;
        let [is_faulty, is_unseen] = ["faults", "unseen"].map(|name| rng.f64() < assumed(name));
        suites.retain(|id| is_blind || is_unseen || touched.contains_key(id));
        let mut own = rng.fork();
        let victim =
            update.breaks.or(own.choice(suites).filter(|_| is_faulty && may_break && !is_known));
        let fault =
            victim.map(|victim| match touched.get(&victim).and_then(|all| own.choice(all)) {
                Some(&sample) if !is_unseen => (victim, sample),
                _ => (victim, own.usize(..count)),
            });
        let seen = fault.filter(|_| !is_unseen);
        let mended = self.releases[component].last().and_then(|&last| self.events[last].fault);
        for (victim, sample) in seen.into_iter().chain(mended) {
            touched.entry(victim).or_default().insert(sample);
        }
        let version =
            update.version.unwrap_or_else(|| (self.releases[component].len() + 2).to_string());
        Event { component, version, time: update.time, is_blind, touched, fault }
    }

    /// A hub with the components, in the history's order, and no release.
    pub(super) fn hub(&self, select: Granularity) -> Result<Hub, Refusal> {
        let mut hub = Hub::default();
        let all =
            self.history.subjects.iter().map(|one| Component { select, ..one.declared.clone() });
        // One command keeps their order, in which users may come first.
        hub.handle("", Command::Register(all.collect()), 0)?;
        for (entry, subject) in hub.catalogue.entries.iter_mut().zip(&self.history.subjects) {
            entry.owner.clone_from(&subject.team);
        }
        Ok(hub)
    }

    /// The hub knows versions by their numbers, the first being 0.
    pub(super) fn release(&self, hub: &Hub, component: usize) -> Command {
        let version = hub.catalogue.entries[component].releases.len();
        let changes = version.checked_sub(1).map(|before| {
            let name = if self.event(component, version).is_blind { "Makefile" } else { FILE };
            let edits = vec![Edit { at: start(version) + 1, removed: 1, added: 1 }];
            let files = vec![FileChange { old: Some(name.into()), new: Some(name.into()), edits }];
            Changes { since: before.to_string(), contract: None, source: Some(Patch { files }) }
        });
        let (component, version) = (hub.catalogue.name(component).into(), version.to_string());
        Command::Release(Release { component, version, changes, ..Release::default() })
    }

    fn event(&self, component: usize, version: usize) -> &Event {
        &self.events[self.releases[component][version - 1]]
    }

    /// Which samples a selection runs.
    pub(super) fn chosen(&self, selection: &Selection) -> Vec<bool> {
        let (listed, is_only) = match selection {
            Selection::All => (&[][..], false),
            Selection::Only(listed) => (&listed[..], true),
            Selection::Except(listed) => (&listed[..], false),
        };
        let mut chosen = vec![!is_only; self.samples.len()];
        listed
            .iter()
            .filter_map(|name| name.parse().ok())
            .for_each(|at: usize| chosen[at] = is_only);
        chosen
    }

    /// The events whose faults a piece's suite meets, each with the sample that fails.
    pub(super) fn faults(&self, hub: &Hub, id: PieceId) -> Vec<(usize, usize)> {
        let fault = |part: PieceId| {
            let part = &hub.pieces[part];
            let event = self.releases[part.component][part.version.checked_sub(1)?];
            let (victim, sample) = self.events[event].fault?;
            (victim == hub.pieces[id].component).then_some((event, sample))
        };
        hub.pieces.below(id).into_iter().filter_map(fault).collect()
    }

    /// What an agent says after it has run these samples.
    pub(super) fn report(&self, hub: &Hub, work: u64, id: PieceId, chosen: &[bool]) -> Report {
        let (suite, mut coverage) = (hub.pieces[id].component, Coverage::default());
        for part in hub.pieces.below(id).into_iter().map(|part| &hub.pieces[part]) {
            let Code { source, hits } = &self.code[part.component];
            let ran = hits.get(&suite).into_iter().flatten().filter(|(sample, _)| chosen[**sample]);
            let ran = ran.map(|(&sample, hits)| (self.samples[sample].as_str(), hits.clone()));
            coverage.add_hits(hub.catalogue.name(part.component), (FILE, source), ran);
        }
        let failing = self.faults(hub, id).into_iter().filter(|&(_, sample)| chosen[sample]);
        let failed: Vec<String> = failing.map(|(_, sample)| self.samples[sample].clone()).collect();
        let outcome = if failed.is_empty() { Outcome::Passed } else { Outcome::Failed };
        Report { work, outcome, failed, coverage, ..Report::default() }
    }

    /// How long a machine takes for a share of a component's build, and a share of its suite.
    pub(super) fn time(&self, machine: usize, component: usize, [build, test]: [f64; 2]) -> Time {
        let subject = &self.history.subjects[component];
        let build = build * self.history.assumptions.get("builds");
        let time = build * subject.build as f64 + test * subject.test as f64;
        (time * self.machines[machine].performance) as Time
    }

    /// The same try of the same piece goes wrong under every strategy.
    pub(super) fn mishap(
        &self,
        machine: usize,
        id: PieceId,
        attempt: u32,
        time: Time,
    ) -> Option<Mishap> {
        let mut hasher = fnv::FnvHasher::default();
        [self.seed, machine as u64, id as u64, attempt.into()]
            .map(u64::to_le_bytes)
            .iter()
            .flatten()
            .for_each(|byte| byte.hash(&mut hasher));
        let mut rng = Rng::with_seed(hasher.finish());
        (rng.f64() < self.machines[machine].failure_rate)
            .then(|| Mishap { after: (time as f64 * rng.f64()) as Time, is_silent: rng.bool() })
    }
}
