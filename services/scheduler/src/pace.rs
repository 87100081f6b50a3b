//! [`Pace`]: which cycles give the components' chances, so that watching a session does not slow it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use soapstone_protocol::{Sender, Update};

/// The time that weighing may take: this much, and one part in so many of the session's.
const ALLOWANCE: Duration = Duration::from_millis(10);
const PARTS: u32 = 100;
/// It is due when the verdicts have grown by one part in so many, or after so long.
const GROWTH: usize = 8;
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Pace {
    began: Instant,
    spent: Duration,
    /// When it was last done, and with how many verdicts.
    last: Option<(Instant, usize)>,
    verdicts: usize,
    failed: BTreeSet<Sender>,
    /// A kind of message has first failed since.
    has_news: bool,
}

impl Pace {
    pub(crate) fn new() -> Self {
        let (began, spent, failed) = (Instant::now(), Duration::ZERO, BTreeSet::new());
        Self { began, spent, last: None, verdicts: 0, failed, has_news: false }
    }

    /// Takes in a cycle's evidence, and gives whether to weigh it.
    pub(crate) fn is_due(&mut self, update: &Update) -> bool {
        self.verdicts += update.verdicts.len();
        for (_, sender, _) in update.verdicts.iter().flat_map(|one| &one.failed) {
            self.has_news |= self.failed.insert(sender.clone());
        }
        let has_moved = self.last.is_none_or(|(then, verdicts)| {
            self.verdicts > verdicts + verdicts / GROWTH || then.elapsed() >= INTERVAL
        });
        (has_moved || self.has_news) && self.spent <= ALLOWANCE + self.began.elapsed() / PARTS
    }

    /// Notes a weighing that has just ended.
    pub(crate) fn weighed(&mut self, since: Instant) {
        self.spent += since.elapsed();
        (self.last, self.has_news) = (Some((Instant::now(), self.verdicts)), false);
    }
}
