//! A finding in words, the same in every view.

use soapstone_protocol::{Cause, Doubt, Finding, Interaction, SampleResult};
use soapstone_source::{counted, excerpt};

/// How many differences of one message are listed. The JSON report has all.
pub(crate) const DIFFERENCES: usize = 20;

/// Whether a character would steer whatever shows it, and so is written as its escape.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

/// Text from a service or a data file, with nothing in it that a terminal or XML would act on. Nor
/// does a CI server find a command in it, such as `::error::` or `##vso[`.
pub fn printable(text: &str) -> String {
    let (mut out, indent) =
        (String::with_capacity(text.len()), text.len() - text.trim_start().len());
    for (at, c) in text.char_indices() {
        let after = |mark: &str| text[at..].strip_prefix(mark);
        let is_command = match c {
            ':' => {
                at == indent
                    && after("::").is_some_and(|rest| rest.starts_with(char::is_alphabetic))
            }
            '#' => after("##")
                .is_some_and(|rest| rest.trim_start_matches(char::is_alphabetic).starts_with('[')),
            _ => false,
        };
        match c {
            _ if is_command => out.extend(c.escape_unicode()),
            _ if is_unsafe(c) => out.extend(c.escape_default()),
            _ => out.push(c),
        }
    }
    out
}

/// What went wrong, in two or three words.
pub(crate) fn cause_words(cause: Cause) -> &'static str {
    match cause {
        Cause::Mismatch => "wrong content",
        Cause::SchemaViolation => "breaks its contract",
        Cause::UnexpectedFault => "unexpected fault",
        Cause::MissingFault => "missing fault",
        Cause::WrongState => "wrong state",
        Cause::BrokenMessage => "broken message",
        Cause::Insecure => "not secure",
        Cause::MissingCall => "missing call",
        Cause::UnexpectedCall => "unexpected call",
        Cause::RepeatedCall => "repeated call",
        Cause::CallOutOfOrder => "out of order",
        Cause::NoAnswer => "no answer",
        Cause::TooSlow => "too slow",
        Cause::Environment => "environment error",
        Cause::Interrupted => "interrupted",
        Cause::NotJudged => "not judged",
    }
}

/// Why an earlier message shares the suspicion.
pub(crate) fn caveat(Doubt { sender, observed, .. }: &Doubt) -> String {
    let how = if *observed { "was only partly checked" } else { "was not checked" };
    format!("this may follow from {} {}, which {how}", sender.component, sender.kind)
}

pub(crate) fn headline(interaction: &Interaction, finding: &Finding) -> String {
    printable(&format!("{} {}", interaction.sender.component, finding.summary))
}

/// The details of a finding, as labelled lines, with at `most` so many differences.
pub(crate) fn details(
    result: &SampleResult,
    interaction: &Interaction,
    finding: &Finding,
    most: usize,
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
    for mismatch in finding.mismatches.iter().take(most) {
        lines.push(("path", format!("{}{}", mismatch.path, at(&mismatch.source))));
        lines
            .extend([("expected", mismatch.expected.clone()), ("actual", mismatch.actual.clone())]);
        lines.extend(mismatch.rule.clone().map(|rule| ("rule", rule)));
    }
    let more = finding.mismatches.len().saturating_sub(most);
    lines.extend(
        (more > 0).then(|| ("", format!("and at least {}", counted(more, "more difference")))),
    );
    lines.extend(interaction.follows.iter().map(|doubt| ("caveat", caveat(doubt))));
    lines.extend(finding.hint.clone().map(|hint| ("hint", hint)));
    lines.into_iter().map(|(label, text)| (label, printable(&text))).collect()
}
