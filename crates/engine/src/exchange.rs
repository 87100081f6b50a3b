//! Gets the answer to one call: from its provider, or from a virtual component's script.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::{LocalBoxFuture, join_all};
use soapstone_arbiter::{Dialect, Direction, Judgement, Packet, Sending, Spec};
use soapstone_project::{Call, Component};
use soapstone_protocol::{Cause, Finding, Uuid};
use soapstone_soap::Version;
use soapstone_template::Values;
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use crate::board::{Board, Checked, Course, Kind};
use crate::replies;
use crate::route::arrived;
use crate::sample::Run;

/// The caller of an intercepted call, who is waiting for a reply.
pub(crate) struct Caller {
    pub(crate) target: String,
    pub(crate) reply: Option<oneshot::Sender<Arc<Packet>>>,
    /// Takes the answer to it, where it has asked for that as a request.
    pub(crate) delivery: Option<LocalBoxFuture<'static, Result<(), String>>>,
}

impl Caller {
    pub(crate) fn is_waiting(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_closed())
    }

    /// Only the first reply is sent.
    pub(crate) fn answer(&mut self, packet: Arc<Packet>) {
        self.reply.take().map(|reply| reply.send(packet));
    }
}

/// Why a request has no answer.
pub(crate) enum Silence {
    Failed(Finding),
    /// No answer came in time. The text says what the time was.
    Late(String),
    /// We stopped waiting, because of something else.
    Cut,
}

/// Writes a message of ours as it goes to or comes from a provider. An answer has the `request`
/// that it is to, and a request may have an address for its reply.
pub fn packed(
    provider: &Component,
    spec: &Spec,
    version: Version,
    values: &Values,
    request: Option<&Packet>,
    reply_to: Option<&str>,
) -> Result<Packet, String> {
    if provider.dialect.is_none() && !spec.needs_packing(request) {
        return spec.write(version, values);
    }
    let (id, to) =
        (Uuid::new_v4().to_string(), provider.endpoint.clone().unwrap_or_default().to_string());
    let sending = Sending { now: SystemTime::now(), id: &id, to: &to, reply_to, request };
    spec.pack(provider.dialect.as_deref().unwrap_or(&Dialect::default()), version, values, &sending)
}

impl Run {
    /// Sends a call of our own, or of a virtual component, and judges all that follows from it.
    pub(crate) async fn emulate(&self, frame: usize, call: &Arc<Call>) {
        if let Some(request) = self.stimulus(frame, &call.request, call.request.messages.version) {
            let version = call.request.messages.version;
            self.serve(frame, call, request, version, None).await;
        }
        self.update(|board| board.close(frame));
    }

    fn write(&self, frame: usize, spec: &Spec, version: Version) -> Result<Packet, String> {
        let board = self.board.borrow();
        let (at, is_request) = (board.frames[frame].provider, spec.direction == Direction::Request);
        let request = board.frames[frame].messages[0]
            .filter(|_| !is_request)
            .map(|at| &*board.messages[at].2);
        let provider = &self.project().components[at];
        let awaits = is_request && !spec.operation.one_way && provider.dialect.is_some();
        let listener = awaits.then(|| self.project().wire(at, at)).flatten();
        let (reply_to, reply) = listener.map(|wire| self.stage.expect_reply(wire, None)).unzip();
        self.awaited.borrow_mut().extend(reply.map(|reply| (frame, reply)));
        packed(provider, spec, version, &self.values.borrow(), request, reply_to.as_deref())
    }

    /// Writes a message of ours.
    fn stimulus(&self, frame: usize, spec: &Spec, version: Version) -> Option<Arc<Packet>> {
        let provider = &self.project().components[self.board.borrow().frames[frame].provider];
        let written = self.write(frame, spec, version).map_err(|cause| {
            self.own_trouble(
                "send",
                &spec.place,
                Cause::NotJudged,
                format!("could not write a message: {cause}"),
            )
        });
        let (mut packet, mut board) = (written.ok()?, self.board.borrow_mut());
        if spec.direction == Direction::Request {
            for (name, value) in &provider.http_headers {
                packet.headers.entry(name).or_insert_with(|| value.clone());
            }
            if self.stage.listens || self.is_traced {
                self.trace.stamp(&mut packet);
            }
        }
        let mut packet = Arc::new(packet);
        if spec.rest.is_some() {
            arrived(provider, &mut packet);
        }
        board.keep(frame, spec.direction, &packet);
        board.frames[frame].checked[spec.direction as usize] = Checked::Whole;
        Some(packet)
    }

