//! Settles a call once its answer has come: the calls that it should have made, the answer itself,
//! the state behind it, and the time that it took.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use soapstone_arbiter::{Direction, Packet};
use soapstone_project::Call;
use soapstone_protocol::{Cause, Finding, Verdict};
use soapstone_soap::Version;
use tokio::time::{Instant, timeout, timeout_at};

use crate::board::{Board, Checked, Course, Kind};
use crate::exchange::Caller;
use crate::replies::unrelated;
use crate::sample::Run;

impl Board {
    /// Whether nothing more is to come within a frame.
    fn is_settled(&self, frame: usize) -> bool {
        self.course == Course::Stopped
            || self.pending(frame).is_empty() && self.awaited(frame).next().is_none()
    }

    /// The planned calls within a frame that are still open.
    fn awaited(&self, frame: usize) -> impl Iterator<Item = usize> {
        self.children(frame)
            .filter(|&child| self.frames[child].open && self.frames[child].kind == Kind::Planned)
    }
}

impl Run {
    /// Gives what the caller may have: the answer, or the oracle's in its place, or nothing.
    pub(crate) async fn finish(
        &self,
        frame: usize,
        call: &Arc<Call>,
        answer: Arc<Packet>,
        version: Version,
        mut caller: Option<&mut Caller>,
    ) -> Option<Arc<Packet>> {
        if self.board.borrow().course == Course::Stopped {
            return Some(answer);
        }
        // It may have turned out to be another of the expected calls meanwhile.
        let call = &self.board.borrow().frames[frame].call.clone().unwrap_or_else(|| call.clone());
        let (mut finding, corrected) = self.judge(call, &answer, version).await;
        if finding.is_none() {
            let board = self.board.borrow();
            finding = board.frames[frame].messages[0]
                .and_then(|at| unrelated(&board.messages[at].2, &answer, self.project().limits));
        }
        self.reclaim(frame);
        self.settle(frame, call, finding.as_ref(), &answer, caller.as_deref_mut()).await;
        if let Some(finding) = finding.take_if(|finding| finding.cause.verdict() != Verdict::Fail) {
            self.update(|board| board.find(frame, Direction::Response, finding, Course::Stopped));
            return None;
        }
        if self.missed_calls(frame, &mut finding) {
            return None;
        }
        let is_right = finding.is_none();
        let mut then =
            if is_right || corrected.is_some() { Course::Corrected } else { Course::Stopped };
        if finding.as_ref().is_none_or(|finding| finding.cause != Cause::BrokenMessage) {
            let region = self.board.borrow().region(frame);
            for inner in region.into_iter().rev() {
                let Some(wrong) = self.double_check(inner, frame, caller.as_deref()).await else {
                    continue;
                };
                then = then.max(if wrong.cause == Cause::WrongState {
                    Course::Diverged
                } else {
                    Course::Stopped
                });
                match &mut finding {
                    _ if inner != frame => drop(
                        self.update(|board| board.find(inner, Direction::Response, wrong, then)),
                    ),
                    Some(finding) => finding.mismatches.extend(wrong.mismatches),
                    None => finding = Some(wrong),
                }
            }
        }
        self.update(|board| {
            let whole =
                if is_right { call.response.fixes_every_field() } else { corrected.is_some() };
            let checked = if whole { Checked::Whole } else { Checked::Part };
            match finding {
                Some(finding) => {
                    board.find(frame, Direction::Response, finding, then);
                    board.frames[frame].checked[1] = checked;
                }
                None => board.pass(frame, Direction::Response, checked),
            }
            call.within.into_iter().for_each(|within| board.too_slow(frame, within));
            // Teardown goes on whatever it finds, so that as much as possible is undone.
            let goes_on = board.course != Course::Stopped;
            corrected
                .filter(|_| goes_on)
                .map(Arc::new)
                .or((is_right || board.tearing_down).then_some(answer))
        })
    }

    /// Waits for the calls that the provider makes or finishes after it has answered. The answer
    /// is held meanwhile, so that its caller does not act on it if a call turns out to be missing.
    async fn settle(
        &self,
        frame: usize,
        call: &Call,
        finding: Option<&Finding>,
        answer: &Arc<Packet>,
        caller: Option<&mut Caller>,
    ) {
        let is_failure = finding.is_some_and(|finding| finding.cause.verdict() == Verdict::Fail);
        let is_busy = |board: &Board| {
            is_failure && board.children(frame).any(|child| board.frames[child].open)
        };
        let is_settled = |board: &Board| {
            board.is_settled(frame) && (board.course == Course::Stopped || !is_busy(board))
        };
        if is_settled(&self.board.borrow()) || finding.is_some() && !is_failure {
            return;
        }
        let (project, answered) = (self.project(), Instant::now());
        let longest = call.timeout.unwrap_or(project.timeout);
        let patience = call.settle.unwrap_or(if call.request.operation.one_way {
            longest
        } else {
            project.settle
        });
        let holders = self.board.borrow().holders(frame);
        let waiting = async {
            let mut own_time = Some(self.hold(frame));
            if timeout(patience.min(project.settle), self.wait_for(is_settled)).await.is_ok() {
                return;
            }
            if is_failure {
                return self.update(|board| {
                    let holders: Vec<usize> = holders
                        .into_iter()
                        .filter(|&holder| board.frames[holder].waiting)
                        .collect();
                    board.time_out(&holders, "did not answer before a caller gave up");
                });
            }
            if patience <= project.settle && self.board.borrow().awaited(frame).next().is_none() {
                return;
            }
            // The provider may be calling back a caller that is itself waiting for this answer.
            if let Some(caller) = caller {
                caller.answer(answer.clone());
                own_time.take();
            }
            self.await_calls(frame, answered, patience, longest).await;
        };
        tokio::select! {
            biased;
            () = waiting => {}
            () = self.interrupted() => self.own_trouble("step", &call.place, Cause::Interrupted, "was interrupted".into()),
        }
    }

