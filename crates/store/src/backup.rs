//! Backups: one file that holds a folder of services' stores, or all that they keep in NATS.
//!
//! It is a line with its kind and format, its items with their lengths, and a hash of all that.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use soapstone_protocol::{Outcome, ServiceError};

use crate::backend::{RESTORED, Shelf};
use crate::caches::remove;
use crate::draft::sync_name;
use crate::records::{FOR_EVER, unpack};
use crate::{Draft, Link, Store, Unwritten, at, make_folder};

const FORMAT: u32 = 1;
const TITLE: &str = "Soapstone backup";
const HASH: u64 = 32;
/// A file is kept in parts of this size.
const PART: u64 = 4 << 20;
/// What a store has of its own, and makes again.
const UNSAVED: [&str; 4] = ["records", "locks", "format", "id"];
/// Where stores are restored to, until all are whole.
const RESTORING: &str = ".restoring";

#[derive(Serialize, Deserialize)]
pub(crate) enum Item {
    Record {
        shelf: Shelf,
        key: String,
        value: Vec<u8>,
    },
    Piece {
        name: String,
        start: u64,
        bytes: Vec<u8>,
    },
    Object {
        name: String,
        content: Vec<u8>,
    },
    /// An entry of a service's database.
    Entry {
        store: String,
        key: Vec<u8>,
        record: Vec<u8>,
    },
    /// The next part of a file of a service's store.
    Part {
        store: String,
        path: Vec<String>,
        bytes: Vec<u8>,
    },
}

/// Where the services keep their state.
#[derive(Clone, Copy)]
pub enum Kept<'a> {
    Folder(&'a Path),
    Nats(&'a Link),
}

fn wrong(file: &Path, cause: impl std::fmt::Display) -> ServiceError {
    ServiceError::input(format!("{}: {cause}", file.display()))
}

impl Kept<'_> {
    fn kind(self) -> &'static str {
        match self {
            Self::Folder(_) => "--state",
            Self::Nats(_) => "--nats",
        }
    }

    /// Writes a backup, which replaces the file only once it is whole. Gives its number of items.
    pub async fn back_up(self, file: &Path) -> Outcome<u64> {
        let mut out = Draft::with_mode(file, 0o600)?.synced();
        let (mut hasher, mut count) = (blake3::Hasher::new(), 0);
        let mut add = |bytes: &[u8]| {
            hasher.update(bytes);
            out.write_all(bytes).map_err(Unwritten::at(file))
        };
        add(format!("{TITLE} {FORMAT} {}\n", self.kind()).as_bytes())?;
        let mut write = |item: Item| {
            let bytes = postcard::to_stdvec(&item).map_err(ServiceError::of)?;
            count += 1;
            Ok(add(&(bytes.len() as u64).to_be_bytes()).and_then(|()| add(&bytes))?)
        };
        match self {
            Self::Folder(state) => copy_out(state, &mut write)?,
            Self::Nats(link) => link.copy_out(&mut write).await?,
        }
        if count == 0 {
            return Err(ServiceError::input(
                "the services keep nothing there, so nothing was saved",
            ));
        }
        out.holding(hasher.finalize().as_bytes())?.place()?;
        Ok(count)
    }

    /// Fills a place that is empty. Nothing is written unless the backup is whole.
    pub async fn restore(self, file: &Path) -> Outcome<()> {
        let items = self.items(file)?;
        let (key, value) = (format!(".{RESTORED}"), serde_json::to_vec(&SystemTime::now()));
        let value = value.map_err(ServiceError::of)?;
        match self {
            Self::Folder(state) => {
                // A new volume has the first, and an attempt that was cut short leaves the others.
                let spare = ["lost+found", RESTORING, "locks", ".gitignore"];
                let mut names = fs::read_dir(state).into_iter().flatten().flatten();
                if names.any(|entry| spare.iter().all(|name| entry.file_name() != *name)) {
                    return Err(wrong(state, "it is not empty; restore into a new folder"));
                }
                let staged = Store::create(state)?.root().join(RESTORING);
                remove(&staged).map_err(at(&staged))?;
                let restored = copy_in(&staged, items, (&key, &value))
                    .and_then(|names| Ok(move_up(&staged, &names).map_err(at(state))?));
                remove(&staged).ok();
                restored
            }
            Self::Nats(link) => {
                if !link.is_empty().await? || link.is_in_use().await? {
                    return Err(ServiceError::input(
                        "NATS has data or running services under this prefix; restore under a new --nats-prefix",
                    ));
                }
                // It comes first for a restore that is cut short, and last to replace an older one.
                let mark = || {
                    let (key, value) = (key.clone(), value.clone());
                    [Ok(Item::Record { shelf: Shelf::Lasting, key, value })]
                };
                link.copy_in(mark().into_iter().chain(items).chain(mark())).await
            }
        }
    }

    fn items(self, file: &Path) -> Outcome<impl Iterator<Item = Outcome<Item>>> {
        let unreadable = move |error: io::Error| wrong(file, error);
        let mut reader = BufReader::new(File::open(file).map_err(unreadable)?);
        let (size, mut line) = (reader.get_ref().metadata().map_err(unreadable)?.len(), Vec::new());
        reader.by_ref().take(80).read_until(b'\n', &mut line).map_err(unreadable)?;
        let title = String::from_utf8_lossy(&line);
        let words = title.strip_prefix(TITLE).and_then(|rest| rest.trim().split_once(' '));
        match words.and_then(|(format, kind)| Some((format.parse::<u32>().ok()?, kind))) {
            None => return Err(wrong(file, "this is no backup of Soapstone's")),
            Some((format, _)) if format > FORMAT => {
                return Err(wrong(file, format!("its format, {format}, needs a newer Soapstone")));
            }
            Some((_, kind)) if kind != self.kind() => {
                return Err(wrong(
                    file,
                    format!("it was made with {kind}, and is restored with it"),
                ));
            }
            Some(_) => {}
        }
        let (length, mut hasher, mut hash) =
            (size.saturating_sub(HASH + line.len() as u64), blake3::Hasher::new(), Vec::new());
        hasher.update(&line).update_reader(reader.by_ref().take(length)).map_err(unreadable)?;
        reader.read_to_end(&mut hash).map_err(unreadable)?;
        if hasher.finalize() != *hash {
            return Err(wrong(file, "it is damaged or cut short"));
        }
        reader.seek(io::SeekFrom::Start(line.len() as u64)).map_err(unreadable)?;
        let mut rest = reader.take(length);
        Ok(std::iter::from_fn(move || {
            (rest.limit() > 0).then(|| {
                let (mut length, mut bytes) = ([0; 8], Vec::new());
                rest.read_exact(&mut length).map_err(unreadable)?;
                let item = &mut rest.by_ref().take(u64::from_be_bytes(length));
                item.read_to_end(&mut bytes).map_err(unreadable)?;
                postcard::from_bytes(&bytes).map_err(|error| wrong(file, error))
            })
        }))
    }
}

