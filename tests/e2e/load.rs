//! `soapstone load`: its schedule, what it measures, its thresholds, and state under load.
//!
//! A time is only ever held to be at least a delay that the test has planted.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use soapstone_bank::{Bank, FAULTS, FILES, Fault, Ports};
use soapstone_soap::Tree;

use crate::support::{
    Done, Lab, Message, ask, eventually, fault, items, relay, send, signal, state, total,
};

const CALL: &str = "{call: shop.ask, request: {id: a}, response: {total: 1}}";
const BY_ROW: &str = "{call: shop.ask, request: {id: '${id}'}, response: {total: 1}}";
const ROWS: &str = "[{id: a}, {id: b}, {id: c}, {id: d}]";

fn load_with(lab: &Lab, words: &str, more: &[&str]) -> Done {
    let words: Vec<&str> = words.split(' ').collect();
    lab.soapstone(&[&["load", "--json", "report.json"], &words[..], more].concat())
}

fn load(lab: &Lab, words: &str) -> Done {
    load_with(lab, words, &[])
}

#[track_caller]
fn row<'d>(done: &'d Done, table: &str, name: &str) -> &'d Value {
    let found = items(&done.json[table]).iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in:\n{}{}", done.out, done.err))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn is_limited_by(done: &Done, kind: &str) -> bool {
    items(&done.json["schedule"]["limits"]).iter().any(|limit| limit["kind"] == kind)
}

fn after(millis: u64, answer: Message) -> Message {
    sleep(Duration::from_millis(millis));
    answer
}

/// Nothing listens at the port of its `shop`, so a call never waits.
fn unreachable() -> Lab {
    let mut lab = Lab::new();
    let port = lab.port();
    lab.component("shop", &format!("endpoint: 'http://127.0.0.1:{port}/'"));
    lab
}

