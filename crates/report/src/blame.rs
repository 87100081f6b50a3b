//! Whose bug it is, in words: what the HTML report and the Markdown summary open with.

use soapstone_protocol::{Counts, Sender, Suspect, Verdict};
use soapstone_source::counted;

use crate::course::{Chances, accuse};
use crate::summary::Group;
use crate::{Outcome, Summary};

/// From this probability on a component is named without a doubt, and from that one as likely.
pub(crate) const SURE: f64 = 0.995;
const LIKELY: f64 = 0.75;
/// How many components one sentence names.
const NAMED: usize = 3;

/// Only a chance that is sure is shown as 100%.
pub(crate) fn percent(chance: f64) -> String {
    match chance {
        _ if chance >= SURE => "100%".into(),
        _ if chance < 0.005 => "<1%".into(),
        _ => format!("{:.0}%", chance * 100.0),
    }
}

pub(crate) fn samples(count: usize) -> String {
    counted(count, "sample")
}

/// Why a kind of message is suspect.
pub(crate) fn grounds(Suspect { failures, passes, flaky, .. }: &Suspect) -> String {
    match failures {
        0 => "not wholly checked, and failures follow it".into(),
        _ => format!("{failures} failed, {passes} passed{}", if *flaky { "; flaky" } else { "" }),
    }
}

impl Summary {
    /// The suspects, and the senders of failures that the Scheduler never weighed, such as late calls.
    pub(crate) fn accused(&self) -> Vec<Suspect> {
        let mut all = self.suspects.clone();
        let mut known: std::collections::HashSet<&Sender> =
            self.suspects.iter().map(|suspect| &suspect.sender).collect();
        for Group { first, interaction, others, count, .. } in &self.groups {
            if interaction.verdict == Verdict::Fail
                && !self.is_running()
                && known.insert(&interaction.sender)
            {
                all.push(Suspect {
                    sender: interaction.sender.clone(),
                    probability: 1.0,
                    failures: *count,
                    passes: 0,
                    samples: [&first.id].into_iter().chain(others).cloned().collect(),
                    shared: Vec::new(),
                    flaky: false,
                });
            }
        }
        all.sort_by(|one, other| other.probability.total_cmp(&one.probability));
        all
    }

    /// The latest chance that each component is faulty.
    pub(crate) fn chances(&self) -> Chances {
        let mut chances = self.course.points.last().map(|last| last.1.clone()).unwrap_or_default();
        accuse(&mut chances, &self.accused());
        chances
    }

    /// The failures of one kind of message, with their numbers.
    pub(crate) fn failures_of(&self, sender: &Sender) -> impl Iterator<Item = (usize, &Group)> {
        self.groups.iter().enumerate().filter(move |(_, Group { interaction, .. })| {
            interaction.verdict == Verdict::Fail && interaction.sender == *sender
        })
    }

    /// The session in one sentence. `name` sets a component's name apart, and all else is plain words.
    pub(crate) fn title(&self, name: impl Fn(&str) -> String) -> String {
        let Counts { pass, fail, error, inconclusive, skipped } = self.counts;
        let (accused, mut components) = (self.accused(), Vec::<(&str, f64)>::new());
        for Suspect { sender, probability, .. } in &accused {
            if components.iter().all(|known| *known.0 != *sender.component) {
                components.push((&sender.component, *probability));
            }
        }
        let likely = &components[..components.partition_point(|one| one.1 >= LIKELY)];
        let names = |some: &[(&str, f64)], word: &str| {
            let mut names: Vec<String> = some.iter().take(NAMED).map(|one| name(one.0)).collect();
            names.extend((some.len() > NAMED).then(|| format!("{} more", some.len() - NAMED)));
            match names.split_last() {
                Some((last, rest @ [_, ..])) => format!("{} {word} {last}", rest.join(", ")),
                _ => names.concat(),
            }
        };
        match self.outcome() {
            _ if let Some((_, least)) = likely.last() => format!(
                "{} {} {}at fault",
                names(likely, "and"),
                if likely.len() == 1 { "is" } else { "are" },
                if *least >= SURE { "" } else { "most likely " }
            ),
            _ if !components.is_empty() => {
                let two = &components[..components.len().min(2)];
                format!("{} is most likely at fault", names(two, "or"))
            }
            Outcome::Failed => format!("{} failed", samples(fail)),
            _ if self.is_running() => "No failure so far".into(),
            _ if error + inconclusive == 0
                && self.ended_well()
                && let untested @ 1.. = self.warnings().len() =>
            {
                format!(
                    "{} passed, but {} refused every valid request",
                    samples(pass),
                    counted(untested, "operation")
                )
            }
            Outcome::Passed if skipped > 0 => {
                format!("No failure in the {} that ran", samples(pass))
            }
            Outcome::Passed if pass == 1 => "The sample passed".into(),
            Outcome::Passed => format!("All {} passed", samples(pass)),
            _ if error > 0 => format!("The environment kept {} from being tested", samples(error)),
            _ if inconclusive > 0 => format!("{} could not be judged", samples(inconclusive)),
            _ => "The run did not reach its end".into(),
        }
    }
}
