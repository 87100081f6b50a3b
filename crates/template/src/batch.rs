//! [`Batch`]: the configurations of a dictionary, made one at a time.
//!
//! A [`Configuration`] works a variable out when it is first asked for, and keeps it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use fastrand::Rng;
use soapstone_source::{Place, Problem};

use crate::dictionary::{Block, Entry, Value};
use crate::function::{CONFIGURATION, is_function, process_variable};
use crate::scope::{DEEPEST, LARGEST, Token, cycle, tokens, unknown};
use crate::{
    Combinations, Definition, Dictionary, Levels, Moment, Piece, Scope, Text, Values, marker,
};

/// The most bytes that the values of one configuration may have together, and in one file.
pub(crate) const MOST_BYTES: usize = 4 * LARGEST;
/// Stands on each side of the number of a variable that is left for a later pass.
pub(crate) const KEPT: char = '\u{FDEF}';

/// Runs a line in a folder, with the line's values as data. Gives its output, or how it failed.
pub type Shell<'a> = &'a dyn Fn(&Text, &Path) -> Result<String, String>;

/// All that a dictionary knows of the world.
pub struct Surroundings<'a> {
    /// The values of the command line. They win, and are never expanded or run.
    pub defines: &'a [(String, String)],
    pub process: BTreeMap<String, String>,
    pub moment: Moment,
    /// Without one, a command's variable is pending.
    pub shell: Option<Shell<'a>>,
    pub is_secret_name: fn(&str) -> bool,
    /// An unknown variable is left for a later pass.
    pub keeps_unknown: bool,
}

pub struct Batch<'a> {
    dictionary: &'a Dictionary,
    around: Surroundings<'a>,
    scope: Scope,
    shared_lists: Vec<List<'a>>,
    /// The variables that are secret in every block, since one says so.
    secret: BTreeSet<&'a str>,
    /// By a command's place and its values.
    outputs: RefCell<HashMap<Invocation, Result<String, String>>>,
}

type Invocation = (Place, Vec<String>);

#[derive(Clone, Copy)]
struct List<'a> {
    entry: &'a Entry,
    levels: &'a Levels,
    /// Each of its values can be part of a file's name.
    is_plain: bool,
}

/// A variable's value in one configuration.
#[derive(Debug, Clone, Default)]
pub struct Known {
    pub text: Rc<str>,
    /// It is a secret, or was made from one.
    pub is_secret: bool,
    /// It needs a command that was not run.
    pub is_pending: bool,
}

pub struct Configuration<'a> {
    pub name: String,
    batch: &'a Batch<'a>,
    block: &'a Block,
    /// Which value each list has.
    chosen: Vec<(List<'a>, u64)>,
    moment: Moment,
    scope: Scope,
    known: HashMap<String, Known>,
    /// The bytes of their values.
    size: usize,
    /// The variables that are being worked out.
    open: Vec<&'a str>,
    /// The variables that are left for a later pass, by their numbers.
    pub(crate) kept: Vec<String>,
    /// A secret has been among the values that it has given.
    pub has_given_secret: bool,
}

pub(crate) fn too_large(place: &Place) -> Problem {
    place.error(format!("the values grow to over {MOST_BYTES} bytes in all"))
}

fn lists(block: &Block) -> Vec<List<'_>> {
    let is_plain = |text: &str| {
        (1..=40).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let mut all: Vec<_> = (block.entries.values())
        .filter_map(|entry| match &entry.value {
            Value::List(levels) => {
                Some(List { entry, levels, is_plain: levels.texts().all(is_plain) })
            }
            _ => None,
        })
        .collect();
    all.sort_by_key(|list| list.entry.order);
    all
}

impl<'a> Batch<'a> {
    pub fn new(dictionary: &'a Dictionary, mut around: Surroundings<'a>) -> Self {
        let secret = dictionary.entries().filter(|entry| entry.is_secret);
        Self {
            dictionary,
            scope: Scope::of_process(std::mem::take(&mut around.process)),
            around,
            shared_lists: lists(&dictionary.shared),
            secret: secret.map(|entry| entry.name.as_str()).collect(),
            outputs: RefCell::default(),
        }
    }

