//! [`Plan`]: when each sample is due, and which sample that is.

use std::collections::HashSet;
use std::time::Duration;

use soapstone_project::Project;

/// How many samples may be open at a rate, unless the plan has users.
const MOST_OPEN: usize = 1000;
/// Stands for any later time, so that sums of times cannot overflow.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// A last sample that starts no later than this is on time, however short the test.
const LEAST_SLACK: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy)]
pub enum Length {
    Time(Duration),
    Samples(u64),
}

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// Samples a second. Without one, each user starts a sample when its last has ended.
    pub rate: Option<f64>,
    pub users: Option<usize>,
    pub ramp_up: Duration,
    pub length: Length,
    /// Samples do not take turns over state, and it is reset only before and after them all.
    pub shares_state: bool,
}

/// Reads a number with `/s`, `/m` or `/h` after it, or with nothing.
pub fn per_second(text: &str) -> Result<f64, String> {
    let (number, unit) = text.split_once('/').unwrap_or((text, "s"));
    let seconds = match unit.trim() {
        "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let number = number.trim().parse().ok().filter(|number| (1e-3..=1e9).contains(number));
    let rate = number.zip(seconds).map(|(number, seconds): (f64, f64)| number / seconds);
    rate.ok_or_else(|| "write a rate above zero, such as 200, 200/s or 30/m".into())
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(NEVER.as_secs_f64()))
}

impl Plan {
    pub(crate) fn most_open(&self) -> usize {
        self.users.unwrap_or(MOST_OPEN)
    }

    /// When the sample of this number is due, at a rate that rises evenly from zero.
    pub(crate) fn due(&self, rate: f64, number: u64) -> Duration {
        let (ramp, at_full_rate) = (self.ramp_up.as_secs_f64(), number as f64 / rate);
        seconds(match at_full_rate < ramp / 2.0 {
            true => (2.0 * ramp * at_full_rate).sqrt(),
            false => at_full_rate + ramp / 2.0,
        })
    }

    /// When a user begins. The first does at once, and the last when the ramp ends.
    pub(crate) fn joins(&self, user: usize) -> Duration {
        seconds(self.ramp_up.as_secs_f64() * user as f64 / (self.most_open() - 1).max(1) as f64)
    }

    /// How many samples are due in all, if that is known beforehand.
    pub(crate) fn total(&self) -> Option<u64> {
        match self.length {
            Length::Samples(samples) => Some(samples),
            Length::Time(time) => {
                let (time, ramp) = (time.as_secs_f64(), self.ramp_up.as_secs_f64());
                let at_full_rate =
                    if time < ramp { time * time / ramp / 2.0 } else { time - ramp / 2.0 };
                // Rounding must not add a sample at the very end.
                Some((self.rate? * at_full_rate - 1e-6).ceil().max(1.0) as u64)
            }
        }
    }

    /// How long it lasts if nothing falls behind, if that is known beforehand.
    pub(crate) fn span(&self) -> Option<Duration> {
        match self.length {
            Length::Time(time) => Some(time.min(NEVER)),
            Length::Samples(samples) => Some(self.due(self.rate?, samples)),
        }
    }

    /// How late the last sample may start, for the rate to have been reached.
    pub(crate) fn slack(&self) -> Duration {
        let between = self.rate.map(|rate| seconds(1.0 / rate));
        between
            .zip(self.span())
            .map_or(Duration::ZERO, |(between, span)| between.max(span / 20).max(LEAST_SLACK))
    }
}

/// One round of the samples. Each scenario's are spread evenly over it, so that any stretch of a
/// test has the same mix. A chain stays whole.
pub(crate) fn round(project: &Project) -> Vec<usize> {
    let chained: HashSet<usize> = project.chains.iter().flatten().copied().collect();
    let single: Vec<usize> =
        (0..project.samples.len()).filter(|at| !chained.contains(at)).collect();
    let name = |at: &usize| &project.scenarios[project.samples[*at].scenario].name;
    let mut places: Vec<(f64, usize)> = Vec::with_capacity(project.samples.len());
    for scenario in single.chunk_by(|one, next| name(one) == name(next)) {
        let place = |(at, &sample): (usize, &usize)| (at as f64 / scenario.len() as f64, sample);
        places.extend(scenario.iter().enumerate().map(place));
    }
    for (at, chain) in project.chains.iter().enumerate() {
        places.extend(chain.iter().map(|&link| (at as f64 / project.chains.len() as f64, link)));
    }
    places.sort_by(|one, other| one.0.total_cmp(&other.0));
    places.into_iter().map(|(_, sample)| sample).collect()
}
