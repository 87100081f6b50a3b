//! Sessions through the Gateway, and what it does with bad requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use soapstone_bank::{Bank, FAULTS, FILES, Ports, Reserved};

use crate::support::services::{Process, SERVICES, apart, stored, together};
use crate::support::{
    Lab, Message, Server, ask, envelope, eventually, items, nats, relay, send, signal, state, total,
};

pub(crate) const THREE: &str =
    "s: {samples: [{id: a, total: 1}, {id: b, total: 2}, {id: c, total: 1}],
  steps: [{call: shop.ask, request: {id: '${id}'}, response: {total: '${total}'}}]}";

/// A report without what differs between any two runs.
fn verdicts(report: &Value) -> (Value, Vec<(String, String)>, Value) {
    let mut samples: Vec<_> = items(&report["samples"])
        .iter()
        .map(|one| (one["id"].to_string(), one["interactions"].to_string()))
        .collect();
    samples.sort();
    (report["counts"].clone(), samples, report["suspects"].clone())
}

/// A shop whose answers wait until the flag is set.
pub(crate) fn held() -> (Lab, Server, Arc<AtomicBool>) {
    let (mut lab, flag) = (Lab::new(), Arc::new(AtomicBool::new(false)));
    let released = flag.clone();
    let server = lab.deploy_with("shop", "state: {reset: reset}", move |request| {
        if request.operation() == "reset" {
            return state(0);
        }
        eventually(|| released.load(Ordering::SeqCst));
        total(1)
    });
    lab.scenarios(THREE);
    (lab, server, flag)
}

