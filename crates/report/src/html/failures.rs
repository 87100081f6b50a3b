//! What did not pass, grouped by cause, each with the first sample that shows it.

use std::cell::Cell;

use soapstone_protocol::{Captured, Interaction, Mismatch, SampleResult, Verdict};
use soapstone_source::{Place, counted, excerpt, number};

use super::Html;
use super::edits::Laid;
use super::markup::{badge, facts, prose, sample_link, sample_links, section, table};
use super::sequence::diagram;
use super::sides::{clipped, sides};
use super::steps::steps;
use crate::blame::samples;
use crate::explain::{DIFFERENCES, cause_words, caveat};
use crate::summary::Group;
use crate::{Blobs, Summary, markup};

/// How many causes are open at first, are shown in full, and are named.
const OPEN: usize = 3;
const IN_FULL: usize = 50;
const NAMED: usize = 500;
/// The bytes that the conversations of one part of a report may take.
const ROOM: usize = 4 << 20;
/// How many messages of a sample are shown, how many lines at each end of one, and how many values.
const MESSAGES: usize = 100;
const LINES: usize = 100;
pub(super) const VALUES: usize = 30;

/// Shows samples with their messages, for as long as there is room.
pub(super) struct Exhibits<'a> {
    summary: &'a Summary,
    blobs: Blobs<'a>,
    room: Cell<usize>,
}

fn place(place: Option<&Place>) -> Html {
    markup!("{}", place.map(|place| markup!("<span class='place'>{}</span>", place.to_string())))
}

fn mismatches(all: &[Mismatch]) -> Html {
    let row = |Mismatch { path, expected, actual, source, rule }: &Mismatch| {
        markup!(
            "<td><code>{}</code>{}{}</td><td><code class='expected'>{}</code></td><td><code class='actual'>{}</code></td>",
            excerpt(path, 400),
            place(source.as_ref()),
            rule.as_ref().map(|rule| markup!("<span class='place'>{}</span>", excerpt(rule, 400))),
            excerpt(expected, 400),
            excerpt(actual, 400)
        )
    };
    let more = all.len().checked_sub(DIFFERENCES).filter(|more| *more > 0);
    markup!(
        "<div class='differences'>{}{}</div>",
        table(
            "Differences",
            &["Where", "Expected", "Actual"],
            all.iter().take(DIFFERENCES).map(row)
        ),
        more.map(|more| markup!(
            "<p class='soft'>And at least {}.</p>",
            counted(more, "more difference")
        ))
    )
}

fn pairs<'a>(all: impl Iterator<Item = (&'a str, Html)>) -> Html {
    let pair = |(name, value)| markup!("<li><code>{}</code> {}</li>", excerpt(name, 60), value);
    all.take(VALUES)
        .map(pair)
        .collect::<Html>()
        .within(|items| markup!("<ul class='values'>{}</ul>", items))
}

