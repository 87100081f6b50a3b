//! Works out which of the expected calls an intercepted request is.

use std::cmp::Reverse;
use std::sync::Arc;

use soapstone_arbiter::{Judgement, Packet};
use soapstone_contract::{Operation, Protocol};
use soapstone_project::{Call, Project};
use soapstone_protocol::Finding;
use soapstone_soap::Version;
use soapstone_template::Values;

use crate::board::{Board, Frame, Kind};
use crate::exchange::is_correctable;
use crate::route::operation_name;
use crate::sample::Run;

/// Where an expected call stands, from most to least likely to be the one that has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Due,
    /// A call that must come before it has not.
    Early,
    Made,
}

#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) frame: usize,
    pub(crate) position: usize,
    pub(crate) standing: Standing,
    pub(crate) call: Arc<Call>,
}

pub(crate) struct Examined {
    pub(crate) operation: Arc<str>,
    pub(crate) one_way: bool,
    pub(crate) version: Version,
    /// The expected call that the request is, or is most like.
    pub(crate) best: Option<(Candidate, Judgement)>,
    pub(crate) corrected: Option<Packet>,
    /// What is wrong with it, if it is no SOAP request at all.
    pub(crate) unreadable: Option<Finding>,
}

impl Board {
    /// The first call that must come before this one and has not.
    pub(crate) fn overtaken(&self, frame: usize, position: usize) -> Option<usize> {
        let calls = self.frames[frame].expects()?;
        let together = |earlier: usize| calls[earlier..=position].iter().all(|call| call.unordered);
        (0..position)
            .find(|&earlier| self.frames[frame].made[earlier].is_none() && !together(earlier))
    }

    /// The frames in which a component's calls are judged: the open ones, or else its last.
    pub(crate) fn serving(&self, component: usize) -> Vec<usize> {
        let own = || {
            self.live.iter().copied().filter(move |&frame| self.frames[frame].provider == component)
        };
        let open: Vec<usize> = own()
            .filter(|&frame| self.frames[frame].open && !self.frames[frame].prepares())
            .collect();
        let last =
            || own().rfind(|&frame| self.frames[frame].kind != Kind::Side).into_iter().collect();
        let mut frames = if open.is_empty() { last() } else { open };
        frames.retain(|&frame| self.frames[frame].expects().is_some());
        frames
    }

    /// An open frame in which a component may make any call.
    pub(crate) fn lax(&self, component: usize) -> Option<usize> {
        self.live.iter().copied().rfind(|&index| {
            let frame = &self.frames[index];
            let leads_there = || {
                self.hidden_behind(frame.provider).iter().any(|(hidden, _)| *hidden == component)
            };
            frame.open
                && frame.expects().is_none()
                && (frame.provider == component || leads_there())
        })
    }

    pub(crate) fn candidates(&self, caller: usize, provider: usize) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for frame in self.serving(caller) {
            for (position, call) in
                self.frames[frame].expects().unwrap_or_default().iter().enumerate()
            {
                let standing = match self.frames[frame].made[position] {
                    _ if call.provider != provider => continue,
                    Some(_) => Standing::Made,
                    None if self.overtaken(frame, position).is_some() => Standing::Early,
                    None => Standing::Due,
                };
                candidates.push(Candidate { frame, position, standing, call: call.clone() });
            }
        }
        // Of two oracles that a call passes, the looser is more likely to take the next call too.
        candidates.sort_by_cached_key(|one| (one.standing, Reverse(strictness(&one.call))));
        candidates
    }
}

pub(crate) fn examine(
    project: &Project,
    provider: usize,
    packet: &Packet,
    candidates: Vec<Candidate>,
    values: &Values,
) -> Examined {
    packet.open_for(candidates.iter().map(|one| &one.call.request), project.limits, |opened| {
        let mut examined = Examined {
            operation: "unknown".into(),
            one_way: false,
            version: Version::Soap11,
            best: None,
            corrected: None,
            unreadable: None,
        };
        let opened = match opened {
            Ok(opened) => opened,
            Err(finding) => return Examined { unreadable: Some(finding), ..examined },
        };
        let envelope = opened.envelope;
        let top = envelope.payload().map_or("unknown", |top| top.local());
        let operations = &project.components[provider].operations;
        let operation = Operation::dispatch(operations, envelope, packet.action(envelope.version));
        (examined.operation, examined.version) = (
            operation.map_or_else(
                || operation_name(&project.components[provider], packet, envelope),
                |o| o.name.clone(),
            ),
            envelope.version,
        );
        examined.one_way = operation.is_some_and(|operation| operation.one_way);
        let is_bound = operation
            .is_some_and(|operation| operation.protocol == Protocol::Soap(envelope.version));
        let version =
            |call: &Call| if is_bound { envelope.version } else { call.request.messages.version };
        // A request in the wrong namespace is still meant as that operation.
        let name = examined.operation.clone();
        let is_meant = |candidate: &Candidate| match operation {
            _ if let Some((rest, (method, target))) =
                candidate.call.request.rest.as_ref().zip(packet.line.as_ref()) =>
            {
                rest.route.name == name
                    || !rest.route.is_described
                        && rest
                            .route
                            .read(method, target.split('?').next().unwrap_or_default())
                            .is_some()
            }
            Some(operation) => operation.name == candidate.call.request.operation.name,
            None => {
                candidate.call.request.messages.input.top().is_some_and(|name| *name.local == *top)
            }
        };
        // An exact repeat of a call that was made is that, before it is a wrong next one.
        let rank = |(candidate, judgement): &(Candidate, Judgement)| {
            (
                judgement.finding.is_some(),
                candidate.standing,
                judgement.finding.as_ref().map(|f| f.mismatches.len()),
            )
        };
        for candidate in candidates.iter().filter(|candidate| is_meant(candidate)).cloned() {
            let judgement =
                candidate.call.request.judge(packet, Ok(opened), version(&candidate.call), values);
            let passes = judgement.finding.is_none();
            examined.best =
                examined.best.take().into_iter().chain([(candidate, judgement)]).min_by_key(rank);
            if passes {
                break;
            }
        }
        if let Some((Candidate { call, .. }, Judgement { finding: Some(finding), .. })) =
            &examined.best
        {
            examined.corrected = is_correctable(finding)
                .then(|| call.request.correct(packet, opened, version(call), values))
                .flatten();
        }
        examined
    })
}

