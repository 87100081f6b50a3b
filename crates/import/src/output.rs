//! Writes the files, and loads them as `check` would. What does not load is kept as text.

use std::collections::{BTreeMap, BTreeSet};

use soapstone_author::{Files, Yaml};
use soapstone_project::Options;
use soapstone_source::{Location, Memory, Problem, Severity};
use soapstone_template::mentions;

use crate::case::{Case, unconverted};
use crate::config::{Config, pattern, slug};
use crate::properties::{Holder, pieces};
use crate::{Endpoint, Importer, Report, Secret};

const MAIN: &str = "soapstone.yaml";

pub(crate) fn is_empty(yaml: &Yaml) -> bool {
    [Yaml::Null, Yaml::List(Vec::new()), Yaml::Map(Vec::new())].contains(yaml)
}

/// Adds the variables that a part uses.
pub(crate) fn mentioned(yaml: &Yaml, names: &mut BTreeSet<String>) {
    match yaml {
        Yaml::Text(text) => names.extend(mentions(text).map(Into::into)),
        Yaml::List(items) => items.iter().for_each(|item| mentioned(item, names)),
        Yaml::Map(entries) if entries.first().is_none_or(|(key, _)| key != "unconverted") => {
            for (key, value) in entries {
                names.extend(mentions(key).map(Into::into));
                mentioned(value, names);
            }
        }
        _ => {}
    }
}

/// Text from the SoapUI project without the passwords that it is known, or seems, to hold.
fn masked(text: &str, secrets: &[String]) -> String {
    let named = pattern!(
        r#"(?i)((?:password|passwd|pwd|secret|apikey|token\b)\w*(?:["']?\s*[=:,]\s*["']|\s*>|</(?:\w+:)?name>\s*<(?:\w+:)?value>)|Authorization" value=")([^"'<$\s][^"'<]*)"#
    );
    let text =
        pattern!(r"(\w://[^/@:\s]*:|jdbc:oracle:\w+:\w+/)[^/@\s]+@").replace_all(text, "${1}***@");
    // Those of a connection string or a query, and the third argument of a database's login.
    let placed = pattern!(
        r#"(?i)([;&?](?:amp;)?\w*(?:password|pwd|secret|apikey|token)=)[^\s;&"'<$]+|((?:Sql\.newInstance|getConnection)\s*\((?:\s*(?:"[^"]*"|'[^']*'|\w+)\s*,){2}\s*["'])[^"'$]+"#
    );
    let text = placed.replace_all(&text, "${1}${2}***");
    let text = named.replace_all(&text, "${1}***").into_owned();
    secrets
        .iter()
        .filter(|secret| secret.len() >= 4)
        .fold(text, |text, secret| text.replace(secret, "***"))
}

/// Masks the sources of unconverted steps.
fn mask(yaml: &mut Yaml, secrets: &[String]) {
    match yaml {
        Yaml::List(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Yaml::Map(entries) if entries.first().is_some_and(|(key, _)| key == "unconverted") => {
            for (_, value) in entries {
                if let Yaml::Text(text) = value {
                    *text = masked(text, secrets);
                }
            }
        }
        _ => {}
    }
}

/// The key with this indent that a line of a file belongs to.
fn key_above(text: &[u8], line: usize, indent: usize) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let keys = text.lines().take(line).filter_map(|line| line.strip_prefix(&" ".repeat(indent)));
    let key = keys.filter(|key| !key.is_empty() && !key.starts_with(' ')).last()?;
    Some(key.split(':').next()?.trim_matches('"').into())
}

