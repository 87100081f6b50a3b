//! [`Chart`]: a state machine as its file gives it. Its parts refer to each other by position.

use soapstone_source::Place;

#[derive(Default)]
pub(crate) struct Chart {
    pub(crate) place: Place,
    /// In document order. The first is the document itself.
    pub(crate) states: Vec<State>,
    /// The data, and then the document's scripts.
    pub(crate) setup: Vec<Action>,
    pub(crate) codes: Vec<Code>,
    pub(crate) goals: Vec<Goal>,
    /// The component and the operation of each call that names both.
    pub(crate) calls: Vec<(usize, String)>,
    /// Values of interest, each with the name of its field.
    pub(crate) listed: Vec<(String, String, Place)>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) id: String,
    pub(crate) parent: Option<usize>,
    /// The state that is entered with it, and what is done on the way.
    pub(crate) initial: Option<(usize, Vec<Action>)>,
    pub(crate) is_final: bool,
    pub(crate) on_entry: Vec<Vec<Action>>,
    pub(crate) on_exit: Vec<Vec<Action>>,
    pub(crate) transitions: Vec<Transition>,
}

pub(crate) struct Transition {
    pub(crate) events: Vec<String>,
    pub(crate) guard: Option<Guard>,
    pub(crate) target: Option<usize>,
    pub(crate) is_internal: bool,
    pub(crate) actions: Vec<Action>,
    pub(crate) goal: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub(crate) code: usize,
    /// The goal of its being false. That of its being true is the next.
    pub(crate) goal: usize,
}

pub(crate) enum Action {
    Run(usize),
    Raise(String),
    If(Vec<(Option<Guard>, Vec<Action>)>),
    Foreach { start: usize, next: usize, body: Vec<Action> },
    Send(Send),
}

pub(crate) struct Send {
    pub(crate) place: Place,
    pub(crate) event: Word,
    pub(crate) target: Word,
    pub(crate) content: Option<usize>,
    pub(crate) params: Vec<(String, usize)>,
}

pub(crate) enum Word {
    Fixed(String),
    Computed(usize),
}

/// A user's ECMAScript.
pub(crate) struct Code {
    pub(crate) place: Place,
    pub(crate) source: String,
    /// What stands before and after it in a function's body. A script has neither.
    pub(crate) frame: Option<[String; 2]>,
}

/// Something that a scenario should reach.
pub(crate) struct Goal {
    pub(crate) place: Place,
    pub(crate) aim: Aim,
}

pub(crate) enum Aim {
    Transition(String),
    Guard(String, bool),
}

impl Transition {
    /// A descriptor matches a name that starts with its dotted parts (SCXML 3.12.1).
    pub(crate) fn hears(&self, event: Option<&str>) -> bool {
        let Some(name) = event else { return self.events.is_empty() };
        self.events.iter().any(|own| {
            own.is_empty()
                || name
                    .strip_prefix(own)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }
}

impl Chart {
    /// The state, and then those around it.
    pub(crate) fn lineage(&self, state: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(state), |&state| self.states[state].parent)
    }

    pub(crate) fn hears(&self, event: &str) -> bool {
        self.states.iter().flat_map(|state| &state.transitions).any(|one| one.hears(Some(event)))
    }
}
