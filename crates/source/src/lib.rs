//! Users' documents: where they are, how they are handed in, and the mistakes found in them.
//!
//! Nothing here reads a file. Callers implement [`Documents`].

mod access;
pub mod cell;
mod file_names;
mod guard;
mod key_file;
mod location;
mod problem;
mod suggest;
mod words;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use access::{Access, Accessed, WireTls};
pub use file_names::{stays_inside, suits_windows};
pub use guard::{Guard, Rule};
pub use key_file::KeyFile;
pub use location::{Location, endpoint, is_loopback};
pub use problem::{Place, Problem, Problems, Severity};
pub use suggest::{closest, did_you_mean};
pub use words::{counted, excerpt, number, some_of};

/// For what no panic leaves half changed, so that one panic does not fail every later user.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes of a file or of an HTTP response.
#[derive(Debug, Clone)]
pub struct Document {
    /// Where it came from, after redirects. Relative references resolve against this.
    pub location: Location,
    pub bytes: Vec<u8>,
    /// The `Content-Type` header, for a document that came over HTTP.
    pub content_type: Option<String>,
}

/// Hands documents to the cores, which do no I/O of their own.
pub trait Documents {
    /// Reads a document of at most `limit` bytes. The error is the cause, in words.
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String>;

    /// The same, with a component's access. `home` is the document that the project itself names.
    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        _access: &Access,
        _home: &Location,
    ) -> Result<Document, String> {
        self.read(location, limit)
    }

    /// The files that a glob pattern below `base`'s folder names, in name order.
    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String>;
}

/// Documents held in memory, by path.
#[derive(Debug, Default)]
pub struct Memory(BTreeMap<String, Vec<u8>>);

impl<N: Into<String>, B: AsRef<[u8]>> FromIterator<(N, B)> for Memory {
    fn from_iter<I: IntoIterator<Item = (N, B)>>(files: I) -> Self {
        Self(files.into_iter().map(|(name, text)| (name.into(), text.as_ref().to_vec())).collect())
    }
}

impl Documents for Memory {
    fn read(&self, location: &Location, _limit: usize) -> Result<Document, String> {
        let bytes = self.0.get(&location.key()).ok_or("there is no such file")?;
        Ok(Document { location: location.clone(), bytes: bytes.clone(), content_type: None })
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        matching(self.0.keys().map(String::as_str), base, pattern)
    }
}

/// The paths that a glob pattern below `base`'s folder names, in name order.
pub fn matching<'a>(
    paths: impl Iterator<Item = &'a str>,
    base: &Location,
    pattern: &str,
) -> Result<Vec<Location>, String> {
    let base = Location::parse(&glob::Pattern::escape(&base.key()));
    let pattern =
        glob::Pattern::new(&base.join(pattern)?.key()).map_err(|error| error.to_string())?;
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let found: BTreeSet<&str> = paths.filter(|path| pattern.matches_with(path, options)).collect();
    Ok(found.into_iter().map(Location::parse).collect())
}

impl Document {
    /// The text of a UTF-8 file, or of a UTF-16 one with its byte-order mark.
    pub fn text(&self) -> Result<Cow<'_, str>, Problem> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&self.bytes);
        match text.find(['\u{FFFD}', '\0']).filter(|&at| malformed || text[at..].starts_with('\0'))
        {
            None => Ok(text),
            Some(at) => {
                let line = text[..at].matches('\n').count() + 1;
                Err(Place::new(self.location.name(), line)
                    .error("this file is not UTF-8 text")
                    .help("save it again with the encoding UTF-8"))
            }
        }
    }
}

/// How much input is accepted. Anything past a limit is refused by the limit's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in one message.
    pub message: usize,
    /// Levels of nesting in an XML document.
    pub depth: usize,
    /// Bytes in a contract with its imports.
    pub contract: usize,
    /// Samples in a project.
    pub samples: usize,
}

impl Limits {
    /// The most that `depth` may be set to, since parsing and judging recurse.
    pub const DEEPEST: usize = 1000;
    /// The stack of a thread that parses or judges. Only what is used of it is mapped.
    pub const STACK: usize = 64 << 20;
}

impl Default for Limits {
    fn default() -> Self {
        Self { message: 256 << 20, depth: 256, contract: 256 << 20, samples: 1_000_000 }
    }
}

/// Reads a number above 0, which may have a unit of bytes.
pub fn size(text: &str) -> Option<usize> {
    const UNITS: [(&str, usize); 8] = [
        ("", 1),
        ("b", 1),
        ("kb", 1000),
        ("kib", 1 << 10),
        ("mb", 1_000_000),
        ("mib", 1 << 20),
        ("gb", 1_000_000_000),
        ("gib", 1 << 30),
    ];
    let text = text.replace(['_', ' '], "");
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (_, unit) = UNITS.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name))?;
    digits
        .parse::<usize>()
        .ok()?
        .checked_mul(unit)
        .filter(|&size| size > 0 && size < isize::MAX as usize)
}
