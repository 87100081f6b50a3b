//! [`Board`]: all that is known of a running sample. Each call, open or answered, is a [`Frame`].
//!
//! This is where a finding either becomes an accusation, or is put down to an earlier one.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use soapstone_arbiter::{Direction, Packet};
use soapstone_project::{Call, Project, Scenario};
use soapstone_protocol::{Finding, Interaction, Sender, Verdict};

use crate::clock::{Clock, Stopwatch};
use crate::timed::{Lap, Timings};

/// How much of a message was checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checked {
    Whole,
    Part,
    Not,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A call that the scenario has.
    Planned,
    /// A planned call on an unobserved wire. It counts as open for as long as its parent is.
    Unseen,
    /// A call of ours that sets, gets or resets state.
    Side,
    /// A call that the scenario says nothing of.
    Other,
}

pub(crate) struct Frame {
    pub(crate) kind: Kind,
    pub(crate) call: Option<Arc<Call>>,
    pub(crate) operation: Arc<str>,
    /// `None` for a call of ours.
    pub(crate) caller: Option<usize>,
    pub(crate) provider: usize,
    pub(crate) parent: Option<usize>,
    /// Its place among its parent's calls.
    pub(crate) position: usize,
    pub(crate) open: bool,
    /// Its provider has the request, and has not answered.
    pub(crate) waiting: bool,
    pub(crate) one_way: bool,
    pub(crate) watch: Stopwatch,
    pub(crate) took: Duration,
    /// When its provider got the request.
    pub(crate) began: Option<Duration>,
    pub(crate) lap: Option<Lap>,
    /// There was a finding in it, or in a call below it.
    pub(crate) is_wrong: bool,
    /// Since when its answer is held for a state check.
    pub(crate) held: Option<Duration>,
    /// What happened to it that would explain a failure of the calls around it.
    pub(crate) excuse: Option<Finding>,
    /// For each call that it expects, the frame of that call once it has come.
    pub(crate) made: Vec<Option<usize>>,
    pub(crate) checked: [Checked; 2],
    /// Its request and its response, as positions in the board's `messages`.
    pub(crate) messages: [Option<usize>; 2],
}

/// How far the sample has left the path that its oracles describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Course {
    True,
    /// A wrong message was put right. What depends only on checked messages can still be judged.
    Corrected,
    /// State is no longer what the oracles assume. Whatever else differs may follow from that.
    Diverged,
    Stopped,
}

/// A call that looks like an earlier sample's. It is only charged to this sample if its caller
/// turns out to fail here.
pub(crate) struct Doubtful {
    pub(crate) owner: usize,
    pub(crate) wire: usize,
    pub(crate) packet: Arc<Packet>,
    pub(crate) interaction: Interaction,
}

pub(crate) struct Board {
    pub(crate) project: Arc<Project>,
    scenario: usize,
    pub(crate) clock: Rc<Clock>,
    pub(crate) frames: Vec<Frame>,
    /// The frames that can bear on a new call, in their order. A step may lead to thousands of calls
    /// that are not judged, and of those that went well only a provider's last still matters.
    pub(crate) live: Vec<usize>,
    pub(crate) interactions: Vec<Interaction>,
    pub(crate) messages: Vec<(usize, Direction, Arc<Packet>)>,
    pub(crate) notes: Vec<String>,
    pub(crate) doubtful: Vec<Doubtful>,
    /// The components that left out a call, and may yet make it.
    pub(crate) owing: BTreeSet<usize>,
    pub(crate) course: Course,
    /// The frames from this one on must stop waiting for their answers.
    pub(crate) cut: Option<usize>,
    pub(crate) tearing_down: bool,
    /// Kept only under load.
    pub(crate) timings: Option<Timings>,
}

