//! [`Context`]: a model that is given as a file, with no project. An exported image is one too.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use soapstone_inference::{Builder, Draft, Hints, Interaction, Model, Risk};
use soapstone_protocol::wire::{self, SampleVerdict};
use soapstone_protocol::{Outcome, Sender, ServiceError, Update};
use soapstone_source::{Document, did_you_mean};

use crate::export::{FORMAT, verify};
use crate::markup;
use crate::pairs::{Pairs, Scalar};
use crate::session::verdicts;

pub(crate) struct Context {
    pub(crate) model: Model,
    pub(crate) hints: Hints,
    pub(crate) strategy: wire::Strategy,
    pub(crate) evidence: Update,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `samples`")]
struct File {
    image: Option<u32>,
    #[serde(default)]
    changed: BTreeSet<String>,
    #[serde(default)]
    failed: BTreeSet<String>,
    #[serde(default)]
    regions: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    chains: Vec<Vec<String>>,
    #[serde(default)]
    strategy: wire::Strategy,
    samples: Samples,
    #[serde(default)]
    verdicts: Vec<SampleVerdict>,
    #[serde(default)]
    beliefs: Pairs<String, f64>,
    #[serde(default)]
    open: Vec<String>,
    #[serde(rename = "checksum")]
    _checksum: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How a sample fared before this session.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Last {
    Pass,
    Fail,
    New,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a sample")]
pub(crate) struct Sample<'a> {
    #[serde(borrow)]
    pub(crate) id: Scalar<'a>,
    #[serde(borrow, default)]
    pub(crate) scenario: Scalar<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last: Option<Last>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) flaky: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) must: bool,
    #[serde(default, skip_serializing)]
    pub(crate) after: Vec<String>,
    #[serde(borrow, default, skip_serializing_if = "Pairs::is_empty")]
    pub(crate) values: Pairs<Scalar<'a>, Scalar<'a>>,
    #[serde(borrow)]
    pub(crate) interactions: Vec<Message<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an interaction")]
pub(crate) struct Message<'a> {
    #[serde(borrow, default)]
    pub(crate) id: Scalar<'a>,
    #[serde(borrow)]
    pub(crate) component: Scalar<'a>,
    #[serde(borrow)]
    pub(crate) port: Scalar<'a>,
    #[serde(borrow, rename = "type")]
    pub(crate) kind: Scalar<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prior: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observable: Option<bool>,
    #[serde(borrow, default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) next: Vec<Scalar<'a>>,
}

/// The samples go into the model one by one, and are never all held as they were written.
#[derive(Default)]
struct Samples {
    builder: Builder,
    hints: Hints,
    names: std::collections::HashSet<Arc<str>>,
}

impl Samples {
    fn name(&mut self, name: &str) -> Arc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let new: Arc<str> = name.into();
            self.names.insert(new.clone());
            new
        })
    }

    fn add(&mut self, sample: &Sample<'_>) -> Result<(), String> {
        let (id, all) = (&*sample.id, &sample.interactions);
        if let Some(cost) = sample.cost.filter(|cost| !cost.is_finite() || *cost < 0.0) {
            return Err(format!("the cost of `{id}` is {cost}, and must be 0 seconds or more"));
        }
        let is_linked = all.iter().any(|one| !one.next.is_empty());
        let slots: HashMap<&str, usize> =
            all.iter().filter(|_| is_linked).map(|one| &*one.id).zip(0..).collect();
        let interaction = |one: &Message<'_>| {
            let slot = |next: &Scalar<'_>| {
                let by_position = || {
                    next.strip_prefix(id)?
                        .strip_prefix('#')?
                        .parse()
                        .ok()
                        .filter(|&slot| slot < all.len())
                };
                slots.get(&**next).copied().or_else(by_position).ok_or_else(|| {
                    format!("a `next` is `{}`, which is no interaction of `{id}`", &**next)
                })
            };
            Ok(Interaction {
                id: one.id.to_string(),
                sender: Sender {
                    component: self.name(&one.component),
                    port: self.name(&one.port),
                    kind: self.name(&one.kind),
                },
                prior: one.prior,
                observable: one.observable.unwrap_or(true),
                next: one.next.iter().map(slot).collect::<Result<_, String>>()?,
            })
        };
        let interactions = all.iter().map(interaction).collect::<Result<_, String>>()?;
        let values = sample.values.0.iter().map(|(name, value)| (&**name, &**value)).collect();
        let scenario = Some(&*sample.scenario)
            .filter(|name| !name.is_empty())
            .unwrap_or(id.rsplit_once('/').map_or(id, |(scenario, _)| scenario));
        sample.after.iter().for_each(|after| self.builder.chain(scenario, after));
        self.hints.flaky.extend(sample.flaky.then_some(self.hints.costs.len()));
        self.hints.costs.push(sample.cost);
        self.hints.risks.push(
            [Risk::Usual, Risk::FailedLast, Risk::New][sample.last.unwrap_or(Last::Pass) as usize],
        );
        self.builder.add(&Draft {
            id,
            scenario,
            digest: 0,
            must: sample.must,
            values,
            interactions,
        })
    }
}

