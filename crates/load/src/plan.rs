//! [`Plan`]: when each sample is due, and which sample that is.

use std::collections::HashSet;
use std::time::Duration;

use soapstone_project::Project;
use soapstone_protocol::wire::LoadInput;

/// How many samples may be open at a rate, unless the plan has users.
const MOST_OPEN: usize = 1000;
const MOST_USERS: u32 = 100_000;
const USUAL_DURATION: Duration = Duration::from_secs(10);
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

/// One Executor's part of a plan: of every so many samples and users, the one at this place.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub index: u64,
    pub of: u64,
}

impl Share {
    pub(crate) const WHOLE: Self = Self { index: 0, of: 1 };

    /// The place in the whole plan of one of its own samples or users.
    pub(crate) fn number(self, own: u64) -> u64 {
        own.saturating_mul(self.of).saturating_add(self.index)
    }

    /// How many of the first so many are its own.
    pub(crate) fn part(self, whole: u64) -> u64 {
        whole.saturating_sub(self.index).div_ceil(self.of)
    }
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
    /// The error is a setting that is wrong.
    pub fn read(input: &LoadInput) -> Result<Self, String> {
        let LoadInput { rate, users, samples, .. } = *input;
        let time = |text: &Option<String>| {
            let read = |text: &String| {
                humantime::parse_duration(text)
                    .map_err(|cause| format!("`{text}` is no time: {cause}"))
            };
            text.as_ref().map(read).transpose()
        };
        let ramp_up = time(&input.ramp_up)?.unwrap_or_default();
        let duration = time(&input.duration)?.unwrap_or(ramp_up.saturating_add(USUAL_DURATION));
        let mistakes = [
            (rate.is_none() && users.is_none(), "a load test needs a rate or users"),
            (rate.is_some_and(|rate| !(1e-7..=1e9).contains(&rate)), "the rate must be above zero"),
            (
                users.is_some_and(|users| !(1..=MOST_USERS).contains(&users)),
                "the users are from 1 to 100,000",
            ),
            (samples == Some(0), "a load test needs at least one sample"),
            (samples.is_some() && input.duration.is_some(), "give the samples or the duration"),
            (
                duration.is_zero() || duration < ramp_up,
                "--duration must be above zero, and no shorter than --ramp-up, which it includes",
            ),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(mistake.into());
        }
        Ok(Self {
            rate,
            users: users.map(|users| users as usize),
            ramp_up,
            length: samples.map_or(Length::Time(duration), Length::Samples),
            shares_state: input.share_state == Some(true),
        })
    }

    pub(crate) fn most_open(&self) -> usize {
        self.users.unwrap_or(MOST_OPEN)
    }

    pub(crate) fn most_open_in(&self, share: Share) -> usize {
        self.users.map_or(MOST_OPEN, |users| share.part(users as u64) as usize)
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
    pub fn total(&self) -> Option<u64> {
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
/// test has the same mix. A chain stays whole. Each share begins where the one before it would end,
/// so that all of them together run each row once in a round.
pub(crate) fn round(project: &Project, share: Share) -> Vec<usize> {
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
    let mut round: Vec<usize> = places.into_iter().map(|(_, sample)| sample).collect();
    let before = (0..share.index).map(|index| Share { index, ..share }.part(round.len() as u64));
    let heads: HashSet<usize> = project.chains.iter().map(|chain| chain[0]).collect();
    let may_begin = |at: &usize| !chained.contains(&round[*at]) || heads.contains(&round[*at]);
    let first = (before.sum::<u64>() as usize..round.len()).find(may_begin);
    round.rotate_left(first.unwrap_or(0));
    round
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_of_a_plan_have_each_of_its_samples_once() {
        for (whole, of) in [(0, 3), (2, 4), (10, 3), (12, 4), (7, 1)] {
            let own = |share: Share| (0..share.part(whole)).map(move |at| share.number(at));
            let mut all: Vec<u64> = (0..of).flat_map(|index| own(Share { index, of })).collect();
            all.sort_unstable();
            assert_eq!(all, (0..whole).collect::<Vec<_>>());
        }
    }
}
