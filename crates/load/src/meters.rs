//! [`Meters`]: the counts and the histograms of a test.

use std::time::Duration;

use hdrhistogram::Histogram;
use soapstone_engine::{Exchanged, Ran, Timed};
use soapstone_project::Project;
use soapstone_protocol::{Captured, Counts, Late, Locator, SampleResult, Verdict};
use soapstone_report::load::{Causes, Times};

use crate::subject::Subjects;

/// Times, to three digits. One that has none takes no memory.
#[derive(Default, Clone)]
pub(crate) struct Spread(Option<Histogram<u64>>);

#[derive(Default, Clone)]
pub(crate) struct Meter {
    pub(crate) count: u64,
    /// How many of them ended after the ramp-up.
    pub(crate) steady: u64,
    pub(crate) errors: u64,
    pub(crate) times: Spread,
}

pub(crate) struct Meters<'l> {
    project: &'l Project,
    subjects: &'l Subjects,
    pub(crate) counts: Counts,
    /// The samples, each from when it was due.
    pub(crate) samples: Meter,
    /// The same with the setting and resetting of state, and with sleeps.
    pub(crate) whole: Spread,
    /// The calls of our own. It has no times.
    pub(crate) requests: Meter,
    /// By subject.
    pub(crate) each: Vec<Meter>,
    pub(crate) causes: Causes,
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Spread {
    pub(crate) fn add(&mut self, time: Duration, count: u64) {
        if self.0.is_none() {
            self.0 = Histogram::new(3).ok();
        }
        // It grows to hold any time.
        self.0.as_mut().map(|histogram| histogram.record_n(micros(time), count));
    }

    /// In seconds, like all that is read from it.
    pub(crate) fn percentile(&self, percent: f64) -> Option<f64> {
        Some(self.0.as_ref()?.value_at_percentile(percent) as f64 / 1e6)
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        Some(self.0.as_ref()?.mean() / 1e6)
    }

    pub(crate) fn sum(&self) -> f64 {
        self.0.as_ref().map_or(0.0, |histogram| histogram.mean() / 1e6 * histogram.len() as f64)
    }

    pub(crate) fn times(&self) -> Option<Times> {
        let [min, p50, p90, p95, p99, p999, max] = [0.0, 50.0, 90.0, 95.0, 99.0, 99.9, 100.0]
            .map(|percent| self.percentile(percent).unwrap_or_default());
        Some(Times { mean: self.mean()?, min, p50, p90, p95, p99, p999, max })
    }

    /// With the samples that a user who starts one at each `pace` left out during a long one.
    pub(crate) fn filled_in(&self, pace: Duration) -> Self {
        Self(self.0.as_ref().map(|histogram| histogram.clone_correct(micros(pace))))
    }
}

impl Meter {
    fn add(&mut self, time: Option<Duration>, is_wrong: bool, is_steady: bool) {
        self.count += 1;
        self.steady += u64::from(is_steady);
        self.errors += u64::from(is_wrong);
        time.into_iter().for_each(|time| self.times.add(time, 1));
    }
}

impl<'l> Meters<'l> {
    pub(crate) fn new(project: &'l Project, subjects: &'l Subjects) -> Self {
        Self {
            project,
            subjects,
            counts: Counts::default(),
            samples: Meter::default(),
            whole: Spread::default(),
            requests: Meter::default(),
            each: vec![Meter::default(); subjects.all.len()],
            causes: Causes::default(),
        }
    }

    /// Counts a sample that started so long after it was due.
    pub(crate) fn add(&mut self, ran: Ran, behind: Duration, is_steady: bool) {
        let Ran { result, messages, timings } = ran;
        let (mut wait, mut steps) = (behind, None);
        for call in &timings.calls {
            let mut waited = Duration::ZERO;
            if let (None, Some(took)) = (call.caller, call.took) {
                // It is the first call that a real caller would have waited for.
                waited = std::mem::take(&mut wait);
                *steps.get_or_insert(timings.polled + behind) += took;
                self.requests.add(None, false, is_steady);
            }
            self.add_call(call, waited, is_steady);
        }
        *self.counts.of(result.verdict) += 1;
        self.samples.add(steps, result.verdict != Verdict::Pass, is_steady);
        self.whole.add(behind + Duration::from_micros(result.micros), 1);
        if result.verdict != Verdict::Pass {
            self.blame(result, messages);
        }
    }

    fn add_call(&mut self, call: &Timed, waited: Duration, is_steady: bool) {
        let Timed { caller, provider, took, own, is_wrong, .. } = *call;
        if let Some(at) = self.subjects.operation(provider, &call.operation) {
            self.each[at].add(took.map(|took| took + waited), is_wrong, is_steady);
        }
        if let Some(at) = self.subjects.wire(caller, provider) {
            self.each[at].add(took, is_wrong, is_steady);
        }
        if let Some(at) = self.subjects.service(provider).filter(|_| took.is_some()) {
            self.each[at].add(Some(own), false, is_steady);
        }
    }

    /// Takes the pass away from a sample that has had a call after its end.
    pub(crate) fn add_late(&mut self, Late { index, id, interaction }: Late) {
        self.counts.pass = self.counts.pass.saturating_sub(1);
        *self.counts.of(interaction.verdict) += 1;
        self.samples.errors += 1;
        self.blame(SampleResult::new(index, id, vec![interaction]), Vec::new());
    }

    pub(crate) fn blame(&mut self, mut result: SampleResult, messages: Vec<Exchanged>) {
        for (at, component) in self.project.components.iter().enumerate() {
            let mut findings = result.interactions.iter().filter(|one| one.finding.is_some());
            if findings.any(|one| one.sender.component == component.name) {
                self.subjects.service(at).into_iter().for_each(|at| self.each[at].errors += 1);
            }
        }
        let mut texts = Vec::new();
        for Exchanged { from, to, kind, status, state, text } in messages {
            let blob = Locator(texts.len().to_string());
            result.messages.push(Captured { from, to, kind, status, state, blob });
            texts.push(text);
        }
        self.causes.add(&result, &texts);
    }
}
