//! `soapstone run --explore`: rounds of new samples, each a short session on a project in memory.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_author::{Files, Yaml};
use soapstone_executor::ExecutorService;
use soapstone_generate::{Case, Generator, Request, Target};
use soapstone_project::{Options, Project, Sample, Selection, Shelf};
use soapstone_protocol::wire::{RunInput, Strategy};
use soapstone_protocol::{Event, SampleResult, ScenarioOutline, Verdict};
use soapstone_reporter::ReporterService;
use soapstone_runner::{Runner, Sequel, Task};
use soapstone_scheduler::SchedulerService;
use soapstone_source::Place;
use soapstone_store::{Store, content_key};
use soapstone_template::mentions;

use crate::exit::Trouble;
use crate::generated::{INCLUDE, Offered, Overlay, Switch, folder_of};
use crate::shared::ProjectArgs;
use crate::shrink::{LONGEST_IN_ALL, MOST_SHRUNK, Trials, way};

/// How many samples a round has at most.
const ROUND: usize = 300;
/// The part of a round that is spread evenly, whatever the posteriors say.
const EVEN: f64 = 0.2;
const FILE: &str = "generated/exploring.yaml";

/// An operation that is explored.
struct Ground {
    generator: Generator,
    target: Target,
    request: Request,
    stem: String,
    /// The name of its answer among the posteriors.
    element: String,
    is_lenient: bool,
    /// In proportion to the chance that it hides a fault. Zero once it has no new sample.
    weight: f64,
}

pub(crate) struct Explorer<'e> {
    args: &'e ProjectArgs,
    grounds: Vec<Ground>,
    budget: Duration,
    seed: u64,
    jobs: u16,
    /// The project's scenarios, and how many samples its session has.
    known: (BTreeSet<String>, usize),
}

/// A sample that did not pass.
struct Find {
    ground: usize,
    case: Case,
    result: SampleResult,
}

impl<'e> Explorer<'e> {
    /// For the operations that are switched on, and that the selected samples call.
    pub(crate) fn new(
        args: &'e ProjectArgs,
        project: &Project,
        budget: Duration,
        seed: u64,
        jobs: u16,
    ) -> Result<Self, Trouble> {
        let selected: BTreeSet<usize> =
            project.samples.iter().map(|sample| sample.scenario).collect();
        let generated =
            selected.iter().map(|&at| &project.scenarios[at]).flat_map(|scenario| scenario.calls());
        let called: BTreeSet<&str> = generated
            .filter(|call| call.response.refusal.is_some())
            .map(|call| &*call.label)
            .collect();
        let (offered, mut grounds) = (Offered::all(project), Vec::new());
        for switch in Switch::all(&folder_of(&args.path.file())) {
            let Some(one) = offered.iter().find(|one| one.call == switch.call) else { continue };
            let (component, operation) = (&one.component.name, &one.operation.name);
            if called.contains(&*format!("{component}.{operation}")) {
                let (generator, mut target) = one.generator(&Switch { seed, ..switch.clone() })?;
                target.tags.push("explored".into());
                let element = format!("{component}/{component}/{operation}.output");
                let (request, stem, is_lenient) = (one.request()?, one.stem(), switch.is_lenient);
                grounds.push(Ground {
                    generator,
                    target,
                    request,
                    stem,
                    element,
                    is_lenient,
                    weight: 1.0,
                });
            }
        }
        if grounds.is_empty() {
            let help = format!(
                "switch some on with `soapstone generate --operations a,b`, and keep `{INCLUDE}`"
            );
            return Err(Trouble::Usage(format!(
                "--explore only calls the operations of the generated samples that are selected, and there are none\n  help: {help}"
            )));
        }
        let known = (
            project.scenarios.iter().map(|scenario| scenario.name.clone()).collect(),
            project.samples.len(),
        );
        Ok(Self { args, grounds, budget, seed, jobs, known })
    }

