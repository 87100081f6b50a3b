//! [`Desk`]: where a reader types one page's commands. It is like a fresh clone, but every port is
//! a free one and every host is this machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use regex::{Captures, Regex};
use soapstone_bank::Reserved;
use tempfile::TempDir;

use super::page::root;
use crate::support::{Message, Server};

/// The variable that names the folder of the fixtures. An example has them only if it copies them.
pub(super) const STAGE: &str = "STAGE";
/// The parts of a clone that examples use, and where each fixture goes.
const COPIES: [(&str, &str); 5] = [
    ("examples", "clone/examples"),
    ("crates/matrix/models", "clone/crates/matrix/models"),
    ("tests/fixtures", "stage"),
    ("tests/fixtures/manual", "stage"),
    ("examples/bank/wsdl", "stage"),
];
/// `demo --serve` has its ports built in.
const BANK: &str = "--serve --service atm=8101 --service gate=8102 --service accounts=8103 \
    --provider gate=127.0.0.1:9102 --provider accounts=127.0.0.1:9103 --provider swift=127.0.0.1:9104";
/// How long output may take to show. Only a page that is wrong takes it all.
const PATIENCE: Duration = Duration::from_secs(60);

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).unwrap()
}

static PORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(4222|8088|810\d|87\d\d|910\d)\b"));
static HOST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(https?|nats)://[a-z][\w.-]*(:\d+)?([/\s'"]|$)"#));
static LENGTH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(--duration|--explore) \w+"));
static EXIT: LazyLock<Regex> = LazyLock::new(|| pattern(r" # [ -~]*\bexits (\d)"));

/// A command that was entered, and the file that has all that it prints.
struct Entered {
    command: String,
    child: Child,
    output: PathBuf,
}

pub(super) struct Desk {
    folder: TempDir,
    /// By the port that the page shows.
    ports: BTreeMap<String, Reserved>,
    /// The proxy, which gets any request that is not for loopback.
    outside: Server,
    /// The `cd` and `export` commands so far, since each command has a shell of its own.
    settings: String,
    jobs: Vec<Entered>,
    /// The output of the last command, and whether more may come.
    last: (PathBuf, bool),
    count: usize,
    /// The text of the files that the page has given.
    given: String,
    /// Those that neither a command nor one of them has named.
    unread: Vec<String>,
}

impl Drop for Desk {
    fn drop(&mut self) {
        while let Some(job) = self.jobs.pop() {
            self.stop(job).ok();
        }
    }
}

