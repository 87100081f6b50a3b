//! Reads a message, written as a map, into values and matchers.

use soapstone_arbiter::{Matcher, Order, Pattern, Test};
use soapstone_contract::{Node, Value};
use soapstone_source::{Problem, did_you_mean};
use soapstone_template::Text;
use soapstone_yaml::{Data, Entry, Yaml};

use super::Reader;
use super::spec::Role;
use crate::grammar::{MATCHERS, OF_OCCURRENCES, OF_STIMULI};

impl Reader<'_> {
    pub(super) fn node(&mut self, yaml: &Yaml, role: Role) -> Node<Matcher> {
        let value = match &yaml.data {
            Data::Null => Value::Nil,
            Data::List(items) => {
                Value::List(items.iter().map(|item| self.node(item, role)).collect())
            }
            Data::Map(entries)
                if entries.iter().any(|e| OF_OCCURRENCES.contains(&&*e.key))
                    && role == Role::Oracle =>
            {
                self.occurrences(entries)
            }
            Data::Map(entries) if entries.iter().all(|entry| !entry.key.starts_with('$')) => {
                let field = |entry: &Entry| {
                    (
                        entry.key.to_string(),
                        Node { place: entry.place.clone(), ..self.node(&entry.value, role) },
                    )
                };
                Value::Map(entries.iter().map(field).collect())
            }
            // What cannot be read stands in as a test that anything passes, which binds anywhere.
            _ => Value::Text(
                self.keep(|reader| reader.matcher(yaml, role)).unwrap_or(Matcher(Vec::new())),
            ),
        };
        Node { place: yaml.place.clone(), value }
    }

    fn occurrences(&mut self, entries: &[Entry]) -> Value<Matcher> {
        let (mut tests, mut any) = (Vec::new(), Vec::new());
        for entry in entries {
            let counted = self.keep(|reader| match &*entry.key {
                "$absent" if reader.flag(entry)? => Ok(vec![Test::Is(Text::plain("0"))]),
                "$absent" => Ok(vec![Test::Order(Order::AtLeast, Text::plain("1"))]),
                "$count" => Ok(reader.matcher(&entry.value, Role::Oracle)?.0),
                "$any" if entry.value.one_or_many().is_empty() => {
                    Err(entry.place.error("`$any` with nothing in it cannot fail"))
                }
                "$any" => {
                    any.extend(
                        entry
                            .value
                            .one_or_many()
                            .iter()
                            .map(|item| reader.node(item, Role::Oracle)),
                    );
                    Ok(Vec::new())
                }
                key => Err(entry
                    .place
                    .error(format!("`{key}` cannot stand beside $absent, $count or $any"))),
            });
            tests.extend(counted.unwrap_or_default());
        }
        Value::Occurrences { count: (!tests.is_empty()).then_some(Matcher(tests)), any }
    }

    /// One value, or for an oracle a map of matchers.
    pub(super) fn matcher(&mut self, yaml: &Yaml, role: Role) -> Result<Matcher, Problem> {
        match &yaml.data {
            Data::Map(entries) if entries.len() == 1 && OF_STIMULI.contains(&&*entries[0].key) => {
                self.embedded(&entries[0], role)
            }
            Data::Map(entries)
                if entries.first().is_some_and(|entry| entry.key.starts_with('$'))
                    && role == Role::Stimulus =>
            {
                Err(yaml
                    .place
                    .error("we send this message, so it needs a value here and not a matcher"))
            }
            Data::Map(entries) if !entries.is_empty() => {
                entries.iter().map(|entry| self.test(entry)).collect::<Result<_, _>>().map(Matcher)
            }
            _ => self.template(yaml).map(Matcher::is),
        }
    }

    fn template(&self, yaml: &Yaml) -> Result<Text, Problem> {
        self.scope.compile(yaml.text("this")?, &yaml.place)
    }

    fn test(&mut self, entry: &Entry) -> Result<Test, Problem> {
        let text = || self.scope.compile(entry.text()?, &entry.place);
        Ok(match &*entry.key {
            "$eq" => Test::Is(text()?),
            "$ne" => Test::IsNot(text()?),
            "$gt" => Test::Order(Order::Greater, text()?),
            "$gte" => Test::Order(Order::AtLeast, text()?),
            "$lt" => Test::Order(Order::Less, text()?),
            "$lte" => Test::Order(Order::AtMost, text()?),
            "$contains" => Test::Contains(text()?),
            "$regex" => Test::Matches(Pattern::new(text()?).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                entry.place.error(format!("this is not a valid regular expression: {cause}"))
            })?),
            "$in" if entry.value.list("`$in`")?.is_empty() => {
                return Err(entry.place.error("`$in` with nothing in it cannot pass"));
            }
            "$in" => Test::OneOf(
                entry
                    .value
                    .list("`$in`")?
                    .iter()
                    .map(|item| self.template(item))
                    .collect::<Result<_, _>>()?,
            ),
            "$not" | "$some" => {
                let inner = self.matcher(&entry.value, Role::Oracle)?;
                if inner.captures().next().is_some() || inner.xml().is_some() {
                    let message = format!("`{}` cannot hold `$capture` or `$xml`", entry.key);
                    return Err(entry.place.error(message));
                }
                if &*entry.key == "$not" { Test::Not(inner) } else { Test::Some(inner) }
            }
            key if OF_STIMULI.contains(&key) => {
                return Err(entry.place.error(format!("`{}` stands alone", entry.key)));
            }
            "$capture" => Test::Capture(self.capture(entry.text()?)),
            key if OF_OCCURRENCES.contains(&key) => {
                return Err(entry
                    .place
                    .error(format!("`{key}` is only for elements and attributes")));
            }
            key if key.starts_with('$') => {
                let help = did_you_mean(key, MATCHERS.names());
                return Err(entry.place.error(format!("there is no matcher `{key}`")).help(help));
            }
            key => {
                return Err(entry
                    .place
                    .error(format!("`{key}` stands where a value or a matcher belongs"))
                    .help("beside attributes, put matchers under \"#text\""));
            }
        })
    }
}
