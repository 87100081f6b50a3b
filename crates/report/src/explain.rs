//! A finding in words, the same on a terminal and in JUnit.

use soapstone_protocol::{Finding, Interaction, SampleResult};
use soapstone_source::excerpt;

/// How many differences of one message are listed. The JSON report has all.
const DIFFERENCES: usize = 20;

/// Text from a service or a data file, with nothing in it that a terminal or XML would act on.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
    };
    text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
        if is_unsafe(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
        out
    })
}

pub(crate) fn headline(interaction: &Interaction, finding: &Finding) -> String {
    printable(&format!("{} {}", interaction.sender.component, finding.summary))
}

/// The details of a finding, as labelled lines.
pub(crate) fn details(
    result: &SampleResult,
    interaction: &Interaction,
    finding: &Finding,
) -> Vec<(&'static str, String)> {
    let at = |place: &Option<_>| {
        place
            .as_ref()
            .map_or_else(String::new, |place: &soapstone_source::Place| format!("  ({place})"))
    };
    let mut lines = vec![("sample", format!("{}{}", result.id, at(&result.row)))];
    if !result.values.is_empty() {
        let values: Vec<String> = result
            .values
            .iter()
            .map(|(name, value)| format!("{name}={}", excerpt(value, 60)))
            .collect();
        lines.push(("values", excerpt(&values.join(" "), 400)));
    }
    match (&interaction.chain[..], &interaction.source) {
        ([], None) => {}
        ([], Some(place)) => lines.push(("source", place.to_string())),
        (chain, source) => lines.push(("calls", format!("{}{}", chain.join(" > "), at(source)))),
    }
    lines.extend(
        interaction
            .status
            .filter(|status| *status != 200)
            .map(|status| ("status", format!("HTTP {status}"))),
    );
    for mismatch in finding.mismatches.iter().take(DIFFERENCES) {
        lines.push(("path", format!("{}{}", mismatch.path, at(&mismatch.source))));
        lines
            .extend([("expected", mismatch.expected.clone()), ("actual", mismatch.actual.clone())]);
        lines.extend(mismatch.rule.clone().map(|rule| ("rule", rule)));
    }
    let more = finding.mismatches.len().saturating_sub(DIFFERENCES);
    lines.extend((more > 0).then(|| ("", format!("and at least {more} more differences"))));
    for doubt in &interaction.follows {
        let how = if doubt.observed { "was only partly checked" } else { "was not checked" };
        lines.push((
            "caveat",
            format!(
                "this may follow from {} {}, which {how}",
                doubt.sender.component, doubt.sender.kind
            ),
        ));
    }
    lines.extend(finding.hint.clone().map(|hint| ("hint", hint)));
    lines.into_iter().map(|(label, text)| (label, printable(&text))).collect()
}
