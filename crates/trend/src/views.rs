//! Trends for the terminal, in JSON and as a page.

use std::collections::HashSet;
use std::io::{self, Write};

use chrono::DateTime;
use soapstone_report::html::{Html, table};
use soapstone_report::{markup, printable};
use soapstone_source::counted;

use crate::changes::{Change, Shift};
use crate::chart::charts;
use crate::series::{Metric, Point, Series, Trend};

/// How many of the newest commits are drawn by default, and how many changes are listed.
const DRAWN: usize = 200;
const LISTED: usize = 20;

impl Metric {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::TestTime => "test time",
            Self::Throughput => "throughput",
            Self::TotalTime => "total time",
        }
    }
}

/// With three digits, and a time with its unit.
pub(crate) fn figure(metric: Metric, value: f64) -> String {
    let units: &[(f64, &str)] = match metric {
        Metric::Throughput => &[(1e9, " G"), (1e6, " M"), (1e3, " k"), (1.0, "")],
        _ => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
    };
    let (scale, unit) = units.iter().find(|one| value >= one.0).unwrap_or(&units[3]);
    let scaled = value / scale;
    let digits = format!("{scaled:.*}", (2.0 - scaled.log10().floor()).clamp(0.0, 9.0) as usize);
    let short = if digits.contains('.') { digits.trim_end_matches('0') } else { &digits };
    if value == 0.0 { "0".into() } else { format!("{}{unit}", short.trim_end_matches('.')) }
}

impl Shift {
    fn words(&self) -> String {
        let of = self.service.as_ref().map_or(String::new(), |name| format!(" of {name}"));
        let [before, after] = [self.before, self.after].map(|value| figure(self.metric, value));
        format!("{}{of}: {before} → {after}", self.metric.name())
    }
}

impl Change {
    /// Such as `21% slower at 3fa9c1d2, in accounts`.
    pub(crate) fn sentence(&self, trend: &Trend) -> String {
        let slowing = self.shifts[0].slowing();
        let (times, way) =
            if self.regression { (slowing, "slow") } else { (1.0 / slowing, "fast") };
        let size = match times < 2.0 {
            true => format!("{:.0}% {way}er", 100.0 * (times - 1.0)),
            false => format!("{times:.1} times as {way}"),
        };
        let service = self.service.as_ref().map_or(String::new(), |name| format!(", in {name}"));
        match self.since {
            Some(since) => {
                format!("{size} by small steps since {}{service}", trend.points[since].short())
            }
            None => format!("{size} at {}{service}", trend.points[self.point].short()),
        }
    }

    /// Its figures, and then what is uncertain of it.
    fn lines(&self, trend: &Trend) -> Vec<String> {
        let near =
            &trend.points[self.point.saturating_sub(50)..trend.points.len().min(self.point + 50)];
        let others = near.iter().filter(|point| self.alternatives.contains(&point.commit));
        let others: Vec<&str> = others.map(Point::short).collect();
        let doubts = [
            (!others.is_empty()).then(|| {
                format!(
                    "{:.0}% likely this commit; else {}",
                    100.0 * self.chance,
                    others.join(" or ")
                )
            }),
            (self.unmeasured > 0).then(|| {
                let commits = counted(self.unmeasured as usize, "commit");
                format!("or among the {commits} before it, with no results")
            }),
            (!self.confirmed).then(|| "no later commit confirms it".into()),
        ];
        self.shifts.iter().take(6).map(Shift::words).chain(doubts.into_iter().flatten()).collect()
    }

    fn label(&self) -> (&'static str, &'static str) {
        match (self.stands, self.regression) {
            (true, _) => ("fail", "regression"),
            (false, true) => ("none", "past regression"),
            (false, false) => ("pass", "improvement"),
        }
    }
}

