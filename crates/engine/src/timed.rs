//! [`Timed`]: how long each call of a sample took, and how much of that was its provider's own.

use std::sync::Arc;
use std::time::Duration;

use crate::board::{Board, Kind};

/// A call of a step, or one on a wire. Calls that set, get or reset state are left out.
#[derive(Debug, Clone)]
pub struct Timed {
    /// `None` for a call of ours.
    pub caller: Option<usize>,
    pub provider: usize,
    pub operation: Arc<str>,
    /// Until its answer came, or we stopped waiting. `None` if it was refused, or never came.
    pub took: Option<Duration>,
    /// The part of that in which its provider waited for no call of its own.
    pub own: Duration,
    /// Something was wrong with it, or with a call below it.
    pub is_wrong: bool,
}

/// The calls of one sample.
#[derive(Debug, Default)]
pub struct Timings {
    pub calls: Vec<Timed>,
    /// The time between the attempts of steps with `until`.
    pub polled: Duration,
}

/// When a call's wait ended by the sample's clock, and how much time its provider had had by then.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lap {
    ended: Duration,
    took: Duration,
}

impl Board {
    pub(crate) fn lap(&mut self, frame: usize) {
        let ended = self.clock.now();
        self.frames[frame].lap = Some(Lap { ended, took: self.frames[frame].watch.read(ended) });
    }

    pub(crate) fn spoil(&mut self, frame: usize) {
        let mut next = Some(frame);
        while let Some(frame) = next {
            self.frames[frame].is_wrong = true;
            next = self.frames[frame].parent;
        }
    }

    /// Calls that overlap count once, and a call counts only until its caller has answered.
    fn time_below(&self, frame: usize, until: Duration) -> Duration {
        let span = |child: usize| {
            let child = &self.frames[child];
            let began = child.began?;
            Some((began, child.lap.map_or(until, |lap| began + lap.took).min(until)))
        };
        let mut spans: Vec<_> = self.children(frame).filter_map(span).collect();
        spans.sort_unstable();
        let (mut sum, mut covered) = (Duration::ZERO, Duration::ZERO);
        for (began, ended) in spans {
            sum += ended.saturating_sub(began.max(covered));
            covered = covered.max(ended);
        }
        sum
    }

    /// Notes the times of the frames from this one on, if times are kept.
    pub(crate) fn note_times(&mut self, first: usize) {
        let Some(mut timings) = self.timings.take() else { return };
        for (at, frame) in self.frames.iter().enumerate().skip(first) {
            let is_aside = self.ancestry(at).any(|outer| self.frames[outer].kind == Kind::Side);
            if is_aside || frame.kind == Kind::Unseen || frame.lap.is_none() && !frame.is_wrong {
                continue;
            }
            let own = |lap: Lap| lap.took.saturating_sub(self.time_below(at, lap.ended));
            timings.calls.push(Timed {
                caller: frame.caller,
                provider: frame.provider,
                operation: frame.operation.clone(),
                took: frame.lap.map(|lap| lap.took),
                own: frame.lap.map(own).unwrap_or_default(),
                is_wrong: frame.is_wrong,
            });
        }
        self.timings = Some(timings);
    }
}
