//! Turns what was measured into a [`Report`], and into the measurements that `trend` reads.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use soapstone_protocol::Counts;
use soapstone_report::Outcome;
use soapstone_report::load::{Check, Report, Row, Schedule, Service, tally, time};
use soapstone_trend::Measurement;

use crate::Load;
use crate::drive::Driven;
use crate::limits::Hold;
use crate::meters::Meter;
use crate::subject::Kind;
use crate::threshold::Threshold;

/// If a rate was not reached, what to put that down to for want of anything else; and how it went.
type Pace = (Option<Hold>, String);

/// The time that throughput is taken over.
#[derive(Clone, Copy)]
struct Window {
    seconds: f64,
    /// It leaves the ramp-up out. That takes a tenth of the test to be left.
    is_steady: bool,
}

impl Window {
    fn throughput(self, meter: &Meter) -> f64 {
        let count = if self.is_steady { meter.steady } else { meter.count };
        if count == 0 { 0.0 } else { count as f64 / self.seconds }
    }

    fn row(self, name: &str, meter: &Meter) -> Row {
        Row {
            name: name.into(),
            count: meter.count,
            errors: meter.errors,
            throughput: self.throughput(meter),
            time: meter.times.times(),
        }
    }
}

fn check(name: &str, holds: bool, otherwise: Outcome, actual: String) -> Check {
    Check { name: name.into(), outcome: if holds { Outcome::Passed } else { otherwise }, actual }
}

impl Load {
    pub(crate) fn report(&self, driven: Driven) -> Report {
        let (plan, meters) = (&self.plan, &driven.meters);
        // The last sample of a rate is due one interval before the end.
        let planned = plan.span().filter(|_| !driven.is_interrupted && driven.started > 0);
        let elapsed = driven.elapsed.max(planned.unwrap_or_default());
        let steady = elapsed.checked_sub(plan.ramp_up).filter(|steady| *steady >= elapsed / 10);
        let window = Window {
            seconds: steady.unwrap_or(elapsed).as_secs_f64(),
            is_steady: steady.is_some(),
        };
        let pace = self.pace(&driven);
        let blamed = pace.as_ref().and_then(|(hold, _)| *hold);
        let rows = |wanted: Kind| {
            let all = self.measured(&driven).filter(|(kind, ..)| *kind == wanted);
            all.map(|(_, name, meter)| window.row(name, meter)).collect()
        };
        let between = meters.whole.mean().filter(|_| plan.rate.is_none());
        let services = self.services(&driven, window);
        Report {
            project: self.project.name.clone(),
            seconds: elapsed.as_secs_f64(),
            counts: Counts { skipped: driven.missed as usize, ..meters.counts },
            requests: meters.requests.count,
            requests_per_second: window.throughput(&meters.requests),
            schedule: Schedule {
                rate: plan.rate,
                users: plan.users,
                ramp_up: plan.ramp_up.as_secs_f64(),
                reached: pace.as_ref().map(|_| blamed.is_none()),
                most_behind: driven.most_behind.as_secs_f64(),
                most_open: driven.most_open,
                limits: driven.limits.notable(&self.project, plan.most_open(), blamed),
            },
            samples: window.row("samples", &meters.samples),
            corrected: between.and_then(|between| {
                meters.samples.times.filled_in(Duration::from_secs_f64(between)).times()
            }),
            with_set_up: meters.whole.times(),
            operations: rows(Kind::Operation),
            wires: rows(Kind::Wire),
            slowest: services.iter().find(|one| !one.is_virtual).map(|one| one.row.name.clone()),
            services,
            checks: self.checks(&driven, window, pace),
            interrupted: driven.is_interrupted,
            causes: driven.meters.causes,
        }
    }

    /// A rate is reached if its samples started in time, and also ended as fast as they came.
    fn pace(&self, driven: &Driven) -> Option<Pace> {
        self.plan.rate.filter(|_| !driven.is_interrupted && driven.is_reset)?;
        let (slack, missed, behind) = (self.plan.slack(), driven.missed, driven.last_behind);
        let tenths = driven.tenths[0].percentile(50.0).zip(driven.tenths[1].percentile(0.0));
        let piled = tenths.filter(|(first, last)| last - first > slack.as_secs_f64());
        let late = format!("the last sample started {} late", time(behind.as_secs_f64()));
        Some(match piled.map(|(first, last)| (time(first), time(last))) {
            _ if missed > 0 => {
                let due = driven.started + missed;
                (Some(Hold::Soapstone), format!("{missed} of {due} never started"))
            }
            _ if behind > slack => (Some(Hold::Soapstone), late),
            Some((first, last)) => (
                Some(Hold::Services),
                format!("the first samples took {first}, and the last over {last}"),
            ),
            None if behind.is_zero() => (None, "the last sample started on time".into()),
            None => (None, late),
        })
    }

