//! Decides what becomes of an intercepted request: it is judged and sent on, or it is stopped.

use std::sync::Arc;

use soapstone_arbiter::{Direction, Judgement, Packet};
use soapstone_project::Call;
use soapstone_protocol::{Cause, Finding, Verdict};

use crate::board::{Board, Checked, Course, Doubtful, Frame, Kind};
use crate::candidates::{Candidate, Examined, Standing, examine};
use crate::exchange::Caller;
use crate::late::{Among, ENDED};
use crate::sample::Run;
use crate::server::{Inbound, our_fault};

const STOPPED: &str = "this sample has stopped after a failure";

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

impl Board {
    /// An answer that is not judged may still come from the environment, and explain a failure.
    fn note_obstacle(&mut self, frame: usize, answer: &Packet) {
        let Frame { parent, provider, .. } = self.frames[frame];
        // A caller that tries again and gets through has nothing to excuse.
        for &earlier in &self.live {
            let other = &mut self.frames[earlier];
            if other.kind == Kind::Other && (other.parent, other.provider) == (parent, provider) {
                other.excuse = None;
            }
        }
        self.frames[frame].excuse = answer.obstacle(None);
    }
}

impl Run {
    pub(crate) async fn intercept(&self, inbound: Inbound) {
        let Inbound { wire, target, packet, unread, reply, .. } = inbound;
        let mut caller = Caller { target, reply: Some(reply), delivery: None };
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
                let sending = self.stage.post(to, &packet, Some(&caller.target), None, None);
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
                answer
                    .iter()
                    .for_each(|answer| self.update(|board| board.note_obstacle(frame, answer)));
                (frame, answer.map_err(|silence| self.unanswered(frame, silence)).ok())
            }
            Admission::Planned { frame, call, corrected: None } => {
                match self.redirect_reply(wire, frame, packet.clone(), &mut caller) {
                    Ok(request) => {
                        (frame, self.serve(frame, &call, request, version, Some(&mut caller)).await)
                    }
                    Err(finding) => {
                        (
                            self.update(|board| {
                                board.find(frame, Direction::Request, finding, Course::Stopped)
                            }),
                            (frame, None),
                        )
                            .1
                    }
                }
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
        if let Some(delivery) = caller.delivery {
            // The caller may do the rest of its work before it acknowledges the reply.
            self.update(|board| board.close(frame));
            if let Err(cause) = delivery.await {
                let finding = Cause::Environment
                    .because(format!("cannot be reached at its ReplyTo: {cause}"));
                self.update(|board| {
                    board.trouble(board.describe(frame, Direction::Request, finding))
                });
            }
        }
        self.update(|board| board.close(frame));
    }

