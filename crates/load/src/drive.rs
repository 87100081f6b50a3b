//! [`Drive`]: starts each sample when it is due, or as soon after as it may.
//!
//! A sample's time counts from when it was due. So a service that stalls is charged for every
//! sample that should have been sent meanwhile, and not only for those that were.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use soapstone_engine::{Engine, Ran};
use soapstone_protocol::{Cause, Verdict};
use soapstone_report::load::Beat;
use tokio::time::{Instant, sleep_until};

use crate::Load;
use crate::limits::{Hold, Limits};
use crate::meters::{Meters, Spread};
use crate::plan::{Length, Share, round};

/// By how many places a sample may overtake one that waits for its turn.
const LOOKAHEAD: u64 = 64;
/// Timers count whole milliseconds. A sample that only waited for ours is on time.
const TIMER: Duration = Duration::from_micros(2500);
const BEAT: Duration = Duration::from_millis(200);
/// In how many steps the waits of the samples that never started are recorded.
const STEPS: u64 = 1000;
/// Fewer samples than this cannot show that they pile up.
const FEW: u64 = 50;

struct Due {
    number: u64,
    sample: usize,
    at: Duration,
}

/// All times are since `began`.
pub(crate) struct Drive<'l> {
    load: &'l Load,
    engine: &'l Engine,
    share: Share,
    most_open: usize,
    began: Instant,
    round: Vec<usize>,
    /// How many samples have become due, and how many ever will.
    issued: u64,
    total: u64,
    /// When no more samples start.
    closing: Option<Duration>,
    waiting: VecDeque<Due>,
    /// How many users have begun.
    users: usize,
    open: usize,
    /// When a sample last had to wait for more than our timer.
    last_held: Duration,
    driven: Driven,
}

/// What came of a test, or of a share of one.
#[derive(Default, Serialize, Deserialize)]
pub struct Driven {
    pub(crate) meters: Meters,
    pub(crate) limits: Limits,
    pub(crate) started: u64,
    /// The samples that were due at a rate, and never started.
    pub(crate) missed: u64,
    pub(crate) most_open: usize,
    /// How late a sample started at most, and how late the last did.
    pub(crate) most_behind: Duration,
    pub(crate) last_behind: Duration,
    /// At a rate, how long the first tenth of the samples stayed open, and the last tenth.
    pub(crate) tenths: [Spread; 2],
    pub(crate) elapsed: Duration,
    pub(crate) is_interrupted: bool,
    /// With shared state, whether it could be reset before and after.
    pub(crate) is_reset: bool,
    /// How many shares are missing from it, since their Executors were lost.
    pub(crate) lost: usize,
}

impl Driven {
    pub(crate) fn new(load: &Load) -> Self {
        Self { meters: Meters::new(load), is_reset: true, ..Self::default() }
    }

    /// Stands for a share that never reported.
    pub fn lost() -> Self {
        Self { lost: 1, is_interrupted: true, is_reset: true, ..Self::default() }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.meters.merge(other.meters);
        self.limits.merge(other.limits);
        self.tenths.iter_mut().zip(other.tenths).for_each(|(own, other)| own.merge(other));
        Self {
            started: self.started + other.started,
            missed: self.missed + other.missed,
            most_open: self.most_open + other.most_open,
            most_behind: self.most_behind.max(other.most_behind),
            last_behind: self.last_behind.max(other.last_behind),
            elapsed: self.elapsed.max(other.elapsed),
            is_interrupted: self.is_interrupted || other.is_interrupted,
            is_reset: self.is_reset && other.is_reset,
            lost: self.lost + other.lost,
            ..self
        }
    }
}

impl<'l> Drive<'l> {
    pub(crate) fn new(load: &'l Load, engine: &'l Engine, share: Share) -> Self {
        let plan = &load.plan;
        Self {
            load,
            engine,
            share,
            most_open: plan.most_open_in(share),
            round: round(&load.project, share),
            began: Instant::now(),
            issued: 0,
            total: plan.total().map_or(u64::MAX, |total| share.part(total)),
            closing: match plan.length {
                Length::Time(_) => plan.span().map(|span| span + plan.slack()),
                Length::Samples(_) => None,
            },
            waiting: VecDeque::new(),
            users: 0,
            open: 0,
            last_held: Duration::ZERO,
            driven: Driven::new(load),
        }
    }