/// Loads the bank, whose project `edit` may change.
async fn on_bank(
    (fault, slow): (Option<&'static Fault>, Option<&str>),
    edit: fn(&str) -> String,
    words: &'static str,
) -> Done {
    let (bank, lab) = (Bank::start(Ports::free().unwrap(), fault).unwrap(), Lab::new());
    slow.iter().for_each(|service| bank.slow_down(service, Duration::from_millis(80)).unwrap());
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    lab.write("soapstone.yaml", edit(&lab.read("soapstone.yaml")));
    let defines = bank.variables().into_iter().map(|(name, value)| format!(" -D{name}={value}"));
    let words = defines.fold(words.to_owned(), |words, define| words + &define);
    tokio::task::spawn_blocking(move || load(&lab, &words)).await.unwrap()
}

#[tokio::test]
async fn a_delay_in_a_leaf_or_in_a_middle_service_of_the_bank_is_pinned_on_it() {
    for service in ["accounts", "gate"] {
        let words = "--users 4 --samples 12 --only */1";
        let done = on_bank((None, Some(service)), str::to_owned, words).await;
        done.passes().says(&format!("The slowest service is {service},"));
        assert_eq!(
            (&done.json["slowest"], &done.json["counts"]["pass"]),
            (&json!(service), &json!(12))
        );
        assert!(number(&row(&done, "services", service)["time"]["min"]) >= 0.07);
        // Two samples of each scenario. The ATM refuses one kind itself, and one has a refund.
        let wires = ["soapstone->atm", "atm->gate", "gate->accounts", "gate->swift"];
        assert_eq!(
            wires.map(|wire| number(&row(&done, "wires", wire)["count"])),
            [12., 10., 12., 4.]
        );
        assert_eq!(row(&done, "operations", "accounts.debit")["count"], 8);
        assert!(!done.out.contains("setState") && is_limited_by(&done, "state"), "{}", done.out);
        let measurements = items(&done.json["measurements"]);
        assert_eq!((measurements.len(), &measurements[1]["service"]), (4, &json!(service)));
        assert!(measurements.iter().all(|one| one["name"] == "bank" && one["testTime"].is_f64()));
    }
}

#[tokio::test]
async fn the_banks_samples_overlap_if_they_share_state_and_its_wires_are_correlated() {
    let correlated = |project: &str| {
        let by = |project: String, (wire, field): (&str, &str)| {
            project.replace(&format!("{wire}}}\"}}"), &format!("{wire}}}\", correlate: {field}}}"))
        };
        let fields = [("toGate", "account"), ("toAccounts", "account"), ("toSwift", "iban")];
        fields.into_iter().fold(project.replace("timeout: 5s", "timeout: 60s"), by)
    };
    let words = "--users 8 --samples 80 --share-state --only wire-*";
    let done = on_bank((None, Some("accounts")), correlated, words).await;
    assert_eq!(done.passes().json["schedule"]["mostOpen"], 8, "{}", done.out);
}

#[tokio::test]
async fn interceptors_still_blame_the_service_at_fault() {
    let fee = FAULTS.iter().find(|fault| fault.name == "hidden-fee");
    let done = on_bank((fee, None), str::to_owned, "--users 2 --samples 150").await;
    let causes = items(&done.exits(1).json["causes"]);
    assert!(!causes.is_empty() && causes.iter().all(|cause| cause["component"] == "gate"));
    let errors =
        ["atm", "gate", "accounts"].map(|name| row(&done, "services", name)["errors"].clone());
    assert_eq!(errors, [json!(0), done.json["counts"]["fail"].clone(), json!(0)]);
}

#[test]
fn users_run_the_same_row_at_once() {
    let all = Barrier::new(5);
    let (lab, server) = Lab::of(move |_| (all.wait(), total(1)).1);
    let done = load(lab.steps(CALL), "--users 5 --ramp-up 100ms --samples 5");
    assert_eq!(
        (&done.passes().json["schedule"]["mostOpen"], server.requests().len()),
        (&json!(5), 5)
    );
}

#[test]
fn a_rate_does_not_wait_for_answers_and_a_ramp_halves_its_share() {
    let all = Barrier::new(3);
    let (lab, server) = Lab::of(move |_| (all.wait(), total(1)).1);
    let done = load(lab.steps(CALL), "--rate 120/m --ramp-up 1s --duration 2s");
    assert_eq!(
        (&done.passes().json["schedule"]["reached"], server.requests().len()),
        (&json!(true), 3)
    );
    assert!(number(&row(&done, "wires", "soapstone->shop")["time"]["max"]) >= 0.5);
}

#[test]
fn a_stall_counts_against_every_sample_that_was_due_in_it() {
    let has_stalled = AtomicBool::new(false);
    let (lab, _) =
        Lab::of(move |_| after(if has_stalled.swap(true, SeqCst) { 0 } else { 1500 }, total(1)));
    let done =
        load_with(lab.steps(CALL), "--rate 40 --users 1 --samples 20", &["--threshold=p50<1s"]);
    done.exits(1).says("The rate of 40.0/s was not reached").says("1 had not ended yet");
    for times in [&done.json["samples"], row(&done, "operations", "shop.ask")] {
        assert!(number(&times["time"]["min"]) >= 1.0, "{}", done.out);
    }
    assert!(number(&done.json["schedule"]["mostBehind"]) >= 1.4);
}

#[test]
fn a_rate_that_was_not_reached_is_no_pass() {
    let (lab, server) = Lab::of(|_| after(100, total(1)));
    let done = load(lab.steps(CALL), "--rate 1000000 --users 2 --duration 500ms");
    done.exits(3).says("was not reached").says("of 500000 never started");
    let (counts, sent) = (&done.json["counts"], server.requests().len());
    assert_eq!((&counts["pass"], &counts["skipped"]), (&json!(sent), &json!(500_000 - sent)));
    assert!(sent <= 12 && done.json["schedule"]["reached"] == false);
}

#[test]
fn a_service_that_lets_samples_pile_up_has_not_reached_the_rate() {
    let worker = Mutex::new(());
    let (lab, _) = Lab::of(move |_| (worker.lock().unwrap(), after(100, total(1))).1);
    let done = load(lab.steps(CALL), "--rate 25 --samples 50");
    done.exits(3).says("50 passed").says("The rate of 25.0/s was not reached");
    assert!(number(&done.json["samples"]["throughput"]) <= 10.0);
}

#[test]
fn soapstone_says_when_it_was_the_limit_itself() {
    let done = load(unreachable().steps(CALL), "--rate 1000000000 --users 20 --duration 500ms");
    assert!(is_limited_by(done.exits(3).says("Soapstone itself could go no faster"), "soapstone"));
}

#[test]
fn a_wrong_answer_fails_unless_a_threshold_allows_it() {
    let (lab, _) = Lab::of(|request| match &*request.field("id") {
        "b" => total(2),
        "c" => fault("Server", "the pool is empty", ""),
        _ => total(1),
    });
    lab.scenarios(&format!("s: {{samples: {ROWS}, steps: [{BY_ROW}]}}"));
    let done = load(&lab, "--users 3 --samples 40");
    done.exits(1)
        .says("20 passed, 20 failed")
        .says("the pool is empty")
        .says("soapstone run --only s/2");
    let causes: HashMap<_, _> = items(&done.json["causes"])
        .iter()
        .map(|one| (one["cause"].as_str().unwrap(), number(&one["count"])))
        .collect();
    assert_eq!(causes, HashMap::from([("mismatch", 10.0), ("unexpected-fault", 10.0)]));
    for (threshold, code) in [
        ("errors <= 50%", 0),
        ("errors < 50%", 1),
        ("errors < 21", 0),
        ("shop.ask errors < 60%", 1),
    ] {
        load_with(&lab, "--users 3 --samples 40 --threshold", &[threshold]).exits(code);
    }
}

#[test]
fn answers_are_validated_and_an_outage_is_an_error() {
    let (lab, _) = Lab::of(|_| total("many"));
    let done = load(lab.steps("{call: shop.ask, request: {id: a}}"), "--users 1 --samples 3");
    assert_eq!(done.exits(1).json["causes"][0]["cause"], "schema-violation");
    let done = load(unreachable().steps(CALL), "--users 2 --samples 9");
    done.exits(3).says("connection refused").says("9 samples");
    assert_eq!(done.json["measurements"], json!([]));
}

/// `shop` calls `back`, which takes 50 ms, so many times at once.
fn shop_and_back(wire: &str, traces: bool, calls: usize) -> Lab {
    let mut lab = Lab::new();
    let wire = lab.wire_with("shop", "back", wire);
    lab.deploy("shop", move |request| {
        let call = ask(&request.field("id"));
        let call =
            if traces { call.with("traceparent", request.header("traceparent")) } else { call };
        std::thread::scope(|scope| {
            (1..calls).for_each(|_| _ = scope.spawn(|| send(wire, &call)));
            relay(&send(wire, &call))
        })
    });
    lab.deploy("back", |_| after(50, total(1)));
    lab.scenarios(&format!("s: {{samples: {ROWS}, steps: [{BY_ROW}]}}"));
    lab
}

#[test]
fn samples_on_one_wire_overlap_only_if_their_calls_can_be_told_apart() {
    let most = |wire: &str, traces: bool| {
        let done = load(&shop_and_back(wire, traces, 1), "--users 6 --samples 12");
        assert_eq!(row(done.passes(), "operations", "back.ask")["count"], 12);
        assert!(traces || is_limited_by(done.says("shop->back cannot be told apart"), "wire"));
        number(&done.json["schedule"]["mostOpen"])
    };
    assert_eq!([most("", false), most("correlate: id", false), most("", true)], [1., 4., 6.]);
}

#[test]
fn calls_made_at_once_are_taken_from_their_callers_time_only_once() {
    let done = load(&shop_and_back("", false, 3), "--users 1 --samples 3");
    assert_eq!(row(done.passes(), "wires", "shop->back")["count"], 9);
    assert!(number(&row(&done, "services", "shop")["time"]["min"]) > 0.0, "{}", done.out);
}

#[test]
fn thresholds_name_operations_wires_and_services_and_are_junit_cases() {
    let lab = shop_and_back("", true, 1);
    let thresholds = [
        "p99.9 < 1h",
        "back.ask max<=1h",
        "soapstone->shop throughput > 1/h",
        "shop -> back: p(50) < 49.5ms",
        "back mean < 40ms",
        "back.reset p95 < 1h",
    ];
    let words = thresholds.map(|threshold| ["--threshold", threshold]).concat();
    let done = load_with(&lab, "--users 2 --samples 4 --junit out/load.xml", &words);
    let outcomes =
        items(&done.exits(1).json["thresholds"]).iter().map(|one| one["outcome"].clone());
    assert_eq!(
        Vec::from_iter(outcomes),
        ["passed", "passed", "passed", "passed", "failed", "failed", "undecided"]
    );
    let junit = lab.read("out/load.xml");
    Tree::parse(&junit, 16).unwrap();
    assert_eq!(
        ["<testcase", "<failure", "<error"].map(|tag| junit.matches(tag).count()),
        [7, 2, 1]
    );
}

#[test]
fn mistakes_are_found_before_anything_is_sent() {
    let (lab, server) = Lab::of(|_| total(1));
    lab.steps(CALL);
    for (threshold, says) in [
        ("shop.aks p95 < 1s", "shop.ask"),
        ("shop->back p95 < 1s", "no operation, wire or service `shop->back`"),
        ("p95 < 200", "not a time with its unit"),
        ("p101 < 1s", "no figure `p101`"),
        ("errors < 0.01", "neither a count nor a share"),
        ("soapstone->shop", "write [NAME] FIGURE < LIMIT"),
    ] {
        load_with(&lab, "--users 1 --threshold", &[threshold]).exits(2).says(says);
    }
    for (words, says) in [
        ("--duration 1s", "--rate"),
        ("--rate 0", "a rate above zero"),
        ("--rate NaN", "a rate above zero"),
        ("--users 1 --ramp-up 2s --duration 1s", "no shorter than --ramp-up"),
        ("--users 1 --only t", "selects no sample"),
        ("--users 1 --junit soapstone.yaml", "one of the project's files"),
    ] {
        load(&lab, words).exits(2).says(says);
    }
    assert_eq!(server.calls(), "");
}

#[test]
fn scenarios_are_mixed_and_a_chain_stays_whole() {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", "state: {reset: reset}", |request| {
        if request.operation() == "reset" { state(0) } else { total(1) }
    });
    let named = |id: &str| CALL.replace("id: a", &format!("id: {id}"));
    lab.scenarios(&format!(
        "s: {{samples: {ROWS}, steps: [{BY_ROW}]}}\nt: {{steps: [{}]}}\nopen: {{steps: [{}]}}\nclose: {{after: [open], steps: [{}]}}",
        named("t"),
        named("open"),
        named("close")
    ));
    load(&lab, "--users 4 --samples 10").passes();
    assert_eq!(
        server.calls().replace("ask ", "").replace(", reset", ";"),
        "reset, a;, t;, open, close;, b;, c;, d;, a;, t;, open;"
    );
}

