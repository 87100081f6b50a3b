//! [`Machine`]: a running chart, after the algorithm of SCXML's appendix D.
//!
//! With no parallel states, a configuration is one atomic state and those around it.

use std::collections::VecDeque;

use serde_json::{Value, json};
use soapstone_source::Place;

use crate::chart::{Action, Chart, Guard, Send, Transition, Word};
use crate::script::{Scripts, Stop};
use crate::system::INTERNAL;

/// The transitions and actions that one event may cause.
const MOST_STEPS: usize = 20_000;
/// The data that it may send in one scenario.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Event {
    pub(crate) name: String,
    pub(crate) origin: String,
    /// JSON, or `None` if it cannot be known.
    pub(crate) data: Option<String>,
}

/// A `<send>` that leaves the machine.
pub(crate) struct Sent<'c> {
    pub(crate) place: &'c Place,
    pub(crate) target: String,
    pub(crate) event: String,
    pub(crate) data: String,
}

pub(crate) struct Machine<'c> {
    pub(crate) chart: &'c Chart,
    pub(crate) scripts: Scripts<'c>,
    pub(crate) state: usize,
    /// The goals that it has reached, and the messages that it has sent, until they are taken.
    pub(crate) reached: Vec<usize>,
    pub(crate) sent: Vec<Sent<'c>>,
    internal: VecDeque<Event>,
    external: VecDeque<Event>,
    /// It has started, and has heard nothing since.
    is_fresh: bool,
    steps: usize,
    bytes: usize,
}

impl Event {
    fn own(name: String, data: String) -> Self {
        Self { name, origin: String::new(), data: Some(data) }
    }
}

impl<'c> Machine<'c> {
    pub(crate) fn new(chart: &'c Chart, scripts: Scripts<'c>) -> Self {
        let (internal, external, reached, sent) = Default::default();
        let (state, is_fresh, steps, bytes) = Default::default();
        Self { chart, scripts, state, reached, sent, internal, external, is_fresh, steps, bytes }
    }

    /// Starting is dear, and a case meets only a few of an architecture's machines.
    pub(crate) fn start(&mut self) -> Result<(), Stop> {
        if !self.is_fresh {
            self.restart()?;
            self.is_fresh = true;
        }
        Ok(())
    }

    fn restart(&mut self) -> Result<(), Stop> {
        (self.internal, self.external, self.reached, self.sent) = Default::default();
        (self.state, self.steps, self.bytes) = (0, 0, 0);
        self.scripts.order("reset", "")?;
        self.chart.setup.chunks(1).try_for_each(|action| self.block(action))?;
        self.enter(0)?;
        self.settle()?;
        self.scripts.order("compared", "")?;
        match self.sent.first() {
            Some(sent) => {
                Err(sent.place.error("a message before any request is not supported").into())
            }
            None => Ok(()),
        }
    }

    /// Runs until it is at rest, and says whether a transition took the event.
    pub(crate) fn deliver(&mut self, event: &Event) -> Result<bool, Stop> {
        (self.is_fresh, self.steps) = (false, 0);
        let is_taken = self.hear(event, "external")?;
        self.settle().map(|()| is_taken)
    }

    fn settle(&mut self) -> Result<(), Stop> {
        loop {
            if self.step(None)? {
                continue;
            }
            match self.internal.pop_front() {
                Some(event) => self.hear(&event, "internal")?,
                None if let Some(event) = self.external.pop_front() => {
                    self.hear(&event, "external")?
                }
                None => return Ok(()),
            };
        }
    }

    fn hear(&mut self, event: &Event, kind: &str) -> Result<bool, Stop> {
        self.count(&self.chart.place)?;
        let Event { name, origin, data } = event;
        let head = json!({"name": name, "type": kind, "origin": origin, "unknown": data.is_none()});
        let (head, data) = (head.to_string(), data.as_deref().unwrap_or("null"));
        self.scripts.order("event", &format!("{{\"data\":{data},{}", &head[1..]))?;
        self.step(Some(name))
    }

    fn count(&mut self, place: &Place) -> Result<(), Stop> {
        self.steps += 1;
        let endless =
            || format!("the machine was stopped: it is not at rest after {MOST_STEPS} steps");
        if self.steps > MOST_STEPS { Err(Stop::Limit(place.error(endless()))) } else { Ok(()) }
    }

    /// Takes the first transition that is enabled, from the innermost state outward.
    fn step(&mut self, event: Option<&str>) -> Result<bool, Stop> {
        let chart = self.chart;
        for source in chart.lineage(self.state) {
            for transition in chart.states[source].transitions.iter().filter(|one| one.hears(event))
            {
                if self.holds(transition.guard)? {
                    return self.take(source, transition).map(|()| true);
                }
            }
        }
        Ok(false)
    }

