//! One piece of work: its parts are built in one prefix, providers first, and the last is tested.

mod building;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use soapstone_builds::running::{
    Attempt, Backend, Bench, Cancel, Folders, Kept, Service, Setting, Site, Step, Suite, Trial,
    Variables, empty, expand, fits, name, ports,
};
use soapstone_host::encode;
use soapstone_matrix::{Built, Outcome as Ending};
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{Locator, Outcome, ServiceError};
use soapstone_source::excerpt;
use soapstone_store::content_key;
use soapstone_teams::Coverage;

use super::kept::{Builds, Start};
use super::{Agent, apart};
use crate::TeamFile;
use crate::messages::{Artifact, Contract, Covered, Environment, Part, Report, Work};
use crate::operations::plain_text;
use crate::team_file::Commands;

/// For each command, unless the file gives a `timeout`.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3600);
/// Bytes of samples' names that every system takes in a command line.
const LONGEST_SELECTION: usize = 20_000;

/// What the agent's thread needs for a piece.
struct Job {
    file: Arc<TeamFile>,
    site: Site,
    work: Work,
    /// The paths of the parts' contracts, by component.
    contracts: BTreeMap<String, PathBuf>,
    /// The part whose environment has been fetched.
    restored: Option<Part>,
    builds: Arc<Builds>,
    /// Where it starts if no environment holds more.
    start: Option<Start>,
}

fn broken(cause: impl ToString) -> Report {
    Report { outcome: "broken".into(), summary: Some(cause.to_string()), ..Report::default() }
}

impl Agent {
    /// Whatever goes wrong is the report's outcome.
    pub(super) async fn attempt(&self, work: &Work) -> Report {
        let started = Instant::now();
        let mut report = match self.prepare(work).await {
            Ok(job) => apart(move |cancel| job.run(cancel)).await.unwrap_or_else(broken),
            Err(error) => broken(error),
        };
        report.millis = Some(started.elapsed().as_millis() as u64);
        report.summary = report.summary.map(|summary| carriable(&excerpt(&summary, 2000)));
        if let Some(Environment { id, .. }) = report.environment.clone() {
            let id = Locator(id);
            self.home.remember(&id).await;
            match self.client.upload(&self.home.snapshots(), &id).await {
                Ok(bytes) => (self.say)(&format!("Saved its environment; {bytes} bytes were new.")),
                Err(error) => {
                    (self.say)(&format!("Its environment is not saved: {error}"));
                    report.environment = None;
                }
            }
        }
        report
    }

    async fn prepare(&self, work: &Work) -> Outcome<Job> {
        let site = self.home.site.clone();
        let (given, mut contracts) = (site.home.join("given"), BTreeMap::new());
        empty(&given).map_err(ServiceError::of)?;
        for part in &work.part {
            self.file.commands_of(part)?;
            if let Some(id) = part.contract.clone() {
                let contract: Contract = self.call("getContract", &Artifact { id }).await?;
                // A kept build may name this path, so it is the same in every configuration.
                let folder = given.join(content_key(&part.component));
                contracts.insert(part.component.clone(), contract.write(&folder)?);
            }
        }
        let (file, builds) = (self.file.clone(), self.home.builds.clone());
        let start = work.part.split_last().and_then(|(_, providers)| builds.largest(providers));
        let held = start.as_ref().map_or(0, |start| start.holds.len());
        let restored = self.fetch_largest(work, held).await;
        Ok(Job { file, site, work: work.clone(), contracts, restored, builds, start })
    }

