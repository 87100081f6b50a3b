//! [`Step`]s: a sample's messages in order, each with what was made of it.
//!
//! A sample whose messages were kept has those. Any other has the ones that its scenario plans.

use std::sync::Arc;

use soapstone_protocol::{Captured, Cause, Interaction, PlannedMessage, SampleResult, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    /// It is ours, or no oracle judged it.
    Sent,
    Passed,
    Wrong(Cause),
    Unobserved,
    NotReached,
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub(super) from: Arc<str>,
    pub(super) to: Arc<str>,
    pub(super) kind: Arc<str>,
    pub(super) state: bool,
    pub(super) mark: Mark,
    /// Its finding gave the sample its verdict.
    pub(super) is_first: bool,
    /// It is wrong, and never came.
    pub(super) is_absent: bool,
    slot: Option<usize>,
    /// Its position among the messages that were kept.
    message: Option<usize>,
}

/// A kind's operation, and whether it is the answer.
fn split(kind: &str) -> (&str, bool) {
    kind.rsplit_once('.').map_or((kind, false), |(operation, end)| (operation, end != "input"))
}

impl Step {
    fn new(from: &Arc<str>, to: &Arc<str>, kind: &Arc<str>) -> Self {
        let (from, to, kind) = (from.clone(), to.clone(), kind.clone());
        Self {
            from,
            to,
            kind,
            state: false,
            mark: Mark::Sent,
            is_first: false,
            is_absent: false,
            slot: None,
            message: None,
        }
    }

    fn planned(
        PlannedMessage { from, to, kind, slot, observed, state, .. }: &PlannedMessage,
    ) -> Self {
        let mark = if *observed { Mark::NotReached } else { Mark::Unobserved };
        Self { slot: *slot, state: *state, mark, ..Self::new(from, to, kind) }
    }

    fn captured((at, Captured { from, to, kind, state, .. }): (usize, &Captured)) -> Self {
        Self { message: Some(at), state: *state, ..Self::new(from, to, kind) }
    }

    pub(super) fn is_answer(&self) -> bool {
        split(&self.kind).1
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.from, &self.to, self.state, split(&self.kind))
            == (&other.from, &other.to, other.state, split(&other.kind))
    }

    fn is_of(&self, interaction: &Interaction) -> bool {
        let sender = &interaction.sender;
        (self.slot, &self.from, split(&self.kind))
            == (interaction.slot, &sender.component, split(&sender.kind))
    }
}

/// The messages that were seen, with the planned ones that were not where they should have come.
fn merged(plan: &[PlannedMessage], messages: &[Captured]) -> Vec<Step> {
    let (mut seen, mut unseen): (Vec<Step>, _) =
        (messages.iter().enumerate().map(Step::captured).collect(), Vec::new());
    let (mut is_taken, mut reached) = (vec![false; seen.len()], 0);
    for planned in plan.iter().map(Step::planned) {
        match (0..seen.len()).find(|&at| !is_taken[at] && seen[at].is_like(&planned)) {
            Some(at) => {
                (is_taken[at], seen[at].slot, reached) = (true, planned.slot, reached.max(at + 1))
            }
            None => unseen.push(((reached, false), planned)),
        }
    }
    let mut all: Vec<_> = (0..).map(|at| (at, true)).zip(seen).chain(unseen).collect();
    all.sort_by_key(|(place, _)| *place);
    all.into_iter().map(|(_, step)| step).collect()
}

/// Adds the message of a finding that no plan has and that was not kept, and gives its position.
fn insert(steps: &mut Vec<Step>, interaction: &Interaction) -> Option<usize> {
    let (sender, (operation, is_answer)) = (&interaction.sender, split(&interaction.sender.kind));
    let (at, step) = if is_answer {
        let is_request =
            |step: &Step| step.to == sender.component && split(&step.kind) == (operation, false);
        let request = steps.iter().rposition(is_request);
        let caller = request.map_or("soapstone".into(), |at| steps[at].from.clone());
        (request.map(|at| at + 1), Step::new(&sender.component, &caller, &sender.kind))
    } else {
        // It has the slot of the answer that its caller was working on.
        let answer =
            steps.iter().position(|step| step.slot.is_some() && step.slot == interaction.slot);
        (answer, Step::new(&sender.component, &sender.port, &sender.kind))
    };
    let at = Some(at.unwrap_or(steps.len())).filter(|_| step.from != step.to)?;
    steps.insert(at, step);
    Some(at)
}

/// With no `result`, the sample did not run.
pub(super) fn steps(plan: &[PlannedMessage], result: Option<&SampleResult>) -> Vec<Step> {
    let mut steps = merged(plan, result.map_or(&[], |result| &result.messages));
    let Some(result) = result else { return steps };
    let decisive = result.decisive().map(|(interaction, _)| interaction);
    for interaction in &result.interactions {
        let own = match interaction.message {
            Some(_) => steps.iter().position(|step| step.message == interaction.message),
            None => steps.iter().position(|step| {
                step.is_of(interaction) && (step.slot.is_some() || step.message.is_none())
            }),
        };
        match (&interaction.finding, own) {
            (None, Some(at))
                if interaction.verdict == Verdict::Pass
                    && !matches!(steps[at].mark, Mark::Wrong(_)) =>
            {
                steps[at].mark = Mark::Passed;
            }
            (None, _) => {}
            (Some(finding), _) => {
                let Some(at) = own.or_else(|| insert(&mut steps, interaction)) else { continue };
                let was_unseen = !result.messages.is_empty() && steps[at].message.is_none();
                steps[at].is_absent = matches!(finding.cause, Cause::MissingCall | Cause::NoAnswer)
                    || was_unseen && finding.cause.verdict() != Verdict::Fail;
                steps[at].mark = Mark::Wrong(finding.cause);
                steps[at].is_first |=
                    decisive.is_some_and(|first| std::ptr::eq(first, interaction));
            }
        }
    }
    let last = steps.iter().rposition(|step| matches!(step.mark, Mark::Passed | Mark::Wrong(_)));
    if result.messages.is_empty() {
        let reached = if result.verdict == Verdict::Pass { steps.len() } else { last.unwrap_or(0) };
        for step in steps[..reached]
            .iter_mut()
            .filter(|step| step.slot.is_none() && step.mark == Mark::NotReached)
        {
            step.mark = Mark::Sent;
        }
    } else {
        steps.retain(|step| step.mark != Mark::NotReached);
    }
    steps
}
