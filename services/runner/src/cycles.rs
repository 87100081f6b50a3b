//! [`Cycles`]: a session's lanes at work. Each asks the one Scheduler for its next batch as soon as
//! its last has settled, so no lane waits for another.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem::take;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use soapstone_protocol::{
    Ending, Event, InitTestSched, ModelSource, Outcome, RequestTestExec, RequestTestSched,
    SampleVerdicts, Scheduler, ServiceError, TestSchedOutcome, Trouble, Update, Verdict,
};
use soapstone_store::Store;
use tokio::sync::{Mutex, watch};

use crate::Task;
use crate::lanes::{Footing, Lanes};
use crate::recall::{Batch, Recalled};
use crate::session::{MOST_RESUMPTIONS, Session, unless_lost};

/// The work that one cycle should carry.
const BATCH: Duration = Duration::from_millis(50);
/// On busy services a batch lasts this many times as long as asking for it did. Waiting there
/// would otherwise shrink the batches, and so add to the requests that it waits behind.
const EXCHANGES: u32 = 6;
/// How many samples a batch has at most if they are lost with their Executor, unless its jobs need more.
const MOST_AT_RISK: usize = 32;
/// How many suspects are journalled before the end.
const EARLY_SUSPECTS: usize = 20;

pub(crate) struct Cycles<'c, 's, S, E> {
    scheduler: &'c S,
    lanes: &'c E,
    store: &'c Store,
    session: &'c Session<'s>,
    board: RefCell<Board>,
    /// One lane asks the Scheduler at a time.
    turn: Mutex<()>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct Board {
    /// Those that the Scheduler has not been told.
    verdicts: Vec<SampleVerdicts>,
    lanes: Vec<Standing>,
    /// The Scheduler had nothing to give, and no batch has settled since.
    is_dry: bool,
    ending: Option<Outcome<Ending>>,
}

#[derive(Default)]
struct Standing {
    batch: Option<Batch>,
    /// The last sample of a chain that is half done. Only this lane has the state that it left.
    chain: Option<usize>,
    /// How often it has lost its Executor since a sample of its own was judged.
    losses: usize,
}

impl Standing {
    /// The samples that no other lane may have.
    fn held(&self) -> impl Iterator<Item = usize> {
        self.batch.iter().flat_map(|batch| batch.samples.iter().copied()).chain(self.chain)
    }
}

fn lost(cause: &str) -> ServiceError {
    Trouble::Uninitialised.because(format!("the Executor {cause}"))
}

/// How many samples the next batch should have, after one of `judged` that `took` so long to run,
/// and so long `asking` for.
fn fitting(judged: usize, took: Duration, asking: Duration) -> usize {
    let aim = BATCH.max(EXCHANGES * asking);
    ((judged as f64 * aim.div_duration_f64(took)) as usize).min(2 * judged)
}

impl<'c, 's, S: Scheduler, E: Lanes> Cycles<'c, 's, S, E> {
    pub(crate) fn new(
        scheduler: &'c S,
        lanes: &'c E,
        store: &'c Store,
        session: &'c Session<'s>,
    ) -> Self {
        let (board, turn, changed) = Default::default();
        Self { scheduler, lanes, store, session, board, turn, changed }
    }

    pub(crate) async fn run(&self, mut recalled: Recalled) -> Outcome<Ending> {
        let (session, cycle) = (self.session, self.session.cycle.get());
        if !self.initialise(cycle).await? {
            return Ok(Ending::Interrupted);
        }
        let ending = async {
            self.carry(&mut recalled)?;
            session.cover(&recalled.verdicts);
            let standing = |lane: usize| {
                let lane = recalled.lanes.remove(&lane).unwrap_or_default();
                let chain = lane.last.filter(|&last| self.goes_on(last));
                Standing { batch: lane.unsettled, chain, losses: 0 }
            };
            let lanes = (0..self.lanes.count()).map(standing).collect();
            self.board.replace(Board { verdicts: recalled.verdicts, lanes, ..Board::default() });
            join_all((0..self.lanes.count()).map(|lane| self.lane(lane, cycle))).await;
            self.board.take().ending.unwrap_or(Ok(Ending::Interrupted))
        }
        .await;
        // Evidence that cannot be forgotten now expires.
        self.scheduler.abort(session.task.session).await.ok();
        ending
    }

