//! Services that are killed, and notifications that are lost or come twice.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::serving::held;
use crate::support::services::{Process, SERVICES, apart, together};
use crate::support::{
    Done, Lab, Message, Server, ask, eventually, items, relay, send, state, total,
};

const SAMPLES: usize = 24;
const MOMENTS: usize = 25;

/// `front` calls `back` on a wire, and holds state. Gives `front` too.
fn bench() -> (Lab, Server) {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    let front = lab.deploy_with("front", "state: {reset: reset}", move |request| {
        match &*request.operation() {
            "reset" => state(0),
            _ => relay(&send(wire, &ask(&request.field("id")))),
        }
    });
    lab.deploy("back", |request| total(u8::from(!request.field("id").ends_with('7'))));
    lab.settings = "timeout: 60s\nsettle: 20ms".into();
    let call = "request: {id: '${session}-${row}'}, response: {total: 1}";
    let rows: Vec<String> = (1..=SAMPLES).map(|row| format!("{{row: {row}}}")).collect();
    lab.scenarios(&format!("s: {{samples: [{}], steps: [{{call: front.ask, {call}, calls: [{{call: back.ask, {call}}}]}}]}}", rows.join(", ")));
    (lab, front)
}

fn stimuli(front: &Server, session: usize) -> Vec<String> {
    let ids = front.requests().into_iter().map(|request| request.field("id"));
    ids.filter_map(|id| Some(id.strip_prefix(&format!("{session}-"))?.to_owned())).collect()
}

fn start(lab: &Lab, gateway: &Process, session: usize) -> std::process::Child {
    lab.spawn(&[
        "run",
        "--server",
        &gateway.url(),
        "--json",
        "report.json",
        &format!("-Dsession={session}"),
    ])
}

