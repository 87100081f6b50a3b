//! Carries out one step on a worker's thread: the build, and then the services, the test and the
//! suite. This is the one place that tells an incompatibility from trouble.

use std::fmt::Write;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use humantime::format_duration;
use serde_json::Value;
use soapstone_matrix::{Built, Outcome, Stage};
use soapstone_source::excerpt;
use soapstone_store::Store;

use crate::backend::{Bench, Kept, empty};
use crate::process::{Cancel, Process};
use crate::protocol::{Service, Setting, Step, Suite, Trial, Variables};
use crate::variables::expand;

/// How long a service may take to be ready, unless the step's timeout is shorter.
const STARTING: Duration = Duration::from_secs(120);
/// With these among its last words, a command has failed for want of something on this machine.
const SHORTAGES: [&str; 11] = [
    "no space left on device",
    "disk quota exceeded",
    "cannot allocate memory",
    "too many open files",
    "address already in use",
    "temporary failure in name resolution",
    "could not resolve host",
    // As Windows words them.
    "not enough space on the disk",
    "only one usage of each socket address",
    "no such host is known",
    "is not recognized as an internal or external command",
];
/// The worker's key, and what would send a suite elsewhere.
const WITHHELD: [&str; 5] = [
    "SOAPSTONE_KEY",
    "SOAPSTONE_KEY_FILE",
    "SOAPSTONE_KEYS",
    "SOAPSTONE_SERVER",
    "SOAPSTONE_STATE",
];

/// Where a worker works. All paths are absolute.
#[derive(Debug, Clone)]
pub struct Site {
    /// No other worker uses it.
    pub home: PathBuf,
    /// The matrix file's folder, or the worker's copy of it.
    pub folder: PathBuf,
    pub executable: PathBuf,
}

impl Site {
    pub fn scratch(&self) -> PathBuf {
        self.home.join("scratch")
    }

    pub(crate) fn sources(&self) -> PathBuf {
        self.home.join("source")
    }

    pub fn command(&self, mut command: Command) -> Command {
        WITHHELD.into_iter().fold(&mut command, Command::env_remove).current_dir(&self.folder);
        command
    }
}

pub struct Attempt<'a> {
    pub site: &'a Site,
    pub bench: &'a dyn Bench,
    pub step: &'a Step,
    pub cancel: &'a Cancel,
    pub log: &'a mut String,
}

enum Setback {
    Failed(String),
    /// Ours or the environment's, which says nothing about the versions.
    Trouble(String),
}

type Finding = Result<(), Setback>;

impl From<io::Error> for Setback {
    fn from(error: io::Error) -> Self {
        Self::Trouble(error.to_string())
    }
}

/// A free port on loopback. The UDP port of its number is held, so that no other worker takes it.
fn free_port() -> io::Result<(u16, UdpSocket)> {
    let attempt = |_| {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()?.local_addr().ok()?;
        Some((address.port(), UdpSocket::bind(address).ok()?))
    };
    (0..100).find_map(attempt).ok_or_else(|| io::Error::other("there is no free port"))
}

/// The exit code, with a signal as a shell gives it.
fn code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(-1)
}

fn last_words(output: &str) -> String {
    let line = output.lines().map(str::trim).rfind(|line| !line.is_empty());
    line.map_or(String::new(), |line| format!(": {}", excerpt(line, 200)))
}

/// Why a command that did not end well says nothing about the versions, if that is so.
fn excuse(code: i32, output: &str) -> Option<&'static str> {
    let end = output.lines().rev().take(30).collect::<String>().to_lowercase();
    match code {
        75 | 125 => Some("it says that it could not judge"),
        126 | 127 | 9009 => Some("a program is missing or cannot be run"),
        // Debian's shell gives this code for a script that it cannot open.
        2 if end.starts_with("sh: 0: can") => Some("a script is missing"),
        129 | 130 | 137 | 143 => Some("it was killed from outside"),
        _ => SHORTAGES.into_iter().find(|words| end.contains(words)),
    }
}

