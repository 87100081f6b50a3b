//! A late message from one sample is never charged to the next.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use expect_test::expect;

use crate::support::{Lab, Message, Server, ask, relay, send, state, total};

const SCENARIO: &str = "
s:
  samples: [{id: first}, {id: second}]
  steps:
    - call: front.ask
      request: {id: '${id}'}
      timeout: 2s
      calls: [{call: back.ask, request: ORACLE, response: {total: 7}}]";

/// `front` serves the second sample by `second`, which is given the first one's request.
fn lab(oracle: &str, first: fn(u16) -> Message, second: fn(u16, &Message) -> Message) -> Lab {
    let mut lab = Lab::new();
    let (wire, earlier) = (lab.wire("front", "back"), Mutex::new(Message::default()));
    lab.deploy("front", move |request| {
        if request.field("id") == "second" {
            return second(wire, &earlier.lock().unwrap().clone());
        }
        *earlier.lock().unwrap() = request.clone();
        first(wire)
    });
    lab.component("back", "virtual: true");
    lab.scenarios(&SCENARIO.replace("ORACLE", oracle));
    lab
}

const OWN_ID: &str = "{id: '${id}'}";

fn honest(wire: u16) -> Message {
    relay(&send(wire, &ask("first")))
}

fn late_then_own(wire: u16, _: &Message) -> Message {
    send(wire, &ask("first"));
    relay(&send(wire, &ask("second")))
}

#[test]
fn the_call_of_a_sample_that_timed_out_does_not_fail_the_next() {
    lab(OWN_ID, |_| Message::hang(), late_then_own).run().shows(expect![[r#"
        exit 1
        s/1 fail
          fail front ask.output no-answer
          none front ask.input
        s/2 pass
          pass front ask.input
          pass front ask.output
    "#]]);
}

#[test]
fn a_late_call_takes_the_pass_from_its_own_sample() {
    let done = lab(OWN_ID, honest, late_then_own).run();
    done.shows(expect![[r#"
        exit 3
        s/1 inconclusive
          pass front ask.input
          pass front ask.output
          inconclusive front ask.input not-judged
        s/2 pass
          pass front ask.input
          pass front ask.output
    "#]])
        .says("front called back.ask after the sample had ended");
}

#[test]
fn a_late_call_that_a_loose_oracle_accepts_does_not_make_the_real_one_a_repeat() {
    lab("{}", honest, late_then_own).run().shows(expect![[r#"
        exit 3
        s/1 inconclusive
          pass front ask.input
          pass front ask.output
          inconclusive front ask.input not-judged
        s/2 pass
          pass front ask.input
          pass front ask.output
    "#]]);
}

#[test]
fn a_late_call_is_known_by_its_trace_when_its_values_say_nothing() {
    let second = |wire, earlier: &Message| {
        send(wire, &ask("second").with("traceparent", earlier.header("traceparent")));
        relay(&send(wire, &ask("second")))
    };
    lab(OWN_ID, honest, second).run().shows(expect![[r#"
        exit 3
        s/1 inconclusive
          pass front ask.input
          pass front ask.output
          inconclusive front ask.input not-judged
        s/2 pass
          pass front ask.input
          pass front ask.output
    "#]]);
}

#[test]
fn a_stale_value_in_place_of_the_right_one_is_no_late_call() {
    let stale = |wire, _: &Message| {
        send(wire, &ask("first"));
        total(7)
    };
    lab(OWN_ID, honest, stale).run().shows(expect![[r#"
        exit 1
        s/1 pass
          pass front ask.input
          pass front ask.output
        s/2 fail
          fail front ask.input mismatch
            /ask/id: second | first
          none front ask.output
    "#]]);
}

#[test]
fn a_call_made_twice_is_a_repeat_though_it_has_a_value_of_an_earlier_sample() {
    let twice = |wire, _: &Message| {
        send(wire, &ask("first"));
        relay(&send(wire, &ask("first")))
    };
    let done = lab("{}", honest, twice).run();
    assert_ne!(done.code, 0);
    assert_ne!(done.json["counts"]["pass"], 2);
}

/// `front` calls `back` with the id `first` when it is asked `second`, and then answers by `then`.
fn two_scenarios(first: &str, second: &str, then: fn(&Message) -> Message) -> (Lab, Server) {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy("front", move |request| match &*request.field("id") {
        "second" => then(&send(wire, &ask("first"))),
        _ => total(7),
    });
    let back = lab.deploy("back", |_| total(7));
    lab.scenarios(&format!(
        "a: {{steps: [{{call: front.ask, request: {{id: first}}, {first}}}]}}
b: {{steps: [{{call: front.ask, request: {{id: second}}, {second}}}]}}"
    ));
    (lab, back)
}

#[test]
fn a_forbidden_call_that_could_be_an_unjudged_samples_is_not_green() {
    two_scenarios("", "calls: []", |_| total(7)).0.run().exits(3).says("it has a value of a/1");
}

#[test]
fn a_call_that_was_owed_is_kept_from_a_sample_that_judges_no_calls() {
    let owed = "calls: [{call: back.ask}]";
    let (lab, back) = two_scenarios(owed, "", |_| total(7));
    assert_eq!(lab.run().json["samples"][1]["verdict"], "pass");
    assert_eq!(back.calls(), "");
    let done = two_scenarios(owed, "", relay).0.run();
    assert_eq!(done.json["samples"][1]["verdict"], "inconclusive");
}

/// `front` makes `calls` calls while it serves, and one more just after it has answered.
fn one_more(calls: usize) -> (Lab, Server) {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy_with("front", "state: {reset: reset}", move |request| {
        if request.operation() != "ask" {
            return state(0);
        }
        (0..calls).for_each(|_| drop(send(wire, &ask("constant"))));
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(5));
            send(wire, &ask("constant"))
        });
        total(7)
    });
    let back = lab.deploy("back", |_| total(7));
    lab.settings = "settle: 200s".into();
    (lab, back)
}

#[test]
fn a_call_just_after_the_answer_fails_its_own_sample() {
    let (lab, back) = one_more(0);
    lab.steps("{call: front.ask, request: {id: a}, calls: []}")
        .run()
        .exits(1)
        .says("unexpected call");
    assert_eq!(back.calls(), "");
    let (lab, back) = one_more(1);
    let poll = "{call: front.get, until: 5s}";
    let steps =
        format!("{{call: front.ask, request: {{id: a}}, calls: [{{call: back.ask}}]}}, {poll}");
    lab.steps(&steps).run().exits(1).says("called back.ask again");
    assert_eq!(back.calls(), "ask constant");
}