impl Importer<'_> {
    pub(crate) fn finish(mut self) -> (Files, Report) {
        self.drop_idle();
        let (mut files, mut refused) = (self.write_all(), BTreeSet::new());
        // Each round takes something out, which may uncover another mistake.
        for round in 0.. {
            let documents =
                Memory::from_iter(files.iter().map(|(name, bytes)| (name.clone(), bytes)));
            let loaded =
                soapstone_project::load(&Location::parse(MAIN), &documents, &Options::default());
            let Err(problems) = loaded else { break };
            let errors = problems.into_iter().filter(|one| one.severity == Severity::Error);
            let unmended: Vec<Problem> =
                errors.filter(|error| !self.take_out(error, &files, &mut refused)).collect();
            let before = std::mem::replace(&mut files, self.write_all());
            if before == files || round == 20 {
                unmended.into_iter().for_each(|error| {
                    self.report.left_out(
                        error.place.to_string(),
                        format!("this needs mending: {}", error.message),
                    )
                });
                break;
            }
        }
        let secrets = self.known_secrets();
        let Report { cases, mocks, others, .. } = &mut self.report;
        for item in cases.iter_mut().chain(mocks).chain(others) {
            item.reason
                .iter_mut()
                .chain(&mut item.notes)
                .for_each(|text| *text = masked(text, &secrets));
        }
        (files, self.report)
    }

    fn known_secrets(&self) -> Vec<String> {
        self.variables.secrets.values().map(|(_, value)| value.clone()).collect()
    }

    fn drop_idle(&mut self) {
        let mut needed = BTreeSet::new();
        for at in (0..self.scenarios.len()).rev() {
            if !self.scenarios[at].is_idle || needed.contains(&self.scenarios[at].name) {
                needed.extend(self.scenarios[at].after.clone());
            } else if let Some(item) = self.scenarios.remove(at).item {
                self.report.cases[item].scenario = None;
                self.report.cases[item]
                    .notes
                    .push("it sends no request, so it has no scenario".into());
            }
        }
    }

    /// Turns the scenario or the mock that has a mistake into text. Gives whether there is one.
    fn take_out(&mut self, error: &Problem, files: &Files, refused: &mut BTreeSet<String>) -> bool {
        let (file, reason) =
            (&*error.place.file, format!("it does not pass `check`: {}", error.message));
        let Some(name) = files.get(file).and_then(|text| key_above(text, error.place.line, 2))
        else {
            return false;
        };
        if file == MAIN {
            let component = self.components.iter_mut().find(|one| one.name == name);
            let stubs = component
                .and_then(|one| one.keys.extract_if(.., |(key, _)| *key == "stubs").next());
            let Some((_, stubs)) = stubs else { return false };
            self.leftovers
                .push(unconverted(&format!("the stubs of `{name}`: {reason}"), &stubs.to_string()));
            let note = format!("it is the virtual component `{name}`");
            for item in self.report.mocks.iter_mut().filter(|item| item.notes.contains(&note)) {
                (item.converted, item.reason) = (false, Some(reason.clone()));
            }
            return true;
        }
        let Some(scenario) = self.scenarios.iter_mut().find(|one| one.name == name) else {
            return false;
        };
        if !refused.insert(name) {
            return true;
        }
        let is_kept = |key: &str| ["description", "tags", "after", "ownVerdict"].contains(&key);
        let source = Yaml::map(scenario.keys.extract_if(.., |(key, _)| !is_kept(key)));
        scenario.keys.push(("steps", Yaml::List(vec![unconverted(&reason, &source.to_string())])));
        if let Some(item) = scenario.item.map(|at| &mut self.report.cases[at]) {
            let reasons = item.reason.take().into_iter().chain([reason]);
            (item.converted, item.reason) = (false, Some(reasons.collect::<Vec<_>>().join("; ")));
        }
        true
    }

    /// The project's variables that a template comes to, with their saved values.
    fn resolved(&self, template: &str) -> String {
        let piece = |(text, is_hole): (&str, bool)| {
            let value = text
                .get(2..text.len().saturating_sub(1))
                .and_then(|name| self.variables.shared.get(name));
            value.filter(|_| is_hole).map_or(text, String::as_str).to_owned()
        };
        pieces(template).into_iter().map(piece).collect()
    }

    /// ReadyAPI's environments, as far as they change variables that are used.
    fn environments(&mut self, used: &BTreeSet<String>) -> Yaml {
        let mut all = BTreeMap::new();
        for environment in self.root.all("environment") {
            self.case = Case { stands_alone: true, ..Case::default() };
            let mut values = BTreeMap::new();
            for property in environment.all("property") {
                let name = self.variable(&Holder::Project, &property.word("name"));
                if used.contains(&name) && !self.variables.secrets.contains_key(&name) {
                    values.extend(
                        self.fixed(&property.raw("value")).map(|value| (name, Yaml::Value(value))),
                    );
                }
            }
            for service in environment.all("service") {
                let Ok(url) = self.fixed(&service.word("endpoint")) else { continue };
                let own = self.components.iter().filter(|one| {
                    one.interface == service.title() && soapstone_source::endpoint(&url).is_ok()
                });
                values.extend(
                    own.filter_map(|one| Some((one.endpoint.clone()?, Yaml::Value(url.clone())))),
                );
            }
            all.insert(slug(environment.title()), Yaml::map(values));
        }
        Yaml::map(all)
    }

    fn write_all(&mut self) -> Files {
        let (mut files, secrets, mut used) =
            (self.files.clone(), self.known_secrets(), BTreeSet::new());
        let mut suites: BTreeMap<&str, Vec<(String, Yaml)>> = BTreeMap::new();
        let mut called = BTreeSet::new();
        for scenario in &self.scenarios {
            let mut keys = scenario.keys.clone();
            for (_, value) in &mut keys {
                mask(value, &secrets);
                mentioned(value, &mut used);
            }
            let yaml = Yaml::map(keys);
            if scenario.file.starts_with("tests/") {
                let text = yaml.to_string();
                called.extend(
                    pattern!(r#"call: "?([^\s."]+)\."#)
                        .captures_iter(&text)
                        .map(|found| found[1].to_owned()),
                );
            }
            suites.entry(&scenario.file).or_default().push((scenario.name.clone(), yaml));
        }
        let mut included: Vec<Yaml> = Vec::new();
        for scenario in self.scenarios.iter().filter(|one| one.file.starts_with("tests/")) {
            let file = Yaml::Value(scenario.file.clone());
            included.extend((!included.contains(&file)).then_some(file));
        }
        for (file, scenarios) in suites {
            files.insert(
                file.into(),
                Yaml::map([("scenarios", Yaml::Map(scenarios))]).to_string().into(),
            );
        }
        let components =
            Yaml::map(self.components.iter().map(|one| (&one.name, Yaml::map(one.keys.clone()))));
        mentioned(&components, &mut used);
        let endpoints: BTreeSet<String> =
            self.components.iter().filter_map(|one| one.endpoint.clone()).collect();
        for name in &endpoints {
            used.extend(mentions(&self.variables.shared[name]).map(Into::into));
        }
        let mut reached = BTreeSet::new();
        self.components
            .iter()
            .filter(|one| called.contains(&one.name))
            .for_each(|one| mentioned(&Yaml::map(one.keys.clone()), &mut reached));
        reached.retain(|name| endpoints.contains(name) || name.starts_with("loginUrl."));
        let endpoint = |variable: String| Endpoint {
            url: masked(&self.resolved(&self.variables.shared[&variable]), &secrets),
            variable,
        };
        self.report.endpoints = reached.into_iter().map(endpoint).collect();

        let (mut vars, shared) = (Vec::new(), &self.variables.shared);
        vars.extend(endpoints.iter().map(|name| (name.clone(), Yaml::text(&shared[name]))));
        let is_plain = |name: &String| {
            used.contains(name)
                && !endpoints.contains(name)
                && !self.variables.secrets.contains_key(name)
        };
        vars.extend(
            shared
                .iter()
                .filter(|(name, _)| is_plain(name))
                .map(|(name, value)| (name.clone(), Yaml::Value(value.clone()))),
        );
        self.report.secrets.clear();
        for (name, (env, value)) in
            self.variables.secrets.iter().filter(|(name, _)| used.contains(*name))
        {
            let mut source = ("default", Yaml::text(""));
            if self.keeps_secrets && !value.is_empty() {
                files.insert(format!("secrets/{env}"), value.clone().into());
                files.insert("secrets/.gitignore".into(), "*\n".into());
                source = ("file", Yaml::text(format!("secrets/{env}")));
            }
            vars.push((name.clone(), Yaml::map([("env", Yaml::text(env)), source])));
            self.report.secrets.push(Secret { variable: name.clone(), env: env.clone() });
        }
        let wire = |(from, to, port): &(String, String, String)| {
            Yaml::map(
                [("from", from), ("to", to), ("listen", port)]
                    .map(|(key, value)| (key, Yaml::text(value))),
            )
        };
        let nothing = Yaml::map([(
            "steps",
            Yaml::List(vec![unconverted(
                "the SoapUI project has no test case that sends a request",
                "",
            )]),
        )]);
        let main = [
            ("name", Yaml::Value(self.root.title().into())),
            ("vars", Yaml::Map(vars)),
            ("environments", self.environments(&used)),
            (
                "namespaces",
                Yaml::map(
                    self.namespaces
                        .iter()
                        .map(|(prefix, name)| (prefix, Yaml::Value(name.clone()))),
                ),
            ),
            // SoapUI's own.
            ("timeout", Yaml::text("60s")),
            ("components", components),
            ("wires", Yaml::List(self.wires.iter().map(wire).collect())),
            ("scenarios", Yaml::map(included.is_empty().then_some(("no-tests", nothing)))),
            ("include", Yaml::List(included)),
        ];
        files.insert(
            MAIN.into(),
            Yaml::map(main.into_iter().filter(|(_, value)| !is_empty(value))).to_string().into(),
        );
        if !self.leftovers.is_empty() {
            let mut leftovers = Yaml::List(self.leftovers.clone());
            mask(&mut leftovers, &secrets);
            files.insert("unconverted.yaml".into(), leftovers.to_string().into());
        }
        files
    }
}
