//! The page of a matrix. It has no script, and its size is bounded whatever the model's.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use soapstone_matrix::{
    ComponentId, Curve, Explanation, Findings, InstanceId, Progress, Release, Standing,
};
use soapstone_source::number;

use super::pairs::{LEGEND, Pairs, Tally};
use super::words::{self, Reasons};
use super::{POINTS, outcome, verdict};
use crate::blame::percent;
use crate::html::chart::levels;
use crate::html::markup::{facts, section};
use crate::html::page::write_document;
use crate::html::tables::listing;
use crate::html::verdict::meter;
use crate::html::{Arrow, Cell, Html, Vertex, graph, grid, prose};
use crate::{blocks, markup};

/// How many explanations have a card, how many of those are open, and how many failures each lists.
const CARDS: usize = 100;
const OPEN: usize = 3;
const LISTED: usize = 3;
/// How many components have a table, and the most rows, columns and cells of all of them.
const TABLES: usize = 60;
const ROWS: usize = 30;
const COLUMNS: usize = 40;
const CELLS: usize = 8000;
/// How many components are drawn, and how many arrows between them.
const DRAWN: usize = 60;
const ARROWS: usize = 300;
/// How many configurations a curve shows one by one.
const DOTS: usize = 500;

fn more(count: usize, shown: usize, what: &str) -> Option<Html> {
    let more = count.checked_sub(shown).filter(|more| *more > 0)?;
    Some(markup!(
        "<p class='soft'>And {} more {}; the JSON report has them all.</p>",
        number(more),
        what
    ))
}

fn cause_link(explanation: Option<usize>) -> Option<String> {
    explanation.filter(|&at| at < CARDS).map(|at| format!("#cause-{at}"))
}

fn overview(findings: &Findings) -> Html {
    let (all, outcome) = (findings.progress(), outcome(findings));
    let counts = words::parts(all).map(|(verdict, count, words)| {
        markup!("<li class='count {}'><b>{}</b> {}</li>", verdict, number(count), words)
    });
    markup!(
        "<section id='verdict' aria-labelledby='verdict-title'>\
         <p class='eyebrow'><span class='badge {}'>{}</span> <b>{}</b> <span>{}, {}</span></p>\
         <h1 id='verdict-title'>{}</h1>{}<ul class='counts'>{}</ul>\
         <p class='soft'>An instance is one version, with one choice of the versions that it directly needs.</p></section>\n",
        blocks::verdict(outcome),
        outcome.name(),
        findings.name,
        words::instances(all.instances),
        words::effort(findings),
        words::title(findings),
        meter(words::parts(all).map(|(verdict, count, _)| (verdict, count))),
        counts.collect::<Html>()
    )
}

fn card(findings: &Findings, at: usize, one: &Explanation) -> Html {
    let model = &findings.model;
    let evidence = findings.records[one.failures[0]].as_deref().map(words::evidence);
    let lines = words::doubts(model, one).into_iter().chain(evidence.unwrap_or_default());
    let (tail, lines): (Vec<_>, Vec<_>) = lines.partition(|(label, _)| label.is_empty());
    let tail: Html = tail.iter().map(|(_, line)| markup!("{}\n", line)).collect();
    let failed =
        one.failures.iter().take(LISTED).map(|&own| markup!("<li>{}</li>", model.describe(own)));
    let failed = markup!(
        "<ul class='values'>{}</ul>{}",
        failed.collect::<Html>(),
        more(one.failures.len(), LISTED, "instances")
    );
    let lines = lines.iter().map(|(label, line)| (*label, markup!("{}", line)));
    markup!(
        "<details class='card cause' id='cause-{}'{}><summary><span class='badge fail'>fail</span>\
         <h3>{}</h3><span class='soft'>{}{}</span></summary><div class='content'>{}{}</div></details>",
        at,
        (at < OPEN).then_some(" open"),
        words::explanation(model, one),
        words::instances(one.failures.len()),
        (!one.alternatives.is_empty()).then_some(", and other sets fit too"),
        facts([("failed", failed)].into_iter().chain(lines)),
        tail.within(|tail| markup!("<pre class='message'>{}</pre>", tail))
    )
}

fn failures(findings: &Findings) -> Html {
    let cards = findings.explanations.iter().enumerate().take(CARDS);
    cards.map(|(at, one)| card(findings, at, one)).collect::<Html>().within(|cards| {
        markup!(
            "<p class='soft'>Each names the fewest versions that its failures have, and that nothing which passed has.</p>{}{}",
            cards,
            more(findings.explanations.len(), CARDS, "explanations")
        )
    })
}

fn cell(tally: &Tally) -> Cell {
    let Progress { passed, instances, .. } = tally.progress;
    Cell {
        verdict: tally.verdict(),
        text: if instances > 1 && passed < instances {
            format!("{}/{}", number(passed), number(instances))
        } else {
            String::new()
        },
        title: words::tally(tally.progress),
        link: cause_link(tally.explanation),
    }
}

