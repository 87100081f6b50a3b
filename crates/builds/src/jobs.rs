//! Turns a task of the plan into a [`Job`], which has all the commands and variables that a worker
//! needs. So a worker never reads the matrix file.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use soapstone_matrix::{Model, Recipe, Release, Task};

use crate::protocol::{Job, Service, Setting, Step, Suite, Trial, Variables};
use crate::variables::{expand, name};

/// For each command, unless the file gives a `timeout`.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// The variables by which any command knows a version that it is built on.
pub(crate) fn describing(
    model: &Model,
    release: Release,
) -> impl Iterator<Item = (String, String)> {
    let (component, version) = model.names(release);
    let attributes = model.version(release).attributes.iter();
    attributes
        .map(|(attribute, value)| (&**attribute, &**value))
        .chain([("version", version)])
        .map(move |(attribute, value)| (name(&[component, attribute]), value.to_owned()))
}

/// The variables of a version's own commands that are the same in every configuration.
pub(crate) fn own_variables(model: &Model, release: Release) -> Variables {
    let (component, version) = model.names(release);
    let attributes = model.version(release).attributes.iter();
    let own = attributes.map(|(attribute, value)| (name(&["own", attribute]), value.clone()));
    let names = [(name(&["component"]), component.into()), (name(&["version"]), version.into())];
    describing(model, release).chain(own).chain(names).collect()
}

/// The variables that get a free port when a version is tested, or one that is built on it.
pub fn ports(component: &str, recipe: &Recipe) -> impl Iterator<Item = String> {
    let named = recipe.ports.iter().map(|port| name(&["port", port]));
    named.chain(recipe.start.as_ref().map(|_| name(&[component, "port"])))
}

struct Path<'a> {
    model: &'a Model,
    releases: Vec<Release>,
    /// For each step, those that it depends on, directly or not, and itself.
    closures: Vec<BTreeSet<usize>>,
    settings: Vec<Setting>,
}

/// Its `holder` and its `least_useful` are left to the caller.
pub(crate) fn job(model: &Model, task: &Task) -> Option<Job> {
    let mut path = Path { model, releases: Vec::new(), closures: Vec::new(), settings: Vec::new() };
    let mut positions: HashMap<&str, usize> = HashMap::new();
    for (at, step) in task.steps.iter().enumerate() {
        let release = model.release(&step.component, &step.version)?;
        let needs = step.needs.keys().filter_map(|need| positions.get(&**need));
        let mut closure: BTreeSet<usize> =
            needs.flat_map(|&need| &path.closures[need]).copied().collect();
        let below = closure.iter().flat_map(|&below| describing(model, path.releases[below]));
        let needs = step.needs.keys().map(String::as_str).collect::<Vec<_>>().join(" ");
        let variables =
            below.chain(own_variables(model, release)).chain([(name(&["needs"]), needs)]).collect();
        closure.insert(at);
        positions.insert(&step.component, at);
        path.settings.push(Setting { variables, env: model.recipe(release).env.clone() });
        path.releases.push(release);
        path.closures.push(closure);
    }
    let steps =
        task.steps.iter().zip(&path.releases).enumerate().map(|(at, (step, &release))| Step {
            label: path.label(at),
            prefix: step.key.clone(),
            // A later run may add a version on top of it.
            is_reusable: step.keep || !model.users(release.component).is_empty(),
            setting: path.settings[at].clone(),
            timeout: model.recipe(release).timeout.unwrap_or(TIMEOUT),
            build: model.recipe(release).build.clone(),
            trial: (step.test && at >= task.start).then(|| path.trial(at)).flatten(),
        });
    let (number, start) = (task.id, task.start);
    Some(Job { number, steps: steps.collect(), start, holder: None, least_useful: Vec::new() })
}

impl Path<'_> {
    fn label(&self, at: usize) -> String {
        let (component, version) = self.model.names(self.releases[at]);
        format!("{component} {version}")
    }

    fn trial(&self, at: usize) -> Option<Trial> {
        let parts = |at: usize| {
            let release = self.releases[at];
            (self.model.names(release).0, self.model.recipe(release))
        };
        let (recipe, closure) = (parts(at).1, self.closures[at].iter().copied());
        if recipe.test.is_none() && recipe.suite.is_none() && recipe.start.is_none() {
            return None;
        }
        let service = |one: usize| {
            let (component, recipe) = parts(one);
            Some(Service {
                start: recipe.start.clone()?,
                ready: recipe.ready.clone(),
                label: self.label(one),
                is_own: one == at,
                port: name(&[component, "port"]),
                setting: self.settings[one].clone(),
            })
        };
        let all: BTreeSet<String> =
            closure.clone().map(parts).flat_map(|(name, recipe)| ports(name, recipe)).collect();
        let suite = recipe.suite.as_ref().map(|one| Suite::of(one, &self.settings[at].variables));
        Some(Trial {
            ports: all.into_iter().collect(),
            services: closure.filter_map(service).collect(),
            test: recipe.test.clone(),
            suite,
        })
    }
}

impl Suite {
    /// The path of its project may name these variables.
    pub fn of(suite: &soapstone_matrix::Suite, variables: &Variables) -> Self {
        let only = suite.only.iter().map(|only| format!("--only={only}"));
        let tags = suite.tags.iter().map(|tag| format!("--tag={tag}"));
        let env = suite.env.iter().map(|env| format!("--env={env}"));
        let project = expand(&suite.project, variables).unwrap_or_else(|_| suite.project.clone());
        let words = only.chain(tags).chain(env).chain(["--".into(), project]);
        Self { words: words.collect(), defines: suite.vars.clone() }
    }
}
