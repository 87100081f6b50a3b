//! What can be made again. Damage to it or a full disk costs a warning, and never a run.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Store, Stored, at};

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
    /// Warns of something that could not be kept.
    pub(crate) fn do_without(&self, what: &str, kept: Stored<()>) {
        if let Err(error) = kept {
            (self.warn)(&format!("{what} is not kept: {error}"));
        }
    }
}
