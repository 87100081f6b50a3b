//! [`History`]: what earlier runs of a project showed, and the [`Hints`] that it gives the next.
//!
//! A sample is known by its scenario and its values, so its history follows it when rows move.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hasher;

use fnv::FnvHasher;
use serde::{Deserialize, Serialize};
use soapstone_protocol::Sender;

use crate::Model;

/// For how many runs a sample that is not run is remembered.
const REMEMBERED: u8 = 100;
/// A sample is flaky if its verdict has flipped so often in its last eight runs.
const FLIPS: u32 = 2;
/// So many runs in a row without a flip end that.
const STEADY: u32 = 3;
/// So many samples of one kind that flip the same way together show a change that no one named.
const TOGETHER: usize = 3;
/// Seconds that are added to every cost. Smaller differences are noise.
const OVERHEAD: f64 = 0.005;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Risk {
    #[default]
    Usual,
    /// It is new, or has been edited.
    New,
    FailedLast,
}

/// What a session knows before its first verdict. An empty list knows nothing of any sample.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Hints {
    /// In seconds.
    pub costs: Vec<Option<f32>>,
    pub changed: BTreeSet<String>,
    pub risks: Vec<Risk>,
    /// The kinds of message that failed last time, as `component/port/type`.
    pub failed: BTreeSet<String>,
    pub flaky: BTreeSet<usize>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Past {
    digest: u32,
    /// Zero if it has never passed.
    micros: u32,
    /// The key of the kind that failed, the last time that it was judged.
    failure: Option<u64>,
    /// A bit for each of its last runs, the newest lowest.
    flips: u8,
    idle: u8,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    contracts: BTreeMap<String, String>,
    samples: HashMap<u64, Past>,
}

/// A sample that passed or failed in this session: which, its failed kind, and the microseconds.
pub(crate) type Judged = (usize, Option<usize>, u32);

fn key<'a>(parts: impl Iterator<Item = &'a str>) -> u64 {
    let mut hasher = FnvHasher::default();
    parts
        .for_each(|part| [part.as_bytes(), &[0]].into_iter().for_each(|bytes| hasher.write(bytes)));
    hasher.finish()
}

fn is_flaky(flips: u8) -> bool {
    flips.count_ones() >= FLIPS && flips.trailing_zeros() < STEADY
}

fn kind_key(kind: &Sender) -> u64 {
    key([&*kind.component, &*kind.port, &*kind.kind].into_iter())
}

impl Model {
    /// Samples whose values are the same, as where only a secret differs, are counted off.
    fn keys(&self) -> Vec<u64> {
        let mut seen: HashMap<u64, u64> = HashMap::with_capacity(self.samples());
        let own = |sample: usize| {
            let name = &*self.scenarios[self.class(sample).scenario as usize].name;
            let mut values = self.values(sample).map(|(_, value)| value).peekable();
            let first = if values.peek().is_some() { name } else { self.id(sample) };
            let key = key([first].into_iter().chain(values));
            key.wrapping_add(*seen.entry(key).and_modify(|count| *count += 1).or_default())
        };
        (0..self.samples()).map(own).collect()
    }

    fn digest(&self, sample: usize) -> u32 {
        self.samples[sample].digest
    }
}

impl Hints {
    pub fn risk(&self, sample: usize) -> Risk {
        self.risks.get(sample).copied().unwrap_or_default()
    }
}