impl Frame {
    pub(crate) fn other(
        operation: Arc<str>,
        caller: Option<usize>,
        provider: usize,
        parent: Option<usize>,
    ) -> Self {
        Self {
            kind: Kind::Other,
            call: None,
            operation,
            caller,
            provider,
            parent,
            position: 0,
            open: true,
            waiting: false,
            one_way: false,
            watch: Stopwatch::default(),
            took: Duration::ZERO,
            began: None,
            lap: None,
            is_wrong: false,
            held: None,
            excuse: None,
            made: Vec::new(),
            checked: [Checked::Not; 2],
            messages: [None; 2],
        }
    }

    /// Its provider's time counts from now.
    pub(crate) fn begin(&mut self, now: Duration) {
        (self.watch, self.began) = (Stopwatch::started(now), Some(now));
    }

    /// Whether it sets or resets state, outside every step.
    pub(crate) fn prepares(&self) -> bool {
        self.kind == Kind::Side && self.parent.is_none()
    }

    /// The calls that its provider must make, if they are judged.
    pub(crate) fn expects(&self) -> Option<&[Arc<Call>]> {
        self.call.as_ref()?.calls.as_deref()
    }
}

impl Board {
    pub(crate) fn new(project: Arc<Project>, scenario: usize, clock: Rc<Clock>) -> Self {
        Self {
            project,
            scenario,
            clock,
            frames: Vec::new(),
            live: Vec::new(),
            interactions: Vec::new(),
            messages: Vec::new(),
            notes: Vec::new(),
            doubtful: Vec::new(),
            owing: BTreeSet::new(),
            course: Course::True,
            cut: None,
            tearing_down: false,
            timings: None,
        }
    }

    pub(crate) fn scenario(&self) -> &Scenario {
        &self.project.scenarios[self.scenario]
    }

    /// Gives the frame's position.
    pub(crate) fn add(&mut self, new: Frame) -> usize {
        let is_spent = |old: &Frame| {
            (old.kind, old.provider) == (Kind::Other, new.provider)
                && !old.open
                && old.excuse.is_none()
        };
        if new.kind == Kind::Other {
            self.live.retain(|&old| !is_spent(&self.frames[old]));
        }
        self.live.push(self.frames.len());
        self.frames.push(new);
        self.frames.len() - 1
    }

    /// Forgets the frames from this one on.
    pub(crate) fn truncate(&mut self, first: usize) {
        self.frames.truncate(first);
        self.live = (0..first).collect();
    }

    /// Opens a frame for a call, and for each unobserved call below it.
    pub(crate) fn open(
        &mut self,
        call: &Arc<Call>,
        kind: Kind,
        parent: Option<(usize, usize)>,
    ) -> usize {
        let operation = call.request.operation.name.clone();
        let index = self.add(Frame {
            kind,
            call: Some(call.clone()),
            position: parent.map_or(0, |(_, position)| position),
            one_way: call.request.operation.one_way,
            made: vec![None; call.children().len()],
            ..Frame::other(operation, call.caller, call.provider, parent.map(|(frame, _)| frame))
        });
        if let Some((parent, position)) = parent.filter(|_| kind != Kind::Side) {
            self.frames[parent].made[position] = Some(index);
        }
        for (position, child) in
            call.children().iter().enumerate().filter(|(_, child)| !child.observed)
        {
            self.open(child, Kind::Unseen, Some((index, position)));
        }
        index
    }

    /// A frame, and the unobserved ones that it stands in for.
    pub(crate) fn region(&self, frame: usize) -> Vec<usize> {
        let unseen = self.frames[frame]
            .made
            .iter()
            .flatten()
            .filter(|&&child| self.frames[child].kind == Kind::Unseen);
        std::iter::once(frame).chain(unseen.flat_map(|&child| self.region(child))).collect()
    }

    pub(crate) fn close(&mut self, frame: usize) {
        self.region(frame).into_iter().for_each(|frame| self.frames[frame].open = false);
    }