#[test]
fn shared_state_is_reset_twice_and_a_row_never_meets_itself() {
    let (mut lab, busy) = (Lab::new(), Mutex::new(Vec::new()));
    let is_broken = Arc::new(AtomicBool::new(false));
    let breaks = is_broken.clone();
    let server = lab.deploy_with("shop", "state: {set: set, reset: reset}", move |request| {
        let id = request.field("id");
        if request.operation() != "ask" {
            return if breaks.load(SeqCst) { fault("Server", "no", "") } else { state(0) };
        }
        busy.lock().unwrap().push(id.clone());
        sleep(Duration::from_millis(30));
        total(busy.lock().unwrap().extract_if(.., |other| *other == id).count())
    });
    let given = "given: {shop: {total: 1}}";
    lab.scenarios(&format!("s: {{samples: {ROWS}, {given}, steps: [{BY_ROW}]}}"));
    let done = load(&lab, "--users 9 --samples 24 --share-state");
    assert!(done.passes().json["schedule"]["mostOpen"] == 4 && is_limited_by(&done, "row"));
    let calls = server.calls();
    assert!(calls.starts_with("reset") && calls.ends_with("reset"));
    assert_eq!(calls.matches("reset").count(), 2);
    is_broken.store(true, SeqCst);
    load(&lab, "--users 9 --share-state").exits(3).says("could not reset its state");
    assert_eq!(server.calls(), calls + ", reset");
}

