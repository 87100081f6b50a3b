//! [`Snapshots`]: folders that are kept as differences from each other, and can be restored.
//!
//! A folder becomes a tar stream, which is cut where its content says. So an added or changed file
//! changes only the chunks around it, and the others are stored once for all snapshots. A
//! snapshot's id is the hash of its list of chunks. A list and a chunk are both a piece.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};
use soapstone_protocol::{Locator, Uuid};
use walkdir::WalkDir;

use crate::{Run, Store, Stored, at, locator_of};

const FORMAT: u32 = 1;
/// The least, the usual and the greatest length of a chunk.
const CHUNK: [usize; 3] = [16 << 10, 64 << 10, 256 << 10];
/// A bundle ends with the piece that takes it past this.
const BUNDLE: usize = 8 << 20;

#[derive(Debug, Clone)]
pub struct Snapshots {
    pieces: Run,
}

#[derive(Serialize, Deserialize)]
struct List {
    format: u32,
    length: u64,
    chunks: Vec<Locator>,
}

impl Store {
    pub fn snapshots(&self) -> Snapshots {
        Snapshots::at(self.root().join("snapshots"))
    }
}

impl Snapshots {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { pieces: Run::at(folder) }
    }

    /// Keeps files, folders and links, with their modes and times. Sockets and pipes are left out.
    pub fn capture(&self, folder: &Path) -> Stored<Locator> {
        let list = List { format: FORMAT, length: 0, chunks: Vec::new() };
        let mut archive = tar::Builder::new(Cutter { to: self, pending: Vec::new(), list });
        archive.follow_symlinks(false);
        archive.sparse(false);
        for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
            let entry = entry.map_err(at(folder))?;
            let (path, kind) = (entry.path(), entry.file_type());
            if kind.is_file() || kind.is_dir() || kind.is_symlink() {
                let name = path.strip_prefix(folder).map_err(at(path))?;
                archive.append_path_with_name(path, name).map_err(at(path))?;
            }
        }
        let mut cutter = archive.into_inner().map_err(at(folder))?;
        cutter.cut(1).map_err(at(folder))?;
        self.keep(&serde_json::to_vec(&cutter.list).map_err(at(folder))?)
    }

    /// Fills a folder that is empty or not there. After an error it is as it was.
    pub fn restore(&self, id: &Locator, folder: &Path) -> Stored<()> {
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(at(folder)("this folder is not empty, so nothing is restored into it"));
        }
        let chunks = self.list(id)?.chunks.into_iter();
        let mut stream = Joined { from: self, chunks, current: Cursor::default(), damage: None };
        let partial = folder.with_file_name(format!(".{}.partial", Uuid::new_v4()));
        let restored = fs::create_dir_all(&partial)
            .and_then(|()| tar::Archive::new(&mut stream).unpack(&partial))
            .and_then(|()| {
                // Windows renames nothing onto a folder.
                fs::remove_dir(folder).ok();
                fs::rename(&partial, folder)
            });
        restored.map_err(|error| {
            fs::remove_dir_all(&partial).ok();
            stream.damage.unwrap_or_else(|| at(folder)(error))
        })
    }

    /// The snapshot's list, and then each of its chunks once.
    pub fn pieces(&self, id: &Locator) -> Stored<Vec<Locator>> {
        let mut seen = HashSet::new();
        let all = [id.clone()].into_iter().chain(self.list(id)?.chunks);
        Ok(all.filter(|piece| seen.insert(piece.clone())).collect())
    }

    /// The bytes of its stream, which are about those of the restored folder.
    pub fn length(&self, id: &Locator) -> Stored<u64> {
        self.list(id).map(|list| list.length)
    }

    /// The pieces to ask for next: the list, and once that is here, its chunks.
    pub fn missing(&self, id: &Locator) -> Stored<Vec<Locator>> {
        if !self.has(id) {
            return Ok(vec![id.clone()]);
        }
        Ok(self.pieces(id)?.into_iter().filter(|piece| !self.has(piece)).collect())
    }

    /// The first of these pieces, as many as one message should carry.
    pub fn bundle(&self, pieces: &[Locator]) -> Stored<Vec<u8>> {
        let mut bundle = Vec::new();
        for piece in pieces {
            if bundle.len() >= BUNDLE {
                break;
            }
            let content = self.read(piece)?;
            bundle = postcard::to_extend(&(piece, content.len()), bundle).map_err(self.failed())?;
            bundle.extend(content);
        }
        Ok(bundle)
    }

    /// Stores the pieces of a bundle, and says how many there were.
    pub fn receive(&self, mut bundle: &[u8]) -> Stored<usize> {
        let mut count = 0;
        while !bundle.is_empty() {
            let (piece, content);
            (piece, (content, bundle)) = postcard::take_from_bytes::<(Locator, usize)>(bundle)
                .ok()
                .and_then(|((piece, length), rest)| Some((piece, rest.split_at_checked(length)?)))
                .ok_or_else(|| self.failed()("a bundle is damaged: it is cut short"))?;
            if locator_of(content) != piece {
                let name: String = piece.0.escape_default().take(32).collect();
                return Err(self.failed()(format!("the piece {name} arrived damaged")));
            }
            self.keep(content)?;
            let file = fs::File::options().append(true).open(self.path(&piece)?);
            file.and_then(|file| file.sync_data()).map_err(self.failed())?;
            count += 1;
        }
        Ok(count)
    }

    /// The bytes that all snapshots take together.
    pub fn size(&self) -> u64 {
        self.pieces.size()
    }

    /// Removes every piece that these snapshots do not need, and so also those of one that is
    /// still being captured or received.
    pub fn keep_only(&self, ids: &[Locator]) -> Stored<()> {
        let mut needed = HashSet::new();
        for id in ids.iter().filter(|id| self.has(id)) {
            needed.extend(self.pieces(id)?.into_iter().map(|piece| piece.0));
        }
        let files = fs::read_dir(&self.pieces.folder).into_iter().flatten().flatten();
        files
            .filter(|file| !needed.contains(&*file.file_name().to_string_lossy()))
            .try_for_each(|file| fs::remove_file(file.path()).map_err(at(&file.path())))
    }

    fn failed<E: ToString>(&self) -> impl FnOnce(E) -> crate::StoreError {
        at(&self.pieces.folder)
    }

    fn path(&self, piece: &Locator) -> Stored<PathBuf> {
        self.pieces.blob_path(piece)
    }

    fn has(&self, piece: &Locator) -> bool {
        self.path(piece).is_ok_and(|path| path.exists())
    }

    fn keep(&self, content: &[u8]) -> Stored<Locator> {
        let piece = locator_of(content);
        if self.has(&piece) { Ok(piece) } else { self.pieces.put_bytes(content) }
    }

    /// A damaged piece is missing from then on, and can be fetched or captured again.
    fn read(&self, piece: &Locator) -> Stored<Vec<u8>> {
        if !self.path(piece)?.exists() {
            return Err(self.failed()(format!("the piece {piece} is missing")));
        }
        self.pieces.read(piece).map_err(|error| match &*error.cause {
            crate::run::DAMAGED => {
                fs::remove_file(crate::damaged_name(&error.path)).ok();
                self.failed()(format!("the piece {piece} is damaged"))
            }
            _ => error,
        })
    }

    fn list(&self, id: &Locator) -> Stored<List> {
        let no_list = |_| self.failed()(format!("{id} is not a snapshot"));
        let list: serde_json::Value = serde_json::from_slice(&self.read(id)?).map_err(no_list)?;
        if list["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(self.failed()(format!("the snapshot {id} needs a newer Soapstone")));
        }
        serde_json::from_value(list).map_err(no_list)
    }
}

