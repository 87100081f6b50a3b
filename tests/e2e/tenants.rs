//! Keys, quotas, and what a project on a server may not do.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::serving::{THREE, held};
use crate::support::services::{Process, apart, stored, together};
use crate::support::{Lab, Message, Server, envelope, total};

pub(crate) fn key(lab: &Lab, holder: &str) -> String {
    lab.soapstone(&["keys", "add", holder]).passes().out.trim().to_owned()
}

#[track_caller]
fn refused((status, answer): (u16, Value), expected: u16, words: &str) {
    assert!(
        status == expected && answer["message"].as_str().unwrap().contains(words),
        "{status} {answer}"
    );
}

fn to_scheduler(top: &str, infoset: &str, header: &str) -> Message {
    let namespaces = r#"xmlns:t="http://www.midas-project.eu/Core/API/TestSchedTypes" xmlns:i="http://www.midas-project.eu/Core/API/TestSchedInstantiatedTypes""#;
    let text =
        envelope(&format!("<t:{top} {namespaces}><t:taskId>urn:t</t:taskId>{infoset}</t:{top}>"));
    Message::new(text.replace("<e:Body>", &format!("<e:Header>{header}</e:Header><e:Body>")))
        .to("/scheduler/soap")
}

#[test]
fn a_tenant_needs_a_key_and_sees_nothing_of_another() {
    let (lab, _) = Lab::of(|_| total(1));
    let [ours, theirs] = ["a", "b"].map(|name| key(&lab, name));
    let server = together(lab.scenarios(THREE), &["--keys", "keys.json"]);
    refused(server.api("", "listTestTasks", json!({})), 401, "needs an API key");
    server.run(&lab, &[]).exits(2).says("needs an API key");
    let task = server.invoke(&ours, &lab);
    let id = task["taskId"].as_str().unwrap();
    assert_eq!(server.outcome(&ours, &task)["outcome"]["result"], "failed");
    for operation in ["getTestTaskStatus", "getTestTaskOutcome", "abortTestTask"] {
        refused(server.api(&theirs, operation, task.clone()), 404, "no such task");
    }
    let events = server
        .send(&ours, Message::get(&format!("/api/tasks/{id}/events")).with("connection", "close"))
        .text();
    let after = |name: &str| {
        events.split(&format!(r#""{name}":""#)).nth(1).unwrap().split('"').next().unwrap()
    };
    for path in [format!("/runs/{id}/{}", after("blob")), format!("/api/tasks/{id}/events")] {
        let get = |key: &str| {
            server
                .send(
                    key,
                    Message::get(&path).with("soapstone-tenant", "a").with("connection", "close"),
                )
                .status
        };
        assert_eq!([get(&ours), get(&theirs)], [200, 404]);
    }
    refused(
        server.api(&theirs, "invokeTestTask", json!({"run": server.upload(&ours, &lab)})),
        400,
        "has been uploaded",
    );
    assert_eq!(server.api(&theirs, "listTestTasks", json!({})).1["task"], json!([]));
    for (key, status) in [(&ours, "done"), (&theirs, "declined")] {
        let image = format!(
            "<t:methodId/><i:initTestSchedInputInfoset><image>{}</image></i:initTestSchedInputInfoset>",
            after("image")
        );
        server.send(key, to_scheduler("InitTestSchedIn", &image, ""));
        let poll = to_scheduler(
            "TestSchedPollIn",
            "<t:operation>initTestSched</t:operation><t:wait>60</t:wait>",
            "",
        );
        assert_eq!(server.send(key, poll).field("taskStatus"), status);
    }
    assert_eq!(server.send(&ours, Message::get(&format!("/runner/runs/{id}/journal"))).status, 403);
    assert!(!(stored(&lab) + &lab.read("keys.json")).contains(&ours));
    let listed = lab.soapstone(&["keys", "list"]).out;
    lab.soapstone(&[
        "keys",
        "remove",
        listed.lines().find_map(|line| line.strip_suffix("  a")).unwrap(),
    ])
    .passes();
    refused(server.api(&ours, "listTestTasks", json!({})), 401, "not known");
}

#[test]
fn separate_services_know_each_other_by_their_key() {
    let (lab, _) = Lab::of(|_| total(1));
    for words in
        [["--service", "--out", "service.key"], ["a", "--out", "a.key"], ["a", "--out", "a.key"]]
    {
        lab.soapstone(&[&["keys", "add"], &words[..]].concat()).passes();
    }
    assert_eq!(lab.soapstone(&["keys", "list"]).out.lines().count(), 2);
    let mut set = apart(&["--keys", "keys.json", "--key-file", "service.key"]);
    set.iter_mut().for_each(|process| _ = process.start(&lab));
    set[0].run(lab.scenarios(THREE), &["--key-file", "a.key"]).exits(1).says("2 passed, 1 failed");
    assert!(!lab.read("services.log").contains("refused"));
    assert!(
        set.iter().all(|process| process.send("", Message::new("x").to("/files")).status == 401)
    );
}

#[test]
fn quotas_hold_and_usage_is_metered() {
    let (lab, _, released) = held();
    let key = key(&lab, "a");
    lab.soapstone(&["keys", "quota", "a", "--tasks", "1", "--samples", "5", "--storage", "20KB"])
        .passes();
    let server = together(&lab, &["--keys", "keys.json"]);
    let (task, again) = (server.invoke(&key, &lab), json!({"run": server.upload(&key, &lab)}));
    refused(server.api(&key, "invokeTestTask", again.clone()), 429, "1 tasks at once");
    released.store(true, Ordering::SeqCst);
    server.outcome(&key, &task);
    refused(server.api(&key, "invokeTestTask", again), 403, "has 2 left");
    refused(
        server.api(&key, "uploadFile", json!({"content": "AAAA".repeat(5000)})),
        413,
        "quota of 20000",
    );
    let usage = server.api(&key, "getUsage", json!({})).1;
    assert!(
        usage["tasks"] == 1 && usage["samples"] == 3 && usage["bytes"].as_u64() > Some(5000),
        "{usage}"
    );
}

#[test]
fn a_server_without_keys_is_for_this_machine_alone() {
    let lab = Lab::new();
    lab.soapstone(&["serve", "--listen", "0.0.0.0:0"]).exits(2).says("needs --keys");
    let server = together(&lab, &[]);
    let list = || Message::new("{}").to("/api/listTestTasks");
    for (name, value) in [
        ("origin", "http://other.invalid"),
        ("origin", "null"),
        ("host", "other.invalid"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(server.send("", list().with(name, value)).status, 403, "{name}");
    }
    assert_eq!(server.send("", list().with("origin", &server.url())).status, 200);
    lab.soapstone(&["serve", "--listen", "127.0.0.1:0"])
        .exits(3)
        .says("another service is using this store");
}

#[test]
fn a_project_reaches_only_what_the_operator_allows() {
    let (lab, allowed) = Lab::of(|_| total(1));
    let forbidden = Server::start(|_| total(1));
    let elsewhere = format!("http://127.0.0.1:{}/", forbidden.port);
    let target = elsewhere.clone();
    let redirecting =
        Server::start(move |_| Message::new("").status(302).with("location", &target));
    let (key, rules) =
        (key(&lab, "a"), format!("127.0.0.1:{},127.0.0.1:{}", allowed.port, redirecting.port));
    let mut server = Process::new(&["--keys", "keys.json", "--allow", &rules]);
    server.on_every_address().start(&lab);
    let project = lab.scenarios(THREE).read("soapstone.yaml");
    let own_file = lab.path("shop.wsdl").display().to_string();
    for (old, new, status, words) in [
        (&*allowed.port.to_string(), &*forbidden.port.to_string(), 403, "may not reach"),
        ("shop.wsdl", &*format!("'{elsewhere}'"), 400, "may not reach"),
        ("shop.wsdl", &*format!("'http://127.0.0.1:{}/'", redirecting.port), 400, "may not reach"),
        ("shop.wsdl", &*own_file, 400, "not among the uploaded files"),
        ("steps: [", "steps: [{run: touch ran}, ", 403, "runs no commands"),
        (
            "}}\nwires: [",
            "}, b: {wsdl: shop.wsdl, virtual: true}}\nwires: [{from: shop, to: b, listen: 1}",
            403,
            "may not listen",
        ),
        ("timeout:", "limits: {depth: 999}\ntimeout:", 400, "not raised"),
    ] {
        lab.write("soapstone.yaml", project.replace(old, new));
        refused(
            server.api(&key, "invokeTestTask", json!({"run": server.upload(&key, &lab)})),
            status,
            words,
        );
    }
    let reply_to = format!(
        r#"<ReplyTo xmlns="http://www.w3.org/2005/08/addressing"><Address>{elsewhere}</Address></ReplyTo>"#
    );
    let answer = server.send(&key, to_scheduler("TestSchedAbortIn", "<t:methodId/>", &reply_to));
    assert!(
        answer.status == 403 && answer.text().contains("ReplyTo is not allowed"),
        "{}",
        answer.text()
    );
    assert!(
        forbidden.requests().is_empty()
            && redirecting.requests().len() == 1
            && !lab.path("ran").exists()
    );
    assert_eq!(
        server.outcome(&key, &server.invoke(&key, lab.scenarios(THREE)))["outcome"]["summary"],
        "2 passed, 1 failed"
    );
}
