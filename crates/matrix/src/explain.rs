//! [`Explanation`]: the fewest versions that a failure has, and nothing that passed has.
//!
//! A failure's own version is always one of them. The others are sought among those that it directly
//! needs, since every combination of those is tested; only if the same instance also passed are they
//! sought among all that it was built on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::history::{Entry, History};
use crate::{InstanceId, Model, Outcome, Release};

/// How many sets are tried for one failure, before one from which nothing can be left out will do.
const TRIED: usize = 5000;

#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    /// The version that fails.
    pub release: Release,
    /// What it fails with. Empty if it never passed, or is unsteady.
    pub with: Vec<Release>,
    /// The sets that are as small, and explain all the same failures.
    pub alternatives: Vec<Vec<Release>>,
    /// Versions further down, each of which is under all these failures and under no pass.
    pub indirect: Vec<Release>,
    /// It also passed on the very same versions, so no set explains it.
    pub is_unsteady: bool,
    /// False if the search was cut short, and a smaller set may exist.
    pub is_smallest: bool,
    pub failures: Vec<InstanceId>,
}

type Set = Vec<Release>;

/// The builds of one version that passed.
struct Passes<'a> {
    under: Vec<&'a [Release]>,
    /// For each version, a bit for each pass that has it.
    having: HashMap<Release, Vec<u64>>,
}

impl<'a> Passes<'a> {
    fn of(under: Vec<&'a [Release]>) -> Self {
        let mut having = HashMap::new();
        for (at, releases) in under.iter().enumerate() {
            for &release in *releases {
                let bits =
                    having.entry(release).or_insert_with(|| vec![0; under.len().div_ceil(64)]);
                bits[at / 64] |= 1 << (at % 64);
            }
        }
        Self { under, having }
    }

    /// A pass that has all of a set, and so shows that the set explains nothing.
    fn against(&self, set: &[Release]) -> Option<&'a [Release]> {
        let bits: Vec<&Vec<u64>> =
            set.iter().map(|one| self.having.get(one)).collect::<Option<_>>()?;
        (0..self.under.len().div_ceil(64)).find_map(|word| {
            let common = bits.iter().fold(u64::MAX, |common, bits| common & bits[word]);
            (common != 0).then(|| self.under[word * 64 + common.trailing_zeros() as usize])
        })
    }

    /// The smallest subsets of `all` that no pass has, and whether they are sure to be smallest.
    fn smallest(&self, all: &[Release]) -> (Vec<Set>, bool) {
        let without = |set: &[Release], gone: Release| -> Set {
            set.iter().copied().filter(|&one| one != gone).collect()
        };
        // A version that is the only difference from some pass is in every set.
        let forced = all.iter().copied().filter(|&one| self.against(&without(all, one)).is_some());
        let (mut level, mut tried) = (BTreeSet::from([forced.collect::<Set>()]), 0);
        while !level.is_empty() && tried + level.len() <= TRIED {
            tried += level.len();
            let (mut found, mut next) = (Vec::new(), BTreeSet::new());
            for set in level {
                let Some(pass) = self.against(&set) else {
                    found.push(set);
                    continue;
                };
                // Any larger set that explains must differ from this pass.
                next.extend(all.iter().filter(|one| !pass.contains(one)).map(|&one| {
                    let mut larger = set.clone();
                    larger.insert(set.partition_point(|&other| other < one), one);
                    larger
                }));
            }
            if !found.is_empty() {
                return (found, true);
            }
            level = next;
        }
        let minimal = all.iter().fold(all.to_vec(), |set, &one| {
            Some(without(&set, one)).filter(|less| self.against(less).is_none()).unwrap_or(set)
        });
        (vec![minimal], false)
    }
}

struct Failure<'a> {
    entry: &'a Entry,
    /// Empty if it is unsteady.
    sets: Vec<Set>,
    is_smallest: bool,
}

fn failure<'a>(model: &Model, passes: &Passes<'_>, entry: &'a Entry) -> Failure<'a> {
    let sorted =
        |releases: &[Release]| BTreeSet::from_iter(releases).into_iter().copied().collect();
    let scopes: [Set; 2] = [&model.instances()[entry.instance].needs, &entry.under[..]].map(sorted);
    let scope = scopes.iter().find(|scope| passes.against(scope).is_none());
    let (sets, is_smallest) = scope.map_or((Vec::new(), true), |scope| passes.smallest(scope));
    Failure { entry, sets, is_smallest }
}

fn explanation(
    model: &Model,
    passes: &Passes<'_>,
    with: Option<&Set>,
    failures: &[&Failure<'_>],
) -> Explanation {
    let first = failures[0];
    let release = first.entry.release;
    let is_alternative =
        |set: &&Set| Some(*set) != with && failures.iter().all(|one| one.sets.contains(set));
    let alternatives: Vec<Set> = first.sets.iter().filter(is_alternative).cloned().collect();
    let is_indirect = |one: &Release| {
        let is_named = with.into_iter().chain(&alternatives).any(|set| set.contains(one));
        !is_named
            && model.is_below(one.component, release.component)
            && passes.against(&[*one]).is_none()
            && failures.iter().all(|failure| failure.entry.under.contains(one))
    };
    let under = first.entry.under.iter().filter(|_| with.is_some_and(|with| !with.is_empty()));
    Explanation {
        release,
        with: with.cloned().unwrap_or_default(),
        indirect: under.copied().filter(is_indirect).collect(),
        alternatives,
        is_unsteady: with.is_none(),
        is_smallest: failures.iter().all(|one| one.is_smallest),
        failures: failures.iter().map(|one| one.entry.instance).collect(),
    }
}

/// Those of one version. Of a failure's smallest sets, the one that most failures share stands for it.
fn of_release(model: &Model, entries: &[&Entry]) -> Vec<Explanation> {
    let with = |outcome: Outcome| entries.iter().filter(move |one| one.outcome() == outcome);
    let passes = Passes::of(with(Outcome::Passed).map(|one| &one.under[..]).collect());
    let mut seen = HashSet::new();
    let failed = with(Outcome::Failed).filter(|one| seen.insert(one.instance));
    let failures: Vec<Failure<'_>> = failed.map(|one| failure(model, &passes, one)).collect();
    let mut shares: HashMap<&Set, usize> = HashMap::new();
    failures.iter().flat_map(|one| &one.sets).for_each(|set| *shares.entry(set).or_default() += 1);
    let mut groups: BTreeMap<Option<&Set>, Vec<&Failure<'_>>> = BTreeMap::new();
    for one in &failures {
        groups.entry(one.sets.iter().rev().max_by_key(|set| shares[set])).or_default().push(one);
    }
    groups.into_iter().map(|(with, own)| explanation(model, &passes, with, &own)).collect()
}

/// Each failure is in one. Those that explain most come first.
pub(crate) fn explanations(model: &Model, history: &History) -> Vec<Explanation> {
    let mut releases: BTreeMap<Release, Vec<&Entry>> = BTreeMap::new();
    history.entries.iter().for_each(|one| releases.entry(one.release).or_default().push(one));
    releases.retain(|_, own| own.iter().any(|one| one.outcome() == Outcome::Failed));
    let mut all: Vec<_> = releases.values().flat_map(|own| of_release(model, own)).collect();
    all.sort_by_key(|one| (std::cmp::Reverse(one.failures.len()), one.with.len()));
    all
}
