//! Views of a compatibility matrix's [`Findings`], and of its simulations.

mod json;
mod page;
mod pairs;
mod simulated;
mod terminal;
mod words;

use std::io::{self, Write};

use soapstone_matrix::{Findings, Progress, Standing};
use soapstone_protocol::{Counts, Format, Verdict};

pub use page::body;
pub use simulated::{Simulations, Trial};
pub use terminal::write_terminal;
pub use words::title;

use crate::markdown::{code, mark, table};
use crate::{Outcome, junit, printable};

/// How many points of a curve are given.
const POINTS: usize = 60;

/// An instance that was never reached says nothing for the versions, so it is inconclusive.
fn counts_of(progress: Progress) -> Counts {
    let Progress { passed, failed, errors, blocked, untested, .. } = progress;
    Counts { pass: passed, fail: failed, error: errors, inconclusive: untested, skipped: blocked }
}

pub fn counts(findings: &Findings) -> Counts {
    counts_of(findings.progress())
}

pub fn outcome(findings: &Findings) -> Outcome {
    match findings.progress() {
        Progress { failed: 1.., .. } => Outcome::Failed,
        Progress { passed: passed @ 1.., instances, .. } if passed == instances => Outcome::Passed,
        _ => Outcome::Undecided,
    }
}

fn verdict(standing: Standing) -> Verdict {
    match standing {
        Standing::Passed => Verdict::Pass,
        Standing::Failed => Verdict::Fail,
        Standing::Error => Verdict::Inconclusive,
        Standing::Blocked | Standing::Untested => Verdict::None,
    }
}

/// A suite for each component, and a case for each instance.
fn write_junit(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let (model, reasons) = (&findings.model, words::Reasons::of(findings));
    let mut suites = vec![(Progress::default(), 0, Vec::new()); model.components.len()];
    for (instance, &standing) in findings.standings.iter().enumerate() {
        let component = model.instances()[instance].release.component;
        let class = printable(&format!("{}.{}", findings.name, model.components[component].name));
        let record = findings.records[instance].as_deref();
        let micros = record.map_or(0, |record| (record.built.seconds() * 1e6) as u64);
        let (progress, time, cases) = &mut suites[component];
        progress.add(standing);
        *time = micros.saturating_add(*time);
        let tag = match standing {
            Standing::Passed => None,
            Standing::Failed => Some("failure"),
            Standing::Error | Standing::Untested => Some("error"),
            Standing::Blocked => Some("skipped"),
        };
        let lines = record.filter(|_| tag.is_some()).map(words::evidence).unwrap_or_default();
        let lines = lines.iter().map(|(label, line)| format!("{label:<9} {}\n", printable(line)));
        let (message, text) = (printable(reasons.of_instance(instance)), lines.collect::<String>());
        let outcome = tag.map(|tag| (tag, [("message", &*message), ("type", "")], &*text));
        junit::case(cases, &class, &model.describe(instance), micros, outcome)?;
    }
    let suites = model.components.iter().zip(suites);
    let suites: Vec<junit::Suite> = suites
        .map(|(one, (progress, time, cases))| (one.name.clone(), counts_of(progress), time, cases))
        .collect();
    junit::write_suites(
        (&findings.name, counts(findings), (findings.seconds * 1e6) as u64),
        &suites,
        out,
    )
}

fn write_markdown(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let tally = words::tally(findings.progress());
    writeln!(
        out,
        "## {} {}\n\nOf its instances, **{tally}**.",
        mark(outcome(findings)),
        code(&findings.name)
    )?;
    let failures = findings.explanations.iter().map(|one| {
        let doubts = words::doubts(&findings.model, one)
            .into_iter()
            .map(|(label, text)| format!("{label}: {}", code(&text)));
        let finding = code(&words::explanation(&findings.model, one));
        vec![finding, one.failures.len().to_string(), doubts.collect::<Vec<_>>().join("; ")]
    });
    table(("Failures", &["Finding", "Instances", "Notes"]), failures, out)?;
    let obstacles = findings.obstacles.iter().map(|one| {
        let [blocked, why] = [words::blocked(&findings.model, one), words::obstacle(findings, one)];
        vec![code(&blocked), one.blocked.len().to_string(), code(&why)]
    });
    table(("What cannot be tested", &["Of", "Instances", "Because"]), obstacles, out)
}

pub fn write(format: Format, findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Json => json::write(findings, out),
        Format::Junit => write_junit(findings, out),
        Format::Html => page::write(findings, out),
        Format::Markdown => write_markdown(findings, out),
    }
}
