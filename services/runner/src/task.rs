//! [`Task`]: what a session is to do, and which verdicts it takes over from an earlier one.

use std::collections::HashMap;

use soapstone_project::{Component, Coverage, Project};
use soapstone_protocol::wire::{Head, ProjectSource, RunInput, Strategy};
use soapstone_protocol::{
    Architecture, Event, Outcome, Plan, SampleResult, ScenarioOutline, ServiceError, Uuid, Verdict,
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
    /// For each sample, whether it can reach a component that was fixed since.
    is_outdated: Vec<bool>,
    chains: Vec<Vec<usize>>,
}

fn digest(project: &Project, environment: Option<&str>) -> String {
    let origin =
        |component: &Component| Some(component.endpoint.as_ref()?.authority()?.to_string());
    content_key(&(
        project.outline(),
        project.digests(),
        (environment, &project.configuration),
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
        _ => "a sample has been edited since, or it had another environment or endpoint",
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
        let is_fixed =
            |&at: &usize| run.fixed.iter().any(|name| **name == *project.components[at].name);
        let is_outdated: Vec<bool> =
            project.scenarios.iter().map(|scenario| scenario.reach.iter().any(is_fixed)).collect();
        let digest = digest(project, run.project.environment.as_deref());
        let earlier = run.resume.map(|task| Earlier {
            session: Head::session(&task),
            is_outdated: project
                .samples
                .iter()
                .map(|sample| is_outdated[sample.scenario])
                .collect(),
            chains: project.chains.clone(),
        });
        Ok(Self {
            session,
            wants_posteriors: false,
            project: run.project,
            name: project.name.clone(),
            command: run.command,
            scenarios: project.outline(),
            architecture: outline::architecture(project),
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
    /// Its passes and failures that still stand.
    pub(crate) fn results(&self, store: &Store) -> Outcome<Vec<SampleResult>> {
        let run = store.run(self.session);
        let summary = Summary::of(run.events()?)?;
        let mut results: Vec<SampleResult> =
            summary.results(run.events()?).collect::<Result<_, _>>()?;
        // What exploring found is numbered after the project's own samples.
        results.retain(|result| result.index < self.is_outdated.len());
        let mut stands = vec![false; self.is_outdated.len()];
        results.iter().for_each(|one| {
            stands[one.index] =
                matches!(one.verdict, Verdict::Pass | Verdict::Fail) && !self.is_outdated[one.index]
        });
        for chain in &self.chains {
            let is_whole = chain.iter().all(|&sample| stands[sample]);
            chain.iter().for_each(|&sample| stands[sample] = is_whole);
        }
        results.retain(|result| stands[result.index]);
        Ok(results)
    }
}
