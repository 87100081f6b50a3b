//! [`Model`]: the samples with their values and interactions, which is all that a network is
//! compiled from, and the [`Builder`] that checks them on the way in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use soapstone_protocol::{Sender, chains, in_order};

use crate::strings::{Index, Strings};

/// The most interactions that a circuit can hold.
const MOST_INTERACTIONS: usize = 100_000_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Model {
    /// The kinds of message.
    pub(crate) kinds: Vec<Sender>,
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) classes: Vec<Class>,
    pub(crate) samples: Vec<Sample>,
    ids: Strings,
    /// Each interaction's id and prior, as far as any was given.
    names: Strings,
    priors: Vec<Option<f64>>,
    pub(crate) columns: Vec<String>,
    /// The column of each of `values`.
    cells: Vec<u32>,
    values: Strings,
    /// Samples that run in this order, with no other between them.
    pub chains: Vec<Vec<usize>>,
    /// Each region's components.
    pub regions: BTreeMap<String, Vec<String>>,
    /// A digest of each component's contract.
    pub contracts: BTreeMap<String, String>,
    #[serde(skip)]
    indexes: OnceLock<[Index; 2]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scenario {
    pub(crate) name: String,
}

/// What the samples of one scenario that have the same interactions share.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Class {
    pub(crate) scenario: u32,
    pub(crate) tokens: Box<[Token]>,
    /// For each unobserved token, each that its failure may spread to. A token comes after its causes.
    pub(crate) links: Box<[(u32, u32)]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Token {
    pub(crate) kind: u32,
    pub(crate) observable: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) class: u32,
    first: u32,
    cells: u32,
    pub(crate) digest: u32,
    pub(crate) must: bool,
}

/// A sample, as it is given and as it is written out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Draft<'a> {
    pub id: &'a str,
    pub scenario: &'a str,
    /// Changes when it is edited.
    pub digest: u32,
    /// No halt and no budget leaves it out.
    pub must: bool,
    pub values: Vec<(&'a str, &'a str)>,
    pub interactions: std::borrow::Cow<'a, [Interaction]>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Interaction {
    /// It may be empty.
    pub id: String,
    pub sender: Sender,
    pub prior: Option<f64>,
    pub observable: bool,
    /// The positions in its sample of those that follow from it.
    pub next: Vec<usize>,
}

#[derive(Default)]
pub struct Builder {
    model: Model,
    kinds: HashMap<Sender, u32>,
    scenarios: HashMap<String, u32>,
    columns: HashMap<String, u32>,
    classes: HashMap<Class, u32>,
    /// The last sample's scenario and interactions. The next one mostly has the same.
    last: (u32, Vec<Interaction>),
    interactions: usize,
    after: BTreeSet<(String, String)>,
}

fn intern<
    K: std::hash::Hash + Eq + std::borrow::Borrow<Q>,
    Q: std::hash::Hash + Eq + ToOwned<Owned = K> + ?Sized,
>(
    known: &mut HashMap<K, u32>,
    key: &Q,
    add: impl FnOnce(),
) -> u32 {
    known.get(key).copied().unwrap_or_else(|| {
        add();
        known.insert(key.to_owned(), known.len() as u32);
        known.len() as u32 - 1
    })
}

impl Builder {
    pub fn add(&mut self, draft: &Draft<'_>) -> Result<(), String> {
        let Draft { id, interactions, .. } = draft;
        if id.is_empty()
            || interactions.is_empty()
            || self.interactions + interactions.len() > MOST_INTERACTIONS
        {
            return Err(format!(
                "the sample `{id}` needs an id and an interaction, and all may have {MOST_INTERACTIONS}"
            ));
        }
        let scenario = intern(&mut self.scenarios, draft.scenario, || {
            self.model.scenarios.push(Scenario { name: draft.scenario.into() });
        });
        let class = match self
            .model
            .samples
            .last()
            .filter(|_| self.last.0 == scenario && self.last.1 == **interactions)
        {
            Some(last) => last.class,
            None => self.class(draft, scenario)?,
        };
        let model = &mut self.model;
        model.samples.push(Sample {
            class,
            first: self.interactions as u32,
            cells: model.cells.len() as u32,
            digest: draft.digest,
            must: draft.must,
        });
        model.ids.push(id);
        for (column, value) in &draft.values {
            model
                .cells
                .push(intern(&mut self.columns, *column, || model.columns.push((*column).into())));
            model.values.push(value);
        }
        for (interaction, at) in interactions.iter().zip(self.interactions..) {
            if !interaction.id.is_empty() {
                (model.names.len()..at).for_each(|_| model.names.push(""));
                model.names.push(&interaction.id);
            }
            match interaction.prior {
                Some(prior) if !(0.0..=1.0).contains(&prior) => {
                    return Err(format!(
                        "the prior of `{}` in `{id}` is {prior}, and must be from 0 to 1",
                        interaction.id
                    ));
                }
                Some(_) => {
                    model.priors.resize(at, None);
                    model.priors.push(interaction.prior);
                }
                None => {}
            }
        }
        self.interactions += interactions.len();
        Ok(())
    }

