//! [`Prefix`]: a piece's providers, restored where that can be and built where not.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use soapstone_builds::running::{Attempt, Backend, Bench, Cancel, Folders};
use soapstone_matrix::Outcome as Ending;
use soapstone_protocol::{Locator, Outcome, ServiceError};
use walkdir::WalkDir;

use super::{Job, Start, label};
use crate::messages::{Environment, Part};

pub(super) struct Prefix<'a> {
    pub(super) bench: Box<dyn Bench + 'a>,
    holds: Vec<&'a Part>,
    /// It stands for all that its builds have done.
    is_reusable: bool,
    /// The keys of the builds that it came from, or was kept as.
    pub(super) keys: Vec<String>,
}

impl Prefix<'_> {
    pub(super) fn lacks(&self, part: &Part) -> bool {
        self.holds.iter().all(|held| held.piece != part.piece)
    }
}

/// What a folder holds, closely enough to tell whether a build has written to it.
fn listing(folder: &Path) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
        let found = entry.metadata().ok()?;
        Some((entry.into_path(), found.len(), found.modified().ok()))
    });
    files.collect()
}

impl Job {
    /// The environment that was fetched, or else the kept build, or else an empty prefix.
    pub(super) fn open<'a>(
        &'a self,
        folders: &'a Folders,
        log: &mut String,
    ) -> Outcome<Prefix<'a>> {
        let prefix = |bench, names: &[String], key: Option<&String>| {
            let holds = self.work.part.iter().filter(|part| names.contains(&part.component));
            let holds: Vec<&Part> = holds.collect();
            let keeps = |part: &&Part| self.file.commands_of(part).is_ok_and(|own| own.keeps);
            let (is_reusable, keys) = (holds.iter().all(keeps), Vec::from_iter(key.cloned()));
            Prefix { bench, holds, is_reusable, keys }
        };
        if let Some(part @ Part { environment: Some(Environment { id, .. }), .. }) = &self.restored
        {
            let kept = folders.unpack(&Locator(id.clone()), Vec::new());
            match kept.and_then(|kept| folders.open(Some(&kept), true)) {
                Ok(bench) => {
                    *log += &format!("--- restored the environment of {}\n", label(part));
                    let holds = [&part.holds[..], std::slice::from_ref(&part.component)].concat();
                    return Ok(prefix(bench, &holds, None));
                }
                Err(error) => *log += &format!("--- the environment {id} is not used: {error}\n"),
            }
        }
        if let Some(Start { key, kept, holds }) = &self.start {
            match folders.open(Some(kept), true) {
                Ok(bench) => {
                    *log += &format!("--- restored the kept build of {}\n", holds.join(", "));
                    return Ok(prefix(bench, holds, Some(key)));
                }
                Err(error) => {
                    *log += &format!("--- a kept build is not used: {error}\n");
                    self.builds.0.forget(key);
                }
            }
        }
        Ok(prefix(folders.open(None, true).map_err(ServiceError::of)?, &[], None))
    }

    /// Builds the parts that it lacks, and keeps it after each. Gives why one did not build.
    pub(super) fn build<'a>(
        &self,
        parts: &'a [Part],
        prefix: &mut Prefix<'a>,
        cancel: &Cancel,
        log: &mut String,
    ) -> Outcome<Option<String>> {
        let (site, folder) = (&self.site, self.site.home.join("prefix"));
        for part in parts {
            if !prefix.lacks(part) {
                continue;
            }
            prefix.holds.push(part);
            let step = &self.step(part, true)?;
            if step.build.is_none() {
                continue;
            }
            let may_keep = prefix.is_reusable && self.file.commands_of(part)?.keeps;
            let before = may_keep.then(|| listing(&folder));
            let (built, _) = Attempt { site, bench: &*prefix.bench, step, cancel, log }.run(false);
            if built.outcome != Ending::Passed {
                return Ok(Some(format!("{}: {}", label(part), built.message)));
            }
            // A build that leaves the prefix as it was has done its work somewhere else.
            prefix.is_reusable = before.is_some_and(|before| before != listing(&folder));
            if prefix.is_reusable
                && let Ok(kept) = prefix.bench.save()
            {
                prefix.keys.push(self.builds.keep(&prefix.holds, kept));
            }
        }
        Ok(None)
    }
}
