//! [`Clock`]: the time that services have had. It stands still while we judge or hold a message,
//! so that our own time never counts toward a deadline.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) struct Clock {
    /// The time that had passed at `since`.
    passed: Cell<Duration>,
    since: Cell<Instant>,
    pauses: Cell<usize>,
}

/// The clock stands still until this is dropped.
pub(crate) struct Pause<'c>(&'c Clock);

impl Clock {
    pub(crate) fn start() -> Self {
        Self { passed: Cell::default(), since: Cell::new(Instant::now()), pauses: Cell::new(0) }
    }

    pub(crate) fn now(&self) -> Duration {
        self.passed.get()
            + if self.pauses.get() == 0 { self.since.get().elapsed() } else { Duration::ZERO }
    }

    pub(crate) fn pause(&self) -> Pause<'_> {
        self.passed.set(self.now());
        self.pauses.update(|pauses| pauses + 1);
        Pause(self)
    }

    pub(crate) async fn until(&self, deadline: Duration) {
        while let Some(left) = deadline.checked_sub(self.now()).filter(|left| !left.is_zero()) {
            sleep(left).await;
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.pauses.update(|pauses| pauses - 1);
        self.0.since.set(Instant::now());
    }
}