/// Cuts what is written to it into chunks, and stores them.
struct Cutter<'s> {
    to: &'s Snapshots,
    pending: Vec<u8>,
    list: List,
}

impl Cutter<'_> {
    /// Cuts for as long as so many bytes are pending.
    fn cut(&mut self, least: usize) -> io::Result<()> {
        let (cutter, mut start) = (FastCDC::new(&self.pending, CHUNK[0], CHUNK[1], CHUNK[2]), 0);
        while self.pending.len() - start >= least {
            let (_, end) = cutter.cut(start, self.pending.len() - start);
            let chunk = self.to.keep(&self.pending[start..end]).map_err(io::Error::other)?;
            self.list.chunks.push(chunk);
            start = end;
        }
        self.list.length += start as u64;
        self.pending.drain(..start);
        Ok(())
    }
}

impl Write for Cutter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        // A cut depends only on the content if a whole chunk can be seen ahead of it.
        if self.pending.len() >= 8 * CHUNK[2] {
            self.cut(CHUNK[2])?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The chunks of a snapshot, one after the other.
struct Joined<'s> {
    from: &'s Snapshots,
    chunks: std::vec::IntoIter<Locator>,
    current: Cursor<Vec<u8>>,
    /// Kept here, since the archive's reader buries an error under its own.
    damage: Option<crate::StoreError>,
}

