//! [`Change`]: a commit at which a benchmark became slower or faster, and in which service.
//!
//! Each figure is cut into levels alone. Steps of several figures that lie close together are one
//! change, and all of them together say which commit it was.

use std::ops::Range;

use serde::{Serialize, Serializer};

use crate::series::{Metric, Series, Trend};
use crate::steps::Steps;

/// How many commits noise may move a step by, so that it is still the same change.
const NEAR: usize = 10;
/// Another commit is named as well if it is at least this likely.
const POSSIBLE: f64 = 0.05;
/// How many values a level needs, for a drift to be counted from it or to it.
const SETTLED: usize = 3;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Shift {
    pub(crate) service: Option<String>,
    pub(crate) metric: Metric,
    pub(crate) before: f64,
    pub(crate) after: f64,
}

impl Shift {
    /// How many times as slow it became.
    pub(crate) fn slowing(&self) -> f64 {
        let ratio = self.after / self.before;
        if self.metric == Metric::Throughput { 1.0 / ratio } else { ratio }
    }

    /// The seconds that it added, or for a throughput those for each operation.
    fn added(&self) -> f64 {
        match self.metric {
            Metric::Throughput => 1.0 / self.after - 1.0 / self.before,
            _ => self.after - self.before,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    #[serde(skip)]
    pub(crate) point: usize,
    pub(crate) commit: String,
    /// For a drift, where its best level ended. Its own point is where it passed the threshold.
    #[serde(rename = "drift", serialize_with = "is_some")]
    pub(crate) since: Option<usize>,
    pub(crate) regression: bool,
    /// It is a regression that the newest commit still has.
    pub(crate) stands: bool,
    /// A later commit shows it too.
    pub(crate) confirmed: bool,
    pub(crate) service: Option<String>,
    /// The chance that it began at this commit, among those that were measured.
    pub(crate) chance: f64,
    pub(crate) alternatives: Vec<String>,
    /// How many commits just before it were not measured.
    pub(crate) unmeasured: u64,
    /// Those of the whole benchmark come first.
    pub(crate) shifts: Vec<Shift>,
}

fn is_some<S: Serializer>(value: &Option<usize>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bool(value.is_some())
}

/// One figure through one version of the benchmark.
struct Line<'t> {
    series: &'t Series,
    values: &'t [(usize, f64)],
    steps: Steps,
}

/// A step of a line: where the levels on each side start and end.
#[derive(Clone, Copy)]
struct Step<'l> {
    line: &'l Line<'l>,
    around: [usize; 3],
}

impl<'l> Line<'l> {
    fn of(series: &'l Series, points: &Range<usize>) -> Option<Self> {
        let values = Some(series.within(points)).filter(|values| values.len() > 1)?;
        let logarithms: Vec<f64> = values.iter().map(|(_, value)| value.ln()).collect();
        Some(Self { series, values, steps: Steps::find(&logarithms, series.spread) })
    }

    fn shift(&self, before: Range<usize>, after: Range<usize>) -> Shift {
        let level = |range: Range<usize>| self.values[0].1 * self.steps.mean(range).exp();
        let Series { service, metric, .. } = self.series;
        Shift {
            service: service.clone(),
            metric: *metric,
            before: level(before),
            after: level(after),
        }
    }

    /// The points of the best level and of the newest, if that is worse by this share, and the
    /// point since which it has been.
    fn drift(&self, threshold: f64) -> Option<([Range<usize>; 2], usize)> {
        let levels: Vec<_> = self.steps.cuts.windows(2).map(|cuts| cuts[0]..cuts[1]).collect();
        let settled = || levels.iter().filter(|level| level.len() >= SETTLED);
        let newest = settled().next_back()?;
        let slowing =
            |from: &Range<usize>, to: &Range<usize>| self.shift(from.clone(), to.clone()).slowing();
        let best = settled()
            .max_by(|one, other| slowing(one, newest).total_cmp(&slowing(other, newest)))?;
        let is_worse = |level: &&Range<usize>| {
            level.start > best.start && slowing(best, level) >= 1.0 + threshold
        };
        let passed = levels.iter().rev().take_while(is_worse).last();
        let passed = passed.filter(|passed| passed.start <= newest.start)?;
        let points =
            |level: &Range<usize>| self.values[level.start].0..self.values[level.end - 1].0 + 1;
        Some(([points(best), points(newest)], self.values[passed.start].0))
    }

