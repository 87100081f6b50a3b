//! [`Event`]: the one ordered stream that the Runner journals, and that every report is a view of.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Architecture, Captured, Late, Locator, Plan, SampleResult, Sender, Verdict};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Started {
        session: Uuid,
        project: String,
        /// Seconds since 1970.
        time: u64,
        /// The command that runs this project again in the same way, as its words.
        command: Vec<String>,
        scenarios: Vec<ScenarioOutline>,
        /// A hash of its samples and its environment. Only a session with the same can resume it.
        digest: String,
        #[serde(default)]
        architecture: Architecture,
        #[serde(default)]
        plans: Vec<Plan>,
    },
    /// The Scheduler's circuit is ready.
    Compiled {
        image: String,
        interactions: usize,
        reused: bool,
    },
    /// Another session has something that this one needs.
    Waiting {
        reason: String,
    },
    /// The session was taken up again from its journal. Its cycles go on after this one.
    Resumed {
        cycle: u64,
    },
    /// The verdicts so far are those of an earlier session, which this one goes on with.
    Carried {
        from: Uuid,
    },
    /// The task names a pool or an Executor that it cannot have. Nothing was sent, and it ends now.
    Refused {
        reason: String,
    },
    /// A lane's batches go to this Executor from now on. Only a Runner that has a choice says so.
    Placed {
        lane: usize,
        executor: String,
        pool: String,
        environment: Option<String>,
        /// The cycle since which no one else can have touched the lane's wires and state.
        seat: u64,
    },
    /// These samples are about to be sent. This is on disk before any of them is.
    Planned {
        cycle: u64,
        /// A session that is spread over several Executors has a batch in flight in each lane.
        #[serde(default, skip_serializing_if = "is_first")]
        lane: usize,
        samples: Vec<usize>,
        /// Why they were chosen: each sentence with how many in a row it is for.
        reasons: Vec<(usize, String)>,
    },
    /// A component's first answer had this `Server` header.
    Identified {
        component: String,
        server: String,
    },
    Judged(SampleResult),
    /// The batch is over. Its samples that were not judged were never started.
    Settled {
        cycle: u64,
    },
    /// What the Scheduler makes of the verdicts so far. It comes with the first and the last
    /// cycle, and with some of those between.
    Weighed {
        /// The chance that each component which is tested has a fault, found or not.
        faulty: Vec<(String, f64)>,
        /// The likeliest few.
        suspects: Vec<Suspect>,
    },
    Late(Late),
    /// The smallest request that was found to fail as this generated sample did.
    Shrunk {
        index: usize,
        request: String,
        calls: usize,
    },
    /// New samples were tried. Those that did not pass join the session, and are judged next.
    Explored {
        tried: usize,
        seed: u64,
        scenarios: Vec<ScenarioOutline>,
        /// The files that hold them.
        saved: Vec<String>,
    },
    /// How a load test stands. The samples that have not ended yet count as skipped.
    Loading {
        micros: u64,
        /// From 0 to 1.
        done: f64,
        counts: Counts,
        open: usize,
    },
    /// A load test is over.
    Loaded {
        counts: Counts,
        /// `passed`, `failed` or `undecided`.
        result: String,
        reports: Vec<KeptReport>,
    },
    /// A journal without this event is of a session that crashed, or is still running.
    Finished {
        ending: Ending,
        micros: u64,
        suspects: Vec<Suspect>,
        /// The samples whose verdicts flip with nothing changed.
        flaky: Vec<usize>,
        /// The chance that the samples which did not run would have found no further fault.
        confidence: Option<f64>,
        coverage: Vec<Covered>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptReport {
    pub format: String,
    pub blob: Locator,
}

fn is_first(lane: &usize) -> bool {
    *lane == 0
}

impl Event {
    /// Every blob that it names.
    pub fn blobs(&self) -> impl Iterator<Item = &Locator> {
        let reports = if let Self::Loaded { reports, .. } = self { &reports[..] } else { &[] };
        let messages = self.messages().iter().map(|message| &message.blob);
        messages.chain(reports.iter().map(|report| &report.blob))
    }

    /// The messages whose blobs it names.
    pub fn messages(&self) -> &[Captured] {
        if let Self::Judged(result) = self { &result.messages } else { &[] }
    }
}

/// The samples of one scenario. A session numbers its samples through these, in order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScenarioOutline {
    pub name: String,
    /// The numbers of its selected rows, as runs: the first, and how many.
    pub rows: Vec<(usize, usize)>,
}

impl ScenarioOutline {
    pub fn count(&self) -> usize {
        self.rows.iter().map(|(_, count)| count).sum()
    }

    /// The id of the sample at this position among the selected ones.
    pub fn id(&self, mut position: usize) -> String {
        let number =
            self.rows.iter().find_map(|&(first, count)| match position.checked_sub(count) {
                None => Some(first + position),
                Some(rest) => {
                    position = rest;
                    None
                }
            });
        format!("{}/{}", self.name, number.unwrap_or_default())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "reason", rename_all = "kebab-case")]
pub enum Ending {
    /// Every sample ran.
    Complete,
    /// The halting policy was met.
    Halted(String),
    Interrupted,
    /// The session could not go on.
    Broken(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub sender: Sender,
    /// The chance that a failure began with this kind of message.
    pub probability: f64,
    /// How many of its own messages failed. With none, it is suspect only through others' failures.
    pub failures: usize,
    /// In how many samples it passed.
    pub passes: usize,
    /// The first few of the samples that accuse it.
    pub samples: Vec<String>,
    /// What those samples share and the others do not, such as `currency = JPY`.
    pub shared: Vec<String>,
    /// Only flaky samples accuse it.
    pub flaky: bool,
}

/// How much of one component's contract was tested.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Covered {
    pub component: String,
    pub operations: Share,
    pub faults: Share,
    /// Those of the operations that some scenario calls.
    pub fields: Share,
    /// The enumeration values of those fields.
    pub values: Share,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub covered: usize,
    pub total: usize,
    /// The first of those that are not covered.
    pub missing: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub pass: usize,
    pub fail: usize,
    pub error: usize,
    pub inconclusive: usize,
    pub skipped: usize,
}

impl Counts {
    pub fn of(&mut self, verdict: Verdict) -> &mut usize {
        match verdict {
            Verdict::Pass => &mut self.pass,
            Verdict::Fail => &mut self.fail,
            Verdict::Error => &mut self.error,
            Verdict::Inconclusive => &mut self.inconclusive,
            Verdict::None => &mut self.skipped,
        }
    }

    #[must_use]
    pub fn and(self, more: Self) -> Self {
        Self {
            pass: self.pass + more.pass,
            fail: self.fail + more.fail,
            error: self.error + more.error,
            inconclusive: self.inconclusive + more.inconclusive,
            skipped: self.skipped + more.skipped,
        }
    }

    pub fn judged(&self) -> usize {
        self.pass + self.fail + self.error + self.inconclusive
    }
}
