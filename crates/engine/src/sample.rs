//! [`Run`]: one sample from start to end. It sets state, takes the steps, tears down and resets,
//! and all the while listens for the calls that come in on the wires.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use soapstone_arbiter::Direction;
use soapstone_project::{Call, Command, Project, Scenario, Step};
use soapstone_protocol::{Cause, Interaction, SampleResult, Sender, Verdict};
use soapstone_source::{Location, Place};
use soapstone_template::{Moment, Values};
use soapstone_transport::Jar;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::board::{Board, Course, Doubtful};
use crate::clock::Clock;
use crate::engine::{Ran, Stage};
use crate::late::Ended;
use crate::relay::Answer;
use crate::replies::Awaited;
use crate::server::Inbound;
use crate::timed::Timings;
use crate::trace::Trace;

/// How long services get to finish what they were doing when a sample was cut short.
const DRAIN: Duration = Duration::from_secs(2);

pub(crate) struct Run {
    pub(crate) stage: Rc<Stage>,
    pub(crate) sample: usize,
    pub(crate) trace: Trace,
    /// Someone else keeps the trace, so it is sent even where no wire would need it.
    pub(crate) is_traced: bool,
    pub(crate) values: RefCell<Values>,
    pub(crate) jar: Jar,
    /// For each frame whose answer may come as a request of its own, that reply.
    pub(crate) awaited: RefCell<HashMap<usize, Awaited>>,
    pub(crate) board: RefCell<Board>,
    /// Wakes whoever waits for something on the board.
    pub(crate) changed: Notify,
    pub(crate) clock: Rc<Clock>,
    /// How long it waits after a step, for calls that should not come.
    pub(crate) vigil: Duration,
    /// Calls are matched one at a time, in the order that they came.
    pub(crate) matching: Mutex<()>,
    /// Requests that we stopped waiting for, each with its provider.
    pub(crate) lingering: RefCell<Vec<(usize, JoinHandle<Answer>)>>,
    unfinished: RefCell<BTreeSet<usize>>,
    inbox: Option<mpsc::UnboundedReceiver<Inbound>>,
}

impl Run {
    pub(crate) fn new(stage: Rc<Stage>, sample: usize, given: Option<Trace>) -> Self {
        let (which, trace) = (stage.project.samples[sample], given.unwrap_or_else(Trace::own));
        let (sender, inbox) = stage.listens.then(mpsc::unbounded_channel).unzip();
        stage.turns.borrow_mut().begin(&stage.project, sample, trace.span, sender);
        let clock = Rc::new(Clock::start());
        let mut board = Board::new(stage.project.clone(), which.scenario, clock.clone());
        board.timings = stage.keeps_times.get().then(Timings::default);
        Self {
            sample,
            trace,
            is_traced: given.is_some(),
            values: RefCell::new(stage.project.values(which)),
            board: RefCell::new(board),
            jar: Jar::default(),
            awaited: RefCell::default(),
            changed: Notify::new(),
            clock,
            vigil: stage.vigil(sample),
            matching: Mutex::new(()),
            lingering: RefCell::default(),
            unfinished: RefCell::default(),
            inbox,
            stage,
        }
    }

    pub(crate) fn project(&self) -> &Project {
        &self.stage.project
    }

    pub(crate) fn scenario(&self) -> &Scenario {
        &self.project().scenarios[self.project().samples[self.sample].scenario]
    }

