//! [`Dictionary`]: files of `name=value` lines and `config (NAME) { ... }` blocks.
//!
//! No mistake quotes a value, since it may be a secret.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};

use soapstone_source::{Documents, Location, Place, Problem, Problems, closest};

use crate::rows::loosely;
use crate::scope::lines;
use crate::{Levels, is_range, marker};

const LARGEST_FILE: usize = 256 << 20;
/// How deep includes may nest, and how often the files may be read in all.
const DEEPEST: usize = 50;
const MOST_FILES: usize = 100_000;
const AS_TEXT: &str = "put single quotes around the value if it is plain text";

/// Its texts may use variables.
#[derive(Debug, Clone)]
pub(crate) enum Value {
    Text(String),
    /// A line for the shell, and the folder that it starts in.
    Command(String, PathBuf),
    List(Levels),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) value: Value,
    pub(crate) is_secret: bool,
    /// How many were read before it.
    pub(crate) order: usize,
    /// The reading of a file that gave it.
    reading: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Block {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) entries: BTreeMap<String, Entry>,
    pub(crate) is_pairwise: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Dictionary {
    /// What stands outside every block.
    pub(crate) shared: Block,
    pub(crate) blocks: Vec<Block>,
    pub files: Vec<Location>,
    pub warnings: Problems,
}

struct Reader<'a> {
    documents: &'a dyn Documents,
    dictionary: Dictionary,
    problems: Problems,
    /// The files that are being read, the outermost first.
    open: Vec<Location>,
    block: Option<Block>,
    names: HashMap<String, Place>,
    entries: usize,
    /// The bytes of the files, each as often as it is read.
    size: usize,
}

fn is_comment(text: &str) -> bool {
    text.is_empty() || text.starts_with('#') || text.starts_with("//")
}

/// A `#` inside a value starts a comment only with a blank on each side.
fn uncommented(text: &str) -> &str {
    let stands_alone = |&at: &usize| {
        text[..at].ends_with(char::is_whitespace)
            && text[at + 1..].chars().next().is_none_or(char::is_whitespace)
    };
    text[..text.match_indices('#').map(|(at, _)| at).find(stands_alone).unwrap_or(text.len())]
        .trim()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-.:/@".contains(c))
}

/// What follows a word, unless that is the name of a variable.
fn after<'t>(word: &str, line: &'t str) -> Option<&'t str> {
    let rest = line.strip_prefix(word)?;
    let stands_apart = rest.is_empty() || rest.starts_with([' ', '\t', '(', '"']);
    Some(rest.trim_start()).filter(|rest| stands_apart && !rest.starts_with('='))
}

/// The text in the quotes that `text` starts with, and what follows. A quote inside is doubled.
fn quoted(text: &str, place: &Place) -> Result<Option<(String, usize)>, Problem> {
    let Some(quote) = text.get(..1).filter(|first| matches!(*first, "\"" | "'")) else {
        return Ok(None);
    };
    let mut end = 0;
    while text[end..].starts_with(quote) {
        let unclosed = || place.error("a quote opens in this line and never closes");
        end += 2 + text[end + 1..].find(quote).ok_or_else(unclosed)?;
    }
    let inner = text[1..end - 1].replace(&quote.repeat(2), quote);
    Ok(Some((if quote == "'" { inner.replace("${", "$${") } else { inner }, end)))
}

/// `text` follows the `[`. Also gives what follows the `]`.
fn list<'t>(mut text: &'t str, place: &Place) -> Result<(Levels, &'t str), Problem> {
    let mut levels = Levels::default();
    loop {
        text = text.trim_start();
        if let Some(rest) = text.strip_prefix(']').filter(|_| levels.count() > 0) {
            return Ok((levels, rest));
        }
        if let Some((item, end)) = quoted(text, place)? {
            levels.push_text(item);
            text = text[end..].trim_start();
        } else {
            // A function's arguments have commas of their own.
            let mut depth = 0;
            let ends = |c: char| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth <= 0 && matches!(c, ',' | ']')
            };
            let (item, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
            match item.trim() {
                "" if !rest.is_empty() => {
                    let problem = place.error("this list lacks a value");
                    return Err(problem.help("write an empty one as \"\""));
                }
                item if item.starts_with(['`', '[']) => {
                    let problem = place.error("a list cannot hold a command or another list");
                    return Err(problem.help("give a command a variable of its own, and use that"));
                }
                item if is_range(item) => range(item, &mut levels, place)?,
                item => levels.push_text(item.into()),
            }
            text = rest;
        }
        match text.strip_prefix(',') {
            Some(rest) => text = rest,
            None if text.starts_with(']') => {}
            None => {
                let problem = place.error("this list lacks a `,`, or its `]` in the same line");
                return Err(problem.help(AS_TEXT));
            }
        }
    }
}

