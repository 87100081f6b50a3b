//! Hangs, slowness and callers that do not wait: whose time it is.

use std::io::Read;
use std::net::Shutdown;
use std::sync::Mutex;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use expect_test::expect;

use crate::support::{
    Lab, Message, ask, fault, relay, send, send_without_waiting, shop, state, total,
};
use crate::wires::{ACTIVE, chain, chain_step, pair, step};

#[test]
fn the_deepest_component_with_an_open_call_is_accused_of_a_hang() {
    let done = chain(true, |wire| relay(&send(wire, &ask("a"))), |_| Message::hang())
        .steps(&chain_step("timeout: 3s,"))
        .run();
    done.shows(expect![[r#"
        exit 1
        s/1 fail
          pass front ask.input
          pass middle ask.input
          fail back ask.output no-answer
          none middle ask.output
          none front ask.output
    "#]])
        .says("front.ask > middle.ask > back.ask");
}

#[test]
fn a_caller_that_gives_up_is_not_accused_and_its_slow_provider_is() {
    let gives_up = |wire| {
        let connection = send_without_waiting(wire, &ask("a"));
        thread::sleep(Duration::from_millis(700));
        drop(connection);
        fault("Server", "timed out", "")
    };
    let keeps_the_connection = |wire| {
        std::mem::forget(send_without_waiting(wire, &ask("a")));
        thread::sleep(Duration::from_millis(700));
        fault("Server", "timed out", "")
    };
    for middle in [gives_up, keeps_the_connection] {
        let done = chain(true, middle, |_| Message::hang()).steps(&chain_step("")).run();
        assert_eq!(done.says("back did not answer before a caller gave up").suspects(), ["back"]);
    }
}

#[test]
fn slowness_is_charged_to_the_component_that_took_the_time() {
    let slow = |_: &Message| {
        thread::sleep(Duration::from_millis(80));
        total(7)
    };
    let done = chain(true, |wire| relay(&send(wire, &ask("a"))), slow)
        .steps(&chain_step("within: 50ms,"))
        .run();
    assert_eq!(done.says("back was too slow").suspects(), ["back"]);
}

#[test]
fn the_time_of_a_state_check_does_not_count_toward_a_deadline() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy("front", move |_| relay(&send(wire, &ask("a"))));
    lab.deploy_with("back", "state: {get: get}", |request| match &*request.operation() {
        "get" => {
            thread::sleep(Duration::from_millis(3500));
            state(1)
        }
        _ => total(7),
    });
    let call = ACTIVE.replace("exact", "state: {response: {total: 1}}, exact");
    lab.steps(&step(&call).replacen("calls:", "timeout: 3s, calls:", 1)).run().passes();
}

#[test]
fn a_limit_holds_for_a_call_that_follows_a_one_way_acknowledgement() {
    let (lab, _) = pair(
        |wire| {
            thread::spawn(move || send(wire, &ask("a")));
            Message::new("").status(202)
        },
        |_| {
            thread::sleep(Duration::from_millis(400));
            total(7)
        },
    );
    for (limit, words) in
        [("within", "back was too slow"), ("timeout", "back did not answer within 100ms")]
    {
        let step = format!(
            "{{call: front.tell, request: {{id: a}}, calls: [{{call: back.ask, {limit}: 100ms}}]}}"
        );
        lab.steps(&step).run().exits(1).says(words);
    }
}

#[test]
fn a_caller_that_gives_up_during_our_state_check_is_not_accused() {
    let mut lab = Lab::new();
    let (wire, (checking, checked)) = (lab.wire("front", "back"), mpsc::channel());
    let checked = Mutex::new(checked);
    lab.deploy("front", move |_| {
        let _open = send_without_waiting(wire, &ask("a"));
        checked.lock().unwrap().recv().unwrap();
        thread::sleep(Duration::from_millis(100));
        fault("Server", "timed out", "")
    });
    lab.deploy_with("back", "state: {get: get}", move |request| {
        if request.operation() == "ask" {
            return total(7);
        }
        checking.send(()).unwrap();
        thread::sleep(Duration::from_secs(2));
        state(1)
    });
    let done = lab.steps(&step("{call: back.ask, state: {response: {total: 1}}}")).run();
    assert!(done.exits(3).says("took so long to give its state").suspects().is_empty());
}

#[test]
fn a_caller_that_closes_its_side_after_the_request_gets_its_answer() {
    let half_closing = |wire| {
        let mut stream = send_without_waiting(wire, &ask("a")).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        total(Message::new(answer).field("total"))
    };
    let slow = |_: &Message| {
        thread::sleep(Duration::from_millis(100));
        total(7)
    };
    pair(half_closing, slow).0.steps(&step("{call: back.ask}")).run().passes();
}

#[test]
fn no_one_need_wait_for_the_acknowledgement_of_a_call_that_is_not_judged() {
    let forgetful = |wire| {
        let open = send_without_waiting(wire, &shop("tell", "<id>a</id>"));
        thread::sleep(Duration::from_millis(50));
        drop(open);
        thread::sleep(Duration::from_millis(50));
        total(7)
    };
    let slow = |_: &Message| {
        thread::sleep(Duration::from_millis(300));
        Message::new("").status(202)
    };
    pair(forgetful, slow).0.steps("{call: front.ask, request: {id: a}}").run().passes();
}