impl Attempt<'_> {
    /// If it passes, also gives the prefix as the build left it, before any test could change it.
    pub fn run(&mut self, keeps: bool) -> (Built, Option<Kept>) {
        let (mut built, mut kept, started) = (Built::default(), None, Instant::now());
        let mut finding = self.build().and_then(|()| {
            kept = keeps.then(|| self.bench.save()).transpose()?;
            Ok(())
        });
        (built.build, built.stage) = (started.elapsed().as_secs_f64(), Some(Stage::Build));
        if let Some(trial) = self.step.trial.as_ref().filter(|_| finding.is_ok()) {
            finding = self.trial(trial);
            built.test = Some(started.elapsed().as_secs_f64() - built.build);
            built.stage = Some(Stage::Test);
        }
        match finding {
            Ok(()) => (Built { outcome: Outcome::Passed, stage: None, ..built }, kept),
            // Many programs have other words for it, or none.
            Err(Setback::Failed(cause)) if !Store::at(&self.site.home).has_room() => {
                let message =
                    format!("the disk of {} is full, and {cause}", self.site.home.display());
                (Built { message, ..built }, None)
            }
            Err(Setback::Failed(message)) => {
                (Built { outcome: Outcome::Failed, message, ..built }, None)
            }
            Err(Setback::Trouble(message)) => (Built { message, ..built }, None),
        }
    }

    fn build(&mut self) -> Finding {
        let (step, variables) = (self.step, self.environment(&self.step.setting, Variables::new()));
        empty(&self.site.scratch())?;
        step.build.as_ref().map_or(Ok(()), |build| self.line("the build", build, &variables))
    }

    fn environment(&self, setting: &Setting, ports: Variables) -> Variables {
        let places = ["SOAPSTONE", "SOAPSTONE_PREFIX", "SOAPSTONE_SCRATCH"].map(String::from);
        let mut all = setting.variables.clone();
        all.extend(places.into_iter().zip(self.bench.places()).chain(ports));
        // One that names a port is only set once there are ports.
        let own = setting.env.iter();
        let own = own.filter_map(|(name, value)| Some((name.clone(), expand(value, &all).ok()?)));
        own.chain(all.clone()).collect()
    }

    fn note(&mut self, title: &str, output: &str) {
        writeln!(self.log, "--- {title}\n{}", output.trim_end()).ok();
    }

    /// No status if the time was up.
    fn finish(
        &self,
        command: Command,
        within: Duration,
    ) -> io::Result<(Option<ExitStatus>, String)> {
        let mut process = Process::start(command)?;
        Ok((self.cancel.poll(within, || process.status())?, process.finish()))
    }

    fn line(&mut self, name: &str, line: &str, variables: &Variables) -> Finding {
        let (status, output) =
            self.finish(self.bench.command(line, variables), self.step.timeout)?;
        self.note(&format!("{name} of {}", self.step.label), &output);
        match status {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(self.setback(name, status, &output)),
            None => Err(self.overdue(name)),
        }
    }

    fn overdue(&self, name: &str) -> Setback {
        let timeout = format_duration(self.step.timeout);
        Setback::Failed(format!("{name} did not end within {timeout}, and was stopped"))
    }

    fn setback(&self, name: &str, status: ExitStatus, output: &str) -> Setback {
        let (code, words) = (code(status), last_words(output));
        let gone = || (!self.bench.is_sound()).then_some("its folder or container is gone");
        match excuse(code, output).or_else(gone) {
            Some(excuse) => {
                Setback::Trouble(format!("{name} ended with code {code} ({excuse}){words}"))
            }
            None => Setback::Failed(format!("{name} ended with code {code}{words}")),
        }
    }

    fn trial(&mut self, trial: &Trial) -> Finding {
        let reserved = trial.ports.iter().map(|_| free_port()).collect::<io::Result<Vec<_>>>()?;
        let numbers = reserved.iter().map(|(port, _)| port.to_string());
        let ports: Variables = trial.ports.iter().cloned().zip(numbers).collect();
        let with_ports = |service: Option<&Service>| {
            let own = service.and_then(|service| ports.get(&service.port));
            let own = own.map(|port| ("SOAPSTONE_PORT".to_owned(), port.clone()));
            ports.clone().into_iter().chain(own).collect::<Variables>()
        };
        let (mut started, place) = (Vec::new(), self.log.len());
        let finding = (|| {
            for service in &trial.services {
                let variables = self.environment(&service.setting, with_ports(Some(service)));
                let mut process = Process::start(self.bench.command(&service.start, &variables))?;
                let ready = self.ready(service, &variables, &mut process);
                started.push((service, process));
                ready?;
            }
            let own = trial.services.iter().find(|service| service.is_own);
            let variables = self.environment(&self.step.setting, with_ports(own));
            if let Some(test) = &trial.test {
                self.line("the test", test, &variables)?;
            }
            trial.suite.iter().try_for_each(|suite| self.suite(suite, &variables))
        })();
        started.into_iter().rfold(finding, |finding, (service, process)| {
            self.tear_down(service, process, place).and(finding)
        })
    }

    /// A start command may also leave its service in the background, and end.
    fn ready(&self, service: &Service, variables: &Variables, process: &mut Process) -> Finding {
        let within = self.step.timeout.min(STARTING);
        let port = variables.get(&service.port).and_then(|port| port.parse().ok()).unwrap_or(0);
        let mut last = String::new();
        let is_ready = self.cancel.poll(within, || {
            if process.status()?.is_some_and(|status| !status.success()) {
                return Ok(Some(false));
            }
            let Some(line) = &service.ready else {
                return Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok().map(|_| true));
            };
            let status;
            (status, last) = self.finish(self.bench.command(line, variables), within)?;
            match status.map(code) {
                Some(126 | 127) => {
                    Err(io::Error::other(format!("`ready` cannot be run{}", last_words(&last))))
                }
                code => Ok((code == Some(0)).then_some(true)),
            }
        })?;
        let state = match service.ready {
            _ if is_ready == Some(true) => return Ok(()),
            Some(_) => "ready",
            None => "listening on $SOAPSTONE_PORT",
        };
        let (label, within) = (&service.label, format_duration(within));
        let cause = format!("{label} was not {state} within {within}{}", last_words(&last));
        Err(blame(service, Setback::Failed(cause)))
    }

    /// A service that has died explains whatever else went wrong. The output of any other goes to
    /// `place`, so that the log ends with what failed.
    fn tear_down(&mut self, service: &Service, mut process: Process, place: usize) -> Finding {
        let (status, name) = (process.status()?, format!("the service {}", service.label));
        let output = process.finish();
        let later = status.is_none().then(|| self.log.split_off(place));
        self.note(&name, &output);
        self.log.extend(later);
        match status.filter(|status| !status.success()) {
            Some(status) => Err(blame(service, self.setback(&name, status, &output))),
            None => Ok(()),
        }
    }

    fn suite(&mut self, suite: &Suite, variables: &Variables) -> Finding {
        let state = self.site.scratch().join(".suite");
        let (report, mut run) =
            (state.join("report.json"), self.site.command(Command::new(&self.site.executable)));
        run.envs(variables).env("NO_COLOR", "1").args(["run", "--no-shrink"]);
        run.arg("--state").arg(&state).arg("--json").arg(&report);
        for (name, value) in &suite.defines {
            let value = expand(value, variables).map_err(Setback::Trouble)?;
            run.arg(format!("-D{name}={value}"));
        }
        run.args(&suite.words);
        let (status, output) = self.finish(run, self.step.timeout)?;
        self.note(&format!("the suite of {}", self.step.label), &output);
        let report = std::fs::read(report).unwrap_or_default();
        let found = first_fault(&serde_json::from_slice(&report).unwrap_or_default());
        let first = || excerpt(output.trim().lines().next().unwrap_or_default(), 300);
        match status.map(code) {
            Some(0) => Ok(()),
            Some(1) => Err(Setback::Failed(found.unwrap_or_else(first))),
            Some(_) => Err(Setback::Trouble(format!(
                "the suite could not judge: {}",
                found.unwrap_or_else(first)
            ))),
            None => Err(self.overdue("the suite")),
        }
    }
}

/// A dependency has started before, at its own step. If it does not now, that is not this step's fault.
fn blame(service: &Service, setback: Setback) -> Setback {
    match setback {
        Setback::Failed(cause) if !service.is_own => Setback::Trouble(cause),
        setback => setback,
    }
}

/// The gravest thing that a suite's JSON report holds, in a line.
fn first_fault(report: &Value) -> Option<String> {
    let samples = report["samples"].as_array()?;
    ["fail", "error", "inconclusive"].into_iter().find_map(|verdict| {
        let sample = samples.iter().find(|sample| sample["verdict"] == verdict)?;
        let one =
            sample["interactions"].as_array()?.iter().find(|one| one["verdict"] == verdict)?;
        let text = |value: &Value| excerpt(value.as_str().unwrap_or_default(), 200);
        let what = match &one["mismatches"][0] {
            Value::Null => text(&one["cause"]),
            first => format!(
                "{} is {}, not {}",
                text(&first["path"]),
                text(&first["actual"]),
                text(&first["expected"])
            ),
        };
        let (id, sender) = (text(&sample["id"]), text(&one["component"]));
        Some(format!("the sample {id}, at {sender} {}: {what}", text(&one["type"])))
    })
}