impl<'de> Visitor<'de> for Samples {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of samples")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut samples: A) -> Result<Self, A::Error> {
        while let Some(sample) = samples.next_element()? {
            self.add(&sample).map_err(A::Error::custom)?;
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl Context {
    /// Reads JSON, or the XML form of an image.
    pub(crate) fn read(document: Document) -> Outcome<Self> {
        let name = document.location.name();
        let file = {
            let text = document
                .text()
                .map_err(|problem| ServiceError::input(format!("{name}: {}", problem.message)))?;
            let parse = |json: &str| {
                serde_json::from_str::<File>(json).map_err(|error| {
                    if error.is_data() {
                        error.to_string()
                    } else {
                        format!("this is not valid JSON: {error}")
                    }
                })
            };
            verify(&text).and_then(|()| {
                if text.trim_start().starts_with('<') {
                    parse(&markup::to_json(&text)?)
                } else {
                    parse(&text)
                }
            })
        };
        drop(document);
        file.and_then(Self::of).map_err(|cause| ServiceError::input(format!("{name}: {cause}")))
    }

    fn of(file: File) -> Result<Self, String> {
        if file.image.is_some_and(|format| format > FORMAT) {
            return Err("this image is of a format that needs a newer Soapstone".into());
        }
        let (mut model, hints) = (
            file.samples.builder.finish()?,
            Hints { changed: file.changed, failed: file.failed, ..file.samples.hints },
        );
        model.index()?;
        let (mut free, known) = (model.components(), model.components());
        for (region, member) in file
            .regions
            .iter()
            .flat_map(|(region, members)| members.iter().map(move |member| (region, member)))
        {
            if !free.remove(member.as_str()) {
                let help = if known.contains(member.as_str()) {
                    "it is in a region already".into()
                } else {
                    did_you_mean(member, known.iter().copied())
                };
                return Err(format!("the region `{region}` cannot hold `{member}`; {help}"));
            }
        }
        let sample =
            |id: &str| model.find_sample(id).ok_or_else(|| format!("there is no sample `{id}`"));
        let told = |given: SampleVerdict| {
            verdicts(&model, sample(&given.sample)?, given).map_err(|error| error.message)
        };
        let evidence = Update {
            verdicts: file.verdicts.into_iter().map(told).collect::<Result<_, _>>()?,
            beliefs: file.beliefs.0,
            fixed: Vec::new(),
            open: file.open,
        };
        let mut chained: BTreeSet<usize> = model.chains.concat().into_iter().collect();
        let mut link = |id: &String| {
            Some(sample(id)?)
                .filter(|&sample| chained.insert(sample))
                .ok_or_else(|| format!("`{id}` is chained twice"))
        };
        let chains = file
            .chains
            .iter()
            .filter(|chain| !chain.is_empty())
            .map(|chain| chain.iter().map(&mut link).collect());
        let chains: Vec<Vec<usize>> = chains.collect::<Result<_, _>>()?;
        model.chains.extend(chains);
        model.regions = file.regions;
        Ok(Self { model, hints, strategy: file.strategy, evidence })
    }
}
