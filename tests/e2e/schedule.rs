//! `soapstone schedule`: the Scheduler alone.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Done, Lab, items};

/// `gate` passes on what `rates` answers, over a wire that is not observed. `audit` calls `rates` too.
fn context() -> Value {
    let sample = |at: usize| {
        let (caller, currency) = (["gate", "audit"][at / 6], ["EUR", "JPY", "USD"][at % 3]);
        json!({"id": format!("{caller}/{at}"), "scenario": caller, "cost": 2, "values": {"currency": currency, "n": 1.10}, "interactions": [
            {"id": format!("r{at}"), "component": "rates", "port": "rates", "type": "get.output", "observable": false, "next": [format!("m{at}")]},
            {"id": format!("m{at}"), "component": caller, "port": caller, "type": "ask.output"}]})
    };
    json!({"regions": {"back": ["rates", "audit"]}, "samples": Value::from_iter((0..12).map(sample))})
}

fn talk(lab: &Lab, words: &[&str], requests: &[Value]) -> (Done, Vec<Value>) {
    let mut command = lab.command(&[&["schedule"], words].concat());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    requests.iter().for_each(|request| drop(writeln!(child.stdin.as_ref().unwrap(), "{request}")));
    drop(child.stdin.take());
    let done = lab.finish(child);
    let replies = done.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (done, replies)
}

fn lab(context: &Value) -> Lab {
    let lab = Lab::new();
    lab.write("c.json", context.to_string());
    lab
}

#[test]
fn blame_crosses_an_unobserved_wire_and_the_next_sample_tells_the_suspects_apart() {
    let first = json!({"verdicts": {"m0": "pass", "m1": "fail", "m2": "pass", "m4": "fail"}, "posteriors": true});
    let second = json!({"verdicts": {"m7": "fail", "m10": "fail", "audit/6": "pass"}, "posteriors": true, "suspects": true});
    let (_, replies) =
        talk(&lab(&context()), &["c.json"], &[json!({"posteriors": true}), first, second]);
    assert!(replies[0]["faulty"]["back"].is_number() && replies[0]["faulty"]["rates"].is_null());
    assert!(
        ["audit/7", "audit/10"].contains(&replies[1]["next"][0].as_str().unwrap()),
        "{}",
        replies[1]
    );
    assert!(replies[2]["faulty"]["rates"].as_f64() > Some(0.8), "{}", replies[2]);
    assert_eq!(
        (&replies[2]["suspects"][0]["component"], &replies[2]["exact"]),
        (&json!("rates"), &json!(true))
    );
}

#[test]
fn a_wrong_request_is_named_and_changes_nothing() {
    let wrong = [
        (json!({"verdicts": {"m1": "fail", "m0": "fail"}}), "`m0` cannot both pass and fail"),
        (json!({"verdicts": {"m1": "fail", "m99": "pass"}}), "`m99`"),
        (json!({"verdicts": {"r1": "pass"}}), "`r1` is not observable"),
        (json!({"verdicts": {"m1": "passed"}}), "`passed` is no verdict"),
        (json!({"verdicts": {"m1": "fail"}, "beliefs": {"gate": 1.5}}), "`gate` is 1.5"),
        (json!({"beliefs": {"gaet": 0.5}}), "did you mean `gate`?"),
        (json!({"verdicts": {"m1": "fail"}, "beliefs": {"gate": 0, "rates": 0}}), "contradicts"),
        (json!({"fixed": ["nobody"]}), "`nobody`"),
        (json!({"cuont": 2}), "`cuont`"),
        (json!({"verdicts": {"m1": "fail"}, "export": "c.json"}), "is no image"),
    ];
    for model in ["causal", "or"] {
        let look = json!({"verdicts": {"m0": "pass"}, "posteriors": true, "count": 0});
        let requests = wrong.iter().flat_map(|(request, _)| [request.clone(), look.clone()]);
        let requests: Vec<Value> = [look.clone()].into_iter().chain(requests).collect();
        let (_, replies) = talk(&lab(&context()), &["c.json", "--model", model], &requests);
        for ((_, words), pair) in wrong.iter().zip(replies[1..].chunks(2)) {
            assert!(
                pair[0]["error"].as_str().is_some_and(|error| error.contains(words)),
                "{}",
                pair[0]
            );
            assert_eq!(pair[1], replies[0]);
        }
        assert_eq!(replies.len(), requests.len());
    }
}

