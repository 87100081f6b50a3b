//! Every sample, as data that the script lists a page at a time.
//!
//! Each text is written once, and samples that went the same way share a diagram. `report.js`
//! describes the data.

use std::collections::HashMap;
use std::fmt::Write;
use std::io;

use soapstone_protocol::{Cause, Interaction, SampleResult, Sender, Verdict};
use soapstone_source::excerpt;

use super::failures::{Exhibits, VALUES};
use super::markup::section;
use super::sequence::diagram;
use super::steps::steps;
use super::{Html, tables};
use crate::explain::{cause_words, is_unsafe};
use crate::{Blobs, Summary, markup};

/// The bytes that the samples' findings and values may take, their reasons, and their diagrams.
const DETAILS_ROOM: usize = 12 << 20;
const REASONS_ROOM: usize = 4 << 20;
const DIAGRAMS_ROOM: usize = 8 << 20;
/// How many findings of a sample are listed, and how many differences of each.
const FINDINGS: usize = 5;
const DIFFERENCES: usize = 5;

/// All that a diagram is drawn from: a plan, the sample's verdict, and what became of each slot.
type Shape = (Option<usize>, Verdict, Vec<(Option<usize>, Verdict, Option<(Sender, Cause)>)>);

#[derive(Default)]
struct Texts {
    numbers: HashMap<String, usize>,
    /// The items of a JSON list, each after a comma.
    list: String,
}

impl Texts {
    /// The empty text is number 0.
    fn number(&mut self, text: &str) -> usize {
        if let Some(&known) = self.numbers.get(text).or(text.is_empty().then_some(&0)) {
            return known;
        }
        self.list.push_str(",\"");
        for c in text.chars() {
            match c {
                // With no `<`, nothing can end the element that holds the data.
                '"' | '\\' | '<' => _ = write!(self.list, "\\u{:04x}", u32::from(c)),
                _ if is_unsafe(c) => _ = write!(self.list, "\\{}", c.escape_default()),
                _ => self.list.push(c),
            }
        }
        self.list.push('"');
        self.numbers.insert(text.into(), self.numbers.len() + 1);
        self.numbers.len()
    }

    /// The numbers of some texts, as a JSON list.
    fn numbers<'t>(&mut self, texts: impl Iterator<Item = &'t String>) -> String {
        let numbers: Vec<_> =
            texts.map(|text| self.number(&excerpt(text, 200)).to_string()).collect();
        format!("[{}]", numbers.join(","))
    }
}

struct Data<'a> {
    summary: &'a Summary,
    exhibits: Exhibits<'a>,
    texts: Texts,
    rows: String,
    shapes: HashMap<Shape, usize>,
    templates: Vec<Html>,
    /// What the details, the reasons and the diagrams have taken.
    used: [usize; 3],
}

fn findings(result: &SampleResult) -> impl Iterator<Item = &Interaction> {
    result.interactions.iter().filter(|one| one.finding.is_some()).take(FINDINGS)
}

