//! Takes a step that is a call, and with `until` takes it again until it passes.

use std::sync::Arc;

use soapstone_project::Call;
use soapstone_protocol::{Cause, Verdict};
use tokio::time::{Instant, sleep, timeout};

use crate::board::{Board, Course, Kind};
use crate::sample::Run;

/// Where the board stood before the first attempt.
#[derive(Clone, Copy)]
struct Mark {
    course: Course,
    interactions: usize,
    messages: usize,
    frames: usize,
    notes: usize,
}

impl Board {
    fn mark(&self) -> Mark {
        Mark {
            course: self.course,
            interactions: self.interactions.len(),
            messages: self.messages.len(),
            frames: self.frames.len(),
            notes: self.notes.len(),
        }
    }

    /// Whether a call was made that must not be. No later attempt can undo that.
    fn is_spoilt(&self, since: Mark) -> bool {
        let findings = self.interactions[since.interactions..].iter().flat_map(|i| &i.finding);
        findings
            .map(|f| f.cause)
            .any(|cause| matches!(cause, Cause::UnexpectedCall | Cause::RepeatedCall))
    }

    fn is_worth_retrying(&self, since: Mark) -> bool {
        let verdicts = self.interactions[since.interactions..].iter().map(|i| i.verdict);
        match verdicts.max() {
            Some(Verdict::Fail | Verdict::Error) => !self.is_spoilt(since),
            Some(Verdict::Inconclusive) => false,
            // After an earlier failure, a finding stops the sample but is not recorded.
            _ => self.course == Course::Stopped,
        }
    }

    fn forget_findings(&mut self, since: Mark) {
        self.course = since.course;
        self.interactions.truncate(since.interactions);
        self.notes.truncate(since.notes);
        self.frames[since.frames..].iter_mut().for_each(|frame| frame.is_wrong = false);
    }
}

impl Run {
    /// The last attempt counts.
    pub(crate) async fn poll(&self, call: &Arc<Call>) {
        let (started, mark) = (Instant::now(), self.board.borrow().mark());
        for attempts in 1_u64.. {
            self.renew();
            let frame = self.update(|board| {
                board.cut = None;
                board.open(call, Kind::Planned, None)
            });
            self.emulate(frame, call).await;
            let Some(poll) = call.until.filter(|_| self.board.borrow().is_worth_retrying(mark))
            else {
                return self.keep_watch(frame).await;
            };
            if started.elapsed() + poll.every > poll.timeout {
                let hint =
                    format!("this was the last of {attempts} attempts in {:?}", poll.timeout);
                let mut board = self.board.borrow_mut();
                let findings =
                    board.interactions[mark.interactions..].iter_mut().flat_map(|i| &mut i.finding);
                return findings
                    .for_each(|finding| finding.hint = finding.hint.take().or(Some(hint.clone())));
            }
            self.drain().await;
            self.update(|board| board.forget_findings(mark));
            if self.unless_interrupted(sleep(poll.every)).await.is_none()
                || self.board.borrow().is_spoilt(mark)
            {
                return;
            }
            self.update(|board| {
                board.forget_findings(mark);
                board.timings.iter_mut().for_each(|timings| timings.polled += poll.every);
                if board.frames.iter().all(|frame| !frame.open) && board.doubtful.is_empty() {
                    board.note_times(mark.frames);
                    board.messages.truncate(mark.messages);
                    board.truncate(mark.frames);
                }
            });
        }
    }

    /// Gives the components whose calls a step judged a moment to make one too many.
    async fn keep_watch(&self, step: usize) {
        let may_call = |component: usize| {
            self.project().wires.iter().any(|wire| wire.from == component && wire.listen.is_some())
        };
        let is_judged = !self.vigil.is_zero()
            && self.board.borrow().frames[step..]
                .iter()
                .any(|f| f.expects().is_some() && may_call(f.provider));
        if is_judged {
            tokio::select! {
                _ = timeout(self.vigil, self.wait_for(|board| board.course != Course::True)) => {}
                () = self.interrupted() => {}
            }
        }
    }
}