/// Opening each store shows that no service is using it.
fn copy_out(state: &Path, write: &mut dyn FnMut(Item) -> Outcome<()>) -> Outcome<()> {
    let folders = fs::read_dir(state).map_err(|error| wrong(state, error))?.flatten();
    let is_store = |folder: &fs::DirEntry| {
        ["format", "records.tally"].iter().any(|own| folder.path().join(own).is_file())
    };
    let folders = folders.filter(is_store);
    let open = |folder: fs::DirEntry| {
        Ok((folder.file_name().to_string_lossy().into_owned(), Store::own(folder.path())?))
    };
    for (name, store) in folders.map(open).collect::<Outcome<Vec<_>>>()? {
        for entry in store.scan("") {
            let (key, record) = entry?;
            unpack(&record).ok_or_else(|| store.damaged(&key))?;
            write(Item::Entry { store: name.clone(), key: key.to_vec(), record: record.to_vec() })?;
        }
        let is_saved = |entry: &walkdir::DirEntry| {
            entry.depth() != 1
                || !UNSAVED.iter().any(|own| entry.path().file_stem() == Some(own.as_ref()))
        };
        for entry in walkdir::WalkDir::new(store.root()).into_iter().filter_entry(is_saved) {
            let entry = entry.map_err(at(store.root()))?;
            if !entry.file_type().is_file() {
                continue;
            }
            let inside = entry.path().strip_prefix(store.root()).map_err(at(entry.path()))?;
            let path: Vec<String> = inside.iter().map(|one| one.to_string_lossy().into()).collect();
            let (mut file, mut is_full) =
                (File::open(entry.path()).map_err(at(entry.path()))?, true);
            while is_full {
                let mut bytes = Vec::new();
                let read = Read::by_ref(&mut file).take(PART).read_to_end(&mut bytes);
                is_full = read.map_err(at(entry.path()))? as u64 == PART;
                write(Item::Part { store: name.clone(), path: path.clone(), bytes })?;
            }
        }
    }
    Ok(())
}

/// A path below a folder, whatever the names are.
fn below<'n>(folder: &Path, names: impl IntoIterator<Item = &'n String>) -> Outcome<PathBuf> {
    let path: PathBuf = names.into_iter().collect();
    match path.components().all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(folder.join(path)),
        false => Err(wrong(&path, "a backup may not name this")),
    }
}

/// Moves stores from a folder into the one above it, once their files are safe.
fn move_up(staged: &Path, names: &[String]) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(staged) {
        let entry = entry?;
        if entry.file_type().is_file() {
            File::options().write(true).open(entry.path())?.sync_data()?;
        }
    }
    names.iter().try_for_each(|name| fs::rename(staged.join(name), staged.with_file_name(name)))?;
    sync_name(staged);
    Ok(())
}

/// Gives the names of the stores, each of which also gets the record `mark`.
fn copy_in(
    state: &Path,
    items: impl Iterator<Item = Outcome<Item>>,
    mark: (&str, &[u8]),
) -> Outcome<Vec<String>> {
    let mut stores: HashMap<String, Store> = HashMap::new();
    let mut open = |name: String| {
        if !stores.contains_key(&name) {
            stores.insert(name.clone(), Store::own(below(state, [&name])?)?);
        }
        Outcome::Ok(stores[&name].clone())
    };
    for item in items {
        match item? {
            Item::Entry { store, key, record } => {
                open(store)?.set_record(&key, Some(record)).map(drop)?
            }
            // A store is made with this file.
            Item::Part { path, .. } if path == [".gitignore"] => {}
            Item::Part { store, path, bytes } => {
                let path = below(open(store)?.root(), &path)?;
                make_folder(path.parent().unwrap_or(state))
                    .and_then(|()| File::options().create(true).append(true).open(&path))
                    .and_then(|mut file| file.write_all(&bytes))
                    .map_err(at(&path))?;
            }
            _ => return Err(ServiceError::input("this is no backup of a folder")),
        }
    }
    for store in stores.values() {
        store.set_content(mark.0, Some(mark.1), Some(FOR_EVER))?;
        store.database().map(|database| database.flush_now()).transpose()?;
    }
    Ok(stores.into_keys().collect())
}
