//! [`Journal`]: a session's events, one JSON object on each line, after a line with the format.
//!
//! It is a plain file so that `soapstone report` can read a run that another process is still
//! writing, or that crashed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Event;

use crate::{Run, StoreError, Stored, at};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    journal: u32,
}

pub struct Journal {
    out: BufWriter<File>,
    path: PathBuf,
    /// Locked for as long as the session goes on.
    _going: File,
}

impl Journal {
    /// Adds an event. It is only safe from a crash of this process after [`flush`](Self::flush).
    pub fn append(&mut self, event: &Event) -> Stored<()> {
        self.line(event)
    }

    fn line(&mut self, value: &impl Serialize) -> Stored<()> {
        serde_json::to_writer(&mut self.out, value).map_err(at(&self.path))?;
        self.out.write_all(b"\n").map_err(at(&self.path))
    }

    pub fn flush(&mut self) -> Stored<()> {
        self.out.flush().map_err(at(&self.path))
    }
}

impl Run {
    pub fn start_journal(&self) -> Stored<Journal> {
        let path = self.journal_path();
        fs::create_dir_all(&self.folder).map_err(at(&self.folder))?;
        let file = File::create_new(&path).map_err(at(&path))?;
        let going = File::create(self.lock_path()).and_then(|going| going.lock().map(|()| going));
        let (out, _going) = (BufWriter::with_capacity(1 << 16, file), going.map_err(at(&path))?);
        let mut journal = Journal { out, path, _going };
        journal.line(&Header { journal: FORMAT })?;
        Ok(journal)
    }

    /// The events so far. A last line that a crash cut short is left out.
    pub fn events(&self) -> Stored<impl Iterator<Item = Stored<Event>> + use<>> {
        let path = self.journal_path();
        let mut reader = BufReader::with_capacity(1 << 16, File::open(&path).map_err(at(&path))?);
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map_err(at(&path))?;
        let Header { journal } =
            serde_json::from_slice(&line).map_err(|_| at(&path)("this is not a journal"))?;
        if journal > FORMAT {
            return Err(StoreError {
                path,
                cause: format!("its format, {journal}, needs a newer Soapstone"),
            });
        }
        Ok(std::iter::from_fn(move || {
            line.clear();
            match reader.read_until(b'\n', &mut line) {
                Ok(_) => {
                    line.ends_with(b"\n").then(|| serde_json::from_slice(&line).map_err(at(&path)))
                }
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
    fn a_journal_that_a_crash_cut_short_still_reads() {
        let folder = tempfile::tempdir().unwrap();
        let run = Store::create(folder.path()).unwrap().run(Uuid::now_v7());
        let event = Event::Planned { cycle: 1, samples: vec![3] };
        let mut journal = run.start_journal().unwrap();
        journal.append(&event).unwrap();
        journal.out.write_all(br#"{"event":"jud"#).unwrap();
        journal.flush().unwrap();
        assert_eq!(run.events().unwrap().collect::<Stored<Vec<_>>>().unwrap(), [event]);
    }

    #[test]
    fn old_runs_are_removed_unless_they_are_still_going() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let sessions = [(); 3].map(|()| Uuid::now_v7());
        let [_going, over, newest] =
            sessions.map(|session| store.run(session).start_journal().unwrap());
        drop((over, newest));
        store.keep_newest(1).unwrap();
        assert_eq!(store.sessions(), [sessions[0], sessions[2]]);
    }
}
