//! [`ReportFile`]: a file that a command was asked to write a report into.
//!
//! It is emptied at once, so that an earlier run's report is never taken for this one's, and a copy
//! of that one stays beside it until this one is whole. It is written in its place, since it may be
//! a pipe, a link, a mounted file, or one that the caller holds open.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use soapstone_store::{Draft, Unwritten, make_folder};

use crate::exit::say;

pub(crate) struct ReportFile {
    pub(crate) path: PathBuf,
    /// Where the earlier report is kept, if there is one.
    pub(crate) earlier: PathBuf,
    file: File,
}

/// Makes or empties a file, with the folders above it.
pub(crate) fn emptied(path: &Path) -> Result<File, Unwritten> {
    let made = path.parent().map_or(Ok(()), make_folder);
    made.and_then(|()| File::create(path)).map_err(Unwritten::at(path))
}

impl ReportFile {
    pub(crate) fn create(path: &Path) -> Result<Self, Unwritten> {
        let name = path.file_name().unwrap_or_default().display();
        let earlier = path.with_file_name(format!(".{name}.earlier"));
        // A copy that is still there is the last report that was whole.
        let is_report = fs::metadata(path).is_ok_and(|old| old.is_file() && old.len() > 0);
        if is_report && path.parent() != Some(Path::new("/dev")) && !earlier.exists() {
            let copy = |out: &mut dyn Write| io::copy(&mut File::open(path)?, out).map(drop);
            match Draft::with_mode(&earlier, 0o600).and_then(|draft| draft.fill(copy)?.place()) {
                // One may be allowed to write the file, and nothing beside it.
                Err(error) if !error.is_wrong_path() => {
                    return Err(Unwritten::at(path)(error.cause));
                }
                _ => {}
            }
        }
        Ok(Self { file: emptied(path)?, path: path.to_owned(), earlier })
    }

    /// For a report that is written bit by bit, and then [concluded](Self::conclude).
    pub(crate) fn writer(&self) -> io::Result<BufWriter<File>> {
        self.file.try_clone().map(|file| BufWriter::with_capacity(1 << 16, file))
    }

    /// Gives whether it was written. If not, that has been said.
    pub(crate) fn fill(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
        let written = self.writer().and_then(|mut out| write(&mut out).and_then(|()| out.flush()));
        self.conclude(written)
    }

    /// The same, for one that has been written. Half a report is taken away again.
    pub(crate) fn conclude(self, written: io::Result<()>) -> bool {
        // A disk on the network may only now say that it is full.
        let is_plain = self.file.metadata().is_ok_and(|found| found.is_file());
        match written.and_then(|()| if is_plain { self.file.sync_data() } else { Ok(()) }) {
            Err(error) if is_plain || error.kind() != io::ErrorKind::BrokenPipe => {
                say(&format!("error: {}", Unwritten::at(&self.path)(error)));
                self.file.set_len(0).ok();
                false
            }
            _ => {
                fs::remove_file(&self.earlier).ok();
                true
            }
        }
    }
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        if self.earlier.exists() {
            say(&format!("note: the earlier report is kept as {}", self.earlier.display()));
        }
    }
}
