//! [`Scope`]: the variables that a template may use.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use soapstone_source::{Place, Problem, did_you_mean};

use crate::function::{self, Function};
use crate::text::Part;
use crate::{Slot, Text, Values, marker};

/// How many variables one template may expand to, counting those inside other variables.
const MOST_EXPANSIONS: usize = 10_000;
pub(crate) const DEEPEST: usize = 100;
/// The most bytes that variables may add to one value.
pub(crate) const LARGEST: usize = 16 << 20;
const PENDING: &str = "it needs a command's output, and `check` runs no command";

#[derive(Debug, Clone)]
pub enum Definition {
    /// Text that may use other variables.
    Template(String, Place),
    /// Text that is taken as it is.
    Verbatim(String),
    Slot(Slot),
    /// The output of a command that was not run.
    Pending,
}

/// Layers of definitions. A later layer hides an earlier one.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    layers: Vec<Arc<BTreeMap<String, Definition>>>,
    /// How many uses of functions were compiled.
    uses: Arc<AtomicU64>,
    process: Option<Arc<Process>>,
}

#[derive(Debug)]
struct Process {
    variables: BTreeMap<String, String>,
    /// What functions have read of them, by how each use is written.
    read: Mutex<BTreeMap<String, String>>,
}

/// How far one template has been expanded.
#[derive(Default)]
struct Growth {
    variables: usize,
    bytes: usize,
}

pub(crate) enum Token<'a> {
    Written(&'a str),
    Name(&'a str),
    Unclosed,
}

pub(crate) fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (token, used) = match rest.find("${") {
            _ if rest.is_empty() => return None,
            None => (Token::Written(rest), rest.len()),
            Some(0) => match rest.find('}') {
                Some(end) => (Token::Name(rest[2..end].trim_matches([' ', '\t'])), end + 1),
                None => (Token::Unclosed, rest.len()),
            },
            Some(1) if rest.starts_with('$') => (Token::Written("${"), 3),
            Some(at) => {
                let at = at - usize::from(rest[..at].ends_with('$'));
                (Token::Written(&rest[..at]), at)
            }
        };
        rest = &rest[used..];
        Some(token)
    })
}

/// The variables that a template names.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).filter_map(|token| match token {
        Token::Name(name) if !function::is_function(name) => Some(name),
        _ => None,
    })
}

/// The lines of a text, whichever way they end.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|part| part.split(['\r', '\n']))
}

pub(crate) fn unclosed(place: &Place) -> Problem {
    place.error("this `${` has no closing `}`").help("write `$${` for the plain characters")
}

pub(crate) fn cycle(name: &str, open: &[&str], place: &Place) -> Problem {
    let cycle =
        open.iter().copied().skip_while(|own| *own != name).collect::<Vec<_>>().join(" -> ");
    place.error(format!("the variable `{name}` uses itself: {cycle} -> {name}"))
}

pub(crate) fn unknown<'a>(
    name: &str,
    known: impl Iterator<Item = &'a str>,
    place: &Place,
) -> Problem {
    if name == function::CONFIGURATION {
        return place.error("there is no configuration here").help("a block of a --dict makes one");
    }
    let (kind, help) = match name.ends_with("()") {
        true => ("function", format!("there are {}", function::examples())),
        false => {
            ("variable", did_you_mean(name, known.filter(|name| !function::is_function(name))))
        }
    };
    place.error(format!("there is no {kind} `{name}`")).help(help)
}

/// Whether it is no mistake, but a use of a [`Definition::Pending`].
pub fn is_pending(problem: &Problem) -> bool {
    problem.help.as_deref() == Some(PENDING)
}

impl Scope {
    /// A scope whose functions may read these variables. The default scope has none at all.
    pub fn of_process(variables: BTreeMap<String, String>) -> Self {
        Self {
            process: Some(Arc::new(Process { variables, read: Mutex::default() })),
            ..Self::default()
        }
    }

    /// The uses of functions that have read a variable of the process, with its value.
    pub fn process_reads(&self) -> BTreeMap<String, String> {
        self.process
            .iter()
            .flat_map(|process| process.read.lock())
            .flat_map(|read| read.clone())
            .collect()
    }

    /// An empty variable counts as not set.
    fn ask(
        &self,
        written: &str,
        (name, default): (&str, Option<&str>),
        place: &Place,
    ) -> Result<String, Problem> {
        let Some(process) = &self.process else {
            let help = format!("a server never reads its own; give it with -D '{written}=...'");
            return default
                .map(Into::into)
                .ok_or_else(|| place.error(format!("`{written}` cannot be read here")).help(help));
        };
        let value = process.variables.get(name).filter(|value| !value.is_empty());
        if let Some(cause) = value.and_then(|value| marker::reserved(value)) {
            return Err(place.error(format!("in the environment variable `{name}`, {cause}")));
        }
        if let (Some(value), Ok(mut read)) = (value, process.read.lock()) {
            read.insert(written.into(), value.clone());
        }
        value.map(String::as_str).or(default).map(Into::into).ok_or_else(|| {
            let problem =
                place.error(format!("the environment variable `{name}` is not set, or is empty"));
            problem.help("set it, or give it a default: `${env(NAME, default)}`")
        })
    }

