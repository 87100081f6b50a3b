//! Who is to blame when an answer is late, and which of the time was our own.

use std::time::Duration;

use soapstone_arbiter::Direction;
use soapstone_protocol::{Cause, Mismatch};
use tokio::time::sleep;

use crate::board::{Board, Course};
use crate::clock::Stopwatch;
use crate::sample::Run;

/// A caller that moves on sooner than this did not wait for its answer at all.
pub(crate) const PATIENCE: Duration = Duration::from_millis(20);

/// The calls around a frame have no time counted until this is dropped.
pub(crate) struct Hold<'r>(&'r Run, usize);

impl Run {
    pub(crate) fn hold(&self, frame: usize) -> Hold<'_> {
        self.board.borrow_mut().turn_around(frame, Stopwatch::paused);
        Hold(self, frame)
    }

    /// Ends when a frame's provider has had this much time.
    pub(crate) async fn reaches(&self, frame: usize, limit: Duration) {
        let left = || limit.checked_sub(self.board.borrow().age(frame));
        while let Some(left) = left().filter(|left| !left.is_zero()) {
            sleep(left).await;
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.board.borrow_mut().turn_around(self.1, Stopwatch::resumed);
    }
}

impl Board {
    pub(crate) fn age(&self, frame: usize) -> Duration {
        self.frames[frame].watch.read(self.clock.now())
    }

    fn turn_around(&mut self, mut frame: usize, turn: fn(Stopwatch, Duration) -> Stopwatch) {
        while let Some(parent) = self.frames[frame].parent {
            self.frames[parent].watch = turn(self.frames[parent].watch, self.clock.now());
            frame = parent;
        }
    }

    /// Takes a message as a sign that its sender has given up on an answer that we hold, if it is
    /// the sender's own answer, or another call to the same provider.
    pub(crate) fn note_impatience(&mut self, sent: usize, direction: Direction) {
        for at in 0..self.live.len() {
            let index = self.live[at];
            let (frame, message) = (&self.frames[index], &self.frames[sent]);
            let moved_on = match direction {
                Direction::Response => frame.parent == Some(sent),
                Direction::Request => {
                    (frame.caller, frame.provider) == (message.caller, message.provider)
                }
            };
            if moved_on && frame.held.is_some_and(|since| self.clock.now() >= since + PATIENCE) {
                self.given_up(index);
            }
        }
    }

    pub(crate) fn given_up(&mut self, frame: usize) {
        let summary = "took so long to give its state that its caller gave up on the answer";
        let mut excuse = Cause::NotJudged.because(summary);
        excuse.hint = Some("check the state in a later step, or give the caller more time".into());
        self.frames[frame].excuse = Some(excuse);
    }

    /// The frames that hold up an open one: the deepest that are still waiting. A call that has
    /// only just begun is not why its caller is late.
    pub(crate) fn holders(&self, frame: usize) -> Vec<usize> {
        let holds =
            |&child: &usize| self.frames[child].open && self.age(child) * 10 >= self.age(frame);
        let below: Vec<usize> =
            self.children(frame).filter(holds).flat_map(|child| self.holders(child)).collect();
        if below.is_empty() && self.frames[frame].waiting { vec![frame] } else { below }
    }

    /// Accuses whoever holds a frame up, and makes everyone stop waiting.
    pub(crate) fn time_out(&mut self, holders: &[usize], summary: &str) {
        let before = self.course;
        let mut after = before;
        for &holder in holders {
            self.course = before;
            self.find(
                holder,
                Direction::Response,
                Cause::NoAnswer.because(summary),
                Course::Stopped,
            );
            after = after.max(self.course);
        }
        self.course = after;
        if let Some(root) = holders
            .first()
            .and_then(|&holder| self.ancestry(holder).last())
            .filter(|_| after == Course::Stopped)
        {
            self.cut = Some(root);
        }
    }

    /// Accuses the deepest component whose own call took longer than was allowed.
    pub(crate) fn too_slow(&mut self, frame: usize, within: Duration) {
        let is_slow = |frame: &usize| self.frames[*frame].took > within;
        let slow = std::iter::successors(Some(frame).filter(is_slow), |&frame| {
            self.children(frame).find(is_slow)
        });
        if let Some(slowest) = slow.last() {
            let mut finding =
                Cause::TooSlow.because(format!("was too slow for a limit of {within:?}"));
            let times = [
                "time".into(),
                format!("at most {within:?}"),
                format!("{:.0?}", self.frames[slowest].took),
            ];
            finding.mismatches.push(Mismatch::new(
                times,
                self.frames[frame].call.as_ref().map(|call| &call.place),
            ));
            self.find(slowest, Direction::Response, finding, Course::Corrected);
        }
    }
}