fn range(text: &str, levels: &mut Levels, place: &Place) -> Result<(), Problem> {
    levels.push_range(text).map_err(|cause| place.error(cause).help(AS_TEXT))
}

/// Print turns the backticks around a command into quotes.
fn is_quoted_program(written: &str) -> bool {
    let inner = written.trim_start().strip_prefix(['\'', '‘', '’', '´']);
    let program = inner.and_then(|inner| inner.split(' ').next()).unwrap_or_default();
    program.starts_with('/') && (program.contains("/bin/") || program.contains("/sbin/"))
}

fn is_address(text: &str) -> bool {
    let inner = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    inner.is_some_and(|(inner, _)| inner.parse::<Ipv6Addr>().is_ok())
}

/// `written` is all that follows the `=`.
fn value(written: &str, place: &Place, folder: &Path) -> Result<Value, Problem> {
    let text = written.trim();
    let (value, rest) = if let Some((inner, end)) = quoted(text, place)? {
        (Value::Text(inner), &text[end..])
    } else if let Some(line) = text.strip_prefix('`') {
        let (line, rest) =
            line.split_once('`').filter(|(line, _)| !line.trim().is_empty()).ok_or_else(|| {
                place.error("a command stands between two backticks, in one line").help(AS_TEXT)
            })?;
        (Value::Command(line.into(), folder.into()), rest)
    } else if let Some(items) = text.strip_prefix('[').filter(|_| !is_address(text)) {
        list(items, place).map(|(levels, rest)| (Value::List(levels), rest))?
    } else {
        let (text, mut levels) = (uncommented(written), Levels::default());
        return match text.matches('`').count() {
            2.. => Err(place
                .error("a command must be a variable's whole value")
                .help(format!("give it a variable of its own, or {AS_TEXT}"))),
            _ if is_range(text) => range(text, &mut levels, place).map(|()| Value::List(levels)),
            _ => Ok(Value::Text(text.into())),
        };
    };
    match is_comment(rest.trim()) {
        true => Ok(value),
        false => Err(place.error("more follows the end of this value").help(AS_TEXT)),
    }
}

