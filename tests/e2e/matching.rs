//! Which of the expected calls a call is, where several could be.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use crate::support::{Lab, Message, ask, eventually, relay, send, shop, state, total};
use crate::wires::{pair, step};

#[test]
fn unordered_calls_are_matched_so_that_all_fit() {
    let both = |wire| {
        send(wire, &ask("ab"));
        send(wire, &ask("ac"));
        total(7)
    };
    let (lab, _) = pair(both, |_| total(7));
    for [loose, strict] in [["{}", "{id: ab}"], ["{id: {$regex: a}}", "{id: {$regex: b}}"]] {
        let call = |request| format!("{{call: back.ask, request: {request}, unordered: true}}");
        let done = lab.steps(&step(&[call(loose), call(strict)].join(", "))).run();
        let verdicts = crate::support::items(&done.passes().json["samples"][0]["interactions"]);
        assert!(
            verdicts.len() == 5 && verdicts.iter().all(|one| one["verdict"] == "pass"),
            "{verdicts:?}"
        );
    }
}

#[test]
fn a_provider_that_serves_two_calls_at_once_may_make_their_calls_in_any_order() {
    let mut lab = Lab::new();
    let (first, second) = (lab.wire("front", "middle"), lab.wire("middle", "back"));
    let (arrived, answered) = (Arc::new(Barrier::new(2)), Arc::new(AtomicUsize::new(0)));
    let (has_slow, is_done) = (arrived.clone(), answered.clone());
    lab.deploy("front", move |_| {
        let slow = thread::spawn(move || send(first, &ask("slow")));
        has_slow.wait();
        send(first, &ask("quick"));
        answered.store(1, Ordering::SeqCst);
        relay(&slow.join().unwrap())
    });
    lab.deploy("middle", move |request| {
        if request.field("id") == "slow" {
            arrived.wait();
            eventually(|| is_done.load(Ordering::SeqCst) == 1);
        }
        relay(&send(second, &ask("same")))
    });
    lab.deploy("back", |_| total(7));
    let call = |id| {
        format!(
            "{{call: middle.ask, request: {{id: {id}}}, unordered: true, calls: [{{call: back.ask}}]}}"
        )
    };
    lab.steps(&step(&[call("slow"), call("quick")].join(", "))).run().passes();
}

#[test]
fn polling_does_not_erase_a_call_that_was_forbidden() {
    let attempts = AtomicUsize::new(0);
    let script = move |wire| {
        if attempts.fetch_add(1, Ordering::SeqCst) == 0 {
            send(wire, &ask("a"));
        }
        total(7)
    };
    let steps = "{call: front.ask, request: {id: a}, calls: [], until: 30s}";
    pair(script, |_| total(7)).0.steps(steps).run().exits(1).says("unexpected call to back.ask");
}

#[test]
fn teardown_polls_after_a_failure_too() {
    let attempts = AtomicUsize::new(0);
    let (lab, server) = Lab::of(move |_| total(attempts.fetch_add(1, Ordering::SeqCst)));
    lab.scenarios(
        "s: {steps: [{call: ask, request: {id: a}, response: {total: 9}}],
  finally: [{call: ask, request: {id: b}, response: {total: 3}, until: {timeout: 30s, every: 1ms}}]}",
    );
    lab.run().exits(1);
    assert_eq!(server.calls(), "ask a, ask b, ask b, ask b");
}

#[test]
fn a_gateways_error_on_a_wire_that_is_not_judged_is_no_failure_of_the_caller() {
    let steps = "{call: front.ask, request: {id: a}, response: {total: 7}}";
    let (lab, _) = pair(|wire| relay(&send(wire, &ask("a"))), |_| Message::new("down").status(503));
    lab.steps(steps).run().exits(3).says("back answered HTTP 503");
    let retrying = |wire| {
        send(wire, &ask("first"));
        send(wire, &ask("again"));
        total(8)
    };
    let recovering =
        |request: &Message| total(7).status(if request.field("id") == "first" { 503 } else { 200 });
    assert_eq!(pair(retrying, recovering).0.steps(steps).run().exits(1).suspects()[0], "front");
}

#[test]
fn state_is_reset_where_no_wire_says_who_changes_it() {
    let (mut lab, _) = Lab::of(|_| total(7));
    let ledger = lab.deploy_with("ledger", "state: {reset: reset}", |_| state(0));
    lab.scenarios(
        "s: {samples: [{id: a}, {id: b}], steps: [{call: shop.ask, request: {id: '${id}'}}]}",
    );
    lab.run().passes();
    lab.run_with(&["--jobs", "2"]).passes();
    assert_eq!(ledger.requests().len(), 6);
}

#[test]
fn a_value_is_secret_by_where_it_is_used() {
    let (lab, _) = Lab::of(|request| {
        shop("askResponse", &format!("<total>{}</total>", request.field("password")))
    });
    for header in [
        "{auth: {user: u, password: '${pw}'}}",
        "'<s:auth><s:user>u</s:user><s:password>${pw}</s:password></s:auth>'",
    ] {
        lab.steps(&format!("{{call: ask, request: {{id: '${{id}}'}}, headers: {header}}}"));
        let done = lab.run_with(&["-D", "pw=hunter2", "-D", "id=plain"]);
        done.exits(1).says("id=plain");
        assert!(!(done.out + &lab.read("report.json")).contains("hunter2"));
    }
}
