//! [`Staging`]: files that reach their folder all together, or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use soapstone_source::{Location, stays_inside};
use soapstone_store::Unwritten;
use tempfile::TempDir;

use crate::exit::Trouble;

pub(crate) struct Staging {
    out: PathBuf,
    /// On the same file system. Its `new` takes the files, and the rest is what they replace.
    scratch: TempDir,
    /// The files that may not be written over.
    inputs: HashSet<PathBuf>,
    /// For any file, and for one that holds a secret.
    options: [fs::OpenOptions; 2],
}

/// Why a file is not staged.
pub(crate) enum Refusal {
    /// The cause, in words.
    Name(String),
    /// No other file would fare better.
    Disk(Unwritten),
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self::Name(cause.into())
    }
}

impl Staging {
    /// The files take the template's permissions, so that a script stays one. One that holds a
    /// secret keeps only those of its owner.
    pub(crate) fn new(out: &Path, template: &Path, others: &[Location]) -> Result<Self, Trouble> {
        let inputs = others.iter().map(|file| file.to_string().into()).chain([template.to_owned()]);
        let mut options = [File::options(), File::options()];
        options.iter_mut().for_each(|one| _ = one.write(true).create_new(true));
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
            let mode = fs::metadata(template)?.mode() | 0o200;
            options[0].mode(mode & 0o777);
            options[1].mode(mode & 0o700);
        }
        let start = || -> io::Result<Self> {
            let out = std::path::absolute(out)?;
            let nearest = out.ancestors().find(|folder| folder.exists()).unwrap_or(&out);
            // Once such a folder is made, `..` leads to files that were not looked at.
            if out.strip_prefix(nearest).is_ok_and(|rest| rest.iter().any(|part| part == "..")) {
                return Err(io::ErrorKind::NotFound.into());
            }
            let scratch = TempDir::with_prefix_in(".soapstone-", nearest)?;
            fs::create_dir(scratch.path().join("new"))?;
            let inputs = inputs.filter_map(|path: PathBuf| fs::canonicalize(path).ok()).collect();
            Ok(Self { out, scratch, inputs, options })
        };
        start().map_err(|error| Unwritten::at(out)(error).into())
    }

    pub(crate) fn add(&mut self, name: &str, bytes: &[u8], is_secret: bool) -> Result<(), Refusal> {
        if !stays_inside(name) || name.contains(|c: char| c.is_control() || c == ':') {
            return Err("this is no name for a file inside --out".into());
        }
        let (mut target, mut parts) = (self.out.clone(), name.split('/').peekable());
        while let Some(part) = parts.next() {
            target.push(part);
            match (target.symlink_metadata(), parts.peek()) {
                (Ok(found), Some(_)) if !found.is_dir() => {
                    return Err(
                        format!("{} is a link or a file, not a folder", target.display()).into()
                    );
                }
                (Ok(found), None) if found.is_dir() => {
                    return Err(format!("{} is a folder", target.display()).into());
                }
                _ => {}
            }
        }
        if fs::canonicalize(&target).is_ok_and(|target| self.inputs.contains(&target)) {
            return Err(format!(
                "{} is the template or a dictionary, and is not written over",
                target.display()
            )
            .into());
        }
        let staged = self.scratch.path().join("new").join(name);
        let folder = staged.parent().filter(|_| name.contains('/'));
        let options = &self.options[usize::from(is_secret)];
        match folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| options.open(&staged)) {
            Ok(mut file) => file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(&staged))),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err("another configuration has the same name".into());
            }
            Err(error) => Err(error),
        }
        .map_err(|error| match Unwritten::at(&target)(error) {
            error if error.is_wrong_path() => error.to_string().into(),
            error => Refusal::Disk(error),
        })
    }

    /// If one cannot be moved, those before it are moved back.
    pub(crate) fn commit(self) -> Result<(), Trouble> {
        let mut moves = Vec::new();
        // The folder itself may be a link, though nothing in it is followed.
        let out = fs::canonicalize(&self.out).unwrap_or_else(|_| self.out.clone());
        let made = out.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| self.merge(self.scratch.path().join("new"), out, &mut moves)).map_err(
            |error| {
                moves.iter().rev().for_each(|(from, to)| drop(fs::rename(to, from)));
                Unwritten::at(&self.out)(error).into()
            },
        )
    }

    fn merge(
        &self,
        from: PathBuf,
        to: PathBuf,
        moves: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<()> {
        match to.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let names = fs::read_dir(&from)?.map(|entry| Ok(entry?.file_name()));
                let names = names.collect::<io::Result<Vec<_>>>()?;
                return names
                    .iter()
                    .try_for_each(|name| self.merge(from.join(name), to.join(name), moves));
            }
            Ok(_) => {
                let aside = self.scratch.path().join(moves.len().to_string());
                fs::rename(&to, &aside)?;
                moves.push((to.clone(), aside));
            }
            Err(_) => {}
        }
        fs::rename(&from, &to).map(|()| moves.push((from, to)))
    }
}
