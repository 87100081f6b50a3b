//! Users' commands: the system's [`shell`], and a [`Group`] of all the processes that one starts.

use std::process::{Child, Command, Stdio};

#[cfg(not(windows))]
pub fn shell(lines: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", lines]);
    shell
}

/// `!NAME!` in it is a variable that is read as text.
#[cfg(windows)]
pub fn shell(lines: &str) -> Command {
    use std::os::windows::process::CommandExt;

    // It would run the first line alone, and take away the quotes of one that starts with a quote.
    let lines: Vec<&str> = lines.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut shell = Command::new("cmd");
    shell.args(["/D", "/S", "/V:ON", "/C"]).raw_arg(format!("\"{}\"", lines.join("&& ")));
    shell
}

/// They are killed when this is dropped, unless it was released.
pub struct Group {
    leader: u32,
    /// The terminal's Ctrl-C does not reach the group. So this kills it if we die first.
    guard: Option<Child>,
    is_released: bool,
}

impl Group {
    /// Makes the command lead a group, once it is started.
    pub fn prepare(command: &mut Command) -> &mut Command {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        command
    }

    /// `leader` is the process of a prepared command.
    pub fn of(leader: u32) -> Self {
        let guard = || {
            let mut guard = kill(leader, "read -r never; ", "KILL");
            guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            Self::prepare(&mut guard).spawn().ok()
        };
        Self { leader, guard: cfg!(unix).then(guard).flatten(), is_released: false }
    }

    /// Leaves whatever still runs, such as a server that the command started.
    pub fn release(mut self) {
        self.is_released = true;
    }

    /// Gives whether any of the processes was there.
    pub fn signal(&self, name: &str) -> bool {
        let leader = self.leader;
        let done = match name {
            _ if cfg!(unix) => kill(leader, "", name).output(),
            "KILL" => {
                Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()]).output()
            }
            // On Windows, Ctrl-C has reached every process of the console already.
            _ => {
                let filter = format!("PID eq {leader}");
                return Command::new("tasklist").args(["/FI", &filter]).output().is_ok_and(
                    |list| String::from_utf8_lossy(&list.stdout).contains(&format!(" {leader} ")),
                );
            }
        };
        done.is_ok_and(|done| done.status.success())
    }
}

fn kill(leader: u32, first: &str, signal: &str) -> Command {
    shell(&format!("{first}kill -s {signal} -- -{leader}"))
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_released {
            self.signal("KILL");
        }
        if let Some(guard) = &mut self.guard {
            guard.kill().and_then(|()| guard.wait()).ok();
        }
    }
}
