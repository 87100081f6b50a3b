//! Picks the samples of a session, and finds the chains among them.

use std::collections::{BTreeMap, BTreeSet};

use glob::Pattern;
use soapstone_protocol::chains;
use soapstone_source::{Place, Problems, did_you_mean};

use crate::{Sample, Scenario};

/// With nothing in it, every sample is selected.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    /// Like `must`: scenarios, samples' ids, or patterns for either.
    pub only: Vec<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub must: Vec<String>,
}

/// Tells whether a name is this text, or fits it as a pattern.
pub fn matcher(text: &str) -> impl Fn(&str) -> bool {
    let pattern = Pattern::new(text).ok();
    move |candidate| candidate == text || pattern.as_ref().is_some_and(|p| p.matches(candidate))
}

#[derive(Default)]
pub(crate) struct Selected {
    pub(crate) samples: Vec<Sample>,
    pub(crate) chains: Vec<Vec<usize>>,
    pub(crate) must: BTreeSet<usize>,
}

struct Suite<'a> {
    /// Scenarios that share a name are neighbours, and count as one.
    groups: Vec<&'a [Scenario]>,
    /// Each group's samples, by number.
    samples: Vec<Vec<Sample>>,
    scenarios: &'a [Scenario],
    place: &'a Place,
    problems: &'a mut Problems,
}

/// For each group, whether each of its samples is marked.
type Marks = Vec<Vec<bool>>;

impl Suite<'_> {
    fn marks(&self, is_marked: impl Fn(&Scenario) -> bool) -> Marks {
        self.groups
            .iter()
            .zip(&self.samples)
            .map(|(group, samples)| vec![is_marked(&group[0]); samples.len()])
            .collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(|group| group[0].name.as_str())
    }

    fn mark(&mut self, marks: &mut Marks, flag: &str, wanted: &str) {
        let (name, number) = wanted.split_once('/').unwrap_or((wanted, "*"));
        let (is_name, is_number, mut is_any) = (matcher(name), matcher(number), false);
        for (group, _) in self.names().enumerate().filter(|(_, name)| is_name(name)) {
            for (mark, sample) in marks[group].iter_mut().zip(&self.samples[group]) {
                let is_it =
                    is_number(&self.scenarios[sample.scenario].number(sample.row).to_string());
                (*mark, is_any) = (*mark || is_it, is_any || is_it);
            }
        }
        if !is_any {
            let help = match self.names().position(|known| known == name) {
                Some(group) => {
                    format!("its samples are {name}/1 to {name}/{}", self.samples[group].len())
                }
                None => did_you_mean(name, self.names()),
            };
            self.problems
                .push(self.place.error(format!("{flag} {wanted} selects no sample")).help(help));
        }
    }

    fn chains(&mut self) -> Vec<Vec<usize>> {
        let (positions, mut edges): (BTreeMap<&str, usize>, _) =
            (self.groups.iter().map(|group| &*group[0].name).zip(0..).collect(), Vec::new());
        for (at, group) in self.groups.iter().enumerate() {
            for (name, place) in &group[0].after {
                match positions.get(&**name) {
                    Some(&before) => edges.push((before, at)),
                    None => self.problems.push(
                        place
                            .error(format!("there is no scenario `{name}`"))
                            .help(did_you_mean(name, positions.keys().copied())),
                    ),
                }
            }
        }
        chains(self.groups.len(), &edges).unwrap_or_else(|at| {
            let Scenario { name, after, .. } = &self.groups[at][0];
            self.problems
                .push(after[0].1.error(format!("the `after` of `{name}` leads round in a cycle")));
            Vec::new()
        })
    }

    fn choose(&mut self, selection: &Selection, chains: &[Vec<usize>]) -> Marks {
        let known: BTreeSet<&str> =
            self.scenarios.iter().flat_map(|scenario| &scenario.tags).map(String::as_str).collect();
        for tag in selection
            .tags
            .iter()
            .chain(&selection.skip_tags)
            .filter(|tag| !known.contains(tag.as_str()))
        {
            self.problems.push(
                self.place
                    .error(format!("no scenario has the tag `{tag}`"))
                    .help(did_you_mean(tag, known.iter().copied())),
            );
        }
        let mut marks = self.marks(|_| selection.only.is_empty());
        selection.only.iter().for_each(|wanted| self.mark(&mut marks, "--only", wanted));
        let has = |group: usize, tags: &[String]| {
            self.groups[group][0].tags.iter().any(|tag| tags.contains(tag))
        };
        let is_left_out = |group: usize| {
            has(group, &selection.skip_tags)
                || !selection.tags.is_empty() && !has(group, &selection.tags)
        };
        (0..marks.len())
            .filter(|&group| is_left_out(group))
            .for_each(|group| marks[group].fill(false));
        for chain in chains {
            // A sample needs all that comes before it in its chain, so it goes if any of that is skipped.
            let end = chain
                .iter()
                .position(|&group| has(group, &selection.skip_tags))
                .unwrap_or(chain.len());
            for &group in &chain[end..] {
                let (own, skipped) = (&self.groups[group][0], &self.groups[chain[end]][0].name);
                let message =
                    format!("`{}` is left out, since it runs after `{skipped}`", own.name);
                self.problems
                    .extend(marks[group].contains(&true).then(|| own.place.warning(message)));
                marks[group].fill(false);
            }
            let mut is_needed = false;
            for &group in chain.iter().rev() {
                marks[group]
                    .iter_mut()
                    .rev()
                    .for_each(|mark| (is_needed, *mark) = (is_needed || *mark, is_needed || *mark));
            }
        }
        marks
    }
}