    /// Gets a planned call its answer, and gives what its caller may have of it.
    pub(crate) async fn serve(
        &self,
        frame: usize,
        call: &Arc<Call>,
        request: Arc<Packet>,
        version: Version,
        mut caller: Option<&mut Caller>,
    ) -> Option<Arc<Packet>> {
        if self.project().components[call.provider].is_virtual() {
            return self.play(frame, call, version, caller).await;
        }
        let limit = call.timeout.or(caller
            .is_none()
            .then_some(self.project().timeout.max(call.within.unwrap_or_default())));
        match self.ask(frame, &request, limit, caller.as_deref_mut()).await {
            Ok(answer) => self.finish(frame, call, answer, version, caller).await,
            Err(silence) => {
                self.unanswered(frame, silence);
                None
            }
        }
    }

    /// Plays a virtual component: makes its calls, and then gives its answer.
    fn play<'r>(
        &'r self,
        frame: usize,
        call: &'r Arc<Call>,
        version: Version,
        caller: Option<&'r mut Caller>,
    ) -> LocalBoxFuture<'r, Option<Arc<Packet>>> {
        Box::pin(async move {
            self.update(|board| board.frames[frame].begin(self.clock.now()));
            let children: Vec<(usize, &Arc<Call>)> = call.children().iter().enumerate().collect();
            for group in children.chunk_by(|one, next| one.1.unordered && next.1.unordered) {
                let calls = group.iter().map(|&(position, child)| async move {
                    let opened = self
                        .update(|board| board.open(child, Kind::Planned, Some((frame, position))));
                    self.emulate(opened, child).await;
                });
                join_all(calls).await;
                if self.board.borrow().course == Course::Stopped {
                    self.board.borrow_mut().lap(frame);
                    return None;
                }
            }
            if !call.manner.delay.is_zero() {
                self.delay(frame, call.manner.delay, caller).await;
            }
            self.board.borrow_mut().lap(frame);
            match call.manner.drops {
                true => Some(Packet::hang_up().into()),
                false => self.stimulus(frame, &call.response, version),
            }
        })
    }

    /// Keeps a caller waiting, for as long as it and the sample are still there.
    async fn delay(&self, frame: usize, delay: Duration, caller: Option<&mut Caller>) {
        let hung_up = async {
            match caller.and_then(|caller| caller.reply.as_mut()) {
                Some(reply) => reply.closed().await,
                None => std::future::pending().await,
            }
        };
        let is_over = |board: &Board| {
            board.cut.is_some_and(|first| frame >= first)
                || board.course == Course::Stopped && !board.tearing_down
        };
        tokio::select! {
            () = tokio::time::sleep(delay) => {}
            () = hung_up => {}
            () = self.wait_for(is_over) => {}
            () = self.interrupted() => {}
        }
    }

    /// Sends a frame's request to its provider, and waits for the answer.
    pub(crate) async fn ask(
        &self,
        frame: usize,
        request: &Packet,
        limit: Option<Duration>,
        caller: Option<&mut Caller>,
    ) -> Result<Arc<Packet>, Silence> {
        if caller.is_none() {
            let provider = self.board.borrow().frames[frame].provider;
            let endpoint =
                || self.project().components[provider].endpoint.clone().unwrap_or_default();
            self.stage
                .clients
                .prepare(provider)
                .await
                .map_err(|failure| Silence::Failed(failure.finding(&endpoint())))?;
        }
        let (provider, one_way) = self.update(|board| {
            let frame = &mut board.frames[frame];
            frame.begin(self.clock.now());
            frame.waiting = true;
            (frame.provider, frame.one_way)
        });
        let sending = self.stage.post(
            provider,
            request,
            caller.as_ref().map(|caller| caller.target.as_str()),
            Some(self.jar.clone()),
            limit,
        );
        let mut sending =
            Box::pin(replies::answer(sending, self.awaited.borrow_mut().remove(&frame)));
        let deadline = async {
            match limit {
                Some(limit) => self.reaches(frame, limit).await,
                None => std::future::pending().await,
            }
        };
        let hung_up = async {
            match caller.and_then(|caller| caller.reply.as_mut()).filter(|_| !one_way) {
                Some(reply) => reply.closed().await,
                None => std::future::pending().await,
            }
            self.board.borrow().age(frame)
        };
        let silence = tokio::select! {
            biased;
            answer = &mut sending => {
                let mut board = self.board.borrow_mut();
                (board.frames[frame].waiting, board.frames[frame].took) = (false, board.age(frame));
                board.lap(frame);
                let endpoint = || self.project().components[provider].endpoint.clone().unwrap_or_default();
                let answer = answer.map_err(|failure| Silence::Failed(failure.finding(&endpoint())))?;
                board.keep(frame, Direction::Response, &answer);
                self.identify(provider, &answer);
                return Ok(answer);
            }
            () = self.wait_for(|board| board.cut.is_some_and(|first| frame >= first)) => Silence::Cut,
            () = deadline => Silence::Late(format!("within {:?}", limit.unwrap_or_default())),
            waited = hung_up => Silence::Late(format!("before a caller gave up, after {waited:.0?}")),
            () = self.interrupted() => Silence::Failed(Cause::Interrupted.because("had not answered when the run was interrupted")),
        };
        self.board.borrow_mut().lap(frame);
        self.lingering.borrow_mut().push((provider, spawn_local(sending)));
        Err(silence)
    }

    /// Finds who is to blame for a silence.
    pub(crate) fn unanswered(&self, frame: usize, silence: Silence) {
        self.update(|board| {
            let holders = board.holders(frame);
            match silence {
                Silence::Late(when) => board.time_out(&holders, &format!("did not answer {when}")),
                Silence::Failed(finding)
                    if finding.cause == Cause::BrokenMessage && !holders.is_empty() =>
                {
                    board.time_out(&holders, "did not answer before a caller gave up");
                }
                Silence::Failed(finding) => {
                    board.find(frame, Direction::Response, finding, Course::Stopped);
                }
                Silence::Cut => {}
            }
            board.frames[frame].waiting = false;
        });
    }

    /// Judges an answer, and keeps what it captures.
    pub(crate) async fn judge(
        &self,
        call: &Arc<Call>,
        answer: &Arc<Packet>,
        version: Version,
    ) -> (Option<Finding>, Option<Packet>) {
        let _own_time = self.clock.pause();
        let (limits, values) = (self.project().limits, self.values.borrow().clone());
        let (oracle, packet) = (call.clone(), answer.clone());
        let judging = move || {
            packet.open_for([&oracle.response], limits, |opened| {
                let judgement =
                    oracle.response.judge(&packet, opened.as_ref().copied(), version, &values);
                let wrong =
                    opened.ok().filter(|_| judgement.finding.as_ref().is_some_and(is_correctable));
                (
                    wrong.and_then(|opened| {
                        oracle.response.correct(&packet, opened, version, &values)
                    }),
                    judgement,
                )
            })
        };
        let (corrected, judgement) = self.stage.work(answer.body.len(), judging).await;
        (self.absorb(judgement, call, &call.response), corrected)
    }

    /// Keeps a judgement's captures and note, and gives its finding.
    pub(crate) fn absorb(&self, judgement: Judgement, call: &Call, spec: &Spec) -> Option<Finding> {
        judgement
            .captures
            .iter()
            .for_each(|(slot, value)| self.values.borrow_mut().capture(*slot, value));
        let note = judgement.note.map(|note| {
            format!(
                "the {} of {} {note}",
                if spec.direction == Direction::Request { "request" } else { "answer" },
                call.label
            )
        });
        self.board.borrow_mut().notes.extend(note);
        judgement.finding
    }

    /// Sets, gets or resets state. Gives the call's frame, and what was wrong with its answer.
    pub(crate) async fn side_call(
        &self,
        call: &Arc<Call>,
        parent: Option<usize>,
    ) -> (usize, Option<Finding>) {
        let frame = self.update(|board| {
            board.cut = board.cut.filter(|_| parent.is_some());
            board.open(call, Kind::Side, parent.map(|parent| (parent, 0)))
        });
        let version = call.request.messages.version;
        let finding = match self.stimulus(frame, &call.request, version) {
            None => None,
            Some(request) => {
                match self.ask(frame, &request, Some(self.project().timeout), None).await {
                    Ok(answer) => self.judge(call, &answer, version).await.0,
                    Err(Silence::Failed(finding)) => Some(finding),
                    Err(Silence::Late(when)) => {
                        Some(Cause::NoAnswer.because(format!("did not answer {when}")))
                    }
                    Err(Silence::Cut) => None,
                }
            }
        };
        self.update(|board| {
            board.frames[frame].waiting = false;
            board.close(frame);
        });
        (frame, finding)
    }
}

/// Whether sending the oracle's message in place of a wrong one lets the sample go on.
pub(crate) fn is_correctable(finding: &Finding) -> bool {
    matches!(
        finding.cause,
        Cause::Mismatch | Cause::SchemaViolation | Cause::UnexpectedFault | Cause::MissingFault
    )
}