    pub(crate) async fn run(
        mut self,
        interrupt: impl Future<Output = ()>,
        watch: &mut dyn FnMut(Beat),
    ) -> Driven {
        let engine = self.engine;
        let work = async {
            self.reset().await;
            if self.driven.is_reset {
                self.replay(watch).await;
                self.reset().await;
            }
            engine.stop().await;
        };
        let aborting = async {
            interrupt.await;
            engine.abort();
            std::future::pending().await
        };
        tokio::select! { biased; () = aborting => {}, () = work => {} }
        self.take_late();
        self.driven
    }

    /// Resets the state that samples share. Otherwise each resets its own.
    async fn reset(&mut self) {
        if self.load.plan.shares_state {
            for result in self.engine.reset().await {
                self.driven.is_reset = false;
                self.driven.meters.blame(self.load, result, Vec::new());
            }
        }
    }

    fn take_late(&mut self) {
        self.engine
            .take_late()
            .into_iter()
            .for_each(|late| self.driven.meters.add_late(self.load, late));
    }

    async fn replay(&mut self, watch: &mut dyn FnMut(Beat)) {
        // The runtime only tells how long it has worked when it next looks for events.
        tokio::task::yield_now().await;
        (self.began, self.driven.limits) = (Instant::now(), Limits::new());
        let (mut running, mut alarm) = (FuturesUnordered::new(), pin!(sleep_until(self.began)));
        let (mut now, mut beat) = (Duration::ZERO, BEAT);
        loop {
            if self.engine.is_aborted() || self.closing.is_some_and(|closing| now >= closing) {
                self.close(now);
            }
            let hold = loop {
                match self.next(now) {
                    Err(hold) => break hold,
                    Ok((Due { sample, number, .. }, behind)) => {
                        // It is large, and would be copied at each move.
                        let sample = Box::pin(self.engine.run(sample, None));
                        running.push(sample.map(move |ran| (ran, number, behind)));
                    }
                }
            };
            if self.open == 0 && self.issued == self.total {
                break;
            }
            let wake = self.began + self.wake(now, hold).map_or(beat, |wake| wake.min(beat));
            if alarm.deadline() != wake {
                alarm.as_mut().reset(wake);
            }
            // Samples that end without a call must not keep Ctrl-C from being heard.
            tokio::task::coop::consume_budget().await;
            let ended = tokio::select! {
                biased;
                Some(ended) = running.next() => Some(ended),
                () = &mut alarm => None,
            };
            let before = std::mem::replace(&mut now, self.began.elapsed());
            if let Some(hold) = hold {
                self.driven.limits.hold(hold, now - before);
                self.last_held = now;
            }
            ended.into_iter().for_each(|(ran, number, behind)| self.end(ran, number, behind, now));
            if now >= beat {
                beat = now + BEAT;
                watch(self.beat(now));
            }
        }
        tokio::task::yield_now().await;
        self.driven.limits.weigh(self.began.elapsed());
        self.driven.elapsed = now;
    }

    /// Lets no more samples start. At a rate, those that are overdue have waited all the same.
    fn close(&mut self, now: Duration) {
        let (plan, driven) = (&self.load.plan, &mut self.driven);
        driven.is_interrupted |=
            self.engine.is_aborted() && (self.open > 0 || driven.started < self.total);
        if let Some(rate) = plan.rate.filter(|_| !driven.is_interrupted) {
            let missed = driven.started..self.total;
            driven.missed += missed.end - missed.start;
            let step = driven.missed.div_ceil(STEPS).max(1);
            for number in missed.step_by(step as usize) {
                let waited = now.saturating_sub(plan.due(rate, self.share.number(number)));
                driven.meters.samples.times.add(waited, step.min(self.total - number));
                driven.most_behind = driven.most_behind.max(waited);
            }
        }
        (self.issued, self.total, self.closing) = (driven.started, driven.started, None);
        self.waiting.clear();
    }

