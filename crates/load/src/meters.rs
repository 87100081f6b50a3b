//! [`Meters`]: the counts and the histograms of a test.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use soapstone_engine::{Exchanged, Ran, Timed};
use soapstone_protocol::{Captured, Counts, Late, Locator, SampleResult, Verdict};
use soapstone_report::load::{Causes, Kept, Times};

use crate::Load;

/// Times, to three digits. One that has none takes no memory.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(from = "Buckets", into = "Buckets")]
pub(crate) struct Spread(Option<Histogram<u64>>);

/// Microseconds, each with its count. A histogram that is made of these is the same again.
type Buckets = Vec<(u64, u64)>;

#[derive(Default, Clone, Serialize, Deserialize)]
pub(crate) struct Meter {
    pub(crate) count: u64,
    /// How many of them ended after the ramp-up.
    pub(crate) steady: u64,
    pub(crate) errors: u64,
    pub(crate) times: Spread,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meters {
    pub(crate) counts: Counts,
    /// The samples, each from when it was due.
    pub(crate) samples: Meter,
    /// The same with the setting and resetting of state, and with sleeps.
    pub(crate) whole: Spread,
    /// The calls of our own. It has no times.
    pub(crate) requests: Meter,
    /// By subject.
    pub(crate) each: Vec<Meter>,
    #[serde(serialize_with = "pack", deserialize_with = "unpack")]
    pub(crate) causes: Causes,
}

fn pack<S: serde::Serializer>(causes: &Causes, out: S) -> Result<S::Ok, S::Error> {
    causes.kept().serialize(out)
}

fn unpack<'d, D: serde::Deserializer<'d>>(input: D) -> Result<Causes, D::Error> {
    let mut causes = Causes::default();
    causes.absorb(Kept::deserialize(input)?);
    Ok(causes)
}

impl From<Spread> for Buckets {
    fn from(spread: Spread) -> Self {
        let recorded = spread.0.iter().flat_map(Histogram::iter_recorded);
        recorded.map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value())).collect()
    }
}

impl From<Buckets> for Spread {
    fn from(buckets: Buckets) -> Self {
        let mut spread = Self::default();
        spread.extend(buckets);
        spread
    }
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

    fn extend(&mut self, buckets: Buckets) {
        buckets.into_iter().for_each(|(time, count)| self.add(Duration::from_micros(time), count));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.extend(other.into());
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

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.steady += other.steady;
        self.errors += other.errors;
        self.times.merge(other.times);
    }
}

impl Meters {
    pub(crate) fn new(load: &Load) -> Self {
        Self { each: vec![Meter::default(); load.subjects.all.len()], ..Self::default() }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.counts = self.counts.and(other.counts);
        self.samples.merge(other.samples);
        self.whole.merge(other.whole);
        self.requests.merge(other.requests);
        self.each.iter_mut().zip(other.each).for_each(|(own, other)| own.merge(other));
        self.causes.absorb(other.causes.kept());
    }

    /// Counts a sample that started so long after it was due.
    pub(crate) fn add(&mut self, load: &Load, ran: Ran, behind: Duration, is_steady: bool) {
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
            self.add_call(load, call, waited, is_steady);
        }
        *self.counts.of(result.verdict) += 1;
        self.samples.add(steps, result.verdict != Verdict::Pass, is_steady);
        self.whole.add(behind + Duration::from_micros(result.micros), 1);
        if result.verdict != Verdict::Pass {
            self.blame(load, result, messages);
        }
    }

    fn add_call(&mut self, load: &Load, call: &Timed, waited: Duration, is_steady: bool) {
        let Timed { caller, provider, took, own, is_wrong, .. } = *call;
        if let Some(at) = load.subjects.operation(provider, &call.operation) {
            self.each[at].add(took.map(|took| took + waited), is_wrong, is_steady);
        }
        if let Some(at) = load.subjects.wire(caller, provider) {
            self.each[at].add(took, is_wrong, is_steady);
        }
        if let Some(at) = load.subjects.service(provider).filter(|_| took.is_some()) {
            self.each[at].add(Some(own), false, is_steady);
        }
    }

    /// Takes the pass away from a sample that has had a call after its end.
    pub(crate) fn add_late(&mut self, load: &Load, Late { index, id, interaction }: Late) {
        self.counts.pass = self.counts.pass.saturating_sub(1);
        *self.counts.of(interaction.verdict) += 1;
        self.samples.errors += 1;
        self.blame(load, SampleResult::new(index, id, vec![interaction]), Vec::new());
    }

    pub(crate) fn blame(
        &mut self,
        load: &Load,
        mut result: SampleResult,
        messages: Vec<Exchanged>,
    ) {
        for (at, component) in load.project.components.iter().enumerate() {
            let mut findings = result.interactions.iter().filter(|one| one.finding.is_some());
            if findings.any(|one| one.sender.component == component.name) {
                load.subjects.service(at).into_iter().for_each(|at| self.each[at].errors += 1);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_have_travelled_merge_into_the_histogram_of_all_their_times() {
        let (mut whole, mut parts) = (Spread::default(), vec![Spread::default(); 3]);
        for at in 0..5000_u64 {
            let time = Duration::from_micros(at * at * 7919 % 90_000_001);
            whole.add(time, 1);
            parts[(at % 3) as usize].add(time, 1);
        }
        let mut merged = Spread::default();
        for part in parts.into_iter().chain([Spread::default()]) {
            merged.merge(serde_json::from_str(&serde_json::to_string(&part).unwrap()).unwrap());
        }
        assert_eq!(merged.mean(), whole.mean());
        assert_eq!(Buckets::from(merged), Buckets::from(whole));
    }
}
