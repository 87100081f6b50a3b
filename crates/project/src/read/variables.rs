//! Reads variables: a project's, an environment's and a scenario's, and the secrets that come from outside.

use std::collections::BTreeSet;

use soapstone_source::{Place, Problem, Problems, Severity, closest, did_you_mean};
use soapstone_template::{CONFIGURATION, Definition, Scope, Text, is_pending, process_variable};
use soapstone_yaml::{Data, Entry, Keys};

use super::Reader;
use crate::grammar::SECRET;
use crate::{Options, Scenario, Secrets};

impl Options {
    /// The name of the dictionary's configuration. It is empty where there is none.
    pub(super) fn configuration(&self) -> &str {
        self.defines.iter().rfind(|(name, _)| name == CONFIGURATION).map_or("", |(_, name)| name)
    }
}

/// A use of a function that is given a value counts as used.
pub(super) fn is_used(name: &str, mentioned: &BTreeSet<String>) -> bool {
    mentioned.contains(name) || name == CONFIGURATION || process_variable(name).is_some()
}

/// What waits for a command keeps the project from loading, but is no mistake.
pub(super) fn excused(problems: Problems) -> Problems {
    let mut excused = Problems::default();
    excused.extend(problems.into_iter().map(|problem| match is_pending(&problem) {
        true => Problem { severity: Severity::Warning, ..problem },
        false => problem,
    }));
    excused
}