    /// When the next sample became due, if one has. A rate's backlog takes no memory.
    fn arrival(&mut self, now: Duration) -> Option<Duration> {
        let plan = &self.load.plan;
        if let Some(rate) = plan.rate {
            let has_room = (self.waiting.len() as u64) < LOOKAHEAD;
            return Some(plan.due(rate, self.share.number(self.issued)))
                .filter(|due| has_room && *due <= now);
        }
        while self.next_user().is_some_and(|joins| joins <= now) {
            self.users += 1;
        }
        (self.open + self.waiting.len() < self.users).then_some(now)
    }

    /// When the next user begins, if any has not.
    fn next_user(&self) -> Option<Duration> {
        let user = self.share.number(self.users as u64) as usize;
        (self.users < self.most_open).then(|| self.load.plan.joins(user))
    }

    /// The next sample to start, and how late it is. Otherwise, what one that is due waits for.
    fn next(&mut self, now: Duration) -> Result<(Due, Duration), Option<Hold>> {
        while self.issued < self.total
            && let Some(at) = self.arrival(now)
        {
            let sample = self.round[(self.issued % self.round.len() as u64) as usize];
            self.waiting.push_back(Due { number: self.issued, sample, at });
            self.issued += 1;
        }
        let first = self.waiting.front().ok_or(None)?;
        if self.open >= self.most_open {
            return Err(Some(Hold::Open));
        }
        let place = match self.engine.turn(first.sample) {
            None => 0,
            Some(turn) => {
                // Nothing overtakes a sample of a chain, so that nothing comes between two.
                let may_overtake = |due: &&Due| {
                    due.number < first.number + LOOKAHEAD && !self.engine.is_chained(due.sample)
                };
                let mut near = self.waiting.iter().take_while(may_overtake);
                near.position(|due| self.engine.is_free(due.sample)).ok_or(Hold::Turn(turn))?
            }
        };
        let due @ Due { at, .. } = self.waiting.remove(place).ok_or(None)?;
        let behind = Some(now - at).filter(|behind| at < self.last_held || *behind > TIMER);
        let (behind, driven) = (behind.unwrap_or_default(), &mut self.driven);
        (self.open, driven.started) = (self.open + 1, driven.started + 1);
        driven.most_open = driven.most_open.max(self.open);
        (driven.most_behind, driven.last_behind) = (driven.most_behind.max(behind), behind);
        Ok((due, behind))
    }

    /// When there is next something to do, if no sample ends before.
    fn wake(&self, now: Duration, hold: Option<Hold>) -> Option<Duration> {
        let plan = &self.load.plan;
        let arrival = match plan.rate {
            _ if self.issued == self.total || hold == Some(Hold::Open) => None,
            Some(rate) => Some(plan.due(rate, self.share.number(self.issued))),
            None => self.next_user(),
        };
        arrival.filter(|arrival| *arrival > now).into_iter().chain(self.closing).min()
    }

    fn end(&mut self, ran: Ran, number: u64, behind: Duration, now: Duration) {
        self.open -= 1;
        if self.load.plan.rate.is_some() && self.total.saturating_mul(self.share.of) >= FEW {
            let tenth = self.total / 10;
            let which = [number < tenth, number >= self.total - tenth].iter().position(|is| *is);
            let took = Duration::from_micros(ran.result.micros);
            which.into_iter().for_each(|which| self.driven.tenths[which].add(took, 1));
        }
        let is_cut = self.engine.is_aborted()
            && ran.result.verdict != Verdict::Pass
            && ran.result.decisive().is_some_and(|(_, it)| it.cause == Cause::Interrupted);
        self.driven.is_interrupted |= is_cut;
        if !is_cut {
            self.driven.meters.add(self.load, ran, behind, now >= self.load.plan.ramp_up);
        }
    }

    fn beat(&mut self, now: Duration) -> Beat {
        self.take_late();
        self.driven.limits.weigh(now);
        let meters = &self.driven.meters;
        Beat {
            elapsed: now,
            done: match self.load.plan.length {
                Length::Time(time) => now.as_secs_f64() / time.as_secs_f64(),
                Length::Samples(samples) => {
                    meters.samples.count as f64 / self.share.part(samples).max(1) as f64
                }
            },
            counts: meters.counts,
            open: self.open,
            p95: meters.samples.times.percentile(95.0),
            behind: self.waiting.front().map(|first| now.saturating_sub(first.at)),
        }
    }
}
