//! Runs a stage's command, and ends all its processes on an interrupt or a timeout.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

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
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let started = Instant::now();
    let mut child = command.stdin(Stdio::null()).spawn()?;
    let (group, (sender, ended)) = (child.id(), mpsc::channel());
    // A thread waits, so that the time is exact.
    std::thread::spawn(move || sender.send(child.wait().map(|code| (code, started.elapsed()))));
    let end = loop {
        match ended.recv_timeout(TICK) {
            _ if interrupts.count() > 0 => break End::Interrupted,
            Ok(waited) => return waited.map(|(status, time)| End::Exited(status, time)),
            Err(_) if timeout.is_some_and(|most| started.elapsed() > most) => break End::TimedOut,
            Err(_) => {}
        }
    };
    let (asked, seen) = (Instant::now(), interrupts.count());
    let mut is_left = signal(group, "TERM");
    while is_left && asked.elapsed() < GRACE && interrupts.count() == seen {
        std::thread::sleep(TICK);
        is_left = signal(group, "0");
    }
    if is_left {
        signal(group, "KILL");
    }
    Ok(end)
}

/// Gives whether any process of the group was there.
fn signal(group: u32, name: &str) -> bool {
    let (program, words) = match name {
        _ if cfg!(unix) => ("sh", ["-c".into(), format!("kill -s {name} -- -{group}")].into()),
        "KILL" => ("taskkill", vec!["/T".into(), "/F".into(), "/PID".into(), group.to_string()]),
        // On Windows, Ctrl-C has reached every process of the console already.
        _ => {
            let list = Command::new("tasklist").args(["/FI", &format!("PID eq {group}")]).output();
            return list.is_ok_and(|list| {
                String::from_utf8_lossy(&list.stdout).contains(&format!(" {group} "))
            });
        }
    };
    Command::new(program).args(words).output().is_ok_and(|output| output.status.success())
}
