//! [`Process`]: a user's command with its children, and the bounded [`Log`] of what they print.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use soapstone_process::Group;
use soapstone_source::locked;

/// How much of the start and of the end of a command's output is kept.
const HEAD: usize = 16 << 10;
const TAIL: usize = 112 << 10;
/// How long a command has to end by itself, once it is told to.
const GRACE: Duration = Duration::from_secs(2);
/// How long output is waited for that a process outside the group keeps open.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Log {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Log {
    fn add(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    fn text(&self) -> String {
        let gap = (self.left_out > 0).then(|| format!("\n[{} bytes left out]\n", self.left_out));
        let all = self.head.iter().chain(gap.iter().flat_map(String::as_bytes)).chain(&self.tail);
        String::from_utf8_lossy(&all.copied().collect::<Vec<_>>()).into_owned()
    }
}

/// Tells a worker's threads to give up what they are doing.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Asks `look` ever less often until it has an answer. `None` if the time is up first.
    pub fn poll<T>(
        &self,
        within: Duration,
        mut look: impl FnMut() -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        let started = Instant::now();
        loop {
            if self.0.load(Ordering::Relaxed) {
                return Err(io::Error::other("the worker was stopped"));
            }
            match look()? {
                None if started.elapsed() < within => thread::sleep(
                    (started.elapsed() / 8)
                        .clamp(Duration::from_micros(500), Duration::from_millis(100)),
                ),
                answer => return Ok(answer),
            }
        }
    }
}

/// It is stopped with its children when this is dropped.
pub struct Process {
    child: Child,
    group: Option<Group>,
    log: Arc<Mutex<Log>>,
    /// Closes when the output does.
    read: mpsc::Receiver<()>,
}

impl Process {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (mut output, input) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        let child = Group::prepare(&mut command).spawn().map_err(|error| {
            io::Error::other(format!("{} cannot be run: {error}", command.get_program().display()))
        })?;
        let (log, (reading, read)) = (Arc::<Mutex<Log>>::default(), mpsc::channel());
        let process = Self { group: Some(Group::of(child.id())), child, log: log.clone(), read };
        thread::Builder::new().spawn(move || {
            let (_reading, mut bytes) = (reading, vec![0; 1 << 16]);
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                locked(&log).add(&bytes[..count]);
            }
        })?;
        Ok(process)
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Stops whatever still runs, and gives what was printed.
    pub fn finish(mut self) -> String {
        self.stop();
        self.read.recv_timeout(DRAIN).ok();
        locked(&self.log).text()
    }

    fn stop(&mut self) {
        let Some(group) = self.group.take() else { return };
        if cfg!(unix) && matches!(self.status(), Ok(None)) && group.signal("TERM") {
            Cancel::default().poll(GRACE, || self.status()).ok();
        }
        drop(group);
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_start_and_its_end() {
        let mut log = Log::default();
        log.add(b"first");
        (0..100).for_each(|_| log.add(&[b'.'; 10_000]));
        log.add(b"last");
        let (text, gap) = (log.text(), 1_000_009 - HEAD - TAIL);
        assert!(text.starts_with("first") && text.ends_with("last"));
        assert!(text.contains(&format!("[{gap} bytes left out]")) && text.len() < HEAD + TAIL + 50);
    }
}
