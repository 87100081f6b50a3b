//! Replicas that share NATS, and what a server does with either back end: fair shares, tasks that
//! crash their Runners, and backups.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use soapstone_store::{Backend, Link, NatsSettings, Store};

use crate::serving::{THREE, held};
use crate::support::services::{Process, stored, together};
use crate::support::{Lab, Message, Server, envelope, eventually, items, send, total};
use crate::tenants::key;

const LEASE: &str = "--lease=3s";

/// A started process that finds the others through the lab's NATS.
fn replica(lab: &Lab, state: &str, words: &[&str]) -> Process {
    let mut process = Process::new(&[words, &["--state", &format!(".soapstone/{state}")]].concat());
    process.on_nats().start(lab);
    process
}

fn backstage(lab: &Lab, words: &[&str]) -> [Process; 3] {
    ["scheduler", "executor", "reporter"]
        .map(|name| replica(lab, "back", &[&[name], words].concat()))
}

/// A shop that answers only so many requests, and lets the others wait.
fn rationed() -> (Lab, Server, Arc<AtomicUsize>) {
    let (allowed, asked) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let limit = allowed.clone();
    let (lab, shop) = Lab::of(move |_| {
        let number = asked.fetch_add(1, Ordering::SeqCst);
        eventually(|| limit.load(Ordering::SeqCst) > number);
        total(1)
    });
    lab.scenarios(THREE);
    (lab, shop, allowed)
}

fn events(server: &Process, key: &str, task: &Value) -> String {
    let path = format!("/api/tasks/{}/events", task["taskId"].as_str().unwrap());
    server.send(key, Message::get(&path).with("connection", "close")).text()
}

#[track_caller]
fn summary(server: &Process, key: &str, task: &Value) -> String {
    let outcome = server.outcome(key, task);
    outcome["outcome"]["summary"].as_str().unwrap_or_else(|| panic!("{outcome}")).to_owned()
}

