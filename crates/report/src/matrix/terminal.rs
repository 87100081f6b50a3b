//! What a person reads of a matrix: its tables, each incompatibility once, and what it blocks.

use std::collections::BTreeSet;
use std::io::{self, Write};

use soapstone_matrix::{Findings, InstanceId, Release, Standing};
use soapstone_protocol::Verdict;

use super::pairs::{LEGEND, Pairs};
use super::{outcome, words};
use crate::blame::percent;
use crate::blocks::{more, verdict};
use crate::html::markup::{columns, fitted};
use crate::printable;
use crate::terminal::{BOLD, DIM, GROUPS, style};

/// How many tables are shown, and how many rows, columns and characters of a version in each.
const TABLES: usize = 6;
const ROWS: usize = 12;
const COLUMNS: usize = 14;
const LONGEST: usize = 14;
/// How many failures are shown with the end of their log.
const IN_FULL: usize = 8;

fn symbol(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✓",
        Verdict::Fail => "✕",
        Verdict::Error => "!",
        Verdict::Inconclusive => "?",
        Verdict::None => "–",
    }
}

/// Gives the verdicts that it shows.
fn table(findings: &Findings, pairs: &Pairs, out: &mut dyn Write) -> io::Result<Vec<Verdict>> {
    let (model, frame) = (&findings.model, pairs.frame(ROWS, COLUMNS));
    let short = |text: &str| printable(&fitted(text, LONGEST));
    let padded = |text: &str, width: usize| {
        text.to_owned() + &" ".repeat(width.saturating_sub(columns(text)))
    };
    let mut heads = vec![(None, String::new(), "all".to_owned())];
    for own in frame.columns.chunk_by(|one, other| one.component == other.component) {
        heads.extend(own.iter().enumerate().map(|(at, &need)| {
            let (name, version) = model.names(need);
            (Some(need), if at == 0 { short(name) } else { String::new() }, short(version))
        }));
    }
    let width = |(_, group, name): &(Option<Release>, String, String)| {
        columns(group).max(columns(name)) + 2
    };
    let name = short(&model.components[pairs.component].name);
    let rows: Vec<String> = frame.rows.iter().map(|&one| short(model.names(one).1)).collect();
    let first = rows.iter().map(|row| columns(row) + 2).fold(columns(&name), usize::max) + 2;
    let groups: String = heads.iter().map(|head| padded(&head.1, width(head))).collect();
    let names: String = heads.iter().map(|head| padded(&head.2, width(head))).collect();
    writeln!(out, "\n{BOLD}{}{BOLD:#}", (padded(&name, first) + &groups).trim_end())?;
    writeln!(out, "{:first$}{DIM}{}{DIM:#}", "", names.trim_end())?;
    let mut shown = Vec::new();
    for (&release, row) in frame.rows.iter().zip(rows) {
        let mut line = padded(&format!("  {row}"), first);
        for head in &heads {
            let verdict = pairs.cell(release, head.0).map(|cell| cell.verdict());
            let mark = |verdict| format!("{0}{1}{0:#}", style(verdict), symbol(verdict));
            line += &(verdict.map_or(" ".into(), mark) + &" ".repeat(width(head) - 1));
            shown.extend(verdict);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    frame.note().iter().try_for_each(|note| writeln!(out, "  {DIM}{note}{DIM:#}"))?;
    Ok(shown)
}

fn tables(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let mut all = Pairs::all(findings);
    let is_clean = |one: &Pairs| one.whole.progress.passed == one.whole.progress.instances;
    // Where something did not pass, the rest would only distract.
    match all.iter().all(is_clean) {
        true => all.retain(|one| !findings.model.components[one.component].needs.is_empty()),
        false => all.retain(|one| !is_clean(one)),
    }
    let mut shown = BTreeSet::new();
    for pairs in all.iter().take(TABLES) {
        shown.extend(table(findings, pairs, out)?);
    }
    let legend = LEGEND.iter().filter(|(verdict, _)| shown.contains(verdict));
    let mut legend: Vec<_> =
        legend.map(|&(verdict, words)| format!("{} {words}", symbol(verdict))).collect();
    legend.extend(
        (all.len() > TABLES).then(|| format!("({} more components in --html)", all.len() - TABLES)),
    );
    match legend.is_empty() {
        true => Ok(()),
        false => writeln!(out, "\n{DIM}{}{DIM:#}", legend.join("   ")),
    }
}

fn labelled(lines: &[(&str, String)], out: &mut dyn Write) -> io::Result<()> {
    lines
        .iter()
        .try_for_each(|(label, line)| writeln!(out, "  {DIM}{label:<9}{DIM:#} {}", printable(line)))
}

fn heading(
    verdict: Verdict,
    word: &str,
    text: &str,
    count: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (style, text, count) = (style(verdict), printable(text), words::instances(count));
    writeln!(out, "\n{style}{word}{style:#} {BOLD}{text}{BOLD:#}  ({count})")
}

pub fn write_terminal(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let model = &findings.model;
    let evidence = |at: usize, instance: InstanceId| {
        let record = findings.records[instance].as_deref().filter(|_| at < IN_FULL);
        record.map(words::evidence).unwrap_or_default()
    };
    tables(findings, out)?;
    for (at, one) in findings.explanations.iter().enumerate().take(GROUPS) {
        heading(Verdict::Fail, "FAIL", &words::explanation(model, one), one.failures.len(), out)?;
        labelled(&[words::doubts(model, one), evidence(at, one.failures[0])].concat(), out)?;
    }
    more(findings.explanations.len(), GROUPS, out)?;
    let errors =
        (0..findings.standings.len()).filter(|&one| findings.standings[one] == Standing::Error);
    for (at, instance) in errors.clone().enumerate().take(IN_FULL) {
        heading(Verdict::Error, "NOT JUDGED", &model.describe(instance), 1, out)?;
        labelled(&evidence(at, instance), out)?;
    }
    more(errors.count(), IN_FULL, out)?;
    for one in findings.obstacles.iter().take(GROUPS / 2) {
        heading(
            Verdict::None,
            "CANNOT BE TESTED",
            &words::blocked(model, one),
            one.blocked.len(),
            out,
        )?;
        let lines = [
            ("such as", model.describe(one.blocked[0])),
            ("because", words::obstacle(findings, one)),
        ];
        labelled(&lines, out)?;
    }
    more(findings.obstacles.len(), GROUPS / 2, out)?;
    let order =
        findings.curve.mean().map(|mean| format!(", {} in the order of preference", percent(mean)));
    writeln!(out, "\n{}{}", words::effort(findings), order.unwrap_or_default())?;
    let (style, all) = (style(verdict(outcome(findings))), findings.progress());
    writeln!(out, "{style}{}: {}{style:#}", words::instances(all.instances), words::tally(all))
}
