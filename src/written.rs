//! Writes the files that a command has made, and never one that a user has edited.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use soapstone_author::Files;
use soapstone_source::stays_inside;
use soapstone_store::{Draft, Unwritten, locator_of};

use crate::exit::{Trouble, say};

/// Lists a hash of each file as it was written.
const LEDGER: &str = ".soapstone-written";

/// Git may have changed the line ends.
fn hash(bytes: &[u8]) -> String {
    locator_of(&bytes.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<u8>>()).0
}

fn ledger(folder: &Path) -> BTreeMap<String, String> {
    let text = fs::read_to_string(folder.join(LEDGER)).unwrap_or_default();
    let entries = text.lines().filter_map(|line| line.split_once(' '));
    entries.map(|(hash, name)| (name.into(), hash.into())).collect()
}

/// Whether a file is not there, has these bytes, or still has the hash that it was written with.
fn is_ours(path: &Path, bytes: &[u8], written: Option<&String>) -> bool {
    match fs::read(path) {
        Ok(old) => hash(&old) == hash(bytes) || written == Some(&hash(&old)),
        Err(_) => path.symlink_metadata().is_err(),
    }
}

/// Whether [`write`] would give this file its own name.
pub(crate) fn may_replace(folder: &Path, name: &str, bytes: &[u8]) -> bool {
    is_ours(&folder.join(name), bytes, ledger(folder).get(name))
}

/// A file that is there is replaced only if it is as it was last written. Otherwise it stays, and the
/// new one is put beside it with `.new` after its name. Gives whether all took their own names.
/// If the disk has no room for all, none is written.
pub(crate) fn write(folder: &Path, files: &Files) -> Result<bool, Trouble> {
    let (mut ledger, mut is_whole) = (ledger(folder), true);
    let mut drafts = Vec::new();
    if let Some(name) =
        files.keys().find(|name| name.contains(char::is_control) || !stays_inside(name))
    {
        return Err(Trouble::Usage(format!("`{name}` is no name for a file of the project")));
    }
    for (name, bytes) in files {
        let mut names =
            std::iter::successors(Some(name.clone()), |name| Some(format!("{name}.new"))).take(16);
        let free =
            names.find(|name| is_ours(&folder.join(name), bytes, ledger.get(name))).ok_or_else(
                || Unwritten::at(&folder.join(name))(io::ErrorKind::AlreadyExists.into()),
            )?;
        if free != *name {
            say(&format!(
                "warning: {} has your edits and stays as it is; the new one is {free}",
                folder.join(name).display()
            ));
            is_whole = false;
        }
        drafts.push(Draft::new(&folder.join(&free))?.holding(bytes)?);
        ledger.insert(free, hash(bytes));
    }
    let text: String = ledger.iter().map(|(name, hash)| format!("{hash} {name}\n")).collect();
    drafts.push(Draft::new(&folder.join(LEDGER))?.holding(text.as_bytes())?);
    drafts.into_iter().try_for_each(Draft::place)?;
    Ok(is_whole)
}
