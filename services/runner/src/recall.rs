//! [`Recalled`]: where a session stood, as its journal tells it.

use std::collections::{BTreeMap, HashSet};

use soapstone_protocol::{Event, KeptReport, SampleVerdicts};
use soapstone_store::{Run, Stored};

#[derive(Default)]
pub(crate) struct Recalled {
    /// In seconds since 1970.
    pub(crate) started: Option<u64>,
    /// Its latest cycle, with room for those that were scheduled and gave no batch.
    cycle: u64,
    pub(crate) verdicts: Vec<SampleVerdicts>,
    pub(crate) lanes: BTreeMap<usize, Lane>,
    /// Those of a load test that is over.
    pub(crate) reports: Option<Vec<KeptReport>>,
    pub(crate) has_carried: bool,
    pub(crate) is_finished: bool,
}

#[derive(Default)]
pub(crate) struct Lane {
    /// Its Executor's address, and its seat there.
    pub(crate) placed: Option<(String, u64)>,
    /// The Executor that was given its last batch.
    pub(crate) sent_to: Option<String>,
    pub(crate) unsettled: Option<Batch>,
    /// The last sample of its batches that have settled.
    pub(crate) last: Option<usize>,
}

/// A batch that may have been sent.
#[derive(Clone)]
pub(crate) struct Batch {
    pub(crate) cycle: u64,
    pub(crate) samples: Vec<usize>,
    /// Those of them whose verdicts are in the journal already.
    pub(crate) known: HashSet<usize>,
}

impl Recalled {
    pub(crate) fn of(run: &Run) -> Stored<Self> {
        let (mut recalled, mut last) = (Self::default(), None);
        for event in run.events()? {
            match event? {
                Event::Started { time, .. } => recalled.started = Some(time),
                Event::Resumed { cycle } => recalled.cycle = recalled.cycle.max(cycle),
                Event::Placed { lane, executor, seat, .. } => {
                    recalled.lanes.entry(lane).or_default().placed = Some((executor, seat));
                }
                Event::Planned { cycle, lane, samples, .. } => {
                    let lane = recalled.lanes.entry(lane).or_default();
                    lane.sent_to = lane.placed.clone().map(|(executor, _)| executor);
                    lane.unsettled = Some(Batch { cycle, samples, known: HashSet::new() });
                    (recalled.cycle, last) = (recalled.cycle.max(cycle), None);
                }
                Event::Judged(result) => {
                    last = Some(result.index);
                    recalled.verdicts.push((&result).into());
                }
                Event::Settled { cycle } => recalled.settle(cycle, last.take()),
                Event::Carried { .. } => recalled.has_carried = true,
                Event::Loaded { reports, .. } => recalled.reports = Some(reports),
                Event::Finished { .. } => recalled.is_finished = true,
                _ => {}
            }
        }
        let judged: HashSet<usize> = recalled.verdicts.iter().map(|one| one.sample).collect();
        for batch in recalled.lanes.values_mut().filter_map(|lane| lane.unsettled.as_mut()) {
            batch.known = batch.samples.iter().copied().filter(|it| judged.contains(it)).collect();
        }
        Ok(recalled)
    }

    fn settle(&mut self, cycle: u64, last: Option<usize>) {
        // Its own lane then asks the Scheduler, and so may one other.
        self.cycle += 2;
        for lane in self.lanes.values_mut() {
            if lane.unsettled.take_if(|batch| batch.cycle == cycle).is_some() {
                lane.last = last.or(lane.last);
            }
        }
    }

    /// A cycle that no service has seen. Each lane may have asked for a batch, and been ended.
    pub(crate) fn free_cycle(&self, lanes: usize) -> u64 {
        self.cycle + 2 + 3 * lanes as u64
    }
}
