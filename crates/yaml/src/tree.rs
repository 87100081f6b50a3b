//! [`Yaml`]: a document in which each node knows its line, and every scalar is text.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use saphyr_parser::{Event, Parser, ScalarStyle};
use soapstone_source::{Place, Problem, Problems, closest, did_you_mean};
use soapstone_template::{Table, marker};

use crate::Section;

const DEEPEST: usize = 200;
/// Aliases may stand for this many nodes, or ten times the file's size if that is more.
const MOST_NODES: usize = 1_000_000;
/// A long text counts as a node for each so many bytes.
const BYTES_OF_NODE: usize = 64;
/// Longer than this is surely a slip, and would overflow a clock.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Debug, Clone)]
pub struct Yaml {
    pub place: Place,
    pub data: Data,
}

#[derive(Debug, Clone)]
pub enum Data {
    Null,
    Text(Rc<str>),
    List(Rc<[Yaml]>),
    Map(Rc<[Entry]>),
    /// Only the XML models give these two.
    Payload(Rc<Payload>),
    Rows(Rc<Rows>),
}

/// A message of a test suite. As text, it is its XML.
#[derive(Debug)]
pub struct Payload {
    /// Empty where there are only fragments.
    pub xml: String,
    pub exact: bool,
    /// As a stimulus, it is held to the schema before the run.
    pub checked: bool,
    /// Items of `assert`, for a request.
    pub fragments: Vec<Yaml>,
}

/// Those samples of a class that have the same skeleton.
#[derive(Debug)]
pub struct Rows {
    pub table: Table,
    /// Each row's number in its class.
    pub numbers: Vec<usize>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Rc<str>,
    /// The key's line. A value that is a block starts on a later one.
    pub place: Place,
    pub value: Yaml,
}

/// A list or a map that is still being read.
struct Open {
    place: Place,
    anchor: usize,
    is_map: bool,
    nodes: Vec<Yaml>,
    /// The count of nodes when it opened.
    start: usize,
    /// How many levels lie below it.
    height: usize,
}

pub fn parse(text: &str, file: Arc<str>, problems: &mut Problems) -> Result<Yaml, Problem> {
    let mut anchors: HashMap<usize, (Yaml, usize, usize)> = HashMap::new();
    let (mut open, mut count, mut document) = (Vec::<Open>::new(), 0, None);
    // The parser takes the end of the text for the start of another line.
    let last = text.bytes().filter(|byte| b"\r\n".contains(byte)).count() + 1
        - text.matches("\r\n").count();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line().min(last);
            let at = |back| text.lines().nth(line.saturating_sub(back)).unwrap_or_default();
            let help = advice(at(2), at(1));
            Place::new(file.clone(), line)
                .error(format!("this is not valid YAML: {}", error.info()))
                .help(help)
        })?;
        let place = Place::new(file.clone(), span.start.line().min(last));
        let start = count;
        count += 1;
        let (node, anchor, start, height) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                problems.extend(marker::reserved(&text).map(|cause| place.error(cause)));
                count += text.len() / BYTES_OF_NODE;
                let plain = style == ScalarStyle::Plain && tag.is_none();
                let null = plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let data = if null { Data::Null } else { Data::Text(text.into()) };
                (Yaml { place, data }, anchor, start, 0)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_map = matches!(event, Event::MappingStart(..));
                if open.len() == DEEPEST {
                    return Err(place.error(format!("this nests deeper than {DEEPEST} levels")));
                }
                open.push(Open { place, anchor, is_map, nodes: Vec::new(), start, height: 0 });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { place, anchor, is_map, nodes, start, height }) = open.pop() else {
                    continue;
                };
                let data = if is_map {
                    Data::Map(entries(nodes, problems))
                } else {
                    Data::List(nodes.into())
                };
                (Yaml { place, data }, anchor, start, height + 1)
            }
            Event::Alias(anchor) => {
                let known = anchors.get(&anchor).cloned();
                let (node, size, height) =
                    known.ok_or_else(|| place.error("this alias stands inside what it names"))?;
                count += size;
                if count > MOST_NODES.max(10 * text.len()) || open.len() + height > DEEPEST {
                    return Err(place.error("the aliases in this file expand to too much"));
                }
                (node, 0, start, height)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), count - start, height));
        }
        match (open.last_mut(), &document) {
            (Some(parent), _) => {
                parent.height = parent.height.max(height);
                parent.nodes.push(node);
            }
            (None, None) => document = Some(node),
            (None, Some(_)) if matches!(node.data, Data::Null) => {}
            (None, Some(_)) => {
                return Err(node.place.error("a second document starts here; a file holds one"));
            }
        }
    }
    let document = document.filter(|document| !matches!(document.data, Data::Null));
    document.ok_or_else(|| Place::new(file, 0).error("the file is empty"))
}