    /// The observed calls that were made within a frame.
    pub(crate) fn children(&self, frame: usize) -> impl Iterator<Item = usize> {
        let region = if frame + 1 == self.frames.len() { Vec::new() } else { self.region(frame) };
        (frame + 1..self.frames.len()).filter(move |&child| {
            let child = &self.frames[child];
            matches!(child.kind, Kind::Planned | Kind::Other)
                && child.parent.is_some_and(|parent| region.contains(&parent))
        })
    }

    /// The expected calls that have not come within a frame, each as a frame and a position.
    pub(crate) fn pending(&self, frame: usize) -> Vec<(usize, usize)> {
        let of = |(position, made): (usize, &Option<usize>)| match *made {
            None => vec![(frame, position)],
            Some(child) if self.frames[child].kind == Kind::Unseen => self.pending(child),
            Some(_) => Vec::new(),
        };
        self.frames[frame].made.iter().enumerate().flat_map(of).collect()
    }

    pub(crate) fn ancestry(&self, frame: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(frame), |&frame| self.frames[frame].parent)
    }

    pub(crate) fn label(&self, frame: usize) -> String {
        let frame = &self.frames[frame];
        format!("{}.{}", self.project.components[frame.provider].name, frame.operation)
    }

    pub(crate) fn keep(&mut self, frame: usize, direction: Direction, packet: &Arc<Packet>) {
        self.frames[frame].messages[direction as usize] = Some(self.messages.len());
        self.messages.push((frame, direction, packet.clone()));
        self.note_impatience(frame, direction);
    }

    /// What we sent as requests.
    pub(crate) fn stimuli(&self) -> Vec<Arc<Packet>> {
        let ours = |(frame, direction, _): &&(usize, Direction, Arc<Packet>)| {
            *direction == Direction::Request && self.frames[*frame].caller.is_none()
        };
        self.messages.iter().filter(ours).map(|(.., packet)| packet.clone()).collect()
    }

    /// The planned interaction that a frame's message is.
    fn slot(&self, frame: usize, direction: Direction) -> Option<usize> {
        let call = self.frames[frame].call.as_ref()?;
        [call.request_slot, call.response_slot][direction as usize]
    }

    pub(crate) fn sender(&self, index: usize, direction: Direction) -> Sender {
        if let Some(slot) = self.slot(index, direction) {
            return self.scenario().planned[slot].sender.clone();
        }
        let frame = &self.frames[index];
        let name = |component: usize| self.project.components[component].name.clone();
        let (component, suffix) = match direction {
            Direction::Request => (frame.caller.map_or_else(|| "soapstone".into(), name), "input"),
            Direction::Response => (name(frame.provider), "output"),
        };
        Sender {
            component,
            port: name(frame.provider),
            kind: format!("{}.{suffix}", frame.operation).into(),
        }
    }

    pub(crate) fn pass(&mut self, frame: usize, direction: Direction, checked: Checked) {
        self.frames[frame].checked[direction as usize] = checked;
        let is_new = |slot: &usize| {
            self.interactions
                .iter()
                .all(|known| known.slot != Some(*slot) || known.verdict != Verdict::Pass)
        };
        if let Some(slot) =
            self.slot(frame, direction).filter(is_new).filter(|_| self.course != Course::Stopped)
        {
            let interaction = Interaction::new(self.sender(frame, direction), Verdict::Pass);
            self.interactions.push(Interaction { slot: Some(slot), ..interaction });
        }
    }

    /// A finding about a frame's message, with all that a report shows beside it.
    pub(crate) fn describe(
        &self,
        index: usize,
        direction: Direction,
        finding: Finding,
    ) -> Interaction {
        let frame = &self.frames[index];
        let message = frame.messages[direction as usize];
        let mut chain: Vec<String> = self.ancestry(index).map(|frame| self.label(frame)).collect();
        chain.reverse();
        let sender = self.sender(index, direction);
        let is_failure = finding.cause.verdict() == Verdict::Fail;
        // A call that no one expected is a failure of whatever its caller was answering.
        let around = || {
            frame
                .parent
                .filter(|_| direction == Direction::Request)
                .and_then(|p| self.slot(p, Direction::Response))
        };
        Interaction {
            slot: self.slot(index, direction).or_else(around),
            status: message.and_then(|at| self.messages[at].2.status).map(|status| status.as_u16()),
            chain,
            source: self
                .ancestry(index)
                .find_map(|frame| Some(self.frames[frame].call.as_ref()?.place.clone())),
            message,
            follows: if is_failure { self.doubts(index, direction, &sender) } else { Vec::new() },
            ..Interaction::found(sender, finding)
        }
    }

    /// Records a finding, unless it may follow from an earlier one, and moves the course on.
    /// Gives whether it stands.
    pub(crate) fn find(
        &mut self,
        frame: usize,
        direction: Direction,
        finding: Finding,
        then: Course,
    ) -> bool {
        self.spoil(frame);
        let interaction = self.describe(frame, direction, finding);
        let accused = |earlier: &Interaction| {
            earlier.verdict == Verdict::Fail
                && earlier.sender.component == interaction.sender.component
        };
        let is_side = self.ancestry(frame).any(|frame| self.frames[frame].kind == Kind::Side);
        let stands = !is_side
            && match self.course {
                Course::True => true,
                Course::Corrected if interaction.follows.is_empty() => true,
                Course::Corrected => self.interactions.iter().any(accused),
                Course::Diverged | Course::Stopped => false,
            };
        let excuse = self.excuse(frame, direction);
        if let Some(excuse) = excuse.filter(|_| stands && interaction.verdict == Verdict::Fail) {
            self.course = Course::Stopped;
            self.record(excuse);
            return false;
        }
        if !is_side {
            self.course = self.course.max(if stands { then } else { Course::Stopped });
        }
        if stands {
            self.record(interaction);
        } else if let Some(finding) = interaction.finding.filter(|_| self.tearing_down) {
            self.notes
                .push(format!("in teardown, {} {}", interaction.sender.component, finding.summary));
        }
        stands
    }

    /// What happened within the call that a message was sent in, and is no fault of its sender.
    fn excuse(&self, frame: usize, direction: Direction) -> Option<Interaction> {
        let around =
            if direction == Direction::Response { frame } else { self.frames[frame].parent? };
        let is_within = |inner: &usize| self.ancestry(*inner).any(|outer| outer == around);
        (around + 1..self.frames.len()).filter(is_within).find_map(|inner| {
            Some(self.describe(inner, Direction::Response, self.frames[inner].excuse.clone()?))
        })
    }

    pub(crate) fn record(&mut self, interaction: Interaction) {
        // The refusal of a call that is not judged may show at any caller above it.
        let own = |doubtful: &mut Doubtful| {
            interaction.verdict == Verdict::Fail
                && (doubtful.interaction.sender.component == interaction.sender.component
                    || doubtful.interaction.verdict != Verdict::Fail)
        };
        let charged: Vec<Interaction> =
            self.doubtful.extract_if(.., own).map(|doubtful| doubtful.interaction).collect();
        // Those calls were refused, so this finding is no more than their consequence.
        for interaction in if charged.is_empty() { vec![interaction] } else { charged } {
            let same = |earlier: &Interaction| {
                earlier.slot.is_some()
                    && earlier.slot == interaction.slot
                    && earlier.sender == interaction.sender
            };
            match self.interactions.iter_mut().find(|earlier| same(earlier)) {
                Some(earlier) if earlier.verdict < interaction.verdict => *earlier = interaction,
                Some(_) => {}
                None => self.interactions.push(interaction),
            }
        }
    }

    /// Records trouble that is no service's fault, and stops the sample.
    pub(crate) fn trouble(&mut self, interaction: Interaction) {
        self.interactions.push(interaction);
        self.course = Course::Stopped;
    }
}