impl Trend {
    fn about(&self) -> String {
        let facts = [
            Some(&self.host).filter(|host| !host.is_empty()).map(|host| format!("on {host}")),
            Some(&self.stage).filter(|stage| !stage.is_empty()).map(|name| format!("stage {name}")),
            self.branch.as_ref().map(|branch| format!("branch {branch}")),
            Some(counted(self.points.len(), "commit")),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn wholes(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|series| series.service.is_none())
    }

    /// The newest figures, each beside the best of this version of the benchmark.
    fn newest(&self) -> impl Iterator<Item = String> {
        let points = self.versions().last().unwrap_or_default();
        self.wholes().filter_map(move |series| {
            let values = series.within(&points);
            let better = if series.metric == Metric::Throughput { f64::max } else { f64::min };
            let best = values.iter().map(|(_, value)| *value).reduce(better)?;
            let [now, best] = [values.last()?.1, best].map(|value| figure(series.metric, value));
            Some(format!("{} {now} (best {best})", series.metric.name()))
        })
    }

    /// Those that stand, and then the newest.
    fn listed(&self) -> impl Iterator<Item = &Change> {
        let mut all: Vec<&Change> = self.changes.iter().rev().collect();
        all.sort_by_key(|change| !change.stands);
        all.into_iter().take(LISTED)
    }

    fn unlisted(&self) -> Option<String> {
        let more = self.changes.len().checked_sub(LISTED).filter(|more| *more > 0)?;
        Some(format!("and {}, which the JSON lists", counted(more, "earlier change")))
    }
}

fn compares(trends: &[Trend]) -> bool {
    trends.iter().flat_map(Trend::versions).any(|points| points.len() > 1)
}

/// Whether there is a history of commits, and yet no two of them can be compared.
pub fn is_incomparable(trends: &[Trend]) -> bool {
    let commits = || trends.iter().flat_map(|trend| &trend.points).map(|point| &point.commit);
    !compares(trends) && commits().collect::<HashSet<_>>().len() > 2
}

pub fn headline(trends: &[Trend]) -> String {
    let benchmarks = counted(trends.len(), "benchmark");
    match trends.iter().flat_map(Trend::standing).count() {
        0 if !trends.is_empty() && !compares(trends) => {
            "Nothing to compare: that takes two commits with the same benchmark, host and version"
                .into()
        }
        0 => format!("No regression stands in {benchmarks}"),
        1 => format!("1 regression stands in {benchmarks}"),
        count => format!("{count} regressions stand in {benchmarks}"),
    }
}

pub fn write_terminal(trends: &[Trend], out: &mut dyn Write) -> io::Result<()> {
    for trend in trends {
        let mut lines = vec![format!("{}  ({})", trend.name, trend.about())];
        lines.extend(trend.newest().map(|figure| format!("  {figure}")));
        let changed = trend.versions().skip(1).last().map(|points| &trend.points[points.start]);
        lines.extend(changed.map(|at| format!("  the benchmark last changed at {}", at.short())));
        for change in trend.listed() {
            let (label, point) = (change.label().1, &trend.points[change.point]);
            let label = if change.stands { label.to_uppercase() } else { label.into() };
            lines.push(format!("  {label}: {}  {}", change.sentence(trend), point.subject));
            let more = change.lines(trend).into_iter().chain(point.link.clone());
            lines.extend(more.map(|line| format!("      {line}")));
        }
        lines.extend(trend.unlisted().map(|more| format!("  {more}")));
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line.trim_end())))?;
        writeln!(out)?;
    }
    writeln!(out, "{}", headline(trends))
}

pub fn write_json(trends: &[Trend], out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Regression<'t> {
        benchmark: &'t str,
        host: &'t str,
        #[serde(flatten)]
        change: &'t Change,
    }
    let regressions = trends.iter().flat_map(|trend| {
        let all = trend.changes.iter().filter(|change| change.regression);
        all.map(|change| Regression { benchmark: &trend.name, host: &trend.host, change })
    });
    write!(out, "{{\"regressions\": ")?;
    serde_json::to_writer(&mut *out, &regressions.collect::<Vec<_>>())?;
    write!(out, ",\n \"benchmarks\": ")?;
    serde_json::to_writer(&mut *out, trends)?;
    writeln!(out, "}}")
}

