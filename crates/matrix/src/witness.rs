//! [`Witnesses`]: finds a configuration for an instance that avoids every failure, or says why
//! there is none.

use std::collections::HashMap;

use crate::graph::{ComponentId, Release};
use crate::model::{InstanceId, Model};
use crate::partial::{Costs, Partial};
use crate::solver::Solver;

/// Why an instance cannot be tested: a minimal set of failures and constraints.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    pub failures: Vec<InstanceId>,
    /// Indices into the model's constraints.
    pub constraints: Vec<usize>,
}

/// All that a cause depends on: an instance's components, those of its versions that constraints or
/// needs tell apart, and the switches. One failure blocks many instances that ask the same.
type Question = (Vec<(ComponentId, Option<usize>)>, Vec<usize>);

#[derive(Default)]
pub(crate) struct Witnesses {
    pub(crate) failures: Vec<InstanceId>,
    /// Made when first needed, since most plans do without.
    solver: Option<Box<Solver>>,
    causes: HashMap<Question, Cause>,
}

impl Clone for Witnesses {
    fn clone(&self) -> Self {
        Self { failures: self.failures.clone(), ..Self::default() }
    }
}

impl Witnesses {
    fn solver(&mut self, model: &Model) -> &mut Solver {
        let solver = self.solver.get_or_insert_with(|| Box::new(model.solver()));
        for &failed in &self.failures[solver.switches() - model.constraints.len()..] {
            let failed = &model.instances()[failed];
            solver.forbid(&solver.instance(failed.release, &failed.needs));
        }
        solver
    }

    /// Those of the solver's switches that bear on the goal.
    fn switches(&self, model: &Model, goal: InstanceId) -> Vec<usize> {
        let (all, first) = (model.instances(), model.constraints.len());
        let differs = |other: Release| {
            all[goal].releases().any(|own| own.component == other.component && own != other)
        };
        let failures = self.failures.iter().zip(first..);
        let failures = failures.filter(|(failed, _)| !all[**failed].releases().any(differs));
        (0..first).chain(failures.map(|(_, switch)| switch)).collect()
    }

    /// The instances of a configuration that has the goal, as its top if it can be.
    pub(crate) fn find(
        &mut self,
        partial: &mut Partial<'_>,
        goal: InstanceId,
        costs: &dyn Costs,
    ) -> Option<Vec<InstanceId>> {
        let model = partial.model;
        // The search is much quicker than the solver, but it may give up.
        if !partial.start(goal) {
            return None;
        } else if partial.complete(costs) {
            return Some(partial.instances().to_vec());
        } else if !partial.gave_up() && !model.checks.demand_presence() {
            return None;
        }
        let (instance, on) = (&model.instances()[goal], self.switches(model, goal));
        let solver = self.solver(model);
        let mut given = solver.instance(instance.release, &instance.needs);
        given.push(solver.top(instance.release.component));
        if !solver.fits(&given, &on) && !solver.fits(&given[..given.len() - 1], &on) {
            return None;
        }
        solver.found().iter().map(|one| model.find(one.release, &one.needs)).collect()
    }

    pub(crate) fn explain(&mut self, model: &Model, goal: InstanceId) -> Cause {
        let (instance, on) = (&model.instances()[goal], self.switches(model, goal));
        let telling = |Release { component, version }| {
            let own = &model.components[component];
            let differs = own.versions[version].needs != own.versions[0].needs;
            (component, (differs || model.checks.bear_on(component)).then_some(version))
        };
        let question = (instance.releases().map(telling).collect(), on);
        if let Some(cause) = self.causes.get(&question) {
            return cause.clone();
        }
        let (solver, first) = (self.solver(model), model.constraints.len());
        let given = solver.instance(instance.release, &instance.needs);
        let mut constraints = solver.clash(&given, &question.1).unwrap_or_default();
        let failures = constraints.split_off(constraints.partition_point(|&one| one < first));
        let failures = failures.into_iter().map(|switch| self.failures[switch - first]).collect();
        self.causes.entry(question).or_insert(Cause { failures, constraints }).clone()
    }
}