    /// Gives `false` if the session was interrupted first.
    async fn initialise(&self, cycle: u64) -> Outcome<bool> {
        let Task { session, ref project, ref strategy, .. } = *self.session.task;
        let (model, strategy) = (ModelSource::Project(project.clone()), strategy.clone());
        let ready =
            self.scheduler.init(InitTestSched { session, cycle: Some(cycle), model, strategy });
        let Some(ready) = self.session.await_service("Scheduler", ready).await? else {
            return Ok(false);
        };
        let (image, interactions, reused) = (ready.image, ready.interactions, ready.reused);
        self.session.emit(&Event::Compiled { image, interactions, reused }).map(|()| true)
    }

    /// Takes over the verdicts of the session that this one goes on with, and their messages.
    fn carry(&self, recalled: &mut Recalled) -> Outcome<()> {
        let Task { session, earlier, .. } = self.session.task;
        let Some(earlier) = earlier.as_ref().filter(|_| !recalled.has_carried) else {
            return Ok(());
        };
        let [old, new] = [earlier.session, *session].map(|id| self.store.run(id));
        for result in earlier.results(self.store)?.into_iter().skip(recalled.verdicts.len()) {
            result
                .messages
                .iter()
                .try_for_each(|message| new.put_bytes(&old.read(&message.blob)?).map(drop))?;
            recalled.verdicts.push((&result).into());
            self.session.emit(&Event::Judged(result))?;
        }
        self.session.emit(&Event::Carried { from: earlier.session })
    }

    fn goes_on(&self, sample: usize) -> bool {
        self.session.task.links.get(&sample) == Some(&true)
    }

    /// Changes the board, and wakes the lanes that wait.
    fn change<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        self.changed.send_replace(());
        change(&mut self.board.borrow_mut())
    }

    async fn lane(&self, lane: usize, cycle: u64) {
        let ended = self.persevere(lane, cycle).await;
        self.change(|board| {
            (board.lanes[lane], board.is_dry) = (Standing::default(), false);
            if let Err(error) = ended
                && !matches!(board.ending, Some(Err(_)))
            {
                board.ending = Some(Err(error));
            }
        });
        self.lanes.vacate(lane).await;
    }

    /// Works, and takes the lane up again whenever its Executor has lost it.
    async fn persevere(&self, lane: usize, mut cycle: u64) -> Outcome<()> {
        loop {
            let is_attached = self.board.borrow().lanes[lane].held().next().is_some();
            let needless = async {
                let mut changed = self.changed.subscribe();
                while is_attached || self.board.borrow().ending.is_none() {
                    changed.changed().await.ok();
                }
            };
            let error =
                match self.session.seat(self.lanes, (lane, cycle, is_attached), needless).await {
                    Ok(false) => return Ok(()),
                    Ok(true) => match self.work(lane).await {
                        Err(error) if error.trouble == Trouble::Uninitialised => error,
                        worked => {
                            // The other lanes stop at once, and not when this one has been released.
                            if let Err(error) = &worked {
                                self.change(|board| {
                                    _ = board.ending.get_or_insert(Err(error.clone()))
                                });
                            }
                            return worked.and(self.session.release(self.lanes, lane).await);
                        }
                    },
                    Err(error) => error,
                };
            self.board.borrow_mut().lanes[lane].losses += 1;
            let losses = self.board.borrow().lanes[lane].losses;
            if error.trouble != Trouble::Uninitialised || losses > MOST_RESUMPTIONS {
                return Err(error);
            }
            cycle = self.session.resume()?;
        }
    }

    async fn work(&self, lane: usize) -> Outcome<()> {
        // With several jobs, a batch needs enough samples to keep them all busy.
        let (jobs, may_move) = (self.session.task.jobs, self.lanes.may_move());
        let least = if jobs > 1 { jobs.saturating_mul(if may_move { 4 } else { 8 }) } else { 1 };
        let (mut size, most) = (least, if may_move { MOST_AT_RISK } else { usize::MAX });
        let unsettled = self.board.borrow().lanes[lane].batch.clone();
        if let Some(batch) = unsettled {
            self.execute(lane, batch, true).await?;
        }
        let mut asked = Instant::now();
        while let Some(batch) = self.plan(lane, size).await? {
            let (asking, started) = (asked.elapsed(), Instant::now());
            let (judged, has_failed) = self.execute(lane, batch, false).await?;
            asked = Instant::now();
            let fitting = if has_failed { 0 } else { fitting(judged, started.elapsed(), asking) };
            size = fitting.min(most).max(least);
            // A chain is finished where it began, for as long as that Executor goes on with it.
            let is_bound = judged > 0 && self.board.borrow().lanes[lane].chain.is_some();
            if self.lanes.footing(lane) == Footing::Leaving && !is_bound {
                self.session.release(self.lanes, lane).await?;
                return Err(lost("is stopping"));
            }
        }
        Ok(())
    }