    /// Each expected call may take `patience` to come, and `longest` to be answered.
    async fn await_calls(
        &self,
        frame: usize,
        mut since: Instant,
        patience: Duration,
        longest: Duration,
    ) {
        let is_idle = |board: &Board| {
            board.course == Course::Stopped || board.awaited(frame).next().is_none()
        };
        while timeout_at(
            since + patience,
            self.wait_for(|board| board.is_settled(frame) || !is_idle(board)),
        )
        .await
        .is_ok()
        {
            if timeout(longest + self.project().settle, self.wait_for(is_idle)).await.is_err() {
                self.update(|board| {
                    let holders: Vec<usize> =
                        board.awaited(frame).flat_map(|child| board.holders(child)).collect();
                    board.time_out(&holders, &format!("did not answer within {longest:?}"));
                });
            }
            if self.board.borrow().is_settled(frame) {
                return;
            }
            since = Instant::now();
        }
    }

    /// Accuses whoever left out an expected call, and gives whether the sample has stopped.
    fn missed_calls(&self, frame: usize, answer: &mut Option<Finding>) -> bool {
        self.update(|board| {
            let Some(&(parent, position)) = board.pending(frame).first() else {
                return board.course == Course::Stopped && answer.is_some();
            };
            // A fault usually says why the call was not made, so it is told first.
            let fault =
                answer.take_if(|finding| parent == frame && finding.cause != Cause::Mismatch);
            fault.map(|fault| board.find(frame, Direction::Response, fault, Course::Corrected));
            self.missing(board, parent, position, "", Course::Stopped);
            true
        })
    }

    /// Records that an expected call has not come. `instead` says what came in its place.
    pub(crate) fn missing(
        &self,
        board: &mut Board,
        parent: usize,
        position: usize,
        instead: &str,
        then: Course,
    ) {
        let Some(call) = board.frames[parent].expects().map(|calls| calls[position].clone()) else {
            return;
        };
        let mut finding =
            Cause::MissingCall.because(format!("did not call {}{instead}", call.label));
        let wire = self.project().wire(board.frames[parent].provider, call.provider);
        if let Some(wire) = wire
            .filter(|&wire| !self.stage.heard[wire].get())
            .map(|wire| &self.project().wires[wire])
        {
            let (caller, listen) = (
                &self.project().components[wire.from].name,
                wire.listen.as_deref().unwrap_or_default(),
            );
            let has_met_tls =
                wire.tls.as_ref().is_some_and(|tls| tls.greeted.load(Ordering::Relaxed));
            finding.cause = if has_met_tls { Cause::Environment } else { finding.cause };
            finding.hint = Some(if has_met_tls {
                format!(
                    "a TLS handshake at {listen} led to no request. Does {caller} trust the wire's `cert`, and show one from its `clientCa`?"
                )
            } else {
                format!("nothing has come on this wire yet. Is {caller} pointed at {listen}?")
            });
        }
        board.owing.insert(board.frames[parent].provider);
        let absent = board.open(&call, Kind::Planned, Some((parent, position)));
        board.find(absent, Direction::Request, finding, then);
        board.close(absent);
        board.frames[parent].made[position] = None;
    }

    /// Gets the state of a frame's provider while the answer of `held` waits, and gives what is
    /// wrong with it.
    async fn double_check(
        &self,
        frame: usize,
        held: usize,
        caller: Option<&Caller>,
    ) -> Option<Finding> {
        let call =
            self.board.borrow().frames[frame].call.clone().filter(|call| !call.state.is_empty())?;
        let (_own_time, waits) = (self.hold(held), || caller.is_some_and(Caller::is_waiting));
        let waited = waits();
        self.update(|board| board.frames[held].held = waited.then(|| self.clock.now()));
        let wrong = self.wrong_state(frame, &call).await;
        self.update(|board| {
            board.frames[held].held = None;
            if waited && !waits() {
                board.given_up(held);
            }
        });
        wrong
    }

    async fn wrong_state(&self, frame: usize, call: &Call) -> Option<Finding> {
        let mut wrong: Option<Finding> = None;
        for check in &call.state {
            let Some(mut finding) = self.side_call(check, Some(frame)).await.1 else { continue };
            if !crate::exchange::is_correctable(&finding) {
                finding.summary = format!("{}, when asked for its state", finding.summary);
                return Some(finding);
            }
            let summary = format!("holds the wrong state after {}", call.request.operation.name);
            wrong
                .get_or_insert(Cause::WrongState.because(summary))
                .mismatches
                .extend(finding.mismatches);
        }
        wrong
    }
}
