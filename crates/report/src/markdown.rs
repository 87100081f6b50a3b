//! The Markdown summary, for a CI server's page or a comment on a change.
//!
//! Users' text stands only in code spans and code blocks, where nothing is markup, a link or a mention.

use std::io::{self, Write};
use std::time::Duration;

use soapstone_protocol::{Counts, Suspect};
use soapstone_source::{counted, excerpt};

use crate::blame::{grounds, percent, samples};
use crate::coverage::shares;
use crate::explain::{cause_words, details, headline};
use crate::refusals::HELP;
use crate::summary::Group;
use crate::terminal::{scheduling, some_of, tally};
use crate::{Outcome, Summary, printable};

/// How many causes, differences of each, and rows of a table are shown.
const CAUSES: usize = 10;
const DIFFERENCES: usize = 6;
const ROWS: usize = 20;
/// How many characters of a line are shown.
const WIDTH: usize = 400;

/// A code span.
pub(crate) fn code(text: &str) -> String {
    let text = printable(&excerpt(text, 120));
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
        // A command that is cut short would run something else.
        let line = if label == "repeat" { line } else { excerpt(&line, WIDTH) };
        writeln!(out, "{label:<9} {}", printable(&line))?;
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
    for row in rows.take(ROWS) {
        // Even in a code span, a bar would end the cell.
        let cells: Vec<_> = row.iter().map(|cell| cell.replace('|', "\\u{7c}")).collect();
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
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
    lines.extend(details(first, interaction, finding, DIFFERENCES));
    if *count > 1 {
        lines.push(("also", some_of(others, count - 1)));
        lines.extend(
            inputs.shared().take(5).map(|(name, words)| ("shared", format!("{name} {words}"))),
        );
    }
    lines.extend(summary.shrunk_lines(first.index));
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
    let warnings = summary.warnings();
    if !warnings.is_empty() {
        let more = warnings.len().checked_sub(ROWS).filter(|more| *more > 0);
        let lines = warnings.into_iter().take(ROWS).map(|(_, words)| ("warning", words));
        let more = more.map(|more| ("", format!("and {more} more")));
        block(lines.chain(more).chain([("help", HELP.into())]), out)?;
    }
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
    let notes = summary.notes.iter().take(ROWS).cloned();
    let lines: Vec<_> = stop
        .into_iter()
        .chain(notes.chain(scheduling(summary)).map(|line| ("note", line)))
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
