//! Runs a stage's command, and ends all its processes on an interrupt or a timeout.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use soapstone_process::Group;

use crate::{Interrupts, TICK};

/// How long processes have to tidy up before they are killed.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) enum End {
    Exited(ExitStatus, Duration),
    TimedOut,
    Interrupted,
}

pub(crate) fn run(
    command: &mut Command,
    timeout: Option<Duration>,
    interrupts: &Interrupts,
) -> io::Result<End> {
    let started = Instant::now();
    let mut child = Group::prepare(command).stdin(Stdio::null()).spawn()?;
    let (leader, (sender, ended)) = (child.id(), mpsc::channel());
    // A thread waits, so that the time is exact.
    std::thread::spawn(move || sender.send(child.wait().map(|code| (code, started.elapsed()))));
    let group = Group::of(leader);
    let end = loop {
        match ended.recv_timeout(TICK) {
            _ if interrupts.count() > 0 => break End::Interrupted,
            Ok(waited) => {
                group.release();
                return waited.map(|(status, time)| End::Exited(status, time));
            }
            Err(_) if timeout.is_some_and(|most| started.elapsed() > most) => break End::TimedOut,
            Err(_) => {}
        }
    };
    let (asked, seen) = (Instant::now(), interrupts.count());
    let mut is_left = group.signal("TERM");
    while is_left && asked.elapsed() < GRACE && interrupts.count() == seen {
        std::thread::sleep(TICK);
        is_left = group.signal("0");
    }
    if !is_left {
        group.release();
    }
    Ok(end)
}
