//! A disk that is really full, or really read-only.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{sh, stateful};
use crate::support::services::Process;
use crate::support::{Lab, Message, eventually, items, state, total};

/// A small file system at `disk` in a lab.
struct Disk<'l>(&'l Lab);

impl<'l> Disk<'l> {
    fn new(lab: &'l Lab) -> Self {
        sh(lab, "mkdir disk && mount -t tmpfs -o size=16m tmpfs disk").passes();
        Self(lab)
    }

    fn fill(&self) {
        sh(self.0, "cat /dev/zero > disk/ballast").says("No space left");
    }

    fn free(&self) {
        sh(self.0, "rm disk/ballast").passes();
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        sh(self.0, "umount --lazy disk");
    }
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_or_read_only_folder_sends_nothing_and_keeps_the_last_run() {
    let (lab, shop) = stateful(2);
    let (disk, run) = (Disk::new(&lab), || lab.run_with(&["--state", "disk/state"]));
    disk.fill();
    run().exits(3).says("disk/state/.gitignore: No space left");
    disk.free();
    run().passes();
    let calls = shop.calls();
    disk.fill();
    run().exits(3).says("journal.jsonl: No space left");
    disk.free();
    sh(&lab, "mount -o remount,ro disk").passes();
    run().exits(2).says("Read-only file system").says("--state");
    let report = lab.soapstone(&["report", "--state", "disk/state", "--json", "report.json"]);
    assert_eq!((&report.passes().json["counts"]["pass"], shop.calls()), (&json!(2), calls));
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn the_services_refuse_what_they_cannot_store_and_go_on_once_there_is_room() {
    let (mut lab, phase) = (Lab::new(), Arc::new(AtomicUsize::new(0)));
    let seen = phase.clone();
    let shop =
        lab.deploy_with("shop", "state: {set: set, get: get, reset: reset}", move |request| {
            if !request.text().contains("ask") {
                return state(0);
            }
            // The first call waits until the disk is full.
            seen.fetch_max(1, Ordering::SeqCst);
            eventually(|| seen.load(Ordering::SeqCst) > 1);
            total(1)
        });
    lab.scenarios("s: {samples: [{id: a}, {id: b}], steps: [{call: ask, request: {id: '${id}'}}]}");
    lab.write("soapstone-team.yaml", "components: {lib: {}}");
    let disk = Disk::new(&lab);
    let mut server = Process::new(&["--state", "disk/services"]);
    server.on_its_own_store().start(&lab);
    let url = server.url();
    let hub = |line: &str| sh(&lab, &format!("soapstone hub {line} --hub {url}"));
    hub("register").passes();
    let (run, first) = (server.upload("", &lab), server.invoke("", &lab));
    eventually(|| phase.load(Ordering::SeqCst) == 1);
    disk.fill();
    phase.store(2, Ordering::SeqCst);

    for _ in 0..2 {
        let ended = server.outcome("", &first);
        assert!(ended["outcome"]["summary"].to_string().contains("No space left"), "{ended}");
        let (status, refusal) =
            server.api("", "invokeTestTask", json!({"taskId": "mine", "run": run}));
        assert!(status == 500 && refusal.to_string().contains("No space left"), "{refusal}");
        hub("publish lib 1").exits(3).says("No space left");
    }
    assert!(shop.calls().ends_with("reset"), "{}", shop.calls());
    hub("status").passes();
    let ready = || server.send("", Message::get("/readyz"));
    assert!(ready().status == 503 && ready().text().contains("disk"), "{}", ready().text());

    disk.free();
    eventually(|| ready().status == 200);
    hub("publish lib 2").passes();
    server.run(&lab, &[]).passes();
    eventually(|| lab.read("services.log").matches("task ended").count() == 2);
    server.kill();
    let tasks = server.start(&lab).api("", "listTestTasks", json!({})).1;
    let mut states =
        Vec::from_iter(items(&tasks["task"]).iter().map(|task| task["state"].to_string()));
    states.sort_unstable();
    assert_eq!(states, [r#""done""#, r#""failed""#]);
    let versions =
        server.send("", Message::new(r#"{"component": "lib"}"#).to("/hub/api/getVersions"));
    let versions: serde_json::Value = serde_json::from_slice(&versions.body).unwrap();
    assert_eq!(Vec::from_iter(items(&versions["version"]).iter().map(|it| &it["name"])), ["2"]);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_build_that_fills_the_disk_is_no_incompatibility() {
    let lab = Lab::new();
    let _disk = Disk::new(&lab);
    let build = r#"cat /dev/zero > "$prefix/large" 2> /dev/null"#;
    lab.write("matrix.yaml", format!("components: {{a: {{versions: [x], build: '{build}'}}}}"));
    sh(&lab, "soapstone matrix run matrix.yaml --state disk/state").exits(3);
    let again = sh(&lab, "soapstone matrix report matrix.yaml --state disk/state");
    assert_ne!(again.code, 1, "{}", again.out);
}