    fn defined(&self, name: &str) -> Option<&'a str> {
        self.around.defines.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn is_secret(&self, name: &str) -> bool {
        self.secret.contains(name) || (self.around.is_secret_name)(name)
    }

    /// Whether it has blocks or lists, and so may have any number of configurations.
    pub fn is_many(&self) -> bool {
        !self.dictionary.blocks.is_empty()
            || self.shared_lists.iter().any(|list| self.defined(&list.entry.name).is_none())
    }

    fn blocks(&self) -> &'a [Block] {
        match &self.dictionary.blocks[..] {
            [] => std::slice::from_ref(&self.dictionary.shared),
            blocks => blocks,
        }
    }

    fn rows(&self, block: &'a Block) -> Result<(Vec<List<'a>>, Combinations), Problem> {
        let shared = self.shared_lists.iter().copied();
        let all =
            shared.filter(|list| !block.entries.contains_key(&list.entry.name)).chain(lists(block));
        let lists: Vec<_> = all.filter(|list| self.defined(&list.entry.name).is_none()).collect();
        let sizes = lists.iter().map(|list| list.levels.count()).collect();
        let rows =
            Combinations::new(sizes, block.is_pairwise || self.dictionary.shared.is_pairwise);
        Ok((lists, rows.map_err(|cause| block.place.error(cause))?))
    }

    /// Refuses more than `most` configurations, before any is made.
    pub fn check_size(&self, most: u64) -> Result<(), Problem> {
        let mut count = 0_u64;
        for block in self.blocks() {
            count = count.saturating_add(self.rows(block)?.1.total());
            if count > most {
                return Err(block.place.error(format!(
                    "this makes at least {count} configurations, and the limit is {most}"
                )));
            }
        }
        Ok(())
    }

    /// Those of the blocks and the configurations whose names are wanted. Where there is no block,
    /// `unnamed` takes the place of its name.
    pub fn configurations(
        &'a self,
        unnamed: &'a str,
        is_wanted: &'a dyn Fn(&str) -> bool,
    ) -> impl Iterator<Item = Result<Configuration<'a>, Problem>> {
        let mut rng = Rng::with_seed(self.around.moment.seed);
        let rows = self.blocks().iter().flat_map(move |block| {
            let (rows, problem) =
                self.rows(block).map_or_else(|e| (None, Some(e)), |r| (Some(r), None));
            let rows = rows.into_iter().flat_map(|(lists, rows)| {
                rows.map(move |row| lists.iter().copied().zip(row).collect::<Vec<_>>())
            });
            rows.map(move |chosen| Ok((block, chosen))).chain(problem.map(Err))
        });
        let all = rows.map(move |row| {
            let (block, chosen) = row?;
            let mut one = Configuration {
                name: String::new(),
                batch: self,
                block,
                chosen,
                moment: Moment { seed: rng.fork().u64(..), ..self.around.moment },
                scope: self.scope.with([]),
                known: HashMap::new(),
                size: 0,
                open: Vec::new(),
                kept: Vec::new(),
                has_given_secret: false,
            };
            one.name = one.named(unnamed)?;
            one.learn(CONFIGURATION, Known { text: one.name.as_str().into(), ..Known::default() });
            Ok(one)
        });
        all.filter(move |one: &Result<Configuration<'a>, Problem>| {
            one.as_ref().map_or(true, |one| is_wanted(&one.name) || is_wanted(&one.block.name))
        })
    }
}

