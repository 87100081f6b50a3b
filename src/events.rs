//! `run --events`: a session as JSON lines, for a program that starts the run and follows it.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use clap::Args;
use soapstone_protocol::Event;
use soapstone_store::Unwritten;
use tokio::sync::oneshot;

use crate::exit::{Trouble, say};
use crate::shared::ReportFiles;

#[derive(Args)]
pub(crate) struct EventArgs {
    /// Write each event as a line of JSON while the run goes on; `-` is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) events: Option<PathBuf>,
    /// Stop as on Ctrl-C when standard input is closed
    #[arg(long)]
    stop_on_eof: bool,
}

impl EventArgs {
    fn takes_stdout(&self) -> bool {
        self.events.as_deref() == Some(Path::new("-"))
    }

    /// Where to write what is meant for people.
    pub(crate) fn human(&self) -> Box<dyn Write> {
        match self.takes_stdout() {
            true => Box::new(anstream::stderr()),
            false => Box::new(crate::output::styled()),
        }
    }

    pub(crate) fn open(&self, reports: &mut ReportFiles) -> Result<EventLines, Trouble> {
        let out: Box<dyn Write + Send> = match &self.events {
            None => return Ok(EventLines(None)),
            Some(_) if self.takes_stdout() => Box::new(crate::output::strict()),
            Some(path) => Box::new(reports.stream(path)?),
        };
        let ((lines, queue), (done, written)) = (mpsc::channel(), oneshot::channel());
        let path = self.events.clone().unwrap_or_default();
        let write = move || write_lines(queue, BufWriter::new(out)).map_err(Unwritten::at(&path));
        thread::Builder::new().spawn(move || done.send(write()))?;
        Ok(EventLines(Some((lines, written))))
    }

    /// Ends when whoever started the run has hung up. On Windows, they have no signal to send.
    pub(crate) fn hang_up(&self) -> impl Future<Output = ()> + use<> {
        let (open, closed) = oneshot::channel();
        if self.stop_on_eof {
            thread::spawn(move || open.send(io::copy(&mut io::stdin(), &mut io::sink())));
        }
        async {
            if closed.await.is_err() {
                std::future::pending().await
            }
        }
    }
}

/// A thread of its own writes the lines, so that a slow reader never holds up the wires.
pub(crate) struct EventLines(Option<(Sender<String>, Written)>);

type Written = oneshot::Receiver<Result<(), Unwritten>>;

impl EventLines {
    pub(crate) fn write(&self, event: &Event) {
        if let Some((lines, _)) = &self.0
            && let Ok(json) = serde_json::to_string(event)
        {
            // If the thread has given up, `close` says why.
            lines.send(json).ok();
        }
    }

    /// Gives whether all were written. Whoever closed the pipe has read all that they wanted.
    pub(crate) async fn close(self) -> bool {
        let Some((lines, written)) = self.0 else { return true };
        drop(lines);
        match written.await {
            Ok(Err(Unwritten { path, cause })) if cause.kind() != io::ErrorKind::BrokenPipe => {
                say(&format!("error: cannot write the events to {}: {cause}", path.display()));
                false
            }
            written => written.is_ok(),
        }
    }
}

fn write_lines(queue: Receiver<String>, mut out: impl Write) -> io::Result<()> {
    for first in &queue {
        for json in std::iter::once(first).chain(queue.try_iter()) {
            out.write_all(ascii_line(&json).as_bytes())?;
        }
        out.flush()?;
    }
    Ok(())
}

/// JSON may hold characters that a terminal acts on, or that some readers take for a line's end.
fn ascii_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(plain @ ..0x7f) => line.push(plain.into()),
            _ => line += &format!("\\u{unit:04x}"),
        }
    }
    line + "\n"
}
