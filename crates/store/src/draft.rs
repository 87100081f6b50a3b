//! [`Draft`]: the one way to write a file whole or not at all.
//!
//! It is written beside its place and then renamed, so a full disk or a crash never leaves half a
//! file where a good one was.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use soapstone_protocol::{ServiceError, Uuid};

use crate::{StoreError, at};

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Unwritten {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl Unwritten {
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }

    /// Whether the path is at fault, and not the disk.
    pub fn is_wrong_path(&self) -> bool {
        matches!(
            self.cause.kind(),
            ErrorKind::NotFound
                | ErrorKind::AlreadyExists
                | ErrorKind::NotADirectory
                | ErrorKind::IsADirectory
                | ErrorKind::InvalidFilename
                | ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
        )
    }
}

impl From<Unwritten> for StoreError {
    fn from(error: Unwritten) -> Self {
        at(&error.path)(error.cause)
    }
}

/// For a path that a user has named.
impl From<Unwritten> for ServiceError {
    fn from(error: Unwritten) -> Self {
        if error.is_wrong_path() { Self::input(error) } else { Self::of(error) }
    }
}

impl From<Unwritten> for io::Error {
    fn from(error: Unwritten) -> Self {
        Self::new(error.cause.kind(), error)
    }
}

/// A file that is not yet in its place. One that is dropped leaves nothing behind.
pub struct Draft {
    path: PathBuf,
    partial: PathBuf,
    /// `None` once it is closed.
    out: Option<BufWriter<File>>,
    is_synced: bool,
}

/// The folder that holds a file.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Makes a file's name outlive a loss of power. Windows and some file systems have no such call.
pub(crate) fn sync_name(path: &Path) {
    File::open(folder_of(path)).and_then(|folder| folder.sync_all()).ok();
}

/// Names a file that is in a folder's way, of which the system only says "File exists".
pub(crate) fn in_the_way(folder: &Path) -> impl FnOnce(io::Error) -> io::Error {
    |error| match folder.ancestors().find(|it| it.is_file()) {
        Some(file) => {
            let cause = format!("{} is a file, not a folder", file.display());
            io::Error::new(ErrorKind::NotADirectory, cause)
        }
        None => error,
    }
}

/// Makes a folder with those above it.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).map_err(in_the_way(folder))
}

impl Draft {
    /// Makes the folders above it. It has the permissions of the file that it replaces, if any.
    pub fn new(path: &Path) -> Result<Self, Unwritten> {
        Self::with_mode(path, 0o666)
    }

    /// The same, with these Unix permissions for a file that is new.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn with_mode(path: &Path, mode: u32) -> Result<Self, Unwritten> {
        let (folder, mut options) = (folder_of(path), File::options());
        let old = fs::metadata(path).ok().filter(|_| cfg!(unix)).map(|old| old.permissions());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            options.mode(old.as_ref().map_or(mode, |old| old.mode() & 0o777));
        }
        let partial = folder.join(format!(".{}.partial", Uuid::new_v4().simple()));
        let file = options.write(true).create_new(true).open(&partial);
        let file = file.or_else(|_| make_folder(folder).and_then(|()| options.open(&partial)));
        let file = file.map_err(Unwritten::at(path))?;
        // The mask may have taken some away. A file system that has none refuses this.
        old.map(|old| file.set_permissions(old));
        let out = Some(BufWriter::with_capacity(1 << 16, file));
        Ok(Self { path: path.to_owned(), partial, out, is_synced: false })
    }

    /// Also safe from a loss of power, for what cannot be made again. It costs some milliseconds.
    #[must_use]
    pub fn synced(mut self) -> Self {
        self.is_synced = true;
        self
    }

    /// Writes the rest of it and closes it, so that any number can wait for their places.
    pub fn fill(
        mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self, Unwritten> {
        let Some(mut out) = self.out.take() else { return Ok(self) };
        let mut written = write(&mut out).and_then(|()| out.flush());
        if self.is_synced {
            written = written.and_then(|()| out.get_ref().sync_all());
        }
        drop(out);
        written.map_err(Unwritten::at(&self.path)).map(|()| self)
    }

    pub fn holding(self, bytes: &[u8]) -> Result<Self, Unwritten> {
        self.fill(|out| out.write_all(bytes))
    }

    /// Takes the place of whatever file is there.
    pub fn place(self) -> Result<(), Unwritten> {
        let path = self.path.clone();
        self.place_at(&path)
    }

    /// Takes its place unless something has it.
    pub fn place_new(self) -> Result<(), Unwritten> {
        match self.path.symlink_metadata() {
            Ok(_) => {
                let cause = io::Error::new(ErrorKind::AlreadyExists, "it exists already");
                Err(Unwritten::at(&self.path)(cause))
            }
            Err(_) => self.place(),
        }
    }

    /// For a file that is named after its content.
    pub(crate) fn place_at(self, path: &Path) -> Result<(), Unwritten> {
        let mut closed = self.fill(|_| Ok(()))?;
        fs::rename(&closed.partial, path).map_err(Unwritten::at(path))?;
        closed.partial.clear();
        if closed.is_synced {
            sync_name(path);
        }
        Ok(())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.as_mut().map_or(Ok(0), |out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Windows removes no file that is open.
        self.out.take();
        if !self.partial.as_os_str().is_empty() {
            fs::remove_file(&self.partial).ok();
        }
    }
}

/// Writes a file, or leaves the one that is there as it is.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Unwritten> {
    Draft::new(path)?.holding(bytes)?.place()
}

/// Writes files that are not there yet. If the disk has no room for all, none is written.
pub fn write_new<B: AsRef<[u8]>>(
    files: impl IntoIterator<Item = (PathBuf, B)>,
) -> Result<(), Unwritten> {
    let draft = |(path, bytes): (PathBuf, B)| Draft::new(&path)?.holding(bytes.as_ref());
    let drafts: Vec<Draft> = files.into_iter().map(draft).collect::<Result<_, _>>()?;
    drafts.into_iter().try_for_each(Draft::place_new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_fails_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write_whole(&path, b"good").unwrap();
        let half =
            |out: &mut dyn Write| out.write_all(b"ha").and(Err(ErrorKind::StorageFull.into()));
        assert!(Draft::new(&path).unwrap().fill(half).is_err_and(|it| !it.is_wrong_path()));
        assert!(write_new([(path.clone(), "other")]).unwrap_err().is_wrong_path());
        let refused = write_whole(&path.join("inside"), b"").unwrap_err().to_string();
        assert!(refused.ends_with("file is a file, not a folder"), "{refused}");
        assert_eq!(fs::read(&path).unwrap(), b"good");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_file_keeps_its_permissions() {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        Draft::with_mode(&path, 0o600).unwrap().place().unwrap();
        write_whole(&path, b"new").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
