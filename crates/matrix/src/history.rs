//! [`History`]: the records that speak of a model's instances, in the order in which they came.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::{InstanceId, Known, Model, Named, Outcome, Record, Release};

pub(crate) fn named(model: &Model, release: Release) -> Named {
    let (component, version) = model.names(release);
    Named { component: component.into(), version: version.into() }
}

pub(crate) fn needs(model: &Model, instance: InstanceId) -> BTreeMap<String, String> {
    let needs = model.instances()[instance].needs.iter().map(|&need| named(model, need));
    needs.map(|need| (need.component, need.version)).collect()
}

pub(crate) struct Entry {
    pub(crate) instance: InstanceId,
    pub(crate) release: Release,
    /// What it was built on, as far as the model still has it.
    pub(crate) under: Vec<Release>,
    pub(crate) record: Arc<Record>,
}

impl Entry {
    pub(crate) fn outcome(&self) -> Outcome {
        self.record.built.outcome
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
}

impl History {
    /// Leaves out the records of instances that the model does not have.
    pub(crate) fn of(model: &Model, records: Vec<Record>) -> Self {
        let instance = |record: &Record| {
            let needs = record.needs.iter().map(|(name, version)| model.release(name, version));
            let needs: Vec<Release> = needs.collect::<Option<_>>()?;
            model.find(model.release(&record.component, &record.version)?, &needs)
        };
        let mut history = Self::default();
        for record in records {
            let Some(instance) = instance(&record) else { continue };
            let under = record.under.iter();
            let under = under.filter_map(|one| model.release(&one.component, &one.version));
            history.push(model, instance, under.collect(), record);
        }
        history
    }

    pub(crate) fn push(
        &mut self,
        model: &Model,
        instance: InstanceId,
        under: Vec<Release>,
        record: Record,
    ) {
        let release = model.instances()[instance].release;
        self.entries.push(Entry { instance, release, under, record: Arc::new(record) });
    }

    /// For each instance, the entry that decides it: its first failure, or else its first pass,
    /// unless trouble came last.
    pub(crate) fn deciding(&self) -> BTreeMap<InstanceId, usize> {
        let mut all = BTreeMap::new();
        for (at, entry) in self.entries.iter().enumerate() {
            let before = *all.entry(entry.instance).or_insert(at);
            match (self.entries[before].outcome(), entry.outcome()) {
                (Outcome::Failed, _) | (Outcome::Passed, Outcome::Passed) => {}
                _ => drop(all.insert(entry.instance, at)),
            }
        }
        all
    }

    /// What a plan need not cover or may not use. An instance that met trouble is tried again.
    pub(crate) fn known(&self) -> Known {
        let mut known = Known::default();
        for (instance, at) in self.deciding() {
            match self.entries[at].outcome() {
                Outcome::Passed => known.passed.push(instance),
                Outcome::Failed => known.failed.push(instance),
                Outcome::Error => {}
            }
        }
        // The prefixes that were built may still be cached.
        let mut paths = HashMap::from([(Vec::new(), Vec::new())]);
        for entry in self.entries.iter().filter(|one| !one.record.is_last) {
            let is_sound = known.passed.binary_search(&entry.instance).is_ok();
            let releases = [&entry.under[..], &[entry.release]].concat();
            let is_new = is_sound && !paths.contains_key(&releases);
            if let Some(below) = paths.get(&entry.under).filter(|_| is_new) {
                let path = [&below[..], &[entry.instance]].concat();
                known.prefixes.push(path.clone());
                paths.insert(releases, path);
            }
        }
        known
    }
}