/// How many values an oracle fixes, and how many it tests at all.
fn strictness(call: &Call) -> (usize, usize) {
    let (mut fixed, mut tested) = (0, call.request.assertions.len());
    call.request.leaves(&mut |matcher, _, _| {
        fixed += usize::from(matcher.value().is_some());
        tested += 1;
    });
    (fixed, tested)
}

impl Run {
    /// Takes a call that has come for another expected one, if its messages pass as that too.
    /// Its first place is then free again.
    fn rebind(&self, made: usize, (parent, position): (usize, usize)) -> bool {
        let mut board = self.board.borrow_mut();
        let wanted = board.frames[parent].expects().map(|calls| calls[position].clone());
        let Some((wanted, taken)) = wanted.zip(board.frames[made].call.clone()) else {
            return false;
        };
        let is_plain = |call: &Call| call.children().is_empty() && call.state.is_empty();
        let alike = wanted.label == taken.label && wanted.calls.is_some() == taken.calls.is_some();
        if !(alike && is_plain(&wanted) && is_plain(&taken) && parent < made) {
            return false;
        }
        let mut judgements = Vec::new();
        for (spec, message) in
            [&wanted.request, &wanted.response].into_iter().zip(board.frames[made].messages)
        {
            let Some(packet) = message.map(|at| &board.messages[at].2) else { continue };
            let judgement = packet.open_for([spec], self.project().limits, |opened| {
                let version = opened.as_ref().map_or(spec.messages.version, |o| o.envelope.version);
                spec.judge(packet, opened.as_ref().copied(), version, &self.values.borrow())
            });
            if judgement.finding.is_some() {
                return false;
            }
            judgements.push((spec, judgement));
        }
        let Frame { parent: before, position: place, checked, .. } = board.frames[made];
        before.into_iter().for_each(|before| board.frames[before].made[place] = None);
        board.frames[parent].made[position] = Some(made);
        let slots = [taken.request_slot, taken.response_slot];
        board
            .interactions
            .retain(|i| i.finding.is_some() || i.slot.is_none() || !slots.contains(&i.slot));
        let frame = &mut board.frames[made];
        (frame.call, frame.parent, frame.position) = (Some(wanted.clone()), Some(parent), position);
        for (spec, _) in &judgements {
            board.pass(made, spec.direction, checked[spec.direction as usize]);
        }
        drop(board);
        judgements
            .into_iter()
            .for_each(|(spec, judgement)| drop(self.absorb(judgement, &wanted, spec)));
        true
    }

    /// Frees the place of a call that was made, where that call fits a place which is still due.
    pub(crate) fn make_room(&self, taken: &Candidate) -> bool {
        let (made, due) = {
            let board = self.board.borrow();
            let frame = &board.frames[taken.frame];
            (frame.made[taken.position], board.candidates(frame.provider, taken.call.provider))
        };
        let mut due = due.into_iter().filter(|other| {
            other.standing == Standing::Due
                && (other.frame != taken.frame || other.call.unordered && taken.call.unordered)
        });
        made.is_some_and(|made| due.any(|other| self.rebind(made, (other.frame, other.position))))
    }

    /// A provider that serves two calls at once does not say which of them its own calls are for.
    /// Gives the one that it has answered those that it lacks and that the other was given.
    pub(crate) fn reclaim(&self, frame: usize) {
        let pending = self.board.borrow().pending(frame);
        for place in pending {
            let others: Vec<usize> = {
                let board = self.board.borrow();
                let rivals = board.frames.iter().filter(|other| {
                    other.waiting && other.provider == board.frames[frame].provider
                });
                let made = rivals.flat_map(|rival| rival.made.iter().flatten().copied());
                made.filter(|&made| board.frames[made].kind == Kind::Planned).collect()
            };
            others.into_iter().find(|&made| self.rebind(made, place));
        }
    }
}