    /// Changes the board, and wakes those who wait on it.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let changed = change(&mut self.board.borrow_mut());
        self.changed.notify_waiters();
        changed
    }

    pub(crate) async fn wait_for(&self, holds: impl Fn(&Board) -> bool) {
        while !holds(&self.board.borrow()) {
            self.changed.notified().await;
        }
    }

    /// Ends when the user interrupts. Teardown is never interrupted.
    pub(crate) async fn interrupted(&self) {
        let tearing_down = self.board.borrow().tearing_down;
        if tearing_down
            || self.stage.aborted.subscribe().wait_for(|aborted| *aborted).await.is_err()
        {
            std::future::pending().await
        }
    }

    pub(crate) async fn conduct(mut self) -> Ran {
        let (started, inbox) = (Instant::now(), self.inbox.take());
        match inbox {
            None => self.script().await,
            Some(mut inbox) => {
                let listening = async {
                    let mut calls = FuturesUnordered::new();
                    loop {
                        tokio::select! {
                            biased;
                            Some(()) = calls.next() => {}
                            Some(inbound) = inbox.recv() => calls.push(self.intercept(inbound)),
                            else => return std::future::pending().await,
                        }
                    }
                };
                tokio::select! { biased; () = listening => {}, () = self.script() => {} }
            }
        }
        self.conclude(started.elapsed())
    }

    /// Only resets the state that the sample could have left behind.
    pub(crate) async fn tidy(mut self) -> SampleResult {
        self.inbox = None;
        self.update(|board| board.tearing_down = true);
        self.reset().await;
        self.stage.turns.borrow_mut().end(self.trace.span);
        let (project, board) = (self.project(), self.board.borrow());
        let id = project.id(project.samples[self.sample]);
        let mut result = SampleResult::new(self.sample, id, board.interactions.clone());
        if result.verdict != Verdict::Pass {
            self.evidence(&board, &mut result);
        }
        result
    }

    /// Lets the functions in templates give new values.
    pub(crate) fn renew(&self) {
        self.values.borrow_mut().renew(Moment { time: SystemTime::now(), seed: fastrand::u64(..) });
    }

    async fn script(&self) {
        self.renew();
        let (project, scenario) = (self.project(), self.scenario());
        if let Some((wire, cause)) = self
            .stage
            .deaf
            .iter()
            .find(|(wire, _)| scenario.reach.contains(&project.wires[*wire].from))
        {
            let wire = &project.wires[*wire];
            let [from, to] =
                [wire.from, wire.to].map(|component| &project.components[component].name);
            return self.own_trouble(
                "listen",
                &wire.place,
                Cause::Environment,
                format!("has no wire from {from} to {to}: {cause}"),
            );
        }
        let link = self.stage.chains.borrow().link(self.sample);
        let open = self.stage.chains.borrow_mut().open.take();
        let resets = link.is_some() || !self.stage.turns.borrow().shares_state;
        match link.and_then(|link| link.before) {
            Some(before) if open != Some(before) => {
                let summary = format!(
                    "did not run this, since the state that {} leaves for it is not there",
                    project.id(project.samples[before])
                );
                return self.own_trouble("chain", &scenario.place, Cause::NotJudged, summary);
            }
            None if resets && !self.reset().await => return,
            _ => {}
        }
        let taken = self.stage.chains.borrow().hand_over(scenario, &mut self.values.borrow_mut());
        if let Err(name) = taken {
            let summary = format!("did not run this, since its chain has not captured `{name}`");
            self.own_trouble("chain", &scenario.place, Cause::NotJudged, summary);
        }
        let touched = self.touched();
        self.stage.fresh.borrow_mut().retain(|component| !touched.contains(component));
        for call in &scenario.given {
            if self.board.borrow().course == Course::True {
                self.prepare(call, "set").await;
            }
        }
        for step in &scenario.steps {
            if self.board.borrow().course < Course::Diverged {
                self.step(step).await;
            }
        }
        self.drain().await;
        self.update(|board| board.tearing_down = true);
        for step in &scenario.finally {
            // After a failure, teardown accuses no one, and goes on whatever it meets.
            self.update(|board| {
                if board.course != Course::True {
                    board.course = Course::Diverged
                }
            });
            self.step(step).await;
            self.drain().await;
        }
        if link.is_some_and(|link| !link.is_last) {
            self.stage.chains.borrow_mut().open = Some(self.sample);
        } else if resets {
            self.reset().await;
        }
    }

    /// The components whose state this sample, or its chain, may change.
    fn touched(&self) -> Vec<usize> {
        let chains = self.stage.chains.borrow();
        chains
            .reach(self.sample)
            .unwrap_or(&self.scenario().reach)
            .union(&self.stage.turns.borrow().unwired)
            .copied()
            .collect()
    }

    /// Resets each component that may hold state. Gives whether all could be.
    async fn reset(&self) -> bool {
        let mut all = true;
        for component in self.touched() {
            let is_fresh = self.stage.fresh.borrow().contains(&component);
            if let Some(reset) =
                self.project().components[component].reset.as_ref().filter(|_| !is_fresh)
            {
                let done = self.prepare(reset, "reset").await;
                self.stage.fresh.borrow_mut().extend(done.then_some(component));
                all &= done;
            }
        }
        all
    }

    /// Sets or resets state. If that fails, the environment is at fault, not the service.
    async fn prepare(&self, call: &Arc<Call>, verb: &str) -> bool {
        let (frame, finding) = self.side_call(call, None).await;
        let Some(mut finding) = finding else { return true };
        if finding.cause != Cause::Interrupted {
            (finding.cause, finding.summary) =
                (Cause::Environment, format!("could not {verb} its state: it {}", finding.summary));
        }
        self.update(|board| board.trouble(board.describe(frame, Direction::Response, finding)));
        false
    }

    async fn step(&self, step: &Step) {
        self.renew();
        match step {
            Step::Call(call)
                if call.needs.iter().any(|&slot| self.values.borrow().get(slot).is_none()) =>
            {
                self.leave_out(
                    &format!("{} was not called at {}", call.label, call.place),
                    &call.place,
                );
            }
            Step::Call(call) => self.poll(call).await,
            Step::Sleep(duration) => {
                self.unless_interrupted(sleep(*duration)).await.unwrap_or_default()
            }
            Step::Run(command) => Box::pin(self.command(command)).await,
            Step::Set(all, _) => {
                let mut values = self.values.borrow_mut();
                for (slot, text) in all {
                    if text.slots().all(|slot| values.get(slot).is_some()) {
                        let value = text.render(&values).into_owned();
                        values.capture(*slot, &value);
                    }
                }
            }
            Step::Unconverted(reason, place) => {
                let summary = format!("met a step that is not converted: {reason}");
                self.own_trouble("step", place, Cause::NotJudged, summary);
            }
        }
    }

    /// A step lacks a value. That follows from a failure, and teardown may have nothing to undo.
    /// Otherwise the sample must not pass without the step.
    fn leave_out(&self, what: &str, place: &Place) {
        let note = format!("{what}, since a value that it needs was not captured");
        match self.update(|board| board.course == Course::True && !board.tearing_down) {
            true => self.own_trouble("step", place, Cause::NotJudged, format!("stopped: {note}")),
            false => self.update(|board| board.notes.push(note)),
        }
    }

    pub(crate) async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.interrupted() => {
                self.own_trouble("step", &self.scenario().place, Cause::Interrupted, "was interrupted".into());
                None
            }
            done = work => Some(done),
        }
    }

    async fn command(&self, command: &Command) {
        let folder = match &self.project().location {
            Location::File(file) => file.parent().unwrap_or(Path::new("")),
            Location::Url(_) => {
                return self.own_trouble(
                    "run",
                    &command.place,
                    Cause::Environment,
                    "runs no command of a project from the network".into(),
                );
            }
        };
        let values = self.values.borrow().clone();
        let uncaptured = command
            .words
            .iter()
            .flat_map(|word| word.slots())
            .any(|slot| values.get(slot).is_none());
        if uncaptured {
            let what = format!("the command at {} was not run", command.place);
            return self.leave_out(&what, &command.place);
        }
        if let Some(Err(how)) =
            self.unless_interrupted(crate::command::run(command, &values, folder)).await
        {
            self.own_trouble(
                "run",
                &command.place,
                Cause::Environment,
                format!("ran a command that {how}"),
            );
        }
    }

    /// Records trouble that concerns no component.
    pub(crate) fn own_trouble(&self, kind: &str, place: &Place, cause: Cause, summary: String) {
        let sender = Sender::own(kind);
        let interaction = Interaction {
            source: Some(place.clone()),
            ..Interaction::found(sender, cause.because(summary))
        };
        self.update(|board| board.trouble(interaction));
    }

    /// Gives services a moment to finish, so that nothing changes state behind the reset.
    pub(crate) async fn drain(&self) {
        let is_quiet = |board: &Board| board.frames.iter().all(|frame| !frame.open);
        if self.lingering.borrow().is_empty() && is_quiet(&self.board.borrow()) {
            return;
        }
        let deadline = Instant::now() + self.project().timeout.min(DRAIN);
        let left = || deadline.saturating_duration_since(Instant::now());
        if timeout(left(), self.wait_for(is_quiet)).await.is_err() {
            self.update(|board| board.cut = Some(0));
            self.wait_for(|board| board.frames.iter().all(|frame| !frame.waiting)).await;
        }
        for (provider, mut request) in self.lingering.take() {
            if timeout(left(), &mut request).await.is_err() {
                request.abort();
                self.unfinished.borrow_mut().insert(provider);
            }
        }
    }

    fn conclude(&self, took: Duration) -> Ran {
        let (project, scenario, mut board) =
            (self.project(), self.scenario(), self.board.borrow_mut());
        let which = project.samples[self.sample];
        self.stage.turns.borrow_mut().end(self.trace.span);
        self.lingering.take().into_iter().for_each(|(_, request)| request.abort());
        for Doubtful { owner, wire, packet, interaction } in std::mem::take(&mut board.doubtful) {
            if !self.stage.note_late(owner, wire, &packet) {
                let finding = self.stage.unsure(owner);
                let (verdict, finding) = (finding.cause.verdict(), Some(finding));
                board.record(Interaction { verdict, finding, ..interaction });
            }
        }
        let mut interactions = std::mem::take(&mut board.interactions);
        let mut unjudged: Vec<_> = scenario.planned.iter().map(Some).collect();
        for (interaction, slot) in
            interactions.iter().filter_map(|interaction| Some((interaction, interaction.slot?)))
        {
            unjudged[slot].take_if(|planned| planned.sender == interaction.sender);
        }
        for (slot, planned) in unjudged.into_iter().enumerate() {
            interactions.extend(planned.map(|p| Interaction {
                slot: Some(slot),
                ..Interaction::new(p.sender.clone(), Verdict::None)
            }));
        }
        let mut result = SampleResult::new(self.sample, project.id(which), interactions);
        (result.micros, result.notes) = (took.as_micros() as u64, std::mem::take(&mut board.notes));
        self.stage.excuse(scenario, &mut result);
        self.stage.chains.borrow_mut().weigh(scenario, &mut result);
        self.stage.chains.borrow_mut().carry(self.sample, scenario, &self.values.borrow());
        let passed = result.verdict == Verdict::Pass;
        if self.stage.listens {
            let unfinished = self.unfinished.take();
            self.stage.past.borrow_mut().push(Ended {
                sample: self.sample,
                mark: self.trace.span,
                passed,
                judges: self.stage.turns.borrow().habits[which.scenario].judges.clone(),
                at: std::time::Instant::now(),
                owing: &board.owing | &unfinished,
                unfinished,
                stimuli: board.stimuli(),
                values: OnceCell::new(),
            });
        }
        self.show(&result.id, &board);
        let messages = if passed { Vec::new() } else { self.evidence(&board, &mut result) };
        board.note_times(0);
        Ran { result, messages, timings: board.timings.take().unwrap_or_default() }
    }
}
