//! Soapstone's own services, as processes beside a lab.

use std::fs::File;
use std::process::Child;

use serde_json::{Value, json};
use soapstone_bank::Reserved;

use super::{Done, Lab, Message, eventually, send};

pub(crate) const SERVICES: [&str; 5] = ["gateway", "runner", "scheduler", "executor", "reporter"];

pub(crate) struct Process {
    pub(crate) port: u16,
    words: Vec<String>,
    variables: Vec<(String, String)>,
    child: Option<Child>,
    uses_nats: bool,
    _reserved: Reserved,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Process {
    /// `words` follow `serve`. It is not started yet.
    pub(crate) fn new(words: &[&str]) -> Self {
        let reserved = Reserved::any().unwrap();
        let (port, words) =
            (reserved.port, ["serve"].iter().chain(words).map(|word| word.to_string()).collect());
        let variables = vec![("SOAPSTONE_LISTEN".into(), format!("127.0.0.1:{port}"))];
        Self {
            port,
            words,
            variables,
            child: None,
            uses_nats: super::nats::is_default(),
            _reserved: reserved,
        }
    }

    pub(crate) fn on_nats(&mut self) -> &mut Self {
        self.uses_nats = true;
        self
    }

    /// Even where the tests are run on NATS.
    pub(crate) fn on_its_own_store(&mut self) -> &mut Self {
        self.uses_nats = false;
        self
    }

    pub(crate) fn on_every_address(&mut self) -> &mut Self {
        if self.uses_nats {
            self.variable("SOAPSTONE_URL", &self.url());
        }
        self.variable("SOAPSTONE_LISTEN", &format!("0.0.0.0:{}", self.port))
    }

    pub(crate) fn with(&mut self, words: &[&str]) -> &mut Self {
        self.words.extend(words.iter().map(|word| word.to_string()));
        self
    }

    pub(crate) fn variable(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Its log goes to `services.log` in the lab, and what it prints to `services.out`.
    pub(crate) fn start(&mut self, lab: &Lab) -> &mut Self {
        let [log, out] = ["services.log", "services.out"]
            .map(|name| File::options().create(true).append(true).open(lab.path(name)).unwrap());
        let words: Vec<&str> = self.words.iter().map(String::as_str).collect();
        let nats = self.uses_nats.then(|| ("SOAPSTONE_NATS", lab.nats().url()));
        let child = self.child.insert(
            lab.command(&words)
                .envs(nats)
                .envs(self.variables.clone())
                .stdout(out)
                .stderr(log)
                .spawn()
                .unwrap(),
        );
        let child = std::cell::RefCell::new(child);
        eventually(|| {
            assert!(
                child.borrow_mut().try_wait().unwrap().is_none(),
                "{}",
                lab.read("services.log")
            );
            send(self.port, &Message::get("/healthz")).status == 200
        });
        eventually(|| {
            !self.uses_nats || !send(self.port, &Message::get("/readyz")).text().contains("nats")
        });
        self
    }

    pub(crate) fn kill(&mut self) {
        self.child.take().map(|mut child| child.kill().and_then(|()| child.wait()));
    }

    pub(crate) fn signal(&self, signal: &str) {
        super::signal(self.child.as_ref().unwrap(), signal);
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// Waits for it to end by itself, and gives the exit code.
    #[cfg(target_os = "linux")]
    pub(crate) fn ending(&mut self) -> Option<i32> {
        let child = std::cell::RefCell::new(self.child.as_mut().unwrap());
        eventually(|| child.borrow_mut().try_wait().unwrap().is_some());
        self.child.take().unwrap().wait().unwrap().code()
    }

    /// Sends SIGTERM, and gives the exit code.
    pub(crate) fn stop(&mut self) -> Option<i32> {
        let mut child = self.child.take().unwrap();
        super::signal(&child, "-TERM");
        child.wait().unwrap().code()
    }

    pub(crate) fn send(&self, key: &str, request: Message) -> Message {
        send(
            self.port,
            &if key.is_empty() {
                request
            } else {
                request.with("authorization", &format!("Bearer {key}"))
            },
        )
    }

    /// Calls the JSON API, and gives the status and the answer.
    pub(crate) fn api(&self, key: &str, operation: &str, input: Value) -> (u16, Value) {
        let answer =
            self.send(key, Message::new(input.to_string()).to(&format!("/api/{operation}")));
        (answer.status, serde_json::from_slice(&answer.body).unwrap())
    }

    /// Uploads the lab's project, and gives it as a `run`.
    pub(crate) fn upload(&self, key: &str, lab: &Lab) -> Value {
        let file = |path: &str| {
            let answer = self.send(key, Message::new(lab.read(path)).to("/files"));
            json!({"path": path, "id": serde_json::from_slice::<Value>(&answer.body).unwrap()["fileId"]})
        };
        let files =
            ["soapstone.yaml", "shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"].map(file);
        json!({"project": {"entry": "soapstone.yaml", "file": files}, "strategy": {"policy": "file-order"}})
    }

    /// Starts the lab's project as a task, and gives the query for it.
    #[track_caller]
    pub(crate) fn invoke(&self, key: &str, lab: &Lab) -> Value {
        let (status, answer) =
            self.api(key, "invokeTestTask", json!({"run": self.upload(key, lab)}));
        assert_eq!(status, 200, "{answer}");
        json!({"taskId": answer["taskId"]})
    }

    /// A busy machine may take several waits. Only a task that hangs takes them all.
    pub(crate) fn outcome(&self, key: &str, task: &Value) -> Value {
        let query = json!({"taskId": task["taskId"], "wait": 60});
        let mut answers = (0..15).map(|_| self.api(key, "getTestTaskOutcome", query.clone()).1);
        let is_open = |answer: &Value| answer["task"].is_object() && answer["outcome"].is_null();
        answers.find(|answer| !is_open(answer)).expect("the task never ended")
    }

    pub(crate) fn run(&self, lab: &Lab, words: &[&str]) -> Done {
        lab.run_with(&[&["--server", &self.url(), "--policy", "file-order"], words].concat())
    }
}

/// All the services in one process.
pub(crate) fn together(lab: &Lab, words: &[&str]) -> Process {
    let mut process = Process::new(words);
    process.start(lab);
    process
}

/// A process for each service, in the order of [`SERVICES`]. None is started yet.
pub(crate) fn apart(words: &[&str]) -> [Process; 5] {
    let mut set = SERVICES.map(|name| Process::new(&[&[name], words].concat()));
    let peers: Vec<String> = SERVICES
        .iter()
        .zip(&set)
        .skip(1)
        .map(|(name, peer)| format!("--{name}={}", peer.url()))
        .collect();
    for process in &mut set {
        process.with(&peers.iter().map(String::as_str).collect::<Vec<_>>());
    }
    set
}

/// Every byte that the services have stored or logged.
pub(crate) fn stored(lab: &Lab) -> String {
    let (mut folders, mut all) = (vec![lab.path(".soapstone")], lab.read("services.log"));
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match std::fs::read(&path) {
                Ok(bytes) => all += &String::from_utf8_lossy(&bytes),
                Err(_) => folders.extend(path.is_dir().then_some(path)),
            }
        }
    }
    all
}