impl Desk {
    pub(super) fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            ports: BTreeMap::new(),
            outside: Server::start(|_| Message::new("").status(502)),
            settings: String::new(),
            jobs: Vec::new(),
            last: Default::default(),
            count: 0,
            given: String::new(),
            unread: Vec::new(),
        }
    }

    /// The files are copied when the first is needed, since many pages have no example.
    fn path(&mut self, name: &str) -> PathBuf {
        let top = self.folder.path().to_owned();
        if !top.join("clone").exists() {
            COPIES.iter().for_each(|(from, to)| copy(&root().join(from), &top.join(to)));
            self.move_projects(&top);
        }
        top.join(name)
    }

    /// Gives the projects and scripts below this folder the ports of this desk.
    fn move_projects(&mut self, folder: &Path) {
        for path in children(folder) {
            match path.extension().and_then(|end| end.to_str()) {
                _ if path.is_dir() => self.move_projects(&path),
                Some("yaml" | "sh" | "composite") => {
                    let text = fs::read_to_string(&path).unwrap();
                    fs::write(&path, self.with_own_ports(&text)).unwrap();
                }
                _ => {}
            }
        }
    }

    fn with_own_ports(&mut self, text: &str) -> String {
        let own = |shown: &Captures<'_>| {
            let reserved = self.ports.entry(shown[0].into());
            reserved.or_insert_with(|| Reserved::any().unwrap()).port.to_string()
        };
        PORT.replace_all(text, own).into()
    }

    /// An address with no port stands for whatever the page has started on 8700.
    fn localised(&mut self, text: &str) -> String {
        let own = |url: &Captures<'_>| {
            let port = url.get(2).map_or(":8700", |port| port.as_str());
            format!("{}://127.0.0.1{port}{}", url[1].replace("https", "http"), &url[3])
        };
        // The URLs in XML are namespaces.
        let text = if text.starts_with('<') { text.into() } else { HOST.replace_all(text, own) };
        let served = format!("{}/srv/", self.folder.path().display());
        self.with_own_ports(&text.replace("0.0.0.0:", "127.0.0.1:")).replace("/srv/", &served)
    }

    pub(super) fn write(&mut self, name: &str, text: &str) -> Result<(), String> {
        self.unread.push(name.into());
        self.given += text;
        self.unread.retain(|name| !self.given.contains(name.as_str()));
        // Only the shell knows which folder the reader is in.
        self.backstage("given", text, &format!("cp \"${STAGE}/given\" {name}"))
    }

    /// Writes a file among the fixtures, and runs a command for it that is no part of the page.
    pub(super) fn backstage(
        &mut self,
        name: &str,
        text: &str,
        command: &str,
    ) -> Result<(), String> {
        fs::write(self.path("stage").join(name), self.localised(text)).unwrap();
        let entered = self.start(command);
        self.finish(entered, &[0])
    }

    /// A command exits 0 unless its comment says `exits N`. One that ends in `&`, or whose comment
    /// says `until Ctrl-C`, is left running once it has printed something.
    ///
    /// One that `is_timed` gets a second. Its verdict depends on the machine, so any will do.
    pub(super) fn enter(&mut self, typed: &str, is_timed: bool) -> Result<(), String> {
        let (command, remark) = typed.split_once(" # ").unwrap_or((typed, ""));
        let command = command.trim_end();
        let reads_project = command.starts_with("soapstone ");
        let is_usual = |name: &str| reads_project && matches!(name, "soapstone.yaml" | "suite.xml");
        self.unread.retain(|name| !command.contains(name.as_str()) && !is_usual(name));
        if command == "kill $!" {
            let job = self.jobs.pop().ok_or("nothing is running")?;
            self.last = (job.output.clone(), false);
            return self.stop(job);
        }
        let is_job = command.ends_with('&') || remark.contains("until Ctrl-C");
        let is_timed = is_timed && LENGTH.is_match(command);
        let mut command = command.trim_end_matches('&').replace("--serve ", &format!("{BANK} "));
        if is_timed {
            command = LENGTH.replace(&command, "$1 1s").into();
        }
        let command = self.localised(&command);
        let mut entered = Entered { command: typed.into(), ..self.start(&command) };
        self.last = (entered.output.clone(), is_job);
        if is_job {
            let mut has_ended = || entered.child.try_wait().unwrap().is_some();
            let is_ready = waited(|| entered.output.metadata().unwrap().len() > 0 || has_ended());
            self.jobs.push(entered);
            is_ready.then_some(()).ok_or(format!("`{typed}` never says that it has started"))?;
        } else {
            let own = [promised(typed)];
            self.finish(entered, if is_timed { &[0, 1, 3] } else { &own })?;
        }
        if command.starts_with("cd ") || command.starts_with("export ") {
            self.settings += &format!("{command}\n");
        } else if command.contains(" demo ") {
            let clone = self.path("clone");
            self.move_projects(&clone);
        }
        Ok(())
    }

    fn start(&mut self, command: &str) -> Entered {
        self.count += 1;
        let (output, home) = (self.path(&format!("{}.out", self.count)), self.path(""));
        let (file, server) =
            (File::create(&output).unwrap(), self.with_own_ports("127.0.0.1:8700"));
        let program = Path::new(env!("CARGO_BIN_EXE_soapstone")).parent().unwrap().display();
        let path = format!("{program}:{}bin:{}", home.display(), std::env::var("PATH").unwrap());
        // With the trap, the shell outlasts a SIGTERM and gives the exit code of its command.
        let script = format!(". \"${STAGE}/stage.sh\"; trap : TERM\n{}{command}", self.settings);
        let proxy = format!("http://127.0.0.1:{}", self.outside.port);
        let mut sh = Command::new("sh");
        sh.args(["-ec", &script]).current_dir(home.join("clone")).env_clear();
        sh.env("PATH", path).env("HOME", &home).env("TMPDIR", &home).env(STAGE, home.join("stage"));
        sh.env("SOAPSTONE_HUB", format!("http://{server}")).env("SOAPSTONE_LISTEN", server);
        sh.env("http_proxy", &proxy).env("https_proxy", &proxy).env("no_proxy", "127.0.0.1");
        sh.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ALLOW_PROTOCOL", "file");
        sh.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut sh, 0);
        Entered { command: command.into(), child: sh.spawn().unwrap(), output }
    }

    fn finish(&self, mut entered: Entered, codes: &[i32]) -> Result<(), String> {
        let code = entered.child.wait().unwrap().code().unwrap_or(-1);
        if codes.contains(&code) {
            return Ok(());
        }
        let (command, output) = (&entered.command, self.read(&entered.output));
        Err(format!("`{command}` exits {code}, and not {}\n{output:.3000}", codes[0]))
    }

    fn stop(&self, mut job: Entered) -> Result<(), String> {
        if job.child.try_wait().unwrap().is_none() {
            let kill = format!("kill -s TERM -- -{}", job.child.id());
            Command::new("sh").args(["-c", &kill]).status().unwrap();
        }
        let code = promised(&job.command);
        self.finish(job, &[code])
    }

    /// The output has the ports that the page shows.
    fn read(&self, output: &Path) -> String {
        let text = String::from_utf8_lossy(&fs::read(output).unwrap_or_default()).into_owned();
        let shown = |text: String, (shown, own): (&String, &Reserved)| {
            text.replace(&format!(":{}", own.port), &format!(":{shown}"))
        };
        self.ports.iter().fold(text, shown)
    }

    /// Holds the output of the last command to a check.
    pub(super) fn has_shown(
        &self,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Result<(), String> {
        let (output, is_running) = &self.last;
        waited(|| !is_running || check(&self.read(output)).is_ok());
        check(&self.read(output))
    }

    pub(super) fn leave(mut self) -> Result<(), String> {
        while let Some(job) = self.jobs.pop() {
            self.stop(job)?;
        }
        match (self.outside.requests().first(), self.unread.first()) {
            (Some(request), _) => Err(format!("an example tries `{}`", request.line)),
            (_, Some(file)) => Err(format!("nothing reads {file}")),
            _ => Ok(()),
        }
    }
}

fn promised(typed: &str) -> i32 {
    EXIT.captures(typed).map_or(0, |found| found[1].parse().unwrap())
}

fn waited(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

/// It leaves out what runs have left behind, and sources.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| ![".git", ".soapstone", "generated", "src"].iter().any(|n| path.ends_with(n)))
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in children(from) {
        let target = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy(&path, &target);
        } else {
            fs::copy(path, target).unwrap();
        }
    }
}