impl Data<'_> {
    /// Templates count from 1.
    fn template(&mut self, content: Html) -> usize {
        self.templates.push(markup!("<template>{}</template>\n", content));
        self.templates.len()
    }

    fn diagram(&mut self, index: usize, result: Option<&SampleResult>) -> usize {
        let (number, plan) = self.summary.plan(index).unzip();
        let fate = |one: &Interaction| {
            (
                one.slot,
                one.verdict,
                one.finding.as_ref().map(|finding| (one.sender.clone(), finding.cause)),
            )
        };
        let fates = result.iter().flat_map(|result| &result.interactions).map(fate).collect();
        let shape = (number, result.map_or(Verdict::None, |result| result.verdict), fates);
        if let Some(&known) =
            self.shapes.get(&shape).or((self.used[2] > DIAGRAMS_ROOM).then_some(&0))
        {
            return known;
        }
        let mut bare = result.map(|result| SampleResult { messages: Vec::new(), ..result.clone() });
        bare.iter_mut().flat_map(|bare| &mut bare.interactions).for_each(|one| one.message = None);
        let figure = diagram(&steps(plan.unwrap_or_default(), bare.as_ref()));
        self.used[2] += figure.len();
        let template = self.template(figure);
        *self.shapes.entry(shape).or_insert(template)
    }

    /// A sample whose messages were kept is shown like the first of its cause.
    fn exhibit(&mut self, result: &SampleResult) -> Option<usize> {
        let has_more =
            !result.messages.is_empty() || self.summary.shrunk.contains_key(&result.index);
        let exhibits = Some(&self.exhibits).filter(|exhibits| has_more && exhibits.has_room())?;
        let finding = |one: &Interaction| {
            let words = excerpt(&one.finding.as_ref()?.summary, 600);
            Some(markup!(
                "<h4>{} {}</h4>{}",
                one.sender.component,
                words,
                exhibits.finding(result, one)
            ))
        };
        let content = markup!(
            "<div class='exhibit'>{}{}</div>",
            findings(result).filter_map(finding).collect::<Html>(),
            exhibits.sample(result, result.decisive().map(|(first, _)| first), Vec::new())
        );
        Some(self.template(content))
    }

    /// Its findings, its values and its notes.
    fn details(&mut self, result: &SampleResult) -> String {
        let (has_room, before) = (self.used[0] <= DETAILS_ROOM, self.texts.list.len());
        let mut found = Vec::new();
        for interaction in findings(result) {
            let group = self.summary.group_of(interaction);
            let (Some(finding), Some(group)) = (&interaction.finding, group) else { continue };
            // Past the room, a finding has the words of its group.
            let told =
                self.summary.groups[group].interaction.finding.as_ref().filter(|_| !has_room);
            let (name, words) =
                (interaction.sender.component.to_string(), &told.unwrap_or(finding).summary);
            let kind = format!("{} · {}", interaction.sender.kind, cause_words(finding.cause));
            let differences =
                finding.mismatches.iter().take(if has_room { DIFFERENCES } else { 0 });
            let differences = differences.flat_map(|one| [&one.path, &one.expected, &one.actual]);
            found.push(format!(
                "[{group},{}]",
                self.texts.numbers([&name, words, &kind].into_iter().chain(differences))
            ));
        }
        let mut details = format!(",[{}]", found.join(","));
        if has_room {
            let values = result.values.iter().take(VALUES).flat_map(|(name, value)| [name, value]);
            let (values, notes) =
                (self.texts.numbers(values), self.texts.numbers(result.notes.iter().take(10)));
            _ = write!(details, ",{values},{notes}");
        }
        self.used[0] += details.len() + self.texts.list.len() - before;
        details
    }

    fn add(&mut self, index: usize, id: &str, result: Option<&SampleResult>) {
        let exhibit = result.and_then(|result| self.exhibit(result));
        let template = exhibit.unwrap_or_else(|| self.diagram(index, result));
        let reason = result
            .and_then(|result| result.reason.as_deref())
            .filter(|_| self.used[1] <= REASONS_ROOM);
        let before = self.texts.list.len();
        let reason = self.texts.number(reason.unwrap_or_default());
        self.used[1] += self.texts.list.len() - before;
        let number = id.rsplit('/').next().and_then(|number| number.parse::<usize>().ok());
        let (verdict, micros) =
            result.map_or((Verdict::None, 0), |result| (result.verdict, result.micros));
        let details =
            result.filter(|result| result.verdict != Verdict::Pass || !result.notes.is_empty());
        let details = details.map(|result| self.details(result)).unwrap_or_default();
        _ = write!(
            self.rows,
            ",[{},{},{},{micros},{reason},{template}{details}]",
            self.summary.scenario_of(index),
            number.unwrap_or_default(),
            verdict as u8
        );
    }

    fn json(mut self) -> (Html, Html) {
        let summary = self.summary;
        // A sample's command is that of its scenario's first, with another number at its end.
        let scenarios = summary.scenarios.iter().map(|(scenario, _)| {
            let command = summary.repeat(&format!("{}/0", scenario.name));
            let (start, end) = command.rsplit_once('0').unwrap_or_default();
            let [name, start, end] =
                [&scenario.name, start, end].map(|text| self.texts.number(text));
            format!("[{name},{start},{end}]")
        });
        let scenarios = scenarios.collect::<Vec<_>>().join(",");
        let flaky = self.texts.numbers(summary.flaky.iter());
        let json = format!(
            "{{\"scenarios\":[{scenarios}],\"flaky\":{flaky},\n\"texts\":[\"\"{}],\n\"samples\":[{}]}}",
            self.texts.list,
            self.rows.get(1..).unwrap_or_default()
        );
        (Html::trusted(json), self.templates.into_iter().collect())
    }
}

pub(super) fn samples(
    summary: &Summary,
    results: impl Iterator<Item = io::Result<SampleResult>>,
    blobs: Blobs<'_>,
) -> io::Result<Html> {
    let mut data = Data {
        summary,
        exhibits: Exhibits::new(summary, blobs),
        texts: Texts::default(),
        rows: String::new(),
        shapes: HashMap::new(),
        templates: Vec::new(),
        used: [0; 3],
    };
    for result in results {
        let result = result?;
        data.add(result.index, &result.id, Some(&result));
    }
    for (index, _) in
        summary.standings.iter().enumerate().filter(|(_, one)| one.verdict == Verdict::None)
    {
        data.add(index, &summary.id(index), None);
    }
    let (json, templates) = data.json();
    let content = markup!(
        "{}<noscript><p class='soft'>The list of samples and its search need JavaScript.</p></noscript>\
         <div class='browser needs-script'><div class='filters' role='search'>\
         <input type='search' aria-label='Search the samples' placeholder='Search ids, components, findings, values and messages' spellcheck='false'>\
         <select name='verdict' aria-label='Verdict'><option value=''>Any verdict</option><option value='4'>Failed</option>\
         <option value='3'>In error</option><option value='2'>Inconclusive</option><option value='1'>Passed</option>\
         <option value='0'>Not run</option></select>\
         <select name='order' aria-label='Order'><option value='worst'>Failures first</option>\
         <option value='run'>In the order run</option><option value='slow'>Slowest first</option></select></div>\
         <div class='pager'><p role='status'></p><button type='button' name='all' hidden>Show every cause</button>\
         <button type='button' name='previous'>Previous</button><button type='button' name='next'>Next</button></div>\
         <div class='rows card'></div>\n<script type='application/json'>{}</script>\n{}</div>",
        tables::scenarios(summary),
        json,
        templates
    );
    Ok(section("samples", "Samples", content))
}
