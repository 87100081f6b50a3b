//! What can be made again. Damage to it or a full disk costs a warning, and never a run.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::records::{pack, unpack};
use crate::{Store, Stored, at, write_whole};

/// Where a file or a folder is kept once it is found damaged.
pub fn damaged_name(path: &Path) -> PathBuf {
    path.with_added_extension("damaged")
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Moves what is damaged out of the way, in the place of what was damaged before it.
pub fn set_aside(path: &Path, cause: &str, warn: impl FnOnce(&str)) -> Stored<()> {
    let aside = damaged_name(path);
    remove(&aside).and_then(|()| fs::rename(path, &aside)).map_err(at(path))?;
    let name = aside.file_name().unwrap_or_default().display();
    warn(&format!(
        "{} is damaged: {cause}. It is set aside as {name}, and made again",
        path.display()
    ));
    Ok(())
}

impl Store {
    /// What [`keep_cached`](Self::keep_cached) has written, if it is there and whole.
    pub(crate) fn cached<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        let (damaged, cause) = match fs::read(path) {
            Ok(record) => match unpack(&record).map(|(_, content)| postcard::from_bytes(content)) {
                Some(Ok(value)) => return Some(value),
                _ => (path, "its checksum does not fit"),
            },
            Err(_) if path.is_dir() => (path, "it is a folder"),
            Err(_) => (path.parent().filter(|folder| folder.is_file())?, "it is no folder"),
        };
        // If it cannot be moved, writing it will say why.
        set_aside(damaged, cause, self.warn).ok();
        None
    }

    pub(crate) fn keep_cached(path: &Path, content: &[u8]) -> Stored<()> {
        Ok(write_whole(path, &pack(None, content))?)
    }

    /// Warns of something that could not be kept.
    pub(crate) fn do_without(&self, what: &str, kept: Stored<()>) {
        if let Err(error) = kept {
            (self.warn)(&format!("{what} is not kept: {error}"));
        }
    }
}
