//! What each release has stored opens whole. tests/fixtures/stored/write.py wrote it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::services::Process;
use crate::support::{Done, Lab, Server, fixture, items, total};

/// A lab that holds a copy of all that a release has stored.
pub(crate) fn copy_of(release: &str) -> Lab {
    let lab = Lab::new();
    for file in fs::read_dir(fixture("stored").join(release)).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        lab.write(&name, fs::read(file.path()).unwrap());
        if name.ends_with(".tar.gz") {
            let tar = Command::new("tar").args(["-xzf", &name]).current_dir(lab.path("")).status();
            assert!(tar.unwrap().success());
        }
    }
    lab
}

fn releases() -> Vec<Lab> {
    let folders = fs::read_dir(fixture("stored")).unwrap().map(Result::unwrap);
    let folders = folders.filter(|entry| entry.path().is_dir());
    let labs = Vec::from_iter(folders.map(|entry| copy_of(entry.file_name().to_str().unwrap())));
    assert!(!labs.is_empty());
    labs
}

/// Nothing has been set aside or made again.
#[track_caller]
fn is_whole(done: &Done) -> &Done {
    assert_eq!(done.err, "");
    done
}

fn verdicts(report: &Value) -> Vec<String> {
    let line = |sample: &Value| format!("{} {}", sample["id"], sample["verdict"]).replace('"', "");
    items(&report["samples"]).iter().map(line).collect()
}

const FEW: [&str; 4] = ["few/1 pass", "few/2 pass", "few/3 fail", "few/4 pass"];

/// The first run is of `many`, and the second of `few`.
pub(crate) fn sessions(lab: &Lab) -> Vec<String> {
    let runs = fs::read_dir(lab.path("project/.soapstone/runs")).unwrap();
    let mut names = Vec::from_iter(runs.map(|run| run.unwrap().file_name().into_string().unwrap()));
    names.sort_unstable();
    names
}

/// What the Scheduler says of an image: its first suspect, and how many samples are left.
pub(crate) fn opinion(lab: &Lab, image: &str) -> Done {
    lab.write("question", "{\"suspects\": true}\n");
    let mut command = lab.command(&["schedule", image]);
    command.stdin(fs::File::open(lab.path("question")).unwrap());
    let piped = std::process::Stdio::piped;
    let done = lab.finish(command.stdout(piped()).stderr(piped()).spawn().unwrap());
    Done { json: serde_json::from_str(&done.out).unwrap_or_default(), ..done }
}

#[test]
fn a_project_keeps_its_runs_messages_images_and_history() {
    for lab in releases() {
        let done = lab.soapstone(&["report", "project", "--json", "report.json"]);
        assert_eq!(verdicts(&is_whole(done.exits(1)).json), FEW);
        assert_eq!(done.suspects(), ["shop"]);
        is_whole(lab.soapstone(&["report", "project", "--show", "few/3"]).says(">41<"));
        for (session, left) in sessions(&lab).iter().zip([1097, 0]) {
            let words = ["report", "project", "--session", session, "--image", "again.json"];
            is_whole(lab.soapstone(&words).exits(1));
            assert_eq!(opinion(&lab, "again.json").json["left"], left);
        }

        let shop = Server::start(|_| total(42));
        let port = format!("port={}", shop.port);
        let done = lab.run_with(&["project", "--only", "few", "-D", &port]);
        let first = &is_whole(done.passes()).json["samples"][0];
        assert_eq!([&first["id"], &first["reason"]], ["few/3", "It failed last time."]);
    }
}

#[test]
fn exported_images_trend_results_matrix_results_and_keys_are_read() {
    for lab in releases() {
        for image in ["image.json", "image.xml"] {
            let said = opinion(&lab, image).json;
            assert_eq!(
                [&said["suspects"][0]["component"], &said["left"]],
                [&json!("shop"), &json!(0)]
            );
        }
        let trend = lab.soapstone(&["trend", "result.json", "--json", "report.json"]);
        let figures = is_whole(trend.passes()).json.to_string();
        assert!(["pay", "desk", "2.5"].iter().all(|word| figures.contains(word)), "{figures}");

        let report = lab.soapstone(&["matrix", "report", "matrix/matrix.yaml"]);
        is_whole(report.exits(1).says("app 1").says("db 2"));
        let again = lab.soapstone(&["matrix", "run", "matrix/matrix.yaml"]);
        assert!(!again.exits(1).says("0 of 4 instances are still").err.contains("warning"));

        lab.soapstone(&["keys", "list"]).passes().says("acme  7 tasks");
    }
}

/// All the services on a folder of the lab. Nothing there is old enough to expire.
pub(crate) fn server(state: &str) -> Process {
    let mut process =
        Process::new(&["--state", state, "--keys", "keys.json", "--keep", "100years"]);
    process.on_its_own_store();
    process
}

/// Asks for the task, the results and the release that a server must have.
#[track_caller]
pub(crate) fn has_everything(lab: &Lab, server: &Process) {
    let key = lab.read("acme.key").trim().to_owned();
    let tasks = server.api(&key, "listTestTasks", json!({})).1;
    let task = &tasks["task"][0];
    assert_eq!(json!([task["state"], task["counts"]["pass"]]), json!(["done", 3]), "{tasks}");
    let get = |path: &str| server.send(&key, crate::support::Message::get(path)).text();
    let id = task["taskId"].as_str().unwrap();
    assert!(get(&format!("/api/tasks/{id}/events")).contains(r#""actual":"41""#));
    let report = server.api(&key, "getTestTaskReport", json!({"taskId": id, "format": "json"})).1;
    let report = soapstone_host::decode(report["content"].as_str().unwrap()).unwrap();
    assert_eq!(verdicts(&serde_json::from_slice(&report).unwrap()), FEW);
    let month = &task["created"].as_str().unwrap()[..7];
    assert_eq!(server.api(&key, "getUsage", json!({"month": month})).1["samples"], 4);
    let more = lab.read("result.json").replace("desk", "other");
    let sent = server.send(&key, crate::support::Message::new(more).to("/api/results"));
    assert_eq!(sent.text().trim(), r#"{"recordings":2}"#);

    let hub = |line: &str| {
        let url = server.url();
        let words = ["hub"].into_iter().chain(line.split(' '));
        lab.soapstone(&Vec::from_iter(words.chain(["--hub", &url, "--key-file", "acme.key"])))
    };
    let results: Value = serde_json::from_str(&hub("results lib --json").passes().out).unwrap();
    let piece = results["result"][0]["id"].as_str().unwrap();
    hub("results lib 1.0").says("passed");
    hub(&format!("log {piece}")).says("all is well");
    hub(&format!("restore {piece} environment")).passes();
    assert_eq!(lab.read("environment/library"), "built once\n");
    hub("contract lib 1.0 contract").passes();
    lab.soapstone(&["describe", "contract/shop.wsdl"]).passes().says("ask");
}

#[test]
fn the_services_and_the_hub_open_their_stores_and_their_backup() {
    for state in ["services", "restored"] {
        for lab in releases() {
            lab.soapstone(&["restore", "backup", "--state", "restored"]).passes();
            has_everything(&lab, server(state).start(&lab));
            assert!(!lab.read("services.log").contains("damaged"));
        }
    }
}
