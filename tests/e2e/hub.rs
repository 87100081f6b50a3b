//! A real hub with keys, and its teams' agents, each in a process of its own.

#[cfg(unix)]
mod bank;
mod environments;
#[cfg(unix)]
mod keeping;
mod refusals;
mod watching;

use std::collections::HashMap;
use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use expect_test::expect_file;
use serde_json::{Value, json};

use crate::support::services::Process;
use crate::support::{Done, Lab, Message, Server, eventually, items, signal};

/// Each team works in the lab's folder of its name.
struct Teams {
    hub: Process,
    keys: HashMap<String, String>,
    lab: Lab,
}

struct Agent(Child);

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Teams {
    /// `words` follow `serve hub`. The hub is not started yet.
    fn new(teams: &[&str], words: &[&str]) -> Self {
        let lab = Lab::new();
        let key = |team: &&str| {
            lab.write(&format!("{team}/out"), "");
            (team.to_string(), lab.soapstone(&["keys", "add", team]).passes().out.trim().to_owned())
        };
        let keys = teams.iter().map(key).collect();
        Self { hub: Process::new(&[&["hub", "--keys", "keys.json"], words].concat()), keys, lab }
    }

    fn started(teams: &[&str], words: &[&str]) -> Self {
        let mut teams = Self::new(teams, words);
        teams.hub.start(&teams.lab);
        teams
    }

    fn command(&self, team: &str, line: &str) -> Command {
        let mut command =
            self.lab.command(&["hub"].into_iter().chain(line.split(' ')).collect::<Vec<_>>());
        command.current_dir(self.lab.path(team));
        command.env("SOAPSTONE_KEY", &self.keys[team]).env("SOAPSTONE_HUB", self.hub.url());
        command
    }

    /// `line` follows `soapstone hub`.
    fn run(&self, team: &str, line: &str) -> Done {
        let mut command = self.command(team, line);
        self.lab.finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Runs commands that must pass, with `; ` between them.
    #[track_caller]
    fn does(&self, team: &str, lines: &str) {
        for line in lines.split("; ") {
            self.run(team, line).passes();
        }
    }

    /// Writes a team's file, and registers it.
    #[track_caller]
    fn declare(&self, team: &str, file: &str) {
        self.lab.write(&format!("{team}/soapstone-team.yaml"), file);
        self.does(team, "register");
    }

    /// It is available once this returns.
    fn agent(&self, team: &str) -> Agent {
        let out = File::create(self.lab.path(&format!("{team}/out"))).unwrap();
        let mut command = self.command(team, "agent");
        let agent = Agent(command.stdout(out.try_clone().unwrap()).stderr(out).spawn().unwrap());
        eventually(|| ["Available", "error"].iter().any(|word| self.said(team).contains(word)));
        assert!(self.said(team).contains("Available"), "{}", self.said(team));
        agent
    }

    /// What the team's latest agent has printed.
    fn said(&self, team: &str) -> String {
        self.lab.read(&format!("{team}/out"))
    }

    fn api(&self, team: &str, operation: &str, input: Value) -> (u16, Value) {
        self.hub.api(&self.keys[team], operation, input)
    }

    /// The newest piece of a component.
    #[track_caller]
    fn piece(&self, team: &str, component: &str) -> Value {
        let (status, mut answer) = self.api(team, "getResults", json!({"component": component}));
        assert_eq!(status, 200, "{answer}");
        answer["result"][0].take()
    }

    #[track_caller]
    fn id(&self, team: &str, component: &str) -> String {
        self.piece(team, component)["id"].as_str().unwrap().into()
    }

    /// Each as its kind, component and version.
    fn notices(&self, team: &str) -> Vec<String> {
        items(&self.api(team, "getNotices", json!({"after": 0})).1["notice"])
            .iter()
            .map(brief)
            .collect()
    }

    fn versions(&self, team: &str, component: &str) -> Vec<Value> {
        items(&self.api(team, "getVersions", json!({"component": component})).1["version"]).into()
    }
}

fn brief(notice: &Value) -> String {
    ["kind", "component", "version"].map(|key| notice[key].as_str().unwrap()).join(" ")
}

#[test]
fn results_and_notices_outlast_a_kill_and_a_webhook_that_is_down() {
    let is_up = Arc::new(AtomicBool::new(false));
    let up = is_up.clone();
    let hook = Server::start(move |_| {
        Message::new("").status(if up.load(Ordering::SeqCst) { 200 } else { 503 })
    });
    let mut teams = Teams::started(&["a"], &["--keep", "1s"]);
    let file = format!("notify: http://127.0.0.1:{}/secret\ncomponents: {{lib: {{}}}}", hook.port);
    teams.declare("a", &file);
    teams.declare("a", "components: {other: {}}");
    teams.does("a", "publish lib 1.10 --contract ../shop.wsdl");
    teams.lab.write("a/log", "all went well\n");
    let id = teams.id("a", "lib");
    teams.does("a", &format!("report {id} passed --log log"));
    let notices = teams.notices("a");
    assert!(notices.contains(&"passed lib 1.10".into()), "{notices:?}");
    eventually(|| teams.run("a", "status").out.contains("it answered HTTP 503"));
    teams.hub.kill();

    // The sweep at the next start would take anything that can expire.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let refused = hook.requests().len();
    is_up.store(true, Ordering::SeqCst);
    teams.hub.start(&teams.lab);
    let taken = || hook.requests().split_off(refused);
    eventually(|| taken().len() >= notices.len());
    let mut taken: Vec<String> =
        taken().iter().map(|one| brief(&serde_json::from_slice(&one.body).unwrap())).collect();
    taken.dedup();
    assert_eq!(taken, notices);
    teams.run("a", "can-i-deploy lib 1.10").passes().says("Yes");
    teams.run("a", &format!("log {id}")).passes().says("all went well");
    teams.does("a", "contract lib 1.10 copy");
    teams.lab.soapstone(&["diff", "shop.wsdl", "a/copy/shop.wsdl"]).passes();
    assert!(!teams.lab.read("services.log").contains("secret"));
}

#[cfg(unix)]
#[test]
fn notices_are_signed_with_the_webhooks_latest_secret() {
    let (teams, hook) =
        (Teams::started(&["a"], &[]), Server::start(|_| Message::new("").status(503)));
    let notify = format!("notify: {{url: 'http://127.0.0.1:{}/', secretEnv: SIGN}}", hook.port);
    teams.lab.write("a/soapstone-team.yaml", notify + "\ncomponents: {lib: {}}");
    let register =
        |secret: &str| teams.command("a", "register").env("SIGN", secret).output().unwrap();
    let refusal = String::from_utf8(register("hunter2").stderr).unwrap();
    assert!(
        refusal.contains("24 or more random bytes") && !refusal.contains("hunter2"),
        "{refusal}"
    );
    for key in [[1; 32], [2; 32]] {
        assert!(register(&soapstone_host::encode(&key)).status.success());
        if key[0] == 1 {
            teams.does("a", "publish lib 1");
            teams.does("a", &format!("report {} passed", teams.id("a", "lib")));
        }
        let is_signed = |notice: &Message| {
            let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| notice.header(name));
            let signed = format!("{id}.{time}.{}", notice.text());
            let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &key);
            let signature =
                soapstone_host::encode(ring::hmac::sign(&key, signed.as_bytes()).as_ref());
            notice.header("webhook-signature") == format!("v1,{signature}")
        };
        eventually(|| hook.requests().last().is_some_and(is_signed));
    }
    assert!(hook.requests().iter().all(|notice| notice.body == hook.requests()[0].body));
}