/// All that a server says of a task that has ended.
fn all_of(server: &Process, key: &str, task: &Value) -> Vec<String> {
    let (id, events) = (task["taskId"].as_str().unwrap(), events(server, key, task));
    let blob = events.split(r#""blob":""#).nth(1).unwrap().split('"').next().unwrap();
    let api = |operation: &str, input: Value| {
        let (status, answer) = server.api(key, operation, input);
        assert_eq!(status, 200, "{answer}");
        answer.to_string()
    };
    let message = server.send(key, Message::get(&format!("/runs/{id}/{blob}"))).text();
    assert!(message.contains("urn:shop") && events.contains("event: end"), "{message}{events}");
    let report = api("getTestTaskReport", json!({"taskId": id, "format": "html"}));
    vec![api("getTestTaskOutcome", task.clone()), report, message, events]
}

#[test]
#[ignore = "needs nats-server"]
fn any_gateway_answers_for_any_task() {
    let (lab, shop, released) = held();
    let key = key(&lab, "a");
    lab.soapstone(&["keys", "add", "--service", "--out", "service.key"]).passes();
    lab.soapstone(&["keys", "quota", "a", "--tasks", "1"]).passes();
    let words = ["--keys", "keys.json", "--key-file", "service.key"];
    let mut one = replica(&lab, "one", &words);
    let other = replica(&lab, "other", &[&["gateway"], &words[..]].concat());
    let run = json!({"run": other.upload(&key, &lab)});
    let aborted = json!({"taskId": one.api(&key, "invokeTestTask", run.clone()).1["taskId"]});
    assert_eq!(other.api(&key, "invokeTestTask", run.clone()).0, 429);
    eventually(|| shop.calls() == "reset, ask a");
    assert_eq!(other.api(&key, "getTestTaskStatus", aborted.clone()).1["task"]["state"], "running");
    other.api(&key, "abortTestTask", aborted.clone());
    assert_eq!(one.outcome(&key, &aborted)["task"]["state"], "aborted");

    released.store(true, Ordering::SeqCst);
    let task = json!({"taskId": other.api(&key, "invokeTestTask", run).1["taskId"]});
    assert_eq!(summary(&one, &key, &task), "2 passed, 1 failed");
    assert_eq!(all_of(&one, &key, &task), all_of(&other, &key, &task));
    let totals = |server: &Process| {
        ["getUsage", "listTestTasks"].map(|it| server.api(&key, it, json!({})).1)
    };
    let [usage, list] = totals(&one);
    assert!(
        usage["samples"] == 4
            && usage["bytes"].as_u64() > Some(5000)
            && items(&list["task"]).len() == 2
    );

    // Behind a load balancer, every replica is asked under one name.
    let browse = |server: &Process, request: Message, cookie: &str| {
        let request = request.with("host", "portal.test").with("soapstone-portal", "1");
        server.send("", request.with("cookie", cookie))
    };
    let signed = browse(&one, Message::new(json!({"key": key}).to_string()).to("/sign-in"), "");
    let cookie = signed.header("set-cookie").split(';').next().unwrap();
    one.send(&key, Message::new("commit,seconds\nc0ffee,1").to("/api/results"));
    one.kill();
    let late = replica(&lab, "late", &[&["gateway"], &words[..]].concat());
    assert_eq!(totals(&late), [usage, list]);
    let page = format!("/sessions/{}", task["taskId"].as_str().unwrap());
    assert!(browse(&late, Message::get(&page), cookie).text().contains("askResponse"));
    assert!(browse(&late, Message::get("/trends"), cookie).text().contains("c0ffee"));
    browse(&other, Message::new("").to("/sign-out"), cookie);
    assert_eq!(browse(&late, Message::get(&page), cookie).status, 401);
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_that_hangs_is_replaced_and_can_do_no_harm_when_it_wakes() {
    let (lab, shop, allowed) = rationed();
    let back = backstage(&lab, &[LEASE]);
    // An only Executor has no lease to lose, so its sample is not interrupted.
    let executor = format!("--executor={}", back[1].url());
    let gateway = replica(&lab, "gateway", &["gateway", LEASE]);
    let old = replica(&lab, "old", &["runner", LEASE, &executor]);
    let task = gateway.invoke("", &lab);
    eventually(|| shop.calls() == "ask a");
    old.signal("-STOP");
    let _new = replica(&lab, "new", &["runner", LEASE, &executor]);
    allowed.store(1, Ordering::SeqCst);
    eventually(|| shop.calls() == "ask a, ask b");
    old.signal("-CONT");
    eventually(|| lab.read("services.log").contains("another Runner has taken the task over"));
    allowed.store(3, Ordering::SeqCst);
    assert_eq!(summary(&gateway, "", &task), "2 passed, 1 failed");
    let events = events(&gateway, "", &task);
    let count = |event: &str| events.matches(&format!(r#""event":"{event}""#)).count();
    assert_eq!([count("judged"), count("finished")], [3, 1], "{events}");
    assert_eq!(shop.calls(), "ask a, ask b, ask c");
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_that_wakes_after_its_task_has_ended_claims_nothing() {
    let (lab, shop, released) = held();
    let _back = backstage(&lab, &[LEASE]);
    let gateway = replica(&lab, "gateway", &["gateway", LEASE]);
    let old = replica(&lab, "old", &["runner", LEASE]);
    let task = gateway.invoke("", &lab);
    eventually(|| shop.calls().contains("ask a"));
    old.signal("-STOP");
    let _new = replica(&lab, "new", &["runner", LEASE]);
    released.store(true, Ordering::SeqCst);
    summary(&gateway, "", &task);
    old.signal("-CONT");
    eventually(|| lab.read("services.log").contains("another Runner has taken the task over"));
    let events = events(&gateway, "", &gateway.invoke("", &lab));
    assert!(events.contains("event: end") && !events.contains("another run is using"), "{events}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_that_its_gateway_gives_up_on_sends_no_more() {
    let (lab, shop, allowed) = rationed();
    let _back = backstage(&lab, &[LEASE]);
    let runner = replica(&lab, "runner", &["runner", LEASE]);
    let (port, seen) = (runner.port, shop.clone());
    let between = Server::start(move |request| match &*request.operation() {
        "TestRunPollIn" => {
            eventually(|| seen.calls() == "ask a");
            Message::raw("")
        }
        _ => send(port, request),
    });
    let way = format!("--runner=http://127.0.0.1:{}", between.port);
    let gateway = replica(&lab, "gateway", &["gateway", LEASE, "--patience=1s", &way]);
    let task = gateway.invoke("", &lab);
    assert!(summary(&gateway, "", &task).contains("the runner cannot be reached"));
    allowed.store(usize::MAX, Ordering::SeqCst);
    eventually(|| lab.read("services.log").contains("another Runner has taken the task over"));
    assert_eq!(shop.calls(), "ask a");
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_without_nats_lets_its_executors_lease_end() {
    let (lab, shop, released) = held();
    let server = replica(&lab, "all", &[LEASE]);
    let task = server.invoke("", &lab);
    eventually(|| shop.calls() == "reset, ask a");
    lab.nats().kill();
    eventually(|| {
        server.send("", Message::get("/executor/card")).text().contains(r#""sessions":0"#)
    });
    released.store(true, Ordering::SeqCst);
    lab.nats().start();
    eventually(|| server.send("", Message::get("/readyz")).status == 200);
    assert_eq!(server.outcome("", &task)["task"]["state"], "done");
    assert_eq!(shop.calls().replace("reset, ", ""), "ask a, ask b, ask c, reset");
}

#[test]
fn an_end_is_notified_even_if_its_gateway_is_lost_right_after_it() {
    let (lab, _) = Lab::of(|_| total(1));
    let asked = AtomicUsize::new(0);
    let client = Server::start(move |_| match asked.fetch_add(1, Ordering::SeqCst) {
        0 => Message::hang(),
        _ => Message::new(""),
    });
    let mut server = together(lab.scenarios(THREE), &["--lease=1s", "--patience=1s"]);
    let file = |one: &Value| format!("<file path={} id={}/>", one["path"], one["id"]);
    let files: String =
        items(&server.upload("", &lab)["project"]["file"]).iter().map(file).collect();
    let header = format!(
        r#"<e:Header><ReplyTo xmlns="http://www.w3.org/2005/08/addressing"><Address>http://127.0.0.1:{}/</Address></ReplyTo></e:Header><e:Body>"#,
        client.port
    );
    let request = envelope(&format!(
        r#"<g:invokeTestTask xmlns:g="urn:soapstone:gateway:1"><run><project entry="soapstone.yaml">{files}</project></run></g:invokeTestTask>"#
    ));
    let answer = server.send("", Message::new(request.replace("<e:Body>", &header)).to("/soap"));
    assert_eq!(answer.field("reqStatus"), "undertake", "{}", answer.text());
    eventually(|| !client.requests().is_empty());
    server.kill();
    server.start(&lab);
    eventually(|| client.requests().len() > 1);
    assert_eq!(client.requests()[1].text(), client.requests()[0].text());
}

#[test]
#[ignore = "needs nats-server"]
fn sealed_secrets_that_no_open_task_has_are_removed() {
    let lab = Lab::new();
    let _gateway = replica(&lab, "gateway", &["gateway", "--lease=1s", "--patience=1s"]);
    crate::backends::process(async {
        let (urls, prefix, lease) =
            (vec![lab.nats().url()], "soapstone".into(), Duration::from_secs(1));
        let link = Link::open(NatsSettings { urls, prefix, lease, ..Default::default() }).await;
        let backend = Backend::nats(Store::own(lab.path("own")).unwrap(), &link.unwrap());
        let backend = backend.unwrap().tenant("a").unwrap();
        let key = format!("sealed/{}/digest", soapstone_protocol::Uuid::now_v7());
        backend.put(&key, &"sealed").await.unwrap();
        while backend.get::<String>(&key).await.unwrap().is_some() {
            tokio::time::sleep(lease / 10).await;
        }
    });
}

#[test]
#[ignore = "needs nats-server"]
fn while_nats_is_away_tasks_are_declined_and_those_that_were_taken_wait() {
    let (lab, shop, allowed) = rationed();
    let server = replica(&lab, "all", &["--max-running", "1", "--patience", "1s"]);
    let (run, tasks) = (server.upload("", &lab), [(); 2].map(|()| server.invoke("", &lab)));
    eventually(|| shop.calls() == "ask a");
    lab.nats().kill();
    allowed.store(usize::MAX, Ordering::SeqCst);
    let (status, refusal) = server.api("", "invokeTestTask", json!({"run": run}));
    assert!(status == 503 && refusal["trouble"] == "unavailable", "{refusal}");
    let request = r#"<g:invokeTestTask xmlns:g="urn:soapstone:gateway:1"><document>00000000000000000000000000000000</document></g:invokeTestTask>"#;
    let declined = server.send("", Message::new(envelope(request)).to("/soap"));
    assert!(
        declined.field("reqDeclineMsg").starts_with("NATS is not available"),
        "{}",
        declined.text()
    );
    let ready = server.send("", Message::get("/readyz"));
    assert!(ready.status == 503 && ready.text().contains(&lab.nats().url()), "{}", ready.text());
    server.run(&lab, &[]).exits(3).says("NATS is not available");
    // No batch is sent before its intent is safe.
    assert_eq!(shop.calls(), "ask a");
    lab.nats().start();
    eventually(|| server.send("", Message::get("/readyz")).status == 200);
    assert_eq!(tasks.map(|task| summary(&server, "", &task)), ["2 passed, 1 failed"; 2]);
    assert_eq!(shop.requests().len(), 6);
}

#[test]
#[ignore = "needs nats-server"]
fn secrets_are_sealed_and_outlive_the_replicas_and_the_key_that_sealed_them() {
    let (lab, shop) = Lab::of(|_| total(1));
    lab.steps("{call: shop.ask, request: {id: '${password}'}}");
    let [old, new] = [(); 2].map(|()| key(&lab, "--service"));
    let invoke = |state: &str, key: &str| {
        lab.write("service.key", key);
        let gateway = replica(&lab, state, &["gateway", LEASE, "--key-file", "service.key"]);
        let mut run = gateway.upload("", &lab);
        run["project"]["secret"] = json!([{"name": "password", "value": "hunter2"}]);
        json!({"taskId": gateway.api("", "invokeTestTask", json!({"run": run})).1["taskId"]})
    };
    let tasks = [invoke("first", &old), invoke("second", "soapstone_lost")];
    lab.write("service.key", format!("{new}\r\n{old}\r\n"));
    let mut server = replica(&lab, "all", &[LEASE, "--key-file", "service.key"]);
    assert_eq!(summary(&server, "", &tasks[0]), "1 passed");
    assert!(summary(&server, "", &tasks[1]).contains("its secrets"));
    assert_eq!((server.stop(), &*shop.calls()), (Some(0), "ask hunter2"));
    let kept = stored(&lab);
    assert!(kept.contains("no key in the --key-file opens") && !kept.contains("hunter2"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_scheduler_reuses_the_image_that_another_compiled() {
    let (lab, _) = Lab::of(|_| total(1));
    let reuses = ["first", "second"].map(|state| {
        let mut server = replica(lab.scenarios(THREE), state, &[]);
        let events = events(&server, "", &server.invoke("", &lab));
        server.stop();
        events.contains(r#""reused":true"#)
    });
    assert_eq!(reuses, [false, true]);
}

#[test]
fn a_tenant_with_a_long_queue_does_not_keep_the_others_waiting() {
    let (lab, shop, allowed) = rationed();
    let keys = ["a", "b", "c"].map(|name| key(&lab, name));
    let server = together(&lab, &["--keys", "keys.json", "--max-running", "1"]);
    let invoke = |(at, name): (usize, &str)| {
        lab.steps(&format!("{{call: shop.ask, request: {{id: {name}}}}}"));
        let task = server.invoke(&keys[at], &lab);
        eventually(|| !shop.requests().is_empty());
        (at, task)
    };
    let tasks =
        [(0, "a1"), (0, "a2"), (0, "a3"), (0, "a4"), (1, "b1"), (1, "b2"), (2, "c1")].map(invoke);
    allowed.store(usize::MAX, Ordering::SeqCst);
    tasks.iter().for_each(|(at, task)| assert_eq!(summary(&server, &keys[*at], task), "1 passed"));
    assert_eq!(shop.calls().replace("ask ", ""), "a1, b1, c1, a2, b2, a3, a4");
}

#[cfg(unix)]
#[test]
fn a_task_is_given_up_when_its_runner_keeps_crashing_but_not_when_it_is_stopped() {
    let (lab, _) = Lab::of(|_| total(1));
    let nobody = soapstone_bank::Reserved::any().unwrap();
    let mut runner =
        Process::new(&["runner", &format!("--scheduler=http://127.0.0.1:{}", nobody.port)]);
    // It never gets as far as a verdict, since its Scheduler is not there.
    runner.start(&lab);
    let gateway = together(lab.scenarios(THREE), &["gateway", "--runner", &runner.url()]);
    let task = gateway.invoke("", &lab);
    let journal = format!("/runs/{}/journal", task["taskId"].as_str().unwrap());
    let state = || gateway.api("", "getTestTaskStatus", task.clone()).1["task"]["state"].clone();
    let tries = || lab.read("services.log").matches("took a task").count();
    for round in 1..=9 {
        eventually(|| {
            tries() == round && runner.send("", Message::get(&journal)).text().contains("started")
        });
        assert_eq!(state(), "running");
        if round <= 5 {
            _ = runner.stop()
        } else {
            runner.kill()
        }
        if round == 9 {
            runner.with(&["--patience", "1s"]);
        }
        runner.start(&lab);
    }
    assert!(
        summary(&gateway, "", &task).contains("crashed 4 times in a row"),
        "{}",
        gateway.outcome("", &task)
    );
    assert_eq!(state(), "failed");
}

#[test]
fn a_backup_restores_what_had_ended_and_sends_nothing_again() {
    let (lab, shop, allowed) = rationed();
    let is_nats = crate::support::nats::is_default();
    let place = |name: &str| match is_nats {
        true => vec![format!("--nats={}", lab.nats().url()), format!("--nats-prefix={name}")],
        false => vec![format!("--state={name}")],
    };
    let with = |words: &[&str], name: &str| {
        let place = place(name);
        lab.soapstone(&[words, &place.iter().map(String::as_str).collect::<Vec<_>>()].concat())
    };
    let serve = |name: &str| together(&lab, &[place(name).last().unwrap()]);
    let mut server = serve("old");
    allowed.store(3, Ordering::SeqCst);
    let ended = server.invoke("", &lab);
    assert_eq!(summary(&server, "", &ended), "2 passed, 1 failed");
    let (before, open) = (all_of(&server, "", &ended), server.invoke("", &lab));
    let bytes = server.api("", "getUsage", json!({})).1["bytes"].clone();
    eventually(|| shop.requests().len() == 4);
    if !is_nats {
        with(&["backup", "saved"], "old").exits(3).says("another service is using this store");
        server.kill();
    }
    with(&["backup", "saved"], "old").passes();
    server.kill();
    allowed.store(usize::MAX, Ordering::SeqCst);

    let saved = std::fs::read(lab.path("saved")).unwrap();
    lab.write("short", &saved[..saved.len() - 1]);
    lab.write("newer", [b"Soapstone backup 2", &saved[18..]].concat());
    with(&["restore", "short"], "new").exits(2).says("damaged or cut short");
    with(&["restore", "newer"], "new").exits(2).says("needs a newer Soapstone");
    with(&["restore", "shop.wsdl"], "new").exits(2).says("no backup");
    with(&["restore", "saved"], "old").exits(2).says("restore");
    with(&["backup", "saved"], "new").exits(2);
    with(&["restore", "saved"], "new").passes();

    let server = serve("new");
    assert_eq!(all_of(&server, "", &ended), before);
    assert!(summary(&server, "", &open).contains("had not ended in the backup"));
    let usage = server.api("", "getUsage", json!({})).1;
    assert_eq!((shop.requests().len(), &usage["samples"], &usage["bytes"]), (4, &json!(3), &bytes));
    assert_eq!(summary(&server, "", &server.invoke("", &lab)), "2 passed, 1 failed");
}