    fn admit(
        &self,
        wire: usize,
        packet: &Arc<Packet>,
        examined: Examined,
        is_unread: bool,
    ) -> Admission {
        let Examined { operation, one_way, best, corrected, unreadable, .. } = examined;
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
            let frame = board.add(Frame {
                position,
                one_way,
                ..Frame::other(operation.clone(), Some(from), to, parent)
            });
            board.keep(frame, Direction::Request, packet);
            frame
        };
        let refuse = |parent: Option<usize>, finding: Finding| {
            if parent.is_some_and(|parent| !self.board.borrow().frames[parent].waiting) {
                self.stage.watch_closely(self.sample);
            }
            let frame = self.update(|board| other(board, parent));
            self.accuse(frame, wire, packet, finding, Course::Stopped);
            self.update(|board| board.close(frame));
            Admission::Refused("this call was not expected")
        };
        let passing = best.as_ref().filter(|(_, judgement)| judgement.finding.is_none());
        // While state is set or reset, a component may make calls of its own, but not a step's.
        let prepares = lax.is_some_and(|lax| self.board.borrow().frames[lax].prepares());
        if prepares && passing.is_some_and(|(candidate, _)| candidate.standing != Standing::Made) {
            return Admission::Refused(STOPPED);
        }
        let has_room = passing.is_some_and(|(candidate, _)| {
            candidate.standing == Standing::Made
                && (self.make_room(candidate) || self.replaces_late_call(candidate, wire, packet))
        });
        let best =
            best.filter(|(candidate, judgement)| match (candidate.standing, &judgement.finding) {
                (Standing::Made, None) => lax.is_none() || prepares || has_room,
                (_, finding) => finding.is_none() || lax.is_none(),
            });
        let is_judged = best.is_some() || lax.is_none() && serving.is_some();
        let label = format!("{}.{operation}", self.project().components[to].name);
        match (best, unreadable) {
            (_, Some(finding)) if is_unread || is_judged => refuse(serving.or(lax), finding),
            (Some((candidate, judgement)), _) if candidate.standing != Standing::Made => {
                self.planned(wire, packet, candidate, judgement, corrected)
            }
            (Some((candidate, judgement @ Judgement { finding: None, .. })), _) => match has_room {
                true => self.planned(wire, packet, candidate, judgement, None),
                false => refuse(
                    Some(candidate.frame),
                    Cause::RepeatedCall.because(format!("called {label} again")),
                ),
            },
            _ if is_judged && !(tearing_down && course > Course::True) => refuse(
                serving,
                Cause::UnexpectedCall.because(format!("made an unexpected call to {label}")),
            ),
            _ if lax.is_none() && self.is_stray(wire, packet) => Admission::Refused(ENDED),
            _ if lax.is_some()
                && let Some(owner) = self.late_owner(wire, packet, Among::Debtors) =>
            {
                let summary =
                    format!("made a call to {label} that was refused as an earlier sample's");
                self.update(|board| {
                    let frame = other(board, lax);
                    let interaction = board.describe(
                        frame,
                        Direction::Request,
                        Cause::NotJudged.because(summary),
                    );
                    board.doubtful.push(Doubtful {
                        owner,
                        wire,
                        packet: packet.clone(),
                        interaction,
                    });
                    board.close(frame);
                });
                Admission::Refused(ENDED)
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
        let is_late = finding.is_some() && self.late_owner(wire, packet, Among::All).is_some();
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

    fn late_owner(&self, wire: usize, packet: &Arc<Packet>, among: Among) -> Option<usize> {
        if crate::trace::marks(packet).contains(&self.trace.span) {
            return None;
        }
        let (caller, stimuli) = (self.project().wires[wire].from, self.board.borrow().stimuli());
        self.stage.past.borrow().owner(caller, packet, &stimuli, among, self.project().limits)
    }

    /// Whether a call that nothing in this sample led to is an earlier sample's.
    fn is_stray(&self, wire: usize, packet: &Arc<Packet>) -> bool {
        let caller = self.project().wires[wire].from;
        let is_idle = self.board.borrow().frames.iter().all(Frame::prepares);
        let by_time = || self.stage.just_ended(caller).filter(|_| is_idle);
        let owner = self.late_owner(wire, packet, Among::All).or_else(by_time);
        owner.is_some_and(|owner| self.stage.note_late(owner, wire, packet))
    }

    /// Whether the call that was taken for this expected one was really an earlier sample's, and
    /// `second` is not. Two that look alike are a repeat.
    fn replaces_late_call(&self, candidate: &Candidate, wire: usize, second: &Arc<Packet>) -> bool {
        let late = self.update(|board| {
            let made = board.frames[candidate.frame].made[candidate.position]?;
            Some((made, board.messages[board.frames[made].messages[0]?].2.clone()))
        });
        let Some((made, first)) = late else { return false };
        let is_own = self.late_owner(wire, second, Among::All).is_none();
        let Some(owner) = self.late_owner(wire, &first, Among::All).filter(|_| is_own) else {
            return false;
        };
        if !self.stage.note_late(owner, wire, &first) {
            self.update(|board| {
                board.record(board.describe(made, Direction::Request, self.stage.unsure(owner)))
            });
        }
        true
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
        let owner = self
            .late_owner(wire, packet, Among::All)
            .filter(|_| finding.cause.verdict() == Verdict::Fail);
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
