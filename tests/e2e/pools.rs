//! Pools of Executors: which one a task lands on, its move when one is lost, and its spread over several.

use std::collections::BTreeSet;
use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::services::Process;
use crate::support::{
    Done, Lab, Message, Server, ask, eventually, items, relay, send, state, total,
};

/// Long enough for a busy machine, and short enough to wait out.
const LEASE: &str = "--lease=5s";

/// One process with the Gateway, the Runner and all that is not given to it, and the Executors.
struct Site {
    front: Process,
    executors: Vec<Process>,
}

/// Each has a store of its own, as it would on another machine.
fn replica(lab: &Lab, words: &[&str]) -> Process {
    let mut process = Process::new(words);
    process.variable("SOAPSTONE_STATE", &format!(".soapstone/{}", process.port)).start(lab);
    process
}

impl Site {
    /// An Executor for each list of options.
    fn of(lab: &Lab, executors: &[&[&str]], words: &[&str]) -> Self {
        let start = |own: &&[&str]| replica(lab, &[&["executor"], *own].concat());
        Self::with(lab, executors.iter().map(start).collect(), words)
    }

    fn with(lab: &Lab, executors: Vec<Process>, words: &[&str]) -> Self {
        let mut front = Process::new(words);
        executors.iter().for_each(|one| _ = front.with(&["--executor", &one.url()]));
        front.start(lab);
        Self { front, executors }
    }

    fn spawn(&self, lab: &Lab, words: &[&str]) -> Child {
        let mut usual = vec!["--json", "report.json", "--events", "events.jsonl"];
        usual.extend((!words.contains(&"--policy=discover")).then_some("--policy=file-order"));
        lab.spawn(&[&["run", "--server", &self.front.url()], &usual[..], words].concat())
    }

    fn run(&self, lab: &Lab, words: &[&str]) -> Done {
        lab.finish(self.spawn(lab, words))
    }

    fn load(&self, lab: &Lab, words: &[&str]) -> Child {
        lab.spawn(
            &[&["load", "--server", &self.front.url(), "--json", "report.json"], words].concat(),
        )
    }

    /// The positions of the Executors that the last run was placed on, in order.
    fn placed(&self, lab: &Lab) -> Vec<usize> {
        let position = |event: &Value| {
            let port = |one: &Process| {
                event["executor"].as_str().unwrap().ends_with(&format!(":{}", one.port))
            };
            self.executors.iter().position(port).unwrap()
        };
        events(lab, "placed").iter().map(position).collect()
    }

    /// The Executor that a running task is on.
    fn pinned(&mut self, lab: &Lab) -> &mut Process {
        eventually(|| !self.placed(lab).is_empty());
        let at = self.placed(lab)[0];
        &mut self.executors[at]
    }
}

fn events(lab: &Lab, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(lab.path("events.jsonl")).unwrap_or_default();
    let all = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    all.filter(|event| event["event"] == name).collect()
}

/// Holds whoever passes it, until it is opened.
#[derive(Clone, Default)]
struct Gate(Arc<AtomicBool>);

impl Gate {
    fn pass(&self) {
        eventually(|| self.0.load(Ordering::SeqCst));
    }

    fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

fn scenario(name: &str, rows: usize, more: &str) -> String {
    let rows: Vec<String> = (1..=rows).map(|row| format!("{{row: {row}}}")).collect();
    let step =
        format!("{{call: shop.ask, request: {{id: '{name}${{row}}'}}, response: {{total: 1}}}}");
    format!("{name}: {{samples: [{}], steps: [{step}], {more}}}\n", rows.join(", "))
}

/// A service with state that answers 1, and holds the request `held` at the gate.
fn shop(held: &'static str, gate: &Gate) -> impl Fn(&Message) -> Message + Send + Sync + use<> {
    let gate = gate.clone();
    move |request| {
        (request.field("id") == held).then(|| gate.pass());
        if request.operation() == "reset" { state(0) } else { total(1) }
    }
}

/// Three samples on a service with state, of which the first is held.
fn held() -> (Lab, Server, Gate) {
    let (mut lab, gate) = (Lab::new(), Gate::default());
    let server = lab.deploy_with("shop", "state: {reset: reset}", shop("s1", &gate));
    lab.scenarios(&scenario("s", 3, ""));
    (lab, server, gate)
}

fn asked(server: &Server) -> Vec<String> {
    let ids = server.requests().into_iter().map(|request| request.field("id"));
    ids.filter(|id| !id.is_empty()).collect()
}

const LOST_THE_FIRST: &str = "reset, ask s1, reset, ask s2, reset, ask s3, reset";

#[test]
fn a_task_runs_in_the_pool_that_its_command_its_environment_or_its_project_names() {
    let (mut lab, _) = Lab::of(|_| total(1));
    lab.settings = "pool: eu\nenvironments: {west: {pool: us}}".into();
    lab.scenarios(&scenario("s", 1, ""));
    let closed = ["--pool=vault", "--pool-tenants=payments"];
    let site = Site::of(&lab, &[&[], &["--pool=eu"], &["--pool=us"], &closed], &[]);
    for (words, at) in [(&[][..], 1), (&["--env=west"], 2), (&["--env=west", "--pool=default"], 0)]
    {
        site.run(&lab, words).passes();
        assert_eq!(site.placed(&lab), [at]);
    }
    site.run(&lab, &["--pool=defalt"]).exits(2).says("no pool `defalt`; did you mean `default`?");
    site.run(&lab, &["--pool=vault"]).exits(2).says("`vault` is not open to the tenant `local`");
    site.run(&lab, &["--pool=a b"]).exits(2).says("a pool's name is");
    lab.run().passes();
    lab.run_with(&["--pool=eu"]).exits(2).says("--server");
    lab.settings = "pool: e/u".into();
    lab.scenarios(&scenario("s", 1, ""))
        .run()
        .exits(2)
        .says("soapstone.yaml:5: error: `e/u` is no pool");
}

#[test]
fn a_dead_executors_batch_is_inconclusive_and_another_goes_on_after_a_reset() {
    let (lab, shop, _) = held();
    let mut site = Site::of(&lab, &[&[], &[]], &[LEASE]);
    let client = site.spawn(&lab, &[]);
    eventually(|| shop.calls() == "reset, ask s1");
    site.pinned(&lab).kill();
    lab.finish(client).exits(3).says("2 passed, 1 inconclusive");
    assert_eq!(shop.calls(), LOST_THE_FIRST);
    assert_eq!(BTreeSet::from_iter(site.placed(&lab)).len(), 2);
}

#[cfg(unix)]
#[test]
fn a_hung_executor_that_wakes_sends_nothing_more() {
    let (mut lab, first, second) = (Lab::new(), Gate::default(), Gate::default());
    let (early, late) = (shop("s1", &first), shop("s2", &second));
    let shop = lab.deploy_with("shop", "state: {reset: reset}", move |it| (early(it), late(it)).1);
    lab.scenarios(&scenario("s", 3, ""));
    let mut site = Site::of(&lab, &[&[], &[]], &[LEASE]);
    let client = site.spawn(&lab, &[]);
    eventually(|| shop.calls() == "reset, ask s1");
    site.pinned(&lab).signal("-STOP");
    first.open();
    eventually(|| shop.calls().ends_with("ask s2"));
    // It finds its answer waiting, and would now reset the state under the next sample.
    site.pinned(&lab).signal("-CONT");
    assert_eq!(site.pinned(&lab).stop(), Some(0));
    second.open();
    lab.finish(client).exits(3).says("2 passed, 1 inconclusive");
    assert_eq!(shop.calls(), LOST_THE_FIRST);
}

#[cfg(unix)]
#[test]
fn an_executor_that_is_stopped_hands_its_task_over_and_loses_no_sample() {
    let (lab, shop, gate) = held();
    let mut site = Site::of(&lab, &[&[], &[]], &[]);
    let client = site.spawn(&lab, &[]);
    eventually(|| shop.calls() == "reset, ask s1");
    let old = site.pinned(&lab);
    old.signal("-TERM");
    eventually(|| old.send("", Message::get("/card")).text().contains(r#""leaving":true"#));
    gate.open();
    lab.finish(client).passes().says("3 passed");
    assert_eq!(asked(&shop), ["s1", "s2", "s3"]);
    assert_eq!(BTreeSet::from_iter(site.placed(&lab)).len(), 2);
}

#[test]
fn a_runner_that_takes_over_recalls_the_batch_from_the_same_executor() {
    let (lab, shop, gate) = held();
    let mut site = Site::of(&lab, &[&[], &[], &[]], &["--lease=60s"]);
    let client = site.spawn(&lab, &[]);
    eventually(|| shop.calls() == "reset, ask s1");
    site.front.kill();
    gate.open();
    site.front.start(&lab);
    lab.finish(client).passes().says("3 passed");
    assert_eq!(asked(&shop), ["s1", "s2", "s3"]);
    assert_eq!(BTreeSet::from_iter(site.placed(&lab)).len(), 1);
}

#[test]
fn another_scheduler_and_another_reporter_take_the_place_of_dead_ones() {
    let (mut lab, gate) = (Lab::new(), Gate::default());
    let holding = shop("s3", &gate);
    let shop =
        lab.deploy("shop", move |it| if it.field("id") == "s1" { total(2) } else { holding(it) });
    lab.scenarios(&scenario("s", 5, ""));
    let mut schedulers = [0, 1].map(|_| replica(&lab, &["scheduler"]));
    let (reporter, dead) = (replica(&lab, &["reporter"]), [0; 3].map(|_| Process::new(&[])));
    let urls = |all: &[Process]| all.iter().map(Process::url).collect::<Vec<_>>().join(",");
    let reporters = format!("{},{}", urls(&dead), reporter.url());
    let site = Site::of(&lab, &[], &["--scheduler", &urls(&schedulers), "--reporter", &reporters]);
    let client = site.spawn(&lab, &[]);
    eventually(|| asked(&shop).len() == 3);
    let has_files = |one: &&mut Process| {
        lab.path(&format!(".soapstone/{}/scheduler/tenants/local/files", one.port)).exists()
    };
    schedulers.iter_mut().find(has_files).unwrap().kill();
    gate.open();
    let done = lab.finish(client);
    assert_eq!(done.exits(1).says("4 passed, 1 failed").suspects(), ["shop"]);
    assert_eq!((asked(&shop).len(), events(&lab, "compiled").len()), (5, 2));
}

#[test]
fn tasks_on_different_executors_take_turns_over_state() {
    let (lab, shop, gate) = held();
    let site = Site::of(&lab, &[&[], &["--pool=other"]], &[]);
    let first = site.front.invoke("", &lab);
    eventually(|| shop.calls() == "reset, ask s1");
    let second = site.spawn(&lab, &["--pool=other"]);
    eventually(|| {
        json!(events(&lab, "waiting")).to_string().contains("another run is using the state")
    });
    assert_eq!(shop.calls(), "reset, ask s1");
    gate.open();
    lab.finish(second).passes();
    assert_eq!(site.front.outcome("", &first)["outcome"]["summary"], "3 passed");
    assert_eq!(asked(&shop), ["s1", "s2", "s3", "s1", "s2", "s3"]);
}

#[test]
fn tasks_at_once_go_to_the_executors_with_the_least_to_do() {
    let gate = Gate::default();
    let (lab, shop) = Lab::of(shop("s1", &gate));
    lab.scenarios(&scenario("s", 1, ""));
    let site = Site::of(&lab, &[&[], &[]], &[]);
    let tasks = [0; 4].map(|_| site.front.invoke("", &lab));
    eventually(|| asked(&shop).len() == 4);
    for executor in &site.executors {
        assert!(executor.send("", Message::get("/card")).text().contains(r#""sessions":2"#));
    }
    gate.open();
    for task in tasks {
        assert_eq!(site.front.outcome("", &task)["outcome"]["summary"], "1 passed");
    }
}

#[test]
fn no_service_is_blamed_for_calling_the_wires_of_another_executor() {
    let (mut lab, is_pointed) = (Lab::new(), Arc::new(AtomicBool::new(false)));
    let (wire, elsewhere, pointed) = (lab.wire("front", "back"), lab.port(), is_pointed.clone());
    lab.deploy("front", move |request| {
        let port = if pointed.load(Ordering::SeqCst) { wire } else { elsewhere };
        relay(&send(port, &ask(&request.field("id"))))
    });
    lab.deploy("back", |request| total(u8::from(request.field("id") == "a")));
    lab.settings =
        "settle: 20ms\nenvironments: {named: {executor: localhost}, typo: {executor: localhots}}"
            .into();
    let call = "request: {id: '${id}'}, response: {total: 1}";
    lab.scenarios(&format!("s: {{samples: [{{id: a}}, {{id: b}}], steps: [{{call: front.ask, {call}, calls: [{{call: back.ask, {call}}}]}}]}}"));
    // Two names stand for two machines.
    let second = replica(&lab, &["executor"]);
    let mut site =
        Site::of(&lab, &[&[]], &[&format!("--executor=http://localhost:{}", second.port)]);
    site.executors.push(second);

    let done = site.run(&lab, &[]);
    assert!(
        done.exits(3).says("2 in error").says("may reach another Executor").suspects().is_empty()
    );
    assert_eq!(site.placed(&lab), [0]);
    assert_eq!(site.run(&lab, &["--env=named"]).exits(1).suspects(), ["front"]);
    assert_eq!(site.placed(&lab), [1]);
    site.run(&lab, &["--env=typo"])
        .exits(2)
        .says("no Executor `localhots`; did you mean `localhost`?");
    is_pointed.store(true, Ordering::SeqCst);
    assert_eq!(site.run(&lab, &[]).exits(1).says("1 passed, 1 failed").suspects()[0], "back");
}

#[test]
fn a_suite_with_no_state_spreads_and_no_executor_waits_for_a_slow_one() {
    let gate = Gate::default();
    let holding = shop("s1", &gate);
    let (lab, shop) =
        Lab::of(move |it| if it.field("id") == "s9" { total(2) } else { holding(it) });
    lab.scenarios(&scenario("s", 40, ""));
    let site = Site::of(&lab, &[&[], &[], &[]], &[]);
    let client = site.spawn(&lab, &["--executors=3"]);
    eventually(|| asked(&shop).len() == 40 && site.placed(&lab).len() == 3);
    gate.open();
    let done = lab.finish(client);
    assert_eq!(done.exits(1).says("39 passed, 1 failed").suspects(), ["shop"]);
    assert_eq!((asked(&shop).len(), BTreeSet::from_iter(asked(&shop)).len()), (40, 40));
    assert_eq!(BTreeSet::from_iter(site.placed(&lab)).len(), 3);
    assert!(items(&done.json["samples"]).iter().all(|sample| sample["reason"].is_string()));
}

#[test]
fn batches_in_flight_on_several_executors_are_all_recalled_or_lost_and_never_sent_again() {
    let (gate, arrived) = (Gate::default(), AtomicUsize::new(0));
    let held = gate.clone();
    let (lab, shop) = Lab::of(move |_| {
        (arrived.fetch_add(1, Ordering::SeqCst) < 3).then(|| held.pass());
        total(1)
    });
    lab.scenarios(&scenario("s", 30, ""));
    let mut site = Site::of(&lab, &[&[], &[], &[]], &[LEASE]);
    let client = site.spawn(&lab, &["--executors=3"]);
    eventually(|| asked(&shop).len() == 3);
    site.front.kill();
    site.executors[1].kill();
    gate.open();
    site.front.start(&lab);
    lab.finish(client).exits(3).says("29 passed, 1 inconclusive");
    assert_eq!((asked(&shop).len(), BTreeSet::from_iter(asked(&shop)).len()), (30, 30));
}

#[test]
fn a_chain_runs_alone_among_executors_that_share_a_service() {
    let (open, overlaps) = (Mutex::new(Vec::<String>::new()), Arc::new(AtomicUsize::new(0)));
    let seen = overlaps.clone();
    let (lab, shop) = Lab::of(move |request| {
        let id = request.field("id");
        open.lock().unwrap().push(id.clone());
        std::thread::sleep(std::time::Duration::from_millis(10));
        let mut open = open.lock().unwrap();
        let has_chain = open.iter().any(|id| id.starts_with(['a', 'b']));
        seen.fetch_add(usize::from(has_chain && open.len() > 1), Ordering::SeqCst);
        open.retain(|other| *other != id);
        total(1)
    });
    let chain = scenario("a", 3, "") + &scenario("b", 3, "after: a");
    lab.scenarios(&(scenario("s", 12, "") + &chain + &scenario("t", 12, "")));
    Site::of(&lab, &[&[], &[]], &[]).run(&lab, &["--executors=3"]).passes().says("30 passed");
    assert!(asked(&shop).join(" ").contains("a1 a2 a3 b1 b2 b3"), "{}", shop.calls());
    assert_eq!(overlaps.load(Ordering::SeqCst), 0);
}

/// Two copies of a service with state, each of which answers only once the other has been called.
fn copies() -> (Lab, [Server; 2]) {
    let (mut lab, gates) = (Lab::new(), [Gate::default(), Gate::default()]);
    let servers = [0, 1].map(|at| {
        let gates = gates.clone();
        Server::start(move |request| {
            if request.operation() == "reset" {
                return state(0);
            }
            gates[at].open();
            gates[1 - at].pass();
            total(u8::from(request.header("x-copy") == ["first", "second"][at]))
        })
    });
    let keys = "state: {reset: reset}, httpHeaders: {x-copy: '${token}'}";
    lab.component("shop", &format!("endpoint: 'http://127.0.0.1:${{port}}/', {keys}"));
    let [one, two] = [servers[0].port, servers[1].port];
    lab.write("one.txt", "first");
    lab.write("two.txt", "second");
    lab.settings = format!(
        "timeout: 60s\nenvironments:\n one: {{port: {one}, token: {{file: one.txt}}}}\n \
         two: {{port: {two}, token: {{file: two.txt}}}}\n twin: {{port: {one}, token: x}}"
    );
    (lab, servers)
}

#[test]
fn a_suite_with_state_spreads_over_copies_and_keeps_each_chain_in_one() {
    let (lab, servers) = copies();
    let chain = |name: &str| {
        scenario(name, 2, "") + &scenario(&name.repeat(2), 2, &format!("after: {name}"))
    };
    lab.scenarios(&(chain("a") + &chain("b") + &chain("c") + &scenario("s", 6, "")));
    let site = Site::of(&lab, &[&[], &[]], &[]);
    site.run(&lab, &["--executors=2", "--env=one"]).exits(2).says("would share the state at");
    site.run(&lab, &["--across=one,twin"]).exits(2).says("`one` and `twin` cannot run at once");
    site.run(&lab, &["--across=one,one"]).exits(2).says("`one` is named twice");
    site.run(&lab, &["--across=one,tow"]).exits(2).says("did you mean `two`?");
    assert!(servers.iter().all(|server| server.calls().is_empty()));

    site.run(&lab, &["--across=one,two", "--policy=discover"]).passes().says("18 passed");
    let mut units = Vec::new();
    for calls in servers.each_ref().map(Server::calls) {
        let inside = calls.strip_prefix("reset, ").and_then(|calls| calls.strip_suffix(", reset"));
        units.extend(inside.unwrap().split(", reset, ").map(|unit| unit.replace("ask ", "")));
    }
    units.sort();
    let chains = ["a1, a2, aa1, aa2", "b1, b2, bb1, bb2", "c1, c2, cc1, cc2"];
    assert_eq!(units, [&chains[..], &["s1", "s2", "s3", "s4", "s5", "s6"]].concat());
}

#[test]
fn a_load_test_is_divided_among_executors_and_judged_as_one() {
    let (lab, shop) = Lab::of(|request| total(u8::from(request.field("id") != "s7")));
    lab.scenarios(&scenario("s", 50, ""));
    let site = Site::of(&lab, &[&[], &[], &[]], &[]);
    let load = |words: &[&str]| lab.finish(site.load(&lab, &[&["--executors=3"], words].concat()));
    let done = load(&["--users=4", "--samples=50", "--threshold=errors <= 1", "--junit=junit.xml"]);
    done.passes().says("49 passed, 1 failed");
    assert_eq!(done.json["slowest"], "shop");
    assert_eq!((asked(&shop).len(), BTreeSet::from_iter(asked(&shop)).len()), (50, 50));
    assert_eq!(done.out.matches(" of the pool default").count(), 3);
    assert_eq!(
        (&done.json["operations"][0]["count"], &done.json["causes"][0]["sample"]),
        (&json!(50), &json!("s/7"))
    );
    assert!(lab.read("junit.xml").contains("errors &lt;= 1"));
    let task = &site.front.api("", "listTestTasks", json!({})).1["task"][0]["taskId"];
    let page = format!("/sessions/{}", task.as_str().unwrap().trim_start_matches("urn:uuid:"));
    assert!(site.front.send("", Message::get(&page)).text().contains("pass errors &lt;= 1"));

    let done = load(&["--rate=400", "--samples=200", "--threshold=errors <= 3"]);
    assert_eq!(done.exits(1).json["causes"][0]["count"], done.json["counts"]["fail"]);
    assert_eq!((&done.json["samples"]["count"], asked(&shop).len()), (&json!(200), 250));
    assert_eq!(site.front.api("", "getUsage", json!({})).1["samples"], 250);
    load(&["--users=2"]).exits(2).says("3 Executors need at least 3 users");
    load(&["--users=3", "--threshold=shpo p95 < 1s"]).exits(2).says("did you mean `shop`?");
}

#[test]
fn a_load_test_over_copies_sets_each_ones_state() {
    let (lab, servers) = copies();
    lab.scenarios(&scenario("s", 4, ""));
    let site = Site::of(&lab, &[], &[]);
    let words = ["--across=one,two", "--users=2", "--samples=4", "--share-state"];
    lab.finish(site.load(&lab, &words)).passes().says("4 passed");
    let calls = ["reset, ask s1, ask s2, reset", "reset, ask s3, ask s4, reset"];
    assert_eq!(servers.each_ref().map(Server::calls), calls);
}

#[test]
fn a_load_test_that_loses_an_executor_is_undecided_and_sends_nothing_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let (lab, shop) = Lab::of(move |_| (held.pass(), total(1)).1);
    lab.scenarios(&scenario("s", 10, ""));
    let mut site = Site::of(&lab, &[&[], &[]], &[LEASE]);
    let words =
        ["--executors=2", "--users=2", "--samples=10", "--threshold=throughput > 1000000/s"];
    let client = site.load(&lab, &words);
    eventually(|| asked(&shop).len() == 2);
    site.executors[0].kill();
    gate.open();
    lab.finish(client).exits(3).says("5 passed").says("an Executor was lost");
    assert_eq!(asked(&shop).len(), 6);
}

#[test]
fn a_load_test_on_a_server_keeps_to_the_quota_and_the_allowed_addresses() {
    let (mut lab, shop) = Lab::of(|_| total(1));
    lab.scenarios(&scenario("s", 2, ""));
    lab.write("key", lab.soapstone(&["keys", "add", "team"]).passes().out.trim());
    lab.soapstone(&["keys", "quota", "team", "--samples=30"]).passes();
    let mut front =
        Process::new(&["--keys=keys.json", &format!("--allow=127.0.0.1:{}", shop.port)]);
    front.on_every_address().start(&lab);
    let site = Site { front, executors: Vec::new() };
    let load = |lab: &Lab, words: &[&str]| {
        lab.finish(site.load(lab, &[&["--key-file=key"], words].concat()))
    };
    load(&lab, &["--users=2", "--samples=20"]).passes();
    load(&lab, &["--rate=20", "--duration=1s"]).exits(2).says("has 20 samples").says("has 10 left");
    load(&lab, &["--users=2"]).exits(2).says("give --samples or --rate");
    let other = lab.deploy("other", |_| total(1));
    lab.scenarios(&scenario("s", 2, ""));
    load(&lab, &["--users=1", "--samples=1"]).exits(2).says(&format!("127.0.0.1:{}", other.port));
    assert_eq!((asked(&shop).len(), other.calls()), (20, String::new()));
}