    /// Fetches the environment that leaves the least to build, of those that would work here
    /// and have more parts than are `held` already.
    async fn fetch_largest(&self, work: &Work, held: usize) -> Option<Part> {
        let folders = Folders::new(&self.home.site);
        let mut parts: Vec<&Part> = work.part.iter().collect();
        parts.retain(|part| self.file.commands_of(part).is_ok_and(|own| own.restores));
        parts.retain(|part| part.holds.len() >= held);
        parts.sort_by_key(|part| part.holds.len());
        for (part, environment) in
            parts.into_iter().rev().filter_map(|part| Some((part, part.environment.as_ref()?)))
        {
            let fetched = match fits(&environment.tie, folders.ground()) {
                true => self.home.fetch(&self.client, &Locator(environment.id.clone())).await,
                false => {
                    Err(ServiceError::of("it is tied to another kind of machine, or to its paths"))
                }
            };
            let label = label(part);
            match fetched {
                Ok(bytes) => {
                    (self.say)(&format!(
                        "Restoring the environment of {label}; {bytes} bytes were new."
                    ));
                    return Some(part.clone());
                }
                Err(error) => {
                    (self.say)(&format!("The environment of {label} is not used: {error}"))
                }
            }
        }
        None
    }
}

fn label(part: &Part) -> String {
    format!("{} {}", part.component, part.version)
}

impl TeamFile {
    fn commands_of(&self, part: &Part) -> Outcome<&Commands> {
        self.commands.get(&part.component).ok_or_else(|| {
            ServiceError::of(format!(
                "the team's file has no `{}` among its `providers`",
                part.component
            ))
        })
    }
}

/// When a file last changed, if it is there.
fn modified(path: &PathBuf) -> Option<SystemTime> {
    fs::metadata(path).and_then(|found| found.modified()).ok()
}

