//! Writes that fail: past `ulimit -f`, which counts blocks of 512 bytes, or with a file in the way.

use std::fs;

use serde_json::json;

use super::{RELEASE, files, sh, stateful};
use crate::stored::copy_of;
use crate::support::services::Process;
use crate::support::{Lab, Message, eventually, send, total};

#[test]
fn a_command_that_cannot_write_changes_nothing_and_works_once_it_can() {
    let lab = copy_of(RELEASE);
    let init = "init shop.wsdl --endpoint http://127.0.0.1:1/ --operations ask --out made";
    sh(&lab, &format!("soapstone {init}; git init -q; soapstone hooks install")).passes();
    lab.write("keys.json.lock", "");
    for (line, blocks, path) in [
        ("keys add other", 0, "keys.json"),
        (&format!("{init} --seed 2"), 1, "made/"),
        ("generate made --seed 3", 1, "made/"),
        ("export made --out models", 1, "models/"),
        ("describe shop.wsdl --save saved", 2, "saved/"),
        ("sample shop.wsdl --all samples", 0, "samples/"),
        ("render project/many.csv --out rendered", 1, "rendered/"),
        ("demo --out bank --write-only", 4, "bank/"),
        ("hooks install", 0, "commit-msg"),
    ] {
        let before = files(&lab.path(""));
        let done = sh(&lab, &format!("ulimit -f {blocks}; soapstone {line}"));
        done.exits(3).says(path).says("File too large");
        assert!(files(&lab.path("")) == before, "{line}");
        sh(&lab, &format!("soapstone {line}")).passes();
    }
}

/// sled writes to its own files as it opens, so here they may change, but must lose nothing.
#[test]
fn an_image_that_cannot_be_exported_leaves_the_earlier_one_and_stays_stored() {
    let (lab, line) = (copy_of(RELEASE), "soapstone report project --image image.json");
    let earlier = lab.read("image.json");
    let done = sh(&lab, &format!("ulimit -f 1; {line}"));
    done.exits(3).says(".soapstone/images: File too large");
    assert_eq!(lab.read("image.json"), earlier);
    fs::remove_file(lab.path("image.json")).unwrap();
    assert!(!sh(&lab, line).exits(1).err.contains("warning"));
    assert!(lab.read("image.json").contains("few/3"));
}

#[test]
fn a_backup_or_a_restore_that_runs_out_of_room_leaves_nothing_half_done() {
    let lab = copy_of(RELEASE);
    let good = fs::read(lab.path("backup")).unwrap();
    lab.write("services/gateway/tenants/acme/files/large", vec![7; 2 << 20]);
    let cut = sh(&lab, "ulimit -f 3000; soapstone backup backup --state services");
    cut.exits(3).says("cannot write backup: File too large");
    assert!(fs::read(lab.path("backup")).unwrap() == good);

    sh(&lab, "ulimit -f 8; soapstone restore backup --state new")
        .exits(3)
        .says("new/")
        .says("large");
    assert!(!lab.path("new/gateway").exists() && !lab.path("new/.restoring").exists());
    sh(&lab, "soapstone restore backup --state new").passes();
}

#[test]
fn a_report_is_whole_or_empty_and_the_earlier_one_is_kept() {
    let (lab, _shop) = stateful(2);
    lab.run_with(&["--html", "page.html"]).passes();
    let earlier = lab.read("page.html");
    lab.write("page.html", "earlier");
    let limit = format!("ulimit -f {}", earlier.len() / 512 - 1);
    for _ in 0..2 {
        let done = sh(&lab, &format!("{limit}; soapstone run --html page.html --json report.json"));
        done.exits(3).says("cannot write page.html").says("kept as .page.html.earlier");
        assert_eq!(done.json["counts"]["pass"], 2);
        assert_eq!([lab.read("page.html"), lab.read(".page.html.earlier")], ["", "earlier"]);
    }
    lab.run_with(&["--html", "page.html"]).passes();
    assert!(lab.read("page.html").contains("</html>") && !lab.path(".page.html.earlier").exists());
    for line in
        ["run --junit", "run --coverage", "report --json", "load --users 1 --samples 1 --json"]
    {
        let done = sh(&lab, &format!("soapstone {line} /dev/full"));
        done.exits(3).says("cannot write /dev/full: No space left");
    }
}

