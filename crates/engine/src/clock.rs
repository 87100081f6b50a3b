//! The time that services have had. Our own time never counts toward a deadline: the [`Clock`]
//! stands still while we judge, and a call's [`Stopwatch`] while we hold an answer that it needs.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

/// Measures a stretch of some clock's time, less the pauses in it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stopwatch {
    /// The time that had passed at `since`.
    passed: Duration,
    since: Duration,
    pauses: usize,
}

pub(crate) struct Clock {
    started: Instant,
    watch: Cell<Stopwatch>,
}

/// The clock stands still until this is dropped.
pub(crate) struct Pause<'c>(&'c Clock);

impl Stopwatch {
    pub(crate) fn started(now: Duration) -> Self {
        Self { since: now, ..Self::default() }
    }

    pub(crate) fn read(self, now: Duration) -> Duration {
        self.passed + if self.pauses == 0 { now.saturating_sub(self.since) } else { Duration::ZERO }
    }

    pub(crate) fn paused(self, now: Duration) -> Self {
        Self { passed: self.read(now), since: now, pauses: self.pauses + 1 }
    }

    pub(crate) fn resumed(self, now: Duration) -> Self {
        Self { passed: self.read(now), since: now, pauses: self.pauses.saturating_sub(1) }
    }
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { started: Instant::now(), watch: Cell::default() }
    }

    pub(crate) fn now(&self) -> Duration {
        self.watch.get().read(self.started.elapsed())
    }

    pub(crate) fn pause(&self) -> Pause<'_> {
        self.watch.update(|watch| watch.paused(self.started.elapsed()));
        Pause(self)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.watch.update(|watch| watch.resumed(self.0.started.elapsed()));
    }
}
