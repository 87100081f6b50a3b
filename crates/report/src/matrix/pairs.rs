//! [`Pairs`]: one component's versions against the versions that they directly need.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use soapstone_matrix::{ComponentId, Findings, Progress, Release};
use soapstone_protocol::Verdict;
use soapstone_source::counted;

/// A version and one that it needs. With `None`, it stands for all of the version's instances.
type Pair = (Release, Option<Release>);

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) progress: Progress,
    /// The first explanation that names the pair.
    pub(super) explanation: Option<usize>,
}

impl Tally {
    /// A failure that is explained by other versions does not count against a pair that also passed.
    pub(super) fn verdict(&self) -> Verdict {
        match self.progress {
            Progress { passed: 1.., .. } if self.explanation.is_some() => Verdict::Error,
            Progress { passed: 1.., .. } => Verdict::Pass,
            Progress { failed: 1.., .. } => Verdict::Fail,
            Progress { errors: 1.., .. } => Verdict::Inconclusive,
            _ => Verdict::None,
        }
    }

    /// The higher, the more a reader wants to see it.
    fn interest(&self) -> (bool, bool, bool) {
        let Progress { failed, passed, instances, .. } = self.progress;
        (self.explanation.is_some(), failed > 0, passed < instances)
    }
}

/// What each verdict of a pair means.
pub(super) const LEGEND: [(Verdict, &str); 5] = [
    (Verdict::Pass, "pass together"),
    (Verdict::Error, "fail in some combinations"),
    (Verdict::Fail, "never passed together"),
    (Verdict::Inconclusive, "could not be judged"),
    (Verdict::None, "not tested"),
];

#[derive(Default)]
pub(super) struct Pairs {
    pub(super) component: ComponentId,
    pub(super) whole: Tally,
    cells: HashMap<Pair, Tally>,
}

/// The rows and columns that there is room for, and how many of each are left out.
pub(super) struct Frame {
    pub(super) rows: Vec<Release>,
    pub(super) columns: Vec<Release>,
    left_out: [usize; 2],
}

impl Frame {
    pub(super) fn note(&self) -> Option<String> {
        let sides = self.left_out.into_iter().zip(["row", "column"]).filter(|side| side.0 > 0);
        let sides: Vec<String> = sides.map(|(count, side)| counted(count, side)).collect();
        (!sides.is_empty()).then(|| format!("Left out: {}", sides.join(" and ")))
    }
}

impl Pairs {
    /// One for each component: those with failures first, and otherwise from the top down.
    pub(super) fn all(findings: &Findings) -> Vec<Self> {
        let model = &findings.model;
        let all =
            (0..model.components.len()).map(|component| Self { component, ..Self::default() });
        let mut all: Vec<Self> = all.collect();
        let pairs = |release: Release, needs: &[Release]| {
            let needs = needs.iter().copied().map(Some).chain([None]);
            needs.map(|need| (release, need)).collect::<Vec<Pair>>()
        };
        for (instance, &standing) in model.instances().iter().zip(&findings.standings) {
            let own = &mut all[instance.release.component];
            own.whole.progress.add(standing);
            for pair in pairs(instance.release, &instance.needs) {
                own.cells.entry(pair).or_default().progress.add(standing);
            }
        }
        for (at, one) in findings.explanations.iter().enumerate().rev() {
            let own = &mut all[one.release.component];
            own.whole.explanation = Some(at);
            for pair in pairs(one.release, &one.with) {
                own.cells.entry(pair).and_modify(|cell| cell.explanation = Some(at));
            }
        }
        let heights: HashMap<ComponentId, usize> =
            model.bottom_up().iter().copied().zip(0..).collect();
        all.sort_by_key(|one| Reverse((one.whole.interest(), heights[&one.component])));
        all
    }

    pub(super) fn cell(&self, release: Release, need: Option<Release>) -> Option<&Tally> {
        self.cells.get(&(release, need))
    }

    /// Where there are too many versions, those with failures are kept, and then the newest.
    pub(super) fn frame(&self, most_rows: usize, most_columns: usize) -> Frame {
        let keep = |most: usize, side: &dyn Fn(&Pair) -> Option<Release>| {
            let mut interests = BTreeMap::new();
            for (release, cell) in
                self.cells.iter().filter_map(|(pair, cell)| Some((side(pair)?, cell)))
            {
                let best = interests.entry(release).or_default();
                *best = cell.interest().max(*best);
            }
            let mut all: Vec<Release> = interests.keys().copied().collect();
            all.sort_by_key(|one| Reverse((interests[one], one.version)));
            let left_out = all.len().saturating_sub(most);
            all.truncate(most);
            all.sort_unstable();
            (all, left_out)
        };
        let (rows, more_rows) = keep(most_rows, &|pair| Some(pair.0));
        let (columns, more_columns) =
            keep(most_columns, &|pair| pair.1.filter(|_| rows.binary_search(&pair.0).is_ok()));
        Frame { rows, columns, left_out: [more_rows, more_columns] }
    }
}