    /// Takes in a session's evidence. Where a fault is certain, a further one is as likely as the
    /// likeliest that is not.
    fn weigh(&mut self, posteriors: &[(String, f64)]) {
        let of = |ground: &Ground| {
            posteriors.iter().find(|(name, _)| *name == ground.element).map(|one| one.1)
        };
        let likeliest = self
            .grounds
            .iter()
            .filter_map(of)
            .filter(|chance| *chance < 0.999)
            .fold(1e-9, f64::max);
        for ground in &mut self.grounds {
            ground.weight *= (of(ground).unwrap_or(likeliest) / likeliest).clamp(1e-3, 1.0);
        }
        let most =
            self.grounds.iter().map(|ground| ground.weight).fold(f64::MIN_POSITIVE, f64::max);
        self.grounds
            .iter_mut()
            .filter(|one| one.weight > 0.0)
            .for_each(|one| one.weight = (one.weight / most).max(1e-6));
    }

    /// A project whose selected samples are these cases of these grounds, and the cases in its order.
    fn project(
        &self,
        cases: Vec<(usize, Vec<Case>)>,
    ) -> Result<(Project, Vec<(usize, Case)>), Trouble> {
        let (mut scenarios, mut order) = (Vec::new(), Vec::new());
        for (at, cases) in cases {
            let ground = &self.grounds[at];
            for (name, scenario, rows) in
                ground.target.scenarios(&format!("exploring-{}", ground.stem), &cases)
            {
                order.extend(rows.into_iter().map(|row| (at, cases[row].clone())));
                scenarios.push((name, scenario));
            }
        }
        let files = Files::from([(FILE.into(), Yaml::map(scenarios).to_string().into_bytes())]);
        let selection = Selection { only: vec!["exploring-*".into()], ..Selection::default() };
        let options = Options { unchecked: true, ..self.args.options(selection) };
        let load = |hides| {
            Overlay::new(self.args.reader(), self.args.location(), &files, hides).load(&options)
        };
        Ok((load(true).or_else(|_| load(false))?, order))
    }

    fn draw(&mut self, until: Instant) -> Vec<(usize, Vec<Case>)> {
        let total: f64 = self.grounds.iter().map(|ground| ground.weight).sum();
        let open = self.grounds.iter().filter(|ground| ground.weight > 0.0).count() as f64;
        let mut all = Vec::new();
        for (at, ground) in self.grounds.iter_mut().enumerate().filter(|(_, one)| one.weight > 0.0)
        {
            let count = (ROUND as f64 * (EVEN / open + (1.0 - EVEN) * ground.weight / total)).ceil()
                as usize;
            let drawn = (0..count).take_while(|_| Instant::now() < until);
            let cases: Vec<Case> =
                drawn.map_while(|_| ground.generator.random(ground.is_lenient)).collect();
            if cases.is_empty() { ground.weight = 0.0 } else { all.push((at, cases)) }
        }
        all
    }

