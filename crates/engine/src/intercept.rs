//! Works out which expected call an intercepted request is, judges it, and sends it on or stops it.

use std::sync::Arc;

use soapstone_arbiter::{Direction, Judgement, Packet};
use soapstone_contract::{Operation, Protocol};
use soapstone_project::{Call, Project};
use soapstone_protocol::{Cause, Finding, Verdict};
use soapstone_soap::Version;
use soapstone_template::Values;

use crate::board::{Board, Checked, Course, Doubtful, Frame, Kind};
use crate::exchange::{Caller, is_correctable};
use crate::sample::Run;
use crate::server::{Inbound, our_fault};

const STOPPED: &str = "this sample has stopped after a failure";

/// Where an expected call stands, from most to least likely to be the one that has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Due,
    /// A call that must come before it has not.
    Early,
    Made,
}

#[derive(Clone)]
struct Candidate {
    frame: usize,
    position: usize,
    standing: Standing,
    call: Arc<Call>,
}

struct Examined {
    operation: Arc<str>,
    version: Version,
    /// The expected call that the request is, or is most like.
    best: Option<(Candidate, Judgement)>,
    corrected: Option<Packet>,
    /// What is wrong with it, if it is no SOAP request at all.
    unreadable: Option<Finding>,
}

impl Board {
    /// The first call that must come before this one and has not.
    fn overtaken(&self, frame: usize, position: usize) -> Option<usize> {
        let calls = self.frames[frame].expects()?;
        let together = |earlier: usize| calls[earlier..=position].iter().all(|call| call.unordered);
        (0..position)
            .find(|&earlier| self.frames[frame].made[earlier].is_none() && !together(earlier))
    }

    /// The frames in which a component's calls are judged: the open ones, or else its last.
    fn serving(&self, component: usize) -> Vec<usize> {
        let own = || {
            (0..self.frames.len()).filter(move |&frame| self.frames[frame].provider == component)
        };
        let open: Vec<usize> = own().filter(|&frame| self.frames[frame].open).collect();
        let last =
            || own().rfind(|&frame| self.frames[frame].kind != Kind::Side).into_iter().collect();
        let mut frames = if open.is_empty() { last() } else { open };
        frames.retain(|&frame| self.frames[frame].expects().is_some());
        frames
    }

    /// An open frame in which a component may make any call.
    fn lax(&self, component: usize) -> Option<usize> {
        (0..self.frames.len()).rfind(|&index| {
            let frame = &self.frames[index];
            let leads_there = || {
                self.hidden_behind(frame.provider).iter().any(|(hidden, _)| *hidden == component)
            };
            frame.open
                && frame.expects().is_none()
                && (frame.provider == component || leads_there())
        })
    }

    fn candidates(&self, caller: usize, provider: usize) -> Vec<Candidate> {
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
        candidates.sort_by_key(|candidate| candidate.standing);
        candidates
    }
}

