//! [`Coverage`]: what each sample of a suite uses of each component, and which samples
//! [`Changes`] touch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soapstone_diff::{Change, Usage, touches};
use soapstone_source::Problem;

use crate::lines::{Record, Shift, Source, read_lcov};
use crate::patch::{FileChange, tidy};
use crate::{Patch, Selection};

/// The name of coverage that was not taken sample by sample.
pub(crate) const WHOLE_SUITE: &str = "";

/// What a release changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// The version that they are from.
    pub since: String,
    pub contract: Option<Vec<Change>>,
    pub source: Option<Patch>,
}

/// By component. One that is absent was not measured.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Coverage(BTreeMap<String, Arc<Covered>>);

/// What a suite uses of one component. A sample that is absent uses nothing of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Covered {
    #[serde(with = "grouped")]
    samples: Traces,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, Arc<Source>>,
}

type Traces = BTreeMap<String, Arc<Trace>>;

/// What one sample uses. What is `None` is not known, so every change of that kind touches it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
struct Trace {
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<BTreeMap<String, Arc<BTreeSet<u32>>>>,
}

/// The rows of a scenario mostly use the same, so each trace is written once, with its samples.
mod grouped {
    use serde::{Deserializer, Serializer};

    use super::{Arc, BTreeMap, Deserialize, Serialize, Trace, Traces};

    #[derive(Serialize, Deserialize)]
    struct Group {
        ids: Vec<String>,
        uses: Arc<Trace>,
    }

    pub(super) fn serialize<S: Serializer>(traces: &Traces, out: S) -> Result<S::Ok, S::Error> {
        let mut groups = BTreeMap::<_, Vec<String>>::new();
        traces.iter().for_each(|(id, trace)| groups.entry(trace).or_default().push(id.clone()));
        out.collect_seq(groups.into_iter().map(|(uses, ids)| Group { ids, uses: uses.clone() }))
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Traces, D::Error> {
        let each = |Group { ids, uses }| ids.into_iter().map(move |id| (id, uses.clone()));
        Ok(Vec::<Group>::deserialize(input)?.into_iter().flat_map(each).collect())
    }
}

impl Trace {
    fn merge(&mut self, other: &Self) {
        if let Some(usage) = &other.usage {
            self.usage.get_or_insert_default().merge(usage);
        }
        if let Some(files) = &other.lines {
            let own = self.lines.get_or_insert_default();
            for (path, hits) in files {
                Arc::make_mut(own.entry(path.clone()).or_default()).extend(hits.iter());
            }
        }
    }
}

impl Covered {
    fn add(&mut self, sample: &str, trace: Arc<Trace>) {
        if let Some(known) = self.samples.get_mut(sample) {
            return Arc::make_mut(known).merge(&trace);
        }
        let before = self.samples.range::<str, _>((Bound::Unbounded, Bound::Excluded(sample)));
        let same = before.map(|(_, known)| known).next_back().filter(|known| **known == trace);
        self.samples.insert(sample.into(), same.cloned().unwrap_or(trace));
    }

    fn add_file(&mut self, path: &str, source: &Arc<Source>) {
        let known = self.files.entry(path.into());
        known.and_modify(|own| Arc::make_mut(own).merge(source)).or_insert_with(|| source.clone());
    }

    /// The file that a diff means. Coverage may have a folder before the repository's paths.
    fn file(&self, name: &str) -> Option<&String> {
        let root = |path: &'_ String| {
            let root = path.strip_suffix(name)?;
            (root.is_empty() || root.ends_with('/')).then_some(root.len())
        };
        let is_absolute = |path: &str| path.starts_with('/') || path.get(1..3) == Some(":/");
        let found: Vec<&String> = self.files.keys().filter(|path| root(path).is_some()).collect();
        if !found.iter().any(|path| is_absolute(path))
            && let Some((exact, _)) = self.files.get_key_value(name)
        {
            return Some(exact);
        }
        // A file of the same name in some subfolder is another file.
        let &[path] = &found[..] else { return None };
        let root = &path[..root(path)?];
        let own = || {
            self.files.keys().filter(|path| path.starts_with(root) || !path.starts_with("/usr/"))
        };
        (2 * own().filter(|path| path.starts_with(root)).count() > own().count()).then_some(path)
    }

