//! [`Findings`]: all that a report says of a matrix, which may be only partly tested.

use std::sync::Arc;

use serde::Serialize;

use crate::explain::explanations;
use crate::history::History;
use crate::obstacle::{Obstacle, obstacles};
use crate::{Curve, Explanation, InstanceId, Model, Outcome, Plan, Progress, Record, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Passed,
    Failed,
    /// It could not be judged.
    Error,
    /// Every configuration that has it has one that did not pass.
    Blocked,
    Untested,
}

impl Progress {
    pub fn add(&mut self, standing: Standing) {
        self.instances += 1;
        *match standing {
            Standing::Passed => &mut self.passed,
            Standing::Failed => &mut self.failed,
            Standing::Error => &mut self.errors,
            Standing::Blocked => &mut self.blocked,
            Standing::Untested => &mut self.untested,
        } += 1;
    }
}

pub struct Findings {
    pub name: String,
    pub model: Arc<Model>,
    /// For each instance, how it stands and the record that says so.
    pub standings: Vec<Standing>,
    pub records: Vec<Option<Arc<Record>>>,
    pub explanations: Vec<Explanation>,
    /// Those that block most come first.
    pub obstacles: Vec<Obstacle>,
    pub curve: Curve,
    /// The builds of all runs, and the workers' seconds that they took.
    pub builds: usize,
    pub seconds: f64,
}

impl Findings {
    pub(crate) fn of(name: &str, plan: &mut Plan, history: &History) -> Self {
        let (model, deciding) = (plan.model().clone(), history.deciding());
        let mut records = vec![None; model.instances().len()];
        for (&instance, &at) in &deciding {
            records[instance] = Some(history.entries[at].record.clone());
        }
        let standing = |(instance, record): (InstanceId, &Option<Arc<Record>>)| match record
            .as_ref()
            .map(|record| record.built.outcome)
        {
            Some(Outcome::Passed) => Standing::Passed,
            Some(Outcome::Failed) => Standing::Failed,
            _ if plan.state(instance) == State::Blocked => Standing::Blocked,
            Some(Outcome::Error) => Standing::Error,
            None => Standing::Untested,
        };
        let standings: Vec<Standing> = records.iter().enumerate().map(standing).collect();
        let explanations = explanations(&model, history);
        let steps = history.entries.iter().map(|one| &one.record.built);
        Self {
            name: name.into(),
            obstacles: obstacles(plan, &standings, &explanations),
            explanations,
            standings,
            records,
            curve: Curve::of(&model, history),
            builds: steps.clone().map(|built| built.builds() as usize).sum(),
            // The sum of no numbers is -0.
            seconds: steps.fold(0.0, |seconds, built| seconds + built.seconds()),
            model,
        }
    }

    pub fn progress(&self) -> Progress {
        let mut progress = Progress::default();
        self.standings.iter().for_each(|&standing| progress.add(standing));
        progress
    }
}