fn examine(
    project: &Project,
    provider: usize,
    packet: &Packet,
    candidates: Vec<Candidate>,
    values: &Values,
) -> Examined {
    packet.open(project.limits, |opened| {
        let mut examined = Examined {
            operation: "unknown".into(),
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
        (examined.operation, examined.version) =
            (operation.map_or_else(|| top.into(), |o| o.name.clone()), envelope.version);
        let is_bound = operation
            .is_some_and(|operation| operation.protocol == Protocol::Soap(envelope.version));
        let version =
            |call: &Call| if is_bound { envelope.version } else { call.request.messages.version };
        // A request in the wrong namespace is still meant as that operation.
        let is_meant = |candidate: &Candidate| match operation {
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
        for candidate in candidates.into_iter().filter(is_meant) {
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

/// What is done with a request.
enum Admission {
    /// It is sent on as this planned call. Its caller gets the answer, unless it was corrected.
    Planned {
        frame: usize,
        call: Arc<Call>,
        corrected: Option<Packet>,
    },
    /// It is sent on, and not judged.
    Other(usize),
    /// Nothing in this sample led to it.
    Unrelated,
    Refused(&'static str),
}

impl Run {
    pub(crate) async fn intercept(&self, inbound: Inbound) {
        let Inbound { wire, target, packet, unread, reply, .. } = inbound;
        let mut caller = Caller { target, reply: Some(reply) };
        let (from, to) = (self.project().wires[wire].from, self.project().wires[wire].to);
        let (admission, version) = {
            let (_in_turn, _own_time) = (self.matching.lock().await, self.clock.pause());
            let candidates = self.board.borrow().candidates(from, to);
            let (project, request, values) =
                (self.stage.project.clone(), packet.clone(), self.values.borrow().clone());
            let mut examined = self
                .stage
                .work(packet.body.len(), move || {
                    examine(&project, to, &request, candidates, &values)
                })
                .await;
            let (version, is_unread) = (examined.version, unread.is_some());
            examined.unreadable = unread.or(examined.unreadable);
            (self.admit(wire, &packet, examined, is_unread), version)
        };
        let (frame, answer) = match admission {
            Admission::Refused(reason) => return caller.answer(our_fault(&packet, reason)),
            Admission::Unrelated => {
                let sending = self.stage.post(to, &packet, Some(&caller.target));
                let relaying = async move {
                    caller.answer(
                        sending
                            .await
                            .unwrap_or_else(|failure| our_fault(&packet, &failure.to_string())),
                    );
                };
                return drop(tokio::task::spawn_local(relaying));
            }
            Admission::Other(frame) => {
                let answer = self.ask(frame, &packet, None, Some(&mut caller)).await;
                (frame, answer.map_err(|silence| self.unanswered(frame, silence)).ok())
            }
            Admission::Planned { frame, call, corrected: None } => {
                (frame, self.serve(frame, &call, packet.clone(), version, Some(&mut caller)).await)
            }
            Admission::Planned { frame, call, corrected: Some(corrected) } => {
                // The provider's answer to the right request is worth judging, but the caller did
                // not ask for it.
                self.serve(frame, &call, Arc::new(corrected), version, Some(&mut caller)).await;
                self.update(|board| board.course = Course::Stopped);
                (frame, None)
            }
        };
        caller.answer(answer.unwrap_or_else(|| our_fault(&packet, STOPPED)));
        self.update(|board| board.close(frame));
    }

    fn admit(
        &self,
        wire: usize,
        packet: &Arc<Packet>,
        examined: Examined,
        is_unread: bool,
    ) -> Admission {
        let Examined { operation, best, corrected, unreadable, .. } = examined;
        let (from, to) = (self.project().wires[wire].from, self.project().wires[wire].to);
        let (lax, serving, course, tearing_down) = {
            let board = self.board.borrow();
            (board.lax(from), board.serving(from).pop(), board.course, board.tearing_down)
        };
        if course == Course::Stopped && !tearing_down {
            return Admission::Refused(STOPPED);
        }
        let other = |board: &mut Board, parent: Option<usize>| {
            let position =
                parent.map_or(0, |parent| board.frames[parent].made.iter().flatten().count());
            board.frames.push(Frame {
                position,
                ..Frame::other(operation.clone(), Some(from), to, parent)
            });
            board.keep(board.frames.len() - 1, Direction::Request, packet);
            board.frames.len() - 1
        };
        let refuse = |parent: Option<usize>, finding: Finding| {
            let frame = self.update(|board| other(board, parent));
            self.accuse(frame, wire, packet, finding, Course::Stopped);
            self.update(|board| board.close(frame));
            Admission::Refused("this call was not expected")
        };
        let best =
            best.filter(|(candidate, judgement)| match (candidate.standing, &judgement.finding) {
                (Standing::Made, None) => lax.is_none() || self.replaces_late_call(candidate, wire),
                (_, finding) => finding.is_none() || lax.is_none(),
            });
        let is_judged = best.is_some() || lax.is_none() && serving.is_some();
        let label = format!("{}.{operation}", self.project().components[to].name);
        match (best, unreadable) {
            (_, Some(finding)) if is_unread || is_judged => refuse(serving.or(lax), finding),
            (Some((candidate, judgement)), _) if candidate.standing != Standing::Made => {
                self.planned(wire, packet, candidate, judgement, corrected)
            }
            (Some((candidate, judgement @ Judgement { finding: None, .. })), _) => {
                match self.replaces_late_call(&candidate, wire) {
                    true => self.planned(wire, packet, candidate, judgement, None),
                    false => refuse(
                        Some(candidate.frame),
                        Cause::RepeatedCall.because(format!("called {label} again")),
                    ),
                }
            }
            _ if is_judged && !(tearing_down && course > Course::True) => refuse(
                serving,
                Cause::UnexpectedCall.because(format!("made an unexpected call to {label}")),
            ),
            _ if lax.is_none()
                && self
                    .late_owner(wire, packet)
                    .is_some_and(|owner| self.stage.note_late(owner, wire, packet)) =>
            {
                Admission::Refused("the sample that this call belongs to has ended")
            }
            _ if self.project().components[to].is_virtual() && lax.is_none() => {
                Admission::Refused("no sample expects this call")
            }
            _ if self.project().components[to].is_virtual() => {
                let mut finding = Cause::NotJudged
                    .because(format!("called {label}, which is virtual and has no answer for it"));
                finding.hint = Some("list the call under `calls`, with its `response`".into());
                refuse(lax, finding)
            }
            _ if lax.is_none() => Admission::Unrelated,
            _ => Admission::Other(self.update(|board| other(board, lax))),
        }
    }

    fn planned(
        &self,
        wire: usize,
        packet: &Arc<Packet>,
        candidate: Candidate,
        judgement: Judgement,
        corrected: Option<Packet>,
    ) -> Admission {
        let Candidate { frame: parent, position, call, .. } = candidate;
        let finding = self.absorb(judgement, &call, &call.request);
        let is_late = finding.is_some() && self.late_owner(wire, packet).is_some();
        let frame = self.update(|board| {
            if let Some(skipped) = board.overtaken(parent, position).filter(|_| !is_late) {
                self.missing(
                    board,
                    parent,
                    skipped,
                    &format!(" before {}", call.label),
                    Course::Diverged,
                );
            }
            let frame = board.open(&call, Kind::Planned, Some((parent, position)));
            board.keep(frame, Direction::Request, packet);
            frame
        });
        let Some(finding) = finding else {
            self.update(|board| {
                let missed = board
                    .interactions
                    .iter_mut()
                    .find(|i| i.slot == call.request_slot && i.verdict == Verdict::Fail);
                match missed
                    .and_then(|interaction| interaction.finding.as_mut())
                    .filter(|f| f.cause == Cause::MissingCall)
                {
                    Some(finding) => (finding.cause, finding.hint) = (Cause::CallOutOfOrder, None),
                    None => board.pass(
                        frame,
                        Direction::Request,
                        if call.request.fixes_every_field() {
                            Checked::Whole
                        } else {
                            Checked::Part
                        },
                    ),
                }
            });
            return Admission::Planned { frame, call, corrected: None };
        };
        let corrected =
            corrected.filter(|_| !self.project().components[call.provider].is_virtual());
        let stands = self.accuse(
            frame,
            wire,
            packet,
            finding,
            if corrected.is_some() { Course::Corrected } else { Course::Stopped },
        );
        self.update(|board| {
            if corrected.is_some() && stands && board.course == Course::Corrected {
                board.frames[frame].checked[0] = Checked::Whole;
                return Admission::Planned { frame, call, corrected };
            }
            if board.tearing_down && !stands && !is_late {
                return Admission::Planned { frame, call, corrected: None };
            }
            board.close(frame);
            board.frames[parent].made[position].take_if(|_| is_late);
            Admission::Refused("this call is not the expected one")
        })
    }

    fn late_owner(&self, wire: usize, packet: &Arc<Packet>) -> Option<usize> {
        if crate::turns::trace_of(packet) == Some(self.trace) {
            return None;
        }
        let (caller, stimuli) = (self.project().wires[wire].from, self.board.borrow().stimuli());
        self.stage.past.borrow().owner(caller, packet, &stimuli, self.project().limits)
    }

    /// Whether the call that was taken for this expected one was really an earlier sample's.
    fn replaces_late_call(&self, candidate: &Candidate, wire: usize) -> bool {
        let first = {
            let board = self.board.borrow();
            let made = board.frames[candidate.frame].made[candidate.position];
            made.and_then(|frame| board.frames[frame].messages[0])
                .map(|message| board.messages[message].2.clone())
        };
        first.is_some_and(|first| {
            self.late_owner(wire, &first)
                .map(|owner| self.stage.note_late(owner, wire, &first))
                .is_some()
        })
    }

    /// Records a finding about a request, unless the request looks like an earlier sample's.
    /// Gives whether the finding stands.
    fn accuse(
        &self,
        frame: usize,
        wire: usize,
        packet: &Arc<Packet>,
        finding: Finding,
        then: Course,
    ) -> bool {
        let owner =
            self.late_owner(wire, packet).filter(|_| finding.cause.verdict() == Verdict::Fail);
        self.update(|board| match owner {
            None => board.find(frame, Direction::Request, finding, then),
            Some(owner) => {
                let interaction = board.describe(frame, Direction::Request, finding);
                board.doubtful.push(Doubtful { owner, wire, packet: packet.clone(), interaction });
                false
            }
        })
    }
}