    /// The shift from some points to others, if it has values in both.
    fn across(&self, points: &[Range<usize>; 2]) -> Option<Shift> {
        let at = |point: usize| self.values.partition_point(|(own, _)| *own < point);
        let [before, after] = points.each_ref().map(|points| at(points.start)..at(points.end));
        (!before.is_empty() && !after.is_empty()).then(|| self.shift(before, after))
    }

    fn steps(&'l self) -> impl Iterator<Item = Step<'l>> {
        let cuts = self.steps.cuts.windows(3);
        cuts.map(|cuts| Step { line: self, around: [cuts[0], cuts[1], cuts[2]] })
    }
}

impl Step<'_> {
    fn point(&self) -> usize {
        self.line.values[self.around[1]].0
    }

    fn shift(&self) -> Shift {
        let [start, cut, end] = self.around;
        self.line.shift(start..cut, cut..end)
    }

    fn is_slower(&self) -> bool {
        self.shift().slowing() > 1.0
    }

    /// How well it would fit at another point.
    fn fit_at(&self, point: usize) -> f64 {
        let [start, _, end] = self.around;
        let cut = self.line.values.partition_point(|(own, _)| *own < point);
        if start < cut && cut < end { self.line.steps.fit([start, cut, end]) } else { 0.0 }
    }

    /// Whether no later level has made up for it, to within this share.
    fn stands(&self, threshold: f64) -> bool {
        let ([start, cut, _], cuts) = (self.around, &self.line.steps.cuts);
        let later = cuts[cuts.partition_point(|own| *own < cut)..].windows(2);
        let mut later = later.map(|level| self.line.shift(start..cut, level[0]..level[1]));
        later.all(|shift| shift.slowing() >= 1.0 + threshold)
    }
}

/// Steps of different lines, in one direction and close together.
fn gathered<'l>(mut steps: Vec<Step<'l>>) -> Vec<Vec<Step<'l>>> {
    steps.sort_by_key(|step| (step.is_slower(), step.point()));
    let mut groups: Vec<Vec<Step<'l>>> = Vec::new();
    for step in steps {
        // Two steps that are each sure of their own commit are two changes.
        let doubts = |one: &Step<'_>, at: usize| one.fit_at(one.point()) - one.fit_at(at) < 8.0;
        let joins = |other: &Step<'_>| {
            !std::ptr::eq(other.line, step.line)
                && other.is_slower() == step.is_slower()
                && step.point() - other.point() <= NEAR
                && (doubts(other, step.point()) || doubts(&step, other.point()))
        };
        match groups.last_mut().filter(|group| group.iter().all(joins)) {
            Some(group) => group.push(step),
            None => groups.push(vec![step]),
        }
    }
    groups
}