impl Job {
    fn run(&self, cancel: &Cancel) -> Outcome<Report> {
        let (own, providers) =
            self.work.part.split_last().ok_or_else(|| ServiceError::of("the work is empty"))?;
        let commands = self.file.commands_of(own)?;
        if !commands.is_tested {
            return Ok(broken(format!(
                "the team's file has no `test` or `suite` for `{}`",
                own.component
            )));
        }
        let (folders, mut log) = (Folders::new(&self.site), String::new());
        let mut prefix = self.open(&folders, &mut log)?;
        let mut report = 'tested: {
            // A provider has a piece of its own, which says whether it builds.
            if let Some(cause) = self.build(providers, &mut prefix, cancel, &mut log)? {
                break 'tested broken(cause);
            }
            let mut step = self.step(own, prefix.lacks(own))?;
            let traces = self.traces(commands, &step.setting, &*prefix.bench)?;
            let (mut result, mut kept) = (Built::default(), None);
            // A sample that the hub names may be gone from the suite, and then all of it runs.
            for is_selected in [true, false] {
                step.trial = Some(self.trial(own, &mut step.setting, is_selected)?);
                let (site, bench) = (&self.site, &*prefix.bench);
                (result, kept) =
                    Attempt { site, bench, step: &step, cancel, log: &mut log }.run(commands.saves);
                if self.work.select != "only" || !result.message.contains("selects no sample") {
                    break;
                }
            }
            self.report(commands, result, kept, traces)
        };
        // The next try starts afresh, in case one of these builds is the cause.
        if report.outcome == "broken" {
            prefix.keys.iter().for_each(|key| self.builds.0.forget(key));
        }
        // A prefix that was saved before its test failed is not counted anywhere.
        if report.outcome != "passed" {
            self.builds.0.trim(0).ok();
        }
        report.log = Some(encode(log.as_bytes()));
        Ok(report)
    }

    /// The commands of a part know it, and all the parts before it.
    fn setting(&self, own: &Part) -> Outcome<Setting> {
        let facts = |part: &Part| {
            let contract =
                self.contracts.get(&part.component).map(|path| path.display().to_string());
            let all = [
                ("version", Some(part.version.clone())),
                ("source", part.source.clone()),
                ("contract", contract),
            ];
            all.into_iter().filter_map(|(what, value)| Some((what, value?)))
        };
        let before = self.work.part.iter().take_while(|part| part.piece != own.piece);
        let named = before.chain([own]).flat_map(|part| {
            facts(part).map(|(what, value)| (name(&[&part.component, what]), value))
        });
        let plain = facts(own).chain([("component", own.component.clone())]);
        let variables = named.chain(plain.map(|(what, value)| (name(&[what]), value))).collect();
        Ok(Setting { variables, env: self.file.commands_of(own)?.recipe.env.clone() })
    }

    fn step(&self, part: &Part, builds: bool) -> Outcome<Step> {
        let recipe = &self.file.commands_of(part)?.recipe;
        Ok(Step {
            label: label(part),
            prefix: part.piece.clone(),
            is_reusable: false,
            setting: self.setting(part)?,
            timeout: recipe.timeout.unwrap_or(TIMEOUT),
            build: recipe.build.clone().filter(|_| builds),
            trial: None,
        })
    }

    /// Where the `test` and the `suite` leave their coverage. The scratch folder is new for each.
    fn coverage_files(&self) -> [PathBuf; 2] {
        ["test", "suite"].map(|kind| self.site.scratch().join(format!(".{kind}-coverage.json")))
    }

    fn trial(&self, own: &Part, setting: &mut Setting, is_selected: bool) -> Outcome<Trial> {
        let (mut all_ports, mut services) = (BTreeSet::new(), Vec::new());
        for part in &self.work.part {
            let recipe = &self.file.commands_of(part)?.recipe;
            all_ports.extend(ports(&part.component, recipe));
            let Some(start) = recipe.start.clone() else { continue };
            services.push(Service {
                label: label(part),
                is_own: part.piece == own.piece,
                port: name(&[&part.component, "port"]),
                setting: self.setting(part)?,
                start,
                ready: recipe.ready.clone(),
            });
        }
        let (recipe, [of_test, of_suite]) =
            (&self.file.commands_of(own)?.recipe, self.coverage_files());
        setting.variables.insert(name(&["coverage"]), of_test.display().to_string());
        setting.variables.remove(&name(&[&self.work.select]));
        if is_selected && matches!(&*self.work.select, "only" | "except") {
            let list = self.site.home.join("given/samples");
            let lines: String = self.work.sample.iter().flat_map(|sample| [sample, "\n"]).collect();
            fs::write(&list, lines).map_err(ServiceError::of)?;
            setting.variables.insert(name(&[&self.work.select]), list.display().to_string());
        }
        let suite = recipe.suite.clone().map(|mut suite| {
            // With a `test` as well, nothing says whose samples these are.
            if is_selected && self.work.select == "only" && recipe.test.is_none() {
                suite.only = shortened(&self.work.sample).unwrap_or(suite.only);
            }
            let mut suite = Suite::of(&suite, &setting.variables);
            suite.words.insert(0, format!("--coverage={}", of_suite.display()));
            suite
        });
        Ok(Trial {
            ports: all_ports.into_iter().collect(),
            services,
            test: recipe.test.clone(),
            suite,
        })
    }

    /// The lcov files, each with its time before the test, so that an earlier run's is never sent.
    fn traces(
        &self,
        commands: &Commands,
        setting: &Setting,
        bench: &dyn Bench,
    ) -> Outcome<Vec<Trace>> {
        let places =
            [name(&[]), name(&["prefix"]), name(&["scratch"])].into_iter().zip(bench.places());
        let variables: Variables = setting.variables.clone().into_iter().chain(places).collect();
        let trace = |(component, path): (&String, &String)| {
            let path = self.site.folder.join(expand(path, &variables).map_err(ServiceError::of)?);
            Ok(Trace { component: component.clone(), before: modified(&path), path })
        };
        commands.lcov.iter().map(trace).collect()
    }

    fn report(
        &self,
        commands: &Commands,
        built: Built,
        kept: Option<Kept>,
        traces: Vec<Trace>,
    ) -> Report {
        let outcome = match built.outcome {
            Ending::Passed => "passed",
            Ending::Failed => "failed",
            _ => return broken(built.message),
        };
        // With part of it, samples would be passed over that a change touches.
        let (coverage, lack) = match self.coverage(commands, traces) {
            Ok(coverage) => (coverage, None),
            Err(cause) => (None, Some(format!("no coverage is kept: {cause}"))),
        };
        let covered = |content: Vec<u8>| Covered {
            format: "soapstone".into(),
            component: None,
            content: encode(&content),
        };
        Report {
            outcome: outcome.into(),
            summary: Some(built.message).filter(|message| !message.is_empty()).or(lack),
            failed: self.failed_samples().unwrap_or_default(),
            coverage: coverage.map(covered).into_iter().collect(),
            environment: kept.map(|kept| Environment { id: kept.handle, tie: kept.ties }),
            ..Report::default()
        }
    }

    fn coverage(&self, commands: &Commands, traces: Vec<Trace>) -> Result<Option<Vec<u8>>, String> {
        let [of_test, of_suite] = self.coverage_files().map(|path| {
            let Ok(bytes) = fs::read(path) else { return Ok(Coverage::default()) };
            let mut seen: Coverage =
                serde_json::from_slice(&bytes).map_err(|error| error.to_string())?;
            for (component, own) in &self.file.commands {
                own.alias.iter().for_each(|alias| seen.rename(alias, component));
            }
            Ok::<_, String>(seen)
        });
        let mut all = of_test?;
        for Trace { component, path, before } in traces {
            let file = path.display().to_string();
            let bytes = fs::read(&path).ok().filter(|_| modified(&path) != before);
            let bytes = bytes.ok_or_else(|| format!("the test did not write {file}"))?;
            all.add_lcov(&component, &plain_text(bytes), &file)
                .map_err(|problem| problem.to_string())?;
        }
        match commands.recipe.test.is_some() && commands.recipe.suite.is_some() {
            true => all.join(of_suite?),
            false => all.merge(of_suite?),
        }
        for folder in [self.site.home.join("prefix"), self.site.scratch(), self.site.folder.clone()]
        {
            all.relative_to(&folder.to_string_lossy());
        }
        (!all.is_empty())
            .then(|| serde_json::to_vec(&all))
            .transpose()
            .map_err(|error| error.to_string())
    }

    fn failed_samples(&self) -> Option<Vec<String>> {
        let report = fs::read(self.site.scratch().join(".suite/report.json")).ok()?;
        let report: Value = serde_json::from_slice(&report).ok()?;
        let failed = report["samples"].as_array()?.iter().filter(|one| one["verdict"] != "pass");
        failed.map(|one| Some(one["id"].as_str()?.to_owned())).collect()
    }
}

struct Trace {
    component: String,
    path: PathBuf,
    before: Option<SystemTime>,
}

/// What `--only` is given: the samples, or else their whole scenarios. `None` if even those are too many.
fn shortened(samples: &[String]) -> Option<Vec<String>> {
    let scenarios: BTreeSet<&str> = samples.iter().filter_map(|id| id.split('/').next()).collect();
    let fits = |names: &Vec<String>| {
        !names.is_empty()
            && names.iter().map(|name| name.len() + 8).sum::<usize>() <= LONGEST_SELECTION
    };
    [samples.to_vec(), scenarios.into_iter().map(Into::into).collect()].into_iter().find(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_selection_grows_to_its_scenarios_and_then_to_all() {
        let ids = |count: usize, id: fn(usize) -> String| (1..=count).map(id).collect::<Vec<_>>();
        assert_eq!(shortened(&ids(2, |row| format!("a/{row}"))).unwrap(), ["a/1", "a/2"]);
        assert_eq!(shortened(&ids(9999, |row| format!("a/{row}"))).unwrap(), ["a"]);
        assert_eq!(shortened(&ids(9999, |name| format!("{name}/1"))), None);
    }
}
