//! Reads a scenario: its variables, its state and its steps.

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::sync::Arc;

use fnv::FnvHasher;
use soapstone_protocol::Sender;
use soapstone_source::{Location, Problem, Problems};
use soapstone_template::{Definition, Scope, Slot, mentions};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::call::Plan;
use super::setting::plain_name;
use super::spelling::uses;
use crate::grammar::scenarios::{RUN, SCENARIO, SET, SLEEP, UNCONVERTED};
use crate::{Call, Command, Planned, Scenario, Secrets, Step, Wire};

impl Reader<'_> {
    /// Gives `None` for a scenario with a mistake, whose samples are then not checked.
    pub(super) fn scenario(&mut self, entry: &Entry, base: &Location) -> Option<Scenario> {
        let before = self.problems.errors();
        self.problems.keep(plain_name(entry, "a scenario", &['/']));
        let keys = entry.value.keys("a scenario", &SCENARIO, &mut self.problems);
        let own = keys.map("vars", &mut self.problems);
        let own = self.definitions(own);
        let variables = self.variables.with(own);
        self.scope = self.overridden(&variables);
        let [tags, after, takes] = ["tags", "after", "takes"].map(|key| {
            let names =
                keys.get(key).map(|entry| entry.value.one_or_many()).unwrap_or_default().iter();
            names
                .filter_map(|name| {
                    Some((self.problems.keep(name.text("a name"))?.to_owned(), name.place.clone()))
                })
                .collect::<Vec<_>>()
        });
        let mut wanted = wanted(keys, &variables);
        wanted.retain(|name| takes.iter().all(|(taken, _)| taken != name));
        let table = self.table(keys.get("samples"), &entry.place, base, &wanted, &variables);
        let defaults: Vec<&str> = wanted
            .iter()
            .map(String::as_str)
            .filter(|name| variables.get(name).is_some())
            .collect();
        let place = keys.get("samples").map_or(&entry.place, |samples| &samples.place);
        let columns = table.iter().flat_map(|table| &table.columns).filter(|name| !name.is_empty());
        let named = keys
            .map("vars", &mut Problems::default())
            .iter()
            .map(|entry| (&*entry.key, &entry.place));
        self.misspelt(
            &columns.map(|name| (name.as_str(), place)).chain(named).collect::<Vec<_>>(),
            &defaults,
        );
        // Where the rows cannot be read, any variable might be a column.
        let columns: Vec<&String> =
            table.as_ref().map_or(wanted.iter().collect(), |t| t.columns.iter().collect());
        let columns = columns.into_iter().enumerate().filter(|(_, name)| !name.is_empty());
        let slots = columns.map(|(at, name)| (name.clone(), Definition::Slot(Slot::Column(at))));
        self.scope = self.overridden(&variables.with(slots));

        let is_defined =
            |name: &String| self.options.defines.iter().any(|(defined, _)| defined == name);
        let overridden = table
            .iter()
            .flat_map(|table| table.columns.iter().enumerate())
            .filter(|(_, name)| is_defined(name))
            .map(|(at, _)| at)
            .collect();
        self.captures = 0;
        let take = |(name, place): (String, _)| {
            let default =
                self.scope.get(&name).map(|_| self.scope.compile(&format!("${{{name}}}"), &place));
            self.capture(&name);
            (name, place, default.and_then(|default| self.problems.keep(default)))
        };
        let takes = takes.into_iter().map(take).collect();
        let mut plan = Plan::default();
        let given = keys
            .map("given", &mut self.problems)
            .iter()
            .flat_map(|entry| self.given(entry))
            .collect();
        let [steps, finally] = ["steps", "finally"].map(|key| {
            let steps = keys.list(key, &mut self.problems).iter();
            steps.filter_map(|step| self.step(step, &mut plan)).collect::<Vec<Step>>()
        });
        let skipped = plan.incomplete || self.problems.errors() > before;
        if !skipped
            && !steps
                .iter()
                .any(|step| matches!(step, Step::Call(_) | Step::Set(..) | Step::Unconverted(..)))
        {
            let message = format!(
                "the scenario `{}` has no step with a `call`, so it tests nothing",
                entry.key
            );
            self.problems.push(entry.place.error(message));
        }
        if plan.planned.is_empty() {
            // The Scheduler knows a sample only by its interactions.
            plan.planned.push(Planned {
                sender: Sender::own("step"),
                observable: true,
                next: Vec::new(),
            });
        }
        let rows = keys.get("samples").and_then(|samples| samples.value.rows());
        let gives = self.scope.last_names().filter_map(|name| match self.scope.get(name)? {
            Definition::Slot(slot) => Some((name.to_owned(), *slot)),
            _ => None,
        });
        let gives = gives.collect();
        let mut digest = FnvHasher::default();
        for entry in keys
            .0
            .iter()
            .filter(|entry| matches!(&*entry.key, "vars" | "given" | "steps" | "finally"))
        {
            entry.value.digest(&mut digest);
        }
        let mut scenario = Scenario {
            tags: tags.into_iter().map(|(tag, _)| tag).collect(),
            after,
            takes,
            gives,
            own_verdict: self.optional(keys, "ownVerdict", Self::flag).unwrap_or(false),
            overridden,
            must: self.optional(keys, "must", Self::flag).unwrap_or(false),
            digest: digest.finish(),
            name: entry.key.to_string(),
            place: entry.place.clone(),
            table: Arc::default(),
            numbers: rows.map(|rows| rows.numbers.clone()),
            given,
            steps,
            finally,
            planned: plan.planned,
            reach: BTreeSet::new(),
            secrets: Secrets::default(),
        };
        scenario.reach =
            Wire::reach(&self.wires, scenario.calls().iter().map(|call| call.provider));
        scenario.secrets = self.secrets(&scenario, &wanted);
        let mut table = table.filter(|_| !plan.incomplete)?;
        // What a suite holds is XML's own spelling, not a spreadsheet's.
        if rows.is_none() {
            self.problems.keep(table.respell(&uses(&scenario)))?;
        }
        scenario.table = Arc::new(table);
        Some(scenario)
    }

    /// `used` are the variables that the scenario names.
    fn secrets(&self, scenario: &Scenario, used: &BTreeSet<String>) -> Secrets {
        let names = used.iter().map(String::as_str).chain(self.scope.last_names());
        let texts = names
            .filter(|name| self.is_secret(name))
            .filter_map(|name| self.scope.compile(&format!("${{{name}}}"), &scenario.place).ok());
        let mut secrets = Secrets { texts: texts.chain(self.secrets.iter().cloned()).collect() };
        secrets.add_uses(&scenario.calls());
        secrets
    }

    fn given(&mut self, entry: &Entry) -> Vec<Arc<Call>> {
        let component = self.component_named(&entry.key, &entry.place);
        let Some(component) = component.filter(|&at| !self.components[at].is_virtual()) else {
            return Vec::new();
        };
        let Some(set) = self.components[component].state[0].clone() else {
            let message = format!("`{}` has no operation that sets its state", entry.key);
            self.problems.push(
                entry.place.error(message).help("name it in the component's `state: {set: ...}`"),
            );
            return Vec::new();
        };
        let call = |value: &Yaml| {
            let request =
                Entry { key: "request".into(), place: value.place.clone(), value: value.clone() };
            self.side_call(component, &set, Keys(&[request]), &value.place)
        };
        entry.value.one_or_many().iter().filter_map(call).collect()
    }

    fn step(&mut self, yaml: &Yaml, plan: &mut Plan) -> Option<Step> {
        let entries = Keys(self.problems.keep(yaml.map("a step"))?);
        if entries.get("call").is_none() && entries.get("sleep").is_some() {
            let keys = yaml.keys("a `sleep` step", &SLEEP, &mut self.problems);
            return self.optional(keys, "sleep", Self::duration).map(Step::Sleep);
        }
        if entries.get("call").is_none() && entries.get("run").is_some() {
            let keys = yaml.keys("a `run` step", &RUN, &mut self.problems);
            let timeout = self.optional(keys, "timeout", Self::timeout).unwrap_or(self.timeout);
            let command = self.optional(keys, "run", Self::command)?;
            return Some(Step::Run(Command { timeout, ..command }));
        }
        if entries.get("call").is_none() && entries.get("set").is_some() {
            let keys = yaml.keys("a `set` step", &SET, &mut self.problems);
            let values = keys.map("set", &mut self.problems).iter().map(|entry| {
                let text = self.keep(|reader| reader.scope.compile(entry.text()?, &entry.place));
                (self.capture(&entry.key), text.unwrap_or_default())
            });
            return Some(Step::Set(values.collect(), yaml.place.clone()));
        }
        if let Some(reason) = entries.get("unconverted") {
            yaml.keys("an `unconverted` step", &UNCONVERTED, &mut self.problems);
            let reason = self.problems.keep(reason.text())?;
            return Some(Step::Unconverted(reason.into(), yaml.place.clone()));
        }
        self.call(yaml, None, plan).map(Step::Call)
    }

    fn command(&self, entry: &Entry) -> Result<Command, Problem> {
        let word = |word: &Yaml| self.scope.compile(word.text("a command")?, &word.place);
        let words: Vec<_> = entry.value.one_or_many().iter().map(word).collect::<Result<_, _>>()?;
        if words.is_empty() {
            return Err(entry.place.error("`run` needs a command"));
        }
        let through_shell = !matches!(entry.value.data, Data::List(_));
        Ok(Command { place: entry.place.clone(), words, through_shell, timeout: self.timeout })
    }
}

/// The variables that a scenario uses, directly or through others.
fn wanted(keys: Keys<'_>, variables: &Scope) -> BTreeSet<String> {
    let mut pending = Vec::new();
    for entry in keys.0.iter().filter(|entry| &*entry.key != "samples") {
        let is_read =
            |item: &&Yaml| !item.map("").is_ok_and(|keys| Keys(keys).get("unconverted").is_some());
        for item in entry.value.one_or_many().iter().filter(is_read) {
            item.texts(&mut |text| pending.extend(mentions(text)));
        }
    }
    let mut wanted = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let (true, Some(Definition::Template(text, _))) =
            (wanted.insert(name.to_owned()), variables.get(name))
        {
            pending.extend(mentions(text));
        }
    }
    wanted
}
