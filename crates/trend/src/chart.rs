//! The charts of a [`Trend`]: its figures by commit, the best so far, and its changes.

use std::ops::Range;

use soapstone_report::html::Html;
use soapstone_report::markup;

use crate::series::{Metric, Series, Trend};
use crate::views::{figure, linked};

/// How many kinds of line the stylesheet has.
const KINDS: usize = 5;
/// An axis spans at least this share of its values, so that noise looks small.
const LEAST_SPAN: f64 = 0.2;

/// A vertical axis with round marks, and room above and below the values.
struct Axis {
    step: f64,
    marks: Range<i64>,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let (least, most) = (values.clone().fold(f64::MAX, f64::min), values.fold(0.0, f64::max));
        let span = (1.1 * (most - least)).max(LEAST_SPAN * most);
        let power = 10f64.powf((span / 4.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= span / 5.0);
        let (step, middle) = (step.unwrap_or(10.0) * power, (least + most) / 2.0);
        let (bottom, top) = ((middle - span / 2.0) / step, (middle + span / 2.0) / step);
        Self { step, marks: (bottom.floor() as i64).max(0)..top.ceil() as i64 }
    }

    /// How far down a value is, in hundredths.
    fn down(&self, value: f64) -> f64 {
        let Range { start, end } = self.marks;
        100.0 * (end as f64 - value / self.step) / (end - start) as f64
    }
}

struct Chart<'t> {
    trend: &'t Trend,
    shown: &'t Range<usize>,
    axis: Axis,
    metric: Metric,
}

fn label(series: &Series) -> &str {
    series.service.as_deref().unwrap_or(series.metric.name())
}

impl Chart<'_> {
    fn across(&self, point: f64) -> f64 {
        100.0 * (point - self.shown.start as f64 + 0.5) / self.shown.len() as f64
    }

    fn axes(&self) -> Html {
        let level = |mark: i64| {
            let value = mark as f64 * self.axis.step;
            markup!(
                "<line x2='100%' y1='{0:.1}%' y2='{0:.1}%'/><text class='level' x='-8' y='{0:.1}%'>{1}</text>",
                self.axis.down(value),
                figure(self.metric, value)
            )
        };
        let tick = |(turn, at): (usize, usize)| {
            let point = &self.trend.points[at];
            let text = markup!(
                "<text class='commit{}' x='{:.2}%' y='100%' dy='20'>{}</text>",
                (turn % 3 > 0).then_some(" minor"),
                self.across(at as f64),
                soapstone_source::excerpt(point.short(), 12)
            );
            linked(point, text, false)
        };
        let ticks = self.shown.clone().rev().step_by(self.shown.len().div_ceil(7)).enumerate();
        (self.axis.marks.start..=self.axis.marks.end).map(level).chain(ticks.map(tick)).collect()
    }

    fn marks(&self) -> Html {
        let mark = |class: &str, point: f64, symbol: &str, title: Html| {
            markup!(
                "<g class='mark {0}'><title>{3}</title><line x1='{1:.2}%' x2='{1:.2}%' y2='100%'/><text x='{1:.2}%' y='-5'>{2}</text></g>",
                class,
                self.across(point),
                symbol,
                title
            )
        };
        let versions = self.trend.versions().filter(|points| points.start > self.shown.start);
        let versions = versions.map(|Range { start, .. }| {
            let title = markup!("The benchmark changed at {}", self.trend.points[start].short());
            mark("none", start as f64 - 0.5, "◆", title)
        });
        let changes = self.trend.changes.iter().filter(|one| self.shown.contains(&one.point));
        let changes = changes.map(|one| {
            let (class, symbol) = if one.regression { ("fail", "▲") } else { ("pass", "▽") };
            mark(class, one.point as f64, symbol, markup!("{}", one.sentence(self.trend)))
        });
        versions.chain(changes).collect()
    }

    /// A line for each version, of the values or of the best so far.
    fn lines(&self, series: &Series, class: &str, is_best: bool) -> Html {
        let better = if self.metric == Metric::Throughput { f64::max } else { f64::min };
        let line = |points: Range<usize>| {
            let (mut path, mut best) = (Html::default(), None);
            for &(at, value) in series.within(&points) {
                let now = best.filter(|_| is_best).map_or(value, |best| better(best, value));
                let corners = best.replace(now).filter(|_| is_best).into_iter().chain([now]);
                for value in corners.filter(|_| self.shown.contains(&at)) {
                    let down = self.axis.down(value).clamp(0.0, 100.0);
                    path += markup!("{:.2},{:.1} ", self.across(at as f64), down);
                }
            }
            markup!("<polyline class='{}' points='{}'/>", class, path)
        };
        self.trend.versions().filter(|points| points.end > self.shown.start).map(line).collect()
    }

    fn dots(&self, series: &Series, class: &str) -> Html {
        let dot = |&(at, value): &(usize, f64)| {
            let point = &self.trend.points[at];
            let dot = markup!(
                "<circle class='{}' cx='{:.2}%' cy='{:.1}%' r='{}'><title>{} {}: {} {}</title></circle>",
                class,
                self.across(at as f64),
                self.axis.down(value),
                if self.shown.len() > 80 { "1.5" } else { "3" },
                point.short(),
                point.subject,
                label(series),
                figure(self.metric, value)
            );
            linked(point, dot, false)
        };
        series.within(self.shown).iter().map(dot).collect()
    }
}

