//! Shrinks the generated samples that fail, by running them again with smaller requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_arbiter::Literal;
use soapstone_executor::ExecutorService;
use soapstone_generate::{Request, Shrinker, TAG};
use soapstone_project::{Project, Sample, Shelf, Step};
use soapstone_protocol::{
    Cause, Event, Executor, InitTestExec, Outcome, RequestTestExec, SampleResult, Sender, Uuid,
    Verdict,
};
use soapstone_runner::Sequel;
use soapstone_soap::{Tree, indented};
use soapstone_source::Limits;
use soapstone_store::Store;
use soapstone_template::Text;

/// How many calls one sample may take, and how many samples of a run are shrunk.
const MOST_CALLS: usize = 40;
pub(crate) const MOST_SHRUNK: usize = 25;
/// After this long, no further call is started for one sample, and for all of a run's.
const LONGEST: Duration = Duration::from_secs(15);
pub(crate) const LONGEST_IN_ALL: Duration = Duration::from_secs(60);

/// How a sample failed: in which message, for what cause, where in it and with which fault.
pub(crate) type Way = (Sender, Cause, Option<u16>, String);

pub(crate) fn way(result: &SampleResult) -> Option<Way> {
    let (interaction, finding) = result.decisive().filter(|_| result.verdict == Verdict::Fail)?;
    // A fault's reason often quotes the value, after a colon or in quotes.
    let place = finding.mismatches.first().map(|mismatch| match finding.cause {
        Cause::UnexpectedFault => {
            let unquoted =
                mismatch.actual.trim_start_matches('"').split(['"', '\'', '`', '<']).next();
            unquoted
                .unwrap_or_default()
                .split(':')
                .take(2)
                .collect::<String>()
                .chars()
                .take(60)
                .collect()
        }
        _ => mismatch.path.clone(),
    });
    let place = place.unwrap_or_default().chars().filter(|c| c.is_alphabetic()).collect();
    Some((interaction.sender.clone(), finding.cause, interaction.status, place))
}

/// Only a generated scenario of one call, with a generated oracle, is ever sent again.
pub(crate) fn is_shrinkable(project: &Project, sample: usize) -> bool {
    let Some(own) = project.samples.get(sample) else { return false };
    let scenario = &project.scenarios[own.scenario];
    scenario.tags.iter().any(|tag| tag == TAG)
        && project.chains.iter().all(|chain| !chain.contains(&sample))
        && matches!(&scenario.steps[..], [Step::Call(call)] if call.response.refusal.is_some() && call.request.rest.is_none())
}

/// Runs single samples beside a session, and keeps their messages with its own.
pub(crate) struct Trials {
    pub(crate) store: Store,
    pub(crate) session: Uuid,
    /// When the last call may start.
    pub(crate) until: Instant,
}

pub(crate) struct Shrunk {
    pub(crate) envelope: String,
    /// That of the smallest request.
    pub(crate) result: SampleResult,
    pub(crate) calls: usize,
}

impl Trials {
    /// `project` is a copy of the one that was run.
    pub(crate) async fn shrink_all(
        &self,
        project: Project,
        failures: Vec<SampleResult>,
        sequel: &mut Sequel<'_, '_>,
    ) -> Outcome<()> {
        let (samples, mut project) = (project.samples.clone(), Arc::new(project));
        for failure in failures.iter().take(MOST_SHRUNK) {
            let sample =
                samples.get(failure.index).filter(|&&sample| project.id(sample) == failure.id);
            let Some(&sample) = sample else { continue };
            let Some(Shrunk { result, calls, .. }) =
                self.shrink(&mut project, sample, failure, sequel).await
            else {
                continue;
            };
            let text = result
                .messages
                .iter()
                .find(|message| message.status.is_none() && failure_of(&result, &message.kind));
            let Some(text) =
                text.and_then(|message| self.store.run(self.session).text(&message.blob).ok())
            else {
                continue;
            };
            sequel.emit(&Event::Shrunk { index: failure.index, request: body_of(&text), calls })?;
        }
        Ok(())
    }

