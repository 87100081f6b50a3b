//! [`Plan`]: how much of a suite a piece needs, judged by the last configuration that passed.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::coverage::WHOLE_SUITE;
use crate::pieces::{Basis, PieceId};
use crate::{Coverage, Granularity, Hub, Selection, Status};

/// Coverage that is older by more releases than this is stale.
const STALE: usize = 32;
/// How many pieces keep their coverage, for each configuration in each environment.
const KEPT: usize = 4;

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    /// `None` if nothing has to run.
    pub(crate) selection: Option<Selection>,
    pub(crate) reason: String,
    /// The piece whose pass stands for the samples that do not run.
    pub(crate) anchor: Option<PieceId>,
    /// Its coverage, moved along with the changes.
    pub(crate) carried: Option<Arc<Coverage>>,
}

impl Default for Plan {
    fn default() -> Self {
        Self::everything(String::new())
    }
}

impl Plan {
    pub(crate) fn everything(reason: String) -> Self {
        Self { selection: Some(Selection::All), reason, anchor: None, carried: None }
    }
}

impl Hub {
    pub(crate) fn plan(&mut self, id: PieceId) {
        if self.pieces[id].result.is_some() {
            return;
        }
        let plan = self.narrowed(id).unwrap_or_else(Plan::everything);
        if let Some(anchor) = plan.anchor {
            self.keep_coverage(anchor, self.pieces[anchor].coverage.clone());
        }
        self.pieces[id].plan = plan;
    }

    /// The coverage that was used longest ago makes room.
    pub(crate) fn keep_coverage(&mut self, id: PieceId, coverage: Option<Arc<Coverage>>) {
        let Some(coverage) = coverage.filter(|coverage| !coverage.is_empty()) else { return };
        let room =
            KEPT * (1 + self.entry(id).shapes.len()) * (1 + self.catalogue.environments.len());
        self.pieces[id].coverage = Some(coverage);
        let component = self.pieces[id].component;
        let kept = self.pieces.covered.entry(component).or_default();
        kept.retain(|&other| other != id);
        kept.push_back(id);
        if let Some(oldest) = (kept.len() > room).then(|| kept.pop_front()).flatten() {
            self.pieces[oldest].coverage = None;
        }
    }

    /// The last piece of this line that passed, the steps from there, and the samples that have
    /// failed on the way.
    fn anchor(&self, id: PieceId) -> Result<(PieceId, Vec<Basis>, BTreeSet<String>), String> {
        let (mut at, mut steps, mut failed) = (id, Vec::new(), BTreeSet::new());
        while let Some(basis) = self.pieces[at].basis.filter(|_| steps.len() < STALE) {
            at = basis.piece;
            steps.push(basis);
            match (self.pieces[at].status, &self.pieces[at].result) {
                (Status::Passed | Status::Inherited, _) => return Ok((at, steps, failed)),
                (_, Some(result)) if result.failed.is_empty() => {
                    return Err("it failed before this release".into());
                }
                (_, Some(result)) => failed.extend(result.failed.iter().cloned()),
                _ => {}
            }
        }
        Err("it has no earlier pass to build on".into())
    }

    /// The error is why everything must run.
    fn narrowed(&self, id: PieceId) -> Result<Plan, String> {
        let (own, granularity) = (self.pieces[id].component, self.entry(id).declared.select);
        if granularity == Granularity::Off {
            return Err("its owner has it tested whole".into());
        }
        let (anchor, steps, mut touched) = self.anchor(id)?;
        // An environment may be any number of releases behind, and each would have to be followed.
        if steps.iter().map(|step| step.to - step.from).sum::<usize>() > STALE {
            return Err(format!("its coverage is more than {STALE} releases old"));
        }
        let mut coverage =
            self.pieces[anchor].coverage.as_deref().ok_or("it has no coverage")?.clone();
        let (mut passed, mut undiffed) = (BTreeSet::new(), BTreeSet::new());
        for step in steps.iter().rev() {
            let entry = &self.catalogue.entries[step.component];
            for version in step.from + 1..=step.to {
                let (name, label) =
                    (&entry.declared.name, self.catalogue.label(step.component, version));
                let changes = entry.release(version).changes.as_ref();
                let changes = changes.filter(|one| one.since == entry.release(version - 1).version);
                // A component's own suite may have changed with it, which only a diff can show.
                let changes = changes.filter(|one| step.component != own || one.source.is_some());
                let changes =
                    changes.ok_or_else(|| format!("what {label} changes is not known"))?;
                touched.append(
                    &mut coverage
                        .follow(name, changes)
                        .map_err(|why| format!("for {label}, {why}"))?,
                );
                passed.insert(label);
                undiffed.extend(changes.source.is_none().then_some(step.component));
            }
        }
        let changes = match passed.first().filter(|_| passed.len() == 1) {
            Some(only) => format!("the changes of {only}"),
            None => format!("the changes of {} releases", passed.len()),
        };
        let is_own = steps.iter().any(|step| step.component == own);
        let mut reason = match touched.len() {
            0 => format!("{changes} touch nothing that its suite covers"),
            count => format!("{changes} touch {count} of its samples"),
        };
        for entry in undiffed.into_iter().map(|id| &self.catalogue.entries[id].declared) {
            let judge = if entry.external { "no suite" } else { "only its own suite" };
            reason += &format!(
                "; {} gave no diff, so {judge} checks changes outside its contract",
                entry.name
            );
        }
        let selection = if touched.is_empty() && !is_own {
            None
        } else if granularity == Granularity::Suite && is_own {
            return Err("it is a new version".into());
        } else if granularity == Granularity::Suite
            || touched.contains(WHOLE_SUITE)
            || coverage.is_within(&touched)
        {
            return Err(format!("{changes} touch its suite"));
        } else if is_own {
            let known = coverage.samples(self.catalogue.name(own));
            let skipped: Vec<_> = known.filter(|one| !touched.contains(*one)).cloned().collect();
            if skipped.is_empty() || skipped.iter().any(|one| one == WHOLE_SUITE) {
                return Err("it is a new version".into());
            }
            Some(Selection::Except(skipped))
        } else {
            Some(Selection::Only(touched.into_iter().collect()))
        };
        Ok(Plan { selection, reason, anchor: Some(anchor), carried: Some(Arc::new(coverage)) })
    }
}