fn key(class: &str, name: &str) -> Html {
    markup!(
        "<li><svg width='28' height='8' aria-hidden='true'><polyline class='{}' points='0,4 28,4'/></svg> {}</li>",
        class,
        name
    )
}

fn chart(trend: &Trend, shown: &Range<usize>, caption: &str, all: &[&Series]) -> Option<Html> {
    let first = all.first()?;
    let has_best = first.service.is_none();
    let values = all.iter().flat_map(|series| series.within(shown)).map(|(_, value)| *value);
    let chart = Chart { trend, shown, axis: Axis::around(values), metric: first.metric };
    let (mut lines, mut dots, mut keys) = <(Html, Html, Html)>::default();
    for (rank, series) in all.iter().enumerate() {
        let class = if rank < KINDS { format!("series-{rank}") } else { "series-other".into() };
        lines += chart.lines(series, &class, false);
        dots += chart.dots(series, &class);
        keys += key(&class, label(series));
    }
    if has_best {
        lines += chart.lines(first, "best", true);
        keys += key("best", "best so far");
    }
    Some(markup!(
        "<figure class='card chart trend'><figcaption>{}</figcaption><svg class='plot' aria-hidden='true'>{}{}\
         <svg viewBox='0 0 100 100' preserveAspectRatio='none'>{}</svg>{}</svg><ul class='legend'>{}</ul></figure>",
        caption,
        chart.axes(),
        chart.marks(),
        lines,
        dots,
        keys
    ))
}

pub(crate) fn charts(trend: &Trend, shown: &Range<usize>) -> Html {
    let newest = |series: &Series| series.within(shown).last().map(|(_, value)| *value);
    let of = |metric: Metric, of_services: bool| {
        let all = trend.series.iter().filter(|series| newest(series).is_some());
        let mut all: Vec<&Series> = all
            .filter(|one| one.metric == metric && one.service.is_some() == of_services)
            .collect();
        all.sort_by(|one, other| {
            newest(other).partial_cmp(&newest(one)).unwrap_or(std::cmp::Ordering::Equal)
        });
        all
    };
    let (mut times, mut totals) = (of(Metric::TestTime, false), of(Metric::TotalTime, false));
    // A total that is far longer would flatten the test time.
    if times.iter().zip(&totals).all(|(test, total)| newest(test).map(|t| 3.0 * t) > newest(total))
    {
        times.append(&mut totals);
    }
    let rates = of(Metric::Throughput, false);
    let rates = if rates.is_empty() { of(Metric::Throughput, true) } else { rates };
    let shares = of(Metric::TestTime, true);
    let shares = if shares.is_empty() { of(Metric::TotalTime, true) } else { shares };
    let all = [
        ("Time; lower is better".into(), times),
        (format!("Throughput, {}; higher is better", trend.unit), rates),
        ("Each service's own time".into(), shares),
        ("Total time, with set-up".into(), totals),
    ];
    all.iter().filter_map(|(caption, series)| chart(trend, shown, caption, series)).collect()
}
