//! Reads a component's `stubs`, and how a virtual component answers.

use std::sync::Arc;

use soapstone_arbiter::{Direction, Spec};
use soapstone_contract::{Operation, Simple};
use soapstone_source::{Problem, Problems, excerpt};
use soapstone_template::{Definition, Slot, Text, Values};
use soapstone_yaml::{Entry, Keys, Yaml};

use super::Reader;
use super::spec::Role;
use crate::grammar::scenarios::{ANSWER, ANSWER_ALONE, STUB};
use crate::{Manner, Secrets, Stub, check_stimulus};

/// What the checks take for a value that is not captured yet.
const UNKNOWN: &str = "\u{E000}";

impl Reader<'_> {
    pub(super) fn stubs(&mut self, component: usize, entry: &Entry) -> Vec<Stub> {
        let (outer, earlier) = (self.scope.clone(), std::mem::take(&mut self.problems));
        let mut stubs = Vec::new();
        for yaml in self.problems.keep(entry.value.list("`stubs`")).unwrap_or_default() {
            self.captures = 0;
            stubs.extend(self.stub(component, yaml));
            self.scope.clone_from(&outer);
        }
        // A mistake may quote a secret, and there may be no scenario that knows of it.
        let secrets: Vec<String> =
            self.secrets.iter().map(|text| text.render(&Values::default()).into_owned()).collect();
        let mask = |text: String| {
            let long = secrets.iter().filter(|secret| secret.len() >= 4);
            long.fold(text, |text, secret| text.replace(secret, "***"))
        };
        let own = std::mem::replace(&mut self.problems, earlier);
        self.problems.extend(own.into_iter().map(|problem| Problem {
            message: mask(problem.message),
            help: problem.help.map(mask),
            ..problem
        }));
        stubs
    }

    fn stub(&mut self, provider: usize, yaml: &Yaml) -> Option<Stub> {
        let place = &yaml.place;
        self.problems.keep(yaml.map("a stub"))?;
        let keys = yaml.keys("a stub", &STUB, &mut self.problems);
        if keys.lacks("call", &STUB) {
            self.problems.push(place.error("a stub needs a `call`"));
        }
        let call = keys.get("call")?;
        let operation = self.keep(|reader| {
            let (name, own) = (call.text()?, format!("{}.", reader.components[provider].name));
            reader.operation(provider, name.strip_prefix(&own).unwrap_or(name), &call.place)
        })?;
        let mut request =
            self.spec(provider, &operation, Direction::Request, Role::Oracle, keys, place)?;
        self.assertions(provider, keys, &mut request);
        self.problems.extend(impossible(&request));

        let mut answers = Vec::new();
        if let Some(list) = keys.get("answers") {
            self.problems.extend(ANSWER_ALONE.names().filter_map(|key| keys.get(key)).map(
                |entry| {
                    entry.place.error(format!("beside `answers`, `{}` belongs in each", entry.key))
                },
            ));
            let items = self.problems.keep(list.value.list("`answers`"))?;
            self.problems.extend(items.is_empty().then(|| list.place.error("`answers` is empty")));
            for item in items {
                let own = item.keys("an answer", &ANSWER, &mut self.problems);
                let own: Vec<Entry> = own.0.iter().chain(keys.get("validate")).cloned().collect();
                answers.extend(self.answer(provider, &operation, Keys(&own), item));
            }
        } else {
            answers.extend(self.answer(provider, &operation, keys, yaml));
        }
        let is_random =
            self.optional(keys, "order", |reader, entry| match &*reader.setting(entry)? {
                _ if keys.get("answers").is_none() => {
                    Err(entry.place.error("`order` is for `answers`"))
                }
                "random" => Ok(true),
                "sequence" => Ok(false),
                other => {
                    Err(entry.place.error(format!("`order` is sequence or random, not `{other}`")))
                }
            });
        (!answers.is_empty()).then(|| Stub {
            place: place.clone(),
            request,
            answers,
            is_random: is_random.unwrap_or(false),
            secrets: Secrets { texts: self.secrets.clone() },
        })
    }

    fn answer(
        &mut self,
        provider: usize,
        operation: &Arc<Operation>,
        keys: Keys<'_>,
        yaml: &Yaml,
    ) -> Option<(Spec, Manner)> {
        let read = |reader: &mut Self| {
            reader.spec(provider, operation, Direction::Response, Role::Stimulus, keys, &yaml.place)
        };
        let (before, spec) = (self.problems.errors(), read(self)?);
        match spec.slots().is_empty() {
            _ if self.options.unchecked || self.problems.errors() > before => {}
            true => check_stimulus(&spec, self.limits, &mut self.problems),
            false => {
                // It is read once more, with a stand-in for each value that a request supplies.
                let is_captured = |name: &&str| {
                    matches!(self.scope.get(name), Some(Definition::Slot(Slot::Capture(_))))
                };
                let unknown = |name: &str| (name.to_owned(), Definition::Verbatim(UNKNOWN.into()));
                let blind =
                    self.scope.with(self.scope.last_names().filter(is_captured).map(unknown));
                let scope = std::mem::replace(&mut self.scope, blind);
                let problems = std::mem::take(&mut self.problems);
                let blind = read(self);
                (self.scope, self.problems) = (scope, problems);
                blind.iter().for_each(|spec| check_stimulus(spec, self.limits, &mut self.problems));
            }
        }
        Some((spec, self.delay_and_drop(keys)))
    }

    /// A call's `delay` and `drop`.
    pub(super) fn manner(&mut self, provider: usize, keys: Keys<'_>) -> Manner {
        let component = &self.components[provider];
        let given = ["delay", "drop"].into_iter().filter_map(|key| keys.get(key));
        self.problems.extend(given.filter(|_| !component.is_virtual()).map(|entry| {
            let message = format!(
                "`{}` is for a virtual component, and `{}` is deployed",
                entry.key, component.name
            );
            match self.extras[provider].may_be_virtual {
                true => entry.place.warning(message),
                false => entry.place.error(message),
            }
        }));
        self.delay_and_drop(keys)
    }

    fn delay_and_drop(&mut self, keys: Keys<'_>) -> Manner {
        Manner {
            delay: self.optional(keys, "delay", Self::duration).unwrap_or_default(),
            drops: self.optional(keys, "drop", Self::flag).unwrap_or(false),
        }
    }
}

/// The values that a stub asks for and no valid request can have.
fn impossible(request: &Spec) -> Problems {
    let (mut problems, none) = (Problems::default(), Values::default());
    request.leaves(&mut |matcher, kind, slot| {
        let is_known =
            |(text, _): &(&Text, bool)| request.validate && text.slots().next().is_none();
        for (text, is_member) in matcher.operands().filter(is_known) {
            let text = text.render(&none);
            let checked = match kind {
                _ if text.is_empty() && slot.may_be_blank => Ok(()),
                Some(kind) if matcher.value().is_some() => kind.check_facets(&text),
                Some(kind) if is_member => kind.check(&text),
                Some(kind) => kind.check_spelling(&text),
                None => Simple::number().check(&text),
            };
            let (name, is_secret) = (&slot.name.local, Secrets::is_secret_name(&slot.name.local));
            let shown = if is_secret { "***".into() } else { excerpt(&text, 80) };
            let error = |cause| slot.place.error(format!("`{name}` cannot be `{shown}`: {cause}"));
            problems.extend(checked.err().map(error));
        }
    });
    problems
}
