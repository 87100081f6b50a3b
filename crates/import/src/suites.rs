//! Converts suites to chains of scenarios.

use std::collections::BTreeSet;

use soapstone_author::Yaml;
use soapstone_contract::file_name;
use soapstone_soap::Element;

use crate::case::{Case, Step};
use crate::config::{Config, slug, unique};
use crate::{Importer, Item};

pub(crate) struct Scenario {
    pub(crate) name: String,
    pub(crate) file: String,
    /// Its position among the report's cases.
    pub(crate) item: Option<usize>,
    pub(crate) after: BTreeSet<String>,
    /// It only sets variables, so it is written only if another needs it.
    pub(crate) is_idle: bool,
    pub(crate) keys: Vec<(&'static str, Yaml)>,
}

impl<'t> Importer<'t> {
    pub(crate) fn suites(&mut self) {
        let root = self.root;
        let project = self.set_up(
            None,
            ["afterLoadScript", "beforeRunScript"],
            "the project's",
            "tests/project.yaml",
        );
        self.tear_down(root, "afterRunScript");
        for suite in root.all("testSuite") {
            let file = file_name(&slug(suite.title()), "yaml", &mut self.taken);
            let mut blocked = project.clone();
            if !suite.says("disabled") {
                blocked.extend(self.set_up(
                    Some(suite),
                    ["setupScript"],
                    "the suite's",
                    &format!("tests/{file}"),
                ));
                self.tear_down(suite, "tearDownScript");
            }
            let mut previous = None;
            for config in suite.all("testCase") {
                let disabled = suite.says("disabled") || config.says("disabled");
                self.case = Case {
                    suite: Some(suite),
                    config: Some(config),
                    stands_alone: disabled,
                    ..Case::default()
                };
                for (reason, step) in &blocked {
                    self.case.reasons.push(reason.clone());
                    self.case.steps.push(Step::Other(step.clone()));
                }
                self.own_script(Some(config), "setupScript", "its setup script");
                self.steps(&config.all("testStep").enumerate().collect::<Vec<_>>(), true);
                let last = std::mem::take(&mut self.case.last);
                self.case.steps.extend(last.into_iter().map(Step::Other));
                let end = self.case.steps.len();
                self.own_script(Some(config), "tearDownScript", "its teardown script");
                if config.attr("failTestCaseOnErrors") == "false" {
                    self.note(
                        "a failed step fails it, though SoapUI is set to overlook that".into(),
                    );
                }
                let is_chained = !disabled
                    && suite.word("runType") != "PARALLEL"
                    && suite.word("runType") != "PARALLELL";
                let file = format!("{}/{file}", if disabled { "disabled" } else { "tests" });
                let name = self.scenario(
                    config.title(),
                    file,
                    end,
                    previous.clone().filter(|_| is_chained),
                );
                let item = self.report.cases.len();
                if let Some(scenario) = self.scenarios.last_mut() {
                    scenario.item = Some(item);
                    previous =
                        if is_chained && !scenario.is_idle { Some(name.clone()) } else { previous };
                }
                let Case { reasons, notes, .. } = std::mem::take(&mut self.case);
                let reason = (!reasons.is_empty()).then(|| reasons.join("; "));
                let (suite, scenario) = (Some(suite.title().into()), Some(name));
                self.report.cases.push(Item {
                    name: config.title().into(),
                    suite,
                    scenario,
                    converted: reason.is_none(),
                    reason,
                    disabled,
                    notes,
                });
                for (key, kind) in [("loadTest", "load test"), ("securityTest", "security test")] {
                    config.all(key).for_each(|one| {
                        self.keep_aside(
                            format!("{kind} `{}`", one.title()),
                            &format!("a {kind} is not converted"),
                            self.source(one),
                        )
                    });
                }
            }
        }
        for service in root.all("restMockService") {
            self.keep_aside(
                format!("mock service `{}`", service.title()),
                "a REST mock is not converted",
                self.source(service),
            );
        }
    }