    /// `None` if the sample does not fail in the same way when it is sent again.
    pub(crate) async fn shrink(
        &self,
        project: &mut Arc<Project>,
        sample: Sample,
        failure: &SampleResult,
        sequel: &Sequel<'_, '_>,
    ) -> Option<Shrunk> {
        let (scenario, values, started) =
            (&project.scenarios[sample.scenario], project.values(sample), Instant::now());
        let Step::Call(call) = scenario.steps.first()? else { return None };
        let (spec, wanted) = (&call.request, way(failure)?);
        let envelope =
            String::from_utf8(spec.write(spec.messages.version, &values).ok()?.body.to_vec())
                .ok()?;
        let secrets = scenario.secrets.texts.iter().map(|text| text.render(&values).into_owned());
        let secrets = secrets.filter(|secret| !secret.is_empty()).collect();
        let (request, own) =
            (Request::new(spec.contract.clone(), spec.messages.clone()), spec.literal.clone());
        let (mut shrinker, mut best, mut calls) =
            (Shrinker::new(request, envelope.clone(), secrets), None, 0);
        let mut next = Some(envelope);
        while let Some(envelope) = next.filter(|_| {
            calls < MOST_CALLS
                && started.elapsed() < LONGEST
                && Instant::now() < self.until
                && !sequel.is_interrupted()
        }) {
            stand_in(project, sample, Some(Literal::Envelope(Text::plain(&envelope))))?;
            let Some(result) = self.run(project, sequel).await else { break };
            calls += 1;
            match way(&result).as_ref() == Some(&wanted) {
                true => (shrinker.smallest, best) = (envelope, Some(result)),
                false if best.is_none() || result.verdict == Verdict::Error => break,
                false => {}
            }
            next = shrinker.offer();
        }
        stand_in(project, sample, own);
        Some(Shrunk { envelope: shrinker.smallest, result: best?, calls })
    }

    async fn run(&self, project: &Arc<Project>, sequel: &Sequel<'_, '_>) -> Option<SampleResult> {
        let (executor, session) =
            (ExecutorService::new(Shelf(project.clone()), self.store.clone()), self.session);
        executor
            .init(InitTestExec { session, cycle: None, project: Default::default(), jobs: 1 })
            .await
            .ok()?;
        let batch = |samples| {
            executor.request(RequestTestExec { session, cycle: 0, samples, recall: false })
        };
        let aborting = async {
            sequel.interrupted().await;
            executor.abort(session).await.ok();
            std::future::pending().await
        };
        let outcome = tokio::select! { biased; outcome = batch(vec![0]) => outcome, never = aborting => never };
        batch(Vec::new()).await.ok();
        drop(executor);
        // What the engine has spawned holds on to the project until it has had its turn.
        for _ in (0..200).take_while(|_| Arc::strong_count(project) > 1) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        outcome.ok()?.results.pop()
    }
}

/// Whether a kind of request is the one that the failed answer is to.
fn failure_of(result: &SampleResult, kind: &str) -> bool {
    let operation = |kind: &str| kind.rsplit_once('.').map(|(name, _)| name.to_owned());
    result.decisive().is_some_and(|(one, _)| operation(&one.sender.kind) == operation(kind))
}

/// Makes this the project's only sample, with this request.
fn stand_in(project: &mut Arc<Project>, sample: Sample, request: Option<Literal>) -> Option<()> {
    let project = Arc::get_mut(project)?;
    (project.samples, project.chains, project.must) =
        (vec![sample], Vec::new(), Default::default());
    let Step::Call(call) = project.scenarios[sample.scenario].steps.first_mut()? else {
        return None;
    };
    Arc::get_mut(call)?.request.literal = request;
    Some(())
}

/// What the Body of an envelope holds, laid out for reading.
fn body_of(text: &str) -> String {
    let Ok(tree) = Tree::parse(text, Limits::DEEPEST) else { return text.into() };
    let whole = indented(&tree);
    let is_body = |line: &&str| line.starts_with("  <") && line.contains("Body");
    let inside =
        whole.lines().skip_while(|line| !is_body(line)).skip(1).take_while(|line| !is_body(line));
    let lines: Vec<&str> = inside.map(|line| line.strip_prefix("    ").unwrap_or(line)).collect();
    if lines.is_empty() { whole } else { lines.join("\n") }
}