    #[must_use]
    pub fn with(&self, layer: impl IntoIterator<Item = (String, Definition)>) -> Self {
        let layers = self.layers.iter().cloned().chain([Arc::new(layer.into_iter().collect())]);
        Self { layers: layers.collect(), uses: self.uses.clone(), process: self.process.clone() }
    }

    /// Adds a definition to the last layer.
    pub fn define(&mut self, name: &str, definition: Definition) {
        if let Some(last) = self.layers.last_mut() {
            Arc::make_mut(last).insert(name.to_owned(), definition);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.layers.iter().rev().find_map(|layer| layer.get(name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flat_map(|layer| layer.keys()).map(String::as_str)
    }

    /// The names that [`Self::define`] has added.
    pub fn last_names(&self) -> impl Iterator<Item = &str> {
        self.layers.last().into_iter().flat_map(|layer| layer.keys()).map(String::as_str)
    }

    pub fn compile(&self, template: &str, place: &Place) -> Result<Text, Problem> {
        let mut parts = Vec::new();
        self.expand(template, place, &mut Vec::new(), &mut Growth::default(), &mut parts)?;
        Ok(Text(parts))
    }

    /// Compiles a setting, which must be the same for every sample.
    pub fn constant(&self, template: &str, place: &Place) -> Result<String, Problem> {
        let text = self.compile(template, place)?;
        if text.slots().next().is_some() {
            return Err(place.error("this setting cannot depend on a sample's values"));
        }
        Ok(text.render(&Values::default()).into_owned())
    }

    fn expand<'a>(
        &'a self,
        template: &'a str,
        place: &Place,
        open: &mut Vec<&'a str>,
        growth: &mut Growth,
        parts: &mut Vec<Part>,
    ) -> Result<(), Problem> {
        for token in tokens(template) {
            let name = match token {
                Token::Written(text) if open.is_empty() => {
                    parts.push(Part::Written(text.into()));
                    continue;
                }
                Token::Written(text) => {
                    parts.push(Part::Constant(text.into()));
                    continue;
                }
                Token::Unclosed => return Err(unclosed(place)),
                Token::Name(name) => name,
            };
            growth.variables += 1;
            growth.bytes += match self.get(name) {
                Some(Definition::Template(text, _) | Definition::Verbatim(text)) => text.len(),
                _ => 0,
            };
            if growth.bytes > LARGEST {
                return Err(place.error(format!("this value grows to over {LARGEST} bytes")));
            }
            if open.contains(&name) {
                return Err(cycle(name, open, place));
            }
            if growth.variables > MOST_EXPANSIONS || open.len() > DEEPEST {
                return Err(place.error(format!(
                    "this expands to over {MOST_EXPANSIONS} variables, or nests over {DEEPEST}"
                )));
            }
            match self.get(name) {
                Some(Definition::Slot(slot)) => parts.push(Part::Slot(*slot)),
                Some(Definition::Verbatim(text)) => parts.push(Part::Constant(text.clone())),
                Some(Definition::Pending) => {
                    return Err(place
                        .error(format!("this use of `{name}` is not checked"))
                        .help(PENDING));
                }
                Some(Definition::Template(inner, place)) => {
                    open.push(name);
                    self.expand(inner, place, open, growth, parts)?;
                    open.pop();
                }
                None if let Some(found) = function::find(name) => {
                    let function = Function::new(found, self.uses.fetch_add(1, Ordering::Relaxed));
                    parts.push(Part::Function(function.map_err(|example| {
                        let problem = place.error(format!("`{name}` has wrong arguments"));
                        problem.help(format!("write it like `${{{example}}}`"))
                    })?));
                }
                None if let Some(asked) = function::asked(name) => {
                    parts.push(Part::Constant(self.ask(name, asked, place)?));
                }
                None => return Err(unknown(name, self.names(), place)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(definitions: &[(&str, &str)]) -> Scope {
        let template = |text: &str| Definition::Template(text.into(), Place::default());
        Scope::default()
            .with(definitions.iter().map(|(name, text)| (name.to_string(), template(text))))
    }

    #[test]
    fn variables_nest_and_a_doubled_dollar_escapes() {
        let scope = scope(&[("a", "<${b}>"), ("b", "1")]);
        assert_eq!(
            scope.constant("$5 ${ a } $${a} x$${a}", &Place::default()).unwrap(),
            "$5 <1> ${a} x${a}"
        );
    }

    #[test]
    fn only_values_are_escaped_and_they_are_not_expanded_again() {
        let scope = Scope::default().with([("a".into(), Definition::Verbatim("<${a}>".into()))]);
        let text = scope.compile("<b>${a}</b>", &Place::default()).unwrap();
        assert_eq!(
            text.render_escaped(&Values::default(), |v| v.replace('<', "&lt;")),
            "<b>&lt;${a}></b>"
        );
    }

    #[test]
    fn cycles_and_unknown_names_are_errors() {
        let scope = scope(&[("a", "${b}"), ("b", "${a}"), ("amount", "1")]);
        let error = |text| scope.compile(text, &Place::default()).unwrap_err();
        assert_eq!(error("${a}").message, "the variable `a` uses itself: a -> b -> a");
        assert_eq!(error("${amout}").help.unwrap(), "did you mean `amount`?");
        assert!(error("${a").message.contains("no closing"));
    }
}