/// The points near the steps, likeliest first, each with its chance.
fn located(steps: &[Step<'_>], points: &Range<usize>) -> Vec<(usize, f64)> {
    let (first, last) = (steps[0].point(), steps[steps.len() - 1].point());
    let near =
        first.saturating_sub(2 * NEAR).max(points.start + 1)..points.end.min(last + 2 * NEAR);
    // The figures of one run share their noise, so together they count as one.
    let fit =
        |at: usize| steps.iter().map(|step| step.fit_at(at)).sum::<f64>() / steps.len() as f64;
    let mut fits: Vec<(usize, f64)> = near.map(|at| (at, fit(at))).collect();
    fits.sort_by(|one, other| other.1.total_cmp(&one.1).then(other.0.cmp(&one.0)));
    let best = fits[0].1;
    let sum: f64 = fits.iter().map(|(_, fit)| (fit - best).exp()).sum();
    fits.into_iter().map(|(at, fit)| (at, (fit - best).exp() / sum)).collect()
}

/// Those of the whole benchmark, and then the services' by how much time they added.
fn ranked(mut shifts: Vec<Shift>) -> Vec<Shift> {
    shifts.sort_by(|one, other| {
        let kind = |shift: &Shift| (shift.service.is_some(), shift.metric);
        kind(one).cmp(&kind(other)).then(other.added().abs().total_cmp(&one.added().abs()))
    });
    shifts
}

/// Steps that are each below the threshold, and together past it.
fn drift(trend: &Trend, lines: &[Line<'_>], threshold: f64) -> Option<Change> {
    let mut wholes = lines.iter().filter(|line| line.series.service.is_none());
    let (levels, point) = wholes.find_map(|line| line.drift(threshold))?;
    let shifts = lines.iter().filter_map(|line| line.across(&levels));
    let shifts = ranked(shifts.filter(|shift| shift.slowing() >= 1.0 + threshold).collect());
    Some(Change {
        point,
        commit: trend.points[point].commit.clone(),
        since: Some(levels[0].end - 1),
        regression: true,
        stands: true,
        confirmed: true,
        service: shifts.iter().find_map(|shift| shift.service.clone()),
        chance: 0.0,
        alternatives: Vec::new(),
        unmeasured: 0,
        shifts,
    })
}

fn change(trend: &Trend, steps: &[Step<'_>], points: &Range<usize>, threshold: f64) -> Change {
    let (chances, regression) = (located(steps, points), steps[0].is_slower());
    let (point, chance) = chances[0];
    let shifts = ranked(steps.iter().map(Step::shift).collect());
    let position = |point: usize| trend.points[point].position;
    let gap =
        position(point).zip(position(point - 1)).map(|(at, last)| at.saturating_sub(last + 1));
    let possible = chances[1..].iter().take(3).filter(|(_, chance)| *chance >= POSSIBLE);
    let is_whole = |step: &Step<'_>| step.line.series.service.is_none();
    let mut deciding = steps.iter().filter(|step| is_whole(step) || !steps.iter().any(is_whole));
    Change {
        point,
        commit: trend.points[point].commit.clone(),
        since: None,
        regression,
        stands: regression
            && points.end == trend.points.len()
            && deciding.any(|step| step.stands(threshold)),
        confirmed: point + 1 < points.end,
        service: shifts.iter().find_map(|shift| shift.service.clone()),
        chance,
        alternatives: possible.map(|(at, _)| trend.points[*at].commit.clone()).collect(),
        unmeasured: gap.unwrap_or_default(),
        shifts,
    }
}

/// Whether a step is large enough to tell of. A service's must also count for something in the
/// whole, which is in `lines`.
fn matters(step: &Step<'_>, lines: &[Line<'_>], threshold: f64) -> bool {
    let shift = step.shift();
    let whole = lines.iter().filter(|line| line.series.service.is_none());
    let mut whole =
        whole.filter(|line| shift.service.is_some() && line.series.metric == shift.metric);
    let counts = whole.all(|whole| {
        let at = whole.values.partition_point(|(point, _)| *point < step.point());
        // A service that is called less often is not slower for that.
        shift.metric != Metric::Throughput
            && shift.added().abs() >= whole.values[at.saturating_sub(1)].1 * threshold / 2.0
    });
    counts && shift.slowing().ln().abs() >= threshold.ln_1p()
}

pub(crate) fn find(trend: &Trend, threshold: f64) -> Vec<Change> {
    let mut changes = Vec::new();
    for points in trend.versions() {
        let lines: Vec<Line<'_>> =
            trend.series.iter().filter_map(|series| Line::of(series, &points)).collect();
        let steps = lines.iter().flat_map(Line::steps);
        let groups = gathered(steps.filter(|step| matters(step, &lines, threshold)).collect());
        changes.extend(groups.iter().map(|steps| change(trend, steps, &points, threshold)));
        if points.end == trend.points.len() && !changes.iter().any(|one| one.stands) {
            changes.extend(drift(trend, &lines, threshold));
        }
    }
    // While one service holds the others up, they have less to do. That is no change of theirs.
    changes.sort_by_key(|one| (one.point, one.shifts[0].service.is_some(), !one.regression));
    changes.dedup_by(|next, one| next.point == one.point && !next.regression);
    changes
}
