//! [`Explanation`]: the fewest versions that a failure has, and nothing that passed has.
//!
//! A failure's own version is always one of them. The others are first sought among those that it
//! directly needs, since every combination of those is tested. Versions further down are only
//! sampled, so a set that has one wins only by explaining more failures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::history::{Entry, History};
use crate::{InstanceId, Model, Outcome, Release};

/// How many sets are tried for one failure, before one from which nothing can be left out will do.
const TRIED: usize = 5000;
/// The same for the sets that reach further down, which are then done without.
const TRIED_BELOW: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    /// The version that fails.
    pub release: Release,
    /// What it fails with. Empty if it never passed, or is unsteady.
    pub with: Vec<Release>,
    /// The other sets that explain all the same failures, and are no larger.
    pub alternatives: Vec<Vec<Release>>,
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
            let common = bits.iter().try_fold(u64::MAX, |common, bits| {
                Some(common & bits[word]).filter(|all| *all != 0)
            })?;
            Some(self.under[word * 64 + common.trailing_zeros() as usize])
        })
    }

    /// The smallest subsets of `all` that no pass has, if trying so many finds them.
    fn smallest(&self, all: &[Release], most_tried: usize) -> Option<Vec<Set>> {
        // A version that is the only difference from some pass is in every set.
        let forced = all.iter().copied().filter(|&one| self.against(&without(all, one)).is_some());
        let (mut level, mut tried) = (BTreeSet::from([forced.collect::<Set>()]), 0);
        while !level.is_empty() && tried + level.len() <= most_tried {
            tried += level.len();
            let passes: Vec<_> = level.iter().map(|set| self.against(set)).collect();
            if passes.contains(&None) {
                let found = level.into_iter().zip(passes).filter(|(_, pass)| pass.is_none());
                return Some(found.map(|(set, _)| set).collect());
            }
            // Any larger set that explains must differ from the pass that refutes this one.
            let larger = level.iter().zip(passes.into_iter().flatten()).flat_map(|(set, pass)| {
                all.iter()
                    .filter(|one| !pass.contains(one))
                    .map(|&one| sorted(set.iter().chain([&one])))
            });
            level = larger.collect();
        }
        None
    }

    /// A subset of `all` that no pass has, and from which nothing can be left out.
    fn minimal(&self, all: &[Release]) -> Set {
        all.iter().fold(all.to_vec(), |set, &one| {
            Some(without(&set, one)).filter(|less| self.against(less).is_none()).unwrap_or(set)
        })
    }
}

fn sorted<'a>(releases: impl IntoIterator<Item = &'a Release>) -> Set {
    BTreeSet::from_iter(releases).into_iter().copied().collect()
}

fn without(set: &[Release], gone: Release) -> Set {
    set.iter().copied().filter(|&one| one != gone).collect()
}

struct Failure {
    instance: InstanceId,
    /// Those of direct needs come first. Empty if it is unsteady.
    sets: Vec<Set>,
    /// How many those are.
    direct: usize,
    is_smallest: bool,
}

fn failure(model: &Model, passes: &Passes<'_>, entry: &Entry) -> Failure {
    let direct = sorted(&model.instances()[entry.instance].needs);
    let is_below = |one: &&Release| model.is_below(one.component, entry.release.component);
    let below = sorted(entry.under.iter().filter(is_below).chain(&direct));
    let mut failure =
        Failure { instance: entry.instance, sets: Vec::new(), direct: 0, is_smallest: true };
    // Where the same instance also passed, even a version that it does not need may be the cause.
    let scopes = [&direct, &below, &sorted(&entry.under)];
    let Some(scope) = scopes.into_iter().find(|scope| passes.against(scope).is_none()) else {
        return failure;
    };
    let smallest = passes.smallest(scope, TRIED);
    failure.is_smallest = smallest.is_some();
    failure.sets = smallest.unwrap_or_else(|| vec![passes.minimal(scope)]);
    failure.direct = if *scope == direct { failure.sets.len() } else { 0 };
    if scope.len() < below.len() && !failure.sets[0].is_empty() {
        let mut further = passes.smallest(&below, TRIED_BELOW).unwrap_or_default();
        further.retain(|set| !failure.sets.contains(set));
        failure.sets.extend(further);
    }
    failure
}

/// Those of one version. Of a failure's sets, the one that most failures share stands for it.
fn of_release(model: &Model, release: Release, entries: &[&Entry]) -> Vec<Explanation> {
    let with = |outcome: Outcome| entries.iter().filter(move |one| one.outcome() == outcome);
    let passes = Passes::of(with(Outcome::Passed).map(|one| &one.under[..]).collect());
    let mut seen = HashSet::new();
    let failed = with(Outcome::Failed).filter(|one| seen.insert(one.instance));
    let failures: Vec<Failure> = failed.map(|one| failure(model, &passes, one)).collect();
    // How many failures have each set, and how many have it among their direct needs.
    let mut shares: HashMap<&Set, (usize, usize)> = HashMap::new();
    for one in &failures {
        for (at, set) in one.sets.iter().enumerate() {
            let (all, direct) = shares.entry(set).or_default();
            (*all, *direct) = (*all + 1, *direct + usize::from(at < one.direct));
        }
    }
    let mut groups: BTreeMap<Option<&Set>, Vec<&Failure>> = BTreeMap::new();
    for one in &failures {
        let best = one.sets.iter().min_by_key(|&set| (Reverse(shares[set]), set.len(), set));
        groups.entry(best).or_default().push(one);
    }
    let explanation = |(with, own): (Option<&Set>, Vec<&Failure>)| {
        let is_alternative = |set: &&Set| {
            with.is_some_and(|with| *set != with && set.len() <= with.len())
                && own.iter().all(|one| one.sets.contains(set))
        };
        Explanation {
            release,
            with: with.cloned().unwrap_or_default(),
            alternatives: own[0].sets.iter().filter(is_alternative).cloned().collect(),
            is_unsteady: with.is_none(),
            is_smallest: own.iter().all(|one| one.is_smallest),
            failures: own.iter().map(|one| one.instance).collect(),
        }
    };
    groups.into_iter().map(explanation).collect()
}

/// Each failure is in one. Those that explain most come first.
pub(crate) fn explanations(model: &Model, history: &History) -> Vec<Explanation> {
    let mut releases: BTreeMap<Release, Vec<&Entry>> = BTreeMap::new();
    history.entries.iter().for_each(|one| releases.entry(one.release).or_default().push(one));
    releases.retain(|_, own| own.iter().any(|one| one.outcome() == Outcome::Failed));
    let mut all: Vec<_> =
        releases.iter().flat_map(|(&release, own)| of_release(model, release, own)).collect();
    all.sort_by_key(|one| (Reverse(one.failures.len()), one.with.len()));
    all
}
