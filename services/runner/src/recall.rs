//! [`Recalled`]: where a session stood, as its journal tells it.

use soapstone_protocol::{Event, SampleVerdicts};
use soapstone_store::{Run, Stored};

#[derive(Default)]
pub(crate) struct Recalled {
    /// In seconds since 1970.
    pub(crate) started: Option<u64>,
    pub(crate) cycle: u64,
    pub(crate) verdicts: Vec<SampleVerdicts>,
    /// The cycle and the samples of a batch that may have been sent.
    pub(crate) unsettled: Option<(u64, Vec<usize>)>,
    pub(crate) has_carried: bool,
    pub(crate) is_finished: bool,
}

impl Recalled {
    pub(crate) fn of(run: &Run) -> Stored<Self> {
        let mut recalled = Self::default();
        for event in run.events()? {
            match event? {
                Event::Started { time, .. } => recalled.started = Some(time),
                Event::Resumed { cycle } => recalled.cycle = cycle,
                Event::Planned { cycle, samples, .. } => {
                    (recalled.cycle, recalled.unsettled) = (cycle, Some((cycle, samples)))
                }
                Event::Judged(result) => recalled.verdicts.push((&result).into()),
                Event::Carried { .. } => recalled.has_carried = true,
                Event::Settled { .. } => recalled.unsettled = None,
                Event::Finished { .. } => recalled.is_finished = true,
                Event::Compiled { .. } | Event::Waiting { .. } | Event::Late(_) => {}
                Event::Identified { .. } | Event::Weighed { .. } => {}
                Event::Shrunk { .. } | Event::Explored { .. } => {}
            }
        }
        Ok(recalled)
    }
}
