//! A history that is spread over many files, whose names may be all that tells its order.

use std::collections::BTreeSet;
use std::path::Path;

use crate::Recording;

/// Sorts `build-9` before `build-10`.
pub fn natural(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let padded = |run: &[u8]| {
        let width = if run[0].is_ascii_digit() { 20_usize } else { 0 };
        [&vec![b'0'; width.saturating_sub(run.len())], run].concat()
    };
    runs.flat_map(padded).collect()
}

/// Whether a hash comes before any number in it.
fn sorts_by_hash(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    words.find(|word| word.contains(|c: char| c.is_ascii_digit())).is_some_and(|word| {
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        word.len() >= 7 && is_hex && word.contains(char::is_alphabetic)
    })
}

/// Joins the recordings of files. `is_listed` says that they come from a folder, and not in an
/// order that the user gave.
pub fn joined(
    mut files: Vec<(&Path, Vec<Recording>)>,
    is_listed: bool,
) -> Result<Vec<Recording>, String> {
    let is_unnamed = |path: &Path, one: &Recording| path.file_stem() == Some(one.commit.as_ref());
    let unnamed = files.iter().filter(|(path, own)| own.iter().any(|one| is_unnamed(path, one)));
    let (stems, folders): (BTreeSet<_>, BTreeSet<_>) = unnamed
        .map(|(path, _)| (path.file_stem(), path.parent().and_then(Path::file_name)))
        .unzip();
    // As in `41/result.json`, `42/result.json`.
    if folders.len() > stems.len() {
        for (path, own) in &mut files {
            let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
            for one in own.iter_mut().filter(|one| is_unnamed(path, one)) {
                one.commit = folder.to_string_lossy().into();
            }
        }
    }
    let firsts = files.iter().filter_map(|(_, own)| own.first());
    let unordered = firsts.filter(|one| one.position.is_none() && one.committed.is_none());
    let mut names: Vec<&str> = unordered.map(|one| &*one.commit).collect();
    names.dedup();
    // A shell's `*` sorts them too. So many are seldom sorted by chance.
    let is_sorted = (is_listed && names.is_sorted_by_key(|name| natural(name)))
        || (names.len() > 5 && names.is_sorted());
    let hashes = names.iter().filter(|name| sorts_by_hash(name)).count();
    if is_sorted && names.len() > 1 && 2 * hashes > names.len() {
        return Err("these files are named by hashes, and nothing in them tells which commit came first\n  \
                    help: give them a `date` or a `position`, or name the files one by one, the oldest first"
            .into());
    }
    Ok(files.into_iter().flat_map(|(_, own)| own).collect())
}
