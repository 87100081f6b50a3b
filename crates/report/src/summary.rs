//! [`Summary`]: the counts of a session, and its findings grouped by cause.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use soapstone_protocol::{
    Architecture, Cause, Counts, Covered, Ending, Event, Finding, Interaction, KeptReport, Late,
    Plan, PlannedMessage, SampleResult, ScenarioOutline, Sender, Suspect, Verdict,
};
use soapstone_source::Place;

use crate::course::Course;
use crate::discovery::Tally;
use crate::inputs::Inputs;
use crate::refusals::Refusals;

/// How many further samples of a group are named.
const NAMED: usize = 5;

/// What a session comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// Nothing failed, but something could not be judged.
    Undecided,
}

impl Outcome {
    pub fn named(name: &str) -> Self {
        let known = [Self::Passed, Self::Failed].into_iter().find(|one| one.name() == name);
        known.unwrap_or(Self::Undecided)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Undecided => "undecided",
        }
    }
}

/// Findings with one cause.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) first: SampleResult,
    pub(crate) interaction: Interaction,
    pub(crate) others: Vec<String>,
    pub(crate) count: usize,
    pub(crate) inputs: Inputs,
}

/// What has become of one sample. One that has not run has the verdict `None`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Standing {
    pub(crate) verdict: Verdict,
    /// The group of its first finding.
    pub(crate) group: Option<u32>,
}

/// Who sent what, what was wrong, where in the message, and which line expected otherwise.
pub(crate) type GroupKey = (Sender, Cause, String, Option<Place>);

pub(crate) fn key(interaction: &Interaction, finding: &Finding) -> GroupKey {
    let mut sender = interaction.sender.clone();
    // A component that is down is one cause, whichever operation found it so.
    let source = interaction.source.clone().filter(|_| &*sender.component == "soapstone");
    if interaction.verdict != Verdict::Fail {
        sender.kind = finding.summary.chars().take(20).collect::<String>().into();
    }
    (sender, finding.cause, finding.field(), source)
}

/// Why the samples that are in flight were chosen.
#[derive(Debug, Default)]
struct Reasons(HashMap<usize, Arc<str>>);

impl Reasons {
    fn add(&mut self, samples: &[usize], reasons: &[(usize, String)]) {
        let each = reasons
            .iter()
            .flat_map(|(count, reason)| std::iter::repeat_n(Arc::from(reason.as_str()), *count));
        self.0.extend(samples.iter().copied().zip(each));
    }
}

#[derive(Debug, Default)]
pub struct Summary {
    pub project: String,
    pub session: String,
    pub time: u64,
    pub(crate) command: Vec<String>,
    /// A hash of its samples and its environment.
    pub(crate) digest: String,
    pub(crate) architecture: Architecture,
    /// By component, its `Server` header.
    pub(crate) servers: BTreeMap<String, String>,
    pub(crate) plans: Vec<Plan>,
    /// By the first of a run of samples: how many they are, and their plan.
    planned: BTreeMap<usize, (usize, usize)>,
    pub(crate) scenarios: Vec<(ScenarioOutline, Counts)>,
    /// The number of each scenario's first sample.
    starts: Vec<usize>,
    pub counts: Counts,
    pub(crate) groups: Vec<Group>,
    keys: BTreeMap<GroupKey, usize>,
    pub(crate) notes: BTreeSet<String>,
    pub(crate) refusals: Refusals,
    /// By sample: the smallest request that fails as it does, and how many calls finding that took.
    pub(crate) shrunk: BTreeMap<usize, (String, usize)>,
    /// How many new samples were tried, with which seed, and the files of those that failed.
    pub(crate) explored: Option<(usize, u64, Vec<String>)>,
    pub suspects: Vec<Suspect>,
    pub(crate) course: Course,
    /// The components that a sample has tested, and how many of their messages passed.
    pub(crate) tested: BTreeMap<Arc<str>, usize>,
    pub(crate) coverage: Vec<Covered>,
    pub(crate) flaky: Vec<String>,
    pub(crate) confidence: Option<f64>,
    /// The id of its circuit.
    pub image: String,
    /// The session that it went on with, and how many verdicts it took from that.
    pub(crate) carried: Option<(String, usize)>,
    pub(crate) tally: Tally,
    reasons: Reasons,
    /// `None` if the session crashed, or is still running.
    pub ending: Option<Ending>,
    pub(crate) micros: u64,
    /// No more events will come.
    is_closed: bool,
    pub(crate) standings: Vec<Standing>,
    /// By cycle, the samples of each batch that has not settled.
    in_flight: BTreeMap<u64, Vec<usize>>,
    /// What a load test has come to.
    loaded: Option<Outcome>,
    /// Only a load test has this. It has its reports once it is over.
    pub load: Option<Vec<KeptReport>>,
    late: BTreeMap<usize, Interaction>,
    /// The results that [`close`](Self::close) made up for a batch that never settled.
    lost: Vec<SampleResult>,
}

