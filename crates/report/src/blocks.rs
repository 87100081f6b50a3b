//! [`Comparison`]: one report of the sessions that a dictionary's configurations had.
//!
//! A store keeps only its last runs, so each session is taken in as soon as it has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use soapstone_protocol::{Counts, Format, SampleResult, Verdict};
use soapstone_source::{counted, excerpt};

use crate::html::{Html, blocks as page};
use crate::markdown::{code, mark, table};
use crate::terminal::{BOLD, GROUPS, some_of, style, tally};
use crate::{Blobs, Outcome, Summary, junit, printable, write_json};

/// How many configurations the terminal lists, and how many have their failures in a page.
const LISTED: usize = 40;
const IN_FULL: usize = 10;

/// One configuration.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) name: String,
    values: BTreeMap<String, String>,
    /// `None` if it had no session.
    outcome: Option<Outcome>,
    pub(crate) counts: Counts,
    micros: u64,
    /// Its session in one sentence, or why it had none.
    pub(crate) title: String,
    /// By the number of a sample's id. `None` for one that it does not have.
    verdicts: Vec<Option<Verdict>>,
    pub(crate) failures: Html,
}

/// A report that is being written, and whether that has gone well so far.
struct Output {
    format: Format,
    out: Box<dyn Write>,
    state: io::Result<()>,
}

#[derive(Default)]
pub struct Comparison {
    pub(crate) project: String,
    pub(crate) blocks: Vec<Block>,
    /// The variables that are not the same in all.
    pub(crate) varied: Vec<String>,
    /// How many configurations have been taken in.
    added: usize,
    ids: HashMap<String, usize>,
    pub(crate) counts: Counts,
    suites: Vec<junit::Suite>,
    outputs: Vec<Output>,
}

/// A sample, and for each of its verdicts the configurations that gave it.
pub(crate) type Difference<'a> = (&'a str, BTreeMap<Verdict, Vec<String>>);

impl Block {
    pub(crate) fn verdict(&self) -> Verdict {
        self.outcome.map_or(Verdict::None, verdict)
    }

    pub(crate) fn word(&self) -> &'static str {
        self.outcome.map_or("not run", Outcome::name)
    }

    pub(crate) fn value(&self, name: &str) -> String {
        self.values.get(name).map_or(String::new(), |value| excerpt(value, 60))
    }

    pub(crate) fn took(&self) -> String {
        self.outcome
            .map_or(String::new(), |_| format!("{:.2?}", Duration::from_micros(self.micros)))
    }
}

pub(crate) fn verdict(outcome: Outcome) -> Verdict {
    match outcome {
        Outcome::Passed => Verdict::Pass,
        Outcome::Failed => Verdict::Fail,
        Outcome::Undecided => Verdict::Inconclusive,
    }
}

impl Comparison {
    /// Takes each configuration's name and values, with secrets masked, and the reports to write.
    pub fn new(
        project: String,
        configurations: impl Iterator<Item = (String, BTreeMap<String, String>)>,
        reports: impl Iterator<Item = (Format, Box<dyn Write>)>,
    ) -> Self {
        let blocks: Vec<Block> = configurations
            .map(|(name, values)| Block { name, values, ..Block::default() })
            .collect();
        let names: BTreeSet<&String> = blocks.iter().flat_map(|one| one.values.keys()).collect();
        let differs = |name: &&String| {
            blocks.iter().any(|one| one.values.get(*name) != blocks[0].values.get(*name))
        };
        let varied = names.into_iter().filter(differs).cloned().collect();
        let outputs = reports.map(|(format, out)| Output { format, out, state: Ok(()) }).collect();
        let mut all = Self { project, blocks, varied, outputs, ..Self::default() };
        all.with(Format::Json, |_, out| write!(out, "{{\"configurations\": ["));
        all
    }