impl<'a> Exhibits<'a> {
    pub(super) fn new(summary: &'a Summary, blobs: Blobs<'a>) -> Self {
        Self { summary, blobs, room: ROOM.into() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.room.get() > 0
    }

    pub(super) fn spend(&self, html: Html) -> Html {
        self.room.set(self.room.get().saturating_sub(html.len()));
        html
    }

    /// What differs, and what may explain it.
    pub(super) fn finding(&self, result: &SampleResult, interaction: &Interaction) -> Html {
        let Some(finding) = &interaction.finding else { return Html::default() };
        let notes = finding.hint.iter().map(|hint| ("Hint", hint.clone()));
        let notes =
            notes.chain(interaction.follows.iter().take(10).map(|doubt| ("Caveat", caveat(doubt))));
        let note = |(label, text): (&str, String)| {
            markup!("<p class='notice'><b>{}:</b> {}</p>", label, prose(&excerpt(&text, 600)))
        };
        self.spend(markup!(
            "{}{}{}",
            (!finding.mismatches.is_empty()).then(|| mismatches(&finding.mismatches)),
            notes.map(note).collect::<Html>(),
            sides(result, interaction, self.blobs)
        ))
    }

    fn conversation(&self, result: &SampleResult) -> Html {
        let message = |Captured { from, to, kind, status, blob, .. }: &Captured| {
            let text = self.has_room().then(|| (self.blobs)(blob)).flatten();
            let text = text.map(|text| clipped(Laid::of(&text).text.trim_end(), LINES));
            self.spend(markup!(
                "<li><p>{} → {} <code>{}</code> <span class='soft'>{}</span></p>{}</li>",
                from,
                to,
                kind,
                status.map(|status| format!("HTTP {status}")),
                text.map_or_else(
                    || markup!("<p class='soft'>It is not in this report.</p>"),
                    |text| text.within(|text| markup!("<pre class='message'>{}</pre>", text))
                )
            ))
        };
        let count = result.messages.len();
        result.messages.iter().take(MESSAGES).map(message).collect::<Html>().within(|items| {
            let title =
                if count > MESSAGES { format!("The first {MESSAGES} of") } else { "All of".into() };
            let title = if count == 1 {
                "Its message".into()
            } else {
                format!("{title} its {count} messages")
            };
            markup!(
                "<details><summary>{}</summary><ol class='conversation'>{}</ol></details>",
                title,
                items
            )
        })
    }

    /// A sample's diagram, its facts with some `more` before them, and its messages.
    pub(super) fn sample(
        &self,
        result: &SampleResult,
        interaction: Option<&Interaction>,
        more: Vec<(&str, Html)>,
    ) -> Html {
        let (summary, plan) = (self.summary, self.summary.plan(result.index).unwrap_or_default().1);
        let values = result
            .values
            .iter()
            .map(|(name, value)| (&**name, markup!("= <code>{}</code>", excerpt(value, 120))));
        let calls = interaction
            .map(|one| markup!("{}{}", one.chain.join(" → "), place(one.source.as_ref())));
        let own = [
            ("Sample", markup!("{}{}", sample_link(&result.id), place(result.row.as_ref()))),
            ("Values", pairs(values)),
            ("Calls", calls.unwrap_or_default()),
            ("Chosen", markup!("{}", result.reason)),
            (
                "Notes",
                result
                    .notes
                    .iter()
                    .take(10)
                    .map(|note| markup!("<p>{}</p>", excerpt(note, 400)))
                    .collect(),
            ),
        ];
        let shrunk = summary.shrunk.get(&result.index).map(|(request, calls)| {
            markup!(
                "<h4>The smallest request that fails in the same way <span class='soft'>found in {}</span></h4>\
                 <pre class='message'>{}</pre>",
                counted(*calls, "more call"),
                clipped(request.trim_end(), LINES)
            )
        });
        let shown = self.spend(markup!(
            "<div class='story'>{}{}</div>{}<p class='repeat'><span class='soft'>Repeat it</span> <code>{}</code> \
             <button type='button' class='needs-script' data-copy>Copy</button></p>",
            diagram(&steps(plan, Some(result))),
            facts(more.into_iter().chain(own)),
            shrunk,
            summary.repeat(&result.id)
        ));
        markup!("{}{}", shown, self.conversation(result))
    }

    /// What the samples of a group share.
    fn shared(&self, at: usize, group: &Group) -> Vec<(&'static str, Html)> {
        let Group { interaction, others, count, inputs, .. } = group;
        let suspect =
            self.summary.suspects.iter().find(|suspect| suspect.sender == interaction.sender);
        let when =
            suspect.filter(|one| !one.shared.is_empty() && interaction.verdict == Verdict::Fail);
        let when =
            when.map(|suspect| markup!("<b>{}</b>", excerpt(&suspect.shared.join(" and "), 200)));
        let shared = inputs
            .shared()
            .filter(|_| *count > 1)
            .map(|(name, words)| (name, markup!("{}", words)));
        let others = sample_links(others, count - 1).within(|links| {
            markup!(
                "{} <a class='list-link' data-cause='{}'>List all {}</a>",
                links,
                at,
                number(*count)
            )
        });
        vec![
            ("Only when", when.unwrap_or_default()),
            ("In common", pairs(shared)),
            ("Also in", others),
        ]
    }

    fn cause(&self, position: usize, (at, group): (usize, &Group)) -> Html {
        let Group { first, interaction, count, .. } = group;
        let Some(finding) = &interaction.finding else { return Html::default() };
        let content = match position < IN_FULL && self.has_room() {
            true => markup!(
                "{}{}",
                self.finding(first, interaction),
                self.sample(first, Some(interaction), self.shared(at, group))
            ),
            false => markup!(
                "{}{}",
                mismatches(&finding.mismatches[..finding.mismatches.len().min(1)]),
                facts(
                    [("Sample", sample_link(&first.id))].into_iter().chain(self.shared(at, group))
                )
            ),
        };
        markup!(
            "<details class='cause card {0}' id='cause-{1}'{2}><summary>{3}<h3>{4} {5}</h3>\
             <span class='soft'><code>{6}</code> · {7} · {8}</span></summary><div class='content'>{9}</div></details>\n",
            interaction.verdict,
            at,
            (position < OPEN).then_some(" open"),
            badge(interaction.verdict),
            interaction.sender.component,
            excerpt(&finding.summary, 600),
            interaction.sender.kind,
            cause_words(finding.cause),
            samples(*count),
            content
        )
    }
}

/// Each cause once: failures first, and then errors and what could not be judged.
pub(super) fn cards(summary: &Summary, blobs: Blobs<'_>) -> Html {
    let (exhibits, causes) = (Exhibits::new(summary, blobs), summary.causes());
    let more = causes.len().checked_sub(NAMED).filter(|more| *more > 0);
    let cards = causes
        .into_iter()
        .take(NAMED)
        .enumerate()
        .map(|(position, one)| exhibits.cause(position, one));
    markup!(
        "{}{}",
        cards.collect::<Html>(),
        more.map(|more| markup!(
            "<p class='soft'>And {}, among the samples.</p>",
            counted(more, "more cause")
        ))
    )
}

/// The section that holds the causes.
pub fn failures(summary: &Summary, blobs: Blobs<'_>) -> Html {
    section(
        "failures",
        if summary.counts.fail > 0 { "Failures, by cause" } else { "What could not be judged" },
        cards(summary, blobs),
    )
}