/// The tables, and how many components have one.
fn tables(findings: &Findings, all: &[Pairs]) -> (Html, usize) {
    let (model, mut cards, mut cells, mut shown) = (&findings.model, Html::default(), 0, 0);
    for pairs in all.iter().take(TABLES) {
        let (frame, name) = (pairs.frame(ROWS, COLUMNS), &model.components[pairs.component].name);
        let needs: Vec<Option<Release>> =
            [None].into_iter().chain(frame.columns.iter().copied().map(Some)).collect();
        cells += frame.rows.len() * needs.len();
        if cells > CELLS {
            break;
        }
        let heads = needs.iter().map(|need| need.map_or(("", "All"), |need| model.names(need)));
        let heads: Vec<_> =
            heads.map(|(group, name)| (group.to_owned(), name.to_owned())).collect();
        let rows = frame.rows.iter().map(|&release| {
            let cells = needs.iter().map(|&need| pairs.cell(release, need).map(cell));
            (model.names(release).1.to_owned(), cells.collect())
        });
        cards += markup!(
            "<div class='card' id='component-{}'><h3>{}</h3>{}{}</div>",
            pairs.component,
            name,
            grid(&format!("The versions of {name}"), "Version", &heads, rows),
            frame.note().map(|note| markup!("<p class='soft'>{}</p>", note))
        );
        shown += 1;
    }
    let legend = LEGEND
        .iter()
        .map(|(verdict, words)| markup!("<li class='count {}'>{}</li>", verdict, words));
    let tables = markup!(
        "<p class='soft'>Each version against those that it directly needs. \
         A cell says how many of its instances passed, unless all did.</p>\
         <ul class='legend'>{}</ul><div class='grids'>{}</div>{}",
        legend.collect::<Html>(),
        cards,
        more(all.len(), shown, "components")
    );
    (tables, shown)
}

fn drawing(findings: &Findings, all: &[Pairs], with_table: usize) -> Html {
    let (model, drawn) = (&findings.model, &all[..all.len().min(DRAWN)]);
    let vertex = |(at, pairs): (usize, &Pairs)| {
        let own = pairs.whole.progress;
        let (class, count, word) = match own {
            Progress { failed: count @ 1.., .. } => ("fail", count, "failed"),
            Progress { errors: count @ 1.., .. } => ("inconclusive", count, "not judged"),
            Progress { passed, instances, .. } if passed < instances => ("none", passed, "tested"),
            Progress { passed, .. } => ("pass", passed, "passed"),
        };
        Vertex {
            name: model.components[pairs.component].name.clone(),
            words: format!("{} of {} {word}", number(count), number(own.instances)),
            class,
            link: (at < with_table).then(|| format!("#component-{}", pairs.component)),
        }
    };
    let places: HashMap<ComponentId, usize> =
        drawn.iter().map(|one| one.component).zip(0..).collect();
    let clashes = findings.explanations.iter();
    let clashes: BTreeSet<(ComponentId, ComponentId)> = clashes
        .flat_map(|one| one.with.iter().map(|need| (one.release.component, need.component)))
        .collect();
    let mut arrows = Vec::new();
    for (from, pairs) in drawn.iter().enumerate() {
        let own = &model.components[pairs.component];
        for (need, &to) in own.needs.iter().filter_map(|need| Some((need, places.get(need)?))) {
            let is_dotted = !own.always.contains(need);
            let verb = if is_dotted { "may need" } else { "needs" };
            let title = format!("{} {verb} {}", own.name, model.components[*need].name);
            let class = if clashes.contains(&(pairs.component, *need)) { "fail" } else { "" };
            arrows.push(Arrow { from, to, is_dotted, title, class });
        }
    }
    arrows.sort_by_key(|arrow| arrow.class.is_empty());
    let (vertices, count): (Vec<Vertex>, _) =
        (drawn.iter().enumerate().map(vertex).collect(), arrows.len());
    arrows.truncate(ARROWS);
    let key = |is_used: bool, class: &str, words: &str| {
        is_used.then(|| markup!("<li><i class='{}'></i> {}</li>", class, words))
    };
    markup!(
        "<div class='card drawing large'>{}<ul class='legend'><li>An arrow points to what a component needs</li>{}{}{}</ul></div>",
        graph("The components and what they need", &vertices, &arrows),
        key(arrows.iter().any(|one| one.is_dotted), "key-unobserved", "one of several"),
        key(
            arrows.iter().any(|one| !one.class.is_empty()),
            "key-fail",
            "some of their versions fail together"
        ),
        (all.len() > DRAWN || count > ARROWS).then(|| markup!(
            "<li>Only {} of {} components and {} arrows are drawn, those with failures first</li>",
            drawn.len(),
            number(all.len()),
            arrows.len()
        ))
    )
}

