//! [`Output`]: standard output, which may be closed or full.
//!
//! Neither stops a command half-way, with state left behind. Whoever closed a pipe has read all that
//! they wanted, so the exit code stays what it would have been. Any other loss is said, and is never
//! a pass.

use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use crate::exit::{Exit, say};

/// Why nothing more is written.
static LOSS: OnceLock<ErrorKind> = OnceLock::new();

pub(crate) struct Output<W> {
    out: W,
    is_strict: bool,
}

/// Writing to it never fails.
pub(crate) fn plain() -> Output<io::Stdout> {
    Output { out: io::stdout(), is_strict: false }
}

/// The same, for text with colours, which only a terminal gets.
pub(crate) fn styled() -> Output<anstream::Stdout> {
    Output { out: anstream::stdout(), is_strict: false }
}

/// For a command that has no reason to go on without its reader. Its error has been said already.
pub(crate) fn strict() -> Output<io::Stdout> {
    Output { out: io::stdout(), is_strict: true }
}

impl<W> Output<W> {
    fn attempt(&mut self, write: impl FnOnce(&mut W) -> io::Result<()>) -> io::Result<()> {
        if LOSS.get().is_none() {
            note(write(&mut self.out));
        }
        match self.is_strict && LOSS.get().is_some() {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        }
    }
}

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush)
    }
}

/// Takes in how a write to standard output went.
pub(crate) fn note(written: io::Result<()>) {
    if let Err(error) = written
        && LOSS.set(error.kind()).is_ok()
        && error.kind() != ErrorKind::BrokenPipe
    {
        say(&format!("error: cannot write to standard output: {error}"));
    }
}

/// Writes the rest, and gives the code that the process ends with.
pub(crate) fn close(exit: Exit) -> Exit {
    plain().flush().ok();
    exit.unless_lost(LOSS.get().is_none_or(|kind| *kind == ErrorKind::BrokenPipe))
}

/// For a command that would otherwise go on printing for ever.
pub(crate) fn is_lost() -> bool {
    LOSS.get().is_some()
}