/// Without a selection, some scenarios could not be read, and the rest are all taken.
pub(crate) fn select(
    scenarios: &[Scenario],
    selection: Option<&Selection>,
    place: &Place,
    problems: &mut Problems,
) -> Selected {
    let (groups, mut next): (Vec<&[Scenario]>, _) =
        (scenarios.chunk_by(|one, next| one.name == next.name).collect(), 0..);
    let samples = |group: &&[Scenario]| {
        let rows = group.iter().zip(&mut next).flat_map(|(own, scenario)| {
            (0..own.table.rows()).map(move |row| Sample { scenario, row })
        });
        let mut samples: Vec<Sample> = rows.collect();
        samples.sort_unstable_by_key(|sample| scenarios[sample.scenario].number(sample.row));
        samples
    };
    let mut suite =
        Suite { samples: groups.iter().map(samples).collect(), groups, scenarios, place, problems };
    let Some(selection) = selection else {
        return Selected { samples: suite.samples.concat(), ..Selected::default() };
    };
    let (chains, mut must) = (suite.chains(), suite.marks(|scenario| scenario.must));
    let chosen = suite.choose(selection, &chains);
    for wanted in &selection.must {
        let mut own = suite.marks(|_| false);
        suite.mark(&mut own, "--must", wanted);
        if own
            .iter()
            .flatten()
            .zip(chosen.iter().flatten())
            .any(|(&is_owed, &is_chosen)| is_owed && !is_chosen)
        {
            suite.problems.push(place.error(format!(
                "--must {wanted} names a sample that --only or the tags leave out"
            )));
        }
        must.iter_mut()
            .flatten()
            .zip(own.into_iter().flatten())
            .for_each(|(mark, own)| *mark |= own);
    }
    let (mut selected, mut spans) = (Selected::default(), Vec::new());
    for (group, samples) in suite.samples.iter().enumerate() {
        let first = selected.samples.len();
        for (at, &sample) in samples.iter().enumerate().filter(|(at, _)| chosen[group][*at]) {
            selected.must.extend(must[group][at].then_some(selected.samples.len()));
            selected.samples.push(sample);
        }
        spans.push(first..selected.samples.len());
    }
    let samples =
        |chain: &Vec<usize>| chain.iter().flat_map(|&group| spans[group].clone()).collect();
    selected.chains =
        chains.iter().map(samples).filter(|chain: &Vec<usize>| chain.len() > 1).collect();
    if selected.samples.is_empty() && suite.problems.errors() == 0 {
        suite.problems.push(place.error("no sample is left with these tags"));
    }
    selected
}