#[test]
fn each_attempt_of_a_poll_is_a_request_and_none_is_an_error() {
    let asked = AtomicUsize::new(0);
    let (lab, _) = Lab::of(move |_| total(usize::from(asked.fetch_add(1, SeqCst) % 3 == 2)));
    lab.steps(&CALL.replace("response", "until: {timeout: 60s, every: 20ms}, response"));
    let done = load(&lab, "--users 1 --samples 2");
    let asks = row(done.passes(), "operations", "shop.ask");
    assert_eq!((&asks["count"], &asks["errors"]), (&json!(6), &json!(0)));
    assert!(number(&done.json["samples"]["time"]["min"]) >= 0.04);
}

#[cfg(unix)]
#[test]
fn an_interrupted_test_tears_down_and_still_reports() {
    let (mut lab, asked) = (Lab::new(), AtomicUsize::new(0));
    let server = lab.deploy_with("shop", "state: {reset: reset}", move |request| {
        match &*request.operation() {
            "reset" => state(0),
            _ if asked.fetch_add(1, SeqCst) < 3 => total(1),
            _ => Message::hang(),
        }
    });
    let child =
        lab.steps(CALL).spawn(&["load", "--users=2", "--duration=1h", "--json=report.json"]);
    eventually(|| server.calls().matches("ask").count() == 4);
    signal(&child, "-INT");
    let done = lab.finish(child);
    done.exits(3).says("3 passed in").says("interrupted");
    assert!(server.calls().ends_with("ask a, reset") && done.json["interrupted"] == true);
}

#[test]
fn secrets_are_masked_and_results_go_where_the_variable_says() {
    let (mut lab, _) = Lab::of(|request| match &*request.field("id") {
        "a" => total(1),
        id => fault("Client", &format!("{id} is not known"), ""),
    });
    lab.settings = "vars: {password: unset}".into();
    let secret = CALL.replace("id: a", "id: '${password}'");
    lab.scenarios(&format!("s: {{steps: [{CALL}]}}\nt: {{steps: [{secret}]}}"));
    let words = "load --users 2 --samples 4 --junit load.xml -D password=hunter2000";
    let mut command = lab.command(&Vec::from_iter(words.split(' ')));
    let output = command.env("SOAPSTONE_RESULTS", "results.json").output().unwrap();
    let results = lab.read("results.json");
    for text in [String::from_utf8(output.stdout).unwrap(), lab.read("load.xml"), results.clone()] {
        assert!(text.contains("*** is not known") && !text.contains("hunter2000"), "{text}");
    }
    let read = soapstone_trend::measurements("results.json", results.as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(read.iter().map(|one| one.service.as_deref())), [None, Some("shop")]);
}