/// The likeliest cause of a syntax error in this line.
fn advice(before: &str, line: &str) -> &'static str {
    let unquoted = |what: &str| {
        line.match_indices(what)
            .any(|(at, _)| line[..at].matches(['"', '\'']).count().is_multiple_of(2))
    };
    match line.trim_start_matches(' ') {
        rest if rest.starts_with('\t') => "indent with spaces, not tabs",
        rest if rest.starts_with("```") => "remove the lines of backticks, which are Markdown",
        // After a colon it hides a key, which the parser only notices in the next line.
        _ if line.contains('\u{a0}') || before.contains(":\u{a0}") => {
            "this line or the one before has a no-break space, as pasted text may: type a space there"
        }
        _ if unquoted("${") => "put quotes around a value with `${...}` in it",
        _ if unquoted("@") => "put quotes around a name that starts with `@`",
        _ => "",
    }
}

fn entries(nodes: Vec<Yaml>, problems: &mut Problems) -> Rc<[Entry]> {
    let (mut own, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut nodes = nodes.into_iter();
    while let (Some(Yaml { place, data }), Some(mut value)) = (nodes.next(), nodes.next()) {
        if matches!(value.data, Data::Null) {
            value.place = place.clone();
        }
        match data {
            Data::Text(key) if &*key == "<<" => {
                let maps =
                    value.one_or_many().iter().filter_map(|map| problems.keep(map.map("`<<`")));
                merged.extend(maps.flatten().cloned().collect::<Vec<Entry>>());
            }
            Data::Text(key) if seen.insert(key.clone()) => own.push(Entry { key, place, value }),
            Data::Text(key) => problems.push(place.error(format!("`{key}` is given twice"))),
            _ => problems.push(
                place
                    .error("a key must be plain text")
                    .help("put quotes around it, and around a value with `${...}` in it"),
            ),
        }
    }
    own.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
    own.into()
}

impl Yaml {
    fn expected(&self, what: &str, shape: &str) -> Problem {
        let found = match self.data {
            Data::Null => "nothing",
            Data::Text(_) | Data::Payload(_) => "a single value",
            Data::List(_) | Data::Rows(_) => "a list",
            Data::Map(_) => "a map",
        };
        self.place.error(format!("{what} must be {shape}, but it is {found}"))
    }

    pub fn text(&self, what: &str) -> Result<&str, Problem> {
        match &self.data {
            Data::Text(text) => Ok(text),
            Data::Payload(payload) => Ok(&payload.xml),
            _ => Err(self.expected(what, "a single value")),
        }
    }

    pub fn list(&self, what: &str) -> Result<&[Self], Problem> {
        match &self.data {
            Data::List(items) => Ok(items),
            _ => Err(self.expected(what, "a list")),
        }
    }

    /// A map. Nothing at all is an empty one.
    pub fn map(&self, what: &str) -> Result<&[Entry], Problem> {
        match &self.data {
            Data::Map(entries) => Ok(entries),
            Data::Null => Ok(&[]),
            _ => Err(self.expected(what, "a map of names to values")),
        }
    }

    pub fn payload(&self) -> Option<&Payload> {
        if let Data::Payload(payload) = &self.data { Some(payload) } else { None }
    }

    pub fn rows(&self) -> Option<&Rows> {
        if let Data::Rows(rows) = &self.data { Some(rows) } else { None }
    }

    /// Hashes what it says, whatever its layout.
    pub fn digest(&self, hasher: &mut impl Hasher) {
        match &self.data {
            Data::Null | Data::Rows(_) => {}
            Data::Text(text) => hasher.write(text.as_bytes()),
            Data::Payload(payload) => hasher.write(payload.xml.as_bytes()),
            Data::List(items) => items.iter().for_each(|item| item.digest(hasher)),
            Data::Map(entries) => {
                entries.iter().filter(|entry| &*entry.key != "description").for_each(|entry| {
                    hasher.write(entry.key.as_bytes());
                    entry.value.digest(hasher);
                })
            }
        }
        hasher.write_u8(0);
    }

    pub fn one_or_many(&self) -> &[Self] {
        match &self.data {
            Data::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A map with these keys only. Keys that start with `x-` are for users, to hold anchors.
    pub fn keys(&self, what: &str, known: &Section, problems: &mut Problems) -> Keys<'_> {
        let entries = problems.keep(self.map(what)).unwrap_or_default();
        for entry in
            entries.iter().filter(|e| known.get(&e.key).is_none() && !e.key.starts_with("x-"))
        {
            let help = did_you_mean(&entry.key, known.names());
            problems
                .push(entry.place.error(format!("{what} has no key `{}`", entry.key)).help(help));
        }
        Keys(entries)
    }

    /// Visits every key and every text.
    pub fn texts<'y>(&'y self, visit: &mut impl FnMut(&'y str)) {
        match &self.data {
            Data::Null | Data::Rows(_) => {}
            Data::Text(text) => visit(text),
            Data::Payload(payload) => {
                visit(&payload.xml);
                payload.fragments.iter().for_each(|fragment| fragment.texts(visit));
            }
            Data::List(items) => items.iter().for_each(|item| item.texts(visit)),
            Data::Map(entries) => {
                for entry in entries.iter() {
                    visit(&entry.key);
                    entry.value.texts(visit);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Keys<'y>(pub &'y [Entry]);

impl<'y> Keys<'y> {
    pub fn get(self, key: &str) -> Option<&'y Entry> {
        self.0.iter().find(|entry| &*entry.key == key)
    }

    /// Whether a key is left out. One that is misspelt is not: [`Yaml::keys`] has said so already.
    pub fn lacks(self, key: &str, known: &Section) -> bool {
        let is_unknown = |entry: &&Entry| known.get(&entry.key).is_none();
        let mut unknown = self.0.iter().filter(is_unknown).filter(|e| !e.key.starts_with("x-"));
        self.get(key).is_none() && !unknown.any(|e| closest(&e.key, known.names()) == Some(key))
    }

    /// The entries of the map under a key, if there is one.
    pub fn map(self, key: &str, problems: &mut Problems) -> &'y [Entry] {
        self.get(key).and_then(|entry| problems.keep(entry.map())).unwrap_or_default()
    }

    pub fn list(self, key: &str, problems: &mut Problems) -> &'y [Yaml] {
        let entry = self.get(key);
        entry.and_then(|entry| problems.keep(entry.value.list(&entry.what()))).unwrap_or_default()
    }
}

impl Entry {
    pub fn what(&self) -> String {
        format!("`{}`", self.key)
    }

    pub fn text(&self) -> Result<&str, Problem> {
        self.value.text(&self.what())
    }

    pub fn map(&self) -> Result<&[Self], Problem> {
        self.value.map(&self.what())
    }

    /// `text` is its value, with any variables filled in. So it is for the next three.
    pub fn flag(&self, text: &str) -> Result<bool, Problem> {
        match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            other => {
                Err(self.place.error(format!("`{}` is true or false, not `{other}`", self.key)))
            }
        }
    }

    pub fn duration(&self, text: &str) -> Result<Duration, Problem> {
        let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
        duration.ok_or_else(|| {
            let message = format!("`{text}` is not a duration of up to a year");
            self.place.error(message).help("write it with a unit: 250ms, 10s or 2m")
        })
    }

    pub fn timeout(&self, text: &str) -> Result<Duration, Problem> {
        let duration = Some(self.duration(text)?).filter(|duration| !duration.is_zero());
        duration.ok_or_else(|| self.place.error(format!("`{}` must be longer than 0", self.key)))
    }

    pub fn size(&self, text: &str) -> Result<usize, Problem> {
        soapstone_source::size(text).ok_or_else(|| {
            self.place
                .error(format!("`{text}` is not a size"))
                .help("write a number above 0, such as 500 or 64MiB")
        })
    }
}
