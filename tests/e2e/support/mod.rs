//! A project in a folder of its own, and the services that it tests.

mod http;
pub(crate) mod nats;
pub(crate) mod services;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;

use expect_test::Expect;
use serde_json::Value;
use soapstone_bank::Reserved;
use tempfile::TempDir;

pub(crate) use http::{Message, Server, eventually, send, send_without_waiting};

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub(crate) fn signal(child: &Child, signal: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {signal} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

pub(crate) fn envelope(body: &str) -> String {
    format!(
        r#"<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{body}</e:Body></e:Envelope>"#
    )
}

/// An envelope with one element of the shop's namespace.
pub(crate) fn shop(name: &str, content: &str) -> Message {
    Message::new(envelope(&format!(r#"<{name} xmlns="urn:shop">{content}</{name}>"#)))
}

pub(crate) fn ask(id: &str) -> Message {
    shop("ask", &format!("<id>{id}</id>"))
}

pub(crate) fn total(total: impl ToString) -> Message {
    shop("askResponse", &format!("<total>{}</total>", total.to_string()))
}

pub(crate) fn state(total: impl ToString) -> Message {
    shop("state", &format!("<total>{}</total>", total.to_string()))
}

pub(crate) fn fault(code: &str, reason: &str, detail: &str) -> Message {
    let parts = format!(
        "<faultcode>e:{code}</faultcode><faultstring>{reason}</faultstring><detail>{detail}</detail>"
    );
    Message::new(envelope(&format!("<e:Fault>{parts}</e:Fault>"))).status(500)
}

/// What a plain service does with its provider's answer: pass its total on, or fail too.
pub(crate) fn relay(answer: &Message) -> Message {
    if answer.status == 200 {
        total(answer.field("total"))
    } else {
        fault("Server", "my provider failed", "")
    }
}

pub(crate) struct Lab {
    /// It ends before its folder is removed.
    nats: OnceLock<nats::Nats>,
    folder: TempDir,
    components: Vec<String>,
    wires: Vec<String>,
    ports: Vec<Reserved>,
    pub(crate) settings: String,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let above = std::env::temp_dir();
        // On macOS it is behind a link, and the executable would name it otherwise than a test.
        #[cfg(target_os = "macos")]
        let above = above.canonicalize().unwrap();
        let folder = tempfile::tempdir_in(above).unwrap();
        let lab = Self {
            nats: OnceLock::new(),
            folder,
            components: Vec::new(),
            wires: Vec::new(),
            ports: Vec::new(),
            settings: "timeout: 60s".into(),
        };
        for name in ["shop.wsdl", "schemas/shop.xsd", "schemas/goods.xsd"] {
            lab.write(name, fs::read(fixture(name)).unwrap());
        }
        lab
    }

    /// A lab with one component, `shop`.
    pub(crate) fn of(
        answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
    ) -> (Self, Server) {
        let mut lab = Self::new();
        let server = lab.deploy("shop", answer);
        (lab, server)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn port(&mut self) -> u16 {
        self.ports.push(Reserved::any().unwrap());
        self.ports.last().unwrap().port
    }

    pub(crate) fn component(&mut self, name: &str, keys: &str) {
        self.declare(name, &format!("wsdl: shop.wsdl, {keys}"));
    }

    pub(crate) fn declare(&mut self, name: &str, keys: &str) {
        self.components.push(format!("{name}: {{{keys}}}"));
    }

    pub(crate) fn deploy(
        &mut self,
        name: &str,
        answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
    ) -> Server {
        self.deploy_with(name, "", answer)
    }

    pub(crate) fn deploy_with(
        &mut self,
        name: &str,
        keys: &str,
        answer: impl Fn(&Message) -> Message + Send + Sync + 'static,
    ) -> Server {
        let server = Server::start(answer);
        self.component(
            name,
            &format!(r#"endpoint: "http://127.0.0.1:{}/service", {keys}"#, server.port),
        );
        server
    }

    /// Adds a wire that is listened on, and gives its port.
    pub(crate) fn wire(&mut self, from: &str, to: &str) -> u16 {
        self.wire_with(from, to, "")
    }

    pub(crate) fn wire_with(&mut self, from: &str, to: &str, keys: &str) -> u16 {
        let port = self.port();
        self.wires.push(format!("{{from: {from}, to: {to}, listen: {port}, {keys}}}"));
        port
    }

    pub(crate) fn unobserved(&mut self, from: &str, to: &str) {
        self.wires.push(format!("{{from: {from}, to: {to}}}"));
    }

    /// Writes the project. The scenarios start on its second line, after any blank first one.
    pub(crate) fn scenarios(&self, scenarios: &str) -> &Self {
        let (components, wires) = (self.components.join(", "), self.wires.join(", "));
        let scenarios: String =
            scenarios.trim_start_matches('\n').lines().map(|line| format!(" {line}\n")).collect();
        self.write(
            "soapstone.yaml",
            format!(
                "scenarios:\n{scenarios}components: {{{components}}}\nwires: [{wires}]\n{}\n",
                self.settings
            ),
        );
        self
    }

    /// Writes a project with one scenario, `s`, that has these steps.
    pub(crate) fn steps(&self, steps: &str) -> &Self {
        self.scenarios(&format!("s: {{steps: [{}]}}", steps.trim().replace('\n', "\n  ")))
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_soapstone"));
        command
            .args(words)
            .current_dir(self.folder.path())
            .env_remove("SOAPSTONE_STATE")
            .env("NO_COLOR", "1");
        command
    }

    pub(crate) fn spawn(&self, words: &[&str]) -> Child {
        self.command(words).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub(crate) fn soapstone(&self, words: &[&str]) -> Done {
        self.finish(self.spawn(words))
    }

    pub(crate) fn finish(&self, child: Child) -> Done {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let json = fs::read(self.path("report.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done { code: status.code().unwrap_or(-1), out, err, json: json.unwrap_or_default() }
    }

    pub(crate) fn run_with(&self, words: &[&str]) -> Done {
        self.soapstone(&[&["run", "--json", "report.json"], words].concat())
    }

    pub(crate) fn run(&self) -> Done {
        self.run_with(&["--policy", "file-order"])
    }
}

#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
    pub(crate) json: Value,
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Done {
    #[track_caller]
    pub(crate) fn passes(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> &Self {
        assert!(
            self.out.contains(words) || self.err.contains(words),
            "no `{words}` in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    /// The suspects' components, most likely first.
    pub(crate) fn suspects(&self) -> Vec<&str> {
        let mut names: Vec<&str> = items(&self.json["suspects"])
            .iter()
            .map(|suspect| text(&suspect["component"]))
            .collect();
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(*name));
        names
    }

    /// Compares the exit code, and a line for each interaction and each of its mismatches.
    #[track_caller]
    pub(crate) fn shows(&self, expected: Expect) -> &Self {
        let mut lines = vec![format!("exit {}", self.code)];
        lines.extend(self.err.lines().map(str::to_owned));
        for sample in items(&self.json["samples"]) {
            lines.push(format!("{} {}", text(&sample["id"]), text(&sample["verdict"])));
            for one in items(&sample["interactions"]) {
                let words = ["verdict", "component", "type", "cause"].map(|key| text(&one[key]));
                lines.push(format!("  {}", words.join(" ").trim_end()));
                for mismatch in items(&one["mismatches"]) {
                    let [path, expected, actual] =
                        ["path", "expected", "actual"].map(|key| text(&mismatch[key]));
                    lines.push(format!("    {path}: {expected} | {actual}"));
                }
            }
        }
        expected.assert_eq(&(lines.join("\n") + "\n"));
        self
    }
}
