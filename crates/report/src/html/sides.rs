//! The expected and the actual message side by side, with what differs marked.

use std::ops::Range;

use soapstone_protocol::{Cause, Finding, Interaction, SampleResult};
use soapstone_source::excerpt;

use super::Html;
use super::edits::{Edit, Laid, line_start};
use crate::explain::DIFFERENCES;
use crate::{Blobs, markup};

/// How many lines are shown at each end of a long stretch that does not differ, and of one that does.
const CONTEXT: usize = 5;
const CHANGED: usize = 20;
const LONGEST_LINE: usize = 400;

/// A text's first and last lines, as many of each as `ends`.
pub(super) fn clipped(text: &str, ends: usize) -> Html {
    let (mut lines, count) = (Vec::<String>::new(), text.split('\n').count());
    let left_out = ends..count.saturating_sub(ends);
    for (at, line) in text.split('\n').enumerate() {
        if left_out.len() < 3 || !left_out.contains(&at) {
            let line = excerpt(line.trim_end_matches('\r'), LONGEST_LINE);
            let code = line.trim_start_matches('\t');
            lines.push(markup!("{}{}", "  ".repeat(line.len() - code.len()), code).into());
        } else if at == ends {
            lines.push(markup!("<span class='fold'>⋯ {} lines ⋯</span>", left_out.len()).into());
        }
    }
    Html::trusted(lines.join("\n"))
}

fn cell(class: &str, content: Html) -> Html {
    markup!("<td class='{}'><pre>{}</pre></td>", class, content)
}

fn differing(expected: Html, actual: Html) -> Html {
    markup!("<tr class='differs'>{}{}</tr>", cell("expected", expected), cell("actual", actual))
}

fn absent(words: &str) -> Html {
    markup!("<span class='fold'>({})</span>", words)
}

fn same(text: &str) -> Html {
    clipped(text.strip_suffix('\n').unwrap_or(text), CONTEXT)
        .within(|lines| markup!("<tr>{}{}</tr>", cell("same", lines.clone()), cell("same", lines)))
}

/// The whole lines that an edit touches. One that adds lines touches none.
fn lines_of(text: &str, (range, _): &Edit) -> Range<usize> {
    let start = line_start(text, range.start);
    let end = text[range.end..].find('\n').map_or(text.len(), |end| range.end + end + 1);
    start..if start == range.end { start } else { end }
}

/// The rows of a text that some edits would put right.
fn rows(text: &str, mut edits: Vec<Edit>) -> Html {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    edits.dedup_by(|next, one| {
        next.0.start < one.0.end || next.0 == one.0 && !one.1.ends_with('\n')
    });
    let (mut rows, mut shown) = (Html::default(), 0);
    let marked = |text: &str| {
        let (text, is_line) = text.strip_suffix('\n').map_or((text, false), |text| (text, true));
        let class = (text.contains('\n') || is_line).then_some("lines");
        markup!(
            "<mark class='{}'>{}</mark>{}",
            class,
            clipped(text, CHANGED),
            is_line.then(|| markup!("\n"))
        )
    };
    for hunk in edits.chunk_by(|one, next| lines_of(text, next).start < lines_of(text, one).end) {
        let lines = lines_of(text, &hunk[0]).start..lines_of(text, &hunk[hunk.len() - 1]).end;
        let (mut expected, mut actual, mut copied) =
            (Html::default(), Html::default(), lines.start);
        for (range, wanted) in hunk {
            let before = clipped(&text[copied..range.start], CHANGED);
            expected += markup!("{}{}", before, marked(wanted));
            actual += markup!("{}{}", before, marked(&text[range.clone()]));
            copied = range.end;
        }
        let after = clipped(text[copied..lines.end].trim_end(), CHANGED);
        let actual =
            if lines.is_empty() { absent("absent") } else { markup!("{}{}", actual, after) };
        rows += same(&text[shown..lines.start]);
        rows += differing(markup!("{}{}", expected, after), actual);
        shown = lines.end;
    }
    markup!("{}{}", rows, same(&text[shown..]))
}

/// The message that shows a finding, and its edits. A wrong state shows in a later answer.
fn differences(
    (result, interaction, finding): (&SampleResult, &Interaction, &Finding),
    blobs: Blobs<'_>,
) -> Option<(usize, Laid, Vec<Edit>)> {
    let (mismatches, own) =
        (&finding.mismatches[..finding.mismatches.len().min(DIFFERENCES)], interaction.message);
    let is_state = finding.cause == Cause::WrongState;
    // The provider of a call on an unobserved wire has no message of its own.
    let later = result.messages.iter().enumerate().skip(own.unwrap_or(0)).filter(|(_, message)| {
        is_state && message.state && message.from == interaction.sender.component
    });
    let read = |at: usize| {
        let laid = Laid::of(&blobs(&result.messages.get(at)?.blob)?);
        let edits = laid.edits(mismatches);
        Some((at, laid, edits))
    };
    let state = later.take(8).filter_map(|(at, _)| read(at)).find(|(.., edits)| !edits.is_empty());
    state.or_else(|| read(own?))
}

/// Nothing if no message was kept.
pub(super) fn sides(result: &SampleResult, interaction: &Interaction, blobs: Blobs<'_>) -> Html {
    let Some(finding) = &interaction.finding else { return Html::default() };
    let found = differences((result, interaction, finding), blobs);
    let message = found.as_ref().map(|(at, ..)| &result.messages[*at]);
    let oracle = interaction.expected.as_deref().map(Laid::of);
    let whole = |laid: &Laid| clipped(laid.text.trim_end(), CHANGED);
    let rows = match (found, oracle) {
        (None, None) => return Html::default(),
        (None, Some(_)) if interaction.message.is_some() => return Html::default(),
        (None, Some(oracle)) => differing(whole(&oracle), absent("no message came")),
        (Some((_, laid, _)), Some(oracle)) => match (oracle.content(), laid.content()) {
            (wanted, found) if wanted.start > 0 && found.start > 0 => {
                rows(&laid.text, vec![(found, oracle.text[wanted].into())])
            }
            _ => differing(whole(&oracle), whole(&laid)),
        },
        (Some((_, laid, _)), None)
            if matches!(finding.cause, Cause::UnexpectedCall | Cause::RepeatedCall) =>
        {
            differing(absent("no such call"), whole(&laid))
        }
        (Some((_, laid, edits)), None) if edits.is_empty() => {
            return whole(&laid).within(|text| markup!("<pre class='message'>{}</pre>", text));
        }
        (Some((_, laid, edits)), None) => rows(&laid.text, edits),
    };
    let about = message.map(|message| {
        let status = message.status.map(|status| format!(", HTTP {status}"));
        markup!(" <span class='soft'>{} from {}{}</span>", message.kind, message.from, status)
    });
    markup!(
        "<table class='sides'><thead><tr><th scope='col' class='expected'>Expected</th>\
         <th scope='col' class='actual'>Actual{}</th></tr></thead><tbody>{}</tbody></table>",
        about,
        rows
    )
}
