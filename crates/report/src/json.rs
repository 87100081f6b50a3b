//! The JSON report. It is written sample by sample, so its size is no burden.

use std::io::{self, Write};

use serde::Serialize;
use soapstone_protocol::{
    Captured, Cause, Doubt, Interaction, Mismatch, SampleResult, Sender, Verdict,
};
use soapstone_source::Place;

use crate::Summary;

#[derive(Serialize)]
struct SampleView<'a> {
    id: &'a str,
    verdict: Verdict,
    seconds: f64,
    reason: Option<&'a str>,
    interactions: Vec<InteractionView<'a>>,
    #[serde(flatten)]
    evidence: Option<Evidence<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

#[derive(Serialize)]
struct Evidence<'a> {
    row: &'a Option<Place>,
    values: std::collections::BTreeMap<&'a str, &'a str>,
    messages: &'a [Captured],
    repeat: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    shrunk: Option<serde_json::Value>,
}

#[derive(Serialize)]
struct InteractionView<'a> {
    #[serde(flatten)]
    sender: &'a Sender,
    verdict: Verdict,
    mismatches: &'a [Mismatch],
    #[serde(flatten)]
    finding: Option<FindingView<'a>>,
}

#[derive(Serialize)]
struct FindingView<'a> {
    cause: Cause,
    summary: String,
    hint: &'a Option<String>,
    status: Option<u16>,
    chain: &'a [String],
    source: &'a Option<Place>,
    message: Option<usize>,
    follows: &'a [Doubt],
}

fn interaction(interaction: &Interaction) -> InteractionView<'_> {
    InteractionView {
        sender: &interaction.sender,
        verdict: interaction.verdict,
        mismatches: interaction.finding.as_ref().map_or(&[], |finding| &finding.mismatches),
        finding: interaction.finding.as_ref().map(|finding| FindingView {
            cause: finding.cause,
            summary: format!("{} {}", interaction.sender.component, finding.summary),
            hint: &finding.hint,
            status: interaction.status,
            chain: &interaction.chain,
            source: &interaction.source,
            message: interaction.message,
            follows: &interaction.follows,
        }),
    }
}

fn sample<'a>(summary: &Summary, result: &'a SampleResult) -> SampleView<'a> {
    SampleView {
        id: &result.id,
        verdict: result.verdict,
        seconds: result.micros as f64 / 1e6,
        reason: result.reason.as_deref(),
        interactions: result.interactions.iter().map(interaction).collect(),
        evidence: (result.verdict != Verdict::Pass).then(|| Evidence {
            row: &result.row,
            values: result
                .values
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .collect(),
            messages: &result.messages,
            repeat: summary.repeat(&result.id),
            shrunk: summary
                .shrunk
                .get(&result.index)
                .map(|(request, calls)| serde_json::json!({"request": request, "calls": calls})),
        }),
        notes: &result.notes,
    }
}

fn field(out: &mut dyn Write, name: &str, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, " \"{name}\": {},", serde_json::to_string(value)?)
}

pub fn write_json(
    summary: &Summary,
    results: impl Iterator<Item = io::Result<SampleResult>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{{")?;
    field(out, "project", &summary.project)?;
    field(out, "session", &summary.session)?;
    field(out, "seconds", &(summary.micros as f64 / 1e6))?;
    field(out, "stopped", &summary.cut_short())?;
    field(out, "complete", &(summary.cut_short().is_none() && summary.counts.skipped == 0))?;
    field(out, "confidence", &summary.confidence)?;
    field(out, "resumed", &summary.carried.as_ref().map(|(session, _)| session))?;
    field(out, "counts", &summary.counts)?;
    field(out, "suspects", &summary.suspects)?;
    field(out, "coverage", &summary.coverage)?;
    field(out, "flaky", &summary.flaky)?;
    let warnings = summary.warnings().into_iter().map(|(_, words)| words);
    field(out, "warnings", &warnings.collect::<Vec<_>>())?;
    field(out, "discovery", &summary.tally.discovery())?;
    if let Some((tried, seed, saved)) = &summary.explored {
        field(
            out,
            "explored",
            &serde_json::json!({"samples": tried, "seed": seed, "saved": saved}),
        )?;
    }
    write!(out, " \"samples\": [")?;
    let mut line = Vec::new();
    for (position, result) in results.enumerate() {
        line.clear();
        line.extend(if position == 0 { "\n  " } else { ",\n  " }.bytes());
        serde_json::to_writer(&mut line, &sample(summary, &result?))?;
        out.write_all(&line)?;
    }
    writeln!(out, "\n ]\n}}")
}