    fn class(&mut self, draft: &Draft<'_>, scenario: u32) -> Result<u32, String> {
        let all = &*draft.interactions;
        let token = |one: &Interaction| Token {
            kind: intern(&mut self.kinds, &one.sender, || {
                self.model.kinds.push(one.sender.clone())
            }),
            observable: one.observable,
        };
        let tokens = all.iter().map(token).collect();
        let edges: Vec<(usize, usize)> = all
            .iter()
            .enumerate()
            .flat_map(|(from, one)| one.next.iter().map(move |&to| (from, to)))
            .collect();
        let mut links = Vec::new();
        if !edges.is_empty() {
            let order = in_order(all.len(), &edges).map_err(|at| {
                format!("in `{}`, the `next` of `{}` leads round in a cycle", draft.id, all[at].id)
            })?;
            for from in order.into_iter().filter(|&from| !all[from].observable) {
                let targets: BTreeSet<usize> = all[from].next.iter().copied().collect();
                links.extend(targets.into_iter().map(|to| (from as u32, to as u32)));
            }
        }
        self.last = (scenario, all.to_vec());
        let count = self.classes.len() as u32;
        Ok(*self.classes.entry(Class { scenario, tokens, links: links.into() }).or_insert(count))
    }

    /// Makes one scenario run after another, in one chain.
    pub fn chain(&mut self, scenario: &str, after: &str) {
        self.after.insert((scenario.into(), after.into()));
    }

    pub fn finish(self) -> Result<Model, String> {
        let mut model = self.model;
        let mut classes: Vec<(Class, u32)> = self.classes.into_iter().collect();
        classes.sort_unstable_by_key(|(_, at)| *at);
        model.classes = classes.into_iter().map(|(class, _)| class).collect();
        if model.samples.is_empty() {
            return Err("there is no sample".into());
        }
        let edge = |(own, before): &(String, String)| {
            let ends = self.scenarios.get(before).zip(self.scenarios.get(own));
            ends.map(|(&before, &own)| (before as usize, own as usize))
                .ok_or_else(|| format!("`{own}` is after `{before}`, which is no scenario"))
        };
        let edges: Vec<(usize, usize)> = self.after.iter().map(edge).collect::<Result<_, _>>()?;
        let chained = chains(model.scenarios.len(), &edges).map_err(|at| {
            format!("the `after` of `{}` leads round in a cycle", model.scenarios[at].name)
        })?;
        if !chained.is_empty() {
            let mut rows = vec![Vec::new(); model.scenarios.len()];
            (0..model.samples.len())
                .for_each(|sample| rows[model.class(sample).scenario as usize].push(sample));
            model.chains = chained
                .iter()
                .map(|chain| chain.iter().flat_map(|&scenario| rows[scenario].clone()).collect())
                .collect();
        }
        Ok(model)
    }
}

impl Class {
    /// Each link leads from an unobserved token to one whose own links are still to come.
    fn is_whole(&self, model: &Model) -> bool {
        let mut has_led = vec![false; self.tokens.len()];
        (self.scenario as usize) < model.scenarios.len()
            && !self.tokens.is_empty()
            && self.tokens.iter().all(|token| (token.kind as usize) < model.kinds.len())
            && self.links.iter().all(|&(from, to)| {
                has_led.get_mut(from as usize).map(|led| *led = true).is_some()
                    && !self.tokens[from as usize].observable
                    && has_led.get(to as usize) == Some(&false)
            })
    }
}

impl Model {
    /// Whether its parts agree, as those from a [`Builder`] do.
    pub(crate) fn is_whole(&self) -> bool {
        let (mut next, mut chained) = (0, BTreeSet::new());
        let follows = |sample: &Sample| {
            let class = self.classes.get(sample.class as usize);
            class.is_some_and(|class| {
                next += class.tokens.len();
                sample.first as usize + class.tokens.len() == next
            }) && sample.cells as usize <= self.cells.len()
        };
        !self.samples.is_empty()
            && self.samples.iter().all(follows)
            && self.classes.iter().all(|class| class.is_whole(self))
            && [&self.ids, &self.names, &self.values].into_iter().all(Strings::is_whole)
            && [self.ids.len(), self.values.len()] == [self.samples.len(), self.cells.len()]
            && self.cells.iter().all(|&column| (column as usize) < self.columns.len())
            && self.priors.iter().flatten().all(|prior| (0.0..=1.0).contains(prior))
            && self.chains.iter().all(|chain| !chain.is_empty())
            && self.chains.iter().flatten().all(|&at| at < self.samples.len() && chained.insert(at))
            && self.has_nothing_unused()
    }