    /// A report that has failed is left alone, and does not stop the others.
    fn with(
        &mut self,
        format: Format,
        write: impl FnOnce(&mut Self, &mut dyn Write) -> io::Result<()>,
    ) {
        let mut outputs = std::mem::take(&mut self.outputs);
        if let Some(one) = outputs.iter_mut().find(|one| one.format == format && one.state.is_ok())
        {
            one.state = write(self, &mut one.out);
        }
        self.outputs = outputs;
    }

    /// Ends the next configuration. `report` writes its own JSON.
    fn advance(&mut self, report: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        self.with(Format::Json, |all, out| {
            let block = &all.blocks[all.added];
            write!(
                out,
                "{}\n{{\"name\": {}, \"values\": {}, \"outcome\": {}, \"summary\": {}, \"counts\": {}, \"report\": ",
                if all.added == 0 { "" } else { "," },
                json!(block.name),
                json!(block.values),
                json!(block.word()),
                json!(block.title),
                json!(block.counts)
            )?;
            report(out).and_then(|()| write!(out, "}}"))
        });
        self.added += 1;
    }

    /// Takes in the next configuration's session. `results` starts on its [`Summary::results`].
    pub fn add<R: Iterator<Item = io::Result<SampleResult>>>(
        &mut self,
        summary: &Summary,
        results: impl Fn() -> io::Result<R>,
        blobs: Blobs<'_>,
    ) {
        let block = &mut self.blocks[self.added];
        (block.outcome, block.counts) = (Some(summary.outcome()), summary.counts);
        (block.title, block.micros) = (summary.title(str::to_owned), summary.micros);
        for (index, standing) in summary.standings.iter().enumerate() {
            let next = self.ids.len();
            let at = *self.ids.entry(summary.id(index)).or_insert(next);
            block.verdicts.resize(block.verdicts.len().max(at + 1), None);
            block.verdicts[at] = Some(standing.verdict);
            *self.counts.of(standing.verdict) += 1;
        }
        self.with(Format::Html, |all, _| {
            if all.blocks.iter().filter(|one| !one.failures.is_empty()).count() < IN_FULL {
                all.blocks[all.added].failures = page::failures(all.added, summary, blobs);
            }
            Ok(())
        });
        self.with(Format::Junit, |all, _| {
            let prefix = format!("{}.", all.blocks[all.added].name);
            junit::suites(summary, &prefix, results()?).map(|suites| all.suites.extend(suites))
        });
        self.advance(|out| write_json(summary, results()?, out));
    }

    /// Notes that the next configuration had no session, and why.
    pub fn skip(&mut self, why: &str) {
        self.blocks[self.added].title = why.into();
        self.with(Format::Junit, |all, _| {
            let (name, why, mut case) =
                (all.blocks[all.added].name.clone(), printable(why), Vec::new());
            let error = ("error", [("message", &*why), ("type", "")], "");
            junit::case(
                &mut case,
                &printable(&format!("{}.{name}", all.project)),
                "session",
                0,
                Some(error),
            )?;
            all.suites.push((name, Counts { error: 1, ..Counts::default() }, 0, case));
            Ok(())
        });
        self.advance(|out| write!(out, "null"));
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.blocks.iter().filter(|one| one.verdict() == verdict).count()
    }

    pub fn outcome(&self) -> Outcome {
        match (self.count(Verdict::Fail), self.blocks.len() - self.count(Verdict::Pass)) {
            (1.., _) => Outcome::Failed,
            (0, 0) => Outcome::Passed,
            _ => Outcome::Undecided,
        }
    }