impl Read for Joined<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(into)?;
            if count > 0 || into.is_empty() {
                return Ok(count);
            }
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.current = Cursor::new(self.from.read(&chunk).map_err(|error| {
                self.damage = Some(error);
                io::ErrorKind::InvalidData
            })?);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u8, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    }

    /// A store, and the snapshot of a folder `work` with a large file.
    fn captured() -> (tempfile::TempDir, Snapshots, Locator) {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir_all(top.path().join("work/lib/empty")).unwrap();
        fs::write(top.path().join("work/lib/large"), noise(1, 3 << 20)).unwrap();
        let snapshots = Snapshots::at(top.path().join("first"));
        let id = snapshots.capture(&top.path().join("work")).unwrap();
        (top, snapshots, id)
    }

    fn fetch(from: &Snapshots, to: &Snapshots, id: &Locator) -> usize {
        let next = || Some(to.missing(id).unwrap()).filter(|pieces| !pieces.is_empty());
        let bundles = std::iter::from_fn(next).map(|pieces| from.bundle(&pieces).unwrap());
        bundles.map(|bundle| to.receive(&bundle).map(|_| bundle.len()).unwrap()).sum()
    }

    #[test]
    fn only_the_difference_is_stored_and_sent() {
        let (top, first, old) = captured();
        let (before, second) = (first.size(), Snapshots::at(top.path().join("second")));
        fs::write(top.path().join("work/added"), noise(2, 10_000)).unwrap();
        let new = first.capture(&top.path().join("work")).unwrap();
        assert!(first.size() - before < 600_000);
        assert!(fetch(&first, &second, &old) > 3 << 20 && fetch(&first, &second, &new) < 600_000);

        second.keep_only(std::slice::from_ref(&new)).unwrap();
        assert_eq!(second.missing(&old).unwrap(), [old]);
        let copy = top.path().join("copy");
        second.restore(&new, &copy).unwrap();
        assert!(fs::read(copy.join("lib/large")).unwrap() == noise(1, 3 << 20));
        assert!(copy.join("lib/empty").is_dir() && copy.join("added").is_file());
        assert!(second.restore(&new, &copy).unwrap_err().cause.contains("not empty"));
    }

    #[test]
    fn damage_is_named_and_restores_nothing() {
        let (top, snapshots, id) = captured();
        let piece = snapshots.pieces(&id).unwrap().remove(5);
        let mut bundle = snapshots.bundle(std::slice::from_ref(&piece)).unwrap();
        assert!(snapshots.receive(&bundle[..100]).unwrap_err().cause.contains("cut short"));
        bundle[100] ^= 1;
        let refused = snapshots.receive(&bundle).unwrap_err().cause;
        assert_eq!(refused, format!("the piece {piece} arrived damaged"));

        fs::write(snapshots.path(&piece).unwrap(), "other").unwrap();
        let refused = snapshots.restore(&id, &top.path().join("copy")).unwrap_err().cause;
        assert_eq!(refused, format!("the piece {piece} is damaged"));
        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 2);
        assert_eq!(snapshots.missing(&id).unwrap(), [piece]);
    }

    #[cfg(unix)]
    #[test]
    fn modes_and_links_are_kept_and_sockets_are_not() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let (top, snapshots, _) = captured();
        let [work, copy] = ["work", "copy"].map(|name| top.path().join(name));
        fs::set_permissions(work.join("lib/large"), fs::Permissions::from_mode(0o750)).unwrap();
        symlink("../nowhere", work.join("link")).unwrap();
        let _socket = std::os::unix::net::UnixListener::bind(work.join("socket")).unwrap();
        snapshots.restore(&snapshots.capture(&work).unwrap(), &copy).unwrap();
        let mode = copy.join("lib/large").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o750);
        assert_eq!(fs::read_link(copy.join("link")).unwrap(), Path::new("../nowhere"));
        assert!(!copy.join("socket").exists());
    }
}
