//! Architectures: what is forwarded on the wires, and who is accused.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use expect_test::expect;

use crate::support::{Lab, Message, Server, ask, eventually, fault, relay, send, shop, total};

/// `front` calls `back` on a wire, as `script` says. Also gives `back`.
pub(crate) fn pair(
    script: impl Fn(u16) -> Message + Send + Sync + 'static,
    back: impl Fn(&Message) -> Message + Send + Sync + 'static,
) -> (Lab, Server) {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy("front", move |_| script(wire));
    let back = lab.deploy("back", back);
    (lab, back)
}

pub(crate) fn step(calls: &str) -> String {
    format!("{{call: front.ask, request: {{id: a}}, response: {{total: 7}}, calls: [{calls}]}}")
}

/// Oracles that fix every field, and so can be sent in place of a wrong message, and that do not.
pub(crate) const ACTIVE: &str =
    "{call: back.ask, request: {id: a}, response: {total: 7}, exact: true}";
const PASSIVE: &str = "{call: back.ask, request: {id: a}, response: {total: {$lt: 8}}}";

#[test]
fn a_message_that_passes_is_forwarded_byte_for_byte_with_its_headers() {
    let request =
        Message::new(format!("<?xml version='1.0'?>\r\n<!-- c -->{}  ", ask("&#97;").text()))
            .with("x-tenant", "t1")
            .with("connection", "x-hop")
            .with("x-hop", "1");
    let response = Message::new(total(" 7.00 ").text().replace("<total", "\n<total"))
        .with("set-cookie", "k=v");
    let (sent, answer, got) =
        (request.clone(), response.clone(), Arc::new(Mutex::new(Message::default())));
    let seen = got.clone();
    let (lab, back) = pair(
        move |wire| {
            *seen.lock().unwrap() = send(wire, &sent);
            total(7)
        },
        move |_| answer.clone(),
    );
    lab.steps(&step(ACTIVE)).run().shows(expect![[r#"
        exit 0
        s/1 pass
          pass front ask.input
          pass back ask.output
          pass front ask.output
    "#]]);
    let (received, got) = (&back.requests()[0], got.lock().unwrap());
    assert_eq!((&received.body, &got.body), (&request.body, &response.body));
    assert_eq!(
        [&received.line, received.header("x-tenant"), received.header("x-hop")],
        ["POST /service", "t1", ""]
    );
    assert_eq!(
        [received.header("host"), got.header("set-cookie")],
        [&*format!("127.0.0.1:{}", back.port), "k=v"]
    );
}

#[test]
fn a_wrong_response_is_replaced_by_an_active_oracle_and_the_sample_goes_on() {
    for wrong in [total(9), fault("Server", "oops", "")] {
        let (lab, _) = pair(|wire| relay(&send(wire, &ask("a"))), move |_| wrong.clone());
        let done = lab.steps(&step(ACTIVE)).run();
        assert_eq!(done.exits(1).suspects(), ["back"]);
        assert_eq!(done.json["samples"][0]["interactions"][2]["verdict"], "pass");
    }
}

#[test]
fn after_a_correction_a_second_component_is_accused_of_its_own_fault() {
    let (lab, _) = pair(|wire| total(send(wire, &ask("a")).field("total") + "0"), |_| total(9));
    lab.steps(&step(ACTIVE)).run().shows(expect![[r#"
        exit 1
        s/1 fail
          pass front ask.input
          fail back ask.output mismatch
            /askResponse/total: 7 | 9
          fail front ask.output mismatch
            /askResponse/total: 7 | 70
    "#]]);
}

#[test]
fn a_wrong_response_with_a_passive_oracle_stops_the_sample_with_our_own_fault() {
    let got = Arc::new(Mutex::new(Message::default()));
    let seen = got.clone();
    let (lab, _) = pair(
        move |wire| {
            *seen.lock().unwrap() = send(wire, &ask("a"));
            total(0)
        },
        |_| total(9),
    );
    lab.steps(&format!("{}, {{call: back.ask, request: {{id: never}}}}", step(PASSIVE)))
        .run()
        .shows(expect![[r#"
            exit 1
            s/1 fail
              pass front ask.input
              fail back ask.output mismatch
                /askResponse/total: < 8 | 9
              none front ask.output
              none back ask.output
        "#]]);
    let got = got.lock().unwrap();
    assert_eq!(
        (got.status, got.header("soapstone-fault"), &*got.field("faultcode")),
        (500, "true", "soap:Server.Soapstone")
    );
}

#[test]
fn a_signed_message_is_never_replaced() {
    let signature =
        r#"<e:Header><Signature xmlns="http://www.w3.org/2000/09/xmldsig#"/></e:Header><e:Body>"#;
    let (lab, _) = pair(
        |wire| relay(&send(wire, &ask("a"))),
        move |_| Message::new(total(9).text().replace("<e:Body>", signature)),
    );
    lab.steps(&step(ACTIVE)).run().shows(expect![[r#"
        exit 1
        s/1 fail
          pass front ask.input
          fail back ask.output mismatch
            /askResponse/total: 7 | 9
          none front ask.output
    "#]]);
}

#[test]
fn a_wrong_request_is_replaced_by_an_active_oracle_and_its_answer_is_still_judged() {
    let (lab, back) = pair(|wire| relay(&send(wire, &ask("wrong"))), |_| total(9));
    lab.steps(&step(ACTIVE)).run().shows(expect![[r#"
        exit 1
        s/1 fail
          fail front ask.input mismatch
            /ask/id: a | wrong
          fail back ask.output mismatch
            /askResponse/total: 7 | 9
          none front ask.output
    "#]]);
    assert_eq!(back.calls(), "ask a");
}

#[test]
fn a_wrong_request_with_a_passive_oracle_never_reaches_its_provider() {
    let (lab, back) = pair(|wire| relay(&send(wire, &ask("wrong"))), |_| total(7));
    lab.steps(&step(PASSIVE)).run().shows(expect![[r#"
        exit 1
        s/1 fail
          fail front ask.input mismatch
            /ask/id: a | wrong
          none back ask.output
          none front ask.output
    "#]]);
    assert_eq!(back.calls(), "");
    let (lab, _) = pair(
        |wire| relay(&send(wire, &ask("a").with("soapaction", "\"urn:other\""))),
        |_| total(7),
    );
    lab.steps(&step(PASSIVE)).run().exits(1).says("SOAP action");
    let (lab, _) = pair(|wire| relay(&send(wire, &Message::new("id=a"))), |_| total(7));
    lab.steps(&step(PASSIVE)).run().exits(1).says("front sent something that is not XML");
}

#[test]
fn a_virtual_component_answers_a_right_request_and_stops_a_wrong_one() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy("front", move |request| match send(wire, &ask(&request.field("id"))) {
        answer if answer.field("until") == "2025-01-01" => total(0),
        answer => relay(&answer),
    });
    lab.component("back", "virtual: true");
    lab.scenarios(
        "
answers: {steps: [{call: front.ask, request: {id: a}, response: {total: 5}, calls: [{call: back.ask, response: {total: 5}}]}]}
invents: {steps: [{call: front.ask, request: {id: a}, calls: [{call: back.ask}]}]}
faults: {steps: [{call: front.ask, request: {id: a}, response: {total: 0}, calls: [{call: back.ask, fault: {name: SoldOut, detail: {until: 2025-01-01}}}]}]}
stops: {steps: [{call: front.ask, request: {id: b}, calls: [{call: back.ask, request: {id: a}, exact: true}]}]}
unscripted: {steps: [{call: front.ask, request: {id: c}}]}",
    )
    .run()
    .shows(expect![[r#"
        exit 1
        answers/1 pass
          pass front ask.input
          pass front ask.output
        invents/1 pass
          pass front ask.input
          pass front ask.output
        faults/1 pass
          pass front ask.input
          pass front ask.output
        stops/1 fail
          fail front ask.input mismatch
            /ask/id: a | b
          none front ask.output
        unscripted/1 inconclusive
          inconclusive front ask.input not-judged
          none front ask.output
    "#]]);
}

#[test]
fn a_virtual_component_makes_calls_of_its_own() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "middle");
    lab.deploy("front", move |_| relay(&send(wire, &ask("a"))));
    lab.component("middle", "virtual: true");
    let back = lab.deploy("back", |_| total(7));
    let call = "{call: back.ask, request: {id: z}, capture: {got: total}}";
    lab.steps(&step(&format!(
        "{{call: middle.ask, calls: [{call}], response: {{total: '${{got}}'}}}}"
    )))
    .run()
    .passes();
    assert_eq!(back.calls(), "ask z");
}

fn calling(ids: &'static [&'static str]) -> (Lab, Server) {
    pair(
        move |wire| {
            ids.iter().fold(total(7), |answer, id| {
                if send(wire, &ask(id)).status == 200 { answer } else { total(0) }
            })
        },
        |_| total(1),
    )
}

const A_THEN_B: &str = "{call: back.ask, request: {id: a}}, {call: back.ask, request: {id: b}}";

#[test]
fn a_missing_call_fails_the_caller_and_a_silent_wire_is_pointed_out() {
    let done = calling(&[]).0.steps(&step(A_THEN_B)).run();
    done.shows(expect![[r#"
        exit 1
        s/1 fail
          fail front ask.input missing-call
          none back ask.output
          none front ask.input
          none back ask.output
          none front ask.output
    "#]])
        .says("Is front pointed at 127.0.0.1:");
    let done = calling(&["a"]).0.steps(&step(A_THEN_B)).run();
    assert!(
        !done
            .shows(expect![[r#"
        exit 1
        s/1 fail
          pass front ask.input
          pass back ask.output
          fail front ask.input missing-call
          none back ask.output
          none front ask.output
    "#]])
            .out
            .contains("pointed at")
    );
}

#[test]
fn an_unexpected_or_repeated_call_fails_the_caller_and_is_not_forwarded() {
    for (ids, calls, cause, forwarded) in [
        (&["a", "b", "c"][..], A_THEN_B, "unexpected-call", "ask a, ask b"),
        (&["a", "a", "b"], A_THEN_B, "repeated-call", "ask a"),
        (&["b", "a"], A_THEN_B, "call-out-of-order", "ask b, ask a"),
        (&["a"], "", "unexpected-call", ""),
    ] {
        let (lab, back) = calling(ids);
        let done = lab.steps(&step(calls)).run();
        let failed: Vec<_> = crate::support::items(&done.json["samples"][0]["interactions"])
            .iter()
            .filter(|one| one["verdict"] == "fail")
            .collect();
        assert_eq!(
            (failed.len(), &failed[0]["cause"], done.suspects()[0]),
            (1, &cause.into(), "front"),
            "{}",
            done.out
        );
        assert_eq!(back.calls(), forwarded);
    }
}

#[test]
fn unordered_calls_may_come_in_any_order_and_at_once() {
    let unordered = A_THEN_B.replace("}}", "}, unordered: true}");
    calling(&["b", "a"]).0.steps(&step(&unordered)).run().passes();
    calling(&["b", "a"])
        .0
        .steps(&step(A_THEN_B).replace("calls:", "unordered: true, calls:"))
        .run()
        .passes();
    calling(&["b", "b"]).0.steps(&step(&unordered)).run().exits(1).says("called back.ask again");
    let both = Arc::new(std::sync::Barrier::new(2));
    let (lab, _) = pair(
        |wire| {
            thread::scope(|scope| {
                ["a", "b"]
                    .map(|id| scope.spawn(move || send(wire, &ask(id))))
                    .map(|call| call.join())
                    .len()
            });
            total(7)
        },
        move |_| {
            both.wait();
            total(1)
        },
    );
    lab.steps(&step(&unordered)).run().passes();
}

#[test]
fn without_calls_they_are_forwarded_unjudged_and_share_the_suspicion() {
    let (lab, back) = pair(|wire| relay(&send(wire, &ask("anything"))), |_| total(9));
    lab.steps("{call: front.ask, request: {id: a}, response: {total: 9}}").run().shows(expect![[
        r#"
        exit 0
        s/1 pass
          pass front ask.output
    "#
    ]]);
    let done = lab.steps("{call: front.ask, request: {id: a}, response: {total: 7}}").run();
    assert_eq!(
        done.says("may follow from back ask.output, which was not checked").suspects(),
        ["front", "back"]
    );
    assert_eq!(back.calls(), "ask anything, ask anything");
}

#[test]
fn after_many_unjudged_calls_only_an_obstacle_that_lasts_is_an_excuse() {
    for (last, code) in [("fine", 1), ("blocked", 3)] {
        let front = move |wire| {
            let ids = ["fine", "blocked", "fine"].repeat(20).into_iter().chain([last]);
            ids.for_each(|id| drop(send(wire, &ask(id))));
            total(0)
        };
        let (lab, back) = pair(front, |request| match &*request.field("id") {
            "blocked" => Message::new("").status(503),
            _ => total(9),
        });
        lab.steps("{call: front.ask, request: {id: a}, response: {total: 9}}").run().exits(code);
        assert_eq!(back.requests().len(), 61);
    }
}

#[test]
fn a_failure_after_a_partly_checked_message_shares_a_little_suspicion() {
    let (lab, _) = pair(|wire| relay(&send(wire, &ask("a"))), |_| total(6));
    let done = lab.steps(&step(PASSIVE)).run();
    assert_eq!(
        done.says("back ask.output, which was only partly checked").suspects(),
        ["front", "back"]
    );
    assert!(done.json["suspects"][0]["probability"].as_f64() > Some(0.9));
}

/// `front` calls `middle`, which calls `back`.
pub(crate) fn chain(
    observed: bool,
    middle: fn(u16) -> Message,
    back: impl Fn(&Message) -> Message + Send + Sync + 'static,
) -> Lab {
    let mut lab = Lab::new();
    let to_back = lab.wire("middle", "back");
    lab.deploy("back", back);
    let mut to_middle = lab.deploy("middle", move |_| middle(to_back)).port;
    match observed {
        true => to_middle = lab.wire("front", "middle"),
        false => lab.unobserved("front", "middle"),
    }
    lab.deploy("front", move |_| relay(&send(to_middle, &ask("a"))));
    lab
}

pub(crate) fn chain_step(keys: &str) -> String {
    step(&format!("{{call: middle.ask, request: {{id: a}}, response: {{total: 7}}, exact: true, calls: [{ACTIVE}]}}")).replacen("calls:", &format!("{keys} calls:"), 1)
}

#[test]
fn an_unobserved_wire_gets_no_verdicts_and_the_blame_is_spread_over_it() {
    let honest = |wire| relay(&send(wire, &ask("a")));
    chain(false, honest, |_| total(7)).steps(&chain_step("")).run().shows(expect![[r#"
        exit 0
        s/1 pass
          pass middle ask.input
          pass back ask.output
          pass front ask.output
          none front ask.input
          none middle ask.output
    "#]]);
    assert_eq!(
        chain(false, honest, |_| total(8)).steps(&chain_step("")).run().suspects(),
        ["back"]
    );
    let done = chain(false, |wire| total(send(wire, &ask("a")).field("total") + "0"), |_| total(7))
        .steps(&chain_step(""))
        .run();
    assert_eq!(
        done.shows(expect![[r#"
        exit 1
        s/1 fail
          pass middle ask.input
          pass back ask.output
          fail front ask.output mismatch
            /askResponse/total: 7 | 70
          none front ask.input
          none middle ask.output
    "#]])
            .suspects(),
        ["front", "middle"]
    );
    let done = chain(false, |_| total(0), |_| total(7)).steps(&chain_step("")).run();
    assert_eq!(
        done.shows(expect![[r#"
        exit 1
        s/1 fail
          fail middle ask.input missing-call
          none front ask.input
          none back ask.output
          none middle ask.output
          none front ask.output
    "#]])
            .suspects(),
        ["middle", "front"]
    );
}

#[test]
fn a_provider_that_is_down_is_an_error_and_its_callers_are_not_accused() {
    let mut lab = Lab::new();
    let (wire, closed) = (lab.wire("front", "back"), lab.port());
    lab.deploy("front", move |_| relay(&send(wire, &ask("a"))));
    lab.component("back", &format!("endpoint: 'http://127.0.0.1:{closed}/'"));
    lab.steps(&step(ACTIVE)).run().shows(expect![[r#"
        exit 3
        s/1 error
          pass front ask.input
          error back ask.output environment
          none front ask.output
    "#]]);
    lab.steps("{call: front.ask, request: {id: a}}").run().exits(3).says("back cannot be reached");
}

#[test]
fn a_port_in_use_is_an_error_and_nothing_is_sent() {
    let mut lab = Lab::new();
    let _taken = std::net::TcpListener::bind(("127.0.0.1", lab.wire("front", "back"))).unwrap();
    let front = lab.deploy("front", |_| total(7));
    lab.component("back", "virtual: true");
    lab.steps(&step(ACTIVE)).run().exits(3).says("is in use");
    assert_eq!(front.calls(), "");
}

#[test]
fn a_call_that_follows_a_one_way_acknowledgement_is_waited_for() {
    let mut lab = Lab::new();
    let wire = lab.wire("front", "back");
    lab.deploy("front", move |request| {
        let id = request.field("id");
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(600));
            send(wire, &shop("tell", &format!("<id>{id}</id>")))
        });
        Message::new("").status(202)
    });
    lab.component("back", "virtual: true");
    let step = |id| {
        format!(
            "{{call: front.tell, request: {{id: {id}}}, calls: [{{call: back.tell, request: {{id: a}}}}]}}"
        )
    };
    lab.steps(&step("a")).run().shows(expect![[r#"
        exit 0
        s/1 pass
          pass front tell.input
          pass front tell.output
    "#]]);
    assert_eq!(lab.steps(&step("b")).run().exits(1).suspects(), ["front"]);
}

#[test]
fn health_checks_and_wsdls_pass_through_with_the_address_pointed_at_the_wire() {
    let mut lab = Lab::new();
    let (real, played) = (lab.wire("front", "back"), lab.wire("front", "played"));
    let wsdl = lab.read("shop.wsdl");
    lab.deploy("back", move |request| {
        Message::new(if request.line == "GET /service?wsdl" {
            wsdl.clone()
        } else {
            request.line.clone()
        })
    });
    lab.component("played", "virtual: true");
    let got = Arc::new(Mutex::new(Vec::new()));
    let seen = got.clone();
    lab.deploy("front", move |_| {
        let gets = [
            (real, "/health"),
            (real, "/?wsdl"),
            (played, "/health"),
            (played, "/p?wsdl"),
            (played, "/p?import=1"),
        ];
        *seen.lock().unwrap() =
            gets.map(|(wire, target)| send(wire, &Message::get(target))).to_vec();
        total(7)
    });
    lab.steps(&step("")).run().passes();
    eventually(|| got.lock().unwrap().iter().all(|answer| answer.status == 200));
    let texts: Vec<String> = got.lock().unwrap().iter().map(Message::text).collect();
    assert_eq!(texts[0], "GET /health");
    assert!(texts[1].contains(&format!(r#"location="http://127.0.0.1:{real}/shop12""#)));
    assert!(
        texts[3].contains(&format!(r#"schemaLocation="http://127.0.0.1:{played}/p?import=1""#))
    );
    assert!(
        texts[4].contains("p?import=2") && texts.iter().all(|text| !text.contains("production"))
    );
}
