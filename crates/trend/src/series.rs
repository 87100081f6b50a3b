//! [`Trend`]: one benchmark on one host, in the order of its commits.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Serialize;

use crate::changes::{self, Change};
use crate::steps::median;
use crate::{Measurement, Recording};

#[derive(Debug, Clone)]
pub struct Options {
    /// The least change that is reported, as a share.
    pub threshold: f64,
    /// Only changes in so many of the newest commits are reported. All are evidence.
    pub last: Option<usize>,
    /// The default is the branch that was measured last.
    pub branch: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { threshold: 0.05, last: None, branch: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Metric {
    TestTime,
    Throughput,
    TotalTime,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Point {
    pub(crate) commit: String,
    pub(crate) subject: String,
    pub(crate) link: Option<String>,
    pub(crate) committed: Option<u64>,
    pub(crate) version: Option<String>,
    #[serde(skip)]
    pub(crate) position: Option<u64>,
}

impl Point {
    /// A hash is shortened, and any other name is not.
    pub(crate) fn short(&self) -> &str {
        let is_hash = self.commit.len() > 12 && self.commit.bytes().all(|b| b.is_ascii_hexdigit());
        if is_hash { &self.commit[..8] } else { &self.commit }
    }
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Series {
    pub(crate) service: Option<String>,
    pub(crate) metric: Metric,
    /// Each point that has a figure, with the median of its repeats.
    pub(crate) values: Vec<(usize, f64)>,
    /// How much repeats at one commit differ, as a share.
    #[serde(skip)]
    pub(crate) spread: Option<f64>,
}

impl Series {
    /// Those of its values that are of these points.
    pub(crate) fn within(&self, points: &Range<usize>) -> &[(usize, f64)] {
        let before = |point: usize| self.values.partition_point(|(own, _)| *own < point);
        &self.values[before(points.start)..before(points.end)]
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Trend {
    pub(crate) name: String,
    pub(crate) host: String,
    pub(crate) stage: String,
    pub(crate) branch: Option<String>,
    /// Of the throughput.
    pub(crate) unit: String,
    pub(crate) points: Vec<Point>,
    pub(crate) series: Vec<Series>,
    pub(crate) changes: Vec<Change>,
}

type Measured<'r> = (&'r Recording, &'r Measurement);

/// Keeps one line of history: a branch, and before its first commit the most measured other one.
fn follow(all: &mut Vec<Measured<'_>>, wanted: Option<&str>) -> Option<String> {
    let branches = || all.iter().filter_map(|(one, _)| Some((one.branch.as_deref()?, *one)));
    let newest = branches().max_by_key(|(_, one)| one.time.or(one.committed));
    let branch = wanted.or(newest.map(|(branch, _)| branch))?.to_owned();
    let order = |one: &Recording| (one.position, one.committed);
    let own = branches().filter(|(name, _)| *name == branch);
    let (first, mut counts) = (own.map(|(_, one)| order(one)).min(), BTreeMap::new());
    let is_before = |one: &Recording| match first {
        Some((Some(position), _)) => one.position < Some(position),
        first => Some(order(one)) < first,
    };
    for (name, _) in branches().filter(|(_, one)| is_before(one)) {
        *counts.entry(name).or_insert(0) += 1;
    }
    let base = counts.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.to_owned());
    all.retain(|(one, _)| match &one.branch {
        None => first.is_some(),
        Some(own) => *own == branch || one.branch == base && is_before(one),
    });
    Some(branch)
}

/// The commits in order, each with its measurements. One that was amended or rebased gives way to
/// that which took its position.
fn by_commit(all: Vec<Measured<'_>>) -> Vec<Vec<Measured<'_>>> {
    let (mut commits, mut known) = (Vec::<Vec<Measured<'_>>>::new(), HashMap::new());
    for measured in all {
        let at = *known.entry(&measured.0.commit).or_insert(commits.len());
        commits.resize_with(commits.len().max(at + 1), Vec::new);
        commits[at].push(measured);
    }
    commits.iter_mut().for_each(|own| own.sort_by_key(|(one, _)| one.time));
    if commits.iter().all(|own| own[0].0.position.is_some()) {
        commits.sort_by_key(|own| (own[0].0.position, own[0].0.committed, own[0].0.time));
        commits.reverse();
        commits.dedup_by_key(|own| own[0].0.position);
        commits.reverse();
    } else {
        // Commits of one day stay in the order of their file, which may have the newest first.
        let date = |own: &Vec<Measured<'_>>| own[0].0.committed;
        if commits.iter().find_map(date) > commits.iter().rev().find_map(date) {
            commits.reverse();
        }
        // One with no date stays after its neighbour.
        let mut last = None;
        let dated = commits.into_iter().map(|own| {
            last = date(&own).or(last);
            (last, own)
        });
        let mut dated = Vec::from_iter(dated);
        dated.sort_by_key(|(date, _)| *date);
        commits = dated.into_iter().map(|(_, own)| own).collect();
    }
    commits
}

/// The median of each point's repeats, and how much they differ.
fn series((service, metric): (Option<&str>, Metric), figures: &[(usize, f64)]) -> Series {
    let (mut values, mut spreads) = (Vec::new(), Vec::new());
    for repeats in figures.chunk_by(|one, next| one.0 == next.0) {
        let Some(middle) = median(repeats.iter().map(|one| one.1).collect()) else { continue };
        values.push((repeats[0].0, middle));
        let repeated = repeats.iter().filter(|_| repeats.len() > 1);
        spreads.extend(repeated.map(|(_, figure)| (figure / middle).ln().abs()));
    }
    // The median deviation is 0.674 standard deviations.
    let spread = Some(spreads).filter(|all| all.len() > 5).and_then(median).map(|one| one / 0.674);
    Series { service: service.map(String::from), metric, values, spread }
}

impl Trend {
    fn of(
        (host, stage, name): (&str, &str, &str),
        mut all: Vec<Measured<'_>>,
        options: &Options,
    ) -> Self {
        let branch = follow(&mut all, options.branch.as_deref());
        let unit = all.iter().rev().find_map(|(_, one)| one.unit.clone());
        let (mut points, mut figures) = (Vec::new(), BTreeMap::<_, Vec<(usize, f64)>>::new());
        for own in by_commit(all) {
            let whole = own.iter().rfind(|(_, one)| one.service.is_none());
            let (recording, Measurement { version, .. }) = whole.unwrap_or(&own[own.len() - 1]);
            let is_current = |one: &Measurement| one.version.is_none() || one.version == *version;
            for (_, one) in own.iter().filter(|(_, one)| is_current(one)) {
                for (metric, figure) in [
                    (Metric::TestTime, one.test_time),
                    (Metric::Throughput, one.throughput),
                    (Metric::TotalTime, one.total_time),
                ] {
                    if let Some(figure) = figure.filter(|figure| *figure > 0.0) {
                        let key = (one.service.as_deref(), metric);
                        figures.entry(key).or_default().push((points.len(), figure));
                    }
                }
            }
            let is_web =
                |link: &String| link.starts_with("https://") || link.starts_with("http://");
            points.push(Point {
                commit: recording.commit.clone(),
                subject: recording.subject.clone(),
                link: recording.link.clone().filter(is_web),
                committed: recording.committed,
                version: version.clone(),
                position: recording.position,
            });
        }
        let mut trend = Self {
            name: name.into(),
            host: host.into(),
            stage: stage.into(),
            branch,
            unit: unit.unwrap_or_else(|| "a second".into()),
            points,
            series: figures.iter().map(|(key, figures)| series(*key, figures)).collect(),
            changes: Vec::new(),
        };
        let first = options.last.map_or(0, |last| trend.points.len().saturating_sub(last));
        trend.changes = changes::find(&trend, options.threshold);
        trend.changes.retain(|change| change.point >= first);
        trend
    }

    /// The points of each version of the benchmark.
    pub(crate) fn versions(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.points.chunk_by(|one, next| one.version == next.version).map(move |points| {
            end += points.len();
            end - points.len()..end
        })
    }

    /// The regressions that the newest commit still has.
    pub fn standing(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.stands)
    }
}

/// One for each benchmark, stage and host. Figures from two hosts are never compared.
pub fn trends(recordings: &[Recording], options: &Options) -> Vec<Trend> {
    let mut groups = BTreeMap::<_, Vec<Measured<'_>>>::new();
    for recording in recordings {
        for one in &recording.measurements {
            let key = (&*recording.host, &*recording.stage, &*one.name);
            groups.entry(key).or_default().push((recording, one));
        }
    }
    let all = groups.into_iter().map(|(key, all)| Trend::of(key, all, options));
    let mut all: Vec<Trend> = all.filter(|trend| !trend.series.is_empty()).collect();
    all.sort_by_key(|trend| trend.standing().next().is_none());
    all
}
