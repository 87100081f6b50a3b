//! [`Settings`]: the `soapstone` section of Git's configuration. No file of a commit adds to it.

use std::path::PathBuf;
use std::time::Duration;

use glob::Pattern;
use soapstone_source::did_you_mean;

use crate::git::{Repository, items};
use crate::{Error, Result};

const KEYS: [&str; 21] = [
    "autoPush",
    "branches",
    "build",
    "compileTest",
    "correctness",
    "correctnessTest",
    "env",
    "gateway",
    "host",
    "keyFile",
    "link",
    "parallel",
    "performance",
    "performanceTest",
    "project",
    "remoteTest",
    "results",
    "resultsRemote",
    "sbatch",
    "slurm",
    "timeout",
];

/// Every key and value of the configuration, the strongest last.
pub(crate) struct Settings(Vec<(String, String)>);

pub(crate) fn wrong(key: &str, value: &str, wanted: &str) -> Error {
    Error::Input(format!("soapstone.{key} is `{value}` in Git's configuration; write {wanted}"))
}

/// A truth value, as Git spells them.
pub(crate) fn truth(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

impl Settings {
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        let list = repository.git("config --list -z").bytes()?;
        let pair = |item| {
            let item = String::from_utf8_lossy(item);
            let (key, value) = item.split_once('\n').unwrap_or((&item, "true"));
            (key.to_owned(), value.to_owned())
        };
        Ok(Self(items(&list).map(pair).collect()))
    }

    fn all(&self, key: String) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(&key));
        named.map(|(_, value)| &**value)
    }

    /// A key of any section. An empty value takes back one from a weaker file.
    pub(crate) fn of_git(&self, key: &str) -> Option<&str> {
        self.all(key.into()).last().filter(|value| !value.is_empty())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.of_git(&format!("soapstone.{key}"))
    }

    pub(crate) fn is_on(&self, key: &str) -> Result<bool> {
        let read = |value| truth(value).ok_or_else(|| wrong(key, value, "true or false"));
        self.get(key).map_or(Ok(false), read)
    }

    pub(crate) fn path(&self, key: &str, repository: &Repository) -> Option<PathBuf> {
        let value = self.get(key)?;
        let at_home = || Some(std::env::home_dir()?.join(value.strip_prefix("~/")?));
        Some(at_home().unwrap_or_else(|| repository.base().join(value)))
    }

    pub(crate) fn timeout(&self) -> Result<Option<Duration>> {
        let read = |value| {
            humantime::parse_duration(value)
                .map_err(|_| wrong("timeout", value, "a time such as 10m"))
        };
        self.get("timeout").map(read).transpose()
    }

    pub(crate) fn patterns(&self, key: &str) -> Result<Vec<Pattern>> {
        let read = |value: &str| {
            Pattern::new(value.trim_start_matches("./").trim_matches('/'))
                .map_err(|error| wrong(key, value, &format!("a glob pattern ({})", error.msg)))
        };
        self.all(format!("soapstone.{key}")).map(read).collect()
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(key, _)| key.strip_prefix("soapstone."))
    }

    /// Those that have a `soapstone.NAME.path`.
    pub(crate) fn components(&self) -> impl Iterator<Item = &str> {
        self.keys().filter_map(|key| key.strip_suffix(".path"))
    }

    /// A misspelt key would leave a stage out, and nothing else would tell.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let is_known = |key: &str| KEYS.iter().any(|known| known.eq_ignore_ascii_case(key));
        self.keys().filter(move |key| !key.ends_with(".path") && !is_known(key)).map(|key| {
            format!("warning: there is no setting soapstone.{key}; {}", did_you_mean(key, KEYS))
        })
    }
}
