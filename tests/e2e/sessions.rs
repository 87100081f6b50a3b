//! Whole sessions: selection, policies, reports, interruption, and runs that overlap.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use expect_test::expect;
use soapstone_soap::Tree;

use crate::support::{Lab, Message, ask, eventually, fault, items, relay, send, state, total};

fn ids(count: usize) -> String {
    format!("[{}]", (1..=count).map(|id| format!("{{id: n{id}}}")).collect::<Vec<_>>().join(", "))
}

const CALL: &str = "{call: shop.ask, request: {id: '${id}'}, response: {total: 1}}";

fn two_scenarios(lab: &Lab) {
    lab.scenarios(&format!(
        "short: {{samples: {0}, steps: [{CALL}]}}\nlong: {{samples: {0}, steps: [{CALL}, {CALL}]}}",
        ids(3)
    ));
}

fn order(lab: &Lab, words: &[&str]) -> String {
    items(&lab.run_with(words).json["samples"])
        .iter()
        .map(|sample| sample["id"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn policies_order_the_samples_and_only_selects_them() {
    let (lab, _) = Lab::of(|_| total(1));
    two_scenarios(&lab);
    let by = |policy: &str| order(&lab, &["--model", "or", "--policy", policy]);
    assert_eq!(by("max-fitness"), "long/1 long/2 long/3 short/1 short/2 short/3");
    assert_eq!(by("min-fitness"), "short/1 short/2 short/3 long/1 long/2 long/3");
    assert_eq!(
        order(&lab, &["--only", "l*/3", "--only", "short/2", "--policy", "file-order"]),
        "short/2 long/3"
    );
}

#[test]
fn a_halted_run_says_how_many_samples_it_left() {
    let (lab, _) = Lab::of(|request| total(if request.field("id") == "n2" { 2 } else { 1 }));
    two_scenarios(&lab);
    let done = lab.run_with(&["--halt", "n-fit:1", "--junit", "out/junit.xml"]);
    done.exits(1).says("1 passed, 1 failed, 4 not run of 6 samples").says("halting policy n-fit:1");
    assert_eq!(
        done.json["counts"],
        serde_json::json!({"pass": 1, "fail": 1, "error": 0, "inconclusive": 0, "skipped": 4})
    );
    assert_eq!(lab.read("out/junit.xml").matches("<skipped").count(), 4);
}

#[test]
fn the_circuit_is_reused_until_the_model_changes_and_evidence_never_is() {
    let (lab, server) = Lab::of(|_| total(1));
    two_scenarios(&lab);
    let reused = |words: &[&str]| {
        let done = lab.run_with(words);
        let journal = lab.read(&format!(
            ".soapstone/runs/{}/journal.jsonl",
            done.passes().json["session"].as_str().unwrap()
        ));
        journal.contains(r#""reused":true"#)
    };
    assert_eq!(
        [reused(&[]), reused(&[]), reused(&["--only", "short"]), reused(&[])],
        [false, true, false, true]
    );
    assert_eq!((server.requests().len(), &*lab.read(".soapstone/.gitignore")), (30, "*\n"));
}

#[test]
fn failures_are_grouped_by_cause_with_all_that_is_needed_to_repeat_them() {
    let (lab, _) = Lab::of(|request| match &*request.field("id") {
        "n1" => total(1),
        "n4" => fault("Server", "out of paper", ""),
        _ => total(2),
    });
    lab.write("rows.csv", "id\nn1\nn2\nn3\nn4\n");
    lab.scenarios("\nit's here:\n  samples: rows.csv\n  steps:\n    - call: shop.ask\n      request: {id: '${id}'}\n      response:\n        total: ${one}");
    let done = lab.run_with(&["-D", "one=1"]);
    expect![[r#"
        shop: 4 samples in 1 scenario
        fail it's here/2: shop sent a message that differs from the expected one
        fail it's here/3: shop sent a message that differs from the expected one
        fail it's here/4: shop answered with a fault, with HTTP 500 Internal Server Error

        FAIL shop sent a message that differs from the expected one  (ask.output, 2 samples)
          sample    it's here/2  (rows.csv:3)
          values    id=n2
          calls     shop.ask  (soapstone.yaml:5)
          path      /askResponse/total  (soapstone.yaml:8)
          expected  1
          actual    2
          message   <e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">
                      <e:Body>
                        <askResponse xmlns="urn:shop">
                          <total>2</total>
                        </askResponse>
                      </e:Body>
                    </e:Envelope>
          also      it's here/3
          chosen    shop ask.output has not been tried with id = n2: a 3.7% chance of a new fault.
          repeat    soapstone run -D one=1 --only "it's here/2"

        FAIL shop answered with a fault, with HTTP 500 Internal Server Error  (ask.output, 1 sample)
          sample    it's here/4  (rows.csv:5)
          values    id=n4
          calls     shop.ask  (soapstone.yaml:5)
          status    HTTP 500
          path      /Fault  (soapstone.yaml:7)
          expected  askResponse
          actual    Server: out of paper
          message   <e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">
                      <e:Body>
                        <e:Fault>
                          <faultcode>e:Server</faultcode>
                          <faultstring>out of paper</faultstring>
                          <detail></detail>
                        </e:Fault>
                      </e:Body>
                    </e:Envelope>
          chosen    It is left to run, though it is unlikely to show a new fault.
          repeat    soapstone run -D one=1 --only "it's here/4"

        Coverage
          shop  operations 1/7, faults 0/1, fields 2/6
                not tested: tell, order, set, get, reset and 1 more

        Suspects
          100%  shop ask.output  (3 failed, 1 passed)
                in it's here/2, it's here/3, it's here/4
    "#]]
    .assert_eq(done.out.split_once("\nFound after 2 samples").unwrap().0);
    done.says("File order would have taken 2 samples")
        .says("\n1 passed, 3 failed of 4 samples in ");
    assert_eq!(
        lab.soapstone(&["report"]).exits(1).out,
        done.out[done.out.find("\nFAIL").unwrap()..]
    );
    expect![[r#"
        fail it's here/2
        chosen: shop ask.output has not been tried with id = n2: a 3.7% chance of a new fault.

        soapstone > shop: ask.input
          <soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">
            <soap:Body>
              <n1:ask xmlns:n1="urn:shop">
                <n1:id>n2</n1:id>
              </n1:ask>
            </soap:Body>
          </soap:Envelope>

        shop > soapstone: ask.output, HTTP 200
        fail shop sent a message that differs from the expected one
          <e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">
            <e:Body>
              <askResponse xmlns="urn:shop">
                <total>2</total>
              </askResponse>
            </e:Body>
          </e:Envelope>
    "#]]
    .assert_eq(&lab.soapstone(&["report", "--show", "it's here/2"]).out);
    lab.run_with(&["-D", "one=1", "--only", "it's here/2"])
        .exits(1)
        .says("0 passed, 1 failed of 1 sample");
}

#[test]
fn a_services_text_stays_text_on_the_terminal_and_in_junit() {
    let (lab, _) = Lab::of(|_| Message::new("\x1b[2J</failure>]]>\0&\n::error::"));
    let done = lab.steps("{call: ask, request: {id: a}}").run_with(&["--junit", "junit.xml"]);
    assert!(!done.says("\\u{1b}[2J").out.contains(['\x1b', '\0']));
    let junit = lab.read("junit.xml");
    let tree = Tree::parse(&junit, 9).unwrap();
    let failure = tree.root().descendants().find(|element| element.local() == "failure").unwrap();
    assert!(
        failure.text().contains("</failure>]]>") && tree.root().attribute("failures") == Some("1")
    );
}

#[test]
fn secrets_appear_in_no_output_and_no_stored_file() {
    let (lab, _) = Lab::of(|request| {
        fault(
            "Client",
            &format!(
                "{} {} {}",
                request.field("password"),
                request.field("id"),
                request.header("authorization")
            ),
            "",
        )
    });
    lab.scenarios(
        "s: {samples: [{api_key: from-row}], steps: [{call: ask, request: {id: '${api_key} ${dbPassword}'},
           headers: {auth: {user: me, password: in-file}}, httpHeaders: {authorization: Bearer in-header}}]}",
    );
    let done = lab.run_with(&["-D", "dbPassword=on<line", "--junit", "junit.xml"]);
    let mut outputs =
        vec![done.exits(1).says("***").out.clone(), lab.read("report.json"), lab.read("junit.xml")];
    let run =
        std::fs::read_dir(lab.path(".soapstone/runs")).unwrap().next().unwrap().unwrap().path();
    outputs.extend(
        std::fs::read_dir(run)
            .unwrap()
            .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()),
    );
    for secret in ["from-row", "in-file", "in-header", "on<line", "on&lt;line"] {
        assert!(outputs.iter().all(|output| !output.contains(secret)), "{secret} in {outputs:#?}");
    }
}

/// Its third sample hangs.
fn hanging() -> (Lab, crate::support::Server) {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", "state: {reset: reset}", |request| {
        match (&*request.operation(), &*request.field("id")) {
            ("reset", _) => state(0),
            (_, "n3") => Message::hang(),
            _ => total(1),
        }
    });
    lab.scenarios(&format!(
        "s: {{samples: {}, steps: [{CALL}], finally: [{{call: ask, request: {{id: undo}}}}]}}",
        ids(9)
    ));
    (lab, server)
}

#[cfg(unix)]
#[test]
fn an_interrupt_tears_down_resets_and_still_writes_the_reports() {
    for signal in ["-INT", "-TERM"] {
        let (lab, server) = hanging();
        let child = lab.spawn(&["run", "--json", "report.json", "--junit", "junit.xml"]);
        eventually(|| server.calls().ends_with("ask n3"));
        crate::support::signal(&child, signal);
        lab.finish(child)
            .exits(3)
            .says("2 passed, 1 inconclusive, 6 not run")
            .says("was interrupted");
        assert!(server.calls().ends_with("ask n3, ask undo, reset"));
        assert!(lab.read("junit.xml").contains(r#"tests="9" failures="0" errors="1" skipped="6""#));
        assert!(lab.read("report.json").contains(r#""cause":"interrupted""#));
    }
}

#[test]
fn after_a_crash_the_batch_that_was_in_flight_is_inconclusive() {
    let (lab, server) = hanging();
    let mut child = lab.spawn(&["run"]);
    eventually(|| server.calls().ends_with("ask n3"));
    child.kill().and_then(|()| child.wait()).unwrap();
    let done = lab.soapstone(&["report", "--json", "report.json"]);
    let samples = items(&done.exits(3).says("it crashed").json["samples"]);
    assert_eq!(
        (&samples[0]["verdict"], &samples[2]["id"], &samples[2]["verdict"]),
        (&"pass".into(), &"s/3".into(), &"inconclusive".into())
    );
}

#[test]
fn two_runs_at_once_take_turns_on_the_wires() {
    let mut lab = Lab::new();
    let (wire, go) = (lab.wire("shop", "back"), Arc::new(AtomicBool::new(false)));
    let released = go.clone();
    let shop = lab.deploy("shop", move |request| {
        eventually(|| released.load(SeqCst));
        relay(&send(wire, &ask(&request.field("id"))))
    });
    lab.component("back", "virtual: true");
    lab.scenarios(&format!(
        "s: {{samples: {}, steps: [{}]}}",
        ids(3),
        CALL.replace("response", "calls: [{call: back.ask, response: {total: 1}}], response")
    ));
    let first = lab.spawn(&["run"]);
    eventually(|| !shop.calls().is_empty());
    let mut second = lab.spawn(&["run"]);
    let mut said =
        std::io::BufRead::lines(std::io::BufReader::new(second.stdout.as_mut().unwrap()));
    assert!(said.any(|line| line.unwrap().starts_with("waiting: another run is using the wire")));
    go.store(true, SeqCst);
    lab.finish(first).passes();
    lab.finish(second).passes();
    assert_eq!(shop.calls(), "ask n1, ask n2, ask n3, ask n1, ask n2, ask n3");
}

#[test]
fn runs_that_share_nothing_do_not_wait() {
    let all = Barrier::new(4);
    let (lab, _) = Lab::of(move |_| {
        all.wait();
        total(1)
    });
    lab.steps("{call: ask, request: {id: a}}");
    for run in [(); 4].map(|()| lab.spawn(&["run"])) {
        lab.finish(run).passes();
    }
}

/// Runs 16 samples with 4 jobs, and gives the most that `shop` served at once.
fn overlap(component: &str, wire: &str, traces: bool) -> usize {
    let mut lab = Lab::new();
    let (wire, now, most) =
        (lab.wire_with("shop", "back", wire), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    lab.deploy_with("shop", component, move |request| {
        if request.operation() == "reset" {
            return state(0);
        }
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(100));
        let call = ask(&request.field("id"));
        let answer = send(
            wire,
            &if traces { call.with("traceparent", request.header("traceparent")) } else { call },
        );
        now.fetch_sub(1, SeqCst);
        relay(&answer)
    });
    lab.component("back", "virtual: true");
    let step = CALL.replace(
        "response",
        "calls: [{call: back.ask, request: {id: '${id}'}, response: {total: 1}}], response",
    );
    lab.scenarios(&format!("s: {{samples: {}, steps: [{step}]}}", ids(16)))
        .run_with(&["--jobs", "4"])
        .passes();
    most.load(SeqCst)
}

#[test]
fn samples_that_share_a_wire_overlap_only_if_their_calls_can_be_told_apart() {
    assert_eq!(overlap("", "", false), 1);
    assert!((2..=4).contains(&overlap("", "", true)));
    assert!((2..=4).contains(&overlap("", "correlate: id", false)));
}

#[test]
fn samples_that_share_state_never_overlap() {
    assert_eq!(overlap("state: {reset: reset}", "correlate: id", true), 1);
}