    fn keep_aside(&mut self, name: String, reason: &str, source: &str) {
        self.leftovers.push(crate::case::unconverted(&format!("{name}: {reason}"), source));
        self.report.left_out(name, reason);
    }

    /// Scripts that run before the cases become a scenario that sets variables. Those that cannot
    /// are given with their reasons, and stop each case.
    fn set_up<const N: usize>(
        &mut self,
        suite: Option<Element<'t>>,
        keys: [&'static str; N],
        whose: &str,
        file: &str,
    ) -> Vec<(String, Yaml)> {
        self.case = Case { suite, ..Case::default() };
        let owner = suite.or(Some(self.root));
        let failed = keys.into_iter().filter_map(|key| {
            let script = owner.word(key);
            let step = self.attempt(&format!("{whose} {key}"), &script, |this| {
                this.script(&script, None).map(drop)
            })?;
            Some((self.case.reasons.pop()?, step))
        });
        let failed = failed.collect();
        self.scenario(
            &format!("{} setup", owner.title()),
            file.into(),
            self.case.steps.len(),
            None,
        );
        failed
    }

    fn tear_down(&mut self, owner: Element<'t>, key: &'static str) {
        self.case = Case { suite: Some(owner), stands_alone: true, ..Case::default() };
        let script = owner.word(key);
        if let Err(reason) = self.script(&script, None) {
            self.keep_aside(format!("the {key} of `{}`", owner.title()), &reason, &script);
        }
    }

    /// Ends the current case, whose steps from `end` on are its teardown.
    fn scenario(
        &mut self,
        title: &str,
        file: String,
        end: usize,
        previous: Option<String>,
    ) -> String {
        let (name, case) = (unique("scenario", &slug(title), &mut self.taken), &self.case);
        let names = |all: Vec<&String>| Yaml::List(all.into_iter().map(Yaml::text).collect());
        let after: BTreeSet<String> = case.takes.values().cloned().chain(previous).collect();
        let (mut steps, mut finally) = (case.yaml(0..end), case.yaml(end..case.steps.len()));
        let has_call = case.steps.iter().any(|step| matches!(step, Step::Call(_)));
        if !has_call {
            steps.append(&mut finally);
        }
        let mut mentioned = BTreeSet::new();
        steps
            .iter()
            .chain(&finally)
            .for_each(|step| crate::output::mentioned(step, &mut mentioned));
        let vars = case
            .vars
            .iter()
            .filter(|(name, _)| mentioned.contains(*name))
            .map(|(name, value)| (name, Yaml::Value(value.clone())));
        let description = [case.config.word("description"), title.into()]
            .into_iter()
            .find(|text| !text.is_empty());
        let keys = [
            (
                "description",
                description.filter(|text| *text != name).map_or(Yaml::Null, Yaml::Value),
            ),
            (
                "tags",
                Yaml::List(
                    case.suite.map(|suite| Yaml::text(slug(suite.title()))).into_iter().collect(),
                ),
            ),
            ("after", names(after.iter().collect())),
            ("ownVerdict", if after.is_empty() { Yaml::Null } else { Yaml::text("true") }),
            ("takes", names(case.takes.keys().collect())),
            ("vars", Yaml::map(vars)),
            ("samples", case.samples.clone().unwrap_or(Yaml::Null)),
            ("steps", Yaml::List(steps)),
            ("finally", Yaml::List(finally)),
        ];
        let keys = keys.into_iter().filter(|(_, value)| !crate::output::is_empty(value)).collect();
        let gives = case.gives.iter().filter(|_| !case.stands_alone);
        self.variables.writers.extend(gives.map(|variable| (variable.clone(), name.clone())));
        let is_idle = !has_call && case.reasons.is_empty();
        self.scenarios.push(Scenario {
            name: name.clone(),
            file,
            item: None,
            after,
            is_idle,
            keys,
        });
        name
    }
}