#[cfg(unix)]
#[test]
fn an_agent_keeps_its_work_across_a_restart_of_the_hub_and_gives_it_back_when_it_stops() {
    let mut teams = Teams::started(&["a"], &[]);
    teams.declare("a", "components: {lib: {test: 'touch begun-$version; until [ -e go-$version ]; do sleep 0.05; done'}}");
    let mut agent = teams.agent("a");
    teams.does("a", "publish lib 1");
    eventually(|| teams.lab.path("a/begun-1").exists());
    teams.hub.kill();
    teams.lab.write("a/go-1", "");
    eventually(|| teams.said("a").contains("Trying again"));
    teams.hub.start(&teams.lab);
    teams.run("a", &format!("wait {}", teams.id("a", "lib"))).passes();
    assert_eq!(teams.said("a").matches("Testing lib 1").count(), 1);

    teams.does("a", "publish lib 2");
    eventually(|| teams.lab.path("a/begun-2").exists());
    signal(&agent.0, "-TERM");
    assert!(agent.0.wait().unwrap().success());
    assert_eq!(teams.piece("a", "lib")["status"], "ready");
    teams.run("a", "can-i-deploy lib 2").exits(3);
}

#[cfg(unix)]
#[test]
fn a_hung_test_is_stopped_with_its_children_and_anyone_may_test_again() {
    let teams = Teams::started(&["a", "b"], &[]);
    ["a/beats", "a/seen"].iter().for_each(|name| teams.lab.write(name, ""));
    let hung = "'(while sleep 0.02; do echo >> beats; done) & env > seen; wait'";
    teams.declare("a", &format!("components: {{lib: {{share: b, timeout: 1s, test: {hung}}}}}"));
    teams.declare(
        "b",
        "components: {app: {needs: lib, share: a, test: 'true'}}\nproviders: {lib: {test: 'true'}}",
    );
    teams.does("a", "publish lib 1; agent --until-idle");
    teams.run("a", "can-i-deploy lib 1").exits(1).says("did not end within 1s");
    assert!(!teams.lab.read("a/seen").contains(&teams.keys["a"]));

    let beats = teams.lab.read("a/beats");
    teams.does("b", "publish app 1");
    teams.run("b", &format!("wait {}", teams.id("b", "app"))).exits(1).says("blocked");
    teams.does("b", &format!("test {}; agent --until-idle", teams.id("b", "lib")));
    teams.run("a", "can-i-deploy lib 1").passes();
    assert_eq!(teams.lab.read("a/beats"), beats);
}

#[cfg(unix)]
#[test]
fn a_deployment_is_judged_against_what_runs_there() {
    let teams = Teams::started(&["a", "b"], &[]);
    teams.declare("a", "components: {lib: {share: '*', test: 'true'}}");
    let test = r#"'[ "$version" -ge "$SOAPSTONE_LIB_VERSION" ]'"#;
    teams.declare(
        "b",
        &format!(
            "components: {{app: {{needs: lib, share: a, test: {test}}}}}\nproviders: {{lib: {{}}}}"
        ),
    );
    let _agents = ["a", "b"].map(|team| teams.agent(team));
    teams.does("a", "publish lib 1; deployed lib 1 --to production");
    teams.does("b", "publish app 1; deployed app 1 --to production; publish app 2");
    teams.does("a", "publish lib 2; can-i-deploy lib 2 --wait 2m");
    teams.run("a", "can-i-deploy lib 2 --to production --wait 2m").exits(1).says("app 1");
    teams.does("b", "can-i-deploy app 2 --to production --wait 2m; deployed app 2 --to production");
    teams.does("a", "can-i-deploy lib 2 --to production --wait 2m");
}

#[test]
fn the_published_schema_is_current() {
    expect_file!["../../schemas/team.schema.json"]
        .assert_eq(&Lab::new().soapstone(&["hub", "register", "--schema"]).passes().out);
}