    pub(crate) async fn explore(
        mut self,
        trials: &mut Trials,
        sequel: &mut Sequel<'_, '_>,
    ) -> Result<(), Trouble> {
        let until = Instant::now()
            .checked_add(self.budget)
            .ok_or(Trouble::Usage("the budget is too long".into()))?;
        let (mut finds, mut ways, mut tried, mut is_down) = (Vec::new(), HashSet::new(), 0, false);
        let mut suspects = Vec::new();
        self.weigh(&sequel.posteriors());
        while !sequel.is_interrupted() && !is_down {
            // Half of what is left, so that there is time to run what is made.
            let cases =
                self.draw(Instant::now() + until.saturating_duration_since(Instant::now()) / 2);
            if cases.is_empty() {
                break;
            }
            let (project, order) = self.project(cases)?;
            let left = Duration::from_millis(
                until.saturating_duration_since(Instant::now()).as_millis() as u64,
            );
            if left.is_zero() {
                break;
            }
            let strategy = Strategy {
                budget: Some(humantime::format_duration(left).to_string()),
                ..Strategy::default()
            };
            let input =
                RunInput { strategy: Some(strategy), jobs: Some(self.jobs), ..RunInput::default() };
            let mut task = Task::new(trials.session, input, &project)?;
            task.wants_posteriors = true;
            // Samples that are thrown away belong in no history.
            let (folder, shelf) = (tempfile::tempdir()?, Shelf(Arc::new(project)));
            let store = Store::create(folder.path())?;
            let runner = Runner {
                scheduler: SchedulerService::new(shelf.clone(), store.clone()),
                executor: ExecutorService::new(shelf, trials.store.clone()),
                reporter: ReporterService { store: store.clone() },
                store,
            };
            let mut watch = |event: &Event| match event {
                Event::Judged(result) => {
                    tried += 1;
                    let is_new = match result.verdict {
                        Verdict::Fail => ways.len() < MOST_SHRUNK && ways.insert(way(result)),
                        Verdict::Error => !std::mem::replace(&mut is_down, true),
                        _ => false,
                    };
                    let own = order.get(result.index).filter(|_| is_new).cloned();
                    finds.extend(own.map(|(ground, case)| Find {
                        ground,
                        case,
                        result: result.clone(),
                    }));
                }
                Event::Finished { suspects: own, .. } => suspects.extend(own.iter().cloned()),
                _ => {}
            };
            let mut posteriors = Vec::new();
            let keep = async |round: &mut Sequel<'_, '_>| {
                posteriors = round.posteriors();
                Ok(())
            };
            runner.run_then(&task, sequel.interrupted(), &mut watch, keep).await?;
            self.weigh(&posteriors);
        }
        trials.until = Instant::now() + LONGEST_IN_ALL;
        let (mut results, mut files) = (Vec::new(), Files::new());
        for find in finds {
            results.extend(self.keep(find, trials, sequel, &mut files).await?);
        }
        let written = files.is_empty().then_some(Ok(true));
        let written = written
            .unwrap_or_else(|| crate::written::write(&folder_of(&self.args.path.file()), &files));
        let outline = |one: &SampleResult| ScenarioOutline {
            name: one.id.trim_end_matches("/1").into(),
            rows: vec![(1, 1)],
        };
        let (scenarios, saved) =
            (results.iter().map(outline).collect(), files.into_keys().collect());
        sequel.emit(&Event::Explored { tried, seed: self.seed, scenarios, saved })?;
        for (index, result) in (self.known.1..).zip(results) {
            let accused =
                suspects.iter().find(|one| way(&result).is_some_and(|way| way.0 == one.sender));
            sequel.accuse(accused.cloned(), &result.id);
            sequel.emit(&Event::Judged(SampleResult { index, ..result }))?;
        }
        written.map(drop)
    }

    /// Shrinks a failure and adds its file. Gives its result under the id that it has from now on,
    /// unless the project has that sample already.
    async fn keep(
        &mut self,
        find: Find,
        trials: &Trials,
        sequel: &Sequel<'_, '_>,
        files: &mut Files,
    ) -> Result<Option<SampleResult>, Trouble> {
        let Find { ground: at, mut case, mut result } = find;
        if result.verdict != Verdict::Fail {
            return Ok(Some(SampleResult { id: "exploring/1".into(), row: None, ..result }));
        }
        let project = self.project(vec![(at, vec![case.clone()])])?.0;
        let (ground, sample): (_, Sample) = (&self.grounds[at], project.samples[0]);
        // A shrunk request has the values of its variables, which may be secret.
        if mentions(&case.request.to_string()).next().is_none()
            && let Some(shrunk) =
                trials.shrink(&mut Arc::new(project), sample, &result, sequel).await
            && let Some(request) = ground.request.readable(&shrunk.envelope)
        {
            (case.request, result) = (request, shrunk.result);
            case.about = format!("shrunk from: {}", case.about);
        }
        let hash: String =
            content_key(&(&ground.stem, case.request.to_string())).chars().take(8).collect();
        let file = format!("generated/explored-{hash}.yaml");
        let Some((name, scenario, _)) =
            ground.target.scenarios(&format!("{}-{hash}", ground.stem), &[case]).pop()
        else {
            return Ok(None);
        };
        if !self.known.0.insert(name.clone()) {
            return Ok(None);
        }
        let place = Place::new(self.args.location().join(&file).map_err(Trouble::Usage)?.name(), 2);
        for interaction in &mut result.interactions {
            let mismatches = interaction.finding.iter_mut().flat_map(|one| &mut one.mismatches);
            mismatches.for_each(|mismatch| mismatch.source = None);
            interaction.source = Some(place.clone());
        }
        let text =
            format!("# Found by `soapstone run --explore`.\n{}", Yaml::map([(&name, scenario)]));
        files.insert(file, text.into_bytes());
        Ok(Some(SampleResult {
            id: format!("{name}/1"),
            row: Some(place),
            values: Vec::new(),
            ..result
        }))
    }
}
