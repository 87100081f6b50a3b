//! The top of a report: whose bug it is, and the evidence.

use std::time::{Duration, SystemTime};

use soapstone_protocol::{Counts, Finding, Share, Suspect, Verdict};
use soapstone_source::{counted, excerpt, number};

use super::markup::{badge, facts, prose, sample_links};
use super::{Html, map};
use crate::blame::{SURE, grounds, percent, samples};
use crate::coverage::shares;
use crate::refusals::HELP;
use crate::summary::Group;
use crate::terminal::confidence;
use crate::{Outcome, Summary, markup};

/// How many suspects are shown at once, and how many at all.
const FIRST: usize = 3;
const SUSPECTS: usize = 50;
/// How many causes are named under one suspect, or beside the suspects.
const CAUSES: usize = 3;
/// How many operations are warned of by name.
const WARNINGS: usize = 10;

pub(super) fn started(summary: &Summary) -> String {
    // A later time is none that a clock gives, and cannot be written.
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(summary.time.min(1 << 37));
    humantime::format_rfc3339_seconds(time).to_string().replace('T', " ").replace('Z', " UTC")
}

pub(super) fn outcome_badge(summary: &Summary) -> Html {
    let (class, word) = match summary.outcome() {
        _ if summary.is_running() => ("running", "Running"),
        Outcome::Passed => ("pass", "Passed"),
        Outcome::Failed => ("fail", "Failed"),
        Outcome::Undecided => ("inconclusive", "Undecided"),
    };
    markup!("<span class='badge {}'>{}</span>", class, word)
}

/// The counts that are not zero, failures first, each with its words.
fn parts(counts: Counts) -> impl Iterator<Item = (Verdict, usize, &'static str)> {
    let all = [
        (Verdict::Fail, counts.fail, "failed"),
        (Verdict::Error, counts.error, "in error"),
        (Verdict::Inconclusive, counts.inconclusive, "inconclusive"),
        (Verdict::Pass, counts.pass, "passed"),
        (Verdict::None, counts.skipped, "not run"),
    ];
    all.into_iter().filter(|part| part.1 > 0)
}

/// A bar of shares. Even the least can be seen.
pub(crate) fn meter(shares: impl Iterator<Item = (Verdict, usize)>) -> Html {
    let shares: Vec<_> = shares.filter(|share| share.1 > 0).collect();
    let total: usize = shares.iter().map(|share| share.1).sum();
    let widths = shares.iter().map(|&(verdict, count)| (verdict, (count * 1000 / total).max(8)));
    let (mut bars, mut end) = (Html::default(), 0);
    for (verdict, width) in widths {
        bars += markup!("<rect class='{}' x='{}' width='{}' height='1'/>", verdict, end, width);
        end += width;
    }
    markup!(
        "<svg class='meter' viewBox='0 0 {} 1' preserveAspectRatio='none' aria-hidden='true'>{}</svg>",
        end,
        bars
    )
}

pub fn counts_meter(counts: Counts) -> Html {
    meter(parts(counts).map(|(verdict, count, _)| (verdict, count)))
}

pub fn counts_list(counts: Counts) -> Html {
    let count = |(verdict, count, words)| {
        markup!("<li class='count {}'><b>{}</b> {}</li>", verdict, number(count), words)
    };
    markup!("<ul class='counts'>{}</ul>", parts(counts).map(count).collect::<Html>())
}

/// What a component did, as a link to that cause, and the first difference.
fn evidence(at: usize, group: &Group) -> Option<Html> {
    let Finding { summary, mismatches, hint, .. } = group.interaction.finding.as_ref()?;
    let difference = mismatches.first().map(|one| {
        let code =
            |class: &str, text| markup!("<code class='{}'>{}</code>", class, excerpt(text, 160));
        facts([
            ("At", code("path", &one.path)),
            ("Expected", code("expected", &one.expected)),
            ("Actual", code("actual", &one.actual)),
        ])
    });
    Some(markup!(
        "<p class='deed'><a href='#cause-{}'>{} {}</a></p>{}{}",
        at,
        group.interaction.sender.component,
        excerpt(summary, 300),
        difference,
        hint.as_ref().map(|hint| markup!("<p class='soft'>{}</p>", prose(&excerpt(hint, 300))))
    ))
}

fn suspect(summary: &Summary, suspect: &Suspect) -> Html {
    let Suspect { sender, probability, failures, samples, shared, .. } = suspect;
    let causes: Vec<_> = summary.failures_of(sender).collect();
    let more = causes.len().checked_sub(CAUSES).filter(|more| *more > 0);
    let component = summary.architecture.components.iter().find(|one| one.name == sender.component);
    let build = component.and_then(|component| component.build.as_ref());
    let when = Some(shared.join(" and ")).filter(|when| !when.is_empty());
    markup!(
        "<li class='suspect card {}'><p class='chance'>{}<span class='unseen'> likely:</span></p><div>\
         <h3>{} <code>{}</code>{}</h3>{}{}{}</div></li>",
        if *probability >= SURE / 2.0 { "fail" } else { "inconclusive" },
        percent(*probability),
        sender.component,
        sender.kind,
        build.map(|build| markup!(" <span class='soft'>build {}</span>", excerpt(build, 60))),
        causes.iter().take(CAUSES).filter_map(|&(at, group)| evidence(at, group)).collect::<Html>(),
        more.map(|more| markup!("<p class='soft'>And {}.</p>", counted(more, "more cause"))),
        facts([
            (
                "Only when",
                markup!("{}", when.map(|when| markup!("<b>{}</b>", excerpt(&when, 200))))
            ),
            ("Evidence", markup!("{}", grounds(suspect))),
            ("Samples", sample_links(samples, samples.len().max(*failures))),
        ])
    )
}

