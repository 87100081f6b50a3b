//! [`Causes`]: the findings of a load test by cause, each with the first sample that had it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use soapstone_protocol::{Interaction, SampleResult};
use soapstone_source::{counted, excerpt};

use crate::Summary;
use crate::explain::headline;
use crate::inputs::Inputs;
use crate::summary::{Group, GroupKey, key};
use crate::terminal::{GROUPS, group};

/// How many causes are kept, and how many characters of each one's message.
const KEPT: usize = 100;
const LONGEST_MESSAGE: usize = 32 << 10;

#[derive(Default)]
pub struct Causes {
    groups: BTreeMap<GroupKey, (Group, Option<String>)>,
    /// The findings that had none of those causes.
    others: usize,
}

/// Causes as they travel between services: each with its first sample, its count and its message.
#[derive(Serialize, Deserialize)]
pub struct Kept(Vec<(SampleResult, Interaction, usize, Option<String>)>, usize);

impl Causes {
    /// `texts` are those of the result's messages.
    pub fn add(&mut self, result: &SampleResult, texts: &[String]) {
        let findings = result.interactions.iter();
        let findings = findings.filter_map(|one| Some((key(one, one.finding.as_ref()?), one)));
        for (key, interaction) in BTreeMap::from_iter(findings.rev()) {
            let message = interaction.message.and_then(|at| texts.get(at));
            self.count(key, 1, (result, interaction, message));
        }
    }

    fn count(
        &mut self,
        key: GroupKey,
        count: usize,
        (first, interaction, message): (&SampleResult, &Interaction, Option<&String>),
    ) {
        if let Some((group, _)) = self.groups.get_mut(&key) {
            group.count += count;
        } else if self.groups.len() < KEPT {
            let group = Group {
                first: first.clone(),
                interaction: interaction.clone(),
                others: Vec::new(),
                count,
                inputs: Inputs::default(),
            };
            self.groups.insert(key, (group, message.map(|it| excerpt(it, LONGEST_MESSAGE))));
        } else {
            self.others += count;
        }
    }

    pub fn kept(&self) -> Kept {
        let each = |(group, message): &(Group, Option<String>)| {
            (group.first.clone(), group.interaction.clone(), group.count, message.clone())
        };
        Kept(self.groups.values().map(each).collect(), self.others)
    }

    /// Adds those of another part of the same test.
    pub fn absorb(&mut self, Kept(groups, others): Kept) {
        self.others += others;
        for (first, interaction, count, message) in &groups {
            if let Some(finding) = &interaction.finding {
                self.count(
                    key(interaction, finding),
                    *count,
                    (first, interaction, message.as_ref()),
                );
            }
        }
    }

    fn by_count(&self) -> Vec<&(Group, Option<String>)> {
        let mut all: Vec<_> = self.groups.values().collect();
        all.sort_by_key(|(group, _)| std::cmp::Reverse(group.count));
        all
    }

    /// `command` runs the project's samples once.
    pub(super) fn write(&self, command: &[String], out: &mut dyn Write) -> io::Result<()> {
        let (mut summary, all) = (Summary::default(), self.by_count());
        summary.command = command.into();
        for (one, message) in all.iter().take(GROUPS) {
            group(&summary, one, &|_| message.clone(), out)?;
        }
        match self.others + all.iter().skip(GROUPS).map(|(one, _)| one.count).sum::<usize>() {
            0 => Ok(()),
            more => writeln!(out, "\nOther causes had {}.", counted(more, "finding")),
        }
    }
}

impl Serialize for Causes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cause = |(Group { first, interaction, count, .. }, message): &(Group, _)| {
            let finding = interaction.finding.as_ref()?;
            Some(json!({
                "count": count,
                "verdict": interaction.verdict,
                "cause": finding.cause,
                "component": interaction.sender.component,
                "type": interaction.sender.kind,
                "summary": headline(interaction, finding),
                "sample": first.id,
                "status": interaction.status,
                "mismatches": finding.mismatches,
                "message": message,
            }))
        };
        let causes: Vec<_> = self.by_count().into_iter().filter_map(cause).collect();
        json!({"causes": causes, "otherFindings": self.others}).serialize(serializer)
    }
}