fn obstacles(findings: &Findings, reasons: &Reasons<'_>) -> Html {
    let rows = findings.obstacles.iter().zip(&reasons.obstacles).map(|(one, why)| {
        markup!(
            "<td class='number'>{}</td><td>{}<span class='place'>such as {}</span></td><td class='words'>{}</td>",
            number(one.blocked.len()),
            words::blocked(&findings.model, one),
            findings.model.describe(one.blocked[0]),
            prose(why)
        )
    });
    listing("Obstacles", &["#Instances", "Of", "Because"], rows)
}

fn curve(curve: &Curve) -> Option<Html> {
    let (count, mean) = (curve.0.len(), curve.mean().filter(|_| curve.0.len() > 1)?);
    let spot = |position: usize, value: f64| {
        (100.0 * (position - 1) as f64 / (count - 1) as f64, 100.0 * (1.0 - value))
    };
    let dots = curve.0.iter().enumerate().step_by(count.div_ceil(DOTS)).map(|(at, &value)| {
        let (x, y) = spot(at + 1, value);
        markup!("<circle cx='{:.1}%' cy='{:.1}%' r='2'/>", x, y)
    });
    let line = curve.smoothed(POINTS).into_iter().map(|(position, value)| {
        let (x, y) = spot(position, value);
        markup!("{:.1},{:.1} ", x, y)
    });
    let ticks: BTreeSet<usize> = (0..=4).map(|quarter| 1 + (count - 1) * quarter / 4).collect();
    let ticks = ticks.into_iter().map(|position| {
        markup!(
            "<text x='{:.1}%' y='100%' dy='20'>{}</text>",
            spot(position, 0.0).0,
            number(position)
        )
    });
    Some(markup!(
        "<figure class='card chart curve'><figcaption>For each configuration as it ended, the share of those before it \
         that are at least as preferred. The mean is {}, and strict order gives 100%.</figcaption>\
         <svg class='plot' aria-hidden='true'>{}{}<svg viewBox='0 0 100 100' preserveAspectRatio='none'>\
         <polyline class='series-0' points='{}'/></svg></svg></figure>",
        percent(mean),
        levels(),
        ticks.chain(dots).collect::<Html>(),
        line.collect::<Html>()
    ))
}

fn instances(findings: &Findings, reasons: &Reasons<'_>) -> Html {
    let mut all: Vec<InstanceId> = (0..findings.standings.len()).collect();
    let word = |instance: InstanceId| match findings.standings[instance] {
        Standing::Failed => (0, "failed"),
        Standing::Error => (1, "not judged"),
        Standing::Blocked => (2, "cannot be tested"),
        Standing::Untested => (3, "not tested"),
        Standing::Passed => (4, "passed"),
    };
    all.sort_by_key(|&instance| word(instance).0);
    let rows = all.into_iter().map(|instance| {
        let record = findings.records[instance].as_ref();
        markup!(
            "<td class='words'>{}</td><td><span class='badge {}'>{}</span></td><td class='number'>{}</td><td>{}</td><td>{}</td>",
            findings.model.describe(instance),
            verdict(findings.standings[instance]),
            word(instance).1,
            record.map(|record| words::time(record.built.seconds())),
            record.map(|record| &record.worker),
            prose(reasons.of_instance(instance))
        )
    });
    listing("Instances", &["Instance", "Outcome", "#Time", "Worker", "Why"], rows)
}

/// Each section that has something, with its id and a short name.
fn parts(findings: &Findings) -> Vec<(&'static str, &'static str, Html)> {
    let (all, reasons) = (Pairs::all(findings), Reasons::of(findings));
    let (tables, with_table) = tables(findings, &all);
    let parts = [
        ("failures", "Failures", "What fails", failures(findings)),
        ("matrix", "Matrix", "The matrix", tables),
        ("graph", "Graph", "The components", drawing(findings, &all, with_table)),
        ("blocked", "Not testable", "What cannot be tested", obstacles(findings, &reasons)),
        ("order", "Order", "Conformance to preference", curve(&findings.curve).unwrap_or_default()),
        ("instances", "Instances", "Every instance", instances(findings, &reasons)),
    ];
    let parts = parts.into_iter().filter(|part| !part.3.is_empty());
    let parts = parts.map(|(id, name, title, content)| (id, name, section(id, title, content)));
    [("verdict", "Verdict", overview(findings))].into_iter().chain(parts).collect()
}

/// The sections, for a page that has a frame of its own.
pub fn body(findings: &Findings) -> Html {
    parts(findings).into_iter().map(|(.., part)| part).collect()
}

pub(super) fn write(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let parts = parts(findings);
    let links = parts.iter().map(|(id, name, _)| markup!("<a href='#{}'>{}</a>", id, name));
    let body = markup!(
        "<header class='bar'><span class='brand'>Soapstone</span><nav aria-label='Sections'>{}</nav></header>\n\
         <main class='sheet'>{}</main>\n",
        links.collect::<Html>(),
        parts.into_iter().map(|(.., part)| part).collect::<Html>()
    );
    write_document(&format!("{}: {}", findings.name, words::title(findings)), body, None, out)
}