impl Reader<'_> {
    fn file(&mut self, location: Location, from: &Place) -> Result<(), Problem> {
        if self.open.contains(&location) {
            let cycle: Vec<_> = self.open.iter().chain([&location]).map(Location::name).collect();
            return Err(from.error(format!("`{location}` includes itself: {}", cycle.join(" -> "))));
        }
        if self.open.len() == DEEPEST || self.dictionary.files.len() == MOST_FILES {
            return Err(
                from.error(format!("includes nest over {DEEPEST}, or are over {MOST_FILES}"))
            );
        }
        // A dictionary can run commands, so it is never fetched.
        let Location::File(path) = &location else {
            return Err(from.error("a dictionary is a file, and cannot come from the network"));
        };
        let document = self.documents.read(&location, LARGEST_FILE);
        let document =
            document.map_err(|cause| from.error(format!("cannot read `{location}`: {cause}")))?;
        self.size += document.bytes.len();
        if self.size > LARGEST_FILE {
            return Err(from.error(format!("with its includes this is over {LARGEST_FILE} bytes")));
        }
        let (text, folder) = (document.text()?, path.parent().unwrap_or(path).to_owned());
        let mut file = File {
            folder,
            reading: self.dictionary.files.len(),
            has_block: false,
            awaits_brace: false,
        };
        self.dictionary.files.push(location.clone());
        self.open.push(location.clone());
        let name = location.name();
        for (at, line) in lines(&text).enumerate() {
            // Files that were joined repeat their byte-order mark.
            let line =
                line.trim_matches(|c: char| c.is_whitespace() || "\u{FEFF}\u{1A}".contains(c));
            let read = self.line(line, &Place::new(name.clone(), at + 1), &mut file);
            self.problems.keep(read);
        }
        self.open.pop();
        match self.block.take_if(|_| file.has_block) {
            Some(block) => Err(block.place.error("this block has no closing `}`")),
            None => Ok(()),
        }
    }

    fn line(&mut self, line: &str, place: &Place, file: &mut File) -> Result<(), Problem> {
        let as_in_c = after("#include", line).filter(|path| path.starts_with('"'));
        if let Some(path) = after("include", line).or(as_in_c) {
            let path = quoted(path, place)?.map_or(uncommented(path).into(), |(path, _)| path);
            let location = self.open[self.open.len() - 1].join(&path);
            return self.file(location.map_err(|cause| place.error(cause))?, place);
        }
        if is_comment(line) || line.starts_with(';') {
            return Ok(());
        }
        if std::mem::take(&mut file.awaits_brace) {
            let missing = || place.error("a `{` must follow `config (NAME)`");
            return self.opened(line.strip_prefix('{').ok_or_else(missing)?, place, file);
        }
        if let Some(header) = after("config", line) {
            return self.header(header, place, file);
        }
        if line
            .strip_prefix('}')
            .is_some_and(|rest| is_comment(rest.trim_start_matches(';').trim()))
        {
            return self.close(place, file);
        }
        let block = self.block.as_mut().unwrap_or(&mut self.dictionary.shared);
        if after("pairwise", line).is_some_and(is_comment) {
            block.is_pairwise = true;
            return Ok(());
        }
        let marked = after("secret", line);
        let assignment = marked.or(after("export", line)).unwrap_or(line).split_once('=');
        let Some((name, written)) = assignment.filter(|(name, _)| is_name(name.trim())) else {
            let problem =
                place.error("this line is not `name=value`, `config (NAME) {` or `include FILE`");
            return Err(
                problem.help("a name has letters, digits and `_-.:/@`, and `#` starts a comment")
            );
        };
        marker::reserved(written).map_or(Ok(()), |cause| Err(place.error(cause)))?;
        let (name, earlier) = (name.trim().to_owned(), block.entries.get(name.trim()));
        if let Some(first) = earlier.filter(|first| first.reading == file.reading) {
            return Err(place.error(format!("`{name}` is also given at {}", first.place)));
        }
        if is_quoted_program(written) {
            let warning = place.warning(format!("`{name}` is the path of a program, as text"));
            let help =
                "put it in backticks for the program's output, or in double quotes to keep it";
            self.dictionary.warnings.push(warning.help(help));
        }
        self.entries += 1;
        let entry = Entry {
            name: name.clone(),
            place: place.clone(),
            value: value(written, place, &file.folder)?,
            is_secret: marked.is_some() || earlier.is_some_and(|earlier| earlier.is_secret),
            order: self.entries,
            reading: file.reading,
        };
        block.entries.insert(name, entry);
        Ok(())
    }

    /// `text` follows the word `config`.
    fn header(&mut self, text: &str, place: &Place, file: &mut File) -> Result<(), Problem> {
        if let Some(outer) = &self.block {
            let problem = place.error(format!("this block is inside the one at {}", outer.place));
            if !file.has_block {
                return Err(problem);
            }
            self.problems.push(problem.help("close that one with a `}` in a line of its own"));
        }
        let mut depth = 0;
        let closes = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        };
        let (name, rest) = match text.find(closes).filter(|_| text.starts_with('(')) {
            Some(end) => (text[1..end].trim(), text[end + 1..].trim()),
            None => ("", ""),
        };
        let name = quoted(name, place)?.map_or(name.into(), |(name, _)| name);
        self.block = Some(Block { name: name.clone(), place: place.clone(), ..Block::default() });
        file.has_block = true;
        if name.is_empty() || !(rest.starts_with('{') || is_comment(rest)) {
            return Err(place.error("a block starts with `config (NAME) {`"));
        }
        // A name with variables is only known with their values.
        let first = self.names.insert(name.clone(), place.clone()).filter(|_| !name.contains("${"));
        self.problems.extend(
            first.map(|first| place.error(format!("the block `{name}` is also at {first}"))),
        );
        file.awaits_brace = !rest.starts_with('{');
        rest.strip_prefix('{').map_or(Ok(()), |rest| self.opened(rest, place, file))
    }

    /// `text` follows a block's `{`, and may be all of the block.
    fn opened(&mut self, text: &str, place: &Place, file: &mut File) -> Result<(), Problem> {
        if after("config", text.trim()).is_some() {
            return Err(place.error("a block cannot start inside another"));
        }
        let whole = uncommented(text).strip_suffix('}');
        let Some(line) =
            whole.filter(|line| line.matches('{').count() == line.matches('}').count())
        else {
            return self.line(text.trim(), place, file);
        };
        let value = line.split_once('=').map_or("", |(_, value)| value.trim());
        let read = match value.contains('=') && !value.starts_with(['"', '\'', '`', '[']) {
            true => Err(place.error("each variable needs a line of its own").help(AS_TEXT)),
            false => self.line(line.trim(), place, file),
        };
        self.close(place, file).and(read)
    }

    fn close(&mut self, place: &Place, file: &mut File) -> Result<(), Problem> {
        let block = self.block.take_if(|_| std::mem::take(&mut file.has_block));
        self.dictionary.blocks.push(block.ok_or_else(|| place.error("this `}` closes no block"))?);
        Ok(())
    }
}