    fn measured<'d>(
        &'d self,
        driven: &'d Driven,
    ) -> impl Iterator<Item = (Kind, &'d str, &'d Meter)> {
        let all = self.subjects.all.iter().zip(&driven.meters.each);
        let all = all.map(|((kind, name), meter)| (*kind, name.as_str(), meter));
        all.filter(|(.., meter)| meter.count + meter.errors > 0)
    }

    /// The one with the most time of its own comes first.
    fn services(&self, driven: &Driven, window: Window) -> Vec<Service> {
        let (project, samples) = (&self.project, driven.meters.samples.count.max(1) as f64);
        let service = |(kind, name, meter): (Kind, &str, &Meter)| {
            let Kind::Service(at) = kind else { return None };
            let unobserved = project.wires.iter().filter(|w| w.from == at && w.listen.is_none());
            Some(Service {
                row: window.row(name, meter),
                per_sample: meter.times.sum() / samples,
                is_virtual: project.components[at].is_virtual(),
                includes: unobserved.map(|w| project.components[w.to].name.to_string()).collect(),
            })
        };
        let mut services: Vec<Service> = self.measured(driven).filter_map(service).collect();
        services.sort_by(|one, other| other.per_sample.total_cmp(&one.per_sample));
        services
    }

    fn checks(&self, driven: &Driven, window: Window, pace: Option<Pace>) -> Vec<Check> {
        let (meters, mut checks) = (&driven.meters, Vec::new());
        if driven.is_interrupted {
            let cause = match driven.lost {
                0 => "interrupted".into(),
                1 => "an Executor was lost, and its part is missing".into(),
                lost => format!("{lost} Executors were lost, and their parts are missing"),
            };
            checks.push(check("it runs to its end", false, Outcome::Undecided, cause));
        }
        if !driven.is_reset {
            checks.push(check(
                "state is reset",
                false,
                Outcome::Undecided,
                "a reset failed".into(),
            ));
        }
        if !self.thresholds.iter().any(Threshold::allows_errors) {
            let counts = meters.counts;
            let otherwise = if counts.fail > 0 { Outcome::Failed } else { Outcome::Undecided };
            let all_pass = counts.pass > 0 && counts.pass == counts.judged();
            checks.push(check("every sample passes", all_pass, otherwise, tally(counts)));
        }
        checks.extend(pace.map(|(short, actual)| {
            check("the rate is reached", short.is_none(), Outcome::Undecided, actual)
        }));
        checks.extend(self.thresholds.iter().map(|threshold| {
            let meter = threshold.subject.map_or(&meters.samples, |at| &meters.each[at]);
            let check = threshold.check(meter, window.throughput(meter));
            // With a part missing, the figures are those of another load.
            if driven.lost > 0 { Check { outcome: Outcome::Undecided, ..check } } else { check }
        }));
        checks
    }

    /// A test that was cut short, or in which nothing passed, is nothing to compare with.
    fn measurements(&self, report: &Report) -> Vec<Measurement> {
        if report.interrupted || report.counts.pass == 0 {
            return Vec::new();
        }
        let mut version = blake3::Hasher::new();
        version.update(format!("{:?}", self.plan).as_bytes());
        self.project.digests().iter().for_each(|one| _ = version.update(&one.to_le_bytes()));
        let named = Measurement {
            name: report.project.clone(),
            version: Some(version.finalize().to_hex()[..16].into()),
            ..Measurement::default()
        };
        let whole = Measurement {
            test_time: report.samples.time.map(|time| time.p50),
            total_time: report.with_set_up.map(|time| time.p50),
            throughput: Some(report.requests_per_second),
            unit: Some("requests/s".into()),
            ..named.clone()
        };
        let deployed = report.services.iter().filter(|service| !service.is_virtual);
        let parts = deployed.map(|service| Measurement {
            service: Some(service.row.name.clone()),
            test_time: Some(service.per_sample),
            ..named.clone()
        });
        std::iter::once(whole).chain(parts).collect()
    }
}

pub fn write_json(load: &Load, report: &Report, mut out: impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<'r> {
        outcome: Outcome,
        #[serde(flatten)]
        report: &'r Report,
        measurements: Vec<Measurement>,
    }
    let whole =
        Whole { outcome: report.outcome(), report, measurements: load.measurements(report) };
    out.write_all(&[serde_json::to_vec_pretty(&whole)?, b"\n".into()].concat())
}