/// Holds a session to the promises, and gives how many of its samples were inconclusive.
#[track_caller]
fn check(lab: &Lab, done: &Done, sent: &[String]) -> usize {
    let log = lab.read("services.log");
    let trouble: Vec<&str> = log.lines().filter(|line| !line.contains(r#""info""#)).collect();
    let context = || format!("{}{}{trouble:#?}", done.out, done.err);
    let distinct: BTreeSet<&String> = sent.iter().collect();
    assert_eq!(distinct.len(), sent.len(), "a stimulus was sent twice: {sent:?}");
    let verdicts = |report: &Value| -> Vec<(String, String)> {
        items(&report["samples"])
            .iter()
            .map(|one| {
                (one["id"].as_str().unwrap()[2..].into(), one["verdict"].as_str().unwrap().into())
            })
            .collect()
    };
    let reported = verdicts(&done.json);
    assert!(reported.len() == SAMPLES && done.json["stopped"].is_null(), "{}", context());
    for (row, verdict) in reported.iter().filter(|(_, verdict)| verdict != "inconclusive") {
        assert!(
            distinct.contains(row) && verdict == if row.ends_with('7') { "fail" } else { "pass" },
            "{}",
            context()
        );
    }
    // The client's own journal holds each verdict as it was first told, whatever crashed after.
    assert_eq!(verdicts(&lab.soapstone(&["report", "--json", "report.json"]).json), reported);
    reported.iter().filter(|(_, verdict)| verdict == "inconclusive").count()
}

/// Gives how many samples were inconclusive in each session.
fn kill_at_seeded_moments(victim: &str) -> Vec<usize> {
    let ((lab, front), mut set) = (bench(), apart(&[]));
    set.iter_mut().for_each(|process| _ = process.start(&lab));
    let at = SERVICES.iter().position(|name| *name == victim).unwrap();
    let mut rng = Rng::with_seed(at as u64);
    let session = |session: usize| {
        let queued = || lab.read("services.log").matches("task queued").count();
        let (before, client) = (queued(), start(&lab, &set[0], session));
        // A moment is a number of stimuli, and a time after the last of them.
        let (calls, longest) = match session % 5 {
            0 => (0, 60_000),
            _ if victim == "reporter" || session % 5 == 1 => (SAMPLES, 100_000),
            _ => (rng.usize(1..SAMPLES), 5_000),
        };
        eventually(|| queued() > before && stimuli(&front, session).len() >= calls);
        thread::sleep(Duration::from_micros(rng.u64(..longest)));
        set[at].kill();
        set[at].start(&lab);
        check(&lab, &lab.finish(client), &stimuli(&front, session))
    };
    (0..MOMENTS).map(session).collect()
}

#[test]
fn the_gateway_may_be_killed() {
    assert_eq!(kill_at_seeded_moments("gateway"), [0; MOMENTS]);
}

#[test]
fn the_runner_may_be_killed() {
    // Only of a first batch can an Executor not tell whether it was ever asked for.
    assert!(kill_at_seeded_moments("runner").iter().all(|&lost| lost <= 1));
}

#[test]
fn the_scheduler_may_be_killed() {
    assert_eq!(kill_at_seeded_moments("scheduler"), [0; MOMENTS]);
}

#[test]
fn the_executor_may_be_killed() {
    assert!(kill_at_seeded_moments("executor").iter().all(|&lost| lost < SAMPLES));
}

#[test]
fn the_reporter_may_be_killed() {
    assert_eq!(kill_at_seeded_moments("reporter"), [0; MOMENTS]);
}

#[test]
fn notifications_may_be_dropped_doubled_and_replayed() {
    let ((lab, front), mut set) = (bench(), apart(&[]));
    let relays = [0, 1].map(|at| {
        let (port, state) = (set[at].port, Mutex::new((Rng::with_seed(7), Vec::<Message>::new())));
        let relay = Server::start(move |notification| {
            let (rng, earlier) = &mut *state.lock().unwrap();
            rng.choice(earlier.iter()).map(|old| send(port, old));
            earlier.push(notification.clone());
            (0..rng.usize(..=2)).for_each(|_| drop(send(port, notification)));
            Message::new("")
        });
        set[at].with(&["--url", &format!("http://127.0.0.1:{}", relay.port)]);
        relay
    });
    set.iter_mut().for_each(|process| _ = process.start(&lab));
    for session in 0..3 {
        assert_eq!(
            check(&lab, &lab.finish(start(&lab, &set[0], session)), &stimuli(&front, session)),
            0
        );
    }
    assert!(!relays[0].requests().is_empty() && relays[1].requests().len() > 30);
}

#[test]
fn the_batch_in_flight_is_inconclusive_and_its_state_is_reset() {
    let (lab, shop, released) = held();
    let mut server = together(&lab, &[]);
    let task = server.invoke("", &lab);
    eventually(|| shop.calls() == "reset, ask a");
    server.kill();
    released.store(true, Ordering::SeqCst);
    assert_eq!(
        server.start(&lab).outcome("", &task)["outcome"]["summary"],
        "1 passed, 1 failed, 1 inconclusive"
    );
    assert_eq!(shop.calls(), "reset, ask a, reset, ask b, reset, ask c, reset");
}

#[cfg(unix)]
#[test]
fn a_clean_stop_loses_no_sample() {
    let (lab, shop, released) = held();
    let mut server = together(&lab, &[]);
    let (task, port) = (server.invoke("", &lab), server.port);
    eventually(|| shop.calls() == "reset, ask a");
    thread::spawn(move || {
        eventually(|| send(port, &Message::get("/readyz")).status == 503);
        released.store(true, Ordering::SeqCst);
    });
    assert_eq!(server.stop(), Some(0));
    assert_eq!(server.start(&lab).outcome("", &task)["outcome"]["summary"], "2 passed, 1 failed");
}

#[test]
fn a_task_whose_secrets_were_lost_ends_and_says_so() {
    let (lab, shop, _) = held();
    lab.write("soapstone.yaml", lab.read("soapstone.yaml").replace("id: a", "id: '${password}'"));
    let mut server = together(&lab, &[]);
    let client = lab.spawn(&["run", "--server", &server.url(), "-Dpassword=hunter2"]);
    eventually(|| shop.calls() == "reset, ask hunter2");
    server.kill();
    server.start(&lab);
    lab.finish(client).exits(3).says("its secrets are never stored").says("1 inconclusive");
    assert!(
        server
            .api("", "listTestTasks", serde_json::json!({}))
            .1
            .to_string()
            .contains(r#""state":"failed""#)
    );
}