#[test]
fn a_wrong_context_is_named() {
    for (pointer, value, words) in [
        ("/samples/0/interactions/0/next/0", json!("r0"), "`r0` leads round in a cycle"),
        (
            "/samples/0/interactions/0/next/0",
            json!("m5"),
            "`m5`, which is no interaction of `gate/0`",
        ),
        ("/samples/0/id", json!("gate/1"), "`gate/1` is given twice"),
        ("/samples/0/cost", json!(-1), "the cost of `gate/0` is -1"),
        (
            "/samples/0/interactions/1",
            json!({"id": "m0", "component": "a", "port": "b", "type": "c", "prior": 2}),
            "the prior of `m0`",
        ),
        ("/regions/back/0", json!("ratse"), "did you mean `rates`?"),
        ("/samples", json!([]), "there is no sample"),
    ] {
        let mut context = context();
        *context.pointer_mut(pointer).unwrap() = value;
        talk(&lab(&context), &["c.json"], &[]).0.exits(2).says(words);
    }
}

#[test]
fn a_budget_goes_by_the_costs_and_a_batch_is_varied() {
    let passes = json!({"verdicts": {"m0": "pass", "m1": "pass", "m2": "pass"}});
    let (_, replies) =
        talk(&lab(&context()), &["c.json", "--budget", "5s"], &[json!({"count": 2}), passes]);
    let callers: Vec<&str> =
        items(&replies[0]["next"]).iter().map(|id| &id.as_str().unwrap()[..4]).collect();
    assert_ne!(callers[0], callers[1]);
    assert_eq!((&replies[1]["halt"], &replies[1]["left"]), (&json!("budget:5s"), &json!(9)));
}

#[test]
fn an_exported_image_goes_on_where_it_stood_and_damage_is_found() {
    let (lab, look) = (lab(&context()), json!({"posteriors": true, "suspects": true}));
    for (model, file) in [("causal", "i.json"), ("or", "i.xml"), ("causal", "i.xml")] {
        let told = json!({"verdicts": {"m0": "pass", "m1": "fail", "m8": "error"}, "beliefs": {"audit": 0.7, "gate/5": 0.2}, "open": ["back"], "export": file});
        let (_, before) =
            talk(&lab, &["c.json", "--model", model, "--changed", "gate"], &[told, look.clone()]);
        let (_, after) = talk(&lab, &[file], &[look.clone(), json!({"fixed": ["gate"]})]);
        assert_eq!(
            (&before[1], &after[1]["left"], &after[1]["next"]),
            (&after[0], &json!(11), &json!(["gate/1"]))
        );
    }
    let schema = format!("{}/schemas/image.xsd", env!("CARGO_MANIFEST_DIR"));
    lab.soapstone(&["validate", &schema, "i.xml"]).passes();
    for (file, old, new, code) in [
        ("i.json", "\n", "\r\n", 0),
        ("i.json", "JPY", "JPX", 2),
        ("i.xml", "\"fail\"", "\"pass\"", 2),
        ("i.xml", "<add ", "<<multiply ", 0),
    ] {
        lab.write("copy", lab.read(file).replace(old, new));
        talk(&lab, &["copy"], &[json!({})]).0.exits(code).says(if code == 0 {
            "next"
        } else {
            "damaged"
        });
    }
}

#[test]
fn a_run_exports_its_image_without_its_secrets() {
    let (lab, _) = Lab::of(|_| crate::support::total(1));
    lab.write("rows.csv", "id,word\na,hunter1\nb,hunter2\nc,hunter3\n");
    lab.scenarios("s: {samples: rows.csv, steps: [{call: ask, request: {id: '${id}'}, headers: {auth: {user: u, password: '${word}'}}}]}");
    lab.run_with(&["--halt", "n-misfit:1", "--image", "i.json"]).passes();
    assert!(lab.read("i.json").contains(r#""id":"b""#) && !lab.read("i.json").contains("hunter"));
    assert_eq!(talk(&lab, &["i.json"], &[json!({})]).1[0]["left"], 2);
}