impl Summary {
    pub fn of<E>(events: impl Iterator<Item = Result<Event, E>>) -> Result<Self, E> {
        let mut summary = Self::default();
        for event in events {
            summary.add(&event?);
        }
        summary.close();
        Ok(summary)
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Started {
                session,
                project,
                time,
                command,
                scenarios,
                digest,
                architecture,
                plans,
            } => {
                (self.session, self.project, self.time) =
                    (session.to_string(), project.clone(), *time);
                (self.command, self.digest) = (command.clone(), digest.clone());
                (self.architecture, self.plans) = (architecture.clone(), plans.clone());
                for (at, plan) in plans.iter().enumerate() {
                    self.planned
                        .extend(plan.samples.iter().map(|&(first, count)| (first, (count, at))));
                }
                self.extend(scenarios);
            }
            Event::Explored { tried, seed, scenarios, saved } => {
                self.explored = Some((*tried, *seed, saved.clone()));
                self.extend(scenarios);
            }
            Event::Shrunk { index, request, calls } => {
                self.shrunk.insert(*index, (request.clone(), *calls));
            }
            Event::Planned { cycle, samples, reasons, .. } => {
                self.in_flight.insert(*cycle, samples.clone());
                self.reasons.add(samples, reasons);
            }
            Event::Loading { counts, .. } => (self.counts, self.load) = (*counts, Some(Vec::new())),
            Event::Loaded { counts, result, reports } => {
                self.load = Some(reports.clone());
                (self.counts, self.loaded) = (*counts, Some(Outcome::named(result)));
            }
            Event::Compiled { image, .. } => self.image.clone_from(image),
            Event::Carried { from } => {
                (self.carried, self.tally) =
                    (Some((from.to_string(), self.counts.judged())), Tally::default())
            }
            Event::Identified { component, server } => {
                self.servers.insert(component.clone(), server.clone());
            }
            Event::Weighed { faulty, suspects } => {
                self.suspects.clone_from(suspects);
                self.course.weigh(self.counts.judged(), faulty, suspects);
            }
            Event::Settled { cycle } => {
                for sample in self.in_flight.remove(cycle).unwrap_or_default() {
                    self.reasons.0.remove(&sample);
                }
            }
            Event::Judged(result) => self.judge(result),
            Event::Late(Late { index, id, interaction }) => {
                if self.is_judged(*index) && self.late.insert(*index, interaction.clone()).is_none()
                {
                    self.count(*index, Verdict::Pass, interaction.verdict);
                    self.group(&SampleResult::new(*index, id.clone(), vec![interaction.clone()]));
                }
            }
            Event::Finished { ending, micros, suspects, flaky, confidence, coverage } => {
                self.coverage.clone_from(coverage);
                (self.flaky, self.confidence) =
                    (flaky.iter().map(|&sample| self.id(sample)).collect(), *confidence);
                (self.ending, self.micros) = (Some(ending.clone()), *micros);
                // A session that broke off still has those that were last weighed.
                if !suspects.is_empty() {
                    self.suspects.clone_from(suspects);
                }
            }
            Event::Resumed { .. } | Event::Waiting { .. } => {}
            Event::Placed { .. } | Event::Refused { .. } => {}
        }
    }

    fn extend(&mut self, scenarios: &[ScenarioOutline]) {
        for scenario in scenarios {
            let skipped = scenario.count();
            self.starts.push(self.standings.len());
            self.counts.skipped += skipped;
            self.scenarios.push((scenario.clone(), Counts { skipped, ..Counts::default() }));
            let waiting = Standing { verdict: Verdict::None, group: None };
            self.standings.resize(self.standings.len() + skipped, waiting);
        }
    }

    /// The labelled lines that show a sample's shrunk request.
    pub(crate) fn shrunk_lines(&self, index: usize) -> Vec<(&'static str, String)> {
        let Some((request, calls)) = self.shrunk.get(&index) else { return Vec::new() };
        let calls = soapstone_source::counted(*calls, "more call");
        let lines = request
            .lines()
            .take(40)
            .map(|line| ("", crate::printable(&soapstone_source::excerpt(line, 200))));
        [("shrunk", format!("to this request, in {calls}"))].into_iter().chain(lines).collect()
    }

    /// Takes the samples of a batch that never settled as inconclusive: any may have been sent.
    pub fn close(&mut self) {
        self.is_closed = true;
        for index in std::mem::take(&mut self.in_flight).into_values().flatten() {
            if self.is_waiting(index) {
                let result = SampleResult::lost(index, self.id(index));
                self.judge(&result);
                self.lost.push(result);
            }
        }
    }

    fn is_judged(&self, index: usize) -> bool {
        self.standings.get(index).is_some_and(|one| one.verdict != Verdict::None)
    }

    fn is_waiting(&self, index: usize) -> bool {
        self.standings.get(index).is_some_and(|one| one.verdict == Verdict::None)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.ending.is_none() && !self.is_closed
    }

    /// A sample's plan, with its number. One that exploring found has none.
    pub(crate) fn plan(&self, index: usize) -> Option<(usize, &[PlannedMessage])> {
        let (first, &(count, plan)) = self.planned.range(..=index).next_back()?;
        (index - first < count).then(|| (plan, &self.plans[plan].messages[..]))
    }

    /// The groups with their numbers: failures first, and otherwise as they were found.
    pub(crate) fn causes(&self) -> Vec<(usize, &Group)> {
        let mut groups: Vec<_> = self.groups.iter().enumerate().collect();
        groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.interaction.verdict));
        groups
    }

    pub(crate) fn scenario_of(&self, index: usize) -> usize {
        self.starts.partition_point(|&start| start <= index).saturating_sub(1)
    }

    pub(crate) fn id(&self, index: usize) -> String {
        let scenario = self.scenario_of(index);
        self.scenarios[scenario].0.id(index - self.starts[scenario])
    }

    fn count(&mut self, index: usize, from: Verdict, to: Verdict) {
        let scenario = self.scenario_of(index);
        self.standings[index].verdict = to;
        for counts in [&mut self.counts, &mut self.scenarios[scenario].1] {
            *counts.of(from) = counts.of(from).saturating_sub(1);
            *counts.of(to) += 1;
        }
    }

    fn judge(&mut self, result: &SampleResult) {
        if self.is_waiting(result.index) {
            self.count(result.index, Verdict::None, result.verdict);
            self.notes.extend(
                result.notes.iter().take(100usize.saturating_sub(self.notes.len())).cloned(),
            );
            if let Some((plan, _)) = self.plan(result.index) {
                self.refusals.add(&self.plans[plan].messages, result);
            }
            if self.explored.is_none() {
                self.tally.add(result);
            }
            for Interaction { sender, verdict, .. } in &result.interactions {
                // What a component sent unobserved counts if all that followed was right.
                if result.verdict == Verdict::Pass
                    || matches!(verdict, Verdict::Pass | Verdict::Fail)
                {
                    *self.tested.entry(sender.component.clone()).or_default() +=
                        usize::from(*verdict == Verdict::Pass);
                }
            }
            let known = self.groups.len();
            self.group(result);
            let (position, reason) = (self.counts.judged(), self.reasons.0.get(&result.index));
            self.course.choose(position, result, reason, self.groups.len() > known);
        }
    }

    fn group(&mut self, result: &SampleResult) {
        for interaction in &result.interactions {
            let Some(finding) = &interaction.finding else { continue };
            let at = *self.keys.entry(key(interaction, finding)).or_insert(self.groups.len());
            self.standings[result.index].group.get_or_insert(at as u32);
            match self.groups.get_mut(at) {
                Some(group) if group.others.last().unwrap_or(&group.first.id) == &result.id => {}
                Some(group) => {
                    group.count += 1;
                    group.inputs.add(&result.values);
                    group.others.extend((group.others.len() < NAMED).then(|| result.id.clone()));
                }
                None => self.groups.push(Group {
                    first: SampleResult {
                        reason: self.reasons.0.get(&result.index).cloned(),
                        ..result.clone()
                    },
                    interaction: interaction.clone(),
                    others: Vec::new(),
                    count: 1,
                    inputs: Inputs::of(&result.values),
                }),
            }
        }
    }

    /// The number of the group that an interaction's finding is in.
    pub(crate) fn group_of(&self, interaction: &Interaction) -> Option<usize> {
        self.keys.get(&key(interaction, interaction.finding.as_ref()?)).copied()
    }

    /// The final results, in the order run, from a second reading of the same events.
    pub fn results<'s, E: 's>(
        &'s self,
        events: impl Iterator<Item = Result<Event, E>> + 's,
    ) -> impl Iterator<Item = Result<SampleResult, E>> + 's {
        let mut reasons = Reasons::default();
        let judged = events.filter_map(move |event| match event {
            Ok(Event::Planned { samples, reasons: given, .. }) => {
                reasons.add(&samples, &given);
                None
            }
            Ok(Event::Judged(mut result)) => {
                result.reason = reasons.0.remove(&result.index);
                if let Some(late) = self.late.get(&result.index) {
                    result.verdict = result.verdict.max(late.verdict);
                    result.interactions.push(late.clone());
                }
                Some(Ok(result))
            }
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        });
        // A session that is still running has more events by now.
        judged.take(self.counts.judged() - self.lost.len()).chain(self.lost.iter().cloned().map(Ok))
    }

    /// The samples that never ran, each with its scenario.
    pub(crate) fn skipped(&self) -> impl Iterator<Item = (usize, String)> {
        (0..self.standings.len())
            .filter(|&index| self.is_waiting(index))
            .map(|index| (self.scenario_of(index), self.id(index)))
    }

    /// Why some samples did not run, or the session did not end as it should.
    pub(crate) fn cut_short(&self) -> Option<String> {
        match &self.ending {
            Some(Ending::Complete) => None,
            Some(Ending::Halted(policy)) => Some(match policy.strip_prefix("budget:") {
                Some(budget) => format!("was stopped by its budget of {budget}"),
                None => format!("was stopped by the halting policy {policy}"),
            }),
            Some(Ending::Interrupted) => Some("was interrupted".into()),
            Some(Ending::Broken(cause)) => Some(format!("could not go on: {cause}")),
            None => Some("has no end: it crashed, or is still running".into()),
        }
    }

    /// The counts, and why the session stopped if it did, in one line.
    pub fn headline(&self) -> String {
        let stop = self.cut_short().map_or(String::new(), |why| format!("; the run {why}"));
        crate::printable(&format!("{}{stop}", crate::terminal::tally(self.counts)))
    }

    /// A halting policy is the user's own word on what is enough. A budget only runs out.
    pub(crate) fn ended_well(&self) -> bool {
        match &self.ending {
            Some(Ending::Halted(policy)) => {
                !policy.starts_with("budget:") || self.counts.skipped == 0
            }
            ending => matches!(ending, Some(Ending::Complete)),
        }
    }

    pub fn outcome(&self) -> Outcome {
        let Counts { pass, fail, error, inconclusive, .. } = self.counts;
        match (fail, error + inconclusive) {
            _ if let Some(outcome) = self.loaded => outcome,
            (1.., _) => Outcome::Failed,
            (0, 0) if self.ended_well() && pass > 0 && !self.refusals.shut_us_out() => {
                Outcome::Passed
            }
            _ => Outcome::Undecided,
        }
    }

    /// The command that runs one sample again.
    pub(crate) fn repeat(&self, id: &str) -> String {
        let only = if id.starts_with('-') {
            vec![format!("--only={id}")]
        } else {
            vec!["--only".into(), id.into()]
        };
        self.command_line(&only)
    }

    /// The session's command with some more words, quoted for a shell.
    pub(crate) fn command_line(&self, more: &[String]) -> String {
        let words = self.command.iter().chain(more).map(|word| {
            let is_plain = !word.is_empty()
                && word.chars().all(|c| c.is_alphanumeric() || "=/.:_-".contains(c));
            shlex::try_quote(word)
                .ok()
                .filter(|_| !is_plain)
                .map_or_else(|| word.clone(), String::from)
        });
        words.collect::<Vec<_>>().join(" ")
    }
}