    /// Notes the samples that a file's change touches, and moves their lines along.
    fn follow(
        &mut self,
        change: &FileChange,
        touched: &mut BTreeSet<String>,
    ) -> Result<(), String> {
        let name = change.name();
        let unknown = || format!("no coverage knows {name}");
        let path = change.old.as_ref().and_then(|old| self.file(old)).ok_or_else(unknown)?.clone();
        let source = self.files.remove(&path).ok_or_else(unknown)?;
        let mut reach: Vec<Range<u32>> = Vec::new();
        if change.old != change.new || change.edits.is_empty() {
            reach.push(0..u32::MAX);
        }
        for &edit in change.edits.iter().filter(|_| change.new.is_some()) {
            let is_unknown = |line| format!("coverage says nothing of line {line} of {name}");
            reach.extend(source.reach(edit).map_err(is_unknown)?);
        }
        let root = &path[..path.len() - name.len()];
        let (new, shift) =
            (change.new.as_ref().map(|new| format!("{root}{new}")), Shift::new(&change.edits));
        for (sample, trace) in &mut self.samples {
            let Some(hits) = trace.lines.as_ref().and_then(|files| files.get(&path)).cloned()
            else {
                continue;
            };
            if reach.iter().any(|range| hits.range(range.clone()).next().is_some()) {
                touched.insert(sample.clone());
            }
            if change.old == change.new && shift.spares(&hits) {
                continue;
            }
            let files = Arc::make_mut(trace).lines.get_or_insert_default();
            files.remove(&path);
            files.extend(new.clone().map(|new| (new, Arc::new(shift.lines(&hits)))));
        }
        match new.and_then(|new| self.files.insert(new, source.shifted(&shift))) {
            Some(_) => Err(format!("{name} takes the place of another file")),
            None => Ok(()),
        }
    }
}

impl Coverage {
    fn of(&mut self, component: &str) -> &mut Covered {
        Arc::make_mut(self.0.entry(component.into()).or_default())
    }

    /// Adds the operations and fields that a sample was seen to use.
    pub fn add_usage(&mut self, component: &str, sample: &str, usage: Usage) {
        self.of(component).add(sample, Arc::new(Trace { usage: Some(usage), lines: None }));
    }

    /// Adds the lines of a component that an lcov file says were run. Test names are samples.
    pub fn add_lcov(&mut self, component: &str, text: &str, file: &str) -> Result<(), Problem> {
        let records = read_lcov(text, file)?;
        // Without any line, it was built without probes, and so was not measured.
        if records.iter().all(|record| record.source.lines.is_empty()) {
            return Ok(());
        }
        for Record { sample, path, source, hits } in records {
            let ran = [(sample.as_str(), Arc::new(hits))];
            self.add_hits(component, (&path, &Arc::new(source)), ran.into_iter());
        }
        Ok(())
    }

