//! A late message from one sample is never charged to the next.

use std::sync::Mutex;

use expect_test::expect;

use crate::support::{Lab, Message, ask, relay, send, total};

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
