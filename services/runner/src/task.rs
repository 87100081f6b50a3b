//! [`Task`]: what a session is to do, and which verdicts it takes over from an earlier one.

use std::collections::{BTreeSet, HashMap};

use soapstone_project::{Component, Coverage, Project, Scenario};
use soapstone_protocol::wire::{Head, ProjectSource, RunInput, Strategy};
use soapstone_protocol::{
    Architecture, ComponentOutline, Event, Outcome, Plan, SampleResult, ScenarioOutline,
    ServiceError, Uuid, Verdict,
};
use soapstone_report::Summary;
use soapstone_store::{Run, Store, content_key};

use crate::outline;

#[derive(Debug, Clone)]
pub struct Task {
    pub session: Uuid,
    /// Its [`Sequel`](crate::Sequel) is told where faults may hide.
    pub wants_posteriors: bool,
    pub(crate) project: ProjectSource,
    pub(crate) name: String,
    /// The command that runs this project again, for reports to quote.
    pub(crate) command: Vec<String>,
    pub(crate) scenarios: Vec<ScenarioOutline>,
    pub(crate) architecture: Architecture,
    pub(crate) plans: Vec<Plan>,
    /// A load test has none.
    pub(crate) coverage: Option<Coverage>,
    pub(crate) digest: String,
    pub(crate) strategy: Strategy,
    pub(crate) jobs: usize,
    /// The samples of its chains, each with whether another comes after it.
    pub(crate) links: HashMap<usize, bool>,
    pub(crate) earlier: Option<Earlier>,
}

/// The session that a task goes on with.
#[derive(Debug, Clone)]
pub(crate) struct Earlier {
    pub(crate) session: Uuid,
    /// Each component as it is now, and whether it is said to be fixed.
    components: Vec<(ComponentOutline, bool)>,
    /// For each scenario, the components that it can reach.
    reach: Vec<BTreeSet<usize>>,
    /// For each sample, its scenario.
    scenarios: Vec<usize>,
    chains: Vec<Vec<usize>>,
}

fn digest(project: &Project, environment: Option<&str>) -> String {
    let origin =
        |component: &Component| Some(component.endpoint.as_ref()?.authority()?.to_string());
    content_key(&(
        project.outline(),
        project.digests(),
        (environment, &project.configuration),
        project.scenarios.iter().map(Scenario::constants).collect::<Vec<_>>(),
        project.components.iter().map(origin).collect::<Vec<_>>(),
    ))
}

fn links(chain: &[usize]) -> impl Iterator<Item = (usize, bool)> {
    chain.iter().enumerate().map(|(at, &sample)| (sample, at + 1 < chain.len()))
}

/// The error says how a project differs from what an earlier session ran.
pub fn check_resumable(earlier: &Run, project: &Project, environment: Option<&str>) -> Outcome<()> {
    let difference = match earlier.events()?.next().transpose()? {
        Some(Event::Started { scenarios, .. }) if scenarios != project.outline() => {
            "it had other samples; select them as it did"
        }
        Some(Event::Started { digest: then, .. }) if then == digest(project, environment) => {
            return Ok(());
        }
        _ => "a sample or a variable has changed since, or it had another environment or endpoint",
    };
    Err(ServiceError::input(format!("that run cannot be resumed: {difference}")))
}

impl Task {
    /// The error is a setting that does not fit the project.
    pub fn new(session: Uuid, run: RunInput, project: &Project) -> Outcome<Self> {
        if project.samples.is_empty() {
            return Err(ServiceError::input(
                "the project has only stubs, so nothing would be tested",
            ));
        }
        let (jobs, mut strategy) = (run.checked_jobs()?, run.strategy.unwrap_or_default());
        strategy.changed.extend(run.fixed.iter().cloned());
        project.check_components(&strategy.changed).map_err(ServiceError::input)?;
        let digest = digest(project, run.project.environment.as_deref());
        let architecture = outline::architecture(project);
        let noted = |one: &ComponentOutline| {
            (one.clone(), run.fixed.iter().any(|name| **name == *one.name))
        };
        let earlier = run.resume.map(|task| Earlier {
            session: Head::session(&task),
            components: architecture.components.iter().map(noted).collect(),
            reach: project.scenarios.iter().map(|scenario| scenario.reach.clone()).collect(),
            scenarios: project.samples.iter().map(|sample| sample.scenario).collect(),
            chains: project.chains.clone(),
        });
        Ok(Self {
            session,
            wants_posteriors: false,
            project: run.project,
            name: project.name.clone(),
            command: run.command,
            scenarios: project.outline(),
            architecture,
            plans: outline::plans(project),
            coverage: Some(Coverage::of(project)),
            digest,
            strategy,
            jobs,
            links: project.chains.iter().flat_map(|chain| links(chain)).collect(),
            earlier,
        })
    }
}

impl Earlier {
    /// Its passes and failures that still stand: those that cannot reach a component which was
    /// fixed, or has another build, contract or path by now.
    pub(crate) fn results(&self, store: &Store) -> Outcome<Vec<SampleResult>> {
        let run = store.run(self.session);
        let summary = Summary::of(run.events()?)?;
        let mut results: Vec<SampleResult> =
            summary.results(run.events()?).collect::<Result<_, _>>()?;
        let then = match run.events()?.next().transpose()? {
            Some(Event::Started { architecture, .. }) => architecture.components,
            _ => Vec::new(),
        };
        let has_changed = |&at: &usize| {
            let (now, is_fixed) = &self.components[at];
            *is_fixed || then.get(at) != Some(now)
        };
        let is_outdated = Vec::from_iter(self.reach.iter().map(|all| all.iter().any(has_changed)));
        // What exploring found is numbered after the project's own samples.
        results.retain(|result| result.index < self.scenarios.len());
        let mut stands = vec![false; self.scenarios.len()];
        results.iter().for_each(|one| {
            stands[one.index] = matches!(one.verdict, Verdict::Pass | Verdict::Fail)
                && !is_outdated[self.scenarios[one.index]]
        });
        for chain in &self.chains {
            let is_whole = chain.iter().all(|&sample| stands[sample]);
            chain.iter().for_each(|&sample| stands[sample] = is_whole);
        }
        results.retain(|result| stands[result.index]);
        Ok(results)
    }
}