fn suspects(summary: &Summary) -> Html {
    let all = summary.accused();
    let list = |some: &[Suspect]| {
        let items: Html = some.iter().map(|one| suspect(summary, one)).collect();
        items.within(|items| markup!("<ol class='suspects' aria-label='Suspects'>{}</ol>", items))
    };
    // Only one whose own message failed shows what went wrong.
    let shown = all
        .iter()
        .position(|one| one.failures > 0)
        .map_or(FIRST, |at| (at + 1).clamp(FIRST, 2 * FIRST));
    let (first, rest) = all[..all.len().min(SUSPECTS)].split_at(all.len().min(shown));
    let rest = list(rest).within(|list| {
        let more = counted(rest.len(), "more suspect");
        let of = (all.len() > SUSPECTS).then(|| format!(", of {}", all.len() - shown));
        markup!("<details><summary>{}{}</summary>{}</details>", more, of, list)
    });
    markup!("{}{}", list(first), rest)
}

/// What is no service's fault.
fn troubles(summary: &Summary) -> Html {
    let causes = summary.causes().into_iter();
    let causes = causes.filter(|(_, group)| group.interaction.verdict != Verdict::Fail);
    let trouble = |(at, group): (usize, &Group)| {
        let verdict = group.interaction.verdict;
        markup!(
            "<li class='card {}'><p>{} <span class='soft'>in {}. No service is accused.</span></p>{}</li>",
            verdict,
            badge(verdict),
            samples(group.count),
            evidence(at, group)
        )
    };
    let items: Html = causes.take(CAUSES).map(trouble).collect();
    items.within(|items| markup!("<ul class='suspects' aria-label='Other trouble'>{}</ul>", items))
}

/// The operations that passed without being tested.
fn warnings(summary: &Summary) -> Html {
    let all = summary.warnings();
    let items =
        all.iter().take(WARNINGS).map(|(_, words)| markup!("<li>{}.</li>", excerpt(words, 300)));
    let more = all.len().checked_sub(WARNINGS).filter(|more| *more > 0);
    items.collect::<Html>().within(|items| {
        let more = more.map(|more| markup!("<li>And {} more.</li>", more));
        markup!("<div class='notice'><ul>{}{}</ul><b>Hint:</b> {}</div>", items, more, prose(HELP))
    })
}

/// What a session in which nothing went wrong stands for.
fn assurance(summary: &Summary) -> Html {
    let (components, wires) = (&summary.architecture.components, &summary.architecture.wires);
    let deployed = components.iter().filter(|one| one.endpoint.is_some());
    let tested = deployed.clone().filter(|one| summary.tested.contains_key(&one.name));
    let messages: usize = tested.clone().map(|one| summary.tested[&one.name]).sum();
    let components = format!("{} of {} tested", tested.count(), deployed.count());
    let unobserved = wires.iter().filter(|wire| !wire.observed).count();
    let share = |at: usize| {
        let shares = summary.coverage.iter().map(|one| shares(one)[at]);
        let sum = |(_, covered, total), (what, share): (_, &Share)| {
            (what, covered + share.covered, total + share.total)
        };
        let (what, covered, total) = shares.fold(("", 0, 0), sum);
        (total > 0).then(|| format!("{} of {} {what}", number(covered), number(total)))
    };
    let all = [
        ("Components", Some(components)),
        ("Messages", Some(format!("{} passed", number(messages)))),
        ("Unobserved", (unobserved > 0).then(|| counted(unobserved, "wire"))),
        ("Coverage", Some((0..4).filter_map(share).collect::<Vec<_>>().join(", "))),
        ("Confidence", summary.confidence.map(confidence)),
    ];
    markup!(
        "<div class='card'>{}</div>",
        facts(all.map(|(label, words)| (label, markup!("{}", words))))
    )
}

/// The outcome, the counts, and the suspects with their evidence.
pub fn verdict(summary: &Summary) -> Html {
    let title = summary.title(|name| markup!("<em>{}</em>", excerpt(name, 60)).into());
    let took = Some(Duration::from_micros(summary.micros)).filter(|took| !took.is_zero());
    let stop = summary.cut_short().filter(|_| !summary.is_running());
    let flaky = sample_links(&summary.flaky, summary.flaky.len()).within(|ids| {
        markup!(
            "<p class='notice'>Flaky, since their verdicts flip with nothing changed: {}.</p>",
            ids
        )
    });
    markup!(
        "<section id='verdict' aria-labelledby='verdict-title'>\
         <p class='eyebrow'>{} <b>{}</b> <span>{}</span>{}</p>\
         <h1 id='verdict-title'>{}</h1>{}{}{}{}{}{}{}{}</section>\n",
        outcome_badge(summary),
        summary.project,
        (summary.time > 0).then(|| started(summary)),
        took.map(|took| markup!(" <span>{}</span>", format!("{took:.2?}"))),
        Html::trusted(title),
        counts_meter(summary.counts),
        counts_list(summary.counts),
        stop.map(|why| markup!("<p class='notice'>The run {}.</p>", excerpt(&why, 1000))),
        suspects(summary),
        troubles(summary),
        warnings(summary),
        (summary.groups.is_empty() && summary.counts.pass > 0).then(|| assurance(summary)),
        flaky
    )
}

/// The verdict, with the map beside it where there is room.
pub fn overview(summary: &Summary) -> Html {
    markup!("<div class='overview'>{}{}</div>", verdict(summary), map(summary))
}