impl Reader<'_> {
    /// Checks that what `-D` and a dictionary give is used. Gives what functions have read from the
    /// process, but for secrets, which count as supplied.
    pub(super) fn outside_variables(
        &mut self,
        keys: Keys<'_>,
        scenarios: &mut [Scenario],
        whole: &Place,
    ) -> Vec<(String, String)> {
        let (options, mut given) = (self.options, Vec::new());
        for (name, _) in &options.defines {
            let offered = options.dictionary.get(name);
            given.extend(
                offered.and_then(|one| one.place.as_ref()).map(|place| (name.as_str(), place)),
            );
            self.problems.extend(match offered {
                _ if is_used(name, &self.mentioned) => None,
                Some(one) => one
                    .place
                    .as_ref()
                    .map(|place| place.warning(format!("the project does not use `{name}`"))),
                None => Some(
                    whole
                        .error(format!("-D sets `{name}`, which the project does not use"))
                        .help(did_you_mean(name, self.mentioned.iter().map(String::as_str))),
                ),
            });
        }
        let defaults = keys.map("vars", &mut Problems::default()).iter().map(|entry| &*entry.key);
        let defaults = defaults.filter(|name| options.defines.iter().all(|(own, _)| own != name));
        self.misspelt(&given, &defaults.collect::<Vec<_>>());
        let (secret, plain): (Vec<_>, _) =
            (self.variables.process_reads().into_iter()).partition(|(written, _)| {
                process_variable(written).is_some_and(Secrets::is_secret_name)
            });
        for (written, value) in secret {
            scenarios.iter_mut().for_each(|one| one.secrets.texts.push(Text::plain(&value)));
            self.supplied.insert(written, Some(value));
        }
        plain
    }

    /// The value of `{env: NAME}` or `{file: PATH}`, which is secret whatever its variable is called.
    fn supply(&mut self, entry: &Entry) -> Result<String, Problem> {
        let keys = entry.value.keys("a secret", &SECRET, &mut self.problems);

        let from_process = keys.get("env").map(Entry::text).transpose()?.map(|name| {
            (name, self.options.process.get(name).filter(|value| !value.is_empty()).cloned())
        });

        match (from_process, keys.get("file")) {
            (Some((_, Some(value))), _) => Ok(value),
            (_, Some(file)) => {
                let location =
                    self.base.join(file.text()?).map_err(|cause| file.place.error(cause))?;
                self.secret_files.push(location.clone());
                Ok(self.text(&location, &file.place)?.trim_end_matches(['\r', '\n']).into())
            }
            (Some((name, None)), None) if let Some(default) = keys.get("default") => {
                let message = format!("`{name}` is not set, so `{}` has its default", entry.key);
                self.problems.push(entry.place.warning(message));
                Ok(default.text()?.into())
            }
            (Some((name, None)), None) => {
                let cause = if self.options.on_server {
                    "cannot be read on a server"
                } else {
                    "is not set, or is empty"
                };
                Err(entry
                    .place
                    .error(format!("the environment variable `{name}` {cause}"))
                    .help(format!("or give `{}` with -D", entry.key)))
            }
            (None, None) => {
                Err(entry.place.error("a variable is a text, `{env: NAME}` or `{file: PATH}`"))
            }
        }
    }

    pub(super) fn project_variables(&mut self, keys: Keys<'_>, whole: &Place) {
        let (mut entries, environments) = (
            keys.map("vars", &mut self.problems).to_vec(),
            keys.map("environments", &mut self.problems),
        );
        let mut unused = Vec::new();
        for environment in environments {
            let own = self.problems.keep(environment.map()).unwrap_or_default();
            if self.options.environment.as_deref() == Some(&environment.key) {
                unused.extend(entries.extract_if(.., |entry| Keys(own).get(&entry.key).is_some()));
                entries.extend_from_slice(own);
            } else {
                unused.extend_from_slice(own);
            }
        }
        if let Some(name) =
            self.options.environment.as_ref().filter(|n| Keys(environments).get(n).is_none())
        {
            let help = did_you_mean(name, environments.iter().map(|entry| &*entry.key));
            self.problems
                .push(whole.error(format!("the project has no environment `{name}`")).help(help));
        }
        // Another environment's secrets need not be there.
        unused.retain(|entry| !matches!(entry.value.data, Data::Map(_)));
        self.definitions(&unused);
        let outside =
            (!self.options.on_server).then(|| Scope::of_process(self.options.process.clone()));
        self.variables = outside.unwrap_or_default().with(self.definitions(&entries));
        self.scope = self.overridden(&self.variables);
        let secret = self.scope.names().filter(|name| self.is_secret(name));
        self.secrets = secret
            .filter_map(|name| self.scope.compile(&format!("${{{name}}}"), whole).ok())
            .collect();
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        Secrets::is_secret_name(name)
            || self.supplied.contains_key(name)
            || self.options.secret.contains(name)
    }

    pub(super) fn definitions(&mut self, entries: &[Entry]) -> Vec<(String, Definition)> {
        let definition = |entry: &Entry| {
            if let Data::Map(_) = entry.value.data {
                let is_given = self.options.defines.iter().any(|(name, _)| **name == *entry.key);
                let value = if is_given { None } else { self.keep(|reader| reader.supply(entry)) };
                self.supplied.insert(entry.key.to_string(), value.clone());
                return (entry.key.to_string(), Definition::Verbatim(value.unwrap_or_default()));
            }
            let text = if let Data::Null = entry.value.data { Ok("") } else { entry.text() };
            let text = self.problems.keep(text).unwrap_or_default();
            self.defined.extend((!text.is_empty()).then(|| entry.key.to_string()));
            (entry.key.to_string(), Definition::Template(text.to_owned(), entry.place.clone()))
        };
        entries.iter().map(definition).collect()
    }

    /// A scope with the command line's variables on top, and above them the room for captures.
    pub(super) fn overridden(&self, scope: &Scope) -> Scope {
        let defines = self.options.defines.iter().map(|(name, value)| {
            let is_pending = self.options.dictionary.get(name).is_some_and(|one| one.is_pending);
            (
                name.clone(),
                if is_pending { Definition::Pending } else { Definition::Verbatim(value.clone()) },
            )
        });
        scope.with(defines).with([])
    }

    /// A value under a misspelt name would leave the right name its default, and nothing would say
    /// so. `given` are names that get values together, and `defaults` those that they could mean.
    pub(super) fn misspelt(&mut self, given: &[(&str, &Place)], defaults: &[&str]) {
        let is_left = |name: &&str| given.iter().all(|(other, _)| other != name);
        for (name, place) in given.iter().filter(|(name, _)| !self.mentioned.contains(*name)) {
            // `rate2` beside `rate1` is another variable.
            let stem = |name: &'_ str| name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
            let meant = closest(name, defaults.iter().copied().filter(is_left));
            if let Some(meant) = meant.filter(|meant| meant[..stem(meant)] != name[..stem(name)]) {
                let problem =
                    place.error(format!("nothing uses `{name}`, and `{meant}` keeps its default"));
                self.problems.push(
                    problem.help(format!("did you mean `{meant}`? If not, rename or remove it")),
                );
            }
        }
    }
}
