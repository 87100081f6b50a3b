//! [`Lease`]: for how long a session may send, when its Runner could give it to another Executor.
//!
//! A renewal quotes a reading of this Executor's clock, and the lease counts from that reading. So it
//! ends no later than its length after the Runner last heard from here, however late a renewal comes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use soapstone_protocol::Uuid;
use tokio::sync::watch;

/// When it ends, if it was ever given.
#[derive(Default)]
pub(crate) struct Lease(Cell<Option<Instant>>);

/// A tenant, its session, and the seat.
type Key = (Arc<str>, Uuid, u64);

pub(crate) struct Leases {
    born: Instant,
    /// The clock's first reading. It is random, so that one of an earlier process means nothing.
    zero: u64,
    all: RefCell<HashMap<Key, Rc<Lease>>>,
}

/// The terms on which a session has its seat.
pub(crate) struct Tenure {
    pub(crate) seat: u64,
    pub(crate) lease: Rc<Lease>,
    pub(crate) evicted: watch::Sender<bool>,
}

impl Lease {
    pub(crate) fn holds(&self) -> bool {
        self.held_within(Duration::ZERO)
    }

    pub(crate) fn held_within(&self, time: Duration) -> bool {
        self.0.get().is_some_and(|end| Instant::now() < end + time)
    }
}

impl Leases {
    pub(crate) fn new() -> Self {
        let zero = u64::from(Uuid::new_v4().as_fields().0) << 20;
        Self { born: Instant::now(), zero, all: RefCell::default() }
    }

    /// In milliseconds.
    pub(crate) fn clock(&self) -> u64 {
        self.zero + self.born.elapsed().as_millis() as u64
    }

    pub(crate) fn of(&self, key: Key) -> Rc<Lease> {
        self.all.borrow_mut().entry(key).or_default().clone()
    }

    /// A length of zero gives the lease up.
    pub(crate) fn renew(&self, key: Key, reading: u64, length: Duration) {
        let Lease(end) = &*self.of(key);
        if length.is_zero() {
            end.set(None);
        } else if (self.zero..=self.clock()).contains(&reading) {
            let read = self.born + Duration::from_millis(reading - self.zero);
            end.set(end.get().max(read.checked_add(length)));
        }
    }

    pub(crate) fn held(&self) -> usize {
        self.all.borrow().values().filter(|lease| lease.holds()).count()
    }

    pub(crate) fn tidy(&self) {
        self.all.borrow_mut().retain(|_, lease| lease.holds() || Rc::strong_count(lease) > 1);
    }
}

impl Tenure {
    /// Does some work, unless the session is evicted. If `is_strict`, the work is also dropped as
    /// soon as it would go on without the lease, so that it sends nothing more, not even a reset.
    pub(crate) async fn guard<T>(
        &self,
        is_strict: bool,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let (mut work, mut evicted) = (pin!(work), self.evicted.subscribe());
        let guarded = poll_fn(|context| match is_strict && !self.lease.holds() {
            true => Poll::Ready(None),
            false => work.as_mut().poll(context).map(Some),
        });
        tokio::select! { biased; _ = evicted.wait_for(|evicted| *evicted) => None, done = guarded => done }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_counts_from_the_reading_that_its_renewal_quotes() {
        let (leases, key) = (Leases::new(), || ("t".into(), Uuid::nil(), 0));
        let (reading, hour) = (leases.clock(), Duration::from_secs(3600));
        std::thread::sleep(Duration::from_millis(5));
        leases.renew(key(), reading, Duration::from_millis(2));
        leases.renew(key(), reading + 3_600_000, hour);
        assert_eq!(leases.held(), 0);
        leases.renew(key(), reading, hour);
        assert_eq!(leases.held(), 1);
        leases.renew(key(), reading, Duration::ZERO);
        assert_eq!(leases.held(), 0);
    }
}
