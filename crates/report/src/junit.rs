//! The JUnit report: a suite for each scenario, and a case for each sample.
//!
//! A sample that could not be judged is an error, not a skip, so that no CI shows it as harmless.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use soapstone_protocol::{Counts, SampleResult, Verdict};

use crate::explain::{DIFFERENCES, details, headline};
use crate::{Summary, printable};

fn seconds(micros: u64) -> String {
    format!("{:.3}", micros as f64 / 1e6)
}

/// A name, with its counts and its microseconds.
type Totals<'a> = (&'a str, Counts, u64);

fn totals((name, counts, micros): Totals<'_>) -> [(&'static str, String); 6] {
    [
        ("name", printable(name)),
        ("tests", (counts.judged() + counts.skipped).to_string()),
        ("failures", counts.fail.to_string()),
        ("errors", (counts.error + counts.inconclusive).to_string()),
        ("skipped", counts.skipped.to_string()),
        ("time", seconds(micros)),
    ]
}

/// Why a case did not pass: its element's name, attributes and text.
type Outcome<'a> = (&'a str, [(&'a str, &'a str); 2], &'a str);

pub(crate) fn case(
    out: &mut Vec<u8>,
    class: &str,
    id: &str,
    micros: u64,
    outcome: Option<Outcome<'_>>,
) -> io::Result<()> {
    out.extend(b"\n    ");
    let mut writer = Writer::new(out);
    let (id, time) = (printable(id), seconds(micros));
    let case = writer.create_element("testcase").with_attributes([
        ("classname", class),
        ("name", &id),
        ("time", &time),
    ]);
    match outcome {
        None => case.write_empty(),
        Some((tag, attributes, text)) => case.write_inner_content(|writer| {
            let element = writer
                .create_element(tag)
                .with_attributes(attributes.into_iter().filter(|a| !a.1.is_empty()));
            element.write_text_content(BytesText::new(text)).map(drop)
        }),
    }
    .map(drop)
}

fn judged(
    out: &mut Vec<u8>,
    summary: &Summary,
    class: &str,
    result: &SampleResult,
) -> io::Result<()> {
    let Some((decisive, finding)) = result.decisive() else {
        return case(out, class, &result.id, result.micros, None);
    };
    let mut text = String::new();
    for (interaction, finding) in
        result.interactions.iter().filter_map(|i| Some((i, i.finding.as_ref()?)))
    {
        text.extend([&headline(interaction, finding), "\n"]);
        text.extend(
            details(result, interaction, finding, DIFFERENCES)
                .iter()
                .map(|(label, line)| format!("  {label:<9} {line}\n")),
        );
    }
    let shrunk = summary.shrunk_lines(result.index).into_iter();
    text.extend(shrunk.map(|(label, line)| format!("  {label:<9} {line}\n")));
    text.extend(["repeat: ", &printable(&summary.repeat(&result.id))]);
    let tag = if result.verdict == Verdict::Fail { "failure" } else { "error" };
    let (message, kind) = (headline(decisive, finding), format!("{:?}", finding.cause));
    case(
        out,
        class,
        &result.id,
        result.micros,
        Some((tag, [("message", &message), ("type", &kind)], &text)),
    )
}

pub fn write_junit(
    summary: &Summary,
    results: impl Iterator<Item = io::Result<SampleResult>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_suites(
        (&summary.project, summary.counts, summary.micros),
        &suites(summary, "", results)?,
        out,
    )
}

/// A suite's name, its counts, its microseconds, and its cases as they are written.
pub(crate) type Suite = (String, Counts, u64, Vec<u8>);

/// `prefix` goes before each scenario's name.
pub(crate) fn suites(
    summary: &Summary,
    prefix: &str,
    results: impl Iterator<Item = io::Result<SampleResult>>,
) -> io::Result<Vec<Suite>> {
    let class = |scenario: usize| {
        printable(&format!("{}.{prefix}{}", summary.project, summary.scenarios[scenario].0.name))
    };
    let mut suites: Vec<(String, Vec<u8>, u64)> =
        (0..summary.scenarios.len()).map(|at| (class(at), Vec::new(), 0)).collect();
    for result in results {
        let result = result?;
        let (class, cases, micros) = &mut suites[summary.scenario_of(result.index)];
        *micros += result.micros;
        judged(cases, summary, class, &result)?;
    }
    let reason = printable(&format!("the run {}", summary.cut_short().unwrap_or_default()));
    for (scenario, id) in summary.skipped() {
        let (class, cases, _) = &mut suites[scenario];
        case(cases, class, &id, 0, Some(("skipped", [("message", &reason), ("type", "")], "")))?;
    }
    // A scenario has at most one, since only those of one call count.
    for (scenario, words) in summary.warnings() {
        let cases = &mut suites[scenario].1;
        cases.extend(b"\n    ");
        let text = printable(&format!("warning: {words}"));
        Writer::new(cases)
            .create_element("system-err")
            .write_text_content(BytesText::new(&text))?;
    }
    let named =
        summary.scenarios.iter().zip(suites).map(|((scenario, counts), (_, cases, micros))| {
            (format!("{prefix}{}", scenario.name), *counts, micros, cases)
        });
    Ok(named.collect())
}

pub(crate) fn write_suites(
    all: Totals<'_>,
    suites: &[Suite],
    out: &mut dyn Write,
) -> io::Result<()> {
    let suites = suites
        .iter()
        .map(|(name, counts, micros, cases)| ((&**name, *counts, *micros), &cases[..]));
    document(all, &suites.collect::<Vec<_>>(), out)
}

/// Each suite comes with its cases as they are written.
pub(crate) fn document(
    all: Totals<'_>,
    suites: &[(Totals<'_>, &[u8])],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = Writer::new(out);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.get_mut().write_all(b"\n")?;
    let all = totals(all);
    let root = writer
        .create_element("testsuites")
        .with_attributes(all.iter().map(|(name, value)| (*name, &**value)));
    root.write_inner_content(|writer| {
        for &(own, cases) in suites {
            writer.get_mut().write_all(b"\n  ")?;
            let own = totals(own);
            let suite = writer
                .create_element("testsuite")
                .with_attributes(own.iter().map(|(name, value)| (*name, &**value)));
            suite.write_inner_content(|writer| {
                [cases, b"\n  "].iter().try_for_each(|part| writer.get_mut().write_all(part))
            })?;
        }
        writer.get_mut().write_all(b"\n")
    })?;
    writer.get_mut().write_all(b"\n")
}