impl<'a> Configuration<'a> {
    pub fn place(&self) -> &'a Place {
        &self.block.place
    }

    /// The lists that the block's name does not use are added to it, before any extension.
    fn named(&mut self, unnamed: &str) -> Result<String, Problem> {
        let block = self.block;
        let filled = self.filled(&block.name, &block.place)?;
        if filled.is_secret {
            return Err(block.place.error("a block's name cannot use a secret"));
        }
        if let Some(name) = self.kept.first() {
            return Err(unknown(name, self.names(), &block.place));
        }
        let name = if block.name.is_empty() { unnamed } else { &filled.text };
        let is_extension = |&at: &usize| {
            name[at + 1..].starts_with(char::is_alphabetic)
                && name[at + 1..].chars().all(char::is_alphanumeric)
        };
        let end = name.rfind('.').filter(|&at| at > 0).filter(is_extension);
        let (stem, extension) = name.split_at(end.unwrap_or(name.len()));
        let unused =
            self.chosen.iter().filter(|(list, _)| !self.known.contains_key(&list.entry.name));
        let labels = unused.map(|(list, at)| {
            match list.is_plain && !self.batch.is_secret(&list.entry.name) {
                true => list.levels.get(*at),
                false => (at + 1).to_string().into(),
            }
        });
        let stem = Some(Cow::from(stem)).filter(|_| !stem.is_empty());
        Ok(stem.into_iter().chain(labels).collect::<Vec<_>>().join("_") + extension)
    }

    fn entry(&self, name: &str) -> Option<&'a Entry> {
        self.block.entries.get(name).or_else(|| self.batch.dictionary.shared.entries.get(name))
    }

    fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let own = self.block.entries.keys().chain(self.batch.dictionary.shared.entries.keys());
        own.chain(self.batch.around.defines.iter().map(|(name, _)| name)).map(String::as_str)
    }

    /// Each variable of the dictionary, with its value and where it is given.
    pub fn variables(&mut self) -> Vec<Result<(&'a str, Known, &'a Place), Problem>> {
        let names: BTreeSet<&str> = self.names().collect();
        let entries: Vec<&Entry> = names.into_iter().filter_map(|name| self.entry(name)).collect();
        let variable = |entry: &'a Entry| {
            Ok((entry.name.as_str(), self.value(&entry.name, &entry.place)?, &entry.place))
        };
        entries.into_iter().map(variable).collect()
    }

    fn learn(&mut self, name: &str, known: Known) -> Known {
        self.size += known.text.len();
        self.scope.define(name, Definition::Verbatim(known.text.to_string()));
        self.known.insert(name.into(), known.clone());
        self.has_given_secret |= known.is_secret;
        known
    }

    pub(crate) fn keeps_unknown(&self) -> bool {
        self.batch.around.keeps_unknown
    }

    /// Whether a name is left for a later pass: nothing gives it a value here.
    pub(crate) fn keeps(&self, name: &str) -> bool {
        let is_unset = || {
            process_variable(name).is_some()
                && self.scope.compile(&format!("${{{name}}}"), self.place()).is_err()
        };
        self.keeps_unknown()
            && self.batch.defined(name).is_none()
            && self.entry(name).is_none()
            && (!is_function(name) || is_unset())
    }

    /// The value of a variable or a function. `place` is where it is used.
    pub(crate) fn value(&mut self, name: &str, place: &Place) -> Result<Known, Problem> {
        if let Some(known) = self.known.get(name) {
            return Ok(known.clone());
        }
        let known = match (self.batch.defined(name), self.entry(name)) {
            (Some(text), _) => match marker::reserved(text) {
                Some(cause) => return Err(place.error(format!("in `{name}`, {cause}"))),
                None => Known { text: text.into(), ..Known::default() },
            },
            (_, Some(entry)) => {
                if self.open.contains(&name) {
                    return Err(cycle(name, &self.open, place));
                }
                if self.open.len() > DEEPEST {
                    return Err(place.error(format!("variables nest over {DEEPEST} here")));
                }
                if self.size > MOST_BYTES {
                    return Err(too_large(place));
                }
                self.open.push(&entry.name);
                let known = self.evaluated(entry);
                self.open.pop();
                known?
            }
            _ if self.keeps(name) => {
                self.kept.push(name.into());
                let text = format!("{KEPT}{}{KEPT}", self.kept.len() - 1).into();
                return Ok(self.learn(name, Known { text, ..Known::default() }));
            }
            // Each use of a function gives a value of its own.
            _ if is_function(name) => {
                let known = self.filled(&format!("${{{name}}}"), place)?;
                self.has_given_secret |= known.is_secret;
                return Ok(known);
            }
            _ => return Err(unknown(name, self.names(), place)),
        };
        let is_secret = known.is_secret || self.batch.is_secret(name);
        Ok(self.learn(name, Known { is_secret, ..known }))
    }

    fn evaluated(&mut self, entry: &'a Entry) -> Result<Known, Problem> {
        match &entry.value {
            Value::Text(text) => self.filled(text, &entry.place),
            Value::List(levels) => {
                let chosen = self.chosen.iter().find(|(list, _)| list.entry.name == entry.name);
                self.filled(&levels.get(chosen.map_or(0, |(_, at)| *at)), &entry.place)
            }
            Value::Command(line, folder) => self.output(entry, line, folder),
        }
    }

    /// Works out all that a text uses. What it gives has no text yet.
    fn compiled(&mut self, text: &str, place: &Place) -> Result<(Text, Known), Problem> {
        let mut whole = Known::default();
        for token in tokens(text) {
            let Token::Name(name) = token else { continue };
            if is_function(name) && !self.keeps(name) && self.batch.defined(name).is_none() {
                whole.is_secret |=
                    process_variable(name).is_some_and(self.batch.around.is_secret_name);
                continue;
            }
            let known = self.value(name, place)?;
            whole.is_secret |= known.is_secret;
            whole.is_pending |= known.is_pending;
        }
        Ok((self.scope.compile(text, place)?, whole))
    }

    fn filled(&mut self, text: &str, place: &Place) -> Result<Known, Problem> {
        if !text.contains("${") {
            return Ok(Known { text: text.into(), ..Known::default() });
        }
        let ((text, known), mut values) = (self.compiled(text, place)?, Values::default());
        values.renew(self.moment);
        Ok(Known { text: text.render(&values).into(), ..known })
    }

    fn output(&mut self, entry: &Entry, line: &str, folder: &Path) -> Result<Known, Problem> {
        let (Entry { name, place, .. }, mut values) = (entry, Values::default());
        let (line, known) = self.compiled(line, place)?;
        let Some(shell) = self.batch.around.shell else {
            return Ok(Known { text: format!("${{{name}}}").into(), is_pending: true, ..known });
        };
        values.renew(self.moment);
        let line = line.fixed(&values);
        let given = line.pieces(&values).filter_map(|piece| match piece {
            Piece::Value(value) => Some(value.to_owned()),
            Piece::Written(_) => None,
        });
        let given: Vec<String> = given.collect();
        if given.iter().any(|value| value.contains(KEPT)) {
            return Err(
                place.error(format!("the command of `{name}` uses a variable that has no value"))
            );
        }
        let hidden = if known.is_secret { given.clone() } else { Vec::new() };
        let mut outputs = self.batch.outputs.borrow_mut();
        match outputs.entry((place.clone(), given)).or_insert_with(|| shell(&line, folder)) {
            Ok(output) => match marker::reserved(output) {
                None => Ok(Known { text: output.trim_end_matches(['\r', '\n']).into(), ..known }),
                Some(cause) => Err(place.error(format!("in the output for `{name}`, {cause}"))),
            },
            Err(how) => {
                let secrets = self.known.values().filter(|one| one.is_secret).map(|one| &*one.text);
                let mut secrets: Vec<&str> =
                    secrets.chain(hidden.iter().map(String::as_str)).collect();
                secrets.retain(|secret| secret.len() >= 4);
                secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
                let how =
                    secrets.iter().fold(how.clone(), |how, secret| how.replace(secret, "***"));
                Err(place.error(format!("the command of `{name}` {how}")))
            }
        }
    }
}