    fn has_nothing_unused(&self) -> bool {
        let (mut classes, mut kinds) =
            (vec![false; self.classes.len()], vec![false; self.kinds.len()]);
        self.samples.iter().for_each(|sample| classes[sample.class as usize] = true);
        let tokens = self.classes.iter().flat_map(|class| &class.tokens);
        tokens.for_each(|token| kinds[token.kind as usize] = true);
        !classes.contains(&false) && !kinds.contains(&false)
    }

    pub fn samples(&self) -> usize {
        self.samples.len()
    }

    pub fn interactions(&self) -> usize {
        self.span(self.samples.len() - 1).end
    }

    pub fn id(&self, sample: usize) -> &str {
        self.ids.get(sample)
    }

    pub(crate) fn class(&self, sample: usize) -> &Class {
        &self.classes[self.samples[sample].class as usize]
    }

    /// The numbers of a sample's interactions.
    pub(crate) fn span(&self, sample: usize) -> Range<usize> {
        let first = self.samples[sample].first as usize;
        first..first + self.class(sample).tokens.len()
    }

    pub(crate) fn prior(&self, interaction: usize) -> Option<f64> {
        self.priors.get(interaction).copied().flatten()
    }

    /// A sample's values, each with its column.
    pub(crate) fn values(&self, sample: usize) -> impl Iterator<Item = (usize, &str)> {
        let end = self.samples.get(sample + 1).map_or(self.cells.len(), |next| next.cells as usize);
        (self.samples[sample].cells as usize..end)
            .map(|at| (self.cells[at] as usize, self.values.get(at)))
    }

    /// Those that send a message.
    pub fn components(&self) -> BTreeSet<&str> {
        self.kinds.iter().map(|kind| &*kind.component).collect()
    }

    /// Who sends each of a sample's interactions.
    pub fn senders(
        &self,
        sample: usize,
    ) -> impl DoubleEndedIterator<Item = &Sender> + ExactSizeIterator {
        self.class(sample).tokens.iter().map(|token| &self.kinds[token.kind as usize])
    }

    /// The slot that fails in a sample which is only known to have failed.
    pub fn last_observed(&self, sample: usize) -> Option<usize> {
        self.class(sample).tokens.iter().rposition(|token| token.observable)
    }

    /// How an error names an interaction.
    pub(crate) fn name(&self, sample: usize, slot: usize) -> String {
        let at = self.span(sample).start + slot;
        let given = Some(at)
            .filter(|&at| at < self.names.len())
            .map(|at| self.names.get(at))
            .filter(|name| !name.is_empty());
        given.map_or_else(|| format!("{}#{slot}", self.id(sample)), str::to_owned)
    }

    /// Makes ids quick to find. The error names one that is given twice.
    pub fn index(&self) -> Result<(), String> {
        if self.indexes.get().is_none() {
            let index = |strings: &Strings| {
                Index::of(strings)
                    .map_err(|at| format!("the id `{}` is given twice", strings.get(at)))
            };
            drop(self.indexes.set([index(&self.ids)?, index(&self.names)?]));
        }
        Ok(())
    }

    pub fn find_sample(&self, id: &str) -> Option<usize> {
        self.index().ok().and(self.indexes.get())?[0].find(&self.ids, id)
    }

    /// The sample and the slot of an interaction, by its own id or as `sample#slot`.
    pub fn find_interaction(&self, id: &str) -> Option<(usize, usize)> {
        let Some(at) = self.index().ok().and(self.indexes.get())?[1].find(&self.names, id) else {
            let (sample, slot) = id.rsplit_once('#')?;
            return self
                .find_sample(sample)
                .zip(slot.parse().ok())
                .filter(|&(sample, slot)| slot < self.span(sample).len());
        };
        let sample = self.samples.partition_point(|sample| sample.first as usize <= at) - 1;
        Some((sample, at - self.samples[sample].first as usize))
    }

    /// A sample as a [`Builder`] would take it again.
    pub fn draft(&self, sample: usize) -> Draft<'_> {
        let (class, first) = (self.class(sample), self.span(sample).start);
        let interaction = |(slot, token): (usize, &Token)| Interaction {
            id: self.name(sample, slot),
            sender: self.kinds[token.kind as usize].clone(),
            prior: self.prior(first + slot),
            observable: token.observable,
            next: class
                .links
                .iter()
                .filter(|link| link.0 as usize == slot)
                .map(|link| link.1 as usize)
                .collect(),
        };
        let scenario = &self.scenarios[class.scenario as usize];
        Draft {
            id: self.id(sample),
            scenario: &scenario.name,

            digest: self.samples[sample].digest,
            must: self.samples[sample].must,
            values: self
                .values(sample)
                .map(|(column, value)| (self.columns[column].as_str(), value))
                .collect(),
            interactions: class.tokens.iter().enumerate().map(interaction).collect(),
        }
    }
}
