//! What an editor's plugin builds on: `run --events`, `--stop-on-eof` and `check --json`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::services::Process;
use crate::support::{Lab, Message, Server, eventually, items, state, total};

const CALL: &str = "{call: shop.ask, request: {id: '${id}'}, response: {total: 1}}";

/// Each sample has a teardown. `bad` fails, and `hang` gets no answer.
fn lab(ids: &[&str]) -> (Lab, Server) {
    let mut lab = Lab::new();
    let server = lab.deploy_with("shop", "state: {reset: reset}", |request| {
        match (&*request.operation(), &*request.field("id")) {
            ("reset", _) => state(0),
            (_, "hang") => Message::hang(),
            (_, id) => total(if id.starts_with("bad") { 2 } else { 1 }),
        }
    });
    lab.write("ids.csv", format!("id\n{}\n", ids.join("\n")));
    lab.scenarios(&format!(
        "s: {{samples: ids.csv, steps: [{CALL}], finally: [{{call: ask, request: {{id: undo}}}}]}}"
    ));
    (lab, server)
}

fn parsed(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn start(lab: &Lab, words: &[&str]) -> Child {
    let words = [&["run", "--policy", "file-order", "--json", "report.json"], words].concat();
    let mut command = lab.command(&words);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The words of a local run, and of one through a Gateway.
fn both_ways(lab: &Lab, test: impl Fn(&[&str])) {
    test(&[]);
    let mut gateway = Process::new(&[]);
    test(&["--server", &gateway.start(lab).url()]);
}

#[test]
fn standard_output_has_the_journal_and_nothing_else() {
    let (lab, _server) = lab(&["fine", "bad"]);
    both_ways(&lab, |way| {
        let done = lab.run_with(&[&["--events", "-"], way].concat());
        let events = parsed(&done.exits(1).out);
        assert!(done.err.contains("Suspects") && done.err.contains("1 passed, 1 failed"));
        let session = events[0]["session"].as_str().unwrap();
        let mut journal = parsed(&lab.read(&format!(".soapstone/runs/{session}/journal.jsonl")));
        journal
            .iter_mut()
            .for_each(|line| _ = line.as_object_mut().unwrap().remove("crc").unwrap());
        assert_eq!(events, journal[1..]);
        let failed = events.iter().find(|event| event["verdict"] == "fail").unwrap();
        assert_eq!(failed["row"], json!({"file": "ids.csv", "line": 3}));
        assert_eq!(
            failed["interactions"][0]["mismatches"],
            json!([{"path": "/askResponse/total", "expected": "1", "actual": "2",
                "source": {"file": "soapstone.yaml", "line": 2}}])
        );
        assert_eq!(events.last().unwrap()["suspects"][0]["component"], "shop");
    });
    assert_eq!(
        parsed(&lab.soapstone(&["demo", "--events", "-"]).passes().out)[0]["project"],
        "bank"
    );
}

#[test]
fn events_come_while_the_run_goes_on_and_a_closed_input_tears_it_down() {
    let (lab, server) = lab(&["bad", "hang", "never"]);
    both_ways(&lab, |way| {
        let mut child = start(&lab, &[&["--events", "-", "--stop-on-eof"], way].concat());
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut events = lines.flat_map(|line| parsed(&line.unwrap()));
        assert_eq!(events.find(|event| event["event"] == "judged").unwrap()["id"], "s/1");
        eventually(|| server.calls().ends_with("ask hang"));
        drop(child.stdin.take());
        assert_eq!(events.last().unwrap()["ending"], json!({"kind": "interrupted"}));
        lab.finish(child).exits(1).says("1 failed, 1 inconclusive, 1 not run");
        assert!(server.calls().ends_with("ask hang, ask undo, reset"));
    });
}

#[test]
fn a_closed_pipe_loses_neither_the_run_nor_its_teardown() {
    let (lab, server) = lab(&["one", "two"]);
    both_ways(&lab, |way| {
        let mut child = start(&lab, &[&["--events", "-"], way].concat());
        drop((child.stdin.take(), child.stdout.take(), child.stderr.take()));
        assert_eq!(lab.finish(child).passes().json["counts"]["pass"], 2);
        assert!(server.calls().ends_with("ask two, ask undo, reset"));
    });
}

#[test]
fn a_reader_that_waits_holds_nothing_up_and_misses_nothing() {
    let (lab, _server) = lab(&[]);
    lab.write("ids.csv", format!("id\n{}", "fine\n".repeat(1000)));
    lab.scenarios(&format!("s: {{samples: ids.csv, steps: [{CALL}]}}"));
    let child = start(&lab, &["--events", "-"]);
    eventually(|| lab.path("report.json").metadata().is_ok_and(|file| file.len() > 0));
    let done = lab.finish(child);
    assert!(done.passes().out.len() > 1 << 17, "a pipe holds all of it");
    assert_eq!(parsed(&done.out).iter().filter(|event| event["verdict"] == "pass").count(), 1000);
}

#[test]
fn a_file_has_plain_lines_whatever_the_text_and_no_secret() {
    let odd = "bad\u{9b}31m\u{2028}\u{202e}é😀";
    let (lab, _server) = lab(&[]);
    lab.write("ids.csv", format!("id,password\n{odd},open-sesame\n"));
    let done = lab.run_with(&["--events", "out/events.jsonl"]);
    assert!(done.exits(1).out.contains("Suspects"));
    let lines = lab.read("out/events.jsonl");
    assert!(lines.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{lines}");
    let failed = parsed(&lines).into_iter().find(|event| event["verdict"] == "fail").unwrap();
    assert_eq!(failed["values"], json!([["id", odd], ["password", "***"]]));
}

#[test]
fn a_file_that_cannot_take_the_events_is_named() {
    let (lab, server) = lab(&["fine"]);
    for taken in ["ids.csv", "report.json"] {
        lab.run_with(&["--events", taken]).exits(2).says("project's files, or another report");
    }
    lab.run_with(&["--events", "schemas"]).exits(2).says("cannot write schemas");
    assert_eq!((lab.read("ids.csv"), server.calls()), ("id\nfine\n".into(), String::new()));
    #[cfg(target_os = "linux")]
    lab.run_with(&["--events", "/dev/full"])
        .exits(3)
        .says("1 passed")
        .says("cannot write the events");
}

fn listing(lab: &Lab, words: &[&str]) -> Value {
    let done = lab.soapstone(&[&["check", "--json"], words].concat());
    serde_json::from_str(&done.passes().out).unwrap()
}

#[test]
fn check_lists_the_scenarios_and_their_samples_without_secrets() {
    let (mut lab, _server) = lab(&[]);
    lab.settings = "name: till\nvars: {token: open-sesame}".into();
    let row = "{id: 'a-${token}', pin: 1234, note: '<pwd>hush</pwd>'}";
    lab.scenarios(&format!(
        "rows:\n  tags: [smoke]\n  samples:\n    - {row}\n  steps: [{CALL}]\nplain: {{steps: [{{call: ask, request: {{id: x}}}}]}}"
    ));
    let listed = listing(&lab, &[]);
    assert_eq!((&listed["name"], &listed["problems"]), (&json!("till"), &json!([])));
    assert!(items(&listed["files"]).contains(&json!("shop.wsdl")));
    let file = "soapstone.yaml";
    assert_eq!(
        listed["scenarios"],
        json!([
            {"name": "rows", "file": file, "line": 2, "tags": ["smoke"], "count": 1,
             "samples": [{"id": "rows/1", "file": file, "line": 5, "values": [["id", "a-***"]]}]},
            {"name": "plain", "file": file, "line": 7, "tags": [], "count": 1,
             "samples": [{"id": "plain/1", "file": file, "line": 7, "values": []}]},
        ])
    );
}

#[test]
fn check_lists_many_samples_a_page_at_a_time() {
    let (lab, _server) = lab(&["x"; 1200]);
    let scenarios = (1..=11).map(|n| format!("s{n}: {{samples: ids.csv, steps: [{CALL}]}}\n"));
    lab.scenarios(&scenarios.collect::<String>());
    let sizes = |listed: &Value| -> Vec<usize> {
        items(&listed["scenarios"]).iter().map(|one| items(&one["samples"]).len()).collect()
    };
    let first = listing(&lab, &[]);
    assert_eq!(sizes(&first), [[1000; 10].as_slice(), &[0]].concat());
    assert_eq!(first["scenarios"][10]["count"], 1200);
    let page = listing(&lab, &["--from", "s11/1000"]);
    assert_eq!(sizes(&page), [201]);
    assert_eq!(
        page["scenarios"][0]["samples"][0],
        json!({"id": "s11/1000", "file": "ids.csv", "line": 1001, "values": [["id", "x"]]})
    );
    lab.soapstone(&["check", "--json", "--from", "s1/1201"]).exits(2).says("no sample `s1/1201`");
}