#[test]
fn a_run_whose_journal_is_full_stops_and_resets_and_can_be_resumed() {
    let (lab, shop) = stateful(100);
    lab.run_with(&["--only", "s/1"]).passes();
    sh(&lab, "ulimit -f 0; soapstone run").exits(3).says("journal.jsonl: File too large");
    lab.soapstone(&["report"]).passes().says("1 passed");

    sh(&lab, "ulimit -f 16; soapstone run").exits(3).says("journal.jsonl: File too large");
    assert!(shop.calls().ends_with("reset") && shop.calls().matches("ask").count() < 100);
    lab.soapstone(&["report"]).exits(3);
    assert_eq!(lab.run_with(&["--resume"]).passes().json["counts"]["pass"], 100);
}

#[test]
fn a_run_does_without_an_image_that_it_cannot_keep() {
    let (lab, _shop) = stateful(5000);
    let done = sh(&lab, "ulimit -f 64; soapstone run --budget 1ms");
    done.says("warning: the image is not kept: ./.soapstone/images: ").says("passed");
    assert!(!lab.run_with(&["--budget", "1ms"]).err.contains("warning"));
}

#[test]
fn a_file_in_the_place_of_a_folder_is_named() {
    let (lab, shop) = stateful(1);
    lab.write("taken", "mine");
    for (line, code) in [
        ("run --state taken", 2),
        ("run --json taken/report.json", 2),
        ("export --out taken", 2),
        ("sample shop.wsdl --all taken", 2),
        ("serve --listen 127.0.0.1:0 --state taken", 3),
    ] {
        sh(&lab, &format!("soapstone {line}")).exits(code).says("taken is a file, not a folder");
    }
    assert_eq!((&*lab.read("taken"), &*shop.calls()), ("mine", ""));
}

#[test]
fn a_recording_that_cannot_be_saved_is_printed() {
    let (mut lab, shop) = Lab::of(|_| total(7));
    let (port, endpoint) = (lab.port(), format!("http://127.0.0.1:{}/", shop.port));
    let line =
        format!("record shop.wsdl --endpoint {endpoint} --listen {port} --out new --requests 1");
    let done = std::thread::scope(|scope| {
        scope.spawn(|| eventually(|| send(port, &crate::support::ask("precious")).status == 200));
        sh(&lab, &format!("ulimit -f 1; soapstone {line}"))
    });
    done.exits(3).says("File too large").says("follows on standard output");
    assert!(done.out.contains("precious") && files(&lab.path("new")).is_empty());
}

#[test]
fn a_service_whose_database_fails_stops_with_all_that_it_undertook() {
    let (lab, _shop) = stateful(1);
    let mut server = Process::new(&["gateway"]);
    server.on_its_own_store().start(&lab);
    let key = |number: usize| json!({"format": 1, "commit": number.to_string(), "measurements": [{"name": "m"}]});
    let add = |server: &Process, number| {
        server.send("", Message::new(key(number).to_string()).to("/api/results"))
    };
    assert_eq!(add(&server, 1).status, 200);
    let size = fs::metadata(lab.path(".soapstone/services/gateway/records/db")).unwrap().len();
    sh(&lab, &format!("prlimit --pid {} --fsize={size}", server.id())).passes();
    assert_ne!(add(&server, 2).status, 200);
    assert_eq!(server.ending(), Some(3));
    assert!(lab.read("services.log").contains("gateway/records: file too large"));
    assert_eq!(add(server.start(&lab), 3).text().trim(), r#"{"recordings":2}"#);
}