#[test]
fn a_run_on_a_server_looks_like_a_local_one() {
    let (lab, _) = Lab::of(|_| total(1));
    let (local, server) = (lab.scenarios(THREE).run(), together(&lab, &[]));
    let remote = server.run(&lab, &["--junit", "junit.xml"]);
    let but_last = |out: &str| {
        out.replace(&format!(" --server {}/", server.url()), "")
            .lines()
            .filter(|line| !(nats::is_default() && line.ends_with("of the pool default")))
            .filter(|line| !line.contains("of 3 samples in") && !line.starts_with("Found after"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_eq!((remote.code, but_last(&remote.out)), (1, but_last(&local.out)), "{}", remote.err);
    assert_eq!(verdicts(&remote.json), verdicts(&local.json));
    assert!(lab.read("junit.xml").contains("<failure"));
    lab.soapstone(&["report", "--show", "s/2"]).exits(1).says("<total>1</total>");
    lab.scenarios(&THREE.replace("total: 2", "total: two"));
    // The server finds this mistake, by when an earlier report has been put aside with a note.
    std::fs::remove_file(lab.path("report.json")).unwrap();
    assert_eq!(server.run(&lab, &[]).exits(2).err, lab.run().err);
}

#[cfg(unix)]
#[test]
fn separate_services_start_in_any_order_and_run_the_bank_like_one_process() {
    let (lab, mut set) = (Lab::new(), apart(&[]));
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let bank =
        runtime.block_on(async { Bank::start(Ports::free().unwrap(), Some(&FAULTS[0])).unwrap() });
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    let defines: Vec<String> =
        bank.variables().iter().map(|(name, value)| format!("-D{name}={value}")).collect();
    let defines: Vec<&str> = defines.iter().map(String::as_str).collect();
    for (process, name) in set.iter_mut().zip(SERVICES) {
        let wsdl = process.start(&lab).send("", Message::get("/soap?wsdl")).text();
        assert!(
            wsdl.contains(&format!(r#"location="{}/soap""#, process.url()))
                && !wsdl.contains("../"),
            "{wsdl}"
        );
        lab.soapstone(&["describe", &format!("{}/soap?wsdl", process.url())])
            .passes()
            .says("notify");
        assert_eq!(
            process.send("", Message::get("/readyz")).status,
            if ["gateway", "runner"].contains(&name) { 503 } else { 200 }
        );
    }
    lab.soapstone(&["health", &format!("{}/readyz", set[0].url())]).passes();
    assert_eq!(
        verdicts(&set[0].run(&lab, &defines).exits(1).json),
        verdicts(&lab.run_with(&[&defines[..], &["--policy", "file-order"]].concat()).json)
    );
    assert!(set.iter_mut().all(|process| process.stop() == Some(0)));
    assert!(
        lab.read("services.log")
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["level"] == "info"),
        "{}",
        lab.read("services.log")
    );
}

#[test]
fn events_stream_from_where_a_client_left_off() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(lab.scenarios(THREE), &[]);
    let task = server.invoke("", &lab);
    let events = |last: &str| {
        let request =
            Message::get(&format!("/api/tasks/{}/events", task["taskId"].as_str().unwrap()));
        server.send("", request.with("last-event-id", last).with("connection", "close")).text()
    };
    let all = events("0");
    assert_eq!(
        (all.matches(r#"data: {"event":"judged""#).count(), all.matches("event: end\n").count()),
        (3, 1),
        "{all}"
    );
    let (before, _) = all.rsplit_once("\ndata: {\"event\":\"judged\"").unwrap();
    let rest = events(before.rsplit(' ').next().unwrap());
    assert!(!rest.contains("judged") && rest.contains(r#""event":"finished""#), "{rest}");
    let outcome = server.outcome("", &task);
    assert_eq!(
        outcome["task"]["counts"],
        json!({"pass": 2, "fail": 1, "error": 0, "inconclusive": 0, "skipped": 0})
    );
    assert_eq!(
        [&outcome["outcome"]["result"], &outcome["outcome"]["suspect"][0]["component"]],
        ["failed", "shop"]
    );
}

#[test]
fn a_bad_request_gets_a_fault_that_names_the_cause_and_the_service_goes_on() {
    let lab = Lab::new();
    let server = together(&lab, &["--max-request", "4KiB"]);
    let gateway = |content: &str| {
        envelope(content).replace("<e:Body>", r#"<e:Body xmlns:g="urn:soapstone:gateway:1">"#)
    };
    let list = gateway("<g:listTestTasks/>");
    for (body, status, words) in [
        ("<a".to_owned(), 500, "not well-formed"),
        (
            r#"<!DOCTYPE a [<!ENTITY e SYSTEM "shop.wsdl">]><a>&e;</a>"#.into(),
            500,
            "not well-formed",
        ),
        ("<a/>".into(), 500, "not a SOAP Envelope"),
        (gateway("<g:listTestTask/>"), 500, "did you mean `listTestTasks`?"),
        (
            gateway("<g:getTestTaskStatus><taskId>t</taskId><wait>61</wait></g:getTestTaskStatus>"),
            500,
            "/getTestTaskStatus/wait",
        ),
        (
            gateway("<g:getTestTaskStatus><taskId>t</taskId></g:getTestTaskStatus>"),
            500,
            "Client.not-found",
        ),
        (
            list.replace("<e:Body", r#"<e:Header><x e:mustUnderstand="1"/></e:Header><e:Body"#),
            500,
            "soap:MustUnderstand",
        ),
        (
            list.replace(
                "http://schemas.xmlsoap.org/soap/envelope/",
                "http://www.w3.org/2003/05/soap-envelope",
            ),
            500,
            "soap:VersionMismatch",
        ),
        (list.clone() + &" ".repeat(5000), 413, "limit of 4096 bytes"),
        (
            gateway(
                "<g:invokeTestTask><methodId>urn:x</methodId><document>00000000000000000000000000000000</document></g:invokeTestTask>",
            ),
            200,
            "<reqStatus>decline</reqStatus><reqDeclineMsg>there is no test method",
        ),
        (list, 200, "listTestTasksResponse"),
    ] {
        let answer = server.send("", Message::new(body).to("/soap"));
        assert!(
            answer.status == status && answer.text().contains(words),
            "{} {}",
            answer.status,
            answer.text()
        );
    }
    for (operation, input, words) in [
        ("getTestTaskStatus", json!({"taskid": "t"}), "unknown field `taskid`"),
        ("getTestTaskStatus", json!({"taskId": "t", "wait": 61}), "wait"),
        ("uploadFile", json!({"content": "?"}), "content"),
        (
            "invokeTestTask",
            json!({"run": {"project": {"entry": "a", "file": [{"path": "b"}]}}}),
            "not among the uploaded files",
        ),
    ] {
        let (status, answer) = server.api("", operation, input);
        assert!(status == 400 && answer["message"].as_str().unwrap().contains(words), "{answer}");
    }
}

#[test]
fn a_full_queue_says_so_and_tasks_can_be_aborted_in_it_and_after_it() {
    let (lab, shop, _) = held();
    let server = together(&lab, &["--max-running", "1", "--max-queued", "1"]);
    let [running, queued] = [(); 2].map(|()| server.invoke("", &lab));
    let (status, answer) =
        server.api("", "invokeTestTask", json!({"run": server.upload("", &lab)}));
    assert!(
        status == 429 && answer["message"].as_str().unwrap().contains("the queue is full"),
        "{answer}"
    );
    eventually(|| shop.calls() == "reset, ask a");
    for (task, inconclusive) in [(queued, 0), (running, 1)] {
        server.api("", "abortTestTask", task.clone());
        let ended = server.outcome("", &task);
        assert_eq!(
            [&ended["task"]["state"], &ended["outcome"]["result"]],
            ["aborted", "undecided"]
        );
        assert_eq!(ended["task"]["counts"]["inconclusive"], inconclusive);
    }
    assert_eq!(shop.calls(), "reset, ask a, reset");
}

#[cfg(unix)]
#[test]
fn ctrl_c_aborts_the_task_and_a_task_that_is_invoked_twice_runs_once() {
    let (lab, shop, released) = held();
    let server = together(&lab, &[]);
    let client = lab.spawn(&["run", "--server", &server.url()]);
    eventually(|| shop.calls() == "reset, ask a");
    signal(&client, "-INT");
    lab.finish(client).exits(3).says("was interrupted");
    released.store(true, Ordering::SeqCst);
    let invocation = json!({"taskId": "urn:example:1", "run": server.upload("", &lab)});
    let [first, second] = [(); 2].map(|()| server.api("", "invokeTestTask", invocation.clone()).1);
    assert_eq!((&first, &server.outcome("", &first)["task"]["state"]), (&second, &json!("done")));
    assert_eq!(shop.calls().matches("ask c").count(), 1);
    lab.write("soapstone.yaml", lab.read("soapstone.yaml") + "name: other");
    let (status, answer) = server.api(
        "",
        "invokeTestTask",
        json!({"taskId": "urn:example:1", "run": server.upload("", &lab)}),
    );
    assert!(status == 400 && answer.to_string().contains("with other input"), "{answer}");
}

#[cfg(unix)]
#[test]
fn ctrl_c_does_not_wait_for_a_server_that_is_gone() {
    let (lab, shop, _) = held();
    let mut server = together(&lab, &[]);
    let following = lab.spawn(&["run", "--server", &server.url()]);
    eventually(|| shop.calls() == "reset, ask a");
    server.kill();
    // This one goes away between the greeting and the upload.
    let asked = AtomicUsize::new(0);
    let other = Server::start(move |_| match asked.fetch_add(1, Ordering::SeqCst) {
        0 | 1 => Message::new(""),
        _ => Message::raw(""),
    });
    let uploading = lab.spawn(&["run", "--server", &format!("http://127.0.0.1:{}", other.port)]);
    eventually(|| other.requests().len() > 2);
    [&following, &uploading].iter().for_each(|client| signal(client, "-INT"));
    for client in [following, uploading] {
        lab.finish(client).exits(3).says("cannot be reached").says("may go on when it is back");
    }
}

#[test]
fn sessions_that_need_the_same_wire_take_turns() {
    let (mut lab, inside) = (Lab::new(), AtomicUsize::new(0));
    let wire = lab.wire("shop", "back");
    lab.deploy("shop", move |request| {
        let is_alone = inside.fetch_add(1, Ordering::SeqCst) == 0;
        thread::sleep(Duration::from_millis(10));
        let answer = relay(&send(wire, &ask(&request.field("id"))));
        inside.fetch_sub(1, Ordering::SeqCst);
        if is_alone { answer } else { total(0) }
    });
    lab.component("back", "virtual: true");
    lab.scenarios(&THREE.replace("response:", "calls: [{call: back.ask, request: {id: '${id}'}, response: {total: '${total}'}}], response:"));
    let server = together(&lab, &[]);
    for task in [(); 4].map(|()| server.invoke("", &lab)) {
        assert_eq!(server.outcome("", &task)["outcome"]["summary"], "3 passed");
    }
}

#[cfg(unix)]
#[test]
fn secrets_reach_the_service_and_no_store() {
    let (mut lab, shop) = Lab::of(|request| total(request.field("password")));
    lab.settings = "vars: {apiToken: from-the-file}".into();
    lab.write("rows.csv", "id,pw\na,from-the-rows\n");
    let call = |password: &str| {
        format!(
            "{{call: ask, request: {{id: '${{id}}'}}, headers: {{auth: {{user: u, password: '${{{password}}}'}}}}}}"
        )
    };
    lab.scenarios(&format!("a: {{samples: rows.csv, steps: [{}]}}\nb: {{vars: {{id: b}}, steps: [{}]}}\nc: {{vars: {{id: c}}, steps: [{}]}}", call("pw"), call("apiToken"), call("given")));
    let mut server = together(&lab, &[]);
    let done = server.run(&lab, &["-D", "given=from-the-line"]);
    assert_eq!((done.code, server.stop()), (1, Some(0)), "{}", done.err);
    let mut sent: Vec<String> =
        shop.requests().iter().map(|request| request.field("password")).collect();
    sent.sort();
    assert_eq!(sent, ["from-the-file", "from-the-line", "from-the-rows"]);
    let kept = stored(&lab) + &done.out + &lab.read("report.json");
    assert!(kept.contains("urn:shop") && !kept.contains("from-the"));
}

#[test]
fn a_secret_inside_a_header_or_behind_an_override_is_not_stored() {
    let mut lab = Lab::new();
    lab.deploy_with("shop", "httpHeaders: {Authorization: 'SSO key=${k};v=1'}", |_| total(1));
    lab.settings = "environments: {live: {k: from-the-file}}".into();
    let done = together(lab.scenarios(THREE), &[]).run(&lab, &["-D", "k=from-the-line"]);
    assert!(!(stored(&lab) + &done.exits(1).out).contains("from-the"));
}

#[test]
fn old_tasks_expire_and_their_usage_stays() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(lab.scenarios(THREE), &["--keep", "3s"]);
    let task = server.invoke("", &lab);
    assert_eq!(server.outcome("", &task)["task"]["state"], "done");
    eventually(|| {
        server.api("", "getTestTaskStatus", task.clone()).0 == 404
            && server.api("", "getUsage", json!({})).1["bytes"] == 0
    });
    assert_eq!(server.api("", "getUsage", json!({})).1["samples"], 3);
    let cache = if nats::is_default() { "-cache" } else { "" };
    for service in [&format!("gateway{cache}"), &format!("runner{cache}"), "executor"] {
        eventually(|| {
            std::fs::read_dir(
                lab.path(&format!(".soapstone/services/{service}/tenants/local/runs")),
            )
            .unwrap()
            .count()
                == 0
        });
    }
}

#[cfg(unix)]
#[test]
fn a_task_ends_when_a_service_stays_away_and_a_client_does_not_wait_for_no_server() {
    let (lab, _) = Lab::of(|_| total(1));
    let nobody = Reserved::any().unwrap();
    let away = format!("http://127.0.0.1:{}", nobody.port);
    lab.scenarios(THREE).soapstone(&["run", "--server", &away]).exits(3).says("cannot be reached");
    let mut server = Process::new(&["--scheduler", &away, "--patience", "1s"]);
    server.start(&lab).run(&lab, &[]).exits(3).says("the scheduler cannot be reached");
    server.stop();
    let mut server = Process::new(&["--executor", &away]);
    let task = server.start(&lab).invoke("", &lab);
    eventually(|| stored(&lab).contains("the Executor has not answered yet"));
    server.api("", "abortTestTask", task.clone());
    assert_eq!(server.outcome("", &task)["task"]["state"], "aborted");
}

#[test]
fn fifty_sessions_at_once_all_finish() {
    let (lab, _) = Lab::of(|_| total(1));
    let server = together(lab.scenarios(THREE), &[]);
    let invocation = json!({"run": server.upload("", &lab)});
    let session = || server.outcome("", &server.api("", "invokeTestTask", invocation.clone()).1);
    thread::scope(|scope| {
        for session in [(); 50].map(|()| scope.spawn(session)) {
            assert_eq!(session.join().unwrap()["outcome"]["summary"], "2 passed, 1 failed");
        }
    });
}
