//! [`Ledger`]: the results of one matrix file's runs on this machine, a line of JSON each, and their logs.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use soapstone_matrix::{Model, Outcome, Record};
use soapstone_source::counted;
use soapstone_store::{Draft, damaged_name, make_folder, read_line, write_line, write_whole};

use crate::backend::about;
use crate::inputs::Inputs;

const FORMAT: u32 = 1;
const RESULTS: &str = "results.jsonl";
/// Results that do not count now may count again, on another branch. So many are kept at least.
const STALE_KEPT: usize = 1000;

/// A result as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    stamp: String,
    /// The base image that it was built on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    pub record: Record,
}

/// Which of the earlier results a run does not take over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Again {
    /// Only what could not be judged.
    #[default]
    Errors,
    Failed,
    All,
}

impl std::str::FromStr for Again {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "failed" => Ok(Self::Failed),
            "all" => Ok(Self::All),
            _ => Err("write `failed` or `all`".into()),
        }
    }
}

impl Entry {
    pub(crate) fn new(record: Record, model: &Model, inputs: &Inputs) -> Self {
        let stamp = inputs.stamp_of(model, &record).unwrap_or_default();
        Self { format: FORMAT, stamp, image: inputs.image.clone(), record }
    }

    /// `None` for one that is damaged, whose step is then run again.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, &'static str> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        match read_line(bytes) {
            Ok(entry @ Self { format: ..=FORMAT, .. }) => Ok(Some(entry)),
            _ if read_line(bytes).is_ok_and(|Head { format }| format > FORMAT) => {
                Err("these results are in a format that needs a newer Soapstone")
            }
            _ => Ok(None),
        }
    }

    /// Whether its commands and inputs are still the same.
    pub fn counts(&self, model: &Model, inputs: &Inputs) -> bool {
        inputs.stamp_of(model, &self.record).is_some_and(|stamp| stamp == self.stamp)
    }
}

/// Such as `fail  gate 1.0 on accounts 2.0 (local-1, 0.4 s)`.
impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { component, version, needs, worker, built, .. } = &self.record;
        let word = match built.outcome {
            Outcome::Passed => "pass",
            Outcome::Failed => "fail",
            Outcome::Error => "error",
        };
        write!(out, "{word:<5} {component} {version}")?;
        for (at, (component, version)) in needs.iter().enumerate() {
            write!(out, "{} {component} {version}", if at == 0 { " on" } else { "," })?;
        }
        write!(out, " ({worker}, {:.1} s)", built.seconds())
    }
}

impl Again {
    /// Gives the results that a run starts from, and leaves all that are to stay stored.
    pub fn sift(self, entries: &mut Vec<Entry>, model: &Model, inputs: &Inputs) -> Vec<Record> {
        let (mut records, mut stale) = (Vec::new(), 0);
        let room = (entries.len() / 2).max(STALE_KEPT);
        entries.reverse();
        entries.retain(|entry| match (entry.record.built.outcome, self) {
            (Outcome::Error, _) => false,
            _ if !entry.counts(model, inputs) => {
                stale += 1;
                stale <= room
            }
            (Outcome::Failed, Self::Failed) | (_, Self::All) => false,
            _ => {
                records.push(entry.record.clone());
                true
            }
        });
        entries.reverse();
        records.reverse();
        records
    }
}

pub struct Ledger {
    folder: PathBuf,
    results: File,
}

impl Ledger {
    /// Where a matrix file's results are, in a folder of state.
    pub fn folder(state: &Path, file: &Path) -> PathBuf {
        state.join("matrix/results").join(file.file_name().unwrap_or_default())
    }

    /// It may be read while a run is going. Damaged lines are left out, with a warning, and a copy of
    /// the file keeps them.
    pub fn read(folder: &Path, warn: impl FnOnce(&str)) -> io::Result<Vec<Entry>> {
        let path = folder.join(RESULTS);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(about(&path))?,
        };
        let (mut entries, mut damaged) = (Vec::new(), Vec::new());
        for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            match Entry::read(line).map_err(about(&path))? {
                Some(entry) => entries.push(entry),
                // A line that is being written, or that a crash has cut short, has no end.
                None if !line.ends_with(b"\n") && line.starts_with(b"{") && !line.contains(&0) => {}
                None => damaged.push(number),
            }
        }
        if let Some(first) = damaged.first() {
            let (copy, count) = (damaged_name(&path), counted(damaged.len(), "result"));
            write_whole(&copy, &bytes)?;
            warn(&format!(
                "warning: {} is damaged at line {first}, so {count} must be made again. A copy is kept as {}",
                path.display(),
                copy.display()
            ));
        }
        Ok(entries)
    }

    /// Starts again from these entries, and removes the logs of all others. Only one run at a time
    /// may have a folder's ledger.
    pub fn open(folder: PathBuf, entries: &[Entry]) -> io::Result<Self> {
        let (path, logs) = (folder.join(RESULTS), folder.join("logs"));
        let mut lines = Vec::new();
        entries.iter().try_for_each(|entry| write_line(entry, &mut lines))?;
        make_folder(&logs).map_err(about(&logs))?;
        Draft::new(&path)?.synced().holding(&lines)?.place()?;
        let results = File::options().append(true).open(&path).map_err(about(&path))?;
        let named = entries.iter().filter_map(|entry| entry.record.built.log.as_ref());
        let named: HashSet<_> = named.filter_map(|log| Path::new(log).file_name()).collect();
        for log in fs::read_dir(&logs)?.flatten().filter(|log| !named.contains(&*log.file_name())) {
            fs::remove_file(log.path()).ok();
        }
        Ok(Self { folder, results })
    }

    pub fn append(&self, entry: &Entry) -> io::Result<()> {
        let mut bytes = Vec::new();
        write_line(entry, &mut bytes)?;
        let appended = self.results.metadata().and_then(|before| {
            // Half a line would spoil the next. Windows cuts no file through a handle that appends.
            (&self.results).write_all(&bytes).inspect_err(|_| {
                let file = File::options().write(true).open(self.folder.join(RESULTS));
                file.and_then(|file| file.set_len(before.len())).ok();
            })
        });
        appended.map_err(about(&self.folder.join(RESULTS)))
    }

    pub fn log(&self, name: &str, text: &[u8]) -> io::Result<PathBuf> {
        let path = std::path::absolute(self.folder.join("logs").join(name))?;
        write_whole(&path, text)?;
        Ok(path)
    }
}