    pub(crate) fn title(&self) -> String {
        let others = [
            (Verdict::Fail, "failed"),
            (Verdict::Inconclusive, "undecided"),
            (Verdict::None, "not run"),
        ];
        let others = others.map(|(verdict, word)| (self.count(verdict), word));
        let others = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!(", {count} {word}"));
        let all = counted(self.blocks.len(), "configuration");
        format!("{all}: {} passed{}", self.count(Verdict::Pass), others.collect::<String>())
    }

    /// With their numbers. Where there are more than `room`, those that did not pass come first.
    pub(crate) fn listed(&self, room: usize) -> Vec<(usize, &Block)> {
        let mut all: Vec<_> = self.blocks.iter().enumerate().collect();
        if all.len() > room {
            all.sort_by_key(|(_, one)| std::cmp::Reverse(one.verdict()));
        }
        all
    }

    /// The samples that were not judged alike wherever they ran.
    pub(crate) fn differences<'s>(&'s self) -> Vec<Difference<'s>> {
        let mut ids: Vec<(usize, &str)> =
            self.ids.iter().map(|(id, at)| (*at, id.as_str())).collect();
        ids.sort_unstable();
        let difference = |(at, id): (usize, &'s str)| {
            let judged = self.blocks.iter().filter_map(|one| {
                Some((
                    (*one.verdicts.get(at)?).filter(|verdict| *verdict != Verdict::None)?,
                    &one.name,
                ))
            });
            let (first, mut names) = (judged.clone().next()?.0, BTreeMap::<_, Vec<_>>::new());
            judged.clone().find(|(verdict, _)| *verdict != first)?;
            judged.for_each(|(verdict, name)| names.entry(verdict).or_default().push(name.clone()));
            Some((id, names))
        };
        ids.into_iter().filter_map(difference).collect()
    }

    /// The variables that tell the configurations that failed from those that passed, each with the
    /// values that failed. The fewer those are, the earlier it comes.
    pub(crate) fn telling(&self) -> Vec<(&str, Vec<String>)> {
        let values = |name: &str, verdict: Verdict| -> BTreeSet<Option<&String>> {
            let own = self.blocks.iter().filter(|one| one.verdict() == verdict);
            own.map(|one| one.values.get(name)).collect()
        };
        let mut all: Vec<(&str, Vec<String>)> = Vec::new();
        for name in &self.varied {
            let [failed, passed] =
                [Verdict::Fail, Verdict::Pass].map(|verdict| values(name, verdict));
            if !failed.is_empty() && !passed.is_empty() && failed.is_disjoint(&passed) {
                let shown = |value: Option<&String>| {
                    value.map_or("not set".into(), |value| excerpt(value, 60))
                };
                all.push((name.as_str(), failed.into_iter().map(shown).collect()));
            }
        }
        all.sort_by_key(|(_, values)| values.len());
        all
    }

    /// One line for each of the first few that are [`telling`](Self::telling).
    pub(crate) fn hints(&self, code: impl Fn(&str) -> String) -> Vec<String> {
        let hint = |(name, values): (&str, Vec<String>)| {
            let word = if values.len() == 1 { "is" } else { "is one of" };
            format!(
                "Fails only where {} {word} {}.",
                code(name),
                code(&some_of(&values, values.len()))
            )
        };
        self.telling().into_iter().take(3).map(hint).collect()
    }

    fn write_terminal(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{BOLD}Configurations{BOLD:#}")?;
        let listed: Vec<_> =
            self.listed(LISTED).into_iter().take(LISTED).map(|(_, one)| one).collect();
        let width =
            listed.iter().map(|one| printable(&one.name).chars().count()).max().unwrap_or_default();
        for one in listed {
            let (style, name) = (style(one.verdict()), printable(&one.name));
            let words = match one.outcome {
                None => one.title.clone(),
                Some(Outcome::Passed) => format!("{} in {}", tally(one.counts), one.took()),
                Some(_) => format!("{} in {}: {}", tally(one.counts), one.took(), one.title),
            };
            writeln!(
                out,
                "  {name:<width$}  {style}{:<9}{style:#}  {}",
                one.word(),
                printable(&words)
            )?;
        }
        more(self.blocks.len(), LISTED, out)?;
        let differences = self.differences();
        if !differences.is_empty() {
            writeln!(out, "\n{BOLD}Samples that differ{BOLD:#}")?;
        }
        for (id, verdicts) in differences.iter().take(GROUPS) {
            let each = verdicts
                .iter()
                .rev()
                .map(|(verdict, names)| format!("{verdict} in {}", some_of(names, names.len())));
            writeln!(out, "  {}  {}", printable(id), each.collect::<Vec<_>>().join("; "))?;
        }
        more(differences.len(), GROUPS, out)?;
        let (style, hints) = (style(verdict(self.outcome())), self.hints(printable));
        writeln!(out)?;
        hints.iter().try_for_each(|hint| writeln!(out, "{hint}"))?;
        writeln!(out, "{style}{}{style:#}", self.title())
    }

    fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "## {} {}\n", mark(self.outcome()), self.title())?;
        writeln!(
            out,
            "Soapstone tested {}. Of all samples, **{}**.",
            code(&self.project),
            tally(self.counts)
        )?;
        self.hints(code).iter().try_for_each(|hint| writeln!(out, "\n{hint}"))?;
        let row = |(_, one): (usize, &Block)| {
            let values = self.varied.iter().map(|name| format!("{name}={}", one.value(name)));
            let values = code(&values.collect::<Vec<_>>().join(" "));
            vec![
                code(&one.name),
                one.word().into(),
                tally(one.counts),
                one.took(),
                values,
                code(&one.title),
            ]
        };
        let head = ["Configuration", "Outcome", "Samples", "Time", "Values", "Finding"];
        table(("Configurations", &head), self.listed(GROUPS).into_iter().map(row), out)?;
        let differences = self.differences().into_iter().map(|(id, verdicts)| {
            [code(id)].into_iter().chain(columns(&verdicts).map(|names| code(&names))).collect()
        });
        table(("Samples that differ", &DIFFERENCE), differences, out)
    }

    fn end_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let difference = |(id, verdicts): Difference<'_>| json!({"id": id, "verdicts": verdicts});
        let differences: Value = self.differences().into_iter().map(difference).collect();
        let telling: BTreeMap<_, _> = self.telling().into_iter().collect();
        writeln!(
            out,
            "],\n\"project\": {}, \"outcome\": {}, \"counts\": {},\n\"failsOnlyWhere\": {},\n\"differences\": {differences}}}",
            json!(self.project),
            json!(self.outcome().name()),
            json!(self.counts),
            json!(telling)
        )
    }

    /// Ends every report. Gives why some could not be written.
    pub fn finish(mut self, terminal: &mut dyn Write) -> Vec<(Format, io::Error)> {
        // Whoever closed the pipe has read all that they wanted.
        self.write_terminal(terminal).ok();
        self.with(Format::Json, |all, out| all.end_json(out));
        self.with(Format::Markdown, |all, out| all.write_markdown(out));
        self.with(Format::Html, |all, out| page::write(all, out));
        self.with(Format::Junit, |all, out| {
            let (error, micros) = (
                all.counts.error + all.count(Verdict::None),
                all.blocks.iter().map(|one| one.micros),
            );
            junit::write_suites(
                (&all.project, Counts { error, ..all.counts }, micros.sum()),
                &all.suites,
                out,
            )
        });
        let failed =
            |mut one: Output| Some((one.format, one.state.and_then(|()| one.out.flush()).err()?));
        self.outputs.into_iter().filter_map(failed).collect()
    }
}

/// The headings of a sample and its [`columns`].
pub(crate) const DIFFERENCE: [&str; 4] = ["Sample", "Fails in", "Not judged in", "Passes in"];

pub(crate) fn columns(verdicts: &BTreeMap<Verdict, Vec<String>>) -> [String; 3] {
    let columns =
        [&[Verdict::Fail][..], &[Verdict::Error, Verdict::Inconclusive], &[Verdict::Pass]];
    columns.map(|own| {
        let names: Vec<String> =
            own.iter().filter_map(|verdict| verdicts.get(verdict)).flatten().cloned().collect();
        some_of(&names, names.len())
    })
}

pub(crate) fn more(count: usize, shown: usize, out: &mut dyn Write) -> io::Result<()> {
    match count > shown {
        true => writeln!(out, "  and {} more; --json lists them all", count - shown),
        false => Ok(()),
    }
}