    /// Runs or recalls a batch. Gives how many of its samples were judged, and whether one failed.
    async fn execute(&self, lane: usize, batch: Batch, recall: bool) -> Outcome<(usize, bool)> {
        let (session, Batch { cycle, samples, known }) = (self.session, batch);
        let request = RequestTestExec { session: session.task.session, cycle, samples, recall };
        let mut outcome =
            session.attend(self.lanes, lane, self.lanes.execute(lane, request)).await?;
        let last = outcome.results.last().map(|result| result.index);
        outcome.results.retain(|result| !known.contains(&result.index));
        let verdicts = session.record(outcome)?;
        session.emit(&Event::Settled { cycle })?;
        let ended = (verdicts.len(), verdicts.iter().any(|one| one.verdict == Verdict::Fail));
        self.change(|board| {
            let standing = &mut board.lanes[lane];
            standing.batch = None;
            if let Some(last) = last {
                (standing.chain, standing.losses) = (self.goes_on(last).then_some(last), 0);
            }
            board.verdicts.extend(verdicts);
            board.is_dry = false;
        });
        Ok(ended)
    }

    /// Waits until there is a batch for a lane, and journals it. `None` once the session is over.
    async fn plan(&self, lane: usize, size: usize) -> Outcome<Option<Batch>> {
        // Lets an interrupt be noticed, even if no sample has had anything to wait for.
        tokio::task::yield_now().await;
        let (mut changed, mut has_news) = (self.changed.subscribe(), true);
        loop {
            let turn = self.turn.lock().await;
            changed.mark_unchanged();
            if self.board.borrow().ending.is_some() {
                return Ok(None);
            }
            if (take(&mut has_news) || !self.board.borrow().is_dry)
                && let Some(batch) = self.ask(lane, size).await?
            {
                return Ok(Some(batch));
            }
            drop(turn);
            changed.changed().await.ok();
        }
    }

    /// Asks the Scheduler once. The session is over if it has nothing, and no other lane is at work.
    async fn ask(&self, lane: usize, size: usize) -> Outcome<Option<Batch>> {
        let (session, links) = (self.session, &self.session.task.links);
        let (running, is_bound) = {
            let board = self.board.borrow();
            let others = board.lanes.iter().enumerate().filter(|(other, _)| *other != lane);
            // An interrupted chain is never finished.
            let others = others.filter(|(_, it)| it.batch.is_some() || !session.is_interrupted());
            let running: Vec<usize> = others.flat_map(|(_, standing)| standing.held()).collect();
            (running, board.lanes[lane].chain.is_some())
        };
        // A chain runs alone among the samples that reach its services.
        let is_crowded = self.lanes.share_services() && !running.is_empty() && !is_bound;
        if is_crowded && running.iter().any(|sample| links.contains_key(sample)) {
            return Ok(None);
        }
        let count = if session.is_interrupted() { 0 } else { self.fair(size, running.len()) };
        let is_alone = running.is_empty();
        self.board.borrow_mut().is_dry = true;
        let Some((cycle, mut last)) = self.schedule(running, count).await? else {
            self.change(|board| _ = board.ending.get_or_insert(Ok(Ending::Interrupted)));
            return Ok(None);
        };
        let (mut next, reasons, halt) =
            (take(&mut last.next), take(&mut last.reasons), last.halt.take());
        if is_crowded {
            next.truncate(next.iter().take_while(|sample| !links.contains_key(sample)).count());
        }
        if next.is_empty() && is_alone && session.task.wants_posteriors {
            let (session, posteriors) = (session.task.session, true);
            let request = RequestTestSched { session, cycle, posteriors, ..Default::default() };
            last.posteriors = self.scheduler.request(request).await?.posteriors;
        }
        let (faulty, suspects) = (take(&mut last.chances), &last.suspects);
        let weighed = (!faulty.is_empty()).then(|| Event::Weighed {
            faulty,
            suspects: suspects.iter().take(EARLY_SUSPECTS).cloned().collect(),
        });
        session.last.replace(Some(last));
        weighed.iter().try_for_each(|event| session.emit(event))?;
        if next.is_empty() {
            let ending = if count == 0 {
                Ending::Interrupted
            } else {
                halt.map_or(Ending::Complete, Ending::Halted)
            };
            if is_alone {
                self.change(|board| _ = board.ending.get_or_insert(Ok(ending)));
            }
            return Ok(None);
        }
        self.change(|board| board.is_dry = false);
        if self.lanes.footing(lane) == Footing::Shaky && !is_bound {
            return Err(lost("does not answer"));
        }
        session.emit(&Event::Planned { cycle, lane, samples: next.clone(), reasons })?;
        let batch = Batch { cycle, samples: next, known: HashSet::new() };
        self.board.borrow_mut().lanes[lane].batch = Some(batch.clone());
        Ok(Some(batch))
    }

