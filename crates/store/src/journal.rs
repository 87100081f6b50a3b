//! [`Journal`]: a session's events, one JSON object on each line, after a line with the format.
//!
//! It is a plain file so that `soapstone report` can read a run that another process is still
//! writing, or that crashed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use soapstone_protocol::{Event, Locator};

use crate::run::read_part;
use crate::{Run, StoreError, Stored, at, make_folder, read_line, write_line, write_whole};

const FORMAT: u32 = 1;
/// How much waits before it is written unasked.
const BUFFER: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Header {
    journal: u32,
}

pub struct Journal {
    file: File,
    /// What a full disk has refused stays here, so that no line is ever joined to half of another.
    pending: Vec<u8>,
    path: PathBuf,
    /// Its size when it was opened.
    size: u64,
    /// Locked for as long as the session goes on.
    _going: File,
}

impl Journal {
    /// Adds an event. It is only safe from a crash of this process after [`flush`](Self::flush).
    pub fn append(&mut self, event: &Event) -> Stored<()> {
        self.line(event)
    }

    fn line(&mut self, value: &impl Serialize) -> Stored<()> {
        write_line(value, &mut self.pending).map_err(at(&self.path))?;
        if self.pending.len() < BUFFER { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Stored<()> {
        while !self.pending.is_empty() {
            match self.file.write(&self.pending) {
                Ok(0) => return Err(at(&self.path)(ErrorKind::WriteZero)),
                Ok(written) => drop(self.pending.drain(..written)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(at(&self.path)(error)),
            }
        }
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.flush().ok();
    }
}

/// The blobs that some lines of a journal name, each once.
pub fn blobs_named(lines: &[u8]) -> Vec<Locator> {
    // Few lines name one, and the others need no parsing.
    let (lines, mut names) = (String::from_utf8_lossy(lines), Vec::new());
    for line in lines.lines().filter(|line| line.contains(r#""blob":""#)) {
        if let Ok(event) = serde_json::from_str::<Event>(line) {
            names.extend(event.blobs().cloned());
        }
    }
    names.sort_by(|one: &Locator, other| one.0.cmp(&other.0));
    names.dedup();
    names
}

pub struct Mirror(Journal);

impl Mirror {
    pub fn size(&self) -> u64 {
        self.0.size
    }

    pub fn clear(&mut self) -> Stored<()> {
        self.0.size = 0;
        self.0.pending.clear();
        self.0.file.rewind().and_then(|()| self.0.file.set_len(0)).map_err(at(&self.0.path))
    }

    pub fn extend(&mut self, lines: &[u8]) -> Stored<()> {
        self.0.size += lines.len() as u64;
        self.0.pending.extend(lines);
        self.0.flush()
    }
}

impl Run {
    /// Opens the journal to add to it, without a last line that a crash cut short.
    fn open_journal(&self) -> Stored<Journal> {
        let path = self.journal_path();
        let opened = make_folder(&self.folder).and_then(|()| {
            let going = File::create(self.lock_path())?;
            going.try_lock()?;
            let mut file =
                File::options().create(true).truncate(false).read(true).write(true).open(&path)?;
            let (mut whole, mut line, mut reader) = (0, Vec::new(), BufReader::new(&file));
            while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                whole += std::mem::take(&mut line).len() as u64;
            }
            file.set_len(whole)?;
            file.seek(SeekFrom::End(0))?;
            Ok((file, going, whole))
        });
        let (file, _going, size) = opened.map_err(at(&path))?;
        Ok(Journal { file, pending: Vec::new(), path, size, _going })
    }

    /// Starts the journal, or goes on with it.
    pub fn journal(&self) -> Stored<Journal> {
        let is_new = !self.folder.exists();
        let started = self.open_journal().and_then(|mut journal| {
            if journal.size == 0 {
                journal.line(&Header { journal: FORMAT }).and_then(|()| journal.flush())?;
            }
            Ok(journal)
        });
        if started.is_err() && is_new {
            // It would pass for the latest run.
            self.remove_if_over().ok();
        }
        started
    }

    /// The journal, for copying another service's into it.
    pub fn mirror(&self) -> Stored<Mirror> {
        self.open_journal().map(Mirror)
    }

    pub(crate) fn journal_size(&self) -> u64 {
        fs::metadata(self.journal_path()).map_or(0, |found| found.len())
    }

    pub(crate) fn replace_journal(&self, lines: &[u8]) -> Stored<()> {
        Ok(write_whole(&self.journal_path(), lines)?)
    }

    /// Adds to a copy what it lacks of some lines, which begin at the offset `from`.
    pub(crate) fn extend_journal(&self, from: u64, lines: &[u8]) -> Stored<()> {
        let (path, known) = (self.journal_path(), self.journal_size().checked_sub(from));
        let new = known.and_then(|known| lines.get(known as usize..)).filter(|new| !new.is_empty());
        let Some(new) = new else { return Ok(()) };
        fs::create_dir_all(&self.folder)
            .and_then(|()| File::options().create(true).append(true).open(&path)?.write_all(new))
            .map_err(at(&path))
    }

    /// Whole lines of the journal from an offset: about `most` bytes, or one line if that is longer.
    pub fn journal_lines(&self, from: u64, most: u64) -> Vec<u8> {
        let mut lines = read_part(&self.journal_path(), from, most).unwrap_or_default();
        match lines.iter().rposition(|&byte| byte == b'\n') {
            None if lines.len() as u64 == most => return self.journal_lines(from, 2 * most),
            end => lines.truncate(end.map_or(0, |end| end + 1)),
        }
        lines
    }

    /// The events so far. A last line that a crash cut short is left out.
    pub fn events(&self) -> Stored<impl Iterator<Item = Stored<Event>> + use<>> {
        let path = self.journal_path();
        let mut reader = BufReader::with_capacity(1 << 16, File::open(&path).map_err(at(&path))?);
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map_err(at(&path))?;
        let Header { journal } = read_line(&line)
            .map_err(|_| at(&path)("this journal is damaged: it has no first line"))?;
        if journal > FORMAT {
            return Err(StoreError {
                path,
                cause: format!("its format, {journal}, needs a newer Soapstone"),
            });
        }
        let mut number = 1;
        Ok(std::iter::from_fn(move || {
            line.clear();
            number += 1;
            let damaged = |cause| at(&path)(format!("line {number} is damaged: {cause}"));
            match reader.read_until(b'\n', &mut line) {
                Ok(_) => line.ends_with(b"\n").then(|| read_line(&line).map_err(damaged)),
                Err(error) => Some(Err(at(&path)(error))),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use soapstone_protocol::Uuid;

    use super::*;
    use crate::Store;

    #[test]
    fn a_journal_that_a_crash_cut_short_still_reads_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let run = Store::create(folder.path()).unwrap().run(Uuid::now_v7());
        let event = Event::Planned { cycle: 1, lane: 0, samples: vec![3], reasons: Vec::new() };
        let mut journal = run.journal().unwrap();
        journal.append(&event).unwrap();
        journal.pending.extend(br#"{"event":"jud"#);
        journal.flush().unwrap();
        let events = || run.events().unwrap().collect::<Stored<Vec<_>>>().unwrap();
        assert_eq!(events(), std::slice::from_ref(&event));
        drop(journal);
        let mut journal = run.journal().unwrap();
        journal.append(&event).and_then(|()| journal.flush()).unwrap();
        assert_eq!(events(), [event.clone(), event]);
    }

    #[test]
    fn old_runs_are_removed_unless_they_are_still_going() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let sessions = [(); 3].map(|()| Uuid::now_v7());
        let [_going, over, newest] = sessions.map(|session| store.run(session).journal().unwrap());
        drop((over, newest));
        store.keep_newest(1).unwrap();
        assert_eq!(store.sessions(), [sessions[0], sessions[2]]);
    }
}
