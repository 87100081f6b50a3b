//! The Markdown summary, for a CI server's page or a comment on a change.
//!
//! Users' text stands only in code spans and code blocks, where nothing is markup, a link or a mention.

use std::io::{self, Write};
use std::time::Duration;

use soapstone_protocol::{Counts, Suspect};
use soapstone_source::excerpt;

use crate::blame::{grounds, percent, samples};
use crate::coverage::shares;
use crate::explain::{cause_words, details, headline};
use crate::summary::Group;
use crate::terminal::{counted, scheduling, some_of, tally};
use crate::{Outcome, Summary, printable};

/// How many causes, lines of each, and rows of a table are shown.
const CAUSES: usize = 10;
const LINES: usize = 24;
const ROWS: usize = 20;

/// A code span, in a table too.
pub(crate) fn code(text: &str) -> String {
    let text = printable(&excerpt(text, 120)).replace('|', "\\u{7c}");
    match text.split(|c| c != '`').map(str::len).max().unwrap_or_default() {
        _ if text.trim().is_empty() => String::new(),
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

/// Every line is indented too far to close the block.
fn block(
    lines: impl Iterator<Item = (&'static str, String)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "\n```text")?;
    for (label, line) in lines {
        writeln!(out, "{label:<9} {}", printable(&excerpt(&line, 200)))?;
    }
    writeln!(out, "```")
}

pub(crate) fn table(
    (title, head): (&str, &[&str]),
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = rows.len();
    if count == 0 {
        return Ok(());
    }
    writeln!(out, "\n### {title}\n\n| {} |\n|{}", head.join(" | "), " --- |".repeat(head.len()))?;
    rows.take(ROWS).try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))?;
    if count > ROWS {
        writeln!(out, "\nAnd {} more.", count - ROWS)?;
    }
    Ok(())
}

fn cause(summary: &Summary, group: &Group, out: &mut dyn Write) -> io::Result<()> {
    let Group { first, interaction, others, count, inputs } = group;
    let Some(finding) = &interaction.finding else { return Ok(()) };
    let [component, kind] =
        [&interaction.sender.component, &interaction.sender.kind].map(|name| code(name));
    writeln!(
        out,
        "\n#### {component} {kind}: {}, in {}",
        cause_words(finding.cause),
        samples(*count)
    )?;
    let mut lines = vec![("finding", headline(interaction, finding))];
    lines.extend(details(first, interaction, finding).into_iter().take(LINES));
    if *count > 1 {
        lines.push(("also", some_of(others, count - 1)));
        lines.extend(
            inputs.shared().take(5).map(|(name, words)| ("shared", format!("{name} {words}"))),
        );
    }
    lines.push(("repeat", summary.repeat(&first.id)));
    block(lines.into_iter(), out)
}

pub(crate) fn mark(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "✅",
        Outcome::Failed => "❌",
        Outcome::Undecided => "⚠️",
    }
}

pub fn write_markdown(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let (counts, took) = (summary.counts, Duration::from_micros(summary.micros));
    let mark = mark(summary.outcome());
    writeln!(out, "## {mark} {}\n", summary.title(code))?;
    let (project, total) = (code(&summary.project), samples(counts.judged() + counts.skipped));
    writeln!(out, "Soapstone tested {project}: **{}** of {total} in {took:.2?}.", tally(counts))?;
    let suspect = |one: &Suspect| {
        let (names, when) = ([&one.sender.component, &one.sender.kind], one.shared.join(" and "));
        let [component, kind] = names.map(|name| code(name));
        vec![
            percent(one.probability).replace('<', "&lt;"),
            component,
            kind,
            grounds(one),
            code(&when),
        ]
    };
    let head = ["Probability", "Component", "Message", "Evidence", "Only when"];
    table(("Suspects", &head), summary.accused().iter().map(suspect), out)?;
    let causes = summary.causes();
    if !causes.is_empty() {
        writeln!(out, "\n### What did not pass")?;
    }
    causes.iter().take(CAUSES).try_for_each(|(_, group)| cause(summary, group, out))?;
    if causes.len() > CAUSES {
        writeln!(out, "\nAnd {}.", counted(causes.len() - CAUSES, "more cause"))?;
    }
    let stop = summary.cut_short().map(|why| ("stopped", format!("The run {why}.")));
    let lines: Vec<_> = stop
        .into_iter()
        .chain(scheduling(summary).into_iter().map(|line| ("note", line)))
        .collect();
    if !lines.is_empty() {
        writeln!(out, "\n### The run")?;
        block(lines.into_iter(), out)?;
    }
    let mut scenarios: Vec<_> = summary.scenarios.iter().collect();
    scenarios.sort_by_key(|(_, Counts { fail, error, inconclusive, skipped, .. })| {
        (*fail == 0, error + inconclusive == 0, *skipped == 0)
    });
    let scenarios = scenarios.iter().map(|(one, counts)| vec![code(&one.name), tally(*counts)]);
    table(("Scenarios", &["Scenario", "Samples"]), scenarios, out)?;
    let coverage = summary.coverage.iter().map(|one| {
        let shares = shares(one).map(|(_, share)| format!("{}/{}", share.covered, share.total));
        [code(&one.component)].into_iter().chain(shares).collect()
    });
    table(("Coverage", &["Component", "Operations", "Faults", "Fields", "Values"]), coverage, out)?;
    let builds = summary.builds().into_iter().map(|(name, build)| {
        [code(name)].into_iter().chain(build.map(|part| code(part.unwrap_or_default()))).collect()
    });
    let head: Vec<&str> = ["Component"].into_iter().chain(crate::builds::PARTS).collect();
    table(("Builds tested", &head), builds, out)?;
    writeln!(out, "\nSession {}", code(&summary.session))
}