    /// Near the end, a lane takes no more than its part of what is left, so that all end together.
    fn fair(&self, size: usize, running: usize) -> usize {
        let (lanes, Task { jobs, scenarios, .. }) = (self.lanes.count(), self.session.task);
        if lanes == 1 {
            return size;
        }
        let all = || scenarios.iter().map(|scenario| scenario.count()).sum();
        let left = self.session.last.borrow().as_ref().map_or_else(all, |last| last.left);
        let left = left.saturating_sub(running + self.board.borrow().verdicts.len());
        size.min(left.div_ceil(lanes).next_multiple_of(*jobs).max(1))
    }

    /// Tells the Scheduler the new verdicts, and all of them again if it has lost the session. Gives
    /// `None` if the session was interrupted while it was away.
    async fn schedule(
        &self,
        running: Vec<usize>,
        count: usize,
    ) -> Outcome<Option<(u64, TestSchedOutcome)>> {
        let (session, mut verdicts) = (self.session, take(&mut self.board.borrow_mut().verdicts));
        for _ in 0..MOST_RESUMPTIONS {
            let cycle = session.next_cycle();
            let request = RequestTestSched {
                session: session.task.session,
                cycle,
                update: Update { verdicts, ..Update::default() },
                count,
                running: running.clone(),
                spent: Some(session.started.elapsed().as_secs_f64()),
                chances: true,
                ..RequestTestSched::default()
            };
            if let Some(outcome) = unless_lost(self.scheduler.request(request).await)? {
                return Ok(Some((cycle, outcome)));
            }
            if !self.initialise(session.resume()?).await? {
                return Ok(None);
            }
            self.board.borrow_mut().verdicts.clear();
            verdicts = Recalled::of(&self.store.run(session.task.session))?.verdicts;
        }
        Err(ServiceError::of("the Scheduler keeps losing the session"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of a lane's batches, where each of its two exchanges first waits for so long.
    fn sizes(sample: Duration, wait: Duration) -> Vec<usize> {
        let next = |&size: &usize| Some(fitting(size, wait + sample * size as u32, wait).max(1));
        std::iter::successors(Some(1), next).take(12).collect()
    }

    #[test]
    fn batches_double_up_to_their_time_and_slow_samples_go_alone() {
        let [quick, slow] = [3, 80].map(|it| sizes(Duration::from_millis(it), Duration::ZERO));
        assert_eq!(quick[..7], [1, 2, 4, 8, 16, 16, 16]);
        assert_eq!(slow, [1; 12]);
        assert_eq!(fitting(100, Duration::from_millis(200), Duration::ZERO), 25);
        assert_eq!([0, 3].map(|judged| fitting(judged, Duration::ZERO, Duration::ZERO)), [0, 6]);
    }

    #[test]
    fn waiting_for_busy_services_does_not_shrink_the_batches() {
        let sample = Duration::from_millis(3);
        let idle = sizes(sample, Duration::ZERO)[11];
        for wait in [20, 60, 200].map(Duration::from_millis) {
            let busy = sizes(sample, wait);
            assert!(busy.is_sorted() && busy[11] >= idle, "{wait:?}: {busy:?}");
            assert!(sample * busy[11] as u32 >= 4 * wait, "{wait:?}: {busy:?}");
        }
    }
}