/// A link to the commit's page, if it has one. A chart's links are in its table for the keyboard.
pub(crate) fn linked(point: &Point, content: Html, is_reachable: bool) -> Html {
    let Some(link) = &point.link else { return content };
    let skipped = (!is_reachable).then(|| markup!(" tabindex='-1'"));
    markup!("<a href='{}' rel='noreferrer'{}>{}</a>", link, skipped, content)
}

fn commit(point: &Point) -> Html {
    let name = linked(point, markup!("<code>{}</code>", point.short()), true);
    markup!("{} <span class='soft'>{}</span>", name, point.subject)
}

fn changes(trend: &Trend) -> Html {
    let row = |change: &Change| {
        let lines = change.lines(trend).into_iter();
        let lines: Html =
            lines.map(|line| markup!("<span class='place'>{}</span>", line)).collect();
        markup!(
            "<td><span class='badge {}'>{}</span></td><td class='words'><b>{}</b>{}</td><td class='words'>{}</td>",
            change.label().0,
            change.label().1,
            change.sentence(trend),
            lines,
            commit(&trend.points[change.point])
        )
    };
    let table = table("Changes", &["Change", "What moved", "Commit"], trend.listed().map(row));
    let more = trend.unlisted().map(|more| markup!("<p class='soft'>{}</p>", more));
    if table.is_empty() { table } else { markup!("<div class='card'>{}</div>{}", table, more) }
}

fn figures(trend: &Trend, first: usize) -> Html {
    let heading = |series: &Series| match &series.service {
        Some(service) => format!("#{service}, {}", series.metric.name()),
        None => format!("#{}", series.metric.name()),
    };
    let head: Vec<String> = trend.series.iter().map(heading).collect();
    let head: Vec<&str> = ["Commit", "Date"].into_iter().chain(head.iter().map(|h| &**h)).collect();
    let row = |at: usize| {
        let cell = |series: &Series| {
            let value =
                series.within(&(at..at + 1)).first().map(|one| figure(series.metric, one.1));
            markup!("<td class='number'>{}</td>", value)
        };
        let point = &trend.points[at];
        let date =
            point.committed.and_then(|time| DateTime::from_timestamp(time.try_into().ok()?, 0));
        markup!(
            "<td class='words'>{}</td><td class='id'>{}</td>{}",
            commit(point),
            date.map(|date| date.date_naive().to_string()),
            trend.series.iter().map(cell).collect::<Html>()
        )
    };
    let table = table("Figures", &head, (first..trend.points.len()).rev().map(row));
    markup!("<details><summary>The figures</summary><div class='card'>{}</div></details>", table)
}

/// The content of a page, which needs no script. It draws the `last` commits.
pub fn html(trends: &[Trend], last: Option<usize>) -> Html {
    let section = |trend: &Trend| {
        let shown = trend.points.len().saturating_sub(last.unwrap_or(DRAWN))..trend.points.len();
        markup!(
            "<section><h2>{} <span class='soft'>{}{}</span></h2><p>{}</p>{}{}{}</section>\n",
            trend.name,
            trend.about(),
            (shown.start > 0).then(|| format!(", of which the newest {} are drawn", shown.len())),
            trend.newest().collect::<Vec<_>>().join(" · "),
            changes(trend),
            charts(trend, &shown),
            figures(trend, shown.start)
        )
    };
    markup!(
        "<section><h1>{}</h1><p class='soft'>In the charts, ▲ is a regression, ▽ an improvement, and ◆ a change of \
         the benchmark itself, across which nothing is compared.</p></section>\n{}",
        headline(trends),
        trends.iter().map(section).collect::<Html>()
    )
}