    /// Adds the lines that samples ran of one file.
    pub(crate) fn add_hits<'a>(
        &mut self,
        component: &str,
        (path, source): (&str, &Arc<Source>),
        samples: impl Iterator<Item = (&'a str, Arc<BTreeSet<u32>>)>,
    ) {
        let covered = self.of(component);
        covered.add_file(path, source);
        for (sample, hits) in samples {
            let hit = (!hits.is_empty()).then(|| (path.to_owned(), hits));
            covered.add(
                sample,
                Arc::new(Trace { usage: None, lines: Some(hit.into_iter().collect()) }),
            );
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (component, more) in other.0 {
            let covered = self.of(&component);
            more.files.iter().for_each(|(path, source)| covered.add_file(path, source));
            more.samples.iter().for_each(|(sample, trace)| covered.add(sample, trace.clone()));
        }
    }

    /// Joins the coverage of another part of the suite. A component that only one part measured is
    /// left out, since the other may use any of it.
    pub fn join(&mut self, mut other: Self) {
        self.0.retain(|component, _| other.0.contains_key(component));
        other.0.retain(|component, _| self.0.contains_key(component));
        self.merge(other);
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        let moved = self.0.remove(from).map(|covered| (to.to_owned(), covered));
        self.merge(Self(moved.into_iter().collect()));
    }

    /// Takes a folder off the paths, so that those of different machines agree.
    pub fn relative_to(&mut self, folder: &str) {
        fn below<T>(paths: &mut BTreeMap<String, T>, root: &str) {
            let short = |(path, value): (String, T)| {
                (path.strip_prefix(root).unwrap_or(&path).to_owned(), value)
            };
            *paths = std::mem::take(paths).into_iter().map(short).collect();
        }
        let root = tidy(folder) + "/";
        for covered in self.0.values_mut().filter(|one| !one.files.is_empty()).map(Arc::make_mut) {
            below(&mut covered.files, &root);
            for trace in covered.samples.values_mut().map(Arc::make_mut) {
                trace.lines.iter_mut().for_each(|files| below(files, &root));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The samples that use a component.
    pub fn samples(&self, component: &str) -> impl Iterator<Item = &String> {
        self.0.get(component).into_iter().flat_map(|covered| covered.samples.keys())
    }

    /// Whether no sample is known but these.
    pub(crate) fn is_within(&self, samples: &BTreeSet<String>) -> bool {
        self.0.values().all(|covered| covered.samples.keys().all(|own| samples.contains(own)))
    }

    /// Gives the samples that a component's changes touch, and becomes the coverage of its new
    /// version. The error says why any sample may be touched.
    pub fn follow(
        &mut self,
        component: &str,
        changes: &Changes,
    ) -> Result<BTreeSet<String>, String> {
        let covered = self.0.get_mut(component).filter(|covered| !covered.samples.is_empty());
        let covered = covered.ok_or("there is no coverage of it")?;
        let contract = changes.contract.as_deref().unwrap_or_default();
        let has_lines = !covered.files.is_empty();
        // Something changed, and it was not the contract.
        if changes.source.is_none() && contract.is_empty() {
            return Err("no diff says what it changes".into());
        }
        let is_touched = |trace: &Trace| {
            let meets = |change| trace.usage.as_ref().is_none_or(|usage| touches(change, usage));
            contract.iter().any(meets)
                || trace.usage.is_none() && trace.lines.is_none()
                || trace.lines.is_none()
                    && changes.source.as_ref().is_some_and(|patch| !patch.files.is_empty())
        };
        let hit = covered.samples.iter().filter(|(_, trace)| is_touched(trace));
        let mut touched: BTreeSet<String> = hit.map(|(sample, _)| sample.clone()).collect();
        match &changes.source {
            _ if !has_lines => {}
            Some(patch) => {
                let covered = Arc::make_mut(covered);
                patch.files.iter().try_for_each(|change| covered.follow(change, &mut touched))?;
            }
            // The lines have moved to who knows where.
            None => {
                let covered = Arc::make_mut(covered);
                covered.files.clear();
                covered.samples.values_mut().for_each(|trace| Arc::make_mut(trace).lines = None);
            }
        }
        Ok(touched)
    }

    /// The coverage after some samples ran again, and gave `fresh`.
    pub(crate) fn renewed(mut self, ran: &Selection, fresh: &Self) -> Self {
        let (listed, is_only): (BTreeSet<&String>, _) = match ran {
            Selection::All => return fresh.clone(),
            Selection::Only(samples) => (samples.iter().collect(), true),
            Selection::Except(samples) => (samples.iter().collect(), false),
        };
        let has_run = |sample: &String| listed.contains(sample) == is_only;
        self.0.retain(|component, covered| match fresh.0.get(component) {
            Some(new) if new.samples.contains_key(WHOLE_SUITE) => false,
            Some(new) => {
                let covered = Arc::make_mut(covered);
                let is_wired = new.samples.values().any(|trace| trace.usage.is_some());
                // A kind of coverage that was not taken this time leaves its samples unknown.
                covered.samples.retain(|sample, trace| {
                    let is_measured = (trace.usage.is_none() || is_wired)
                        && (trace.lines.is_none() || !new.files.is_empty());
                    if has_run(sample) && !is_measured {
                        *trace = Arc::default();
                    }
                    !(has_run(sample) && is_measured)
                });
                covered.samples.extend(new.samples.clone());
                covered.files.extend(new.files.clone());
                true
            }
            None if is_only => {
                if listed.iter().any(|sample| covered.samples.contains_key(*sample)) {
                    let samples = Arc::make_mut(covered).samples.iter_mut();
                    samples
                        .filter(|(id, _)| has_run(id))
                        .for_each(|(_, trace)| *trace = Arc::default());
                }
                true
            }
            // New samples may use it.
            None => false,
        });
        self
    }
}