    fn take(&mut self, source: usize, transition: &'c Transition) -> Result<(), Stop> {
        let chart = self.chart;
        self.count(&chart.goals[transition.goal].place)?;
        self.reached.push(transition.goal);
        let Some(target) = transition.target else { return self.block(&transition.actions) };
        let mut around = chart.lineage(source).skip(usize::from(!transition.is_internal));
        let domain = around.find(|&own| chart.lineage(target).skip(1).any(|other| other == own));
        while let Some(parent) =
            chart.states[self.state].parent.filter(|_| Some(self.state) != domain)
        {
            chart.states[self.state].on_exit.iter().try_for_each(|block| self.block(block))?;
            self.go(parent)?;
        }
        self.block(&transition.actions)?;
        self.enter(target)
    }

    fn go(&mut self, state: usize) -> Result<(), Stop> {
        self.state = state;
        let ids: Vec<&str> =
            self.chart.lineage(state).map(|at| &*self.chart.states[at].id).collect();
        self.scripts.order("active", ids.join(" ").trim()).map(drop)
    }

    /// Goes down from the current state to the target, and on to its initial states.
    fn enter(&mut self, target: usize) -> Result<(), Stop> {
        let chart = self.chart;
        let way: Vec<usize> = chart.lineage(target).take_while(|&at| at != self.state).collect();
        for state in way.into_iter().rev() {
            self.go(state)?;
            chart.states[state].on_entry.iter().try_for_each(|block| self.block(block))?;
        }
        let state = &chart.states[target];
        if let Some(parent) = state.parent.filter(|&parent| state.is_final && parent > 0) {
            let name = format!("done.state.{}", chart.states[parent].id);
            self.internal.push_back(Event::own(name, "{}".into()));
        }
        let Some((initial, actions)) = &state.initial else { return Ok(()) };
        self.block(actions)?;
        self.enter(*initial)
    }

    /// An error is an event if the chart has a transition for errors. Otherwise it would pass
    /// unseen, and leave a wrong oracle.
    fn recover<T: Default>(&mut self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        const ERROR: &str = "error.execution";
        let states = self.chart.lineage(self.state).map(|at| &self.chart.states[at]);
        let mut events = states.flat_map(|state| &state.transitions).flat_map(|one| &one.events);
        match outcome {
            Err(Stop::Failed(problem))
                if events.any(|event| event == "error" || event == ERROR) =>
            {
                let data = Value::from(problem.message).to_string();
                self.internal.push_back(Event::own(ERROR.into(), data));
                Ok(T::default())
            }
            outcome => outcome,
        }
    }

    fn is_true(&self, code: usize) -> Result<bool, Stop> {
        Ok(self.scripts.run(code)?.as_deref() == Some("true"))
    }

    fn holds(&mut self, guard: Option<Guard>) -> Result<bool, Stop> {
        let Some(Guard { code, goal }) = guard else { return Ok(true) };
        let holds = self.recover(self.is_true(code))?;
        self.reached.push(goal + usize::from(holds));
        Ok(holds)
    }

    fn block(&mut self, actions: &'c [Action]) -> Result<(), Stop> {
        let done = self.perform(actions);
        self.recover(done)
    }

    fn perform(&mut self, actions: &'c [Action]) -> Result<(), Stop> {
        for action in actions {
            match action {
                Action::Run(code) => drop(self.scripts.run(*code)?),
                Action::Raise(name) => {
                    self.internal.push_back(Event::own(name.clone(), "{}".into()))
                }
                Action::If(branches) => {
                    for (guard, actions) in branches {
                        if self.holds(*guard)? {
                            self.perform(actions)?;
                            break;
                        }
                    }
                }
                Action::Foreach { start, next, body } => {
                    self.scripts.run(*start)?;
                    while self.is_true(*next)? {
                        self.count(&self.chart.codes[*start].place)?;
                        self.perform(body)?;
                    }
                }
                Action::Send(send) => self.send(send)?,
            }
        }
        Ok(())
    }

    fn send(&mut self, send: &'c Send) -> Result<(), Stop> {
        let word = |word: &Word| match word {
            Word::Fixed(text) => Ok(text.clone()),
            Word::Computed(code) => self.scripts.run(*code).map(Option::unwrap_or_default),
        };
        let (event, target, mut fields) = (word(&send.event)?, word(&send.target)?, Vec::new());
        for (name, code) in &send.params {
            fields.extend(self.scripts.run(*code)?.map(|value| format!("{name}:{value}")));
        }
        let content = send.content.map(|code| self.scripts.run(code)).transpose()?.flatten();
        let data = content.unwrap_or_else(|| format!("{{{}}}", fields.join(",")));
        self.bytes += event.len() + target.len() + data.len();
        if self.bytes > MOST_BYTES {
            let message =
                format!("the machine was stopped: it has sent over {} MiB", MOST_BYTES >> 20);
            return Err(Stop::Limit(send.place.error(message)));
        }
        match &*target {
            "" => self.external.push_back(Event::own(event, data)),
            INTERNAL => self.internal.push_back(Event::own(event, data)),
            _ => self.sent.push(Sent { place: &send.place, target, event, data }),
        }
        Ok(())
    }
}
