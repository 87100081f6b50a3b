//! [`Threshold`]: a limit on one figure of the samples, an operation, a wire or a service.

use soapstone_report::Outcome;
use soapstone_report::load::{Check, percent, rate, time};
use soapstone_source::did_you_mean;

use crate::meters::Meter;
use crate::plan::per_second;
use crate::subject::Subjects;

const FORM: &str =
    "write [NAME] FIGURE < LIMIT, such as 'p95 < 200ms' or 'gate->accounts errors < 1%'";
const FIGURES: [&str; 9] =
    ["p50", "p95", "p99", "median", "mean", "min", "max", "errors", "throughput"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Figure {
    Percentile(f64),
    Mean,
    Errors,
    ErrorRate,
    Throughput,
}

pub(crate) struct Threshold {
    text: String,
    /// `None` for the samples.
    pub(crate) subject: Option<usize>,
    figure: Figure,
    is_upper: bool,
    may_equal: bool,
    limit: f64,
}

impl Figure {
    fn read(word: &str, limit: &str) -> Result<(Self, f64), String> {
        let percentile = word.strip_prefix('p').map(|rest| rest.trim_matches(['(', ')']));
        let percentile = percentile.and_then(|number| number.parse().ok());
        let figure = match (word, percentile.filter(|percent| (0.0..=100.0).contains(percent))) {
            ("throughput", _) => return Ok((Self::Throughput, per_second(limit)?)),
            ("errors", _) => return Self::errors(limit),
            ("mean" | "avg", _) => Self::Mean,
            ("min", _) => Self::Percentile(0.0),
            ("median", _) => Self::Percentile(50.0),
            ("max", _) => Self::Percentile(100.0),
            (_, Some(percent)) => Self::Percentile(percent),
            _ => {
                let help = did_you_mean(word, FIGURES);
                return Err(format!("there is no figure `{word}`\n  help: {help}"));
            }
        };
        let time = humantime::parse_duration(limit)
            .map_err(|_| format!("`{limit}` is not a time with its unit, such as 200ms or 1.5s"))?;
        Ok((figure, time.as_secs_f64()))
    }

    fn errors(limit: &str) -> Result<(Self, f64), String> {
        let read = match limit.strip_suffix('%').map(|percent| percent.trim().parse::<f64>()) {
            Some(percent) => percent
                .ok()
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(|percent| (Self::ErrorRate, percent)),
            None => limit.parse::<u64>().ok().map(|count| (Self::Errors, count as f64)),
        };
        read.ok_or_else(|| format!("`{limit}` is neither a count nor a share, such as 5 or 0.1%"))
    }
}

impl Threshold {
    pub(crate) fn read(text: &str, subjects: &Subjects) -> Result<Self, String> {
        let sign = text.rfind(['<', '>']).filter(|&at| !text[..at].ends_with('-')).ok_or(FORM)?;
        let (left, limit) = (text[..sign].trim(), &text[sign + 1..]);
        let (name, word) = left.rsplit_once([' ', ':']).unwrap_or(("", left));
        let (figure, value) = Figure::read(word, limit.strip_prefix('=').unwrap_or(limit).trim())?;
        let name = name.trim_end_matches([' ', ':']).split("->").map(str::trim);
        let name = Vec::from_iter(name).join("->");
        let subject = subjects.names().position(|known| known == name);
        if subject.is_none() && !name.is_empty() {
            return Err(format!(
                "the selected samples have no operation, wire or service `{name}` that can be timed\n  help: {}",
                did_you_mean(&name, subjects.names())
            ));
        }
        Ok(Self {
            text: text.trim().into(),
            subject,
            figure,
            is_upper: text[sign..].starts_with('<'),
            may_equal: limit.starts_with('='),
            limit: value,
        })
    }

    /// Whether it says how many samples need not pass.
    pub(crate) fn allows_errors(&self) -> bool {
        self.subject.is_none()
            && self.is_upper
            && matches!(self.figure, Figure::Errors | Figure::ErrorRate)
    }

    pub(crate) fn check(&self, meter: &Meter, throughput: f64) -> Check {
        // A service can be at fault before it has served a call.
        let (errors, count) = (meter.errors as f64, meter.count.max(meter.errors) as f64);
        let timed = |seconds: f64| (seconds, time(seconds));
        let measured = match self.figure {
            Figure::Percentile(percent) => meter.times.percentile(percent).map(timed),
            Figure::Mean => meter.times.mean().map(timed),
            Figure::Throughput => Some((throughput, rate(throughput))),
            Figure::Errors | Figure::ErrorRate if count == 0.0 => None,
            Figure::Errors => Some((errors, errors.to_string())),
            Figure::ErrorRate => Some((errors * 100.0 / count, percent(errors / count))),
        };
        let holds = |value: f64| match value == self.limit {
            true => self.may_equal,
            false => (value < self.limit) == self.is_upper,
        };
        let (outcome, actual) = match measured {
            None => (Outcome::Undecided, "no call was measured".into()),
            Some((value, shown)) if holds(value) => (Outcome::Passed, shown),
            Some((_, shown)) => (Outcome::Failed, shown),
        };
        Check { name: self.text.clone(), outcome, actual }
    }
}
