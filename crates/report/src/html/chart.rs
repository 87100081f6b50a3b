//! How the probabilities moved, and why the samples that moved them were chosen.

use soapstone_source::number;

use super::Html;
use super::markup::{badge, sample_link, section, table};
use crate::blame::percent;
use crate::course::{Chances, Choice};
use crate::terminal::scheduling;
use crate::{Summary, markup};

/// How many components have a line of their own kind, and how many have a line at all.
const NAMED: usize = 5;
const DRAWN: usize = 50;
/// With more samples than this, each tenfold takes the same room.
const LINEAR: usize = 20;

/// Where so many samples are on an axis that ends at `last`, in hundredths.
fn across(judged: usize, last: usize) -> f64 {
    let scale = |count: usize| if last > LINEAR { (count as f64).ln_1p() } else { count as f64 };
    100.0 * scale(judged) / scale(last)
}

/// The lines and labels of an axis from 0% to 100%.
pub(crate) fn levels() -> Html {
    let level = |chance: usize| {
        markup!(
            "<line x2='100%' y1='{0}%' y2='{0}%'/><text class='level' x='-8' y='{0}%'>{1}%</text>",
            100 - chance,
            chance
        )
    };
    [0, 25, 50, 75, 100].into_iter().map(level).collect()
}

fn axes(last: usize) -> Html {
    let inner: Vec<usize> = match last > LINEAR {
        true => (0..last.ilog10() + 1).map(|power| 10usize.pow(power)).collect(),
        false => (0..last).step_by(last.div_ceil(5)).skip(1).collect(),
    };
    let inner = inner.into_iter().filter(|&judged| (4.0..84.0).contains(&across(judged, last)));
    let tick = |judged: usize| {
        markup!("<text x='{:.1}%' y='100%' dy='20'>{}</text>", across(judged, last), number(judged))
    };
    let ticks = [0].into_iter().chain(inner).chain([last]).map(tick);
    [levels()].into_iter().chain(ticks).collect()
}

fn figure(summary: &Summary) -> Option<Html> {
    let (now, last) = (summary.chances(), summary.counts.judged());
    let before = summary.course.points.iter().filter(|(judged, _)| *judged < last);
    let points: Vec<(usize, &Chances)> =
        before.map(|(judged, chances)| (*judged, chances)).chain([(last, &now)]).collect();
    let first = points.first().filter(|_| points.len() > 1 && !now.is_empty())?.1;
    let mut ranked: Vec<(&String, &f64)> = now.iter().collect();
    ranked.sort_by(|one, other| other.1.total_cmp(one.1));
    ranked.truncate(DRAWN);
    let class =
        |rank: usize| if rank < NAMED { format!("series-{rank}") } else { "series-other".into() };
    // Only a suspect has the colour of a failure.
    let accused = summary.accused();
    let class = |rank: usize, name: &str| {
        let is_accused = rank == 0 && accused.iter().any(|one| *one.sender.component == *name);
        class(rank) + if is_accused { " accused" } else { "" }
    };
    let line = |(rank, &(name, _)): (usize, &(&String, &f64))| {
        let point = |&(judged, chances): &(usize, &Chances)| {
            Some(markup!("{:.1},{:.1} ", across(judged, last), 100.0 * (1.0 - chances.get(name)?)))
        };
        let points: Html = points.iter().filter_map(point).collect();
        markup!(
            "<polyline class='{}' points='{}'><title>{}</title></polyline>",
            class(rank, name),
            points,
            name
        )
    };
    let key = |(rank, &(name, chance)): (usize, &(&String, &f64))| {
        markup!(
            "<li><svg width='28' height='8' aria-hidden='true'><polyline class='{}' points='0,4 28,4'/></svg> \
             <b>{}</b> {}{}</li>",
            class(rank, name),
            name,
            first.get(name).map(|&chance| percent(chance) + " → "),
            percent(*chance)
        )
    };
    let others = now.len().checked_sub(NAMED).filter(|more| *more > 0);
    Some(markup!(
        "<figure class='card chart'><figcaption>The chance that each component has a fault, by the samples judged{}</figcaption>\
         <svg class='plot' aria-hidden='true'>{}<svg viewBox='0 0 100 100' preserveAspectRatio='none'>{}</svg></svg>\
         <ul class='legend'>{}{}</ul></figure>",
        (last > LINEAR).then_some(", on a logarithmic scale"),
        axes(last),
        ranked.iter().enumerate().rev().map(line).collect::<Html>(),
        ranked.iter().enumerate().take(NAMED).map(key).collect::<Html>(),
        others.map(|more| markup!("<li>{} more in grey</li>", more))
    ))
}

/// The chart, and the reasons for the first samples and for those that found something new.
pub fn chart(summary: &Summary) -> Html {
    let choice = |Choice { position, id, verdict, reason }: &Choice| {
        markup!(
            "<td class='number'>{}</td><td class='id'>{}</td><td>{}</td><td class='words'>{}</td>",
            number(*position),
            sample_link(id),
            badge(*verdict),
            reason
        )
    };
    let head = ["#Turn", "Sample", "Verdict", "Why it was chosen"];
    let choices = table("Choices", &head, summary.course.choices.iter().map(choice)).within(|table| {
        markup!("<h3>The first choices, and those that found something new</h3><div class='card'>{}</div>", table)
    });
    let lines: Html = scheduling(summary).iter().map(|line| markup!("<p>{}</p>", line)).collect();
    section(
        "probabilities",
        "How the probabilities moved",
        markup!("{}{}{}", lines, figure(summary), choices),
    )
}
