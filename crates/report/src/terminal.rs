//! What a person reads when a session has ended: each cause once, the suspects, and the counts.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use soapstone_protocol::{Captured, Counts, Locator, SampleResult, Suspect, Verdict};
use soapstone_soap::{Tree, indented};
use soapstone_source::{Limits, counted, excerpt};

use crate::blame::grounds;
use crate::discovery::{Discovery, Effort};
use crate::explain::{DIFFERENCES, details, headline};
use crate::summary::Group;
use crate::{Summary, printable};

/// How many causes are shown in full, and how much of each one's message.
pub(crate) const GROUPS: usize = 20;
const MESSAGE_LINES: usize = 24;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

/// Gives the text of a captured message, if it is still stored.
pub type Blobs<'a> = &'a dyn Fn(&Locator) -> Option<String>;

pub(crate) fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        Verdict::Fail => AnsiColor::Red.on_default().bold(),
        _ => AnsiColor::Yellow.on_default().bold(),
    }
}

pub fn tally(counts: Counts) -> String {
    let others = [
        (counts.fail, "failed"),
        (counts.error, "in error"),
        (counts.inconclusive, "inconclusive"),
        (counts.skipped, "not run"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    others.fold(format!("{} passed", counts.pass), |text, (count, word)| {
        format!("{text}, {count} {word}")
    })
}

fn laid_out(text: &str) -> String {
    Tree::parse(text, Limits::default().depth)
        .map_or_else(|_| text.to_owned(), |tree| indented(&tree))
}

pub(crate) fn group(
    summary: &Summary,
    group: &Group,
    blobs: Blobs<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Group { first, interaction, others, count, .. } = group;
    let Some(finding) = &interaction.finding else { return Ok(()) };
    let (style, verdict) =
        (style(interaction.verdict), interaction.verdict.to_string().to_uppercase());
    let what = format!("{}, {}", printable(&interaction.sender.kind), counted(*count, "sample"));
    writeln!(
        out,
        "\n{style}{verdict}{style:#} {BOLD}{}{BOLD:#}  ({what})",
        headline(interaction, finding)
    )?;
    let mut lines = details(first, interaction, finding, DIFFERENCES);
    let message = interaction
        .message
        .and_then(|at| blobs(&first.messages.get(at)?.blob))
        .map(|text| laid_out(&text));
    let message: Vec<&str> =
        message.iter().flat_map(|text| text.lines()).take(MESSAGE_LINES + 1).collect();
    for (at, line) in message.into_iter().enumerate() {
        let line = if at == MESSAGE_LINES { "…".into() } else { printable(&excerpt(line, 200)) };
        lines.push((if at == 0 { "message" } else { "" }, line));
    }
    lines.extend(summary.shrunk_lines(first.index));
    if !others.is_empty() {
        lines.push(("also", some_of(others, count - 1)));
    }
    lines.extend(first.reason.iter().map(|reason| ("chosen", printable(reason))));
    lines.push(("repeat", printable(&summary.repeat(&first.id))));
    lines.iter().try_for_each(|(label, line)| writeln!(out, "  {DIM}{label:<9}{DIM:#} {line}"))
}

/// The first few, of so many.
pub(crate) fn some_of(ids: &[String], count: usize) -> String {
    let named = &ids[..ids.len().min(5)];
    let more = Some(count.saturating_sub(named.len())).filter(|more| *more > 0);
    printable(&(named.join(", ") + &more.map_or(String::new(), |more| format!(" and {more} more"))))
}

fn suspect(suspect: &Suspect, out: &mut dyn Write) -> io::Result<()> {
    let Suspect { sender, probability, failures, samples, shared, .. } = suspect;
    let why = grounds(suspect);
    let (component, kind) = (printable(&sender.component), printable(&sender.kind));
    writeln!(out, "  {:>3.0}%  {BOLD}{component}{BOLD:#} {kind}  ({why})", probability * 100.0)?;
    if !shared.is_empty() {
        writeln!(out, "        only when {}", printable(&excerpt(&shared.join(" and "), 200)))?;
    }
    writeln!(out, "        {DIM}in {}{DIM:#}", some_of(samples, samples.len().max(*failures)))
}

pub(crate) fn confidence(confidence: f64) -> String {
    format!(
        "The chance that no other kind of message would fail in the samples that did not run is {:.1}%.",
        (confidence * 1000.0).floor().min(999.0) / 10.0
    )
}

/// What the order of the samples came to.
pub(crate) fn scheduling(summary: &Summary) -> Vec<String> {
    let effort = |Effort { samples, seconds }: Effort| {
        format!("{} ({:.2?})", counted(samples, "sample"), Duration::from_secs_f64(seconds))
    };
    let found = |Discovery { own, file_order, at_most }: Discovery| {
        format!(
            "Found after {}. File order would have taken {}{}.",
            effort(own),
            if at_most { "at most " } else { "" },
            effort(file_order)
        )
    };
    let lines = [
        summary.carried.as_ref().map(|(session, count)| {
            format!("{} carried over from the run {session}.", counted(*count, "verdict"))
        }),
        (!summary.flaky.is_empty()).then(|| {
            format!(
                "Flaky, since their verdicts flip with nothing changed: {}.",
                some_of(&summary.flaky, summary.flaky.len())
            )
        }),
        summary
            .tally
            .discovery()
            .filter(|_| summary.counts.judged() + summary.counts.skipped > 1)
            .map(found),
        summary.confidence.map(confidence),
        summary.explored.as_ref().map(|(tried, seed, saved)| {
            let found = if saved.is_empty() {
                "No new failure".into()
            } else {
                format!("Saved {}", saved.join(", "))
            };
            format!("Explored {} with --seed {seed}. {found}.", counted(*tried, "new sample"))
        }),
    ];
    lines.into_iter().flatten().collect()
}

pub fn write_summary(summary: &Summary, blobs: Blobs<'_>, out: &mut dyn Write) -> io::Result<()> {
    let groups = summary.causes();
    groups.iter().take(GROUPS).try_for_each(|(_, one)| group(summary, one, blobs, out))?;
    if groups.len() > GROUPS {
        writeln!(
            out,
            "\nand {}; --json and --junit list them all",
            counted(groups.len() - GROUPS, "more cause")
        )?;
    }
    if !summary.notes.is_empty() {
        writeln!(out)?;
        summary.notes.iter().try_for_each(|note| writeln!(out, "note: {}", printable(note)))?;
    }
    if (2..=GROUPS).contains(&summary.scenarios.len()) {
        let width = summary
            .scenarios
            .iter()
            .map(|(scenario, _)| scenario.name.chars().count())
            .max()
            .unwrap_or_default();
        writeln!(out)?;
        for (scenario, counts) in &summary.scenarios {
            writeln!(out, "  {:<width$}  {}", printable(&scenario.name), tally(*counts))?;
        }
    }
    crate::coverage::write(&summary.coverage, out)?;
    if !summary.suspects.is_empty() {
        writeln!(out, "\n{BOLD}Suspects{BOLD:#}")?;
    }
    summary.suspects.iter().take(GROUPS).try_for_each(|one| suspect(one, out))?;
    for (at, line) in scheduling(summary).into_iter().enumerate() {
        writeln!(out, "{}{}", if at == 0 { "\n" } else { "" }, printable(&line))?;
    }
    let warnings = summary.warnings();
    if !warnings.is_empty() {
        writeln!(out)?;
        warnings.iter().try_for_each(|(_, one)| writeln!(out, "warning: {}", printable(one)))?;
        writeln!(out, "  help: {}", crate::refusals::HELP)?;
        if summary.refusals.shut_us_out() {
            writeln!(
                out,
                "Most operations of a component accepted nothing, so the run cannot pass."
            )?;
        }
    }
    let (counts, took) = (summary.counts, Duration::from_micros(summary.micros));
    let style = style(match summary.outcome() {
        crate::Outcome::Passed if counts.skipped == 0 => Verdict::Pass,
        crate::Outcome::Failed => Verdict::Fail,
        _ => Verdict::Error,
    });
    let why = summary
        .cut_short()
        .map_or_else(String::new, |why| format!("; the run {}", printable(&why)));
    writeln!(
        out,
        "\n{style}{}{style:#} of {} in {took:.2?}{why}",
        tally(counts),
        counted(counts.judged() + counts.skipped, "sample")
    )
}

/// Every message of one sample, in the order that they passed.
pub fn write_conversation(
    result: &SampleResult,
    blobs: Blobs<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let style = style(result.verdict);
    writeln!(out, "{style}{}{style:#} {}", result.verdict, printable(&result.id))?;
    result.reason.iter().try_for_each(|reason| writeln!(out, "chosen: {}", printable(reason)))?;
    if result.messages.is_empty() {
        writeln!(
            out,
            "No messages are stored for it. They are kept for the first samples with each finding."
        )?;
    }
    for (at, Captured { from, to, kind, status, blob, .. }) in result.messages.iter().enumerate() {
        let status = status.map_or_else(String::new, |status| format!(", HTTP {status}"));
        writeln!(out, "\n{BOLD}{}{BOLD:#}", printable(&format!("{from} > {to}: {kind}{status}")))?;
        let about =
            result.interactions.iter().filter(|interaction| interaction.message == Some(at));
        for (interaction, finding) in about.filter_map(|i| Some((i, i.finding.as_ref()?))) {
            writeln!(
                out,
                "{style}{}{style:#} {}",
                interaction.verdict,
                headline(interaction, finding)
            )?;
        }
        laid_out(&blobs(blob).unwrap_or_default())
            .lines()
            .try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    Ok(())
}
