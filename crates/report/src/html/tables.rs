//! The plain parts of a report: scenarios, what did not run, coverage, and the builds tested.

use soapstone_protocol::{Counts, Covered, Share, Verdict};
use soapstone_source::{excerpt, number};

use super::Html;
use super::markup::{LINKS, facts, sample_links, section, table};
use super::verdict::{counts_list, counts_meter, meter, started};
use crate::blame::samples;
use crate::builds::{HASH, PARTS};
use crate::coverage::shares;
use crate::{Summary, markup};

/// How many rows of a table are shown at once, and how many at all.
const FIRST: usize = 12;
pub(super) const ROWS: usize = 2000;
/// How many things that are not covered are named, of each kind.
const MISSING: usize = 200;

/// A table in a card. A long one is folded, and cut.
pub(crate) fn listing(
    label: &str,
    head: &[&str],
    rows: impl ExactSizeIterator<Item = Html>,
) -> Html {
    let count = rows.len();
    let card = table(label, head, rows.take(ROWS))
        .within(|table| markup!("<div class='card'>{}</div>", table));
    if count <= FIRST {
        return card;
    }
    let cut = (count > ROWS).then(|| format!("the first {} of ", number(ROWS)));
    markup!("<details><summary>{}: {}{}</summary>{}</details>", label, cut, number(count), card)
}

pub(super) fn scenarios(summary: &Summary) -> Html {
    let mut all: Vec<_> = summary.scenarios.iter().collect();
    all.sort_by_key(|(_, counts)| (counts.fail == 0, counts.error + counts.inconclusive == 0));
    let rows = all.into_iter().map(|(scenario, counts)| {
        let (name, meter) = (excerpt(&scenario.name, 200), counts_meter(*counts));
        markup!(
            "<th scope='row'>{}</th><td class='gauge'>{}</td><td>{}</td>",
            name,
            meter,
            counts_list(*counts)
        )
    });
    let notes: Html =
        summary.notes.iter().map(|note| markup!("<li>{}</li>", excerpt(note, 400))).collect();
    markup!(
        "{}{}",
        listing("Scenarios", &["Scenario", "Share", "Samples"], rows),
        notes.within(|notes| markup!(
            "<details><summary>Notes: {}</summary><ul>{}</ul></details>",
            summary.notes.len(),
            notes
        ))
    )
}

pub(super) fn not_run(summary: &Summary) -> Html {
    if summary.counts.skipped == 0 {
        return Html::default();
    }
    let (mut rows, mut first) = (Vec::new(), 0);
    for (scenario, counts @ Counts { skipped, .. }) in &summary.scenarios {
        let own = first..first + counts.judged() + skipped;
        let waiting =
            own.clone().filter(|&index| summary.standings[index].verdict == Verdict::None);
        let ids: Vec<String> = waiting.take(LINKS).map(|index| summary.id(index)).collect();
        rows.extend((*skipped > 0).then(|| {
            markup!(
                "<th scope='row'>{}</th><td class='number'>{} of {}</td><td class='words'>{}</td>",
                excerpt(&scenario.name, 200),
                number(*skipped),
                number(own.len()),
                sample_links(&ids, *skipped)
            )
        }));
        first = own.end;
    }
    let why = summary.cut_short().map(|why| format!(", since the run {}", excerpt(&why, 400)));
    let content = markup!(
        "<p>{} did not run{}. {}</p>{}",
        samples(summary.counts.skipped),
        why,
        summary.confidence.map(crate::terminal::confidence),
        listing(
            "Scenarios with samples left",
            &["Scenario", "#Not run", "Samples"],
            rows.into_iter()
        )
    );
    section("not-run", "What did not run", content)
}

pub(super) fn coverage(summary: &Summary) -> Html {
    let share = |(_, &Share { covered, total, .. }): (&str, &Share)| match total {
        0 => markup!("<td class='soft'>none</td>"),
        _ => {
            let meter =
                meter([(Verdict::Pass, covered), (Verdict::None, total - covered)].into_iter());
            markup!("<td class='gauge'>{} of {}{}</td>", number(covered), number(total), meter)
        }
    };
    let row = |one: &Covered| {
        markup!(
            "<th scope='row'>{}</th>{}",
            one.component,
            shares(one).into_iter().map(share).collect::<Html>()
        )
    };
    let missing = |one: &Covered| {
        let kind = |(kind, share): (&'static str, &Share)| {
            let names = share
                .missing
                .iter()
                .take(MISSING)
                .map(|name| markup!("<code>{}</code> ", excerpt(name, 200)));
            let more = (share.total - share.covered).checked_sub(MISSING).filter(|more| *more > 0);
            (
                kind,
                markup!(
                    "{}{}",
                    names.collect::<Html>(),
                    more.map(|more| format!("and {} more", number(more)))
                ),
            )
        };
        facts(shares(one).map(kind)).within(|facts| {
            markup!(
                "<details class='missing'><summary>Not tested in {}</summary>{}</details>",
                one.component,
                facts
            )
        })
    };
    let head = ["Component", "Operations", "Faults", "Fields", "Values"];
    let content = markup!(
        "{}{}",
        listing("Components", &head, summary.coverage.iter().map(row)),
        summary.coverage.iter().map(missing).collect::<Html>()
    );
    section("coverage", "Coverage of the contracts", content)
}

pub(super) fn build_part(part: Option<&str>) -> Html {
    part.map_or(markup!("<span class='soft'>not given</span>"), |part| {
        markup!("<code>{}</code>", excerpt(part, 200))
    })
}

/// What was tested, and by which session.
pub fn builds(summary: &Summary) -> Html {
    let components = summary.architecture.components.iter().zip(summary.builds());
    let rows = components.map(|(component, (name, build))| {
        let cells = match component.endpoint {
            Some(_) => {
                build.into_iter().map(|part| markup!("<td>{}</td>", build_part(part))).collect()
            }
            None => markup!(
                "<td colspan='3' class='soft'>virtual: played by Soapstone</td><td>{}</td>",
                build_part(build[3])
            ),
        };
        markup!("<th scope='row'>{}</th>{}", name, cells)
    });
    let head: Vec<&str> = ["Component"].into_iter().chain(PARTS).collect();
    let is_unnamed = summary.architecture.components.iter().all(|one| one.build.is_none());
    let code =
        |text: &str| markup!("{}", (!text.is_empty()).then(|| markup!("<code>{}</code>", text)));
    let content = markup!(
        "{}{}{}",
        listing("Components", &head, rows),
        is_unnamed.then(|| markup!("<p class='soft'>A component's <code>build</code> key in the project names its build here.</p>")),
        facts([
            ("Session", code(&summary.session)),
            ("Started", markup!("{}", (summary.time > 0).then(|| started(summary)))),
            ("Command", code(&summary.command_line(&[]))),
            ("Test suite", code(summary.digest.get(..HASH).unwrap_or_default())),
            ("Resumes", code(summary.carried.as_ref().map_or("", |(session, _)| session))),
            ("Written by", markup!("Soapstone {}", env!("CARGO_PKG_VERSION"))),
        ])
    );
    section("builds", "Builds tested", content)
}