impl History {
    pub fn hints(&self, model: &Model) -> Hints {
        let differs = |(name, digest): &(&String, &String)| {
            self.contracts.get(*name).is_some_and(|old| old != *digest)
        };
        let mut hints = Hints {
            changed: model.contracts.iter().filter(differs).map(|(name, _)| name.clone()).collect(),
            ..Hints::default()
        };
        if self.samples.is_empty() {
            return hints;
        }
        let kinds: HashMap<u64, &Sender> =
            model.kinds.iter().map(kind_key).zip(&model.kinds).collect();
        let pasts: Vec<Option<&Past>> =
            model.keys().iter().map(|key| self.samples.get(key)).collect();
        let mut times = vec![Vec::new(); model.scenarios.len()];
        for (sample, past) in pasts.iter().enumerate() {
            times[model.class(sample).scenario as usize]
                .extend(past.map(|past| past.micros).filter(|&micros| micros > 0));
            let is_flaky = past
                .is_some_and(|past| is_flaky(past.flips) && past.digest == model.digest(sample));
            hints.flaky.extend(is_flaky.then_some(sample));
            hints.failed.extend(
                past.filter(|_| !is_flaky).and_then(|past| Some(kinds.get(&past.failure?)?.path())),
            );
            hints.risks.push(match past {
                Some(Past { failure: Some(_), .. }) => Risk::FailedLast,
                Some(past) if past.digest == model.digest(sample) => Risk::Usual,
                _ => Risk::New,
            });
        }
        let middles: Vec<Option<u32>> = times
            .into_iter()
            .map(|mut times| {
                Some(times.len() / 2)
                    .filter(|_| !times.is_empty())
                    .map(|middle| *times.select_nth_unstable(middle).1)
            })
            .collect();
        // One sample's time is noisy, so it counts half and its scenario's the other half.
        let cost = |(sample, past): (usize, Option<&Past>)| {
            let middle = middles[model.class(sample).scenario as usize]?;
            let own = past.map(|past| past.micros).filter(|&micros| micros > 0).unwrap_or(middle);
            Some(((f64::from(own) + f64::from(middle)) / 2e6 + OVERHEAD) as f32)
        };
        hints.costs = pasts.into_iter().enumerate().map(cost).collect();
        hints
    }

    /// Adds a session. Gives the samples that are flaky now.
    pub(crate) fn learn(
        &mut self,
        model: &Model,
        changed: &BTreeSet<String>,
        judged: &[Judged],
    ) -> BTreeSet<usize> {
        let failure = |kind: Option<usize>| kind.map(|kind| kind_key(&model.kinds[kind]));
        let keys = model.keys();
        // For each sample that has flipped with nothing changed, the kind that fails or failed.
        let mut flipped: BTreeMap<usize, (u64, bool)> = BTreeMap::new();
        for &(sample, kind, _) in judged {
            let past = self.samples.get(&keys[sample]).filter(|past| {
                past.digest == model.digest(sample) && past.failure.is_some() != kind.is_some()
            });
            let past = past.filter(|_| {
                !model.senders(sample).any(|sender| changed.contains(&*sender.component))
            });
            flipped.extend(past.and_then(|past| {
                Some((sample, (past.failure.or(failure(kind))?, kind.is_some())))
            }));
        }
        let mut together: HashMap<(u64, bool), usize> = HashMap::new();
        flipped.values().for_each(|&way| *together.entry(way).or_default() += 1);
        flipped.retain(|_, &mut (kind, fails)| {
            together[&(kind, fails)] < TOGETHER || together.contains_key(&(kind, !fails))
        });
        self.samples.retain(|_, past| (past.idle += 1, past.idle < REMEMBERED).1);
        self.contracts.extend(model.contracts.clone());
        let mut flaky = BTreeSet::new();
        for &(sample, kind, micros) in judged {
            let (digest, failure) = (model.digest(sample), failure(kind));
            let past = self.samples.entry(keys[sample]).or_insert(Past {
                digest,
                micros: 0,
                failure,
                flips: 0,
                idle: 0,
            });
            let flips = if past.digest == digest {
                past.flips << 1 | u8::from(flipped.contains_key(&sample))
            } else {
                0
            };
            let micros = match (kind, past.micros) {
                (Some(_), old) => old,
                (None, 0) => micros,
                (None, old) => old.midpoint(micros),
            };
            *past = Past { digest, micros, failure, flips, idle: 0 };
            flaky.extend(is_flaky(flips).then_some(sample));
        }
        flaky
    }
}