/// Where the reading of one file stands.
struct File {
    folder: PathBuf,
    reading: usize,
    /// The open block is its own.
    has_block: bool,
    awaits_brace: bool,
}

impl Dictionary {
    /// A later file's variables take the place of an earlier one's.
    pub fn read(files: &[Location], documents: &dyn Documents) -> Result<Self, Problems> {
        let mut reader = Reader {
            documents,
            dictionary: Self::default(),
            problems: Problems::default(),
            open: Vec::new(),
            block: None,
            names: HashMap::new(),
            entries: 0,
            size: 0,
        };
        for file in files {
            reader.dictionary.shared.place = Place::new(file.name(), 0);
            let read = reader.file(file.clone(), &Place::new(file.name(), 0));
            reader.problems.keep(read);
        }
        let is_empty = reader.entries + reader.names.len() + reader.problems.errors() == 0;
        if is_empty && !files.is_empty() {
            return Err(reader
                .dictionary
                .shared
                .place
                .error("this dictionary has no variable and no block")
                .into());
        }
        if reader.problems.errors() > 0 { Err(reader.problems) } else { Ok(reader.dictionary) }
    }

    /// Makes every block pairwise.
    pub fn pair(&mut self) {
        self.shared.is_pairwise = true;
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.blocks.iter().chain([&self.shared]).flat_map(|block| block.entries.values())
    }

    /// The names that it gives a value.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|entry| entry.name.as_str())
    }

    /// The names that its own values and blocks use.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        let texts = self.entries().flat_map(|entry| match &entry.value {
            Value::Text(text) | Value::Command(text, _) => vec![text.as_str()],
            Value::List(levels) => levels.texts().collect(),
        });
        texts.chain(self.blocks.iter().map(|block| block.name.as_str())).flat_map(crate::mentions)
    }

    /// The blocks' variables that nothing uses, and that look like a shared one which is `used`.
    /// Another template may use them, so only one that differs in its case or punctuation is an error.
    pub fn misspelt<'u>(&'u self, used: impl Iterator<Item = &'u str>) -> Problems {
        let (used, mut problems) =
            (used.chain(self.mentions()).collect::<BTreeSet<_>>(), Problems::default());
        let shared = self.shared.entries.keys().filter(|name| used.contains(name.as_str()));
        let shared: Vec<&str> = shared.map(String::as_str).collect();
        for Block { entries, .. } in &self.blocks {
            for Entry { name, place, .. } in entries.values() {
                let left = shared.iter().copied().filter(|own| !entries.contains_key(*own));
                let is_idle =
                    !used.contains(name.as_str()) && !self.shared.entries.contains_key(name);
                let Some(meant) = is_idle.then(|| closest(name, left)).flatten() else { continue };
                let message =
                    format!("nothing uses `{name}`, and `{meant}` keeps its shared value");
                let is_sure = loosely(name) == loosely(meant);
                let problem = if is_sure { place.error(message) } else { place.warning(message) };
                problems.push(problem.help(format!("did you mean `{meant}`?")));
            }
        }
        problems
    }
}
